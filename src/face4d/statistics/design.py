"""The design of a study: its groups, its control group, and each group's baseline visit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from face4d.statistics.parameters import DEFAULT_STATISTICS, StatisticsParameters
from face4d.statistics.visit_order import NATURAL_SORT_KEY, sort_visits, tokenize_name
from face4d.utils.errors import SettingsError

CONTROL_WORDS = {
    "control", "healthy", "normal", "volunteer", "placebo", "sham", "reference", "hc", "nc", "ctrl",
    "ctl",
}  # fmt: skip
"""Words that identify a control group by its name."""
ONLY_VISIT = "only visit"
"""The visit of a subject who has no named visit, in a study where other subjects do."""


class Enrollment(NamedTuple):
    """One visit of one subject.

    Attributes
    ----------
    subject, visit, group
        Their names. An unknown visit or group is empty.
    affected_side
        `left`, `right`, `both`, or empty.
    """

    subject: str
    visit: str
    group: str
    affected_side: str


@dataclass(frozen=True)
class StudyDesign:
    """The groups and visits that a study compares.

    Attributes
    ----------
    groups
        The group names, with the reference group first. A study without groups has `[""]`.
    visits
        The visit names in chronological order. A study without visits has `[""]`.
    attended
        By group, the visits that reach `StatisticsParameters.min_attendance_fraction`.
    sided
        The groups in which at least one subject is affected unilaterally.
    has_controls
        Whether the reference group was identified as the control group, not merely sorted first.
    covariates, outcomes
        The sample sheet's columns to adjust for, and to correlate the measures with.
    """

    groups: list[str]
    visits: list[str]
    attended: dict[str, list[str]]
    sided: list[str]
    has_controls: bool
    covariates: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)

    @property
    def control_group(self) -> str | None:
        """The reference group, if it was identified as the control group."""
        return self.groups[0] if self.has_controls else None

    @property
    def has_sides(self) -> bool:
        """Whether any subject is affected unilaterally."""
        return bool(self.sided)

    @property
    def primary_measure(self) -> str:
        """The presumed primary outcome: the symmetry ratio, or else the excursion."""
        return "ratio" if self.has_sides else "excursion"

    @property
    def is_study(self) -> bool:
        """Whether there are groups, visits or sides to compare, or outcomes to correlate."""
        has_factor = len(self.groups) > 1 or len(self.visits) > 1
        return has_factor or self.has_sides or bool(self.outcomes)

    def get_baseline_visit(self, group: str) -> str:
        """Return the first visit that a group attended.

        Parameters
        ----------
        group
            One of `groups`.

        Returns
        -------
        str
            The baseline visit.
        """
        return self.attended[group][0]

    def get_follow_up_visits(self, group: str) -> list[str]:
        """Return the visits after the baseline of a group.

        Parameters
        ----------
        group
            One of `groups`.

        Returns
        -------
        list of str
            The later visits of the study, regardless of attendance.
        """
        return self.visits[self.visits.index(self.get_baseline_visit(group)) + 1 :]

    def get_common_baseline(self, group: str, visit: str) -> str | None:
        """Return the visit from which a group's change is compared with the reference group's.

        Parameters
        ----------
        group
            One of `groups`.
        visit
            The visit at which the change ends.

        Returns
        -------
        str or None
            The first visit that both groups attended, or None unless it precedes `visit`.
        """
        common_visits = set(self.attended[group]) & set(self.attended[self.groups[0]])
        earlier_visits = self.visits[: self.visits.index(visit)]
        return next((name for name in earlier_visits if name in common_visits), None)

    def get_reference_visit(self, visit: str) -> str:
        """Return the visit of the reference group with which other groups are compared.

        Parameters
        ----------
        visit
            The visit of another group.

        Returns
        -------
        str
            `visit` if the reference group attended it. Otherwise that group's baseline, since
            controls often attend only once.
        """
        reference_group = self.groups[0]
        return (
            visit
            if visit in self.attended[reference_group]
            else self.get_baseline_visit(reference_group)
        )


def infer_study_design(
    enrollments: Iterable[Enrollment],
    controls: str | None = None,
    visits: Sequence[str] = (),
    parameters: StatisticsParameters = DEFAULT_STATISTICS,
    *,
    covariates: Sequence[str] = (),
    outcomes: Sequence[str] = (),
    requires_order: bool = True,
) -> StudyDesign:
    """Infer the design of a study from its subjects' groups, visits and affected sides.

    Parameters
    ----------
    enrollments
        The visits of all subjects. Duplicates are ignored.
    controls
        The name of the control group. By default, the group whose name contains one of
        `CONTROL_WORDS`, or else the group without an affected side.
    visits
        The visit names in chronological order. By default, the order is inferred from the names.
    parameters
        The attendance threshold.
    covariates, outcomes
        The names of sample sheet columns. Duplicates and empty names are ignored.
    requires_order
        Whether the order of each subject's visits must be certain, as it must to compare them.

    Returns
    -------
    StudyDesign
        The design.

    Raises
    ------
    SettingsError
        If `controls` is not a group, if `visits` is given and omits a visit, or if it is not given
        and the names do not determine the order of a subject's visits.
    """
    records = set(enrollments)
    groups = sorted(_collect_levels(record.group for record in records), key=NATURAL_SORT_KEY)
    ordered_visits = _order_visits(records, visits, requires_order)
    affected_groups = {record.group for record in records if record.affected_side}
    if controls and controls.casefold() not in map(str.casefold, groups):
        raise SettingsError(f"study.controls is {controls!r}, but the groups are {groups}")

    def score_as_control(group: str) -> tuple[bool, bool, bool]:
        """Return the criteria for the control group, in decreasing priority."""
        is_requested = bool(controls) and group.casefold() == str(controls).casefold()
        has_control_word = any(
            token.removesuffix("s") in CONTROL_WORDS for token in tokenize_name(group)
        )
        is_unaffected = bool(affected_groups) and group not in affected_groups
        return is_requested, has_control_word, is_unaffected

    def find_attended_visits(group: str) -> list[str]:
        subject_counts = Counter(record.visit for record in records if record.group == group)
        max_count = max(subject_counts[visit] for visit in ordered_visits)
        min_count = parameters.min_attendance_fraction * max_count
        return [visit for visit in ordered_visits if subject_counts[visit] >= min_count]

    groups.sort(key=score_as_control, reverse=True)
    best_score, *other_scores = map(score_as_control, groups)
    return StudyDesign(
        groups=groups,
        visits=ordered_visits,
        attended={group: find_attended_visits(group) for group in groups},
        sided=sorted(
            {record.group for record in records if record.affected_side in ("left", "right")}
        ),
        has_controls=any(best_score) and best_score not in other_scores,
        covariates=list(dict.fromkeys(filter(None, covariates))),
        outcomes=list(dict.fromkeys(filter(None, outcomes))),
    )


def _collect_levels(values: Iterable[str]) -> set[str]:
    """Return the non-empty levels of a factor, or one empty level if it has none."""
    return set(filter(None, values)) or {""}


def _order_visits(
    records: set[Enrollment], requested_order: Sequence[str], requires_order: bool
) -> list[str]:
    """Sort the visits by `requested_order`, ignoring letter case, or by name if that is empty."""
    visits = sorted(_collect_levels(record.visit for record in records), key=NATURAL_SORT_KEY)
    if not requested_order or not visits[0]:
        visits_by_subject = defaultdict(set)
        for record in sorted(records):
            visits_by_subject[record.subject].add(record.visit)
        return sort_visits(visits, visits_by_subject.values() if requires_order else ())
    order = [visit.casefold() for visit in requested_order]
    if missing_visits := [visit for visit in visits if visit.casefold() not in order]:
        raise SettingsError(f"study.visits lacks the visit {missing_visits[0]!r}")
    return sorted(visits, key=lambda visit: order.index(visit.casefold()))
