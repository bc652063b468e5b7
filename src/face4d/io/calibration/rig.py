"""Decide which of the calibrated cameras the depth images and the color images belong to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from face4d.geometry.color_registration import Extrinsics
from face4d.geometry.depth_camera import Camera
from face4d.io.calibration.documents import Section
from face4d.io.calibration.fields import (
    get_flag,
    get_image_size,
    has_intrinsics,
    parse_camera,
    parse_depth_scale,
    parse_extrinsics,
)
from face4d.utils.errors import DataError

type Sensor = Literal["depth", "color", "infrared", "unnamed"]

INTRINSICS_HELP = (
    "depth images need the camera's intrinsics. Save them as a JSON or YAML file in this directory"
    ' or in a parent directory within the scans: {"width": 640, "height": 480, "fx": FX, "fy": FY,'
    ' "cx": CX, "cy": CY, "depth_scale": 1000}, where depth_scale is the pixel value of one meter.'
    " Open3D's intrinsic_matrix, ROS's camera_info and a 3 by 3 matrix in a .txt file are read too"
)

_COLOR = r"(?:colou?r|rgb(?!-?d))"
_TO = r"[\W_]*(?:to|2)[\W_]*"
_DEPTH_TO_COLOR = re.compile(f"depth{_TO}{_COLOR}")
_COLOR_TO_DEPTH = re.compile(f"{_COLOR}{_TO}depth")
_ALIGNED = re.compile(rf"(?<![a-z])(?:aligned|registered)(?!{_TO}depth)")
_RECTIFIED = re.compile(r"(?<![a-z])(?:rect|rectified|undistorted)(?![a-z])")
_SENSOR_PATTERNS: dict[Sensor, re.Pattern[str]] = {
    "depth": re.compile("depth"),
    "color": re.compile(_COLOR),
    "infrared": re.compile(r"infra|(?<![a-z])ir(?![a-z])"),
}


@dataclass(frozen=True)
class Stream:
    """The lowercase directory and file name of the first image, and its width and height."""

    name: str
    size: tuple[int, int]


@dataclass(frozen=True)
class CameraRig:
    """The calibration of one recording.

    Attributes
    ----------
    depth_camera
        The intrinsics of the depth images.
    color_camera
        The intrinsics of the color images.
    extrinsics
        The pose of the color camera, or None if it shares the viewpoint of the depth images.
    color_problem
        The reason why color cannot be registered, or an empty string.
    """

    depth_camera: Camera
    color_camera: Camera
    extrinsics: Extrinsics | None = None
    color_problem: str = ""


def resolve_rig(sections: Sequence[Section], depth: Stream, color: Stream | None) -> CameraRig:
    """Assign the calibrated cameras to the images.

    Parameters
    ----------
    sections
        The contents of all calibration files.
    depth, color
        The images.

    Returns
    -------
    CameraRig
        The calibration.

    Raises
    ------
    DataError
        If there are no intrinsics, or if it is ambiguous which describe the depth images.
    """
    by_sensor: dict[Sensor, list[Section]] = {}
    for section in filter(lambda section: has_intrinsics(section.fields), sections):
        by_sensor.setdefault(_identify_sensor(section), []).append(section)
    if not by_sensor:
        raise DataError(INTRINSICS_HELP)
    unnamed, color_sections = by_sensor.get("unnamed", []), by_sensor.get("color", [])
    depth_sections = by_sensor.get("depth", [])
    if not depth_sections:
        depth_sections = unnamed + by_sensor.get("infrared", [])
    elif not color_sections:
        color_sections = unnamed
    if not color_sections and "depth" in by_sensor and _is_named_aligned(depth.name):
        raise DataError(
            f"{depth.name} is named as aligned to the color images, so it needs the color sensor's"
            f" intrinsics, but there is only {depth_sections[0].label}"
        )
    if not depth_sections or not color_sections:
        camera = _parse_unique_camera(depth_sections or color_sections, depth)
        return CameraRig(camera, camera)

    if _is_aligned_to_color(sections, depth_sections, color_sections, depth):
        camera = _parse_unique_camera(color_sections, depth)
        return CameraRig(camera, camera)
    depth_camera = _parse_unique_camera(depth_sections, depth)
    if color is None or _is_named_aligned(color.name, to_depth=True):
        return CameraRig(depth_camera, depth_camera)
    try:
        color_camera = _parse_unique_camera(color_sections, color)
        is_registered = _is_same_camera(depth_camera, color_camera)
        extrinsics = _find_extrinsics(sections, is_required=not is_registered)
    except DataError as error:
        return CameraRig(depth_camera, depth_camera, color_problem=str(error))
    return CameraRig(depth_camera, color_camera, extrinsics)


def find_depth_scale(sections: Sequence[Section]) -> float | None:
    """Return the pixel value of one meter, on which all `sections` that declare it must agree."""
    labels = {}
    for section in sections:
        with section.attribute_errors():
            if scale := parse_depth_scale(section.fields):
                labels[scale] = section.label
    if len(labels) > 1:
        values = " and ".join(f"{scale:g} in {label}" for scale, label in labels.items())
        raise DataError(f"depth_scale is {values}: keep the one that is right")
    return next(iter(labels), None)


def _identify_sensor(section: Section) -> Sensor:
    """Return the sensor of the innermost name that mentions exactly one, or of ROS's own names."""
    header = section.fields.get("header")
    frame_id = header.get("frame_id") if isinstance(header, dict) else None
    for name in (*reversed(section.names), frame_id, section.fields.get("camera_name")):
        if not isinstance(name, str):
            continue
        if "depth" in name and _is_named_aligned(name):
            return "color"
        sensors = [key for key, pattern in _SENSOR_PATTERNS.items() if pattern.search(name.lower())]
        if len(sensors) == 1:
            return sensors[0]
    return "unnamed"


