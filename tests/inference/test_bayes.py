"""Posterior sampling against closed forms, grids, the priors themselves, and the likelihood in a large sample."""

import sys
from functools import cache

import arviz
import catalogue
import numpy as np
import pandas as pd
import pytest
from family_studies import estimator, study, wide
from numpy.testing import assert_allclose, assert_array_equal
from oracle import differences
from scipy import stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skgrowth as sg
from skgrowth import inference
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth.inference._bayes import sampling
from skgrowth.inference._bayes.density import Posterior
from skgrowth.inference._bayes.priors import read_priors
from skgrowth.inference._bayes.relabelling import relabelled

TIMES = np.arange(5.0)
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # of chains kept short


def cohort(n, levels=(0, 4), seed=0):
    rng = np.random.default_rng(seed)
    level = np.resize(levels, (n, 1)) + rng.normal(size=(n, 1))
    return wide(y=level + rng.normal(0.2, 0.3, (n, 1)) * TIMES + rng.normal(size=(n, 5)), x=rng.normal(size=n))


@cache
def large():
    X = cohort(800)
    model = sg.LGMMClassifier(2, outcome="y", random_state=0).fit(X)
    return model, X, inference.sample_posterior(model, X)


def drawn(trace, name):
    return np.ravel(trace.posterior[name])


def assert_follows(draws, cdf):
    """Within about four errors of a quantile's level, from 2,000 effective draws."""
    assert_allclose(cdf(np.quantile(draws, LEVELS)), LEVELS, atol=0.04)


def test_a_large_sample_agrees_with_the_likelihood():
    model, X, trace = large()
    table = model.parameters("observed")
    draws = pd.DataFrame({name: drawn(trace, name) for name in trace.posterior.data_vars})
    assert list(draws) == list(table.index)
    assert_allclose((draws.mean() - table["estimate"]) / table["std_error"], 0, atol=0.3)
    assert_allclose(draws.std() / table["std_error"], 1, atol=0.1)
    assert trace.posterior.attrs["cautions"] == ""
    at_a_draw = sg.LGMMClassifier(2, outcome="y", fixed=dict(draws.iloc[1003]), n_init=4).fit(X)
    assert_allclose(trace.log_likelihood["subjects"][1, 3], at_a_draw.score_samples(X))


def test_arviz_reads_the_result():
    model, _, trace = large()
    assert list(arviz.summary(trace).index) == list(model.parameters().index)
    loo = arviz.loo(trace)
    assert (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) == pytest.approx(-model.aic() / 2, abs=1.5)


def test_curves_classes_and_forecasts_in_a_large_sample():
    model, X, trace = large()
    ours, theirs = (
        inference.posterior_curves(model, trace, n_draws=1000),
        inference.class_curves(model, errors="observed"),
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=0.03)
    assert_allclose(inference.posterior_classes(model, trace, X, n_draws=200), model.predict_proba(X), atol=0.03)
    new = X.head(20).assign(y_3=np.nan, y_4=np.nan)
    for times in (None, [6]):
        ours, theirs = (
            inference.posterior_forecast(model, trace, new, times, n_draws=800),
            inference.forecast(model, new, times),
        )
        pd.testing.assert_frame_equal(ours, theirs, atol=0.05)


