"""The terms that a class's log-density is the sum of, each of which one kernel computes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._kernels.packing import Observations, pack_observations
from skgrowth._model.likelihood.quadrature import Rule
from skgrowth._utils.typing import Floats, Integers
from skgrowth.families._base import Encoded

__all__ = ["Builder", "Encoded", "Kernel", "Packer", "Rows", "RowsTerm", "Term"]

Builder = Callable[[int, int], Any]  # from the number of classes and the level of quadrature to a kernel's term


class Rows(NamedTuple):
    """Observations that are independent given the class. Their linear predictor is `columns` times the coefficients."""

    subject: Integers  # (rows,), in rising order
    encoded: Encoded
    columns: Floats  # (rows, coefficients)


class PackedCovariates(NamedTuple):
    """Where a kernel reads its subjects' covariates, for an integral that writes other values there."""

    of: str  # "growth" or "membership"
    values: Floats  # (blocks, columns, lanes)
    columns: Mapping[int, int]  # of each term, counting the constant
    subject: Integers  # of each row

    def of_copies(self, subject: Integers) -> "PackedCovariates":
        return self._replace(subject=subject[self.subject])

    def places(self, terms: Mapping[int, int], unit: Integers, rank: int) -> tuple[Floats, Integers, Integers]:
        """A target of `AtNodes`, given the term of each of the effects that belong here."""
        own = [(effect, self.columns[term]) for effect, term in terms.items() if term in self.columns]
        effects, columns = np.array(own, np.intp).reshape(-1, 2).T
        blocks, lanes = np.divmod(np.arange(len(self.subject))[:, None], self.values.shape[2])
        places = np.ravel_multi_index((blocks, columns, lanes), self.values.shape)
        return self.values.reshape(-1), places.ravel(), (unit[self.subject, None] * rank + effects).ravel()


@dataclass(frozen=True)
class Packer:
    kernels: ModuleType
    panel: Panel
    by_subject: bool  # each subject's own scores, and the exact information, are wanted
    first: int = 0  # where its panel begins in the whole one
    covariates: list[PackedCovariates] = field(default_factory=list)

    def record(self, values: Floats, columns: Mapping[int, int] | None = None, of: str = "growth") -> None:
        """A term's packed covariates. By default each stands in its own column."""
        if self.panel.independent:
            columns = {at: at for at in range(values.shape[1])} if columns is None else columns
            self.covariates.append(PackedCovariates(of, values, columns, self.first + np.arange(len(self.panel))))

    def record_rows(self, observations: Observations, columns: Mapping[int, int]) -> None:
        """Likewise for growth covariates that stand in each of a subject's rows."""
        if self.panel.independent and columns:
            lanes, heights = self.kernels.lanes, np.diff(observations.row_start)
            subject = np.arange(len(heights) * lanes).reshape(-1, lanes).repeat(heights, axis=0).ravel()
            subject = self.first + np.minimum(subject, len(self.panel) - 1)
            self.covariates.append(PackedCovariates("growth", observations.data, columns, subject))

    def responses(
        self, kernel: Kernel, rows: Rows, group: int | None, growth: Floats | None = None
    ) -> Callable[..., Any]:
        """One group's rows, or all. The result takes the number of classes, and any random columns and their rule."""
        subject, encoded, columns = rows
        features = np.empty((len(subject), 0)) if encoded.features is None else encoded.features
        data = np.column_stack([*(np.broadcast_to(each, len(subject)) for each in encoded[:4]), columns, features])
        if kernel == Kernel.CENSORED:  # those at a bound cost far more, so they go first, to share a block's rows
            data = data[np.lexsort((data[:, 2] == 0, subject))]
        if group is not None and self.panel.group is not None:
            own = self.panel.group[subject] == group
            subject, data = subject[own], data[own]
        adjustable = growth is not None and self.panel.independent
        growth = np.ones((len(self.panel), 1)) if growth is None else growth
        sizes = columns.shape[1], features.shape[1], self.kernels.lanes
        packed: dict[bool, Any] = {}

        def build(n_classes: int, n_random: int = 0, rule: Rule | None = None) -> Any:
            mergeable = not n_random and not (self.by_subject or adjustable) and len(subject) > 0
            if mergeable not in packed:
                merged = mergeable and self._merged(subject, data, growth, sizes)
                packed[mergeable] = merged or (pack_observations(subject, data, growth, *sizes),)
                if adjustable:
                    self.record(packed[mergeable][0].covariates)
            observations, *cells = packed[mergeable]
            term = self.kernels.Responses(observations, kernel, n_classes, n_random, rule)
            return self.kernels.Cells(term, *cells) if cells else term

        return build

    def _merged(self, subject: Integers, data: Floats, growth: Floats, sizes: tuple[int, int, int]) -> tuple[Any, ...]:
        """Where most observations are alike: each distinct one once, each subject's first, and which each is."""
        rows = np.hstack([data, growth[subject]])
        keys = (rows * np.cos(np.arange(rows.shape[1]))).sum(axis=1)
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        if 3 * len(firsts) >= len(subject) or not np.allclose(rows[firsts[cells]], rows, rtol=1e-12, atol=1e-12):
            return ()
        n_blocks = -(-len(self.panel) // self.kernels.lanes)
        starts = np.searchsorted(subject, np.arange(n_blocks * self.kernels.lanes + 1))
        return pack_observations(np.arange(len(firsts)), data[firsts], growth[subject[firsts]], *sizes), starts, cells


class Term(Protocol):
    def parameters(self, cells: Any) -> list[Any]:
        """The kernel's parameters, from a class's (groups, size) expressions."""

    def pack(self, packer: Packer) -> Builder: ...


@dataclass(frozen=True)
class RowsTerm:
    """Observations with neither growth covariates nor random effects. `families.pxi` lists the kernels."""

    kernel: Kernel
    slots: slice  # of the internal parameters that it reads
    rows: Callable[[Panel], Rows]
    coefficients: Callable[[Any], Any] = list  # from those parameters, by arithmetic that a tape can record
    by_group: bool = True  # False if the groups always share the parameters
    group: int | None = None  # the plan makes a copy for each

    def parameters(self, cells: Any) -> list[Any]:
        return [*self.coefficients(cells[self.group or 0, self.slots])]

    def pack(self, packer: Packer) -> Builder:
        build = packer.responses(self.kernel, self.rows(packer.panel), self.group)
        return lambda n_classes, _: build(n_classes)
