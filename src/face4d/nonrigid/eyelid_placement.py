"""The eyelid margins of a neutral face, whose eyes may be open, half closed or closed.

The iris network locates each eye's contour. It is trained on photographs, so it reads a closed eye
as 1 to 4 mm open, and an open eye without color as half closed. Its contour is therefore only the
prior of two hypotheses, whose likelihood comes from the scan:

- *Open*: two arcs. The surface steps forward above the upper one and below the lower one, and the
  color between them differs from the skin's.
- *Closed*: one arc near the network's lower contour, above which the surface steps forward.

The posterior is evaluated on a grid of arcs, and its concentration is the confidence. Without
color, an open eye is placed near the given landmarks instead, and the two priors must agree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import interpolate, ndimage, special, stats
from scipy.spatial import distance

from face4d.face_model.landmarks import LID_CONTOURS
from face4d.geometry.depth_maps import fill_nearest
from face4d.networks.iris import CROP_SCALE, LOWER_MARGIN, UPPER_MARGIN, predict_eye
from face4d.nonrigid.eyelid_likelihood import compute_eyeball_feature
from face4d.nonrigid.frontal_view import VIEW_GRID, FrontalView, sample_image
from face4d.nonrigid.network_landmarks import render_network_image

ARC_POSITIONS = np.linspace(0.1, 0.9, 13)
"""Where an arc is sampled, as fractions of the way from the inner to the outer canthus."""
ARC_HEIGHTS_MM = np.arange(-8, 11, 0.5)
"""The hypotheses of an arc's mean height at its thirds, above the line through the canthi."""
END_HEIGHTS_MM = np.linspace(-2.5, 2.5, 5)
"""The hypotheses of the height of each of its ends."""
EYE_RADIUS_MM = 14.0
"""The distance from the center of an eye to its canthi."""
NETWORK_PASS_COUNT = 2
"""The first pass centers the crop of the second."""

_ARCS = np.dstack(
    [
        axis.reshape(len(ARC_HEIGHTS_MM), -1)
        for axis in np.meshgrid(ARC_HEIGHTS_MM, END_HEIGHTS_MM, END_HEIGHTS_MM, indexing="ij")
    ]
)
"""Shape (height, pair of ends, 3): the height, the inner end and the outer end of each arc."""
_SPLINE_WEIGHTS = interpolate.CubicSpline(np.linspace(0, 1, 4), np.eye(4))(ARC_POSITIONS)
"""Shape (position, 4): interpolates the landmarks of a lid."""
_GAPS_MM = ARC_HEIGHTS_MM[:, None] - ARC_HEIGHTS_MM


@dataclass(frozen=True)
class MarginPrior:
    """The upper and the lower margin of an open eye, relative to an estimated contour."""

    offsets_mm: tuple[float, float]
    """The mean height of each margin above the contour."""
    scales_mm: tuple[float, float]
    """The scale of each margin's Student's t distribution."""
    min_gap_mm: float
    """A narrower eye cannot be distinguished from a closed one."""
    gap_sigma_mm: float
    """The spread of the gap around `EyelidPlacementParameters.typical_gap_mm`."""


