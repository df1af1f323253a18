import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import skgrowth as sg
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._kernels.algebra import triangular_roots
from skgrowth._model.likelihood.quadrature import COARSE
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.runs import begin, resume
from skgrowth._optimize.starts import Starts, one_class_starts
from skgrowth.exceptions import SolutionWarning


@pytest.mark.parametrize("seed", range(5))
def test_default_fits_agree_on_a_hard_maximum(wages, seed):
    """Most starts end at the two-class fit with a class doubled; the best maximum has a class of 2.5%."""
    model = sg.LGMMClassifier(3, outcome="log_wage", random_state=seed).fit(wages)
    assert model.log_likelihood_ == pytest.approx(-2168.217, abs=0.01)
    assert model.n_replications_ == model.starts_["replicates_best"].sum() >= 4
    assert_allclose(model.starts_.query("replicates_best")["log_likelihood"], model.log_likelihood_, atol=0.01)
    assert (np.diff(model.means_.mean(axis=1)) > 0).all()


def test_a_maximum_that_was_not_replicated_gets_a_warning(cohort):
    with pytest.warns(ConvergenceWarning, match="not replicated and may be a local maximum"):
        model = sg.GBTMRegressor(3, n_init=1, random_state=0).fit(cohort)
    assert len(model.starts_) == 1
    assert "not replicated" in str(model)


def test_n_init_starts_all_run_to_the_end(cohort):
    starts = sg.GBTMRegressor(3, n_init=45, random_state=0).fit(cohort).starts_
    assert len(starts) == 45
    assert "screened out" not in set(starts["status"])


@pytest.mark.parametrize("max_iter", [1, 5, 14])
def test_max_iter_is_honoured(wages, max_iter):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = sg.LGMMClassifier(2, outcome="log_wage", max_iter=max_iter, random_state=0).fit(wages)
    assert not model.converged_
    assert model.n_iter_ == model.starts_["n_iter"].max() == max_iter
    assert model.score_samples(wages).sum() == pytest.approx(model.log_likelihood_)


def test_a_failed_start_is_skipped_and_counted(cohort, monkeypatch):
    expected = sg.GBTMRegressor(3, random_state=0).fit(cohort).log_likelihood_
    sampled = Starts.sampled
    monkeypatch.setattr(Starts, "sampled", lambda *arguments: sampled(*arguments) * np.nan)
    model = sg.GBTMRegressor(3, random_state=0).fit(cohort)
    failed = model.starts_["status"] == "failed"
    assert failed.equals(model.starts_["origin"] == "sampled")
    assert f"{failed.sum()} failed" in str(model)
    assert model.log_likelihood_ == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*values at a bound")
def test_an_unbounded_likelihood_never_wins_over_a_proper_solution(cohort):
    cohort.iloc[:30] = 3.0  # a class of these alone has no variance
    model = sg.GBTMRegressor(3, class_specific=["residual_variances"], random_state=0).fit(cohort)
    unbounded = model.starts_.query("status == 'unbounded likelihood'")
    assert unbounded["log_likelihood"].max() > model.log_likelihood_
    assert not model.degenerate_
    assert model.covariances_[:, 0, 0].min() > 1


@pytest.mark.filterwarnings("ignore:.*values at a bound")
def test_a_fit_says_when_only_degenerate_solutions_exist():
    X = np.repeat([[1.0, 2, 3], [5, 4, 3]], 20, axis=0)
    with pytest.warns(SolutionWarning, match="No proper solution with 2 classes .* unbounded"):
        model = sg.GBTMRegressor(2, random_state=0).fit(X)
    assert model.degenerate_
    assert list(model.predict_class(X[[0, -1]])) == [0, 1]


