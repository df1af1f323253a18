"""The bootstrap likelihood-ratio test of K - 1 classes against K."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.checkpoints import CheckpointStore
from skgrowth._optimize.class_path import ClassPath, SearchSettings
from skgrowth._optimize.search import Search
from skgrowth._utils.workers import n_workers, run
from skgrowth.model_selection._rivals import Rival

AUTO_DRAWS = 99
AUTO_EXCEEDANCES = 10  # Besag and Clifford's h
FEW_STARTS = 8
BRIEF_ROUNDS = 2  # of a draw's search, in a pilot test
PLAINLY_LARGE = 0.2  # a pilot test can only end with a p-value above this
ROUGHEST_GAIN, FINEST_GAIN = 0.05, 1e-4  # in the log-likelihood; a draw's climbs end once their steps gain less
# In units of KernelPlan.cost. From here draws seldom wait for the GIL, so threads beat starting and feeding processes.
WORK_FOR_A_THREAD = 1000


@dataclass
class Test:
    """One test, and its draws so far."""

    null: FittedMixture
    alternative: Parameterization
    statistic: float
    most_draws: int
    stop_at: int | None  # exceedances
    rival: Rival | None = None  # what the draws come from, unless it is the null
    has_pilot: bool = False
    exceeded: list[bool] = field(default_factory=list)

    most_rounds: ClassVar[int | None] = None  # of a draw's search

    @property
    def stopped_early(self) -> bool:
        return sum(self.exceeded) == self.stop_at

    @property
    def decided(self) -> bool:
        return len(self.exceeded) == self.most_draws or self.stopped_early

    @property
    def likely_draws_left(self) -> float:
        n_drawn, n_exceeded = len(self.exceeded), sum(self.exceeded)
        until_stopped = (self.stop_at - n_exceeded) * (n_drawn + 2) / (n_exceeded + 1) if self.stop_at else np.inf
        return min(self.most_draws - n_drawn, until_stopped)

    @property
    def next_name(self) -> tuple[str, int | None, int, int]:
        source = "draw from a rival" if self.rival else "draw"
        return source, self.most_rounds, self.alternative.n_classes, len(self.exceeded)

    @property
    def is_far_out(self) -> bool:
        """Whether a first look will settle most draws."""
        return not self.rival and bool(first_looks(self.null.parameterization, self.alternative, self.statistic))

    @property
    def p_value(self) -> float:
        """Besag and Clifford's (1991) sequential p-value."""
        if self.stopped_early:
            return sum(self.exceeded) / len(self.exceeded)
        return (sum(self.exceeded) + 1) / (len(self.exceeded) + 1)


class Pilot(Test):
    """The same draws, searched briefly. It is given up unless they exceed often.

    A draw that exceeds here would do so after a full search, so a pilot that stops early shows that the test would
    not reject. If the data's own maximum came within as few rounds, they and the draws were searched alike, and the
    pilot's p-value can stand.
    """

    most_rounds = BRIEF_ROUNDS

    @property
    def decided(self) -> bool:
        return super().decided or len(self.exceeded) >= self._patience

    @property
    def likely_draws_left(self) -> float:
        return min(super().likely_draws_left, self._patience)

    @property
    def _patience(self) -> int:
        """The last exceedance of ten must come by draw 48."""
        return 4 * (sum(self.exceeded) + 3)


def run_tests(
    tests: Sequence[Test],
    merged: Panel,
    settings: SearchSettings,
    seed: int,
    checkpoints: CheckpointStore,
    advance: Callable[[int], object],
) -> None:
    """Decide every test, by its pilot if that will do."""
    subjects = merged.repeated()
    piloted = [test for test in tests if test.has_pilot and not test.is_far_out]
    pilots = [Pilot(**{**vars(test), "exceeded": []}) for test in piloted]
    _draw_until_decided(pilots, subjects, settings, seed, checkpoints, lambda _: advance(0))
    for test, pilot in zip(piloted, pilots, strict=True):
        if pilot.stopped_early:
            test.exceeded = pilot.exceeded
            advance(test.most_draws)
    _draw_until_decided([test for test in tests if not test.decided], subjects, settings, seed, checkpoints, advance)


def _draw_until_decided(
    tests: Sequence[Test],
    subjects: Panel,
    settings: SearchSettings,
    seed: int,
    checkpoints: CheckpointStore,
    advance: Callable[[int], object],
) -> None:
    """A draw's seed depends on its test's classes and its number alone."""
    if not tests:
        return
    single, dispatched = replace(settings, n_jobs=1), deque[Test]()

    def record(test: Test, outcome: bool) -> None:
        test.exceeded.append(checkpoints.keep(test.next_name, outcome))
        advance(1 + test.decided * (test.most_draws - len(test.exceeded)))

    def draws(done: list[int]) -> Iterator[tuple[Any, ...]]:
        for number in range(max(test.most_draws for test in tests)):
            for test, first in reversed([*zip(tests, done, strict=True)]):  # the slowest first
                if number >= first and not test.decided:
                    dispatched.append(test)
                    comparison = test.null, test.alternative, test.statistic
                    yield *comparison, subjects, single, (seed, number), test.rival, test.most_rounds

    def n_left() -> float:
        return sum(test.likely_draws_left for test in tests)

    for test in tests:
        while not test.decided and checkpoints.get(test.next_name) is not None:
            record(test, checkpoints.get(test.next_name))
    plan = tests[0].null.model.plan
    work = len(subjects) * plan.cost(plan.levels.own)
    threads, done = work >= WORK_FOR_A_THREAD * n_workers(settings.n_jobs), [len(test.exceeded) for test in tests]
    for outcome in run(exceeds, draws(done), settings.n_jobs, [subjects], threads=threads, n_left=n_left):
        test = dispatched.popleft()
        if not test.decided:  # workers may have run ahead
            record(test, outcome)


