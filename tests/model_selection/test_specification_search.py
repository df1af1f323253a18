"""The specification search, the enumerator's rivals, and resampling a whole selection."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import skgrowth as sg
from skgrowth import basis, families, inference, plots
from skgrowth.model_selection import _trials, bootstrap_selection
from skgrowth.model_selection._geometry import Geometry

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
TIMES = np.arange(5.0)
FEW = [{"degree": 1}, {"degree": 2}, {"family": "student_t"}]


def simulate(n_classes, n=300, seed=0, level=lambda rng, n: rng.normal(size=(n, 1))):
    """The classes, and their normal outcomes."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(n_classes, n, p=np.array([3, 2, 1.5][:n_classes]) / sum([3, 2, 1.5][:n_classes]))
    curves = np.array([0.3 * TIMES, 5 - 1.3 * TIMES, 4 + TIMES])[classes]
    return classes, curves + level(rng, n) + 0.2 * rng.normal(size=(n, 1)) * TIMES + 0.8 * rng.normal(size=(n, 5))


def search(estimator=None, n_components=4, *arguments, **options):
    return sg.SpecificationSearch(estimator or sg.LGMMClassifier(), n_components, *arguments, random_state=0, **options)


def enumerator(estimator=None, **options):
    return sg.ClassEnumerator(estimator or sg.LGMMClassifier(), 4, random_state=0, **{"n_bootstrap": 0} | options)


RECORDS = {
    "skewed scale": (lambda Y: np.exp(Y / 3), families.LatentProcess),
    "floor": (lambda Y: np.maximum(Y, np.quantile(Y, 0.3)), families.CensoredNormal),
    "limit of detection": (lambda Y: np.exp(Y / 3) * (np.quantile(Y, 0.3) < Y), families.LatentProcess),
    "counts": (lambda Y: np.random.default_rng(0).poisson(np.exp(0.5 + Y / 2)) * 1.0, str),
}


@pytest.mark.parametrize("n_classes", [1, 2])
@pytest.mark.parametrize("record", RECORDS)
def test_the_search_finds_the_classes_where_the_stated_model_invents_some(record, n_classes):
    classes, Y = simulate(n_classes)
    X, model = RECORDS[record][0](Y), sg.LGMMClassifier(missing_values=[])
    found = search(model).fit(X)
    with warnings.catch_warnings(action="ignore", category=sg.exceptions.DataWarning):
        plain = enumerator(model).fit(X)
    assert plain.n_components_ > found.n_components_ == n_classes
    assert not plain.supported_
    assert isinstance(found.best_params_["family"], RECORDS[record][1])
    assert adjusted_rand_score(classes, found.predict(X)) > 0.75


