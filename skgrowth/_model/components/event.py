"""A time to an event, whose hazard depends on the class: the joint latent class model of Lin et al. (2002).

Its log-likelihood is that of Poisson counts: one for a Weibull hazard, or one for each interval of a piecewise constant
hazard that a subject lived into. Competing causes each have a hazard and such counts, in which the other causes stand
as censoring (Proust-Lima, Dartigues and Jacqmin-Gadda, 2016).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._data.convert import refuse_gaps
from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._data.summaries import Summaries
from skgrowth._data.values import number_block
from skgrowth._model.components.base import Draw, EndpointComponent
from skgrowth._model.hazards import Hazard, all_cuts
from skgrowth._model.likelihood.terms import Encoded, Kernel, Rows, RowsTerm
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.prognosis import Prognosis
from skgrowth._model.scaling import Standardiser, centre_and_scale
from skgrowth._model.specification import Specification
from skgrowth._utils.options import COLUMNS, FLAG, number, one_of, one_or_more
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted, listed, quoted
from skgrowth.basis._base import quantiles
from skgrowth.exceptions import DataWarning

INTERVALS = 4  # of a piecewise constant hazard, unless its cuts are given
FEWEST_EVENTS = 5  # in one of those; with fewer, the cuts would give away their times
COLLAPSED = 200  # a Weibull shape at which a class's events all fall on one time
FLAT = 0.02  # one at which nobody lives to enter
HAZARD = ParameterKind("hazard", "baseline hazards", "equal hazards and dropout")
EVENT_EFFECTS = ParameterKind("event_effects", "effects on the hazard", "equal hazards and dropout")


class FollowUp(NamedTuple):
    """Each subject's. The time and the statuses are NaN where the event is unknown."""

    time: Floats
    statuses: Floats  # (subjects, causes): 1 for the one that ended it, if any
    entry: Floats
    covariates: Floats  # (subjects, terms)

    @classmethod
    def of(cls, values: Floats, causes: Sequence[str]) -> Self:
        n_causes = len(causes) or 1
        return cls(values[:, 0], values[:, 1 : 1 + n_causes], values[:, 1 + n_causes], values[:, 2 + n_causes :])

    @property
    def had_event(self) -> Booleans:
        return (self.statuses == 1).any(axis=1)

    def take(self, rows: Booleans | Integers) -> "FollowUp":
        return FollowUp(*(each[rows] for each in self))


