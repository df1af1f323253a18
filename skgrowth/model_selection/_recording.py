"""Score a fit by the probability of the values that were recorded.

A recorded value stands for an interval: 3 for all from 2.5 to 3.5, and a floor for all under it. Densities grow without
bound on ties, and cannot be compared with probabilities. The probabilities of the intervals can, for every family.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from skgrowth._data.panel import Panel
from skgrowth._kernels import estep
from skgrowth._model import unknowns
from skgrowth._model.copies import normalised
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._model.scale import half_t_mean
from skgrowth._results.clusters import parts_with
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth.families._base import Normal, censored_sides
from skgrowth.families._links import Link
from skgrowth.model_selection._piles import NEIGHBOURS, highest_limit, tally, towers

PILE = 0.01  # the least share of the values at one end that makes it a bound
FINE = 0.02  # in SDs. Over a shorter step, the density times the step is the probability.
TIED = 20  # values for each distinct one, from which an uneven scale counts as one of steps
NARROW = 1e-6  # in SDs; half the interval that stands for an exact value
RELEVANT = 1e-5  # the least posterior of a class that is looked at
MOST_WAVES = 32  # that are integrated together; longer series go in stretches
N_DRAWS = 16  # for the chance of one box
PIECE = 2**20  # numbers in a piece's covariance matrices, for each class


class Scale(NamedTuple):
    """How one outcome was recorded."""

    levels: Floats  # the distinct values
    counts: Floats
    whole: bool
    edges: Floats | None  # (levels, 2): the intervals, unless the values count as exact
    floor: float | None  # a level. It and any under it stand for all that is no greater.
    ceiling: float | None

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Scale":
        levels, counts = tally(values, weights)
        gaps = np.diff(levels)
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
        return cls(levels, counts, whole and step == 1, edges, floor, ceiling)

    @classmethod
    def of_logarithms(cls, values: Floats, weights: Floats) -> "Scale":
        """Their steps are those of the amounts that were recorded."""
        own, amounts = cls.of(values, weights), cls.of(np.exp(values).round(9), weights)
        if amounts.edges is None or len(amounts.levels) != len(own.levels):
            return own
        return own._replace(edges=np.log(np.maximum(amounts.edges, amounts.levels[0] / 2)))

    @property
    def exact(self) -> bool:
        return self.edges is None and self.floor is None and self.ceiling is None

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.floor is None else self.floor, np.inf if self.ceiling is None else self.ceiling

    @property
    def merges_levels(self) -> bool:
        """Whether several count as one, at the floor or at the ceiling."""
        return bool(self.levels[0] < self.bounds[0] or self.levels[-1] > self.bounds[1])

    def censored_at(self, cuts: tuple[float, float]) -> "Scale":
        """With bounds that take in the levels at or beyond these cuts too."""
        under = self.levels[self.levels <= max(cuts[0], self.bounds[0])].tolist()
        over = self.levels[self.levels >= min(cuts[1], self.bounds[1])].tolist()
        return self._replace(floor=max(under, default=None), ceiling=min(over, default=None))

    def with_limits_of(self, waves: list[tuple[Floats, Floats]]) -> "Scale":
        """From each wave's values and weights. Where the limits differ, the narrowest hold for all."""
        low = highest_limit(waves, self.levels[0])
        high = -highest_limit([(-values, weights) for values, weights in waves], -self.levels[-1])
        if ((self.levels >= low) & (self.levels <= high)).sum() <= NEIGHBOURS:
            return self
        return self.censored_at((np.nextafter(low, -np.inf), np.nextafter(high, np.inf)))

    def heaps(self) -> Booleans:
        """The levels between the bounds at which values pile up, on a scale that has no steps."""
        between = censored_sides(self.levels, self.bounds) == 0
        return between & towers(self.counts) & (self.counts >= PILE * self.counts.sum()) & (self.edges is None)

    def intervals(self, half_width: float, cuts: tuple[float, float]) -> Floats:
        """(2, levels, 2): those that a likelihood with these cuts gives the values, and those that they stand for."""
        narrow = self.levels[:, None] + np.array([-half_width, half_width])
        own = _opened(narrow, censored_sides(self.levels, cuts))
        recorded = _opened(narrow if self.edges is None else self.edges, censored_sides(self.levels, self.bounds))
        return np.array([own, recorded])

    def rounded(self, values: Floats) -> Floats:
        """As this scale would record them."""
        values = np.clip(values, *self.bounds)
        if self.edges is None:
            return values
        step = np.ptp(self.edges[0])
        if np.allclose(np.ptp(self.edges, axis=1), step):
            return self.levels[0] + step * np.rint((values - self.levels[0]) / step)
        return self.levels[np.searchsorted(self.edges[:-1, 1], values)] + 0 * values


