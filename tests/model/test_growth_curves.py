"""Unstructured mixtures, groups, moderation and fit, and that every kind of model works with everything else."""

import numpy as np
import pandas as pd
import pytest
import studies
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

import skgrowth as sg
from skgrowth import basis, inference
from skgrowth.exceptions import IdentificationWarning, SolutionWarning

BOTH = {"y": "y", "z": "z"}
INTERCEPT = {"random_effects": ["intercept"]}


@pytest.fixture(scope="module")
def X():
    return studies.two_outcomes()


@pytest.fixture(scope="module")
def mixed(X):
    """Two clear classes."""
    second = (np.arange(len(X)) % 3 == 0)[:, None]
    return X.assign(**X.filter(like="y_") + second * (8 - 4 * np.sqrt(np.arange(5))) * 3)


def curve(X, **options):
    return sg.LatentGrowthCurve(**{"outcome": "y", "random_state": 0, **options}).fit(X)


@pytest.mark.parametrize(("kind", "specific"), [("tied", None), ("full", ["covariances"])])
def test_an_unstructured_mixture_is_scikit_learns_on_complete_data(kind, specific):
    X = sg.datasets.make_trajectories(400, random_state=0)[0]
    model = sg.UnstructuredMixture(3, class_specific=specific, random_state=0).fit(X)
    other = GaussianMixture(3, covariance_type=kind, tol=1e-10, reg_covar=0, n_init=3, random_state=0).fit(X)
    assert model.bic() == pytest.approx(other.bic(X), abs=1e-4)
    assert_allclose(model.means_, other.means_[other.means_.mean(axis=1).argsort()], atol=1e-4)
    assert model.parameters().at["y_2[1]", "estimate"] == pytest.approx(model.means_[1, 2])


def test_an_unstructured_mixture_with_gaps(cohort):
    model = sg.UnstructuredMixture(3, class_specific=["factor_scale"], random_state=0).fit(cohort)
    assert model.n_parameters_ == 18 + 21 + 2 + 2
    for y, found in zip(cohort.to_numpy()[:30], model.score_samples(cohort), strict=False):
        seen = ~np.isnan(y)
        parts = zip(model.weights_, model.means_[:, seen], model.covariances_[:, seen][:, :, seen], strict=True)
        assert np.log(sum(share * multivariate_normal.pdf(y[seen], *each) for share, *each in parts)) == pytest.approx(
            found
        )


def test_degrees_of_freedom_count_only_identified_moments():
    X = sg.datasets.make_trajectories(600, coefficients=[(5, 1)], random_state=0)[0]
    X = X.where(np.abs(np.arange(6) - 1 - np.arange(600)[:, None] % 4) <= 1)  # four cohorts, three waves each
    model = curve(X)
    assert model.fit_indices()["df"] == 6 + (6 + 5 + 4) - 6
    with pytest.warns(IdentificationWarning, match=r"do not identify cov\(y_0,y_3\).*never seen together"):
        saturated = sg.UnstructuredMixture(1, random_state=0).fit(X)
    assert saturated.n_parameters_ == 21
    assert model.fit_indices()["chi2"] == pytest.approx(
        2 * (saturated.log_likelihood_ - model.log_likelihood_), abs=1e-4
    )
    test = inference.likelihood_ratio_test(model, saturated, assume_nested=True)
    assert test["statistic"] == pytest.approx(model.fit_indices()["chi2_robust"], rel=1e-3)
    assert "cov(y_0,y_3)" not in inference.residual_moments(model, X).index
    with pytest.raises(ValueError, match="assume_nested=True"):
        inference.likelihood_ratio_test(model, saturated)


def test_fit_indices_with_weights_on_request_and_refused(X, monkeypatch):
    weights = np.arange(len(X)) % 3
    repeated = curve(X.loc[X.index.repeat(weights)]).fit_indices()
    assert_allclose(
        sg.LatentGrowthCurve(outcome="y", weight_type="frequency").fit(X, sample_weight=weights).fit_indices(),
        repeated,
        rtol=1e-4,
    )
    sampled = sg.LatentGrowthCurve(outcome="y", weight_type="sampling").fit(X, sample_weight=np.full(len(X), 7.0))
    assert np.isnan(sampled.fit_indices()["chi2"])
    assert sampled.fit_indices()["chi2_robust"] == pytest.approx(curve(X).fit_indices()["chi2_robust"], rel=1e-4)
    assert "chi-square" in str(curve(X))
    with pytest.raises(ValueError, match="On individual times"):
        curve(X.assign(**{f"t_{j}": j + X["x"] / 9 for j in range(5)}), time_columns="t").fit_indices()
    with pytest.raises(ValueError, match="saturated model has no maximum"):
        curve(X.assign(y_4=X["y_3"] + 1), **INTERCEPT).fit_indices()
    expected = curve(X).fit_indices()
    monkeypatch.setattr("skgrowth._estimators.growth_curve.QUICK_SATURATED_MODEL", 0)
    with pytest.raises(ValueError, match=r"Call fit_indices\(X\)"):
        curve(X).fit_indices()
    assert_allclose(curve(X).fit_indices(X), expected, rtol=1e-4)


