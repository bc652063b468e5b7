"""Find the files of one directory that look like a recording, and that no reader uses."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from face4d.io.file_categories import (
    TABLE_SUFFIXES,
    FileCategory,
    classify_suffix,
    describe_unsupported_format,
    split_suffix,
)
from face4d.io.file_names import get_mesh_format
from face4d.io.listing import list_files
from face4d.io.path_words import compute_signature, split_words
from face4d.io.sources.detection import has_depth_images, read_prefix

MIN_SERIES_LENGTHS = {
    FileCategory.FRAME: 2,
    FileCategory.DEPTH: 2,
    FileCategory.SCENE: 3,
    FileCategory.BINARY: 3,
    FileCategory.IMAGE: 3,
}
"""How many numbered files make a series of frames. Pairs of the last three kinds are common."""
MULTI_FRAME_CATEGORIES = (
    FileCategory.SCENE, FileCategory.CONTAINER, FileCategory.ARCHIVE, FileCategory.VIDEO,
)  # fmt: skip
"""One file of these categories can contain a complete recording."""
MIN_BINARY_BYTES = 1 << 20
"""A smaller array, or file in an unknown format, cannot contain the frames of a face."""
MIN_POINT_ROW_COUNT = 1000
"""A table with fewer rows of coordinates contains landmarks."""
MAX_INSPECTED_TABLE_BYTES = 1 << 17
MAX_INSPECTED_ARCHIVE_BYTES = 8 << 20
"""A larger ZIP file counts as a recording unopened, because its index may be slow to parse."""

_POINT_ROW = re.compile(rb"^[ \t]*+(?:-?\d++\.\d[\d.eE+-]*+[ \t,;]*+){3}.{0,100}$", re.MULTILINE)
_INTEGER = re.compile(r"\d+")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


class UnreadFiles(NamedTuple):
    """One file, or one series of numbered files, that may be a recording.

    Attributes
    ----------
    name
        The name of the first file.
    title
        The stem of a single file, or the stem of a series without its last number.
    category
        What the files contain.
    reason
        Why they are not read.
    is_series
        Whether each file is one frame.
    """

    name: str
    title: str
    category: FileCategory
    reason: str
    is_series: bool


def find_unread_files(
    directory: Path, names: list[str], frame_names: list[str]
) -> list[UnreadFiles]:
    """Find the files that may be a recording, other than copies of the frames in another format.

    Parameters
    ----------
    directory
        The directory that contains the files.
    names
        The names of the files that no reader uses.
    frame_names
        The names of the meshes or depth images that are read.

    Returns
    -------
    list of UnreadFiles
        The candidates. Their paths decide whether they only accompany another recording.
    """
    unread: list[UnreadFiles] = []
    for (pattern, suffix), group in _group_by_pattern(names).items():
        category = classify_suffix(suffix)
        is_table_series = suffix in TABLE_SUFFIXES and len(group) > 1
        if is_table_series and _is_point_table(directory / group[0]):
            category = FileCategory.FRAME
        if category is FileCategory.DOCUMENT:
            continue
        is_named_depth = "depth" in split_words([directory.name, pattern])
        if is_named_depth and category in (FileCategory.BINARY, FileCategory.IMAGE):
            category = FileCategory.DEPTH
        if category not in MIN_SERIES_LENGTHS or "#" not in pattern:
            unread += _iter_single_files(directory, group, suffix)
        elif frame_names and _is_named_like_frames(pattern, frame_names):
            if other_frames := _select_other_frames(group, category, frame_names):
                unread.append(_describe_series(other_frames, FileCategory.FRAME, frame_names))
        elif frame_names and category is FileCategory.IMAGE and has_depth_images(directory, group):
            files = _describe_series(group, FileCategory.DEPTH, frame_names)
            unread.append(files._replace(reason="a second recording needs a directory of its own"))
        elif len(group) >= MIN_SERIES_LENGTHS[category]:
            unread.append(_describe_series(group, category, frame_names))
        else:
            unread += _iter_single_files(directory, group, suffix)
    return unread


def _group_by_pattern(names: list[str]) -> dict[tuple[str, str], list[str]]:
    """Group sorted names by their stem with each number replaced by `#`, and by their suffix."""
    # Names are first grouped by their characters, which is several times faster than parsing each.
    similar_names = defaultdict(list)
    for name in names:
        similar_names[name.translate(_DIGITS_TO_ZERO), name.rpartition(".")[2]].append(name)
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for group in similar_names.values():
        stem, suffix = split_suffix(group[0])
        groups[_INTEGER.sub("#", stem), suffix] += group
    return {key: sorted(group) for key, group in groups.items()}


def _is_named_like_frames(pattern: str, frame_names: list[str]) -> bool:
    """Return whether `pattern` differs from the frames' only in words such as `mesh` or `cloud`."""
    frame_stem, _ = split_suffix(frame_names[len(frame_names) // 2])
    frame_pattern = _INTEGER.sub("#", frame_stem)
    has_same_words = compute_signature([pattern]) in ((), compute_signature([frame_pattern]))
    return has_same_words and pattern.count("#") == frame_pattern.count("#")


def _select_other_frames(
    names: list[str], category: FileCategory, frame_names: list[str]
) -> list[str]:
    """Select the files that contain geometry, and whose numbers no frame has."""
    if category is FileCategory.IMAGE:
        return []
    frame_numbers = set(map(_parse_numbers, frame_names))
    other_names = [name for name in names if _parse_numbers(name) not in frame_numbers]
    # Binary files that share numbers with the frames accompany them, even if there are more.
    is_geometry = category <= FileCategory.SCENE or other_names == names
    return other_names if is_geometry else []


def _parse_numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, _INTEGER.findall(split_suffix(name)[0])))


