"""One model of every kind, on data that suit them all. The stored files in saved/ hold these."""

from functools import partial

import numpy as np
import pandas as pd

import skgrowth as sg
from skgrowth import basis, families

LEVELS = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
FUNCTIONS = {"root": np.sqrt}


def cohort(n=120):
    """RandomState's stream is frozen, so the stored models' training data can be made again."""
    rng = np.random.RandomState(0)
    high, waves = rng.uniform(size=(n, 1)) < 0.4, np.arange(5)
    eta = 1.5 * high + 0.4 * rng.normal(size=(n, 1)) + (0.3 * high - 0.1) * waves - 0.5
    gone = np.logical_or.accumulate((rng.uniform(size=eta.shape) < 0.08) & (waves > 0), axis=1)
    y = eta + 0.5 * rng.normal(size=eta.shape)
    outcomes = {
        "y": y,
        "z": 3 * eta + rng.normal(size=eta.shape),
        "count": rng.poisson(np.exp(eta)) * (rng.uniform(size=eta.shape) < 0.8),
        "yes": y > 0,
        "hits": rng.binomial(6, 1 / (1 + np.exp(-eta))),
        "share": 1 / (1 + np.exp(-y)),
        "floored": np.maximum(y, -0.5),
        "skewed": np.exp(y / 2),
    }
    series = {stem: np.where(gone, np.nan, values) for stem, values in outcomes.items()}
    series |= {"t": waves + rng.uniform(0, 0.5, eta.shape), "v": rng.uniform(0.5, 2, eta.shape)}
    X = pd.DataFrame({f"{stem}_{t}": values[:, t] for stem, values in series.items() for t in waves})
    for t in waves:
        X[f"level_{t}"] = pd.cut(X[f"y_{t}"], [-np.inf, -0.5, 0.8, np.inf], labels=LEVELS.categories).astype(LEVELS)
    entry, lifetime = rng.uniform(0, 0.5, n), rng.exponential(np.where(high[:, 0], 3, 9))
    X = X.assign(x=rng.normal(size=n), arm=rng.choice(["drug", "placebo"], n), entry=entry)
    X = X.assign(m=X["x"] + rng.normal(size=n), d=eta[:, -1] + rng.normal(size=n))
    return X.assign(end=entry + np.minimum(lifetime, 6), died=(lifetime < 6) * 1)


def gbtm(outcome, n_components=2, **settings):
    return sg.GBTMRegressor(n_components, outcome=outcome, n_init=3, random_state=0, **settings)


def lgmm(outcome, **settings):
    return sg.LGMMClassifier(outcome=outcome, n_init=3, random_state=0, **{"random_effects": ["intercept"]} | settings)


MODELS = {
    "enumeration": sg.ClassEnumerator(gbtm("y"), 2, n_bootstrap=2, cv=2),
    "covariates": lgmm(
        "y",
        time_columns="t",
        growth_covariates=["x", "arm", "x:arm"],
        membership_covariates="x",
        time_varying={"v": "v"},
    ),
    "structural": sg.LatentGrowthCurve(
        outcome="y", growth_covariates=["x"], mediators=["m"], distal_outcomes=["d"], group="arm", random_state=0
    ),
    "lags": gbtm({"y": "y", "z": "z"}, 1, lagged="cross", residual_correlation="same_wave"),
    "unstructured": sg.UnstructuredMixture(outcome="y", n_init=3, random_state=0),
    "given shapes": gbtm("y", basis=[basis.Piecewise(knots=[2]), basis.NaturalSpline(2)], residual_correlation="ar1"),
    "functions": gbtm("y", basis=[basis.Custom(FUNCTIONS), basis.FractionalPolynomial()]),
    "estimated shapes": gbtm("y", basis=[basis.Exponential(), basis.LatentBasis((0, -1))]),
    "knots": gbtm({"y": "y", "z": "z"}, 1, basis={"y": basis.Piecewise(n_knots=1), "z": basis.BSpline(3)}),
    "exposure": lgmm("count", family=families.Poisson("v")),
    "inflated": gbtm("count", family=families.ZeroInflatedPoisson(degree=1)),
    "mixed": gbtm(
        {"count": "count", "hits": "hits", "share": "share", "floored": "floored"},
        family={
            "count": "negative_binomial",
            "hits": families.Binomial(6),
            "share": "beta",
            "floored": families.CensoredNormal(floor=-0.5),
        },
    ),
    "dual": gbtm(
        {"yes": "yes", "level": "level"}, {"yes": 2, "level": 2}, family={"yes": "bernoulli", "level": "ordinal"}
    ),
    "links": gbtm(
        {"skewed": "skewed", "share": "share", "z": "z"},
        family={
            "skewed": families.LatentProcess(knots=3),
            "share": families.LatentProcess("beta"),
            "z": families.LatentProcess("linear"),
        },
    ),
    "weibull": lgmm("y", event=("end", "died", "entry"), event_covariates=["arm"]),
    "dropout": gbtm("y", dropout=True, event=("end", "died"), baseline_hazard="piecewise", proportional_hazards=True),
}

