"""Linear filters that leave the output sample-aligned with the input."""

import numpy as np
from scipy import fft

from samevoice.arrays import Floats
from samevoice.audio.decode import RATE
from samevoice.parallel import spans

#: Taps of a designed filter: 16 ms, which resolves about 60 Hz.
N_TAPS = 257
#: The frequencies at which `design` takes a response.
DESIGN_HZ = np.linspace(0, RATE / 2, 513)
#: Samples transformed at once: few enough to stay in the cache.
CHUNK = 1 << 16


def design(gains: Floats) -> Floats:
    """Symmetric taps whose amplitude response follows `gains`, given at `DESIGN_HZ`."""
    return np.roll(fft.irfft(gains), N_TAPS // 2)[:N_TAPS] * np.hanning(N_TAPS)


def band_pass(low_hz: float, high_hz: float) -> Floats:
    """Taps that are flat within 0.5 dB from `low_hz` to `high_hz`, with the skirts of a telephone channel filter."""
    rise = 1 / np.sqrt(1 + (0.7 * low_hz / np.maximum(DESIGN_HZ, 1)) ** 8)  # Butterworth, 24 dB an octave
    fall = np.cos(np.clip((DESIGN_HZ - high_hz) / 500, 0, 1) * np.pi / 2) ** 2
    return design(rise * fall)


def apply_filter(samples: Floats, taps: Floats, *, origin: int | None = None) -> Floats:
    """Convolve by overlap-save and keep the length. Tap `origin`, by default the middle one, has no delay."""
    origin = len(taps) // 2 if origin is None else origin
    overlap = len(taps) - 1
    n_fft = max(2048, 1 << (2 * overlap).bit_length())
    step = n_fft - overlap
    n_blocks = max(-(-len(samples) // step), 1)
    padded = np.zeros(n_blocks * step + overlap, np.float32)
    padded[overlap - origin :][: len(samples)] = samples
    blocks = np.lib.stride_tricks.sliding_window_view(padded, n_fft)[::step]
    response = fft.rfft(taps.astype(np.float32), n_fft)
    filtered = np.empty((n_blocks, step), np.float32)
    for rows in spans(n_blocks, max(CHUNK // n_fft, 4)):
        filtered[rows] = fft.irfft(fft.rfft(blocks[rows]) * response, overwrite_x=True)[:, overlap:]
    return filtered.reshape(-1)[: len(samples)]
