"""Which models a claimed speaker's likelihood is set against."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from samevoice.arrays import Floats, Ints
from samevoice.errors import InputError
from samevoice.mixtures.scores import ScoreRule


@dataclass(frozen=True)
class Rivals:
    """For each claimed speaker, a row of places among some scored models, of which the background model is the last."""

    others: Ints
    cohorts: Ints

    def of(self, rule: ScoreRule) -> Ints:
        if rule.form.against == "background":
            return np.full((len(self.others), 1), -1)
        return self.cohorts if rule.form.against == "cohort" else self.others


def speaker_distances(under_pool: Floats, of_pool: Floats, pool_own: Floats) -> Floats:
    """The symmetric cross-likelihood distance from each of n speakers a to each b of a pool of m, as (n, m).

    With l(a | b) the mean log likelihood of a's frames under b's model, it is l(a|a) - l(a|b) + l(b|b) - l(b|a).
    The arguments are l(a|b) and l(b|a), both (n, m), and l(b|b). The first term changes no order, and is left out.
    """
    return pool_own - of_pool - under_pool


def closest_speakers(distances: ArrayLike, size: int) -> Ints:
    """The `size` columns of least distance in each row, closest first. An infinite distance rules a speaker out."""
    table = np.asarray(distances)
    fewest = int(np.isfinite(table).sum(axis=1).min())
    if not 1 <= size <= fewest:
        raise InputError(f"a cohort of {size} cannot be chosen from {fewest} other speakers; add speakers or lower it")
    return np.argsort(table, axis=1, kind="stable")[:, :size]


def same_group_speakers(groups: ArrayLike, size: int, rng: np.random.Generator) -> Ints:
    """For each speaker, `size` others of the same group, at random: (n_speakers, size)."""
    labels = np.asarray(groups)
    allowed = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
    return closest_speakers(np.where(allowed, rng.random(allowed.shape), np.inf), size)


def trial_likelihoods(rule: ScoreRule, likelihoods: Floats, probes: Ints, columns: Ints) -> Floats:
    """What `rule` reads of `likelihoods` (n_probes, n_models, n_frames) for trials of `probes` (n,).

    With `columns` (n,) of claimed models it is the rule's first argument, and with (n, n_others) its second.
    """
    rows = probes if columns.ndim == 1 else probes[:, None]
    if rule.form.per_frame:
        return np.moveaxis(likelihoods[rows, columns], -1, 1)
    return likelihoods.mean(axis=-1, dtype=np.float64)[rows, columns]
