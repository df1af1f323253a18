"""One study for least squares, with continuous, binary and ordinal outcomes, and the models that lavaan was given."""

import numpy as np
from family_studies import wide

import skgrowth as sg

ORDINAL, BINARY = sg.families.Ordinal(link="probit"), sg.families.Bernoulli(link="probit")
BY_WAVE = {"wave_specific": ["residual_variances"]}


def study(n=1200, seed=0):
    """RandomState's stream is frozen, so lavaan's figures stay those of these data."""
    rng, times = np.random.RandomState(seed), np.arange(4)
    x, g, v = rng.normal(1, 1, n), rng.randint(2, size=n), rng.normal(size=(n, 4))
    level = 0.4 * x + 0.3 * g + rng.normal(size=n)
    slope = -0.3 + 0.1 * x + rng.normal(0, 0.35, n)
    curve = level[:, None] + slope[:, None] * times
    response = curve + rng.normal(0, [1, 1.1, 1.2, 0.9], (n, 4))
    other = 0.5 * level[:, None] + rng.normal(size=(n, 1)) + rng.normal(0.2, 0.3, (n, 1)) * times
    missed = rng.uniform(size=(n, 4)) < [0, 0.1, 0.2, 0.3]
    u, y = np.digitize(response, [0, 0.8, 1.8]), 10 + curve + 0.3 * v + rng.laplace(size=(n, 4))
    return wide(
        u=u,
        b=1 * (response > 0),
        w=np.digitize(other + rng.normal(size=(n, 4)), [0, 1]),
        y=y,
        gappy=np.where(missed, np.nan, u),
        holey=np.where(missed, np.nan, y),
        v=v,
        x=x,
        g=g,
        d=level + slope + rng.normal(size=n),
    )


def growth(stem, i="i", s="s"):
    waves = [f"{stem}_{t}" for t in range(4)]
    ones, times = (" + ".join(map("{}*{}".format, each, waves)) for each in ([1] * 4, range(4)))
    return f"{i} =~ {ones}; {s} =~ {times}; {i} + {s} ~ NA*1; {' + '.join(waves)} ~ 0*1; "


def cut(stem, n_thresholds, by_wave=True, groups=1):
    """The thresholds are equal over the waves and groups, with the first at 0. The first residual variance is 1."""

    def shared(word):
        return word if groups == 1 else f"c({', '.join([word] * groups)})"

    cuts = " + ".join(f"{shared(f'{stem}{j}' if j > 1 else '0')}*t{j}" for j in range(1, n_thresholds + 1))
    free = [shared("NA" if t and by_wave else "1") for t in range(4)]
    return "".join(f"{stem}_{t} | {cuts}; {stem}_{t} ~~ {free[t]}*{stem}_{t}; " for t in range(4))


IN_GROUPS = {"group": "g", "group_specific": ["factor_variances", "factor_covariances", "residual_variances"]}
ON_X = {"growth_covariates": ["x"]}
VARYING = "".join(f"STEM_{t} ~ e*v_{t}; " for t in range(4))

#: The method, the estimator's settings, and lavaan's model.
CASES = {
    "binary": ("wlsmv", {"outcome": "b", "family": BINARY, **BY_WAVE}, growth("b") + cut("b", 1)),
    "ordinal": ("wlsmv", {"outcome": "u", "family": ORDINAL, **BY_WAVE}, growth("u") + cut("u", 3)),
    "one residual variance": ("wlsmv", {"outcome": "u", "family": ORDINAL}, growth("u") + cut("u", 3, False)),
    "gaps": ("wlsmv", {"outcome": "gappy", "family": ORDINAL, **BY_WAVE}, growth("gappy") + cut("gappy", 3)),
    "covariates": (
        "wlsmv",
        {"outcome": "u", "family": ORDINAL, "growth_covariates": ["x", "g"], "time_varying": {"v": "v"}, **BY_WAVE},
        growth("u") + cut("u", 3) + "i + s ~ x + g; " + VARYING.replace("STEM", "u"),
    ),
    "groups": (
        "wlsmv",
        {"outcome": "u", "family": ORDINAL, **IN_GROUPS, **BY_WAVE},
        growth("u") + cut("u", 3, groups=2),
    ),
    "groups, gaps and a covariate": (
        "wlsmv",
        {"outcome": "gappy", "family": ORDINAL, **IN_GROUPS, **ON_X, **BY_WAVE},
        growth("gappy") + cut("gappy", 3, groups=2) + "i ~ c(p, p)*x; s ~ c(q, q)*x",
    ),
    "two outcomes": (
        "wlsmv",
        {"outcome": {"u": "u", "w": "w"}, "family": ORDINAL, **BY_WAVE},
        growth("u") + cut("u", 3) + growth("w", "j", "r") + cut("w", 2),
    ),
    "a distal outcome": (
        "wlsmv",
        {"outcome": "u", "family": ORDINAL, "distal_outcomes": ["d"], **BY_WAVE},
        growth("u") + cut("u", 3) + "d ~ 1 + i + s; d ~~ d",
    ),
    "continuous": ("wlsmv", {"outcome": "y", **BY_WAVE}, growth("y")),
    "full weights, ordinal": ("adf", {"outcome": "u", "family": ORDINAL, **BY_WAVE}, growth("u") + cut("u", 3)),
    "full weights": ("adf", {"outcome": "y", **BY_WAVE}, growth("y")),
    "full weights, gaps": ("adf", {"outcome": "holey", **BY_WAVE}, growth("holey")),
    "full weights, covariates": (
        "adf",
        {"outcome": "y", **ON_X, "time_varying": {"v": "v"}, **BY_WAVE},
        growth("y") + "i + s ~ x; " + VARYING.replace("STEM", "y"),
    ),
    "full weights, groups": ("adf", {"outcome": "y", **IN_GROUPS, **BY_WAVE}, growth("y")),
}
