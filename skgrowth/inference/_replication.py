"""Does a fresh search, on other subjects, find the same classes?"""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.utils import Bunch, check_scalar

from skgrowth._data.panel import Panel
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.curvature import curvature
from skgrowth._optimize.errors import wald_statistic
from skgrowth._optimize.refit import refit
from skgrowth._results.clusters import cluster_codes
from skgrowth._results.criteria import relative_entropy
from skgrowth._results.results import Fitted, results_of
from skgrowth._results.training_data import subject_weight, weighted
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted
from skgrowth._utils.workers import run
from skgrowth.inference._errors import bootstrap_fits, counted_rows


def split_half(
    model: Fitted, X: Table, *, n_splits: int = 10, random_state: Any = None, n_jobs: int | None = None
) -> pd.DataFrame:
    """Fit the model to two random halves of the subjects, and compare the halves' classes.

    With ``nested``, the halves are of whole clusters.

    Parameters
    ----------
    model : fitted estimator or FitResults
        It lends its specification, and its numbering of the classes.
    X : DataFrame or array
        The data that it was fitted to.
    n_splits : int, default=10
    random_state : int, optional
        By default the model's.
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        Indexed by ``split`` and ``class``: ``share_a`` and ``share_b``; ``jaccard``, the overlap of the subjects that
        the two fits assign to the class; and ``curve_gap``, the root mean square gap between its two curves in SDs of
        the outcome. A split is NaN if a half has no proper solution.

    See Also
    --------
    bootstrap_stability : Whether a fresh search on resamples finds the same classes.
    """
    fit = results_of(model, X)
    check_scalar(n_splits, "n_splits", Integral, min_val=1)
    panel = counted_rows(fit, X)
    panel = panel if fit.weight_type == "sampling" else panel.repeated()
    seed = fit.seed(random_state)
    rng, unit = np.random.default_rng(seed), subject_weight(panel, fit.weight_type)
    halves = (half for _ in range(n_splits) for half in _halves(panel, rng))
    tasks = ((fit.mixture, panel, half, fit.search_settings, seed, unit) for half in halves)
    refits = list(run(_fit_rows, tasks, n_jobs, [panel]))
    rows = [_compare(*pair, panel, fit.n_classes) for pair in zip(refits[::2], refits[1::2], strict=True)]
    index = pd.MultiIndex.from_product([range(n_splits), fit.classes()], names=["split", "class"])
    return pd.DataFrame(np.vstack(rows), index=index, columns=["share_a", "share_b", "jaccard", "curve_gap"])


def bootstrap_stability(
    model: Fitted, X: Table, *, n_bootstrap: int = 100, random_state: Any = None, n_jobs: int | None = None
) -> pd.DataFrame:
    """Search afresh on resamples of the subjects, and see how often each class comes back.

    With ``nested``, whole clusters are resampled.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array
        The data that it was fitted to.
    n_bootstrap : int, default=100
    random_state : int, optional
        By default the model's.
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        By class: the mean ``jaccard`` overlap of the subjects assigned to it with the model's; how often it was
        ``recovered`` (an overlap above 0.75) and ``dissolved`` (0.5 or less, or no proper solution); the 2.5% and 97.5%
        points of its share, ``share_lower`` and ``share_upper``; and the mean ``curve_gap`` in SDs of the outcome.

    See Also
    --------
    split_half : Whether two halves of the subjects give the same classes.
    bootstrap_errors : Errors and intervals from resamples.

    References
    ----------
    Hennig, C. (2007). Cluster-wise assessment of cluster stability. Computational Statistics & Data Analysis, 52.
    """
    fit = results_of(model, X)
    check_scalar(n_bootstrap, "n_bootstrap", Integral, min_val=1)
    panel = counted_rows(fit, X)
    draws = bootstrap_fits(fit, panel, n_bootstrap, random_state, n_jobs, search=True)
    refits = (None if internal is None else FittedMixture(fit.parameterization, internal) for internal in draws)
    compared = np.array([_compare(fit.mixture, each, panel, fit.n_classes) for each in refits])
    shares, jaccard, gaps = (pd.DataFrame(compared[:, :, column]) for column in (1, 2, 3))
    columns = {
        "jaccard": jaccard.fillna(0).mean(),
        "recovered": (jaccard > 0.75).mean(),
        "dissolved": 1 - (jaccard > 0.5).mean(),
        "share_lower": shares.quantile(0.025),
        "share_upper": shares.quantile(0.975),
        "curve_gap": gaps.mean(),
    }
    return pd.DataFrame(columns).set_axis(fit.classes())