def _opened(intervals: Floats, sides: Floats) -> Floats:
    """The censored levels at each end share one interval, which has no end on that side."""
    opened = intervals.copy()
    opened[sides < 0] = -np.inf, intervals[sides < 0].max(initial=-np.inf)
    opened[sides > 0] = intervals[sides > 0].min(initial=np.inf), np.inf
    return opened


@dataclass(frozen=True)
class Recording:
    scales: tuple[Scale, ...]  # of the repeated measures

    @classmethod
    def of(cls, model: Model, panel: Panel) -> "Recording":
        scales = []
        for process in model.repeated:
            own = panel.waves(process.waves)
            seen, weights = own.observations, own.visit_weights()
            if model.roles.two_part and process.gaussian:
                scales.append(Scale.of_logarithms(seen.y, weights))
            else:
                waves = list(zip(seen.by_wave(seen.y), seen.by_wave(weights), strict=True))
                scales.append(Scale.of(seen.y, weights).with_limits_of(waves))
        return cls(tuple(scales)).censored_as(model)

    def censored_as(self, model: Model) -> "Recording":
        """What one model takes as censored must be so for all that it is compared with."""
        pairs = zip(self.scales, model.repeated, strict=True)
        return Recording(tuple(scale.censored_at(process.distribution.cuts) for scale, process in pairs))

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
        model = mixture.model
        # The other families have probabilities already, or a density on a scale with neither bounds nor steps.
        continuous = [each for each in model.repeated if isinstance(each.distribution, Normal | Link)]
        tables = {each.number: _Table.of(mixture, each, self.scales[each.number]) for each in continuous}
        changed = [each for each in continuous if tables[each.number].matters]
        if not changed:
            return 0.0
        if unknowns.shares_effects(model, panel):
            return _shared_gain(mixture, panel, tables)
        return float(panel.weights @ _gains(mixture, panel, tables, posteriors))


def _shared_gain(mixture: FittedMixture, panel: Panel, tables: dict[int, "_Table"]) -> float:
    """Given the shared effects, subjects' ratios multiply. A unit's is the posterior mean of that product."""
    assert mixture.model.shared is not None
    unit, repeats, weights = mixture.model.shared.units(panel)
    internal, pieces = unknowns.posterior_copies(mixture.model, mixture.internal, panel)
    given = replace(mixture, internal=internal)
    found = []
    for copies in pieces:
        relevant, own = copies.log_chances > np.log(RELEVANT), np.zeros(len(copies.panel))
        own[relevant] = _gains(given, copies.panel.take(relevant), tables)
        found.append([own, copies.log_chances])
    gains, log_chances = np.concatenate(found, axis=1).reshape(2, len(panel), -1)
    totals = np.zeros((len(weights), gains.shape[1]))
    totals[unit] = log_chances
    np.add.at(totals, unit, repeats[:, None] * gains)
    return float(weights @ logsumexp(totals, axis=1))


