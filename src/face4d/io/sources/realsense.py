"""Reader for RealSense `.bag` and `.db3` recordings, through the optional pyrealsense2.

The SDK offers playback but no random access. Each stream is therefore played once to index its
frames. A frame is then read by seeking to a position shortly before it and playing forward, so
sequential reads are the fastest.
"""

import threading
import time
import weakref
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from face4d.geometry.color_registration import Extrinsics, register_color_image
from face4d.geometry.depth_camera import Camera, triangulate_depth_image
from face4d.geometry.mesh import Mesh
from face4d.io.calibration.fields import build_distortion
from face4d.io.formats.depth_image import check_pixel_count
from face4d.io.listing import Listing
from face4d.io.recording import Recording, check_frame_count
from face4d.io.sources.depth_images import choose_recording_stride
from face4d.io.sources.detection import Source
from face4d.io.sources.realsense_clock import FrameHeader, compute_clock_offset, repair_frame_times
from face4d.io.sources.rosbag_limits import check_bag_chunks
from face4d.utils.errors import DataError, SettingsError, attribute_errors_to

POLL_INTERVAL_MS = 50
FRAME_TIMEOUT_SECONDS = 30
SEEK_MARGIN_FRAMES = 4
"""The SDK reads ahead, so the position that it reports is up to this many frames too late."""
MAX_STALE_FRAMES = 3
"""The number of frames from before a seek that the SDK may still deliver."""
MAX_COLOR_OFFSET_FRAMES = 0.75
"""A color frame that is more of its periods away from a depth frame does not belong to it."""
RGB_CHANNEL_INDICES = {"rgb8": [0, 1, 2], "rgba8": [0, 1, 2], "bgr8": [2, 1, 0], "bgra8": [2, 1, 0]}


def open_realsense(source: Source, listing: Listing) -> Recording:
    """Open a RealSense recording.

    Parameters
    ----------
    source
        The file.
    listing
        Its listing.

    Returns
    -------
    Recording
        The frames, in millimeters and the coordinates of the depth sensor.

    Raises
    ------
    DataError
        If the file is malformed or has no depth frames.
    SettingsError
        If pyrealsense2 cannot be imported.
    """
    check_bag_chunks(source.path)
    depth_stream, color_stream = _Stream(source.path, "depth"), _Stream(source.path, "color")
    indices = range(len(depth_stream.frame_table.headers))
    camera = _get_camera(depth_stream.read_frame(0))
    depth_readers = (partial(_read_depth_image, depth_stream, index) for index in indices)
    stride = choose_recording_stride(depth_readers, camera)
    reader = _FrameReader(depth_stream, color_stream, camera, stride)
    readers = [partial(reader.read_mesh, index) for index in indices]
    return Recording.from_single_file(listing, readers, times=depth_stream.frame_table.times)


@dataclass(frozen=True)
class _FrameTable:
    """The header, repaired time in seconds and playback position in ns of a stream's frames."""

    headers: list[FrameHeader]
    times: np.ndarray
    positions: list[int]
    fps: int

    @cached_property
    def indices(self) -> dict[tuple[int, float], int]:
        """The index of each frame, by its number and timestamp. Neither is unique by itself."""
        return {(header.number, header.time): index for index, header in enumerate(self.headers)}


class _Cursor(threading.local):
    """Playback state per thread. Threads read different chunks, so sharing would force seeks."""

    player: _Player | None = None
    next_index = 0


