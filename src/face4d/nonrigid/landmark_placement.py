"""Placement of the 68 landmarks on a neutral face, from learned and from measured evidence.

1. `network_landmarks` estimates all landmarks. It is robust, but not precise.
2. The estimate is projected onto the linear shape model. That adapts the network's definition of
   each point to the template's, and keeps the template's triangles from folding.
3. `lip_contours` replaces the mouth, whose asymmetry the network underestimates.
4. `landmark_fitting` refines the rest against the creases and colors of the scan.
"""

from dataclasses import dataclass

import numpy as np

from face4d.face_model.landmark_modes import LANDMARK_MODES
from face4d.face_model.landmarks import (
    BROWS,
    CHIN,
    EYES,
    LANDMARK_COUNT,
    MEAN_POSITIONS,
    MOUTH,
    NOSE,
)
from face4d.nonrigid.frontal_view import FrontalView
from face4d.nonrigid.landmark_fitting import (
    DEFAULT_LANDMARK_FITTING,
    LandmarkFittingParameters,
    fit_landmarks,
    refine_landmarks,
)
from face4d.nonrigid.lip_contours import (
    DEFAULT_LIP_CONTOURS,
    LipContourParameters,
    fit_lip_contours,
)
from face4d.nonrigid.network_landmarks import predict_landmarks

_CANTHI = [36, 39, 42, 45]


@dataclass(frozen=True)
class LandmarkPlacementParameters:
    """Parameters of `place_landmarks`."""

    fitting: LandmarkFittingParameters = DEFAULT_LANDMARK_FITTING
    """The constrained local model."""
    lips: LipContourParameters = DEFAULT_LIP_CONTOURS
    """The seam and the contours of the lips."""
    precise_error_mm: float = 1.0
    """The network's standard error at the canthi, and in the brows' height."""
    rough_error_mm: float = 4.0
    """Its standard error elsewhere. The jaw is ignored, apart from the chin."""


DEFAULT_LANDMARK_PLACEMENT = LandmarkPlacementParameters()


def place_landmarks(
    view: FrontalView, parameters: LandmarkPlacementParameters = DEFAULT_LANDMARK_PLACEMENT
) -> np.ndarray:
    """Locate the landmarks of a face at rest, which may be asymmetric or have parted lips.

    Parameters
    ----------
    view
        The view of the face. Its color is used if it has any, and its `landmarks` are ignored.
    parameters
        The parameters of each step.

    Returns
    -------
    np.ndarray
        Shape (68, 2): x and y in view coordinates, in mm.
    """
    predicted, logit = predict_landmarks(view)
    if logit < 0:  # too much of the face is occluded or missing for the network
        return fit_landmarks(view, parameters.fitting).landmarks
    estimate = _project_onto_shape_model(predicted, parameters)
    estimate[MOUTH] = fit_lip_contours(view, predicted, parameters.lips)[MOUTH]
    return refine_landmarks(view, estimate, parameters.fitting)


def _project_onto_shape_model(
    landmarks: np.ndarray, parameters: LandmarkPlacementParameters
) -> np.ndarray:
    """Return the posterior mean shape, given (68, 2) landmarks with Gaussian errors."""
    errors = np.full((LANDMARK_COUNT, 2), np.inf)
    errors[[CHIN, *BROWS, *NOSE, *EYES, *MOUTH]] = parameters.rough_error_mm
    errors[_CANTHI] = errors[BROWS, 1] = parameters.precise_error_mm
    errors[CHIN] /= 2  # it stands for the whole jaw
    modes = np.stack(list(LANDMARK_MODES.values()))
    design = (modes / errors).reshape(len(modes), -1)
    precision = design @ design.T + np.eye(len(modes))
    coefficients = np.linalg.solve(
        precision, design @ ((landmarks - MEAN_POSITIONS) / errors).ravel()
    )
    return MEAN_POSITIONS + np.tensordot(coefficients, modes, 1)