def test_a_regression_has_its_exact_posterior_and_forecast():
    """Given the residual variance all is normal, and the variance's own posterior is found on a grid."""
    X = cohort(3, levels=[2])
    priors = {"intercept": stats.norm(1, 0.7), "linear": stats.norm(0.5, 0.1), "sd(residual)": stats.halfnorm(scale=2)}
    model = sg.GBTMRegressor(1, outcome="y", random_state=0).fit(X)
    trace = inference.sample_posterior(model, X, priors)
    y, design = X.filter(like="y_").to_numpy().ravel(), np.column_stack([np.ones(15), np.tile(TIMES, 3)])
    centre, spread, sds = np.array([1, 0.5]), np.diag([0.49, 0.01]), np.linspace(0.2, 6, 600)
    covariances = [design @ spread @ design.T + sd**2 * np.eye(15) for sd in sds]
    evidence = [stats.multivariate_normal.logpdf(y, design @ centre, each) for each in covariances]
    weights = softmax(evidence + priors["sd(residual)"].logpdf(sds))
    gains = spread @ design.T @ np.linalg.inv(covariances)
    means, variances = centre + gains @ (y - design @ centre), spread - gains @ design @ spread

    def cdf(at, row, noise=0.0):
        return stats.norm.cdf(at[:, None], means @ row, np.sqrt(variances @ row @ row + noise)) @ weights

    assert_follows(drawn(trace, "var(residual)") ** 0.5, lambda at: np.interp(at, sds, weights.cumsum()))
    assert_follows(drawn(trace, "intercept"), lambda at: cdf(at, [1, 0]))
    assert_follows(drawn(trace, "linear"), lambda at: cdf(at, [0, 1]))
    ends = inference.posterior_forecast(model, trace, X.head(1), [7], n_draws=1000)[["lower", "upper"]].to_numpy()[0]
    assert_allclose(cdf(ends, [1, 7], sds**2), [0.025, 0.975], atol=0.004)


@pytest.fixture
def no_data(monkeypatch):
    """The likelihood has no weight, so that the draws are the prior's."""

    def density(posterior, packed):
        return posterior.log_density(packed.likelihood(posterior.parameterization.n_classes), 0.0)

    monkeypatch.setattr(sampling, "_new_density", density)


PRIORS = {
    "a covariance matrix": (
        {"degree": 2, "times": 10 + TIMES, "growth_covariates": ["x"]},
        {
            "var(intercept)": stats.invgamma(4, scale=3),
            "sd(linear)": stats.gamma(a=4, scale=0.1),
            "var(quadratic)": stats.lognorm(0.5, scale=0.01),
            "var(residual)": stats.expon(scale=2),
            "intercept": stats.t(5, 30, 2),
            "linear": stats.uniform(-3, 1),
            "quadratic": stats.halfnorm(1, 0.1),
            "linear~x": stats.logistic(loc=1, scale=0.2),
            "intercept~x": stats.truncnorm(-np.inf, 1, 0, 3),
            "quadratic~x": stats.beta(2, 5, -1, 2),
        },
    ),
    "ranges": (
        {"residual_correlation": "ar1", "family": "student_t", "fixed": {"var(linear)": 0.1}},
        {
            "ar1": stats.beta(4, 6, -0.9, 1.8),
            "df": stats.gamma(5, 3),
            "sd(intercept)": stats.gamma(8, scale=0.1),
            "sd(residual)": stats.halfcauchy(scale=0.1),
        },
    ),
}


@short
@pytest.mark.parametrize("case", PRIORS)
def test_without_data_the_draws_follow_the_priors(case, no_data):
    (options, priors), X = PRIORS[case], cohort(100, levels=[0])
    with pytest.MonkeyPatch.context() as patch:  # the fit's own doubts are not the matter here
        patch.setattr("skgrowth._estimators.base.warn", lambda _: None)
        model = sg.LatentGrowthCurve(outcome="y", random_state=0, **options).fit(X)
    trace = inference.sample_posterior(model, X, priors, draws=3000, target_accept=0.9, log_likelihood=False)
    for name, prior in priors.items():
        draws = drawn(trace, name.replace("sd(", "var("))
        assert arviz.ess(draws.reshape(4, -1)) > 1000
        assert_follows(draws**0.5 if name.startswith("sd(") else draws, prior.cdf)
    if case == "ranges":
        correlation = drawn(trace, "cov(intercept,linear)") / np.sqrt(0.1 * drawn(trace, "var(intercept)"))
        assert_follows(correlation, stats.uniform(-1, 2).cdf)


