"""Input as users bring it: the same result as clean data, or a message that names the cause."""

import io

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import skgrowth as sg
from skgrowth.exceptions import DataWarning, IdentificationWarning, SolutionWarning

WAVES = [f"y_{wave}" for wave in range(5)]
FULL = {
    "time_columns": "t",
    "growth_covariates": ["x"],
    "membership_covariates": ["z"],
    "time_varying": {"v": "v"},
}


@pytest.fixture
def X():
    return oracle.messy_cohort(200)


def fit(X, n_components=2, **options):
    return sg.LGMMClassifier(n_components, **{"outcome": "y", "random_state": 0, **options}).fit(X)


@pytest.mark.parametrize(("origin", "step"), [(1990, 1), (0, 365.25), (6.5, 0.1), (1.7e9, 86400)])
@pytest.mark.parametrize("unit", [1e-6, -1e7])
def test_units_of_time_and_outcome(X, origin, step, unit):
    options = {"degree": 3, "random_effects": ["intercept", "linear"]}
    plain = fit(X, **options)
    scaled = X[WAVES] * unit + 1000 * unit
    model = fit(scaled, times=origin + step * np.arange(5), **options)
    assert_allclose(model.predict_proba(scaled)[:, :: int(np.sign(unit))], plain.predict_proba(X), atol=1e-5)
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_ - X[WAVES].count().sum() * np.log(abs(unit)))
    found, expected = model.parameters()["estimate"], plain.parameters()["estimate"]
    assert found["var(linear)"] == pytest.approx(expected["var(linear)"] * (unit / step) ** 2, rel=1e-4)
    assert found[f"cubic[{int(unit < 0)}]"] == pytest.approx(expected["cubic[0]"] * unit / step**3, rel=1e-4)


def test_row_order_and_workers(X, monkeypatch):
    expected = fit(X, **FULL)
    monkeypatch.setattr("skgrowth._optimize.runs._WORTH_SHARING", 0)
    model = fit(X.sample(frac=1, random_state=0), n_jobs=2, **FULL)
    assert model.parameters().equals(expected.parameters())
    assert model.starts_.equals(expected.starts_)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object).where(X.notna(), None),
        lambda X: pl.from_pandas(X.assign(note="text")),
        lambda X: X.assign(name="Ann", seen=pd.Timestamp("2020-01-01"))[["name", *X.columns[::-1], "seen"]],
    ],
    ids=["nullable", "arrow", "object", "polars", "unused columns"],
)
def test_containers(X, convert):
    expected, model = fit(X, **FULL), fit(convert(X), **FULL)
    assert model.log_likelihood_ == expected.log_likelihood_
    assert_array_equal(model.transform(convert(X)), expected.transform(X))


@pytest.mark.parametrize("convert", [np.asarray, lambda X: X.to_numpy().tolist()])
def test_arrays_by_position(X, convert):
    positions = {"time_columns": range(5, 10), "time_varying": {"v": range(10, 15)}}
    model = fit(convert(X), outcome=range(5), growth_covariates=[15], membership_covariates=[-1], **positions)
    assert_array_equal(model.transform(convert(X)), fit(X, **FULL).transform(X))


def test_years_as_column_labels(X):
    by_year = X[WAVES].set_axis(range(2001, 2006), axis="columns").assign(sex="f")
    assert fit(by_year, outcome=range(2001, 2006)).log_likelihood_ == fit(X).log_likelihood_


def test_the_callers_data_is_never_changed(X):
    array, weights = X.to_numpy(copy=True), np.ones(len(X))
    array.flags.writeable = weights.flags.writeable = False
    model = sg.LGMMClassifier(outcome=range(5), weight_type="sampling").fit(array, sample_weight=weights)
    model.sample(X=array)
    before = X.copy()
    fit(X, **FULL).sample(X=X)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(
    ("coded", "term", "reference"),
    [
        (lambda z: z.map({0: "control", 1: "drug"}), "z=drug", "control"),
        (lambda z: z == 1, "z=True", "False"),
        (lambda z: pd.Categorical(z.map({0: "placebo", 1: "drug"}), ["none", "placebo", "drug"]), "z=drug", "placebo"),
    ],
)
def test_categorical_covariates(X, coded, term, reference):
    options = {"growth_covariates": ["z"], "membership_covariates": ["z"]}
    model, numeric = fit(X.assign(z=coded(X["z"])), **options), fit(X, **options)
    assert_array_equal(model.parameters()["estimate"], numeric.parameters()["estimate"])
    assert model.parameters().at[f"linear~{term}", "reference"] == reference
    assert f"z={reference}" in str(model)
    assert_allclose(model.transform(X.assign(z=coded(X["z"]))[:1]), numeric.transform(X[:1]))
    with pytest.raises(ValueError, match="'z' holds 'other', which the model did not see"):
        model.predict(X.assign(z="other"))


