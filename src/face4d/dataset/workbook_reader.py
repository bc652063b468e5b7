"""The worksheets of an .xlsx workbook as rows of text, in bounded time and memory.

A workbook's size says little about its cost: it is compressed, its rows are sparse, and its cells
share strings. Each of those has a limit.
"""

import io
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from xml.parsers import expat

from face4d.utils.errors import DataError

MAX_WORKBOOK_BYTES = 32 << 20
"""Limits the decompressed parts, and separately the text of the cells."""
MAX_CELL_ELEMENTS = 1_000_000
"""Limits the XML elements of rows, cells and shared strings. A filled cell has two to four."""
MAX_OTHER_ELEMENTS = 150_000
"""Limits all other XML elements, such as styles, which are several times slower to load."""
MAX_ROW_ELEMENTS = 4 * 16_384
"""Limits the XML elements of one row, which is parsed as a whole. Excel has 16,384 columns."""
MAX_GRID_CELLS = 20_000_000
"""Limits the cells up to the last one of each row, including those that the file omits."""
MAX_WORKSHEET_ROWS = 1 << 20
"""Excel's own limit."""
MAX_CELL_LENGTH = 32_767
"""Excel's own limit, in characters."""

_CELL_TAGS = frozenset(("row", "c", "v", "f", "is", "si", "t"))

type RawRows = Iterator[tuple[int, list[str]]]
"""The line number and the cells of each row."""


class NumericCell(str):
    """The text of a numeric workbook cell, whose point is known to be a decimal separator."""


def read_worksheets(path: Path, data: bytes) -> list[RawRows]:
    """Read the visible worksheets of an .xlsx file.

    Parameters
    ----------
    path
        The file, for error messages.
    data
        Its content.

    Returns
    -------
    list of RawRows
        The non-empty rows of each worksheet. A cell that spans several rows is repeated in each.

    Raises
    ------
    DataError
        If the file is malformed or exceeds a limit.
    """
    import openpyxl  # deferred: the import takes 0.2 s

    with _translate_errors(path), warnings.catch_warnings(action="ignore"):  # about unread styles
        limits = _WorkbookLimits()
        limits.check_archive(zipfile.ZipFile(io.BytesIO(data)))
        workbook = openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=True, keep_links=False
        )
        worksheets: list[RawRows] = []
        for worksheet in workbook.worksheets:
            if worksheet.sheet_state == "visible":
                rows = dict(_iter_worksheet_rows(worksheet, limits))
                # A read-only worksheet has no merged ranges, nor a public name of its part.
                _fill_merged_cells(rows, limits.merged_ranges[worksheet._worksheet_path], limits)
                worksheets.append(iter(rows.items()))
        return worksheets


