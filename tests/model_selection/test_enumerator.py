from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import binom
from sklearn import config_context
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

import skgrowth as sg
from skgrowth._optimize.search import ROUND, Search
from skgrowth.exceptions import SolutionWarning
from skgrowth.model_selection import _blrt, _choice


def enumerate_classes(estimator, n_components, X, fit=None, **options):
    options = {"n_bootstrap": 0, "random_state": 0, "progress": False, **options}
    return sg.ClassEnumerator(estimator, n_components, **options).fit(X, **(fit or {}))


def test_the_default_table(cohort):
    enumeration = enumerate_classes(sg.LGMMClassifier(), 4, cohort, n_bootstrap="auto")
    results, best = enumeration.results_, enumeration.best_estimator_
    assert enumeration.n_components_ == enumeration.choices_["blrt"] == 3
    assert best is enumeration.estimators_[3]
    assert best.log_likelihood_ == pytest.approx(sg.LGMMClassifier(3).fit(cohort).log_likelihood_)
    t = best.predict_proba(cohort)
    expected = [
        best.aic(),
        best.bic(),
        best.sabic(),
        best.bic() - 2 * (t * np.log(t + 1e-300)).sum(),
        best.weights_.min(),
    ]
    assert_allclose(results.loc[3, ["aic", "bic", "sabic", "icl", "smallest_class"]].astype(float), expected)
    assert_allclose(results["blrt_statistic"][1:], 2 * np.diff(results["log_likelihood"]))
    assert list(results.loc[[2, 3], "blrt_p"]) == [0.01, 0.01]
    assert list(results.loc[[2, 3], "blrt_draws"]) == [99, 99]
    assert results.at[4, "blrt_p"] == 10 / results.at[4, "blrt_draws"]
    assert "3 classes, chosen by BIC" in str(enumeration)
    assert_array_equal(enumeration.transform(cohort), best.transform(cohort))
    assert enumeration.parameters().equals(best.parameters())
    assert enumeration.bic() == best.bic()


def test_p_values_and_the_early_stop():
    def p_value(outcomes, stop_at):
        test = _blrt.Test(None, None, 1.0, 99, stop_at)
        for outcome in outcomes:
            test.exceeded += [] if test.decided else [outcome]
        return test.p_value, len(test.exceeded)

    assert p_value([False] * 99, 10) == (1 / 100, 99)
    assert p_value([True] * 9 + [False] * 90, 10) == (10 / 100, 99)
    assert p_value([False, True] * 60, 10) == (10 / 20, 20)
    assert p_value([False, True] * 60, None) == (50 / 100, 99)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_blrt_is_calibrated():
    """A small version of benchmarks/blrt_level.py. With 9 draws, P(p <= j / 10) is j / 10 under the null."""
    p = []
    for seed in range(80):
        X = sg.datasets.make_trajectories(80, coefficients=[(10, 0.5)], dropout=0.1, random_state=seed)[0]
        enumeration = enumerate_classes(sg.LGMMClassifier(), [2], X, n_bootstrap=9, random_state=seed)
        p.append(enumeration.results_.at[2, "blrt_p"])
    for level in (0.1, 0.5):
        low, high = binom.interval(0.995, 80, level)
        assert low <= (np.array(p) <= level).sum() <= high