def _gains(
    mixture: FittedMixture, panel: Panel, tables: dict[int, "_Table"], posteriors: Floats | None = None
) -> Floats:
    """Of each subject, on posterior average over the classes and any missing covariates."""
    model, found = mixture.model, []
    if model.lacks_covariates(panel):
        for copies in unknowns.posterior_copies(model, mixture.internal, panel)[1]:
            found.append(normalised(copies.subject, copies.log_chances + _gains(mixture, copies.panel, tables))[1])
        return np.concatenate(found)
    posteriors = mixture.evaluate(panel)[1] if posteriors is None else posteriors
    for piece, own in parts_with(panel, posteriors, PIECE // min(model.n_waves, MOST_WAVES) ** 2):
        subjects, classes = np.nonzero(own > RELEVANT)
        ratios = np.full(own.shape, -np.inf)
        ratios[subjects, classes] = _log_ratios(mixture, piece, tables, subjects, classes)
        found.append(logsumexp(ratios, axis=1, b=own))
    return np.concatenate(found)


class _Table(NamedTuple):
    """The intervals of one outcome's values, on the standardised scale on which it is normal."""

    levels: Floats
    intervals: Floats  # as `Scale.intervals`
    log_widths: Floats  # (levels,): what the first kind has over a density and the second has not
    matters: bool

    @classmethod
    def of(cls, mixture: FittedMixture, process: Process, scale: Scale) -> "_Table":
        distribution, half_width = process.distribution, NARROW * process.spread
        intervals = scale.intervals(half_width, distribution.cuts)
        narrow = np.ptp(intervals, axis=2) < 3 * half_width
        log_widths = np.log(2 * half_width) * (narrow[0] * 1.0 - narrow[1])
        if mixture.model.roles.two_part:  # a density of the amounts has the Jacobian of their logarithms
            log_widths += scale.levels * ~narrow[1]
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
    model, parts, cells = mixture.model, mixture.parts(panel), mixture.cells(panel)
    boxes, log_widths = _boxes(model, panel, tables)

    def of_each_pair(values: Floats) -> Floats:
        for_all = np.broadcast_to(values, (len(cells), len(panel), *values.shape[2:]))
        return np.ascontiguousarray(for_all[classes, subjects])

    used = np.flatnonzero(np.isfinite(boxes[0]).any(axis=(0, 2)))
    differs = (boxes[0] != boxes[1]).any(axis=(1, 2))[subjects]  # elsewhere the two chances are the same
    all_ratios, subjects, classes = log_widths[subjects], subjects[differs], classes[differs]
    boxes, ratios = boxes[:, subjects] - of_each_pair(parts.mean())[..., None], np.zeros(len(subjects))
    for waves in np.array_split(used, -(-len(used) // MOST_WAVES)) if len(subjects) else ():
        shape: tuple[Floats, ...] = ()
        if model.scale:
            skews = model.scale.skews(cells) if model.scale.skewed else np.zeros(parts.psi.shape[:-1])
            deltas, tails = (parts.loadings @ skews[..., None])[..., waves, 0], model.scale.tail(cells)
            shape = tuple(map(of_each_pair, (deltas, tails, half_t_mean(tails))))
        uniform = uniform_draws(len(panel), len(waves))[subjects]
        vectors = estep().Boxes(of_each_pair(parts.covariance(waves)), uniform, *shape)
        own, recorded = vectors.log_chances(boxes.take(waves, axis=2))
        ratios += recorded - own
    all_ratios[differs] += ratios
    return all_ratios


@lru_cache(1)  # all the fits to one data set take the same
def uniform_draws(n_rows: int, n_waves: int) -> Floats:
    """(rows, 2 + waves, draws): one Latin hypercube of mirrored pairs, which each row shifts in its own way."""
    rng, half = np.random.default_rng(0), N_DRAWS // 2
    strata = rng.permuted(np.tile(np.arange(half), (2 + n_waves, 1, 1)), axis=2)
    points = (strata / half + rng.uniform(size=(2 + n_waves, n_rows, 1))) % 1
    return np.concatenate([points, 1 - points], axis=2).clip(1e-9, 1 - 1e-9).swapaxes(0, 1).copy()


def _boxes(model: Model, panel: Panel, tables: dict[int, _Table]) -> tuple[Floats, Floats]:
    """(2, subjects, waves, 2) as `Scale.intervals`, with the whole line at a gap; and each subject's log-widths."""
    boxes, log_widths = np.full((2, *panel.y.shape, 2), [-np.inf, np.inf]), np.zeros(len(panel))
    for process in model.processes:
        waves, seen = process.waves, panel.observed[:, process.waves]
        if process.number in tables:
            table = tables[process.number]
            places = np.searchsorted(table.levels, panel.y[:, waves][seen])
            boxes[:, :, waves][:, seen] = table.intervals[:, places]
            log_widths += np.bincount(seen.nonzero()[0], table.log_widths[places], len(panel))
        elif process.gaussian:  # a mediator or a distal outcome
            values = model.scaling.standardised(panel.y)[:, waves][seen]
            boxes[:, :, waves][:, seen] = values[:, None] + np.array([-NARROW, NARROW])
    return boxes, log_widths
