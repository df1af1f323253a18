"""A scale for each subject, which gives the Gaussian series heavy tails; and the skews of their growth factors."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Perturbation
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.scale import Scale
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.families._scaled import ScaleMixture

FEWEST_DF, MOST_DF = 2.1, 10_000.0  # so that every class has a variance; and as good as normal


def _perturb_tail(values: Floats, noise: Floats) -> Floats:
    return (values.clip(0.02, 0.4) * np.exp(0.5 * noise)).clip(0, 0.45)


DF = ParameterKind(
    "df",
    "degrees of freedom",
    "equal residual variances",
    is_spread=True,
    expected_at_bound=True,
    runs_off=False,
    perturb=_perturb_tail,
)
SKEW = ParameterKind("skew", "skews", "equal factor covariances", power_at_zero=3, nonlinear=True)


class SubjectScale(Component, Scale):
    name, rank = "subject scale", 92
    auxiliaries = (AuxiliaryParameter("df", DF, 0.1, bounds=(1 / MOST_DF, 1 / FEWEST_DF), reciprocal=True),)

    def __init__(self, model: Model, family: ScaleMixture) -> None:
        super().__init__(model)
        self.family, self.skewed = family, family.skewed

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        families = [process.family for process in model.repeated if isinstance(process.family, ScaleMixture)]
        if families:  # they are all the same
            yield cls(model, families[0])

    @property
    def size(self) -> int:
        return 1 + self.skewed * self.model.factors.n_random

    @property
    def psi_slots(self) -> slice:  # type: ignore[override]
        return self.model.layout.psi

    @cached_property
    def spread_slots(self) -> Booleans:  # type: ignore[override]
        model, chosen = self.model, np.zeros(self.model.layout.size, bool)
        for template in (each for component in model.components for each in component.templates):
            if template.kind.is_spread and template.process is not None and model.processes[template.process].gaussian:
                chosen |= template.loading != 0
        normal = model.factors.blocks[: model.layout.n_random] == -1
        chosen[model.layout.psi] = np.outer(normal, normal)[model.layout.triangle]
        return chosen

    def declare(self) -> Iterator[Parameter]:
        yield from super().declare()
        factors, slots = self.model.factors, slice(self.slots.start + 1, self.slots.stop)
        for j in (each for each in factors.in_order if each in factors.skewed):
            loading = self.model.layout.loading(slots, factors.loadings[: factors.n_random, j])
            yield Parameter(f"skew({factors.names[j]})", SKEW, loading, **factors.owning(j))

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """Without skew there is no gradient towards any. The first starts lean either way along the level."""
        starts[..., self.slots.start] = self.auxiliaries[0].start
        skews = self.skews(starts)
        skews[2:] = 0.4 * rng.standard_normal(skews[2:].shape)
        skews[::2, :, :1], skews[1::2, :, :1] = np.sqrt(between[::2]), -np.sqrt(between[1::2])

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        """Skew and a further class can do each other's work, so a start keeps only a part of it, or reverses it."""
        super().perturb(starts, perturbation)
        skews = self.skews(starts)
        skews *= 1 - 1.5 * perturbation.strength**2
        skews += 0.3 * perturbation.spread * self.skews(perturbation.noise)

    def leave_boundary(self, starts: Floats, noise: float) -> None:
        starts[..., self.slots.start] = self.tail(starts).clip(0.01, 0.45)

    def describe(self, specification: Specification) -> Iterator[str]:
        yield f"family: {self.family}, so that each var and cov is of the scale matrix, given the subject's own scale"
