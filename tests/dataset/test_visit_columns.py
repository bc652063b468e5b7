"""Tests of the sample sheet's columns that describe a subject at a visit."""

from dataclasses import replace

import pytest
from support.directory_trees import create_empty_files
from support.study_designs import DESIGN

from face4d.dataset.column_values import parse_covariate_column, parse_score_column
from face4d.dataset.discovery import find_sequences
from face4d.dataset.visit_columns import collect_constant_columns, parse_study_variables
from face4d.dataset.workbook_reader import NumericCell
from face4d.utils.errors import DataError, Face4dError

SHEET = """sequence,subject,Time point,palsy side,Sex,Score,weight,take,notes
a,P1,pre,L,F,40,60,1,
b,P1,pre,,f,n/a,,2,
c,P1,post,,,,62,1,
d,P2,pre,R,M,"7,5",80,1,
e,P2,post,,,90,?,1,
"""


def read_sequences(directory, text=SHEET):
    (directory / "sheet.csv").write_text(text)
    create_empty_files(directory, *(f"{name}/1.ply" for name in "abcde"))
    return find_sequences(directory, directory / "sheet.csv", directory / "results")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2.5", "\N{MINUS SIGN}3", "+.5", "1e2"], [1.5, 2.5, -3, 0.5, 100]),
        (["45 yrs", "1 Year", "50y"], [45, 1, 50]),
        (["22 kg/m²", "25,5 kg/m2"], [22, 25.5]),
        (["85 %", "7%"], [85, 7]),
        (["1,250", "0,5", "3"], [1.25, 0.5, 3]),
        ([NumericCell("1.125"), "2"], [1.125, 2]),
        (["none", "Steroids", "steroids.", "Steroids"], ["none", *["Steroids"] * 3]),
        (["A", "AB", "I", "III"], ["A", "AB", "I", "III"]),
    ],
)
def test_parse_covariate_column_reads_typed_values(cells, expected):
    assert parse_covariate_column(cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["45", "6 months"], "'45' and '6 months' differ in their unit"),
        (["0.85", "90%"], "differ in their unit"),
        (["950", "1,250"], "'1,250' is ambiguous"),
        (["0,5", "1.250"], "'1.250' is ambiguous"),
        (["1,234.5", "2,345.5"], "'1,234.5' is not a number"),
        (["45", "4O"], "'4O'"),
        (["45", "<18"], "'<18' is not a number"),
        (["45", "1e999"], "'1e999' is not a number"),
        (["2024-05-01", "2024-06-01"], "'2024-05-01' is not a number"),
        (["F", "M", "female"], "are 'F' and 'female' the same category"),
    ],
)
def test_parse_covariate_column_refuses_uncertain_values(cells, message):
    with pytest.raises(DataError, match=message):
        parse_covariate_column(cells)


def test_parse_score_column_reads_roman_grades_but_no_categories():
    assert parse_score_column(["II", "vi", "3"]) == [2, 6, 3]
    with pytest.raises(DataError, match="'mild' is not a number"):
        parse_score_column(["mild", "severe"])


def test_collect_constant_columns_omits_study_columns_and_those_that_vary_in_visit(tmp_path):
    columns = collect_constant_columns(read_sequences(tmp_path))
    assert list(columns) == ["Sex", "Score", "weight", "notes"]
    assert columns["Score"] == {("P1", "pre"): "40", ("P2", "pre"): "7,5", ("P2", "post"): "90"}


def test_collect_constant_columns_compares_rows_of_one_recording(tmp_path):
    text = "sequence,subject,label,start,end,age,effort\na,P,smile,1,5,30,1\na,P,snarl,6,9,n/a,2"
    assert collect_constant_columns(read_sequences(tmp_path, text)) == {"age": {("P", ""): "30"}}


def test_parse_study_variables_propagates_only_constant_covariates(tmp_path):
    design = replace(DESIGN, covariates=["sex", "weight", "affected_side"], outcomes=["score"])
    variables = parse_study_variables(read_sequences(tmp_path), design)
    assert variables["sex"]["P1", "post"] == "F" and variables["score"]["P2", "pre"] == 7.5
    assert variables["affected_side"]["P2", "post"] == "right"
    assert ("P2", "post") not in variables["weight"] and ("P1", "post") not in variables["score"]


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (["age"], "names 'age', which must be one of .*: Sex, Score, weight"),
        (["take"], "`take` of study.covariates: P1 at pre has the values 1.0 and 2.0"),
        (["notes"], "`notes` of study.covariates: it has no values"),
        (["Score"], "name the column `Score` twice"),
    ],
)
def test_parse_study_variables_names_unusable_column(tmp_path, covariates, message):
    design = replace(DESIGN, covariates=covariates, outcomes=["score"])
    with pytest.raises(Face4dError, match=message):
        parse_study_variables(read_sequences(tmp_path), design)
