"""Several causes, of which the first ends follow-up."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from family_studies import CURVES, assert_recovers, estimator, study
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, roc_auc_score

import skgrowth as sg
from skgrowth import inference
from skgrowth.exceptions import SolutionWarning
from skgrowth.inference._survival import event_of

CAUSES = {"death": "died", "relapse": "relapsed"}
# Of each cause: the classes' log cumulative hazards at time 1, their shapes, and the effect of x.
TRUTH = {"death": ([-3.5, -2.0], [1.5, 0.9], 0.2), "relapse": ([-1.2, -2.0], [0.6, 1.4], -0.2)}
KINDS = [("weibull", False), ("weibull", True), ("piecewise", False), ((2, 4), True)]


def cohort(n=400, delayed=False, seed=0):
    """The columns "first" and "cause" are known even for the censored."""
    (X, classes), rng = study("gaussian", n, spread=0, seed=seed), np.random.default_rng(seed + 100)
    times = [
        (rng.exponential(size=n) / np.exp(np.take(level, classes) + effect * X["x"])) ** (1 / np.take(shape, classes))
        for level, shape, effect in TRUTH.values()
    ]
    first, cause = np.min(times, axis=0), np.argmin(times, axis=0)
    entry = rng.uniform(0, 2, n) * delayed
    end = entry + rng.uniform(3, 8, n)
    statuses = {label: (first <= end) & (cause == at) for at, label in enumerate(CAUSES.values())}
    return X.assign(time=np.minimum(first, end), entry=entry, first=first, cause=cause, **statuses)[first > entry]


@cache
def joint(baseline="weibull", delayed=False, n=400):
    X, event = cohort(n, delayed), ("time", CAUSES, "entry")[: 2 + delayed]
    return estimator("gaussian", event=event, event_covariates=["x"], baseline_hazard=baseline, n_init=4).fit(X), X


def hazard(model, cause, k, x, time):
    """The hazard and the cumulative hazard, from the named estimates."""
    own = model.parameters(None)["estimate"]
    level = np.exp(own[f"{cause}.hazard[{k}]"] + own[f"{cause}.hazard~x"] * x)
    if model.baseline_hazard == "weibull":
        shape = own[f"{cause}.hazard_shape[{k}]"]
        cumulative = level * (time / reference(model)) ** shape
        return cumulative * shape / np.maximum(time, 1e-300), cumulative
    ratios = own.filter(regex=rf"^{cause}\.hazard@.*\[{k}\]")
    onset = model.fit_results_.model.summaries["event"]["follow-up"]["first entry"]
    starts = np.array([onset, *(float(name.split("@")[1][:-3]) for name in ratios.index)])
    rates, lived = np.exp(np.r_[0, ratios]), np.diff(np.minimum.outer(time, np.r_[starts, np.inf]))
    return level * rates[np.searchsorted(starts[1:], time)], level * (lived @ rates)


def reference(model):
    return model.fit_results_.model.summaries["event"]["follow-up"]["reference time"]


def log_survival(model, k, x, time):
    return -sum(hazard(model, cause, k, x, time)[1] for cause in CAUSES)


def incidence(model, cause, k, x, start, end):
    """Not conditional on being free of the event at the start."""

    def density(time):
        return hazard(model, cause, k, x, time)[0] * np.exp(log_survival(model, k, x, time))

    cuts = event_of(model).cuts
    return integrate.quad(density, start, end, points=cuts, epsabs=1e-8)[0]


def log_trajectories(model, X):
    """(classes, subjects), with the shares."""
    own, y = model.parameters(None)["estimate"], X.filter(regex=r"^y_\d").to_numpy()
    curves = [own[f"intercept[{k}]"] + own[f"linear[{k}]"] * np.arange(6) for k in range(2)]
    densities = [np.nansum(stats.norm.logpdf(y, curve, own["var(residual)"] ** 0.5), axis=1) for curve in curves]
    return densities + np.log(model.weights_)[:, None]


@pytest.mark.parametrize(("baseline", "delayed"), KINDS)
def test_the_likelihood(baseline, delayed):
    model, X = joint(baseline, delayed)
    x, time, entry = X[["x", "time", "entry"]].to_numpy().T
    whole = log_trajectories(model, X) + [log_survival(model, k, x, time) for k in range(2)]
    for cause, label in CAUSES.items():
        whole += [X[label] * np.log(hazard(model, cause, k, x, time)[0]) for k in range(2)]
    entered = model.weights_ @ np.exp([log_survival(model, k, x, entry) for k in range(2)])
    assert_allclose(model.score_samples(X), logsumexp(whole, axis=0) - np.log(entered))
    assert model.score(X) * len(X) == pytest.approx(model.log_likelihood_)
    assert_allclose(model.transform(X.filter(like="y_")), softmax(log_trajectories(model, X), axis=0).T)


@pytest.mark.parametrize(("baseline", "delayed"), KINDS)
def test_recovery_from_the_study_and_from_the_models_own_sample(baseline, delayed):
    model, X = joint(baseline, delayed, 8000)
    if baseline == "weibull":
        truth = {f"{cause}.hazard~x": effect for cause, (_, _, effect) in TRUTH.items()}
        for cause, (levels, shapes, _) in TRUTH.items():
            truth |= {f"{cause}.hazard_shape[{k}]": shapes[k] for k in range(2)}
            truth |= {f"{cause}.hazard[{k}]": levels[k] + shapes[k] * np.log(reference(model)) for k in range(2)}
        assert_recovers(model, CURVES | truth)
    drawn = model.sample(X=X)[0]
    assert_allclose(drawn[list(CAUSES.values())].mean(), X[list(CAUSES.values())].mean(), atol=0.025)
    if baseline != "piecewise":  # whose cuts depend on the data
        assert_recovers(clone(model).fit(drawn), dict(model.parameters()["estimate"]))


@pytest.mark.parametrize("baseline", ["weibull", "piecewise"])
def test_cumulative_incidence(baseline):
    model, times = joint(baseline)[0], [0, 0.5, 3, 40]
    total = inference.survival_curves(model, times, profile={"x": 4})["estimate"]
    for cause in CAUSES:
        table = inference.survival_curves(model, times, incidence_of=cause, profile={"x": 4})
        expected = [incidence(model, cause, k, 4, 0, end) for k in range(2) for end in times]
        assert_allclose(table["estimate"], expected, atol=2e-5)
        assert (np.diff(table[["lower", "estimate", "upper"]], prepend=0, append=1) >= 0).all()
        total += table["estimate"]
    assert_allclose(total, 1)


@pytest.mark.parametrize("baseline", ["weibull", "piecewise"])
def test_a_subjects_risk_by_cause(baseline):
    model, X = joint(baseline)
    X = X[:3]
    posteriors = softmax(
        log_trajectories(model, X.assign(y_1=np.nan, y_2=np.nan, y_3=np.nan, y_4=np.nan, y_5=np.nan)), axis=0
    )
    free = (posteriors * np.exp([log_survival(model, k, X["x"], 0.5) for k in range(2)])).sum(axis=0)
    risks = {cause: inference.event_risk(model, X, 3, at=0.5, cause=cause)["estimate"] for cause in CAUSES}
    for cause, risk in risks.items():
        by_class = [[incidence(model, cause, k, x, 0.5, 3.5) for x in X["x"]] for k in range(2)]
        assert_allclose(risk, (posteriors * by_class).sum(axis=0) / free, atol=1e-6)
    assert_allclose(sum(risks.values()), inference.event_risk(model, X, 3, at=0.5)["estimate"])


def test_the_accuracy_of_one_causes_risk():
    model, X = joint()[0], cohort(30_000, seed=1)
    at_risk = X[X["time"] > 2]
    risk = inference.event_risk(model, at_risk, 4, at=2, cause="death", errors=None)["estimate"]
    y = (at_risk["first"] <= 6) & (at_risk["cause"] == 0)
    figures = inference.risk_accuracy(model, X, 4, at=2, cause="death")
    expected = [roc_auc_score(y, risk), brier_score_loss(y, risk), y.mean()]
    assert figures[["auc", "brier", "observed"]].tolist() == pytest.approx(expected, abs=0.005)
    assert inference.risk_scorer("auc", 4, at=2, cause="death")(model, X) == figures["auc"]


def test_one_named_cause_is_the_plain_event():
    X = joint()[1]
    plain, named = (estimator("gaussian", event=("time", each)).fit(X) for each in ("died", {"death": "died"}))
    assert_array_equal(*(each.parameters()[["estimate", "std_error"]] for each in (plain, named)))
    assert {"hazard[0]", "death.hazard[0]"} <= {*plain.parameters().index, *named.parameters().index}


def test_a_name_without_its_cause_covers_every_cause():
    model, X = joint()
    exponential = clone(model).set_params(fixed={"hazard_shape": 1}).fit(X)
    assert inference.likelihood_ratio_test(exponential, model)["df"] == 4
    tied = clone(model).set_params(equal=[["death.hazard~x", "relapse.hazard~x"]], proportional_hazards=True).fit(X)
    own = tied.parameters()["estimate"]
    ratios = [own["death.hazard~x"]] * 2 + [own[f"{c}.hazard[0]"] - own[f"{c}.hazard[1]"] for c in CAUSES]
    assert_allclose(inference.hazard_ratios(tied)["log_hazard_ratio"], ratios)


def test_fits_with_and_without_delayed_entry_are_not_compared():
    model, X = joint("weibull", True)
    with pytest.raises(ValueError, match="cannot be compared"):
        sg.compare_models({"delayed": model, "plain": clone(model).set_params(event=("time", CAUSES)).fit(X)})


def test_saving_and_the_blrt(tmp_path):
    model, X = joint("piecewise")
    loaded = sg.load_model(sg.save_model(model, tmp_path / "model.json"))
    assert str(loaded) == str(model)
    assert "death (died) and relapse (relapsed), as competing causes" in " ".join(str(model).split())
    pd.testing.assert_frame_equal(*(inference.event_risk(each, X, 2, cause="relapse") for each in (loaded, model)))
    with pytest.warns(SolutionWarning, match="largest number tried"):
        results = sg.ClassEnumerator(clone(model), 2, n_bootstrap=3, cv=2, progress=False).fit(X).results_
    assert (results.loc[2, "blrt_p"], results["cv_log_likelihood"].idxmax()) == (0.25, 2)


def test_the_figure_has_a_panel_for_each_cause():
    model, X = joint(n=8000)
    display = sg.plots.SurvivalDisplay.from_estimator(model.name_classes(["low", "high"]), X)
    assert [ax.get_title("left") for ax in display.ax_] == list(CAUSES)
    assert [line.get_label().split()[0] for line in display.lines_] == ["low", "high"] * 2
    for (cause, k), steps in display.observed.groupby(["cause", "class"]):
        everyone = X[model.predict_class(X) == k]  # whose causes are known, censored or not
        truth = ((everyone["first"] <= 5) & (everyone["cause"] == list(CAUSES).index(cause))).mean()
        assert np.interp(5, steps["time"], steps["incidence"]) == pytest.approx(truth, abs=0.015)
    pyplot.close(display.figure_)


@pytest.mark.parametrize(
    ("event", "change", "message"),
    [
        (("time", CAUSES), {"died": 1}, "'relapsed' must be 0 for a subject who had another cause"),
        (("time", CAUSES), {"relapsed": 0}, "'relapsed' is never 1"),
        (("time", CAUSES), {"relapsed": np.nan}, "'relapsed' is missing"),
        (("time", "status"), {"status": 2}, "Give each competing cause a column of its own"),
        (("time", CAUSES, "entry"), {"entry": 50}, "'entry' must be a time of entry"),
        (("time", {}), {}, "With competing causes, event must be"),
        ((CAUSES, "time"), {}, "With competing causes, event must be"),
        (("time", {"a": "died", "b": "died"}), {}, "names 'died' more than once"),
        (("time", {"a": "dead"}), {}, "'dead', which is not a column"),
    ],
)
def test_bad_causes_are_named(event, change, message):
    with pytest.raises(ValueError, match=message):
        estimator("gaussian", event=event).fit(joint()[1].assign(**change))


def test_an_unknown_cause_is_named():
    with pytest.raises(ValueError, match="one of the model's causes, 'death' and 'relapse', but is 'died'"):
        inference.event_risk(*joint(), 2, cause="died")
