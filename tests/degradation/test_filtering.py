import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from samevoice.degradation.channel import change_speed
from samevoice.degradation.filtering import resample


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 300), st.integers(1, 5000))
def test_resampling_is_stuffing_filtering_and_thinning(up, down, n_taps, n_samples):
    rng = np.random.default_rng(n_samples)
    samples, taps = rng.standard_normal(n_samples, np.float32), rng.standard_normal(n_taps)
    stuffed = np.zeros(up * n_samples)
    stuffed[::up] = samples
    expected = np.convolve(stuffed, taps)[n_taps // 2 :][: len(stuffed) : down]
    np.testing.assert_allclose(resample(samples, taps, up=up, down=down), expected, atol=1e-4)


@pytest.mark.parametrize(("up", "down"), [(10, 9), (10, 11), (1, 1), (4, 1), (1, 4), (193, 199)])
def test_a_change_of_speed_is_scipys(up, down):
    samples = np.random.default_rng(0).standard_normal(20_000, np.float32)
    np.testing.assert_allclose(change_speed(samples, down / up), resample_poly(samples, up, down), atol=1e-5)
