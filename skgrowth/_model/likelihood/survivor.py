"""The term of an event whose hazard depends on the subject's own curve.

Given the class and the visits, the random effects b are normal, so the term is E[h(T | b)^d exp(-H(T | b))]. The
hazard at T is exp(a'b) times a constant, and E[exp(a'b) g(b)] is exp(a'm + a'Va / 2) E[g(b + Va)] for b ~ N(m, V). That
leaves the expectation of exp(-H), which `survivor.pxi` computes. All that leads up to it is recorded as a program.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from skgrowth._autodiff.expression import exp, log
from skgrowth._autodiff.recorder import Recorder
from skgrowth._data.panel import Panel
from skgrowth._kernels.packing import aligned_empty
from skgrowth._model.components.event import Event, FollowUp
from skgrowth._model.current_values import (
    CurrentValue,
    NormalRule,
    aligned,
    cholesky,
    effects_root,
    normal_rule,
    reduced,
)
from skgrowth._model.design_matrix import own_columns
from skgrowth._model.hazards import Hazard
from skgrowth._model.likelihood.program import DESIGN, PARAMETERS, Program, staged
from skgrowth._model.likelihood.stacked import Stack
from skgrowth._model.likelihood.terms import Builder, Packer
from skgrowth._model.model import Model
from skgrowth._model.prognosis import TELLING_TIME
from skgrowth._utils.typing import Floats

# Gauss-Legendre nodes at each level of quadrature: over all of follow-up, and within each interval between cuts.
WEIBULL_TIMES = (3, 4, 6, 9, 13, 18, 24, 32, 40)
PIECEWISE_TIMES = (1, 2, 3, 4, 6, 8, 11, 15, 20)
NO_HAZARD = -1e3  # its logarithm, at a node that a subject did not live to
LENIENCE = 3  # how much further apart nodes may be where their error gains a search little
LEAST_VARIANCE = 1e-9  # of the standardised residuals; the posterior below divides by it

Sources = dict[str, Any]  # arrays with a row for each subject; or one subject's, as expressions
_legendre = cache(leggauss)


@dataclass(frozen=True)
class SurvivorTerm:
    """With `at_entry`, the chance of lasting until entry, which no visit informs."""

    model: Model
    event: Event
    values: Sequence[CurrentValue]
    slots: slice  # of the (causes, values) effects
    spanning: Floats  # from `spanning_rows`
    n_axes: int  # of the rule
    at_entry: bool

    def parameters(self, cells: Any) -> list[Any]:
        return [*cells.ravel()[self.model.layout.logits.stop :]]

    @property
    def rank(self) -> int:
        """As in `effects_root`."""
        return max(self.model.layout.n_random, 1)

    def rule(self, level: int) -> NormalRule:
        return normal_rule(self.n_axes, level, self.model.specification.n_nodes)

    def n_times(self, level: int) -> int:
        return sum(len(_unit_nodes(hazard, level)[0]) * _n_intervals(hazard) for hazard in self.event.hazards)

    def pack(self, packer: Packer) -> Builder:
        panel, packed = packer.panel, dict[int, tuple[Program, Floats]]()
        of_subjects = self._of_subjects(panel)

        def build(n_classes: int, level: int) -> Any:
            if level not in packed:
                sources = of_subjects | self._of_follow_up(self.event.follow_up(panel.endpoints), level)
                recorded, name = self.model.plan.recorded, f"survivor at level {level}{' at entry' * self.at_entry}"
                if name not in recorded:
                    recorded[name] = self._record(sources, level)
                packed[level] = recorded[name], _leaves(recorded[name], sources, packer.kernels.lanes)
            # The chance of entry divides the likelihood. Where the survivors all lie beyond the nodes it would come out
            # far too small, and a search would make for that. The floor sinks as the fit raises the level.
            rule = self.rule(level)
            return packer.kernels.Survivor(*packed[level], rule, n_classes, rule.log_tail if self.at_entry else -np.inf)

        return build

    # The data

    def _of_subjects(self, panel: Panel) -> Sources:
        """The covariates and, for the visits with each residual variance, Z'X and Z'y."""
        model, layout = self.model, self.model.layout
        products = np.zeros((len(panel), len(layout.residual_waves), self.rank, layout.n_columns + 1))
        if not self.at_entry:
            seen, y, columns = Stack.of(model, panel)
            by_visit = columns[:, : self.rank, None] * np.column_stack([columns, y])[:, None, :]
            np.add.at(products, (seen.subject, layout.residual_of[seen.wave]), by_visit)
        return {
            "products": products,
            "growth": model.scaling.growth(panel.growth),
            "covariates": self.event.covariates(self.event.follow_up(panel.endpoints).covariates),
            "group": np.eye(layout.n_groups)[np.zeros(len(panel), np.intp) if panel.group is None else panel.group],
        }

    def _of_follow_up(self, follow_up: FollowUp, level: int) -> Sources:
        """The nodes in time, and the curves' rows there."""
        end = follow_up.entry if self.at_entry else follow_up.time
        is_followed = end > 0
        end = np.where(is_followed, end, self.event.reference)
        sources: Sources = {
            "statuses": (follow_up.statuses == 1) * (0.0 if self.at_entry else 1.0),
            "followed": is_followed[:, None].astype(float),
        }
        times = {"end": end[:, None], "telling": TELLING_TIME * end[:, None]}
        for cause, hazard in enumerate(self.event.hazards):
            points = _unit_nodes(hazard, level)[0]
            if hazard.cuts is None:
                times[f"{cause}"] = end[:, None] * points**2  # which crowds them where a Weibull hazard is not smooth
                sources[f"log time {cause}"] = np.log(end / hazard.reference)[:, None]
                times[f"last {cause}"] = times[f"{cause}"][:, -1:]
                continue
            lived, is_last = hazard.exposures(end)
            inner = hazard.starts[:, None] + lived[..., None] * points
            times[f"{cause}"] = np.minimum(inner.reshape(len(end), -1), end[:, None])
            sources[f"log time {cause}"] = np.log(lived, where=lived > 0, out=np.full(lived.shape, NO_HAZARD))
            sources[f"last interval {cause}"] = is_last.astype(float)
            times[f"last {cause}"] = (inner[..., -1] * is_last).sum(axis=1, keepdims=True)
        for name, each in times.items():
            sources |= {f"rows {name} {at}": value.rows(each) for at, value in enumerate(self.values)}
        return sources

    # The program

    def _record(self, sources: Sources, level: int) -> Program:
        layout, recorder, q = self.model.layout, Recorder(), self.rank
        inputs = [
            recorder.input((PARAMETERS, "", at)) for at in range(layout.n_groups * layout.size - layout.logits.stop)
        ]
        cells = np.array([0.0] * layout.logits.stop + inputs, dtype=object).reshape(layout.n_groups, -1)
        data = {
            name: np.array([recorder.input((DESIGN, name, at)) for at in range(each[0].size)], object).reshape(
                each.shape[1:]
            )
            for name, each in sources.items()
        }
        cell = data["group"] @ cells if layout.n_groups > 1 else cells[0]
        effects = cell[self.slots].reshape(len(self.event.hazards), -1)

        def loadings(effects: Any, times: str) -> Any:
            """(times, columns): what a unit of each coefficient adds to a log hazard."""
            found = np.zeros((len(data[f"rows {times} 0"]), layout.n_columns), object)
            for at, value in enumerate(self.values):
                found[:, value.factors] += data[f"rows {times} {at}"] * effects[at : at + 1]
            return found

        mean, root = self._posterior(cell, data)
        root = reduced(root, effects, self.spanning)
        guide = loadings(np.ones(len(self.values)), "telling")[0, :q]
        root = aligned(root, np.array([loadings(each, "telling")[0, :q] for each in effects]), guide)
        at_the_event = data["statuses"] @ np.array([loadings(each, "end")[0] for each in effects])
        shift = at_the_event[:q] @ root
        offset = at_the_event @ mean + 0.5 * (shift @ shift)
        mean[:q] += root @ shift

        logs, spreads = [], []
        for cause, hazard in enumerate(self.event.hazards):
            log_level, baseline = hazard.split(cell, np.r_[1.0, data["covariates"]])
            at_end, at_nodes = _log_baseline(hazard, baseline, data, cause, level)
            offset += data["statuses"][cause] * (log_level[0] + at_end)
            own = loadings(effects[cause], f"{cause}")
            logs.append(log_level + NO_HAZARD * (1.0 - data["followed"]) + at_nodes + own @ mean)
            spreads.append(own[:, :q] @ root)
            # A hazard that leaps after the last node would explain an event at no cost.
            leap = (loadings(effects[cause], "end") - loadings(effects[cause], f"last {cause}")) @ mean
            offset -= data["statuses"][cause] * _allowance(leap * leap / LENIENCE**2)
            if hazard.cuts is None and not self.at_entry:  # a start this steep is discarded, and would crawl for long
                offset -= exp(30 * (baseline[0] / self.event.collapsed - 2))
        squares = np.array([(each * each).sum(axis=0) / len(each) for each in spreads]).sum(axis=0)
        squares *= self.rule(level).steps ** 2
        # Survivors who fall between the nodes would leave the likelihood divided by nearly 0, so entry is held tighter.
        offset += data["followed"][0] * (
            _allowance(squares) if self.at_entry else -1.0 * _allowance(squares / LENIENCE**2)
        )
        return staged(recorder, [offset, *np.column_stack([np.concatenate(logs), np.vstack(spreads)]).flat])

    def _posterior(self, cell: Any, data: Sources) -> tuple[Any, Any]:
        """The coefficients' mean, and a root of the random effects' covariance matrix, given the visits.

        With Psi = L L' and I + L' Z' inv(Theta) Z L = C C', that root is L inv(C'). It needs no inverse of Psi.
        """
        model, layout, q = self.model, self.model.layout, self.rank
        mean = np.r_[1.0, data["growth"]] @ layout.coefficients(cell)
        products = np.zeros(data["products"].shape[1:], object)
        for at, waves in enumerate(layout.residual_waves):
            columns = own_columns(model, model.processes[model.owners[waves[0]]])
            own = np.ix_([j for j in columns if j < q], [*columns, layout.n_columns])
            products[own] += data["products"][at][own] * (1.0 / (cell[layout.residuals][at : at + 1] + LEAST_VARIANCE))
        root = effects_root(layout.psi_matrices(cell))
        inner = cholesky(np.eye(q) + root.T @ products[:, :q] @ root)
        for j in range(q):
            root[:, j] = (root[:, j] - (root[:, :j] * inner[j, :j]).sum(axis=1)) * (1.0 / inner[j, j : j + 1])
        mean[:q] += root @ ((products[:, -1] - products[:, :-1] @ mean) @ root)
        return mean, root


