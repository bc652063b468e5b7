"""Decode depth images from PNG, TIFF, OpenEXR and NumPy files, within a limit on their size."""

import math
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from face4d.geometry.depth_camera import MAX_PIXELS
from face4d.utils.errors import DataError

MIN_ARRAY_SIDE = 32
"""A NumPy array with a shorter side holds landmarks, points or a matrix rather than an image."""
MAX_EXR_CHANNELS = 4
EXR_DEPTH_CHANNELS = ("z", "depth")

_PNG_PIXEL_FORMAT = slice(24, 26)
"""The position of the bit depth and the color type in a PNG file."""
_PNG_GRAY16 = b"\x10\x00"
_TIFF_TOP_LEFT = 1


def read_depth_pixels(path: Path) -> np.ndarray:
    """Decode a depth image.

    Parameters
    ----------
    path
        A file with one of `DEPTH_SUFFIXES`.

    Returns
    -------
    numpy.ndarray
        Integers or floats of shape (height, width), in the unit of the file.

    Raises
    ------
    DataError
        If the file is malformed, too large, or holds something other than one depth image.
    """
    format_name, decode = _DECODERS[path.suffix.lower()]
    try:
        return decode(path)
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise DataError(f"has more than {MAX_PIXELS:,} pixels") from error
    except (OSError, *_DECODER_ERRORS) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise DataError(f"is not a valid {format_name} file ({error})") from error


def is_depth_image(path: Path) -> bool:
    """Return whether the header of a file declares one channel of at least 16 bits.

    Parameters
    ----------
    path
        A file with one of `DEPTH_SUFFIXES`. Every OpenEXR file qualifies.

    Returns
    -------
    bool
        False also if the file is malformed or missing, or if access is denied.
    """
    try:
        match path.suffix.lower():
            case ".png":
                with path.open("rb") as file:
                    return file.read(_PNG_PIXEL_FORMAT.stop)[_PNG_PIXEL_FORMAT] == _PNG_GRAY16
            case ".npy":
                array = np.lib.format.open_memmap(path, "r")
                is_image = _has_depth_layout(array.shape, array.dtype)
                return is_image and min(array.shape[:2]) >= MIN_ARRAY_SIDE
            case ".tif" | ".tiff":
                import tifffile

                with tifffile.TiffFile(path) as tiff:
                    return _has_depth_layout(tiff.pages.first.shape, tiff.pages.first.dtype)
    except (FileNotFoundError, PermissionError, *_DECODER_ERRORS):
        return False
    return True


def is_depth_stack(path: Path) -> bool:
    """Return whether a file is a NumPy array of depth images, of shape (frame, height, width)."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (FileNotFoundError, PermissionError, *_DECODER_ERRORS):
        return False
    is_stack = _has_depth_layout(array.shape[1:], array.dtype) and len(array) > 1
    return is_stack and min(array.shape[1:3]) >= MIN_ARRAY_SIDE


def check_pixel_count(*shape: int) -> None:
    """Raise `DataError` if an image of `shape` is empty or has more than `MAX_PIXELS` pixels."""
    if min(shape) <= 0:
        raise DataError("has no pixels")
    if math.prod(shape) > MAX_PIXELS:
        raise DataError(f"has more than {MAX_PIXELS:,} pixels")


def _has_depth_layout(shape: tuple[int, ...], dtype: np.dtype | None) -> bool:
    """Return whether an array has one channel of numbers with 16 to 64 bits."""
    is_single_channel = len(shape) >= 2 and shape[2:] in ((), (1,))
    is_number = dtype is not None and dtype.kind in "uif" and 2 <= dtype.itemsize <= 8
    return is_single_channel and is_number


def _check_layout(shape: tuple[int, ...], dtype: np.dtype | None) -> None:
    """Raise `DataError` unless an array is a depth image within the size limit."""
    if not _has_depth_layout(shape, dtype):
        raise DataError(
            f"is not a 16-bit or float image with one channel: it has shape {shape}"
            f" and type {dtype}"
        )
    check_pixel_count(*shape)


def _decode_png(path: Path) -> np.ndarray:
    """Decode a 16-bit grayscale PNG file."""
    with Image.open(path, formats=["PNG"]) as image:
        check_pixel_count(*image.size)
        if not image.mode.startswith("I"):
            raise DataError(f"is not a 16-bit grayscale image: its mode is {image.mode}")
        return np.asarray(image)


def _decode_tiff(path: Path) -> np.ndarray:
    """Decode a TIFF file that has one full-resolution page."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        _check_layout(page.shape, page.dtype)
        check_pixel_count(*page.chunks)
        if any(not other.aspage().is_reduced for other in tiff.pages[1:2]):
            raise DataError("has several pages: save each frame as a file of its own")
        if (orientation := page.tags.valueof("Orientation", _TIFF_TOP_LEFT)) != _TIFF_TOP_LEFT:
            raise DataError(f"has the TIFF Orientation {orientation}, which is not supported")
        return page.asarray(maxworkers=1).reshape(page.shape[:2])


def _decode_npy(path: Path) -> np.ndarray:
    """Read a NumPy array. The memory map validates its size first, and admits no pickle."""
    array = np.lib.format.open_memmap(path, "r")
    _check_layout(array.shape, array.dtype)
    return np.array(array).reshape(array.shape[:2])


def _decode_exr(path: Path) -> np.ndarray:
    """Decode the channel `Z` or `depth` of an OpenEXR file, or its only channel with data."""
    import OpenEXR

    path.open("rb").close()  # OpenEXR would report an I/O failure as a malformed file
    parts = OpenEXR.File(str(path), header_only=True)
    header = parts.header()
    if len(parts.parts) > 1 or header["type"] in (OpenEXR.deepscanline, OpenEXR.deeptile):
        raise DataError("is a multi-part or deep OpenEXR file, which is not supported")
    (left, top), (right, bottom) = window = np.array(header["dataWindow"]).tolist()
    check_pixel_count(right - left + 1, bottom - top + 1)
    if window != np.array(header["displayWindow"]).tolist():
        raise DataError("has a dataWindow other than its displayWindow, which is not supported")
    if len(header["channels"]) > MAX_EXR_CHANNELS + 1:
        raise DataError(f"has more than {MAX_EXR_CHANNELS} channels besides its depth")
    channels = OpenEXR.File(str(path), separate_channels=True).channels()
    images = {name: channel.pixels for name, channel in channels.items()}
    candidates = [
        image
        for name, image in images.items()
        if name.lower().rpartition(".")[2] in EXR_DEPTH_CHANNELS
    ] or [image for name, image in images.items() if name != "A" and image.any()]
    if any(not np.array_equal(candidates[0], other, equal_nan=True) for other in candidates[1:]):
        raise DataError(f"has different channels {', '.join(images)}: name the depth channel Z")
    return (candidates or [np.zeros((bottom - top + 1, right - left + 1), np.float32)])[0]


_DECODERS: dict[str, tuple[str, Callable[[Path], np.ndarray]]] = {
    ".png": ("PNG", _decode_png),
    ".tif": ("TIFF", _decode_tiff),
    ".tiff": ("TIFF", _decode_tiff),
    ".exr": ("OpenEXR", _decode_exr),
    ".npy": ("NumPy", _decode_npy),
}
_DECODER_ERRORS = (
    ValueError, SyntaxError, RuntimeError, EOFError, LookupError, TypeError, struct.error,
)  # fmt: skip
DEPTH_SUFFIXES = tuple(_DECODERS)
"""In order of preference for a directory that contains several formats."""
