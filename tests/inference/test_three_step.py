"""Three-step analyses, against closed forms, a plain likelihood and the truth of simulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from sklearn.base import clone

import skgrowth as sg
from skgrowth.exceptions import IdentificationWarning, SolutionWarning
from skgrowth.inference import distal_outcome, membership_predictors

METHODS = ["bch", "ml", "two_step"]


def study(n, curves=((10, 0), (10.5, 0.3)), **options):
    """Per class, `later` and `x` rise by 1, which makes x's log odds ratio 1, and the chance of `event` by 0.3."""
    rng = np.random.default_rng(0)
    X, k = sg.datasets.make_trajectories(n, coefficients=curves, factor_covariance=None, random_state=rng, **options)
    X = X.assign(later=rng.normal(k), x=rng.normal(k), event=rng.uniform(size=n) < 0.2 + 0.3 * k)
    return X.assign(site=rng.choice(["a", "b", "c"], n)), k


def fit(X, n_classes=2, sample_weight=None, **options):
    return sg.GBTMRegressor(n_classes, outcome="y", n_init=6, random_state=0, **options).fit(X, None, sample_weight)


@pytest.fixture(scope="module")
def small():
    X = study(300)[0]
    return fit(X), X


@pytest.fixture(scope="module")
def distinct():
    X, classes = study(300, [(0, 0), (20, 0), (40, 0)])
    return fit(X, 3), X, classes


@pytest.fixture(scope="module")
def large():
    X = study(15_000, [(10, 0), (10.4, 0.22)])[0]
    return fit(X), X


@pytest.mark.parametrize("method", METHODS)
def test_without_misclassification_the_results_are_the_textbook_ones(distinct, method):
    model, X, classes = distinct
    groups = X["later"].groupby(classes)
    means, variances = groups.mean(), groups.var(ddof=0) / groups.size()
    result = distal_outcome(model, X, "later", method=method)
    assert_allclose(result.estimates[["estimate", "std_error"]].T, [means, np.sqrt(variances)], atol=1e-5)
    pair = result.pairwise.loc["later", 0, 2]
    welch = stats.ttest_ind(groups.get_group(0), groups.get_group(2), equal_var=False)
    assert_allclose(pair[["lower", "upper"]], welch.confidence_interval(), rtol=1e-4)
    assert_allclose(pair.iloc[:2], [means[0] - means[2], np.sqrt(variances[0] + variances[2])], rtol=1e-4)
    variances = groups.var() / groups.size()  # tests use the unbiased ones
    heterogeneity = ((means - np.average(means, weights=1 / variances)) ** 2 / variances).sum()
    assert_allclose(result.overall.loc["later"].iloc[:2], [heterogeneity, 2], rtol=1e-4)

    counts = pd.crosstab(X["site"], classes)
    shares, result = counts / counts.sum(), distal_outcome(model, X, "site", method=method)
    assert_allclose(result.estimates["estimate"].unstack(), shares, rtol=1e-4)
    assert_allclose(result.estimates["std_error"].unstack(), np.sqrt(shares * (1 - shares) / counts.sum()), rtol=1e-4)
    assert result.overall.at["site", "df"] == 4

    table = counts.loc[["a", "c"], [0, 2]].to_numpy()
    odds = membership_predictors(model, X, ["site"], method=method, reference=0).estimates.loc["site=c", 2]
    expected = [stats.contingency.odds_ratio(table, kind="sample").statistic, np.sqrt((1 / table).sum())]
    assert_allclose(odds[["odds_ratio", "std_error"]], expected, rtol=1e-4)


