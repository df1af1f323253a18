"""Effect sizes: odds ratios, standardised change and estimates, and explained variance."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._model.components.base import Spreads
from skgrowth._model.components.regressions import transfer
from skgrowth._model.design_matrix import predictable
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._model.unknowns import at_nodes, prior_copies
from skgrowth._optimize.errors import Errors
from skgrowth._results.naming import class_number, wave_names
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._moderation import growth_covariate, is_binary


def odds_ratios(
    model: Fitted, *, reference: int | str | None = None, errors: str | Errors = "robust", alpha: float = 0.05
) -> pd.DataFrame:
    """The odds of each class against a reference class, per unit of each membership covariate.

    If the odds differ between the clusters of ``nested``, the ratios are those within a cluster.

    Parameters
    ----------
    model : fitted estimator or FitResults
    reference : int or str, optional
        By default the last class.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``covariate`` and ``class``: ``odds_ratio``, ``lower``, ``upper``, ``p_value``, and the ``log_odds``
        with its ``std_error``.

    See Also
    --------
    membership_predictors : Predict the classes from other variables, in three steps.
    """
    fit = results_of(model)
    terms = [term for _, term in terms_of(fit.model.roles.membership)]
    if not terms or fit.n_classes == 1:
        raise ValueError(
            "Odds ratios need a model with several classes and membership_covariates. To add predictors without "
            "changing the classes, use membership_predictors."
        )
    reference = reference_class(reference, fit)
    others = [k for k in range(fit.n_classes) if k != reference]

    def log_odds(internal: Floats) -> Floats:
        slopes = internal[:, fit.model.layout.logits][:, 1:] / fit.model.scaling.membership.scale
        slopes = slopes[:, : len(terms)]  # a cluster's effect comes after the covariates
        return (slopes[others] - slopes[reference]).T.ravel()

    index = pd.MultiIndex.from_product([terms, fit.classes()[others]], names=["covariate", "class"])
    return as_ratios(fit.errors(errors).table(log_odds, alpha)).set_axis(index)


def reference_class(reference: int | str | None, fit: FitResults) -> int:
    """The class that odds are against, checked; by default the last."""
    return fit.n_classes - 1 if reference is None else class_number(reference, fit.classes(), "reference")


def as_ratios(table: pd.DataFrame, ratio: str = "odds_ratio", logarithm: str = "log_odds") -> pd.DataFrame:
    """A table of logarithms as one of ratios. The standard error stays that of the logarithm."""
    with np.errstate(over="ignore"):
        ratios = np.exp(table[["estimate", "lower", "upper"]]).rename(columns={"estimate": ratio})
    others = table.filter(["p_value", "estimate", "std_error", "df"]).rename(columns={"estimate": logarithm})
    return pd.concat([ratios, others], axis="columns")


def effect_sizes(
    model: Fitted,
    *,
    arm: str | None = None,
    outcome: str | None = None,
    levels: Any = None,
    times: Any = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Cohen's d: the model's change from the first wave to the last, over the whole sample's baseline SD.

    The change is that of `class_curves`, with every covariate but the arm at the whole sample's mean. It is therefore
    adjusted: it leaves out what the arms' time-varying covariates contribute, and under a log or logit link it is not
    the mean change over the covariates' values.

    The baseline is the first wave or, on individual times, each subject's first visit. If subjects enter at different
    ages, that SD includes the differences between those ages.

    Parameters
    ----------
    model : fitted estimator or FitResults
    arm : str, optional
        A growth covariate, or the group. Gives the change in each arm, and its difference from that in the first arm.
    outcome : str, optional
        Which, if the model has several.
    levels : list, optional
        The arm's values, the control first. By default its levels, or 0 and 1 if it holds nothing else.
    times : (float, float), optional
        Where the change starts and ends. By default at the first and last wave or, on individual times, at those
        waves' mean times.
    errors : {"robust", "observed"} or Errors, default="robust"
        ``std_error`` takes the baseline SD as known. The interval also allows for its error, as in normal data.
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``effect``: d as ``estimate``, with ``std_error``, ``lower``, ``upper``, ``p_value``.

    See Also
    --------
    class_curves : Each class's mean curve, with a confidence band.
    standardised_estimates : The estimates in units of standard deviations.

    References
    ----------
    Feingold, A. (2009). Effect sizes for growth-modeling analysis for controlled clinical trials in the same metric as
    for classical analysis. Psychological Methods, 14.
    """
    fit = results_of(model)
    process = fit.model.process(outcome)
    if not process.baseline_sd:
        raise ValueError("The outcome does not vary at the first wave, so there is no baseline SD to divide by.")
    if times is None:
        ends = np.clip([np.nanmin(process.wave_times), np.nanmax(process.wave_times)], *process.time_range)
    else:
        ends = fit.asked_times(times, outcome)
    if len(ends) != 2:
        raise ValueError("times must hold the start and the end of the change.")
    arms = [] if arm is None else _arms(fit.model, arm, levels)
    profiles = [fit.model.profile({str(arm): level}) for level in arms] or [fit.model.typical]
    names = [f"change, {arm}={level}" for level in arms] or ["change"]
    names += [f"{arm}={level} against {arms[0]}" for level in arms[1:]]

    def sizes(internal: Floats) -> Floats:
        mixture = FittedMixture(fit.parameterization, internal)
        changes = np.hstack([np.diff(mixture.own_curves(ends, each, outcome)) for each in profiles])
        return np.hstack([changes, changes[:, 1:] - changes[:, :1]]).ravel() / process.baseline_sd

    index = pd.MultiIndex.from_product([fit.classes(process.name), names], names=["class", "effect"])
    table = fit.errors(errors).table(sizes, alpha).set_axis(index)
    # The logarithm of the SD of n normal values has a variance of 1 / (2 n).
    from_the_sd = table["estimate"] * ndtri(1 - alpha / 2) / np.sqrt(2 * fit.training.n_subjects)
    table["lower"] = table["estimate"] - np.hypot(table["estimate"] - table["lower"], from_the_sd)
    table["upper"] = table["estimate"] + np.hypot(table["upper"] - table["estimate"], from_the_sd)
    return table


