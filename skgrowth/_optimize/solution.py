"""Turn a finished search into a solution: polished, in a stable order, and described."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import entr

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.identification import identify, local_gram, runaway
from skgrowth._model.parameters.parameter import Boundary, Parameter
from skgrowth._optimize.alignment import by_side, movable_classes
from skgrowth._optimize.lbfgs import Ending
from skgrowth._optimize.outliers import outlying_classes
from skgrowth._optimize.pairing import paired
from skgrowth._optimize.refinement import refine_quadrature
from skgrowth._optimize.runs import DUPLICATE, FAILED, PROPER, SMALL_CLASS, UNBOUNDED, resume
from skgrowth._optimize.search import ROUND, SAME_MAXIMUM, Search
from skgrowth._utils.typing import Floats


@dataclass(frozen=True)
class Solution:
    """Holds no subject's data."""

    mixture: FittedMixture
    status: str  # PROPER, or the way in which it is degenerate
    log_likelihood: float
    uncertainty: float  # -sum(t ln t) over subjects and classes
    shares: Floats
    sample_shares: Floats  # among the subjects studied, which differ with delayed entry
    outlying: dict[int, str]  # the classes of a few outlying subjects, and the wave that sets each apart
    follow_up: dict[str, Floats]  # by outcome, (classes, 2): the first and last visit of those assigned to the class
    converged: bool
    n_iter: int
    replications: int
    by_start: dict[str, np.ndarray]  # the columns of `starts`
    beaten_by_fewer: bool
    n_parameters: int
    unidentified: tuple[str, ...]
    separated: tuple[str, ...]  # on their way to infinity
    quadrature_error: float

    @property
    def n_starts(self) -> int:
        return len(self.by_start["status"])

    @property
    def rounds_needed(self) -> int:
        """Until a start first reached this maximum."""
        gaps = np.abs(self.by_start["log_likelihood"] - self.log_likelihood)
        first = min(np.flatnonzero(gaps < SAME_MAXIMUM), default=self.n_starts)
        return int(first) // ROUND + 1

    @cached_property
    def starts(self) -> pd.DataFrame:
        return pd.DataFrame(self.by_start, index=pd.RangeIndex(self.n_starts, name="start"))

    @cached_property
    def boundaries(self) -> dict[Parameter, Boundary]:
        return self.mixture.boundaries()

    @property
    def never_seen(self) -> list[str]:
        """Chances that are 0 as a matter of course: of a label in a class with none, or of leaving when nobody did."""
        parameters = self.mixture.parameterization.parameters
        return [p.label for p in parameters if p.kind.expected_at_bound and p.label in self.separated]

    @property
    def proper(self) -> bool:
        return self.status == PROPER


def conclude(search: Search, gram: Floats | None, fewer: Solution | None = None) -> Solution:
    """The search's answer. Given the solution with one class fewer, the answer is never less likely than that."""
    if not len(search.maxima()):
        search.admit_small_classes()
    quadrature_error = refine_quadrature(search)
    row = _polish_best(search)
    runs, parameterization, panel = search.runs, search.parameterization, search.context.packed.panel
    internal, status = runs.internal[row], runs.status[row]
    total, constant = panel.weights.sum(), panel.weights @ search.context.packed.constants
    values = np.where(runs.status == FAILED, np.nan, runs.value * total + constant)
    converged = runs.ending[row] != Ending.ITERATION_LIMIT
    if fewer is not None and (status != PROPER or values[row] <= fewer.log_likelihood + search.tolerance * total):
        # More classes add nothing here, so the maximum is the smaller model with one class counted twice.
        internal = with_duplicate(fewer.mixture, fewer.shares)
        status = UNBOUNDED if (runs.status == UNBOUNDED).any() else DUPLICATE

    mixture = FittedMixture(parameterization, internal)
    mixture = _in_order(paired(mixture, runs.value[row], search) if status == PROPER else mixture, search).oriented()
    log_likelihoods, posteriors = search.context.packed.evaluate(mixture.internal)
    log_likelihood = float(panel.weights @ log_likelihoods)
    identification = identify(
        parameterization, local_gram(parameterization, mixture.internal, panel) if gram is None else gram
    )
    replicates = search.replicating() & (status == PROPER)
    starts = {
        "origin": runs.origin.copy(),
        "log_likelihood": values,
        "n_iter": runs.n_iter.copy(),
        "converged": (runs.ending == Ending.CONVERGED) & ~np.isnan(values),
        "status": runs.status.copy(),
        "replicates_best": replicates,
    }
    return Solution(
        mixture,
        status,
        log_likelihood if fewer is None else max(log_likelihood, fewer.log_likelihood),  # equal but for rounding
        float(panel.weights @ entr(posteriors).sum(axis=1)),
        mixture.shares(panel),
        mixture.sample_shares(panel),
        outlying_classes(mixture, panel, posteriors)
        if status == PROPER and not parameterization.specification.sides
        else {},
        {
            each.name: _follow_up(panel.waves(each.waves), posteriors @ parameterization.margin(each.name))
            for each in parameterization.model.repeated
        },
        bool(converged),
        int(runs.n_iter[row]),
        int(replicates.sum()),
        starts,
        status == PROPER and _beaten_by_fewer(search),
        identification.n_parameters,
        identification.unidentified,
        tuple(
            label
            for label in runaway(parameterization, mixture.internal, search.context.packed)
            if label not in identification.unidentified
        ),
        quadrature_error,
    )


