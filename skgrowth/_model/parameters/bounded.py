"""Unconstrained parameters for auxiliary ones with a range. As a sine or a square, a bound is no special point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skgrowth._autodiff.expression import Value, sin
from skgrowth._autodiff.recorder import Recorder
from skgrowth._model.parameters.parameter import Guesses, Parameter
from skgrowth._utils.typing import Floats


class Range(NamedTuple):
    low: float
    high: float
    follows: bool  # the parameter in the slot before takes the place of `low`


class Bounded:
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.ranges = {parameter: _range(parameter, parameters) for parameter in parameters}

    def record(self, recorder: Recorder, cells: list[list[Value]]) -> None:
        for parameter, (lowest, high, follows) in self.ranges.items():
            slot = parameter.slot
            if parameter.fixed is None:
                low = cells[parameter.cells[0]][slot - 1] if follows else lowest
                free = recorder.input(parameter.key)
                value = low + (free * free if high == np.inf else (high - low) * (0.5 + 0.5 * sin(free)))
            else:
                value = parameter.linear(parameter.fixed) * float(parameter.loading[slot])
            for cell in parameter.cells:
                cells[cell][slot] = value

    def guesses(self, cells: Floats) -> Guesses:
        """A value out of range is brought well inside it, since a bound has no gradient to leave it by."""
        for parameter, (lowest, high, follows) in self.ranges.items():
            for cell in parameter.cells if parameter.fixed is None else ():
                low = cells[:, cell, parameter.slot - 1] if follows else lowest
                gap = cells[:, cell, parameter.slot] - low
                if high == np.inf:
                    yield parameter.key, np.sqrt(np.where(gap > -1e-12, np.abs(gap), 0.05))
                else:
                    sine = 2 * gap / np.maximum(high - low, 1e-300) - 1
                    inside = np.where(np.abs(sine) < 1 + 1e-9, sine.clip(-1, 1), 0.9 * np.sign(sine))
                    yield parameter.key, np.arcsin(inside)


def _range(parameter: Parameter, others: Sequence[Parameter]) -> Range:
    auxiliary = parameter.auxiliary
    assert auxiliary is not None
    low, high = auxiliary.bounds or (-np.inf, np.inf)
    least, most = sorted(parameter.linear(end * auxiliary.scale) for end in (low, high))
    if parameter.fixed is not None and not least - 1e-9 * auxiliary.scale <= parameter.fixed <= most:
        raise ValueError(
            f"fixed sets '{parameter.label}' to {parameter.fixed:g}, but it must lie between "
            f"{round(least, 9):.6g} and {most:.6g}."
        )
    before = (other for other in others if other.slot == parameter.slot - 1)
    return Range(low, high, auxiliary.follows and any(set(parameter.cells) <= set(other.cells) for other in before))
