"""Move through the specifications one change at a time, as long as the BIC improves.

The best fit is not the only one that is improved on. So are the best with fewer classes and the best with more, as the
number of classes is what the search is for.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skgrowth._estimators.training import Training
from skgrowth._model.mixture import FittedMixture
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.model_selection._space import ASPECTS, Point, Space
from skgrowth.model_selection._trials import Trial, around

NEARLY_AS_GOOD = 20.0  # in the BIC
LEAST_REACH, REACH_PER_SUBJECT = 40.0, 0.1  # a fit whose BIC is further behind could not catch up

Task = tuple[Callable[..., list[Trial]], Training, tuple[Any, ...]]  # a function of `_trials`, and its arguments


class Entry(NamedTuple):
    key: Any  # of the specification
    trial: Trial


class Board:
    """The best trial of each specification and number of classes."""

    def __init__(self) -> None:
        self.entries: dict[tuple[Hashable, int], Entry] = {}

    def add(self, key: Hashable, trials: Sequence[Trial]) -> None:
        for trial in trials:
            earlier = self.entries.get((key, trial.n_classes))
            if earlier is None or trial.rank < earlier.trial.rank:
                self.entries[key, trial.n_classes] = Entry(key, trial)

    def pass_over_beyond(self, n_classes: int, reason: str) -> None:
        for place, (key, trial) in self.entries.items():
            if trial.n_classes > n_classes and not trial.passed_over:
                self.entries[place] = Entry(key, replace(trial, passed_over=reason))

    def ranked(self) -> list[Entry]:
        return sorted(self.entries.values(), key=lambda entry: entry.trial.rank)

    def leaders(self) -> dict[int, Entry]:
        """For each number of classes at which any can be chosen, best first."""
        found: dict[int, Entry] = {}
        for entry in self.ranked():
            if not entry.trial.passed_over:
                found.setdefault(entry.trial.n_classes, entry)
        return found

    def choice(self) -> Entry:
        return _chosen(self.ranked())

    def nearly_as_good(self) -> list[Entry]:
        """Each specification's own choice, where its best BIC is near the best of all."""
        ranked, by_key = self.ranked(), defaultdict(list)
        for entry in ranked:
            by_key[entry.key].append(entry)
        bar = False, ranked[0].trial.bic + NEARLY_AS_GOOD
        return [_chosen(entries) for entries in by_key.values() if entries[0].trial.rank <= bar]


def _chosen(ranked: list[Entry]) -> Entry:
    """The best with the fewest classes that no other number beats strongly. If all are passed over, one stands in."""
    bar = False, ranked[0].trial.bic + WEAK_BIC_GAIN
    return min([entry for entry in ranked if entry.trial.rank < bar] or ranked, key=lambda entry: entry.trial.n_classes)


