"""equal= and free=, against scipy's density at the named estimates and its own maximum."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import skgrowth as sg
from skgrowth import inference

WAVES = [f"log_wage_{year}" for year in range(1980, 1985)]
TIMES = np.arange(5.0)


def curve(**options):
    return sg.LatentGrowthCurve(outcome=WAVES, growth_covariates={"intercept": ["education"]}, **options)


def log_likelihood(X, value):
    """Of a linear growth curve, from named values. Those that are absent are zero."""
    loadings = np.column_stack(
        [np.ones(5), [t + value.get(f"loading(linear)@{wave}", 0) for t, wave in enumerate(WAVES)]]
    )
    education = X["education"].to_numpy()
    factors = np.column_stack(
        [value["intercept"] + value["intercept~education"] * education, value["linear"] + 0 * education]
    )
    means = factors @ loadings.T + [value.get(f"intercept@{wave}", 0) for wave in WAVES]
    means += np.outer(education, [value.get(f"{wave}~education", 0) for wave in WAVES])
    psi = [
        [value["var(intercept)"], value["cov(intercept,linear)"]],
        [value["cov(intercept,linear)"], value["var(linear)"]],
    ]
    upper = np.array([[value.get(f"cov(residual@{s},residual@{t})", 0) for t in WAVES] for s in WAVES])
    residuals = (
        np.diag([value.get(f"var(residual@{wave})", value.get("var(residual)")) for wave in WAVES]) + upper + upper.T
    )
    return stats.multivariate_normal(cov=loadings @ psi @ loadings.T + residuals).logpdf(X[WAVES] - means).sum()


FREED = [
    "intercept@log_wage_1982",
    "log_wage_1981~education",
    "loading(linear)@log_wage_1983",
    "cov(residual@log_wage_1982,residual@log_wage_1983)",
    "var(residual@log_wage_1980)",
]


@pytest.mark.parametrize("name", FREED)
def test_a_modification_index_can_be_acted_on(wages, name):
    plain, freed = curve().fit(wages), curve(free=[name]).fit(wages)
    value = freed.parameters()["estimate"].to_dict()
    assert freed.n_parameters_ == plain.n_parameters_ + 1
    assert log_likelihood(wages, value) == pytest.approx(freed.log_likelihood_, abs=1e-6)
    along = optimize.minimize_scalar(
        lambda at: -log_likelihood(wages, value | {name: at}), bounds=value[name] + np.array([-0.01, 0.01])
    )
    assert -along.fun == pytest.approx(freed.log_likelihood_, abs=1e-3)
    assert name in inference.modification_indices(plain, wages).index
    assert name not in inference.modification_indices(freed, wages).index
    assert inference.likelihood_ratio_test(plain, freed)["df"] == 1


def test_freed_parameters_reach_samples_forecasts_and_files(wages, tmp_path):
    model = sg.LatentGrowthCurve(outcome=WAVES, free=[name for name in FREED if "~" not in name]).fit(wages)
    sample = model.sample(100_000, random_state=0)[0][WAVES]
    assert_allclose(sample.mean(), model.means_[0], atol=0.01)
    assert_allclose(sample.cov(), model.covariances_[0], atol=0.01)
    assert_allclose(model.predict_trajectory(wages, TIMES), model.predict_trajectory(wages))
    assert_allclose(
        sg.load_model(sg.save_model(model, tmp_path / "m.json")).score_samples(wages), model.score_samples(wages)
    )


def test_a_parameter_is_freed_in_one_group(wages):
    name = "intercept@log_wage_1982{ethnicity=Hispanic}"
    plain, freed = (curve(group="ethnicity", free=each).fit(wages) for each in (None, [name]))
    index = inference.modification_indices(plain, wages).loc[name]
    assert freed.n_parameters_ == plain.n_parameters_ + 1
    assert freed.parameters().at[name, "estimate"] == pytest.approx(index["expected_change"], rel=0.02)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("var(residual@log_wage_1982){ethnicity=Hispanic}", {"group": "ethnicity"}),
        (
            "var(residual@log_wage_1983){ethnicity=Hispanic}",
            {"group": "ethnicity", "group_specific": ["residual_variances"]},
        ),
        (
            "var(residual@log_wage_1982){ethnicity=Hispanic}",
            {"group": "ethnicity", "wave_specific": ["residual_variances"]},
        ),
        ("loading(linear)@log_wage_1982", {"regressions": {"linear": ["intercept"]}}),
        ("loading(intercept)@log_wage_1983", {"lagged": "own", "random_effects": ["intercept"]}),
        ("intercept@log_wage_1982", {"lagged": "own", "random_effects": ["intercept"]}),
    ],
    ids=str,
)
def test_what_is_freed_is_what_the_index_tested(wages, name, options):
    plain, freed = (curve(free=each, **options).fit(wages) for each in (None, [name]))
    assert inference.likelihood_ratio_test(plain, freed)["df"] == 1
    assert name in inference.modification_indices(plain, wages).index
    assert name not in inference.modification_indices(freed, wages).index


def test_a_list_ties_different_parameters(wages):
    variances = [f"var(residual@{wave})" for wave in WAVES[1:4]]
    ties = [variances, ["linear", "intercept~education"]]
    model = curve(wave_specific=["residual_variances"], equal=ties).fit(wages)
    table = model.parameters()
    assert model.n_parameters_ == len(table) - 3
    assert "equal: linear = intercept~education" in str(model)
    value = table["estimate"].to_dict()
    assert log_likelihood(wages, value) == pytest.approx(model.log_likelihood_, abs=1e-6)
    for names in ties:
        assert len(table.loc[names, ["estimate", "std_error"]].drop_duplicates()) == 1
        for step in (-1e-3, 1e-3):
            assert log_likelihood(wages, value | dict.fromkeys(names, value[names[0]] + step)) < model.log_likelihood_


def test_ties_between_classes(cohort, tmp_path):
    def fit(n_components, equal):
        return sg.GBTMRegressor(n_components, equal=equal, random_state=0).fit(cohort)

    bare, listed = fit(2, ["linear"]), fit(2, [["linear[0]", "linear[1]"]])
    assert bare.log_likelihood_ == pytest.approx(listed.log_likelihood_)
    assert bare.n_parameters_ == listed.n_parameters_ == fit(2, None).n_parameters_ - 1
    two_of_three = fit(3, [["intercept[0]", "intercept[2]"]])
    table = sg.load_model(sg.save_model(two_of_three, tmp_path / "m.json")).parameters()["estimate"]
    assert table["intercept[0]"] == table["intercept[2]"] != table["intercept[1]"]
    enumeration = sg.ClassEnumerator(bare, [2], n_bootstrap=3).fit(cohort)
    assert enumeration.log_likelihood_ == pytest.approx(bare.log_likelihood_)
    with pytest.raises(ValueError, match="no meaning at another number"):
        sg.ClassEnumerator(listed).fit(cohort)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"equal": ["slope"]}, "A bare name ties one of"),
        ({"equal": ["var(residual)"]}, "share already"),
        ({"equal": [["linear[0]", "linear[5]"]]}, r"'linear\[5\]', which this model does not have"),
        ({"equal": [["linear[0]", "var(residual)"]]}, "of one kind"),
        ({"equal": [["var(intercept)", "var(linear)"]]}, "allow_improper"),
        ({"equal": [["linear[0]", "linear[1]"]], "fixed": {"linear[0]": 0}}, "one is fixed"),
        ({"equal": [["linear[0]"]]}, "two names or more"),
        ({"start": {"slope": 1}}, "no free parameter"),
        ({"start": {"var(residual)": -1}}, "must be positive"),
        ({"free": ["intercept@nothing"]}, "cannot be freed"),
        ({"free": ["var(residual@nothing)"]}, "cannot be freed"),
        ({"free": ["intercept@y_1"], "family": sg.families.CensoredNormal(-99, 99)}, "free needs every outcome"),
    ],
)
def test_refusals(cohort, options, message):
    with pytest.raises(ValueError, match=message):
        sg.LGMMClassifier(2, **options).fit(cohort)


def test_a_polynomials_origin_is_a_shift_of_the_times(wages):
    options = {"outcome": WAVES, "random_effects": ["intercept"], "equal": ["intercept"], "random_state": 0}
    moved = sg.LGMMClassifier(2, times=TIMES, basis=sg.basis.Polynomial(2, origin=4), **options).fit(wages)
    shifted = sg.LGMMClassifier(2, times=TIMES - 4, degree=2, **options).fit(wages)
    assert_allclose(moved.parameters()["estimate"], shifted.parameters()["estimate"], atol=1e-4)


def test_ties_decide_whether_models_are_nested(wages):
    one, other = ([f"var(residual@{wave})" for wave in waves] for waves in (WAVES[:3], WAVES[3:]))
    fewer, more, free = (
        curve(wave_specific=["residual_variances"], equal=each).fit(wages) for each in ([one], [other], None)
    )
    assert inference.likelihood_ratio_test(fewer, free)["df"] == 2
    with pytest.raises(ValueError, match="nested"):
        inference.likelihood_ratio_test(fewer, more)


def test_a_start_by_name_reaches_a_maximum_that_one_random_start_misses(wages):
    def fit(**options):
        return sg.GBTMRegressor(6, outcome="log_wage", degree=2, random_state=0, **options).fit(wages)

    with warnings.catch_warnings(action="ignore"):
        best, alone = fit(), fit(n_init=1)
        helped = fit(n_init=1, start=best.parameters(None)["estimate"].round(2).to_dict())
    assert alone.log_likelihood_ < best.log_likelihood_ - 1
    assert helped.log_likelihood_ == pytest.approx(best.log_likelihood_)
    assert helped.starts_["origin"].iloc[-1] == "given"


def test_a_start_may_name_only_some_parameters(cohort):
    model = sg.LGMMClassifier(3, start={"intercept[0]": 8, "intercept[2]": 16, "linear": 0}, random_state=0).fit(cohort)
    assert model.starts_["log_likelihood"].iloc[-1] == pytest.approx(model.log_likelihood_)


def test_a_constrained_model_has_a_report_and_a_search(cohort, tmp_path):
    options = {"free": ["var(residual@y_0)", "intercept@y_3"], "random_effects": ["intercept"], "random_state": 0}
    model = sg.LGMMClassifier(3, equal=[["intercept[0]", "intercept[1]"]], start={"linear[2]": 1}, **options).fit(
        cohort
    )
    assert "equal: intercept[0] = intercept[1]" in sg.write_report(model, cohort, tmp_path / "r.html").read_text(
        "utf-8"
    )
    search = sg.SpecificationSearch(sg.LGMMClassifier(**options), 4).fit(cohort)
    assert search.n_components_ == 3
    assert "intercept@y_3" in search.parameters().index


def test_a_tie_of_serial_correlations_at_uneven_times(cohort):
    def fit(**options):
        times = np.arange(cohort.shape[1]) ** 1.3
        return sg.GBTMRegressor(2, times=times, residual_correlation="ar1", random_state=0, **options).fit(cohort)

    shared = fit()
    tied = fit(class_specific=["residual_correlations"], equal=[["ar1[0]", "ar1[1]"]])
    assert tied.n_parameters_ == shared.n_parameters_
    assert tied.log_likelihood_ == pytest.approx(shared.log_likelihood_)
