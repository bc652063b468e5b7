"""Convert the fields of a calibration file to intrinsics, extrinsics and a depth scale.

The layouts are those of Open3D, the RealSense SDK, OpenCV, Record3D and ROS's `camera_info`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from face4d.geometry.color_registration import Extrinsics
from face4d.geometry.depth_camera import Camera
from face4d.geometry.lens_distortion import COEFFICIENT_COUNT, LensDistortion
from face4d.utils.errors import DataError

type Fields = Mapping[str, Any]
"""A JSON or YAML mapping with lowercase keys."""

MATRIX_KEYS = ("intrinsic_matrix", "intrinsicmatrix", "camera_matrix", "cameramatrix", "k")
COEFFICIENT_KEY = re.compile(r"dist(ortion)?(_?(coef|param)[a-z]*)?|coeffs|coefficients|d")
"""Matches `distortion_coefficients`, `distCoeffs`, `dist` and the like, in lowercase."""
COEFFICIENT_NAMES = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
STANDARD_MODELS = ("brown_conrady", "plumb_bob", "rational_polynomial", "radtan", "opencv")
MODIFIED_MODELS = ("modified_brown_conrady", "inverse_brown_conrady")
PINHOLE_MODELS = ("", "none", "pinhole")
REALSENSE_MODELS = (
    "none", "modified_brown_conrady", "inverse_brown_conrady", "ftheta", "brown_conrady",
    "kannala_brandt4",
)  # fmt: skip
"""The values of the RealSense SDK's enumeration, which files may hold as integers."""
MAX_RELATIVE_SKEW = 0.002
"""A smaller ratio of skew to focal length moves no point of a face by more than 0.2 mm."""
MAX_CENTER_OFFSET = 0.08
"""Intrinsics without a size need a principal point this near the center, relative to the size."""
MAX_METERS_PER_UNIT = 0.01
"""A `depth_scale` up to this is in meters per unit, as the RealSense SDK reports it."""
MAX_ELEMENT_COUNT = 16


def has_intrinsics(fields: Fields) -> bool:
    """Return whether `fields` has a focal length or an intrinsic matrix."""
    return "fx" in fields or any(isinstance(fields.get(key), list | dict) for key in MATRIX_KEYS)


def get_image_size(fields: Fields) -> tuple[int, int] | None:
    """Return the width and height that `fields` declares, if any."""
    width = _get_first(fields, ("width", "image_width", "w"))
    height = _get_first(fields, ("height", "image_height", "h"))
    return None if width is None or height is None else (int(width), int(height))


def parse_camera(fields: Fields, image_size: tuple[int, int], is_rectified: bool = False) -> Camera:
    """Build the camera that `fields` describes.

    Parameters
    ----------
    fields
        A mapping for which `has_intrinsics` is true.
    image_size
        The width and height of the camera's images, which applies if `fields` declares none.
    is_rectified
        Whether the images are already undistorted, if the field `rectified` is absent.

    Returns
    -------
    Camera
        The camera, cropped to the region of interest if there is one.

    Raises
    ------
    DataError
        If a value is out of range or not supported.
    """
    if len({tuple(row) for row in fields.get("perframeintrinsiccoeffs") or []}) > 1:
        raise DataError("perFrameIntrinsicCoeffs is supported only in an .r3d file: export that")
    is_rectified = get_flag(fields, "rectified", is_rectified)
    projection = _get_first(fields, ("projection_matrix", "p")) if is_rectified else None
    if projection is not None:
        fx, fy, cx, cy = parse_intrinsic_matrix(_parse_array(projection).reshape(3, 4)[:, :3])
    elif "fx" in fields:
        keys = "fx", "fy", *(("ppx", "ppy") if "ppx" in fields else ("cx", "cy"))
        fx, fy, cx, cy = (float(fields[key]) for key in keys)
    else:
        fx, fy, cx, cy = parse_intrinsic_matrix(_parse_array(_get_first(fields, MATRIX_KEYS)))
    width, height = (declared_size := get_image_size(fields)) or image_size
    if not declared_size and max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > MAX_CENTER_OFFSET:
        raise DataError(
            f"the principal point ({cx:g}, {cy:g}) is far from the center of images of {width} by"
            f" {height} pixels: add the width and height for which the camera was calibrated,"
            " in one JSON or YAML file with the intrinsics"
        )
    if (roi := fields.get("roi")) and roi["width"] and roi["height"]:
        width, height = int(roi["width"]), int(roi["height"])
        cx, cy = cx - roi["x_offset"], cy - roi["y_offset"]
    distortion = None if is_rectified else _parse_distortion(fields)
    return Camera(width, height, (fx, fy), (cx, cy), distortion)


