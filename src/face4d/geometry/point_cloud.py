"""Surface reconstruction from a point cloud, by Delaunay triangulation of a planar projection.

A scanner's cloud is a height field along its view direction, a depth camera's along the rays from
its origin, and a complete head's along its radii. The candidate projections are therefore
orthographic, perspective and stereographic. The cost of a projection is the mean 3D distance
between points that are nearest neighbors in the plane, which is high if the surface overlaps
itself. After triangulation, triangles with long edges are removed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from face4d.geometry.delaunay import triangulate_delaunay
from face4d.geometry.mesh import MAX_COORDINATE, MAX_VERTICES, Mesh
from face4d.utils.errors import DataError
from face4d.utils.jit import jit_fastmath, jit_inline

MIN_POINTS = 100
"""The lower size limit for an input cloud."""
_SAMPLE_BITS = 12
"""Projections are compared on at most 2**12 points, whose indices fit in a float32's low bits."""
_QUERY_STRIDE = 4
"""The nearest neighbor is searched for every fourth point of that subsample."""

type Projection = Callable[[np.ndarray], np.ndarray]
"""A map from points of shape (point, 3) to planar coordinates of shape (point, 2)."""


@dataclass(frozen=True)
class PointCloudParameters:
    """Thresholds of `triangulate_point_cloud`."""

    max_edge_ratio: float = 8.0
    """Relative to the median of the triangles' longest edges. More spans a hole or the outline."""
    max_cost_ratio: float = 0.9
    """The rarer perspective or stereographic projection must reduce the cost below this ratio."""


DEFAULT_POINT_CLOUD_PARAMETERS = PointCloudParameters()


