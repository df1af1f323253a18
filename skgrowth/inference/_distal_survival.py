"""Compare the classes on a time to an event, without changing the classes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.columns import select
from skgrowth._data.frames import as_frame, without_codes
from skgrowth._data.panel import Panel
from skgrowth._model.components.event import Event, hazard_cuts
from skgrowth._model.hazards import time_in_intervals
from skgrowth._optimize.errors import PROBABILITY
from skgrowth._results.results import FitResults, Fitted, results_of, time_grid
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import warn
from skgrowth.exceptions import DataWarning
from skgrowth.inference._adjustment import Adjustment, complete, refuse_waves
from skgrowth.inference._comparison import Tests, ThreeStep
from skgrowth.inference._effects import reference_class
from skgrowth.inference._stacking import Block, Evidence, Problem, Sample, Scores, Terms, floored_log, maximum, solve
from skgrowth.inference._step_two import Averages, Logit, mixed, standardised
from skgrowth.inference._variables import about_imputing, refuse_undeclared

FAR_LANDMARK = 10  # times the last visit's time; months for years would be 12


def distal_survival(
    model: Fitted,
    X: Table,
    event: Any,
    *,
    covariates: Any = None,
    membership_covariates: Any = None,
    baseline_hazard: Any = "weibull",
    at: float | None = None,
    times: Any = None,
    clusters: Any = None,
    reference: int | str | None = None,
    alpha: float = 0.05,
) -> ThreeStep:
    """Hazard ratios of the classes and of covariates, and standardised survival curves, by the two-step estimator.

    Hazards are proportional. Within a class, they do not depend on the subject's own level.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
    event : tuple of column names
        The time, the status (1 for an event, 0 for censoring) and, with delayed entry, the time of entry.
    covariates : list of column names, or DataFrame, optional
        To adjust for. Subjects who lack one, or both the time and the status, are left out, and counted.
    membership_covariates : list of column names, optional
        What the class depends on in the second step. By default `covariates` and any time of entry, without which a
        confounded effect is biased. ``[]`` holds the model's own shares.
    baseline_hazard : {"weibull", "piecewise"} or list of float, default="weibull"
        "piecewise" is constant between the quartiles of the events' times; a list gives the cuts. With delayed
        entry, such a hazard and its curves start at the first entry.
    at : float, optional
        A landmark on the clock of the visits. Only subjects who are still followed then count, and the curves start
        there, on the same clock. Their later visits are ignored, as are the model's distal outcomes, dropout and known
        classes. Use it where the visits go on while events occur.
    times : array of shape (n_times,), optional
        For the curves; by default five quantiles of the events' times.
    clusters : column name, or array of shape (n_subjects,), optional
        Therapists, schools or sites, for the errors to allow for. By default those of the model's ``nested``.
    reference : int or str, optional
        The class that the ratios are against; by default the last.
    alpha : float, default=0.05

    Returns
    -------
    ThreeStep

    See Also
    --------
    distal_outcome : The same for a number, a count or a category.
    skgrowth.plots.SurvivalDisplay : Draw the standardised curves.
    hazard_ratios : Those of a joint model, in which the event helps to define the classes.

    References
    ----------
    Bakk, Z. and Kuha, J. (2018). Two-step estimation of models between latent classes and external variables.
    Psychometrika, 83.
    """
    fit, frame = results_of(model, X), as_frame(X)[0]
    sample, reference = Sample.of(fit, X, clusters), reference_class(reference, fit)
    Event.options["baseline_hazard"].check("baseline_hazard", baseline_hazard)
    if is_list(event) and any(isinstance(each, Mapping) for each in event):
        raise ValueError(
            "distal_survival takes one status. For a cause's own hazard ratios, pass its column alone; its curves then "
            "take the other causes for censoring. For cumulative incidence, fit the causes jointly with event=."
        )
    labels = select(list(frame.columns), event, "event")
    refuse_waves(fit, labels, "event")
    follow_up = _read_follow_up(fit, frame, labels)[sample.counted]
    adjustment = Adjustment.read(sample, X, labels[:2], covariates, membership_covariates)
    if membership_covariates is None and len(labels) > 2:
        adjustment = adjustment._replace(of_the_class=np.column_stack([adjustment.values, follow_up[:, 2]]))
    sample = complete(sample, labels[:1], follow_up[:, :1], adjustment)
    n_missing, origin = int((~sample.rows).sum()), 0.0 if at is None else float(at)
    if at is not None:
        _check_landmark(at, sample, follow_up[sample.rows])
        sample = replace(sample.where(follow_up[:, 0] > at), seen=_known_at(sample, at))
    time, status, entry = follow_up[sample.rows].T
    if not status.any():
        raise ValueError(f"No subject had the event{f' after {at:g}' if at else ''}: '{labels[1]}' is never 1.")
    onset = max(origin, float(entry.min()))
    cuts = hazard_cuts(baseline_hazard, time[status > 0], sample.weights[status > 0], onset)
    origin = origin if cuts is None else onset  # as for a joint model's hazard
    grid = np.unique(np.quantile(time[status > 0], [0.1, 0.3, 0.5, 0.7, 0.9])) if times is None else time_grid(times)
    if grid.min() <= origin:
        raise ValueError(f"times must lie after {origin:g}, but holds {grid.min():g}.")
    cuts = None if cuts is None else cuts - origin
    spans = time - origin, status.copy(), np.maximum(entry - origin, 0)

    def pose(evidence: Evidence) -> Problem:
        x, logit = adjustment.values[sample.rows], adjustment.logit(sample)
        return _Hazards(cuts, spans, x, logit, grid - origin).problem(sample.weights, evidence)

    index = pd.MultiIndex.from_product([fit.classes(), grid], names=["class", "time"])
    levels, alone = adjustment.levels(sample)
    tests = Tests(solve(sample, pose, levels), sample, [labels[1]], alpha)
    result = tests.regression(adjustment.terms, alone, reference, "hazard_ratio", index, PROBABILITY)
    description = f"{result.description}, with a {'Weibull' if cuts is None else 'piecewise'} baseline"
    description += " and delayed entry" if entry.any() else ""
    description += "" if at is None else f", among those followed beyond the landmark at {at:g}"
    return replace(result, n_missing=n_missing, description=description, origin=origin)


def _read_follow_up(fit: FitResults, frame: pd.DataFrame, labels: list[str]) -> Floats:
    """(subjects, 3): the time, the status and the time of entry."""
    codes = fit.declared_codes(frame, labels)
    cleaned = without_codes(frame, codes)
    try:
        follow_up = Event.read(cleaned, labels)
    except ValueError as error:
        raise ValueError(f"{error}{about_imputing(frame, labels)}") from None
    refuse_undeclared(cleaned[labels[::2]], codes, "time")
    return follow_up


def _check_landmark(at: float, sample: Sample, follow_up: Floats) -> None:
    check_scalar(at, "at", Real, min_val=0)
    time, _, entry = follow_up.T
    if not (time > at).any():
        raise ValueError(f"No subject was still followed after at={at:g}.")
    last_visit = sample.panel.observations.times.max()
    if at < last_visit < entry.min():
        raise ValueError(
            f"The visits end at time {last_visit:g} and follow-up begins at {entry.min():g}, so at={at:g} would leave "
            "nobody out. A landmark needs both on one clock: count the event's times from the visits' time zero."
        )
    if at > FAR_LANDMARK * last_visit > 0:
        doubt = (
            f"The visits end at time {last_visit:g}, long before at={at:g}, so all of them count as known by then. If "
            "the event's times are in other units than the visits', convert them."
        )
        warn([DataWarning(doubt)])


def _known_at(sample: Sample, landmark: float) -> Panel:
    """As a prediction then would see the subjects: no later visit, distal outcome, event, dropout or known class."""
    visits, roles = sample.panel.visits, sample.fit.model.roles
    is_known = (visits.times <= landmark) & ~np.isin(roles.outcome, roles.later)[visits.wave]
    return replace(sample.panel.history(), known=None).with_outcomes(np.where(is_known, visits.y, np.nan))


class _Weibull:
    """A baseline hazard at some times. Its parameter is the log of the shape."""

    def __init__(self, times: Floats, unit: float) -> None:
        self.size, self.started = 1, times > 0
        self.logs = np.log(np.where(self.started, times / unit, 1))

    def cumulative(self, at: Floats) -> tuple[Floats, Floats]:
        """With its (parameters, times) gradient."""
        logs = np.exp(at) * self.logs
        values = np.exp(np.minimum(logs, 200)) * self.started
        return values, (values * logs)[None]

    def log_hazard(self, at: Floats) -> tuple[Floats, Floats]:
        """Likewise, but for a constant."""
        logs = np.exp(at) * self.logs
        return at + logs, 1 + logs[None]


class _Piecewise:
    """Its parameters are the later intervals' log ratios to the first."""

    def __init__(self, cuts: Floats, times: Floats, unit: float) -> None:
        self.size, self.spent = len(cuts), np.ascontiguousarray(time_in_intervals(np.r_[0, cuts], times).T / unit)
        self.intervals = np.eye(len(cuts) + 1)[1:].take(np.searchsorted(cuts, times), axis=1)

    def cumulative(self, at: Floats) -> tuple[Floats, Floats]:
        later = self.spent[1:] * np.exp(at)[:, None]
        return self.spent[0] + later.sum(axis=0), later

    def log_hazard(self, at: Floats) -> tuple[Floats, Floats]:
        return at @ self.intervals, self.intervals


