"""Time skgrowth beside other programs, in one run. Name the parts to run; by default all that can.

    python benchmarks/speed.py [part ...] [--autotraj FOLDER] [--lsay CSV] [--toronto CSV] [--cambridge CSV]

The parts are flexmix, lcmm, causes, autotraj, lme4, glmm, lavaan, unstructured, pass, parallel, lsay and errors.
flexmix, lcmm, lme4 and lavaan need R with those packages, causes needs lcmm, and glmm the PyPI package.
Run it on an idle machine.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # one core for everyone; peers inherit it

import argparse
import sys
import time
import warnings
from collections.abc import Callable

import cohorts
import numpy as np
import pandas as pd
import peers
from joblib.externals.loky import get_reusable_executor
from sklearn.mixture import GaussianMixture

import skgrowth as sg
from skgrowth._kernels import instruction_sets
from skgrowth._model.likelihood.packed import PackedPanel

LSAY = {
    "outcome": "sci",
    "class_specific": ["factor_covariances", "residual_variances"],
    "wave_specific": ["residual_variances"],
}
FREE_VARIANCES = {
    "class_specific": ["factor_variances", "factor_covariances", "residual_variances"],
    "wave_specific": ["residual_variances"],
}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def versus(name: str, peer: tuple[float, float], estimator: type, long: pd.DataFrame, *args, **settings) -> None:
    """Our side is the median time and the lowest likelihood over ten seeds: by default, and with the peer's starts."""
    X, columns = cohorts.wide(long)
    for n_init in ("auto", peers.STARTS) if args else ("auto",):
        models = [estimator(*args, **columns, **settings, n_init=n_init, random_state=seed) for seed in range(10)]
        ours = np.median([seconds(lambda model=model: model.fit(X).parameters()) for model in models])
        report(f"{name}, against n_init={n_init}", peer, ours, min(model.log_likelihood_ for model in models))


def report(name: str, peer: tuple[float, float], ours: float, log_likelihood: float) -> None:
    theirs = f"{peer[0]:.3f} s (LL {peer[1]:.3f})"
    print(f"{name}: {theirs}; skgrowth {ours:.4f} s (LL {log_likelihood:.3f}); {peer[0] / ours:.1f}x", flush=True)


def against_flexmix(options: argparse.Namespace) -> None:
    long = cohorts.wages()
    versus("wages, 4 quadratic classes: flexmix", peers.flexmix(long, 4, 2), sg.GBTMRegressor, long, 4, degree=2)
    if options.toronto:
        peer = peers.flexmix(long := cohorts.from_file(options.toronto, "offences", 8), 4, 3, poisson=True)
        versus("Toronto, 4 cubic Poisson classes: flexmix", peer, sg.GBTMRegressor, long, 4, degree=3, family="poisson")


def against_lcmm(_: argparse.Namespace) -> None:
    for name, long in {"wages": cohorts.wages(), "bilirubin": cohorts.bilirubin()}.items():
        versus(f"{name}, LGMM with 3 classes: lcmm", peers.lcmm(long, 3), sg.LGMMClassifier, long, 3)
    long, event = cohorts.bilirubin_and_death(), {"event": ("followup", "died"), "event_covariates": ["age"]}
    peer = peers.lcmm(long, 2, "Surv(followup, died) ~ age")
    versus("bilirubin and death, 2 classes: lcmm", peer, sg.LGMMClassifier, long, 2, **event)


def against_lcmm_with_causes(_: argparse.Namespace) -> None:
    visits = sg.datasets.load_bilirubin(long=True)
    long = visits[["id", "followed"]].assign(
        time=visits["year"],
        y=np.log(visits["bilirubin"]),
        died=(visits["status"] == "died") * 1,
        transplanted=(visits["status"] == "transplanted") * 1,
    )
    peer = peers.lcmm(long.assign(cause=long["died"] + 2 * long["transplanted"]), 2, "Surv(followed, cause) ~ 1")
    event = "followed", {"death": "died", "transplant": "transplanted"}
    versus("bilirubin, death and transplant, 2 classes: lcmm", peer, sg.LGMMClassifier, long, 2, event=event)


