"""The sequences, cohorts and table rows that belong to the subjects of a purge."""

import csv
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from face4d.dataset.sequence import escape_path
from face4d.runtime.subject_history import SubjectBySequence, SubjectHistory, read_subjects
from face4d.store.text import format_cell, read_json, write_json
from face4d.utils.errors import SettingsError

IDENTIFIER_COLUMNS = ("sequence", "subject")
"""A table with neither column has only aggregates."""


class PurgeScope:
    """The subjects to purge, resolved against the history of a results directory.

    Names are compared exactly, since earlier releases kept `P1` and `p1` apart.

    Parameters
    ----------
    history
        The history of the results directory.
    subjects
        The subjects to purge.

    Attributes
    ----------
    sequences
        The IDs of the sequences that had one of `subjects` last.
    other_sequences
        The IDs of all other sequences.
    names
        `subjects`, and their former names: those that only `sequences` have ever had.
    reassigned
        The sequences that once had one of `subjects`, with the subject that they have now.

    Raises
    ------
    SettingsError
        If the history lacks one of `subjects`.
    """

    def __init__(self, history: SubjectHistory, subjects: Collection[str]) -> None:
        _check_subjects_known(subjects, history.subjects)
        self.history = history
        self.sequences = {name for name, subject in history.latest.items() if subject in subjects}
        self.other_sequences = history.latest.keys() - self.sequences
        others = {pair for pair in history.assignments if pair[0] in self.other_sequences}
        self.names = {*subjects} | (history.subjects - {subject for _, subject in others})
        self.reassigned = {
            name: history.latest[name] for name, subject in sorted(others) if subject in subjects
        }
        self._cells = {
            "sequence": {format_cell(name) for name in self.sequences},
            "subject": {format_cell(name) for name in self.names},
        }
        self._mention_pattern = _build_mention_pattern(self.names | self.sequences)

    def may_be_in_cohort(self, digest: str | None) -> bool:
        """Return False only if the sequence list with `digest` is known to lack the subjects."""
        cohort = self.history.cohorts.get(digest or "")
        return not cohort or cohort != self._filter_cohort(cohort)

    def is_mentioned_in(self, text: str) -> bool:
        """Return whether `text` has a name or a sequence ID as a whole word, in any escaping."""
        return bool(self._mention_pattern.search(text))

    def build_remaining_history(self) -> SubjectHistory:
        """Return the history without the subjects."""
        cohorts = {key: self._filter_cohort(cohort) for key, cohort in self.history.cohorts.items()}
        return SubjectHistory(self._filter_cohort(self.history.latest), cohorts)

    def count_rows(self, table: Path) -> int | None:
        """Count the subjects' rows in a table.

        Parameters
        ----------
        table
            A CSV file or a sequence list.

        Returns
        -------
        int or None
            None if the table has none of `IDENTIFIER_COLUMNS`, or is not a valid sequence list.
        """
        if table.suffix == ".json":
            if not (cohort := read_subjects(table)):
                return None
            return len(cohort) - len(self._filter_cohort(cohort))
        with _open_rows(table) as (header, rows):
            if set(header).isdisjoint(IDENTIFIER_COLUMNS):
                return None
            return sum(self._includes_row(header, row) for row in rows)

    def write_remaining_rows(self, table: Path, destination: Path) -> None:
        """Copy a table without the subjects' rows. The cells of the other rows do not change.

        Parameters
        ----------
        table
            A CSV file or a sequence list.
        destination
            The file to create.
        """
        if table.suffix == ".json":
            content = read_json(table)
            content["sequences"] = [
                record
                for record in content["sequences"]
                if not self._includes(record["sequence"], record["subject"])
            ]
            write_json(destination, content)
            return
        with (
            _open_rows(table) as (header, rows),
            destination.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(header)
            writer.writerows(row for row in rows if not self._includes_row(header, row))

    def _includes(self, sequence: str, subject: str) -> bool:
        return sequence in self.sequences or subject in self.names

    def _includes_row(self, header: list[str], row: list[str]) -> bool:
        cells = zip(header, row, strict=False)
        return any(cell in self._cells[column] for column, cell in cells if column in self._cells)

    def _filter_cohort(self, cohort: SubjectBySequence) -> SubjectBySequence:
        return {name: cohort[name] for name in cohort if not self._includes(name, cohort[name])}


def _check_subjects_known(subjects: Collection[str], known_subjects: set[str]) -> None:
    """Raise `SettingsError` for an unknown subject, so that a typo is not taken for a purge."""
    by_folded_name = {name.casefold(): name for name in known_subjects}
    for subject in sorted(set(subjects) - known_subjects):
        matches = get_close_matches(subject.casefold(), by_folded_name)
        similar_names = ", ".join(repr(by_folded_name[match]) for match in matches)
        raise SettingsError(
            f"the results contain no subject {subject!r}: it was never analysed, or has been purged"
            + (f". Similar names are {similar_names}" if matches else "")
        )


def _build_mention_pattern(names: set[str]) -> re.Pattern[str]:
    """Match `names` as they appear in paths, Python literals and JSON, but not `P1` in `P10`."""
    spellings = names | {escape_path(name) for name in names}
    spellings |= {name.replace("/", "_") for name in spellings}
    spellings |= {repr(name)[1:-1] for name in spellings}
    spellings |= {json.dumps(name)[1:-1] for name in spellings}
    return re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, spellings))})(?![^\W_])")


@contextmanager
def _open_rows(table: Path) -> Iterator[tuple[list[str], Iterator[list[str]]]]:
    """Provide the header of a CSV file, and an iterator over its rows."""
    with table.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = csv.reader(file)
        yield next(rows, []), rows
