import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from samevoice import InputError
from samevoice.backend.hotelling import hotelling


def test_in_one_dimension_it_is_students_test():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9, 1)), rng.normal(0.7, size=(14, 1))
    student, result = stats.ttest_ind(x[:, 0], y[:, 0]), hotelling([x, y])
    assert result.t2[0, 1] == pytest.approx(student.statistic**2)
    assert result.p_f[0, 1] == pytest.approx(student.pvalue)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(5, 30), st.integers(5, 30))
def test_it_agrees_with_scipy_along_fishers_direction(seed, dim, n_x, n_y):
    """t2 is the square of Student's t for the projection that least squares finds."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n_x, dim)), rng.normal(0.5, size=(n_y, dim))
    design = np.column_stack([np.ones(n_x + n_y), np.vstack([x, y])])
    direction = np.linalg.lstsq(design, np.arange(n_x + n_y) < n_x)[0][1:]
    t2, freedom = stats.ttest_ind(x @ direction, y @ direction).statistic ** 2, n_x + n_y - dim - 1
    result = hotelling([x, y])
    assert result.t2 == pytest.approx(np.array([[0, t2], [t2, 0]]))
    assert result.p_chi2[0, 1] == pytest.approx(stats.chi2.sf(t2, dim))
    assert result.p_f[1, 0] == pytest.approx(stats.f.sf(t2 * freedom / dim / (n_x + n_y - 2), dim, freedom))


def test_on_small_pools_only_the_f_form_keeps_its_error_rate():
    result, pairs = hotelling(list(np.random.default_rng(0).normal(size=(60, 15, 20)))), np.triu_indices(60, 1)
    assert np.mean(result.p_f[pairs] < 0.05) == pytest.approx(0.05, abs=0.025)
    assert np.mean(result.p_chi2[pairs] < 0.05) > 0.5


def test_tiny_p_values_survive_where_one_minus_the_distribution_is_zero():
    rng = np.random.default_rng(0)
    result = hotelling([rng.normal(size=(100, 3)), rng.normal(1.2, size=(100, 3))])
    assert 1 - stats.chi2.cdf(result.t2[0, 1], 3) == 0 < result.p_chi2[0, 1] < 1e-30
    assert result.p_chi2[0, 0] == result.p_f[1, 1] == 1


@pytest.mark.parametrize(
    ("pools", "words"),
    [
        ([np.eye(3)], "at least two"),
        ([np.eye(5)[:3], np.eye(5)[2:]], "at least 7"),
        ([np.ones((5, 2)), np.zeros((5, 2))], "do not vary"),
        ([np.eye(3), np.eye(4)], "dimensions"),
    ],
)
def test_pools_that_cannot_be_tested_are_refused(pools, words):
    with pytest.raises(InputError, match=words):
        hotelling(pools)
