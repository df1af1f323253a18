"""Match the classes of two fits."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from skgrowth._data.panel import Panel
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._utils.typing import Floats, Integers


def movable_classes(parameterization: Parameterization, panel: Panel) -> list[list[int]]:
    """Sets of classes within which neither the model nor a known member ties a class to its number."""
    return [
        [k for k in classes if panel.known is None or k not in panel.known] for classes in parameterization.exchangeable
    ]


def matching(reference: Floats, posteriors: Floats, weights: Floats, sets: list[list[int]] | None = None) -> Integers:
    """The order of columns that brings `posteriors` closest to `reference`, moving classes only within `sets`.

    Classes are matched by the subjects who follow them. That tells apart curves that cross, and also classes that have
    the same curve and differ in spread.
    """
    overlap, order = reference.T * weights @ posteriors, np.arange(reference.shape[1])
    for classes in [order.tolist()] if sets is None else filter(None, sets):
        order[classes] = np.array(classes)[linear_sum_assignment(overlap[np.ix_(classes, classes)], maximize=True)[1]]
    return order


def matched(parameterization: Parameterization, panel: Panel, reference: Floats, posteriors: Floats) -> Integers:
    """`matching`, as far as the model leaves the order open."""
    if not parameterization.specification.sides:
        return matching(reference, posteriors, panel.weights, movable_classes(parameterization, panel))
    return by_side(
        parameterization, panel, lambda margin, _: matching(reference @ margin, posteriors @ margin, panel.weights)
    )


def keeps_roles(parameterization: Parameterization, panel: Panel, reference: Floats, posteriors: Floats) -> bool:
    """Whether the classes can be `matched`. Where they differ in kind, a fit may give a shape to other subjects."""
    if len(parameterization.exchangeable) == 1:
        return True
    posteriors = posteriors[:, matched(parameterization, panel, reference, posteriors)]
    for name in parameterization.specification.sides or [None]:
        margin = parameterization.margin(name)
        if (np.diff(matching(reference @ margin, posteriors @ margin, panel.weights)) != 1).any():
            return False
    return True


def matched_or_refused(
    parameterization: Parameterization, panel: Panel, reference: Floats, posteriors: Floats
) -> Integers:
    """For fits whose estimates are to be put together."""
    if not keeps_roles(parameterization, panel, reference, posteriors):
        raise ValueError(
            "The classes have shapes or constraints of their own, and the fits gave those to different groups of "
            "subjects, so their estimates do not correspond. Give all classes the same degree and constraints."
        )
    return matched(parameterization, panel, reference, posteriors)


def by_side(parameterization: Parameterization, panel: Panel, order_of: Callable[[Floats, str], Integers]) -> Integers:
    """The order of a dual model's classes, from that of each outcome's own."""
    specification = parameterization.specification
    orders = [
        np.arange(count)
        if specification.fixed_by_class
        or specification.tied_by_class
        or panel.known is not None
        or len(specification.bases[name]) > 1
        else order_of(parameterization.margin(name), name)
        for name, count in specification.sides.items()
    ]
    return np.arange(parameterization.n_classes).reshape(list(specification.sides.values()))[np.ix_(*orders)].ravel()
