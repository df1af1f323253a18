"""Single populations that no polynomial with normal errors describes, and data that the search must refuse."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import skgrowth as sg
from skgrowth._optimize.search import NoFiniteStartError
from skgrowth.model_selection import _search, _search_table, _trials
from skgrowth.model_selection._geometry import NO_PEAK

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
N, TIMES = 200, np.arange(6.0)
#: Curves, given a standard normal for each subject; and the name of what it varies.
TIMINGS = {
    "knot1": lambda own: -2 * np.maximum(TIMES - 3 - own, 0),
    "rate": lambda own: 10 * np.exp(-TIMES * np.exp(0.5 * own - 0.7)),
    "midpoint": lambda own: 8 * expit(1.5 * (TIMES - 2.5 - own)),
}


def search(Y):
    return sg.SpecificationSearch(sg.LGMMClassifier(), 4, random_state=0).fit(Y)


def timed(name, seed=0):
    rng = np.random.default_rng(seed)
    return TIMINGS[name](rng.normal(size=(N, 1))) + rng.normal(size=(N, 1)) + rng.normal(0, 0.6, (N, len(TIMES)))


@pytest.mark.parametrize("name", TIMINGS)
def test_subjects_who_differ_in_their_timing_are_one_population(name):
    found = search(timed(name))
    assert found.n_components_ == 1
    assert name in found.best_params_["random_effects"]
    polynomials = found.results_[["degree" in each for each in found.results_["params"]]]
    assert polynomials[polynomials["passed_over"] == ""]["n_components"].iloc[0] > 1


def test_two_kinds_of_curve_beat_one_whose_timing_varies():
    Y = np.vstack([timed("midpoint")[:120], 8 - timed("midpoint", seed=1)[:80]])
    found = search(Y)
    assert found.n_components_ > 1
    assert "Sigmoid()" in set(found.results_["shape"])


def test_amounts_with_many_zeros_are_searched_in_two_parts():
    rng = np.random.default_rng(0)
    level = rng.normal(size=(N, 1))
    Y = np.exp(5 + 0.7 * level + rng.normal(size=(N, 4))) * (level + rng.logistic(size=(N, 4)) > 0)
    found = search(Y)
    assert isinstance(found.best_estimator_.outcome, sg.TwoPart)
    assert found.n_components_ == 1
    assert found.predict_proba(Y).shape == (N, 1)


def test_a_normal_outcome_under_a_floor_at_zero_stays_in_one_part():
    rng = np.random.default_rng(0)
    found = search(np.maximum(rng.normal(size=(N, 1)) + 0.2 * TIMES + rng.normal(size=(N, len(TIMES))), 0))
    assert found.best_params_["family"] == sg.families.CensoredNormal(0, None)


def test_changes_from_a_baseline_are_refused():
    Y = np.random.default_rng(0).normal(size=(N, 5))
    with pytest.raises(ValueError, match="'x0' is 0 for every subject"):
        search(Y - Y[:, :1])


def test_under_ten_subjects_make_no_classes():
    assert search(timed("knot1")[:8] + 30 * (np.arange(8)[:, None] % 2)).n_components_ == 1


def test_a_choice_whose_full_fit_scores_far_worse_gives_way(monkeypatch):
    scored, spoilt = _search.scored, []

    def worse_at_first(*arguments):
        trial = scored(*arguments)
        spoilt.append(trial.mixture.model)
        return replace(trial, bic=trial.bic + 1000 * (len(spoilt) == 1))

    monkeypatch.setattr(_search, "scored", worse_at_first)
    found = search(np.random.default_rng(0).normal(size=(N, 4)))
    assert found.fit_results_.model is not spoilt[0]
    assert found.results_.query("passed_over == ''")["delta_bic"].min() > -10


def test_a_specification_that_cannot_start_is_left_out(monkeypatch):
    def failing_with_a_rate(training, question):
        if "rate" in training.model.repeated[0].extras:
            raise NoFiniteStartError
        return trials(training, question)

    trials = _trials.Trials
    monkeypatch.setattr(_trials, "Trials", failing_with_a_rate)
    shapes = set(search(timed("midpoint")).results_["shape"])
    assert shapes & {"Sigmoid()", "Exponential()"} == {"Sigmoid()"}


def test_growth_from_nothing_stays_in_one_part():
    rng = np.random.default_rng(0)
    Y = TIMES[:4] * rng.lognormal(rng.normal(0, 0.5, (N, 1)), 0.3, (N, 4))
    assert "outcome" not in search(Y).best_params_


def concentrations():
    """Of one log-normal population."""
    level, slope, *noise = np.random.default_rng(0).normal(size=(7, 300, 1))
    return np.exp(0.5 * level + (0.1 + 0.08 * slope) * np.arange(5) + 0.4 * np.hstack(noise))


def search_of(X, candidates="auto", **settings):
    return sg.SpecificationSearch(sg.LGMMClassifier(**settings), 3, candidates, random_state=0).fit(X)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share_recorded", [0.5, 1])
def test_a_limit_of_detection_that_changes_between_waves_makes_no_class(share_recorded, sign):
    Y, limits = concentrations(), np.array([1.2, 1.2, 0.5, 0.5, 0.5])
    found = search_of(sign * np.where(limits > Y, share_recorded * limits, Y))
    family = found.best_params_["family"]
    assert found.n_components_ == 1
    assert (family.floor if sign > 0 else -family.ceiling) == pytest.approx(1.2, abs=0.03)


def test_a_stray_value_does_not_hide_a_floor():
    Y = concentrations()
    Y[Y < 0.9] = 0.45
    Y[0, 0] = 0
    found = search_of(Y)
    assert found.n_components_ == 1
    assert found.best_params_["family"].floor == pytest.approx(0.9, abs=0.05)


@pytest.mark.filterwarnings("ignore:.*as if an imputer")  # the heap is also a median
def test_classes_beside_a_heap_that_no_wave_explains_come_with_a_warning():
    limits = np.where(np.arange(300) % 2, 1.2, 0.3)[:, None]  # of two laboratories
    Y = np.maximum(concentrations() * np.where(np.arange(300) % 3, 1, 2 ** np.arange(5)[:, None]).T, limits)
    with pytest.warns(sg.exceptions.SolutionWarning, match="of the values are exactly 1.2, on a scale"):
        search_of(Y, missing_values=[])


def test_waves_that_were_scaled_one_by_one_are_named_whichever_family_wins():
    Y = concentrations() ** 1.5
    with pytest.warns(sg.exceptions.DataWarning, match="scaled one by one"):
        found = search_of((Y - Y.mean(axis=0)) / Y.std(axis=0), missing_values=[])
    assert isinstance(found.best_params_["family"], sg.families.LatentProcess)


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_last_observation_carried_forward_is_named(decimals):
    Y = np.log(concentrations()).round(decimals)
    sg.LatentGrowthCurve().fit(Y)  # with no warning
    Y[np.arange(5) >= np.random.default_rng(0).geometric(0.2, (300, 1))] = np.nan
    with pytest.warns(sg.exceptions.DataWarning, match="carried forward"):
        sg.LatentGrowthCurve().fit(pd.DataFrame(Y).ffill(axis=1))


def test_copies_of_subjects_are_named():
    Y = np.log(concentrations()[:60]) + 5 * (np.arange(60) % 2)[:, None]
    assert "Only 60 of the 240 rows differ" in " ".join(search_of(Y.repeat(4, axis=0)).cautions_)


def test_the_searchs_bic_allows_for_unequal_sampling_weights():
    Y, weights = np.log(concentrations()), np.resize([1.0, 1, 1, 9], 300)  # their design effect is 21 / 9
    search = sg.SpecificationSearch(sg.LGMMClassifier(weight_type="sampling"), 2, [{}], random_state=0)
    model = search.fit(Y, sample_weight=weights).best_estimator_
    expected = -2 * model.log_likelihood_ * 9 / 21 + model.n_parameters_ * np.log(300 * 9 / 21)
    assert search.results_.at[0, "bic"] == pytest.approx(expected)


def test_those_who_never_offend_are_no_slice_of_a_continuum():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(1.2 + 0.6 * rng.normal(size=(300, 1)) + 0.35 * rng.normal(size=(300, 6))))
    counts[:100] = 0
    found = search_of(counts, family="negative_binomial", degree=0, missing_values=[])
    assert (found.n_components_, found.continuum_) == (2, False)


def test_a_binary_model_has_a_rival():
    Y = np.log(concentrations()) + 3 * (np.arange(300) % 2)[:, None] * (np.arange(5) - 2) ** 2 / 4 > 1
    model = sg.LGMMClassifier(family="bernoulli", random_effects=["intercept"])
    rivals = sg.ClassEnumerator(model, [2], n_bootstrap=0, random_state=0).fit(Y).rivals_
    assert rivals["params"].tolist() == [
        {"degree": 2, "random_effects": ["intercept"]},
        None,
        {"random_effects": ["intercept", "linear"]},
    ]


def test_a_candidate_gains_nothing_by_censoring_more():
    Y, linear = np.log(concentrations()), sg.families.LatentProcess("linear", floor=0.0)
    results = search_of(Y, [{"family": "gaussian"}, {"family": linear}]).results_
    assert np.ptp(results.query("n_components == 1")["log_likelihood"]) < 6  # 3 is usual for six parameters


def test_any_covariance_is_tried_beside_a_covariate_of_one_factor():
    first, second, third, *noise = np.random.default_rng(2).normal(size=(9, 500, 1))
    Y = first + second * np.array([1, -1] * 3) + 1.2 * third * np.array([0, 1, 1, 0, 0, 1]) + 0.6 * np.hstack(noise)
    X = pd.DataFrame(Y).add_prefix("y_").assign(arm=np.arange(500) % 2)
    model = sg.LGMMClassifier(
        outcome="y", growth_covariates={"linear": ["arm"]}, degree=5, random_effects=["intercept"]
    )
    rival = sg.ClassEnumerator(model, 2, n_bootstrap=0, random_state=0).fit(X).rivals_.iloc[0]
    unstructured = sg.UnstructuredMixture(1, outcome="y", growth_covariates=["arm"]).fit(X)
    assert (rival["rival"], rival["bic"]) == ("any covariance", pytest.approx(unstructured.bic(), abs=0.05))
    assert model.set_params(n_components=1, **rival["params"]).fit(X).bic() == pytest.approx(unstructured.bic())


@pytest.mark.parametrize(
    "settings",
    [
        {"random_effects": []},
        {"residual_correlation": "ar1"},
        {"lagged": "own"},
        {"basis": [sg.basis.Waves(), sg.basis.Polynomial()]},
    ],
    ids=str,
)
def test_no_shape_refuses_what_it_would_ignore(settings):
    with pytest.raises(ValueError, match=r"Waves\(\)"):
        sg.LGMMClassifier(**{"basis": sg.basis.Waves()} | settings).fit(concentrations())


def test_a_wave_that_few_attended_leaves_any_covariance_without_an_answer():
    Y = timed("rate")
    Y[4:, -1] = np.nan
    with pytest.warns(sg.exceptions.DataWarning, match="Too few subjects were seen at 'x5'"):
        enumeration = sg.ClassEnumerator(sg.UnstructuredMixture(), 2, n_bootstrap=0, random_state=0).fit(Y)
    assert not enumeration.supported_
    assert enumeration.verdict_.startswith("There is no answer")


def test_the_print_lists_a_better_fit_that_was_passed_over():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(1000, 1)) + 2.6 * (rng.uniform(size=(1000, 1)) < 0.15) + rng.normal(0, 0.6, (1000, 5))
    found = sg.SpecificationSearch(sg.LGMMClassifier(), 2, [{"degree": 1}], random_state=0).fit(Y)
    row = found.results_.query("n_components == 2").iloc[0]
    assert f"2 classes with a delta BIC of {row['delta_bic']:.1f}, because a class has no peak" in str(found)
    assert str(found).isascii()  # Windows writes a redirected print in a code page


@pytest.mark.parametrize(("gap", "n_classes"), [((-1) ** np.arange(7), 1), (np.sin(np.arange(7)), 2)])
def test_classes_must_differ_in_their_smooth_course(gap, n_classes):
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(600, 1)) + np.outer(rng.integers(2, size=600), 1.5 * gap) + rng.normal(0, 0.7, (600, 7))
    found = sg.SpecificationSearch(sg.LGMMClassifier(random_effects=["intercept"]), 2, [{"degree": 6}], random_state=0)
    assert found.fit(Y).n_components_ == n_classes
    assert ("only by a zigzag" in found.verdict_) == (n_classes == 1)


def test_a_higher_maximum_that_was_passed_over_is_named():
    solution = sg.LGMMClassifier(1).fit(timed("rate")).fit_results_.solution
    values = solution.log_likelihood + np.array([0, 12, 30, -5])
    starts = {"status": np.array(["proper", NO_PEAK, "spike", NO_PEAK]), "log_likelihood": values}
    assert not _search_table.about_higher_maxima(solution)
    (caution,) = _search_table.about_higher_maxima(replace(solution, by_start=starts))
    assert f"12.0 higher, at which {NO_PEAK}" in caution
