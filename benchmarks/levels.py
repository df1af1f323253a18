"""Time three-level models beside lmer, and indicators beside lcmm's multlcmm, on simulated data.

    python benchmarks/levels.py [lmer] [clusters] [multlcmm]

lmer needs R with lme4, and multlcmm R with lcmm. Run it on an idle machine.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # one core for everyone; peers inherit it

import sys
import warnings

import numpy as np
import pandas as pd
import peers
from speed import report, seconds

import skgrowth as sg

TIMES = np.arange(6.0)
LINE = ["intercept", "linear"]
CURVES = np.array([[20, -0.2], [24, -2.5], [28, -0.5]])


def curves(n: int, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    factors = CURVES[rng.integers(n_classes, size=n)] + rng.normal(size=(n, 2)) * [1.5, 0.3]
    return factors[:, :1] + factors[:, 1:] * TIMES


def visits(rng: np.random.Generator, **series: np.ndarray) -> pd.DataFrame:
    """A long table, in which a tenth of the visits were missed."""
    subject, wave = np.indices(next(iter(series.values())).shape).reshape(2, -1)
    long = pd.DataFrame({"id": subject, "time": wave, **{name: values.ravel() for name, values in series.items()}})
    return long[rng.random(len(long)) > 0.1]


def patients(n_therapists: int, n_classes: int, size: int = 20) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As a long and as a wide table."""
    rng, therapist = np.random.default_rng(0), np.arange(n_therapists).repeat(size)
    shared = (rng.normal(size=(n_therapists, 2)) * [1, 0.25])[therapist]
    y = curves(len(therapist), n_classes, rng) + shared[:, :1] + shared[:, 1:] * TIMES
    long = visits(rng, y=y + 1.5 * rng.normal(size=y.shape))
    long = long.assign(therapist=therapist[long["id"]])
    return long, sg.to_wide(long, id="id", time="time", outcome="y")


def our_time(model: sg.LGMMClassifier, X: pd.DataFrame, repeats: int = 5) -> float:
    """The median over seeds, with the table of estimates."""
    each = (model.set_params(random_state=seed) for seed in range(repeats))
    return float(np.median([seconds(lambda seeded=seeded: seeded.fit(X).parameters()) for seeded in each]))


def against_lmer() -> None:
    fit = "fit <- lmer(y ~ time + (time | therapist) + (time | id), d, REML = FALSE)"
    for n_therapists in (20, 100, 1000):
        long, X = patients(n_therapists, 1)
        model = sg.LGMMClassifier(1, outcome="y", nested=sg.Nested("therapist", LINE))
        peer, ours = peers.in_r("lme4", long, fit, first=fit), our_time(model, X)
        report(f"{n_therapists:,} therapists of 20 patients: lmer", peer, ours, model.log_likelihood_)


def clusters() -> None:
    for effects in (LINE, [*LINE, "membership"]):
        model = sg.LGMMClassifier(3, outcome="y", nested=sg.Nested("therapist", effects))
        small, large = (our_time(model, patients(count, 3)[1], 3) for count in (100, 1000))
        print(f"3 classes, {effects}: 100 therapists {small:.2f} s; 1,000 {large:.2f} s, {large / small:.1f} times")


def against_multlcmm(n: int = 300) -> None:
    rng = np.random.default_rng(0)
    a, b, c = curves(n, 2, rng) + rng.normal(size=(3, n, 1)) + 1.5 * rng.normal(size=(3, n, len(TIMES)))
    long = visits(rng, a=a, b=2 * b, c=c - 10)
    X = sg.to_wide(long, id="id", time="time", outcome=["a", "b", "c"])
    outcome = sg.Indicators({"a": "a", "b": "b", "c": "c"}, occasion_variance=False, marker_effects=True)
    call = "multlcmm(a + b + c ~ time, random = ~ time, subject = 'id', randomY = TRUE, data = d, verbose = FALSE"
    one = f"fit <- {call})"
    two = (
        f"{one}; fit <- gridsearch({call}, mixture = ~ time, ng = 2), rep = {peers.STARTS}, maxiter = 15, minit = fit)"
    )
    for n_classes, fit in enumerate([one, two], start=1):
        model = sg.LGMMClassifier(n_classes, outcome=outcome)
        peer, ours = peers.in_r("lcmm", long, fit, "fit$loglik"), our_time(model, X)
        report(f"three indicators, K = {n_classes}: multlcmm", peer, ours, model.log_likelihood_)


PARTS = {"lmer": against_lmer, "clusters": clusters, "multlcmm": against_multlcmm}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
