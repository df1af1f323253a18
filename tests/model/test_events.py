"""Joint models of a trajectory and an event, or of dropout."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from family_oracle import block, hazards, log_joint, lookup
from family_studies import CURVES, assert_recovers, estimator, study, with_dropout, with_event
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import skgrowth as sg
from skgrowth import inference
from skgrowth.exceptions import DataWarning, SolutionWarning

WEIBULL = {"hazard_shape[0]": 1.5, "hazard_shape[1]": 0.9}
PIECEWISE = {"hazard[0]": -3.5, "hazard[1]": -2.0, "hazard@2[0]": np.log(2), "hazard@2[1]": -np.log(2)}
KINDS = [(False, False), (False, True), (True, False), (True, True)]


@cache
def joint(piecewise=False, delayed=False, n=300, name="bernoulli"):
    """A binary outcome leaves the classes uncertain, so the event matters to them."""
    X = with_event(*study(name, n), piecewise=piecewise, delayed=delayed)
    event = {"event": ("time", "died", "entry")[: 2 + delayed], "event_covariates": ["x"]}
    return estimator(name, n_init=4, baseline_hazard=[2] if piecewise else "weibull", **event).fit(X), X


def reference(model):
    return model.fit_results_.model.summaries["event"]["follow-up"]["reference time"]


def survival(model, X, time):
    """(subjects, classes)."""
    values = (lookup(model.parameters(None)["estimate"], k) for k in range(2))
    return np.exp(-np.transpose([hazards(model, X, value, time, reference(model))[1] for value in values]))


@pytest.mark.parametrize(("piecewise", "delayed"), KINDS)
def test_recovery_from_the_study_and_from_the_models_own_sample(piecewise, delayed):
    model, X = joint(piecewise, delayed, 4000, "binomial")
    at_reference = {
        f"hazard[{k}]": PIECEWISE[f"hazard[{k}]"] + WEIBULL[f"hazard_shape[{k}]"] * np.log(reference(model))
        for k in range(2)
    }
    assert_recovers(model, CURVES | {"hazard~x": 0.3} | (PIECEWISE if piecewise else WEIBULL | at_reference))
    drawn = model.sample(X=X)[0]
    assert (drawn["time"] > drawn["entry"]).all()
    assert drawn["died"].mean() == pytest.approx(X["died"].mean(), abs=0.03)
    assert_recovers(clone(model).fit(drawn), dict(model.parameters()["estimate"]))


@pytest.mark.parametrize(("piecewise", "delayed"), KINDS)
def test_scores_use_the_event_and_posteriors_do_not(piecewise, delayed):
    model, X = joint(piecewise, delayed)
    whole = log_joint(model, X, reference=reference(model))
    assert_allclose(model.score_samples(X), logsumexp(whole, axis=1))
    assert model.score(X) * len(X) == pytest.approx(model.log_likelihood_)
    assert_array_equal(model.class_diagnostics(X)["n_assigned"], np.bincount(whole.argmax(axis=1)))
    assert_allclose(model.transform(X), softmax(log_joint(model, X, history=True), axis=1))


@pytest.mark.parametrize("with_y", [False, True])
@pytest.mark.parametrize("random", [False, True])
def test_no_prediction_reads_the_event(random, with_y):
    X = with_event(*study("gaussian", spread=0.5))
    model = estimator("gaussian", ["intercept"] * random, event=("time", "died"), event_covariates=["x"], n_init=4)
    model.fit(X, X["g"] if with_y else None)
    methods = [name for name in dir(model) if name.startswith("predict") and hasattr(model, name)]
    for method in (*methods, "transform"):
        for other in (X.drop(columns=["time", "died", "x"]), X.assign(time=-1, died="unknown")):
            assert_array_equal(getattr(model, method)(other), getattr(model, method)(X))
    assert_array_equal(clone(model).fit_transform(X), model.transform(X.filter(like="y_")))
    with pytest.raises(ValueError, match="lacks 'time' and 'died'"):
        model.score(X.drop(columns=["time", "died"]))


@pytest.mark.parametrize(("piecewise", "delayed"), KINDS)
def test_event_risk(piecewise, delayed):
    model, X = joint(piecewise, delayed)
    posteriors = softmax(log_joint(model, X.assign(y_3=np.nan, y_4=np.nan, y_5=np.nan), history=True), axis=1)
    now, later = ((posteriors * survival(model, X, time)).sum(axis=1) for time in (2.5, 4.5))
    table = inference.event_risk(model, X.drop(columns=["time", "died", "entry"]), 2, at=2.5)
    assert_allclose(table["estimate"], 1 - later / now)
    assert (np.diff(table[["lower", "estimate", "upper"]], prepend=0, append=1) > 0).all()
    last = np.where(np.isnan(block(X, "y")), 0, np.arange(6)).max(axis=1)
    pd.testing.assert_frame_equal(inference.event_risk(model, X, 2), inference.event_risk(model, X, 2, at=last))


@pytest.mark.parametrize("piecewise", [False, True])
def test_survival_curves(piecewise):
    model = joint(piecewise)[0]
    table = inference.survival_curves(model, [0, 1, 3, 20], profile={"x": 4})
    expected = survival(model, pd.DataFrame({"x": [4] * 4}), np.array([1e-300, 1, 3, 20]))
    assert_allclose(table["estimate"], expected.T.ravel())
    assert list(table["extrapolated"]) == [False, False, False, True] * 2
    assert (np.diff(table[["lower", "estimate", "upper"]], prepend=0, append=1) >= 0).all()


def test_hazard_ratios():
    model, X = joint()
    model = clone(model).set_params(proportional_hazards=True).fit(X)
    own = model.parameters()["estimate"]
    expected = np.exp([own["hazard~x"], own["hazard[0]"] - own["hazard[1]"]])
    assert_allclose(inference.hazard_ratios(model)["hazard_ratio"], expected)
    assert inference.likelihood_ratio_test(model, joint()[0])["df"] == 1


@pytest.mark.parametrize("baseline", ["weibull", "piecewise"])
def test_the_unit_of_time_does_not_matter(baseline):
    model, X = joint(False, True)
    days = X.assign(time=X["time"] * 1000, entry=X["entry"] * 1000)
    first = clone(model).set_params(baseline_hazard=baseline).fit(X)
    second = clone(first).set_params(times=range(0, 6000, 1000)).fit(days)
    assert first.log_likelihood_ - second.log_likelihood_ == pytest.approx(X["died"].sum() * np.log(1000), abs=1e-3)


@pytest.mark.parametrize("baseline", ["weibull", "piecewise"])
def test_a_class_without_events(baseline):
    X, classes = study("gaussian")
    X = with_event(X, classes).pipe(lambda X: X.assign(died=X["died"] * classes))
    with pytest.warns(SolutionWarning, match="boundary"):
        model = estimator("gaussian", event=("time", "died"), baseline_hazard=baseline).fit(X)
    assert_allclose(inference.survival_curves(model, [3]).loc[0, "estimate"], 1, atol=1e-3)
    assert inference.event_risk(model, X, 2)["estimate"].between(0, 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"died": 2}, "'died' must be 1 for an event and 0 for censoring, but holds 2"),
        ({"time": 0}, "'time' must be a positive time, but holds 0"),
        ({"entry": 50}, "'entry' must be a time of entry .* holds 50"),
        ({"died": np.nan}, "'died' is missing"),
        ({"died": 0}, "'died' is never 1"),
    ],
)
def test_bad_events_are_named(change, message):
    model, X = joint(False, True)
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X.assign(**change))


@pytest.mark.parametrize("column", ["x", "time"])
def test_a_missing_code_in_the_events_columns(column):
    model, X = joint()
    X = X.assign(**{column: X[column].mask(X.index == 7, 99)})
    with pytest.raises(ValueError, match=f"99 at index 7 of '{column}'"):
        clone(model).fit(X)


def test_the_visits_and_the_event_need_one_clock():
    model, X = joint()
    months = X.rename(columns={f"y_{j}": f"y_{12 * j}" for j in range(6)}).assign(time=12 * X["time"])
    with pytest.raises(ValueError, match=r"not numbered consecutively.*\[0, 12, 24, 36, 48, 60\]"):
        clone(model).fit(months)
    timed = clone(model).set_params(times=range(0, 61, 12))
    risks = inference.event_risk(timed.fit(months), months, 24), inference.event_risk(model, X, 2)
    assert_allclose(risks[0]["estimate"], risks[1]["estimate"], atol=1e-5)
    for mixed in (months.assign(time=X["time"]), months.assign(time=365 * X["time"])):
        with pytest.warns(DataWarning, match="The visits end at time 60, but 'time' runs to"):
            timed.fit(mixed)


def test_the_survival_band_is_symmetric_in_log_log():
    table = inference.survival_curves(joint()[0], [1, 5, 40], errors="observed")
    ends = np.log(-np.log(table[["lower", "estimate", "upper"]]))
    half = 1.959964 * table["std_error"] / (table["estimate"] * -np.log(table["estimate"]))
    assert_allclose(-np.diff(ends), np.c_[half, half], rtol=1e-6)


def test_with_delayed_entry_the_diagnostics_describe_those_who_entered():
    X, classes = study("gaussian", 3000)
    rng = np.random.default_rng(0)
    time, entry = rng.exponential(np.where(classes, 3, 20)), rng.uniform(0, 4, 3000)
    X = X.assign(time=np.minimum(time, 10), died=time < 10, entry=entry)[time > entry]
    model = estimator("gaussian", event=("time", "died", "entry"), n_init=4).fit(X)
    assert model.weights_[1] == pytest.approx(classes.mean(), abs=0.03)
    assert model.class_diagnostics(X).at[1, "estimated_share"] == pytest.approx(classes[time > entry].mean(), abs=0.003)


def test_the_dead_do_not_drop_out():
    def until_death(X):
        dead = X[["died"]].to_numpy() * (X[["time"]].to_numpy() <= np.arange(6)) > 0
        return X.assign(**{f"y_{j}": X[f"y_{j}"].mask(dead[:, j]) for j in range(6)})

    X, classes = study("gaussian", 3000, gaps=0)
    model = estimator("gaussian", dropout=True, event=("time", "died"), event_covariates=["x"], n_init=4)
    with pytest.raises(ValueError, match="or until the event"):
        model.fit(until_death(with_event(X, classes)))
    model.fit(X := until_death(with_event(with_dropout(X, classes), classes)))
    assert_recovers(model, CURVES | WEIBULL | {"dropout[0]": -2.5, "dropout[1]": -1.5, "dropout~last": 0.4})
    drawn = model.sample(X=X)[0]
    pd.testing.assert_frame_equal(drawn, until_death(drawn))
    assert_recovers(clone(model).fit(drawn), dict(model.parameters()["estimate"]))


@cache
def dropping(n=300):
    X = with_dropout(*study("gaussian", n, gaps=0))
    return estimator("gaussian", dropout=True, n_init=4).fit(X), X


def test_dropout_is_recovered_from_the_study_and_from_the_models_own_sample():
    model, X = dropping(3000)
    assert_recovers(model, CURVES | {"dropout[0]": -2.5, "dropout[1]": -1.5, "dropout~last": 0.4})
    assert_recovers(clone(model).fit(model.sample(X=X)[0]), dict(model.parameters()["estimate"]))


@pytest.mark.parametrize(
    ("name", "options", "filler"),
    [("exposure", {}, np.nan), ("trials", {}, 0), ("gaussian", {"time_varying": {"n": "n"}}, np.nan)],
)
def test_a_sample_supplies_what_those_who_left_lack(name, options, filler):
    X = with_dropout(*study(name, gaps=0))
    X = X.assign(**{f"n_{j}": X[f"n_{j}"].where(X[f"y_{j}"].notna(), filler) for j in range(6)})
    model = estimator(name, dropout=True, n_init=4, **options).fit(X)
    drawn = model.sample(X=X)[0]
    assert (drawn["y_5"].notna() & X["y_5"].isna()).any()
    assert model.score(drawn) == pytest.approx(model.score(X), rel=0.15)


def test_predictions_ignore_dropout():
    model, X = dropping()
    assert_allclose(model.transform(X), softmax(log_joint(model, X, history=True), axis=1))
    assert_allclose(model.score_samples(X), logsumexp(log_joint(model, X), axis=1))


def test_dropout_sensitivity():
    model, X = dropping()
    at_random = estimator("gaussian", n_init=4).fit(X)
    for start in (model, at_random):
        table = inference.dropout_sensitivity(start, X)
        for column, fit in {"with_dropout": model, "at_random": at_random}.items():
            own = fit.parameters()
            assert_allclose(table.loc[own.index, [column, f"std_error_{column}"]], own[["estimate", "std_error"]])
    with pytest.raises(ValueError, match="Only some of the models describe an event or dropout"):
        sg.compare_models({"at random": at_random, "dropout": model})


@pytest.mark.parametrize("kind", ["weibull", "delayed", "dropout"])
def test_enumeration_resampling_and_power(kind):
    model, X = dropping() if kind == "dropout" else joint(kind == "delayed", kind == "delayed", 300, "poisson")
    with pytest.warns(SolutionWarning, match="largest number tried"):
        results = sg.ClassEnumerator(clone(model), 2, n_bootstrap=3, cv=2, progress=False).fit(X).results_
    assert results.loc[2, "log_likelihood"] == pytest.approx(model.log_likelihood_, abs=1e-3)
    assert (results.loc[2, "blrt_p"], results["cv_log_likelihood"].idxmax()) == (0.25, 2)
    assert 0 < model.score(X) - cross_val_score(model, X, cv=3).mean() < 0.2
    errors = inference.bootstrap_errors(model, X, n_bootstrap=20)
    ratios = model.parameters(errors)["std_error"] / model.parameters()["std_error"]
    assert ratios.median() == pytest.approx(1, abs=0.3)
    effect = "dropout~last" if kind == "dropout" else "hazard~x"
    assert (inference.power(model, 1500, effect, X=X, n_simulations=2)["power"] == 1).all()


def test_power_of_a_stated_model():
    model, X = joint(True, False)
    truth = CURVES | PIECEWISE | {"hazard~x": 0.3}
    table = inference.power(
        clone(model), 1000, ["hazard~x = 0.3", "hazard~x"], parameters=truth, X=X, n_simulations=3, alpha=0.002
    )
    assert list(table["power"]) == [1, 0, 1]


def leaving_by_class(n):
    X, classes = sg.datasets.make_trajectories(n, coefficients=[(10, 0), (12, 1)], random_state=0)
    last_wave = np.random.default_rng(0).geometric(np.where(classes == 1, 0.25, 0.05)) - 1
    return X.mask(np.arange(6) > last_wave[:, None])


def test_the_moment_check_follows_the_classes_as_they_thin_out():
    X = leaving_by_class(5000)
    table = inference.moment_check(sg.LGMMClassifier(dropout=True, random_state=0).fit(X), X)
    assert_allclose(table["implied_mean"], table["observed_mean"], atol=0.1)
    assert_allclose(table["implied_skewness"], table["observed_skewness"], atol=0.1)
    with pytest.raises(ValueError, match="no estimate can move"):
        inference.dropout_sensitivity(sg.LatentGrowthCurve().fit(X), X)


def test_cross_validation_sees_a_gain_that_every_fold_shows():
    enumerator = sg.ClassEnumerator(sg.LGMMClassifier(dropout=True), 3, criterion="cv", n_bootstrap=0, random_state=0)
    assert enumerator.fit(leaving_by_class(500)).n_components_ == 2


def on_a_later_clock(shift, **settings):
    X = with_event(*study("bernoulli", 300), piecewise=True, delayed=True)
    X[["time", "entry"]] += shift
    times = shift + np.arange(block(X, "y").shape[1])
    settings |= {"event": ("time", "died", "entry"), "event_covariates": ["x"], "times": times}
    return estimator("bernoulli", **settings).fit(X), X


def test_a_piecewise_hazard_does_not_depend_on_the_time_before_the_first_entry():
    (early, _), (late, _) = (on_a_later_clock(shift, baseline_hazard=[2 + shift]) for shift in (0, 60))
    assert late.log_likelihood_ == pytest.approx(early.log_likelihood_)
    assert_allclose(late.weights_, early.weights_, atol=1e-5)
    curves = inference.survival_curves(late, [30, 63])
    assert_allclose(curves["estimate"], inference.survival_curves(early, [0, 3])["estimate"], atol=1e-5)
    assert curves["extrapolated"].tolist() == [True, False] * 2


def test_a_new_subjects_event_before_the_first_entry_has_the_first_hazard():
    model, X = on_a_later_clock(60, baseline_hazard=[62])
    onset = X["entry"].min()
    one = X.iloc[[0, 0]].assign(died=1, entry=[onset - 0.2, onset], time=[onset - 0.1, onset + 1e-9])
    assert_allclose(*model.score_samples(one), atol=1e-6)


def test_a_weibull_hazard_that_nobody_would_live_through_is_pointed_out():
    rng = np.random.default_rng(0)
    X = study("bernoulli", 300)[0].assign(entry=60.0, time=60 + rng.weibull(0.5, 300), died=1)
    model = estimator("bernoulli", n_components=1, event=("time", "died", "entry"))
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        model.fit(X)
    assert any("Weibull shape tends to 0" in str(each.message) for each in caught)
