"""Registration of a color image to a depth camera's mesh, from the calibration of both sensors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from face4d.geometry.depth_camera import (
    DEFAULT_DEPTH_MESHING_PARAMETERS,
    Camera,
    DepthMeshingParameters,
)
from face4d.geometry.mesh import ImageSource, Mesh, Texture
from face4d.geometry.rasterizer import Grid, rasterize
from face4d.utils.errors import DataError

MAX_BASELINE_MM = 500.0
"""The two sensors of a camera are nearer than this, so a longer translation has the wrong unit."""
ROTATION_TOLERANCE = 0.01
"""The largest deviation from orthonormality of a rotation matrix with rounded elements."""
MAX_Z_BUFFER_SIZE = 2048
"""The limit of the side of the z-buffer, in pixels."""
MIN_DEPTH_MM = 1.0
"""A vertex behind the color sensor is projected from this depth, which is outside the image."""


@dataclass(frozen=True)
class Extrinsics:
    """The rigid transform from the depth sensor's coordinates to the color sensor's.

    Attributes
    ----------
    rotation
        The (3, 3) rotation of column vectors.
    translation
        Shape (3,), in mm.
    """

    rotation: np.ndarray
    translation: np.ndarray

    def __post_init__(self) -> None:
        deviation = np.abs(self.rotation @ self.rotation.T - np.eye(3)).max()
        if not (deviation < ROTATION_TOLERANCE and np.linalg.det(self.rotation) > 0):
            raise DataError(f"the extrinsics contain no rotation matrix: {self.rotation.tolist()}")
        if not (baseline := np.linalg.norm(self.translation)) < MAX_BASELINE_MM:
            raise DataError(
                f"the extrinsics put the sensors {baseline / 1000:g} m apart:"
                " the translation must be in meters"
            )

    def invert(self) -> Extrinsics:
        """Return the transform in the opposite direction."""
        return Extrinsics(self.rotation.T, -self.translation @ self.rotation)


def register_color_image(
    mesh: Mesh,
    image: ImageSource | None,
    camera: Camera,
    extrinsics: Extrinsics,
    angular_spacing: float,
    parameters: DepthMeshingParameters = DEFAULT_DEPTH_MESHING_PARAMETERS,
) -> Texture:
    """Texture a mesh with the image of a color sensor that has its own viewpoint.

    A triangle that a nearer surface hides from the color sensor gets the uniform color of the
    nearest visible vertex, so that it does not show the pattern of its occluder.

    Parameters
    ----------
    mesh
        The surface, in mm and the coordinates of the depth sensor.
    image
        The color image.
    camera
        The intrinsics of the color sensor.
    extrinsics
        Its pose.
    angular_spacing
        The angle between adjacent vertices as seen from the depth sensor, in radians.
    parameters
        The thresholds of the occlusion test.

    Returns
    -------
    Texture
        A texture with one UV coordinate per vertex.
    """
    points = mesh.vertices @ extrinsics.rotation.T + extrinsics.translation
    points[:, 2] = points[:, 2].clip(min=MIN_DEPTH_MM)
    texture = camera.project_texture(points, mesh.triangles, (image,))
    if not extrinsics.translation.any():
        return texture
    is_in_view = (np.abs(texture.uv - 0.5) <= 0.5).all(axis=1)
    is_occluded = _find_occluded_vertices(
        points, mesh.triangles, is_in_view, angular_spacing, parameters
    )
    occluded_indices = np.flatnonzero(is_occluded[mesh.triangles].any(axis=1))
    corners = mesh.triangles[occluded_indices]
    boundary = np.unique(corners[~is_occluded[corners]])
    if boundary.size == 0:
        return texture
    _, nearest = KDTree(points[boundary]).query(points[corners].mean(axis=1))
    uv_indices = mesh.triangles.copy()
    uv_indices[occluded_indices] = boundary[nearest, None]
    return replace(texture, uv_indices=uv_indices)


def _find_occluded_vertices(
    points: np.ndarray,
    triangles: np.ndarray,
    is_in_view: np.ndarray,
    angular_spacing: float,
    parameters: DepthMeshingParameters,
) -> np.ndarray:
    """Return whether each vertex in view lies behind a dilated z-buffer of the mesh."""
    is_occluded = np.zeros(len(points), bool)
    if not is_in_view.any():
        return is_occluded
    # Inverse depth is linear in the image plane, and larger for a nearer surface.
    projected = np.column_stack([points[:, :2], np.ones(len(points))]) / points[:, 2:]
    visible = projected[is_in_view]
    extent = 2 * np.abs(visible[:, :2]).max(axis=0)
    pixel_size = max(angular_spacing, extent.max() / MAX_Z_BUFFER_SIZE)
    column_count, row_count = (extent / pixel_size + 3).astype(int).tolist()
    grid = Grid(row_count, column_count, float(pixel_size))
    z_buffer, _ = rasterize(projected.astype(np.float32), triangles, grid)
    margin = parameters.occlusion_margin
    z_buffer = ndimage.maximum_filter(np.nan_to_num(z_buffer), 2 * margin + 1)
    rows, columns = np.rint(grid.to_pixel_coordinates(visible)).astype(int)
    max_ratio = 1 + parameters.max_slope * margin * pixel_size
    is_occluded[is_in_view] = z_buffer[rows, columns] > max_ratio * visible[:, 2]
    return is_occluded
