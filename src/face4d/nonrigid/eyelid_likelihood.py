"""The likelihood of the eyelids' positions, given the depth or the color around one eye.

An eye is three layers: a static eyeball, and two lids that slide over it. Each of its `EyeColumns`
gives a log-likelihood of every hypothesis. The noise level of a column is integrated out, so a
column that fits no hypothesis discriminates little.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from face4d.nonrigid.eye_columns import COLUMN_POSITIONS, NO_OFFSET, ROW_RANGE_MM, EyeColumns
from face4d.nonrigid.frontal_view import FrontalView

CORNEA_RADIUS = 0.2
"""As a fraction of the distance between the canthi."""
HUE_SCALE = 0.15
"""The difference from the skin in log(red / blue) at which the eyeball feature saturates."""
BRIGHTNESS_SCALE = 0.6
"""The difference from the skin in log brightness at which the eyeball feature saturates."""


@dataclass(frozen=True)
class DepthModelParameters:
    """Parameters of `DepthLikelihood`. A sigma is a standard deviation of depth.

    Travel is the displacement of a margin, in mm.
    """

    row_spacing_mm: float = 1.0
    """The distance between the samples of a column."""
    edge_width_mm: float = 0.8
    """The Gaussian blur of a margin by the scanner."""

    # The lids.
    thickness_mm: float = 1.3
    """The mean height of a lid above the eyeball."""
    thickness_sigma_mm: float = 1.2
    """Its variation between people and between columns."""
    corneal_bulge_mm: float = 1.2
    """How much less it is over the cornea, in the central columns."""
    advance_per_travel: float = 0.1
    """How far the upper lid comes forward as it unfolds."""
    lid_sigma_mm: float = 0.1
    """The deformation of a lid whose margin is at rest."""
    sigma_per_travel: tuple[float, float] = (0.065, 0.3)
    """The further deformation of the upper and of the lower lid."""
    sigma_per_height: float = 0.2
    """The further deformation per mm above the upper margin, where the brow moves the skin."""
    lid_correlation_mm: float = 2.5
    """The correlation length of these deformations."""

    # The errors, in addition to the noise that is measured in the neutral frames.
    edge_sigma_mm: float = 0.35
    """The error at a margin, which each frame samples differently."""
    edge_sigma_per_travel: float = 0.05
    """Its increase, since the shape of a displaced margin is less certain."""
    noise_sigma_mm: float = 0.09
    """The independent error of each sample."""
    offset_sigma_mm: float = 0.3
    """The error of the head's position."""
    degrees_of_freedom: float = 6.0
    """Of the Student's t distribution that results from an unknown scale of all sigmas."""


@dataclass(frozen=True)
class ColorModelParameters:
    """Parameters of `ColorLikelihood`. A feature is a value of `compute_eyeball_feature`."""

    row_spacing_mm: float = 0.5
    """The distance between the samples of a column."""
    edge_width_mm: float = 0.4
    """The Gaussian blur of a margin."""
    lash_length_mm: float = 0.8
    """How far the lashes extend into the eye. They move with their lid."""
    rigid_height_mm: float = 3.0
    """The part of a closing upper lid that translates rigidly. The fold above it stretches."""
    skin_distance_mm: float = 1.5
    """Samples that are farther outside the neutral margins define the skin's color."""
    eyeball_feature: float = 0.9
    """The feature of the eyeball where the neutral view does not show it."""
    noise_sigma: float = 0.075
    """The smallest error of the feature."""
    effective_sample_size: float = 6.0
    """The approximate number of samples in a column whose errors are independent."""


DEFAULT_DEPTH_MODEL = DepthModelParameters()
DEFAULT_COLOR_MODEL = ColorModelParameters()


