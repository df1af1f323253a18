"""Outcomes of different families in one model."""

import numpy as np
import pandas as pd
import pytest
from integration import assert_is_maximum, covariance_of, normal_grid
from scipy.special import expit, logsumexp
from scipy.stats import lognorm, nbinom, norm, poisson

import skgrowth as sg
from skgrowth import families

TIMES = np.arange(5.0)
LEVEL = {"random_effects": ["intercept"], "random_state": 0}
GRADES = pd.CategoricalDtype(["mild", "moderate", "severe"], ordered=True)


def cohort(n=200, gap=0.0, seed=0):
    rng = np.random.default_rng(seed)
    high = rng.random((n, 1)) < 0.4
    level, other = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 0.5]], n).T[:, :, None]
    series = {"y": level + gap * high + 0.2 * TIMES + rng.normal(size=(n, 5))}
    series |= {
        "count": rng.poisson(np.exp(other + 0.1 * TIMES)),
        "yes": 1.0 * (rng.random((n, 5)) < expit(1.5 * level + 0 * TIMES)),
    }
    X = pd.DataFrame({f"{name}_{t}": values[:, t] for name, values in series.items() for t in range(5)})
    risk = (level + gap / 3 * high)[:, 0]
    X["grade"] = pd.cut(risk + rng.logistic(size=n), [-np.inf, -0.5, 1, np.inf], labels=GRADES.categories).astype(
        GRADES
    )
    X["ill"] = np.where(rng.random(n) < 0.1, np.nan, rng.random(n) < expit(risk - 0.3))
    return X.assign(
        stays=rng.poisson(np.exp(0.5 * risk)), score=other[:, 0] + 0.5 * rng.normal(size=n), high=high[:, 0]
    )


def densities(X, at, name, level, prefix=""):
    """(subjects, points), given the random intercepts."""
    values = X.filter(like=f"{name}_").to_numpy()[:, None]
    eta = at[f"{prefix}intercept"] + level[:, None] + at[f"{prefix}linear"] * TIMES
    if name == "y":
        return norm.logpdf(values, eta, np.sqrt(at[f"var({prefix}residual)"])).sum(axis=2)
    return (poisson.logpmf(values, np.exp(eta)) if name == "count" else values * eta - np.logaddexp(0, eta)).sum(axis=2)


FAMILIES = {"y": "gaussian", "count": "poisson", "yes": "bernoulli"}


@pytest.mark.parametrize("names", [["y", "count"], ["yes", "count"], ["count", "y", "yes"]], ids=str)
def test_correlated_effects_agree_with_brute_force(names):
    X = cohort(100)
    X[[f"yes_{t}" for t in range(5)]] = np.where(
        np.arange(100)[:, None] % 4, X.filter(like="yes"), X.index.to_numpy()[:, None] % 8 == 0
    )
    settings = {"outcome": {name: name for name in names}, "family": {name: FAMILIES[name] for name in names}, **LEVEL}
    model = sg.LatentGrowthCurve(free="factor_covariances", **settings).fit(X)

    def joint(at):
        effects, log_weights = normal_grid(
            covariance_of(at, [f"{name}.intercept" for name in names]), 55 - 10 * len(names), 5
        )
        return log_weights + sum(
            densities(X, at, name, own, f"{name}.") for name, own in zip(names, effects.T, strict=True)
        ), effects

    assert_is_maximum(model, lambda at: logsumexp(joint(at)[0], axis=1).sum())
    assert (
        model.n_parameters_ == sg.LatentGrowthCurve(**settings).fit(X).n_parameters_ + len(names) * (len(names) - 1) / 2
    )
    at = model.parameters(None)["estimate"]
    values, effects = joint(at)
    expected = np.exp(values - logsumexp(values, axis=1, keepdims=True)) @ effects
    assert model.transform(X)[:, ::2] == pytest.approx(
        expected + at[[f"{name}.intercept" for name in names]].to_numpy(), abs=5e-3
    )


@pytest.mark.parametrize(("name", "family"), [("ill", "bernoulli"), ("stays", "poisson"), ("grade", "ordinal")])
def test_a_distal_outcome_follows_the_subjects_own_level(name, family):
    X = cohort()
    model = sg.LatentGrowthCurve(outcome="y", distal_outcomes=[name], family={name: family}, **LEVEL).fit(X)

    def total(at):
        effects, log_weights = normal_grid(covariance_of(at, ["intercept"]), 81)
        eta = at[name] + at[f"{name}~intercept"] * (at["intercept"] + effects[:, 0])
        if family == "ordinal":
            below = expit(np.array([-np.inf, 0, at.filter(like="threshold").iloc[-1], np.inf])[:, None] - eta)
            own = np.log(np.diff(below, axis=0))[X[name].cat.codes]
        else:
            values = X[[name]].to_numpy()
            own = poisson.logpmf(values, np.exp(eta)) if family == "poisson" else values * eta - np.logaddexp(0, eta)
        return logsumexp(densities(X, at, "y", effects[:, 0]) + np.nan_to_num(own) + log_weights, axis=1).sum()

    assert_is_maximum(model, total)
    assert model.transform(X) == pytest.approx(model.transform(X.drop(columns=name)))
    simulated = model.sample(X=X, random_state=0)[0][name]
    assert simulated.dtype == X[name].dtype or family == "poisson"
    assert (simulated.isna() == X[name].isna()).all()


