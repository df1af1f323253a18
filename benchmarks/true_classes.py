"""How often is the number of classes right, when the data break a straight-line Gaussian mixture's assumptions?

python benchmarks/true_classes.py nuisances 10     # sets for each nuisance and population
python benchmarks/true_classes.py nuisances 10 "ceiling" "counts"
python benchmarks/true_classes.py price 40         # sets for each separation of two normal classes
python benchmarks/true_classes.py intervals 40     # sets, each with 40 resamples of a search over two families
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skgrowth as sg

N = 400
TIMES = np.array([0.0, 1, 2, 4, 6, 8, 10])
AGE = TIMES / TIMES[-1]
#: Shares and mean curves. Subjects' levels have an SD of 1, their changes of 0.8, and the noise of 0.9.
POPULATIONS = {
    1: ([1.0], [3 * np.sqrt(AGE)]),
    2: ([0.65, 0.35], [AGE, 4.5 - 5 * AGE**2]),
    3: ([0.5, 0.3, 0.2], [0 * AGE, 5.5 * AGE, 5.5 - 4 * np.sin(np.pi * AGE)]),
}


def normal(rng, shape):
    return rng.normal(size=shape)


def standardised(values):
    return (values - values.mean()) / values.std()


def memory(rng, shape):
    covariance = np.exp(-np.abs(TIMES[:, None] - TIMES) / 3)
    return rng.multivariate_normal(0 * TIMES, covariance, shape[0])


def outliers(rng, shape):
    return normal(rng, shape) * np.where(rng.uniform(size=shape) < 0.03, 5, 1)


def widening(rng, shape):
    return normal(rng, shape) * (0.4 + 1.2 * AGE)


def carried_over(rng, shape):
    shocks = normal(rng, (shape[0], shape[1] + 1))
    return standardised(shocks[:, 1:] + 0.9 * shocks[:, :-1])


def detected(Y, rng):
    """A fifth of the values lie under the limit of detection, and are recorded as half of it."""
    values = exponential(Y, rng)
    limit = np.quantile(values, 0.2)
    return np.where(values < limit, limit / 2, values)


def exponential(Y, rng):
    return np.exp(Y / 3)


def ceiling(Y, rng):
    return np.minimum(Y, np.quantile(Y, 0.8))


NUISANCES = {
    "none": {},
    "ceiling": {"record": ceiling},
    "five levels": {"record": lambda Y, rng: np.digitize(Y, np.quantile(Y, [0.25, 0.5, 0.7, 0.88])) + 1.0},
    "counts": {"record": lambda Y, rng: rng.poisson(np.exp(1 + Y / 2.5)) * 1.0},
    "excess zeros": {"record": lambda Y, rng: rng.poisson(np.exp(1 + Y / 2.5)) * (rng.uniform(size=Y.shape) < 0.75)},
    "log-normal scale": {"record": exponential},
    "percentages": {"record": lambda Y, rng: np.rint(100 / (1 + np.exp(-standardised(Y) * 1.5 - 1)))},
    "outlying visits": {"noise": outliers},
    "erratic subjects": {"noise": lambda rng, shape: normal(rng, shape) * rng.lognormal(-0.1, 0.4, (shape[0], 1))},
    "skewed noise": {"noise": lambda rng, shape: rng.exponential(size=shape) - 1},
    "log-normal subjects": {"subjects": lambda rng, shape: standardised(rng.lognormal(0, 0.5, shape))},
    "uniform subjects": {"subjects": lambda rng, shape: standardised(rng.uniform(size=shape))},
    "random bends": {"noise": lambda rng, shape: normal(rng, shape) + normal(rng, (shape[0], 1)) * np.sin(np.pi * AGE)},
    "random walk": {"noise": lambda rng, shape: 0.7 * normal(rng, shape) + 0.4 * normal(rng, shape).cumsum(axis=1)},
    "memory on a log-normal scale": {"noise": memory, "record": exponential},
    "widening on a log-normal scale": {"noise": widening, "record": exponential},
    "memory under a ceiling": {"noise": memory, "record": ceiling},
    "outliers under a ceiling": {"noise": outliers, "record": ceiling},
    "limit of detection": {"record": detected},
    "moving average": {"noise": carried_over},
}


def simulate(population, seed, subjects=normal, noise=normal, record=lambda Y, rng: Y):
    rng, (shares, curves) = np.random.default_rng(seed), population
    means = np.array(curves)[rng.choice(len(shares), N, p=shares)]
    own = subjects(rng, (N, 1)) + 0.8 * subjects(rng, (N, 1)) * (AGE - 0.5)
    Y = record(means + own + 0.9 * noise(rng, means.shape), rng) * 1.0
    return np.where((rng.uniform(size=Y.shape) < 0.08) & (TIMES > 0), np.nan, Y)


def selectors():
    model = sg.LGMMClassifier(times=TIMES, missing_values=[], random_state=0)
    return sg.SpecificationSearch(model, progress=False), sg.ClassEnumerator(model, n_bootstrap=0, progress=False)


def choose(population, seed, **nuisance):
    warnings.simplefilter("ignore")
    Y, began = simulate(population, seed, **nuisance), time.perf_counter()
    search = selectors()[0].fit(Y)
    seconds, plain = time.perf_counter() - began, selectors()[1].fit(Y)
    return {
        "search": search.n_components_,
        "bic": plain.n_components_,
        "supported": plain.supported_,
        "seconds": seconds,
    }


def nuisances(n_sets, *names):
    cells = [(name, k, at) for name in names or NUISANCES for k in POPULATIONS for at in range(n_sets)]
    seeds = [[1, list(NUISANCES).index(name), k, at] for name, k, at in cells]
    tasks = (
        delayed(choose)(POPULATIONS[k], seed, **NUISANCES[name])
        for (name, k, _), seed in zip(cells, seeds, strict=True)
    )
    table = pd.DataFrame(cells, columns=["nuisance", "true", "set"]).join(pd.DataFrame(Parallel(-1)(tasks)))
    choices = table.pivot_table(["search", "bic"], "nuisance", "true", lambda each: "".join(map(str, each)), sort=False)
    choices["seconds", "most"] = table.groupby("nuisance")["seconds"].max().round(1)
    print(choices.to_string())
    one, several = table[table["true"] == 1], table[table["true"] > 1]
    for method in ("search", "bic"):
        invented, right = (one[method] > 1).mean(), (several[method] == several["true"]).mean()
        print(f"{method}: invents classes in {invented:.1%} of {len(one)}, is right in {right:.1%} of {len(several)}")
    for words, rows in (("invented", one[one["bic"] > 1]), ("right", several[several["bic"] == several["true"]])):
        print(f"the rivals support {rows['supported'].mean():.0%} of the enumerator's {len(rows)} {words} choices")
    print(f"a search takes {table['seconds'].median():.1f} s, and at most {table['seconds'].max():.1f}")


def two_normal_classes(separation):
    """They differ in level, by so many SDs of a subject's own mean."""
    covariance = 1 + 0.64 * np.outer(AGE - 0.5, AGE - 0.5) + 0.81 * np.eye(len(TIMES))
    return [0.65, 0.35], [AGE, AGE + separation / np.sqrt(np.linalg.inv(covariance).sum())]


