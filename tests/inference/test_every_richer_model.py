"""Every analysis of every richer model gives finite figures, or a refusal that is expected."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from report_page import Page
from richer import RICHER, richer, richer_cohort
from scipy.special import logsumexp

import skgrowth as sg
from skgrowth import inference, plots

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = richer_cohort()
WITH_MOMENTS = "indicators", "own effects"


def tables(model):
    """Only the columns that must have no gap."""
    outcome, first = model.fit_results_.model.repeated[-1].name, model.parameters(None).index[0]
    yield inference.class_curves(model, outcome=outcome)
    yield inference.effect_sizes(model, outcome=outcome)
    yield inference.forecast(model, X[:20], [4.5], outcome=outcome)
    yield inference.simple_trajectories(model)
    yield inference.class_shares(model, X)
    yield inference.subject_influence(model, X).drop(columns="p_value")
    yield inference.describe_classes(model, X, ["x"])
    yield inference.power(model, 60, first, X=X, n_simulations=1)
    yield inference.replicate(model, X[:100]).classes[["new_share", "jaccard", "curve_gap"]]
    for errors in inference.cluster_errors(model, X, "site"), inference.bootstrap_errors(model, X, n_bootstrap=2):
        yield model.parameters(errors).loc[[first], ["std_error", "lower", "upper"]]
    for table in inference.residuals, inference.residual_summary, inference.explained_variance:
        yield table(model, X)
    yield inference.standardised_estimates(model, X)[["estimate"]]
    if model.n_components > 1:
        yield inference.distal_outcome(model, X, "m").estimates
        yield inference.membership_predictors(model, X, ["m"]).estimates
        yield inference.split_half(model, X, n_splits=1)
        yield pd.DataFrame(sg.cross_val_posteriors(model, X, cv=2))


@pytest.mark.parametrize("n_components", [1, 2])
@pytest.mark.parametrize("name", RICHER)
def test_analyses(name, n_components, tmp_path):
    model = richer(name, n_components).fit(X)
    for at, table in enumerate(tables(model)):
        assert table.index.is_unique, at
        assert np.isfinite(table.select_dtypes("number")).all(axis=None), at
    for misfit in inference.modification_indices, inference.residual_moments:
        if name in WITH_MOMENTS:
            assert np.isfinite(misfit(model, X)).all(axis=None)
        else:
            with pytest.raises(ValueError, match=r"Gaussian|missing covariates"):
                misfit(model, X)
    sg.save_model(model, tmp_path / "model.zip")
    for copy in pickle.loads(pickle.dumps(model)), sg.load_model(tmp_path / "model.zip"):
        assert_allclose(copy.transform(X), model.transform(X))
        assert copy.score(X) == pytest.approx(model.log_likelihood_ / len(X))


@pytest.mark.parametrize("name", ["two parts", "own shapes", "linked", "diagnosis", "inflation", "gaps by wave"])
def test_reports(name, tmp_path):
    model = richer(name).fit(X)
    page = Page(sg.write_report(model, X, tmp_path / "report.html"))
    waves = page.table("waves")
    assert waves.index.is_unique
    assert len(page.table("explained")) == sum(len(each.labels) for each in model.fit_results_.model.repeated)
    gaps = (waves["mean"].astype(float) - waves["implied mean"].astype(float)) / waves["SD"].astype(float)
    assert gaps.abs().max() < 0.2


def test_a_zero_is_no_gap_in_a_two_part_outcome(tmp_path):
    complete = X.dropna(subset=["cost_4"])
    model = richer("two parts", 1).fit(complete)
    assert "No value of the outcome is missing." in sg.write_report(model, complete, tmp_path / "a.html").read_text(
        "utf-8"
    )
    display = plots.ResidualDisplay.from_estimator(model, complete, outcome="amount")
    assert len(display.points) == (complete.filter(like="cost_") > 0).to_numpy().sum()
    pyplot.close("all")


def test_a_moderator_may_have_gaps():
    display = plots.SignificanceRegionsDisplay.from_estimator(richer("gaps", 1).fit(X), X, "age")
    assert display.effects.index.get_level_values("age").max() == X["age"].max()
    pyplot.close("all")


def test_standardised_residual_variances_count_own_shapes_and_missing_covariates():
    shapes = richer("own shapes", 1).fit(X)
    share = shapes.parameters(None).at["var(residual)", "estimate"] / shapes.covariances_[0, 2, 2]
    assert inference.standardised_estimates(shapes, X).at["var(residual@bent_2)", "estimate"] == pytest.approx(share)

    data = richer_cohort(1000)
    data = data.assign(**{f"y_{t}": data[f"y_{t}"] + 2 * data["x"] for t in range(5)})
    model, found = sg.LatentGrowthCurve(outcome="y", growth_covariates=["x"]), []
    for each in data, data.assign(x=data["x"].mask(data.index % 2 == 0)):
        found.append(inference.standardised_estimates(model.fit(each), each).at["intercept~x", "estimate"])
    assert found[1] == pytest.approx(found[0], abs=0.03)


def test_a_covariates_own_distribution_is_no_part_of_a_ratio_test():
    data = richer_cohort(1000)
    data["x"] = np.exp(data["x"])  # whose kurtosis would swamp the scaling factor
    without, tests = sg.LatentGrowthCurve(outcome="y").fit(data), []
    for each in data, data.assign(x=data["x"].mask(data.index % 50 == 0)):
        full = sg.LatentGrowthCurve(outcome="y", growth_covariates=["x"]).fit(each)
        tests.append(inference.likelihood_ratio_test(without, full))
    assert tests[1][["df", "n_boundary"]].tolist() == [2, 0]
    assert tests[1]["scaling"] == pytest.approx(tests[0]["scaling"], rel=0.15)


def test_pooling_takes_the_two_step_analyses_and_an_enumerator():
    model = richer("gaps")
    sets = inference.impute(model, X, auxiliary=["m", "end", "died"], n_imputations=2, random_state=0)
    for analysis in (
        lambda fit, table: inference.distal_outcome(fit, table, "m", covariates=["age"]).estimates,
        lambda fit, table: inference.distal_survival(fit, table, ("end", "died"), covariates=["age"], at=1.5).estimates,
    ):
        pooled = inference.pool(model, sets, analysis=analysis)
        each = [analysis(model.fit(table), table) for table in sets]
        assert_allclose(pooled["estimate"], (each[0]["estimate"] + each[1]["estimate"]) / 2)
    enumerated = inference.pool(sg.ClassEnumerator(model, 2, n_bootstrap=0, rivals=None), sets)
    assert enumerated.n_components_ == 2
    assert_allclose(enumerated.pooled_["estimate"], inference.pool(model, sets)["estimate"], atol=1e-3)


def test_forecasts_and_scores_average_over_a_new_gap():
    data = X.assign(**{f"y_{t}": X[f"y_{t}"] + t * (X["arm"] == "drug") for t in range(5)})
    model = sg.LGMMClassifier(2, outcome="y", growth_covariates=["arm"], random_state=0).fit(data)
    new = data[:3].assign(**dict.fromkeys(["y_1", "y_2", "y_3", "y_4"], np.nan))
    gapped = new.assign(arm=new["arm"].mask(new.index == 1))
    known = [new.assign(arm=arm) for arm in ("drug", "placebo")]
    share = (data["arm"] == "drug").mean()
    joint = np.log([share, 1 - share]) + [model.score_samples(each)[1] for each in known]
    scores = model.score_samples(gapped)
    assert scores[1] == pytest.approx(logsumexp(joint), abs=0.01)
    assert_allclose(scores[[0, 2]], model.score_samples(new)[[0, 2]])
    assert model.score(gapped) == pytest.approx(scores.mean())

    found, *given = (inference.forecast(model, each).xs(4, level="time") for each in (gapped, *known))
    assert_frame_equal(found.drop(1), inference.forecast(model, new).xs(4, level="time").drop(1))
    means = [each.at[1, "estimate"] for each in given]
    assert found.at[1, "estimate"] == pytest.approx(np.exp(joint - logsumexp(joint)) @ means, abs=0.05)
    assert given[1].at[1, "lower"] < found.at[1, "lower"] < means[1] < means[0] < found.at[1, "upper"]


def test_a_new_gap_in_a_cluster_is_refused():
    model = richer("clusters", 1, growth_covariates=["x"]).fit(X)
    gapped = X.assign(x=X["age"])
    with pytest.raises(ValueError, match="bears on a whole cluster"):
        model.predict_trajectory(gapped)
    assert np.isfinite(model.predict_trajectory(gapped.drop(columns="site"))).all()
