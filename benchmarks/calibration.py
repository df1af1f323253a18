"""Simulation-based calibration of `inference.sample_posterior` (Talts and others 2018).

Each study draws parameters from the priors, simulates data from them with numpy alone, and samples the posterior. If
the sampler is right, the rank of each true value among the draws is uniform over the studies. The classes are put
in the order of their intercepts, in the truth and in every draw.

    python benchmarks/calibration.py [studies]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

import skgrowth as sg
from skgrowth import inference

TIMES, SUBJECTS = np.arange(5.0), 60
KEPT, BINS = 99, 10  # draws that a rank is taken among
MEMBERSHIP = {"membership": stats.norm(0, 0.7)}
PRIORS = {
    "two-class LGMM": {
        "intercept": stats.norm(0, 4),
        "linear": stats.norm(0, 0.7),
        "sd(intercept)": stats.gamma(8, scale=0.125),
        "var(linear)": stats.lognorm(0.6, scale=0.1),
        "var(residual)": stats.invgamma(6, scale=5),
        **MEMBERSHIP,
    },
    "two-class Poisson GBTM": {"intercept": stats.norm(1, 0.8), "linear": stats.norm(0, 0.15), **MEMBERSHIP},
}


def simulate(name, rng):
    """The data, and the true values under the names of the draws."""
    priors = PRIORS[name]
    truth = {f"{each}[{k}]": priors[each].rvs(random_state=rng) for each in ("intercept", "linear") for k in (0, 1)}
    truth["membership[0]"] = priors["membership"].rvs(random_state=rng)
    classes = (rng.uniform(size=SUBJECTS) > special.expit(truth["membership[0]"])).astype(int)
    factors = np.array([[truth[f"intercept[{k}]"], truth[f"linear[{k}]"]] for k in (0, 1)])[classes]
    design = np.array([np.ones(len(TIMES)), TIMES])
    if "Poisson" in name:
        return rng.poisson(np.exp(factors @ design)), truth
    first = priors["sd(intercept)"].rvs(random_state=rng) ** 2
    second, residual = (priors[each].rvs(random_state=rng) for each in ("var(linear)", "var(residual)"))
    covariance = rng.uniform(-1, 1) * np.sqrt(first * second)  # the default beside priors on the variances
    truth |= {"var(intercept)": first, "var(linear)": second, "cov(intercept,linear)": covariance}
    factors = factors + rng.multivariate_normal([0, 0], [[first, covariance], [covariance, second]], SUBJECTS)
    return rng.normal(factors @ design, np.sqrt(residual)), truth | {"var(residual)": residual}


def in_order(values):
    swap, ordered = values["intercept[0]"] > values["intercept[1]"], dict(values)
    for name in ("intercept", "linear"):
        for k in (0, 1):
            ordered[f"{name}[{k}]"] = np.where(swap, values[f"{name}[{1 - k}]"], values[f"{name}[{k}]"])
    return ordered | {"membership[0]": np.where(swap, -1, 1) * values["membership[0]"]}


def study(name, seed):
    """The ranks, and whether the sampler gave a warning. No study is left out."""
    y, truth = simulate(name, np.random.default_rng(seed))
    settings = {"missing_values": [], "random_state": seed}
    model = sg.GBTMRegressor(2, family="poisson", **settings) if "Poisson" in name else sg.LGMMClassifier(2, **settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trace = inference.sample_posterior(model.fit(y), y, PRIORS[name], log_likelihood=False)
    kept = np.linspace(0, 3999, KEPT).astype(int)
    draws, truth = in_order({each: np.ravel(trace.posterior[each])[kept] for each in truth}), in_order(truth)
    return {each: (draws[each] < truth[each]).sum() for each in truth}, bool(trace.posterior.attrs["cautions"])


def main(n_studies):
    passed = True
    for name in PRIORS:
        ranks, warned = zip(*Parallel(-1)(delayed(study)(name, seed) for seed in range(n_studies)), strict=True)
        ranks = pd.DataFrame(ranks)
        counts = ranks.apply(lambda each: np.bincount(each * BINS // (KEPT + 1), minlength=BINS)).T
        p_values = stats.chisquare(counts, axis=1).pvalue
        coverage = ((ranks >= 5) & (ranks < 95)).mean()
        print(f"\n{name}: {n_studies} studies of {SUBJECTS} subjects, {sum(warned)} with a warning; ranks by tenth")
        print(counts.assign(p_uniform=p_values.round(3), covered_90=coverage.round(3)).to_string())
        passed &= bool(p_values.min() > 0.01 / len(p_values))
    print("\nUniform, at 1% for each model" if passed else "\nNot uniform")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 500))