class Walk:
    def __init__(
        self,
        space: Space,
        counts: Sequence[int],
        read: Callable[[Point], Training],
        carry_out: Callable[[dict[Any, Task]], Iterator[list[Trial]]],
        n_subjects: int,
    ) -> None:
        """`read` refuses a specification that the data or the user's settings rule out."""
        self.space, self.counts, self.read, self.carry_out = space, counts, read, carry_out
        self.board, self.reach = Board(), max(LEAST_REACH, REACH_PER_SUBJECT * n_subjects)
        self.tried: set[tuple[Point, int]] = set()

    def run(self) -> Board:
        self._try([self.space.first], self.counts[0])
        if not self.board.leaders():
            self._try([self.space.plainest], self.counts[0])
        while any(self._improve(side) for side in (0, -1, 1)) or self._try_extensions():
            pass
        self._try_correlations()
        self._try_associations()
        self._try_timing()
        self._try_any_covariance()
        return self.board

    def _try_extensions(self) -> bool:
        """Return whether any was new. A new group changes how effects are stated, so it has to save a class."""
        n_tried, chosen = len(self.tried), self.board.choice()
        self._try(self.space.extended(chosen.key, new_group=False), chosen.trial.n_classes)
        for count in self._counts_that_save_a_class():
            self._try(self.space.extended(self.board.choice().key, new_group=True), count, go_on=False)
        return len(self.tried) > n_tried

    def _try_correlations(self) -> None:
        """These are slow, so their families and random effects are settled with the fewest classes.

        The best then gets more, for as long as it gains by them.
        """
        key, chosen = self.board.choice()
        fewest = self.counts[0]
        while True:
            self._try(self.space.with_correlations(key), fewest, go_on=False)
            best = self._best_correlated()
            if best is None:
                return
            if best.key == key:
                break
            key = best.key
        if key.n_random is not None:
            self._try([key._replace(n_random=2)], fewest, go_on=False)
        for fewer, count in pairwise(each for each in self.counts if each <= chosen.n_classes):
            best = self._best_correlated()
            if best and best.trial.n_classes == fewer:
                self._try([best.key], count, go_on=False)

    def _best_correlated(self) -> Entry | None:
        return next((entry for entry in self.board.ranked() if entry.key.correlated), None)

    def _try_associations(self) -> None:
        """These are slow, so each is tried with one class, and only the best with as many as were chosen without."""
        key, chosen = self.board.choice()
        most_classes = dict(self.space.with_associations(key))
        points = [point for point, most in most_classes.items() if most >= self.counts[0]]
        self._try(points, self.counts[0], go_on=False)
        for best in [entry.key for entry in self.board.ranked() if entry.key in points][:1]:
            self._try([best], min(chosen.n_classes, most_classes[best]), go_on=False)

    def _try_timing(self) -> None:
        """These are slow, so they are tried last, and only with the classes that the chosen ones could be cut from."""
        chosen = self.board.choice()
        points = self.space.timed(chosen.key) if chosen.trial.n_classes > 1 else []
        self._try(points, 1, go_on=False)
        best = [entry.key for entry in self.board.ranked() if entry.key in points][:1]
        self._try([point.leaner() for point in best], 1, go_on=False)
        if self.board.choice().trial.n_classes >= 4:
            self._try([point.leaner() for point in points], 2, go_on=False)

    def _try_any_covariance(self) -> None:
        """It has no curves to interpret, so it is tried only in place of classes."""
        key = self.board.choice().key
        for count in self._counts_that_save_a_class():
            self._try(self.space.unstructured(key), count, go_on=count < self.board.choice().trial.n_classes)

    def _counts_that_save_a_class(self) -> Iterator[int]:
        """The chosen number, if artefacts with more classes fit better; and the next below what is chosen then."""
        chosen = self.board.choice().trial
        better = [trial for _, trial in self.board.ranked() if trial.bic < chosen.bic - WEAK_BIC_GAIN]
        if any(trial.n_classes > chosen.n_classes for trial in better):
            yield chosen.n_classes
        yield from [count for count in self.counts if count < self.board.choice().trial.n_classes][-1:]

    def _improve(self, side: int) -> bool:
        """Go through the aspects once. Return whether anything new was tried."""
        n_tried = len(self.tried)
        for aspect in ASPECTS:
            anchor = self._anchor(side)
            if anchor:
                self._try(self.space.neighbours(anchor.key, aspect), anchor.trial.n_classes)
        return len(self.tried) > n_tried

    def _anchor(self, side: int) -> Entry | None:
        """The best entry; or, for a side of -1 or 1, the best with fewer or more classes, if it is within reach."""
        leaders = list(self.board.leaders().values()) or self.board.ranked()[:1]
        for entry in leaders:
            if np.sign(entry.trial.n_classes - leaders[0].trial.n_classes) == side:
                reach = self.reach if side < 0 else NEARLY_AS_GOOD
                return None if entry.trial.bic > leaders[0].trial.bic + reach else entry
        return None

    def _try(self, points: Sequence[Point], n_classes: int, *, go_on: bool = True) -> None:
        """With `go_on`, one that does nearly as well as the best gets more starts and more classes."""
        leaders = self.board.leaders()
        guides: dict[int, list[FittedMixture]] = {k: [entry.trial.mixture] for k, entry in leaders.items()}
        bar = min((entry.trial.bic for entry in leaders.values()), default=np.inf) + NEARLY_AS_GOOD
        bar = bar if go_on else -np.inf
        tasks: dict[Any, Task] = {}
        for point in points:
            if (point, n_classes) in self.tried or (point, n_classes) in self.board.entries:
                continue
            self.tried.add((point, n_classes))
            with suppress(ValueError):
                tasks[point, n_classes] = around, self.read(point), (n_classes, guides, bar)
        for (point, _), trials in zip(tasks, self.carry_out(tasks), strict=True):
            self.board.add(point, [trial for trial in trials if trial.n_classes > 1])
            alike = point._replace(by_class=point.by_class and ())  # with one class, nothing differs by class
            self.board.add(alike, [trial for trial in trials if trial.n_classes == 1])
            if (alike, 1) in self.board.entries:
                self.board.add(point, [self.board.entries[alike, 1].trial])
