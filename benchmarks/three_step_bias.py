"""The bias and coverage of the analyses that follow a fit, at an entropy of 0.6.

python benchmarks/three_step_bias.py [--sets 1000] [--jobs 1] [--sites 50]

Each effect is that of the highest class against the lowest. Sites differ in their class shares and in their outcomes.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from scipy.stats import poisson

import skgrowth as sg
from skgrowth import inference

SUBJECTS, TIMES = 1000, np.arange(5)
INTERCEPTS, SLOPES = np.array([10, 10.5, 11]), np.array([-0.52, 0, 0.52])  # the slopes set the entropy


def simulate(rng: np.random.Generator, n_sites: int) -> pd.DataFrame:
    """From the lowest class to the highest, every outcome's linear predictor rises by 1, and the share by 0.4."""
    site = np.arange(SUBJECTS) % (n_sites or SUBJECTS)

    def normal() -> np.ndarray:
        """Standard, with a fifth of its variance between the sites."""
        return np.sqrt(0.2) * rng.normal(size=SUBJECTS)[site] + np.sqrt(0.8) * rng.normal(size=SUBJECTS)

    def uniform() -> np.ndarray:
        return special.ndtr(normal())

    classes, own = (3 * uniform()).astype(int), rng.normal(0, np.sqrt(0.5), SUBJECTS)
    Y = (INTERCEPTS[classes] + own)[:, None] + SLOPES[classes, None] * TIMES + rng.normal(size=(SUBJECTS, 5))
    Y[:, 1:][(rng.random((SUBJECTS, 4)) < 0.05).cumsum(axis=1) > 0] = np.nan
    effect = classes / 2
    x = effect + normal()  # so that its log odds ratio is 1 too
    time = (-np.log(uniform()) / np.exp(effect + 0.5 * x - 1)) ** (1 / 1.3)
    end = rng.uniform(0.5, 3, SUBJECTS)
    return (
        pd.DataFrame(Y)
        .add_prefix("y_")
        .assign(
            site=site,
            x=x,
            later=effect + normal(),
            following=effect + own + normal(),
            event=uniform() < 0.2 + 0.4 * effect,
            confounded=effect + 0.5 * x + normal(),
            binary=uniform() < special.expit(effect + 0.5 * x - 0.7),
            count=poisson.ppf(uniform(), np.exp(effect + 0.3 * x)),
            time=np.minimum(time, end),
            died=time < end,
        )
    )


def one_set(seed: int, n_sites: int) -> tuple[float, pd.DataFrame]:
    warnings.simplefilter("ignore")
    X = simulate(np.random.default_rng(seed), n_sites)
    model = sg.LGMMClassifier(3, outcome="y", random_effects=["intercept"], random_state=seed).fit(X)
    common = {"clusters": "site" if n_sites else None}
    results = {}
    for method in ("two_step", "bch", "ml"):
        for name in ("later", "following", "event"):
            results[name, method] = inference.distal_outcome(model, X, name, method=method, **common)
        results["predictor", method] = inference.membership_predictors(model, X, ["x"], method=method, **common)
    for name, family in {"confounded": "gaussian", "binary": "bernoulli", "count": "poisson"}.items():
        results[name, "adjusted"] = inference.distal_outcome(model, X, name, covariates=["x"], family=family, **common)
    results["survival", "adjusted"] = inference.distal_survival(model, X, ("time", "died"), covariates=["x"], **common)
    rows = {}
    for (name, method), result in results.items():
        row, truth = result.pairwise.xs((0, 2), level=[1, 2]).iloc[-1], -0.4 if name == "event" else -1
        estimate, lower, upper = np.log(row.iloc[:3]) if name == "predictor" else row[["estimate", "lower", "upper"]]
        rows[name, method] = {"bias": estimate / truth - 1, "coverage": float(lower <= truth <= upper)}
    return model.entropy_, pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--sites", type=int, default=0)
    options = parser.parse_args()
    tasks = (delayed(one_set)(seed, options.sites) for seed in range(options.sets))
    entropies, tables = zip(*Parallel(options.jobs)(tasks), strict=True)
    print(f"mean entropy {np.mean(entropies):.3f}; in percent:")
    found = pd.concat(tables).groupby(level=[0, 1], sort=False)
    print((100 * found.mean().assign(sd=found["bias"].std(), error_of_bias=found["bias"].sem())).round(1))
