"""Tables whose cells list a subject's visits."""

import tracemalloc

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from clinic import dated, long_table
from numpy.testing import assert_allclose

import skgrowth as sg
from skgrowth import inference


def nested(long):
    return sg.nest(long, id="id", time="year")


def model(n_components=2, **options):
    return sg.LGMMClassifier(n_components, outcome="lab", time_columns="year", random_state=0, **options)


@pytest.fixture(scope="module")
def long():
    return long_table().assign(dose=lambda frame: np.arange(len(frame)) % 3 * 1.0)


@pytest.fixture(scope="module")
def fitted(long):
    return model().fit(nested(long))


def test_nest_lists_what_varies_in_the_order_of_time(long):
    X, own = nested(long.sample(frac=1, random_state=0)), long[long["id"] == 5].sort_values("year")
    assert X.loc[5, "lab"] == own["lab"].tolist()
    assert X.loc[5, "year"] == own["year"].tolist()
    assert X["age"].dtype == float
    assert isinstance(nested(dated(long)).loc[5, "year"][0], pd.Timestamp)


@pytest.mark.parametrize("options", [{}, {"time_varying": {"dose": "dose"}}, {"residual_correlation": "ou"}])
@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_lists_give_the_fit_of_the_wide_table(long, options):
    wide = sg.to_wide(long, id="id", time="year", outcome="lab", time_varying=["dose"], times="individual")
    from_wide, from_lists = model(1, **options).fit(wide), model(1, **options).fit(nested(long))
    assert from_lists.log_likelihood_ == pytest.approx(from_wide.log_likelihood_, abs=1e-5)
    assert_allclose(from_lists.transform(nested(long)), from_wide.transform(wide), atol=1e-3)


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.Table.from_pandas], ids=["polars", "arrow"])
@pytest.mark.parametrize("dates", [False, True])
def test_lists_of_other_libraries(long, convert, dates):
    X = nested(dated(long) if dates else long).reset_index(drop=True)
    estimator = model(**({"origin": "2020-01-01", "unit": "years"} if dates else {}))
    expected = estimator.fit(X).predict_proba(X)
    assert_allclose(estimator.fit(convert(X)).predict_proba(convert(X)), expected, atol=1e-9)


def test_parquet_and_arrow_dtypes(long, fitted, tmp_path):
    nested(long).to_parquet(tmp_path / "X.parquet")
    for options in ({}, {"dtype_backend": "pyarrow"}):
        X = pd.read_parquet(tmp_path / "X.parquet", **options)
        assert_allclose(fitted.predict_proba(X), fitted.predict_proba(nested(long)))


def test_the_clock_is_kept_in_the_model(long, fitted, tmp_path):
    X = nested(dated(long))
    on_dates = model(origin="2020-01-01", unit="years").fit(X)
    assert on_dates.log_likelihood_ == pytest.approx(fitted.log_likelihood_, abs=1e-4)
    alone = nested(dated(long)[lambda frame: frame["id"] == 7]).join(pd.Series(1.0, X.index, name="other"))
    loaded = sg.load_model(sg.save_model(on_dates, tmp_path / "model.json"))
    assert_allclose(loaded.transform(alone), on_dates.transform(X)[[7]])
    with pytest.raises(ValueError, match="holds numbers, but held dates"):
        on_dates.predict(nested(long))
    with pytest.raises(ValueError, match="needs an origin"):
        model().fit(X)


def test_a_new_subject_may_have_any_number_of_visits(fitted):
    years = np.linspace(0, 3, 8000)
    X = pd.DataFrame({"year": [years, []], "lab": [80 - 6 * years, []]})
    features = fitted.transform(X)
    assert_allclose(features[0, 2:], [80, -6], atol=0.05)
    assert_allclose(features[1, :2], fitted.weights_)


