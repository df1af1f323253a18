"""The event of a joint model: survival and cumulative incidence by class, and hazard ratios."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from skgrowth._model.components.association import ASSOCIATION, Association
from skgrowth._model.components.event import EVENT_EFFECTS, Event
from skgrowth._model.likelihood.quadrature import USUAL
from skgrowth._model.profiles import coded_profile
from skgrowth._model.prognosis import Prognosis
from skgrowth._optimize.errors import Errors
from skgrowth._results.results import Fitted, results_of, time_grid
from skgrowth._utils.typing import Floats
from skgrowth.inference._effects import as_ratios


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
        level = max(USUAL + 2, model.plan.levels.own)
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
