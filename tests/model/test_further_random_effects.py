"""Random effects of a time-varying covariate, and of an estimated shape."""

import numpy as np
import pandas as pd
import pytest
from integration import assert_is_maximum, covariance_of, normal_grid
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm, poisson
from sklearn.base import clone

import skgrowth as sg
from skgrowth import basis

TIMES = np.arange(7.0)


def table(**series):
    return pd.DataFrame({f"{name}_{t}": values[:, t] for name, values in series.items() for t in range(7)})


def stressed(n=150, seed=0):
    rng = np.random.default_rng(seed)
    stress, own = 3 + 2 * rng.normal(size=(n, 7)), rng.multivariate_normal([1, 0.3], [[1, -0.1], [-0.1, 0.06]], n)
    eta = own[:, :1] + own[:, 1:] * stress + 0.1 * TIMES
    series = {"y": eta + 0.5 * rng.normal(size=eta.shape), "count": rng.poisson(np.exp(eta / 2))}
    return table(**series, stress=stress, t=TIMES + 0 * eta)


VARYING = {"time_varying": {"stress": "stress"}, "random_effects": ["intercept", "outcome~stress"]}


@pytest.mark.parametrize(
    "settings",
    [{}, *({"residual_correlation": "ar1", "fixed": {"ar1": 0}, **each} for each in ({}, {"time_columns": "t"}))],
    ids=str,
)
def test_a_covariates_random_effect_has_the_normal_likelihood(settings):
    X = stressed()
    model = sg.LatentGrowthCurve(outcome="y", **VARYING, **settings).fit(X)
    y, columns = X.filter(like="y_").to_numpy(), np.stack([np.ones((150, 7)), X.filter(like="stress")], axis=2)

    def moments(at):
        psi, fixed = covariance_of(at, VARYING["random_effects"]), at[VARYING["random_effects"]].to_numpy()
        covariances = columns @ psi @ columns.swapaxes(1, 2) + at["var(residual)"] * np.eye(7)
        return y - columns @ fixed - at["linear"] * TIMES, covariances, psi, fixed

    assert_is_maximum(
        model, lambda at: sum(multivariate_normal.logpdf(e, cov=c) for e, c in zip(*moments(at)[:2], strict=True)), 1e-6
    )
    errors, covariances, psi, fixed = moments(model.parameters(None)["estimate"])
    own = fixed + (psi @ columns.swapaxes(1, 2) @ np.linalg.solve(covariances, errors[..., None]))[..., 0]
    assert model.get_feature_names_out().tolist() == ["intercept", "linear", "outcome~stress"]
    assert model.transform(X)[:, [0, 2]] == pytest.approx(own)


def test_it_serves_counts():
    X = stressed(100)
    model = sg.LatentGrowthCurve(outcome="count", family="poisson", **VARYING).fit(X)
    count, stress = (X.filter(like=name).to_numpy()[:, None] for name in ("count", "stress"))

    def total(at):
        effects, log_weights = normal_grid(covariance_of(at, VARYING["random_effects"]), 61)
        own = effects + at[VARYING["random_effects"]].to_numpy()
        rates = np.exp(own[:, :1] + own[:, 1:] * stress + at["linear"] * TIMES)
        return logsumexp(poisson.logpmf(count, rates).sum(axis=2) + log_weights, axis=1).sum()

    assert_is_maximum(model, total)


def turning(n=200, seed=0):
    """Subjects rise, and then fall from a time of their own, which is later if they start high."""
    rng = np.random.default_rng(seed)
    level, times = rng.normal(size=(n, 1)), TIMES + rng.uniform(-0.5, 0.5, (n, 7))
    knot = 3 + 0.3 * level + 0.5 * rng.normal(size=(n, 1))
    y = 10 + level + times - 2 * np.maximum(times - knot, 0) + 0.6 * rng.normal(size=times.shape)
    return table(y=y, t=times).assign(knot=knot[:, 0])


@pytest.fixture(scope="module")
def knots():
    X, settings = turning(), {"basis": basis.Piecewise(n_knots=1), "random_effects": ["intercept", "knot1"]}
    return sg.LatentGrowthCurve(outcome="y", time_columns="t", random_state=0, **settings).fit(X), X


def broken_lines(at, times, count):
    """(..., points, times) curves, the subjects' own knots, and the log weights."""
    effects, log_weights = normal_grid(covariance_of(at, ["intercept", "knot1"]), count)
    knot = at["knot1"] + effects[:, 1:]
    curves = (
        at["intercept"]
        + effects[:, :1]
        + at["slope1"] * np.minimum(times, knot)
        + at["slope2"] * np.maximum(times - knot, 0)
    )
    return curves, knot[:, 0], log_weights


