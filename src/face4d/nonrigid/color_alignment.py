"""A test of whether the color of a view lies where its geometry predicts.

The color is resampled under many candidate transforms, and each result is scored by two cues:

- Shading: the multiple correlation of the band-passed log luminance with the surface's normals and
  concavity. The regression absorbs the unknown direction of the light.
- Albedo: dark brows, red lips and eyeballs, at landmarks that are fitted to the depth alone. This
  cue remains when a texture has no shading.

Registered color scores best near the identity. A displaced image scores best elsewhere, and an
unrelated or uniform one scores low everywhere.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from face4d.face_model.mean_face import is_within_outline
from face4d.geometry.depth_maps import blur_gaussian, fill_nearest
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView
from face4d.nonrigid.landmark_fitting import (
    CONTOUR_FEATURES,
    DEFAULT_LANDMARK_FITTING,
    build_probes,
    fit_landmarks,
)
from face4d.nonrigid.response_maps import compute_color_responses

_X, _Y = VIEW_GRID.xy
_IS_INNER_FACE = is_within_outline(_X, _Y, 0.75) & (_Y > -60) & (_Y < 50)
"""The pixels from the chin to the eyelids. Hair and the silhouette lie outside them."""
_SAMPLE_STRIDE = 3
"""In pixels. The band-passed images have no finer detail."""
_MISALIGNED = "it is not aligned with the shape"
_MIN_CONTRAST = 1e-3
"""In log luminance, below one gray level. It keeps a uniform color from amplifying rounding."""


@dataclass(frozen=True)
class ColorAlignmentParameters:
    """Parameters of `find_alignment_problem`. Lengths are at the size of the mean face."""

    band_mm: tuple[float, float] = (1.5, 5.0)
    """The sigmas of the difference of Gaussians. Pores are finer, and cast shadows coarser."""
    contrast_sigma_mm: float = 8.0
    """The scale of the contrast normalization, which limits the weight of a shadow's edge."""
    concavity_scales_mm: tuple[tuple[float, float], ...] = ((3.0, 1.0), (8.0, 3.0))
    """The sigma and the saturation depth of each unsharp mask that models ambient occlusion."""
    albedo_weight: float = 0.6
    """The weight of the albedo cue, relative to the shading cue."""
    tolerance_mm: float = 3.0
    """A transform is near the identity if it displaces the face by at most this, as an RMS."""
    shifts_mm: range = range(-24, 25, 2)
    """The candidate translations along x and y."""
    scales: tuple[float, ...] = (0.67, 0.75, 0.83, 0.91, 1.1, 1.2, 1.33, 1.5)
    """The candidate scale factors, which apply to x, to y and to both."""
    rotations_degrees: tuple[float, ...] = (-21.0, -14.0, -7.0, 7.0, 14.0, 21.0)
    """The candidate rotations about the nose tip."""
    warp_shifts_mm: range = range(-6, 7, 3)
    """The translations that are combined with each scale and rotation."""
    conclusive_shading_score: float = 0.33
    """Shading that peaks near the identity with this score is accepted without the albedo cue,
    which is slower, and only as precise as its landmarks."""
    precise_shading_score: float = 0.5
    """Shading with this score locates the color to within `tolerance_mm`, so the best translation
    decides alone. A texture without shading scores up to 0.45."""
    min_score: float = 0.33
    """The lowest accepted score near the identity. Unrelated color scores about 0.2."""
    min_score_ratio: float = 0.75
    """The score near the identity must also reach this fraction of the highest score."""
    max_unshaded_ratio: float = 0.8
    """A texture has no shading if its best shading score is below this fraction of its best albedo
    score. The shading score then peaks at random, and is left out of the ratio."""
    min_albedo_ratio: float = 0.7
    """Replaces `min_score_ratio` for such a texture. It allows for the landmarks' errors."""


DEFAULT_COLOR_ALIGNMENT = ColorAlignmentParameters()


def find_alignment_problem(
    view: FrontalView, parameters: ColorAlignmentParameters = DEFAULT_COLOR_ALIGNMENT
) -> str | None:
    """Score the color where it lies, and compare that with shifts, scales and rotations of it.

    Parameters
    ----------
    view
        A view of a neutral face.
    parameters
        The filters, the candidate transforms and the decision thresholds.

    Returns
    -------
    str or None
        A clause that describes the color, or None if it is registered or absent.
    """
    if view.color is None:
        return None
    is_sampled = np.zeros_like(_IS_INNER_FACE)
    is_sampled[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE] = True
    is_sampled &= _IS_INNER_FACE & np.isfinite(view.depth)
    if not is_sampled.any():
        return None
    if np.ptp(view.log_luminance[is_sampled]) < _MIN_CONTRAST:
        return "it is uniform"
    points = np.column_stack([_X[is_sampled], _Y[is_sampled]])
    transforms = _build_transforms(parameters)
    is_near = _compute_rms_displacements(points, transforms) <= parameters.tolerance_mm

    luminance = _sample_transformed(_filter_luminance(view, parameters), points, transforms)
    basis = np.linalg.qr(_compute_shading_basis(view, parameters)[:, is_sampled].T).Q
    scores = np.linalg.norm(luminance @ basis, axis=1) / np.linalg.norm(luminance, axis=1).clip(1)
    translation_scores = scores * (transforms[:, :, :2] == np.eye(2)).all(axis=(1, 2))
    is_precise = translation_scores.max() >= parameters.precise_shading_score
    if is_precise and not is_near[translation_scores.argmax()]:
        return _MISALIGNED
    if is_near[scores.argmax()] and scores.max() >= parameters.conclusive_shading_score:
        return None

    albedo_scores = _score_albedo(view, transforms)
    is_unshaded = scores.max() < parameters.max_unshaded_ratio * albedo_scores.max()
    scores += parameters.albedo_weight * albedo_scores
    if scores[is_near].max() < parameters.min_score:
        return _MISALIGNED
    min_ratio = parameters.min_score_ratio
    if is_unshaded:
        scores, min_ratio = albedo_scores, parameters.min_albedo_ratio
    return _MISALIGNED if scores[is_near].max() < min_ratio * scores.max() else None


