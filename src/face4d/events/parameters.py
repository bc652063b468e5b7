"""Parameters of the event detector.

Lengths are in mm on a face of mean adult size. An amplitude is the RMS displacement over the mobile
skin. A noise unit is the typical short-term difference between the two sides of the face.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PatchParameters:
    """Parameters of the spatial pooling in `pool_patch_signals`."""

    spacing_mm: float = 10.0
    """The distance between neighboring patch centers."""
    relative_sigma: float = 0.45
    """The standard deviation of the Gaussian pooling kernel, as a fraction of `spacing_mm`."""
    eyelid_margin_mm: float = 7.0
    """Skin this near to an upper eyelid is excluded, because blinks displace it."""
    min_coverage: float = 0.7
    """The fraction of a patch's weight that must lie on confident vertices."""
    depth_weight: float = 0.4
    """The weight of forward motion. A scanner's systematic errors lie along its line of sight."""
    lip_jitter_mm: float = 0.3
    """The gap between closed lips may measure this much less than on the neutral face."""


@dataclass(frozen=True)
class OcclusionParameters:
    """Parameters of the occlusion test in `pool_patch_signals`."""

    min_facing_cosine: float = 0.6
    """Skin that faces the scanner more directly than this is missing only if it is occluded."""
    min_face_fraction: float = 0.04
    """The fraction of the face that must be missing for a frame to count as occluded."""
    min_patch_fraction: float = 0.3
    """The fraction of a patch that must be missing for it to count as occluded."""
    margin_mm: float = 20.0
    """The distance around an occluded patch within which tracking is unreliable."""
    jaw_drop_mm: float = 8.0
    """Skin near the chin that drops farther than this may have left the field of view."""
    chin_region_mm: float = 25.0
    """The height above the lowest neutral vertex below which `jaw_drop_mm` applies."""


@dataclass(frozen=True)
class BoundaryParameters:
    """Parameters of the onset and offset estimation. Levels are fractions of the plateau."""

    onset_level: float = 0.06
    """The level at which an event starts and ends."""
    apex_level: float = 0.85
    """The level at which the apex starts and ends."""
    plateau_fraction: float = 0.7
    """The plateau consists of the frames above this fraction of the peak."""
    valley_tolerance: float = 0.1
    """The floor of a valley consists of the frames within this fraction of its depth."""
    max_smoothing_seconds: float = 0.05
    """The maximum standard deviation of the Gaussian filter, which grows with the noise."""
    max_smoothing_noise_level: float = 0.05
    """The noise level at which the filter reaches `max_smoothing_seconds`."""
    baseline_seconds: float = 0.8
    """The window for the level beside an event. It spans a slow ramp's tail and some baseline."""
    baseline_quantile: float = 0.25
    """The quantile of that window that becomes level 0."""
    noise_multiple: float = 10.0
    """A ramp is measured down to this many noise deviations, which also covers slower errors."""
    max_measured_level: float = 0.3
    """A ramp is measured down to this level at any noise. It also bounds the local baseline."""
    max_extrapolation_seconds: float = 0.2
    """A ramp tail that seems longer is a slow error, and would leave the event without a flank."""


@dataclass(frozen=True)
class BlinkParameters:
    """Parameters of the blink detection. A closure is a fraction of the neutral eye opening."""

    max_blink_seconds: float = 0.3
    """The full width at half maximum. A spontaneous blink takes 0.1 to 0.4 s in total."""
    min_blink_closure: float = 0.25
    """A frame seldom samples a blink at its peak. A downward glance closes the eye less."""
    min_sustained_closure: float = 0.35
    """The prominence at which a sustained closure is an event."""
    min_partial_closure: float = 0.2
    """The threshold falls to half of the largest closure, but not below this value.

    A scan may resolve only part of an eyelid's travel.
    """
    closed_eyes_rms_mm: float = 1.0
    """The amplitude of a full closure. Eyelids are 5% of the face, and move by 0 to 8 mm."""
    crosstalk_mm: float = 0.5
    """Closing eyelids displace the brows and cheeks by up to this amplitude."""