def _describe_series(
    names: list[str], category: FileCategory, frame_names: list[str]
) -> UnreadFiles:
    """Summarize the numbered files `names`, which share a pattern and a suffix."""
    stem, suffix = split_suffix(names[0])
    if get_mesh_format(names[0]):
        reason = (
            f"only the most frequent format of a directory is read, that of {frame_names[0]}:"
            " convert these files, or move them to a directory of their own"
        )
    else:
        reason = describe_unsupported_format(suffix)
    if len(names) > 1:
        reason = f"the first of {len(names):,} numbered files; {reason}"
    title = re.sub(r"\d+(?=\D*$)", "", stem).strip(" _-.")
    return UnreadFiles(names[0], title, category, reason, is_series=True)


def _iter_single_files(directory: Path, names: list[str], suffix: str) -> Iterator[UnreadFiles]:
    """Yield the files among `names` that may each contain a complete recording."""
    category = classify_suffix(suffix)
    for name in names:
        if category is FileCategory.BINARY:
            is_candidate = _get_file_size(directory / name) >= MIN_BINARY_BYTES
        elif suffix == ".zip":
            is_candidate = not _is_document_archive(directory / name)
        else:
            is_candidate = category in MULTI_FRAME_CATEGORIES
        if is_candidate:
            reason = describe_unsupported_format(suffix)
            yield UnreadFiles(name, split_suffix(name)[0], category, reason, is_series=False)


def _is_point_table(path: Path) -> bool:
    """Return whether many rows of a text file start with three decimal numbers."""
    text = read_prefix(path, MAX_INSPECTED_TABLE_BYTES)
    return len(_POINT_ROW.findall(text)) >= MIN_POINT_ROW_COUNT


def _is_document_archive(path: Path) -> bool:
    """Return whether a ZIP file is small, and lists only documents."""
    if _get_file_size(path) > MAX_INSPECTED_ARCHIVE_BYTES:
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
    except zipfile.BadZipFile, NotImplementedError, ValueError, FileNotFoundError, PermissionError:
        return False
    categories = {classify_suffix(split_suffix(name)[1]) for name in names}
    return categories == {FileCategory.DOCUMENT}


def _get_file_size(path: Path) -> int:
    """Return the size of a file in bytes, or 0 for a broken link."""
    return sum(file.size for file in list_files(path).files)
