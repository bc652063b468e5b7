"""Parse the container of a glTF 2.0 file, and decode its accessors and images.

The structure is kept as plain JSON, because pygltflib drops the morph weights of a node.
"""

import base64
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from face4d.io.textures import resolve_sidecar
from face4d.utils.errors import DataError, ErrorCode

GLB_MAGIC = b"glTF"
GLB_HEADER = struct.Struct("<4sIII4x")
"""The magic, the version, the length of the file, and the length of the JSON chunk."""
GLB_CHUNK_HEADER_BYTES = 8
COMPRESSION_EXTENSIONS = {
    "KHR_draco_mesh_compression": "Draco",
    "EXT_meshopt_compression": "meshopt",
    "KHR_meshopt_compression": "meshopt",
}
UNSUPPORTED_EXTENSIONS = {"EXT_mesh_gpu_instancing", "KHR_animation_pointer"}
"""Extensions that change the surface, even in a file that does not require them."""
SUPPORTED_EXTENSION_PREFIXES = (
    "KHR_mesh_quantization", "KHR_node_visibility", "KHR_texture_", "EXT_texture_",
    "MSFT_texture_", "KHR_materials_", "KHR_lights_", "EXT_lights_",
)  # fmt: skip
"""Extensions that a file may require: they are implemented, or do not affect the geometry."""
MAX_BUFFER_BYTES = 1 << 30
"""The input size limit of an external buffer or image."""
MAX_ACCESSOR_VALUES = 1 << 27
"""The input size limit of an accessor, which is 512 MiB of the widest component type."""

_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}

type JsonObject = dict[str, Any]


