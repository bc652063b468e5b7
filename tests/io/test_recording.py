"""The sequence interface of `Recording`, and its handling of storage failures."""

import errno
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.workflow import simulate_frames, write_frames

import face4d
from face4d.io.landmarks import read_landmarks
from face4d.io.textures import is_readable_image
from face4d.utils.errors import ErrorCode

TEXTURED_OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"


@pytest.fixture
def directory(tmp_path):
    return write_frames(tmp_path / "smile", simulate_frames(count=3), numbers=[10, 12, 16])


@pytest.fixture(params=["{number}", "{number}_{milliseconds}ms"], ids=["numbered", "timestamped"])
def textured_recording(request, tmp_path):
    """Return six frames at 25 fps, each with an image and with its number as the z coordinate."""
    for number in (10, 11, 12, 14, 15, 16):
        stem = request.param.format(number=number, milliseconds=40 * number)
        (tmp_path / f"{stem}.obj").write_text(f"v 0 0 {number}\n{TEXTURED_OBJ}")
        Image.new("RGB", (2, 2)).save(tmp_path / f"color_{stem}.png")
    return face4d.open_recording(tmp_path, fps=25)


def test_recording_has_length_frames_times_and_fingerprint(directory):
    recording = face4d.open_recording(directory, fps=4)
    assert len(recording) == 3
    assert recording.times.tolist() == [0, 0.5, 1.5]
    for mesh, expected in zip(recording, simulate_frames(count=3), strict=True):
        np.testing.assert_allclose(mesh.vertices, expected.vertices, atol=1e-4)
    assert np.isnan(face4d.open_recording(directory).times).all()
    os.utime(directory / "012.ply", (1, 1))
    assert face4d.open_recording(directory).fingerprint != recording.fingerprint


def test_recording_matches_texture_images_by_frame_number(tmp_path):
    for number in (1, 2):
        (tmp_path / f"{number}.obj").write_text(TEXTURED_OBJ)
    Image.new("RGB", (2, 2)).save(tmp_path / "002.png")
    images = [mesh.texture.images for mesh in face4d.open_recording(tmp_path)]
    assert images == [(None,), (tmp_path / "002.png",)]


@pytest.mark.parametrize(
    ("selection", "expected_numbers"),
    [
        (slice(1), [10]),
        (slice(2, 5), [12, 14, 15]),
        (slice(1, None, 2), [11, 14, 16]),
        (slice(np.int64(-2), 99), [15, 16]),
        (slice(None), [10, 11, 12, 14, 15, 16]),
    ],
)
def test_getitem_returns_recording_for_slice(selection, expected_numbers, textured_recording):
    sliced = textured_recording[selection]
    assert isinstance(sliced, face4d.Recording)
    assert sliced.numbers.tolist() == expected_numbers
    assert [mesh.vertices[0, 2] for mesh in sliced] == expected_numbers
    np.testing.assert_allclose(sliced.times, (sliced.numbers - expected_numbers[0]) / 25)
    assert sliced.has_timestamps == textured_recording.has_timestamps
    assert all(sliced.images)
    assert sliced.images == textured_recording.images[selection]
    assert [mesh.texture.images for mesh in sliced] == [(image,) for image in sliced.images]


def test_fingerprint_identifies_slice(textured_recording):
    recording = textured_recording
    variants = [recording, recording[:], recording[:3], recording[3:], recording[3:][:2]]
    assert len({variant.fingerprint for variant in variants}) == len(variants)
    assert recording[:3].fingerprint == recording[0:3].fingerprint


def test_nested_slice_is_picklable(textured_recording):
    sliced = pickle.loads(pickle.dumps(textured_recording[1:][1::2]))
    assert sliced.numbers.tolist() == [12, 15]
    assert sliced.images == textured_recording.images[2::2]
    np.testing.assert_allclose(sliced.times, [0, 0.12])


def test_empty_slice_has_empty_properties(textured_recording):
    empty = textured_recording[4:2]
    assert len(empty) == 0
    assert list(empty) == empty.images == []
    assert empty.numbers.shape == empty.times.shape == (0,)
    assert empty.numbers.dtype == textured_recording.numbers.dtype
    assert empty.path == textured_recording.path
    assert empty.fingerprint != textured_recording.fingerprint


@pytest.mark.parametrize(("index", "expected_number"), [(np.int32(1), 11), (-1, 16), (-6, 10)])
def test_getitem_accepts_numpy_and_negative_indices(index, expected_number, textured_recording):
    mesh = textured_recording[index]
    assert mesh.vertices[0, 2] == expected_number
    assert mesh.texture.images == (textured_recording.images[index],)


@pytest.mark.parametrize(
    ("key", "error_type", "message"),
    [
        (slice(None, None, -1), ValueError, "step must be positive, not -1"),
        (1.0, TypeError, "integers or slices, not float"),
        ([0, 1], TypeError, "integers or slices, not list"),
        (np.arange(2), TypeError, "integers or slices, not ndarray"),
        (3, IndexError, "index 3 is out of range for 3 frames"),
        (-4, IndexError, "index -4 is out of range for 3 frames"),
    ],
)
def test_getitem_rejects_invalid_key(key, error_type, message, directory):
    with pytest.raises(error_type, match=message):
        face4d.open_recording(directory)[key]


def test_track_accepts_slice(tmp_path):
    recording = face4d.open_recording(write_frames(tmp_path, simulate_frames(count=41)))
    track = face4d.track(recording[10:40], curves=8, points=8)
    expected = face4d.track([recording[index] for index in range(10, 40)], curves=8, points=8)
    assert len(track.curves) == 30
    assert not any(track.problem)
    np.testing.assert_array_equal(track.curves, expected.curves)


def test_getitem_raises_data_error_for_broken_link(directory):
    (directory / "014.ply").symlink_to("missing")
    recording = face4d.open_recording(directory)
    with pytest.raises(face4d.DataError, match=r"014\.ply: is a broken symbolic link") as caught:
        recording[2]
    assert caught.value.code == ErrorCode.FILE_NOT_FOUND


def test_getitem_raises_os_error_for_file_deleted_after_listing(directory):
    recording = face4d.open_recording(directory)
    (directory / "012.ply").unlink()
    with pytest.raises(FileNotFoundError):
        recording[1]
    with pytest.raises(face4d.DataError, match="No such file") as caught:
        face4d.read_mesh(directory / "012.ply")
    assert caught.value.code == ErrorCode.FILE_NOT_FOUND


@pytest.mark.parametrize(
    ("name", "read_file"),
    [("1.obj", face4d.read_mesh), ("1.bnd", read_landmarks), ("1.jpg", is_readable_image)],
)
def test_readers_propagate_io_errors(name, read_file, tmp_path):
    if not Path("/proc/self/mem").exists():
        pytest.skip("needs Linux, for a file that gives an I/O error")
    (tmp_path / name).symlink_to("/proc/self/mem")  # its first page is not mapped
    with pytest.raises(OSError, match=name) as caught:
        read_file(tmp_path / name)
    assert caught.value.errno == errno.EIO
