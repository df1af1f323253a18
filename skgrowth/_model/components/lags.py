"""Lagged effects: each wave depends on the one before, as in Bollen and Curran's (2004) autoregressive trajectory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import ClassVar, Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Estimates, Spreads
from skgrowth._model.components.growth_factors import mean_loading
from skgrowth._model.model import Model
from skgrowth._model.moments import Parts, submatrix
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats

Pair = tuple[int, int]  # of waves


def _perturb(values: Floats, noise: Floats) -> Floats:
    return values + 0.1 * noise


LAGGED_EFFECTS = ParameterKind(
    "lagged_effects", "lagged effects", "equal lagged effects", nonlinear=True, runs_off=False, perturb=_perturb
)


class BetweenWaves(Component):
    """Parameters that each link some pairs of waves or, if they are wave_specific, one pair."""

    needs_moments = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.auxiliaries: list[AuxiliaryParameter] = []
        self.links: list[tuple[str, list[Pair]]] = []  # each parameter's name without a wave, and its pairs

    def add(self, whole: AuxiliaryParameter, pairs: list[Pair]) -> None:
        by_wave = whole.kind.name in self.model.specification.wave_specific
        for own in [[pair] for pair in pairs] if by_wave else [pairs]:
            name = f"{whole.name}@{self.model.roles.outcome[own[0][0]]}" if by_wave else whole.name
            self.auxiliaries.append(replace(whole, name=name))
            self.links.append((whole.name, own))

    def declare(self) -> Iterator[Parameter]:
        for parameter, (base, pairs) in zip(super().declare(), self.links, strict=True):
            waves = tuple(wave for wave, _ in pairs)
            yield replace(parameter, aliases=(base,), process=int(self.model.owners[waves[0]]), waves=waves, base=base)


class Lags(BetweenWaves):
    """Its pairs are (predicted, earlier)."""

    name, rank = "lags", 40
    by_wave: ClassVar = {LAGGED_EFFECTS.name: "lagged is not set"}

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.each_wave = LAGGED_EFFECTS.name in model.specification.wave_specific
        for target, source in product(model.repeated, repeat=2):
            if target is source or model.specification.lagged == "cross":
                name = f"{target.name}~lag({source.name})" if model.factors.several else "outcome~lag"
                self.add(
                    AuxiliaryParameter(name, LAGGED_EFFECTS, scale=target.unit / source.unit),
                    self._pairs(target, source),
                )

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.lagged:
            yield cls(model)

    def _pairs(self, target: Process, source: Process) -> list[Pair]:
        before = np.searchsorted(source.wave_times, target.wave_times[1:]) - 1  # the source's last earlier wave
        if (before < 0).any() and not self.each_wave:
            raise ValueError(
                f"'{source.name}' has no wave before the second of '{target.name}', so their cross-lag cannot be the "
                "same at every wave. Set wave_specific=['lagged_effects'], or leave out the earliest waves."
            )
        waves = enumerate(before.tolist(), start=target.waves.start + 1)
        return [(wave, source.waves.start + earlier) for wave, earlier in waves if earlier >= 0]

    def declare(self) -> Iterator[Parameter]:
        model = self.model
        for parameter, (_, [(target, source), *_]) in zip(super().declare(), self.links, strict=True):
            column = np.zeros(model.layout.n_factors)
            if not self.each_wave:  # the earlier wave is centred
                intercept = model.factors.columns[model.owners[target]][0]
                column[intercept] = model.scaling.centres[source] / model.scaling.units[target]
            yield replace(
                parameter, loading=parameter.loading + mean_loading(model, column), centred=bool(column.any())
            )

    def _effects(self) -> list[tuple[int, int, int]]:
        """Each predicted wave, its earlier one and their slot, in the order of time."""
        effects = [(*pair, slot) for slot, (_, pairs) in enumerate(self.links, self.slots.start) for pair in pairs]
        return sorted(effects, key=lambda effect: (self.model.scaling.wave_times[effect[0]], effect))

    def propagate(self, cells: Floats, parts: Parts) -> Parts:
        """With A the lagged effects, everything is multiplied by inv(I - A)."""
        identity, scaling = np.eye(self.model.n_waves), self.model.scaling
        lags = np.zeros((*cells.shape[:-1], 1, 1), cells.dtype) + identity
        for target, source, slot in self._effects():
            lags[..., target, :] += cells[..., [slot]] * lags[..., source, :]
        carried = lags * parts.variances[..., None, :] if parts.theta is None else lags @ parts.noise()
        theta = carried @ lags.swapaxes(-1, -2)
        offset = (lags @ parts.offset[..., None])[..., 0]
        if self.each_wave:  # no intercept can absorb such effects, so they act on the uncentred outcome
            offset = offset + (lags - identity) @ (scaling.centres / scaling.units)
        variances = np.diagonal(theta, axis1=-2, axis2=-1)
        among = partial(submatrix, theta)
        return parts._replace(columns=lags @ parts.columns, offset=offset, variances=variances, theta=among, lags=lags)

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """An outcome's own lag gets what the factors leave of the likeness of its waves."""
        for target, source, slot in self._effects():
            if self.model.owners[target] == self.model.owners[source]:
                starts[1:, :, slot] = 0.9 * (1 - between[1:, 0])

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        for parameter, value in estimates.items():
            for target, source in self.links[parameter.slot - self.slots.start][1]:
                scaled = value * spreads.waves[source] / spreads.waves[target]
                yield f"{parameter.base}@{self.model.roles.outcome[target]}", scaled
