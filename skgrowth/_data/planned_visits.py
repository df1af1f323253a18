"""Write visits that have yet to be made into the user's table."""

from itertools import pairwise

import numpy as np
import pandas as pd

from skgrowth._data.cells import Flat, as_cells, holds_lists
from skgrowth._data.histories import visit_counts
from skgrowth._data.roles import Roles, Series
from skgrowth._utils.typing import Booleans, Floats


def with_planned_visits(
    frame: pd.DataFrame, roles: Roles, series: Series, times: Floats, new: Booleans
) -> pd.DataFrame:
    """The (subjects, waves) `new` visits get their times, and the subject's last exposure and covariates."""
    if series.column and isinstance(roles.clocks[series.start], str):
        return _in_lists(frame, roles, series, times, new) if new.any() else frame
    frame = frame.copy()
    for wave, label in enumerate(roles.clocks[series.waves]):
        if isinstance(label, str):
            frame[label] = frame[label].mask(frame[label].isna() & new[:, wave], times[:, wave])
    for columns in (*roles.varying_columns, roles.sizes or ()):
        for wave, (before, label) in enumerate(pairwise(columns[series.waves]), start=1):
            if isinstance(label, str) and label != before:
                lacking = frame[label].isna() | (frame[label].isin([0]) & (columns is roles.sizes))
                frame[label] = frame[label].mask(lacking & new[:, wave], frame[before])
    return frame


def _in_lists(frame: pd.DataFrame, roles: Roles, series: Series, times: Floats, new: Booleans) -> pd.DataFrame:
    """Every list that goes by the series' times grows with them."""
    clock = str(roles.clocks[series.start])
    if not roles.reckoning.changes_nothing:
        raise ValueError(
            f"With dropout, a sample needs further visits for those who left, and cannot add them to '{clock}', which "
            "lists dates or counts from an origin. List plain times since the origin, or use to_wide."
        )
    counts, waves = visit_counts(frame[clock]), np.arange(times.shape[1])
    longer = np.maximum(counts, (new * (waves + 1)).max(axis=1))
    listed = waves < longer[:, None]
    places = np.where(waves < counts[:, None], (counts.cumsum() - counts)[:, None] + waves, -1)[listed]
    subject = np.nonzero(listed)[0]

    def padded(label: str) -> pd.Series:
        values = pd.Series(Flat.beside(frame[label], counts, clock).values)
        return pd.Series(values.array.take(places, allow_fill=True))

    columns = {clock: as_cells(times[listed], longer)}
    for each in roles.repeated:
        if roles.clocks[each.start] != clock:
            continue
        columns[str(each.column)] = as_cells(padded(str(each.column)).array, longer)
        for sources in filter(None, (*roles.varying_columns, roles.sizes)):
            label = sources[each.start]
            if isinstance(label, str) and holds_lists(frame[label]):
                columns[label] = as_cells(padded(label).groupby(subject).ffill().array, longer)
    return frame.assign(**columns)
