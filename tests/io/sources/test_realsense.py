"""RealSense recordings."""

import numpy as np
import pytest
from support.recordings import COLOR_IMAGE, write_realsense
from support.workflow import get_shared_path, simulate_frames

import face4d
from face4d.io.sources.realsense_clock import FrameHeader, compute_clock_offset, repair_frame_times

TIMES = [0, 0.04, 0.08, 0.12, 0.16, 0.2]
REPEATED_TIMES = [0, 0.04, 0.04, 0.12, 0.16, 0.2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "color_times", "numbers"),
    [
        (REPEATED_TIMES, TIMES, None),
        (TIMES, REPEATED_TIMES, None),
        (TIMES, TIMES, [2, 3, 4, 1, 2, 3]),
    ],
    ids=["depth repeats", "color repeats", "counter restarts"],
)
def test_open_realsense_pairs_each_frame_with_its_color(times, color_times, numbers, tmp_path):
    images = [np.full_like(COLOR_IMAGE, index) for index in range(6)]
    path = write_realsense(tmp_path, simulate_frames(count=6), times, numbers, color_times, images)
    recording = face4d.open_recording(path)
    np.testing.assert_allclose(recording.times, TIMES, atol=1e-6)
    assert [mesh.texture.images[0][0, 0, 0] for mesh in recording] == list(range(6))
    assert recording[1].texture.images[0][0, 0, 0] == 1


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([(1, 0), (2, 1.2), (3, 1.3), (7, 6)], [0, 1.2, 1.3, 6]),
        ([(1, 0), (2, 0), (3, 0), (4, 0.5), (5, 1.5)], [0, 1, 2, 3, 4]),
        ([(1, 0, "hardware"), (3, 900, "host"), (4, 901, "host")], [0, 2, 3]),
        ([(8, 50, "", 100), (0, 0, "", 105), (1, 1, "", 106)], [50, 55, 56]),
    ],
    ids=["jitter and gap", "clock is held", "clock switches", "camera restarts"],
)
def test_repair_frame_times_gives_known_times(headers, expected):
    times = repair_frame_times([FrameHeader(*header) for header in headers], fps=1)
    np.testing.assert_allclose(times, expected)


def test_compute_clock_offset_needs_arrival_times_for_different_clocks():
    depth = [FrameHeader(1, 10, "hardware", 500)]
    assert compute_clock_offset(depth, [FrameHeader(1, 501, "host", 501)]) == -490
    with pytest.raises(face4d.DataError, match="cannot be paired"):
        compute_clock_offset(depth, [FrameHeader(1, 501, "host")])


def test_open_realsense_agrees_with_sdk_on_real_d435_recording():
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    path = get_shared_path("formats/d435.bag")
    recording = face4d.open_recording(path)
    np.testing.assert_allclose(recording.times, [0, 1 / 6], atol=1e-3)
    mesh = recording[0]
    sensors = rs.context().load_device(str(path)).query_sensors()
    profiles = {item.stream_type().name: item for sensor in sensors for item in sensor.profiles}
    extrinsics = profiles["depth"].get_extrinsics_to(profiles["color"])
    intrinsics = profiles["color"].as_video_stream_profile().intrinsics
    expected = [
        rs.rs2_project_point_to_pixel(
            intrinsics, rs.rs2_transform_point_to_point(extrinsics, point)
        )
        for point in (mesh.vertices[::500] / 1000).tolist()
    ]
    pixels = (mesh.texture.uv[::500] * [1, -1] + [0, 1]) * [640, 480] - 0.5
    np.testing.assert_allclose(pixels, expected, atol=0.01)
    assert recording[1].texture is None  # the only color frame is 0.268 s earlier


def test_open_realsense_refuses_oversize_chunk(tmp_path):
    def prefix_length(data):
        return len(data).to_bytes(4, "little") + data

    def encode_chunk(size):
        fields = [b"op=\x05", b"compression=lz4", b"size=" + size.to_bytes(4, "little")]
        return prefix_length(b"".join(map(prefix_length, fields))) + prefix_length(bytes(100))

    (tmp_path / "a.bag").write_bytes(b"#ROSBAG V2.0\n" + encode_chunk(1000) + encode_chunk(1 << 31))
    with pytest.raises(face4d.DataError, match=r"a\.bag: has a chunk of more than 256 MiB"):
        face4d.open_recording(tmp_path / "a.bag")
