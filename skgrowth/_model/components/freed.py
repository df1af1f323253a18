"""Single parameters that the user frees: a wave's own intercept, loading or covariate effect, or a covariance."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component
from skgrowth._model.model import Model
from skgrowth._model.moments import Parts, centring
from skgrowth._utils.typing import Floats

FREED = ParameterKind(
    "freed", "freed parameters", "equal freed parameters", nonlinear=True, identified_alike=True, runs_off=False
)


class _Departure(NamedTuple):
    """What one internal unit of a parameter does at its wave."""

    wave: int
    scale: float
    mean: Floats | None = None  # on the constant and the standardised growth covariates
    loadings: Floats | None = None  # on the internal factors
    partner: int | None = None  # the other wave of a covariance


class Freed(Component):
    name, rank = "freed", 46
    needs_moments = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.departures = [self._find(name) for name in model.specification.freed]
        self.auxiliaries = [
            AuxiliaryParameter(name, FREED, scale=each.scale)
            for name, each in zip(model.specification.freed, self.departures, strict=True)
        ]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.freed:
            yield cls(model)

    def check_constraints(self) -> None:
        places = [
            (min(each.wave, each.partner), max(each.wave, each.partner))
            for each in self.departures
            if each.partner is not None
        ]
        if len(set(places)) < len(places):
            raise ValueError("free names one covariance twice.")

    def covariances(self, cells: Floats) -> Iterator[tuple[int, int, Floats]]:
        for slot, each in enumerate(self.departures, start=self.slots.start):
            if each.partner is not None:
                yield each.wave, each.partner, cells[..., slot]

    def depart(self, cells: Floats, growth: Floats, parts: Parts, waves: Floats) -> Parts:
        for slot, each in enumerate(self.departures, start=self.slots.start):
            amount = cells[..., [slot]] * waves[:, each.wave]
            if each.mean is not None:
                parts = parts._replace(offset=parts.offset + amount * (growth @ each.mean)[:, None])
            if each.loadings is not None:
                centred = (centring(self.model, cells) @ each.loadings)[..., None]
                loadings = np.pad(each.loadings, (0, parts.columns.shape[-1] - len(each.loadings)))
                columns = parts.columns + amount[..., None] * loadings
                parts = parts._replace(columns=columns, offset=parts.offset - amount * centred)
        return parts

    def _find(self, name: str) -> _Departure:
        model, growth, units = self.model, self.model.scaling.growth, self.model.scaling.units
        repeated = [range(each.waves.start + each.lagged, each.waves.stop) for each in model.repeated if not each.free]
        labels = {
            wave: model.roles.outcome[wave] for own in repeated for wave in own if model.roles.outcome[wave] in name
        }
        for one, other in permutations(labels, 2):
            if name == f"cov(residual@{labels[one]},residual@{labels[other]})":
                return _Departure(one, units[one] * units[other], partner=other)
        for wave, label in labels.items():
            if name == f"intercept@{label}":
                return _Departure(wave, units[wave], growth.loading(None))
            for at, (_, term) in enumerate(terms_of(model.roles.growth)):
                if name == f"{label}~{term}":
                    return _Departure(wave, units[wave] / growth.scale[at], growth.loading(at) / growth.scale[at])
            for j in model.factors.columns[model.owners[wave]]:
                if name == f"loading({model.factors.names[j]})@{label}":
                    return self._loading(wave, j)
        example = model.roles.outcome[model.repeated[0].waves.stop - 1]
        raise ValueError(
            f"free names '{name}', which cannot be freed in this model. It takes the names in modification_indices, "
            f"such as 'intercept@{example}' or 'var(residual@{example})'. To free what is fixed, take it out of fixed."
        )

    def _loading(self, wave: int, factor: int) -> _Departure:
        model, factors = self.model, self.model.factors
        length = np.linalg.norm(factors.inverse_loadings[factor])
        loadings = factors.inverse_loadings[factor] / length
        mean = -(factors.offset @ loadings) * model.scaling.growth.loading(None)
        return _Departure(wave, float(model.scaling.units[wave] / length), mean, loadings)