class Event(EndpointComponent):
    """Its values are the time, a status for each cause, and the time of entry. Its parameters are its `hazards`'."""

    name, rank, screened_as = "event", 50, ("time", None, "time")
    options: ClassVar = {
        "event": COLUMNS,
        "event_covariates": COLUMNS,
        "baseline_hazard": one_of("weibull", "piecewise") | one_or_more(number(0)),
        "proportional_hazards": FLAG,
    }

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model, summaries)
        self.causes = model.roles.causes
        learnt = summaries.learn("follow-up", self._describe_follow_up)
        self.covariates = Standardiser(*learnt["covariates"])
        self.last_time, self.delayed = learnt["last time"], learnt["delayed entry"]
        self.reference, self.first_entry = learnt["reference time"], learnt.get("first entry", 0.0)
        self.proportional = model.specification.options["proportional_hazards"]
        self._baselines = summaries.learn("causes", self._describe_causes) if self.causes else [learnt]
        self._by_cause = [list(self._parameters_of(each)) for each in self._baselines]
        self.auxiliaries = [each for own in self._by_cause for each in own]

    def _parameters_of(self, baseline: dict[str, Any]) -> Iterator[AuxiliaryParameter]:
        yield AuxiliaryParameter("hazard", HAZARD, baseline["log rate"], by_class=True)
        for at, (_, term) in enumerate(terms_of(self.endpoint.covariates)):
            scale, earlier = 1 / self.covariates.scale[at], (self.covariates.centre[at], *[0.0] * at)
            yield AuxiliaryParameter(f"hazard~{term}", EVENT_EFFECTS, scale=scale, earlier=earlier)
        of_baseline = partial(AuxiliaryParameter, kind=HAZARD, by_class=not self.proportional)
        if baseline["cuts"] is None:
            yield of_baseline("hazard_shape", start=1.0, bounds=POSITIVE)
        else:
            yield from (of_baseline(f"hazard@{cut:.10g}") for cut in baseline["cuts"])

    @cached_property
    def hazards(self) -> list[Hazard]:
        """One for each cause. They need the model's layout."""
        found, start = [], self.slots.start
        for cause, baseline, own in zip(self.causes or [""], self._baselines, self._by_cause, strict=True):
            # The data say nothing of a piecewise hazard before anyone had entered.
            slots, onset = slice(start, start + len(own)), 0.0 if baseline["cuts"] is None else self.first_entry
            found.append(Hazard(cause, slots, baseline["cuts"], self.reference, onset))
            start += len(own)
        return found

    @cached_property
    def cuts(self) -> Floats | None:
        return all_cuts(self.hazards)

    @property
    def collapsed(self) -> float:
        """`COLLAPSED`, or more where follow-up is short beside the time before it, as in calendar years."""
        return COLLAPSED / min(np.log(self.last_time / self.first_entry), 1) if self.first_entry else COLLAPSED

    @cached_property
    def by_class_alone(self) -> bool:
        """False if the hazard also depends on the subject's own curve, whose component then has the likelihood."""
        return all(each.name != "event_association" for each in self.model.components)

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
        n_causes = len(causes) or 1
        if len(labels) - n_causes not in (1, 2):
            raise ValueError(
                "event must name the columns (time, status) or, with delayed entry, (time, status, entry). For "
                "competing causes, the status is a dict from each one's name to its column."
            )
        values = number_block(frame, labels)
        if len(labels) == 1 + n_causes:
            values = np.column_stack([values, 0 * values[:, 0]])
        time, statuses, entry, _ = FollowUp.of(values, causes)
        known = ~np.isnan(values[:, :-1]).all(axis=1)
        remedy = "Give a subject both a time and a status, or neither."
        for label, column in zip(labels, values.T, strict=False):
            refuse_gaps(frame, label, np.isnan(column) & known, "other data on the event", remedy)

        def refuse(at: int, bad: Booleans, need: str, remedy: str = "") -> None:
            rows = np.flatnonzero(bad & known)
            if len(rows):
                raise ValueError(
                    f"Column '{labels[at]}' must be {need}, but holds {values[rows[0], at]:.10g} at index "
                    f"{frame.index[rows[0]]} ({counted(len(rows), 'such value')} in all).{remedy}"
                )

        for at, status in enumerate(statuses.T, start=1):
            remedy = " Give each competing cause a column of its own."
            refuse(at, (status != 0) & (status != 1), "1 for an event and 0 for censoring", remedy)
            remedy = " Follow-up ends at the first event, so keep that one alone."
            refuse(at, statuses[:, :at].sum(axis=1) > 1, "0 for a subject who had another cause", remedy)
        refuse(0, time <= 0, "a positive time", " A 0 can become half a unit of time.")
        refuse(-1, (entry < 0) | (entry >= time), f"a time of entry from 0 up to, but not including, '{labels[0]}'")
        return values

    def follow_up(self, endpoints: dict[str, Floats]) -> FollowUp:
        """Views of its columns, among those of a panel or a draw."""
        return FollowUp.of(endpoints[self.name], self.causes)

    def cause_number(self, cause: Any, parameter: str = "cause") -> int | None:
        """None stands for any cause."""
        if cause is None:
            return None
        if not self.causes:
            raise ValueError(f"{parameter} is given, but the model's event has no named causes.")
        if str(cause) not in self.causes:
            raise ValueError(f"{parameter} must be one of the model's causes, {quoted(self.causes)}, but is {cause!r}.")
        return self.causes.index(str(cause))

    def _known(self, panel: Panel) -> tuple[FollowUp, Floats]:
        """With the subjects' weights."""
        follow_up = self.follow_up(panel.endpoints)
        known = ~np.isnan(follow_up.time)
        return follow_up.take(known), panel.weights[known]

    def _describe_follow_up(self, panel: Panel) -> dict[str, Any]:
        follow_up, weights = self._known(panel)
        for label, status in zip(self.endpoint.labels[1:], follow_up.statuses.T, strict=False):
            if not status.any():
                raise ValueError(f"No subject had the event: '{label}' is never 1.")
        reference = float(10 ** np.rint(np.log10(quantiles(follow_up.time, weights, 1)[0])))
        return {
            "covariates": centre_and_scale(follow_up.covariates, weights),
            "last time": float(follow_up.time.max()),
            "delayed entry": bool(follow_up.entry.any()),
            "first entry": float(follow_up.entry.min()),
            "reference time": reference,
        } | self._describe_baseline(follow_up, follow_up.had_event, weights, reference)

    def _describe_causes(self, panel: Panel) -> list[dict[str, Any]]:
        follow_up, weights = self._known(panel)
        return [self._describe_baseline(follow_up, each == 1, weights, self.reference) for each in follow_up.statuses.T]

    def _describe_baseline(
        self, follow_up: FollowUp, had_it: Booleans, weights: Floats, reference: float
    ) -> dict[str, Any]:
        """Cuts that the user gives serve every cause, even one that is over by the last of them."""
        baseline = self.model.specification.options["baseline_hazard"]
        events = had_it if isinstance(baseline, str) else follow_up.had_event
        cuts = hazard_cuts(baseline, follow_up.time[events], weights[events], follow_up.entry.min())
        rate = weights @ had_it / (weights @ (follow_up.time - follow_up.entry))
        return {"cuts": cuts, "log rate": float(np.log(rate * (reference if cuts is None else 1)))}

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        last, end = max(process.time_range[1] for process in self.model.processes), self.last_time
        if last > 2 * end or end > 6 * last:  # no two usual units are closer than days and weeks
            yield DataWarning(
                f"The visits end at time {last:.6g}, but '{self.endpoint.labels[0]}' runs to {end:.6g}. Unless "
                "both are in one unit and from one origin, convert one: a subject's risk depends on which visits "
                "came before it."
            )

    def declare(self) -> Iterator[Parameter]:
        """Without its cause, a name stands for that parameter of every cause."""
        covariates = {f"hazard~{term}": covariate for covariate, term in terms_of(self.endpoint.covariates)}
        prefixes = [hazard.prefix for hazard, own in zip(self.hazards, self._by_cause, strict=True) for _ in own]
        for prefix, each in zip(prefixes, super().declare(), strict=True):
            aliases = (each.name,) if prefix else ()
            yield replace(each, name=prefix + each.name, aliases=aliases, covariate=covariates.get(each.name))

    def terms(self) -> Iterator[RowsTerm]:
        for cause, hazard in enumerate(self.hazards if self.by_class_alone else ()):
            yield RowsTerm(Kernel.POISSON, hazard.slots, partial(self._counts, cause, at_entry=False))
            if hazard.cuts is None:
                shape = slice(hazard.slots.stop - 1, hazard.slots.stop)
                yield RowsTerm(Kernel.LOGARITHM, shape, partial(self._events, cause))

    def entry_terms(self) -> Iterator[RowsTerm]:
        for cause, hazard in enumerate(self.hazards if self.delayed and self.by_class_alone else ()):
            yield RowsTerm(Kernel.POISSON, hazard.slots, partial(self._counts, cause, at_entry=True))

    def _counts(self, cause: int, panel: Panel, at_entry: bool) -> Rows:
        follow_up, hazard = self.follow_up(panel.endpoints), self.hazards[cause]
        time = follow_up.entry if at_entry else follow_up.time
        subject = np.flatnonzero(time > 0)
        time, x = time[subject], self.covariates.with_constant(follow_up.covariates[subject])
        status = np.zeros(len(subject)) if at_entry else follow_up.statuses[subject, cause]
        if hazard.cuts is None:
            return Rows(subject, Encoded(status), np.column_stack([x, np.log(time / self.reference)]))
        exposure, is_last = hazard.exposures(time)
        row, interval = np.nonzero(exposure)
        counts = Encoded(status[row] * is_last[row, interval], offset=np.log(exposure[row, interval]))
        return Rows(subject[row], counts, np.hstack([x[row], np.eye(exposure.shape[1])[interval, 1:]]))

    def _events(self, cause: int, panel: Panel) -> Rows:
        """A Weibull's density has its shape as a factor."""
        subject = np.flatnonzero(self.follow_up(panel.endpoints).statuses[:, cause] == 1)
        return Rows(subject, Encoded(0.0), np.ones((len(subject), 1)))

    def log_constant(self, panel: Panel) -> Floats:
        follow_up, total = self.follow_up(panel.endpoints), np.zeros(len(panel))
        for hazard, had_it in zip(self.hazards, follow_up.statuses.T == 1, strict=True):
            time = follow_up.time[had_it]
            if hazard.cuts is not None:
                exposure, is_last = hazard.exposures(time)
                time = exposure[is_last]
            total[had_it] = -np.log(time)
        return total

    def is_unbounded(self, cells: Floats) -> Booleans | bool:
        return self.cuts is None and self._shapes(cells).max(axis=(1, 2)) > self.collapsed

    def has_no_entrants(self, cells: Floats) -> bool:
        """Whether a Weibull hazard is all but infinite at the start, which later entrants cannot rule out."""
        return self.delayed and self.cuts is None and bool(self._shapes(cells).min() < FLAT)

    def _shapes(self, cells: Floats) -> Floats:
        return cells[..., [hazard.slots.stop - 1 for hazard in self.hazards]]

    def prognosis(self, cells: Floats, covariates: Floats) -> Prognosis:
        """With (subjects or 1, terms) covariates in the user's units."""
        return Prognosis(self.hazards, cells, self.covariates.with_constant(covariates))

    def entry_chances(self, cells: Floats, panel: Panel) -> Floats | None:
        if not (self.delayed and self.by_class_alone):
            return None
        follow_up = self.follow_up(panel.endpoints)
        return np.exp(self.prognosis(cells, follow_up.covariates).log_survival(np.nan_to_num(follow_up.entry)).T)

    def simulate(self, draw: Draw, rng: np.random.Generator) -> None:
        """Each cause gets a time, as if it were the only one, and the first of them counts."""
        if not self.by_class_alone:
            return
        follow_up, cells = self.follow_up(draw.given.endpoints), draw.values(slice(None))
        x, entry = self.covariates.with_constant(follow_up.covariates), np.nan_to_num(follow_up.entry)[:, None]
        times = [
            hazard.time_at(cells, x, hazard.cumulative(cells, x, entry) + rng.exponential(size=entry.shape))
            for hazard in self.hazards
        ]
        self.record(draw, np.hstack(times), self.censoring_times(draw.given, rng))

    def censoring_times(self, panel: Panel, rng: np.random.Generator) -> Floats:
        """A subject who had the event gets a later one, from the Kaplan-Meier estimate. Unknown ones are infinite."""
        known, ends = ~np.isnan(self.follow_up(panel.endpoints).time), np.full(len(panel), np.inf)
        if known.any():
            follow_up, weights = self._known(panel)
            seen, had_event = follow_up.time, follow_up.had_event
            steps, remaining = kaplan_meier(seen, (~had_event).astype(float), follow_up.entry, weights)
            left = np.r_[1, remaining][np.searchsorted(steps, seen)] * rng.uniform(size=len(seen))
            later = np.r_[steps, seen.max()][np.searchsorted(-remaining, -left)]
            ends[known] = np.where(had_event, np.maximum(later, seen), seen)
        return ends

    def record(self, draw: Draw, times: Floats, ends: Floats) -> None:
        """Write the first of each subject's (subjects, causes) times into the draw, unless censoring comes sooner."""
        given = self.follow_up(draw.given.endpoints)
        first = np.column_stack([times, ends]).argmin(axis=1)
        outcome = np.column_stack([np.minimum(times.min(axis=1), ends), first[:, None] == np.arange(times.shape[1])])
        unknown = np.isnan(given.time)
        outcome[unknown & ~unknown.all()] = np.nan
        draw.endpoints[self.name] = np.column_stack([outcome, np.nan_to_num(given.entry), given.covariates])

    def describe(self, specification: Specification) -> Iterator[str]:
        baseline = f"Weibull; hazard is the log cumulative hazard at time {self.reference:g}"
        if self.cuts is not None:
            baseline = (
                "piecewise constant; hazard is the first interval's log, and hazard@ a later one's log ratio to it"
            )
        what = self.endpoint.labels[1]
        if self.causes:
            what = listed(
                f"{cause} ({label})" for cause, label in zip(self.causes, self.endpoint.labels[1:], strict=False)
            )
            what += ", as competing causes" * (len(self.causes) > 1)
        onset = self.hazards[0].onset
        entry = f", with delayed entry, so membership refers to time {onset:g} and the shares to those who entered"
        yield f"event: {what}{entry if self.delayed else ''}; {baseline}"


