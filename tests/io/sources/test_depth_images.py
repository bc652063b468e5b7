"""Directories of depth images."""

import json

import numpy as np
import pytest
from PIL import Image
from support.recordings import INTRINSICS, write_depth_images
from support.workflow import get_shared_path, read_table, run_workflow, simulate_frames

import face4d
from face4d.dataset.discovery import find_sequences


def test_open_depth_images_back_projects_with_row_major_intrinsics(tmp_path):
    for number in (0, 1):
        Image.fromarray(np.full((48, 64), 2000, "u2")).save(tmp_path / f"{number}.png")
    intrinsics = {"width": 64, "height": 48, "intrinsic_matrix": [100, 0, 30, 0, 200, 20, 0, 0, 1]}
    (tmp_path / "any.json").write_text(json.dumps(intrinsics))
    x, y, z = face4d.open_recording(tmp_path)[0].vertices.T
    assert set(z) == {2000}
    assert set(x / 20 + 30) <= set(range(64))
    assert set(np.round(y / 10 + 20, 9)) <= set(range(48))


@pytest.mark.parametrize(
    ("depth_format", "color_format"),
    [
        ("{}.png", "color/{}.png"),
        ("depth/{}.png", "{}.jpg"),
        ("depth/{}.png", "depth/{}.jpg"),
        ("{}.png", "{}_color.png"),
        ("d_{}.png", "c_{}.png"),
    ],
)
def test_open_depth_images_finds_color_images_in_each_layout(depth_format, color_format, tmp_path):
    for path_format, mode in ((depth_format, "I;16"), (color_format, "RGB")):
        (tmp_path / path_format).parent.mkdir(exist_ok=True)
        for number in range(3):
            Image.new(mode, (240, 200), 200).save(tmp_path / path_format.format(number))
    (tmp_path / "camera.json").write_text(json.dumps(INTRINSICS))
    expected = [tmp_path / color_format.format(number) for number in range(3)]
    assert face4d.open_recording(tmp_path).images == expected


def test_open_depth_images_requires_intrinsics_within_scanned_tree(tmp_path):
    directory = write_depth_images(tmp_path / "P1" / "smile", simulate_frames(count=2))
    (directory / "camera.json").rename(tmp_path / "lab.json")
    assert find_sequences(tmp_path)[0].source.sidecar == tmp_path / "lab.json"
    with pytest.raises(face4d.DataError, match=r"need the camera's intrinsics.*intrinsic_matrix"):
        face4d.open_recording(directory)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.new("L", (240, 200), 9), "not a 16-bit"),
        (Image.new("I;16", (200, 200), 900), "200 by 200 pixels, and its camera 240 by 200"),
        (Image.new("I;16", (240, 200)), "contains no depth"),
        (Image.new("I;16", (5000, 5000)), "more than 16,777,216 pixels"),
        (None, "not a valid PNG"),
    ],
    ids=["8-bit", "wrong aspect ratio", "all zero", "oversized", "truncated"],
)
def test_open_depth_images_names_invalid_image(image, cause, tmp_path):
    path = write_depth_images(tmp_path, simulate_frames(count=2)) / "depth/00001.png"
    if image is None:
        path.write_bytes(path.read_bytes()[:900])
    else:
        image.save(path)
    with pytest.raises(face4d.DataError, match=rf"00001\.png: .*{cause}"):
        list(face4d.open_recording(tmp_path))


def test_workflow_tracks_real_iphone_recording_with_default_settings(tmp_path):
    directory = get_shared_path("recordings/mannequin")
    run_workflow(directory, tmp_path)
    frames = read_table(tmp_path, "frames")
    timestamps = np.array([float(path.stem) for path in sorted((directory / "depth").iterdir())])
    np.testing.assert_allclose(frames.time, timestamps - timestamps[0], atol=1e-5)
    valid_frames = frames.query("bad == 0")
    assert len(valid_frames) >= 55
    assert valid_frames.misfit.max() < 0.6
    assert (np.diff(valid_frames.yaw) < 0).mean() > 0.9  # the camera moves in one direction
    assert frames.intensity[:20].isna().all()  # the face is in profile
