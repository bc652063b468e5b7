"""Conversion of a depth image to a mesh, in millimeters and camera coordinates.

The image is subsampled with an edge-preserving Gaussian filter, back-projected through the
camera's lens, and triangulated on the pixel grid, except across depth discontinuities.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from face4d.geometry.lens_distortion import LensDistortion
from face4d.geometry.mesh import ImageSource, Mesh, Texture
from face4d.utils.errors import DataError
from face4d.utils.jit import jit_fastmath

MAX_PIXELS = 1 << 24
"""The size limit for an input image."""
MAX_SAMPLE_COUNT = 1 << 21
"""The limit of the samples of one image, which bounds memory. It admits 1920 by 1080."""
MAX_ASPECT_RATIO_ERROR = 0.02
"""The relative difference in aspect ratio beyond which an image does not belong to a camera."""
_ZERO, _ONE = np.float32(0), np.float32(1)


@dataclass(frozen=True)
class DepthMeshingParameters:
    """Subsampling, smoothing and discontinuity thresholds for depth images."""

    target_spacing_mm: float = 1.7
    """The vertex spacing to aim at. No depth camera resolves more, so finer samples add noise."""
    subject_depth_quantile: float = 0.02
    """The quantile of the valid depths at which the subject is assumed to be."""
    max_stride: int = 4
    """The upper limit of the subsampling stride, in pixels."""
    smoothing_sigma: float = 0.85
    """The standard deviation of the Gaussian filter, in vertex spacings."""
    max_slope: float = 5.0
    """A larger ratio of depth difference to vertex spacing is a discontinuity."""
    occlusion_margin: int = 2
    """The distance by which an occluder may extend beyond its mesh, in vertex spacings."""


DEFAULT_DEPTH_MESHING_PARAMETERS = DepthMeshingParameters()


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with x to the right, y down and z forward.

    Attributes
    ----------
    width, height
        The image size in pixels.
    focal_length
        (fx, fy) in pixels.
    principal_point
        (cx, cy) in pixels. Pixel centers have integer coordinates.
    distortion
        The lens distortion, or None for an ideal pinhole.
    """

    width: int
    height: int
    focal_length: tuple[float, float]
    principal_point: tuple[float, float]
    distortion: LensDistortion | None = None

    def __post_init__(self) -> None:
        size = f"{self.width} by {self.height} pixels"
        (fx, fy), (cx, cy) = self.focal_length, self.principal_point
        if not min(self.width, self.height) > 0:
            raise DataError(f"the camera's image size must be above zero, but is {size}")
        if not (0 < fx < np.inf and 0 < fy < np.inf):
            raise DataError(
                f"the camera's focal lengths must be finite and above zero, but are {fx}, {fy}"
            )
        if not (0 < cx < self.width and 0 < cy < self.height):
            raise DataError(
                f"the camera's principal point ({cx}, {cy}) lies outside its image of {size}"
            )

    def has_aspect_ratio(self, width: int, height: int) -> bool:
        """Return whether an image may show this camera's field of view at some resolution.

        Parameters
        ----------
        width, height
            The image size in pixels.

        Returns
        -------
        bool
            True if the aspect ratios agree within `MAX_ASPECT_RATIO_ERROR`.
        """
        return abs(width * self.height / (height * self.width) - 1) <= MAX_ASPECT_RATIO_ERROR

    def resize(self, width: int, height: int) -> Camera:
        """Scale the intrinsics to another image resolution.

        Parameters
        ----------
        width, height
            The new image size in pixels.

        Returns
        -------
        Camera
            A camera with the same field of view.

        Raises
        ------
        DataError
            If the new size has a different aspect ratio.
        """
        scale_x, scale_y = width / self.width, height / self.height
        if not self.has_aspect_ratio(width, height):
            raise DataError(
                f"is {width} by {height} pixels, and its camera {self.width} by {self.height}:"
                " the aspect ratios differ"
            )
        focal_length = self.focal_length[0] * scale_x, self.focal_length[1] * scale_y
        principal_point = (
            (self.principal_point[0] + 0.5) * scale_x - 0.5,
            (self.principal_point[1] + 0.5) * scale_y - 0.5,
        )
        return Camera(width, height, focal_length, principal_point, self.distortion)

    def project_texture(
        self, vertices: np.ndarray, triangles: np.ndarray, images: tuple[ImageSource | None, ...]
    ) -> Texture:
        """Texture a mesh by projecting it into this camera's color image.

        Parameters
        ----------
        vertices
            Camera coordinates of shape (vertex, 3).
        triangles
            Vertex indices of shape (triangle, 3).
        images
            The texture images. Every triangle uses the first.

        Returns
        -------
        Texture
            A texture with one UV coordinate per vertex.
        """
        points = vertices[:, :2] / vertices[:, 2:]
        if self.distortion is not None:
            # Outside the field of view, the polynomial may fold points back into the image.
            limit = _compute_max_ray_slope(self)
            points *= limit / np.hypot(*points.T).clip(min=limit)[:, None]
            points = self.distortion.distort_points(points)
        pixels = points * self.focal_length + self.principal_point
        u, v = ((pixels + 0.5) / (self.width, self.height)).T
        image_indices = np.zeros(len(triangles), int)
        return Texture(np.column_stack([u, 1 - v]), triangles, images, image_indices)


