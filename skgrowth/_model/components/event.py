"""A time to an event, whose hazard depends on the class: the joint latent class model of Lin et al. (2002).

Its log-likelihood is that of Poisson counts: one for a Weibull hazard, or one for each interval of a piecewise constant
hazard that a subject lived into.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._data.convert import refuse_gaps
from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._data.summaries import Summaries
from skgrowth._data.values import number_block
from skgrowth._model.components.base import Draw, EndpointComponent
from skgrowth._model.likelihood.terms import Encoded, Kernel, Rows, RowsTerm
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.scaling import Standardiser, centre_and_scale
from skgrowth._model.specification import Specification
from skgrowth._utils.options import COLUMNS, FLAG, number, one_of, one_or_more
from skgrowth._utils.typing import Booleans, Floats
from skgrowth._utils.wording import counted
from skgrowth.basis._base import quantiles
from skgrowth.exceptions import DataWarning

INTERVALS = 4  # of a piecewise constant hazard, unless its cuts are given
COLLAPSED = 200  # a Weibull shape at which a class's events all fall on one time
HAZARD = ParameterKind("hazard", "baseline hazards", "equal hazards and dropout")
EVENT_EFFECTS = ParameterKind("event_effects", "effects on the hazard", "equal hazards and dropout")


class Event(EndpointComponent):
    """Its values are the time, the status and the time of entry.

    Its parameters are the log hazard, the covariates' effects, and the shape or the later intervals' log ratios.
    """

    name, rank, screened_as = "event", 50, ("time", None, "time")
    options: ClassVar = {
        "event": COLUMNS,
        "event_covariates": COLUMNS,
        "baseline_hazard": one_of("weibull", "piecewise") | one_or_more(number(0)),
        "proportional_hazards": FLAG,
    }

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model, summaries)
        learnt = summaries.learn("follow-up", self._describe_follow_up)
        self.covariates = Standardiser(*learnt["covariates"])
        self.last_time, self.delayed, self.cuts = learnt["last time"], learnt["delayed entry"], learnt["cuts"]
        self.reference = learnt["reference time"]  # a Weibull's `hazard` is the log cumulative hazard then
        self.proportional = model.specification.options["proportional_hazards"]
        auxiliaries = [AuxiliaryParameter("hazard", HAZARD, learnt["log rate"], by_class=True)]
        for at, (_, term) in enumerate(terms_of(self.endpoint.covariates)):
            scale, earlier = 1 / self.covariates.scale[at], (self.covariates.centre[at], *[0.0] * at)
            auxiliaries.append(AuxiliaryParameter(f"hazard~{term}", EVENT_EFFECTS, scale=scale, earlier=earlier))
        of_baseline = partial(AuxiliaryParameter, kind=HAZARD, by_class=not self.proportional)
        if self.cuts is None:
            self.auxiliaries = [*auxiliaries, of_baseline("hazard_shape", start=1.0, bounds=POSITIVE)]
        else:
            self.auxiliaries = [*auxiliaries, *(of_baseline(f"hazard@{cut:.10g}") for cut in self.cuts)]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        options = model.specification.options
        weibull = np.array_equal(options["baseline_hazard"], "weibull")
        if cls.name not in model.roles.endpoints and (options["proportional_hazards"] or not weibull):
            raise ValueError(
                f"{'proportional_hazards' if weibull else 'baseline_hazard'} is given, but event names no columns."
            )
        return super().of(model, summaries)

    @classmethod
    def read(cls, frame: pd.DataFrame, labels: Sequence[str], causes: Sequence[str] = ()) -> Floats:
        if causes:
            raise ValueError("event takes one status column.")
        if len(labels) not in (2, 3):
            raise ValueError(
                "event must name the columns (time, status) or, with delayed entry, (time, status, entry)."
            )
        values = number_block(frame, labels)
        values = values if len(labels) == 3 else np.column_stack([values, 0 * values[:, 0]])
        time, status, entry = values.T
        known, remedy = ~np.isnan(time) | ~np.isnan(status), "Give a subject both a time and a status, or neither."
        for label, column in zip(labels, values.T, strict=False):
            refuse_gaps(frame, label, np.isnan(column) & known, "other data on the event", remedy)
        faults = [
            (1, "must be 1 for an event and 0 for censoring", (status != 0) & (status != 1)),
            (0, "must be a positive time", time <= 0),
            (
                2,
                f"must be a time of entry from 0 up to, but not including, '{labels[0]}'",
                (entry < 0) | (entry >= time),
            ),
        ]
        for at, need, bad in faults:
            rows = np.flatnonzero(bad & known)
            if len(rows):
                raise ValueError(
                    f"Column '{labels[at]}' {need}, but holds {values[rows[0], at]:.10g} at index "
                    f"{frame.index[rows[0]]} ({counted(len(rows), 'such value')} in all)."
                )
        return values

    def _describe_follow_up(self, panel: Panel) -> dict[str, Any]:
        known = ~np.isnan(panel.endpoints[self.name][:, 0])
        event, weights = panel.endpoints[self.name][known], panel.weights[known]
        time, status, entry = event[:, :3].T
        if not status.any():
            raise ValueError(f"No subject had the event: '{self.endpoint.labels[1]}' is never 1.")
        cuts = hazard_cuts(self.model.specification.options["baseline_hazard"], time[status > 0], weights[status > 0])
        reference = float(10 ** np.rint(np.log10(quantiles(time, weights, 1)[0])))
        rate = weights @ status / (weights @ (time - entry)) * (reference if cuts is None else 1)
        return {
            "covariates": centre_and_scale(event[:, 3:], weights),
            "last time": float(time.max()),
            "delayed entry": bool(entry.any()),
            "cuts": cuts,
            "reference time": reference,
            "log rate": float(np.log(rate)),
        }

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        last, end = max(process.time_range[1] for process in self.model.processes), self.last_time
        if last > 2 * end or end > 6 * last:  # no two usual units are closer than days and weeks
            yield DataWarning(
                f"The visits end at time {last:.6g}, but '{self.endpoint.labels[0]}' runs to {end:.6g}. Unless "
                "both are in one unit and from one origin, convert one: a subject's risk depends on which visits "
                "came before it."
            )

    def declare(self) -> Iterator[Parameter]:
        covariates = {f"hazard~{term}": covariate for covariate, term in terms_of(self.endpoint.covariates)}
        return (replace(parameter, covariate=covariates.get(parameter.name)) for parameter in super().declare())

    def terms(self) -> Iterator[RowsTerm]:
        yield RowsTerm(Kernel.POISSON, self.slots, partial(self._counts, at_entry=False))
        if self.cuts is None:
            yield RowsTerm(Kernel.LOGARITHM, slice(self.slots.stop - 1, self.slots.stop), self._events)

    def entry_terms(self) -> Iterator[RowsTerm]:
        if self.delayed:
            yield RowsTerm(Kernel.POISSON, self.slots, partial(self._counts, at_entry=True))

    def _counts(self, panel: Panel, at_entry: bool) -> Rows:
        event = panel.endpoints[self.name]
        time, status = (event[:, 2], np.zeros(len(event))) if at_entry else event[:, :2].T
        subject = np.flatnonzero(time > 0)
        time, status, x = time[subject], status[subject], self.covariates.with_constant(event[subject, 3:])
        if self.cuts is None:
            return Rows(subject, Encoded(status), np.column_stack([x, np.log(time / self.reference)]))
        exposure = time_in_intervals(self.cuts, time)
        row, interval = np.nonzero(exposure > 0)
        is_last = interval == np.searchsorted(self.cuts, time)[row]
        features = np.hstack([x[row], np.eye(len(self.cuts) + 1)[interval, 1:]])
        return Rows(subject[row], Encoded(status[row] * is_last, offset=np.log(exposure[row, interval])), features)

    def _events(self, panel: Panel) -> Rows:
        """A Weibull's density has its shape as a factor."""
        subject = np.flatnonzero(panel.endpoints[self.name][:, 1] == 1)
        return Rows(subject, Encoded(0.0), np.ones((len(subject), 1)))

    def log_constant(self, panel: Panel) -> Floats:
        event = panel.endpoints[self.name]
        time, status = np.nan_to_num(event[:, 0], nan=1.0), np.nan_to_num(event[:, 1])
        if self.cuts is not None:
            time = time - np.r_[0, self.cuts][np.searchsorted(self.cuts, time)]
        return -status * np.log(time)

    def is_unbounded(self, cells: Floats) -> Booleans | bool:
        return self.cuts is None and cells[..., self.slots.stop - 1].max(axis=1) > COLLAPSED

    def cumulative_hazard(self, values: Floats, covariates: Floats, times: Floats) -> Floats:
        """(..., subjects, times), from (..., subjects or 1, slots), (subjects, terms) and (subjects or 1, times)."""
        count = 1 + covariates.shape[1]
        level = (values[..., :count] * self.covariates.with_constant(covariates)).sum(axis=-1, keepdims=True)
        if self.cuts is None:
            return np.exp(level) * (times / self.reference) ** values[..., count:]
        ratios = np.concatenate([0 * values[..., :1], values[..., count:]], axis=-1)
        return (np.exp(np.minimum(level + ratios, 300))[..., None, :] * time_in_intervals(self.cuts, times)).sum(
            axis=-1
        )

    def entry_chances(self, cells: Floats, panel: Panel) -> Floats | None:
        if not self.delayed:
            return None
        event = panel.endpoints[self.name]
        return np.exp(
            -self.cumulative_hazard(cells[..., self.slots], event[:, 3:], np.nan_to_num(event[:, 2:3]))[..., 0].T
        )

    def simulate(self, draw: Draw, rng: np.random.Generator) -> None:
        """A subject who had the event gets a later time of censoring, from the Kaplan-Meier estimate of that."""
        event = draw.endpoints[self.name] = draw.given.endpoints[self.name].copy()
        unknown, entry = np.isnan(event[:, 0]), np.nan_to_num(event[:, 2])
        time, end = self._draw_times(draw.values(self.slots), event[:, 3:], entry, rng), np.full(len(event), np.inf)
        if not unknown.all():
            seen, status = event[~unknown, :2].T
            steps, remaining = kaplan_meier(seen, 1 - status, entry[~unknown], draw.given.weights[~unknown])
            left = np.r_[1, remaining][np.searchsorted(steps, seen)] * rng.uniform(size=len(seen))
            later = np.r_[steps, seen.max()][np.searchsorted(-remaining, -left)]
            end[~unknown] = np.where(status > 0, np.maximum(later, seen), seen)
        event[:, :3] = np.column_stack([np.minimum(time, end), time <= end, entry])
        event[unknown & ~unknown.all(), :2] = np.nan

    def _draw_times(self, values: Floats, covariates: Floats, entry: Floats, rng: np.random.Generator) -> Floats:
        """Invert the cumulative hazard, by bisection in the logarithm of time."""
        target = self.cumulative_hazard(values, covariates, entry[:, None]) + rng.exponential(size=(len(entry), 1))
        low, high = np.full(target.shape, -40.0), np.full(target.shape, 40.0)
        for _ in range(50):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                early = self.cumulative_hazard(values, covariates, self.reference * np.exp(middle)) < target
            low, high = np.where(early, middle, low), np.where(early, high, middle)
        return self.reference * np.exp(high[:, 0])

    def describe(self, specification: Specification) -> Iterator[str]:
        baseline = f"Weibull; hazard is the log cumulative hazard at time {self.reference:g}"
        if self.cuts is not None:
            baseline = (
                "piecewise constant; hazard is the first interval's log, and hazard@ a later one's log ratio to it"
            )
        entry = ", with delayed entry, so membership refers to time 0 and the shares to those who entered"
        yield f"event: {self.endpoint.labels[1]}{entry if self.delayed else ''}; {baseline}"


