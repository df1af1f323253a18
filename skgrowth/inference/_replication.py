"""Does a fresh search, on a part of the subjects or on a resample, find the same classes?"""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.profiles import Profile
from skgrowth._optimize.refit import refit
from skgrowth._results.clusters import cluster_codes
from skgrowth._results.results import Fitted, results_of
from skgrowth._results.training_data import subject_weight
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.workers import run
from skgrowth.inference._errors import bootstrap_fits, counted_rows

GAP_POINTS = 25  # times at which two curves are compared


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
    """Of two fits to subjects of one study, over its whole period."""
    if one is None or other is None:
        return np.full((n_classes, 4), np.nan)
    times = {each.name: each.grid(GAP_POINTS) for each in one.model.repeated}
    return agreement(one, other, panel, times, one.model.typical)


def agreement(
    one: FittedMixture, other: FittedMixture, panel: Panel, times: dict[str, Floats], profile: Profile
) -> Floats:
    """(classes, 4): the two shares, the overlap of the assignments, and the gap between the curves at these times."""
    gaps = [
        (one.curves(own, profile, name) - other.curves(own, profile, name)) / one.model.process(name).spread
        for name, own in times.items()
    ]
    gap = np.sqrt((np.hstack(gaps) ** 2).mean(axis=1))
    a, b = (each.evaluate(panel)[1].argmax(axis=1)[:, None] == np.arange(len(gap)) for each in (one, other))
    jaccard = panel.weights @ (a & b) / np.maximum(panel.weights @ (a | b), 1e-300)
    shares = [each.shares(panel) for each in (one, other)]
    return np.column_stack([*shares, jaccard, gap])
