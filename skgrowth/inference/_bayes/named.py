"""Named parameters as linear functions of the internal ones, for many points at once and for expressions."""

from typing import Any

import numpy as np

from skgrowth._autodiff.expression import Value
from skgrowth._autodiff.recorder import combination
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._utils.typing import Floats

ROUNDING = 1e-13  # of a row's largest entry


def product(matrix: Floats, values: Any, offsets: Any = 0.0) -> list[Value]:
    """offsets + matrix @ values, for expressions. Entries that are mere rounding errors cost no node."""
    found = []
    for row, offset in zip(matrix, np.broadcast_to(offsets, len(matrix)).tolist(), strict=True):
        kept = np.flatnonzero(np.abs(row) > ROUNDING * np.abs(row).max(initial=0))
        found.append(combination(row[kept].tolist(), [values[at] for at in kept], offset))
    return found


def named_draws(parameterization: Parameterization, internal: Floats) -> dict[str, Floats]:
    """Every parameter that is not fixed, by label, from (..., classes, parameters)."""
    flat, free = internal.reshape(*internal.shape[:-2], -1), dict[str, Floats]()
    for span in (parameterization.linear, parameterization.curved):
        values = (flat - span.offset) @ span.gradients.T
        free |= {p.label: p.linear(values[..., at]) for at, p in enumerate(span.free)}
    return {p.label: free[p.key] for p in parameterization.parameters if p.fixed is None}


def curved_expressions(parameterization: Parameterization, internal: list[Value]) -> dict[Parameter, Value]:
    """The free parameters that have a range."""
    span = parameterization.curved
    values = product(span.gradients, internal, -span.gradients @ span.offset)
    return {p: p.linear(value) for p, value in zip(span.free, values, strict=True)}