def test_distant_classes_each_get_their_own_rule():
    X = cohort(150, gap=8)
    known = np.where(X["high"], 1, 0)
    model = sg.LGMMClassifier(2, outcome="y", distal_outcomes=["ill"], family={"ill": "bernoulli"}, **LEVEL)

    def joint(at):
        effects, log_weights = normal_grid(covariance_of(at, ["intercept"]), 81)
        for k, share in enumerate(expit(np.array([1, -1]) * at["membership[0]"])):
            own = at.rename({f"{name}[{k}]": name for name in ("intercept", "linear", "ill")})
            eta = own["ill"] + own["ill~intercept"] * (own["intercept"] + effects[:, 0])
            ill = np.nan_to_num(X[["ill"]].to_numpy() * eta - np.logaddexp(0, eta))
            yield np.log(share) + logsumexp(densities(X, own, "y", effects[:, 0]) + ill + log_weights, axis=1)

    assert_is_maximum(model.fit(X), lambda at: logsumexp(list(joint(at)), axis=0).sum())
    assert (model.transform(X)[:, :2].argmax(axis=1) == known).all()
    assert_is_maximum(model.fit(X, known_class=known), lambda at: np.choose(known, list(joint(at))).sum())


def test_a_normal_distal_outcome_follows_counts():
    X = cohort()
    model = sg.LatentGrowthCurve(outcome="count", family="poisson", distal_outcomes=["score"], **LEVEL).fit(X)

    def total(at):
        effects, log_weights = normal_grid(covariance_of(at, ["intercept"]), 81)
        mean = at["score"] + at["score~intercept"] * (at["intercept"] + effects[:, 0])
        own = norm.logpdf(X[["score"]].to_numpy(), mean, np.sqrt(at["var(score)"]))
        return logsumexp(densities(X, at, "count", effects[:, 0]) + own + log_weights, axis=1).sum()

    assert_is_maximum(model, total)


