"""Tests of the limits on tables that are small on disk and large in memory."""

import io
import zipfile

import openpyxl
import pytest

import face4d
from face4d.dataset.sample_sheet import read_sample_sheet

WORKSHEET = "xl/worksheets/sheet1.xml"


def write_workbook(path, part_name, old_text, new_text):
    """Write a sheet of one sequence, with a replacement in the XML of one part."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["sequence", "subject"])
    workbook.active.append(["a", "P1"])
    workbook.save(buffer := io.BytesIO())
    with (
        zipfile.ZipFile(buffer) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            text = source.read(name).decode()
            assert name != part_name or old_text in text
            target.writestr(name, text.replace(old_text, new_text) if name == part_name else text)
    return path


def build_sparse_rows(row_count):
    return "".join(f'<row r="{row}"><c r="XFD{row}"/></row>' for row in range(3, row_count))


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("A1:B2", "A1:XFD1048576"),
        ("</sheetData>", build_sparse_rows(100) + "</sheetData>"),
        ("</sheetData>", '<row r="100000"><c r="A100000"/></row></sheetData>'),
    ],
    ids=["declared dimensions", "sparse columns", "sparse rows"],
)
def test_read_sample_sheet_ignores_empty_formatted_cells(old_text, new_text, tmp_path):
    [row] = read_sample_sheet(write_workbook(tmp_path / "a.xlsx", WORKSHEET, old_text, new_text))
    assert row.cells == {"sequence": "a", "subject": "P1"}


OVERSIZE_WORKBOOKS = {
    "cells, counting empty ones": (WORKSHEET, "</sheetData>", lambda: build_sparse_rows(2000)),
    "1,048,576 rows": (WORKSHEET, "</sheetData>", lambda: '<row r="2000000000"/>'),
    "elements in one row": (WORKSHEET, "</sheetData>", lambda: f"<row>{'<c/>' * 70_000}</row>"),
    "bytes when decompressed": (WORKSHEET, "</sheetData>", lambda: " " * (33 << 20)),
    "elements for cells": (WORKSHEET, "</sheetData>", lambda: "<row/>" * 1_000_001),
    "elements for formatting": ("xl/styles.xml", "</cellXfs>", lambda: "<xf/>" * 200_000),
    "characters in one cell": (WORKSHEET, "P1</t>", lambda: "x" * 40_000),
    "document type declaration": (WORKSHEET, "<worksheet", lambda: "<!DOCTYPE worksheet>"),
    "two worksheets refer to rId1": (
        "xl/workbook.xml",
        "</sheets>",
        lambda: '<sheet xmlns:r="r" name="b" sheetId="2" r:id="rId1"/>',
    ),
}
"""By the expected message: the part, a text in it, and a builder of the preceding text."""


@pytest.mark.parametrize("message", OVERSIZE_WORKBOOKS)
def test_read_sample_sheet_refuses_oversize_workbook(message, tmp_path):
    part_name, old_text, build_text = OVERSIZE_WORKBOOKS[message]
    path = write_workbook(tmp_path / "a.xlsx", part_name, old_text, build_text() + old_text)
    with pytest.raises(face4d.DataError, match=rf"a\.xlsx.*{message}"):
        read_sample_sheet(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sequence\n" + "," * 200_000, "more than 131,072 characters"),
        ("sequence\n" + ('"\n"' + "," * 50_000) * 4, "more than 131,072 characters"),
        ("sequence" + ",x" * 999 + "\na" * 5000, "more than 4,000 rows of 1000 columns"),
    ],
    ids=["long line", "long row", "short rows"],
)
def test_read_sample_sheet_refuses_oversize_text(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(face4d.DataError, match=rf"a\.csv.*{message}"):
        read_sample_sheet(tmp_path / "a.csv")


def test_read_sample_sheet_repeats_merged_cell_in_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.merge_cells("A2:A3")
    worksheet = workbook.create_sheet()
    for row in (["Title"], ["sequence", "fps", "label"], ["a", 60, "smile"], ["b"], ["c"]):
        worksheet.append(row)
    for cell_range in ("A1:C1", "C3:C4", "B3:B9"):
        worksheet.merge_cells(cell_range)
    workbook.save(tmp_path / "sheet.xlsx")
    rows = read_sample_sheet(tmp_path / "sheet.xlsx")
    assert [[row.cells[name] for name in ("sequence", "fps", "label")] for row in rows] == [
        ["a", "60", "smile"], ["b", "60", "smile"], ["c", "60", ""],
    ]  # fmt: skip
