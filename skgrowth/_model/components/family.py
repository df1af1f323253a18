"""The family of an outcome that is not Gaussian, with any parameters of its own, such as a dispersion or thresholds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._model.specification import Specification
from skgrowth.families._links import Link


class OutcomeFamily(Component):
    """Its mathematics is the `Distribution`'s, which the series' own term of the likelihood calls on."""

    name, rank = "family", 30

    def __init__(self, model: Model, process: Process) -> None:
        super().__init__(model, process.number)
        self.series, prefix = process, model.factors.own_prefix(process)
        self.auxiliaries = [replace(each, name=prefix + each.name) for each in process.distribution.auxiliaries]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        for process in model.processes:
            if not (process.gaussian or isinstance(process.distribution, Link)):
                yield cls(model, process)

    def describe(self, specification: Specification) -> Iterator[str]:
        plan, process = self.model.plan, self.series
        nodes = f", with {plan.node_count(plan.rank(process), plan.levels.own)} nodes along each random effect"
        yield f"family{self.model.factors.whose(process)}: {process.family}{nodes if plan.rank(process) else ''}"
