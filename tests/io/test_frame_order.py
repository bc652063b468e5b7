"""The order, times and companion files of frames, from their names."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from face4d.io.frame_order import FrameOrderParameters, match_companion_files, order_frames
from face4d.io.timestamps import TimestampParameters
from face4d.utils.errors import DataError

MILLISECONDS = [0, 40, 83, 120, 960, 1000, 1041]
COUNTER_FORMATS = [
    "{}", "{:04d}", "take.{:06d}", "take2.{:06d}", "take1.{:03d}", "v1.5_{}", "1+2_{}_cam3",
    "20240501_101558_{:03d}", "1714558558040_{:03d}", "1700000000_{:04d}", "{}.0", "P1023.{:03d}",
]  # fmt: skip
DEPTH_NAMES = [f"42679.{ms:03d}000.png" for ms in (100, 133, 167, 200)]
COLOR_NAMES = [f"42679.{ms:03d}000.jpg" for ms in (40, 72, 105, 139, 206)]


@pytest.mark.parametrize(
    "format_name",
    [
        lambda ms, index: f"take_{1700000000000 + ms}.28.ply",
        lambda ms, index: f"{1700000000 + ms / 1000:.6f}.ply",
        lambda ms, index: f"{1714558558000 + ms}_{index + 1:03d}.ply",
        lambda ms, index: f"{index}_{1714558558000 + ms}_cam3.ply.gz",
        lambda ms, index: f"t{ms / 1000:g}.ply",
        lambda ms, index: f"10-{'15-59' if ms < 1000 else '16-00'}.{ms % 1000:03d}.ply",
        lambda ms, index: f"{'235959' if ms < 1000 else '000000'}.{ms % 1000:03d}.ply",
        lambda ms, index: f"{(1403636579000 + ms) * 10**6}.png",
        lambda ms, index: f"{1700000000 + ms // 1000}_{ms % 1000 * 10**6:09d}.ply",
        lambda ms, index: f"{1700000000 + ms // 1000}.{ms % 1000 * 10**6}.ply",
        lambda ms, index: f"{1700000000 + ms // 1000}_{ms % 1000}.ply",
        lambda ms, index: f"2024-05-01_10-15-{58 + ms // 1000}.{ms % 1000:03d}.obj",
        lambda ms, index: f"20240501_1015{58 + ms // 1000}_{ms % 1000:03d}.obj",
        lambda ms, index: f"2024_05_01_10_15_{58 + ms // 1000}_{ms % 1000:03d}.obj",
        lambda ms, index: f"depth_{1000 * ms:012d}.png",
        lambda ms, index: f"{(51_234 + ms) * 10**6}.png",
        lambda ms, index: f"face_{ms}ms.obj",
        lambda ms, index: f"{42679068 + ms}.obj",
    ],
)
def test_order_frames_parses_timestamps(format_name):
    names = [format_name(ms, index) for index, ms in enumerate(MILLISECONDS)]
    order = order_frames(names[::-1])
    assert order.names == names
    assert np.ptp(order.numbers) == len(names) - 1
    np.testing.assert_allclose(order.times, np.array(MILLISECONDS) / 1000, atol=1e-9)


@pytest.mark.parametrize(
    ("format_name", "frame_count"),
    [
        (lambda index: f"20240501_1015{50 + index // 25}_{index % 25:02d}.ply", 60),
        (lambda index: f"2024-05-01_10-15-58.{40 * index:03d}.ply", 24),
        (lambda index: f"{1714558558000 + 40 * (index - (index == 20))}_{index}.ply", 30),
        (lambda index: f"{index}_{1714558558000 + 40 * (index - (index == 29))}.ply", 30),
    ],
    ids=["timecode", "within one second", "duplicate timestamp", "duplicate last timestamp"],
)
def test_order_frames_recovers_25_fps_from_ambiguous_timestamps(format_name, frame_count):
    names = [format_name(index) for index in range(frame_count)]
    order = order_frames(names[::-1])
    assert order.names == names
    np.testing.assert_allclose(order.times, np.arange(frame_count) / 25, atol=1e-9)


@given(
    name_format=st.sampled_from(COUNTER_FORMATS),
    start=st.integers(0, 500),
    step=st.sampled_from([1, 3, 5]),
    frame_count=st.integers(2, 90),
)
def test_order_frames_never_parses_counter_as_timestamp(name_format, start, step, frame_count):
    numbers = list(range(start, start + step * frame_count, step))
    order = order_frames([name_format.format(number) + ".obj" for number in numbers])
    assert (order.numbers, order.times) == (numbers, None)


@pytest.mark.parametrize("name", ["template_v2.ply", "003 (1).ply", "003 - Copy.ply", "mean.ply"])
@pytest.mark.parametrize("start", [0, 3])
def test_order_frames_ignores_outlier_name(name, start):
    order = order_frames([name, *(f"{number:03d}.ply" for number in range(start, 9))])
    assert (order.numbers, order.ignored_names) == (list(range(start, 9)), [name])


def test_order_frames_keeps_frame_with_annotated_name():
    assert order_frames(["1.ply", "2_apex.ply", "3.ply", "4.ply"]).numbers == [1, 2, 3, 4]


@pytest.mark.parametrize("overrides", [{"min_dominant_fraction": 1}, {"max_outlier_group_size": 0}])
def test_order_frames_uses_outlier_parameters(overrides):
    names = ["1.ply", "2.ply", "3.ply", "template_v2.ply"]
    assert order_frames(names).ignored_names == ["template_v2.ply"]
    with pytest.raises(DataError, match="both have the frame number 2"):
        order_frames(names, FrameOrderParameters(**overrides))


def test_order_frames_uses_timestamp_parameters():
    parameters = FrameOrderParameters(timestamps=TimestampParameters(max_fps=20))
    assert order_frames(DEPTH_NAMES).times is not None
    assert order_frames(DEPTH_NAMES, parameters).times is None


def test_match_companion_files_matches_by_number_or_stem():
    order = order_frames([f"take_{number:03d}_cam3.obj" for number in (6, 7, 9)])
    landmark_names = [f"landmarks_{number}_cam3.bnd" for number in (5, 6, 7, 8)]
    expected = ["landmarks_6_cam3.bnd", "landmarks_7_cam3.bnd", None]
    assert match_companion_files(order, landmark_names) == expected
    assert match_companion_files(order, ["take_007_cam3.jpg"]) == [None, "take_007_cam3.jpg", None]


def test_match_companion_files_matches_nearest_timestamp():
    matches = match_companion_files(order_frames(DEPTH_NAMES), COLOR_NAMES)
    assert matches == [COLOR_NAMES[2], COLOR_NAMES[3], None, COLOR_NAMES[4]]


def test_match_companion_files_uses_max_time_offset():
    parameters = FrameOrderParameters(max_time_offset=1.0)
    matches = match_companion_files(order_frames(DEPTH_NAMES), COLOR_NAMES, parameters)
    assert matches[2] == COLOR_NAMES[3]


@pytest.mark.parametrize(
    "format_name",
    [
        lambda index: f"2026-03-01_09-15-{20 + index // 25}_f{index:04d}.ply",
        lambda index: f"{'31-03-2026_23-59' if index < 9 else '01-04-2026_00-00'}_{index}.ply",
        lambda index: f"{1700000000 + index // 25}_frame{index}_cam2.ply",
        lambda index: f"part{index // 20}_{index}.ply",
        lambda index: f"{'onset' if index < 30 else 'apex'}_{index}.ply",
        lambda index: f"t{40 * index}_f{index}.ply",
        lambda index: f"f{index}_quality{index % 7}.ply",
    ],
)
def test_order_frames_selects_counter_among_several_numbers(format_name):
    names = [format_name(index) for index in range(60)]
    order = order_frames(names[::-1])
    assert (order.names, order.numbers, order.times) == (names, list(range(60)), None)


@pytest.mark.parametrize(
    ("format_name", "message"),
    [
        (lambda index: f"09-{15 + index // 5}-20_f{index % 5}.ply", "both have the frame number 0"),
        (lambda index: f"take{index // 5}_{index + index // 5 * 99}.ply", "two series"),
        (lambda index: f"{'smile' if index < 5 else 'brows'}_{index + index // 5 * 99}.ply", "two"),
        (lambda index: f"{'smile' if index < 5 else 'brows'}_{index}.ply", "two series"),
        (lambda index: f"F001_T{index // 5}_{index}.ply", "two series"),
        (lambda index: f"cam{index % 2}_{index}.ply", "interleaved"),
        (lambda index: f"{'ab'[index % 2]}_{1714558558000 + 20 * index}.ply", "interleaved"),
    ],
)
def test_order_frames_rejects_two_series(format_name, message):
    with pytest.raises(DataError, match=message):
        order_frames([format_name(index) for index in range(10)])


@pytest.mark.parametrize("name_format", ["take1_{}.ply", "frame{}.ply", "time{}.5_cam2.ply"])
def test_order_frames_keeps_one_series_across_long_gap(name_format):
    names = [name_format.format(number) for number in (1, 2, 3, 4, 100, 101, 102)]
    assert order_frames(names).names == names


@pytest.mark.parametrize("name_format", ["take1.{}.obj", "cam0.{}.obj"])
@pytest.mark.parametrize("numbers", [range(1, 31), range(25, 130)])
def test_order_frames_reads_unpadded_counter_after_point(name_format, numbers):
    order = order_frames([name_format.format(number) for number in numbers])
    assert (order.numbers, order.times) == (list(numbers), None)


def test_match_companion_files_keeps_times_of_stream_that_starts_late():
    depth_names = [f"depth_{1714558558000 + 40 * index}.png" for index in range(30)]
    color_names = [f"color_{1714558558003 + 40 * index}.jpg" for index in range(20, 30)]
    assert (
        match_companion_files(order_frames(depth_names), color_names) == 20 * [None] + color_names
    )


def test_order_frames_does_not_read_ticks_of_100_ns_as_microseconds():
    assert order_frames([f"{333_333 * index}.png" for index in range(9)]).times is None
