"""Fingerprints of input files."""

from pathlib import PurePosixPath

import pytest
from support.directory_trees import create_empty_files

import face4d
from face4d.io.listing import ListedFile, Listing, compute_fingerprint
from face4d.io.sources.detection import Source


def test_fingerprint_matches_value_in_existing_stores():
    listing = Listing(PurePosixPath("/scans/smile"), [ListedFile("000.ply", 100, 200)])
    assert listing.fingerprint == "948e85fba905dd00825fbf0cee695937"


@pytest.mark.parametrize("suffix", ["gltf", "GLTF"])
def test_fingerprint_includes_gltf_buffers(suffix, tmp_path):
    for name in (f"0.{suffix}", f"1.{suffix}", "0.bin"):
        (tmp_path / name).write_text("old")
    original = Source("meshes", tmp_path).list_files().fingerprint
    (tmp_path / "0.bin").write_text("modified")
    assert Source("meshes", tmp_path).list_files().fingerprint != original


@pytest.mark.parametrize(
    ("file_names", "frame_numbers"),
    [
        (
            ["958.obj", "0959.obj", "1000.OBJ", "0958.jpg", "._000.obj", ".DS_Store"],
            [958, 959, 1000],
        ),
        (["1+2_175.ply", "1+2_99.ply"], [99, 175]),
        (["000102.obj", "000105.obj", "000102_transform.txt", "000102.ply"], [102, 105]),
    ],
)
def test_open_recording_orders_frames_by_number(file_names, frame_numbers, tmp_path):
    recording = face4d.open_recording(create_empty_files(tmp_path, *file_names))
    assert recording.numbers.tolist() == frame_numbers


def test_open_recording_rejects_two_recordings_in_one_directory(tmp_path):
    with pytest.raises(face4d.DataError, match="both have the frame number 1"):
        face4d.open_recording(create_empty_files(tmp_path, "a_1.obj", "b_1.obj", "a_2.obj"))


def test_fingerprint_ignores_system_files(tmp_path):
    original = compute_fingerprint(create_empty_files(tmp_path, "1.obj"))
    create_empty_files(tmp_path, ".DS_Store", "Thumbs.db", "._1.obj")
    assert compute_fingerprint(tmp_path) == original
    assert compute_fingerprint(create_empty_files(tmp_path, "2.obj")) != original
