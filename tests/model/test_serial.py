"""Serial processes against their covariance matrices written out in full, and against simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2, multivariate_normal, norm
from sklearn.base import clone

import skgrowth as sg
from skgrowth import inference

pytestmark = pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")

CURVE = {"intercept": 3.0, "linear": -0.2, "var(intercept)": 0.8, "var(residual)": 0.5}
TRUTH = {
    "ar1": CURVE | {"ar1": 0.6},
    "ou": CURVE | {"var(serial)": 1.2, "serial_rate": 0.4},
    "brownian": CURVE | {"var(serial)": 0.3},
}


def covariance(values, times, other_times=None):
    """Of observations at some times, or of those with new ones at other times."""
    s, t = times[:, None], times if other_times is None else other_times
    if "ar1" in values:
        gaps = np.abs(s - t)
        return values["var(intercept)"] + values["var(residual)"] * np.real((values["ar1"] + 0j) ** gaps)
    shared = np.exp(-values["serial_rate"] * np.abs(s - t)) if "serial_rate" in values else np.minimum(s, t)
    noise = values["var(residual)"] * np.eye(len(times)) if other_times is None else 0
    return values["var(intercept)"] + values["var(serial)"] * shared + noise


def mean(values, times):
    return values["intercept"] + values["linear"] * times


def diary(values, n, n_visits, *, shared=False, tied=False, seed=0):
    """About one visit in each unit of time, in no order, and a tenth missing."""
    rng = np.random.default_rng(seed)
    times = np.tile(np.arange(float(n_visits)), (n, 1)) if shared else rng.uniform(0, n_visits, (n, n_visits))
    times = times.round() if tied else times
    Y = np.array([rng.multivariate_normal(mean(values, t), covariance(values, t), method="cholesky") for t in times])
    Y[rng.uniform(size=Y.shape) < 0.1] = np.nan
    return pd.DataFrame(Y).add_prefix("y_").join(pd.DataFrame(times).add_prefix("t_")), Y, times


def fit(kind, X, *, shared=False, n_classes=1):
    clock = {} if shared else {"time_columns": "t"}
    options = {"outcome": "y", "random_effects": ["intercept"], "residual_correlation": kind, "random_state": 0}
    return sg.LGMMClassifier(n_classes, **options, **clock).fit(X)


CASES = [
    *(
        (kind, values, n_visits, shared, False)
        for kind, values in TRUTH.items()
        for n_visits in (8, 130)
        for shared in (0, 1)
    ),
    *(("ar1", CURVE | {"ar1": -0.5}, n_visits, True, False) for n_visits in (8, 30)),
    *((kind, TRUTH[kind], 12, False, True) for kind in ("ou", "brownian")),
]


@pytest.mark.parametrize(("kind", "truth", "n_visits", "shared", "tied"), CASES, ids=str)
def test_likelihood_estimates_and_forecasts(kind, truth, n_visits, shared, tied):
    X, Y, times = diary(truth, 6000 // n_visits, n_visits, shared=shared, tied=tied)
    model = fit(kind, X, shared=shared)
    table = model.parameters("observed").loc[list(truth)]
    assert (np.abs(table["estimate"] - pd.Series(truth)) < 3.5 * table["std_error"]).all()

    values, new = table["estimate"].to_dict(), np.array([0.5 if truth.get("ar1", 0) >= 0 else 1.0, 3.0, n_visits + 1.0])
    at_new = inference.forecast(model, X[:6], new, errors=None)
    at_gaps = inference.forecast(model, X[:6], errors=None)
    expected = {"new": [], "gaps": []}
    for y, t, found in zip(Y[:6], times[:6], model.score_samples(X[:6]), strict=True):
        seen = ~np.isnan(y)
        own = covariance(values, t[seen])
        assert found == pytest.approx(multivariate_normal.logpdf(y[seen], mean(values, t[seen]), own), rel=1e-9)
        for name, later in (("new", new), ("gaps", t[~seen])):
            cross = covariance(values, t[seen], later)
            weights = np.linalg.solve(own, cross)
            centre = mean(values, later) + (y[seen] - mean(values, t[seen])) @ weights
            spread = np.sqrt(np.maximum(np.diag(covariance(values, later)) - (weights * cross).sum(axis=0), 0))
            expected[name] += zip(centre, centre + norm.ppf(0.975) * spread, strict=True)
    assert_allclose(at_new[["estimate", "upper"]], expected["new"], atol=1e-4)
    assert_allclose(at_gaps[["estimate", "upper"]], expected["gaps"], atol=1e-4)


@pytest.mark.parametrize("kind", TRUTH)
def test_samples_have_the_fitted_covariance(kind):
    X, _, times = diary(TRUTH[kind], 400, 6)
    model = fit(kind, X)
    values = model.parameters(None)["estimate"].to_dict()
    one_subject = X[:1].assign(**{f"y_{j}": np.nan for j in range(6)})
    drawn = model.sample(40_000, X=one_subject, random_state=0)[0].filter(like="y_")
    assert_allclose(drawn.cov(), covariance(values, times[0]), atol=0.07)


@pytest.mark.parametrize("kind", TRUTH)
def test_two_classes_are_found_and_survive_a_file(kind, tmp_path):
    X = diary(TRUTH[kind], 200, 25)[0]
    classes = np.arange(200) % 2
    X.loc[:, X.columns.str.startswith("y_")] += 8 * classes[:, None]
    model = fit(kind, X, n_classes=2)
    assert (model.predict_class(X) == classes).mean() > 0.97
    sg.save_model(model, tmp_path / "model.json")
    assert_allclose(sg.load_model(tmp_path / "model.json").score_samples(X), model.score_samples(X))


@pytest.mark.parametrize("shift", [-20, 1980])
def test_a_random_walk_starts_at_the_first_visit_if_time_zero_cannot_be_its_origin(shift):
    X = diary(TRUTH["brownian"], 300, 8, shared=True)[0]
    moved = X.assign(**{f"t_{j}": X[f"t_{j}"] + shift for j in range(8)})
    model = fit("brownian", moved)
    assert model.log_likelihood_ == pytest.approx(fit("brownian", X).log_likelihood_, abs=1e-5)
    assert f"starts at {shift}" in str(model)


def test_tied_times_are_refused_under_ar1():
    tied = diary(TRUTH["ou"], 50, 8, tied=True)[0]
    with pytest.raises(ValueError, match=r"distinct times.*'ou' allows"):
        fit("ar1", tied)
    with pytest.raises(ValueError, match="distinct times"):
        fit("ar1", diary(TRUTH["ar1"], 50, 8)[0]).score_samples(tied)


@pytest.mark.parametrize("seed", range(3))
def test_ar1_contains_independent_residuals_however_close_the_visits(seed):
    X = diary(TRUTH["ou"] | {"var(serial)": 0.0}, 100, 30, seed=seed)[0]
    independent, free = fit(None, X), fit("ar1", X)
    held = clone(free).set_params(fixed={"ar1": 0}).fit(X)
    assert held.log_likelihood_ == pytest.approx(independent.log_likelihood_, abs=1e-6)
    assert free.log_likelihood_ > independent.log_likelihood_ - 1e-4
    assert free.n_parameters_ == independent.n_parameters_ + 1
    for model in (free, held):
        errors = model.parameters().loc[list(CURVE), "std_error"]
        assert_allclose(errors, independent.parameters().loc[list(CURVE), "std_error"], rtol=0.02)


def test_a_process_that_the_data_lack_is_tested_without_the_boundary_mixture():
    X = diary(TRUTH["ou"] | {"var(serial)": 0.02}, 100, 20)[0]
    test = inference.likelihood_ratio_test(fit(None, X), fit("ou", X))
    assert test["scaling"] >= 1
    assert test["p_value"] == pytest.approx(chi2.sf(test["statistic"], test["df"]))


@pytest.mark.parametrize(("kind", "expected"), [("ar1", {"ar1"}), ("ou", set()), ("brownian", set())])
def test_only_a_correlation_is_standardised_even_after_pickling(kind, expected):
    X = diary(TRUTH[kind], 100, 8)[0]
    table = inference.standardised_estimates(pickle.loads(pickle.dumps(fit(kind, X))), X)
    assert set(table.index) & (set(TRUTH[kind]) - set(CURVE)) == expected


@pytest.mark.parametrize("offset", [0, 0.5, 0.37])
def test_a_negative_ar1_is_found_on_individual_times_whose_gaps_are_whole(offset):
    rng, steps = np.random.default_rng(0), np.arange(10)
    noise = rng.multivariate_normal(np.zeros(10), (-0.5) ** np.abs(steps[:, None] - steps), 100)
    Y = np.where(rng.uniform(size=noise.shape) < 0.2, np.nan, rng.normal(size=(100, 1)) + noise)
    X = pd.DataFrame(Y).add_prefix("y_").join(pd.DataFrame(steps + offset * np.arange(100)[:, None]).add_prefix("t_"))
    settings = {"outcome": "y", "degree": 0, "residual_correlation": "ar1", "random_state": 0}
    shared = sg.LatentGrowthCurve(**settings).fit(X)
    assert shared.parameters().at["ar1", "estimate"] == pytest.approx(-0.5, abs=0.1)
    for times in ({"time_columns": "t"}, {"times": (20 + steps / 10).astype(np.float32)}):
        other = sg.LatentGrowthCurve(**settings, **times).fit(X)
        assert other.log_likelihood_ == pytest.approx(shared.log_likelihood_, abs=0.01)
        assert_allclose(other.predict_trajectory(X), shared.predict_trajectory(X), atol=0.01)


def test_a_random_walk_that_began_long_before_the_visits_is_named_at_a_boundary():
    rng = np.random.default_rng(0)
    Y = 0.5 * rng.normal(size=(200, 1)) + 0.6 * rng.normal(size=(200, 12)).cumsum(axis=1) + rng.normal(size=(200, 12))
    model = sg.LatentGrowthCurve(
        times=20 + np.arange(12), residual_correlation="brownian", random_effects=["intercept"]
    )
    with pytest.warns(sg.exceptions.SolutionWarning, match="Subtract 20 from the times"):
        model.fit(Y)
