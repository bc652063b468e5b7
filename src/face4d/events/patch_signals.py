"""The detector's input: the skin's displacement, pooled into patches by Gaussian kernels.

A few dozen patches lie on a regular grid over the left half of the template, and are mirrored to
the right half. Pooling also measures the closure of each eye and detects occlusion: skin that faces
the scanner and yet has low confidence.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from face4d.events.parameters import (
    DEFAULT_EVENT_PARAMETERS,
    EventParameters,
    OcclusionParameters,
    PatchParameters,
)
from face4d.face_model.blendshapes import (
    NONNEGATIVE_BLENDSHAPES,
    build_blendshapes,
    build_jaw_blendshape,
    compute_eyelid_weights,
    compute_vertex_mobility,
)
from face4d.face_model.confidence import is_tracked
from face4d.face_model.landmarks import (
    LID_CONTOURS,
    LOWER_LIP_EDGE,
    UPPER_LIP_EDGE,
    compute_apertures,
)
from face4d.face_model.mean_face import compute_mean_face_depth
from face4d.face_model.template_mesh import get_template
from face4d.geometry.mesh import compute_vertex_normals

# The extent of the patch grid on the template. Nearer the rim, skin is seen at a grazing angle and
# its visibility is intermittent.
GRID_HALF_WIDTH_MM = 56.0
GRID_HALF_HEIGHT_MM = 72.0
KERNEL_CUTOFF = 0.01
"""The fraction of its peak below which the pooling kernel is truncated."""
MIN_EYE_OPENING_MM = 6.0
"""The closure of an eye that is narrower at rest is relative to this, which limits its noise."""
OUTWARD_SIGNS = np.array([[[1, 1, 1]], [[-1, 1, 1]]], np.float32)
"""The (side, 1, 3) factors that make x point away from the midline."""


@dataclass(frozen=True)
class PatchSignals:
    """The pooled motion of one recording. Side 0 is the subject's left."""

    displacements: np.ndarray
    """Shape (frame, side, patch, 3), in mm on a face of mean adult size, with x pointing outward.

    NaN where the confidence is low or an occlusion is near.
    """
    eye_closures: np.ndarray
    """Shape (frame, side), from 0 for the neutral opening to 1. NaN where the confidence is low."""
    occlusion: np.ndarray
    """The occluded fraction of the face, of shape (frame,)."""


def pool_patch_signals(
    rest_vertices: np.ndarray,
    face_scale: float,
    chunks: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]],
    parameters: EventParameters = DEFAULT_EVENT_PARAMETERS,
) -> PatchSignals:
    """Pool the tracked control vertices into patches, one chunk of frames at a time.

    Parameters
    ----------
    rest_vertices
        The control vertices of the neutral face, of shape (vertex, 3), in mm.
    face_scale
        The size of the face relative to the mean adult's.
    chunks
        For consecutive chunks of frames: the (frame, vertex, 3) positions in mm, their
        (frame, vertex) confidence, and the (frame, 3) unit vectors toward the scanner.
    parameters
        The same parameters as for `detect_events`. `patches` and `occlusion` apply here.

    Returns
    -------
    PatchSignals
        The signals of all frames.
    """
    patches = parameters.patches
    pooling = _build_pooling_matrices(patches)
    normals = compute_vertex_normals(rest_vertices, get_template().control_triangles)
    jaw_blendshape = build_jaw_blendshape(rest_vertices / face_scale)
    displacements, eye_closures, missing_fractions = [], [], []
    max_coverage = np.zeros(pooling.shape[:2])
    for vertices, confidence, view_directions in chunks:
        is_valid = is_tracked(confidence)
        coverage = (is_valid @ pooling.mT).swapaxes(0, 1)
        max_coverage = np.maximum(max_coverage, coverage.max(axis=0))

        motion = (vertices - rest_vertices) / np.float32(face_scale)
        motion = _remove_jaw_closing(motion, jaw_blendshape, patches.lip_jitter_mm)
        sums = pooling @ (motion * is_valid[..., None])[:, None] * OUTWARD_SIGNS
        normalizer = np.where(coverage > patches.min_coverage, coverage, np.nan)
        displacements.append(sums / normalizer[..., None])
        eye_closures.append(_measure_eye_closures(vertices, is_valid, rest_vertices, face_scale))

        is_facing = view_directions @ normals.T > parameters.occlusion.min_facing_cosine
        is_dropped = _mask_dropped_chin(vertices, rest_vertices, face_scale, parameters.occlusion)
        is_missing = ~is_valid & is_facing & ~is_dropped & is_valid.any(axis=1, keepdims=True)
        missing_fractions.append((is_missing @ pooling.mT).swapaxes(0, 1))

    # Skin that the scanner never captures, such as a beard, is not an occlusion.
    occluded = (np.concatenate(missing_fractions) - (1 - max_coverage)).clip(0).astype(np.float32)
    occlusion, is_unreliable = _detect_occlusion(occluded, parameters)
    pooled = np.concatenate(displacements)
    pooled[is_unreliable] = np.nan
    return PatchSignals(pooled.astype(np.float32), np.concatenate(eye_closures), occlusion)


