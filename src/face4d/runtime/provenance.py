"""Provenance records, and the detection of stale outputs by them.

A record's digest covers the job's params and the digests of its inputs, so the records form a
Merkle DAG. A store keeps its record in its attributes. The record of any other output is a JSON
file under `layout.PROVENANCE`, which also has the checksums of the generated files.

Snakemake's metadata cannot replace these records. It treats an output without metadata as up to
date, and after a failed job the metadata describes an output that was never written.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from face4d.runtime.fingerprints import compute_digest
from face4d.store import layout
from face4d.store.attributes import read_raw_attributes
from face4d.utils.filesystem import exists, write_text_atomically


@dataclass(frozen=True)
class Provenance:
    """The provenance record of one output. The field names are file format.

    Attributes
    ----------
    digest
        The digest of `settings` and `made_from`, or None if the output's origin is unknown.
    settings
        The params of the job, as JSON values.
    made_from
        The digest of each input, by its path relative to the output's parent directory.
    written
        The valid checksums of each generated file, by its path relative to the output. A file
        has two while it is being replaced. A store has no entries.
    """

    digest: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    made_from: dict[str, str | None] = field(default_factory=dict)
    written: dict[str, list[str]] = field(default_factory=dict)

    @property
    def sequence_list_digest(self) -> str | None:
        """The digest that identifies the cohort of a cohort rule's output, if it is known."""
        name = Path(layout.SEQUENCE_LIST).name
        return next((self.made_from[key] for key in self.made_from if Path(key).name == name), None)


@dataclass(frozen=True)
class RerunReason:
    """The reason to run a job that Snakemake considers up to date.

    An instance with only default values means that an output's origin is unknown.

    Attributes
    ----------
    missing_outputs
        The outputs that are missing or lack a generated file.
    updated_inputs
        The inputs whose digests differ from the recorded ones.
    has_different_inputs
        Whether the set of inputs has changed.
    changed_params
        The names of the params whose values have changed.
    """

    missing_outputs: list[str] = field(default_factory=list)
    updated_inputs: list[str] = field(default_factory=list)
    has_different_inputs: bool = False
    changed_params: list[str] = field(default_factory=list)


class ProvenanceIndex:
    """The provenance records of one results directory, by absolute output path.

    Records are cached when first read, so create a new index after any output changes. An output
    without a readable record has the default `Provenance`.

    Parameters
    ----------
    results_directory
        The directory that contains the outputs.
    """

    def __init__(self, results_directory: Path) -> None:
        self.results_directory = results_directory
        self._records: dict[Path, Provenance] = {}
        self._is_current: dict[Path, bool] = {}

    def __getitem__(self, output: Path) -> Provenance:
        if output not in self._records:
            self._records[output] = self._read_record(output)
        return self._records[output]

    def compute_expected(
        self, output: Path, inputs: Iterable[Path], params: dict[str, Any]
    ) -> Provenance:
        """Return the record that a job would give its output if it ran now.

        Parameters
        ----------
        output
            The path of one of the job's outputs.
        inputs
            The paths of the job's inputs.
        params
            The job's params, which must be serializable as JSON.

        Returns
        -------
        Provenance
            The record, without checksums.
        """
        settings = json.loads(json.dumps(params))
        input_digests = {os.path.relpath(path, output.parent): self[path].digest for path in inputs}
        return Provenance(compute_digest([settings, input_digests]), settings, input_digests)

    def is_current(self, output: Path) -> bool:
        """Return whether the recorded digests of an output's direct and indirect inputs match.

        Parameters
        ----------
        output
            The path of the output.

        Returns
        -------
        bool
            False also if the origin of the output, or of any of those inputs, is unknown.
        """
        if output not in self._is_current:
            record = self[output]
            input_digests = {
                _resolve_input(output, name): digest for name, digest in record.made_from.items()
            }
            self._is_current[output] = record.digest is not None and all(
                self[path].digest == digest and self.is_current(path)
                for path, digest in input_digests.items()
            )
        return self._is_current[output]

    def has_record_file(self, output: Path) -> bool:
        """Return whether an output has a record file, even an unreadable one.

        Parameters
        ----------
        output
            The path of an output that is not a store.

        Returns
        -------
        bool
            False for a path that this format has never installed.
        """
        return exists(self.get_record_path(output))

    def write_record(self, output: Path, record: Provenance) -> None:
        """Replace a record file atomically. The cache of this index is not updated.

        Parameters
        ----------
        output
            The path of an output that is not a store.
        record
            The new record.
        """
        write_text_atomically(self.get_record_path(output), json.dumps(asdict(record)))

    def get_record_path(self, output: Path) -> Path:
        """Return the path of the record file of `output`."""
        relative_path = output.relative_to(self.results_directory)
        return self.results_directory / layout.PROVENANCE / f"{relative_path}.json"

    def _read_record(self, output: Path) -> Provenance:
        """Read the record of `output` from its attributes or from its record file."""
        if is_store(output):
            attrs = read_raw_attributes(output)
            return Provenance(
                attrs.get("digest"), attrs.get("settings", {}), attrs.get("made_from", {})
            )
        try:
            return Provenance(**json.loads(self.get_record_path(output).read_bytes()))
        except FileNotFoundError, ValueError:
            return Provenance()


def is_store(path: Path) -> bool:
    """Return whether an output is a Zarr store, judging by its name.

    Parameters
    ----------
    path
        The path of the output, which need not exist.

    Returns
    -------
    bool
        True if the suffix is `.zarr`.
    """
    return path.suffix == ".zarr"


def find_rerun_reason(job: Any, index: ProvenanceIndex) -> RerunReason | None:
    """Compare a job with the provenance records of its outputs.

    Parameters
    ----------
    job
        A Snakemake job, whose paths are relative to the results directory.
    index
        The records of that directory.

    Returns
    -------
    RerunReason or None
        The first discrepancy, or None if every output is up to date.
    """
    inputs = [index.results_directory / name for name in job.input]
    for output_name in job.output:
        output = index.results_directory / output_name
        recorded = index[output]
        if not all(exists(output / name) for name in recorded.written or ["."]):
            return RerunReason(missing_outputs=[output_name])
        if recorded.digest is None:
            return RerunReason()
        expected = index.compute_expected(output, inputs, dict(job.params.items()))
        if changed_params := _find_differing_keys(recorded.settings, expected.settings):
            return RerunReason(changed_params=changed_params)
        if recorded.made_from.keys() != expected.made_from.keys():
            return RerunReason(has_different_inputs=True)
        if updated_names := _find_differing_keys(recorded.made_from, expected.made_from):
            job_inputs = dict(zip(inputs, job.input, strict=True))
            updated_inputs = [job_inputs[_resolve_input(output, name)] for name in updated_names]
            return RerunReason(updated_inputs=updated_inputs)
    return None


def _resolve_input(output: Path, name: str) -> Path:
    """Return the path for a key of `Provenance.made_from`, without following links."""
    return Path(os.path.normpath(output.parent / name))


def _find_differing_keys(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """Return the keys whose values differ, where a missing value counts as None."""
    return [key for key in first | second if first.get(key) != second.get(key)]
