"""Subjects' visits, stored flat, so that one subject with very many costs the others nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from skgrowth._utils.typing import Booleans, Floats, Integers

GRID_CELLS = 2**18  # in a (subjects, waves) grid that is cheap to make, however few of them are visits


class Cells(NamedTuple):
    """What is recorded at visits. The leading axes are (visits,), or (subjects, waves) in a grid."""

    y: Floats
    varying: Floats  # with a last axis for the terms of the time-varying covariates
    times: Any  # None if all subjects share them
    sizes: Any  # exposures or trials; None if all are 1

    def map(self, function: Callable[[Floats], Floats]) -> "Cells":
        return Cells._make(None if values is None else function(values) for values in self)


@dataclass(frozen=True)
class Visits:
    """Subject i has the visits from ``offsets[i]`` to ``offsets[i + 1]``, in the order of their waves.

    A visit is kept if anything is known about it. Its outcome may be NaN, as for one that is yet to come.
    """

    offsets: Integers  # (subjects + 1,)
    wave: Integers  # (visits,)
    cells: Cells
    shared_times: Floats  # (waves,); NaN where each subject has their own
    shared_sizes: Floats  # likewise

    @classmethod
    def from_waves(cls, waves: Iterable[Cells], n_subjects: int, times: Floats, sizes: Floats) -> "Visits":
        """From each wave's columns, of which only one wave's are whole at a time."""
        if n_subjects * len(times) <= GRID_CELLS:
            columns = zip(*waves, strict=True)
            return cls.from_grids(
                Cells._make(None if each[0] is None else np.stack(each, 1) for each in columns), times, sizes
            )
        pieces, counts = [], np.zeros(n_subjects, np.intp)
        for wave, cells in enumerate(waves):
            known = _anything_known(cells, times[wave], sizes[wave])
            counts += known
            rows = slice(None) if known.all() else np.flatnonzero(known)
            pieces.append((rows, cells.map(itemgetter(rows))))
        offsets = np.r_[0, counts.cumsum()]
        flat = pieces[0][1].map(lambda values: np.empty((offsets[-1], *values.shape[1:])))
        wave_of, next_place = np.empty(offsets[-1], np.intc), offsets[:-1].copy()
        for wave, (rows, cells) in enumerate(pieces):
            places = next_place[rows]
            wave_of[places] = wave
            for whole, values in zip(flat, cells, strict=True):
                if whole is not None:
                    whole[places] = values
            next_place[rows] += 1
        return cls(offsets, wave_of, flat, times, sizes)

    @classmethod
    def from_grids(cls, grids: Cells, times: Floats, sizes: Floats) -> "Visits":
        n_subjects, n_waves = grids.y.shape
        flat = grids.map(lambda values: values.reshape(n_subjects * n_waves, *values.shape[2:]))
        waves: Any = np.tile(np.arange(n_waves, dtype=np.intc), n_subjects)
        every = cls(np.arange(n_subjects + 1) * n_waves, waves, flat, times, sizes)
        return every.where(_anything_known(grids, times, sizes).ravel())

    def __len__(self) -> int:
        return len(self.wave)

    @property
    def n_waves(self) -> int:
        return len(self.shared_times)

    @cached_property
    def counts(self) -> Integers:
        return np.diff(self.offsets)

    @property
    def subject(self) -> Integers:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def y(self) -> Floats:
        return self.cells.y

    @property
    def times(self) -> Floats:
        return self.shared_times.take(self.wave) if self.cells.times is None else self.cells.times

    @property
    def sizes(self) -> Floats:
        return np.broadcast_to(1.0, len(self)) if self.cells.sizes is None else self.cells.sizes

    def take(self, subjects: Integers | Booleans | slice) -> "Visits":
        counts, firsts = self.counts[subjects], self.offsets[:-1][subjects]
        offsets = np.concatenate([[0], counts.cumsum()])
        if isinstance(subjects, slice) and len(counts):
            return self._at(offsets, itemgetter(slice(firsts[0], firsts[0] + offsets[-1])))
        places = np.repeat(firsts - offsets[:-1], counts) + np.arange(offsets[-1])
        return self._at(offsets, lambda values: values.take(places, axis=0))

    def where(self, kept: Booleans) -> "Visits":
        """The same subjects, with some of their visits."""
        if kept.all():
            return self
        return self._at(
            np.concatenate([[0], kept.cumsum()])[self.offsets], lambda values: values.compress(kept, axis=0)
        )

    def _at(self, offsets: Integers, select: Callable[[Any], Any]) -> "Visits":
        return Visits(offsets, select(self.wave), self.cells.map(select), self.shared_times, self.shared_sizes)

    def waves(self, which: slice) -> "Visits":
        """Those at a range of waves, which are numbered afresh."""
        first, stop, _ = which.indices(self.n_waves)
        if stop - first == self.n_waves:
            return self
        kept = self.where((first <= self.wave) & (self.wave < stop))
        return Visits(kept.offsets, kept.wave - first, kept.cells, self.shared_times[which], self.shared_sizes[which])

    def grid(self, values: Floats, blank: Any = np.nan) -> Floats:
        """(subjects, waves, ...) from (visits, ...). `blank` fills in for the visits that are not kept."""
        shape = (len(self.counts), self.n_waves, *values.shape[1:])
        if len(self) == shape[0] * shape[1]:
            return values.reshape(shape)
        grid = np.full(shape, blank, values.dtype)
        grid[self.subject, self.wave] = values
        return grid

    def by_wave(self, values: Floats) -> list[Floats]:
        order = self.wave.astype(np.min_scalar_type(self.n_waves)).argsort(kind="stable")  # small integers sort fast
        ordered, ends = values[order], self.wave_sums().cumsum().tolist()
        return [ordered[first:stop] for first, stop in pairwise([0, *ends])]

    def wave_sums(self, values: Floats | None = None) -> Any:
        """(waves,); without values, the numbers of visits."""
        return self._wave_counts if values is None else np.bincount(self.wave, values, self.n_waves)

    @cached_property
    def _wave_counts(self) -> Integers:
        return np.bincount(self.wave, None, self.n_waves)

    def subject_sums(self, values: Floats) -> Floats:
        """(subjects, ...) from (visits, ...)."""
        sums = np.zeros((len(self.counts), *values.shape[1:]))
        sums[self.counts > 0] = np.add.reduceat(values, self.offsets[:-1][self.counts > 0])
        return sums

    def subject_lasts(self, values: Floats, times: Floats) -> Floats:
        """(subjects, ...) from (visits, ...): those at each subject's latest time, and 0 without a visit."""
        seen, lasts = self.counts > 0, np.zeros((len(self.counts), *values.shape[1:]))
        firsts = self.offsets[:-1][seen]
        is_latest = times == np.maximum.reduceat(times, firsts).repeat(self.counts[seen])
        lasts[seen] = values[np.maximum.reduceat(is_latest * np.arange(len(times)), firsts)]
        return lasts


def _anything_known(cells: Cells, shared_times: Floats, shared_sizes: Floats) -> Booleans:
    known = ~np.isnan(cells.y)
    if cells.varying.shape[-1]:
        known |= ~np.isnan(cells.varying).all(axis=-1)
    for own, shared in ((cells.times, shared_times), (cells.sizes, shared_sizes)):
        if own is not None:
            known |= ~np.isnan(own) & np.isnan(shared)
    return known