@short
def test_the_default_priors_are_those_of_the_manual(no_data):
    X = cohort(100)
    options = {"outcome": "y", "random_effects": ["intercept"], "residual_correlation": "ar1", "random_state": 0}
    model, y = sg.LGMMClassifier(2, **options).fit(X), X.filter(like="y_").to_numpy()
    priors = {"linear[0]": stats.norm(0, 1)}  # which also keeps the classes from being sorted
    trace = inference.sample_posterior(model, X, priors, target_accept=0.9, log_likelihood=False)
    middle = drawn(trace, "intercept[1]") + 2 * drawn(trace, "linear[1]")
    assert_follows(middle, stats.norm(y.mean(), 5 * y.std()).cdf)
    assert_follows(drawn(trace, "membership[0]"), stats.norm(0, 1.5 * 2**0.5).cdf)
    assert_follows(drawn(trace, "var(intercept)") ** 0.5, lambda at: 2 * stats.t.cdf(at / y.std() / 2.5, 3) - 1)
    assert_follows(drawn(trace, "var(residual)"), stats.lognorm(2.5, scale=y.var()).cdf)
    assert_follows(drawn(trace, "ar1"), stats.uniform(-1, 2).cdf)


def density_of(model, X, priors=None):
    fit = model.fit_results_
    posterior = Posterior(fit.parameterization, read_priors(fit.parameterization, priors), fit.mixture.internal)
    packed = PackedPanel(fit.model, fit.subjects(X)[1].merged())
    return posterior, posterior.at(fit.mixture.internal), lambda at: sampling._new_density(posterior, packed)(at)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in catalogue.MODELS | catalogue.VARIANTS if name != "enumeration"])
def test_every_kind_of_model_has_a_density_with_its_gradient(name):
    X = catalogue.cohort()
    model = clone((catalogue.MODELS | catalogue.VARIANTS)[name]).fit(X, **catalogue.fit_arguments(name, X))
    posterior, start, density = density_of(model, X)
    point = start + 1e-3
    assert np.isfinite(density(point)[0])
    assert_allclose(density(point)[1], differences(lambda at: density(at)[0], point), rtol=2e-3, atol=2e-2)
    back = posterior.internal(posterior.at(posterior.internal(start)))
    assert_allclose(back, posterior.internal(start), atol=2e-2, rtol=2e-2)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_the_default_priors_do_not_depend_on_the_units():
    X = catalogue.cohort()
    other = X.assign(**X.filter(regex="^y_") * 1000 - 50, x=X["x"] / 30 + 2, end=X["end"] * 365)
    options = {"outcome": "y", "growth_covariates": ["x"], "membership_covariates": ["x"], "random_state": 0}
    options |= {"event": ("end", "died"), "event_covariates": ["x"]}
    clocks = (TIMES, 2), (1000 + 365 * TIMES, 730)
    models = [sg.LGMMClassifier(2, times=times, baseline_hazard=[cut], **options) for times, cut in clocks]
    log_priors = []
    for model, data in zip(models, (X, other), strict=True):
        posterior = density_of(model.fit(data), data)[0]
        internal = model.fit_results_.mixture.internal
        points = [posterior.at(each) for each in (internal, internal + 0.5, internal[::-1] - 0.01)]
        log_priors.append([posterior.tape.outputs_at(point)[-1] for point in points])
    assert np.ptp(log_priors[0]) > 0.5
    assert_allclose(*log_priors, atol=5e-3)


def test_a_count_model_agrees_with_the_likelihood():
    X = study("poisson", 400, spread=0.5)[0]
    model = estimator("poisson", ["intercept"]).fit(X)
    trace, table = inference.sample_posterior(model, X, log_likelihood=False), model.parameters("observed")
    for name, row in table.iterrows():
        assert drawn(trace, name).mean() == pytest.approx(row["estimate"], abs=0.35 * row["std_error"])
        assert drawn(trace, name).std() == pytest.approx(row["std_error"], rel=0.12)
    new = X.head(30).assign(y_5=np.nan)
    ours, theirs = inference.posterior_forecast(model, trace, new, n_draws=30), inference.forecast(model, new)
    assert_allclose(ours["estimate"], theirs["estimate"], rtol=0.06)
    assert_allclose(ours[["lower", "upper"]], theirs[["lower", "upper"]], atol=1)


