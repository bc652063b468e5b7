"""The dense data term: robust point-to-plane and photometric residuals.

Each skin pixel of the neutral view is a sample that is attached to a control triangle. A displaced
sample is associated with the frame by projection along z, and has two residuals:

- its point-to-plane distance to the frame's surface [1]_;
- the difference in band-passed log luminance between the frame and the neutral view.

A residual `r` costs `weight / 2 * log(1 + (r / noise)**2)`, the Cauchy loss. A sample without a
valid correspondence has a constant cost. The gradient and the Gauss-Newton Hessian are those of
iteratively reweighted least squares (IRLS), with a residual scale that is estimated per triangle.
Thus wrinkles, teeth or a passing hand downweight the whole triangles that they cover.

The loops are in `data_term_kernels`, and the memory layout of the samples is in `sample_tiles`.

References
----------
.. [1] Open3D tutorial, "ICP registration": the point-to-plane objective of Chen and Medioni (1992).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import distance

from face4d.face_model.landmarks import MIRROR_INDICES, MOUTH_CORNER
from face4d.face_model.template_mesh import get_template
from face4d.nonrigid.data_term_kernels import linearize_samples
from face4d.nonrigid.frontal_view import FrontalView
from face4d.nonrigid.rest_shape import RestShape
from face4d.nonrigid.sample_tiles import TiledSamples, build_tiled_samples

_MOUTH_CORNERS = [MOUTH_CORNER, MIRROR_INDICES[MOUTH_CORNER]]


@dataclass(frozen=True)
class DataTermParameters:
    """Parameters of `DataTerm` at one scale level. The defaults are those of the fine level."""

    stride: int = 1
    """The distance between samples, in pixels."""
    depth_noise_mm: float = 0.08
    """The scale of the loss on point-to-plane distances, and the floor of a triangle's scale."""
    luminance_noise: float = 0.012
    """Likewise for photometric residuals, as a fraction of the luminance."""
    depth_weight: float = 0.25
    """The weight of a depth residual. It is below 1 because neighboring errors are correlated."""
    luminance_weight: float = 0.5
    """The weight of a photometric residual, below 1 for the same reason."""
    reliability_exponent: float = 1.0
    """Both weights are multiplied by `FrontalView.reliability` to this power."""
    max_slope: float = 3.0
    """Pixels with a steeper depth gradient are seen too obliquely to be sampled."""
    commissure_radius_mm: float = 10.0
    """Within this distance of a mouth corner, the crease opens and its shading changes."""
    commissure_color_weight: float = 0.15
    """The factor on `luminance_weight` there."""


DEFAULT_FINE_DATA_TERM = DataTermParameters()
DEFAULT_COARSE_DATA_TERM = DataTermParameters(
    stride=2,
    depth_noise_mm=0.25,
    luminance_noise=0.015,
    depth_weight=0.03,
    luminance_weight=0.06,
    reliability_exponent=0.3,  # the errors of a rotated view are too small to bias this level
    commissure_color_weight=1.0,
)


class Linearization(NamedTuple):
    """A quadratic model of the data cost, as a function of the control vertices' displacement."""

    cost: float
    """The negative log-likelihood."""
    negative_gradient: np.ndarray
    """Shape (control_vertex, 3)."""
    hessian: np.ndarray
    """Shape (control_vertex, 3, 3): the Gauss-Newton Hessian, lumped into diagonal blocks."""
    triangle_statistics: np.ndarray
    """Shape (control_triangle, 2): the number of valid samples, and their depth scale in mm."""


@dataclass(frozen=True)
class DataTerm:
    """The point-to-plane and photometric cost of one subject, at one scale level."""

    level: int
    """`COARSE` or `FINE`."""
    samples: TiledSamples
    """The pixels of the neutral view."""
    color_weights: np.ndarray
    """Shape (control_triangle,), from 0 to 1: a factor on the weight of photometric residuals."""
    parameters: DataTermParameters
    """The noise scales and weights at `level`."""

    @classmethod
    def from_rest_shape(
        cls,
        rest_shape: RestShape,
        vertex_mask: np.ndarray,
        level: int,
        parameters: DataTermParameters,
    ) -> Self:
        """Sample the neutral view.

        Parameters
        ----------
        rest_shape
            The subject's template and neutral view.
        vertex_mask
            Shape (control_vertex,), from 0 to 1. Pixels where it is at most 0.5 are not sampled.
        level
            `COARSE` or `FINE`.
        parameters
            The sampling density, noise scales and weights at `level`.

        Returns
        -------
        DataTerm
            A term that can be evaluated on any frame of this subject.
        """
        samples = build_tiled_samples(
            rest_shape.view.levels[level],
            rest_shape.control_vertices,
            vertex_mask,
            parameters.stride,
            parameters.max_slope,
        )
        template = get_template()
        centroids = template.control_vertices[template.control_triangles].mean(axis=1)
        distances = distance.cdist(centroids, template.control_vertices[_MOUTH_CORNERS]).min(axis=1)
        color_weights = np.where(
            distances < parameters.commissure_radius_mm, parameters.commissure_color_weight, 1
        )
        color_weights *= rest_shape.has_color[template.control_triangles].all(axis=1)
        return cls(level, samples, color_weights.astype(np.float32), parameters)

    def linearize(self, view: FrontalView, displacement: np.ndarray) -> Linearization:
        """Evaluate the cost, its gradient and its Gauss-Newton Hessian.

        Parameters
        ----------
        view
            The frame to register to.
        displacement
            Displacement from the rest shape, of shape (control_vertex, 3), in mm, as float32.

        Returns
        -------
        Linearization
            The quadratic model around `displacement`.
        """
        parameters = self.parameters
        reliability = view.reliability**parameters.reliability_exponent
        has_color = view.color is not None and self.color_weights.any()
        noise_scales = parameters.depth_noise_mm, parameters.luminance_noise
        weights = (
            reliability * parameters.depth_weight,
            reliability * parameters.luminance_weight * has_color,
        )
        image = view.levels[self.level]
        return Linearization(
            *linearize_samples(
                *self.samples,
                displacement,
                image,
                view.view_direction,
                noise_scales,
                weights,
                self.color_weights,
            )
        )
