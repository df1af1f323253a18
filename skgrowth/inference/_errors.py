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
from skgrowth._optimize.curvature import Curvature, Errors, sandwich, whitened_scores
from skgrowth._optimize.refit import refit
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._results.training_data import subject_weight
from skgrowth._utils.typing import Booleans, Floats, Integers, Table
from skgrowth._utils.wording import counted, warn
from skgrowth._utils.workers import run
from skgrowth.exceptions import SolutionWarning
from skgrowth.inference._variables import only, variables


def cluster_errors(model: Fitted, X: Table, groups: Any) -> Errors:
    """Cluster-robust errors, for subjects nested in therapists, schools or sites.

    The sandwich sums scores within each of the G clusters and is multiplied by G / (G - 1). Intervals and tests use
    G - 1 degrees of freedom.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array
        The data that it was fitted to.
    groups : column name, or array of shape (n_subjects,)

    Returns
    -------
    Errors
        To pass as ``errors=``.

    See Also
    --------
    bootstrap_errors : Errors and intervals from resamples.

    References
    ----------
    Cameron, A. C. and Miller, D. L. (2015). A practitioner's guide to cluster-robust inference. Journal of Human
    Resources, 50.
    """
    fit = results_of(model, X)
    observed = curvature_of(fit).observed
    panel, clusters = _clustered(fit, X, groups)
    count = int(clusters.max()) + 1
    sums = np.zeros((count, len(observed.root)))
    np.add.at(sums, clusters, whitened_scores(fit.mixture, panel, observed) * panel.weights[:, None])
    return sandwich(observed, sums.T @ sums * count / (count - 1), "cluster-robust", count - 1)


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
        Resample whole clusters.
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
    """The internal parameters on one resample, drawn as new weights; None without a proper solution."""
    rng = np.random.default_rng(seed)
    if clusters is None and weight_type != "sampling":  # each unit of weight is a subject
        weights = rng.multinomial(round(panel.weights.sum()), panel.weights / panel.weights.sum()).astype(float)
    else:
        units = np.arange(len(panel)) if clusters is None else clusters
        count = int(units.max()) + 1
        weights = panel.weights * rng.multinomial(count, np.full(count, 1 / count))[units]
    unit = subject_weight(panel, weight_type)
    found = refit(mixture, replace(panel, weights=weights), settings, int(rng.integers(2**31)), unit, search=search)[0]
    return None if found is None else found.internal


def _clustered(fit: FitResults, X: Table, groups: Any) -> tuple[Panel, Integers]:
    """The training subjects that count, and the number of each one's cluster."""
    panel = fit.subjects(X, training=True)[1]
    return panel.take(panel.informative()), cluster_numbers(X, groups, panel.informative(), "groups")


def cluster_numbers(X: Table, groups: Any, rows: Booleans, parameter: str) -> Integers:
    """Of some rows of X."""
    column = only(variables(X, groups, parameter), parameter)[rows]
    if column.hasnans:
        raise ValueError(
            f"'{column.name}' is missing for {counted(column.isna().sum(), 'subject')}. Give each a cluster."
        )
    clusters, names = pd.factorize(column)
    if len(names) < 2:
        raise ValueError(f"'{column.name}' holds one cluster, and cluster-robust errors need several.")
    if len(names) < 20:
        warn([SolutionWarning(f"With only {len(names)} clusters, the errors are imprecise and tend to be too small.")])
    return clusters
