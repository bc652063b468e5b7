"""One performance, opened from every kind of recording."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.recordings import WRITERS, write_timestamped_meshes
from support.workflow import (
    COARSE,
    read_table,
    run_command,
    run_workflow,
    simulate_frames,
    write_frames,
)

import face4d
from face4d.geometry.rendering import render_views
from face4d.io.sources import realsense
from face4d.io.textures import read_texture_images
from face4d.utils.errors import ErrorCode

TIMESTAMPED_KINDS = ("timestamped", "tum", "record3d", "realsense", "glb", "gltf")


@pytest.fixture(scope="module")
def meshes():
    return simulate_frames(vertices=8000)


@pytest.fixture(scope="module")
def times(meshes):
    return np.arange(len(meshes)) / 25


@pytest.fixture(scope="module")
def scans_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sources")


@pytest.fixture(scope="module")
def paths(scans_directory, meshes, times):
    """Write the performance into `scans_directory` as each kind, and return the paths by kind."""
    return {
        kind: write_recording(scans_directory / kind / "smile", meshes, times)
        for kind, write_recording in WRITERS.items()
    }


def test_workflow_detects_same_event_in_every_kind(scans_directory, paths, tmp_path):
    output = run_command("check", scans_directory, "--fps", 25)
    assert "depth images (2)" in output
    assert "about 25 fps by its own times (6)" in output
    assert "template_v2.ply" in output
    assert "problems    2" in output
    assert "open3d/smile and tum/smile are the same recording" in output

    # Color is disabled because the images are a fixed pattern that does not move with the skin.
    run_workflow(
        scans_directory, tmp_path, "--fps", 25, "--until", "keyframes", *COARSE, "skin.colour=false"
    )
    events = read_table(tmp_path, "events").set_index("sequence")
    assert sorted(events.index) == sorted(f"{kind}/smile" for kind in paths)
    boundaries = events[["onset", "apex_start", "apex_end", "offset"]]
    expected = boundaries.loc["meshes/smile"]
    assert (boundaries - expected).abs().max().max() <= 1
    np.testing.assert_allclose(events.duration, events.duration["meshes/smile"], atol=0.05)
    np.testing.assert_allclose(events.peak, events.peak["meshes/smile"], rtol=0.1)
    assert set(events.unit) == {"mm"}

    exported_path, round_trip = tmp_path / "export" / "exported.glb", tmp_path / "round trip"
    run_command("export", tmp_path, "tum/smile", "--gain", 1, "-o", exported_path)
    run_workflow(exported_path, round_trip, "--until", "keyframes", *COARSE)
    [interval] = read_table(round_trip, "events")[["onset", "offset"]].values
    np.testing.assert_allclose(interval, expected[["onset", "offset"]], atol=2)


def test_workflow_reports_irregular_timestamps_with_dropped_frames(meshes, times, tmp_path):
    kept_indices = [index for index in range(len(meshes)) if index < 20 or index % 2]
    jittered_times = times + np.random.default_rng(0).uniform(-0.005, 0.005, len(times))
    kept_meshes = [meshes[index] for index in kept_indices]
    scans, results = tmp_path / "scans", tmp_path / "results"
    write_timestamped_meshes(scans / "uneven", kept_meshes, jittered_times[kept_indices])
    write_frames(scans / "even", meshes)
    run_workflow(scans, results, "--fps", 25, *COARSE)
    frames = read_table(results, "frames").query("sequence == 'uneven'")
    expected_times = jittered_times[kept_indices] - jittered_times[0]
    np.testing.assert_allclose(frames.time, expected_times, atol=1e-3)
    even, uneven = read_table(results, "events")[["onset_time", "duration"]].values
    np.testing.assert_allclose(uneven, even, atol=0.09)


@pytest.mark.parametrize("kind", WRITERS)
def test_open_recording_provides_times_and_random_access(kind, scans_directory, paths, times):
    recording = face4d.open_recording(paths[kind], fps=5)
    expected_times = times * (1 if kind in TIMESTAMPED_KINDS else 5)
    np.testing.assert_allclose(recording.times, expected_times, atol=1e-5)
    sequential = [frame.read().vertices for frame in recording.frames]
    for index in (30, 2, 40, 39, 0):
        np.testing.assert_array_equal(recording.frames[index].read().vertices, sequential[index])
    assert len(face4d.open_recording(scans_directory / kind / "smile")) == len(times)


def test_realsense_stream_keeps_one_player_per_thread(paths, monkeypatch):
    recording = face4d.open_recording(paths["realsense"])
    player_class, calls = realsense._Player, []

    def create_player(*arguments):
        calls.append(arguments)
        return player_class(*arguments)

    monkeypatch.setattr(realsense, "_Player", create_player)
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        for index in range(10, 25):
            first_thread.submit(recording.frames[index].read).result()
            second_thread.submit(recording.frames[index + 20].read).result()
    assert 2 <= len(calls) <= 8


@pytest.mark.parametrize("kind", ["open3d", "tum", "record3d", "realsense"])
def test_open_recording_orients_color_image_of_depth_camera(kind, paths):
    mesh = face4d.open_recording(paths[kind])[20]
    images = read_texture_images(mesh.texture, 256)
    [(_, color)] = render_views(mesh, face4d.find_face(mesh), [0], 64, images)
    # The row index increases upward, and the column index toward the subject's left.
    assert (color[48, 44] > 128).tolist() == [True, False, True]
    assert (color[16, 20] > 128).tolist() == [False, False, False]


@pytest.mark.parametrize("kind", ["record3d", "realsense", "npy", "pc2", "glb", "gltf"])
@pytest.mark.parametrize("corruption", ["empty", "truncated", "random"])
def test_open_recording_names_corrupt_file(kind, corruption, paths, tmp_path):
    path = shutil.copytree(paths[kind].parent, tmp_path / "copy") / paths[kind].name
    data = path.read_bytes()
    corrupt_data = {
        "empty": b"",
        "truncated": data[: len(data) // 2],
        "random": np.random.default_rng(0).bytes(5000),
    }
    path.write_bytes(corrupt_data[corruption])
    with pytest.raises(face4d.DataError, match=path.name):
        list(face4d.open_recording(path))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "does not exist"),
        ("missing.r3d", "does not exist"),
        ("link", "is a broken symbolic link"),
        ("empty", "contains no frames"),
    ],
)
def test_open_recording_raises_file_not_found_without_frames(name, cause, tmp_path):
    (tmp_path / "link").symlink_to("missing")
    (tmp_path / "empty").mkdir()
    with pytest.raises(face4d.DataError, match=f"{name}: {cause}") as caught:
        face4d.open_recording(tmp_path / name)
    assert caught.value.code == ErrorCode.FILE_NOT_FOUND
