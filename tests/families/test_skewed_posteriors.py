"""Predictions for subjects whose history, such as a run of zeros, leaves a skewed posterior."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from integration import covariance_of, normal_grid
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import skgrowth as sg
from skgrowth import families, inference
from skgrowth.families._base import as_normals

pytestmark = pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
TIMES, N_SEEN = np.arange(6), 3


def floored_log_density(y, eta):
    return np.where(y > 0, stats.norm.logpdf(y, eta), stats.norm.logcdf(-eta))


#: The family; a draw, the log-density and the mean, given the linear predictor; and its SD between subjects.
KINDS = {
    "binary": (
        "bernoulli",
        lambda eta, rng: rng.binomial(1, expit(eta)),
        lambda y, eta: stats.bernoulli.logpmf(y, expit(eta)),
        expit,
        3.0,
    ),
    "probit": (
        families.Bernoulli(link="probit"),
        lambda eta, rng: rng.binomial(1, stats.norm.cdf(eta)),
        lambda y, eta: stats.norm.logcdf((2 * y - 1) * eta),
        stats.norm.cdf,
        1.5,
    ),
    "count": (
        "poisson",
        lambda eta, rng: rng.poisson(np.exp(eta)),
        lambda y, eta: stats.poisson.logpmf(y, np.exp(eta)),
        np.exp,
        2.0,
    ),
    "floored": (
        families.CensoredNormal(0),
        lambda eta, rng: np.maximum(rng.normal(eta), 0),
        floored_log_density,
        lambda eta: eta * stats.norm.cdf(eta) + stats.norm.pdf(eta),
        1.5,
    ),
}


def study(kind, n_classes):
    family, draw, *_, sd = KINDS[kind]
    rng = np.random.default_rng(0)
    slopes = rng.normal(0.8 * rng.integers(n_classes, size=(500, 1)), 0.2)
    X = pd.DataFrame(draw(rng.normal(-1, sd, (500, 1)) + slopes * TIMES, rng) * 1.0).add_prefix("y_")
    fixed = {"var(residual)": 1.0} if kind == "floored" else None
    model = sg.LGMMClassifier(n_classes, outcome="y", family=family, fixed=fixed, random_state=0).fit(X)
    histories = X[X.iloc[:, :N_SEEN].sum(axis=1) < 5].drop_duplicates(list(X)[:N_SEEN])[:20]
    return model, histories.assign(**dict.fromkeys(list(X)[N_SEEN:], np.nan))


def exact_curves(kind, model, histories):
    _, _, log_density, mean, _ = KINDS[kind]
    estimates = model.parameters(None)["estimate"]
    effects, log_weights = normal_grid(covariance_of(estimates, ["intercept", "linear"]), 121)
    lines = estimates.filter(regex="^(intercept|linear)").to_numpy().reshape(2, -1).T
    eta = (lines[:, None] + effects).reshape(-1, 2) @ np.vander(TIMES, 2, increasing=True).T
    log_prior = np.add.outer(np.log(model.weights_), log_weights - logsumexp(log_weights)).ravel()
    seen = log_density(histories.to_numpy()[:, None, :N_SEEN], eta[:, :N_SEEN]).sum(axis=2)
    return softmax(log_prior + seen, axis=1) @ mean(eta)


@pytest.mark.parametrize("n_classes", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_curves_and_forecasts_are_the_posterior_means(kind, n_classes):
    model, histories = study(kind, n_classes)
    exact = exact_curves(kind, model, histories)
    assert_allclose(model.predict_trajectory(histories), exact, rtol=0.03)
    assert_allclose(model.predict_trajectory(histories, times=TIMES), exact, rtol=0.03)
    assert_allclose(inference.forecast(model, histories)["estimate"], exact[:, N_SEEN:].ravel(), rtol=0.03)


@given(st.floats(-5, 5), st.floats(0.01, 50), st.floats(-1.1, 1.1))
def test_two_normals_have_the_cumulants_asked_for(mean, variance, skewness):
    third = skewness * variance**1.5
    means, variances = np.array(as_normals(*map(np.asarray, (mean, variance, third)))).T
    gaps = means - mean
    found = gaps.mean(), (gaps**2 + variances).mean(), (gaps**3 + 3 * gaps * variances).mean()
    assert_allclose(found, [0, variance, third], atol=1e-9)
    assert (variances > 0).all()
