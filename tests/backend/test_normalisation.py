from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from samevoice import Backend, InputError, evaluate, workers
from samevoice.backend.cohort import Items
from samevoice.backend.kernel import pair_scores
from samevoice.backend.normalisation import NORMS, WHOLE, score_trials, top_moments
from samevoice.backend.quality import QualityModel, symmetric_kl

TOP_N, TOP_C = 6, 15


def make(n, first_speaker, seed, known=True):
    rng = np.random.default_rng(seed)
    return Items.of(
        BACKEND,
        rng.normal(size=(n, 6)),
        log_quality=log_softmax(3 * rng.normal(size=(n, 3)), axis=1),
        conditions=rng.permutation(n) % 3,
        speakers=first_speaker + rng.integers(8, size=n) if known else None,
    )


BACKEND = Backend.fit(
    np.random.default_rng(0).normal(size=(90, 6)) + np.random.default_rng(1).normal(size=(30, 6)).repeat(3, axis=0),
    np.arange(90) // 3,
)


def sizes(norm):
    return {"top_n": None if norm in WHOLE else TOP_N, "top_c": TOP_C if norm == "quality" else None}


def literal(norm, items, cohort, r, p):
    """One trial, as the paper words it."""
    known = items.speakers is not None
    rows = [c for c in range(len(cohort)) if not known or cohort.speakers[c] not in items.speakers[[r, p]]]
    score = float(items.left[r] @ items.right[p])
    against = {
        "reference": {c: float(items.left[r] @ cohort.right[c]) for c in rows},
        "probe": {c: float(cohort.left[c] @ items.right[p]) for c in rows},
    }

    def standardised(side, own, other):
        chosen = rows
        if norm in ("oracle", "like"):
            chosen = [c for c in rows if cohort.conditions[c] == items.conditions[own if norm == "like" else other]]
        if norm == "quality":
            chosen = sorted(rows, key=symmetric_kl(items.log_quality, cohort.log_quality)[other].__getitem__)[:TOP_C]
        if norm == "as2":
            chosen = sorted(rows, key=against["probe" if side == "reference" else "reference"].get)[-TOP_N:]
        top = sorted(against[side][c] for c in chosen)[0 if norm in WHOLE else -TOP_N :]
        return (score - np.mean(top)) / np.std(top)

    z, t = standardised("reference", r, p), standardised("probe", p, r)
    if norm == "zt":
        normalised = []
        for c in rows:
            others = cohort.speakers != cohort.speakers[c] if known else np.arange(len(cohort)) != c
            impostors = cohort.right[others] @ cohort.left[c]
            normalised.append((against["probe"][c] - impostors.mean()) / impostors.std())
        return (z - np.mean(normalised)) / np.std(normalised)
    return {"z": z, "az": z, "t": t, "at": t}.get(norm, (z + t) / 2)


@pytest.mark.parametrize("known", [False, True], ids=["speakers unknown", "own speakers in the cohort"])
@pytest.mark.parametrize("norm", NORMS)
def test_every_norm_matches_its_literal_version(norm, known, monkeypatch):
    monkeypatch.setattr("samevoice.backend.kernel.BLOCK_SCORES", 1)
    monkeypatch.setattr("samevoice.backend.kernel.MAX_BLOCK_SCORES", 1)
    items, cohort = make(70, 3, 1, known), make(60, 0, 2, known)
    reference, probe = np.random.default_rng(3).integers(70, size=(2, 40))
    expected = [literal(norm, items, cohort, *pair) for pair in zip(reference, probe, strict=True)]
    found = score_trials(items, reference, probe, cohort=cohort, norm=norm, **sizes(norm)).scores
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@given(st.integers(2, 300), st.floats(-4, 4), st.sampled_from([np.float32, np.float64]), st.sampled_from([0, 6]))
def test_the_top_scores_are_found_whatever_their_signs(top_n, shift, dtype, digits):
    scores = (np.random.default_rng(top_n).normal(size=(4, 300)) + shift).round(digits).astype(dtype)  # ties and -0
    scores[0, :250] = -np.inf
    tops = [np.sort(row[np.isfinite(row)])[-top_n:].astype(float) for row in scores]
    mean, deviation = top_moments(scores, top_n)
    assert mean == pytest.approx([top.mean() for top in tops], abs=1e-12)
    assert deviation == pytest.approx([max(top.std(), 1e-6) for top in tops])


@pytest.mark.parametrize("norm", ["s", "as"])
def test_a_cohort_of_only_the_trials_two_speakers_is_refused(norm):
    items = replace(make(2, 0, 1), speakers=np.arange(2))
    cohort = replace(make(20, 0, 2), speakers=np.arange(20) % 2)
    with pytest.raises(InputError, match="under 2 cohort entries"):
        score_trials(items, [0], [1], cohort=cohort, norm=norm, **sizes(norm))


@pytest.mark.parametrize("norm", ["oracle", "quality"])
def test_a_cohort_that_own_speakers_deplete_uses_what_is_left(norm):
    items, cohort = make(9, 0, 1), make(18, 0, 2)
    found = score_trials(items, range(9), range(8, -1, -1), cohort=cohort, norm=norm, **sizes(norm)).scores
    np.testing.assert_allclose(found, [literal(norm, items, cohort, r, 8 - r) for r in range(9)], rtol=1e-3)


