import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samevoice.errors import InputError
from samevoice.metrics.summary import evaluate
from samevoice.mixtures.scores import (
    FORMS,
    SCORE_NAMES,
    ScoreRule,
    accepts,
    likelihood_score,
    transformed_ratio,
    unnormalised_score,
)

log = math.log


def as_printed(name, p0, p, eps, alpha):
    """Eq. 2 to 12 on likelihoods. For S1, p[0] is the background model; for S6, both have an entry a frame."""
    b = len(p)

    def t8(value):
        return (-log(value)) ** -alpha

    return {
        "S1": lambda: log(p0) - log(p[0]),
        "S2": lambda: log(p0) - max(map(log, p)),
        "S3": lambda: log(p0) - log(sum(p) / b),
        "S4": lambda: log(p0) - log(p0 + sum(p)),
        "S5": lambda: log(p0) - sum(map(log, p)) / b,
        "S6": lambda: sum(log(p0[t]) - log(sum(p[t])) for t in range(b)) / b,
        "S7T": lambda: log(p0**alpha / sum(x**alpha for x in [p0, *p])),
        "S8T": lambda: log(t8(p0) / sum(map(t8, [p0, *p]))),
        "S1nc": lambda: log(p0) - log(p[0] + eps),
        "S2nc": lambda: log(p0) - max(log(x + eps) for x in p),
        "S3nc": lambda: log(p0) - log((sum(p) + eps) / (b + 1)),
        "S4nc": lambda: log(p0) - log(p0 + sum(p) + eps),
        "S5nc": lambda: log(p0) - (sum(map(log, p)) + log(eps)) / (b + 1),
        "S6nc": lambda: sum(log(p0[t]) - log(sum(p[t]) + eps) for t in range(b)) / b,
        "S7Tnc": lambda: log(p0**alpha / (sum(x**alpha for x in [p0, *p]) + eps**alpha)),
        "S8Tnc": lambda: log(t8(p0) / (sum(map(t8, [p0, *p])) + t8(eps))),
    }[name]()


def trials(name, rng, n=400, n_frames=6):
    """Log likelihoods of the shapes that `name` takes. The first half are targets."""
    form, targets = ScoreRule(name).form, np.arange(n) < n // 2
    shape = (n, n_frames) if form.per_frame else (n,)
    claimed = (rng.normal(-30, 2, shape).T + 2 * targets).T
    return claimed, rng.normal(-30, 2, (*shape, 1 if form.against == "background" else 5)), targets


def test_there_are_sixteen_scores():
    assert len(set(SCORE_NAMES)) == 16


@pytest.mark.parametrize("name", SCORE_NAMES)
@given(seed=st.integers(0, 999), log_epsilon=st.floats(-40, -20), alpha=st.floats(0.1, 8))
def test_each_score_is_its_equation(name, seed, log_epsilon, alpha):
    claimed, others, _ = trials(name, np.random.default_rng(seed), n=2)
    expected = [
        as_printed(name, np.exp(own).tolist(), np.exp(rest).tolist(), math.exp(log_epsilon), alpha)
        for own, rest in zip(claimed, others, strict=True)
    ]
    found = likelihood_score(name, claimed, others, log_epsilon=log_epsilon, alpha=alpha)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_epsilon_parts_the_two_utterances_of_section_3_1():
    claimed, others = np.log([0.07, 0.0000007]), np.log([[0.03], [0.0000003]])
    plain = np.exp(likelihood_score("S3", claimed, others))
    assert plain == pytest.approx([7 / 3, 7 / 3])
    assert accepts(plain, 2).tolist() == [True, True]
    assert accepts(np.exp(likelihood_score("S3nc", claimed, others, log_epsilon=log(0.01))), 1).tolist() == [
        True,
        False,
    ]
    # The printed figures leave out eq. 8's division by B + 1, and so are those of S1nc.
    printed = np.exp(likelihood_score("S1nc", claimed, others, log_epsilon=log(0.01)))
    assert printed == pytest.approx([1.75, 0.000069], rel=0.02)


def test_the_false_rejection_of_figure_1_is_mended_only_by_alpha_1_over_n():
    claimed, others = np.log(0.25), np.log([0.001, 0.2, 0.7])

    def over_the_mean(alpha):
        return np.exp(ScoreRule("S7T", alpha=alpha).log_odds(claimed, others))

    assert np.exp(likelihood_score("S3", claimed, others)) == pytest.approx(over_the_mean(1))
    assert over_the_mean(5) < over_the_mean(1) < 1 < over_the_mean(None)


