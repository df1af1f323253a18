import numpy as np
import pytest
from numpy.testing import assert_allclose

import skgrowth as sg
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.starts import one_class_starts
from skgrowth.basis import Exponential, Polynomial

EQUIVALENT = {
    "shared times": {},
    "own times": {"time_columns": "time"},
    "a far origin": {"basis": Exponential(origin=-3)},
    "no random change": {"random_effects": ["intercept"], "class_specific": ["shape"]},
    "all by class": {"class_specific": ["shape", "factor_variances", "factor_covariances"]},
    "proportional": {"class_specific": ["factor_scale"]},
    "a flat class": {"fixed": {"change[0]": 0}},
    "covariates": {"growth_covariates": ["age"], "time_varying": {"dose": "dose"}},
    "groups": {"group": "arm"},
    "serial": {"residual_correlation": "ar1", "time_columns": "time"},
    "lags": {"lagged": "own"},
    "two outcomes": {"outcome": {"y": "y", "z": "z"}},
    "counts": {"outcome": "count", "family": "poisson"},
    "t": {"family": "student_t"},
}
NOT_EQUIVALENT = {
    "a fixed change": {"fixed": {"change[0]": 2}},
    "a fixed rate": {"fixed": {"rate": 0.3}},
    "a tie": {"equal": [("intercept[0]", "change[1]")]},
    "own rates with one variance": {"class_specific": ["shape"]},
    "own rates with proportional variances": {"class_specific": ["shape", "factor_scale"]},
    "a class of another shape": {"basis": [Exponential(), Polynomial(1)]},
    "a random rate": {"random_effects": ["intercept", "rate"]},
    "a regression": {"distal_outcomes": ["age"]},
    "skew": {"family": "skew_t"},
}


def lines(n=150, seed=0, **settings):
    return sg.datasets.make_trajectories(n, coefficients=[(10, 0), (12, 1)], random_state=seed, **settings)[0]


def prepared(settings):
    X, rng = lines(time_jitter=0.2), np.random.default_rng(0)
    y = X.filter(like="y_")
    for stem, values in {"z": rng.normal(y), "dose": rng.normal(2, 1, y.shape), "count": rng.poisson(y / 5)}.items():
        X[y.columns.str.replace("y", stem)] = values
    X = X.assign(age=rng.normal(40, 5, len(X)), arm=np.arange(len(X)) % 2)
    model = sg.LGMMClassifier(2, **{"outcome": "y", "basis": Exponential()} | settings)
    training = Training.read(model_settings(model), X, None, None)
    return training.packed, Parameterization(training.model, training.specification)


@pytest.mark.parametrize("name", EQUIVALENT)
def test_a_rescaled_point_has_the_same_likelihood_and_meets_the_same_constraints(name):
    packed, parameterization = prepared(EQUIVALENT[name])
    rescaling, rng = parameterization.rescaling, np.random.default_rng(1)
    start = parameterization.unconstrained(one_class_starts(packed, 1, rng).repeat(2, axis=1))[0]
    internal = parameterization.internal(start + rng.normal(0, 0.2, len(start)))
    rescaled = rescaling.forward(internal)
    assert np.abs(rescaled - internal).max() > 1e-3
    assert_allclose(packed.rescaled().evaluate(rescaled)[0], packed.evaluate(internal)[0], rtol=1e-7)
    assert_allclose(parameterization.internal(parameterization.unconstrained(rescaled[None])[0]), rescaled, atol=1e-8)
    assert_allclose(rescaling.back(rescaled), internal, atol=1e-10)


@pytest.mark.parametrize("name", NOT_EQUIVALENT)
def test_a_model_is_not_rescaled_if_that_would_change_it(name):
    assert not prepared(NOT_EQUIVALENT[name])[1].rescaling


@pytest.mark.filterwarnings("ignore:The data do not identify")
@pytest.mark.parametrize("seed", range(3))
def test_an_exponential_climbs_straight_to_a_nearly_straight_curve(seed):
    X = lines(1000, seed)
    model = sg.LGMMClassifier(2, basis=Exponential(), random_state=0).fit(X)
    assert model.log_likelihood_ >= sg.LGMMClassifier(2, random_state=0).fit(X).log_likelihood_
    assert model.starts_.query("replicates_best")["n_iter"].median() < 40


@pytest.mark.filterwarnings("ignore:The data do not identify")
def test_an_exponential_fits_curves_that_are_exactly_straight():
    y = lines(400, dropout=0).to_numpy()
    slopes = np.polynomial.polynomial.polyfit(np.arange(y.shape[1]), y.T, 1)
    own_lines = np.polynomial.polynomial.polyval(np.arange(y.shape[1]), slopes)
    X = np.vstack([y, 2 * own_lines - y])  # each subject's residuals come with both signs
    curve = sg.LatentGrowthCurve(basis=Exponential(), random_state=0).fit(X)
    line = sg.LatentGrowthCurve(random_state=0).fit(X)
    assert curve.log_likelihood_ == pytest.approx(line.log_likelihood_, abs=0.005)
    assert_allclose(curve.predict_trajectory(X), line.predict_trajectory(X), atol=1e-3)
