"""Errors and fit indices wait until they are asked for, and no copy of a model holds the data that they need."""

import pickle
from copy import deepcopy

import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import skgrowth as sg
from skgrowth._estimators import training


def fitted(X):
    return sg.LatentGrowthCurve(random_state=0).fit(X)


def test_they_are_those_of_the_data_at_the_time_of_the_fit(cohort, monkeypatch):
    X = cohort.to_numpy(copy=True)
    late = fitted(X)
    monkeypatch.setattr(training, "MOST_KEPT_VISITS", 0)
    at_once = fitted(X)
    X[:] = 0
    assert_frame_equal(late.parameters(), at_once.parameters())
    assert_series_equal(late.fit_indices(), at_once.fit_indices())


@pytest.mark.parametrize("copy", [lambda model: model, deepcopy])
def test_a_pickle_holds_no_panel(cohort, copy):
    model = fitted(cohort)
    pickled = pickle.dumps(copy(model))
    assert b"Panel" not in pickled
    assert_frame_equal(pickle.loads(pickled).parameters(), model.parameters())