def test_a_vast_grid_is_refused(fitted):
    years = np.linspace(0, 3, 9000)
    X = pd.DataFrame({"year": [years] + [[1.0]] * 30_000, "lab": [70 - years] + [[70.0]] * 30_000})
    assert fitted.predict_trajectory(X, [1, 2]).shape == (30_001, 2)
    with pytest.raises(ValueError, match="30,001 subjects by 9,000 waves"):
        fitted.predict_trajectory(X)


def test_analyses_take_lists(long, fitted, tmp_path):
    X = nested(long)
    wide = sg.to_wide(long, id="id", time="year", outcome="lab", times="individual")
    from_wide = model().fit(wide)
    assert_allclose(
        inference.forecast(fitted, X, [2.5]).astype(float),
        inference.forecast(from_wide, wide, [2.5]).astype(float),
        rtol=1e-4,
    )
    assert_allclose(sg.cross_val_posteriors(model(), X, cv=3), sg.cross_val_posteriors(model(), wide, cv=3), atol=1e-3)
    assert [len(cell) for cell in fitted.sample(X=X)[0]["lab"]] == [len(cell) for cell in X["lab"]]
    assert "300 subjects" in sg.write_report(fitted, X, tmp_path / "report.html").read_text("utf-8")


def test_what_cannot_take_lists_or_dates_says_so(long, fitted):
    X = nested(long)
    with pytest.raises(ValueError, match="need a column for each wave"):
        inference.missing_patterns(X, "lab")
    with pytest.raises(ValueError, match="'dose' should hold one value"):
        inference.distal_outcome(fitted, X, "dose")
    with pytest.raises(ValueError, match="and not dates"):
        fitted.predict_trajectory(X, [pd.Timestamp("2022-01-01")])


def test_one_long_history_pads_nobody():
    years = np.linspace(0, 3, 5000)
    long = pd.concat(
        [long_table(5000, most_visits=5), pd.DataFrame({"id": -1, "year": years, "lab": 70 + np.sin(99 * years)})]
    )
    X = nested(long)
    tracemalloc.start()
    model().fit(X, np.arange(len(X)) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 5000 * 8 / 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(lab=X["lab"].map(lambda cell: [*cell, 1.0])), "lists .* and 'year' lists"),
        (lambda X: X.assign(lab=X["lab"].astype(str)), "A CSV file turns lists into text"),
        (lambda X: X.assign(year=X["year"].map(lambda cell: [np.nan, *cell[1:]])), "'year' is missing at 300 visits"),
    ],
)
def test_unclear_lists_are_refused(long, change, message):
    with pytest.raises(ValueError, match=message):
        model().fit(change(nested(long)))


@pytest.mark.parametrize("options", [{}, {"residual_correlation": "ou"}, {"wave_specific": ["residual_variances"]}])
@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_a_wide_row_needs_no_column_for_visits_it_never_had(long, options):
    def wide(frame):
        return sg.to_wide(frame, id="id", time="year", outcome="lab", times="individual")

    X = wide(long)
    fitted = model(**options).fit(X, X["age"] > 60)
    for count in (1, 3):
        who = (long.groupby("id").size() == count).idxmax()
        alone = wide(long[long["id"] == who])
        for method in (fitted.predict_proba, fitted.transform, fitted.score_samples, fitted.predict_trajectory):
            assert_allclose(method(alone), method(X.loc[[who]]))


def test_lists_need_their_times():
    X = pd.DataFrame({"lab": list(np.random.default_rng(0).normal(size=(50, 4))), "month": [[0, 3, 6, 12]] * 50})
    with pytest.raises(ValueError, match="Pass time_columns="):
        sg.GBTMRegressor(1, outcome="lab").fit(X)
    shared = sg.GBTMRegressor(1, outcome="lab", times=[0, 3, 6, 12]).fit(X)
    with pytest.raises(ValueError, match=r"lists 2 values, but the model has 4 waves.*NaN for a missed one"):
        shared.predict_proba(pd.DataFrame({"lab": [[1.0, 2.0]]}))
