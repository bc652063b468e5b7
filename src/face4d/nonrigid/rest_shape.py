"""The rest shape: the template, fitted to one subject's neutral face.

The template is warped in the image plane by thin-plate interpolation under tension of the landmark
offsets, and then projected along z onto the neutral depth map.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from face4d.face_model.landmarks import MEAN_POSITIONS
from face4d.face_model.regularizers import build_landmark_interpolator
from face4d.face_model.template_mesh import get_template
from face4d.geometry.depth_maps import blur_gaussian, compute_depth_normals, fill_nearest
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView, sample_image
from face4d.nonrigid.lip_edges import build_lip_edge_weights


@dataclass(frozen=True)
class RestShapeParameters:
    """Parameters of `RestShape.from_view`."""

    tension_length_mm: float = 30.0
    """Beyond about this distance from any landmark, the warp levels off."""
    skin_sigma_mm: float = 3.0
    """Gaussian smoothing of the depth map for the normals of the control vertices."""
    bone_sigma_mm: float = 6.0
    """Gaussian smoothing that turns the depth map into the surface that the skin slides over."""
    max_bone_slope: float = 2.0
    """The limit on each component of `RestShape.bone_slope`."""
    max_edge_distance_mm: float = 2.0
    """A vertex this close to the surface is visible. Parted lips end at the rim of a hole."""
    max_lip_slope: float = 1.6
    """The steepest descent over that distance to a lip's edge, which must not drop to the teeth."""


DEFAULT_REST_SHAPE = RestShapeParameters()


@dataclass(frozen=True)
class RestShape:
    """The undeformed template of one subject, in view coordinates."""

    view: FrontalView
    """The neutral view, to which every frame is compared."""
    vertices: np.ndarray
    """Shape (vertex, 3), in mm, starting with the control vertices."""
    normals: np.ndarray
    """Unit normals of shape (control_vertex, 3)."""
    bone_slope: np.ndarray
    """Shape (control_vertex, 2): dz/dx and dz/dy of the surface that the skin slides over."""
    is_visible: np.ndarray
    """Shape (vertex,): whether `view` has depth there. In a hole, depth is the nearest pixel's."""
    has_color: np.ndarray
    """Shape (control_vertex,): whether the color of `view` is tracked there."""

    @classmethod
    def from_view(
        cls,
        view: FrontalView,
        landmarks: np.ndarray,
        parameters: RestShapeParameters = DEFAULT_REST_SHAPE,
    ) -> Self:
        """Warp the template to a neutral face.

        Parameters
        ----------
        view
            The view of the neutral face.
        landmarks
            The x and y of its landmarks, of shape (68, 2), in mm.
        parameters
            The tension of the warp, and the smoothing scales.

        Returns
        -------
        RestShape
            The template, whose first 68 vertices lie at `landmarks`.
        """
        template, depth = get_template(), fill_nearest(view.depth)
        interpolator = build_landmark_interpolator(parameters.tension_length_mm)
        control_xy = template.control_vertices + interpolator @ (landmarks - MEAN_POSITIONS)
        xy = template.subdivision @ control_xy
        skin_normals = _sample_normals(depth, control_xy, parameters.skin_sigma_mm)
        bone_normals = _sample_normals(depth, control_xy, parameters.bone_sigma_mm)
        bone_slope = -bone_normals[:, :2] / bone_normals[:, 2:]
        hole_distances = ndimage.distance_transform_edt(np.isnan(view.depth), VIEW_GRID.pixel_size)
        return cls(
            view=view,
            vertices=np.column_stack([xy, _sample_depth(depth, xy, parameters)]).astype(np.float32),
            normals=skin_normals / np.linalg.norm(skin_normals, axis=1, keepdims=True),
            bone_slope=bone_slope.clip(-parameters.max_bone_slope, parameters.max_bone_slope),
            is_visible=sample_image(hole_distances, xy) < parameters.max_edge_distance_mm,
            has_color=np.full(len(control_xy), view.color is not None),
        )

    @property
    def control_vertices(self) -> np.ndarray:
        """Positions of shape (control_vertex, 3), in mm."""
        return self.vertices[: len(self.normals)]


def _sample_depth(depth: np.ndarray, xy: np.ndarray, parameters: RestShapeParameters) -> np.ndarray:
    """Interpolate `depth` at the template's (vertex, 2) positions, keeping the lips' edges."""
    lip_weights = get_template().subdivision @ build_lip_edge_weights().sum(axis=(0, 1))
    offsets = parameters.max_edge_distance_mm * lip_weights
    lip_depth = sample_image(depth, xy + np.outer(offsets, [0, 1]))
    return np.maximum(
        sample_image(depth, xy), lip_depth - parameters.max_lip_slope * np.abs(offsets)
    )


def _sample_normals(depth: np.ndarray, points: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Interpolate the normals of the smoothed `depth` at (point, 2) positions."""
    smoothed_depth = blur_gaussian(depth, sigma_mm / VIEW_GRID.pixel_size)
    normal_map = compute_depth_normals(smoothed_depth, VIEW_GRID.pixel_size)
    return np.column_stack([sample_image(normal_map[..., axis], points) for axis in range(3)])
