"""Reader for a directory of depth images, with their calibration and optional color images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from face4d.geometry.color_registration import register_color_image
from face4d.geometry.depth_camera import Camera, choose_pixel_stride, triangulate_depth_image
from face4d.geometry.mesh import ImageSource, Mesh
from face4d.io.calibration.documents import Section, read_sections
from face4d.io.calibration.rig import (
    INTRINSICS_HELP,
    CameraRig,
    Stream,
    find_depth_scale,
    resolve_rig,
)
from face4d.io.formats.depth_image import read_depth_pixels
from face4d.io.frame_order import FrameOrder, order_frames
from face4d.io.listing import Listing
from face4d.io.recording import LazyFrame, Recording
from face4d.io.sources.color_images import orient_color_image, read_image_header
from face4d.io.sources.detection import (
    Source,
    find_color_directory,
    find_depth_images,
    is_depth_directory,
    select_depth_images,
)
from face4d.io.textures import match_image_files
from face4d.utils.errors import DataError, attribute_errors_to

DEFAULT_DEPTH_SCALE = 1000
"""The pixel value of one meter in an integer image, if the calibration does not specify it."""
MAX_PROBED_FRAMES = 10
"""The number of frames in which to look for valid data. A camera's first frames are often empty."""
MIN_SUBJECT_DEPTH_MM = 20.0
"""No depth camera measures a nearer surface, so a smaller depth has the wrong scale."""
MAX_FLOAT_METERS = 10.0
MIN_FLOAT_MILLIMETERS = 100.0
"""Float depths of a subject are meters or millimeters. Between these bounds they are ambiguous."""


def open_depth_images(source: Source, listing: Listing) -> Recording:
    """Open a directory of depth images.

    Parameters
    ----------
    source
        The directory, with a file of intrinsics as its sidecar.
    listing
        Its files that have the suffix of a depth image, and its calibration as dependencies.

    Returns
    -------
    Recording
        The frames, in millimeters and camera coordinates. Reading a frame with its color raises
        `DataError` if the color cannot be registered to the depth.

    Raises
    ------
    DataError
        If the calibration is missing, invalid or ambiguous.
    """
    if source.sidecar is None:
        raise DataError(INTRINSICS_HELP)
    files_by_name = {file.name: file for file in listing.files}
    order = order_frames(select_depth_images(source.path, files_by_name))
    files = [files_by_name[name] for name in order.names]
    images = _find_color_images(order, source.path, files_by_name)
    sections = _read_calibration(source.path, listing)
    pixels = read_first_pixels(
        {
            file.name: partial(read_depth_pixels, source.path / file.name)
            for file in files
            if not file.problem
        }
    )
    directory_name = source.path.name if is_depth_directory(source.path.name) else ""
    depth_stream = Stream(f"{directory_name}/{order.names[0]}".lower(), pixels.shape[::-1])
    rig = resolve_rig(sections, depth_stream, _describe_color_stream(images))
    converter = DepthConverter.from_first_frame(pixels, rig, sections)
    frames = [
        LazyFrame.from_file(file, partial(_read_frame, converter, source.path / file.name, image))
        for file, image in zip(files, images, strict=True)
    ]
    return Recording(listing, frames, order, partial(list, images))


def choose_recording_stride(
    depth_readers: Iterable[Callable[[], np.ndarray]], camera: Camera
) -> int:
    """Choose the pixel stride of a recording from its first valid depth image.

    Parameters
    ----------
    depth_readers
        For each frame, a function that returns its depth in mm, of shape (height, width).
    camera
        The intrinsics of the depth sensor.

    Returns
    -------
    int
        The number of pixels between adjacent vertices, or 1 if `MAX_PROBED_FRAMES` frames fail.
    """
    for read_depth in islice(depth_readers, MAX_PROBED_FRAMES):
        try:
            if (depth := read_depth()).any():
                return choose_pixel_stride(depth, camera)
        except DataError:
            continue
    return 1


@dataclass(frozen=True)
class DepthConverter:
    """The picklable settings with which one recording's depth images become meshes.

    Attributes
    ----------
    rig
        The calibration.
    mm_per_unit
        The depth of a pixel value of 1.
    stride
        The number of pixels between adjacent vertices.
    """

    rig: CameraRig
    mm_per_unit: float
    stride: int

    @classmethod
    def from_first_frame(cls, pixels: np.ndarray, rig: CameraRig, sections: list[Section]) -> Self:
        """Choose the unit and the stride from `sections` and the result of `read_first_pixels`."""
        mm_per_unit = 1000 / _choose_depth_scale(pixels, find_depth_scale(sections))
        read_depth = partial(_scale_depth, pixels, mm_per_unit)
        return cls(rig, mm_per_unit, choose_recording_stride([read_depth], rig.depth_camera))

    def build_mesh(self, pixels: np.ndarray, image: ImageSource | None, textured: bool) -> Mesh:
        """Triangulate `pixels` of shape (height, width), with `image` as texture if `textured`."""
        rig, depth = self.rig, _scale_depth(pixels, self.mm_per_unit)
        mesh = triangulate_depth_image(depth, rig.depth_camera, self.stride)
        if not textured:
            return mesh
        if rig.extrinsics is None:
            texture = rig.color_camera.project_texture(mesh.vertices, mesh.triangles, (image,))
        else:
            spacing = self.stride / rig.depth_camera.resize(*depth.shape[::-1]).focal_length[0]
            texture = register_color_image(mesh, image, rig.color_camera, rig.extrinsics, spacing)
        return replace(mesh, texture=texture)


