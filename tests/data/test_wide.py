import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import norm

import skgrowth as sg


@pytest.fixture
def long():
    return pd.DataFrame(
        {
            "who": ["b", "a", "a", "b", "a"],
            "month": [12, 3, 0, 0, 12],
            "bdi": [5.0, 2, 1, 4, 3],
            "sex": ["f", None, "m", "f", None],
            "job": ["no", "yes", "no", "no", "yes"],
        }
    )


def widen(long, **options):
    return sg.to_wide(long, id="who", time="month", outcome="bdi", **options)


def test_text_ids_and_unsorted_rows(long):
    before = long.copy()
    expected = pd.DataFrame(
        {
            **{"bdi_0": [1.0, 4], "bdi_3": [2, np.nan], "bdi_12": [3.0, 5]},
            **{"job_0": ["no", "no"], "job_3": ["yes", None], "job_12": ["yes", "no"], "sex": ["m", "f"]},
        },
        index=pd.Index(["a", "b"], name="who"),
    )
    for table in (long, long.set_index(["who", "month"]), pl.from_pandas(long), long.reindex(range(8))):
        assert_frame_equal(widen(table).fillna({"job_3": "gap"}), expected.fillna({"job_3": "gap"}), check_dtype=False)
    assert_frame_equal(long, before)
    assert list(widen(long, baseline=[], time_varying=[])) == ["bdi_0", "bdi_3", "bdi_12"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates,
        lambda dates: dates.dt.date,
        lambda dates: dates.dt.tz_localize("UTC"),
        lambda dates: dates.dt.strftime("%Y-%m-%d"),
        lambda dates: dates.dt.strftime("%Y/%m/%d"),
        lambda dates: dates.astype("timestamp[s][pyarrow]"),
        lambda dates: dates - dates.min(),
    ],
)
def test_dates(long, convert):
    dated = long.assign(month=convert(pd.Timestamp("2020-03-01") + pd.to_timedelta(long["month"] * 7, "D")))
    assert_frame_equal(widen(dated, unit="weeks"), widen(long))


def test_origins(long):
    start = pd.to_datetime(long["who"].map({"a": "2001-01-01", "b": "2015-06-30"}))
    dated = long.assign(month=start + pd.to_timedelta(long["month"], "D"))
    assert_frame_equal(widen(dated, origin="first_visit"), widen(long))
    assert_frame_equal(widen(dated.assign(born=start), origin="born").drop(columns="born"), widen(long))
    assert list(widen(long, origin=3).filter(like="bdi")) == ["bdi_-3", "bdi_0", "bdi_9"]


def test_individual_times_cannot_be_forgotten():
    X = sg.datasets.make_trajectories(90, time_jitter=0.3, dropout=0.1, random_state=0)[0]
    long = pd.wide_to_long(X.reset_index(), ["y", "time"], "index", "wave", sep="_").dropna().reset_index()
    wide = sg.to_wide(long.drop(columns="wave").sample(frac=1, random_state=0), id="index", time="time", outcome="y")
    model = sg.GBTMRegressor(3, outcome="y", time_columns="time", random_state=0)
    assert model.fit(wide).log_likelihood_ == pytest.approx(model.fit(X).log_likelihood_)
    with pytest.raises(ValueError, match="Pass time_columns='time'"):
        sg.GBTMRegressor(outcome="y").fit(wide)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"month": [12, 3, 3, 0, 12]}, {}, "Subject 'a' has more than one row at month = 3"),
        ({}, {"baseline": ["job"]}, "'job' should hold one value per subject.*'a' has 'yes' and 'no'"),
        ({"month": [12, None, 0, 0, 12]}, {}, "'month' is missing in 1 row with an observed outcome"),
        ({"who": ["b", None, "a", "b", "a"]}, {}, "'who' is missing in 1 row"),
        ({"who": ["b", "a ", "a", "b", "a"]}, {}, "ids that differ only in spaces"),
        ({"who": ["b", "A", "a", "b", "a"]}, {}, r"differ only in spaces, case, zeros or form, such as \['A', 'a'\]"),
        ({"who": ["b", " ", "a", "b", "a"]}, {}, "'who' is missing in 1 row"),
        ({}, {"unit": "years"}, "'month' holds numbers"),
        ({"month": [20210105, 20200401, 20200105, 20200105, 20210105]}, {}, "such as 20210105, seem to be dates"),
        ({"month": "01/02/2020"}, {}, "parts could be confused"),
        ({"month": "baseline"}, {}, "'month' must hold numbers.*Replace each word"),
        ({"bdi": "3,5"}, {}, "'bdi' must hold numbers"),
        ({"bdi_0": 1}, {}, "'bdi_0' twice"),
    ],
)
def test_refusals(long, change, options, message):
    with pytest.raises(ValueError, match=message):
        widen(long.assign(**change), **options)


def test_a_vast_empty_table_is_refused():
    long = pd.DataFrame({"who": np.arange(30_000), "month": np.arange(30_000), "bdi": 1.0})
    with pytest.raises(ValueError, match="Pass times='individual'"):
        widen(long, times="shared")


@pytest.fixture
def visits():
    """Dated visits, at each subject's own times."""
    X = sg.datasets.make_trajectories(90, time_jitter=0.3, dropout=0.15, random_state=0)[0]
    long = pd.wide_to_long(X.reset_index(), ["y", "time"], "index", "wave", sep="_").dropna().reset_index()
    date = pd.Timestamp("2020-01-01") + pd.to_timedelta((long["time"] * 365).round(), "D")
    return pd.DataFrame({"who": long["index"], "month": date, "bdi": long["y"]})


def test_a_new_subject_is_scored_alike_or_refused(visits):
    X = widen(visits, origin=visits["month"].min())
    model = sg.GBTMRegressor(3, outcome="bdi", time_columns="month", random_state=0).fit(X)
    who = X.index[X["bdi_visit3"].isna()][0]
    new, origin = visits[visits["who"] == who], visits["month"].min()
    with pytest.raises(ValueError, match=f"but the model's are days since '{origin:%Y-%m-%d}'"):
        model.predict_proba(widen(new, times="individual"))
    with pytest.raises(ValueError, match="pass it times='individual'"):
        model.predict_proba(widen(new, origin=origin))
    found = model.predict_proba(widen(new, times="individual", origin=f"{origin:%Y-%m-%d}"))
    np.testing.assert_allclose(found, model.predict_proba(X.loc[[who]]))


def test_visits_beyond_the_training_table_are_read(visits):
    early = widen(visits[visits["month"] < "2023-06"], origin="2020-01-01")
    model = sg.GBTMRegressor(1, outcome="bdi", time_columns="month", random_state=0).fit(early)
    whole = widen(visits, origin="2020-01-01")
    estimates = model.parameters(None)["estimate"]
    y, times = (whole.filter(like=f"{stem}_visit").to_numpy() for stem in ("bdi", "month"))
    assert y.shape[1] == early.filter(like="bdi_visit").shape[1] + 2
    intercept, slope, variance = estimates
    expected = np.nansum(norm.logpdf(y, intercept + slope * times, np.sqrt(variance)), axis=1)
    np.testing.assert_allclose(model.score_samples(whole), expected)
