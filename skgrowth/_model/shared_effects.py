"""Random effects that reach more than one term of the likelihood: a cluster's, or those that link unlike outcomes.

They are written as multiples of standard normal variables. Given those, the model is an ordinary one, in which they are
the last growth and membership covariates. `likelihood/shared_shard.py` integrates them out.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skgrowth._autodiff.expression import sqrt
from skgrowth._autodiff.recorder import Recorder
from skgrowth._autodiff.tape import Tape
from skgrowth._data.panel import Panel
from skgrowth._model.likelihood import quadrature
from skgrowth._utils.typing import Floats, Integers

if TYPE_CHECKING:
    from skgrowth._model.model import Model

JITTER = 1e-12  # on the diagonal of a covariance matrix, so that a singular one has a Cholesky factor with a gradient


class Units(NamedTuple):
    """The sets of subjects who share their effects."""

    unit: Integers  # of each subject
    repeats: Floats  # of each subject within their unit
    weights: Floats  # of each unit


class SharedEffects:
    """A component that is also this has `Factors.n_latent` effects on the growth factors."""

    model: "Model"
    on_membership = False  # it has one more, on the odds of the classes

    def units(self, panel: Panel) -> Units:
        """By default each subject is one."""
        return Units(np.arange(len(panel)), np.ones(len(panel)), panel.weights)

    def separate(self, cell: Any) -> Any:
        """Take the shared effects out of a cell, in place. Return their (random factors, effects) loadings."""
        raise NotImplementedError

    def merged(self, cells: Floats) -> Floats:
        """Cells, of numbers or expressions, in which they count as each subject's own."""
        return cells

    def count(self, n_classes: int) -> int:
        """Of the standard normal variables."""
        return self.model.factors.n_latent + (self.on_membership and n_classes > 1)

    def node_count(self, n_classes: int, level: int) -> int:
        """Along each effect."""
        rank = self.count(n_classes)
        levels = quadrature.CLUSTER_LEVELS if self.model.roles.cluster else quadrature.SHARED_LEVELS
        return self.model.specification.n_nodes or levels[rank][level] if rank else 1

    def columns(self, of: str, rank: int) -> dict[int, int]:
        """For each effect that is among the 'growth' or 'membership' covariates, its column, counting the constant."""
        n_latent, width = self.model.factors.n_latent, 1 + len(getattr(self.model.scaling, of).centre)
        effects = range(n_latent) if of == "growth" else range(n_latent, rank)
        return {effect: width - len(effects) + at for at, effect in enumerate(effects)}

    def with_effects(self, panel: Panel, values: Floats) -> Panel:
        """The subjects, given (subjects, rank) values of the standard normal variables."""
        growth, membership = np.split(values, [self.model.factors.n_latent], axis=1)
        growth, membership = np.hstack([panel.growth, growth]), np.hstack([panel.membership, membership])
        return replace(panel, growth=growth, membership=membership, independent=True)

    @cached_property
    def tape(self) -> Tape:
        """From a class's internal parameters to those that hold given the effects."""
        layout, recorder = self.model.layout, Recorder()
        inputs = np.array([recorder.input(at) for at in range(layout.n_groups * layout.size)], dtype=object)
        for cell in layout.by_group(inputs) if self.model.factors.n_latent else ():
            layout.coefficients(cell)[-self.model.factors.n_latent :, : layout.n_random] = self.separate(cell).T
        return recorder.tape(list(inputs))

    def given(self, internal: Floats) -> Floats:
        return np.array([self.tape.outputs_at(row) for row in np.ascontiguousarray(internal)])


def cholesky(matrix: Any) -> Any:
    """The lower factor of a matrix of expressions, after `JITTER` is added."""
    lower = np.zeros(matrix.shape, dtype=object)
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = matrix[i, j] - sum(lower[i, :j] * lower[j, :j])
        lower[i, j] = sqrt(rest + JITTER) if i == j else rest / lower[j, j]
    return lower