def choose_pixel_stride(
    depth: np.ndarray,
    camera: Camera,
    parameters: DepthMeshingParameters = DEFAULT_DEPTH_MESHING_PARAMETERS,
) -> int:
    """Choose the subsampling stride that gives about the target vertex spacing on the subject.

    Parameters
    ----------
    depth
        Depths in mm, of shape (row, column), with 0 or NaN where missing.
    camera
        The intrinsics, at any resolution.
    parameters
        The target spacing and the limit of the stride.

    Returns
    -------
    int
        The stride in pixels. All frames of a recording should use the same stride.
    """
    valid_depths = depth[depth > 0]
    if valid_depths.size == 0:
        return 1
    focal_length = camera.resize(*depth.shape[::-1]).focal_length[0]
    pixel_size = np.quantile(valid_depths, parameters.subject_depth_quantile) / focal_length
    # Adding 0.4 before truncation rounds with a slight bias toward the finer stride.
    return int(np.clip(parameters.target_spacing_mm / pixel_size + 0.4, 1, parameters.max_stride))


def triangulate_depth_image(
    depth: np.ndarray,
    camera: Camera,
    stride: int,
    images: tuple[ImageSource | None] | None = None,
    parameters: DepthMeshingParameters = DEFAULT_DEPTH_MESHING_PARAMETERS,
) -> Mesh:
    """Smooth, back-project and triangulate a depth image.

    Parameters
    ----------
    depth
        Depths in mm, of shape (row, column), with 0 or NaN where missing.
    camera
        The intrinsics, at any resolution.
    stride
        The distance between adjacent vertices, in pixels. It is raised if the image would have
        more than `MAX_SAMPLE_COUNT` samples.
    images
        A color image from the same viewpoint, which becomes the texture.
    parameters
        The smoothing and discontinuity thresholds.

    Returns
    -------
    Mesh
        The surface in camera coordinates and mm.

    Raises
    ------
    DataError
        If the image does not match `camera`, or yields no triangle.
    """
    camera = camera.resize(*depth.shape[::-1])
    stride = max(stride, math.ceil((depth.size / MAX_SAMPLE_COUNT) ** 0.5))
    max_relative_step = parameters.max_slope * stride / camera.focal_length[0]
    depth = np.require(depth, np.float32, ["C", "W"])
    smoothed = _smooth_depth(depth, stride, parameters.smoothing_sigma, max_relative_step)
    rays = _compute_rays(camera, stride)
    if camera.distortion is not None:
        smoothed[np.isnan(rays[..., 0])] = 0
    vertices, triangles = _triangulate_pixels(smoothed, rays, max_relative_step)
    if len(triangles) == 0:
        raise DataError("contains no depth: no three adjacent samples lie on one surface")
    return Mesh(vertices, triangles, images and camera.project_texture(vertices, triangles, images))


@lru_cache(maxsize=4)
def _compute_rays(camera: Camera, stride: int) -> np.ndarray:
    """Return (x / z, y / z) at every `stride`-th pixel, of shape (row, column, 2), or NaN."""
    (fx, fy), (cx, cy) = camera.focal_length, camera.principal_point
    columns, rows = np.arange(0, camera.width, stride), np.arange(0, camera.height, stride)
    rays = np.dstack(np.meshgrid((columns - cx) / fx, (rows - cy) / fy))
    if camera.distortion is None:
        return rays
    return camera.distortion.undistort_points(rays.reshape(-1, 2)).reshape(rays.shape)


@lru_cache(maxsize=4)
def _compute_max_ray_slope(camera: Camera, sample_count: int = 64) -> float:
    """Return the largest normalized radius in view, from `sample_count` samples per side."""
    size = camera.width, camera.height
    focal_length = np.multiply(camera.focal_length, sample_count) / size
    center = (np.add(camera.principal_point, 0.5) * sample_count / size).tolist()
    # The samples of this camera lie on the pixel edges, so they include the image's corners.
    coarse = replace(
        camera,
        width=sample_count + 1,
        height=sample_count + 1,
        focal_length=tuple(focal_length),
        principal_point=tuple(center),
    )
    return float(np.nanmax(np.linalg.norm(_compute_rays(coarse, 1), axis=-1)))


