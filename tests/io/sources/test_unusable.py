"""Listing the recordings that cannot be read, without false alarms for companion files."""

import errno
import os
import zipfile

import numpy as np
import pytest
from PIL import Image
from support.directory_trees import create_empty_files

import face4d
from face4d.cli.main import main
from face4d.dataset.discovery import find_sequences, select_sequences
from face4d.project.scan_files import ScanFiles
from face4d.steps.inputs import open_unchanged_recording
from face4d.utils.errors import ErrorCode

SELECT_ALL = {"sequences": [], "subjects": [], "labels": [], "exclude": []}


def create_scans(root, *templates):
    """Create the readable recording `P1/smile`, and four files for each template with a field."""
    templates = ("P1/smile/{:03d}.ply", *templates)
    paths = {template.format(number) for template in templates for number in range(4)}
    return create_empty_files(root, *paths)


def write_depth_pngs(directory, template="{}.png", frame_count=4):
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(frame_count):
        Image.fromarray(np.ones((2, 2), np.uint16)).save(directory / template.format(number))


def find_other_sequences(root):
    return [sequence for sequence in find_sequences(root) if sequence.id != "P1/smile"]


@pytest.mark.parametrize(
    ("templates", "expected_id", "expected_reason"),
    [
        (["P1/pucker.abc"], "P1/pucker", ".abc is not supported"),
        (["P1/followup/smile.USDZ"], "P1/followup/smile", ".usdz is not supported"),
        (["P1/brows/take.oni", "P1/brows.mp4"], "P1/brows", ".oni is not supported"),
        (["P1/followup/model.abc"], "P1/followup/model", ".abc is not supported"),
        (["P1/docs/{}.drc"], "P1/docs", ".drc is not supported"),
        (["P1/brows.mkv"], "P1/brows", "depth track"),
        (["P1/brows.mp4"], "P1/brows", "2D video is not supported"),
        (["P1/visit2.tar.gz"], "P1/visit2", "extract"),
        (["J.Doe.zip"], "J.Doe", "extract"),
        (["P1/brows/{}.ply.zst"], "P1/brows", "4 numbered files; .ply.zst files are not read"),
        (["P1/v2/brows/{}.drc", "P1/v2/brows/{}.jpg"], "P1/v2/brows", ".drc is not supported"),
        (["P1/brows/depth/{}.pfm", "P1/brows/color/{}.jpg"], "P1/brows", ".pfm is not supported"),
        (["P1/brows/color/{}.jpg"], "P1/brows", "no readable depth"),
        (["Ann/brows/f{}.vendor"], "Ann/brows", ".vendor is not supported"),
        (["P1/smile/retake/{}.fbx"], "P1/smile/retake", ".fbx is not supported"),
        (["P1/smile/take2.mcap"], "P1/smile/take2", ".mcap is not supported"),
        (["P1/smile/brows.pc2"], "P1/smile/brows", "exactly one mesh"),
        (["P1/smile/brows_{}.stl"], "P1/smile/brows", "most frequent format"),
        (["P1/smile/004.drc"], "P1/smile/004.drc", ".drc is not supported"),
        (["P1/smile/004.obj"], "P1/smile/004.obj", "most frequent format"),
    ],
)
def test_find_sequences_lists_unreadable_recording(
    templates, expected_id, expected_reason, tmp_path
):
    [sequence] = find_other_sequences(create_scans(tmp_path, *templates))
    assert sequence.id == expected_id
    assert expected_reason in sequence.source.reason


@pytest.mark.parametrize(
    "template",
    [
        "P1/smile/{:03d}.jpg", "P1/smile/{}.mtl", "P1/smile/{}.bnd", "P1/smile/{}.stl",
        "P1/smile/cloud_{}.e57", "P1/smile/params_{}.bin", "P1/smile/clip.mp4",
        "P1/smile/smile.abc", "P1/smile/template.fbx", "P1/smile/textures/skin{}.png",
        "P1/smile/fbx/{}.fbx", "P1/smile.zip", "P1.zip", "P1/P1_smile.mov", "P1/smile.abc",
        "P1/photos/IMG_{}.jpg", "P1/docs/notes.txt", "videos/P1_smile_cam{}.mp4",
        "2D/P1/smile/{}.jpg", "landmarks/P1/smile/{}.bnd", "AUCoding/F00{}_T1.csv",
        "BU_WrlViewer_V2.zip", "MeshViewer/icons{}.png", "figures/roc{}.png", "tutorial.mp4",
        "sheet.csv.gz", "mean.npz", "calibration/board.mkv", "docs/intro.mp4", "docs.zip",
    ],
)  # fmt: skip
def test_find_sequences_ignores_companion_files(template, tmp_path):
    assert find_other_sequences(create_scans(tmp_path, template)) == []


