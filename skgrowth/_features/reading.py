"""Read each marker's visits up to the landmark, and nothing after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.cells import Flat, holds_lists, one_each
from skgrowth._data.clock import given_times, refuse_mispairing
from skgrowth._data.codes import Variable
from skgrowth._data.columns import by_visit, number_after, refuse_overlooked_waves, select, wave_numbers
from skgrowth._data.dates import Clock, fixed_origin, is_zoned, read_clock
from skgrowth._data.frames import column_without_codes
from skgrowth._data.histories import stacked_times
from skgrowth._data.long import refuse_placeholders
from skgrowth._data.values import numbers
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted, quoted


@dataclass(frozen=True)
class History:
    """One marker's observations, subject by subject and in the order of time."""

    times: Floats
    values: Floats
    counts: Integers

    @cached_property
    def subject(self) -> Integers:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def place(self) -> Integers:
        """Each observation's number within its subject."""
        return np.arange(len(self.times)) - (self.counts.cumsum() - self.counts)[self.subject]

    @cached_property
    def gaps(self) -> Floats:
        """The times between a subject's successive visits."""
        return np.diff(self.times)[self.place[1:] > 0]

    def where(self, kept: Booleans) -> "History":
        return History(self.times[kept], self.values[kept], np.bincount(self.subject[kept], minlength=len(self.counts)))

    def of_subjects(self, chosen: Booleans) -> "History":
        kept = np.repeat(chosen, self.counts)
        return History(self.times[kept], self.values[kept], self.counts[chosen])

    def last(self, values: Floats, otherwise: Any) -> Floats:
        return np.where(self.counts > 0, np.r_[0, values][self.counts.cumsum()], otherwise)

    def mean(self, values: Floats, otherwise: Any) -> Floats:
        sums = np.bincount(self.subject, values, len(self.counts))
        return np.where(self.counts > 0, sums / np.maximum(self.counts, 1), otherwise)

    def variable(self, name: str) -> Variable:
        return Variable([name], "outcome", self.values, self.subject, np.zeros_like(self.subject), self.times)


class Markers:
    """A table's markers and their times as columns of lists, however it lays them out."""

    def __init__(self, frame: pd.DataFrame, markers: Mapping[str, Any], time: Any, fitted: list[str]) -> None:
        """`fitted` has the columns of the training data, to which a list of times refers."""
        self.frame, labels = frame, list(frame.columns)
        self.used: set[str] = set()
        self.stems: dict[str, list[str]] = {}
        self.values: dict[str, pd.Series] = {}
        self.clock_of: dict[str, str] = {}
        clocks = {}
        for name, wanted in markers.items():
            if isinstance(time, Mapping) and name not in time:
                raise ValueError(f"time has no entry for the marker '{name}'.")
            own_time = time[name] if isinstance(time, Mapping) else time
            is_nested = isinstance(wanted, str) and wanted in frame and holds_lists(frame[wanted])  # and so no stem
            found = select(fitted if _are_numbers(own_time) else labels, wanted, "markers", waves=not is_nested)
            waves = select(labels, found, "markers")
            if isinstance(wanted, str) and wanted not in frame:
                self.stems[wanted] = waves
            clock = self._clock(waves, own_time, wanted if isinstance(wanted, str) else name)
            self.values[name], self.clock_of[name], clocks[clock.name] = self._cells(waves), str(clock.name), clock
        self.times, self.subject, counts = stacked_times(pd.DataFrame(clocks, frame.index), list(clocks))
        self.counts = dict(zip(clocks, counts, strict=True))
        self.owner = np.repeat(np.arange(len(counts)), [each.sum() for each in counts])  # each time's column
        self.clocks = clocks
        self.listed = any(map(holds_lists, clocks.values()))

    def refuse_overlooked_waves(self) -> None:
        unused = [label for label in self.frame.columns if label not in self.used]
        for stem, waves in self.stems.items():
            refuse_overlooked_waves(stem, waves, unused)

    def histories(self, elapsed: Floats, later: Booleans, codes: Mapping[str, list[Any]]) -> dict[str, History]:
        """From every visit's time on the clock, and whether it comes after the landmark."""
        found = {}
        for name, column in self.values.items():
            clock = self.clock_of[name]
            own = self.owner == list(self.counts).index(clock)
            times, subject = elapsed[own & ~later], self.subject[own & ~later]
            items = Flat.beside(column, self.counts[clock], clock).series(column)[~later[own]].rename(name)
            items = items.infer_objects()
            values = numbers(column_without_codes(items, codes[name]) if codes.get(name) else items)
            seen = ~np.isnan(values)
            if (undated := seen & np.isnan(times)).any():
                raise ValueError(
                    f"'{clock}' is missing at {counted(undated.sum(), 'visit')} with a value of '{name}', the first at "
                    f"index {items.index[undated.argmax()]}. Fill it in, or set the value to NaN there."
                )
            times, values, subject = times[seen], values[seen], subject[seen]
            if ((np.diff(times) <= 0) & (np.diff(subject) == 0)).any():
                order = np.lexsort((values, times, subject))
                times, values = times[order], values[order]
            found[name] = History(times, values, np.bincount(subject, minlength=len(self.frame)))
        return found

    def _cells(self, labels: list[str]) -> pd.Series:
        self.used.update(labels)
        if len(labels) == 1:
            return self.frame[labels[0]]
        return pd.Series(list(self.frame[labels].to_numpy()), self.frame.index, object, labels[0])

    def _clock(self, waves: list[str], time: Any, stem: str) -> pd.Series:
        if time is not None and not _are_numbers(time):
            columns = select(list(self.frame.columns), time, "time", waves=True)
            if len(columns) > 1 and len(waves) > 1:
                refuse_mispairing(columns, waves, "time", listed=not isinstance(time, str))
            return self._cells(columns)
        if time is None:
            if holds_lists(self.frame[waves[0]]) or by_visit(waves[0]):
                raise ValueError(f"Pass time= with the column that says when the visits in '{waves[0]}' took place.")
            time = wave_numbers(waves) if len(waves) > 1 else [number_after(waves[0], stem) or 0]
            if time is None:
                raise ValueError(f"The names {quoted(waves, 4)} do not tell when those waves took place. Pass time=.")
        shared = np.array(given_times(time, len(time)))
        return pd.Series([shared] * len(self.frame), self.frame.index, object, f"the times of {waves[0]}")


