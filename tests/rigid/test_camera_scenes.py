"""Face detection in a depth camera's view of a room, and its verification by a network."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.workflow import simulate_frames

from face4d import DataError, Face, Mesh, find_face
from face4d.geometry.camera_view import project_to_camera
from face4d.geometry.depth_camera import Camera, triangulate_depth_image
from face4d.geometry.rasterizer import Grid, rasterize
from face4d.rigid.face_detection import iter_other_faces
from face4d.rigid.face_verification import verify_face
from face4d.rigid.parameters import DEFAULT_RIGID_PARAMETERS, VerificationParameters
from face4d.utils.errors import ErrorCode

CAMERA = Camera(480, 360, (525.0, 525.0), (239.5, 179.5))
DISPARITY_TIMES_DEPTH_MM = 348_000
"""Of a Kinect v1, in its steps of 1/8 pixel. One step is 2.9 mm at a depth of 1 m."""


@pytest.fixture(scope="module")
def face_mesh():
    [mesh] = simulate_frames(count=1, vertices=8000)
    return Mesh(find_face(mesh).to_face(mesh.vertices), mesh.triangles)


def simulate_room(face_mesh, nose_tips, roll=0):
    """Record faces in front of a folded curtain, to which each is joined by a smooth mound."""
    grid = Grid(CAMERA.height, CAMERA.width, 1 / CAMERA.focal_length[0])
    x, y = grid.xy
    depth = 1400 + 60 * np.sin(20 * x) + 30 * np.sin(13 * y)
    for tip in nose_tips:
        rotation = Rotation.from_euler("xz", [180, roll], degrees=True)
        points = rotation.apply(face_mesh.vertices) + tip
        projected = np.column_stack([points[:, :2] / points[:, 2:], -points[:, 2]])
        face_depth = -rasterize(projected.astype(np.float32), face_mesh.triangles, grid)[0]
        distances, nearest = ndimage.distance_transform_edt(
            np.isnan(face_depth), return_indices=True
        )
        depth = np.minimum(depth, face_depth[*nearest] + 7 * distances)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 1.5, depth.shape), 1.3)
    disparity = np.round(DISPARITY_TIMES_DEPTH_MM / depth + noise)
    return triangulate_depth_image(DISPARITY_TIMES_DEPTH_MM / disparity, CAMERA, stride=1)


@pytest.mark.parametrize(
    ("roll", "axis_scales", "expected_unit"),
    [
        (0, [1, 1, 1], "mm"),
        (90, [0.001, -0.001, -0.001], "m"),
        (165, [5, 5, 5], None),
    ],
)
def test_find_face_locates_face_joined_to_room(face_mesh, roll, axis_scales, expected_unit):
    tip = np.array([180, -90, 950])
    room = simulate_room(face_mesh, [tip], roll)
    face = find_face(Mesh(room.vertices * axis_scales, room.triangles))
    assert face.unit == expected_unit
    assert np.linalg.norm(face.nose_tip / axis_scales - tip) < 5
    expected_up = Rotation.from_euler("z", roll, degrees=True).apply([0, -1, 0])
    assert face.rotation[:, 1] * np.sign(axis_scales) @ expected_up > 0.98


def test_find_face_selects_nearer_of_two_people(face_mesh):
    near_tip, far_tip = [-200, 0, 850], [200, 30, 1000]
    room = simulate_room(face_mesh, [far_tip, near_tip])
    face = find_face(room)
    np.testing.assert_allclose(face.nose_tip, near_tip, atol=5)
    other_face = next(iter_other_faces(face, room, DEFAULT_RIGID_PARAMETERS))
    np.testing.assert_allclose(other_face.nose_tip, far_tip, atol=8)


def test_find_face_rejects_empty_room(face_mesh):
    with pytest.raises(DataError) as caught:
        find_face(simulate_room(face_mesh, []))
    assert caught.value.code == ErrorCode.FACE_NOT_FOUND


def test_only_depth_image_confirms_viewpoint(face_mesh):
    room = simulate_room(face_mesh, [])
    view = project_to_camera(room)
    assert view.is_depth_image
    np.testing.assert_allclose(view.to_scan(view.vertices[999]), room.vertices[999], atol=0.01)
    near_scan = Mesh(face_mesh.vertices - [0, 0, 60], face_mesh.triangles)
    assert not project_to_camera(near_scan).is_depth_image
    assert project_to_camera(Mesh(face_mesh.vertices - [0, 0, -20], face_mesh.triangles)) is None


def test_network_overrules_template_fit_of_machine_part(face_mesh):
    fit = Face(np.zeros(3), np.eye(3), likeness=0.58)
    barrel = trimesh.creation.cylinder(70, 240).apply_transform(
        trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    )
    part = barrel.apply_translation([0, 0, -95]) + trimesh.creation.box(
        [25, 40, 50]
    ).apply_translation([0, 10, -25])
    assert not verify_face(Mesh(part.vertices, part.faces), fit, VerificationParameters())
    assert verify_face(face_mesh, fit, VerificationParameters())


def test_nose_tip_overrides_rejection_by_network(face_mesh):
    unreachable = VerificationParameters(neutral_score=100)
    parameters = replace(DEFAULT_RIGID_PARAMETERS, verification=unreachable)
    with pytest.raises(DataError, match="network rejects it"):
        find_face(face_mesh, unit="mm", parameters=parameters)
    assert find_face(face_mesh, nose_tip=[0, 0, 0], parameters=parameters).likeness > 0.9
