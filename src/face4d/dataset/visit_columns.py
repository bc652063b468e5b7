"""The sample sheet's columns that describe a subject at a visit, such as an age or a score.

As with the group, any one of a visit's rows may give the value, and the others may be empty.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from face4d.dataset.column_matching import match_columns, normalize_heading
from face4d.dataset.column_values import (
    is_missing_value,
    parse_covariate_column,
    parse_score_column,
)
from face4d.dataset.sequence import Sequence
from face4d.dataset.sheet_intervals import VALUE_SEPARATOR
from face4d.dataset.study_columns import COLUMN_ALIASES
from face4d.statistics.design import StudyDesign
from face4d.utils.errors import DataError, SettingsError

type VisitValues[Value] = dict[tuple[str, str], Value]
"""One column's values by subject and visit. A missing value has no entry."""


def collect_constant_columns(sequences: list[Sequence]) -> dict[str, VisitValues[str]]:
    """Collect the further columns in which no visit of a subject has two different cells.

    Parameters
    ----------
    sequences
        The sequences of the study's subjects.

    Returns
    -------
    dict
        The cells as they were typed, by heading. Letter case does not make two cells different.
    """
    return {
        heading: {key: cells[0] for key, cells in column.items()}
        for heading, column in _collect_cells(sequences).items()
        if all(len(set(map(str.casefold, cells))) == 1 for cells in column.values())
    }


def parse_study_variables(
    sequences: list[Sequence], design: StudyDesign
) -> dict[str, VisitValues[Any]]:
    """Parse the columns that `study.covariates` and `study.outcomes` name.

    A covariate that changes in no subject, such as sex, also applies to the visits that omit it.
    An outcome never does.

    Parameters
    ----------
    sequences
        The sequences of the study's subjects.
    design
        Names the columns, regardless of letter case and punctuation.

    Returns
    -------
    dict
        By its name in `design`, each column's numbers, or a covariate's categories.

    Raises
    ------
    SettingsError
        If a name matches no column, or two names match the same one.
    DataError
        If a column is empty, is uncertain, or has two values at one visit.
    """
    columns = _collect_cells(sequences)
    columns["affected side"] = {
        (sequence.subject, sequence.visit): [sequence.affected_side]
        for sequence in sequences
        if sequence.affected_side
    }
    variables, used_headings = {}, set()
    for setting, names, parse in (
        ("study.covariates", design.covariates, parse_covariate_column),
        ("study.outcomes", design.outcomes, parse_score_column),
    ):
        for name in names:
            heading = _find_heading(name, columns, setting)
            if heading in used_headings:
                raise SettingsError(
                    f"study.covariates and study.outcomes name the column `{heading}` twice"
                )
            used_headings.add(heading)
            try:
                variables[name] = _parse_column(columns[heading], parse)
            except DataError as error:
                raise error.add_context(f"the column `{heading}` of {setting}") from None
    return variables | {
        name: _propagate_constant_values(variables[name], sequences) for name in design.covariates
    }


def _collect_cells(sequences: list[Sequence]) -> dict[str, VisitValues[list[str]]]:
    """Return each visit's cells that are not missing, in all but the study columns."""
    headings = list(dict.fromkeys(name for sequence in sequences for name in sequence.extras))
    study_indices = match_columns(headings, COLUMN_ALIASES).values()
    columns: dict[str, VisitValues[list[str]]] = {
        heading: {} for index, heading in enumerate(headings) if index not in study_indices
    }
    for sequence in sequences:
        for heading, column in columns.items():
            text = sequence.extras.get(heading, "")
            is_joined = sequence.is_segmented and VALUE_SEPARATOR in text
            for cell in text.split(VALUE_SEPARATOR) if is_joined else [text]:
                if not is_missing_value(cell):
                    column.setdefault((sequence.subject, sequence.visit), []).append(cell)
    return columns


def _find_heading(name: str, headings: Iterable[str], setting: str) -> str:
    """Return the heading that equals `name`, or else the only one that does when normalized."""
    headings = list(headings)
    matches = [item for item in headings if normalize_heading(item) == normalize_heading(name)]
    if name in headings or len(matches) == 1:
        return name if name in headings else matches[0]
    raise SettingsError(
        f"{setting} names {name!r}, which must be one of these columns of the sample sheet:"
        f" {', '.join(headings)}"
    )


def _parse_column(
    column: VisitValues[list[str]], parse: Callable[[list[str]], Iterable[Any]]
) -> VisitValues[Any]:
    """Parse a column, and check that each visit has one value."""
    if not column:
        raise DataError("it has no values")
    keys = [key for key, cells in column.items() for _ in cells]
    parsed_cells = parse([cell for cells in column.values() for cell in cells])
    values: VisitValues[Any] = {}
    for (subject, visit), value in zip(keys, parsed_cells, strict=True):
        if (first_value := values.setdefault((subject, visit), value)) != value:
            raise DataError(
                f"{' at '.join(filter(None, [subject, visit]))} has the values {first_value!r} and"
                f" {value!r}, but a subject can have only one at a visit"
            )
    return values


def _propagate_constant_values(
    values: VisitValues[Any], sequences: list[Sequence]
) -> VisitValues[Any]:
    """Give all visits of a subject their one value, unless any subject has several."""
    by_subject = defaultdict(set)
    for (subject, _), value in values.items():
        by_subject[subject].add(value)
    if any(len(subject_values) > 1 for subject_values in by_subject.values()):
        return values
    return {
        (sequence.subject, sequence.visit): value
        for sequence in sequences
        for value in by_subject[sequence.subject]
    }
