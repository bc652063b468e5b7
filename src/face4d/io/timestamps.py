"""Parse timestamps in file names, such as `1700000000.040000`, `take_1714558558040` or `t0.04`.

Three notations are tried in order: a time of day with an optional date, Unix seconds with a
separate fraction, and a plain number. A number with a unit, such as `40ms`, is always a timestamp.
Any other candidate must be distinguishable from a frame counter, and its median step must imply a
plausible frame rate. All arithmetic is decimal, so that nanosecond timestamps lose no precision.
"""

import re
from calendar import timegm
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import chain, pairwise
from statistics import median_low

UNIX_TIME_RANGE_SECONDS = (10**9, 4 * 10**9)
"""The years 2001 to 2096. No frame counter reaches this range."""
UNIT_EXPONENTS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
"""The base-10 logarithm of the number of each unit in one second."""
SECONDS_PER_DAY = 86_400

_DATETIME = re.compile(
    r"(?<![\d.])(?:(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[T_ -]{0,2})?"
    r"(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)(?(1)[-_.]?|\.)(\d{2,9})"
)
_SECONDS_AND_FRACTION = re.compile(r"(?<!\d)(\d{10})([-_.])(\d{1,9})")
_NUMBER_AND_UNIT = re.compile(r"(\d+(?:\.\d+)?)([mun]?s(?![a-z]))?")


@dataclass(frozen=True)
class TimestampParameters:
    """Thresholds that distinguish timestamps from frame counters.

    Attributes
    ----------
    min_fps, max_fps
        The range of plausible frame rates. It spans less than a factor of 1000, so a step cannot
        be plausible both in seconds and in milliseconds.
    max_counter_step
        An ambiguous field that advances by at most this many units of its last digit is a counter.
    max_ambiguous_fps
        An ambiguous field that implies a higher frame rate is a counter. A fraction is ambiguous
        if all frames lie within one second.
    timecode_limit
        The exclusive upper bound of the frame field of a timecode.
    max_counter
        A larger integer may be a system uptime in milliseconds. The default corresponds to about
        nine hours of frames, or a quarter of an hour of uptime.
    min_fine_clock_fps
        An integer is a device's time in microseconds or nanoseconds only if that implies this
        frame rate. Ticks of 100 ns, read as microseconds, imply a lower one.
    """

    min_fps: int = 2
    max_fps: int = 500
    max_counter_step: int = 5
    max_ambiguous_fps: int = 125
    timecode_limit: int = 120
    max_counter: int = 10**6
    min_fine_clock_fps: int = 14


DEFAULT_TIMESTAMP_PARAMETERS = TimestampParameters()


def parse_timestamps(
    stems: Sequence[str], parameters: TimestampParameters = DEFAULT_TIMESTAMP_PARAMETERS
) -> list[float] | None:
    """Parse the timestamps in the file names of one recording.

    Parameters
    ----------
    stems
        File names without their extensions, in any order.
    parameters
        Thresholds that distinguish timestamps from frame counters.

    Returns
    -------
    list of float or None
        Seconds since the earliest timestamp, in the order of `stems`. None if the names contain
        no timestamps, or if there are fewer than two.

    Examples
    --------
    >>> parse_timestamps(["1714558558040_001", "1714558558080_002"])
    [0.0, 0.04]
    >>> parse_timestamps(["take1.001", "take1.002"]) is None
    True
    """
    if (times := parse_clock_times(stems, parameters)) is None:
        return None
    earliest = min(times)
    return [float(time - earliest) for time in times]


def parse_clock_times(
    stems: Sequence[str], parameters: TimestampParameters = DEFAULT_TIMESTAMP_PARAMETERS
) -> list[Decimal] | None:
    """Parse timestamps without subtracting the earliest, so that two streams can be compared.

    Parameters
    ----------
    stems, parameters
        The arguments of `parse_timestamps`.

    Returns
    -------
    list of Decimal or None
        Seconds since the origin of the clock, in the order of `stems`, or None.
    """
    if len(stems) < 2:
        return None
    candidates = chain(
        _iter_datetime_candidates(stems, parameters),
        _iter_split_seconds_candidates(stems, parameters),
        _iter_number_candidates(stems, parameters),
    )
    return next((times for times in candidates if _compute_median_step(times) > 0), None)


def _iter_datetime_candidates(
    stems: Sequence[str], parameters: TimestampParameters
) -> Iterator[list[Decimal]]:
    """Yield the times in names such as `2024-05-01_10-15-58.040` or `101558.040`."""
    matches = [match.groups("") for stem in stems if (match := _DATETIME.search(stem))]
    if len(matches) < len(stems):
        return
    # Only differences are used, so any date can substitute for a missing one.
    texts = [("".join(fields[:3]) or "20000101") + "".join(fields[3:6]) for fields in matches]
    try:
        seconds = [timegm(datetime.strptime(text, "%Y%m%d%H%M%S").timetuple()) for text in texts]
    except ValueError:
        return
    has_date = bool(matches[0][0])
    if not has_date:  # unwrap a recording that crosses midnight
        latest = max(seconds)
        seconds = [
            second + SECONDS_PER_DAY if latest - second > SECONDS_PER_DAY / 2 else second
            for second in seconds
        ]
    if times := _add_fractions(seconds, [fields[6] for fields in matches], parameters):
        yield times


