"""Compare the classes on a time to an event, without changing the classes."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.columns import select
from skgrowth._data.frames import as_frame, without_codes
from skgrowth._model.components.event import Event, hazard_cuts, time_in_intervals
from skgrowth._optimize.curvature import PROBABILITY
from skgrowth._results.results import Fitted, results_of, time_grid
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._comparison import Tests, ThreeStep
from skgrowth.inference._effects import reference_class
from skgrowth.inference._stacking import Evidence, Problem, Sample, Terms, maximum, solve
from skgrowth.inference._step_two import Logit, mixed, standardised
from skgrowth.inference._three_step import Adjustment, complete, refuse_waves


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
        To adjust for. Subjects who lack one, or the event, are left out, and counted.
    membership_covariates : list of column names, optional
        What the class depends on in the second step. By default `covariates`, without which a confounded effect is
        biased. ``[]`` holds the model's own shares.
    baseline_hazard : {"weibull", "piecewise"} or list of float, default="weibull"
        "piecewise" is constant between the quartiles of the events' times; a list gives the cuts.
    at : float, optional
        A landmark on the clock of the visits. Only subjects who are still followed then count, their later visits are
        ignored, and time starts there. Use it where the visits go on while events occur.
    times : array of shape (n_times,), optional
        For the curves; by default five quantiles of the events' times.
    clusters : column name, or array of shape (n_subjects,), optional
        Therapists, schools or sites, for the errors to allow for.
    reference : int or str, optional
        The class that the ratios are against; by default the last.
    alpha : float, default=0.05

    Returns
    -------
    ThreeStep

    See Also
    --------
    distal_outcome : The same for a number, a count or a category.
    hazard_ratios : Those of a joint model, in which the event helps to define the classes.

    References
    ----------
    Bakk, Z. and Kuha, J. (2018). Two-step estimation of models between latent classes and external variables.
    Psychometrika, 83.
    """
    fit, frame = results_of(model, X), as_frame(X)[0]
    sample, reference = Sample.of(fit, X, clusters), reference_class(reference, fit)
    Event.options["baseline_hazard"].check("baseline_hazard", baseline_hazard)
    labels = select(list(frame.columns), event, "event")
    refuse_waves(fit, labels, "event")
    follow_up = Event.read(without_codes(frame, fit.declared_codes(frame, labels)), labels)[sample.counted]
    adjustment = Adjustment.read(sample, X, covariates, membership_covariates)
    sample = complete(sample, labels[:1], follow_up[:, :1], adjustment)
    n_missing, origin = int((~sample.rows).sum()), 0.0 if at is None else float(at)
    if at is not None:
        check_scalar(at, "at", Real, min_val=0)
        if not (follow_up[sample.rows, 0] > at).any():
            raise ValueError(f"No subject was still followed after at={at:g}.")
        visits = sample.panel.visits
        early = sample.panel.history().with_outcomes(np.where(visits.times <= at, visits.y, np.nan))
        sample = replace(sample.where(follow_up[:, 0] > at), seen=early)
    time, status, entry = follow_up[sample.rows].T
    if not status.any():
        raise ValueError(f"No subject had the event{f' after {at:g}' if at else ''}: '{labels[1]}' is never 1.")
    grid = np.unique(np.quantile(time[status > 0], [0.1, 0.3, 0.5, 0.7, 0.9])) if times is None else time_grid(times)
    if grid.min() <= origin:
        raise ValueError(f"times must lie after {origin:g}, but holds {grid.min():g}.")
    cuts = hazard_cuts(baseline_hazard, time[status > 0], sample.weights[status > 0])
    if cuts is not None and cuts.min(initial=np.inf) <= origin:
        raise ValueError(f"The cuts of baseline_hazard must lie after {origin:g}.")
    baseline = _Baseline(None if cuts is None else cuts - origin, float(np.median(time - origin)))
    spans = time - origin, status, np.maximum(entry - origin, 0)

    def pose(evidence: Evidence) -> Problem:
        x, logit = adjustment.values[sample.rows], adjustment.logit(sample)
        return _Hazards(baseline, spans, x, logit, grid - origin).problem(sample.weights, evidence)

    index = pd.MultiIndex.from_product([fit.classes(), grid], names=["class", "time"])
    tests = Tests(solve(sample, pose), sample, [labels[1]], alpha)
    result = tests.regression(adjustment.terms, reference, "hazard_ratio", index, PROBABILITY)
    return replace(result, n_missing=n_missing)


