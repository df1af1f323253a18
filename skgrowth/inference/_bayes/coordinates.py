"""The coordinates that the sampler moves in, and the prior on them.

The optimiser's unconstrained parameters reach a boundary by folding back on themselves, as a square or a sine does. The
sampler's coordinates cover one side of each fold. Default priors are stated on the unconstrained parameters, which
belong to standardised data, so they suit any units and any component.
"""

from collections.abc import Hashable, Iterator
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logit

from skgrowth._autodiff.expression import Value, cos, exp, log
from skgrowth._autodiff.tape import Operation
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._utils.typing import Floats
from skgrowth.inference._bayes.named import product
from skgrowth.inference._bayes.priors import Prior, log_normal, log_t
from skgrowth.inference._bayes.tapes import inputs_of

COEFFICIENT_SD = 5.0
MEMBERSHIP_SD = 1.5  # a wider prior would favour empty classes
SPREAD_SCALE, SPREAD_DF = 2.5, 3.0


def _stretch(x: Value, low: float, high: float, unit: float = 1.0) -> tuple[Value, Value]:
    """A value in an interval that has an end, and the logarithm of its derivative, less a constant."""
    if np.isinf(low) or np.isinf(high):
        return (low + unit * exp(x) if np.isinf(high) else high - unit * exp(x)), x
    rest = 1.0 / (1 + exp(x))
    return high - (high - low) * rest, x + 2.0 * log(rest)


def _unstretch(value: float, low: float, high: float, unit: float = 1.0) -> float:
    """The way back. A value at an end, or beyond it, is brought a little inside."""
    if np.isinf(low) or np.isinf(high):
        return float(np.log(max((value - low if np.isinf(high) else high - value) / unit, 1e-3)))
    return float(logit(np.clip((value - low) / (high - low), 1e-2, 1 - 1e-2)))


class LinearCoordinates:
    """First one for each parameter that the user gave a prior; then the rest, which are standard normal by default.

    The rest have the default prior conditional on the first, so the user's priors are exactly the marginal ones.
    """

    def __init__(self, parameterization: Parameterization, priors: dict[Parameter, Prior]) -> None:
        span = parameterization.linear
        named = [at for at, parameter in enumerate(span.free) if parameter in priors]
        self.priors, self.size = [priors[span.free[at]] for at in named], len(span.free)
        self.centre, root = _default_moments(parameterization)
        self.at_centre = span.values(span.origin + span.axes @ self.centre)[named]
        slopes = span.gradients[named] @ span.axes @ root
        self.units = np.linalg.norm(slopes, axis=1) / COEFFICIENT_SD
        rotation, triangle = np.linalg.qr(slopes.T, mode="complete") if named else (np.eye(self.size), None)
        if triangle is not None:
            rotation[:, : len(named)] = solve_triangular(triangle[: len(named)], rotation[:, : len(named)].T).T
        self.axes = root @ rotation * np.r_[self.units, np.ones(self.size - len(named))]

    def record(self, coordinates: list[Value]) -> tuple[list[Value], Value]:
        """The unconstrained parameters, and the log prior of the coordinates."""
        steps, total = list(coordinates), sum(map(log_normal, coordinates[len(self.priors) :]), 0.0)
        for at, (prior, centre, unit) in enumerate(self._named()):
            value = centre + unit * coordinates[at]
            if np.isfinite(prior.support).any():
                value, log_slope = _stretch(coordinates[at], *prior.support, unit)
                steps[at], total = (value - centre) / unit, total + log_slope
            total = total + prior.log_density(value)
        return product(self.axes, steps, self.centre), total

    def at(self, unconstrained: Floats) -> Floats:
        coordinates = np.linalg.solve(self.axes, unconstrained - self.centre)
        for at, (prior, centre, unit) in enumerate(self._named()):
            if np.isfinite(prior.support).any():
                coordinates[at] = _unstretch(centre + unit * coordinates[at], *prior.support, unit)
        return coordinates

    def _named(self) -> Iterator[tuple[Prior, Any, float]]:
        return zip(self.priors, self.at_centre.tolist(), self.units.tolist(), strict=True)


def _default_moments(parameterization: Parameterization) -> tuple[Floats, Floats]:
    """The mean of the linear parameters' unconstrained values, and a square root of their covariance."""
    model, axes = parameterization.model, parameterization.linear.axes
    cell = np.zeros(model.layout.size)
    for component in model.components:
        cell[component.slots.start : component.slots.start + len(component.auxiliaries)] += [
            each.start for each in component.auxiliaries
        ]
    # An entry that several cells share counts for that much less in each.
    precisions = (axes**2).sum(axis=1).reshape(parameterization.n_cells, -1) / COEFFICIENT_SD**2
    precisions[:, model.layout.logits] = 1 / (MEMBERSHIP_SD**2 * model.layout.n_groups)
    lower = np.linalg.cholesky(axes.T * precisions.ravel() @ axes)
    return np.tile(cell, parameterization.n_cells) @ axes, np.linalg.inv(lower).T


class Fold(Enum):
    """How the model treats an unconstrained parameter of those that have a range."""

    NONE = auto()  # the logarithm of a variance, or an entry below the diagonal of a Cholesky factor
    SQUARE = auto()  # a standard deviation, or the root of another positive quantity
    SINE = auto()  # the angle whose sine runs over a range

    @property
    def side(self) -> tuple[float, float]:
        return (0.0, np.inf) if self is Fold.SQUARE else (-np.pi / 2, np.pi / 2)

    def record(self, coordinate: Value) -> tuple[Value, Value]:
        """The unconstrained parameter, and the default log prior of the coordinate."""
        if self is Fold.NONE:
            return coordinate, log_normal(coordinate / SPREAD_SCALE)
        value, log_slope = _stretch(coordinate, *self.side)
        return value, log_slope + (log_spread(value) if self is Fold.SQUARE else log(cos(value)))

    def at(self, unconstrained: float) -> float:
        return unconstrained if self is Fold.NONE else _unstretch(unconstrained, *self.side)


def log_spread(value: Value) -> Value:
    return log_t(value / SPREAD_SCALE, SPREAD_DF)


def is_class_scale(key: Hashable) -> bool:
    """Whether it is the key of a class's multiple of a covariance matrix that the classes share."""
    return isinstance(key, tuple) and key[0] == "factor_scale"


def folds(parameterization: Parameterization) -> list[Fold]:
    """For each unconstrained parameter after the linear ones."""
    angles, logarithms = (
        inputs_of(parameterization.tape, Operation.SIN),
        inputs_of(parameterization.tape, Operation.EXP),
    )
    positive = [p for p in parameterization.curved.free if p.kind.is_spread or (p.auxiliary and p.auxiliary.bounds)]
    positive_keys = {key for p in positive for key in (p.key, p.name)}
    found = []
    for key, at in list(parameterization.input_index.items())[len(parameterization.linear.free) :]:
        if at in angles:
            found.append(Fold.SINE)
        elif at not in logarithms and (key in positive_keys or is_class_scale(key)):
            found.append(Fold.SQUARE)
        else:
            found.append(Fold.NONE)
    return found
