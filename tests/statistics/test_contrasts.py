"""Tests of the contrasts between groups and between visits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.study_designs import DESIGN, build_subject_means

from face4d.statistics.aggregation import MEASURE_UNITS
from face4d.statistics.contrasts import compute_contrasts
from face4d.statistics.design import Enrollment, infer_study_design
from face4d.statistics.multiplicity import apply_holm_correction
from face4d.statistics.parameters import StatisticsParameters
from face4d.statistics.t_tests import (
    compare_independent_means,
    compare_paired_means,
)


def test_compute_contrasts_matches_hand_calculation():
    controls, patients = [[9, 9], [10, 11], [10, 9], [11, 11]], [[2, 5], [4, 8], [4, 8], [6, 11]]
    subject_means = build_subject_means([controls + patients], np.repeat(DESIGN.groups, 4))
    contrasts = compute_contrasts(subject_means, DESIGN).set_index(["factor", "within"])

    # Variances of 2/3 and 8/3 give a standard error of sqrt(10/12), and 75/17 degrees of freedom.
    baseline = contrasts.loc["group", "pre"]
    # The test takes the degrees of freedom at the 80% confidence limit of the variance ratio 4.
    variance_ratio = 4 * stats.f.ppf(0.9, 3, 3)
    df = 3 * (1 + variance_ratio) ** 2 / (1 + variance_ratio**2)
    half_width = stats.t.ppf(0.975, df) * np.sqrt(10 / 12)
    assert [baseline.estimate, baseline.low, baseline.high] == pytest.approx(
        [-6, -6 - half_width, -6 + half_width]
    )
    assert baseline.effect_size == pytest.approx(-6 / np.sqrt(5 / 3) * (1 - 3 / (300 / 17 - 1)))

    # The changes 3, 4, 4 and 5 have a standard error of sqrt(1/6). The test has the weight 3/4.
    change = contrasts.loc["visit", "patient"]
    assert (change.estimate, change.level, change.reference) == (4, "post", "pre")
    assert change.p_value == pytest.approx(2 * stats.t.sf(4 * np.sqrt(6), 3) / 0.75)
    assert contrasts.p_value["visit", "control"] == pytest.approx(1)


def test_compare_independent_means_matches_scipy_at_median_variance_ratio():
    level, reference = np.random.default_rng(0).normal(0, [[[1]], [[3]]], (2, 6, 10))
    parameters = StatisticsParameters(variance_ratio_confidence=0, skewness_weight=0)
    test = compare_independent_means(level, reference, parameters)
    expected = stats.ttest_ind(level, reference, equal_var=False)
    np.testing.assert_allclose(test[:3], [*expected.confidence_interval(), expected.pvalue])


@pytest.mark.parametrize("sd_ratio", [1, 2, 3])
def test_compare_independent_means_holds_small_error_rate_in_unequal_groups(sd_ratio):
    """Welch's own degrees of freedom give up to 1%."""
    values = np.random.default_rng(0).normal(size=(24, 40_000))
    p_values = compare_independent_means(sd_ratio * values[:4], values[4:]).p_value
    assert np.mean(p_values < 0.0025) < 0.004


def test_compute_contrasts_estimates_but_does_not_test_small_samples():
    values = np.random.default_rng(0).normal(size=(1, 9, 2))
    subject_means = build_subject_means(values, ["control"] * 3 + ["patient"] * 6)
    contrasts = compute_contrasts(subject_means, DESIGN)
    untested = contrasts[contrasts.p_value.isna()]
    assert untested.estimate.notna().all() and untested.low.isna().all()
    assert untested.reason.str.endswith("has 3").all() and len(untested) == 4


def test_compute_contrasts_controls_family_wise_error_rate():
    rng, groups, rejections = np.random.default_rng(0), np.repeat(DESIGN.groups, 6), []
    for _ in range(120):
        noise = build_subject_means(rng.normal(size=(3, 12, 2)), groups, list(MEASURE_UNITS)[:3])
        rejections.append(compute_contrasts(noise, DESIGN).groupby("factor").p_value.min() < 0.05)
    assert 0.01 < np.mean(rejections) < 0.08


