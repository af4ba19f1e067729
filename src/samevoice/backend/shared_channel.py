"""Evidence that two recordings went through the same severe channel, which raises a stranger's score.

A severe channel adds an offset to the vectors of all who speak through it. Along the axes where such vectors vary more
than ordinary ones, ordinary vectors are N(0, I) and the offset is N(0, psi): PLDA, with the channel as the speaker.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from samevoice.arrays import Bools, Floats, Ints
from samevoice.backend.kernel import pair_scores

MOST_AXES = 40
#: How far the correlations of the severe and of the ordinary vectors are shrunk.
SHRINKAGES = (0.1, 0.3)
FEWEST_ROWS = 100


@dataclass(frozen=True)
class SharedChannel:
    mean: Floats
    axes: Floats
    psi: Floats

    @classmethod
    def fit(cls, vectors: Floats, severe: Bools) -> Self | None:
        """From `vectors` (n, dim) and which of them had a severe channel. `None` if either kind is too rare."""
        if min(severe.sum(), (~severe).sum()) < FEWEST_ROWS:
            return None
        mean = vectors[~severe].mean(axis=0, dtype=np.float64)
        wide, usual = (
            _second_moment(vectors[rows] - mean, share)
            for rows, share in zip((severe, ~severe), SHRINKAGES, strict=True)
        )
        whiten = np.linalg.inv(np.linalg.cholesky(usual)).T
        variances, axes = np.linalg.eigh(whiten.T @ wide @ whiten)
        return cls(mean, (whiten @ axes)[:, -MOST_AXES:], np.maximum(variances[-MOST_AXES:] - 1, 0.01))

    def place(self, vectors: Floats) -> Floats:
        return ((vectors - self.mean) @ self.axes).astype(np.float32)

    def evidence(self, first: Floats, second: Floats, reference: Ints, probe: Ints) -> Floats:
        """For each pair of placed vectors, log(1 + LR) of one shared offset against none or one of its own for each."""
        shared, alone = self.psi / (1 + 2 * self.psi), self.psi / (1 + self.psi)

        def own(placed: Floats) -> Floats:
            squares = np.square(placed, dtype=np.float64)
            return 0.5 * squares @ shared - np.logaddexp(0, 0.5 * (squares @ alone - np.log1p(self.psi).sum()))

        cross = pair_scores(first * shared, second.astype(np.float64), reference, probe)
        return np.logaddexp(0, cross + own(first)[reference] + own(second)[probe] - 0.5 * np.log1p(2 * self.psi).sum())


def _second_moment(rows: Floats, shrinkage: float) -> Floats:
    moment = rows.T @ rows / len(rows)
    return (1 - shrinkage) * moment + np.diag(shrinkage * moment.diagonal() + 1e-9)
