"""The first stage: each wave's own regression on the covariates, over the subjects who attended it.

Each estimate comes with its *influence*: what one unit of a subject's weight adds to it. The products of the influences
give the covariance of all the estimates (Muthén 1984), whatever the gaps.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from skgrowth._utils.typing import Booleans, Floats, Integers

FAR = 9.0  # where the outer levels end, in standard deviations
MOST_STEPS = 30


def normal_density(x: Floats) -> Floats:
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


class Continuous(NamedTuple):
    """Arrays have a row for every subject, which is 0 where the wave was missed."""

    seen: Booleans
    estimates: Floats  # the intercept, the slopes, and the residual variance
    influence: Floats
    residuals: Floats
    moves: Floats  # the derivatives of the standardised residual in the estimates

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.estimates[-1]))


class Ordered(NamedTuple):
    """Likewise. A subject's standard normal residual lies between `low` and `high`."""

    seen: Booleans
    estimates: Floats  # the thresholds, then the slopes
    influence: Floats
    codes: Integers  # among the levels that the wave has
    cuts: Integers  # for each of its thresholds, the number of the outcome's own
    low: Floats
    high: Floats
    low_moves: Floats  # their derivatives in the estimates
    high_moves: Floats


def regression(y: Floats, covariates: Floats, weights: Floats) -> Continuous:
    seen = ~np.isnan(y)
    design = np.column_stack([np.ones(len(y)), covariates]) * seen[:, None]
    hat = design @ np.linalg.inv(design.T * weights @ design)
    coefficients = (weights * np.nan_to_num(y)) @ hat
    residuals, total = np.nan_to_num(y) - design @ coefficients, weights @ seen
    variance = weights @ residuals**2 / total
    if not variance > 1e-14:
        raise ArithmeticError("has no variance of its own")
    influence = np.column_stack([hat * residuals[:, None], seen * (residuals**2 - variance) / total])
    moves = -np.column_stack([design, residuals / (2 * variance)]) / np.sqrt(variance)
    return Continuous(seen, np.append(coefficients, variance), influence, residuals, moves)


def probit_regression(y: Floats, levels: Floats, covariates: Floats, weights: Floats) -> Ordered:
    """By Newton's method. A level that nobody has at this wave counts as part of its neighbour on the rarer side."""
    seen = ~np.isnan(y)
    present = np.unique(y[seen])
    if len(present) < 2:
        raise ArithmeticError("has only one level")
    codes, weights = np.searchsorted(present, np.where(seen, y, present[0])), weights * seen
    shares = np.bincount(codes, weights).cumsum()[:-1] / weights.sum()
    places = np.searchsorted(levels, present)
    cuts = np.where(shares > 0.5, places[:-1], places[1:] - 1)
    numbers, outer = np.arange(len(cuts)), (codes == 0, codes == len(cuts))
    low_moves = np.hstack([codes[:, None] - 1 == numbers, -covariates]) * (seen & ~outer[0])[:, None]
    high_moves = np.hstack([codes[:, None] == numbers, -covariates]) * (seen & ~outer[1])[:, None]
    low_ends, high_ends = -FAR * (outer[0] | ~seen), FAR * (outer[1] | ~seen)

    estimates = np.append(ndtri(shares), np.zeros(covariates.shape[1]))
    for _ in range(MOST_STEPS):
        low, high = low_moves @ estimates + low_ends, high_moves @ estimates + high_ends
        chances = np.maximum(interval_chance(low, high), 1e-300)
        at_low, at_high = normal_density(low) / chances, normal_density(high) / chances
        scores = at_high[:, None] * high_moves - at_low[:, None] * low_moves
        outer_product = scores.T * weights @ scores
        information = outer_product + high_moves.T * (weights * high * at_high) @ high_moves
        information -= low_moves.T * (weights * low * at_low) @ low_moves
        step = np.linalg.lstsq(information, weights @ scores, rcond=1e-30)[0]
        if np.abs(step).max() < 1e-9:
            influence = scores @ np.linalg.inv(outer_product)
            return Ordered(seen, estimates, influence, codes, cuts, low, high, low_moves, high_moves)
        while (np.diff((estimates + step)[: len(cuts)]) <= 0).any():
            step /= 2
        estimates = estimates + step
    raise ArithmeticError("has a level that the covariates predict perfectly")


def interval_chance(low: Floats, high: Floats) -> Floats:
    """Of a standard normal. Reflected into the lower tail, it keeps its digits."""
    return ndtr(np.minimum(high, -low)) - ndtr(np.minimum(low, -high))
