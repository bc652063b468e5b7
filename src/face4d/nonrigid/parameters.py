"""The tunable values of non-rigid tracking. Each group is defined next to its algorithm."""

from dataclasses import dataclass

from face4d.nonrigid.color_alignment import DEFAULT_COLOR_ALIGNMENT, ColorAlignmentParameters
from face4d.nonrigid.color_conflicts import DEFAULT_COLOR_CONFLICTS, ColorConflictParameters
from face4d.nonrigid.color_motion import DEFAULT_COLOR_MOTION, ColorMotionParameters
from face4d.nonrigid.eyelid_placement import DEFAULT_EYELID_PLACEMENT, EyelidPlacementParameters
from face4d.nonrigid.eyelids import DEFAULT_EYELIDS, EyelidParameters
from face4d.nonrigid.frame_tracker import DEFAULT_FRAME_TRACKER, FrameTrackerParameters
from face4d.nonrigid.frontal_view import DEFAULT_VIEW, ViewParameters
from face4d.nonrigid.landmark_placement import (
    DEFAULT_LANDMARK_PLACEMENT,
    LandmarkPlacementParameters,
)
from face4d.nonrigid.lip_edges import DEFAULT_LIP_EDGES, LipEdgeParameters
from face4d.nonrigid.occlusion import DEFAULT_OCCLUSION, OcclusionParameters
from face4d.nonrigid.projector_pattern import DEFAULT_PROJECTOR_PATTERN, ProjectorPatternParameters
from face4d.nonrigid.rest_shape import DEFAULT_REST_SHAPE, RestShapeParameters
from face4d.nonrigid.stabilization import (
    DEFAULT_SMOOTHING,
    DEFAULT_STABILIZATION,
    SmoothingParameters,
    StabilizationParameters,
)
from face4d.nonrigid.uncertainty import DEFAULT_UNCERTAINTY, UncertaintyParameters
from face4d.nonrigid.vertex_binding import DEFAULT_VERTEX_BINDING, VertexBindingParameters


@dataclass(frozen=True)
class NonRigidParameters:
    """The parameters of `SequenceTracker` and of every algorithm that it calls.

    Examples
    --------
    >>> from face4d.nonrigid.prior import PriorParameters
    >>> stiff_prior = PriorParameters(bending_weight=100.0)
    >>> parameters = NonRigidParameters(frame_tracker=FrameTrackerParameters(prior=stiff_prior))
    """

    view: ViewParameters = DEFAULT_VIEW
    """Rendering and filtering of each frame."""
    occlusion: OcclusionParameters = DEFAULT_OCCLUSION
    """Detection of static occluders in the neutral view."""
    projector_pattern: ProjectorPatternParameters = DEFAULT_PROJECTOR_PATTERN
    """Detection of color that is fixed to the scanner."""
    color_alignment: ColorAlignmentParameters = DEFAULT_COLOR_ALIGNMENT
    """Detection of color that is not registered to the neutral geometry."""
    color_motion: ColorMotionParameters = DEFAULT_COLOR_MOTION
    """Detection of color that does not move with the geometry."""
    color_conflicts: ColorConflictParameters = DEFAULT_COLOR_CONFLICTS
    """Detection of the regions in which color and shape show different motion."""
    landmark_placement: LandmarkPlacementParameters = DEFAULT_LANDMARK_PLACEMENT
    """Localization of the landmarks in the neutral view."""
    eyelid_placement: EyelidPlacementParameters = DEFAULT_EYELID_PLACEMENT
    """Refinement of the lids' landmarks."""
    rest_shape: RestShapeParameters = DEFAULT_REST_SHAPE
    """Warp of the template to those landmarks."""
    vertex_binding: VertexBindingParameters = DEFAULT_VERTEX_BINDING
    """Detection and tracking of meshes that are already in correspondence."""
    frame_tracker: FrameTrackerParameters = DEFAULT_FRAME_TRACKER
    """Registration of each frame: the terms of the energy, and their minimization."""
    eyelids: EyelidParameters = DEFAULT_EYELIDS
    """Estimation of the lids' margins in each frame."""
    lip_edges: LipEdgeParameters = DEFAULT_LIP_EDGES
    """Correction of the registered lips' inner edges."""
    smoothing: SmoothingParameters = DEFAULT_SMOOTHING
    """Temporal smoothing of the displacement."""
    stabilization: StabilizationParameters = DEFAULT_STABILIZATION
    """Removal of the remaining rigid motion."""
    uncertainty: UncertaintyParameters = DEFAULT_UNCERTAINTY
    """The error bounds that limit the confidence."""
    chunk_margin: int = 4
    """Extra frames at each end of a chunk, for the tracker to converge and for smoothing."""


DEFAULT_NONRIGID = NonRigidParameters()
