"""Parsing of a sample sheet's column as numbers or as categories.

A column is parsed as a whole, because one cell does not tell whether `1,250` has a decimal comma,
or whether `6 months` has the unit of the other cells. A column that is uncertain is an error.
"""

import re
import unicodedata
from math import isfinite
from typing import NamedTuple

from face4d.dataset.spellings import map_spellings
from face4d.dataset.table_reader import NULL_VALUES
from face4d.dataset.workbook_reader import NumericCell
from face4d.utils.errors import DataError

MISSING_VALUES = (
    *NULL_VALUES, "", ".", "?", "--", "\N{EN DASH}", "\N{EM DASH}", "n.a.", "n/d", "unknown",
    "missing", "not available", "not applicable", "not recorded", "#value!", "#div/0!", "#ref!",
)  # fmt: skip
"""Case-folded spellings of a missing value. `none` is not one, since it may be a category."""
ROMAN_GRADES = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
"""The grades of scales such as House-Brackmann."""
UNIT_ALIASES = {"y": "year", "yr": "year", "yo": "year", "mo": "month", "wk": "week", "d": "day"}
"""Abbreviations of a unit, without a plural `s`."""
MIN_WORD_LENGTH = 3
"""A shorter category, such as the blood group `AB`, is not the long form of its initial."""

_QUANTITY = re.compile(
    r"(?P<number>[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)\s*(?P<unit>(?:[^\W\d_]|[%°/]).*)?"
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_STARTS_AS_NUMBER = re.compile(r"[-+<>~≤≥\s]*\d")


class _Quantity(NamedTuple):
    """A cell, split into its number and its normalized unit."""

    cell: str
    number: str
    unit: str

    @property
    def separator(self) -> str:
        """The point or comma in the number, or an empty string."""
        return "".join(re.findall("[.,]", self.number))

    @property
    def is_ambiguous(self) -> bool:
        """Whether the separator could be a thousands separator."""
        return bool(_THOUSANDS.fullmatch(self.number)) and not isinstance(self.cell, NumericCell)


def is_missing_value(cell: str) -> bool:
    """Return whether `cell` is one of `MISSING_VALUES`."""
    return cell.casefold() in MISSING_VALUES


def parse_covariate_column(cells: list[str]) -> list[float] | list[str]:
    """Parse a column as numbers or, if none of its cells starts with one, as categories.

    Parameters
    ----------
    cells
        The cells that are not missing.

    Returns
    -------
    list
        A number for each cell, or its category in one spelling.

    Raises
    ------
    DataError
        If the numbers are uncertain, or two categories are probably the same.

    Examples
    --------
    >>> parse_covariate_column(["41,5 years", "60 y"]), parse_covariate_column(["F", "f", "M"])
    ([41.5, 60.0], ['F', 'F', 'M'])
    """
    if any(_split_quantity(cell) or _STARTS_AS_NUMBER.match(cell) for cell in cells):
        return _parse_numbers(cells)
    spellings = map_spellings(cells, "category")
    categories = {category.casefold(): category for category in sorted(spellings.values())}
    for key, category in categories.items():
        if len(key) >= MIN_WORD_LENGTH and key[0] in categories and key not in ROMAN_GRADES:
            raise DataError(
                f"are {categories[key[0]]!r} and {category!r} the same category? If so, spell them"
                " alike. If not, write both in full"
            )
    return [spellings[cell] for cell in cells]


def parse_score_column(cells: list[str]) -> list[float]:
    """Parse a column as numbers, among which may be `ROMAN_GRADES`.

    Parameters
    ----------
    cells
        The cells that are not missing.

    Returns
    -------
    list of float
        A number for each cell.

    Raises
    ------
    DataError
        If a cell is not a number, or its unit or its separator is uncertain.

    Examples
    --------
    >>> parse_score_column(["IV", "2"]), parse_score_column(["85/100", "7,5 /100"])
    ([4.0, 2.0], [85.0, 7.5])
    """
    grades = [ROMAN_GRADES.get(_normalize_text(cell)) for cell in cells]
    return _parse_numbers(
        [str(grade) if grade else cell for grade, cell in zip(grades, cells, strict=True)]
    )


def _parse_numbers(cells: list[str]) -> list[float]:
    """Parse numbers that all have the same unit, or all have none."""
    quantities: list[_Quantity] = []
    for cell in cells:
        if not (quantity := _split_quantity(cell)):
            raise DataError(f"{cell!r} is not a number: correct it, or leave the cell empty")
        if quantities and quantity.unit != quantities[0].unit:
            raise DataError(
                f"{quantities[0].cell!r} and {cell!r} differ in their unit: convert them to one"
            )
        quantities.append(quantity)
    _check_separators(quantities)
    return [float(quantity.number.replace(",", ".")) for quantity in quantities]


def _check_separators(quantities: list[_Quantity]) -> None:
    """Refuse a number such as `1,250`, unless another cell has the same decimal separator."""
    ambiguous = [quantity for quantity in quantities if quantity.is_ambiguous]
    certain = [quantity for quantity in quantities if not quantity.is_ambiguous]
    if not certain and len({quantity.separator for quantity in ambiguous}) == 1:
        return  # a factor that all cells have in common changes no adjustment and no correlation
    decimal_separators = {
        quantity.separator for quantity in certain if not isinstance(quantity.cell, NumericCell)
    }
    for quantity in ambiguous:
        if decimal_separators - {""} != {quantity.separator}:
            raise DataError(
                f"{quantity.cell!r} is ambiguous: remove a thousands separator, or add a fourth"
                " decimal place"
            )


def _split_quantity(cell: str) -> _Quantity | None:
    """Split a cell, or return None unless it is a finite number with an optional unit."""
    match = _QUANTITY.fullmatch(_normalize_text(cell))
    if not match or not isfinite(float(match["number"].replace(",", "."))):
        return None
    unit = re.sub(r"(?<=..)s$", "", re.sub(r"\s|\.$", "", match["unit"] or ""))
    return _Quantity(cell, match["number"], UNIT_ALIASES.get(unit, unit))


def _normalize_text(cell: str) -> str:
    """Fold letter case, compatibility characters and the typographic minus signs."""
    return re.sub(
        "[\N{MINUS SIGN}\N{EN DASH}]", "-", unicodedata.normalize("NFKC", cell).casefold()
    )
