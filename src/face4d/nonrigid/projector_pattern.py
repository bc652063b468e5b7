"""Detection of a color pattern that is fixed to the scanner, such as structured-light dots.

The photometric term assumes that color moves with the skin. If it does, frames agree best after
their head poses are aligned. A projected pattern agrees best without that alignment.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from face4d.face_model.mean_face import is_within_outline
from face4d.nonrigid.frontal_view import FINE, VIEW_GRID, FrontalView

_IS_CENTRAL_FACE = is_within_outline(VIEW_GRID.xy[0], VIEW_GRID.xy[1], 0.7)


@dataclass(frozen=True)
class ProjectorPatternParameters:
    """Parameters of `has_projector_pattern`."""

    max_error_ratio: float = 0.6
    """A pattern is projected if its unaligned error is below this fraction of its aligned error."""


DEFAULT_PROJECTOR_PATTERN = ProjectorPatternParameters()


def has_projector_pattern(
    reference: FrontalView,
    view_pairs: Iterable[tuple[FrontalView, FrontalView]],
    parameters: ProjectorPatternParameters = DEFAULT_PROJECTOR_PATTERN,
) -> bool:
    """Return whether the fine luminance pattern stays fixed to the scanner as the head moves.

    Parameters
    ----------
    reference
        The view of one neutral frame.
    view_pairs
        For each probe frame, its aligned view (rendered in its own head pose) and its unaligned
        view (rendered in the head pose of `reference`).
    parameters
        The decision threshold.

    Returns
    -------
    bool
        False also if the head does not move, or if there is no color.
    """
    errors = [[_compute_photometric_error(reference, view) for view in pair] for pair in view_pairs]
    aligned_error, unaligned_error = np.reshape(errors, (-1, 2)).sum(axis=0)
    # Copies of one frame have no unaligned error, whatever their color shows.
    return bool(0 < unaligned_error < parameters.max_error_ratio * aligned_error)


def _compute_photometric_error(reference: FrontalView, view: FrontalView) -> float:
    """Return the mean squared difference in fine luminance over the central face."""
    if reference.color is None or view.color is None:
        return 0.0
    depth_difference, luminance_difference = view.levels[FINE] - reference.levels[FINE]
    is_compared = np.isfinite(depth_difference) & _IS_CENTRAL_FACE
    return float(np.square(luminance_difference[is_compared]).sum() / max(is_compared.sum(), 1))
