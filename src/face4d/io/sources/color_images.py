"""Match the color image of a depth frame to the field of view of its camera."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from face4d.geometry.depth_camera import Camera
from face4d.geometry.mesh import ImageSource
from face4d.io.images import open_image, read_rgb_image
from face4d.utils.errors import DataError

MIN_DECODED_SIZE = 1024
"""In pixels. A rotated JPEG image is decoded at once, with no less than this size per side."""

_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM, 5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270, 7: Image.Transpose.TRANSVERSE, 8: Image.Transpose.ROTATE_90,
}  # fmt: skip
"""The operation that displays an image, by EXIF orientation."""
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)


def orient_color_image(source: Path | bytes, camera: Camera) -> ImageSource:
    """Apply the EXIF orientation of a color image, and check its aspect ratio.

    A phone stores color and depth alike in the orientation of the sensor, and tags only the color.
    So an orientation is not applied if only the stored pixels have the aspect ratio of `camera`.

    Parameters
    ----------
    source
        The file or its contents.
    camera
        The camera whose field of view the image must show.

    Returns
    -------
    ImageSource
        `source` if its stored pixels match `camera`, or else the upright pixels.

    Raises
    ------
    DataError
        If the image is malformed or has another aspect ratio.
    """
    (width, height), orientation = read_image_header(source)
    upright_size = (
        (height, width) if orientation in _AXIS_SWAPPING_ORIENTATIONS else (width, height)
    )
    if orientation in _TRANSPOSITIONS and camera.has_aspect_ratio(*upright_size):
        image = Image.fromarray(read_rgb_image(source, MIN_DECODED_SIZE))
        return np.asarray(image.transpose(_TRANSPOSITIONS[orientation]))
    check_aspect_ratio(width, height, camera)
    return source


def check_aspect_ratio(width: int, height: int, camera: Camera) -> None:
    """Raise `DataError` unless a color image of this size has the aspect ratio of `camera`."""
    if not camera.has_aspect_ratio(width, height):
        raise DataError(
            f"the color image is {width} by {height} pixels, and its camera {camera.width} by"
            f" {camera.height}. Align it to the depth, or add the color sensor's intrinsics and"
            " depth_to_color to the calibration"
        )


def read_image_header(source: Path | bytes) -> tuple[tuple[int, int], int | None]:
    """Read the stored width and height of an image, and its EXIF orientation if it has one.

    Parameters
    ----------
    source
        The file or its contents. Pillow itself applies the orientation of a TIFF image.

    Returns
    -------
    tuple
        The size in pixels, and the orientation from 1 to 8 or None.
    """
    with open_image(source) as image:
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))  # `getexif` would decode a whole PNG image
        return image.size, exif.get(ExifTags.Base.Orientation)
