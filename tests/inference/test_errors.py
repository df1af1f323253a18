"""Standard errors, contrasts and effect sizes, against lavaan, finite differences and brute force."""

import numpy as np
import oracle
import pandas as pd
import pytest
from covariances import covariance_of
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import skgrowth as sg
from skgrowth import inference
from skgrowth.exceptions import IdentificationWarning, SolutionWarning

# lavaan 0.6.14, with d the `panel` below:
#   base <- 'i =~ 1*y_0 + 1*y_1 + 1*y_2 + 1*y_3; s =~ 0*y_0 + 1*y_1 + 2*y_2 + 3*y_3
#            i ~ a*x + m*1; s ~ b*x + n*1; ratio := m/n'
#   equal <- paste(base, '; y_0 ~~ e*y_0; y_1 ~~ e*y_1; y_2 ~~ e*y_2; y_3 ~~ e*y_3')
NAMES = [
    *("intercept", "linear", "intercept~x", "linear~x"),
    *("var(intercept)", "var(linear)", "cov(intercept,linear)", "var(residual)"),
]
LAVAAN = {
    # growth(equal, d, missing = "ml", information = "observed")
    "observed": [0.1507918, 0.05660965, 0.01268388, 0.004755839, 0.01642489, 0.002500382, 0.005250000, 0.004937638],
    # f <- growth(equal, d, missing = "ml", estimator = "MLR")
    "robust": [0.1380907, 0.05291260, 0.01185145, 0.004495693, 0.02086144, 0.004046847, 0.008657286, 0.01267491],
    # growth(equal, d, missing = "ml", estimator = "MLR", cluster = "g")
    "cluster": [0.1402539, 0.05251316, 0.01138277, 0.004414299, 0.02089007, 0.003934328, 0.007902555, 0.01375357],
    # growth(equal, d, missing = "ml", estimator = "MLR", sampling.weights = "w")
    "sampling": [0.1431134, 0.05381743, 0.01223826, 0.004595626, 0.02179733, 0.004282088, 0.008850086, 0.01551193],
}
BY_WAVE = {"wave_specific": ["residual_variances"]}


