"""Loading of the verified weights, and inference with OpenCV."""

import threading
from typing import TYPE_CHECKING

import numpy as np

from face4d.networks.manifest import WeightsFile, describe_invalid_files, get_weights_directory
from face4d.utils.errors import SettingsError

if TYPE_CHECKING:
    import cv2


class _ThreadState(threading.local):
    """The calling thread's networks. OpenCV's are not thread-safe."""

    def __init__(self) -> None:
        self.networks: dict[WeightsFile, cv2.dnn.Net] = {}


_thread_state = _ThreadState()


def check_weights() -> None:
    """Check that every network's file is present and has its pinned digest.

    Raises
    ------
    SettingsError
        If one is not. Unlike a `DataError`, this stops a run instead of excluding a sequence.
    """
    if problem := describe_invalid_files(get_weights_directory()):
        raise SettingsError(problem)


def run_network(weights: WeightsFile, image: np.ndarray) -> list[np.ndarray]:
    """Run a network on one image, in the calling thread.

    Parameters
    ----------
    weights
        The network.
    image
        Its input, of shape (row, column, 3).

    Returns
    -------
    list of numpy.ndarray
        The flattened float64 outputs, in the model's order.
    """
    import cv2

    networks = _thread_state.networks
    if weights not in networks:
        check_weights()
        path = get_weights_directory() / weights.name
        cv2.setNumThreads(0)  # no thread pool: callers parallelize, and a pool breaks in a fork
        networks[weights] = cv2.dnn.readNetFromTFLite(np.fromfile(path, np.uint8))
    network = networks[weights]
    network.setInput(np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32))
    outputs = network.forward(network.getUnconnectedOutLayersNames())
    return [output.astype(float).ravel() for output in outputs]
