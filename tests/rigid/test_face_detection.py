"""Face detection in scans of a single object."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support.workflow import REAL_SCANS, read_real_scan, simulate_frames

from face4d import DataError, Mesh, find_face
from face4d.face_model.mean_face import compute_mean_face_depth, evaluate_gaussian
from face4d.geometry.mesh import triangulate_grid
from face4d.utils.errors import ErrorCode


def build_bumpy_sphere(seed):
    rng, sphere = np.random.default_rng(seed), trimesh.creation.icosphere(4)
    offsets = sphere.vertices[:, None] - rng.choice(sphere.vertices, 40)
    bumps = np.exp(-(offsets**2).sum(axis=2) / 0.06)
    radii = 90 + bumps @ rng.normal(0, 10, 40)
    return trimesh.Trimesh(sphere.vertices * radii[:, None], sphere.faces)


@pytest.mark.parametrize("name", REAL_SCANS)
@pytest.mark.parametrize("rotation_count", [10, pytest.param(50, marks=pytest.mark.slow)])
def test_find_face_is_invariant_to_orientation_position_and_unit(name, rotation_count):
    mesh, tip = read_real_scan(name)
    rng = np.random.default_rng(0)
    for rotation in Rotation.random(rotation_count, rng).as_matrix():
        for unit, mm_per_unit in {"mm": 1, "cm": 10, "m": 1000}.items():
            translation = rng.normal(0, 2000, 3)
            vertices = (mesh.vertices @ rotation.T + translation) / mm_per_unit
            face = find_face(Mesh(vertices, mesh.triangles))
            assert face.unit == unit
            assert np.linalg.norm((face.nose_tip * mm_per_unit - translation) @ rotation - tip) < 5
            assert Rotation.from_matrix(rotation.T @ face.rotation).magnitude() < np.radians(15)


def test_find_face_accepts_fine_face_with_coarse_surroundings():
    """A head model has large triangles on its scalp and neck, and separate eyeballs."""
    coordinates = np.r_[-200:-80:14, -80:80:3.2, 80:201:14]
    x, y = np.meshgrid(coordinates, coordinates)
    depth = np.nan_to_num(compute_mean_face_depth(x, y), nan=-90).clip(-90)
    vertices = np.dstack([x, y, depth]).reshape(-1, 3)
    head = trimesh.Trimesh(vertices, triangulate_grid(np.ones(x.shape, bool)))
    eyeball = trimesh.creation.icosphere(3, radius=12).apply_translation([32, 35, -70])
    scene = head + eyeball
    face = find_face(Mesh(scene.vertices, scene.faces), unit="mm")
    assert np.linalg.norm(face.nose_tip) < 5


@pytest.mark.parametrize("name", REAL_SCANS)
@pytest.mark.parametrize(
    "variation", ["cropped", "reversed winding", "palsy", "child", "arbitrary unit"]
)
def test_find_face_tolerates_scanner_and_patient_variation(name, variation):
    mesh, tip = read_real_scan(name)
    vertices, triangles, scale = mesh.vertices.copy(), mesh.triangles, 1.0
    if variation == "cropped":
        triangles = triangles[(np.linalg.norm(vertices - tip, axis=1) < 85)[triangles].all(axis=1)]
    elif variation == "reversed winding":
        triangles = triangles[:, ::-1]
    elif variation == "palsy":
        cheek_weights = evaluate_gaussian(*(vertices - tip).T[:2], (35, -20), (15, 30))
        vertices += np.outer(cheek_weights, [0, -9, -5])
    else:
        scale = 0.78 if variation == "child" else 0.037
    face = find_face(Mesh(vertices * scale, triangles))
    assert np.linalg.norm(face.nose_tip / scale - tip) < 5
    assert face.rotation[1, 1] > 0.95
    assert face.unit == (None if variation == "arbitrary unit" else "mm")


@pytest.mark.parametrize("name", ["james", "demoface"])
@pytest.mark.parametrize("unit", [None, "mm"])
def test_find_face_assigns_millimeters_to_newborn_size(name, unit):
    mesh, tip = read_real_scan(name)
    face = find_face(Mesh(mesh.vertices * 0.52, mesh.triangles), unit=unit)
    assert face.unit == "mm"
    assert np.linalg.norm(face.nose_tip / 0.52 - tip) < 5


def test_find_face_ignores_shoulder_in_front_of_nose():
    [mesh] = simulate_frames(count=1)
    shoulder = trimesh.creation.icosphere(3, 70).apply_translation([60, -170, 10])
    bust = shoulder + trimesh.Trimesh(mesh.vertices, mesh.triangles)
    z_up = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    face = find_face(Mesh(bust.vertices @ z_up.T, bust.faces))
    np.testing.assert_allclose(face.nose_tip @ z_up, find_face(mesh).nose_tip, atol=1.5)


@pytest.mark.parametrize(
    "solid",
    [
        trimesh.creation.icosphere(4, 90),
        trimesh.creation.box((150, 200, 100)),
        trimesh.creation.cone(80, 90),
        trimesh.creation.torus(70, 30),
        build_bumpy_sphere(0),
        build_bumpy_sphere(1),
    ],
)
def test_find_face_rejects_other_solids(solid):
    with pytest.raises(DataError, match="no face found") as caught:
        find_face(Mesh(solid.vertices, solid.faces))
    assert caught.value.code == ErrorCode.FACE_NOT_FOUND


@pytest.mark.parametrize("seed", range(6))
def test_find_face_rejects_corners_of_convex_polyhedra(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(30, 3)) * rng.uniform(30, 70, 3)
    polyhedron = trimesh.convex.convex_hull(points).subdivide_to_size(8)
    with pytest.raises(DataError, match=r"likeness of 0\.[0-2]"):
        find_face(Mesh(polyhedron.vertices, polyhedron.faces))


def test_find_face_rejects_unit_that_gives_implausible_size():
    [mesh] = simulate_frames(count=1)
    with pytest.raises(DataError, match=r"unit of 1\.45 mm.* of life size") as caught:
        find_face(mesh, unit=1.45)
    assert caught.value.code == ErrorCode.IMPLAUSIBLE_UNIT


def test_find_face_returns_overrides_unchanged():
    [mesh] = simulate_frames(count=1)
    tip = find_face(mesh).nose_tip / 25.4 + 0.05
    face = find_face(
        Mesh(mesh.vertices / 25.4, mesh.triangles),
        unit=25.4,
        nose_tip=tip,
        forward=[0, 0, 2],
        up=[0, 1, 0],
    )
    assert (face.unit, face.scale) == ("given", 25.4)
    np.testing.assert_array_equal(face.nose_tip, tip)
    np.testing.assert_allclose(face.rotation, np.eye(3))
