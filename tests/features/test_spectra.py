import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from samevoice.features.front_end import FrontEnd
from samevoice.features.spectra import BLOCK_FRAMES, power_spectrogram


@given(
    st.sampled_from([8000, 16000]),
    st.floats(0.01, 0.128),
    st.sampled_from([0, 0.97, 1]),
    st.sampled_from([1, 2, 17, BLOCK_FRAMES + 1]),
    st.integers(0, 79),
)
def test_the_spectrum_is_the_fft_of_each_frame_prepared_by_itself(rate_hz, frame_s, preemphasis, n_frames, spare):
    front_end = FrontEnd(rate_hz, frame_s, preemphasis=preemphasis, high_hz=4000)
    length, hop = front_end.frame_length, rate_hz // 100
    samples = 3 + np.random.default_rng(spare).standard_normal(length + (n_frames - 1) * hop + spare, np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(np.float64), length)[::hop]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= preemphasis * np.column_stack([frames[:, 0], frames[:, :-1]])
    expected = np.abs(np.fft.rfft(frames * np.hamming(length), front_end.n_fft))
    # The rounding of a frame's mean goes into the first bin once for each sample.
    np.testing.assert_allclose(np.sqrt(power_spectrogram(samples, front_end)), expected, atol=3e-6 * length)