@dataclass(frozen=True)
class EyelidPlacementParameters:
    """Parameters of `place_eyelids`. A pair holds the values of the upper and the lower lid."""

    # The likelihood. A weight is the log-likelihood of a response of 1 along a whole arc.
    step_sigmas_mm: tuple[float, float] = (0.8, 3.0)
    """The band of the vertical slope: from the width of a lid margin to that of the eyeball."""
    step_scale: float = 0.5
    """The band-passed slope at which the response to a step saturates."""
    step_weights: tuple[float, float] = (9.0, 16.0)
    """The upper step counts less, since the underside of the eyeball resembles it."""
    step_offsets_mm: tuple[float, float] = (-0.2, -0.55)
    """The height of each step above its margin."""
    lower_step_distance_mm: float = 3.5
    """The distance from the underside of an open eye's eyeball to the step of its lower lid."""
    step_resolution_mm: float = 2.3
    """The two steps of a closed eye seem this far apart. It is subtracted in quadrature."""
    color_weight: float = 35.0
    """The weight of the edge between the skin and the eyeball."""
    color_offsets_mm: tuple[float, float] = (0.45, -0.15)
    """The height of each edge above its margin. Lashes and shadow count as eyeball."""
    edge_half_width_mm: float = 0.8
    """The color is compared at this distance above and below an edge."""
    skin_distance_mm: float = 3.5
    """The skin's color is sampled at this distance outside the network's contour."""
    min_lower_step: float = 0.1
    """A weaker step at the lower margin is evidence of a closed eye."""
    step_weight_with_color: float = 0.4
    """Scales the steps of an open eye with color. Scanners reconstruct the eyeball poorly."""
    contrast_weight: float = 10.0
    """The weight of the contrast between the middle of the eye and each lid."""
    min_contrast: float = 0.4
    """A lower contrast is evidence of a closed eye."""

    # The prior.
    color_prior: MarginPrior = MarginPrior((0.2, -0.2), (0.8, 0.8), 0.5, 4.0)
    """Around the network's contour, for a view with color."""
    shading_prior: MarginPrior = MarginPrior((2.5, -1.0), (3.0, 1.0), 2.0, 2.3)
    """The same without color."""
    estimate_prior: MarginPrior = MarginPrior((0.0, 0.0), (0.7, 0.7), 2.0, 2.3)
    """Around the given landmarks, for a view without color."""
    typical_gap_mm: float = 7.5
    """The gap of an open eye on the mean face."""
    seam_scale_mm: float = 1.5
    """The scale of a closed eye's seam around the network's lower contour."""
    end_sigma_mm: float = 1.6
    """The error of the network's canthi."""
    degrees_of_freedom: float = 4.0
    """Of the Student's t distributions."""
    closed_network_gap_mm: float = 3.7
    """At this gap of the network's contour, both hypotheses are equally probable."""
    closed_odds_scale_mm: float = 0.7
    """The change of that gap which multiplies the odds by e."""
    unilateral_odds: float = 0.1
    """The prior odds that only one eye is closed."""

    featureless_log_evidence: float = 0.5
    """The log evidence at which the view is as likely to show no lid, as behind a lens."""

    # The decision.
    tolerance_mm: float = 1.8
    """The error up to which a gap counts as correct."""
    max_vertex_spacing_mm: float = 2.7
    """A coarser mesh without color can miss a thin lid, so that a closed eye seems open."""
    margin_tolerance_mm: float = 2.8
    """The tolerance of the upper margin. The edge of a moving lid is found even from this far."""


DEFAULT_EYELID_PLACEMENT = EyelidPlacementParameters()


class EyelidPlacement(NamedTuple):
    """The result of `place_eyelids`."""

    landmarks: np.ndarray
    """Shape (68, 2): x and y in view coordinates, in mm."""
    gap_probabilities: np.ndarray
    """Shape (side,): the posterior probability that each eye's gap is correct."""
    margin_probabilities: np.ndarray
    """Shape (side,): the same for its upper margin, from which the lid's motion is measured."""


