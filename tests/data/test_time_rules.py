"""Time is never guessed, and what a refusal suggests gives the right fit."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skgrowth as sg
from skgrowth.exceptions import DataWarning


def falling(names, times, n=150):
    """One class that falls by 2 in each unit of time."""
    X = sg.datasets.make_trajectories(n, coefficients=[(40, -2)], times=times, factor_covariance=[[1]], random_state=0)
    return X[0].set_axis(names, axis="columns")


def curve(**options):
    return sg.LatentGrowthCurve(random_effects=["intercept"], **options)


def slope(model):
    return model.parameters(None)["estimate"].filter(like="linear").iloc[0]


def following_the_advice(X, **options):
    """Paste each refusal's first suggestion until the fit runs. Returns the model, and how many it took."""
    for count in range(3):
        try:
            return curve(**options).fit(X), count
        except ValueError as refusal:
            name, value = re.search(r"(times|outcome|time_columns)=(\{.*?\}|\[.*?\]|'\w+')", str(refusal)).groups()
            options[name] = ast.literal_eval(value)
    raise AssertionError("The advice led nowhere.")


@pytest.mark.parametrize("pattern", ["y_{}", "y{}", "y-{}", "y.{}", "y_w{}", "y{}_total", "y-wave-{}", "y_{:02d}"])
def test_a_stem_reads_its_numbers_in_natural_order(pattern):
    X = falling([pattern.format(wave) for wave in range(1, 13)], range(12)).sort_index(axis="columns")
    assert slope(curve(outcome="y").fit(X)) == pytest.approx(-2, abs=0.05)


@pytest.mark.parametrize("pattern", ["t{}_phq9", "phq9-{}", "sf36_{}_pcs", "q3.{}", "{}"])
def test_the_number_may_stand_anywhere(pattern):
    X = falling([pattern.format(wave) for wave in range(1, 12)], range(11))
    assert slope(curve().fit(X)) == pytest.approx(-2, abs=0.05)
    for options in ({}, {"times": range(11)}):
        model, n_refusals = following_the_advice(X.sort_index(axis="columns"), **options)
        assert (slope(model), n_refusals) == (pytest.approx(-2, abs=0.05), 1)


@pytest.mark.parametrize("times", [(0, 6, 12, 18), (2, 4, 6, 8), (-7, 0, 7, 28), (0, 1.5, 3, 4.5)])
def test_numbers_that_are_not_consecutive_need_times(times):
    X = falling([f"y_{time}" for time in times], times).assign(id=range(150))
    model, n_refusals = following_the_advice(X)
    assert (slope(model), n_refusals) == (pytest.approx(-2, abs=0.1), 2)


def test_newest_first_is_no_countdown_unless_the_times_say_so():
    X = falling([2001, 2002, 2003, 2004], range(4)).iloc[:, ::-1]
    assert slope(following_the_advice(X, times=range(4))[0]) == pytest.approx(-2, abs=0.1)
    before_death = falling(["y_4", "y_3", "y_2", "y_1"], range(4))
    assert slope(curve(times=[-4, -3, -2, -1]).fit(before_death)) == pytest.approx(-2, abs=0.1)


@pytest.mark.parametrize(
    "names", [["pre", "mid", "post"], ["y_2wk", "y_3mo", "y_1yr"], ["y_2020_11", "y_2020_12", "y_2021_03"]]
)
def test_words_need_times(names):
    X = falling(names, (0, 1, 4))
    with pytest.raises(ValueError, match="Pass times= with the time of each"):
        curve(outcome=names).fit(X)
    assert slope(curve(outcome=names, times=(0, 1, 4)).fit(X)) == pytest.approx(-2, abs=0.1)


@pytest.mark.parametrize("other", ["bdi_baseline", "bdi_eot", "BDI_T0", "bdiPre", "bdipost", "bdi_3_redo", "bdi.fu2"])
@pytest.mark.parametrize("options", [{}, {"outcome": "bdi"}])
def test_neither_a_stem_nor_a_suggestion_drops_a_wave(other, options):
    X = falling([other, "bdi_1", "bdi_2", "bdi_3"], range(4))
    with pytest.raises(ValueError, match=re.escape(other)) as refusal:
        curve(**options).fit(X)
    assert "outcome=[" not in str(refusal.value)


def test_a_stem_ignores_other_words_and_what_the_model_uses():
    X = falling(["y_0", "y_1", "y_2"], range(3)).assign(year=2020, y_sibling=np.arange(150) % 2)
    assert curve(outcome="y", growth_covariates=["y_sibling"]).fit(X).means_.shape == (1, 3)


def test_listed_columns_must_pair_up():
    X = falling([f"y{w}" for w in range(11)], range(11)).assign(**{f"t{w}": w for w in range(11)})
    with pytest.raises(ValueError, match="numbered otherwise"):
        curve(outcome="y", time_columns=sorted(X.filter(like="t"))).fit(X)


def visits(times):
    long = falling(range(len(times)), range(len(times))).stack().rename_axis(["id", "wave"]).rename("y").reset_index()
    return long.assign(time=np.asarray(times)[long.pop("wave")])


def widen(long, **options):
    return sg.to_wide(long, id="id", time="time", outcome="y", **options)