class DepthLikelihood:
    """A Gaussian process of the change in depth from the neutral view.

    The change is a lid's thickness where the lid has covered the eyeball, its negative where the
    lid has uncovered it, zero on the rest of the eyeball, and any smooth function on the lids.

    Parameters
    ----------
    columns
        The eye.
    reference_view
        The median of `neutral_views`.
    neutral_views
        The single neutral frames, whose differences from it show the scanner's noise.
    parameters
        The model of the lids and of the errors.
    """

    def __init__(
        self,
        columns: EyeColumns,
        reference_view: FrontalView,
        neutral_views: Sequence[FrontalView],
        parameters: DepthModelParameters,
    ) -> None:
        self.columns, self.parameters = columns, parameters
        self._reference = columns.sample_columns(reference_view.depth, parameters.row_spacing_mm)
        means, covariances, bands = _build_depth_model(columns, parameters)
        noise = np.array([self._sample_change(view, NO_OFFSET) for view in neutral_views])
        noise_covariance = _estimate_stationary_covariance(noise)
        self.noise_mm = float(np.sqrt(noise_covariance[0, 0]))
        """The RMS noise of the neutral frames."""
        covariances += noise_covariance
        whitening = linalg.inv(np.linalg.cholesky(covariances), assume_a="lower triangular")
        self._log_determinants = np.log(np.diagonal(whitening, axis1=-2, axis2=-1)).sum(axis=-1)
        self._whitened_means = np.matvec(whitening, means).astype(np.float32)
        self._whitened_bands = np.matvec(whitening, bands).astype(np.float32)
        self._thickness_sigmas = np.sqrt(1 - np.vecdot(self._whitened_bands, self._whitened_bands))
        """The posterior's, relative to the prior's."""
        self._whitening = whitening.reshape(len(means), -1, means.shape[-1]).astype(np.float32)

    def evaluate_view(self, view: FrontalView, offset: np.ndarray) -> np.ndarray:
        """Compute the log-likelihoods of one frame.

        Parameters
        ----------
        view
            The frame.
        offset
            The error of its rigid alignment at the eye, of shape (3,), in mm.

        Returns
        -------
        np.ndarray
            Shape (column, upper, lower), up to a constant.
        """
        change = self._sample_change(view, offset)
        means, degrees_of_freedom = self._whitened_means, self.parameters.degrees_of_freedom
        residuals = np.matvec(self._whitening, change).reshape(means.shape) - means
        exponent = (degrees_of_freedom + means.shape[-1]) / 2
        squared_norms = np.einsum("culr,culr->cul", residuals, residuals)
        log_densities = self._log_determinants - exponent * np.log(
            degrees_of_freedom + squared_norms
        )
        return log_densities + self._truncate_thickness(residuals)

    def _truncate_thickness(self, residuals: np.ndarray) -> np.ndarray:
        """Return the log posterior probability that the upper lid lies in front of the eyeball.

        Without this factor, an eye that opens could be taken for a lid of negative thickness.
        """
        parameters, bands = self.parameters, self._whitened_bands
        prior_means = _compute_thickness(parameters)[..., 0] / parameters.thickness_sigma_mm
        means = prior_means + np.einsum("culr,culr->cul", bands, residuals)
        return special.log_ndtr(means / self._thickness_sigmas)

    def _sample_change(self, view: FrontalView, offset: np.ndarray) -> np.ndarray:
        """Return the (column, row) change in depth, interpolated across missing samples."""
        depth = self.columns.sample_columns(view.depth, self.parameters.row_spacing_mm, offset)
        change, rows = depth - self._reference - np.float32(offset[2]), np.arange(depth.shape[1])
        for column, is_valid in zip(change, np.isfinite(change), strict=True):
            column[:] = np.interp(rows, rows[is_valid], column[is_valid]) if is_valid.any() else 0
        return change