def against_autotraj(options: argparse.Namespace) -> None:
    if options.autotraj:
        peer = peers.autotraj(long := cohorts.wages(), 4, 2, options.autotraj_python, options.autotraj)
        versus("wages, 4 quadratic classes: AutoTraj", peer, sg.GBTMRegressor, long, 4, degree=2)
    if options.autotraj and options.cambridge:
        long = cohorts.from_file(options.cambridge, "convicted", 10)
        peer = peers.autotraj(long, 3, 2, options.autotraj_python, options.autotraj)
        versus("Cambridge, 3 logit classes: AutoTraj", peer, sg.GBTMRegressor, long, 3, degree=2, family="bernoulli")


def against_lme4(_: argparse.Namespace) -> None:
    long, settings = cohorts.wheeze(), {"family": "bernoulli", "random_effects": ["intercept"]}
    versus("wheeze, a random intercept: glmer", peers.glmer(long), sg.LatentGrowthCurve, long, **settings)


def against_glmm(options: argparse.Namespace) -> None:
    """Gaussian and other curves of one class, with errors."""
    simulated = sg.datasets.make_trajectories(20_000, dropout=0.1, random_state=0)[0].rename_axis("id")
    large = simulated.set_axis(range(6), axis="columns").reset_index().melt("id", var_name="time", value_name="y")
    cases = {
        "wages": (cohorts.wages(), "gaussian", "time"),
        "20,000 simulated": (large.dropna().astype({"time": float}), "gaussian", "time"),
        "wheeze, a random intercept": (cohorts.wheeze(), "binomial", "1"),
        "union membership, a random line": (cohorts.unions(), "binomial", "time"),
    }
    if options.toronto:
        cases["Toronto, a random line"] = cohorts.from_file(options.toronto, "offences", 0), "poisson", "time"
    for name, (long, family, effects) in cases.items():
        settings = {"family": family.replace("binomial", "bernoulli")}
        settings |= {"random_effects": ["intercept"]} if effects == "1" else {}
        X, columns = cohorts.wide(long)
        peer = peers.glmm(long, family, effects, sg.LatentGrowthCurve(**columns, **settings).fit(X).log_likelihood_)
        versus(f"{name}: glmm", peer, sg.LatentGrowthCurve, long, **settings)


def against_lavaan(_: argparse.Namespace) -> None:
    for cohort in (cohorts.wages, cohorts.depression, cohorts.reading):
        (X, columns), (theirs, value) = cohorts.wide(cohort()), peers.lavaan(cohort())
        model = sg.LatentGrowthCurve(**columns, wave_specific=["residual_variances"], random_state=0)
        model.set_params(allow_improper=cohort is cohorts.reading)  # where lavaan has a negative variance
        ours = np.median([seconds(lambda: (model.fit(X).parameters(), model.fit_indices())) for _ in range(21)])  # noqa: B023
        report(f"{cohort.__name__}, growth curve: lavaan", (theirs, value), ours, model.log_likelihood_)


def against_gaussian_mixture(_: argparse.Namespace) -> None:
    """Both sides get 30 starts and one tolerance: scikit-learn's default, then one at which it nearly converges."""
    simulated = sg.datasets.make_trajectories(6000, coefficients=[(10, 0), (12, 1), (16, -1), (14, 0)], random_state=0)
    for name, X in {"wages": cohorts.wide(cohorts.wages())[0], "6,000 simulated": simulated[0]}.items():
        for kind, specific in {"tied": None, "full": ["covariances"]}.items():
            for tol in (1e-3, 1e-6):
                model = sg.UnstructuredMixture(4, class_specific=specific, n_init=30, tol=tol, random_state=0)
                peer = GaussianMixture(4, covariance_type=kind, tol=tol, max_iter=2000, n_init=30, random_state=0)
                ours = np.median([seconds(lambda: model.fit(X)) for _ in range(3)])  # noqa: B023
                theirs = seconds(lambda: peer.fit(X)), peer.score(X) * len(X)  # noqa: B023
                report(f"{name}, {kind}, tol={tol:g}: GaussianMixture", theirs, ours, model.log_likelihood_)


