"""Pairwise log-odds that one candidate, rather than another, is the neutral face.

There are two independent sources of evidence:

- Activation. Each candidate is registered non-rigidly to the other, and the motion is fitted by
  non-negative least squares (NNLS) on blendshapes. Muscles only contract, so the motion away from
  the neutral face fits better than its reverse. An expression also bulges the skin outward,
  creases it, and lowers the posterior of the landmark shape model. If the skin does not move,
  the candidate with open eyes is preferred.
- Recurrence. Each candidate is compared by its ICP residual with the modes of the subject's other
  recordings. The neutral face recurs in them, while most expressions do not.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import ndimage

from face4d.face_model.blendshapes import NONNEGATIVE_BLENDSHAPES, compute_eyelid_weights
from face4d.face_model.mean_face import EYE_CENTER, is_within_outline
from face4d.face_model.template_mesh import get_template
from face4d.geometry.depth_maps import blur_gaussian, fill_nearest
from face4d.geometry.pose import Face
from face4d.geometry.rasterizer import FACE_GRID
from face4d.neutral.candidates import Candidate, CandidateFinder, DepthSequence
from face4d.neutral.parameters import ActivationParameters, RecurrenceParameters
from face4d.nonrigid.frame_tracker import FrameTracker
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView
from face4d.nonrigid.landmark_fitting import fit_landmarks
from face4d.nonrigid.rest_shape import RestShape
from face4d.nonrigid.stabilization import remove_rigid_motion
from face4d.rigid.icp import AlignmentTarget, align_to_target
from face4d.utils.errors import DataError
from face4d.utils.least_squares import solve_ridge_nnls

# The region of the template that the blendshape fit uses.
FIT_HALF_WIDTH_MM = 55
FIT_MIN_Y_MM = -72
# The central region of the frontal view, in which creases are measured.
CREASE_HALF_WIDTH_MM = 48
CREASE_HALF_HEIGHT_MM = 68
EYE_SEARCH_RADIUS_MM = 9
"""A lid lies within this distance of the center of the mean face's eye."""


class RecurrenceScorer:
    """The comparison of a recording's candidates with the subject's other recordings.

    Parameters
    ----------
    finder
        The mode search in the recording whose candidates are scored. Its parameters also apply to
        the other recordings.
    other_sequences
        The other recordings. They are not read until the first comparison.
    parameters
        The limits on the residuals, and their conversion to log-odds.
    """

    def __init__(
        self,
        finder: CandidateFinder,
        other_sequences: Iterable[DepthSequence],
        parameters: RecurrenceParameters,
    ) -> None:
        self.finder = finder
        self.other_sequences = other_sequences
        self.parameters = parameters

    def compute_log_odds(self, first: Candidate, second: Candidate) -> float:
        """Compute the log-odds that `first`, rather than `second`, is the neutral face.

        A recording of another person is about equally far from both, and contributes nothing.

        Parameters
        ----------
        first, second
            Candidates of `finder`.

        Returns
        -------
        float
            The log-odds, or 0 if no other recording is usable.
        """
        if not self._mode_point_clouds:
            return 0.0
        parameters = self.parameters
        log_ratios = np.log(self._compute_residuals(second) / self._compute_residuals(first))
        # The ratios are correlated, because all of them contain this recording's errors.
        pooled_ratio = log_ratios.sum() / np.sqrt(len(log_ratios))
        excess = pooled_ratio - np.clip(pooled_ratio, -parameters.dead_zone, parameters.dead_zone)
        log_odds = parameters.ratio_weight * excess
        return float(np.clip(log_odds, -parameters.max_log_odds, parameters.max_log_odds))

    @cached_property
    def _mode_point_clouds(self) -> list[list[np.ndarray]]:
        """The (point, 3) cloud of each mode of each usable other recording."""
        point_clouds = []
        for sequence in self.other_sequences:
            finder = CandidateFinder(sequence, self.finder.parameters)
            try:
                modes = finder.find_candidates()
            except DataError:  # reported when that recording is processed
                continue
            if len(modes) > 1:  # a face that never moves may be holding an expression
                point_clouds.append([self._extract_points(finder, mode) for mode in modes])
        return point_clouds

    def _extract_points(self, finder: CandidateFinder, mode: Candidate) -> np.ndarray:
        """Return the (point, 3) cloud of the center of the face in `mode`, in mm."""
        depth = finder.compute_median_depth(mode)
        x, y = FACE_GRID.xy
        is_used = np.isfinite(depth) & is_within_outline(x, y, self.parameters.outline_scale)
        return np.dstack([*FACE_GRID.rescale(finder.sequence.face_scale).xy, depth])[is_used]

    def _compute_residuals(self, candidate: Candidate) -> np.ndarray:
        """Return the RMS residual between `candidate` and each other recording's nearest mode."""
        grid = FACE_GRID.rescale(self.finder.sequence.face_scale)
        target = AlignmentTarget.from_depth(self.finder.compute_median_depth(candidate), grid)
        max_distance = self.parameters.max_distance_mm
        residuals = [
            min(_compute_icp_residual(points, target, max_distance) for points in point_clouds)
            for point_clouds in self._mode_point_clouds
        ]
        return np.hypot(residuals, self.parameters.residual_floor_mm)


