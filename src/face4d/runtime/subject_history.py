"""The subjects whose data a results directory contains, from all the runs that have written to it.

Stores do not name their subject, since the sample sheet may change without a recomputation, and
the sequence list has only the latest cohort. So each run records its subjects before its first job.
"""

import json
import shlex
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from face4d.runtime.lock import RUN_ID_PATTERN
from face4d.runtime.provenance import ProvenanceIndex, is_store
from face4d.store import layout
from face4d.store.attributes import read_raw_attributes
from face4d.store.text import read_json
from face4d.utils.filesystem import is_dir, list_directory, write_text_atomically

MAX_LISTED_SUBJECTS = 10
"""Of the absent subjects that a run names, so that its closing text fits a terminal."""

type SubjectBySequence = dict[str, str]
"""The subject of each sequence, by sequence ID."""


@dataclass
class SubjectHistory:
    """The content of `layout.SUBJECT_HISTORY`. The field names are file format.

    Attributes
    ----------
    latest
        Every sequence of any run, with the subject that it had last.
    cohorts
        Each sequence list that has been written, by its digest or else by its path.
    """

    latest: SubjectBySequence = field(default_factory=dict)
    cohorts: dict[str, SubjectBySequence] = field(default_factory=dict)

    @property
    def assignments(self) -> set[tuple[str, str]]:
        """Every pair of a sequence ID and a subject that it has had."""
        return {pair for cohort in (self.latest, *self.cohorts.values()) for pair in cohort.items()}

    @property
    def subjects(self) -> set[str]:
        """The subjects of all runs."""
        return {subject for _, subject in self.assignments}

    @classmethod
    def read(cls, results_directory: Path) -> Self:
        """Read the history, or reconstruct it from the outputs if no run has recorded one.

        Parameters
        ----------
        results_directory
            A results directory of any release.

        Returns
        -------
        SubjectHistory
            The history, including the current sequence list.
        """
        index = ProvenanceIndex(results_directory)
        try:
            history = cls(**read_json(results_directory / layout.SUBJECT_HISTORY))
        except FileNotFoundError, ValueError:
            history = cls(*_reconstruct_history(index))
        sequence_list = results_directory / layout.SEQUENCE_LIST
        if digest := index[sequence_list].digest:
            history.cohorts.setdefault(digest, read_subjects(sequence_list))
        return history

    def write(self, results_directory: Path) -> None:
        """Replace the history of `results_directory` atomically."""
        write_text_atomically(results_directory / layout.SUBJECT_HISTORY, json.dumps(asdict(self)))


def record_subjects(results_directory: Path, subjects: SubjectBySequence) -> None:
    """Add a run's sequences to the history, with the sequence list that it may replace.

    Parameters
    ----------
    results_directory
        The directory, which the run has locked.
    subjects
        The sequences of the run.
    """
    history = SubjectHistory.read(results_directory)
    history.latest |= subjects
    history.write(results_directory)


def describe_absent_subjects(results_directory: Path, run_subjects: Collection[str]) -> str:
    """Name the subjects who have results from earlier runs only, and the command to delete those.

    Parameters
    ----------
    results_directory
        The directory of the run.
    run_subjects
        The subjects of the run.

    Returns
    -------
    str
        Two lines, or an empty string if there is no such subject.
    """
    absent = sorted(SubjectHistory.read(results_directory).subjects - set(run_subjects))
    if not absent:
        return ""
    names = ", ".join(absent[:MAX_LISTED_SUBJECTS])
    if len(absent) > MAX_LISTED_SUBJECTS:
        names += f" and {len(absent) - MAX_LISTED_SUBJECTS} more"
    subject = absent[0] if len(absent) == 1 else "ID"
    flag = [f"--subject={subject}"] if subject.startswith("-") else ["--subject", subject]
    return (
        f"Results remain of subjects who are not in this run: {names}\n"
        f"To delete them: {shlex.join(['face4d', 'purge', str(results_directory), *flag])}"
    )


def list_archives(results_directory: Path) -> list[Path]:
    """Return the subdirectories that runs have created in `results_directory`, oldest first."""
    entries = list_directory(results_directory / layout.PREVIOUS)
    return [entry for entry in entries if RUN_ID_PATTERN.fullmatch(entry.name)]


def read_subjects(sequence_list: Path) -> SubjectBySequence:
    """Read a `sequence_list` of any format. One that is missing or malformed counts as empty."""
    try:
        records = read_json(sequence_list)["sequences"]
        return {record["sequence"]: record["subject"] for record in records}
    except FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError:
        return {}


def _reconstruct_history(
    index: ProvenanceIndex,
) -> tuple[SubjectBySequence, dict[str, SubjectBySequence]]:
    """Return the fields of a `SubjectHistory`. Each source overrides the less recent ones."""
    root = index.results_directory
    archived, current = (
        {str(path.relative_to(root)): read_subjects(path) for path in paths}
        for paths in (
            [archive / layout.COHORT for archive in list_archives(root)],
            [root / layout.COHORT, root / layout.SEQUENCE_LIST],
        )
    )
    latest = {sequence: cohort[sequence] for cohort in archived.values() for sequence in cohort}
    for sequence, directory in _iter_stored_sequences(root / layout.SEQUENCE.format(name="")):
        page_settings = index[directory / Path(layout.PAGE).name].settings
        if "person" in page_settings:
            latest[sequence] = page_settings["person"]["subject"]
        else:  # without a sample sheet, the top directory names the subject
            latest.setdefault(sequence, sequence.partition("/")[0])
    for cohort in current.values():
        latest |= cohort
    return latest, archived | current


def _iter_stored_sequences(directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the ID and the directory of the sequence of each store below `directory`."""
    for entry in list_directory(directory):
        if is_store(entry):
            if sequence := read_raw_attributes(entry).get("sequence"):
                yield sequence, directory
        elif is_dir(entry) and not entry.is_symlink():
            yield from _iter_stored_sequences(entry)
