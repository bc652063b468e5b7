"""Gauss-Newton steps, by preconditioned conjugate gradients (PCG) [1]_.

With the data term's Hessian `H`, the model `B w + A u` and the prior's precisions `K` and `D`, the
normal equations have the matrix::

    [ A H A + K    A H B      ]    residual field u: banded
    [ B' H A       B' H B + D ]    weights w: small and dense

The preconditioner is its exact block factorization: a banded Cholesky factor of the first block,
and the Schur complement for the weights. Factorizing costs as much as ten PCG iterations, so the
factorization of an earlier frame is reused until it becomes stale.

References
----------
.. [1] Ceres Solver manual, "Solving Non-linear Least Squares": the sections on conjugate gradients,
   the Schur complement and preconditioners.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from face4d.nonrigid.data_term import Linearization
from face4d.nonrigid.deformation import Deformation, DeformationModel
from face4d.nonrigid.linalg import BandedCholesky, multiply_blocks, multiply_blocks_batched
from face4d.nonrigid.prior import GaussianPrior


@dataclass(frozen=True)
class SolverParameters:
    """Parameters of `solve_gauss_newton_step`.

    With an exact preconditioner, the first step length is 1. The *mismatch* is the factor by which
    it differs from 1, in either direction.
    """

    max_iterations: int = 4
    """The maximum number of PCG iterations per step."""
    relative_tolerance: float = 0.1
    """PCG stops when an iteration contributes less than this fraction of the decrease in cost."""
    single_iteration_mismatch: float = 1.2
    """Below this mismatch, the first iteration is accurate enough."""
    max_mismatch: float = 4.0
    """Above this mismatch, the preconditioner is stale."""


DEFAULT_SOLVER = SolverParameters()


class NormalEquations(NamedTuple):
    """The linear system of one Gauss-Newton step, in matrix-free form."""

    model: DeformationModel
    """The map from the unknowns to the displacement."""
    deformation: Deformation
    """The point of linearization."""
    linearization: Linearization
    """The quadratic model of the data terms at that point."""
    prior: GaussianPrior
    """The prior, reweighted at that point."""

    def compute_gradient(self) -> np.ndarray:
        """Compute the gradient of the total cost.

        Returns
        -------
        np.ndarray
            The gradient with respect to the unknowns, of shape (unknown,).
        """
        negative_data_gradient = self.model.project_gradient(self.linearization.negative_gradient)
        return self.prior.compute_gradient(self.deformation) - negative_data_gradient

    def multiply_hessian(self, direction: Deformation) -> np.ndarray:
        """Compute a product with the Gauss-Newton Hessian of the total cost.

        Parameters
        ----------
        direction
            The vector to multiply.

        Returns
        -------
        np.ndarray
            The product, of shape (unknown,).
        """
        data_product = multiply_blocks(self.linearization.hessian, direction.displacement)
        return self.prior.compute_gradient(direction) + self.model.project_gradient(data_product)


@dataclass(frozen=True)
class SchurPreconditioner:
    """A block Cholesky factorization of the normal equations at one deformation."""

    displacement: np.ndarray
    """Shape (control_vertex, 3): the displacement at which it was computed, in mm."""
    cholesky: BandedCholesky
    """The factor `L` of the residual field's block."""
    coupling: np.ndarray
    """Shape (basis, control_vertex * 3): the transpose of `inv(L) A H B`, in band order."""
    schur_complement: np.ndarray
    """Shape (basis, basis). It excludes the weights' prior `D`, which each step adds anew."""

    @classmethod
    def from_equations(cls, equations: NormalEquations) -> Self:
        """Factorize the normal equations.

        Parameters
        ----------
        equations
            The system at the current estimate.

        Returns
        -------
        SchurPreconditioner
            A preconditioner that is exact for `equations`.
        """
        model, deformation, linearization, prior = equations
        scaled_hessian = model.residual_transform @ linearization.hessian
        cholesky = prior.layout.factorize(
            prior.residual_precision, scaled_hessian @ model.residual_transform
        )
        coupling = cholesky.solve_lower(multiply_blocks_batched(scaled_hessian, model.basis).mT)
        schur_complement = model.project_hessian(linearization.hessian) - coupling @ coupling.T
        return cls(deformation.displacement, cholesky, coupling, schur_complement)

    def solve(self, right_side: np.ndarray, schur_lu: tuple) -> tuple[np.ndarray, np.ndarray]:
        """Solve the factorized system by block elimination.

        Parameters
        ----------
        right_side
            Shape (unknown,).
        schur_lu
            The LU factors and pivots of `schur_complement` plus the weights' prior precision.

        Returns
        -------
        residual_field : np.ndarray
            Shape (control_vertex, 3).
        weights : np.ndarray
            Shape (basis,).
        """
        field_size = self.displacement.size
        [intermediate] = self.cholesky.solve_lower(right_side[:field_size].reshape(1, -1, 3))
        reduced_right_side = right_side[field_size:] - self.coupling @ intermediate
        weights = lapack.sgetrs(*schur_lu, reduced_right_side)[0]
        return self.cholesky.solve_upper(intermediate - weights @ self.coupling), weights


