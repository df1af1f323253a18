"""TrajectoryFeatures."""

import pickle

import numpy as np
import pandas as pd
import polars
import pytest
from clinic import dated, long_table
from numpy.testing import assert_allclose, assert_array_equal

import skgrowth as sg
from skgrowth import inference
from skgrowth._features.marker import _rounded
from skgrowth.exceptions import DataWarning


def nested(long):
    return sg.nest(long, id="id", time="year")


def features(markers="lab", **options):
    transformer = sg.TrajectoryFeatures(markers, **{"time": "year", "random_state": 0} | options)
    return transformer.set_output(transform="pandas")


@pytest.fixture(scope="module")
def long():
    return long_table()


@pytest.fixture(scope="module")
def X(long):
    return nested(long)


def test_the_uncertainty_is_that_of_the_errors():
    X = nested(long_table(4000))
    transformer = features(at=2, horizon=1)
    Z = transformer.fit_transform(X)
    truth = {"level": X["level"] + 2 * X["slope"], "slope": X["slope"], "forecast": X["level"] + 3 * X["slope"]}
    for name, values in truth.items():
        errors = (Z[f"lab_{name}"] - values) / Z[f"lab_{name}_sd"]
        assert errors.mean() == pytest.approx(0, abs=0.06)
        assert errors.std() == pytest.approx(1, abs=0.06)
    assert transformer.estimators_["lab"].n_components == 2
    assert_allclose(Z["lab_class_0"] + Z["lab_class_1"], 1)


