"""Read a recorded tape: to build on it, and to see what it does with its inputs."""

from collections.abc import Callable
from typing import Any

from skgrowth._autodiff.expression import Value, cos, exp, log, sin, sqrt
from skgrowth._autodiff.recorder import add_scaled
from skgrowth._autodiff.tape import Operation, Tape
from skgrowth._utils.typing import Floats, Integers

_FUNCTIONS: dict[int, Callable[[Any], Value]] = {
    Operation.INVERSE: lambda value: 1.0 / value,
    Operation.EXP: exp,
    Operation.LOG: log,
    Operation.SQRT: sqrt,
    Operation.SIN: sin,
    Operation.COS: cos,
}


def _program(tape: Tape) -> tuple[Integers, Floats, Integers]:
    """The nodes, constants and outputs that it was made from."""
    arguments: Any = tape.__reduce__()[1]
    return arguments[1:]


def inputs_of(tape: Tape, function: Operation) -> set[int]:
    """The inputs that a function is applied to directly."""
    nodes, constants, _ = _program(tape)
    arguments = nodes[nodes[:, 0] == function, 1]
    return {int(constants[at]) for at in arguments if nodes[at, 0] == Operation.INPUT}


def replayed(tape: Tape, inputs: list[Value]) -> list[Value]:
    """A tape's outputs, as expressions in another recorder's."""
    nodes, constants, outputs = _program(tape)
    values: list[Value] = []
    for (operation, a, b), constant in zip(nodes.tolist(), constants.tolist(), strict=True):
        if operation == Operation.CONSTANT:
            values.append(constant)
        elif operation == Operation.INPUT:
            values.append(inputs[int(constant)])
        elif operation == Operation.SUM:
            values.append(add_scaled(values[a], constant, values[b]))
        elif operation == Operation.PRODUCT:
            values.append(values[a] * values[b])
        else:
            values.append(_FUNCTIONS[operation](values[a]))
    return [values[at] for at in outputs]
