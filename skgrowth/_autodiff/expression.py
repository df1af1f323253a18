"""Record ordinary arithmetic as a tape that compiled code can run and differentiate."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from skgrowth._autodiff.tape import Operation, Tape

Value: TypeAlias = "Expression | float"


class Recorder:
    """Repeated arithmetic is recorded once, so parameters that are tied cost nothing extra."""

    def __init__(self) -> None:
        self.input_index: dict[Hashable, int] = {}
        self._nodes: dict[tuple[int, int, int, float], int] = {}

    def node(self, operation: Operation, a: int = 0, b: int = 0, constant: float = 0.0) -> "Expression":
        return Expression(self, self._nodes.setdefault((operation, a, b, constant), len(self._nodes)))

    def input(self, key: Hashable) -> "Expression":
        """The input of this key, made on first use."""
        return self.node(Operation.INPUT, constant=self.input_index.setdefault(key, len(self.input_index)))

    def index(self, value: Value) -> int:
        return (value if isinstance(value, Expression) else self.node(Operation.CONSTANT, constant=value)).index

    @property
    def nodes(self) -> list[tuple[int, int, int, float]]:
        return list(self._nodes)

    def slopes(self, values: Sequence[Value], along: "Expression") -> list[Value]:
        """Record the derivatives of some values along one input. Those that are zero throughout come as 0.0."""
        indices = [self.index(value) for value in values]
        found: defaultdict[int, Value] = defaultdict(float, {along.index: 1.0})
        for at, (operation, a, b, constant) in enumerate(self.nodes[: max(indices) + 1]):
            if operation == Operation.SUM:
                found[at] = add_scaled(found[a], constant, found[b])
            elif operation == Operation.PRODUCT:
                found[at] = Expression(self, a) * found[b] + Expression(self, b) * found[a]
            elif operation in _DERIVATIVES and found[a] != 0:
                found[at] = _DERIVATIVES[operation](Expression(self, a), Expression(self, at)) * found[a]
        return [found[at] for at in indices]

    def tape(self, outputs: Sequence[Value]) -> Tape:
        indices = np.array([self.index(value) for value in outputs], dtype=np.intp)
        nodes = np.array(self.nodes, dtype=float)
        return Tape(len(self.input_index), np.ascontiguousarray(nodes[:, :3], np.intp), nodes[:, 3].copy(), indices)


class Expression:
    __slots__ = ("index", "recorder")

    def __init__(self, recorder: Recorder, index: int) -> None:
        self.recorder, self.index = recorder, index

    def __add__(self, other: Value) -> Value:
        return add_scaled(other, 1.0, self)

    __radd__ = __add__

    def __sub__(self, other: Value) -> Value:
        return add_scaled(self, -1.0, other)

    def __rsub__(self, other: float) -> Value:
        return add_scaled(other, -1.0, self)

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, Expression):
            return self.recorder.node(Operation.PRODUCT, *sorted((self.index, other.index)))
        return add_scaled(0.0, other, self)

    __rmul__ = __mul__

    def __truediv__(self, other: Value) -> Value:
        return self * (1.0 / other)

    def __rtruediv__(self, other: float) -> Value:
        return self.recorder.node(Operation.INVERSE, self.index) * other if other else 0.0


def add_scaled(base: Value, scale: float, term: Value) -> Value:
    """base + scale * term, in at most one node."""
    if not isinstance(term, Expression):
        return base + scale * term if scale * term else base
    if scale == 0:
        return base
    if scale == 1 and not isinstance(base, Expression) and base == 0:
        return term
    return term.recorder.node(Operation.SUM, term.recorder.index(base), term.index, float(scale))


def combination(scales: Iterable[float], terms: Iterable[Value], base: Value = 0.0) -> Value:
    for scale, term in zip(scales, terms, strict=True):
        base = add_scaled(base, scale, term)
    return base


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
