"""Families as a user meets them: estimates, simulation, predictions, comparisons and messages."""

import numpy as np
import pandas as pd
import pytest
from family_oracle import block, log_joint
from family_studies import CURVES, FAMILIES, TIMES, assert_recovers, estimator, fitted, study, wide
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.model_selection import cross_val_score

import skgrowth as sg
from skgrowth import families, inference
from skgrowth.exceptions import DataWarning, SolutionWarning

NAMES = list(FAMILIES)[1:]
UNLINKED = [name for name in NAMES if not name.endswith("link")]
RANDOM = ["poisson", "censored", "spline_link", "censored_link", "probit", "ordinal_probit"]
FITS = [*((name, False) for name in NAMES), *((name, True) for name in RANDOM)]


@pytest.mark.parametrize("name", UNLINKED)
def test_recovery(name):
    assert_recovers(estimator(name, n_init=4).fit(study(name, 2000)[0]), CURVES | FAMILIES[name][2])


@pytest.mark.parametrize("name", ["binomial", "negative_binomial", "zinb", "ordinal", "ordinal_probit", "censored"])
def test_recovery_with_a_random_effect(name):
    model = estimator(name, ["intercept"], n_init=4).fit(study(name, 1000, spread=0.5)[0])
    assert_recovers(model, CURVES | FAMILIES[name][2] | {"var(intercept)": 0.25})


@pytest.mark.parametrize("name", ["beta_link", "spline_link"])
def test_recovery_of_a_link(name):
    X = study(name, 1000, spread=0.5)[0]
    model = estimator(name, ["intercept"], n_init=4).fit(X)
    values = np.nanquantile(block(X, "y"), [0.05, 0.25, 0.5, 0.75, 0.95])
    assert_allclose(inference.link_function(model, values)["estimate"], 3 * np.log(values / values[2]), atol=0.12)
    assert_recovers(model, {"linear[0]": 0.1, "linear[1]": -0.15, "var(intercept)": 0.25, "membership[0]": 0.4})
    assert model.bic() < estimator("gaussian", ["intercept"], n_init=4).fit(X).bic() - 100


def test_recovery_of_a_link_between_a_floor_and_a_ceiling():
    model = estimator("censored_link", ["intercept"], n_init=4).fit(study("censored_link", 1000, spread=0.5)[0])
    values = np.array([0.75, 1, 1.5, 2.1])
    assert_allclose(np.diff(inference.link_function(model, values)["estimate"]), np.diff(3 * np.log(values)), atol=0.08)
    assert_recovers(model, {"linear[0]": 0.1, "linear[1]": -0.15, "var(intercept)": 0.25, "membership[0]": 0.4})


def test_a_linear_link_with_a_floor_is_the_censored_normal_with_its_floor_at_the_cut():
    X = study("censored", spread=0.5)[0]
    first, second = np.unique(block(X, "y"))[1:3]
    cut = first - min(first + 1, second - first) / 2
    linked = estimator("censored", ["intercept"], family=families.LatentProcess("linear", floor=-1, ceiling=5)).fit(X)
    tobit = estimator("censored", ["intercept"], family=families.CensoredNormal(cut)).fit(X.replace(-1.0, cut))
    assert linked.log_likelihood_ == pytest.approx(tobit.log_likelihood_, abs=1e-3)
    at_the_floor = estimator("censored", ["intercept"], family=families.CensoredNormal(-1)).fit(X)
    assert len(sg.compare_models({"linked": linked, "tobit": at_the_floor})) == 2


def test_a_link_with_bounds_gives_them_the_chance_that_its_density_leaves():
    model, X = fitted("censored_link", True)
    low, high = inference.link_function(model).index[[0, -1]]
    step = (high - low) / 2000
    values = np.r_[0, 2.2, low + step * (np.arange(2000) + 0.5)]
    chances = np.exp(model.score_samples(pd.DataFrame(np.nan, range(len(values)), X.columns).assign(y_2=values)))
    assert chances[:2].sum() + chances[2:].sum() * step == pytest.approx(1, abs=1e-4)
    drawn = model.sample(40_000)[0]["y_2"]
    assert_allclose([(drawn == 0).mean(), (drawn == 2.2).mean()], chances[:2], atol=0.008)


