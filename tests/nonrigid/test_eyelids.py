"""Placement and tracking of the eyelids, on simulated scans and on a real one."""

from dataclasses import replace

import numpy as np
import pytest
from support.faces import EYE_HEIGHT_MM, simulate_scan
from support.workflow import get_shared_path

import face4d
from face4d import Face
from face4d.face_model.confidence import is_confident
from face4d.face_model.landmarks import MEAN_POSITIONS, compute_apertures
from face4d.measures.kinematics import compute_eye_closure
from face4d.neutral.log_odds import compute_open_eye_log_odds
from face4d.neutral.parameters import ActivationParameters
from face4d.nonrigid.eyelid_placement import EyelidPlacement, discard_unresolved_eyelids
from face4d.nonrigid.eyelids import EyelidTracker
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView
from face4d.nonrigid.neutral_frames import NeutralFrames, PosedFrame
from face4d.nonrigid.rest_shape import RestShape

IDENTITY_POSE = Face(np.zeros(3), np.eye(3))
OPEN_GAP_MM = 8 / 9 * EYE_HEIGHT_MM  # at the thirds of a parabolic eye
UPPER_LANDMARKS = [43, 37]


def render_view(closure, has_color=False, seed=0, noise_mm=0.0):
    """Render a scan without its random translation."""
    mesh = simulate_scan(closures=(closure, closure), seed=seed, has_color=has_color)
    translation = np.r_[np.random.default_rng(seed).uniform(-1, 1, 2), 0]
    view = FrontalView.from_mesh(mesh, Face(translation, np.eye(3)))
    noise = np.random.default_rng(seed).normal(0, noise_mm, view.depth.shape)
    return replace(view, depth=view.depth + noise.astype(np.float32))


def build_tracker(closure, has_color=False, noise_mm=0.0):
    """Return a tracker whose template has the true lid margins."""
    landmarks = MEAN_POSITIONS.copy()
    half_heights = OPEN_GAP_MM / 2 * np.array([0, 1 - 2 * closure, 1 - 2 * closure, 0, -1, -1])
    left = np.column_stack([32 + 14 / 3 * np.array([-3, -1, 1, 3, 1, -1]), 34 + half_heights])
    landmarks[42:48], landmarks[[39, 38, 37, 36, 41, 40]] = left, left * [-1, 1]
    views = [render_view(closure, has_color, seed, noise_mm) for seed in range(3)]
    rest_shape = RestShape.from_view(FrontalView.from_median(views), landmarks)
    return EyelidTracker(rest_shape, EyelidPlacement(landmarks, np.ones(2), np.ones(2)), views)


def measure_gaps(tracker, view):
    """Return the gap of each eye, or NaN if its upper lid is not measured."""
    rest_vertices = tracker.rest_shape.control_vertices
    displacement, confidence = tracker.track_frame(view, np.zeros_like(rest_vertices), None)
    gaps = compute_apertures((rest_vertices + displacement)[None], 1)[0, :2]
    return np.where(is_confident(confidence[UPPER_LANDMARKS]), gaps, np.nan)


@pytest.mark.parametrize("has_color", [True, False])
@pytest.mark.parametrize("neutral_closure", [0, 0.5, 1])
def test_track_frame_measures_gap_from_any_neutral_closure(neutral_closure, has_color):
    tracker = build_tracker(neutral_closure, has_color)
    for closure in (0, 0.5, 1):
        gaps = measure_gaps(tracker, render_view(closure, has_color, seed=5))
        np.testing.assert_allclose(gaps, OPEN_GAP_MM * (1 - closure), atol=1.2)


@pytest.mark.parametrize("has_color", [True, False])
def test_track_frame_gives_negative_closure_for_wide_open_eye(has_color):
    gaps = measure_gaps(build_tracker(0, has_color), render_view(-0.35, has_color, seed=5))
    np.testing.assert_allclose(compute_eye_closure(gaps, OPEN_GAP_MM), -0.35, atol=0.15)


def test_track_frame_leaves_lids_of_noisy_depth_unmeasured():
    tracker = build_tracker(0, noise_mm=2.0)
    assert np.isnan(measure_gaps(tracker, render_view(1, seed=5, noise_mm=2.0))).all()


@pytest.mark.parametrize("depth_change_mm", [20.0, np.nan])
def test_track_frame_leaves_hidden_lid_unmeasured(depth_change_mm):
    view = render_view(0, has_color=True, seed=5)
    view = replace(view, depth=view.depth + np.where(VIEW_GRID.x > 0, depth_change_mm, 0))
    gaps = measure_gaps(build_tracker(0, has_color=True), view)
    np.testing.assert_allclose(gaps, [np.nan, OPEN_GAP_MM], atol=0.5)


@pytest.mark.parametrize(("spacing_mm", "expected"), [(2, 1), (3, 0)])
def test_discard_unresolved_eyelids_depends_on_vertex_spacing(spacing_mm, expected):
    tracker = build_tracker(0)
    view = tracker.rest_shape.view
    vertices = np.dstack([*VIEW_GRID.xy, view.depth])[::spacing_mm, ::spacing_mm].reshape(-1, 3)
    placement = discard_unresolved_eyelids(tracker.placement, vertices, view)
    assert placement.margin_probabilities.tolist() == [expected] * 2


def test_eyelid_placement_is_uncertain_where_scan_shows_no_lid():
    """A simulated closed eye has no seam."""
    frames = NeutralFrames([PosedFrame(simulate_scan(closures=(1, 0)), IDENTITY_POSE)])
    np.testing.assert_allclose(frames.eyelid_placement.gap_probabilities, [0, 1], atol=0.15)


@pytest.mark.parametrize("is_textured", [True, False])
def test_track_skin_measures_real_closed_eyes(is_textured):
    mesh = face4d.read_mesh(get_shared_path("scans/closed-eyes/head.obj"), textured=is_textured)
    skin = face4d.track_skin([mesh] * 2)
    assert ("colour" in skin.record.data_sources) == is_textured
    assert is_confident(skin.confidence[:, 36:48]).all()
    assert compute_apertures(skin.landmarks, 1)[:, :2].max() < 2


def test_compute_eye_closure_is_nan_for_eye_that_is_closed_at_rest():
    closures = compute_eye_closure(np.array([4.0, 4.0]), np.array([0.5, 8.0]))
    np.testing.assert_array_equal(closures, [np.nan, 0.5])


def test_compute_open_eye_log_odds_prefers_open_eyes():
    opened, closed, parameters = render_view(0), render_view(1, seed=1), ActivationParameters()
    log_odds = compute_open_eye_log_odds(opened, closed, parameters)
    assert log_odds > 0.3
    assert compute_open_eye_log_odds(closed, opened, parameters) == pytest.approx(-log_odds)
    assert abs(compute_open_eye_log_odds(opened, render_view(0, seed=1), parameters)) < 0.05
