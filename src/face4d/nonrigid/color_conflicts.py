"""A regional test of whether the shape alone shows the same motion as the color.

Light that is fixed in the room, such as a hard shadow, holds the skin still or drags it as the
head moves. So the most deformed frames are registered again without color. That registration
starts from the neutral face and also from the result with color, which it keeps if the depth
supports it. Where the two results differ by a large fraction of the motion, the color is wrong.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import distance

from face4d.face_model.confidence import is_confident
from face4d.face_model.template_mesh import build_smoothing_matrix, get_template
from face4d.nonrigid.deformation import Deformation
from face4d.nonrigid.frame_tracker import FrameTracker, FrameTrackerParameters
from face4d.nonrigid.frontal_view import FrontalView
from face4d.nonrigid.rest_shape import RestShape

_X, _Y = get_template().control_vertices.T
_IS_TESTED = np.hypot(_X / 58, (_Y - 5) / 72) < 1
"""The control vertices inside the outline, beyond which the shape constrains little."""
_IS_ABOVE_EYES = _Y > 38
"""The control vertices whose skin can slide without changing the shape."""


@dataclass(frozen=True)
class ColorConflictParameters:
    """Parameters of `find_color_conflicts` and `remove_conflicting_color`."""

    tested_frame_count: int = 2
    """The maximum number of tested frames in a chunk, above the eyes and again below them."""
    min_frame_distance_mm: float = 0.7
    """A frame is not tested within this RMS distance of the neutral face or of a tested frame."""
    pooling_sigma_mm: float = 8.0
    """The scale over which differences and motion are averaged."""
    max_relative_difference: float = 0.4
    """The tolerated difference, as a fraction of the motion plus an offset. Correct color reaches
    about 0.3."""
    offset_noise_multiple: float = 28.0
    """That offset, as a multiple of the depth residuals' median scale. It is about 3 mm for a
    studio scanner, and more for a depth camera, whose shape alone is less reliable."""
    margin_mm: float = 30.0
    """Color is removed within this distance of a conflict, since it also moves that skin."""
    max_removed_fraction: float = 0.6
    """If a larger fraction of the color would be removed, all of it is."""


DEFAULT_COLOR_CONFLICTS = ColorConflictParameters()


def find_color_conflicts(
    rest_shape: RestShape,
    deformations: Mapping[int, Deformation],
    confidence: np.ndarray,
    render_view: Callable[[int], FrontalView | None],
    tracker_parameters: FrameTrackerParameters,
    parameters: ColorConflictParameters = DEFAULT_COLOR_CONFLICTS,
) -> np.ndarray:
    """Compare the most deformed frames of a chunk with their registration from shape alone.

    Parameters
    ----------
    rest_shape
        The subject's template and neutral view.
    deformations
        The result of registration with color, by the index of each valid frame.
    confidence
        Its confidence, of shape (frame, control_vertex).
    render_view
        Returns the view of the frame at an index, or None if it cannot be read.
    tracker_parameters
        The parameters of the registration.
    parameters
        The selection of frames, and the tolerance.

    Returns
    -------
    np.ndarray
        Boolean mask of shape (control_vertex,): whether any tested frame has a conflict there.
    """
    has_conflict = np.zeros_like(rest_shape.has_color)
    if not (deformations and rest_shape.has_color.any()):
        return has_conflict
    frame_indices = list(deformations)
    displacements = np.array([deformation.displacement for deformation in deformations.values()])
    is_matched = is_confident(confidence[frame_indices])
    tested_indices = {
        frame_indices[row]
        for is_region in (_IS_TESTED & _IS_ABOVE_EYES, _IS_TESTED & ~_IS_ABOVE_EYES)
        for row in _select_frames(displacements[:, is_region], is_matched[:, is_region], parameters)
    }
    if not tested_indices:
        return has_conflict
    colorless_shape = replace(rest_shape, has_color=np.zeros_like(rest_shape.has_color))
    tracker = FrameTracker(colorless_shape, tracker_parameters)
    for index in sorted(tested_indices):
        if (view := render_view(index)) is None:
            continue
        from_color = deformations[index]
        from_shape, shape_confidence = tracker.refit_frame(view, from_color)
        offset_mm = parameters.offset_noise_multiple * np.median(tracker.fit_residuals[0])
        differences = _compute_relative_differences(
            from_color.displacement, from_shape, offset_mm, parameters.pooling_sigma_mm
        )
        is_compared = _IS_TESTED & is_confident(shape_confidence)
        has_conflict |= is_compared & (differences > parameters.max_relative_difference)
    return has_conflict


def remove_conflicting_color(
    rest_shape: RestShape,
    has_conflict: np.ndarray,
    parameters: ColorConflictParameters = DEFAULT_COLOR_CONFLICTS,
) -> RestShape:
    """Stop tracking the color around conflicts.

    Parameters
    ----------
    rest_shape
        The subject's template and neutral view.
    has_conflict
        Boolean mask of shape (control_vertex,).
    parameters
        The margin, and the largest fraction that is removed regionally.

    Returns
    -------
    RestShape
        A copy with less `has_color`. It has none if color was removed before, since the
        conflicts are then not regional.
    """
    vertices = get_template().control_vertices
    is_near = distance.cdist(vertices, vertices[has_conflict]) < parameters.margin_mm
    is_removed = is_near.any(axis=1)
    is_regional = rest_shape.has_color.all() and is_removed.mean() < parameters.max_removed_fraction
    return replace(rest_shape, has_color=~is_removed & is_regional)


def _select_frames(
    displacements: np.ndarray, is_matched: np.ndarray, parameters: ColorConflictParameters
) -> list[int]:
    """Return frame indices by farthest-point sampling, starting from the neutral face."""
    indices: list[int] = []
    squared_distances, last = np.full(len(displacements), np.inf), np.zeros_like(displacements[0])
    for _ in range(parameters.tested_frame_count):
        squares = np.square(displacements - last).sum(axis=-1) * is_matched
        squared_distances = np.minimum(squared_distances, squares.mean(axis=1))
        if squared_distances.max() <= parameters.min_frame_distance_mm**2:
            break
        indices.append(int(squared_distances.argmax()))
        last = displacements[indices[-1]]
    return indices


def _compute_relative_differences(
    from_color: np.ndarray, from_shape: np.ndarray, offset_mm: float, sigma_mm: float
) -> np.ndarray:
    """Return the pooled difference of two (control_vertex, 3) displacements, over their size."""
    difference = from_shape - from_color
    motion_mm = np.linalg.norm(from_shape, axis=1)
    # Above the eyes, the color may correctly show more motion than the shape, but not less.
    shortfall_mm = np.vecdot(difference, from_shape) / np.maximum(motion_mm, 1)
    difference_mm = np.where(_IS_ABOVE_EYES, shortfall_mm, np.linalg.norm(difference, axis=1))
    pooling = build_smoothing_matrix(sigma_mm)
    return pooling @ difference_mm.clip(0) / (pooling @ motion_mm + offset_mm)
