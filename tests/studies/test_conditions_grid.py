import numpy as np
import pytest
from voices import talk

from samevoice.degradation.conditions import TABLE_1, Condition
from samevoice.degradation.noise import Noise
from samevoice.features.front_end import FrontEnd
from samevoice.studies.conditions.grid import analyse_grid


@pytest.fixture(scope="module")
def noises():
    hiss = np.random.default_rng(0).standard_normal(16000).astype(np.float32)
    return {"ac": [Noise.from_samples(hiss)], "crowd": [Noise.from_samples(talk(9, 2))]}  # shorter than the speech


@pytest.fixture(scope="module")
def analysed(noises):
    return dict(analyse_grid(talk(0, 15), noises, FrontEnd(), [0]))


def test_a_recording_joins_only_the_conditions_that_it_can_fill(analysed):
    assert set(analysed) == {condition for condition in TABLE_1 if condition.duration_s in (5, 10, None)}


def test_the_papers_labels_give_every_noise_the_same_seconds_of_speech(analysed):
    for condition, (_, copied) in analysed.items():
        if condition.duration_s:
            assert len(copied.frames) == 100 * condition.duration_s
            assert np.exp(copied.measures[0]) == pytest.approx(condition.duration_s)


def test_real_detection_hears_the_noise(analysed):
    detected, copied = analysed[Condition(10, "ac", 0)]
    assert len(detected.speech) == len(copied.speech)
    assert (detected.speech != copied.speech).mean() > 0.02
    ranges = [analysed[Condition(10, "ac", snr_db)][0].measures[1] for snr_db in (0, 5, 10, 15, 20)]
    assert ranges == sorted(set(ranges))


@pytest.mark.parametrize("samples", [np.zeros(48000, np.float32), talk(0, 0.5), np.zeros(0, np.float32)])
def test_silence_and_scraps_join_no_condition(noises, samples):
    assert list(analyse_grid(samples, noises, FrontEnd(), [0])) == []


def test_where_the_detector_finds_nothing_every_frame_is_used(noises, monkeypatch):
    monkeypatch.setattr("samevoice.studies.conditions.grid.SNRS_DB", (-40.0,))
    detected, _ = dict(analyse_grid(talk(0, 3), noises, FrontEnd(), [0]))[Condition(None, "ac", -40)]
    assert len(detected.frames) == len(detected.speech) > 290