def parse_intrinsic_matrix(elements: Sequence[float] | np.ndarray) -> list[float]:
    """Extract the parameters of an intrinsic matrix.

    Parameters
    ----------
    elements
        The nine elements, in pixels, in row-major or column-major order.

    Returns
    -------
    list of float
        fx, fy, cx and cy.
    """
    matrix = np.array(elements, float).reshape(3, 3)
    matrix = matrix + matrix.T - np.diag(matrix.diagonal())  # one triangle is zero in either order
    if abs(matrix[0, 1]) > MAX_RELATIVE_SKEW * abs(matrix[0, 0]):
        raise DataError(f"the intrinsic matrix has a skew of {matrix[0, 1]:g}: not supported")
    return matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def build_distortion(model: str, coefficients: Sequence[float]) -> LensDistortion | None:
    """Build a distortion model from its name.

    Parameters
    ----------
    model
        The name in ROS or the RealSense SDK, in any letter case.
    coefficients
        In OpenCV's order.

    Returns
    -------
    LensDistortion or None
        None for an ideal pinhole.

    Raises
    ------
    DataError
        If the model is not supported. A fisheye is no pinhole even if its coefficients are zero.
    """
    name = model.lower().removeprefix("distortion.").removeprefix("rs2_distortion_")
    name = name.replace(" ", "_").replace("-", "_")
    if name not in (*STANDARD_MODELS, *MODIFIED_MODELS, *PINHOLE_MODELS):
        raise DataError(
            f"the lens distortion model {model} is not supported: undistort the images, or"
            " calibrate with plumb_bob or rational_polynomial"
        )
    if name == "none" or not any(coefficients):
        return None
    count = len(coefficients) if any(coefficients[COEFFICIENT_COUNT:]) else COEFFICIENT_COUNT
    return LensDistortion(tuple(coefficients[:count]), is_modified=name in MODIFIED_MODELS)


def parse_extrinsics(value: Any) -> Extrinsics:
    """Build a rigid transform whose translation is given in meters.

    Parameters
    ----------
    value
        A 4 by 4 matrix in either order, or a mapping with a rotation and a translation. A flat
        `rotation` is column-major, as in the RealSense SDK. Nested lists and `R` are row-major.

    Returns
    -------
    Extrinsics
        The transform.
    """
    if isinstance(value, dict) and "data" not in value:
        elements = _get_first(value, ("rotation", "r"))
        rotation = _parse_array(elements).reshape(3, 3)
        if "rotation" in value and isinstance(elements, list) and len(elements) == rotation.size:
            rotation = rotation.T
        translation = _parse_array(_get_first(value, ("translation", "t"))).reshape(3)
        return Extrinsics(rotation, 1000 * translation)
    matrix = _parse_array(value).reshape(4, 4)
    matrix = matrix.T if matrix[3, :3].any() else matrix
    return Extrinsics(matrix[:3, :3], 1000 * matrix[:3, 3])


def parse_depth_scale(fields: Fields) -> float | None:
    """Return the pixel value of one meter, or None if `fields` does not declare it."""
    if (value := _get_first(fields, ("depth_scale", "depth_units"))) is None:
        return None
    if 0 < (scale := float(value)) <= MAX_METERS_PER_UNIT:
        return float(np.float32(1 / scale).round(2))  # the SDK's value is a rounded float32
    if "depth_scale" not in fields or not 1 <= scale < np.inf:
        raise DataError(
            f"depth_scale must be the pixel value of one meter, such as 1000, but is {scale:g}"
        )
    return scale


def get_flag[T](fields: Fields, key: str, default: T) -> bool | T:
    """Return the Boolean `fields[key]`, or `default` if it is absent."""
    if key in fields and not isinstance(fields[key], bool):
        raise DataError(f"{key} must be true or false")
    return fields.get(key, default)


def _parse_distortion(fields: Fields) -> LensDistortion | None:
    """Return the distortion, which is Brown-Conrady if there are coefficients but no model."""
    if isinstance(nested := fields.get("distortion"), dict) and "data" not in nested:
        fields = {**fields, "distortion": None, **nested}
        if not any(
            key in COEFFICIENT_NAMES or COEFFICIENT_KEY.fullmatch(key) for key in map(str, nested)
        ):
            raise DataError(f"distortion has unknown fields: {', '.join(nested)}")
    model = _get_first(fields, ("distortion_model", "model", "camera_model"))
    if isinstance(model, int) and 0 <= model < len(REALSENSE_MODELS):
        model = REALSENSE_MODELS[model]
    keys = list(map(str, fields))
    if (coefficients := _get_first(fields, list(filter(COEFFICIENT_KEY.fullmatch, keys)))) is None:
        coefficients = [fields.get(name, 0) for name in COEFFICIENT_NAMES]
        for key in keys:
            is_unread = "distortion" in key and isinstance(fields[key], list)
            if is_unread and not any(coefficients) and _parse_array(fields[key]).any():
                raise DataError(
                    f"{key} is not supported: give distortion_coefficients as k1, k2, p1, p2, k3"
                )
    if not isinstance(model, str | int | None):
        raise DataError("the distortion model must be a name, such as plumb_bob")
    return build_distortion(str(model or ""), _parse_array(coefficients).tolist())


def _parse_array(value: Any) -> np.ndarray:
    """Flatten a list, a list of rows, or a matrix of ROS or OpenCV, whose `data` is row-major."""
    value = value["data"] if isinstance(value, dict) else value
    rows = [row if isinstance(row, list) else [row] for row in value[: MAX_ELEMENT_COUNT + 1]]
    return np.array([float(element) for row in rows for element in row[: MAX_ELEMENT_COUNT + 1]])


def _get_first(fields: Fields, keys: Sequence[str]) -> Any:
    """Return the value of the first of `keys` that has one, or None."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