@dataclass(frozen=True)
class SpeechParameters:
    """Parameters of the speech detection and removal."""

    half_syllable_seconds: tuple[float, ...] = (0.12, 0.2)
    """The time scales of a reversal. Speech has about four syllables a second, and some longer."""
    smoothing_seconds: float = 0.04
    """The standard deviation of the Gaussian filter that removes tracking jitter."""
    min_reversal_mm: float = 0.4
    """The amplitude that a reversal needs on a neutral mouth."""
    reversal_pose_fraction: float = 0.15
    """The fraction of the distance from neutral that is added to it, as a held pose trembles."""
    min_peak_reversal_mm: float = 1.2
    """One reversal must exceed this. Neutral lips and held poses fluctuate by almost as much."""
    min_reversal_count: int = 3
    """A micro-expression has one reversal, and an expression has none."""
    max_pause_seconds: float = 1.0
    """The longest time between two reversals of one utterance."""
    midline_half_width_mm: float = 20.0
    """The half width of the center of the mouth."""
    min_midline_fraction: float = 0.6
    """One reversal must have this fraction of its amplitude in the center. No smile does."""
    neutral_fraction: float = 0.15
    """The mouth is neutral below this fraction of its distance from neutral in the utterance."""
    peak_quantile: float = 0.9
    """The quantile over the utterance that represents that distance."""
    component_count: int = 5
    """The dimension of the speech subspace: the jaw, each lip, rounding and spreading."""
    min_high_pass_fraction: float = 0.15
    """The fraction of a speech component's variance that is fast. An expression's is lower."""
    residual_fraction: float = 0.25
    """The minimum amplitude of an expression relative to the speech, whose removal is partial."""


@dataclass(frozen=True)
class SignificanceParameters:
    """Parameters of `SignificanceTest`.

    The error bounds in noise units are about the largest that motionless synthetic faces reached.
    """

    unilateral_divisor: float = 4.0
    """Divides the amplitude of motion that is present on one side only."""
    flank_seconds: float = 0.3
    """The window before and after an event. The scanner's errors change little within it."""
    noise_window_seconds: float = 4.0
    """The window of the running noise estimate. The noise varies with the head pose."""

    systematic_error: float = 1.5
    """The error that averaging over time does not reduce, in noise units."""
    transient_error: float = 1.35
    """The error over an apex of 1 s, in noise units. It falls with the root of the duration."""
    micro_error: float = 2.8
    """The error over a micro-expression, in noise units."""
    error_per_degree: float = 0.3
    """The error per degree of head rotation during the onset or offset, in noise units."""
    asymmetry_factor: float = 2.8
    """The error is at most this multiple of the event's difference between the sides."""
    min_error: float = 1.2
    """The lower limit of that bound, in noise units."""

    mm_per_degree: float = 0.15
    """The error per degree of head rotation, as measured with a phone on a rigid mannequin."""
    head_sway_degrees: float = 4.0
    """The rotation of a head that is held still, to which `mm_per_degree` does not apply."""
    threshold_quantile: float = 0.25
    """The quantile of the per-frame minimum amplitude over an apex, which ignores blinks."""


@dataclass(frozen=True)
class ChainParameters:
    """Parameters of `find_transitions`. A weight is 1 where its pattern is held."""

    min_hold_seconds: float = 0.6
    """The shortest expression in a chain. The parts of one expression start within less time."""
    variability_factor: float = 2.5
    """A pattern must exceed this multiple of the neutral frames' median displacement."""
    min_step_fraction: float = 0.1
    """The prominence of a step, as a fraction of the amplitude. A held expression varies less."""
    min_replaced_fraction: float = 0.25
    """The fraction of each pattern's muscle activations that the other pattern must lack.

    Blendshapes are approximate, so a muscle that joins an expression changes the others' a little.
    """
    ridge: float = 0.2
    """The regularization of the activations, which stabilizes those of similar muscles."""
    min_total_weight: float = 0.3
    """If the sum of both weights falls below this, the face passes through neutral."""
    min_mixed_weight: float = 0.05
    """A cross-fade lasts while both weights exceed this."""


