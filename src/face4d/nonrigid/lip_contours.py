"""The 20 mouth landmarks, laid out along the traced lip seam.

The seam gives the corners and the curve of the mouth. The network gives the thickness of the lips.
Where the scan shows a cavity or teeth between the lips, their inner contours are parted.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from face4d.face_model.landmarks import MEAN_POSITIONS, MOUTH, MOUTH_CORNER
from face4d.geometry.depth_maps import fill_nearest
from face4d.nonrigid.frontal_view import FrontalView, sample_image
from face4d.nonrigid.lip_seam import (
    DEFAULT_LIP_SEAM,
    STEP_MM,
    Curve,
    LipSeamParameters,
    trace_lip_seam,
)

_UPPER_EDGE, _LOWER_EDGE = [61, 62, 63], [67, 66, 65]
_UPPER_BORDER, _LOWER_BORDER = [48, 49, 50, 51, 52, 53, 54], [48, 59, 58, 57, 56, 55, 54]
_CLOSED_GAP_MM = MEAN_POSITIONS[62, 1] - MEAN_POSITIONS[66, 1]


@dataclass(frozen=True)
class LipContourParameters:
    """Parameters of `fit_lip_contours`. Redness is the logarithm of red over green."""

    seam: LipSeamParameters = DEFAULT_LIP_SEAM
    """The tracing of the seam."""
    max_gap_mm: float = 12.0
    """Lips that the network sees farther apart have no seam, and keep its landmarks."""
    profile_radius_mm: float = 8.0
    """The edge of a lip is sought within this distance of the seam."""
    upper_lip_height_mm: float = 9.0
    """A typical upper vermilion. It is averaged with the network's, which tends to be too thin."""
    strip_width_mm: float = 8.0
    """Each profile across the lips is the mean over this length of the seam."""
    min_edge_slope: float = 1.4
    """The depth slope at which a lip turns into the mouth. Closed lips meet at a smaller one."""
    edge_slope_fraction: float = 0.7
    """The edge also has this fraction of that lip's greatest slope."""
    edge_width_mm: float = 1.0
    """The distance by which the scanner and the pixels spread that edge onto the lip."""
    max_cavity_brightness: float = 0.25
    """The mouth's interior is darker than this fraction of the lips."""
    min_lip_redness: float = 0.1
    """Lips that exceed the skin's redness by less than this give no evidence from color."""
    vermilion_weights: tuple[float, float] = (0.7, 0.5)
    """The weight of the vermilion's tip against the seam's end, along and across the seam."""
    max_vermilion_shift_mm: float = 1.5
    """The limit of that correction, in case of lipstick or a blemish."""


DEFAULT_LIP_CONTOURS = LipContourParameters()


def fit_lip_contours(
    view: FrontalView,
    estimate: np.ndarray,
    parameters: LipContourParameters = DEFAULT_LIP_CONTOURS,
) -> np.ndarray:
    """Move the mouth landmarks onto the lips that the scan shows.

    Parameters
    ----------
    view
        A view of a face.
    estimate
        The network's landmarks, of shape (68, 2), in mm.
    parameters
        The thresholds of the seam, the gap and the vermilion.

    Returns
    -------
    np.ndarray
        A copy of `estimate` with new mouth landmarks.
    """
    landmarks = estimate.copy()
    upper, lower = estimate[[48, *_UPPER_EDGE, 54]], estimate[[48, *_LOWER_EDGE, 54]]
    if (upper - lower)[2, 1] > parameters.max_gap_mm:
        return landmarks
    estimated_seam = (upper + lower) / 2
    seam = trace_lip_seam(view, estimated_seam, parameters.seam)
    if view.color is not None:
        seam = _align_with_vermilion(view, seam, parameters)

    # Each landmark keeps the template's fraction of the way from the center to its corner.
    last_index = len(seam.points) - 1
    nearest_index = np.abs(seam.points[:, 0] - estimated_seam[2, 0]).argmin()
    center_index = (last_index / 2 + nearest_index) / 2
    fractions = MEAN_POSITIONS[:, 0] / MEAN_POSITIONS[MOUTH_CORNER, 0]
    indices = np.interp(fractions, [-1, 0, 1], [0, center_index, last_index])
    heights = np.zeros(len(estimate))
    estimated_x = np.interp(fractions, [-1, 0, 1], estimated_seam[::2, 0])
    for border in (_UPPER_BORDER, _LOWER_BORDER):
        x, y = estimate[border].T
        heights[border] = np.interp(estimated_x[border], x, y - np.interp(x, *estimated_seam.T))
    for upper_index, lower_index in zip(_UPPER_EDGE, _LOWER_EDGE, strict=True):
        edges = _measure_gap(view, seam, indices[upper_index], parameters)
        heights[[lower_index, upper_index]] = edges
    deficit = parameters.upper_lip_height_mm - (heights[51] - heights[62])
    heights[_UPPER_BORDER] += deficit / 2 * np.sqrt(1 - fractions[_UPPER_BORDER] ** 2)
    landmarks[MOUTH] = seam.interpolate(indices[MOUTH]) + np.outer(heights[MOUTH], [0, 1])
    return landmarks