def test_the_estimates_solve_their_defining_equations(small):
    model, X = small
    posteriors, assigned, x = model.predict_proba(X), model.predict_class(X), X["x"].to_numpy()
    D = np.array([[t[assigned == s].sum() / t.sum() for s in range(2)] for t in posteriors.T])
    bch = [np.average(x, weights=weights) for weights in np.linalg.inv(D)[assigned].T]
    assert_allclose(distal_outcome(model, X, "x", method="bch").estimates["estimate"], bch)

    def maximum(joint, start):
        """`joint` gives the two classes' terms, before the chance of the assignment."""
        return optimize.minimize(lambda p: -np.log((joint(p) * D[:, assigned]).sum(axis=0)).sum(), start).x

    logit = maximum(lambda p: expit(np.outer([1, -1], p[0] + p[1] * x)), [0, 0])
    assert membership_predictors(model, X, ["x"]).estimates["log_odds"].item() == pytest.approx(logit[1], abs=1e-4)
    normal = maximum(
        lambda p: expit([[p[0]], [-p[0]]]) * stats.norm.pdf(x, p[1:3, None], np.exp(p[3:, None])), np.zeros(5)
    )
    assert_allclose(distal_outcome(model, X, "x", method="ml").estimates["estimate"], normal[1:3], atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_the_bias_of_assignment_is_removed(large, method):
    model, X = large
    assert model.entropy_ < 0.65
    assert X["later"].groupby(model.predict_class(X)).mean().diff()[1] < 0.82
    means, shares = (distal_outcome(model, X, name, method=method).estimates for name in ("later", "event"))
    assert_allclose(means["estimate"], [0, 1], atol=0.05)
    assert_allclose(shares.loc["event=True", "estimate"], [0.2, 0.5], atol=0.025)
    odds = membership_predictors(model, X, ["x"], method=method).estimates
    assert odds["log_odds"].item() == pytest.approx(-1, abs=0.09)


def test_an_outcome_that_only_completers_have_is_not_overcorrected():
    X = study(15_000, dropout=0.2)[0]
    result = distal_outcome(fit(X), X, X["later"].where(X["y_5"].notna()))
    assert (result.n_subjects, result.n_missing) == (X["y_5"].count(), X["y_5"].isna().sum())
    assert f"{result.n_missing:,} left out" in repr(result)
    assert result.pairwise["estimate"].item() == pytest.approx(-1, abs=0.1)


def test_a_membership_covariate_of_the_model_is_not_counted_twice(large):
    X = large[1]
    model = fit(X, membership_covariates=["x"])
    assert membership_predictors(model, X, ["x"]).estimates["log_odds"].item() == pytest.approx(-1, abs=0.09)
    assert_allclose(distal_outcome(model, X, "x").estimates["estimate"], [0, 1], atol=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_weights(small, method):
    X, counts = small[1], np.arange(300) % 3
    X = X.assign(later=X["later"].mask(X.index % 7 == 0))
    rows = X.loc[X.index.repeat(counts)]
    repeated = fit(rows)
    frequency, sampling = (fit(X, 2, counts, weight_type=kind) for kind in ("frequency", "sampling"))
    for function, variable in [(distal_outcome, "later"), (distal_outcome, "site"), (membership_predictors, "later")]:
        expected, weighted = (function(*each, variable, method=method) for each in [(repeated, rows), (frequency, X)])
        pd.testing.assert_frame_equal(weighted.pairwise, expected.pairwise, rtol=1e-3, atol=1e-5)
        # Sampling weights enter squared, which multiplies a variance by about sum(w^2) / sum(w).
        sampled = function(sampling, X, variable, method=method).pairwise
        assert_allclose(sampled.iloc[:, 0], expected.pairwise.iloc[:, 0], rtol=1e-3, atol=1e-5)
        assert_allclose(sampled["std_error"] / expected.pairwise["std_error"], np.sqrt(5 / 3), rtol=0.06)


def test_a_variable_may_be_a_name_a_position_or_values(small):
    model, X = small
    expected = distal_outcome(model, X, "event").estimates.to_numpy()
    values = X["event"].to_numpy()
    for outcome in (X.columns.get_loc("event"), values, values.tolist(), values * 1.0, pd.Categorical(values * 5)):
        assert_allclose(distal_outcome(model, X, outcome).estimates, expected)


@pytest.mark.parametrize("method", METHODS)
def test_what_is_not_identified_is_named(distinct, method):
    model, X, classes = distinct
    X = X.assign(rare=(classes > 0) & X["event"], twice=2 * X["x"])
    with pytest.warns(IdentificationWarning, match="'rare=True' is not identified"):
        errors = membership_predictors(model, X, ["x", "rare"], method=method).estimates["std_error"]
    assert errors.isna().tolist() == [False, False, True, False]
    with pytest.warns(IdentificationWarning, match="'x' and 'twice'"):
        errors = membership_predictors(model, X, ["x", "twice", "later"], method=method).estimates["std_error"]
    assert_allclose(
        errors["later"], membership_predictors(model, X, ["x", "later"]).estimates["std_error"]["later"], 1e-3
    )


def test_a_negative_share_points_to_ml(small):
    model, X = small
    rare = (model.predict_class(X) == 1) & X["event"]
    with pytest.warns(SolutionWarning, match="negative share of 'event'.*method='ml'"):
        distal_outcome(model, X, rare, method="bch")
    with pytest.warns(SolutionWarning, match="is 0 in a class"):
        assert distal_outcome(model, X, rare, method="ml").estimates["estimate"].between(0, 1).all()


def test_what_prevents_an_analysis_is_named(small):
    model, X = small
    for arguments, message in [
        ((model, X, X["later"].where(model.predict_class(X) == 0)), r"None of the \d+ subjects assigned to class 1"),
        ((model, X, np.ones(300)), "does not vary"),
        ((model, X, np.ones(7)), "7 values, but X has 300 rows"),
        ((model, X, "y_5"), "'y_5', a wave"),
        ((model, X, "absent"), "'absent'"),
        ((fit(X, 1), X, "later"), "this model has one"),
        ((clone(model).fit(X, sample_weight=np.ones(300)), X, "later"), "Set weight_type"),
    ]:
        for function in (distal_outcome, membership_predictors):
            with pytest.raises(ValueError, match=message):
                function(*arguments)
    with pytest.raises(ValueError, match="method must be 'two_step' or 'bch' or 'ml'"):
        distal_outcome(model, X, "later", method="modal")


@pytest.mark.parametrize(
    "analysis",
    [
        lambda model, X: distal_outcome(model, X, "x"),
        lambda model, X: membership_predictors(model, X, ["x"]),
        lambda model, X: sg.inference.describe_classes(model, X, ["x"]),
        lambda model, X: model.fit(X, X["x"]),
        lambda model, X: model.set_params(time_varying={"v": ["x", *"abcde"]}).fit(X),
    ],
)
def test_a_missing_code_is_noticed(analysis):
    X = study(300)[0]
    X = X.assign(**dict(zip("abcde", np.random.default_rng(1).normal(size=(5, 300)), strict=True)))
    X.loc[:2, "x"] = -999
    model = fit(X)
    with pytest.raises(ValueError, match="-999 at index 0, 1 and 2"):
        analysis(model, X)
