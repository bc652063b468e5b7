"""Square crops of an image, which are the networks' inputs."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Box:
    """A square region of an image. It may extend beyond the image."""

    center: np.ndarray | tuple[float, float]
    """(x, y) in pixels."""
    size: float
    """The side in pixels."""
    rotation: float = 0.0
    """The angle from the image's x axis to the box's, in radians, clockwise on screen."""
    mirrored: bool = False
    """Whether the box's x axis is reversed."""

    @property
    def axes(self) -> np.ndarray:
        """A (2, 2) matrix whose columns are the box's unit axes in image coordinates."""
        cosine, sine = np.cos(self.rotation), np.sin(self.rotation)
        return np.array([[cosine, -sine], [sine, cosine]]) * [-1 if self.mirrored else 1, 1]

    def crop_image(self, image: np.ndarray, side: int) -> np.ndarray:
        """Resample the box, with antialiasing. The image's border is replicated.

        Parameters
        ----------
        image
            Shape (row, column, 3).
        side
            The side of the crop, in pixels.

        Returns
        -------
        numpy.ndarray
            Float32 of shape (side, side, 3).
        """
        import cv2

        sample_count = side * max(round(self.size / side), 1)
        linear = self.axes * self.size / sample_count
        offset = self.center - linear.sum(axis=1) * (sample_count - 1) / 2
        samples = cv2.warpAffine(
            np.ascontiguousarray(image, np.float32),
            np.column_stack([linear, offset]),
            (sample_count, sample_count),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return cv2.resize(samples, (side, side), interpolation=cv2.INTER_AREA)

    def map_to_image(self, points: np.ndarray, side: int) -> np.ndarray:
        """Map a network's output from the crop to the image.

        Parameters
        ----------
        points
            Shape (..., 2) or (..., 3), in the crop's pixels. As in MediaPipe, the crop's edges
            are at 0 and `side`.
        side
            The side of the crop, in pixels.

        Returns
        -------
        numpy.ndarray
            The same shape, in the image's pixels. A third coordinate is only scaled.
        """
        scale = self.size / side
        mapped = points * scale
        mapped[..., :2] = (points[..., :2] - side / 2) @ self.axes.T * scale + self.center
        return mapped
