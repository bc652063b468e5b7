"""Event intervals and per-frame phase labels: the output of every detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from face4d.utils.chunks import find_runs

PHASES = ("neutral", "onset", "apex", "offset", "speech")
"""The name of each phase code. Stores record the codes."""
NEUTRAL, ONSET, APEX, OFFSET, SPEECH = range(len(PHASES))

MAX_MICRO_DURATION = 0.5
"""The longest micro-expression in seconds, as the spotting challenges define it."""


class Event(NamedTuple):
    """The frame indices of one event. All four are inclusive.

    Attributes
    ----------
    onset, offset
        The first and the last frame of the event.
    apex_start, apex_end
        The first and the last frame of its apex.
    """

    onset: int
    apex_start: int
    apex_end: int
    offset: int

    @property
    def frames(self) -> slice:
        """The frames from the onset to the offset."""
        return slice(self.onset, self.offset + 1)

    @property
    def apex(self) -> slice:
        """The frames of the apex."""
        return slice(self.apex_start, self.apex_end + 1)


@dataclass(frozen=True)
class KeyFrames:
    """The events of a recording, with the intensity and the phase of each frame."""

    intensity: np.ndarray
    """The magnitude of the deformation, of shape (frame,), in the detector's unit."""
    phase_codes: np.ndarray
    """Indices into `PHASES`, of shape (frame,)."""
    events: list[Event]
    """The events in order of onset."""

    @classmethod
    def from_events(
        cls, intensity: np.ndarray, events: list[Event], kinds: Sequence[str] = ()
    ) -> Self:
        """Label each frame with its phase in `events`.

        Parameters
        ----------
        intensity
            The magnitude of the deformation, of shape (frame,).
        events
            The events in order of onset.
        kinds
            The kind of each event. A `speech` event has the single phase `SPEECH`, which the
            phases of an expression during it override.

        Returns
        -------
        KeyFrames
            Frames outside all events are `NEUTRAL`.
        """
        codes = np.full(len(intensity), NEUTRAL, np.uint8)
        speech = {event for event, kind in zip(events, kinds, strict=False) if kind == "speech"}
        for event in speech:
            codes[event.frames] = SPEECH
        for event in events:
            if event not in speech:
                codes[event.frames] = OFFSET
                codes[event.onset : event.apex_start] = ONSET
                codes[event.apex] = APEX
        return cls(intensity, codes, events)

    @property
    def phase(self) -> np.ndarray:
        """The name of each frame's phase, of shape (frame,)."""
        return np.array(PHASES)[self.phase_codes]

    @property
    def is_key(self) -> np.ndarray:
        """The boolean mask of the frames that are not neutral, of shape (frame,)."""
        return self.phase_codes != NEUTRAL


def split_events_at_gaps(
    events: list[Event], is_gap: np.ndarray, intensity: np.ndarray
) -> list[Event]:
    """Split each event wherever the recording has a gap.

    Parameters
    ----------
    events
        The events to split.
    is_gap
        Boolean mask of shape (frame - 1,), which is True if a gap follows the frame.
    intensity
        The magnitude of the deformation, of shape (frame,).

    Returns
    -------
    list[Event]
        The segments that reach at least half of their event's peak intensity.

    Examples
    --------
    >>> split_events_at_gaps([Event(0, 1, 4, 5)], np.arange(5) == 2, np.ones(6))[1]
    Event(onset=3, apex_start=3, apex_end=4, offset=5)
    """
    segments = []
    for event in events:
        split_indices = event.onset + 1 + np.flatnonzero(is_gap[event.onset : event.offset])
        for start, stop in pairwise([event.onset, *split_indices.tolist(), event.offset + 1]):
            if 2 * intensity[start:stop].max() >= intensity[event.frames].max():
                segments.append(Event(*np.clip(event, start, stop - 1).tolist()))
    return segments


def extend_events(events: list[Event], is_required: np.ndarray) -> list[Event]:
    """Extend `events` so that they contain every required frame.

    A run of required frames outside all events joins the event that ends just before it, or else
    the one that starts just after it. If there is neither, it becomes a new event.

    Parameters
    ----------
    events
        The events, in any order.
    is_required
        Boolean mask of shape (frame,).

    Returns
    -------
    list[Event]
        The extended events in their original order, followed by the new ones.

    Examples
    --------
    >>> is_required = np.array([0, 1, 1, 1, 0, 1], bool)
    >>> [tuple(event) for event in extend_events([Event(0, 1, 1, 2)], is_required)]
    [(0, 1, 1, 3), (5, 5, 5, 5)]
    """
    extended = list(events)
    index_by_offset = {event.offset: index for index, event in enumerate(events)}
    index_by_onset = {event.onset: index for index, event in enumerate(events)}
    for run in find_runs(is_required & ~build_event_mask(events, len(is_required))):
        first, last = run.start, run.stop - 1
        if (index := index_by_offset.get(first - 1)) is not None:
            extended[index] = extended[index]._replace(offset=last)
        elif (index := index_by_onset.get(last + 1)) is not None:
            extended[index] = extended[index]._replace(onset=first)
        else:
            extended.append(Event(first, first, last, last))
    return extended


def trim_shared_ramps(event: Event, events: list[Event]) -> Event:
    """Remove each ramp of `event` that borders on another event, and so contains both.

    Parameters
    ----------
    event
        The event to trim.
    events
        All events of the recording.

    Returns
    -------
    Event
        The event, which starts or ends with its apex on the side of such a neighbor.

    Examples
    --------
    >>> trim_shared_ramps(Event(0, 2, 5, 7), [Event(8, 9, 12, 15)])
    Event(onset=0, apex_start=2, apex_end=5, offset=5)
    """
    if any(other.offset + 1 == event.onset for other in events):
        event = event._replace(onset=event.apex_start)
    if any(other.onset - 1 == event.offset for other in events):
        event = event._replace(offset=event.apex_end)
    return event


def build_event_mask(events: list[Event], frame_count: int) -> np.ndarray:
    """Mask the frames that belong to any of `events`.

    Parameters
    ----------
    events
        The events, which may overlap.
    frame_count
        The length of the recording.

    Returns
    -------
    np.ndarray
        Boolean mask of shape (frame,).
    """
    is_in_event = np.zeros(frame_count, bool)
    for event in events:
        is_in_event[event.frames] = True
    return is_in_event