class _Stream:
    """Picklable random access to the frames of one sensor, `"depth"` or `"color"`."""

    def __init__(self, path: Path, sensor: str) -> None:
        self.path = path
        self.sensor = sensor
        self._cursor = _Cursor()

    def __reduce__(self) -> tuple:
        state = {"frame_table": self.frame_table} if "frame_table" in vars(self) else {}
        return _Stream, (self.path, self.sensor), state

    @cached_property
    def frame_table(self) -> _FrameTable:
        """The frames of the stream, from one complete playback."""
        player = _Player(self.path, self.sensor, 0)
        entries: dict[tuple[int, float], tuple[FrameHeader, int]] = {}
        while (frame := player.read_next_frame()) is not None:
            header = _get_header(frame)
            # A frame from before the initial seek is delivered again, in its proper order.
            entries.pop((header.number, header.time), None)
            entries[header.number, header.time] = header, player.playback.get_position()
            check_frame_count(len(entries))
        if not entries:
            raise DataError(f"contains no {self.sensor} frames")
        headers, positions = map(list, zip(*entries.values(), strict=True))
        return _FrameTable(headers, repair_frame_times(headers, player.fps), positions, player.fps)

    @cached_property
    def extrinsics(self) -> Extrinsics | None:
        """The transform from the depth sensor to this one, or None if this one was not recorded."""
        # The SDK provides extrinsics only between the profiles of one player.
        player = _Player(self.path, "depth", 0, real_time_seek=True)
        profiles = {
            profile.stream_type().name: profile
            for sensor in player.playback.query_sensors()
            for profile in sensor.profiles
        }
        if self.sensor not in profiles:
            return None
        try:
            extrinsics = profiles["depth"].get_extrinsics_to(profiles[self.sensor])
        except RuntimeError as error:
            raise DataError(f"has no extrinsics for its {self.sensor} sensor") from error
        rotation = np.reshape(extrinsics.rotation, (3, 3), order="F")
        return Extrinsics(rotation, 1000 * np.array(extrinsics.translation))

    def read_frame(self, index: int) -> Any:
        """Return an SDK frame, continuing this thread's playback if the frame is just ahead."""
        cursor, table = self._cursor, self.frame_table
        is_just_ahead = cursor.next_index <= index <= cursor.next_index + SEEK_MARGIN_FRAMES
        current_players = [cursor.player] if cursor.player and is_just_ahead else []
        position = table.positions[index - SEEK_MARGIN_FRAMES] if index > SEEK_MARGIN_FRAMES else 0
        # Try a fast seek twice, and then a reliable playback from the start twice.
        attempts = 2 * [(position, True)] + 2 * [(0, False)]
        new_players = (
            _Player(self.path, self.sensor, start, real_time_seek)
            for start, real_time_seek in attempts
        )
        for player in chain(current_players, new_players):
            if (frame := player.advance_to_frame(table, index)) is not None:
                cursor.player = player
                cursor.next_index = index + 1
                return frame
        raise OSError(f"the RealSense SDK skipped frame {index}")


