"""Where each internal parameter stands."""

from itertools import accumulate, pairwise

import numpy as np

from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats


class ParameterLayout:
    """A *cell* is one class in one group, and a class's row of internal parameters is its cells, one after another.

    A cell begins with the four blocks that the kernels read directly:

    - `logits`: the coefficients of its membership logit;
    - `means`: a (1 + growth covariates, columns) matrix, whose columns are the factors and the time-varying effects;
    - `psi`: the lower triangle of the covariance of the first `n_random` factors;
    - `residuals`: the residual variances.

    Each further component's `slots` follow.
    """

    def __init__(self, model: Model) -> None:
        scaling, by_wave = model.scaling, model.specification.wave_specific
        self.n_groups, self.n_factors, self.n_random = (
            len(scaling.group_shares),
            len(model.factors),
            model.factors.n_random,
        )
        self.effects_by_wave = "time_varying_effects" in by_wave
        self.variances_by_wave = "residual_variances" in by_wave and model.n_waves > 1
        #: The waves of each residual variance; and the waves and the term of each time-varying effect.
        self.residual_waves: list[list[int]] = []
        self.effects: list[tuple[list[int], int]] = []
        for process in model.repeated:
            waves = list(range(process.waves.start + process.lagged, process.waves.stop))
            singly = [[wave] for wave in waves]
            if process.distribution.has_residual and not process.free:
                apart = self.variances_by_wave and (
                    process.distribution.fixed_residual is None or len(model.repeated) == 1
                )
                self.residual_waves += singly if apart else [waves]
            random = [extra.term for extra in process.extras.values()]
            for term in (each for each in range(len(scaling.varying.centre)) if each not in random):
                self.effects += [(each, term) for each in (singly if self.effects_by_wave else [waves])]
        #: Each wave's residual variance; one past the last where it has none.
        self.residual_of = np.full(model.n_waves, len(self.residual_waves))
        for at, waves in enumerate(self.residual_waves):
            self.residual_of[waves] = at
        #: The column, waves and term of each of those, and of each effect that is a random factor instead.
        self.varying = [(at, *effect) for at, effect in enumerate(self.effects, start=self.n_factors)]
        for j, extra in model.factors.extras.items():
            if extra.term is not None:
                self.varying.append((j, np.flatnonzero(model.owners == model.factors.owners[j]).tolist(), extra.term))
        self.n_columns = self.n_factors + len(self.effects)
        self.triangle = np.nonzero(np.tri(self.n_random))

        sizes = [1 + len(scaling.membership.centre), (1 + len(scaling.growth.centre)) * self.n_columns]
        sizes += [len(self.triangle[0]), len(self.residual_waves), *(each.size for each in model.components)]
        blocks = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.logits, self.means, self.psi, self.residuals, *others = blocks
        self.size = blocks[-1].stop
        self.others = slice(self.residuals.stop, self.size)
        #: The factors' coefficients at the mean of the growth covariates.
        self.curve = slice(self.means.start, self.means.start + self.n_factors)
        self._slots = {}
        for component, slots in zip(model.components, others, strict=True):
            component.slots = getattr(self, component.block) if component.block else slots
            self._slots[component.name, component.process] = slots

    def slots(self, name: str, process: Process) -> slice:
        """Those of a process's 'shape' or 'family'; empty if it has none."""
        return self._slots.get((name, 0 if process.follows and name == "shape" else process.number), slice(0))

    def own_effects(self, process: Process) -> list[int]:
        """The columns of a process's time-varying effects."""
        own = range(process.waves.start, process.waves.stop)
        return [at for at, (waves, _) in enumerate(self.effects, start=self.n_factors) if waves[0] in own]

    def loading(self, where: slice | int, values: Floats | float) -> Floats:
        """A cell that is zero elsewhere."""
        cell = np.zeros(self.size)
        cell[where] = np.ravel(values) if isinstance(where, slice) else values
        return cell

    def by_group(self, internal: Floats) -> Floats:
        """(..., classes, groups * size) as (..., classes, groups, size)."""
        return internal.reshape(*internal.shape[:-1], self.n_groups, self.size)

    def cells(self, internal: Floats) -> Floats:
        """(..., classes, groups * size) as (..., classes * groups, size)."""
        return internal.reshape(*internal.shape[:-2], internal.shape[-2] * self.n_groups, self.size)

    def coefficients(self, cells: Floats) -> Floats:
        """(..., 1 + growth covariates, columns)."""
        return cells[..., self.means].reshape(*cells.shape[:-1], -1, self.n_columns)

    def psi_matrices(self, cells: Floats, slots: slice | None = None) -> Floats:
        """(..., n_random, n_random); or another matrix of that size, from its slots."""
        rows, columns = self.triangle
        psi = np.empty((*cells.shape[:-1], self.n_random, self.n_random), cells.dtype)
        psi[..., rows, columns] = psi[..., columns, rows] = cells[..., slots or self.psi]
        return psi
