"""List input files with their metadata, and fingerprint them without reading their contents."""

import errno
import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from face4d.io.file_names import get_mesh_format
from face4d.utils.errors import ErrorCode
from face4d.utils.filesystem import exists, is_dir

BROKEN_LINK_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
BROKEN_LINK_MESSAGE = "is a broken symbolic link"


class ListedFile(NamedTuple):
    """The metadata of one file.

    Its `repr` is hashed into the fingerprints that stores record, so renaming the class or a field
    makes existing results stale.

    Attributes
    ----------
    name
        The file name.
    size
        The size in bytes.
    modified
        The modification time in nanoseconds since the Unix epoch.
    problem
        The reason why the file cannot be opened, or an empty string.
    """

    name: str
    size: int = 0
    modified: int = 0
    problem: str = ""

    @property
    def problem_code(self) -> ErrorCode:
        """The error code of a non-empty `problem`."""
        is_broken_link = self.problem == BROKEN_LINK_MESSAGE
        return ErrorCode.FILE_NOT_FOUND if is_broken_link else ErrorCode.INVALID_DATA


@dataclass(frozen=True)
class Listing:
    """A snapshot of the metadata of some files.

    Attributes
    ----------
    path
        The directory or single file that was listed.
    files
        The files, sorted by name.
    dependencies
        Listings of other files that are required to read `files`, such as camera intrinsics.
    """

    path: Path
    files: list[ListedFile]
    dependencies: list[Listing] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the path and of each file's name, size, modification time and readability."""
        dependency_fingerprints = [listing.fingerprint for listing in self.dependencies]
        return hash_state([str(self.path), self.files, *dependency_fingerprints])

    @property
    def has_readable_files(self) -> bool:
        """Whether at least one file can be opened."""
        return any(not file.problem for file in self.files)


def list_files(path: Path, suffixes: tuple[str, ...] | None = None) -> Listing:
    """List the matching files of a directory, excluding hidden files and subdirectories.

    Parameters
    ----------
    path
        A directory. A file is listed by itself whatever its suffix, and a missing path gives an
        empty listing.
    suffixes
        The lowercase suffixes to include. The default is every mesh format.

    Returns
    -------
    Listing
        The files and their metadata.
    """

    def is_included(name: str) -> bool:
        if suffixes is None:
            return get_mesh_format(name) is not None
        return name.lower().endswith(suffixes) and not name.startswith(".")

    if not is_dir(path):
        return Listing(path, [_stat_file(path)] if exists(path) else [])
    entries = [entry for entry in os.scandir(path) if is_included(entry.name)]
    files = sorted(_stat_file(entry) for entry in entries if not is_directory_entry(entry))
    return Listing(path, files)


def compute_fingerprint(
    path: str | Path | None, suffixes: tuple[str, ...] | None = None
) -> str | None:
    """Compute the fingerprint of an optional input file or directory.

    Parameters
    ----------
    path
        The file or directory, or None if the input is not set.
    suffixes
        The lowercase suffixes to include from a directory. The default is every mesh format.

    Returns
    -------
    str or None
        The `Listing.fingerprint` of `path`, or None if `path` is None or an empty string.
    """
    return list_files(Path(path), suffixes).fingerprint if path else None


def hash_state(state: object) -> str:
    """Hash the `repr` of a value.

    Parameters
    ----------
    state
        A value whose `repr` is deterministic.

    Returns
    -------
    str
        The first 32 hexadecimal digits of the SHA-256 digest.
    """
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]


def is_directory_entry(entry: os.DirEntry[str]) -> bool:
    """Return whether an entry is a directory, or a symbolic link to one.

    Unlike `os.walk`, this propagates an I/O error instead of treating the entry as a file.

    Parameters
    ----------
    entry
        An entry from `os.scandir`.

    Returns
    -------
    bool
        False for a file or a broken link.
    """
    return is_dir(Path(entry)) if entry.is_symlink() else entry.is_dir()


def _stat_file(file: os.DirEntry[str] | Path) -> ListedFile:
    """Read the metadata of a file. A broken link or a denied permission becomes its `problem`."""
    try:
        stat = file.stat()
    except OSError as error:
        if error.errno not in BROKEN_LINK_ERRNOS:
            raise
        return ListedFile(file.name, problem=BROKEN_LINK_MESSAGE)
    problem = "" if os.access(file, os.R_OK) else os.strerror(errno.EACCES)
    return ListedFile(file.name, stat.st_size, stat.st_mtime_ns, problem)
