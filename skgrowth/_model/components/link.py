"""An estimated link, which makes an outcome Gaussian. The likelihood gains its Jacobian (Proust et al. 2006)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.family import OutcomeFamily
from skgrowth._model.likelihood.terms import Rows, RowsTerm
from skgrowth._model.model import Model
from skgrowth._utils.typing import Floats
from skgrowth.families._base import censored_sides
from skgrowth.families._links import JacobianRows, Link


class EstimatedLink(OutcomeFamily):
    name = "family"

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        yield from (cls(model, process) for process in model.processes if isinstance(process.distribution, Link))

    @property
    def link(self) -> Link:
        assert isinstance(self.series.distribution, Link)
        return self.series.distribution

    def terms(self) -> Iterator[RowsTerm]:
        for kernel, weights, rows in self.link.jacobian():
            yield RowsTerm(kernel, self.slots, partial(self._rows, rows), weights, by_group=False)

    def _rows(self, rows: Callable[[Floats], JacobianRows], panel: Panel) -> Rows:
        seen = panel.observations.waves(self.series.waves)
        seen = seen.where(censored_sides(seen.y, self.link.cuts) == 0)
        chosen, encoded, columns = rows(seen.y)
        return Rows(seen.subject[chosen], encoded, columns)

    def leave_boundary(self, starts: Floats, noise: float) -> None:
        starts[..., self.slots] += 1e-3
