"""Search for the best proper maximum of one model.

The search goes in rounds. Each makes a varied batch of starts, runs briefly from all of them, and finishes the most
promising. Starts come from the subjects, from the solutions with one class fewer, and from the best solutions so far.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.quadrature import USUAL
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.lbfgs import Ending
from skgrowth._optimize.runs import FAILED, PROPER, SCREENED_OUT, SMALL_CLASS, Rules, Runs, begin, judged, resume
from skgrowth._optimize.starts import Starts, one_class_starts
from skgrowth._utils.typing import Booleans, Floats, Integers

SAME_MAXIMUM = 0.005  # log-likelihoods this close count as one maximum
WELL_REPLICATED = 4
SHAPED_STARTS = 16  # for one class with an estimated shape, lag or correlation, which can have several maxima
PARENTS = 5  # solutions taken over from the search for one class fewer
ROUND = 32  # starts
SCREENING_ITERATIONS = 20
SCREENING_GAIN = 0.003  # in the mean log-likelihood; a start whose steps gain less has shown where it ranks
FINISH_ONE_IN = 4  # half as many after screening on a subsample, which runs to convergence
FEWEST_ROUNDS, MOST_ROUNDS = 3, 24
CONTENDING, ROUNDS_PER_CONTENDER = 5.0, 1.5  # a contender is a maximum whose log-likelihood is this near the best
OUT_OF_REACH = 0.03  # in the mean log-likelihood; twice the error of a quadrature that may be searched on
OFTEN_REACHED = 24  # starts; the best maximum has then drawn in so many that it hardly hides a better one


class NoFiniteStartError(ValueError):
    """A search among specifications can go on without this one."""


@dataclass(frozen=True)
class SearchContext:
    """What searches on the same data share."""

    packed: PackedPanel
    rough: PackedPanel  # what starts run on first: the same, a subsample, or a coarser quadrature
    starts: Starts | None  # None until the one-class model is fitted
    rules: Rules
    tol: float
    finish_one_in: int = FINISH_ONE_IN


class Search:
    def __init__(
        self,
        context: SearchContext,
        parameterization: Parameterization,
        fewer: "Search | None",
        rng: np.random.Generator,
    ) -> None:
        """`fewer` is a search for one class fewer, whose solutions so far seed this one."""
        self.context, self.parameterization, self.fewer, self.rng = context, parameterization, fewer, rng
        self.take_parents()
        self.n_rounds = 0  # full ones
        self.calm = False  # the last round found nothing better
        weights = context.packed.panel.weights
        self.n_subjects = len(weights) if (weights % 1).any() else weights.sum()
        self.tolerance = SAME_MAXIMUM / self.n_subjects
        self.margin = self.tolerance / 10  # a climb that has no more to gain has shown where it ends
        self._rankings: dict[bytes, Integers] = {}
        self.runs = Runs.none(parameterization)
        self.levels = parameterization.model.plan.levels  # of the quadrature behind the values
        #: By stage, for each rough maximum that was climbed on from: its value, and where it led.
        self.finished: dict[int, list[tuple[float, Runs]]] = {}
        self.known: list[float] = []  # the rough values at which screened starts have found proper maxima

    def take_parents(self) -> None:
        self.parents = None if self.fewer is None else self.fewer.best_solutions(PARENTS)
        self.parents_value = -np.inf if self.fewer is None else self.fewer.best_value()

    @property
    def progress(self) -> dict[str, Any]:
        """All that searching changes. It holds no data, so it can come back from a worker or a cache."""
        names = "runs", "finished", "known", "n_rounds", "calm", "rng", "parents", "parents_value", "levels"
        return {name: getattr(self, name) for name in names}

    @progress.setter
    def progress(self, values: dict[str, Any]) -> None:
        vars(self).update(values)

    def run(self, n_init: int | None) -> "Search":
        """Climb from `n_init` starts, or from as many as it takes."""
        for _ in self.steps(n_init):
            pass
        return self

    def steps(self, n_init: int | None) -> Iterator[None]:
        """`run`, pausing after each round."""
        if n_init is None:
            while not self.settled():
                self.advance()
                yield
        else:
            for done in range(0, n_init, ROUND):
                self.advance(min(ROUND, n_init - done), screened=False)
                yield

    def settled(self) -> bool:
        """The more maxima have turned up near the best, the likelier that a better one is still hidden."""
        if self.context.starts is None or not self.n_rounds:
            return self.n_rounds > 0
        if self.n_rounds >= MOST_ROUNDS:
            return True
        values = self.runs.value[self.maxima()]
        fewest = min(1 + len(values), FEWEST_ROUNDS) if len(values) else 2 * FEWEST_ROUNDS
        if self.n_rounds < max(fewest, self.parameterization.n_classes - 1) or not self.calm:
            return False
        if not len(values):
            return True
        n_replications = int(self.replicating().sum())
        if n_replications > 1 and self.reaching_best().sum() >= OFTEN_REACHED:
            return True
        n_contenders = int((values > values[0] - CONTENDING / self.n_subjects).sum())
        return n_replications >= WELL_REPLICATED and self.n_rounds >= ROUNDS_PER_CONTENDER * n_contenders

    def advance(self, count: int = ROUND, *, screened: bool = True) -> None:
        """One round of `count` starts. Unscreened, all of them run to the end."""
        context, before = self.context, self.best_value()
        if context.starts is None:
            enough = SHAPED_STARTS if self.parameterization.model.has_many_maxima else WELL_REPLICATED
            internal = one_class_starts(context.packed, enough if screened else count, self.rng)
            runs = self._begin(context.rough, internal, "perturbed", np.nan)
            self._record(self._finish_once(runs))
        elif screened:
            self._record(self._screen_and_finish(*self._propose(context.starts, count)))
        else:
            self.start_from(*self._propose(context.starts, count))
        self.n_rounds += count == ROUND
        self.calm = self.best_value() <= before + self.tolerance

    def start_from(self, internal: Floats, origin: object = "perturbed", source: object = np.nan) -> None:
        """Climb to the end from each of (starts, classes, parameters)."""
        self._record(self._begin(self.context.packed, internal, origin, source))

    def follow(self, internal: Floats) -> None:
        """Run briefly from a few starts that were made from other fits, and finish the most promising."""
        count = len(internal)
        self._record(self._screen_and_finish(internal, np.full(count, "guided", dtype=object), np.full(count, np.nan)))

    def tighten(self, tol: float) -> None:
        """Go on to a smaller tolerance, with the starts that have been finished too."""
        self.context, self.finished, self.known = replace(self.context, tol=tol), {}, []
        rows = np.flatnonzero(self.runs.ending == Ending.CONVERGED)
        if len(rows):
            context = self.context
            self.runs.put(rows, resume(context.packed, self.parameterization, context.rules, self.runs.take(rows), tol))

    def move_on(self, rows: Integers, ends: Runs) -> None:
        """Give finished starts new ends. Those that were made from one of their maxima remain so."""
        runs = self.runs
        gaps = np.abs(runs.source[:, None] - runs.value[rows])
        made_from_them = (gaps < 2 * self.tolerance).any(axis=1)
        runs.source[made_from_them] = ends.value[gaps[made_from_them].argmin(axis=1)]
        runs.put(rows, replace(ends, origin=runs.origin[rows], source=runs.source[rows]))

    def admit_small_classes(self) -> None:
        """Give up the least share, so that a search in which no maximum met it still has an answer."""
        self.context = replace(self.context, rules=replace(self.context.rules, least_share=0.0))
        self.runs.status[self.runs.status == SMALL_CLASS] = PROPER

    def _record(self, runs: Runs) -> None:
        self.runs = Runs.join([self.runs, runs])

    def best_value(self) -> float:
        return float(self.runs.value.max(where=self.runs.proper, initial=-np.inf))

    def maxima(self) -> Integers:
        """One start for each distinct proper maximum, best first."""
        rows = np.flatnonzero(self.runs.proper)
        rows = rows[np.argsort(-self.runs.value[rows], kind="stable")]
        values = self.runs.value[rows]
        firsts = np.flatnonzero(np.append(np.inf, values[:-1]) - values > self.tolerance)
        # Of the starts that share a maximum take the earliest, since which is highest is a matter of rounding.
        return np.minimum.reduceat(rows, firsts) if len(rows) else rows

    def best_solutions(self, count: int) -> Floats:
        """The internal parameters of the best proper maxima or, if there are none, of the best degenerate end."""
        rows = self.maxima()[:count]
        return self.runs.internal[rows if len(rows) else [self.best_degenerate()]]

    def best_degenerate(self) -> int:
        """The start to fall back on when none is proper."""
        usable = ~np.isin(self.runs.status, [FAILED, SCREENED_OUT])
        if not usable.any():
            raise NoFiniteStartError(
                "The likelihood is not finite at any start. Check the fixed values: together they must allow a "
                "positive definite covariance matrix of the waves."
            )
        return int(np.where(usable, np.nan_to_num(self.runs.value, nan=-1e300), -np.inf).round(7).argmax())

    def reaching_best(self) -> Booleans:
        return self.runs.proper & (self.runs.value >= self.best_value() - self.tolerance)

    def replicating(self) -> Booleans:
        """Starts that reached the best proper maximum, other than those made from it."""
        return self.reaching_best() & ~(self.runs.source >= self.best_value() - 2 * self.tolerance)

    def _begin(self, packed: PackedPanel, internal: Floats, origin: object, source: object) -> Runs:
        rules = self.context.rules
        runs = begin(packed, self.parameterization, rules, internal, origin, source, rules.max_iter, self.context.tol)
        return judged(runs, self.parameterization, rules)

    def _screen_and_finish(self, internal: Floats, origin: np.ndarray, source: Floats) -> Runs:
        context, count = self.context, len(internal)
        subsampled = len(context.rough.panel) < len(context.packed.panel)
        budget = context.rules.max_iter // 2 + 1 if subsampled else SCREENING_ITERATIONS
        tol = max(context.tol, 10 * self.tolerance if subsampled else SCREENING_GAIN)
        runs = begin(context.rough, self.parameterization, context.rules, internal, origin, source, budget, tol)
        waiting = np.flatnonzero(runs.proper)
        runs.status[waiting], runs.ending[waiting] = SCREENED_OUT, Ending.ITERATION_LIMIT
        # Starts made from a solution have a head start, so they compete only with each other.
        waiting = waiting[np.argsort(-runs.value[waiting].round(9), kind="stable")]
        fresh = np.isnan(runs.source[waiting])
        waiting = waiting[np.argsort(np.where(fresh, np.cumsum(fresh), np.cumsum(~fresh)), kind="stable")]
        if context.rough is not context.packed:
            runs.value[:] = np.nan
        wanted = max(count // (context.finish_one_in * (2 if subsampled else 1)), 1)
        if self.n_rounds:
            waiting = _with_stragglers(waiting, wanted)
        for _ in range(2):  # degenerate starts look promising; those behind them get a turn
            rows, waiting = waiting[:wanted], waiting[wanted:]
            if len(rows):
                finished = self._finish_once(self._finish_roughly(runs.take(rows)))
                runs.put(rows, finished)
                wanted -= int(finished.proper.sum())
        return runs

    def _finish_roughly(self, runs: Runs) -> Runs:
        context, margin = self.context, self.margin
        runs = resume(context.rough, self.parameterization, context.rules, runs, context.tol, self.known, margin)
        for value in runs.value[runs.proper & (runs.ending == Ending.CONVERGED)].tolist():
            if all(abs(value - other) >= margin for other in self.known):
                self.known.append(value)
        return runs

    def _finish_once(self, runs: Runs) -> Runs:
        """Take runs from the rough likelihood to the exact one; to a very fine quadrature, by way of the usual one."""
        context = self.context
        if context.rough is context.packed:
            return runs
        if max(self.parameterization.model.plan.levels) > USUAL + 1:
            runs = self._resume_distinct(runs, context.rough, context.packed.at_level(USUAL), stage=0)
            return self._refine_leaders(runs)
        return self._resume_distinct(runs, context.rough, context.packed, stage=2)

    def _refine_leaders(self, runs: Runs) -> Runs:
        """A very fine rule is dear, so ends that it could not bring near the best stay as the usual one left them."""
        packed, waiting = self.context.packed, np.ones(len(runs), bool)
        while True:  # once more if the leader owed its place to the usual rule
            best = runs.value.max(where=runs.proper, initial=self.best_value())
            rows = np.flatnonzero(waiting & (runs.value > best - OUT_OF_REACH - CONTENDING / self.n_subjects))
            if not len(rows):
                return runs
            runs.put(rows, self._resume_distinct(runs.take(rows), packed, packed, stage=1))
            waiting[rows] = False

    def _resume_distinct(self, runs: Runs, before: PackedPanel, after: PackedPanel, stage: int) -> Runs:
        """Starts that met at one maximum would go on alike: one does for all, in this round and in later ones."""
        context, finished = self.context, self.finished.setdefault(stage, [])
        tolerance = self.tolerance * len(after.panel) / len(before.panel) / 10
        met, new, places = [value for value, _ in finished], list[int](), []
        for row, value in enumerate(np.where(runs.ending == Ending.CONVERGED, runs.value, np.nan)):
            places.append(next((at for at, other in enumerate(met) if abs(value - other) < tolerance), len(met)))
            if places[-1] == len(met):
                met.append(value)
                new.append(row)
        if new:
            ends = resume(after, self.parameterization, context.rules, runs.take(new), context.tol, (), self.margin)
            finished += [(value, ends.take([at])) for at, value in enumerate(met[-len(new) :])]
        ends = Runs.join([finished[place][1] for place in places])
        return replace(ends, origin=runs.origin, source=runs.source)

    def _propose(self, starts: Starts, count: int) -> tuple[Floats, np.ndarray, Floats]:
        """Starts, their kinds, and the values of the solutions that they were made from."""
        K, rng = self.parameterization.n_classes, self.rng
        maxima = self.maxima()
        kinds = ["sampled", "perturbed"]
        if self.parents is not None:
            kinds = ["split", "sampled", "added", "perturbed", "added"]
            kinds += ["moved"] if len(maxima) else ["split", "added"]
        elif starts.packed.panel.known is not None:
            kinds = ["known", "sampled", "known"]
        if len(maxima):
            kinds += ["moved", "moved", "shaken"]
        origin = np.resize(np.array(kinds, dtype=object), count)
        internal, source = np.empty((count, K, self.parameterization.model.layout.size)), np.full(count, np.nan)
        for kind in dict.fromkeys(origin):
            rows = np.flatnonzero(origin == kind)
            if kind in ("moved", "shaken"):
                chosen = maxima[self._favouring_best(len(maxima), len(rows))]
                solutions, source[rows] = starts.pooled(self.runs.internal[chosen]), self.runs.value[chosen]
                if kind == "moved":
                    internal[rows] = starts.moved(solutions, self._worst_first(self.runs.internal[maxima[0]]), rng)
                else:
                    internal[rows] = starts.shaken(solutions, rng)
            elif kind in ("split", "added") and self.parents is not None:
                parents = starts.pooled(self.parents[self._favouring_best(len(self.parents), len(rows))])
                if kind == "split":
                    internal[rows] = starts.split(parents, rng)
                else:
                    internal[rows] = starts.added(parents, self._worst_first(self.parents[0]), rng)
            else:
                internal[rows] = getattr(starts, kind)(len(rows), K, rng)
        if len(self.parameterization.exchangeable) > 1 or starts.packed.panel.known is not None:
            # The classes differ in kind, so it matters which curve goes to which.
            for row in np.flatnonzero((origin != "known") & (np.isnan(source) | (rng.uniform(size=count) < 0.5))):
                internal[row] = rng.permutation(internal[row])
        for name in self.parameterization.specification.sides:
            # Each of an outcome's classes takes its curve from one of the pairs that it is part of.
            margin, own = self.parameterization.margin(name), starts.parameters_of(name)
            chosen = (rng.uniform(size=(count, K, 1)) * margin).argmax(axis=1)[:, margin.argmax(axis=1)]
            internal[..., own] = np.take_along_axis(internal, chosen[..., None], axis=1)[..., own]
        internal = starts.spread(internal)
        rows = np.flatnonzero(origin == "moved")[::2]
        if self.parameterization.model.layout.n_groups > 1 and len(rows):
            chosen = maxima[self._favouring_best(len(maxima), len(rows))]
            internal[rows] = starts.regrouped(self.runs.internal[chosen], rng)
            origin[rows], source[rows] = "regrouped", self.runs.value[chosen]
        return internal, origin, source

    def _favouring_best(self, n_solutions: int, count: int) -> Integers:
        return (self.rng.geometric(0.5, count) - 1) % n_solutions

    def _worst_first(self, solution: Floats) -> Integers:
        assert self.context.starts is not None
        key = solution.tobytes()
        if key not in self._rankings:
            self._rankings[key] = self.context.starts.worst_first(solution)
        return self._rankings[key]


def _with_stragglers(ranked: Integers, count: int) -> Integers:
    """Reorder starts, so that half of the first `count` come from evenly spaced lower ranks.

    The starts that climb fastest mostly return to a maximum that is known, whether or not there is a better one.
    """
    lower = np.arange(count, len(ranked))
    chosen = lower[(np.arange(count // 2) * 2 + 1) * len(lower) // count] if len(lower) >= count else lower[:0]
    leading = np.r_[np.arange(min(count - len(chosen), len(ranked))), chosen]
    return np.r_[ranked[leading], np.delete(ranked, leading)]
