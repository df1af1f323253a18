"""Give the quadrature as many nodes as a solution needs."""

import numpy as np

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.quadrature import FINEST, LAPLACE, USUAL
from skgrowth._optimize.runs import FAILED, resume
from skgrowth._optimize.search import Search
from skgrowth._utils.typing import Floats

ACCURACY = 0.01  # of the log-likelihood
SEARCH_ACCURACY = 1.0  # of the log-likelihood, while maxima are only being ranked
ROUGH_ACCURACY = 0.015  # of a subject's log-likelihood, on average
_NEAR = 1.0  # maxima this close to the best could overtake it
_MISLEADING = 5.0  # an error so large can make a maximum where there is none
_RUNNERS_UP = 3


def rough_level(packed: PackedPanel, one_class: Floats) -> int:
    """The coarsest level that is good enough to search on, judged by the one-class solution."""
    exact, finest = _by_subject(packed, one_class, packed.level), USUAL if packed.level is None else packed.level
    for level in range(LAPLACE, finest):
        error = np.average(np.abs(_by_subject(packed, one_class, level) - exact), weights=packed.panel.weights)
        if error < ROUGH_ACCURACY:
            return level
    return finest


def refine_quadrature(search: Search, accuracy: float = ACCURACY) -> float:
    """Raise the plan's level, and climb on, until the next level hardly differs. Return by how much it does."""
    plan, error = search.parameterization.model.plan, 0.0
    while plan.integrated and plan.model.specification.n_nodes is None and len(search.maxima()):
        if search.level < plan.level:
            _climb_again(search, margin=_NEAR + error)
        level, errors = _sufficient_level(search.context.packed, search.best_solutions(1)[0], accuracy)
        if errors[0] > _MISLEADING and _owes_its_lead_to_the_rule(search, level):
            search.runs.status[search.reaching_best()] = FAILED
            continue
        plan.level = level
        if plan.level == search.level:
            return errors[-1]
        error = sum(errors)
    return 0.0


def _sufficient_level(packed: PackedPanel, internal: Floats, accuracy: float) -> tuple[int, list[float]]:
    """Also how far each level that was tried lies from the next.

    The subjects' differences are added without their signs, so that none can hide another. At the finest level,
    where the error is reported and not mended, it is what they add up to, with an allowance for chance.
    """
    level, errors = packed.model.plan.level, []
    values = _by_subject(packed, internal, level)
    while True:
        finer = _by_subject(packed, internal, level + 1)
        errors.append(float(packed.panel.weights @ np.abs(finer - values)))
        if errors[-1] < accuracy / 3:
            return level, errors
        if level == FINEST:
            gaps = packed.panel.weights * (finer - values)
            return level, [*errors[:-1], min(errors[-1], float(abs(gaps.sum()) + np.linalg.norm(gaps)))]
        level, values = level + 1, finer


def _owes_its_lead_to_the_rule(search: Search, level: int) -> bool:
    """Whether a finer level puts the best maximum far below one whose value it confirms."""
    packed, weights = search.context.packed, search.context.packed.panel.weights
    best, *others = search.best_solutions(_RUNNERS_UP + 1)
    true_value = weights @ _by_subject(packed, best, level)
    for other in others:
        value, finer = (weights @ _by_subject(packed, other, each) for each in (search.level, level))
        if abs(finer - value) < _NEAR and finer > true_value + _MISLEADING:
            return True
    return False


def _climb_again(search: Search, margin: float) -> None:
    """From the maxima within a margin of the best. Starts that met at one would go on alike: one does for all."""
    context, runs, maxima = search.context, search.runs, search.maxima()
    near = runs.value > search.best_value() - margin / context.packed.panel.weights.sum()
    rows = np.flatnonzero(runs.proper & near)
    own = np.abs(runs.value[rows, None] - runs.value[maxima]).argmin(axis=1)
    distinct, places = np.unique(maxima[own], return_inverse=True)
    ends = resume(context.packed, search.parameterization, context.rules, runs.take(distinct), context.tol)
    search.move_on(rows, ends.take(places))
    search.level = search.parameterization.model.plan.level


def _by_subject(packed: PackedPanel, internal: Floats, level: int | None) -> Floats:
    """The chance of having entered the sample may be an integral too."""
    (values, _, _), *entry = (packed if level is None else packed.at_level(level)).by_subject(internal)
    return values - sum(each[0] for each in entry)