@cache
def compute_patch_centers(parameters: PatchParameters) -> np.ndarray:
    """Compute the grid points on the left half of the template that lie on pooled skin.

    Parameters
    ----------
    parameters
        The spacing of the grid, and the margin around the eyelids.

    Returns
    -------
    np.ndarray
        Template coordinates of shape (patch, 2), in mm.
    """
    spacing = parameters.spacing_mm
    x, y = np.mgrid[
        spacing / 2 : GRID_HALF_WIDTH_MM : spacing,
        -GRID_HALF_HEIGHT_MM:GRID_HALF_HEIGHT_MM:spacing,
    ].reshape(2, -1)
    grid_points = np.column_stack([x, y])
    pooled_vertices = get_template().control_vertices[_mask_pooled_vertices(parameters)]
    return grid_points[cdist(grid_points, pooled_vertices).min(axis=1) < spacing / 2]


@cache
def compute_patch_weights(parameters: PatchParameters) -> np.ndarray:
    """Compute weights under which a frame's norm is its RMS displacement over the mobile skin.

    Parameters
    ----------
    parameters
        The patch layout, and the weight of forward motion.

    Returns
    -------
    np.ndarray
        Shape (patch, 3), for both sides.
    """
    mobility = _build_pooling_matrices(parameters)[0] @ compute_vertex_mobility()
    patch_weights = mobility / np.sqrt(2 * mobility @ mobility)
    return np.outer(patch_weights, [1, 1, parameters.depth_weight]).astype(np.float32)


@cache
def build_muscle_basis(parameters: PatchParameters) -> np.ndarray:
    """Pool the blendshapes of the mean face's muscles into weighted patches of one side.

    Parameters
    ----------
    parameters
        The patch layout, and the weight of forward motion.

    Returns
    -------
    np.ndarray
        Shape (3 * patch, muscle), with columns of unit norm.
    """
    xy = get_template().control_vertices
    vertices = np.column_stack([xy, compute_mean_face_depth(*xy.T)])
    blendshapes = build_blendshapes(vertices, bone_slope=np.zeros_like(xy))
    muscles = np.array([blendshapes[name] for name in NONNEGATIVE_BLENDSHAPES])
    pooled = _build_pooling_matrices(parameters)[0] @ muscles * compute_patch_weights(parameters)
    basis = pooled.reshape(len(muscles), -1).T
    return basis / np.linalg.norm(basis, axis=0)


