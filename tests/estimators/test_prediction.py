"""Predicting y, and predicting without a covariate."""

import numpy as np
import pandas as pd
import pytest
from clinic import long_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline

import skgrowth as sg
from skgrowth.basis import NaturalSpline
from skgrowth.families import CensoredNormal


def overlapping(n, seed=0):
    """Two classes that the data leave uncertain, with covariates that lean towards one."""
    rng = np.random.default_rng(seed)
    classes = (rng.random(n) < 0.35).astype(int)
    Y = 10 + classes[:, None] * (1.5 + 0.5 * np.arange(4)) + rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))
    arm = np.where(rng.random(n) < 0.25 + 0.5 * classes, "drug", "placebo")
    return pd.DataFrame(Y).add_prefix("y_").assign(age=rng.normal(50 + 6 * classes, 8), arm=arm), classes


def lgmm(**options):
    return sg.LGMMClassifier(2, outcome="y", random_effects=["intercept"], random_state=0, **options)


def test_the_outcome_by_class_is_not_shrunk_and_the_chances_are_calibrated():
    X, classes = overlapping(20_000)
    y = np.random.default_rng(1).random(len(X)) < np.where(classes, 0.8, 0.1)
    model = lgmm().fit(X[:10_000], y[:10_000])
    assert_allclose(np.sort(model.y_by_class_[:, 1]), [0.1, 0.8], atol=0.03)
    risk = model.predict_proba(X[10_000:])[:, 1]
    by_fifth = pd.DataFrame({"risk": risk, "y": y[10_000:]}).groupby(pd.qcut(risk, 5), observed=True).mean()
    assert_allclose(by_fifth["risk"], by_fifth["y"], atol=0.03)


def test_y_is_predicted_from_more_than_the_classes():
    X = sg.nest(long_table(3000), id="id", time="year")
    y = X["level"] + 3 * X["slope"] + X["age"]
    model = sg.GBTMRegressor(2, outcome="lab", time_columns="year", membership_covariates=["age"], random_state=0)
    model.fit(X[:2000], y[:2000])
    by_classes = np.corrcoef(model.predict_proba(X[2000:]) @ model.y_by_class_, y[2000:])[0, 1] ** 2
    assert by_classes < 0.6 < 0.85 < model.score(X[2000:], y[2000:])


def test_several_labels_and_noise():
    X, _ = overlapping(3000)
    rng = np.random.default_rng(5)
    truth = expit(2 * (X["y_3"].to_numpy() - 11))
    y = np.where(rng.random(3000) < truth, "high", np.where(rng.random(3000) < 0.5, "a", "b"))
    assert np.abs(lgmm().fit(X, y).predict_proba(X)[:, 2] - truth).mean() < 0.025
    assert lgmm().fit(X, rng.random(3000) < 0.3).predict_proba(X)[:, 1].std() < 0.02


def test_a_later_outcome_of_the_model_does_not_reach_the_prediction():
    X, classes = overlapping(400)
    X["later"] = classes + np.random.default_rng(0).normal(size=400)
    model = sg.GBTMRegressor(2, outcome="y", distal_outcomes=["later"], random_state=0).fit(X, X["later"])
    assert_array_equal(model.predict(X), model.predict(X.drop(columns="later")))
    assert model.score(X, X["later"]) < 0.3


def test_the_prediction_is_saved(tmp_path):
    X, classes = overlapping(300)
    model = lgmm(group="arm").fit(X, np.where(classes, "ill", "well"))
    assert_array_equal(
        sg.load_model(sg.save_model(model, tmp_path / "m.json")).predict_proba(X), model.predict_proba(X)
    )


@pytest.mark.parametrize("role", ["membership_covariates", "growth_covariates", "group"])
def test_a_missing_level_is_averaged_over_by_bayes_rule(role):
    X, _ = overlapping(640)
    model = lgmm(**{role: "arm"}).fit(X)
    levels = X["arm"].value_counts(normalize=True)
    weights = np.array([share * np.exp(model.score_samples(X.assign(arm=level))) for level, share in levels.items()])
    each = np.array([model.transform(X.assign(arm=level)) for level in levels.index])
    expected = (weights[..., None] * each).sum(axis=0) / weights.sum(axis=0)[:, None]
    gaps = X.index % 3 == 0
    found = model.transform(X.assign(arm=X["arm"].mask(gaps)))
    assert_allclose(found[gaps], expected[gaps], atol=0.02)
    assert_allclose(found[~gaps], model.transform(X)[~gaps])


