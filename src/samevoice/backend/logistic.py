"""Prior-weighted logistic regression by Newton's method, on every product of two sets of columns."""

import numpy as np

from samevoice.arrays import Floats
from samevoice.metrics.roc import effective_log_odds
from samevoice.parallel import map_blocks, spans

#: Values of the design matrix built at a time. The whole matrix is never held.
BLOCK_VALUES = 1 << 17
MAX_PASSES = 100
#: A step that expects to gain less than this, on a cost that starts at 1, is the last: it leaves about the square.
TOLERANCE = 1e-8
#: A list with more trials than this starts from the fit to a sample of them, and then needs few passes.
SAMPLE_ABOVE = 200_000
#: One trial in this many is sampled: a prime, so that a list that alternates its classes gives both.
STRIDE = 13


def products(s: Floats, f: Floats, weights: Floats) -> Floats:
    """`sum(weights[j, k] * s[i, j] * f[i, k])` for each row i."""
    blocks = spans(len(s), BLOCK_VALUES // f.shape[1])
    return np.concatenate([np.einsum("ij,ij->i", s[span], f[span] @ weights.T) for span in blocks])


def fit_logistic(
    s: Floats, f: Floats, as_target: Floats, as_nontarget: Floats, p_target: float, penalties: Floats
) -> Floats:
    """The weights, shaped like `penalties`, for which `products(s, f, weights)` are the best log-likelihood ratios.

    `as_target` and `as_nontarget` (n,) each sum to 1 and give a trial's share of that class. The cost is the
    cross-entropy at the prior `p_target` over the prior's entropy, plus `penalties * weights^2 / 2`.
    An infinite penalty holds a weight at zero.
    """
    free = np.isfinite(penalties.ravel())
    ridge = np.where(free, penalties.ravel(), 0.0)
    log_odds = effective_log_odds(p_target)
    entropy = -p_target * np.log(p_target) - (1 - p_target) * np.log1p(-p_target)
    positive, negative = as_target * (p_target / entropy), as_nontarget * ((1 - p_target) / entropy)
    blocks = spans(len(s), max(BLOCK_VALUES // len(ridge), 1024))

    def block_terms(span: slice, weights: Floats) -> tuple[float, Floats, Floats]:
        measures, scores, mass = f[span].T.astype(np.float64, order="C"), s[span].T, positive[span] + negative[span]
        design = (scores[:, None] * measures).reshape(len(weights), -1)
        z = weights @ design + log_odds
        small = np.exp(-np.minimum(np.abs(z), 600.0))
        cost = mass @ np.log1p(small) + positive[span] @ np.maximum(-z, 0) + negative[span] @ np.maximum(z, 0)
        gradient = design @ (mass * np.where(z > 0, 1.0, small) / (1 + small) - positive[span])
        design *= np.sqrt(mass * np.maximum(small, 1e-30)) / (1 + small)
        return float(cost), gradient, design @ design.T

    def terms(weights: Floats) -> tuple[float, Floats, Floats]:
        cost, gradient, hessian = 0.5 * float(ridge @ weights**2), ridge * weights, np.diag(ridge)
        for part in map_blocks(block_terms, blocks, weights):
            cost, gradient, hessian = cost + part[0], gradient + part[1], hessian + part[2]
        return cost, gradient, hessian

    weights: Floats = np.zeros(len(ridge))
    targets, nontargets = as_target[::STRIDE], as_nontarget[::STRIDE]
    if len(s) > SAMPLE_ABOVE and min(np.count_nonzero(targets), np.count_nonzero(nontargets)) > 10 * len(ridge):
        shares = targets / targets.sum(), nontargets / nontargets.sum()
        weights = fit_logistic(s[::STRIDE], f[::STRIDE], *shares, p_target, penalties).ravel()
    best, step = np.inf, np.zeros(len(ridge))
    for _ in range(MAX_PASSES):
        cost, gradient, hessian = terms(weights - step)
        if cost > best:
            step /= 2
            continue
        best, weights = cost, weights - step
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if gradient @ step < TOLERANCE:
            return (weights - step).reshape(penalties.shape)
    return weights.reshape(penalties.shape)
