"""Read and write the text files of a results directory."""

import json
from pathlib import Path
from typing import Any

FORMULA_PREFIXES = ("=", "+", "-", "@")
"""The leading characters that make a spreadsheet evaluate a cell."""


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file.

    Parameters
    ----------
    path
        The file to create or overwrite.
    text
        The content. Lone surrogates, as from undecodable file names, become backslash escapes.
    """
    path.write_text(text, "utf-8", "backslashreplace")


def write_json(path: Path, content: Any) -> None:
    """Write an indented JSON file.

    Parameters
    ----------
    path
        The file to create or overwrite.
    content
        JSON values, which may contain NumPy arrays and scalars.
    """
    write_text(path, json.dumps(content, indent=1, default=lambda array: array.tolist()))


def read_json(path: Path) -> Any:
    """Read a JSON file.

    Parameters
    ----------
    path
        The file to read.

    Returns
    -------
    Any
        The parsed content.
    """
    return json.loads(path.read_bytes())


def escape_formula(cell: Any) -> Any:
    """Protect a CSV cell against formula injection.

    Parameters
    ----------
    cell
        A value of any type.

    Returns
    -------
    Any
        `cell` with a leading apostrophe if a spreadsheet would evaluate it as a formula.
        Any other value, including a signed decimal number, is returned unchanged.

    Examples
    --------
    >>> escape_formula("=1+1"), escape_formula("-3.5"), escape_formula("1+2")
    ("'=1+1", '-3.5', '1+2')
    """
    if not isinstance(cell, str) or not cell.lstrip().startswith(FORMULA_PREFIXES):
        return cell
    is_signed_number = cell[0] in "+-" and cell[1:].replace(".", "", 1).isdecimal()
    return cell if is_signed_number else f"'{cell}"


def format_cell(text: str) -> str:
    """Return `text` as a result table spells it. A second call changes nothing."""
    return escape_formula(text).encode("utf-8", "backslashreplace").decode()
