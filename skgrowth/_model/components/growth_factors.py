"""The means of the growth factors, which are the classes' curves."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._model.components.base import Component, Estimates, Spreads
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.process import Process
from skgrowth._model.specification import PSI_KINDS, Specification
from skgrowth._utils.code import as_code
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import listed
from skgrowth.basis._base import POWER_NAMES, Basis, Polynomial
from skgrowth.exceptions import DataWarning

GROWTH_MEANS = ParameterKind("growth_means", always_differs=True)
FAR = 2.0  # spans of the observed times: a time zero beyond that changes the meaning of a constraint


class GrowthFactors(Component):
    name, rank, block = "means", 0, "means"

    def declare(self) -> Iterator[Parameter]:
        factors = self.model.factors
        for j in (each for each in factors.in_order if factors.roles[each] not in ("indicator", "effect")):
            loading = mean_loading(self.model, factors.loadings[:, j])
            yield Parameter(factors.names[j], GROWTH_MEANS, loading, **factors.owning(j))

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        yield from ((p.name, value / spreads.factors[p.factors[0]]) for p, value in estimates.items())

    def describe(self, specification: Specification) -> Iterator[str]:
        model, sides = self.model, specification.sides
        yield "mean curves: " + _of_each({each.name: _bases(specification.bases[each.name]) for each in model.repeated})
        yield "times: " + _of_each({each.name: _times(each) for each in model.repeated})
        for process in model.repeated:
            for curve in (each for each in process.curves if each.origin is not None):
                yield f"{listed(curve.names)}{model.factors.whose(process)}: with t counted from {curve.origin:.10g}"
        if sides:
            pairs = ("/".join(map(str, each)) for each in zip(*map(specification.class_of, sides), strict=True))
            yield f"classes: each outcome has its own; the joint ones are, as {'/'.join(sides)}, {listed(pairs, 30)}"
        if model.roles.group:
            yield f"groups: {listed(model.roles.groups)}, each with its own mean curves"
        for role, words in (("mediator", "mediators"), ("distal", "distal outcomes")):
            names = [series.name for series in model.roles.series if series.role == role]
            if names:
                yield f"{words}: {listed(names)}"

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        for process in (each for each in self.model.repeated if not each.follows):
            first, last = process.time_range
            is_far = max(first - process.origin, process.origin - last) > FAR * (last - first) > 0
            reason = is_far and _depends_on_time_zero(self.model, process)
            if reason:
                origin = f"{process.origin:.10g}" if process.origin else "zero"
                yield DataWarning(
                    f"{reason} refers to the growth factors at time {origin}, while the visits run from {first:.10g} "
                    f"to {last:.10g}. That changes the model, not just its units. Count time from a meaningful point, "
                    "such as the first wave, or give it as the origin of a Polynomial."
                )


def mean_loading(model: Model, column: Floats, term: int | None = None) -> Floats:
    """Of a change in the coefficients of the leading columns, times a growth covariate."""
    change = np.zeros((1 + len(model.scaling.growth.centre), model.layout.n_columns))
    change[:, : len(column)] = model.scaling.growth.loading(term)[:, None] * column
    return model.layout.loading(model.layout.means, change)


def _of_each(phrases: dict[str, str]) -> str:
    """One phrase, if it holds for all outcomes."""
    distinct = set(phrases.values())
    return distinct.pop() if len(distinct) == 1 else "; ".join(f"{text} for {name}" for name, text in phrases.items())


def _times(process: Process) -> str:
    return listed(map("{:.10g}".format, process.wave_times), 16) if process.shared else "each subject's own"


def _bases(bases: tuple[Basis, ...]) -> str:
    def words(basis: Basis) -> str:
        if isinstance(basis, Polynomial) and not basis.origin:
            return f"degree {basis.power}"
        return "any shape" if basis.power < 0 else as_code(basis)

    distinct = {repr(basis) for basis in bases}  # different functions can have one name
    return words(bases[0]) if len(distinct) == 1 else f"{listed(map(words, bases), 20)}, by class"


def _depends_on_time_zero(model: Model, process: Process) -> str:
    """Moving time zero mixes each factor into those before it, so a model must treat those at least as freely."""
    factors, specification = model.factors, model.specification
    own = [j for j in factors.columns[process.number].tolist() if factors.short_names[j] in (*POWER_NAMES, "slope1")]

    def skips_one(chosen: set[int]) -> bool:
        return any(j in chosen and earlier not in chosen for earlier, j in pairwise(own))

    predicted: dict[str, set[int]] = {}
    for key, names in model.roles.growth_factors.items():
        for name in names:
            predicted.setdefault(name, set()).update(own if key is None else factors.find(key, "growth_covariates"))
    constrained = {*specification.fixed, *specification.class_specific, *specification.group_specific}
    constrained.update(specification.shared, *specification.ties)
    lower = [factors.names[j] for j in own[:-1]]
    names_a_lower = any(name.startswith(each) or f"({each}" in name for name in constrained for each in lower)
    splits_psi = len(set(own) & set(factors.random)) > 1 and len(constrained & set(PSI_KINDS)) == 1
    some_class_lacks = {j for j in own[1:] if any(factors.short_names[j] not in each for each in process.members)}
    shares_effects = "growth_effects" not in specification.class_specific
    reasons = {
        "An effect that classes of different shapes share": shares_effects
        and any(some_class_lacks & each for each in predicted.values()),
        "growth_covariates": any(map(skips_one, predicted.values())),
        "random_effects": skips_one(set(factors.random)),
        "A regression": len(own) > 1 and any(source in own for _, source in factors.regressions),
        "regressions": any(
            skips_one({t for t, s in factors.regressions if s == source}) for _, source in factors.regressions
        ),
        "A constraint": names_a_lower or splits_psi,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
