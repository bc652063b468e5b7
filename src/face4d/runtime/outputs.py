"""Atomic installation of outputs, and archiving of the results that they supersede.

A crash at any point leaves either the old or the new output, and never a provenance record that
describes the other. Stale cohort results are archived, so that they cannot be mistaken for current.
"""

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from face4d.runtime.ownership import (
    OutputConflictError,
    compute_checksums,
    find_user_files,
    list_files,
)
from face4d.runtime.provenance import Provenance, ProvenanceIndex, is_store
from face4d.store import format_v1, layout
from face4d.store.attributes import read_raw_attributes, update_attributes
from face4d.utils.filesystem import (
    exists,
    is_dir,
    replace_atomically,
    stage_output,
    write_text_atomically,
)

UNFINISHED_HEADING = "A face4d run began, and has not finished. These may be from an earlier one:\n"
"""The first line of `layout.UNFINISHED`. It identifies the file as generated, so it is fixed."""


def install_output(
    staging_path: Path,
    output: Path,
    record: Provenance,
    results_directory: Path,
    run_id: str = "",
) -> None:
    """Replace an output by its staged successor, and store the provenance record.

    User files inside a directory output are preserved. The old output is archived if it is a
    cohort result whose content changes, or an analyzed store whose successor is excluded.

    Parameters
    ----------
    staging_path
        The complete new output, on the same file system as `output`.
    output
        The destination, inside `results_directory`.
    record
        The provenance of the new output, without checksums.
    results_directory
        The root of the results.
    run_id
        The subdirectory of `layout.PREVIOUS` that receives an archived output.

    Raises
    ------
    OutputConflictError
        If a user file would be replaced.
    """
    index = ProvenanceIndex(results_directory)
    user_files = find_user_files(output, index)
    if is_store(output):
        update_attributes(
            staging_path, digest=record.digest, settings=record.settings, made_from=record.made_from
        )
        if _is_analyzed(output) and not _is_analyzed(staging_path):
            _archive_output(output, results_directory, run_id)
        _copy_user_files(user_files, output, staging_path)
        replace_atomically(staging_path, output)
        return

    old_checksums = compute_checksums(output, exclude=user_files)
    new_checksums = compute_checksums(staging_path)
    is_cohort_result = str(output.relative_to(results_directory)) in layout.COHORT_OUTPUTS
    is_unverified = not index.has_record_file(output) and format_v1.may_contain_user_edits(output)
    if old_checksums and old_checksums != new_checksums and (is_cohort_result or is_unverified):
        _archive_output(output, results_directory, run_id)
    _copy_user_files(user_files, output, staging_path)
    replace_output(
        staging_path, output, old_checksums, replace(record, written=new_checksums), index
    )


def replace_output(
    staging_path: Path,
    output: Path,
    old_checksums: dict[str, list[str]],
    record: Provenance,
    index: ProvenanceIndex,
) -> None:
    """Replace an output that is not a store, and its provenance record, without archiving it.

    Parameters
    ----------
    staging_path
        The complete new output, on the same file system as `output`.
    output
        The destination.
    old_checksums
        The checksums of the generated files that `output` has now.
    record
        The provenance of the new output, with its checksums.
    index
        The provenance records of the results directory.
    """
    # The interim record accepts both versions as generated, and neither as current.
    interim_checksums = {
        name: old_checksums.get(name, []) + record.written.get(name, [])
        for name in old_checksums | record.written
    }
    index.write_record(output, Provenance(written=interim_checksums))
    replace_atomically(staging_path, output)
    index.write_record(output, record)


def find_stale_results(results_directory: Path, current_outputs: Collection[Path]) -> list[Path]:
    """List the generated cohort results whose inputs have changed.

    Parameters
    ----------
    results_directory
        The root of the results.
    current_outputs
        The outputs that are known to be current, which are not checked.

    Returns
    -------
    list of Path
        The stale outputs, except those that a user has created or edited.
    """
    index, stale_outputs = ProvenanceIndex(results_directory), []
    for name in (*layout.COHORT_OUTPUTS, layout.EVALUATION, layout.OVERVIEW):
        output = results_directory / name
        if output in current_outputs or not exists(output) or index.is_current(output):
            continue
        try:
            find_user_files(output, index)
        except OutputConflictError:
            continue
        stale_outputs.append(output)
    return stale_outputs