def one_pass(_: argparse.Namespace) -> None:
    """Rounds alternate between the two sides, so that a busy moment slows both."""
    X = sg.datasets.make_trajectories(6000, coefficients=[(10, 0), (12, 1), (16, -1), (14, 0)], random_state=0)[0]

    def gaussian_mixture(iterations: int) -> float:
        model = GaussianMixture(4, max_iter=iterations, tol=0, init_params="random_from_data", random_state=0)
        return seconds(lambda: model.fit(X.to_numpy()))

    for name, settings in {"default variances": {}, "all variances by class and wave": FREE_VARIANCES}.items():
        model = sg.LGMMClassifier(4, n_init=2, random_state=0, **settings).fit(X)
        mixture, panel = model.fit_results_.mixture, model.fit_results_.read(X)[1]
        for instruction_set in instruction_sets():
            evaluate = PackedPanel(mixture.model, panel, instruction_set).likelihood(4).evaluate
            rounds = [
                (
                    (gaussian_mixture(41) - gaussian_mixture(1)) / 40,
                    seconds(lambda: [evaluate(mixture.internal) for _ in range(200)]) / 200,  # noqa: B023
                )
                for _ in range(9)
            ]
            theirs, ours = np.median(rounds, axis=0) * 1e6
            print(
                f"pass, {name}, {instruction_set}: GaussianMixture {theirs:.0f} us; {ours:.0f} us; {theirs / ours:.1f}x"
            )


def on_one_and_two_cores(name: str, estimator: object, X: pd.DataFrame, n_components: int) -> sg.ClassEnumerator:
    """Medians of three rounds. The first call on two cores starts any worker processes; the second reuses them."""
    runs = [sg.ClassEnumerator(estimator, n_components, random_state=0, n_jobs=n, progress=False) for n in (1, 2, 2)]
    rounds = []
    for _ in range(3):
        rounds.append([seconds(lambda run=run: run.fit(X)) for run in runs])
        get_reusable_executor(reuse=True).shutdown()
    pd.testing.assert_frame_equal(runs[0].results_, runs[1].results_)
    one, first, second = np.median(rounds, axis=0)
    print(
        f"{name}, {runs[0].results_['blrt_draws'].sum()} draws: n_jobs=1 {one:.1f} s; n_jobs=2 {first:.1f} s, "
        f"{one / first:.2f}x; again {second:.1f} s, {one / second:.2f}x",
        flush=True,
    )
    return runs[0]


def parallel(_: argparse.Namespace) -> None:
    on_one_and_two_cores("wages, 1 to 5 classes", sg.LGMMClassifier(), cohorts.wide(cohorts.wages())[0], 5)
    X = sg.datasets.make_trajectories(5000, dropout=0.1, random_state=0)[0]
    on_one_and_two_cores("5,000 simulated subjects, 1 to 5 classes", sg.LGMMClassifier(), X, 5)


def lsay(options: argparse.Namespace) -> None:
    if options.lsay:
        print(on_one_and_two_cores("LSAY, 1 to 6 classes", sg.LGMMClassifier(**LSAY), pd.read_csv(options.lsay), 6))


def errors(options: argparse.Namespace) -> None:
    if options.lsay:
        model, X = sg.LGMMClassifier(4, **LSAY, random_state=0), pd.read_csv(options.lsay)
        print(f"LSAY, 4 classes: fit {seconds(lambda: model.fit(X)):.3f} s; errors {seconds(model.parameters):.3f} s")


PARTS = {
    "flexmix": against_flexmix,
    "lcmm": against_lcmm,
    "causes": against_lcmm_with_causes,
    "autotraj": against_autotraj,
    "lme4": against_lme4,
    "glmm": against_glmm,
    "lavaan": against_lavaan,
    "unstructured": against_gaussian_mixture,
    "pass": one_pass,
    "parallel": parallel,
    "lsay": lsay,
    "errors": errors,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--autotraj", help="the folder that holds AutoTraj's main.py")
    parser.add_argument("--autotraj-python", default=sys.executable, help="a Python that can import it")
    parser.add_argument("--lsay", help="a CSV file with the LSAY science scores as sci_0 to sci_5")
    parser.add_argument("--toronto", help="one with offences at ages 8 to 38, as offences_0 to offences_30")
    parser.add_argument("--cambridge", help="one with convictions at ages 10 to 32, as convicted_0 to convicted_22")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts or PARTS:
        PARTS[part](options)
