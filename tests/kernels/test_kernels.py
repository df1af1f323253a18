"""Every build of the E-step against scipy, and every derivative against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import differences, messy_cohort
from scipy.linalg import block_diag
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal

import skgrowth as sg
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._kernels import instruction_sets
from skgrowth._model.design_matrix import columns_at_waves
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.parameters.parameterization import Parameterization

FACTORS = ["intercept", "linear", "quadratic", "cubic", "quartic"]
BY_WAVE = {"wave_specific": ["residual_variances"]}
COVARIATES = {"growth_covariates": ["x", "z"], "membership_covariates": ["z", "x"], "time_varying": {"v": "v"}}

# Every specialised shape and the general one, with reduced rows and rows by wave, on shared and individual times.
SHAPES = [
    {"degree": degree, "random_effects": FACTORS[:q], **rows, **times}
    for degree, q in [
        (0, 0),
        (0, 1),
        (1, 0),
        (1, 1),
        (1, 2),
        (2, 0),
        (2, 1),
        (2, 2),
        (2, 3),
        (3, 0),
        (3, 2),
        (4, 0),
        (4, 5),
    ]
    for rows, times in [({}, {}), (BY_WAVE, {"time_columns": "t"}), ({}, {"time_columns": "t"}), (BY_WAVE, {})]
] + [
    COVARIATES,
    {**COVARIATES, **BY_WAVE, "time_columns": "t"},
    {**COVARIATES, "wave_specific": ["time_varying_effects"]},
]


def setting(options, n=21, n_waves=6, n_classes=3):
    """A model, a weighted panel with an empty subject and some known classes, and random internal parameters."""
    rng = np.random.default_rng(1)
    X = messy_cohort(n, n_waves)
    X.loc[3, X.columns.str.startswith("y_")] = np.nan
    X.loc[4, X.columns.str.match("y_[1-9]")] = np.nan
    parameters = model_settings(sg.LGMMClassifier(n_classes, outcome="y", **options))
    training = Training.read(parameters, X, None, None)
    model = training.model
    known = np.where(rng.uniform(size=n) < 0.2, rng.integers(n_classes, size=n), -1)
    panel = replace(training.rows, weights=rng.uniform(0.5, 2, n), known=known)
    internal = rng.normal(0, 0.4, (n_classes, model.layout.size))
    roots = rng.normal(0, 0.3, (n_classes, model.layout.n_random, model.layout.n_random))
    internal[:, model.layout.psi] = (roots @ roots.swapaxes(1, 2))[(..., *model.layout.triangle)]
    internal[:, model.layout.residuals] = rng.uniform(0.1, 0.6, internal[:, model.layout.residuals].shape)
    internal[-1, model.layout.psi.start :] = internal[0, model.layout.psi.start :]  # two classes share a factorisation
    return model, panel, internal


def moments(model, panel, row, i):
    X = np.broadcast_to(columns_at_waves(model, panel.times, panel.varying), (*panel.y.shape, model.layout.n_columns))[
        i
    ]
    seen, Z = panel.observed[i], X[:, : model.layout.n_random]
    mean = X @ (model.scaling.growth.with_constant(panel.growth)[i] @ model.layout.coefficients(row))
    covariance = Z @ model.layout.psi_matrices(row) @ Z.T + row[model.layout.residuals] * np.eye(len(X))
    return mean[seen], covariance[np.ix_(seen, seen)]


def log_joint(model, panel, internal):
    joint = log_softmax(
        model.scaling.membership.with_constant(panel.membership) @ internal[:, model.layout.logits].T, axis=1
    )
    for i in np.flatnonzero(panel.n_visits):
        y = model.scaling.standardised(panel.y[i])[panel.observed[i]]
        for k, row in enumerate(internal):
            joint[i, k] += (
                multivariate_normal.logpdf(y, *moments(model, panel, row, i)) + len(y) * np.log(2 * np.pi) / 2
            )
    excluded = (panel.known[:, None] >= 0) & (panel.known[:, None] != np.arange(len(internal)))
    return np.where(excluded, -np.inf, joint)


def assert_matches_scipy(model, panel, internal):
    joint = log_joint(model, panel, internal)
    for instruction_set in instruction_sets():
        likelihood = PackedPanel(model, panel, instruction_set).likelihood(len(internal))
        values, posteriors, _ = likelihood.by_subject(internal)
        assert_allclose(values, logsumexp(joint, axis=1), rtol=1e-11, atol=1e-11)
        assert_allclose(posteriors, softmax(joint, axis=1), atol=1e-11)
        assert_allclose(likelihood.evaluate(internal)[0], np.average(values, weights=panel.weights), rtol=1e-12)


def test_avx2_is_found_wherever_numpy_finds_it():
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    assert ("avx2" in instruction_sets()) == bool(found & {"AVX2", "X86_V3"})


def test_a_portable_build_always_exists():
    assert "portable" in instruction_sets()


@pytest.mark.parametrize("options", SHAPES, ids=str)
def test_density_and_gradient(options):
    model, panel, internal = setting(options)
    assert_matches_scipy(model, panel, internal)
    for instruction_set in instruction_sets():
        evaluate = PackedPanel(model, panel, instruction_set).likelihood(3).evaluate
        expected = differences(lambda point, evaluate=evaluate: evaluate(point)[0], internal)
        assert_allclose(evaluate(internal)[1].ravel(), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("options", [each for each in SHAPES if set(each) == {"degree", "random_effects"}], ids=str)
def test_pooling_blocks_that_share_a_design_changes_nothing(options):
    model, panel, internal = setting(options, n=400)
    complete = np.flatnonzero(panel.observed.all(axis=1))
    panel = panel.take(np.r_[np.resize(complete, 150), 0:30])
    assert_matches_scipy(model, panel, internal)
    for instruction_set in instruction_sets():
        pooled, apart = (PackedPanel(model, panel, instruction_set, each).likelihood(3) for each in (False, True))
        assert_allclose(pooled.evaluate(internal)[1], apart.evaluate(internal)[1], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("options", [{}, BY_WAVE, {**COVARIATES, "time_columns": "t"}], ids=str)
@pytest.mark.parametrize(("n", "n_waves"), [(330, 3), (9, 40), (9, 2)])
def test_many_chunks_many_waves_and_few_waves(options, n, n_waves):
    model, panel, internal = setting(options, n, n_waves)
    assert_matches_scipy(model, panel, internal)
    by_pattern = panel.merged()  # now neighbouring blocks share their factorisations
    assert_matches_scipy(model, by_pattern, internal)
    for instruction_set in instruction_sets():
        evaluate = PackedPanel(model, by_pattern, instruction_set).likelihood(3).evaluate
        expected = differences(lambda point, evaluate=evaluate: evaluate(point)[0], internal)
        assert_allclose(evaluate(internal)[1].ravel(), expected, rtol=1e-6, atol=1e-7)


def test_exact_on_the_boundary():
    model, panel, internal = setting(BY_WAVE)
    internal[:, model.layout.psi] = np.outer([0.5, -0.2], [0.5, -0.2])[model.layout.triangle]
    internal[:, model.layout.residuals.start + 1] = 0
    assert_matches_scipy(model, panel, internal)


def test_far_into_the_tails():
    model, panel, internal = setting({})
    internal[:, model.layout.curve.start] = [-300, 40, 1000]
    assert_matches_scipy(model, panel, internal)


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize("variance", [-50.0, 0.0, np.nan, np.inf])
def test_inadmissible_variances_give_minus_infinity(instruction_set, variance):
    model, panel, internal = setting({"random_effects": []})
    internal[1, -1] = variance
    assert PackedPanel(model, panel, instruction_set).likelihood(3).evaluate(internal)[0] == -np.inf


@pytest.mark.parametrize("options", [{}, {"degree": 2, **BY_WAVE}, {**COVARIATES, "time_columns": "t"}], ids=str)
def test_information_is_the_expected_complete_data_information(options):
    model, panel, internal = setting(options, n=11)
    weights = panel.weights / panel.weights.sum()
    posteriors = softmax(log_joint(model, panel, internal), axis=1)
    blocks = np.zeros((3, model.layout.size, model.layout.size))
    for i in np.flatnonzero(panel.n_visits):
        for k, row in enumerate(internal):
            precision = np.linalg.inv(moments(model, panel, row, i)[1])
            mean = differences(lambda point, i=i: moments(model, panel, point, i)[0], row)
            spread = precision @ differences(lambda point, i=i: moments(model, panel, point, i)[1], row)
            blocks[k] += (
                weights[i] * posteriors[i, k] * (mean @ precision @ mean.T + np.einsum("aij,bji", spread, spread) / 2)
            )
    expected = block_diag(*blocks)
    for weight, x in zip(weights, model.scaling.membership.with_constant(panel.membership), strict=True):
        prior, padded = softmax(internal[:, model.layout.logits] @ x), np.pad(x, (0, model.layout.size - len(x)))
        expected += weight * np.kron(np.diag(prior) - np.outer(prior, prior), np.outer(padded, padded))
    for instruction_set in instruction_sets():
        found = PackedPanel(model, panel, instruction_set).likelihood(3).evaluate(internal, True)[2]
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


CONSTRAINTS = [
    {},
    {"class_specific": ["factor_variances"]},
    {"class_specific": ["factor_covariances", "residual_variances"], **BY_WAVE},
    {"class_specific": ["factor_variances", "factor_covariances"], "degree": 2},
    {"class_specific": ["factor_covariances"], "degree": 2},
    {"class_specific": ["var(linear)", "linear~x"], "degree": 2, **COVARIATES},
    {"class_specific": ["factor_scale"]},
    {"class_specific": ["factor_scale"], "degree": [0, 1, 2], "random_effects": ["intercept", "linear"]},
    {"fixed": {"var(intercept)": 4.0, "cov(intercept,linear)": 0.1, "linear[1]": 0.0}},
    {"fixed": {"var(linear)[0]": 0.0, "var(residual)": 2.0}},
    {"degree": [0, 1, 2], "random_effects": ["intercept", "linear"], **COVARIATES},
    {"random_effects": ["linear"]},
]


@pytest.mark.parametrize("options", CONSTRAINTS, ids=str)
def test_the_map_from_free_parameters(options):
    """Its Jacobian is right, it meets the constraints, and `free` inverts it."""
    training = Training.read(model_settings(sg.LGMMClassifier(3, outcome="y", **options)), messy_cohort(), None, None)
    model = Parameterization(training.model, training.specification)
    free = np.random.default_rng(0).uniform(0.3, 0.9, model.tape.n_inputs)
    internal, jacobian = model.tape.evaluate(free)
    assert_allclose(jacobian.T, differences(lambda point: model.tape.evaluate(point)[0], free), atol=1e-7)

    internal = internal.reshape(3, -1)
    assert np.linalg.eigvalsh(model.model.layout.psi_matrices(internal)).min() > -1e-12
    rebuilt = np.zeros_like(internal)
    for parameter, value in zip(model.parameters, model.estimates(internal), strict=True):
        rebuilt[list(parameter.classes)] += value * parameter.loading
    assert_allclose(rebuilt[:, model.model.layout.psi.start :], internal[:, model.model.layout.psi.start :], atol=1e-10)
    assert_allclose(model.internal(model.unconstrained(internal[None])[0]), internal, atol=1e-6)
