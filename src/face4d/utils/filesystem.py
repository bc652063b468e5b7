"""Existence checks that report I/O errors, and atomic writes.

The predicates of `pathlib.Path` return False on any `OSError`, so a file on a failing disk would
count as absent. The predicates here raise every error except those in `NOT_FOUND_ERRNOS`.

An output is written to a staging path in its own directory and then renamed, so that an
incomplete output never appears under its final name.
"""

import errno
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NOT_FOUND_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
"""The error numbers which mean that a path does not exist."""
_STAGING_PREFIX = re.compile(r"\A\.(partial|replaced)(-[0-9a-f]{8})?\.")


def exists(path: Path) -> bool:
    """Test whether a path exists, raising `OSError` on an I/O failure.

    Parameters
    ----------
    path
        The path to test. Symbolic links are followed.

    Returns
    -------
    bool
        True if `path` exists.
    """
    return _get_mode(path) != 0


def is_dir(path: Path) -> bool:
    """Test whether a path is a directory, raising `OSError` on an I/O failure.

    Parameters
    ----------
    path
        The path to test. Symbolic links are followed.

    Returns
    -------
    bool
        True if `path` is a directory.
    """
    return stat.S_ISDIR(_get_mode(path))


def is_file(path: Path) -> bool:
    """Test whether a path is a regular file, raising `OSError` on an I/O failure.

    Parameters
    ----------
    path
        The path to test. Symbolic links are followed.

    Returns
    -------
    bool
        True if `path` is a regular file.
    """
    return stat.S_ISREG(_get_mode(path))


def iter_files(directory: Path) -> Iterator[Path]:
    """Iterate recursively over the files in a directory.

    Parameters
    ----------
    directory
        The root of the search. If it does not exist, nothing is yielded.

    Yields
    ------
    Path
        Each file. A symbolic link counts as a file, and is not followed.
    """
    for parent, _, names in directory.walk(on_error=_raise_unless_not_found):
        yield from (parent / name for name in names)


@contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Provide a staging path for an output, and delete whatever remains there on exit.

    Parameters
    ----------
    path
        The final path of the output. Its parent directory is created.

    Yields
    ------
    Path
        A hidden sibling of `path` that no other process uses. It is not created.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    staging_path = _build_staging_path(path, "partial")
    try:
        yield staging_path
    finally:
        remove_path(staging_path)


def replace_atomically(staging_path: Path, path: Path) -> None:
    """Rename a complete output to its final path, replacing any previous output.

    Replacing a directory takes two renames. After a crash between them, `remove_staging_files`
    restores the previous directory.

    Parameters
    ----------
    staging_path
        The complete file or directory, from `stage_output`.
    path
        The final path.
    """
    if not is_dir(path):
        staging_path.replace(path)
        return
    backup_path = path.rename(_build_staging_path(path, "replaced"))
    staging_path.rename(path)
    # Rename before deleting, so that a partly deleted backup is never restored.
    remove_path(backup_path.rename(_build_staging_path(path, "partial")))


def write_text_atomically(path: Path, text: str) -> None:
    """Write a text file atomically.

    Parameters
    ----------
    path
        The file to create or replace.
    text
        The contents, which are encoded as UTF-8.
    """
    with stage_output(path) as staging_path:
        staging_path.write_text(text, "utf-8")
        replace_atomically(staging_path, path)


def remove_staging_files(path: Path) -> None:
    """Clean up after a process that was killed while it wrote an output.

    Parameters
    ----------
    path
        The final path of the output. If it is missing and a backup exists, it is restored.
    """
    for staging_path in list_staging_paths(path):
        if staging_path.name.startswith(".replaced") and not exists(path):
            staging_path.rename(path)
        remove_path(staging_path)


def list_staging_paths(path: Path) -> list[Path]:
    """List the incomplete versions and the backups of an output.

    Parameters
    ----------
    path
        The final path of the output, which need not exist.

    Returns
    -------
    list of Path
        Hidden siblings of `path`.
    """
    siblings = path.parent.iterdir() if is_dir(path.parent) else []
    staged = (sibling for sibling in siblings if _STAGING_PREFIX.match(sibling.name))
    return [sibling for sibling in staged if get_final_path(sibling) == path]


def get_final_path(path: Path) -> Path:
    """Return the output to which a staging path belongs. Any other `path` is returned unchanged.

    Examples
    --------
    >>> get_final_path(Path("results/.partial-0123abcd.model")).as_posix()
    'results/model'
    """
    return path.parent / _STAGING_PREFIX.sub("", path.name)


def list_directory(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, or an empty list if it is not a directory."""
    return sorted(directory.iterdir()) if is_dir(directory) else []


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree.

    Parameters
    ----------
    path
        The path to delete. It need not exist.
    """
    if is_dir(path):
        shutil.rmtree(path, ignore_errors=True)  # another process may be removing it too
    else:
        path.unlink(missing_ok=True)


def _get_mode(path: Path) -> int:
    """Return the `st_mode` of `path`, or 0 if it does not exist."""
    try:
        return path.stat().st_mode
    except ValueError:  # an invalid name, such as one with a null byte
        return 0
    except OSError as error:
        _raise_unless_not_found(error)
        return 0


def _raise_unless_not_found(error: OSError) -> None:
    """Raise `error`, unless it only means that a path does not exist."""
    if error.errno not in NOT_FOUND_ERRNOS:
        raise error


def _build_staging_path(path: Path, prefix: str) -> Path:
    """Return a hidden sibling of `path` whose name contains a random token."""
    return path.with_name(f".{prefix}-{secrets.token_hex(4)}.{path.name}")