def test_a_modification_index_foretells_the_gain(X, mixed):
    for data, estimator, options in ((X, sg.LatentGrowthCurve, {}), (mixed, sg.LGMMClassifier, {"degree": 4})):
        options = {"outcome": "y", "growth_covariates": ["g"], "random_effects": ["intercept", "linear"], **options}
        free, held = (
            estimator(fixed=each, random_state=0, **options).fit(data) for each in (None, {"intercept~g": 1.5})
        )
        row = inference.modification_indices(held, data).loc["intercept~g"]
        assert row["statistic"] == pytest.approx(2 * (free.log_likelihood_ - held.log_likelihood_), rel=0.25)
        assert row["expected_change"] == pytest.approx(free.parameters().at["intercept~g", "estimate"] - 1.5, rel=0.25)


def test_an_improper_solution_is_named_and_can_be_sampled():
    X = sg.datasets.make_trajectories(300, coefficients=[(5, 1)], factor_covariance=[[1.0]], random_state=1)[0]
    time = np.arange(6) - 2.5
    X -= 0.5 * np.outer(X @ time / (time @ time) - 1, time)
    with pytest.warns(SolutionWarning, match=r"improper.*var\(linear\)"):
        model = curve(X, allow_improper=True)
    assert model.parameters().at["var(linear)", "upper"] < 0
    assert_allclose(model.sample(60_000)[0].cov(), model.covariances_[0], atol=0.05)


def test_groups_with_nothing_in_common_are_separate_fits(X):
    everything = ["factor_variances", "factor_covariances", "residual_variances", "growth_effects", "shape"]
    options = {"growth_covariates": ["x"], "basis": basis.LatentBasis((0, -1))}
    model = curve(X.assign(g=X["g"].map({0: "f", 1: "m"})), group="g", group_specific=everything, **options)
    apart = [curve(X[X["g"] == g], **options) for g in (0, 1)]
    assert model.log_likelihood_ == pytest.approx(sum(each.log_likelihood_ for each in apart))
    assert model.fit_indices()["chi2"] == pytest.approx(sum(each.fit_indices()["chi2"] for each in apart), abs=1e-4)
    table = model.parameters().query("group == 'm'").set_index("parameter")[["estimate", "std_error"]]
    assert_allclose(table, apart[1].parameters().loc[table.index, table.columns], rtol=2e-3)
    found = inference.class_curves(model, profile={"g": "m", "x": 1})
    assert_allclose(found["upper"], inference.class_curves(apart[1], profile={"x": 1})["upper"], rtol=1e-5)
    fixed = curve(X, group="g", fixed={"linear{g=1}": 1.0}).parameters()
    assert list(fixed.loc[["linear{g=0}", "linear{g=1}"], "status"]) == ["free", "fixed"]


def test_invariance_tests_find_what_differs(X):
    table = inference.invariance_tests(sg.LatentGrowthCurve(outcome="y", time_varying={"v": "v"}, group="g"), X)
    assert list(table.index[1:]) == [
        "equal residual variances",
        "equal factor covariances",
        "equal effects",
        "equal means",
    ]
    assert list(table["df"][1:]) == [1, 3, 1, 2]
    assert list(table["p_value"][1:] < 0.001) == [True, False, False, True]
    assert_allclose((table["statistic"] * table["scaling"])[1:], -2 * np.diff(table["log_likelihood"]))
    assert_allclose(table["unscaled_statistic"][1:], -2 * np.diff(table["log_likelihood"]))