def test_categorical_time_varying_covariates(X):
    high = X.filter(like="v_") > 1
    text = X.assign(**high.map({True: "yes", False: "no"}.get))
    assert fit(text, **FULL).log_likelihood_ == fit(X.assign(**high.astype(float)), **FULL).log_likelihood_


def test_one_visit_and_a_thousand(X):
    long = pd.wide_to_long(X.reset_index(), ["y", "t"], "index", "wave", sep="_").reset_index()[["index", "t", "y"]]
    t = np.linspace(1, 5, 1000)
    many = pd.DataFrame({"index": 900, "t": t, "y": 2 + np.random.default_rng(0).normal(size=1000)})
    long = pd.concat([long, many, pd.DataFrame({"index": [901], "t": 2.0, "y": 3.0})])
    wide = sg.to_wide(long, id="index", time="t", outcome="y")
    model = fit(wide, time_columns="t")
    last = wide.tail(2).rename(columns=lambda label: label.replace("visit", ""))
    assert_allclose(model.score_samples(wide)[-2:], oracle.log_likelihoods(model, last))
    assert model.n_subjects_ == 202


def test_a_subject_with_no_outcome(X):
    expected = fit(X[1:], **FULL)
    X.loc[0, WAVES] = np.nan
    model = fit(X, **FULL)
    assert (model.n_subjects_, model.bic(), model.score(X)) == (
        199,
        expected.bic(),
        pytest.approx(expected.score(X[1:])),
    )
    assert model.score_samples(X)[0] == 0
    assert_allclose(model.predict_proba(X[:1]), np.exp(oracle.log_joint(model, X[:1])))


def test_gaps_in_times_and_covariates(X):
    gaps = X[WAVES].isna().to_numpy()
    sparse = X.assign(**X.filter(like="t_").mask(gaps), **X.filter(like="v_").mask(gaps))
    assert fit(sparse, **FULL).log_likelihood_ == fit(X, **FULL).log_likelihood_
    rows = X.index[X["y_2"].notna()][:3]
    with pytest.raises(ValueError, match=r"'t_2' is missing for 3 subjects.*Supply the times"):
        fit(X.assign(t_2=X["t_2"].mask(X.index.isin(rows))), **FULL)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_1": lambda X: X["y_1"].mask(X.index == 7, -np.inf)}, "'y_1' holds -inf in 1 row, the first at index 7"),
        ({"x": np.inf}, "'x' holds inf"),
        ({"y_1": "3,5"}, "'y_1' must hold numbers, but holds text such as '3,5'.*decimal"),
        ({"y_1": lambda X: X["y_1"].astype(object).mask(X.index == 3, "n/a")}, "'y_1'.*text such as 'n/a'"),
        ({"x": lambda X: X["x"].round(1).astype(str).str.replace(".", ",")}, "'x' holds numbers as text"),
        ({"z": lambda X: np.resize(["Male", "male ", "female"], len(X))}, "'z' holds both 'Male' and 'male '"),
        ({"z": lambda X: [f"id{i}" for i in X.index]}, "'z' has 200 levels"),
        ({"t_0": pd.Timestamp("2020-01-01")}, "'t_0' holds dates"),
        (dict.fromkeys(WAVES, 4.0), "'y_0'.* is 4 for every subject at every wave"),
        (dict.fromkeys(WAVES, np.nan), "is missing for every subject"),
    ],
)
def test_bad_values(X, change, message):
    with pytest.raises(ValueError, match=message):
        fit(X.assign(**change), **FULL)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_one_constant_wave_is_fine(X):
    X["y_0"] = 0.0
    model = fit(X)
    assert not model.degenerate_
    assert model.log_likelihood_ == pytest.approx(oracle.log_likelihoods(model, X).sum())


