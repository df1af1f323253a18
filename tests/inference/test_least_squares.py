"""Weighted least squares against lavaan, scipy and simulation."""

import numpy as np
import pandas as pd
import pytest
from family_studies import wide
from least_squares_studies import BINARY, BY_WAVE, CASES, ORDINAL, study
from numpy.testing import assert_allclose
from scipy import stats

import skgrowth as sg
from skgrowth.exceptions import DataWarning, IdentificationWarning, SolutionWarning
from skgrowth.inference import least_squares_fit
from skgrowth.inference._least_squares.pairs import _Boxes

X = study()
INDICES = ["chi2", "df", "rmsea", "cfi", "srmr", "baseline_chi2"]
#: From lavaan 0.7-2, by benchmarks/least_squares.py: INDICES, then the slope's mean and variance, each with its error.
LAVAAN = {
    "binary": [0.95795, 2, 0, 1, 0.0092365, 1086.8, -0.22462, 0.034026, 0.12479, 0.086925],
    "ordinal": [4.7781, 8, 0, 1, 0.0099165, 1837.6, -0.22511, 0.027137, 0.15209, 0.038721],
    "one residual variance": [14.299, 11, 0.015815, 0.9982, 0.014381, 1837.6, -0.21783, 0.021564, 0.12101, 0.024969],
    "gaps": [3.529, 8, 0, 1, 0.0066648, 1380.7, -0.21787, 0.031006, 0.17903, 0.049697],
    "covariates": [22.392, 27, 0, 1, 0.014363, 1230.3, -0.34528, 0.048314, 0.15464, 0.040459],
    "groups": [22.624, 18, 0.02071, 0.99743, 0.017819, 1813.9, -0.23447, 0.036919, 0.12736, 0.042568],
    "groups, gaps and a covariate": [
        28.445,
        24,
        0.017584,
        0.99503,
        0.021931,
        906.41,
        -0.32704,
        0.058014,
        0.13476,
        0.054086,
    ],
    "two outcomes": [17.467, 25, 0, 1, 0.013989, 3550.3, -0.23058, 0.027711, 0.16344, 0.040517],
    "a distal outcome": [13.392, 10, 0.01682, 0.99862, 0.016494, 2474, -0.23008, 0.027606, 0.16112, 0.039138],
    "continuous": [5.4813, 5, 0.0089604, 0.99933, 0.013416, 725.23, -0.19375, 0.021079, 0.11999, 0.029858],
    "full weights, ordinal": [5.8646, 8, 0, 1, 0.0097926, 1052.9, -0.22877, 0.026803, 0.14756, 0.037671],
    "full weights": [5.1344, 5, 0.0047353, 0.99959, 0.015919, 335.4, -0.19294, 0.020845, 0.1081, 0.02775],
    "full weights, covariates": [13.66, 22, 0, 1, 0.01637, 558.55, -0.27959, 0.027444, 0.10292, 0.025926],
    "full weights, groups": [12.212, 10, 0.019218, 0.99311, 0.022694, 332.98, -0.22248, 0.029069, 0.11742, 0.041415],
}


def fit(data=X, method="wlsmv", sample_weight=None, **settings):
    settings = {"outcome": "u", "family": ORDINAL} | settings
    return least_squares_fit(sg.LatentGrowthCurve(**settings), data, method, sample_weight=sample_weight)


def figures(result):
    table = result.parameters()
    rows = [table[table["parameter"].str.fullmatch(name)].iloc[0] for name in (r"(u\.)?linear", r"var\((u\.)?linear\)")]
    return [*result.fit_indices()[INDICES], *(row[column] for row in rows for column in ("estimate", "std_error"))]


@pytest.mark.parametrize("name", LAVAAN)
def test_it_agrees_with_lavaan(name):
    method, settings, _ = CASES[name]
    ours = figures(least_squares_fit(sg.LatentGrowthCurve(**settings), X, method))
    if name in (
        "a distal outcome",
        "full weights, covariates",
    ):  # lavaan estimates the statistics' covariance otherwise
        assert_allclose(ours[:2], LAVAAN[name][:2], rtol=0.025)
        assert_allclose(ours[6:], LAVAAN[name][6:], rtol=0.005)
    else:
        assert_allclose(ours, LAVAAN[name], rtol=2e-4)