@pytest.mark.parametrize(
    "written", [(201911, 201912, 202001), (2019.11, 2019.12, 2020.01), (20191231, 20200101, 20200102)]
)
def test_dates_written_as_numbers_are_named(written):
    X = falling(["y_0", "y_1", "y_2"], range(3))
    for attempt in (
        lambda: widen(visits(written)),
        lambda: curve(times=written).fit(X),
        lambda: curve().fit(X.set_axis([f"y_{each}" for each in written], axis="columns")),
        lambda: curve(outcome="y", time_columns="t").fit(X.assign(t_0=written[0], t_1=written[1], t_2=written[2])),
    ):
        with pytest.raises(ValueError, match=f"such as {written[0]}, seem to be dates"):
            attempt()


DAYS = pd.date_range("2021-03-01", periods=4)


@pytest.mark.parametrize("delays", [range(150), np.arange(150) % 2, (np.arange(150) < 10) * 365])
def test_staggered_entry_needs_an_origin(delays):
    long = visits(DAYS)
    long["time"] += pd.to_timedelta(np.asarray(delays)[long["id"]], "D")
    with pytest.raises(ValueError, match="origin='first_visit'"):
        widen(long)
    assert slope(curve(outcome="y").fit(widen(long, origin="first_visit"))) == pytest.approx(-2, abs=0.1)


def test_a_missed_first_wave_is_no_staggered_entry():
    assert widen(visits(DAYS).drop([0, 4, 8]))["y_0"].isna().sum() == 3


@pytest.mark.parametrize("placeholder", ["1900-01-01", "1970-01-01", "2099-12-31"])
@pytest.mark.parametrize("rows", [[5], [5, 6, 50, 300]])
def test_placeholder_dates_are_named(placeholder, rows):
    long = visits(DAYS.strftime("%Y-%m-%d"))
    long.loc[rows, "time"] = placeholder
    with pytest.raises(ValueError, match=f"'time' holds {placeholder} .* subject '1'"):
        widen(long, origin="first_visit")


def test_a_placeholder_birthday_is_named():
    long = visits(DAYS)
    long["born"] = pd.Timestamp("1990-01-01") + pd.to_timedelta(long["id"] * 20, "D")
    long.loc[long["id"] < 3, "born"] = pd.Timestamp("1900-01-01")
    with pytest.raises(ValueError, match="'born' holds 1900-01-01"):
        widen(long, origin="born")


@pytest.mark.parametrize("text", ["2021-02-30", "0000-00-00", "unknown"])
def test_a_date_that_cannot_be_converted_is_named(text):
    long = visits(DAYS.strftime("%Y-%m-%d"))
    long.loc[9, "time"] = text
    with pytest.raises(ValueError, match=f"Column 'time' holds '{text}' at index 9"):
        widen(long)


def test_a_second_reading_is_one_more_observation():
    long = visits(range(4))
    long = pd.concat([long, long[::7].assign(y=lambda rows: rows["y"] + 1)], ignore_index=True)
    with pytest.raises(ValueError, match="times='individual'"):
        widen(long)
    X = widen(long, times="individual")
    assert X.equals(widen(long.sample(frac=1, random_state=0), times="individual"))
    model = sg.GBTMRegressor(1, outcome="y", time_columns="time").fit(X)
    assert_allclose(model.parameters()["estimate"].iloc[[1, 0]], np.polyfit(long["time"], long["y"], 1), rtol=1e-6)
    with pytest.warns(DataWarning, match="exact copies"):
        widen(pd.concat([visits(range(4))] * 2), times="individual")


@pytest.mark.parametrize("respelt", ["007", "7.0", 7, " 7"])
def test_one_id_spelt_two_ways(respelt):
    long = visits(range(4)).astype({"id": str}).astype({"id": object})
    long.loc[29, "id"] = respelt
    with pytest.raises(ValueError, match="ids that differ only in"):
        widen(long)


@pytest.mark.parametrize("options", [{}, {"outcome": "y"}, {"outcome": "y", "times": range(1998, 2002)}])
def test_two_digit_years_go_on_past_99(options):
    X = falling(["y_98", "y_99", "y_00", "y_01"], range(4))
    assert slope(curve(**options).fit(X)) == pytest.approx(-2, abs=0.1)


def test_an_order_that_could_be_read_two_ways_is_refused():
    X = falling(["y_1", "y_2", "y_3", "y_4"], range(4))
    with pytest.raises(ValueError, match="not clear which order"):
        curve(outcome="y", times=[3, 2, 1, 0]).fit(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="may be minus signs"):
        curve(outcome="y").fit(X.rename(columns=lambda label: label.replace("_", " -")))


@pytest.mark.parametrize(
    ("form", "kind"), [("%y%m%d", int), ("%d%m%Y", int), ("%m%d%Y", int), ("%d%b%Y", str), ("%b %Y", str)]
)
def test_other_ways_to_write_a_date_are_named(form, kind):
    with pytest.raises(ValueError, match="dates"):
        widen(visits(pd.date_range("2020-02-15", periods=4, freq="45D").strftime(form).astype(kind)))


def test_one_list_of_times_does_not_pair_waves_that_are_numbered_otherwise():
    X = falling(["y_0", "y_1", "y_2"], [0, 1, 2]).join(falling(["z_1", "z_2", "z_3"], [1, 2, 3]))
    with pytest.raises(ValueError, match="Pass times= as a dict"):
        curve(outcome={"y": "y", "z": "z"}, times=[0, 1, 2]).fit(X)
