"""Growth in a factor with several indicators."""

import numpy as np
import pandas as pd
import pytest
from integration import assert_is_maximum, covariance_of, normal_grid
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal, norm, poisson
from sklearn.base import clone

import skgrowth as sg
from skgrowth import basis, families

LINE = np.column_stack([np.ones(4), np.arange(4.0)])
NAMES = ["a", "b", "c"]
STEMS = dict(zip(NAMES, NAMES, strict=True))
pytestmark = pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")


def battery(n=250, occasion=0.4, marker=0.5, gap=0.0, seed=0):
    """The third indicator is scored in reverse. `count` and `yes` measure the factor too."""
    rng = np.random.default_rng(seed)
    high = rng.random(n) < 0.4
    curves = (rng.normal(size=(n, 2)) * [1, 0.3] + [0, 0.3] + np.outer(high, [gap, 0])) @ LINE.T
    factor = curves + occasion * rng.normal(size=(n, 4))

    def noisy():
        return factor + marker * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, 4))

    series = {"a": 5 + noisy(), "b": 100 + 15 * noisy(), "c": 3 - 0.5 * noisy(), "t": LINE[:, 1] + 0 * factor}
    series |= {"count": rng.poisson(np.exp(0.4 * curves)), "yes": 1.0 * (rng.random((n, 4)) < expit(curves))}
    X = pd.DataFrame({f"{name}_{t}": values[:, t] for name, values in series.items() for t in range(4)})
    gaps = pd.DataFrame(rng.random((n, 12)) < 0.1, columns=X.columns[:12])
    return X.assign(**X[gaps.columns].mask(gaps), high=high)


def moments(at, suffix=""):
    """Of the twelve waves, and their covariances with the two growth factors."""
    waves = [f"{name}_{t}" for name in NAMES for t in range(4)]
    loadings = np.array([at.get(f"{wave[0]}.loading", 1) + at.get(f"loading_change@{wave}", 0) for wave in waves])
    intercepts = np.array([at.get(f"{wave[0]}.intercept", 0) + at.get(f"intercept_change@{wave}", 0) for wave in waves])
    on_factor = loadings[:, None] * np.tile(np.eye(4), (3, 1))
    psi = covariance_of(at, ["intercept", "linear"])
    occasions = np.diag([at.get(f"var(occasion@a_{t})", at.get("var(occasion)", 0)) for t in range(4)])
    covariance = on_factor @ (LINE @ psi @ LINE.T + occasions) @ on_factor.T
    covariance += np.kron(covariance_of(at, [f"{name}.marker" for name in NAMES]), np.ones((4, 4)))
    covariance += np.kron(covariance_of(at, [f"{name}.residual" for name in NAMES]), np.eye(4))
    means = at[[f"intercept{suffix}", f"linear{suffix}"]].to_numpy()
    return intercepts + on_factor @ LINE @ means, covariance, psi @ (on_factor @ LINE).T


def log_densities(at, X, suffix=""):
    y, (mean, covariance, _) = X.iloc[:, :12].to_numpy(), moments(at, suffix)
    seen = ~np.isnan(y)
    return np.array(
        [
            multivariate_normal.logpdf(row[own], mean[own], covariance[own][:, own])
            for row, own in zip(y, seen, strict=True)
        ]
    )


@pytest.mark.parametrize(
    ("options", "settings", "n_parameters"),
    [
        ({}, {}, 13),
        ({"marker_effects": True}, {"time_columns": "t"}, 16),
        ({"occasion_variance": False, "marker_effects": True}, {}, 15),
        ({"occasion_variance": False, "marker_effects": True}, {"time_columns": "t"}, 15),
        ({}, {"wave_specific": ["loadings", "indicator_intercepts", "occasion_variances"]}, 28),
    ],
    ids=str,
)
def test_the_likelihood_is_that_of_the_implied_normal(options, settings, n_parameters):
    X = battery(120)
    model = sg.LatentGrowthCurve(outcome=sg.Indicators(STEMS, **options), **settings).fit(X)
    assert model.n_parameters_ == n_parameters
    assert_is_maximum(model, lambda at: log_densities(at, X).sum(), 1e-5)


@pytest.fixture(scope="module")
def classes():
    X = battery(400, gap=5)
    return sg.LGMMClassifier(2, outcome=sg.Indicators(STEMS, marker_effects=True), random_state=0).fit(X), X


def test_classes_share_the_measurement(classes):
    model, X = classes
    table = model.parameters()
    truth = pd.Series(
        {"b.loading": 15, "c.loading": -0.5, "b.intercept": 25, "var(occasion)": 0.16, "intercept[1]": 10}
    )
    assert (abs(table["estimate"] - truth) / table["std_error"]).max() < 3
    assert (model.predict(X) == X["high"]).mean() > 0.95


