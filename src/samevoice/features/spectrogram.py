"""A recording's spectrum over time, small enough to draw, and the bandwidth that it shows."""

import numpy as np

from samevoice.arrays import Floats
from samevoice.audio.decode import RATE
from samevoice.features.front_end import FRAMES_PER_S, FrontEnd
from samevoice.features.spectra import power_spectrogram
from samevoice.parallel import spans

#: This window leaks far less than Hamming's into an empty band.
_VIEW = FrontEnd(window="povey")
BINS_HZ = np.fft.rfftfreq(_VIEW.n_fft, 1 / RATE)
#: After pre-emphasis, speech has no stretch of its long-term spectrum this far under the telephone band's mean.
EMPTY_DB = 35.0
#: A running median removes peaks up to this wide.
_TONE_BINS = 10
_BLOCK_FRAMES = 6000


def pooled_spectrogram(samples: Floats, n_columns: int = 800) -> Floats:
    """Pre-emphasised power at `BINS_HZ`, averaged over runs of frames so that there are at most `n_columns` rows."""
    hop, peak = RATE // FRAMES_PER_S, float(np.abs(samples).max()) or 1.0
    n_frames = 1 + (len(samples) - _VIEW.frame_length) // hop
    run, rows = -(-n_frames // n_columns), []
    for block in spans(n_frames // run * run, max(_BLOCK_FRAMES // run, 1) * run):
        power = power_spectrogram(
            samples[block.start * hop : (block.stop - 1) * hop + _VIEW.frame_length] / peak, _VIEW
        )
        rows.append(power.reshape(-1, run, len(BINS_HZ)).mean(axis=1))
    return np.concatenate(rows)


def bandwidth_hz(spectrogram: Floats) -> float:
    """The highest frequency, to 100 Hz, that is not empty. A narrow tone above the band does not count."""
    spectrum = spectrogram.mean(axis=0, dtype=np.float64)
    padded = np.pad(spectrum, _TONE_BINS, "reflect")
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(padded, 2 * _TONE_BINS + 1), axis=1)
    level = smooth[slice(*BINS_HZ.searchsorted([300, 3400]))].mean()
    return round(float(BINS_HZ[smooth >= level * 10 ** (-EMPTY_DB / 10)].max()), -2)