class _Hazards:
    """The parameters are those of the logit, the classes' log hazards, the covariates', and the baseline's."""

    def __init__(self, cuts: Floats | None, spans: tuple[Floats, ...], x: Floats, logit: Logit, grid: Floats) -> None:
        time, self.status, entry = spans
        unit, baseline = float(np.median(time)), _Weibull if cuts is None else partial(_Piecewise, cuts)
        self.at_exit, self.on_grid = baseline(time, unit), baseline(grid, unit)
        self.at_entry = baseline(entry, unit) if entry.any() else None
        self.logit, self.lived = logit, (time - entry) / unit
        x, self.scale = standardised(x)
        self.x = x.T
        ends = accumulate([logit.size, logit.n_classes, len(self.x), self.at_exit.size], initial=0)
        self.parts = [slice(*each) for each in pairwise(ends)]

    def problem(self, weights: Floats, evidence: Evidence) -> Problem:
        start = np.zeros(self.parts[-1].stop)
        start[self.parts[1]] = np.log(weights @ self.status / (weights @ self.lived))
        estimate = maximum(lambda at: self._log_likelihood(at, evidence), start, weights)
        survival = Averages(_survival, *self._predictors(estimate), self.x, weights)

        def terms(at: Floats, given: Evidence) -> Terms:
            _, levels, slopes, _ = (at[part] for part in self.parts)
            results = np.concatenate([levels, slopes / self.scale, survival.near(*self._predictors(at))])
            return Terms(self._log_likelihood(at, given)[1], results)

        return Problem(estimate, terms, survival.influence)

    def _log_likelihood(self, at: Floats, evidence: Evidence) -> tuple[Floats, Scores]:
        """Given that the subject lived to enter, whatever their class."""
        shares, levels, slopes, shape = (at[part] for part in self.parts)
        logits = self.logit.logits(shares) + (0 if self.logit.size else evidence.log_priors)
        linear = np.minimum(slopes @ self.x, 200)
        of_class, of_subject = np.exp(levels), np.exp(linear)  # the hazard ratios
        log_hazard, by_shape = self.at_exit.log_hazard(shape)
        hazard, its_gradient = self.at_exit.cumulative(shape)
        exposure = np.array([self.status, -of_subject * hazard])  # the log-likelihood is linear in these
        log_joint = np.column_stack([levels, of_class]) @ exposure
        log_joint += logits
        log_joint += evidence.log_densities
        value, after = mixed(log_joint)
        by_class = np.column_stack([np.ones(len(levels)), of_class]) @ exposure
        by_class *= after
        by_shape = self.status * by_shape - of_class @ after * of_subject * its_gradient
        if self.at_entry is None:
            entered, before = mixed(logits)
        else:
            hazard, its_gradient = self.at_entry.cumulative(shape)
            ratios = np.outer(of_class, of_subject)
            entered, before = mixed(logits - ratios * hazard)
            entering = before * ratios
            by_class += entering * hazard
            by_shape += entering.sum(axis=0) * its_gradient
        by_slope = Block(by_class.sum(axis=0, keepdims=True), self.x)
        scores = [self.logit.scores(after - before), Block(by_class), by_slope, Block(by_shape)]
        return value + self.status * (log_hazard + linear) - entered, scores

    def _predictors(self, at: Floats) -> tuple[Floats, Floats]:
        """The log cumulative hazard of each class at each time of the grid, and the covariates' slopes."""
        _, levels, slopes, shape = (at[part] for part in self.parts)
        return (levels[:, None] + floored_log(self.on_grid.cumulative(shape)[0])).ravel(), slopes


def _survival(log_hazard: Floats) -> tuple[Floats, Floats]:
    """With its derivative in the log of the cumulative hazard."""
    hazard = np.exp(np.minimum(log_hazard, 200))
    survival = np.exp(-hazard)
    return survival, -hazard * survival
