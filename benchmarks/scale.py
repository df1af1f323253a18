"""How time and memory grow. Memory is the peak of a process of its own; in `growth`, of what a study allocates.

    python benchmarks/scale.py [million] [growth] [limits] [interrupt]

It needs a POSIX system. Run it on an idle machine.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg")

import multiprocessing
import resource
import signal
import sys
import tempfile
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import skgrowth as sg
from skgrowth import families

warnings.simplefilter("ignore")
CURVES = [(10, 0), (12, 1), (20, -1), (17, 0.4)]


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def peak() -> float:
    """In MB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3 / 1.024)


def cohort(n: int, n_waves: int = 10, seed: int = 0, **settings) -> pd.DataFrame:
    settings = {"coefficients": CURVES, "times": np.linspace(0, 9, n_waves), "dropout": 0.5 / n_waves} | settings
    return sg.datasets.make_trajectories(n, **settings, random_state=seed)[0]


def default_fit(n: int, seed: int, n_jobs: int) -> tuple[float, float, float]:
    X = cohort(n, seed=seed)
    seconds, model = timed(lambda: sg.LGMMClassifier(4, random_state=seed, n_jobs=n_jobs).fit(X))
    return seconds, peak(), model.log_likelihood_


def afterwards(n: int) -> str:
    model = sg.LGMMClassifier(4, random_state=0).fit(X := cohort(n))
    with tempfile.TemporaryDirectory() as folder:
        works = {
            "transform": lambda: model.transform(X),
            "curves plot": lambda: sg.plots.TrajectoryDisplay.from_estimator(model, X).figure_.canvas.draw(),
            "subjects plot": lambda: sg.plots.SubjectsDisplay.from_estimator(model, X).figure_.canvas.draw(),
            "report": lambda: sg.write_report(model, X, Path(folder) / "report.html"),
        }
        return "; ".join(f"{name} {timed(work)[0]:.1f} s" for name, work in works.items()) + f"; {peak():.0f} MB"


def million() -> None:
    for seed in range(3):
        small, large, shared = (apart(default_fit, n, seed, jobs) for n, jobs in [(10**5, 1), (10**6, 1), (10**6, 2)])
        print(
            f"seed {seed}: 100,000 in {small[0]:.2f} s; 1,000,000 in {large[0]:.2f} s ({large[0] / small[0]:.1f}x) and "
            f"{large[1]:.0f} MB; n_jobs=2 {shared[0]:.2f} s, {shared[1]:.0f} MB, same result: {shared[2] == large[2]}",
            flush=True,
        )
    print(f"after the fit to 1,000,000: {apart(afterwards, 10**6)}", flush=True)


def logistic(y, rng):
    return 1 / (1 + np.exp((15 - y) / 4))


def counts(y, rng):
    return rng.poisson(np.exp(y / 10))


def unchanged(y, rng):
    return y


FIXED, LINE = {"random_effects": []}, {"random_effects": ["intercept", "linear"]}
# How to turn a Gaussian outcome into the family's, and the settings that differ from a random intercept alone.
KINDS = {
    "Gaussian": (unchanged, LINE),
    "AR(1)": (unchanged, {"residual_correlation": "ar1"}),
    "Ornstein-Uhlenbeck": (unchanged, {"residual_correlation": "ou"}),
    "Brownian": (unchanged, {"residual_correlation": "brownian"}),
    "exponential": (unchanged, {"basis": sg.basis.Exponential()}),
    "two outcomes": (unchanged, {"outcome": {"y": "y", "z": "z"}}),
    "distal outcome": (unchanged, {"distal_outcomes": ["later"]}),
    "latent process": (lambda y, rng: np.exp(y / 10), {"family": families.LatentProcess()}),
    "censored": (lambda y, rng: np.maximum(y, 10), {"family": families.CensoredNormal(floor=10)}),
    "Bernoulli": (lambda y, rng: rng.binomial(1, logistic(y, rng)), {"family": "bernoulli"}),
    "ordinal": (lambda y, rng: np.digitize(y + rng.logistic(size=len(y)), [11, 15, 19]), {"family": "ordinal"}),
    "Poisson": (counts, {"family": "poisson"}),
    "Poisson, random line": (counts, {"family": "poisson", **LINE}),
    "zero-inflated, GBTM": (lambda y, rng: counts(y, rng) * rng.binomial(1, 0.8, len(y)), {"family": "zip", **FIXED}),
    "negative binomial, GBTM": (
        lambda y, rng: rng.poisson(rng.gamma(4, np.exp(y / 10) / 4)),
        {"family": "negative_binomial", **FIXED},
    ),
    "beta, GBTM": (logistic, {"family": "beta", **FIXED}),
}


