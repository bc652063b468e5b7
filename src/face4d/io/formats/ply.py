"""Parser and writer for Stanford PLY files.

The parser supports ASCII and both binary byte orders. An ASCII body is first converted to an array
of doubles, so that one decoder serves all three encodings. Consecutive rows whose list properties
have equal lengths are decoded at once, as a NumPy structured array.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from face4d.geometry.mesh import Mesh, Texture, convert_to_rgb8
from face4d.geometry.point_cloud import triangulate_point_cloud
from face4d.io.file_names import IMAGE_SUFFIXES, get_stem
from face4d.io.formats.materials import PLAIN_MATERIAL, Material, build_texture
from face4d.io.formats.polygons import triangulate_polygons, triangulate_strips
from face4d.io.formats.tokenizer import parse_numbers
from face4d.io.textures import MAX_IMAGE_COUNT, resolve_sidecar
from face4d.utils.errors import DataError
from face4d.utils.filesystem import is_file

MAX_HEADER_BYTES = 1 << 20
MAX_COUNT_DIGITS = 11
"""The input size limit of an element count in the header."""
MAX_PADDING_RATIO = 64
"""The factor by which padding the lists of a property to one length may increase their size."""
UNCHECKED_ITEM_COUNT = 10_000
"""Lists with up to this many items are exempt from the size checks."""

_HEADER_END = re.compile(rb"[\r\n]end_header[ \t]*(\r\n|\r|\n)")
_TEXTURE_COMMENT = re.compile(r"comment\s+TextureFile\s+([^\r\n]+)", re.IGNORECASE)
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_DTYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4",
    "int64": "i8", "uint64": "u8", "float": "f4", "double": "f8", "float32": "f4", "float64": "f8",
}  # fmt: skip
_COLOR_PROPERTIES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
_UV_PROPERTIES = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")
_LENGTH_FIELD_PREFIX = "length of "
_TRUNCATED_MESSAGE = "is truncated: it contains less data than its header declares"

type _Table = dict[str, np.ndarray]
"""The values of an element by property: shape (row,) for a scalar, and (row, item) for a list."""


@dataclass
class _Element:
    """The declaration of an element in the header."""

    row_count: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)
    """The type of each scalar property, or the length type and item type of a list property."""


def parse_ply(data: bytes, path: Path, textured: bool) -> Mesh:
    """Parse a PLY file.

    Parameters
    ----------
    data
        The contents of the file.
    path
        The path of the file, for resolving its texture image.
    textured
        Whether to read texture coordinates and vertex colors too.

    Returns
    -------
    Mesh
        The surface. A file without faces or triangle strips is triangulated as a point cloud.

    Raises
    ------
    DataError
        If the file is malformed.
    """
    if not data.startswith(b"ply"):
        raise DataError("does not start with the PLY signature 'ply'")
    if not (header_end := _HEADER_END.search(data, 0, MAX_HEADER_BYTES)):
        raise DataError(f"has no 'end_header' line in its first {MAX_HEADER_BYTES >> 20} MiB")
    header = data[: header_end.start()].decode(errors="replace")
    is_ascii, elements = _parse_header(header)
    body = memoryview(data)[header_end.end() :]
    if is_ascii:
        values = parse_numbers(data, header_end.end(), len(data))
        _drop_unwritten_lists(elements, len(values))
        body = values.view(np.uint8).data
    tables = _decode_body(body, elements)

    vertex_table, face_table = tables.get("vertex", {}), tables.get("face", {})
    if not _has_scalar_properties(vertex_table, ["x", "y", "z"]):
        raise DataError("has no vertices with the properties x, y and z")
    with np.errstate(invalid="ignore"):
        vertices = np.stack([vertex_table[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    colors = _extract_vertex_colors(vertex_table) if textured else None
    triangle_parts = [_triangulate_faces(_extract_vertex_indices(face_table))] if face_table else []
    if strip_table := tables.get("tristrips"):
        triangle_parts.append(triangulate_strips(_extract_vertex_indices(strip_table)))
    if not triangle_parts:
        return triangulate_point_cloud(vertices, colors)
    triangles = np.concatenate(triangle_parts) if len(triangle_parts) > 1 else triangle_parts[0]
    texture = _build_texture(path, header, tables, triangles) if textured else None
    return Mesh(vertices, triangles, texture, colors)


def write_ply(mesh: Mesh, path: Path, comment: str = "face4d") -> None:
    """Write the geometry of a mesh as binary PLY.

    Coordinates are written as float32, and indices with 16 bits if that suffices.

    Parameters
    ----------
    mesh
        The mesh. Its color is not written.
    path
        The output file.
    comment
        One line of text for the header.
    """
    index_type, index_dtype = ("ushort", "<u2") if len(mesh.vertices) < 2**16 else ("int", "<i4")
    faces = np.empty(len(mesh.triangles), [("length", "u1"), ("indices", index_dtype, 3)])
    faces["length"], faces["indices"] = 3, mesh.triangles
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment {comment}\n"
        f"element vertex {len(mesh.vertices)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\n"
        f"property list uchar {index_type} vertex_indices\nend_header\n"
    )
    path.write_bytes(header.encode() + mesh.vertices.astype("<f4").tobytes() + faces.tobytes())


def _parse_header(header: str) -> tuple[bool, dict[str, _Element]]:
    """Return whether the body is ASCII, and the elements in file order."""
    byte_order = None
    elements = {}
    element = _Element(0)
    for line in header.splitlines()[1:]:
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdecimal() and len(count) <= MAX_COUNT_DIGITS:
                element = elements[name] = _Element(int(count))
            case ["property", "list", *types, name] | ["property", *types, name] if (
                len(types) in (1, 2) and set(types) <= _DTYPES.keys()
            ):
                dtypes = [_get_dtype(type_name, byte_order) for type_name in types]
                element.properties[name.lower()] = dtypes
            case ["format" | "element" | "property", *_]:  # any other line is a comment
                raise DataError(f"cannot parse the header line {line[:60]!r}")
    if byte_order is None:
        raise DataError("has no 'format' line in its header")
    return not byte_order, elements


def _get_dtype(type_name: str, byte_order: str | None) -> np.dtype:
    """Return the dtype of a PLY type. ASCII values, which have no byte order, are doubles."""
    return np.dtype(byte_order + _DTYPES[type_name] if byte_order else "f8")


def _drop_unwritten_lists(elements: dict[str, _Element], value_count: int) -> None:
    """Remove the list properties of an ASCII point cloud whose body has only its scalars."""
    if elements.keys() == {"vertex"}:
        element = elements["vertex"]
        scalars = {name: dtypes for name, dtypes in element.properties.items() if len(dtypes) == 1}
        if value_count == element.row_count * len(scalars):
            element.properties = scalars


def _decode_body(body: memoryview, elements: dict[str, _Element]) -> dict[str, _Table]:
    """Decode every element, and check that only whitespace follows the last."""
    tables, offset = {}, 0
    for name, element in elements.items():
        tables[name], offset = _decode_element(body, offset, element)
    if bytes(body[offset:]).strip():
        raise DataError("contains more data than its header declares")
    return tables


def _decode_element(body: memoryview, offset: int, element: _Element) -> tuple[_Table, int]:
    """Decode an element in runs of rows with one layout. Return it and its end offset."""
    runs = []
    remaining_rows = element.row_count if element.properties else 0
    lookahead = remaining_rows
    while remaining_rows:
        row_dtype = _infer_row_dtype(body, offset, element)
        available_rows = (len(body) - offset) // row_dtype.itemsize
        run = np.frombuffer(body, row_dtype, min(remaining_rows, lookahead, available_rows), offset)
        for name in row_dtype.names or ():
            if name.startswith(_LENGTH_FIELD_PREFIX):
                has_other_length = run[name] != run[name][0]
                if has_other_length.any():
                    run = run[: has_other_length.argmax()]
        runs.append(run)
        offset += run.nbytes
        remaining_rows -= len(run)
        lookahead = 2 * len(run) + 16  # bounded, so that mixed polygon sizes take linear time
    if not runs:
        return {}, offset
    table = {name: _concatenate_runs([run[name] for run in runs]) for name in element.properties}
    return table, offset


def _infer_row_dtype(body: memoryview, offset: int, element: _Element) -> np.dtype:
    """Return the structured dtype of the row at `offset`, given the lengths of its lists."""
    fields: list[tuple] = []
    for name, (dtype, *item_dtypes) in element.properties.items():
        if offset + dtype.itemsize > len(body):
            raise DataError(_TRUNCATED_MESSAGE)
        if item_dtypes:
            [item_dtype] = item_dtypes
            length = np.frombuffer(body, dtype, 1, offset)[0].item()
            if not 0 <= length <= max(len(body), UNCHECKED_ITEM_COUNT) or length % 1:
                raise DataError(f"the list property {name} has the invalid length {length}")
            fields += [(_LENGTH_FIELD_PREFIX + name, dtype), (name, item_dtype, (int(length),))]
            offset += int(length) * item_dtype.itemsize
        else:
            fields.append((name, dtype))
        offset += dtype.itemsize
    if offset > len(body):
        raise DataError(_TRUNCATED_MESSAGE)
    return np.dtype(fields)


def _concatenate_runs(runs: list[np.ndarray]) -> np.ndarray:
    """Concatenate the runs of one property. Shorter lists are padded with -1."""
    if len(runs) == 1:
        return runs[0]
    if runs[0].ndim == 1:
        return np.concatenate(runs)
    lengths = np.repeat([run.shape[1] for run in runs], [len(run) for run in runs])
    max_length = lengths.max()
    if len(lengths) * max_length > MAX_PADDING_RATIO * lengths.sum() + UNCHECKED_ITEM_COUNT:
        raise DataError(
            f"its polygon sizes vary too widely, from {lengths.min()} to {max_length}:"
            " export it as triangles"
        )
    padded = np.full((len(lengths), max_length), -1.0)
    padded[np.arange(max_length) < lengths[:, None]] = np.concatenate(runs, axis=None)
    return padded


def _has_scalar_properties(table: _Table, names: list[str]) -> bool:
    """Return whether `table` has all of `names`, and none of them is a list."""
    return all(name in table and table[name].ndim == 1 for name in names)


def _extract_vertex_indices(table: _Table, prefix: str = "") -> np.ndarray:
    """Return the validated (row, index) lists of an element such as `face` or `tristrips`."""
    indices = table.get(f"{prefix}vertex_indices", table.get(f"{prefix}vertex_index"))
    if indices is None or indices.ndim != 2:
        raise DataError(f"its faces have no list property {prefix}vertex_indices or vertex_index")
    if indices.dtype.kind == "f" and not ((np.abs(indices) < 2**31) & (indices % 1 == 0)).all():
        raise DataError("a face has a vertex index that is not a 32-bit integer")
    return indices


def _triangulate_faces(indices: np.ndarray) -> np.ndarray:
    """Convert (face, corner) vertex indices, padded with -1, to int32 triangles."""
    if indices.shape[1] == 3:
        # Copying each row as opaque bytes is several times faster than copying unaligned numbers.
        rows = indices.view(np.dtype((np.void, 3 * indices.itemsize))).copy()
        return rows.view(indices.dtype).astype(np.int32, copy=False)
    polygons = np.pad(indices.astype(np.int32), [(0, 0), (0, 1)], constant_values=-1)
    return triangulate_polygons(polygons.ravel())


def _extract_vertex_colors(vertex_table: _Table) -> np.ndarray | None:
    """Return (vertex, 3) RGB colors, or None if the vertices have none."""
    for names in map(str.split, _COLOR_PROPERTIES):
        if _has_scalar_properties(vertex_table, names):
            colors = np.column_stack([vertex_table[name] for name in names])
            is_16_bit = colors.max() > np.iinfo(np.uint8).max
            return convert_to_rgb8(colors / np.iinfo(np.uint16).max if is_16_bit else colors)
    return None


def _build_texture(
    path: Path, header: str, tables: dict[str, _Table], triangles: np.ndarray
) -> Texture | None:
    """Build a texture from per-corner or per-vertex coordinates, if the file has either."""
    references = [reference.strip() for reference in _TEXTURE_COMMENT.findall(header)]
    if tables.get("multi_texture_face"):
        uv, uv_indices, image_numbers = _extract_artec_mapping(tables)
        references = references or _name_artec_images(path, image_numbers)
    elif mapping := _extract_uv_mapping(tables, triangles):
        uv, uv_indices, image_numbers = mapping
    else:
        return None
    materials = [Material(resolve_sidecar(path, name), name) for name in references] or [Material()]
    if not (image_numbers < len(materials)).all():
        raise DataError(
            f"a face uses texture {image_numbers.max():g}, but the header has"
            f" {len(references)} TextureFile comments"
        )
    material_indices = np.where(image_numbers < 0, len(materials), image_numbers).astype(np.int64)
    return build_texture(uv, uv_indices, [*materials, PLAIN_MATERIAL], material_indices)


def _extract_uv_mapping(
    tables: dict[str, _Table], triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the coordinates, their (triangle, 3) indices, and each triangle's image number."""
    face_table, uv_table = tables.get("face", {}), tables["vertex"]
    polygons = _extract_vertex_indices(face_table) if face_table else triangles
    uv_indices, image_numbers = triangles, face_table.get("texnumber")
    if "texcoord" in face_table:
        if face_table["texcoord"].shape != (len(polygons), 2 * polygons.shape[1]):
            raise DataError("the face property texcoord must have two values for each corner")
        uv = face_table["texcoord"].reshape(-1, 2)
        corners = np.arange(polygons.size).reshape(polygons.shape)
        uv_indices = _triangulate_faces(np.where(polygons == -1, -1, corners))
    else:
        candidates = map(str.split, _UV_PROPERTIES)
        names = next((pair for pair in candidates if _has_scalar_properties(uv_table, pair)), None)
        if names is None:
            return None
        uv = np.column_stack([uv_table[name] for name in names])

    if image_numbers is None or image_numbers.ndim != 1:
        return uv, uv_indices, np.zeros(len(uv_indices), np.int64)
    return uv, uv_indices, image_numbers.repeat(_count_triangles(polygons))


