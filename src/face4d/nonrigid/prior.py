"""The reweighted Gaussian prior on the blendshape weights and on the residual field.

The variances are updated from the current deformation at each Gauss-Newton iteration:

- A blendshape's variance grows with its squared weight, which is IRLS for a heavy-tailed, sparse
  prior. Few blendshapes explain an expression, an active one is barely penalized, and noise alone
  activates none.
- The residual field has thin-plate, membrane and L2 energies. Its local standard deviation grows
  with the nearby displacement, so that static skin is measured as static while moving skin can
  depart from the blendshapes.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from face4d.face_model.blendshapes import compute_vertex_mobility
from face4d.face_model.regularizers import build_bending_operator, build_membrane_operator
from face4d.face_model.template_mesh import CONTROL_SPACING_MM, build_smoothing_matrix, get_template
from face4d.nonrigid.deformation import RIGID_WEIGHTS, Deformation, DeformationModel, pack_unknowns
from face4d.nonrigid.linalg import BandLayout, multiply_csr


@dataclass(frozen=True)
class PriorParameters:
    """Parameters of `compute_prior`."""

    bending_weight: float = 25.0
    """The weight of the residual field's squared curvature, per square mm of skin."""
    membrane_weight: float = 0.1
    """The weight of its squared gradient, per square mm of skin."""
    magnitude_weight: float = 0.0001
    """The weight of its squared magnitude, per square mm of skin."""
    normal_scale: float = 2.0
    """The ratio of its standard deviation along the normal to that along the surface."""
    forehead_normal_scale: float = 0.6
    """That ratio above the eyes, where a thin layer of tissue on bone cannot bulge."""
    forehead_transition_mm: tuple[float, float] = (35.0, 50.0)
    """The heights on the template between which the ratio changes."""
    static_residual_scale: float = 0.2
    """Its relative standard deviation where the skin is static."""
    activity_scale_mm: float = 4.0
    """The nearby displacement that increases that relative standard deviation by 1."""
    inactive_weight_variance: float = 0.003
    """The variance of a blendshape weight that is currently 0."""
    weight_variance_gain: float = 3.0
    """The increase of that variance per unit of squared weight."""


DEFAULT_PRIOR = PriorParameters()


class GaussianPrior(NamedTuple):
    """A zero-mean Gaussian on the unknowns, in terms of its precision."""

    layout: BandLayout
    """The sparsity pattern of the residual field's precision matrix."""
    residual_precision: np.ndarray
    """The entries of that (control_vertex, control_vertex) matrix, which applies to each axis."""
    weight_precision: np.ndarray
    """Shape (basis,): the precision of each weight."""

    def compute_gradient(self, deformation: Deformation) -> np.ndarray:
        """Multiply the unknowns by the precision matrix, which is also the Hessian of the cost.

        Parameters
        ----------
        deformation
            A point, or a search direction for a Hessian-vector product.

        Returns
        -------
        np.ndarray
            The gradient of the cost, with the shape of `deformation.unknowns`.
        """
        pattern = self.layout.pattern
        residual_gradient = multiply_csr(
            self.residual_precision, pattern.indices, pattern.indptr, deformation.residual_field
        )
        return pack_unknowns(residual_gradient, self.weight_precision * deformation.weights)

    def compute_cost(self, deformation: Deformation) -> float:
        """Compute the negative log density, up to a constant.

        Parameters
        ----------
        deformation
            The point to evaluate.

        Returns
        -------
        float
            Half of the squared Mahalanobis norm of the unknowns.
        """
        return float(deformation.unknowns @ self.compute_gradient(deformation)) / 2


def compute_normal_scales(parameters: PriorParameters = DEFAULT_PRIOR) -> np.ndarray:
    """Compute the anisotropy of the residual field at each control vertex.

    Parameters
    ----------
    parameters
        The ratios below and above the eyes.

    Returns
    -------
    np.ndarray
        Shape (control_vertex,): the normal standard deviation over the tangential one.
    """
    scales = parameters.normal_scale, parameters.forehead_normal_scale
    heights = get_template().control_vertices[:, 1]
    return np.interp(heights, parameters.forehead_transition_mm, scales)


def compute_prior(
    model: DeformationModel, deformation: Deformation, parameters: PriorParameters = DEFAULT_PRIOR
) -> GaussianPrior:
    """Reweight the prior at the current estimate.

    Parameters
    ----------
    model
        The subject's deformation model.
    deformation
        The current estimate.
    parameters
        The weights of the energies, and the reweighting rules.

    Returns
    -------
    GaussianPrior
        The prior for a step from `deformation`. The rigid weights are standard normal.
    """
    rigid_displacement = deformation.weights[RIGID_WEIGHTS] @ model.flat_basis[RIGID_WEIGHTS]
    expression = deformation.displacement - rigid_displacement.reshape(-1, 3)
    activity = build_smoothing_matrix() @ np.sqrt(np.square(expression) @ np.ones(3, np.float32))
    residual_scale = compute_vertex_mobility() * (
        parameters.static_residual_scale + activity / parameters.activity_scale_mm
    )
    weight_precision = 1 / (
        parameters.inactive_weight_variance
        + parameters.weight_variance_gain * deformation.weights**2
    )
    weight_precision[RIGID_WEIGHTS] = 1
    layout, assembly = _build_precision_assembly(
        parameters.bending_weight, parameters.membrane_weight, parameters.magnitude_weight
    )
    return GaussianPrior(layout, assembly @ residual_scale**-2, weight_precision)


@cache
def _build_precision_assembly(
    bending_weight: float, membrane_weight: float, magnitude_weight: float
) -> tuple[BandLayout, sparse.csr_array]:
    """Return the pattern of the residual field's precision, and its (entry, control_vertex) map.

    The precision is `L.T @ diag(s) @ L`, where `L` stacks the three energy operators, and `s`
    averages the vertices' stiffness over each row's stencil. Its entries are therefore linear in
    the stiffness, and one sparse product assembles them.
    """
    vertex_count = len(get_template().control_vertices)
    operator = sparse.vstack(
        [
            np.sqrt(bending_weight) * build_bending_operator(),
            np.sqrt(membrane_weight) * build_membrane_operator(),
            np.sqrt(magnitude_weight) * CONTROL_SPACING_MM * sparse.eye_array(vertex_count),
        ],
        "csr",
    )
    layout = BandLayout(sparse.csr_array(abs(operator).T @ abs(operator)))
    rows, columns = layout.pattern.tocoo().coords
    stencil_weights = sparse.diags_array(1 / abs(operator).sum(axis=1)) @ abs(operator)
    transpose = operator.T.tocsr()
    return layout, ((transpose[rows] * transpose[columns]) @ stencil_weights).astype(np.float32)
