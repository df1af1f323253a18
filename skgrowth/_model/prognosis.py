"""What each class foretells of subjects' events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from sklearn.utils import gen_batches

from skgrowth._model.current_values import CurrentValue, NormalRule, aligned, reduced
from skgrowth._model.hazards import LARGEST_LOG, Hazard, all_cuts, extrapolated, incidence, time_steps
from skgrowth._utils.typing import Floats

WEIBULL_STEPS = 24
CURVE_STEPS, CURVE_STEPS_BETWEEN_CUTS = 12, 3
DRAWING_STEPS = 100
LEAST_WEIGHT = 1e-6  # of a node
WORKING_CELLS = 2**20
TELLING_TIME = 0.7  # the share of follow-up at which the curves' spread says most about that of the cumulative hazard


class Risk(NamedTuple):
    chance: Floats  # for those who are free of all causes at the start
    log_survival: Floats  # until the start


@dataclass(frozen=True)
class Prognosis:
    """Times have one value for each subject, and results are (..., subjects)."""

    hazards: Sequence[Hazard]
    cells: Floats  # (..., subjects or 1, size)
    covariates: Floats  # (subjects or 1, 1 + terms), standardised

    def log_survival(self, times: Floats) -> Floats:
        """Of being free of every cause."""
        return -self._cumulative(times[:, None]).sum(axis=0)[..., 0]

    def risk(self, start: Floats, end: Floats, cause: int | None) -> Risk:
        """Of one cause, or of any, by `end`."""
        so_far, cuts = self.log_survival(start), all_cuts(self.hazards)
        if cause is None or len(self.hazards) == 1:
            return Risk(-np.expm1(self.log_survival(end) - so_far), so_far)

        def with_steps(count: int) -> Floats:
            return incidence(np.diff(self._cumulative(time_steps(start, end, cuts, count))), cause)

        return Risk(extrapolated(with_steps, WEIBULL_STEPS).clip(0, 1) if cuts is None else with_steps(1), so_far)

    def _cumulative(self, times: Floats) -> Floats:
        """(causes, ..., subjects, times)."""
        return np.array([hazard.cumulative(self.cells, self.covariates, times) for hazard in self.hazards])


class Curves(NamedTuple):
    """Subjects' standardised coefficients are `mean + root @ z`, with z standard normal, in the leading places."""

    mean: Floats  # (..., subjects or 1, columns)
    root: Floats  # (..., subjects or 1, effects, axes)


