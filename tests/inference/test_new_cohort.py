"""The shares' intervals, and replication in a new cohort."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import skgrowth as sg
from skgrowth import inference


def cohort(seed, last=(20, 1), n=400):
    return sg.datasets.make_trajectories(n, coefficients=[(0, 0), (10, 0), last], random_state=seed)[0]


@pytest.fixture(scope="module")
def model():
    return sg.LGMMClassifier(3, random_state=0).fit(cohort(0))


def test_the_shares_of_distinct_classes_have_binomial_errors(model):
    table, shares = inference.class_shares(model), model.weights_
    np.testing.assert_allclose(table[["estimate", "std_error"]].T, [shares, np.sqrt(shares * (1 - shares) / 400)], 1e-3)


def test_the_class_that_differs_is_named(model, tmp_path):
    loaded, X = sg.load_model(sg.save_model(model, tmp_path / "model.json")), cohort(1, last=(20, 1.5))
    found = inference.replicate(loaded, X)
    assert (found.classes["curve_p"] < 0.001).tolist() == [False, False, True]
    assert found.classes["jaccard"].min() > 0.99
    expected = [model.score(cohort(0)), model.score(X), sg.LGMMClassifier(3, random_state=0).fit(X).score(X)]
    assert found.fit["log_likelihood"].tolist() == pytest.approx(expected)
    with pytest.raises(ValueError, match="split_half"):
        inference.replicate(model, cohort(0))


def test_the_tests_hold_their_level():
    fits = (
        (sg.LGMMClassifier(3, n_init=4, random_state=0).fit(cohort(seed)), cohort(seed + 999)) for seed in range(100)
    )
    rejected = np.mean(
        [inference.replicate(*each).classes[["share_p", "curve_p"]] < 0.05 for each in fits], axis=(0, 1)
    )
    np.testing.assert_allclose(rejected, 0.05, atol=0.035)


def test_a_weighted_model_needs_the_new_cohorts_weights():
    counts, X = np.arange(400) % 3, cohort(1)
    weighted = sg.LGMMClassifier(3, weight_type="frequency", random_state=0).fit(cohort(0), sample_weight=counts)
    repeated = sg.LGMMClassifier(3, random_state=0).fit(cohort(0).loc[X.index.repeat(counts)])
    expected = inference.replicate(repeated, X.loc[X.index.repeat(counts)]).classes
    np.testing.assert_allclose(inference.replicate(weighted, X, sample_weight=counts).classes, expected, rtol=1e-4)
    with pytest.raises(ValueError, match="Pass sample_weight"):
        inference.replicate(weighted, X)


def test_a_refit_gains_nothing_from_the_covariates_distribution():
    def with_stress(seed, mean):
        X, rng = cohort(seed), np.random.default_rng(seed)
        stress = rng.normal(mean, 1, len(X))
        return X.add(stress, axis="index").assign(stress=np.where(rng.uniform(size=len(X)) < 0.2, np.nan, stress))

    estimator = sg.LGMMClassifier(3, outcome="y", growth_covariates=["stress"], random_state=0)
    first, X = with_stress(0, 0), with_stress(1, 2)
    model = clone(estimator).fit(first)
    before = model.score(first)
    refitted = inference.replicate(model, X).fit.at["refitted", "log_likelihood"]
    assert refitted == pytest.approx(estimator.fit(X).score(X), abs=1e-4)
    assert model.score(first) == before


@pytest.mark.parametrize("basis", [sg.basis.NaturalSpline(knots=[3, 5, 7]), sg.basis.BSpline(knots=[3, 6])])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_a_shorter_follow_up_is_compared_where_it_was_seen(basis, jitter):
    first, X = (
        sg.datasets.make_trajectories(
            400, coefficients=[(0, 0), (10, 1)], times=range(10), time_jitter=jitter, random_state=seed
        )[0]
        for seed in (0, 1)
    )
    X[[f"y_{wave}" for wave in range(4, 10)]] = np.nan
    estimator = sg.GBTMRegressor(2, basis=basis, outcome="y", time_columns="time" if jitter else None, random_state=0)
    classes = inference.replicate(estimator.fit(first), X).classes
    assert (classes["curve_gap"] < 0.1).all()
    assert (classes["curve_p"] > 0.01).all()


@pytest.mark.parametrize("role", [{"growth_covariates": ["site"]}, {"group": "site"}])
@pytest.mark.parametrize("sites", ["ab", "bc"])
def test_a_cohort_that_lacks_a_site_is_compared_at_its_own_sites(role, sites):
    def at_sites(seed, names):
        site = pd.Series(np.resize(list(names), 600))
        return cohort(seed, n=600).add(site.map({"a": -2, "b": 0, "c": 2}), axis="index").assign(site=site)

    model = sg.LGMMClassifier(3, outcome="y", random_state=0, **role).fit(at_sites(0, "abc"))
    classes = inference.replicate(model, at_sites(1, sites)).classes
    assert (classes["curve_gap"] < 0.05).all()
    assert (classes["curve_p"] > 0.01).all()


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.DataWarning")
def test_a_cohort_on_another_clock_is_refused():
    X = sg.datasets.make_trajectories(200, time_jitter=0.3, random_state=0)[0]
    model = sg.LGMMClassifier(2, outcome="y", time_columns="time", random_state=0).fit(X)
    with pytest.raises(ValueError, match="one clock"):
        inference.replicate(model, X.assign(**X.filter(like="time") + 6))
    with pytest.raises(ValueError, match="another origin") as refusal:
        inference.replicate(model, X.assign(**X.filter(like="time") + 2000))
    assert len(str(refusal.value)) < 500
