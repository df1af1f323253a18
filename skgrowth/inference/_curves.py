"""Curves with confidence bands (class means, ordinal levels, an estimated link), and subjects' forecasts."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.frames import as_frame
from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.errors import PROBABILITY, Errors
from skgrowth._results.results import FitResults, Fitted, results_of, time_grid
from skgrowth._results.unknown_covariates import Completed, completed
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth.families._base import Latent
from skgrowth.families._links import Link
from skgrowth.inference._quantiles import mixture_quantile


def class_curves(
    model: Fitted,
    times: Any = None,
    *,
    outcome: str | None = None,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Each class's mean curve on the outcome's own scale, with a pointwise confidence band.

    With random effects, it is the mean over the class's subjects, not the curve of its median subject.

    Parameters
    ----------
    model : fitted estimator or FitResults
    times : array of shape (n_times,), optional
        By default the waves' times or, on individual times, 11 points across their range.
    outcome : str, optional
        Which, if the model has several.
    profile : dict, optional
        Values of growth or time-varying covariates or of the group, such as ``{"arm": "drug"}``. A time-varying one
        may have a value for each wave. The others are at their means, and interactions follow from them all.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``time``: ``estimate``, ``std_error``, ``lower``, ``upper``, and ``extrapolated``,
        which is True before the first or after the last visit of the subjects assigned to the class.

    See Also
    --------
    forecast : Subjects' next observations, with prediction intervals.
    simple_trajectories : The growth factors at chosen values of the covariates.
    skgrowth.plots.TrajectoryDisplay : Draw the curves.
    """
    fit = results_of(model)
    process, covariates = fit.model.process(outcome), fit.model.profile(profile)
    times = fit.asked_times(times, outcome)

    def curves(internal: Floats) -> Floats:
        return FittedMixture(fit.parameterization, internal).own_curves(times, covariates, outcome).ravel()

    table = fit.errors(errors).table(curves, alpha, process.distribution.support)
    table["extrapolated"] = _outside(times, fit.solution.follow_up[process.name][:, None]).ravel()
    index = pd.MultiIndex.from_product([fit.classes(outcome), times], names=["class", "time"])
    return table.drop(columns="p_value").set_axis(index)


