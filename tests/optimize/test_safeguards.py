"""Requests that would otherwise be answered with another model, or with less than was asked."""

import numpy as np
import pytest
from family_studies import estimator, study, wide
from numpy.testing import assert_allclose
from sklearn.base import clone
from studies import two_outcomes

import skgrowth as sg
from skgrowth import inference, model_selection
from skgrowth.exceptions import DataWarning, SolutionWarning


@pytest.fixture(scope="module")
def X():
    return two_outcomes()


@pytest.fixture(scope="module")
def mediated(X):
    return sg.LatentGrowthCurve(outcome="y", growth_covariates=["x"], mediators=["w"], distal_outcomes=["d"]).fit(X)


def test_outcomes_numbered_differently_need_times(X):
    model = sg.LatentGrowthCurve(outcome={"y": "y", "z": "z"})
    with pytest.raises(ValueError, match=r"times=\{'y': \[0, 1, 2, 3, 4\], 'z': \[1, 2, 3, 4\]\}"):
        model.fit(X.drop(columns="z_0"))


def test_knots_need_times_unless_the_waves_count_from_zero(X):
    model = sg.GBTMRegressor(1, outcome="y", basis=sg.basis.Piecewise(knots=[2]))
    assert model.fit(X).n_parameters_ == 4
    with pytest.raises(ValueError, match="refers to times, and without times="):
        model.fit(X.drop(columns="y_0"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"growth_covariates": {"linear": ["x"]}}, "growth_covariates"),
        ({"fixed": {"cov(intercept,linear)": 0}}, "A constraint"),
        ({"random_effects": ["linear"]}, "random_effects"),
    ],
)
@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_a_far_time_zero_is_named_where_it_changes_the_model(X, options, cause):
    model = sg.LatentGrowthCurve(outcome="y", times=range(2000, 2005), growth_covariates=["x"]).fit(X)
    with pytest.warns(DataWarning, match=f"{cause} refers to the growth factors at time zero"):
        model.set_params(**options).fit(X)
    assert not any("time zero" in each for each in model.set_params(times=range(5)).fit(X).cautions_)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_an_effect_shared_by_unlike_shapes_is_a_tie_at_time_zero(X):
    model = sg.GBTMRegressor(2, outcome="y", degree=[0, 1], growth_covariates=["x"], times=range(2000, 2005))
    with pytest.warns(DataWarning, match="An effect that classes of different shapes share refers to"):
        model.set_params(random_state=0).fit(X)
    model.set_params(class_specific=["growth_effects"]).fit(X)
    assert model.log_likelihood_ == pytest.approx(model.set_params(times=range(5)).fit(X).log_likelihood_, abs=1e-3)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_a_tie_at_a_far_time_zero_is_named_unless_the_basis_has_its_own_origin(X):
    model = sg.LGMMClassifier(2, outcome="y", times=range(2000, 2005), equal=["intercept"], random_state=0)
    with pytest.warns(DataWarning, match="A constraint refers to the growth factors at time zero"):
        model.fit(X)
    model.set_params(basis=sg.basis.Polynomial(1, origin=2000)).fit(X)
    assert not any("refers to the growth factors" in each for each in model.cautions_)


@pytest.mark.parametrize(
    "refit",
    [inference.invariance_tests, model_selection.select_degrees, model_selection.select_powers, inference.pool],
)
def test_a_refit_does_not_lose_the_weights(X, refit):
    model = sg.LGMMClassifier(1, outcome="y", group="g", weight_type="frequency").fit(X, sample_weight=1 + X["g"])
    with pytest.raises(ValueError, match="fitted with weights"):
        refit(model, [X, X] if refit is inference.pool else X)


def test_select_degrees_keeps_the_origin_at_which_a_constraint_holds():
    X = sg.datasets.make_trajectories(300, coefficients=[(10, 1), (20, -1)], random_state=0)[0]
    model = sg.LGMMClassifier(2, basis=sg.basis.Polynomial(origin=5), equal=["intercept"], random_state=0)
    means = model_selection.select_degrees(model, X, max_degree=2)[0].means_
    assert means[0, 5] == pytest.approx(means[1, 5])
    assert abs(means[0, 0] - means[1, 0]) > 8


def test_select_degrees_keeps_the_random_effects():
    rng = np.random.default_rng(0)
    X = wide(y=rng.normal(0, 2, (200, 1)) + rng.normal(0, 1, (200, 1)) * np.arange(5) + rng.normal(size=(200, 5)))
    best, table = model_selection.select_degrees(sg.LGMMClassifier(1, random_state=0), X, max_degree=2)
    assert sorted(table["n_parameters"]) == [5, 6, 7]
    variances = [name for name in best.parameters().index if name.startswith("var(")]
    assert variances == ["var(intercept)", "var(linear)", "var(residual)"]


def test_imputation_draws_on_every_outcome():
    X = study("gaussian")[0]
    X = X.join(wide(z=X[["x"]].to_numpy() + np.random.default_rng(0).normal(0, 0.3, (200, 3))))
    gaps = X.assign(x=X["x"].mask(X.index < 50))
    for filled in inference.impute(
        sg.LatentGrowthCurve(outcome={"y": "y", "z": "z"}, growth_covariates=["x"]),
        gaps,
        n_imputations=2,
        random_state=0,
    ):
        assert (filled["x"] - X["x"]).head(50).std() < 0.4
        assert filled.drop(columns="x").equals(X.drop(columns="x"))


