"""The linear relation between named and internal parameters, in well-conditioned coordinates."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skgrowth._kernels.algebra import orthonormalise
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._utils.typing import Floats


class Span:
    """The internal parameters that a set of named ones can reach: `origin + axes @ coordinates`.

    The axes are orthonormal, so the coordinates do not inherit the units of time or of the covariates. All internal
    vectors here are flattened over the cells.
    """

    def __init__(self, parameters: Sequence[Parameter], n_cells: int, offset: Floats) -> None:
        # Means and own parameters go first: those that cells share are then measured from each cell's own mean.
        self.free = sorted(
            (p for p in parameters if p.fixed is None and not p.equals),
            key=lambda p: (not p.always_by_group, len(p.cells)),
        )
        fixed = [p for p in parameters if p.fixed is not None]
        given = np.array([p.linear(p.fixed) for p in fixed], float) @ _columns(fixed, n_cells, len(offset))
        self.offset = np.tile(offset, n_cells) + given
        columns, row_of = _columns(self.free, n_cells, len(offset)), {p.label: at for at, p in enumerate(self.free)}
        for follower in (p for p in parameters if p.equals in row_of):
            columns[row_of[follower.key]] += _columns([follower], n_cells, len(offset))[0]
        self.axes, self.triangle = orthonormalise(columns)
        self.axes[np.abs(self.axes) < 1e-14] = 0
        self.origin = self.offset
        for _ in range(2):  # the second pass removes the rounding error of the first
            self.origin = self.origin - self.axes @ (self.origin @ self.axes)

    def coordinates(self, internal: Floats) -> Floats:
        """Of the nearest point in the span; internal is (..., classes * parameters)."""
        return internal @ self.axes

    def values(self, internal: Floats) -> Floats:
        """The free named parameters at a point of the span."""
        return self._linear(self.gradients @ (internal - self.offset))

    def internal(self, values: Floats) -> Floats:
        return self.offset + self.axes @ (self.triangle @ self._linear(values.astype(float)))

    def _linear(self, values: Floats) -> Floats:
        for at in self._auxiliary:
            values[at] = self.free[at].linear(values[at])
        return values

    @cached_property
    def _auxiliary(self) -> list[int]:
        return [at for at, parameter in enumerate(self.free) if parameter.auxiliary]

    @cached_property
    def gradients(self) -> Floats:
        """(free named parameters, internal parameters)."""
        return np.asarray(np.linalg.solve(self.triangle, self.axes.T), float)


def _columns(parameters: Sequence[Parameter], n_cells: int, size: int) -> Floats:
    """(parameters, cells * size): what one unit of each adds."""
    members, loadings = np.zeros((len(parameters), n_cells)), np.reshape([p.loading for p in parameters], (-1, size))
    for row, parameter in zip(members, parameters, strict=True):
        row[list(parameter.cells)] = 1
        if parameter.kind.relative:  # only differences between logits matter; centring treats all classes alike
            row -= len(parameter.cells) / n_cells
    return (members[:, :, None] * loadings[:, None]).reshape(-1, n_cells * size)
