"""Measure an exponential curve's change by how far the curve rises during the study, for the search alone.

As the rate goes to zero, the curve's column vanishes and its growth factor runs off to infinity. A climb crawls along
that valley and cannot cross it. With the column divided by its rise, a straight line is an ordinary point.
"""

from collections.abc import Sequence

import numpy as np

from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats

# In units of the shape's scale. The curve is then straight to four digits, and its variance can still be represented.
LEAST_RATE = 3e-5


def can_rescale(model: Model) -> bool:
    """Whether a curve can vanish, and its factor enters nothing but the means and Psi."""
    factors = model.factors
    if factors.paths or factors.nested or factors.skewed or model.own_shapes or model.specification.freed:
        return False
    vanishing = [process for process in model.processes if process.vanishing]
    return bool(vanishing) and all(process.time_range[0] < process.time_range[1] for process in vanishing)


class Rescaling:
    """Between the (..., classes, parameters) of a model and those of `model.rescaled`.

    It is false, and changes nothing, unless a model's constraints mean the same in both.
    """

    def __init__(self, model: Model, specification: Specification, parameters: Sequence[Parameter]) -> None:
        self.model, self.curves = model, []
        for process in model.processes if model.rescaled else ():
            slots = model.layout.slots("shape", process)
            for name, (_, place) in process.vanishing.items():
                factor = int(model.factors.columns[process.number][process.names.index(name)])
                self.curves.append((process, name, factor, slots.start + place))
        if not all(_is_free_to_scale(factor, slot, parameters, specification) for _, _, factor, slot in self.curves):
            self.curves = []

    def __bool__(self) -> bool:
        return bool(self.curves)

    def forward(self, internal: Floats) -> Floats:
        return self._scaled(internal, 1) if self else internal

    def back(self, internal: Floats) -> Floats:
        return self._scaled(internal, -1) if self else internal

    def _scaled(self, internal: Floats, power: int) -> Floats:
        layout, factors = self.model.layout, self.model.factors
        cells, random = layout.by_group(internal.copy()), slice(layout.n_random)
        for process, name, factor, slot in self.curves:
            rate = cells[..., slot]
            rate[:] = np.copysign(np.maximum(np.abs(rate), LEAST_RATE), rate)
            stretch = process.rise(name, rate)[..., None, None] ** power
            along = np.outer(factors.loadings[:, factor], factors.inverse_loadings[factor])
            change = np.eye(layout.n_factors) + (stretch - 1) * along
            coefficients = layout.coefficients(cells)
            coefficients[..., : layout.n_factors] = coefficients[..., : layout.n_factors] @ change.mT
            cells[..., layout.means] = coefficients.reshape(*cells.shape[:-1], -1)
            psi = change[..., random, random] @ layout.psi_matrices(cells) @ change[..., random, random].mT
            cells[..., layout.psi] = psi[..., layout.triangle[0], layout.triangle[1]]
        return cells.reshape(internal.shape)


def _is_free_to_scale(factor: int, slot: int, parameters: Sequence[Parameter], specification: Specification) -> bool:
    """Each of the factor's parameters must be free or zero, and serve cells that have one free rate."""
    rates = [set(each.cells) for each in parameters if each.auxiliary and each.slot == slot and each.fixed is None]
    n_cells = 1 + max(cell for each in parameters for cell in each.cells)
    if sum(map(len, rates)) < n_cells or specification.ties or (specification.proportional and len(rates) > 1):
        return False
    own = [each for each in parameters if factor in each.factors]
    return all(not each.fixed and any(cells.issuperset(each.cells) for cells in rates) for each in own)
