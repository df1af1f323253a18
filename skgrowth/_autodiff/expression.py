"""Functions and derivatives of recorded arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from skgrowth._autodiff.recorder import Expression, add_scaled
from skgrowth._autodiff.tape import Operation

Value: TypeAlias = Expression | float


def record_slopes(values: Sequence[Value], along: Expression) -> list[Value]:
    """Record the derivatives of some values along one input. Those that are zero throughout come as 0.0."""
    recorder = along.recorder
    indices = [recorder.index(value) for value in values]
    found: defaultdict[int, Value] = defaultdict(float, {along.index: 1.0})
    for at, (operation, a, b, constant) in enumerate(recorder.nodes[: max(indices) + 1]):
        if operation == Operation.SUM:
            found[at] = add_scaled(found[a], constant, found[b])
        elif operation == Operation.PRODUCT:
            found[at] = Expression(recorder, a) * found[b] + Expression(recorder, b) * found[a]
        elif operation in _DERIVATIVES and found[a] != 0:
            found[at] = _DERIVATIVES[operation](Expression(recorder, a), Expression(recorder, at)) * found[a]
    return [found[at] for at in indices]


def _function(operation: Operation, on_numbers: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function of numbers, of expressions, and of arrays of either."""

    def apply(value: Any) -> Any:
        if isinstance(value, Expression):
            return value.recorder.node(operation, value.index)
        if isinstance(value, np.ndarray):
            return np.frompyfunc(apply, 1, 1)(value) if value.dtype == object else on_numbers(value)
        return float(on_numbers(value))

    return apply


exp = _function(Operation.EXP, lambda value: np.exp(np.minimum(value, 700.0)))
log = _function(Operation.LOG, lambda value: np.log(np.maximum(value, 1e-300)))
sqrt = _function(Operation.SQRT, lambda value: np.sqrt(np.maximum(value, 0.0)))
sin = _function(Operation.SIN, np.sin)
cos = _function(Operation.COS, np.cos)
#: Given a function's argument and its value.
_DERIVATIVES: dict[int, Callable[[Any, Any], Value]] = {
    Operation.INVERSE: lambda _, value: -1.0 * (value * value),
    Operation.EXP: lambda _, value: value,
    Operation.LOG: lambda argument, _: 1.0 / argument,
    Operation.SQRT: lambda _, value: 0.5 / (value + 1e-100),
    Operation.SIN: lambda argument, _: cos(argument),
    Operation.COS: lambda argument, _: -1.0 * sin(argument),
}
_IN_PLACE_OF_NUMPY: dict[Any, Any] = {np.exp: exp, np.log: log, np.sqrt: sqrt, np.sin: sin, np.cos: cos}


class Symbols(np.ndarray):
    """An array of expressions that numpy's own exp, log, sqrt, sin and cos work on, for the code of users."""

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> Any:
        ufunc, method, *inputs = arguments
        function = _IN_PLACE_OF_NUMPY.get(ufunc, getattr(ufunc, method))
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        return np.asarray(function(*map(np.asarray, inputs), **options)).view(Symbols)
