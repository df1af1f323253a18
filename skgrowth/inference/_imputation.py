"""Multiple imputation of covariates, from the model itself."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_scalar

from skgrowth._data.cells import one_each
from skgrowth._data.codes import refuse_codes_in
from skgrowth._data.columns import select
from skgrowth._data.frames import for_validation, read_table
from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles, columns_of
from skgrowth._data.values import Covariate
from skgrowth._estimators.base import TrajectoryMixture, model_settings
from skgrowth._model.assembly import read_panel, resolve
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.refit import refit
from skgrowth._results.clusters import cluster_codes, resampled, times_drawn
from skgrowth._results.results import results_of
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth._utils.wording import quoted
from skgrowth.inference._draws import draw_numbers, level_chances, pick
from skgrowth.inference._step_two import standardised

MEMORY, ROUNDS = 0.1, (3, 50)  # how much of a set may remain in the next; the fewest and most rounds between them
BURN_IN = 3  # sets that are thrown away
CANDIDATES = 30  # values of a number that are weighed for each gap


def impute(
    estimator: TrajectoryMixture, X: Table, *, auxiliary: Any = (), n_imputations: int = 20, random_state: Any = None
) -> list[pd.DataFrame]:
    """Draw completions of a model's covariates that agree with the model, also where effects differ by class.

    Each round refits the model to a Bayesian bootstrap. Then, for each gap, it proposes values from a regression on the
    other covariates, and picks one by how likely it makes the subject's data. That regression is normal and linear
    for numbers, and a multinomial logit for categories and for numbers that are all 0 or 1. The waves' own gaps are
    left as they are. With ``nested``, a round resamples whole clusters and draws their effects; the regression still
    takes each covariate to be a subject's own.

    Parameters
    ----------
    estimator : estimator
        The model that `pool` will fit. It need not be fitted.
    X : DataFrame of shape (n_subjects, n_columns)
    auxiliary : list of columns, optional
        Further columns, which help to predict the covariates and are filled too. They are taken to say nothing more of
        the trajectory; one that does belongs in the model.
    n_imputations : int, default=20
    random_state : int, optional

    Returns
    -------
    list of DataFrame

    See Also
    --------
    pool : Combine fits to imputed data sets.
    missing_patterns : The patterns of gaps.

    References
    ----------
    Bartlett, J. W., Seaman, S. R., White, I. R. and Carpenter, J. R. (2015). Multiple imputation of covariates by fully
    conditional specification: accommodating the substantive model. Statistical Methods in Medical Research, 24.
    """
    check_scalar(n_imputations, "n_imputations", Integral, min_val=2)
    if not hasattr(estimator, "class_diagnostics") or hasattr(estimator, "estimator"):
        raise TypeError(
            "impute needs an estimator with a fixed number of classes, such as an enumerator's best_estimator_."
        )
    settings = model_settings(estimator)
    frame, named, codes = read_table(X, settings["missing_values"])
    roles = resolve(frame, named, settings)[0]
    coding = _covariates(frame, roles, select(list(frame.columns), auxiliary, "auxiliary"))
    refuse_codes_in(frame[[covariate.name for covariate in coding]], codes)
    rng = np.random.default_rng(draw_seed(random_state))
    chain, seed = _Chain(frame, coding, rng), int(rng.integers(2**31))
    with warnings.catch_warnings(action="ignore"):  # the fits of `pool` say whatever is doubtful
        fit = results_of(clone(estimator).set_params(random_state=seed).fit(for_validation(chain.frame, named)))
    mixture, rough, sets = fit.mixture, replace(fit.search_settings, tol=1e-7), []
    n_rounds = _rounds(chain.gaps, frame, roles)
    for _ in range(BURN_IN + n_imputations):
        for _ in range(n_rounds if chain.columns_with_gaps else 0):
            panel = read_panel(chain.frame, fit.model.roles)
            mixture = refit(mixture, _resample(panel, rng), rough, seed, search=False)[0] or mixture
            chain.advance(mixture, _drawn_cluster_effects(mixture, panel, rng))
        sets.append(for_validation(chain.frame, named).copy())
    return sets[BURN_IN:]


def _resample(panel: Panel, rng: np.random.Generator) -> Panel:
    """A Bayesian bootstrap. A cluster can have no weight, so a nested model gets an ordinary one."""
    clusters = cluster_codes(panel)
    if clusters is None:
        return replace(panel, weights=rng.exponential(size=len(panel)))
    return resampled(panel, times_drawn(clusters, rng))


def _drawn_cluster_effects(mixture: FittedMixture, panel: Panel, rng: np.random.Generator) -> Floats | None:
    """(subjects, effects), from each cluster's posterior over its nodes. Given them, subjects are independent."""
    if panel.cluster is None:
        return None
    found = PackedPanel(mixture.model, panel).effect_posterior(mixture.internal)
    nodes = pick(np.log(np.maximum(found.chances.T, 1e-300)), rng)
    return found.nodes[nodes[found.unit], found.unit]


