"""The tunable parameters of face detection and rigid head tracking.

`RigidParameters` composes one class per algorithm. During detection, lengths in mm refer to a scan
that is scaled to a typical adult's size. A *score* is `Face.likeness`, and a *registration error*
is the `misfit` that `face4d.rigid.icp.align_to_target` returns.
"""

from dataclasses import dataclass

from face4d.geometry.components import DEFAULT_SEGMENTATION_PARAMETERS, SegmentationParameters
from face4d.geometry.mesh_filters import DEFAULT_SPIKE_FILTER_PARAMETERS, SpikeFilterParameters
from face4d.geometry.radial_curves import DEFAULT_CURVE_TRACING_PARAMETERS, CurveTracingParameters


@dataclass(frozen=True)
class ProposalParameters:
    """Parameters of `face4d.rigid.face_proposals`. Angles are given as tangents."""

    min_field_size: float = 0.4
    """A scan that subtends less contains little besides a head, and is searched directly."""
    min_room_vertex_count: int = 50_000
    """A smaller scan is cheap to search exhaustively, and re-detection needs no proposals."""
    min_tile_size: float = 0.46
    """The side of the finest tiles, of which an adult's face 1.6 m away spans a fifth."""
    tile_size_ratio: float = 2**0.5
    """The ratio between levels. The detector is erratic on depth, so each face appears in two."""
    tile_stride: float = 0.63
    """The largest distance between adjacent tiles, relative to their side."""
    shading_sigmas: tuple[float, float] = (0.6, 5.0)
    """The Gaussian scales, in pixels, of the noise filter and of the local mean depth."""
    min_fill_weight: float = 0.2
    """A missing pixel is interpolated if this fraction of its neighborhood is valid."""
    occlusion_strength: float = 0.25
    """The change of log brightness per pixel of height above the local mean depth."""
    occlusion_range: tuple[float, float] = (-1.5, 0.15)
    """The limits of that change."""
    min_logit: float = -0.7
    """The detector's threshold. It is low because the detector was trained on photographs."""
    distance_penalty: float = 0.7
    """Subtracted from the logit per unit of log depth, since distant surfaces are mostly noise."""
    adult_size_bonus: float = 0.6
    """Added to the logit of a proposal that has about an adult's size in a plausible unit."""
    suppression_radius_mm: float = 70.0
    """The minimum distance between two proposals."""
    max_count: int = 4
    """The number of proposals at which the mean face is fitted."""
    max_hypothesis_count: int = 2
    """Replaces `HypothesisParameters.max_hypothesis_count` there, as most proposals are false."""
    max_scale_ratio: float = 1.6
    """The detector's estimate of a face's size is within this factor of the truth."""


@dataclass(frozen=True)
class HypothesisParameters:
    """Parameters of `face4d.rigid.pose_hypotheses`."""

    sample_spacing_mm: float = 3.0
    """The mean distance between surface samples."""
    sample_count_range: tuple[int, int] = (1000, 400_000)
    """The limits on the number of surface samples."""
    protrusion_radius_mm: float = 25.0
    """The radius of the neighborhood from whose centroid a protrusion is measured."""
    min_neighbor_count: int = 25
    """A protrusion with fewer neighbors, as on a fragment or a boundary, is scaled down."""
    suppression_radius_mm: float = 15.0
    """The minimum distance between two nose tip candidates."""
    max_candidate_count: int = 24
    """The number of protrusions that are considered as the nose tip."""
    early_candidate_count: int = 3
    """The best hypothesis of this many leading candidates is fitted before the rest are matched.

    The nose is usually among them, which saves matching the rest.
    """
    rank_bonus: float = 0.2
    """Added to the descriptor correlation of the most prominent candidate."""
    rank_bonus_decay: float = 0.7
    """The factor by which `rank_bonus` decreases with each rank."""
    max_hypothesis_count: int = 5
    """The number of hypotheses that are fitted at each scale, besides the early one."""


