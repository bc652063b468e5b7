"""Facial Action Coding System (FACS) tables: one row per coded frame of a sequence.

The layouts of face4d, OpenFace, Py-Feat and BP4D are read, as docs/action-units.md describes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from face4d.dataset.coding_files import parse_action_unit
from face4d.dataset.column_matching import normalize_heading
from face4d.dataset.table_reader import NULL_VALUES, Row, read_rows
from face4d.utils.errors import DataError

MAX_CODING_BYTES = 256 << 20
"""Input size limit: about 55,000 frames of OpenFace's complete output."""
COLUMN_ALIASES = {"frame": ("frame", "0")}
"""BP4D has numeric headings: 0 is the frame, and any other number is that action unit."""
OCCLUSION_COLUMN = 99
"""The number of BP4D's last column, which is 1 in an occluded frame."""
DETECTION_COLUMNS = {"success": 1, "facescore": 0}
"""The normalized heading that identifies the output of OpenFace and of Py-Feat, and the number
that the program gives to the first frame. The column is 0 in a frame without a face."""
MIN_PRESENCE_PROBABILITY = 0.5
"""At this probability, presence is as likely as absence."""
MAX_INTENSITY = 5
INTENSITY_LETTERS = {letter: float(intensity) for intensity, letter in enumerate("abcde", 1)}
"""The FACS intensity scale, from A to E."""
UNKNOWN_TEXTS = ("?", *NULL_VALUES)
UNKNOWN_CODES = (9, 999)
_EMPTY_CODE = -1.0
"""A sentinel for an empty cell whose meaning has not been inferred yet."""
_ACTION_UNIT_HEADING = re.compile(r"(?:au|actionunit)0*([1-9]\d?)(\D.*)?|0*([1-9]\d?)")
_COMBINATION_HEADING = re.compile(r"(?:au\W*)?\d\d?\s*[-+&/_]\s*(?:au\W*)?\d\d?", re.IGNORECASE)
_SIDE_BEFORE_NUMBER = re.compile(r"^au([lr])(\d+)$")
"""FACS writes the side of a unilateral action first, as in `AU L12`."""
_LEFT_SUFFIXES = ("l", "left")
_PRESENCE_SUFFIXES = ("c", "present", "presence", "occ", "occurrence", "prob", "probability")
_FALSE_VALUE = re.compile(r"0([.,]0*)?|false|no")

type ActionUnitHeadings = dict[int, dict[str, str]]
"""By action unit, the headings of its `intensity`, `presence` and `left` intensity columns."""


@dataclass(frozen=True)
class Coding:
    """The FACS coding of one sequence.

    Attributes
    ----------
    frames
        The coded frame numbers, of shape (row,).
    codes
        Intensities of shape (row,) by action unit, from 0 to 5. NaN is unknown.
    first_ordinal
        The number of the recording's first frame, if `frames` is known to count regardless of file
        names, as in the output of OpenFace and Py-Feat.
    """

    frames: np.ndarray
    codes: dict[int, np.ndarray]
    first_ordinal: int | None = None

    def find_frame_indices(self, frame_numbers: np.ndarray, frame_offset: int = 0) -> np.ndarray:
        """Find the index of each coded frame in a recording.

        Without an offset, a coding that counts every frame from 0 or 1 is matched by position.
        Any other is matched by number.

        Parameters
        ----------
        frame_numbers
            The recording's sorted frame numbers, of shape (frame,).
        frame_offset
            Added to a coded frame number to give the recording's.

        Returns
        -------
        np.ndarray
            Frame indices of shape (row,), with -1 for a frame that the recording lacks.

        Raises
        ------
        DataError
            If no frame matches, or an incomplete coding may be numbered by position.

        Examples
        --------
        >>> Coding(np.array([1, 2, 3]), {}).find_frame_indices(np.array([0, 1, 2])).tolist()
        [0, 1, 2]
        >>> Coding(np.array([1, 3]), {}).find_frame_indices(np.array([0, 1, 2])).tolist()
        [1, -1]
        >>> Coding(np.array([1, 3]), {}).find_frame_indices(np.array([0, 1, 2]), -1).tolist()
        [0, 2]
        """
        if not frame_offset and self._counts_every_frame(frame_numbers):
            return self.frames - self.frames.min()
        numbers = self.frames + frame_offset
        is_recorded = np.isin(numbers, frame_numbers)
        if len(numbers) and not is_recorded.any():
            raise DataError(f"codes none of the frames, {frame_numbers[0]} to {frame_numbers[-1]}")
        first_ordinal = self.first_ordinal
        if first_ordinal is None and 1 in self.frames and frame_numbers[0] > 1:
            first_ordinal = 1
        if first_ordinal is not None and not frame_offset:
            ordinals = np.arange(len(frame_numbers)) + first_ordinal
            if not np.array_equal(frame_numbers, ordinals):
                raise DataError(
                    f"has {len(numbers)} rows that count from {first_ordinal}, for"
                    f" {len(frame_numbers)} frames from {frame_numbers[0]}: give each frame a row,"
                    " set action_units.frame_offset, or use the frame numbers of the files and the"
                    " face4d layout"
                )
        return np.where(is_recorded, np.searchsorted(frame_numbers, numbers), -1)

    def _counts_every_frame(self, frame_numbers: np.ndarray) -> bool:
        """Return whether `frames` are the positions of all frames, counted from 1 or from 0."""
        positions, frames = np.arange(len(frame_numbers)), np.sort(self.frames)
        may_count_from_zero = self.first_ordinal == 0 or frame_numbers[0] > 0
        return np.array_equal(frames, positions + 1) or (
            may_count_from_zero and np.array_equal(frames, positions)
        )


