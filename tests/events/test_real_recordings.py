"""Tracking and event detection on real recordings.

The frames that are listed as open or closed were labeled by a model.
"""

import numpy as np
import pytest
from support.workflow import get_shared_path

import face4d


def open_real_recording(name):
    return face4d.open_recording(get_shared_path(f"recordings/{name}"))


def test_find_events_finds_no_motion_in_rigid_mannequin():
    skin = face4d.track_skin(open_real_recording("mannequin"))
    assert face4d.find_events(skin).key.events == []
    is_valid = skin.confidence >= 0.5
    is_frontal = (np.abs(skin.rotation[:, 2, 2]) > np.cos(np.radians(30))) & is_valid.any(axis=1)
    distances = np.linalg.norm(skin.points - skin.at_rest, axis=-1)[is_frontal]
    assert is_frontal.sum() > 35
    assert np.average(distances, axis=1, weights=is_valid[is_frontal]).max() < 0.5


@pytest.mark.slow
def test_track_skin_tracks_singer_lips_equally_forward_and_backward():
    """At 6 fps the jaw moves 30 mm between frames, so a lagging lip would depend on the order."""
    singer = open_real_recording("singer")
    neutral_indices = list(range(12))
    phrase_indices = [*range(34, 46), *range(141, 149), *range(232, 244)]

    def track_lips(frame_indices):
        skin = face4d.track_skin([singer[i] for i in neutral_indices + frame_indices], fps=6)
        return skin.landmarks[len(neutral_indices) :, 48:]

    forward, backward = track_lips(phrase_indices), track_lips(phrase_indices[::-1])
    openings = forward[:, 62 - 48, 1] - forward[:, 66 - 48, 1]
    opening_by_frame = dict(zip(phrase_indices, openings, strict=True))
    wide_open_indices, almost_closed_indices = (41, 145, 146, 236, 241), (38, 39, 141, 238, 243)
    assert min(opening_by_frame[i] for i in wide_open_indices) > 20
    assert max(opening_by_frame[i] for i in almost_closed_indices) < 8
    assert np.abs(forward - backward[::-1])[..., :2].max() < 8


@pytest.mark.slow
def test_track_skin_selects_longest_resting_pose_of_singer():
    """The excerpt ends with a brief pose whose brows are raised by 3 mm."""
    singer = open_real_recording("singer")
    skin = face4d.track_skin([singer[i] for i in range(75, 195)], fps=6)
    assert 75 + np.flatnonzero(skin.record.is_reference).max() <= 100
    assert face4d.find_events(skin).is_neutral[80 - 75 : 101 - 75].all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "frame_indices", [range(420), range(10, 130), range(30, 170), range(75, 260), range(90, 300)]
)
def test_find_events_separates_singer_phrases_from_neutral_frames(frame_indices):
    singer = open_real_recording("singer")
    detection = face4d.find_events(face4d.track_skin([singer[i] for i in frame_indices], fps=6))
    is_key = dict(zip(frame_indices, detection.key.is_key, strict=True))
    closed_indices = [*range(13), *range(80, 101)]
    wide_open_indices = [41, 54, 145, 157, 222, 236, 241, 317, 339, 343]
    assert not any(is_key.get(i) for i in closed_indices)
    assert all(is_key.get(i, True) for i in wide_open_indices)
    # The chin leaves the field of view, which must not count as an occlusion.
    assert np.count_nonzero(detection.occlusion) < 0.02 * len(frame_indices)
