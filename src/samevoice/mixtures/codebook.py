"""Vector quantisation: a mixture in which each frame belongs wholly to its nearest mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samevoice.arrays import Floats
from samevoice.mixtures.gmm import Gmm


def pick_nearest(log_densities: Floats) -> tuple[Floats, Floats]:
    """Turn (..., n_vectors, n_frames) into ones for each frame's nearest vectors and zeros for the rest, in place.

    Returns how many tie for each frame, and minus their distortion.
    """
    top = log_densities.max(axis=-2, keepdims=True)
    log_densities[...] = log_densities == top
    return log_densities.sum(axis=-2), top[..., 0, :]


@dataclass(frozen=True)
class Codebook(Gmm):
    """The code vectors are `means`, and minus a frame's squared distance to the nearest stands for its log likelihood.

    `fit` is then the algorithm of Linde, Buzo and Gray. The weights and variances only steer its splitting.
    """

    share = staticmethod(pick_nearest)

    @cached_property
    def coefficients(self) -> Floats:
        means = self.means
        return np.column_stack([-(means**2).sum(axis=1), 2 * means, -np.ones_like(means)]).astype(np.float32)
