"""Read the visits of a table whose cells are lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.cells import Flat
from skgrowth._data.dates import Clock, read_clock
from skgrowth._data.roles import Roles, Series
from skgrowth._data.values import LARGEST_NUMBER, MissingCovariateError, level_positions, numbers
from skgrowth._data.visits import Cells, Visits
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted


def flat_numbers(flat: Flat, column: pd.Series) -> Floats:
    plain = isinstance(flat.values, np.ndarray) and flat.values.dtype == float
    return flat.values if plain and not (np.abs(flat.values) > LARGEST_NUMBER).any() else numbers(flat.series(column))


def visit_counts(column: pd.Series) -> Integers:
    cells = column.to_numpy(object)
    lengths = (len(cell) if pd.api.types.is_list_like(cell) else pd.notna(cell) for cell in cells)
    return np.fromiter(lengths, np.intp, len(cells))


def stacked_times(frame: pd.DataFrame, labels: Sequence[str]) -> tuple[pd.Series, Integers, list[Integers]]:
    """Several columns' times as dates, durations or numbers; whose each is; and each column's counts."""
    flats = [Flat.of(frame[label]) for label in labels]
    clocks = [read_clock(flat.series(frame[label])) for label, flat in zip(labels, flats, strict=True)]
    known = [clock for clock in clocks if clock.notna().any()] or clocks[:1]
    if len({clock.dtype.kind for clock in known}) > 1:
        raise ValueError(f"The times in {' and '.join(map(repr, labels))} must all be dates, or all be numbers.")
    filled = [
        clock if clock.notna().any() else known[0][:0].reset_index(drop=True).reindex(range(len(clock)))
        for clock in clocks
    ]
    subject = np.concatenate([np.repeat(np.arange(len(frame)), flat.counts) for flat in flats])
    return pd.concat(filled, ignore_index=True).rename(labels[0]), subject, [flat.counts for flat in flats]


def read_times(frame: pd.DataFrame, labels: Sequence[str], clock: Clock) -> dict[str, Flat]:
    """Each column's times on the model's clock."""
    if clock.changes_nothing:
        flats = {label: Flat.of(frame[label]) for label in labels}
        return {label: flat._replace(values=flat_numbers(flat, frame[label])) for label, flat in flats.items()}
    times, subject, counts = stacked_times(frame, labels)
    parts = np.split(clock.elapsed(times, subject, frame), np.cumsum([each.sum() for each in counts])[:-1])
    return {label: Flat(part, own) for label, part, own in zip(labels, parts, counts, strict=True)}


def read_visits(frame: pd.DataFrame, roles: Roles) -> Visits:
    """The j-th item of a list is at the j-th wave of its series."""
    times = read_times(frame, roles.distinct_time_columns, roles.reckoning)
    parts = [_series(frame, roles, series, times) for series in roles.series]
    if len(parts) == 1:
        counts, wave, cells = parts[0]
    else:
        by_series, waves, each = zip(*parts, strict=True)
        order = np.concatenate([np.repeat(np.arange(len(frame)), own) for own in by_series]).argsort(kind="stable")
        joined = Cells._make(None if own[0] is None else np.concatenate(own) for own in zip(*each, strict=True))
        counts, wave, cells = np.sum(by_series, axis=0), np.concatenate(waves)[order], joined.map(lambda a: a[order])
    return Visits(np.concatenate([[0], counts.cumsum()]), wave, cells, roles.shared_times, roles.shared_sizes)


def _refuse_other_lengths(column: pd.Series, counts: Integers, n_waves: int, *, timed: bool) -> None:
    """A short list without times of its own does not tell which waves it lacks."""
    wrong = counts > n_waves if timed else (counts != n_waves) & (counts > 0)
    if wrong.any():
        remedy = "" if timed else " List a value for each, with NaN for a missed one; or fit with time_columns=."
        raise ValueError(
            f"At index {column.index[wrong.argmax()]}, '{column.name}' lists {counted(counts[wrong][0], 'value')}, but "
            f"the model has {counted(n_waves, 'wave')}.{remedy}"
        )


def _series(frame: pd.DataFrame, roles: Roles, series: Series, times: dict[str, Flat]) -> tuple[Integers, Any, Cells]:
    clock, column = roles.clocks[series.start], frame[series.column or series.name]
    if isinstance(clock, str):
        flat = Flat.beside(column, times[clock].counts, clock)
    else:
        flat = Flat.of(column, None if series.column else np.ones(len(frame), np.intp))
    counts = flat.counts
    _refuse_other_lengths(column, counts, series.stop - series.start, timed=isinstance(clock, str))
    y = level_positions(flat.series(column), series.levels) if series.levels else flat_numbers(flat, column)
    wave = (np.arange(len(y)) - np.repeat(counts.cumsum() - counts - series.start, counts)).astype(np.intc)

    def known(label: str, values: Floats, gaps: Booleans, error: type[ValueError] = ValueError) -> Floats:
        if (gaps := gaps & ~np.isnan(y)).any():
            raise error(
                f"Column '{label}' is missing at {counted(gaps.sum(), 'visit')} with an observed outcome, the first "
                f"at index {flat.series(column).index[gaps.argmax()]}. Fill it in, or set the outcome to NaN there."
            )
        return values

    def beside(label: str) -> pd.Series:
        return Flat.beside(frame[label], counts, str(column.name)).series(frame[label])

    own_times = None
    if times:
        own_times = times[clock].values if isinstance(clock, str) else roles.shared_times[wave]
        own_times = known(str(clock), own_times, np.isnan(own_times))
    sizes = None
    if roles.sizes:
        source = roles.sizes[series.start]
        sizes = numbers(beside(source)) if isinstance(source, str) else np.full(len(y), source)
        y = np.where((sizes == 0) & (y == 0), np.nan, y)  # a zero out of nothing says nothing
        sizes = known(str(source), sizes, ~(sizes > 0))
    blocks = [np.empty((len(y), 0))]
    for covariate, labels in zip(roles.varying, roles.varying_columns, strict=True):
        terms = (
            covariate.code(beside(labels[series.start])) if series.column else np.zeros((len(y), len(covariate.terms)))
        )
        blocks.append(known(labels[0], terms, np.isnan(terms.sum(axis=1)), MissingCovariateError))
    return counts, wave, Cells(y, np.hstack(blocks) if roles.varying else blocks[0], own_times, sizes)
