"""The validated triangle mesh that represents one frame of a recording."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from face4d.utils.errors import DataError

MAX_VERTICES = 20_000_000
"""The size limit for an input mesh."""
MAX_COORDINATE = 1e12
"""The limit on the magnitude of a coordinate, in any unit."""

type ImageSource = Path | bytes | np.ndarray
"""The path of an image file, its encoded contents, or decoded RGB pixels."""
type WrapMode = Literal["clamp", "repeat", "mirror"]
"""How an image extends along one axis, beyond the texture coordinates 0 and 1."""


@dataclass(frozen=True)
class Texture:
    """The UV mapping of a mesh, and its images.

    Attributes
    ----------
    uv
        Texture coordinates of shape (coordinate, 2), with v increasing upward.
    uv_indices
        Indices into `uv`, of shape (triangle, 3).
    images
        The texture images, with None for one that is unavailable.
    image_indices
        Indices into `images`, of shape (triangle,).
    wrap_modes
        The modes of u and of v for each image. If empty, all images are clamped.
    missing_references
        The files that the mesh names for the unavailable images.
    """

    uv: np.ndarray
    uv_indices: np.ndarray
    images: tuple[ImageSource | None, ...]
    image_indices: np.ndarray
    wrap_modes: tuple[tuple[WrapMode, WrapMode], ...] = ()
    missing_references: tuple[str, ...] = ()

    @property
    def corners(self) -> np.ndarray:
        """An alias of `uv_indices`, for programs that use its released name."""
        return self.uv_indices


@dataclass(frozen=True)
class Mesh:
    """A triangle mesh whose coordinates are finite and whose indices are in range.

    Attributes
    ----------
    vertices
        Coordinates of shape (vertex, 3), in the unit of the scan. Stored as float64.
    triangles
        Indices into `vertices`, of shape (triangle, 3) and in either winding. Stored as int32.
    texture
        The UV mapping and its images, if any.
    colors
        Uint8 RGB of shape (vertex, 3), for a scan with vertex colors.

    Raises
    ------
    DataError
        If the mesh is empty or too large, or an array has an invalid shape or value.

    Examples
    --------
    >>> Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 3]])
    Traceback (most recent call last):
    face4d.utils.errors.DataError: a face references vertex 3, but there are only 3
    """

    vertices: np.ndarray
    triangles: np.ndarray
    texture: Texture | None = None
    colors: np.ndarray | None = None

    def __post_init__(self) -> None:
        vertices, triangles = np.asarray(self.vertices), np.asarray(self.triangles)
        _check_geometry(vertices, triangles)
        object.__setattr__(self, "vertices", np.require(vertices, np.float64, ["C", "A", "W"]))
        object.__setattr__(self, "triangles", np.require(triangles, np.int32, ["C", "A", "W"]))
        if self.colors is not None and self.colors.shape != vertices.shape:
            raise DataError(
                f"colors must have the shape of vertices, {vertices.shape},"
                f" but have shape {self.colors.shape}"
            )
        if self.texture is not None:
            _check_texture(self.texture, triangles)


def check_indices(indices: np.ndarray, element_count: int, element_name: str) -> None:
    """Check that the indices of a mesh's faces are in range.

    Parameters
    ----------
    indices
        Integers of any shape.
    element_count
        The length of the array that `indices` refer to.
    element_name
        What an index refers to, such as "vertex", for the error message.

    Raises
    ------
    DataError
        If an index is negative or not below `element_count`.
    """
    for index in (indices.min(initial=0), indices.max(initial=0)):
        if not 0 <= index < element_count:
            raise DataError(
                f"a face references {element_name} {index}, but there are only {element_count}"
            )


def convert_to_rgb8(colors: np.ndarray) -> np.ndarray:
    """Convert colors to 8 bits per channel.

    Parameters
    ----------
    colors
        RGB of shape (vertex, 3). The range is 0 to 1 if no value exceeds 1, and else 0 to 255.

    Returns
    -------
    numpy.ndarray
        Uint8 RGB of shape (vertex, 3). NaN becomes 0.

    Examples
    --------
    >>> convert_to_rgb8(np.array([[1, 0.5, 0]])).tolist()
    [[255, 128, 0]]
    """
    colors = np.nan_to_num(colors.astype(float))
    scale = 255 if colors.max(initial=0) <= 1 else 1
    return (colors * scale).round().clip(0, 255).astype(np.uint8)


def compute_vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Compute vertex normals as the area-weighted mean of the incident triangles' normals.

    Parameters
    ----------
    vertices
        Coordinates of shape (vertex, 3).
    triangles
        Vertex indices of shape (triangle, 3), with consistent winding.

    Returns
    -------
    numpy.ndarray
        Unit normals of shape (vertex, 3). Zero for a vertex that no triangle references.
    """
    a, b, c = vertices[triangles.T]
    triangle_normals, corners = np.cross(b - a, c - a), triangles.ravel()
    sums = np.stack(
        [np.bincount(corners, axis.repeat(3), len(vertices)) for axis in triangle_normals.T], axis=1
    )
    return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)


def triangulate_grid(mask: np.ndarray) -> np.ndarray:
    """Triangulate the selected points of a regular grid.

    Parameters
    ----------
    mask
        Booleans of shape (row, column), which are True at the points that become vertices.

    Returns
    -------
    numpy.ndarray
        Int32 indices of shape (triangle, 3), which count the selected points in row-major order.
    """
    indices = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)
    a, b, c, d = indices[:-1, :-1], indices[:-1, 1:], indices[1:, 1:], indices[1:, :-1]
    triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return triangles[triangles.min(axis=1) >= 0].astype(np.int32)


def _check_geometry(vertices: np.ndarray, triangles: np.ndarray) -> None:
    """Raise `DataError` unless the arrays are safe for kernels that do no bounds checking."""
    if vertices.size == 0 or triangles.size == 0:
        raise DataError("contains no surface")
    for name, array in (("vertices", vertices), ("triangles", triangles)):
        if array.shape[1:] != (3,):
            raise DataError(f"{name} must have three columns, but have shape {array.shape}")
    if triangles.dtype.kind not in "iu":
        raise DataError(f"triangles must be integers, but have dtype {triangles.dtype}")
    if len(vertices) > MAX_VERTICES:
        raise DataError(f"has more than {MAX_VERTICES:,} vertices: {len(vertices):,}")
    for coordinate in (vertices.min(), vertices.max()):
        if not -MAX_COORDINATE < coordinate < MAX_COORDINATE:
            raise DataError(f"a coordinate is NaN or beyond {MAX_COORDINATE:g}: {coordinate}")
    check_indices(triangles, len(vertices), "vertex")


def _check_texture(texture: Texture, triangles: np.ndarray) -> None:
    """Raise `DataError` unless `texture` gives each triangle corner a finite UV coordinate."""
    if texture.uv_indices.shape != triangles.shape:
        raise DataError(
            f"texture indices must have the shape of triangles, {triangles.shape},"
            f" but have shape {texture.uv_indices.shape}"
        )
    if not (is_finite := np.isfinite(texture.uv)).all():
        raise DataError(f"a texture coordinate is not finite: {texture.uv[~is_finite][0]}")
    check_indices(texture.uv_indices, len(texture.uv), "texture coordinate")