def test_a_duplicate_class_is_degenerate():
    X = np.random.default_rng(0).normal(size=(200, 4))
    X -= 0.9 * X.mean(axis=1, keepdims=True) - 5  # subjects' levels vary less than chance, so no second class helps
    with pytest.warns(SolutionWarning, match="No proper solution"):
        model = sg.GBTMRegressor(2, degree=0, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(sg.GBTMRegressor(1, degree=0).fit(X).log_likelihood_, abs=1e-4)


def test_listed_degrees_keep_their_order(wages):
    model = sg.GBTMRegressor(3, outcome="log_wage", degree=[2, 0, 1], random_state=0).fit(wages)
    assert model.log_likelihood_ == pytest.approx(-2441.966, abs=0.01)
    assert np.ptp(model.means_[1]) < 1e-9


def test_a_climb_ends_early_at_a_known_maximum_and_nowhere_else(wages):
    training = Training.read(model_settings(sg.LGMMClassifier(2, outcome="log_wage")), wages, None, None)
    parameterization = Parameterization(training.model, training.specification)
    context = training.class_path(parameterization, 0).search(parameterization).context
    problem = context.packed, parameterization, context.rules
    starts = context.starts.sampled(16, 2, np.random.default_rng(0))
    runs = begin(*problem, starts, "sampled", np.nan, 3, 0.0)
    full = resume(*problem, runs, 1e-10)
    short = resume(*problem, runs, 1e-10, known=[full.value.max()], margin=1e-6)
    at_best = full.value > full.value.max() - 1e-6
    assert 0 < at_best.sum() < 16
    assert (short.n_iter < full.n_iter)[at_best].all()
    assert_allclose(short.value[at_best], full.value.max(), atol=1e-6)
    assert_array_equal(short.unconstrained[~at_best], full.unconstrained[~at_best])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_triangular_root_gives_back_even_a_singular_matrix(rank):
    roots = np.random.default_rng(0).normal(size=(5, 3, rank))
    lower = triangular_roots(roots)
    assert_array_equal(lower, np.tril(lower))
    assert_allclose(lower @ lower.swapaxes(1, 2), roots @ roots.swapaxes(1, 2), atol=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_climb_ends_at_a_corner_of_the_likelihood():
    rng, t = np.random.default_rng(0), np.arange(6)
    noise, level, knot = rng.normal(0, 0.7, (300, 6)), rng.normal(size=(300, 1)), rng.normal(3, 1.2, (300, 1))
    Y = np.rint(20 + level - 2 * np.maximum(0, t - knot) + noise)
    settings = {"basis": sg.basis.Piecewise(n_knots=1), "random_effects": ["intercept", "knot1"], "max_iter": 300}
    model = sg.LatentGrowthCurve(**settings, random_state=0).fit(Y)
    assert model.starts_["converged"].all()


def test_a_very_fine_rule_is_spent_on_the_leaders_and_gives_their_exact_value(monkeypatch):
    curves = [(10, 0), (12, 1), (20, -1), (17, 0.4)]
    X = sg.datasets.make_trajectories(600, coefficients=curves, times=np.linspace(0, 9, 6), random_state=0)[0].clip(
        lower=12
    )
    model = sg.LGMMClassifier(3, family=sg.families.CensoredNormal(floor=12), random_state=0)
    starts = model.fit(X).starts_.query("status == 'proper'")["log_likelihood"]
    monkeypatch.setattr("skgrowth._optimize.search.OUT_OF_REACH", np.inf)
    all_refined = model.fit(X).starts_.query("status == 'proper'")["log_likelihood"]
    assert starts.max() == pytest.approx(all_refined.max(), abs=1e-4)
    assert 0.005 < np.abs(starts.min() - all_refined.min()) < 0.03 * len(X)


def test_climbs_under_a_coarse_rule_end_at_its_maximum():
    """With wide random effects, a rule that trails the parameters overrates some points on the way."""
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(500, 1)) + rng.normal(size=(500, 1)) * np.arange(5)
    settings = model_settings(sg.LGMMClassifier(1, family="bernoulli"))
    training = Training.read(settings, 1.0 * (rng.logistic(size=logits.shape) < logits), None, None)
    path = training.class_path(Parameterization(training.model, training.specification), 0)
    packed, starts = training.packed.at_level(COARSE), one_class_starts(training.packed, 12, rng)
    runs = begin(packed, path.one_class, path.rules, starts, "perturbed", np.nan, 2000, 1e-10)
    afresh = np.array([packed.likelihood(1).evaluate(internal)[0] for internal in runs.internal])
    assert_allclose(500 * afresh, 500 * afresh.max(), atol=0.005)
