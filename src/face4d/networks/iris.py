"""The iris network of Ablavatski et al. 2020: the eyelids, the brow and the iris of one eye."""

from typing import NamedTuple

import numpy as np

from face4d.networks.crops import Box
from face4d.networks.inference import run_network
from face4d.networks.manifest import IRIS

INPUT_SIZE = 64
"""The side of the network's input, in pixels."""
CROP_SCALE = 2.3
"""The side of the crop that the network was trained on, relative to the distance of the canthi."""

LOWER_MARGIN = (0, 1, 2, 3, 4, 5, 6, 7, 8)
"""The contour's points on the lower eyelid's margin, from the outer to the inner canthus."""
UPPER_MARGIN = (0, 9, 10, 11, 12, 13, 14, 15, 8)
"""The corresponding points on the upper eyelid's margin."""


class Eye(NamedTuple):
    """The network's prediction for one crop, in the image's pixels."""

    contour: np.ndarray
    """Shape (71, 3): the eyelids' margins, then rings around them, and the brow."""
    iris: np.ndarray
    """Shape (5, 3): the center, then four points of the boundary."""


def predict_eye(
    image: np.ndarray,
    center: np.ndarray | tuple[float, float],
    size: float,
    mirrored: bool,
    rotation: float = 0.0,
) -> Eye:
    """Run the iris network on one eye.

    Parameters
    ----------
    image
        RGB from 0 to 1, of shape (row, column, 3), with row 0 at the top.
    center
        The midpoint (x, y) of the canthi, in pixels.
    size
        The side of the crop in pixels: `CROP_SCALE` times the distance of the canthi.
    mirrored
        True for the subject's left eye. The network expects the outer canthus on the image's left.
    rotation
        The angle of the line through the canthi, in radians, clockwise on screen.

    Returns
    -------
    Eye
        The points. The network has no output for whether the crop shows an eye.
    """
    box = Box(center, size, rotation, mirrored)
    outputs = run_network(IRIS, box.crop_image(image, INPUT_SIZE))
    return Eye(*(box.map_to_image(points.reshape(-1, 3), INPUT_SIZE) for points in outputs))
