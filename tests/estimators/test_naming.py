"""Naming and reordering the classes of a fit."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catalogue import FUNCTIONS, GBTM, LEVEL, MODELS, VARIANTS, cohort
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from report_page import Page
from sklearn.base import clone

import skgrowth as sg
from skgrowth import basis, inference, plots

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # few subjects
X = cohort()
NAMES = ["_low $a$", "<b>mid_dle</b>", "high & $\\frac$"]  # markup of matplotlib and of HTML
ORDER = [2, 0, 1]
SHOWN = [NAMES[k] for k in ORDER]
RICH = GBTM(n_components=3, membership_covariates=["x"], growth_covariates=["m"], class_specific=["growth_effects"])
KINDS = {
    **{name: MODELS[name] for name in ("covariates", "unstructured", "inflated", "weibull", "dropout")},
    **{name: VARIANTS[name] for name in ("degrees by class", "proportional", "fixed values", "groups")},
    "one spline": GBTM(basis=[basis.Polynomial(1), basis.NaturalSpline(2)]),
    "tied": GBTM(n_components=3, equal=[["linear[0]", "linear[2]"]], start={"intercept[1]": 0.0}),
}


@cache
def rich():
    model = clone(RICH).fit(X)
    return model, model.name_classes(NAMES, order=SHOWN)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("kind", KINDS)
def test_a_reordered_model_is_the_same_model(kind, tmp_path):
    model = clone(KINDS[kind]).fit(X)
    printed, order = str(model), np.roll(np.arange(model.n_components), 1)
    other = model.name_classes(NAMES[: len(order)], order=order)
    assert str(model) == printed
    assert_allclose(other.score_samples(X), model.score_samples(X))
    assert_allclose(other.predict_proba(X), model.predict_proba(X)[:, order], atol=1e-12)
    assert_array_equal(other.predict_class(X), np.array(NAMES)[model.predict_class(X)])

    before, after = model.parameters(), other.parameters()
    before = before[~before.index.str.startswith("membership")]
    new_number = np.argsort(order)
    labels = before.index.str.replace(r"\[(\d)\]$", lambda match: f"[{new_number[int(match[1])]}]", regex=True)
    assert_allclose(after.loc[labels, ["estimate", "std_error"]], before[["estimate", "std_error"]], 1e-5, 1e-8)
    assert after.loc[labels, "status"].tolist() == before["status"].tolist()
    assert after.loc[labels, "class"].dropna().tolist() == [NAMES[k] for k in before["class"].dropna()]

    loaded = sg.load_model(sg.save_model(other, tmp_path / "model.json"), functions=FUNCTIONS)
    assert str(loaded) == str(other)
    assert_frame_equal(loaded.parameters(), after)
    assert_array_equal(loaded.predict(X), other.predict(X))

    if len(model.fit_results_.parameterization.exchangeable) > 1:  # its settings now state the reordered model
        again = clone(other).set_params(n_init="auto").fit(X)
        assert again.parameters(None)["status"].to_dict() == other.parameters(None)["status"].to_dict()
        assert_allclose(again.log_likelihood_, model.log_likelihood_, atol=0.01)


def test_odds_are_against_the_new_last_class():
    model, named = rich()
    expected = inference.odds_ratios(model, reference=1).loc["x"].loc[[2, 0]]
    assert_allclose(inference.odds_ratios(named), expected, rtol=1e-6)
    assert_allclose(named.parameters().loc[["membership~x[0]", "membership~x[1]"], "estimate"], expected["log_odds"])
    assert_frame_equal(inference.odds_ratios(named, reference=SHOWN[0]), inference.odds_ratios(named, reference=0))


TABLES = {
    "curves": inference.class_curves,
    "effect sizes": inference.effect_sizes,
    "trajectories": inference.simple_trajectories,
    "regions": lambda model: inference.regions_of_significance(model, "m").drop(columns="significant"),
    "shares": lambda model: inference.class_shares(model, X),
    "diagnostics": lambda model: model.class_diagnostics(X),
    "residuals": lambda model: inference.residual_summary(model, X),
    "distal": lambda model: inference.distal_outcome(model, X, "d").estimates,
    "survival": lambda model: inference.distal_survival(model, X, ("end", "died")).standardised,
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_tables_have_the_names_in_their_order(table):
    numbered, named = map(table, rich())
    assert list(named.index.unique("class")) == SHOWN
    assert list(named.sort_index(level="class").index.unique("class")) == SHOWN
    for k, name in enumerate(NAMES):
        one = numbered[numbered.index.get_level_values("class") == k]
        other = named[named.index.get_level_values("class") == name]
        assert_allclose(other.to_numpy(float), one.to_numpy(float), rtol=2e-3, atol=1e-6)


def test_columns_and_comparisons_have_the_names():
    model, named = rich()
    columns = [f"class_{name}" for name in SHOWN]
    assert list(named.get_feature_names_out()) == columns
    assert list(inference.describe_classes(named, X, ["d"]))[:3] == columns
    assert list(inference.explained_variance(named, X))[:3] == columns
    assert list(inference.classification_table(named, X)) == SHOWN
    assert list(inference.subject_influence(named, X)["class"]) == list(named.predict_class(X))
    assert set(inference.standardised_estimates(named, X)["class"]) == set(named.sample(X=X)[1]) == set(NAMES)
    assert sg.compare_models({"a": named})["class_0"].item().startswith(SHOWN[0])
    assert all(name in str(named) and name in named.summary() for name in NAMES)
    adjusted = inference.distal_outcome(named, X, "d", covariates=["entry"], reference=NAMES[0]).estimates
    expected = inference.distal_outcome(model, X, "d", covariates=["entry"], reference=0).estimates
    assert_allclose(adjusted.loc[f"{NAMES[2]} vs {NAMES[0]}"], expected.loc["class 2 vs 0"], rtol=1e-3)


@pytest.mark.parametrize(
    "draw",
    [
        lambda model: plots.TrajectoryDisplay.from_estimator(model, X),
        lambda model: plots.SubjectsDisplay.from_estimator(model, X),
        lambda model: plots.PosteriorDisplay.from_estimator(model, X),
        lambda model: plots.ResidualDisplay.from_estimator(model, X),
        lambda model: plots.SimpleTrajectoriesDisplay.from_estimator(model, ["m"]),
        lambda model: plots.SignificanceRegionsDisplay.from_estimator(model, X, "m"),
        lambda model: plots.ComparisonDisplay.from_estimator({"a": model}),
        lambda model: plots.ForestDisplay.from_result(inference.membership_predictors(model, X, ["entry"])),
    ],
)
def test_figures_show_names_as_text(draw):
    from matplotlib.text import Text

    figure = draw(rich()[1]).figure_
    figure.canvas.draw()  # which fails on '$\frac$' as mathematics
    text = " ".join(each.get_text() for each in figure.findobj(Text)).replace(r"\$", "$").replace("\n", " ")
    assert all(name in text for name in NAMES)
    assert "class 0" not in text


def test_what_is_predicted_of_y_does_not_change():
    for model, y in ((LEVEL(), X["arm"]), (GBTM(), X["d"])):
        named = model.fit(X, y).name_classes(["a", "b"], order=["b", "a"])
        assert_frame_equal(pd.DataFrame(named.predict(X)), pd.DataFrame(model.predict(X)))
        assert_array_equal(named.y_by_class_, model.y_by_class_[::-1])


def test_a_classifier_predicts_names_until_it_is_refitted():
    named = LEVEL().fit(X).name_classes({1: "high"}).name_classes({"class 0": "low"}, order=["high", "low"])
    assert list(named.classes_) == ["high", "low"]
    assert named.means_[0].mean() > named.means_[1].mean()
    assert_array_equal(named.predict(X), named.classes_[named.predict_proba(X).argmax(axis=1)])
    assert list(named.fit(X).classes_) == [0, 1]


def test_known_members_follow_their_class(tmp_path):
    known = np.where(np.arange(len(X)) % 3, -1, X["d"] > 0.5)
    model = GBTM().fit(X, known_class=known)
    named = model.name_classes(["low", "high"], order=[1, 0])
    loaded = sg.load_model(sg.save_model(named, tmp_path / "model.json"), known_class=known)
    for each in (named, loaded):
        assert_allclose(each.class_diagnostics(X), model.class_diagnostics(X)[::-1])


def test_each_outcome_of_a_dual_model_has_its_own_names():
    two = {"y": "y", "z": "z"}
    model = GBTM(two, {"y": 2, "z": 2}, degree=[0, 1], fixed={"z.linear[1]": 0.5}).fit(X)
    named = model.name_classes(["low", "high"], order=[1, 0], outcome="z")
    assert list(named.fit_results_.classes()) == ["0 / high", "0 / low", "1 / high", "1 / low"]
    assert_allclose(named.predict_proba(X), model.predict_proba(X)[:, [1, 0, 3, 2]], atol=1e-12)
    assert (named.degree, named.fixed) == ({"y": [0, 1], "z": [1, 0]}, {"z.linear[0]": 0.5})
    assert named.parameters().loc["z.linear[0]", ["class", "status"]].tolist() == ["high", "fixed"]
    assert_frame_equal(inference.class_curves(named, outcome="y"), inference.class_curves(model, outcome="y"))
    assert list(inference.joint_classes(named).index.unique("z")) == ["high", "low"]
    with pytest.raises(ValueError, match="outcome must be one of 'y' and 'z'"):
        model.name_classes(["a", "b", "c", "d"])


def test_separation_is_marked_against_the_new_reference():
    data, classes = sg.datasets.make_trajectories(150, random_state=0)
    data["marker"] = (classes == 2) * (np.arange(150) % 2)  # only members of the last class have it
    model = sg.LGMMClassifier(3, outcome="y", membership_covariates=["marker"], random_state=0).fit(data)
    alone = int(np.bincount(model.predict(data)[data["marker"] == 1]).argmax())
    others = [k for k in range(3) if k != alone]
    for order in ([alone, *others], [*others, alone]):
        table = model.name_classes(order=order).parameters(None)
        assert table.loc["membership~marker[0]", "status"] == "not identified"
        assert (table.loc[["membership[0]", "membership[1]"], "status"] == "free").all()


def test_cautions_name_the_class():
    data = X.copy()
    data.loc[:2, "y_0"] += 6
    model = sg.ClassEnumerator(GBTM(missing_values=[], degree=2), [3], n_bootstrap=0, rivals=None).fit(data.iloc[:30])
    small = int(model.weights_.argmin())
    named = model.name_classes(NAMES, order=ORDER)
    assert any(text.startswith(f"Class {small} holds") for text in model.cautions_)
    assert any(text.startswith(f"Class '{NAMES[small]}' holds") for text in named.cautions_)


def test_a_search_and_its_file_and_report_have_the_names(tmp_path):
    data = sg.datasets.make_trajectories(150, random_state=0)[0].assign(x=np.arange(150) % 7)
    model = sg.LGMMClassifier(outcome="y", membership_covariates=["x"])
    search = sg.SpecificationSearch(model, 3, {"degree": [1, 2]}, random_state=0).fit(data)
    named = sg.load_model(sg.save_model(search.name_classes(NAMES, order=ORDER), tmp_path / "search.json"))
    assert list(named.stability_.classes.index) == SHOWN
    curves = named.stability_.curves.query("specification == 0")
    assert_array_equal(curves["matches"], curves["class"])
    assert_allclose(curves["mean"], inference.class_curves(named, curves["time"].unique())["estimate"])

    later = {"Later": inference.distal_outcome(named, data, np.sin(np.arange(150)))}
    page = Page(sg.write_report(named, data, tmp_path / "report.html", analyses=later))
    assert list(page.table("finding").index) == list(page.table("classes").index) == SHOWN
    assert list(page.table("description"))[1:4] == list(page.table("explained"))[:3] == SHOWN
    assert page.table("parameters").loc["linear[0]", "class"] == SHOWN[0]
    assert f"against class '{SHOWN[-1]}'" in page.texts["table-odds"]
    assert f".fit(X).name_classes({NAMES}, order={ORDER})" in page.text
    for figure in ("curves", "stability", "posteriors", "subjects", "residuals"):
        assert all(name in " ".join(page.images[f"figure-{figure}"]) for name in NAMES)
    with pytest.raises(ValueError, match="other names or another order"):
        sg.write_report(search.name_classes(NAMES), data, tmp_path / "report.html", analyses=later)


def test_an_enumeration_keeps_the_names_with_their_number_of_classes():
    enumeration = sg.ClassEnumerator(GBTM(), 3, n_bootstrap=0, rivals=None).fit(X)
    named = enumeration.choose(2, "simpler").name_classes(["low", "high"])
    assert set(named.predict_class(X)) == set(named.estimators_[2].predict_class(X)) == {"low", "high"}
    assert set(named.choose(3, "richer").predict_class(X)) == {0, 1, 2}
    assert set(enumeration.estimators_[2].predict_class(X)) == {0, 1}


@pytest.mark.parametrize(
    ("names", "order", "message"),
    [
        (["a", "b"], None, "2 names, for 3 classes"),
        (["a", "b", "a"], None, "different names"),
        (["a", "b", " "], None, "not blank"),
        ([1, 2, 3], None, "must be text"),
        ("abc", None, "must be a list"),
        ({3: "a"}, None, "from 0 to 2"),
        (None, [0, 1, 1], "each of the 3 classes once"),
        (["a", "b", "c"], ["a", "b", "d"], "one of 'a', 'b' and 'c'"),
    ],
)
def test_bad_names_and_orders_are_refused(names, order, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rich()[0].name_classes(names, order=order)


def test_an_order_that_would_change_the_model_is_refused():
    model = GBTM(n_components=3, fixed={"membership[0]": 0.5}).fit(X)
    assert model.name_classes(order=[1, 0, 2]).parameters().loc["membership[1]", "estimate"] == 0.5
    with pytest.raises(ValueError, match="must stay last"):
        model.name_classes(order=[2, 1, 0])
    with pytest.raises(ValueError, match="must keep their order"):
        clone(MODELS["given shapes"]).fit(X).name_classes(order=[1, 0])