def read_coding(*paths: Path) -> Coding:
    """Read the coding of one sequence.

    Parameters
    ----------
    *paths
        At most one table with a frame column and columns for the action units, and any number of
        files that are named after an action unit and have its intensities.

    Returns
    -------
    Coding
        The intensities. Those of an occluded frame, or of one without a face, are unknown.

    Raises
    ------
    DataError
        If a heading, frame number or code is invalid or duplicated, or empty cells are ambiguous.
    """
    tables = {path: _read_table(path) for path in sorted(paths, key=_has_single_unit)}
    if len(tables) == 1:
        return tables[paths[0]]
    frames = np.unique(np.concatenate([table.frames for table in tables.values()]))
    is_unusable = np.zeros(len(frames), bool)
    codes: dict[int, np.ndarray] = {}
    for path, table in tables.items():
        indices = np.searchsorted(frames, table.frames)
        if not _has_single_unit(path):
            is_unusable[indices] = np.isnan(list(table.codes.values())).all(axis=0)
        for unit, table_codes in table.codes.items():
            intensity = np.full(len(frames), np.nan)
            intensity[indices] = table_codes
            presence = codes.get(unit, np.full(len(frames), np.nan))
            if (presence > 1).any():
                raise DataError(f"{path}: another file also has the intensities of AU{unit:02d}")
            codes[unit] = np.where(
                np.isnan(presence), intensity, _apply_presence(intensity, presence)
            )
    codes = {unit: np.where(is_unusable, np.nan, values) for unit, values in codes.items()}
    return Coding(frames, codes, next(iter(tables.values())).first_ordinal)


def check_coding_scale(codings: Iterable[Coding], directory: Path) -> None:
    """Refuse a cohort's coding that appears to be probabilities, though it is read as intensities.

    One file cannot show this, since its action units may all be weak.

    Parameters
    ----------
    codings
        The coding of every sequence.
    directory
        Their directory, for the message.

    Raises
    ------
    DataError
        If there are fractional codes, and none exceeds 1.
    """
    columns = [codes for coding in codings for codes in coding.codes.values()]
    has_fractions = any((codes % 1 > 0).any() for codes in columns)
    if has_fractions and not any((codes > 1).any() for codes in columns):
        raise DataError(
            f"{directory}: every code is between 0 and 1, but intensities range from 0 to 5."
            " If they are probabilities, name the columns like AU12_probability"
        )


def _has_single_unit(path: Path) -> bool:
    """Return whether a file is named after one action unit."""
    return parse_action_unit(path) is not None


def _read_table(path: Path) -> Coding:
    """Read one file. One that is named after an action unit needs no header."""
    named_unit = parse_action_unit(path)
    rows = read_rows(
        path,
        COLUMN_ALIASES,
        [("frame",)],
        min_column_count=2,
        implicit_header=["frame", f"AU{named_unit:02d}"] if named_unit else None,
        keeps_extra=_is_coding_heading,
        max_bytes=MAX_CODING_BYTES,
    )
    if not rows:
        return Coding(np.zeros(0, int), {})
    frame_numbers = np.array([_parse_frame_number(row) for row in rows])
    sorted_numbers = np.sort(frame_numbers)
    duplicate_indices = np.flatnonzero(np.diff(sorted_numbers) == 0)
    if len(duplicate_indices):
        raise DataError(f"{path}: frame {sorted_numbers[duplicate_indices[0]]} has two rows")

    extra_headings = {normalize_heading(heading): heading for heading in rows[0].extras}
    detection_column = next((name for name in DETECTION_COLUMNS if name in extra_headings), "")
    is_py_feat = detection_column == "facescore"
    unit_headings = _match_action_unit_headings(path, rows[0], is_py_feat)
    occlusion_headings = unit_headings.pop(OCCLUSION_COLUMN, {})
    if not unit_headings:
        raise DataError(f"{path}: no column is named like an action unit, such as AU12")

    detections = (row.extras.get(extra_headings.get(detection_column, ""), "") for row in rows)
    is_unusable = np.array([bool(_FALSE_VALUE.fullmatch(cell.casefold())) for cell in detections])
    if occlusion_headings:
        is_unusable |= _combine_columns(rows, occlusion_headings, 0) == 1
    empty_value = np.nan if is_py_feat else _infer_empty_value(path, rows, unit_headings)
    codes = {
        unit: np.where(is_unusable, np.nan, _combine_columns(rows, headings, empty_value))
        for unit, headings in unit_headings.items()
    }
    return Coding(frame_numbers, codes, DETECTION_COLUMNS.get(detection_column))


