"""Selection of the neutral face by the minimax rule over pairwise log-odds.

The log-odds of a pair of candidates start from the difference of their priors. Unless that is
decisive, the recurrence term is added, and then the activation term (see `log_odds`). The candidate
whose worst comparison is best is the neutral face.

A real face does not rest in one pose. If all candidates lie close together, compared with the
recording's largest motion, they are variants of the neutral face. The activation term would then
compare irrelevant differences, so the log ratio of their durations replaces it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from face4d.neutral.candidates import Candidate, CandidateFinder, DepthSequence
from face4d.neutral.log_odds import RecurrenceScorer, compute_activation_log_odds
from face4d.neutral.parameters import DEFAULT_NEUTRAL_PARAMETERS, NeutralParameters
from face4d.nonrigid.frontal_view import FrontalView
from face4d.utils.chunks import find_runs


@dataclass(frozen=True)
class NeutralSelection:
    """The neutral frames of a recording."""

    is_neutral: np.ndarray
    """Boolean mask of shape (frame,)."""
    reference_indices: np.ndarray
    """The indices of the few neutral frames to which the template is fitted."""
    certainty: str
    """`sure`, `doubtful` if another candidate is almost as likely, or `given`."""
    probe_indices: np.ndarray
    """The indices of a few evenly spaced frames, and of the frame farthest from neutral."""


def select_neutral(
    sequence: DepthSequence,
    other_sequences: Iterable[DepthSequence] = (),
    neutral_depth: np.ndarray | None = None,
    parameters: NeutralParameters = DEFAULT_NEUTRAL_PARAMETERS,
) -> NeutralSelection:
    """Select the frames of a recording that show the neutral face.

    Parameters
    ----------
    sequence
        The depth maps of the recording.
    other_sequences
        Other recordings of the same subject. They are read only if the priors are not decisive.
    neutral_depth
        A known neutral face, as a (row, column) depth map in mm. If it is given, the neutral frames
        are those that resemble it, and there may be none.
    parameters
        The settings of the mode search and of the comparisons.

    Returns
    -------
    NeutralSelection
        The neutral frames, and the certainty of the choice.

    Raises
    ------
    DataError
        If too little of the face is visible in `sequence`.
    """
    finder = CandidateFinder(sequence, parameters.candidates)
    if neutral_depth is None:
        neutral, margin = _select_candidate(finder, other_sequences, parameters)
        certainty = "sure" if margin > parameters.min_confident_log_odds else "doubtful"
    else:
        neutral, certainty = finder.match_depth_map(neutral_depth), "given"

    valid_indices = np.flatnonzero(sequence.coverage)
    positions = np.linspace(0, len(valid_indices) - 1, parameters.probe_frame_count).astype(int)
    farthest_index = valid_indices[neutral.distances[valid_indices].argmax()]
    return NeutralSelection(
        is_neutral=neutral.is_member,
        reference_indices=finder.select_reference_frames(neutral),
        certainty=certainty,
        probe_indices=np.unique([*valid_indices[positions], farthest_index]),
    )


def select_minimax[T](
    candidates: list[T], compute_margin: Callable[[T, T], float]
) -> tuple[T, float]:
    """Select the candidate whose worst pairwise margin is the largest.

    The margins need not be transitive.

    Parameters
    ----------
    candidates
        At least one candidate.
    compute_margin
        Returns the margin of an earlier candidate over a later one. The opposite comparison is
        taken to be its negative.

    Returns
    -------
    winner
        The selected candidate.
    margin
        Its worst margin, which is infinite for a single candidate.

    Examples
    --------
    In this cycle, "a" has the narrowest defeat:

    >>> margins = {("a", "b"): -1, ("a", "c"): 7, ("b", "c"): -9}
    >>> select_minimax(["a", "b", "c"], lambda *pair: margins[pair])
    ('a', -1.0)
    """
    worst_margins = np.full(len(candidates), np.inf)
    for i, candidate in enumerate(candidates):
        for j in range(i + 1, len(candidates)):
            margin = compute_margin(candidate, candidates[j])
            worst_margins[i] = min(worst_margins[i], margin)
            worst_margins[j] = min(worst_margins[j], -margin)
        if worst_margins[i] >= 0:  # undefeated, so the remaining pairs cannot change the result
            return candidate, float(worst_margins[i])
    return candidates[worst_margins.argmax()], float(worst_margins.max())


def _select_candidate(
    finder: CandidateFinder, other_sequences: Iterable[DepthSequence], parameters: NeutralParameters
) -> tuple[Candidate, float]:
    """Return the candidate that is most likely neutral, and its worst margin in log-odds."""
    recurrence = RecurrenceScorer(finder, other_sequences, parameters.recurrence)
    candidates = finder.find_candidates()
    are_variants = _are_neutral_variants(candidates, finder.sequence.coverage > 0, parameters)

    def build_view(candidate: Candidate) -> FrontalView:
        depth = finder.compute_median_depth(candidate)
        return FrontalView.from_depth_map(depth / finder.sequence.face_scale)

    def compute_margin(first: Candidate, second: Candidate) -> float:
        log_odds = first.prior_log_odds - second.prior_log_odds
        if log_odds < parameters.decisive_log_odds:
            log_odds += recurrence.compute_log_odds(first, second)
        if are_variants:
            log_odds += np.log(_count_longest_run(first) / _count_longest_run(second))
        elif log_odds < parameters.decisive_log_odds:
            views = build_view(first), build_view(second)
            log_odds += compute_activation_log_odds(*views, parameters.activation)
        return log_odds

    is_low_amplitude = len(candidates) == 1
    if is_low_amplitude:  # a large tangential motion may change the depth only slightly
        candidates = finder.find_candidates(parameters.fine_radius_scale)
    neutral, margin = select_minimax(candidates, compute_margin)
    # No cue separates such close modes reliably, so a winner in the first frame counts as sure.
    if is_low_amplitude and neutral.is_member[0]:
        margin = np.inf
    return neutral, margin


def _are_neutral_variants(
    candidates: list[Candidate], is_valid: np.ndarray, parameters: NeutralParameters
) -> bool:
    """Test whether all `candidates` are near the first, relative to the farthest valid frame."""
    distances = candidates[0].distances
    is_member = np.any([candidate.is_member for candidate in candidates], axis=0)
    max_separation = parameters.max_variant_fraction * distances[is_valid].max()
    is_close = bool(distances[is_member].max() < max_separation)
    return is_close and len(candidates) >= parameters.min_variant_count


def _count_longest_run(candidate: Candidate) -> int:
    """Return the most consecutive member frames. The prior already rewards revisits."""
    return max((run.stop - run.start for run in find_runs(candidate.is_member)), default=1)
