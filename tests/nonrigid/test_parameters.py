"""Each group of `NonRigidParameters` reaches its algorithm."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.faces import REST_VERTICES, compute_smile_displacement, simulate_scan

from face4d import Face
from face4d.nonrigid.neutral_frames import NeutralFrames, PosedFrame
from face4d.nonrigid.parameters import DEFAULT_NONRIGID
from face4d.nonrigid.sequence_tracker import SequenceTracker

IDENTITY_POSE = Face(np.zeros(3), np.eye(3))


@pytest.fixture(scope="module")
def frames():
    """Return a neutral frame and two frames of a smile, with a few annotated landmarks."""
    smile = compute_smile_displacement(REST_VERTICES)
    annotated = np.flatnonzero(np.abs(REST_VERTICES[:, 0]) < 50)[::500]
    return [
        PosedFrame(
            simulate_scan(amplitude * smile, closures=(amplitude, 0), seed=index),
            IDENTITY_POSE,
            landmarks=(REST_VERTICES + amplitude * smile)[annotated],
        )
        for index, amplitude in enumerate([0, 0.3, 0.6])
    ]


@pytest.fixture(scope="module")
def default_points(frames):
    return track_last_frame(frames, DEFAULT_NONRIGID)


def track_last_frame(frames, parameters):
    """Return the vertices that a pickled copy of the tracker finds, as in a worker process."""
    tracker = SequenceTracker.from_neutral_frames(
        NeutralFrames(frames[:1]), frames[1:], parameters=parameters
    )
    tracker = pickle.loads(pickle.dumps(tracker))
    poses, times = [IDENTITY_POSE] * 3, np.arange(3) / 25
    return tracker.track_chunk(slice(2, 3), frames.__getitem__, poses, times).points


def replace_nested_field(parameters, path, value):
    name, _, subpath = path.partition(".")
    if subpath:
        value = replace_nested_field(getattr(parameters, name), subpath, value)
    return replace(parameters, **{name: value})


def test_track_chunk_is_deterministic(frames, default_points):
    assert np.array_equal(track_last_frame(frames, DEFAULT_NONRIGID), default_points)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("view.fine_sigma_mm", 1.0),
        ("occlusion.high_threshold_mm", -0.1),
        ("projector_pattern.max_error_ratio", 2.0),
        ("landmark_placement.fitting.coefficient_bound", 0.5),
        ("rest_shape.tension_length_mm", 10.0),
        ("frame_tracker.over_relaxation", 1.0),
        ("frame_tracker.coarse_data_term.stride", 3),
        ("frame_tracker.fine_data_term.luminance_weight", 0.1),
        ("frame_tracker.landmark_term.noise_mm", 0.2),
        ("frame_tracker.prior.bending_weight", 100.0),
        ("frame_tracker.solver.max_iterations", 1),
        ("eyelid_placement.color_weight", 5.0),
        ("eyelids.column_weight", 0.1),
        ("smoothing.jitter_mm", 2.0),
        ("stabilization.damping", 100.0),
        ("chunk_margin", 0),
    ],
)
def test_track_chunk_depends_on_parameter(frames, default_points, path, value):
    parameters = replace_nested_field(DEFAULT_NONRIGID, path, value)
    assert not np.array_equal(track_last_frame(frames, parameters), default_points)
