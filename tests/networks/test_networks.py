"""The crops, and the networks on a photograph."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread

from face4d.face_model.landmarks import MIRROR_INDICES
from face4d.networks import iris
from face4d.networks.crops import Box
from face4d.networks.face_detector import detect_faces
from face4d.networks.face_mesh import IBUG_68_INDICES, predict_face_mesh

FACE_BOX = Box((266, 231), 310)
PUPILS = [(222, 190), (305, 187)]
"""The subject's right and left pupil in the photograph, located by hand."""


@pytest.fixture(scope="module")
def photograph():
    return imread(get_sample_data("grace_hopper.jpg", asfileobj=False)) / 255


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("size", [10, 100])
def test_points_map_to_where_the_crop_was_sampled(size, mirrored):
    rows, columns = np.indices((200, 220))
    box = Box((101.3, 95.6), size, 0.7, mirrored)
    crop = box.crop_image(np.dstack([columns, rows, rows]), 16)
    pixels = np.dstack(np.indices((16, 16))[::-1]) + 0.5
    np.testing.assert_allclose(box.map_to_image(pixels, 16), crop[..., :2], atol=0.05)


def test_face_mesh_separates_a_face_from_a_uniform(photograph):
    assert predict_face_mesh(photograph, FACE_BOX).logit > 10
    assert predict_face_mesh(photograph, Box((256, 500), 200)).logit < 0


def test_face_mesh_indices_are_symmetric(photograph):
    direct, mirrored = (
        predict_face_mesh(photograph, box).points[IBUG_68_INDICES]
        for box in (FACE_BOX, replace(FACE_BOX, mirrored=True))
    )
    np.testing.assert_allclose(direct, mirrored[MIRROR_INDICES], atol=6)


def test_next_box_follows_a_rotated_face(photograph):
    center = (231, photograph.shape[1] - 1 - 266)
    box = predict_face_mesh(np.rot90(photograph), Box(center, 340, -1.4)).compute_box()
    assert box.rotation == pytest.approx(-np.pi / 2, abs=0.08)
    assert box.center == pytest.approx(center, abs=8)


@pytest.mark.parametrize("is_left", [False, True])
def test_iris_lies_on_the_pupil_between_the_eyelids(photograph, is_left):
    eye = iris.predict_eye(photograph, np.add(PUPILS[is_left], 3), 85, is_left)
    assert eye.iris[0, :2] == pytest.approx(PUPILS[is_left], abs=2)
    assert eye.contour[iris.UPPER_MARGIN[4], 1] < eye.iris[0, 1]
    assert eye.contour[iris.LOWER_MARGIN[4], 1] > eye.iris[0, 1]
    assert (eye.contour[0, 0] > eye.contour[8, 0]) == is_left


@pytest.mark.parametrize("size", [500, 1000])
def test_detector_reports_one_face_with_its_eyes(photograph, size):
    [detection] = detect_faces(photograph, Box((280, 270), size), min_logit=0.5)
    np.testing.assert_allclose(detection.keypoints[:2], PUPILS, atol=12)


def test_threads_do_not_share_a_network(photograph):
    boxes = [replace(FACE_BOX, size=size) for size in range(280, 340, 10)]
    with ThreadPoolExecutor(3) as pool:
        logits = list(pool.map(lambda box: predict_face_mesh(photograph, box).logit, boxes))
    assert logits == [predict_face_mesh(photograph, box).logit for box in boxes]
