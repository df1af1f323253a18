"""The second stage: what two waves' residuals have in common, over the subjects who attended both.

That is a covariance, a polyserial covariance (Olsson, Drasgow and Dorans 1982) or a polychoric correlation (Olsson
1979). The last two maximise the pair's likelihood with the first stage's estimates held.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import ndtr, roots_legendre

from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._least_squares.margins import FAR, Continuous, Ordered, interval_chance, normal_density

PERFECT = 0.999  # a correlation that runs beyond this has no usable error
LEAST_CHANCE = 1e-14  # a difference of probabilities has no digits below this
SIGNS = np.array([1.0, -1.0, -1.0, 1.0])  # of the corners (low, low), (low, high), (high, low), (high, high)


def association(
    one: Continuous | Ordered, other: Continuous | Ordered, weights: Floats, with_covariates: bool
) -> tuple[float, Floats] | None:
    """The estimate and each subject's influence; None if the waves agree perfectly."""
    weights = weights * (one.seen & other.seen)
    if isinstance(one, Ordered):
        if isinstance(other, Ordered):
            return _polychoric(one, other, weights, with_covariates)
        return _polyserial(one, other, weights)
    if isinstance(other, Ordered):
        return _polyserial(other, one, weights)
    products = one.residuals * other.residuals
    covariance = weights @ products / weights.sum()
    return covariance, (weights > 0) * (products - covariance) / weights.sum()


def _polychoric(one: Ordered, other: Ordered, weights: Floats, with_covariates: bool) -> tuple[float, Floats] | None:
    rows = np.flatnonzero(weights)
    firsts, cells = rows, np.arange(len(rows))
    if not with_covariates:  # then the subjects in one cell of the table are alike
        _, at, cells = np.unique(one.codes[rows] * (len(other.cuts) + 1) + other.codes[rows], True, True)
        firsts = rows[at]
    counts = np.bincount(cells, weights[rows]).astype(float)
    boxes = _Boxes(one.low[firsts], one.high[firsts], other.low[firsts], other.high[firsts])
    is_two_by_two = not with_covariates and len(one.estimates) == len(other.estimates) == 1
    if is_two_by_two and len(counts) == 3:
        rho = _with_half_a_subject(one, other, 2 * one.codes[firsts] + other.codes[firsts], counts)
    else:
        rho = _maximum(lambda at: boxes.scores(at)[0], counts)
    if rho is None:
        return None
    scores, chances = boxes.scores(rho)
    slopes = np.zeros((5, len(weights)))
    slopes[:, rows] = np.array([scores, *boxes.edge_slopes(rho) / chances])[:, cells]
    weighted = slopes[1:] * (weights * slopes[0])
    passed_on = one.influence @ (weighted[0] @ one.low_moves + weighted[1] @ one.high_moves)
    passed_on += other.influence @ (weighted[2] @ other.low_moves + weighted[3] @ other.high_moves)
    return rho, (slopes[0] - passed_on) / (weights @ slopes[0] ** 2)


def _with_half_a_subject(one: Ordered, other: Ordered, cells: Integers, counts: Floats) -> float | None:
    """A 2 x 2 table with an empty cell has a correlation of 1 or -1. It is usual to move half a subject there."""
    table = np.bincount(cells, counts, 4)
    table += 0.5 * SIGNS * SIGNS[table.argmin()]
    first, second = (np.array([-FAR, each.estimates[0], FAR]) for each in (one, other))
    boxes = _Boxes(first[[0, 0, 1, 1]], first[[1, 1, 2, 2]], second[[0, 1, 0, 1]], second[[1, 2, 1, 2]])
    return _maximum(lambda at: boxes.scores(at)[0], table.clip(0))


