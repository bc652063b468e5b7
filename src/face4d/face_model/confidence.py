"""The scale of tracking confidence, and its two thresholds.

A vertex is *tracked* if the skin around it matched the scan. It is also *measured* if its
displacement is right to within `TOLERANCE_MM`. Lengths, regional means and events use all tracked
vertices, because they depend little on an error across the motion or at a single vertex.
"""

import numpy as np

MIN_CONFIDENCE = 0.5
"""The lowest confidence of a measured vertex."""
MIN_TRACKED_CONFIDENCE = 0.38
"""The lowest confidence of a tracked vertex. No value lies near it, so rounding cannot cross it."""
TOLERANCE_MM = 2.0
"""The largest error bound of a measured vertex."""
_UNMATCHED_SCALE = 0.7
"""Maps the match scores below `MIN_CONFIDENCE` to values below `MIN_TRACKED_CONFIDENCE`."""
_CONFIDENCE_BY_BOUND = (TOLERANCE_MM * np.array([0.5, 1, 1.01, 4]), (1, MIN_CONFIDENCE, 0.49, 0.4))
"""The knots of the piecewise linear map from an error bound to a confidence. It steps down at the
tolerance, because stores round the confidence to 0.01."""


def compute_confidence(match_scores: np.ndarray, error_bounds: np.ndarray) -> np.ndarray:
    """Combine the quality of the match with the precision of the displacement.

    Parameters
    ----------
    match_scores
        From 0 to 1: the fraction of the skin around each vertex that matched the scan. A vertex is
        tracked if it is at least `MIN_CONFIDENCE`.
    error_bounds
        The same shape: the distance within which each displacement is right, in mm.

    Returns
    -------
    np.ndarray
        The confidence, of the same shape, from 0 to 1, as float32.

    Examples
    --------
    >>> confidence = compute_confidence(np.array([1, 1, 0.45]), np.array([1, 2.1, 0]))
    >>> is_confident(confidence.round(2)).tolist(), is_tracked(confidence).tolist()
    ([True, False, False], [True, True, False])
    """
    bounded = np.minimum(match_scores, np.interp(error_bounds, *_CONFIDENCE_BY_BOUND))
    is_matched = is_confident(match_scores)
    return np.where(is_matched, bounded, _UNMATCHED_SCALE * match_scores).astype(np.float32)


def is_confident(confidence: np.ndarray) -> np.ndarray:
    """Return the mask of the vertices that count as measured.

    Parameters
    ----------
    confidence
        Tracking confidence from 0 to 1, of any shape.

    Returns
    -------
    np.ndarray
        Boolean mask with the shape of `confidence`.
    """
    return confidence >= MIN_CONFIDENCE


def is_tracked(confidence: np.ndarray) -> np.ndarray:
    """Return the mask of the vertices that matched the scan, whatever their precision.

    Parameters
    ----------
    confidence
        Tracking confidence from 0 to 1, of any shape.

    Returns
    -------
    np.ndarray
        Boolean mask with the shape of `confidence`.
    """
    return confidence >= MIN_TRACKED_CONFIDENCE


def mask_by_confidence(
    values: np.ndarray, confidence: np.ndarray, min_confidence: float = MIN_CONFIDENCE
) -> np.ndarray:
    """Replace the vectors of low-confidence vertices with NaN.

    Parameters
    ----------
    values
        Positions or displacements of shape (..., vertex, 3).
    confidence
        Tracking confidence from 0 to 1, of shape (..., vertex).
    min_confidence
        `MIN_CONFIDENCE` or `MIN_TRACKED_CONFIDENCE`.

    Returns
    -------
    np.ndarray
        A copy of `values` that is NaN where `confidence` is below `min_confidence`.
    """
    return np.where((confidence >= min_confidence)[..., None], values, np.nan)
