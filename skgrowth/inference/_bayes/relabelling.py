"""Give the classes of every draw the numbers that they have in the fit.

The likelihood does not change when classes swap numbers, so a chain may swap them. Each draw's classes are matched to
the mean of all draws, which is then updated (Celeux, Hurn and Robert 2000). The distance is that between the curves,
and between whatever else the classes have of their own, in posterior standard deviations.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from skgrowth._data.panel import Panel
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.alignment import by_side, movable_classes
from skgrowth._utils.typing import Floats, Integers

MOST_ROUNDS = 10


def relabelled(
    parameterization: Parameterization, panel: Panel, draws: Floats, reference: Floats, held: set[int]
) -> Floats:
    """Of (draws, classes, parameters). `reference` has the same axes: draws around a mode whose numbers are right.

    The classes in `held` keep their numbers.
    """
    layout, sides = parameterization.model.layout, parameterization.specification.sides
    if parameterization.n_classes == 1 or (sides and held):
        return draws
    sets = [[k for k in classes if k not in held] for classes in movable_classes(parameterization, panel)]
    own = np.arange(draws.shape[2]) % layout.size >= layout.logits.stop
    own &= np.ptp(draws, axis=1).max(axis=0) > 1e-9
    features, ordered = draws[:, :, own], reference[:, :, own]
    rows, orders = np.arange(len(draws))[:, None], np.full(draws.shape[:2], -1)
    for _ in range(MOST_ROUNDS):
        means, variances = ordered.mean(axis=0), ordered.var(axis=0) + 1e-12
        by_place = [((features - mean) ** 2 / each).sum(axis=2) for mean, each in zip(means, variances, strict=True)]
        costs = np.stack(by_place, axis=1)  # (draws, place, class)
        before = orders
        if sides:
            orders = np.array([_by_side(parameterization, panel, cost) for cost in costs])
        else:
            orders = _within_sets(costs, sets)
        if np.array_equal(orders, before):
            break
        ordered = features[rows, orders]
    return draws[rows, orders]


def _within_sets(costs: Floats, sets: list[list[int]]) -> Integers:
    orders = np.tile(np.arange(costs.shape[1]), (len(costs), 1))
    for classes in (np.array(each) for each in sets if len(each) > 1):
        own = costs[:, classes[:, None], classes]
        for at in np.flatnonzero((own.argmin(axis=2) != np.arange(len(classes))).any(axis=1)):
            orders[at, classes] = classes[linear_sum_assignment(own[at])[1]]
    return orders


def _by_side(parameterization: Parameterization, panel: Panel, cost: Floats) -> Integers:
    return by_side(parameterization, panel, lambda margin, _: linear_sum_assignment(margin.T @ cost @ margin)[1])
