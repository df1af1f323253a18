"""The variances of the residuals."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from skgrowth._autodiff.expression import Value, exp
from skgrowth._autodiff.recorder import Recorder
from skgrowth._auxiliary import ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._model.components.base import Component, Estimates, Perturbation, Spreads
from skgrowth._model.model import Model
from skgrowth._model.moments import marginal_variances
from skgrowth._model.parameters.parameter import Boundary, Guesses, Parameter, Transform
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats
from skgrowth.exceptions import DataWarning
from skgrowth.families._links import Link

RESIDUAL_VARIANCES = ParameterKind(
    "residual_variances", "residual variances", "equal residual variances", is_spread=True
)
NEGLIGIBLE = 1e-6  # of the residual variance, as a contribution to the variance of a typical visit


class Residuals(Component):
    name, rank, block = "residual variances", 91, "residuals"
    by_wave: ClassVar = {RESIDUAL_VARIANCES.name: "the family has none to estimate"}

    def declare(self) -> Iterator[Parameter]:
        model = self.model
        for slot, waves in enumerate(model.layout.residual_waves, start=self.slots.start):
            process = model.processes[model.owners[waves[0]]]
            base = f"var({model.factors.prefix(process)}residual)"
            alone = model.layout.variances_by_wave and len(waves) == 1
            yield Parameter(
                f"var(residual@{model.roles.outcome[waves[0]]})" if alone else base,
                RESIDUAL_VARIANCES,
                model.layout.loading(slot, process.unit**-2),
                aliases=(base, "var(residual)"),
                process=process.number,
                waves=tuple(waves),
                base=base,
                curved=not model.specification.allow_improper,
                fixed=process.distribution.fixed_residual if waves[0] == process.waves.start else None,
            )

    def transform(self, curved: list[Parameter], specification: Specification) -> Transform:
        # Without random effects to take over, or with one variance for all waves, zero is degenerate: use logarithms.
        # So too beside a residual correlation, which multiplies their square roots. A serial process can take over.
        model, correlation = self.model, specification.options["residual_correlation"]
        can_vanish = model.layout.variances_by_wave and model.layout.n_random > 0 and model.gaussian.all()
        return _Variances(curved, correlation in ("ou", "brownian") or bool(can_vanish and not correlation))

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        """A wave with one value and a Gaussian variance of its own has an unbounded likelihood."""
        model, labels = self.model, self.model.roles.outcome
        own = np.array([not model.specification.fixed.get(f"var(residual@{label})") for label in labels])
        own &= model.layout.variances_by_wave
        own |= model.layout.residual_of == len(model.layout.residual_waves)  # a factor of its own
        waves = panel.observations.by_wave(panel.observations.y) if own.any() else []
        linked = np.array([isinstance(process.distribution, Link) for process in model.processes])[model.owners]
        for wave in np.flatnonzero(own & (model.gaussian | linked)):
            if len(waves[wave]) > 1 and not np.ptp(waves[wave]):
                raise ValueError(
                    f"The wave '{labels[wave]}' is {waves[wave][0]:g} for every subject, so it cannot have a "
                    "variance of its own. Leave it out of the outcome, or let the waves share their residual variance."
                )
        yield from ()

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        starts[..., self.slots] = 1 - between
        starts[1:, :, self.slots] *= rng.lognormal(0, 0.7, starts[1:, :, self.slots].shape)

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        starts[..., self.slots] *= np.exp(perturbation.overall + 0.7 * perturbation.noise[..., self.slots])

    def leave_boundary(self, starts: Floats, noise: float) -> None:
        starts[..., self.slots] = np.abs(starts[..., self.slots]) + 0.03 * noise

    def boundaries(self, cells: Floats, estimates: Estimates) -> Iterator[tuple[Parameter, Boundary]]:
        return variance_boundaries(self.model, cells, estimates)

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        for parameter, value in estimates.items():
            for wave in parameter.waves:
                yield f"var(residual@{self.model.roles.outcome[wave]})", value / spreads.waves[wave] ** 2

    def describe(self, specification: Specification) -> Iterator[str]:
        if specification.allow_improper:
            yield "negative variances, and correlations beyond 1, are allowed"


def negligible_variances(model: Model, cells: Floats) -> Floats:
    """For each cell, the internal variance that is as good as zero."""
    variances = (
        marginal_variances(model, cells, model.scaling.wave_times) if model.serial else cells[:, model.layout.residuals]
    )
    return NEGLIGIBLE * variances.max(axis=1, initial=0.0 if model.gaussian.all() else 1.0)


def variance_boundaries(model: Model, cells: Floats, variances: Estimates) -> Iterator[tuple[Parameter, Boundary]]:
    negligible = negligible_variances(model, cells)
    for parameter, value in variances.items():
        if parameter.fixed is not None:
            continue
        if model.specification.allow_improper:
            if value < 0:
                yield parameter, Boundary.IMPROPER
        elif value * np.abs(parameter.loading).max() < max(negligible[list(parameter.cells)].min(), 1e-14):
            yield parameter, Boundary.ZERO


class _Variances(NamedTuple):
    """Written as a square, a variance of zero is an ordinary point, as quick to reach as any other."""

    parameters: Sequence[Parameter]
    as_squares: bool  # or else as exponentials

    def record(self, recorder: Recorder, cells: list[list[Value]]) -> None:
        for parameter in self.parameters:
            if parameter.fixed is None:
                free = recorder.input(parameter.key)
                variance = free * free if self.as_squares else exp(free)
            else:
                variance = parameter.fixed * float(parameter.loading[parameter.slot])
            for cell in parameter.cells:
                cells[cell][parameter.slot] = variance

    def guesses(self, cells: Floats) -> Guesses:
        for parameter in self.parameters:
            if parameter.fixed is None:
                variances = np.maximum(cells[:, parameter.cells, parameter.slot], 1e-300)
                yield parameter.key, (np.sqrt(variances) if self.as_squares else np.log(variances)).mean(axis=1)
