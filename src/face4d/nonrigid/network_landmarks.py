"""A first estimate of the 68 landmarks, from the face mesh network on a rendered view.

The network is trained on photographs of real faces, so it finds closed eyes, low brows and lips
under a beard. It is precise to about 2 mm, and it pulls a palsied face toward symmetry.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from face4d.face_model.landmarks import BROW, MIRROR_INDICES, mirror_landmark_indices
from face4d.geometry.rendering import shade_depth_map
from face4d.networks.crops import Box
from face4d.networks.face_mesh import IBUG_68_INDICES, predict_face_mesh
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView

LIGHT_DIRECTION = np.array([0.0, 0.45, 0.89], np.float32)
"""The light of a view without color. It is in the midsagittal plane, so it favors no side."""
SHADING_WEIGHT = 0.6
"""The share of shading in a view with color. A delit texture alone hides a closed eye's seam."""
INITIAL_CROP_MM = 255.0
"""The side of the first crop around the nose tip: 1.5 times the mean face's height."""
CONTOUR_POSITIONS = {
    BROW: (-0.3, 0.5, 1.5, 2.6, 4.0),
    (27, 28, 29, 30): (0.3, 1.0, 2.25, 3.0),
    (33, 34, 35): (0.0, 1.0, 1.5),
}
"""Where the iBUG landmarks lie along the mesh points of their contour, as fractional indices."""


class NetworkLandmarks(NamedTuple):
    """The result of `predict_landmarks`."""

    landmarks: np.ndarray
    """Shape (68, 2): x and y in view coordinates, in mm."""
    logit: float
    """The log-odds that the view shows a face. Below 0, `landmarks` is arbitrary."""


def predict_landmarks(view: FrontalView) -> NetworkLandmarks:
    """Average the network's predictions for a view and for its mirror image.

    The network alone is biased toward one side by up to 1 mm, which would read as asymmetry.

    Parameters
    ----------
    view
        A view of a face. Without color, its shaded depth is used.

    Returns
    -------
    NetworkLandmarks
        The landmarks, and the evidence of a face.
    """
    image = render_network_image(view)[::-1]
    left, top = VIEW_GRID.x[0], VIEW_GRID.y[-1]
    pixel_size = VIEW_GRID.pixel_size * np.array([1, -1])
    initial_box = Box(-np.array([left, top]) / pixel_size, INITIAL_CROP_MM / VIEW_GRID.pixel_size)

    box = predict_face_mesh(image, initial_box).compute_box()
    direct = predict_face_mesh(image, box)
    # In a mirrored crop, the line from the right eye to the left one is reversed.
    box = predict_face_mesh(image, replace(initial_box, mirrored=True)).compute_box()
    mirrored = predict_face_mesh(image, replace(box, rotation=box.rotation + np.pi, mirrored=True))

    pixels = direct.points[IBUG_68_INDICES] + mirrored.points[IBUG_68_INDICES[MIRROR_INDICES]]
    landmarks = _resample_contours(pixels[:, :2] / 2 * pixel_size + [left, top])
    return NetworkLandmarks(landmarks, (direct.logit + mirrored.logit) / 2)


def render_network_image(view: FrontalView) -> np.ndarray:
    """Render the networks' input: the shaded depth, times the color if there is any.

    Parameters
    ----------
    view
        A view of a face.

    Returns
    -------
    np.ndarray
        RGB from 0 to 1, of shape (row, column, 3), with row 0 at the bottom.
    """
    shading = shade_depth_map(view.depth, VIEW_GRID.pixel_size, LIGHT_DIRECTION)[..., None] / 255
    if view.color is None:
        return shading.repeat(3, axis=2)
    white_level = np.percentile(view.color.max(axis=2)[np.isfinite(view.depth)], 98).clip(1)
    return (view.color / white_level).clip(max=1) * (1 - SHADING_WEIGHT * (1 - shading))


def _resample_contours(landmarks: np.ndarray) -> np.ndarray:
    """Move (68, 2) mesh points along their contours to `CONTOUR_POSITIONS`."""
    resampled = landmarks.copy()
    for contour, positions in CONTOUR_POSITIONS.items():
        for indices in map(list, (contour, mirror_landmark_indices(contour))):
            polyline = make_interp_spline(range(len(indices)), landmarks[indices], k=1)
            resampled[indices] = polyline(positions)
    return resampled
