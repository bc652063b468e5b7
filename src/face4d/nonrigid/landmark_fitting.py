"""Localization of the 68 landmarks on a neutral face with a constrained local model (CLM).

The coefficients of the linear shape model `LANDMARK_MODES` maximize a log posterior. The likelihood
is a weighted sum of hand-designed response maps, sampled at probes along the landmark contours. The
prior on each coefficient is Student's t with a quartic bound.

`refine_landmarks` searches near an estimate. `fit_landmarks` searches around the mean face, and so
assumes open eyes and closed, nearly symmetric lips. It has three stages:

1. Grid search over mouth height, yaw and roll, since the crease between the lips is the most
   distinctive feature.
2. Coordinate ascent from several initial eye and upper-lid heights.
3. Further coordinate ascent from the best result.

References
----------
.. [1] Menpofit, `clm/algorithm/gd.py`: CLMs with learned response maps, and gradient-based fitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from face4d.face_model.landmark_modes import LANDMARK_MODES, REFINEMENT_MODES
from face4d.face_model.landmarks import (
    BROW,
    LANDMARK_COUNT,
    LOWER_LID,
    LOWER_LIP,
    LOWER_LIP_EDGE,
    MEAN_POSITIONS,
    UPPER_LID,
    UPPER_LIP,
    UPPER_LIP_EDGE,
    mirror_landmark_indices,
)
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView
from face4d.nonrigid.response_maps import compute_response_maps
from face4d.utils.jit import jit_inline, jit_kernel

MOUTH_HEIGHT_GRID = np.linspace(-3, 3, 21)
"""The mouth heights of the grid search, in standard deviations."""
ROTATION_GRID = np.linspace(-2, 2, 5)
"""The yaws and the rolls of the grid search, in standard deviations."""

_MODES = np.stack(list(LANDMARK_MODES.values()))
_UNIT_COEFFICIENTS = dict(zip(LANDMARK_MODES, np.eye(len(LANDMARK_MODES)), strict=True))

_LIP_LINE, _LIP_LINE_END, _MOUTH_CORNER = (62, 63), (63, 64, 54), (54,)
_NOSE_BRIDGE, _NOSE_TIP, _NOSE_BASE, _NOSTRIL = (27, 28, 29), (30,), (33, 34), (35,)
_INNER_CANTHUS, _OUTER_CANTHUS = (42,), (45,)
_UPPER_LID_CENTER, _LOWER_LID_CENTER = (43, 44), (47, 46)
_CHIN, _JAW = (8, 9, 10), (11, 12, 13, 14, 15, 16)


class ContourFeature(NamedTuple):
    """A term of the likelihood: the response that anatomy predicts along one contour."""

    response: str
    """The name of the response map."""
    contour: tuple[int, ...]
    """Landmarks of the left half. The term also applies to their mirror landmarks."""
    weight: float
    """The log-likelihood of a response of 1 along the contour. Negative if -1 is expected."""
    offset: tuple[float, float] = (0, 0)
    """The lateral and upward offset of the probes from the contour, in mm."""


CONTOUR_FEATURES = (
    # The lips meet in a crease that ends at the corner, and each is a ridge up to its border.
    ContourFeature("crease", _LIP_LINE, 22),
    ContourFeature("faint_crease", _LIP_LINE_END, 12),
    ContourFeature("crease", _MOUTH_CORNER, 5, (-2.5, 0.5)),
    ContourFeature("crease", _MOUTH_CORNER, -5, (3, -1)),
    ContourFeature("furrow", _MOUTH_CORNER, 3, (-2, 0)),
    ContourFeature("concavity", UPPER_LIP[:3], -6, (0, -1.5)),
    ContourFeature("concavity", UPPER_LIP[:3], 4, (0, 3.5)),
    ContourFeature("concavity", LOWER_LIP[:3], -6, (0, 0)),
    ContourFeature("concavity", LOWER_LIP[:3], 4, (0, -4.5)),
    ContourFeature("redness", UPPER_LIP_EDGE, 8, (0, 2)),
    ContourFeature("redness", LOWER_LIP_EDGE, 8, (0, -3)),
    # The nose is a ridge whose steep underside meets the lip, with a furrow next to each ala.
    ContourFeature("furrow", _NOSE_BRIDGE, -5),
    ContourFeature("laplacian", _NOSE_TIP, -4, (0, -1)),
    ContourFeature("concavity", (*_NOSE_BASE, *_NOSTRIL), 6, (0, 1)),
    ContourFeature("underside", _NOSE_BASE, -6, (0, -1)),
    ContourFeature("underside", _NOSE_BASE, 6, (0, 3)),
    ContourFeature("furrow", _NOSTRIL, 5, (6.5, 8)),
    # The eyeball is convex between two creases, each next to the ridge of a lid.
    ContourFeature("crease", UPPER_LID, 10, (0, -0.7)),
    ContourFeature("crease", LOWER_LID, 10, (0, 0.7)),
    ContourFeature("crease", _UPPER_LID_CENTER, -3, (0, 2.5)),
    ContourFeature("crease", _LOWER_LID_CENTER, -3, (0, -2.5)),
    ContourFeature("concavity", _UPPER_LID_CENTER, -1, (0, -4)),
    ContourFeature("concavity", _LOWER_LID_CENTER, -1, (0, 4)),
    ContourFeature("laplacian", (*_UPPER_LID_CENTER, *_LOWER_LID_CENTER), -4),
    ContourFeature("laplacian", _INNER_CANTHUS, 10, (0.5, 0.5)),
    ContourFeature("furrow", _INNER_CANTHUS, 3, (1, 0)),
    ContourFeature("furrow", _OUTER_CANTHUS, 2),
    ContourFeature("eyeball", UPPER_LID, 16, (0, -1.5)),
    ContourFeature("eyeball", LOWER_LID, 8, (0, 1.5)),
    ContourFeature("eyeball", UPPER_LID, -12, (0, 2)),
    ContourFeature("eyeball", LOWER_LID, -6, (0, -2)),
    # The brows are darker than the skin, and the surface slopes away at the outline.
    ContourFeature("darkness", BROW, 25),
    ContourFeature("chin_edge", _CHIN, 8),
    ContourFeature("silhouette", _JAW, 6),
)
"""The anatomical table that defines the likelihood."""
BROW_END_FEATURES = (
    ContourFeature("darkness", BROW[:1], 10),
    ContourFeature("darkness", BROW[:1], -10, (-7, -1)),
    ContourFeature("darkness", BROW[-1:], 10),
    ContourFeature("darkness", BROW[-1:], -10, (5, -5)),
)
"""Further terms of `refine_landmarks`. They hold only near the brows, which a search may miss."""


@dataclass(frozen=True)
class LandmarkFittingParameters:
    """Parameters of `fit_landmarks`. Coefficients and radii are in standard deviations."""

    probe_count: int = 8
    """The number of probes along a contour, on each side of the face."""
    line_search_count: int = 11
    """The number of evenly spaced steps that each line search evaluates. It must be odd."""
    coarse_search_radii: tuple[float, ...] = (1.0, 1.0)
    """The radius of the line searches in each sweep from an initial estimate."""
    fine_search_radii: tuple[float, ...] = (1.0, 3.5, 1.0, 0.5, 0.25)
    """The radius of the line searches in each sweep of the final stage, or of a refinement."""
    initial_eye_heights: tuple[float, ...] = (-1.8, -0.6, 0.6, 1.8)
    """An eye has several parallel creases, each a local maximum, so the search has many starts."""
    initial_upper_lid_heights: tuple[float, ...] = (-0.5, 2.0)
    """Each of these is combined with each of `initial_eye_heights`."""
    degrees_of_freedom: float = 6.0
    """The prior is heavy-tailed because patients' faces are often far from the mean."""
    coefficient_bound: float = 3.0
    """The scale of the quartic penalty that limits those tails."""


