"""Run batches of starts, and judge where each ended."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.lbfgs import LBFGS, Ending
from skgrowth._optimize.spikes import has_spike
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.workers import n_workers, on_cluster, run

PROPER, UNBOUNDED, EMPTY, DUPLICATE = "proper", "unbounded likelihood", "empty class", "duplicate class"
SPIKE, SMALL_CLASS, FAILED, SCREENED_OUT = "spike", "class under min_class_share", "failed", "screened out"
DEGENERATE = UNBOUNDED, SPIKE, EMPTY, DUPLICATE

_BAD_ENDINGS = {Ending.UNBOUNDED: UNBOUNDED, Ending.EMPTY_CLASS: EMPTY, Ending.FAILED: FAILED}
_STATUS_BY_ENDING = np.array([_BAD_ENDINGS.get(ending, PROPER) for ending in Ending], dtype=object)

Ends = tuple[np.ndarray, ...]  # as LBFGS.climb returns them

_WORTH_SHARING = 6e6  # in units of KernelPlan.cost; handing out less work costs more than it saves


@dataclass
class Runs:
    """One row for each start."""

    unconstrained: Floats  # after any `Rescaling`
    internal: Floats  # (starts, classes, parameters)
    shares: Floats  # (starts, classes)
    value: Floats  # mean log-likelihood of the standardised data, less its constant
    n_iter: Integers
    ending: Integers
    origin: np.ndarray  # the kind of start
    source: Floats  # the value of the solution with as many classes that the start was made from, or NaN
    status: np.ndarray

    def __len__(self) -> int:
        return len(self.value)

    def take(self, rows: Integers | Booleans | slice | list[int]) -> "Runs":
        return Runs(*(column[rows] for column in vars(self).values()))

    def put(self, rows: Integers | list[int], other: "Runs") -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)

    @staticmethod
    def none(parameterization: Parameterization) -> "Runs":
        K, floats, integers, words = parameterization.n_classes, np.empty(0), np.empty(0, np.intp), np.empty(0, object)
        shapes = (0, parameterization.tape.n_inputs), (0, K, parameterization.tape.n_outputs // K), (0, K)
        unconstrained, internal, shares = map(np.empty, shapes)
        return Runs(unconstrained, internal, shares, floats, integers, integers, words, floats, words)

    @staticmethod
    def join(parts: Sequence["Runs"]) -> "Runs":
        return Runs(*_joined(tuple(vars(part).values()) for part in parts))

    @property
    def proper(self) -> Booleans:
        return self.status == PROPER

    @property
    def bounded(self) -> Booleans:
        return self.proper | (self.status == EMPTY) | (self.status == DUPLICATE)


@dataclass(frozen=True)
class Rules:
    """What counts as degenerate, and how climbs are run."""

    variance_floor: float
    subject_share: float  # the share of the total weight that one subject has
    max_iter: int
    n_jobs: int | None
    least_share: float = 0.0  # of a class, in a maximum that may win
    least_variances: Floats | None = None  # by wave; under them a class is a spike


class Climbs(NamedTuple):
    """Where some climbs begin, and how far they may go."""

    unconstrained: Floats
    budgets: Integers
    tol: float
    known: Floats = np.empty(0)  # the values of maxima, at which a climb need not go on to `tol`
    margin: float = 0.0  # how near to one it must come

    def take(self, rows: Integers | slice) -> "Climbs":
        return self._replace(unconstrained=self.unconstrained[rows], budgets=self.budgets[rows])


def climb(packed: PackedPanel, parameterization: Parameterization, rules: Rules, climbs: Climbs) -> Ends:
    rescaling = parameterization.rescaling
    unconstrained, internal, *rest = _share_out(
        packed.rescaled() if rescaling else packed, parameterization, rules, climbs
    )
    return unconstrained, rescaling.back(internal), *rest


def _share_out(packed: PackedPanel, parameterization: Parameterization, rules: Rules, climbs: Climbs) -> Ends:
    count, work = len(climbs.budgets), packed.cost * parameterization.n_classes * np.minimum(climbs.budgets, 50).sum()
    workers = 1 if work < _WORTH_SHARING else n_workers(rules.n_jobs)
    if workers == 1:
        return _climb(packed, parameterization, rules, climbs, 1)
    # Threads share out each pass if there are enough shards, and otherwise the starts. A cluster shares out starts.
    local = not on_cluster(rules.n_jobs)
    if local and (len(packed.shards) >= 2 * workers or count == 1):
        return _climb(packed, parameterization, rules, climbs, workers)
    parts = np.array_split(np.arange(count), min(4 * workers, count))
    n_threads = max(workers // len(parts), 1) if local else 1
    tasks = ((packed, parameterization, rules, climbs.take(part), n_threads) for part in parts)
    return _joined(run(_climb, tasks, rules.n_jobs, [packed.panel], threads=True))


def _climb(
    packed: PackedPanel, parameterization: Parameterization, rules: Rules, climbs: Climbs, n_threads: int
) -> Ends:
    # In a dual model, a pair of classes may be empty.
    least_share = 0 if parameterization.specification.sides else rules.subject_share / 100

    def carry_out(some: Climbs) -> Ends:
        likelihood = packed.likelihood(parameterization.n_classes, n_threads)
        limits = rules.variance_floor, least_share, parameterization.ceilings
        return LBFGS(likelihood, parameterization.tape, *limits).climb(*some)

    if not parameterization.model.plan.integrated:
        return carry_out(climbs)
    # Quadrature remembers its last modes. With a new likelihood for each start, no start depends on another.
    return _joined(carry_out(climbs.take(slice(at, at + 1))) for at in range(len(climbs.budgets)))


def _joined(parts: Iterable[Ends]) -> Ends:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def begin(
    packed: PackedPanel,
    parameterization: Parameterization,
    rules: Rules,
    internal: Floats,
    origin: object,
    source: object,
    budget: int,
    tol: float,
) -> Runs:
    """Climb from internal parameters, (starts, classes, parameters). The ends have yet to be `judged`."""
    count = len(internal)
    unconstrained = parameterization.unconstrained(parameterization.rescaling.forward(internal))
    climbs = Climbs(unconstrained, np.full(count, min(budget, rules.max_iter)), tol)
    ends = climb(packed, parameterization, rules, climbs)
    return _runs(ends, np.full(count, origin, dtype=object), np.full(count, source, dtype=float))


def resume(
    packed: PackedPanel,
    parameterization: Parameterization,
    rules: Rules,
    runs: Runs,
    tol: float,
    known: Sequence[float] = (),
    margin: float = 0.0,
) -> Runs:
    """Carry on to convergence, or to a known maximum, with what is left of each start's iterations."""
    climbs = Climbs(runs.unconstrained, rules.max_iter - runs.n_iter, tol, np.array(known, float), margin)
    ends = climb(packed, parameterization, rules, climbs)
    resumed = judged(_runs(ends, runs.origin, runs.source), parameterization, rules)
    resumed.n_iter += runs.n_iter
    return resumed


