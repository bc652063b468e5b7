"""A hand-designed linear shape model (point distribution model) of the 68 frontal landmarks.

A face's landmarks are `MEAN_POSITIONS` plus a weighted sum of `LANDMARK_MODES`. The modes are
anatomical, and not orthogonal. `REFINEMENT_MODES` span the errors of a network's estimate instead.
"""

import numpy as np

from face4d.face_model import landmarks
from face4d.face_model.landmarks import MEAN_POSITIONS

_X, _Y = MEAN_POSITIONS.T
_SIDE_SIGN = np.sign(_X)
_EYE_X = MEAN_POSITIONS[42:48].mean(axis=0)[0]
_MOUTH_CORNER_X = _X[landmarks.MOUTH_CORNER]
_NOSTRIL_X = _X[35]


def _build_mask(indices: range | tuple[int, ...]) -> np.ndarray:
    """Return a (landmark,) mask that is 1 at `indices` and at their mirror landmarks."""
    is_selected = np.isin(np.arange(landmarks.LANDMARK_COUNT), indices)
    return (is_selected | is_selected[landmarks.MIRROR_INDICES]).astype(float)


def _move_laterally(distance_mm: np.ndarray) -> np.ndarray:
    """Return (landmark, 2) displacements away from the midline."""
    return np.column_stack([distance_mm * _SIDE_SIGN, 0 * distance_mm])


def _move_upward(distance_mm: np.ndarray) -> np.ndarray:
    """Return (landmark, 2) displacements along y."""
    return np.column_stack([0 * distance_mm, distance_mm])


def _make_antisymmetric(mode: np.ndarray) -> np.ndarray:
    """Negate `mode` on the right half of the face."""
    return mode * _SIDE_SIGN[:, None]


def _build_modes() -> dict[str, np.ndarray]:
    """Return the value of `LANDMARK_MODES`."""
    eyes, brows = _build_mask(landmarks.EYES), _build_mask(landmarks.BROWS)
    jaw, mouth = _build_mask(landmarks.JAW), _build_mask(landmarks.MOUTH)
    upper_lip, lower_lip = _build_mask((51, 52, 53)), _build_mask((55, 56, 57))
    upper_lids, lower_lids = _build_mask((43, 44)), _build_mask((46, 47))
    nostrils = _build_mask((33, 34, 35))
    bridge = _build_mask((27, 28, 29)) * _Y / _Y[landmarks.NOSE_ROOT]
    chin = jaw * np.clip(_Y / _Y[landmarks.CHIN], 0, 1)
    corners = mouth * (_X / _MOUTH_CORNER_X) ** 2
    along_eye = eyes * (np.abs(_X) - _EYE_X) / 14  # -1 at the inner canthus, 1 at the outer
    relative_x = np.abs(_X) / _EYE_X
    return {
        "mouth_height": _move_upward(5 * (mouth + chin) + nostrils),
        "eye_height": _move_upward(3.5 * (eyes + brows + bridge)),
        "eye_spacing": _move_laterally(2 * (eyes + brows)),
        "nose_base_height": _move_upward(2 * nostrils),
        "mouth_curvature": _move_upward(2.5 * corners),
        "mouth_width": _move_laterally(2.5 * mouth * np.abs(_X) / _MOUTH_CORNER_X),
        "x_translation": np.outer(np.ones_like(_X), [1, 0]),
        "roll": np.radians(2) * np.column_stack([-_Y, _X]),
        "yaw": np.outer(eyes + brows + 0.6 * (bridge + mouth) + 0.4 * nostrils + 2 * jaw, [2.5, 0]),
        "mouth_x_offset": np.outer(mouth + chin / 2, [2, 0]),
        "mouth_tilt": _move_upward(1.2 * mouth * _X / _MOUTH_CORNER_X),
        "corner_width_asymmetry": _make_antisymmetric(_move_laterally(1.0 * corners)),
        "corner_height_asymmetry": _make_antisymmetric(_move_upward(1.3 * corners)),
        "lip_thickness": _move_upward(1.3 * (upper_lip - lower_lip) * (1 - corners / 2)),
        "upper_lip_height": _move_upward(1.5 * upper_lip * (1 - corners / 2)),
        "lower_lip_height": _move_upward(1.8 * lower_lip * (1 - corners / 2)),
        "eye_width": _move_laterally(1.1 * along_eye),
        "eye_tilt": _move_upward(1.0 * along_eye),
        "upper_lid_height": _move_upward(1.1 * upper_lids),
        "lower_lid_height": _move_upward(0.8 * lower_lids),
        "eye_height_asymmetry": _make_antisymmetric(_move_upward(0.6 * (eyes + brows))),
        "left_upper_lid_height": _move_upward(1.2 * upper_lids * (_X > 0)),
        "right_upper_lid_height": _move_upward(1.2 * upper_lids * (_X < 0)),
        "lower_lid_asymmetry": _make_antisymmetric(_move_upward(0.5 * lower_lids)),
        "nostril_tilt": _move_upward(1.0 * nostrils * (_X / _NOSTRIL_X) ** 2),
        "nose_width": _move_laterally(1.2 * nostrils * np.abs(_X) / _NOSTRIL_X),
        "brow_height": _move_upward(4 * brows),
        "brow_tilt": _move_upward(1.5 * brows * (relative_x - 1)),
        "brow_arch": _move_upward(1.0 * brows * (1 - 2 * (relative_x - 1) ** 2)),
        "brow_length": _move_laterally(1.5 * brows * (relative_x - 0.4)),
        "brow_height_asymmetry": _make_antisymmetric(_move_upward(1.8 * brows)),
        "chin_height": _move_upward(4.5 * chin),
        "jaw_width": _move_laterally(2 * jaw * relative_x),
        "jaw_squareness": _move_laterally(10 * chin * (1 - chin)),
    }


