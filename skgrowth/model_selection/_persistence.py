"""Let each value of a discrete or censored outcome depend on the one before.

Those families have no serial correlation, so runs of like values would otherwise be taken for classes: state dependence
passes for heterogeneity (Heckman 1981). With the previous value as a covariate, the likelihood is still the probability
of all the values. Such a model only ever competes, as its forecasts would need covariates that are yet to be seen.
"""

from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.values import Covariate
from skgrowth._estimators.training import Training
from skgrowth._model.assembly import new_model
from skgrowth._model.model import Model
from skgrowth._optimize.search import ROUND
from skgrowth._utils.typing import Floats
from skgrowth.model_selection._candidates import Candidates
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.model_selection._trials import Question, Trials
from skgrowth.model_selection._walk import Board

PERSISTENCE = "values that persist from wave to wave"
EXPLAINED = f"fewer classes do better with {PERSISTENCE}"
_TERMS = Covariate("previous value"), Covariate("first visit")


def lacks_persistence(model: Model) -> bool:
    return any(process.distribution.kernel is not None and len(process.labels) > 2 for process in model.repeated)


def with_persistence(training: Training) -> Training:
    """The same model, with `_TERMS` after its own time-varying covariates."""
    model, roles, panel = training.model, training.model.roles, training.merged
    columns = tuple((term.name,) * model.n_repeated_waves for term in _TERMS)
    roles = replace(roles, varying=roles.varying + _TERMS, varying_columns=roles.varying_columns + columns)
    merged = panel.with_varying(np.hstack([panel.visits.cells.varying, _previous_values(model, panel)]))
    return replace(training, merged=merged, model=new_model(roles, training.specification, merged))


def _previous_values(model: Model, panel: Panel) -> Floats:
    """(visits, `_TERMS`). A value counts by its quantile, which suits any scale, and a gap is passed over."""
    visits, terms = panel.visits, np.zeros((len(panel.visits), len(_TERMS)))
    for process in model.repeated:
        own = np.flatnonzero((model.owners[visits.wave] == process.number) & ~np.isnan(visits.y))
        rates = visits.y[own] / np.where(visits.sizes[own] > 0, visits.sizes[own], 1)  # for each trial or exposure
        subjects, levels = visits.subject[own], np.unique(rates, return_inverse=True)[1]
        counts = np.bincount(levels, panel.weights[subjects])
        quantiles = ((counts.cumsum() - counts / 2) / counts.sum())[levels]
        is_first = np.diff(subjects, prepend=-1) > 0
        terms[own] = np.column_stack([np.where(is_first, 0.5, np.roll(quantiles, 1)), is_first])
    return terms


def pass_over_persistence(board: Board, source: Candidates, question: Question) -> None:
    """Rule out the classes that are not needed once values may persist."""
    chosen, leaders = board.choice(), board.leaders()
    if not leaders or chosen.trial.n_classes == min(leaders) or not lacks_persistence(chosen.trial.mixture.model):
        return
    candidates = []
    for key in dict.fromkeys([source.with_one_level(chosen.key), chosen.key, leaders[min(leaders)].key]):
        with suppress(ValueError):  # the stated constraints rule it out
            candidates.append(Trials(with_persistence(source.read(key)), question._replace(distinct=False)))
    if not candidates:
        return
    best = min((each.found[1] for each in candidates), key=attrgetter("rank"))
    for count in range(2, chosen.trial.n_classes + 1):
        guides = [leaders[count].trial.mixture] if count in leaders else []
        trial = min((each.fit(count, guides, ROUND // 4) for each in candidates[:2]), key=attrgetter("rank"))
        if trial.rank > (False, best.bic - WEAK_BIC_GAIN):
            break
        best = trial
    if best.n_classes < chosen.trial.n_classes and best.rank < chosen.trial.rank:
        board.pass_over_beyond(max(best.n_classes, min(leaders)), EXPLAINED)