def hazard_cuts(baseline: Any, times: Floats, weights: Floats, onset: float) -> Floats | None:
    """`times` are those of the events, and `onset` is the first at which anyone was followed."""
    if isinstance(baseline, str):
        digits = 3 + int(np.log10(times.max() / (times.max() - onset)))  # more for a clock that began long before
        n_intervals = int(np.clip(weights.sum() // FEWEST_EVENTS, 1, INTERVALS))
        rounded = [float(f"{cut:.{digits}g}") for cut in quantiles(times, weights, n_intervals - 1)]
        return None if baseline == "weibull" else np.unique([cut for cut in rounded if onset < cut < times.max()])
    cuts = np.atleast_1d(np.asarray(baseline, dtype=float))
    if cuts.ndim != 1 or not (np.diff(np.r_[onset, cuts, times.max()]) > 0).all():
        raise ValueError(
            f"The cuts of baseline_hazard must rise, from above {onset:.6g} to below the last event at "
            f"{times.max():.6g}."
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


def aalen_johansen(follow_up: FollowUp, weights: Floats) -> tuple[Floats, Floats]:
    """The times of events, and the (causes, times) estimated chances of having had each cause by then."""
    ended = follow_up.had_event
    steps, survival = kaplan_meier(follow_up.time, ended.astype(float), follow_up.entry, weights)
    place = np.searchsorted(steps, follow_up.time[ended])
    counts = np.array([np.bincount(place, (weights * each)[ended], len(steps)) for each in follow_up.statuses.T])
    shares = counts / np.maximum(counts.sum(axis=0), 1e-300)
    return steps, (-np.diff(survival, prepend=1) * shares).cumsum(axis=1)
