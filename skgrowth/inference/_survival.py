"""The event of a joint model: survival and cumulative incidence by class, hazard ratios, and subjects' risks."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.utils import check_scalar, gen_batches

from skgrowth._data.convert import subject_terms
from skgrowth._data.panel import Panel
from skgrowth._model.components.association import ASSOCIATION, Association
from skgrowth._model.components.event import EVENT_EFFECTS, Event
from skgrowth._model.likelihood.quadrature import USUAL
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.profiles import coded_profile
from skgrowth._model.prognosis import Prognosis
from skgrowth._optimize.errors import PROBABILITY, Errors
from skgrowth._results.results import Fitted, results_of, time_grid
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._effects import as_ratios
from skgrowth.inference._variables import only, variables

SUBJECTS_AT_ONCE = 2048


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
    incidence_of: str | None = None,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Each class's chance of being free of the event, with a pointwise confidence band on the log-log scale.

    With competing causes that is the chance of being free of them all. Name one for its cumulative incidence instead.

    Parameters
    ----------
    model : fitted estimator or FitResults
    times : array of shape (n_times,), optional
        By default 11 points from 0 to the end of follow-up.
    incidence_of : str, optional
        One of the causes. The curves are then the chances of having had it by each time, before any other cause.
    profile : dict, optional
        Values of the event's covariates or of the group; with ``event_association``, of the growth covariates too. The
        others are at their means. The curves are averages over the random effects.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``time``: ``estimate``, ``std_error``, ``lower``, ``upper``, and ``extrapolated``,
        which is True before the first entry and after the end of follow-up.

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
    sets = [(event.endpoint.covariates, event.covariates.centre[None])]
    if not event.by_class_alone:
        sets.append((fit.model.roles.growth, fit.model.scaling.growth.centre[None]))
    covariates, groups = coded_profile(fit.model.roles, fit.model.scaling.group_shares, profile, sets)
    cause, shares = event.cause_number(incidence_of, "incidence_of"), np.reshape(groups, (-1, 1))

    def minus_log_free(internal: Floats) -> Floats:
        """Of the chance of not having had the event, or the cause."""
        prognosis = _at_profile(event, internal, covariates)
        if cause is None:
            return np.maximum(-logsumexp(prognosis.log_survival(grid), axis=1, b=shares), 0).ravel()
        incidence = (shares * prognosis.risk(0 * grid, grid, cause).chance).sum(axis=1)
        return -np.log1p(-np.minimum(incidence, 1 - 1e-15)).ravel()

    table = fit.errors(errors).table(minus_log_free, alpha, (0.0, np.inf))
    free = np.exp(-table["estimate"].to_numpy())
    if cause is None:
        estimate, lower, upper = np.exp(-table[["estimate", "upper", "lower"]].to_numpy().T)
    else:
        estimate, lower, upper = -np.expm1(-table[["estimate", "lower", "upper"]].to_numpy().T)
        lower = np.minimum(lower, estimate)  # which is exactly 0 at time 0
    columns = {
        "estimate": estimate,
        "std_error": free * table["std_error"].to_numpy(),
        "lower": lower,
        "upper": upper,
        "extrapolated": np.tile((grid < event.first_entry) | (grid > event.last_time), fit.n_classes),
    }
    index = pd.MultiIndex.from_product([range(fit.n_classes), grid], names=["class", "time"])
    return pd.DataFrame(columns, index.set_levels(fit.classes(), level="class"))


def _at_profile(event: Event, internal: Floats, covariates: list[Floats]) -> Prognosis:
    """By class and group, from the event's covariates and any growth covariates."""
    model, layout = event.model, event.model.layout
    cells = layout.by_group(internal)[:, :, None]
    for association in model.find(Association):
        mean = model.scaling.growth.with_constant(covariates[1])[0] @ layout.coefficients(cells)
        # With no visits to narrow them down, the curves need finer quadrature than in a fit.
        level = max(USUAL + 2, model.plan.level)
        return association.prognosis(cells, covariates[0], mean, layout.psi_matrices(cells), level)
    return event.prognosis(cells, covariates[0])


