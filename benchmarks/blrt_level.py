"""How often the default BLRT rejects a true model at the 5% level, and whether its shortcut is safe.

python benchmarks/blrt_level.py [--sets 1000] [--first-seed 0] [--jobs 2] [design ...]
"""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binomtest

import skgrowth as sg
from skgrowth._optimize.class_path import SearchSettings
from skgrowth.model_selection import _blrt

TRIAL_WEEKS = (0, 2, 4, 8, 16, 26)
TRIAL = {
    "n_subjects": 150,
    "coefficients": [(25, -0.3)],
    "times": TRIAL_WEEKS,
    "factor_covariance": [[25, 0], [0, 0.015]],
    "residual_variance": 16.0,
    "time_jitter": 0.8,
    "dropout": 0.1,
}
# The simulation, and the model that fits it with one class more than the truth.
DESIGNS = {
    "lgmm-1": ({"coefficients": [(10, 0.5)], "dropout": 0.08}, sg.LGMMClassifier(2)),
    "trial-1": (TRIAL, sg.LGMMClassifier(2, outcome="y", time_columns="time")),
    "gbtm-2": ({"coefficients": [(10, 0), (11, 0.4)], "factor_covariance": None}, sg.GBTMRegressor(3)),
    "free-variances-2": (
        {"coefficients": [(10, 0), (12, 1)], "residual_variance": [[1.0], [2.0]], "dropout": 0.08},
        sg.LGMMClassifier(3, class_specific=["factor_variances", "factor_covariances", "residual_variances"]),
    ),
}


def one_set(design: str, seed: int) -> tuple[float, ...]:
    """The three tests' p-values, and the most of its allowance that a full search added to a first look at a draw."""
    warnings.simplefilter("ignore")
    simulation, estimator = DESIGNS[design]
    X = sg.datasets.make_trajectories(**{"n_subjects": 200, **simulation}, random_state=seed)[0]
    K = estimator.n_components
    enumerator = sg.ClassEnumerator(estimator, [K], random_state=seed, progress=False).fit(X)

    smaller = type(estimator)(**{**estimator.get_params(deep=False), "n_components": K - 1, "random_state": seed}).fit(
        X
    )
    null, larger = smaller.fit_results_.mixture, enumerator.best_estimator_.fit_results_.mixture.parameterization
    draw = _blrt.Draw(null, larger, smaller.fit_results_.read(X)[1], SearchSettings(None, 2000, 1e-10, 1), (seed, 0))
    looks = _blrt.first_looks(null.parameterization, larger, observed=np.inf)
    bounds = [(draw.first_look(look), look.allowance) for look in looks]
    draw.look_closely()
    draw.larger.run(None)
    gain = max((draw.statistic() - first_look) / allowance for first_look, allowance in bounds)
    return *enumerator.results_.loc[K, ["blrt_p", "vlmr_p", "lmr_p"]], gain


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("designs", nargs="*", help=", ".join(DESIGNS))
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for design in options.designs or DESIGNS:
        seeds = range(options.first_seed, options.first_seed + options.sets)
        p, vlmr, lmr, gains = np.transpose(Parallel(options.jobs)(delayed(one_set)(design, seed) for seed in seeds))
        low, high = binomtest(int((p <= 0.05).sum()), len(p)).proportion_ci()
        print(
            f"{design}: rejects {(p <= 0.05).mean():.1%} of {len(p)} (95% interval {low:.1%} to {high:.1%}); "
            f"mean p {p.mean():.2f}; "
            f"VLMR {(vlmr <= 0.05).mean():.1%}, LMR {(lmr <= 0.05).mean():.1%}; "
            f"the full search gained at most {gains.max():.0%} of the allowance, and more than all of it "
            f"{(gains > 1).sum()} times",
            flush=True,
        )
