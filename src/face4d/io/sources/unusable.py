"""Recordings that cannot be read, which are listed with their reason instead of being omitted."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from face4d.io.file_categories import FileCategory
from face4d.io.file_names import extract_label
from face4d.io.listing import ListedFile, Listing
from face4d.io.path_words import PathSignature, compute_signature, is_auxiliary_path, split_words
from face4d.io.sources.detection import Source
from face4d.io.sources.directory_tree import (
    DirectoryContents,
    DirectoryTree,
    PathParts,
    collect_ancestors,
)
from face4d.io.sources.unread_files import UnreadFiles
from face4d.utils.errors import ErrorCode


@dataclass(frozen=True)
class UnusableSource(Source):
    """A recording of the kind `"unusable"`, at the path of its first file or of its directory.

    Attributes
    ----------
    reason
        Why it cannot be read.
    code
        The error code of `reason`.
    """

    reason: str = ""
    code: ErrorCode = ErrorCode.UNREAD_RECORDING

    def list_files(self) -> Listing:
        """List the path with its problem, without accessing it.

        Returns
        -------
        Listing
            One unreadable file, whose fingerprint changes with `reason`.
        """
        return Listing(self.path, [ListedFile(self.path.name, problem=self.reason)])


def find_unusable_sources(
    root: Path, tree: DirectoryTree, sources: Mapping[PathParts, Source]
) -> dict[PathParts, Source]:
    """Find what looks like a recording but cannot be read, and accompanies no other recording.

    Parameters
    ----------
    root
        The directory that was scanned.
    tree
        The result of `scan_directory_tree`.
    sources
        The readable recordings, by the relative path that identifies each.

    Returns
    -------
    dict
        An `UnusableSource` for each recording, by a relative path that is not in `sources`.
    """
    ancestors = collect_ancestors(sources)
    index = _SignatureIndex(sources, ancestors)
    unusable: dict[PathParts, Source] = {}
    for parts, contents in tree.items():
        is_reported = contents.is_unreadable and not is_auxiliary_within(parts, ancestors)
        if is_reported and not index.is_stream_directory(parts):
            reason, code = "permission to list the directory is denied", ErrorCode.ACCESS_DENIED
            unusable[parts] = UnusableSource("unusable", root.joinpath(*parts), None, reason, code)

    # The strongest evidence comes first, so that the color of unreadable depth is its companion.
    candidates = sorted(
        (files.category, parts, files) for parts in tree for files in tree[parts].unread_files
    )
    for _, parts, files in candidates:
        is_3d_data = files.category <= FileCategory.DEPTH and files.category != FileCategory.ARCHIVE
        if is_auxiliary_within((*parts, files.title), ancestors, is_3d_data):
            continue
        if index.is_companion(parts, tree[parts], files):
            continue
        keys = _iter_keys(parts, tree[parts], files)
        key = next(
            (key for key in keys if not (key in sources or key in ancestors or key in unusable)),
            (*parts, files.name),
        )
        path = root.joinpath(*parts, files.name)
        unusable[key] = UnusableSource("unusable", path, reason=files.reason)
        index.recordings.add(compute_signature(key))
    return unusable


def is_auxiliary_within(
    parts: PathParts, ancestors: set[PathParts], is_3d_data: bool = False
) -> bool:
    """Return whether a path names documents, software or results, below the data set's own levels.

    Parameters
    ----------
    parts
        A relative path.
    ancestors
        The directories that contain readable recordings. Their names are no evidence.
    is_3d_data
        Whether the path is known to contain 3D data.

    Returns
    -------
    bool
        Whether `is_auxiliary_path` holds for the other components.
    """
    names = [name for depth, name in enumerate(parts, 1) if parts[:depth] not in ancestors]
    return is_auxiliary_path(names, is_3d_data)


class _SignatureIndex:
    """The signatures of the known recordings, and of the directories above them."""

    def __init__(self, recordings: Iterable[PathParts], ancestors: Iterable[PathParts]) -> None:
        self.recordings = set(map(compute_signature, recordings))
        self.ancestors = set(map(compute_signature, ancestors))

    def is_stream_directory(self, parts: PathParts) -> bool:
        """Return whether a directory is named as a part of a recording, such as its `textures`."""
        return compute_signature(parts) in self.recordings and not compute_signature(parts[-1:])

    def is_companion(
        self, parts: PathParts, contents: DirectoryContents, files: UnreadFiles
    ) -> bool:
        """Return whether `files`, in the directory `parts`, belong to a known recording."""
        if files.is_series and contents.frame_count > 1:
            # `find_unread_files` has removed the copies of the frames in other formats.
            if files.category is FileCategory.DEPTH:
                return not compute_signature([files.title])
            return files.category > FileCategory.DEPTH
        if files.category is FileCategory.IMAGE and contents.has_frames:
            return True  # textures
        signature = _compute_file_signature(parts, files.title)
        if signature in self.recordings:
            return True
        if files.is_series and compute_signature(parts) in self.recordings:
            return True
        if files.category is FileCategory.ARCHIVE:
            return signature in self.ancestors  # it has been extracted
        is_within_recording = any(
            compute_signature(parts[:depth]) in self.recordings for depth in range(len(parts) + 1)
        )
        is_weak_evidence = files.category >= FileCategory.BINARY
        return is_weak_evidence and (is_within_recording or signature in self.ancestors)


def _compute_file_signature(parts: PathParts, title: str) -> PathSignature:
    """Return the signature of a file, whose title may repeat the names of its directories."""
    words = split_words([title])
    for name in parts:
        name_words = split_words([name])
        if words[: len(name_words)] == name_words:
            words = words[len(name_words) :]
    return compute_signature([*parts, *words])


def _iter_keys(
    parts: PathParts, contents: DirectoryContents, files: UnreadFiles
) -> Iterator[PathParts]:
    """Yield the paths that could identify `files`, in the order in which a reader would choose."""
    if files.is_series:
        yield parts if compute_signature(parts[-1:]) else parts[:-1]
    elif parts and len(contents.unread_files) == 1 and not extract_label(files.title, parts):
        yield parts
    if files.title:
        yield (*parts, files.title)
