"""The short-range BlazeFace detector of Bazarevsky et al. 2019."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from face4d.networks.crops import Box
from face4d.networks.inference import run_network
from face4d.networks.manifest import FACE_DETECTOR

INPUT_SIZE = 128
"""The side of the network's input, in pixels."""
MAX_OVERLAP = 0.3
"""Two detections with a greater intersection over union are of the same face, as in MediaPipe."""
_ANCHOR_LAYERS = ((8, 2), (16, 6))
"""The stride in pixels, and the number of anchors per cell, of each output layer."""


@dataclass(frozen=True)
class Detection:
    """One face, in the image's pixels."""

    keypoints: np.ndarray
    """Shape (6, 2): the subject's right and left eye, nose tip, mouth, and right and left ear."""
    size: float
    """The side of a square that spans about the brows and the chin."""
    logit: float
    """The log-odds that it is a face."""


def detect_faces(image: np.ndarray, box: Box, min_logit: float) -> list[Detection]:
    """Run the detector on one crop, with non-maximum suppression.

    Parameters
    ----------
    image
        RGB from 0 to 1, of shape (row, column, 3), with row 0 at the top.
    box
        The crop. Faces must span a fifth of its side or more, and be within 45 degrees of upright.
    min_logit
        The lowest logit of a detection.

    Returns
    -------
    list of Detection
        In order of decreasing logit.
    """
    import cv2

    regressors, logits = run_network(FACE_DETECTOR, 2 * box.crop_image(image, INPUT_SIZE) - 1)
    # Each anchor has its box's center, its width and height, and the keypoints.
    offsets, anchors = regressors.reshape(len(logits), -1, 2), _build_anchors()
    centers, sizes = anchors + offsets[:, 0], offsets[:, 1].mean(axis=1)
    corners = centers - sizes[:, None] / 2
    squares = np.column_stack([corners, sizes, sizes])
    # OpenCV sorts by decreasing score, and requires a threshold of at least 0.
    indices = cv2.dnn.NMSBoxes(squares.tolist(), (logits - min_logit).tolist(), 0, MAX_OVERLAP)
    return [
        Detection(
            box.map_to_image(anchors[index] + offsets[index, 2:], INPUT_SIZE),
            sizes[index] * box.size / INPUT_SIZE,
            logits[index],
        )
        for index in indices
    ]


@cache
def _build_anchors() -> np.ndarray:
    """Return the (x, y) of each anchor in the input's pixels, of shape (anchor, 2)."""
    layers = []
    for stride, count in _ANCHOR_LAYERS:
        centers = np.arange(stride / 2, INPUT_SIZE, stride)
        layers.append(np.dstack(np.meshgrid(centers, centers)).reshape(-1, 2).repeat(count, axis=0))
    return np.concatenate(layers)