def test_a_covariance_that_no_curve_can_make_is_not_taken_for_classes(tmp_path):
    """Subjects differ in how much higher they score at some waves, as in summer."""
    level, summer, *noise = np.random.default_rng(0).normal(size=(9, 500, 1))
    times = [0, 1, 2, 4, 6, 8, 10]
    Y = np.sqrt(times) + level + summer * np.array([0, 1, 0, 1, 0, 1, 0]) + 0.7 * np.hstack(noise)
    plain = enumerator(sg.LGMMClassifier(times=times, degree=6, random_effects=["intercept"])).fit(Y)
    found = search(sg.LGMMClassifier(times=times)).fit(Y)
    assert plain.n_components_ > found.n_components_ == 1
    assert "one population with any covariance" in plain.verdict_
    assert found.best_estimator_.bic() == pytest.approx(sg.UnstructuredMixture(1).fit(Y).bic())
    sg.save_model(found, tmp_path / "search.zip")
    assert_array_equal(sg.load_model(tmp_path / "search.zip").transform(Y), found.transform(Y))
    sg.write_report(found, Y, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "mean curves: any shape" in page
    assert "Not tested" not in page


def test_a_censored_model_has_a_rival_on_a_skewed_scale():
    level, *noise = np.random.default_rng(0).normal(size=(6, 300, 1))
    Y = np.exp((level + 0.3 * TIMES + np.hstack(noise)) / 2).clip(1)
    plain = enumerator(
        sg.LGMMClassifier(family=families.CensoredNormal(1), random_effects=["intercept"], missing_values=[])
    ).fit(Y)
    assert plain.n_components_ > 1
    assert "one population with a skewed scale" in plain.verdict_


@pytest.fixture(scope="module")
def three():
    classes, Y = simulate(3)
    X = pd.DataFrame(Y).add_prefix("y_")
    return classes, X, search().fit(X)


def test_the_table_holds_the_figures_of_separate_fits(three):
    _, X, found = three
    results = found.results_
    assert found.n_components_ == results.at[0, "n_components"] == 3
    assert results.at[0, "bic"] == pytest.approx(found.best_estimator_.bic())
    assert results["bic"][1:][results["passed_over"] == ""].is_monotonic_increasing
    assert results["n_components"].nunique() == 4
    for row in results.query("n_components == 3 and passed_over == ''").itertuples():
        alone = sg.LGMMClassifier(3, random_state=1, **row.params).fit(X)
        assert alone.n_parameters_ == row.n_parameters
        assert alone.log_likelihood_ >= row.log_likelihood - 1e-6
        assert alone.bic() > results.at[0, "bic"] - 1e-3
        if row.delta_bic < 20 and row.family != "skew_t":  # with no true skew, each direction has a maximum of its own
            assert alone.log_likelihood_ < row.log_likelihood + 0.5


def test_it_stands_for_its_choice(three):
    _, X, found = three
    assert_array_equal(found.predict_proba(X), found.best_estimator_.predict_proba(X))
    assert_frame_equal(inference.class_curves(found), inference.class_curves(found.best_estimator_))
    assert_allclose(clone(found.best_estimator_).fit(X).log_likelihood_, found.log_likelihood_)
    assert str(found).startswith("The 3 classes are supported")
    assert found.continuum_ is False
    assert (found.rivals_["delta_bic"] > 0).all()


def test_stability_agrees_with_refits_and_scikit_learn(three):
    _, X, found = three
    stability = found.stability_
    assert len(stability.specifications) > 3
    assert stability.choices.to_dict() == {3: 1.0}
    assert (stability.classes["recurrence"] == 1).all()
    for row in stability.specifications.itertuples():
        alone = sg.LGMMClassifier(row.n_components, random_state=0, **row.params).fit(X)
        assert row.agreement == pytest.approx(adjusted_rand_score(found.predict(X), alone.predict(X)), abs=0.015)
    display = plots.StabilityDisplay.from_estimator(found)
    times = display.lines_[0].get_xdata()
    expected = inference.class_curves(found, times)["estimate"]
    assert_allclose(np.ravel([line.get_ydata() for line in display.lines_]), expected)
    pyplot.close(display.figure_)


@pytest.mark.parametrize("candidates", ["auto", [{"family": families.LatentProcess()}, sg.GBTMRegressor(degree=2)]])
def test_it_is_saved_and_reported(three, candidates, tmp_path):
    X = three[1]
    found = three[2] if candidates == "auto" else search(None, 4, candidates).fit(X)
    for loaded in sg.load_model(sg.save_model(found, tmp_path / "search.json")), pickle.loads(pickle.dumps(found)):
        assert str(loaded) == str(found)
        assert repr(loaded) == repr(found)
        assert_frame_equal(loaded.results_, found.results_)
        assert_frame_equal(loaded.stability_.curves, found.stability_.curves)
        assert_array_equal(loaded.predict_proba(X), found.predict_proba(X))
    page = sg.write_report(loaded, X, tmp_path / "report.html").read_text("utf-8")
    assert page.index(found.verdict_) < page.index("The search chooses") < page.index('id="figure-stability"')
    assert "only number tried" not in page


def test_what_the_user_set_is_kept(three):
    X = three[1].assign(x=np.arange(300.0) % 3)
    stated = {"basis": basis.Piecewise(knots=[2]), "family": "student_t", "wave_specific": ["residual_variances"]}
    found = search(sg.LGMMClassifier(outcome="y", times=TIMES, growth_covariates=["x"], **stated)).fit(X)
    assert set().union(*found.results_["params"]) == {"random_effects", "residual_correlation", "class_specific"}
    assert found.best_estimator_.get_params().items() >= stated.items()
    assert "intercept~x" in found.parameters().index


def test_excess_zeros_and_counts_beside_another_outcome_make_no_classes():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(1.5 + 0.4 * simulate(1, 500)[1].mean(axis=1, keepdims=True) + 0 * TIMES))
    model = sg.LGMMClassifier(missing_values=[])
    found = search(model, 3).fit(counts * (rng.uniform(size=counts.shape) < 0.7))
    assert (found.n_components_, found.best_params_["family"]) == (1, "zip")
    X = pd.DataFrame(counts // 3).add_prefix("k_").join(pd.DataFrame(simulate(1, 500, 1)[1]).add_prefix("y_"))
    found = search(model.set_params(outcome={"y": "y", "k": "k"}), 3).fit(X)
    assert found.n_components_ == 1
    assert "gaussian, negative_binomial" in set(found.results_["family"])


def test_ordered_categories_a_late_relapse_and_idle_groups():
    classes, Y = simulate(2)
    levels = pd.DataFrame(Y).apply(pd.cut, bins=[-99, 1, 3, 99], labels=["low", "middle", "high"])
    assert search(None, 2).fit(levels).best_params_["family"] == "ordinal"
    assert search().fit(simulate(1)[1] + 7 * np.outer(classes, TIMES == 4)).n_components_ == 2
    X = pd.DataFrame(Y).add_prefix("y_").assign(sex=np.arange(300) % 2)
    assert (
        search(sg.LGMMClassifier(outcome="y", group="sex"), 3).fit(X).stability_.specifications["agreement"].min() > 0.8
    )


def test_a_grid_is_fitted_whole_except_for_what_is_impossible(three):
    grid = {"family": ["gaussian", families.CensoredNormal(-99)], "residual_correlation": [None, "ar1"]}
    results = search(sg.GBTMRegressor(), [2, 3], grid).fit(three[1]).results_
    assert len(results) == 6
    assert not ((results["serial"] == "ar1") & (results["family"] != "gaussian")).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": "all"}, "candidates must be"),
        ({"candidates": {"degree": 2}}, "candidates must be"),
        ({"candidates": []}, "candidates is empty"),
        ({"candidates": [{"degre": 2}]}, "degre"),
        ({"candidates": [{"n_components": 2}]}, "own n_components"),
        ({"candidates": [{}, {"family": "poisson"}]}, "poisson.* cannot be fitted"),
        ({"candidates": [{}, {"outcome": ["y_0", "y_1", "y_2"]}]}, "other outcomes"),
        ({"candidates": {"family": ["gaussian", "poisson"]}}, "poisson.* cannot be fitted"),
        ({"distinct": "no"}, "distinct must be"),
    ],
)
def test_refusals(three, options, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(three[1])


def test_workers_row_order_and_frequency_weights_change_nothing(three):
    _, X, found = three
    assert_frame_equal(search(n_jobs=2).fit(X[::-1]).results_, found.results_)
    counts = np.arange(len(X)) % 3
    weighted = search(sg.LGMMClassifier(weight_type="frequency")).fit(X, sample_weight=counts)
    repeated = search().fit(X.loc[X.index.repeat(counts)])
    assert_frame_equal(weighted.results_, repeated.results_)
    assert weighted.stability_.agreement == pytest.approx(repeated.stability_.agreement)


def test_an_interrupted_search_resumes(three, tmp_path, monkeypatch):
    _, X, found = three
    begin, begun = _trials.Trials.__init__, []

    def counted(self, *arguments):
        begun.append(self)
        if len(begun) == 10:
            raise KeyboardInterrupt
        begin(self, *arguments)

    monkeypatch.setattr(_trials.Trials, "__init__", counted)
    with pytest.raises(KeyboardInterrupt):
        search(memory=tmp_path).fit(X)
    assert_frame_equal(search(memory=tmp_path).fit(X).results_, found.results_)
    before = len(begun)
    search(memory=tmp_path).fit(X)
    assert len(begun) == before


def test_it_is_a_step_of_a_pipeline(three):
    classes, X, _ = three
    pipeline = make_pipeline(search(None, [3], FEW), LogisticRegression())
    assert cross_val_score(pipeline, X, classes, cv=2).min() > 0.9


def test_classes_without_a_peak_of_their_own_are_passed_over_unless_allowed():
    rng = np.random.default_rng(0)
    Y = simulate(1, 8000, level=lambda rng, n: rng.normal(size=(n, 1)) + 2.7 * (rng.uniform(size=(n, 1)) < 0.25))[1]
    strict, free = (search(None, 2, FEW[:1], distinct=each).fit(rng.permutation(Y)) for each in (True, False))
    assert (strict.n_components_, free.n_components_) == (1, 2)
    assert "no peak of its own. To allow that, set distinct=False" in strict.verdict_
    assert free.continuum_


@pytest.mark.parametrize("share", [0.5, 0.3, 0.05])
def test_the_rule_for_two_peaks_is_that_of_the_density(share):
    grid, shares = np.linspace(-1, 6, 7001), np.array([share, 1 - share])
    for distance in np.arange(1.55, 5, 0.1):
        density = norm.pdf(grid[:, None], [0, distance]) @ shares
        n_peaks = (np.diff(np.sign(np.diff(density))) < 0).sum()
        geometry = Geometry(shares, np.array([[[0.0]], [[distance]]]), np.ones((2, 1, 1, 1)), np.eye(1))
        assert (geometry.artefact() == "") == (n_peaks == 2)


def test_the_wage_classes_lose_to_one_population(wages, tmp_path):
    model = sg.LGMMClassifier(outcome="log_wage")
    checked, unchecked = enumerator(model).fit(wages), enumerator(model, rivals=None).fit(wages)
    assert_frame_equal(checked.results_, unchecked.results_)
    assert (checked.n_components_, checked.supported_, unchecked.supported_, unchecked.rivals_) == (
        2,
        False,
        None,
        None,
    )
    for row in checked.rivals_.itertuples():
        alone = clone(model).set_params(n_components=row.n_components, random_state=0, **row.params).fit(wages)
        assert row.delta_bic == pytest.approx(alone.bic() - checked.bic(), abs=0.1)
    assert str(checked).startswith("The 2 classes are not supported: one population with")
    assert "a skewed scale (by 1,199)" in checked.verdict_
    page = sg.write_report(checked, wages, tmp_path / "report.html").read_text("utf-8")
    assert page.index(checked.verdict_) < page.index('id="headline"') < page.index('id="table-rivals"')
    assert search(model).fit(wages).n_components_ == 1


def test_parallel_lines_are_called_slices_and_real_classes_are_not():
    slices, kinds = enumerator(sg.GBTMRegressor()).fit(simulate(1)[1]), enumerator().fit(simulate(2)[1])
    assert (slices.supported_, slices.continuum_, kinds.supported_, kinds.continuum_) == (False, True, True, False)
    assert "ordered slices of one dimension" in slices.verdict_
    assert search(sg.GBTMRegressor(), 4, FEW).fit(simulate(1)[1]).continuum_


def test_real_classes_under_a_wrong_model_are_not_dismissed():
    Y = np.exp(simulate(2)[1] / 1.5)
    found = sg.ClassEnumerator(sg.LGMMClassifier(missing_values=[]), [2], n_bootstrap=0, random_state=0).fit(Y)
    assert not found.supported_
    assert not found.continuum_
    assert "the classes may be real" in found.verdict_


def test_the_blrt_from_a_rival_does_not_take_skew_for_classes_and_still_finds_real_ones():
    def p_value(Y, null):
        model = sg.ClassEnumerator(
            sg.LGMMClassifier(missing_values=[]), 2, n_bootstrap=39, blrt_null=null, random_state=0
        ).fit(Y)
        return model.results_.at[2, "blrt_p"]

    skewed = [np.exp(simulate(1, seed=seed)[1] / 3) for seed in range(6)]
    assert all(p_value(Y, "stated") <= 0.05 for Y in skewed)
    assert np.median([p_value(Y, "rival") for Y in skewed]) > 0.1
    assert p_value(simulate(2)[1], "rival") <= 0.05


def test_resampling_the_selection(three):
    classes, X, _ = three
    found = bootstrap_selection(search(None, 4, FEW).fit(X), X, n_bootstrap=30)
    assert found.n_components[0] == found.choices.idxmax() == 3
    truth = np.bincount(classes) / len(X)
    assert_allclose(found.shares["upper"] - found.shares["lower"], 4 * np.sqrt(truth * (1 - truth) / len(X)), rtol=0.4)
    # A class that is barely there is lost in some resamples, and the intervals must show it.
    Y = simulate(1, level=lambda rng, n: rng.normal(size=(n, 1)) + 2.9 * (rng.uniform(size=(n, 1)) < 0.4))[1]
    doubtful = bootstrap_selection(enumerator().fit(Y), Y, n_bootstrap=40)
    assert doubtful.n_components[0] == 1 < doubtful.n_components[1]
    assert doubtful.shares["lower"].min() == 0


@pytest.mark.parametrize("kind", ["ar1", "ou", "brownian"])
@pytest.mark.parametrize("by_wave", [None, ["residual_variances"]])
def test_a_linear_link_with_serial_residuals_is_the_gaussian_model(kind, by_wave):
    Y = simulate(2)[1] + 0.5 * np.random.default_rng(1).normal(size=(300, 5)).cumsum(axis=1)
    Y[::4, 3:] = np.nan
    settings = {"random_effects": ["intercept"], "residual_correlation": kind, "wave_specific": by_wave}
    plain, linked = (
        sg.LGMMClassifier(2, family=each, random_state=0, **settings).fit(Y)
        for each in ("gaussian", families.LatentProcess("linear"))
    )
    assert linked.n_parameters_ == plain.n_parameters_
    assert linked.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-3)
    assert_allclose(*(inference.forecast(each, Y, errors=None)["upper"] for each in (linked, plain)), atol=0.02)


