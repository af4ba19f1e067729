import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samevoice.gallery.open_set import open_set
from samevoice.gallery.shortlist import N_SAMPLED, sampled_ranks

UNBOUNDED = math.inf


def test_posteriors_follow_bayes_rule_by_hand():
    # Priors 1/4, 1/4 and 1/2 for unknown; LRs 30, 8 and 1. The joint terms are 7.5, 2 and 0.5.
    enrolled, shares = open_set(np.log([30, 8]), np.ones(2), UNBOUNDED, 0.0)
    assert enrolled * shares == pytest.approx([0.75, 0.2])


def test_the_same_ratio_means_less_in_a_larger_gallery():
    def posterior(size):
        enrolled, shares = open_set(np.array([math.log(1000), -50]), np.array([1, size - 1]), UNBOUNDED, 0.0)
        return enrolled * shares[0]

    assert [posterior(10), posterior(1000), posterior(100_000)] == pytest.approx([100 / 101, 1 / 2, 1 / 101])


def test_the_bound_limits_the_claim_but_not_the_ranking():
    enrolled, shares = open_set(np.array([900.0, 20.0]), np.ones(2), math.log(9), 0.0)
    assert enrolled == pytest.approx(0.9)
    assert shares == pytest.approx([1, 0])


@given(st.integers(1, 10**6), st.integers(1, 500))
def test_sampled_ranks_stand_for_everyone_once(total, n_best):
    ranks, weights = sampled_ranks(total, n_best)
    best = min(total, n_best)
    assert weights.sum() == total
    assert ranks[:best].tolist() == list(range(best))
    assert (np.diff(ranks) > 0).all()
    assert ranks[-1] < total
    assert len(ranks) <= n_best + N_SAMPLED


def test_the_sample_gives_nearly_the_posterior_of_scoring_everyone():
    llrs = -np.sort(-np.random.default_rng(0).normal(-4.5, 3, 100_000))
    ranks, weights = sampled_ranks(len(llrs), 32)
    exact, sampled = open_set(llrs, np.ones(len(llrs)), UNBOUNDED, 0.0), open_set(llrs[ranks], weights, UNBOUNDED, 0.0)
    assert sampled[0] == pytest.approx(exact[0], abs=0.01)
    assert sampled[1][0] == pytest.approx(exact[1][0], rel=0.03)