@dataclass(frozen=True)
class Landmark:
    """The present, and the clock on which the markers are modelled."""

    clock: Clock
    at: Any  # None, a time, a column, or a number on the clock
    is_column: bool
    on_clock: bool

    @classmethod
    def settle(cls, markers: Markers, at: Any, origin: Any, unit: str | None, *, screen: bool) -> "Landmark":
        frame, times, subject = markers.frame, markers.times, markers.subject
        is_column, is_number = isinstance(at, str) and at in frame.columns, isinstance(at, Real)
        on_clock = is_number and (origin is not None or times.dtype.kind == "m")
        if is_number and not on_clock and times.dtype.kind == "M":
            raise ValueError(
                f"at={at!r} is a number, but '{times.name}' holds dates. Give a date or a column of dates, or say "
                "with origin= what the number counts from, such as 'first_visit'."
            )
        if at is not None and not (is_column or is_number):
            _fixed(at, times)
        zero = at if origin is None and not on_clock else origin
        landmark = cls(Clock.settle(times, subject, frame, zero, unit), at, is_column, on_clock)
        if screen and times.dtype.kind == "M":
            refuse_placeholders(times.mask(landmark.read(markers)[1]), subject, frame.index)
        return landmark

    def read(self, markers: Markers) -> tuple[Floats, Booleans, Floats | None]:
        """Each visit's time on the clock, whether it comes after the landmark, and each subject's landmark."""
        frame, times, subject = markers.frame, markers.times, markers.subject
        if self.clock.from_column:
            select(list(frame.columns), self.clock.origin, "origin" if self.clock.origin != self.at else "at")
        if self.at is None or self.on_clock:
            elapsed = self.clock.elapsed(times, subject, frame)
            if self.at is None:
                return elapsed, np.zeros(len(times), bool), None
            return elapsed, elapsed > self.at, np.full(len(frame), float(self.at))
        marks = self._marks(frame)
        if times.isna().all():
            times = marks[:0].reindex(times.index)
        if times.dtype.kind != marks.dtype.kind:
            raise ValueError(f"'{times.name}' and at={self.at!r} must both hold dates, or both numbers.")
        if marks.dtype.kind == "M":
            self._refuse_mixed_zones(markers)
        later = self.clock.in_units(times - marks.array[subject]).round(12) > 0
        # As one more visit, the landmark is the first of a subject who has had none yet.
        both = pd.concat([times.mask(later), marks], ignore_index=True).rename(times.name)
        elapsed = self.clock.elapsed(both, np.r_[subject, np.arange(len(frame))], frame)
        return elapsed[: len(times)], later, elapsed[len(times) :]

    def _refuse_mixed_zones(self, markers: Markers) -> None:
        zoned = is_zoned(one_each(markers.frame[self.at]) if self.is_column else [self.at])
        for name, column in markers.clocks.items():
            first = Flat.of(column.iloc[np.flatnonzero(markers.counts[name])[:1]]).values
            if pd.notna(first).any() and is_zoned(first) != zoned:
                raise ValueError(
                    f"Only one of '{name}' and at={self.at!r} has a time zone, so it is not clear which visits come "
                    "after the landmark. Give both a zone, or neither. Lists from Parquet or Arrow lose their zone and "
                    "are in UTC, as the landmark is after tz_convert(None)."
                )

    def _marks(self, frame: pd.DataFrame) -> pd.Series:
        if not self.is_column:
            like = pd.Series([], dtype={"M": "M8[us]", "m": "m8[us]", "f": float}[self.clock.kind])
            return pd.Series([_fixed(self.at, like)] * len(frame))
        marks = read_clock(one_each(frame[select(list(frame.columns), self.at, "at")[0]]))
        if marks.isna().any():
            raise ValueError(
                f"The landmark '{self.at}' is missing for {counted(marks.isna().sum(), 'subject')}, the first at index "
                f"{marks.index[marks.isna().argmax()]}, so it is not clear which visits may be read."
            )
        return marks.reset_index(drop=True)


def _are_numbers(time: Any) -> bool:
    return is_list(time) and all(isinstance(each, Real) for each in time)


def _fixed(at: Any, times: pd.Series) -> Any:
    try:
        return fixed_origin(at, times)
    except ValueError:
        raise ValueError(f"at={at!r} is neither a column of X nor a value like those of '{times.name}'.") from None
