"""Resample and divide subjects without breaking up their clusters."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._utils.typing import Floats, Integers


def cluster_codes(panel: Panel) -> Integers | None:
    """Of a nested model's subjects: 0, 1, ... with none left out. A subject whose cluster is unknown has their own."""
    if panel.cluster is None:
        return None
    labels = np.where(panel.cluster < 0, panel.cluster.max() + 1 + np.arange(len(panel)), panel.cluster)
    return np.unique(labels, return_inverse=True)[1]


def times_drawn(units: Integers, rng: np.random.Generator) -> Integers:
    """For each subject, how often a bootstrap of the units 0, 1, ... draws theirs."""
    count = int(units.max()) + 1
    return rng.multinomial(count, np.full(count, 1 / count))[units]


def copied_rows(clusters: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Each row so many times, and the copies' clusters. A cluster that is drawn again is a new one."""
    rows = np.repeat(np.arange(len(counts)), counts)
    copy = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    return rows, clusters[rows] * counts.max() + copy


def resampled(panel: Panel, counts: Integers) -> Panel:
    """With each subject drawn so many times. A weight would only make a nested model's cluster larger."""
    if panel.cluster is None:
        return replace(panel, weights=panel.weights * counts)
    rows, clusters = copied_rows(panel.cluster, counts)
    return replace(panel.take(rows), cluster=clusters)


def parts_with(panel: Panel, values: np.ndarray, size: int | None = None) -> Iterator[tuple[Panel, np.ndarray]]:
    """`Panel.parts`, each with its rows of values, such as posteriors, that only whole clusters can give."""
    start = 0
    for part in panel.parts(size):
        yield part, values[start : start + len(part)]
        start += len(part)


def total_with(panel: Panel, values: Floats, function: Callable[[Panel, Floats], Any]) -> Floats:
    """The sum of a function over `parts_with`."""
    return reduce(np.add, (np.asarray(function(*each)) for each in parts_with(panel, values)))
