"""Exposures of 0, and codes among them."""

import numpy as np
import pandas as pd
import pytest

import skgrowth as sg


def offences(months):
    rng = np.random.default_rng(0)
    free = rng.choice(months, (200, 4)) * 1.0
    return pd.DataFrame(rng.poisson(free / 4) * 1.0).add_prefix("y_").join(pd.DataFrame(free).add_prefix("free_"))


def model():
    return sg.GBTMRegressor(1, outcome="y", family=sg.families.Poisson(exposure="free"))


@pytest.mark.parametrize("months", [[12], [3, 6, 9, 12]])
def test_nines_among_a_few_exposures_are_a_code(months):
    X = offences(months)
    X.loc[:9, "free_2"] = 999
    with pytest.raises(ValueError, match=r"missing_values=\[999\]"):
        model().fit(X)


def test_no_exposure_is_forecast_to_bring_no_event():
    X = offences([3, 6, 9, 12])
    new = X[:2].assign(y_3=np.nan, free_3=[0.0, 12.0])
    assert sg.inference.forecast(model().fit(X), new)["estimate"].tolist() == pytest.approx([0, 3], abs=0.2)


def test_a_zero_of_two_parts_is_no_wave_to_forecast():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(200, 4)) * rng.integers(2, size=(200, 4))).add_prefix("y_")
    fitted = sg.GBTMRegressor(1, outcome=sg.TwoPart("y")).fit(X)
    forecast = sg.inference.forecast(fitted, X.assign(y_3=np.nan), outcome="amount")
    assert forecast.index.unique("time").tolist() == [3]
