"""Static occluders are found in the neutral view, and bare skin is not."""

from dataclasses import replace

import numpy as np
import pytest
from support.faces import simulate_scan
from support.workflow import get_shared_path

import face4d
from face4d import Face
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView
from face4d.nonrigid.neutral_frames import PosedFrame
from face4d.nonrigid.occlusion import remove_occluders

X, Y = VIEW_GRID.xy
LENS_RADIUS = np.hypot((np.abs(X) - 34) / 24, (Y - 34) / 16)
"""The distance from the center of the nearer lens, which is 1 at its edge."""
GLASSES_DEPTH = -12 - 0.003 * X**2
IS_FRINGE = (np.abs(X) < 45) & (62 + 3 * np.sin(X / 3) < Y)


@pytest.fixture(scope="module")
def bare_view():
    return FrontalView.from_mesh(simulate_scan(has_color=False), Face(np.zeros(3), np.eye(3)))


@pytest.mark.parametrize(
    "is_glasses",
    [np.abs(LENS_RADIUS - 1) < 0.06, np.abs(LENS_RADIUS - 1) < 0.2, LENS_RADIUS < 1],
    ids=["thin_rim", "thick_rim", "lens"],
)
def test_remove_occluders_masks_glasses_but_not_the_skin_around_them(bare_view, is_glasses):
    view = remove_occluders(
        replace(bare_view, depth=np.where(is_glasses, GLASSES_DEPTH, bare_view.depth))
    )
    assert np.isnan(view.depth[is_glasses]).mean() > 0.95
    assert not view.is_occluded[(Y > 62) | (Y < 5)].any()


def test_remove_occluders_masks_fringe(bare_view):
    view = remove_occluders(replace(bare_view, depth=bare_view.depth + 4 * IS_FRINGE))
    assert np.isnan(view.depth[IS_FRINGE]).mean() > 0.95
    assert not view.is_occluded[Y < 52].any()


def test_remove_occluders_keeps_bare_face(bare_view):
    assert remove_occluders(bare_view) is bare_view


@pytest.mark.parametrize("path", ["james/james.obj", "closed-eyes/head.obj"])
def test_remove_occluders_keeps_real_face(path):
    mesh = face4d.read_mesh(get_shared_path(f"scans/{path}"))
    face = face4d.find_face(mesh)
    assert remove_occluders(PosedFrame(mesh, face).render_view(face)).is_occluded is None
