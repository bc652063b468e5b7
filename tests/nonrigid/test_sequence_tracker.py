"""Tracking accuracy on simulated recordings, mostly through `face4d.track_skin`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.faces import (
    EYE_HEIGHT_MM,
    REST_VERTICES,
    build_activation_curve,
    compute_jaw_displacement,
    compute_smile_displacement,
    simulate_expression,
    simulate_scan,
)
from support.workflow import simulate_frames

import face4d
from face4d import Face, Mesh
from face4d.nonrigid.neutral_frames import NeutralFrames, PosedFrame
from face4d.nonrigid.sequence_tracker import SequenceTracker

APEX_FRAMES = slice(18, 26)
IDENTITY_POSE = Face(np.zeros(3), np.eye(3))


def compute_mean_displacement(skin, frames=APEX_FRAMES):
    return (skin.points[frames] - skin.at_rest).mean(axis=0)


def compute_central_mask(skin):
    return np.hypot(skin.at_rest[:, 0] / 55, skin.at_rest[:, 1] / 70) < 1


@pytest.mark.parametrize(("has_color", "tolerance_mm"), [(True, 0.3), (False, 0.8)])
@pytest.mark.parametrize("right_amplitude", [0, 0.5])
def test_track_skin_recovers_asymmetric_smile(has_color, tolerance_mm, right_amplitude):
    smile = compute_smile_displacement(REST_VERTICES, 1, right_amplitude)
    skin = face4d.track_skin(simulate_expression(smile, has_color=has_color))
    displacement, is_central = compute_mean_displacement(skin), compute_central_mask(skin)
    expected = compute_smile_displacement(skin.at_rest, 1, right_amplitude)
    errors = np.linalg.norm(displacement - expected, axis=1)
    assert errors[is_central].mean() < tolerance_mm
    assert errors[48] < 1.5 * tolerance_mm
    assert np.linalg.norm(compute_mean_displacement(skin, slice(-4, None)), axis=1).mean() < 0.1
    assert skin.confidence[:, is_central].mean() > 0.9
    assert np.quantile(KDTree(skin.at_rest).query(skin.at_rest, 2)[0][:, 1], 0.99) < 3
    assert np.linalg.norm(displacement[54]) > 9


def test_track_skin_recovers_jaw_opening_within_one_frame():
    amplitudes = np.array([0] * 9 + [1] * 4 + [0] * 9)
    jaw_opening = compute_jaw_displacement(REST_VERTICES)
    meshes = [
        simulate_scan(amplitude * jaw_opening, seed=index)
        for index, amplitude in enumerate(amplitudes)
    ]
    skin = face4d.track_skin(meshes, 5)
    vertical_displacement = skin.landmarks[..., 1] - skin.at_rest[:68, 1]
    np.testing.assert_allclose(vertical_displacement[:, 66], -15 * amplitudes, atol=1.5)
    np.testing.assert_allclose(vertical_displacement[:, 62], 0, atol=1)


def test_track_skin_recovers_closure_of_each_eyelid():
    closures = np.r_[np.zeros(12), 0.5, 1, 1, 1, 0.5, np.zeros(8)]
    meshes = [
        simulate_scan(closures=(closure, closure / 2), seed=index)
        for index, closure in enumerate(closures)
    ]
    skin = face4d.track_skin(meshes)
    descent = skin.at_rest[:68, 1] - skin.landmarks[..., 1]
    aperture = 0.86 * EYE_HEIGHT_MM  # the landmarks lie on either side of the eye's center
    np.testing.assert_allclose(descent[:, [43, 44]].mean(axis=1), aperture * closures, atol=1)
    np.testing.assert_allclose(descent[:, [37, 38]].mean(axis=1), aperture * closures / 2, atol=1)


def test_track_skin_flags_occlusion_and_recovers_after_it():
    amplitudes = np.r_[np.zeros(12), np.linspace(0, 1, 6), np.ones(5), np.zeros(12)]
    smile = compute_smile_displacement(REST_VERTICES)
    meshes = [
        simulate_scan(amplitude * smile, seed=index, is_occluded=12 <= index < 18)
        for index, amplitude in enumerate(amplitudes)
    ]
    skin = face4d.track_skin(meshes)
    assert np.flatnonzero(skin.confidence[:, 54] < 0.5).tolist() == list(range(12, 18))
    assert skin.confidence[:, [48, 24, 19]].min() > 0.5
    np.testing.assert_allclose(
        skin.landmarks[19, [48, 54]] - skin.at_rest[[48, 54]],
        compute_smile_displacement(skin.at_rest[[48, 54]]),
        atol=1,
    )


def test_track_skin_flags_occlusion_in_neutral_frames():
    skin = face4d.track_skin([simulate_scan(seed=seed, is_occluded=True) for seed in range(6)])
    assert skin.confidence[:, 54].max() < 0.5 < skin.confidence[:, [48, 24, 19]].min()


def test_track_skin_attributes_yaw_to_head_pose():
    yaws = 20 * np.sin(np.linspace(0, np.pi, len(build_activation_curve()))) ** 4
    skin = face4d.track_skin([simulate_scan(yaw=yaw, seed=index) for index, yaw in enumerate(yaws)])
    distances = np.linalg.norm(skin.points - skin.at_rest, axis=-1)
    assert np.average(distances, axis=1, weights=skin.confidence).max() < 0.25
    angles = Rotation.from_matrix(skin.rotation[0].T @ skin.rotation).magnitude()
    np.testing.assert_allclose(np.degrees(angles), yaws, atol=0.4)


def test_track_skin_uses_vertices_of_registered_recording():
    """The forehead slides tangentially, which is not observable in depth."""
    mesh = simulate_frames(count=1)[0]
    rest_vertices = face4d.find_face(Mesh(mesh.vertices, mesh.triangles)).to_face(mesh.vertices)

    def compute_displacement(points):
        forehead_slide = np.outer(np.clip((points[:, 1] - 55) / 10, 0, 1), [3, 0, 0])
        return forehead_slide + compute_smile_displacement(points)

    meshes = [
        Mesh(rest_vertices + amplitude * compute_displacement(rest_vertices), mesh.triangles)
        for amplitude in build_activation_curve()
    ]
    skin = face4d.track_skin(meshes)
    expected = compute_displacement(skin.at_rest)
    errors = np.linalg.norm(compute_mean_displacement(skin) - expected, axis=1)
    assert errors[compute_central_mask(skin)].mean() < 0.3
    assert errors[24] < 0.7


def project_dots(mesh):
    x, y, _ = mesh.vertices.T
    brightness = 150 + 60 * np.sin(x) * np.sin(y)
    return replace(mesh, colors=np.outer(brightness, [1, 1, 1]).astype("u1"))


@pytest.mark.parametrize("is_projected", [True, False])
def test_drop_projected_color_drops_only_a_pattern_fixed_to_the_scanner(is_projected):
    meshes = [simulate_scan(seed=index, yaw=yaw) for index, yaw in enumerate([0, 0, 0, 4, 7])]
    if is_projected:
        meshes = [*map(project_dots, meshes)]
    frames = [PosedFrame(mesh, face4d.find_face(mesh, unit="mm")) for mesh in meshes]
    neutral_frames = NeutralFrames(frames[:3]).drop_projected_color(frames[3:])
    assert (neutral_frames.reference_view.color is None) == is_projected


def test_track_skin_ignores_projector_pattern():
    meshes = [simulate_scan(seed=index, yaw=max(index - 8, 0)) for index in range(16)]
    skin = face4d.track_skin([*map(project_dots, meshes)])
    distances = np.linalg.norm(skin.points - skin.at_rest, axis=-1)
    assert distances[:, compute_central_mask(skin)].mean() < 0.15
    colorless_skin = face4d.track_skin([replace(mesh, colors=None) for mesh in meshes])
    assert np.array_equal(skin.points, colorless_skin.points)
    assert not np.array_equal(face4d.track_skin(meshes).points, colorless_skin.points)


def test_track_chunk_is_insensitive_to_chunk_length():
    meshes = simulate_expression(compute_smile_displacement(REST_VERTICES))
    head_track, face = face4d.track(meshes, curves=8, points=8), face4d.find_face(meshes[0])
    poses = [
        replace(face, nose_tip=nose_tip, rotation=rotation)
        for nose_tip, rotation in zip(head_track.nose_tip, head_track.rotation, strict=True)
    ]
    frames = [PosedFrame(mesh, pose) for mesh, pose in zip(meshes, poses, strict=True)]
    times = np.arange(len(frames)) / 25
    tracker = SequenceTracker.from_neutral_frames(NeutralFrames(frames[:9]), frames[9::8])

    def track_inner_landmarks(chunk_length):
        starts = range(0, len(frames), chunk_length)
        chunks = [slice(start, min(start + chunk_length, len(frames))) for start in starts]
        tracked = [tracker.track_chunk(chunk, frames.__getitem__, poses, times) for chunk in chunks]
        return np.concatenate([chunk.points[:, 17:68] for chunk in tracked])

    assert np.abs(track_inner_landmarks(11) - track_inner_landmarks(len(frames))).mean() < 0.1


def test_from_neutral_frames_warps_template_to_ibug_annotations():
    frame = PosedFrame(simulate_scan(has_color=False), IDENTITY_POSE)
    fitted = SequenceTracker.from_neutral_frames(NeutralFrames([frame]), []).rest_vertices[:68]
    annotations = fitted + np.array([1.5, 0, 0])
    annotated_frames = NeutralFrames([replace(frame, landmarks=annotations)])
    tracker = SequenceTracker.from_neutral_frames(annotated_frames, [])
    np.testing.assert_allclose(tracker.rest_vertices[17:68, :2], annotations[17:, :2], atol=0.01)
