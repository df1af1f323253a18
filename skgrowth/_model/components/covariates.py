"""Effects of covariates: of a subject's own on the growth factors, and of time-varying ones on the outcome."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Estimates, Perturbation, Spreads
from skgrowth._model.components.growth_factors import mean_loading
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._utils.typing import Floats

GROWTH_EFFECTS = ParameterKind("growth_effects", "effects on the growth factors", "equal effects")
TIME_VARYING_EFFECTS = ParameterKind("time_varying_effects", "time-varying effects", "equal effects")


class Covariates(Component):
    """Their coefficients are all of the layout's `means` but the curve."""

    name, rank = "covariates", 10
    by_wave: ClassVar = {TIME_VARYING_EFFECTS.name: "time_varying names no covariate"}

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.roles.growth_factors != {None: ()} or model.roles.varying:
            yield cls(model)

    def declare(self) -> Iterator[Parameter]:
        yield from self._on_factors()
        yield from self._on_outcomes()

    def _on_factors(self) -> Iterator[Parameter]:
        roles, factors = self.model.roles, self.model.factors
        ordinary = [j for j, role in enumerate(factors.roles) if role not in ("indicator", "effect")]
        predictors: dict[int, set[str]] = {}
        for key, names in roles.growth_factors.items():
            for j in ordinary if key is None else factors.find(key, "growth_covariates"):
                predictors.setdefault(j, set()).update(names)
        everything = set().union(*roles.growth_factors.values())  # for a mediator or distal outcome that lists none
        for index, (covariate, term) in enumerate(terms_of(roles.growth)):
            for j in factors.in_order:
                if covariate.name in predictors.get(
                    j, everything if factors.roles[j] in ("mediator", "distal") else ()
                ):
                    name, loading = factors.names[j], mean_loading(self.model, factors.loadings[:, j], index)
                    about = {**factors.owning(j), "covariate": covariate, "term": index}
                    yield Parameter(f"{name}~{term}", GROWTH_EFFECTS, loading, (f"{name}~{covariate.name}",), **about)

    def _on_outcomes(self) -> Iterator[Parameter]:
        model, layout, varying = self.model, self.model.layout, self.model.scaling.varying_columns
        for at, waves, index in layout.varying:
            covariate, term = terms_of(model.roles.varying)[index]
            process, column = model.processes[model.owners[waves[0]]], np.zeros(layout.n_columns)
            column[at] = varying.scale[index] / process.unit
            column[model.factors.columns[process.number][0]] = varying.centre[index] / process.unit
            outcome = process.name if model.factors.several else "outcome"
            base = f"{outcome}~{term}"
            yield Parameter(
                f"{base}@{model.roles.outcome[waves[0]]}" if layout.effects_by_wave else base,
                TIME_VARYING_EFFECTS,
                mean_loading(model, column),
                aliases=(base, f"{outcome}~{covariate.name}"),
                process=process.number,
                waves=tuple(waves),
                base=base,
                covariate=covariate,
                term=index,
                centred=at >= layout.n_factors and bool(varying.centre[index]),
            )

    def check_constraints(self) -> None:
        if self.model.layout.effects_by_wave and len(self.model.layout.varying) > len(self.model.layout.effects):
            raise ValueError("A time-varying effect cannot both be random and differ by wave.")

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        effects = slice(self.model.layout.curve.stop, self.model.layout.means.stop)
        starts[..., effects] += 0.3 * perturbation.spread * perturbation.noise[..., effects]

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        for p, value in estimates.items():
            if p.factors:
                yield p.name, value * spreads.growth[p.term] / spreads.factors[p.factors[0]]
            elif self.model.processes[p.process or 0].distribution.has_residual:
                for wave in p.waves:
                    scaled = value * spreads.varying[wave, p.term] / spreads.waves[wave]
                    yield f"{p.base}@{self.model.roles.outcome[wave]}", scaled