@short
@pytest.mark.parametrize("kind", ["clusters", "a covariate with gaps"])
def test_what_the_likelihood_integrates_over(kind):
    X, rng = cohort(240, levels=[0]).assign(site=np.arange(240) // 6), np.random.default_rng(1)
    X = X.assign(**X.filter(like="y_").add(rng.normal(size=40)[X["site"]] + X["x"], axis=0))
    X.loc[::8, "x"] = np.nan
    options = {"nested": sg.Nested("site", ["intercept"])} if kind == "clusters" else {"growth_covariates": ["x"]}
    model = sg.LatentGrowthCurve(outcome="y", random_state=0, **options).fit(X)
    trace = inference.sample_posterior(model, X, chains=2, draws=400, tune=150)
    for name, row in model.parameters("observed").iterrows():
        assert np.median(drawn(trace, name)) == pytest.approx(row["estimate"], abs=0.5 * row["std_error"])
        assert drawn(trace, name).std() == pytest.approx(row["std_error"], rel=0.25)
    (values,) = trace.log_likelihood.data_vars.values()
    assert values.shape[2] == (40 if kind == "clusters" else 240)
    shortfall = model.log_likelihood_ - float(values.sum(axis=2).mean())
    assert shortfall == pytest.approx(len(trace.posterior.data_vars) / 2, abs=0.6)


@pytest.mark.parametrize("dual", [False, True])
def test_swapped_classes_are_put_back(dual):
    X, rng = cohort(90, levels=(0, 6, 12)), np.random.default_rng(0)
    if dual:
        X = X.join(cohort(90, levels=(0, 6), seed=1).filter(like="y_").rename(columns=lambda name: "z" + name[1:]))
    options = {"n_components": {"y": 3, "z": 2}, "outcome": {"y": "y", "z": "z"}} if dual else {"n_components": 3}
    fit = sg.GBTMRegressor(**{"outcome": "y", **options}, random_state=0).fit(X).fit_results_
    errors = fit.errors("observed")
    draws = errors.internal + np.tensordot(rng.normal(size=(200, len(errors.root))), errors.root, 1)
    grid = np.arange(fit.n_classes).reshape(3, -1)
    swapped = np.array([draw[rng.permutation(rng.permutation(grid), axis=1).ravel()] for draw in draws])
    panel = fit.subjects(X)[1]
    assert_array_equal(relabelled(fit.parameterization, panel, swapped, draws[:50], set()), draws)
    assert_array_equal(relabelled(fit.parameterization, panel, swapped, draws[:50], {0, 1}), swapped)


def test_chains_in_different_modes_are_reported():
    """Three clusters, of which the outer two mirror each other, and two classes."""
    half = np.resize([0, 8, 8], (60, 1)) + np.random.default_rng(0).normal(size=(60, 5))
    X = wide(y=np.vstack([half, -half]) + TIMES)
    model = sg.GBTMRegressor(2, outcome="y", random_state=0).fit(X)
    with pytest.warns(ConvergenceWarning, match="stayed in different modes.* roughly 50%, 50%"):
        trace = inference.sample_posterior(model, X, draws=200)
    assert sorted(np.sign(trace.posterior["membership[0]"].mean("draw").values)) == [-1, -1, 1, 1]
    assert "different modes" in trace.posterior.attrs["cautions"]
    with pytest.warns(ConvergenceWarning, match="no chain started hold roughly 50%"):
        inference.sample_posterior(model, X, chains=1, draws=1500)


def test_a_far_lower_maximum_gets_no_chain():
    X = wide(y=np.resize([-8, 0, 7], (120, 1)) + np.random.default_rng(0).normal(size=(120, 5)))
    model = sg.GBTMRegressor(2, outcome="y", random_state=0).fit(X)
    assert model.starts_["log_likelihood"].round().nunique() > 1
    assert_allclose(inference.sample_posterior(model, X).posterior["membership[0]"].mean("draw"), -0.69, atol=0.05)


@short
def test_divergences_are_reported_and_a_priors_support_holds():
    X = cohort(40, levels=[0])
    with pytest.warns(ConvergenceWarning, match="diverged"):
        trace = inference.sample_posterior(
            sg.GBTMRegressor(1, outcome="y", random_state=0),
            X,
            {"var(residual)": stats.uniform(0, 1.5)},
            draws=100,
            target_accept=0.6,
        )
    assert 1.4 < drawn(trace, "var(residual)").mean() < drawn(trace, "var(residual)").max() < 1.5


@short
def test_a_predictive_check_finds_what_the_model_lacks():
    model, X, trace = large()
    right = inference.posterior_predictive_check(model, trace, X, n_draws=100)
    assert right.loc[("sd", "y_2"), "observed"] == pytest.approx(X["y_2"].std(ddof=0))
    assert right.loc[("kurtosis", "y_2"), "observed"] == pytest.approx(stats.kurtosis(X["y_2"]))
    correlations = right.loc["correlation with the wave before"]
    assert correlations.loc["y_4", "observed"] == pytest.approx(X["y_4"].corr(X["y_3"]))
    assert right["observed"].between(right["lower"], right["upper"]).mean() > 0.9
    classes = sg.GBTMRegressor(2, outcome="y", random_state=0).fit(X)
    trace = inference.sample_posterior(classes, X, draws=100)
    wrong = inference.posterior_predictive_check(classes, trace, X, n_draws=100)
    assert (wrong.loc["correlation with the wave before", "p_value"] == 0).all()


@short
def test_a_seed_repeats_the_draws_and_a_weight_repeats_a_subject():
    X, counts = cohort(30).rename(columns={"x": "mg/dl"}), np.arange(30) % 3
    model = sg.GBTMRegressor(2, outcome="y", growth_covariates=["mg/dl"], weight_type="frequency", random_state=0)
    repeated = X.loc[X.index.repeat(counts)].reset_index(drop=True)
    weighted = inference.sample_posterior(clone(model).fit(X, sample_weight=counts), X, draws=20)
    plain = inference.sample_posterior(model.fit(repeated), repeated, draws=20)
    assert_allclose(weighted.log_likelihood["subjects"], plain.log_likelihood["subjects"])
    assert_array_equal(weighted.log_likelihood["row"], X.index.repeat(counts))
    other = inference.sample_posterior(model, repeated, draws=20, random_state=1)
    assert not np.allclose(drawn(other, "intercept~mg|dl"), drawn(plain, "intercept~mg|dl"))
    assert len(inference.posterior_curves(model, plain.sel(chain=[0]))) == 10


@short
def test_threads_do_not_change_the_draws():
    X = cohort(3000)
    model = sg.LGMMClassifier(2, outcome="y", random_state=0)
    options = {"draws": 20, "tune": 50, "log_likelihood": False}
    one, two = (inference.sample_posterior(model.set_params(n_jobs=count), X, **options) for count in (1, 2))
    assert_allclose(drawn(one, "linear[0]"), drawn(two, "linear[0]"))


def test_the_narrowest_name_holds():
    wide_prior, narrow = stats.norm(0, 9), stats.norm(0, 1)
    priors = read_priors(large()[0].fit_results_.parameterization, {"linear[1]": narrow, "linear": wide_prior})
    assert {p.label: prior.distribution for p, prior in priors.items()} == {
        "linear[0]": wide_prior,
        "linear[1]": narrow,
    }


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"slope": stats.norm()}, r"'slope', which is no free parameter.*'linear\[0\]'"),
        ({"linear": (0, 1)}, "must be a distribution from scipy.stats"),
        ({"linear": stats.norm}, "with its arguments"),
        ({"linear": stats.poisson(1)}, "but is 'poisson'"),
        ({"linear": stats.norm(0, -1)}, "single numbers that norm allows"),
        ({"var(linear)": stats.uniform(-2, 1)}, "allows no value that the model does"),
        ({"var(linear)": stats.expon(), "sd(linear)": stats.expon()}, "two priors"),
    ],
)
def test_a_bad_prior_is_named(priors, message):
    with pytest.raises(ValueError, match=message):
        inference.sample_posterior(*large()[:2], priors)


