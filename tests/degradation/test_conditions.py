import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samevoice.degradation.conditions import TABLE_1, Condition, cut, grid, speech_span
from samevoice.errors import InputError


@pytest.mark.parametrize(
    ("index", "label"),
    [
        (1, "5 s, clean"),
        (2, "10 s, clean"),
        (5, "full, clean"),
        (6, "5 s, ac 0 dB"),
        (10, "5 s, ac 20 dB"),
        (11, "10 s, ac 0 dB"),
        (30, "full, ac 20 dB"),
        (31, "5 s, crowd 0 dB"),
        (36, "10 s, crowd 0 dB"),
        (38, "10 s, crowd 10 dB"),
        (55, "full, crowd 20 dB"),
    ],
)
def test_conditions_have_the_indices_of_table_1(index, label):
    assert len(set(TABLE_1)) == 55
    assert TABLE_1[index - 1].label == label


def test_telephone_conditions_leave_the_other_indices_alone():
    plain = grid([3, None], [5])
    assert grid([3, None], [5], telephone=True) == (*plain, Condition(3, "telephone"), Condition(None, "telephone"))


@pytest.mark.parametrize("fields", [(5, "rain", 0), (5, "ac", None), (5, "clean", 10), (0, "clean"), (np.inf, "clean")])
def test_a_meaningless_condition_is_refused(fields):
    with pytest.raises(InputError):
        Condition(*fields)


@given(st.lists(st.booleans(), max_size=60), st.integers(1, 40), st.none() | st.integers(0, 99))
def test_a_span_holds_exactly_the_speech_asked_for_or_is_not_given(mask, n_frames, seed):
    speech = np.array(mask, bool)
    span = speech_span(speech, n_frames / 100, rng=None if seed is None else np.random.default_rng(seed))
    assert (span is None) == (speech.sum() < n_frames)
    if span is not None:
        assert speech[span].sum() == n_frames
        assert speech[span.stop - 1]
        assert span.start == 0 if seed is None else speech[span.start]


def test_random_spans_reach_both_ends():
    rng = np.random.default_rng(0)
    assert {speech_span(np.ones(5, bool), 0.03, rng=rng).start for _ in range(40)} == {0, 1, 2}


def test_a_cut_keeps_the_whole_window_of_its_last_frame():
    samples, speech = np.arange(400 + 9 * 160), np.arange(10) % 2 == 1
    assert np.array_equal(cut(samples, speech, 0.02), samples[: 400 + 3 * 160])
    assert np.array_equal(cut(samples, speech, None), samples)
    assert cut(samples, speech, 0.06) is None
