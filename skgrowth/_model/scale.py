"""What moments, simulations and forecasts need of a subject's own scale, which makes the Gaussian series t or skew t.

A subject's series are ``mean + delta (v - kappa) + e / sqrt(w)``, where e is normal. `scaled.pxi` defines the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import poch, stdtr
from scipy.stats import t

from skgrowth._utils.typing import Booleans, Floats, Integers

NO_TAIL = 1e-12  # as 1 / df


class GivenData(NamedTuple):
    """The posterior of a subject's w and v in each class."""

    widening: Floats  # the mean of 1 / w
    lean: Floats  # the mean of v - kappa
    lean_sd: Floats
    tail: Floats  # 1 / df of a new observation


def half_t_mean(tail: Floats) -> Floats:
    """kappa, from 1 / df."""
    return 1 / (np.sqrt(np.pi * tail) * poch((1 / tail - 1) / 2, 0.5))


class Scale:
    """`cells` are (..., size) throughout."""

    slots: slice  # 1 / df, and then any skews of the first `n_random` factors
    spread_slots: Booleans  # those of a cell that the covariance of the Gaussian series is proportional to
    psi_slots: slice
    skewed: bool

    def tail(self, cells: Floats) -> Floats:
        return cells[..., self.slots.start]

    def skews(self, cells: Floats) -> Floats:
        """(..., n_random), or (..., 0) if there are none."""
        return cells[..., self.slots.start + 1 : self.slots.stop]

    def without(self, cells: Floats) -> Floats:
        """The normal distribution of e, around the same means."""
        cells = cells.copy()
        cells[..., self.slots] = 0
        cells[..., self.slots.start] = NO_TAIL
        return cells

    def matched(self, cells: Floats) -> Floats:
        """The normal distribution that has the same means and covariances."""
        tail, skews, normal = self.tail(cells)[..., None], self.skews(cells), self.without(cells)
        normal[..., self.spread_slots] /= 1 - 2 * tail
        if self.skewed:
            rows, columns = np.tril_indices(skews.shape[-1])
            variance = 1 / (1 - 2 * tail) - half_t_mean(tail) ** 2
            normal[..., self.psi_slots] += variance * skews[..., rows] * skews[..., columns]
        return normal

    def core(self, cells: Floats) -> Floats:
        """Likewise if the tails were light, for they say nothing of how wide the bulk of a class is."""
        cells = cells.copy()
        cells[..., self.slots.start] = NO_TAIL
        return self.matched(cells)

    def draw(self, cell: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """1 / sqrt(w) and v - kappa, each of shape (count, 1)."""
        tail = self.tail(cell)
        scales = 1 / np.sqrt(rng.gamma(0.5 / tail, 2 * tail, (count, 1)))
        return scales, np.abs(rng.standard_normal((count, 1))) * scales - half_t_mean(tail)

    def given(self, cells: Floats, counts: Integers, distance: Floats, b: Floats, c: Floats) -> GivenData:
        """From a subject's number of observations, and D, b and c. Given the data, v is a t that is cut off at 0."""
        df, kappa = 1 / self.tail(cells), half_t_mean(self.tail(cells))
        m, lean = df + counts, b + kappa * c
        rest = np.maximum(df + distance + kappa * (b + lean) - lean**2 / (1 + c), df)  # but for rounding, it is no less
        centre, scale = lean / (1 + c), np.sqrt(rest / ((1 + c) * m))
        cut = np.minimum(-centre / scale, 30)  # no further than its chance can be computed
        first = (m + cut**2) / (m - 1) * t.pdf(cut, m) / stdtr(m, -cut)
        second = (m + cut * (m - 1) * first) / (m - 2)
        widening = rest * (1 + second / m) / (m - 1)
        lean_sd = scale * np.sqrt(np.maximum(second - first**2, 0))
        return GivenData(widening, scale * (first - cut) - kappa, lean_sd, 1 / m)
