"""Orthographic software rendering of scans: textured views, and shaded images for inspection.

In every image, y increases along the row index, so row 0 is at the bottom.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from face4d.geometry.mesh import Mesh, WrapMode
from face4d.geometry.pose import Face
from face4d.geometry.rasterizer import Grid, interpolate_attributes, rasterize
from face4d.utils.errors import DataError
from face4d.utils.jit import jit_kernel

VIEW_PIVOT_MM = np.array([0.0, 0.0, -40.0])
"""The point in mm that views rotate about. It is inside the head, so the face stays in view."""
FIELD_OF_VIEW_MM = 166.0
"""The side of a view of a typical adult's face, in mm."""
FACE_MASK_RADII_MM = (60.0, 80.0)
"""The horizontal and vertical semi-axes of the ellipse that contains a typical adult's face."""
FACE_MASK_MIN_DEPTH_MM = -45.0
"""Surface that lies farther behind `VIEW_PIVOT_MM` is not part of the face."""
LIGHT_DIRECTION = np.array([0.25, 0.35, 0.9], np.float32)
"""The direction toward the light, which is above and in front of the face."""
OVERHEAD_LIGHT_DIRECTION = np.array([0, 0.75, 0.66], np.float32)
"""A light that darkens the eyes, the nostrils and the mouth, as they are in a photograph."""
SKIN_TINT = np.array([1, 0.8, 0.7], np.float32)
"""The RGB factors that give a gray image the hue of skin."""
AMBIENT_LEVEL = 45
"""The gray level of an unlit surface."""
DIFFUSE_LEVEL = 200
"""The gray level that is added to a surface which faces the light."""
PORTRAIT_GRID = Grid(row_count=240, column_count=200, pixel_size=1.0)
"""The pixels of a portrait, centered on the nose tip."""


def build_yaw_matrix(yaw: float) -> np.ndarray:
    """Build the rotation of a camera that orbits the face horizontally.

    Parameters
    ----------
    yaw
        The angle toward the subject's left, in degrees.

    Returns
    -------
    numpy.ndarray
        A (3, 3) matrix whose columns are the camera's axes in face coordinates.
    """
    return Rotation.from_euler("y", yaw, degrees=True).as_matrix()


