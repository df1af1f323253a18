"""Random effects so large that a subject's answers are all but certain, which gives their posterior steep edges."""

import warnings

import numpy as np
import pandas as pd
import pytest
from catalogue import cohort
from integration import normal_grid
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import norm

import skgrowth as sg
from skgrowth import families, inference

AT_THE_LIMIT = "variance of the growth factors is at its limit"


def frame(answers):
    return pd.DataFrame(answers * 1.0).add_prefix("yes_")


def onsets():
    """A yes is never taken back."""
    return frame(np.arange(6) >= np.random.default_rng(1).geometric(0.2, (400, 1)) - 1)


def spread_out(sd):
    rng = np.random.default_rng(2)
    log_odds = rng.normal(2, sd, (400, 1)) + rng.normal(-0.5, 1, (400, 1)) * np.arange(-3, 4)
    return frame(rng.uniform(size=log_odds.shape) < expit(log_odds))


def stayers(share):
    """Only one subject in twenty ever changes."""
    rng = np.random.default_rng(3)
    chances = np.where(rng.uniform(size=(1000, 1)) < 0.95, rng.uniform(size=(1000, 1)), rng.uniform(size=(1000, 5)))
    return frame(chances < share)


def floored(seed, residual_sd):
    """Over half of the subjects never leave the floor."""
    rng = np.random.default_rng(seed)
    lines = rng.normal(-4, 12, (300, 1)) + rng.normal(0.5, 1, (300, 1)) * np.arange(6)
    return pd.DataFrame(rng.normal(lines, residual_sd).clip(0)).add_prefix("y_")


def fitted(X, n_classes=1, **settings):
    with warnings.catch_warnings(action="ignore"):
        return sg.LGMMClassifier(n_classes, outcome="yes", family="bernoulli", random_state=0, **settings).fit(X)


def factors(model, k):
    """A class's means and covariance matrix."""
    estimates = model.parameters(None)["estimate"]
    names = "intercept", "linear", "var(intercept)", "cov(intercept,linear)", "cov(intercept,linear)", "var(linear)"
    values = np.array([estimates.get(f"{name}[{k}]", estimates.get(name)) for name in names])
    return values[:2], values[2:].reshape(2, 2)


def dense_log_likelihood(model, X):
    patterns, counts = np.unique(X.filter(like="yes_").fillna(-1).to_numpy(float), axis=0, return_counts=True)
    by_class = []
    for k, share in enumerate(model.weights_):
        means, covariance = factors(model, k)
        effects, log_weights = normal_grid(covariance, 401)
        log_odds = np.vander(np.arange(patterns.shape[1]), 2, increasing=True) @ (means + effects).T
        given = (patterns == 1) @ log_expit(log_odds) + (patterns == 0) @ log_expit(-log_odds)
        by_class.append(np.log(share) + logsumexp(given + log_weights, axis=1))
    return counts @ logsumexp(by_class, axis=0)


@pytest.mark.parametrize("sd", [4, 7, 10])
def test_a_large_variance_is_integrated_to_the_stated_accuracy(sd):
    X = spread_out(sd)
    model = fitted(X)
    assert not model.cautions_
    assert model.log_likelihood_ == pytest.approx(dense_log_likelihood(model, X), abs=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_class_wins_by_the_error_of_the_quadrature(n_classes):
    X = cohort()
    model = fitted(X, n_classes, class_specific=["factor_variances"])
    assert model.log_likelihood_ == pytest.approx(dense_log_likelihood(model, X), abs=0.01)


def test_a_variance_that_runs_off_stops_at_its_limit_and_invents_no_class():
    X = onsets()
    one, two = fitted(X), fitted(X, 2)
    assert any(AT_THE_LIMIT in caution for caution in one.cautions_)
    at_the_mean_time = np.array([1, 2.5])
    assert at_the_mean_time @ factors(one, 0)[1] @ at_the_mean_time == pytest.approx(20**2, rel=0.01)
    assert one.bic(X) < two.bic(X)


def test_a_fixed_variance_may_pass_the_limit():
    X = onsets()
    model = fitted(X, random_effects=["intercept"], fixed={"var(intercept)": 900.0})
    assert not any(AT_THE_LIMIT in caution for caution in model.cautions_)
    assert model.starts_["log_likelihood"].max() == pytest.approx(model.log_likelihood_, abs=1e-4)


@pytest.mark.parametrize("sd", [1, 4, 18])
def test_the_mean_curve_averages_over_a_wide_spread(sd):
    model = fitted(onsets(), random_effects=["intercept"], fixed={"var(intercept)": sd**2})
    intercept, slope = model.parameters(None)["estimate"].iloc[:2]
    for time, mean in enumerate(model.means_[0]):
        centre = intercept + slope * time
        exact = quad(lambda z, centre=centre: expit(centre + sd * z) * norm.pdf(z), -9, 9, points=[-centre / sd])[0]
        assert mean == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("share", [0.05, 0.15, 0.25])
def test_the_curve_of_subjects_who_hardly_change_is_their_prevalence(share):
    X = stayers(share)
    middle, by_subject = inference.class_curves(fitted(X), times=[2]).iloc[0], X.mean(axis=1)
    assert middle["estimate"] == pytest.approx(by_subject.mean(), abs=by_subject.sem())
    assert middle["std_error"] == pytest.approx(by_subject.sem(), rel=0.2)


@pytest.mark.filterwarnings("ignore:The quadrature may miss")
@pytest.mark.parametrize("seed", range(3))
def test_the_errors_beside_a_sharp_floor_are_those_of_a_far_finer_rule(seed):
    X, settings = floored(seed, 0.7), {"outcome": "y", "family": families.CensoredNormal(0), "n_init": 1}
    default, fine = (sg.LGMMClassifier(1, n_nodes=each, **settings).fit(X) for each in ("auto", 201))
    assert_allclose(default.parameters()["std_error"], fine.parameters()["std_error"], rtol=0.05)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(2))
def test_a_search_credits_no_class_with_the_error_of_the_quadrature(seed):
    model = sg.LGMMClassifier(outcome="y", family=families.CensoredNormal(0))
    search = sg.SpecificationSearch(model, 2, distinct=False, min_class_share=0, random_state=0)
    assert search.fit(floored(seed, 1.2).round()).n_components_ == 1
