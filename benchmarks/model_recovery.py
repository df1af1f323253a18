"""Bias and coverage of the models that no other program gives a figure for, on data simulated without skgrowth.

python benchmarks/model_recovery.py [--sets 400] [--jobs 1] [design ...]

Every set counts, whatever its fit warns of, and a missing interval is a miss. The first parameter of a design is the
one that it is about.
"""

import argparse
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import skgrowth as sg

TIMES = np.arange(5.0)
LEVEL = {"random_effects": ["intercept"]}
Rng = np.random.Generator
Design = tuple[sg.LGMMClassifier, pd.DataFrame, dict[str, float]]


def table(**series: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({f"{name}_{t}": column for name, values in series.items() for t, column in enumerate(values.T)})


def two_classes(rng: Rng, high: np.ndarray, gap: float = 3.0) -> tuple[np.ndarray, dict[str, float]]:
    """Each subject's curve, with a random level."""
    curves = np.outer(high, gap + 0.3 * TIMES) + 0.2 * TIMES + rng.normal(size=(len(high), 1))
    return curves, {"intercept[0]": 0, "intercept[1]": gap, "linear[0]": 0.2, "linear[1]": 0.5, "var(intercept)": 1}


def missing_covariates(rng: Rng, n: int = 1000) -> Design:
    """The entropy is near 0.6. A third of each covariate is missing, more often after a high first visit."""
    treated = rng.random(n) < 0.5
    age = rng.normal(0.3 * treated)
    curves, truth = two_classes(rng, rng.random(n) > special.expit(0.4 - 0.8 * age), gap=1.5)
    y = curves + np.outer(treated, 0.4 * TIMES) + rng.normal(size=curves.shape)
    covariates = pd.DataFrame({"age": age, "treated": treated * 1.0}).mask(
        rng.random((n, 2)) < special.expit(y[:, :1] / 2 - 1.2)
    )
    settings = {"membership_covariates": ["age"], "growth_covariates": {"linear": ["treated"]}}
    truth = {"membership~age[0]": -0.8, "linear~treated": 0.4, "membership[0]": 0.4, **truth}
    return sg.LGMMClassifier(2, outcome="y", **settings, **LEVEL), table(y=y).join(covariates), truth


def clusters(rng: Rng, count: int = 100, size: int = 10) -> Design:
    clinic = np.arange(count).repeat(size)
    level, odds = rng.normal(size=(2, count))[:, clinic]
    curves, truth = two_classes(rng, rng.random(len(clinic)) > special.expit(0.4 + odds))
    X = table(y=curves + 0.7 * level[:, None] + rng.normal(size=curves.shape)).assign(clinic=clinic)
    truth = {"var(intercept@clinic)": 0.49, "membership~clinic[0]": 1, "membership[0]": 0.4, **truth}
    return sg.LGMMClassifier(2, outcome="y", nested=sg.Nested("clinic", ["intercept", "membership"]), **LEVEL), X, truth


def indicators(rng: Rng, n: int = 400) -> Design:
    curves, truth = two_classes(rng, rng.random(n) < 0.4)
    factor = curves + 0.5 * rng.normal(size=curves.shape)
    a, b, c = factor + 0.7 * rng.normal(size=(3, *factor.shape)) + 0.5 * rng.normal(size=(3, n, 1))
    outcome = sg.Indicators({"a": "a", "b": "b", "c": "c"}, marker_effects=True)
    truth = {"b.loading": 2, "c.intercept": 5, "var(occasion)": 0.25, "var(b.marker)": 1, **truth}
    return sg.LGMMClassifier(2, outcome=outcome, **LEVEL), table(a=a, b=2 * b, c=5 - c), truth


def ordinal_indicator(rng: Rng, n: int = 400) -> Design:
    curves, truth = two_classes(rng, rng.random(n) < 0.4)
    item = np.digitize(0.8 * curves + rng.logistic(size=curves.shape), [0, 1.5, 3])
    outcome = sg.Indicators({"a": "a", "item": "item"}, occasion_variance=False)
    model = sg.LGMMClassifier(2, outcome=outcome, family={"item": "ordinal"}, **LEVEL)
    return model, table(a=curves + rng.normal(size=curves.shape), item=item), {"item.loading": 0.8, **truth}


def own_effect(rng: Rng, n: int = 500) -> Design:
    curves, truth = two_classes(rng, rng.random(n) < 0.4)
    stress = rng.normal(size=curves.shape)
    y = curves + rng.normal(0.5, 0.6, (n, 1)) * stress + rng.normal(size=curves.shape)
    settings = {"time_varying": {"stress": "stress"}, "random_effects": ["intercept", "outcome~stress"]}
    truth = {"var(outcome~stress)": 0.36, "outcome~stress": 0.5, **truth}
    return sg.LGMMClassifier(2, outcome="y", **settings), table(y=y, stress=stress), truth


def own_knot(rng: Rng, n: int = 200) -> Design:
    times, knot = np.arange(7) + rng.uniform(-0.5, 0.5, (n, 7)), rng.normal(3, 0.6, (n, 1))
    y = rng.normal(size=(n, 1)) + times - 2 * np.maximum(times - knot, 0) + 0.6 * rng.normal(size=times.shape)
    settings = {"basis": sg.basis.Piecewise(n_knots=1), "random_effects": ["intercept", "knot1"]}
    truth = {"var(knot1)": 0.36, "knot1": 3, "slope1": 1, "slope2": -1, "var(intercept)": 1, "cov(intercept,knot1)": 0}
    return sg.LGMMClassifier(1, outcome="y", time_columns="t", **settings), table(y=y, t=times), truth


def own_rate(rng: Rng, n: int = 200) -> Design:
    y = rng.normal(size=(n, 1)) + 8 * (1 - np.exp(-rng.normal(0.6, 0.15, (n, 1)) * np.arange(7)))
    model = sg.LGMMClassifier(1, outcome="y", basis=sg.basis.Exponential(), random_effects=["intercept", "rate"])
    truth = {"var(rate)": 0.0225, "rate": 0.6, "change": 8, "var(intercept)": 1, "cov(intercept,rate)": 0}
    return model, table(y=y + 0.5 * rng.normal(size=y.shape)), truth


def two_parts(rng: Rng, n: int = 400) -> Design:
    whether, amount = rng.multivariate_normal([0, 1], [[2, 0.5], [0.5, 0.5]], n).T[:, :, None]
    y = (rng.random((n, 5)) < special.expit(whether + 0.2 * TIMES)) * np.exp(
        amount + 0.1 * TIMES + rng.normal(0, 0.6, (n, 5))
    )
    truth = {"cov(any.intercept,amount.intercept)": 0.5, "var(any.intercept)": 2, "var(amount.intercept)": 0.5}
    truth |= {"any.linear": 0.2, "amount.intercept": 1, "amount.linear": 0.1}
    return sg.LGMMClassifier(1, outcome=sg.TwoPart("y"), missing_values=[], **LEVEL), table(y=y), truth


def diagnosis(rng: Rng, n: int = 800) -> Design:
    high = rng.random(n) < 0.4
    curves, truth = two_classes(rng, high)
    X = table(y=curves + rng.normal(size=curves.shape)).assign(
        ill=rng.random(n) < special.expit(0.5 * curves[:, 0] - 1.0 * high)
    )
    model = sg.LGMMClassifier(2, outcome="y", distal_outcomes=["ill"], family={"ill": "bernoulli"}, **LEVEL)
    return model, X, {"ill~intercept": 0.5, "ill[0]": 0, "ill[1]": -1, **truth}


DESIGNS: dict[str, Callable[[Rng], Design]] = {
    each.__name__: each
    for each in (
        missing_covariates,
        clusters,
        indicators,
        ordinal_indicator,
        own_effect,
        own_knot,
        own_rate,
        two_parts,
        diagnosis,
    )
}


def one_set(design: str, seed: int) -> pd.DataFrame:
    model, X, truth = DESIGNS[design](np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        found = model.set_params(random_state=seed).fit(X).parameters().loc[list(truth)]
    found = found.assign(truth=pd.Series(truth), entropy=model.entropy_)
    return found.assign(covers=(found["lower"] <= found["truth"]) & (found["truth"] <= found["upper"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--sets", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for design in arguments.designs:
        sets = Parallel(arguments.jobs)(delayed(one_set)(design, seed) for seed in range(arguments.sets))
        means = pd.concat(sets)[["estimate", "truth", "covers", "entropy"]].groupby(level=0, sort=False).mean()
        first, coverage = means.iloc[0], means["covers"]
        print(
            f"{design}: {first.name} has a bias of {first['estimate'] / first['truth'] - 1:.1%} and coverage "
            f"{first['covers']:.1%}; all {len(means)} cover {coverage.mean():.1%} ({coverage.min():.1%} to "
            f"{coverage.max():.1%}); entropy {first['entropy']:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
