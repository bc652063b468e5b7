"""Landmark-free face detection in a scene of unknown orientation and unit.

1. The scene is divided into regions that may contain a head (`face4d.rigid.scene_search`).
2. The mean face is fitted to each region at each plausible scale, the likeliest first, until one
   fit has a sufficient score (`face4d.rigid.model_fitting`) and a pretrained network confirms it
   (`face4d.rigid.face_verification`).
3. In a large scene, the fit is repeated on the head alone.
4. The nose tip is refined on the scan's own surface.
5. The fitted scale is factored into a length unit and a face size.

Before step 5, `Face.scale` is the factor that gives the face a typical adult's size. The *extent*
of a mesh is the square root of its area.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from face4d.geometry.components import crop_to_sphere
from face4d.geometry.depth_maps import fill_nearest
from face4d.geometry.mesh import Mesh
from face4d.geometry.pose import MM_PER_UNIT, Face
from face4d.geometry.rasterizer import Grid, rasterize
from face4d.rigid.face_verification import verify_face
from face4d.rigid.hints import FaceHints, parse_hints
from face4d.rigid.model_fitting import NO_FIT, fit_mean_face
from face4d.rigid.parameters import (
    DEFAULT_RIGID_PARAMETERS,
    DetectionParameters,
    ModelFittingParameters,
    RigidParameters,
)
from face4d.rigid.scene_search import Region, SceneSearch, compute_extent
from face4d.utils.errors import DataError, ErrorCode

_CM_PER_INCH = 2.54

_TIP_GRID = Grid(row_count=25, column_count=25, pixel_size=1.0)
"""The depth map on which the nose tip is refined."""
_TIP_GRID_CENTER = np.s_[8:-8, 8:-8]
"""Its central 9 by 9 pixels."""
_TIP_DEPTH_RANGE_MM = (-30, 20)
"""Its far and near clipping planes."""
_TIP_MEDIAN_SIZE = 7
"""The side in pixels of the median filter that removes spikes from it."""


def find_face(
    mesh: Mesh,
    *,
    unit: str | float | None = None,
    nose_tip: ArrayLike | None = None,
    forward: ArrayLike | None = None,
    up: ArrayLike | None = None,
    parameters: RigidParameters = DEFAULT_RIGID_PARAMETERS,
) -> Face:
    """Detect the face in a scan of any orientation, position and unit.

    Parameters
    ----------
    mesh
        The scan. If it contains several faces, the nearest to the camera is preferred.
    unit
        "mm", "cm", "m", "in", "inch" or "inches" in any letter case, or a positive number of
        millimeters per unit. By default, it is inferred among the first three.
    nose_tip
        The nose tip, of shape (3,), in scan coordinates. It overrides the detected one.
    forward, up
        The directions out of the face and toward the top of the head, each of shape (3,), in scan
        coordinates. Together, they override the detected axes.
    parameters
        The parameters of detection.

    Returns
    -------
    Face
        The pose, unit, size and score of the face.

    Raises
    ------
    DataError
        If no face is found, or if the face has an implausible size in the given `unit`.
    SettingsError
        If an argument is invalid, or only one of `forward` and `up` is given.
    """
    hints = parse_hints(unit, nose_tip, forward, up)
    extent = compute_extent(mesh)
    if not extent > 1e-10:
        raise DataError("no face found: the scan has no area", code=ErrorCode.FACE_NOT_FOUND)
    search = SceneSearch(mesh, hints.mm_per_unit, parameters, use_detector=hints.nose_tip is None)
    face, region = _search_scene(mesh, search, hints, parameters)
    is_scale_known = region.is_proposal or search.is_room
    is_large = extent * face.scale > parameters.detection.max_bust_extent_mm
    if is_scale_known or is_large or search.components:
        head = crop_to_sphere(mesh, face.nose_tip, parameters.detection.head_radius_mm / face.scale)
        if is_scale_known:
            scales = [_select_initial_scale(face.scale, search, parameters.fitting)]
        else:
            scales = search.list_all_scales(head)
        face = _refit_to_head(Region(head, scales), face, hints, parameters)
    if hints.rotation is not None:
        face = replace(face, rotation=hints.rotation)
    if hints.nose_tip is None:
        face = _refine_nose_tip(mesh, face, parameters.detection)
    else:
        face = replace(face, nose_tip=hints.nose_tip)
    return _resolve_unit(face, hints, parameters.detection.size_range)


def iter_similar_faces(known_face: Face, mesh: Mesh, parameters: RigidParameters) -> Iterator[Face]:
    """Detect the faces of about a known face's size, which is much faster than `find_face`.

    Parameters
    ----------
    known_face
        A face from another frame of the same recording.
    mesh
        The scan.
    parameters
        The parameters of detection.

    Returns
    -------
    iterator of Face
        At most one face per region, fitted on demand. Each differs from `known_face` only in
        its pose, and has the same handedness.
    """
    return _fit_at_known_scale(known_face, _iter_regions(known_face, mesh, parameters), parameters)


def iter_other_faces(known_face: Face, mesh: Mesh, parameters: RigidParameters) -> Iterator[Face]:
    """Detect faces in the regions of a scene that do not contain a known face.

    Parameters
    ----------
    known_face
        The subject's face in `mesh`.
    mesh
        The scan.
    parameters
        The parameters of detection.

    Returns
    -------
    iterator of Face
        The other faces, as from `iter_similar_faces`.
    """

    def is_separate(region: Region) -> bool:
        tip_distance = np.linalg.norm(known_face.to_face(region.mesh.vertices), axis=1).min()
        return tip_distance > parameters.detection.same_face_distance_mm

    regions = filter(is_separate, _iter_regions(known_face, mesh, parameters))
    return _fit_at_known_scale(known_face, regions, parameters)


def _iter_regions(known_face: Face, mesh: Mesh, parameters: RigidParameters) -> Iterator[Region]:
    """Return the regions of `mesh` that may contain a face of the size of `known_face`."""
    is_large = len(mesh.vertices) >= parameters.proposals.min_room_vertex_count
    search = SceneSearch(mesh, known_face.scale, parameters, use_detector=is_large)
    return search.iter_regions_at_scale(known_face.scale / known_face.size)


def _fit_at_known_scale(
    known_face: Face, regions: Iterable[Region], parameters: RigidParameters
) -> Iterator[Face]:
    """Yield `known_face` in the pose of each region's best fit, if its score is sufficient."""
    for region in regions:
        fit = _fit_region(region, FaceHints(), parameters)
        if fit.likeness >= parameters.detection.min_score:
            face = replace(known_face, nose_tip=fit.nose_tip, rotation=fit.rotation)
            yield face.mirror() if known_face.is_mirrored else face