def compute_activation_log_odds(
    first: FrontalView, second: FrontalView, parameters: ActivationParameters
) -> float:
    """Compute the log-odds that `first` is the neutral face and `second` an expression.

    Parameters
    ----------
    first, second
        Frontal views of two candidates, scaled to the mean adult.
    parameters
        The weights of the cues, and the settings of the blendshape fit.

    Returns
    -------
    float
        The log-odds. As the skin's motion between the views vanishes, only the eyes count.
    """
    first_score, motion = _score_neutral_hypothesis(first, second, parameters)
    second_score, _ = _score_neutral_hypothesis(second, first, parameters)
    gain = motion**4 / (motion**4 + parameters.half_gain_motion_mm**4)
    eye_log_odds = compute_open_eye_log_odds(first, second, parameters)
    return gain * (first_score - second_score) + (1 - gain) * eye_log_odds


def compute_open_eye_log_odds(
    first: FrontalView, second: FrontalView, parameters: ActivationParameters
) -> float:
    """Compute the log-odds that an eye is open in `first` and covered by its lid in `second`.

    Parameters
    ----------
    first, second
        Frontal views of two candidates, which differ little outside the eyes.
    parameters
        The scales of a lid, and the largest log-odds.

    Returns
    -------
    float
        Near 0 unless one of the eyes protrudes from its surroundings in only one view.
    """
    change = second.depth - first.depth
    is_valid = np.isfinite(change)
    lid, surroundings = (
        blur_gaussian(np.nan_to_num(change), sigma_mm / VIEW_GRID.pixel_size, is_valid)
        for sigma_mm in parameters.lid_sigmas_mm
    )
    x, y = VIEW_GRID.xy
    is_eye = np.hypot(np.abs(x) - EYE_CENTER[0], y - EYE_CENTER[1]) < EYE_SEARCH_RADIUS_MM
    protrusions = (lid - surroundings)[is_eye & is_valid]
    protrusion_mm = max(protrusions.max(initial=0), protrusions.min(initial=0), key=abs)
    # The cube suppresses the scanner's drift, and the smaller change of a widened eye.
    return float(
        parameters.open_eye_log_odds * np.tanh((protrusion_mm / parameters.lid_protrusion_mm) ** 3)
    )


