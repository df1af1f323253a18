"""Errors that need the data again: for clusters, and by the bootstrap."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.class_path import SearchSettings
from skgrowth._optimize.curvature import (
    CLUSTERED,
    Curvature,
    cluster_outer,
    cluster_sandwich,
    cluster_scores,
    sandwich,
    whitened_scores,
)
from skgrowth._optimize.errors import Errors
from skgrowth._optimize.leverage import ClusterScores, cluster_sums
from skgrowth._optimize.refit import refit
from skgrowth._results.clusters import cluster_codes, resampled, times_drawn
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._results.training_data import subject_weight
from skgrowth._utils.typing import Booleans, Floats, Integers, Table
from skgrowth._utils.wording import counted, quoted, warn
from skgrowth._utils.workers import run
from skgrowth.exceptions import SolutionWarning
from skgrowth.inference._variables import only, variables


def cluster_errors(model: Fitted, X: Table, groups: Any = None, *, strata: Any = None) -> Errors:
    """Cluster-robust errors, for subjects in therapists, schools or sites, or in a survey's units and strata.

    The sandwich sums scores within each of the G clusters and is multiplied by G / (G - 1). Intervals and tests have at
    most G - 1 degrees of freedom, and are wider where a few clusters carry an estimate. With strata, the sandwich is
    taken within each of them, about its own mean, as for sampling with replacement; the degrees of freedom are then
    the clusters less the strata.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array
        The data that it was fitted to.
    groups : column name, or array of shape (n_subjects,), optional
        The clusters, or primary sampling units. Those of a model with ``nested`` are the default, and must lie whole
        within these. With `strata` alone, each subject is a unit.
    strata : column name, or array of shape (n_subjects,), optional
        The units' labels may start afresh in each. A unit counts even if its subjects all have a weight of 0, which is
        how to analyse a subpopulation.

    Returns
    -------
    Errors
        To pass as ``errors=``.

    See Also
    --------
    bootstrap_errors : Errors and intervals from resamples.

    References
    ----------
    Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys. International
    Statistical Review, 51, 279-292.

    Cameron, A. C. and Miller, D. L. (2015). A practitioner's guide to cluster-robust inference. Journal of Human
    Resources, 50.
    """
    fit = results_of(model, X)
    observed = curvature_of(fit).observed
    if groups is None and strata is None and not fit.model.roles.cluster:
        raise ValueError("Pass groups=, strata= or both: the model has no clusters of its own.")
    if strata is None:
        panel, clusters = _clustered(fit, X, groups)
        assert clusters is not None
        if fit.model.roles.cluster:
            return cluster_sandwich(fit.mixture, panel, clusters, observed)[0]
        return _of_independent_subjects(fit, panel, clusters, observed)
    panel = fit.subjects(X, training=True)[1]
    rows = panel.informative()
    units, stratum_of = _survey_units(fit, panel, X, groups, strata)
    sums = cluster_scores(fit.mixture, panel.take(rows), units[rows], observed)
    outer, df = cluster_outer(np.pad(sums, ((0, len(stratum_of) - len(sums)), (0, 0))), stratum_of)
    return sandwich(observed, outer, f"stratified {CLUSTERED}", df)


def _of_independent_subjects(fit: FitResults, panel: Panel, clusters: Integers, observed: Errors) -> Errors:
    """Where the model takes the subjects for independent, their own scores show each cluster's leverage."""
    scores, power = whitened_scores(fit.mixture, panel, observed), 2 if fit.weight_type == "sampling" else 1
    outer, df = cluster_outer(cluster_sums(scores, panel.weights, clusters))
    by_cluster = ClusterScores.of(scores, panel.weights, power, clusters)
    return replace(sandwich(observed, outer, CLUSTERED, df), clusters=(observed.root, by_cluster))


