"""Fingerprints of the files that a sequence depends on."""

import json

from support.directory_trees import create_empty_files
from support.mesh_files import encode_obj, write_gray_image

from face4d.dataset.discovery import find_sequences
from face4d.project.scan_files import ScanFiles
from face4d.store import layout


def test_fingerprint_images_covers_subdirectories_except_results(tmp_path):
    for name in ("0.obj", "1.obj"):
        (tmp_path / name).write_bytes(encode_obj())
    [sequence] = find_sequences(tmp_path)

    def fingerprint_images():
        return ScanFiles(None, is_demo=False).fingerprint_images(sequence)

    original = fingerprint_images()
    (tmp_path / "results" / layout.PRIVATE).mkdir(parents=True)
    write_gray_image(tmp_path / "results" / "figure.png", [[0]])
    assert fingerprint_images() == original
    write_gray_image(tmp_path / "textures" / "0.tga", [[0]])
    assert fingerprint_images() != original


def test_fingerprint_frames_covers_gltf_buffers_in_subdirectories(tmp_path):
    for number in range(2):
        create_empty_files(tmp_path, f"buffer {number}/mesh.dat")
        document = {"buffers": [{"uri": f"buffer%20{number}/mesh.dat"}]}
        (tmp_path / f"{number}.gltf").write_text(json.dumps(document))
    [sequence] = find_sequences(tmp_path)
    original = ScanFiles(None, is_demo=False).fingerprint_frames(sequence)
    (tmp_path / "buffer 1/mesh.dat").write_text("changed")
    assert ScanFiles(None, is_demo=False).fingerprint_frames(sequence) != original