def test_classes_have_their_own_chance_of_a_diagnosis(tmp_path):
    X = cohort(600, gap=6)
    X["ill"] = X["ill"].map({0: False, 1: True})
    settings = {"distal_outcomes": ["ill"], "family": {"ill": "bernoulli"}, "regressions": {"ill": []}}
    model = sg.LGMMClassifier(2, outcome="y", **settings, **LEVEL).fit(X)
    chances = X["ill"].astype(float).groupby(X["high"]).mean().to_numpy()
    assert expit(model.parameters().loc[["ill[0]", "ill[1]"], "estimate"].to_numpy()) == pytest.approx(
        chances, abs=0.02
    )
    sg.save_model(model, tmp_path / "model.json")
    assert sg.load_model(tmp_path / "model.json").score(X) == pytest.approx(model.score(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distal_outcomes": ["score"], "family": {"score": "student_t"}}, "A distal outcome can be"),
        ({"distal_outcomes": ["stays"], "family": {"stays": "bernoulli"}}, "Column 'stays' holds"),
        ({"outcome": "count", "family": "poisson", "mediators": ["score"]}, "'score' can only predict"),
        ({"distal_outcomes": ["ill"], "family": {"ill": "bernoulli"}, "nested": sg.Nested("stays")}, "nested"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        sg.LatentGrowthCurve(**{"outcome": "y"} | LEVEL | settings).fit(cohort(60))


def test_a_regression_reads_the_intercept_whatever_a_time_varying_covariates_mean():
    X = cohort().assign(**{f"v_{t}": 50 + np.cos(np.arange(200) * (t + 1)) for t in range(5)})
    X[[f"y_{t}" for t in range(5)]] += X.filter(like="v_").to_numpy()
    model = sg.LatentGrowthCurve(outcome="y", time_varying={"v": "v"}, distal_outcomes=["score"], **LEVEL).fit(X)
    at = model.parameters(None)["estimate"]
    assert at["score"] + at["score~intercept"] * at["intercept"] == pytest.approx(X["score"].mean(), abs=1e-4)


def drinking(n=150):
    X = cohort(n)
    amounts = X.filter(like="yes_").to_numpy() * np.exp(
        0.3 * X.filter(like="y_").to_numpy() + 0.4 * X[["score"]].to_numpy()
    )
    return pd.DataFrame(amounts).add_prefix("drinks_").mask(np.random.default_rng(1).random((n, 5)) < 0.1)


def test_two_parts_agree_with_brute_force():
    X = drinking()
    model = sg.LatentGrowthCurve(outcome=sg.TwoPart("drinks"), **LEVEL).fit(X)
    y = X.to_numpy()[:, None]

    def total(at):
        effects, log_weights = normal_grid(covariance_of(at, ["any.intercept", "amount.intercept"]))
        logit, mean = (
            at[f"{name}.intercept"] + effects[:, [j]] + at[f"{name}.linear"] * TIMES
            for j, name in enumerate(["any", "amount"])
        )
        amounts = lognorm.logpdf(y, np.sqrt(at["var(amount.residual)"]), scale=np.exp(mean))
        each = np.where(y > 0, np.log(expit(logit)) + amounts, np.log(expit(-logit)))
        return logsumexp((each * ~np.isnan(y)).sum(axis=2) + log_weights, axis=1).sum()

    assert_is_maximum(model, total)
    simulated = model.sample(3000, X=X, random_state=0)[0]
    assert simulated.isna().mean(axis=None) == pytest.approx(0.1, abs=0.03)
    assert (simulated == 0).mean(axis=None) == pytest.approx((X == 0).mean(axis=None), abs=0.03)
    assert simulated.mean(axis=None) == pytest.approx(X.mean(axis=None), rel=0.1)


@pytest.mark.parametrize(("change", "message"), [(-1, "from 0 up"), (1, "has no zeros")])
def test_two_parts_need_zeros_and_nothing_below(change, message):
    with pytest.raises(ValueError, match=message):
        sg.GBTMRegressor(outcome=sg.TwoPart("drinks")).fit(drinking() + change)


@pytest.mark.parametrize("family", [families.ZeroInflatedPoisson, families.ZeroInflatedNegativeBinomial])
def test_covariates_of_zero_inflation(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(20, 60, 400), "sex": rng.choice(["f", "m"], 400)})
    age, male = X[["age"]].to_numpy(), (X[["sex"]] == "m").to_numpy()
    y = rng.negative_binomial(5, 0.5, (400, 5)) * (rng.random((400, 5)) > expit(0.06 * (age - 50) + male))
    X = X.join(pd.DataFrame(y).add_prefix("y_"))
    model = sg.GBTMRegressor(1, outcome="y", family=family(covariates=["age", "sex"]), random_state=0).fit(X)

    def parts(at):
        zero = expit(at["zero_inflation"] + at["zero_inflation~age"] * age + at["zero_inflation~sex=m"] * male)
        return zero, np.exp(at["intercept"] + at["linear"] * TIMES)

    def total(at):
        (zero, rate), size = parts(at), 1 / at.get("dispersion", np.nan)
        counts = nbinom.pmf(y, size, size / (size + rate)) if "dispersion" in at else poisson.pmf(y, rate)
        return np.log(zero * (y == 0) + (1 - zero) * counts).sum()

    assert_is_maximum(model, total, 1e-6)
    zero, rate = parts(model.parameters(None)["estimate"])
    assert model.predict_trajectory(X) == pytest.approx((1 - zero) * rate)
    assert model.predict_trajectory(X, TIMES) == pytest.approx((1 - zero) * rate)
    first = sg.inference.class_curves(model, times=TIMES, profile=X.iloc[0, :2].to_dict())
    assert first["estimate"].to_numpy() == pytest.approx((1 - zero[0]) * rate)
    zeros = (model.sample(X=X, random_state=0)[0].filter(like="y_") == 0).mean(axis=1)
    assert np.polyfit(zero[:, 0], zeros, 1)[0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("relation", [{"free": "factor_covariances"}, {"regressions": {"z.intercept": "y.intercept"}}])
def test_a_link_cannot_be_related_to_a_t_family(relation):
    X = cohort()
    X = X.join(np.exp(X.filter(regex="^y_")).rename(columns=lambda label: label.replace("y", "z")))
    family = {"y": "student_t", "z": families.LatentProcess()}
    with pytest.raises(ValueError, match="cannot extend to an outcome with a link"):
        sg.LatentGrowthCurve(outcome={"y": "y", "z": "z"}, family=family, **relation).fit(X)


def test_a_link_with_a_latent_basis_cannot_have_serial_correlation():
    model = sg.LatentGrowthCurve(outcome="y", basis=sg.basis.LatentBasis(), residual_correlation="ar1")
    with pytest.raises(ValueError, match="estimated wave by wave cannot have serial correlation"):
        model.set_params(family=families.LatentProcess()).fit(cohort())
