"""The usual plots of labelled scores. Those that take `case` mark one case's LLR on them."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from samevoice.arrays import Bools, Floats
from samevoice.metrics.classes import sorted_classes
from samevoice.metrics.curves import cross_entropy, error_rates
from samevoice.metrics.roc import Roc, normalised_dcf
from samevoice.reports.canvas import FAINT, INK, WIDE, Canvas, Plot, canvas, colour

#: Each system's name, with its scores and labels.
Systems: TypeAlias = Mapping[str, tuple[Floats, Bools]]

LN_10 = np.log(10)
_DET_TICKS = np.array([0.001, 0.01, 0.1, 1, 5, 20, 50, 80, 95]) / 100
#: A plot of scores leaves out this share at each end, so that one outlier does not flatten it.
_TAIL = 0.0005


def det_plot(systems: Systems, *, case: float | None = None) -> Plot:
    """Misses against false matches on normal-deviate axes. A dot marks each system's EER."""
    with canvas("False-match rate (%)", "Miss rate (%)") as sheet:
        worst, most, cases = 0.0, 0, []
        for index, (name, (scores, labels)) in enumerate(systems.items()):
            classes = sorted_classes(scores, labels)
            rates, eer = error_rates(scores, labels), Roc.of_sorted(*classes).eer()
            style = ("-", "--", "-.")[index // 8 % 3]
            sheet.axes.plot(_deviate(rates.false_match), _deviate(rates.miss), **sheet.key(name, colour(index), style))
            sheet.axes.plot(*_deviate(np.array([eer, eer])), "o", color=colour(index), markersize=4.5)
            if case is not None:
                point = Roc.at(np.array([case]), *classes)
                cases.append((point.false_match[1], point.miss[1]))
            worst, most = max(worst, eer), max(most, *map(len, classes))
        low = np.clip(1 / most, 1e-5 if worst < 0.005 else 1e-4 if worst < 0.03 else 1e-3, 1e-3)
        limits = ndtri([low, 0.6 if worst < 0.1 else 0.85 if worst < 0.4 else 0.97])
        sheet.axes.plot(limits, limits, color=FAINT, linewidth=0.7, linestyle=":")
        if cases:  # a case beyond the axes is shown at their edge
            marks = _deviate(np.array(cases)).clip(*limits).T
            sheet.axes.plot(*marks, marker="D", clip_on=False, **sheet.key("Threshold at this case's LR", INK, ""))
        for axis in (sheet.axes.xaxis, sheet.axes.yaxis):
            axis.set_ticks(ndtri(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS])
        sheet.axes.set(xlim=limits, ylim=limits)
        return sheet.finish()


def _deviate(rates: Floats) -> Floats:
    return ndtri(np.clip(rates, 1e-9, 1 - 1e-9))


def distribution_plot(scores: Floats, labels: Bools, *, llr: bool = False, case: float | None = None) -> Plot:
    """Histograms of the two classes, each of area 1. With `llr`, the scores are shown as log10 LR."""
    unit = LN_10 if llr else 1.0
    classes = [side / unit for side in sorted_classes(scores, labels)]
    limits = _span(classes, None if case is None else case / unit)
    with canvas("log10 likelihood ratio" if llr else "Score", "Density") as sheet:
        for index, (name, side) in enumerate(zip(("Same speaker", "Different speakers"), classes, strict=True)):
            edges = np.linspace(*limits, int(np.clip(2.5 * len(side) ** (1 / 3), 15, 90)) + 1)
            density = np.diff(side.searchsorted(edges)) / np.diff(edges) / len(side)
            sheet.axes.stairs(density, edges, fill=True, color=colour(index), alpha=0.2)
            sheet.axes.stairs(density, edges, linewidth=1.3, **sheet.key(name, colour(index), ("-", "--")[index]))
        _mark(sheet, case, unit)
        sheet.axes.set(xlim=limits)
        return sheet.finish()


def tippett_plot(systems: Systems, *, case: float | None = None) -> Plot:
    """For each LR, the share of same-speaker trials below it and of different-speaker trials at or above it."""
    classes = [side / LN_10 for trials in systems.values() for side in sorted_classes(*trials)]
    limits = _span(classes, None if case is None else case / LN_10)
    with canvas("log10 likelihood ratio", "Share of trials (%)") as sheet:
        for index, (name, trials) in enumerate(systems.items()):
            rates, lone = error_rates(*trials), len(systems) == 1
            lrs = np.concatenate([[limits[0]], (rates.thresholds / LN_10).clip(*limits), [limits[1]]])
            same = sheet.key("Same speaker, below" if lone else name, colour(index))
            different = (
                sheet.key("Different speakers, at or above", colour(1), "--") if lone else same | {"linestyle": "--"}
            )
            sheet.axes.plot(lrs, 100 * np.pad(rates.miss, 1, "edge"), **same)
            sheet.axes.plot(lrs, 100 * np.pad(rates.false_match, 1, "edge"), **different)
        sheet.axes.axvline(0, color=FAINT, linewidth=0.8)
        _mark(sheet, case, LN_10)
        sheet.axes.set(xlim=limits, ylim=(-1, 101))
        return sheet.finish()


def ece_plot(systems: Systems) -> Plot:
    """Empirical cross-entropy over the prior: solid as the LLRs are, dashed after the best calibration."""
    log10_odds = np.linspace(-3, 3, 61)
    with canvas("Prior log10 odds", "Empirical cross-entropy (bits)") as sheet:
        curves = {name: cross_entropy(*trials, log10_odds * LN_10) for name, trials in systems.items()}
        _actual_and_best(sheet, log10_odds, {name: (curve.actual, curve.minimum) for name, curve in curves.items()})
        sheet.axes.plot(log10_odds, next(iter(curves.values())).neutral, **sheet.key("LR always 1", FAINT, ":"))
        top = np.clip(max(curve.actual.max() for curve in curves.values()), 1, 2)
        sheet.axes.set(xlim=(-3, 3), ylim=(0, 1.04 * top))
        return sheet.finish()


def bayes_error_plot(systems: Systems, *, log_odds: float | None = None) -> Plot:
    """The normalised applied-probability plot: actual and minimum DCF over the effective prior, marked at one."""
    reach = max(3.0, abs(log_odds or 0) / LN_10 + 0.5)
    priors = np.linspace(-reach, reach, 121) * LN_10
    curves = {}
    for name, trials in systems.items():
        classes = sorted_classes(*trials)
        roc, bayes = Roc.of_sorted(*classes), Roc.at(-priors[::-1], *classes)
        errors = zip(bayes.miss[-2:0:-1], bayes.false_match[-2:0:-1], priors, strict=True)
        curves[name] = np.array([normalised_dcf(*point) for point in errors]), np.array(list(map(roc.min_dcf, priors)))
    with canvas("Prior log10 odds, costs included", "Normalised detection cost", size=WIDE) as sheet:
        _actual_and_best(sheet, priors / LN_10, curves)
        sheet.axes.axhline(1, **sheet.key("LR always 1", FAINT, ":"))
        if log_odds is not None:
            sheet.axes.axvline(log_odds / LN_10, linewidth=1, **sheet.key("Chosen prior and costs", INK, "-."))
        sheet.axes.set(xlim=(-reach, reach), ylim=(0, 1.3))
        return sheet.finish()


def _actual_and_best(sheet: Canvas, x: Floats, curves: Mapping[str, tuple[Floats, Floats]]) -> None:
    for index, (name, (actual, best)) in enumerate(curves.items()):
        sheet.axes.plot(x, actual, **sheet.key(name if len(curves) > 1 else "As given", colour(index)))
        sheet.axes.plot(x, best, color=colour(index), linestyle="--", linewidth=1.2)
    sheet.key("Best calibration", INK if len(curves) > 1 else colour(0), "--")


def _span(classes: list[Floats], case: float | None) -> tuple[float, float]:
    ends = [side[at] for side in classes for at in (int(_TAIL * len(side)), -1 - int(_TAIL * len(side)))]
    ends += [] if case is None else [case]
    margin = max(0.04 * np.ptp(ends), 1e-9 * np.abs(ends).max()) if np.ptp(ends) else max(1, abs(ends[0]))
    return float(min(ends) - margin), float(max(ends) + margin)


def _mark(sheet: Canvas, case: float | None, unit: float) -> None:
    if case is not None:
        sheet.axes.axvline(case / unit, **sheet.key("This case", INK))
