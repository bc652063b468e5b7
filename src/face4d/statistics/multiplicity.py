"""Control of the family-wise error rate, by Holm's procedure with weights.

References
----------
.. [1] Pingouin, documentation of `multicomp`: the unweighted step-down procedure of Holm (1979).
"""

import numpy as np
import pandas as pd


def correct_family(p_values: pd.Series, is_primary: pd.Series, primary_weight: float) -> pd.Series:
    """Adjust the p-values of one family of tests, in favor of its primary tests.

    Parameters
    ----------
    p_values
        Uncorrected p-values. NaN marks a row without a test, which is not part of the family.
    is_primary
        Whether each row is a primary test. Its index includes that of `p_values`.
    primary_weight
        The fraction of the error rate that the primary tests share. The others share the remainder.

    Returns
    -------
    pd.Series
        The adjusted p-value of each row that has a test.
    """
    tested = p_values.dropna().astype(float)
    is_primary = is_primary[tested.index]
    total_weights = np.where(is_primary, primary_weight, 1 - primary_weight)
    test_counts = is_primary.map(is_primary.value_counts()).to_numpy()
    adjusted = apply_holm_correction(tested.to_numpy(), total_weights / test_counts)
    return pd.Series(adjusted, tested.index)


def apply_holm_correction(p_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Adjust p-values for the family-wise error rate, by Holm's weighted step-down procedure.

    Parameters
    ----------
    p_values
        Uncorrected p-values of shape (test,).
    weights
        Positive relative weights of shape (test,).

    Returns
    -------
    np.ndarray
        Adjusted p-values of shape (test,).

    Examples
    --------
    >>> apply_holm_correction(np.array([0.01, 0.04, 0.03]), np.ones(3)).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    weighted_p_values = p_values / weights
    order = np.argsort(weighted_p_values)
    remaining_weights = weights[order][::-1].cumsum()[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(weighted_p_values[order] * remaining_weights)
    return np.minimum(adjusted, 1)
