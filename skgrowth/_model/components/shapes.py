"""The estimated parameters of a basis, such as a rate, a knot or a latent basis's loadings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats
from skgrowth.basis import Shape

SHAPE = ParameterKind(
    "shape",
    "estimated shapes",
    "equal shapes",
    bound_words="a wave's time or an end of the range",
    nonlinear=True,
    runs_off=False,
)


class Shapes(Component):
    name, rank = "shape", 30

    def __init__(self, model: Model, process: Process) -> None:
        super().__init__(model, process.number)
        self.series, prefix = process, "" if model.specification.indicators else model.factors.prefix(process)
        self.auxiliaries = [_as_auxiliary(prefix + name, shape) for name, shape in process.shapes.items()]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        yield from (cls(model, process) for process in model.processes if process.shapes and not process.follows)

    def declare(self) -> Iterator[Parameter]:
        for parameter, name in zip(super().declare(), self.series.shapes, strict=True):
            yield replace(parameter, needs=((self.series.number, name),))

    def added_columns(self, cells: Floats, process: Process, times: Floats) -> Floats | None:
        if process is not self.series and not process.follows:
            return None
        return process.shaped_columns(times[:1].astype(float) if process.shared else times, cells[..., self.slots])

    def reshape(self, starts: Floats, departures: Floats, rng: np.random.Generator, *, together: bool) -> None:
        """Give (starts, classes, size) new shapes, in place. Each class aims at its curve plus its (waves,) departure.

        With `together`, the classes of a start all get one shape.
        """
        process, (count, n_classes) = self.series, starts.shape[:2]
        times = process.wave_times if process.shared else process.grid(12)
        places = self.model.layout.curve.start + self.model.factors.columns[process.number]
        fixed = process.columns(times)
        before = fixed + process.shaped_columns(times, starts[..., self.slots])
        targets = (before @ starts[..., places, None])[..., 0]
        targets += departures[..., process.waves] if process.shared else 0
        shapes = process.propose_shapes(targets.reshape(-1, len(times)), rng).reshape(count, n_classes, -1)
        if together:
            shapes = shapes[np.arange(count), rng.integers(n_classes, size=count), None]
        starts[..., self.slots] = shapes
        after = (fixed + process.shaped_columns(times, starts[..., self.slots])).swapaxes(-1, -2)
        products = after @ after.swapaxes(-1, -2) + 1e-4 * np.eye(len(places))
        starts[..., places] = np.linalg.solve(products, after @ targets[..., None])[..., 0]


def _as_auxiliary(name: str, shape: Shape) -> AuxiliaryParameter:
    scale = shape.scale
    bounds = shape.bounds and (shape.bounds[0] / scale, shape.bounds[1] / scale)
    kinks = tuple(kink / scale for kink in shape.kinks)
    return AuxiliaryParameter(name, SHAPE, shape.start / scale, scale, bounds, follows=shape.follows, kinks=kinks)
