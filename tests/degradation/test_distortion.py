import numpy as np
import pytest
from voices import talk

from samevoice.degradation.distortion import DISTORTIONS, distort, whispered

SPEECH = talk(1, 2)[:-7]


def envelope(samples):
    return samples[:30_400].reshape(-1, 800).std(axis=1)


@pytest.mark.parametrize("distortion", dict.fromkeys(DISTORTIONS))
def test_a_distortion_changes_the_sound_and_keeps_its_timing(distortion):
    changed = distortion(SPEECH, np.random.default_rng(3))
    assert len(changed) == len(SPEECH)
    assert abs(np.corrcoef(changed, SPEECH)[0, 1]) < 0.999
    assert np.corrcoef(envelope(changed), envelope(SPEECH))[0, 1] > 0.2
    assert np.isfinite(distortion(np.zeros(500, np.float32), np.random.default_rng(3))).all()


def test_a_whisper_has_no_pitch():
    def periodicity(samples):
        frames = samples[:30_400].reshape(-1, 800)
        correlations = np.fft.irfft(np.abs(np.fft.rfft(frames, 1600)) ** 2)
        return correlations[:, 100:200].max(axis=1).sum() / correlations[:, 0].sum()

    assert periodicity(whispered(SPEECH, np.random.default_rng(0))) < 0.65 * periodicity(SPEECH)


def test_one_seed_is_one_channel_for_every_speaker():
    for seed in range(8):
        whole, half = (distort(samples, np.random.default_rng(seed)) for samples in (SPEECH, SPEECH[:16_000]))
        assert np.corrcoef(whole[:12_000], half[:12_000])[0, 1] > 0.9
