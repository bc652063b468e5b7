"""Color that disagrees with the geometry is rejected, and correct color is kept."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage
from support.faces import REST_VERTICES, compute_smile_displacement, simulate_scan
from support.workflow import get_shared_path, read_table, run_workflow

import face4d
from face4d import Face
from face4d.geometry.depth_maps import compute_depth_normals, fill_nearest
from face4d.geometry.mesh import Texture
from face4d.nonrigid.color_alignment import find_alignment_problem
from face4d.nonrigid.frontal_view import FrontalView
from face4d.pipeline.frames import create_posed_frame

AMPLITUDES = np.interp(np.arange(20), [4, 8, 11, 15], [0, 1, 1, 0])
MISALIGNED = "it is not aligned with the shape"
IMAGE_SIZE = 256
"""In pixels of 1 mm, centered on the nose tip."""
COLOR_FAULTS = {
    "shifted": lambda color: np.roll(color, 12, axis=1),
    "scaled": lambda color: ndimage.affine_transform(color, [1.4, 1.4, 1], [-52, -34, 0], order=1),
    "rotated": lambda color: ndimage.rotate(color, 90, reshape=False, order=1),
    "upside_down": np.flipud,
    "scrambled": lambda color: np.random.default_rng(0).permutation(color),
}


@pytest.fixture(scope="module")
def neutral_view():
    return FrontalView.from_mesh(simulate_scan(), Face(np.zeros(3), np.eye(3)))


@pytest.fixture(scope="module")
def meshes():
    """Return the scans of a smile on the left side only."""
    smile = compute_smile_displacement(REST_VERTICES, 1, 0)
    return [simulate_scan(amplitude * smile) for amplitude in AMPLITUDES]


@pytest.fixture(scope="module")
def colorless_skin(meshes):
    return face4d.track_skin([replace(mesh, colors=None) for mesh in meshes], 25)


def render_image(mesh):
    """Return the vertex colors as an orthographic image, whose rows run downward."""
    columns, rows = np.floor(mesh.vertices[:, :2].T + IMAGE_SIZE / 2).astype(int)
    image = np.zeros((IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
    is_empty = np.ones(image.shape[:2], bool)
    image[rows, columns], is_empty[rows, columns] = mesh.colors, False
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    return image[*nearest][::-1]


def attach_image(mesh, image, path):
    Image.fromarray(image).save(path)
    uv = mesh.vertices[:, :2] / IMAGE_SIZE + 0.5
    texture = Texture(uv, mesh.triangles, (path,), np.zeros(len(mesh.triangles), int))
    return replace(mesh, texture=texture, colors=None)


def track_with_images(meshes, images, directory):
    textured_meshes = [
        attach_image(mesh, image, directory / f"{index}.png")
        for index, (mesh, image) in enumerate(zip(meshes, images, strict=True))
    ]
    return face4d.track_skin(textured_meshes, 25)


@pytest.mark.parametrize("fault", COLOR_FAULTS)
def test_find_alignment_problem_rejects_displaced_color(neutral_view, fault):
    view = replace(neutral_view, color=COLOR_FAULTS[fault](neutral_view.color))
    assert find_alignment_problem(view) == MISALIGNED


def test_find_alignment_problem_rejects_uniform_color(neutral_view):
    view = replace(neutral_view, color=np.full_like(neutral_view.color, 200))
    assert find_alignment_problem(view) == "it is uniform"


def test_find_alignment_problem_accepts_dark_gray_and_shadowed_color(neutral_view):
    color = neutral_view.color
    shadow = np.where(np.arange(color.shape[1]) > 90, 0.3, 1)[:, None]
    for variant in (color, color * 0.2, color[..., [0, 0, 0]], color * shadow):
        assert find_alignment_problem(replace(neutral_view, color=variant)) is None


@pytest.mark.parametrize("path", ["james/james.obj", "closed-eyes/head.obj"])
def test_find_alignment_problem_on_real_scan(path):
    mesh = face4d.read_mesh(get_shared_path(f"scans/{path}"), textured=True)
    face = face4d.find_face(mesh)
    view = create_posed_frame(mesh, face).render_view(face)
    assert find_alignment_problem(view) is None
    shifted_view = replace(view, color=COLOR_FAULTS["shifted"](view.color))
    assert find_alignment_problem(shifted_view) == MISALIGNED


@pytest.mark.parametrize("shift_mm", [(0, 0), (0, 4), (4, 0), (-4, -4)])
def test_find_alignment_problem_rejects_small_shift_of_shaded_color(neutral_view, shift_mm):
    normals = compute_depth_normals(fill_nearest(neutral_view.depth), 1.0)
    shading = 0.3 + 0.7 * np.abs(normals @ [0.3, 0.4, 0.87])
    color = np.roll(neutral_view.color * shading[..., None], shift_mm, axis=(0, 1))
    expected = MISALIGNED if any(shift_mm) else None
    assert find_alignment_problem(replace(neutral_view, color=color)) == expected


@pytest.mark.filterwarnings("error")
def test_track_skin_uses_registered_images(meshes, tmp_path):
    skin = track_with_images(meshes, map(render_image, meshes), tmp_path)
    assert skin.color_problem is None
    assert skin.record.data_sources == ["shape", "colour"]
    assert skin.record.color_conflict_fraction == 0


def test_track_skin_drops_color_only_around_shadow_bands(meshes):
    def cast_shadows(mesh):
        x, y, _ = mesh.vertices.T
        is_lower_left = (x > 8) & (y < -10)
        bands = np.outer(0.8 + 0.2 * np.tanh(4 * np.sin((y + 0.3 * x) / 2.5)), [200, 150, 125])
        colors = np.where(is_lower_left[:, None], bands.astype("u1"), mesh.colors)
        return replace(mesh, colors=colors)

    skin = face4d.track_skin([cast_shadows(mesh) for mesh in meshes[:13]], 25)
    assert skin.color_problem is None
    assert 0.1 < skin.record.color_conflict_fraction < 0.6
    # The bands would hold the mouth corner within 0.5 mm of its neutral height.
    expected = compute_smile_displacement(skin.at_rest[54], 1, 0)
    np.testing.assert_allclose(skin.landmarks[11, 54] - skin.at_rest[54], expected, rtol=0.4)


@pytest.mark.parametrize(
    ("corrupt_images", "expected"),
    [
        (lambda images: np.roll(images, 15, axis=2), MISALIGNED),
        (lambda images: images[[0] * len(images)], "it is the same image while the face moves"),
        (lambda images: np.roll(images, 3, axis=0), "it lags the shape by 3 frames"),
        (lambda images: images[:, :, ::-1], "it is mirrored"),
        (
            lambda images: [*images[:8], *images[8:12, ::-1], *images[12:]],
            "it does not match the neutral face in 4 frames",
        ),
    ],
)
def test_track_skin_falls_back_to_shape(meshes, colorless_skin, corrupt_images, expected, tmp_path):
    images = corrupt_images(np.array([render_image(mesh) for mesh in meshes]))
    with pytest.warns(UserWarning, match=expected) as warnings:
        skin = track_with_images(meshes, images, tmp_path)
    assert warnings[0].filename == __file__
    assert skin.color_problem == expected
    assert skin.record.data_sources == ["shape"]
    assert np.array_equal(skin.points, colorless_skin.points)


def test_find_landmarks_ignores_unregistered_color(meshes, tmp_path):
    image = np.roll(render_image(meshes[0]), 15, axis=0)
    with pytest.warns(UserWarning, match=MISALIGNED):
        landmarks = face4d.find_landmarks(attach_image(meshes[0], image, tmp_path / "0.png"))
    assert np.array_equal(landmarks, face4d.find_landmarks(replace(meshes[0], colors=None)))


@pytest.mark.slow
def test_workflow_reports_rejected_color(meshes, tmp_path):
    scans, results = tmp_path / "scans", tmp_path / "results"
    scans.mkdir()
    for index, mesh in enumerate(meshes):
        colors = np.full_like(mesh.colors, 200)
        gray_mesh = trimesh.Trimesh(mesh.vertices, mesh.triangles, vertex_colors=colors)
        gray_mesh.export(scans / f"{index:03d}.ply")
    run_workflow(scans, results, "--fps", 25)
    [row] = read_table(results, "sequences").itertuples()
    assert row.followed_by == "shape"
    assert "colour not used: it is uniform" in row.warnings
    assert any("because it is uniform" in page.read_text() for page in results.rglob("*.html"))
