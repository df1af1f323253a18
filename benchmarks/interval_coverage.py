"""How often 95% intervals for parameters, class curves and forecasts hold the truth.

python benchmarks/interval_coverage.py [--sets 1000] [--jobs 1] [design ...]

Every set counts, whatever its fit warns of, and a missing interval is a miss.
"""

import argparse
import warnings
from functools import partial
from math import gamma

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skgrowth as sg
from skgrowth import inference

TIMES = np.arange(5.0)
HISTORY = 2  # waves that a forecast is made from
NEW_SUBJECTS = 20

LGMM = {
    "coefficients": [(10, 0.2), (12.5, 1.2)],
    "weights": [0.6, 0.4],
    "factor_covariance": np.array([[1, 0.1], [0.1, 0.2]]),
    "dropout": 0.08,
}
GBTM = {
    "coefficients": [(10, 0, 0), (10.5, 1.2, -0.2), (12, 0.2, 0.1)],
    "weights": [0.5, 0.3, 0.2],
    "factor_covariance": None,
    "time_jitter": 0.3,
    "missing": 0.1,
}
SMALL_CLASS = {**LGMM, "coefficients": [(10, 0.2), (18, 1.2)], "weights": [0.94, 0.06]}
CLUSTERS, CLUSTER_SIZE, INTRACLASS_CORRELATION = 50, 10, 0.3
TREATMENT = {"intercept~treated": 0.0, "linear~treated": 0.3}


def true_parameters(simulation: dict) -> pd.Series:
    truth = {"var(residual)": 1.0}
    for k, curve in enumerate(simulation["coefficients"]):
        truth |= {f"{name}[{k}]": c for name, c in zip(("intercept", "linear", "quadratic"), curve, strict=False)}
    *shares, last = simulation["weights"]
    truth |= {f"membership[{k}]": np.log(share / last) for k, share in enumerate(shares)}
    if (psi := simulation["factor_covariance"]) is not None:
        truth |= {"var(intercept)": psi[0, 0], "var(linear)": psi[1, 1], "cov(intercept,linear)": psi[0, 1]}
    return pd.Series(truth)


def true_curves(simulation: dict) -> np.ndarray:
    return np.concatenate([np.polynomial.polynomial.polyval(TIMES, curve) for curve in simulation["coefficients"]])


def covers(table: pd.DataFrame, truth: pd.Series | np.ndarray) -> pd.Series:
    return (table["lower"] <= truth) & (truth <= table["upper"])


def estimates_covered(model, simulation: dict, truth: pd.Series, errors, kind: str, profile=None) -> dict:
    parameters = model.parameters(errors)
    hits = covers(parameters, truth[parameters.index])
    curves = covers(inference.class_curves(model, TIMES, profile=profile, errors=errors), true_curves(simulation))
    return {(f"parameters, {kind}", name): hit for name, hit in hits.items()} | {
        (f"class curves, {kind}", f"class {k} at {time:g}"): hit for (k, time), hit in curves.items()
    }


def forecasts_covered(model, new: pd.DataFrame) -> dict:
    later = [f"y_{wave}" for wave in range(HISTORY, len(TIMES))]
    hits = covers(inference.forecast(model, new.assign(**dict.fromkeys(later, np.nan))), new[later].to_numpy().ravel())
    shares = hits.to_numpy().reshape(NEW_SUBJECTS, -1).mean(axis=0)
    return {("forecasts", wave): share for wave, share in zip(later, shares, strict=True)}


def independent(estimator, simulation: dict, n_subjects: int, rng: np.random.Generator) -> dict:
    model = estimator.fit(sg.datasets.make_trajectories(n_subjects, times=TIMES, **simulation, random_state=rng)[0])
    complete = {**simulation, "dropout": 0, "missing": 0}
    new = sg.datasets.make_trajectories(NEW_SUBJECTS, times=TIMES, **complete, random_state=rng)[0]
    truth = true_parameters(simulation)
    return estimates_covered(model, simulation, truth, "robust", "robust") | forecasts_covered(model, new)


def lgmm(seed: int) -> dict:
    return independent(sg.LGMMClassifier(2, random_state=seed), LGMM, 500, np.random.default_rng(seed))