@pytest.fixture(scope="module")
def panel():
    wages = sg.datasets.load_wages()
    row = np.arange(len(wages))
    waves = pd.DataFrame(wages.filter(like="log_wage").to_numpy()[:, :4]).add_prefix("y_")
    waves = waves.mask((row[:, None] + 2 * np.arange(4)) % 9 == 0)
    return waves.assign(x=wages["education"].to_numpy(), g=row // 15, w=1 + row % 4)


@pytest.fixture(scope="module")
def curve(panel):
    return sg.LGMMClassifier(1, outcome="y", growth_covariates=["x"]).fit(panel)


@pytest.fixture(scope="module")
def messy():
    X = oracle.messy_cohort(240)
    options = {"growth_covariates": ["z"], "class_specific": ["linear~z"], "membership_covariates": ["z"]}
    return X, sg.LGMMClassifier(outcome="y", time_columns="t", random_state=0, **options).fit(X)


def no_slope_variance(seed):
    return sg.datasets.make_trajectories(200, coefficients=[(1, 1)], factor_covariance=[[1.0]], random_state=seed)[0]


@pytest.fixture(scope="module")
def on_boundary():
    X = no_slope_variance(4)
    with pytest.warns(SolutionWarning, match=r"var\(linear\) at zero.*random_effects=\['intercept'\], then GBTM"):
        return X, sg.LGMMClassifier(1, fixed={"cov(intercept,linear)": 0}).fit(X)


@pytest.mark.parametrize("kind", LAVAAN)
def test_errors_match_lavaan(panel, curve, kind):
    errors = {"cluster": inference.cluster_errors(curve, panel, "g"), "sampling": "robust"}.get(kind, kind)
    if kind == "sampling":
        curve = clone(curve).set_params(weight_type="sampling").fit(panel, sample_weight=panel["w"] * 1000)
    assert_allclose(curve.parameters(errors).loc[NAMES, "std_error"], LAVAAN[kind], rtol=2e-4)


def test_contrasts_and_tests_match_lavaan(panel, curve):
    ratio = inference.contrast(curve, {"text": "intercept / linear", "code": lambda p: p["intercept"] / p["linear"]})
    assert_allclose(ratio[["estimate", "std_error"]], [[-49.5763, 173.832]] * 2, rtol=1e-3)
    # lavTestWald(f, 'a == 0; b == 0')
    for hypotheses in (["intercept~x", "linear~x"], "intercept~x = linear~x = 0", [*NAMES[2:4], "2 * linear~x"]):
        assert_allclose(inference.wald_test(curve, hypotheses), [52.15578, 2, 4.726219e-12], rtol=2e-3)
    # g <- growth(base, d, missing = "ml", estimator = "MLR"); lavTestLRT(f, g, method = "satorra.bentler.2001")
    full = clone(curve).set_params(**BY_WAVE).fit(panel)
    scaled = inference.likelihood_ratio_test(curve, full)
    assert_allclose(scaled[["statistic", "df", "n_boundary", "p_value"]], [23.45578, 3, 0, 3.244612e-05], rtol=2e-3)
    assert inference.likelihood_ratio_test(curve, full, errors="observed")["statistic"] == pytest.approx(98.58585)
    # lavInspect(g, "rsquare")
    explained = inference.explained_variance(full, panel)
    assert_allclose(explained["class_0"], [0.43019110, 0.56015777, 0.66582836, 0.82625109], atol=1e-5)


def test_a_mixtures_errors_match_finite_differences_of_the_plain_density():
    X = oracle.messy_cohort(40)
    options = {"time_columns": "t", "random_effects": ["intercept"], "membership_covariates": ["z"]}
    model = sg.LGMMClassifier(outcome="y", random_state=0, **options).fit(X)
    at, inverse = model.parameters(None)["estimate"], covariance_of(model, "observed")

    def either_side(step):
        return np.array([oracle.log_likelihoods(model, X, at + sign * step) for sign in (1, -1)])

    # One standard error in any direction lowers the log-likelihood by a half.
    for direction in np.random.default_rng(0).normal(size=(4, len(at))):
        step = 0.01 * np.linalg.cholesky(inverse) @ direction / np.linalg.norm(direction)
        assert (2 * model.log_likelihood_ - either_side(step).sum()) / 0.01**2 == pytest.approx(1, abs=1e-3)
    scores = np.array([np.subtract(*either_side(step)) for step in 1e-4 * np.eye(len(at))]).T / 2e-4
    clusters = np.arange(40) // 2
    sums = pd.DataFrame(scores).groupby(clusters).sum().to_numpy()
    clustered = inference.cluster_errors(model, X, clusters)
    for errors, covariance in [
        ("robust", inverse @ scores.T @ scores @ inverse),
        (clustered, inverse @ sums.T @ sums @ inverse * 20 / 19),
    ]:
        assert_allclose(model.parameters(errors)["std_error"], np.sqrt(np.diag(covariance)), rtol=1e-3)
    assert_allclose(inference.subject_influence(model, X)["influence"], np.diag(scores @ inverse @ scores.T), rtol=2e-3)


def test_intervals_and_p_values_follow_from_the_errors(panel, curve):
    clustered = inference.cluster_errors(curve, panel, panel["g"].astype(str))
    stratified = inference.cluster_errors(curve, panel, "g", strata=np.zeros(len(panel)))
    for errors, reference in [("robust", stats.norm), (stratified, stats.t(36))]:
        table = curve.parameters(errors, alpha=0.1)
        slope, variance, z = table.loc["linear~x"], table.loc["var(linear)"], reference.isf(0.05)
        assert slope["upper"] == pytest.approx(slope["estimate"] + z * slope["std_error"])
        assert slope["p_value"] == pytest.approx(2 * reference.sf(slope["estimate"] / slope["std_error"]))
        assert inference.wald_test(curve, "linear~x", errors=errors)["p_value"] == pytest.approx(slope["p_value"])
        spread = np.exp(z * variance["std_error"] / variance["estimate"])
        assert variance["lower"] == pytest.approx(variance["estimate"] / spread)
    slope = curve.parameters(clustered, alpha=0.1).loc["linear~x"]
    jackknifed, reference = (slope["upper"] - slope["estimate"]) / stats.t(slope["df"]).isf(0.05), stats.t(slope["df"])
    assert slope["df"] < 36
    assert slope["p_value"] == pytest.approx(2 * reference.sf(slope["estimate"] / jackknifed))
    text = curve.summary(clustered, alpha=0.1)
    assert all(part in text for part in ("cluster-robust errors", "90% interval", f"{LAVAAN['cluster'][1]:.3g}"))


def test_frequency_weights_equal_repeated_rows(messy):
    X, model = messy[0].assign(g=np.arange(240) % 30), messy[1]
    counts = np.arange(240) % 4
    rows = X.loc[X.index.repeat(counts)]
    weighted, repeated = clone(model).set_params(weight_type="frequency").fit(X, sample_weight=counts), clone(model)
    repeated.fit(rows)
    for errors in (
        lambda *_: "observed",
        lambda *_: "robust",
        lambda *fit: inference.cluster_errors(*fit, "g"),
        lambda *fit: inference.bootstrap_errors(*fit, n_bootstrap=5),
    ):
        pd.testing.assert_frame_equal(
            weighted.parameters(errors(weighted, X)), repeated.parameters(errors(repeated, rows)), rtol=1e-5
        )


def test_errors_are_in_the_users_units(panel, curve):
    rescaled = panel.assign(**(panel.filter(like="y_") * 1e4), x=panel["x"] / 1000)
    model = clone(curve).set_params(times=365 * np.arange(4)).fit(rescaled)
    units = np.array([1e4, 1e4 / 365, 1e7, 1e7 / 365, 1e8, 1e8 / 365**2, 1e8 / 365, 1e8])
    assert_allclose(model.parameters().loc[NAMES, "std_error"], units * LAVAAN["robust"], rtol=2e-4)


def test_bootstrap_errors_agree_with_the_sandwich_on_crossing_classes():
    X = sg.datasets.make_trajectories(200, coefficients=[(10, 1), (15, -1)], random_state=1)[0]
    model = sg.LGMMClassifier(random_effects=["intercept"], random_state=0).fit(X)
    table, robust = model.parameters(inference.bootstrap_errors(model, X, n_bootstrap=200)), model.parameters()
    assert_allclose(table["std_error"], robust["std_error"], rtol=0.2)  # four Monte Carlo errors
    assert ((table["lower"] - robust["lower"]).abs() < robust["std_error"]).all()


def test_a_cluster_bootstrap_sees_through_copied_subjects(panel):
    copies = panel.loc[panel.index[:100].repeat(9)]
    model = sg.GBTMRegressor(1, outcome="y").fit(copies)
    errors = inference.bootstrap_errors(model, copies, groups=copies.index, n_bootstrap=200, random_state=0)
    assert_allclose(model.parameters(errors)["std_error"], 3 * model.parameters()["std_error"], rtol=0.2)


def test_on_a_boundary_the_other_errors_are_those_of_the_smaller_model(on_boundary):
    X, model = on_boundary
    table, smaller = model.parameters(), sg.LGMMClassifier(1, random_effects=["intercept"]).fit(X)
    marked = table.loc[["var(linear)", "cov(intercept,linear)"]]
    assert marked["status"].tolist() == ["boundary", "fixed"]
    assert marked[["std_error", "lower", "upper", "p_value"]].isna().all(axis=None)
    assert_allclose(table["std_error"].dropna(), smaller.parameters()["std_error"], rtol=1e-4)
    assert_allclose(inference.likelihood_ratio_test(smaller, model), [0, 1, 1, 1, 1, 0], atol=1e-4)


def test_resamples_can_leave_a_boundary(on_boundary):
    X, model = on_boundary
    errors = inference.bootstrap_errors(model, X, n_bootstrap=30, random_state=0)
    assert inference.contrast(model, "var(linear)", errors=errors)["upper"].item() > 1e-3


def test_the_advice_gives_up_the_highest_order_first():
    advice = r"random_effects=\['intercept', 'linear'\], then random_effects=\['intercept'\], then GBTM"
    with pytest.warns(SolutionWarning, match=advice):
        sg.LGMMClassifier(1, degree=2).fit(no_slope_variance(4))


def test_collinear_covariates_leave_the_other_errors_and_their_sum(panel, curve):
    with pytest.warns(IdentificationWarning):
        model = clone(curve).set_params(growth_covariates=["x", "copy"]).fit(panel.assign(copy=panel["x"]))
    table = model.parameters()
    assert table.loc[["linear~x", "linear~copy"], "status"].eq("not identified").all()
    assert_allclose(table.loc[NAMES[4:], "std_error"], LAVAAN["robust"][4:], rtol=2e-4)
    errors = inference.contrast(model, ["linear~x + linear~copy", "linear~x"])["std_error"]
    assert_allclose(errors, [LAVAAN["robust"][3], np.nan], rtol=2e-4)
    with pytest.raises(ValueError, match="not identified"):
        inference.wald_test(model, "linear~x")


def test_a_separating_covariate_has_no_error():
    X, classes = sg.datasets.make_trajectories(150, coefficients=[(10, 0), (20, 1)], random_state=0)
    X["x"] = (classes == 1) & (X.index % 2 == 0)
    with pytest.warns(IdentificationWarning, match="separate"):
        model = sg.LGMMClassifier(outcome="y", membership_covariates=["x"], random_state=0).fit(X)
    assert model.parameters()["std_error"].isna().loc[lambda gaps: gaps].index.tolist() == ["membership~x=True[0]"]
    assert inference.odds_ratios(model)[["lower", "upper", "p_value"]].isna().all(axis=None)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_a_test_of_a_variance_uses_a_mixture_of_chi_squares():
    X = no_slope_variance(5)
    flat, intercept = sg.GBTMRegressor(1).fit(X), sg.LGMMClassifier(1, random_effects=["intercept"]).fit(X)
    slope = sg.LGMMClassifier(1).fit(X)
    statistic = 2 * (slope.log_likelihood_ - intercept.log_likelihood_)
    expected = [statistic, 2, 1, 1, stats.chi2.sf(statistic, [1, 2]).mean(), statistic]
    assert_allclose(inference.likelihood_ratio_test(intercept, slope, errors="observed"), expected)
    # The data are normal, so robust scaling has nothing to correct, although the larger fit is on a boundary.
    assert "boundary" in slope.parameters()["status"].to_numpy()
    assert inference.likelihood_ratio_test(intercept, slope)["scaling"] == pytest.approx(1, abs=0.25)
    test = inference.likelihood_ratio_test(flat, intercept, errors="observed")
    assert test["p_value"] / stats.chi2.sf(test["statistic"], 1) == pytest.approx(0.5)


def test_likelihood_ratio_tests_refuse_what_is_not_nested(messy):
    X, full = messy
    shared = clone(full).set_params(class_specific=None).fit(X)
    wald = inference.wald_test(full, "linear~z[0] = linear~z[1]", errors="observed")
    test = inference.likelihood_ratio_test(shared, full, errors="observed")
    assert_allclose(test[wald.index], wald, atol=0.02)
    other = clone(shared).set_params(growth_covariates=["x"], **BY_WAVE)
    for restricted, larger, message in [
        (full, shared, "not a restriction"),
        (shared, other.fit(X), "not a restriction"),
        (clone(full).set_params(n_components=1).fit(X), full, "different numbers of classes.*BLRT"),
        (clone(shared).fit(X[1:]), full, "different subjects"),
        (clone(shared).fit(X, known_class=np.where(X["y_4"] > 16, 1, -1)), full, "different known_class"),
    ]:
        with pytest.raises(ValueError, match=message):
            inference.likelihood_ratio_test(restricted, larger)


def test_odds_ratios_of_distinct_classes_are_those_of_the_table_of_counts():
    X, classes = sg.datasets.make_trajectories(300, coefficients=[(0, 0), (20, 0), (40, 0)], random_state=0)
    X["sex"] = np.where(np.random.default_rng(1).uniform(size=300) < 0.3 + 0.2 * classes, "m", "f")
    model = sg.LGMMClassifier(3, outcome="y", membership_covariates=["sex"], n_init=8, random_state=0).fit(X)
    counts = pd.crosstab(classes, X["sex"]).to_numpy()
    odds, woolf = counts[:, 1] / counts[:, 0], (1 / counts).sum(axis=1)
    table = inference.odds_ratios(model, reference=1).loc["sex=m"]
    assert table.index.tolist() == [0, 2]
    assert_allclose(table["odds_ratio"], odds[[0, 2]] / odds[1], rtol=1e-4)
    assert_allclose(table["std_error"], np.sqrt(woolf[[0, 2]] + woolf[1]), 1e-4)
    assert_allclose(np.sqrt(table["lower"] * table["upper"]), table["odds_ratio"])


def test_cohens_d_is_the_change_between_the_waves_over_the_baseline_sd(messy):
    X, model = messy
    first, last = (X[f"t_{wave}"][X[f"y_{wave}"].notna()].mean() for wave in (0, 4))
    slopes = inference.contrast(model, ["linear[1]", "linear[1] + linear~z[1]", "linear~z[1]"])
    table, columns = inference.effect_sizes(model, arm="z").loc[1], ["estimate", "std_error"]
    assert table.index.tolist() == ["change, z=0", "change, z=1", "z=1 against 0"]
    assert_allclose(table[columns], slopes[columns] * (last - first) / X["y_0"].std(ddof=0), rtol=1e-6)
    mean_slope = slopes["estimate"] @ [1, 0, X["z"].mean()]
    overall = inference.effect_sizes(model, times=[1, 3]).at[(1, "change"), "estimate"]
    assert overall == pytest.approx(2 * mean_slope / X["y_0"].std(ddof=0))


def test_misuse_is_explained(panel, curve, messy):
    unstated = clone(curve).fit(panel, sample_weight=panel["w"])
    sampled = clone(curve).set_params(weight_type="sampling").fit(panel, sample_weight=panel["w"])
    assert_allclose(unstated.parameters(None)["estimate"], sampled.parameters()["estimate"], rtol=1e-5)
    for call, message in [
        (unstated.summary, "Set weight_type"),
        (lambda: sampled.parameters("observed"), "sampling weights"),
        (lambda: curve.parameters("bootstrap"), "bootstrap_errors"),
        (lambda: curve.parameters(alpha=95), "alpha"),
        (lambda: sampled.parameters(inference.cluster_errors(curve, panel, "g")), "another fit"),
        (lambda: inference.cluster_errors(curve, panel[::-1], "g"), "same order"),
        (lambda: inference.cluster_errors(curve, panel, panel["g"].where(panel["g"] > 0)), "'g' is missing for 15"),
        (lambda: inference.cluster_errors(curve, panel, np.ones(545)), "one cluster"),
        (lambda: inference.contrast(curve, "slope"), "Cannot read 'slope'.*'linear'"),
        (lambda: inference.contrast(curve, "linear[0]"), "Cannot read"),
        (lambda: inference.contrast(curve, "print(linear)"), "Cannot read"),
        (lambda: inference.odds_ratios(curve), "membership_covariates"),
        (lambda: inference.odds_ratios(messy[1], reference=2), "reference"),
        (lambda: inference.effect_sizes(curve, arm="g"), "growth covariate.*'x'"),
        (lambda: inference.effect_sizes(curve, arm="x"), "levels="),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        inference.contrast(clone(curve), "linear")
    with pytest.warns(SolutionWarning, match="only 4 clusters"):
        inference.cluster_errors(curve, panel, "w")
