"""Peak detection on the bilateral amplitude of the patch signals, at two time scales.

1. The signals are whitened with their own noise covariance.
2. Micro-expressions are peaks of the deviation from a running median. They are removed before the
   next step.
3. Expressions are prominent peaks of the deviation from a baseline. The baseline is estimated from
   the frames between the expressions, so the two are refined in alternation. A chain of
   expressions is first cut at its transitions (`chains`).

Each peak is delimited by `onset_offset`, and must pass the test in `significance`.
"""

from itertools import pairwise

import numpy as np
from scipy import ndimage, signal

from face4d.events.chains import Transition, extend_to_chains, find_transitions, remove_cross_fades
from face4d.events.intervals import MAX_MICRO_DURATION, Event, build_event_mask
from face4d.events.onset_offset import delimit_event, find_plateau, split_at_valleys
from face4d.events.parameters import BoundaryParameters, PeakDetectionParameters
from face4d.events.preprocessing import estimate_baseline, whiten_signals
from face4d.events.significance import (
    MEDIAN_WINDOW_SECONDS,
    SignificanceTest,
    compute_bilateral_amplitude,
)
from face4d.utils.filters import apply_gaussian_filter, apply_median_filter, compute_window_length


class PeakDetector:
    """The search for expressions and micro-expressions in one recording.

    Parameters
    ----------
    displacements
        Weighted displacements of shape (frame, side, feature), in mm, at a uniform rate.
    muscle_basis
        The result of `build_muscle_basis`, of shape (feature, muscle).
    view_directions
        Unit vectors toward the scanner, of shape (frame, 3).
    min_amplitudes
        The minimum amplitude of an event in each frame, of shape (frame,), in mm.
    sample_rate
        In Hz.
    parameters
        The filters and thresholds.
    boundary_parameters
        The levels of the onset, apex and offset.

    Attributes
    ----------
    is_far_from_neutral
        Boolean mask of the frames that are too far from the neutral face to be a drifted baseline.
    """

    def __init__(
        self,
        displacements: np.ndarray,
        muscle_basis: np.ndarray,
        view_directions: np.ndarray,
        min_amplitudes: np.ndarray,
        sample_rate: float,
        parameters: PeakDetectionParameters,
        boundary_parameters: BoundaryParameters,
    ) -> None:
        self.displacements = displacements
        self.muscle_basis = muscle_basis
        self.sample_rate = sample_rate
        self.parameters = parameters
        self.boundary_parameters = boundary_parameters
        self.whitened = whiten_signals(
            displacements, parameters.noise_quantile, parameters.whitening_regularization
        )
        self.significance = SignificanceTest(
            displacements,
            self.whitened,
            view_directions,
            min_amplitudes,
            sample_rate,
            parameters.significance,
        )
        max_distances = np.maximum(parameters.max_neutral_distance_mm, min_amplitudes)
        self.is_far_from_neutral = np.linalg.norm(displacements, axis=(1, 2)) > max_distances

    def find_events(
        self, is_neutral: np.ndarray, may_be_neutral: np.ndarray
    ) -> tuple[list[Event], np.ndarray]:
        """Find the events, and the neutral frames between them.

        Parameters
        ----------
        is_neutral
            Boolean mask of a few frames that are known to be neutral, of shape (frame,).
        may_be_neutral
            Boolean mask of shape (frame,) that excludes speech and sustained eye closures.

        Returns
        -------
        events
            Expressions and micro-expressions, in order of onset.
        is_neutral
            The updated mask.
        """
        running_median = apply_median_filter(self.whitened, MEDIAN_WINDOW_SECONDS, self.sample_rate)
        micro_events = self._find_micro_expressions(running_median)
        sustained = self._remove_micro_expressions(micro_events, running_median)
        transitions = self._find_transitions(sustained, is_neutral, may_be_neutral)
        events: list[Event] = []
        for _ in range(self.parameters.iterations):
            events = self._find_expressions(sustained, is_neutral, transitions)
            is_neutral = self._update_neutral_frames(events, may_be_neutral, is_neutral)

        baseline = self._estimate_baseline(self.displacements, is_neutral)
        variability = _compute_variability(baseline[is_neutral])
        micro_error = self.parameters.significance.micro_error
        micro_events = [
            event
            for event in micro_events
            if self.significance.is_significant(event, self.whitened, micro_error, variability)
        ]
        events = [
            event
            for event in events
            if not any(self._is_drift_around(event, micro, baseline) for micro in micro_events)
        ]
        is_available = may_be_neutral & ~self._build_dilated_mask(events)
        events += [event for event in micro_events if is_available[event.frames].all()]
        return sorted(events), self._update_neutral_frames(events, may_be_neutral, is_neutral)

    def _find_micro_expressions(self, running_median: np.ndarray) -> list[Event]:
        """Return the significant brief deviations from `running_median`."""
        parameters, significance = self.parameters, self.significance
        deviations = self.whitened - running_median
        amplitude = self._compute_smoothed_amplitude(deviations, parameters.micro_smoothing_seconds)
        window_length = compute_window_length(MAX_MICRO_DURATION, self.sample_rate)
        min_heights = parameters.significance.systematic_error * significance.noise
        events = []
        for peak in signal.find_peaks(amplitude, height=min_heights, distance=window_length)[0]:
            # The top of a longer motion also exceeds the median, but its ramps fall far below it.
            direction = deviations[peak]
            context = self.whitened[_build_window(peak, window_length)] - running_median[peak]
            projections = np.tensordot(context, direction, 2) / np.vdot(direction, direction)
            is_isolated = projections.min() > -1
            # A brief relaxation of a held expression also deviates from the median.
            is_relaxation = np.linalg.norm(running_median[peak]) > max(
                2 * np.linalg.norm(self.whitened[peak]), parameters.max_scanner_drift_mm
            )
            if is_relaxation or not is_isolated:
                continue
            interval = _build_window(peak, window_length // 2)
            event = self._delimit_peak(deviations, amplitude, interval)
            error_bound = significance.estimate_micro_error(event)
            if significance.is_significant(event, self.whitened, error_bound):
                events.append(event)
        return events

    def _remove_micro_expressions(
        self, micro_events: list[Event], running_median: np.ndarray
    ) -> np.ndarray:
        """Replace the events that are too short to bias `running_median` with that median."""
        sustained = self.whitened.copy()
        max_length = self.parameters.max_removed_micro_seconds * self.sample_rate
        for event in micro_events:
            if event.offset - event.onset < max_length:
                interval = slice(max(event.onset - 1, 0), event.offset + 2)
                sustained[interval] = running_median[interval]
        return sustained

    def _find_transitions(
        self, sustained: np.ndarray, is_reference: np.ndarray, may_be_neutral: np.ndarray
    ) -> list[Transition]:
        """Return the transitions between patterns that exceed the neutral face's variability."""
        parameters = self.parameters
        events = self._find_expressions(sustained, is_reference, [])
        is_neutral = self._update_neutral_frames(events, may_be_neutral, is_reference)
        # These frames may include a weak expression of a chain, which the median ignores.
        distances = np.linalg.norm(self.displacements[is_neutral], axis=(1, 2))
        variability = float(np.median(distances)) if len(distances) else 0.0
        threshold = max(
            parameters.chains.variability_factor * variability, parameters.max_scanner_drift_mm
        )
        return find_transitions(
            self.displacements,
            self.muscle_basis,
            np.maximum(self.significance.min_amplitudes, threshold),
            self.sample_rate,
            parameters.chains,
        )

    def _find_expressions(
        self, sustained: np.ndarray, is_neutral: np.ndarray, transitions: list[Transition]
    ) -> list[Event]:
        """Return the significant deviations of `sustained` from its baseline."""
        parameters, significance = self.parameters, self.significance
        baseline = self._estimate_baseline(self.displacements, is_neutral)
        min_amplitude = parameters.variability_factor * _compute_variability(baseline[is_neutral])

        def exceeds_any_scanner_error(event: Event) -> bool:
            """Test without the flanks, which are not still in the middle of a phrase."""
            threshold = max(
                parameters.max_scanner_error_mm,
                min_amplitude,
                significance.compute_min_amplitude(event),
            )
            return self._compute_apex_amplitude(event, baseline) > threshold

        def is_significant(event: Event) -> bool:
            """Test against the flanks. An event that lacks one or both may be drift."""
            missing_flank_count = (event.onset == 0) + (event.offset == len(sustained) - 1)
            drift_limits = (0, parameters.max_tracker_drift_mm, parameters.max_scanner_drift_mm)
            max_drift = drift_limits[missing_flank_count] if is_neutral.any() else 0
            error_bound = significance.estimate_expression_error(event, sustained)
            return significance.is_significant(
                event, sustained, error_bound, max(min_amplitude, max_drift)
            )

        boundaries = [transition.boundary for transition in transitions]
        deviations = sustained - self._estimate_baseline(sustained, is_neutral)
        candidates = self._find_candidates(remove_cross_fades(deviations, transitions), boundaries)
        # The flanks of an expression in a chain are those of the entire chain.
        extended_candidates = extend_to_chains(candidates, boundaries)
        return [
            event
            for event, extended in zip(candidates, extended_candidates, strict=True)
            if (exceeds_any_scanner_error(event) or is_significant(extended))
            and not self._is_neutral_variant(event, baseline)
        ]

    def _find_candidates(self, deviations: np.ndarray, boundaries: list[int]) -> list[Event]:
        """Return the events around the prominent peaks in each segment between `boundaries`."""
        seconds = self.parameters.expression_smoothing_seconds
        segments = [slice(*limits) for limits in pairwise([0, *boundaries, len(deviations)])]
        amplitude = np.concatenate(
            [self._compute_smoothed_amplitude(deviations[segment], seconds) for segment in segments]
        )
        return sorted(
            event
            for segment in segments
            for interval in self._split_between_peaks(amplitude, segment)
            for event in self._segment_interval(deviations, amplitude, interval)
        )

    def _split_between_peaks(self, amplitude: np.ndarray, segment: slice) -> list[slice]:
        """Partition `segment` into one interval for each prominent peak of `amplitude`."""
        parameters = self.parameters
        amplitude, noise = amplitude[segment], self.significance.noise[segment]
        peaks, properties = signal.find_peaks(np.pad(amplitude, 1), prominence=0)
        peaks = peaks - 1  # the padding admits peaks in the first and last frames
        settling_length = compute_window_length(2 * parameters.settling_seconds, self.sample_rate)
        local_maximum = ndimage.maximum_filter1d(amplitude, settling_length)
        min_prominences = np.maximum.reduce(
            [amplitude / 2, parameters.settling_fraction * local_maximum, noise]
        )
        peaks = peaks[properties["prominences"] > min_prominences[peaks]]
        return [
            slice(segment.start + interval.start, segment.start + interval.stop)
            for interval in split_at_valleys(amplitude, peaks, self.boundary_parameters)
        ]

    def _segment_interval(
        self, deviations: np.ndarray, amplitude: np.ndarray, interval: slice
    ) -> list[Event]:
        """Return the main event of `interval`, and recursively those on either side of it.

        One expression may blend into another without a valley between them.
        """
        event = self._delimit_peak(deviations, amplitude, interval)
        threshold = max(
            self.parameters.min_adjacent_fraction * amplitude[event.apex].max(),
            self.parameters.min_adjacent_snr * self.significance.compute_median_noise(event),
        )
        events = [event]
        before, after = slice(interval.start, event.onset), slice(event.offset + 1, interval.stop)
        for remainder in (before, after):
            if (amplitude[remainder] > threshold).sum() > MAX_MICRO_DURATION * self.sample_rate:
                events += self._segment_interval(deviations, amplitude, remainder)
        return events

    def _delimit_peak(
        self, deviations: np.ndarray, amplitude: np.ndarray, interval: slice
    ) -> Event:
        """Delimit an event by the projection on its plateau, which is less noisy than a norm."""
        plateau = find_plateau(amplitude[interval], self.boundary_parameters)
        segment = deviations[interval]
        time_course = np.tensordot(segment, segment[plateau].mean(axis=0), 2)
        return delimit_event(
            time_course, plateau, interval.start, self.sample_rate, self.boundary_parameters
        )

    def _is_neutral_variant(self, event: Event, baseline: np.ndarray) -> bool:
        """Test whether `event` could be a resting pose at the start or end of the recording."""
        if event.onset > 0 and event.offset < len(baseline) - 1:
            return False
        parameters = self.parameters
        max_motion = self._compute_amplitude(self.displacements).max()
        limit = min(parameters.variant_fraction * max_motion, parameters.max_neutral_distance_mm)
        return bool(self._compute_apex_amplitude(event, baseline) < limit)

    def _is_drift_around(self, event: Event, micro_event: Event, baseline: np.ndarray) -> bool:
        """Test whether `event` could be scanner drift that hides a much larger `micro_event`."""
        if not event.onset < micro_event.apex_start < event.offset:
            return False
        amplitude = self._compute_apex_amplitude(event, baseline)
        micro_amplitude = self.significance.compute_event_amplitude(micro_event, self.displacements)
        return bool(amplitude < min(micro_amplitude / 2, self.parameters.max_scanner_drift_mm))

    def _update_neutral_frames(
        self, events: list[Event], may_be_neutral: np.ndarray, was_neutral: np.ndarray
    ) -> np.ndarray:
        """Return the mask of the frames between `events`, or `was_neutral` if under two remain."""
        # Between two words, the face may pass through or near neutral without stopping.
        flank_seconds = self.parameters.significance.flank_seconds
        window_length = compute_window_length(2 * flank_seconds, self.sample_rate)
        is_in_transition = ndimage.maximum_filter1d(self.is_far_from_neutral, window_length)
        is_neutral = may_be_neutral & ~self._build_dilated_mask(events) & ~is_in_transition
        return is_neutral if is_neutral.sum() >= 2 else was_neutral

    def _build_dilated_mask(self, events: list[Event]) -> np.ndarray:
        """Mask `events` with a margin, because motion starts before it is detectable."""
        margin_seconds = self.parameters.expression_smoothing_seconds
        window_length = compute_window_length(margin_seconds, self.sample_rate)
        return ndimage.maximum_filter1d(build_event_mask(events, len(self.whitened)), window_length)

    def _estimate_baseline(self, series: np.ndarray, is_neutral: np.ndarray) -> np.ndarray:
        """Return the baseline of `series` through the frames in `is_neutral`."""
        smoothing_seconds = self.parameters.baseline_smoothing_seconds
        return estimate_baseline(series, is_neutral, self.sample_rate, smoothing_seconds)

    def _compute_apex_amplitude(self, event: Event, baseline: np.ndarray) -> float:
        """Return the amplitude of the mean apex relative to `baseline`, in mm."""
        apex = (self.displacements[event.apex] - baseline[event.apex]).mean(axis=0)
        return float(self._compute_amplitude(apex))

    def _compute_smoothed_amplitude(self, series: np.ndarray, seconds: float) -> np.ndarray:
        """Return the (frame,) amplitude of `series` after a Gaussian filter of `seconds`."""
        return self._compute_amplitude(apply_gaussian_filter(series, seconds, self.sample_rate))

    def _compute_amplitude(self, displacements: np.ndarray) -> np.ndarray:
        """Return the bilateral amplitude of (..., side, feature) `displacements`."""
        divisor = self.parameters.significance.unilateral_divisor
        return compute_bilateral_amplitude(displacements, unilateral_divisor=divisor)


def _build_window(center: int, radius: int) -> slice:
    """Return the frames within `radius` of `center`."""
    return slice(max(center - radius, 0), center + radius + 1)


def _compute_variability(displacements: np.ndarray) -> float:
    """Return the RMS distance of (frame, ...) `displacements` from their mean, or 0 if empty."""
    return float(np.sqrt(displacements.var(axis=0).sum())) if len(displacements) else 0.0
