"""Open a recording with the reader for its kind."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from face4d.io.listing import BROKEN_LINK_MESSAGE, Listing
from face4d.io.recording import Recording
from face4d.io.sources.depth_images import open_depth_images
from face4d.io.sources.depth_stack import open_depth_stack
from face4d.io.sources.detection import Source, SourceKind
from face4d.io.sources.directory_scan import detect_source
from face4d.io.sources.gltf import open_gltf_animation
from face4d.io.sources.mesh_sequence import open_mesh_sequence
from face4d.io.sources.realsense import open_realsense
from face4d.io.sources.record3d import open_record3d
from face4d.io.sources.unusable import UnusableSource
from face4d.io.sources.vertex_cache import open_vertex_cache
from face4d.utils.errors import DataError, ErrorCode, attribute_errors_to
from face4d.utils.filesystem import exists

_OPENERS: dict[SourceKind, Callable[[Source, Listing], Recording]] = {
    "meshes": open_mesh_sequence,
    "depth": open_depth_images,
    "depth_stack": open_depth_stack,
    "record3d": open_record3d,
    "realsense": open_realsense,
    "registered": open_vertex_cache,
    "gltf": open_gltf_animation,
}


def open_recording(path: str | os.PathLike[str], fps: float | None = None) -> Recording:
    """Open a recording of any supported kind.

    Parameters
    ----------
    path
        A directory of meshes or depth images, or a file that contains a complete recording.
    fps
        Frame numbers per second. It is used only if the recording has no timestamps.

    Returns
    -------
    Recording
        The recording, which reads each mesh on demand.

    Raises
    ------
    DataError
        If `path` does not contain exactly one valid recording. The message names the file.
    """
    source = detect_source(Path(path))
    return replace(open_source(source, source.list_files()), fallback_fps=fps)


def open_source(source: Source, listing: Listing) -> Recording:
    """Open a recording whose kind has been detected and whose files have been listed.

    Parameters
    ----------
    source
        The kind and location of the recording.
    listing
        The result of `source.list_files()`.

    Returns
    -------
    Recording
        The recording, which reads each mesh on demand.

    Raises
    ------
    DataError
        If the recording is missing, empty or malformed. The message names the file.
    """
    with attribute_errors_to(source.path):
        if isinstance(source, UnusableSource):
            raise DataError(source.reason, code=source.code)
        if not listing.files:
            raise DataError(_describe_empty_listing(source.path), code=ErrorCode.FILE_NOT_FOUND)
        first_file = listing.files[0]
        if source.is_single_file and first_file.problem:
            raise DataError(first_file.problem, code=first_file.problem_code)
        return _OPENERS[source.kind](source, listing)


def _describe_empty_listing(path: Path) -> str:
    """Return the reason why no files were listed at `path`."""
    if exists(path):
        return "contains no frames"
    return BROKEN_LINK_MESSAGE if path.is_symlink() else "does not exist"