def test_own_knots_agree_with_brute_force(knots):
    model, X = knots
    y, times = (X.filter(like=name).to_numpy()[:, None] for name in ("y_", "t_"))

    def joint(at):
        curves, knot, log_weights = broken_lines(at, times, 71)
        return norm.logpdf(y, curves, np.sqrt(at["var(residual)"])).sum(axis=2) + log_weights, knot

    values, knot = joint(model.parameters(None)["estimate"])
    assert model.log_likelihood_ == pytest.approx(logsumexp(values, axis=1).sum(), abs=0.03)
    expected = np.exp(values - logsumexp(values, axis=1, keepdims=True)) @ knot
    assert model.transform(X)[:, -1] == pytest.approx(expected, abs=0.01)
    assert np.corrcoef(expected, X["knot"])[0, 1] > 0.85


def test_the_errors_of_own_knots_are_not_those_of_the_nearest_corner(knots):
    """The profile likelihood is smooth, and falls by a half at one standard error."""
    model, X = knots
    row = model.parameters("observed").loc["var(knot1)"]
    held = (
        clone(model).set_params(fixed={"var(knot1)": row["estimate"] + step * row["std_error"]}) for step in (1, -1)
    )
    assert model.log_likelihood_ - np.mean([each.fit(X).log_likelihood_ for each in held]) == pytest.approx(
        0.5, abs=0.07
    )


def test_the_mean_curve_averages_over_the_knots(knots):
    model = knots[0]
    curves, _, log_weights = broken_lines(model.parameters(None)["estimate"], TIMES, 201)
    found = sg.inference.class_curves(model, times=TIMES)["estimate"]
    assert found.to_numpy() == pytest.approx(np.exp(log_weights) @ curves, abs=0.02)


def test_own_rates_agree_with_brute_force_and_are_sampled():
    rng = np.random.default_rng(0)
    rate, level = 0.6 + 0.15 * rng.normal(size=(150, 1)), rng.normal(size=(150, 1))
    X = table(y=level + 8 * (1 - np.exp(-rate * TIMES)) + 0.3 * rng.normal(size=(150, 7)))
    model = sg.LatentGrowthCurve(basis=basis.Exponential(), random_effects=["intercept", "rate"], random_state=0).fit(X)

    def total(at):
        effects, log_weights = normal_grid(covariance_of(at, ["intercept", "rate"]), 121)
        curves = at["intercept"] + effects[:, :1] + at.iloc[1] * (1 - np.exp(-(at["rate"] + effects[:, 1:]) * TIMES))
        densities = norm.logpdf(X.to_numpy()[:, None], curves, np.sqrt(at["var(residual)"])).sum(axis=2)
        return logsumexp(densities + log_weights, axis=1).sum()

    assert_is_maximum(model, total)
    simulated = model.sample(20_000, random_state=0)[0]
    assert simulated.mean().to_numpy() == pytest.approx(model.means_[0], abs=0.03)
    assert simulated.cov().to_numpy() == pytest.approx(model.covariances_[0], rel=0.1, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random_effects": ["outcome~strain"]}, "are 'outcome~stress'"),
        ({"wave_specific": ["time_varying_effects"]}, "both be random and differ by wave"),
        ({"lagged": "own"}, "With lagged effects"),
        ({"basis": basis.Exponential(), "random_effects": ["rate"], "family": "student_t"}, "t or skew t"),
        ({"basis": basis.LatentBasis(), "random_effects": ["loading@y_3"]}, "wave by wave"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        sg.LatentGrowthCurve(outcome="y", **VARYING | settings).fit(stressed(40))


def test_the_rule_keeps_hold_of_a_narrow_and_curved_posterior():
    """With little noise, a subject's level and rate trade off along a thin ridge. A link cannot fit worse."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(160, 1))
    level = 12 + 2 * z + 2 * rng.normal(size=(160, 1))
    y = level + 8 * (1 - np.exp(-(0.7 + 0.2 * z) * TIMES[:5])) + 0.4 * rng.normal(size=(160, 5))
    X = pd.DataFrame(y).add_prefix("y_").assign(ill=np.arange(160) % 2)
    own = {"outcome": "y", "basis": basis.Exponential(), "random_effects": ["intercept", "rate"], "random_state": 0}
    alone = sg.LatentGrowthCurve(**own).fit(X)
    linked = sg.LatentGrowthCurve(**own, distal_outcomes=["ill"], family={"ill": "bernoulli"}).fit(X)
    assert linked.log_likelihood_ >= alone.log_likelihood_ + 160 * np.log(0.5) - 0.01
