"""The analyses of a nested model, and errors for a survey's design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from report_page import Page
from richer import richer, richer_cohort
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skgrowth as sg
from skgrowth import inference
from skgrowth._data import panel as panel_module
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._results.clusters import resampled
from skgrowth.inference import _power, cluster_effects, intraclass_correlations
from skgrowth.model_selection import _vlmr, bootstrap_selection

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = richer_cohort(200)
WAVES, LINE = [f"local_{t}" for t in range(5)], np.column_stack([np.ones(5), np.arange(5)])
SITES = list(X.groupby("site").indices.values())
BY_SITE = [(np.setdiff1d(np.arange(200), rows), rows) for rows in SITES]


def curve(**settings):
    return sg.LatentGrowthCurve(**{"outcome": "local", "nested": sg.Nested("site"), "random_state": 0} | settings)


@pytest.fixture(scope="module")
def one():
    return curve().fit(X)


@pytest.fixture(scope="module")
def two():
    return richer("clusters").fit(X)


def test_effects_and_correlations_agree_with_lme4(one):
    """ranef and VarCorr of lmer(local ~ t + (t | id) + (1 | site), REML = FALSE), by lme4 1.1-31."""
    effects = cluster_effects(one, X).loc["intercept"].loc[["site 0", "site 1", "site 12"]]
    assert_allclose(effects["estimate"], [0.04558878, -0.00766711, -0.39178431], atol=1e-4)
    assert_allclose(effects["sd"], [0.298165, 0.299567, 0.298165], atol=1e-4)
    assert_allclose(effects["upper"] - effects["estimate"], 1.959964 * effects["sd"], rtol=1e-6)
    site, level, slope, both, residual = 0.1759778, 1.5852327, 0.0523238, 0.2376314, 0.5378235
    expected = site / (site + np.array([level, level + 4 * slope + 4 * both + residual]))
    assert_allclose(intraclass_correlations(one, [2])["estimate"], expected, atol=1e-4)


def test_a_correlations_error_is_that_of_its_formula(one):
    formula = inference.contrast(one, lambda at: 1 / (1 + at["var(intercept)"] / at["var(intercept@site)"]))
    assert intraclass_correlations(one)["std_error"].iloc[0] == pytest.approx(formula["std_error"].iloc[0], rel=1e-4)


def test_slopes_are_in_the_users_units_and_under_the_users_labels():
    data = X.assign(site=100 - np.arange(200) // 10)
    settings = {"nested": sg.Nested("site", ["intercept", "linear"]), "fixed": {"cov(intercept@site,linear@site)": 0}}
    for t, label in enumerate(WAVES):
        data[label] += 0.3 * t * np.cos(data["site"])
    model = curve(times=30 + 12 * np.arange(5), **settings).fit(data)
    at, line = model.parameters(None)["estimate"], LINE @ [[1, 30], [0, 12]]
    psi = np.diag(at[["var(intercept)", "var(linear)"]]) + at["cov(intercept,linear)"] * (1 - np.eye(2))
    phi, y = (
        np.diag(at[["var(intercept@site)", "var(linear@site)"]]),
        data.query("site == 97")[WAVES].to_numpy().ravel(),
    )
    design, seen = np.tile(line, (10, 1)), ~np.isnan(y)
    covariance = np.kron(np.eye(10), line @ psi @ line.T + at["var(residual)"] * np.eye(5)) + design @ phi @ design.T
    gain = np.linalg.solve(covariance[seen][:, seen], design[seen] @ phi).T
    found = cluster_effects(model, data).xs(97, level="cluster")
    assert_allclose(found["estimate"], gain @ (y - design @ at[["intercept", "linear"]])[seen], atol=1e-5)
    assert_allclose(found["sd"] ** 2, np.diag(phi - gain @ design[seen] @ phi), rtol=1e-4, atol=1e-8)


def test_effects_on_membership_agree_with_a_dense_grid():
    data = X.assign(site=(X["d"] + 1.5 * X["x"]).rank() // 10.01)
    model = richer("clusters", outcome="y").fit(data)
    at, grid = model.parameters(None)["estimate"], np.linspace(-6, 6, 81)
    slope, shifts = at["membership~site[0]"], np.sqrt(at["var(intercept@site)"]) * grid
    first = 1 / (1 + np.exp(-at["membership[0]"] - slope * grid))
    log_density = -np.add.outer(grid**2, grid**2) / 2
    for y in data.query("site == 3").filter(regex="^y_").to_numpy():
        seen = ~np.isnan(y)
        covariance = at["var(intercept)"] + at["var(residual)"] * np.eye(seen.sum())
        gaps = [(y - LINE @ at[[f"intercept[{k}]", f"linear[{k}]"]] - shifts[:, None])[:, seen] for k in (0, 1)]
        one, other = (multivariate_normal.pdf(each, cov=covariance)[:, None] for each in gaps)
        log_density += np.log(one * first + other * (1 - first))
    chances = softmax(log_density).sum(axis=0)
    found = cluster_effects(model, data).loc["membership[0]", 3]
    assert found["estimate"] == pytest.approx(slope * chances @ grid, abs=0.01)
    assert found["sd"] == pytest.approx(slope * np.sqrt(chances @ grid**2 - (chances @ grid) ** 2), abs=0.01)
    correlation = intraclass_correlations(model).at[(0, "membership"), "estimate"]
    assert slope > 0.5
    assert correlation == pytest.approx(slope**2 / (slope**2 + np.pi**2 / 3))


def test_the_correlation_of_counts_is_on_their_own_scale():
    data = X.assign(site=(X["d"] + X["x"]).rank() // 10.01)
    model = curve(outcome="count", family="poisson", random_effects=["intercept"]).fit(data)
    at = model.parameters(None)["estimate"]
    between, total = at["var(intercept@site)"], at["var(intercept@site)"] + at["var(intercept)"]
    mean = np.exp(at["intercept"] + 3 * at["linear"] + total / 2)
    expected = mean**2 * np.expm1(between) / (mean + mean**2 * np.expm1(total))
    assert between > 0.05
    assert intraclass_correlations(model, [3])["estimate"].iloc[1] == pytest.approx(expected)


def test_they_need_a_nested_model():
    with pytest.raises(ValueError, match="Fit it with nested="):
        cluster_effects(curve(nested=None).fit(X), X)


def test_a_cluster_that_is_drawn_twice_counts_as_two(one):
    fit, counts = one.fit_results_, np.arange(200) // 10 % 3
    resample = resampled(fit.read(X)[1], counts)
    assert np.unique(resample.cluster, return_counts=True)[1].tolist() == [10] * (counts.sum() // 10)
    assert fit.mixture.evaluate(resample)[0].sum() == pytest.approx(counts @ one.score_samples(X))


def test_the_bootstrap_resamples_clusters():
    data = X.assign(**{label: X[label] + 3 * np.cos(np.arange(200) // 10) for label in WAVES})
    model = curve().fit(data)
    errors = inference.bootstrap_errors(model, data, n_bootstrap=60)
    resampled, robust = (model.parameters(each).at["intercept", "std_error"] for each in (errors, "robust"))
    assert resampled == pytest.approx(robust, rel=0.25)  # of subjects, it would be a fifth of that


@pytest.mark.parametrize(
    "analysis",
    [
        lambda model: inference.cluster_errors(model, X, "arm"),
        lambda model: inference.cluster_errors(model, X, strata="arm"),
        lambda model: inference.bootstrap_errors(model, X, groups="arm"),
        lambda model: inference.distal_outcome(model, X, "m", clusters="arm"),
    ],
)
def test_a_grouping_that_splits_clusters_is_refused(two, analysis):
    with pytest.raises(ValueError, match="'arm' splits clusters of 'site'"):
        analysis(two)


def test_larger_groups_may_hold_the_clusters(one):
    assert inference.cluster_errors(one, X, np.arange(200) // 20).df == 9
    assert inference.cluster_errors(one, X, strata=np.arange(200) // 50).df == 16
    assert_frame_equal(one.parameters(inference.cluster_errors(one, X)), one.parameters(), rtol=1e-4)


def test_strata_give_the_textbook_variance_of_a_regression():
    """Binder's, for weighted least squares. The units' labels start afresh, and one unit has no weight at all."""
    data = X.dropna(subset=WAVES).reset_index(drop=True)
    data = data.assign(stratum=pd.qcut(data["d"], 5, labels=False), unit=np.arange(len(data)) % 3)
    weights = data["v_0"] * ((data["stratum"] > 0) | (data["unit"] > 0))
    model = sg.GBTMRegressor(1, outcome="local", weight_type="sampling").fit(data, sample_weight=weights)
    residuals = data[WAVES] - LINE @ model.parameters(None)["estimate"][:2]
    influence = (residuals @ LINE @ np.linalg.inv(LINE.T @ LINE * weights.sum())).mul(weights, axis=0)
    totals = influence.groupby([data["stratum"], data["unit"]]).sum()
    table = model.parameters(inference.cluster_errors(model, data, "unit", strata="stratum"))
    assert_allclose(table["std_error"][:2], np.sqrt(3 * totals.groupby("stratum").var().sum()), rtol=1e-4)
    assert (table["df"] == 15 - 5).all()
    with pytest.raises(ValueError, match="only one sampling unit"):
        inference.cluster_errors(model, data, data["unit"] * (data["stratum"] != 2), strata="stratum")


def test_folds_keep_clusters_whole(two):
    folds = GroupKFold(3, shuffle=True, random_state=0)
    by_site = sg.cross_val_posteriors(two, X, cv=list(folds.split(X, groups=X["site"])))
    for estimator in two, make_pipeline(FunctionTransformer(), two):
        assert_allclose(sg.cross_val_posteriors(estimator, X, cv=folds), by_site)
    default, stated = (sg.ClassEnumerator(two, 1, cv=cv).fit(X).results_ for cv in (20, BY_SITE))
    assert default.at[1, "cv_log_likelihood"] == pytest.approx(stated.at[1, "cv_log_likelihood"])


def test_halves_and_selections_are_of_whole_clusters(two, monkeypatch):
    sizes, pack = set(), panel_module.Panel.merged
    enumeration = sg.ClassEnumerator(two, 2, n_bootstrap=0, rivals=None).fit(X)

    def merged(panel):
        sizes.update(np.unique(panel.cluster, return_counts=True)[1].tolist())
        return pack(panel)

    monkeypatch.setattr(panel_module.Panel, "merged", merged)
    assert inference.split_half(two, X, n_splits=1)["jaccard"].min() > 0.8
    assert inference.bootstrap_stability(two, X, n_bootstrap=2)["jaccard"].min() > 0.8
    assert bootstrap_selection(enumeration, X, n_bootstrap=2).n_components == (2, 2)
    assert sizes == {10}


def test_power_draws_whole_clusters(one):
    drawn = _power._drawn(one.fit_results_.read(X)[1], 405, np.random.default_rng(0))
    assert np.bincount(drawn.cluster).tolist() == [10] * 40 + [5]
    assert inference.power(one, 300, "linear = -1", X=X, n_simulations=2)["power"].tolist() == [1]
    for data, n_subjects, message in (
        (None, 300, "has clusters, so pass X="),
        (X.drop(columns="site"), 300, "with every 'site'"),
        (X, 20, "must be over 20"),
    ):
        with pytest.raises(ValueError, match=message):
            inference.power(one, n_subjects, "linear", X=data)


def test_the_scaled_ratio_is_close_to_the_cluster_robust_wald_test(one):
    row = one.parameters().loc["linear"]
    restricted = curve(fixed={"linear": row["estimate"] + 0.3 * row["std_error"]}).fit(X)
    test = inference.likelihood_ratio_test(restricted, one)
    assert test["statistic"] == pytest.approx(0.3**2, rel=0.2)
    without = curve(nested=None).fit(X)
    assert inference.likelihood_ratio_test(without, one, errors="observed")["n_boundary"] == 1
    with pytest.raises(ValueError, match="errors='observed'"):
        inference.likelihood_ratio_test(without, one)


def test_the_vlmr_test_sums_by_cluster(one):
    """The weights sum to the difference in the traces of B V, and the sandwich V is inv(H) B inv(H)."""
    larger = curve(degree=2, random_effects=["intercept", "linear"]).fit(X)
    traces = []
    for model in larger, one:
        fit = model.fit_results_
        observed, robust = (
            fit.errors(kind).covariance(fit.parameterization.estimates)[1] for kind in ("observed", "robust")
        )
        ratio = np.linalg.solve(observed, robust)
        traces.append(np.trace(ratio @ ratio))
    training = Training.read(model_settings(one), X, None, None)
    weights = _vlmr.reference_weights(one.fit_results_, larger.fit_results_, training)
    assert weights.sum() == pytest.approx(traces[0] - traces[1], rel=1e-3)


def test_a_subjects_distance_is_their_own(one):
    table, row = inference.subject_influence(one, X), X[WAVES].dropna().iloc[0]
    gap = row.to_numpy() - one.means_[0]
    assert table.at[row.name, "distance"] == pytest.approx(gap @ np.linalg.solve(one.covariances_[0], gap))
    assert (table["influence"].groupby(X["site"]).nunique() == 1).all()


@pytest.mark.parametrize("table", [inference.residuals, inference.residual_summary, inference.subject_influence])
def test_large_data_are_not_split_across_clusters(table, monkeypatch):
    data = X.sample(frac=1, random_state=0)
    model = richer("clusters").fit(data)
    whole = table(model, data)
    monkeypatch.setattr(panel_module, "GRID_CELLS", 300)
    assert_frame_equal(table(model, data), whole)


def test_imputation_tells_a_clusters_effect_from_a_covariates():
    shift = 5 * np.cos(np.arange(200) // 10)
    data = X.assign(**{label: X[label] + shift + 4 * X["x"] for label in WAVES})
    sets = inference.impute(curve(growth_covariates=["age"]), data, n_imputations=2, random_state=0)
    assert all((each["age"] - X["x"])[X["age"].isna()].std() < 0.65 for each in sets)  # 1.0, if the two are confused


def test_odds_ratios_leave_out_the_clusters_effect(two):
    model = clone(two).set_params(membership_covariates=["x"]).fit(X)
    assert inference.odds_ratios(model)["log_odds"].tolist() == pytest.approx(
        [model.parameters(None).at["membership~x[0]", "estimate"]]
    )


def test_reordered_classes_keep_the_direction_of_the_clusters_odds():
    """Or else pooling would average slopes of both signs."""
    data = X.assign(site=(X["d"] + 1.5 * X["x"]).rank() // 10.01)
    model = richer("clusters", outcome="y").fit(data)
    swapped, name = model.name_classes(order=[1, 0]), "membership~site[0]"
    assert swapped.score(data) == pytest.approx(model.score(data))
    before = inference.contrast(model, lambda at: at[name] + at["membership[0]"])
    after = inference.contrast(swapped, lambda at: at[name] - at["membership[0]"])
    assert_allclose(after[["estimate", "std_error"]], before[["estimate", "std_error"]])


def test_the_plot_and_the_report(tmp_path, monkeypatch):
    data = X.assign(site=X["site"].mask(X.index < 3, "$mall"))
    model, drawn, plot = curve().fit(data), [], sg.plots.ClusterEffectsDisplay.plot
    display = sg.plots.ClusterEffectsDisplay.from_estimator(model, data)
    in_order = cluster_effects(model, data).loc["intercept"].sort_values("estimate").index
    assert [each.get_text().replace("\\", "") for each in display.ax_[0].get_yticklabels()] == in_order.tolist()

    monkeypatch.setattr(sg.plots.ClusterEffectsDisplay, "plot", lambda self: drawn.append(self) or plot(self))
    page = Page(sg.write_report(model, data, tmp_path / "report.html"))
    assert_allclose(
        page.table("intraclass")["estimate"].astype(float), intraclass_correlations(model)["estimate"], rtol=1e-3
    )
    assert len(drawn[0].effects) == 20
    assert not any("site" in each.get_text() for each in drawn[0].ax_[0].get_yticklabels())
    assert page.table("variances")["p"].str.len().all()


def test_intervals_cover_when_one_cluster_holds_most_subjects():
    site, covered = np.repeat(np.arange(20), [200, *[3] * 19]), []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        Y = rng.normal(0, 0.7, 20)[site, None] + rng.normal(size=(len(site), 1)) + rng.normal(size=(len(site), 4))
        X = pd.DataFrame(Y).add_prefix("y_").assign(site=site)
        model = sg.LatentGrowthCurve(outcome="y", random_effects=["intercept"]).fit(X)
        level = model.parameters(inference.cluster_errors(model, X, "site")).loc["intercept"]
        slope = model.set_params(nested=sg.Nested("site")).fit(X).parameters().loc["linear"]
        covered.append(
            [[abs(row["estimate"]) < 2.09 * row["std_error"], row["p_value"] > 0.05] for row in (level, slope)]
        )
    (plain_level, jackknifed), (plain, corrected) = np.mean(covered, axis=0)
    assert plain_level < 0.5
    assert jackknifed > 0.93
    assert plain < 0.85
    assert 0.9 < corrected < 0.99
