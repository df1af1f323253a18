"""Does a model hold in another cohort?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skgrowth._data.panel import Panel
from skgrowth._model.assembly import with_covariates_of
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.process import Process
from skgrowth._model.profiles import Profile
from skgrowth._model.scaling import describe_covariates
from skgrowth._optimize.curvature import curvature
from skgrowth._optimize.errors import HOPELESS, Errors, Function, wald_statistic
from skgrowth._optimize.refit import refit
from skgrowth._results.criteria import posterior_entropy
from skgrowth._results.results import Fitted, results_of
from skgrowth._results.training_data import subject_weight, weighted
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import counted
from skgrowth.inference._replication import GAP_POINTS, agreement


def replicate(model: Fitted, X: Table, *, sample_weight: Any = None, random_state: Any = None) -> Bunch:
    """Take a model to a new cohort: how well it fits there, and whether a fresh search finds its classes again.

    The model may come from a file, as the first cohort's data are not needed. Curves are compared over the times that
    both cohorts cover, and at the new cohort's mean covariates. To ask whether it has as many classes, run a
    `SpecificationSearch` on it.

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
    followed = [each for each in fit.model.repeated if len(_common_times(each, panel, 1))]
    if not followed:
        raise ValueError("No visit of X lies in the period that the model was fitted to. Are the times on one clock?")

    parameterization = Parameterization(with_covariates_of(fit.model, panel), fit.parameterization.specification)
    start, unit = FittedMixture(parameterization, fit.mixture.internal), subject_weight(panel, fit.weight_type)
    found = refit(start, panel, fit.search_settings, fit.seed(random_state), unit)[0]
    if found is None:
        raise ValueError(f"The new cohort has no proper solution with {counted(fit.n_classes, 'class')}.")
    errors = own_errors, curvature(found, PackedPanel(found.model, panel), sampled).robust
    profile = _mean_subject(fit.model, panel)
    test_times = {each.name: _common_times(each, panel, len(each.names) + len(each.shapes)) for each in followed}
    gap_times = {each.name: _common_times(each, panel, GAP_POINTS) for each in followed}

    def p_value(function: Callable[[FittedMixture], Floats]) -> float:
        return _test_of_equality(lambda internal: function(FittedMixture(fit.parameterization, internal)), *errors)

    def share(k: int, mixture: FittedMixture) -> Floats:
        return mixture.shares(panel)[[k]]

    def curve(k: int, mixture: FittedMixture) -> Floats:
        return np.concatenate([mixture.curves(times, profile, name)[k] for name, times in test_times.items()])

    compared = agreement(fit.mixture, found, panel, gap_times, profile)
    classes = pd.DataFrame(compared, columns=["share", "new_share", "jaccard", "curve_gap"])
    for name, function in {"share_p": share, "curve_p": curve}.items():
        classes[name] = [p_value(partial(function, k)) for k in classes.index]
    figures = {"own": (fit.solution.log_likelihood / fit.training.n_subjects, fit.entropy)}
    figures |= {"new": _quality(fit.mixture, panel), "refitted": _quality(found, panel)}
    return Bunch(fit=pd.DataFrame(figures, ["log_likelihood", "entropy"]).T, classes=classes.set_axis(fit.classes()))


def _test_of_equality(function: Function, one: Errors, other: Errors) -> float:
    """The p-value of Wald's test that a function is the same in two independent fits.

    A short follow-up leaves a spline's last piece all but undetermined. Such a direction gets a variance as large as
    the whole distance between the fits, so that the test rests on the others.
    """
    distance = max(HOPELESS, float(np.linalg.norm(one.internal - other.internal)))
    estimates, total, least_df = [], np.zeros(1), np.inf
    for errors in (one, other):
        estimate, covariance, df = replace(errors, null=errors.null[:0]).covariance(function)
        loose = distance * np.reshape(list(errors.slopes(function, errors.null, 1e-5)), (-1, len(estimate)))
        estimates.append(estimate)
        total, least_df = total + covariance + loose.T @ loose, min(least_df, df.min())
    return float(wald_statistic(estimates[0] - estimates[1], total, least_df)["p_value"])


def _quality(mixture: FittedMixture, panel: Panel) -> tuple[float, float]:
    """The log-likelihood per subject, and the entropy."""
    values, posteriors = mixture.evaluate(panel)
    return float(np.average(values, weights=panel.weights)), posterior_entropy(posteriors, panel.weights)


def _common_times(process: Process, panel: Panel, count: int) -> Floats:
    """At most so many times, spread over those at which both cohorts were seen. Elsewhere a curve is a guess."""
    seen = np.unique(panel.observations.waves(process.waves).times)
    first, last = process.time_range
    if process.shared:
        waves = seen[(first <= seen) & (seen <= last)]
        return waves[np.linspace(0, len(waves) - 1, min(count, len(waves))).round().astype(int)]
    first, last = max(first, seen.min(initial=np.inf)), min(last, seen.max(initial=-np.inf))
    return np.linspace(first, last, count) if first <= last else np.empty(0)


def _mean_subject(model: Model, panel: Panel) -> Profile:
    """The new cohort's. A refit determines that subject's curve, even where the cohort lacks a level or a group."""
    found = describe_covariates(panel, slice(model.n_repeated_waves), centre_varying=False)
    shares = found["group shares"]
    groups = np.pad(shares, (0, model.layout.n_groups - len(shares)))
    return Profile(found["growth"][0], found["varying means"], groups)
