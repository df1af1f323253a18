"""No single subject's values can be read from the default report, or from the quantile bands."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from family_studies import FAMILIES, TWO_OUTCOMES, dual_study, estimator, fitted, study, with_event
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from report_page import Page

import skgrowth as sg
from skgrowth.plots import SubjectsDisplay

pytestmark = pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")

QUANTILES = ["q10", "q25", "q50", "q75", "q90"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def report(tmp_path, monkeypatch):
    """The page, with the coordinates of all that its figures draw as `points`, by the label of the vertical axis."""
    points, save = {}, Figure.savefig

    def record(figure, *arguments, **options):
        for ax in figure.axes:
            found = points.setdefault(figure.get_supylabel() or ax.get_ylabel(), [])
            found += [line.get_xydata() for line in ax.lines]
            for collection in ax.collections:
                found += [collection.get_offsets(), *(path.vertices for path in collection.get_paths())]
        save(figure, *arguments, **options)

    def write(model, X, **options):
        points.clear()
        page = Page(sg.write_report(model, X, tmp_path / "report.html", **options))
        page.points = {label: np.vstack([np.empty((0, 2)), *found]) for label, found in points.items()}
        return page

    monkeypatch.setattr(Figure, "savefig", record)
    return write


def n_drawn(values, coordinates):
    """How many of the values can be read from a figure."""
    return np.isclose(np.ravel(values)[:, None], np.unique(coordinates), rtol=0, atol=1e-8).any(axis=1).sum()


def two_classes(n=120, **options):
    return sg.datasets.make_trajectories(n, coefficients=[(10, 0), (20, 1)], random_state=0, **options)[0]


def bands(model, X, **options):
    return SubjectsDisplay.from_estimator(model, X, max_subjects=0, **options).bands


def test_subjects_are_drawn_only_on_request(report):
    X = two_classes(time_jitter=0.3)
    model = sg.LGMMClassifier(2, outcome="y", time_columns="time", random_state=0).fit(X)
    values, times = X.filter(like="y_"), X.filter(like="time_")
    residuals = sg.inference.residuals(model, X)["standardised"]

    page = report(model, X)
    everything = np.vstack(list(page.points.values()))
    assert [n_drawn(each, everything) for each in (values, times, residuals)] == [0, 0, 0]
    assert "middle 80%" in page.images["figure-subjects"]
    assert "For the author" not in page.texts["item-14c"]

    page = report(model, X, max_subjects=100)
    everything = np.vstack(list(page.points.values()))
    assert [n_drawn(each, everything) for each in (values, times, residuals)] == [values.size] * 3
    assert "can be read from the file" in page.texts["disclosure"]


def test_a_tiny_class_keeps_only_its_share(report):
    X = two_classes()
    X.iloc[:2] += 500
    X["age"] = np.r_[777, 779, np.linspace(20, 60, len(X) - 2)]
    X["job"] = ["astronaut", *np.resize(["clerk", "nurse"], len(X) - 1)]
    enumeration = sg.ClassEnumerator(
        sg.GBTMRegressor(outcome="y", missing_values=[]), [2, 3], n_bootstrap=0, random_state=0
    ).fit(X)
    other = sg.GBTMRegressor(2, outcome="y", growth_covariates=["z"], random_state=0)
    other.fit(X.assign(z=np.resize([0, 1], len(X))))
    options = {"describe": ["age", "job"], "alternatives": {"other": other}}

    page = report(enumeration, X, **options)
    assert np.nanmax(page.points["y"]) < 100
    assert page.table("finding").loc["2", ["share", "mean curve"]].tolist() == ["1.7%", "withheld"]
    assert page.table("shapes").loc["other", "class 1"] == "2%: withheld"
    notes = page.table("parameters")["note"]
    assert notes.index[notes == "withheld"].tolist() == ["intercept[2]", "linear[2]"]
    for name, column in (("means", "mean"), ("effects", "d")):
        assert set(page.table(name).loc[["2"], column]) == {""}
        assert "" not in set(page.table(name).loc[["1"], column])
    description = page.table("description")
    assert set(description[["class 2", "all"]].to_numpy().ravel()) == {"withheld"}
    assert description.index.tolist() == ["age", "age", "job=clerk", "job=nurse", "job, rare levels"]
    assert "astronaut" not in page.text

    page = report(enumeration, X, max_subjects=1, **options)
    assert "withheld" not in page.text
    assert page.table("description")["class 2"].iloc[0] == "778.0"


@pytest.mark.parametrize(
    ("model", "withheld"),
    [
        (sg.GBTMRegressor(1), []),
        (sg.GBTMRegressor(1, wave_specific=["residual_variances"]), ["var(residual@y_5)"]),
        (sg.GBTMRegressor(1, basis=sg.basis.LatentBasis(anchors=(0, 1))), ["loading@y_5"]),
        (sg.GBTMRegressor(1, basis=sg.basis.LatentBasis(anchors=(0, -1))), ["intercept", "slope"]),
    ],
)
def test_a_wave_that_few_attended(report, model, withheld):
    X = sg.datasets.make_trajectories(100, coefficients=[(10, 2)], random_state=0)[0]
    X.iloc[2:, 5] = np.nan
    X.iloc[:2, 5] = [39.0, 41.0]
    X.iloc[7:, 4] = np.nan
    page = report(model.set_params(missing_values=[]).fit(X), X)
    waves = page.table("waves")
    assert waves.loc["y_5"].tolist() == ["2", "5", *["withheld"] * 8]
    assert waves.loc["y_4", ["mean", "skewness"]].tolist() == [f"{X['y_4'].mean():#.4g}", "withheld"]
    assert page.table("patterns").index.tolist() == ["●●●●○○", "●●●●●○", "1 more"]
    assert np.nanmax(page.points["y"]) < 30
    notes = page.table("parameters").get("note", pd.Series())
    assert notes.index[notes == "withheld"].tolist() == withheld
    assert float(page.table("finding")["mean curve"].iloc[0].split()[-1]) < 30


def test_an_unstructured_class_at_a_wave_that_few_of_it_attended(report):
    X = two_classes(times=range(3))
    upper = X.index[X["y_0"] > 15]
    X.loc[upper[4:], "y_2"] = np.nan
    page = report(sg.UnstructuredMixture(2, random_state=0).fit(X), X)
    notes = page.table("parameters")["note"]
    assert notes.index[notes == "withheld"].tolist() == ["y_2[1]"]
    assert page.table("means").loc["1", "note"].tolist() == ["", "", "withheld"]
    times, values = page.points["y"].T
    assert np.nanmax(values[times > 1]) < 18


def test_a_tiny_group_and_the_covariates_of_a_tiny_class(report):
    X = two_classes().assign(site=["a"] * 117 + ["b"] * 3)
    notes = report(sg.GBTMRegressor(1, outcome="y", group="site").fit(X), X).table("parameters")["note"]
    assert notes.index[notes == "withheld"].tolist() == ["intercept{site=b}", "linear{site=b}"]

    X = with_event(*study("gaussian", gaps=0))
    X.loc[:2, X.filter(like="y_").columns] += 50
    options = {"membership_covariates": ["x"], "event": ("time", "died"), "proportional_hazards": True}
    page = report(estimator("gaussian", n_components=3, **options).fit(X), X)
    for name in ("odds", "hazards"):
        assert set(page.table(name)["note"]) == {"withheld"}
    assert set(page.table("survival").loc["2", "note"]) == {"withheld"}
    assert n_drawn(X["time"], page.points["share free of the event"]) == 0


def test_the_link_and_the_cautions_give_no_extreme_value(report):
    model, X = fitted("spline_link")
    values = X.filter(like="y_")
    drawn = report(model, X).points["latent process, in residual SDs"][:, 0]
    assert drawn.max() <= values.max(axis=1).nlargest(5).min()
    assert n_drawn(values, drawn) == 0

    X = two_classes(time_jitter=0.3)
    X[X.filter(like="time_").columns] += 50
    last = X.filter(like="time_").max(axis=None)
    model = sg.LGMMClassifier(1, outcome="y", time_columns="time", growth_covariates={"linear": ["x"]})
    X["x"] = np.resize([0, 1], len(X))
    with pytest.warns(sg.exceptions.DataWarning):
        model.fit(X)
    assert f"{last:.10g}" in " ".join(model.cautions_)
    page = report(model, X)
    assert "time zero" in page.texts["cautions"]
    assert f"{last:.10g}" not in page.text


def test_bands_are_the_quantiles_of_each_class():
    X = two_classes(3000, missing=0.1)
    model = sg.LGMMClassifier(2, n_init=2, random_state=0).fit(X)
    expected = X.groupby(model.predict_class(X)).quantile([0.1, 0.25, 0.5, 0.75, 0.9]).stack().unstack(1)
    drawn = bands(model, X)[QUANTILES]
    assert_allclose(drawn, expected, atol=0.03)
    assert n_drawn(X, drawn) == 0


@pytest.mark.parametrize(("n", "n_quantiles"), [(4, 0), (5, 1), (9, 1), (10, 3), (24, 3), (25, 5)])
def test_bands_need_enough_subjects(n, n_quantiles):
    X = two_classes(n)
    display = SubjectsDisplay.from_estimator(sg.GBTMRegressor(1).fit(X), X, max_subjects=0)
    assert display.bands[QUANTILES].count().sum() == 6 * n_quantiles
    assert np.isnan(display.lines_[0].get_ydata()).all() == (n < 5)
    assert display.values.size == 0


def test_many_visits_of_one_subject_count_as_one():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 1, (30, 20)), axis=1)
    times[0] += 2
    X = pd.concat([pd.DataFrame(rng.normal(size=times.shape)).add_prefix("y_"), pd.DataFrame(times)], axis=1)
    X.columns = [*X.columns[:20], *(f"time_{wave}" for wave in range(20))]
    X.iloc[0, :20] += 100
    drawn = bands(sg.GBTMRegressor(1, outcome="y", time_columns="time").fit(X), X)
    assert len(drawn) > 10
    assert drawn[QUANTILES].max(axis=None) < 25


def test_weights_in_bands_and_counts(report):
    X = two_classes(60)
    weights = np.resize([0, 1, 3], len(X))
    repeated = X.loc[X.index.repeat(weights)]
    model = sg.GBTMRegressor(2, weight_type="frequency", random_state=0)
    expected = bands(model.fit(repeated), repeated)
    pd.testing.assert_frame_equal(bands(model.fit(X, sample_weight=weights), X), expected)

    X = sg.datasets.make_trajectories(2000, coefficients=[(0, 0)], times=range(3), random_state=0)[0]
    X.iloc[8:, 2] = np.nan
    weights = np.where(X["y_0"] > 0, 3.0, 1.0)
    weights[0] = 30
    model = sg.GBTMRegressor(1, weight_type="sampling").fit(X, sample_weight=weights)
    expected = np.quantile(X["y_0"], [0.1, 0.25, 0.5, 0.75, 0.9], weights=weights, method="inverted_cdf")
    assert_allclose(bands(model, X).loc[0, QUANTILES], expected, atol=0.03)
    assert report(model, X).table("waves").at["y_2", "mean"] == "withheld"  # one of its eight outweighs the rest


@pytest.mark.parametrize("name", FAMILIES)
def test_bands_of_every_family(name):
    model, X = fitted(name)
    drawn, values = bands(model, X)[QUANTILES].to_numpy(), X.filter(like="y_")
    assert drawn.shape == (12, 5)
    assert (np.diff(drawn) > -1e-9).all()
    assert values.min(axis=None) - 1e-9 <= drawn.min() < drawn.max() <= values.max(axis=None) + 1e-9


def test_a_dual_model_has_bands_for_each_outcomes_own_classes(report):
    X = dual_study(150)[0]
    model = sg.GBTMRegressor({"y": 2, "z": 3}, **TWO_OUTCOMES, random_state=0).fit(X)
    times = bands(model, X, outcome="z").groupby("class")["time"].agg(list)
    assert times.tolist() == [[0, 2, 4, 8]] * 3
    page = report(model, X)
    assert page.table("finding").index.tolist() == list("yyzzz")
    assert n_drawn(X.filter(like="y_"), page.points["y"]) == 0


def test_bands_need_memory_in_proportion_to_the_data():
    options = {"time_jitter": 0.3, "times": range(10)}
    model = sg.GBTMRegressor(2, outcome="y", time_columns="time", random_state=0).fit(two_classes(**options))
    X = two_classes(100_000, **options)
    tracemalloc.start()
    drawn = bands(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(drawn) == 2 * 20
    assert peak < 6 * X.to_numpy().nbytes


@pytest.mark.parametrize("baseline", ["weibull", "piecewise"])
def test_a_cause_that_few_had_is_withheld(baseline, tmp_path):
    followed = np.random.default_rng(0).uniform(5, 12, 120)
    X = two_classes().assign(followed=followed, died=np.arange(120) % 2, grafted=np.isin(np.arange(120), [0, 2]))
    event = ("followed", {"death": "died", "graft": "grafted"})
    model = sg.LGMMClassifier(2, outcome="y", event=event, baseline_hazard=baseline, random_state=0).fit(X)
    assert not model.parameters().index.str.startswith("graft.hazard@").any()
    sg.write_report(model, X, tmp_path / "report.html", tables=tmp_path / "tables.csv")
    rows = [line.strip() for line in (tmp_path / "tables.csv").read_text("utf-8").splitlines()]
    for cause, is_withheld in ("graft", True), ("death", False):
        own = [row for row in rows if row.startswith((f"{cause},", f"{cause}.hazard["))]
        assert {row.endswith("withheld") for row in own} == {is_withheld}
