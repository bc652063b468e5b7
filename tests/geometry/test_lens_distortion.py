"""Lens distortion, compared with OpenCV and the RealSense SDK."""

import cv2
import numpy as np
import pytest

from face4d.geometry.depth_camera import Camera, triangulate_depth_image
from face4d.geometry.lens_distortion import LensDistortion

POINTS = np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2))
BROWN_CONRADY = (-0.25, 0.08, 0.004, -0.003, 0.01)
RATIONAL = (5.1, 3.2, 0.0001, -0.0002, 0.16, 5.4, 4.9, 0.87)


@pytest.mark.parametrize("coefficients", [BROWN_CONRADY, RATIONAL])
def test_lens_distortion_agrees_with_opencv(coefficients):
    rays, origin = np.column_stack([POINTS, np.ones(len(POINTS))]), np.zeros(3)
    expected = cv2.projectPoints(rays, origin, origin, np.eye(3), np.array(coefficients))[0]
    expected, distortion = expected.reshape(-1, 2), LensDistortion(coefficients)
    np.testing.assert_allclose(distortion.distort_points(POINTS), expected, atol=1e-12)
    np.testing.assert_allclose(distortion.undistort_points(expected), POINTS, atol=1e-5)


@pytest.mark.parametrize("model", ["modified_brown_conrady", "inverse_brown_conrady"])
def test_modified_lens_distortion_agrees_with_realsense_sdk(model):
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    intrinsics = rs.intrinsics()
    intrinsics.fx = intrinsics.fy = 1
    intrinsics.model, intrinsics.coeffs = getattr(rs.distortion, model), BROWN_CONRADY
    expected = [rs.rs2_project_point_to_pixel(intrinsics, [x, y, 1]) for x, y in POINTS]
    actual = LensDistortion(BROWN_CONRADY, is_modified=True).distort_points(POINTS)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_triangulate_depth_image_omits_pixels_without_ray():
    camera = Camera(60, 60, (40.0, 40.0), (30.0, 30.0), LensDistortion((-0.4,)))
    mesh = triangulate_depth_image(np.full((60, 60), 500.0), camera, 1, (None,))
    pixels = (mesh.texture.uv * [1, -1] + [0, 1]) * 60 - 0.5
    np.testing.assert_allclose(pixels, pixels.round(), atol=0.05)
    # The radius r (1 - 0.4 r^2) has its maximum of 0.609 at r = 0.913.
    assert 0.58 < np.hypot(*(pixels - 30).T).max() / 40 < 0.609