def _iter_split_seconds_candidates(
    stems: Sequence[str], parameters: TimestampParameters
) -> Iterator[list[Decimal]]:
    """Yield the times in names such as `1700000000_040000000`, whose second field is an integer."""
    matches = [match for stem in stems if (match := _SECONDS_AND_FRACTION.search(stem))]
    if len(matches) < len(stems):
        return
    seconds, fractions = [int(match[1]) for match in matches], [match[3] for match in matches]
    if matches[0][2] == "." and not _is_unpadded_integer(fractions):
        return  # a decimal number
    if max(map(len, fractions)) >= UNIT_EXPONENTS["ms"] and (
        times := _add_fractions(seconds, fractions, parameters)
    ):
        yield times


def _iter_number_candidates(
    stems: Sequence[str], parameters: TimestampParameters
) -> Iterator[list[Decimal]]:
    """Yield each numeric field that has a unit, or is a plausible time in some unit."""
    fields_by_stem = [_NUMBER_AND_UNIT.findall(stem) for stem in stems]
    if len({len(fields) for fields in fields_by_stem}) > 1:
        return
    min_unix_time, max_unix_time = UNIX_TIME_RANGE_SECONDS
    for column in zip(*fields_by_stem, strict=True):
        values = [Decimal(digits) for digits, _ in column]
        if unit := column[0][1]:
            yield [value.scaleb(-UNIT_EXPONENTS[unit]) for value in values]
            continue
        if _is_unpadded_integer([digits.partition(".")[2] for digits, _ in column]):
            continue
        for exponent in UNIT_EXPONENTS.values():
            times = [value.scaleb(-exponent) for value in values]
            is_unix_time = min_unix_time < times[0] < max_unix_time
            is_uptime = (
                exponent == UNIT_EXPONENTS["ms"]
                and values[0] > parameters.max_counter
                and _exceeds_counter_step(times, exponent, parameters)
            )
            is_fine_clock = (
                exponent > UNIT_EXPONENTS["ms"]
                and _compute_median_step(times) * parameters.min_fine_clock_fps <= 1
                and _exceeds_counter_step(times, exponent, parameters)
            )
            is_decimal = exponent <= UNIT_EXPONENTS["ms"] and _is_decimal_time(values, parameters)
            is_time = is_unix_time or is_uptime or is_fine_clock or is_decimal
            if is_time and _has_plausible_rate(times, parameters):
                yield times


def _add_fractions(
    seconds: list[int], fraction_digits: list[str], parameters: TimestampParameters
) -> list[Decimal] | None:
    """Add the sub-second field to integer seconds. Return None if that field is a counter."""
    decimals = max(map(len, fraction_digits))
    pairs = list(zip(seconds, map(Decimal, fraction_digits), strict=True))
    fractions = [fraction for _, fraction in sorted(pairs)]
    wraps_around = fractions != sorted(fractions)
    # The last field of a timecode is the frame index within each second.
    is_timecode = (
        wraps_around
        and _compute_median_step(set(fractions)) == 1
        and max(fractions) < parameters.timecode_limit
    )
    ticks_per_second = max(fractions) + 1 if is_timecode else 10**decimals
    times = [second + fraction / ticks_per_second for second, fraction in pairs]
    is_timestamp = wraps_around or _exceeds_counter_step(times, decimals, parameters)
    return times if is_timestamp and _has_plausible_rate(times, parameters) else None


def _is_unpadded_integer(fractions: list[str]) -> bool:
    """Return whether the digits after a point are an integer, as from `take1.99` to `take1.100`.

    A decimal number is written either with a fixed number of digits, or without trailing zeros.
    """
    digits = [fraction for fraction in fractions if len(fraction) > 1]
    has_varying_width = len({len(fraction) for fraction in fractions if fraction}) > 1
    has_padding = any(fraction.startswith("0") for fraction in digits)
    has_trailing_zero = any(fraction.endswith("0") for fraction in digits)
    return has_varying_width and has_trailing_zero and not has_padding


def _is_decimal_time(values: list[Decimal], parameters: TimestampParameters) -> bool:
    """Distinguish decimal times from counters such as `take1.001, take1.002` or `1.0, 2.0`."""
    if all(value % 1 == 0 for value in values):
        return False
    integer_parts = {int(value) for value in values}
    if len(integer_parts) > 1:
        return True
    if integer_parts == {0} and _compute_median_step(values) * parameters.max_ambiguous_fps >= 1:
        return True
    decimals = max(-int(value.as_tuple().exponent) for value in values)
    return _exceeds_counter_step(values, decimals, parameters)


def _exceeds_counter_step(
    times: list[Decimal], decimals: int, parameters: TimestampParameters
) -> bool:
    """Return whether `times`, written with `decimals` digits, advance too fast for a counter."""
    step = _compute_median_step(times)
    return (
        step.scaleb(decimals) > parameters.max_counter_step
        and step * parameters.max_ambiguous_fps >= 1
    )


def _has_plausible_rate(times: list[Decimal], parameters: TimestampParameters) -> bool:
    """Return whether `times`, in seconds, imply a frame rate from `min_fps` to `max_fps`."""
    step = _compute_median_step(times)
    return parameters.min_fps * step <= 1 <= parameters.max_fps * step


def _compute_median_step(values: Iterable[Decimal]) -> Decimal:
    """Return the low median of the differences between sorted values, or 0 for a single value."""
    steps = [later - earlier for earlier, later in pairwise(sorted(values))]
    return median_low(steps) if steps else Decimal(0)
