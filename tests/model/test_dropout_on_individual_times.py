"""Dropout where each subject has their own times."""

import numpy as np
import pandas as pd
import pytest
from family_studies import CURVES, TIMES, assert_recovers, estimator, wide
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import skgrowth as sg
from skgrowth import inference
from skgrowth.exceptions import SolutionWarning

DROPOUT = {"dropout[0]": -2.5, "dropout[1]": -1.5, "dropout~last": 0.4}
LAYOUTS = ["waves", "visits", "lists"]


def cohort(n, layout, *, jitter=0.3, stagger=0.0, gaps=0.0, deaths=False):
    """Six planned waves. Gaps fall on the inner ones, and are revealed as such by a later visit."""
    rng = np.random.default_rng(0)
    classes = (rng.uniform(size=(n, 1)) > expit(0.4)).astype(int)
    times = TIMES + rng.uniform(-jitter, jitter, (n, 6)) * (TIMES > 0) + rng.uniform(0, stagger, (n, 1))
    y = rng.normal(np.where(classes, 1.5 - 0.15 * times, -1 + 0.1 * times), 0.8)
    leaving = rng.uniform(size=(n, 5)) < expit(np.where(classes, -1.5, -2.5) + 0.4 * y[:, :-1])
    y[:, 1:][np.logical_or.accumulate(leaving, axis=1)] = np.nan
    y[:, 1:-1][(rng.uniform(size=(n, 4)) < gaps) & ~np.isnan(y[:, 2:])] = np.nan
    death = times[:, 0] + rng.exponential(8, n) if deaths else np.full(n, np.inf)
    y[times >= death[:, None]] = np.nan
    times[np.isnan(y)] = np.nan
    others = {"end": np.minimum(death, 6 + stagger), "died": death < 6 + stagger}
    dose = np.where(np.isnan(y), np.nan, rng.normal(size=y.shape))
    if layout == "waves":
        return wide(y=y, t=times, dose=dose, **others)
    columns = {"id": np.arange(n).repeat(6), "t": times.ravel(), "y": y.ravel(), "dose": dose.ravel()}
    long = pd.DataFrame(columns | {name: each.repeat(6) for name, each in others.items()}).dropna()
    if layout == "lists":
        return long.groupby("id").agg({"t": list, "y": list, "dose": list, "end": "first", "died": "first"})
    return sg.to_wide(long, id="id", time="t", outcome="y", times="individual")


def dropping(**options):
    return estimator("gaussian", **{"time_columns": "t", "dropout": True, "n_init": 4} | options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_times_that_happen_to_be_shared_give_the_same_fit(layout):
    """A missed visit moves a subject's later ones up a column, and must not make them a dropout."""
    settings = {"jitter": 0, "gaps": 0.25, "deaths": True}
    shared = dropping(time_columns=None, event=("end", "died")).fit(cohort(400, "waves", **settings))
    own = dropping(event=("end", "died")).fit(cohort(400, layout, **settings))
    assert own.log_likelihood_ == pytest.approx(shared.log_likelihood_, abs=1e-5)
    assert_allclose(own.parameters()["estimate"], shared.parameters()["estimate"], atol=1e-3)
    assert ("dropout@y_3" if layout == "waves" else "dropout@3") in own.parameters().index


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("stagger", [0, 4])
def test_recovery_from_the_study_and_from_the_models_own_sample(layout, stagger):
    X = cohort(3000, layout, stagger=stagger)
    model = dropping(time_varying={"dose": "dose"}, fixed={"dropout_waves": 0}).fit(X)
    assert_recovers(model, CURVES | DROPOUT)
    truth = model.parameters().query("status == 'free'")["estimate"]
    assert_recovers(clone(model).fit(model.sample(X=X)[0]), dict(truth))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_dead_do_not_drop_out(layout):
    X = cohort(3000, layout, jitter=0.1, deaths=True)
    model = dropping(event=("end", "died"), fixed={"dropout_waves": 0}).fit(X)
    assert_recovers(model, CURVES | DROPOUT)
    assert_recovers(clone(model).fit(model.sample(X=X)[0]), CURVES | DROPOUT)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_blrt_draws_as_much_dropout_as_the_data_have(layout):
    X = cohort(3000, layout, stagger=4)
    fit = dropping().fit(X).fit_results_
    panel = fit.read(X)[1]
    drawn = fit.mixture.simulate(panel, np.random.default_rng(0))[0]
    assert_allclose(np.bincount(drawn.n_visits) / len(X), np.bincount(panel.n_visits) / len(X), atol=0.03)
    assert fit.mixture.evaluate(drawn)[0].mean() == pytest.approx(fit.mixture.evaluate(panel)[0].mean(), rel=0.03)


def test_irregular_visits(tmp_path):
    """Nobody keeps to a plan. Class 1 leaves at five times the rate of class 0."""
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=600)
    times = [np.r_[0, np.sort(rng.uniform(0, 10, rng.poisson(12)))] for _ in classes]
    times = [each[each <= rng.exponential(6 if k else 30)] for each, k in zip(times, classes, strict=True)]
    X = pd.DataFrame(
        {"t": times, "y": [rng.normal(3 * k, 1, len(each)) for each, k in zip(times, classes, strict=True)]}
    )
    model = dropping(fixed={"dropout~last": 0}).fit(X)
    own = model.parameters()["estimate"]
    assert own["dropout[1]"] - own["dropout[0]"] > 0.5
    assert "each visit counts at the nearest of the times 0," in " ".join(str(model).split())
    assert np.isfinite(cross_val_score(model, X, cv=3, error_score="raise")).all()
    assert sg.load_model(sg.save_model(model, tmp_path / "model.json")).score(X) == model.score(X)
    assert inference.dropout_sensitivity(model, X).at["intercept[1]", "shift"] == pytest.approx(0, abs=0.5)
    with pytest.warns(SolutionWarning, match="largest number tried"):
        results = sg.ClassEnumerator(clone(model), 2, n_bootstrap=3, progress=False).fit(X).results_
    assert results.loc[2, "blrt_p"] == 0.25


def test_what_is_refused():
    X = cohort(200, "waves")
    with pytest.raises(ValueError, match="in the order of their times"):
        dropping().fit(X.assign(**{f"t_{j}": -X[f"t_{j}"] for j in range(6)}))
    X = cohort(200, "lists", stagger=4)
    with pytest.raises(ValueError, match="cannot add them to 't'"):
        dropping(origin="first_visit").fit(X).sample(X=X)
