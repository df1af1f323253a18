"""Several indicators of one growing factor, which has the origin and the unit of the first.

A later indicator's growth factors are its intercept plus its loading times the first's, so the loadings are
`Regressions`. At an occasion, the factor may depart from the subject's curve (McArdle 1988).
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Estimates, Spreads
from skgrowth._model.components.growth_factors import mean_loading
from skgrowth._model.components.regressions import Regressions, transfer
from skgrowth._model.model import Model
from skgrowth._model.moments import Parts
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.process import Process
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import listed


def _perturb_variance(values: Floats, noise: Floats) -> Floats:
    return (values + 0.01) * np.exp(0.7 * noise)


_IN_THE_MOMENTS = partial(ParameterKind, identified_alike=True, runs_off=False)
LOADINGS = _IN_THE_MOMENTS("loadings", "loadings", "equal loadings")
INDICATOR_INTERCEPTS = _IN_THE_MOMENTS("indicator_intercepts", "indicators' intercepts", "equal intercepts")
OCCASION_VARIANCES = _IN_THE_MOMENTS(
    "occasion_variances", "occasion variances", "equal residual variances", is_spread=True, perturb=_perturb_variance
)
_ONLY_INDICATORS = "outcome is no Indicators"


class Loadings(Component):
    """Its own slots hold how far a later wave's loading or intercept lies from the first wave's, if they may differ."""

    name, rank = "loadings", 15
    by_wave: ClassVar = {LOADINGS.name: _ONLY_INDICATORS, INDICATOR_INTERCEPTS.name: _ONLY_INDICATORS}

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model)
        self.first, *self.later = model.repeated
        self.signs = summaries.learn("signs", self._signs)
        #: The kind, the indicator and the wave of each of its own slots.
        self.changes = [
            (kind, process, wave)
            for kind in (LOADINGS, INDICATOR_INTERCEPTS)
            for process in self.later
            for wave in range(process.waves.start + 1, process.waves.stop)
            if kind.name in model.specification.wave_specific
        ]
        self.auxiliaries = [self._change(*each) for each in self.changes]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.indicators:
            yield cls(model, summaries)

    @property
    def needs_moments(self) -> bool:  # type: ignore[override]
        return bool(self.changes)

    def _signs(self, panel: Panel) -> list[float]:
        """Whether subjects who are high on the first indicator tend to be high or low on each later one."""

        def levels(process: Process) -> Floats:
            seen = panel.observations.waves(process.waves)
            return seen.subject_sums(seen.y - process.mean) / np.maximum(seen.counts, 1)

        return [float(np.copysign(1, panel.weights @ (levels(self.first) * levels(each)))) for each in self.later]

    def _change(self, kind: ParameterKind, process: Process, wave: int) -> AuxiliaryParameter:
        word, scale = ("loading", process.unit / self.first.unit) if kind is LOADINGS else ("intercept", process.unit)
        return AuxiliaryParameter(f"{word}_change@{self.model.roles.outcome[wave]}", kind, scale=scale)

    def declare(self) -> Iterator[Parameter]:
        factors = self.model.factors
        for process in self.later:
            yield Parameter(f"{process.name}.loading", LOADINGS, self._loading(process), process=process.number)
        for process in self.later:
            loading = mean_loading(self.model, factors.loadings[:, factors.columns[process.number][0]])
            yield Parameter(f"{process.name}.intercept", INDICATOR_INTERCEPTS, loading, process=process.number)
        for parameter, (_, _, wave) in zip(super().declare(), self.changes, strict=True):
            yield replace(parameter, waves=(wave,))

    def _loading(self, process: Process) -> Floats:
        (regressions,) = self.model.find(Regressions)
        return np.sum([regressions.loading(*pair) for pair in self.model.factors.measured[process.number]], axis=0)

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """Each indicator varies as much as the first, in its own unit."""
        super().start(starts, between, rng)
        (regressions,) = self.model.find(Regressions)
        for process, sign in zip(self.later, self.signs, strict=True):
            starts[..., regressions.slots] += (
                sign * process.unit / self.first.unit * self._loading(process)[regressions.slots]
            )

    def standard_loadings(self, cells: Floats) -> Any:
        """(..., waves): what one standardised unit of the factor adds to each standardised wave."""
        model, carried = self.model, transfer(self.model, cells)
        loadings = np.zeros((*cells.shape[:-1], model.n_waves), cells.dtype)
        for process in model.repeated:
            own, first = (model.factors.columns[each.number][0] for each in (process, self.first))
            loadings[..., process.waves] = carried[..., own, [first]]
        for slot, (kind, _, wave) in enumerate(self.changes, start=self.slots.start):
            if kind is LOADINGS:
                loadings[..., wave] += cells[..., slot]
        return loadings

    def depart(self, cells: Floats, growth: Floats, parts: Parts, waves: Floats) -> Parts:
        """A loading multiplies the factor in the first indicator's own origin, and not its standardised value."""
        factors, columns, offset = self.model.factors, parts.columns, parts.offset
        for process in self.later if self.changes else ():
            amounts: dict[ParameterKind, Any] = dict.fromkeys([LOADINGS, INDICATOR_INTERCEPTS], 0 * waves[:, 0])
            for slot, (kind, owner, wave) in enumerate(self.changes, start=self.slots.start):
                amounts[kind] = amounts[kind] + cells[..., [slot]] * (waves[:, wave] * (owner is process))
            carried = np.zeros((columns.shape[-1],) * 2)
            for target, source in factors.measured[process.number]:
                path = np.outer(factors.loadings[:, target], factors.inverse_loadings[source])
                carried[: len(path), : len(path)] += path * process.unit / self.first.unit
            columns = columns + amounts[LOADINGS][..., None] * (parts.columns @ carried)
            offset = offset + amounts[INDICATOR_INTERCEPTS] + amounts[LOADINGS] * (self.first.centre / self.first.unit)
        return parts._replace(columns=columns, offset=offset)

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        yield from ()

    def describe(self, specification: Specification) -> Iterator[str]:
        own = ", each with a random level of its own (marker)" * specification.marker_effects
        names = listed(each.name for each in self.model.repeated)
        yield f"indicators: {names}{own}; the growth factors are on the scale of {self.first.name}"