BY_WAVE = ["residual_variances"]
EVENT = ("end", "died")
TWO = {"y": "y", "z": "z"}


def curve(outcome="y", **settings):
    return sg.LatentGrowthCurve(outcome=outcome, random_state=0, **settings)


def searched(estimator, outcome="y", n_components=2, **settings):
    """With the default search."""
    return estimator(n_components, outcome=outcome, random_state=0, **settings)


GBTM, LGMM = partial(searched, sg.GBTMRegressor), partial(searched, sg.LGMMClassifier)
LEVEL = partial(LGMM, random_effects=["intercept"])

#: Further models, with default searches, so that every feature has one. `fit_arguments` goes with them.
VARIANTS = {
    "gbtm": GBTM(),
    "three classes": GBTM(n_components=3, degree=2, times=[0, 1, 2, 4, 8]),
    "degrees by class": GBTM(degree=[0, 1]),
    "lgmm": LGMM("z"),
    "variances by wave": LEVEL(wave_specific=BY_WAVE),
    "variances by class": LEVEL(class_specific=["factor_variances", "residual_variances"]),
    "proportional": LEVEL(class_specific=["factor_scale"]),
    "one free variance": LEVEL(class_specific=["var(intercept)"]),
    "fixed values": LGMM(fixed={"cov(intercept,linear)": 0, "var(linear)": 0.01, "linear[0]": 0}),
    "improper": curve("z", degree=2, allow_improper=True),
    "own times": LEVEL(time_columns="t", degree=2),
    "effects by class": LEVEL(growth_covariates={"linear": ["arm"]}, class_specific=["growth_effects"]),
    "effects by wave": GBTM(time_varying={"v": "v"}, wave_specific=["time_varying_effects"]),
    "membership": GBTM(membership_covariates=["x", "arm"]),
    "groups": LEVEL(group="arm", group_specific=BY_WAVE),
    "groups of counts": GBTM("count", family="poisson", group="arm"),
    "frequency weights": LEVEL(weight_type="frequency"),
    "sampling weights": LEVEL(weight_type="sampling", membership_covariates=["x"]),
    "some known classes": LEVEL(),
    "all known classes": LEVEL(),
    "growth curve": curve(wave_specific=BY_WAVE, growth_covariates=["x"]),
    "serial process": curve(time_columns="t", residual_correlation="ou", random_effects=["intercept"]),
    "random walk": curve(residual_correlation="brownian", random_effects=["intercept"]),
    "ar1 on own times": curve(time_columns="t", residual_correlation="ar1"),
    "own lag": curve(lagged="own", random_effects=["intercept"]),
    "lags by wave": curve(lagged="own", random_effects=["intercept"], wave_specific=["lagged_effects"]),
    "parallel processes": curve(TWO, regressions={"z.linear": ["y.intercept"]}),
    "two outcomes": GBTM(TWO, residual_correlation="same_wave"),
    "distal outcome": GBTM(distal_outcomes=["d"]),
    "free covariances": searched(sg.UnstructuredMixture, growth_covariates=["x"], class_specific=["factor_scale"]),
    "latent basis": curve(basis=basis.LatentBasis()),
    "exponential on own times": curve(basis=basis.Exponential(), time_columns="t"),
    "shapes by class": GBTM(basis=basis.LatentBasis((0, -1)), class_specific=["shape"]),
    "spline": LEVEL(basis=basis.NaturalSpline(2), time_columns="t"),
    "binary": LEVEL("yes", family="bernoulli").set_params(n_components=1),
    "binomial": curve("hits", family=families.Binomial(6)),
    "ordinal": LEVEL("level", family="ordinal"),
    "dispersion by class": GBTM("count", family="negative_binomial", class_specific=["dispersion"]),
    "counts with a shape": GBTM("count", family="poisson", basis=basis.Exponential()),
    "censored": LEVEL("floored", family=families.CensoredNormal(floor=-0.5)),
    "beta": curve("share", family="beta", random_effects=["intercept"], n_nodes=9),
    "spline link": LEVEL("skewed", family=families.LatentProcess(knots=3)),
    "beta link": curve("skewed", family=families.LatentProcess("beta"), time_columns="t"),
    "normal and counts": GBTM({"y": "y", "count": "count"}, family={"count": "poisson"}, time_varying={"v": "v"}),
    "dual normal": GBTM(TWO, {"y": 2, "z": 2}),
    "dropout by class": LEVEL(dropout=True, class_specific=["dropout_effects"]),
    "given cuts": GBTM(event=EVENT, baseline_hazard=[2], event_covariates=["x"], class_specific=["event_effects"]),
    "event in groups": GBTM(event=(*EVENT, "entry"), group="arm", proportional_hazards=True),
}


def fit_arguments(name, X):
    rows, high = np.arange(len(X)), np.where(X["d"] > 0.5, 1, 0)
    arguments = {
        "frequency weights": {"sample_weight": 1 + rows % 3},
        "sampling weights": {"sample_weight": X["v_0"]},
        "some known classes": {"known_class": np.where(rows % 4, -1, high)},
        "all known classes": {"known_class": high},
    }
    return arguments.get(name, {})
