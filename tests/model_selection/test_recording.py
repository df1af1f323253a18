"""The probability of the recorded values, against scipy's integrals and the rule that probabilities sum to 1."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import skgrowth as sg
from skgrowth.families import CensoredNormal, LatentProcess
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._scale import Scale

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore:.*values at a bound"),
]


def latent(n=300, n_waves=3):
    rng = np.random.default_rng(0)
    return 2.5 * (rng.uniform(size=(n, 1)) < 0.4) + rng.standard_t(5, (n, 1)) * 0.6 + rng.normal(size=(n, n_waves))


def recorded_log_likelihood(model, training, X):
    fit = model.fit_results_
    panel = fit.read(X)[1]
    values, posteriors = fit.mixture.evaluate(panel)
    return values.sum() + Recording.of(fit.model, fit.read(training)[1]).gain(fit.mixture, panel, posteriors)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"residual_correlation": "ar1", "class_specific": ["residual_variances"]},
        {"family": "student_t", "fixed": {"df": 4}},
        {"family": "skew_t"},
        {"family": LatentProcess(knots=3)},
        {"family": CensoredNormal(0, 3)},
        {"family": LatentProcess(knots=3, floor=0)},
        {"family": "ordinal"},
    ],
    ids=str,
)
def test_the_probabilities_of_all_patterns_sum_to_one(settings):
    Y = (0.7 * latent() + 0.8).round().clip(0, 3)
    model = sg.LGMMClassifier(1, random_effects=["intercept"], random_state=0, **settings).fit(Y)
    copies = [np.tile(pattern, (30, 1)) for pattern in product(range(4), repeat=3)]
    chances = np.exp([recorded_log_likelihood(model, Y, each) / 30 for each in copies])
    assert_allclose(chances.sum(), 1, atol=0.01)


def test_a_mixture_on_whole_numbers_with_gaps_has_scipys_probability():
    Y = (2 * latent(120)).round().clip(0)
    Y[::3, 1] = np.nan
    model = sg.LGMMClassifier(2, random_effects=["intercept"], random_state=0).fit(Y)
    total = 0.0
    for y in Y:
        seen = ~np.isnan(y)
        high, low = y[seen] + 0.5, np.where(y[seen] == 0, -np.inf, y[seen] - 0.5)
        moments = zip(model.means_[:, seen], model.covariances_[:, seen][:, :, seen], strict=True)
        chances = [stats.multivariate_normal.cdf(high, *each, lower_limit=low, abseps=1e-7) for each in moments]
        total += np.log(model.weights_ @ chances)
    assert_allclose(recorded_log_likelihood(model, Y, Y), total, atol=0.3)


def test_with_a_floor_alone_a_gaussian_fit_gets_the_censored_likelihood_of_its_estimates():
    Y = latent(n_waves=5).clip(0)
    model = sg.LGMMClassifier(1, random_effects=["intercept"]).fit(Y)
    fixed = dict(model.parameters()["estimate"])
    del fixed["linear"]
    model = sg.LGMMClassifier(1, random_effects=["intercept"], fixed=fixed | {"linear": 0}).fit(Y)
    censored = sg.LGMMClassifier(1, random_effects=["intercept"], family=CensoredNormal(0), fixed=model.fixed).fit(Y)
    assert_allclose(recorded_log_likelihood(model, Y, Y), censored.log_likelihood_, atol=0.5)
    assert recorded_log_likelihood(censored, Y, Y) == pytest.approx(censored.log_likelihood_)


def test_a_long_series_of_t_counts_has_the_probability_of_the_integral_over_its_scale():
    Y = np.random.default_rng(0).negative_binomial(1, 0.5, (100, 30)).astype(float)
    model = sg.GBTMRegressor(1, family="student_t", fixed={"df": 5}).fit(Y)
    precisions = stats.gamma.ppf((np.arange(500) + 0.5) / 500, 2.5, scale=0.4)
    scales = np.sqrt(model.parameters().at["var(residual)", "estimate"] / precisions)
    low, high = ((each - model.means_)[..., None] / scales for each in (np.where(Y, Y - 0.5, -np.inf), Y + 0.5))
    expected = np.log((stats.norm.sf(low) - stats.norm.sf(high)).prod(axis=1).mean(axis=1)).sum()
    assert_allclose(recorded_log_likelihood(model, Y, Y), expected, rtol=0.003)


def test_a_class_that_sits_on_ties_gains_nothing_by_its_density():
    rng = np.random.default_rng(0)
    Y = rng.poisson(np.where(rng.uniform(size=(300, 1)) < 0.5, 0.03, 2), (300, 40)).astype(float)
    tight = sg.GBTMRegressor(2, class_specific=["residual_variances"], random_state=0).fit(Y)
    true = sg.GBTMRegressor(2, family="poisson", random_state=0).fit(Y)
    assert tight.log_likelihood_ > true.log_likelihood_ > recorded_log_likelihood(tight, Y, Y)


@pytest.mark.parametrize(
    ("record", "step", "bounds"),
    [
        (lambda Y: Y, None, (None, None)),
        (lambda Y: Y.round(3), None, (None, None)),
        (lambda Y: Y.clip(0), None, (0, None)),
        (lambda Y: (3 * Y).round(), 1, (None, None)),
        (lambda Y: 5 * (3 * Y).round(), 5, (None, None)),
        (lambda Y: (4 * Y).round().clip(None, 12) / 4, 0.25, (None, 3)),
    ],
)
def test_steps_and_bounds_are_recognised(record, step, bounds):
    values = record(latent().ravel())
    scale = Scale.of(values, np.ones(len(values)))
    assert (scale.floor, scale.ceiling) == bounds
    assert (None if scale.edges is None else np.ptp(scale.edges[0])) == step
    if step:
        assert_allclose(scale.rounded(values + 0.3 * step), values)


def test_counts_that_begin_at_one_have_no_limit_of_detection():
    """Everyone offended in the first year, as that is how they were recruited."""
    rng = np.random.default_rng(0)
    first = np.r_[rng.geometric(0.88, 2000), 6, 7, 8, 9, 12]
    waves = [(each * 1.0, np.ones(len(each))) for each in (first, rng.geometric(0.3, 2000) - 1)]
    scale = Scale.of(*map(np.concatenate, zip(*waves, strict=True))).with_limits_of(waves)
    assert scale.floor == 0


def test_a_skewed_baseline_with_no_residual_has_the_mean_density_of_its_cell():
    rng, times = np.random.default_rng(0), np.arange(4)
    Y = 20 + 4 * rng.normal(size=(3000, 1)) + 3 * rng.normal(size=(3000, 4))
    Y = (Y[Y[:, 0] > 23.5][:200] - times).round()
    settings = {"family": "skew_t", "degree": 2, "wave_specific": ["residual_variances"]}
    model = sg.LGMMClassifier(1, random_state=0, **settings).fit(Y)
    assert model.parameters().at["var(residual@x0)", "estimate"] < 0.01
    within = Y + rng.uniform(-0.5, 0.5, (1000, *Y.shape))
    expected = np.log(np.exp(model.score_samples(within.reshape(-1, 4))).reshape(1000, -1).mean(axis=0)).sum()
    assert_allclose(recorded_log_likelihood(model, Y, Y), expected, atol=3)
