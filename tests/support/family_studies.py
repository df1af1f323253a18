"""Two-class studies of every family, simulated with numpy alone, and the true values by the names of the estimates."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import skgrowth as sg
from skgrowth import families

TIMES = np.arange(6.0)
CURVES = {"intercept[0]": -1.0, "linear[0]": 0.1, "intercept[1]": 1.5, "linear[1]": -0.15, "membership[0]": 0.4}


def wide(**blocks):
    """A column for each vector, and one for each wave of each matrix."""
    columns = {}
    for stem, block in blocks.items():
        columns |= {stem: block} if block.ndim == 1 else {f"{stem}_{j}": each for j, each in enumerate(block.T)}
    return pd.DataFrame(columns)


def _inflated(rng, eta, size):
    return rng.poisson(np.exp(eta)) * (rng.uniform(size=eta.shape) > expit(-1.5 + 0.3 * TIMES))


def _skewed(rng, eta, size):
    return np.exp((eta + rng.normal(size=eta.shape)) / 3)


def _detected(rng, eta, size):
    """What lies under the limit of detection is recorded as 0."""
    values = _skewed(rng, eta, size)
    return np.where(values < 0.7, 0, np.minimum(values, 2.2))


# The family; a draw, given the linear predictor and the columns n_*; and the family's own parameters.
FAMILIES = {
    "gaussian": (families.Gaussian(), lambda rng, eta, n: rng.normal(eta, 0.8), {"var(residual)": 0.64}),
    "bernoulli": (families.Bernoulli(), lambda rng, eta, n: rng.binomial(1, expit(eta)), {}),
    "probit": (families.Bernoulli("probit"), lambda rng, eta, n: 1 * (rng.normal(eta) > 0), {}),
    "binomial": (families.Binomial(7), lambda rng, eta, n: rng.binomial(7, expit(eta)), {}),
    "trials": (families.Binomial("n"), lambda rng, eta, n: rng.binomial(n, expit(eta)), {}),
    "poisson": (families.Poisson(), lambda rng, eta, n: rng.poisson(np.exp(eta)), {}),
    "exposure": (families.Poisson("n"), lambda rng, eta, n: rng.poisson(n * np.exp(eta)), {}),
    "zip": (families.ZeroInflatedPoisson(degree=1), _inflated, {"zero_inflation": -1.5, "zero_inflation.linear": 0.3}),
    "negative_binomial": (
        families.NegativeBinomial(),
        lambda rng, eta, n: rng.negative_binomial(2.5, 1 / (1 + 0.4 * np.exp(eta))),
        {"dispersion": 0.4},
    ),
    "zinb": (
        families.ZeroInflatedNegativeBinomial(degree=1),
        lambda rng, eta, n: _inflated(rng, eta + np.log(rng.gamma(2.5, 0.4, eta.shape)), n),
        {"dispersion": 0.4, "zero_inflation": -1.5, "zero_inflation.linear": 0.3},
    ),
    "ordinal_probit": (
        families.Ordinal("probit"),
        lambda rng, eta, n: np.array([1, 2, 3, 5])[np.digitize(rng.normal(eta), [0, 0.8, 2])],
        {"threshold2": 0.8, "threshold3": 2.0},
    ),
    "ordinal": (
        families.Ordinal(),
        lambda rng, eta, n: np.array([1, 2, 3, 5])[np.digitize(rng.logistic(eta), [0, 0.8, 2])],
        {"threshold2": 0.8, "threshold3": 2.0},
    ),
    "censored": (
        families.CensoredNormal(-1, 2),
        lambda rng, eta, n: rng.normal(eta, 0.8).clip(-1, 2),
        {"var(residual)": 0.64},
    ),
    "beta": (
        families.Beta(10, 30),
        lambda rng, eta, n: 10 + 20 * rng.beta(10 * expit(eta), 10 * expit(-eta)).clip(1e-9, 1 - 1e-9),
        {"dispersion": 0.1},
    ),
    "linear_link": (families.LatentProcess("linear"), lambda rng, eta, n: 5 + 2 * rng.normal(eta), {"link_slope": 0.5}),
    "beta_link": (families.LatentProcess("beta"), _skewed, {}),
    "spline_link": (families.LatentProcess("splines"), _skewed, {}),
    "censored_link": (families.LatentProcess(floor=0, ceiling=2.2), _detected, {}),
}


def study(name, n=200, *, spread=0.0, gaps=0.1, seed=0):
    """Waves y_*, sizes n_*, and an x and a g with no effect; and the classes. `spread` is the intercept's SD."""
    rng = np.random.default_rng(seed)
    classes = (rng.uniform(size=n) > expit(0.4)).astype(int)
    eta = np.where(classes[:, None], 1.5 - 0.15 * TIMES, -1 + 0.1 * TIMES) + rng.normal(0, spread, (n, 1))
    sizes = rng.integers(1, 6, eta.shape)
    y = np.where(rng.uniform(size=eta.shape) < gaps, np.nan, FAMILIES[name][1](rng, eta, sizes))
    return wide(y=y, n=sizes, x=rng.normal(3, 2, n), g=rng.integers(2, size=n)), classes


