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
from skgrowth._utils.typing import Floats, Integers
from skgrowth.families._base import Normal
from skgrowth.families._links import Link
from skgrowth.model_selection._scale import Scale

NARROW = 1e-6  # in SDs; half the interval that stands for an exact value
RELEVANT = 1e-5  # the least posterior of a class that is looked at
MOST_WAVES = 32  # that are integrated together; longer series go in stretches
N_DRAWS, SHARP_DRAWS = 16, 128  # for the chance of one box; the latter if a wave's residuals are finer than its steps
PIECE = 2**18  # numbers in a piece's covariance matrices, for each class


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
    n_draws = SHARP_DRAWS if _is_sharp(cells[..., model.layout.residuals], boxes[1]) else N_DRAWS
    for waves in np.array_split(used, -(-len(used) // MOST_WAVES)) if len(subjects) else ():
        shape: tuple[Floats, ...] = ()
        if model.scale:
            skews = model.scale.skews(cells) if model.scale.skewed else np.zeros(parts.psi.shape[:-1])
            deltas, tails = (parts.loadings @ skews[..., None])[..., waves, 0], model.scale.tail(cells)
            shape = tuple(map(of_each_pair, (deltas, tails, half_t_mean(tails))))
        uniform = uniform_draws(len(panel), len(waves), n_draws)[subjects]
        vectors = estep().Boxes(of_each_pair(parts.covariance(waves)), uniform, *shape)
        own, recorded = vectors.log_chances(boxes.take(waves, axis=2))
        ratios += recorded - own
    all_ratios[differs] += ratios
    return all_ratios


def _is_sharp(residual_variances: Floats, boxes: Floats) -> bool:
    """Whether some residuals are finer than the rounding, as at a baseline that a cut-off has made skewed."""
    widths = boxes[..., 1] - boxes[..., 0]
    widths = widths[np.isfinite(widths)]
    return bool(widths.size and (residual_variances < widths.mean() ** 2 / 12).any())


@lru_cache(2)  # all the fits to one data set take the same
def uniform_draws(n_rows: int, n_waves: int, n_draws: int) -> Floats:
    """(rows, 2 + waves, draws): one Latin hypercube of mirrored pairs, which each row shifts in its own way."""
    rng, half = np.random.default_rng(0), n_draws // 2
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