def test_a_serial_process_reaches_the_level():
    """Against the conditional normal distribution, from the whole covariance matrix."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 10, (400, 15)))
    noise = np.linalg.cholesky(9 * np.exp(-np.abs(times[:, :, None] - times[:, None])) + np.eye(15)) @ rng.normal(
        size=(400, 15, 1)
    )
    values = rng.normal(0, 3, (400, 1)) + rng.normal(0, 0.5, (400, 1)) * times + noise[..., 0]
    X = pd.DataFrame({"year": list(times), "lab": list(values)})
    transformer = features(at=10, horizon=0.5, max_components=1).fit(X)
    model = transformer.estimators_["lab"]
    assert (model.residual_correlation, model.degree, model.family) == ("ou", 1, "gaussian")
    value = model.parameters(None).set_index("parameter")["estimate"]
    t = np.r_[times[0], 10] - 10
    design = np.vander(t, 2, increasing=True)
    between = (
        value[["var(intercept)", "cov(intercept,linear)", "cov(intercept,linear)", "var(linear)"]]
        .to_numpy()
        .reshape(2, 2)
    )
    covariance = design @ between @ design.T + value["var(serial)"] * np.exp(
        -value["serial_rate"] * np.abs(t[:, None] - t)
    )
    weights = np.linalg.solve(covariance[:15, :15] + value["var(residual)"] * np.eye(15), covariance[:15, 15])
    means, first = design @ value[["intercept", "linear"]], transformer.transform(X).iloc[0]
    assert first["lab_level"] == pytest.approx(means[15] + weights @ (values[0] - means[:15]))
    assert first["lab_level_sd"] == _rounded(np.sqrt(covariance[15, 15] - weights @ covariance[:15, 15]))
    one = pd.DataFrame({"time": [t[:15]], "value": [values[0]]})
    assert first["lab_forecast"] == pytest.approx(inference.forecast(model, one, [0.5])["estimate"].item())


def test_a_skewed_marker_is_modelled_in_logarithms(X):
    skewed = X.assign(crp=X["lab"].map(lambda cell: np.exp(np.array(cell) / 15 - 3)))
    transformer = features(["lab", "crp"], at=3, missing_values=[]).fit(skewed)
    Z = transformer.transform(skewed)
    assert transformer.log_scale_ == {"lab": False, "crp": True}
    assert_allclose(Z["crp_log_level"], Z["lab_level"] / 15 - 3, atol=0.01)
    assert_allclose(Z["crp_slope"], Z["crp_level"] * Z["lab_slope"] / 15, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("origin", [None, "first_visit", 0])
@pytest.mark.parametrize("at", ["index", 1.5])
def test_nothing_after_the_landmark_is_read(X, at, origin):
    X = X.assign(index=np.linspace(0.5, 2.5, len(X)))
    starts = X["year"].map(min) if origin == "first_visit" else 0
    ends = X["index"] if at == "index" else at + starts + 0 * X["index"]
    early = [np.array(years) <= end + 1e-12 for years, end in zip(X["year"], ends, strict=True)]
    cut = X.assign(
        **{name: [np.array(cell)[own] for cell, own in zip(X[name], early, strict=True)] for name in ("year", "lab")}
    )
    spoilt = X.assign(
        lab=[
            [v if ok else "lost" for v, ok in zip(cell, own, strict=True)]
            for cell, own in zip(X["lab"], early, strict=True)
        ]
    )
    expected = features(at=at, origin=origin).fit_transform(cut)
    pd.testing.assert_frame_equal(features(at=at, origin=origin).fit(spoilt).transform(spoilt), expected)


def test_dates_give_what_numbers_give(long, X):
    expected = features(at=2, horizon=1).fit_transform(X)
    on_dates, date = nested(dated(long)), pd.Timestamp("2020-01-01") + pd.Timedelta(days=730.5)
    for options in ({"at": date}, {"at": str(date)}, {"at": "index"}, {"at": 2, "origin": "2020-01-01"}):
        transformer = features(horizon=pd.Timedelta(days=365.25), unit="years", **options)
        assert_allclose(transformer.fit_transform(on_dates.assign(index=date)), expected, rtol=1e-3, atol=1e-3)


def test_time_zones():
    dates = pd.to_datetime(["2021-01-01 06:00", "2021-01-02 11:00", "2021-01-02 13:00"]).tz_localize("Australia/Sydney")
    X = nested(pd.DataFrame({"id": 1, "year": dates, "lab": [1.0, 2, 3]}))
    assert X.loc[1, "year"] == list(dates)
    assert features(at="2021-01-02 01:00Z").fit_transform(X)["lab_last"].item() == 2
    with pytest.raises(ValueError, match="has a time zone"):
        features(at="2021-01-02 12:00").fit(X)


def test_the_layout_does_not_matter(long, X):
    expected = features().fit_transform(X)
    wide = sg.to_wide(long, id="id", time="year", outcome="lab", times="individual")
    backwards = X.assign(**{name: X[name].map(lambda cell: cell[::-1]) for name in ("year", "lab")})
    for table in (wide, backwards, polars.from_pandas(X)):
        assert_allclose(features().fit_transform(table), expected)
    renamed = features({"lab": "value"}, time={"lab": "when"})
    assert_allclose(renamed.fit_transform(X.rename(columns={"lab": "value", "year": "when"})), expected)


def test_a_row_does_not_depend_on_the_others(X):
    transformer = features().fit(X)
    assert_allclose(pd.concat(transformer.transform(X.iloc[[row]]) for row in range(8)), transformer.transform(X)[:8])


def test_markers_have_visits_of_their_own_and_may_be_absent(long, X):
    other = sg.nest(
        long_table(100, seed=1)[["id", "year", "lab"]].rename(columns={"year": "when", "lab": "rare"}),
        id="id",
        time="when",
    )
    both = X.join(other).assign(never=np.nan, once=X["age"], first=X["year"].map(min))
    time = {"lab": "year", "rare": "when", "never": "year", "once": "first"}
    transformer = features(list(time), time=time, at=3)
    Z = transformer.fit_transform(both)
    assert np.isfinite(Z).all(axis=None)
    assert_array_equal(Z.filter(regex="^lab"), features(at=3).fit_transform(X))
    assert Z["rare_level"][100:].nunique() == 1
    assert Z["rare_level_sd"][100:].min() > Z["rare_level_sd"][:100].max()
    assert transformer.estimators_["once"] is None
    assert_array_equal(Z["once_last"], X["age"])
    nobody = both.iloc[[0]].assign(**{name: [[]] for name in ("year", "lab", "when", "rare")})
    assert_allclose(transformer.transform(nobody).filter(regex="^rare"), Z.filter(regex="^rare")[-1:])


def test_codes(X):
    def with_value(value, rows):
        return X.assign(lab=[[value, *cell[1:]] if row < rows else cell for row, cell in enumerate(X["lab"])])

    with pytest.raises(ValueError, match=r"missing_values=\[999\]"):
        features().fit(with_value(999, 9))
    with pytest.raises(ValueError, match=r"missing_values=\[999\]"):
        features().fit(X).transform(with_value(999, 1))
    declared = features(missing_values=[999]).fit_transform(with_value(999, 9))
    pd.testing.assert_frame_equal(declared, features().fit_transform(with_value(np.nan, 9)))
    with pytest.warns(DataWarning, match="412.7 .* taken as real"):
        features().fit(with_value(412.7, 1))


def test_saving(long, tmp_path):
    X = nested(dated(long)).assign(index=pd.Timestamp("2022-01-01"), never=np.nan)
    transformer = sg.TrajectoryFeatures(["lab", "never"], "year", at="index", horizon=pd.Timedelta(days=90)).fit(X)
    for copy in (
        sg.load_model(sg.save_model(transformer, tmp_path / "features.json")),
        pickle.loads(pickle.dumps(transformer)),
    ):
        assert_array_equal(copy.transform(X), transformer.transform(X))
        assert_array_equal(copy.get_feature_names_out(), transformer.get_feature_names_out())


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({}, lambda long: long, "use nest first"),
        ({"time": None}, nested, "Pass time="),
        ({"at": -1}, nested, "No subject has a value of any marker up to at=-1"),
        ({"at": "idnex"}, nested, "neither a column"),
        ({"at": 2}, lambda long: nested(dated(long)), "is a number, but 'year' holds dates"),
        ({"at": "index"}, lambda long: nested(long).assign(index=[np.nan] + [1.0] * 299), "missing for 1 subject"),
        ({"at": "index"}, lambda long: nested(dated(long)).assign(index=1.0), "both hold dates"),
        ({"horizon": pd.Timedelta(days=365)}, nested, "horizon must be a number in their unit"),
        ({"at": "2021-01-01 12:00+10:00"}, lambda long: nested(dated(long)), "has a time zone"),
        ({"horizon": -1}, nested, "horizon must be"),
    ],
)
def test_refusals(long, options, table, message):
    with pytest.raises(ValueError, match=message):
        features(**options).fit(table(long))


def test_a_peak_is_not_carried_on_as_a_parabola():
    rng, times = np.random.default_rng(0), np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7])
    values = (
        10 * (np.exp(-0.1 * times) - np.exp(-2 * times)) + rng.normal(0, 0.5, (40, 1)) + rng.normal(0, 0.4, (40, 8))
    )
    found = features(at=5, horizon=2).fit_transform(pd.DataFrame({"year": [times] * 40, "lab": list(values)}))
    assert np.abs(found["lab_forecast"] - values[:, -1]).mean() < 1
    assert found["lab_slope_sd"].nunique() == found["lab_level_sd"].nunique() == 1


def test_a_marker_may_be_the_stem_of_other_columns():
    X = nested(long_table())
    assert features(at=2).fit_transform(X.assign(lab2=X["lab"], lab3=X["lab"])).equals(features(at=2).fit_transform(X))


def by_month(columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(80, 1)) + rng.normal(size=(80, len(columns))), columns=columns)


@pytest.mark.parametrize("marker", ["crp", "crp_12"])
def test_a_lone_wave_after_the_landmark_is_not_read(marker):
    X = by_month(["bdi_0", "bdi_3", "bdi_6", "crp_12"])
    transformer = features(["bdi", marker], time=None, at=6)
    assert_array_equal(transformer.fit_transform(X), transformer.fit_transform(X.assign(crp_12=0.0)))


@pytest.mark.parametrize("wave", ["bdi_6", "bdi_12"])
def test_a_new_subject_s_lone_wave_keeps_its_time(wave):
    X = by_month(["bdi_0", "bdi_3", "bdi_6", "bdi_12"])
    transformer = features("bdi", time=None, at=6).fit(X)
    assert_allclose(transformer.transform(X[[wave]]), transformer.transform(X[[wave]].reindex(columns=X.columns)))


def test_listed_times_stay_with_the_columns_of_the_fit():
    X = by_month(["bdi_0", "bdi_3", "bdi_6", "bdi_12"])
    transformer = features("bdi", time=[0, 3, 6, 12], at=6).fit(X)
    assert_array_equal(transformer.transform(X.assign(bdi_1=5.0)), transformer.transform(X))
    with pytest.raises(ValueError, match="'bdi_0', which is not a column"):
        transformer.transform(X.set_axis(["bdi_3", "bdi_6", "bdi_12", "bdi_18"], axis="columns"))


def test_a_stem_leaves_out_no_wave():
    X = by_month(["bdi_pre", "bdi_1", "bdi_2", "bdi_sleep_1", "bdi_sleep_2"])
    with pytest.raises(ValueError, match=r"would leave out 'bdi_pre'\."):
        features(["bdi", "bdi_sleep"], time=None).fit(X)


def test_times_in_another_unit_are_noticed(long, X):
    transformer = features().fit(X)
    with pytest.warns(DataWarning, match="same unit and origin"):
        transformer.transform(nested(long.assign(year=long["year"] * 365)))


def test_a_target_in_another_order_is_refused(X):
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        features().fit_transform(X, X["level"][::-1])