def exceeds(
    null: FittedMixture,
    alternative: Parameterization,
    observed: float,
    panel: Panel,
    settings: SearchSettings,
    seed: tuple[int, int],
    rival: Rival | None = None,
    most_rounds: int | None = None,
) -> bool:
    """Whether one simulated data set gives a statistic at least as large as the observed one.

    A draw that was searched less than the data would exceed too seldom, and the test would reject too often. So a draw
    gets the data's search, unless the answer is known sooner: more search for K classes can only raise its statistic,
    and more for K - 1 can only lower it. The exception is a draw that falls so far short that search cannot matter.
    """
    if observed <= 0:
        return True
    looks = [] if rival else first_looks(null.parameterization, alternative, observed)  # they count on a true null
    draw = Draw(null, alternative, panel, settings, seed, rival, ROUGHEST_GAIN if looks else FINEST_GAIN)
    for look in looks:
        if draw.first_look(look) + look.allowance < observed:
            return False
    draw.look_closely()
    steps = islice(draw.larger.steps(draw.class_path.n_init(alternative)), most_rounds)
    while draw.statistic() < observed or draw.confirmed_statistic() < observed:
        if next(steps, "done") == "done":
            return False
    return True


class Look(NamedTuple):
    """A brief search of a draw; see doc/maxima.md."""

    n_starts: int
    least_gain: float  # in the log-likelihood; its climbs end once their steps gain less
    allowance: float  # a generous bound on what a full search adds to its statistic


def first_looks(null: Parameterization, alternative: Parameterization, observed: float) -> list[Look]:
    """Those that can show a draw to fall short of the observed statistic."""
    allowance = 20.0 + alternative.tape.n_inputs - null.tape.n_inputs
    looks = Look(2, ROUGHEST_GAIN, 2 * allowance), Look(FEW_STARTS, ROUGHEST_GAIN / 10, allowance)
    return [look for look in looks if look.allowance < observed]


class Draw:
    """Data simulated from the null or a rival, a first fit of the null to them, and a search for the other."""

    def __init__(
        self,
        null: FittedMixture,
        alternative: Parameterization,
        panel: Panel,
        settings: SearchSettings,
        seed: tuple[int, int],
        rival: Rival | None = None,
        least_gain: float = ROUGHEST_GAIN,
    ) -> None:
        """The panel has a row for each subject. The first climbs end once their steps gain under `least_gain`."""
        rng = np.random.default_rng([*seed, alternative.n_classes])
        simulated = rival.simulate(panel, null.model.roles, rng) if rival else null.simulate(panel, rng)[0]
        simulated = simulated if null.model.gaussian.all() else simulated.merged()
        self.settings = settings
        rough = replace(settings, tol=max(settings.tol, least_gain / simulated.weights.sum()))
        self.class_path = ClassPath(
            PackedPanel(null.model, simulated), alternative, rough, int(rng.integers(2**31)), 1.0
        )
        if not null.model.has_many_maxima:  # its other starts can wait for a closer look
            self.class_path.base = self.class_path.search(alternative.one_class).run(1)
        self.smaller = self.class_path.base
        is_single = null.parameterization.n_classes == 1
        #: The plain model of one class is a case of the null, unless that has a single class, with fixed values.
        self.holds_the_base = not (is_single and null.parameterization.specification.fixed_by_class)
        self.confirmed = is_single and self.holds_the_base
        if not self.confirmed:
            self.smaller = self.class_path.search(null.parameterization)
            self.smaller.start_from(null.internal[None])
        self.larger = self.class_path.search(alternative, self.smaller)

    def first_look(self, look: Look) -> float:
        self._tighten(max(self.settings.tol, look.least_gain / self.class_path.panel.weights.sum()))
        self.larger.advance(look.n_starts)
        return self.statistic()

    def look_closely(self) -> None:
        """From here on, search as the data were searched."""
        self._tighten(max(self.settings.tol, FINEST_GAIN / self.class_path.panel.weights.sum()))
        self.class_path.base.run(None)
        if not len(self.larger.runs):  # a few starts often suffice to exceed a small statistic
            self.larger.advance(FEW_STARTS)

    def _tighten(self, tol: float) -> None:
        if tol < self.class_path.settings.tol:
            self.class_path.settings = replace(self.settings, tol=tol)
            for search in {self.class_path.base, self.smaller, self.larger}:
                search.tighten(tol)

    def statistic(self) -> float:
        base = self.class_path.base.best_value() if self.holds_the_base else -np.inf
        gain = self.larger.best_value() - max(_best(self.smaller), base)
        return max(2 * self.class_path.panel.weights.sum() * gain, 0.0)

    def confirmed_statistic(self) -> float:
        """After a check on the fit of the null, and a round of search if the check finds a better one.

        A better one nearly always shows as a class of the larger solution, so the check leaves out each in turn.
        """
        if not self.confirmed:
            self.confirmed, before, starts = True, _best(self.smaller), self.larger.context.starts
            assert starts is not None
            classes = starts.pooled(self.larger.best_solutions(1)[0])
            self.smaller.start_from(starts.spread(starts.fewer(classes)))
            if _best(self.smaller) > before + self.smaller.tolerance:
                self.smaller.advance()
        return self.statistic()


def _best(search: Search) -> float:
    """The best bounded value: a duplicate or empty class leaves a likelihood that the model can reach."""
    return float(search.runs.value.max(where=search.runs.bounded, initial=-np.inf))