def test_a_link_takes_a_limit_of_detection_however_it_was_recorded():
    Y = block(study("spline_link", spread=0.5)[0], "y")
    codes = 0.0, 0.4, 0.8, np.random.default_rng(0).uniform(0, 0.8, Y.shape)
    model = sg.LatentGrowthCurve(family=families.LatentProcess(floor=0.8), random_effects=["intercept"])
    found = []
    for code in codes:
        recorded = np.where(Y < 0.8, code, Y)
        found.append(model.fit(recorded).log_likelihood_)
        assert_allclose(model.means_.mean(), np.nanmean(recorded), atol=0.02)
    assert_allclose(found, found[0], atol=1e-6)


@pytest.mark.parametrize("family", [families.CensoredNormal, families.LatentProcess])
@pytest.mark.parametrize("floor", [0.8, 0.9])  # which single precision rounds up, and down
def test_values_in_single_precision_are_still_at_their_bounds(family, floor):
    Y = block(study("spline_link")[0], "y").clip(floor, 2 * floor)
    model = sg.GBTMRegressor(1, family=family(floor=floor, ceiling=2 * floor))
    assert model.fit(Y.astype(np.float32)).log_likelihood_ == pytest.approx(model.fit(Y).log_likelihood_, abs=0.01)


@pytest.mark.parametrize(
    ("family", "words"),
    [
        (families.LatentProcess(floor=[0, 0, 1, 1]), "give the highest as the floor"),
        (families.LatentProcess(floor=2, ceiling=0), "needs a floor under a ceiling"),
        (families.LatentProcess(floor=0, ceiling=3), "3 different values between its bounds"),
    ],
)
def test_a_link_refuses_bounds_that_do_not_suit_the_values(family, words):
    Y = np.random.default_rng(0).integers(4, size=(50, 4))
    with pytest.raises(ValueError, match=words):
        sg.LatentGrowthCurve(family=family).fit(Y)


@pytest.mark.parametrize("random", [False, True])
def test_the_linear_link_is_the_gaussian_model(random):
    model, X = fitted("linear_link", random)
    gaussian = estimator("gaussian", ["intercept"] * random).fit(X)
    assert_allclose(sg.compare_models({"link": model, "gaussian": gaussian})["bic"], gaussian.bic(), atol=1e-4)
    assert_allclose(model.predict_proba(X), gaussian.predict_proba(X), atol=1e-4)
    variance = gaussian.parameters().loc["var(residual)", "estimate"]
    assert model.parameters().loc["link_slope", "estimate"] == pytest.approx(variance**-0.5, rel=1e-4)


@pytest.mark.parametrize("name", ["linear_link", "beta_link", "spline_link"])
def test_a_link_gives_a_density_beyond_the_training_range(name):
    model, X = fitted(name)
    values = np.linspace(-15, 25, 8001)
    new = pd.DataFrame(np.nan, range(len(values)), X.columns).assign(y_2=values)
    assert np.exp(model.score_samples(new)).sum() * 5e-3 == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("name", [*UNLINKED, "linear_link"])
def test_errors_match_the_oracles_derivatives(name):
    model, X = fitted(name)
    free = model.parameters("observed").query("status == 'free'")
    steps = np.diag(free["std_error"]) * 1e-2

    def values(shift):
        return logsumexp(log_joint(model, X, free["estimate"] + shift), axis=1)

    # In units of the reported errors, so that the right covariance has ones on its diagonal.
    scores = np.array([values(a) - values(-a) for a in steps]) / 2e-2
    corners = [[(values(a + b) + values(-a - b)).sum() for b in steps] for a in steps]
    edges = np.array([(values(a) + values(-a)).sum() for a in steps])
    covariance = np.linalg.inv((edges + edges[:, None] - corners - 2 * model.log_likelihood_) / 2e-4)
    assert_allclose(np.diag(covariance), 1, rtol=5e-3)
    robust = model.parameters().loc[free.index, "std_error"] / free["std_error"]
    assert_allclose(robust, np.linalg.norm(covariance @ scores, axis=1), rtol=5e-3)