def test_a_far_value_of_heavy_tails_is_no_slip():
    Y = np.random.default_rng(0).normal(size=(300, 1)) + np.random.default_rng(1).standard_t(8, (300, 5))
    Y[7, 2] = 47.74
    with pytest.raises(ValueError, match="a code or a slip"):
        sg.LGMMClassifier(1).fit(Y)
    with pytest.warns(sg.exceptions.DataWarning, match="taken as real"):
        assert sg.SpecificationSearch(sg.LGMMClassifier(), 2, random_state=0).fit(Y).n_components_ == 1
    Y[7, 2] = 44.4
    with pytest.raises(ValueError, match="a code or a slip"):
        sg.LGMMClassifier(1, family="student_t").fit(Y)


def test_overdispersed_counts_with_excess_zeros_make_no_classes():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(1.8, 0.4, (400, 1))) * rng.gamma(4, 0.25, (400, 6))
    Y = rng.poisson(rates) * (rng.uniform(size=rates.shape) < 0.75)
    model = sg.LGMMClassifier(random_effects=["intercept"], missing_values=[], random_state=0)
    found = search(model, 3).fit(Y)
    assert (found.n_components_, found.best_params_["family"]) == (1, "zinb")
    with pytest.warns(UserWarning, match="largest number"):
        stated = sg.ClassEnumerator(model.set_params(family="zip"), 2, n_bootstrap=0).fit(Y)
    assert "one population with overdispersed counts and excess zeros fits better" in stated.verdict_