def _log_likelihoods(mixture: FittedMixture, panel: Panel, effects: Floats | None) -> Floats:
    shared = mixture.model.shared
    if effects is None or shared is None:
        return mixture.evaluate(panel)[0]
    return replace(mixture, internal=shared.given(mixture.internal)).evaluate(shared.with_effects(panel, effects))[0]


def _rounds(gaps: dict[str, Booleans], frame: pd.DataFrame, roles: Roles) -> int:
    """A round keeps at most the missing share of the one before it. Visits that were not made do not count."""
    wave_of = {label: roles.outcome[wave] for labels in roles.varying_columns for wave, label in enumerate(labels)}
    attended = (own[frame[wave_of[label]].notna()] if label in wave_of else own for label, own in gaps.items())
    share = max(own.sum() / (len(own) + 1) for own in attended)
    return int(np.clip(np.ceil(np.log(MEMORY) / np.log(max(share, 0.01))), *ROUNDS))


class _Chain:
    """A table whose gaps are filled: at first with other subjects' values, and then afresh in each round."""

    def __init__(self, frame: pd.DataFrame, coding: list[Covariate], rng: np.random.Generator) -> None:
        self.frame, self.coding, self.rng = frame.copy(), coding, rng
        self.gaps = {each.name: np.isnan(each.code(frame[each.name]).sum(axis=1)) for each in coding}
        self.columns_with_gaps = [each for each in coding if self.gaps[each.name].any()]
        for covariate in self.columns_with_gaps:
            gaps, column = self.gaps[covariate.name], one_each(frame[covariate.name])
            donors = np.where(gaps, rng.choice(np.flatnonzero(~gaps), len(gaps)), np.arange(len(gaps)))
            self.frame[covariate.name] = column.array[donors]
        self.coded = {each.name: each.code(self.frame[each.name]) for each in coding}

    def advance(self, mixture: FittedMixture, effects: Floats | None) -> None:
        """`effects` are those of the subjects' clusters, in a nested model."""
        for covariate in self.columns_with_gaps:
            name, gaps = covariate.name, self.gaps[covariate.name]
            candidates, log_weights = self._proposed(covariate)
            count = log_weights.shape[1]
            rows = np.flatnonzero(gaps).repeat(count)
            copies = read_panel(self.frame.iloc[rows].assign(**{name: candidates}), mixture.model.roles)
            own = None if effects is None else effects[rows]
            likelihoods = _log_likelihoods(mixture, copies, own).reshape(-1, count)
            chosen = count * np.arange(gaps.sum()) + pick(log_weights + likelihoods, self.rng)
            column = self.frame[name].astype(candidates.dtype).array.copy()
            column[gaps] = candidates[chosen]
            self.frame[name] = column
            self.coded[name] = covariate.code(self.frame[name])

    def _proposed(self, covariate: Covariate) -> tuple[Any, Floats]:
        """The candidates, gap after gap, and their (gaps, candidates) log chances."""
        own, gaps = self.coded[covariate.name], self.gaps[covariate.name]
        others = [block for name, block in self.coded.items() if name != covariate.name]
        predictors = standardised(np.hstack([own[:, :0], *others]))[0]
        if set(np.unique(own[~gaps])) == {0, 1}:
            _, examples, levels = np.unique(own @ np.arange(1, own.shape[1] + 1), True, True)
            chances = level_chances(predictors, levels, gaps, self.rng)
            return self.frame[covariate.name].array[np.tile(examples, gaps.sum())], np.log(np.maximum(chances, 1e-300))
        values = draw_numbers(predictors, own[:, 0], gaps, CANDIDATES, self.rng)
        values[:, 0] = own[gaps, 0]  # with the present value among them, a few candidates give the exact distribution
        return values.ravel(), np.zeros(values.shape)


def _covariates(frame: pd.DataFrame, roles: Roles, auxiliary: list[str]) -> list[Covariate]:
    """The single columns to fill: the time-varying and auxiliary ones, then the subjects' covariates."""
    by_wave = [] if roles.nested else [label for columns in roles.varying_columns for label in columns]
    varying = [label for label in by_wave if frame[label].nunique() > 1]
    further = [*varying, *(label for label in auxiliary if label not in roles.used)]
    found = {label: Covariate.learn(label, frame[label]) for label in further}
    found |= columns_of([*roles.growth, *roles.membership, *roles.endpoint_covariates, *filter(None, [roles.group])])
    if not found:
        raise ValueError("The estimator names no covariate to impute. Gaps in the waves need no imputation.")
    empty = [name for name in found if frame[name].isna().all()]
    if empty:
        raise ValueError(f"{quoted(empty)} is missing for every subject, so it cannot be imputed.")
    return list(found.values())