def place_eyelids(
    view: FrontalView,
    landmarks: np.ndarray,
    parameters: EyelidPlacementParameters = DEFAULT_EYELID_PLACEMENT,
) -> EyelidPlacement:
    """Move the lid landmarks of both eyes vertically onto their margins.

    Parameters
    ----------
    view
        The view of the neutral face.
    landmarks
        An estimate of shape (68, 2), in mm, whose canthi are within a few mm of the true ones.
    parameters
        The likelihood and the prior.

    Returns
    -------
    EyelidPlacement
        The landmarks and their certainty. All six landmarks of a closed eye lie on its seam.
        Those of an eye that the view does not show are unchanged, and have probability 0.
    """
    image = render_network_image(view)[::-1]
    steps = _compute_step_response(view.depth, parameters)
    network_prior = parameters.shading_prior if view.color is None else parameters.color_prior
    eyes = []
    for contour in landmarks[LID_CONTOURS]:
        estimates = [(_predict_contour(image, contour[0, [0, -1]]), network_prior)]
        if view.color is None:
            estimates.append((contour, parameters.estimate_prior))
        eyes.append([_ArcPosterior(view, steps, *estimate, parameters) for estimate in estimates])
    closed_probabilities, log_evidences = _compare_hypotheses(eyes, parameters)

    placed, probabilities = landmarks.copy(), np.zeros((2, 2))
    for side, (posteriors, indices) in enumerate(zip(eyes, LID_CONTOURS, strict=True)):
        if log_evidences[side] < parameters.featureless_log_evidence:
            continue
        if closed_probabilities[side] > 0.5:
            placed[indices, 1] = posteriors[0].locate_seam(landmarks[indices, 0])
            probabilities[:, side] = closed_probabilities[side]
            continue
        lids = indices[:, 1:3]
        placed[lids, 1], margin_probability = posteriors[-1].locate_margins(landmarks[lids, 0])
        gap_mm = np.subtract(*placed[lids, 1]).mean()
        gap_probability = np.mean([each.select_gaps(gap_mm).sum() for each in posteriors])
        probabilities[:, side] = gap_probability, margin_probability
        probabilities[:, side] *= 1 - closed_probabilities[side]
        if view.color is None:
            deblurred_mm = np.sqrt(max(gap_mm**2 - parameters.step_resolution_mm**2, 0))
            midline = placed[lids, 1].mean(axis=0)
            placed[lids, 1] = midline + (placed[lids, 1] - midline) * deblurred_mm / gap_mm
    upper_steps = sample_image(steps, _SPLINE_WEIGHTS @ placed[LID_CONTOURS[:, 0]])
    if view.color is None and upper_steps.mean() < 0:
        probabilities[:] = 0  # the margins are only a guess from the shape of the eye
    return EyelidPlacement(placed, *probabilities)


def discard_unresolved_eyelids(
    placement: EyelidPlacement,
    scan_vertices: np.ndarray,
    view: FrontalView,
    parameters: EyelidPlacementParameters = DEFAULT_EYELID_PLACEMENT,
) -> EyelidPlacement:
    """Mark the lids of a scan without color as untrackable if its mesh is too coarse.

    Parameters
    ----------
    placement
        The result of `place_eyelids`.
    scan_vertices
        The vertices of a neutral frame in view coordinates, of shape (vertex, 3), in mm.
    view
        The view of the neutral face.
    parameters
        The largest vertex spacing.

    Returns
    -------
    EyelidPlacement
        `placement`, with `margin_probabilities` of 0 if too few vertices lie around the eyes.
    """
    centers = placement.landmarks[LID_CONTOURS].mean(axis=(1, 2))
    is_near = distance.cdist(scan_vertices[:, :2], centers).min(axis=1) < EYE_RADIUS_MM
    vertices = scan_vertices[is_near]
    is_shown = np.abs(vertices[:, 2] - sample_image(view.depth, vertices)) < EYE_RADIUS_MM
    min_count = len(centers) * np.pi * (EYE_RADIUS_MM / parameters.max_vertex_spacing_mm) ** 2
    if view.color is not None or is_shown.sum() >= min_count:
        return placement
    return placement._replace(margin_probabilities=np.zeros(len(centers)))


