"""Time every function that users call, on a small and on a large cohort, to show which is out of line.

    python benchmarks/breadth.py [--sizes 500 50000] [--waves 6] [pattern]

Each line gives the seconds at each size, and the last of these in fits of the model that it analyses. Resampling
functions make `REPEATS` draws. `pattern` is a regular expression for the lines to run. Run it on an idle machine.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg")

import argparse
import inspect
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone

import skgrowth as sg
from skgrowth import inference, plots

REPEATS, SHORT_CHAIN = 5, 50
TRACES: dict[Any, Any] = {}  # by fitted model
LEVEL = {"outcome": "y", "random_effects": ["intercept"], "random_state": 0}
MODELS = {
    "mixture": sg.LGMMClassifier(3, outcome="y", membership_covariates=["x"], random_state=0),
    "own times": sg.LGMMClassifier(3, outcome="y", time_columns="t", random_state=0),
    "serial": sg.LGMMClassifier(3, **LEVEL, time_columns="t", residual_correlation="ou"),
    "curve": sg.LatentGrowthCurve(outcome="y", growth_covariates=["x", "arm"], mediators=["m"], random_state=0),
    "plain curve": sg.LatentGrowthCurve(outcome="y", random_state=0),
    "groups": sg.LatentGrowthCurve(outcome="y", group="arm", random_state=0),
    "event": sg.LGMMClassifier(2, **LEVEL, event=("followup", "died"), event_covariates=["x"]),
    "ordinal": sg.LGMMClassifier(2, **LEVEL | {"outcome": "level"}, family="ordinal"),
    "link": sg.LGMMClassifier(2, **LEVEL, family=sg.families.LatentProcess()),
    "dual": sg.GBTMRegressor({"y": 2, "z": 2}, outcome={"y": "y", "z": "z"}, random_state=0),
    "enumeration": sg.ClassEnumerator(sg.LGMMClassifier(outcome="y"), 4, n_bootstrap=REPEATS, random_state=0),
    "search": sg.SpecificationSearch(sg.LGMMClassifier(outcome="y"), 4, random_state=0, progress=False),
    "nested": sg.LGMMClassifier(2, **LEVEL, nested=sg.Nested("site")),
    "skew t": sg.LGMMClassifier(3, outcome="y", family="skew_t", random_state=0),
}


@cache
def cohort(n: int, n_waves: int) -> pd.DataFrame:
    times, rng = np.linspace(0, 5, n_waves), np.random.default_rng(n)
    X, classes = sg.datasets.make_trajectories(n, times=times, dropout=0.3 / n_waves, random_state=1)
    Y, x = X.to_numpy(), rng.normal(size=n) + 0.5 * classes
    waves = {
        "y": Y,
        "z": rng.normal(size=Y.shape) + 2 * (rng.uniform(size=(n, 1)) < 0.3 + 0.2 * classes[:, None]),
        "t": times + rng.uniform(-0.5, 0.5, Y.shape) * times[1] + times[1],
        "level": np.clip(np.round(Y / 4) - 1, 1, 4),
    }
    return pd.concat([pd.DataFrame(each).add_prefix(f"{stem}_") for stem, each in waves.items()], axis=1).assign(
        x=x,
        m=0.5 * x + rng.normal(size=n),
        arm=rng.integers(2, size=n),
        site=rng.integers(40, size=n),
        later=classes + rng.normal(size=n),
        followup=5 + rng.exponential(3 + classes),
        died=rng.integers(2, size=n),
    )


def with_gaps(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(x=X["x"].where(X.index % 10 > 0))


def as_long(X: pd.DataFrame) -> pd.DataFrame:
    Y, times = X.filter(regex=r"^y_").to_numpy(), X.filter(regex=r"^t_").to_numpy()
    return pd.DataFrame({"id": X.index.repeat(Y.shape[1]), "t": times.ravel(), "y": Y.ravel()}).dropna()


def short_chain(model: Any, X: pd.DataFrame) -> Any:
    """Kept for the lines that follow, which analyse it."""
    TRACES[model] = inference.sample_posterior(model, X, chains=1, draws=SHORT_CHAIN, tune=SHORT_CHAIN, random_state=0)
    return TRACES[model]


def from_draws(work: Callable[..., object]) -> Callable[..., object]:
    return lambda m, X: work(m, TRACES[m] if m in TRACES else short_chain(m, X), X)


def in_a_file(work: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work(Path(folder) / "file")


def drawn(display: type, *arguments: object, method: str = "from_estimator") -> None:
    getattr(display, method)(*arguments).figure_.canvas.draw()
    plt.close("all")


# For each model, what is done with it and its data X.
EVERY_MODEL = {
    "fit and parameters": lambda m, X: clone(m).fit(X).parameters(),
    "transform": lambda m, X: m.transform(X),
    "transform, one row": lambda m, X: m.transform(X[:1]),
    "score": lambda m, X: m.score(X),
    "predict_trajectory": lambda m, X: m.predict_trajectory(X),
    "sample": lambda m, X: m.sample(X=X),
    "summary": lambda m, X: m.summary(),
    "save_model, load_model": lambda m, X: in_a_file(lambda path: (sg.save_model(m, path), sg.load_model(path))),
    "pickle": lambda m, X: pickle.loads(pickle.dumps(m)),
    "write_report": lambda m, X: in_a_file(lambda path: sg.write_report(m, X, path)),
}
ONE_OUTCOME = {
    "class_curves": lambda m, X: inference.class_curves(m),
    "forecast": lambda m, X: inference.forecast(m, X, [6, 7]),
    "residuals": inference.residuals,
    "residual_summary": inference.residual_summary,
    "outlying_subjects": inference.outlying_subjects,
    "subject_influence": inference.subject_influence,
    "explained_variance": inference.explained_variance,
    "TrajectoryDisplay": lambda m, X: drawn(plots.TrajectoryDisplay, m, X),
    "SubjectsDisplay": lambda m, X: drawn(plots.SubjectsDisplay, m, X),
    "ResidualDisplay": lambda m, X: drawn(plots.ResidualDisplay, m, X),
}
PARTICULAR = {
    "mixture": {
        "class_diagnostics": lambda m, X: m.class_diagnostics(X),
        "bootstrap_errors": lambda m, X: inference.bootstrap_errors(m, X, n_bootstrap=4 * REPEATS),
        "bootstrap_stability": lambda m, X: inference.bootstrap_stability(m, X, n_bootstrap=REPEATS),
        "split_half": lambda m, X: inference.split_half(m, X, n_splits=REPEATS),
        "cross_val_posteriors": lambda m, X: sg.cross_val_posteriors(m, X, cv=REPEATS),
        "cluster_errors": lambda m, X: inference.cluster_errors(m, X, X["site"]),
        "class_shares": inference.class_shares,
        "replicate": lambda m, X: inference.replicate(m, X[1:]),
        "classification_table": inference.classification_table,
        "describe_classes": lambda m, X: inference.describe_classes(m, X, ["later", "arm"]),
        "contrast": lambda m, X: inference.contrast(m, ["linear[0] - linear[1]"]),
        "wald_test": lambda m, X: inference.wald_test(m, ["linear[0] = linear[1]"]),
        "odds_ratios": lambda m, X: inference.odds_ratios(m),
        "moment_check": inference.moment_check,
        "dropout_sensitivity": inference.dropout_sensitivity,
        "impute": lambda m, X: inference.impute(m, with_gaps(X), n_imputations=REPEATS),
        "pool": lambda m, X: inference.pool(m, [X.assign(x=X["x"] + at / 100) for at in range(REPEATS)]),
        "little_test": lambda m, X: inference.little_test(X, "y"),
        "missing_patterns": lambda m, X: inference.missing_patterns(X, "y"),
        "PosteriorDisplay": lambda m, X: drawn(plots.PosteriorDisplay, m, X),
        "StartsDisplay": lambda m, X: drawn(plots.StartsDisplay, m),
        "sample_posterior": short_chain,
        "posterior_curves": from_draws(lambda m, trace, X: inference.posterior_curves(m, trace)),
        "posterior_classes": from_draws(inference.posterior_classes),
        "posterior_forecast": from_draws(lambda m, trace, X: inference.posterior_forecast(m, trace, X[:500], [6, 7])),
        "posterior_predictive_check": from_draws(inference.posterior_predictive_check),
    },
    "own times": {
        "to_wide": lambda m, X: sg.to_wide(as_long(X), id="id", time="t", outcome="y"),
        "TrajectoryFeatures": lambda m, X: sg.TrajectoryFeatures("y", time="t", random_state=0).fit_transform(X),
        "nest": lambda m, X: sg.nest(as_long(X), id="id", time="t"),
        "ForestDisplay": lambda m, X: drawn(
            plots.ForestDisplay, inference.distal_outcome(m, X, "later"), method="from_result"
        ),
        "distal_survival": lambda m, X: inference.distal_survival(
            m, X.assign(end=np.exp(X["x"] / 4), died=X["later"] > X["later"].median()), ("end", "died")
        ),
        "distal_outcome": lambda m, X: inference.distal_outcome(m, X, "later"),
        "membership_predictors": lambda m, X: inference.membership_predictors(m, X, ["x", "arm"]),
    },
    "curve": {
        "fit_indices": lambda m, X: clone(m).fit(X).fit_indices(X),
        "mediation": lambda m, X: inference.mediation(m, "x"),
        "effect_sizes": lambda m, X: inference.effect_sizes(m, arm="arm"),
        "conditional_effects": lambda m, X: inference.conditional_effects(m, "x", [-1, 0, 1]),
        "regions_of_significance": lambda m, X: inference.regions_of_significance(m, "x"),
        "simple_trajectories": lambda m, X: inference.simple_trajectories(m, {"x": [-1, 1]}),
        "standardised_estimates": inference.standardised_estimates,
        "residual_moments": inference.residual_moments,
        "modification_indices": inference.modification_indices,
        "SignificanceRegionsDisplay": lambda m, X: drawn(plots.SignificanceRegionsDisplay, m, X, "x"),
        "SimpleTrajectoriesDisplay": lambda m, X: drawn(plots.SimpleTrajectoriesDisplay, m, {"x": [-1, 1]}),
    },
    "nested": {
        "intraclass_correlations": lambda m, X: inference.intraclass_correlations(m),
        "cluster_effects": inference.cluster_effects,
        "ClusterEffectsDisplay": lambda m, X: drawn(plots.ClusterEffectsDisplay, m, X),
    },
    "plain curve": {
        "least_squares_fit": lambda m, X: inference.least_squares_fit(m, X, "adf"),
        "power, sample_size": lambda m, X: inference.sample_size(
            inference.power(m, [len(X)], ["linear = 0"], n_simulations=REPEATS)
        ),
        "likelihood_ratio_test": lambda m, X: inference.likelihood_ratio_test(
            clone(m).set_params(fixed={"linear": 0}).fit(X), m
        ),
    },
    "groups": {"invariance_tests": inference.invariance_tests},
    "event": {
        "event_risk": lambda m, X: inference.event_risk(m, X, 3),
        "risk_accuracy": lambda m, X: inference.risk_accuracy(m, X, 2, at=1),
        "risk_scorer": lambda m, X: inference.risk_scorer("auc", 2, at=1)(m, X),
        "hazard_ratios": lambda m, X: inference.hazard_ratios(m),
        "survival_curves": lambda m, X: inference.survival_curves(m),
        "SurvivalDisplay": lambda m, X: drawn(plots.SurvivalDisplay, m, X),
    },
    "ordinal": {"level_probabilities": lambda m, X: inference.level_probabilities(m)},
    "link": {
        "link_function": lambda m, X: inference.link_function(m),
        "LinkDisplay": lambda m, X: drawn(plots.LinkDisplay, m),
    },
    "dual": {"joint_classes": inference.joint_classes},
    "search": {"StabilityDisplay": lambda m, X: drawn(plots.StabilityDisplay, m)},
    "enumeration": {
        "compare_models": lambda m, X: sg.compare_models(m.estimators_),
        "CriteriaDisplay": lambda m, X: drawn(plots.CriteriaDisplay, m),
        "ComparisonDisplay": lambda m, X: drawn(plots.ComparisonDisplay, m),
    },
}


def tasks(model: str) -> dict[str, Callable[..., object]]:
    with_curves = model in ("mixture", "own times", "serial", "ordinal", "link", "skew t")
    return EVERY_MODEL | (ONE_OUTCOME if with_curves else {}) | PARTICULAR.get(model, {})


def untimed() -> set[str]:
    """The public functions and displays that no line has."""
    public = {name for each in (sg, inference) for name in each.__all__ if inspect.isfunction(getattr(each, name))}
    return public.union(plots.__all__) - {
        word for model in MODELS for task in tasks(model) for word in task.split(", ")
    }


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """The least of the tries that a fifth of a second allows."""
    found: list[float] = []
    while sum(found) < 0.2 and len(found) < 5:
        began = time.perf_counter()
        work(*arguments)
        found.append(time.perf_counter() - began)
    return min(found)


def main(sizes: list[int], n_waves: int, pattern: str) -> None:
    for module in ("skgrowth", "sklearn.mixture, pandas"):
        print(f"import {module}: {seconds(subprocess.check_call, [sys.executable, '-c', f'import {module}']):.2f} s")
    for model, estimator in MODELS.items():
        chosen = {name: work for name, work in tasks(model).items() if re.search(pattern, f"{model}: {name}")}
        if not chosen:
            continue
        tables = [cohort(n, n_waves) for n in sizes]
        fits = [clone(estimator) for _ in tables]
        one_fit = [seconds(fit.fit, X) for fit, X in zip(fits, tables, strict=True)][-1]
        for name, work in chosen.items():
            found = [seconds(work, fit, X) for fit, X in zip(fits, tables, strict=True)]
            times = "".join(f"{each:9.4f}" for each in found)
            print(f"{f'{model}: {name}':42}{times} s {found[-1] / one_fit:8.2f} fits", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 50_000])
    parser.add_argument("--waves", type=int, default=6)
    options = parser.parse_args()
    if untimed():
        sys.exit(f"Add a line for {', '.join(sorted(untimed()))}.")
    warnings.simplefilter("ignore")
    main(options.sizes, options.waves, options.pattern)