class _WorkbookLimits:
    """Running totals of one workbook, which raise `DataError` as soon as one exceeds its limit."""

    def __init__(self) -> None:
        self.cell_element_count = 0
        self.other_element_count = 0
        self.row_element_count: int | None = None
        self.grid_cell_count = 0
        self.character_count = 0
        self.worksheet_references: set[str] = set()
        self.merged_ranges = defaultdict[str, list[str]](list)

    def check_archive(self, archive: zipfile.ZipFile) -> None:
        """Stream through the XML of every part, before openpyxl builds objects from it."""
        byte_count = sum(entry.file_size for entry in archive.infolist())
        _check_limit(byte_count, MAX_WORKBOOK_BYTES, "bytes when decompressed")
        for entry in archive.infolist():
            parser = expat.ParserCreate(namespace_separator=" ")
            parser.StartElementHandler = partial(self._count_element, entry.filename)
            parser.EndElementHandler = self._end_element
            parser.StartDoctypeDeclHandler = _reject_doctype
            # A part may be an image. openpyxl reports a malformed part if it needs that part.
            with suppress(expat.ExpatError), archive.open(entry) as part:
                parser.Parse(part.read(entry.file_size), True)

    def count_cells(self, cell_count: int) -> None:
        """Add the width of one row. An omitted row counts as one cell."""
        self.grid_cell_count += max(cell_count, 1)
        _check_limit(self.grid_cell_count, MAX_GRID_CELLS, "cells, counting empty ones")

    def count_characters(self, cells: Iterable[str]) -> None:
        """Add the text of one row, in which a shared string counts at each use."""
        lengths = list(map(len, cells))
        self.character_count += sum(lengths)
        _check_limit(max(lengths), MAX_CELL_LENGTH, "characters in one cell")
        _check_limit(self.character_count, MAX_WORKBOOK_BYTES, "characters")

    def _count_element(self, part_name: str, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        if self.row_element_count is not None:
            self.row_element_count += 1
            _check_limit(self.row_element_count, MAX_ROW_ELEMENTS, "XML elements in one row")
        elif tag == "row":
            self.row_element_count = 0
        if tag in _CELL_TAGS:
            self.cell_element_count += 1
            _check_limit(self.cell_element_count, MAX_CELL_ELEMENTS, "XML elements for cells")
            return
        self.other_element_count += 1
        _check_limit(self.other_element_count, MAX_OTHER_ELEMENTS, "XML elements for formatting")
        if tag == "mergeCell":
            self.merged_ranges[part_name].append(attributes["ref"])
        elif tag == "sheet":
            self._add_references(value for key, value in attributes.items() if key.endswith(" id"))
        elif tag == "Relationship" and attributes.get("Type", "").endswith("/worksheet"):
            self._add_references([PurePosixPath(attributes["Target"]).name])

    def _end_element(self, name: str) -> None:
        if name.rpartition(" ")[2] == "row":
            self.row_element_count = None

    def _add_references(self, references: Iterable[str]) -> None:
        """Refuse worksheets that share a part, which would be parsed once for each."""
        for reference in references:
            if reference in self.worksheet_references:
                raise ValueError(f"two worksheets refer to {reference}")
            self.worksheet_references.add(reference)


def _check_limit(count: int, max_count: int, description: str) -> None:
    """Raise `DataError` if `count` exceeds `max_count`."""
    if count > max_count:
        raise DataError(
            f"the workbook has more than {max_count:,} {description}: copy only the table into a"
            " new workbook, or save it as CSV UTF-8"
        )


def _reject_doctype(*_: object) -> None:
    """Refuse a document type declaration, whose entities could expand beyond the size limit."""
    raise ValueError("a part has a document type declaration")


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Convert any failure to a `DataError` that names `path`."""
    try:
        yield
    except DataError as error:
        raise error.add_context(path) from None
    except Exception as error:  # openpyxl has no common exception type
        raise DataError(f"{path} is not a valid .xlsx file ({error})") from error


def _iter_worksheet_rows(worksheet: Any, limits: _WorkbookLimits) -> RawRows:
    """Yield the non-empty rows of an openpyxl worksheet as text."""
    worksheet.reset_dimensions()  # many writers record incorrect dimensions
    for row_number, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        _check_limit(row_number, MAX_WORKSHEET_ROWS, "rows")
        limits.count_cells(len(values))
        if values.count(None) < len(values):
            cells = ["" if value is None else _format_cell(value) for value in values]
            limits.count_characters(cells)
            yield row_number, cells


def _fill_merged_cells(
    rows: dict[int, list[str]], ranges: list[str], limits: _WorkbookLimits
) -> None:
    """Copy the value of each range, such as `B2:B4`, to its first column in the other `rows`."""
    from openpyxl.worksheet.cell_range import CellRange

    for cell_range in map(CellRange, ranges):
        column_index, first_row, _, last_row = cell_range.bounds
        column_index -= 1
        limits.count_cells(last_row - first_row)
        if not (value := rows.get(first_row, [])[column_index : column_index + 1]):
            continue
        for cells in filter(None, map(rows.get, range(first_row + 1, last_row + 1))):
            limits.count_cells(column_index - len(cells))
            limits.count_characters(value)
            cells += [""] * (column_index - len(cells))
            cells[column_index : column_index + 1] = value


def _format_cell(value: Any) -> str:
    """Return the text that a workbook cell would have in a CSV file."""
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else NumericCell(value)
    return str(value).strip()
