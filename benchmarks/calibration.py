"""Measure the error rate of each test and the coverage of each interval, on synthetic data.

Every simulated study has equal true means, except in the `power` columns. Rates are in percent.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from face4d.face_model.mean_face import evaluate_gaussian
from face4d.face_model.template_mesh import build_smoothing_matrix, get_template
from face4d.recognition.metrics import compare_accuracies, compute_accuracy_interval
from face4d.statistics.correlations import CorrelationTest, correlate_ranks
from face4d.statistics.design import Enrollment, infer_study_design
from face4d.statistics.multiplicity import apply_holm_correction
from face4d.statistics.parameters import DEFAULT_STATISTICS
from face4d.statistics.permutation_maps import compute_difference_maps
from face4d.statistics.regression import (
    RANK_TOLERANCE,
    encode_covariates,
    find_informative_subjects,
    fit_linear_model,
)
from face4d.statistics.reliability import compute_icc, compute_reference_ranges
from face4d.statistics.t_tests import (
    MeanDifferenceTest,
    compare_adjusted_means,
    compare_independent_means,
    compare_paired_means,
)

ALPHA = DEFAULT_STATISTICS.significance_level
DISTRIBUTIONS = ("normal", "skewed")
LOGNORMAL_SIGMA = 0.5
"""Gives a skewness of 1.75."""
GROUP_DESIGNS = [(4, 4, 3), (8, 8, 1), (8, 8, 3), (20, 5, 1), (20, 5, 3), (5, 20, 3), (20, 20, 3)]
"""The numbers of controls and of patients, and the patients' SD over that of the controls."""
EFFECT_SIZE = 3.5
"""The true difference in the `power` columns, in standard errors."""
FAMILY_WEIGHTS = np.r_[
    np.full(2, DEFAULT_STATISTICS.primary_weight / 2),
    np.full(18, (1 - DEFAULT_STATISTICS.primary_weight) / 18),
]
"""A family of 2 primary and 18 other independent tests."""
MAP_STATISTICS = replace(DEFAULT_STATISTICS, permutation_count=100)
"""100 resamples give a test of size 5/101, at a fortieth of the default cost."""
MAP_STUDY_FRACTION = 0.25
"""Maps are slower than the other statistics, so fewer of their studies are simulated."""
CORRELATION_LENGTH_MM = 10.0
STUDIES_PER_DESIGN_MATRIX = 20
"""This many studies share one draw of the covariates or of the outcome, and are fitted at once."""
OUTCOME_GRADE_LIMITS = [0.25, 0.85, 1.3]
"""Cut a standard normal outcome into four grades, of which the first has 60% of the subjects."""
TRUE_CORRELATION = 0.8
"""Spearman's coefficient in the correlations' `power` and `true` columns."""

type Rows = Iterator[dict[str, object]]


def transform_noise(normal: np.ndarray, distribution: str) -> np.ndarray:
    """Map standard normal values to `distribution`, with mean 0 and variance 1."""
    if distribution == "normal":
        return normal
    variance = LOGNORMAL_SIGMA**2
    return np.expm1(LOGNORMAL_SIGMA * normal - variance / 2) / np.sqrt(np.expm1(variance))


def draw_noise(rng: np.random.Generator, distribution: str, *shape: int) -> np.ndarray:
    """Draw independent values with mean 0 and variance 1."""
    return transform_noise(rng.standard_normal(shape), distribution)


def draw_maps(rng: np.random.Generator, distribution: str, subject_count: int) -> np.ndarray:
    """Draw smooth maps of shape (subject, vertex), with mean 0 and variance 1."""
    kernel = build_smoothing_matrix(CORRELATION_LENGTH_MM)
    normal = rng.standard_normal((subject_count, len(kernel)), np.float32) @ kernel.T
    return transform_noise(normal / np.sqrt(np.einsum("ij,ij->i", kernel, kernel)), distribution)


