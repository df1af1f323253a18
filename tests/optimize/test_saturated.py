"""With many waves, EM steps take the saturated model most of the way that Newton's method would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgrowth._optimize import saturated


def test_both_routes_reach_one_maximum(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 1))
    y = x + rng.normal(size=(400, 1)) + rng.normal(size=(400, 6))
    y[:, 1:][rng.uniform(size=(400, 5)) < 0.25] = np.nan
    newton = saturated.fit_saturated(y, x, np.ones(400))
    monkeypatch.setattr(saturated, "SLOW_NEWTON", 0)
    monkeypatch.setattr(saturated, "MOST_STEPS", 1)  # so that EM has to get there
    by_em = saturated.fit_saturated(y, x, np.ones(400))
    assert by_em.log_likelihood == pytest.approx(newton.log_likelihood, abs=1e-7)
    assert_allclose(by_em.covariance, newton.covariance, atol=1e-4)
