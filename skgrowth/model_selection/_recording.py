"""Score a fit by the probability of the values that were recorded.

A recorded value stands for an interval: 3 for all from 2.5 to 3.5, and a floor for all under it. Densities grow without
bound on ties, and cannot be compared with probabilities. The probabilities of the intervals can, for every family.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats, Integers
from skgrowth.families._base import Normal
from skgrowth.families._latent import Link

PILE = 0.01  # the least share of the values at one end that makes it a bound
FINE = 0.02  # in SDs. Over a shorter step, the density times the step is the probability.
TIED = 20  # values for each distinct one, from which an uneven scale counts as one of steps
NARROW = 1e-6  # in SDs; half the interval that stands for an exact value
RELEVANT = 1e-5  # the least posterior of a class that is looked at
FAR = 30.0  # in SDs
N_DRAWS = 16
MOST_WAVES = 32  # that are integrated together; longer series go in stretches
PIECE = 2**20  # numbers in a piece's covariance matrices, for each class


class Scale(NamedTuple):
    """How one outcome was recorded."""

    levels: Floats  # the distinct values
    whole: bool
    edges: Floats | None  # (levels, 2): the intervals, unless the values count as exact
    floor: float | None
    ceiling: float | None

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Scale":
        levels, places = np.unique(values, return_inverse=True)
        # Sampling weights count nobody.
        counts, gaps = np.bincount(places, None if (weights % 1).any() else weights), np.diff(levels)
        whole = not (levels % 1).any()
        step = float(np.gcd.reduce(gaps.astype(np.int64))) if whole and np.ptp(levels) < 2**62 else gaps.min(initial=1)
        even = whole or (np.allclose(gaps / step, np.rint(gaps / step), rtol=0, atol=1e-3) and counts.mean() > 2)
        edges = None
        if even and step > FINE * values.std():
            edges = levels[:, None] + np.array([-step, step]) / 2
        elif not even and counts.mean() >= TIED:
            middles = levels[:-1] + gaps / 2
            edges = np.column_stack(
                [np.r_[levels[0] - gaps[0] / 2, middles], np.r_[middles, levels[-1] + gaps[-1] / 2]]
            )
        piled = counts[[0, -1]] >= max(PILE * counts.sum(), 5)
        floor, ceiling = (
            float(end) + 0.0 if is_piled else None for end, is_piled in zip(levels[[0, -1]], piled, strict=True)
        )
        return cls(levels, whole and step == 1, edges, floor, ceiling)

    @property
    def exact(self) -> bool:
        return self.edges is None and self.floor is None and self.ceiling is None

    def intervals(self, half_width: float, bounds: tuple[float, float]) -> Floats:
        """(2, levels, 2): those that a likelihood with these bounds gives the values, and those that they stand for."""
        own = self.levels[:, None] + np.array([-half_width, half_width])
        recorded = own.copy() if self.edges is None else self.edges.copy()
        for end, (bound, pile) in enumerate(zip(bounds, (self.floor, self.ceiling), strict=True)):
            censored = self.levels[-end] == bound
            own[-end, end] = (-np.inf, np.inf)[end] if censored else own[-end, end]
            recorded[-end, end] = (-np.inf, np.inf)[end] if censored or pile is not None else recorded[-end, end]
        return np.array([own, recorded])

    def rounded(self, values: Floats) -> Floats:
        """As this scale would record them."""
        values = np.clip(values, -np.inf if self.floor is None else self.floor, self.ceiling)
        if self.edges is None:
            return values
        step = np.ptp(self.edges[0])
        if np.allclose(np.ptp(self.edges, axis=1), step):
            return self.levels[0] + step * np.rint((values - self.levels[0]) / step)
        return self.levels[np.searchsorted(self.edges[:-1, 1], values)] + 0 * values


@dataclass(frozen=True)
class Recording:
    scales: tuple[Scale, ...]  # of the repeated measures

    @classmethod
    def of(cls, model: Model, panel: Panel) -> "Recording":
        series = [panel.waves(process.waves) for process in model.repeated]
        return cls(tuple(Scale.of(each.observations.y, each.visit_weights()) for each in series))

    @property
    def exact(self) -> bool:
        return all(scale.exact for scale in self.scales)

    def rounded(self, model: Model, panel: Panel) -> Panel:
        y, owners = panel.visits.y.copy(), model.owners[panel.visits.wave]
        for number, scale in enumerate(self.scales):
            y[owners == number] = scale.rounded(y[owners == number])
        return panel.with_outcomes(y)

    def gain(self, mixture: FittedMixture, panel: Panel, posteriors: Floats) -> float:
        """What turns a fit's log-likelihood into the log-probability of the recorded values."""
        if self.exact:
            return 0.0
        model, total, start = mixture.model, 0.0, 0
        # The other families have probabilities already, or a density on a scale with neither bounds nor steps.
        continuous = [each for each in model.repeated if isinstance(each.distribution, Normal | Link)]
        tables = {each.number: _Table.of(mixture, each, self.scales[each.number]) for each in continuous}
        changed = [each for each in continuous if tables[each.number].matters]
        if not changed:
            return 0.0
        for piece in panel.parts(PIECE // min(model.n_waves, MOST_WAVES) ** 2):
            own, start = posteriors[start : start + len(piece)], start + len(piece)
            subjects, classes = np.nonzero(own > RELEVANT)
            ratios = np.full(own.shape, -np.inf)
            ratios[subjects, classes] = _log_ratios(mixture, piece, tables, subjects, classes)
            total += piece.weights @ logsumexp(ratios, axis=1, b=own)
        return float(total)


class _Table(NamedTuple):
    """The intervals of one outcome's values, on the standardised scale on which it is normal."""

    levels: Floats
    intervals: Floats  # as `Scale.intervals`
    log_widths: Floats  # (levels,): what the first kind has over a density and the second has not
    matters: bool

    @classmethod
    def of(cls, mixture: FittedMixture, process: Process, scale: Scale) -> "_Table":
        distribution, half_width = process.distribution, NARROW * process.spread
        bounds = (-np.inf, np.inf) if isinstance(distribution, Link) else distribution.support
        intervals = scale.intervals(half_width, bounds)
        narrow = np.ptp(intervals, axis=2) < 3 * half_width
        log_widths = np.log(2 * half_width) * (narrow[0] * 1.0 - narrow[1])
        matters, finite = bool((intervals[0] != intervals[1]).any()), np.isfinite(intervals)
        if isinstance(distribution, Link):
            auxiliaries = mixture.internal[0, mixture.model.layout.slots("family", process)]
            values, slopes = (
                each @ distribution.coefficients(auxiliaries) for each in distribution.functions(scale.levels)
            )
            along_tangent = values[:, None] + slopes[:, None] * np.array([-half_width, half_width])
            intervals[finite] = distribution.transform(intervals[finite], auxiliaries)
            intervals = np.where(narrow[..., None], along_tangent, intervals)  # the link has a corner at each end
        return cls(scale.levels, (intervals - process.centre) / process.unit, log_widths, matters)


def _log_ratios(
    mixture: FittedMixture, panel: Panel, tables: dict[int, _Table], subjects: Integers, classes: Integers
) -> Floats:
    """For pairs of a subject and a class: the probability of the recorded values, over the fit's own likelihood."""
    model, y = mixture.model, panel.y
    intervals, ratios = np.full((2, *y.shape, 2), [-np.inf, np.inf]), np.zeros(len(panel))
    for process in model.processes:
        columns, seen = process.waves, panel.observed[:, process.waves]
        if process.number in tables:
            table = tables[process.number]
            places = np.searchsorted(table.levels, y[:, columns][seen])
            intervals[:, :, columns][:, seen] = table.intervals[:, places]
            ratios += np.bincount(seen.nonzero()[0], table.log_widths[places], len(panel))
        elif process.gaussian:  # a mediator or a distal outcome
            values = model.scaling.standardised(y)[:, columns][seen]
            intervals[:, :, columns][:, seen] = values[:, None] + np.array([-NARROW, NARROW])

    cells, ratios = mixture.cells(panel), ratios[subjects]
    parts = at_waves(model, model.scale.core(cells) if model.scale else cells, Inputs.of(model, panel))
    shape = len(mixture.internal), len(panel)
    means = np.broadcast_to(parts.mean(), (*shape, model.n_waves))[classes, subjects]
    used = np.flatnonzero(np.isfinite(intervals[0]).any(axis=(0, 2)))
    for waves in np.array_split(used, -(-len(used) // MOST_WAVES)) if len(used) else ():
        covariances = np.broadcast_to(parts.covariance(waves), (*shape, len(waves), len(waves)))[classes, subjects]
        own, recorded = intervals[:, subjects[:, None], waves] - means[:, waves, None]
        # Narrow intervals go first, so that the wide ones are drawn given them.
        order = np.ptp(recorded, axis=2).argsort(axis=1, kind="stable")
        pairs = np.arange(len(order))[:, None]
        roots = np.linalg.cholesky(covariances[pairs[..., None], order[:, :, None], order[:, None]])
        own, recorded, uniform = (
            own[pairs, order],
            recorded[pairs, order],
            _uniform(len(panel), len(waves))[:, subjects],
        )
        at_own = _draw_within(own, roots, uniform if _any_at_a_bound(own) else uniform[..., :1])
        if model.scale:
            where = waves[order], means[pairs, waves[order]]
            ratios += _scaled_ratios(mixture, panel.take(subjects), classes, where, recorded, roots, at_own, uniform)
        else:
            ratios += _log_mean(_draw_within(recorded, roots, uniform).log_weights) - _log_mean(at_own.log_weights)
    return ratios


class _Draws(NamedTuple):
    log_weights: Floats  # (pairs, draws); the weights' mean is the probability of the intervals
    normal: Floats  # (pairs, waves, draws), standard; 0 where an interval is the whole line


def _draw_within(intervals: Floats, roots: Floats, uniform: Floats) -> _Draws:
    """Draw each wave within its interval, given those before: the simulator of Geweke, Hajivassiliou and Keane."""
    normal, log_weights = np.zeros((*roots.shape[:2], uniform.shape[2])), np.zeros(uniform.shape[1:])
    for wave, chances in enumerate(uniform):
        rows = np.flatnonzero(np.isfinite(intervals[:, wave]).any(axis=1))
        expected = np.einsum("pt,ptr->pr", roots[:, wave, :wave], normal[:, :wave])[rows]
        low, high = ((intervals[rows, wave, end, None] - expected) / roots[rows, wave, wave, None] for end in (0, 1))
        sign = np.where(low > -high, -1.0, 1.0)  # the lower tail keeps its digits
        low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
        below = ndtr(low)
        within = np.maximum(ndtr(high) - below, 1e-300)
        drawn = ndtri(below + within * (0.5 + sign * (chances[rows] - 0.5)))
        normal[rows, wave] = sign * np.where(high < -FAR, high, drawn.clip(low, high))
        logarithms, far = np.log(within), high < -FAR
        if far.any():  # the chances underflow there, and all but a sliver of the interval's lies at its near end
            at_low, at_high = log_ndtr(low[far]), log_ndtr(high[far])
            logarithms[far] = at_high + np.log(-np.expm1(np.minimum(at_low - at_high, -1e-300)))
        log_weights[rows] += logarithms
    return _Draws(log_weights, normal)


def _scaled_ratios(
    mixture: FittedMixture,
    panel: Panel,
    classes: Integers,
    places: tuple[Integers, Floats],
    recorded: Floats,
    roots: Floats,
    at_own: _Draws,
    uniform: Floats,
) -> Floats:
    """For t and skew t classes, the normal draws are weighted by the true density. `panel` has a row for each pair."""
    scaling, (waves, means), n_draws = mixture.model.scaling, places, uniform.shape[2]
    counts = np.isfinite(recorded).any(axis=2).sum(axis=1)
    distances = (at_own.normal**2).sum(axis=1)
    assert mixture.model.scale is not None
    tails = np.take_along_axis(mixture.model.scale.tail(mixture.cells(panel)), classes[None], axis=0)[0]
    # The draws get the scale that suits the subject: by the recorded values at first, and then by a few draws.
    widening = np.sqrt((1 + tails * distances[:, 0]) / (1 + tails * counts))
    for _ in range(2 if _any_at_a_bound(recorded) else 0):
        squares = _draw_within(recorded, roots * widening[:, None, None], uniform[..., :2]).normal ** 2
        widening = np.sqrt((1 + tails * widening**2 * squares.sum(axis=1).mean(axis=1)) / (1 + tails * counts))
    draws = _draw_within(recorded, roots * widening[:, None, None], uniform)
    values = means[..., None] + roots @ draws.normal * widening[:, None, None]

    pairs = np.arange(len(panel))
    y = np.repeat(panel.y[:, None], 1 + n_draws, axis=1)  # the recorded values, and then the draws
    drawn = scaling.centres[waves, None] + scaling.units[waves, None] * values
    y[pairs[:, None], 1:, waves] = np.where(panel.observed[pairs[:, None], waves, None], drawn, np.nan)
    stacked = replace(panel.history(), known=classes).take(pairs.repeat(1 + n_draws))
    densities = mixture.evaluate(stacked.with_grids(y=y.reshape(len(stacked), -1)))[0].reshape(len(panel), -1)
    normal_ratios = (distances - (draws.normal**2).sum(axis=1)) / 2 - (counts * np.log(widening))[:, None]
    weights = draws.log_weights + densities[:, 1:] - densities[:, :1] - normal_ratios
    return _log_mean(weights) - at_own.log_weights[:, 0]


def _any_at_a_bound(intervals: Floats) -> bool:
    return bool((np.isfinite(intervals).sum(axis=-1) == 1).any())


def _uniform(n_subjects: int, n_waves: int) -> Floats:
    """(waves, subjects, draws): one Latin hypercube of mirrored pairs, which each subject shifts in their own way."""
    rng, half = np.random.default_rng(0), N_DRAWS // 2
    strata = rng.permuted(np.tile(np.arange(half), (n_waves, 1, 1)), axis=2)
    points = (strata / half + rng.uniform(size=(n_waves, n_subjects, 1))) % 1
    return np.concatenate([points, 1 - points], axis=2).clip(1e-9, 1 - 1e-9)


def _log_mean(logarithms: Floats) -> Floats:
    top = logarithms.max(axis=1)
    return top + np.log(np.exp(logarithms - top[:, None]).mean(axis=1))
