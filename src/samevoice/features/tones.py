"""Take steady tones out of band powers. The harmonics of a loud buzz pass for a voice, which strangers then share."""

from functools import cache

import numpy as np

from samevoice.arrays import Floats, Ints

#: A band's floor is this quantile of its power over time, read from every few frames.
FLOOR_QUANTILE, FRAME_STEP = 1 / 8, 3
#: A tone is a peak in the floor, narrower than this share of the bands, that stands over twice its surroundings.
WIDEST_SHARE, USUAL_PEAK = 1 / 9, 2.0
#: A tone's mean power lies above its low quantile by about this factor.
OVERSUBTRACTION = 1.3


def without_tones(mel: Floats) -> Floats:
    """`mel` (n_frames, n_bands) less its tones. A smooth floor, such as that of hiss or babble, stays as it is."""
    sample = np.sort(mel[::FRAME_STEP].T, axis=1)
    floor = sample[:, int(FLOOR_QUANTILE * sample.shape[1])]
    tones = np.maximum(floor - USUAL_PEAK * _without_peaks(floor), 0)
    if not tones.any():
        return mel
    # What is left between a tone's beats must not fall far below the neighbouring bands.
    least_share = 0.5 - 0.5 * tones / np.maximum(floor, np.finfo(np.float32).tiny)
    return np.maximum(mel - OVERSUBTRACTION * tones, mel * least_share)


def _without_peaks(values: Floats) -> Floats:
    """A morphological opening: the least value in each window, then the greatest of those."""
    padded, plain = _windows(len(values))
    return values[padded].min(axis=0)[plain].max(axis=0)


@cache
def _windows(n_bands: int) -> tuple[Ints, Ints]:
    """A column of places for each window. The first ones reach past both ends, so that a slope there is no peak."""
    half = max(int(WIDEST_SHARE * n_bands) // 2, 1)
    offsets = np.arange(2 * half + 1)[:, None]
    return np.clip(offsets + np.arange(-2 * half, n_bands), 0, n_bands - 1), offsets + np.arange(n_bands)
