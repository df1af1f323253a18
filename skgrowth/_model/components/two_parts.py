"""One outcome in two series: whether it is above zero and, if so, its logarithm (Olsen and Schafer 2001)."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Draw
from skgrowth._model.model import Model
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted
from skgrowth.exceptions import DataWarning


class TwoParts(Component):
    name, rank = "two parts", 29

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.any, self.amount = model.repeated

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.roles.two_part:
            yield cls(model)

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        if panel.observations.waves(self.any.waves).y.all():
            raise ValueError(f"The outcome ({quoted(self.any.labels, 4)}) has no zeros, so it needs no TwoPart.")
        yield from ()

    def log_constant(self, panel: Panel) -> Floats:
        """The Jacobian of the logarithm, so that the likelihood is that of the amounts themselves."""
        seen = panel.observations.waves(self.amount.waves)
        return -seen.subject_sums(seen.y)

    def drop_visits(self, draw: Draw) -> None:
        draw.kept[:, self.amount.waves] = draw.kept[:, self.any.waves] & (draw.y[:, self.any.waves] > 0)

    def joined(self, y: Floats) -> Floats:
        """The outcome as it is recorded, from (subjects, all waves)."""
        return np.where(y[:, self.any.waves] == 0, 0.0, np.exp(y[:, self.amount.waves]))

    def describe(self, specification: Specification) -> Iterator[str]:
        yield "two parts: any is whether the outcome is above zero, and amount is its logarithm where it is"
