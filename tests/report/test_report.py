import errno
import os
import re
from html import unescape

import joblib
import numpy as np
import pandas as pd
import pytest
from family_studies import study, with_event
from matplotlib import pyplot
from report_page import Page
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import skgrowth as sg

pytestmark = pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")


@pytest.fixture
def report(tmp_path):
    def write(enumeration, X, **options):
        open_figures = pyplot.get_fignums()
        page = Page(sg.write_report(enumeration, X, tmp_path / "report.html", **options))
        assert "script" not in page.tags
        assert all(link.startswith("#") and link[1:] in page.texts for link in page.links)
        assert not re.search(r"\b(nan|None|inf|NA)\b", page.text)
        assert len(page.rows["checklist"]) == 1 + 21
        assert pyplot.get_fignums() == open_figures
        return page

    return write


def enumerate_classes(model, X, n_components=2, sample_weight=None, **options):
    options = {"n_bootstrap": 0, "random_state": 0, **options}
    return sg.ClassEnumerator(model, n_components, **options).fit(X, sample_weight=sample_weight)


def one_population(n_subjects=200, **options):
    return sg.datasets.make_trajectories(n_subjects, coefficients=[(10, 1)], random_state=0, **options)[0]


def test_the_numbers_are_those_of_the_fits(report, cohort):
    cohort.index = [f"patient-{row}" for row in range(len(cohort))]
    enumeration = enumerate_classes(sg.LGMMClassifier(), cohort, [2, 3], n_bootstrap=2)
    errors = sg.inference.cluster_errors(enumeration, cohort, np.arange(len(cohort)) // 4)
    page = report(enumeration, cohort, errors=errors, alpha=0.1, answers={1: "Weeks since entry."})

    curve, intercept_only = (sg.LGMMClassifier(1, random_effects=r).fit(cohort) for r in (None, ["intercept"]))
    assert page.text.index("The one-class growth curve") < page.text.index("The number of classes")
    assert f"fits better than the one-class growth curve: its BIC is {curve.bic() - enumeration.bic():.1f}" in page.text
    test = sg.inference.likelihood_ratio_test(intercept_only, curve)
    assert page.table("variances")["df"].to_dict() == {"linear": "2", "intercept": "1"}
    assert page.table("variances").at["linear", "plain statistic"] == f"{test['unscaled_statistic']:.2f}"
    assert page.table("variances").at["linear", "scaling"] == f"{test['scaling']:.2f}"
    assert page.table("comparison")["K"].tolist() == ["1", "2", "3"]

    expected, shown = enumeration.parameters(errors, 0.1), page.table("parameters")
    assert "cluster-robust errors" in page.texts["table-parameters"]
    assert shown["std. error"].astype(float).to_dict() == pytest.approx(expected["std_error"].to_dict(), rel=1e-3)
    lower = shown["90% interval"].str.split().str[0].astype(float)
    assert lower.to_dict() == pytest.approx(expected["lower"].to_dict(), rel=1e-3)
    assert page.table("waves")["n"].astype(int).to_dict() == cohort.count().to_dict()
    assert page.table("search")["BLRT draws"].tolist() == ["2", "2"]
    assert f"χ² = {sg.inference.little_test(cohort)['statistic']:.1f}" in page.texts["item-3a"]

    assert len(page.images) == 7
    assert "patient-" not in page.source + str(page.images)
    assert "Weeks since entry." in page.texts["item-1"]
    left = [name[5:] for name, text in page.texts.items() if name.startswith("item-") and "For the author" in text]
    assert left == ["2", "3a", "3b", "6a", "6b", "7", "16"]
    for kind in ("Table", "Figure"):
        numbers = re.findall(rf"<b>{kind} (\d+)\.</b>", page.source)
        assert numbers == [str(number + 1) for number in range(len(numbers))]


def test_it_says_when_the_growth_curve_beats_a_gbtm_on_an_array(report):
    X = one_population().to_numpy()
    enumeration = enumerate_classes(sg.GBTMRegressor(class_specific=["residual_variances"]), X)
    page = report(enumeration, X, max_subjects=0)
    curve, intercept_only = (sg.LGMMClassifier(1, random_effects=r).fit(X) for r in (None, ["intercept"]))
    lead, test = enumeration.bic() - curve.bic(), sg.inference.likelihood_ratio_test(intercept_only, curve)
    plain = 2 * (curve.log_likelihood_ - intercept_only.log_likelihood_)
    assert test["unscaled_statistic"] == pytest.approx(plain)
    assert page.table("variances").at["linear", "plain statistic"] == f"{plain:.2f}"
    assert page.table("variances").at["linear", "scaled statistic"] == f"{test['statistic']:.2f}"
    assert f"beats the chosen model. Its BIC is {lead:.1f} lower" in page.texts["verdict"]
    assert page.table("comparison").index.tolist() == ["growth curve", "GBTMRegressor", "GBTMRegressor"]
    assert "But the one-class growth curve fits better" in page.texts["headline"]


def test_one_class_with_a_fixed_covariance_and_sampling_weights(report):
    X = one_population(missing=0.1)
    X.iloc[0] = np.nan
    weights = np.random.default_rng(0).uniform(50, 100, len(X))
    model = sg.LGMMClassifier(fixed={"cov(linear, intercept)": 0}, weight_type="sampling", times=np.arange(6))
    enumeration = enumerate_classes(model, X, sample_weight=weights)
    page = report(enumeration, X)
    assert page.texts["verdict"] == "The one-class growth curve is itself the chosen model."
    assert page.table("curve")["estimate"].equals(page.table("parameters")["estimate"])
    assert page.table("variances")["df"].tolist() == ["1", "1"]
    assert float(page.table("variances").at["intercept", "scaling"]) >= 1
    assert "fixed: cov(linear,intercept) = 0" in page.text
    assert "leaves out 1 row" in page.text
    assert "figure-posteriors" not in page.images

    call = re.search(r"skgrowth\.ClassEnumerator\(.*?\.fit\(.*?\)", page.text)[0]
    again = eval(call, {"skgrowth": sg, "X": X, "weights": weights})
    pd.testing.assert_frame_equal(again.results_, enumeration.results_)


def test_hostile_names_with_individual_times_covariates_and_frequencies(report):
    X, classes = sg.datasets.make_trajectories(150, time_jitter=0.3, dropout=0.1, random_state=0)
    rng, script = np.random.default_rng(0), "<script>alert(1)</script>"
    X.columns = X.columns.str.replace("y_", "$a^$ 体重_").str.replace("time_", "<i>&amp;_")
    X[script] = np.where(rng.uniform(size=len(X)) < 0.3 + 0.2 * classes, '"><img src=x>', "{{ 7 * 7 }}")
    X[[f"dose_{wave}" for wave in range(6)]] = rng.normal(size=(len(X), 6))
    X["share"] = rng.normal(size=len(X))
    weights = np.resize([1, 2], len(X))
    columns = {"outcome": "$a^$ 体重", "time_columns": "<i>&amp;", "weight_type": "frequency"}
    model = sg.LGMMClassifier(
        **columns, membership_covariates=[script], growth_covariates=[script], time_varying={"<u>": "dose"}
    )
    enumeration = enumerate_classes(model, X, [3], weights)
    other = sg.GBTMRegressor(2, **columns, random_state=0).fit(X, sample_weight=weights)
    page = report(
        enumeration, X, title=script, alternatives={f"{script}\x01": other}, answers={"5": script}, describe=["share"]
    )
    assert "<script" not in page.source
    assert "u" not in page.tags
    assert "3 classes, the only number tried" in page.text
    assert "LMR" not in page.text
    assert page.table("means").loc["0", "time"].tolist() == list("012345")
    assert page.table("odds").index[0] == f"{script}={{{{ 7 * 7 }}}}"
    assert {"$a^$ 体重", "<i>&amp;", script} <= set(page.images["figure-models"])
    assert all(script in page.texts[f"item-{item}"] for item in ("5", "6a", "8"))
    assert "share" in page.table("description").index
    first, times = page.table("waves").iloc[0], X.iloc[:, 6].repeat(weights)
    assert first["n"] == "225"
    assert float(first["SD of time"]) == pytest.approx(times.std(ddof=0), rel=1e-3)


@pytest.mark.parametrize(("n_components", "verdict"), [([2, 4], "fits better"), ([4], "chosen model is degenerate")])
@pytest.mark.filterwarnings("ignore:.*values at a bound")
def test_degenerate_fits(report, n_components, verdict):
    X = np.repeat([[0.0, 1, 0, 2], [5, 7, 6, 9], [0, 1, 0.5, 2]], 20, axis=0)
    enumeration = enumerate_classes(sg.GBTMRegressor(), X, n_components)
    assert enumeration.estimators_[4].degenerate_
    page = report(enumeration, X)
    assert "4 classes passed over: degenerate" in page.text
    assert "4 classes, degenerate" in page.images["figure-models"]
    assert verdict in page.texts["verdict"]


def test_two_waves_and_a_gbtm_of_one_class(report):
    X = one_population(times=[0, 1])
    page = report(enumerate_classes(sg.GBTMRegressor(), X, 1), X, max_subjects=0)
    assert "The data do not identify" in page.text
    assert "not identified" in page.table("curve")["note"].tolist()
    assert "Subjects differ in their curves" in page.texts["verdict"]
    assert page.table("variances").at["intercept", "p"] == "<0.001"


@pytest.mark.filterwarnings("ignore:The choice of")
def test_it_opens_with_the_finding(report, cohort):
    enumeration = enumerate_classes(sg.LGMMClassifier(), cohort, 4)
    model, page = enumeration.best_estimator_, report(enumeration, cohort)
    assert re.search("<h2.*?>(.*?)<", page.source)[1] == "The finding"
    assert page.texts["headline"].startswith("The BIC chooses 3 classes, among 1, 2, 3 and 4.")
    assert next(iter(page.images)) == "figure-curves"

    classes = page.table("finding")
    assert classes["share"].tolist() == [f"{share:.1%}" for share in model.weights_]
    lower = classes["95% interval"].str.split("%").str[0].astype(float) / 100
    binomial = model.weights_ - 1.96 * np.sqrt(model.weights_ * (1 - model.weights_) / len(cohort))
    assert lower.to_numpy() == pytest.approx(binomial, abs=0.01)
    shapes = sg.compare_models({"": model}).filter(regex=r"class_\d").iloc[0]
    assert classes["mean curve"].tolist() == [shape.partition(": ")[2] for shape in shapes]

    bic = enumeration.results_.query("passed_over == ''")["bic"]
    assert f"The BIC is {bic.drop(3).min() - bic[3]:.1f} lower" in page.texts["certainty"]
    assert f"the entropy is {model.entropy_:.2f}" in page.texts["certainty"]
    assert page.texts["verdict"] in page.texts["finding"]

    at_best = (model.starts_.query("status == 'proper'")["log_likelihood"] > model.log_likelihood_ - 0.005).sum()
    search = page.table("search").loc["3", ["reached the best", "of which replications"]]
    assert search.tolist() == [str(at_best), str(model.n_replications_)]
    assert f"{at_best} of {len(model.starts_)} starts reached it" in page.texts["certainty"]


def test_no_function_address_or_path_is_printed(report, tmp_path):
    X = one_population()
    basis = sg.basis.Custom({"linear": lambda t: t, "root": np.sqrt})
    model = sg.GBTMRegressor(basis=basis, random_state=np.random.RandomState(0))
    folds = KFold(2, shuffle=True, random_state=np.random.RandomState(0))
    enumeration = enumerate_classes(model, X, 1, cv=folds, memory=joblib.Memory(tmp_path / "secret", verbose=0))
    bases = [sg.basis.Custom({"f": np.sqrt}), sg.basis.Custom({"f": np.square})]
    other = sg.GBTMRegressor(2, basis=bases, random_state=0).fit(X)
    page = report(enumeration, X, alternatives={"other": other})
    assert not re.search("0x|<function|<lambda|ufunc|secret|RandomState", page.text + str(other))
    assert "basis=Custom(functions={'linear': ..., 'root': ...})," in page.text
    assert "cv=KFold(n_splits=2, random_state=..., shuffle=True)," in page.text
    assert "Custom(functions={'f': ...}) and Custom(functions={'f': ...}), by class" in page.text
    assert {"f", "f_b"} <= set(other.parameters()["parameter"])


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    X, path = one_population(), tmp_path / "report.html"
    path.write_text("the old report")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"report\.html"):
        sg.write_report(sg.GBTMRegressor(1).fit(X), X, path)
    assert path.read_text() == "the old report"
    assert list(tmp_path.iterdir()) == [path]


