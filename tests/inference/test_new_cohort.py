"""The shares' intervals, and replication in a new cohort."""

import numpy as np
import pytest

import skgrowth as sg
from skgrowth import inference


def cohort(seed, last=(20, 1), n=400):
    return sg.datasets.make_trajectories(n, coefficients=[(0, 0), (10, 0), last], random_state=seed)[0]


@pytest.fixture(scope="module")
def model():
    return sg.LGMMClassifier(3, random_state=0).fit(cohort(0))


def test_the_shares_of_distinct_classes_have_binomial_errors(model):
    table, shares = inference.class_shares(model), model.weights_
    np.testing.assert_allclose(table[["estimate", "std_error"]].T, [shares, np.sqrt(shares * (1 - shares) / 400)], 1e-3)


def test_the_class_that_differs_is_named(model, tmp_path):
    loaded, X = sg.load_model(sg.save_model(model, tmp_path / "model.json")), cohort(1, last=(20, 1.5))
    found = inference.replicate(loaded, X)
    assert (found.classes["curve_p"] < 0.001).tolist() == [False, False, True]
    assert found.classes["jaccard"].min() > 0.99
    expected = [model.score(cohort(0)), model.score(X), sg.LGMMClassifier(3, random_state=0).fit(X).score(X)]
    assert found.fit["log_likelihood"].tolist() == pytest.approx(expected)
    with pytest.raises(ValueError, match="split_half"):
        inference.replicate(model, cohort(0))


def test_the_tests_hold_their_level():
    fits = (
        (sg.LGMMClassifier(3, n_init=4, random_state=0).fit(cohort(seed)), cohort(seed + 999)) for seed in range(100)
    )
    rejected = np.mean(
        [inference.replicate(*each).classes[["share_p", "curve_p"]] < 0.05 for each in fits], axis=(0, 1)
    )
    np.testing.assert_allclose(rejected, 0.05, atol=0.035)


def test_a_weighted_model_needs_the_new_cohorts_weights():
    counts, X = np.arange(400) % 3, cohort(1)
    weighted = sg.LGMMClassifier(3, weight_type="frequency", random_state=0).fit(cohort(0), sample_weight=counts)
    repeated = sg.LGMMClassifier(3, random_state=0).fit(cohort(0).loc[X.index.repeat(counts)])
    expected = inference.replicate(repeated, X.loc[X.index.repeat(counts)]).classes
    np.testing.assert_allclose(inference.replicate(weighted, X, sample_weight=counts).classes, expected, rtol=1e-4)
    with pytest.raises(ValueError, match="Pass sample_weight"):
        inference.replicate(weighted, X)
