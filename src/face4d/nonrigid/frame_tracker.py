"""Coarse-to-fine Gauss-Newton non-rigid registration of the template to each frame.

Every frame is registered to the neutral view, so errors do not accumulate. The previous frame
provides only the initial estimate. The steps for one frame are:

1. Fit the blendshape weights alone, at the coarse level.
2. Periodically, and after a sudden change, restart that fit from the neutral face at several jaw
   openings (multi-start), and keep the distinct results whose cost is competitive.
3. If the face moved or a restart was kept, refine each hypothesis at the coarse level with the
   residual field, and select the one with the lowest cost.
4. Refine the weights and the residual field at the fine level.
5. Derive each vertex's confidence from the residuals.

Each fit is iteratively reweighted Gauss-Newton with over-relaxation.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import special

from face4d.face_model.template_mesh import build_triangle_pooling_matrix
from face4d.nonrigid.data_term import (
    DEFAULT_COARSE_DATA_TERM,
    DEFAULT_FINE_DATA_TERM,
    DataTerm,
    DataTermParameters,
    Linearization,
)
from face4d.nonrigid.deformation import Deformation, DeformationModel
from face4d.nonrigid.eyelids import compute_eyelid_masks
from face4d.nonrigid.frontal_view import COARSE, FINE, FrontalView
from face4d.nonrigid.landmark_term import (
    DEFAULT_LANDMARK_TERM,
    INNER_LANDMARKS,
    LandmarkTerm,
    LandmarkTermParameters,
)
from face4d.nonrigid.linalg import multiply_blocks
from face4d.nonrigid.prior import (
    DEFAULT_PRIOR,
    PriorParameters,
    compute_normal_scales,
    compute_prior,
)
from face4d.nonrigid.rest_shape import RestShape
from face4d.nonrigid.solver import (
    DEFAULT_SOLVER,
    NormalEquations,
    SchurPreconditioner,
    SolverParameters,
    solve_blendshape_step,
    solve_gauss_newton_step,
)


@dataclass(frozen=True)
class FrameTrackerParameters:
    """Parameters of `FrameTracker`. A step or a motion is measured by its robust maximum norm."""

    # The terms of the energy, and the algorithms that the tracker calls.
    coarse_data_term: DataTermParameters = DEFAULT_COARSE_DATA_TERM
    fine_data_term: DataTermParameters = DEFAULT_FINE_DATA_TERM
    landmark_term: LandmarkTermParameters = DEFAULT_LANDMARK_TERM
    prior: PriorParameters = DEFAULT_PRIOR
    solver: SolverParameters = DEFAULT_SOLVER

    # Gauss-Newton iteration.
    max_blendshape_iterations: int = 6
    """The iteration limit of a fit of the weights alone."""
    max_coarse_iterations: int = 2
    """The iteration limit of a refinement at the coarse level."""
    max_fine_iterations: int = 6
    """The iteration limit of a refinement at the fine level."""
    coarse_tolerance_mm: float = 0.5
    """A fit at the coarse level has converged when its step is smaller than this."""
    fine_tolerance_mm: float = 0.15
    """A fit at the fine level has converged when its step is smaller than this."""
    fast_motion_tolerance_divisor: float = 2.5
    """Divides the fine tolerance after fast motion, or convergence would lag into later frames."""
    over_relaxation: float = 1.45
    """Scales each step. IRLS steps are too short, since large residuals have small weights."""
    norm_rank: int = 20
    """The robust maximum norm is the coordinate of this rank, which ignores noisy lip edges."""
    max_preconditioner_distance_mm: float = 2.0
    """The normal equations are factorized again after this much motion."""

    # Multi-start.
    restart_interval: int = 8
    """The number of frames between periodic restarts."""
    restart_cost_ratio: float = 1.15
    """A change is sudden if the blendshape fit's cost grows by this factor in one frame."""
    restart_motion_mm: float = 3.0
    """A change is also sudden if the blendshape fit moves this far in one frame."""
    restart_jaw_weights: tuple[float, ...] = (0.0, 0.8, 1.6, 2.4, 3.2)
    """Initial jaw openings up to the widest. The fit converges across their 11 mm spacing."""
    max_hypothesis_cost_ratio: float = 1.08
    """A blendshape fit is approximate, so a restart within this factor of the best is kept."""
    min_hypothesis_distance_mm: float = 4.0
    """Fits that differ by more than this at a landmark would converge to different minima."""

    # Confidence. Skin that exceeds either scale is probably occluded.
    confidence_depth_scale_mm: float = 1.5
    """The scale of a triangle's point-to-plane distances at which its confidence is halved."""
    confidence_residual_field_mm: float = 10.0
    """The displacement beyond the blendshapes at which a vertex's confidence is halved."""


