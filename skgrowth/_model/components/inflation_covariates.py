"""Effects of a subject's covariates on the log odds of an extra zero."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats

INFLATION_EFFECTS = ParameterKind("zero_inflation_effects", "effects on zero inflation", "equal effects")


class InflationCovariates(Component):
    """They are among the growth covariates, though they need not predict any factor."""

    name, rank = "inflation covariates", 31

    def __init__(self, model: Model, process: Process) -> None:
        super().__init__(model, process.number)
        self.series, names = process, model.roles.inflation[process.name]
        #: By their place among the growth covariates' terms.
        self.own = {at: each for at, each in enumerate(terms_of(model.roles.growth)) if each[0].name in names}
        prefix = model.factors.own_prefix(process)
        self.auxiliaries = [
            AuxiliaryParameter(f"{prefix}zero_inflation~{term}", INFLATION_EFFECTS) for _, term in self.own.values()
        ]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        yield from (cls(model, process) for process in model.processes if process.name in model.roles.inflation)

    @property
    def constant(self) -> int:
        """The slot of the log odds at the covariates' means."""
        names = [each.name for each in self.series.distribution.auxiliaries]
        return self.model.layout.slots("family", self.series).start + names.index("zero_inflation")

    def declare(self) -> Iterator[Parameter]:
        growth, pairs = self.model.scaling.growth, zip(self.auxiliaries, self.own.items(), strict=True)
        for slot, (each, (at, (covariate, _))) in enumerate(pairs, start=self.slots.start):
            loading = self.model.layout.loading(slot, growth.scale[at])
            loading[self.constant] = growth.centre[at]
            yield Parameter(each.name, each.kind, loading, process=self.process, covariate=covariate, auxiliary=each)

    def widened(self, features: Floats, growth: Floats) -> Floats:
        """The kernel's features with these effects after the family's own. The inflation's are the first set."""
        sets = np.split(features, features.shape[1] // len(self.series.distribution.auxiliaries), axis=1)
        columns = growth[:, 1:][:, list(self.own)]
        return np.hstack([block for at, own in enumerate(sets) for block in (own, columns * (at == 0))])

    def personalised(self, cells: Floats, growth: Floats) -> Floats:
        shift = (cells[..., self.slots] * growth[:, 1:][:, list(self.own)]).sum(axis=-1)
        cells = np.broadcast_to(cells, (*shift.shape, cells.shape[-1])).copy()
        cells[..., self.constant] += shift
        return cells