@pytest.mark.parametrize(
    "override", [{"min_subjects": 7}, {"significance_level": 0.01}, {"primary_weight": 0.5}]
)
def test_compute_contrasts_uses_parameters(override):
    values = np.random.default_rng(0).normal(size=(1, 12, 2)) + np.array([0, 1])
    subject_means = build_subject_means(values, np.repeat(DESIGN.groups, 6))
    contrasts = compute_contrasts(subject_means, DESIGN, StatisticsParameters(**override))
    assert not contrasts.equals(compute_contrasts(subject_means, DESIGN))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_apply_holm_correction_lies_between_uncorrected_and_bonferroni(p_values):
    p_values = np.array(p_values)
    corrected = apply_holm_correction(p_values, np.ones(len(p_values)))
    assert (p_values <= corrected).all() and (corrected <= len(p_values) * p_values).all()
    assert corrected.min() == min(len(p_values) * p_values.min(), 1)


def test_compare_paired_means_widens_scipy_interval_only_toward_long_tail():
    changes = np.array([1.0, 1.2, 1.3, 1.5, 1.6, 2.0, 2.5, 4.0])
    expected = stats.ttest_1samp(changes, 0)
    low, high = expected.confidence_interval()
    test = compare_paired_means(changes, np.zeros(8))
    assert [test.low, test.p_value] == pytest.approx([low, expected.pvalue]) and test.high > high
    mirrored = compare_paired_means(np.zeros(8), changes)
    assert mirrored[:3] == pytest.approx([-test.high, -test.low, test.p_value])


def test_compare_independent_means_holds_error_rate_on_skewed_data():
    """Without the allowance for skewness, 4.2% of these p-values are below 2%."""
    values = np.random.default_rng(0).lognormal(0, 0.5, (40, 20_000)) - np.exp(0.125)
    test = compare_independent_means(3 * values[:20], values[20:])
    assert np.mean(test.p_value < 0.02) < 0.025
    assert np.array_equal(test.p_value < 0.05, (test.low > 0) | (test.high < 0))


def test_compare_independent_means_accepts_constant_group():
    reference = np.array([9.0, 10, 10, 11])
    test = compare_independent_means(np.full(4, 0.1), reference)
    assert test.p_value == pytest.approx(stats.ttest_1samp(reference, 0.1).pvalue)


def test_compute_contrasts_compares_changes_of_subjects_with_both_visits():
    values = np.random.default_rng(0).normal(size=(1, 12, 2))
    subject_means = build_subject_means(values, np.repeat(DESIGN.groups, 6)).drop(index=[0, 23])
    parameters = StatisticsParameters(variance_ratio_confidence=0, skewness_weight=0)
    contrasts = compute_contrasts(subject_means, DESIGN, parameters)
    (row,) = contrasts[contrasts.factor == "group:visit"].itertuples()
    changes = np.diff(values[0]).ravel()
    expected = stats.ttest_ind(changes[6:11], changes[1:6], equal_var=False)
    assert (row.level, row.baseline, row.within, row.level_people) == ("patient", "pre", "post", 5)
    assert [row.low, row.high, row.p_value] == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue]
    )


def test_compute_contrasts_compares_changes_from_first_common_visit():
    visits_by_group = {"control": ["V2", "V3"], "early": ["V1", "V2", "V3"], "once": ["V3"]}
    rows = [
        Enrollment(f"{group}{index}", visit, group, "")
        for group, visits in visits_by_group.items()
        for visit in visits
        for index in range(4)
    ]
    subject_means = pd.DataFrame(rows).assign(
        label="Smile", landmark="brow", measure="excursion", mean=np.arange(len(rows)) ** 2
    )
    contrasts = compute_contrasts(subject_means, infer_study_design(rows))
    interactions = contrasts.loc[contrasts.factor == "group:visit", ["level", "baseline", "within"]]
    assert interactions.to_numpy().tolist() == [["early", "V2", "V3"]]
