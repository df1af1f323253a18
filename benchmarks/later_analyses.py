"""How long do the analyses after a fit take, as a share of the fit?

The errors of the fit itself, which are computed once when anything first needs them, count on neither side.

python benchmarks/later_analyses.py
"""

import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import skgrowth as sg
from skgrowth.inference import distal_outcome, distal_survival, membership_predictors

MODELS = {
    "LGMM, 2 classes": sg.LGMMClassifier(2, outcome="y", random_state=0),
    "LGMM, 3 classes": sg.LGMMClassifier(3, outcome="y", random_state=0),
    "LGMM, 4 classes": sg.LGMMClassifier(4, outcome="y", random_state=0),
    "GBTM, 3 classes": sg.GBTMRegressor(3, outcome="y", random_state=0),
}
COVARIATES = ["age", "sex"]
ANALYSES = {
    "means": partial(distal_outcome, outcome="score"),
    "shares": partial(distal_outcome, outcome="relapse"),
    "linear": partial(distal_outcome, outcome="score", covariates=COVARIATES),
    "logistic": partial(distal_outcome, outcome="relapse", covariates=COVARIATES),
    "survival": partial(distal_survival, event=("followed", "died"), covariates=COVARIATES),
    "predictors": partial(membership_predictors, predictors=COVARIATES),
}


def cohort(n):
    (X, classes), rng = sg.datasets.make_trajectories(n, dropout=0.05, random_state=0), np.random.default_rng(0)
    age = rng.normal(40 + 2 * classes, 8)
    lifetime = rng.exponential(np.exp(3 - classes / 2 - age / 20))
    X = X.assign(age=age, sex=rng.integers(2, size=n), followed=np.minimum(lifetime, 5), died=lifetime < 5)
    return X.assign(score=rng.normal(classes + age / 10), relapse=rng.uniform(size=n) < 0.2 + 0.2 * classes)


def seconds(function, *arguments):
    """The least of five runs."""
    times = []
    for _ in range(5):
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return min(times)


if __name__ == "__main__":
    rows = {}
    for (title, model), n in product(MODELS.items(), (500, 5000, 50_000)):
        X = cohort(n)
        fit = seconds(model.fit, X)
        rows[title, n] = {"fit, s": fit, **{name: seconds(each, model, X) / fit for name, each in ANALYSES.items()}}
    print(pd.DataFrame(rows).T.round(2).to_string())
