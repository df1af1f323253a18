"""Subjects' risks of a joint model's event, given their histories."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.utils import check_scalar, gen_batches

from skgrowth._data.convert import coded_terms, subject_terms
from skgrowth._data.frames import as_frame
from skgrowth._data.panel import Panel
from skgrowth._data.values import numbers
from skgrowth._model.components.association import Association
from skgrowth._model.components.event import Event
from skgrowth._model.copies import Copies
from skgrowth._model.likelihood.quadrature import USUAL
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.prognosis import Prognosis
from skgrowth._optimize.errors import PROBABILITY, Errors
from skgrowth._results.results import Fitted, results_of
from skgrowth._results.unknown_covariates import Completed, completed, in_order
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth.inference._survival import event_of
from skgrowth.inference._variables import only, variables

SUBJECTS_AT_ONCE = 2048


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

    The visits and the event must be on one clock. The event's own columns are neither needed nor read. A missing
    covariate is averaged over, by how likely each value makes the history and survival so far.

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
    present, parts = _given_present(X, at), completed(fit, X, joint=False, hazards=True)
    batches = [batch for part in parts for batch in _batches(fit.model, event, part, present)]

    def risks(internal: Floats, level: int) -> Floats:
        mixture = FittedMixture(fit.parameterization, internal)
        return in_order([(batch.rows, _risks(mixture, event, batch, horizon, number, level)) for batch in batches])

    estimate = risks(fit.mixture.internal, max(USUAL + 1, fit.model.plan.levels.own))
    if errors is None:
        table = pd.DataFrame({"estimate": estimate})
    else:
        rough = risks(fit.mixture.internal, USUAL)

        def moved(internal: Floats) -> Floats:
            """The errors take many evaluations, but need fewer digits."""
            return (estimate + (risks(internal, USUAL) - rough)).clip(0, 1)

        table = fit.errors(errors).table(moved, alpha, PROBABILITY).drop(columns="p_value")
    table.insert(0, "at", in_order([(batch.rows, batch.now[batch.copies.offsets[:-1]]) for batch in batches]))
    return table.set_axis(as_frame(X)[0].index)


class _Batch(NamedTuple):
    """Some rows of X, each once for every value that a missing covariate may have. The arrays go with the copies."""

    rows: Integers
    copies: Copies  # their histories until now
    covariates: Floats  # of the event
    first_visit: Floats
    now: Floats


def _given_present(X: Table, at: Any) -> Floats | None:
    if at is None:
        return None
    if isinstance(at, Real):
        now = np.full(len(as_frame(X)[0]), at, float)
    else:
        now = numbers(only(variables(X, at, "at"), "at"))
    if not (now >= 0).all():
        raise ValueError(f"at must be a time from 0 on for every subject, but holds {now[~(now >= 0)][0]:g}.")
    return now


def _batches(model: Model, event: Event, part: Completed, present: Floats | None) -> Iterator[_Batch]:
    visits, n_draws = part.panel.visits, len(part.panel) // len(part.rows)
    timed = ~np.isnan(visits.y) & (visits.wave < model.n_repeated_waves)  # a mediator has no time
    times = np.where(timed, visits.times, 0)
    now = np.maximum(visits.subject_lasts(times, times), 0) if present is None else present[part.rows].repeat(n_draws)
    first_visit = now.copy()
    np.minimum.at(first_visit, visits.subject[timed], np.maximum(times[timed], 0))
    history = part.panel.with_outcomes(np.where(times <= now[visits.subject], visits.y, np.nan))
    # A cluster's subjects bear on each other, so none of them can be copied.
    read = subject_terms if model.roles.cluster else coded_terms
    terms = read(part.frame, event.endpoint.covariates)
    for rows in gen_batches(len(part.rows), max(SUBJECTS_AT_ONCE // n_draws, 1)):
        draws = slice(rows.start * n_draws, rows.stop * n_draws)
        copies, covariates = _over_gaps(model, event, history.take(draws), terms[draws])
        own = draws.start + copies.subject
        by_row = copies._replace(subject=copies.subject // n_draws)
        yield _Batch(part.rows[rows], by_row, covariates, first_visit[own], now[own])


def _over_gaps(model: Model, event: Event, history: Panel, terms: Floats) -> tuple[Copies, Floats]:
    """Copies over the gaps that the model has a distribution for, with the terms of the event's covariates."""
    if not np.isnan(terms).any():
        return Copies(history, np.arange(len(history)), np.zeros(len(history))), terms
    assert model.covariates is not None
    copies = model.covariates.copies(history, model.plan.levels.gaps)
    coded = model.covariates.by_name(model.covariates.values(copies.panel))
    return copies, np.hstack([covariate.from_parts(coded) for covariate in event.endpoint.covariates])


def _risks(
    mixture: FittedMixture, event: Event, batch: _Batch, horizon: float, cause: int | None, level: int
) -> Floats:
    """The risks of the classes and the copies, weighted by their chances given the visits and no event so far."""
    copies, history = batch.copies, batch.copies.panel
    log_posteriors, prognosis = _outlook(mixture, event, history, batch.covariates, level)
    risk = prognosis.risk(batch.now, batch.now + horizon, cause)
    log_joint = log_posteriors + risk.log_survival
    by_copy = (softmax(log_joint, axis=0) * risk.chance).sum(axis=0)
    if len(history) == len(batch.rows):
        return by_copy
    log_evidence = mixture.evaluate(history)[0] + logsumexp(log_joint, axis=0)
    if mixture.model.plan.selects:  # the covariates are distributed as among those who lived to a first visit
        unseen = history.with_outcomes(np.full_like(history.visits.y, np.nan))
        log_priors, prognosis = _outlook(mixture, event, unseen, batch.covariates, level)
        entry = prognosis.risk(batch.first_visit, batch.first_visit, None)
        log_evidence -= logsumexp(log_priors + entry.log_survival, axis=0)
    return copies.given(log_evidence).mean(by_copy)


def _outlook(
    mixture: FittedMixture, event: Event, history: Panel, covariates: Floats, level: int
) -> tuple[Floats, Prognosis]:
    """The (classes, subjects) log posteriors and prognosis, given the visits alone."""
    cells = mixture.cells(history)
    if event.by_class_alone:
        posteriors, prognosis = mixture.evaluate(history)[1], event.prognosis(cells, covariates)
    else:
        seen, (association,) = mixture.posterior(history, at_waves=False), mixture.model.find(Association)
        posteriors = seen.posteriors
        prognosis = association.prognosis(cells, covariates, seen.coefficients(), seen.covariance(), level)
    return np.log(np.maximum(posteriors.T, 1e-300)), prognosis