def read_first_pixels(readers: dict[str, Callable[[], np.ndarray]]) -> np.ndarray:
    """Decode the first image that contains depth, trying the first frames and then spaced ones.

    Parameters
    ----------
    readers
        By frame name, a function that returns its pixels.

    Returns
    -------
    numpy.ndarray
        The pixels, of shape (height, width).

    Raises
    ------
    DataError
        If all sampled frames are malformed or empty.
    """
    names, errors = list(readers), []
    spaced_names = names[MAX_PROBED_FRAMES :: max(len(names) // MAX_PROBED_FRAMES, 1)]
    for name in names[:MAX_PROBED_FRAMES] + spaced_names:
        try:
            pixels = readers[name]()
            if not (np.isfinite(pixels) & (pixels > 0)).any():
                raise DataError("contains no depth: no pixel is above zero")
            return pixels
        except DataError as error:
            errors.append(error.add_context(name))
    raise errors[0] if errors else DataError("has no depth image that can be opened")


def _read_frame(
    converter: DepthConverter, path: Path, image_path: Path | None, textured: bool
) -> Mesh:
    """Triangulate one depth image, and texture it with its color image if requested."""
    rig, image = converter.rig, None
    if textured and image_path is not None:
        with attribute_errors_to(image_path):
            if rig.color_problem:
                raise DataError(rig.color_problem)
            image = orient_color_image(image_path, rig.color_camera)
    with attribute_errors_to(path):
        return converter.build_mesh(read_depth_pixels(path), image, textured)


def _read_calibration(depth_directory: Path, listing: Listing) -> list[Section]:
    """Read the calibration files. One in the directory of a stream is labeled with its name."""
    stream_directories = {depth_directory} if is_depth_directory(depth_directory.name) else set()
    stream_directories |= {find_color_directory(depth_directory)} - {
        depth_directory,
        depth_directory.parent,
    }
    sections = []
    for path in (dependency.path for dependency in listing.dependencies):
        prefix = f"{path.parent.name}/" if path.parent in stream_directories else ""
        sections += read_sections(path, prefix + path.name)
    return sections


def _choose_depth_scale(pixels: np.ndarray, declared_scale: float | None) -> float:
    """Return the pixel value of one meter. For floats it defaults to the only plausible unit."""
    valid_pixels = pixels[np.isfinite(pixels) & (pixels > 0)].astype(np.float32)
    if declared_scale is None and pixels.dtype.kind != "f":
        return DEFAULT_DEPTH_SCALE
    if declared_scale == 1 and pixels.dtype.kind != "f":
        raise DataError("depth_scale must be the pixel value of one meter, such as 1000, but is 1")
    median = float(np.median(valid_pixels))
    if declared_scale is not None:
        if 1000 * median / declared_scale < MIN_SUBJECT_DEPTH_MM:
            raise DataError(
                f"depth_scale is {declared_scale:g}, but the median pixel value is {median:g}:"
                " depth_scale must be the pixel value of one meter, so 1 for images in meters"
            )
        return declared_scale
    if MAX_FLOAT_METERS < median < MIN_FLOAT_MILLIMETERS:
        raise DataError(
            f"the median depth of {median:g} is in neither meters nor millimeters: set depth_scale"
            " in the intrinsics file to the pixel value of one meter"
        )
    return 1 if median <= MAX_FLOAT_METERS else DEFAULT_DEPTH_SCALE


def _scale_depth(pixels: np.ndarray, mm_per_unit: float) -> np.ndarray:
    """Convert pixel values to float32 mm, with 0 where they are not finite."""
    with np.errstate(over="ignore"):
        depth = pixels.astype(np.float32) * np.float32(mm_per_unit)
    return (
        np.nan_to_num(depth, copy=False, posinf=0, neginf=0) if pixels.dtype.kind == "f" else depth
    )


def _find_color_images(
    order: FrameOrder, depth_directory: Path, names: Iterable[str]
) -> list[Path | None]:
    """Return the color image of each depth image."""
    directory = find_color_directory(depth_directory)
    excluded_names = find_depth_images(directory, names) if directory == depth_directory else ()
    return match_image_files(order, directory, excluded_names)


def _describe_color_stream(images: list[Path | None]) -> Stream | None:
    """Describe the first color image whose header is valid."""
    for path in islice(filter(None, images), MAX_PROBED_FRAMES):
        try:
            size, _ = read_image_header(path)
        except DataError:
            continue
        return Stream(f"{path.parent.name}/{path.name}".lower(), size)
    return None
