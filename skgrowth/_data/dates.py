"""The time column of a long table, as numbers that count from an origin."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from skgrowth._data.cells import one_each
from skgrowth._data.clock import refuse_written_dates
from skgrowth._data.values import DATE_AS_TEXT, numbers
from skgrowth._utils.typing import Floats, Integers

DAYS = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
FIRST_VISIT = "first_visit"
_KINDS = {"M": "dates", "m": "durations", "f": "numbers"}


@dataclass(frozen=True)
class Clock:
    """How times become numbers. It is settled on training data, and holds for all later data."""

    kind: str = "f"  # of the times, as numpy has it: "M" for dates, "m" for durations, "f" for numbers
    origin: str | float | None = None  # a time, as text unless it is a number; "first_visit"; or a column
    from_column: bool = False
    unit: str | None = None

    @classmethod
    def settle(
        cls, times: pd.Series, subject: Integers, starts: pd.DataFrame, origin: Any, unit: str | None
    ) -> "Clock":
        """`times` come from `read_clock`, and `starts` has a row for each subject, with any column of origins."""
        kind, named = times.dtype.kind, isinstance(origin, str) and (origin == FIRST_VISIT or origin in starts)
        if unit is not None and kind == "f":
            raise ValueError(
                f"unit='{unit}' converts dates and durations, but '{times.name}' holds numbers. Rescale it yourself."
            )
        if not named and (kind == "M" or origin is not None):
            zero = default_origin(times, subject) if origin is None else fixed_origin(origin, times)
            origin = zero if kind == "f" else written(zero)
        return cls(kind, origin, named and origin != FIRST_VISIT, unit)

    @property
    def changes_nothing(self) -> bool:
        return self.kind == "f" and self.origin is None

    @property
    def words(self) -> str | None:
        """For dates."""
        return f"{self.unit or 'days'} since '{self.origin}'" if self.kind == "M" else None

    def elapsed(self, times: pd.Series, subject: Integers, starts: pd.DataFrame) -> Floats:
        if times.isna().all():
            return np.full(len(times), np.nan)
        if times.dtype.kind != self.kind:
            raise ValueError(
                f"Column '{times.name}' holds {_KINDS[times.dtype.kind]}, but held {_KINDS[self.kind]} at fit."
            )
        if self.from_column:
            times = times - self._starts(starts[self.origin], times, subject).array[subject]
        elif self.origin == FIRST_VISIT:
            times = times - times.groupby(subject).transform("min")
        elif self.origin is not None:
            times = times - fixed_origin(self.origin, times)
        # 0.1 + 0.2 and 0.3 are one time, and so are 0 and -0.
        return np.round(self.in_units(times), 12) + 0.0

    def in_units(self, spans: pd.Series) -> Floats:
        return numbers(spans / pd.Timedelta(days=DAYS[self.unit or "days"]) if spans.dtype.kind == "m" else spans)

    def _starts(self, column: pd.Series, times: pd.Series, subject: Integers) -> pd.Series:
        starts = read_clock(one_each(column))
        lacking = subject[starts.isna().to_numpy()[subject] & times.notna().to_numpy()]
        if len(lacking):
            raise ValueError(f"The origin '{self.origin}' is missing for subject '{starts.index[lacking[0]]}'.")
        if starts.dtype.kind != self.kind:
            raise ValueError(f"'{times.name}' and its origin '{self.origin}' must both hold dates, or both numbers.")
        return starts


def read_clock(column: pd.Series) -> pd.Series:
    """A column as dates, durations or floats."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    present = column.dropna()
    kind = types.infer_dtype(present)
    if kind.startswith("timedelta"):
        return pd.to_timedelta(column)
    if kind.startswith("date"):
        return _dates(column)
    if kind == "string" and present.str.match(DATE_AS_TEXT).any():
        if not present.str.match(r"\d{4}[-/.]").any():
            raise ValueError(
                f"Column '{column.name}' holds dates as text, such as '{present.iloc[0]}', whose parts could "
                "be confused. Convert it with pandas.to_datetime and its format."
            )
        return _dates(column)
    values = numbers(column)
    refuse_written_dates(values, f"the column '{column.name}'")
    return pd.Series(values, index=column.index, name=column.name)


def _dates(column: pd.Series) -> pd.Series:
    """In microseconds, which reach any year; those with a time zone in universal time."""
    if column.dtype.kind == "M" and column.dt.tz is None:
        return column.dt.as_unit("us")
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    failed = column[dates.isna() & column.notna()]
    if len(failed):
        raise ValueError(
            f"Column '{column.name}' holds '{failed.iloc[0]}' at index {failed.index[0]}, which pandas cannot convert "
            "to a date. Correct it, or drop that row."
        )
    return dates.dt.tz_localize(None).dt.as_unit("us")


def is_zoned(values: Any) -> bool:
    """Whether dates, or their texts, have a time zone. The first speaks for all."""
    return any(pd.Timestamp(each).tzinfo for each in pd.Series(values).dropna()[:1])


def as_days(clock: pd.Series) -> Floats:
    """Dates or durations in days, and numbers as they are. Dates count from long ago, so that none is day 0."""
    if clock.dtype.kind == "M":
        clock = clock - np.datetime64("0001-01-01", "us")
    return (clock / pd.Timedelta(days=1) if clock.dtype.kind == "m" else clock).to_numpy(float)


def default_origin(dates: pd.Series, subject: Integers) -> Any:
    """The earliest date, if the dates are waves that all share. With staggered entry no clock is the obvious one."""
    first_visits, earliest = dates.groupby(subject).transform("min"), dates.min()
    on_time = first_visits == earliest
    late = first_visits.notna() & ~on_time
    if late.sum() > on_time.sum() or not dates[late].dropna().isin(dates[on_time]).all():
        raise ValueError(
            f"The subjects' first visits in '{dates.name}' lie between {written(earliest)} and "
            f"{written(first_visits.max())}, so time needs an origin. For time in the study, pass "
            f"origin='first_visit'. For age, name the column with the date of birth. For calendar time, pass "
            f"origin='{written(earliest)}'."
        )
    return earliest


def fixed_origin(origin: Any, clock: pd.Series) -> Any:
    """One origin for all subjects, of the clock's own kind."""
    with suppress(TypeError, ValueError):
        if types.is_number(origin) == (clock.dtype.kind == "f"):
            value = {"M": pd.Timestamp, "m": pd.Timedelta, "f": float}[clock.dtype.kind](origin)
            return read_clock(pd.Series([value])).iloc[0] if clock.dtype.kind == "M" else value
    raise ValueError(f"origin={origin!r} is not 'first_visit', a column, or a value like those of '{clock.name}'.")


def written(date: Any) -> str:
    return str(date).removesuffix(" 00:00:00")