def _arms(model: Model, arm: str, levels: Any) -> list[Any]:
    """The arm's values, the control first."""
    covariate = growth_covariate(model, arm, "arm")
    if levels is None and not covariate.levels and not is_binary(model, arm):
        raise ValueError(f"'{arm}' is not coded 0 and 1. Pass levels=[control, treated].")
    return list(covariate.levels or [0, 1]) if levels is None else list(levels)


def explained_variance(model: Fitted, X: Table) -> pd.DataFrame:
    """The share of the outcome's model-implied variance at each wave that is not residual.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
        Supplies the covariates and times.

    Returns
    -------
    DataFrame
        A row for each wave that has a residual. ``class_0``, ...: what growth factors, covariates and earlier waves
        explain within that class, as Mplus's R-square. ``between_classes``: what the classes' means explain.
        ``total``: what all of them explain.

    See Also
    --------
    standardised_estimates : The estimates in units of standard deviations.
    """
    fit = results_of(model, X)
    mixture, panel = fit.mixture, fit.subjects(X)[1]
    origin = np.nan_to_num(mixture.means().mean(axis=0))

    def sums(part: Panel) -> list[Floats]:
        means, variances = mixture.wave_moments(part)
        weights = ((part.weights * part.informative())[:, None] * mixture.subject_priors(part))[:, :, None]
        values = np.ones(1), means - origin, variances + (means - origin) ** 2, mixture.noise(part)
        return [(weights * np.isfinite(means) * np.nan_to_num(each)).sum(axis=0) for each in values]

    sizes, *totals = panel.total(sums)
    with np.errstate(invalid="ignore"):
        shares, (centres, squares, noise) = sizes / sizes.sum(axis=0), totals / sizes
    within = squares - centres**2
    between = (shares * (centres - (shares * centres).sum(axis=0)) ** 2).sum(axis=0)
    total = between + (shares * within).sum(axis=0)
    columns = {f"class_{k}": row for k, row in zip(fit.classes(), (1 - noise / within).round(12), strict=True)}
    columns |= {"between_classes": between / total, "total": 1 - (shares * noise).sum(axis=0) / total}
    table = pd.DataFrame(columns, index=wave_names(fit.model))
    by_series = [
        range(each.waves.start + each.lagged, each.waves.stop) for each in fit.model.processes if not each.free
    ]
    return table.iloc[[wave for waves in by_series for wave in waves]]