def test_simple_trajectories_give_the_means_of_mediators_and_distal_outcomes(X, mediated):
    found = inference.simple_trajectories(mediated, {"x": [0, 4]})["estimate"]
    for name, tolerance in {"w": 1e-4, "d": 0.15}.items():  # only the former is complete
        seen = X.dropna(subset=name)
        expected = np.polyval(np.polyfit(seen["x"], seen[name], 1), [0, 4])
        assert_allclose(found.xs(name, level="factor"), expected, atol=tolerance)


def test_bootstrap_mediation_counts_the_resamples(X, mediated):
    errors = inference.bootstrap_errors(mediated, X, n_bootstrap=19, random_state=0)
    table = inference.mediation(mediated, "x", errors=errors).query("effect != 'direct'")
    assert table["p_value"].min() == pytest.approx(2 / 20)
    assert_allclose(table["p_value"] * 10, (table["p_value"] * 10).round())


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.IdentificationWarning")
def test_fewer_subjects_than_unstructured_waves_are_degenerate():
    with pytest.warns(SolutionWarning, match="unbounded"):
        model = sg.UnstructuredMixture(1).fit(np.random.default_rng(0).normal(size=(5, 8)))
    assert model.degenerate_


def test_times_that_are_the_numbers_in_the_waves_names():
    X = study("gaussian")[0].filter(like="y_").set_axis([f"y_{j + 1}" for j in range(6)], axis="columns")
    model = sg.GBTMRegressor(random_state=0).fit(X)
    for ask in (
        lambda: inference.class_curves(model, [3]),
        lambda: inference.effect_sizes(model, times=(1, 6)),
        lambda: inference.forecast(model, X, [6]),
        lambda: model.predict_trajectory(X, [1, 3]),
    ):
        with pytest.warns(
            DataWarning, match=r"not at their numbers. To ask by those, fit it with times=\[1, 2, 3, 4, 5, 6\]"
        ):
            ask()
    with pytest.warns(DataWarning, match="The time 40 lies far outside"):
        inference.effect_sizes(model, times=(0, 40))
    by_year = clone(model).fit(X.set_axis(range(1980, 1986), axis="columns"))
    with pytest.raises(ValueError, match=r"times=\[1980, "):
        inference.class_curves(by_year, [1988])
    meant = model.set_params(times=range(6)).fit(X)
    assert_allclose(inference.class_curves(meant, [3])["estimate"], meant.means_[:, 3])


def test_times_for_one_outcome_of_two(X):
    months = X.rename(columns={f"{stem}_{j}": f"{stem}_{6 * j}" for stem in "yz" for j in range(5)})
    model = sg.LatentGrowthCurve(outcome={"y": "y", "z": "z"}, times={"y": range(0, 25, 6)})
    with pytest.raises(ValueError, match=r"'z_0'.*times=\{'y': \[0, 6, 12, 18, 24\], 'z': \[0, 6, 12, 18, 24\]\}"):
        model.fit(months)


@pytest.mark.parametrize(("name", "options"), [("exposure", {}), ("gaussian", {"time_varying": {"n": "n"}})])
def test_a_forecast_at_a_waves_time_uses_that_waves_columns(name, options):
    X = study(name, gaps=0)[0]
    model, new = estimator(name, **options).fit(X), X.head(4).assign(y_5=np.nan, n_5=[1, 9, 30, np.nan])
    own, asked = inference.forecast(model, new.head(3)), inference.forecast(model, new, [4.5, 5, 5 + 1e-9])
    assert_allclose(asked.loc[own.index, "estimate":"upper"], own.loc[:, "estimate":"upper"], rtol=1e-6)
    assert asked.at[(3, 5), "estimate"] == pytest.approx(asked.at[(3, 5 + 1e-9), "estimate"])
    assert asked.at[(2, 5), "estimate"] != pytest.approx(asked.at[(2, 5 + 1e-9), "estimate"], rel=1e-3)


def crossing_in_two_groups(shares, seed=0):
    rng, times = np.random.default_rng(seed), np.arange(5)
    g = rng.integers(2, size=800)
    rising = rng.uniform(size=800) < np.array(shares)[g]
    return wide(y=rng.normal(np.where(rising[:, None], 1 + times, 3) + 5 * g[:, None], 0.7), g=g)


@pytest.mark.parametrize("seed", range(6))
def test_classes_are_paired_across_groups_by_their_curves(seed):
    options = {"outcome": "y", "group": "g", "membership_covariates": ["g"], "random_state": seed}
    model = sg.GBTMRegressor(**options).fit(crossing_in_two_groups([0.2, 0.7]))
    slopes = model.parameters()["estimate"].filter(like="linear")
    assert slopes["linear{g=0}[0]"] == pytest.approx(slopes["linear{g=1}[0]"], abs=0.1)
    assert model.log_likelihood_ == pytest.approx(model.starts_["log_likelihood"].max(), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_chance_in_equal_shares_does_not_pair_unlike_curves(seed):
    model = sg.GBTMRegressor(outcome="y", group="g", fixed={"membership~g": 0}, random_state=0).fit(
        crossing_in_two_groups([0.5, 0.5], seed)
    )
    slopes = model.parameters()["estimate"]
    assert slopes["linear{g=0}[0]"] == pytest.approx(slopes["linear{g=1}[0]"], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_shares_that_pair_unlike_curves_are_pointed_out(seed):
    with pytest.warns(SolutionWarning, match="not have the same kind of curve in every group of 'g'"):
        sg.GBTMRegressor(outcome="y", group="g", fixed={"membership~g": 0}, random_state=seed).fit(
            crossing_in_two_groups([0.2, 0.8])
        )