def _compute_redness(view: FrontalView) -> np.ndarray:
    """Return an image that is high on the vermilion, and about 0 on teeth."""
    red, green, _ = np.log(np.moveaxis(np.asarray(view.color), -1, 0) + view.parameters.black_level)
    return red - green


def _align_with_vermilion(
    view: FrontalView, seam: Curve, parameters: LipContourParameters
) -> Curve:
    """Move both ends of `seam` toward the tips of the red lips.

    The distance from a tip to its commissure varies between people, but not between the sides. So
    along the seam only the difference between the sides is corrected.
    """
    along, across = np.arange(-6, 11, STEP_MM), np.arange(-8, 8.1, STEP_MM)
    redness, tangent_length = _compute_redness(view), round(4 / STEP_MM)
    axes, tips = [], []
    for outward in (seam.points[::-1], seam.points):
        tangent = outward[-1] - outward[-tangent_length:][0]
        tangent /= np.linalg.norm(tangent)
        normal = tangent[::-1] * [-1, 1]
        points = outward[-1] + along[:, None, None] * tangent + across[:, None] * normal
        patch = sample_image(redness, points)
        patch -= np.median(patch[along > 8])
        profile = patch[:, np.abs(across) <= 1].mean(axis=1)
        section = patch[np.abs(along) <= 2].mean(axis=0)
        if min(profile.max(), 2 * section.max()) < parameters.min_lip_redness:
            return seam
        fading_rate = -ndimage.gaussian_filter1d(profile, 1.25 / STEP_MM, order=1, mode="nearest")
        tip = np.average(along, weights=fading_rate.clip(0) ** 4 + 1e-30)
        axes.append([tangent, normal])
        tips.append([tip, np.average(across, weights=section.clip(0) ** 2)])
    offsets = np.array(tips) - [np.mean(tips, axis=0)[0], 0]
    limit = parameters.max_vermilion_shift_mm
    shifts = np.vecmat((offsets * parameters.vermilion_weights).clip(-limit, limit), axes)
    taper = np.linspace(-1, 1, len(seam.points))[:, None] ** 3
    return Curve(seam.points + np.abs(taper) * np.where(taper < 0, *shifts))


def _measure_gap(
    view: FrontalView, seam: Curve, index: float, parameters: LipContourParameters
) -> tuple[float, float]:
    """Return the heights of the lower and the upper lip's edge above the seam at `index`, in mm."""
    radius = round(parameters.strip_width_mm / 2 / STEP_MM)
    height_radius = round(parameters.profile_radius_mm / STEP_MM)
    heights = STEP_MM * np.arange(-height_radius, height_radius + 1)
    strip = seam.interpolate(index + np.arange(-radius, radius + 1))[:, None]
    strip = strip + np.outer(heights, [0, 1])

    def sample_profile(image: np.ndarray) -> np.ndarray:
        return sample_image(image, strip).mean(axis=0)

    # Color shows the edges more sharply than depth, so it takes precedence.
    is_interior = np.zeros(len(heights), bool)
    if view.color is not None:
        redness, brightness = map(sample_profile, (_compute_redness(view), view.log_luminance))
        is_interior = _find_interior_by_color(redness, brightness, heights, parameters)
    if is_interior.any():
        lower, upper = heights[is_interior][[0, -1]]
    else:
        depths = sample_profile(fill_nearest(view.depth))
        is_hole = sample_profile(np.isnan(view.depth).astype(np.float32)) > 0.5
        lower, upper = (
            sign
            * _locate_edge(depths[::sign][heights >= 0], is_hole[::sign][heights >= 0], parameters)
            for sign in (-1, 1)
        )
    padding = max(_CLOSED_GAP_MM - (upper - lower), 0) / 2
    return lower - padding, upper + padding


def _locate_edge(
    depths: np.ndarray, is_hole: np.ndarray, parameters: LipContourParameters
) -> float:
    """Return the distance from the seam to a lip's edge, given profiles from the seam outward."""
    slopes = np.gradient(depths, STEP_MM)
    min_slope = max(parameters.min_edge_slope, parameters.edge_slope_fraction * slopes.max())
    steep_mm, hole_mm = (
        STEP_MM * np.flatnonzero(mask).max(initial=0) for mask in (slopes > min_slope, is_hole)
    )
    return max(steep_mm - parameters.edge_width_mm, hole_mm)


def _find_interior_by_color(
    redness: np.ndarray,
    brightness: np.ndarray,
    heights: np.ndarray,
    parameters: LipContourParameters,
) -> np.ndarray:
    """Return the mask of teeth and of the dark cavity, given profiles across the seam."""
    sides = heights < 0, heights > 0
    lip_brightness = min(brightness[side].max() for side in sides)
    is_cavity = brightness < lip_brightness + np.log(parameters.max_cavity_brightness)
    lower_peak, upper_peak = (np.where(side, redness, -np.inf).argmax() for side in sides)
    lip_redness = min(redness[lower_peak], redness[upper_peak])
    if lip_redness < 2 * parameters.min_lip_redness:  # a monochrome scan
        return is_cavity
    is_between_lips = (heights > heights[lower_peak]) & (heights < heights[upper_peak])
    return is_between_lips & (is_cavity | (redness < lip_redness / 2))