def time_in_intervals(cuts: Floats, times: Floats) -> Floats:
    """(..., intervals): the time lived in each."""
    starts = np.r_[0, cuts]
    return np.clip(times[..., None] - starts, 0, np.r_[np.diff(starts), np.inf])


def hazard_cuts(baseline: Any, times: Floats, weights: Floats) -> Floats | None:
    if isinstance(baseline, str):
        rounded = [float(f"{cut:.3g}") for cut in quantiles(times, weights, INTERVALS - 1)]
        return None if baseline == "weibull" else np.unique([cut for cut in rounded if cut < times.max()])
    cuts = np.atleast_1d(np.asarray(baseline, dtype=float))
    if cuts.ndim != 1 or not (np.diff(np.r_[0, cuts, times.max()]) > 0).all():
        raise ValueError(
            f"The cuts of baseline_hazard must rise, from above 0 to below the last event at {times.max():.6g}."
        )
    return cuts


def kaplan_meier(time: Floats, status: Floats, entry: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The times of events, and the estimated chance of lasting beyond each."""
    steps, place = np.unique(time[status > 0], return_inverse=True)

    def from_then_on(values: Floats) -> Floats:
        order = values.argsort()
        return np.r_[weights[order][::-1].cumsum()[::-1], 0][np.searchsorted(values[order], steps)]

    at_risk = np.maximum(from_then_on(time) - from_then_on(entry), 1e-300)
    return steps, np.cumprod(1 - np.minimum(np.bincount(place, weights[status > 0], len(steps)) / at_risk, 1))