def test_bad_arguments_leave_no_file(tmp_path, cohort):
    enumeration, path = enumerate_classes(sg.GBTMRegressor(), cohort, 1), tmp_path / "report.html"
    model, stranger = enumeration.best_estimator_, sg.GBTMRegressor(1).fit(cohort[:100])
    for arguments, error, message in [
        ({"enumeration": StandardScaler().fit(cohort)}, TypeError, "Expected a fitted skgrowth model"),
        ({"enumeration": sg.ClassEnumerator(model)}, NotFittedError, "not fitted"),
        ({"X": cohort[:100]}, ValueError, "the data that the model was fitted to"),
        ({"answers": {"3": "text"}}, ValueError, "answers names '3'"),
        ({"alternatives": model}, TypeError, "alternatives must be a dict"),
        ({"alternatives": {"GBTMRegressor": model}}, ValueError, "Rename it"),
        ({"alternatives": {"other": stranger}}, ValueError, "different subjects"),
        ({"max_subjects": -1}, ValueError, "max_subjects"),
        ({"errors": "bootstrap"}, ValueError, "errors must be"),
    ]:
        with pytest.raises(error, match=message):
            sg.write_report(**{"enumeration": enumeration, "X": cohort, "path": path, **arguments})
    assert not path.exists()


def test_results_alone_are_refused(report):
    X = one_population()
    with pytest.raises(TypeError, match="pass the estimator and not its fit_results_"):
        report(sg.LatentGrowthCurve().fit(X).fit_results_, X)


def test_a_subject_with_an_event_and_no_visit_is_not_reported_as_left_out(report):
    X = with_event(*study("gaussian", gaps=0))
    X.loc[X.index[:3], X.filter(regex="^y").columns] = np.nan
    model = sg.GBTMRegressor(outcome="y", event=("time", "died"))
    assert "leaves out" not in report(enumerate_classes(model, X), X).text
    assert "leaves out 3 rows" in report(enumerate_classes(model.set_params(event=None), X), X).text


def test_the_printed_call_runs_as_it_stands(tmp_path):
    X = one_population()
    family = sg.families.CensoredNormal(-100, np.inf)
    model = sg.GBTMRegressor(basis=sg.basis.Polynomial(1, origin=2), family=family, random_state=0)
    enumeration = enumerate_classes(model, X, 1, cv=KFold(2))
    page = Page(sg.write_report(enumeration, X, tmp_path / "report.html"))
    code = re.search(r"import skgrowth\s.*?\.fit\(X\)", unescape(page.source), re.DOTALL)[0]
    imports, call = code.split("\n\n")
    names = {"X": X}
    exec(imports, names)
    pd.testing.assert_frame_equal(eval(call, names).results_, enumeration.results_)
