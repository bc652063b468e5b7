"""Reading of FACS coding files."""

import numpy as np
import pytest

import face4d
from face4d.dataset.coding_files import find_coding_files
from face4d.dataset.facs_coding import Coding, check_coding_scale, read_coding

LAYOUTS = {
    "native": "frame,AU01,AU12\n3,0,2\n4,1,\n",
    "manual": "Coded by the lab\n\nFrame No.;au 1;AU-12;notes\n3;0,0;B;\n4;a;?;hand\n",
    "blank for absent": "frame,AU01,AU12\n3,,2e0\n4,1,9.0\n",
    "descriptive headers": "Frames\nframe;AU1 (inner brow);AU12_intensity\n3;0;2\n4;1;9\n",
    "by side": "frame,AU1L,AU1R,AU12L,AU12R\n3,0,0,2,0\n4,0,1,9,9\n",
    "BP4D": "0,1,12\n3,0,2\n4,1,9\n",
    "OpenFace": (
        "frame, success, AU01_r, AU12_r, AU01_c, AU12_c\n"
        "3, 1, 0.31, 2.00, 0.00, 1.00\n4, 1, 0.62, 1.00, 1.00, 9\n"
    ),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_read_coding_gives_same_intensities_for_every_layout(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    coding = read_coding(tmp_path / "a.csv")
    assert coding.frames.tolist() == [3, 4]
    np.testing.assert_equal(coding.codes, {1: [0, 1], 12: [2, np.nan]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,AU01\n1,7", "line 2: AU01 must be 0 to 5"),
        ("frame,AU01\n1,0\n1,1", "frame 1 has two rows"),
        ("frame,AU1,AU01\n1,0,1", "both `AU1` and `AU01` code AU01"),
        ("frame,AU1,AU1\n1,0,1", "code AU01"),
        ("frame,AU12\n1,\n2,", "write 0 or 9 in each"),
        ("frame,AU1,AU2\n1,,1\n2,1,\n3,0,1", "write 0 or 9 in each"),
        ("frame,smile\n1,0", "no column is named like an action unit"),
        ("frame,AU01\n,1", "line 2: give the frame's number"),
    ],
)
def test_read_coding_names_invalid_file(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(face4d.DataError, match=f"a.csv.*{message}"):
        read_coding(tmp_path / "a.csv")


@pytest.mark.parametrize("failed", ["0", "0.0", "FALSE"])
def test_read_coding_handles_openface_numbering_and_failed_frames(failed, tmp_path):
    (tmp_path / "a.csv").write_text(f"frame,Success,AU12_r,AU12_c\n1,1,2,1\n2,{failed},0,0")
    coding = read_coding(tmp_path / "a.csv")
    np.testing.assert_equal(coding.codes[12], [2, np.nan])
    assert coding.find_frame_indices(np.array([1, 2, 3])).tolist() == [0, 1]
    assert coding.find_frame_indices(np.array([20, 21])).tolist() == [0, 1]
    for first in (0, 2):
        with pytest.raises(face4d.DataError, match=f"2 rows .* for 3 frames from {first}"):
            coding.find_frame_indices(first + np.arange(3))


def test_find_coding_files_matches_nested_and_bp4d_names(tmp_path):
    names = [
        "AU_OCC/F001_T1.csv",
        "f002/t1.CSV",
        "AU_INT/AU06/F001_T1_AU06.csv",
        "AU_OCC/._F001_T2.csv",
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    files = find_coding_files(tmp_path, ["F001/T1", "F001/T2", "F002/T1"])
    assert files == {
        "F001/T1": [tmp_path / names[2], tmp_path / names[0]],
        "F002/T1": [tmp_path / names[1]],
    }
    assert list(find_coding_files(tmp_path, ["T1", "F002/T1"])) == ["F002/T1"]
    (tmp_path / "F001_T1.csv").touch()
    with pytest.raises(face4d.DataError, match="could be the coding of F001/T1"):
        find_coding_files(tmp_path, ["F001/T1"])


def test_read_coding_masks_frames_that_column_99_marks_as_occluded(tmp_path):
    (tmp_path / "a.csv").write_text("0,1,12,99\n3,0,1,0\n4,1,1,1\n5,1,0,9\n")
    codes = read_coding(tmp_path / "a.csv").codes
    np.testing.assert_equal(codes, {1: [0, np.nan, 1], 12: [1, np.nan, 0]})


@pytest.mark.parametrize("text", ["0,3\n1,0\n2,9\n", "0;3\n1;0\n2;9", "frame,AU12\n0,3\n1,0\n2,?"])
def test_read_coding_takes_action_unit_from_file_name(text, tmp_path):
    (tmp_path / "F001_T1_AU12.csv").write_text(text)
    coding = read_coding(tmp_path / "F001_T1_AU12.csv")
    assert coding.frames.tolist() == [0, 1, 2]
    np.testing.assert_equal(coding.codes, {12: [3, 0, np.nan]})


def test_read_coding_merges_occurrence_with_intensity_files(tmp_path):
    (tmp_path / "a_AU12.csv").write_text("1,4\n2,1\n3,0\n4,2\n5,3\n6,5\n")
    (tmp_path / "a.csv").write_text("0,1,12,99\n1,0,1,0\n2,1,0,0\n3,0,1,0\n4,0,1,1\n5,1,9,0\n")
    coding = read_coding(tmp_path / "a_AU12.csv", tmp_path / "a.csv")
    assert coding.frames.tolist() == [1, 2, 3, 4, 5, 6]
    expected = {1: [0, 1, 0, np.nan, 1, np.nan], 12: [4, 0, 1, np.nan, 3, 5]}
    np.testing.assert_equal(coding.codes, expected)

    (tmp_path / "a.csv").write_text("frame,AU12\n1,3\n")
    with pytest.raises(face4d.DataError, match="also has the intensities of AU12"):
        read_coding(tmp_path / "a_AU12.csv", tmp_path / "a.csv")


def test_read_coding_reads_complete_openface_output(tmp_path):
    header = ["frame", "success", *(f"x_{index}" for index in range(710)), "AU12_r", "AU12_c"]
    landmarks = ", -12.345" * 710
    lines = [f"{frame}, 1{landmarks}, 2.50, {frame % 2}.00" for frame in range(1, 7801)]
    (path := tmp_path / "a.csv").write_text("\n".join([", ".join(header), *lines]))
    assert path.stat().st_size > 32 << 20
    np.testing.assert_equal(read_coding(path).codes, {12: [2.5, 0] * 3900})
    path.unlink()


def test_read_coding_thresholds_py_feat_probabilities(tmp_path):
    rows = ["0.99,0.97,a.mp4,0", "0.99,0.12,a.mp4,1", ",,a.mp4,2", "0.0,0.8,a.mp4,3"]
    (tmp_path / "a.csv").write_text("\n".join(["FaceScore,AU12,input,frame", *rows]))
    coding = read_coding(tmp_path / "a.csv")
    np.testing.assert_equal(coding.codes, {12: [1, 0, np.nan, np.nan]})
    assert coding.find_frame_indices(np.arange(1, 5)).tolist() == [0, 1, 2, 3]
    with pytest.raises(face4d.DataError, match="count from 0, for 9 frames from 1"):
        coding.find_frame_indices(np.arange(1, 10))


def test_check_coding_scale_refuses_unlabeled_probabilities(tmp_path):
    (tmp_path / "a.csv").write_text("frame,AU12\n0,0.97\n1,0.12\n2,1.0\n")
    coding = read_coding(tmp_path / "a.csv")
    with pytest.raises(face4d.DataError, match="name the columns like AU12_probability"):
        check_coding_scale([coding], tmp_path)
    check_coding_scale([coding, Coding(np.array([0]), {12: np.array([2.5])})], tmp_path)

    (tmp_path / "a.csv").write_text("frame,AU12_probability\n0,0.97\n1,0.12\n")
    np.testing.assert_equal(read_coding(tmp_path / "a.csv").codes, {12: [1, 0]})


@pytest.mark.parametrize("heading", ["AU1+2", "1+2", "AU 6 + AU 12", "AU1_2"])
def test_read_coding_refuses_column_of_several_action_units(heading, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"frame,AU04,{heading}\n1,0,3\n")
    with pytest.raises(face4d.DataError, match="combines action units"):
        read_coding(path)


def test_read_coding_reads_side_before_number(tmp_path):
    (path := tmp_path / "a.csv").write_text("frame,AU L12,AUR12\n1,0,3\n2,2,1\n")
    assert read_coding(path).codes[12].tolist() == [3, 2]
