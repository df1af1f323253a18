"""Regressions on the class, against textbook models, plain likelihoods, the jackknife and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import skgrowth as sg
from skgrowth.exceptions import IdentificationWarning
from skgrowth.inference import distal_outcome, distal_survival, membership_predictors, pool

EVENT = ("time", "died")


def study(n, gap=2.0, seed=0):
    """Age confounds the class's effects, which are 1 on every linear predictor."""
    rng = np.random.default_rng(seed)
    k, own = (rng.random(n) < 0.4).astype(int), rng.normal(size=n)
    Y = (10 + gap * k + own)[:, None] + 0.3 * k[:, None] * np.arange(4) + rng.normal(size=(n, 4))
    age = rng.normal(k)
    linear = k + 0.5 * age
    time = (rng.exponential(size=n) / np.exp(linear - 2)) ** (1 / 1.5)
    outcomes = {
        "gaussian": rng.normal(linear),
        "bernoulli": rng.random(n) < expit(linear - 1),
        "poisson": rng.poisson(np.exp(linear)),
    }
    X = pd.DataFrame(Y).add_prefix("y_").assign(age=age, time=np.minimum(time, 4), died=time < 4, **outcomes)
    return X.assign(
        k=k, following=k + own + rng.exponential(size=n), entry=rng.uniform(0, 1.5, n), site=np.arange(n) % 25
    )


def lgmm(X):
    return sg.LGMMClassifier(2, outcome="y", random_effects=["intercept"], n_init=4, random_state=0).fit(X)


@pytest.fixture(scope="module")
def large():
    X = study(20_000)
    return lgmm(X), X


@pytest.fixture(scope="module")
def small():
    X = study(250, gap=2.5)
    return lgmm(X), X


@pytest.fixture(scope="module")
def distinct():
    X = study(400, gap=30)
    return sg.GBTMRegressor(2, outcome="y", random_state=0).fit(X), X


def test_an_outcome_that_follows_the_subjects_own_level(large):
    assert distal_outcome(*large, "following").pairwise["estimate"].item() == pytest.approx(-1, abs=0.08)
    assert distal_outcome(*large, "following", method="bch").pairwise["estimate"].item() < -1.5


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_a_confounded_effect_is_recovered(large, family):
    result = distal_outcome(*large, family, covariates=["age"], family=family, reference=0)
    assert (np.abs(result.estimates["estimate"] - [1, 0.5]) < 3 * result.estimates["std_error"]).all()
    assert result.estimates["std_error"].max() < 0.07


@pytest.mark.parametrize(
    ("family", "textbook"),
    [
        ("gaussian", LinearRegression()),
        ("bernoulli", LogisticRegression(tol=1e-9)),
        ("poisson", PoissonRegressor(alpha=0, tol=1e-9)),
    ],
)
def test_without_misclassification_it_is_the_textbook_regression(distinct, family, textbook):
    model, X = distinct
    result = distal_outcome(model, X, family, covariates=["age"], family=family, reference=0)
    textbook.fit(X[["k", "age"]], X[family], sample_weight=1e6)  # so heavy that no penalty counts
    assert_allclose(result.estimates["estimate"], textbook.coef_.ravel(), rtol=1e-4)
    predict = (lambda table: textbook.predict_proba(table)[:, 1]) if family == "bernoulli" else textbook.predict
    means = [predict(X[["k", "age"]].assign(k=k)).mean() for k in range(2)]
    assert_allclose(result.standardised["estimate"], means, rtol=1e-4)