def with_event(X, classes, *, piecewise=False, delayed=False, seed=1):
    """Censored times whose log hazard rises by 0.3 with x. With delayed entry, only those who lived to enter remain."""
    rng = np.random.default_rng(seed)
    needed = rng.exponential(size=len(X)) / np.exp(np.where(classes, -2.0, -3.5) + 0.3 * X["x"].to_numpy())
    if piecewise:  # from time 2, the hazard halves in class 1 and doubles in class 0
        time = np.minimum(needed, 2) + np.maximum(needed - 2, 0) / np.where(classes, 0.5, 2.0)
    else:
        time = needed ** (1 / np.where(classes, 0.9, 1.5))
    entry = rng.uniform(0, 2, len(X)) * delayed
    end = entry + rng.uniform(3, 8, len(X))
    return X.assign(time=np.minimum(time, end), died=(time <= end) * 1, entry=entry)[time > entry]


def with_dropout(X, classes, seed=2):
    """The log odds of leaving are -2.5 or -1.5 by class, plus 0.4 times the last value. X must have no gaps."""
    rng, X = np.random.default_rng(seed), X.copy()
    for wave in range(1, len(TIMES)):
        stays = rng.uniform(size=len(X)) > expit(np.where(classes, -1.5, -2.5) + 0.4 * X[f"y_{wave - 1}"])
        X[f"y_{wave}"] = X[f"y_{wave}"].where(stays)
    return X


def dual_study(n=300, seed=0):
    """A Gaussian y of two classes and a count z of three, at other times; and the joint classes."""
    rng = np.random.default_rng(seed)
    joint = rng.choice(6, n, p=[0.3, 0.15, 0.05, 0.1, 0.15, 0.25])
    y = rng.normal(np.array([0, 3])[joint // 3, None] + 0.2 * TIMES, 1)
    z = rng.poisson(np.exp(np.array([-0.5, 1.5, 2.7])[joint % 3, None] - 0.05 * np.array([0, 2, 4, 8])))
    y[rng.uniform(size=y.shape) < 0.1] = np.nan
    return wide(y=y, z=z, x=rng.normal(3, 2, n), g=rng.integers(2, size=n)), joint


TWO_OUTCOMES = {
    "outcome": {"y": "y", "z": "z"},
    "times": {"y": TIMES, "z": [0, 2, 4, 8]},
    "family": {"y": "gaussian", "z": "poisson"},
}


def estimator(name, random_effects=(), n_components=2, **options):
    options = {"outcome": "y", "family": FAMILIES[name][0], "random_state": 0, **options}
    if random_effects:
        return sg.LGMMClassifier(n_components, random_effects=list(random_effects), **options)
    return sg.GBTMRegressor(n_components, **options)


@cache
def fitted(name, random=False):
    """A model and its data, shared between tests, which must change neither."""
    X = study(name, spread=0.5 * random)[0]
    return estimator(name, ["intercept"] * random).fit(X), X


def assert_recovers(model, truth):
    """Within 3.5 standard errors, which are small enough for that to mean something."""
    table = model.parameters().loc[list(truth)].assign(truth=pd.Series(truth))
    assert ((table["estimate"] - table["truth"]).abs() < 3.5 * table["std_error"]).all(), table
    assert (table["std_error"] < 0.25).all(), table
