"""Read a long table, which has a row for each visit."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from skgrowth._data.columns import select
from skgrowth._data.dates import as_days, written
from skgrowth._data.far_values import find_far_values
from skgrowth._data.frames import as_frame, as_pandas, codes_by_column, without_codes
from skgrowth._data.values import level_name, spelling
from skgrowth._utils.options import MISSING_VALUES
from skgrowth._utils.typing import Integers, Table
from skgrowth._utils.wording import counted, listed, quoted, warn
from skgrowth.exceptions import DataWarning


class Long(NamedTuple):
    frame: pd.DataFrame  # without its codes and its blank rows
    id_label: str
    time_label: str
    subject: Integers  # of each row
    ids: pd.Index
    real: set[str]  # the columns of which every value was declared real


def read_long(frame: Table, id: Hashable, time: Hashable, outcome: Any, missing_values: Any) -> Long:
    """Without an `outcome`, a row counts as a visit if it has a time."""
    MISSING_VALUES.check("missing_values", missing_values)
    frame = as_pandas(frame)
    if isinstance(frame, pd.DataFrame):
        frame = frame.reset_index([name for name in (id, time) if name in frame.index.names and name not in frame])
    long, _ = as_frame(frame)
    labels = list(long.columns)
    id_label, time_label = select(labels, [id, time], "id or time")
    outcomes = [time_label] if outcome is None else select(labels, outcome, "outcome")
    codes = codes_by_column([label for label in labels if label != id_label], missing_values)
    select(labels, list(codes), "missing_values")
    long = _without_blank_rows(without_codes(long, codes), id_label, time_label, outcomes)
    subject, ids = pd.factorize(long[id_label], sort=True)
    _refuse_respelt_ids(ids, id_label)
    return Long(long, id_label, time_label, subject, ids, {label for label, each in codes.items() if not each})


def about_second_readings(long: pd.DataFrame, again: Integers, id_label: str, time_label: str) -> tuple[str, bool]:
    """A sentence on rows that repeat a subject's time, and whether they are all exact copies."""
    who, when = long[id_label].iloc[again[0]], written(long[time_label].iloc[again[0]])
    found = f"Subject '{who}' has more than one row at {time_label} = {when} ({counted(len(again), 'such row')} in all)"
    theirs = long[id_label].isin(long[id_label].iloc[again]).to_numpy()
    copied = np.zeros(len(long), bool)
    copied[theirs] = long[theirs].astype(str).duplicated(keep=False)
    if copied[again].all():
        return f"{found}, and they are exact copies. Drop them with drop_duplicates(), unless they are readings.", True
    return f"{found}.", False


def warn_of_copies(long: pd.DataFrame, again: Integers, id_label: str, time_label: str) -> None:
    found, copies = about_second_readings(long, again, id_label, time_label)
    warn([DataWarning(found)] * copies)


def _without_blank_rows(long: pd.DataFrame, id_label: str, time_label: str, outcomes: list[str]) -> pd.DataFrame:
    """Rows with no id and no outcome, which spreadsheets leave behind, hold nothing to lose."""
    measured = long[outcomes].notna().any(axis=1)
    anonymous = long[id_label].isna()
    if not types.is_numeric_dtype(long[id_label].dtype):
        anonymous |= long[id_label].astype(str).str.strip() == ""
    for label, missing in ((id_label, anonymous), (time_label, long[time_label].isna())):
        gaps = missing & measured
        if gaps.any():
            raise ValueError(
                f"Column '{label}' is missing in {counted(gaps.sum(), 'row')} with an observed outcome, the first at "
                f"index {gaps.idxmax()}. Fill it in, or drop those rows."
            )
    if not measured.any():
        raise ValueError(f"The outcome ({quoted(outcomes)}) is missing in every row.")
    return long[~anonymous]


def _refuse_respelt_ids(ids: pd.Index, label: str) -> None:
    if types.is_numeric_dtype(ids.dtype):
        return
    unpadded = re.compile(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$")  # 001, 1 and 1.0
    spelt = pd.Index([unpadded.sub("", spelling(level_name(each))) for each in ids])
    twins = spelt.duplicated()
    if twins.any():
        raise ValueError(
            f"Column '{label}' holds ids that differ only in spaces, case, zeros or form, such as "
            f"{list(ids[spelt == spelt[twins][0]])!a}. Write each subject's id one way or, if they are different "
            "subjects, number them with pandas.factorize."
        )


def varies(column: pd.Series, subject: Integers) -> Any:
    return column.groupby(subject).nunique().to_numpy() > 1


def per_subject(column: pd.Series, subject: Integers, ids: pd.Index) -> pd.Series:
    varied = varies(column, subject)
    if varied.any():
        values = column[subject == varied.argmax()].dropna().unique()
        raise ValueError(
            f"Column '{column.name}' should hold one value per subject, but varies within "
            f"{counted(varied.sum(), 'subject')}: '{ids[varied.argmax()]}' has {quoted(values, 4)}. Correct it, or "
            "list it in time_varying."
        )
    return column.groupby(subject).first()


def refuse_placeholders(clock: pd.Series, subject: Integers, ids: pd.Index) -> None:
    """A code in the times has to be found before an origin is subtracted, which would spread it out."""
    days = as_days(clock)
    far = find_far_values(days, subject, "time")
    if far.any():
        shown = [level_name(each) for each in clock[far].drop_duplicates()]
        first, last = level_name(clock[~far].min()), level_name(clock[~far].max())
        raise ValueError(
            f"Column '{clock.name}' holds {listed(shown)} in {counted(far.sum(), 'row')}, the first for subject "
            f"'{ids[subject[far][0]]}', while the other times lie between {first} and {last}. If that is a placeholder "
            f"or a slip, correct or drop those rows. If it is real, pass missing_values={ {clock.name: []} }."
        )
