"""Tests and intervals whose usual theory fails, by simulation from known parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skgrowth as sg
from skgrowth import families, inference

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
TIMES = np.arange(5.0)


def curves(rng, n, slope=0.2):
    return rng.normal(size=(n, 1)) + rng.normal(slope, 0.25, (n, 1)) * TIMES + rng.normal(size=(n, len(TIMES)))


def frame(Y):
    return pd.DataFrame(Y).add_prefix("y_")


def curve(**options):
    return sg.LatentGrowthCurve(outcome="y", missing_values=[], random_state=0, **options)


def test_a_gbtm_that_fits_very_badly_is_rejected_by_no_more_than_its_likelihood_ratio():
    rng = np.random.default_rng(0)
    Y = curves(rng, 400) + 4 * rng.integers(2, size=(400, 1))
    test = inference.likelihood_ratio_test(
        *(kind(2, random_state=0).fit(Y) for kind in (sg.GBTMRegressor, sg.LGMMClassifier))
    )
    assert test["statistic"] <= test["unscaled_statistic"]
    assert test["p_value"] < 1e-10


def test_an_inflation_with_slopes_is_rejected_at_its_level():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(200):
        X = frame(rng.poisson(np.exp(0.5 + 0.5 * rng.normal(size=(200, 1)) + 0.1 * TIMES))).assign(
            x=rng.normal(size=200)
        )
        both = "poisson", families.ZeroInflatedPoisson(degree=1, covariates=["x"])
        fits = [curve(family=each, random_effects=["intercept"]).fit(X) for each in both]
        p_values.append(inference.likelihood_ratio_test(*fits)["p_value"])
    assert np.mean(np.less(p_values, 0.05)) < 0.09


def test_clusters_with_equal_odds_are_seldom_said_to_differ():
    rng, rows, contrasts = np.random.default_rng(0), [], []
    model = sg.LGMMClassifier(2, outcome="y", nested=sg.Nested("site", ["membership"]), n_init=4, random_state=0)
    for _ in range(150):
        X = frame(curves(rng, 400) + 5 * rng.integers(2, size=(400, 1))).assign(site=np.arange(400) // 10)
        rows.append(model.fit(X).parameters().loc["membership~site[0]"])
        contrasts.append(inference.contrast(model, "membership~site[0]"))
    for table in (pd.DataFrame(rows), pd.concat(contrasts)):
        assert (table["p_value"] < 0.05).mean() < 0.08
        assert (table["lower"] > 0).mean() < 0.08


@pytest.mark.parametrize(("skew", "least", "most"), [(0, 0, 0.08), (3, 0.9, 1)])
def test_walds_test_of_the_skews_keeps_its_level_and_has_power(skew, least, most):
    rng, p_values = np.random.default_rng(0), []
    skews = ["skew(intercept)", "skew(linear)"]
    for _ in range(100):
        centered = curves(rng, 600, slope=0) + skew * np.abs(rng.normal(size=(600, 1)))
        model = curve(family="skew_t").fit(frame(centered / np.sqrt(rng.chisquare(8, (600, 1)) / 8) + 0.2 * TIMES))
        p_values.append(inference.wald_test(model, skews)["p_value"])
    assert least <= np.mean(np.less(p_values, 0.05)) <= most
    assert inference.wald_test(model, [*skews, "linear = 1"])["p_value"] < 1e-10
    assert_allclose(inference.contrast(model, "linear")["p_value"], model.parameters().at["linear", "p_value"])


def test_the_interval_of_a_large_effect_size_covers():
    rng = np.random.default_rng(0)
    table = pd.concat([inference.effect_sizes(curve().fit(frame(curves(rng, 200, slope=1)))) for _ in range(400)])
    truth = 4 / np.sqrt(2)
    assert 0.92 < ((table["lower"] < truth) & (truth < table["upper"])).mean() < 0.98


@pytest.mark.parametrize("covariates", [["x", "arm"], ["x", "arm", "x:arm"]], ids=str)
def test_invariance_is_the_same_if_the_group_is_also_a_covariate(covariates):
    rng = np.random.default_rng(0)
    arm, x = np.arange(400) % 2, rng.normal(size=400)
    X = frame(curves(rng, 400) + (arm * (1 + x / 2))[:, None]).assign(arm=arm, x=x)
    tables = [inference.invariance_tests(curve(group="arm", growth_covariates=each), X) for each in (["x"], covariates)]
    assert_allclose(*(table[["log_likelihood", "p_value"]] for table in tables), atol=1e-6)
    assert (tables[1].loc[["equal effects", "equal means"], "p_value"] < 0.01).all()


def test_a_link_and_a_tobit_compare_only_where_they_censor_alike():
    values = (3 + 3 * curves(np.random.default_rng(0), 500)).clip(0)
    both = families.CensoredNormal(0), families.LatentProcess("linear", floor=0)
    table = sg.compare_models({str(each): curve(family=each).fit(frame(values)) for each in both})
    assert table["delta_bic"].max() < 3  # they are one model
    with pytest.raises(ValueError, match="half a step"):
        sg.compare_models({str(each): curve(family=each).fit(frame(values.round())) for each in both})
