"""The thresholds of a Gaussian series that is seen only as ordered levels, as least squares describes those."""

from collections.abc import Iterator
from typing import Self

from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.family import OutcomeFamily
from skgrowth._model.model import Model
from skgrowth._model.specification import Specification


class Thresholds(OutcomeFamily):
    """No term of the likelihood reads them."""

    name = "thresholds"

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        for process in model.processes:
            if process.gaussian and process.distribution.levels is not None:
                yield cls(model, process)

    def describe(self, specification: Specification) -> Iterator[str]:
        yield f"levels{self.model.factors.whose(self.series)}: a normal response cut at thresholds, the first at 0"