def small_class(seed: int) -> dict:
    return independent(sg.LGMMClassifier(2, random_state=seed), SMALL_CLASS, 200, np.random.default_rng(seed))


def gbtm(seed: int) -> dict:
    estimator = sg.GBTMRegressor(3, outcome="y", time_columns="time", degree=2, random_state=seed)
    return independent(estimator, GBTM, 300, np.random.default_rng(seed))


def nested(seed: int) -> dict:
    """The LGMM, with a part of Psi shared within clusters, and half of the clusters treated."""
    rng, psi = np.random.default_rng(seed), LGMM["factor_covariance"]
    within = {**LGMM, "factor_covariance": (1 - INTRACLASS_CORRELATION) * psi}
    X = sg.datasets.make_trajectories(CLUSTERS * CLUSTER_SIZE, times=TIMES, **within, random_state=rng)[0]
    cluster = np.repeat(np.arange(CLUSTERS), CLUSTER_SIZE)
    factors = rng.multivariate_normal([0, 0], INTRACLASS_CORRELATION * psi, CLUSTERS)[cluster]
    factors += np.outer(cluster % 2, list(TREATMENT.values()))
    X = (X + factors @ [np.ones(len(TIMES)), TIMES]).assign(treated=cluster % 2)
    model = sg.LGMMClassifier(2, outcome="y", growth_covariates=["treated"], random_state=seed).fit(X)
    truth, hits = pd.concat([true_parameters(LGMM), pd.Series(TREATMENT)]), {}
    for kind, errors in {"robust": "robust", "cluster-robust": inference.cluster_errors(model, X, cluster)}.items():
        hits |= estimates_covered(model, LGMM, truth, errors, kind, {"treated": 0})
    return hits


def scaled(skews: dict, seed: int) -> dict:
    """The LGMM, with its classes further apart, and with a scale and any skew of each subject's own."""
    rng, df, n = np.random.default_rng(seed), 6.0, 500 + NEW_SUBJECTS
    simulation = {**LGMM, "coefficients": [(10, 0.2), (15, 1.7)]}
    noise, classes = sg.datasets.make_trajectories(n, times=TIMES, **simulation | {"dropout": 0}, random_state=rng)
    means, scales = true_curves(simulation).reshape(2, -1)[classes], np.sqrt(df / rng.chisquare(df, (n, 1)))
    lean = np.abs(rng.normal(size=(n, 1))) * scales - np.sqrt(df / np.pi) * gamma(df / 2 - 0.5) / gamma(df / 2)
    Y = (
        means
        + (noise - means) * scales
        + lean * (skews.get("skew(intercept)", 0) + skews.get("skew(linear)", 0) * TIMES)
    )
    left = (rng.uniform(size=Y.shape) < LGMM["dropout"] * (TIMES > 0)).cumsum(axis=1) > 0
    model = sg.LGMMClassifier(2, family="skew_t" if skews else "student_t", missing_values=[], random_state=seed)
    model.fit(Y.mask(left)[NEW_SUBJECTS:])
    truth = pd.concat([true_parameters(simulation), pd.Series({"df": df, **skews})])
    return estimates_covered(model, simulation, truth, "robust", "robust") | forecasts_covered(model, Y[:NEW_SUBJECTS])


DESIGNS = {
    "lgmm": lgmm,
    "small-class": small_class,
    "gbtm": gbtm,
    "nested": nested,
    "student-t": partial(scaled, {}),
    "skew-t": partial(scaled, {"skew(intercept)": 2.0, "skew(linear)": 0.3}),
}


def one_set(design: str, seed: int) -> pd.Series:
    warnings.simplefilter("ignore")
    return pd.Series(DESIGNS[design](seed), dtype=float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("designs", nargs="*", help=", ".join(DESIGNS))
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    for design in options.designs or DESIGNS:
        sets = pd.DataFrame(Parallel(options.jobs)(delayed(one_set)(design, seed) for seed in range(options.sets)))
        for kind in sets.columns.unique(0):
            each = sets[kind].mean()
            print(
                f"{design}: {kind}: {each.mean():.1%} (standard error {sets[kind].mean(axis=1).sem():.1%}), "
                f"from {each.min():.1%} ({each.idxmin()}) to {each.max():.1%} ({each.idxmax()})",
                flush=True,
            )