def _fit_region(region: Region, hints: FaceHints, parameters: RigidParameters) -> Face:
    """Return the best fit of the mean face to `region`."""
    if region.is_proposal:
        count = parameters.proposals.max_hypothesis_count
        hypotheses = replace(parameters.hypotheses, max_hypothesis_count=count)
        parameters = replace(parameters, hypotheses=hypotheses)
    return fit_mean_face(region.mesh, region.scales, parameters, hints.nose_tip, hints.rotation)


def _search_scene(
    mesh: Mesh, search: SceneSearch, hints: FaceHints, parameters: RigidParameters
) -> tuple[Face, Region]:
    """Return the first accepted fit and its region, or else the best that a pose hint permits."""
    min_score = parameters.detection.min_score
    stop_score = min_score if hints.nose_tip is None else parameters.fitting.confident_score
    # A user who gives the pose asserts that there is a face, so the network cannot overrule it.
    has_pose_hint = hints.nose_tip is not None or hints.rotation is not None
    best, best_region = NO_FIT, None
    for region in search.iter_regions():
        fit = _fit_region(region, hints, parameters)
        if fit.likeness >= stop_score and (
            has_pose_hint or verify_face(mesh, fit, parameters.verification)
        ):
            return fit, region
        if fit.likeness > best.likeness:
            best, best_region = fit, region
    required_score = min_score / 2 if has_pose_hint else min_score
    if best_region is None or best.likeness < required_score:
        reason = f"and a face has at least {required_score}"
    elif has_pose_hint:
        return best, best_region
    else:
        reason = "but the face mesh network rejects it"
    raise DataError(
        f"no face found: the best match has a likeness of {max(best.likeness, 0):.2f}, {reason}",
        code=ErrorCode.FACE_NOT_FOUND,
    )


