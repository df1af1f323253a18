"""Give the quadrature as many nodes as a solution needs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.quadrature import FINEST, FOR_ERRORS, LAPLACE, USUAL, Levels
from skgrowth._optimize.runs import FAILED, resume
from skgrowth._optimize.search import Search
from skgrowth._utils.typing import Floats

ACCURACY = 0.01  # of the log-likelihood
SEARCH_ACCURACY = 1.0  # of the log-likelihood, while maxima are only being ranked
ROUGH_ACCURACY = 0.015  # of a subject's log-likelihood, on average
_SMOOTH = 1e-6  # likewise; a larger error ripples enough to move a standard error by 1%
_NEAR = 1.0  # maxima this close to the best could overtake it
_MISLEADING = 5.0  # an error so large can make a maximum where there is none
_RUNNERS_UP = 3
_MOST_CLIMBED = 6  # maxima, under a finer rule; it only gives the others their values


class _Need(NamedTuple):
    """The levels that a solution needs, and how far the log-likelihood moves on the way there."""

    levels: Levels
    first_step: float
    all_steps: float
    last_step: float  # which was not taken


def rough_level(packed: PackedPanel, one_class: Floats) -> int:
    """The coarsest level that is good enough to search on, judged by the one-class solution."""
    exact, finest = _by_subject(packed, one_class, packed.levels), min(*packed.levels, USUAL)
    for level in range(LAPLACE, finest):
        errors = np.abs(_by_subject(packed, one_class, Levels.all_at(level)) - exact)
        if np.average(errors, weights=packed.panel.weights) < ROUGH_ACCURACY:
            return level
    return finest


def refine_quadrature(search: Search, accuracy: float = ACCURACY) -> float:
    """Raise the plan's levels, and climb on, until the next ones hardly differ. Return by how much they do."""
    plan, error = search.parameterization.model.plan, 0.0
    while plan.integrated and plan.model.specification.n_nodes is None and len(search.maxima()):
        if search.levels != plan.levels:
            _climb_again(search, margin=_NEAR + error)
        need = _need(search.context.packed, search.best_solutions(1)[0], accuracy)
        if need.first_step > _MISLEADING and _owes_its_lead_to_the_rule(search, need.levels):
            search.runs.status[search.reaching_best()] = FAILED
            continue
        plan.levels = need.levels
        if plan.levels == search.levels:
            return need.last_step
        error = need.all_steps
    return 0.0


def fine_enough_to_rank(packed: PackedPanel, internal: Floats) -> PackedPanel:
    if not packed.model.plan.integrated:
        return packed
    return packed.at_levels(_need(packed, internal, SEARCH_ACCURACY).levels)


def fine_enough_for_errors(packed: PackedPanel, internal: Floats) -> PackedPanel:
    """A rule's error ripples as a steep edge passes its nodes, and second derivatives magnify that a thousandfold."""
    model, levels = packed.model, packed.levels
    if levels.own < FINEST or not any(map(model.plan.rank, model.processes)):
        return packed
    gaps = _by_subject(packed, internal, levels.raised("own")) - _by_subject(packed, internal, levels)
    is_smooth = np.average(np.abs(gaps), weights=packed.panel.weights) < _SMOOTH
    return packed if is_smooth else packed.at_levels(levels._replace(own=FOR_ERRORS))


def _need(packed: PackedPanel, internal: Floats, accuracy: float) -> _Need:
    """The errors of the kinds of integral add up, so each is refined by itself, to its part of the accuracy."""
    plan = packed.model.plan
    values, part = _by_subject(packed, internal, plan.levels), accuracy / len(plan.integrals)
    steps = {kind: _steps(packed, internal, values, kind, part) for kind in plan.integrals}
    levels = {kind: getattr(plan.levels, kind) + len(own) - 1 for kind, own in steps.items()}
    sizes = np.sum([(own[0], sum(own), own[-1]) for own in steps.values()], axis=0)
    return _Need(plan.levels._replace(**levels), *sizes.tolist())


def _steps(packed: PackedPanel, internal: Floats, values: Floats, kind: str, accuracy: float) -> list[float]:
    """How far each level of one kind lies from the next, from the plan's to one that is sufficient.

    The subjects' differences are added without their signs, so that none can hide another. At the finest level,
    where the error is reported and not mended, it is what they add up to, with an allowance for chance.
    """
    levels, steps = packed.model.plan.levels, list[float]()
    while True:
        levels = levels.raised(kind)
        finer = _by_subject(packed, internal, levels)
        gaps = packed.panel.weights * (finer - values)
        step = float(np.abs(gaps).sum())
        if step < accuracy / 3:
            return [*steps, step]
        if getattr(levels, kind) > FINEST:
            return [*steps, min(step, float(abs(gaps.sum()) + np.linalg.norm(gaps)))]
        values = finer
        steps.append(step)


def _owes_its_lead_to_the_rule(search: Search, levels: Levels) -> bool:
    """Whether finer levels put the best maximum far below one whose value they confirm."""
    packed, weights = search.context.packed, search.context.packed.panel.weights
    best, *others = search.best_solutions(_RUNNERS_UP + 1)
    true_value = weights @ _by_subject(packed, best, levels)
    for other in others:
        value, finer = (weights @ _by_subject(packed, other, each) for each in (search.levels, levels))
        if abs(finer - value) < _NEAR and finer > true_value + _MISLEADING:
            return True
    return False


def _climb_again(search: Search, margin: float) -> None:
    """From the maxima within a margin of the best. Starts that met at one would go on alike: one does for all."""
    context, runs, maxima = search.context, search.runs, search.maxima()
    near = runs.value >= search.best_value() - margin / context.packed.panel.weights.sum()
    rows = np.flatnonzero(runs.proper & near)
    own = np.abs(runs.value[rows, None] - runs.value[maxima]).argmin(axis=1)
    distinct, places = np.unique(maxima[own], return_inverse=True)
    ends = runs.take(distinct)
    if len(ends) > _MOST_CLIMBED:  # as where a variance runs off, and every start ends elsewhere
        likelihood = partial(context.packed.likelihood, search.parameterization.n_classes)
        ends.value[:] = [likelihood().evaluate(internal)[0] for internal in ends.internal]
    best = np.argsort(-ends.value, kind="stable")[:_MOST_CLIMBED]
    starts = ends.take(best)
    ends.put(
        best, resume(context.packed, search.parameterization, context.rules, starts, context.tol, (), search.margin)
    )
    search.move_on(rows, ends.take(places))
    search.levels = search.parameterization.model.plan.levels


def _by_subject(packed: PackedPanel, internal: Floats, levels: Levels) -> Floats:
    """The chance of having entered the sample may be an integral too."""
    (values, _, _), *entry = packed.at_levels(levels).by_subject(internal)
    return values - sum(each[0] for each in entry)
