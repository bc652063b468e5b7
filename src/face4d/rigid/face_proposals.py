"""Candidate head positions in a depth camera's scene, from a pretrained face detector.

The scene's depth is shaded, and the detector runs on a pyramid of overlapping tiles, each in four
orientations. Sizes in the image are angular, so no length unit is assumed. Color is not used: it
may be absent, and a photograph on a wall is not a face.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from face4d.geometry.camera_view import CameraView
from face4d.geometry.depth_maps import blur_gaussian
from face4d.geometry.rasterizer import Grid, rasterize
from face4d.geometry.rendering import shade_as_skin
from face4d.networks.crops import Box
from face4d.networks.face_detector import INPUT_SIZE, Detection, detect_faces
from face4d.rigid.parameters import ProposalParameters

_DETECTION_SIZE_MM = 150.0
"""The side of the detector's square on a typical adult's face."""


class Proposal(NamedTuple):
    """A position at which the detector sees a face. Its orientation would be unreliable."""

    position: np.ndarray
    """A point on the face, of shape (3,), in scan coordinates."""
    scale: float
    """The approximate millimeters per scan unit that give the face a typical adult's size."""
    score: float
    """The detector's logit, less a penalty for the distance from the camera."""


def propose_faces(view: CameraView, parameters: ProposalParameters) -> list[Proposal]:
    """Find the likeliest faces in a scene. Most are false, and must be verified.

    Parameters
    ----------
    view
        The scene.
    parameters
        The tiling, the shading and the selection.

    Returns
    -------
    list of Proposal
        Distinct positions, in order of decreasing score.
    """
    tile_sizes = [parameters.min_tile_size]
    while tile_sizes[-1] < view.field_size.min():
        tile_sizes.append(tile_sizes[-1] * parameters.tile_size_ratio)
    candidates = [
        candidate for size in tile_sizes for candidate in _iter_candidates(view, size, parameters)
    ]
    proposals: list[Proposal] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        if not any(_is_duplicate(candidate, other, parameters) for other in proposals):
            proposals.append(candidate)
    return proposals


def are_similar_scales(scale: float, other_scale: float, parameters: ProposalParameters) -> bool:
    """Test whether two scales differ by no more than the detector's error.

    Parameters
    ----------
    scale, other_scale
        Millimeters per scan unit.
    parameters
        Supplies the tolerance.

    Returns
    -------
    bool
        True if both may belong to one face.
    """
    return max(scale / other_scale, other_scale / scale) < parameters.max_scale_ratio


def _is_duplicate(proposal: Proposal, other: Proposal, parameters: ProposalParameters) -> bool:
    """Test whether two proposals have about the same position and size."""
    distance = np.linalg.norm(proposal.position - other.position) * proposal.scale
    return distance < parameters.suppression_radius_mm and are_similar_scales(
        proposal.scale, other.scale, parameters
    )


def _iter_candidates(
    view: CameraView, tile_size: float, parameters: ProposalParameters
) -> Iterator[Proposal]:
    """Yield every detection at one level of the pyramid."""
    pixel_size = tile_size / INPUT_SIZE
    column_count, row_count = (
        max(math.ceil(size / pixel_size), INPUT_SIZE) for size in view.field_size
    )
    grid = Grid(row_count, column_count, pixel_size)
    log_depth, _ = rasterize(view.vertices, view.triangles, grid)
    coordinates = np.dstack([*grid.xy, log_depth])
    for quarter_turn_count in range(4):
        rotated = np.rot90(coordinates, quarter_turn_count)
        image = _shade_scene(rotated[..., 2].astype(np.float32) / pixel_size, parameters)
        for detection in _detect_in_tiles(image[::-1], parameters):
            # The median of the eyes, the nose tip and the mouth, of which one may miss the face.
            pixels = detection.keypoints[:4, ::-1].round().astype(int)
            rows, columns = pixels.clip(0, np.subtract(image.shape[:2], 1)).T
            points = rotated[::-1][rows, columns]
            if np.isfinite(points[:, 2]).sum() >= 3:
                position = view.to_scan(np.nanmedian(points, axis=0))
                depth = abs(position[2])
                scale = _DETECTION_SIZE_MM / (detection.size * pixel_size * depth)
                score = detection.logit - parameters.distance_penalty * np.log(depth)
                yield Proposal(position, scale, score)


def _shade_scene(depth: np.ndarray, parameters: ProposalParameters) -> np.ndarray:
    """Return RGB of a depth map in pixels, with ambient occlusion by unsharp masking."""
    is_valid = np.isfinite(depth)
    fine, coarse = (
        blur_gaussian(np.nan_to_num(depth), sigma, is_valid) for sigma in parameters.shading_sigmas
    )
    is_filled = blur_gaussian(is_valid, parameters.shading_sigmas[0]) > parameters.min_fill_weight
    image = shade_as_skin(np.where(is_filled, fine, np.nan), pixel_size=1)
    occlusion = (parameters.occlusion_strength * (fine - coarse)).clip(*parameters.occlusion_range)
    return image * np.exp(occlusion - parameters.occlusion_range[1])[..., None]


def _detect_in_tiles(image: np.ndarray, parameters: ProposalParameters) -> Iterator[Detection]:
    """Run the detector on overlapping tiles that cover `image`."""
    image, stride = np.ascontiguousarray(image, np.float32), parameters.tile_stride * INPUT_SIZE
    centers = [
        np.linspace(0, length - INPUT_SIZE, math.ceil((length - INPUT_SIZE) / stride) + 1)
        + (INPUT_SIZE - 1) / 2
        for length in image.shape[:2]
    ]
    for y, x in product(*centers):
        yield from detect_faces(image, Box((x, y), INPUT_SIZE), parameters.min_logit)
