"""Find values that are far more frequent than their neighbours, as where a limit of detection was recorded."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skgrowth._utils.typing import Booleans, Floats

FEWEST_TIES = 10
NEIGHBOURS, TOWERING = 5, 5  # a pile holds this many times as much as any of so many next values
STRAYS = 0.1  # as a share of a pile; with more values beneath it, it is no floor


def tally(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and how often each occurs. Sampling weights count nobody."""
    levels, places = np.unique(values, return_inverse=True)
    return levels, np.bincount(places, None if (weights % 1).any() else weights).astype(float)


def towers(counts: Floats) -> Booleans:
    """Over the next greater values."""
    following = sliding_window_view(np.r_[counts, np.full(NEIGHBOURS, np.inf)], NEIGHBOURS)[1:]
    return counts >= np.maximum(TOWERING * following.max(axis=1), FEWEST_TIES)


def highest_limit(waves: Iterable[tuple[Floats, Floats]], least: float) -> float:
    """The highest limit of detection that the waves' values and weights show; minus infinity if they show none.

    A wave that begins with a pile has its limit at the next value. Only a pile above the `least` of all values counts.
    """
    limits = [-np.inf]
    for values, weights in waves:
        levels, counts = tally(values, weights)
        is_first = counts.cumsum() - counts <= STRAYS * counts
        for at in np.flatnonzero(towers(counts) & is_first & (levels > least)):
            rest = counts[at + 1 :]
            if rest[:NEIGHBOURS].sum() < 0.75 * rest.sum():  # unlike counts, which may begin at 1 and fall steeply
                limits.append(levels[at + 1])
    return max(limits)
