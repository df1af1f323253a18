"""The ragged panel holds what a grid would, in memory that follows the observations."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, cohort
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skgrowth as sg
from skgrowth._data import visits
from skgrowth._data.panel import Panel
from skgrowth._model.mixture import core, fitted


def arrays(panel):
    return panel.y, panel.times, panel.varying, panel.growth, panel.weights


@pytest.mark.parametrize("grid_cells", [0, 10**6])
def test_a_panel_holds_the_table_whether_it_is_read_by_wave_or_whole(grid_cells, monkeypatch):
    X = cohort()
    X.loc[X["y_4"].isna() & (X.index % 2 == 0), ["t_4", "v_4"]] = np.nan
    results = clone(MODELS["covariates"]).fit(X).fit_results_
    monkeypatch.setattr(visits, "GRID_CELLS", grid_cells)
    panel = results.read(X)[1]
    assert len(panel.observations) < len(panel.visits) < 5 * len(X)
    for stem, grid in {"y": panel.y, "t": panel.times, "v": panel.varying[..., 0]}.items():
        assert_array_equal(grid, X.filter(regex=f"^{stem}_"))
    rows = np.random.default_rng(0).integers(len(X), size=50)
    joined = Panel.join(list(panel.parts(7)))
    for whole, taken, again in zip(arrays(panel), arrays(panel.take(rows)), arrays(joined), strict=True):
        assert_array_equal(taken, whole[rows])
        assert_array_equal(again, whole)
    assert_array_equal(panel.waves(slice(2, 4)).times, panel.times[:, 2:4])


def test_merging_tells_rows_apart_by_any_wave():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=130), (300, 1))
    X[np.arange(300), rng.integers(130, size=300)] = rng.choice([np.nan, 0.5], 300)
    panel = sg.GBTMRegressor(1, missing_values=[]).fit(X).fit_results_.read(X)[1]
    distinct, counts = np.unique(np.nan_to_num(X, nan=9), axis=0, return_counts=True)
    merged = panel.merged()
    assert len(merged) == len(distinct)
    assert sorted(merged.weights) == sorted(counts)
    assert_array_equal(panel.take(rng.permutation(300)).merged().y, merged.y)


def test_one_subject_with_many_visits_pads_nobody():
    n_subjects, most_visits, rng = 10_000, 1000, np.random.default_rng(0)
    times = np.full((n_subjects, most_visits), np.nan, order="F")
    times[:, :4] = np.arange(4) + rng.random((n_subjects, 4))
    times[0] = np.linspace(0, 4, most_visits)
    y = 2 * times + rng.normal(size=(n_subjects, 1)) + rng.normal(size=times.shape)
    X = pd.DataFrame(y).add_prefix("y_").join(pd.DataFrame(times).add_prefix("t_"))
    model = sg.LGMMClassifier(1, outcome="y", time_columns="t", random_effects=["intercept"])
    tracemalloc.start()
    model.fit(X).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 3
    assert model.parameters().at["linear", "estimate"] == pytest.approx(2, abs=0.02)


def test_a_large_sample_is_drawn_in_pieces(monkeypatch):
    X = cohort(3000)
    model = clone(MODELS["weibull"]).fit(X)
    for module in (core, fitted):
        monkeypatch.setattr(module, "WORKING_CELLS", 2000)
    sample = model.sample(X=X, random_state=0)[0]
    assert_array_equal(sample.filter(regex="^y_").isna(), X.filter(regex="^y_").isna())
    assert_allclose(sample[["y_4", "died"]].mean(), X[["y_4", "died"]].mean(), atol=0.1)
