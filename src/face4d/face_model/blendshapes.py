"""Hand-designed expression blendshapes, and anatomical weights of the control vertices.

Each muscle action is a sum of Gaussian displacement fields that slide the skin over the bone. The
blendshapes are drawn from anatomy and fitted to no scan. They are the tracker's prior: they predict
the displacement of featureless skin from that of its surroundings, and the data term overrides
them wherever it has evidence.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from face4d.face_model import landmarks
from face4d.face_model.mean_face import evaluate_gaussian
from face4d.face_model.template_mesh import get_template


class GaussianField(NamedTuple):
    """A displacement field with a Gaussian envelope, on the left half of the mean face."""

    center: tuple[float, float]
    """Position (x, y) of the peak, in mm."""
    sigma: tuple[float, float]
    """Standard deviations of the envelope along x and y, in mm."""
    tangential: tuple[float, float]
    """Peak lateral and upward displacement along the bone, in mm."""
    forward: float = 0.0
    """Peak displacement off the bone, along z, in mm."""
    mask: str = "all"
    """Name of the soft mask that restricts the field to one part of the face."""


MUSCLE_ACTIONS = {
    "smile": (
        GaussianField((30, -36), (17, 17), (7, 8), -2),
        GaussianField((44, -6), (15, 18), (2, 3), 4.5),
    ),
    "stretch": (GaussianField((30, -40), (17, 14), (6, -2), -1),),
    "frown": (
        GaussianField((30, -37), (12, 15), (1, -5), -1),
        GaussianField((32, -58), (11, 9), (0, -1), 1),
    ),
    "pucker": (
        GaussianField((24, -39), (17, 16), (-5, 0), 1),
        GaussianField((0, -38), (24, 14), (0, 0), 7),
    ),
    "corner in": (GaussianField((28, -38), (11, 11), (-4, 0)),),
    "corner up": (GaussianField((28, -37), (11, 11), (0, 4)),),
    "upper lip up": (GaussianField((11, -29), (15, 14), (0, 5), 1, "above_lips"),),
    "lower lip down": (GaussianField((10, -44), (16, 14), (0, -5), 1, "below_lips"),),
    "lower lip up": (GaussianField((0, -45), (25, 16), (0, 4), 2, "below_lips"),),
    "upper lip out": (GaussianField((6, -33), (14, 7), (0, 0), 3, "above_lips"),),
    "lower lip out": (GaussianField((6, -41), (14, 7), (0, 0), 3, "below_lips"),),
    "chin up": (
        GaussianField((5, -60), (20, 14), (0, 4), 1.5),
        GaussianField((3, -40), (19, 11), (0, 3), 3),
    ),
    "lips pressed": (
        GaussianField((8, -37), (16, 7), (0, 0), -2.5),
        GaussianField((6, -52), (16, 8), (0, 1), 1),
    ),
    "cheek up": (GaussianField((40, 8), (18, 17), (0, 3), 2),),
    "cheek out": (GaussianField((42, -30), (15, 20), (0, 0), 3),),
    "nose wrinkle": (GaussianField((17, -3), (17, 22), (0, 5), 1),),
    "brow up": (GaussianField((28, 61), (30, 16), (2, 8), 0, "brow"),),
    "inner brow up": (GaussianField((12, 60), (14, 16), (0, 3), 0, "brow"),),
    "brow down": (GaussianField((24, 54), (19, 12), (-4, -4), 1.5, "brow"),),
    "lower lid up": (GaussianField((33, 28), (11, 6), (0, 2), 0, "below_eyes"),),
}
"""The fields that sum to each bilateral action. Other packages select blendshapes by name."""
NONNEGATIVE_BLENDSHAPES = (
    "smile", "stretch", "frown", "pucker", "upper lip up", "lower lip down", "chin up",
    "lips pressed", "cheek up", "nose wrinkle", "brow up", "inner brow up", "brow down",
    "lower lid up", "lower lip up", "corner up", "jaw open",
)  # fmt: skip
"""Muscle contractions, which act in one direction. The others are correctives of either sign."""
JAW_HINGE = np.array([0.0, 15, -110])
"""A point on the jaw's axis of rotation, which passes in front of the ears, in mm."""
FACE_RADIUS_MM = 60.0
"""The radius at which a rotation of the rigid basis displaces a vertex by 1 mm."""
STABLE_BAND_CENTER_MM = 38.0
"""The height of the nasal root and the temples, where ligaments attach the skin to the skull."""
STABLE_BAND_HALF_WIDTH_MM = 25.0
"""The vertical distance from that height at which their effect has fallen to 1/e."""
EYELID_HEIGHT_MM = 10.0
"""Skin that is higher than this above the upper lid margin does not move when the eye closes."""