def test_the_factors_curve_leaves_out_the_marker_effects(classes):
    model, X = classes
    at, X = model.parameters(None)["estimate"], X.dropna()[:5]
    expected = 0
    for k, chances in enumerate(model.predict_proba(X).T):
        mean, covariance, cross = moments(at, f"[{k}]")
        own = at[[f"intercept[{k}]", f"linear[{k}]"]].to_numpy() + (X.iloc[:, :12].to_numpy() - mean) @ np.linalg.solve(
            covariance, cross.T
        )
        expected = expected + chances[:, None] * own
    assert model.transform(X)[:, 2:] == pytest.approx(expected)
    assert model.predict_trajectory(X, outcome="factor") == pytest.approx(expected @ LINE.T)


def test_samples_and_files(classes, tmp_path):
    model, X = classes
    simulated = model.sample(20_000, random_state=0)
    assert np.cov(simulated[0][simulated[1] == 0].T) == pytest.approx(model.covariances_[0], rel=0.1, abs=0.02)
    sg.save_model(model, tmp_path / "model.json")
    loaded = sg.load_model(tmp_path / "model.json")
    assert loaded.outcome == model.outcome
    assert loaded.transform(X) == pytest.approx(model.transform(X))
    assert not clone(model).set_params(outcome__marker_effects=False).outcome.marker_effects


def test_the_first_indicator_sets_only_the_scale():
    X, spline = battery().dropna(), basis.NaturalSpline(2)
    orders = (sg.Indicators(dict(each)) for each in (STEMS.items(), reversed(STEMS.items())))
    first, second = (sg.LatentGrowthCurve(outcome=each, basis=spline).fit(X).log_likelihood_ for each in orders)
    assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"family": families.LatentProcess("linear")},
        {"family": {"b": families.LatentProcess("linear")}, "time_columns": "t"},
        {"basis": basis.LatentBasis(), "fixed": {"loading@a_2": 2, "loading@a_3": 3}},
    ],
    ids=str,
)
def test_linear_links_and_shapes_give_the_same_model(settings):
    X, outcome = battery(), sg.Indicators(STEMS, occasion_variance=False, marker_effects=True)
    plain, other = (sg.LatentGrowthCurve(outcome=outcome, **each).fit(X) for each in ({}, settings))
    assert other.n_parameters_ == plain.n_parameters_
    assert other.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-4)


@pytest.mark.parametrize("markers", [False, True])
def test_indicators_of_other_families_agree_with_brute_force(markers):
    X = battery(80, occasion=0)
    X[[f"count_{t}" for t in range(4)]] *= 1 + markers * (np.arange(80)[:, None] % 3 == 0)
    outcome = sg.Indicators({"count": "count", "yes": "yes", "a": "a"}, occasion_variance=False, marker_effects=markers)
    model = sg.LatentGrowthCurve(outcome=outcome, family={"count": "poisson", "yes": "bernoulli"}).fit(X)
    count, yes, a = (X[[f"{name}_{t}" for t in range(4)]].to_numpy()[:, None, None] for name in outcome)

    def total(at):
        effects, log_weights = normal_grid(covariance_of(at, ["intercept", "linear"]), 35)
        factor = ((effects + at[["intercept", "linear"]].to_numpy()) @ LINE.T)[:, None]

        def over_marker(name, density):
            own, weights = normal_grid(covariance_of(at, [f"{name}.marker"]), 19 if markers else 1)
            eta = at.get(f"{name}.intercept", 0) + at.get(f"{name}.loading", 1) * factor + own
            return logsumexp(np.nansum(density(eta), axis=-1) + weights, axis=-1)

        joint = over_marker("count", lambda eta: poisson.logpmf(count, np.exp(eta)))
        joint += over_marker("yes", lambda eta: yes * eta - np.logaddexp(0, eta))
        joint += over_marker("a", lambda eta: norm.logpdf(a, eta, np.sqrt(at["var(a.residual)"])))
        return logsumexp(joint + log_weights, axis=1).sum()

    assert_is_maximum(model, total)


@pytest.mark.parametrize(
    ("outcome", "settings", "message"),
    [
        (sg.Indicators({"a": "a"}), {}, "two or more"),
        (sg.Indicators({"a": "a", "yes": "yes"}), {"family": {"yes": "bernoulli"}}, "occasion_variance=False"),
        (sg.Indicators(STEMS), {"times": {"a": range(4), "b": range(4, 8), "c": range(8, 12)}}, "No two indicators"),
        (sg.Indicators(STEMS), {"degree": {"a": 2}}, "degree cannot be a dict"),
        (sg.Indicators(STEMS), {"lagged": "own"}, "Lagged effects"),
        ("a", {"wave_specific": ["loadings"]}, "outcome is no Indicators"),
    ],
)
def test_refusals(outcome, settings, message):
    with pytest.raises(ValueError, match=message):
        sg.LatentGrowthCurve(outcome=outcome, **settings).fit(battery(50))
