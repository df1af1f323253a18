"""Effective draws per second of `inference.sample_posterior`, beside PyMC and JAGS on the same model, data and priors.

Each runs four chains of 1,000 draws on one core, and is judged by its parameter with the lowest bulk ESS.
Tuning is timed. The peers start at the true values, and their compilation is not timed.
skgrowth's time includes its search for starts.
PyMC has the classes and the random effects summed out, as skgrowth has. JAGS samples them, as is usual there.

    python benchmarks/posterior_speed.py [--pymc PYTHON] [--jags JAGS] [--subjects N]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arviz
import numpy as np

TIMES, CHAINS, DRAWS = np.arange(5.0), 4, 1000
CURVES = {"LGMM": np.array([[10, 0], [14, 0.5]]), "Poisson GBTM": np.array([[0, 0.1], [1, 0.1]])}
JAGS_CLASSES = """
    for (k in 1:2) { intercept[k] ~ dnorm(0, 1 / 400); linear[k] ~ dnorm(0, 1) }
    membership ~ dnorm(0, 1 / 4)
    for (i in 1:n) { first[i] ~ dbern(ilogit(membership)); class[i] <- 2 - first[i] }
"""
JAGS_MODELS = {
    "LGMM": """
    for (j in 1:3) { sd[j] ~ dnorm(0, 1 / 4) T(0,) }
    r ~ dunif(-1, 1)
    for (i in 1:n) {
        a[i] ~ dnorm(intercept[class[i]], 1 / sd[1]^2)
        b[i] ~ dnorm(linear[class[i]] + r * sd[2] / sd[1] * (a[i] - intercept[class[i]]), 1 / (sd[2]^2 * (1 - r^2)))
        for (j in 1:5) { y[i, j] ~ dnorm(a[i] + b[i] * (j - 1), 1 / sd[3]^2) }
    }""",
    "Poisson GBTM": """
    for (k in 1:2) { for (j in 1:5) { rate[k, j] <- exp(intercept[k] + linear[k] * (j - 1)) } }
    for (i in 1:n) { for (j in 1:5) { y[i, j] ~ dpois(rate[class[i], j]) } }""",
}


def simulate(name, n):
    rng = np.random.default_rng(0)
    factors = CURVES[name][(rng.uniform(size=n) > 0.6).astype(int)]
    if name == "LGMM":
        factors = factors + rng.normal(0, [1, 0.3], (n, 2))
    means = factors[:, :1] + factors[:, 1:] * TIMES
    return rng.normal(means) if name == "LGMM" else rng.poisson(np.exp(means))


def least_ess(draws):
    """Of arrays of shape (chains, draws, ...)."""
    columns = [column for each in draws for column in np.asarray(each).reshape(CHAINS, DRAWS, -1).transpose(2, 0, 1)]
    return min(float(arviz.ess(column)) for column in columns)


def with_skgrowth(name, y):
    from scipy import stats

    import skgrowth as sg

    priors = {"intercept": stats.norm(0, 20), "linear": stats.norm(0, 1), "membership": stats.norm(0, 2)}
    model = sg.GBTMRegressor(2, family="poisson", random_state=0)
    if name == "LGMM":
        model = sg.LGMMClassifier(2, random_state=0)
        priors |= {f"sd({each})": stats.halfnorm(scale=2) for each in ("intercept", "linear", "residual")}
    sg.inference.sample_posterior(model.fit(y), y, priors, log_likelihood=False)  # to import what it needs
    began = time.perf_counter()
    trace = sg.inference.sample_posterior(model, y, priors, log_likelihood=False)
    seconds = time.perf_counter() - began
    return seconds, least_ess(trace.posterior.data_vars.values()), float(trace.posterior["linear[1]"].mean())


def with_pymc(name, y, sampler):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    with pm.Model() as model:
        intercept, linear = pm.Normal("intercept", 0, 20, shape=2), pm.Normal("linear", 0, 1, shape=2)
        membership = pm.Normal("membership", 0, 2)
        means = intercept[:, None] + linear[:, None] * TIMES
        if name == "LGMM":
            sd, r = pm.HalfNormal("sd", 2, shape=3), pm.Uniform("r", -1, 1)
            psi = pt.stack([[sd[0] ** 2, r * sd[0] * sd[1]], [r * sd[0] * sd[1], sd[1] ** 2]])
            design = np.column_stack([np.ones(5), TIMES])
            covariance = design @ psi @ design.T + sd[2] ** 2 * np.eye(5)
            densities = [pm.logp(pm.MvNormal.dist(means[k], covariance), y) for k in (0, 1)]
        else:
            densities = [pm.logp(pm.Poisson.dist(pt.exp(means[k])), y).sum(axis=1) for k in (0, 1)]
        joint = densities[0] - pt.softplus(-membership), densities[1] - pt.softplus(membership)
        pm.Potential("y", pt.logaddexp(*joint).sum())
    start = {"intercept": CURVES[name][:, 0], "linear": CURVES[name][:, 1]}
    options = {"draws": DRAWS, "chains": CHAINS, "cores": 1}
    if sampler == "nutpie":
        compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
        began = time.perf_counter()
        trace = nutpie.sample(compiled, **options, seed=0, progress_bar=False)
        seconds = time.perf_counter() - began
    else:
        trace = pm.sample(model=model, **options, initvals=start, init="adapt_diag", random_seed=0, progressbar=False)
        seconds = trace.posterior.attrs["sampling_time"]
    draws = [trace.posterior[each.name] for each in model.free_RVs]
    return seconds, least_ess(draws), float(trace.posterior["linear"][..., 1].mean())


def with_jags(name, y, jags):
    def vector(values):
        return f"c({', '.join(map(str, np.ravel(values, order='F')))})"

    monitored = ["intercept", "linear", "membership", *["sd", "r"] * (name == "LGMM")]
    files = {
        "model": f"model {{{JAGS_CLASSES}{JAGS_MODELS[name]}\n}}",
        "data": f"n <- {len(y)}\ny <- structure({vector(y)}, .Dim = c({len(y)}, 5))\n",
        "start": f"intercept <- {vector(CURVES[name][:, 0])}\nlinear <- {vector(CURVES[name][:, 1])}\n"
        f"first <- {vector(1 * (y.mean(axis=1) < np.quantile(y.mean(axis=1), 0.6)))}\n",
        "setup": f'model in "model"\ndata in "data"\ncompile, nchains({CHAINS})\nparameters in "start"\ninitialize\n',
    }
    monitors = "".join(f"monitor {each}\n" for each in monitored)
    files["run"] = f"{files['setup']}adapt 400\n{monitors}update {DRAWS}\ncoda *\n"
    with tempfile.TemporaryDirectory() as folder:
        for file, text in files.items():
            Path(folder, file).write_text(text)
        seconds = []
        for script in ("setup", "run"):
            began = time.perf_counter()
            subprocess.run([jags, script], cwd=folder, check=True, capture_output=True, stdin=subprocess.DEVNULL)
            seconds.append(time.perf_counter() - began)
        chains = [np.loadtxt(Path(folder, f"CODAchain{at + 1}.txt"))[:, 1].reshape(-1, DRAWS).T for at in range(CHAINS)]
    return seconds[1] - seconds[0], least_ess([chains]), float(np.mean(chains, axis=(0, 1))[3])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pymc", help="a Python that has PyMC and nutpie")
    parser.add_argument("--jags", help="the program")
    parser.add_argument("--subjects", type=int, default=500)
    parser.add_argument("--as-peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        name, sampler = arguments.as_peer
        return print(json.dumps(with_pymc(name, simulate(name, arguments.subjects), sampler)))
    print("| Model | Program | Seconds | Least ESS | ESS a second | skgrowth's, over that | Mean of linear[1] |")
    print("| --- " * 7 + "|")
    for name in CURVES:
        y = simulate(name, arguments.subjects)
        results = {"skgrowth": with_skgrowth(name, y)}
        for sampler in ("its own NUTS", "nutpie") if arguments.pymc else ():
            command = [arguments.pymc, __file__, "--subjects", str(len(y)), "--as-peer", name, sampler]
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            results[f"PyMC, with {sampler}"] = json.loads(output.splitlines()[-1])
        if arguments.jags:
            results["JAGS"] = with_jags(name, y, arguments.jags)
        ours = results["skgrowth"][1] / results["skgrowth"][0]
        for program, (seconds, ess, mean) in results.items():
            figures = f"{seconds:.2f} | {ess:,.0f} | {ess / seconds:,.0f} | {ours * seconds / ess:.0f} | {mean:.3f}"
            print(f"| {name} | {program} | {figures} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())
