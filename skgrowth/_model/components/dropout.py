"""Leaving the study for good, with a chance that depends on the class, the wave and the last observed value.

This is a discrete-time hazard, as in Haviland, Jones and Nagin (2011).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind, perturb_logit
from skgrowth._data.columns import by_visit
from skgrowth._data.panel import Panel
from skgrowth._data.planned_visits import with_planned_visits
from skgrowth._data.summaries import Summaries
from skgrowth._data.visits import Visits
from skgrowth._model.components.base import Component, Draw
from skgrowth._model.components.event import Event, FollowUp
from skgrowth._model.likelihood.terms import Encoded, Kernel, Rows, RowsTerm
from skgrowth._model.model import Model
from skgrowth._model.occasions import Attendance, Occasions, carried_forward, still_to_come
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.specification import Specification
from skgrowth._utils.options import FLAG
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import listed

MOST_INTERCEPTS = 20  # with more waves, later neighbours share one
STEP = "equal hazards and dropout"
DROPOUT = ParameterKind("dropout", "", STEP, perturb=perturb_logit)
DROPOUT_EFFECTS = ParameterKind("dropout_effects", "the last value's effect on dropout", STEP)
DROPOUT_WAVES = ParameterKind("dropout_waves", "the waves' effects on dropout", STEP, expected_at_bound=True)


class Dropout(Component):
    """A subject is at risk at each wave after their first observation, until the wave after their last.

    An event ends the risk: the dead do not drop out. `dropout` is the log odds at the first wave at which anybody
    left, and `dropout@` the difference from that at another wave. Where the waves only number each subject's own
    visits, `Occasions` stand in for them.
    """

    name, rank, joint, is_outcome = "dropout", 60, True, True
    options: ClassVar = {"dropout": FLAG}

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model)
        self.series = series = model.repeated[0]
        if series.shared:
            self.occasions = Occasions("shared", series.wave_times)
        else:
            self.occasions = Occasions(**summaries.learn("occasions", self._find_occasions))
        if not (np.diff(self.occasions.times) > 0).all():
            raise ValueError("dropout needs the waves in the order of their times, to tell who missed the later ones.")
        self.labels = series.labels if self.occasions.are_waves else self.occasions.names()
        #: For each `dropout@`: the first gap between waves that it covers, one past the last, and its start.
        start, self.periods = summaries.learn("log odds", self._log_odds)
        self.auxiliaries = [
            AuxiliaryParameter("dropout", DROPOUT, start, by_class=True),
            AuxiliaryParameter("dropout~last", DROPOUT_EFFECTS, scale=1 / series.spread, earlier=(series.mean,)),
            *(AuxiliaryParameter(f"dropout@{self.labels[at + 1]}", DROPOUT_WAVES, own) for at, _, own in self.periods),
        ]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.options["dropout"]:
            yield cls(model, summaries)

    @classmethod
    def optional_names(cls, model: Model) -> Iterator[str]:
        if model.specification.options["dropout"]:
            yield DROPOUT_WAVES.name

    def _find_occasions(self, panel: Panel) -> dict[str, Any]:
        numbered = self.model.roles.nested or all(map(by_visit, self.series.labels))
        find = Occasions.of_visits if numbered else Occasions.of_waves
        return vars(find(self._seen(panel), panel.weights))

    def _seen(self, panel: Panel) -> Visits:
        seen = panel.observations.waves(self.series.waves)
        return seen.where(~np.isnan(seen.times))  # a sample from a blank table has outcomes even there

    def _log_odds(self, panel: Panel) -> tuple[float, list[tuple[int, int, float]]]:
        subject, wave, left, _ = self._at_risk(panel)
        if not left.any():
            last, until = self.labels[-1], ", or until the event" if "event" in panel.endpoints else ""
            raise ValueError(f"dropout is set, but every subject was seen at the last wave, '{last}'{until}.")
        firsts = np.unique(wave)
        if len(firsts) > MOST_INTERCEPTS:
            firsts = firsts[np.unique(np.geomspace(1, len(firsts), MOST_INTERCEPTS).astype(int)) - 1]
        period, weights = np.searchsorted(firsts, wave, side="right") - 1, panel.weights[subject]
        log_odds = logit(np.clip(np.bincount(period, weights * left) / np.bincount(period, weights), 1e-4, 0.9))
        reference, ends = period[left > 0].min(), [*firsts[1:].tolist(), len(self.labels)]
        periods = list(zip(firsts.tolist(), ends, (log_odds - log_odds[reference]).tolist(), strict=True))
        del periods[reference]
        return float(log_odds[reference]), periods

    def declare(self) -> Iterator[Parameter]:
        parameters = list(super().declare())
        yield from parameters[:2]
        yield from (replace(each, aliases=(DROPOUT_WAVES.name,)) for each in parameters[2:])

    def terms(self) -> Iterator[RowsTerm]:
        yield RowsTerm(Kernel.BERNOULLI, self.slots, self._trials)

    def _trials(self, panel: Panel) -> Rows:
        subject, wave, left, last = self._at_risk(panel)
        return Rows(subject, Encoded(left), np.column_stack([np.ones(len(wave)), last, self._wave_features()[wave]]))

    def _at_risk(self, panel: Panel) -> tuple[Integers, Integers, Floats, Floats]:
        """For each gap between waves at risk: its subject, its first wave, whether they left, and their last value."""
        attendance = self.occasions.attendance(self._seen(panel))
        last, staying = self._last_values(attendance), still_to_come(~np.isnan(attendance.values))
        at_risk = staying[:, :-1] & ~np.isnan(last) & ~self._after_event(panel.endpoints, attendance.due)[..., 1:]
        subject, wave = np.nonzero(at_risk)
        return subject, wave, np.where(staying[subject, wave + 1], 0.0, 1.0), last[subject, wave]

    def _wave_features(self) -> Floats:
        """(waves - 1, periods)."""
        gaps = np.arange(len(self.labels) - 1)[:, None]
        firsts, ends, _ = np.reshape(self.periods, (-1, 3)).T
        return ((firsts <= gaps) & (gaps < ends)).astype(float)

    def _last_values(self, attendance: Attendance) -> Floats:
        """(subjects, waves - 1), standardised; NaN before the first observation."""
        return (carried_forward(attendance.values[:, :-1]) - self.series.mean) / self.series.spread

    def _after_event(self, endpoints: dict[str, Floats], times: Floats) -> Booleans:
        """At (subjects or 1, waves) times. Censoring does not count, as leaving often causes it."""
        if Event.name not in endpoints:
            return np.zeros(times.shape, bool)
        follow_up = FollowUp.of(endpoints[Event.name], self.model.roles.causes)
        return follow_up.had_event[:, None] & (follow_up.time[:, None] <= times)

    def _times(self, panel: Panel) -> Floats:
        """(subjects, waves)."""
        return np.broadcast_to(panel.times, panel.y.shape)[:, self.series.waves]

    def _forgone(self, panel: Panel, times: Floats) -> Booleans:
        """(subjects, waves): those of the visits at these times that a subject missed by leaving."""
        seen = self._seen(panel)
        attendance = self.occasions.attendance(seen)
        staying = still_to_come(~np.isnan(attendance.values))
        too_late = ~np.take_along_axis(staying, self.occasions.nearest(times, attendance.due), axis=1)
        return too_late & ~np.isnan(times) & (seen.counts > 0)[:, None]

    def prepare_sample(self, frame: pd.DataFrame, panel: Panel) -> pd.DataFrame:
        """Those who dropped out may stay in a simulation, so they need times, exposures and covariates for that."""
        times = self.occasions.planned_times(self._seen(panel), self._times(panel))
        return with_planned_visits(frame, self.model.roles, self.series.series, times, self._forgone(panel, times))

    def prepare_draw(self, panel: Panel) -> Panel:
        if self.series.shared:
            return panel
        times = panel.times.copy()
        times[:, self.series.waves] = self.occasions.planned_times(self._seen(panel), self._times(panel))
        return panel.with_grids(times=times)

    def simulate(self, draw: Draw, rng: np.random.Generator) -> None:
        """Those who left are given the chance to stay, while the gaps before that remain as they were."""
        model, given, kept = self.model, draw.given, draw.kept[:, self.series.waves]
        times = self._times(given)
        kept |= self._forgone(given, times)
        attendance = self.occasions.attendance(self._seen(given.with_grids(y=np.where(draw.kept, draw.y, np.nan))))
        values, last = draw.values(self.slots), self._last_values(attendance)
        chance = expit(values[:, :1] + values[:, 1:2] * last + values[:, 2:] @ self._wave_features().T)
        gone = np.logical_or.accumulate(rng.uniform(size=chance.shape) < chance, axis=1)
        kept &= self.occasions.nearest(times, attendance.due) < len(self.labels) - gone.sum(axis=1, keepdims=True)
        draw.grids["varying"] = np.where(np.isnan(given.varying), model.scaling.varying_means, given.varying)
        if given.sizes is not None:
            typical = np.array([process.typical_size for process in model.processes])[model.owners]
            draw.grids["sizes"] = np.where(given.sizes > 0, given.sizes, typical)

    def drop_visits(self, draw: Draw) -> None:
        """Nobody is seen after the event, unless somebody was in the data."""
        given, times = draw.given, self._times(draw.given)
        if not (given.observed[:, self.series.waves] & self._after_event(given.endpoints, times)).any():
            draw.kept[:, self.series.waves] &= ~self._after_event(draw.endpoints, times)

    def describe(self, specification: Specification) -> Iterator[str]:
        causes = ["the class", *["the wave"] * bool(self.periods), "the last observed value"]
        yield f"dropout: its log odds depend on {listed(causes)}"
        if not self.occasions.are_waves:
            clock = " since the subject's first" * (self.occasions.placing == "elapsed")
            yield f"dropout's waves: each visit counts at the nearest of the times {listed(self.labels, 12)}{clock}"