def test_a_pilot_ends_with_a_large_p_value_or_is_given_up():
    rng, p_values, lengths = np.random.default_rng(0), [], []
    for chance in np.linspace(0, 0.4, 2000):
        pilot = _blrt.Pilot(None, None, 1.0, _blrt.AUTO_DRAWS, _blrt.AUTO_EXCEEDANCES)
        while not pilot.decided:
            pilot.exceeded.append(rng.random() < chance)
        lengths.append(len(pilot.exceeded))
        p_values += [pilot.p_value] if pilot.stopped_early else []
    assert _blrt.PLAINLY_LARGE < min(p_values) < 0.22
    assert (lengths[0], max(lengths)) == (12, 48)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_pilot_saves_search_and_changes_no_small_p_value(monkeypatch):
    """An alpha above 0.2 turns it off."""
    rounds, advance = [], Search.advance
    monkeypatch.setattr(Search, "advance", lambda *args, **options: rounds.append(advance(*args, **options)))
    p, n_rounds = {0.05: [], 0.5: []}, {}
    for alpha in p:
        rounds.clear()
        for seed in range(8):
            X = sg.datasets.make_trajectories(60, coefficients=[(10, 0.5)], random_state=seed)[0]
            enumeration = enumerate_classes(sg.LGMMClassifier(), [3], X, n_bootstrap="auto", alpha=alpha, rivals=None)
            p[alpha].append(enumeration.results_.at[3, "blrt_p"])
        n_rounds[alpha] = len(rounds)
    piloted, full = np.array(p[0.05]), np.array(p[0.5])
    assert 0 < (full <= 0.2).sum() < len(full)
    assert_array_equal(np.minimum(piloted, 0.2), np.minimum(full, 0.2))
    assert (piloted <= full).all()
    assert n_rounds[0.05] < n_rounds[0.5]


def test_rounds_needed_is_the_round_of_the_first_start_at_the_maximum(cohort):
    solution = sg.LGMMClassifier(3, random_state=0).fit(cohort).fit_results_.solution
    assert solution.rounds_needed == 1
    values = np.r_[np.full(2 * ROUND, solution.log_likelihood - 1), np.nan, solution.log_likelihood]
    late = replace(solution, by_start={"log_likelihood": values, "status": np.full(len(values), "proper")})
    assert late.rounds_needed == 3


def test_workers_do_not_change_the_table(cohort):
    one, two = (
        enumerate_classes(sg.LGMMClassifier(), [3, 4], cohort, n_bootstrap="auto", cv=3, n_jobs=n) for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one.results_, two.results_)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_cross_validation_matches_scikit_learn(cohort):
    cv = KFold(4, shuffle=True, random_state=1)
    enumeration = enumerate_classes(sg.LGMMClassifier(), 4, cohort, cv=cv, criterion="cv")
    scores = cross_val_score(sg.LGMMClassifier(3, random_state=0), cohort, cv=cv)
    assert enumeration.results_.at[3, "cv_log_likelihood"] == pytest.approx(scores.mean(), abs=1e-4)
    differences = scores - cross_val_score(sg.LGMMClassifier(4, random_state=0), cohort, cv=cv)
    assert enumeration.results_["cv_log_likelihood"].idxmax() == 4
    assert enumeration.results_.loc[[3, 4], "cv_se"].tolist() == pytest.approx([stats.sem(differences), 0], abs=1e-4)
    assert enumeration.n_components_ == 3


def test_folds_are_shuffled_and_keep_groups_together():
    X, classes = sg.datasets.make_trajectories(150, random_state=0)
    X, classes = X.iloc[classes.argsort()], np.sort(classes)
    shuffled, grouped = (
        enumerate_classes(sg.LGMMClassifier(), [3], X, {"groups": groups}, cv=3).results_.at[3, "cv_log_likelihood"]
        for groups in (None, classes)
    )
    assert grouped < shuffled - 5  # a class that was held out whole cannot be predicted


def test_folds_do_not_depend_on_the_order_of_the_rows(cohort):
    one, other = (enumerate_classes(sg.GBTMRegressor(), [2], X, cv=3) for X in (cohort, cohort[::-1]))
    pd.testing.assert_frame_equal(one.results_, other.results_)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.parametrize("options", [{}, {"residual_correlation": "ar1"}, {"family": sg.families.CensoredNormal(5)}])
def test_draws_on_threads_give_the_same_table(options, monkeypatch):
    monkeypatch.setattr(_blrt, "WORK_FOR_A_THREAD", 0)
    X = sg.datasets.make_trajectories(80, coefficients=[(10, 0)], factor_covariance=None, random_state=0)[0].clip(5)
    model = sg.LGMMClassifier(random_effects=["intercept"], n_init=4, **options)
    one, two = (enumerate_classes(model, 2, X, n_bootstrap=12, n_jobs=n).results_ for n in (1, 2))
    assert 1 / 13 < one.at[2, "blrt_p"] < 1
    pd.testing.assert_frame_equal(one, two)


