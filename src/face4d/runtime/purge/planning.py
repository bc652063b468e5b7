"""The search for the files that derive from the subjects of a purge. It changes nothing.

Only paths of `face4d.store.layout` are candidates, and of those only the files that
`face4d.runtime.ownership` attributes to face4d. An output of unknown cohort counts as derived.
"""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from face4d.dataset.sequence import escape_path
from face4d.report.export_names import COHORT_STEM, EXPORT_FORMATS, get_export_name
from face4d.report.formatting import get_person_file_name
from face4d.runtime.ownership import (
    SNAKEMAKE_TIMESTAMP_FILE,
    is_job_log,
    list_files,
    list_generated_names,
)
from face4d.runtime.provenance import Provenance, ProvenanceIndex, is_store
from face4d.runtime.purge.scope import PurgeScope
from face4d.runtime.subject_history import list_archives
from face4d.store import format_v1, layout
from face4d.store.attributes import METADATA_FILE, read_raw_attributes
from face4d.utils.filesystem import (
    exists,
    get_final_path,
    is_file,
    iter_files,
    list_directory,
    list_staging_paths,
)

SNAKEMAKE_DIRECTORY = ".snakemake"
SNAKEMAKE_RECORDS = ("metadata", "incomplete")
"""The directories whose files are named by an output's path, in base 64."""
SNAKEMAKE_LOGS = ("log", "slurm_logs", "iocache", "metadata.db")
_WILDCARD = re.compile(r"\{\w+\}")
_UNRECORDED_FILE_PATTERN = re.compile(
    r"\.|model\.json|(member\d+|action_units)\.npz|[^/]+\.(html|ply|obj|svg|pdf)"
)
"""The generated files of an archived output or an export that has no provenance record."""


@dataclass
class PurgePlan:
    """The changes of a purge. All paths are absolute.

    Attributes
    ----------
    deleted_files
        The files to delete, in order, each with the output or directory that contains it.
    filtered_tables
        The number of rows to delete from each table.
    reset_records
        The provenance records that replace those of derived outputs which remain in part.
    pruned_paths
        The paths in and above which empty directories are removed.
    kept_paths
        The scans and user files that may contain the subjects' data, and are not deleted.
    """

    deleted_files: dict[Path, Path] = field(default_factory=dict)
    filtered_tables: dict[Path, int] = field(default_factory=dict)
    reset_records: dict[Path, Provenance] = field(default_factory=dict)
    pruned_paths: set[Path] = field(default_factory=set)
    kept_paths: set[Path] = field(default_factory=set)


def plan_purge(results_directory: Path, scope: PurgeScope) -> PurgePlan:
    """Find what remains of some subjects in a results directory.

    Parameters
    ----------
    results_directory
        The absolute path of a results directory of any release.
    scope
        The subjects and their sequences.

    Returns
    -------
    PurgePlan
        The changes. After an interrupted purge, only those that are still to be made.
    """
    planner = _PurgePlanner(results_directory, scope)
    for root in (results_directory, *list_archives(results_directory)):
        for sequence in sorted(scope.sequences):
            planner.add_sequence(root, sequence)
        planner.add_cohort_outputs(root)
    planner.add_exports()
    planner.add_job_logs()
    planner.add_run_records()
    planner.plan.kept_paths -= planner.plan.deleted_files.keys()
    return planner.plan