def build_blendshapes(
    control_vertices: np.ndarray, bone_slope: np.ndarray, brow_slope_fraction: float = 1.0
) -> dict[str, np.ndarray]:
    """Build the expression blendshapes of one subject.

    Each action in `MUSCLE_ACTIONS` gives a symmetric blendshape, and an antisymmetric one whose
    name ends in ", on one side". Five blendshapes translate or rotate the jaw and the mouth.

    Parameters
    ----------
    control_vertices
        The subject's neutral positions, of shape (control_vertex, 3), in mm.
    bone_slope
        Depth gradient (dz/dx, dz/dy) of the surface that the skin slides over, of shape
        (control_vertex, 2).
    brow_slope_fraction
        The fraction of the vertical slope that a brow follows. Saved classifiers assume 1.

    Returns
    -------
    dict[str, np.ndarray]
        By name, the displacement at a typical amplitude, of shape (control_vertex, 3), in mm.
    """
    x, y = get_template().control_vertices.T
    masks, blendshapes = _compute_part_masks(), {}
    for name, fields in MUSCLE_ACTIONS.items():
        symmetric = np.zeros(control_vertices.shape)
        for field in fields:
            envelope = evaluate_gaussian(np.abs(x), y, field.center, field.sigma)
            envelope = envelope * masks[field.mask]
            tangential = envelope[:, None] * field.tangential
            tangential[:, 0] *= np.tanh(x / 20)  # lateral motion changes sign at the midline
            slope = bone_slope * [1, brow_slope_fraction if field.mask == "brow" else 1]
            forward = (tangential * slope).sum(axis=1) + envelope * field.forward
            symmetric += np.column_stack([tangential, forward])
        blendshapes[name] = symmetric
        blendshapes[f"{name}, on one side"] = 0.5 * symmetric * np.tanh(x / 12)[:, None]
    jaw = masks["jaw"][:, None]
    mouth = evaluate_gaussian(x, y, (0, -38), (35, 20))[:, None]
    return blendshapes | {
        "jaw open": build_jaw_blendshape(control_vertices),
        "jaw aside": jaw * [3, 0, 0],
        "jaw forward": jaw * [0, 0, 3],
        "mouth aside": mouth * np.column_stack([4 + 0 * x, 0 * x, 4 * bone_slope[:, 0]]),
        "mouth up": mouth * [0, 2, 0],
    }


def build_jaw_blendshape(control_vertices: np.ndarray) -> np.ndarray:
    """Build the linearized rotation of the jaw about `JAW_HINGE` that opens the lips by 12 mm.

    Parameters
    ----------
    control_vertices
        Neutral positions of shape (control_vertex, 3), in mm.

    Returns
    -------
    np.ndarray
        Displacement of shape (control_vertex, 3), in mm.
    """
    jaw = _compute_part_masks()["jaw"][:, None]
    return jaw * np.cross([0.12, 0, 0], control_vertices - JAW_HINGE)


def build_rigid_basis(control_vertices: np.ndarray) -> np.ndarray:
    """Build a linear basis of small rigid motions, each of about 1 mm.

    Expressions bias the rigid alignment of the head. This basis absorbs that error.

    Parameters
    ----------
    control_vertices
        Neutral positions of shape (control_vertex, 3), in mm.

    Returns
    -------
    np.ndarray
        Displacements of shape (6, control_vertex, 3), in mm: rotations about x, y and z by
        1 / `FACE_RADIUS_MM` radians, and then translations along those axes.
    """
    rotations = np.cross(np.eye(3)[:, None], control_vertices) / FACE_RADIUS_MM
    translations = np.eye(3)[:, None] + 0 * control_vertices
    return np.concatenate([rotations, translations])