def with_duplicate(mixture: FittedMixture, shares: Floats) -> Floats:
    """The same mixture with one class more: the largest, in two halves."""
    internal = mixture.internal.copy()
    internal[shares.argmax(), :: mixture.model.layout.size] -= np.log(2)
    return np.vstack([internal, internal[shares.argmax()]])


def _polish_best(search: Search) -> int:
    """Climb on from the best maximum to the limit of precision, and return its row.

    A climb that had merely stalled on its way to a degenerate end shows it here, and the next best takes its place.
    """
    context, runs = search.context, search.runs
    while len(search.maxima()):
        row = int(search.maxima()[0])
        if runs.ending[row] == Ending.CONVERGED:
            polished = resume(
                context.packed, search.parameterization, context.rules, runs.take([row]), context.tol * 1e-5
            )
            if polished.ending[0] == Ending.ITERATION_LIMIT:  # it had met `tol` already
                polished = replace(polished, ending=np.array([Ending.CONVERGED]))
            fellows = np.flatnonzero(search.reaching_best())
            runs.status[fellows] = polished.status[0]
            if polished.value[0] > search.best_value() + search.tolerance:  # they had all stopped short
                search.move_on(fellows, polished.take(0 * fellows))
            else:
                runs.put([row], polished)
        if runs.proper[row]:
            return row
    if (runs.status == SMALL_CLASS).any():  # a class has shrunk on the way
        search.admit_small_classes()
        return _polish_best(search)
    return search.best_degenerate()


def _follow_up(panel: Panel, posteriors: Floats) -> Floats:
    """The first and the last time at which each class's subjects were seen."""
    first, last = np.tile([[np.inf], [-np.inf]], posteriors.shape[1])
    classes, start = posteriors.argmax(axis=1), 0
    for part in panel.parts():
        times, assigned = part.observations.times, np.repeat(classes[start : start + len(part)], part.n_visits)
        np.minimum.at(first, assigned, times)
        np.maximum.at(last, assigned, times)
        start += len(part)
    return np.column_stack([first, last])


def _beaten_by_fewer(search: Search) -> bool:
    if search.fewer is None or len(search.parameterization.exchangeable) > 1:
        return False
    return search.fewer.best_value() > search.best_value() + search.tolerance


def _in_order(mixture: FittedMixture, search: Search) -> FittedMixture:
    """Number the classes by rising mean level, as far as the model leaves their order open."""
    panel, model = search.context.packed.panel, mixture.model
    if len(mixture.internal) == 1:
        return mixture
    if model.roles.times is None and model.plan.filtered:
        levels = mixture.internal[:, model.layout.curve.start]  # the other columns average zero over the visits
    else:
        means = mixture.means()
        if mixture.parameterization.specification.sides:
            order = by_side(
                mixture.parameterization,
                panel,
                lambda margin, name: (means[:, model.process(name).waves].mean(axis=1) @ margin).argsort(),
            )
            return FittedMixture(mixture.parameterization, mixture.internal[order])
        levels = means[:, model.repeated[0].waves].mean(axis=1)
    order = np.arange(len(levels))
    for movable in movable_classes(mixture.parameterization, panel):
        order[movable] = sorted(movable, key=levels.__getitem__)
    return FittedMixture(mixture.parameterization, mixture.internal[order])
