"""The regions of a scene, and the scales, at which the mean face is fitted.

In a camera's coordinates, the regions are spheres around the face detector's proposals. Otherwise,
or if those fail, they are the scene's connected components. The *extent* of a mesh is the square
root of its area, and a *scale* is in millimeters per scan unit.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from face4d.geometry.camera_view import project_to_camera
from face4d.geometry.components import (
    compute_triangle_areas,
    compute_triangle_normals,
    crop_to_sphere,
    split_components,
)
from face4d.geometry.mesh import Mesh
from face4d.geometry.pose import MM_PER_UNIT
from face4d.rigid.face_proposals import Proposal, are_similar_scales, propose_faces
from face4d.rigid.parameters import RigidParameters

_EXTENT_GRID_MM = 120 * 1.3 ** np.arange(10)
"""The extents that are tried for a scan in an unknown unit, from a facial patch to a full body."""


class Region(NamedTuple):
    """A part of a scene that may contain a face."""

    mesh: Mesh
    """The surface."""
    scales: list[float]
    """The initial scales, the likeliest first."""
    is_proposal: bool = False
    """Whether the face detector located it."""


class SceneSearch:
    """The search order for one scan. Regions are computed on demand.

    Parameters
    ----------
    mesh
        The scan.
    mm_per_unit
        Its unit, if known.
    parameters
        The parameters of segmentation, proposals and detection.
    use_detector
        Whether a scan in a camera's coordinates is searched at the face detector's proposals.
    """

    def __init__(
        self,
        mesh: Mesh,
        mm_per_unit: float | None,
        parameters: RigidParameters,
        use_detector: bool = True,
    ) -> None:
        self._mesh, self._mm_per_unit, self._parameters = mesh, mm_per_unit, parameters
        self._unit_scales = [mm_per_unit] if mm_per_unit else list(MM_PER_UNIT.values())
        view = project_to_camera(mesh) if use_detector else None
        is_wide = view is not None and view.field_size.max() > parameters.proposals.min_field_size
        self._view = view if is_wide else None

    @cached_property
    def components(self) -> list[Mesh]:
        """The components, the nearest first. The list is empty if the scan is a single object."""
        return split_components(self._mesh, self._parameters.segmentation)

    @cached_property
    def is_room(self) -> bool:
        """Whether the scan is a large depth image, in which little but proposals is tried."""
        is_large = len(self._mesh.vertices) >= self._parameters.proposals.min_room_vertex_count
        return is_large and self._view is not None and self._view.is_depth_image

    def iter_regions(self) -> Iterator[Region]:
        """Yield the regions for a face of any size, in order of decreasing likelihood."""
        for proposal in self._select_proposals(None):
            yield self._crop_proposal(proposal, self.snap_scale(proposal.scale))
        for component in self._list_candidate_components():
            if scales := self._list_standard_scales(component):
                yield Region(component, scales)
        if self.is_room:
            return
        for component in self.components[: self._parameters.detection.any_unit_component_count]:
            scales = self.list_all_scales(component)
            yield Region(component, [s for s in scales if self._is_plausible_head(component, s)])
        # Seams may split one face into several components, which then make up most of the scan.
        if not self.components or (
            compute_extent(self._mesh)
            < 2 * compute_extent(self.components[0]) * len(self.components) ** 0.5
        ):
            yield Region(self._mesh, self.list_all_scales(self._mesh))

    def iter_regions_at_scale(self, scale: float) -> Iterator[Region]:
        """Yield the regions for a face of a known size.

        Parameters
        ----------
        scale
            The scale that gives the face a typical adult's size.

        Yields
        ------
        Region
            A region with that scale alone.
        """
        for proposal in self._select_proposals(scale):
            yield self._crop_proposal(proposal, scale)
        for component in self._list_candidate_components():
            if self._is_plausible_head(component, scale):
                yield Region(component, [scale])
        if not self.components and not self.is_room:
            yield Region(self._mesh, [scale])

    def snap_scale(self, scale: float) -> float:
        """Replace an approximate scale by that of an adult in a plausible unit, if one is near.

        Parameters
        ----------
        scale
            An estimate.

        Returns
        -------
        float
            The given unit's scale, one of `MM_PER_UNIT`, or else `scale`.
        """
        parameters = self._parameters.proposals
        return next(
            (s for s in self._unit_scales if are_similar_scales(s, scale, parameters)), scale
        )

    def list_all_scales(self, mesh: Mesh) -> list[float]:
        """List initial scales that cover every face size or, if the unit is unknown, every unit.

        Parameters
        ----------
        mesh
            A part of the scan.

        Returns
        -------
        list of float
            The scales, the likeliest first.
        """
        if self._mm_per_unit:
            return [self._mm_per_unit / size for size in self._parameters.detection.initial_sizes]
        return [*self._list_standard_scales(mesh), *(_EXTENT_GRID_MM / compute_extent(mesh))]

    def _select_proposals(self, scale: float | None) -> list[Proposal]:
        """Return the best proposals, of about `scale` if it is given, the nearest first."""
        if self._view is None:
            return []
        parameters = self._parameters.proposals

        def compute_score(proposal: Proposal) -> float:
            is_adult_size = self.snap_scale(proposal.scale) in self._unit_scales
            return proposal.score + parameters.adult_size_bonus * is_adult_size

        proposals = [
            proposal
            for proposal in propose_faces(self._view, parameters)
            if scale is None or are_similar_scales(proposal.scale, scale, parameters)
        ]
        proposals.sort(key=compute_score, reverse=True)
        return sorted(proposals[: parameters.max_count], key=lambda p: abs(p.position[2]))

    def _crop_proposal(self, proposal: Proposal, scale: float) -> Region:
        radius = self._parameters.detection.head_radius_mm / scale
        return Region(crop_to_sphere(self._mesh, proposal.position, radius), [scale], True)

    def _list_candidate_components(self) -> list[Mesh]:
        """Return the components, or for a room only the nearest object."""
        return (self.components or [self._mesh])[:1] if self.is_room else self.components

    def _list_standard_scales(self, mesh: Mesh) -> list[float]:
        """Return the given scale, or else those of `MM_PER_UNIT`, at which `mesh` may be a head."""
        return [scale for scale in self._unit_scales if self._is_plausible_head(mesh, scale)]

    def _is_plausible_head(self, mesh: Mesh, scale: float) -> bool:
        """Test whether the extent and resolution of `mesh` suit a head at `scale`."""
        detection = self._parameters.detection
        extent = compute_extent(mesh) * scale
        # The median ignores the coarse scalp and neck of a head model, such as FLAME.
        median_area = np.median(compute_triangle_areas(compute_triangle_normals(mesh)))
        vertex_spacing = np.sqrt(2 * median_area) * scale
        min_extent, max_extent = detection.extent_range_mm
        if self.is_room:
            max_extent = detection.max_body_extent_mm
        return min_extent < extent < max_extent and vertex_spacing < detection.max_vertex_spacing_mm


def compute_extent(mesh: Mesh) -> float:
    """Compute the square root of a mesh's surface area.

    Parameters
    ----------
    mesh
        The mesh.

    Returns
    -------
    float
        The extent, in mesh units.
    """
    return float(np.sqrt(compute_triangle_areas(compute_triangle_normals(mesh)).sum()))
