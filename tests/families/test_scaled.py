"""Student's t and the skew t against scipy, numerical integration, finite differences and simulation."""

from itertools import pairwise

import catalogue
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import class_moments, differences, messy_cohort
from scipy import integrate, special, stats

import skgrowth as sg
from skgrowth import basis, inference
from skgrowth._kernels.likelihood import processor_runs
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
FAMILIES = ["student_t", "skew_t"]
TIMES = np.arange(6.0)


def half_t_mean(df):
    return np.sqrt(df / np.pi) * np.exp(special.gammaln((df - 1) / 2) - special.gammaln(df / 2))


def log_density(y, mean, scale, delta, df):
    """Azzalini and Capitanio's form, around a mean."""
    errors, omega = y - mean + half_t_mean(df) * delta, scale + np.outer(delta, delta)
    pull, m = np.linalg.solve(omega, delta), df + len(y)
    x = pull @ errors * np.sqrt(m / (df + errors @ np.linalg.solve(omega, errors)) / (1 - pull @ delta))
    return np.log(2) + stats.multivariate_t.logpdf(errors, shape=omega, df=df) + stats.t.logcdf(x, m)


def subjects(n, skew, df=6.0, seed=0):
    rng = np.random.default_rng(seed)
    scales = np.sqrt(df / rng.chisquare(df, (n, 1)))
    lean = np.abs(rng.normal(size=(n, 1))) * scales - half_t_mean(df)
    normal = rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 1)) * TIMES + 0.8 * rng.normal(size=(n, 6))
    return 10 + 0.5 * TIMES + skew * (1 - 0.1 * TIMES) * lean + normal * scales


