"""Barycentric binding of the template to meshes that are already in dense correspondence.

The vertices of a registered dataset move with the skin, so no registration is needed: each control
vertex is a fixed barycentric combination of three vertices of the scan.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from face4d.face_model.template_mesh import get_template
from face4d.geometry.mesh import Mesh
from face4d.geometry.pose import Face
from face4d.geometry.rasterizer import interpolate_attributes, rasterize
from face4d.nonrigid.frontal_view import VIEW_GRID
from face4d.nonrigid.rest_shape import RestShape


@dataclass(frozen=True)
class VertexBindingParameters:
    """Parameters of `has_vertex_correspondence` and `VertexBinding`."""

    face_radius_mm: float = 90.0
    """The direction of motion is analyzed for the vertices within this distance of the nose tip."""
    static_quantile: float = 0.25
    """In any expression, this fraction of the face stays near its neutral position."""
    max_static_displacement_mm: float = 6.0
    """If that quantile of the displacements is larger, the vertex order differs between frames."""
    max_displacement_mm: float = 40.0
    """A vertex that moves farther lies on the background or marks a missing depth."""
    max_off_ray_fraction: float = 0.15
    """Rounding and smoothing put at most this fraction of a frontal grid's energy off its rays."""
    obliquity_exponent: float = 4.0
    """That limit falls with this power of the axial fraction: a jaw moves along oblique lines."""
    min_axial_fraction: float = 0.3
    """The fraction of a grid's motion energy that is along z, as a scanner faces its subject."""
    inset_fraction: float = 0.3
    """A control vertex is bound this far toward the centroid of its triangles. At a boundary, that
    prevents a lip from binding to the opposite lip."""


DEFAULT_VERTEX_BINDING = VertexBindingParameters()


