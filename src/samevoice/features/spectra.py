"""Samples to band powers, a block of frames at a time."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided

from samevoice.arrays import Floats
from samevoice.features.front_end import FRAMES_PER_S, FrontEnd
from samevoice.parallel import spans

#: Fixed wide bands that speech detection and the quality measures read, whatever the front end.
SURVEY_EDGES_HZ = (50, 250, 500, 1000, 1500, 2000, 2750, 3400, 4300, 5500, 7000)
#: Small enough that a block's frames and spectra stay in the processor's cache.
BLOCK_FRAMES = 192


def band_powers(samples: Floats, front_end: FrontEnd) -> tuple[Floats, Floats]:
    """Mel band powers (n_frames, n_bands) and survey band powers (n_frames, 10) of `samples` at the front end's rate.

    The survey always comes from the plain spectrum of the samples as given.
    """
    weights = _band_weights(front_end)
    powers = _powers(samples, front_end, weights)
    mel, survey = powers[:, : front_end.n_bands], powers[:, front_end.n_bands :]
    if front_end.enhancement != "none":
        from samevoice.features.enhancement import enhance

        samples = enhance(samples, rate=front_end.rate_hz, soft_decision=front_end.enhancement == "ml-stsa-soft")
    if front_end.spectrum == "swlp":
        from samevoice.features.swlp import swlp_power

        for rows, frames in _windowed(samples, front_end):
            spectra = swlp_power(frames[:, : front_end.frame_length], order=front_end.swlp_order, n_fft=front_end.n_fft)
            mel[rows] = spectra @ weights[:, : front_end.n_bands]
    elif front_end.enhancement != "none":
        mel = _powers(samples, front_end, weights[:, : front_end.n_bands])
    return mel, survey


def power_spectrogram(samples: Floats, front_end: FrontEnd) -> Floats:
    """The plain power spectrum of each frame, (n_frames, n_fft / 2 + 1)."""
    return _powers(samples, front_end, np.eye(front_end.n_fft // 2 + 1, dtype=np.float32))


def band_centres_hz(front_end: FrontEnd) -> Floats:
    """The middle of each mel band."""
    triangles = _band_weights(front_end)[:, : front_end.n_bands]
    return np.fft.rfftfreq(front_end.n_fft, 1 / front_end.rate_hz) @ triangles / triangles.sum(axis=0)


def _powers(samples: Floats, front_end: FrontEnd, weights: Floats) -> Floats:
    powers = np.empty((_frame_count(samples, front_end), weights.shape[1]), np.float32)
    for rows, frames in _windowed(samples, front_end):
        parts = scipy.fft.rfft(frames).view(np.float32)
        np.square(parts, out=parts)
        np.matmul(parts[:, 0::2] + parts[:, 1::2], weights, out=powers[rows])
    return powers


def _frame_count(samples: Floats, front_end: FrontEnd) -> int:
    return max(0, 1 + (len(samples) - front_end.frame_length) // (front_end.rate_hz // FRAMES_PER_S))


def _windowed(samples: Floats, front_end: FrontEnd) -> Iterator[tuple[slice, Floats]]:
    """Blocks of frames with the mean removed, pre-emphasised, windowed and padded. Each block overwrites the last.

    Frames overlap, so the signal is pre-emphasised once. That turns a frame's mean m into (1 - preemphasis) m, and
    leaves only the first sample, which Kaldi takes as its own predecessor, to be put right.
    """
    length, hop = front_end.frame_length, front_end.rate_hz // FRAMES_PER_S
    window, emphasis = _window(front_end), np.float32(front_end.preemphasis)
    mean_weights = np.full(length, (1 - emphasis) / length, np.float32)
    padded = np.zeros((BLOCK_FRAMES, front_end.n_fft), np.float32)
    scratch = np.empty((BLOCK_FRAMES, length), np.float32)
    for rows in spans(_frame_count(samples, front_end), BLOCK_FRAMES):
        count = rows.stop - rows.start
        piece = np.ascontiguousarray(samples[rows.start * hop : (rows.stop - 1) * hop + length], np.float32)
        emphasised = np.empty_like(piece)
        np.subtract(piece[1:], emphasis * piece[:-1], out=emphasised[1:])
        emphasised[0] = 0
        shape, strides = (count, length), (hop * piece.itemsize, piece.itemsize)
        offsets = np.einsum("ij,j->i", as_strided(piece, shape, strides), mean_weights)
        frames = np.subtract(as_strided(emphasised, shape, strides), offsets[:, None], out=scratch[:count])
        frames[:, 0] = (1 - emphasis) * piece[: count * hop : hop] - offsets
        np.multiply(frames, window, out=padded[:count, :length])
        yield rows, padded[:count]


@cache
def _window(front_end: FrontEnd) -> Floats:
    length = front_end.frame_length
    return (np.hamming(length) if front_end.window == "hamming" else np.hanning(length) ** 0.85).astype(np.float32)


@cache
def _band_weights(front_end: FrontEnd) -> Floats:
    """(n_bins, n_bands + 10): triangles that are linear in mel, then the survey's rectangles."""
    hz = np.fft.rfftfreq(front_end.n_fft, 1 / front_end.rate_hz)[:, None]
    mel, (low, high) = np.log1p(hz / 700), np.log1p(np.array([front_end.low_hz, front_end.high_hz]) / 700)
    step = (high - low) / (front_end.n_bands + 1)
    triangles = np.maximum(0, 1 - np.abs((mel - low) / step - np.arange(1, front_end.n_bands + 1)))
    edges = np.array(SURVEY_EDGES_HZ)
    return np.hstack([triangles, (edges[:-1] <= hz) & (hz < edges[1:])]).astype(np.float32)