def test_interactions_are_recomputed_in_every_profile(X):
    model = curve(X.assign(g=X["g"].map({0: "f", 1: "m"})), growth_covariates=["x", "g", "x:g", "x:x"])
    by_hand = curve(X.assign(xg=X["x"] * X["g"], xx=X["x"] ** 2), growth_covariates=["x", "g", "xg", "xx"])
    assert_allclose(model.parameters()["estimate"], by_hand.parameters()["estimate"], atol=1e-6)
    found = inference.simple_trajectories(model, {"x": [3], "g": ["f", "m"]}).loc[3, "m", 0, "linear"]
    expected = inference.contrast(model, "linear + 3*linear~x + linear~g=m + 3*linear~x:g=m + 9*linear~x:x").iloc[0]
    assert_allclose(found, expected[found.index], rtol=1e-6)
    line = inference.class_curves(model, [0, 1], profile={"x": 3, "g": "m"})["estimate"]
    assert np.diff(line)[0] == pytest.approx(found["estimate"])
    assert_allclose(
        inference.simple_trajectories(model, "x").index.unique("x"),
        X["x"].mean() + X["x"].std(ddof=0) * np.array([-1, 0, 1]),
    )
    with pytest.raises(ValueError, match="not linear in 'x'"):
        inference.regions_of_significance(model, "x")


@pytest.mark.parametrize("focal", [None, "g"])
def test_the_regions_end_where_p_is_alpha(X, focal):
    model = curve(X, growth_covariates=["x", "g", "x:g"])
    lower, upper, where = inference.regions_of_significance(model, "x", focal=focal).loc[0, "intercept"]
    values = [lower, upper, (lower + upper) / 2]
    p = inference.conditional_effects(model, "x", values, focal=focal).xs("intercept", level="factor")["p_value"]
    assert_allclose(p[:2], 0.05, rtol=1e-4)
    assert (p.iloc[2] > 0.05, where) == (True, "outside")


def test_the_plots_of_moderation(X):
    model = curve(X, growth_covariates=["x", "g", "x:g"])
    simple = sg.plots.SimpleTrajectoriesDisplay.from_estimator(model, ["g", "x"])
    assert len(simple.lines_[0]) == 6
    start = inference.simple_trajectories(model, ["g", "x"]).xs("intercept", level="factor")["estimate"]
    assert_allclose([line.get_ydata()[0] for line in simple.lines_[0]], start)
    regions = sg.plots.SignificanceRegionsDisplay.from_estimator(model, X, "x", focal="g", factor="intercept")
    assert regions.ax_[0].lines[-1].get_xdata()[0] == regions.regions.at[0, "upper"]
    pyplot.close("all")


def test_a_distal_outcome_never_reaches_a_prediction(mixed):
    model = sg.LGMMClassifier(outcome="y", degree=2, distal_outcomes=["d"], random_state=0, **INTERCEPT).fit(mixed)
    for method in (model.transform, model.predict_proba, model.predict_trajectory):
        assert_array_equal(method(mixed), method(mixed.drop(columns="d")))
    assert model.score_samples(mixed).sum() == pytest.approx(model.log_likelihood_)
    assert list(model.get_feature_names_out()[2:]) == ["intercept", "linear", "quadratic"]


def test_factor_scores_follow_the_regressions_and_the_lags(X):
    model = curve(X, growth_covariates=["x"], mediators=["m"], time_varying={"v": "v"})
    effect = model.parameters().at["outcome~v", "estimate"] * X.filter(like="v_").to_numpy()
    assert_allclose(model.transform(X) @ [np.ones(5), np.arange(5)] + effect, model.predict(X))
    model = curve(X, lagged="own")
    (intercept, slope, initial), fitted = model.transform(X).T, model.predict(X)
    assert_allclose([initial, fitted[:, 0]], [X["y_0"]] * 2)
    assert_allclose(
        fitted[:, 3], intercept + 3 * slope + model.parameters().at["outcome~lag", "estimate"] * fitted[:, 2]
    )


KINDS = {
    "latent basis": sg.LGMMClassifier(basis=basis.LatentBasis(), class_specific=["shape"], **INTERCEPT),
    "exponential, AR(1)": sg.GBTMRegressor(basis=basis.Exponential(), residual_correlation="ar1"),
    "unstructured": sg.UnstructuredMixture(),
    "groups": sg.LGMMClassifier(degree=2, group="g", group_specific=["residual_variances"], **INTERCEPT),
    "mediation": sg.LGMMClassifier(
        degree=2, growth_covariates=["x"], mediators=["m"], distal_outcomes=["d"], **INTERCEPT
    ),
    "parallel": sg.LGMMClassifier(outcome=BOTH, degree={"y": 2}, residual_correlation="same_wave", **INTERCEPT),
    "cross-lags": sg.LGMMClassifier(outcome=BOTH, lagged="cross", **INTERCEPT),
}


