"""Removal of static occluders from the neutral view: a hand, a microphone, glasses or hair.

An occluder is a surface that stands off the face. Each of three cues is segmented by hysteresis
thresholding, in which seeds grow by geodesic dilation through the pixels above a lower threshold:

- Protrusion in front of the mean face, for a hand or a lens.
- Height above the grayscale opening (the white top-hat), for a rim or a boom.
- Sharp relief on the forehead, for hair, which also covers the skin above it.

A beard is kept, because it moves with the skin.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from face4d.face_model.mean_face import compute_mean_face_depth, is_within_outline
from face4d.geometry.depth_maps import blur_gaussian, fill_nearest
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView

_X, _Y = VIEW_GRID.xy
_IS_CENTRAL = is_within_outline(_X, _Y, 0.7) & (np.abs(_Y) < 60)
_IS_INNER = is_within_outline(_X, _Y, 0.8) & (_Y > -60) & (_Y < 90)
"""The pixels that exclude the silhouette, the ears and the neck."""
_IS_NOSE_OR_MOUTH = (np.abs(_X) < np.interp(_Y, [-20, 0, 25, 55], [36, 24, 11, 6])) & (_Y < 55)
"""Skin that has narrow ridges and steps of its own."""
_IS_BELOW_EYES = _IS_INNER & ~_IS_NOSE_OR_MOUTH & (_Y > 0) & (_Y < 26)
_IS_FOREHEAD = _IS_INNER & (_Y > 55)
"""It lies above the brow ridge, which may overhang the eye."""


@dataclass(frozen=True)
class OcclusionParameters:
    """Parameters of `remove_occluders`."""

    # Protrusion.
    low_threshold_mm: float = 12.0
    """A pixel is a seed if it protrudes this far from both the mean face and its mirror pixel."""
    high_threshold_mm: float = 22.0
    """A pixel is a seed if it protrudes this far from the mean face, even symmetrically."""
    opening_radius_pixels: int = 4
    """Morphological opening of the seeds, which removes the steep side of a nose."""
    lens_protrusion_mm: float = 7.0
    """A lens protrudes this far beyond the face's median protrusion."""
    lens_relief_mm: float = 2.0
    """The relief at its lower edge. The relief of a step is about a third of its height."""

    # Top-hat.
    max_ridge_width_pixels: int = 11
    """The side of the square structuring element."""
    ridge_thresholds_mm: tuple[float, float] = (1.2, 5.0)
    """The lower threshold, and that of a seed. A brow ridge or a lid stays below the latter."""

    # Relief: the depth minus its Gaussian blur.
    relief_sigma_pixels: float = 2.0
    """The standard deviation of that blur."""
    hair_relief_mm: float = 0.7
    """The relief of a strand, or of the edge of a fringe."""
    hair_noise_multiple: float = 5.0
    """It must also be this multiple of the face's median absolute relief."""

    min_seed_pixel_count: int = 25
    """Fewer seeds of a lens, a ridge or hair are spikes or eyelashes."""
    growth_radius_pixels: int = 30
    """The maximum geodesic distance by which an occluder extends from its seeds."""
    margin_pixels: int = 3
    """The final dilation of the occlusion mask."""


DEFAULT_OCCLUSION = OcclusionParameters()


def remove_occluders(
    view: FrontalView, parameters: OcclusionParameters = DEFAULT_OCCLUSION
) -> FrontalView:
    """Invalidate the pixels that stand too far off the face to be skin.

    Parameters
    ----------
    view
        A view of the neutral face.
    parameters
        The thresholds and the morphological radii.

    Returns
    -------
    FrontalView
        The result of `view.mask_occluders`, or `view` itself if there are no occluders.
    """
    if np.isnan(view.depth[_IS_CENTRAL]).all():
        return view
    protrusion = view.depth - compute_mean_face_depth(_X, _Y)
    relief = _compute_relief(view.depth, parameters.relief_sigma_pixels)
    is_occluded = (
        _find_large_objects(view.depth, protrusion, parameters)
        | _find_lenses(protrusion, relief, parameters)
        | _find_ridges(view.depth, parameters)
    )
    is_occluded = ndimage.binary_dilation(is_occluded, iterations=parameters.margin_pixels)
    is_hair = _find_hair(np.where(is_occluded, np.nan, relief), parameters)
    is_occluded |= ndimage.binary_dilation(is_hair, iterations=parameters.margin_pixels)
    return view.mask_occluders(is_occluded) if is_occluded.any() else view