def forecast(
    model: Fitted,
    X: Table,
    times: Any = None,
    *,
    outcome: str | None = None,
    errors: str | Errors | None = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Predict subjects' next observations from their history so far.

    The predictive distribution is a mixture over the classes, so its interval covers the uncertainty about the class,
    the subject's own curve and the residual, as well as the error in the estimated curves. For families other than the
    Gaussian, the subject's random effects are taken as normal, with their posterior mean and variance. The interval of
    a discrete outcome includes its ends, and covers at least its level. A subject's missing covariate is averaged
    over, which widens their interval.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
        NaN at the waves that are yet to come.
    times : array of shape (n_times,), optional
        Where to predict. By default at each subject's unobserved waves whose time and time-varying covariates X holds.
        At other times those covariates are at their means. An exposure or number of trials that X does not hold is
        taken to be typical.
    outcome : str, optional
        Which, if the model has several.
    errors : {"robust", "observed"}, Errors or None, default="robust"
        None treats the parameters as known.
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``subject`` and ``time``: the mean ``estimate``, the equal-tailed interval ``lower`` to ``upper``,
        and ``extrapolated``, which is True outside the follow-up of the subject's most probable class. The
        interval is NaN where it depends on a parameter that is not identified.

    See Also
    --------
    class_curves : Each class's mean curve, with a confidence band.
    event_risk : Each subject's chance of the event within a horizon.
    """
    fit = results_of(model, X)
    check_scalar(alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
    grid = None if times is None else fit.asked_times(times, outcome)
    parts = [_forecast_rows(fit, part, grid, outcome, errors, alpha) for part in completed(fit, X, joint=False)]
    parts = [part for part in parts if part is not None]
    if not parts:
        raise ValueError("X has no unobserved wave whose time and time-varying covariates are known. Pass times=.")
    table = pd.concat(parts).sort_values("row", kind="stable")
    index = [as_frame(X)[0].index.to_flat_index()[table.pop("row").to_numpy()], table.pop("time")]
    return table.set_axis(pd.MultiIndex.from_arrays(index, names=["subject", "time"]))


def _forecast_rows(
    fit: FitResults,
    part: Completed,
    grid: Floats | None,
    outcome: str | None,
    errors: str | Errors | None,
    alpha: float,
) -> pd.DataFrame | None:
    """The columns of `forecast`, with the ``row`` of X and the ``time``; None if there is nothing to predict."""
    process, n_copies = fit.model.process(outcome), len(part.panel) // len(part.rows)
    family = process.distribution

    posteriors, latent = _over_copies(part, *_forecasts(fit.mixture, part.panel, grid, outcome))
    variance = latent.variance
    if errors is not None:
        distribution = fit.errors(errors)

        def moments(internal: Floats) -> Floats:
            mixture = FittedMixture(fit.parameterization, internal)
            at = _over_copies(part, *_forecasts(mixture, part.panel, grid, outcome, with_skew=False))[1]
            return np.array([at.mean, np.sqrt(at.variance)])

        variance = variance + sum(slope[0] ** 2 for slope in distribution.slopes(moments))
        adrift = distribution.adrift(moments, np.array([variance, variance])).any(axis=0)
        adrift &= posteriors[:, :, None] > alpha / 10 / n_copies  # a less probable class hardly moves the interval
        # A rate or probability that has run off to zero stays there, whatever its coefficients.
        settled = family.moments(latent)[1] < 1e-5 * process.spread**2
        variance = np.where(settled, latent.variance, variance)
        variance = np.where((adrift & ~settled).any(axis=1, keepdims=True), np.nan, variance)
    wanted = np.isfinite(latent.mean[:, 0])
    if grid is None:
        recorded = fit.model.repeated[0] if fit.model.roles.two_part else process  # a zero has no amount, but was seen
        wanted &= ~part.panel.observed[::n_copies, recorded.waves]
    if not wanted.any():
        return None
    subject, column = np.nonzero(wanted)
    weights, known = posteriors[subject], _picked(latent, subject, column)
    uncertain, at = known._replace(variance=variance[subject, :, column]), known.times[:, 0]
    likeliest = (weights @ np.tile(fit.parameterization.margin(outcome), (n_copies, 1))).argmax(axis=1)
    columns = {
        "estimate": (weights * family.mean(known)).sum(axis=1),
        "lower": mixture_quantile(alpha / 2, family, weights, uncertain),
        "upper": mixture_quantile(1 - alpha / 2, family, weights, uncertain),
        "extrapolated": _outside(at, fit.solution.follow_up[process.name][likeliest]),
    }
    return pd.DataFrame({"row": part.rows[subject], "time": at, **columns})


def _over_copies(part: Completed, posteriors: Floats, latent: Latent) -> tuple[Floats, Latent]:
    """Each class at each value of a subject's missing covariates counts as a class of its own."""
    if part.log_likelihoods is None:
        return posteriors, latent

    def by_row(values: Floats) -> Floats:
        rest = values.shape[2:]
        return np.broadcast_to(values, (*posteriors.shape, *rest)).reshape(len(part.rows), joint.shape[1], *rest)

    joint = (posteriors * part.chances.reshape(-1, 1)).reshape(len(part.rows), -1)
    return joint, Latent(*map(by_row, latent))


def _forecasts(
    mixture: FittedMixture, panel: Panel, times: Floats | None, outcome: str | None, *, with_skew: bool = True
) -> tuple[Floats, Latent]:
    """Where a time is that of one of a subject's unobserved waves, that wave's covariates and exposure count."""
    posteriors, typical = mixture.forecasts(panel, times, outcome, with_skew=with_skew)
    if times is None or not (mixture.model.layout.effects or panel.sizes is not None):
        return posteriors, typical
    own, waves = mixture.forecasts(panel, None, outcome, with_skew=with_skew)[1], mixture.model.process(outcome).waves
    ahead = np.isfinite(own.mean[:, 0]) & ~panel.observed[:, waves]
    same = ahead[:, :, None] & (panel.times[:, waves, None] == times)
    found, wave = same.any(axis=1)[:, None], same.argmax(axis=1)[:, None]

    def merged(name: str) -> Floats:
        values = np.take_along_axis(np.broadcast_to(getattr(own, name), own.mean.shape), wave, axis=2)
        return np.where(found, values, getattr(typical, name))

    return posteriors, typical._replace(**{name: merged(name) for name in ("mean", "variance", "third", "sizes")})


def _outside(times: Floats, follow_up: Floats) -> np.ndarray:
    """Whether the times lie outside the (..., 2) first and last visits."""
    return (times < follow_up[..., 0]) | (times > follow_up[..., 1])


def _picked(latent: Latent, subject: Integers, column: Integers) -> Latent:
    """From (subjects, classes, times) to (pairs of a subject and a time, classes)."""
    shape, count = latent.mean.shape, latent.auxiliaries.shape[-1]
    arrays = (np.broadcast_to(each, (*shape, count) if each is latent.auxiliaries else shape) for each in latent)
    return Latent(*(each[subject, :, column] for each in arrays))


def level_probabilities(
    model: Fitted,
    times: Any = None,
    *,
    outcome: str | None = None,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The share of each class at each level of an ordinal outcome. The parameters are those of `class_curves`.

    Returns
    -------
    DataFrame
        Indexed by ``class``, ``time`` and ``level``: ``estimate``, ``std_error``, ``lower`` and ``upper``.

    See Also
    --------
    class_curves : Each class's mean curve, with a confidence band.
    """
    fit = results_of(model)
    process, covariates = fit.model.process(outcome), fit.model.profile(profile)
    levels = process.distribution.levels
    if levels is None:
        raise ValueError(f"Only an ordinal outcome has levels, and this one's family is {process.family}.")
    times = fit.asked_times(times, outcome)

    def shares(internal: Floats) -> Floats:
        latent = FittedMixture(fit.parameterization, internal).at_profile(times, covariates, outcome)
        below = np.stack([covariates.groups @ process.distribution.cdf(level, latent) for level in levels], axis=-1)
        return np.diff(below[fit.parameterization.margin(outcome).argmax(axis=0)], prepend=0).ravel()

    index = [fit.classes(outcome), times, process.level_names]
    table = fit.errors(errors).table(shares, alpha, PROBABILITY).drop(columns="p_value")
    return table.set_axis(pd.MultiIndex.from_product(index, names=["class", "time", "level"]))


def link_function(
    model: Fitted,
    values: Any = None,
    *,
    outcome: str | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The estimated link of a `families.LatentProcess`, with a pointwise confidence band.

    Parameters
    ----------
    model : fitted estimator or FitResults
    values : array of shape (n_values,), optional
        Of the outcome; by default 101 across its range.
    outcome : str, optional
        Which, if the model has several.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``value``: the latent ``estimate``, with ``std_error``, ``lower`` and ``upper``.

    See Also
    --------
    class_curves : Each class's mean curve, with a confidence band.
    skgrowth.plots.LinkDisplay : Draw the link.

    References
    ----------
    Proust-Lima, C., Philipps, V. and Liquet, B. (2017). Estimation of extended mixed models using latent classes and
    latent processes: the R package lcmm. Journal of Statistical Software, 78.
    """
    fit = results_of(model)
    process = fit.model.process(outcome)
    link = process.distribution
    if not isinstance(link, Link):
        raise ValueError(f"Only families.LatentProcess has an estimated link, and this family is {process.family}.")
    grid = np.linspace(*link.range, 101) if values is None else time_grid(values)
    slots = fit.model.layout.slots("family", process)
    table = fit.errors(errors).table(lambda internal: link.transform(grid, internal[0, slots]), alpha)
    return table.drop(columns="p_value").set_axis(pd.Index(grid, name="value"))
