"""All the Gaussian series as one long series in the Kalman filter, as is needed where their factors are related."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.visits import Visits
from skgrowth._kernels.packing import pack_visits
from skgrowth._model.components.regressions import transfer
from skgrowth._model.design_matrix import columns_at_visits, own_columns
from skgrowth._model.likelihood.terms import Builder, Packer
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats
from skgrowth.families._links import Link


class Stack(NamedTuple):
    """The observations of the Gaussian series."""

    seen: Visits
    y: Floats  # standardised
    columns: Floats  # (observations, all the model's columns), without what estimated shapes add; then the links'

    @classmethod
    def of(cls, model: Model, panel: Panel) -> "Stack":
        seen = panel.observations
        seen = seen.where(np.isin(model.owners, [process.number for process in model.stacked])[seen.wave])
        columns, owners = np.zeros((len(seen), model.layout.n_columns)), model.owners[seen.wave]
        for process in model.stacked:
            places = np.ix_(owners == process.number, own_columns(model, process))
            columns[places] = columns_at_visits(model, process, seen.waves(process.waves))
        y, blocks = (seen.y - model.scaling.centres[seen.wave]) / model.scaling.units[seen.wave], [columns]
        for process, link in links_of(model).items():
            own = owners == process.number
            blocks.append(np.zeros((len(seen), link.origin.size)))
            blocks[-1][own], y[own] = link.functions(seen.y[own])[0], 0
        return cls(seen, y, np.hstack(blocks))


def links_of(model: Model) -> dict[Process, Link]:
    return {each: each.distribution for each in model.stacked if isinstance(each.distribution, Link)}


def link_columns(model: Model) -> dict[Process, range]:
    """Where each link's functions stand, after the model's own columns."""
    sizes = (link.origin.size for link in links_of(model).values())
    ends = pairwise(accumulate(sizes, initial=model.layout.n_columns))
    return {process: range(*each) for process, each in zip(links_of(model), ends, strict=True)}


def with_link(means: Any, link: Link, auxiliaries: Any) -> Any:
    """(covariates, columns) coefficients. The negative weights of the link's functions move it to their side."""
    return np.hstack([means, -1.0 * np.outer(np.arange(len(means)) == 0, link.coefficients(auxiliaries))])


def carried_through(model: Model, cell: Any) -> tuple[Any, Any]:
    """A cell's coefficients and the Psi of its `n_varying` factors, with the regressions between factors in them."""
    layout = model.layout
    if not model.factors.paths:
        return layout.coefficients(cell), layout.psi_matrices(cell)
    carried, means = transfer(model, cell), layout.coefficients(cell).copy()
    means[:, : layout.n_factors] = means[:, : layout.n_factors] @ carried.T
    loadings = carried[: model.factors.n_varying, : layout.n_random]
    return means, loadings @ layout.psi_matrices(cell) @ loadings.T


def factor_parameters(model: Model, cell: Any) -> list[Any]:
    """Those as a filter reads them: the coefficients, with the links', and the lower triangle of Psi."""
    means, psi = carried_through(model, cell)
    for process, link in links_of(model).items():
        means = with_link(means, link, cell[model.layout.slots("family", process)])
    return [*means.ravel(), *psi[np.tril_indices(len(psi))]]


@dataclass(frozen=True)
class StackedTerm:
    """For given columns and independent residuals."""

    model: Model

    def parameters(self, cells: Any) -> list[Any]:
        return [*factor_parameters(self.model, cells[0]), *cells[0, self.model.layout.residuals], 0.0]

    def pack(self, packer: Packer) -> Builder:
        model, layout = self.model, self.model.layout
        seen, y, columns = Stack.of(model, packer.panel)
        reach = np.zeros((len(layout.residual_waves) + 1, columns.shape[1]), bool)  # the last variance is 0
        for process in model.stacked:
            own = [*own_columns(model, process), *link_columns(model).get(process, ())]
            reach[layout.residual_of[process.waves, None], own] = True
        variance: Any = layout.residual_of[seen.wave].astype(np.intc)
        growth = model.scaling.growth.with_constant(packer.panel.growth)
        visits = pack_visits(seen.offsets, variance, y, columns, growth, reach, packer.kernels.lanes)
        packer.record(visits.covariates)
        return lambda n_classes, _: packer.kernels.Gaussian(
            visits, n_classes, model.factors.n_varying, packer.by_subject
        )
