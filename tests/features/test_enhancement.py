import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import stft
from scipy.special import i0

from samevoice.features import enhancement
from samevoice.features.enhancement import PRIOR_SNR, enhance, ml_gain, track_noise

TIMES_S = np.arange(4 * 16000 + 5) / 16000
HISS = (0.02 * np.random.default_rng(0).standard_normal(len(TIMES_S))).astype(np.float32)
SYLLABLES = (0.1 * np.sin(2 * np.pi * 440 * TIMES_S) * np.maximum(np.sin(2 * np.pi * 1.5 * TIMES_S), 0)).astype("f4")


def test_the_gain_has_its_worked_values():
    assert ml_gain(np.array([0, 1, 4 / 3, 1e12])) == pytest.approx([0.5, 0.5, 0.75, 1])


@given(st.floats(0, 1000))
def test_the_soft_decision_multiplies_by_the_probability_of_speech(snr):
    ratio = np.exp(-PRIOR_SNR) * i0(2 * np.sqrt(PRIOR_SNR * snr))
    snrs = np.array([snr, 1e30])
    assert ml_gain(snrs, soft_decision=True) / ml_gain(snrs) == pytest.approx([ratio / (1 + ratio), 1])


def test_the_tracker_is_unbiased_and_follows_a_step_in_the_noise():
    power = np.abs(stft(np.append(HISS, 10 * HISS), window="cosine", nperseg=512, boundary=None)[2].T[:, 1:-1]) ** 2
    for steady in (slice(50, 190), slice(310, 440)):
        assert track_noise(power)[steady].mean() == pytest.approx(power[steady].mean(), rel=0.05)


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize(("soft_decision", "least_db"), [(False, 2), (True, 4)])
def test_noise_is_turned_down_and_the_signal_is_kept(rate, soft_decision, least_db):
    clean, noise = SYLLABLES[:: 16000 // rate], HISS[:: 16000 // rate]
    enhanced = enhance(clean + noise, rate=rate, soft_decision=soft_decision)
    assert 20 * np.log10(noise.std() / np.std(enhanced - clean)) > least_db
    assert enhanced @ clean / (clean @ clean) == pytest.approx(1, abs=0.02)


def test_clean_audio_comes_through_sample_for_sample():
    np.testing.assert_allclose(enhance(SYLLABLES), SYLLABLES, atol=1e-5)


@pytest.mark.parametrize("gain", [1e-20, 0.1, 1e20])
def test_the_level_makes_no_difference(gain):
    np.testing.assert_allclose(enhance(gain * (SYLLABLES + HISS)) / gain, enhance(SYLLABLES + HISS), atol=1e-4)


def test_the_size_of_a_block_makes_no_difference(monkeypatch):
    whole = enhance(SYLLABLES + HISS)
    monkeypatch.setattr(enhancement, "BLOCK_FRAMES", 37)
    np.testing.assert_allclose(enhance(SYLLABLES + HISS), whole, atol=1e-6)


@pytest.mark.parametrize("samples", [HISS[:0], HISS[:1], HISS[:300], 0 * HISS, np.pad(HISS[:1], 30000)])
def test_short_or_silent_audio_keeps_its_length_and_stays_finite(samples):
    enhanced = enhance(samples, soft_decision=True)
    assert (enhanced.shape, enhanced.dtype) == (samples.shape, np.float32)
    assert enhanced @ enhanced <= 1.001 * (samples @ samples)
