"""Read from an outcome's values how it was recorded: in what steps, and between what bounds."""

from typing import NamedTuple

import numpy as np

from skgrowth._utils.typing import Booleans, Floats
from skgrowth.families._base import censored_sides
from skgrowth.model_selection._piles import NEIGHBOURS, highest_limit, tally, towers

PILE = 0.01  # the least share of the values at one end that makes it a bound
FINE = 0.02  # in SDs. Over a shorter step, the density times the step is the probability.
TIED = 20  # values for each distinct one, from which an uneven scale counts as one of steps


class Scale(NamedTuple):
    """How one outcome was recorded."""

    levels: Floats  # the distinct values
    counts: Floats
    whole: bool
    edges: Floats | None  # (levels, 2): the intervals, unless the values count as exact
    floor: float | None  # a level. It and any under it stand for all that is no greater.
    ceiling: float | None

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Scale":
        levels, counts = tally(values, weights)
        gaps = np.diff(levels)
        whole = not (levels % 1).any()
        step = float(np.gcd.reduce(gaps.astype(np.int64))) if whole and np.ptp(levels) < 2**62 else gaps.min(initial=1)
        even = whole or (np.allclose(gaps / step, np.rint(gaps / step), rtol=0, atol=1e-3) and counts.mean() > 2)
        edges = None
        if even and step > FINE * values.std():
            edges = levels[:, None] + np.array([-step, step]) / 2
        elif not even and counts.mean() >= TIED:
            middles = levels[:-1] + gaps / 2
            edges = np.column_stack(
                [np.r_[levels[0] - gaps[0] / 2, middles], np.r_[middles, levels[-1] + gaps[-1] / 2]]
            )
        piled = counts[[0, -1]] >= max(PILE * counts.sum(), 5)
        floor, ceiling = (
            float(end) + 0.0 if is_piled else None for end, is_piled in zip(levels[[0, -1]], piled, strict=True)
        )
        return cls(levels, counts, whole and step == 1, edges, floor, ceiling)

    @classmethod
    def of_logarithms(cls, values: Floats, weights: Floats) -> "Scale":
        """Their steps are those of the amounts that were recorded."""
        own, amounts = cls.of(values, weights), cls.of(np.exp(values).round(9), weights)
        if amounts.edges is None or len(amounts.levels) != len(own.levels):
            return own
        return own._replace(edges=np.log(np.maximum(amounts.edges, amounts.levels[0] / 2)))

    @property
    def exact(self) -> bool:
        return self.edges is None and self.floor is None and self.ceiling is None

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.floor is None else self.floor, np.inf if self.ceiling is None else self.ceiling

    @property
    def merges_levels(self) -> bool:
        """Whether several count as one, at the floor or at the ceiling."""
        return bool(self.levels[0] < self.bounds[0] or self.levels[-1] > self.bounds[1])

    def censored_at(self, cuts: tuple[float, float]) -> "Scale":
        """With bounds that take in the levels at or beyond these cuts too."""
        under = self.levels[self.levels <= max(cuts[0], self.bounds[0])].tolist()
        over = self.levels[self.levels >= min(cuts[1], self.bounds[1])].tolist()
        return self._replace(floor=max(under, default=None), ceiling=min(over, default=None))

    def with_limits_of(self, waves: list[tuple[Floats, Floats]]) -> "Scale":
        """From each wave's values and weights. Where the limits differ, the narrowest hold for all."""
        low = highest_limit(waves, self.levels[0])
        high = -highest_limit([(-values, weights) for values, weights in waves], -self.levels[-1])
        if ((self.levels >= low) & (self.levels <= high)).sum() <= NEIGHBOURS:
            return self
        return self.censored_at((np.nextafter(low, -np.inf), np.nextafter(high, np.inf)))

    def heaps(self) -> Booleans:
        """The levels between the bounds at which values pile up, on a scale that has no steps."""
        between = censored_sides(self.levels, self.bounds) == 0
        return between & towers(self.counts) & (self.counts >= PILE * self.counts.sum()) & (self.edges is None)

    def intervals(self, half_width: float, cuts: tuple[float, float]) -> Floats:
        """(2, levels, 2): those that a likelihood with these cuts gives the values, and those that they stand for."""
        narrow = self.levels[:, None] + np.array([-half_width, half_width])
        own = _opened(narrow, censored_sides(self.levels, cuts))
        recorded = _opened(narrow if self.edges is None else self.edges, censored_sides(self.levels, self.bounds))
        return np.array([own, recorded])

    def rounded(self, values: Floats) -> Floats:
        """As this scale would record them."""
        values = np.clip(values, *self.bounds)
        if self.edges is None:
            return values
        step = np.ptp(self.edges[0])
        if np.allclose(np.ptp(self.edges, axis=1), step):
            return self.levels[0] + step * np.rint((values - self.levels[0]) / step)
        return self.levels[np.searchsorted(self.edges[:-1, 1], values)] + 0 * values


def _opened(intervals: Floats, sides: Floats) -> Floats:
    """The censored levels at each end share one interval, which has no end on that side."""
    opened = intervals.copy()
    opened[sides < 0] = -np.inf, intervals[sides < 0].max(initial=-np.inf)
    opened[sides > 0] = intervals[sides > 0].min(initial=np.inf), np.inf
    return opened