@jit_fastmath
def _smooth_depth(
    depth: np.ndarray, stride: int, sigma: float, max_relative_step: float
) -> np.ndarray:
    """Return the Gaussian mean of the neighbors on the same surface, at every `stride`-th pixel.

    `sigma` is in strides. The result is 0 where depth is missing or the window leaves the image.
    """
    radius = int(2 * sigma * stride + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma * stride)) ** 2)
    row_count, column_count = depth.shape
    smoothed = np.zeros(
        ((row_count - 1) // stride + 1, (column_count - 1) // stride + 1), np.float32
    )
    border = (radius + stride - 1) // stride  # in output pixels
    width = max((column_count - radius - 1) // stride + 1 - border, 0)
    phases, relative_tolerance = (
        _deinterleave_columns(depth, stride),
        np.float32(2 * max_relative_step),
    )
    sums, weights = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(border * stride, row_count - radius, stride):
        center = _get_strided_row(phases, row, border * stride)
        sums[:] = weights[:] = 0
        # Opposite neighbors count together or not at all, or a slope would be biased at its edge.
        for dy in range(radius + 1):
            for dx in range(-radius if dy else 1, radius + 1):
                weight = np.float32(taps[radius + dy] * taps[radius + dx])
                forward = _get_strided_row(phases, row + dy, border * stride + dx)
                backward = _get_strided_row(phases, row - dy, border * stride - dx)
                for i in range(width):
                    forward_step, backward_step = forward[i] - center[i], backward[i] - center[i]
                    limit = relative_tolerance * center[i]
                    is_same_surface = (abs(forward_step) < limit) & (abs(backward_step) < limit)
                    sums[i] += weight * (forward_step + backward_step) if is_same_surface else _ZERO
                    weights[i] += weight + weight if is_same_surface else _ZERO
        output = smoothed[row // stride, border:]
        for i in range(width):
            output[i] = (
                center[i] + sums[i] / (_ONE + weights[i]) if 0 < center[i] < np.inf else _ZERO
            )
    return smoothed


@jit_fastmath
def _deinterleave_columns(depth: np.ndarray, stride: int) -> np.ndarray:
    """Return `depth[row, phase::stride]` as contiguous (row, phase, i), so that loops vectorize."""
    row_count, column_count = depth.shape
    phases = np.zeros((row_count, stride, (column_count - 1) // stride + 1), np.float32)
    for row in range(row_count):
        for phase in range(stride):
            source, destination = depth[row, phase::stride], phases[row, phase]
            for i in range(len(source)):
                destination[i] = source[i]
    return phases


@jit_fastmath
def _get_strided_row(phases: np.ndarray, row: int, column: int) -> np.ndarray:
    """Return `depth[row, column::stride]` as a contiguous view of the deinterleaved image."""
    stride = phases.shape[1]
    return phases[row, column % stride, column // stride :]


@jit_fastmath
def _triangulate_pixels(
    depth: np.ndarray, rays: np.ndarray, max_relative_step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the referenced vertices, and up to two triangles per cell of the pixel grid."""
    row_count, column_count = depth.shape
    flat, vertex_indices = depth.ravel(), np.full(depth.size, -1, np.int32)
    vertices, triangles = np.empty((depth.size, 3)), np.empty((2 * depth.size, 3), np.int32)
    vertex_count = triangle_count = 0
    for row in range(row_count - 1):
        for column in range(column_count - 1):
            for half in range(2):  # the upper right triangle, then the lower left
                corners = ((row, column), (row + half, column + 1 - half), (row + 1, column + 1))
                a = np.uint64(row * column_count + column)
                b = np.uint64(row * column_count + column + (column_count if half else 1))
                c = np.uint64(row * column_count + column + column_count + 1)
                min_depth = min(flat[a], flat[b], flat[c])
                max_depth = max(flat[a], flat[b], flat[c])
                if not max_depth - min_depth < max_relative_step * min_depth:
                    continue
                for y, x in corners:
                    pixel, vertex = np.uint64(y * column_count + x), np.uint64(vertex_count)
                    if vertex_indices[pixel] < 0:
                        z = flat[pixel]
                        vertices[vertex, 0] = rays[y, x, 0] * z
                        vertices[vertex, 1] = rays[y, x, 1] * z
                        vertices[vertex, 2], vertex_indices[pixel] = z, vertex_count
                        vertex_count += 1
                first, last = (c, a) if half else (a, c)  # both halves get the same winding
                triangles[triangle_count, 0] = vertex_indices[first]
                triangles[triangle_count, 1] = vertex_indices[b]
                triangles[triangle_count, 2] = vertex_indices[last]
                triangle_count += 1
    return vertices[:vertex_count], triangles[:triangle_count]
