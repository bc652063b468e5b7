"""Segmentation of a scene into connected components, to separate heads from walls and furniture.

Triangles with long edges are removed, the remainder is labeled by graph connectivity, and small
and planar components are discarded.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from face4d.geometry.mesh import Mesh
from face4d.utils.jit import jit_kernel


@dataclass(frozen=True)
class SegmentationParameters:
    """Thresholds of `split_components`."""

    max_edge_ratio: float = 10.0
    """Relative to the median edge. A longer edge connects a silhouette to its background."""
    min_triangle_count: int = 300
    """A component with fewer triangles cannot resolve a nose and two eye sockets."""
    max_component_count: int = 12
    """Only this many of the highest-ranked components are considered."""
    single_object_area_fraction: float = 0.8
    """A scan is a single object if its only large component has this fraction of its area."""
    min_thickness_ratio: float = 0.04
    """The ratio of thickness to width below which a component is planar, as walls are."""


DEFAULT_SEGMENTATION_PARAMETERS = SegmentationParameters()


def compute_triangle_normals(mesh: Mesh) -> np.ndarray:
    """Compute the unnormalized normal of each triangle.

    Parameters
    ----------
    mesh
        The mesh.

    Returns
    -------
    numpy.ndarray
        Normals of shape (triangle, 3). The length of each is twice the area of its triangle.
    """
    return _compute_normals_and_edge_lengths(mesh.vertices, mesh.triangles)[0]


def compute_triangle_areas(normals: np.ndarray) -> np.ndarray:
    """Compute triangle areas from unnormalized normals.

    Parameters
    ----------
    normals
        The result of `compute_triangle_normals`, of shape (triangle, 3).

    Returns
    -------
    numpy.ndarray
        Areas of shape (triangle,), in squared mesh units.
    """
    return np.sqrt(np.einsum("ij,ij->i", normals, normals)) / 2


def split_components(
    mesh: Mesh, parameters: SegmentationParameters = DEFAULT_SEGMENTATION_PARAMETERS
) -> list[Mesh]:
    """Split a scene into its large, non-planar connected components.

    Parameters
    ----------
    mesh
        The scan, in any unit.
    parameters
        The thresholds.

    Returns
    -------
    list of Mesh
        The components without texture or colors, the nearest to the camera first. The list is
        empty if the scan is a single object.
    """
    normals, edge_lengths = _compute_normals_and_edge_lengths(mesh.vertices, mesh.triangles)
    areas = compute_triangle_areas(normals)
    is_short = edge_lengths <= parameters.max_edge_ratio * np.median(edge_lengths)
    triangles, vertex_count = mesh.triangles[is_short], len(mesh.vertices)
    edges = np.r_[triangles[:, 0], triangles[:, 0]], np.r_[triangles[:, 1], triangles[:, 2]]
    graph = sparse.coo_array(
        (np.ones(len(edges[0]), bool), edges), shape=(vertex_count, vertex_count)
    )
    triangle_labels = connected_components(graph, directed=False)[1][triangles[:, 0]]

    triangle_counts = np.bincount(triangle_labels)
    component_areas = np.bincount(triangle_labels, areas[is_short])
    is_large = (triangle_counts >= parameters.min_triangle_count) & (component_areas > 0)
    labels = np.flatnonzero(is_large)
    single_object_area = parameters.single_object_area_fraction * areas.sum()
    if len(labels) == 1 and component_areas[labels[0]] >= single_object_area:
        return []
    # An object near the camera has many triangles, and small ones.
    proximity = triangle_counts[labels] ** 2.0 / component_areas[labels]
    ranked_labels = labels[np.argsort(-proximity, kind="stable")][: parameters.max_component_count]
    components = (
        _extract_submesh(mesh, triangles[triangle_labels == label]) for label in ranked_labels
    )
    return [
        component
        for component in components
        if not _is_planar(component, parameters.min_thickness_ratio)
    ]


def crop_to_sphere(mesh: Mesh, center: np.ndarray, radius: float) -> Mesh:
    """Extract the triangles that lie entirely inside a sphere.

    Parameters
    ----------
    mesh
        The mesh.
    center
        The center of the sphere, of shape (3,), in mesh coordinates.
    radius
        The radius of the sphere, in mesh units.

    Returns
    -------
    Mesh
        The submesh without texture or colors, or `mesh` itself if no triangle is inside.
    """
    offsets = mesh.vertices - center
    is_inside = np.einsum("ij,ij->i", offsets, offsets) < radius**2
    candidates = mesh.triangles.compress(is_inside[mesh.triangles[:, 0]], axis=0)
    triangles = candidates[is_inside[candidates].all(axis=1)]
    return _extract_submesh(mesh, triangles) if len(triangles) else mesh


@jit_kernel
def _compute_normals_and_edge_lengths(
    vertices: np.ndarray, triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each triangle's normal, and the greater L1 length of the edges at its first vertex."""
    normals, edge_lengths = np.empty((len(triangles), 3)), np.empty(len(triangles))
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        ux, vx = vertices[b, 0] - vertices[a, 0], vertices[c, 0] - vertices[a, 0]
        uy, vy = vertices[b, 1] - vertices[a, 1], vertices[c, 1] - vertices[a, 1]
        uz, vz = vertices[b, 2] - vertices[a, 2], vertices[c, 2] - vertices[a, 2]
        normals[triangle, 0] = uy * vz - uz * vy
        normals[triangle, 1] = uz * vx - ux * vz
        normals[triangle, 2] = ux * vy - uy * vx
        edge_lengths[triangle] = max(abs(ux) + abs(uy) + abs(uz), abs(vx) + abs(vy) + abs(vz))
    return normals, edge_lengths


def _extract_submesh(mesh: Mesh, triangles: np.ndarray) -> Mesh:
    """Return a mesh of `triangles` that contains only the vertices which they reference."""
    is_referenced = np.zeros(len(mesh.vertices), bool)
    is_referenced[triangles] = True
    new_indices = np.cumsum(is_referenced, dtype=np.int32) - 1
    return Mesh(mesh.vertices.compress(is_referenced, axis=0), new_indices[triangles])


def _is_planar(mesh: Mesh, min_thickness_ratio: float) -> bool:
    """Compare the extents of the vertices along their two minor principal axes."""
    thickness_variance, width_variance, _ = np.linalg.eigvalsh(np.cov(mesh.vertices.T))
    return thickness_variance < min_thickness_ratio**2 * width_variance
