"""Mutual exclusion between runs that write to the same results directory.

The main process holds an exclusive `flock`, which the kernel releases when that process ends. Its
cluster jobs may outlive it, so the directory also stores the current run ID as a fencing token:
a job of any other run can no longer install an output.
"""

import fcntl
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from face4d.store import layout
from face4d.utils.errors import Face4dError

LOCK_FILE = f"{layout.PRIVATE}/lock"
"""The file that the main process locks for its lifetime."""
HOLDER_FILE = f"{layout.PRIVATE}/holder"
"""The file that contains the ID of the run that last acquired the lock."""
RUN_ID_PATTERN = re.compile(r"\d{4}-\d\d-\d\d_\d\d\.\d\d\.\d\d_[0-9a-f]{4}")
"""Matches the results of `generate_run_id`."""


def generate_run_id() -> str:
    """Return a unique run ID, which starts with the local time and is a valid file name."""
    return f"{time.strftime('%Y-%m-%d_%H.%M.%S')}_{secrets.token_hex(2)}"


def acquire_lock(results_directory: Path, run_id: str) -> None:
    """Lock a results directory until this process ends, and fence off all earlier runs.

    Parameters
    ----------
    results_directory
        The directory to lock. It is created if necessary.
    run_id
        The ID of the run that becomes the lock holder.

    Raises
    ------
    Face4dError
        If another process holds the lock.
    """
    lock_until_exit(results_directory)
    with (results_directory / HOLDER_FILE).open("a+") as holder_file:
        fcntl.flock(holder_file, fcntl.LOCK_EX)  # waits for each active `prevent_takeover` block
        holder_file.truncate(0)
        holder_file.write(run_id)


@contextmanager
def prevent_takeover(results_directory: Path, run_id: str) -> Iterator[None]:
    """Check that a run is the lock holder, and keep it so for the duration of the block.

    Parameters
    ----------
    results_directory
        A directory on which `acquire_lock` has been called, by any process.
    run_id
        The ID of the calling job's run.

    Raises
    ------
    Face4dError
        If a later run has acquired the lock.
    """
    with (results_directory / HOLDER_FILE).open() as holder_file:
        fcntl.flock(holder_file, fcntl.LOCK_SH)
        if holder_file.read() != run_id:
            raise Face4dError(f"a later run has taken over {results_directory} from run {run_id}")
        yield


@cache
def lock_until_exit(results_directory: Path) -> None:
    """Lock `LOCK_FILE`, once per process, through a descriptor that is never closed.

    Parameters
    ----------
    results_directory
        The directory to lock. Unlike `acquire_lock`, this fences off no earlier run.

    Raises
    ------
    Face4dError
        If another process holds the lock.
    """
    (lock_path := results_directory / LOCK_FILE).parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise Face4dError(f"another run is using {results_directory}") from None