class _Player:
    """An SDK pipeline that plays one sensor's stream, starting at `position_ns`.

    A seek in real-time mode may drop a frame. A seek outside it may stall for ten seconds.
    """

    def __init__(
        self, path: Path, sensor: str, position_ns: int, real_time_seek: bool = False
    ) -> None:
        rs = _import_sdk()
        self.pipeline = rs.pipeline()
        config = rs.config()
        config.enable_device_from_file(str(path), repeat_playback=False)
        config.enable_stream(getattr(rs.stream, sensor))
        try:
            profile = self.pipeline.start(config)
        except RuntimeError as error:
            raise DataError(
                f"is not a valid RealSense recording with a {sensor} stream ({error})"
            ) from error
        weakref.finalize(self, self.pipeline.stop)
        stream = profile.get_streams()[0].as_video_stream_profile()
        check_pixel_count(stream.width(), stream.height())
        if sensor == "depth" and stream.format() != rs.format.z16:
            raise DataError(f"has the depth format {stream.format().name}: only z16 is supported")
        if (fps := stream.fps()) <= 0:
            raise DataError(f"has a {sensor} stream of {fps} frames per second")
        self.fps = fps
        self.playback = profile.get_device().as_playback()
        self.playback.set_real_time(real_time_seek)
        self.playback.seek(timedelta(microseconds=position_ns // 1000))
        self.playback.set_real_time(False)

    def advance_to_frame(self, table: _FrameTable, index: int) -> Any:
        """Return the frame at `index` of `table`, or None if playback ends or has skipped it."""
        later_count = 0
        while later_count <= MAX_STALE_FRAMES and (frame := self.read_next_frame()) is not None:
            header = _get_header(frame)
            current_index = table.indices.get((header.number, header.time), -1)
            if current_index == index:
                return frame
            later_count += current_index > index
        return None

    def read_next_frame(self) -> Any:
        """Return the next frame, or None at the end of the stream."""
        deadline = time.monotonic() + FRAME_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            has_stopped = self.playback.current_status() == _import_sdk().playback_status.stopped
            has_frames, frames = self.pipeline.try_wait_for_frames(POLL_INTERVAL_MS)
            if has_frames:
                return frames[0]
            if has_stopped:
                return None
        raise TimeoutError(f"the RealSense SDK delivered no frame for {FRAME_TIMEOUT_SECONDS} s")


def _import_sdk() -> Any:
    """Return the pyrealsense2 module."""
    try:
        import pyrealsense2
    except ImportError as error:
        raise SettingsError(
            f"RealSense recordings need `pip install '.[realsense]'`, and libusb ({error})"
        ) from error
    return pyrealsense2


def _get_header(frame: Any) -> FrameHeader:
    """Return the counter and the times of an SDK frame."""
    key = _import_sdk().frame_metadata_value.time_of_arrival
    arrival_ms = frame.get_frame_metadata(key) if frame.supports_frame_metadata(key) else np.nan
    clock = frame.frame_timestamp_domain.name
    # Global time is the camera's clock, mapped to that of the host.
    clock = "system_time" if clock == "global_time" else clock
    return FrameHeader(frame.frame_number, frame.timestamp / 1000, clock, arrival_ms / 1000)


def _get_camera(frame: Any) -> Camera:
    """Return the intrinsics of the sensor that captured an SDK frame."""
    intrinsics = frame.profile.as_video_stream_profile().intrinsics
    focal_length, principal_point = (intrinsics.fx, intrinsics.fy), (intrinsics.ppx, intrinsics.ppy)
    distortion = build_distortion(intrinsics.model.name, intrinsics.coeffs)
    return Camera(intrinsics.width, intrinsics.height, focal_length, principal_point, distortion)


def _read_depth_image(stream: _Stream, index: int) -> np.ndarray:
    """Return the depth in mm, of shape (height, width)."""
    frame = stream.read_frame(index).as_depth_frame()
    return np.asarray(frame.get_data()) * np.float32(1000 * frame.get_units())


def _decode_color_frame(frame: Any) -> np.ndarray:
    """Return uint8 RGB of shape (height, width, 3)."""
    if frame.profile.format().name == "yuyv":
        frame = _import_sdk().yuy_decoder().process(frame)
    pixel_format = frame.profile.format().name
    if pixel_format not in RGB_CHANNEL_INDICES:
        raise DataError(f"has the unsupported color format {pixel_format}")
    return np.asarray(frame.get_data())[..., RGB_CHANNEL_INDICES[pixel_format]]


@dataclass(frozen=True)
class _FrameReader:
    """The picklable state with which the frames of one recording are read."""

    depth_stream: _Stream
    color_stream: _Stream
    camera: Camera
    stride: int

    @cached_property
    def color_indices(self) -> list[int | None]:
        """The color frame of each depth frame, or None. Most depth frames must have one."""
        depth, color = self.depth_stream.frame_table, self.color_stream.frame_table
        color_times = color.times + compute_clock_offset(depth.headers, color.headers)
        nearest = np.searchsorted((color_times[:-1] + color_times[1:]) / 2, depth.times)
        offsets = np.abs(color_times[nearest] - depth.times)
        is_paired = offsets * color.fps <= MAX_COLOR_OFFSET_FRAMES
        if 2 * is_paired.sum() < len(is_paired):
            raise DataError(
                f"only {is_paired.sum()} of {len(is_paired)} depth frames have a color frame"
            )
        return [int(i) if paired else None for i, paired in zip(nearest, is_paired, strict=True)]

    def read_mesh(self, index: int, textured: bool) -> Mesh:
        """Triangulate one depth frame, and register its color frame to it if requested."""
        with attribute_errors_to(self.depth_stream.path):
            depth = _read_depth_image(self.depth_stream, index)
            mesh = triangulate_depth_image(depth, self.camera, self.stride)
            if not textured or (extrinsics := self.color_stream.extrinsics) is None:
                return mesh
            if (color_index := self.color_indices[index]) is None:
                return mesh
            frame = self.color_stream.read_frame(color_index)
            spacing = self.stride / self.camera.focal_length[0]
            image, camera = _decode_color_frame(frame), _get_camera(frame)
            texture = register_color_image(mesh, image, camera, extrinsics, spacing)
            return replace(mesh, texture=texture)
