"""Order per-frame files by their names, and match companion files to frames.

The *pattern* of a name is its stem with each number replaced by `#`. Files with a rare pattern are
outliers, such as a template mesh, and are ignored. The remaining files are sorted by timestamp if
their names contain one, and otherwise by the numeric field that counts them. The same rule applies
to meshes, images and landmark files.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_high, median_low

import numpy as np

from face4d.io.file_names import get_stem
from face4d.io.timestamps import (
    DEFAULT_TIMESTAMP_PARAMETERS,
    TimestampParameters,
    parse_clock_times,
    parse_timestamps,
)
from face4d.utils.errors import DataError
from face4d.utils.timing import break_time_ties

FRAME_NUMBER_LIMIT = 2**62
"""The exclusive upper bound of frame numbers, which are stored as 64-bit integers."""

_INTEGER = re.compile(r"\d+")
_DECIMAL = re.compile(r"\d+(\.\d+)?")
_NAME_WORD = re.compile(r"(?<![^\W_])(?:[^\W\d_]{2,}+(?:\d++(?!\.\d))?|[^\W\d_]\d?(?![^\W_]|\.\d))")
"""A word with its number, such as `take2` or `T2`. The letter of `t0.04` only marks a field."""
_SECTION_WORD = re.compile(
    r"(?:part|chunk|segment|block|batch|sec|second|min|minute|neutral|rest|onset|apex|peak|hold"
    r"|offset|release)\d*",
    re.IGNORECASE,
)
"""A word that names a section of one recording."""


@dataclass(frozen=True)
class FrameOrderParameters:
    """Thresholds for ordering and matching files by name.

    Attributes
    ----------
    min_dominant_fraction
        The fraction of the numbered files that must have one pattern before the other numbered
        files can be outliers.
    max_outlier_group_size
        A pattern with more files than this belongs to a second recording, and is not an outlier.
    max_series_gap
        Named sections, such as `part2`, are one recording only if at most this many steps apart.
    max_time_offset
        A companion file matches a frame if their timestamps differ by less than this fraction of
        the mean frame interval.
    timestamps
        Thresholds that distinguish timestamps from frame counters.
    """

    min_dominant_fraction: float = 0.7
    max_outlier_group_size: int = 2
    max_series_gap: int = 10
    max_time_offset: float = 0.75
    timestamps: TimestampParameters = DEFAULT_TIMESTAMP_PARAMETERS


DEFAULT_FRAME_ORDER_PARAMETERS = FrameOrderParameters()


@dataclass(frozen=True)
class FrameOrder:
    """The names, numbers and times of the frames of a recording, in temporal order.

    Attributes
    ----------
    names
        The name of each frame.
    numbers
        The frame counter in each name, or 0, 1, 2, ... if the names contain only a timestamp.
    times
        Seconds since the first frame, or None without timestamps.
    ignored_names
        Files whose pattern differs from that of the frames, such as a template mesh.
    """

    names: list[str]
    numbers: list[int]
    times: list[float] | None = None
    ignored_names: list[str] = field(default_factory=list)


def order_frames(
    names: Sequence[str], parameters: FrameOrderParameters = DEFAULT_FRAME_ORDER_PARAMETERS
) -> FrameOrder:
    """Sort the files of one recording by the timestamp or frame number in their names.

    Parameters
    ----------
    names
        File names, in any order.
    parameters
        Thresholds for outliers and timestamps.

    Returns
    -------
    FrameOrder
        The frames in temporal order, and the names that were ignored.

    Raises
    ------
    DataError
        If the names do not define a unique order.

    Examples
    --------
    >>> order = order_frames(["1+2_10_cam3.ply", "1+2_9_cam3.ply", "template.ply"])
    >>> order.numbers, order.ignored_names
    ([9, 10], ['template.ply'])
    """
    frame_names = _remove_outliers(names, parameters)
    if _parse_times(frame_names, parameters):
        # With decimal times, `t1` has the same pattern as `t0.96` and `t1.04`.
        pattern = _DECIMAL.sub("#", get_stem(frame_names[0]))
        same_pattern = [name for name in names if _DECIMAL.sub("#", get_stem(name)) == pattern]
        frame_names = sorted({*frame_names, *same_pattern})
    ignored_names = sorted(set(names) - set(frame_names))
    if times := _parse_times(frame_names, parameters):
        order = _order_by_time(frame_names, times, ignored_names)
    else:
        order = _order_by_number(frame_names, ignored_names)
    _check_not_concatenated(order, parameters)
    return order


def match_companion_files(
    order: FrameOrder,
    companion_names: Sequence[str],
    parameters: FrameOrderParameters = DEFAULT_FRAME_ORDER_PARAMETERS,
) -> list[str | None]:
    """Match an image or landmark file to each frame.

    Files are matched by stem if most stems agree. Otherwise they are matched by the nearest
    timestamp if both sets have timestamps, and by frame number if not.

    Parameters
    ----------
    order
        The frames.
    companion_names
        The names of the candidate files, in any order.
    parameters
        Thresholds for ordering the companions and for matching timestamps.

    Returns
    -------
    list of (str or None)
        The companion of each frame, or None if it has none.

    Raises
    ------
    DataError
        If the stems disagree and `companion_names` do not define a unique order.
    """
    name_by_stem = {get_stem(name): name for name in companion_names}
    stem_matches = [name_by_stem.get(get_stem(name)) for name in order.names]
    match_count = sum(map(bool, stem_matches))
    if not companion_names or 2 * match_count > min(len(order.names), len(companion_names)):
        return stem_matches
    companions = order_frames(companion_names, parameters)
    frame_clock, companion_clock = (
        parse_clock_times([get_stem(name) for name in names], parameters.timestamps)
        for names in (order.names, companions.names)
    )
    if order.times and companions.times and frame_clock and companion_clock:
        offset = float(companion_clock[0] - frame_clock[0])
        companion_times = [time + offset for time in companions.times]
        indices = _find_nearest_times(order.times, companion_times, parameters.max_time_offset)
        return [None if index is None else companions.names[index] for index in indices]
    name_by_number = dict(zip(companions.numbers, companions.names, strict=True))
    return [name_by_number.get(number) for number in order.numbers]


def _remove_outliers(names: Sequence[str], parameters: FrameOrderParameters) -> list[str]:
    """Remove the names that contain no number or have a rare pattern."""
    pattern_by_name = {
        name: _INTEGER.sub("#", get_stem(name))
        for name in sorted(names)
        if _INTEGER.search(get_stem(name))
    }
    if not pattern_by_name:
        if len(names) > 1:
            raise DataError(f"file names such as {min(names)} contain no frame number")
        return list(names)
    groups = defaultdict(list)
    for name, pattern in pattern_by_name.items():
        groups[pattern].append(name)
    dominant = max(groups, key=lambda pattern: len(groups[pattern]))
    if len(groups[dominant]) < parameters.min_dominant_fraction * len(pattern_by_name):
        return list(pattern_by_name)

    used_numbers = {_parse_integers(name) for name in groups[dominant]}

    def is_frame(name: str, pattern: str) -> bool:
        if pattern == dominant or len(groups[pattern]) > parameters.max_outlier_group_size:
            return True
        # Accept `050_apex` between `049` and `051`, but not `050 - Copy` or `template_v2`.
        return (
            pattern.startswith(dominant)
            and "#" not in pattern.removeprefix(dominant)
            and _parse_integers(name) not in used_numbers
        )

    return [name for name, pattern in pattern_by_name.items() if is_frame(name, pattern)]


def _order_by_time(names: list[str], times: list[float], ignored_names: list[str]) -> FrameOrder:
    """Sort by timestamp, and equal timestamps by the other numeric fields."""
    prefixes = [_INTEGER.split(name, maxsplit=1)[0] for name in names]
    _check_not_interleaved(names, times, prefixes)
    indices = sorted(range(len(names)), key=lambda i: (times[i], _parse_integers(names[i])))
    sorted_names = [names[index] for index in indices]
    sorted_times = break_time_ties(np.sort(times)).tolist()
    return FrameOrder(sorted_names, _find_frame_counter(sorted_names), sorted_times, ignored_names)


def _order_by_number(names: list[str], ignored_names: list[str]) -> FrameOrder:
    """Sort by the numeric field that counts the frames."""
    columns = _parse_integer_columns(names)
    varying_columns = [column for column in columns if len(set(column)) > 1]
    if varying_columns:
        counter = _select_counter(varying_columns)
    elif columns:  # a single frame is numbered by its last field
        counter = columns[-1]
    else:
        counter = [0]
    frames = sorted(zip(counter, names, strict=True))
    for (number, name), (next_number, next_name) in pairwise(frames):
        if number == next_number:
            raise DataError(
                f"{name} and {next_name} both have the frame number {number}:"
                " put each recording in a separate directory"
            )
    if leading_columns := columns[: columns.index(counter)] if varying_columns else []:
        _check_not_interleaved(names, counter, list(zip(*leading_columns, strict=True)))
    last_number, last_name = frames[-1]
    if last_number >= FRAME_NUMBER_LIMIT:
        raise DataError(f"the frame number in {last_name} must be less than {FRAME_NUMBER_LIMIT}")
    numbers = [number for number, _ in frames]
    return FrameOrder([name for _, name in frames], numbers, None, ignored_names)


def _select_counter(columns: list[Sequence[int]]) -> Sequence[int]:
    """Select the field with the most distinct values, and then with the smallest median step."""

    def rank_column(column: Sequence[int]) -> tuple[int, int]:
        values = sorted(set(column))
        return -len(values), median_high(later - earlier for earlier, later in pairwise(values))

    return min(columns, key=rank_column)


def _check_not_interleaved(
    names: list[str], positions: Sequence[float], series_keys: Sequence[Hashable]
) -> None:
    """Raise if a key recurs after another in the order of `positions`, as with two cameras."""
    indices = sorted(range(len(names)), key=positions.__getitem__)
    finished_keys = set()
    for index, next_index in pairwise(indices):
        if series_keys[index] != series_keys[next_index]:
            finished_keys.add(series_keys[index])
        if series_keys[next_index] in finished_keys:
            raise DataError(
                f"{names[index]} and {names[next_index]} belong to two interleaved series:"
                " put each recording in a separate directory"
            )


def _check_not_concatenated(order: FrameOrder, parameters: FrameOrderParameters) -> None:
    """Raise if the words of the names change, as from `smile_049` to `brows_050`."""
    steps = [later - earlier for earlier, later in pairwise(order.times or order.numbers)]
    max_step = parameters.max_series_gap * median_low(steps or [0])
    window = parameters.max_outlier_group_size + 1
    words = [set(_NAME_WORD.findall(get_stem(name))) for name in order.names]
    for index in range(window, len(words) - window + 1):
        before, after = words[index - window : index], words[index : index + window]
        # A word of only a few names, such as `frame7`, distinguishes no series.
        ended = set.intersection(*before).difference(*after)
        started = set.intersection(*after).difference(*before)
        is_next_section = all(map(_SECTION_WORD.fullmatch, ended | started))
        if (ended or started) and (steps[index - 1] > max_step or not is_next_section):
            raise DataError(
                f"{order.names[index - 1]} and {order.names[index]} belong to two series:"
                " put each recording in a separate directory, or name all frames alike"
            )


def _find_frame_counter(sorted_names: list[str]) -> list[int]:
    """Return the first increasing field with a median step of 1, or else the frame indices."""
    for column in zip(*map(_parse_integers, sorted_names), strict=False):
        steps = [later - earlier for earlier, later in pairwise(column)]
        if min(steps) > 0 and median_high(steps) == 1:
            return list(column)
    return list(range(len(sorted_names)))


def _find_nearest_times(
    times: list[float], companion_times: list[float], max_time_offset: float
) -> list[int | None]:
    """Return the index of the nearest companion to each time, or None if it is too far.

    The sensors of one camera are not exactly synchronized, so their timestamps differ.
    """
    mean_interval = times[-1] / (len(times) - 1)
    nearest_indices: list[int | None] = []
    for time in times:
        insertion = bisect_left(companion_times, time)
        neighbors = [i for i in (insertion - 1, insertion) if 0 <= i < len(companion_times)]
        offset, index = min((abs(companion_times[i] - time), i) for i in neighbors)
        nearest_indices.append(index if offset < max_time_offset * mean_interval else None)
    return nearest_indices


def _parse_times(names: list[str], parameters: FrameOrderParameters) -> list[float] | None:
    """Return the timestamps in file names, in seconds since the earliest."""
    return parse_timestamps([get_stem(name) for name in names], parameters.timestamps)


def _parse_integers(name: str) -> tuple[int, ...]:
    """Return the numeric fields of a file name."""
    return tuple(map(int, _INTEGER.findall(get_stem(name))))


def _parse_integer_columns(names: list[str]) -> list[Sequence[int]]:
    """Return the values of each numeric field across `names`."""
    fields = {name: _parse_integers(name) for name in names}
    shortest = min(fields, key=lambda name: len(fields[name]))
    longest = max(fields, key=lambda name: len(fields[name]))
    if len(fields[shortest]) != len(fields[longest]):
        raise DataError(
            f"the frame order is ambiguous: {shortest} and {longest} contain"
            f" {len(fields[shortest])} and {len(fields[longest])} numeric fields"
        )
    return list(zip(*fields.values(), strict=True))
