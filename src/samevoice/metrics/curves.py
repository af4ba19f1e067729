"""The points of the usual plots: at most a few thousand, however many trials there are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from samevoice.arrays import Floats
from samevoice.metrics.classes import sorted_classes
from samevoice.metrics.roc import Roc
from samevoice.metrics.summary import log_loss

_RANKS = 200
#: LLRs are pooled at this step for the cross-entropy, which moves it by about 1e-4 bits at most in practice.
_LLR_STEP = 0.01


@dataclass(frozen=True)
class ErrorRates:
    """The share of targets below each rising threshold, and of non-targets at or above it."""

    thresholds: Floats
    miss: Floats
    false_match: Floats


@dataclass(frozen=True)
class CrossEntropy:
    """Empirical cross-entropy in bits at each prior: of the LLRs, of their best calibration, and of LR = 1."""

    prior_log_odds: Floats
    actual: Floats
    minimum: Floats
    neutral: Floats


def error_rates(scores: ArrayLike, labels: ArrayLike) -> ErrorRates:
    """The points of the DET and Tippett plots, dense in the tails where those plots are stretched."""
    target, nontarget = sorted_classes(scores, labels)
    picked = np.concatenate([_spread(target), _spread(nontarget)])
    thresholds = np.union1d(picked, np.nextafter(picked, np.inf))  # both sides of each step
    roc = Roc.at(thresholds, target, nontarget)
    return ErrorRates(thresholds, roc.miss[1:-1], roc.false_match[1:-1])


def _spread(ordered: Floats) -> Floats:
    from_end = np.geomspace(1, len(ordered), _RANKS)
    ranks = np.concatenate([np.linspace(0, len(ordered) - 1, _RANKS), from_end - 1, len(ordered) - from_end])
    return ordered[ranks.round().astype(np.intp)]


def cross_entropy(llrs: ArrayLike, labels: ArrayLike, prior_log_odds: Floats) -> CrossEntropy:
    """The curves of the ECE plot. At log odds 0 they are Cllr, min Cllr and 1."""
    target, nontarget = sorted_classes(llrs, labels)
    roc, prior = Roc.of_sorted(target, nontarget), 1 / (1 + np.exp(-prior_log_odds))
    return CrossEntropy(
        prior_log_odds,
        actual=prior * _mean_loss(target, prior_log_odds) + (1 - prior) * _mean_loss(-nontarget, -prior_log_odds),
        minimum=np.array([roc.min_cross_entropy(log_odds) for log_odds in prior_log_odds]),
        neutral=prior * log_loss(prior_log_odds) + (1 - prior) * log_loss(-prior_log_odds),
    )


def _mean_loss(ordered: Floats, shifts: Floats) -> Floats:
    # Far from 0 the loss is a straight line, so one pool on each side is exact there.
    reach = 40 + np.abs(shifts).max()
    pools = (ordered.clip(-reach, reach) / _LLR_STEP).round()
    starts = np.flatnonzero(np.diff(pools, prepend=np.inf))
    counts = np.diff(starts, append=len(ordered))
    return log_loss(np.add.reduceat(ordered, starts) / counts + shifts[:, None]) @ counts / len(ordered)
