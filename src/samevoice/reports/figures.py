"""How figures are worded, on the terminal and on a page alike."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

from samevoice.metrics.assessment import TITLES, Assessment, Difference, Group, Result
from samevoice.metrics.bootstrap import Interval

_RATES = ("eer", "eer_hull", "fmr100", "fmr", "fnmr")


class Figure(NamedTuple):
    """A value and its interval as text. The interval is empty if there is none."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} [{self.interval}]" if self.interval else self.value


def figure(metric: str, value: float, interval: Interval | None = None, *, signed: bool = False) -> Figure:
    """One of the `Metrics`: a rate as a percentage, a cost as it is."""
    scale, unit, digits = (100, "%", 2) if metric in _RATES else (1, "", 3)

    def number(amount: float) -> str:
        tiny = 0 < abs(amount * scale) < 10**-digits / 2 and metric in _RATES
        style = ".2g" if tiny or abs(amount) >= 1e6 else f".{digits}f"
        return format(amount * scale, "+" * signed + "z" + style)

    return Figure(number(value) + unit, " to ".join(map(number, interval or ())))


def figures(row: Result | Group | Difference) -> list[Figure]:
    """One figure for each of `TITLES`."""
    values: Mapping[str, float]
    if isinstance(row, Difference):
        values = row.values
    elif row.metrics is None:
        return [Figure("-")] * len(TITLES)
    else:
        values = asdict(row.metrics)
    return [figure(key, values[key], row.intervals.get(key), signed=isinstance(row, Difference)) for key in TITLES]


def method(assessment: Assessment) -> list[str]:
    """Sentences on the detection cost and on the intervals."""
    cost = (
        f"DCF is normalised, with P(target) {assessment.p_target:g}, miss cost {assessment.c_miss:g} "
        f"and false-match cost {assessment.c_fa:g}."
    )
    if any(system.intervals for system in assessment.systems):
        return [
            cost,
            f"Intervals are 95%, from {assessment.resamples} resamples of {assessment.n_speakers:,} speakers.",
        ]
    needs = "Intervals need target trials from at least five known speakers; name them with --speakers."
    return [cost, needs] if assessment.resamples else [cost]