class _PurgePlanner:
    """Accumulates a `PurgePlan`. A `root` is the results directory or one of its archives."""

    def __init__(self, results_directory: Path, scope: PurgeScope) -> None:
        self.plan = PurgePlan()
        self._directory = results_directory
        self._scope = scope
        self._index = ProvenanceIndex(results_directory)
        self._keys = {escape_path(sequence) for sequence in scope.sequences}
        self._other_keys = {escape_path(sequence) for sequence in scope.other_sequences}
        self._shared_directories = {
            path for key in self._other_keys for path in (Path(key), *Path(key).parents)
        } | {Path()}

    def add_sequence(self, root: Path, sequence: str) -> None:
        """Add the stores and the page of one sequence, and keep any other file beside them."""
        key = escape_path(sequence)
        directory = root / layout.SEQUENCE.format(name=key)
        for pattern in layout.SEQUENCE_OUTPUTS:
            for output in _expand_wildcards(directory, Path(pattern).name):
                # A symbolic link, or a directory renamed by hand, may lead to another's store.
                if read_raw_attributes(output).get("sequence", sequence) == sequence:
                    self._delete_output(output)
        for relative_path in {Path(key), *Path(key).parents} - self._shared_directories:
            self._keep_files(root / layout.SEQUENCE.format(name=relative_path))
        if exists(scans := root / layout.DEMO_SCANS.format(name=key)):
            self.plan.kept_paths.add(scans)

    def add_cohort_outputs(self, root: Path) -> None:
        """Add the subjects' rows and pages, and every other output of a cohort that had them."""
        for pattern in (*layout.COHORT_OUTPUTS, *layout.INTERMEDIATE_OUTPUTS):
            for output in _expand_wildcards(root / Path(pattern).parent, Path(pattern).name):
                self._delete_staging_files(output)
                record = self._index[output]
                is_list = pattern == layout.SEQUENCE_LIST
                digest = record.digest if is_list else record.sequence_list_digest
                if not self._scope.may_be_in_cohort(digest):
                    continue
                if pattern == layout.PERSON_PAGES:
                    self._delete_person_pages(output)
                elif is_list or pattern == layout.COHORT or output.suffix == ".csv":
                    self._filter_table(output)
                else:
                    self._delete_output(output, is_shared=True)

    def add_exports(self) -> None:
        """Add the exports of the subjects' sequences, and those of the whole cohort."""
        directory = self._directory / layout.EXPORTS
        self._delete_output(self._directory / layout.DEIDENTIFIED_EXPORT, is_shared=True)
        for file_format in EXPORT_FORMATS:
            cohort_export = directory / get_export_name(COHORT_STEM, file_format)
            self._delete_output(cohort_export, is_shared=True)
            for key in sorted(self._keys):
                output = directory / get_export_name(key, file_format)
                # The sequences `a/b_c` and `a_b/c` export to the same name.
                if self._index[output].settings.get("key") not in self._other_keys:
                    self._delete_output(output)
        other_exports = {
            get_export_name(key, file_format)
            for key in self._other_keys
            for file_format in EXPORT_FORMATS
        }
        for entry in list_directory(directory):
            if entry.name not in other_exports and self._scope.is_mentioned_in(entry.name):
                self._keep_files(entry)

    def add_job_logs(self) -> None:
        """Add the logs of the sequences' jobs, and the cohort's logs that mention the subjects."""
        directory = self._directory / layout.LOGS
        for rule_directory in list_directory(directory):
            self.plan.pruned_paths |= {(rule_directory / key).parent for key in self._keys}
        for path in iter_files(directory):
            if path.suffix != ".log" or path.is_symlink():
                continue
            key = self._find_log_key(path.relative_to(directory))
            if key in self._keys or (key is None and self._is_mentioned_in_file(path)):
                if is_job_log(path):
                    self._delete_files([path], directory)
                else:
                    self.plan.kept_paths.add(path)

    def add_run_records(self) -> None:
        """Add Snakemake's records and logs, and the runs' settings, that mention the subjects."""
        directory = self._directory / SNAKEMAKE_DIRECTORY
        for name in SNAKEMAKE_RECORDS:
            self.plan.pruned_paths.add(directory / name)
            for path in iter_files(directory / name):
                if self._is_derived_record(path, _decode_record_name(path, directory / name)):
                    self._delete_files([path], directory)

        paths = [directory / name for name in SNAKEMAKE_LOGS]
        settings_pattern = Path(layout.RUN_SETTINGS)
        paths += _expand_wildcards(self._directory / settings_pattern.parent, settings_pattern.name)
        for path in paths:
            self._delete_staging_files(path)
            self.plan.pruned_paths.add(path)
            files = (path / name for name in list_files(path))
            self._delete_files(filter(self._is_mentioned_in_file, files), path)
        self._delete_staging_files(self._directory / layout.SUBJECT_HISTORY)

    def _delete_output(self, output: Path, is_shared: bool = False) -> None:
        """Delete the generated files of an output, and then its record.

        If the output `is_shared` by the cohort and contains user files, the record is only reset,
        since a run refuses to replace a directory that has none.
        """
        generated_names = self._list_generated_names(output)
        # A store without its metadata is recomputed, and one without a chunk is not.
        generated_names.sort(key=lambda name: name != METADATA_FILE)
        self._delete_files((output / name for name in generated_names), output)
        if not output.is_symlink() and is_file(timestamp := output / SNAKEMAKE_TIMESTAMP_FILE):
            self._delete_files([timestamp], output)
        self._delete_staging_files(output)
        self.plan.pruned_paths.add(output)
        user_names = set(list_files(output)) - set(generated_names)
        self.plan.kept_paths |= {output / name for name in user_names}
        if is_shared and user_names:
            self._reset_record(output)
        elif not is_store(output):
            record_path = self._index.get_record_path(output)
            records = [record_path]
            if not is_shared:  # a format 1 record covers all outputs of a job
                records.append(format_v1.get_record_path(output, self._directory))
            self._delete_files(filter(exists, records), record_path.parent)
            self.plan.pruned_paths.add(record_path)

    def _delete_person_pages(self, output: Path) -> None:
        """Delete the subjects' pages, and leave those of the others."""
        page_names = {get_person_file_name(subject) for subject in self._scope.names}
        generated_names = page_names.intersection(self._list_generated_names(output))
        self._delete_files((output / name for name in sorted(generated_names)), output)
        self.plan.pruned_paths.add(output)
        self.plan.kept_paths |= {output / name for name in page_names if exists(output / name)}
        self._reset_record(output, without=page_names)

    def _filter_table(self, table: Path) -> None:
        """Delete the subjects' rows from a table, or the whole table if it has only aggregates."""
        is_generated = self._list_generated_names(table) == ["."]
        row_count = self._scope.count_rows(table) if is_generated else None
        if row_count is None:
            self._delete_output(table, is_shared=True)
        elif row_count:
            self.plan.filtered_tables[table] = row_count
        else:
            self._reset_record(table)

    def _reset_record(self, output: Path, without: Iterable[str] = ()) -> None:
        """Make an output stale, keeping only its checksums, except those of the files `without`."""
        if self._index.has_record_file(output):
            checksums = self._index[output].written
            kept_names = sorted(checksums.keys() - without)
            written = {name: checksums[name] for name in kept_names}
            self.plan.reset_records[output] = Provenance(written=written)

    def _delete_staging_files(self, output: Path) -> None:
        """Delete what a killed process has left of an output, or of its record."""
        for path in (output, self._index.get_record_path(output)):
            for staging_path in list_staging_paths(path):
                is_single_file = list_files(staging_path) == ["."]
                files = [staging_path] if is_single_file else iter_files(staging_path)
                self._delete_files(files, staging_path)
                self.plan.pruned_paths.add(staging_path)

    def _delete_files(self, paths: Iterable[Path], container: Path) -> None:
        self.plan.deleted_files |= dict.fromkeys(paths, container)

    def _keep_files(self, path: Path) -> None:
        self.plan.kept_paths |= {path / name for name in list_files(path)}

    def _list_generated_names(self, output: Path) -> list[str]:
        """Extend `list_generated_names` to the outputs that earlier releases did not record."""
        top_directory = output.relative_to(self._directory).parts[0]
        may_lack_record = top_directory == layout.PREVIOUS or (
            top_directory == layout.EXPORTS and format_v1.may_contain_exports(self._directory)
        )
        if not may_lack_record or is_store(output) or self._index.has_record_file(output):
            return list_generated_names(output, self._index)
        names = filter(_UNRECORDED_FILE_PATTERN.fullmatch, list_files(output))
        return [name for name in names if not (output / name).is_symlink()]

    def _find_log_key(self, relative_path: Path) -> str | None:
        """Return the longest key that fits `RULE/KEY.log` or `RULE/KEY.BACKBONE.log`."""
        key = "/".join(relative_path.parts[1:])
        while key := key.rpartition(".")[0]:
            if key in self._keys or key in self._other_keys:
                return key
        return None

    def _is_derived_record(self, path: Path, output_name: str) -> bool:
        """Return whether Snakemake's record of an output, at `path`, concerns the subjects."""
        prefix = layout.SEQUENCE.format(name="")
        if output_name.startswith(prefix):
            return output_name.removeprefix(prefix).rpartition("/")[0] in self._keys
        return self._scope.is_mentioned_in(output_name) or self._is_mentioned_in_file(path)

    def _is_mentioned_in_file(self, path: Path) -> bool:
        """Return whether the relative path or the content of a file mentions the subjects."""
        content = path.read_text("utf-8", "replace") if is_file(path) else ""
        return self._scope.is_mentioned_in(f"{path.relative_to(self._directory)}\n{content}")


def _expand_wildcards(directory: Path, name_pattern: str) -> list[Path]:
    """List the outputs that fit a name of `layout`. With a wildcard, they are staged or exist."""
    if not _WILDCARD.search(name_pattern):
        return [directory / name_pattern]
    paths = {get_final_path(entry) for entry in list_directory(directory)}
    glob_pattern = _WILDCARD.sub("*", name_pattern)
    return sorted(path for path in paths if fnmatchcase(path.name, glob_pattern))


def _decode_record_name(path: Path, directory: Path) -> str:
    """Return the output path that names a record of Snakemake, or an empty string."""
    encoded_name = "".join(part.removeprefix("@") for part in path.relative_to(directory).parts)
    try:
        return urlsafe_b64decode(encoded_name).decode()
    except ValueError:
        return ""
