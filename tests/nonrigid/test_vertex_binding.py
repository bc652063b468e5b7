"""Detection of meshes whose vertices move with the skin."""

import numpy as np
import pytest
from scipy import interpolate
from scipy.spatial.transform import Rotation
from support.faces import (
    REST_VERTICES,
    SCANNER_GRID,
    compute_jaw_displacement,
    compute_smile_displacement,
)

from face4d import Face, Mesh
from face4d.face_model.mean_face import compute_mean_face_depth, evaluate_gaussian
from face4d.geometry.mesh import triangulate_grid
from face4d.nonrigid.vertex_binding import has_vertex_correspondence

TRIANGLES = np.array([[0, 1, 2]])
PIXELS = np.mgrid[-50:50:2.0, -70:70:2.0].reshape(2, -1).T


@pytest.mark.parametrize("head_moves", [True, False])
def test_has_vertex_correspondence_rejects_fixed_scanner_grid(head_moves):
    x, y = SCANNER_GRID.xy
    triangles, frames = triangulate_grid(np.ones(x.shape, bool)), []
    for frame_index in range(4):
        translation = np.array([2.0 * frame_index * head_moves, 0, 0])
        depth = compute_mean_face_depth(x - translation[0], y - frame_index * (y < -20))
        mesh = Mesh(np.dstack([x, y, depth]).reshape(-1, 3), triangles)
        frames.append((mesh, Face(translation, np.eye(3))))
    assert not has_vertex_correspondence(iter(frames))


def build_pose(yaw_degrees, translation=0.0):
    rotation = Rotation.from_euler("y", yaw_degrees, degrees=True).as_matrix()
    return Face(np.array([translation, 0, 0]), rotation)


def sample_camera_grid(points, distance):
    """Return the vertices that a camera at `distance` on the z axis sees in each pixel."""
    projected = np.column_stack([points[:, :2] / (1 - points[:, 2:] / distance), points[:, 2]])
    depth = interpolate.griddata(projected[:, :2], projected[:, 2], tuple(PIXELS.T), "nearest")
    return np.column_stack([PIXELS * (1 - depth[:, None] / distance), depth])


@pytest.mark.parametrize("distance", [250, 1e6], ids=["perspective", "orthographic"])
@pytest.mark.parametrize("yaws", [(0, 0, 0), (0, 2, -3), (30, 30, 31)])
@pytest.mark.parametrize("follows_head", [False, True])
def test_has_vertex_correspondence_rejects_camera_grid(distance, yaws, follows_head):
    frames = []
    for amplitude, yaw in zip((0, 1, 0.5), yaws, strict=True):
        pose = build_pose(yaw)
        points = REST_VERTICES + amplitude * compute_smile_displacement(REST_VERTICES)
        if follows_head:
            vertices = pose.to_scan(sample_camera_grid(points, distance))
        else:
            vertices = sample_camera_grid(pose.to_scan(points), distance)
        frames.append((Mesh(vertices, TRIANGLES), pose))
    assert not has_vertex_correspondence(iter(frames))


def compute_sneer_displacement(points):
    """Return a sneer that slides the skin 4 mm up the bridge of the nose."""
    return np.outer(evaluate_gaussian(points[:, 0], points[:, 1], (0, 20), (20, 25)), [0, 4, -1])


@pytest.mark.parametrize("head_motion", [0, 10])
@pytest.mark.parametrize(
    "compute_displacement",
    [compute_sneer_displacement, compute_smile_displacement, compute_jaw_displacement],
)
def test_has_vertex_correspondence_accepts_registered_meshes(compute_displacement, head_motion):
    frames = []
    for amplitude in (0, 1, 0.5):
        pose = build_pose(amplitude * head_motion, amplitude * head_motion)
        points = REST_VERTICES + amplitude * compute_displacement(REST_VERTICES)
        frames.append((Mesh(pose.to_scan(points), TRIANGLES), pose))
    assert has_vertex_correspondence(iter(frames))


def test_has_vertex_correspondence_rejects_reordered_or_identical_vertices():
    for vertices in (np.random.default_rng(0).permutation(REST_VERTICES), REST_VERTICES):
        frames = [(Mesh(points, TRIANGLES), build_pose(0)) for points in (REST_VERTICES, vertices)]
        assert not has_vertex_correspondence(iter(frames))