def test_each_rule_of_choice():
    results = pd.DataFrame(
        {
            **{name: [9, 7, 5, 1, 3] for name in ("aic", "bic", "sabic", "icl")},
            "blrt_p": [np.nan, 0.05, 0.2, 0.01, 0.01],
            "cv_log_likelihood": [-9, -5.5, -5.2, -4, -5],
            "cv_se": 0.3,
            "passed_over": ["", "", "", "small", ""],
        },
        index=range(1, 6),
    )
    assert dict(_choice.choices(results, 0.05)) == {"aic": 5, "bic": 5, "sabic": 5, "icl": 5, "blrt": 2, "cv": 3}


def test_cautions(wages):
    model = sg.LGMMClassifier(outcome="log_wage", class_specific=["residual_variances"])
    enumeration = enumerate_classes(model, [4, 5], wages, n_bootstrap=19)
    assert "entropy under 0.70" in enumeration.results_.at[4, "cautions"]
    assert "nearly the same curve" in enumeration.results_.at[5, "cautions"]
    assert "The BIC and the BLRT are at odds: they choose 4 and 5" in str(enumeration)

    X = sg.datasets.make_trajectories(150, coefficients=[(0, 0), (3.2, 0)], factor_covariance=1.0, random_state=3)[0]
    with pytest.warns(SolutionWarning, match="the largest number tried"):
        weak = enumerate_classes(sg.LGMMClassifier(random_effects=["intercept"]), 2, X)
    assert 0 < -np.diff(weak.results_["bic"])[0] < 10
    assert "BIC gain under 10" in weak.results_.at[2, "cautions"]


def test_degenerate_fits_are_passed_over_and_the_likelihood_never_falls():
    X = np.random.default_rng(0).normal(size=(200, 4))
    X -= 0.9 * X.mean(axis=1, keepdims=True) - 5
    enumeration = enumerate_classes(sg.GBTMRegressor(degree=0), 4, X, n_bootstrap="auto", criterion="aic")
    assert (np.diff(enumeration.results_["log_likelihood"]) >= 0).all()
    assert enumeration.results_["passed_over"][1:].str.contains("degenerate").all()
    assert (enumeration.results_["blrt_p"][1:] == 1).all()
    assert enumeration.n_components_ == 1


def test_weights(cohort):
    weights = {"sample_weight": np.arange(len(cohort)) % 3}
    options = {"n_components": [3], "n_bootstrap": 5}
    counted = enumerate_classes(sg.GBTMRegressor(weight_type="frequency"), X=cohort, fit=weights, **options)
    repeated = enumerate_classes(sg.GBTMRegressor(), X=cohort.loc[cohort.index.repeat(*weights.values())], **options)
    pd.testing.assert_frame_equal(counted.results_, repeated.results_)
    sampling = sg.GBTMRegressor(weight_type="sampling")
    assert "BLRT was skipped" in str(enumerate_classes(sampling, [3], cohort, weights, n_bootstrap="auto"))
    with pytest.raises(ValueError, match="rule out the BLRT"):
        enumerate_classes(sampling, X=cohort, fit=weights, **options)
    with pytest.raises(ValueError, match="weight_type"):
        enumerate_classes(sg.GBTMRegressor(), 2, cohort, weights)


def test_y_does_not_choose(cohort):
    y = np.arange(len(cohort)) % 2
    with_y, without = (enumerate_classes(sg.LGMMClassifier(), 4, cohort, {"y": each}) for each in (y, None))
    pd.testing.assert_frame_equal(with_y.results_, without.results_.assign(vlmr_p=np.nan, lmr_p=np.nan))
    assert with_y.predict_proba(cohort).shape == (240, 2)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (sg.GBTMRegressor(degree=[1, 2]), {}, "a degree for each class"),
        (sg.GBTMRegressor(fixed={"linear[1]": 0}), {}, r"fixes 'linear\[1\]'"),
        (sg.GBTMRegressor(), {"criterion": "entropy"}, "criterion must be"),
        (sg.GBTMRegressor(), {"criterion": "blrt", "n_bootstrap": 10}, "at least 19"),
    ],
)
def test_refusals(cohort, estimator, options, message):
    with pytest.raises(ValueError, match=message):
        enumerate_classes(estimator, 2, cohort, **options)


