"""The bias of a joint model's estimates, and how often their 95% intervals hold the truth.

    python benchmarks/association_coverage.py [--replications 500] [--subjects 500] [--harder]

Two classes, whose hazard depends on the current level and slope. `--harder` adds delayed entry and a competing
cause. The cohorts are simulated here, on a fine grid of times, and not by `sample`.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import warnings

import numpy as np
import pandas as pd

import skgrowth as sg

TRUTH = {
    "intercept[0]": 10.0,
    "intercept[1]": 16.0,
    "linear[0]": 0.0,
    "linear[1]": 0.5,
    "var(intercept)": 2.0,
    "var(linear)": 0.2,
    "var(residual)": 1.0,
    "death.hazard~level": 0.25,
    "death.hazard~slope": 0.8,
    "death.hazard~x": 0.3,
    "death.hazard_shape[0]": 1.3,
    "death.hazard_shape[1]": 1.3,
}
OF_RELAPSE = {"relapse.hazard~level": -0.1, "relapse.hazard~slope": 0.0}
GRID = np.linspace(0, 8, 801)


def first_times(increments: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cumulative = np.pad(increments.cumsum(axis=1), ((0, 0), (1, 0)))
    return np.array([np.interp(rng.exponential(), each, GRID) for each in cumulative])


def cohort(n: int, harder: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Up to six visits, which end at the event."""
    high, x = rng.uniform(size=(n, 1)) < 0.4, rng.normal(size=(n, 1))
    effects = rng.multivariate_normal([0, 0], [[2.0, 0.1], [0.1, 0.2]], n)
    intercept, slope = 10 + 6 * high + effects[:, :1], 0.5 * high + effects[:, 1:]
    level = intercept + slope * (GRID[1:] + GRID[:-1]) / 2
    death = first_times(np.diff(GRID**1.3) * np.exp(-5.5 - 1.2 * high + 0.25 * level + 0.8 * slope + 0.3 * x), rng)
    relapse = first_times(np.diff(GRID) * np.exp(-1.3 - 0.1 * level) * harder, rng)
    time, entry = np.min([death, relapse, rng.uniform(3, 7.9, n)], axis=0), rng.uniform(0, 2, n) * harder
    times = np.arange(6) + rng.uniform(0, 0.4, (n, 6))
    y = np.where(times < time[:, None], rng.normal(intercept + slope * times), np.nan)
    X = pd.DataFrame(y).add_prefix("y_").join(pd.DataFrame(times).add_prefix("t_"))
    return X.assign(x=x, time=time, died=time == death, relapsed=time == relapse, entry=entry)[time > entry]


def main(replications: int, subjects: int, harder: bool) -> None:
    causes = {"death": "died"} | ({"relapse": "relapsed"} if harder else {})
    truth = pd.Series(TRUTH | (OF_RELAPSE if harder else {}))
    model = sg.LGMMClassifier(
        2,
        outcome="y",
        time_columns="t",
        event=("time", causes, "entry"),
        event_covariates=["x"],
        event_association=["level", "slope"],
        random_state=0,
    )
    cohorts = (cohort(subjects, harder, np.random.default_rng(seed)) for seed in range(replications))
    tables = pd.concat([model.fit(X).parameters().loc[truth.index].assign(truth=truth) for X in cohorts])
    tables["bias"] = tables["estimate"] - tables["truth"]
    tables["coverage"] = tables["truth"].between(tables["lower"], tables["upper"])
    by_name = tables.groupby(level=0, sort=False)
    summary = by_name[["truth", "bias", "std_error", "coverage"]].mean().assign(sd=by_name["estimate"].std())
    print(summary.round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--subjects", type=int, default=500)
    parser.add_argument("--harder", action="store_true")
    warnings.simplefilter("ignore")
    main(**vars(parser.parse_args()))