def bootstrap_errors(
    model: Fitted,
    X: Table,
    *,
    n_bootstrap: int = 500,
    groups: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Errors:
    """Nonparametric bootstrap errors and percentile intervals.

    Each resample is fitted from the model's estimates, and its classes are matched to the model's. The errors thus
    describe this solution; `bootstrap_stability` asks whether a fresh search finds it again.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array
        The data that it was fitted to.
    n_bootstrap : int, default=500
    groups : column name, or array of shape (n_subjects,), optional
        Resample whole clusters. Those of a model with ``nested`` are the default, and must lie whole within these.
    random_state : int, optional
        By default the model's.
    n_jobs : int, optional

    Returns
    -------
    Errors
        To pass as ``errors=``.

    See Also
    --------
    cluster_errors : Sandwich errors for subjects in clusters.
    bootstrap_stability : Whether a fresh search on resamples finds the same classes.

    References
    ----------
    Efron, B. and Tibshirani, R. J. (1993). An Introduction to the Bootstrap. Chapman & Hall.
    """
    fit = results_of(model, X)
    robust = fit.errors("robust")
    check_scalar(n_bootstrap, "n_bootstrap", Integral, min_val=2)
    panel, clusters = (counted_rows(fit, X), None) if groups is None else _clustered(fit, X, groups)
    refits = bootstrap_fits(fit, panel, n_bootstrap, random_state, n_jobs, clusters)
    draws = np.array([internal for internal in refits if internal is not None])
    if len(draws) < max(2, n_bootstrap / 2):
        raise ValueError(f"Only {len(draws)} of {n_bootstrap} resamples had a proper solution. Try fewer classes.")
    lost = n_bootstrap - len(draws)
    if lost:
        warn([SolutionWarning(f"{lost} of {n_bootstrap} resamples had no proper solution, and were left out.")])
    root = (draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1)
    return replace(robust, kind="bootstrap", root=root, draws=draws, strata=(), lost=None)


def curvature_of(fit: FitResults, errors: str = "robust") -> Curvature:
    """A fit's information, after refusing `errors` that its weights rule out."""
    fit.errors(errors)
    assert fit.curvature is not None
    return fit.curvature


def counted_rows(fit: FitResults, X: Table) -> Panel:
    """The training subjects that count, merged unless their weights are sampling weights."""
    require_weight_type(fit.weight_type, "Resampling")
    panel = fit.subjects(X, training=True)[1]
    return panel.take(panel.informative()) if fit.weight_type == "sampling" else panel.merged()


def bootstrap_fits(
    fit: FitResults,
    panel: Panel,
    count: int,
    random_state: Any,
    n_jobs: int | None,
    clusters: Integers | None = None,
    *,
    search: bool = False,
) -> list[Floats | None]:
    """Fit `count` resamples, from the fit's estimates or else with a fresh `search`."""
    seed = fit.seed(random_state)
    tasks = (
        (fit.mixture, panel, fit.weight_type, fit.search_settings, (seed, n), clusters, search) for n in range(count)
    )
    return list(run(resample_and_fit, tasks, n_jobs, [panel]))


def resample_and_fit(
    mixture: FittedMixture,
    panel: Panel,
    weight_type: str,
    settings: SearchSettings,
    seed: tuple[int, int],
    clusters: Integers | None,
    search: bool,
) -> Floats | None:
    """The internal parameters on one resample; None without a proper solution."""
    rng = np.random.default_rng(seed)
    clusters = cluster_codes(panel) if clusters is None else clusters
    if clusters is None and weight_type != "sampling":  # each unit of weight is a subject
        counts = rng.multinomial(round(panel.weights.sum()), panel.weights / panel.weights.sum())
        resample = replace(panel, weights=counts.astype(float))
    else:
        resample = resampled(panel, times_drawn(np.arange(len(panel)) if clusters is None else clusters, rng))
    unit = subject_weight(panel, weight_type)
    found = refit(mixture, resample, settings, int(rng.integers(2**31)), unit, search=search)[0]
    return None if found is None else found.internal


def _clustered(fit: FitResults, X: Table, groups: Any) -> tuple[Panel, Integers | None]:
    """The training subjects that count, and the number of each one's cluster."""
    panel = fit.subjects(X, training=True)[1]
    return panel.take(panel.informative()), cluster_numbers(fit, panel, X, groups, "groups")


def cluster_numbers(fit: FitResults, panel: Panel, X: Table, groups: Any, parameter: str) -> Integers | None:
    """Of the rows of X that count. By default those of the model's own clusters, if it has any."""
    rows = panel.informative()
    if groups is None:
        return cluster_codes(panel.take(rows)) if fit.model.roles.cluster else None
    column = _labels(X, groups, rows, parameter)[rows]
    clusters, names = pd.factorize(column)
    if len(names) < 2:
        raise ValueError(f"'{column.name}' holds one cluster, and cluster-robust errors need several.")
    _refuse_split_clusters(fit, panel, clusters, str(column.name))
    if len(names) < 20:
        warn([SolutionWarning(f"With only {len(names)} clusters, the errors are imprecise.")])
    return clusters


def _labels(X: Table, wanted: Any, rows: Booleans, parameter: str) -> pd.Series:
    """A column that has a value in these rows."""
    column = only(variables(X, wanted, parameter), parameter)
    n_gaps = column[rows].isna().sum()
    if n_gaps:
        kind = "stratum" if parameter == "strata" else "cluster"
        raise ValueError(f"'{column.name}' is missing for {counted(n_gaps, 'subject')}. Give each a {kind}.")
    return column


def _refuse_split_clusters(fit: FitResults, panel: Panel, groups: Integers, name: str) -> None:
    """`groups` are those of the subjects that count."""
    own = cluster_codes(panel.take(panel.informative())) if fit.model.roles.cluster else None
    if own is not None and len(np.unique(np.column_stack([own, groups]), axis=0)) > own.max() + 1:
        raise ValueError(
            f"'{name}' splits clusters of '{fit.model.roles.cluster}', whose subjects share their effects in this "
            "model. Use those clusters, which is the default, or larger groups that hold them whole."
        )


def _survey_units(fit: FitResults, panel: Panel, X: Table, groups: Any, strata: Any) -> tuple[Integers, Integers]:
    """The sampling unit of each row of X, or -1 if it has none; and each unit's stratum."""
    rows = panel.informative()
    column = _labels(X, strata, rows, "strata")
    if groups is not None:
        within = pd.factorize(_labels(X, groups, rows, "groups"))[0]
    elif panel.cluster is not None:
        within = panel.cluster
    elif fit.weight_type == "frequency":
        raise ValueError("With frequency weights a row is several subjects, so strata needs groups= for their units.")
    else:
        within = np.arange(len(panel))
    sampled = column.notna().to_numpy() & (within >= 0)
    stratum, names = pd.factorize(column[sampled])
    pairs, numbers = np.unique(np.column_stack([stratum, within[sampled]]), axis=0, return_inverse=True)
    units = np.full(len(panel), -1)
    units[sampled] = numbers.ravel()
    _refuse_split_clusters(fit, panel, units[rows], str(column.name) if groups is None else "groups within strata")
    lonely = names[np.bincount(pairs[:, 0]) < 2]
    if len(lonely):
        raise ValueError(
            f"In '{column.name}', {quoted(lonely)} has only one sampling unit, so nothing shows how its units vary. "
            "Merge each such stratum with a similar one."
        )
    return units, pairs[:, 0]
