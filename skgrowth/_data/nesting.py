"""From one row per visit to one row per subject, with each history in a cell."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.cells import as_cells
from skgrowth._data.columns import select
from skgrowth._data.dates import as_days, is_zoned, read_clock
from skgrowth._data.frames import ALL_REAL
from skgrowth._data.long import per_subject, read_long, refuse_placeholders, warn_of_copies
from skgrowth._utils.typing import Integers, Table


def nest(
    frame: Table,
    *,
    id: Hashable,
    time: Hashable,
    baseline: Sequence[Hashable] = (),
    missing_values: Any = None,
) -> pd.DataFrame:
    """Turn a long table, one row per visit, into one row per subject, whose cells list the subject's visits.

    Nothing is padded and nothing is learnt from the data, so it can be done before a split. Every estimator takes the
    result, as in ``outcome="lab", time_columns="day"``, and a new subject may have any number of visits.

    Parameters
    ----------
    frame : DataFrame
        The long table, in any row order.
    id, time : str
        The columns that identify the subject and give the time of the visit: numbers, dates or durations.
    baseline : list of str, optional
        Columns that have one value for each subject, although it is recorded at some visits only.
    missing_values : list, or dict of lists, optional
        Codes or labels that mean missing: in every column but the id, or by column. ``[]`` says that every value is
        real.

    Returns
    -------
    DataFrame of shape (n_subjects, n_columns)
        Indexed by the sorted ids. A column that is the same in all of each subject's rows holds plain values. The time
        and all others hold lists, in the order of time, with NaN for a gap. Dates stay dates.

    See Also
    --------
    to_wide : A column for each wave, which suits times that all subjects share.
    TrajectoryFeatures : Predictive features from such histories.

    Examples
    --------
    >>> import pandas as pd
    >>> from skgrowth import nest
    >>> long = pd.DataFrame({"id": [1, 2, 1], "day": [7, 0, 0], "lab": [4.0, 6.5, 5.0], "sex": ["f", "m", "f"]})
    >>> nest(long, id="id", time="day").loc[1].tolist()
    [[0, 7], [5.0, 4.0], 'f']
    """
    long, id_label, time_label, subject, ids, real = read_long(frame, id, time, None, missing_values)
    labels = [label for label in long.columns if label not in (id_label, time_label)]
    constant = select(labels, baseline, "baseline")
    clock = read_clock(long[time_label])
    if time_label not in real:
        refuse_placeholders(clock, subject, ids)
    days = as_days(clock)
    varying = [label for label in labels if label not in constant and _differs(long[label], subject)]
    lost, timed = np.isnan(days) & long[varying].notna().any(axis=1).to_numpy(), np.flatnonzero(~np.isnan(days))
    if lost.any():
        raise ValueError(
            f"Column '{time_label}' is missing in a row with values, the first at index {long.index[lost.argmax()]}. "
            "Fill it in, or drop those rows. If they hold a subject's covariates, list those in baseline."
        )
    rows = timed[np.lexsort((days[timed], subject[timed]))]
    again = (np.diff(subject[rows]) == 0) & (np.diff(days[rows]) == 0)
    if again.any():  # readings at one time go by value, whatever the order of the rows
        ranks = [pd.factorize(long[label], sort=True)[0][timed] for label in reversed(varying)]
        rows = timed[np.lexsort((*ranks, days[timed], subject[timed]))]
        warn_of_copies(long, rows[1:][again], id_label, time_label)

    counts = np.bincount(subject[rows], minlength=len(ids))
    times = long[time_label] if long[time_label].dtype.kind in "iu" else clock
    if clock.dtype.kind == "M" and is_zoned(long[time_label]):
        times = clock.dt.tz_localize("UTC").dt.tz_convert(getattr(long[time_label].dtype, "tz", "UTC"))
    columns = {time_label: as_cells(times.array[rows], counts)}
    for label in labels:
        listed = label in varying
        columns[label] = (
            as_cells(long[label].array[rows], counts) if listed else per_subject(long[label], subject, ids).array
        )
    table = pd.DataFrame(columns, index=pd.Index(ids, name=id_label))
    if missing_values is not None and real >= set(varying):
        table.attrs[ALL_REAL] = True
    return table


def _differs(column: pd.Series, subject: Integers) -> bool:
    """Between any two rows of one subject. A gap differs from a value, since that value's time would be lost."""
    codes, one_of_each = pd.factorize(column)[0], np.empty(subject.max() + 1, np.intp)
    one_of_each[subject] = codes
    return bool((codes != one_of_each[subject]).any())
