"""Correction of the tracked lips' inner edges to those that each frame shows.

A lip becomes thinner as it stretches, and rolls in or out. Registration cannot see that, since the
template's edge then overhangs the mouth, where it has no data. So once the mouth has opened or
closed, each edge is measured directly: it is where the depth first plunges or levels off, on the
way from the lip into the mouth.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from face4d.face_model.landmarks import MEAN_POSITIONS
from face4d.face_model.template_mesh import get_template
from face4d.nonrigid.frontal_view import FrontalView, sample_image

_EDGES = np.array([[61, 62, 63], [67, 66, 65]])
_BORDERS = np.array([[50, 51, 52], [58, 57, 56]])
_INNER_CORNERS = [60, 64]
_OUTWARD = np.array([1, -1])
"""The sign of y from the mouth into the upper and the lower lip, which index the arrays above."""
_STEP_MM = 0.25
"""The spacing of a profile's samples."""


@dataclass(frozen=True)
class LipEdgeParameters:
    """Parameters of `correct_lip_edges`. A slope is in mm of depth per mm of height."""

    gap_change_mm: tuple[float, float] = (1.5, 3.5)
    """The correction fades in over this change of the gap, so it adds no noise to small motion."""
    profile_mm: tuple[float, float] = (7.0, -4.0)
    """A profile runs between these distances from the tracked edge, from the lip's crest inward."""
    max_correction_mm: float = 5.5
    """An edge that is farther from the tracked one is something else, such as a moustache."""
    strip_radius_mm: int = 3
    """Each profile is the median over this distance to either side."""
    plunge_slope: float = 2.0
    """At this slope, or at a hole, the lip turns into the mouth."""
    plunge_width_mm: float = 1.1
    """The distance from there to the edge."""
    level_fraction: float = 0.4
    """The lip ends on the teeth where the slope falls to this fraction of its maximum."""
    min_descent_mm: float = 1.5
    """No edge lies closer than this behind the crest, which rejects noise."""


DEFAULT_LIP_EDGES = LipEdgeParameters()


def correct_lip_edges(
    view: FrontalView,
    rest_vertices: np.ndarray,
    displacement: np.ndarray,
    parameters: LipEdgeParameters = DEFAULT_LIP_EDGES,
) -> np.ndarray:
    """Move the inner edge of each lip vertically onto the edge in the frame's depth.

    Parameters
    ----------
    view
        The frame.
    rest_vertices
        The neutral control vertices, of shape (control_vertex, 3), in mm.
    displacement
        Their registered displacement, of the same shape.
    parameters
        The thresholds of an edge.

    Returns
    -------
    np.ndarray
        The corrected displacement. An edge that the frame does not show is unchanged.
    """
    gap_change = abs(_OUTWARD @ displacement[_EDGES[:, 1], 1])
    gain = np.interp(gap_change, parameters.gap_change_mm, [0, 1])
    if gain == 0:
        return displacement
    offsets = _measure_offsets(view, (rest_vertices + displacement)[_EDGES, :2], parameters)
    corrected = displacement.copy()
    corrected[:, 1] += gain * np.tensordot(offsets, build_lip_edge_weights())
    return corrected


def _measure_offsets(
    view: FrontalView, edges: np.ndarray, parameters: LipEdgeParameters
) -> np.ndarray:
    """Return the distance into the lip from each of (lip, edge, 2) points to the edge, or 0."""
    distances = np.arange(*parameters.profile_mm, -_STEP_MM)
    radius = parameters.strip_radius_mm
    x = edges[..., 0, None, None] + np.arange(-radius, radius + 1)[:, None]
    y = edges[..., 1, None, None] + _OUTWARD[:, None, None, None] * distances
    strips = sample_image(view.depth, np.stack(np.broadcast_arrays(x, y), axis=-1))
    strips = np.nan_to_num(strips, nan=view.parameters.depth_range_mm[0])
    depths = np.median(strips, axis=2)
    slopes = -np.gradient(depths, _STEP_MM, axis=-1)

    is_plunge = slopes > parameters.plunge_slope
    is_level = slopes < parameters.level_fraction * np.maximum.accumulate(slopes, axis=-1)
    descents = np.maximum.accumulate(depths, axis=-1) - depths
    is_edge = (is_plunge | is_level) & (descents > parameters.min_descent_mm)
    candidates = distances - parameters.plunge_width_mm * is_plunge
    offsets = np.take_along_axis(candidates, is_edge.argmax(axis=-1)[..., None], -1)[..., 0]
    return offsets * (is_edge.any(axis=-1) & (np.abs(offsets) < parameters.max_correction_mm))


@cache
def build_lip_edge_weights() -> np.ndarray:
    """Build the skinning weights of the three inner landmarks of each lip.

    Returns
    -------
    np.ndarray
        Shape (lip, edge, control_vertex), upper lip first. The weights vanish at the corners and at
        the vermilion borders. Their sign is that of y from the mouth into the lip.
    """
    x, y = get_template().control_vertices.T
    weights = []
    for edges, borders, sign in zip(_EDGES, _BORDERS, _OUTWARD, strict=True):
        knots_x, knots_y = MEAN_POSITIONS[np.insert(_INNER_CORNERS, 1, edges)].T
        height = sign * (y - np.interp(x, knots_x, knots_y))
        thickness = np.abs(MEAN_POSITIONS[borders, 1] - MEAN_POSITIONS[edges, 1]).min()
        across = sign * np.clip(1 - height / thickness, 0, 1) * (height > -0.01)
        weights.append([across * np.interp(x, knots_x, hat) for hat in np.eye(5)[1:-1]])
    return np.array(weights, np.float32)
