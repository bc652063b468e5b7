"""Detect the kind of a recording from file names and file headers."""

import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from face4d.io.calibration.search import find_calibration_files
from face4d.io.file_names import IMAGE_SUFFIXES, get_mesh_format, get_stem
from face4d.io.formats.depth_image import DEPTH_SUFFIXES, is_depth_image, is_depth_stack
from face4d.io.formats.gltf import resolve_file_uri
from face4d.io.listing import Listing, list_files
from face4d.io.path_words import STREAM_WORDS, is_auxiliary_path, split_words
from face4d.utils.filesystem import is_dir

type SourceKind = Literal[
    "meshes", "depth", "depth_stack", "record3d", "realsense", "registered", "gltf", "unusable"
]
"""The kind of a recording. `"registered"` is a vertex cache with a fixed topology."""

SINGLE_FILE_KINDS: dict[str, SourceKind] = {
    ".r3d": "record3d", ".bag": "realsense", ".db3": "realsense",
    ".npy": "registered", ".pc2": "registered", ".glb": "gltf", ".gltf": "gltf",
}  # fmt: skip
"""The kind of each suffix whose files can contain a complete recording."""
COLOR_DIRECTORY_PREFIXES = ("color", "colour", "rgb", "image")
MIN_VERTEX_COUNT = 500
"""The minimum input size of a vertex cache. An array with fewer points contains landmarks."""
MAX_GLTF_JSON_BYTES = 1 << 30

_DEPTH_DIRECTORY = re.compile(r"(?:(?:aligned|registered)[\W_]?)?depth", re.IGNORECASE)
_DEPTH_FRAME = re.compile(r"(?=.*depth).*\d", re.IGNORECASE)
_GLB_HEADER = struct.Struct("<12xI4x")
"""The bytes that precede the JSON in a GLB file. The unpacked field is the length of the JSON."""
_GLTF_ERRORS = (ValueError, AttributeError, KeyError, TypeError, RecursionError, struct.error)


@dataclass(frozen=True)
class Source:
    """The kind and location of a recording.

    Attributes
    ----------
    kind
        The kind, which selects the reader.
    path
        The single file, or the directory that contains one file per frame.
    sidecar
        A further file that the reader requires: the intrinsics of depth images, or the mesh that
        provides the triangles of a vertex cache.
    """

    kind: SourceKind
    path: Path
    sidecar: Path | None = None

    @property
    def is_single_file(self) -> bool:
        """Whether one file contains all frames."""
        return self.kind not in ("meshes", "depth")

    @property
    def is_depth_camera(self) -> bool:
        """Whether the frames are depth images, which are always converted to millimeters."""
        return self.kind in ("depth", "depth_stack", "record3d", "realsense")

    def list_files(self) -> Listing:
        """List the files of the recording.

        Returns
        -------
        Listing
            The frame files, with the calibration, sidecar or glTF buffers as dependencies.
        """
        frames = list_files(self.path, DEPTH_SUFFIXES if self.kind == "depth" else None)
        dependencies = [list_files(self.sidecar)] if self.sidecar else []
        if self.sidecar and self.is_depth_camera:
            dependencies = _list_calibration(self, self.sidecar)
        directory = self.path if is_dir(self.path) else self.path.parent
        dependencies += _list_gltf_buffers(directory, [file.name for file in frames.files])
        return Listing(frames.path, frames.files, dependencies)


