import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from samevoice.features.swlp import EPSILON, energy_weights, inverse_filters, swlp_power

RESONANCE = [1, -2 * 0.98 * np.cos(2 * np.pi * 40 / 512), 0.98**2]


def vowels(seed, count=3, length=400):
    """Windowed pulses through a resonance at bin 40 of 512."""
    rng = np.random.default_rng(seed)
    pulses = np.arange(length) % rng.integers(50, 150, (count, 1)) == 5
    return lfilter([1], RESONANCE, pulses + 0.02 * rng.standard_normal((count, length))) * np.hamming(length)


def literal_filter(frame, order, stabilised=True):
    x = np.pad(frame, (0, order))
    eps = EPSILON * np.mean(frame**2)
    w = np.array([eps + np.sum(x[max(n - order, 0) : n] ** 2) for n in range(len(x))])
    y = np.zeros((len(x), order + 1))
    y[:, 0] = np.sqrt(w) * x
    for j in range(1, order + 1):
        for n in range(1, len(x)):
            y[n, j] = max(float(stabilised), np.sqrt(w[n] / w[n - 1])) * y[n - 1, j - 1]
    r = y.T @ y
    return np.append(1, -np.linalg.solve(r[1:, 1:], r[1:, 0]))


def largest_pole(taps):
    return np.abs(np.roots(taps)).max()


@given(st.integers(0, 999), st.integers(1, 24), st.integers(30, 200))
def test_spectra_follow_the_equations(seed, order, length):
    frames = vowels(seed, 1, length)
    envelope = np.abs(np.fft.fft(literal_filter(frames[0], order), 256)) ** -2
    expected = envelope / envelope.sum() * np.sum(np.abs(np.fft.fft(frames[0], 256)) ** 2)
    np.testing.assert_allclose(swlp_power(frames, order=order, n_fft=256)[0], expected[:129], rtol=1e-4)


@given(st.integers(0, 999), st.integers(1, 30))
def test_constant_weights_give_autocorrelation_linear_prediction(seed, order):
    frames = vowels(seed)
    for frame, taps in zip(frames, inverse_filters(frames, np.full((3, 400 + order), 7.0)), strict=True):
        lags = np.correlate(frame, frame, "full")[399:][: order + 1]
        np.testing.assert_allclose(-taps[1:], solve_toeplitz(lags[:-1], lags[1:]), atol=1e-6)


@given(st.integers(0, 999), st.integers(1, 30), st.floats(0, 4))
def test_every_pole_lies_inside_the_unit_circle(seed, order, spikiness):
    frames = vowels(seed) * np.random.default_rng(seed).lognormal(0, spikiness, (3, 400))
    assert max(map(largest_pole, inverse_filters(frames, energy_weights(frames, order)))) < 1


def test_stabilising_mends_frames_on_which_plain_weighted_prediction_is_unstable():
    frames = np.sin(np.arange(60) * np.linspace(0.05, 1, 30)[:, None]) * np.hanning(60)
    assert max(largest_pole(literal_filter(frame, 4, stabilised=False)) for frame in frames) > 1
    assert max(map(largest_pole, inverse_filters(frames, energy_weights(frames, 4)))) < 1


def test_the_peak_lies_on_the_resonance_whatever_the_level_or_the_other_frames():
    frames = vowels(0, count=150).astype(np.float32)
    power = swlp_power(frames)
    assert np.abs(power.argmax(axis=1) - 40).max() <= 2
    np.testing.assert_allclose(swlp_power(frames[-3:] / 2**20) * 2.0**40, power[-3:], rtol=1e-5)


@pytest.mark.parametrize(
    "frame",
    [np.zeros(400), np.ones(400), np.eye(400)[0], np.eye(400)[-1], np.sin(np.arange(400)) * np.hanning(400) ** 4],
)
def test_silence_clicks_and_pure_tones_stay_finite_and_keep_their_energy(frame):
    power = swlp_power(frame[None])[0]
    assert (2 * power.sum() - power[0] - power[-1]) / 512 == pytest.approx(frame @ frame, rel=1e-4)
