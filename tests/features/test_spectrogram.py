import numpy as np
import pytest

from samevoice.degradation.filtering import apply_filter, band_pass
from samevoice.features.spectrogram import BINS_HZ, bandwidth_hz, pooled_spectrogram

RATE = 16000


def test_a_long_recording_is_pooled_with_each_sound_in_its_place():
    time_s = np.arange(130 * RATE) / RATE
    tones = np.sin(2 * np.pi * np.where(time_s < 65, 1000, 3000) * time_s).astype(np.float32)
    loudest_hz = BINS_HZ[pooled_spectrogram(np.array_split(tones, 7), 13_000, 100).argmax(axis=1)]
    assert 95 <= len(loudest_hz) <= 100
    assert set(loudest_hz[:49]) == {1000}
    assert set(loudest_hz[51:]) == {3000}


def test_blocks_of_any_size_and_level_give_the_spectrogram_of_the_whole():
    samples = (np.random.default_rng(0).standard_normal(RATE) * np.geomspace(1e-3, 1, RATE)).astype(np.float32)
    whole, in_blocks = (pooled_spectrogram(np.array_split(samples, count), 98, 20) for count in (1, 131))
    assert in_blocks == pytest.approx(whole, rel=1e-2)


@pytest.mark.parametrize("high_hz", [2000, 3400, 5000])
def test_the_bandwidth_is_the_filters_whatever_the_level_or_a_whistle(high_hz):
    noise = apply_filter(np.random.default_rng(0).standard_normal(2 * RATE), band_pass(100, high_hz))
    whistle = 0.02 * np.sin(2 * np.pi * 7000 * np.arange(len(noise)) / RATE)
    assert bandwidth_hz(pooled_spectrogram([(1e-20 * (noise + whistle)).astype(np.float32)], 200)) == pytest.approx(
        high_hz + 450, abs=100
    )