def _select_initial_scale(
    fitted_scale: float, search: SceneSearch, parameters: ModelFittingParameters
) -> float:
    """Start from an adult's size, as for a scan of the head alone, if the fit converges from it."""
    adult_scale = search.snap_scale(fitted_scale)
    min_ratio, max_ratio = parameters.scale_ratio_range
    return adult_scale if min_ratio < fitted_scale / adult_scale < max_ratio else fitted_scale


def _refit_to_head(head: Region, face: Face, hints: FaceHints, parameters: RigidParameters) -> Face:
    """Repeat the fit on the head alone, so that the background cannot bias the face's size."""
    detection = parameters.detection
    fit = _fit_region(head, hints, parameters)
    tip_distance = np.linalg.norm(fit.nose_tip - face.nose_tip) * face.scale
    is_same_face = tip_distance < detection.same_face_distance_mm
    return fit if is_same_face and fit.likeness >= detection.min_score else face


def _refine_nose_tip(mesh: Mesh, face: Face, parameters: DetectionParameters) -> Face:
    """Move the origin from the mean face's tip to the centroid of the scan's most prominent cap."""
    vertices = face.to_face(mesh.vertices)
    depth, _ = rasterize(vertices, mesh.triangles, _TIP_GRID, *_TIP_DEPTH_RANGE_MM)
    if np.isnan(depth[_TIP_GRID_CENTER]).mean() > parameters.max_missing_tip_fraction:
        raise DataError(
            "no face found: the tip of the nose is missing", code=ErrorCode.FACE_NOT_FOUND
        )
    depth = ndimage.median_filter(fill_nearest(depth), _TIP_MEDIAN_SIZE)
    cap = np.maximum(depth - depth.max() + parameters.tip_cap_height_mm, 0)
    row, column = ndimage.center_of_mass(cap)
    tip = [column + _TIP_GRID.x[0], row + _TIP_GRID.y[0], depth[round(row), round(column)]]
    return face.compose(np.eye(3), np.array(tip))


def _resolve_unit(face: Face, hints: FaceHints, size_range: tuple[float, float]) -> Face:
    """Factor the fitted scale into a length unit and a face size within `size_range`."""
    min_size, max_size = size_range
    if hints.mm_per_unit:
        size = hints.mm_per_unit / face.scale
        if not min_size < size < max_size:
            raise DataError(
                f"with a unit of {hints.mm_per_unit:g} mm, the face is {size:.2f} of life size,"
                f" outside the range from {min_size} to {max_size}",
                code=ErrorCode.IMPLAUSIBLE_UNIT,
            )
        return replace(face, scale=hints.mm_per_unit, unit=hints.unit, size=size)
    for unit, mm_per_unit in MM_PER_UNIT.items():
        size = mm_per_unit / face.scale
        # An adult's scan in inches must not be mistaken for a newborn's in centimeters.
        lower_limit = max_size / _CM_PER_INCH if unit == "cm" else min_size
        if lower_limit < size < max_size:
            return replace(face, scale=mm_per_unit, unit=unit, size=size)
    return replace(face, unit=None)
