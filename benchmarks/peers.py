"""Time other programs on a long table. Each function returns seconds and the log-likelihood.

Only the fit is timed, not starting the interpreter, loading the package or compiling.
"""

import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

STARTS = 30


def _run(command: list[str], long: pd.DataFrame, *arguments: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.csv"
        long.to_csv(path, index=False)
        done = subprocess.run([*command, str(path), *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    seconds, log_likelihood = done.stdout.split()[-2:]
    return float(seconds), float(log_likelihood)


def in_r(
    package: str, long: pd.DataFrame, fit: str, log_likelihood: str = "logLik(fit)[1]", first: str = "0"
) -> tuple[float, float]:
    script = (
        f"suppressMessages(library({package})); d <- read.csv(commandArgs(TRUE)[1]); set.seed(1); {first};"
        f"seconds <- system.time({{{fit}}})[['elapsed']]; cat('', seconds, format({log_likelihood}, digits = 12))"
    )
    return _run(["Rscript", "-e", script], long)


def flexmix(long: pd.DataFrame, n_classes: int, degree: int, poisson: bool = False) -> tuple[float, float]:
    model = "FLXMRglm(family = 'poisson')" if poisson else "FLXMRglmfix(varFix = TRUE)"
    return in_r(
        "flexmix",
        long,
        f"fit <- stepFlexmix(y ~ poly(time, {degree}) | id, data = d, k = {n_classes}, nrep = {STARTS},"
        f" model = {model}, control = list(minprior = 0), verbose = FALSE)",
        "fit@logLik",
    )


def lcmm(long: pd.DataFrame, n_classes: int, survival: str = "") -> tuple[float, float]:
    """With a formula for `survival`, a joint model."""
    model, function = "y ~ time, random = ~ time, subject = 'id', data = d, verbose = FALSE", "hlme"
    if survival:
        model, function = f"{model}, survival = {survival}, hazard = 'Weibull'", "Jointlcmm"
    return in_r(
        "lcmm",
        long,
        f"one <- {function}({model}); fit <- gridsearch({function}({model}, mixture = ~ time, ng = {n_classes}),"
        f" rep = {STARTS}, maxiter = 15, minit = one)",
        "fit$loglik",
        "library(survival)",
    )


def glmer(long: pd.DataFrame, repeats: int = 10) -> tuple[float, float]:
    """A random intercept on the logit, with the fewest nodes that bring the log-likelihood within 0.01 of 50 nodes'."""
    first = (
        "f <- function(n) glmer(y ~ time + (1 | id), d, binomial, nAGQ = n); exact <- logLik(f(50))[1];"
        "n <- 1; while (abs(logLik(f(n))[1] - exact) > 0.01) n <- n + 1"
    )
    seconds, value = in_r("lme4", long, f"for (i in 1:{repeats}) fit <- f(n)", first=first)
    return seconds / repeats, value


def glmm(long: pd.DataFrame, family: str, effects: str, exact: float, repeats: int = 7) -> tuple[float, float]:
    """By ML, with the fewest nodes that bring the log-likelihood within 0.01 of `exact`, or else the most it has."""
    import glmm

    data, formula = {name: long[name].to_numpy() for name in long}, f"y ~ time + ({effects} | id)"
    data["id"] = data["id"].astype(str)
    for n_nodes in [1] if family == "gaussian" else range(1, 26, 2):
        fit = partial(glmm.fit, data, formula, family, nagq=n_nodes, reml=False, satterthwaite=False)
        if abs(fit().loglik - exact) < 0.01:
            break
    return median(timeit.repeat(fit, number=1, repeat=repeats)), fit().loglik


def lavaan(long: pd.DataFrame, repeats: int = 10) -> tuple[float, float]:
    """A linear growth curve with robust errors and fit indices; the mean time of several runs after a first."""
    wide = long.pivot(index="id", columns="time", values="y")
    names = [f"y{at}" for at in range(wide.shape[1])]
    slope = " + ".join(f"{time}*{name}" for time, name in zip(wide.columns, names, strict=True))
    model = f"i =~ {' + '.join(f'1*{name}' for name in names)}; s =~ {slope}"
    missing = "ml" if wide.isna().any(axis=None) else "listwise"
    fit = f"fit <- growth('{model}', d, missing = '{missing}', estimator = 'MLR')"
    fit += "; parameterEstimates(fit); fitMeasures(fit)"
    seconds, value = in_r(
        "lavaan", wide.set_axis(names, axis="columns"), f"for (i in 1:{repeats}) {{{fit}}}", first=fit
    )
    return seconds / repeats, value


def autotraj(long: pd.DataFrame, n_classes: int, degree: int, python: str, folder: str) -> tuple[float, float]:
    """Binary data get its logit. Its censored normal model with bounds that nothing reaches is the Gaussian model."""
    script = f"""
import sys, time, pandas
sys.path.insert(0, sys.argv[2])
from main import run_single_model
d = pandas.read_csv(sys.argv[1]).rename(columns=dict(id="ID", time="Time", y="Outcome"))
options = dict(dist="CNORM", cnorm_min=d.Outcome.min() - 1, cnorm_max=d.Outcome.max() + 1)
options = dict(dist="LOGIT") if d.Outcome.nunique() == 2 else options
run_single_model(d, [{degree}] * {n_classes}, n_starts=1, **options)
began = time.perf_counter()
fit = run_single_model(d, [{degree}] * {n_classes}, n_starts={STARTS}, **options)
print(time.perf_counter() - began, fit["ll"])
"""
    return _run([python, "-c", script], long, folder)