def replicate(model: Fitted, X: Table, *, sample_weight: Any = None, random_state: Any = None) -> Bunch:
    """Take a model to a new cohort: how well it fits there, and whether a fresh search finds its classes again.

    The model may come from a file, as the first cohort's data are not needed. To ask whether the new cohort has as many
    classes, run a `SpecificationSearch` on it.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
        Other subjects than those of the fit.
    sample_weight : array of shape (n_subjects,), optional
        Of the kind that the model had. Needed if it had any.
    random_state : int, optional
        By default the model's.

    Returns
    -------
    Bunch
        ``fit`` has the ``log_likelihood`` per subject and the ``entropy``: of the model on its "own" subjects, on the
        "new" ones, and of the model "refitted" to those. ``classes`` has each class's ``share`` and ``new_share``; the
        ``jaccard`` overlap of the new subjects that the two fits assign to it; the ``curve_gap`` in SDs of the outcome;
        and Wald tests that the cohorts agree on its share, ``share_p``, and on its curve, ``curve_p``.

    See Also
    --------
    split_half : Whether two halves of the subjects give the same classes.
    """
    fit = results_of(model, X)
    own_errors, panel = fit.errors("robust"), fit.read(X)[1]
    if fit.was_fitted_to(panel):
        raise ValueError("X holds the subjects that the model was fitted to. For those, use split_half.")
    if (sample_weight is None) != (fit.weight_type == "none"):
        raise ValueError("Pass sample_weight if, and only if, the model was fitted with weights. They may all be 1.")
    rows = weighted(panel, X, sample_weight, fit.weight_type)
    panel, sampled = rows.merged(), rows.take(rows.informative()) if fit.weight_type == "sampling" else None
    if panel.cluster is not None and (panel.cluster.min() < 0 or len(np.unique(panel.cluster)) < 3):
        raise ValueError(f"A refit needs every subject's '{fit.model.roles.cluster}', and three clusters or more.")
    unit = subject_weight(panel, fit.weight_type)
    found = refit(fit.mixture, panel, fit.search_settings, fit.seed(random_state), unit)[0]
    if found is None:
        raise ValueError(f"The new cohort has no proper solution with {counted(fit.n_classes, 'class')}.")
    errors = own_errors, curvature(found, PackedPanel(fit.model, panel), sampled).robust

    def p_value(function: Callable[[FittedMixture], Floats]) -> float:
        (one, spread, df), (other, more, new_df) = (
            each.covariance(lambda internal: function(FittedMixture(fit.parameterization, internal))) for each in errors
        )
        return float(wald_statistic(one - other, spread + more, min(df.min(), new_df.min()))["p_value"])

    def share(k: int, mixture: FittedMixture) -> Floats:
        return mixture.shares(panel)[[k]]

    def curve(k: int, mixture: FittedMixture) -> Floats:
        grids = {each.name: each.grid(len(each.names) + len(each.shapes)) for each in fit.model.repeated}
        return np.concatenate([mixture.curves(times, None, name)[k] for name, times in grids.items()])

    classes = pd.DataFrame(
        _compare(fit.mixture, found, panel, fit.n_classes), columns=["share", "new_share", "jaccard", "curve_gap"]
    )
    for name, function in {"share_p": share, "curve_p": curve}.items():
        classes[name] = [p_value(partial(function, k)) for k in classes.index]
    figures = {"own": (fit.solution.log_likelihood / fit.training.n_subjects, fit.entropy)}
    figures |= {"new": _quality(fit.mixture, panel), "refitted": _quality(found, panel)}
    return Bunch(fit=pd.DataFrame(figures, ["log_likelihood", "entropy"]).T, classes=classes.set_axis(fit.classes()))


def _quality(mixture: FittedMixture, panel: Panel) -> tuple[float, float]:
    """The log-likelihood per subject, and the entropy."""
    values, posteriors = mixture.evaluate(panel)
    entropy = relative_entropy(panel.weights @ entr(posteriors).sum(axis=1), panel.weights.sum(), posteriors.shape[1])
    return float(np.average(values, weights=panel.weights)), entropy


def _halves(panel: Panel, rng: np.random.Generator) -> list[Integers]:
    """Of the subjects or, in a nested model, of the clusters."""
    clusters = cluster_codes(panel)
    if clusters is None:
        return np.array_split(rng.permutation(len(panel)), 2)
    return [np.flatnonzero(np.isin(clusters, half)) for half in np.array_split(rng.permutation(clusters.max() + 1), 2)]


def _fit_rows(original: FittedMixture, panel: Panel, rows: Integers, *arguments: Any) -> FittedMixture | None:
    """Takes the rows in the worker, so that the panel is sent there only once."""
    return refit(original, panel.take(rows), *arguments)[0]


def _compare(one: FittedMixture | None, other: FittedMixture | None, panel: Panel, n_classes: int) -> Floats:
    """(classes, 4): the two shares, the overlap of the assignments, and the gap between the curves."""
    if one is None or other is None:
        return np.full((n_classes, 4), np.nan)
    gaps = [
        (one.curves(each.grid(25), None, each.name) - other.curves(each.grid(25), None, each.name)) / each.spread
        for each in one.model.repeated
    ]
    gap = np.sqrt((np.hstack(gaps) ** 2).mean(axis=1))
    a, b = (each.evaluate(panel)[1].argmax(axis=1)[:, None] == np.arange(n_classes) for each in (one, other))
    jaccard = panel.weights @ (a & b) / np.maximum(panel.weights @ (a | b), 1e-300)
    shares = [each.shares(panel) for each in (one, other)]
    return np.column_stack([*shares, jaccard, gap])
