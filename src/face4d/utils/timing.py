"""Frame steps, dropped frames and elapsed time.

The *positions* of a recording's frames are increasing integer frame numbers or, if the recording
has a clock, float timestamps. The dtype tells the two apart.
"""

from dataclasses import dataclass

import numpy as np

DEFAULT_SAMPLE_RATE = 25.0
"""The sample rate in Hz that filters assume if none is known. Reported times never use it."""
MIN_PLAUSIBLE_SAMPLE_RATE = 3
"""In Hz. A lower rate shows no expression, so the file numbers probably do not count frames."""


@dataclass(frozen=True)
class TimingParameters:
    """Thresholds for estimating the frame step and detecting dropped frames."""

    max_step_ratio: float = 1.75
    """A step longer than this multiple of the typical step indicates a dropped frame."""
    burst_window_length: int = 6
    """The number of steps that are averaged to detect bursts.

    Some devices timestamp frames on arrival, in bursts of two or three. Six steps span complete
    bursts of either length.
    """
    min_burst_ratio: float = 2.5
    """Timestamps come in bursts if the averaged step exceeds this multiple of the median step."""


DEFAULT_TIMING_PARAMETERS = TimingParameters()

MAX_STEP_RATIO = DEFAULT_TIMING_PARAMETERS.max_step_ratio
"""The default of `TimingParameters.max_step_ratio`."""


def estimate_frame_step(
    positions: np.ndarray, parameters: TimingParameters = DEFAULT_TIMING_PARAMETERS
) -> float:
    """Estimate the typical difference between the positions of consecutive frames.

    Parameters
    ----------
    positions
        Frame numbers or timestamps, of shape (frame,).
    parameters
        The thresholds for detecting bursts of timestamps.

    Returns
    -------
    float
        The lower median of the steps or, for timestamps in bursts, the median of their moving
        average, in the unit of `positions`. 1 if there are fewer than two frames.

    Examples
    --------
    >>> estimate_frame_step(np.array([102, 105, 108, 114]))
    3
    """
    if len(positions) < 2:
        return 1
    median_step = np.quantile(np.diff(positions), 0.5, method="lower").item()
    window = parameters.burst_window_length
    if positions.dtype.kind == "f" and len(positions) > window:
        averaged_step = float(np.median(positions[window:] - positions[:-window])) / window
        if averaged_step > parameters.min_burst_ratio * median_step:
            return averaged_step
    return median_step


def break_time_ties(times: np.ndarray) -> np.ndarray:
    """Make timestamps strictly increasing by interpolating the duplicates.

    Parameters
    ----------
    times
        Non-decreasing timestamps, of shape (frame,).

    Returns
    -------
    numpy.ndarray
        Timestamps of shape (frame,). Duplicates at the end advance by the typical step.

    Examples
    --------
    >>> break_time_ties(np.array([0.0, 2, 2, 6, 8, 10, 10])).tolist()
    [0.0, 2.0, 4.0, 6.0, 8.0, 10.0, 12.0]
    """
    unique_times, first_indices = np.unique(times, return_index=True)
    trailing_count = len(times) - first_indices[-1]
    end_time = unique_times[-1] + estimate_frame_step(unique_times) * trailing_count
    return np.interp(np.arange(len(times)), [*first_indices, len(times)], [*unique_times, end_time])


def count_missing_frames(
    positions: np.ndarray, parameters: TimingParameters = DEFAULT_TIMING_PARAMETERS
) -> int:
    """Count the frames that were dropped between the first frame and the last.

    Parameters
    ----------
    positions
        Frame numbers or timestamps, of shape (frame,).
    parameters
        The thresholds for the frame step and for gaps.

    Returns
    -------
    int
        The number of dropped frames. For timestamps, it is limited both by the total duration and
        by the lengths of the gaps, so that jitter does not count.
    """
    frame_step = estimate_frame_step(positions, parameters)
    if positions.dtype.kind == "f":
        steps = np.diff(positions) / frame_step
        count_in_gaps = (np.rint(steps[steps > parameters.max_step_ratio]) - 1).sum()
        return int(np.clip(np.rint(steps.sum()) - len(steps), 0, count_in_gaps))
    expected_count = int((positions[-1] - positions[0]) // frame_step) + 1
    return max(expected_count - len(positions), 0)


def find_gap_indices(
    positions: np.ndarray, parameters: TimingParameters = DEFAULT_TIMING_PARAMETERS
) -> np.ndarray:
    """Find the frames that are followed by dropped frames.

    Parameters
    ----------
    positions
        Frame numbers or timestamps, of shape (frame,).
    parameters
        The thresholds for the frame step and for gaps.

    Returns
    -------
    numpy.ndarray
        The index of the last frame before each gap, of shape (gap,).

    Examples
    --------
    >>> find_gap_indices(np.array([1, 2, 5, 6])).tolist()
    [1]
    """
    max_step = parameters.max_step_ratio * estimate_frame_step(positions, parameters)
    return np.flatnonzero(np.diff(positions) > max_step)


def resolve_fps(positions: np.ndarray, fps: float | None) -> float:
    """Return the frame rate for filtering, with a default if it is unknown.

    Parameters
    ----------
    positions
        Frame numbers, of shape (frame,).
    fps
        Frame numbers per second, or None if unknown.

    Returns
    -------
    float
        `fps`, or else the rate at which the frames are sampled at `DEFAULT_SAMPLE_RATE`.
    """
    return fps or DEFAULT_SAMPLE_RATE * estimate_frame_step(positions)


def compute_elapsed_seconds(positions: np.ndarray, fps: float | None) -> np.ndarray:
    """Compute the time of each frame since the first frame.

    Parameters
    ----------
    positions
        Frame numbers, of shape (frame,).
    fps
        Frame numbers per second, or None if unknown.

    Returns
    -------
    numpy.ndarray
        Seconds, of shape (frame,). NaN if `fps` is None.
    """
    return (positions - positions[0]) / (fps or np.nan)