@dataclass
class GltfDocument:
    """A parsed glTF file whose buffers and images are loaded on first use.

    Attributes
    ----------
    root
        The JSON structure.
    path
        The path of the file, for resolving external buffers and images.
    binary_chunk
        The embedded buffer of a GLB file.
    """

    root: JsonObject
    path: Path
    binary_chunk: memoryview | None = None
    _buffers: dict[int, memoryview] = field(default_factory=dict)
    _images: dict[int, Path | bytes | None] = field(default_factory=dict)

    def read_accessor(self, index: int) -> np.ndarray:
        """Decode a dense or sparse accessor.

        Parameters
        ----------
        index
            The index of the accessor.

        Returns
        -------
        ndarray
            Values of shape (element, component). Normalized integers are converted to floats.
        """
        accessor = self.root["accessors"][index]
        dtype = _COMPONENT_DTYPES[accessor["componentType"]]
        shape = (int(accessor["count"]), _COMPONENT_COUNTS[accessor["type"]])
        if shape[0] * shape[1] > MAX_ACCESSOR_VALUES:
            raise DataError(f"accessor {index} has more than {MAX_ACCESSOR_VALUES:,} values")
        if "bufferView" in accessor:
            values = self._read_array(accessor, dtype, shape)
        else:
            values = np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            index_dtype = _COMPONENT_DTYPES[sparse["indices"]["componentType"]]
            indices = self._read_array(sparse["indices"], index_dtype, (sparse["count"], 1)).ravel()
            values[indices] = self._read_array(sparse["values"], dtype, (len(indices), shape[1]))
        if accessor.get("normalized") and values.dtype.kind != "f":
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def resolve_image(self, index: int) -> Path | bytes | None:
        """Resolve an image without decoding it.

        Parameters
        ----------
        index
            The index of the image.

        Returns
        -------
        Path, bytes or None
            An external file, the contents of an embedded image, or None if the file is missing.
        """
        if index not in self._images:
            image = self.root["images"][index]
            if "uri" in image:
                self._images[index] = self._resolve_uri(image["uri"])
            else:
                self._images[index] = bytes(self._get_buffer_view(image["bufferView"]))
        return self._images[index]

    def _resolve_uri(self, uri: str) -> Path | bytes | None:
        """Return the contents of a data URI, the path of a sidecar file, or None."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return resolve_file_uri(self.path, uri)

    def _read_buffer(self, uri: str | None) -> memoryview:
        """Read the buffer at `uri`, or the binary chunk of a GLB file if `uri` is None."""
        if uri is None:
            if self.binary_chunk is None:
                raise DataError("has a buffer with neither a URI nor a binary chunk")
            return self.binary_chunk
        if (source := self._resolve_uri(uri)) is None:
            raise DataError(
                f"references {uri}, which is not in its directory", code=ErrorCode.FILE_NOT_FOUND
            )
        if isinstance(source, bytes):
            return memoryview(source)
        if source.stat().st_size > MAX_BUFFER_BYTES:
            raise DataError(f"{source.name} is larger than {MAX_BUFFER_BYTES >> 30} GiB")
        return memoryview(source.read_bytes())

    def _get_buffer_view(self, index: int) -> memoryview:
        """Return the bytes of a buffer view without copying them."""
        view = self.root["bufferViews"][index]
        if (buffer_index := view["buffer"]) not in self._buffers:
            uri = self.root["buffers"][buffer_index].get("uri")
            self._buffers[buffer_index] = self._read_buffer(uri)
        return self._buffers[buffer_index][view.get("byteOffset", 0) :][: view["byteLength"]]

    def _read_array(self, location: JsonObject, dtype: str, shape: tuple[int, int]) -> np.ndarray:
        """Copy a strided array from the `bufferView` and `byteOffset` of `location`."""
        item_size, view_index = np.dtype(dtype).itemsize, location["bufferView"]
        stride = self.root["bufferViews"][view_index].get("byteStride") or item_size * shape[1]
        view, offset = self._get_buffer_view(view_index), location.get("byteOffset", 0)
        return np.ndarray(shape, dtype, view, offset, (stride, item_size)).copy()


def resolve_file_uri(path: Path, uri: str) -> Path | None:
    """Return the file that the glTF file `path` names by `uri`, percent-encoded or not, or None."""
    return resolve_sidecar(path, unquote(uri)) or resolve_sidecar(path, uri)


def parse_gltf_document(data: bytes, path: Path) -> GltfDocument:
    """Parse the structure of a glTF or GLB file.

    Parameters
    ----------
    data
        The contents of the file.
    path
        The path of the file, for resolving external buffers and images.

    Returns
    -------
    GltfDocument
        The document.

    Raises
    ------
    DataError
        If the file is malformed or truncated, or needs an unsupported version or extension.
    """
    with translate_gltf_errors():
        text, binary_chunk = _split_glb(data) if data.startswith(GLB_MAGIC) else (data, None)
        root = json.loads(text.rstrip(b"\0").decode("utf-8-sig"))
        _check_extensions(root)
        if not (version := str(root.get("asset", {}).get("version", "2.0"))).startswith("2"):
            raise DataError(f"is glTF {version}, but only version 2 is supported")
    return GltfDocument(root, path, binary_chunk)


@contextmanager
def translate_gltf_errors() -> Iterator[None]:
    """Convert the built-in exceptions that a malformed glTF structure causes to `DataError`."""
    structure_errors = ValueError, LookupError, TypeError, AttributeError, OverflowError
    try:
        yield
    except DataError:
        raise
    except (*structure_errors, RecursionError, struct.error) as error:
        cause = f"{type(error).__name__}: {error}"
        raise DataError(f"is not a valid glTF or GLB file ({cause})") from error


def get_extension(item: JsonObject, name: str) -> JsonObject:
    """Return the properties that an extension adds to a glTF object.

    Parameters
    ----------
    item
        The object, such as a node or a material.
    name
        The name of the extension.

    Returns
    -------
    dict
        The properties, which are empty if `item` does not use the extension.
    """
    return item.get("extensions", {}).get(name, {})


def _split_glb(data: bytes) -> tuple[bytes, memoryview | None]:
    """Return the JSON chunk and the binary chunk of a GLB file."""
    _, version, file_length, json_length = GLB_HEADER.unpack_from(data)
    if version != 2:
        raise DataError(f"is GLB version {version}, but only version 2 is supported")
    if file_length > len(data):
        raise DataError(f"is truncated: it has {len(data):,} of {file_length:,} bytes")
    json_end = GLB_HEADER.size + json_length
    binary_chunk = memoryview(data)[json_end + GLB_CHUNK_HEADER_BYTES :]
    return data[GLB_HEADER.size : json_end], binary_chunk or None


def _check_extensions(root: JsonObject) -> None:
    """Raise `DataError` if ignoring one of the file's extensions would give a wrong surface."""
    required = root.get("extensionsRequired", [])
    for name in [*required, *root.get("extensionsUsed", [])]:
        if codec := COMPRESSION_EXTENSIONS.get(name):
            raise DataError(f"is compressed with {codec}: export it without compression")
        is_unknown = name in required and not name.startswith(SUPPORTED_EXTENSION_PREFIXES)
        if is_unknown or name in UNSUPPORTED_EXTENSIONS:
            raise DataError(f"uses the extension {name}, which is not supported")
