"""The 68 landmarks of the iBUG scheme: indices, mean positions, and eye and mouth apertures.

Left and right are the subject's, so the numbering starts on the right.
"""

import numpy as np

LANDMARK_COUNT = 68

JAW = range(17)
BROWS = range(17, 27)
NOSE = range(27, 36)
EYES = range(36, 48)
MOUTH = range(48, 68)

CHIN = 8
NOSE_ROOT = 27
NOSE_TIP = 30
NOSE_BASE = 33

# Points and contours of the left half, from medial to lateral. See `mirror_landmark_indices`.
INNER_CANTHUS = 42
MOUTH_CORNER = 54
BROW = (22, 23, 24, 25, 26)
UPPER_LID = (42, 43, 44, 45)
LOWER_LID = (42, 47, 46, 45)
UPPER_LIP = (51, 52, 53, 54)  # the vermilion borders
LOWER_LIP = (57, 56, 55, 54)
UPPER_LIP_EDGE = (62, 63, 64)  # the inner contours, where the lips meet
LOWER_LIP_EDGE = (66, 65, 64)

MIRROR_INDICES = np.array(
    [*range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, 35, 34, 33, 32, 31,
     45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40,
     54, 53, 52, 51, 50, 49, 48, 59, 58, 57, 56, 55, 64, 63, 62, 61, 60, 67, 66, 65]
)  # fmt: skip
"""For each landmark, the index of its mirror image across the midline."""
LID_CONTOURS = np.array([[UPPER_LID, LOWER_LID], MIRROR_INDICES[[UPPER_LID, LOWER_LID],]])
"""Landmark indices of shape (side, lid, 4), with the left side and the upper lid first."""

APERTURES = (
    ("eyelid_gap", "left"), ("eyelid_gap", "right"), ("mouth_width", ""), ("mouth_opening", ""),
)  # fmt: skip
"""The name and side of each column of `compute_apertures`, as result tables spell them."""

_LEFT_HALF_POSITIONS = {
    8: (0, -83), 9: (16, -81), 10: (30, -75), 11: (44, -63), 12: (55, -48),
    13: (63, -29), 14: (68, -8), 15: (70, 13), 16: (70, 34),
    22: (12, 56), 23: (25, 60), 24: (39, 61), 25: (51, 58), 26: (60, 50),
    27: (0, 38), 28: (0, 25.5), 29: (0, 13.5), 30: (0, 1),
    33: (0, -15), 34: (6.5, -14), 35: (13.5, -13.5),
    42: (19, 32.5), 43: (28.5, 38.5), 44: (39, 38.5), 45: (46.5, 34),
    46: (39, 30.5), 47: (28.5, 30.5),
    51: (0, -29), 52: (7.5, -28.5), 53: (17, -31), 54: (26.5, -38.5),
    55: (18, -44), 56: (10, -46.5), 57: (0, -47.5),
    62: (0, -36.5), 63: (9, -36.5), 64: (23, -38), 65: (9, -37), 66: (0, -37),
}  # fmt: skip


def _build_mean_positions() -> np.ndarray:
    """Complete `_LEFT_HALF_POSITIONS` by symmetry."""
    positions = np.zeros((LANDMARK_COUNT, 2))
    for index, (x, y) in _LEFT_HALF_POSITIONS.items():
        positions[MIRROR_INDICES[index]] = -x, y
        positions[index] = x, y
    return positions


MEAN_POSITIONS = _build_mean_positions()
"""Shape (landmark, 2): x and y in face coordinates, in mm, from typical adult proportions."""


def mirror_landmark_indices(indices: tuple[int, ...]) -> tuple[int, ...]:
    """Return the corresponding landmarks on the opposite side of the face.

    Parameters
    ----------
    indices
        Landmark indices from 0 to 67.

    Returns
    -------
    tuple[int, ...]
        The index of each mirror landmark. A midline landmark maps to itself.

    Examples
    --------
    >>> mirror_landmark_indices((54, 24))
    (48, 19)
    """
    return tuple(MIRROR_INDICES[list(indices)].tolist())


def compute_apertures(positions: np.ndarray, face_size: float) -> np.ndarray:
    """Compute the palpebral fissure heights, the mouth width and the mouth opening.

    Heights are measured along y, as in a frontal photograph. The width is a 3D distance.

    Parameters
    ----------
    positions
        Landmarks in face coordinates, of shape (frame, landmark, 3), in mm.
    face_size
        Size of the face relative to the mean face. It scales the distance between the template's
        closed lips, which is subtracted from the mouth opening.

    Returns
    -------
    np.ndarray
        Non-negative distances of shape (frame, aperture), in mm, in the order of `APERTURES`.
    """
    y = positions[..., 1]

    def compute_height(upper: tuple[int, ...], lower: tuple[int, ...]) -> np.ndarray:
        return (y[:, list(upper)] - y[:, list(lower)]).mean(axis=1)

    left_lids = UPPER_LID[1:3], LOWER_LID[1:3]
    upper_lip, lower_lip = UPPER_LIP_EDGE[0], LOWER_LIP_EDGE[0]
    closed_height = face_size * (MEAN_POSITIONS[upper_lip, 1] - MEAN_POSITIONS[lower_lip, 1])
    corner_to_corner = positions[:, MOUTH_CORNER] - positions[:, MIRROR_INDICES[MOUTH_CORNER]]
    apertures = [
        compute_height(*left_lids),
        compute_height(*map(mirror_landmark_indices, left_lids)),
        np.linalg.norm(corner_to_corner, axis=1),
        compute_height((upper_lip,), (lower_lip,)) - closed_height,
    ]
    return np.maximum(np.stack(apertures, axis=1), 0)
