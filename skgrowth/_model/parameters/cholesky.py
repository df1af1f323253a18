"""Unconstrained parameters for Psi, such that every value is admissible and a boundary is an ordinary point.

A variance is written as a square, and a correlation as a sine (Pinheiro and Bates 1996). The likelihood is then smooth
through the boundary, and the optimiser converges onto it as fast as onto any other maximum.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from skgrowth._autodiff.expression import Value, cos, sin, sqrt
from skgrowth._autodiff.recorder import Recorder, combination
from skgrowth._kernels.algebra import triangular_roots
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Guesses, Parameter
from skgrowth._utils.typing import Floats

Kind = Literal["cholesky", "angle", "tied", "fixed"]


class Element(NamedTuple):
    """How one element of Psi enters a row of its Cholesky factor L."""

    kind: Kind
    key: Hashable
    value: float  # if fixed


class FactorCovariance:
    """Psi = L L', built row by row so that any pattern of free, tied and fixed elements stays semidefinite.

    An element that a cell is free to choose is an element of L. A covariance that is given, because it is fixed or
    tied to cells with another L, is solved for. If a variance is given, its row of L lies on a sphere, and the free
    elements of that row are angles.
    """

    def __init__(
        self, model: Model, slots: slice, parameters: Sequence[Parameter], n_classes: int, proportional: bool
    ) -> None:
        self.slots = slots
        self.model, self.proportional, n_cells = model, proportional, n_classes * model.layout.n_groups
        self.table = {(frozenset(p.factors), cell): p for p in parameters for cell in p.cells}
        loadings = model.factors.loadings[: model.layout.n_random]
        self.lengths = np.linalg.norm(loadings, axis=0)
        #: For each cell: its factors that vary, in the order of the rows of its L.
        self.factors = _row_order([p for p in parameters if len(set(p.factors)) == 1 and p.fixed != 0], n_cells)
        self.leading = [self._leading_keys(cell) for cell in range(n_cells)]
        self.rows = [[self._row(cell, at) for at in range(len(own))] for cell, own in enumerate(self.factors)]
        self._refuse_impossible()

        # Constraints refer to the user's factors. With none, any basis of their span will do: take an orthonormal one.
        matrices = {keys[factors[-1]] for keys, factors in zip(self.leading, self.factors, strict=True) if factors}
        apart = sum(map(len, matrices)) == len(set().union(*matrices))
        plain = apart and all(element.kind == "cholesky" for rows in self.rows for row in rows for element in row)
        bases = {tuple(factors): loadings[:, factors] / self.lengths[factors] for factors in self.factors}
        bases = {key: np.linalg.qr(axes)[0] if plain and key else axes for key, axes in bases.items()}
        inverses = {key: axes.T if plain or not key else np.linalg.pinv(axes, 1e-300) for key, axes in bases.items()}
        self.axes = [bases[tuple(factors)] for factors in self.factors]
        self.inverse_axes = [inverses[tuple(factors)] for factors in self.factors]
        alike = defaultdict(list)
        for cell, rows in enumerate(self.rows):
            alike[*self.factors[cell], *map(tuple, rows)].append(cell)
        #: The sets of cells that have the same L.
        self.alike: list[list[int]] = [cells for key, cells in alike.items() if key]

    def _key(self, cell: int, i: int, j: int) -> str:
        parameter = self.table.get((frozenset((i, j)), cell))
        if parameter is None:
            return ""
        return parameter.name if self.proportional else parameter.label

    def _leading_keys(self, cell: int) -> dict[int, tuple[str, ...]]:
        """For each factor, the parameters of the cell's L within its set, up to and including its row."""
        blocks, factors, leading = self.model.factors.sets, self.factors[cell], {}
        keys: dict[np.integer, tuple[str, ...]] = defaultdict(tuple)
        for at, i in enumerate(factors):
            keys[blocks[i]] += tuple(self._key(cell, i, j) for j in factors[: at + 1] if blocks[j] == blocks[i])
            leading[i] = keys[blocks[i]]
        return leading

    def _row(self, cell: int, at: int) -> list[Element]:
        i, row = self.factors[cell][at], []
        for j in self.factors[cell][: at + 1]:
            parameter, key = self.table.get((frozenset((i, j)), cell)), self._key(cell, i, j)
            value = 0.0 if parameter is None else parameter.fixed
            if value is not None:
                row.append(Element("fixed", key, value * self.lengths[i] * self.lengths[j]))
            elif parameter and all(self.leading[other].get(i) == self.leading[cell][i] for other in parameter.cells):
                row.append(Element("cholesky", key, 0.0))
            else:
                row.append(Element("tied", key, 0.0))
        if row[-1].kind == "cholesky":
            return row
        return [element._replace(kind="angle") if element.kind == "cholesky" else element for element in row]

    def _refuse_impossible(self) -> None:
        for rows in self.rows:
            for row in rows:
                for j, entry in enumerate(row[:-1]):
                    variances = row[-1], rows[j][-1]
                    all_fixed = all(e.kind == "fixed" for e in (entry, *variances))
                    if all_fixed and entry.value**2 > variances[0].value * variances[1].value * (1 + 1e-12):
                        raise ValueError(f"The fixed values give '{entry.key}' a correlation beyond 1.")

    def record(self, recorder: Recorder, cells: list[list[Value]]) -> None:
        by_cell: dict[int, list[Value]] = {}
        first_alike = {cell: alike[0] for alike in self.alike for cell in alike}
        for cell, first in sorted(first_alike.items()):
            if cell == first:
                by_cell[cell] = self._entries(recorder, cell)
            scale = recorder.input(("factor_scale", cell // self.model.layout.n_groups)) if self.proportional else 1.0
            cells[cell][self.slots] = [entry * (scale * scale) for entry in by_cell[first]]

    def _entries(self, recorder: Recorder, cell: int) -> list[Value]:
        """Those of (axes L)(axes L)', which stays semidefinite in floating point, unlike axes (L L') axes'."""
        lower = self._cholesky(recorder, cell)
        columns = [[row[j] for row in lower[j:]] for j in range(len(lower))]
        root = [
            [combination(weights[j:], column) for j, column in enumerate(columns)]
            for weights in self.axes[cell].tolist()
        ]
        return [_dot(root[i], root[j]) for i, j in zip(*self.model.layout.triangle, strict=True)]

    def _cholesky(self, recorder: Recorder, k: int) -> list[list[Value]]:
        lower: list[list[Value]] = []
        for elements in self.rows[k]:
            *covariances, variance = elements
            radius: Value = sqrt(variance.value) if variance.kind == "fixed" else recorder.input(variance.key)
            row: list[Value] = []
            for j, entry in enumerate(covariances):
                given = entry.value if entry.kind == "fixed" else recorder.input(entry.key)
                if entry.kind == "cholesky":
                    row.append(given)
                elif entry.kind == "angle":
                    row.append(radius * sin(given))
                    radius = radius * cos(given)
                else:
                    row.append((given - _dot(row, lower[j][:j])) / lower[j][j])
                    if variance.kind != "cholesky" and row[-1] != 0:
                        radius = sqrt(radius * radius - row[-1] * row[-1])
            lower.append([*row, radius])
        return lower

    def guesses(self, cells: Floats) -> Guesses:
        if not any(self.rows):
            return
        psi = self.model.layout.psi_matrices(cells, self.slots)
        if self.proportional:
            # Compare each class with the mean of those that have every factor, over the factors that it has.
            most = max(map(len, self.rows))
            common = psi[:, [len(rows) == most for rows in self.rows]].mean(axis=1)
            factors, q = self.model.factors, self.model.layout.n_random
            for k, inverse in enumerate(self.inverse_axes):
                if self.rows[k]:
                    keep = factors.loadings[:q, self.factors[k]] @ factors.inverse_loadings[self.factors[k], :q]
                    own, psi[:, k] = psi[:, k].copy(), common if len(self.rows[k]) == most else keep @ common @ keep.T
                    own, usual = (np.einsum("ij,sjl,il->s", inverse, each, inverse) for each in (own, psi[:, k]))
                    yield ("factor_scale", k // self.model.layout.n_groups), np.sqrt((own + 1e-300) / (usual + 1e-300))
        for alike in self.alike:
            spectrum, vectors = np.linalg.eigh(psi[:, alike].sum(axis=1) / len(alike))
            roots = vectors * np.sqrt(np.maximum(spectrum, 0))[:, None, :]
            lower = triangular_roots(self.inverse_axes[alike[0]] @ roots)
            for i, elements in enumerate(self.rows[alike[0]]):
                row = lower[:, i]
                for j, (kind, key, _) in enumerate(elements):
                    if kind == "cholesky":
                        yield key, row[:, j]
                    elif kind == "angle":
                        yield key, np.arctan2(row[:, j], np.linalg.norm(row[:, j + 1 :], axis=1))
                    elif kind == "tied":
                        covariance = (row * lower[:, j]).sum(axis=1)
                        yield key, np.sqrt(covariance) if i == j else covariance


def _row_order(variances: Sequence[Parameter], n_cells: int) -> list[list[int]]:
    """Given variances go first, since a later row can always grow to make room for a given covariance."""

    def rank(factor: int) -> tuple[int, int, int]:
        own = [p for p in variances if p.factors[0] == factor]
        n_covered = sum(len(p.cells) for p in own)
        return -n_covered, min(-n_cells - 1 if p.fixed else -len(p.cells) for p in own), factor

    order = sorted({p.factors[0] for p in variances}, key=rank)
    present = {(p.factors[0], cell) for p in variances for cell in p.cells}
    return [[factor for factor in order if (factor, cell) in present] for cell in range(n_cells)]


def _dot(left: Sequence[Value], right: Sequence[Value]) -> Value:
    return sum((a * b for a, b in zip(left, right, strict=True)), 0.0)
