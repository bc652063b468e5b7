"""Onset, apex and offset of one event, by fractional thresholds on its time course.

The time course is divided by the median of its plateau, and smoothed in proportion to its noise.
The apex and the event end where it crosses fixed levels. If noise hides the lower crossing, the
ramp is extrapolated to it as a parabola.
"""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from face4d.events.intervals import Event
from face4d.events.parameters import BoundaryParameters
from face4d.utils.chunks import find_runs

MEDIAN_SECOND_DIFFERENCE = 1.65
"""The median absolute second difference of white noise with unit variance."""


def split_at_valleys(
    amplitude: np.ndarray, peak_indices: np.ndarray, parameters: BoundaryParameters
) -> list[slice]:
    """Partition the frames at the middle of the valley floor between consecutive peaks.

    Parameters
    ----------
    amplitude
        Shape (frame,).
    peak_indices
        Ascending frame indices.
    parameters
        Defines the valley floor.

    Returns
    -------
    list[slice]
        One interval per peak.
    """
    if len(peak_indices) == 0:
        return []
    valley_indices = []
    for peak, next_peak in pairwise(peak_indices):
        valley = amplitude[peak:next_peak]
        depth = min(amplitude[peak], amplitude[next_peak]) - valley.min()
        is_floor = valley <= valley.min() + parameters.valley_tolerance * depth
        valley_indices.append(peak + int(np.median(np.flatnonzero(is_floor))))
    return [slice(start, stop) for start, stop in pairwise([0, *valley_indices, len(amplitude)])]


def find_plateau(amplitude: np.ndarray, parameters: BoundaryParameters) -> slice:
    """Find the run of frames near the maximum that has the largest area.

    Parameters
    ----------
    amplitude
        Non-negative values of shape (frame,).
    parameters
        Defines the plateau.

    Returns
    -------
    slice
        The frames of the plateau.
    """
    runs = find_runs(amplitude >= parameters.plateau_fraction * amplitude.max())
    return max(runs, key=lambda run: amplitude[run].sum())


def delimit_event(
    time_course: np.ndarray,
    plateau: slice,
    start_index: int,
    sample_rate: float,
    parameters: BoundaryParameters,
    unfiltered: np.ndarray | None = None,
) -> Event:
    """Locate the onset, apex and offset of the single event in `time_course`.

    Parameters
    ----------
    time_course
        Shape (frame,), in any unit, and 0 on the neutral face.
    plateau
        The frames of the event's plateau, relative to `time_course`.
    start_index
        The frame index of the first value of `time_course`.
    sample_rate
        In Hz.
    parameters
        The levels and the smoothing.
    unfiltered
        If `time_course` is filtered, its values before that, from which the noise is estimated.

    Returns
    -------
    Event
        Frame indices in the recording.
    """
    plateau_height = max(np.median(time_course[plateau]), 1e-9)
    levels = time_course / plateau_height
    noise = _estimate_noise(time_course if unfiltered is None else unfiltered) / plateau_height
    relative_noise = min(noise / parameters.max_smoothing_noise_level, 1)
    sigma = parameters.max_smoothing_seconds * sample_rate * relative_noise
    max_sigma = (plateau.stop - plateau.start) / 4
    levels = ndimage.gaussian_filter1d(levels, min(sigma, max_sigma) + 1e-3)

    is_apex = levels[plateau] >= min(parameters.apex_level, levels[plateau].max())
    apex_start, apex_end = np.flatnonzero(is_apex)[[0, -1]] + plateau.start
    noise_level = parameters.noise_multiple * noise
    min_level = float(np.clip(noise_level, parameters.onset_level, parameters.max_measured_level))

    def measure_ramp(ramp: np.ndarray) -> int:
        ramp = _subtract_ramp_baseline(ramp, sample_rate, parameters)
        return _estimate_ramp_length(ramp, min_level, sample_rate, parameters)

    onset = apex_start - measure_ramp(levels[apex_start::-1])
    offset = apex_end + measure_ramp(levels[apex_end:])
    return Event(*(int(start_index + index) for index in (onset, apex_start, apex_end, offset)))


def _estimate_noise(values: np.ndarray) -> float:
    """Return a robust standard deviation of the white noise in `values`."""
    if len(values) <= 2:
        return 0
    return np.median(np.abs(np.diff(values, 2))) / MEDIAN_SECOND_DIFFERENCE


def _subtract_ramp_baseline(
    ramp: np.ndarray, sample_rate: float, parameters: BoundaryParameters
) -> np.ndarray:
    """Rescale a falling `ramp` to level off at 0, as a face seldom returns exactly to neutral."""
    max_level = parameters.max_measured_level
    window_length = parameters.baseline_seconds * sample_rate
    tail = ramp[np.argmax(ramp < max_level) :][: round(window_length) + 1]
    if tail[0] >= max_level or len(tail) <= window_length / 2:
        return ramp
    baseline = np.clip(np.quantile(tail, parameters.baseline_quantile), 0, max_level)
    return (ramp - baseline) / (1 - baseline)


def _estimate_ramp_length(
    ramp: np.ndarray, min_level: float, sample_rate: float, parameters: BoundaryParameters
) -> int:
    """Return the number of frames after the first for which `ramp` exceeds `onset_level`.

    Noise hides the ramp below `min_level`. Motion from a standstill is initially quadratic in time,
    so the square root of the ramp is extrapolated linearly from the levels 0.5 and `min_level`.
    """
    onset_root, min_root, half_root = np.sqrt([parameters.onset_level, min_level, 0.5])
    measured_length = _find_crossing(ramp, min_level)
    lower_half_length = measured_length - _find_crossing(ramp, 0.5)
    extrapolated_length = min(
        lower_half_length * (min_root - onset_root) / (half_root - min_root),
        parameters.max_extrapolation_seconds * sample_rate,
    )
    return int(min(measured_length + extrapolated_length, len(ramp) - 1))


def _find_crossing(ramp: np.ndarray, level: float) -> float:
    """Return the fractional index at which `ramp` first falls below `level`, or its length."""
    below_indices = np.flatnonzero(ramp < level)
    if len(below_indices) == 0:
        return len(ramp)
    index = below_indices[0]
    if index == 0:
        return 0
    above, below = ramp[index - 1 : index + 1]
    return index - 1 + (above - level) / (above - below)
