"""A model with values for its parameters, and all that follows from them, in the user's units."""

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from skgrowth._data.panel import Panel
from skgrowth._model import unknowns
from skgrowth._model.components.base import Component
from skgrowth._model.mixture.core import WORKING_CELLS
from skgrowth._model.mixture.subjects import Subjects
from skgrowth._model.mixture.wave_fit import WaveFit
from skgrowth._model.parameters.parameter import Boundary, Parameter
from skgrowth._model.simulation import simulate
from skgrowth._utils.typing import Floats, Integers


class FittedMixture(WaveFit, Subjects):
    def oriented(self) -> Self:
        """With the signs that the likelihood leaves open settled."""
        internal = self.internal.copy()
        for component in self.model.components:
            component.orient(internal)
        return replace(self, internal=internal)

    def boundaries(self) -> dict[Parameter, Boundary]:
        """The free parameters that lie at the edge of what is admissible."""
        cells, found = self.model.layout.cells(self.internal), dict[Parameter, Boundary]()
        for component, estimates in self.estimates_by_component().items():
            found |= {p: boundary for p, boundary in component.boundaries(cells, estimates) if p.fixed is None}
        return found

    def reaches_a_ceiling(self) -> bool:
        """Whether the search has held a parameter back."""
        searched = self.parameterization.rescaling.forward(self.internal)
        return bool((searched.ravel() > 0.999 * self.parameterization.ceilings).any())

    def estimates_by_component(self) -> dict[Component, dict[Parameter, float]]:
        values = iter(self.parameterization.estimates(self.internal))
        return {key: dict(zip(own, values, strict=False)) for key, own in self.parameterization.by_component.items()}

    def simulate(self, panel: Panel, rng: np.random.Generator, chances: Floats | None = None) -> tuple[Panel, Integers]:
        """New outcomes where the panel has any, and their classes, by default drawn from the priors."""
        if unknowns.has_unknowns(self.model, panel):
            internal, known = unknowns.drawn(self.model, self.internal, panel, rng)
            simulated, classes = replace(self, internal=internal).simulate(known, rng, chances)
            return unknowns.forgotten(self.model, simulated, panel), classes
        chances = self.priors(panel.membership) if chances is None else chances
        size = max(1, WORKING_CELLS // self.model.n_waves)
        if len(panel) <= size:
            return simulate(self.model, self.internal, chances, panel, rng, self._piece_size())
        pieces = [self.simulate(panel.take(rows), rng, chances[rows]) for rows in gen_batches(len(panel), size)]
        return Panel.join([piece for piece, _ in pieces]), np.concatenate([classes for _, classes in pieces])