@pytest.mark.parametrize(("name", "random"), FITS)
def test_samples_have_the_models_moments_and_the_datas(name, random):
    model, X = fitted(name, random)
    drawn = model.sample(20_000, X=X)[0]
    y, table = block(drawn, "y"), inference.moment_check(model, X)
    assert np.isnan(y).mean() == pytest.approx(np.isnan(block(X, "y")).mean(), abs=0.01)
    assert_allclose((np.nanmean(y, axis=0) - table["implied_mean"]) / table["implied_sd"], 0, atol=0.03)
    assert_allclose(np.nanstd(y, axis=0), table["implied_sd"], rtol=0.06)
    assert_allclose((table["observed_mean"] - table["implied_mean"]) / table["implied_sd"], 0, atol=0.25)
    residuals = inference.residual_summary(model, drawn)
    assert_allclose(residuals["standardised_mean"], 0, atol=0.05)
    assert_allclose(residuals["standardised_sd"], 1, atol=0.06)


@pytest.mark.parametrize(("name", "random"), FITS)
def test_diagnostics(name, random):
    model, X = fitted(name, random)
    assert len(inference.residuals(model, X).dropna()) == np.isfinite(block(X, "y")).sum()
    influence = inference.subject_influence(model, X)
    assert influence["distance"].sum() / influence["n_visits"].sum() == pytest.approx(1, abs=0.2)
    explained = inference.explained_variance(model, X)
    assert explained["total"].between(0.02, 0.98).all()
    assert (explained["class_1"] > 0.01).all() == (random or name in ("trials", "exposure"))
    change = np.diff(model.means_[:, [0, -1]]).ravel() / X["y_0"].std(ddof=0)
    assert_allclose(inference.effect_sizes(model)["estimate"], change)


def test_nothing_to_standardise():
    with pytest.raises(ValueError, match="nothing to standardise by"):
        inference.standardised_estimates(*fitted("poisson"))
    table = inference.standardised_estimates(*fitted("poisson", True))["estimate"]
    own = fitted("poisson", True)[0].parameters()["estimate"]
    assert table["intercept[1]"] == pytest.approx(own["intercept[1]"] / own["var(intercept)"] ** 0.5)


def test_predictions_are_on_the_outcomes_scale():
    model, X = fitted("exposure")
    own = model.parameters()["estimate"]
    rates = np.exp([own[f"intercept[{k}]"] + own[f"linear[{k}]"] * TIMES for k in range(2)])
    assert_allclose(model.predict(X), softmax(log_joint(model, X), axis=1) @ rates * block(X, "n"))
    assert_allclose(model.means_, rates * block(X, "n")[np.isfinite(block(X, "y"))].mean())
    model, X = fitted("poisson", True)
    own = model.parameters()["estimate"]
    assert model.means_[1, 0] == pytest.approx(np.exp(own["intercept[1]"] + own["var(intercept)"] / 2))


@pytest.mark.parametrize(("name", "random"), FITS)
def test_forecasts_cover(name, random):
    model, X = fitted(name, random)[0], study(name, 400, spread=0.5 * random, gaps=0, seed=5)[0]
    table, y = inference.forecast(model, X.assign(y_5=np.nan), alpha=0.2), X["y_5"].to_numpy()
    assert ((table["lower"] <= y) & (y <= table["upper"])).mean() > 0.75
    assert ((table["lower"] < y) & (y < table["upper"])).mean() < 0.85
    assert abs((y - table["estimate"]).mean()) < 0.15 * y.std()


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("bernoulli", 0, 1),
        ("binomial", 0, 7),
        ("zip", 0, np.inf),
        ("ordinal", 1, 5),
        ("censored", -1, 2),
        ("censored_link", 0, 2.2),
        ("beta", 10, 30),
    ],
)
def test_bands_stay_in_the_support(name, low, high):
    table = inference.class_curves(fitted(name)[0], np.arange(-15, 21), alpha=1e-4)
    assert (np.diff(table[["lower", "estimate", "upper"]]) >= -1e-12).all()
    assert low <= table["lower"].min() <= table["upper"].max() <= high


