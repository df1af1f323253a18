"""Quantiles of each class's observed values over time, none of which is one subject's value.

A sample quantile is one subject's value, or lies between two. So the sorted values are first cut into groups of at
least five subjects, and each group gives only its mean (microaggregation). The groups do not overlap, so that no
difference of the quantiles, or of them and the mean, singles a subject out. See Domingo-Ferrer and Mateo-Sanz (2002),
IEEE Transactions on Knowledge and Data Engineering 14, 189-201.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skgrowth._data.panel import Panel
from skgrowth._utils.typing import Floats, Integers
from skgrowth.plots._disclosure import FEWEST

LEVELS = {"q10": 0.1, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q90": 0.9}
GROUPS_NEEDED = np.array([5, 2, 1, 2, 5])  # for each level to lie between the middles of two groups
MOST_GROUPS = 1000
MOST_BINS = 20  # of individual times
VISITS_PER_BIN = 50
SAMPLED_CELLS = 2**18  # subjects times waves, to place the spans by

Slice = tuple[Integers, Floats, Floats]  # rows, each at most once, with a time and a value for each


def quantile_bands(panel: Panel, assigned: Integers, heads: Floats, shared_times: bool) -> pd.DataFrame:
    """``class``, ``time`` and the `LEVELS`, among the subjects assigned to each class; NaN where they are too few."""
    slices = _waves if shared_times else _bins
    records = []
    for k in np.unique(assigned):
        for rows, times, values in slices(panel, np.flatnonzero(assigned == k)):
            if heads[rows].sum() >= FEWEST:
                time = times[0] if shared_times else np.average(times, weights=heads[rows])
                records.append([k, time, *pooled_quantiles(values, panel.weights[rows], heads[rows])])
    table = pd.DataFrame(records, columns=["class", "time", *LEVELS], dtype=float)
    return table.astype({"class": int}).sort_values(["class", "time"], ignore_index=True)


def pooled_quantiles(values: Floats, weights: Floats, heads: Floats) -> Floats:
    """The `LEVELS`, interpolated between the groups' means. `heads` counts the subjects in each row."""
    if np.ptp(weights) or np.ptp(heads):
        order = values.argsort(kind="stable")
        values, weights, heads = values[order], weights[order], heads[order]
    else:
        values = np.sort(values)
    ranks = np.r_[0, heads.cumsum()]
    n_groups = min(int(ranks[-1] // FEWEST), MOST_GROUPS)
    edges = np.arange(n_groups + 1) * ranks[-1] // n_groups

    def up_to_edges(amounts: Floats) -> Floats:
        return np.interp(edges, ranks, np.r_[0, amounts.cumsum()])

    # Sampling weights place a group but stay out of its mean, where a large one would let its subject's value through.
    means = values[0] + np.diff(up_to_edges(heads * (values - values[0]))) / np.diff(edges)
    below = up_to_edges(weights) / weights.sum()
    middles = (below[:-1] + below[1:]) / 2
    quantiles = np.interp(list(LEVELS.values()), middles, means)
    return np.where(n_groups >= GROUPS_NEEDED, quantiles, np.nan)


def _waves(panel: Panel, members: Integers) -> Iterator[Slice]:
    for times, values in zip(np.broadcast_to(panel.times, panel.y.shape).T, panel.y[members].T.copy(), strict=True):
        seen = ~np.isnan(values)
        yield members[seen], times[members[seen]], values[seen]


def _bins(panel: Panel, members: Integers) -> Iterator[Slice]:
    """Spans of time with about equally many visits."""
    sample = np.random.default_rng(0).permutation(members)[: max(1, SAMPLED_CELLS // panel.visits.n_waves)]
    sampled_times = panel.observations.take(sample).times
    if not len(sampled_times):
        return
    wanted = max(len(sampled_times) // VISITS_PER_BIN, round(len(sampled_times) / len(sample)), 1)
    marks = np.quantile(sampled_times, np.linspace(0, 1, 2 * min(wanted, MOST_BINS) + 1))
    edges = np.r_[-np.inf, marks[2:-1:2], np.inf]
    visits = panel.observations.take(members)
    rows = members.repeat(visits.counts)
    for start, middle, end in zip(edges[:-1], marks[1::2], edges[1:], strict=True):
        inside = np.flatnonzero((visits.times >= start) & (visits.times < end))
        nearest_first = inside[np.abs(visits.times[inside] - middle).argsort(kind="stable")]
        # One visit of each subject, or else five values could all be one subject's.
        kept = nearest_first[np.unique(rows[nearest_first], return_index=True)[1]]
        yield rows[kept], visits.times[kept], visits.y[kept]
