"""How many subjects a number rests on, and so which of a fit's curves and parameters may be shown to others."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from skgrowth._data.panel import Panel
from skgrowth._model.components.association import ASSOCIATION
from skgrowth._model.components.event import EVENT_EFFECTS, HAZARD, Event
from skgrowth._model.components.shapes import SHAPE
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.process import Process
from skgrowth._results.clusters import total_with
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth.inference import Errors
from skgrowth.plots._curves import curve_table, drawing_times, outside_follow_up

FEWEST = 5  # subjects behind a number that tells nothing of any one of them


def headcounts(fit: FitResults, weights: Floats) -> Floats:
    """The subjects in each row. A sampling weight adds none: the row still holds one person's values."""
    return weights if fit.weight_type == "frequency" else (weights > 0).astype(float)


def count_sums(fit: FitResults, weights: Floats, posteriors: Floats, visits: np.ndarray) -> Floats:
    """What `subject_counts` needs, as (3, classes, columns) sums that add up over rows and over classes.

    `posteriors` is (rows, classes), and `visits` is (rows, columns): how many values a row gives to each mean.
    """
    heads = headcounts(fit, weights)[:, None]
    weighted = weights[:, None] * posteriors
    squares = np.divide(weighted**2, heads, out=np.zeros(weighted.shape), where=heads > 0)
    present = (heads * posteriors).T @ (visits > 0)
    return np.array([present, weighted.T @ visits, squares.T @ visits**2])


def subject_counts(sums: Floats) -> Floats:
    """The expected number of subjects or, if a few outweigh the rest, Kish's effective sample size."""
    present, total, squares = sums
    effective = np.divide(total**2, squares, out=np.zeros(np.shape(total)), where=squares > 0)
    return np.minimum(present, effective)


def too_few(counts: Floats, fewest: int = FEWEST) -> Booleans:
    """Sums of posteriors are not whole, so they are rounded."""
    return np.asarray(counts) < fewest - 0.5


