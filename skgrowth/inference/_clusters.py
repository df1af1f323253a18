"""How much the clusters of a nested model differ, and how each one does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from skgrowth._data.cells import one_each
from skgrowth._model.components.clusters import Clusters
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.profiles import Profile
from skgrowth._optimize.errors import PROBABILITY, Errors
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.options import FRACTION
from skgrowth._utils.typing import Floats, Table
from skgrowth.families._base import averaged

LOGISTIC_VARIANCE = np.pi**2 / 3
AT_A_BOUND = 1e-6


def intraclass_correlations(
    model: Fitted,
    times: Any = None,
    *,
    outcome: str | None = None,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The share of the variance that lies between clusters, which is the correlation of two subjects of one cluster.

    All are given the covariates. Those of the growth factors and of the outcome are within a class, and the outcome's
    is on its own scale, whatever its family. That of membership is on the scale of the log odds against the last class,
    where a subject's own variance is π² / 3.

    Parameters
    ----------
    model : fitted estimator or FitResults
        With ``nested``.
    times : array of shape (n_times,), optional
        Where to give the outcome's. By default the waves' times or, on individual times, 11 points across their range.
    outcome : str, optional
        Which, if the model has several.
    profile : dict, optional
        Values of the covariates, as for `class_curves`.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``quantity``, such as "intercept", "outcome at 2" or "membership": ``estimate``,
        ``std_error``, ``lower`` and ``upper``. An estimate of 0 or 1 lies on a boundary, and has no interval.

    See Also
    --------
    cluster_effects : Each cluster's own effects.
    likelihood_ratio_test : Test whether the clusters differ at all.

    References
    ----------
    Goldstein, H., Browne, W. and Rasbash, J. (2002). Partitioning variation in multilevel models. Understanding
    Statistics, 1, 223-231.

    Vermunt, J. K. (2003). Multilevel latent class models. Sociological Methodology, 33, 213-239.

    Examples
    --------
    >>> from skgrowth import LatentGrowthCurve, Nested, inference
    >>> from skgrowth.datasets import make_trajectories
    >>> X, _ = make_trajectories(200, random_state=0)
    >>> site = X.index // 10
    >>> X = X.add(site % 7, axis="index").assign(site=site)
    >>> model = LatentGrowthCurve(outcome="y", nested=Nested("site")).fit(X)
    >>> inference.intraclass_correlations(model, times=[0]).index.tolist()
    [(0, 'intercept'), (0, 'outcome at 0')]
    """
    fit = results_of(model)
    clusters, process = clusters_of(fit), fit.model.process(outcome)
    times, covariates = fit.asked_times(times, outcome), fit.model.profile(profile)
    names = [fit.model.factors.names[j] for j in clusters.varying]
    names += [f"{process.name} at {time:.10g}" for time in times] if names else []
    rows = [(k, name) for k in range(fit.n_classes) for name in names]
    rows += [(k, "membership") for k in range(fit.n_classes - 1) if clusters.on_membership]

    def correlations(internal: Floats) -> Floats:
        found = []
        if clusters.varying:
            mixture = FittedMixture(fit.parameterization, internal)
            within = _in_one_cluster(mixture, clusters)
            of_factors = 1 - _variances(within, clusters, covariates) / _variances(mixture, clusters, covariates)
            found.append(np.hstack([of_factors, _of_outcome(mixture, within, times, covariates, outcome)]).ravel())
        if clusters.on_membership:
            squares = _odds_slopes(fit, internal) ** 2
            found.append(squares / (squares + LOGISTIC_VARIANCE))
        return np.concatenate(found).clip(0, 1)

    table = fit.errors(errors).table(correlations, alpha, PROBABILITY).drop(columns="p_value")
    table.loc[~table["estimate"].between(AT_A_BOUND, 1 - AT_A_BOUND), ["std_error", "lower", "upper"]] = np.nan
    numbers, quantities = zip(*rows, strict=True)
    index = pd.MultiIndex.from_arrays([fit.classes()[list(numbers)], quantities], names=["class", "quantity"])
    return table.set_axis(index).iloc[np.argsort(numbers, kind="stable")]