@dataclass(frozen=True)
class ModelFittingParameters:
    """Parameters of `face4d.rigid.model_fitting`."""

    confident_score: float = 0.62
    """A fit with this score ends the search, if its scale is within `scale_ratio_range`."""
    scale_ratio_range: tuple[float, float] = (0.83, 1.2)
    """The ratios of fitted to initial scale for which a fit is considered converged."""
    robust_scales_mm: tuple[float, ...] = (12, 10, 8, 6, 5, 4, 4, 3, 3, 3, 3, 3)
    """The annealing schedule of the Geman-McClure scale, with one value per iteration."""
    robust_scale_floor_mm: float = 2.0
    """Added in quadrature to each of `robust_scales_mm`."""
    max_correspondence_distance_mm: float = 25.0
    """A model point with no surface sample within this distance is ignored."""
    rotation_damping: float = 500.0
    """The Levenberg damping of the rotation update, which is in radians."""
    translation_damping: float = 0.2
    """The Levenberg damping of the translation update, which is in mm."""
    scale_prior_precision: float = 1500.0
    """The precision of the Gaussian prior on the log ratio of fitted to initial scale."""
    shape_prior_precision: float = 15.0
    """The precision of the Gaussian prior on the shape coefficients."""
    max_scale_step: float = 0.1
    """The limit on the relative change of size in one iteration."""


@dataclass(frozen=True)
class FaceScoreParameters:
    """Parameters of `face4d.rigid.face_score`."""

    depth_range_mm: tuple[float, float] = (-90.0, 15.0)
    """The far and near clipping planes of the depth map that is scored."""
    max_residual_mm: float = 25.0
    """A pixel that is farther than this from the mean face is an outlier."""
    full_coverage: float = 0.8
    """The fraction of inliers in the central face that incurs no penalty."""
    outlier_fraction_range: tuple[float, float] = (0.05, 0.2)
    """As outliers cover this range of the central face, their factor falls from 1 to 0."""
    band_pass_sigmas: tuple[float, float] = (1.0, 4.0)
    """The scales in pixels of the difference of Gaussians that isolates the facial features."""
    mouth_weight: float = 0.4
    """The weight of the mouth region, which is below 1 because expressions deform it."""
    symmetry_weight: float = 0.4
    """The weight of mirror symmetry. Chance matches lack it, but a palsy or cleft costs little."""
    tip_height_over_lip_mm: float = 5.0
    """The height of the nose tip over both the upper lip and the cheeks that scores in full."""
    tip_height_over_cheeks_mm: float = 10.0
    """The height of the nose tip over the cheeks that scores in full."""
    shape_residual_scale_mm: float = 4.5
    """The mean absolute residual of the shape model at which the score is halved."""
    rejection_score: float = 0.15
    """At or below this partial score, the concavity and outlier factors are not computed."""


@dataclass(frozen=True)
class VerificationParameters:
    """Parameters of `face4d.rigid.face_verification`."""

    neutral_score: float = 0.45
    """The score at which the network's logit must be at least 0."""
    logit_per_score: float = 10.0
    """The rate at which the required logit falls as the score rises."""
    depth_range_mm: tuple[float, float] = (-130.0, 25.0)
    """The far and near clipping planes of the view."""
    detail_sigma_mm: float = 2.0
    """The Gaussian smoothing of the first view, which keeps the eyelids and lips."""
    denoising_sigma_mm: float = 4.5
    """That of the second view, which removes the noise of a depth camera at 1 m."""
    denoising_logit_bias: float = 4.0
    """The second view is symmetric and oval, which adds about this to the logit of any object."""
    fill_sigma_mm: float = 6.0
    """The Gaussian scale at which holes are interpolated."""
    min_fill_weight: float = 0.3
    """A pixel is part of the surface if this fraction of its neighborhood is valid."""


