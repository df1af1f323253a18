"""The terms of the repeated measures, mediators and distal outcomes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skgrowth._kernels.packing import pack_rows, pack_visits
from skgrowth._model.components.inflation_covariates import InflationCovariates
from skgrowth._model.design_matrix import columns_at_visits
from skgrowth._model.likelihood import quadrature
from skgrowth._model.likelihood.information_sample import information_sample
from skgrowth._model.likelihood.moment_graph import moment_graph, moment_leaves
from skgrowth._model.likelihood.stacked import carried_through, with_link
from skgrowth._model.likelihood.terms import Builder, Packer, Rows, Term
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils.typing import Integers
from skgrowth.families._links import Link


@dataclass(frozen=True)
class DenseTerm:
    """All the Gaussian series together, through their mean vector and covariance matrix."""

    model: Model

    def parameters(self, cells: Any) -> list[Any]:
        return [*cells.ravel()[self.model.layout.logits.stop :]]

    def pack(self, packer: Packer) -> Builder:
        model, graph, rows = self.model, moment_graph(self.model), []
        for panel in [packer.panel] if packer.by_subject else [packer.panel, information_sample(model, packer.panel)]:
            y = np.where(model.gaussian, model.scaling.standardised(panel.y), np.nan)
            rows.append(pack_rows(y, *moment_leaves(graph, model, panel), panel.weights, packer.kernels.lanes))
        leaves = enumerate(graph.covariate_leaves)
        packer.record(rows[0].covariates, {term: at for at, (_, source, term) in leaves if source == "growth"})
        return lambda n_classes, _: packer.kernels.Moments(graph, rows[0], rows[-1], n_classes)


@dataclass(frozen=True)
class InGroup:
    """A group's term, which sees only the blocks of subjects from the first of that group to the last.

    To the term, it is the first group.
    """

    term: Term
    group: int

    def parameters(self, cells: Any) -> list[Any]:
        return self.term.parameters(np.broadcast_to(cells[self.group], cells.shape))

    def pack(self, packer: Packer) -> Builder:
        panel, lanes, size = packer.panel, packer.kernels.lanes, packer.kernels.lanes * packer.kernels.chunk
        members = np.flatnonzero(panel.group == self.group)
        first, last = members[[0, -1]].tolist() if len(members) else (0, 0)
        start = first - first % size  # of a chunk
        panel = panel.take(slice(start, last - last % lanes + lanes))
        own = panel.visits.where(np.repeat(panel.group == self.group, panel.visits.counts))
        panel = replace(panel, visits=own, group=np.zeros(len(panel), np.intp))
        build = self.term.pack(replace(packer, panel=panel, first=start))
        return lambda n_classes, level: build(n_classes, level).place(start // lanes, first // lanes)


@dataclass(frozen=True)
class SeriesTerm:
    """One series, independent of the others given the class.

    With an estimated shape, each wave becomes a column, and the shape goes into their coefficients and covariance.
    """

    model: Model
    process: Process
    given: bool = False  # the shared effects

    @property
    def factors(self) -> Integers:
        return np.sort(self.model.factors.columns[self.process.number])

    @property
    def residuals(self) -> list[int]:
        firsts = [waves[0] for waves in self.model.layout.residual_waves]
        return np.flatnonzero(self.model.owners[firsts] == self.process.number).tolist()

    @property
    def n_random(self) -> int:
        if self.process.distribution.kernel is not None and not self.model.plan.rank(self.process, self.given):
            return 0
        count = int((self.factors < self.model.factors.n_varying).sum())
        return len(self.process.labels) if self.process.shapes and count else count

    def parameters(self, cells: Any) -> list[Any]:
        layout, process, cell = self.model.layout, self.process, cells[0]
        coefficients, psi = carried_through(self.model, cell)
        random = self.factors[self.factors < len(psi)]
        means, psi = coefficients[:, self.factors], psi[np.ix_(random, random)]
        if process.shapes:
            columns = process.shaped_columns(process.wave_times, cell[layout.slots("shape", process)])
            columns = process.columns(process.wave_times) + columns
            means, psi = means @ columns.T, columns[:, : len(random)] @ psi @ columns[:, : len(random)].T
        means = np.hstack([means, layout.coefficients(cell)[:, layout.own_effects(process)]])
        of_family = [*cell[layout.slots("family", process)], *cell[layout.slots(InflationCovariates.name, process)]]
        if isinstance(process.distribution, Link):
            means, of_family = with_link(means, process.distribution, np.array(of_family)), []
        return [
            *means.ravel(),
            *psi[np.tril_indices(self.n_random)],
            *cell[layout.residuals][self.residuals],
            *of_family,
        ]

    def pack(self, packer: Packer) -> Builder:
        model, process, panel, distribution = self.model, self.process, packer.panel, self.process.distribution
        seen = panel.observations.waves(process.waves)
        columns = columns_at_visits(model, process, seen)
        if process.shapes:
            columns = np.hstack([np.eye(len(process.labels))[seen.wave], columns[:, len(self.factors) :]])
        if isinstance(distribution, Link):
            columns = np.hstack([columns, distribution.functions(seen.y)[0]])
        growth, n_random, n_variances = (
            model.scaling.growth.with_constant(panel.growth),
            self.n_random,
            len(self.residuals),
        )
        if distribution.kernel is None:
            y = 0 * seen.y if isinstance(distribution, Link) else (seen.y - process.centre) / process.unit
            columns = np.ascontiguousarray(columns)
            variance = seen.wave if n_variances > 1 else np.zeros_like(seen.wave)
            reach = np.ones((n_variances, columns.shape[1]), bool)
            visits = pack_visits(seen.offsets, variance, y, columns, growth, reach, packer.kernels.lanes)
            packer.record(visits.covariates)
            return lambda n_classes, _: packer.kernels.Gaussian(visits, n_classes, n_random, packer.by_subject)

        encoded = distribution.encode(seen.y, seen.sizes, seen.times)
        if distribution.has_residual:
            encoded = encoded._replace(features=np.eye(n_variances)[seen.wave % n_variances])
        for each in (each for each in model.find(InflationCovariates) if each.series is process):
            assert encoded.features is not None
            encoded = encoded._replace(features=each.widened(encoded.features, growth[seen.subject]))
        build = packer.responses(distribution.kernel, Rows(seen.subject, encoded, columns), None, growth)
        rank, node_count = model.plan.rank(process, self.given), model.plan.node_count
        if not rank:
            return lambda n_classes, _: build(n_classes)
        rule = partial(quadrature.rule, rank, plain=distribution.plain_rules)
        return lambda n_classes, level: build(n_classes, n_random, rule(node_count(rank, level)))