def solve_gauss_newton_step(
    equations: NormalEquations,
    preconditioner: SchurPreconditioner,
    parameters: SolverParameters = DEFAULT_SOLVER,
) -> Deformation | None:
    """Solve for the update of the weights and the residual field together.

    Parameters
    ----------
    equations
        The system at the current estimate.
    preconditioner
        A factorization of this system or of an earlier one.
    parameters
        The stopping criteria.

    Returns
    -------
    Deformation or None
        The update to add to the estimate, or None if `preconditioner` is stale.
    """
    model, weight_precision = equations.model, equations.prior.weight_precision
    schur_lu = lapack.sgetrf(preconditioner.schur_complement + np.diag(weight_precision))[:2]
    gradient = equations.compute_gradient()
    step = direction = model.zero
    total_decrease, previous_squared_norm = 0.0, 1.0
    for iteration in range(parameters.max_iterations):
        preconditioned = model.evaluate_unknowns(*preconditioner.solve(gradient, schur_lu))
        squared_norm = float(gradient @ preconditioned.unknowns)
        if squared_norm <= 0:
            break
        direction = preconditioned.add_scaled(squared_norm / previous_squared_norm, direction)
        hessian_product = equations.multiply_hessian(direction)
        step_length = squared_norm / float(direction.unknowns @ hessian_product)
        step = step.add_scaled(-step_length, direction)
        if iteration == 0:
            mismatch = max(step_length, 1 / step_length)
            if mismatch > parameters.max_mismatch:
                return None
            if mismatch < parameters.single_iteration_mismatch:
                break
        gradient -= step_length * hessian_product
        decrease = step_length * squared_norm
        total_decrease += decrease
        previous_squared_norm = squared_norm
        if decrease < parameters.relative_tolerance * total_decrease:
            break
    return step


def solve_blendshape_step(
    model: DeformationModel, deformation: Deformation, linearization: Linearization
) -> Deformation:
    """Solve for the Gauss-Newton update of the weights alone, under a standard normal prior.

    This step is cheap, and cannot tear the surface.

    Parameters
    ----------
    model
        The subject's deformation model.
    deformation
        The current estimate.
    linearization
        The quadratic model of the data terms at `deformation`.

    Returns
    -------
    Deformation
        The update to add to the estimate. Its residual field is 0.
    """
    prior_precision = np.eye(len(deformation.weights), dtype=np.float32)
    hessian = model.project_hessian(linearization.hessian) + prior_precision
    negative_data_gradient = model.flat_basis @ linearization.negative_gradient.ravel()
    _, _, weight_update, _ = lapack.sgesv(hessian, negative_data_gradient - deformation.weights)
    return model.evaluate_blendshapes(weight_update)
