"""From one row per visit to one row per subject."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from skgrowth._data.columns import VISIT, select
from skgrowth._data.dates import DAYS, Clock, read_clock
from skgrowth._data.frames import ALL_REAL, CLOCK
from skgrowth._data.long import (
    about_second_readings,
    per_subject,
    read_long,
    refuse_placeholders,
    varies,
    warn_of_copies,
)
from skgrowth._data.values import numbers
from skgrowth._utils.limits import MOST_CELLS, MOST_PADDED_CELLS, MOST_WAVES
from skgrowth._utils.options import one_of, optional
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted, quoted


def to_wide(
    frame: Table,
    *,
    id: Hashable,
    time: Hashable,
    outcome: Hashable | Sequence[Hashable],
    baseline: Sequence[Hashable] | None = None,
    time_varying: Sequence[Hashable] | None = None,
    times: Literal["auto", "shared", "individual"] = "auto",
    origin: Any = None,
    unit: Literal["hours", "days", "weeks", "months", "years"] | None = None,
    missing_values: Any = None,
) -> pd.DataFrame:
    """Turn a long table, one row per visit, into the wide table that the estimators take.

    Parameters
    ----------
    frame : DataFrame
        The long table, in any row order.
    id, time : str
        The columns that identify the subject and give the time of the visit: numbers, dates or durations.
    outcome : str or list of str
        The repeated measure, or several.
    baseline : list of str, optional
        Subject-level columns to carry along. Each must have one value per subject, which may be recorded at any of
        the visits. By default, every other column that is constant within subjects.
    time_varying : list of str, optional
        Other columns to spread over the waves. By default, every other column that varies within a subject.
    times : {"auto", "shared", "individual"}, default="auto"
        "shared" makes a column for each distinct time (``bdi_0``, ``bdi_3``, ``bdi_12``). "individual" makes one for
        each subject's first, second, ... visit (``bdi_visit1``), with the times beside them (``month_visit1``), to be
        passed as ``time_columns``. "auto" is "shared" unless there are over twice as many distinct times as any
        subject has visits. On individual times, a second reading at the same time is one more visit.
    origin : "first_visit", column name, number or date, optional
        Time zero: each subject's first visit, a column such as the date of birth, or one value for all. By default
        numbers stay as they are. Dates need an origin, unless all subjects start together.
    unit : {"hours", "days", "weeks", "months", "years"}, optional
        The unit that dates and durations are turned into; by default days.
    missing_values : list, or dict of lists, optional
        Codes or labels that mean missing: in every column but the id, or by column. ``[]`` says that every value is
        real, here and to the models that are fitted to the result.

    Returns
    -------
    DataFrame of shape (n_subjects, n_columns)
        Indexed by the sorted ids, with NaN where a subject missed a wave. If the times were dates, ``attrs["clock"]``
        gives their unit and origin, and a model refuses new data in which those differ.

    See Also
    --------
    nest : Each history in a cell, for visits that differ widely in number, and for pipelines.
    skgrowth.datasets.load_wages : With ``long=True``, a long table to try it on.
    LGMMClassifier, GBTMRegressor, LatentGrowthCurve : Models that take the wide table.
    """
    one_of("auto", "shared", "individual").check("times", times)
    optional(one_of(*DAYS)).check("unit", unit)
    long, id_label, time_label, subject, ids, real = read_long(frame, id, time, outcome, missing_values)
    labels = list(long.columns)
    outcomes = select(labels, outcome, "outcome")
    clock, counted_from = _elapsed(long, time_label, subject, ids, origin, unit, real)

    constant = [] if baseline is None else select(labels, baseline, "baseline")
    varying = [] if time_varying is None else select(labels, time_varying, "time_varying")
    for label in labels:
        if label in (id_label, time_label, *outcomes, *constant, *varying):
            continue
        if varies(long[label], subject).any():
            if time_varying is None:
                varying.append(label)
        elif baseline is None:
            constant.append(label)

    series: dict[str, Any] = {
        label: long[label].array if getattr(long[label].dtype, "ordered", False) else numbers(long[label])
        for label in outcomes
    }
    rows = _in_order(subject, clock, series[outcomes[0]])
    wave, suffixes, shared = _waves(subject[rows], clock[rows], len(ids), times, len(outcomes) + len(varying))
    again = rows[1:][(np.diff(subject[rows]) == 0) & (np.diff(clock[rows]) == 0)]
    if len(again) and shared:
        found, copies = about_second_readings(long, again, id_label, time_label)
        raise ValueError(found if copies else f"{found} To keep each as one more observation, pass times='individual'.")
    if len(again):
        warn_of_copies(long, again, id_label, time_label)
    source = np.full((len(ids), len(suffixes)), -1)
    source[subject[rows], wave] = rows

    series |= {} if shared else {time_label: clock}
    series |= {label: long[label].array for label in varying}
    columns = [
        (f"{label}_{suffix}", pd.Series(values, dtype=values.dtype).reindex(source[:, at]).array)
        for label, values in series.items()
        for at, suffix in enumerate(suffixes)
    ]
    columns += [(label, per_subject(long[label], subject, ids).array) for label in constant]
    wide = dict(columns)
    if len(wide) < len(columns):
        names = pd.Index([name for name, _ in columns])
        raise ValueError(f"The wide table would have {quoted(names[names.duplicated()])} twice. Rename that column.")
    table = pd.DataFrame(wide, index=pd.Index(ids, name=id_label))
    if counted_from:
        table.attrs[CLOCK] = counted_from
    if real >= set(outcomes):
        table.attrs[ALL_REAL] = True
    return table


def _in_order(subject: Integers, clock: Floats, outcome: Any) -> Integers:
    """The rows that have a time, by subject and time. Readings at one time go by value, whatever the rows' order."""
    timed = np.flatnonzero(~np.isnan(clock))
    return timed[np.lexsort((getattr(outcome, "codes", outcome)[timed], clock[timed], subject[timed]))]


