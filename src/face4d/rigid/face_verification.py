"""Verification of a template fit by a network that was trained on real faces.

The template fit score accepts some objects that merely have a face's coarse relief, and the face
mesh network rejects some faces whose depth is noisy. So each may compensate for the other.
"""

import numpy as np

from face4d.geometry.depth_maps import blur_gaussian
from face4d.geometry.mesh import Mesh
from face4d.geometry.pose import Face
from face4d.geometry.rasterizer import Grid, rasterize
from face4d.geometry.rendering import shade_as_skin
from face4d.networks.crops import Box
from face4d.networks.face_mesh import predict_face_mesh
from face4d.rigid.parameters import VerificationParameters

_GRID = Grid(row_count=128, column_count=128, pixel_size=2.0, center_y=5.0)
"""The frontal view, which frames a typical adult's face as the network expects."""
_BOX = Box(center=((_GRID.column_count - 1) / 2, (_GRID.row_count - 1) / 2), size=_GRID.row_count)
_OUTLINE_RADII_MM = (72, 100)
"""The semi-axes of an adult's head. A depth camera's silhouette is too ragged for the network."""
_X, _Y = _GRID.xy
_IS_WITHIN_OUTLINE = (
    np.hypot(_X / _OUTLINE_RADII_MM[0], (_Y - _GRID.center_y) / _OUTLINE_RADII_MM[1]) < 1
)


def verify_face(mesh: Mesh, face: Face, parameters: VerificationParameters) -> bool:
    """Test whether the face mesh network sees a face in the shaded frontal view of a fit.

    Parameters
    ----------
    mesh
        The scan. Its color is not used.
    face
        The fit, with a `scale` that gives the face a typical adult's size.
    parameters
        The rendering and the threshold.

    Returns
    -------
    bool
        True if the logit suffices for `face.likeness`, in a detailed or a denoised view.
    """
    vertices = face.to_face(mesh.vertices)
    depth, _ = rasterize(vertices, mesh.triangles, _GRID, *parameters.depth_range_mm)
    min_logit = parameters.logit_per_score * (parameters.neutral_score - face.likeness)
    # The mirror image supplies what a turned head hides, and a second sample of the noise.
    completed = np.where(np.isnan(depth), depth[:, ::-1], depth)
    if _compute_logit(completed, parameters.detail_sigma_mm, parameters) >= min_logit:
        return True
    symmetric = np.where(_IS_WITHIN_OUTLINE, (completed + completed[:, ::-1]) / 2, np.nan)
    logit = _compute_logit(symmetric, parameters.denoising_sigma_mm, parameters)
    return logit >= min_logit + parameters.denoising_logit_bias


def _compute_logit(depth: np.ndarray, sigma_mm: float, parameters: VerificationParameters) -> float:
    """Fill the small holes of a depth map, smooth and shade it, and run the network."""
    is_valid, fill_sigma = np.isfinite(depth), parameters.fill_sigma_mm / _GRID.pixel_size
    filled = np.where(is_valid, depth, blur_gaussian(np.nan_to_num(depth), fill_sigma, is_valid))
    is_surface = blur_gaussian(is_valid, fill_sigma) > parameters.min_fill_weight
    smoothed = blur_gaussian(filled, sigma_mm / _GRID.pixel_size, is_surface)
    image = shade_as_skin(np.where(is_surface, smoothed, np.nan), _GRID.pixel_size)
    return predict_face_mesh(image[::-1], _BOX).logit
