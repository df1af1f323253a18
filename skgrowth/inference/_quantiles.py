"""Quantiles of a subject's predictive distribution, which is a mixture over the classes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from skgrowth._utils.typing import Floats, Integers
from skgrowth.families._base import Distribution, Latent

PRECISION = 1e-10  # as a share of the first bracket

Excess = Callable[[Floats, Integers], Floats]  # of some rows' distribution functions, at a value each, over the level


def mixture_quantile(level: float, family: Distribution, weights: Floats, latent: Latent) -> Floats:
    """For each row of (rows, classes) weights and predictors; NaN where a variance is."""
    unknown = np.isnan(latent.variance).any(axis=1)
    normals = latent._replace(variance=np.nan_to_num(latent.variance)).normals()
    latent, weights = side_by_side(normals), np.tile(weights / len(normals), len(normals))

    def excess(values: Floats, rows: Integers) -> Floats:
        """On the probit scale, where a class's is nearly straight."""
        below = (weights[rows] * family.cdf(values[:, None], Latent(*(each[rows] for each in latent)))).sum(axis=1)
        return ndtri(below.clip(1e-15, 1 - 1e-15)) - ndtri(level)

    if family.levels is not None:
        levels, first = family.levels, np.zeros(len(weights))
        places = _least_whole(lambda at, rows: excess(levels[at.astype(int)], rows), first, first + len(levels) - 1)
        return np.where(unknown, np.nan, levels[places.astype(int)])
    means, variances = family.moments(latent)
    centre = (weights * means).sum(axis=1)
    # Chebyshev's bounds bracket the quantile.
    reach = np.sqrt((weights * (variances + (means - centre[:, None]) ** 2)).sum(axis=1) / min(level, 1 - level))
    low, high = np.clip([centre - reach, centre + reach], *family.support)
    found = (
        _least_whole(excess, np.floor(low), np.floor(high)) if family.measure == "mass" else _root(excess, low, high)
    )
    return np.where(unknown, np.nan, found)


def side_by_side(latents: Sequence[Latent]) -> Latent:
    """Each is (rows, parts of a mixture)."""
    return Latent(*(np.concatenate(field, axis=1) for field in zip(*latents, strict=True)))


def _least_whole(excess: Excess, low: Floats, high: Floats) -> Floats:
    """The least whole number from low to high that has no negative excess, by bisection."""
    low, high = low.copy(), high.copy()
    for _ in range(64):
        rows = np.flatnonzero(low < high)
        if not len(rows):
            break
        middle = np.floor((low[rows] + high[rows]) / 2)
        short = excess(middle, rows) < 0
        low[rows], high[rows] = np.where(short, middle + 1, low[rows]), np.where(short, high[rows], middle)
    return high


def _root(excess: Excess, low: Floats, high: Floats) -> Floats:
    """By false position. Every third step is a bisection, so that a jump or a flat stretch cannot stall it."""
    rows, precision = np.arange(len(low)), PRECISION * (high - low)
    at_low, at_high = excess(low, rows), excess(high, rows)
    found, unsettled = np.where(at_low >= 0, low, high), (at_low < 0) & (at_high >= 0)
    kept_low = kept_high = np.zeros(len(low), bool)
    left: list[Any] = [rows, low, high, at_low, at_high, kept_low, kept_high]
    for step in range(1, 120):
        rows, low, high, at_low, at_high, kept_low, kept_high = [each[unsettled] for each in left]
        if not len(rows):
            break
        trial = low + (high - low) * (at_low / (at_low - at_high) if step % 3 else 0.5)
        at_trial = excess(trial, rows)
        short = at_trial < 0
        # The Illinois rule: an end that stays twice in a row counts half.
        at_low = np.where(short, at_trial, np.where(kept_low, at_low / 2, at_low))
        at_high = np.where(short, np.where(kept_high, at_high / 2, at_high), at_trial)
        low, high, kept_low, kept_high = np.where(short, trial, low), np.where(short, high, trial), ~short, short
        left = [rows, low, high, at_low, at_high, kept_low, kept_high]
        exact = np.abs(at_trial) < PRECISION
        found[rows], unsettled = np.where(exact, trial, high), ~exact & (high - low > precision[rows])
    return found
