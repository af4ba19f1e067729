"""How large a likelihood ratio the validation data can support."""

import numpy as np
from numpy.typing import ArrayLike

from samevoice.arrays import Floats
from samevoice.metrics.classes import sorted_classes


def elub(llrs: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """The empirical lower and upper bounds on an LLR, in natural log (Vergeer et al. 2016).

    Between them, deciding by the LLRs costs no more than deciding without them at any threshold, even after one
    utterly misleading trial is added to each class. They are found exactly, not on a grid, and always enclose 0.
    """
    target, nontarget = sorted_classes(llrs, labels)
    return 0.0 - _upper_bound(-nontarget[::-1], -target[::-1]), _upper_bound(target, nontarget)


def _upper_bound(target: Floats, nontarget: Floats) -> float:
    """The first threshold t above 0 at which miss + exp(t) false_match exceeds 1, the cost of always rejecting."""
    starts = np.unique(np.concatenate([[0.0], target[target > 0], nontarget[nontarget > 0]]))
    # Both rates are constant from one score up to the next, so each such stretch has its own limit on t.
    hit = (len(target) - target.searchsorted(starts, "right")) / (len(target) + 1)
    false_match = (len(nontarget) - nontarget.searchsorted(starts, "right") + 1) / (len(nontarget) + 1)
    with np.errstate(divide="ignore"):
        limits = np.log(hit / false_match)
    first = np.argmax(limits < np.append(starts[1:], np.inf))
    return float(max(limits[first], starts[first]))