def test_an_empty_cell_gets_half_a_subject_as_in_lavaan():
    """lavaan's figures for growth("b") + cut("b", 1, by_wave=False), on these data."""
    sparse = X.head(300).assign(b_1=np.maximum(X["b_0"], X["b_1"]))
    result = fit(sparse, outcome="b", family=BINARY, allow_improper=True)
    assert_allclose(
        figures(result), [90.372, 5, 0.23897, 0.90993, 0.14884, 953.85, -0.58823, 0.11214, 1.0696, 0.37189], rtol=5e-4
    )


@pytest.mark.parametrize("rho", [-0.998, -0.89, -0.3, 0.0, 0.49, 0.7, 0.95, 0.998])
def test_rectangles_against_scipy(rho):
    low = np.random.default_rng(0).normal(size=(2, 12))
    high = low + 0.8
    low[0, :4], high[1, 2:6] = -9, 9
    normal = stats.multivariate_normal([0, 0], [[1, rho], [rho, 1]])
    expected = [normal.cdf(above, lower_limit=below) for below, above in zip(low.T, high.T, strict=True)]
    assert_allclose(_Boxes(low[0], high[0], low[1], high[1]).scores(rho)[1], expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.parametrize("method", ["adf", "wlsmv"])
def test_errors_and_the_test_hold_with_gaps(method):
    """Continuous waves for one method; for the other, ordinal waves and a continuous later outcome under weights."""
    scores, p_values = [], []
    for seed in range(50):
        data = study(1500, seed)
        if method == "adf":
            result = fit(data, method, outcome="holey", family="gaussian", n_init=1)
        else:
            settings = {"outcome": "gappy", "distal_outcomes": ["d"], "weight_type": "sampling", "n_init": 1}
            result = fit(data, method, np.exp(data["v_0"] / 2), **settings, **BY_WAVE)
        rows = result.parameters().loc[["linear", "var(linear)"]]
        scores.append((rows["estimate"] - [-0.2, 0.35**2 + 0.1**2]) / rows["std_error"])
        p_values.append(result.fit_indices()["p_value"])
    assert_allclose(np.mean(scores, axis=0), 0, atol=0.45)
    assert_allclose(np.std(scores, axis=0), 1, atol=0.27)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert "Gaps are handled pairwise" in str(result)
    assert "biased" in result.assumptions[0]


def test_it_estimates_what_maximum_likelihood_does():
    settings = {"outcome": "u", "family": ORDINAL, "growth_covariates": ["x"], "time_varying": {"v": "v"}}
    model = sg.LatentGrowthCurve(**settings, random_state=0).fit(X)
    result, expected = least_squares_fit(model, X), model.parameters()
    table = result.parameters().loc[expected.index]
    assert_allclose((table["estimate"] - expected["estimate"]) / expected["std_error"], 0, atol=0.6)
    assert_allclose(table["std_error"], expected["std_error"], rtol=0.2)
    assert list(result.parameters().loc["var(residual)", ["estimate", "status"]]) == [pytest.approx(1), "fixed"]
    assert result.assumptions == result.cautions == []


def test_a_response_has_what_a_gaussian_outcome_can():
    rng, times = np.random.default_rng(0), np.arange(6)
    residuals = rng.multivariate_normal(np.zeros(6), 0.4 ** np.abs(times - times[:, None]), 4000)
    response = rng.normal(1, 1, (4000, 1)) - 1.5 * (1 - np.exp(-0.6 * times)) + residuals
    data = wide(u=np.digitize(response, [0, 1]), y=response[:, ::-1] + rng.normal(size=(4000, 6)))
    result = fit(data, basis=sg.basis.Exponential(), random_effects=["intercept"], residual_correlation="ar1")
    truth = pd.Series({"ar1": 0.4, "rate": 0.6, "change": -1.5, "threshold2": 1, "var(intercept)": 1})
    table = result.parameters().loc[truth.index]
    assert ((table["estimate"] - truth).abs() < 3 * table["std_error"]).all()
    assert (table["std_error"] < 0.08).all()


def test_an_ordinal_and_a_continuous_outcome_covary():
    outcomes = {"outcome": {"w": "w", "y": "y"}, "family": {"w": ORDINAL}}
    row = fit(**outcomes, **BY_WAVE).parameters().loc["cov(w.intercept,y.intercept)"]
    assert row["estimate"] == pytest.approx((1 + 0.4**2 + 0.3**2 / 4) / 2, abs=3 * row["std_error"])
    assert row["std_error"] < 0.15


def test_ordinal_indicators_of_one_factor():
    rng = np.random.default_rng(0)
    curve = rng.normal(0.5, 1, (3000, 1)) + rng.normal(-0.2, 0.3, (3000, 1)) * np.arange(4)
    factor, noise = curve + rng.normal(0, 0.5, curve.shape), rng.normal(size=(3, 3000, 4))
    a, b = np.digitize(factor + noise[0], [0, 1]), np.digitize(0.3 + 0.7 * factor + noise[1], [0, 1.5])
    outcome, family = sg.Indicators({name: name for name in "abc"}), {"a": ORDINAL, "b": ORDINAL}
    result = fit(wide(a=a, b=b, c=10 + 2 * factor + noise[2]), outcome=outcome, family=family)
    truth = pd.Series({"b.loading": 0.7, "c.loading": 2, "b.threshold2": 1.5, "var(occasion)": 0.25, "linear": -0.2})
    table = result.parameters().loc[truth.index]
    assert ((table["estimate"] - truth).abs() < 3 * table["std_error"]).all()
    assert (table["std_error"] < 0.07).all()
    assert result.fit_indices()["p_value"] > 0.01


def test_the_unit_can_be_set_in_one_group():
    settings = {"group": "g", "group_specific": ["residual_variances"], **BY_WAVE}
    table = fit(**settings, fixed={"var(residual@u_0){g=0}": 1}).parameters()
    assert table.loc["var(residual@u_0){g=1}", "lower"] < 1 < table.loc["var(residual@u_0){g=1}", "upper"]
    assert fit(**settings).parameters().loc["var(residual@u_0)", "status"] == "fixed"


def test_data_as_users_have_them():
    plain = fit(outcome="gappy", growth_covariates=["x", "g"])
    kind = pd.CategoricalDtype(["none", "mild", "bad", "worst"], ordered=True)
    words = X.filter(like="gappy").apply(lambda y: y.map(dict(enumerate(kind.categories)))).astype(kind)
    other = words.assign(x=1000 * X["x"], g=X["g"].map({0: "a", 1: "b"})).iloc[::-1]
    result = fit(other, outcome="gappy", growth_covariates=["x", "g"], times=[0, 12, 24, 36])
    assert_allclose(result.fit_indices(), plain.fit_indices(), rtol=1e-5)
    assert_allclose(result.parameters()["p_value"], plain.parameters()["p_value"], atol=1e-5)
    far = [fit(X.assign(x=X["x"] + shift), growth_covariates=["x"]).fit_indices() for shift in (4, 1980)]
    assert_allclose(*far, rtol=1e-5)
    flags = fit(X.filter(like="b_").astype(bool), outcome="b", family=BINARY)
    assert_allclose(flags.fit_indices(), fit(outcome="b").fit_indices())


def test_a_frequency_weight_repeats_a_subject():
    counts = np.arange(len(X)) % 3
    weighted = fit(sample_weight=counts, weight_type="frequency", growth_covariates=["x"])
    repeated = fit(X.loc[X.index.repeat(counts)].reset_index(drop=True), growth_covariates=["x"])
    assert_allclose(figures(weighted), figures(repeated))


def test_a_level_that_one_wave_lacks_is_merged_with_its_neighbour():
    full = fit().parameters()
    for lacking, kept in [(3, 2), (2, 3)]:
        result = fit(X.assign(u_3=X["u_3"].replace(lacking, kept)))
        assert result.fit_indices()["df"] == 10
        assert (result.parameters()["estimate"] - full["estimate"]).abs().max() < 0.03


def test_waves_that_nobody_has_together_are_not_related():
    first = X.index < 600
    result = fit(X.assign(u_0=X["u_0"].where(first), u_3=X["u_3"].where(~first)))
    assert result.fit_indices()["df"] == 10
    assert "'u_0' with 'u_3'" in result.assumptions[1]


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_a_perfect_correlation_is_left_out():
    with pytest.warns(DataWarning, match="'u_0' with 'u_1' is estimated as 1 or -1"):
        result = fit(X.assign(u_1=np.maximum(X["u_0"] - 1, 0)))
    assert np.isfinite(result.fit_indices()).all()


def test_a_boundary_and_its_improper_twin():
    rng = np.random.default_rng(3)
    shared = rng.normal(size=(400, 2)) @ [[1, 1, 1, 1], [0.7, 0, 0, 0.7]]  # the waves furthest apart agree best
    data = wide(u=np.digitize(shared + rng.normal(size=(400, 4)), [0, 1]))
    with pytest.warns(SolutionWarning, match="on a boundary"):
        bounded = fit(data)
    with pytest.warns(SolutionWarning, match="improper"):
        free = fit(data, allow_improper=True)
    assert bounded.converged
    assert "boundary" in set(bounded.parameters()["status"])
    assert free.fit_indices()["chi2_unadjusted"] < bounded.fit_indices()["chi2_unadjusted"]


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_what_the_statistics_do_not_determine_is_marked():
    with pytest.warns(IdentificationWarning, match=r"var\(linear\)"):
        result = fit(outcome=["b_0", "b_1", "b_2"], family=BINARY, **BY_WAVE)
    assert result.parameters().loc["var(linear)", "status"] == "not identified"


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_full_weights_in_a_small_sample():
    with pytest.warns(DataWarning, match="100 subjects for 14 statistics"):
        fit(X.head(100), "adf", outcome="y", family="gaussian")
    with pytest.raises(ValueError, match="14 statistics is singular"):
        fit(X.head(13), "adf", outcome="y", family="gaussian")


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"method": "ml"}, "'wlsmv' or 'adf'"),
        ({}, {"family": "ordinal"}, r"Ordinal\(link='probit'\)"),
        ({}, {"family": "poisson"}, "not for Poisson"),
        ({}, {"family": BINARY}, r"Bernoulli\(link='probit'\) needs 0 or 1"),
        ({}, {"time_columns": "v"}, "individual times"),
        ({}, {"outcome": "gappy", "dropout": True}, "this model's dropout"),
        ({"site": X.index % 30}, {"nested": sg.Nested("site", ["intercept"])}, "shared effects"),
        ({}, {"time_varying": {"v": "v"}, "random_effects": ["intercept", "outcome~v"]}, "'outcome~v' random"),
        ({}, {"distal_outcomes": ["g"], "family": {"g": BINARY}}, "distal outcome to be Gaussian"),
        ({}, {"sample_weight": 1 + X["g"]}, "weight_type"),
        ({"x": X["x"].where(X.index > 9)}, {"growth_covariates": ["x"]}, "covariate has gaps"),
        ({"u_2": X["u_2"] * X["g"]}, {"group": "g"}, "'u_2' has only one level in the group g=0"),
        ({"u_2": X["u_2"] * X["g"]}, {"growth_covariates": ["g"]}, "'u_2' has a level that the covariates predict"),
        ({"u_2": X["u_2"].where(X.index < 8)}, {}, "'u_2' has only 8 values"),
    ],
)
def test_refusals(changes, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(X.assign(**changes), **settings)


def test_classes_are_refused():
    with pytest.raises(ValueError, match="cannot tell classes apart"):
        least_squares_fit(sg.LGMMClassifier(2, outcome="y"), X)
