"""The execution of a purge, in an order that tolerates a crash at any point.

A file is deleted before the provenance record that identifies it as generated, a table is replaced
atomically, and the subjects leave the history last. So a later purge finds all that remains.
"""

import errno
import shutil
from pathlib import Path

from face4d.runtime.outputs import replace_output
from face4d.runtime.ownership import compute_checksums
from face4d.runtime.provenance import Provenance, ProvenanceIndex
from face4d.runtime.purge.planning import PurgePlan
from face4d.runtime.purge.scope import PurgeScope
from face4d.utils.filesystem import NOT_FOUND_ERRNOS, is_dir, stage_output


def execute_purge(results_directory: Path, scope: PurgeScope, plan: PurgePlan) -> None:
    """Make the changes of a plan, and remove its subjects from the history.

    Parameters
    ----------
    results_directory
        The directory, which this process has locked.
    scope
        The subjects and their sequences.
    plan
        The result of `plan_purge` for both.
    """
    # A history that was reconstructed from the outputs could not be reconstructed again.
    scope.history.write(results_directory)
    for path in plan.deleted_files:
        path.unlink(missing_ok=True)
    index = ProvenanceIndex(results_directory)
    for table in plan.filtered_tables:
        with stage_output(table) as staging_path:
            scope.write_remaining_rows(table, staging_path)
            shutil.copymode(table, staging_path)
            record = Provenance(written=compute_checksums(staging_path))
            replace_output(staging_path, table, compute_checksums(table), record, index)
    for output, record in plan.reset_records.items():
        index.write_record(output, record)
    _remove_empty_directories(plan.pruned_paths, results_directory)
    scope.build_remaining_history().write(results_directory)


def _remove_empty_directories(paths: set[Path], root: Path) -> None:
    """Remove the empty directories in `paths`, and those between them and `root`."""
    directories = {parent for path in paths for parent in path.parents} - {root, *root.parents}
    for path in paths:
        if not path.is_symlink():
            directories.update(directory for directory, _, _ in path.walk())
    for directory in sorted(filter(is_dir, directories), reverse=True):
        try:
            directory.rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EBUSY, *NOT_FOUND_ERRNOS):
                raise
