"""The E step of a large mixture, in which a frame belongs to a few components and the rest can be passed over."""

import numpy as np

from samevoice.arrays import Floats
from samevoice.compiled import compiled


@compiled
def add_strong(log_densities: Floats, tops: Floats, least: float, expanded: Floats, sums: Floats) -> float:
    """Add each row of `expanded`, weighted by its posteriors, to `sums`. Returns the frames' log likelihood.

    `log_densities` is (n_frames, n_components), and `tops` its rows' maxima. Those under `least` of that are dropped.
    """
    n_components, width = sums.shape
    strong, weights = np.empty(n_components + 1, np.uint32), np.empty(n_components, np.float32)
    log_likelihood = 0.0
    for frame in range(len(expanded)):
        row, values, top = log_densities[frame], expanded[frame], tops[frame]
        floor, count, total = np.float32(top + least), np.uint32(0), np.float32(0)
        for component in range(n_components):  # without a branch, which would often be mispredicted
            strong[count] = component
            count += np.uint32(row[component] >= floor)
        for place in range(count):
            weights[place] = np.exp(row[strong[place]] - top)
            total += weights[place]
        for place in range(count):
            weight, target = weights[place] / total, sums[strong[place]]
            for column in range(width):
                target[column] += weight * values[column]
        log_likelihood += top + np.log(total)
    return log_likelihood