def _elapsed(
    long: pd.DataFrame, label: str, subject: Integers, ids: pd.Index, origin: Any, unit: str | None, real: set[str]
) -> tuple[Floats, str | None]:
    """The time column as numbers that count from the origin and, if it held dates, that clock in words."""

    def screened(column: pd.Series, subjects: Integers) -> pd.Series:
        if column.name not in real:
            refuse_placeholders(column, subjects, ids)
        return column

    times, starts = screened(read_clock(long[label]), subject), pd.DataFrame(index=ids)
    if isinstance(origin, str) and origin in long.columns:
        starts[origin] = screened(per_subject(read_clock(long[origin]), subject, ids), np.arange(len(ids))).array
    clock = Clock.settle(times, subject, starts, origin, unit)
    return clock.elapsed(times, subject, starts), clock.words


def _waves(
    subject: Integers, clock: Floats, n_subjects: int, times: str, n_series: int
) -> tuple[Integers, list[str], bool]:
    """Each sorted row's wave, the waves' suffixes, and whether they are shared times."""
    distinct, wave = np.unique(clock, return_inverse=True)
    visit = np.arange(len(subject)) - np.searchsorted(subject, subject)
    most_visits = int(visit.max()) + 1
    shared = times == "shared" or (times == "auto" and len(distinct) <= 2 * most_visits)
    width = len(distinct) if shared else most_visits
    n_series += not shared
    cells = n_subjects * width * n_series
    mostly_padding = cells > MOST_PADDED_CELLS and n_subjects * width > 20 * len(subject)
    if cells > MOST_CELLS or mostly_padding or width > MOST_WAVES:
        remedy = "Pass times='individual', or use skgrowth.nest."
        if width == most_visits:
            remedy = "Use skgrowth.nest, which pads nothing."
        raise ValueError(
            f"For {len(subject):,} visits, the wide table would have {n_subjects:,} subjects by {width:,} waves of "
            f"{counted(n_series, 'measure')}. The limits are {MOST_WAVES:,} waves and {MOST_CELLS:,} cells, or "
            f"{MOST_PADDED_CELLS:,} if over 95% are empty. {remedy}"
        )
    if shared:
        return wave, [np.format_float_positional(value, trim="-") for value in distinct], True
    return visit, [f"{VISIT}{number + 1}" for number in range(width)], False
