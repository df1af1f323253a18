"""What goes with where a subject lies within one population makes no classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone

import skgrowth as sg

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Covariates separate the classes"),
]
N, TIMES = 400, np.arange(5.0)


def cohort(link, n_classes=1):
    """With the options of a model in which that link can only pass through the classes."""
    rng = np.random.default_rng(0)
    level, x, site = rng.normal(size=N), rng.normal(size=N), np.arange(N) % 20
    Y = (level + 5 * rng.integers(n_classes, size=N))[:, None] + rng.normal(0, 0.7, (N, len(TIMES)))
    followed = rng.exponential(8 * np.exp(-level)).clip(max=10)
    left = (rng.uniform(size=Y.shape) < expit(1.2 * level[:, None] - 2)) & (TIMES > 0)
    Y, options = {
        "covariate": (Y + np.outer(x, 2 + 0.3 * TIMES), {"membership_covariates": ["x"]}),
        "cluster": (Y + np.outer(rng.normal(0, 0.6, 20)[site], TIMES), {"nested": sg.Nested("site")}),
        "event": (np.where(followed[:, None] < TIMES, np.nan, Y), {"event": ("followed", "died")}),
        "group": (Y + np.outer(site % 2 * (x - 1), TIMES / 2), {"group": "arm"}),
        "arm": (Y + np.outer(site % 2 * (x - 1), TIMES / 2), {"membership_covariates": ["arm"]}),
        "mediator": (Y, {"growth_covariates": ["arm"], "mediators": ["rating"]}),
        "dropout": (np.where(left.cumsum(axis=1), np.nan, Y), {"dropout": True}),
    }[link]
    X = pd.DataFrame(Y).add_prefix("y_").assign(x=x, site=site, followed=followed, died=followed < 10)
    X = X.assign(arm=site % 2, rating=np.rint(3.5 + 1.2 * x).clip(1, 5))
    return X, sg.LGMMClassifier(outcome="y", random_state=0, **options)


@pytest.mark.parametrize(
    ("link", "parameter"),
    [
        ("covariate", "growth_covariates"),
        ("group", "group_specific"),
        ("arm", "group"),
        ("cluster", "nested"),
        ("event", "event_association"),
    ],
)
def test_the_search_and_the_rivals_find_the_link(link, parameter, tmp_path):
    X, model = cohort(link)
    enumeration = sg.ClassEnumerator(model, 2, n_bootstrap=0).fit(X)
    assert enumeration.n_components_ == 2
    assert not enumeration.supported_
    assert parameter in enumeration.rivals_["params"].iloc[0]

    search = sg.SpecificationSearch(model, 2).fit(X)
    assert search.n_components_ == 1
    assert parameter in search.best_params_
    refit = clone(model).set_params(**search.best_params_).fit(X)
    assert search.log_likelihood_ == pytest.approx(refit.log_likelihood_, abs=0.02)
    sg.save_model(search, tmp_path / "search.json")
    assert str(sg.load_model(tmp_path / "search.json")) == str(search)


@pytest.mark.parametrize("link", ["dropout", "mediator"])
def test_other_outcomes_alone_make_no_classes(link):
    X, model = cohort(link)
    assert sg.SpecificationSearch(model, 3).fit(X).n_components_ == 1


def test_real_classes_show_once_a_covariate_acts_on_the_curve():
    X, model = cohort("covariate", n_classes=2)
    search = sg.SpecificationSearch(model, 4).fit(X)
    assert search.n_components_ == 2
    assert search.best_params_["growth_covariates"] == ["x"]


def test_stated_growth_covariates_are_kept_and_checked_by_a_rival():
    X, model = cohort("covariate")
    search = sg.SpecificationSearch(model.set_params(growth_covariates=[]), 2, distinct=False).fit(X)
    assert search.best_estimator_.growth_covariates == []
    assert not search.supported_
    assert "covariates that act on the curve itself" in search.verdict_


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.IdentificationWarning")
def test_a_rival_s_covariates_are_those_of_a_fresh_fit():
    X, model = cohort("covariate")
    rng = np.random.default_rng(1)
    X = X.assign(arm=rng.choice(list("abc"), N), age=rng.normal(size=N), sex=rng.choice(list("fm"), N))
    X.loc[:20, "x"] = np.nan
    model.set_params(growth_covariates=["age"], membership_covariates=["sex", "arm", "x", "x:age"], group="sex")
    rival = sg.ClassEnumerator(model, 2, n_bootstrap=0).fit(X).rivals_.iloc[0]
    assert rival["params"] == {"growth_covariates": ["age", "arm", "x", "x:age"]}
    refit = clone(model).set_params(n_components=1, **rival["params"]).fit(X)
    assert rival["log_likelihood"] == pytest.approx(refit.log_likelihood_, abs=0.5)  # a rival is fitted briefly


def test_the_blrt_can_draw_from_such_a_rival():
    X, model = cohort("covariate")
    enumeration = sg.ClassEnumerator(model, 2, blrt_null="rival", n_bootstrap=39).fit(X)
    assert "covariates" in enumeration.results_.at[2, "blrt_rival"]
    assert enumeration.results_.at[2, "blrt_p"] > 0.05


def test_a_covariate_of_one_factor_is_tried_on_all():
    X, model = cohort("covariate")
    enumeration = sg.ClassEnumerator(model.set_params(growth_covariates={"linear": ["x"]}), 2, n_bootstrap=0).fit(X)
    assert {"growth_covariates": ["x"]} in enumeration.rivals_["params"].tolist()
    assert not enumeration.supported_


def test_variances_by_group_replace_those_by_class():
    rng = np.random.default_rng(0)
    arm = np.arange(N) % 2
    factors = rng.normal(size=(N, 2)) * np.outer(1 + 3 * arm, [1, 0.25])
    X = pd.DataFrame(factors @ [TIMES**0, TIMES] + rng.normal(0, 0.6, (N, 5))).add_prefix("y_").assign(arm=arm)
    search = sg.SpecificationSearch(sg.LGMMClassifier(outcome="y", group="arm"), 4, random_state=0).fit(X)
    assert search.n_components_ == 1
    assert "factor_variances" in search.best_params_["group_specific"]


@pytest.mark.parametrize(
    ("link", "options", "is_unchecked"),
    [("event", {}, False), ("event", {"family": "student_t"}, True), ("dropout", {}, True)],
)
def test_the_verdict_names_a_link_that_no_rival_can_have(link, options, is_unchecked):
    X, model = cohort(link)
    X[X.filter(like="y_").columns] += 8 * X[["arm"]].to_numpy()
    enumeration = sg.ClassEnumerator(model.set_params(**options), 2, n_bootstrap=0).fit(X)
    assert ("no rival like this model" in enumeration.verdict_) == is_unchecked


@pytest.mark.parametrize("products", [["x:x", "x:arm"], ["x:arm"]], ids=["a number", "two values"])
def test_covariates_that_interact_or_curve_have_a_rival(products):
    X, _ = cohort("mediator")
    X["x"] = X["x"] if "x:x" in products else (X["x"] > 0) * 2.0
    effect = X[products[0].split(":")].prod(axis=1)
    X[X.filter(like="y_").columns] += np.outer(effect, TIMES)
    model = sg.LGMMClassifier(outcome="y", growth_covariates=["x", "arm"], random_state=0, missing_values=[])
    enumeration = sg.ClassEnumerator(model, 2, n_bootstrap=0).fit(X)
    rival = enumeration.rivals_.iloc[0]
    assert not enumeration.supported_
    assert rival["params"] == {"growth_covariates": ["x", "arm", *products]}
    refit = clone(model).set_params(n_components=1, **rival["params"]).fit(X)
    assert rival["log_likelihood"] == pytest.approx(refit.log_likelihood_, abs=0.05)


@pytest.mark.parametrize("labels", [(0, 1), (2, 1), ("usual care", "drug"), (False, True)])
@pytest.mark.parametrize("role", ["growth_covariates", "membership_covariates"])
def test_a_rival_whose_group_is_a_covariate_is_the_model_that_its_params_state(labels, role):
    X, _ = cohort("arm")
    X = X.assign(arm=np.array(labels)[X["arm"]], age=np.where(X.index < 3, np.nan, X.index % 7))
    model = sg.LGMMClassifier(outcome="y", random_state=0, **{role: ["arm", "age"]})
    best = sg.ClassEnumerator(model, 2, n_bootstrap=9).fit(X).rivals_.iloc[0]
    assert best["params"]["group"] == "arm"
    refit = clone(model).set_params(n_components=1, **best["params"]).fit(X)
    assert best["bic"] == pytest.approx(refit.bic(X), abs=0.05)


def test_a_search_gives_each_group_its_own_shares():
    X, model = cohort("mediator", n_classes=2)
    X["sex"] = np.random.default_rng(0).uniform(size=N) < np.where(X["y_0"] > 2.5, 0.8, 0.3)
    model = sg.LGMMClassifier(outcome="y", group="sex", random_state=0)
    search = sg.SpecificationSearch(model, 3).fit(X)
    assert search.n_components_ == 2
    assert search.log_likelihood_ == pytest.approx(model.set_params(**search.best_params_).fit(X).log_likelihood_)


@pytest.mark.parametrize("n_classes", [1, 2])
def test_outcomes_stay_correlated_under_other_families(n_classes):
    rng = np.random.default_rng(0)
    levels = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], N)
    a = (levels[:, 0] + 5 * rng.integers(n_classes, size=N))[:, None] + rng.normal(0, 0.7, (N, 6))
    b = (1.5 * levels[:, [1]] + rng.logistic(size=a.shape) > 0).astype(int)
    X = pd.DataFrame(a).add_prefix("a_").join(pd.DataFrame(b).add_prefix("b_"))
    model = sg.LGMMClassifier(outcome={"a": "a", "b": "b"}, random_state=0)
    search = sg.SpecificationSearch(model, 3).fit(X)
    assert search.n_components_ == n_classes
    assert search.best_params_["free"] == ["factor_covariances"]
    if n_classes == 1:
        model.set_params(family={"b": "bernoulli"}, random_effects=["intercept"])
        enumeration = sg.ClassEnumerator(model, 2, n_bootstrap=0).fit(X)
        assert "not supported: one population with outcomes that correlate" in enumeration.verdict_
        assert "independent of the others within a class" in str(enumeration)


def test_an_effect_of_a_time_varying_covariate_may_differ_by_subject():
    rng = np.random.default_rng(0)
    weekend = np.tile(np.arange(14) % 7 > 4, (N, 1)).astype(int)
    Y = rng.normal(size=(N, 1)) + rng.normal(2, 2, (N, 1)) * weekend + rng.normal(0, 0.7, weekend.shape)
    X = pd.DataFrame(Y).add_prefix("y_").join(pd.DataFrame(weekend).add_prefix("weekend_"))
    model = sg.LGMMClassifier(outcome="y", time_varying={"weekend": "weekend"}, random_state=0)
    search = sg.SpecificationSearch(model, 3).fit(X)
    assert search.n_components_ == 1
    assert "outcome~weekend" in search.best_params_["random_effects"]
    enumeration = sg.ClassEnumerator(model.set_params(class_specific=["time_varying_effects"]), 2, n_bootstrap=0)
    assert "one population with an effect of weekend that varies" in enumeration.fit(X).verdict_


def test_the_verdict_names_a_covariate_that_the_classes_copy_if_its_gaps_keep_it_from_being_the_group():
    rng, arm = np.random.default_rng(0), np.arange(N) % 2
    Y = rng.normal(size=(N, 1)) + np.outer(arm, 2 * TIMES) + rng.normal(size=(N, 5)) * (0.5 + arm[:, None])
    X = pd.DataFrame(Y).add_prefix("y_").assign(arm=np.where(np.arange(N) == 0, np.nan, arm))
    model = sg.LGMMClassifier(outcome="y", membership_covariates=["arm"], random_state=0)
    assert "But they nearly copy arm" in sg.SpecificationSearch(model, 2).fit(X).verdict_
    assert sg.SpecificationSearch(model, 2).fit(X.dropna()).n_components_ == 1


def test_a_group_that_is_also_a_number_is_coded_as_either_in_profiles_and_gaps():
    X, _ = cohort("group")
    model = sg.LatentGrowthCurve(outcome="y", group="arm", growth_covariates=["x", "arm:x"])
    new, curves, predictions = X.head(3).assign(arm=[np.nan, 0, 1]), [], []
    for first in (0, 1):
        model.fit(X.assign(arm=X["arm"] + first))
        curves.append(sg.inference.class_curves(model, profile={"arm": first + 1, "x": 2})["estimate"].to_numpy())
        predictions.append(model.predict_trajectory(new.assign(arm=new["arm"] + first)))
    assert curves[0] == pytest.approx(curves[1], abs=1e-4)
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-4)


def heavy_tailed(gap=0.0):
    """Subjects with a scale of their own; beside outcomes of other families, which are unrelated to them."""
    rng = np.random.default_rng(3)
    normal = rng.normal(size=(N, 1)) + 0.3 * rng.normal(size=(N, 1)) * TIMES + 0.8 * rng.normal(size=(N, len(TIMES)))
    Y = normal * np.sqrt(4 / rng.chisquare(4, (N, 1))) + gap * rng.integers(2, size=(N, 1))
    X = pd.DataFrame(Y).add_prefix("y_").join(pd.DataFrame(rng.poisson(2, Y.shape)).add_prefix("count_"))
    followed = rng.exponential(8, N).clip(4, 10)
    return X.assign(followed=followed, died=followed < 10)


@pytest.mark.parametrize(
    "options",
    [
        {"outcome": {"y": "y", "count": "count"}, "family": {"count": "poisson"}, "random_effects": {"count": []}},
        {"outcome": "y", "distal_outcomes": ["died"], "family": {"died": "bernoulli"}},
        {"outcome": "y", "event": ("followed", "died"), "event_association": "level"},
    ],
    ids=["a count", "a binary distal outcome", "a hazard"],
)
def test_heavy_tails_are_a_rival_beside_other_outcomes(options):
    model, X = sg.LGMMClassifier(missing_values=[], random_state=0, **options), heavy_tailed()
    enumeration = sg.ClassEnumerator(model, [2], n_bootstrap=0).fit(X)
    assert "not supported: one population with heavy tails" in enumeration.verdict_
    best = enumeration.rivals_.iloc[0]
    refit = clone(model).set_params(n_components=1, **best["params"]).fit(X)
    assert refit.log_likelihood_ == pytest.approx(best["log_likelihood"], abs=0.05)


def test_a_winning_rival_is_named_with_the_classes_that_it_needs():
    model = sg.LGMMClassifier(outcome="y", missing_values=[], random_state=0)
    enumeration = sg.ClassEnumerator(model, 5, n_bootstrap=0).fit(heavy_tailed(gap=12))
    assert enumeration.n_components_ > 3
    assert "not supported: 2 classes with heavy tails" in enumeration.verdict_


def test_a_distal_outcomes_family_leaves_the_search_its_own():
    X, _ = cohort("covariate")
    X[[f"y_{t}" for t in range(5)]] = np.exp(X.filter(like="y_") / 4)
    options = {"distal_outcomes": ["died"], "family": {"died": "bernoulli"}, "regressions": {"died": []}}
    search = sg.SpecificationSearch(sg.LGMMClassifier(outcome="y", missing_values=[], random_state=0, **options), 2)
    families = search.fit(X).best_params_["family"]
    assert isinstance(families["outcome"], sg.families.LatentProcess)
    assert families["died"] == "bernoulli"
