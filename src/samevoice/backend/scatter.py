"""Statistics of labelled vectors, which add over blocks, and the covariances that follow from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from samevoice.arrays import Floats, Ints
from samevoice.parallel import map_blocks, spans
from samevoice.parallel.threads import serial_blas

BLOCK_ROWS = 1024
#: A column's variance within classes counts as at least this share of its whole variance.
WITHIN_FLOOR = 1e-4
#: A column whose deviation is under this share of its size holds only float32 rounding.
CONSTANT = 1e-6


def class_sums(vectors: Floats, classes: Ints) -> tuple[Ints, Ints, Floats]:
    """The classes that occur, in sorted order, with the number and the float64 sum of their rows."""
    order = np.argsort(classes, kind="stable")
    found, starts, counts = np.unique(classes[order], return_index=True, return_counts=True)
    sums = np.empty((len(found), vectors.shape[1]))
    for count in set(counts.tolist()):  # classes of one size are summed together: far faster than reduceat
        alike = counts == count
        sums[alike] = vectors[order[starts[alike, None] + np.arange(count)]].sum(axis=1, dtype=np.float64)
    return found, counts, sums


def class_means(vectors: Floats, classes: Ints) -> Floats:
    """The mean row of each class, in the classes' sorted order."""
    _, counts, sums = class_sums(vectors, classes)
    return sums / counts[:, None]


@dataclass(frozen=True)
class Scatter:
    """All that LDA, WCCN, PLDA and the quality model need to know about labelled vectors."""

    classes: Ints  #: (n_classes,), sorted
    counts: Ints  #: (n_classes,)
    sums: Floats  #: (n_classes, dim)
    within: Floats  #: (dim, dim): the sum of outer products of each row less its class's mean

    @classmethod
    def of(cls, vectors: Floats, classes: Ints, *, through: Callable[[Floats], Floats] = np.asarray) -> "Scatter":
        """The statistics of `through(vectors)` (n, dim), whose classes are the whole numbers `classes` (n,)."""
        order = np.argsort(classes, kind="stable")
        blocks = [order[span] for span in spans(len(order), BLOCK_ROWS)]
        parts = map_blocks(lambda rows: cls._of_block(through(vectors[rows]), classes[rows]), blocks)
        with serial_blas:
            return cls.joined(parts)

    @classmethod
    def _of_block(cls, vectors: Floats, classes: Ints) -> "Scatter":
        found, counts, sums = class_sums(vectors, classes)
        centred = (sums / counts[:, None])[np.searchsorted(found, classes)]
        np.subtract(vectors, centred, out=centred)
        return cls(found, counts, sums, centred.T @ centred)

    @classmethod
    def joined(cls, parts: Iterable["Scatter"]) -> "Scatter":
        """The statistics of the rows of all `parts`."""
        within, listed = np.zeros(()), []
        for part in parts:
            within = within + part.within
            listed.append((part.classes, part.counts, part.sums))
        classes, counts, sums = (np.concatenate(column) for column in zip(*listed, strict=True))
        del listed
        found, n_parts, totals = class_sums(sums, classes)
        which = np.searchsorted(found, classes)
        sizes = np.bincount(which, counts).astype(np.int64)
        # A class in several parts gains the scatter between their means (Chan, Golub and LeVeque's update).
        split = np.flatnonzero(n_parts[which] > 1)
        n = counts[split, None]
        gaps = (sums[split] / n - totals[which[split]] / sizes[which[split], None]) * np.sqrt(n)
        return cls(found, sizes, totals, within + gaps.T @ gaps)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def mean(self) -> Floats:
        return self.sums.sum(axis=0) / self.n_rows

    @property
    def means(self) -> Floats:
        return self.sums / self.counts[:, None]

    def between(self) -> Floats:
        """The covariance of the class means, each weighted by its number of rows."""
        weighted = (self.means - self.mean) * np.sqrt(self.counts / self.n_rows)[:, None]
        return weighted.T @ weighted

    def within_variances(self) -> Floats:
        """Each column's pooled variance within classes, floored; zero for a constant column."""
        variances = np.diag(self.within)
        whole = (variances + self.counts @ (self.means - self.mean) ** 2) / self.n_rows
        floored = np.maximum(variances / max(self.n_rows - len(self.counts), 1), WITHIN_FLOOR * whole)
        return np.where(whole > (CONSTANT * self.mean) ** 2, floored, 0.0)

    def whitening(self, shrinkage: float | None = None) -> Floats:
        """A (dim, n_varying) matrix that makes the pooled within-class covariance the identity.

        Constant columns are dropped. The correlations are multiplied by 1 - `shrinkage`, so the columns'
        scales do not matter. The default is the share of the squared correlations that sampling
        error alone would give, which is about 1 / degrees of freedom for each.
        """
        variances = self.within_variances()
        varying = np.flatnonzero(variances)
        deviations = np.sqrt(variances[varying])
        freedom = max(self.n_rows - len(self.counts), 1)
        correlations = self.within[np.ix_(varying, varying)] / freedom / np.outer(deviations, deviations)
        np.fill_diagonal(correlations, 0.0)
        if shrinkage is None:
            by_chance = len(varying) * (len(varying) - 1) / freedom
            shrinkage = by_chance / max(float(np.sum(correlations**2)), by_chance, 1e-300)
        values, axes = np.linalg.eigh(np.eye(len(varying)) + (1 - shrinkage) * correlations)
        matrix = np.zeros((len(variances), len(varying)))
        matrix[varying] = axes / np.sqrt(np.maximum(values, WITHIN_FLOOR)) / deviations[:, None]
        return matrix