def whole_study(kind: str, n: int = 1000, n_waves: int = 12, n_groups: int = 1) -> tuple[float, float]:
    """From a long table on individual times to a fit, its errors and its predictions: seconds, and MB allocated."""
    wide = cohort(n, n_waves, coefficients=CURVES[:2], time_jitter=0.4 / n_waves)
    y, times = (wide.filter(like=stem).to_numpy() for stem in ("y_", "time_"))
    (change, settings), seen, rng = KINDS[kind], ~np.isnan(y), np.random.default_rng(0)
    subject = seen.nonzero()[0]
    columns = {"id": subject, "time": times[seen], "y": change(y[seen], rng), "site": subject % n_groups}
    columns |= {"z": rng.normal(y[seen]), "later": rng.normal(y[:, 0])[subject]}
    settings = {"outcome": "y", "random_effects": ["intercept"], "group": "site" if n_groups > 1 else None} | settings
    model, long = sg.LGMMClassifier(2, time_columns="time", random_state=0, **settings), pd.DataFrame(columns)

    def study() -> None:
        X = sg.to_wide(long, id="id", time="time", outcome="y")
        model.fit(X).parameters(), model.transform(X), model.predict_trajectory(X)

    seconds = timed(study)[0]
    model.set_params(n_init=4)
    tracemalloc.start()
    study()
    allocated = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return seconds, allocated


def growth() -> None:
    """What ten times the subjects, visits or groups cost, from 1,000 subjects with 12 visits."""
    whole_study("Gaussian", 100)
    for kind in KINDS:
        base = np.array(whole_study(kind))
        ratios = {
            "subjects": whole_study(kind, n=10_000) / base,
            "visits": whole_study(kind, n_waves=120) / base,
            "groups": np.divide(whole_study(kind, n_groups=20), whole_study(kind, n_groups=2)),
        }
        found = "; ".join(f"{name} {time:.1f}x and {memory:.1f}x" for name, (time, memory) in ratios.items())
        print(f"{kind}: {base[0]:.2f} s and {base[1]:.0f} MB; {found}", flush=True)


def at_limit(name: str) -> str:
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
    signal.alarm(600)
    brief, rng = {"n_init": 1, "max_iter": 20, "random_state": 0}, np.random.default_rng(0)
    model, X = {
        "100 classes": lambda: (sg.LGMMClassifier(100, **brief), cohort(2000)),
        "10,000 waves": lambda: (sg.LGMMClassifier(2, **brief), cohort(200, 10_000)),
        "10,000 waves with AR(1)": lambda: (
            sg.LGMMClassifier(2, residual_correlation="ar1", **brief),
            cohort(200, 10_000),
        ),
        "100 waves with lags": lambda: (sg.LGMMClassifier(2, lagged="own", **brief), cohort(500, 100)),
        "2,583 parameters, 40 unstructured waves": lambda: (
            sg.UnstructuredMixture(3, class_specific=["covariances"], **brief),
            cohort(2000, 40),
        ),
        "83,521 nodes": lambda: (
            sg.LatentGrowthCurve(degree=3, family="bernoulli", n_nodes=17, **brief),
            rng.binomial(1, logistic(cohort(100, dropout=0), rng)),
        ),
    }[name]()
    return f"{timed(lambda: model.fit(X).parameters())[0]:.1f} s, {peak():.0f} MB"


def limits() -> None:
    """One start of 20 iterations, with its errors, in 4 GB of address space and ten minutes."""
    names = "100 classes", "10,000 waves", "10,000 waves with AR(1)", "100 waves with lags"
    for name in (*names, "2,583 parameters, 40 unstructured waves", "83,521 nodes"):
        print(f"{name}: {apart(at_limit, name)}", flush=True)


def delays(name: str, n_jobs: int) -> float:
    """The longest time from Ctrl-C until the fit has returned and its threads are idle, over several moments."""
    rng = np.random.default_rng(0)
    model, X = {
        "1,000,000 subjects": lambda: (sg.LGMMClassifier(6), cohort(10**6)),
        "quadrature": lambda: (
            sg.LGMMClassifier(3, degree=3, family="bernoulli"),
            rng.binomial(1, logistic(cohort(5000, dropout=0), rng)),
        ),
        "unstructured": lambda: (sg.UnstructuredMixture(3, class_specific=["covariances"]), cohort(5000, 40)),
        "enumeration": lambda: (sg.ClassEnumerator(sg.LGMMClassifier(), progress=False), cohort(10_000)),
    }[name]()
    longest = 0.0
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    for moment in (0.2, 0.5, 0.9, 1.4, 2, 3, 5):
        (timer := threading.Timer(moment, os.kill, (os.getpid(), signal.SIGINT))).start()
        began = time.perf_counter()
        try:
            model.set_params(n_jobs=n_jobs).fit(X)
            timer.cancel()
        except KeyboardInterrupt:
            while -time.process_time() + (time.sleep(0.02) or time.process_time()) > 0.005:
                pass
            longest = max(longest, time.perf_counter() - began - moment)
    return longest


def interrupt() -> None:
    for name in ("1,000,000 subjects", "quadrature", "unstructured", "enumeration"):
        print(f"Ctrl-C, {name}: " + "; ".join(f"n_jobs={n} {apart(delays, name, n):.2f} s" for n in (1, 2)), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (million, growth, limits, interrupt)}
    for name in sys.argv[1:] or parts:
        parts[name]()