def of_kind(kind):
    estimator = KINDS[kind]
    return type(estimator)(
        **{**estimator.get_params(deep=False), "outcome": estimator.outcome or "y", "random_state": 0}
    )


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_samples_and_forecasts_follow_the_moments(mixed, kind):
    model = of_kind(kind).fit(mixed)
    labels = [*mixed.filter(regex="^[yz]_" if model.outcome == BOTH else "^y_")]
    drawn, classes = model.sample(
        40_000, X=mixed.assign(**dict.fromkeys([*labels, "m", "d"], np.nan), x=mixed["x"].mean())
    )
    if kind != "groups":
        for k, (mean, covariance) in enumerate(zip(model.means_, model.covariances_, strict=True)):
            sd, values = np.sqrt(np.diag(covariance))[: len(labels)], drawn.loc[classes == k, labels]
            assert_allclose((values.mean() - mean[: len(sd)]) / sd, 0, atol=0.04)
            assert_allclose((values.cov() - covariance[: len(sd), : len(sd)]) / np.outer(sd, sd), 0, atol=0.05)
    outcome, history = "y" if model.outcome == BOTH else None, drawn[:6000].assign(y_3=np.nan)
    at_wave = inference.forecast(model, history, outcome=outcome, errors=None, alpha=0.2)
    truth = drawn["y_3"].to_numpy()[:6000]
    assert ((at_wave["lower"] < truth) & (truth < at_wave["upper"])).mean() == pytest.approx(0.8, abs=0.02)
    at_time = inference.forecast(model, history[:50], [3], outcome=outcome, errors=None, alpha=0.2)
    pd.testing.assert_frame_equal(at_time, at_wave[:50], check_index_type=False)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_the_blrt_and_the_report(mixed, kind, tmp_path):
    enumeration = sg.ClassEnumerator(of_kind(kind), 2, n_bootstrap=3, progress=False).fit(mixed)
    assert (enumeration.n_components_, enumeration.results_.at[2, "blrt_p"]) == (2, 0.25)
    page = sg.write_report(enumeration, mixed, tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3 + 4 * (1 + (enumeration.estimator.outcome == BOTH))
    assert ('id="table-mediation"' in page) == (kind == "mediation")
    assert ">nan<" not in page
    assert isinstance(inference.modification_indices(enumeration, mixed), pd.DataFrame)
    assert inference.standardised_estimates(enumeration, mixed)["std_error"].notna().any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regressions": {"linear": ["intercept"], "intercept": ["linear"]}}, "run in a circle"),
        ({"regressions": {"slope": ["intercept"]}}, "regressions names 'slope', but the growth factors are"),
        ({"lagged": "cross"}, "relates several outcomes"),
        ({"group_specific": ["residual_variances"]}, "group names no column"),
        ({"group": "x"}, "300 levels"),
        ({"group": "g", "group_specific": ["shape"]}, "group_specific names 'shape', which this model does not have"),
        ({"mediators": ["x"], "growth_covariates": ["x"]}, "'x' cannot be both"),
        ({"growth_covariates": ["x:q"]}, "names 'q', which is not a column"),
        ({"outcome": BOTH, "times": {"w": range(5)}}, "times has the key 'w'"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises(ValueError, match=message):
        curve(X, **options)


def test_limits_are_refused_at_once():
    X = np.random.default_rng(0).normal(size=(50, 101))
    with pytest.raises(ValueError, match="at most 40"):
        sg.UnstructuredMixture().fit(X)
    with pytest.raises(ValueError, match="101 waves or visits"):
        sg.LatentGrowthCurve(lagged="own").fit(X)


@pytest.mark.parametrize("n_waves", [4, 120])
def test_groups_that_share_nothing_are_separate_fits(n_waves):
    """With enough subjects for the groups to begin and end inside the kernels' chunks."""
    X = sg.datasets.make_trajectories(700, times=np.linspace(0, 5, n_waves), missing=0.2, random_state=0)[0]
    X["site"] = np.random.default_rng(0).choice(["a", "b", "c"], 700, p=[0.3, 0.05, 0.65])
    apart = ["factor_variances", "factor_covariances", "residual_variances"]
    together = sg.LatentGrowthCurve(outcome="y", group="site", group_specific=apart).fit(X)
    for _, own in X.groupby("site"):
        alone = sg.LatentGrowthCurve(outcome="y").fit(own)
        assert_allclose(together.score_samples(X)[own.index], alone.score_samples(own), atol=1e-4)
        assert_allclose(together.transform(X)[own.index], alone.transform(own), atol=1e-4)