def draw_correctness(
    rng: np.random.Generator, accuracy: float, correlation: float, subjects: np.ndarray
) -> np.ndarray:
    """Draw whether each sample is correct, with a beta-distributed accuracy per subject."""
    concentration = 1 / correlation - 1
    rates = rng.beta(accuracy * concentration, (1 - accuracy) * concentration, subjects[-1] + 1)
    return rng.random(len(subjects)) < rates[subjects]


def summarize_contrasts(
    test: MeanDifferenceTest | CorrelationTest, distribution: str
) -> dict[str, object]:
    """Return the coverage and the family-wise error of tests of shape (study, test)."""
    has_error = [apply_holm_correction(row, FAMILY_WEIGHTS).min() < ALPHA for row in test.p_value]
    return {
        f"{distribution} coverage": np.mean((test.low <= 0) & (test.high >= 0)),
        f"{distribution} family error": np.mean(has_error),
    }


def simulate_group_contrasts(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the contrasts between groups."""
    for control_count, patient_count, sd_ratio in GROUP_DESIGNS:
        row: dict[str, object] = {"n": f"{control_count} + {patient_count}", "SD ratio": sd_ratio}
        for distribution in DISTRIBUTIONS:
            controls, patients = (
                draw_noise(rng, distribution, count, study_count, len(FAMILY_WEIGHTS))
                for count in (control_count, patient_count)
            )
            test = compare_independent_means(sd_ratio * patients, controls)
            row |= summarize_contrasts(test, distribution)
        effect = EFFECT_SIZE * np.sqrt(1 / control_count + sd_ratio**2 / patient_count)
        test = compare_independent_means(
            rng.normal(effect, sd_ratio, (patient_count, study_count)),
            rng.normal(0, 1, (control_count, study_count)),
        )
        yield row | {"primary power": np.mean(test.p_value < ALPHA * FAMILY_WEIGHTS[0])}


def simulate_visit_contrasts(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the contrasts between visits."""
    for subject_count in (4, 8, 20):
        for sd_ratio in (1, 3):
            row: dict[str, object] = {"n": subject_count, "SD ratio": sd_ratio}
            for distribution in DISTRIBUTIONS:
                shape = (2, subject_count, study_count, len(FAMILY_WEIGHTS))
                baseline, follow_up = draw_noise(rng, distribution, *shape)
                test = compare_paired_means(sd_ratio * follow_up, baseline)
                row |= summarize_contrasts(test, distribution)
            yield row


def concatenate_tests[Test: (MeanDifferenceTest, CorrelationTest)](tests: list[Test]) -> Test:
    """Join batches of tests into one with fields of shape (study, test)."""
    return type(tests[0])(*np.concatenate(tests, axis=1).reshape(4, -1, len(FAMILY_WEIGHTS)))


def draw_covariates(rng: np.random.Generator, is_patient: np.ndarray) -> pd.DataFrame:
    """Draw an age that is 1 SD higher in patients, and a sex that is 70% against 40% female."""
    is_female = rng.random(len(is_patient)) < np.where(is_patient, 0.7, 0.4)
    return pd.DataFrame({"age": rng.normal(is_patient, 1), "sex": np.where(is_female, "F", "M")})


def simulate_adjusted_contrasts(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the contrasts between groups, when age and sex confound them."""
    test_count = STUDIES_PER_DESIGN_MATRIX * len(FAMILY_WEIGHTS)
    for control_count, patient_count, sd_ratio in GROUP_DESIGNS:
        row: dict[str, object] = {"n": f"{control_count} + {patient_count}", "SD ratio": sd_ratio}
        is_patient = np.repeat([False, True], [control_count, patient_count])
        scales = np.where(is_patient, sd_ratio, 1)[:, None]
        effect = EFFECT_SIZE * np.sqrt(1 / control_count + sd_ratio**2 / patient_count)
        for distribution, difference in (("normal", 0), ("skewed", 0), ("normal", effect)):
            tests = []
            while len(tests) * STUDIES_PER_DESIGN_MATRIX < study_count:
                covariates = draw_covariates(rng, is_patient)
                regressors = np.c_[is_patient, encode_covariates(covariates)]
                if not is_estimable(regressors):
                    continue
                means = covariates.age + (covariates.sex == "F") + difference * is_patient
                noise = scales * draw_noise(rng, distribution, len(is_patient), test_count)
                model = fit_linear_model(means.to_numpy()[:, None] + noise, regressors)
                tests.append(compare_adjusted_means(model))
            test = concatenate_tests(tests)
            if difference:
                row["primary power"] = np.mean(test.p_value < ALPHA * FAMILY_WEIGHTS[0])
            else:
                row |= summarize_contrasts(test, distribution)
        yield row


def is_estimable(regressors: np.ndarray) -> bool:
    """Return whether a contrast would test the first regressor, with all subjects."""
    groups, covariates = regressors[:, 0], regressors[:, 1:]
    max_variance = DEFAULT_STATISTICS.max_variance_inflation
    max_variance *= fit_linear_model(groups, covariates).residuals.var()
    return groups.var() <= max_variance and find_informative_subjects(regressors).all()


def simulate_change_contrasts(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the contrasts between the groups' changes.

    The SD ratio applies to the patients' baseline only, as if they recovered to normal values.
    """
    for control_count, patient_count, sd_ratio in GROUP_DESIGNS:
        row: dict[str, object] = {"n": f"{control_count} + {patient_count}", "SD ratio": sd_ratio}
        for distribution in DISTRIBUTIONS:
            controls, patients = (
                draw_noise(rng, distribution, 2, count, study_count, len(FAMILY_WEIGHTS))
                for count in (control_count, patient_count)
            )
            test = compare_independent_means(
                patients[1] - sd_ratio * patients[0], controls[1] - controls[0]
            )
            row |= summarize_contrasts(test, distribution)
        yield row


def draw_correlation_tests(
    rng: np.random.Generator, study_count: int, subject_count: int, scenario: str
) -> CorrelationTest:
    """Test a family of measures against an outcome, in a scenario of `simulate_correlations`."""
    shape = (subject_count, STUDIES_PER_DESIGN_MATRIX * len(FAMILY_WEIGHTS))
    tests = []
    while len(tests) * STUDIES_PER_DESIGN_MATRIX < study_count:
        outcome, values = rng.standard_normal(subject_count), rng.standard_normal(shape)
        covariates = np.empty((subject_count, 0))
        if scenario in ("tied", "unequal"):
            outcome = np.digitize(outcome, OUTCOME_GRADE_LIMITS)
        if scenario == "tied":
            values = transform_noise(values, "skewed").clip(-0.5)
        elif scenario == "unequal":
            values *= np.where(outcome > 0, 3, 1)[:, None]
        elif scenario == "confounded":
            age = rng.standard_normal(subject_count)
            outcome, values = outcome + age, transform_noise(values, "skewed") + age[:, None]
            covariates = encode_covariates(pd.DataFrame({"age": age}).rank())
        elif scenario == "true":
            pearson = 2 * np.sin(np.pi * TRUE_CORRELATION / 6)
            values = pearson * outcome[:, None] + np.sqrt(1 - pearson**2) * values
        # Constant or collinear ranks have no test.
        model = fit_linear_model(stats.rankdata(np.c_[outcome, values], axis=0), covariates)
        is_testable = model.residuals.var(axis=0) > RANK_TOLERANCE
        if is_testable[0]:
            tested = correlate_ranks(values[:, is_testable[1:]], outcome, covariates)
            tests.append(CorrelationTest(*(np.resize(field, shape[1]) for field in tested)))
    return concatenate_tests(tests)


def simulate_correlations(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the correlations with an outcome.

    `tied` has a graded outcome, and skewed measures with a floor that a third of them reach. In
    `unequal`, the higher grades have three times the SD. In `confounded`, age explains half the
    variance of the outcome and of skewed measures, and is adjusted for.
    """
    for subject_count in (5, 8, 12, 20, 50):
        row: dict[str, object] = {"n": subject_count}
        for scenario in ("normal", "tied", "unequal", "confounded"):
            test = draw_correlation_tests(rng, study_count, subject_count, scenario)
            row |= summarize_contrasts(test, scenario)
        test = draw_correlation_tests(rng, study_count // 4, subject_count, "true")
        yield row | {
            "true coverage": np.mean(
                (test.low <= TRUE_CORRELATION) & (test.high >= TRUE_CORRELATION)
            ),
            "primary power": np.mean(test.p_value < ALPHA * FAMILY_WEIGHTS[0]),
        }


def has_significant_vertex(
    rng: np.random.Generator, motion: np.ndarray, groups: np.ndarray
) -> bool:
    """Test maps of shape (subject, visit, vertex), for one task."""
    design = infer_study_design(
        Enrollment(group, str(visit), group, "")
        for group in np.unique(groups).tolist()
        for visit in range(motion.shape[1])
    )
    parameters = replace(MAP_STATISTICS, seed=int(rng.integers(2**32)))
    maps = compute_difference_maps(motion[:, :, None], groups, design, parameters)
    return any((difference.p_value < ALPHA).any() for difference in maps)


def simulate_group_maps(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the maps between groups."""
    cheek = evaluate_gaussian(*get_template().control_vertices.T, (25, -20), (20, 20))
    for control_count, patient_count, sd_ratio in GROUP_DESIGNS:
        groups = np.repeat(["control", "patient"], [control_count, patient_count])
        is_patient = (groups == "patient")[:, None]
        effect = EFFECT_SIZE * np.sqrt(1 / control_count + sd_ratio**2 / patient_count) * cheek
        row: dict[str, object] = {"n": f"{control_count} + {patient_count}", "SD ratio": sd_ratio}
        for column, distribution, mean in (
            ("normal error", "normal", 0),
            ("skewed error", "skewed", 0),
            ("power", "normal", effect),
        ):
            rejections = []
            for _ in range(int(MAP_STUDY_FRACTION * study_count)):
                noise = draw_maps(rng, distribution, len(groups))
                motion = np.where(is_patient, mean + sd_ratio * noise, noise)
                rejections.append(has_significant_vertex(rng, motion[:, None], groups))
            row[column] = np.mean(rejections)
        yield row


def simulate_visit_maps(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the rates of the maps between visits."""
    for subject_count in (6, 8, 20):
        groups = np.repeat("patient", subject_count)
        for sd_ratio in (1, 3):
            row: dict[str, object] = {"n": subject_count, "SD ratio": sd_ratio}
            for distribution in DISTRIBUTIONS:
                rejections = []
                for _ in range(int(MAP_STUDY_FRACTION * study_count)):
                    noise = draw_maps(rng, distribution, 2 * subject_count)
                    motion = noise.reshape(subject_count, 2, -1) * [[1], [sd_ratio]]
                    rejections.append(has_significant_vertex(rng, motion, groups))
                row[f"{distribution} error"] = np.mean(rejections)
            yield row


def simulate_reliability(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the coverage of the ICC's interval and of the MDC. The true ICC is 0.8."""
    for subject_count, repeat_count in ((4, 2), (8, 3), (20, 3)):
        subjects = np.arange(subject_count).repeat(repeat_count)
        for sd_ratio in (1, 3):
            row: dict[str, object] = {
                "n": f"{subject_count} x {repeat_count}",
                "SD ratio": sd_ratio,
            }
            for distribution in DISTRIBUTIONS:
                # Each subject's error has one of two SDs. The last subject is a new one.
                shape = (study_count, subject_count + 1)
                scales = rng.choice([1, sd_ratio], (*shape, 1)) / np.sqrt((1 + sd_ratio**2) / 2)
                values = scales * draw_noise(rng, distribution, *shape, repeat_count)
                values += 2 * draw_noise(rng, distribution, *shape, 1)
                table = pd.DataFrame(compute_icc(study[:-1].ravel(), subjects) for study in values)
                changes = np.abs(values[:, -1, 1] - values[:, -1, 0])
                row[f"{distribution} ICC"] = np.mean((table.low <= 0.8) & (table.high >= 0.8))
                row[f"{distribution} MDC"] = np.mean(changes <= table.smallest_change)
            yield row


def simulate_reference_ranges(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the fraction of new controls that lie within the reference range."""
    for subject_count in (4, 8, 20):
        for visit_count in (1, 3):
            row: dict[str, object] = {"n": subject_count, "visits": visit_count}
            for distribution in DISTRIBUTIONS:
                shape = (study_count, subject_count + 1)
                values = 50 + draw_noise(rng, distribution, *shape, visit_count)
                values += 2 * draw_noise(rng, distribution, *shape, 1)
                studies, subjects, _ = np.indices(values[:, 1:].shape).reshape(3, -1)
                table = pd.DataFrame(
                    {"label": studies, "subject": subjects, "mean": values[:, 1:].ravel()}
                ).assign(landmark="brow", measure="excursion")
                low, high = np.transpose([*compute_reference_ranges(table).values()])
                new_values = values[:, 0, 0]
                row[distribution] = np.mean((low <= new_values) & (new_values <= high))
            yield row


def simulate_accuracy(rng: np.random.Generator, study_count: int) -> Rows:
    """Yield the coverage of the accuracy's interval, and the error of paired comparisons.

    A column names the true accuracy and the correlation between one subject's samples.
    """
    for subject_count in (2, 3, 5, 10, 30):
        for sample_counts in ([6], [3, 10, 60]):
            subjects = np.arange(subject_count).repeat(np.resize(sample_counts, subject_count))
            row: dict[str, object] = {"n": subject_count, "samples": sample_counts}
            for accuracy, correlation in ((0.5, 0.3), (0.8, 0.1), (0.95, 0.3)):
                low, high = np.transpose([
                    compute_accuracy_interval(
                        draw_correctness(rng, accuracy, correlation, subjects), subjects
                    )
                    for _ in range(study_count)
                ])  # fmt: skip
                row[f"{accuracy}, {correlation}"] = np.mean((low <= accuracy) & (accuracy <= high))
            for column, correlation in (("paired error", 0.1), ("unequal spread", 0.5)):
                p_values = [
                    compare_accuracies(
                        draw_correctness(rng, 0.8, 0.1, subjects),
                        draw_correctness(rng, 0.8, correlation, subjects),
                        subjects,
                    )["p_value"]
                    for _ in range(study_count)
                ]
                row[column] = np.mean(np.less(p_values, ALPHA))
            yield row


SIMULATIONS: dict[str, Callable[[np.random.Generator, int], Rows]] = {
    "group-contrasts": simulate_group_contrasts,
    "visit-contrasts": simulate_visit_contrasts,
    "adjusted-contrasts": simulate_adjusted_contrasts,
    "change-contrasts": simulate_change_contrasts,
    "correlations": simulate_correlations,
    "group-maps": simulate_group_maps,
    "visit-maps": simulate_visit_maps,
    "reliability": simulate_reliability,
    "reference-ranges": simulate_reference_ranges,
    "accuracy": simulate_accuracy,
}


def main() -> None:
    """Print a table for each requested simulation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulations", nargs="*", choices=SIMULATIONS, help="default: all")
    parser.add_argument("--studies", type=int, default=2000, help="simulated studies per rate")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for name in options.simulations or SIMULATIONS:
        rows = SIMULATIONS[name](np.random.default_rng(options.seed), options.studies)
        table = pd.DataFrame(rows).to_string(index=False, float_format="{:.1%}".format)
        print(f"{name}\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
