"""The tracker's input: an orthographic depth and color image of a frame, at two scales.

A frame is rendered from the front of the face, at the size of the mean face. Each scale level holds
the smoothed depth and a difference of Gaussians of the log luminance. That band-pass filter removes
shading and exposure, and leaves the texture that moves with the skin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from face4d.geometry.depth_maps import compute_median_map, fill_nearest
from face4d.geometry.mesh import Mesh
from face4d.geometry.pose import Face
from face4d.geometry.rasterizer import FACE_GRID, Grid
from face4d.geometry.rendering import render_mesh
from face4d.nonrigid.convolution import convolve_gaussian

VIEW_GRID = Grid(row_count=232, column_count=168, pixel_size=1.0, center_y=-15.0)
"""The pixels of every view, with a margin for raised brows and a wide-open jaw."""
COARSE, FINE = range(2)
"""Indices of the scale levels."""
DEPTH, LUMINANCE = range(2)
"""Indices of the channels of a level."""
LUMINANCE_WEIGHTS = np.array([0.3, 0.6, 0.1], np.float32)
"""The contributions of red, green and blue to luminance."""


@dataclass(frozen=True)
class ViewParameters:
    """Parameters of the rendering and filtering of a `FrontalView`."""

    depth_range_mm: tuple[float, float] = (-120.0, 25.0)
    """The far and near clipping planes. Surfaces outside them are not part of the face."""
    fine_sigma_mm: float = 0.7
    """Gaussian smoothing of the fine level."""
    coarse_sigma_mm: float = 2.3
    """Gaussian smoothing of the coarse level, which also limits the fine luminance band."""
    illumination_sigma_mm: float = 7.0
    """Luminance variation above this scale is illumination, and is removed at the coarse level."""
    black_level: float = 8.0
    """Added to intensities (0 to 255) before the logarithm, which would amplify noise in shadow."""
    half_reliability_degrees: float = 10.0
    """The head rotation at which `FrontalView.reliability` is 0.5. It is tuned so that a rigid
    mannequin, recorded with a phone, shows no motion."""


DEFAULT_VIEW = ViewParameters()


@dataclass(frozen=True)
class FrontalView:
    """One frame on `VIEW_GRID`, in view coordinates."""

    depth: np.ndarray
    """Shape (row, column), in mm. NaN where there is no surface."""
    color: np.ndarray | None = None
    """RGB from 0 to 255, of shape (row, column, 3)."""
    view_direction: tuple[float, float, float] = (0.0, 0.0, 1.0)
    """The unit vector toward the scanner."""
    landmarks: np.ndarray | None = None
    """The dataset's landmarks, in any scheme, of shape (landmark, 3), in mm."""
    parameters: ViewParameters = DEFAULT_VIEW
    """The parameters of `levels` and `reliability`."""
    is_occluded: np.ndarray | None = None
    """Shape (row, column): the pixels that `mask_occluders` invalidated."""

    @classmethod
    def from_mesh(
        cls,
        mesh: Mesh,
        camera: Face,
        images: list[np.ndarray] | None = None,
        parameters: ViewParameters = DEFAULT_VIEW,
    ) -> Self:
        """Render a scan.

        Parameters
        ----------
        mesh
            The scan, in its own coordinates.
        camera
            The transform to view coordinates.
        images
            The decoded texture images of `mesh`, if it has any.
        parameters
            The clipping planes and filter scales.

        Returns
        -------
        FrontalView
            A view without landmarks, whose `view_direction` is frontal.
        """
        depth, color = render_mesh(mesh, camera, VIEW_GRID, images, *parameters.depth_range_mm)
        return cls(depth, color, parameters=parameters)

    @classmethod
    def from_depth_map(cls, depth: np.ndarray, parameters: ViewParameters = DEFAULT_VIEW) -> Self:
        """Upsample a depth map from the coarser `FACE_GRID` by cubic interpolation.

        Parameters
        ----------
        depth
            Shape (row, column), in mm at the size of the mean face. NaN marks missing pixels.
        parameters
            The filter scales.

        Returns
        -------
        FrontalView
            A view without color.
        """
        pixels = FACE_GRID.to_pixel_coordinates(np.dstack(VIEW_GRID.xy))
        is_valid = ndimage.map_coordinates(np.isfinite(depth).astype(float), pixels, order=1) > 0.6
        resampled = ndimage.map_coordinates(fill_nearest(depth), pixels, np.float32, mode="nearest")
        return cls(np.where(is_valid, resampled, np.nan), parameters=parameters)

    @classmethod
    def from_median(cls, views: Sequence[FrontalView]) -> Self:
        """Combine views by their per-pixel median, which suppresses noise and occasional blinks.

        Parameters
        ----------
        views
            Views of the same expression, with the same parameters.

        Returns
        -------
        FrontalView
            The median view. It has color if most of `views` do, and landmarks if any does.
        """
        depths = np.array([view.depth for view in views])
        colors = [
            np.where(np.isfinite(view.depth)[..., None], view.color, np.float32(np.nan))
            for view in views
            if view.color is not None
        ]
        has_color = 2 * len(colors) > len(views)
        landmarks = [view.landmarks for view in views if view.landmarks is not None]
        return cls(
            compute_median_map(depths),
            np.nan_to_num(compute_median_map(colors)) if has_color else None,
            landmarks=np.median(landmarks, axis=0) if landmarks else None,
            parameters=views[0].parameters,
        )

    def mask_occluders(self, is_occluded: np.ndarray | None) -> Self:
        """Invalidate the pixels of occluders that are fixed to the head.

        Parameters
        ----------
        is_occluded
            Boolean mask of shape (row, column), or None if there are no occluders.

        Returns
        -------
        FrontalView
            A view whose depth is NaN at those pixels.
        """
        if is_occluded is None:
            return self
        depth = np.where(is_occluded, np.float32(np.nan), self.depth)
        return replace(self, depth=depth, is_occluded=is_occluded)

    @property
    def reliability(self) -> float:
        """The weight of this view's evidence, from 1 when frontal toward 0 as the head rotates.

        Systematic scanner errors and illumination change with the rotation from the neutral pose.
        """
        angle = np.degrees(np.arccos(min(self.view_direction[2], 1)))
        return float(1 / (1 + (angle / self.parameters.half_reliability_degrees) ** 2))

    @property
    def log_luminance(self) -> np.ndarray:
        """The logarithm of the luminance, of shape (row, column). It requires `color`."""
        luminance = np.asarray(self.color, np.float32) @ LUMINANCE_WEIGHTS
        return np.log(luminance + self.parameters.black_level)

    @property
    def log_color(self) -> np.ndarray:
        """The logarithm of RGB, of shape (3, row, column). It requires `color`."""
        channels = np.moveaxis(np.asarray(self.color, np.float32), -1, 0)
        return np.log(channels + self.parameters.black_level)

    @cached_property
    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The `COARSE` and `FINE` images, each of shape (channel, row, column).

        `DEPTH` is in mm, and NaN where it is invalid. `LUMINANCE` is the band-passed log
        luminance, or 0 without color.
        """
        fine_mm, coarse_mm = self.parameters.fine_sigma_mm, self.parameters.coarse_sigma_mm
        is_valid = np.isfinite(self.depth)
        mask, depth = is_valid.astype(np.float32), np.where(is_valid, self.depth, np.float32(0))

        @cache
        def compute_normalizer(sigma: float) -> np.ndarray:
            return 1 / (convolve_gaussian(mask, sigma) + np.float32(1e-12))

        def smooth_image(image: np.ndarray, sigma_mm: float) -> np.ndarray:
            """Apply normalized convolution to an image that is 0 at invalid pixels."""
            sigma = sigma_mm / VIEW_GRID.pixel_size
            return convolve_gaussian(image, sigma) * compute_normalizer(sigma)

        coarse, fine = np.zeros((2, 2, *is_valid.shape), np.float32)
        coarse[DEPTH] = np.where(is_valid, smooth_image(depth, coarse_mm), np.nan)
        # At the edge of a hole the kernel is one-sided, and its bias would appear as motion.
        fine[DEPTH] = np.where(_erode_mask(is_valid), smooth_image(depth, fine_mm), np.nan)
        if self.color is not None:
            log_luminance = self.log_luminance * mask
            fine_scale, coarse_scale, illumination = (
                smooth_image(log_luminance, sigma_mm)
                for sigma_mm in (fine_mm, coarse_mm, self.parameters.illumination_sigma_mm)
            )
            coarse[LUMINANCE] = coarse_scale - illumination
            fine[LUMINANCE] = fine_scale - coarse_scale
        return coarse, fine


def sample_image(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate an image on `VIEW_GRID` bilinearly, repeating its edge pixels outside the grid.

    Parameters
    ----------
    image
        Shape (row, column).
    points
        View coordinates of shape (..., 2) or (..., 3), in mm. Depth is ignored.

    Returns
    -------
    np.ndarray
        Values of shape (...), as float32.
    """
    return ndimage.map_coordinates(
        image, VIEW_GRID.to_pixel_coordinates(points), np.float32, order=1, mode="nearest"
    )


def _erode_mask(mask: np.ndarray) -> np.ndarray:
    """Return `ndimage.binary_erosion(mask)`, in a tenth of the time."""
    eroded = np.zeros_like(mask)
    eroded[1:-1, 1:-1] = mask[1:-1, 1:-1] & mask[:-2, 1:-1] & mask[2:, 1:-1]
    eroded[1:-1, 1:-1] &= mask[1:-1, :-2] & mask[1:-1, 2:]
    return eroded