def _runs(ends: Ends, origin: np.ndarray, source: Floats) -> Runs:
    """With the status that the optimiser's own ending implies."""
    unconstrained, internal, shares, value, n_iter, ending = ends
    return Runs(unconstrained, internal, shares, value, n_iter, ending, origin, source, _STATUS_BY_ENDING[ending])


def judged(runs: Runs, parameterization: Parameterization, rules: Rules) -> Runs:
    """With the status of each end that is degenerate."""
    internal, shares, status = runs.internal, runs.shares, np.full(len(runs), PROPER, dtype=object)
    converged = runs.ending == Ending.CONVERGED
    status[shares.min(axis=1) < rules.least_share] = SMALL_CLASS
    if rules.least_variances is not None:
        status[has_spike(parameterization.model, internal, rules.least_variances)] = SPIKE
    if converged.any() and parameterization.n_classes > 1:
        comparable = parameterization.rescaling.forward(internal[converged])
        status[np.flatnonzero(converged)[_has_duplicate(comparable, parameterization.model)]] = DUPLICATE
    status[((runs.shares @ parameterization.margins).min(axis=1) < rules.subject_share / 2) & converged] = EMPTY
    status = np.where(runs.proper, status, runs.status)
    cells = parameterization.model.layout.cells(internal)
    for component in parameterization.model.components:
        status[component.is_unbounded(cells)] = UNBOUNDED
    status[runs.ending == Ending.FAILED] = FAILED
    return replace(runs, status=status)


def _has_duplicate(internal: Floats, model: Model) -> Booleans:
    """Whether two classes differ by a few thousandths of a standard deviation or of a variance, at most."""
    classes, spread = (
        model.layout.by_group(internal).swapaxes(0, 1),
        slice(model.layout.psi.start, model.layout.residuals.stop),
    )
    gaps = np.abs(classes[:, None] - classes).max(axis=3)
    variance = np.abs(classes[..., spread]).mean(axis=(2, 3)) if model.gaussian.all() else np.ones(classes.shape[:2])
    alike = gaps[..., model.layout.means].max(axis=3) < 4e-3 * np.sqrt(variance)
    alike &= gaps[..., spread].max(axis=3, initial=0) < 6e-3 * variance
    alike &= gaps[..., spread.stop :].max(axis=3, initial=0) < 6e-3
    return alike.sum(axis=(0, 1)) > len(classes)