def test_refusals(monkeypatch):
    model, X, trace = large()
    survey = sg.GBTMRegressor(1, outcome="y", weight_type="sampling").fit(X, sample_weight=1 + X["x"].abs())
    with pytest.raises(ValueError, match="Under sampling weights"):
        inference.sample_posterior(survey, X)
    with pytest.raises(ValueError, match="log_likelihood=False"):
        inference.sample_posterior(model, X, draws=10**6)
    with pytest.raises(ValueError, match="of another model"):
        inference.posterior_curves(sg.GBTMRegressor(2, outcome="y", random_state=0).fit(X), trace)
    scaled = clone(model).set_params(class_specific=["factor_scale"]).fit(X)
    with pytest.raises(ValueError, match="factor_scale"):
        inference.sample_posterior(scaled, X, {"var(linear)": stats.expon()})
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(ImportError, match="bayes extra"):
        inference.sample_posterior(model, X)


def test_the_chains_pair_the_classes_of_groups_as_the_fit_does():
    X = cohort(200, levels=(0, 8)).assign(sex=np.arange(200) % 4 < 2)
    model = sg.LGMMClassifier(2, outcome="y", group="sex", membership_covariates=["x"], random_state=0).fit(X)
    trace = inference.sample_posterior(model, X)
    chances = inference.posterior_classes(model, trace, X, n_draws=40)
    assert_allclose(chances, model.predict_proba(X), atol=0.1)