def standardised_estimates(
    model: Fitted, X: Table, *, errors: str | Errors = "robust", alpha: float = 0.05
) -> pd.DataFrame:
    """The estimates with every variable scaled to unit variance within its class and group, as Mplus's STDYX.

    A variance becomes the share that its predictors leave unexplained, and a covariance a correlation. A parameter that
    classes, groups or waves share gets a row for each, since their variances differ.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
        Supplies the covariates, whose variances are taken as known.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by name: ``estimate``, ``std_error``, ``lower``, ``upper`` and ``p_value``. Shapes and membership are
        left out, and so are the parameters of a family, an event or dropout, time-varying effects on a logit or log
        rate, and whatever belongs to a factor that does not vary.

    See Also
    --------
    effect_sizes : Change over time as Cohen's d.
    explained_variance : The share of each wave's variance that is explained.
    """
    fit = results_of(model, X)
    mixture, panel = fit.mixture, fit.subjects(X)[1]
    panel = _without_gaps(fit.model, panel.take(panel.informative()))
    cells = []
    for k, rows in product(range(fit.n_classes), panel.rows_by_group()):
        own = panel.take(rows)
        cell = k * fit.model.layout.n_groups + (0 if own.group is None else int(own.group[0]))
        cells.append((cell, own, Inputs.of(fit.model, own), own.weights * mixture.subject_priors(own)[:, k]))

    def standardised(internal: Floats) -> dict[str, float]:
        moved = FittedMixture(fit.parameterization, internal).normal
        with np.errstate(all="ignore"):
            return {name: value for each in cells for name, value in _cell(moved, *each)}

    names = [name for name, value in standardised(mixture.internal).items() if abs(value) < 1e5]
    if not names:
        raise ValueError(
            "Nothing varies within a class on the scale of the curves, so there is nothing to standardise by. That "
            "takes random effects, growth covariates or a normal residual. See effect_sizes."
        )
    table = fit.errors(errors).table(lambda at: np.array(list(map(standardised(at).get, names))), alpha)
    if fit.n_classes > 1 and not isinstance(fit.classes(), pd.RangeIndex):
        table.insert(0, "class", fit.classes()[[int(name.rpartition("[")[2][:-1]) for name in names]].array)
    return table.set_axis(pd.Index(names, name="name"))


def _without_gaps(model: Model, panel: Panel) -> Panel:
    """A subject who lacks a covariate comes once for each value that it may have had, weighted by its chance."""
    if not model.lacks_covariates(panel):
        return panel
    pieces = prior_copies(model, panel)
    return Panel.join([replace(each.panel, weights=each.panel.weights * np.exp(each.log_chances)) for each in pieces])


def _wave_variances(mixture: FittedMixture, cell: int, panel: Panel, inputs: Inputs, weights: Floats) -> Floats:
    """The standardised waves', in one cell: over the subjects, and over any shapes of their own."""
    model, known = mixture.model, np.where(predictable(mixture.model, panel), 0.0, np.nan)
    by_shape = at_nodes(model, mixture.internal) if model.own_shapes else [(1.0, mixture.internal)]
    each = [(chance, at_waves(model, model.layout.cells(at)[[cell]], inputs)) for chance, at in by_shape]
    mean = sum(chance * parts.mean() for chance, parts in each)
    variance = sum(chance * (parts.variance() + (parts.mean() - mean) ** 2) for chance, parts in each)
    within = weights @ np.nan_to_num(variance + known) / (weights @ np.isfinite(known))
    return within + _variance(mean + known, weights)


def _variance(values: Floats, weights: Floats) -> Floats:
    """Of the (subjects or 1, ...) values that are known."""
    values = np.broadcast_to(values, (len(weights), *values.shape[1:]))
    shares = np.isfinite(values).T * weights
    shares, values = shares / shares.sum(axis=-1, keepdims=True), np.nan_to_num(values).T
    return (shares * (values - (shares * values).sum(axis=-1, keepdims=True)) ** 2).sum(axis=-1).T


def _cell(
    mixture: FittedMixture, cell: int, panel: Panel, inputs: Inputs, weights: Floats
) -> Iterator[tuple[str, float]]:
    """The names and standardised estimates of one class in one group, whose subjects have these weights."""
    model = mixture.model
    internal = model.layout.cells(mixture.internal)[[cell]]
    parts = at_waves(model, internal, inputs)
    wave_sd = model.scaling.units * np.sqrt(_wave_variances(mixture, cell, panel, inputs, weights))
    reach = (model.factors.inverse_loadings @ transfer(model, internal)[0])[:, : model.layout.n_random]
    between = _variance(mixture.as_factors(internal, parts.coefficients), weights)
    factor_sd = np.sqrt((reach @ parts.psi[0] * reach).sum(axis=1) + between)
    growth_sd, varying_sd = np.sqrt(_variance(panel.growth, weights)), np.sqrt(_variance(panel.varying, weights))

    k, group = divmod(cell, model.layout.n_groups)
    suffix = f"{{{model.roles.groups[group]}}}" if model.roles.group else ""
    suffix += f"[{k}]" if mixture.parameterization.n_classes > 1 else ""
    spreads = Spreads(factor_sd, wave_sd, growth_sd, varying_sd)
    for component, estimates in mixture.estimates_by_component().items():
        own = {parameter: value for parameter, value in estimates.items() if cell in parameter.cells}
        yield from ((name + suffix, value) for name, value in component.standardised(own, spreads))
