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
    odd: Any  # see `Serial.odd`


class Serial(ABC):
    """`parameters` has the values of its `slots`, once `recoded`, along its first axis."""

    slots: slice
    unit: float  # of time
    phase = 0.0  # a time from which whole steps are counted
    origin = np.inf  # the time at which it starts, unless it is stationary

    @abstractmethod
    def transition(self, parameters: Any, steps: Steps) -> tuple[Any, Any]:
        """The share of the state that is kept, and the variance of the innovation."""

    @abstractmethod
    def covariance(self, parameters: Any, times: Any, other_times: Any) -> Any:
        """That of the state at two times."""

    def recoded(self, values: Any) -> Any:
        """Its internal parameters, on a scale on which the likelihood bends gently."""
        return values

    def split(self, variances: Any) -> tuple[Any, Any]:
        """The state's loading and the noise's variance, given the model's residual variance."""
        return 0 * variances + 1, variances

    def least_share(self, parameters: Floats) -> Floats | float:
        """No eigenvalue of the waves' residual covariance is under this share of the least residual variance."""
        return 1.0

    def parameters_in(self, cells: Any) -> Any:
        """Each broadcasts against (..., times)."""
        return np.moveaxis(self.recoded(cells[..., self.slots, None]), -2, 0)

    def steps(self, times: Floats, first: Booleans) -> Steps:
        """For visits in the order of their times, along the last axis."""
        before = np.where(first, np.minimum(self.origin, times), np.roll(times, 1, axis=-1))
        gaps = (times - before) / self.unit
        return Steps(gaps, 1.0 - first, self.odd(times, before))

    def odd(self, times: Floats, other_times: Floats) -> Floats:
        """1 if the nearest whole steps lie an odd number apart, and otherwise 0."""
        return (np.rint((times - self.phase) / self.unit) - np.rint((other_times - self.phase) / self.unit)) % 2

    def in_order(self, cells: Floats, times: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        """For (subjects, waves) times, from the earliest: where each stands, and its (..., subjects) transition."""
        order = times.argsort(axis=1, kind="stable")
        steps = self.steps(np.take_along_axis(times, order, axis=1), np.arange(times.shape[1]) == 0)
        kept, added = np.broadcast_arrays(*self.transition(self.parameters_in(cells), steps))
        added = np.maximum(added, 0)  # rounding can take it under, at a gap of zero
        for at, waves in enumerate(order.T):
            yield (np.arange(len(times)), waves), kept[..., at], added[..., at]

    def draw(self, cell: Floats, times: Floats, rng: np.random.Generator) -> Floats:
        """The state at (subjects, waves) times."""
        states, state = rng.standard_normal(times.shape), np.zeros(len(times))
        for place, kept, added in self.in_order(cell, times):
            states[place] = state = kept * state + np.sqrt(added) * states[place]
        return states

    def smooth(
        self, cells: Floats, times: Floats, variances: Floats, observed: Booleans, residuals: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and variance of a new residual at each time, given those observed: Rauch, Tung and Striebel (1965).

        `residuals` is (classes, subjects, times, columns), and each column is smoothed alike. The residual `variances`
        broadcast against its first three axes.
        """
        loadings, noises = (np.broadcast_to(each, residuals.shape[:3]) for each in self.split(variances))
        state, spread, filtered = np.zeros(residuals[:, :, 0].shape), np.zeros(residuals.shape[:2]), []
        for (rows, at), kept, added in self.in_order(cells, times):
            loading, predicted, uncertainty = loadings[:, rows, at], kept[..., None] * state, kept**2 * spread + added
            back = kept * spread / np.maximum(uncertainty, 1e-300)  # what a change here says of the state before
            total = np.where(observed[rows, at], loading**2 * uncertainty + noises[:, rows, at], np.inf)
            gain = loading * uncertainty / total
            state = predicted + gain[..., None] * (residuals[:, rows, at] - loading[..., None] * predicted)
            spread = uncertainty * np.where(observed[rows, at], noises[:, rows, at] / total, 1)
            filtered.append((rows, at, state, spread, predicted, uncertainty, back))

        states, spreads = np.empty(residuals.shape), np.empty(residuals.shape[:3])
        shift, widening = 0.0, 0.0
        for rows, at, state, spread, predicted, uncertainty, back in reversed(filtered):
            states[:, rows, at], spreads[:, rows, at] = state + shift, spread + widening
            shift, widening = back[..., None] * (state + shift - predicted), back**2 * (spread + widening - uncertainty)
        return loadings[..., None] * states, loadings**2 * spreads + noises
