"""The event of a joint model: survival by class, hazard ratios, and subjects' risks."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.utils import check_scalar

from skgrowth._data.convert import subject_terms
from skgrowth._model.components.event import EVENT_EFFECTS, Event
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.profiles import coded_profile
from skgrowth._optimize.curvature import PROBABILITY, Errors
from skgrowth._results.results import Fitted, results_of, time_grid
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._effects import as_ratios
from skgrowth.inference._variables import only, variables


def event_of(model: Fitted) -> Event:
    """The model's event, which it must have."""
    events = results_of(model).model.find(Event)
    if not events:
        raise ValueError("The model has no event. Fit it with event=(time column, status column).")
    return events[0]


def survival_curves(
    model: Fitted,
    times: Any = None,
    *,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Each class's chance of being free of the event, with a pointwise confidence band on the log-log scale.

    Parameters
    ----------
    model : fitted estimator or FitResults
    times : array of shape (n_times,), optional
        By default 11 points from 0 to the end of follow-up.
    profile : dict, optional
        Values of the event's covariates or of the group. The others are at their means.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``time``: ``estimate``, ``std_error``, ``lower``, ``upper``, and ``extrapolated``,
        which is True after the end of follow-up.

    See Also
    --------
    hazard_ratios : The effects of covariates and classes on the hazard.
    event_risk : Each subject's chance of the event within a horizon.
    skgrowth.plots.SurvivalDisplay : Draw the curves.

    References
    ----------
    Proust-Lima, C., Séne, M., Taylor, J. M. G. and Jacqmin-Gadda, H. (2014). Joint latent class models for longitudinal
    and time-to-event data: a review. Statistical Methods in Medical Research, 23.
    """
    fit = results_of(model)
    event = event_of(fit)
    grid = np.linspace(0, event.last_time, 11) if times is None else time_grid(times)
    if grid.min() < 0:
        raise ValueError(f"Survival starts at time 0, but times holds {grid.min():g}.")
    (covariates,), groups = coded_profile(
        fit.model.roles,
        fit.model.scaling.group_shares,
        profile,
        [(event.endpoint.covariates, event.covariates.centre[None])],
    )

    def cumulative_hazard(internal: Floats) -> Floats:
        auxiliaries = fit.model.layout.by_group(internal)[..., event.slots]
        by_group = event.cumulative_hazard(auxiliaries, covariates, grid[None])
        return np.maximum(-logsumexp(-by_group, axis=1, b=np.reshape(groups, (-1, 1))), 0).ravel()

    hazards = fit.errors(errors).table(cumulative_hazard, alpha, (0.0, np.inf))
    estimate, lower, upper = np.exp(-hazards[["estimate", "upper", "lower"]].to_numpy().T)
    columns = {
        "estimate": estimate,
        "std_error": estimate * hazards["std_error"].to_numpy(),
        "lower": lower,
        "upper": upper,
        "extrapolated": np.tile(grid > event.last_time, fit.n_classes),
    }
    return pd.DataFrame(columns, pd.MultiIndex.from_product([range(fit.n_classes), grid], names=["class", "time"]))


def hazard_ratios(model: Fitted, *, errors: str | Errors = "robust", alpha: float = 0.05) -> pd.DataFrame:
    """The ratio of hazards per unit of each event covariate and, with proportional hazards, against the last class.

    Returns
    -------
    DataFrame
        Indexed by name: ``hazard_ratio``, ``lower``, ``upper``, ``p_value``, and the ``log_hazard_ratio`` with its
        ``std_error``.

    See Also
    --------
    survival_curves : Each class's chance of being free of the event.
    event_risk : Each subject's chance of the event within a horizon.
    """
    fit = results_of(model)
    parameterization, event = fit.parameterization, event_of(fit)
    unit = dict(zip(parameterization.parameters, np.eye(len(parameterization.parameters)), strict=True))
    contrasts = {p.label: unit[p] for p in parameterization.of_kind(EVENT_EFFECTS)}
    if event.proportional:
        levels = [p for p in unit if p.name == "hazard" and p.own]
        last = {p.level: p for p in levels}  # in each group
        pairs = [(p, last[p.level]) for p in levels if p is not last[p.level]]
        contrasts |= {f"{p.label} against {other.label}": unit[p] - unit[other] for p, other in pairs}
    if not contrasts:
        raise ValueError("Hazard ratios need event_covariates or proportional_hazards=True. See survival_curves.")
    matrix = np.array(list(contrasts.values()))
    table = fit.errors(errors).table(lambda internal: matrix @ parameterization.estimates(internal), alpha)
    return as_ratios(table, "hazard_ratio", "log_hazard_ratio").set_axis(pd.Index(list(contrasts), name="name"))


def event_risk(
    model: Fitted,
    X: Table,
    horizon: float,
    *,
    at: Any = None,
    errors: str | Errors | None = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Each subject's chance of the event within a horizon, given their history and no event so far.

    The visits and the event must be on one clock. The event's own columns are neither needed nor read.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
    horizon : float
        How far to look ahead.
    at : float, column name or array of shape (n_subjects,), optional
        The present: the subject is known to be free of the event until then, and later visits are ignored. By default
        each subject's last visit.
    errors : {"robust", "observed"}, Errors or None, default="robust"
        None gives the estimates alone.
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed like X: ``at``, and the risk as ``estimate``, with ``std_error``, ``lower`` and ``upper``.

    See Also
    --------
    survival_curves : Each class's chance of being free of the event.
    forecast : Subjects' next observations, with prediction intervals.

    References
    ----------
    Proust-Lima, C., Séne, M., Taylor, J. M. G. and Jacqmin-Gadda, H. (2014). Joint latent class models for longitudinal
    and time-to-event data: a review. Statistical Methods in Medical Research, 23.
    """
    fit = results_of(model, X)
    event = event_of(fit)
    check_scalar(horizon, "horizon", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
    frame, panel = fit.history(X)
    visits = panel.visits
    timed = ~np.isnan(visits.y) & (visits.wave < fit.model.repeated[-1].waves.stop)  # a mediator has no time
    times = np.where(timed, visits.times, 0)
    if at is None:
        now = np.maximum(visits.subject_lasts(times, times), 0)
    elif isinstance(at, Real):
        now = np.full(len(panel), at, float)
    else:
        now = only(variables(X, at, "at"), "at").to_numpy(float)
    if not (now >= 0).all():
        raise ValueError(f"at must be a time from 0 on for every subject, but holds {now[~(now >= 0)][0]:g}.")
    panel = panel.with_outcomes(np.where(times <= now[visits.subject], visits.y, np.nan))
    covariates, ends = subject_terms(frame, event.endpoint.covariates), np.column_stack([now, now + horizon])

    def risks(internal: Floats) -> Floats:
        mixture = FittedMixture(fit.parameterization, internal)
        before, after = event.cumulative_hazard(mixture.cells(panel)[..., event.slots], covariates, ends).T
        weights = softmax(np.log(np.maximum(mixture.evaluate(panel)[1], 1e-300)) - before, axis=1)
        return -(weights * np.expm1(before - after)).sum(axis=1)

    if errors is None:
        table = pd.DataFrame({"estimate": risks(fit.mixture.internal)})
    else:
        table = fit.errors(errors).table(risks, alpha, PROBABILITY).drop(columns="p_value")
    table.insert(0, "at", now)
    return table.set_axis(frame.index)