DEFAULT_LANDMARK_FITTING = LandmarkFittingParameters()


class LandmarkFit(NamedTuple):
    """The result of `fit_landmarks`."""

    landmarks: np.ndarray
    """Shape (68, 2): x and y in view coordinates, in mm."""
    log_posterior: float
    """Unnormalized. Higher for a face that looks neutral, with closed lips and open eyes."""


def fit_landmarks(
    view: FrontalView, parameters: LandmarkFittingParameters = DEFAULT_LANDMARK_FITTING
) -> LandmarkFit:
    """Find the maximum a posteriori landmarks of a neutral face.

    Parameters
    ----------
    view
        The view of the face. Its color is used if it has any, and its `landmarks` are ignored.
    parameters
        The prior and the search schedule.

    Returns
    -------
    LandmarkFit
        The landmarks and their log posterior.
    """
    model = _ConstrainedLocalModel(view, MEAN_POSITIONS, _MODES, CONTOUR_FEATURES, parameters)
    unit = _UNIT_COEFFICIENTS
    grid = [
        height * unit["mouth_height"] + yaw * unit["yaw"] + roll * unit["roll"]
        for height, yaw, roll in product(MOUTH_HEIGHT_GRID, ROTATION_GRID, ROTATION_GRID)
    ]
    mouth_fit = max(grid, key=model.compute_log_posterior)
    initial_estimates = [
        mouth_fit + eye_height * unit["eye_height"] + lid_height * unit["upper_lid_height"]
        for eye_height, lid_height in product(
            parameters.initial_eye_heights, parameters.initial_upper_lid_heights
        )
    ]
    coarse_fits = (
        model.maximize_posterior(estimate, parameters.coarse_search_radii)
        for estimate in initial_estimates
    )
    coarse_fit = max(coarse_fits, key=model.compute_log_posterior)
    coefficients = model.maximize_posterior(coarse_fit, parameters.fine_search_radii)
    return LandmarkFit(
        MEAN_POSITIONS + np.tensordot(coefficients, _MODES, 1),
        model.compute_log_posterior(coefficients),
    )