class ColorLikelihood:
    """Template matching against the neutral lids, warped over the eyeball with their lashes.

    Parameters
    ----------
    columns
        The eye.
    reference_view
        The neutral view, with color.
    parameters
        The warp and the errors.
    """

    def __init__(
        self, columns: EyeColumns, reference_view: FrontalView, parameters: ColorModelParameters
    ) -> None:
        self.columns, self.parameters = columns, parameters
        self._heights = np.arange(*ROW_RANGE_MM, parameters.row_spacing_mm)
        outside_mm = np.maximum(-self._heights, self._heights - columns.rest_heights[:, None])
        self._is_skin = outside_mm > parameters.skin_distance_mm
        self._templates = self._build_templates(self._sample_features(reference_view, NO_OFFSET))

    def evaluate_view(self, view: FrontalView, offset: np.ndarray) -> np.ndarray:
        """Compute the log-likelihoods of one frame.

        Parameters
        ----------
        view
            The frame, with color.
        offset
            The error of its rigid alignment at the eye, of shape (3,), in mm.

        Returns
        -------
        np.ndarray
            Shape (column, upper, lower), up to a constant.
        """
        residuals = self._templates - self._sample_features(view, offset)[:, None, None]
        errors = np.einsum("culr,culr->cul", residuals, residuals) / len(self._heights)
        errors += self.parameters.noise_sigma**2
        return -self.parameters.effective_sample_size / 2 * np.log(errors)

    def _sample_features(self, view: FrontalView, offset: np.ndarray) -> np.ndarray:
        """Return the (column, row) eyeball feature."""
        channels = [
            self.columns.sample_columns(channel, self.parameters.row_spacing_mm, offset)
            for channel in np.moveaxis(np.asarray(view.color), -1, 0)
        ]
        log_color = np.log(np.array(channels) + view.parameters.black_level)
        skin_color = np.median(log_color[:, self._is_skin], axis=1)
        return compute_eyeball_feature(log_color - skin_color[:, None, None])

    def _build_templates(self, features: np.ndarray) -> np.ndarray:
        """Composite the (column, upper, lower, row) templates from the neutral `features`."""
        parameters, heights = self.parameters, self._heights
        rest_heights = self.columns.rest_heights[:, None, None, None]
        upper_travels, lower_travels = self.columns.travels

        def resample_features(source_heights: np.ndarray) -> np.ndarray:
            pairs = zip(source_heights, features, strict=True)
            return np.array([np.interp(source, heights, column) for source, column in pairs])

        def compute_opacity(distances: np.ndarray) -> np.ndarray:
            return special.ndtr(distances / parameters.edge_width_mm)

        # The image of a closed lid lacks the blurred edge that the eyeball gives it once it opens.
        max_lash_lengths = rest_heights / 2 - parameters.edge_width_mm
        lash_lengths = np.minimum(parameters.lash_length_mm, max_lash_lengths)
        is_shown = compute_opacity(heights - parameters.lash_length_mm)
        is_shown = is_shown * compute_opacity(rest_heights - parameters.lash_length_mm - heights)
        eyeball = is_shown * features[:, None, None] + (1 - is_shown) * parameters.eyeball_feature

        above_margin = heights - rest_heights - upper_travels
        stretched = np.maximum(heights - rest_heights, parameters.rigid_height_mm)
        upper_lid = resample_features(rest_heights + np.minimum(above_margin, stretched))
        lower_lid = resample_features(heights - lower_travels)
        upper_opacity = compute_opacity(above_margin + lash_lengths)
        lower_opacity = compute_opacity(lower_travels + lash_lengths - heights)
        # Each lid's image includes some eyeball at its edge, which the other lid covers.
        with_upper = eyeball + upper_opacity * (upper_lid - eyeball)
        with_lower = eyeball + lower_opacity * (lower_lid - eyeball)
        return np.select(
            [np.minimum(upper_opacity, lower_opacity) > 0.5, upper_opacity > 0.5],
            [np.minimum(with_upper, with_lower), with_upper],
            with_upper + with_lower - eyeball,
        ).astype(np.float32)


