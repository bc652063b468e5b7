"""Find the calibration files of depth images, by their contents."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from face4d.io.calibration.documents import (
    CALIBRATION_PATTERN,
    CALIBRATION_SUFFIXES,
    INTRINSICS_PATTERN,
    MAX_CALIBRATION_BYTES,
    read_calibration_text,
)
from face4d.io.listing import is_directory_entry, list_files
from face4d.utils.filesystem import is_dir

_CALIBRATION_DIRECTORY = re.compile(r"intrinsics?|calib(rations?)?|camera_info", re.IGNORECASE)


def find_intrinsics_file(directory: Path, root: Path) -> Path | None:
    """Find the nearest file that contains intrinsics.

    Each directory is followed by its subdirectories with a name such as `calibration`.

    Parameters
    ----------
    directory
        The directory at which the search starts.
    root
        The last ancestor of `directory` to search.

    Returns
    -------
    Path or None
        The file. Of several in one directory, the first. The reader takes all of them into account.
    """
    ancestors = [parent for parent in directory.parents if parent.is_relative_to(root)]
    for current in _iter_search_directories([directory, *ancestors]):
        if (path := next(_iter_matching_files(current, INTRINSICS_PATTERN), None)) is not None:
            return path
    return None


def find_calibration_files(stream_directories: list[Path], intrinsics_path: Path) -> list[Path]:
    """Find the files with intrinsics, extrinsics or a depth scale that apply to a recording.

    Parameters
    ----------
    stream_directories
        The directory of the depth images, and then any others of the recording.
    intrinsics_path
        The result of `find_intrinsics_file`.

    Returns
    -------
    list of Path
        The sorted files in those directories, and above them up to the level of `intrinsics_path`.
    """
    depth_directory = stream_directories[0]
    top = next(path for path in intrinsics_path.parents if depth_directory.is_relative_to(path))
    directories = {intrinsics_path.parent, *stream_directories}
    directories.update(path for path in depth_directory.parents if path.is_relative_to(top))
    return sorted(
        path
        for directory in directories
        for path in _iter_matching_files(directory, CALIBRATION_PATTERN)
    )


def _iter_search_directories(directories: Iterable[Path]) -> Iterator[Path]:
    """Yield each directory, and then its subdirectories that are named after calibration."""
    for directory in filter(is_dir, directories):
        yield directory
        yield from sorted(
            Path(entry)
            for entry in os.scandir(directory)
            if _CALIBRATION_DIRECTORY.fullmatch(entry.name) and is_directory_entry(entry)
        )


def _iter_matching_files(directory: Path, pattern: re.Pattern[bytes]) -> Iterator[Path]:
    """Yield the calibration files whose text matches `pattern`, or whose name does."""
    for file in list_files(directory, CALIBRATION_SUFFIXES).files:
        path = directory / file.name
        if file.size < MAX_CALIBRATION_BYTES and not file.problem:
            text = read_calibration_text(path).replace(b"\0", b"")  # for UTF-16
            if text and pattern.search(os.fsencode(file.name) + b"\n" + text):
                yield path