def refine_landmarks(
    view: FrontalView,
    estimate: np.ndarray,
    parameters: LandmarkFittingParameters = DEFAULT_LANDMARK_FITTING,
) -> np.ndarray:
    """Find the maximum a posteriori landmarks near an estimate, which is the prior's mean.

    Parameters
    ----------
    view
        The view of the face.
    estimate
        Shape (68, 2), in mm, within about 2 mm of the truth.
    parameters
        The prior and the search schedule.

    Returns
    -------
    np.ndarray
        Shape (68, 2), in mm.
    """
    modes = np.stack(list(REFINEMENT_MODES.values()))
    features = CONTOUR_FEATURES + BROW_END_FEATURES
    model = _ConstrainedLocalModel(view, estimate, modes, features, parameters)
    coefficients = model.maximize_posterior(np.zeros(len(modes)), parameters.fine_search_radii)
    return estimate + np.tensordot(coefficients, modes, 1)


class _Posterior(NamedTuple):
    """The constant inputs of the compiled kernels."""

    response_maps: np.ndarray
    """Shape (map, row, column)."""
    map_indices: np.ndarray
    """Shape (probe,): the map that each probe samples."""
    probe_weights: np.ndarray
    """Shape (probe,): the log-likelihood of a response of 1."""
    degrees_of_freedom: float
    coefficient_bound: float


class _ConstrainedLocalModel:
    """The log posterior of the (mode,) shape coefficients, given one view."""

    def __init__(
        self,
        view: FrontalView,
        mean_shape: np.ndarray,
        modes: np.ndarray,
        features: Sequence[ContourFeature],
        parameters: LandmarkFittingParameters,
    ) -> None:
        responses = compute_response_maps(view)
        features = [feature for feature in features if feature.response in responses]
        probes = [build_probes(feature, parameters.probe_count) for feature in features]
        landmark_weights, offsets = map(np.concatenate, zip(*probes, strict=True))
        counts = [len(feature_weights) for feature_weights, _ in probes]
        self.posterior = _Posterior(
            np.stack(list(responses.values())),
            np.repeat([list(responses).index(feature.response) for feature in features], counts),
            np.repeat([feature.weight for feature in features] / np.array(counts), counts),
            parameters.degrees_of_freedom,
            parameters.coefficient_bound,
        )
        self.unit_steps = np.linspace(-1, 1, parameters.line_search_count)
        # The shape model of the probes, in pixels: a (probe, 2) mean and (mode, probe, 2) modes.
        left, bottom, pixel_size = VIEW_GRID.origin_and_pixel_size
        mean_positions = landmark_weights @ mean_shape + offsets
        self.probe_mean = (mean_positions - [left, bottom]) / pixel_size
        self.probe_modes = landmark_weights @ modes / pixel_size

    def compute_log_posterior(self, coefficients: np.ndarray) -> float:
        """Return the unnormalized log posterior."""
        probes = self._locate_probes(coefficients)
        return _compute_log_posterior(self.posterior, probes, coefficients)

    def maximize_posterior(self, initial: np.ndarray, radii: tuple[float, ...]) -> np.ndarray:
        """Return the coefficients after one sweep of coordinate ascent for each of `radii`."""
        probes, steps = self._locate_probes(initial), np.outer(radii, self.unit_steps)
        return _ascend_coordinates(self.posterior, probes, initial.copy(), self.probe_modes, steps)

    def _locate_probes(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the (probe, 2) column and row of each probe."""
        offsets = coefficients @ self.probe_modes.reshape(len(coefficients), -1)
        return self.probe_mean + offsets.reshape(-1, 2)


def build_probes(feature: ContourFeature, probe_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distribute probes evenly along a contour, on both sides of the face.

    Parameters
    ----------
    feature
        The contour, and the offset of its probes.
    probe_count
        The number of probes on each side. A single landmark has one.

    Returns
    -------
    landmark_weights : np.ndarray
        Interpolation weights of shape (probe, landmark).
    offsets : np.ndarray
        Shape (probe, 2), in mm.
    """
    contour_length = len(feature.contour)
    count = probe_count if contour_length > 1 else 1
    positions = (np.arange(count) + 0.5) / count * (contour_length - 1)
    contour_weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(contour_length)), 0)
    contours = [feature.contour, mirror_landmark_indices(feature.contour)]
    landmark_weights = contour_weights @ np.eye(LANDMARK_COUNT)[contours]
    offsets = np.repeat([[1, 1], [-1, 1]], count, axis=0) * feature.offset
    return np.concatenate(landmark_weights), offsets


