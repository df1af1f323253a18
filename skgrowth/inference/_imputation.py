"""Multiple imputation of covariates, from the model itself."""

import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_scalar

from skgrowth._data.codes import refuse_codes_in
from skgrowth._data.columns import select
from skgrowth._data.frames import IMPUTED, for_validation, read_table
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
from skgrowth._utils.typing import Booleans, Floats, Integers, Table
from skgrowth._utils.wording import quoted
from skgrowth.inference._chain import Chain
from skgrowth.inference._draws import pick

MEMORY, ROUNDS = 0.1, (3, 50)  # how much of a set may remain in the next; the fewest and most rounds between them
BURN_IN = 3  # sets that are thrown away


def impute(
    estimator: TrajectoryMixture, X: Table, *, auxiliary: Any = (), n_imputations: int = 20, random_state: Any = None
) -> list[pd.DataFrame]:
    """Draw completions of a model's covariates that agree with the model, also where effects differ by class.

    Each round refits the model to a Bayesian bootstrap. Then, for each gap, it proposes values from a regression on the
    other covariates, and picks one by how likely it makes the subject's data. That regression is normal and linear
    for numbers, and a multinomial logit for categories and for numbers with two values. The waves' own gaps are
    left as they are. With ``nested``, a round resamples whole clusters and draws their effects; the regression still
    takes each covariate to be a subject's own.

    Parameters
    ----------
    estimator : estimator
        The model that `pool` will fit. It need not be fitted.
    X : DataFrame of shape (n_subjects, n_columns)
    auxiliary : list of columns, optional
        Further columns, which help to predict the covariates and are filled too. Each keeps its link with the class
        and the subject's curve. List the variables of any later analysis here.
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
    covariates, further = _columns(frame, roles, select(list(frame.columns), auxiliary, "auxiliary"))
    refuse_codes_in(frame[[column.name for column in (*covariates, *further)]], codes)
    rng = np.random.default_rng(draw_seed(random_state))
    chain, seed = Chain(frame, covariates, further, rng), int(rng.integers(2**31))
    filled = [column.name for column in chain.columns_with_gaps]
    chain.frame.attrs[IMPUTED] = {"filled": filled, "used": list(chain.coded)}
    with warnings.catch_warnings(action="ignore"):  # the fits of `pool` say whatever is doubtful
        fit = results_of(clone(estimator).set_params(random_state=seed).fit(for_validation(chain.frame, named)))
    mixture, rough, sets = fit.mixture, replace(fit.search_settings, tol=1e-7), []
    n_rounds = _rounds(chain.gaps, frame, roles)
    for _ in range(BURN_IN + n_imputations):
        for _ in range(n_rounds if filled else 0):
            panel = read_panel(chain.frame, fit.model.roles)
            mixture = refit(mixture, _resample(panel, rng), rough, seed, search=False)[0] or mixture
            chain.advance(partial(_read, mixture, _drawn_cluster_effects(mixture, panel, rng), bool(further)))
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


def _read(
    mixture: FittedMixture, effects: Floats | None, summarise: bool, table: pd.DataFrame, rows: Integers
) -> tuple[Floats, Floats]:
    """The chain's `Reader`. The summaries are the class probabilities and the expected growth factors."""
    panel, shared = read_panel(table, mixture.model.roles), mixture.model.shared
    if effects is not None and shared is not None:
        mixture = replace(mixture, internal=shared.given(mixture.internal))
        panel = shared.with_effects(panel, effects[rows])
    likelihoods, posteriors = mixture.evaluate(panel)
    if not summarise:
        return likelihoods, posteriors[:, :0]
    return likelihoods, np.hstack([posteriors[:, 1:], mixture.factor_scores(panel)[1]])


def _rounds(gaps: dict[str, Booleans], frame: pd.DataFrame, roles: Roles) -> int:
    """A round keeps at most the missing share of the one before it. Visits that were not made do not count."""
    wave_of = {label: roles.outcome[wave] for labels in roles.varying_columns for wave, label in enumerate(labels)}
    attended = (own[frame[wave_of[label]].notna()] if label in wave_of else own for label, own in gaps.items())
    share = max(own.sum() / (len(own) + 1) for own in attended)
    return int(np.clip(np.ceil(np.log(MEMORY) / np.log(max(share, 0.01))), *ROUNDS))


def _columns(frame: pd.DataFrame, roles: Roles, auxiliary: list[str]) -> tuple[list[Covariate], list[Covariate]]:
    """The single columns to fill: the model's covariates, and the auxiliary ones."""
    by_wave = [] if roles.nested else [label for columns in roles.varying_columns for label in columns]
    found = {label: Covariate.learn(label, frame[label]) for label in by_wave if frame[label].nunique() > 1}
    found |= columns_of([*roles.growth, *roles.membership, *roles.endpoint_covariates, *filter(None, [roles.group])])
    further = {label: Covariate.learn(label, frame[label]) for label in auxiliary if label not in roles.used}
    if not (found or further):
        raise ValueError("The estimator names no covariate to impute. Gaps in the waves need no imputation.")
    empty = [name for name in (*found, *further) if frame[name].isna().all()]
    if empty:
        raise ValueError(f"{quoted(empty)} is missing for every subject, so it cannot be imputed.")
    return list(found.values()), list(further.values())
