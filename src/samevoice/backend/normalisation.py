"""Score normalisation (Nautsch et al. 2015, eq. 1). Every norm is a choice of the cohort rows that each side meets.

A cohort row and a probe are single recordings, whose score is symmetric. So both sides of a trial
are scored against the cohort by the same product, once for each recording.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from samevoice.arrays import Floats, Ints
from samevoice.backend.cohort import STRANGER, Items, Overlap, Selection, by_condition, by_quality, by_score
from samevoice.backend.kernel import compact, members, pair_scores, row_blocks
from samevoice.errors import InputError
from samevoice.parallel import map_blocks, spans

Norm: TypeAlias = Literal["z", "t", "zt", "s", "az", "at", "as", "as2", "oracle", "quality", "like"]

#: The norms that keep every cohort score, and those that choose rows by condition.
WHOLE, MATCHED = ("z", "t", "zt", "s"), ("oracle", "quality", "like")
NORMS = (*WHOLE, "az", "at", "as", "as2", *MATCHED)
#: Default numbers of top scores: WeSpeaker's recipes use 300, and the paper 50 for matched cohorts.
TOP_N, MATCHED_TOP_N = 300, 50
#: About the rounding error of a float32 cosine.
DEVIATION_FLOOR = 1e-6
#: Cohort scores gathered at a time.
GATHERED_SCORES = 1 << 17


@dataclass(frozen=True)
class Statistics:
    """The mean and the deviation (ddof 0, floored) of one side's cohort scores, for each trial."""

    mean: Floats
    deviation: Floats

    def standardise(self, scores: Floats) -> Floats:
        return (scores - self.mean) / self.deviation


@dataclass(frozen=True)
class TrialScores:
    scores: Floats  #: normalised, if a cohort was given
    raw: Floats
    reference: Statistics | None = None
    probe: Statistics | None = None
    #: The cohort rows that resemble each item. A trial's reference meets those of its probe, and the other way round.
    selection: Selection | None = None


def score_trials(
    items: Items,
    reference: ArrayLike,
    probe: ArrayLike,
    *,
    cohort: Items | None = None,
    norm: Norm = "as",
    top_n: int | None = None,
    top_c: int | None = None,
) -> TrialScores:
    """Score the trials (`items[reference[i]]`, `items[probe[i]]`), and normalise them if there is a `cohort`.

    z, t, s: the reference's side, the probe's, or the mean of both, on the whole cohort. zt: z, then t.
    az, at, as: the same on each side's `top_n` scores. as2: each side on the other side's `top_n` rows.
    oracle: each side on the rows of the other side's condition. like: of its own (the paper's control).
    quality: each side on the `top_c` rows nearest in quality to the other side. These three keep the `top_n` scores.
    Where speakers are known, both of a trial's speakers are left out of its cohort.
    """
    references, probes = _as_indices(reference, len(items.left)), _as_indices(probe, len(items.right))
    if len(references) != len(probes):
        raise InputError(f"there are {len(references)} references and {len(probes)} probes; give one of each a trial")
    if cohort is not None:
        top_n, top_c = _sizes(items, cohort, norm, top_n, top_c)
    raw = pair_scores(items.left, items.right, references, probes)
    if cohort is None or top_n is None or top_c is None:
        return TrialScores(raw, raw)

    selection = None
    if norm == "quality":
        selection = by_quality(items, cohort, top_c)
    elif norm == "as2":
        selection = by_score(items, cohort, top_n)
    elif norm in MATCHED:
        selection = by_condition(items, cohort)
    meeting = _Meeting(items.left, cohort.right, Overlap.of(items, cohort), top_n, selection, crossed=norm != "like")

    if norm in ("t", "at"):
        of_probe = meeting.statistics(probes, references)
        return TrialScores(of_probe.standardise(raw), raw, probe=of_probe)
    if norm in ("z", "az", "zt"):
        of_reference = meeting.statistics(references, probes)
        scores = of_reference.standardise(raw)
        if norm != "zt":
            return TrialScores(scores, raw, of_reference)
        of_probe = replace(meeting, z_norm=_among_themselves(cohort)).statistics(probes, references)
        return TrialScores(of_probe.standardise(scores), raw, of_reference, of_probe)
    both = meeting.statistics(np.concatenate([references, probes]), np.concatenate([probes, references]))
    of_reference, of_probe = map(Statistics, both.mean.reshape(2, -1), both.deviation.reshape(2, -1))
    return TrialScores(symmetric_norm(raw, of_reference, of_probe), raw, of_reference, of_probe, selection)


def symmetric_norm(scores: Floats, of_reference: Statistics, of_probe: Statistics) -> Floats:
    """Eq. 1."""
    return 0.5 * (of_reference.standardise(scores) + of_probe.standardise(scores))


def _as_indices(values: ArrayLike, n_rows: int) -> Ints:
    indices = np.asarray(values)
    if indices.size == 0:
        raise InputError("there are no trials; give at least one")
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= n_rows:
        raise InputError(f"the sides of the trials must be lists of row numbers from 0 to {n_rows - 1}")
    return indices.astype(np.int32, copy=False)


