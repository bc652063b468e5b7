"""The input files of each sequence, and the fingerprints by which the rules detect changes."""

import os
from dataclasses import replace
from functools import cache
from operator import methodcaller
from pathlib import Path

from face4d.dataset.sequence import Sequence
from face4d.io.file_names import LANDMARK_SUFFIXES, TEXTURE_SUFFIXES
from face4d.io.listing import Listing, compute_fingerprint, is_directory_entry, list_files
from face4d.io.sources.depth_stack import find_color_stack
from face4d.io.sources.detection import find_color_directory
from face4d.io.sources.directory_scan import detect_source
from face4d.io.sources.directory_tree import scan_directory_tree
from face4d.utils.filesystem import is_dir

MAX_TEXTURE_DEPTH = 4
"""The number of directory levels below a recording in which changed textures are detected."""


class ScanFiles:
    """Lists each directory once for a run.

    Parameters
    ----------
    landmark_root
        The setting `landmarks`. If None, landmark files lie with the scans.
    is_demo
        Whether a rule writes the scans. Then Snakemake tracks them, and they have no fingerprint.
    """

    def __init__(self, landmark_root: str | None, is_demo: bool) -> None:
        self._landmark_root, self._is_demo = landmark_root, is_demo
        self._list_directory = cache(list_files)
        self._list_source = cache(methodcaller("list_files"))
        self._list_textures = cache(_list_textures)

    def list_frames(self, sequence: Sequence) -> Listing:
        """List the files that hold a sequence's geometry.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        Listing
            Their names, sizes and modification times.
        """
        return self._list_source(sequence.source)

    def locate_landmarks(self, sequence: Sequence) -> tuple[Path, str]:
        """Locate a sequence's landmark files.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        directory : Path
            The directory that would hold them.
        prefix : str
            How their names start, if the directory serves several sequences.
        """
        if not self._landmark_root:
            return sequence.directory, ""
        if is_dir(directory := Path(self._landmark_root, sequence.id)):
            return directory, ""
        return Path(self._landmark_root), sequence.id.replace("/", "_") + "_"

    def list_landmarks(self, sequence: Sequence) -> Listing:
        """List all landmark files in the directory that `locate_landmarks` gives.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        Listing
            Their names, sizes and modification times.
        """
        directory, _ = self.locate_landmarks(sequence)
        return self._list_directory(directory, LANDMARK_SUFFIXES)

    def fingerprint_frames(self, sequence: Sequence) -> str | None:
        """Fingerprint a sequence's geometry files.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        str or None
            A digest, or None in the demo.
        """
        return None if self._is_demo else self.list_frames(sequence).fingerprint

    def fingerprint_landmarks(self, sequence: Sequence) -> str | None:
        """Fingerprint a sequence's landmark files.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        str or None
            A digest, or None in the demo.
        """
        return None if self._is_demo else self.list_landmarks(sequence).fingerprint

    def fingerprint_images(self, sequence: Sequence) -> str | None:
        """Fingerprint a sequence's texture images and material files, including subdirectories.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        str or None
            A digest, or None in the demo.
        """
        if self._is_demo:
            return None
        source = sequence.source
        if source.kind == "depth":
            directory = find_color_directory(source.path)
            return self._list_directory(directory, TEXTURE_SUFFIXES).fingerprint
        if source.kind == "depth_stack":
            return compute_fingerprint(find_color_stack(source.path))
        return self._list_textures(sequence.directory).fingerprint

    def fingerprint_neutral(self, sequence: Sequence) -> str | int | None:
        """Fingerprint the neutral reference that the sample sheet names.

        Parameters
        ----------
        sequence
            A selected sequence.

        Returns
        -------
        str, int or None
            The digest of a file, the number of a frame, or None without a reference.
        """
        neutral = sequence.neutral
        return (
            detect_source(neutral).list_files().fingerprint
            if isinstance(neutral, Path)
            else neutral
        )


def _list_textures(directory: Path) -> Listing:
    """List the texture files in a tree, except in results and in other recordings' directories."""
    listing = list_files(directory, TEXTURE_SUFFIXES)
    if not is_dir(directory) or not any(map(is_directory_entry, list(os.scandir(directory)))):
        return listing
    tree = scan_directory_tree(directory, max_depth=MAX_TEXTURE_DEPTH)
    recordings = {parts for parts, contents in tree.items() if parts and contents.has_frames}
    nested_listings = (
        list_files(directory.joinpath(*parts), TEXTURE_SUFFIXES)
        for parts in sorted(tree)
        if parts and not any(parts[: depth + 1] in recordings for depth in range(len(parts)))
    )
    return replace(listing, dependencies=[nested for nested in nested_listings if nested.files])
