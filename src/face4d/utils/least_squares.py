"""Regularized non-negative least squares (NNLS)."""

import numpy as np
from scipy import optimize


def solve_ridge_nnls(
    design_matrix: np.ndarray, target: np.ndarray, ridge: float
) -> tuple[np.ndarray, float]:
    """Minimize ``|design_matrix @ x - target|^2 + |ridge * x|^2`` over non-negative ``x``.

    Parameters
    ----------
    design_matrix
        Shape (row, column).
    target
        Shape (row,).
    ridge
        The residual that costs as much as a coefficient of 1.

    Returns
    -------
    coefficients
        Shape (column,).
    cost
        The minimum of the objective.

    Examples
    --------
    >>> solve_ridge_nnls(np.eye(2), np.array([2.0, -1]), ridge=1)[0].round(6)
    array([1., 0.])
    """
    column_count = design_matrix.shape[1]
    augmented_matrix = np.vstack([design_matrix, ridge * np.eye(column_count)])
    coefficients, norm = optimize.nnls(augmented_matrix, np.r_[target, np.zeros(column_count)])
    return coefficients, norm**2
