"""Least-squares regression on covariates, which may be numeric, categorical or redundant."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

RANK_TOLERANCE = 1e-8
"""Relative singular values, and distances from a leverage of 1, below this are rounding errors."""


class LinearModel(NamedTuple):
    """An ordinary least-squares fit.

    Attributes
    ----------
    regressors
        Of shape (subject, regressor). The last one is the intercept.
    coefficients
        Of shape (regressor, ...).
    residuals
        Of shape (subject, ...).
    weights
        The linear map from the values to `coefficients`, of shape (regressor, subject).
    """

    regressors: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray

    @property
    def residual_projection(self) -> np.ndarray:
        """The identity minus the hat matrix, of shape (subject, subject)."""
        return np.eye(len(self.regressors)) - self.regressors @ self.weights


def fit_linear_model(values: np.ndarray, regressors: np.ndarray) -> LinearModel:
    """Regress one or several responses on the same regressors and an intercept.

    Parameters
    ----------
    values
        The responses, of shape (subject,) or (subject, response).
    regressors
        Of shape (subject, regressor), without the intercept.

    Returns
    -------
    LinearModel
        The fit.
    """
    from statsmodels.regression.linear_model import OLS  # deferred: only some studies need it

    model = OLS(values, np.c_[regressors, np.ones(len(values))], hasconst=True)
    fit = model.fit()
    return LinearModel(model.exog, fit.params, fit.resid, model.pinv_wexog)


def encode_covariates(covariates: pd.DataFrame) -> np.ndarray:
    """Convert covariates to linearly independent regressors with a mean of zero.

    Parameters
    ----------
    covariates
        A row for each subject, without missing values. A column of strings is categorical.

    Returns
    -------
    np.ndarray
        An orthonormal basis of the centered numbers and category indicators, of shape
        (subject, regressor). A covariate that is constant, or that others determine, adds nothing.

    Examples
    --------
    >>> covariates = pd.DataFrame({"years": [1, 2, 4], "months": [12, 24, 48], "site": "Lille"})
    >>> encode_covariates(covariates).shape
    (3, 1)
    """
    varying = covariates.loc[:, covariates.nunique() > 1]
    if varying.empty:
        return np.empty((len(covariates), 0))
    matrix = pd.get_dummies(varying).to_numpy(float)
    return linalg.orth((matrix - matrix.mean(axis=0)) / matrix.std(axis=0), RANK_TOLERANCE)


def find_informative_subjects(regressors: np.ndarray) -> np.ndarray:
    """Find the subjects whose leverage is below 1.

    The only member of a category is fitted exactly, and so gives no information about the error.

    Parameters
    ----------
    regressors
        Of shape (subject, regressor), without the intercept. They may be linearly dependent.

    Returns
    -------
    np.ndarray
        A mask of shape (subject,).
    """
    basis = linalg.orth(np.c_[regressors, np.ones(len(regressors))], RANK_TOLERANCE)
    return (basis**2).sum(axis=1) < 1 - RANK_TOLERANCE


def select_visit_values(variables: pd.DataFrame, subjects: pd.Index, visit: str) -> pd.DataFrame:
    """Select the values of some subjects at one visit.

    Parameters
    ----------
    variables
        A table that is indexed by `subject` and `visit`.
    subjects, visit
        The rows to select.

    Returns
    -------
    pd.DataFrame
        Indexed by `subjects`, with missing values where `variables` has no row.
    """
    return variables.reindex(pd.MultiIndex.from_product([subjects, [visit]])).droplevel(1)