@dataclass(frozen=True)
class Disclosure:
    """The subjects behind each part of a fit. With `fewest` at 0, nothing is withheld or rounded."""

    fit: FitResults
    #: (3, classes, groups, columns), as from `count_sums`. The columns count those seen at each wave, then those seen
    #: at any wave of each repeated outcome, and last every subject.
    sums: Floats
    fewest: int
    rare_causes: tuple[str, ...] = ()  # that too few subjects had; "" for an event with no named causes

    @classmethod
    def read(cls, fit: FitResults, X: Table, fewest: int = FEWEST) -> "Disclosure":
        n_groups = fit.model.layout.n_groups

        def sums(part: Panel, posteriors: Floats) -> Floats:
            if part.group is not None:
                in_group = np.eye(n_groups)[part.group]
                posteriors = (posteriors[:, :, None] * in_group[:, None]).reshape(len(part), -1)
            ever = [part.observed[:, process.waves].any(axis=1) for process in fit.model.repeated]
            visits = np.column_stack([part.observed, *ever, part.informative()])
            return count_sums(fit, part.weights, posteriors, visits)

        panel = fit.subjects(X)[1]
        totals = total_with(panel, fit.mixture.evaluate(panel)[1], sums)
        return cls(fit, totals.reshape(3, fit.n_classes, n_groups, -1), fewest, _rare_causes(fit, panel, fewest))

    @classmethod
    def from_shares(cls, fit: FitResults, fewest: int = FEWEST) -> "Disclosure":
        """For a fit whose data are not at hand: as if nobody had missed a wave."""
        sizes = fit.training.n_subjects * np.outer(fit.solution.sample_shares, fit.model.scaling.group_shares)
        n_columns = fit.model.n_waves + len(fit.model.repeated) + 1
        return cls(fit, np.broadcast_to(sizes[..., None], (3, *sizes.shape, n_columns)), fewest)

    def thin_waves(self, times_fewest: int = 1) -> Booleans:
        """Those at which too few subjects were seen, in all classes together."""
        counts = subject_counts(self.sums.sum(axis=(1, 2)))
        return too_few(counts[: self.fit.model.n_waves], times_fewest * self.fewest)

    def small_classes(self, outcome: str | None = None) -> Booleans:
        """Those of the outcome's own with too few subjects who were seen at any of its waves; or of the model's."""
        column = -1 if outcome is None else self.fit.model.n_waves + self.fit.model.process(outcome).number
        return self._too_few_by_class(outcome)[:, column]

    def hidden(self, outcome: str | None, times: Floats) -> Booleans:
        """(own classes, times): where a curve would be the data of a few subjects."""
        process = self.fit.model.process(outcome)
        hidden = np.repeat(self.small_classes(process.name)[:, None], len(times), axis=1)
        if process.free or _free_loadings(process).any():  # each wave has a mean of its own, joined by straight lines
            order = process.wave_times.argsort()
            thin = self._too_few_by_class(process.name)[:, process.waves]
            hidden |= np.array([np.interp(times, process.wave_times[order], each[order]) > 0 for each in thin])
        return hidden

    def follow_up(self, outcome: str | None) -> Floats:
        """(own classes, 2). On individual times each end is one subject's visit, so it is rounded inwards."""
        process = self.fit.model.process(outcome)
        ends = self.fit.solution.follow_up[process.name]
        if process.shared or not self.fewest:
            return ends
        return rounded_inwards(ends, np.ptp(process.time_range))

    def curves(self, outcome: str | None, errors: Errors | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """As ``inference.class_curves`` on a fine grid, with NaN where they are `hidden`."""
        process, follow_up = self.fit.model.process(outcome), self.follow_up(outcome)
        if process.shared or not self.fewest:
            times = drawing_times(self.fit, outcome)
        else:
            first, last = rounded_inwards(np.array(process.time_range), np.ptp(process.time_range))
            times = np.union1d(np.linspace(first, last, 101), follow_up.clip(first, last))
        curves = curve_table(self.fit, outcome, times, None, errors, alpha)
        curves["extrapolated"] = outside_follow_up(times, follow_up).ravel()
        return blanked(curves, self.hidden(outcome, times).ravel())

    def hidden_survival(self, curves: pd.DataFrame) -> Booleans:
        """The rows of a table by class, and perhaps by cause, that rest on too few subjects or events."""
        small = of_classes(curves, self.small_classes(), self.fit)
        if "cause" in curves.index.names:
            return small | curves.index.get_level_values("cause").isin(self.rare_causes)
        return small | bool(self.rare_causes)

    @cached_property
    def parameters(self) -> set[str]:
        """The labels of the estimates that rest on too few subjects."""
        parameters = self.fit.parameterization.parameters
        return {each.label for each in parameters if each.fixed is None and self._rests_on_few(each)}

    def _too_few_by_class(self, outcome: str | None) -> Booleans:
        """(the outcome's own classes, columns)."""
        sums = self.fit.parameterization.margin(outcome).T @ self.sums.sum(axis=2)
        return too_few(subject_counts(sums), self.fewest)

    def _rests_on_few(self, parameter: Parameter) -> bool:
        if parameter.kind in (HAZARD, EVENT_EFFECTS, ASSOCIATION):
            cause = parameter.name.partition(".hazard")[0] if self.fit.model.roles.causes else ""
            if cause in self.rare_causes:
                return True
        if parameter.kind.relative:  # an effect compares its class's covariates with those of the last class
            compared = [*parameter.classes, -1]
            return bool(self.fit.model.roles.membership and self.small_classes()[compared].any())
        by_cell = self.sums.reshape(3, -1, self.sums.shape[-1])
        counts = subject_counts(by_cell[:, list(parameter.cells)].sum(axis=1))
        if too_few(counts[self._columns(parameter)], self.fewest).any():
            return True
        return not self._weakly_anchored.isdisjoint(parameter.factors)

    def _columns(self, parameter: Parameter) -> list[int]:
        """Of `sums`: the waves and outcomes without which it could not be estimated."""
        model = self.fit.model
        names = [model.factors.short_names[j] for j in parameter.factors]
        if parameter.kind == SHAPE:
            names.append(parameter.name.partition("loading@")[2])
        columns = [wave for wave, label in enumerate(model.roles.outcome) if label in names]
        if len(parameter.waves) == 1:
            columns.append(parameter.waves[0])
        owners = [model.factors.owners[j] for j in parameter.factors]
        columns += [model.n_waves + owner for owner in owners if owner < len(model.repeated)]
        return [*columns, -1]

    @cached_property
    def _weakly_anchored(self) -> set[int]:
        """The factors of a latent basis are the means at its two anchors, which may be waves that few attended."""
        factors: set[int] = set()
        for process in self.fit.model.repeated:
            free = _free_loadings(process)
            if free.any() and self.thin_waves()[process.waves][~free].any():
                factors.update(self.fit.model.factors.columns[process.number])
        return factors


def of_classes(table: pd.DataFrame, chosen: Booleans, fit: FitResults) -> Booleans:
    """The rows of some of the model's classes."""
    return table.index.get_level_values("class").isin(fit.classes()[chosen])


def _rare_causes(fit: FitResults, panel: Panel, fewest: int) -> tuple[str, ...]:
    for event in fit.model.find(Event):
        n_events = headcounts(fit, panel.weights) @ (event.follow_up(panel.endpoints).statuses == 1)
        return tuple(compress(event.causes or [""], too_few(n_events, fewest)))
    return ()


def _free_loadings(process: Process) -> Booleans:
    """The waves at which a latent basis has a free loading."""
    names = {shape.name for shape in process.shapes.values()}
    return np.array([f"loading@{label}" in names for label in process.labels])


def rounded_inwards(ends: Floats, span: float) -> Floats:
    """(..., 2) intervals, shrunk to multiples of a round step that is a 20th to a 50th of the span."""
    if not span:
        return ends
    exponent = int(np.floor(np.log10(span / 20)))
    step = max(each * 10.0**exponent for each in (1, 2, 5) if each * 10.0**exponent <= 1.001 * span / 20)
    steps = np.round(ends / step, 6)
    whole = np.stack([np.ceil(steps[..., 0]), np.floor(steps[..., 1])], axis=-1)
    return np.round(whole * step, -exponent) + 0.0  # the sum turns -0.0 into 0.0


def blanked(curves: pd.DataFrame, rows: Booleans) -> pd.DataFrame:
    """Curves of which nothing is drawn in those rows, not even a hairline."""
    curves = curves.copy()
    curves.loc[rows, curves.columns.drop("extrapolated")] = np.nan
    curves.loc[rows, "extrapolated"] = False
    return curves