def find_single_file_sources(directory: Path, names: list[str]) -> list[Source]:
    """Find the files that each contain a complete recording.

    Parameters
    ----------
    directory
        The directory that contains the files.
    names
        The names of its files.

    Returns
    -------
    list of Source
        The animated glTF files, followed by the other kinds, each sorted by name.
    """
    kinds = {name: SINGLE_FILE_KINDS.get(Path(name).suffix.lower()) for name in sorted(names)}
    gltf_names = [name for name, kind in kinds.items() if kind == "gltf"]
    animation_names = _select_animations(directory, gltf_names)
    mesh_names = [name for name in kinds if get_mesh_format(name) and name not in animation_names]
    cache_count = sum(kind == "registered" for kind in kinds.values())

    sources = [Source("gltf", directory / name) for name in animation_names]
    for name, kind in kinds.items():
        if kind in ("record3d", "realsense"):
            sources.append(Source(kind, directory / name))
        elif kind == "registered" and len(mesh_names) < 2 and _is_depth_stack(directory / name):
            sources.append(Source("depth_stack", directory / name))
        elif kind == "registered" and len(mesh_names) <= cache_count:
            same_stem = [mesh for mesh in mesh_names if get_stem(mesh) == get_stem(name)]
            candidates = same_stem or mesh_names
            sidecar = directory / candidates[0] if len(candidates) == 1 else None
            if _is_vertex_cache(directory / name, has_sidecar=sidecar is not None):
                sources.append(Source(kind, directory / name, sidecar))
    return sources


def find_depth_images(directory: Path, names: Iterable[str]) -> list[str]:
    """Find the files that contain depth rather than color, in any format.

    Numbered files with `depth` in their names are preferred. Files whose names differ only in their
    numbers form a group, which is selected if one of its first two has the header of a depth image.

    Parameters
    ----------
    directory
        The directory that contains the files.
    names
        The names of its files.

    Returns
    -------
    list of str
        The depth images. If no group qualifies in a directory named `depth*`, all files with one
        of `DEPTH_SUFFIXES`, so that the reader reports what is wrong with them.
    """
    image_names = sorted(name for name in names if name.lower().endswith(DEPTH_SUFFIXES))
    candidates = [name for name in image_names if _DEPTH_FRAME.match(name)] or image_names
    groups = defaultdict(list)
    for name in candidates:
        groups[re.sub(r"\d+", "#", name)].append(name)
    depth_names = []
    for group in groups.values():
        if any(is_depth_image(directory / name) for name in group[:2]):
            depth_names += group
    if not depth_names and is_depth_directory(directory.name):
        return image_names
    return depth_names


def select_depth_images(directory: Path, names: Iterable[str]) -> list[str]:
    """Select the depth images of the format that has the most files.

    Parameters
    ----------
    directory
        The directory that contains the files.
    names
        The names of its files.

    Returns
    -------
    list of str
        A subset of `find_depth_images`.
    """
    depth_names = find_depth_images(directory, names)
    by_format = (
        [name for name in depth_names if name.lower().endswith(suffix)] for suffix in DEPTH_SUFFIXES
    )
    return max(by_format, key=len)


def has_depth_images(directory: Path, names: list[str]) -> bool:
    """Return whether a directory contains a recording of depth images.

    Parameters
    ----------
    directory
        The directory.
    names
        The names of its files.

    Returns
    -------
    bool
        True for two or more depth images, or for one in a directory named `depth*`.
    """
    min_count = 1 if is_depth_directory(directory.name) else 2
    return len(select_depth_images(directory, names)) >= min_count


def is_depth_directory(name: str) -> bool:
    """Return whether a directory is named as the depth stream of a recording.

    Parameters
    ----------
    name
        The name of the directory.

    Returns
    -------
    bool
        True if `name` starts with `depth`, `aligned_depth` or `registered_depth`, in any case.
    """
    return bool(_DEPTH_DIRECTORY.match(name))


def find_color_directory(depth_directory: Path) -> Path:
    """Find the directory of the color images that accompany depth images.

    Parameters
    ----------
    depth_directory
        The directory of the depth images. If it is named `depth*`, its parent is the root of the
        recording. Otherwise it is the root itself.

    Returns
    -------
    Path
        The first subdirectory of the root with one of `COLOR_DIRECTORY_PREFIXES`, or else the root
        if it contains several images, or else `depth_directory`.
    """
    root = depth_directory.parent if is_depth_directory(depth_directory.name) else depth_directory
    for path in sorted(root.iterdir()):
        if path.name.lower().startswith(COLOR_DIRECTORY_PREFIXES) and is_dir(path):
            return path
    return root if len(list_files(root, IMAGE_SUFFIXES).files) > 1 else depth_directory


