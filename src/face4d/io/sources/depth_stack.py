"""Reader for a `.npy` array of depth images, with an optional array of color images."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from face4d.geometry.mesh import Mesh
from face4d.io.calibration.documents import read_sections
from face4d.io.calibration.rig import INTRINSICS_HELP, Stream, resolve_rig
from face4d.io.formats.depth_image import check_pixel_count
from face4d.io.listing import Listing
from face4d.io.recording import Recording, check_frame_count
from face4d.io.sources.color_images import check_aspect_ratio
from face4d.io.sources.depth_images import DepthConverter, read_first_pixels
from face4d.io.sources.detection import Source
from face4d.utils.errors import DataError, attribute_errors_to
from face4d.utils.filesystem import is_file

COLOR_WORDS = ("color", "colour", "rgb")
"""The name of the color array has one of these where that of the depth array has `depth`."""


def open_depth_stack(source: Source, listing: Listing) -> Recording:
    """Open an array of shape (frame, height, width).

    Parameters
    ----------
    source
        The file, with a file of intrinsics as its sidecar.
    listing
        Its listing, with the calibration as dependencies.

    Returns
    -------
    Recording
        The frames, in millimeters and camera coordinates, without timestamps.

    Raises
    ------
    DataError
        If the array is too large, or the calibration is missing, invalid or ambiguous.
    """
    if source.sidecar is None:
        raise DataError(INTRINSICS_HELP)
    frame_count, height, width, *_ = _map_array(source.path).shape
    check_frame_count(frame_count)
    check_pixel_count(height, width)
    paths = [dependency.path for dependency in listing.dependencies]
    sections = [section for path in paths for section in read_sections(path, path.name)]
    color_path, color_stream = find_color_stack(source.path), None
    if color_path:
        with suppress(DataError, ValueError):  # invalid color is reported when it is read
            _, color_height, color_width, _ = _map_array(color_path).shape
            color_stream = Stream(color_path.name.lower(), (color_width, color_height))
    rig = resolve_rig(sections, Stream(source.path.name.lower(), (width, height)), color_stream)
    pixels = read_first_pixels(
        {
            f"frame {index}": partial(_read_pixels, source.path, index)
            for index in range(frame_count)
        }
    )
    converter = DepthConverter.from_first_frame(pixels, rig, sections)
    readers = [
        partial(_read_frame, converter, source.path, color_path, index)
        for index in range(frame_count)
    ]
    return Recording.from_single_file(listing, readers)


def find_color_stack(depth_path: Path) -> Path | None:
    """Return the color array of a depth array, such as `smile_rgb.npy` for `smile_depth.npy`."""
    names = (re.sub("depth", word, depth_path.name, flags=re.IGNORECASE) for word in COLOR_WORDS)
    paths = (depth_path.with_name(name) for name in names if name != depth_path.name)
    return next(filter(is_file, paths), None)


def _read_frame(
    converter: DepthConverter, path: Path, color_path: Path | None, index: int, textured: bool
) -> Mesh:
    """Triangulate one depth image, and texture it with its color image if requested."""
    image = None
    if textured and color_path:
        with attribute_errors_to(color_path):
            images, frame_count = _map_array(color_path), len(_map_array(path))
            if (images.shape[:1], images.shape[3:], images.dtype) != ((frame_count,), (3,), "u1"):
                raise DataError(
                    f"must contain uint8 of shape ({frame_count}, height, width, 3), but contains"
                    f" {images.dtype} of shape {images.shape}"
                )
            if converter.rig.color_problem:
                raise DataError(converter.rig.color_problem)
            _, height, width, _ = images.shape
            check_pixel_count(height, width)
            check_aspect_ratio(width, height, converter.rig.color_camera)
            image = np.array(images[index], order="C")
    with attribute_errors_to(path):
        return converter.build_mesh(_read_pixels(path, index), image, textured and bool(color_path))


def _read_pixels(path: Path, index: int) -> np.ndarray:
    """Return one depth image, of shape (height, width)."""
    pixels = _map_array(path)[index]
    return np.array(pixels, order="C").reshape(pixels.shape[:2])


def _map_array(path: Path) -> np.ndarray:
    """Map a `.npy` file into memory, which admits no pickle."""
    try:
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise DataError(f"{path.name} is not a valid .npy file ({error})") from error
