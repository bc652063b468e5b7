"""The face mesh network of Kartynnik et al. 2019: 468 points, and whether a face is present."""

from dataclasses import dataclass

import numpy as np

from face4d.networks.crops import Box
from face4d.networks.inference import run_network
from face4d.networks.manifest import FACE_MESH

INPUT_SIZE = 192
"""The side of the network's input, in pixels."""
CROP_SCALE = 1.5
"""The side of the crop that the network was trained on, relative to the mesh's extent."""

IBUG_68_INDICES = np.array(
    [127, 234, 93, 132, 58, 136, 150, 176, 152, 400, 379, 365, 288, 361, 323, 454, 356,
     70, 63, 105, 66, 107, 336, 296, 334, 293, 300,
     168, 197, 195, 4, 98, 97, 2, 326, 327,
     33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
     61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91,
     78, 81, 13, 311, 308, 402, 14, 178]
)  # fmt: skip
"""For each iBUG landmark, a mesh point on the same contour. The brows' are on the upper edge."""

_RIGHT_OUTER_CANTHUS, _LEFT_OUTER_CANTHUS = IBUG_68_INDICES[[36, 45]]


@dataclass(frozen=True)
class FaceMesh:
    """The network's prediction for one crop."""

    points: np.ndarray
    """Shape (468, 3), in the image's pixels. z increases away from the camera."""
    logit: float
    """The log-odds that the crop shows a face."""

    def compute_box(self) -> Box:
        """Compute the crop for a further pass: upright, and centered on the mesh.

        Returns
        -------
        Box
            A box of `CROP_SCALE` times the mesh's extent, whose x axis is along the eyes.
        """
        xy = self.points[:, :2]
        dx, dy = xy[_LEFT_OUTER_CANTHUS] - xy[_RIGHT_OUTER_CANTHUS]
        rotation = float(np.arctan2(dy, dx))
        axes = Box((0, 0), 1, rotation).axes
        lower, upper = np.quantile(xy @ axes, [0, 1], axis=0)
        return Box(axes @ (lower + upper) / 2, CROP_SCALE * (upper - lower).max(), rotation)


def predict_face_mesh(image: np.ndarray, box: Box) -> FaceMesh:
    """Run the face mesh network on one crop.

    Parameters
    ----------
    image
        RGB from 0 to 1, of shape (row, column, 3), with row 0 at the top.
    box
        The crop, in which the face is about upright and spans two thirds of the side. If it is
        mirrored, each point is returned at the position of its opposite-side counterpart.

    Returns
    -------
    FaceMesh
        The points, which are arbitrary if the logit is low.
    """
    points, logit = run_network(FACE_MESH, box.crop_image(image, INPUT_SIZE))
    return FaceMesh(box.map_to_image(points.reshape(-1, 3), INPUT_SIZE), logit.item())
