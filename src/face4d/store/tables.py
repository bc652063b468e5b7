"""Write result tables as CSV files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from face4d.store.text import escape_formula

FLOAT_FORMAT = "%.6g"
"""Result tables have six significant digits."""


@contextmanager
def open_table_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Any], None]]:
    """Open a CSV file for incremental writing, so that the table need not fit in memory.

    Text cells and column names are escaped against formula injection.

    Parameters
    ----------
    path
        The file to create or overwrite.
    columns
        The column names, in order.

    Yields
    ------
    callable
        A function that appends rows, given in any form that `pandas.DataFrame` accepts. Missing
        columns are left empty, and additional ones are ignored.
    """
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:

        def append_rows(rows: Any) -> None:
            table = pd.DataFrame(rows).reindex(columns=columns)
            for column in table.select_dtypes(exclude=["number", "bool"]):
                escaped_cells = {cell: escape_formula(cell) for cell in table[column].unique()}
                table[column] = table[column].map(escaped_cells)
            table.to_csv(file, header=False, index=False, float_format=FLOAT_FORMAT)

        header = [escape_formula(column) for column in columns]
        pd.DataFrame(columns=header).to_csv(file, index=False)
        yield append_rows


def write_table(path: Path, columns: Sequence[str], rows: Any) -> None:
    """Write a complete CSV file, as `open_table_writer` does.

    Parameters
    ----------
    path
        The file to create or overwrite.
    columns
        The column names, in order.
    rows
        The data, in any form that `pandas.DataFrame` accepts.
    """
    with open_table_writer(path, columns) as append_rows:
        append_rows(rows)


def map_extra_columns(records: Sequence[dict[str, Any]], columns: Sequence[str]) -> dict[str, str]:
    """Map the sample sheet's extra columns to their names in a result table.

    Parameters
    ----------
    records
        The sequence records, whose `extras` contain the cells of those columns.
    columns
        The table's standard columns. An extra column of the same name gets the prefix `sheet_`.

    Returns
    -------
    dict
        The table's column name by the sheet's, in order of first occurrence.
    """
    return rename_clashing_columns(
        [name for record in records for name in record["extras"]], columns
    )


def rename_clashing_columns(headings: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    """Prefix each heading that is a standard column with `sheet_`, until its name is unique.

    Parameters
    ----------
    headings
        The sample sheet's extra columns.
    columns
        The table's standard columns.

    Returns
    -------
    dict
        The table's column name by the sheet's.

    Examples
    --------
    >>> rename_clashing_columns(["mean", "sheet_mean", "age"], ["subject", "mean"])
    {'mean': 'sheet_sheet_mean', 'sheet_mean': 'sheet_mean', 'age': 'age'}
    """
    names = {heading: heading for heading in headings}
    for heading in filter(columns.__contains__, names):
        name = heading
        while name in columns or name in names.values():
            name = f"sheet_{name}"
        names[heading] = name
    return names


def get_extra_cells(record: dict[str, Any], column_names: dict[str, str]) -> dict[str, str]:
    """Return one sequence's cells of the sample sheet's extra columns.

    Parameters
    ----------
    record
        The sequence record.
    column_names
        The result of `map_extra_columns`.

    Returns
    -------
    dict
        The cells, by their column names in the result table.
    """
    return {column_names[name]: cell for name, cell in record["extras"].items()}