def _compare_hypotheses(
    eyes: list[list[_ArcPosterior]], parameters: EyelidPlacementParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return each eye's probability of being closed, and its likelier state's log evidence."""
    closed = np.array([posteriors[0].seam_evidence for posteriors in eyes])
    opened = np.mean([[each.open_evidence for each in posteriors] for posteriors in eyes], axis=1)
    network_gaps = np.array([np.subtract(*posteriors[0].heights) for posteriors in eyes])
    log_odds = (parameters.closed_network_gap_mm - network_gaps) / parameters.closed_odds_scale_mm
    log_odds += np.log(closed / opened)
    other_eye, floor = special.expit(log_odds[::-1]), parameters.unilateral_odds
    log_odds += np.log((floor + other_eye) / (floor + 1 - other_eye))
    return special.expit(log_odds), np.log(np.where(log_odds > 0, closed, opened))


class _ArcPosterior:
    """The posterior of one eye's arcs, whose prior is around a (lid, point, 2) contour."""

    def __init__(
        self,
        view: FrontalView,
        steps: np.ndarray,
        contour: np.ndarray,
        prior: MarginPrior,
        parameters: EyelidPlacementParameters,
    ) -> None:
        self.parameters = parameters
        self._inner, self._outer = contour[0, [0, -1]]
        x, y = self._compute_points(np.array([1 / 3, 2 / 3]), np.zeros(3)).T
        self.heights = np.mean(
            [np.interp(x, *lid[lid[:, 0].argsort()].T) - y for lid in contour], 1
        )
        """Of the contour's upper and lower lid, as in `ARC_HEIGHTS_MM`."""

        upper, lower = (self._average_arcs(steps, offset) for offset in parameters.step_offsets_mm)
        responses = np.array([upper, -lower - parameters.min_lower_step])
        log_likelihoods = np.reshape(parameters.step_weights, (2, 1, 1)) * responses
        seam_prior = self._compute_prior(self.heights[1], parameters.seam_scale_mm)
        # The underside of an eyeball is a weak step too, but the lower lid's below it is stronger.
        seam_steps = self._average_arcs(steps, 0)
        lid_steps = -self._average_arcs(steps, -parameters.lower_step_distance_mm)
        seam_responses = seam_steps - (lid_steps - seam_steps).clip(0)
        self._seam_weights = np.exp(parameters.step_weights[0] * seam_responses) * seam_prior
        self.seam_evidence = self._seam_weights.sum()

        if view.color is not None:
            log_likelihoods *= parameters.step_weight_with_color
            log_likelihoods += [self._compute_color_log_likelihood(view, lid) for lid in range(2)]
        means = self.heights + prior.offsets_mm
        priors = list(map(self._compute_prior, means, prior.scales_mm, strict=True))
        self._margin_weights = np.exp(log_likelihoods) * priors
        gap_prior = np.exp(
            -(((_GAPS_MM - parameters.typical_gap_mm) / prior.gap_sigma_mm) ** 2) / 2
        )
        weights = np.outer(*self._margin_weights.sum(axis=2)) * gap_prior
        weights[prior.min_gap_mm > _GAPS_MM] = 0
        self.open_evidence = weights.sum()
        self._open_posterior = weights / self.open_evidence

    def locate_seam(self, x: np.ndarray) -> np.ndarray:
        """Return the y of the closed hypothesis at `x`."""
        return self._evaluate_mean_arc(self._seam_weights, x)

    def locate_margins(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the open hypothesis's y at (lid, point) `x`, and the upper arc's probability."""
        posterior = self._open_posterior
        mode = np.unravel_index(ndimage.gaussian_filter(posterior, 1).argmax(), posterior.shape)
        upper_errors = np.abs(ARC_HEIGHTS_MM - ARC_HEIGHTS_MM[mode[0]])
        probability = posterior[upper_errors <= self.parameters.margin_tolerance_mm].sum()
        # The mean of several modes would lie between them.
        posterior = self.select_gaps(float(_GAPS_MM[mode]))
        marginals = np.array([posterior.sum(axis=1), posterior.sum(axis=0)])[..., None]
        weights = marginals * self._margin_weights / self._margin_weights.sum(axis=2, keepdims=True)
        return np.array(list(map(self._evaluate_mean_arc, weights, x, strict=True))), probability

    def select_gaps(self, gap_mm: float) -> np.ndarray:
        """Return the (upper, lower) posterior of an open eye, with 0 far from `gap_mm`."""
        return self._open_posterior * (np.abs(_GAPS_MM - gap_mm) <= self.parameters.tolerance_mm)

    def _compute_points(self, positions: np.ndarray, arcs: np.ndarray) -> np.ndarray:
        """Return the (..., position, 2) points of (..., 3) parabolic arcs."""
        height, inner, outer = np.moveaxis(arcs[..., None], -2, 0)
        arch = 4.5 * positions * (1 - positions) * (height - (inner + outer) / 2)
        chord = self._inner + positions[..., None] * (self._outer - self._inner)
        return chord + (inner + positions * (outer - inner) + arch)[..., None] * [0, 1]

    def _evaluate_mean_arc(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the y at `x` of the weighted mean of `_ARCS`."""
        positions = (x - self._inner[0]) / (self._outer[0] - self._inner[0])
        mean_arc = np.tensordot(weights, _ARCS) / weights.sum()
        return self._compute_points(positions.clip(0, 1), mean_arc)[..., 1]

    def _average_arcs(self, image: np.ndarray, offset_mm: float) -> np.ndarray:
        """Return the mean of `image` along each of `_ARCS`, raised by `offset_mm`."""
        points = self._compute_points(ARC_POSITIONS, _ARCS + offset_mm)
        return sample_image(image, points).mean(axis=-1, dtype=float)

    def _compute_color_log_likelihood(self, view: FrontalView, lid: int) -> np.ndarray:
        """Return the evidence that each of `_ARCS` separates one lid's skin from an eyeball."""
        parameters, log_color, outward = self.parameters, view.log_color, (1, -1)[lid]
        skin_arc = np.array([self.heights[lid], 0, 0]) + outward * parameters.skin_distance_mm
        skin_points = self._compute_points(ARC_POSITIONS, skin_arc)
        skin_color = [np.median(sample_image(channel, skin_points)) for channel in log_color]
        eyeball = compute_eyeball_feature(log_color - np.reshape(skin_color, (3, 1, 1)))
        inside, outside = (
            self._average_arcs(eyeball, parameters.color_offsets_mm[lid] + outward * distance)
            for distance in (-parameters.edge_half_width_mm, parameters.edge_half_width_mm)
        )
        # The square favors crisp edges. One that shadow or make-up blurs yields to the network.
        edge = parameters.color_weight * (inside - outside).clip(0) ** 2
        axis = self._compute_points(ARC_POSITIONS, np.array([self.heights.mean(), 0, 0]))
        contrast = sample_image(eyeball, axis).mean() - sample_image(eyeball, skin_points).mean()
        return edge + parameters.contrast_weight * (contrast - parameters.min_contrast)

    def _compute_prior(self, mean_mm: float, scale_mm: float) -> np.ndarray:
        """Return the probability of each of `_ARCS`, given the distribution of its height."""
        prior = stats.t.pdf(_ARCS[..., 0], self.parameters.degrees_of_freedom, mean_mm, scale_mm)
        prior *= stats.norm.pdf(_ARCS[..., 1:], 0, self.parameters.end_sigma_mm).prod(axis=-1)
        return prior / prior.sum()


def _compute_step_response(depth: np.ndarray, parameters: EyelidPlacementParameters) -> np.ndarray:
    """Return the band-passed vertical slope from -1 to 1, which is 0 where `depth` is missing."""
    filled_depth = fill_nearest(depth)
    narrow, wide = (
        ndimage.gaussian_filter(filled_depth, (sigma_mm / VIEW_GRID.pixel_size, 1), (1, 0))
        for sigma_mm in parameters.step_sigmas_mm
    )
    slope = (narrow - wide) / VIEW_GRID.pixel_size
    return np.tanh(slope / parameters.step_scale) * np.isfinite(depth)


def _predict_contour(image: np.ndarray, canthi: np.ndarray) -> np.ndarray:
    """Return the (lid, point, 2) margins from the inner to the outer of (2, 2) `canthi`, in mm."""
    origin = np.array([VIEW_GRID.x[0], VIEW_GRID.y[-1]])
    pixel_size = VIEW_GRID.pixel_size * np.array([1, -1])
    inner, outer = (canthi - origin) / pixel_size
    center, size = (inner + outer) / 2, CROP_SCALE * float(np.linalg.norm(outer - inner))
    for _ in range(NETWORK_PASS_COUNT):
        points = predict_eye(image, center, size, mirrored=outer[0] > inner[0]).contour
        contour = points[[UPPER_MARGIN[::-1], LOWER_MARGIN[::-1]], :2]
        center = contour[0, [0, -1]].mean(axis=0)
    return contour * pixel_size + origin