class _Boxes:
    """Rectangles under a standard bivariate normal density."""

    def __init__(self, low: Floats, high: Floats, other_low: Floats, other_high: Floats) -> None:
        self.x, self.y = np.array([low, low, high, high]), np.array([other_low, other_high, other_low, other_high])
        self.if_independent = interval_chance(low, high) * interval_chance(other_low, other_high)
        # Only the corners that lie at no outer end depend on the correlation.
        self.inner = np.maximum(np.abs(self.x), np.abs(self.y)) < FAR
        x, y = self.x[self.inner], self.y[self.inner]
        self.terms = np.column_stack([x * y, (x * x + y * y) / 2])

    def scores(self, rho: float) -> tuple[Floats, Floats]:
        """The derivatives of the log chances in the correlation, and the chances.

        That of the distribution function is the density (Plackett 1954), which is integrated over the arcsine.
        """
        nodes, node_weights = _rule(8 if abs(rho) < 0.5 else 16 if abs(rho) < 0.9 else 64)
        angle = np.arcsin(rho)
        sines = np.append(np.sin(angle * nodes), rho)
        heights = np.exp(self.terms @ (np.array([sines, -np.ones(len(sines))]) / (1 - sines**2))) / (2 * np.pi)
        gains, densities = np.zeros((2, *self.x.shape))
        gains[self.inner] = heights[:, :-1] @ node_weights * angle
        densities[self.inner] = heights[:, -1] / np.sqrt(1 - rho**2)
        chances = np.maximum(self.if_independent + SIGNS @ gains, LEAST_CHANCE)
        return SIGNS @ densities / chances, chances

    def edge_slopes(self, rho: float) -> Floats:
        """The derivatives of the chances in `low`, `high`, `other_low` and `other_high`."""
        x, y, spread = self.x, self.y, np.sqrt(1 - rho**2)
        along_x = SIGNS[:, None] * normal_density(x) * ndtr((y - rho * x) / spread)
        along_y = SIGNS[:, None] * normal_density(y) * ndtr((x - rho * y) / spread)
        return np.vstack([along_x[[0, 2]] + along_x[[1, 3]], along_y[[0, 1]] + along_y[[2, 3]]])


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """Gauss and Legendre's, from 0 to 1."""
    nodes, weights = roots_legendre(count)
    return (nodes + 1) / 2, weights / 2


def _polyserial(ordered: Ordered, continuous: Continuous, weights: Floats) -> tuple[float, Floats] | None:
    z, bounds = continuous.residuals / continuous.sd, np.array([ordered.low, ordered.high])

    def slopes(rho: float) -> tuple[Floats, Floats]:
        """The derivatives of the log chance of the level, given z: in the correlation, and in the two bounds."""
        spread = np.sqrt(1 - rho**2)
        given = (bounds - rho * z) / spread
        on_bounds = SIGNS[[1, 0], None] * normal_density(given) / (np.maximum(interval_chance(*given), 1e-300) * spread)
        return (on_bounds * (rho * bounds - z)).sum(axis=0) / spread**2, on_bounds

    rho = _maximum(lambda at: slopes(at)[0], weights)
    if rho is None:
        return None
    scores, on_bounds = slopes(rho)
    weighted = on_bounds * (weights * scores)
    passed_on = ordered.influence @ (weighted[0] @ ordered.low_moves + weighted[1] @ ordered.high_moves)
    passed_on += continuous.influence @ (-rho * weighted.sum(axis=0) @ continuous.moves)
    influence = ((weights > 0) * scores - passed_on) / (weights @ scores**2)
    return rho * continuous.sd, influence * continuous.sd + rho * continuous.influence[:, -1] / (2 * continuous.sd)


def _maximum(scores_at: Callable[[float], Floats], weights: Floats) -> float | None:
    """The correlation at which the scores sum to zero, by the secant method on Fisher's z, within a bracket."""
    most = np.arctanh(PERFECT)
    z, below, above, before = 0.0, -np.inf, np.inf, None
    for _ in range(100):
        scores = scores_at(np.tanh(z)) / np.cosh(z) ** 2
        slope, bend = weights @ scores, weights @ scores**2
        if before is not None and (before[1] - slope) / (z - before[0]) > 0:
            bend = (before[1] - slope) / (z - before[0])
        if abs(z) == most and slope * z >= 0:
            return None
        step = np.clip(slope / max(bend, 1e-300), -0.5, 0.5)
        if abs(step) < 1e-8:
            # Far out, the likelihood of a table that has a correlation of 1 is flat to within rounding.
            return float(np.tanh(z + step)) if bend > 1e-6 else None
        below, above = (z, above) if slope > 0 else (below, z)
        before, z = (z, slope), np.clip(z + step if below < z + step < above else (below + above) / 2, -most, most)
    return None
