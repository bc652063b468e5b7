"""The chronological order of visits, where their names determine it.

A wrong order reverses the sign of every change from baseline. So names define only a partial
order, by a few explicit rules, and a pair that no rule covers is an error.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations

from natsort import natsort_keygen, ns

from face4d.utils.errors import SettingsError

NATURAL_SORT_KEY = natsort_keygen(alg=ns.IGNORECASE | ns.NUMAFTER)
"""Sorts `v2` before `V10`, and names that start with a letter before those with a digit."""
DAYS_PER_UNIT = {
    "d": 1, "day": 1, "w": 7, "wk": 7, "week": 7, "m": 30.4375, "mo": 30.4375, "month": 30.4375,
    "y": 365.25, "yr": 365.25, "year": 365.25,
}  # fmt: skip
"""A month is exactly a twelfth of a year, so that `12 months` and `1 year` tie."""

_ORDINALS = {
    word: str(number)
    for number, word in enumerate(["first", "second", "third", "fourth", "fifth", "sixth"], 1)
}
_NUMBER = r"\d+(?:\.\d+)?"
_UNIT = rf"({'|'.join(DAYS_PER_UNIT)})s?"
_NUMBER_THEN_UNIT = re.compile(rf"\b(?P<number>{_NUMBER}) (?P<unit>{_UNIT})\b")
_UNIT_THEN_NUMBER = re.compile(rf"\b(?P<unit>{_UNIT}) (?P<number>{_NUMBER})\b")
_COUNTER_WORD = (
    r"v|visit|t|tp|time|point|timepoint|s|ses|session|wave|take|scan|recording|trial|run"
)
_COUNTER = re.compile(rf"(?:(?:(?:{_COUNTER_WORD}) )+\d{{1,3}}(?: |$))+")
_INTERVENTIONS = {
    "op": "surgery", "operative": "surgery", "operation": "surgery", "surgery": "surgery",
    "tx": "treatment", "therapy": "treatment", "treatment": "treatment",
    "intervention": "intervention", "injection": "injection", "test": "test",
}  # fmt: skip
"""Generic words for the event that `pre` and `post` refer to, with their canonical forms."""
_COMPOUND_WORD = re.compile(rf"\b(pre|post)({'|'.join(_INTERVENTIONS)})\b")
_STOP_WORDS = {"visit", "session", "up", "to", "at", "of", "the"}
_INDEX = re.compile(r"\d{1,3}|(19|20)\d\d")
"""A count or a year. Another long number may be a date in an unknown format."""
_AMBIGUOUS_HYPHEN = re.compile(rf"(?<![a-z])(t|{_UNIT})-\d", re.IGNORECASE)
"""`day-7` is either a week before day 0 or a week after it."""
_MINUS_SIGN = re.compile(r"(?<![^\W_])-\d|[\N{MINUS SIGN}\N{EN DASH}]\d")


class _Stage(Enum):
    """What a word of a name says about its time."""

    BASELINE = auto()
    BEFORE = auto()
    AFTER = auto()
    FOLLOW_UP = auto()
    FINAL = auto()


_STAGE_WORDS = {
    _Stage.BASELINE: re.compile(r"base(line)?|bl|initial|screening|intake|only"),
    _Stage.BEFORE: re.compile(r"pre|before|prior|ago|earlier|untreated"),
    _Stage.AFTER: re.compile(r"post|after|later|treated|retest"),
    _Stage.FOLLOW_UP: re.compile(r"follow(up)?|fu"),
    _Stage.FINAL: re.compile(r"final|last|end"),
}
_EARLY_STAGES = {_Stage.BASELINE, _Stage.BEFORE}


@dataclass(frozen=True)
class _VisitName:
    """The parts of a name that bear on its time. The defaults are ordered against no other name.

    Attributes
    ----------
    counter_words, counter_values
        The leading counters: `visit 2 take 1` has `("visit", "take")` and `(2, 1)`.
    stages
        The stages that its words state.
    days
        The duration that it states, which is negative before the reference event.
    index
        Its only other number, as in `follow-up 2`.
    interventions
        The values of `_INTERVENTIONS` that it names.
    qualifiers
        Its remaining tokens, such as the name of a treatment.
    """

    counter_words: tuple[str, ...] = ()
    counter_values: tuple[int, ...] = ()
    stages: frozenset[_Stage] = frozenset()
    days: float | None = None
    index: int | None = None
    interventions: frozenset[str] = frozenset()
    qualifiers: frozenset[str] = frozenset()


def sort_visits(
    visits: Collection[str], subject_visits: Iterable[Collection[str]] = ()
) -> list[str]:
    """Sort visit names chronologically.

    Parameters
    ----------
    visits
        The visit names.
    subject_visits
        The visits of each subject. Visits that no subject shares are never paired, so their order
        need not be known.

    Returns
    -------
    list of str
        The names, earliest first.

    Raises
    ------
    SettingsError
        If the names do not determine the order of two visits of one subject.

    Examples
    --------
    >>> sort_visits(["1 year", "week 6", "2 weeks pre-op", "3 months"])
    ['2 weeks pre-op', 'week 6', '3 months', '1 year']
    >>> sort_visits(["V10", "V2 (6 weeks)", "V1 (final)"])
    ['V1 (final)', 'V2 (6 weeks)', 'V10']
    """
    names = {visit: _parse_visit_name(visit) for visit in visits}

    def compute_sort_key(visit: str) -> tuple[int, tuple]:
        predecessor_count = sum(_is_earlier(name, names[visit]) for name in names.values())
        return predecessor_count, NATURAL_SORT_KEY(visit)

    ordered_visits = sorted(visits, key=compute_sort_key)
    for attended_visits in subject_visits:
        for first, second in combinations(filter(attended_visits.__contains__, ordered_visits), 2):
            if not _is_earlier(names[first], names[second]):
                raise SettingsError(
                    f"the names of the visits {first!r} and {second!r} do not determine their"
                    " order. Set study.visits to all visit names in chronological order, or"
                    " run --until evaluate or train, which compare no visits."
                    f" The names are {ordered_visits}"
                )
    return ordered_visits


def tokenize_name(name: str) -> list[str]:
    """Split a name into words and numbers, at punctuation and at camel-case boundaries.

    Parameters
    ----------
    name
        The name of a visit or a group.

    Returns
    -------
    list of str
        The tokens, in lower case.

    Examples
    --------
    >>> tokenize_name("HealthyControls_2.5y")
    ['healthy', 'controls', '2.5', 'y']
    """
    pattern = rf"{_NUMBER}|[A-Z]?[a-z]+|[A-Z]+|[^\W\d_A-Za-z]+"
    return [token.lower() for token in re.findall(pattern, name)]


def _is_earlier(first: _VisitName, second: _VisitName) -> bool:
    """Return whether the names establish that `first` precedes `second`."""
    if (
        first.counter_words == second.counter_words
        and first.counter_values != second.counter_values
    ):
        return first.counter_values < second.counter_values
    if len(first.interventions | second.interventions) > 1:
        return False
    if first.stages and first.stages <= _EARLY_STAGES and not second.stages & _EARLY_STAGES:
        return _is_after_baseline(first, second)
    if first.qualifiers != second.qualifiers:
        return False
    if first.days is not None and second.days is not None:
        has_same_origin = (first.stages & _EARLY_STAGES) == (second.stages & _EARLY_STAGES)
        return has_same_origin and first.index == second.index and first.days < second.days
    if first.index is not None and second.index is not None:
        is_same_series = (first.stages, first.days) == (second.stages, second.days)
        return is_same_series and not first.qualifiers and first.index < second.index
    is_post_treatment = first.stages == {_Stage.AFTER} and (first.days, first.index) == (None, None)
    return is_post_treatment and _Stage.FOLLOW_UP in second.stages


def _is_after_baseline(baseline: _VisitName, visit: _VisitName) -> bool:
    """Return whether `visit` follows `baseline`, a name that has only early stages."""
    # `post-op` may precede `pre-revision`, but nothing that has a later stage precedes `baseline`.
    is_same_event = baseline.qualifiers == visit.qualifiers or (
        _Stage.BASELINE in baseline.stages and not baseline.qualifiers
    )
    is_later = bool(visit.stages) if visit.days is None else visit.days > 0
    return is_same_event and is_later and baseline.index is None and (baseline.days or 0) <= 0


def _parse_visit_name(visit: str) -> _VisitName:
    """Split a name into its counters, stages, duration, index and qualifiers."""
    if _AMBIGUOUS_HYPHEN.search(visit):
        return _VisitName()
    tokens = tokenize_name(re.sub(r"(?<=\d)(st|nd|rd|th)(?![a-z])", "", visit))
    text = _COMPOUND_WORD.sub(r"\1 \2", " ".join(_ORDINALS.get(token, token) for token in tokens))
    days, text = _extract_duration(text)
    has_minus_sign = bool(_MINUS_SIGN.search(visit))
    if has_minus_sign and days is None:
        return _VisitName()
    counter = match[0] if (match := _COUNTER.match(text)) else ""

    stages, interventions, qualifiers = set(), set(), []
    for token in text.removeprefix(counter).split():
        if matches := {stage for stage, words in _STAGE_WORDS.items() if words.fullmatch(token)}:
            stages |= matches
        elif token in _INTERVENTIONS:
            interventions.add(_INTERVENTIONS[token])
        elif token not in _STOP_WORDS:
            qualifiers.append(token)
    if tokens == ["test"]:
        stages = {_Stage.BEFORE}
    if days is not None and (has_minus_sign or _Stage.BEFORE in stages):
        days = -days
    if stages & _EARLY_STAGES and stages - _EARLY_STAGES:  # such as `post-baseline`
        stages, days, qualifiers = set(), None, [visit]
    indices = list(filter(_INDEX.fullmatch, qualifiers))
    index = indices[0] if len(indices) == 1 else None
    return _VisitName(
        counter_words=tuple(re.findall(r"[a-z]+", counter)),
        counter_values=tuple(map(int, re.findall(r"\d+", counter))),
        stages=frozenset(stages),
        days=days,
        index=None if index is None else int(index),
        interventions=frozenset(interventions),
        qualifiers=frozenset(token for token in qualifiers if token != index),
    )


def _extract_duration(text: str) -> tuple[float | None, str]:
    """Return the duration in days that space-separated tokens state, and the other tokens."""
    patterns = [_NUMBER_THEN_UNIT, _UNIT_THEN_NUMBER]
    if not text[:1].isdigit():
        patterns.reverse()  # `visit 2 week 6` states 6 weeks
    for pattern in patterns:
        if matches := list(pattern.finditer(text)):
            days = sum(
                float(match["number"]) * DAYS_PER_UNIT[match["unit"].removesuffix("s")]
                for match in matches
            )
            return days, " ".join(pattern.sub("", text).split())
    return None, text