LANDMARK_MODES = _build_modes()
"""By name, (landmark, 2) displacements in mm at one standard deviation, from coarse to fine."""


def _build_refinement_modes() -> dict[str, np.ndarray]:
    """Return the value of `REFINEMENT_MODES`."""
    eyes, brows = _build_mask(landmarks.EYES), _build_mask(landmarks.BROWS)
    along_brow = np.interp(np.abs(_X), _X[list(landmarks.BROW)][[0, -1]], [0, 1])
    unilateral_modes = {
        "brow_height": _move_upward(3 * brows),
        "brow_head_x": _move_laterally(2.5 * brows * (1 - along_brow)),
        "brow_tail_x": _move_laterally(2.5 * brows * along_brow),
        "brow_tilt": 1.6 * LANDMARK_MODES["brow_tilt"],
        "brow_arch": 2.2 * LANDMARK_MODES["brow_arch"],
        "eye_height": _move_upward(0.6 * eyes),
        "eye_x": _move_laterally(0.6 * eyes),
        "eye_width": 0.5 * LANDMARK_MODES["eye_width"],
        "eye_tilt": 0.5 * LANDMARK_MODES["eye_tilt"],
        "upper_lid_height": 1.6 * LANDMARK_MODES["upper_lid_height"],
        "lower_lid_height": LANDMARK_MODES["lower_lid_height"],
        "jaw_width": LANDMARK_MODES["jaw_width"],
    }
    bilateral_scales = {
        "upper_lip_height": 0.5, "lower_lip_height": 0.4, "nose_base_height": 0.3,
        "nose_width": 0.5, "chin_height": 0.4, "jaw_squareness": 1.0,
    }  # fmt: skip
    modes = {"eye_height": 0.25 * LANDMARK_MODES["eye_height"] * (1 - brows[:, None])}
    modes |= {name: scale * LANDMARK_MODES[name] for name, scale in bilateral_scales.items()}
    for name, mode in unilateral_modes.items():
        modes[f"left_{name}"], modes[f"right_{name}"] = (
            mode * (_X > 0)[:, None],
            mode * (_X < 0)[:, None],
        )
    return modes


REFINEMENT_MODES = _build_refinement_modes()
"""Like `LANDMARK_MODES`. The two sides are independent, and the lip seam does not move."""