def test_survival_maximises_a_plain_likelihood(small):
    model, X = small
    X = X[X["time"] > X["entry"]]
    densities, age = (model.predict_proba(X) / model.weights_).T, X["age"].to_numpy()

    def deviance(p):
        priors = expit(np.outer([1, -1], p[0] + p[1] * age + p[6] * X["entry"]))
        weibull = stats.weibull_min(np.exp(p[5]), scale=np.exp(-(p[2:4, None] + p[4] * age) / np.exp(p[5])))
        fate = np.where(X["died"], weibull.pdf(X["time"]), weibull.sf(X["time"]))
        return -np.log((priors * densities * fate).sum(axis=0) / (priors * weibull.sf(X["entry"])).sum(axis=0)).sum()

    p = optimize.minimize(deviance, np.zeros(7)).x
    result = distal_survival(model, X, (*EVENT, "entry"), covariates=["age"], times=[2])
    assert_allclose(result.estimates["estimate"], [p[2] - p[3], p[4]], atol=1e-3)
    survival = np.exp(-np.exp(p[2:4, None] + p[4] * age) * 2 ** np.exp(p[5])).mean(axis=1)
    assert_allclose(result.standardised["estimate"], survival, atol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"baseline_hazard": [0.3, 0.6, 1, 1.5, 2, 3]}, {"baseline_hazard": "piecewise", "at": 1}]
)
def test_hazard_ratios_are_recovered(large, options):
    table = distal_survival(*large, EVENT, covariates=["age"], reference=0, **options).estimates
    assert (np.abs(table["estimate"] - [1, 0.5]) < 3 * table["std_error"]).all()
    assert_allclose(table["hazard_ratio"], np.exp(table["estimate"]))


def test_visits_after_the_landmark_are_ignored(small):
    model, X = small
    results = (distal_survival(model, each, EVENT, at=1.5) for each in (X, X.assign(y_2=X["y_3"], y_3=np.nan)))
    whole, changed = results
    assert_allclose(whole.estimates["estimate"], changed.estimates["estimate"])
    assert (whole.n_subjects, whole.n_missing) == ((X["time"] > 1.5).sum(), 0)


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_times_in_single_precision_are_still_at_the_landmark(small, dtype):
    X = small[1].assign(time=np.ceil(small[1]["time"] * 10) / 10, t_0=0.0, t_1=1.1, t_2=2.2, t_3=3.3)
    model = clone(small[0]).set_params(time_columns="t").fit(X)
    single = X.astype(dict.fromkeys(["time", "t_1", "t_2", "t_3"], dtype))
    expected, found = (distal_survival(model, each, EVENT, at=1.1) for each in (X, single))
    assert_allclose(found.estimates, expected.estimates)


def test_a_code_among_the_events_times_is_refused(small):
    model, X = small
    with pytest.raises(ValueError, match=r"There is 999 .* of 'time'.*parameter of the model"):
        distal_survival(model, X.assign(time=X["time"].mask(X.index % 50 == 0, 999)), EVENT)


def test_a_landmark_in_days_beside_visits_in_years_is_doubted(small):
    model, X = small
    with pytest.warns(sg.exceptions.DataWarning, match="The visits end at time 3, long before at=365"):
        distal_survival(model, X.assign(time=365 * X["time"]), EVENT, at=365)


def test_an_analysis_is_pooled_when_only_its_own_variables_had_gaps(small):
    model, X = small
    gaps = X.assign(age=X["age"].mask(X.index % 5 == 0), poisson=X["poisson"].mask(X.index % 7 == 0))
    sets = sg.inference.impute(model, gaps, auxiliary=["age", "poisson"], n_imputations=5, random_state=0)

    def analysis(fit, table):
        return distal_outcome(fit, table, "poisson", covariates=["age"], family="poisson").estimates

    with pytest.raises(ValueError, match="give each data set the original columns back"):
        pool(model, sets, analysis=analysis)
    pooled = pool(model, [each.assign(poisson=gaps["poisson"]) for each in sets], analysis=analysis)
    assert (np.abs(pooled["estimate"] - analysis(model, X)["estimate"]) < 2 * pooled["std_error"]).all()
    assert (pooled["missing_information"] > 0).all()


