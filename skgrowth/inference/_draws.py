"""Draw a missing covariate given the other covariates and, through the model's likelihood, the trajectory.

Each regression's parameters are themselves drawn, as Rubin's rules require. All predictors here are standardised.
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skgrowth._utils.typing import Booleans, Floats, Integers

PRIOR = 0.1  # in subjects' worth of information; it only matters for collinear columns and rare levels


def draw_numbers(predictors: Floats, values: Floats, gaps: Booleans, count: int, rng: np.random.Generator) -> Floats:
    """(gaps, count) values from a normal linear regression, at one draw of its coefficients and variance."""
    centre, scale = values.mean(), values.std()
    X, y = np.column_stack([np.ones(len(values)), predictors]), (values - centre) / (scale or 1)
    lower = np.linalg.cholesky(X.T @ X + PRIOR * np.eye(X.shape[1]))
    mode = cho_solve((lower, True), X.T @ y)
    sd = np.sqrt(((y - X @ mode) @ y + PRIOR) / rng.chisquare(len(y) + 1))
    coefficients = mode + sd * solve_triangular(lower.T, rng.standard_normal(len(mode)))
    return centre + scale * rng.normal((X[gaps] @ coefficients)[:, None], sd, (gaps.sum(), count))


def level_chances(predictors: Floats, levels: Integers, gaps: Booleans, rng: np.random.Generator) -> Floats:
    """(gaps, levels) from a multinomial logit, which is fitted to a Bayesian bootstrap."""
    weights = rng.exponential(size=len(levels)) / PRIOR  # against the default penalty of 1
    columns = np.column_stack([np.zeros(len(levels)), predictors])  # there may be no predictor
    return LogisticRegression(solver="newton-cholesky").fit(columns, levels, weights).predict_proba(columns[gaps])


def pick(log_weights: Floats, rng: np.random.Generator) -> Integers:
    """One column in each row."""
    return rng.multinomial(1, softmax(log_weights, axis=1)).argmax(axis=1)
