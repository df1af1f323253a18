"""The ends of forecast intervals, against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import skgrowth as sg
from skgrowth.families._base import Latent
from skgrowth.inference._quantiles import mixture_quantile

RNG = np.random.default_rng(0)
WEIGHTS = RNG.dirichlet([0.3] * 3, 200)


def distribution(family, Y):
    return sg.GBTMRegressor(1, family=family).fit(Y).fit_results_.model.process().distribution


def latent(means, variances):
    zeros = np.zeros(means.shape)
    return Latent(means, variances, np.empty((*means.shape, 0)), zeros, zeros + 1, zeros)


@pytest.mark.parametrize("level", [0.001, 0.025, 0.5, 0.975])
def test_normal_classes_that_lie_far_apart(level):
    means, spreads = RNG.normal(0, 30, WEIGHTS.shape), RNG.lognormal(0, 1.5, WEIGHTS.shape)
    found = mixture_quantile(
        level, distribution("gaussian", RNG.normal(size=(50, 4))), WEIGHTS, latent(means, spreads**2)
    )
    expected = [
        optimize.brentq(lambda y, w=w, m=m, s=s: w @ stats.norm.cdf(y, m, s) - level, -1e5, 1e5)
        for w, m, s in zip(WEIGHTS, means, spreads, strict=True)
    ]
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("level", [0.025, 0.975])
def test_counts(level):
    logs, counts = RNG.normal(1, 2, WEIGHTS.shape), np.arange(20_000)
    found = mixture_quantile(level, distribution("poisson", RNG.poisson(2, (50, 4))), WEIGHTS, latent(logs, 0 * logs))
    below = np.einsum("nk,nkc->nc", WEIGHTS, stats.poisson.cdf(counts, np.exp(logs)[..., None]))
    assert_array_equal(found, (below < level).sum(axis=1))
