"""An enumeration in which one class is flat at every number of classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from report_page import Page
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import skgrowth as sg
from skgrowth.model_selection._blrt import Draw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODEL = sg.LGMMClassifier(random_effects=["intercept"], fixed={"linear[0]": 0}, random_state=0)
X = sg.datasets.make_trajectories(200, coefficients=[(6, 1), (18, 0), (14, -1.5)], dropout=0.05, random_state=0)[0]


@pytest.fixture(scope="module")
def enumeration():
    return sg.ClassEnumerator(MODEL, 3, n_bootstrap=19, cv=KFold(2)).fit(X)


def test_each_row_is_the_model_with_a_flat_class(enumeration):
    assert enumeration.n_components_ == enumeration.choices_["blrt"] == enumeration.choices_["cv"] == 3
    assert_allclose(enumeration.means_[0], 18, atol=0.5)
    for k, row in enumeration.results_.iterrows():
        model = clone(MODEL).set_params(n_components=k)
        assert np.ptp(enumeration.estimators_[k].means_[0]) < 1e-9
        assert_allclose(row["log_likelihood"], model.fit(X).log_likelihood_, atol=0.01)
        assert row["n_parameters"] == model.n_parameters_ == 3 * k
        assert_allclose(row["cv_log_likelihood"], cross_val_score(model, X, cv=KFold(2)).mean(), atol=1e-3)


@pytest.mark.parametrize("k", [1, 2])
def test_a_draw_has_the_statistic_of_the_two_flat_models(enumeration, k):
    null, alternative = (enumeration.estimators_[each].fit_results_ for each in (k, k + 1))
    draw = Draw(null.mixture, alternative.parameterization, null.read(X)[1], null.search_settings, (0, 0))
    draw.look_closely()
    draw.larger.run(None)
    y = draw.class_path.panel.y
    fewer, more = (clone(MODEL).set_params(n_components=each).fit(y).log_likelihood_ for each in (k, k + 1))
    assert_allclose(draw.confirmed_statistic(), 2 * (more - fewer), atol=0.02)


def test_it_is_saved_reordered_and_reported(enumeration, tmp_path):
    named = enumeration.name_classes(["flat", "falling", "rising"], order=["rising", "falling", "flat"])
    loaded = sg.load_model(sg.save_model(named, tmp_path / "model.json"))
    assert str(loaded) == str(named)
    assert loaded.estimators_[2].parameters().loc["linear[0]", "status"] == "fixed"
    page = Page(sg.write_report(loaded, X, tmp_path / "report.html"))
    assert page.table("parameters").loc["linear[2]", ["class", "note"]].tolist() == ["flat", "fixed"]
    assert "fixed={'linear[0]': 0}" in page.text


def test_the_growth_curve_of_the_report_is_not_the_flat_population(tmp_path):
    enumeration = sg.ClassEnumerator(sg.LGMMClassifier(fixed={"linear[0]": 0}, random_state=0), 2, n_bootstrap=0).fit(X)
    assert "growth curve" in Page(sg.write_report(enumeration, X, tmp_path / "report.html")).table("comparison").index


def test_one_rising_population_beats_a_forced_flat_class():
    rising = sg.datasets.make_trajectories(300, coefficients=[(10, 0.4)], random_state=0)[0]
    enumeration = sg.ClassEnumerator(sg.LGMMClassifier(fixed={"linear[0]": 0}), 3, n_bootstrap=0, random_state=0)
    best = enumeration.fit(rising).rivals_.iloc[0]
    assert not enumeration.supported_
    assert (best["n_components"], best["params"]) == (1, {"fixed": None})


@pytest.mark.parametrize(
    ("selector", "name"),
    [(sg.ClassEnumerator, "linear[1]"), (sg.ClassEnumerator, "membership[0]"), (sg.SpecificationSearch, "linear[0]")],
)
def test_other_fixed_values_of_one_class_are_refused(selector, name):
    with pytest.raises(ValueError, match="no meaning at another number"):
        selector(sg.LGMMClassifier(fixed={name: 0}), 3).fit(X)
