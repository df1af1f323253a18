"""Every build of the kernels for structured Gaussian models, against scipy and finite differences."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import studies
from numpy.testing import assert_allclose
from oracle import differences
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import skgrowth as sg
from skgrowth import basis
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._kernels import instruction_sets
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.state_space import StateSpaceTerm
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth.basis import Waves


@dataclass(frozen=True, repr=False)
class Cycle(basis.Basis):
    def curve(self, schedule):
        return CycleCurve()


class CycleCurve(basis.Curve):
    names, shapes = ("sine", "cosine"), (basis.Shape("frequency", 1.0, 1.0),)

    def columns(self, times, shape):
        return [np.sin(times * shape[0]), np.cos(times * shape[0])]


BOTH = {"outcome": {"y": "y", "z": "z"}}
COVARIATES = {"growth_covariates": ["x"], "membership_covariates": ["w"], "time_varying": {"v": "v"}}
PSI = ["factor_variances", "factor_covariances"]
MODELS = [
    {"basis": Waves(), "class_specific": PSI},
    {"basis": Waves()},
    {"basis": basis.LatentBasis(), "class_specific": ["shape"], **COVARIATES},
    {"basis": basis.Exponential(), "time_columns": "t", "residual_correlation": "ar1"},
    {"basis": [basis.Piecewise(n_knots=2), basis.NaturalSpline(2)], "time_columns": "t"},
    {"residual_correlation": "ar1", "times": [0, 1, 3, 4, 8], "wave_specific": ["residual_variances"]},
    {"group": "g", "group_specific": [*PSI, "growth_effects"], "class_specific": ["var(linear)"], **COVARIATES},
    {"mediators": ["m"], "distal_outcomes": ["d"], "class_specific": ["regressions"], **COVARIATES},
    {**BOTH, "lagged": "cross", "residual_correlation": "same_wave", "wave_specific": ["lagged_effects"]},
    {**BOTH, "time_columns": {"z": "t"}, "regressions": {"z.linear": ["y.intercept"]}},
    {"basis": Cycle(), "random_effects": ["intercept"]},
    {"residual_correlation": "ou", "lagged": "own"},
    {"residual_correlation": "brownian", "times": [1, 2, 2, 4, 8], "class_specific": ["serial_variances"]},
    {"residual_correlation": "brownian", "time_columns": "t", "allow_improper": True, "degree": 0},
    {"time_columns": "t", "mediators": ["m"], "distal_outcomes": ["d"], "group": "g", **COVARIATES},
    {**BOTH, "time_columns": "t", "degree": {"y": 2, "z": 0}, "wave_specific": ["residual_variances"]},
    {**BOTH, "time_columns": "t", "degree": {"y": 2, "z": 1}, **COVARIATES},
    {"time_columns": "t", "residual_correlation": "ou", "class_specific": ["serial_rates", *PSI], **COVARIATES},
    {"time_columns": "t", "residual_correlation": "brownian", "random_effects": [], "group": "g"},
    {"time_columns": "t", "residual_correlation": "ar1", "wave_specific": ["residual_variances"], "degree": 2},
    {"time_columns": "t", "basis": Cycle(), "random_effects": ["intercept"], "class_specific": ["shape"]},
    {**BOTH, "time_columns": {"z": "t"}, "residual_correlation": "ar1", "distal_outcomes": ["d"]},
    {**BOTH, "time_columns": "t", "residual_correlation": "ou", "basis": {"y": basis.Exponential(), "z": None}},
]


def setting(options, n):
    X, rng = studies.two_outcomes(n), np.random.default_rng(0)
    X = X.assign(**{f"t_{j}": j + rng.uniform(-0.7, 0.7, n) for j in range(5)})  # not always in order
    X.loc[3, X.columns.str.match("[yzmd]")] = np.nan
    training = Training.read({**model_settings(sg.LGMMClassifier(outcome="y")), **options}, X, None, None)
    model = Parameterization(training.model, training.specification)
    free = rng.uniform(0.3, 0.7, model.tape.n_inputs)
    return FittedMixture(model, model.internal(free)), replace(training.rows, weights=rng.uniform(0.5, 2, n))


def moments(mixture, panel, internal):
    parts = FittedMixture(mixture.parameterization, internal).parts(panel)
    shape = (2, *panel.y.shape)
    return np.broadcast_to(parts.mean(), shape), np.broadcast_to(parts.covariance(), (*shape, shape[-1]))


def log_joint(mixture, panel):
    means, covariances = moments(mixture, panel, mixture.internal)
    joint = np.log(mixture.priors(panel.membership))
    for i, (y, seen) in enumerate(zip(mixture.model.scaling.standardised(panel.y), panel.observed, strict=True)):
        for k in range(2 if seen.any() else 0):
            density = multivariate_normal.logpdf(y[seen], means[k, i, seen], covariances[k, i][np.ix_(seen, seen)])
            joint[i, k] += density + seen.sum() * np.log(2 * np.pi) / 2
    return joint


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_density_gradient_and_scores(options):
    mixture, rows = setting(options, 150)
    assert not mixture.model.plan.filtered
    for panel in (rows.take(np.arange(21)), rows.merged()):  # the latter has many chunks, and designs in runs
        joint = log_joint(mixture, panel)
        for instruction_set in instruction_sets():
            likelihood = PackedPanel(mixture.model, panel, instruction_set).likelihood(2)
            values, posteriors, _ = likelihood.by_subject(mixture.internal)
            assert_allclose(values, logsumexp(joint, axis=1), rtol=1e-9, atol=1e-10)
            assert_allclose(posteriors, softmax(joint, axis=1), atol=1e-9)
            gradient = likelihood.evaluate(mixture.internal)[1].ravel()
            assert_allclose(gradient, np.average(mixture.scores(panel), axis=0, weights=panel.weights), atol=1e-9)
            if len(panel) == 21:
                expected = differences(lambda point, each=likelihood: each.evaluate(point)[0], mixture.internal)
                assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_information(options):
    mixture, panel = setting(options, 21)
    drawn = mixture.model.plan.joint_term is StateSpaceTerm  # its information is a mean over simulated outcomes
    row, outcome = mixture.internal[0], slice(mixture.model.layout.logits.stop, None)
    means, spreads = (
        differences(lambda at, j=j: moments(mixture, panel, np.array([at, at]))[j][0], row) for j in (0, 1)
    )
    covariances, expected = moments(mixture, panel, mixture.internal)[1][0], 0.0
    for i in np.flatnonzero(panel.n_visits):
        seen = panel.observed[i]
        precision = np.linalg.inv(covariances[i][np.ix_(seen, seen)])
        mean, spread = means[outcome, i][:, seen], precision @ spreads[outcome, i][:, seen][:, :, seen]
        own = mean @ precision @ mean.T + np.einsum("aij,bji", spread, spread) / 2
        expected = expected + own * panel.weights[i] / panel.weights.sum()
    if drawn:
        panel = panel.take(np.tile(np.arange(len(panel)), 200))
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected))) + 1e-3
    for instruction_set in instruction_sets():
        likelihood = PackedPanel(mixture.model, panel, instruction_set, by_subject=True).likelihood(1)
        found = likelihood.evaluate(row[None], True)[2][outcome, outcome]
        assert_allclose(found / scale, expected / scale, atol=0.08 if drawn else 1e-5)


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_the_map_from_free_parameters_is_inverted(options):
    mixture = setting(options, 40)[0]
    model = mixture.parameterization
    assert_allclose(model.internal(model.unconstrained(mixture.internal[None])[0]), mixture.internal, atol=1e-7)
    estimates = dict(zip(model.labels, model.estimates(mixture.internal), strict=True))
    assert_allclose(model.from_estimates(estimates), mixture.internal, atol=1e-9)


@pytest.mark.parametrize("instruction_set", instruction_sets())
def test_an_indefinite_covariance_gives_minus_infinity(instruction_set):
    mixture, panel = setting(MODELS[0], 21)
    mixture.internal[1, mixture.model.layout.psi.start + 1] = 50
    assert PackedPanel(mixture.model, panel, instruction_set).likelihood(2).evaluate(mixture.internal)[0] == -np.inf


@pytest.mark.parametrize("n_waves", [3, 8, 11])
@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_long_runs_of_one_design(n_waves, family):
    """Each number of rows up to eight has its own compiled version, and a long run is summed before it is solved."""
    rng = np.random.default_rng(0)
    n_visits = np.repeat(np.arange(1, n_waves + 1), rng.integers(200, 400, n_waves))
    Y = np.where(np.arange(n_waves) < n_visits[:, None], rng.normal(size=(len(n_visits), n_waves)), np.nan)
    settings = model_settings(sg.UnstructuredMixture(2, class_specific=["covariances"], family=family))
    training = Training.read(settings, Y, None, None)
    model = Parameterization(training.model, training.specification)
    internal = model.internal(rng.uniform(0.3, 0.7, model.tape.n_inputs))
    for instruction_set in instruction_sets():
        likelihood = PackedPanel(training.model, training.merged, instruction_set).likelihood(2)
        expected = differences(lambda point, each=likelihood: each.evaluate(point)[0], internal)
        assert_allclose(likelihood.evaluate(internal)[1].ravel(), expected, rtol=1e-5, atol=1e-6)
        if family == "gaussian":
            joint = log_joint(FittedMixture(model, internal), training.merged.take(np.arange(0, len(Y), 50)))
            assert_allclose(likelihood.by_subject(internal)[0][::50], logsumexp(joint, axis=1), rtol=1e-9)
