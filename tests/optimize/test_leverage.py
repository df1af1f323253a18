import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skgrowth as sg
from skgrowth._optimize.leverage import ClusterScores


@pytest.mark.parametrize("sizes", [[40, 10, 6, 4, 4], [300] + [2] * 250])
def test_it_is_the_jackknife_of_a_mean(sizes):
    """Scores of equal size, so that a cluster's share of their squares is its share of the subjects."""
    clusters, n = np.repeat(np.arange(len(sizes)), sizes), sum(sizes)
    values = np.random.default_rng(0).permutation(np.resize([-1.0, 1.0], n))
    root, df = ClusterScores.of(values[:, None] / n, np.ones(n), 1, clusters).corrected(np.eye(1))
    without_each = np.array([values[clusters != each].mean() for each in range(len(sizes))])
    assert_allclose((root**2).sum(), (without_each**2).sum() * (1 - 1 / len(sizes)))
    assert_allclose(df, n**2 / np.square(sizes).sum() - 1)


def test_a_treatment_in_three_of_thirty_sites_is_tested_at_its_level():
    site, p_values = np.arange(300) // 10, []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        level = rng.normal(size=300) + rng.normal(0, 0.5, 30)[site]
        X = pd.DataFrame(level[:, None] + rng.normal(size=(300, 3))).add_prefix("y_").assign(treated=1.0 * (site < 3))
        model = sg.LatentGrowthCurve(outcome="y", random_effects=["intercept"], growth_covariates=["treated"]).fit(X)
        p_values.append(
            model.parameters(sg.inference.cluster_errors(model, X, site)).at["intercept~treated", "p_value"]
        )
    assert np.mean(np.less(p_values, 0.05)) < 0.08