def _allowance(squares: Any) -> Any:
    """For the error of a rule. It always counts against the likelihood, so that a search cannot climb by that error.

    With x the square of the log hazard's change from one node to the next, it is x exp(-2 pi^2 / x): 3e-9 at a change
    of 1, and 1 at a change of 3. So it vanishes as the fit raises the level.
    """
    x = squares + 1e-3
    return (x * exp(-2 * np.pi**2 / x)).sum()


def _log_baseline(hazard: Hazard, parameters: Any, data: Sources, cause: int, level: int) -> tuple[Any, Any]:
    """The log hazard at the end, less `Event.log_constant`; and the log of each node's part of the cumulative one.

    The parts sum to it exactly, so that without an association the likelihood is that of the plain event.
    """
    (points, weights), log_time = _unit_nodes(hazard, level), data[f"log time {cause}"]
    if hazard.cuts is None:
        shares = np.log(weights) + (2.0 * parameters - 1.0) * np.log(points / points[-1])
        cumulative = parameters * log_time
        return (cumulative + log(parameters))[0], cumulative + (shares - log(exp(shares).sum(keepdims=True)))
    by_interval = np.r_[0.0, parameters] + log_time
    return data[f"last interval {cause}"] @ by_interval, (by_interval[:, None] + np.log(weights)).ravel()


def _n_intervals(hazard: Hazard) -> int:
    return 1 if hazard.cuts is None else 1 + len(hazard.cuts)


def _unit_nodes(hazard: Hazard, level: int) -> tuple[Floats, Floats]:
    """Points and weights between 0 and 1."""
    points, weights = _legendre((WEIBULL_TIMES if hazard.cuts is None else PIECEWISE_TIMES)[level])
    return (points + 1) / 2, weights / 2


def _leaves(program: Program, sources: Sources, lanes: int) -> Floats:
    """(blocks, leaves, lanes), padded with zeros."""
    n_subjects = len(sources["group"])
    flat = {name: values.reshape(n_subjects, -1) for name, values in sources.items()}
    leaves = aligned_empty((-(-n_subjects // lanes), program.n_design, lanes))
    column = np.zeros(len(leaves) * lanes)
    for at, (_, name, place) in enumerate(program.design_leaves):
        column[:n_subjects] = flat[name][:, place]
        leaves[:, at] = column.reshape(-1, lanes)
    return leaves
