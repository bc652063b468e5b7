"""Find the recordings in a directory tree, including those that are missing or cannot be read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from face4d.io.calibration.search import find_intrinsics_file
from face4d.io.file_categories import (
    FileCategory,
    classify_suffix,
    describe_unsupported_format,
    split_suffix,
)
from face4d.io.file_names import extract_label, get_mesh_format
from face4d.io.path_words import compute_signature, split_words
from face4d.io.sources.detection import (
    SINGLE_FILE_KINDS,
    Source,
    is_depth_directory,
)
from face4d.io.sources.directory_tree import (
    DirectoryContents,
    DirectoryTree,
    PathParts,
    collect_ancestors,
    scan_directory,
    scan_directory_tree,
)
from face4d.io.sources.unusable import UnusableSource, find_unusable_sources, is_auxiliary_within
from face4d.utils.errors import DataError
from face4d.utils.filesystem import exists, is_dir

_INTEGER = re.compile(r"\d+")


def find_sources(
    root: Path, tree: DirectoryTree, previous_paths: Iterable[PathParts] = ()
) -> dict[PathParts, Source]:
    """Find the recordings in a scanned tree.

    A directory that should contain a recording but has no frames is included as a source of
    meshes, and a recording that cannot be read as an `UnusableSource`, so that each is reported as
    excluded instead of being silently omitted.

    Parameters
    ----------
    root
        The directory that was scanned.
    tree
        The result of `scan_directory_tree`.
    previous_paths
        The recordings that had frames in an earlier run.

    Returns
    -------
    dict
        The source of each recording, by the relative path that identifies it.
    """
    sources = {
        parts: Source("meshes", root.joinpath(*parts)) for parts in _find_mesh_directories(tree)
    }
    _add_depth_sources(sources, root, tree)
    _add_single_file_sources(sources, root, tree)
    unusable = find_unusable_sources(root, tree, sources)
    explained_directories = {
        source.path.parent.relative_to(root).parts for parts, source in unusable.items() if parts
    }
    missing = {
        parts: Source("meshes", root.joinpath(*parts))
        for parts in _find_missing_recordings(tree, set(sources), previous_paths)
        if parts not in explained_directories and parts[:-1] not in unusable
    }
    return sources | missing | unusable


def detect_source(path: Path) -> Source:
    """Detect the kind of the single recording at a path.

    Parameters
    ----------
    path
        A file or directory, which need not exist.

    Returns
    -------
    Source
        The recording. If none is recognized, the kind follows the suffix and defaults to meshes.

    Raises
    ------
    DataError
        If `path` is a directory of several single-file recordings.
    """
    if not is_dir(path):
        return _detect_file_source(path)
    sources = find_sources(path, scan_directory_tree(path, max_depth=1))
    if () in sources:
        return sources[()]
    file_sources = [
        source
        for source in sources.values()
        if source.path.parent == path and source.is_single_file
    ]
    file_sources = [source for source in file_sources if source.kind != "unusable"] or file_sources
    if len(file_sources) > 1:
        raise DataError(
            f"{path} contains {len(file_sources)} recordings: specify one,"
            f" such as {file_sources[0].path.name}"
        )
    return file_sources[0] if file_sources else Source("meshes", path)


def _detect_file_source(path: Path) -> Source:
    """Detect the kind of a file. Its directory is scanned for a sidecar."""
    if exists(path):
        contents, _ = scan_directory(path.parent)
        for source in contents.single_file_sources:
            if source.path.name == path.name:
                return _attach_intrinsics(source, path.parent)
    if get_mesh_format(path.name):
        return Source("meshes", path)
    if kind := SINGLE_FILE_KINDS.get(path.suffix.lower()):
        return Source(kind, path)
    _, suffix = split_suffix(path.name)
    if exists(path) and classify_suffix(suffix) not in (FileCategory.BINARY, FileCategory.DOCUMENT):
        return UnusableSource("unusable", path, reason=describe_unsupported_format(suffix))
    return Source("meshes", path)


def _find_mesh_directories(tree: DirectoryTree) -> list[PathParts]:
    """Find the mesh sequences. A single mesh with or above other recordings is a reference."""
    ancestors = collect_ancestors(parts for parts, contents in tree.items() if contents.has_frames)
    directories = []
    for parts, contents in tree.items():
        has_other_recordings = (
            parts in ancestors or contents.has_depth_images or contents.single_file_sources
        )
        min_mesh_count = 2 if has_other_recordings else 1
        if contents.mesh_count >= min_mesh_count:
            directories.append(parts)
    return directories


def _add_depth_sources(sources: dict[PathParts, Source], root: Path, tree: DirectoryTree) -> None:
    """Add the directories of depth images to `sources`, which contains the mesh sequences."""
    # The directories that have been added, by their parent.
    siblings = defaultdict(list)
    for parts in filter(None, sources):
        siblings[parts[:-1]].append(parts)
    mesh_directories = set(sources)
    search_root = root.parent if is_depth_directory(root.name) else root
    depth_paths = [parts for parts, contents in tree.items() if contents.has_depth_images]
    for parts in sorted(depth_paths, key=_rank_depth_directory):
        parent = parts[:-1]
        neighbors = [*siblings[parent], *({parent} & mesh_directories)]
        if parts and any(_is_stream_of(parts, neighbor, tree) for neighbor in neighbors):
            continue
        is_named_depth = parts and is_depth_directory(parts[-1])
        key = parent if is_named_depth and parent not in sources else parts
        directory = root.joinpath(*parts)
        sources[key] = Source("depth", directory, find_intrinsics_file(directory, search_root))
        if is_named_depth:
            siblings[parent].append(parts)


def _rank_depth_directory(parts: PathParts) -> tuple[int, bool, PathParts]:
    """Return a sort key that puts a parent first, and `depth*` before its siblings."""
    return len(parts), not (parts and is_depth_directory(parts[-1])), parts


def _is_stream_of(parts: PathParts, recording_parts: PathParts, tree: DirectoryTree) -> bool:
    """Return whether 16-bit images are infrared or renderings of a sibling or parent recording."""
    parent_signature = compute_signature(parts[:-1])
    is_generic = compute_signature(parts) == parent_signature
    is_recording_generic = compute_signature(recording_parts) == parent_signature
    if is_generic and is_recording_generic:
        return True
    if tree[parts].frame_count != tree[recording_parts].frame_count:
        return False
    has_stream_word = len(compute_signature(parts[-1:])) < len(split_words(parts[-1:]))
    return is_generic or (
        is_recording_generic and (has_stream_word or is_depth_directory(parts[-1]))
    )


def _add_single_file_sources(
    sources: dict[PathParts, Source], root: Path, tree: DirectoryTree
) -> None:
    """Add the single-file recordings to `sources`, each under the shortest informative path."""
    for parts, contents in tree.items():
        for source in contents.single_file_sources:
            needs_stem = (
                not parts
                or len(contents.single_file_sources) > 1
                or extract_label(source.path.stem, parts)
            )
            key = (*parts, source.path.stem) if needs_stem else parts
            if key in sources:
                key = (*parts, source.path.name)
            sources[key] = _attach_intrinsics(source, root)


def _attach_intrinsics(source: Source, root: Path) -> Source:
    """Return a single-file recording, with its intrinsics within `root` if it requires any."""
    if source.kind != "depth_stack":
        return source
    return replace(source, sidecar=find_intrinsics_file(source.path.parent, root))


def _find_missing_recordings(
    tree: DirectoryTree, recording_paths: set[PathParts], previous_paths: Iterable[PathParts]
) -> list[PathParts]:
    """Find the leaf directories without frames whose name or position suggests a recording."""
    ancestors = collect_ancestors(recording_paths)
    leaf_recordings = recording_paths - ancestors
    recording_parents = {parts[:-1] for parts in recording_paths if len(parts) > 1}
    recording_signatures = set(map(compute_signature, recording_paths))
    inner_directories = {parts[:-1] for parts in tree if parts}
    labels_by_depth = {(len(parts), parts[-1]) for parts in recording_paths if len(parts) > 1}
    subject_patterns = {_INTEGER.sub("0", parts[0]) for parts in recording_paths if parts}
    previously_populated = {
        parts[:depth] for parts in previous_paths for depth in range(1, len(parts) + 1)
    }

    def is_missing_recording(parts: PathParts, contents: DirectoryContents) -> bool:
        if not parts or contents.has_frames:
            return False
        if parts in inner_directories or parts in recording_paths:
            return False
        is_auxiliary = is_auxiliary_within(parts, ancestors)
        if contents.is_broken_link and compute_signature(parts[-1:]) and not is_auxiliary:
            return not split_suffix(parts[-1])[1] or parts[:-1] not in leaf_recordings
        if any(parts[:depth] in leaf_recordings for depth in range(len(parts))):
            return False  # a subdirectory of a recording, such as an empty `textures`
        if parts in previously_populated or (len(parts), parts[-1]) in labels_by_depth:
            return True
        if parts[:1] not in ancestors and _INTEGER.sub("0", parts[0]) in subject_patterns:
            return True
        if is_auxiliary or compute_signature(parts) in recording_signatures:
            return False
        if parts[:-1] in recording_parents:
            return not contents.companion_count
        is_empty = contents in (DirectoryContents(), DirectoryContents(is_broken_link=True))
        return is_empty and (len(parts) == 1 or parts[:-1] in ancestors)

    return [parts for parts, contents in tree.items() if is_missing_recording(parts, contents)]
