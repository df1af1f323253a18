"""Models with clusters, indicators, mixed outcomes, further random effects or missing covariates, and data for all."""

import numpy as np
from catalogue import cohort

import skgrowth as sg
from skgrowth import basis, families


def richer_cohort(n=120):
    """The catalogue's, in sites of ten, with a bending outcome, amounts with zeros, two causes and gaps."""
    X, rng = cohort(n), np.random.default_rng(0)
    site = np.arange(n) // 10
    shift, rate = rng.normal(size=n // 10)[site], 0.7 + 0.15 * rng.normal(size=n)
    slope = 1 + 0.7 * rng.normal(size=n)
    columns = {"site": [f"site {each}" for each in site], "ill": 1.0 * (X["d"] > 0)}
    for t in range(5):
        y = X[f"y_{t}"]
        columns[f"local_{t}"] = 1.5 * y + 0.5 * shift
        columns[f"bent_{t}"] = y + 10 * (1 - np.exp(-rate * t))
        columns[f"moved_{t}"] = y + slope * X[f"v_{t}"]
        columns[f"cost_{t}"] = np.exp(y) * (rng.random(n) < 0.6 + 0.3 * np.tanh(X["d"]))
        columns[f"w_{t}"] = X[f"v_{t}"].mask((np.arange(n) % 25 == t) & (t == 2))
    columns |= {"relapsed": X["died"] * (np.arange(n) % 2), "withdrew": X["died"] * (1 - np.arange(n) % 2)}
    columns |= {"age": X["x"].mask(np.arange(n) % 7 == 0), "sex": X["arm"].mask(np.arange(n) % 11 == 0)}
    return X.assign(**columns)


RICHER = {
    "clusters": {"outcome": "local", "nested": sg.Nested("site", ["intercept", "membership"])},
    "indicators": {"outcome": sg.Indicators({"y": "y", "z": "z"})},
    "two parts": {"outcome": sg.TwoPart("cost")},
    "own effects": {"outcome": "moved", "time_varying": {"v": "v"}, "random_effects": ["intercept", "outcome~v"]},
    "own shapes": {"outcome": "bent", "basis": basis.Exponential(), "random_effects": ["intercept", "rate"]},
    "linked": {"outcome": {"y": "y", "count": "count"}, "family": {"count": "poisson"}, "free": "factor_covariances"},
    "diagnosis": {"outcome": "y", "distal_outcomes": ["ill"], "family": {"ill": "bernoulli"}},
    "inflation": {"outcome": "count", "family": families.ZeroInflatedPoisson(covariates=["x"])},
    "gaps": {"outcome": "y", "growth_covariates": ["age"], "membership_covariates": ["sex"]},
    "gaps by wave": {"outcome": "moved", "time_varying": {"w": "w"}},
    "causes": {"outcome": "y", "event": ("end", {"relapse": "relapsed", "withdrawal": "withdrew"})},
}


def richer(name, n_components=2, **changes):
    settings = {"random_effects": ["intercept"], "n_init": 2, "random_state": 0}
    return sg.LGMMClassifier(n_components, **settings | RICHER[name] | changes)
