"""Perspective projection of a scan that is in a camera's coordinates, in any unit."""

from dataclasses import dataclass

import numpy as np

from face4d.geometry.mesh import Mesh

MAX_TANGENT = 2.5
"""No depth camera sees farther from its axis than this, which is 68 degrees."""
MAX_PIXEL_AREA_RATIO = 1.4
"""The ratio between the quartiles of the pixels' projected areas that a lens may cause."""
_AREA_SAMPLE_COUNT = 4096
"""The approximate number of triangles from which those quartiles are estimated."""


@dataclass(frozen=True)
class CameraView:
    """A scan as seen from the origin of its coordinates.

    Attributes
    ----------
    vertices
        Float32 of shape (vertex, 3): the tangents of the angles to the right of and above the
        optical axis, relative to `center`, and the negative logarithm of the depth.
    triangles
        Vertex indices of shape (triangle, 3).
    center, field_size
        The center, and the width and height, of the tangents' bounding box.
    axes
        The (3, 3) rotation from the view, which looks along its -z axis, to scan coordinates.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    center: np.ndarray
    field_size: np.ndarray
    axes: np.ndarray

    @property
    def is_depth_image(self) -> bool:
        """Whether the triangles have equal projected areas, which confirms the viewpoint."""
        stride = len(self.triangles) // _AREA_SAMPLE_COUNT + 1
        corners = self.vertices[self.triangles[::stride], :2]
        areas = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1]))
        lower_quartile, upper_quartile = np.quantile(areas, [0.25, 0.75])
        return bool(upper_quartile < MAX_PIXEL_AREA_RATIO * lower_quartile)

    def to_scan(self, point: np.ndarray) -> np.ndarray:
        """Invert the projection.

        Parameters
        ----------
        point
            Shape (3,), in the coordinates of `vertices`.

        Returns
        -------
        numpy.ndarray
            Scan coordinates of shape (3,).
        """
        return self.axes @ [*point[:2] + self.center, -1] * np.exp(-point[2])


def project_to_camera(mesh: Mesh) -> CameraView | None:
    """Project a scan as a camera at the origin sees it, along the +z or the -z axis.

    Parameters
    ----------
    mesh
        The scan.

    Returns
    -------
    CameraView or None
        None if part of the scan is outside the field of view of any such camera.
    """
    x, y, z = mesh.vertices.T
    if z.min() <= 0 <= z.max():
        return None
    direction, depth = -np.sign(z[0]), np.abs(z)
    tangents = np.stack([x, direction * y]) / depth
    lower, upper = tangents.min(axis=1), tangents.max(axis=1)
    if np.abs([lower, upper]).max() > MAX_TANGENT:
        return None
    center = (lower + upper) / 2
    vertices = np.column_stack([*tangents - center[:, None], -np.log(depth)]).astype(np.float32)
    axes = np.diag([1, direction, direction])
    return CameraView(vertices, mesh.triangles, center, upper - lower, axes)