@cache
def _build_pooling_matrices(parameters: PatchParameters) -> np.ndarray:
    """Return the (side, patch, vertex) weights, which sum to 1 over the vertices."""
    template = get_template()
    distances = cdist(compute_patch_centers(parameters), template.control_vertices)
    sigma = parameters.relative_sigma * parameters.spacing_mm
    kernels = np.exp(-((distances / sigma) ** 2) / 2)
    kernels *= _mask_pooled_vertices(parameters) & (kernels > KERNEL_CUTOFF)
    left = kernels / kernels.sum(axis=1, keepdims=True)
    return np.array([left, left[:, template.mirror_indices]], np.float32)


def _mask_pooled_vertices(parameters: PatchParameters) -> np.ndarray:
    """Return the mask of the control vertices that lie away from the upper eyelids."""
    vertices = get_template().control_vertices
    eyelid_vertices = vertices[compute_eyelid_weights().any(axis=0)]
    return cdist(vertices, eyelid_vertices).min(axis=1) > parameters.eyelid_margin_mm


def _remove_jaw_closing(
    motion: np.ndarray, jaw_blendshape: np.ndarray, lip_jitter: float
) -> np.ndarray:
    """Cancel jaw motion that only closes lips that are parted on the neutral face."""
    upper, lower = UPPER_LIP_EDGE[0], LOWER_LIP_EDGE[0]
    closing = np.maximum(motion[:, lower, 1] - motion[:, upper, 1] - lip_jitter, 0)
    opening_per_unit = jaw_blendshape[upper, 1] - jaw_blendshape[lower, 1]
    # The lips' edges are noisy, so no more is canceled than the entire jaw shows.
    jaw_closing = -np.tensordot(motion, jaw_blendshape, 2) / np.vdot(jaw_blendshape, jaw_blendshape)
    weights = np.minimum(closing / opening_per_unit, jaw_closing.clip(0))
    return motion + np.multiply.outer(weights, jaw_blendshape)


def _measure_eye_closures(
    vertices: np.ndarray, is_valid: np.ndarray, rest_vertices: np.ndarray, face_scale: float
) -> np.ndarray:
    """Return the upper lids' (frame, side) descent over the neutral gap, or NaN if it is invalid.

    The lower lid is left out, since it rises in a smile, and hardly moves in a blink.
    """
    upper_lids = LID_CONTOURS[:, 0, 1:3]
    rest_gaps = compute_apertures(rest_vertices[None], face_scale)[0, :2]
    descents = (rest_vertices[upper_lids, 1] - vertices[:, upper_lids, 1]).mean(axis=2)
    closures = descents / np.maximum(rest_gaps, MIN_EYE_OPENING_MM * face_scale)
    return np.where(is_valid[:, upper_lids].all(axis=2), closures, np.nan)


def _mask_dropped_chin(
    vertices: np.ndarray,
    rest_vertices: np.ndarray,
    face_scale: float,
    parameters: OcclusionParameters,
) -> np.ndarray:
    """Return the (frame, vertex) mask of skin that an open jaw may have moved out of the scan."""
    y, rest_y = vertices[..., 1] / face_scale, rest_vertices[:, 1] / face_scale
    return (y < rest_y - parameters.jaw_drop_mm) & (y < rest_y.min() + parameters.chin_region_mm)


def _detect_occlusion(
    occluded_fractions: np.ndarray, parameters: EventParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's occluded fraction, and the (frame, side, patch) mask near occlusions."""
    thresholds = parameters.occlusion
    occlusion = occluded_fractions.mean(axis=(1, 2))
    occlusion[occlusion < thresholds.min_face_fraction] = 0
    is_occluded = (occluded_fractions > thresholds.min_patch_fraction).reshape(len(occlusion), -1)
    is_occluded &= (occlusion > 0)[:, None]

    # Dilate by the margin in space, and by one frame in time.
    left_centers = compute_patch_centers(parameters.patches)
    centers = np.vstack([left_centers, left_centers * [-1, 1]])
    is_neighbor = cdist(centers, centers) <= thresholds.margin_mm
    is_unreliable = ndimage.maximum_filter1d(is_occluded @ is_neighbor, 3, axis=0)
    return occlusion, is_unreliable.reshape(occluded_fractions.shape)
