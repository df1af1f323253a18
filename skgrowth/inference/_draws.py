"""The regressions that propose and weigh values for a gap. Their parameters are drawn, as Rubin's rules require.

Each is of one column's (subjects, terms) codes on some (subjects, predictors).
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._step_two import standardised

PRIOR = 0.1  # in subjects' worth of information; it only matters for collinear columns and rare levels


class _Regression:
    def __init__(self, predictors: Floats) -> None:
        self.centre, self.scale = predictors.mean(axis=0), standardised(predictors)[1]

    def design(self, predictors: Floats) -> Floats:
        return np.column_stack([np.ones(len(predictors)), (predictors - self.centre) / self.scale])


class NumberRegression(_Regression):
    """Normal and linear."""

    def __init__(self, predictors: Floats, codes: Floats, rng: np.random.Generator) -> None:
        super().__init__(predictors)
        self.level, unit = codes.mean(), codes.std() or 1.0
        X, y = self.design(predictors), (codes[:, 0] - self.level) / unit
        lower = np.linalg.cholesky(X.T @ X + PRIOR * np.eye(X.shape[1]))
        mode = cho_solve((lower, True), X.T @ y)
        sd = np.sqrt(((y - X @ mode) @ y + PRIOR) / rng.chisquare(len(y) + 1))
        self.coefficients = unit * (mode + sd * solve_triangular(lower.T, rng.standard_normal(len(mode))))
        self.sd = unit * sd

    def means(self, predictors: Floats) -> Floats:
        return self.level + self.design(predictors) @ self.coefficients

    def log_densities(self, predictors: Floats, codes: Floats) -> Floats:
        """But for a constant."""
        return -(((codes[:, 0] - self.means(predictors)) / self.sd) ** 2) / 2


class LevelRegression(_Regression):
    """A multinomial logit, which is fitted to a Bayesian bootstrap."""

    def __init__(self, predictors: Floats, codes: Floats, rng: np.random.Generator) -> None:
        super().__init__(predictors)
        # The examples are a subject who has each level.
        self.levels, self.examples, places = np.unique(_level_numbers(codes), return_index=True, return_inverse=True)
        weights = rng.exponential(size=len(codes)) / PRIOR  # against the default penalty of 1
        logit = LogisticRegression(solver="newton-cholesky", fit_intercept=False)
        self.logit = logit.fit(self.design(predictors), places, weights)

    def log_chances(self, predictors: Floats) -> Floats:
        """(subjects, levels)."""
        return np.log(np.maximum(self.logit.predict_proba(self.design(predictors)), 1e-300))

    def log_densities(self, predictors: Floats, codes: Floats) -> Floats:
        places = np.searchsorted(self.levels, _level_numbers(codes))
        return self.log_chances(predictors)[np.arange(len(codes)), places]


def _level_numbers(codes: Floats) -> Floats:
    return codes @ np.arange(1, codes.shape[1] + 1)


def pick(log_weights: Floats, rng: np.random.Generator) -> Integers:
    """One column in each row."""
    return rng.multinomial(1, softmax(log_weights, axis=1)).argmax(axis=1)