def _list_calibration(source: Source, intrinsics_path: Path) -> list[Listing]:
    """List the calibration files of a recording of depth images."""
    if source.is_single_file or not is_dir(source.path):
        directories = [source.path.parent]
    else:
        directories = [source.path, find_color_directory(source.path)]
        directories += [source.path.parent] if is_depth_directory(source.path.name) else []
    return list(map(list_files, find_calibration_files(directories, intrinsics_path)))


def _list_gltf_buffers(directory: Path, names: list[str]) -> list[Listing]:
    """List the `.bin` files of a directory, and any other buffer of the glTF files `names`."""
    paths = [directory / name for name in names if get_mesh_format(name) in ("gltf", "glb")]

    def find_other_buffers(path: Path) -> list[Path]:
        try:
            uris = [buffer.get("uri", "data:") for buffer in _read_gltf_json(path)["buffers"]]
            buffers = [resolve_file_uri(path, uri) for uri in uris if not uri.startswith("data:")]
        except _GLTF_ERRORS:  # reported when the file is read
            return []
        return [
            buffer
            for buffer in buffers
            if buffer
            and (buffer.parent, buffer.suffix, path.suffix) != (directory, ".bin", ".gltf")
        ]

    has_gltf = any(name.lower().endswith(".gltf") for name in names)
    listings = [list_files(directory, (".bin",))] if has_gltf else []
    # Frames share one layout, so the first shows whether all must be parsed.
    if paths and find_other_buffers(paths[0]):
        buffers = {buffer for path in paths for buffer in find_other_buffers(path)}
        listings += map(list_files, sorted(buffers))
    return listings


def _is_depth_stack(path: Path) -> bool:
    """Return whether a file contains depth images by frame, and is not named as other data."""
    words = split_words([path.stem])
    is_other_data = is_auxiliary_path([path.parent.name, path.stem]) or STREAM_WORDS & set(words)
    return ("depth" in words or not is_other_data) and is_depth_stack(path)


def _select_animations(directory: Path, gltf_names: list[str]) -> list[str]:
    """Select the glTF files that are recordings, including malformed files among animated ones."""
    # A directory of static frames is recognized from its first and last file alone.
    if not any(_is_animated(directory / name) for name in {*gltf_names[:1], *gltf_names[-1:]}):
        return []
    return [name for name in gltf_names if _is_animated(directory / name) is not False]


def _is_animated(path: Path) -> bool | None:
    """Return whether a glTF or GLB file has animations, or None if its JSON is malformed."""
    is_text = path.suffix.lower() == ".gltf"
    if is_text and b'"animations"' not in read_prefix(path, MAX_GLTF_JSON_BYTES):
        return False
    try:
        return bool(_read_gltf_json(path).get("animations"))
    except _GLTF_ERRORS:
        return None


def _read_gltf_json(path: Path) -> Any:
    """Parse the JSON of a glTF or GLB file, without reading its binary chunk."""
    if path.suffix.lower() == ".gltf":
        return json.loads(read_prefix(path, MAX_GLTF_JSON_BYTES))
    [json_length] = _GLB_HEADER.unpack(read_prefix(path, _GLB_HEADER.size))
    json_end = _GLB_HEADER.size + min(json_length, MAX_GLTF_JSON_BYTES)
    return json.loads(read_prefix(path, json_end)[_GLB_HEADER.size :])


def _is_vertex_cache(path: Path, has_sidecar: bool) -> bool:
    """Return whether a `.pc2` or `.npy` file contains the vertices of a surface by frame."""
    if path.suffix.lower() == ".pc2":
        return True
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError, EOFError, FileNotFoundError, PermissionError:
        return has_sidecar  # the reader then reports the invalid file by name
    is_color_image = array.dtype == np.uint8
    return not is_color_image and array.shape[2:] == (3,) and array.shape[1] >= MIN_VERTEX_COUNT


def read_prefix(path: Path, max_bytes: int) -> bytes:
    """Read the start of a file. Return no bytes if it is missing or access is denied."""
    try:
        with path.open("rb") as file:
            return file.read(min(max_bytes, path.stat().st_size))
    except FileNotFoundError, PermissionError:  # reported when the frame is read
        return b""