@pytest.mark.parametrize("norm", ["oracle", "quality"])
def test_the_reference_meets_the_cohort_that_resembles_the_probe(norm):
    def of(vectors, noisy):
        log_quality = np.log([[0.1, 0.9] if flag else [0.9, 0.1] for flag in noisy])
        return Items(np.float32(vectors), np.float32(vectors), log_quality, np.array(noisy))

    items, cohort = of([[1, 0], [0, 1]], [0, 1]), of([[1, 10], [3, 30], [5, 50], [9, 90]], [0, 0, 1, 1])
    result = score_trials(items, [0], [1], cohort=cohort, norm=norm, top_n=2, top_c=2 if norm == "quality" else None)
    assert (result.reference.mean[0], result.reference.deviation[0]) == (7, 2)
    assert (result.probe.mean[0], result.probe.deviation[0]) == (20, 10)
    assert result.scores[0] == (-7 / 2 - 20 / 10) / 2
    assert sorted(result.selection.rows(np.array([1]))[0]) == [2, 3]
    like = score_trials(items, [0], [1], cohort=cohort, norm="like", top_n=2)
    assert (like.reference.mean[0], like.probe.mean[0]) == (2, 70)


@pytest.mark.parametrize("norm", ["s", "as", "as2", "oracle", "quality"])
def test_neither_the_batch_nor_the_workers_nor_the_order_of_sides_matter(norm):
    items, options = make(40, 3, 1), {"cohort": make(60, 0, 2), "norm": norm, **sizes(norm)}
    with workers(3):
        everything = score_trials(items, *np.indices((40, 40)).reshape(2, -1), **options).scores.reshape(40, 40)
    np.testing.assert_allclose(everything, everything.T, atol=1e-3)
    two = Items(*(column[[5, 17]] for column in vars(items).values()))
    assert score_trials(two, [0], [1], **options).scores[0] == pytest.approx(everything[5, 17], abs=1e-3)


def test_matched_cohorts_undo_a_shift_that_the_condition_causes():
    rng, backend = np.random.default_rng(0), Backend.cosine()
    shifts = rng.normal(size=(4, 40)) * np.linspace(0, 1.5, 4)[:, None]

    def sample(n_speakers):
        speakers, conditions = np.indices((n_speakers, 8)).reshape(2, -1) % [[n_speakers], [4]]
        voices = rng.normal(size=(n_speakers, 40))[speakers]
        return voices + 0.7 * rng.normal(size=voices.shape) + shifts[conditions], speakers, conditions

    (tests, speakers, _), (others, _, conditions) = sample(20), sample(100)
    model = QualityModel.fit(others, conditions)
    items, cohort = (Items.of(backend, rows, log_quality=model.log_quality(rows)) for rows in (tests, others))
    reference, probe = np.triu_indices(len(tests), 1)
    plain, matched = (
        evaluate(
            score_trials(items, reference, probe, cohort=cohort, norm=norm).scores,
            speakers[reference] == speakers[probe],
        )
        for norm in ("as", "quality")
    )
    assert matched.eer < 0.5 * plain.eer


def test_cohort_vectors_may_have_any_length_and_be_all_alike():
    backend, rng = Backend.cosine(), np.random.default_rng(0)
    items, vectors = Items.of(backend, rng.normal(size=(2, 5))), rng.normal(size=(20, 5))
    stretched = np.float32(vectors * np.geomspace(1e-25, 1e25, 20)[:, None])
    usual, long, alike = (
        score_trials(items, [0], [1], cohort=Items.of(backend, rows), top_n=5).scores[0]
        for rows in (vectors, stretched, np.ones((20, 5)))
    )
    assert long == pytest.approx(usual, abs=1e-4)
    assert np.isfinite(alike)


@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 3000))
def test_sparse_and_dense_lists_give_the_entries_of_the_product(m, n, n_trials):
    rng = np.random.default_rng(m)
    left, right = rng.normal(size=(m, 3)), rng.normal(size=(n, 3))
    reference, probe = rng.integers(m, size=n_trials), rng.integers(n, size=n_trials)
    np.testing.assert_allclose(pair_scores(left, right, reference, probe), (left @ right.T)[reference, probe])


@pytest.mark.parametrize(
    ("options", "changes", "words"),
    [
        ({"top_n": 61}, {}, "top-n is 61 but the cohort has 60"),
        ({"top_n": 1}, {}, "choose 2 to 60"),
        ({"norm": "s", "top_n": 5}, {}, "whole cohort"),
        ({"top_c": 5}, {}, "top-c does not apply"),
        ({"norm": "quality", "top_n": 9, "top_c": 8}, {}, "lower top-n"),
        ({"norm": "x"}, {}, "choose from"),
        ({"norm": "quality"}, {"log_quality": None}, "quality vectors"),
        ({"norm": "oracle"}, {"conditions": np.full(60, 9)}, "no embedding of condition"),
        ({}, {"right": np.ones((60, 2))}, "dimensions"),
        ({}, {"speakers": np.full(60, make(4, 0, 1).speakers[0])}, "besides its own speakers"),
    ],
)
def test_a_cohort_that_cannot_serve_is_refused(options, changes, words):
    with pytest.raises(InputError, match=words):
        score_trials(make(4, 0, 1), [0], [1], cohort=replace(make(60, 0, 2), **changes), **options)


@pytest.mark.parametrize(("reference", "probe"), [([], []), ([0], [4]), ([-1], [0]), ([0.5], [0]), ([0, 1], [0])])
def test_bad_row_numbers_are_refused(reference, probe):
    with pytest.raises(InputError):
        score_trials(make(4, 0, 1), reference, probe)