class Occasions(Component):
    """The variance of the factor about a subject's curve. Indicators share an occasion if they share its time."""

    name, rank = "occasions", 91
    by_wave: ClassVar = {OCCASION_VARIANCES.name: "outcome is no Indicators with an occasion_variance"}
    needs_moments = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        #: The waves of each occasion.
        self.occasions = _occasions(model)
        if max(map(len, self.occasions)) < 2:
            raise ValueError(
                "No two indicators share a time or a column of times, so the factor's variance at an occasion cannot "
                "be told from their residuals. Pass Indicators(..., occasion_variance=False)."
            )
        self.apart = OCCASION_VARIANCES.name in model.specification.wave_specific
        labels = [f"@{model.roles.outcome[waves[0]]}" for waves in self.occasions] if self.apart else [""]
        unit = model.repeated[0].unit
        self.auxiliaries = [
            AuxiliaryParameter(f"var(occasion{label})", OCCASION_VARIANCES, 0.1, unit**2, POSITIVE) for label in labels
        ]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.occasion_variance:
            yield cls(model)

    @cached_property
    def loadings(self) -> Loadings:
        return self.model.find(Loadings)[0]

    def declare(self) -> Iterator[Parameter]:
        covered = self.occasions if self.apart else [[wave for waves in self.occasions for wave in waves]]
        for parameter, waves in zip(super().declare(), covered, strict=True):
            yield replace(parameter, aliases=("var(occasion)",), waves=tuple(waves), base="var(occasion)")

    def added_variances(self, cells: Floats) -> Floats | None:
        slots = np.full(self.model.n_waves, self.slots.start)
        for at, waves in enumerate(self.occasions):
            slots[waves] += at * self.apart
        loadings = self.loadings.standard_loadings(cells)
        return loadings * loadings * cells[..., slots]

    def covariances(self, cells: Floats) -> Iterator[tuple[int, int, Floats]]:
        loadings = self.loadings.standard_loadings(cells)
        for at, waves in enumerate(self.occasions):
            variance = cells[..., self.slots.start + at * self.apart]
            yield from ((i, j, loadings[..., i] * loadings[..., j] * variance) for i, j in combinations(waves, 2))

    def leave_boundary(self, starts: Floats, noise: float) -> None:
        starts[..., self.slots] += 0.01 * noise


def _occasions(model: Model) -> list[list[int]]:
    """In lists, one column holds the times of all waves."""
    found: dict[tuple[float | str, int], list[int]] = {}
    for process in model.repeated:
        earlier = Counter[float | str]()
        for wave, clock in enumerate(model.roles.clocks[process.waves], start=process.waves.start):
            found.setdefault((clock, earlier[clock]), []).append(wave)
            earlier[clock] += 1
    return list(found.values())