def test_the_oracle_is_the_integral_over_the_scale_and_the_lean():
    y, mean, delta, df = np.array([1.0, -2.0]), np.array([0.3, 0.1]), np.array([1.5, -0.4]), 3.5
    scale = np.array([[1.0, 0.4], [0.4, 2.0]])

    def integrand(z, w):
        errors = (y - mean - delta * (z / np.sqrt(w) - half_t_mean(df))) * np.sqrt(w)
        normal = np.exp(-errors @ np.linalg.solve(scale, errors) / 2) * w / (2 * np.pi * np.linalg.det(scale) ** 0.5)
        gamma = (df / 2) ** (df / 2) * w ** (df / 2 - 1) * np.exp(-w * df / 2) / special.gamma(df / 2)
        return normal * gamma * np.exp(-(z**2) / 2) * np.sqrt(2 / np.pi)

    total = integrate.dblquad(integrand, 0, 30, 0, 10, epsabs=1e-11)[0]
    assert_allclose(np.log(total), log_density(y, mean, scale, delta, df), atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("df", [2.1, 4, 45, 10_000])
def test_the_named_estimates_give_scipys_density(family, df):
    X = messy_cohort()
    X.loc[0, "y_2"] += 40
    covariates = {"growth_covariates": ["x"], "time_varying": {"v": "v"}, "time_columns": "t", "missing_values": []}
    model = sg.LGMMClassifier(1, outcome="y", family=family, fixed={"df": df}, **covariates).fit(X)
    estimates, expected = dict(model.parameters()["estimate"]), []
    skews = [estimates.get(f"skew({name})", 0) for name in ("intercept", "linear")]
    for _, row in X.iterrows():
        y = row.filter(regex="^y_").to_numpy(float)
        seen, (mean, scale, columns, *_) = ~np.isnan(y), class_moments(model, estimates, row, 0)
        expected.append(log_density(y[seen], mean[seen], scale[np.ix_(seen, seen)], columns[seen] @ skews, df))
    assert_allclose(model.score_samples(X), expected, atol=1e-8)


STRUCTURES = {
    "no random effects": {"random_effects": []},
    "by wave and class": {"wave_specific": ["residual_variances"], "class_specific": ["df", "factor_scale"]},
    "dense serial": {"residual_correlation": "ar1"},
    "filtered serial": {"residual_correlation": "ou", "time_columns": "t", "class_specific": ["serial_variances"]},
    "shape": {"basis": basis.Exponential(), "time_columns": "t"},
    "groups": {"group": "arm", "group_specific": ["df"]},
    "dense groups": {"group": "arm", "group_specific": ["df"], "residual_correlation": "ar1"},
    "two outcomes": {"outcome": {"y": "y", "z": "z"}, "random_effects": ["intercept"]},
    "paths": {"growth_covariates": ["x"], "mediators": ["m"], "distal_outcomes": ["d"], "time_columns": "t"},
    "lags": {"lagged": "own", "random_effects": ["intercept"]},
}


def somewhere(family, structure):
    """A fit, moved off its maximum and its boundaries."""
    X = catalogue.cohort()
    settings = {"outcome": "y", "family": family, "n_init": 1, "max_iter": 3, "random_state": 0}
    fit = sg.LGMMClassifier(**settings | STRUCTURES[structure]).fit(X).fit_results_
    point = fit.parameterization.unconstrained(fit.mixture.internal[None])[0]
    point += np.random.default_rng(0).uniform(0.05, 0.2, point.shape)
    return FittedMixture(fit.parameterization, fit.parameterization.internal(point)), fit.read(X)[1]


def scale_moments(mixture, panel):
    """For each class and subject, in standard units: the mean, the scale matrix, delta and df."""
    parts, cells, scale = mixture.parts(panel), mixture.cells(panel), mixture.model.scale
    shape = len(mixture.internal), *panel.y.shape
    delta = (parts.loadings @ scale.skews(cells)[..., None])[..., 0] if scale.skewed else 0.0
    matrices = np.broadcast_to(parts.covariance(), (*shape, shape[-1]))
    df = np.broadcast_to(1 / scale.tail(cells), shape[:2])
    return np.broadcast_to(parts.mean(), shape), matrices, np.broadcast_to(delta, shape), df


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.IdentificationWarning")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_kernel_gives_the_density_and_its_gradient(family, structure):
    mixture, panel = somewhere(family, structure)
    means, scales, deltas, df = scale_moments(mixture, panel)
    y, joint = mixture.model.scaling.standardised(panel.y), np.log(mixture.priors(panel.membership))
    for i, k in np.ndindex(joint.shape):
        seen = panel.observed[i]
        own = means[k, i, seen], scales[k, i][np.ix_(seen, seen)], deltas[k, i, seen], df[k, i]
        joint[i, k] += log_density(y[i, seen], *own) - np.log(mixture.model.scaling.units[seen]).sum()
    for instruction_set in processor_runs():
        packed = PackedPanel(mixture.model, panel, instruction_set)
        assert_allclose(packed.evaluate(mixture.internal)[0], special.logsumexp(joint, axis=1), atol=1e-8)
        likelihood = packed.likelihood(2)
        expected = differences(lambda internal, of=likelihood: of.evaluate(internal)[0], mixture.internal, 1e-7)
        assert_allclose(likelihood.evaluate(mixture.internal)[1].ravel(), expected, atol=1e-6, rtol=1e-5)
    assert_allclose(mixture.scores(panel).mean(axis=0), expected, atol=1e-6, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.IdentificationWarning")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("structure", ["no random effects", "filtered serial", "dense groups", "lags"])
def test_a_forecast_has_the_mean_and_variance_of_the_conditional_density(family, structure):
    mixture, panel = somewhere(family, structure)
    panel = panel.take(np.flatnonzero(panel.observed.all(axis=1))[:2])
    panel = panel.with_grids(y=np.where(np.arange(5) < 4, panel.y + np.array([[0], [2]]), np.nan))
    latent, scaling = mixture.forecasts(panel, None, None)[1], mixture.model.scaling
    grid = np.sinh(np.linspace(-6, 6, 241))
    for i, k in np.ndindex(2, 2):
        own, y = [each[k, i] for each in scale_moments(mixture, panel)], scaling.standardised(panel.y)[i, :4]
        weights = np.exp([log_density(np.r_[y, last], *own) for last in grid]) * np.hypot(1, grid)
        values = scaling.centres[4] + scaling.units[4] * grid
        mean = np.average(values, weights=weights)
        assert_allclose(latent.mean[i, k, 4], mean, atol=1e-5)
        assert_allclose(latent.variance[i, k, 4], np.average((values - mean) ** 2, weights=weights), rtol=1e-4)


@pytest.mark.parametrize(("family", "skew"), [("student_t", 0), ("skew_t", 2), ("skew_t", -2)])
def test_known_parameters_are_recovered_and_the_moments_are_true_ones(family, skew):
    Y = subjects(8000, skew)
    model = sg.LatentGrowthCurve(times=TIMES, family=family, missing_values=[], random_state=0).fit(Y)
    truth = {"intercept": 10, "linear": 0.5, "var(intercept)": 1, "var(linear)": 0.09, "var(residual)": 0.64, "df": 6}
    truth |= {"skew(intercept)": skew, "skew(linear)": -0.1 * skew} if skew else {}
    table = model.parameters().loc[list(truth)]
    assert (np.abs(table["estimate"] - pd.Series(truth)) < 3.5 * table["std_error"]).all()
    drawn = model.sample(200_000, random_state=0)[0]
    assert_allclose(model.means_[0], drawn.mean(axis=0), atol=0.03)
    assert_allclose(model.covariances_[0], np.cov(drawn.T), rtol=0.04, atol=0.03)
    assert_allclose(stats.skew(drawn), stats.skew(subjects(200_000, skew)), atol=0.2)
    assert_allclose(inference.residual_summary(model, Y)["standardised_sd"], 1, atol=0.05)
    assert_allclose((inference.subject_influence(model, Y)["p_value"] < 0.05).mean(), 0.05, atol=0.01)
    ahead = inference.forecast(model, np.where(TIMES < 2, Y, np.nan), errors=None).xs(5.0, level="time")
    assert_allclose(((ahead["lower"] < Y[:, 5]) & (Y[:, 5] < ahead["upper"])).mean(), 0.95, atol=0.008)


def test_normal_data_reach_the_gaussian_likelihood(cohort):
    fits = [sg.LGMMClassifier(3, family=each, random_state=0).fit(cohort) for each in ["gaussian", *FAMILIES]]
    assert np.diff([fit.log_likelihood_ for fit in fits]).min() > -0.02
    assert [fit.n_parameters_ - fits[0].n_parameters_ for fit in fits] == [0, 1, 3]


def test_without_skew_its_tests_keep_their_level_and_df_stays_in_its_range():
    fits = [
        sg.LatentGrowthCurve(family="skew_t", missing_values=[], random_state=0).fit(subjects(400, 0, 20, seed))
        for seed in range(80)
    ]
    skews = pd.concat([fit.parameters().filter(like="skew", axis=0) for fit in fits])
    assert (skews["p_value"] < 0.05).mean() < 0.09
    assert ((skews["lower"] < 0) & (skews["upper"] > 0)).mean() > 0.91
    df = pd.DataFrame([fit.parameters().loc["df"] for fit in fits])
    assert 2.1 <= df["lower"].min() < df["upper"].max() <= 10_000
    assert df["p_value"].isna().all()


def test_skewed_subjects_make_no_classes():
    Y = subjects(800, 3, df=30)
    chosen = {
        family: sg.ClassEnumerator(sg.LGMMClassifier(family=family), 3, n_bootstrap=0, random_state=0).fit(Y)
        for family in ("gaussian", "skew_t")
    }
    assert chosen["gaussian"].n_components_ > 1 == chosen["skew_t"].n_components_


@pytest.mark.parametrize("family", FAMILIES)
def test_it_works_with_events_counts_the_blrt_files_and_the_report(family, tmp_path):
    X, families = catalogue.cohort(), {"y": family, "count": "poisson"}
    model = sg.GBTMRegressor(outcome={"y": "y", "count": "count"}, times=TIMES[:5], family=families)
    model.set_params(event=("end", "died"), dropout=True, n_init=4)
    enumeration = sg.ClassEnumerator(model, 2, n_bootstrap=3, random_state=0).fit(X)
    loaded = sg.load_model(sg.save_model(enumeration, tmp_path / "model.json"))
    assert_allclose(loaded.predict(X), enumeration.predict(X))
    assert "scale matrix" in sg.write_report(loaded, X, tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "student_t", "fixed": {"df": 1}}, "between 2.1 and 10000"),
        ({"outcome": {"y": "y", "z": "z"}, "family": {"y": "student_t"}}, "one scale for all"),
        ({"outcome": {"y": "y", "z": "z"}, "family": "skew_t", "n_components": {"y": 2, "z": 2}}, "drop family"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        sg.LGMMClassifier(**{"outcome": "y"} | settings).fit(catalogue.cohort())


def test_tails_beyond_the_familys_are_pointed_out():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(200, 4)) / np.sqrt(rng.chisquare(1.2, (200, 1)))
    with pytest.warns(sg.exceptions.SolutionWarning, match="df is at its least"):
        sg.LatentGrowthCurve(family="student_t", random_effects=[], missing_values=[]).fit(Y)


def test_the_families_are_nested_and_the_test_of_skew_keeps_its_level_with_light_tails():
    def p_values(Y, families):
        fits = [sg.LatentGrowthCurve(family=each, missing_values=[], random_state=0).fit(Y) for each in families]
        return [inference.likelihood_ratio_test(*pair)["p_value"] for pair in pairwise(fits)]

    assert max(p_values(subjects(400, 2), ["gaussian", *FAMILIES])) < 0.001
    of_normal_data = np.array([p_values(subjects(300, 0, 1e6, seed), ["gaussian", *FAMILIES]) for seed in range(400)])
    of_tails, of_skew = (of_normal_data < 0.05).mean(axis=0)
    assert of_tails < 0.07
    assert 0.02 < of_skew < 0.075
