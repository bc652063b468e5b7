"""Tests of the command `face4d check`."""

import shutil

from support.workflow import run_command


def test_check_summarizes_cohort_and_writes_no_files(scans, tmp_path):
    output = run_command("check", scans, cwd=tmp_path)
    for expected in (
        "sequences   8: folders of meshes (8)",
        "Happy (4), Surprise (4)",
        "mm (4)",
        "in 4 folds",
        "CPU minutes",
        "GB",
    ):
        assert expected in output
    assert not list(tmp_path.iterdir())


def test_check_rejects_band_above_nyquist_frequency(scans):
    assert "half the frame rate" in run_command("check", scans, "--fps", 0.5, succeeds=False)


def test_check_reports_subject_column_duplicates_and_out_of_range_annotations(scans, tmp_path):
    for name, subject in (("a", "F001"), ("b", "F001"), ("c", "F002")):
        shutil.copytree(scans / subject / "Happy", tmp_path / name)
    sheet, annotations = tmp_path / "sheet.csv", tmp_path / "annotations.csv"
    sheet.write_text("Folder,Patient ID\na,1\nb,2\nc,3\n")
    annotations.write_text("sequence,onset,offset\na,9,30\nc,900,990\n")

    output = run_command("check", sheet, "--annotations", annotations)
    assert "3, from the sheet's column `Patient ID`" in output
    assert "problems    2" in output
    assert "a and b are the same recording under two subjects" in output
    assert "2 events in 2 sequences" in output
    assert "c: an annotation lies outside" in output


def test_check_reports_empty_subject_directory_and_broken_symlink(scans, tmp_path):
    (tmp_path / "F001").symlink_to(scans / "F001")
    (tmp_path / "F002").symlink_to(tmp_path / "unmounted")
    (tmp_path / "F003").mkdir()

    output = run_command("check", tmp_path)
    assert "F002: is a broken symbolic link" in output
    assert "F003: contains no frames" in output
