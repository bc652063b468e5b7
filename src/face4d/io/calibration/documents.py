"""Parse JSON, YAML and plain matrix files into named sections, within limits on size."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from face4d.utils.errors import DataError

MATRIX_SUFFIXES = (".txt", ".csv", ".npy")
CALIBRATION_SUFFIXES = (".json", ".yaml", ".yml", *MATRIX_SUFFIXES)
MAX_MATRIX_BYTES = 2048
MIN_FOCAL_LENGTH = 10
"""In pixels. It tells intrinsics from a pose, whose rotation has no element above 1."""
MAX_CALIBRATION_BYTES = 1 << 20
MAX_NESTING_DEPTH = 4
"""The number of levels of mappings that are searched for cameras."""
MAX_SECTION_COUNT = 10_000
"""The input size limit of the mappings of one file. YAML aliases can multiply them."""
INTRINSICS_PATTERN = re.compile(
    rb"intrinsic_?matrix|camera_?matrix|\bfx[\"']?\s*:"
    rb"|\bk[\"']?\s*:[\s\[-]{1,99}\d[\d.e+]{0,30}[\s,-]{1,99}0",  # K starts with fx and 0
    re.IGNORECASE,
)
"""Matches the text of a file that contains intrinsics."""
CALIBRATION_PATTERN = re.compile(
    INTRINSICS_PATTERN.pattern + rb"|depth_scale|depth_units"
    rb"|depth[\W_]?(?:to|2)[\W_]?(?:colou?r|rgb)|(?:colou?r|rgb)[\W_]?(?:to|2)[\W_]?depth",
    re.IGNORECASE,
)
"""Matches the name or text of a file that contains intrinsics, extrinsics or a depth scale."""

_MATRIX_PUNCTUATION = re.compile(r"#.*|[][,;]")
_OPENCV_SYNTAX = re.compile(r"\A%YAML:.*|!!opencv-matrix")


@dataclass(frozen=True)
class Section:
    """One mapping within a calibration file.

    Attributes
    ----------
    label
        The file's name and the keys that lead to the mapping, for messages.
    names
        The same names in lowercase, outermost first. They identify the sensor.
    fields
        The mapping, with lowercase keys.
    """

    label: str
    names: tuple[str, ...]
    fields: dict[str, Any]

    @contextmanager
    def attribute_errors(self) -> Iterator[None]:
        """Report a missing or malformed field in the block as a `DataError` with `label`."""
        try:
            yield
        except DataError as error:
            raise error.add_context(self.label) from error
        except KeyError as error:
            raise DataError(f"{self.label} has no field {error}") from error
        except (ValueError, TypeError, OverflowError) as error:
            raise DataError(f"{self.label} has a malformed field ({error})") from error


def read_calibration_text(path: Path) -> bytes:
    """Read a file that may contain calibration.

    Parameters
    ----------
    path
        A file with one of `CALIBRATION_SUFFIXES`.

    Returns
    -------
    bytes
        The contents of a JSON or YAML file. A file with only a 3 by 3 or 4 by 4 matrix is converted
        to the equivalent JSON, and any other gives no bytes.
    """
    if path.suffix.lower() not in MATRIX_SUFFIXES:
        return path.read_bytes()
    values = _read_numbers(path) if path.stat().st_size <= MAX_MATRIX_BYTES else np.empty(0)
    if (size := math.isqrt(len(values))) not in (3, 4) or size**2 != len(values):
        return b""
    matrix = values.reshape(size, size)[:3, :3]
    if matrix.diagonal()[:2].min() >= MIN_FOCAL_LENGTH and matrix[2, 2] == 1:
        return json.dumps({"camera_matrix": matrix.tolist()}).encode()
    return json.dumps({"data": values.tolist()}).encode() if size == 4 else b""


def read_sections(path: Path, label: str) -> list[Section]:
    """Read the mappings of a calibration file.

    Parameters
    ----------
    path
        A calibration file of at most `MAX_CALIBRATION_BYTES`. Of several YAML documents, as
        `rostopic echo` prints them, the first is read.
    label
        The name of the file in messages.

    Returns
    -------
    list of Section
        Each mapping before those that it contains. Empty if the document is no mapping.

    Raises
    ------
    DataError
        If the file is malformed or too large.
    """
    data = read_calibration_text(path)
    try:
        if path.suffix.lower() in (".json", *MATRIX_SUFFIXES):
            document = json.loads(data)
        else:
            text = _OPENCV_SYNTAX.sub("", data.decode(json.detect_encoding(data)))
            if "<<" in text and "*" in text:  # chained merges expand exponentially
                raise ValueError("YAML merge keys are not supported")
            document = next(yaml.safe_load_all(text), None)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DataError(f"{label} cannot be parsed ({error})") from error
    sections: list[Section] = []

    def add_sections(value: Any, keys: tuple[str, ...]) -> None:
        if not isinstance(value, dict) or len(keys) > MAX_NESTING_DEPTH:
            return
        fields = {str(key).lower(): item for key, item in value.items()}
        if len(sections) + len(fields) > MAX_SECTION_COUNT:
            raise DataError(f"{label} has more than {MAX_SECTION_COUNT:,} fields")
        names = (*Path(label.lower()).with_suffix("").parts, *keys)
        sections.append(Section(":".join([label, *keys]), names, fields))
        for key, item in fields.items():
            add_sections(item, (*keys, key))

    add_sections(document, ())
    return sections


def _read_numbers(path: Path) -> np.ndarray:
    """Return the flat contents of an array or of delimited text, or none if either is invalid."""
    try:
        if path.suffix.lower() == ".npy":
            return np.array(np.lib.format.open_memmap(path, "r"), float).ravel()
        data = path.read_bytes()
        text = _MATRIX_PUNCTUATION.sub(" ", data.decode(json.detect_encoding(data)))
        return np.array(text.split(), float)
    except ValueError, TypeError, EOFError:
        return np.empty(0)