def _score_neutral_hypothesis(
    neutral: FrontalView, expression: FrontalView, parameters: ActivationParameters
) -> tuple[float, float]:
    """Return the weighted sum of the cues for this assignment, and the RMS motion in mm."""
    landmark_fit = fit_landmarks(neutral)
    rest_shape = RestShape.from_view(neutral, landmark_fit.landmarks)
    tracker = FrameTracker(rest_shape)
    for _ in range(parameters.tracking_iterations):
        displacement, confidence = tracker.track_frame(expression)
    displacement = remove_rigid_motion(displacement[None], rest_shape, confidence[None])[0][0]

    weights = _build_weight_matrices(rest_shape.normals, confidence, parameters.normal_weight)
    blendshapes = _build_unilateral_blendshapes(tracker, parameters)
    design_matrix = (weights @ blendshapes).reshape(displacement.size, -1)
    target = (weights @ displacement[..., None]).ravel()
    forward_residual, reverse_residual = (
        solve_ridge_nnls(design_matrix, sign * target, parameters.ridge_mm)[1] + 1e-9
        for sign in (1, -1)
    )

    bulge = np.mean(confidence * np.vecdot(displacement, rest_shape.normals))
    crease_depth = _measure_crease_depth(neutral.depth, parameters.crease_sigmas_mm)
    score = (
        parameters.blendshape_weight * np.log(reverse_residual / forward_residual)
        + parameters.bulge_weight * bulge
        - parameters.crease_weight * np.log(crease_depth + 1e-9)
        + parameters.shape_prior_weight * landmark_fit.log_posterior
    )
    return float(score), float(np.linalg.norm(target))


def _build_weight_matrices(
    normals: np.ndarray, confidence: np.ndarray, normal_weight: float
) -> np.ndarray:
    """Return the (vertex, 3, 3) weights of the blendshape fit, which excludes the eyelids."""
    x, y = get_template().control_vertices.T
    is_eyelid = compute_eyelid_weights().sum(axis=0) != 0
    is_used = ~is_eyelid & (np.abs(x) < FIT_HALF_WIDTH_MM) & (y > FIT_MIN_Y_MM)
    vertex_weights = np.sqrt(confidence * is_used / max(confidence @ is_used, 1))
    normal_projections = normals[:, :, None] * normals[:, None]
    return vertex_weights[:, None, None] * (np.eye(3) + (normal_weight - 1) * normal_projections)


def _build_unilateral_blendshapes(
    tracker: FrameTracker, parameters: ActivationParameters
) -> np.ndarray:
    """Return the left and right halves of the non-negative blendshapes, as (vertex, 3, shape)."""
    prior = tracker.model
    by_name = dict(zip(prior.blendshape_names, prior.basis.mT, strict=False))
    forehead_lowering = by_name["brow down"] - parameters.forehead_coupling * by_name["brow up"]
    bilateral = np.dstack([*(by_name[name] for name in NONNEGATIVE_BLENDSHAPES), forehead_lowering])
    x, _ = get_template().control_vertices.T
    left_weights = (0.5 + 0.5 * np.tanh(x / parameters.midline_blend_mm))[:, None, None]
    return np.dstack([left_weights * bilateral, (1 - left_weights) * bilateral])


def _measure_crease_depth(depth: np.ndarray, sigmas: tuple[float, float]) -> float:
    """Return the mean absolute difference of Gaussians in the center of a frontal view, in mm."""
    filled_depth = fill_nearest(depth)
    fine, coarse = (blur_gaussian(filled_depth, sigma / VIEW_GRID.pixel_size) for sigma in sigmas)
    x, y = VIEW_GRID.xy
    is_central = (np.abs(x) < CREASE_HALF_WIDTH_MM) & (np.abs(y) < CREASE_HALF_HEIGHT_MM)
    return np.abs(fine - coarse)[is_central].mean()


def _compute_icp_residual(
    points: np.ndarray, target: AlignmentTarget, max_distance: float
) -> float:
    """Return the RMS of the clipped point-to-plane distances after rigid alignment, in mm."""
    pose = align_to_target(points, target, Face(np.zeros(3), np.eye(3)))[0]
    aligned = pose.to_face(points)
    pixels = target.grid.to_pixel_coordinates(aligned)
    normal_z, depth = (
        ndimage.map_coordinates(target.surface[..., channel], pixels, order=1, cval=np.nan)
        for channel in (2, 3)
    )
    distances = np.minimum(np.abs(depth - aligned[:, 2]) * normal_z, max_distance)
    distances = distances[np.isfinite(distances)]
    return float(np.sqrt(np.mean(distances**2))) if len(distances) else max_distance
