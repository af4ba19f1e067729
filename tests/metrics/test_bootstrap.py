from dataclasses import asdict

import numpy as np
import pytest

from samevoice.errors import InputError
from samevoice.metrics.assessment import LabelledScores, assess
from samevoice.metrics.bootstrap import draw_speakers, resample_metrics
from samevoice.metrics.summary import evaluate
from samevoice.parallel import workers


def speaker_trials(seed, n, n_speakers=12, *, spread=1.0):
    """Scores on which each speaker has an effect of their own, as real speakers do."""
    rng = np.random.default_rng(seed)
    reference, labels = rng.integers(n_speakers, size=n), rng.random(n) < 0.4
    probe = np.where(labels, reference, (reference + rng.integers(1, n_speakers, size=n)) % n_speakers)
    effect = rng.normal(size=n_speakers) * spread
    return rng.normal(size=n) * 2 + np.where(labels, 2 + effect[reference], -2), labels, reference, probe


@pytest.mark.parametrize(
    ("n", "decimals", "tolerance"), [(400, 9, 1e-9), (400, 1, 1e-9), (400, 0, 1e-9), (20_000, 9, 5e-3)]
)
def test_reweighting_equals_repeating_the_trials(n, decimals, tolerance):
    scores, labels, reference, probe = speaker_trials(0, n)
    scores = scores.round(decimals)
    draws = draw_speakers(12, np.random.default_rng(1), resamples=20)
    values = resample_metrics(scores, labels, reference, probe, draws, p_target=0.1).values
    assert len(values) == 7
    for index, counts in enumerate(draws.T.astype(int)):
        repeats = counts[reference] * np.where(labels, 1, counts[probe])
        literal = asdict(evaluate(scores.repeat(repeats), labels.repeat(repeats), p_target=0.1))
        for name in values:
            assert values[name][index] == pytest.approx(literal[name], abs=tolerance), name


def test_intervals_cover_the_value_for_all_speakers():
    truth, covered = evaluate(*speaker_trials(0, 400_000, 20_000)[:2]), []
    for seed in range(1, 31):
        draws = draw_speakers(30, np.random.default_rng(seed), resamples=100)
        found = resample_metrics(*speaker_trials(seed, 3000, 30), draws).intervals()
        covered += [found[name][0] < getattr(truth, name) < found[name][1] for name in ("eer", "cllr")]
    assert np.mean(covered) > 0.8


def test_speakers_who_differ_widen_the_interval():
    draws = draw_speakers(12, np.random.default_rng(0), resamples=100)
    alike, unlike = (resample_metrics(*speaker_trials(0, 20_000, spread=s), draws).intervals()["eer"] for s in (0, 2))
    assert np.ptp(unlike) > 3 * np.ptp(alike)


def test_shared_resamples_show_a_difference_smaller_than_either_interval():
    scores, labels, *speakers = speaker_trials(0, 5000)
    systems = {
        "a": LabelledScores(scores, labels, speakers),
        "b": LabelledScores(scores + 0.1 * labels, labels, speakers),
    }
    assessment = assess(systems, resamples=100)
    (difference,) = assessment.differences
    assert difference.intervals["eer"][0] < difference.values["eer"] < difference.intervals["eer"][1] < 0
    assert -difference.values["eer"] < np.ptp(assessment.systems[0].intervals["eer"]) / 3
    for count in (1, 3):
        with workers(count):
            assert assess(systems, resamples=100) == assessment


def test_resamples_without_targets_are_left_out():
    scores, labels, reference, probe = speaker_trials(0, 1000)
    rows = ~labels | (reference == 0)
    draws = draw_speakers(12, np.random.default_rng(0), resamples=50)
    resampled = resample_metrics(scores[rows], labels[rows], reference[rows], probe[rows], draws)
    assert np.array_equal(np.isnan(resampled.values["eer"]), draws[0] == 0)
    assert np.isfinite(resampled.intervals()["eer"]).all()


def test_too_few_or_misnumbered_speakers_are_refused():
    with pytest.raises(InputError, match="at least 5"):
        draw_speakers(3, np.random.default_rng(0))
    with pytest.raises(InputError, match="numbered from 0 to 4"):
        resample_metrics(*speaker_trials(0, 100), draw_speakers(5, np.random.default_rng(0)))


def test_more_draws_than_memory_holds_are_refused_at_once():
    with pytest.raises(InputError, match="at most 100 resamples"):
        draw_speakers(10**7, np.random.default_rng(0))