@pytest.mark.parametrize("progress", [True, False])
@pytest.mark.parametrize("terminal", [True, False])
def test_progress_bar(cohort, capsys, monkeypatch, progress, terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr("skgrowth.model_selection._selector.PATIENCE", 0)
    enumerate_classes(sg.GBTMRegressor(), [2], cohort, progress=progress)
    assert ("Enumerating" in capsys.readouterr().err) == (progress and terminal)


def test_out_of_fold_posteriors_match_crossing_classes():
    X, classes = sg.datasets.make_trajectories(200, coefficients=[(0, 2), (10, -2)], random_state=0)
    X -= X.groupby(classes).transform("mean").mean(axis=1).to_numpy()[:, None] - 5  # equal mean levels
    model, cv = sg.LGMMClassifier(random_state=0), KFold(8)

    def agreement(posteriors):
        share = (posteriors.argmax(axis=1) == classes).mean()
        return max(share, 1 - share)

    unmatched, matched = (
        cross_val_predict(model, X, cv=cv, method="predict_proba"),
        sg.cross_val_posteriors(model, X, cv=cv),
    )
    assert agreement(unmatched) < 0.9
    assert agreement(matched) == 1
    assert_array_equal(np.sort(matched), np.sort(unmatched))
    assert_array_equal(matched.argmax(axis=1), model.fit(X).predict(X))
    with pytest.raises(ValueError, match="exactly once"):
        sg.cross_val_posteriors(model, X, cv=list(cv.split(X))[:2])


@pytest.mark.parametrize(("inner", "outer", "name"), [(True, None, "sample_weight"), ("a", None, "a"), ("a", "b", "b")])
def test_weights_are_routed_as_the_estimator_requests_unless_the_enumerator_has_a_request(cohort, inner, outer, name):
    weights, (train, test) = np.arange(len(cohort)) % 3 + 1, next(KFold(2).split(cohort))
    estimator = sg.LGMMClassifier(weight_type="frequency")
    alone = sg.ClassEnumerator(estimator, [1], progress=False).fit(cohort.iloc[train], sample_weight=weights[train])
    with config_context(enable_metadata_routing=True):
        estimator.set_fit_request(sample_weight=inner).set_score_request(sample_weight=inner)
        enumerator = sg.ClassEnumerator(estimator, [1], progress=False)
        enumerator.set_fit_request(sample_weight=outer).set_score_request(sample_weight=outer)
        (score,) = cross_val_score(enumerator, cohort, params={name: weights}, cv=[(train, test)], error_score="raise")
    assert score == pytest.approx(alone.score(cohort.iloc[test], sample_weight=weights[test]))


def test_a_backend_that_returns_all_results_at_once_gives_the_same_table(cohort):
    options = {"n_bootstrap": 4, "cv": 2}
    expected = enumerate_classes(sg.LGMMClassifier(), [3, 4], cohort, **options).results_
    with joblib.parallel_config(backend="multiprocessing"):
        results = enumerate_classes(sg.LGMMClassifier(), [3, 4], cohort, n_jobs=2, **options).results_
    pd.testing.assert_frame_equal(results, expected)


def test_the_researcher_may_choose_another_number(cohort, tmp_path):
    enumeration = sg.ClassEnumerator(sg.LGMMClassifier(), 4, n_bootstrap=0, random_state=0).fit(cohort)
    chosen = enumeration.choose(2, "two are <enough>")
    assert (enumeration.n_components_, enumeration.reason_) == (3, None)
    assert chosen.best_estimator_ is enumeration.estimators_[2]
    loaded = sg.load_model(sg.save_model(chosen, tmp_path / "chosen.json"))
    assert loaded.predict_proba(cohort).shape == (240, 2)
    assert "2 classes, chosen by the researcher (two are <enough>)" in str(loaded)
    page = sg.write_report(loaded, cohort, tmp_path / "report.html").read_text("utf-8")
    assert "The researcher chose 2 classes</b>, among 1, 2, 3 and 4: two are &lt;enough&gt;" in page
    with pytest.raises(ValueError, match="among those fitted"):
        enumeration.choose(7, "more")