def _compute_relief(depth: np.ndarray, sigma: float) -> np.ndarray:
    """Return `depth` minus its blur. NaN in holes, and where the silhouette biases the blur."""
    is_valid = np.isfinite(depth)
    filled = fill_nearest(depth)
    is_interior = ndimage.binary_erosion(ndimage.binary_fill_holes(is_valid), iterations=4)
    return np.where(is_valid & is_interior, filled - blur_gaussian(filled, sigma), np.nan)


def _find_large_objects(
    depth: np.ndarray, protrusion: np.ndarray, parameters: OcclusionParameters
) -> np.ndarray:
    asymmetry = depth - depth[:, ::-1]
    is_seed = np.minimum(protrusion, asymmetry) > parameters.low_threshold_mm
    is_seed |= protrusion > parameters.high_threshold_mm
    is_seed = ndimage.binary_opening(
        is_seed & _IS_CENTRAL, iterations=parameters.opening_radius_pixels
    )
    return _grow_seeds(is_seed, protrusion > parameters.low_threshold_mm, parameters)


def _find_lenses(
    protrusion: np.ndarray, relief: np.ndarray, parameters: OcclusionParameters
) -> np.ndarray:
    threshold_mm = np.nanmedian(protrusion[_IS_CENTRAL]) + parameters.lens_protrusion_mm
    is_candidate = (protrusion > threshold_mm) & ~_IS_NOSE_OR_MOUTH
    is_seed = is_candidate & _IS_BELOW_EYES & (relief > parameters.lens_relief_mm)
    return _grow_seeds(is_seed, is_candidate, parameters)


def _find_ridges(depth: np.ndarray, parameters: OcclusionParameters) -> np.ndarray:
    height = depth - ndimage.grey_opening(fill_nearest(depth), parameters.max_ridge_width_pixels)
    low_mm, high_mm = parameters.ridge_thresholds_mm
    is_seed = (height > high_mm) & _IS_INNER & ~_IS_NOSE_OR_MOUTH
    # A thin rim leaves holes, in which other frames have fragments of it.
    is_hole = np.isnan(depth) & ndimage.binary_fill_holes(np.isfinite(depth))
    return _grow_seeds(is_seed, ((height > low_mm) & ~_IS_NOSE_OR_MOUTH) | is_hole, parameters)


def _find_hair(relief: np.ndarray, parameters: OcclusionParameters) -> np.ndarray:
    noise_mm = np.median(np.abs(np.nan_to_num(relief[_IS_CENTRAL])))
    threshold_mm = max(parameters.hair_relief_mm, parameters.hair_noise_multiple * noise_mm)
    is_seed = _IS_FOREHEAD & (relief > threshold_mm)
    is_hair = _grow_seeds(is_seed, is_seed, parameters)
    return np.logical_or.accumulate(is_hair)  # rows run upward


def _grow_seeds(
    is_seed: np.ndarray, is_candidate: np.ndarray, parameters: OcclusionParameters
) -> np.ndarray:
    """Dilate the seeds through the candidates. The result is empty if there are too few seeds."""
    if is_seed.sum() < parameters.min_seed_pixel_count:
        return np.zeros_like(is_seed)
    return ndimage.binary_dilation(
        is_seed, np.ones((3, 3)), parameters.growth_radius_pixels, is_candidate | is_seed
    )