def test_level_probabilities():
    model = fitted("ordinal")[0]
    own, table = model.parameters()["estimate"], inference.level_probabilities(model).loc[1].loc[2.0]
    below = expit([0, own["threshold2"], own["threshold3"], np.inf] - own["intercept[1]"] - 2 * own["linear[1]"])
    assert list(table.index) == [1, 2, 3, 5]
    assert_allclose(table["estimate"], np.diff(below, prepend=0))


def test_a_probits_levels_are_averaged_over_the_random_effects():
    model = fitted("ordinal_probit", True)[0]
    own, table = model.parameters()["estimate"], inference.level_probabilities(model).loc[1].loc[2.0]
    curve = stats.norm(own["intercept[1]"] + 2 * own["linear[1]"], own["var(intercept)"] ** 0.5)
    cuts = 0, own["threshold2"], own["threshold3"]
    below = [curve.expect(lambda eta, cut=cut: stats.norm.cdf(cut - eta)) for cut in cuts]
    assert_allclose(table["estimate"], np.diff(below, prepend=0, append=1), atol=1e-8)


@pytest.mark.parametrize("name", ["probit", "ordinal_probit", "zinb", "censored_link"])
def test_a_saved_model_keeps_its_family(name, tmp_path):
    model, X = fitted(name, True)
    sg.save_model(model, tmp_path / "model.zip")
    assert_allclose(sg.load_model(tmp_path / "model.zip").score_samples(X), model.score_samples(X))


@pytest.mark.parametrize("family", [families.Bernoulli, families.Ordinal])
def test_an_unknown_link_is_refused(family):
    with pytest.raises(ValueError, match="'logit' or 'probit', but is 'cloglog'"):
        estimator("bernoulli", family=family("cloglog")).fit(study("bernoulli")[0])


def test_overdispersed_counts_with_extra_zeros_need_no_classes():
    rng = np.random.default_rng(0)
    X = wide(y=rng.negative_binomial(2, 0.2, (300, 6)) * rng.binomial(1, 0.7, (300, 6)))
    models = {
        name: estimator(name, n_components=1, family=name).fit(X) for name in ("zinb", "zip", "negative_binomial")
    }
    assert models["zinb"].bic() < estimator("zip", n_components=3, n_init=4, family="zip").fit(X).bic() - 100
    for name in ("zip", "negative_binomial"):
        test = inference.likelihood_ratio_test(models[name], models["zinb"], errors="observed")
        assert (test["df"], test["n_boundary"]) == (1, 1)
        assert test["p_value"] < 1e-6


@pytest.mark.parametrize("name", NAMES)
def test_enumeration(name):
    search = sg.ClassEnumerator(estimator(name, n_init=4), 2, n_bootstrap=3, cv=2, progress=False)
    with pytest.warns(SolutionWarning, match="largest number tried"):
        results = search.fit(fitted(name)[1]).results_
    assert results.loc[2, "log_likelihood"] == pytest.approx(fitted(name)[0].log_likelihood_, abs=1e-3)
    assert results.loc[2, "blrt_p"] == 0.25
    assert results.loc[2, "vlmr_p"] < 0.01
    assert results["cv_log_likelihood"].idxmax() == 2


@pytest.mark.parametrize("name", ["trials", "zip", "ordinal", "censored", "spline_link"])
def test_resampling_and_power(name):
    X = fitted(name)[1]
    model = estimator(name, n_init=4).fit(X)
    errors = inference.bootstrap_errors(model, X, n_bootstrap=20)
    ratios = model.parameters(errors)["std_error"] / model.parameters()["std_error"]
    assert ratios.median() == pytest.approx(1, abs=0.3)
    assert (inference.power(model, 200, "intercept[0] = intercept[1]", X=X, n_simulations=2)["power"] == 1).all()
    assert 0 < model.score(X) - cross_val_score(model, X, cv=3).mean() < 0.3