def hazard_ratios(model: Fitted, *, errors: str | Errors = "robust", alpha: float = 0.05) -> pd.DataFrame:
    """The ratio of hazards per unit of each event covariate and, with proportional hazards, against the last class.

    With ``event_association`` there are also those per unit of the subject's current level or slope, and the others
    compare subjects who are alike in that.

    With competing causes each has its own, which compares the rates of that cause among those still free of all.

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
    contrasts = {p.label: unit[p] for p in unit if p.kind in (EVENT_EFFECTS, ASSOCIATION)}
    for hazard in event.hazards if event.proportional else ():
        levels = [p for p in unit if p.name == f"{hazard.prefix}hazard" and p.own]
        last = {p.level: p for p in levels}  # in each group
        pairs = [(p, last[p.level]) for p in levels if p is not last[p.level]]
        contrasts |= {f"{p.label} against {other.label}": unit[p] - unit[other] for p, other in pairs}
    if not contrasts:
        raise ValueError(
            "Hazard ratios need event_covariates, event_association or proportional_hazards=True. See survival_curves."
        )
    matrix = np.array(list(contrasts.values()))
    table = fit.errors(errors).table(lambda internal: matrix @ parameterization.estimates(internal), alpha)
    return as_ratios(table, "hazard_ratio", "log_hazard_ratio").set_axis(pd.Index(list(contrasts), name="name"))


def event_risk(
    model: Fitted,
    X: Table,
    horizon: float,
    *,
    at: Any = None,
    cause: str | None = None,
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
    cause : str, optional
        One of several competing causes, for the chance that it comes within the horizon and before any other. By
        default the chance of any of them, which is the sum of theirs.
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
    number = event.cause_number(cause)
    check_scalar(horizon, "horizon", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
    frame, panel = fit.history(X)
    visits = panel.visits
    timed = ~np.isnan(visits.y) & (visits.wave < fit.model.n_repeated_waves)  # a mediator has no time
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
    covariates = subject_terms(frame, event.endpoint.covariates)
    batches = [(panel.take(rows), covariates[rows], now[rows]) for rows in gen_batches(len(panel), SUBJECTS_AT_ONCE)]

    def risks(internal: Floats, level: int) -> Floats:
        mixture = FittedMixture(fit.parameterization, internal)
        return np.concatenate([_risks(mixture, event, *batch, horizon, number, level) for batch in batches])

    estimate = risks(fit.mixture.internal, max(USUAL + 1, fit.model.plan.level))
    if errors is None:
        table = pd.DataFrame({"estimate": estimate})
    else:
        rough = risks(fit.mixture.internal, USUAL)

        def moved(internal: Floats) -> Floats:
            """The errors take many evaluations, but need fewer digits."""
            return (estimate + (risks(internal, USUAL) - rough)).clip(0, 1)

        table = fit.errors(errors).table(moved, alpha, PROBABILITY).drop(columns="p_value")
    table.insert(0, "at", now)
    return table.set_axis(frame.index)


def _risks(
    mixture: FittedMixture,
    event: Event,
    history: Panel,
    covariates: Floats,
    now: Floats,
    horizon: float,
    cause: int | None,
    level: int,
) -> Floats:
    """The classes' risks, weighted by their chances given the visits and no event so far."""
    cells = mixture.cells(history)
    if event.by_class_alone:
        posteriors, prognosis = mixture.evaluate(history)[1], event.prognosis(cells, covariates)
    else:
        seen, (association,) = mixture.posterior(history, at_waves=False), mixture.model.find(Association)
        posteriors = seen.posteriors
        prognosis = association.prognosis(cells, covariates, seen.coefficients(), seen.covariance(), level)
    risk = prognosis.risk(now, now + horizon, cause)
    weights = softmax(np.log(np.maximum(posteriors.T, 1e-300)) + risk.log_survival, axis=0)
    return (weights * risk.chance).sum(axis=0)