@dataclass(frozen=True)
class PeakDetectionParameters:
    """Parameters of `PeakDetector`."""

    significance: SignificanceParameters = SignificanceParameters()
    """The test that each peak must pass."""
    chains: ChainParameters = ChainParameters()
    """The separation of expressions that have no valley between them."""
    iterations: int = 3
    """The number of alternations between detecting events and estimating the baseline."""

    noise_quantile: float = 0.7
    """The fraction of the second differences, the smallest, that estimate the noise covariance."""
    whitening_regularization: float = 5.0
    """A component with this multiple of the mean noise variance keeps half of its variance."""
    baseline_smoothing_seconds: float = 0.6
    """The standard deviation of the baseline's Gaussian filter. Slower drift is followed."""
    expression_smoothing_seconds: float = 0.1
    """The standard deviation of the Gaussian filter for expressions."""
    micro_smoothing_seconds: float = 0.03
    """The standard deviation of the Gaussian filter for micro-expressions."""
    max_removed_micro_seconds: float = 0.33
    """With its tails, a longer event may fill half of the running median's window and bias it."""

    settling_fraction: float = 0.1
    """A peak below this fraction of a nearby larger one is the skin settling."""
    settling_seconds: float = 1.5
    """The time before and after the larger peak within which that applies."""
    min_adjacent_fraction: float = 0.2
    """The height of a second event on the slope of a peak, as a fraction of that peak."""
    min_adjacent_snr: float = 4.0
    """The height that it also needs in noise units."""

    variability_factor: float = 1.75
    """An expression must exceed this multiple of the neutral face's RMS variability.

    A real face never returns to exactly the same shape. For a micro-expression the factor is 1.
    """
    variant_fraction: float = 0.25
    """An event that lacks a flank must exceed this fraction of the recording's largest motion."""
    max_scanner_drift_mm: float = 0.5
    """A change over the entire recording may be scanner drift up to this amplitude."""
    max_tracker_drift_mm: float = 0.05
    """The tracker may converge by this amplitude over its first second, and stay there."""
    max_scanner_error_mm: float = 1.5
    """No usable scanner has errors of this amplitude, so a larger event needs no flanks."""
    max_neutral_distance_mm: float = 2.5
    """Farther frames are always in an event. A real singer's neutral faces lay within 2 mm."""


@dataclass(frozen=True)
class EventParameters:
    """Parameters of `pool_patch_signals` and `detect_events`."""

    min_duration: float = 0.05
    """The minimum full width at half maximum of an event, in seconds."""
    min_amplitude: float = 0.02
    """The minimum RMS displacement of an event, in mm at the actual size of the face."""
    min_frame_count: int = 5
    """A shorter recording has no events."""
    min_neutral_seconds: float = 0.2
    """With a smaller total of neutral frames, the neutral status is `missing`."""

    patches: PatchParameters = PatchParameters()
    """The spatial pooling."""
    occlusion: OcclusionParameters = OcclusionParameters()
    """The occlusion test."""
    speech: SpeechParameters = SpeechParameters()
    """The detection and removal of speech."""
    blinks: BlinkParameters = BlinkParameters()
    """The detection of blinks and sustained eye closures."""
    peaks: PeakDetectionParameters = PeakDetectionParameters()
    """The detection of expressions and micro-expressions."""
    boundaries: BoundaryParameters = BoundaryParameters()
    """The estimation of onset, apex and offset."""


DEFAULT_EVENT_PARAMETERS = EventParameters()