def _match_heading(heading: str) -> re.Match[str] | None:
    """Match a heading as an action unit's, ignoring a description in parentheses."""
    name = normalize_heading(heading.partition("(")[0])
    return _ACTION_UNIT_HEADING.fullmatch(_SIDE_BEFORE_NUMBER.sub(r"au\2\1", name))


def _is_coding_heading(heading: str) -> bool:
    """Return whether a column is used. Most of those of OpenFace and Py-Feat are not."""
    is_action_unit = _match_heading(heading) or _COMBINATION_HEADING.match(heading)
    return bool(is_action_unit) or normalize_heading(heading) in DETECTION_COLUMNS


def _match_action_unit_headings(
    path: Path, row: Row, has_probabilities: bool
) -> ActionUnitHeadings:
    """Group the headings of a table by action unit and column type."""
    unit_headings = defaultdict[int, dict[str, str]](dict)
    for heading in row.extras:
        if _COMBINATION_HEADING.match(heading):
            raise DataError(f"{path}: `{heading}` combines action units: give each its own column")
        if match := _match_heading(heading):
            unit = int(match[1] or match[3])
            is_probability = has_probabilities and not match[2]
            column_type = "presence" if is_probability else _classify_column(match[2])
            first_heading = unit_headings[unit].setdefault(column_type, heading)
            if first_heading != heading:
                raise DataError(f"{path}: both `{first_heading}` and `{heading}` code AU{unit:02d}")
    return unit_headings


def _classify_column(suffix: str | None) -> str:
    """Return the column type that the text after an action unit's number denotes."""
    if suffix in _PRESENCE_SUFFIXES:
        return "presence"
    return "left" if suffix in _LEFT_SUFFIXES else "intensity"


def _infer_empty_value(path: Path, rows: list[Row], unit_headings: ActionUnitHeadings) -> float:
    """Infer whether an empty cell means absent (0) or unknown (NaN).

    Some labs enter only the units that are present. Others enter 0 for an absent unit, and leave
    uncoded cells empty.
    """
    columns = [heading for headings in unit_headings.values() for heading in headings.values()]
    codes = np.array(
        [[_parse_code(row, column, _EMPTY_CODE) for column in columns] for row in rows]
    )
    is_filled = codes != _EMPTY_CODE
    coded = codes[is_filled.any(axis=1)][:, is_filled.any(axis=0)]
    zero_count, empty_count = (coded == 0).sum(), (coded == _EMPTY_CODE).sum()
    if coded.size == 0 or 0 < zero_count < empty_count:
        raise DataError(f"{path}: an empty cell may be absent or unknown, so write 0 or 9 in each")
    return np.nan if zero_count else 0.0


def _parse_frame_number(row: Row) -> int:
    """Parse the `frame` cell as a 32-bit integer."""
    number = row.parse_number("frame")
    if number is None or not number.is_integer() or number > np.iinfo(np.int32).max:
        raise row.build_error(f"give the frame's number as an integer, got {row.cells['frame']!r}")
    return int(number)


def _combine_columns(rows: list[Row], headings: dict[str, str], empty_value: float) -> np.ndarray:
    """Return the intensity of one action unit: the maximum over both sides, gated by presence."""
    columns = {
        column_type: np.array([_parse_code(row, heading, empty_value) for row in rows])
        for column_type, heading in headings.items()
    }
    presence = columns.pop("presence", None)
    intensity = np.fmax.reduce(list(columns.values())) if columns else np.ones(len(rows))
    return intensity if presence is None else _apply_presence(intensity, presence)


def _apply_presence(intensity: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """Gate intensities by the presence or its probability, which is NaN if unknown.

    OpenFace and BP4D give presence independently of intensity, so a present unit is raised to 1.
    """
    return np.where(
        presence < MIN_PRESENCE_PROBABILITY, 0, np.maximum(intensity, 1) * np.sign(presence)
    )


def _parse_code(row: Row, heading: str, empty_value: float) -> float:
    """Parse a cell as an intensity, or as NaN if it is marked unknown."""
    text = row.extras[heading].casefold()
    if not text:
        return empty_value
    if text in INTENSITY_LETTERS:
        return INTENSITY_LETTERS[text]
    if text in UNKNOWN_TEXTS:
        return np.nan
    with suppress(ValueError):
        code = float(text.replace(",", "."))
        if code in UNKNOWN_CODES:
            return np.nan
        if 0 <= code <= MAX_INTENSITY:
            return code
    raise row.build_error(f"{heading} must be 0 to 5, A to E, or 9 for unknown, got {text!r}")
