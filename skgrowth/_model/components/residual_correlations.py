"""Correlated residuals, and those that correlate between outcomes at one wave."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Estimates, Spreads
from skgrowth._model.components.lags import BetweenWaves, Pair
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils.options import one_of
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted

NEARLY_ONE = 1 - 1e-7


def _perturb(values: Floats, noise: Floats) -> Floats:
    return values.clip(-0.95, 0.95) * np.exp(-np.abs(noise) / 2) + 0.01


CORRELATIONS = ParameterKind(
    "residual_correlations",
    "residual correlations",
    "equal residual variances",
    nonlinear=True,
    identified_alike=True,
    perturb=_perturb,
)


class ResidualCorrelation(Component):
    rank = 45
    options: ClassVar = {"residual_correlation": one_of("ar1", "ou", "brownian", "same_wave")}
    by_wave: ClassVar = {CORRELATIONS.name: "residual_correlation is not 'same_wave'"}

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        yield from ((parameter.name, value) for parameter, value in estimates.items() if parameter.kind == CORRELATIONS)


class SameWave(BetweenWaves, ResidualCorrelation):
    name = "same_wave"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        for one, other in combinations(model.repeated, 2):
            name = f"cor({one.name}.residual,{other.name}.residual)"
            self.add(
                AuxiliaryParameter(name, CORRELATIONS, bounds=(-NEARLY_ONE, NEARLY_ONE)), _shared_waves(one, other)
            )

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.options["residual_correlation"] == cls.name:
            yield cls(model)

    def correlations(self, cells: Floats) -> Iterator[tuple[Any, Any, Floats]]:
        for slot, (_, pairs) in enumerate(self.links, start=self.slots.start):
            rows, columns = np.transpose(pairs)
            yield rows, columns, cells[..., [slot]]


def _shared_waves(one: Process, other: Process) -> list[Pair]:
    """By time if both have shared times, and otherwise by position. A first wave that is a factor has no residual."""

    def waves(process: Process) -> dict[float, int]:
        keys = process.wave_times if one.shared and other.shared else range(len(process.labels))
        return {key: process.waves.start + at for at, key in enumerate(keys) if at >= process.lagged}

    others = waves(other)
    pairs = [(wave, others[key]) for key, wave in waves(one).items() if key in others]
    if not pairs:
        raise ValueError(f"residual_correlation='same_wave', but {quoted([one.name, other.name])} share no time.")
    return pairs