@jit_kernel
def _compute_log_posterior(
    posterior: _Posterior, probes: np.ndarray, coefficients: np.ndarray
) -> float:
    """Sum the log-likelihoods of the probes and the log priors of the coefficients."""
    total = 0.0
    for probe in range(len(probes)):
        total += _compute_log_likelihood(posterior, probe, probes[probe, 0], probes[probe, 1])
    for coefficient in coefficients:
        total -= _compute_prior_penalty(posterior, coefficient)
    return total


@jit_kernel
def _ascend_coordinates(
    posterior: _Posterior,
    probes: np.ndarray,
    coefficients: np.ndarray,
    probe_modes: np.ndarray,
    steps_by_sweep: np.ndarray,
) -> np.ndarray:
    """Take the best step along each mode in each sweep. Modifies `probes` and `coefficients`."""
    for steps in steps_by_sweep:
        for mode_index, mode in enumerate(probe_modes):
            coefficient = coefficients[mode_index]
            scores = np.array(
                [-_compute_prior_penalty(posterior, coefficient + step) for step in steps]
            )
            for probe in np.flatnonzero((mode[:, 0] != 0) | (mode[:, 1] != 0)):
                for step_index, step in enumerate(steps):
                    x = probes[probe, 0] + step * mode[probe, 0]
                    y = probes[probe, 1] + step * mode[probe, 1]
                    scores[step_index] += _compute_log_likelihood(posterior, probe, x, y)
            best_step = steps[scores.argmax()]
            coefficients[mode_index] += best_step
            probes += best_step * mode
    return coefficients


@jit_inline
def _compute_log_likelihood(posterior: _Posterior, probe: int, x: float, y: float) -> float:
    """Return a probe's weighted bilinear response at pixel (x, y), or 0 outside the view."""
    maps, index = posterior.response_maps, posterior.map_indices[probe]
    if not (0 <= x < maps.shape[2] - 1 and 0 <= y < maps.shape[1] - 1):
        return 0.0
    column, row = int(x), int(y)
    tx, ty = x - column, y - row
    lower = (1 - tx) * maps[index, row, column] + tx * maps[index, row, column + 1]
    upper = (1 - tx) * maps[index, row + 1, column] + tx * maps[index, row + 1, column + 1]
    return posterior.probe_weights[probe] * ((1 - ty) * lower + ty * upper)


@jit_inline
def _compute_prior_penalty(posterior: _Posterior, coefficient: float) -> float:
    """Return the negative log prior of one coefficient, up to a constant."""
    degrees_of_freedom = posterior.degrees_of_freedom
    student_t = (degrees_of_freedom + 1) / 2 * np.log1p(coefficient**2 / degrees_of_freedom)
    return student_t + (coefficient / posterior.coefficient_bound) ** 4