def triangulate_point_cloud(
    points: np.ndarray,
    colors: np.ndarray | None = None,
    parameters: PointCloudParameters = DEFAULT_POINT_CLOUD_PARAMETERS,
) -> Mesh:
    """Triangulate a point cloud in the projection with the least self-overlap.

    Parameters
    ----------
    points
        Coordinates of shape (point, 3), in any unit. Invalid points are dropped: those that are
        NaN or out of range, and those at the origin if there are several.
    colors
        Uint8 RGB of shape (point, 3).
    parameters
        The thresholds.

    Returns
    -------
    Mesh
        A mesh whose vertices are the valid points.

    Raises
    ------
    DataError
        If there are too few or too many valid points, or they are collinear.
    """
    is_valid = _detect_valid_points(np.ascontiguousarray(points, np.float64))
    if not is_valid.all():
        points = points.compress(is_valid, axis=0)
        colors = None if colors is None else colors.compress(is_valid, axis=0)
    if len(points) < MIN_POINTS:
        raise DataError(f"contains no surface: no faces, and only {len(points)} points")
    if len(points) > MAX_VERTICES:
        raise DataError(f"has more than {MAX_VERTICES:,} vertices: {len(points):,}")
    points = np.require(points, np.float64, ["C", "W"])
    projection = _select_projection(points, parameters.max_cost_ratio)
    triangles = triangulate_delaunay(projection(points))
    if len(triangles) == 0:
        raise DataError(f"its {len(points)} points span no surface")
    # The spacing of a depth camera's points is proportional to their depth.
    spacing = np.abs(points[:, 2]) if projection is _project_perspective else np.ones(len(points))
    edge_lengths = _compute_max_edge_lengths(points, triangles, spacing)
    median_length = np.median(edge_lengths[:: len(edge_lengths) // (1 << _SAMPLE_BITS) + 1])
    is_short = edge_lengths <= parameters.max_edge_ratio * median_length
    return Mesh(points, triangles.compress(is_short, axis=0), colors=colors)


def _select_projection(points: np.ndarray, max_cost_ratio: float) -> Projection:
    """Return the candidate projection with the lowest cost, preferring the orthographic ones."""
    subsample = points[:: (len(points) >> _SAMPLE_BITS) + 1].copy()
    centroid = subsample.mean(axis=0)
    principal_axes = np.linalg.eigh(np.cov(subsample.T))[1]

    def project_along_z(points: np.ndarray) -> np.ndarray:
        return points[:, :2] - centroid[:2]

    def project_along_minor_axis(points: np.ndarray) -> np.ndarray:
        return (points - centroid) @ principal_axes[:, 1:]

    def project_stereographic(points: np.ndarray) -> np.ndarray:
        rotated = (points - centroid) @ principal_axes
        radii = np.sqrt(np.einsum("ij,ij->i", rotated, rotated))
        return rotated[:, :2] / ((1 + 1e-9) * radii + rotated[:, 2] + 1e-30)[:, None]

    @cache
    def compute_cost(projection: Projection) -> float:
        projected = projection(subsample).T.astype(np.float32, order="C")
        return _compute_mean_neighbor_distance(subsample, projected)

    best: Projection = min(project_along_z, project_along_minor_axis, key=compute_cost)
    alternatives: list[Projection] = [project_stereographic]
    if points[:, 2].min() > 0 or points[:, 2].max() < 0:  # all in front of a camera at the origin
        alternatives.insert(0, _project_perspective)
    for alternative in alternatives:
        if compute_cost(alternative) < max_cost_ratio * compute_cost(best):
            best = alternative
    return best


def _project_perspective(points: np.ndarray) -> np.ndarray:
    """Project through the origin onto the plane z = 1."""
    return points[:, :2] / points[:, 2:]


@jit_fastmath
def _detect_valid_points(points: np.ndarray) -> np.ndarray:
    """Return the mask of the points that are measurements."""
    norms = np.abs(points[:, 0]) + np.abs(points[:, 1]) + np.abs(points[:, 2])
    # Depth cameras write missing points as the origin.
    is_repeated_origin = (norms == 0) & ((norms == 0).sum() > 1)
    return (norms < MAX_COORDINATE) & ~is_repeated_origin


@jit_fastmath
def _compute_mean_neighbor_distance(points: np.ndarray, projected: np.ndarray) -> float:
    """Return the mean 3D distance to the nearest neighbor in `projected`, of shape (2, point)."""
    x, y = projected[0], projected[1]
    index_mask, total = np.int32((1 << _SAMPLE_BITS) - 1), 0.0
    squared_distances = np.empty(len(points), np.float32)
    bits = squared_distances.view(np.int32)
    for query in range(0, len(points), _QUERY_STRIDE):
        # Positive floats sort as their bit patterns do, and the low bits can carry the index.
        min_key = np.int32(2**31 - 1)
        for neighbor in range(len(points)):
            dx, dy = x[neighbor] - x[query], y[neighbor] - y[query]
            squared_distances[neighbor] = dx * dx + dy * dy
        squared_distances[query] = np.inf
        for neighbor in range(len(points)):
            min_key = min(min_key, np.int32(bits[neighbor] & ~index_mask | neighbor))
        total += np.sqrt(_compute_squared_distance(points, query, min_key & index_mask))
    return total * _QUERY_STRIDE / len(points)


@jit_fastmath
def _compute_max_edge_lengths(
    points: np.ndarray, triangles: np.ndarray, spacing: np.ndarray
) -> np.ndarray:
    """Return each triangle's longest edge, divided by the minimum `spacing` at its vertices."""
    lengths = np.empty(len(triangles))
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        squared_length = max(
            _compute_squared_distance(points, a, b),
            _compute_squared_distance(points, b, c),
            _compute_squared_distance(points, c, a),
        )
        lengths[triangle] = np.sqrt(squared_length) / min(spacing[a], spacing[b], spacing[c])
    return lengths


@jit_inline
def _compute_squared_distance(points: np.ndarray, i: int, j: int) -> float:
    """Return the squared distance between points `i` and `j`."""
    total = 0.0
    for axis in range(3):
        total += (points[i, axis] - points[j, axis]) ** 2
    return total
