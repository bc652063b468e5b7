"""Tests of the intraclass correlation and the reference ranges."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from face4d.statistics.parameters import StatisticsParameters
from face4d.statistics.reliability import compute_icc, compute_reference_ranges


def test_compute_icc_matches_shrout_and_fleiss():
    """Their Table 2 has an ICC(1,1) of 0.17 and a within-subject mean square of 6.26."""
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    result = compute_icc(np.ravel(ratings), np.arange(6).repeat(4))
    assert [result["icc"], result["sem"] ** 2] == pytest.approx([0.17, 6.26], abs=0.005)


def test_compute_icc_interval_is_union_of_f_interval_and_jackknife_interval():
    ratings = np.random.default_rng(1).lognormal(size=(6, 4))
    f_ratio = stats.f_oneway(*ratings).statistic
    log_ratios = [np.log(stats.f_oneway(*np.delete(ratings, i, 0)).statistic) for i in range(6)]
    jackknife_factors = np.exp(stats.t.interval(0.95, 5, scale=np.sqrt(5 * np.var(log_ratios))))
    factors = [*jackknife_factors, *np.reciprocal(stats.f.interval(0.95, 5, 18))]
    limits = f_ratio * np.array([min(factors), max(factors)])
    result = compute_icc(ratings.ravel(), np.arange(6).repeat(4))
    assert [result["low"], result["high"]] == pytest.approx((limits - 1) / (limits + 3))


def test_compute_icc_minimal_detectable_change_is_prediction_limit():
    """Four differences of 2 have a root mean square of 2, with 4 degrees of freedom."""
    result = compute_icc(np.array([0.0, 2, 5, 7, 9, 11, 3, 5]), np.arange(4).repeat(2))
    assert result["smallest_change"] == pytest.approx(2 * 2.776, abs=0.001)


def test_compute_reference_ranges_do_not_narrow_with_duplicated_visits():
    table = pd.DataFrame({"mean": [10.0, 12, 15, 11], "subject": range(4)})
    table = table.assign(label="Smile", landmark="brow", measure="excursion")
    assert compute_reference_ranges(pd.concat([table] * 3)) == compute_reference_ranges(table)


def test_compute_reference_ranges_cover_95_percent_of_new_controls():
    values = np.random.default_rng(0).normal(10, 1, (400, 6))
    table = pd.DataFrame({"mean": values[:, :5].ravel(), "subject": np.tile(range(5), 400)})
    table = table.assign(label=np.arange(400).repeat(5), landmark="brow", measure="excursion")
    low, high = np.array(list(compute_reference_ranges(table).values())).T
    assert np.mean((low < values[:, 5]) & (values[:, 5] < high)) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("measure", "parameter_name"),
    [
        ("excursion", "length_resolution_mm"),
        ("peak_speed", "speed_resolution_mm_per_s"),
        ("lag", "time_resolution_s"),
        ("ratio", "ratio_resolution"),
    ],
)
def test_compute_reference_ranges_are_at_least_as_wide_as_resolution(measure, parameter_name):
    table = pd.DataFrame({"mean": 10.0, "subject": range(4)})
    table = table.assign(label="Smile", landmark="brow", measure=measure)
    ranges = compute_reference_ranges(table, StatisticsParameters(**{parameter_name: 2.0}))
    assert ranges == {("Smile", "brow", measure): (8, 12)}


def test_compute_icc_minimal_detectable_change_covers_heavy_tailed_changes():
    """A tenth of the subjects change by 10, and the normal limit is 6.5."""
    changes = np.repeat([1.0, 10.0], [90, 10])
    values = np.column_stack([np.arange(100), np.arange(100) + changes]).ravel()
    assert compute_icc(values, np.arange(100).repeat(2))["smallest_change"] == pytest.approx(10)
