"""What the likelihood, simulations and forecasts need of a serial process, which makes residuals correlate over time.

A residual is ``loading * state + noise``. From one visit to the next, ``state = kept * state + innovation``.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skgrowth._utils.typing import Booleans, Floats


class Steps(NamedTuple):
    """From the visit before to each visit. These are numbers, or expressions."""

    gap: Any  # in the process's own unit of time
    later: Any  # 0 at a subject's first visit, and otherwise 1
    odd: Any  # 1 if the gap is an odd whole number


class Serial(ABC):
    """`parameters` has the values of its `slots` along its first axis."""

    slots: slice
    unit: float  # of time
    origin = np.inf  # the time at which it starts, unless it is stationary

    @abstractmethod
    def transition(self, parameters: Any, steps: Steps) -> tuple[Any, Any]:
        """The share of the state that is kept, and the variance of the innovation."""

    @abstractmethod
    def covariance(self, parameters: Any, times: Any, other_times: Any) -> Any:
        """That of the state at two times."""

    def split(self, variances: Any) -> tuple[Any, Any]:
        """The state's loading and the noise's variance, given the model's residual variance."""
        return 0 * variances + 1, variances

    def least_share(self, parameters: Floats) -> Floats | float:
        """No eigenvalue of the waves' residual covariance is under this share of the least residual variance."""
        return 1.0

    def parameters_in(self, cells: Any) -> Any:
        """Each broadcasts against (..., times)."""
        return np.moveaxis(cells[..., self.slots, None], -2, 0)

    def steps(self, times: Floats, first: Booleans) -> Steps:
        """For visits in the order of their times, along the last axis."""
        before = np.where(first, np.minimum(self.origin, times), np.roll(times, 1, axis=-1))
        gaps = (times - before) / self.unit
        return Steps(gaps, 1.0 - first, np.rint(gaps) % 2)

    def in_order(self, cells: Floats, times: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        """For (subjects, waves) times, from the earliest: where each stands, and its (..., subjects) transition."""
        order = times.argsort(axis=1, kind="stable")
        steps = self.steps(np.take_along_axis(times, order, axis=1), np.arange(times.shape[1]) == 0)
        kept, added = np.broadcast_arrays(*self.transition(self.parameters_in(cells), steps))
        for at, waves in enumerate(order.T):
            yield (np.arange(len(times)), waves), kept[..., at], added[..., at]

    def draw(self, cell: Floats, times: Floats, rng: np.random.Generator) -> Floats:
        """The state at (subjects, waves) times."""
        states, state = rng.standard_normal(times.shape), np.zeros(len(times))
        for place, kept, added in self.in_order(cell, times):
            states[place] = state = kept * state + np.sqrt(added) * states[place]
        return states

    def whiten(self, cells: Floats, times: Floats, variances: Floats, observed: Booleans, values: Floats) -> Floats:
        """inv(L) values, where L L' is the covariance of the observed residuals: a Kalman filter on each column.

        `values` is (classes, subjects, waves, columns), and `variances` broadcasts against its first three axes.
        """
        loadings, noises = (np.broadcast_to(each, values.shape[:3]) for each in self.split(variances))
        whitened, state, spread = np.empty(values.shape), np.zeros(values[:, :, 0].shape), np.zeros(values.shape[:2])
        for (rows, waves), kept, added in self.in_order(cells, times):
            loading, seen = loadings[:, rows, waves], observed[rows, waves]
            state, spread = kept[..., None] * state, kept**2 * spread + added
            precision = 1 / np.where(seen, loading**2 * spread + noises[:, rows, waves], np.inf)
            errors = values[:, rows, waves] - loading[..., None] * state
            whitened[:, rows, waves] = errors * np.sqrt(precision)[..., None]
            gain = loading * spread * precision
            state, spread = state + gain[..., None] * errors, spread * (1 - gain * loading)
        return whitened