def compute_eyeball_feature(contrast: np.ndarray) -> np.ndarray:
    """Compute the difference from the skin, which is in hue for the sclera, else in brightness.

    Parameters
    ----------
    contrast
        Shape (3, ...): log RGB, minus that of the skin.

    Returns
    -------
    np.ndarray
        Shape (...), from 0 on the skin toward 1 on the eyeball and the lashes.
    """
    hue = np.abs(contrast[0] - contrast[2]) / HUE_SCALE
    brightness = np.abs(contrast.mean(axis=0)) / BRIGHTNESS_SCALE
    return np.tanh(np.maximum(hue, brightness))


def _compute_thickness(parameters: DepthModelParameters) -> np.ndarray:
    """Return the mean height of a lid above the eyeball, of shape (column, 1, 1, 1), in mm."""
    is_central = np.exp(-(((COLUMN_POSITIONS - 0.5) / CORNEA_RADIUS) ** 2))[:, None, None, None]
    return parameters.thickness_mm - parameters.corneal_bulge_mm * is_central


def _build_depth_model(
    columns: EyeColumns, parameters: DepthModelParameters
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the change's means, its covariances, and its increase per sigma of upper thickness."""
    heights = np.arange(*ROW_RANGE_MM, parameters.row_spacing_mm)
    above_rest = heights - columns.rest_heights[:, None, None, None]
    upper_travels, lower_travels = columns.travels
    # The fraction of each sample that a lid covers, at rest and under each hypothesis.
    coverages = [
        special.ndtr(distances / parameters.edge_width_mm)
        for distances in (above_rest, above_rest - upper_travels, -heights, lower_travels - heights)
    ]
    upper_at_rest, upper, lower_at_rest, lower = coverages
    upper_band, lower_band = upper - upper_at_rest, (lower - lower_at_rest) * (1 - upper)
    upper_lid, lower_lid = np.maximum(upper, upper_at_rest), np.maximum(lower, lower_at_rest)
    means = _compute_thickness(parameters) * (upper_band + lower_band)
    means -= parameters.advance_per_travel * upper_travels * upper_lid

    def compute_outer(vectors: np.ndarray) -> np.ndarray:
        return vectors[..., None] * vectors[..., None, :]

    upper_sigmas, lower_sigmas = (
        parameters.lid_sigma_mm + rate * np.abs(travels)
        for rate, travels in zip(parameters.sigma_per_travel, columns.travels, strict=True)
    )
    upper_sigmas = upper_sigmas + parameters.sigma_per_height * above_rest.clip(0)
    correlation = np.exp(-(((heights[:, None] - heights) / parameters.lid_correlation_mm) ** 2) / 2)
    covariances = compute_outer(parameters.thickness_sigma_mm * lower_band)
    covariances += compute_outer(lower_lid * lower_sigmas) * correlation
    covariances += (
        compute_outer(upper_lid * upper_sigmas) * correlation
        + compute_outer(parameters.thickness_sigma_mm * upper_band)
        + parameters.offset_sigma_mm**2
    )

    is_edge = np.max(np.broadcast_arrays(*(4 * value * (1 - value) for value in coverages)), axis=0)
    edge_sigmas = parameters.edge_sigma_mm + parameters.edge_sigma_per_travel * abs(upper_travels)
    diagonal = np.arange(len(heights))
    covariances[..., diagonal, diagonal] += (is_edge * edge_sigmas) ** 2
    covariances[..., diagonal, diagonal] += parameters.noise_sigma_mm**2
    return means, covariances, parameters.thickness_sigma_mm * upper_band


def _estimate_stationary_covariance(noise: np.ndarray) -> np.ndarray:
    """Return the (row, row) covariance of (frame, column, row) `noise`, ignoring a few blinks."""
    row_count = noise.shape[-1]
    periodograms = np.abs(np.fft.rfft(noise, 2 * row_count)) ** 2 / row_count
    spectrum = np.median(periodograms.mean(axis=1), axis=0)
    return linalg.toeplitz(np.fft.irfft(spectrum)[:row_count])
