"""Brute-force integration over normal random effects, and checks that a fit is a maximum of such a likelihood."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp


def covariance_of(estimates, names):
    """From a fit's parameters; what it lacks is 0."""

    def entry(one, other):
        labels = [f"var({one})"] if one == other else [f"cov({one},{other})", f"cov({other},{one})"]
        return sum(estimates.get(label, 0.0) for label in labels)

    return np.array([[entry(one, other) for other in names] for one in names])


def normal_grid(covariance, count=41, reach=6.0):
    """The trapezoid rule: (points, effects) values, and their log weights."""
    standard = np.array(list(product(np.linspace(-reach, reach, count), repeat=len(covariance))))
    log_weights = -(standard**2).sum(axis=1) / 2
    spectrum, vectors = np.linalg.eigh(covariance)
    return standard * np.sqrt(spectrum.clip(0)) @ vectors.T, log_weights - logsumexp(log_weights)


def assert_is_maximum(model, total, tolerance=0.01):
    """`total` gives the log-likelihood at named estimates. Its slopes are measured in standard errors."""
    table = model.parameters("observed")
    estimates, free = table["estimate"], table[table["status"] == "free"]
    assert model.log_likelihood_ == pytest.approx(total(estimates), abs=tolerance)
    direction = np.random.default_rng(0).normal(size=len(free)) * free["std_error"] / np.sqrt(len(free))
    up, down = (total(estimates.add(step * direction, fill_value=0)) for step in (0.01, -0.01))
    assert abs(up - down) / 0.02 < 0.05
