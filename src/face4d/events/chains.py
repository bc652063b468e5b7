"""Change point detection in a chain: expressions that follow each other without a neutral face.

1. Steps are peaks of the distance between the mean displacement before a frame and after it. The
   median displacement between two steps is a pattern.
2. Each pattern is decomposed into muscle activations by non-negative least squares. A step is a
   transition if some muscles relax while others contract. A step that only adds, removes or scales
   activations belongs to one expression.
3. The frames of a transition are unmixed by least squares on the two patterns. The boundary lies
   where the second outweighs the first, and each side keeps only its own pattern.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from face4d.events.intervals import Event
from face4d.events.parameters import ChainParameters
from face4d.utils.least_squares import solve_ridge_nnls


class Transition(NamedTuple):
    """The cross-fade from one expression to the next.

    Attributes
    ----------
    boundary
        The index of the second expression's first frame.
    frames
        The frames that contain both expressions.
    holds
        The frames that define the first and the second pattern.
    foreign_weights
        Shape (frame, 2), over `frames`: the weight of the pattern that a frame does not belong to,
        and 0 for the other.
    """

    boundary: int
    frames: slice
    holds: tuple[slice, slice]
    foreign_weights: np.ndarray


def find_transitions(
    displacements: np.ndarray,
    muscle_basis: np.ndarray,
    min_amplitudes: np.ndarray,
    sample_rate: float,
    parameters: ChainParameters,
) -> list[Transition]:
    """Find where one held pattern of motion is replaced by another.

    Parameters
    ----------
    displacements
        Weighted displacements of shape (frame, side, feature), in mm.
    muscle_basis
        The result of `build_muscle_basis`, of shape (feature, muscle).
    min_amplitudes
        The amplitude that a pattern must exceed, of shape (frame,), in mm.
    sample_rate
        In Hz.
    parameters
        The duration of a hold, and the difference between two patterns.

    Returns
    -------
    list[Transition]
        In ascending order.
    """
    features = displacements.reshape(len(displacements), -1)
    hold_length = max(round(parameters.min_hold_seconds * sample_rate), 2)
    step_indices = _find_steps(features, hold_length, parameters.min_step_fraction)
    holds = [slice(start, stop) for start, stop in pairwise([0, *step_indices, len(features)])]
    transitions = []
    for pair in pairwise(holds):
        if min(hold.stop - hold.start for hold in pair) < hold_length:
            continue
        patterns = _compute_patterns(features, pair)
        thresholds = [np.median(min_amplitudes[hold]) for hold in pair]
        if (np.linalg.norm(patterns, axis=1) <= thresholds).any():
            continue
        replaced_fraction = _compute_replaced_fraction(patterns, muscle_basis, parameters.ridge)
        if replaced_fraction < parameters.min_replaced_fraction:
            continue
        if transition := _locate_transition(features, pair, patterns, parameters):
            transitions.append(transition)
    return transitions


def remove_cross_fades(deviations: np.ndarray, transitions: list[Transition]) -> np.ndarray:
    """Subtract the neighboring expression from each frame of the `transitions`.

    Parameters
    ----------
    deviations
        Displacements from the baseline, of shape (frame, ...). They may be whitened.
    transitions
        The result of `find_transitions`.

    Returns
    -------
    np.ndarray
        A copy of `deviations`, in which each expression falls to about half at its boundaries.
    """
    separated = deviations.copy()
    for transition in transitions:
        patterns = _compute_patterns(deviations, transition.holds)
        separated[transition.frames] -= np.tensordot(transition.foreign_weights, patterns, 1)
    return separated


def extend_to_chains(events: list[Event], boundaries: Sequence[int]) -> list[Event]:
    """Give each event the onset and the offset of its entire chain.

    Parameters
    ----------
    events
        Disjoint events in order of onset.
    boundaries
        The `boundary` of each transition.

    Returns
    -------
    list[Event]
        The events with their own apexes. One that borders on no transition is unchanged.

    Examples
    --------
    >>> [tuple(event) for event in extend_to_chains([Event(1, 2, 3, 4), Event(5, 6, 7, 8)], [5])]
    [(1, 2, 3, 8), (1, 6, 7, 8)]
    """
    chains: list[list[Event]] = []
    for event in events:
        if chains and chains[-1][-1].offset + 1 == event.onset and event.onset in boundaries:
            chains[-1].append(event)
        else:
            chains.append([event])
    return [
        event._replace(onset=chain[0].onset, offset=chain[-1].offset)
        for chain in chains
        for event in chain
    ]


def _find_steps(features: np.ndarray, window_length: int, min_fraction: float) -> list[int]:
    """Return the frame indices at which the moving average of `features` changes most."""
    padded = np.pad(features, [(window_length, window_length), (0, 0)], "edge")
    means = ndimage.uniform_filter1d(padded, window_length, axis=0)[window_length // 2 :]
    before, after = means[: len(features)], means[window_length:][: len(features)]
    amplitude = np.maximum(np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1))
    steps = np.linalg.norm(after - before, axis=1)
    prominence = min_fraction * amplitude
    return signal.find_peaks(steps, distance=window_length, prominence=prominence)[0].tolist()


def _compute_patterns(deviations: np.ndarray, holds: tuple[slice, slice]) -> np.ndarray:
    """Return the (2, ...) median of `deviations` over each of the `holds`."""
    return np.array([np.median(deviations[hold], axis=0) for hold in holds])


def _compute_replaced_fraction(patterns: np.ndarray, basis: np.ndarray, ridge: float) -> float:
    """Return the smaller fraction of either pattern's activations that the other pattern lacks."""
    sides = patterns.reshape(-1, len(basis))
    activations = np.reshape([solve_ridge_nnls(basis, side, ridge)[0] for side in sides], (2, -1))
    excess = np.linalg.norm(activations - activations.min(axis=0), axis=1)
    return float((excess / np.maximum(np.linalg.norm(activations, axis=1), 1e-9)).min())


def _locate_transition(
    features: np.ndarray,
    holds: tuple[slice, slice],
    patterns: np.ndarray,
    parameters: ChainParameters,
) -> Transition | None:
    """Unmix the frames between the centers of `holds`. Return None if they pass through neutral."""
    start, stop = ((hold.start + hold.stop) // 2 for hold in holds)
    weights = np.linalg.lstsq(patterns.T, features[start:stop].T)[0].T.clip(0)
    if weights.sum(axis=1).min() < parameters.min_total_weight:
        return None
    # The cumulative lead of the first pattern peaks where the second overtakes it.
    split = int(np.cumsum(weights[:, 0] - weights[:, 1]).argmax()) + 1
    weights[:split, 0] = weights[split:, 1] = 0
    # Beyond the first frame without the other pattern, its weight is only noise.
    is_mixed = weights.sum(axis=1) > parameters.min_mixed_weight
    first = split - int(np.cumprod(is_mixed[:split][::-1]).sum())
    last = split + int(np.cumprod(is_mixed[split:]).sum())
    return Transition(start + split, slice(start + first, start + last), holds, weights[first:last])