@pytest.mark.parametrize(
    ("name", "truth"),
    [("poisson", {}), ("bernoulli", {}), ("binomial", {}), *((name, FAMILIES[name][2]) for name in ("beta", "zip"))],
)
def test_power_of_a_stated_model(name, truth):
    model = estimator(name, times=TIMES, n_init=4)
    table = inference.power(
        model, 600, ["intercept[1] = 1.5", "intercept[1] = 0"], parameters=CURVES | truth, n_simulations=3, alpha=0.002
    )
    assert list(table["power"]) == [1, 0, 1]


@pytest.mark.parametrize(("name", "df"), [("negative_binomial", 1), ("zip", 2)])
def test_the_poisson_is_nested(name, df):
    full, X = fitted(name)
    poisson = estimator("poisson").fit(X)
    test = inference.likelihood_ratio_test(poisson, full, errors="observed")
    assert (test["df"], test["n_boundary"]) == (df, 1)
    assert test["statistic"] == pytest.approx(2 * (full.log_likelihood_ - poisson.log_likelihood_))
    if df == 1:
        assert_allclose(test["p_value"], stats.chi2.sf(test["statistic"], 1) / 2)
    with pytest.raises(ValueError, match="not a restriction"):
        inference.likelihood_ratio_test(full, poisson)


@pytest.mark.parametrize("family", ["negative_binomial", "zip"])
def test_underdispersed_counts_end_at_the_poisson(family):
    X = study("binomial")[0].query("y_0 > 4").clip(lower=1)
    with pytest.warns(SolutionWarning, match="boundary"):
        model = estimator("poisson", n_components=1, family=family).fit(X)
    assert model.log_likelihood_ == pytest.approx(estimator("poisson", n_components=1).fit(X).log_likelihood_, abs=1e-3)
    assert model.parameters().loc["linear", "std_error"] > 0


@pytest.mark.filterwarnings("ignore:.*A Gaussian mixture invents")
@pytest.mark.parametrize("name", ["poisson", "censored"])
def test_a_probability_and_a_density_are_not_compared(name):
    model, X = fitted(name)
    gaussian = estimator("gaussian", n_init=4).fit(X)
    with pytest.raises(ValueError, match="probability where another gives it a density"):
        sg.compare_models({"own": model, "gaussian": gaussian})
    with pytest.raises(ValueError, match="probability where another gives it a density"):
        inference.likelihood_ratio_test(model, gaussian)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bernoulli", 2),
        ("binomial", 8),
        ("trials", 6),
        ("poisson", -2),
        ("zip", 0.5),
        ("negative_binomial", -3),
        ("censored", 2.25),
        ("censored", -1.5),
        ("beta", 30),
    ],
)
def test_a_value_outside_the_support_is_named(name, value):
    model, X = fitted(name)
    X = X.assign(y_3=X["y_3"].mask(X.index == 7, value))
    for method in (estimator(name).fit, model.transform, model.score):
        with pytest.raises(ValueError, match=f"'y_3' holds {value},|is {value} at index 7 of 'y_3'"):
            method(X)


def test_an_unseen_level_and_a_bad_exposure_are_named():
    model, X = fitted("ordinal")
    with pytest.raises(ValueError, match=r"'y_1' holds 4, .* 1, 2, 3 and 5"):
        model.transform(X.assign(y_1=4))
    with pytest.raises(ValueError, match="'n_2' must be positive, but is -1"):
        estimator("exposure").fit(X.assign(n_2=-1))


def test_a_large_count_among_others_is_no_missing_code():
    model, X = fitted("poisson")
    X = X.head(3).assign(y_0=[14, 19, 23])
    assert np.isfinite(model.score(X))
    with pytest.warns(DataWarning, match="23 at index 2 of 'y_0'"):
        model.score(X.loc[[2]])