def _extract_artec_mapping(tables: dict[str, _Table]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the same arrays from the `multi_texture_*` elements that Artec Studio writes.

    A row maps the face `tn` to the image `tx`. Rows are in any order, and v increases downward.
    """
    mapping_table, uv_table = tables["multi_texture_face"], tables.get("multi_texture_vertex", {})
    if not (
        _has_scalar_properties(mapping_table, ["tx", "tn"])
        and _has_scalar_properties(uv_table, ["u", "v"])
    ):
        raise DataError("multi_texture_face requires tx and tn, and multi_texture_vertex u and v")
    polygons = _extract_vertex_indices(tables.get("face", {}))
    mapped_polygons = _extract_vertex_indices(mapping_table, "texture_")
    face_indices = mapping_table["tn"]
    if (
        not np.isin(face_indices, np.arange(len(polygons))).all()
        or mapped_polygons.shape[1] != polygons.shape[1]
    ):
        raise DataError("the rows of multi_texture_face do not match the faces that tn names")
    face_indices = face_indices.astype(np.int64)
    uv_polygons, image_numbers = np.where(polygons == -1, -1, 0), np.full(len(polygons), -1.0)
    uv_polygons[face_indices], image_numbers[face_indices] = mapped_polygons, mapping_table["tx"]
    uv = np.column_stack([uv_table["u"], 1 - uv_table["v"]])
    return uv, _triangulate_faces(uv_polygons), image_numbers.repeat(_count_triangles(polygons))


def _name_artec_images(path: Path, image_numbers: np.ndarray) -> list[str]:
    """Return names such as `scan_0.png`, since the header of `scan.ply` does not list them."""
    if not (max_number := image_numbers.max(initial=0)) < MAX_IMAGE_COUNT:
        raise DataError(f"has more than {MAX_IMAGE_COUNT} texture images")
    references = []
    for number in range(int(max_number) + 1):
        names = [f"{get_stem(path.name)}_{number}{suffix}" for suffix in IMAGE_SUFFIXES]
        references.append(next((name for name in names if is_file(path.with_name(name))), names[0]))
    return references


def _count_triangles(polygons: np.ndarray) -> np.ndarray:
    """Return the number of triangles of each row of vertex indices, which is padded with -1."""
    return ((polygons != -1).sum(axis=1) - 2).clip(0)
