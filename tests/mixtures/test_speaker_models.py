import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from samevoice.errors import InputError
from samevoice.mixtures.codebook import Codebook
from samevoice.mixtures.cohorts import closest_speakers, same_group_speakers, speaker_distances
from samevoice.mixtures.gmm import Gmm
from samevoice.mixtures.scores import SCORE_NAMES, ScoreRule
from samevoice.mixtures.speaker_models import Background, ModelSettings, SpeakerModels

CENTRES = np.array([[-9.0, -3, 0], [-3, 6, 1], [4, -6, -1], [10, 3, 0]])
KINDS = [ModelSettings(model, 4, adapt) for model in ("gmm", "vq") for adapt in (False, True)]


def speech(shift, rng, n=800):
    return (CENTRES[rng.integers(4, size=n)] + shift + rng.normal(0, 0.7, (n, 3))).astype(np.float32)


def random_mixture(kind, rng, size=5):
    return kind(rng.dirichlet(np.ones(size)), rng.normal(0, 2, (size, 3)), rng.uniform(0.5, 2, (size, 3)))


def log_densities(gmm, frames):
    return norm.logpdf(frames[:, None], gmm.means, np.sqrt(gmm.variances)).sum(axis=2) + np.log(gmm.weights)


def test_stacked_gmms_give_each_ones_density_across_blocks():
    rng = np.random.default_rng(0)
    mixtures, frames = [random_mixture(Gmm, rng) for _ in range(40)], rng.normal(0, 3, (1100, 3))
    expected, models = (
        np.array([logsumexp(log_densities(m, frames), axis=1) for m in mixtures]),
        SpeakerModels.of(mixtures),
    )
    np.testing.assert_allclose(models.frame_log_likelihoods(frames), expected, atol=1e-4)
    np.testing.assert_allclose(models.frame_log_likelihoods(frames, np.array([7, 2])), expected[[7, 2]], atol=1e-4)
    np.testing.assert_allclose(models.log_likelihoods([frames]), [expected.mean(axis=1)], atol=1e-4)


def test_a_codebooks_log_likelihood_is_minus_its_distortion():
    rng = np.random.default_rng(1)
    books, frames = [random_mixture(Codebook, rng) for _ in range(3)], rng.normal(0, 3, (50, 3))
    expected = [-((frames[:, None] - book.means) ** 2).sum(axis=2).min(axis=1) for book in books]
    np.testing.assert_allclose(SpeakerModels.of(books).frame_log_likelihoods(frames), expected, atol=1e-4)


@pytest.mark.parametrize("kind", [Gmm, Codebook])
def test_training_finds_planted_centres_and_never_worsens(kind):
    frames = speech(0, np.random.default_rng(2))
    fitted = kind.fit(frames, 4)
    assert type(fitted) is kind
    np.testing.assert_allclose(fitted.means[np.argsort(fitted.means[:, 0])], CENTRES, atol=0.2)
    model, objectives = random_mixture(kind, np.random.default_rng(3)), []
    for _ in range(8):
        model, objective = model.improved(frames, np.full(3, 0.01))
        objectives.append(objective)
    assert np.diff(objectives).min() > -1e-4
    assert objectives[-1] > objectives[0]


def test_map_moves_each_mean_by_its_share_of_the_evidence():
    rng = np.random.default_rng(4)
    gmm, frames = random_mixture(Gmm, rng), rng.normal(1, 2, (60, 3))
    joint = log_densities(gmm, frames)
    posteriors = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    counts = posteriors.sum(axis=0)[:, None]
    share = counts / (counts + 10)
    adapted = gmm.adapted(frames, relevance=10)
    np.testing.assert_allclose(
        adapted.means, share * posteriors.T @ frames / counts + (1 - share) * gmm.means, atol=1e-4
    )
    assert adapted.variances is gmm.variances


