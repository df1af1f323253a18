"""A hazard that depends on the current level or slope of the subject's own curve.

With one class this is the shared random-effect joint model of Wulfsohn and Tsiatis (1997). It takes the event's
likelihood and simulation over from `Event`, which keeps the baseline and the covariates' effects.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Draw
from skgrowth._model.components.event import EVENT_EFFECTS, Event
from skgrowth._model.current_values import MOST_AXES, CurrentValue, effects_root, normal_rule, spanning_rows
from skgrowth._model.likelihood.survivor import SurvivorTerm
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_no_time, at_waves
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.prognosis import CurvePrognosis, Curves
from skgrowth._model.specification import Specification
from skgrowth._utils.limits import MOST_FILTERED_EFFECTS
from skgrowth._utils.options import by_key, one_of, one_or_more, optional
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import listed, quoted
from skgrowth.exceptions import DataWarning

ASSOCIATION = ParameterKind("event_association", "the curve's effects on the hazard", EVENT_EFFECTS.invariance_step)
MOST_ATTEMPTS = 1000  # to draw a curve whose subject lives to enter


class Association(Component):
    """Its parameters are each cause's log hazard ratios, for a unit of each of its `values`."""

    # It draws the series afresh, so it must simulate before dropout does, which takes a higher rank.
    name, rank, joint = "event_association", 61, True
    options: ClassVar = {"event_association": by_key(optional(one_or_more(one_of("level", "slope"))))}

    def __init__(self, model: Model, values: list[CurrentValue]) -> None:
        super().__init__(model)
        self.values = values
        names = [f"hazard~{model.factors.prefix(value.process)}{value.what}" for value in values]
        own = [
            AuxiliaryParameter(name, ASSOCIATION, scale=1 / value.unit)
            for name, value in zip(names, values, strict=True)
        ]
        self.auxiliaries = own * (len(model.roles.causes) or 1)

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        values = list(_current_values(model, model.specification.options[cls.name]))
        if values and Event.name not in model.roles.endpoints:
            raise ValueError("event_association is given, but event names no columns.")
        if values:
            yield cls(model, values)

    @cached_property
    def event(self) -> Event:
        return self.model.find(Event)[0]

    @cached_property
    def spanning(self) -> Floats:
        return spanning_rows(self.values, max(self.model.layout.n_random, 1), self.event.last_time)

    @property
    def n_axes(self) -> int:
        """Along which the random effects change any hazard."""
        n_rows, _, n_effects = self.spanning.shape
        return min(n_rows * len(self.event.hazards), n_effects)

    def check_constraints(self) -> None:
        for obstacle in obstacles(self.model):
            raise ValueError(f"event_association cannot be combined with {obstacle}.")
        if self.n_axes > MOST_AXES:
            raise ValueError(
                f"With event_association, the random effects can move the hazards in at most {MOST_AXES} ways, and "
                f"here they do in {self.n_axes}. Each cause counts 2 for straight lines and 3 for quadratics, however "
                "many outcomes there are. Name fewer in random_effects."
            )
        twice = {each.name for each in self.templates} & {each.name for each in self.event.templates}
        if twice:
            raise ValueError(f"With event_association, a covariate's effect cannot be {quoted(twice)}. Rename it.")

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        times = np.linspace(0, self.event.last_time, 2001)[1:]
        for value in self.values:
            with np.errstate(all="ignore"):
                rows = value.rows(times)
            has_jumps = value.what == "slope" and np.abs(np.diff(rows, axis=0)).max() > 0.2 * np.abs(rows).max()
            if has_jumps or not np.isfinite(rows).all():
                raise ValueError(
                    f"event_association needs a {value.what}{self.model.factors.whose(value.process)} that is finite "
                    f"and has no jumps from time 0 to {times[-1]:.6g}. Use a smooth basis, such as a NaturalSpline."
                )
        yield from ()

    def declare(self) -> Iterator[Parameter]:
        """The curves are centred, which moves a part of their effect into the cause's `hazard`."""
        pairs = [(hazard, value) for hazard in self.event.hazards for value in self.values]
        for (hazard, value), each in zip(pairs, super().declare(), strict=True):
            each.loading[hazard.slots.start] = value.centre
            yield replace(each, name=hazard.prefix + each.name, aliases=(each.name,) if hazard.prefix else ())

    def integrals(self, *, at_entry: bool) -> Iterator[SurvivorTerm]:
        if self.event.delayed or not at_entry:
            yield SurvivorTerm(self.model, self.event, self.values, self.slots, self.spanning, self.n_axes, at_entry)

    def cost(self, level: int) -> float:
        term = next(self.integrals(at_entry=False))
        return (1 + self.event.delayed) * (20 + term.rule(level).weights.size * (10 + term.n_times(level)) / 30)

    def prognosis(
        self, cells: Floats, covariates: Floats, mean: Floats, covariance: Floats, level: int
    ) -> CurvePrognosis:
        """For subjects whose standardised coefficients are normal, at a level of quadrature."""
        rule = normal_rule(self.n_axes, level)
        x, curves = self.event.covariates.with_constant(covariates), Curves(mean, effects_root(covariance))
        return CurvePrognosis(self.event.hazards, cells, x, self.values, self.slots, self.spanning, curves, rule)

    def _before_any_visit(self, cells: Floats, panel: Panel) -> tuple[CurvePrognosis, Floats]:
        """With the times of entry."""
        parts, follow_up = at_no_time(self.model, cells, panel), self.event.follow_up(panel.endpoints)
        prognosis = self.prognosis(
            cells, follow_up.covariates, parts.coefficients, parts.psi, self.model.plan.levels.own
        )
        return prognosis, np.nan_to_num(follow_up.entry)

    def entry_chances(self, cells: Floats, panel: Panel) -> Floats | None:
        if not self.event.delayed:
            return None
        prognosis, entry = self._before_any_visit(cells, panel)
        return np.exp(prognosis.log_survival(entry).T)

    def simulate(self, draw: Draw, rng: np.random.Generator) -> None:
        """Each subject's curve first, and from it both their series and their event."""
        model, cells = self.model, draw.values(slice(None))
        prognosis, entry = self._before_any_visit(cells, draw.given)
        coefficients = _draw_entrants(prognosis, entry, rng)
        parts = at_waves(model, cells, Inputs.of(model, draw.given))
        standardised = rng.normal(parts.mean(coefficients), np.sqrt(parts.variances))
        draw.y[:] = model.scaling.centres + model.scaling.units * standardised
        ends = self.event.censoring_times(draw.given, rng)
        ends = np.where(np.isinf(ends), self.event.last_time, ends)  # a falling hazard may never bring the event
        known = replace(prognosis, curves=prognosis.curves._replace(mean=coefficients))
        self.event.record(draw, known.draw_times(entry, ends, rng), ends)

    def describe(self, specification: Specification) -> Iterator[str]:
        values = listed(f"{value.what}{self.model.factors.whose(value.process)}" for value in self.values)
        yield f"hazard: depends on the subject's own current {values}; hazard refers to 0 there"