def _sizes(items: Items, cohort: Items, norm: Norm, top_n: int | None, top_c: int | None) -> tuple[int, int]:
    """`top_n` and `top_c`, checked, with their defaults filled in."""
    if norm not in NORMS:
        raise InputError(f"the norm is {norm!r}; choose from {', '.join(NORMS)}")
    if cohort.right.shape[1] != items.left.shape[1]:
        raise InputError("the cohort and the trials differ in their dimensions; use one extractor and one Backend")
    if len(cohort) < 2:
        raise InputError("the cohort has 1 entry; give at least 2, and hundreds if you can")
    if top_n is not None and norm in WHOLE:
        raise InputError(f"the norm {norm} uses the whole cohort; leave top-n out, or choose az, at or as")
    if top_c is not None and norm != "quality":
        raise InputError(f"top-c does not apply to the norm {norm}; leave it out, or choose quality")
    for name, size in (("top-n", top_n), ("top-c", top_c)):
        if size is not None and not 2 <= size <= len(cohort):
            raise InputError(f"{name} is {size} but the cohort has {len(cohort)} entries; choose 2 to {len(cohort)}")
    usual = len(cohort) if norm in WHOLE else MATCHED_TOP_N if norm in MATCHED else TOP_N
    top_n = top_n or min(usual, top_c or len(cohort))
    share = 0 if cohort.log_quality is None else len(cohort) // cohort.log_quality.shape[1]
    top_c = top_c or min(max(4 * top_n, share), len(cohort))
    if top_n > top_c:
        raise InputError(f"top-n is {top_n} but only the top-c {top_c} entries are scored; lower top-n or raise top-c")
    return top_n, top_c


def _among_themselves(cohort: Items) -> Statistics:
    """Each cohort row's statistics against the rows of other speakers, or all other rows if speakers are unknown."""
    rows = np.arange(len(cohort))
    overlap = Overlap(rows, rows) if cohort.speakers is None else Overlap.of(cohort, cohort)
    return _Meeting(cohort.left, cohort.right, overlap, len(cohort)).statistics(rows, rows)


@dataclass(frozen=True)
class _Meeting:
    """How the items meet the cohort."""

    left: Floats
    right: Floats
    overlap: Overlap
    top_n: int
    selection: Selection | None = None
    #: Whether a side meets the rows chosen for the other side, rather than its own.
    crossed: bool = True
    #: Standardises each cohort row's scores first.
    z_norm: Statistics | None = None

    def statistics(self, side: Ints, other: Ints) -> Statistics:
        """The statistics of the items `side` in trials with the items `other`. Equal cases are worked out once."""
        rows, row_of = compact(side, len(self.left))
        alone = self.selection is None and (self.overlap.items == STRANGER).all()
        side, other, case_of = (rows, rows, row_of) if alone else self._cases(side, other)
        moments = np.empty((2, len(side)))

        def work(block: tuple[slice, Ints]) -> None:
            span, cases = block
            scores = self._scores(rows[span])
            if alone:
                moments[:, span] = top_moments(scores[:, :-1], self.top_n)
                return
            width = self.selection.size if self.selection else len(self.right)
            for part in spans(len(cases), max(GATHERED_SCORES // width, 1)):
                some = cases[part]
                met = self._met(scores, np.searchsorted(rows[span], side[some]), side[some], other[some])
                moments[:, some] = top_moments(met, self.top_n)

        blocks = members(compact(side, len(self.left))[1], row_blocks(len(rows), len(self.right)))
        list(map_blocks(work, blocks, description="Scoring the cohort"))
        return Statistics(moments[0, case_of], moments[1, case_of])

    def _cases(self, side: Ints, other: Ints) -> tuple[Ints, Ints, Ints | slice]:
        """One trial for each set that must have equal statistics, and the set of each trial."""
        kinds = self.overlap.items.astype(np.int64) + 1
        if self.selection and self.crossed:
            if len(self.selection.lists) == len(self.left):
                return side, other, slice(None)
            kinds = kinds * len(self.selection.lists) + self.selection.list_of
        _, examples, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
        cases, case_of = np.unique(side.astype(np.int64) * len(examples) + kind_of[other], return_inverse=True)
        return cases // len(examples), examples[cases % len(examples)], case_of

    def _scores(self, rows: Ints) -> Floats:
        """Scores against the cohort, -inf for an item's own speaker and in a last column that pads selections."""
        padded = np.empty((len(rows), len(self.right) + 1), np.float32)
        scores = np.matmul(self.left[rows], self.right.T, out=padded[:, :-1])
        if self.z_norm:
            scores[:] = self.z_norm.standardise(scores)
        self.overlap.hide_own(scores, rows, -np.inf)
        padded[:, -1] = -np.inf
        return padded

    def _met(self, scores: Floats, places: Ints, side: Ints, other: Ints) -> Floats:
        """For each case, the cohort scores that count, from row `places[i]` of `scores`."""
        if self.selection is None:
            met = scores[places, :-1]
            self.overlap.hide_own(met, other, -np.inf)
            return met
        chooser = other if self.crossed else side
        columns = self.selection.without(chooser, side, other, self.overlap)
        return scores.ravel().take(columns + (places * scores.shape[1])[:, None])


def top_moments(scores: Floats, top_n: int) -> tuple[Floats, Floats]:
    """The mean and deviation of the `top_n` highest finite scores of each row. Reorders `scores`."""
    if top_n < scores.shape[1]:
        scores.partition(-top_n, axis=1)
    top = scores[:, -top_n:].astype(np.float64)
    counts, hidden = np.full(len(top), top.shape[1]), np.isinf(top)
    if short := hidden.any():
        counts -= hidden.sum(axis=1)
        if counts.min() < 2:
            raise InputError("a trial has under 2 cohort entries besides its own speakers; add other speakers")
        top[hidden] = 0.0
    mean = np.einsum("ij->i", top) / counts
    top -= mean[:, None]
    if short:
        top[hidden] = 0.0
    return mean, np.maximum(np.sqrt(np.einsum("ij,ij->i", top, top) / counts), DEVIATION_FLOOR)