def cluster_effects(model: Fitted, X: Table, *, alpha: float = 0.05) -> pd.DataFrame:
    """How far each cluster lies from the typical one, given its subjects' data.

    These are empirical Bayes estimates: a small cluster's is drawn towards 0, and the parameters are taken as known.
    The intervals are normal, and do not allow for looking at many clusters.

    Parameters
    ----------
    model : fitted estimator or FitResults
        With ``nested``.
    X : DataFrame or array of shape (n_subjects, n_columns)
        The data that it was fitted to, or other clusters' subjects.
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``effect`` and ``cluster``: the posterior mean as ``estimate``, its ``sd``, ``lower``, ``upper``, and
        ``n_subjects``. The effect is a growth factor, in its own unit; or, as in "membership[0]", what the cluster adds
        to the log odds of that class against the last.

    See Also
    --------
    intraclass_correlations : How much of the variance lies between clusters.
    skgrowth.plots.ClusterEffectsDisplay : Draw them in order.

    References
    ----------
    Skrondal, A. and Rabe-Hesketh, S. (2009). Prediction in multilevel generalized linear models. Journal of the Royal
    Statistical Society A, 172, 659-687.

    Examples
    --------
    >>> from skgrowth import LatentGrowthCurve, Nested, inference
    >>> from skgrowth.datasets import make_trajectories
    >>> X, _ = make_trajectories(200, random_state=0)
    >>> site = X.index // 10
    >>> X = X.add(site % 7, axis="index").assign(site=site)
    >>> model = LatentGrowthCurve(outcome="y", nested=Nested("site")).fit(X)
    >>> len(inference.cluster_effects(model, X).loc["intercept"])
    20
    """
    FRACTION.check("alpha", alpha)
    fit = results_of(model, X)
    clusters, (frame, panel) = clusters_of(fit), fit.subjects(X)
    assert panel.cluster is not None
    rows = np.flatnonzero((panel.cluster >= 0) & panel.informative())
    if not len(rows):
        raise ValueError(f"No subject in X has both an observed outcome and a cluster in '{clusters.column}'.")
    panel = panel.take(rows)
    packed = PackedPanel(fit.model, panel).at_levels(fit.model.plan.levels.raised("shared"))
    found = packed.effect_posterior(fit.mixture.internal)

    loadings = _loadings(fit, clusters)
    values = found.nodes @ np.transpose(list(loadings.values()))  # (nodes, clusters, effects)
    means = np.einsum("rc,rce->ec", found.chances, values)
    sds = np.sqrt(np.einsum("rc,rce->ec", found.chances, (values - means.T) ** 2))
    half = -ndtri(alpha / 2) * sds
    columns = {"estimate": means, "sd": sds, "lower": means - half, "upper": means + half}

    firsts = np.unique(found.unit, return_index=True)[1]
    labels = one_each(frame[clusters.column]).to_numpy(object)[rows[firsts]]
    index = pd.MultiIndex.from_product([list(loadings), labels.tolist()], names=["effect", "cluster"])
    sizes = np.bincount(found.unit, panel.weights).round().astype(int)
    table = pd.DataFrame({name: each.ravel() for name, each in columns.items()}, index)
    return table.assign(n_subjects=np.tile(sizes, len(loadings)))


def has_cluster_effects(fit: FitResults) -> bool:
    """With one class, an effect on membership alone is none."""
    return any(each.count(fit.n_classes) for each in fit.model.find(Clusters))


def clusters_of(fit: FitResults) -> Clusters:
    if not has_cluster_effects(fit):
        raise ValueError("The model has no random effects of clusters. Fit it with nested=Nested(column).")
    return fit.model.find(Clusters)[0]


def _in_one_cluster(mixture: FittedMixture, clusters: Clusters) -> FittedMixture:
    """The subjects of the typical cluster."""
    cells = mixture.model.layout.by_group(mixture.internal).copy()
    cells[..., clusters.slots] = 0.0
    return replace(mixture, internal=cells.reshape(mixture.internal.shape))


def _variances(mixture: FittedMixture, clusters: Clusters, profile: Profile) -> Floats:
    """(classes, the factors that differ between clusters)."""
    layout = mixture.model.layout
    onto = mixture.model.factors.inverse_loadings[list(clusters.varying), : layout.n_random]
    psi = layout.psi_matrices(layout.by_group(mixture.normal.internal))
    return np.maximum(np.einsum("g,fi,kgij,fj->kf", profile.groups, onto, psi, onto), 1e-300)


def _of_outcome(
    mixture: FittedMixture, within: FittedMixture, times: Floats, profile: Profile, outcome: str | None
) -> Floats:
    """(classes, times): the variance of the clusters' expected outcomes, over that of all subjects' outcomes."""
    family = mixture.model.process(outcome).distribution
    overall, own = (each.at_profile(times, profile, outcome) for each in (mixture, within))
    mean, variance = family.moments(overall)

    def squared_gap(predictor: Floats) -> Floats:
        return (family.moments(own._replace(mean=predictor))[0] - mean) ** 2

    between = averaged(squared_gap, own.mean, overall.variance - own.variance)
    return profile.groups @ between / (profile.groups @ variance)


def _odds_slopes(fit: FitResults, internal: Floats) -> Floats:
    """What one SD between clusters adds to each class's log odds against the last."""
    slopes = internal[:, fit.model.layout.logits.stop - 1]
    return slopes[:-1] - slopes[-1]


def _loadings(fit: FitResults, clusters: Clusters) -> dict[str, Floats]:
    """Each effect, as multiples of the standard normal variables behind them all."""
    layout, factors, internal = fit.model.layout, fit.model.factors, fit.mixture.internal
    units, found = np.eye(clusters.count(fit.n_classes)), {}
    coefficients = layout.coefficients(layout.cells(clusters.given(internal))[0])
    for j in clusters.varying:
        on_factor = (
            coefficients[-factors.n_latent :, : layout.n_random] @ factors.inverse_loadings[j, : layout.n_random]
        )
        found[factors.names[j]] = on_factor @ units[: factors.n_latent]
    if clusters.on_membership:
        for label, slope in zip(fit.classes(), _odds_slopes(fit, internal), strict=False):
            found[f"membership[{label}]"] = slope * units[-1]
    return found
