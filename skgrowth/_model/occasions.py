"""The occasions at which subjects are due, so that a missed one can be told even on individual times."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from skgrowth._data.visits import Visits
from skgrowth._utils.typing import Booleans, Floats, Integers

# A further occasion needs this share of those who came to the one before it, and of all the subjects.
LEAST_GOING_ON, LEAST_OF_ALL = 0.2, 0.02

#: "shared" and "wave": each wave is an occasion. "time" and "elapsed": a visit belongs to the occasion nearest to its
#: time, or to the time since the subject's first.
Placing = Literal["shared", "wave", "time", "elapsed"]


class Attendance(NamedTuple):
    values: Floats  # (subjects, occasions): the last observation at each, or NaN
    due: Floats  # (subjects or 1, occasions): when the subject was due, going by their earlier visits


@dataclass(frozen=True)
class Occasions:
    """Its methods take one series' observations."""

    placing: Placing
    times: Floats  # the typical time of each

    @classmethod
    def of_waves(cls, seen: Visits, weights: Floats) -> "Occasions":
        """Planned waves, which lie the median time apart. A pair of waves that nobody attended takes the usual gap."""
        follows = (np.diff(seen.subject) == 0) & (np.diff(seen.wave) == 1)
        wave, gap, weight = seen.wave[:-1][follows], np.diff(seen.times)[follows], weights[seen.subject[:-1][follows]]
        gaps = np.full(seen.n_waves - 1, _median(gap, weight) if follows.any() else 0.0)
        for each in np.unique(wave):
            gaps[each] = _median(gap[wave == each], weight[wave == each])
        return cls("wave", np.r_[0, gaps.cumsum()])

    @classmethod
    def of_visits(cls, seen: Visits, weights: Floats) -> "Occasions":
        """From visits that are only numbered, on whichever clock has more subjects reach the last occasion."""
        by_time = cls("time", _typical_times(seen, seen.times, weights))
        by_elapsed = cls("elapsed", _typical_times(seen, seen.times - _first_times(seen)[seen.subject], weights))
        candidates = [each for each in (by_time, by_elapsed) if len(each.times) > 1] or [by_time]
        return max(candidates, key=lambda each: weights @ ~np.isnan(each.attendance(seen).values[:, -1]))

    @property
    def are_waves(self) -> bool:
        return self.placing in ("shared", "wave")

    def names(self) -> list[str]:
        """Their times, to a tenth or so of the shortest gap."""
        decimals = 1 - int(np.floor(np.log10(np.diff(self.times).min()) + 1e-9)) if len(self.times) > 1 else 3
        return [f"{time:z.10g}" for time in self.times.round(decimals)]

    def nearest(self, times: Floats, due: Floats) -> Integers:
        """(subjects, waves): the occasion of a visit at each of such times. `due` is as in `Attendance`."""
        if self.are_waves:
            return np.broadcast_to(np.arange(len(self.times)), (len(times), len(self.times)))
        return self._nearest(times - (due[:, :1] - self.times[0]))

    def _nearest(self, times: Floats) -> Integers:
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)

    def attendance(self, seen: Visits) -> Attendance:
        values = np.full((len(seen.counts), len(self.times)), np.nan)
        if self.are_waves:
            values[seen.subject, seen.wave] = seen.y
            return Attendance(values, self.times + (0 if self.placing == "shared" else self._delays(seen)))
        origins = _first_times(seen) if self.placing == "elapsed" else np.zeros(len(values))
        order = np.lexsort((seen.times, seen.subject))
        cells = (seen.subject * len(self.times) + self._nearest(seen.times - origins[seen.subject]))[order]
        is_last = np.diff(cells, append=-1) != 0
        values.flat[cells[is_last]] = seen.y[order][is_last]
        return Attendance(values, origins[:, None] + self.times)

    def _delays(self, seen: Visits) -> Floats:
        """(subjects, waves): how far behind the typical time a subject's last visit before each wave was."""
        delays = np.full((len(seen.counts), len(self.times) + 1), np.nan)
        delays[seen.subject, seen.wave + 1] = seen.times - self.times[seen.wave]
        return carried_forward(delays[:, :-1])

    def planned_times(self, seen: Visits, times: Floats) -> Floats:
        """The (subjects, waves) times, with those of the visits that a subject would have made had they stayed."""
        if self.placing == "shared":
            return times
        values, due = self.attendance(seen)
        known = ~np.isnan(times)
        if self.are_waves:
            return np.where(known | still_to_come(~np.isnan(values)), times, due)
        reached = np.where(known, self.nearest(times, due), 0).max(axis=1, keepdims=True)
        free = ~still_to_come(known) & (seen.counts > 0)[:, None]
        count = np.minimum(len(self.times) - 1 - reached, free.sum(axis=1, keepdims=True))
        occasion = len(self.times) - count + free.cumsum(axis=1) - 1  # with too few waves left, the last ones
        planned = free & (occasion < len(self.times))
        return np.where(planned, np.take_along_axis(due, occasion * planned, axis=1), times)


def still_to_come(marks: Booleans) -> Booleans:
    """(subjects, columns): whether a subject has a mark there or later."""
    return np.logical_or.accumulate(marks[:, ::-1], axis=1)[:, ::-1]


def carried_forward(values: Floats) -> Floats:
    """Along each row, with NaN only before its first value."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.take_along_axis(values, latest, axis=1)


def _first_times(seen: Visits) -> Floats:
    return seen.subject_lasts(seen.times, -seen.times)


def _median(values: Floats, weights: Floats) -> float:
    """The lower one, so that it is a planned time if most visits keep to the plan."""
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order][np.searchsorted(below, below[-1] / 2)])


def _typical_times(seen: Visits, times: Floats, weights: Floats) -> Floats:
    """Each is the median time of the visit that follows a subject's nearest to the one before.

    The median time of the n-th visit would not do, as a missed visit makes all the later ones a wave late.
    """
    times = times[np.lexsort((times, seen.subject))]
    has_visits = seen.counts > 0
    at, last, weights = seen.offsets[:-1][has_visits], seen.offsets[1:][has_visits] - 1, weights[has_visits]
    found, least = [_median(times[at], weights)], LEAST_OF_ALL * weights.sum()
    before = weights.sum()
    while True:
        # Move each subject on, for as long as their next visit is no further from the occasion.
        moving = np.flatnonzero(at < last)
        while len(moving):
            moving = moving[times[at[moving]] + times[at[moving] + 1] <= 2 * found[-1]]
            at[moving] += 1
            moving = moving[at[moving] < last[moving]]
        going_on = at < last
        if weights[going_on].sum() < max(LEAST_GOING_ON * before, least):
            return np.array(found)
        before = weights[going_on].sum()
        found.append(_median(times[at[going_on] + 1], weights[going_on]))