@pytest.mark.parametrize("settings", KINDS)
def test_each_speaker_fits_their_own_model_best_at_any_feature_scale(settings):
    def likelihoods(scale):
        rng = np.random.default_rng(5)
        enrolled, probes = ([speech(shift, rng) * scale for shift in (-0.8, 0, 0.8)] for _ in range(2))
        return Background.fit(np.concatenate(enrolled), settings).speaker_models(enrolled).log_likelihoods(probes)

    assert likelihoods(1).argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(likelihoods(np.array([1 / 64, 1, 32], np.float32)), likelihoods(1), atol=1e-2)


@pytest.mark.parametrize("settings", KINDS)
def test_every_score_is_finite_on_silence_and_on_an_hour(settings):
    """A model of constant frames is as narrow as one can be, so this is also the test that S8's l < 0 holds."""
    rng, silence = np.random.default_rng(6), np.zeros((100, 3), np.float32)
    for heard in (speech(0, rng), silence):
        models = Background.fit(heard, settings).speaker_models([silence, speech(0, rng), speech(1, rng)])
        frames = models.frame_log_likelihoods(silence)
        assert frames.max() < 0
        for rule in (ScoreRule(name, -20) for name in SCORE_NAMES):
            values = frames if rule.form.per_frame else frames.mean(axis=1)
            assert np.isfinite(rule(values[0], values[1:].T))
    minute = speech(0, rng, 6000)
    np.testing.assert_allclose(*models.log_likelihoods([np.tile(minute, (60, 1)), minute]), rtol=1e-5)


@pytest.mark.parametrize("model", ["gmm", "vq"])
def test_too_few_frames_are_refused_unless_the_model_may_shrink(model):
    rng = np.random.default_rng(7)
    heard, few = speech(0, rng), speech(0, rng, 60)
    large, small = (Background.fit(heard, ModelSettings(model, size)) for size in (16, 3))
    with pytest.raises(InputError, match="60 frames of speech are too few for 16 components"):
        large.speaker_models([few])
    shrunk = large.speaker_models([few], shrink=True).log_likelihoods([heard])
    assert shrunk == pytest.approx(small.speaker_models([few]).log_likelihoods([heard]), abs=1e-4)


@pytest.mark.parametrize("frames", [np.zeros((0, 3)), np.zeros((5, 2)), np.zeros(3), np.full((5, 3), np.nan)])
def test_bad_frames_are_refused(frames):
    with pytest.raises(InputError, match="frames"):
        SpeakerModels.of([random_mixture(Gmm, np.random.default_rng(8))]).log_likelihoods([frames])


def test_the_closest_speakers_are_those_of_the_symmetric_distance():
    crossed = np.random.default_rng(9).normal(-30, 1, (8, 8))
    literal = np.array(
        [[crossed[a, a] - crossed[a, b] + crossed[b, b] - crossed[b, a] for b in range(8)] for a in range(8)]
    )
    distances = speaker_distances(crossed, crossed.T, np.diag(crossed))
    for table in (literal, distances):
        np.fill_diagonal(table, np.inf)
    assert (closest_speakers(distances, 5) == np.argsort(literal, axis=1)[:, :5]).all()
    with pytest.raises(InputError, match="a cohort of 8 cannot be chosen from 7 other speakers"):
        closest_speakers(distances, 8)


def test_a_same_group_cohort_holds_others_of_that_group():
    groups, rng = np.array(list("fmfmfmfmf")), np.random.default_rng(10)
    cohorts = same_group_speakers(groups, 3, rng)
    assert (groups[cohorts] == groups[:, None]).all()
    assert all(len({speaker, *cohort}) == 4 for speaker, cohort in enumerate(cohorts))
    with pytest.raises(InputError, match="cohort of 4"):
        same_group_speakers(groups, 4, rng)


@pytest.mark.parametrize("settings", [ModelSettings("gmm", 4), ModelSettings("gmm", 8), ModelSettings("vq", 4)])
def test_a_borrowed_background_describes_the_same_speech(settings):
    frames = speech(0, np.random.default_rng(11), 4000)
    borrowed, own = Background.like(Gmm.fit(frames, 4), settings), Background.fit(frames, settings)
    assert borrowed.model.log_likelihoods([frames]) == pytest.approx(own.model.log_likelihoods([frames]), rel=0.03)
