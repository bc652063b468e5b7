"""Blinks and sustained eye closures, separated by grayscale morphology.

An opening of the eye closure signal, with a window longer than a blink, retains the sustained
closures, which are events. Its residual, the top-hat transform, contains the blinks, which are only
counted. Both use the eye that closes more, because the other may be paretic.
"""

import numpy as np
from scipy import ndimage, signal

from face4d.events.intervals import Event, build_event_mask
from face4d.events.onset_offset import delimit_event, find_plateau, split_at_valleys
from face4d.events.parameters import BlinkParameters, BoundaryParameters
from face4d.utils.filters import compute_window_length


def detect_blinks(
    eye_closures: np.ndarray, sample_rate: float, parameters: BlinkParameters
) -> np.ndarray:
    """Detect the peaks of the top-hat transform of the eye closure.

    Parameters
    ----------
    eye_closures
        Shape (frame, side), from 0 for the neutral opening to 1 for a closed eye.
    sample_rate
        In Hz.
    parameters
        The duration and the height of a blink.

    Returns
    -------
    np.ndarray
        The frame index of each blink's peak.
    """
    closure = eye_closures.max(axis=1)
    top_hat = closure - _remove_blinks(closure, sample_rate, parameters)
    min_distance = max(parameters.max_blink_seconds * sample_rate, 1)
    peaks, _ = signal.find_peaks(top_hat, parameters.min_blink_closure, distance=min_distance)
    # A widened eye that briefly relaxes has not blinked. One that is closed at rest blinks by
    # returning to a closure of 0.
    return peaks[(closure[peaks] >= parameters.min_blink_closure) | (top_hat[peaks] >= 1)]


def detect_sustained_closures(
    eye_closures: np.ndarray,
    sample_rate: float,
    parameters: BlinkParameters,
    boundary_parameters: BoundaryParameters,
) -> list[Event]:
    """Detect the eye closures that last longer than a blink.

    Parameters
    ----------
    eye_closures
        Shape (frame, side), from 0 for the neutral opening to 1 for a closed eye.
    sample_rate
        In Hz.
    parameters
        The duration of a blink, and the prominence of a sustained closure.
    boundary_parameters
        The levels of the onset, apex and offset.

    Returns
    -------
    list[Event]
        The closures in order of onset.
    """
    closure = _remove_blinks(eye_closures.max(axis=1), sample_rate, parameters).clip(0)
    min_prominence = np.clip(
        eye_closures.max() / 2, parameters.min_partial_closure, parameters.min_sustained_closure
    )
    # Without a tie-breaker, each of several equal peaks would have the full prominence.
    tie_breaker = 1e-9 * np.arange(len(closure))
    peaks, properties = signal.find_peaks(
        np.pad(closure + tie_breaker, 1), prominence=min_prominence
    )
    peaks = peaks - 1
    peaks = peaks[properties["prominences"] > closure[peaks] / 2]
    events = []
    for interval in split_at_valleys(closure, peaks, boundary_parameters):
        time_course = closure[interval]
        plateau = find_plateau(time_course, boundary_parameters)
        unfiltered = eye_closures[interval].max(axis=1)
        events.append(
            delimit_event(
                time_course, plateau, interval.start, sample_rate, boundary_parameters, unfiltered
            )
        )
    return events


def mask_eyelid_crosstalk(
    eye_closures: np.ndarray,
    closure_events: list[Event],
    sample_rate: float,
    parameters: BlinkParameters,
) -> np.ndarray:
    """Mask the frames in which closing eyelids may displace the surrounding skin.

    Parameters
    ----------
    eye_closures
        Shape (frame, side), from 0 for the neutral opening to 1 for a closed eye.
    closure_events
        The result of `detect_sustained_closures`.
    sample_rate
        In Hz.
    parameters
        The duration and the height of a blink.

    Returns
    -------
    np.ndarray
        Boolean mask of shape (frame,): the blinks and closures, dilated by a blink's duration.
    """
    is_closed = build_event_mask(closure_events, len(eye_closures))
    is_closed[detect_blinks(eye_closures, sample_rate, parameters)] = True
    window_length = compute_window_length(parameters.max_blink_seconds, sample_rate)
    return ndimage.maximum_filter1d(is_closed, window_length)


def compute_closure_intensity(
    eye_closures: np.ndarray, sample_rate: float, parameters: BlinkParameters
) -> np.ndarray:
    """Convert the sustained eye closure to its contribution to the skin's RMS displacement.

    Parameters
    ----------
    eye_closures
        Shape (frame, side), from 0 for the neutral opening to 1 for a closed eye.
    sample_rate
        In Hz.
    parameters
        The duration of a blink, and the amplitude of a full closure.

    Returns
    -------
    np.ndarray
        Shape (frame,), in mm on a face of mean adult size.
    """
    sustained = np.array([_remove_blinks(side, sample_rate, parameters) for side in eye_closures.T])
    return parameters.closed_eyes_rms_mm * np.sqrt((sustained.clip(0) ** 2).mean(axis=0))


def _remove_blinks(
    closure: np.ndarray, sample_rate: float, parameters: BlinkParameters
) -> np.ndarray:
    """Return the morphological opening of the (frame,) `closure`."""
    window_length = max(int(np.ceil(parameters.max_blink_seconds * sample_rate)), 2) + 1
    return ndimage.grey_opening(closure, window_length, mode="constant")