@dataclass(frozen=True)
class VertexBinding:
    """The control vertices as fixed linear combinations of a recording's vertices."""

    mesh: Mesh
    """A frame whose topology every tracked frame must share."""
    barycentric_weights: sparse.csr_array
    """Shape (control_vertex, scan_vertex)."""
    rest_positions: np.ndarray
    """Shape (control_vertex, 3): the bound points on the neutral face, in mm."""
    is_bound: np.ndarray
    """Shape (control_vertex,): false where the scan has no surface."""

    @classmethod
    def from_rest_shape(
        cls,
        rest_shape: RestShape,
        mesh: Mesh,
        neutral_vertices: np.ndarray,
        parameters: VertexBindingParameters = DEFAULT_VERTEX_BINDING,
    ) -> Self:
        """Bind each control vertex to the scan's front triangle at its pixel.

        Parameters
        ----------
        rest_shape
            The subject's template.
        mesh
            A frame of the recording, which provides the topology.
        neutral_vertices
            The neutral positions of its vertices in view coordinates, of shape (scan_vertex, 3).
        parameters
            The inset of the control vertices.

        Returns
        -------
        VertexBinding
            The binding, which applies to any frame with the topology of `mesh`.
        """
        vertices, triangles = rest_shape.control_vertices, get_template().control_triangles
        centroid_sums = np.zeros_like(vertices)
        np.add.at(centroid_sums, triangles, vertices[triangles].mean(axis=1, keepdims=True))
        centroids = centroid_sums / np.bincount(triangles.ravel())[:, None]
        inset_vertices = vertices + parameters.inset_fraction * (centroids - vertices)
        rows, columns = np.rint(VIEW_GRID.to_pixel_coordinates(inset_vertices)).astype(int)
        pixels = rows.clip(0, VIEW_GRID.row_count - 1), columns.clip(0, VIEW_GRID.column_count - 1)

        depth_range = rest_shape.view.parameters.depth_range_mm
        triangle_map = rasterize(neutral_vertices, mesh.triangles, VIEW_GRID, *depth_range)[1]
        corners = np.tile([0, 1, 2], (len(mesh.triangles), 1))
        barycentric = interpolate_attributes(
            np.eye(3), corners, neutral_vertices, mesh.triangles, triangle_map, VIEW_GRID
        )[pixels]
        scan_triangles = triangle_map[pixels]
        entries = np.arange(len(vertices)).repeat(3), mesh.triangles[scan_triangles].ravel()
        shape = len(vertices), len(neutral_vertices)
        weights = sparse.csr_array((barycentric.ravel(), entries), shape)
        return cls(mesh, weights, weights @ neutral_vertices, scan_triangles >= 0)

    def track_frame(self, mesh: Mesh, camera: Face) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate the displacement of the control vertices from one frame's vertices.

        Parameters
        ----------
        mesh
            The frame, in its own coordinates.
        camera
            The transform to view coordinates.

        Returns
        -------
        displacement : np.ndarray
            Displacement from the rest shape, of shape (control_vertex, 3), in mm.
        confidence : np.ndarray
            `is_bound`, or zeros if `mesh` has a different topology.
        """
        if not _has_same_topology(self.mesh, mesh):
            return np.zeros_like(self.rest_positions), np.zeros(len(self.rest_positions))
        positions = self.barycentric_weights @ camera.to_face(mesh.vertices)
        return positions - self.rest_positions, self.is_bound


def has_vertex_correspondence(
    frames: Iterator[tuple[Mesh, Face]],
    parameters: VertexBindingParameters = DEFAULT_VERTEX_BINDING,
) -> bool:
    """Return whether the vertices of a recording move with the skin.

    A constant topology is not sufficient, because a scanner may sample a fixed grid. The vertices
    of a grid stay on their rays, whatever the head and the skin do, and only their depth changes.
    Skin also moves across any such bundle of rays.

    Parameters
    ----------
    frames
        Pairs of a mesh and its transform to view coordinates, starting with a neutral frame.
    parameters
        The thresholds of the tests.

    Returns
    -------
    bool
        False also if there is only one frame, or if no vertex of the face moves.
    """
    reference, reference_camera = next(frames)
    rest_positions = reference_camera.to_face(reference.vertices)
    is_face = np.linalg.norm(rest_positions, axis=1) < parameters.face_radius_mm
    if not is_face.any():
        return False
    rest_positions, energies = rest_positions[is_face], np.zeros(3)
    has_motion = False
    for mesh, camera in frames:
        if not _has_same_topology(reference, mesh):
            return False
        vertices = mesh.vertices[is_face]
        distances = np.linalg.norm(camera.to_face(vertices) - rest_positions, axis=1)
        if (
            np.quantile(distances, parameters.static_quantile)
            > parameters.max_static_displacement_mm
        ):
            return False
        # One transform for all frames keeps the rays fixed.
        displacements = reference_camera.to_face(vertices) - rest_positions
        has_motion |= bool(displacements.any())
        is_used = distances < parameters.max_displacement_mm
        energies += _fit_rays(rest_positions[is_used], displacements[is_used])
    axial, off_ray = energies[1:] / max(energies[0], np.finfo(float).tiny)
    max_off_ray = parameters.max_off_ray_fraction * axial**parameters.obliquity_exponent
    is_grid = axial > parameters.min_axial_fraction and off_ray < max_off_ray
    return has_motion and not is_grid


def _fit_rays(positions: np.ndarray, displacements: np.ndarray) -> np.ndarray:
    """Return the total, the axial and the off-ray energy of (vertex, 3) `displacements`.

    All three exclude an affine motion, which is that of the head or of a grid that follows it. A
    ray's slope is linear in x and y, which holds for parallel rays and nearly so for a camera's.
    """
    affine_terms = np.column_stack([np.ones(len(positions)), positions])
    ray_terms = displacements[:, 2:] * affine_terms[:, :3]

    def compute_residual_energies(terms: np.ndarray) -> np.ndarray:
        fitted = terms @ np.linalg.lstsq(terms, displacements)[0]
        return ((displacements - fitted) ** 2).sum(axis=0)

    energies = compute_residual_energies(affine_terms)
    off_ray_energies = compute_residual_energies(np.hstack([affine_terms, ray_terms]))
    return np.array([energies.sum(), energies[2], off_ray_energies.sum()])


def _has_same_topology(first: Mesh, second: Mesh) -> bool:
    """Return whether two meshes have the same vertex count and the same triangles."""
    has_same_count = len(first.vertices) == len(second.vertices)
    return has_same_count and np.array_equal(first.triangles, second.triangles)
