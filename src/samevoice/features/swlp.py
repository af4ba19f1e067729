"""Stabilised weighted linear prediction (SWLP): an all-pole spectrum that noise disturbs less than the FFT's.

The prediction error at each sample is weighted by the energy of the samples just before it, so the
fit follows the loud part of each pitch period, where the SNR is best (Nautsch et al. 2015, section 4.1).
The normal equations are not Toeplitz and differ for every frame, so the loops are compiled.
"""

import numpy as np
from scipy import fft

from samevoice.arrays import Floats
from samevoice.compiled import compiled
from samevoice.parallel import spans

#: Added to every weight, relative to the frame's mean square, so that the level changes nothing.
EPSILON = 1e-9
#: Added to the diagonal of the normal equations, relative to it, so that a pure tone still factorises.
LOADING = 1e-12
BLOCK_FRAMES = 64


def swlp_power(frames: Floats, *, order: int = 20, n_fft: int = 512) -> Floats:
    """The SWLP spectra (n, n_fft // 2 + 1) of windowed `frames` (n, length), each with the energy of `|rfft|^2`."""
    power = np.empty((len(frames), n_fft // 2 + 1), np.float32)
    # Each bin but the first and the Nyquist one stands for its negative frequency too.
    multiplicity = np.where(2 * np.arange(power.shape[1]) % n_fft, 2.0, 1.0)
    for rows in spans(len(frames), BLOCK_FRAMES):
        block = frames[rows].astype(np.float64, order="C")
        response = fft.rfft(inverse_filters(block, energy_weights(block, order)), n_fft)
        envelope = 1 / (response.real**2 + response.imag**2)
        gain = n_fft * np.einsum("ij,ij->i", block, block) / (envelope @ multiplicity)  # Parseval
        np.multiply(envelope, gain[:, None], out=power[rows])
    return power


@compiled
def energy_weights(frames: Floats, order: int) -> Floats:
    """`w[n] = eps + sum(x[n - i]^2 for i in 1..order)` over each frame padded with `order` zeros."""
    n_frames, length = frames.shape
    weights = np.empty((n_frames, length + order))
    for frame in range(n_frames):
        squares = frames[frame] ** 2
        energy = squares.sum()
        weights[frame] = EPSILON * energy / length if energy > 0 else 1.0
        for lag in range(1, order + 1):
            later = weights[frame, lag:]
            for n in range(length):
                later[n] += squares[n]
    return weights


@compiled
def inverse_filters(frames: Floats, weights: Floats) -> Floats:
    """`[1, -a_1, ..., -a_p]` for each of `frames` (n, length), given positive `weights` (n, length + p).

    With `y_0[n] = sqrt(w[n]) x[n]` and `y_j[n] = max(1, sqrt(w[n] / w[n-1])) y_(j-1)[n-1]`, the
    predictor solves `R[1:, 1:] a = R[1:, 0]` for `R = Y'Y`. The maximum is what keeps every pole
    inside the unit circle. A silent frame gets `a = 0`.
    """
    n_frames, length = frames.shape
    padded = weights.shape[1]
    order = padded - length
    size = (order + 3) // 3 * 3
    lagged, products = np.zeros((size, (padded + 31) // 32 * 32)), np.empty((size, size))
    root, growth = np.empty(padded), np.empty(padded - 1)
    filters = np.zeros((n_frames, order + 1))
    filters[:, 0] = 1
    for frame in range(n_frames):
        for n in range(padded):
            root[n] = np.sqrt(weights[frame, n])
        for n in range(padded - 1):
            growth[n] = max(1.0, root[n + 1] / root[n])
        for n in range(length):
            lagged[0, n] = root[n] * frames[frame, n]
        for j in range(1, order + 1):
            earlier, later = lagged[j - 1], lagged[j, 1:]
            for n in range(padded - 1):
                later[n] = growth[n] * earlier[n]
        _lower_products(lagged, products)
        if products[0, 0] > 0:
            _solve_in_place(products, filters[frame])
    return filters


@compiled
def _lower_products(rows: Floats, products: Floats) -> None:
    """The lower triangle of `rows @ rows.T`, three rows by three so that each value loaded serves three sums."""
    for i in range(0, len(rows), 3):
        for j in range(0, i + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for n in range(rows.shape[1]):
                a0, a1, a2 = rows[i, n], rows[i + 1, n], rows[i + 2, n]
                b0, b1, b2 = rows[j, n], rows[j + 1, n], rows[j + 2, n]
                s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
            products[i, j], products[i, j + 1], products[i, j + 2] = s00, s01, s02
            products[i + 1, j], products[i + 1, j + 1], products[i + 1, j + 2] = s10, s11, s12
            products[i + 2, j], products[i + 2, j + 1], products[i + 2, j + 2] = s20, s21, s22


@compiled
def _solve_in_place(products: Floats, taps: Floats) -> None:
    """Set `taps[1:]` to the solution of `R[1:, 1:] t = -R[1:, 0]`, by a Cholesky factor that overwrites R."""
    size = len(taps)
    for i in range(1, size):
        products[i, i] *= 1 + LOADING
        for j in range(1, i + 1):
            rest = products[i, j]
            for k in range(1, j):
                rest -= products[i, k] * products[j, k]
            products[i, j] = rest / products[j, j] if j < i else np.sqrt(rest)
        rest = -products[i, 0]
        for k in range(1, i):
            rest -= products[i, k] * taps[k]
        taps[i] = rest / products[i, i]
    for i in range(size - 1, 0, -1):
        taps[i] /= products[i, i]
        for k in range(1, i):
            taps[k] -= products[i, k] * taps[i]