@dataclass(frozen=True)
class DetectionParameters:
    """Parameters of `face4d.rigid.face_detection` and `face4d.rigid.scene_search`.

    The *extent* of a mesh is the square root of its area.
    """

    min_score: float = 0.42
    """The lowest score of a face. It is halved if the user gives the nose tip or the axes."""
    size_range: tuple[float, float] = (0.45, 1.3)
    """The plausible values of `Face.size`, from a newborn's to the largest adult's."""
    initial_sizes: tuple[float, ...] = (1, 1 / 1.3, 1 / 1.7, 1 / 2.1)
    """The face sizes that are tried if the unit is given. A fit converges from about 20% away."""
    extent_range_mm: tuple[float, float] = (84.0, 3000.0)
    """The extents of a mesh that may contain a head: from a facial patch to a furnished scene."""
    max_body_extent_mm: float = 1200.0
    """The upper limit in a room, where the detector has searched the larger surfaces."""
    max_vertex_spacing_mm: float = 6.0
    """A component with coarser vertices is too far from the camera to be measured."""
    any_unit_component_count: int = 2
    """The number of leading components that are also searched in nonstandard units."""
    max_bust_extent_mm: float = 600.0
    """A scan with a greater extent contains much besides the head, so the fit is repeated."""
    head_radius_mm: float = 130.0
    """The radius around the nose tip to which the scan is cropped for that second fit."""
    same_face_distance_mm: float = 15.0
    """Two nose tips within this distance belong to the same face."""
    tip_cap_height_mm: float = 1.5
    """The nose tip is the centroid of the surface within this height of the local maximum."""
    max_missing_tip_fraction: float = 0.8
    """The nose tip is missing if a greater fraction of the pixels around it is empty."""


@dataclass(frozen=True)
class IcpParameters:
    """Parameters of `face4d.rigid.icp`."""

    normal_smoothing_sigma: float = 0.7
    """The Gaussian smoothing of the target before its normals are computed, in pixels."""
    min_normal_z: float = 0.3
    """Target pixels whose normal has a smaller z component are too steep to be used."""
    point_count: int = 6000
    """The approximate number of vertices used on the head. More do not reduce the jitter."""
    head_radius_mm: float = 130.0
    """The distance from the nose tip within which a vertex counts toward `point_count`."""
    max_iterations: int = 40
    """The limit on the number of association steps, which must be at least 1."""
    reweighting_iterations: int = 3
    """The number of weighted least-squares solves per association step, at least 1."""
    convergence_tolerance_mm: float = 0.03
    """The iteration ends when an update moves the face by less than this."""
    wide_gate_mm: float = 25.0
    """The largest residual that is used in the first iteration, and after a large update."""
    narrow_gate_mm: float = 8.0
    """The largest residual that is used otherwise. It must be below `wide_gate_mm`."""
    large_update_mm: float = 3.0
    """An update that moves the face by more than this is large."""
    min_cell_count: int = 30
    """Fewer occupied cells, about a tenth of a face, would fit any surface."""
    min_active_mobility: float = 0.3
    """Cells with a greater mobility measure how strongly the face is deforming."""
    max_rigid_mobility: float = 0.8
    """Cells with a smaller mobility measure the registration error."""


@dataclass(frozen=True)
class SurfaceParameters:
    """Parameters of `face4d.rigid.reference_frame.project_surface`."""

    far_mm: float = -110.0
    """The far clipping plane. Surface behind it is not part of the face."""
    near_mm: float = 25.0
    """The near clipping plane. Surface in front of it is not part of the face."""
    crop_margin_mm: float = 20.0
    """Curves are traced beyond their radius, and a vertex on the cut may resemble a spike."""
    spikes: SpikeFilterParameters = DEFAULT_SPIKE_FILTER_PARAMETERS
    """The thresholds of spike removal."""


