"""Enumerations and searches of the richer models, on data with two classes."""

import re

import numpy as np
import pytest
from richer import RICHER, richer, richer_cohort
from scipy.special import logsumexp
from scipy.stats import norm

import skgrowth as sg
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth.model_selection._recording import Recording

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = richer_cohort(200)


@pytest.mark.parametrize("name", RICHER)
def test_the_enumerator_finds_the_classes_and_its_rivals_keep_the_model(name):
    enumeration = sg.ClassEnumerator(richer(name), 2, n_bootstrap=2, cv=2).fit(X)
    assert enumeration.choices_[["bic", "cv"]].tolist() == [2, 2]
    assert enumeration.results_.at[2, "blrt_p"] == 1 / 3
    assert enumeration.results_.at[2, "vlmr_p"] < 0.05
    if name == "gaps by wave":  # its data have an effect that differs by subject, which its model lacks
        assert "an effect of w that varies by subject fits better" in enumeration.verdict_
    else:
        assert enumeration.supported_
    stated = enumeration.estimators_[1].parameters(None).index
    kept = {each for each in stated if "~" in each or "@site" in each or each == "var(rate)"}
    for params in enumeration.rivals_["params"].dropna():
        if "regressions" in params:  # these give up a distal outcome's paths for a t family
            assert params["family"]["outcome"] in ("student_t", "skew_t")
            continue
        rival = Training.read(model_settings(richer(name, 1, **params)), X, None, None)
        names = Parameterization(rival.model, rival.specification).labels
        at_a_wave = {re.sub("^(intercept|linear)~", "y_0~", each) for each in kept}
        assert (at_a_wave if "basis" in params else kept) <= set(names)
        assert "var(ill)" not in names


@pytest.mark.parametrize("name", ["clusters", "indicators", "two parts", "own effects", "inflation", "gaps", "causes"])
def test_the_search_finds_the_classes_and_keeps_what_was_set(name):
    search = sg.SpecificationSearch(sg.LGMMClassifier(**RICHER[name]), 2, random_state=0).fit(X)
    assert search.n_components_ == 2
    assert RICHER[name].items() <= search.best_estimator_.get_params(deep=False).items()


def log_chance_of_whole_numbers(y, mean, sd):
    """Summed over the last axis."""
    return np.nansum(np.log(norm.cdf(y + 0.5, mean, sd) - norm.cdf(y - 0.5, mean, sd) + 1e-300), axis=-1)


def recorded(model, data):
    fit = model.fit_results_
    panel = fit.read(data)[1]
    recording = Recording.of(fit.model, panel)
    recording = Recording(tuple(scale._replace(floor=None, ceiling=None) for scale in recording.scales))
    return model.log_likelihood_ + recording.gain(fit.mixture, panel, fit.mixture.evaluate(panel)[1])


def rounded(effects):
    y = np.round(effects[:, None] + 0.55 * np.random.default_rng(0).normal(size=(200, 5)))
    return X.assign(**{f"y_{t}": y[:, t] for t in range(5)}), y


def test_recorded_values_are_scored_given_the_clusters():
    data, y = rounded(2 * np.cos(np.arange(200) // 10))
    model = sg.GBTMRegressor(1, outcome="y", degree=0, nested=sg.Nested("site")).fit(data)
    at, grid = model.parameters(None)["estimate"], np.linspace(-4, 4, 801)
    means = at["intercept"] + np.sqrt(at["var(intercept@site)"]) * grid[:, None, None]
    by_site = log_chance_of_whole_numbers(y.reshape(20, 50), means, np.sqrt(at["var(residual)"]))
    expected = logsumexp(by_site.T, axis=1, b=norm.pdf(grid) * 0.01).sum()
    assert abs(expected - model.log_likelihood_) > 5
    assert recorded(model, data) == pytest.approx(expected, abs=0.2)


def test_recorded_values_are_scored_over_missing_covariates():
    data, y = rounded(3.0 * (X["arm"] == "drug").to_numpy())
    model = sg.GBTMRegressor(1, outcome="y", degree=0, growth_covariates=["sex"]).fit(data)
    at = model.parameters(None)["estimate"]
    means, sd = at["intercept"] + at["intercept~sex=placebo"] * (X[["arm"]] == "placebo"), np.sqrt(at["var(residual)"])
    means = means.to_numpy()  # the outcomes leave no doubt about a missing one
    gain = log_chance_of_whole_numbers(y, means, sd).sum() - norm.logpdf(y, means, sd).sum()
    assert recorded(model, data) - model.log_likelihood_ == pytest.approx(gain, abs=0.01)


def test_the_steps_of_a_two_part_outcome_are_those_of_its_amounts():
    data = np.ceil(X.filter(like="cost_"))
    model = sg.GBTMRegressor(1, outcome=sg.TwoPart("cost"), degree=0).fit(data)
    at, y = model.parameters(None)["estimate"], data.stack().dropna().to_numpy()
    amounts = np.log(y[y > 0] + np.array([[-0.5], [0.5]]))
    below = norm.cdf(amounts, at["amount.intercept"], np.sqrt(at["var(amount.residual)"]))
    expected = np.log(below[1] - below[0]).sum() + np.log(np.where(y > 0, np.mean(y > 0), np.mean(y == 0))).sum()
    assert recorded(model, data) == pytest.approx(expected, abs=0.01)
