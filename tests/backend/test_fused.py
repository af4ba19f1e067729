import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats

from samevoice.backend.fused import FusedBackend
from samevoice.backend.model import Backend
from samevoice.backend.quantised import Quantised, restored

RNG = np.random.default_rng(0)
SPEAKERS = np.repeat(np.arange(30), 6)
VECTORS = 2 * RNG.standard_normal((30, 11))[SPEAKERS] + RNG.standard_normal((180, 11))
COLUMNS = slice(0, 4), slice(4, 11)


@pytest.mark.parametrize("models", [None, SPEAKERS[:12]])
@pytest.mark.parametrize("adapted", [False, True])
def test_a_fused_score_is_the_sum_of_the_parts(models, adapted):
    parts = [Backend.fit(VECTORS[:, columns], SPEAKERS) for columns in COLUMNS]
    fused = FusedBackend(tuple(parts))
    if adapted:
        fused = fused.adapt(2 * VECTORS + 1)
        parts = [part.adapt(2 * VECTORS[:, columns] + 1) for part, columns in zip(parts, COLUMNS, strict=True)]
    alone = [
        part.score(VECTORS[:12, columns], VECTORS[:, columns], models=models)
        for part, columns in zip(parts, COLUMNS, strict=True)
    ]
    np.testing.assert_allclose(fused.score(VECTORS[:12], VECTORS, models=models), sum(alone), atol=1e-3)
    left, right = fused.factors(VECTORS)
    np.testing.assert_allclose(left @ right.T, fused.score(VECTORS, VECTORS), atol=1e-3)


@given(arrays(np.float32, (3, 5), elements=floats(-1e6, 1e6, width=32)))
def test_a_quantised_value_is_within_half_a_step_of_its_row(matrix):
    error = np.abs(restored(Quantised.of(matrix)) - matrix)
    assert (error <= np.abs(matrix).max(axis=1, keepdims=True) / 253 + 1e-30).all()