class _Baseline:
    """Its parameters are a Weibull's log shape, or the later intervals' log ratios to the first."""

    def __init__(self, cuts: Floats | None, unit: float) -> None:
        self.cuts, self.unit, self.size = cuts, unit, 1 if cuts is None else len(cuts)

    def cumulative(self, at: Floats, times: Floats) -> tuple[Floats, Floats]:
        """With its (times, parameters) gradient."""
        if self.cuts is None:
            logs = np.exp(at) * np.log(np.where(times > 0, times / self.unit, 1))
            values = np.exp(np.minimum(logs, 200)) * (times > 0)
            return values, (values * logs)[:, None]
        parts = time_in_intervals(self.cuts, times) / self.unit * np.exp(np.r_[0, at])
        return parts.sum(axis=1), parts[:, 1:]

    def log_hazard(self, at: Floats, times: Floats) -> tuple[Floats, Floats]:
        """Likewise, but for a constant."""
        if self.cuts is None:
            logs = np.exp(at) * np.log(times / self.unit)
            return at + logs, 1 + logs[:, None]
        intervals = np.eye(self.size + 1)[np.searchsorted(self.cuts, times), 1:]
        return intervals @ at, intervals


class _Hazards:
    """The parameters are those of the logit, the classes' log hazards, the covariates', and the baseline's."""

    def __init__(self, baseline: _Baseline, spans: tuple[Floats, ...], x: Floats, logit: Logit, grid: Floats) -> None:
        self.baseline, self.logit, self.grid = baseline, logit, grid
        self.time, self.status, self.entry = spans
        self.x, self.scale = standardised(x)
        self.ends = np.cumsum([logit.size, logit.n_classes, x.shape[1], baseline.size])

    def problem(self, weights: Floats, evidence: Evidence) -> Problem:
        start = np.zeros(self.ends[-1])
        lived = weights @ (self.time - self.entry) / self.baseline.unit
        start[self.ends[0] : self.ends[1]] = np.log(weights @ self.status / lived)
        estimate = maximum(lambda at: self._log_likelihood(at, evidence), start, weights)
        return Problem(estimate, lambda at, given: Terms(self._log_likelihood(at, given)[1], self._report(at)))

    def _log_likelihood(self, at: Floats, evidence: Evidence) -> tuple[Floats, Floats]:
        """Given that the subject lived to enter, whatever their class."""
        shares, levels, slopes, shape = np.split(at, self.ends[:-1])
        log_priors, linear = self.logit.log_priors(shares, evidence.log_priors), levels + (self.x @ slopes)[:, None]
        ratios, status = np.exp(np.minimum(linear, 200)), self.status[:, None]
        until_exit, until_entry = (self.baseline.cumulative(shape, each) for each in (self.time, self.entry))
        log_hazard, its_gradient = self.baseline.log_hazard(shape, self.time)
        value, after = mixed(log_priors + evidence.log_densities + status * linear - ratios * until_exit[0][:, None])
        entered, before = mixed(log_priors - ratios * until_entry[0][:, None])
        leaving, entering = after * ratios, before * ratios
        by_class = after * status - leaving * until_exit[0][:, None] + entering * until_entry[0][:, None]
        by_shape = status * its_gradient - leaving.sum(axis=1)[:, None] * until_exit[1]
        by_shape += entering.sum(axis=1)[:, None] * until_entry[1]
        scores = [self.logit.scores(after - before), by_class, by_class.sum(axis=1)[:, None] * self.x, by_shape]
        return value + self.status * log_hazard - entered, np.hstack(scores)

    def _report(self, at: Floats) -> Floats:
        _, levels, slopes, shape = np.split(at, self.ends[:-1])
        hazards = np.outer(np.exp(levels), self.baseline.cumulative(shape, self.grid)[0]).ravel()
        survival = np.exp(-np.outer(np.exp(np.minimum(self.x @ slopes, 200)), hazards))
        return np.hstack([np.tile(np.r_[levels, slopes / self.scale], (len(survival), 1)), survival])
