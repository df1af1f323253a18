"""What does the check against rivals add to an enumeration without the BLRT?

python benchmarks/rivals.py
"""

import time
import warnings

import cohorts
import numpy as np
import true_classes

import skgrowth as sg


def cases():
    for name in ("wages", "bilirubin", "life_expectancy", "chicks", "depression", "reading"):
        X, settings = cohorts.wide(getattr(cohorts, name)())
        yield name, sg.LGMMClassifier(**settings), X
    X, settings = cohorts.wide(cohorts.wages())
    yield "wages, GBTM", sg.GBTMRegressor(degree=2, **settings), X
    X, settings = cohorts.wide(cohorts.unions())
    yield "unions, GBTM", sg.GBTMRegressor(family="bernoulli", **settings), X
    for n in (300, 5000):
        yield f"{n:,} simulated", sg.LGMMClassifier(), sg.datasets.make_trajectories(n, dropout=0.1, random_state=0)[0]
    settings = {"times": true_classes.TIMES, "missing_values": []}
    for name in ("ceiling", "five levels", "outlying visits", "counts"):
        Y = true_classes.simulate(true_classes.POPULATIONS[3], 0, **true_classes.NUISANCES[name])
        yield name, sg.LGMMClassifier(**settings), Y
    yield "counts, Poisson GBTM", sg.GBTMRegressor(family="poisson", **settings), Y


def seconds(enumerator, X):
    began = time.perf_counter()
    enumerator.fit(X)
    return time.perf_counter() - began


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, model, X in cases():
        cells = []
        for most in (3, 6):
            both = [
                sg.ClassEnumerator(model, most, n_bootstrap=0, rivals=each, random_state=0) for each in (None, "auto")
            ]
            plain, checked = np.min([[seconds(each, X) for each in both] for _ in range(7)], axis=0)
            cells.append(f"to {most}: {plain:6.2f} s {checked / plain - 1:+5.0%}")
        print(f"{name:22}", *cells, sep="   ", flush=True)