@cache
def compute_vertex_mobility() -> np.ndarray:
    """Compute the relative amplitude with which each control vertex moves in expressions.

    Returns
    -------
    np.ndarray
        Shape (control_vertex,). About 1 at the lips, and lowest at the nose and the temples.
    """
    x, y = np.abs(get_template().control_vertices[:, 0]), get_template().control_vertices[:, 1]
    mouth = evaluate_gaussian(x, y, (10, -42), (35, 25))
    cheek = evaluate_gaussian(x, y, (42, 0), (18, 22))
    brow = evaluate_gaussian(x, y, (30, 58), (25, 18))
    nose = evaluate_gaussian(x, y, (0, 12), (10, 18))
    muscle_mobility = 0.15 + mouth + 0.5 * cheek + 0.6 * brow
    return (muscle_mobility * (1 - 0.75 * nose)).astype(np.float32)


@cache
def compute_stabilization_weights() -> np.ndarray:
    """Compute the weight of each control vertex in the estimate of the head pose.

    In a grimace, all skin above the eyes moves down, and all skin below them moves up, including
    the nose tip. Only at eye level do ligaments attach the skin to the skull.

    Returns
    -------
    np.ndarray
        Positive weights of shape (control_vertex,), highest at the nasal root and the temples.
    """
    x, y = get_template().control_vertices.T
    outside_band = 1 - np.exp(-(((y - STABLE_BAND_CENTER_MM) / STABLE_BAND_HALF_WIDTH_MM) ** 2))
    nose_tip = evaluate_gaussian(x, y, (0, -5), (18, 12))
    mobility = compute_vertex_mobility() * (1 + 2 * outside_band) + 2 * nose_tip
    return (mobility**-1.5).astype(np.float32)


@cache
def compute_eyelid_weights() -> np.ndarray:
    """Compute the skinning weights of the upper eyelids.

    Returns
    -------
    np.ndarray
        Shape (side, control_vertex), left first. When an eye closes, a vertex moves by this
        fraction of the vector from the upper to the lower lid's central landmarks.
    """
    x, y = get_template().control_vertices.T
    upper_margin, lower_margin = (
        np.interp(np.abs(x), *landmarks.MEAN_POSITIONS[list(contour)].T)
        for contour in (landmarks.UPPER_LID, landmarks.LOWER_LID)
    )
    aperture, above_margin = upper_margin - lower_margin, y - upper_margin
    weights = aperture / aperture.max() * np.clip(1 - above_margin / EYELID_HEIGHT_MM, 0, 1)
    weights *= above_margin > -0.5
    return np.array([weights * (x > 0), weights * (x < 0)], np.float32)


@cache
def _compute_part_masks() -> dict[str, np.ndarray]:
    """Return (control_vertex,) masks from 0 to 1 of the parts that move independently."""
    x, y = get_template().control_vertices.T
    x, positions = np.abs(x), landmarks.MEAN_POSITIONS
    lip_line = (
        positions[list(landmarks.UPPER_LIP_EDGE)] + positions[list(landmarks.LOWER_LIP_EDGE)]
    ) / 2
    # The complex square root has its branch cut along the lip line, so the mask is discontinuous
    # between the lips, and increasingly smooth beyond the mouth corner, as around a crack tip.
    from_corner = (x - lip_line[-1, 0]) + 1j * (y - np.interp(x, *lip_line.T))
    signed_side = np.sqrt(from_corner / lip_line[-1, 0]).imag.clip(-1, 1)
    below_lips = 0.5 - 0.5 * np.sin(signed_side * np.pi / 2)
    upper_lid_y = np.interp(x, *positions[list(landmarks.UPPER_LID)].T)
    off_midline = np.clip((x - 8) / 10, 0, 1)
    return {
        "all": np.ones_like(x),
        "below_lips": below_lips,
        "above_lips": 1 - below_lips,
        "jaw": below_lips * np.clip(1.6 - x / 55, 0, 1),
        "brow": 1 - off_midline * (1 - np.clip((y - upper_lid_y) / 12, 0, 1)),
        "below_eyes": y < positions[landmarks.INNER_CANTHUS, 1],
    }
