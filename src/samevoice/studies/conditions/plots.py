"""The five figures of the paper, and the sweeps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.colors import Normalize, PowerNorm

from samevoice.arrays import Floats, Ints
from samevoice.degradation.conditions import DURATIONS_S, SNRS_DB, TABLE_1, Condition, NoiseKind
from samevoice.metrics.assessment import TITLES
from samevoice.reports.canvas import FAINT, INK, Canvas, Plot, canvas, colour
from samevoice.studies.conditions.claims import PAPERS_P
from samevoice.studies.conditions.methods import AS_PRINTED, Setting
from samevoice.studies.conditions.outcome import POOLED, Group, Measured, Outcome

_SQUARE, _LOW = (4.8, 4.2), (4.8, 3.0)
_DURATIONS = [Condition(duration_s, "clean").label.partition(",")[0] for duration_s in DURATIONS_S]
#: The methods of Figure 4, which keep their colours in every plot.
_STYLES = {
    "raw": (FAINT, ":"),
    "cas": (colour(4), "-"),
    "uas": (colour(2), "-"),
    AS_PRINTED: (colour(5), "--"),
    "quality": (colour(0), "--"),
    "quality-full": (colour(1), "-"),
}


def confusion_plot(confusions: Ints) -> Plot:
    """Figure 1."""
    counts = confusions.sum(axis=0)
    percent = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with canvas("Likeliest condition", "True condition", size=_SQUARE) as sheet:
        _heat_map(sheet, percent, PowerNorm(0.6, 0, 100), "Share of the true condition (%)")
        _mark_conditions(sheet, sheet.axes.yaxis)
        return sheet.finish()


def baseline_plot(results: Mapping[Group, Measured], noise: NoiseKind, metric: str) -> Plot:
    """Figure 2, for one noise. The plots of a metric share their scale."""
    with canvas("Speech", _title(metric), size=_LOW) as sheet:
        cleans = [Condition(duration_s, "clean") for duration_s in DURATIONS_S]
        for index, snr_db in enumerate(SNRS_DB):
            conditions = [replace(clean, noise=noise, snr_db=snr_db) for clean in cleans]
            _line(sheet, _values(results, conditions, metric), f"{snr_db:g} dB", colour(index))
        _line(sheet, _values(results, cleans, metric), "clean", INK, "--")
        top = np.nanmax([0.01, *_values(results, TABLE_1, metric)])
        sheet.axes.set(ylim=(0, 1.06 * top), xticks=range(len(cleans)), xticklabels=_DURATIONS)
        return sheet.finish()


def hotelling_plot(outcome: Outcome) -> Plot:
    """Figure 3."""
    t2 = outcome.shifts.t2
    return _pairs_plot(t2, outcome.filled, PowerNorm(0.5, 0, t2.max()), "t² (eq. 5)")


def significance_plot(outcome: Outcome) -> Plot:
    """The exact p-values behind Figure 3."""
    surprise = -np.log10(np.maximum(outcome.shifts.p_f, PAPERS_P))
    return _pairs_plot(surprise, outcome.filled, Normalize(0, -np.log10(PAPERS_P)), "-log10 p")


def _pairs_plot(values: Floats, filled: list[int], scale: Normalize, label: str) -> Plot:
    cells, indices = np.zeros((len(TABLE_1), len(TABLE_1))), np.array(filled) - 1
    cells[np.ix_(indices, indices)] = values
    with canvas("Condition", "Condition", size=_SQUARE) as sheet:
        _heat_map(sheet, cells, scale, label)
        _mark_conditions(sheet, sheet.axes.yaxis)
        return sheet.finish()


def extreme_plot(outcome: Outcome, along: str, metric: str) -> Plot:
    """Figure 4: from the extreme condition `along` the `snr_db` or the `duration_s`."""
    extreme = TABLE_1[outcome.extreme - 1]
    if along == "snr_db":
        conditions, labels = [replace(extreme, snr_db=each) for each in SNRS_DB], [f"{each:g} dB" for each in SNRS_DB]
    else:
        conditions, labels = [replace(extreme, duration_s=each) for each in DURATIONS_S], _DURATIONS
    with canvas("SNR" if along == "snr_db" else "Speech", _title(metric), size=_LOW) as sheet:
        for method, style in _STYLES.items():
            _line(sheet, _values(outcome.results[method], conditions, metric), method, *style)
        sheet.axes.set(xticks=range(len(labels)), xticklabels=labels)
        return sheet.finish()


def selection_plot(counts: Ints) -> Plot:
    """Figure 5."""
    with canvas("Cohort condition", "Cohort speaker", size=_SQUARE) as sheet:
        _heat_map(sheet, counts.astype(float), PowerNorm(0.6, 0, counts.max()), "Times selected")
        sheet.axes.locator_params("y", integer=True)
        return sheet.finish()


def sweep_plot(swept: Mapping[Setting, Mapping[Group, Measured]], size: str) -> Plot:
    """Pooled min Cllr as `size`, which is `top_n` or `top_c`, varies."""
    settings = [setting for setting in swept if setting.swept == size]
    sizes = sorted({getattr(setting, size) for setting in settings})
    with canvas(size.replace("_", "-"), "Pooled min Cllr", size=_LOW) as sheet:
        for method in dict.fromkeys(setting.method for setting in settings):
            values = [swept[setting][POOLED].metrics.min_cllr for setting in settings if setting.method == method]
            _line(sheet, values, method, *_STYLES[method])
        costs = [results[POOLED].metrics.min_cllr for results in swept.values()]
        sheet.axes.set(xticks=range(len(sizes)), xticklabels=sizes, ylim=(0.95 * min(costs), 1.03 * max(costs) + 1e-3))
        return sheet.finish()


def _values(results: Mapping[Group, Measured], conditions: Sequence[Condition], metric: str) -> list[float]:
    """NaN, which is not drawn, for a condition without trials."""
    found = [results.get(TABLE_1.index(condition) + 1) for condition in conditions]
    return [getattr(each.metrics, metric) * (100 if metric == "eer" else 1) if each else np.nan for each in found]


def _title(metric: str) -> str:
    return TITLES[metric] + " (%)" * (metric == "eer")


def _line(sheet: Canvas, values: Sequence[float], label: str, ink: str, style: str = "-") -> None:
    sheet.axes.plot(values, marker="o", markersize=3.5, **sheet.key(label, ink, style))


def _heat_map(sheet: Canvas, values: Floats, scale: Normalize, label: str) -> None:
    """A column for each condition. Rows and columns count from 1, and an empty cell is white."""
    extent = 0.5, values.shape[1] + 0.5, len(values) + 0.5, 0.5
    cells, inks = np.ma.masked_equal(values, 0), colormaps["Blues"]
    image = sheet.axes.imshow(cells, inks, scale, aspect="auto", interpolation="none", extent=extent)
    sheet.axes.figure.colorbar(image, label=label).ax.grid(False)
    sheet.axes.grid(False)
    sheet.axes.spines[:].set_visible(True)
    _mark_conditions(sheet, sheet.axes.xaxis)


def _mark_conditions(sheet: Canvas, axis: Axis) -> None:
    """Number each run of five, and rule off the clean conditions, air conditioning and the crowd."""
    axis.set_ticks(range(1, len(TABLE_1), len(SNRS_DB)))
    rule = sheet.axes.axvline if axis is sheet.axes.xaxis else sheet.axes.axhline
    for index in range(1, len(TABLE_1)):
        if TABLE_1[index].noise != TABLE_1[index - 1].noise:
            rule(index + 0.5, color=FAINT, linewidth=0.7)
