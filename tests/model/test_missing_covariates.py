"""Gaps in a subject's covariates are integrated out."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal, norm
from sklearn.model_selection import cross_val_score

import skgrowth as sg

LINE = np.column_stack([np.ones(4), np.arange(4.0)])
WAVES = [f"y_{t}" for t in range(4)]
LEVEL = {"outcome": "y", "random_effects": ["intercept"], "random_state": 0}


def study(n=300, gap=0.0, seed=0, n_numbers=2):
    """Covariates go missing more often after a high first visit."""
    rng = np.random.default_rng(seed)
    x = 0.7 * rng.normal(size=(n, 1)) + rng.normal(size=(n, n_numbers))
    arm = rng.choice(["a", "b", "c"], n)
    high = rng.random(n) < expit(x[:, 0] + (arm == "b") - 0.5)
    y = 0.7 * x[:, :1] + gap * high[:, None] + rng.normal(size=(n, 1)) + 0.3 * LINE[:, 1] + rng.normal(size=(n, 4))
    X = pd.DataFrame(y, columns=WAVES).join(pd.DataFrame(50 + 10 * x).add_prefix("x")).assign(arm=arm)
    chances = expit(y[:, :1] - y[:, 0].mean() - 1.2) * np.ones(n_numbers + 1)
    return X.mask(np.pad(rng.random(chances.shape) < chances, ((0, 0), (4, 0))))


def normal_total(values, mean, covariance):
    seen = ~np.isnan(values)
    patterns = [each for each in np.unique(seen, axis=0) if each.any()]
    return sum(
        np.sum(
            multivariate_normal.logpdf(values[(seen == own).all(axis=1)][:, own], mean[own], covariance[own][:, own])
        )
        for own in patterns
    )


def test_numbers_give_the_joint_normal_less_the_covariates_alone():
    X = study()
    model = sg.LatentGrowthCurve(growth_covariates={"intercept": ["x0", "x1"]}, **LEVEL).fit(X)
    estimates, values = model.parameters(None)["estimate"], X[["x0", "x1", *WAVES]].to_numpy()

    def total(at):
        paths, noise = np.zeros((6, 6)), np.diag([at["var(x0)"], at["var(x1)"], *[at["var(residual)"]] * 4])
        paths[1, 0], paths[2:, :2] = at["covariate(x1)~x0"], at[["intercept~x0", "intercept~x1"]]
        noise[2:, 2:] += at["var(intercept)"]
        carried = np.linalg.inv(np.eye(6) - paths)
        mean = carried @ [*at[["covariate(x0)", "covariate(x1)"]], *LINE @ at[["intercept", "linear"]]]
        return normal_total(values, mean, carried @ noise @ carried.T)

    def alone(at):
        root = np.array([[at[2], 0], [at[3], at[4]]])
        return -normal_total(values[:, :2], at[:2], root @ root.T)

    assert (model.n_subjects_, model.n_parameters_) == (300, 6)
    assert model.log_likelihood_ == pytest.approx(total(estimates) + minimize(alone, [50, 50, 12, 3, 12]).fun, abs=2e-3)
    assert model.score_samples(X).sum() == pytest.approx(model.log_likelihood_)
    for name, step in (1e-3 * model.parameters("observed")["std_error"]).items():
        up, down = (estimates + step * sign * (estimates.index == name) for sign in (1, -1))
        assert abs(total(up) - total(down)) < 1e-4, name


@pytest.fixture(scope="module")
def mixture():
    X = study(gap=5)
    return sg.LGMMClassifier(
        2, growth_covariates={"intercept": ["x0"]}, membership_covariates=["x0", "arm"], **LEVEL
    ).fit(X), X


def test_posteriors_and_factors_agree_with_brute_force(mixture):
    model, X = mixture
    at = model.parameters(None)["estimate"]
    lacking = X[X["x0"].isna() & X["arm"].isna()]
    x, is_b, is_c = np.linspace(-20, 120, 281)[:, None], np.array([0, 1, 0]), np.array([0, 0, 1])
    b, c = expit(at[["covariate(arm=b)", "covariate(arm=c)"]])
    centre = at["covariate(x0)"] + at["covariate(x0)~arm=b"] * is_b + at["covariate(x0)~arm=c"] * is_c
    prior = np.array([(1 - b) * (1 - c), b, (1 - b) * c]) * norm.pdf(x, centre, np.sqrt(at["var(x0)"]))
    odds = at["membership[0]"] + at["membership~x0[0]"] * x + at["membership~arm=b[0]"] * is_b
    first = expit(odds + at["membership~arm=c[0]"] * is_c)
    covariance = at["var(intercept)"] + at["var(residual)"] * np.eye(4)
    means = np.array([LINE @ at[[f"intercept[{k}]", f"linear[{k}]"]] + at["intercept~x0"] * x for k in (0, 1)])
    for (_, row), found, curve in zip(
        lacking.iterrows(), model.predict_proba(lacking), model.predict_trajectory(lacking), strict=True
    ):
        errors = row[WAVES].to_numpy(float) - means
        joint = multivariate_normal.logpdf(errors, cov=covariance) + np.log((prior * [first, 1 - first]).sum(axis=2))
        chances = np.exp(joint - logsumexp(joint))
        own = means + at["var(intercept)"] * (errors @ np.linalg.inv(covariance)).sum(axis=2, keepdims=True)
        assert found == pytest.approx(chances.sum(axis=1), abs=1e-3)
        assert curve == pytest.approx(np.einsum("kx,kxt->t", chances, own), abs=1e-3)
    assert len(lacking) > 10


def test_it_says_how_many_and_under_what_assumption(mixture):
    model, X = mixture
    text = " ".join(str(model).split())
    assert f"{X[['x0', 'arm']].isna().any(axis=1).sum()} subjects kept with a gap" in text
    assert "missing at random" in text


def test_it_removes_the_bias_of_dropping_subjects():
    X = study(6000, seed=1, n_numbers=1)
    model = sg.LatentGrowthCurve(growth_covariates={"intercept": ["x0", "arm"]}, **LEVEL)
    dropped, kept = (model.fit(each).parameters().loc["intercept~x0"] for each in (X.dropna(), X))
    assert kept["lower"] < 0.07 < kept["upper"]
    assert dropped["upper"] < 0.07


def test_many_gaps_at_once_recover_the_effect():
    X = study(150, n_numbers=5)
    model = sg.LatentGrowthCurve(growth_covariates={"intercept": [f"x{at}" for at in range(5)]}, **LEVEL).fit(X)
    assert model.parameters().loc["intercept~x0", "lower"] < 0.07 < model.parameters().loc["intercept~x0", "upper"]


def test_the_coding_of_a_binary_covariate_does_not_matter():
    X = study()
    treated = (X["arm"] == "a").where(X["arm"].notna())
    codings = (
        treated,
        treated.astype(float),
        treated.astype(float) + 1,
        treated.map({True: "yes", False: "no"}).fillna(" "),
    )
    found = [sg.LatentGrowthCurve(growth_covariates=["t", "t:x0"], **LEVEL).fit(X.assign(t=each)) for each in codings]
    assert [each.log_likelihood_ for each in found[:2] + found[3:]] == pytest.approx([found[0].log_likelihood_] * 3)
    assert {each.n_parameters_ for each in found} == {8}


def test_a_blank_row_changes_nothing():
    X = study().dropna()
    model = sg.LatentGrowthCurve(growth_covariates=["x0", "arm"], **LEVEL)
    clean, padded = (model.fit(each).parameters() for each in (X, X.reindex([*X.index, -1])))
    pd.testing.assert_frame_equal(clean, padded)


def test_an_events_covariate_may_be_missing():
    X, rng = study(1500), np.random.default_rng(5)
    dose, entry = rng.normal(size=1500), rng.uniform(0, 1, 1500)
    time = entry + rng.exponential(3 * np.exp(-0.8 * dose))
    X = X.assign(
        end=np.minimum(time, 4),
        died=time < 4,
        entry=entry,
        dose=np.where(rng.random(1500) < 0.4 * (time < 2), np.nan, dose),
    )
    model = sg.LatentGrowthCurve(event=("end", "died", "entry"), event_covariates=["dose"], **LEVEL).fit(X)
    found = model.parameters().loc["hazard~dose"]
    assert abs(found["estimate"] - 0.8) < 3 * found["std_error"] < 0.15
    assert model.score_samples(X).sum() == pytest.approx(model.log_likelihood_)
    assert model.transform(X.drop(columns="dose")) == pytest.approx(model.transform(X))


def mortal(n=600, seed=6):
    """Visits at times 1 to 4, of subjects who entered at the first. A dose raises the curve and the hazard."""
    rng = np.random.default_rng(seed)
    dose = rng.normal(size=n)
    y = (0.7 * dose + rng.normal(size=n))[:, None] + 0.3 * LINE[:, 1] + rng.normal(size=(n, 4))
    time = 1 + rng.exponential(3 * np.exp(-0.8 * dose))
    X = pd.DataFrame(y, columns=WAVES).where(time[:, None] >= 1 + LINE[:, 1])
    return X.assign(end=np.minimum(time, 6), died=time < 6, entry=1.0, dose=dose)


@pytest.mark.parametrize(("gaps_at_fit", "accuracy"), [(True, 1e-4), (False, 0.01)])
def test_a_risk_averages_over_a_missing_covariate_given_the_history_so_far(gaps_at_fit, accuracy):
    X = mortal()
    X = X.assign(dose=X["dose"].where((X.index % 4 > 0) | (not gaps_at_fit)))
    settings = {"event_covariates": ["dose"], "growth_covariates": {"intercept": ["dose"]}, "times": range(1, 5)}
    model = sg.LatentGrowthCurve(event=("end", "died", "entry"), **settings, **LEVEL).fit(X)
    p, doses = model.parameters(None)["estimate"], np.linspace(-5, 5, 61)
    mean, variance = p[["covariate(dose)", "var(dose)"]] if gaps_at_fit else X["dose"].agg(["mean", "var"])
    curves = [sg.inference.survival_curves(model, [1, 2.5, 4.5], profile={"dose": dose}) for dose in doses]
    at_entry, now, later = np.array([each["estimate"] for each in curves]).T

    new = X.dropna().head(6)
    some_lack_it = new.assign(dose=new["dose"].where([False, True, False] * 2))
    risks = sg.inference.event_risk(model, some_lack_it, 2, at=2.5)
    means = p["intercept"] + p["linear"] * np.array([1, 2]) + p["intercept~dose"] * doses[:, None]
    visits = multivariate_normal(cov=p["var(intercept)"] + p["var(residual)"] * np.eye(2))
    for row, subject in some_lack_it[some_lack_it["dose"].isna()].iterrows():
        weights = norm.pdf(doses, mean, variance**0.5) * visits.pdf(subject[WAVES[:2]].to_numpy(float) - means)
        expected = weights @ ((now - later) / at_entry) / (weights @ (now / at_entry))
        assert risks.loc[row, "estimate"] == pytest.approx(expected, abs=accuracy)
    known = some_lack_it.dropna().index
    pd.testing.assert_frame_equal(risks.loc[known], sg.inference.event_risk(model, new, 2, at=2.5).loc[known])
    assert (risks["std_error"] > 0).all()


def test_new_subjects_may_lack_an_events_covariate_that_was_complete():
    X = mortal()
    model = sg.LatentGrowthCurve(event=("end", "died", "entry"), event_covariates=["dose"], times=range(1, 5), **LEVEL)
    doses = norm.ppf(np.linspace(0, 1, 401)[1::2], X["dose"].mean(), X["dose"].std())
    by_dose = model.fit(X).score_samples(X.iloc[[0] * 200].assign(dose=doses))
    with_gaps = X.assign(dose=X["dose"].where(X.index >= 5))
    assert model.score_samples(with_gaps)[0] == pytest.approx(logsumexp(by_dose) - np.log(200), abs=0.02)
    scoring = sg.inference.risk_scorer("auc", 2, at=2)
    assert cross_val_score(model, with_gaps, scoring=scoring, cv=3, error_score="raise").min() > 0.6


def test_samples_keep_the_gaps_and_files_keep_the_model(mixture, tmp_path):
    model, X = mixture
    simulated = model.sample(X=X, random_state=0)[0]
    assert simulated[WAVES].notna().all(axis=None)
    pd.testing.assert_series_equal(simulated["x0"], X["x0"])
    sg.save_model(model, tmp_path / "model.json")
    assert sg.load_model(tmp_path / "model.json").predict_proba(X) == pytest.approx(model.predict_proba(X))


def test_y_is_predicted_for_every_subject(mixture):
    X = mixture[1]
    model = sg.GBTMRegressor(2, outcome="y", growth_covariates=["x0"], random_state=0).fit(X, X["y_3"])
    assert model.score(X, X["y_3"]) > 0.9


def test_a_time_varying_covariate_gives_the_joint_normal():
    rng = np.random.default_rng(0)
    v = 5 + rng.normal(size=(300, 1)) + rng.normal(size=(300, 4))
    y = 0.6 * v + rng.normal(size=(300, 1)) + rng.normal(size=v.shape)
    X = pd.DataFrame(np.where(rng.random(v.shape) < 0.3 * (y > 3), np.nan, v)).add_prefix("v_")
    X = X.join(pd.DataFrame(y, columns=WAVES))
    model = sg.LatentGrowthCurve(time_varying={"v": "v"}, **LEVEL).fit(X)

    def total(at):
        paths, noise = np.zeros((8, 8)), np.diag([*(at[f"var(v_{t})"] for t in range(4)), *[at["var(residual)"]] * 4])
        paths[:4, :4] = [[at.get(f"covariate(v_{t})~v_{s}", 0) for s in range(4)] for t in range(4)]
        paths[4:, :4] = at["outcome~v"] * np.eye(4)
        noise[4:, 4:] += at["var(intercept)"]
        carried = np.linalg.inv(np.eye(8) - paths)
        mean = carried @ [*(at[f"covariate(v_{t})"] for t in range(4)), *LINE @ at[["intercept", "linear"]]]
        return normal_total(X.to_numpy(), mean, carried @ noise @ carried.T)

    estimates = model.parameters(None)["estimate"]
    for name, step in (1e-3 * model.parameters("observed")["std_error"]).items():
        up, down = (estimates + step * sign * (estimates.index == name) for sign in (1, -1))
        assert abs(total(up) - total(down)) < 1e-4, name
    assert model.n_parameters_ == 5
    assert np.isfinite(model.predict_trajectory(X)).all()


def test_a_time_varying_covariate_is_not_needed_at_a_missed_visit():
    rng = np.random.default_rng(0)
    union = rng.random((1000, 4)) < rng.random((1000, 1))
    y = np.where(
        rng.random(union.shape) < 0.2, np.nan, union + rng.normal(size=(1000, 1)) + rng.normal(size=union.shape)
    )
    known = pd.DataFrame(union, dtype="boolean").mask(np.isnan(y) | (rng.random(y.shape) < 0.4 * (y > 1)))
    X = pd.DataFrame(y, columns=WAVES).join(known.add_prefix("union_"))
    model = sg.GBTMRegressor(2, outcome="y", time_varying={"union": "union"}, random_state=0).fit(
        X, np.nansum(y, axis=1)
    )
    found = sg.LatentGrowthCurve(time_varying={"union": "union"}, **LEVEL).fit(X).parameters().loc["outcome~union=True"]
    assert abs(found["estimate"] - 1) < 3 * found["std_error"] < 0.2
    assert np.isfinite(model.predict(X)).all()


def test_a_group_must_be_known():
    with pytest.raises(ValueError, match=r"'arm' is missing.*inference\.impute, then pool"):
        sg.LatentGrowthCurve(group="arm", **LEVEL).fit(study())


def test_a_covariate_that_nobody_has_is_refused():
    with pytest.raises(ValueError, match="'x0' is missing for every subject"):
        sg.LatentGrowthCurve(growth_covariates=["x0"], **LEVEL).fit(study().assign(x0=np.nan))


@pytest.mark.parametrize("ticked", [1.0, True])
def test_a_box_that_is_ticked_or_blank_is_refused(ticked):
    X = study().assign(smokes=[ticked, None] * 150)
    with pytest.raises(ValueError, match=f"'smokes' is either {ticked} or missing. If a blank stands for a value"):
        sg.LatentGrowthCurve(growth_covariates=["smokes"], **LEVEL).fit(X)


def test_a_gap_in_an_age_that_rises_with_the_waves_is_refused():
    X = study().assign(**{f"age_{t}": np.linspace(20, 60, 300) + t for t in range(4)})
    X.loc[5, "age_2"] = np.nan
    with pytest.raises(ValueError, match="'age_1' follows exactly from other covariates, or from its earlier waves"):
        sg.LatentGrowthCurve(time_varying={"age": "age"}, **LEVEL).fit(X)


def test_a_gap_at_a_wave_where_all_have_one_value_takes_that_value():
    X = study().assign(**{f"treated_{t}": t > 1 for t in range(4)})
    gaps = X.assign(treated_3=X["treated_3"].where(X.index > 30))
    fits = [sg.LatentGrowthCurve(time_varying={"treated": "treated"}, **LEVEL).fit(each) for each in (X, gaps)]
    assert fits[1].log_likelihood_ == pytest.approx(fits[0].log_likelihood_, abs=1e-4)


@pytest.mark.parametrize("n_groups", [2, 3])
def test_a_group_that_also_counts_as_a_number_keeps_its_values_beside_a_gap(n_groups):
    X, _ = sg.datasets.make_trajectories(200, random_state=0)
    X = X.assign(dose=np.arange(200) % n_groups, age=np.where(np.arange(200) < 3, np.nan, np.cos(np.arange(200))))
    model = sg.GBTMRegressor(2, outcome="y", group="dose", membership_covariates=["dose", "age"], random_state=0)
    from_zero = model.fit(X).log_likelihood_
    assert model.fit(X.assign(dose=X["dose"] + 1)).log_likelihood_ == pytest.approx(from_zero, abs=1e-3)