def test_the_standardised_survival_curves_are_drawn_from_the_landmark(small):
    result = distal_survival(*small, EVENT, covariates=["age"], at=1.5, times=[2, 3])
    display = sg.plots.SurvivalDisplay.from_result(result)
    for k, line in enumerate(display.lines_):
        assert_allclose(line.get_xydata().T, [[1.5, 2, 3], [1, *result.standardised.loc[k, "estimate"]]])
    assert len(display.lines_) == 2
    pyplot.close(display.figure_)
    with pytest.raises(TypeError, match="must come from distal_survival"):
        sg.plots.SurvivalDisplay.from_result(distal_outcome(*small, "gaussian", covariates=["age"]))


def test_a_models_distal_outcome_is_not_known_at_the_landmark(small):
    X = small[1]
    model = clone(small[0]).set_params(distal_outcomes=["gaussian"]).fit(X)
    changes = X["gaussian"], X["gaussian"].to_numpy()[::-1], np.nan
    first, *others = (distal_survival(model, X.assign(gaussian=each), EVENT, at=1.5).estimates for each in changes)
    for other in others:
        assert_allclose(other["estimate"], first["estimate"])


ANALYSES = {
    "means": lambda model, X, **options: distal_outcome(model, X, "following", **options),
    "bch": lambda model, X, **options: distal_outcome(model, X, "gaussian", method="bch", **options),
    "adjusted": lambda model, X, **options: distal_outcome(
        model, X, "poisson", covariates=["age"], family="poisson", **options
    ),
    "survival": lambda model, X, **options: distal_survival(model, X, EVENT, covariates=["age"], **options),
    "predictors": lambda model, X, **options: membership_predictors(model, X, ["age"], method="two_step", **options),
}


@pytest.fixture(scope="module")
def without_each_site():
    X = study(1500)
    model = lgmm(X)
    return model, X, [(clone(model).fit(part), part) for part in (X[X["site"] != site] for site in range(25))]


@pytest.mark.parametrize("name", ANALYSES)
def test_errors_agree_with_a_jackknife_of_both_steps(without_each_site, name):
    model, X, others = without_each_site
    column = "log_odds" if name == "predictors" else "estimate"
    estimates = [ANALYSES[name](*each).pairwise[column].item() for each in others]
    error = ANALYSES[name](model, X, clusters="site").pairwise["std_error"].item()
    assert error == pytest.approx(np.sqrt(24) * np.std(estimates), rel=0.2 if name == "bch" else 0.07)


def test_a_separated_class_leaves_the_other_contrasts_their_errors():
    X, k = sg.datasets.make_trajectories(300, coefficients=[(0, 0), (20, 0), (40, 0)], random_state=0)
    X = X.assign(ill=(np.arange(300) % 3 == 0) & (k < 2), age=np.arange(300) % 7 * 1.0)
    model = sg.GBTMRegressor(3, outcome="y", random_state=0).fit(X)
    with pytest.warns(IdentificationWarning, match="'class 0 vs 2' and 'class 1 vs 2'"):
        result = distal_outcome(model, X, "ill", covariates=["age"])
    assert result.pairwise["std_error"].isna().tolist() == [False, True, True]
    assert result.estimates.at["age", "std_error"] > 0
    with pytest.warns(sg.exceptions.SolutionWarning, match="is 0 in a class"):
        shares = distal_outcome(model, X, "ill")
    assert shares.estimates["std_error"].isna().tolist() == [False, False, True] * 2
    assert shares.pairwise["std_error"].notna().all()