def price(n_sets):
    for separation in np.arange(2, 4.3, 0.25):
        tasks = (delayed(choose)(two_normal_classes(separation), at) for at in range(n_sets))
        found = (pd.DataFrame(Parallel(-1)(tasks))[["search", "bic"]] == 2).mean()
        print(
            f"{separation:.2f} SD: two classes found by the search {found['search']:.0%}, by the BIC {found['bic']:.0%}"
        )


def covers(separation, seed):
    warnings.simplefilter("ignore")
    Y = simulate(two_normal_classes(separation), seed)
    search = selectors()[0].set_params(n_components=4, candidates={"family": ["gaussian", "student_t"]})
    found = sg.model_selection.bootstrap_selection(search.fit(Y), Y, n_bootstrap=40)
    (fewest, most), shares = found.n_components, found.shares
    covered = shares.at[0, "lower"] <= 0.65 <= shares.at[0, "upper"]
    return {"K covered": fewest <= 2 <= most, "K's width": most - fewest, "share covered": covered}


def intervals(n_sets):
    for separation in (2.75, 3.5):
        found = pd.DataFrame(Parallel(-1)(delayed(covers)(separation, at) for at in range(n_sets)))
        print(f"{separation} SD:", found.mean().round(2).to_dict())


if __name__ == "__main__":
    {"nuisances": nuisances, "price": price, "intervals": intervals}[sys.argv[1]](int(sys.argv[2]), *sys.argv[3:])
