"""Distinguish generated files from user files, which face4d never deletes or overwrites.

A file inside a store is generated if its path follows the schema. Any other file is generated if
it matches a checksum in its output's provenance record, so an edited result is a user file.
"""

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Self

from face4d.runtime.fingerprints import DIGEST_LENGTH
from face4d.runtime.provenance import ProvenanceIndex, is_store
from face4d.store import format_v1, layout
from face4d.store.attributes import read_raw_attributes
from face4d.store.schema import ARRAY_SPECS, LABELED_DIMENSIONS
from face4d.utils.errors import Face4dError
from face4d.utils.filesystem import is_dir, is_file, iter_files

SNAKEMAKE_TIMESTAMP_FILE = ".snakemake_timestamp"
"""The file in which Snakemake keeps the modification time of a directory output."""
MAX_LOG_LINE_BYTES = 4096
"""The number of bytes that are read to recognize a log."""
_ARRAY_NAMES = "|".join([*ARRAY_SPECS, *format_v1.REMOVED_ARRAY_SPECS, *LABELED_DIMENSIONS])
_STORE_FILE_PATTERN = re.compile(rf"zarr\.json|({_ARRAY_NAMES})/(zarr\.json|c[/\d]*)")
_LOG_START_PATTERN = re.compile(rb"\Z|Traceback |.+: [\d.]+ s, digest ")


class OutputConflictError(Face4dError):
    """A user file occupies a path that the run would replace or delete."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Create the error with its standard message.

        Parameters
        ----------
        path
            The user's file or directory.

        Returns
        -------
        OutputConflictError
            An error whose message names `path` and the remedies.
        """
        return cls(
            f"the results would replace {path}, which face4d did not write or which has been"
            " edited: move it, or choose another results directory"
        )


def list_files(output: Path) -> list[str]:
    """List the files of an output, without following symbolic links.

    Parameters
    ----------
    output
        The path of a file or a directory, which need not exist.

    Returns
    -------
    list of str
        Paths relative to `output`, except Snakemake's timestamp. A single file or link is `.`.
    """
    if output.is_symlink() or not is_dir(output):
        return ["."] if os.path.lexists(output) else []
    paths = (path for path in iter_files(output) if path.name != SNAKEMAKE_TIMESTAMP_FILE)
    return [str(path.relative_to(output)) for path in paths]


def compute_checksums(output: Path, exclude: Collection[str] = ()) -> dict[str, list[str]]:
    """Compute the checksums of an output's files, in the form of `Provenance.written`.

    Parameters
    ----------
    output
        The path of a file or a directory, which need not exist.
    exclude
        The relative paths to skip.

    Returns
    -------
    dict
        A list of one checksum for each path of `list_files`.
    """
    names = (name for name in list_files(output) if name not in exclude)
    return {name: [_compute_checksum(output / name)] for name in names}


def find_user_files(output: Path, index: ProvenanceIndex) -> list[str]:
    """Check that an output may be replaced, and list the files that a user has added to it.

    Parameters
    ----------
    output
        The absolute path of an output, which need not exist.
    index
        The provenance records of the results directory.

    Returns
    -------
    list of str
        Paths relative to `output`. The list is empty unless `output` is a directory.

    Raises
    ------
    OutputConflictError
        If face4d did not generate `output`, or one of its generated files has been edited.
    """
    names, generated_names = list_files(output), set(list_generated_names(output, index))
    user_names = [name for name in names if name not in generated_names]
    if is_store(output):
        if names == ["."] or _is_foreign_store(output):
            raise OutputConflictError.from_path(output)
        return user_names
    checksums = index[output].written
    if edited_names := [name for name in user_names if name in checksums]:
        raise OutputConflictError.from_path(output / edited_names[0])
    if names and not generated_names and (names == ["."] or not checksums):
        raise OutputConflictError.from_path(output)
    return user_names


def list_generated_names(output: Path, index: ProvenanceIndex) -> list[str]:
    """List the files of an output that face4d has generated, and that nobody has edited.

    Parameters
    ----------
    output
        The absolute path of an output, which need not exist.
    index
        The provenance records of the results directory.

    Returns
    -------
    list of str
        A subset of `list_files(output)`.
    """
    names = list_files(output)
    if is_store(output):
        return [] if _is_foreign_store(output) else [*filter(_STORE_FILE_PATTERN.fullmatch, names)]
    if not names or output.is_relative_to(index.results_directory / layout.PRIVATE):
        return names
    if not index.has_record_file(output):
        generated_paths = format_v1.list_generated_files(index.results_directory)
        return [name for name in names if output / name in generated_paths]
    checksums = index[output].written
    return [
        name
        for name in names
        if name in checksums
        and not (output / name).is_symlink()
        and _compute_checksum(output / name) in checksums[name]
    ]


def check_log_replaceable(log_path: Path) -> None:
    """Check that a job's log path holds no user file, since Snakemake deletes it before the job.

    Parameters
    ----------
    log_path
        The path of the log, which need not exist.

    Raises
    ------
    OutputConflictError
        If the file is neither empty nor starts like the log of a `Job`.
    """
    if is_file(log_path) and not is_job_log(log_path):
        raise OutputConflictError.from_path(log_path)


def is_job_log(path: Path) -> bool:
    """Return whether the file at `path` is empty or starts like the log of a `Job`."""
    with path.open("rb") as file:
        return bool(_LOG_START_PATTERN.match(file.readline(MAX_LOG_LINE_BYTES)))


def _is_foreign_store(store_path: Path) -> bool:
    """Return whether another program has written the attributes of a store."""
    attrs = read_raw_attributes(store_path)
    return bool(attrs) and "format_version" not in attrs


def _compute_checksum(path: Path) -> str:
    """Return the truncated SHA-256 hash of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