def _compute_rms_displacements(points: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """Return the RMS distance in mm by which each transform moves the (point, 2) `points`."""
    homogeneous = np.column_stack([points, np.ones(len(points))])
    moments, residuals = homogeneous.T @ homogeneous / len(points), transforms - np.eye(2, 3)
    return np.sqrt(np.sum(residuals @ moments * residuals, axis=(1, 2)))


def _build_transforms(parameters: ColorAlignmentParameters) -> np.ndarray:
    """Return affine transforms of view coordinates, of shape (transform, 2, 3)."""
    angles = np.radians(parameters.rotations_degrees)
    warps = [[[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] for angle in angles]
    for scale in parameters.scales:
        warps += [[[x, 0], [0, y]] for x, y in ((scale, 1), (1, scale), (scale, scale))]
    candidates = [
        *product([[[1, 0], [0, 1]]], parameters.shifts_mm, parameters.shifts_mm),
        *product(warps, parameters.warp_shifts_mm, parameters.warp_shifts_mm),
    ]
    return np.array([[[*warp[0], x], [*warp[1], y]] for warp, x, y in candidates], np.float32)


def _sample_transformed(
    image: np.ndarray, points: np.ndarray, transforms: np.ndarray
) -> np.ndarray:
    """Return the pixel nearest to each transformed (point, 2), of shape (transform, point)."""
    left, bottom, pixel_size = VIEW_GRID.origin_and_pixel_size
    homogeneous = np.vstack([points.T, np.ones(len(points))], dtype=np.float32)
    columns, rows = (
        np.rint((transforms[:, axis] @ homogeneous - origin) / pixel_size).astype(np.int32)
        for axis, origin in enumerate((left, bottom))
    )
    row_count, column_count = image.shape
    return image[rows.clip(0, row_count - 1), columns.clip(0, column_count - 1)]


def _blur_view_image(view: FrontalView, images: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Smooth (..., row, column) images over the valid pixels of `view`."""
    return blur_gaussian(images, sigma_mm / VIEW_GRID.pixel_size, np.isfinite(view.depth))


def _apply_band_pass(
    view: FrontalView, images: np.ndarray, parameters: ColorAlignmentParameters
) -> np.ndarray:
    fine, coarse = (_blur_view_image(view, images, sigma) for sigma in parameters.band_mm)
    return (fine - coarse) * np.isfinite(view.depth)


def _filter_luminance(view: FrontalView, parameters: ColorAlignmentParameters) -> np.ndarray:
    """Return the band-passed log luminance, divided by its local RMS."""
    band = _apply_band_pass(view, view.log_luminance, parameters)
    floor = max(np.median(np.abs(band[_IS_INNER_FACE])), _MIN_CONTRAST)
    return band / np.sqrt(_blur_view_image(view, band**2, parameters.contrast_sigma_mm) + floor**2)


def _compute_shading_basis(view: FrontalView, parameters: ColorAlignmentParameters) -> np.ndarray:
    """Return the band-passed normals and concavities, of shape (regressor, row, column)."""
    depth = fill_nearest(view.depth)
    slopes = np.gradient(blur_gaussian(depth, 1), VIEW_GRID.pixel_size)
    normals = np.array([*slopes, np.ones_like(depth)])
    normals /= np.linalg.norm(normals, axis=0)
    concavities = [
        np.tanh((_blur_view_image(view, depth, sigma) - depth) / saturation)
        for sigma, saturation in parameters.concavity_scales_mm
    ]
    return _apply_band_pass(view, np.array([*normals, *concavities]), parameters)


def _score_albedo(view: FrontalView, transforms: np.ndarray) -> np.ndarray:
    """Return the color terms of the landmark likelihood, as a fraction of their maximum."""
    landmarks = fit_landmarks(replace(view, color=None)).landmarks
    responses = compute_color_responses(view)
    features = [feature for feature in CONTOUR_FEATURES if feature.response in responses]
    scores = np.zeros(len(transforms))
    for feature in features:
        weights, offsets = build_probes(feature, DEFAULT_LANDMARK_FITTING.probe_count)
        probes = weights @ landmarks + offsets
        samples = _sample_transformed(responses[feature.response], probes, transforms)
        scores += feature.weight * samples.mean(axis=1)
    return scores / sum(max(feature.weight, 0) for feature in features)
