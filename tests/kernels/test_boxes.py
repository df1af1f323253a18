"""The simulated chances of boxes, against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skgrowth._kernels import estep, instruction_sets
from skgrowth._model.scale import half_t_mean

COVARIANCE = np.array([[1.0, 0.6, -0.3], [0.6, 2.0, 0.2], [-0.3, 0.2, 0.5]])
BOX = np.array([[-np.inf, 0.3], [-0.5, 1.0], [0.5, 2.5]])

pytestmark = pytest.mark.parametrize("instruction_set", instruction_sets())


def log_chance(instruction_set, box, covariance, *shape):
    uniform = stats.qmc.Sobol(2 + len(box), seed=0).random(2**14).T[None].copy()
    vectors = estep(instruction_set).Boxes(covariance[None], uniform, *shape)
    return vectors.log_chances(box[None, None]).item()


def test_a_normal_vector(instruction_set):
    expected = stats.multivariate_normal(cov=COVARIANCE, seed=0).cdf(BOX[:, 1], lower_limit=BOX[:, 0])
    assert_allclose(log_chance(instruction_set, BOX, COVARIANCE), np.log(expected), atol=1e-3)


@pytest.mark.parametrize("ends", [(40, 41), (-np.inf, -300), (-9, np.inf), (1, 1 + 1e-6)])
def test_a_side_that_is_far_or_narrow_keeps_its_digits(instruction_set, ends):
    low, high = sorted(np.negative(ends)) if sum(ends) > 0 else ends
    expected = stats.norm.logcdf(high) + np.log(-np.expm1(stats.norm.logcdf(low) - stats.norm.logcdf(high)))
    assert_allclose(log_chance(instruction_set, np.array([ends], float), np.eye(1)), expected, rtol=1e-9, atol=1e-12)


def test_a_skew_t_vector_against_its_own_draws(instruction_set):
    rng, n, tail, skews = np.random.default_rng(0), 2_000_000, np.array([0.2]), np.array([1.5, -0.5, 0.7])
    kappa, root_w = half_t_mean(tail), np.sqrt(rng.gamma(2.5, 0.4, (n, 1)))
    normal = rng.multivariate_normal(np.zeros(3), COVARIANCE, n)
    drawn = skews * (np.abs(rng.standard_normal((n, 1))) / root_w - kappa) + normal / root_w
    expected = ((drawn > BOX[:, 0]) & (drawn < BOX[:, 1])).all(axis=1).mean()
    found = log_chance(instruction_set, BOX, COVARIANCE, skews[None], tail, kappa)
    assert_allclose(found, np.log(expected), atol=4 / np.sqrt(n * expected))