def sparse(case):
    rng = np.random.default_rng(3)
    active = np.arange(300)[:, None] >= 180
    if case == "nearly all zeros":
        return wide(y=active * rng.choice(3, (300, 6), p=[0.93, 0.05, 0.02]))
    if case == "a middle level unused":
        return wide(y=np.where(active, rng.choice(4, (300, 6), p=[0.05, 0.5, 0.4, 0.05]), rng.choice([0, 3], (300, 6))))
    if case == "a level unused":
        return wide(y=rng.integers(2, size=(300, 6)) + active)
    return wide(y=active * rng.poisson(2, (300, 6)).clip(max=1 if case == "never" else 99))


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.IdentificationWarning")
@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("never", {"family": "bernoulli"}),
        ("never", {"family": families.Bernoulli("probit")}),
        ("a level unused", {"family": families.Ordinal("probit")}),
        ("a middle level unused", {"family": families.Ordinal("probit"), "class_specific": ["thresholds"]}),
        *(("no counts", {"family": name}) for name in ("poisson", "zip", "negative_binomial", "zinb")),
        ("no counts", {"family": families.CensoredNormal(0)}),
        ("a level unused", {"family": "ordinal"}),
        ("a level unused", {"family": "ordinal", "class_specific": ["thresholds"]}),
        ("a middle level unused", {"family": "ordinal", "class_specific": ["thresholds"]}),
        ("nearly all zeros", {"family": "ordinal"}),
    ],
    ids=str,
)
def test_probabilities_of_zero(case, options):
    X = sparse(case)
    model = sg.GBTMRegressor(2, random_state=0, **options).fit(X)
    new = pd.concat([X, wide(y=np.array([[0] * 5 + [X.max().max()], [X.max().max()] * 5 + [0]]))], ignore_index=True)
    assert_allclose(model.transform(new).sum(axis=1), 1)
    assert np.isfinite([*model.score_samples(new), *model.predict(new).ravel()]).all()
    assert np.isfinite(inference.forecast(model, X, [2.5])["estimate"]).all()
    assert model.converged_
    if case != "nearly all zeros":
        assert not model.degenerate_
        assert_allclose(np.sort(model.weights_), [0.4, 0.6], atol=0.01)
        assert any("boundary" in caution for caution in model.cautions_)


def test_ordered_categories():
    numeric, X = fitted("ordinal")
    kind = pd.CategoricalDtype(["never", "rarely", "often", "always"], ordered=True)
    words = (
        X.filter(like="y_").apply(lambda y: y.map(dict(zip([1, 2, 3, 5], kind.categories, strict=True)))).astype(kind)
    )
    long = words.set_axis(range(6), axis=1).reset_index().melt("index", var_name="wave", value_name="y").dropna()
    widened = sg.to_wide(long.astype({"wave": int}), id="index", time="wave", outcome="y")
    for frame in (words, widened):
        model = estimator("ordinal", n_init=4).fit(frame)
        assert model.log_likelihood_ == pytest.approx(numeric.log_likelihood_, abs=1e-4)
        assert list(inference.level_probabilities(model).index.unique("level")) == list(kind.categories)
        assert (model.sample(5)[0].dtypes == kind).all()
        assert_array_equal(model.transform(words.astype(object)), model.transform(words))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("bernoulli", "family='bernoulli'"),
        ("ordinal", "family='ordinal'"),
        ("zip", "'poisson', 'zip' or 'negative_binomial'"),
        ("censored", r"CensoredNormal\(floor=-1"),
    ],
)
def test_a_gaussian_fit_names_the_family_to_use(name, advice):
    with pytest.warns(DataWarning, match=advice):
        estimator("gaussian", n_components=1).fit(study(name)[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_links_mean_curve_is_right_near_the_ceiling():
    X = sg.datasets.load_bilirubin()
    model = sg.LatentGrowthCurve(outcome="bilirubin", time_columns="year", family=families.LatentProcess()).fit(X)
    at, times = model.parameters(None)["estimate"], np.linspace(0, 14, 8)
    variance = at["var(intercept)"] + 2 * at["cov(intercept,linear)"] * times + at["var(linear)"] * times**2 + 1
    latent = stats.norm.ppf(
        (np.arange(20_000)[:, None] + 0.5) / 20_000, at["intercept"] + at["linear"] * times, variance**0.5
    )
    values = np.linspace(0.1, 41, 4000)
    expected = np.interp(latent, inference.link_function(model, values)["estimate"], values).mean(axis=0)
    assert_allclose(inference.class_curves(model, times=times)["estimate"], expected, atol=0.005)
