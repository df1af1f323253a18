"""The time-dependent AUC and Brier score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

import skgrowth as sg
from skgrowth import inference


def followed(n=600, seed=0):
    """A class that rises and dies sooner. "death" is when, also for the censored."""
    rng = np.random.default_rng(seed)
    rising = rng.random(n) < 0.4
    death, leaving = rng.weibull(1.5, n) * np.where(rising, 4, 12), rng.uniform(0.5, 12, n)
    time = np.minimum(death, leaving)
    Y = np.where(
        np.arange(5) < time[:, None], rising[:, None] * (1 + np.arange(5)) + rng.normal(0, 1.5, (n, 5)), np.nan
    )
    return pd.DataFrame(Y).add_prefix("y_").assign(time=time, died=1 * (death <= leaving), death=death)


def joint():
    return sg.GBTMRegressor(2, outcome="y", event=("time", "died"), random_state=0)


@pytest.fixture(scope="module")
def model():
    return joint().fit(followed())


def test_against_scikit_survival(model):
    """From its cumulative_dynamic_auc and brier_score, given these risks of the subjects at risk."""
    figures = inference.risk_accuracy(model, followed(seed=1), 3, at=2)
    assert figures[["auc", "brier"]].tolist() == pytest.approx([0.671532, 0.209716], abs=1e-5)


def test_the_weights_undo_the_censoring(model):
    X = followed(40_000, seed=2)
    whole = X.assign(time=X["death"], died=1)[X["time"] > 2]
    risk, y = inference.event_risk(model, whole, 3, at=2, errors=None)["estimate"], whole["death"] <= 5
    expected = [roc_auc_score(y, risk), brier_score_loss(y, risk), y.mean()]
    names = ["auc", "brier", "observed"]
    assert inference.risk_accuracy(model, whole, 3, at=2)[names].tolist() == pytest.approx(expected)
    assert inference.risk_accuracy(model, X, 3, at=2)[names].tolist() == pytest.approx(expected, abs=0.005)
    until_the_horizon = whole.assign(time=whole["time"].clip(upper=5), died=1 * y)
    assert inference.risk_accuracy(model, until_the_horizon, 3, at=2)[names].tolist() == pytest.approx(expected)


def test_weights_count_as_rows(model):
    X = followed(seed=1)
    X, weights = X.assign(time=np.ceil(X["time"])), np.arange(600) % 3
    weighted = inference.risk_accuracy(model, X, 3, at=2, sample_weight=weights)
    pd.testing.assert_series_equal(
        weighted[:5], inference.risk_accuracy(model, X.loc[X.index.repeat(weights)], 3, at=2)[:5]
    )


def test_scorers():
    X, rows = followed(), np.arange(600)
    scoring = {name: inference.risk_scorer(name, 3, at=2) for name in ("auc", "neg_brier")}
    expected = inference.risk_accuracy(joint().fit(X[:400]), X[400:], 3, at=2)
    for estimator in (joint(), make_pipeline("passthrough", joint())):
        scores = cross_validate(estimator, X, cv=[(rows[:400], rows[400:])], scoring=scoring, error_score="raise")
        assert [scores["test_auc"][0], -scores["test_neg_brier"][0]] == pytest.approx(expected[:2].tolist())


def test_a_horizon_beyond_the_follow_up_is_refused(model):
    with pytest.raises(ValueError, match="none was followed until 22"):
        inference.risk_accuracy(model, followed(), 20, at=2)
