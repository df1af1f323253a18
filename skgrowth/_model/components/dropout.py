"""Leaving the study for good, with a chance that depends on the class, the wave and the last observed value.

This is a discrete-time hazard, as in Haviland, Jones and Nagin (2011).
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind, perturb_logit
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Draw
from skgrowth._model.components.event import Event, FollowUp
from skgrowth._model.likelihood.terms import Encoded, Kernel, Rows, RowsTerm
from skgrowth._model.model import Model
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
    left, and `dropout@` the difference from that at another wave.
    """

    name, rank, joint, is_outcome = "dropout", 60, True, True
    options: ClassVar = {"dropout": FLAG}

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model)
        self.series = series = model.repeated[0]
        if not (series.shared and (np.diff(series.wave_times) > 0).all()):
            raise ValueError("dropout needs waves at rising times that all subjects share, to tell who missed one.")
        #: For each `dropout@`: the first gap between waves that it covers, one past the last, and its start.
        start, self.periods = summaries.learn("log odds", self._log_odds)
        self.auxiliaries = [
            AuxiliaryParameter("dropout", DROPOUT, start, by_class=True),
            AuxiliaryParameter("dropout~last", DROPOUT_EFFECTS, scale=1 / series.spread, earlier=(series.mean,)),
            *(
                AuxiliaryParameter(f"dropout@{series.labels[at + 1]}", DROPOUT_WAVES, own)
                for at, _, own in self.periods
            ),
        ]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.options["dropout"]:
            yield cls(model, summaries)

    @classmethod
    def optional_names(cls, model: Model) -> Iterator[str]:
        if model.specification.options["dropout"]:
            yield DROPOUT_WAVES.name

    def _log_odds(self, panel: Panel) -> tuple[float, list[tuple[int, int, float]]]:
        subject, wave, left, _ = self._at_risk(panel)
        if not left.any():
            last, until = self.series.labels[-1], ", or until the event" if "event" in panel.endpoints else ""
            raise ValueError(f"dropout is set, but every subject was seen at the last wave, '{last}'{until}.")
        firsts = np.unique(wave)
        if len(firsts) > MOST_INTERCEPTS:
            firsts = firsts[np.unique(np.geomspace(1, len(firsts), MOST_INTERCEPTS).astype(int)) - 1]
        period, weights = np.searchsorted(firsts, wave, side="right") - 1, panel.weights[subject]
        log_odds = logit(np.clip(np.bincount(period, weights * left) / np.bincount(period, weights), 1e-4, 0.9))
        reference, ends = period[left > 0].min(), [*firsts[1:].tolist(), len(self.series.labels)]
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
        last, staying = self._last_values(panel.y), self._staying(panel.observed)
        at_risk = staying[:, :-1] & ~np.isnan(last) & ~self._after_event(panel.endpoints)[:, 1:]
        subject, wave = np.nonzero(at_risk)
        return subject, wave, np.where(staying[subject, wave + 1], 0.0, 1.0), last[subject, wave]

    def _wave_features(self) -> Floats:
        """(waves - 1, periods)."""
        gaps = np.arange(len(self.series.labels) - 1)[:, None]
        firsts, ends, _ = np.reshape(self.periods, (-1, 3)).T
        return ((firsts <= gaps) & (gaps < ends)).astype(float)

    def _last_values(self, y: Floats) -> Floats:
        """(subjects, waves - 1), standardised; NaN before the first observation."""
        y = y[:, self.series.waves]
        latest = np.maximum.accumulate(np.where(np.isnan(y), 0, np.arange(y.shape[1])), axis=1)
        return (np.take_along_axis(y, latest[:, :-1], axis=1) - self.series.mean) / self.series.spread

    def _staying(self, observed: Booleans) -> Booleans:
        """(subjects, waves): whether a subject is seen then or later."""
        return np.logical_or.accumulate(observed[:, self.series.waves][:, ::-1], axis=1)[:, ::-1]

    def _after_event(self, endpoints: dict[str, Floats]) -> Booleans:
        """(subjects or 1, waves). Censoring does not count, as leaving often causes it."""
        if Event.name not in endpoints:
            return np.zeros((1, len(self.series.labels)), bool)
        follow_up = FollowUp.of(endpoints[Event.name], self.model.roles.causes)
        return follow_up.had_event[:, None] & (follow_up.time[:, None] <= self.series.wave_times)

    def prepare_sample(self, frame: pd.DataFrame, panel: Panel) -> pd.DataFrame:
        """Those who dropped out may stay in a simulation, so they keep their last exposure and covariates."""
        roles, frame, staying = self.model.roles, frame.copy(), self._staying(panel.observed)
        gone = ~staying & staying[:, :1]
        for columns in (*roles.varying_columns, roles.sizes or ()):
            for wave, (before, label) in enumerate(pairwise(columns[self.series.waves]), start=1):
                if isinstance(label, str) and label != before:
                    lacking = frame[label].isna() | (frame[label].isin([0]) & (columns is roles.sizes))
                    frame[label] = frame[label].mask(lacking & gone[:, wave], frame[before])
        return frame

    def simulate(self, draw: Draw, rng: np.random.Generator) -> None:
        """Those who left are given the chance to stay, while the gaps before that remain as they were."""
        model, given, kept = self.model, draw.given, draw.kept[:, self.series.waves]
        kept |= ~self._staying(draw.kept) & kept.any(axis=1, keepdims=True)
        values, last = draw.values(self.slots), self._last_values(np.where(draw.kept, draw.y, np.nan))
        chance = expit(values[:, :1] + values[:, 1:2] * last + values[:, 2:] @ self._wave_features().T)
        kept[:, 1:] &= ~np.logical_or.accumulate(rng.uniform(size=chance.shape) < chance, axis=1)
        draw.grids["varying"] = np.where(np.isnan(given.varying), model.scaling.varying_means, given.varying)
        if given.sizes is not None:
            typical = np.array([process.typical_size for process in model.processes])[model.owners]
            draw.grids["sizes"] = np.where(given.sizes > 0, given.sizes, typical)

    def drop_visits(self, draw: Draw) -> None:
        """Nobody is seen after the event, unless somebody was in the data."""
        if not (draw.given.observed[:, self.series.waves] & self._after_event(draw.given.endpoints)).any():
            draw.kept[:, self.series.waves] &= ~self._after_event(draw.endpoints)

    def describe(self, specification: Specification) -> Iterator[str]:
        causes = ["the class", *["the wave"] * bool(self.periods), "the last observed value"]
        yield f"dropout: its log odds depend on {listed(causes)}"
