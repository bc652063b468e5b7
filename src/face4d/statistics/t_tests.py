"""Tests of a difference in means that allow for unequal variances, skewness and covariates."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats

from face4d.statistics.parameters import DEFAULT_STATISTICS, StatisticsParameters
from face4d.statistics.regression import LinearModel


class MeanDifferenceTest(NamedTuple):
    """A t-test of a difference in means. Each field has one value per test.

    Attributes
    ----------
    low, high
        The confidence limits of the difference.
    p_value
        The two-sided p-value.
    df
        The degrees of freedom of the estimated variance, before any conservative adjustment.
    """

    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray
    df: np.ndarray


def compare_independent_means(
    level: np.ndarray, reference: np.ndarray, parameters: StatisticsParameters = DEFAULT_STATISTICS
) -> MeanDifferenceTest:
    """Apply Welch's t-test, with a lower confidence limit on its degrees of freedom.

    When a small group's variance is underestimated, both the statistic and Satterthwaite's degrees
    of freedom are too large. At the small p-values that a correction requires, that triples the
    error rate. So the degrees of freedom are minimized over a confidence interval of the variance
    ratio. They are unimodal in that ratio, so the minimum is at a limit.

    Parameters
    ----------
    level, reference
        The two groups' values, each of shape (subject, ...).
    parameters
        The significance level, the confidence level of the variance ratio, and the allowance for
        skewness.

    Returns
    -------
    MeanDifferenceTest
        The test of `level` minus `reference`, with fields of shape (...).
    """
    samples = [level, reference]
    df, conservative_df = _compute_satterthwaite_df(
        [stats.sem(sample) ** 2 for sample in samples],
        [len(sample) - 1 for sample in samples],
        parameters.variance_ratio_confidence,
    )
    return _test_mean_difference(samples, conservative_df, parameters)._replace(df=df)


def compare_paired_means(
    level: np.ndarray, reference: np.ndarray, parameters: StatisticsParameters = DEFAULT_STATISTICS
) -> MeanDifferenceTest:
    """Apply the paired t-test.

    Parameters
    ----------
    level, reference
        The same subjects' values at two visits, of shape (subject, ...).
    parameters
        The significance level, and the allowance for skewness.

    Returns
    -------
    MeanDifferenceTest
        The test of `level` minus `reference`, with fields of shape (...).
    """
    return _test_mean_difference([level - reference], np.array(len(level) - 1), parameters)


def compare_adjusted_means(
    model: LinearModel, parameters: StatisticsParameters = DEFAULT_STATISTICS
) -> MeanDifferenceTest:
    """Test the group coefficient of an analysis of covariance, with an HC2 standard error.

    Each group's part of the sandwich variance has its own degrees of freedom, after Bell and
    McCaffrey, so that without covariates this is `compare_independent_means`.

    Parameters
    ----------
    model
        A fit whose first regressor is 1 in the compared group and 0 in the reference group. No
        subject may have a leverage of 1.
    parameters
        As for `compare_independent_means`.

    Returns
    -------
    MeanDifferenceTest
        The test of the first coefficient, with fields of the shape of one subject's values.
    """
    is_level = model.regressors[:, 0] == 1
    variances, dfs, third_moments, samples = [], [], [], []
    for is_member in (is_level, ~is_level):
        weights, residuals = model.weights[0, is_member], model.residuals[is_member]
        projection = model.residual_projection[np.ix_(is_member, is_member)]
        sandwich_weights = weights**2 / projection.diagonal()
        variance = np.tensordot(sandwich_weights, residuals**2, axes=1)
        quadratic_form = sandwich_weights[:, None] * projection
        variances.append(variance)
        dfs.append(quadratic_form.trace() ** 2 / (quadratic_form @ quadratic_form).trace())
        third_moments.append((weights**3).sum() * (variance / (weights**2).sum()) ** 1.5)
        samples.append(residuals)
    df, conservative_df = _compute_satterthwaite_df(
        variances, dfs, parameters.variance_ratio_confidence
    )
    standard_error = np.sqrt(sum(variances))
    skewness = _estimate_common_skewness(samples, parameters.skewness_prior_df)
    skewness = skewness * sum(third_moments) / standard_error**3
    test = _test_estimate(
        model.coefficients[0], standard_error, skewness, conservative_df, parameters
    )
    return test._replace(df=df)


def _compute_satterthwaite_df(
    variances: list[np.ndarray], dfs: list[float], confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the df of a sum of two variances, and its minimum over the CI of their ratio."""

    def compute_df(ratio_error: float) -> np.ndarray:
        weight = variances[0] / (variances[0] + ratio_error * variances[1])
        return 1 / (weight**2 / dfs[0] + (1 - weight) ** 2 / dfs[1])

    return compute_df(1), np.minimum(*map(compute_df, stats.f.interval(confidence, *dfs)))


def _test_mean_difference(
    samples: list[np.ndarray], df: np.ndarray, parameters: StatisticsParameters
) -> MeanDifferenceTest:
    """Test the mean of one sample, or the first mean minus the second, against zero."""
    terms = list(zip((1, -1), samples, strict=False))
    estimate = np.sum([sign * sample.mean(axis=0) for sign, sample in terms], axis=0)
    standard_error = np.sqrt(sum(stats.sem(sample) ** 2 for sample in samples))
    skewness = _estimate_common_skewness(samples, parameters.skewness_prior_df) * sum(
        sign * (stats.sem(sample) / standard_error) ** 3 / np.sqrt(len(sample))
        for sign, sample in terms
    )
    return _test_estimate(estimate, standard_error, skewness, df, parameters)


def _test_estimate(
    estimate: np.ndarray,
    standard_error: np.ndarray,
    skewness: np.ndarray,
    df: np.ndarray,
    parameters: StatisticsParameters,
) -> MeanDifferenceTest:
    """Test an estimate against zero, given the `skewness` of its sampling distribution.

    A sample that misses a skewed distribution's long tail underestimates both its mean and its
    variance. So the standard error is inflated on that side only, in proportion to the skewness of
    the estimate. The result is never more significant than the t-test with `df`.
    """
    inflation = parameters.skewness_weight * skewness
    lower_error, upper_error = (
        standard_error * np.clip(1 + sign * inflation, 1, parameters.max_error_inflation)
        for sign in (-1, 1)
    )
    quantile = stats.t.isf(parameters.significance_level / 2, df)
    statistic = np.abs(estimate) / np.where(estimate > 0, lower_error, upper_error)
    return MeanDifferenceTest(
        low=estimate - quantile * lower_error,
        high=estimate + quantile * upper_error,
        p_value=2 * stats.t.sf(statistic, df),
        df=df,
    )


def _estimate_common_skewness(samples: list[np.ndarray], prior_df: float) -> np.ndarray:
    """Average the samples' skewness by their degrees of freedom, and shrink it toward zero."""
    # A constant sample, such as a ratio that is 0 in every patient, has no skewness.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        skewness = np.nan_to_num([stats.skew(sample, bias=False) for sample in samples])
    dfs = np.array([len(sample) - 2 for sample in samples])
    return np.tensordot(dfs, skewness, axes=1) / (dfs.sum() + prior_df)