def test_more_classes_than_subjects(X):
    with pytest.raises(ValueError, match="4 classes cannot be fitted to 3 subjects"):
        fit(X[:3], 4)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (
            ["id", "b_0", "b_1", "b_2", "age"],
            {},
            r"including 'id' and 'age'. If those are no waves, pass outcome=\['b_0', 'b_1', 'b_2'\]",
        ),
        (["b_0", "b_3", "b_12"], {}, r"not numbered consecutively.*times=\[0, 3, 12\]"),
        (["b_0", "b_0.5", "b_2"], {"outcome": "b"}, r"not numbered consecutively.*times=\[0, 0.5, 2\]"),
        (["b1", "b10", "b2"], {}, r"out of order.*times=\[1, 10, 2\]"),
        (["b_2", "b_1", "b_0"], {}, r"out of order.*times=\[2, 1, 0\]"),
        (["b.pre", "b.2m", "b.3m", "b.8m"], {"outcome": [0, 1, 2, 3]}, "not numbered alike"),
        (["b_0", "b_1", "x"], {"growth_covariates": ["x"]}, "pass outcome= too"),
        (["b_0", "b_1", "b_1"], {}, "more than one column named 'b_1'"),
        (["b_0", "b_1"], {"outcome": "c"}, "outcome names 'c', which is not a column"),
        (["b_0", "b_1"], {"times": [0, 1, 2]}, "one finite number for each of the 2 waves"),
        (["b_0", "b_1", "t_0"], {"outcome": "b", "time_columns": "t"}, "one column for each wave"),
        (["b_0", "b_12", "b_3"], {"times": [0, 3, 12]}, r"contradicts their numbers. Pass times=\[0, 12, 3\]"),
        (["b_0", "b_1", "v_1", "v_2"], {"outcome": "b", "time_varying": {"v": "v"}}, "numbered otherwise.*lag"),
        (["b_pre", "b_1", "b_2"], {"outcome": "b"}, "would leave out 'b_pre'"),
        (["b_baseline", "b_week1", "b_week2"], {"outcome": "b"}, "would leave out 'b_baseline'"),
        (["b_w0", "b_w1", "b_m3"], {"outcome": "b"}, "would leave out 'b_m3'"),
        (["b_1", "b_2", "B_3", "b_4 ", "b_total"], {"outcome": "b"}, "would leave out 'B_3', 'b_4 ' and 'b_total'"),
        (["t1_b", "t2_b"], {"outcome": "b"}, "'t1_b' and 't2_b' are not that stem and a number"),
        (["ID", "pre", "post"], {}, "'ID'.* not numbered alike.*to_wide"),
        (["who", "month", "b"], {"outcome": "b"}, "the one column 'b'.*to_wide"),
        (["b_0", "b_1"], {"outcome": "b", "growth_covariates": ["b_0"]}, "cannot be both a wave"),
    ],
)
def test_misleading_columns(columns, options, message):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(columns))), columns=columns)
    with pytest.raises(ValueError, match=message):
        sg.GBTMRegressor(**options).fit(X)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (StandardScaler().set_output(transform="pandas").fit_transform, "'y_0'.* scaled one by one.*raw scores"),
        (lambda Y: ((Y - Y.mean()) / Y.std()).round(2), "scaled one by one"),
        (MinMaxScaler().set_output(transform="pandas").fit_transform, "scaled one by one"),
        (SimpleImputer().set_output(transform="pandas").fit_transform, "'y_0'.* imputer.*Leave missing waves as NaN"),
        (lambda Y: Y.round().fillna(Y.round().mean()), "imputer"),
        (lambda Y: Y.fillna(Y.median()), "imputer"),
    ],
)
def test_harmful_preparation(X, prepare, message):
    with pytest.warns(DataWarning, match=message):
        fit(prepare(X[WAVES]), 1)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
@pytest.mark.parametrize(
    "prepare",
    [
        lambda Y: (Y - Y.stack().mean()) / Y.stack().std(),
        lambda Y: (Y / 4).round(),
        lambda Y: (Y * 5).round().clip(0, 99),
        lambda Y: (Y - 9).round(),
    ],
)
def test_harmless_preparation(X, prepare):
    assert not [text for text in fit(prepare(X[WAVES]), 1).cautions_ if "boundary" not in text]


def test_times_on_another_clock(X):
    with pytest.warns(DataWarning, match="1988 lies far outside those that the model was fitted on, 0 to 4"):
        fit(X).predict_trajectory(X, [1988])
    with pytest.warns(DataWarning, match="far outside"):
        fit(X, **FULL).predict(X.assign(**X.filter(like="t_") * 12))


def test_a_variance_at_zero():
    X = sg.datasets.make_trajectories(300, coefficients=[(5, 1)], factor_covariance=[[1.0]], random_state=1)[0]
    time = np.arange(6) - 2.5
    X -= 0.5 * np.outer(X @ time / (time @ time) - 1, time)  # slopes now vary less than chance
    with pytest.warns(SolutionWarning, match=r"var\(linear\) at zero.*random_effects=\['intercept'\]"):
        model = fit(X, 1, fixed={"cov(intercept,linear)": 0})
    assert model.parameters().loc["var(linear)", ["estimate", "status"]].tolist() == [0, "boundary"]
    assert model.log_likelihood_ == pytest.approx(fit(X, 1, random_effects=["intercept"]).log_likelihood_, abs=1e-7)
    with pytest.warns(SolutionWarning, match=r"perfectly correlated \(cov\(intercept,linear\)\)"):
        fit(X, 1)


