"""Intervals that allow for the choice of a model."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch, check_scalar

from skgrowth._results.clusters import cluster_codes, copied_rows, times_drawn
from skgrowth._results.results import results_of
from skgrowth._utils.options import FRACTION
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.workers import run
from skgrowth.model_selection._enumerator import ClassEnumerator
from skgrowth.model_selection._selector import Selector
from skgrowth.model_selection._stability import crossed


class _Resample(NamedTuple):
    rows: Integers
    weights: Floats
    columns: dict[str, Integers]  # that change: a cluster that is drawn again gets a new label
    groups: Integers | None  # the original clusters, whose copies stay in one fold


def bootstrap_selection(
    selector: Selector,
    X: Table,
    *,
    n_bootstrap: int = 100,
    alpha: float = 0.05,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Bunch:
    """Repeat a whole selection on resamples of the subjects, for intervals that include the choice.

    A resample's classes each count towards the chosen class that most of their subjects are in. A chosen class that a
    resample splits thus keeps its share, and one that it merges into another has a share of 0. With ``nested``,
    whole clusters are resampled.

    Parameters
    ----------
    selector : fitted SpecificationSearch or ClassEnumerator
    X : DataFrame or array
        The data that it was fitted to. Any weights are remembered from the fit.
    n_bootstrap : int, default=100
        Each resample takes about as long as the selection did.
    alpha : float, default=0.05
    random_state : int, optional
        By default the selector's.
    n_jobs : int, optional

    Returns
    -------
    Bunch
        ``n_components``, the interval as a pair, which always holds the chosen number; ``choices``, the share of the
        resamples that chose each number; and ``shares``, by class: the ``estimate``, its percentile interval ``lower``
        to ``upper``, and the share of the resamples in which it was ``present``.

    See Also
    --------
    skgrowth.SpecificationSearch : Its ``stability_`` varies the specification, and not the sample.
    skgrowth.inference.bootstrap_stability : Resampling with the model and the number of classes held fixed.

    References
    ----------
    Efron, B. (2014). Estimation and accuracy after model selection. Journal of the American Statistical Association,
    109, 991-1007.
    """
    if not isinstance(selector, Selector):
        raise TypeError(f"selector must be a SpecificationSearch or ClassEnumerator, not {type(selector).__name__}.")
    check_scalar(n_bootstrap, "n_bootstrap", Integral, min_val=2)
    FRACTION.check("alpha", alpha)
    fit = results_of(selector)
    frame, panel = fit.subjects(X, training=True)
    rng = np.random.default_rng(fit.seed(selector.random_state if random_state is None else random_state))
    counted = np.flatnonzero(panel.informative())
    frame, panel = frame.iloc[counted], panel.take(counted)
    assigned = fit.mixture.evaluate(panel)[1].argmax(axis=1)

    sampled = fit.weight_type == "sampling"
    sizes = np.ones(len(panel)) if sampled else panel.weights
    roles, quiet, clusters = fit.model.roles, _quiet(selector, sampled), cluster_codes(panel)

    def draw() -> _Resample:
        if clusters is not None:
            rows, labels = copied_rows(clusters, times_drawn(clusters, rng))
            return _Resample(rows, panel.weights[rows], {str(roles.cluster): labels}, clusters[rows])
        counts = rng.multinomial(round(sizes.sum()), sizes / sizes.sum())
        # Counts keep a subject's copies in one fold. Sampling weights need a row for each copy.
        rows = np.repeat(np.arange(len(counts)), counts) if sampled else np.flatnonzero(counts)
        return _Resample(rows, panel.weights[rows] if sampled else counts[rows].astype(float), {}, None)

    tasks = (
        (quiet, frame, roles.named, draw(), assigned, fit.n_classes, int(rng.integers(2**31)))
        for _ in range(n_bootstrap)
    )
    chosen, shares = map(np.array, zip(*run(_select, tasks, n_jobs, [panel]), strict=True))

    levels, estimates = [alpha / 2, 1 - alpha / 2], fit.solution.sample_shares
    fewest, most = np.quantile(chosen, levels, method="inverted_cdf")
    lower, upper = np.quantile(shares, levels, axis=0, method="weibull")
    columns = {"estimate": estimates, "lower": np.minimum(lower, estimates), "upper": np.maximum(upper, estimates)}
    return Bunch(
        n_components=(int(min(fewest, fit.n_classes)), int(max(most, fit.n_classes))),
        choices=pd.Series(chosen, name="n_components").value_counts(normalize=True).sort_index().rename("share"),
        shares=pd.DataFrame({**columns, "present": (shares > 0).mean(axis=0)}, fit.classes()),
    )


def _quiet(selector: Selector, sampled: bool) -> Selector:
    """One that does only what its choice needs. The data have been screened already."""
    quiet = clone(selector).set_params(progress=False, memory=None, n_jobs=1)
    for estimator in quiet._estimators():
        estimator.set_params(missing_values=[], weight_type="sampling" if sampled else "frequency")
    if isinstance(quiet, ClassEnumerator):
        quiet.set_params(rivals=None, n_bootstrap=quiet.n_bootstrap if quiet.criterion == "blrt" else 0)
        quiet.set_params(cv=quiet.cv if quiet.criterion == "cv" and isinstance(quiet.cv, Integral) else None)
    return quiet


def _select(
    selector: Selector,
    frame: pd.DataFrame,
    named: bool,
    resample: _Resample,
    assigned: Integers,
    n_classes: int,
    seed: int,
) -> tuple[int, Floats]:
    """The number of classes that one resample chooses, and its shares of the original classes."""
    rows, weights, columns, groups = resample
    table = frame.take(rows).assign(**columns)
    table = table if named else table.to_numpy()
    has_folds = isinstance(selector, ClassEnumerator) and selector.criterion == "cv"
    folds = {"groups": groups} if has_folds else {}
    with warnings.catch_warnings(action="ignore"):
        fit = results_of(clone(selector).set_params(random_state=seed).fit(table, sample_weight=weights, **folds))
        own = fit.mixture.evaluate(fit.read(table)[1])[1].argmax(axis=1)
    nearest = crossed(own, assigned[rows], weights, (fit.n_classes, n_classes)).argmax(axis=1)
    return fit.n_classes, np.bincount(nearest, fit.solution.sample_shares, n_classes).astype(float)