def obstacles(model: Model) -> list[str]:
    """What in a model rules out a hazard that follows the curve."""
    factors = model.factors
    found = {
        "mediators, distal outcomes or regressions": factors.paths or model.processes != model.repeated,
        "an outcome that is not Gaussian": not model.gaussian.all() or model.scale,
        "nested or indicators": factors.nested or model.specification.nested_effects or model.specification.indicators,
        "gaps in covariates; impute them": model.covariates,
        "an estimated shape": any(process.shapes for process in model.processes),
        "residual_correlation, lagged or free": model.serial or model.links_waves,
        "allow_improper": model.specification.allow_improper,
        f"over {MOST_FILTERED_EFFECTS} random effects": factors.n_random > MOST_FILTERED_EFFECTS,
    }
    return list(filter(found.get, found))


def _current_values(model: Model, wanted: Any) -> Iterator[CurrentValue]:
    names = [process.name for process in model.repeated]
    by_outcome = (
        {str(key): each for key, each in wanted.items()}
        if isinstance(wanted, Mapping)
        else dict.fromkeys(names, wanted)
    )
    unknown = [key for key in by_outcome if key not in names]
    if unknown:
        raise ValueError(f"event_association has the key {quoted(unknown)}, but outcome is no dict with that key.")
    for process in model.repeated:
        own = by_outcome.get(process.name)
        for what in ("level", "slope"):
            if own is not None and what in ([own] if isinstance(own, str) else list(own)):
                yield CurrentValue(process, what, model.factors.columns[process.number])


def _draw_entrants(prognosis: CurvePrognosis, entry: Floats, rng: np.random.Generator) -> Floats:
    """The coefficients of subjects who lived to enter, by rejection."""
    mean, root = prognosis.curves
    coefficients, rank = mean.copy(), root.shape[-1]
    waiting = np.arange(len(entry))
    for _ in range(MOST_ATTEMPTS):
        effects = root[waiting] @ rng.standard_normal((len(waiting), rank, 1))
        coefficients[waiting, :rank] = mean[waiting, :rank] + effects[..., 0]
        waiting = waiting[entry[waiting] > 0]
        if not len(waiting):
            break
        known = replace(prognosis, curves=Curves(coefficients, root)).take(waiting)
        hazard = known.total_hazard(np.zeros((1, rank)), 0 * entry[waiting], entry[waiting])[:, 0]
        waiting = waiting[rng.exponential(size=len(waiting)) < hazard]
    return coefficients