def test_the_inverse_log_mends_it_too_at_the_likelihoods_of_speech():
    claimed, others = -70 + np.log(0.25), -70 + np.log([0.001, 0.2, 0.7])
    assert likelihood_score("S3", claimed, others) < 0 < ScoreRule("S8T").log_odds(claimed, others)
    assert ScoreRule("S8T").exponent == pytest.approx(1 / (1.05 - 1))


def test_s3_and_s4_have_the_same_eer():
    claimed, others, targets = trials("S3", np.random.default_rng(0))
    claimed[:20] += 60  # where S4 is within 1e-16 of its ceiling
    s3, s4 = (likelihood_score(name, claimed, others) for name in ("S3", "S4"))
    assert (np.argsort(s3) == np.argsort(s4)).all()
    assert 0 < evaluate(s3, targets).eer == evaluate(s4, targets).eer


@pytest.mark.parametrize("name", FORMS)
def test_a_vanishing_epsilon_gives_the_plain_ranking_except_in_s5(name):
    claimed, others, _ = trials(name, np.random.default_rng(1))
    plain = np.argsort(likelihood_score(name, claimed, others))
    faint, strong = (np.argsort(likelihood_score(f"{name}nc", claimed, others, log_epsilon=e)) for e in (-1e4, -28))
    assert (faint == plain).all() == (name != "S5")
    assert (faint == strong).all() == (name == "S5"), "epsilon only shifts S5nc"


@pytest.mark.parametrize("name", SCORE_NAMES)
def test_extreme_likelihoods_stay_finite_and_in_order(name):
    claimed, others, _ = trials(name, np.random.default_rng(2), n=1)
    scores = [likelihood_score(name, claimed - drop, others, log_epsilon=-50)[0] for drop in (0, 1e3, 1e8)]
    assert np.isfinite(scores).all()
    assert scores[0] > scores[1] > scores[2]
    assert np.isfinite(likelihood_score(name, claimed, others * 1e7, log_epsilon=-1e9)).all()


def test_s6_of_an_hour_is_that_of_its_repeated_minute():
    claimed, others, _ = trials("S6", np.random.default_rng(3), n=1, n_frames=6000)
    hour = np.tile(claimed, 60).astype(np.float32), np.tile(others, (1, 60, 1)).astype(np.float32)
    rule = ScoreRule("S6nc", -29)
    assert rule(*hour) == pytest.approx(rule(claimed, others), abs=1e-5)


def test_fitting_finds_an_epsilon_that_rejects_what_no_model_explains():
    claimed, others, targets = trials("S3", np.random.default_rng(4))
    claimed[-100:] -= 14
    others[-100:] -= 20
    rule = ScoreRule("S3nc").fitted(claimed, others, targets)
    assert rule.log_epsilon > -44
    assert evaluate(rule(claimed, others), targets).eer < 0.6 * evaluate(ScoreRule("S3")(claimed, others), targets).eer
    assert ScoreRule("S3nc", -99).fitted(claimed, others, targets).log_epsilon == -99


def test_fitting_raises_alpha_where_only_the_best_rival_tells():
    rng, targets = np.random.default_rng(5), np.arange(400) < 200
    others = -30 - rng.exponential(rng.uniform(0.1, 20, (400, 1)), (400, 5)) * [0, 1, 1, 1, 1]
    claimed = -30 + rng.normal(targets, 0.4)
    assert ScoreRule("S7T").fitted(claimed, others, targets, fit_alpha=True).alpha > 1


def test_eq_9_the_unnormalised_score_and_a_tie():
    assert transformed_ratio(-2.0, -8.0, "power", alpha=0.5) == pytest.approx(3)
    assert transformed_ratio(-2.0, -8.0, "inverse log", alpha=3) == pytest.approx(log(2**-3 / 8**-3))
    assert unnormalised_score([[-1, -3]]).tolist() == [-2]
    assert accepts([1.0, 1.5], 1.0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "claimed", "others", "cause"),
    [
        ("S9", [-1], [[-2]], "choose from S1"),
        ("S3nc", [-1], [[-2]], "needs log_epsilon"),
        ("S8T", [1], [[-2]], "below 0"),
        ("S3", [-1, -1], [-2, -2], "one more axis"),
        ("S6", -1, [-2], "one for the frames"),
        ("S3", [np.nan], [[-2]], "not all finite"),
        ("S3", [-1], [[]], "empty"),
    ],
)
def test_bad_input_is_refused(name, claimed, others, cause):
    with pytest.raises(InputError, match=cause):
        likelihood_score(name, claimed, others)
