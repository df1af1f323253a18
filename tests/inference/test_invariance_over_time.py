"""Whether indicators measure their factor alike at all times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skgrowth as sg
from skgrowth import inference

MEASURES = sg.Indicators({"a": "a", "b": "b"})


def drifting(n=400):
    """The second measure's loading holds, but from the fourth wave on it reads higher."""
    rng, times = np.random.RandomState(0), np.arange(5)
    factor = 2 + rng.normal(size=(n, 1)) + rng.normal(0.3, 0.3, (n, 1)) * times + 0.7 * rng.normal(size=(n, 5))
    series = {"a": factor, "b": 1 + 1.5 * factor + 0.5 * (times > 2)}
    X = pd.DataFrame({f"{name}_{t}": y[:, t] + 0.7 * rng.standard_t(8, n) for name, y in series.items() for t in times})
    return X.mask(rng.uniform(size=X.shape) < 0.1)


@pytest.fixture(scope="module")
def table():
    return inference.invariance_tests(sg.LatentGrowthCurve(outcome=MEASURES), drifting())


def test_it_agrees_with_lavaan(table):
    """lavTestLRT of four fits by lavaan 0.6-14, with missing = "ml" and estimator = "MLR", in which at each wave t

    ft =~ 1*a_t + l*b_t; a_t ~ 0*1; b_t ~ n*1; ft ~ 0*1; a_t ~~ u*a_t; b_t ~~ v*b_t; ft ~~ o*ft, and the ft grow
    linearly. The labels l, then n, and then u, v and o become the same at all waves.
    """
    assert table.index.tolist() == ["all free", "equal loadings", "equal intercepts", "equal residual variances"]
    assert table["n_parameters"].tolist() == [30, 26, 22, 10]
    assert_allclose(table["log_likelihood"], [-5951.1703, -5951.86971, -5971.67654, -5977.36472], atol=1e-3)
    assert_allclose(table["statistic"][1:], [1.53765, 40.69314, 9.91163], rtol=1e-3)
    assert_allclose(table["p_value"][1:], [0.81995, 3.1112e-08, 0.62371], rtol=1e-2)


def test_a_row_says_how_to_fit_its_model(table):
    row = table.loc["equal loadings"]
    model = sg.LatentGrowthCurve(outcome=MEASURES, wave_specific=row["wave_specific"]).fit(drifting())
    assert model.log_likelihood_ == pytest.approx(row["log_likelihood"])


def test_with_a_group_either_can_be_asked_for():
    X, model = drifting().assign(sex=np.arange(400) % 2), sg.LatentGrowthCurve(outcome=MEASURES, group="sex")
    assert "wave_specific" in inference.invariance_tests(model, X, over="time")
    over_groups = inference.invariance_tests(model, X)
    assert over_groups.index[1:3].tolist() == ["equal loadings", "equal intercepts"]
    assert over_groups["df"][1:3].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("outcome", "over", "message"),
    [("a", "time", "needs outcome=Indicators"), (MEASURES, "groups", "needs group="), (MEASURES, "waves", "over must")],
)
def test_refusals(outcome, over, message):
    with pytest.raises(ValueError, match=message):
        inference.invariance_tests(sg.LatentGrowthCurve(outcome=outcome), drifting(50), over=over)