def test_refusals(small):
    model, X = small
    X = X.assign(**{"first age": 60, "last age": 60 + X["time"]})
    for function, options, message in [
        (distal_outcome, {"outcome": "gaussian", "family": "poisson"}, "needs counts"),
        (distal_outcome, {"outcome": "gaussian", "family": "bernoulli"}, "other values than 0 and 1"),
        (distal_outcome, {"outcome": "gaussian", "covariates": ["age"], "method": "bch"}, "needs method='two_step'"),
        (distal_outcome, {"outcome": "gaussian", "covariates": ["y_0"]}, "a wave"),
        (distal_survival, {"event": (*EVENT, "entry")}, "must be a time of entry"),
        (distal_survival, {"event": (EVENT[0], {"death": EVENT[1]})}, "takes one status"),
        (distal_survival, {"event": EVENT, "at": 4}, "No subject was still followed after at=4"),
        (distal_outcome, {"outcome": "age", "covariates": ["age"]}, "among its own covariates"),
        (distal_survival, {"event": ("last age", "died", "first age"), "at": 1}, "both on one clock"),
        (distal_survival, {"event": EVENT, "at": 1, "times": [0.5]}, "must lie after 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(model, X, **options)


def test_the_forest_plot_draws_the_estimates(small):
    for result, column, scale in [
        (distal_survival(*small, EVENT, covariates=["age"]), "hazard_ratio", "log"),
        (membership_predictors(*small, ["age", "gaussian"]), "odds_ratio", "log"),
        (distal_outcome(*small, "gaussian", covariates=["age"]), "estimate", "linear"),
    ]:
        display = sg.plots.ForestDisplay.from_result(result)
        assert_allclose(display.ax_.lines[-1].get_xdata(), result.estimates[column])
        assert display.ax_.get_xscale() == scale
        pyplot.close(display.figure_)


def test_the_report_shows_an_analysis_unless_a_class_has_few_subjects_in_it(small, tmp_path):
    model, X = small
    second = model.predict_class(X) == 1
    whole = distal_outcome(model, X, "gaussian", covariates=["age"])
    few = distal_outcome(model, X, X["gaussian"].where(~second | (second.cumsum() <= 3)))
    page = sg.write_report(model, X, tmp_path / "r.html", analyses={"<whole>": whole, "few": few}).read_text("utf-8")
    shown, withheld = page.split("<h3>&lt;whole&gt;</h3>")[1].split('<h2 id="search">')[0].split("<h3>few</h3>")
    assert f">{whole.estimates.at['age', 'estimate']:.3f}" in shown
    assert "Two-step: 250 subjects.</figcaption>" in shown
    assert "withheld" in withheld
    assert "<table>" not in withheld


def test_a_piecewise_hazard_does_not_depend_on_the_time_before_the_first_entry(small):
    model, X = small
    X = X[X["time"] > X["entry"]]
    later = X.assign(time=X["time"] + 60, entry=X["entry"] + 60)
    one, other = (
        distal_survival(model, table, (*EVENT, "entry"), covariates=["age"], baseline_hazard=cuts, times=cuts)
        for table, cuts in ((X, [2, 3]), (later, [62, 63]))
    )
    assert_allclose(other.estimates, one.estimates, rtol=1e-3)
    assert_allclose(other.standardised, one.standardised, rtol=1e-3)
    assert f"from time {later['entry'].min():g} on" in str(other)


def test_a_landmark_is_named_in_the_result(small):
    assert "beyond the landmark at 1.5" in distal_survival(*small, EVENT, at=1.5).heading


@pytest.mark.parametrize("rare", ["a", "c"])  # the reference, or another level
def test_the_level_of_one_subject_has_no_error(small, rare):
    model, X = small
    X = X.assign(ward=np.where(X.index == 0, rare, "b"))
    with pytest.warns(IdentificationWarning, match="rests on one subject"):
        table = distal_outcome(model, X, "gaussian", covariates=["age", "ward"]).estimates
    assert table["p_value"].isna().tolist() == [False, False, True]


def test_a_level_of_three_subjects_is_tested_at_about_its_level(small):
    model, X = small
    wards = (X.assign(ward=X.index // 3 == at) for at in range(80))
    p_values = [distal_outcome(model, each, "gaussian", covariates=["ward"]).estimates["p_value"] for each in wards]
    assert np.mean([each.iloc[-1] < 0.05 for each in p_values]) < 0.12


def test_the_interval_of_a_rare_share_stays_above_zero(small):
    model, X = small
    table = distal_outcome(model, X.assign(rare=X.index % 80 == 0), "rare").estimates
    assert (table["estimate"] < 2 * table["std_error"]).any()
    assert table["lower"].min() > 0


def test_predictors_are_two_step_after_a_model_whose_curves_have_covariates(small):
    model, X = small
    assert membership_predictors(model, X, ["age"]).method == "ml"
    both = clone(model).set_params(growth_covariates=["age"], membership_covariates=["age"]).fit(X)
    assert membership_predictors(both, X, ["age"]).method == "two_step"
    with pytest.warns(sg.exceptions.SolutionWarning, match="shift the curves but not predict the class"):
        membership_predictors(clone(model).set_params(growth_covariates=["age"]).fit(X), X, ["age"])


def test_a_forest_plot_shows_the_digits_of_small_effects(small):
    model, X = small
    result = distal_outcome(model, X.assign(tiny=X["gaussian"] / 1000), "tiny", covariates=["age"])
    display = sg.plots.ForestDisplay.from_result(result)
    texts = [label.get_text() for label in display.ax_.child_axes[0].get_yticklabels()]
    pyplot.close(display.figure_)
    assert_allclose([float(text.split()[0]) for text in texts], result.estimates["estimate"], rtol=0.03)


def test_a_class_that_is_commoner_among_later_entrants_keeps_its_hazard_ratio(large):
    model, X = large
    rng = np.random.default_rng(1)
    entry = rng.normal(72 + 3 * X["k"], 4)
    time = 90 * ((entry / 90) ** 9 + rng.exponential(size=len(X)) / np.exp(0.7 * X["k"])) ** (1 / 9)
    X = X.assign(entry=entry, time=np.minimum(time, entry + 8), died=time < entry + 8)
    effect = distal_survival(model, X, (*EVENT, "entry"), reference=0).estimates.iloc[0]
    assert effect["estimate"] == pytest.approx(0.7, abs=3 * effect["std_error"])
    assert effect["std_error"] < 0.05


def test_a_crude_effect_stays_crude_after_a_model_with_membership_covariates(large):
    model, X = large
    model = clone(model).set_params(membership_covariates=["age"]).fit(X)
    crude = distal_outcome(model, X, "gaussian", family="gaussian", reference=0).estimates["estimate"].item()
    assert crude == pytest.approx(X.groupby("k")["gaussian"].mean().diff().iloc[1], abs=0.05)


@pytest.mark.parametrize("name", ANALYSES)
def test_the_order_of_the_rows_does_not_matter(small, name):
    model, X = small
    one, other = (ANALYSES[name](model, each, clusters="site").pairwise for each in (X, X.sort_values("age")))
    assert_allclose(other, one, rtol=1e-3)


def test_a_level_of_one_cluster_has_no_error_and_one_of_two_is_tested_at_its_level(small):
    model, X = small
    options = {"outcome": "gaussian", "covariates": ["urban"], "clusters": "site"}
    with pytest.warns(IdentificationWarning, match="rests on one cluster"):
        table = distal_outcome(model, X.assign(urban=X["site"] == 0), **options).estimates
    assert table["p_value"].isna().tolist() == [False, True]
    pairs = [(first, (first + gap) % 25) for first in range(25) for gap in (1, 2, 3)]
    tables = [distal_outcome(model, X.assign(urban=X["site"].isin(pair)), **options).estimates for pair in pairs]
    assert np.mean([each["p_value"].iloc[-1] < 0.05 for each in tables]) < 0.08


def test_pooling_keeps_the_clusters_degrees_of_freedom(small):
    model, X = small
    model = clone(model).set_params(membership_covariates=["age"])
    sets = [X.assign(age=X["age"].mask(X.index < 3, value)) for value in (-1, 0, 1)]
    table = pool(model, sets, analysis=lambda fit, X: distal_outcome(fit, X, "gaussian", clusters="site").pairwise)
    assert 10 < table["df"].item() < 24