def test_find_sequences_ignores_results_and_archive_of_documents(tmp_path):
    create_scans(tmp_path, "out/.face4d/lock", "out/exports/brows.mp4", "out/brows.mp4")
    with zipfile.ZipFile(tmp_path / "forms.zip", "w") as archive:
        archive.writestr("forms/P1.pdf", "")
    assert find_other_sequences(tmp_path) == []


def test_find_sequences_distinguishes_depth_recordings_from_streams(tmp_path):
    for name in ("P1/smile/depth", "P1/depth_brows", "P2/depth1", "P2/depth2", "P3/brows"):
        write_depth_pngs(tmp_path / name)
    for name in ("P3/depth", "P3/depth_raw", "P3/ir_left"):
        write_depth_pngs(tmp_path / name)
    write_depth_pngs(tmp_path / "P1/smile", "pucker_{}.png")
    sequences = find_other_sequences(create_scans(tmp_path))
    assert [sequence.source.path.relative_to(tmp_path).as_posix() for sequence in sequences] == [
        "P1/depth_brows", "P1/smile/pucker_0.png", "P2/depth1", "P2/depth2", "P3/depth", "P3/brows",
    ]  # fmt: skip


def test_find_sequences_lists_unreadable_directory_and_broken_links(tmp_path, monkeypatch):
    create_empty_files(tmp_path, "P1/v1/smile/1.ply", "P1/v2/smile/1.ply")
    (tmp_path / "P1/v3").symlink_to(tmp_path / "unmounted")
    (tmp_path / "P1/v4").mkdir()
    original_scandir = os.scandir

    def scandir_without_permission(path):
        if path == tmp_path / "P1/v2":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_without_permission)
    _, unreadable, *missing = find_sequences(tmp_path)
    assert (unreadable.id, unreadable.source.code) == ("P1/v2", ErrorCode.ACCESS_DENIED)
    assert [sequence.id for sequence in missing if sequence.is_missing] == ["P1/v3", "P1/v4"]


def test_open_unchanged_recording_raises_reason_that_excludes_sequence(tmp_path):
    [sequence] = find_other_sequences(create_scans(tmp_path, "P1/brows.oni"))
    fingerprint = ScanFiles(None, is_demo=False).fingerprint_frames(sequence)
    with pytest.raises(face4d.DataError, match="is not supported") as error:
        open_unchanged_recording(sequence.source, fingerprint)
    assert error.value.code == ErrorCode.UNREAD_RECORDING


def test_select_sequences_keeps_archive_without_adding_label(tmp_path):
    sequences = find_sequences(create_scans(tmp_path, "P1/followup.zip", "P2/smile.abc"))
    selected = select_sequences(sequences, SELECT_ALL | {"labels": ["smile"]}, {})
    assert [sequence.label for sequence in selected] == [None, "smile", "smile"]


@pytest.mark.parametrize("name", ["take.mp4", "."])
def test_video_is_refused_as_2d(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = create_empty_files(tmp_path / "scans", "take.mp4") / name
    with pytest.raises(face4d.DataError, match=r"take\.mp4: 2D video is not supported"):
        face4d.open_recording(path)
    for command in ("check", "run"):
        assert main([command, str(path)]) != 0
        assert "take.mp4: 2D video is not supported" in capsys.readouterr().err


def test_check_lists_every_unusable_recording(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    create_scans(tmp_path / "scans", *(f"P{number}/brows.oni" for number in range(20)))
    main(["check", "scans"])
    assert capsys.readouterr().out.count("brows: brows.oni: the format .oni is not") == 20


def test_check_names_recordings_that_sheet_omits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scans = create_scans(tmp_path / "scans", "P1/brows/{}.ply", "P2/smile.abc", "P3/smile.oni")
    (scans / "sheet.csv").write_text("sequence\nP1/smile\nP3/smile.oni\n")
    main(["check", "scans/sheet.csv"])
    output = capsys.readouterr().out
    assert "not in the sheet: P1/brows, P2/smile\n" in output
    assert "P3/smile: smile.oni: the format .oni is not supported" in output


def test_find_sequences_lists_text_clouds_and_large_file_of_unknown_format(tmp_path):
    points = np.random.default_rng(0).normal(size=(2000, 3))
    create_scans(tmp_path, "P1/v2/brows/{}.csv", "P1/v2/marks/{}.txt", "P1/small.4dv")
    np.savetxt(tmp_path / "P1/v2/brows/0.csv", points, delimiter=",", header="x,y,z")
    np.savetxt(tmp_path / "P1/v2/marks/0.txt", points[:478])
    for name in ("P1/pucker.4dv", "P1/smile/cache.tmp", "scores.sav"):
        (tmp_path / name).write_bytes(bytes(1 << 20))
    reasons = {sequence.id: sequence.source.reason for sequence in find_other_sequences(tmp_path)}
    assert list(reasons) == ["P1/pucker", "P1/v2/brows"] and ".xyz" in reasons["P1/v2/brows"]