def test_a_missing_number_is_averaged_over():
    X, classes = overlapping(600)
    model = lgmm(membership_covariates=["age"], growth_covariates=["age"]).fit(X, classes)
    first = pd.concat([X[:1]] * 600).assign(age=X["age"].to_numpy())
    expected = np.average(model.predict_proba(first), axis=0, weights=np.exp(model.score_samples(first)))
    assert_allclose(model.predict_proba(X[:1].assign(age=np.nan))[0], expected, atol=0.01)
    assert np.isfinite(model.predict_trajectory(X.assign(age=np.nan), [0, 2])).all()
    over_ages = np.log(np.exp(model.score_samples(first)).mean())
    assert model.score(X[:1].assign(age=np.nan)) == pytest.approx(over_ages, abs=0.02)


@pytest.mark.parametrize("lists", [False, True])
def test_a_missing_time_varying_covariate_fails_no_batch(lists):
    long = long_table().assign(dose=lambda frame: np.arange(len(frame)) % 2 * 1.0)
    long["lab"] += 3 * long["dose"]

    def table(frame):
        if lists:
            return sg.nest(frame, id="id", time="year")
        return sg.to_wide(frame, id="id", time="year", outcome="lab", time_varying=["dose"], times="individual")

    model = sg.LGMMClassifier(1, outcome="lab", time_columns="year", time_varying={"dose": "dose"}).fit(table(long))
    low, unknown, high = (
        model.transform(table(long.assign(dose=long["dose"].mask(long.index == 0, each)))) for each in (0, np.nan, 1)
    )
    assert min(low[0, 1], high[0, 1]) < unknown[0, 1] < max(low[0, 1], high[0, 1])
    assert_allclose(unknown[1:], low[1:])


def test_nested_parameters():
    X, _ = overlapping(200)
    basis = NaturalSpline(2)
    model = lgmm(basis=basis, family=CensoredNormal(0, 30))
    assert model.get_params().items() >= {"basis__df": 2, "family__ceiling": 30}.items()
    assert GridSearchCV(model, {"basis__df": [2, 3]}, cv=2, error_score="raise").fit(X).best_estimator_.basis.df in (
        2,
        3,
    )
    assert (
        clone(model).set_params(basis__df=3, family__ceiling=20).get_params().items()
        >= {"basis__df": 3, "family__ceiling": 20}.items()
    )
    assert model.set_params(basis__df=3).basis == NaturalSpline(3) != basis
    several = sg.GBTMRegressor(family={"a": "poisson", "b": "gaussian"}).set_params(family__a__exposure="days")
    assert several.family == {"a": sg.families.Poisson(exposure="days"), "b": "gaussian"}
    assert sg.ClassEnumerator(model).set_params(estimator__basis__df=4).estimator.basis.df == 4
    with pytest.raises(ValueError, match="Invalid parameter 'knot' for basis"):
        model.set_params(basis__knot=1)


def test_a_fit_keeps_the_basis_that_it_had():
    X, _ = overlapping(200)
    basis = NaturalSpline(2)
    model = lgmm(basis=basis).fit(X)
    curves = model.predict_trajectory(X, [0.5])
    assert basis.set_params(df=3) is basis
    assert basis.get_params()["df"] == 3
    assert_array_equal(model.predict_trajectory(X, [0.5]), curves)
    assert model.fit_results_.model.specification.bases["outcome"] == (NaturalSpline(2),)


def test_usual_methods():
    X, classes = overlapping(200)
    model = lgmm()
    assert_array_equal(model.fit_predict(X), model.predict(X))
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    union = FeatureUnion([("curves", model), ("chosen", sg.ClassEnumerator(model, 3))])
    assert make_pipeline(union, LinearRegression()).fit(X, classes + X["y_0"]).score(X, classes + X["y_0"]) > 0.5


@pytest.mark.parametrize(
    ("options", "tested"), [({}, False), ({"criterion": "blrt"}, True), ({"n_bootstrap": 3}, True)]
)
def test_an_enumerator_in_a_pipeline_runs_only_the_tests_that_it_needs(options, tested):
    X, classes = overlapping(200)
    enumerator = sg.ClassEnumerator(lgmm(), 3, **options)
    make_pipeline(enumerator, LinearRegression()).fit(X, classes)
    assert (enumerator.results_["blrt_draws"].sum() > 0) == tested
    assert enumerator.rivals_ is None