@dataclass(frozen=True)
class ReferenceParameters:
    """Parameters of `face4d.rigid.reference_frame`."""

    frame_count: int = 7
    """The number of consecutive frames whose median is the reference."""
    sufficient_coverage: float = 0.9
    """The first frames are used if they cover this fraction of the central face."""
    max_probe_count: int = 12
    """The number of later frames in which a better view is otherwise searched."""
    min_coverage_gain: float = 0.05
    """The gain in coverage for which later frames replace the first ones."""
    min_identity_error_mm: float = 0.5
    """The lower limit of `ReferenceFrame.max_identity_error`."""
    identity_error_ratio: float = 2.0
    """`ReferenceFrame.max_identity_error`, relative to the reference frames' own median error."""
    head_width_mm: float = 100.0
    """Two nose tips that are farther apart than this belong to different people."""


@dataclass(frozen=True)
class TrackingParameters:
    """Parameters of `face4d.rigid.head_tracker`."""

    redetection_error_mm: float = 0.7
    """A greater registration error triggers re-detection, unless it has grown gradually."""
    max_error_growth: float = 1.5
    """Growth by a smaller factor per frame is gradual, as in an expression. A new face's is not."""
    max_error_mm: float = 2.5
    """An alignment with a greater registration error has failed, unless it has grown gradually."""
    max_expression_error_mm: float = 5.0
    """The limit on a registration error that has grown gradually."""
    max_displacement_mm: float = 60.0
    """No head moves this far between two frames, so a face beyond it may be another person's."""
    initial_redetection_count: int = 3
    """Re-detection runs on each frame until this many consecutive frames have been invalid."""
    redetection_interval: int = 8
    """After that, it runs once in this many frames, since it takes as long as tracking a hundred.

    `retrack_gaps` recovers the skipped frames by tracking backward.
    """
    min_coverage: float = 0.7
    """The fraction of the reference's central face that a frame must cover."""
    min_rotated_coverage: float = 0.5
    """The lower limit for a rotated head, if `min_coverage` holds where it faces the scanner."""
    min_nose_coverage: float = 0.5
    """The fraction of the nose region that a frame must cover."""
    min_incidence_cosine: float = 0.5
    """At a smaller cosine between its normal and the view direction, skin may go unmeasured."""
    identity_quantile: float = 0.1
    """The quantile of an interval's registration errors by which its identity is judged.

    It is low because an expression increases the error for any person.
    """
    retracking_batch_size: int = 32
    """The number of re-tracked frames whose identity is judged, and which are written, together."""


@dataclass(frozen=True)
class RigidParameters:
    """All parameters of face detection and rigid head tracking.

    Examples
    --------
    >>> parameters = RigidParameters(tracking=TrackingParameters(min_coverage=0.6))
    >>> parameters.tracking.min_coverage, parameters.reference.frame_count
    (0.6, 7)
    """

    segmentation: SegmentationParameters = DEFAULT_SEGMENTATION_PARAMETERS
    """Splitting a scene into components."""
    proposals: ProposalParameters = ProposalParameters()
    """Locating heads in a depth camera's scene."""
    hypotheses: HypothesisParameters = HypothesisParameters()
    """Generating initial poses."""
    fitting: ModelFittingParameters = ModelFittingParameters()
    """Fitting the mean face."""
    score: FaceScoreParameters = FaceScoreParameters()
    """Scoring a fit."""
    verification: VerificationParameters = VerificationParameters()
    """Verifying a fit."""
    detection: DetectionParameters = DetectionParameters()
    """Searching over components and units."""
    surface: SurfaceParameters = SurfaceParameters()
    """Cropping, filtering and rasterizing a frame."""
    icp: IcpParameters = IcpParameters()
    """Aligning a frame to the reference."""
    reference: ReferenceParameters = ReferenceParameters()
    """Selecting and building the reference."""
    tracking: TrackingParameters = TrackingParameters()
    """Re-detection and the validation of frames."""
    curve_tracing: CurveTracingParameters = DEFAULT_CURVE_TRACING_PARAMETERS
    """Tracing radial curves."""


DEFAULT_RIGID_PARAMETERS = RigidParameters()
