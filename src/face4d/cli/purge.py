"""The command `purge`: delete all that a results directory derives from some subjects."""

import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from face4d.report.formatting import format_count
from face4d.runtime.lock import acquire_lock, generate_run_id, lock_until_exit
from face4d.runtime.purge.execution import execute_purge
from face4d.runtime.purge.planning import SNAKEMAKE_DIRECTORY, PurgePlan, plan_purge
from face4d.runtime.purge.scope import PurgeScope
from face4d.runtime.subject_history import SubjectHistory
from face4d.store import layout
from face4d.utils.errors import DataError, ErrorCode, Face4dError
from face4d.utils.filesystem import exists

SUMMARIZED_DIRECTORIES = (layout.LOGS, layout.PRIVATE, SNAKEMAKE_DIRECTORY)
"""The directories that are listed in one line each."""


def run_command(options: Namespace) -> int:
    """List what derives from the subjects, ask for confirmation, and delete it.

    Parameters
    ----------
    options
        The parsed command line.

    Returns
    -------
    int
        The exit status.
    """
    directory = options.results.resolve()
    if not any(exists(directory / name) for name in (layout.PRIVATE, layout.COHORT)):
        raise DataError(f"{directory} is not a results directory", code=ErrorCode.FILE_NOT_FOUND)
    lock_until_exit(directory)
    scope = PurgeScope(SubjectHistory.read(directory), options.subjects)
    subjects = ", ".join(options.subjects)
    print(f"Results of {subjects} in {directory}")
    plan = plan_purge(directory, scope)
    print(*_describe_plan(plan, scope, directory), sep="\n", flush=True)
    if not options.yes:
        _request_confirmation()

    acquire_lock(directory, generate_run_id())
    # Until now, a user or a cluster job of a killed run could still change a file.
    plan = plan_purge(directory, scope)
    execute_purge(directory, scope, plan)
    print(
        f"Purged {subjects}: deleted {format_count(len(plan.deleted_files), 'file')}"
        f" and {format_count(sum(plan.filtered_tables.values()), 'row')}."
    )
    if plan.kept_paths:
        print(f"Review the {format_count(len(plan.kept_paths), 'path')} under 'Keep' yourself.")
    print(
        "Scans, the sample sheet and copies elsewhere are unchanged. Remove the subject from the"
        " scans and the sheet, and run again to update the cohort's results."
    )
    return 0


def _describe_plan(plan: PurgePlan, scope: PurgeScope, directory: Path) -> list[str]:
    """List the changes, and what is kept, by paths relative to the results directory."""
    file_counts = Counter[Path]()
    for container in plan.deleted_files.values():
        path = container.relative_to(directory)
        file_counts[Path(path.parts[0]) if path.parts[0] in SUMMARIZED_DIRECTORIES else path] += 1
    sections = {
        "Delete:": [
            f"{path} ({format_count(count, 'file')})" for path, count in sorted(file_counts.items())
        ],
        "Delete rows from:": [
            f"{table.relative_to(directory)} ({format_count(count, 'row')})"
            for table, count in sorted(plan.filtered_tables.items())
        ],
        "Keep, since these are scans, or files that face4d did not write or that were edited:": [
            str(path.relative_to(directory)) for path in sorted(plan.kept_paths)
        ],
        "Keep the stores of these sequences, which now have another subject:": [
            f"{sequence} ({subject})" for sequence, subject in scope.reassigned.items()
        ],
    }
    return ["\n  ".join([heading, *items]) for heading, items in sections.items() if items]


def _request_confirmation() -> None:
    """Raise `Face4dError` unless the user confirms at a terminal."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise Face4dError("nothing was deleted: confirm at a terminal, or add --yes")
    print("Delete these permanently? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().casefold() not in ("y", "yes"):
        raise Face4dError("nothing was deleted")
