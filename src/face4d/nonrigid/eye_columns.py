"""The vertical columns in which an eye is sampled, and the hypotheses of its lids' positions.

The columns are fixed to the skull. A hypothesis is a pair of vertical displacements of the upper
and the lower margin, which taper toward the canthi.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import interpolate

from face4d.nonrigid.frontal_view import sample_image

COLUMN_POSITIONS = np.linspace(0.15, 0.85, 8)
"""The columns, as fractions of the way from the inner to the outer canthus."""
ROW_RANGE_MM = (-4.0, 17.0)
"""The extent of a column above the neutral lower margin. It contains a wide-open eye."""
LOWER_DISPLACEMENTS_MM = np.array([-1.2, 0.0, 0.6, 1.3, 2.1, 3.0, 4.2])
"""The hypotheses of the lower margin, up to a strong squint."""
UPPER_STEP_MM = 0.5
"""The spacing of the hypotheses of the upper margin."""
UPPER_RANGE_MM = (-2.0, 14.5)
"""Their extent above the neutral lower margin. A closed lid may overlap the lower one."""
NO_OFFSET = np.zeros(3, np.float32)
"""The displacement of the skull in a neutral view."""

_ARCH = 4.5 * COLUMN_POSITIONS * (1 - COLUMN_POSITIONS)
"""A parabola through the canthi, which is 1 at the lids' landmarks."""


@dataclass(frozen=True)
class EyeColumns:
    """The sampling columns of one eye. Heights are in mm above the neutral lower margin."""

    origins: np.ndarray
    """Shape (column, 2): x and y of the neutral lower margin, in view coordinates."""
    rest_heights: np.ndarray
    """Shape (column,): the height of the neutral upper margin."""
    rest_gap_mm: float
    """The mean height of that margin's landmarks."""

    @classmethod
    def from_contours(cls, contours: np.ndarray) -> Self:
        """Interpolate the margins of a neutral eye.

        Parameters
        ----------
        contours
            Its landmarks of shape (lid, 4, 2 or 3), in the order of `LID_CONTOURS`.

        Returns
        -------
        EyeColumns
            The columns at `COLUMN_POSITIONS`.
        """
        inner_x, outer_x = contours[0, [0, -1], 0]
        x = inner_x + COLUMN_POSITIONS * (outer_x - inner_x)
        upper_y, lower_y = (
            interpolate.CubicSpline(*lid[lid[:, 0].argsort(), :2].T)(x) for lid in contours
        )
        gap_mm = float((contours[0, 1:3, 1] - contours[1, 1:3, 1]).mean())
        return cls(np.column_stack([x, lower_y]), (upper_y - lower_y).clip(0), gap_mm)

    @property
    def upper_displacements(self) -> np.ndarray:
        """The hypotheses of the upper margin, of shape (upper,), in mm. They include 0."""
        first, last = np.rint((np.array(UPPER_RANGE_MM) - self.rest_gap_mm) / UPPER_STEP_MM)
        return UPPER_STEP_MM * np.arange(min(first, 0), max(last, 1))

    @property
    def travels(self) -> tuple[np.ndarray, np.ndarray]:
        """The upper and lower displacements, which broadcast to (column, upper, lower, row)."""
        upper = np.outer(_ARCH, self.upper_displacements)
        lower = np.outer(np.sqrt(_ARCH), LOWER_DISPLACEMENTS_MM)  # a squint raises the canthi too
        return upper[:, :, None, None], lower[:, None, :, None]

    def sample_columns(
        self, image: np.ndarray, row_spacing_mm: float, offset: np.ndarray = NO_OFFSET
    ) -> np.ndarray:
        """Interpolate an image along each column.

        Parameters
        ----------
        image
            Shape (row, column), on `VIEW_GRID`.
        row_spacing_mm
            The distance between samples.
        offset
            The displacement of the skull in `image`, of shape (3,), in mm.

        Returns
        -------
        np.ndarray
            Shape (column, row), over `ROW_RANGE_MM`.
        """
        rows = np.outer(np.arange(*ROW_RANGE_MM, row_spacing_mm), [0, 1])
        return sample_image(image, self.origins[:, None] + rows + offset[:2])
