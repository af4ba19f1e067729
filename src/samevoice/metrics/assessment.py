"""Several systems side by side: their metrics, by group too, with intervals and with their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from samevoice.arrays import Bools, Floats, Ints
from samevoice.errors import about
from samevoice.metrics.bootstrap import MIN_SPEAKERS, RESAMPLES, Interval, Resampled, draw_speakers, resample_metrics
from samevoice.metrics.summary import Metrics, OperatingPoint, evaluate, threshold_at_fmr
from samevoice.progress import track

#: The rates and costs that are shown, and their titles.
TITLES = {
    "eer": "EER",
    "fmr100": "FMR100",
    "min_dcf": "min DCF",
    "act_dcf": "actual DCF",
    "min_cllr": "min Cllr",
    "cllr": "Cllr",
}


@dataclass(frozen=True)
class LabelledScores:
    """One system's trials. `speakers` numbers each trial's two speakers; `groups` gives each group's rows."""

    scores: Floats
    labels: Bools
    speakers: Sequence[Ints] | None = None
    groups: Mapping[str, Ints] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    """Some of a system's trials. It has no metrics if they are all of one class."""

    n_target: int
    n_nontarget: int
    metrics: Metrics | None = None
    intervals: dict[str, Interval] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        counts = {"n_target": self.n_target, "n_nontarget": self.n_nontarget}
        figures = asdict(self.metrics) if self.metrics else dict.fromkeys(Metrics.__dataclass_fields__) | counts
        return figures | {"intervals": self.intervals}


@dataclass(frozen=True)
class Result:
    """How one system did. `intervals` holds a 95% interval for each metric, or nothing if speakers are unknown."""

    name: str
    metrics: Metrics
    intervals: dict[str, Interval]
    at_fmr: OperatingPoint | None
    groups: dict[str, Group]
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **asdict(self.metrics),
            "intervals": self.intervals,
            "at_fmr": self.at_fmr and asdict(self.at_fmr),
            "groups": {name: group.as_dict() for name, group in self.groups.items()},
            "notes": self.notes,
        }


@dataclass(frozen=True)
class Difference:
    """A system's metrics minus the first system's, so that below zero is better."""

    name: str
    baseline: str
    values: dict[str, float]
    intervals: dict[str, Interval]


@dataclass(frozen=True)
class Assessment:
    systems: list[Result]
    differences: list[Difference]
    #: How many speakers the intervals resample; None if there are no intervals.
    n_speakers: int | None
    resamples: int
    p_target: float
    c_miss: float
    c_fa: float

    def as_dict(self) -> dict[str, Any]:
        """Plain data for JSON. A lone system's figures stand at the top level."""
        settings = {key: getattr(self, key) for key in ("n_speakers", "p_target", "c_miss", "c_fa")}
        if len(self.systems) == 1:
            return self.systems[0].as_dict() | settings
        differences = [
            {"name": row.name, "baseline": row.baseline, **row.values, "intervals": row.intervals}
            for row in self.differences
        ]
        return {"systems": [system.as_dict() for system in self.systems], "differences": differences} | settings


def assess(
    systems: Mapping[str, LabelledScores],
    *,
    p_target: float = 0.01,
    c_miss: float = 1,
    c_fa: float = 1,
    fmr: float | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Assessment:
    """Evaluate each named system. All share one numbering of the speakers, and so the same resamples."""
    costs = {"p_target": p_target, "c_miss": c_miss, "c_fa": c_fa}
    n_speakers = max((int(np.max(side)) + 1 for t in systems.values() for side in t.speakers or ()), default=0)
    draws = None
    if resamples and n_speakers >= MIN_SPEAKERS:
        draws = draw_speakers(n_speakers, np.random.default_rng(seed), resamples=resamples)
    results, resampled = [], []
    for name, trials in systems.items():
        with about(name):
            metrics = evaluate(trials.scores, trials.labels, **costs)
            point = None if fmr is None else threshold_at_fmr(trials.scores, trials.labels, fmr)
            resampled.append(_resample(trials, slice(None), draws, costs, "Resampling speakers"))
        parts = track(trials.groups.items(), "Evaluating groups", len(trials.groups))
        groups = {group: _group(trials, rows, draws, costs) for group, rows in parts}
        results.append(Result(name, metrics, resampled[-1].intervals(), point, groups, _notes(metrics)))
    differences = [
        Difference(
            result.name,
            results[0].name,
            {key: getattr(result.metrics, key) - getattr(results[0].metrics, key) for key in (*TITLES, "eer_hull")},
            (values - resampled[0]).intervals(),
        )
        for result, values in zip(results[1:], resampled[1:], strict=True)
    ]
    return Assessment(results, differences, None if draws is None else n_speakers, resamples, **costs)


def _resample(
    trials: LabelledScores,
    rows: Ints | slice,
    draws: Floats | None,
    costs: dict[str, float],
    description: str | None = None,
) -> Resampled:
    if draws is None or trials.speakers is None:
        return Resampled({})
    reference, probe = (side[rows] for side in trials.speakers)
    labels = trials.labels[rows]
    if len(np.unique(reference[labels == 1])) < MIN_SPEAKERS:
        return Resampled({})
    return resample_metrics(trials.scores[rows], labels, reference, probe, draws, **costs, description=description)


def _group(trials: LabelledScores, rows: Ints, draws: Floats | None, costs: dict[str, float]) -> Group:
    labels = trials.labels[rows]
    counts = int(np.sum(labels == 1)), int(np.sum(labels != 1))
    if not all(counts):
        return Group(*counts)
    metrics = evaluate(trials.scores[rows], labels, **costs)
    return Group(*counts, metrics, _resample(trials, rows, draws, costs).intervals())


def reversal(metrics: Metrics) -> str | None:
    """What to tell the user if targets score lower than non-targets by more than chance."""
    chance = 1 / np.sqrt(min(metrics.n_target, metrics.n_nontarget))  # two standard errors of a rate near a half
    if metrics.eer <= 0.5 + np.clip(chance, 0.02, 0.2):
        return None
    return (
        f"the scores look reversed (EER {metrics.eer:.0%}): targets score lower, as with distances; "
        "negate the scores, or check the labels"
    )


def _notes(metrics: Metrics) -> list[str]:
    """What a reader must know before trusting the figures."""
    if problem := reversal(metrics):
        return [problem]
    if metrics.cllr > metrics.min_cllr + max(0.1, metrics.min_cllr / 4):
        return [
            f"Cllr ({metrics.cllr:.3g}) is far above min Cllr ({metrics.min_cllr:.3g}), so these scores are not "
            "calibrated log-likelihood ratios; `samevoice calibrate` makes them so"
        ]
    return []
