"""Every family's E-step, in every build, against scipy, brute-force integration and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from family_oracle import log_joint
from family_studies import FAMILIES, TWO_OUTCOMES, dual_study, estimator, study, wide, with_dropout, with_event
from numpy.testing import assert_allclose
from oracle import differences
from scipy.special import logsumexp, softmax

import skgrowth as sg
from skgrowth import families
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._kernels import instruction_sets
from skgrowth._model.components.event import Event
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.quadrature import COARSE, LAPLACE, USUAL
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization

LINKS = [name for name, (family, *_) in FAMILIES.items() if family.normal_given_link]
INTEGRATED = [name for name in FAMILIES if name not in ("gaussian", *LINKS)]
COVARIATES = {"growth_covariates": ["x"], "membership_covariates": ["x"], "time_varying": {"n": "n"}}
PSI = {"var(intercept)": 0.5, "var(linear)": 0.02, "cov(intercept,linear)": -0.03}


def setting(name, n=61, random_effects=(), **options):
    """An estimator and its data, with individual times, an empty subject and one of a single visit."""
    X = study(name, n)[0]
    X = X.join(wide(t=np.arange(6) + np.random.default_rng(0).uniform(-0.3, 0.3, (n, 6))))
    X.loc[3, X.columns.str.startswith("y_")] = np.nan
    X.loc[4, X.columns.str.match("y_[1-9]")] = np.nan
    options["missing_values"] = []
    if name not in INTEGRATED:
        options.pop("n_nodes", None)
    if name == "spline_link":
        options["family"] = families.LatentProcess(knots=[0, 0.8, 1.5, 8])
    if name == "censored_link":
        options["family"] = families.LatentProcess(knots=[0, 1, 1.5, 2.2], floor=0, ceiling=2.2)
    return estimator(name, random_effects, **options), X


def check(model, X, values=None, *, tolerance=1e-9, gradient=True, step=0.25):
    """At random parameters but for `values`: each subject's density and posteriors, the fit's total, and the scores."""
    rng = np.random.default_rng(1)
    training = Training.read(model_settings(model), X, None, None)
    design, inner = training.model, Parameterization(training.model, training.specification)
    estimates = dict(
        zip(inner.labels, inner.estimates(inner.internal(rng.uniform(0.3, 0.9, inner.tape.n_inputs))), strict=True)
    )
    assert set(values or {}) <= set(estimates)
    estimates |= values or {}
    internal, panel = inner.from_estimates(estimates), replace(training.rows, weights=rng.uniform(0.5, 2, len(X)))
    mixture = FittedMixture(inner, internal)
    events = design.find(Event)
    joint = log_joint(model, X, estimates, step=step, reference=events and events[0].reference)
    expected, constant = logsumexp(joint, axis=1), design.plan.log_constant(panel)
    close = {"rtol": min(tolerance, 1e-9), "atol": tolerance}
    assert_allclose(mixture.evaluate(panel)[0], expected, **close)
    slopes = None
    for instruction_set in instruction_sets():
        found, posteriors = PackedPanel(design, panel, instruction_set, by_subject=True).evaluate(internal)
        assert_allclose(found, expected, **close)
        assert_allclose(posteriors, softmax(joint, axis=1), atol=tolerance)
        evaluate = PackedPanel(design, panel, instruction_set).likelihood(len(internal)).evaluate
        assert_allclose(evaluate(internal)[0], np.average(expected - constant, weights=panel.weights), **close)
        if gradient:
            slopes = differences(lambda at, f=evaluate: f(at)[0], internal) if slopes is None else slopes
            assert_allclose(evaluate(internal)[1].ravel(), slopes, rtol=1e-6, atol=1e-6)
    if gradient:
        assert_allclose(np.average(mixture.scores(panel), 0, panel.weights), slopes, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {**COVARIATES, "time_columns": "t", "degree": 2}, {"group": "g"}], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_density_and_gradient(name, options):
    check(*setting(name, **options))


@pytest.mark.parametrize("name", ["bernoulli", "binomial", "exposure", "zip", "negative_binomial", "ordinal", "zinb"])
def test_a_fit_that_computes_each_distinct_observation_once(name):
    model, X = setting(name, 700, growth_covariates=["x"])
    check(model, X.assign(x=X["g"]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zip", {"class_specific": ["zero_inflation"]}),
        ("negative_binomial", {"class_specific": ["dispersion"]}),
        ("zinb", {"class_specific": ["dispersion", "zero_inflation"]}),
        ("ordinal_probit", {"class_specific": ["thresholds"]}),
        ("exposure", {"family": families.ZeroInflatedNegativeBinomial("n")}),
        ("beta", {"group": "g", "group_specific": ["dispersion"]}),
        ("ordinal", {"class_specific": ["thresholds"]}),
        ("censored", {"class_specific": ["residual_variances"], "wave_specific": ["residual_variances"]}),
        ("censored", {"family": families.CensoredNormal(floor=-1)}),
        ("censored", {"family": families.CensoredNormal(ceiling=2)}),
        ("exposure", {"family": families.NegativeBinomial("n")}),
        ("exposure", {"family": families.ZeroInflatedPoisson("n")}),
    ],
    ids=str,
)
def test_variants(name, options):
    check(*setting(name, **options))


@pytest.mark.parametrize("level", [-60.0, -25.0, 25.0, 60.0])
@pytest.mark.parametrize("name", INTEGRATED)
def test_far_into_the_tails(name, level):
    check(*setting(name, n_components=1), {"intercept": level}, gradient=False)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("negative_binomial", {"dispersion": 300.0}),
        ("negative_binomial", {"dispersion": 1e-3}),
        ("zinb", {"dispersion": 300.0, "zero_inflation": -50.0}),
        ("zinb", {"dispersion": 1e-3, "zero_inflation": 50.0}),
        ("ordinal_probit", {"threshold2": 1e-5, "threshold3": 40.0}),
        ("beta", {"dispersion": 1e-4}),
        ("beta", {"dispersion": 200.0}),
        ("censored", {"var(residual)": 1e-4}),
        ("zip", {"zero_inflation": -50.0}),
        ("zip", {"zero_inflation": 50.0}),
        ("beta_link", {"link_a": 0.05, "link_b": 5.0}),
        ("beta_link", {"link_a": 12.0, "link_b": 12.0}),
    ],
    ids=str,
)
def test_extreme_shapes(name, values):
    check(*setting(name), values, gradient=False, tolerance=1e-7)


@pytest.mark.parametrize("name", ["negative_binomial", "zinb"])
def test_counts_stay_improbable_where_their_rate_overflows(name):
    model, X = setting(name, n_components=1)
    training = Training.read(model_settings(model), X, None, None)
    inner = Parameterization(training.model, training.specification)
    internal = inner.from_estimates(dict.fromkeys(inner.labels, 0.5) | {"intercept": 2000.0, "dispersion": 30.0})
    assert FittedMixture(inner, internal).evaluate(training.merged)[0].max() < 0


def test_large_counts_and_long_series():
    rng = np.random.default_rng(0)
    X = wide(y=rng.negative_binomial(3, 1e-4, (9, 6)), x=rng.normal(size=9))
    for family in ("poisson", "negative_binomial"):
        check(estimator("poisson", family=family), X, gradient=False, tolerance=1e-7)
    X = wide(y=rng.integers(3, size=(5, 1500)), x=rng.normal(size=5))
    for family in ("ordinal", "zip", families.Ordinal("probit")):
        check(estimator("poisson", family=family, time_columns="t"), X.join(wide(t=rng.uniform(size=(5, 1500)))))


@pytest.mark.parametrize("name", FAMILIES)
def test_one_random_effect(name):
    model, X = setting(name, 21, ["intercept"], n_nodes=61, growth_covariates=["x"], time_columns="t")
    check(model, X, {"var(intercept)": 0.5}, tolerance=1e-7, step=0.04)


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "zip", "ordinal", "censored", "spline_link"])
def test_two_random_effects(name):
    check(*setting(name, 11, ["intercept", "linear"], n_nodes=41), PSI, tolerance=1e-6, step=0.15)


@pytest.mark.parametrize("level", [LAPLACE, COARSE, USUAL])
@pytest.mark.parametrize("n_effects", [1, 2, 3])
@pytest.mark.parametrize("name", INTEGRATED)
def test_the_gradient_is_that_of_the_rule_however_few_its_nodes(name, n_effects, level):
    effects = ["intercept", "linear", "quadratic"][:n_effects]
    model, X = setting(name, 21, effects, degree=2, growth_covariates=["x"])
    training = Training.read(model_settings(model), X, None, None)
    inner = Parameterization(training.model, training.specification)
    internal = inner.internal(np.random.default_rng(1).uniform(0.2, 0.5, inner.tape.n_inputs))
    for instruction_set in instruction_sets():
        packed = PackedPanel(training.model, training.merged, instruction_set).at_level(level)
        expected = differences(lambda at, each=packed: each.likelihood(2).evaluate(at)[0], internal)
        assert_allclose(packed.likelihood(2).evaluate(internal)[1].ravel(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("level", [LAPLACE, USUAL])
@pytest.mark.parametrize("name", INTEGRATED)
def test_starting_from_the_last_modes_leads_to_the_same_value(name, level):
    model, X = setting(name, 21, ["intercept", "linear"])
    training = Training.read(model_settings(model), X, None, None)
    inner, rng = Parameterization(training.model, training.specification), np.random.default_rng(1)
    here, elsewhere = (inner.internal(rng.uniform(0.2, 0.6, inner.tape.n_inputs)) for _ in range(2))
    cold, warm = (training.packed.at_level(level).likelihood(2) for _ in range(2))
    values = [warm.evaluate(at)[0] for at in (elsewhere, here, here, here)]
    expected = cold.evaluate(here)[0]
    assert values[1] == pytest.approx(expected, abs=2e-3)
    assert values[3] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("psi", [(0.5, 0.02, -0.1), (0.0, 0.02, 0.0), (0.5, 0.0, 0.0), (0.0, 0.0, 0.0)], ids=str)
@pytest.mark.parametrize("name", ["poisson", "ordinal"])
def test_a_singular_covariance(name, psi):
    model, X = setting(name, 21, ["intercept", "linear"], n_nodes=41)
    check(model, X, dict(zip(PSI, psi, strict=True)), tolerance=1e-7, step=0.04, gradient=False)


@pytest.mark.parametrize(("name", "spread"), [("bernoulli", 4.0), ("poisson", 1.0), ("zip", 1.0), ("censored", 3.0)])
def test_the_default_quadrature_is_good_to_a_hundredth(name, spread):
    X = study(name, 300, spread=spread)[0]
    model = estimator(name, ["intercept"], 1).fit(X)
    assert model.log_likelihood_ == pytest.approx(log_joint(model, X, step=0.02).sum(), abs=0.01)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum(), abs=1e-6)


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("baseline", ["weibull", [1, 2.5]], ids=str)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gaussian", {}),
        ("poisson", {"proportional_hazards": True, "membership_covariates": ["x"]}),
        ("gaussian", {"group": "g", "group_specific": ["event_effects"], "class_specific": ["event_effects"]}),
    ],
    ids=str,
)
def test_an_event(name, options, baseline, delayed):
    columns = ("time", "died", "entry")[: 2 + delayed]
    model, X = setting(name, event=columns, event_covariates=["x"], baseline_hazard=baseline, **options)
    X = with_event(X, np.arange(len(X)) % 2, delayed=delayed).reset_index(drop=True)
    X.loc[5, ["time", "died", "entry"]] = np.nan
    X.loc[6, ["time", "died", "entry"]] = 2.5, 1, 1 * delayed  # exactly at the cuts
    check(model, X)


@pytest.mark.parametrize("options", [{}, {"group": "g", "class_specific": ["dropout_effects"]}], ids=str)
@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_dropout(name, options):
    X = with_dropout(*study(name, 61, gaps=0))
    X.loc[::5, "y_0"] = X.loc[::7, "y_2"] = np.nan
    check(estimator(name, dropout=True, **options), X)
    X = with_event(X, np.arange(len(X)) % 2)
    X.loc[[1, 2], ["time", "died"]] = [[2.0, 1], [1.0, 0]]  # exactly at a wave
    check(estimator(name, dropout=True, event=("time", "died"), **options), X)


@pytest.mark.parametrize("n_components", [3, {"y": 2, "z": 3}], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"membership_covariates": ["x"], "growth_covariates": ["x"], "degree": {"y": 2, "z": 1}},
        {"group": "g"},
        {"family": {"y": families.LatentProcess("beta"), "z": "negative_binomial"}},
        {"family": "gaussian"},
    ],
    ids=str,
)
def test_several_outcomes(n_components, options):
    check(sg.GBTMRegressor(n_components, **TWO_OUTCOMES | options), dual_study(41)[0])


@pytest.mark.parametrize("n_components", [2, {"y": 2, "z": 2}], ids=str)
def test_several_outcomes_with_random_effects(n_components):
    model = sg.LGMMClassifier(n_components, **TWO_OUTCOMES, random_effects=["intercept"], n_nodes=61)
    check(model, dual_study(21)[0], {"var(y.intercept)": 0.7, "var(z.intercept)": 0.3}, tolerance=1e-7, step=0.04)
