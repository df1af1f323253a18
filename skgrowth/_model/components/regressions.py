"""Regressions of growth factors, mediators and distal outcomes on each other."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Estimates, Perturbation, Spreads
from skgrowth._model.components.growth_factors import mean_loading
from skgrowth._model.model import Model
from skgrowth._model.moments import Parts
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._utils.typing import Floats

REGRESSIONS = ParameterKind("regressions", "regressions between factors", "equal effects")


class Regressions(Component):
    """Its internal parameters are the entries of B, over the standardised columns, that the paths fill."""

    name, rank = "regressions", 20

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.factors.paths:
            yield cls(model)

    @property
    def size(self) -> int:
        return len(self.model.factors.path_entries[0])

    def declare(self) -> Iterator[Parameter]:
        factors = self.model.factors
        for target, source in factors.regressions:
            name = f"{factors.names[target]}~{factors.names[source]}"
            yield Parameter(name, REGRESSIONS, self.loading(target, source), **factors.owning(target, source))

    def loading(self, target: int, source: int) -> Floats:
        """Of the coefficient of one path."""
        factors = self.model.factors
        change = np.outer(factors.loadings[:, target], factors.inverse_loadings[source])
        centring = mean_loading(self.model, -change @ factors.offset)  # since the source is centred
        return self.model.layout.loading(self.slots, change[factors.path_entries]) + centring

    def propagate(self, cells: Floats, parts: Parts) -> Parts:
        n_factors = self.model.layout.n_factors
        carried = parts.columns[..., :n_factors] @ transfer(self.model, cells)
        effects = np.broadcast_to(parts.columns, (*carried.shape[:-1], parts.columns.shape[-1]))[..., n_factors:]
        return parts._replace(columns=np.concatenate([carried, effects], axis=-1))

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        starts[..., self.slots] += 0.1 * perturbation.noise[..., self.slots]

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        for parameter, value in estimates.items():
            target, source = spreads.factors[list(parameter.factors)]
            yield parameter.name, value * source / target


def transfer(model: Model, cells: Floats) -> Floats:
    """inv(I - B) over the factors' columns, as a series that ends because no chain of regressions is longer."""
    factors, identity = model.factors, np.eye(len(model.factors))
    paths = np.zeros((*cells.shape[:-1], *identity.shape), cells.dtype)
    for regressions in model.find(Regressions):
        paths[..., factors.path_entries[0], factors.path_entries[1]] = cells[..., regressions.slots]
    total = identity + paths
    for _ in range(factors.depth - 1):
        total = identity + paths @ total
    return total