def test_a_covariate_that_separates_a_class():
    X, classes = sg.datasets.make_trajectories(200, coefficients=[(0, 0), (8, 1)], random_state=0)
    X["z"] = (classes == 1) & (X.index % 2 == 0)
    with pytest.warns(IdentificationWarning, match=r"separate the classes.*membership~z=True\[0\]"):
        table = fit(X, membership_covariates=["z"]).parameters()
    assert list(table.index[table["status"] != "free"]) == ["membership~z=True[0]"]
    assert table.at["membership[0]", "estimate"] == pytest.approx(
        np.log((classes == 0).sum() / (classes[1::2] == 1).sum()), abs=1e-3
    )


@pytest.mark.parametrize(
    ("role", "name"), [("growth_covariates", "linear~w"), ("membership_covariates", "membership~w")]
)
def test_collinear_covariates(X, role, name):
    with pytest.warns(IdentificationWarning, match=f"{name}.*collinear"):
        model = fit(X.assign(w=2 * X["x"]), **{role: ["x", "w", "z"]})
    table, expected = model.parameters(), fit(X, **{role: ["x", "z"]})
    assert model.bic() == pytest.approx(expected.bic())
    assert (table["status"] == "not identified").equals(pd.Series(table.index.str.contains("~[xw]"), table.index))
    usable = table.query("status == 'free'")["estimate"]
    assert_allclose(usable, expected.parameters()["estimate"][usable.index], atol=1e-5)


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
def test_too_few_waves(X):
    with pytest.warns(IdentificationWarning, match=r"do not identify .*var\(residual\).*too few waves"):
        assert fit(X[WAVES[:2]], 1).n_parameters_ == 5
    with pytest.warns(IdentificationWarning, match="do not identify linear and quadratic"):
        sg.GBTMRegressor(1, degree=2).fit(X[WAVES[:2]])
    with pytest.warns(IdentificationWarning, match=r"do not identify var\(residual@y_4\):"):
        fit(X.assign(y_4=np.nan), 1, wave_specific=["residual_variances"])


def test_one_subject_a_subset_and_a_partial_history(X):
    model = fit(X, **FULL)
    X.loc[5, ["y_3", "y_4", "t_3", "t_4", "v_4"]] = np.nan
    for method in (model.transform, model.score_samples, model.predict_trajectory):
        for rows in ([5], [9, 0, 5]):
            assert_allclose(method(X.loc[rows]), method(X)[rows], rtol=1e-12)
    typed = pd.DataFrame([{label: None if np.isnan(value) else value for label, value in X.loc[5].items()}])
    assert_allclose(model.transform(typed), model.transform(X)[[5]])
    with pytest.raises(ValueError, match=r"lacks 'y_4'.*filled with NaN"):
        model.predict(X.drop(columns="y_4"))


def test_per_subject_arguments_of_the_wrong_kind(X):
    with pytest.raises(TypeError, match=r"sample_weight=X\['x'\]"):
        sg.GBTMRegressor(outcome="y").fit(X, sample_weight="x")
    with pytest.raises(ValueError, match=r"known_class must be a class from 0 to 1.*'ill'"):
        sg.GBTMRegressor(outcome="y").fit(X, known_class=["ill"] * len(X))


SPREADSHEET = sg.datasets.load_wages()[:40].filter(regex="log_wage|ethnicity").reset_index()


def saved(frame, **options):
    return frame.to_csv(index=False, **options)


def respelt(first, second):
    return saved(SPREADSHEET.assign(ethnicity=[first, second, "other", "other"] * 10))


def with_summary(name):
    return saved(pd.concat([SPREADSHEET, SPREADSHEET.filter(like="wage").agg([name]).round(3).assign(ethnicity="all")]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (saved(SPREADSHEET, sep=";"), "sep=';'"),
        (saved(SPREADSHEET, sep="\t"), r"sep='\\t'"),
        (saved(SPREADSHEET.rename(columns=str.upper)), "'LOG_WAGE_1980'.*other case or spaces"),
        (saved(SPREADSHEET).replace(",", ", "), "' log_wage_1980'.*other case or spaces"),
        ("Wages" + "," * 9 + "\n" + saved(SPREADSHEET), "skiprows"),
        (with_summary("sum"), "Row 40 of X holds the totals"),
        (with_summary("mean"), "Row 40 of X holds the means"),
        (respelt("caf\u00e9", "cafe\u0301"), r"both 'cafe\\u0301' and 'caf\\xe9'"),
        (respelt("black", "black."), "Spell them alike"),
    ],
    ids=range(9),
)
def test_files_as_people_save_them(text, message):
    with pytest.raises(ValueError, match=message):
        sg.GBTMRegressor(outcome="log_wage", growth_covariates=["ethnicity"]).fit(pd.read_csv(io.StringIO(text)))