DEFAULT_FRAME_TRACKER = FrameTrackerParameters()


class _Fit(NamedTuple):
    """The result of a Gauss-Newton minimization."""

    deformation: Deformation
    linearization: Linearization
    """The data terms before the last step."""
    cost: float
    """The cost of `linearization`, plus the prior's cost of `deformation`."""


class FrameTracker:
    """A stateful tracker of consecutive frames of one subject.

    It can start at any frame, and recovers after a gap.

    Parameters
    ----------
    rest_shape
        The subject's template and neutral view.
    parameters
        The terms of the energy, and the schedule of its minimization.

    Attributes
    ----------
    model
        The subject's deformation model.
    fit_residuals
        Shape (2, control_vertex), in mm, for the last frame: the local scale of the point-to-plane
        distances, and the length of the residual field.
    landmark_term
        The attachment of the dataset's landmarks, or None if it has none.
    """

    def __init__(
        self, rest_shape: RestShape, parameters: FrameTrackerParameters = DEFAULT_FRAME_TRACKER
    ) -> None:
        self.parameters = parameters
        self.model = DeformationModel(rest_shape, compute_normal_scales(parameters.prior))
        self._is_visible = rest_shape.is_visible[: len(rest_shape.control_vertices)]
        skin_mask = 1 - compute_eyelid_masks().sum(axis=0)
        self._data_terms = (
            DataTerm.from_rest_shape(rest_shape, skin_mask, COARSE, parameters.coarse_data_term),
            DataTerm.from_rest_shape(rest_shape, skin_mask, FINE, parameters.fine_data_term),
        )
        self.landmark_term: LandmarkTerm | None = None
        if rest_shape.view.landmarks is not None:
            self.landmark_term = LandmarkTerm.from_rest_shape(
                rest_shape, rest_shape.view.landmarks, parameters.landmark_term
            )
        jaw_index = self.model.blendshape_names.index("jaw open")
        is_jaw = np.arange(len(self.model.basis)) == jaw_index
        self._restart_points = [
            self.model.evaluate_blendshapes(np.float32(weight) * is_jaw)
            for weight in parameters.restart_jaw_weights
        ]

        self.fit_residuals = np.zeros((2, len(self._is_visible)), np.float32)
        self._frame_count = 0
        self._previous_deformation = self.model.zero
        self._previous_cost = 0.0
        self._previous_motion_mm = 0.0
        self._preconditioners: dict[int, SchurPreconditioner] = {}

    def track_frame(self, view: FrontalView) -> tuple[np.ndarray, np.ndarray]:
        """Register the template to the next frame.

        Parameters
        ----------
        view
            The frame, after rigid alignment.

        Returns
        -------
        displacement : np.ndarray
            Displacement from the rest shape, of shape (control_vertex, 3), in mm.
        confidence : np.ndarray
            Shape (control_vertex,), from 0 to 1.
        """
        return self._report_fit(self._register_frame(view))

    @property
    def deformation(self) -> Deformation:
        """The result for the last frame of `track_frame`."""
        return self._previous_deformation

    def refit_frame(self, view: FrontalView, initial: Deformation) -> tuple[np.ndarray, np.ndarray]:
        """Register one frame from the neutral face and from `initial`, and keep the better fit.

        Parameters
        ----------
        view
            Any frame, after rigid alignment.
        initial
            Another tracker's `deformation` for that frame.

        Returns
        -------
        displacement, confidence : np.ndarray
            As for `track_frame`.
        """
        parameters, get_cost = self.parameters, attrgetter("cost")
        restart = min((self._fit_blendshapes(view, x) for x in self._restart_points), key=get_cost)
        coarse = self._refine_fit(view, restart.deformation, COARSE, parameters.coarse_tolerance_mm)
        tolerance_mm = parameters.fine_tolerance_mm / parameters.fast_motion_tolerance_divisor
        starts = coarse.deformation, initial
        fit = min((self._refine_fit(view, x, FINE, tolerance_mm) for x in starts), key=get_cost)
        return self._report_fit(fit)

    def _report_fit(self, fit: _Fit) -> tuple[np.ndarray, np.ndarray]:
        """Update `fit_residuals`, and return the displacement and the confidence."""
        self.fit_residuals = np.array([self._pool_depth_scales(fit), self._measure_residual(fit)])
        return fit.deformation.displacement, self._compute_confidence(fit)

    def _register_frame(self, view: FrontalView) -> _Fit:
        """Minimize the energy from coarse to fine, and update the state for the next frame."""
        parameters, previous = self.parameters, self._previous_deformation
        blendshape_fit = self._fit_blendshapes(view, previous)
        motion_mm = self._compute_distance(blendshape_fit.deformation, previous)
        is_sudden = (
            blendshape_fit.cost > parameters.restart_cost_ratio * self._previous_cost
            or motion_mm > parameters.restart_motion_mm
        )
        hypotheses = [blendshape_fit.deformation]
        if is_sudden or self._frame_count % parameters.restart_interval == 0:
            hypotheses += self._find_alternatives(view, blendshape_fit.deformation, is_sudden)

        # Skin that was already moving may leave the fine level's basin of convergence, even if
        # the blendshapes detect little motion.
        is_fast = motion_mm + self._previous_motion_mm > 2 * parameters.coarse_tolerance_mm
        initial, fine_tolerance_mm = previous, parameters.fine_tolerance_mm
        if is_fast or len(hypotheses) > 1:
            coarse_fits = [
                self._refine_fit(view, hypothesis, COARSE, parameters.coarse_tolerance_mm)
                for hypothesis in hypotheses
            ]
            initial = min(coarse_fits, key=attrgetter("cost")).deformation
            fine_tolerance_mm /= parameters.fast_motion_tolerance_divisor
        fit = self._refine_fit(view, initial, FINE, fine_tolerance_mm)

        motion_mm = self._compute_distance(fit.deformation, previous)
        self._previous_motion_mm = motion_mm if motion_mm > parameters.coarse_tolerance_mm else 0.0
        self._previous_deformation, self._previous_cost = fit.deformation, blendshape_fit.cost
        self._frame_count += 1
        return fit

    def _fit_blendshapes(self, view: FrontalView, initial: Deformation) -> _Fit:
        """Minimize over the weights alone, at the coarse level."""
        deformation, relaxation = initial, self.parameters.over_relaxation
        for _ in range(self.parameters.max_blendshape_iterations):
            linearization = self._linearize_data_terms(view, deformation, COARSE)
            step = solve_blendshape_step(self.model, deformation, linearization)
            deformation = deformation.add_scaled(relaxation, step)
            step_mm = relaxation * self._compute_norm(step.displacement)
            if step_mm < self.parameters.coarse_tolerance_mm:
                break
        prior_cost = float(deformation.weights @ deformation.weights) / 2
        return _Fit(deformation, linearization, linearization.cost + prior_cost)

    def _refine_fit(
        self, view: FrontalView, initial: Deformation, level: int, tolerance_mm: float
    ) -> _Fit:
        """Minimize over the weights and the residual field, at one level."""
        parameters, model, deformation = self.parameters, self.model, initial
        max_iterations = (parameters.max_coarse_iterations, parameters.max_fine_iterations)[level]
        for _ in range(max_iterations):
            linearization = self._linearize_data_terms(view, deformation, level)
            prior = compute_prior(model, deformation, parameters.prior)
            equations = NormalEquations(model, deformation, linearization, prior)
            step = self._solve_step(equations, level)
            has_converged = self._compute_norm(step.displacement) < tolerance_mm
            relaxation = 1 if has_converged else parameters.over_relaxation
            deformation = deformation.add_scaled(relaxation, step)
            if has_converged:
                break
        return _Fit(
            deformation, linearization, linearization.cost + prior.compute_cost(deformation)
        )

    def _find_alternatives(
        self, view: FrontalView, current: Deformation, is_exhaustive: bool
    ) -> list[Deformation]:
        """Return competitive blendshape fits that are independent of earlier frames' errors.

        Unless `is_exhaustive`, only the restart point with the lowest initial cost is fitted.
        """

        def compute_initial_cost(start: Deformation) -> float:
            return self._linearize_data_terms(view, start, COARSE).cost

        starts = self._restart_points
        if not is_exhaustive:
            starts = [min(starts, key=compute_initial_cost)]
        fits = [self._fit_blendshapes(view, start) for start in starts]
        fits.sort(key=attrgetter("cost"))
        max_cost = self.parameters.max_hypothesis_cost_ratio * fits[0].cost
        alternatives: list[Deformation] = []
        for candidate, _, cost in fits:
            is_new = all(
                self._is_distinct(candidate, accepted) for accepted in (current, *alternatives)
            )
            if is_new and cost < max_cost:
                alternatives.append(candidate)
        return alternatives

    def _linearize_data_terms(
        self, view: FrontalView, deformation: Deformation, level: int
    ) -> Linearization:
        """Linearize the dense term, and the landmark term if the frame has landmarks."""
        linearization = self._data_terms[level].linearize(view, deformation.displacement)
        if self.landmark_term is None or view.landmarks is None:
            return linearization
        return self.landmark_term.add_to_linearization(
            linearization, view.landmarks, deformation.displacement
        )

    def _solve_step(self, equations: NormalEquations, level: int) -> Deformation:
        """Solve with the level's cached preconditioner, or with a new one if that is stale."""
        parameters, step = self.parameters, None
        if (cached := self._preconditioners.get(level)) is not None:
            offset = cached.displacement - equations.deformation.displacement
            if self._compute_norm(offset) < parameters.max_preconditioner_distance_mm:
                step = solve_gauss_newton_step(equations, cached, parameters.solver)
        if step is None:
            self._preconditioners[level] = SchurPreconditioner.from_equations(equations)
            step = solve_gauss_newton_step(
                equations, self._preconditioners[level], parameters.solver
            )
        return self.model.zero if step is None else step

    def _compute_confidence(self, fit: _Fit) -> np.ndarray:
        """Return the local fraction of inlier samples, lowered by a large residual field."""
        parameters = self.parameters
        valid_counts, depth_scales = fit.linearization.triangle_statistics.T
        inliers = valid_counts / (1 + (depth_scales / parameters.confidence_depth_scale_mm) ** 4)
        sample_counts = self._data_terms[FINE].samples.sample_counts
        counts = np.column_stack([inliers, sample_counts]).astype(np.float32)
        pooled_inliers, pooled_samples = (build_triangle_pooling_matrix() @ counts).T
        residual_mm = self._measure_residual(fit)
        plausibility = 1 / (1 + (residual_mm / parameters.confidence_residual_field_mm) ** 4)
        return pooled_inliers / np.maximum(pooled_samples, 1e-3) * plausibility * self._is_visible

    def _pool_depth_scales(self, fit: _Fit) -> np.ndarray:
        """Return the geometric mean of the triangles' depth scales around each vertex, in mm."""
        valid_counts, depth_scales = fit.linearization.triangle_statistics.T
        terms = np.column_stack([special.xlogy(valid_counts, depth_scales), valid_counts])
        log_sums, counts = (build_triangle_pooling_matrix() @ terms).T
        return np.exp(log_sums / np.maximum(counts, 1e-3))

    def _measure_residual(self, fit: _Fit) -> np.ndarray:
        """Return the length of each vertex's displacement beyond the blendshapes, in mm."""
        residual = multiply_blocks(self.model.residual_transform, fit.deformation.residual_field)
        return np.linalg.norm(residual, axis=1)

    def _is_distinct(self, first: Deformation, second: Deformation) -> bool:
        """Return whether two hypotheses differ enough in x or y at any inner landmark."""
        offsets = (first.displacement - second.displacement)[INNER_LANDMARKS, :2]
        return bool(np.abs(offsets).max() > self.parameters.min_hypothesis_distance_mm)

    def _compute_distance(self, first: Deformation, second: Deformation) -> float:
        """Return the robust maximum norm of the difference in displacement, in mm."""
        return self._compute_norm(first.displacement - second.displacement)

    def _compute_norm(self, displacement: np.ndarray) -> float:
        """Return the robust maximum norm: the `norm_rank`-th largest absolute coordinate."""
        index = -self.parameters.norm_rank
        return float(np.partition(np.abs(displacement), index, axis=None)[index])
