"""Where each class has a degree of its own, a refit may give the higher degree to either group of subjects."""

import numpy as np
import pytest

import skgrowth as sg
from skgrowth import inference

TIMES = np.arange(8.0)


def counts(bend_of_low, bend_of_high, seed=0):
    high = (np.arange(300) < 120)[:, None]
    bend = np.where(high, bend_of_high, bend_of_low) * (TIMES - 3.5) ** 2
    return np.random.default_rng(seed).poisson(np.exp(high * (1 + 0.15 * TIMES) + bend))


def model():
    return sg.GBTMRegressor(2, degree=[1, 2], family="poisson", random_state=0)


def test_power_tests_the_class_that_was_named():
    fitted = model().fit(counts(0, 0))
    assert fitted.weights_[0] == pytest.approx(0.6, abs=0.02)
    true = f"linear[0]={fitted.parameters().at['linear[0]', 'estimate']:.6f}"
    power = inference.power(fitted, 300, hypotheses=[true, "linear[1]=0"], n_simulations=40, random_state=0)
    assert power.loc[true, "power"].item() < 0.2
    assert power.loc["linear[1]=0", "power"].item() > 0.8


def test_fits_whose_classes_exchanged_shapes_are_not_pooled():
    with pytest.raises(ValueError, match="different groups of subjects"):
        inference.pool(model(), [counts(-0.03, 0), counts(0, -0.03)])
    pooled = inference.pool(model(), [counts(0, -0.03), counts(0, -0.03, seed=1)])
    assert pooled.at["quadratic[1]", "estimate"] == pytest.approx(-0.03, abs=0.01)