def _is_named_aligned(name: str, to_depth: bool = False) -> bool:
    """Return whether `name` says that its images were reprojected to the color or depth sensor."""
    if to_depth:
        return bool(re.search(f"(?:aligned|registered|{_COLOR}){_TO}depth", name))
    return bool(_ALIGNED.search(name) or _DEPTH_TO_COLOR.search(name))


def _parse_camera(section: Section, stream: Stream) -> Camera:
    """Return the camera of `section`, as it applies to the images of `stream`."""
    with section.attribute_errors():
        return parse_camera(section.fields, stream.size, bool(_RECTIFIED.search(stream.name)))


def _parse_unique_camera(sections: Sequence[Section], stream: Stream) -> Camera:
    """Return the camera on which `sections` agree, preferring those of the size of `stream`."""
    cameras = {section.label: _parse_camera(section, stream) for section in sections}
    cameras = {
        label: camera
        for label, camera in cameras.items()
        if (camera.width, camera.height) == stream.size
    } or cameras
    (first_label, first), *others = cameras.items()
    for label, camera in others:
        if not _is_same_camera(first, camera):
            raise DataError(
                f"{first_label} and {label} contain different intrinsics: keep only the file that"
                " describes these images, or name the files after the depth and color sensors"
            )
    return first


def _is_same_camera(first: Camera, second: Camera) -> bool:
    """Return whether two cameras differ only in resolution and rounding."""
    if not first.has_aspect_ratio(second.width, second.height):
        return False
    first = first.resize(second.width, second.height)
    return first.distortion == second.distortion and np.allclose(
        [first.focal_length, first.principal_point],
        [second.focal_length, second.principal_point],
        rtol=1e-3,
    )


def _is_aligned_to_color(
    sections: Sequence[Section],
    depth_sections: Sequence[Section],
    color_sections: Sequence[Section],
    depth: Stream,
) -> bool:
    """Return whether the depth images were reprojected to the color sensor."""
    declarations = set()
    for section in sections:
        with section.attribute_errors():
            declarations.add(get_flag(section.fields, "aligned", None))
    if len(declarations := declarations - {None}) == 1:
        return True in declarations
    if _is_named_aligned(depth.name):
        return True
    has_depth_size, has_color_size = (
        any(_has_image_size(section, depth) for section in candidates)
        for candidates in (depth_sections, color_sections)
    )
    if has_depth_size != has_color_size:
        return has_color_size
    depth_camera = _parse_unique_camera(depth_sections, depth)
    color_camera = _parse_unique_camera(color_sections, depth)
    if _is_same_camera(depth_camera, color_camera):
        return False
    if depth_camera.has_aspect_ratio(*depth.size) != color_camera.has_aspect_ratio(*depth.size):
        return color_camera.has_aspect_ratio(*depth.size)
    raise DataError(
        f"{depth_sections[0].label} and {color_sections[0].label} contain different intrinsics, and"
        ' either could describe the depth images. Add "aligned": true to one of them if the depth'
        ' was aligned to the color images, and "aligned": false if it was not'
    )


def _has_image_size(section: Section, stream: Stream) -> bool:
    """Return whether `section` declares the size of the images of `stream`, or is valid for it."""
    with section.attribute_errors():
        if size := get_image_size(section.fields):
            return size == stream.size
    try:
        _parse_camera(section, stream)
    except DataError:
        return False
    return True


def _find_transforms(section: Section) -> list[tuple[str, object]]:
    """Return the name and value of each transform between depth and color within `section`."""
    candidates: list[tuple[str, object]] = [
        (key, value) for key, value in section.fields.items() if isinstance(value, list)
    ]
    if section.fields.keys() & {"translation", "t", "data"}:
        candidates += [(name, section.fields) for name in section.names[-1:]]
    return [
        (name, value)
        for name, value in candidates
        if _DEPTH_TO_COLOR.search(name) or _COLOR_TO_DEPTH.search(name)
    ]


def _find_extrinsics(sections: Sequence[Section], is_required: bool) -> Extrinsics | None:
    """Return the transform from the depth sensor to the color sensor."""
    transforms = {}
    for section in sections:
        for name, value in _find_transforms(section):
            with section.attribute_errors():
                transform = parse_extrinsics(value)
            is_forward = _DEPTH_TO_COLOR.search(name)
            transforms[f"{name} in {section.label}"] = (
                transform if is_forward else transform.invert()
            )
    if not transforms and not is_required:
        return None
    if not transforms:
        raise DataError(
            "the color sensor has its own intrinsics but no extrinsics: add depth_to_color, with"
            " its rotation and its translation in meters, to the calibration"
        )
    (first_label, first), *others = transforms.items()
    for label, other in others:
        is_same_rotation = np.allclose(first.rotation, other.rotation, atol=1e-3)
        if not (is_same_rotation and np.allclose(first.translation, other.translation, atol=0.5)):
            raise DataError(f"{first_label} and {label} contain different extrinsics")
    return first