def archive_stale_results(
    results_directory: Path, run_id: str, current_outputs: Collection[Path]
) -> None:
    """Move the stale cohort results to `layout.PREVIOUS`.

    A stale model stays, because it is self-contained and users refer to it by its path.

    Parameters
    ----------
    results_directory
        The root of the results.
    run_id
        The subdirectory of `layout.PREVIOUS` that receives the results.
    current_outputs
        The outputs that are known to be current, which are not checked.
    """
    for output in find_stale_results(results_directory, current_outputs):
        if output.name != layout.MODEL:
            index = ProvenanceIndex(results_directory)
            _archive_output(output, results_directory, run_id)
            _remove_generated_files(output, index)
            index.write_record(output, Provenance())


def write_unfinished_marker(results_directory: Path) -> None:
    """List the existing cohort results, if there are any, in `layout.UNFINISHED`.

    Call this before the first job, since a killed run cannot do so afterward.

    Parameters
    ----------
    results_directory
        The root of the results. A user's file with the marker's name is left unchanged.
    """
    names = [name for name in layout.COHORT_OUTPUTS if exists(results_directory / name)]
    if names and not _is_user_marker(marker := results_directory / layout.UNFINISHED):
        write_text_atomically(marker, UNFINISHED_HEADING + "\n".join(names) + "\n")


def remove_unfinished_marker(results_directory: Path) -> None:
    """Remove `layout.UNFINISHED`, if it exists.

    Parameters
    ----------
    results_directory
        The root of the results. A user's file with the marker's name is left unchanged.
    """
    if not _is_user_marker(marker := results_directory / layout.UNFINISHED):
        marker.unlink(missing_ok=True)


def _is_analyzed(store_path: Path) -> bool:
    """Return whether a store exists and its sequence is not excluded."""
    attrs = read_raw_attributes(store_path)
    return bool(attrs) and not attrs["excluded"]


def _copy_user_files(names: list[str], output: Path, staging_path: Path) -> None:
    """Copy user files from a directory output into its successor."""
    for name in names:
        if os.path.lexists(destination := staging_path / name):
            raise OutputConflictError.from_path(output / name)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(output / name, destination, follow_symlinks=False)


def _archive_output(output: Path, results_directory: Path, run_id: str) -> None:
    """Copy an output to the run's archive. A move would leave its path empty until replaced."""
    destination = (
        results_directory / layout.PREVIOUS / run_id / output.relative_to(results_directory)
    )
    if exists(destination):  # a retried job must not overwrite the older result
        return
    if not is_store(output):
        index = ProvenanceIndex(results_directory)
        index.write_record(destination, _build_archive_record(output, index))
    with stage_output(destination) as staging_path:
        copy = shutil.copytree if is_dir(output) else shutil.copy2
        copy(output, staging_path)
        replace_atomically(staging_path, destination)


def _build_archive_record(output: Path, index: ProvenanceIndex) -> Provenance:
    """Return what a purge must know of an archived output: its cohort and its generated files."""
    return Provenance(
        made_from={layout.SEQUENCE_LIST: index[output].sequence_list_digest},
        written=compute_checksums(output, exclude=find_user_files(output, index)),
    )


def _remove_generated_files(output: Path, index: ProvenanceIndex) -> None:
    """Remove an output, except for any user files and their directories."""
    if not is_dir(output):
        output.unlink()
    elif user_files := find_user_files(output, index):
        for name in set(list_files(output)) - set(user_files):
            (output / name).unlink()
    else:
        shutil.rmtree(output)


def _is_user_marker(marker: Path) -> bool:
    """Return whether a file that face4d did not generate has the marker's path."""
    return exists(marker) and not marker.read_bytes().startswith(UNFINISHED_HEADING.encode())