def render_mesh(
    mesh: Mesh,
    camera: Face,
    grid: Grid,
    images: list[np.ndarray] | None = None,
    far: float = -np.inf,
    near: float = np.inf,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Render the depth and the unlit color of a mesh.

    Parameters
    ----------
    mesh
        The scan.
    camera
        The coordinate system of the view, which looks along its -z axis.
    grid
        The pixels, in camera coordinates.
    images
        The decoded images of `mesh.texture`, as uint8 RGB of shape (height, width, 3).
    far, near
        The clipping planes in mm.

    Returns
    -------
    depth : numpy.ndarray
        Float32 z in mm, of shape (row, column). NaN in the background.
    color : numpy.ndarray or None
        Uint8 RGB of shape (row, column, 3), from the texture if `images` are given, or else from
        the vertex colors. None if there is neither.
    """
    vertices, triangles, texture = camera.to_face(mesh.vertices), mesh.triangles, mesh.texture
    depth, triangle_map = rasterize(vertices, triangles, grid, far, near)
    if images is None or texture is None:
        if mesh.colors is None:
            return depth, None
        color = interpolate_attributes(
            mesh.colors, triangles, vertices, triangles, triangle_map, grid
        )
        return depth, color.round().astype(np.uint8)
    uv = interpolate_attributes(
        texture.uv, texture.uv_indices, vertices, triangles, triangle_map, grid
    )
    image_indices = np.where(triangle_map >= 0, texture.image_indices.take(triangle_map), -1)
    color = np.zeros((*depth.shape, 3), np.uint8)
    needs_wrapping = texture.wrap_modes and (texture.uv.min() < 0 or texture.uv.max() > 1)
    for index, image in enumerate(images):
        mask = image_indices == index
        if needs_wrapping:
            uv[mask] = _wrap_coordinates(uv[mask], texture.wrap_modes[index])
        _sample_texture(color, mask, uv, np.ascontiguousarray(image))
    return depth, color


def render_views(
    mesh: Mesh, face: Face, yaws: Iterable[float], image_size: int, images: list[np.ndarray] | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Render square views from several directions, scaled so that the face fills them.

    Parameters
    ----------
    mesh
        The scan.
    face
        The pose and size of the face in `mesh`.
    yaws
        The angle of each view toward the subject's left, in degrees.
    image_size
        The side of a view, in pixels.
    images
        The decoded images of `mesh.texture`, if any.

    Returns
    -------
    list of tuple
        The depth and color of each view, as from `render_mesh`. A scan without color is shaded
        in gray.
    """
    grid = Grid(image_size, image_size, FIELD_OF_VIEW_MM * face.size / image_size)
    views = []
    for yaw in yaws:
        camera = face.compose(build_yaw_matrix(yaw), VIEW_PIVOT_MM * face.size)
        depth, color = render_mesh(mesh, camera, grid, images)
        if color is None:
            color = np.dstack([shade_depth_map(depth, grid.pixel_size)] * 3)
        views.append((depth, color))
    return views


def compute_face_mask(depth: np.ndarray, yaw: float) -> np.ndarray:
    """Select the pixels of a view that show the face, without the neck and the scan's boundary.

    Parameters
    ----------
    depth
        A depth map from `render_views`, of shape (row, column), scaled to a typical adult's mm.
    yaw
        The angle of the view, in degrees.

    Returns
    -------
    numpy.ndarray
        Booleans of shape (row, column).
    """
    x, y = Grid(len(depth), len(depth), FIELD_OF_VIEW_MM / len(depth)).xy
    face_x = np.dstack([x, y, depth]) @ build_yaw_matrix(yaw)[0]
    radius_x, radius_y = FACE_MASK_RADII_MM
    return (np.hypot(face_x / radius_x, y / radius_y) < 1) & (depth > FACE_MASK_MIN_DEPTH_MM)


def shade_depth_map(
    depth: np.ndarray, pixel_size: float, light_direction: np.ndarray = LIGHT_DIRECTION
) -> np.ndarray:
    """Apply Lambertian shading to a depth map.

    Parameters
    ----------
    depth
        Depths of shape (row, column), with NaN in the background.
    pixel_size
        The side of a pixel, in the unit of `depth`.
    light_direction
        The unit vector toward the light.

    Returns
    -------
    numpy.ndarray
        Uint8 gray levels of shape (row, column). 0 in the background.
    """
    dy, dx = np.nan_to_num(np.gradient(depth, np.float32(pixel_size)))
    light_x, light_y, light_z = light_direction
    cosine = (light_z - dx * light_x - dy * light_y) / np.sqrt(1 + dx**2 + dy**2)
    gray_levels = AMBIENT_LEVEL + DIFFUSE_LEVEL * cosine.clip(0, 1)
    return (np.isfinite(depth) * gray_levels).astype(np.uint8)


def shade_as_skin(depth: np.ndarray, pixel_size: float) -> np.ndarray:
    """Shade a depth map for a network that was trained on photographs of faces.

    Parameters
    ----------
    depth
        Depths of shape (row, column), with NaN in the background.
    pixel_size
        The side of a pixel, in the unit of `depth`.

    Returns
    -------
    numpy.ndarray
        Float32 RGB from 0 to 1, of shape (row, column, 3).
    """
    gray_levels = shade_depth_map(depth, pixel_size, OVERHEAD_LIGHT_DIRECTION)
    return gray_levels[..., None] * (SKIN_TINT / 255)


def render_portrait(
    frame: Mesh | DataError, face: Face, nose_tip: np.ndarray, rotation: np.ndarray
) -> np.ndarray:
    """Render a shaded frontal view of one frame, for checking its estimated pose.

    Parameters
    ----------
    frame
        The scan, or the error from reading it, which gives a black image.
    face
        The face of the recording, which provides the scale.
    nose_tip
        The nose tip in this frame, of shape (3,), in scan coordinates.
    rotation
        The (3, 3) rotation from face to scan coordinates in this frame.

    Returns
    -------
    numpy.ndarray
        Uint8 gray levels of shape (row, column), on `PORTRAIT_GRID`.
    """
    if isinstance(frame, DataError):
        return np.zeros((PORTRAIT_GRID.row_count, PORTRAIT_GRID.column_count), np.uint8)
    return _render_shaded(frame, replace(face, nose_tip=nose_tip, rotation=rotation))


def render_axis_views(mesh: Mesh) -> np.ndarray:
    """Render a complete scan from +z, -z, +x and +y, for diagnosing a failed face detection.

    Parameters
    ----------
    mesh
        The scan, in any unit. It is scaled to fit the image.

    Returns
    -------
    numpy.ndarray
        Uint8 gray levels of shape (4, row, column), on `PORTRAIT_GRID`.
    """
    lower, upper = np.quantile(mesh.vertices, [0.005, 0.995], axis=0)
    scale = 0.9 * PORTRAIT_GRID.column_count / max((upper - lower).max(), 1e-12)
    x, y, z = np.eye(3)
    cameras = [
        Face((lower + upper) / 2, np.transpose(axes), scale)
        for axes in [(x, y, z), (-x, y, -z), (-z, y, x), (x, -z, y)]
    ]
    return np.stack([_render_shaded(mesh, camera) for camera in cameras])


def _render_shaded(mesh: Mesh, camera: Face) -> np.ndarray:
    """Render `mesh` in gray on `PORTRAIT_GRID`."""
    depth, _ = rasterize(camera.to_face(mesh.vertices), mesh.triangles, PORTRAIT_GRID)
    return shade_depth_map(depth, PORTRAIT_GRID.pixel_size)


def _wrap_coordinates(uv: np.ndarray, wrap_modes: tuple[WrapMode, WrapMode]) -> np.ndarray:
    """Map (pixel, 2) texture coordinates into the unit square."""
    wrapped = {"clamp": uv.clip(0, 1), "repeat": uv % 1, "mirror": 1 - np.abs(uv % 2 - 1)}
    return np.column_stack([wrapped[mode][:, axis] for axis, mode in enumerate(wrap_modes)])


@jit_kernel
def _sample_texture(color: np.ndarray, mask: np.ndarray, uv: np.ndarray, image: np.ndarray) -> None:
    """Fill `color` within `mask` from the nearest texels of `image`, clamping at its edges."""
    height, width, _ = image.shape
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            if mask[row, column]:
                y = min(max(int((1 - uv[row, column, 1]) * height), 0), height - 1)
                x = min(max(int(uv[row, column, 0] * width), 0), width - 1)
                for channel in range(3):
                    color[row, column, channel] = image[y, x, channel]
