"""A rival that would beat the classes is there for every kind of model, and not for a single plain outcome alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import skgrowth as sg
from skgrowth import families

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.DataWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
N, TIMES = 400, np.arange(6.0)


def cohort(gap=0.0):
    """One population, unless there is a gap; measured in many ways."""
    rng = np.random.default_rng(0)
    level = rng.normal(size=(N, 1)) + gap * rng.integers(2, size=(N, 1))
    curve, mediator = level + rng.normal(0.2, 0.25, (N, 1)) * TIMES, rng.normal(size=N)

    def noisy():
        return curve + rng.normal(0, 0.6, curve.shape)

    series = {
        "y": noisy(),
        "skewed": np.exp((noisy() + mediator[:, None] / 2) / 2),
        "floored": noisy().clip(0),
        "also": noisy().clip(0),
        "count": rng.poisson(np.exp(2 + level / 3) * rng.exponential(size=curve.shape)),
        "hits": rng.binomial(30, expit(curve)),
    }
    X = pd.concat([pd.DataFrame(values).add_prefix(f"{name}_") for name, values in series.items()], axis=1)
    cost = np.exp(level[:, 0] / 10 + rng.normal(size=N))
    return X.assign(mediator=mediator, cost=cost, visits=rng.poisson(5 * cost))


def lgmm(outcome, **options):
    return sg.LGMMClassifier(outcome=outcome, missing_values=[], random_state=0, **options)


def enumerated(model, X):
    return sg.ClassEnumerator(model, 2, n_bootstrap=0).fit(X)


@pytest.mark.parametrize(
    ("model", "rival"),
    [
        (
            lgmm({"y": "y", "count": "count"}, family={"count": "poisson"}, random_effects=["intercept"]),
            "overdispersed",
        ),
        (
            lgmm("y", distal_outcomes=["visits"], family={"visits": "poisson"}, regressions={"visits": []}),
            "overdispersed",
        ),
        (lgmm("hits", family=families.Binomial(30), random_effects=["intercept"]), "subjects whose slopes vary"),
        (lgmm("skewed", lagged="own"), "a skewed scale in place of lagged effects"),
        (lgmm("skewed", mediators=["mediator"]), "a skewed scale"),
        (lgmm(sg.Indicators({"a": "floored", "b": "also"})), "a floor in place of the occasion variance"),
        (sg.UnstructuredMixture(outcome="floored", random_state=0), "a floor in place of any covariance"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rival_that_made_the_data_wins(model, rival):
    enumeration = enumerated(model, cohort())
    assert enumeration.n_components_ == 2
    assert f"not supported: one population with {rival}" in enumeration.verdict_


def test_a_skewed_distal_outcome_makes_no_supported_classes():
    enumeration = enumerated(lgmm("y", distal_outcomes=["cost"]), cohort())
    assert (enumeration.n_components_, enumeration.supported_) == (2, False)
    assert "differ mainly in cost" in enumeration.verdict_


def test_real_classes_stay_supported_and_the_verdict_says_what_was_ruled_out():
    X = cohort(gap=7)
    assert enumerated(lgmm("y", distal_outcomes=["mediator"]), X).supported_
    lagged = enumerated(lgmm("y", lagged="own"), X)
    assert lagged.supported_
    assert "no rival like this model can have a skewed scale" in lagged.verdict_


def test_the_stated_model_competes_on_the_recorded_values():
    rivals = enumerated(sg.UnstructuredMixture(outcome="floored", random_state=0), cohort()).rivals_.set_index("rival")
    assert rivals.loc["the same specification", "n_components"] == 1


def test_a_search_with_a_mediator_finds_the_skewed_scale():
    search = sg.SpecificationSearch(lgmm("skewed", mediators=["mediator"]), 2).fit(cohort())
    assert search.n_components_ == 1
    assert isinstance(search.best_params_["family"], families.LatentProcess)


def test_a_search_lets_a_stated_shape_differ_by_class():
    rng = np.random.default_rng(0)
    is_slow = rng.random(N) < 0.4
    rises = 1 - np.exp(-np.outer(np.where(is_slow, 0.25, 1.2), TIMES))
    Y = rng.normal(0, 0.5, (N, 1)) + rng.normal(10, 0.7, (N, 1)) * rises + rng.normal(0, 0.4, rises.shape)
    search = sg.SpecificationSearch(lgmm(None, basis=sg.basis.Exponential()), 3).fit(Y)
    assert "shape" in search.best_params_["class_specific"]
    assert adjusted_rand_score(is_slow, search.predict(Y)) > 0.99