def test_a_trace_is_refused_once_the_classes_have_been_reordered():
    model, _, trace = large()
    curves = inference.posterior_curves(model.name_classes(["low", "high"]), trace, n_draws=10)["estimate"]
    assert curves["low"].max() < curves["high"].min()
    with pytest.raises(ValueError, match="another order"):
        inference.posterior_curves(model.name_classes(["low", "high"], order=["high", "low"]), trace)


@short
def test_a_weak_prior_on_the_slopes_sd_is_weak_wherever_time_zero_lies():
    X, found = cohort(100, levels=(0,)), []
    for first in (0, 70, 2010):
        model = sg.LatentGrowthCurve(outcome="y", times=first + TIMES, random_state=0).fit(X)
        trace = inference.sample_posterior(model, X, {"sd(linear)": stats.halfnorm(scale=1)}, log_likelihood=False)
        found.append(np.quantile(drawn(trace, "var(linear)"), LEVELS))
    assert_allclose(found[1:], [found[0]] * 2, atol=0.01)
    assert found[0][0] < model.parameters().at["var(linear)", "estimate"] < found[0][-1]


def test_a_trace_is_refused_by_a_model_of_other_data_or_times():
    model, X, trace = large()
    for other in (clone(model).fit(X**3), clone(model).set_params(times=2 * TIMES).fit(X)):
        with pytest.raises(ValueError, match="of a model with other data, times"):
            inference.posterior_curves(other, trace)


@short
@pytest.mark.parametrize(
    ("level", "words"), [(4, "classes 0 and 1 hold other subjects"), (-40, "no subject is in class 0")]
)
def test_a_class_that_a_prior_moves_away_is_reported(level, words):
    X = cohort(100)
    model = sg.LGMMClassifier(2, outcome="y", random_state=0).fit(X)
    trace = inference.sample_posterior(model, X, {"intercept[0]": stats.norm(level, 0.05)}, chains=1, draws=200)
    assert words in trace.posterior.attrs["cautions"]