@dataclass(frozen=True)
class CurvePrognosis(Prognosis):
    """Where the hazards also depend on the subjects' own curves, which are averaged over.

    Within a short step, the baseline is integrated exactly and the curve is held at its middle.
    """

    values: Sequence[CurrentValue]
    slots: slice  # of the (causes, values) effects
    spanning: Floats  # from `spanning_rows`
    curves: Curves
    rule: NormalRule

    def log_survival(self, times: Floats) -> Floats:
        def of_batch(batch: CurvePrognosis, nodes: Floats, weights: Floats, times: Floats) -> Floats:
            return logsumexp(-batch.total_hazard(nodes, 0 * times, times), axis=-1, b=weights).clip(max=0)

        return self._in_batches(of_batch, times)

    def risk(self, start: Floats, end: Floats, cause: int | None) -> Risk:
        def of_batch(batch: CurvePrognosis, nodes: Floats, weights: Floats, start: Floats, end: Floats) -> Floats:
            risks = batch._risks(nodes, start, end, cause)
            so_far = batch.total_hazard(nodes, 0 * start, start) if start.any() else np.zeros(risks.shape)
            least = so_far.min(axis=-1)
            weights = weights * np.exp(least[..., None] - so_far)  # having lasted favours the safer curves
            return np.array([np.average(risks, axis=-1, weights=weights), np.log(weights.sum(axis=-1)) - least])

        return Risk(*self._in_batches(of_batch, start, end))

    def _risks(self, nodes: Floats, start: Floats, end: Floats, cause: int | None) -> Floats:
        """(..., subjects, nodes)."""
        if cause is None or len(self.hazards) == 1:
            return -np.expm1(-self.total_hazard(nodes, start, end))

        def with_steps(count: int) -> Floats:
            return incidence(self._increments(nodes, time_steps(start, end, all_cuts(self.hazards), count)), cause)

        return extrapolated(with_steps, self._n_steps).clip(0, 1)

    def total_hazard(self, nodes: Floats, start: Floats, end: Floats) -> Floats:
        """(..., subjects, nodes): the cumulative hazard of all causes between two times, at (nodes, axes) z."""

        def with_steps(count: int) -> Floats:
            return self._increments(nodes, time_steps(start, end, all_cuts(self.hazards), count)).sum(axis=(0, -1))

        return np.maximum(extrapolated(with_steps, self._n_steps), 0)

    def draw_times(self, start: Floats, end: Floats, rng: np.random.Generator) -> Floats:
        """(subjects, causes) for the mean curves, as if each cause were the only one; infinite if after the end."""
        cuts = all_cuts(self.hazards)
        edges = time_steps(start, end, cuts, DRAWING_STEPS // (1 if cuts is None else 3))
        increments = self._increments(np.zeros((1, self.curves.root.shape[-1])), edges)[:, :, 0]
        times = []
        for hazard, own in zip(self.hazards, increments, strict=True):
            left = rng.exponential(size=(len(own), 1)) - (own.cumsum(axis=1) - own)  # at the start of each step
            is_reached = left < own
            step = is_reached.argmax(axis=1, keepdims=True)
            share = np.take_along_axis(left / np.maximum(own, 1e-250), step, axis=1).clip(0, 1)
            ends = np.take_along_axis(edges, step + np.arange(2), axis=1)
            low, high = np.hsplit(hazard.cumulative(self.cells, self.covariates, ends), 2)
            time = hazard.time_at(self.cells, self.covariates, low + share * (high - low))[:, 0]
            times.append(np.where(is_reached.any(axis=1), np.maximum(time, np.nextafter(start, np.inf)), np.inf))
        return np.column_stack(times)

    @property
    def _n_steps(self) -> int:
        return CURVE_STEPS if self.hazards[0].cuts is None else CURVE_STEPS_BETWEEN_CUTS

    @property
    def _effects(self) -> Floats:
        """(..., subjects or 1, causes, values)."""
        return self.cells[..., self.slots].reshape(*self.cells.shape[:-1], len(self.hazards), -1)

    def _rows(self, times: Floats) -> Floats:
        """(subjects, times, values, columns)."""
        rows = np.zeros((*times.shape, len(self.values), self.curves.mean.shape[-1]))
        for at, value in enumerate(self.values):
            rows[..., at, value.factors] = value.rows(np.where(times > 0, times, self.hazards[0].reference))
        return rows

    def _loadings(self, rows: Floats) -> Floats:
        """(causes, ..., subjects, times, columns): what a unit of each coefficient adds to the log hazards."""
        return np.einsum("...ncv,ntvj->c...ntj", self._effects, rows)

    def _increments(self, nodes: Floats, edges: Floats) -> Floats:
        """(causes, ..., subjects, nodes, steps): what each step adds to a cumulative hazard."""
        mean, root = self.curves
        loadings = self._loadings(self._rows((edges[:, 1:] + edges[:, :-1]) / 2))
        logs = nodes @ (loadings[..., : root.shape[-2]] @ root).swapaxes(-1, -2)
        logs += (loadings @ mean[..., None]).swapaxes(-1, -2)
        increments = np.exp(np.minimum(logs, LARGEST_LOG, out=logs), out=logs)
        increments *= np.diff(self._cumulative(edges))[..., None, :]
        return increments

    def _in_batches(self, function: Callable[..., Floats], *times: Floats) -> Floats:
        """Each batch has its nodes turned to suit the last of the times."""
        nodes, weights = self.rule.flat(LEAST_WEIGHT)
        n_steps = 2 * self._n_steps * (1 if (cuts := all_cuts(self.hazards)) is None else 1 + len(cuts))
        size = WORKING_CELLS // (len(nodes) * n_steps * len(self.hazards) * self.cells[..., 0, 0].size)
        results = []
        for rows in gen_batches(len(times[0]), max(size, 1)):
            batch = self.take(rows)._aligned(times[-1][rows])
            results.append(function(batch, nodes, weights, *(each[rows] for each in times)))
        return np.concatenate(results, axis=-1)

    def _aligned(self, ends: Floats) -> "CurvePrognosis":
        (mean, root), rows = self.curves, self._rows(TELLING_TIME * ends[:, None])
        random = np.s_[..., 0, : root.shape[-1]]
        loadings, guide = self._loadings(rows)[random], rows.sum(axis=2)[random]
        root = np.broadcast_to(root, (*loadings.shape[1:], root.shape[-1]))
        root = reduced(root, self._effects, self.spanning)
        return replace(self, curves=Curves(mean, aligned(root, loadings, guide)))

    def take(self, rows: slice | np.ndarray) -> "CurvePrognosis":
        def own(values: Floats, axis: int) -> Floats:
            return values if values.shape[axis] == 1 else np.moveaxis(np.moveaxis(values, axis, 0)[rows], 0, axis)

        curves = Curves(own(self.curves.mean, -2), own(self.curves.root, -3))
        return replace(self, cells=own(self.cells, -2), covariates=own(self.covariates, -2), curves=curves)
