"""Whatever the user passes, as pandas: a frame with text labels, and declared codes as gaps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
import pyarrow
from sklearn.utils import check_array

from skgrowth._data.cells import Flat, as_cells, holds_lists
from skgrowth._data.columns import text_label, with_stem
from skgrowth._data.values import level_name, spelling
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Table
from skgrowth._utils.wording import quoted

# What to_wide notes in a table's attrs: how it turned dates into numbers, and that missing_values was [].
CLOCK, ALL_REAL = "clock", "all_real"
IMPUTED = "imputed"  # what impute notes there: the columns that it "filled", and all that it "used" for that


def as_pandas(table: Any) -> Any:
    """A frame or a series of another library as that of pandas. Anything else comes back as it is."""
    if isinstance(table, pd.DataFrame) and any(isinstance(dtype, pd.ArrowDtype) for dtype in table.dtypes.tolist()):
        table = table.copy(deep=False)
        for at in range(table.shape[1]):
            table.isetitem(at, as_pandas(table.iloc[:, at]))
    if isinstance(table, pd.Series) and isinstance(table.dtype, pd.ArrowDtype):
        return pyarrow.array(table).to_pandas().set_axis(table.index).rename(table.name)
    if isinstance(table, pd.DataFrame | pd.Series | np.ndarray):
        return table
    wrapped = narwhals.from_native(table, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    return wrapped.to_pandas() if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else table


def as_frame(X: Table) -> tuple[pd.DataFrame, bool]:
    """X as a frame with text labels, and whether the labels are the user's own."""
    frame = as_pandas(X)
    if isinstance(frame, list | tuple):
        frame = np.array(frame, dtype=object)  # numpy would turn the numbers of a mixed row into text
    elif isinstance(frame, np.ma.MaskedArray):
        frame = np.ma.filled(frame.astype(float), np.nan)
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(check_array(frame, dtype=None, ensure_all_finite=False, input_name="X"), copy=False)
    if 0 in frame.shape:
        raise ValueError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    given = frame.columns.tolist()
    named = given != list(range(len(given)))
    labels = [text_label(label) if named else f"x{label}" for label in given]
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise ValueError(f"X has more than one column named {quoted(repeated)}. Give each column its own name.")
    return frame if labels == given else frame.set_axis(labels, axis="columns"), named


def for_validation(frame: pd.DataFrame, named: bool) -> pd.DataFrame:
    """Labels that were made up for an array must not become scikit-learn's feature names."""
    return frame if named else frame.set_axis(range(frame.shape[1]), axis="columns")


def read_table(X: Table, missing_values: Any) -> tuple[pd.DataFrame, bool, dict[str, list[Any]]]:
    """X without its declared codes; whether its labels are the user's own; and the codes."""
    frame, named = as_frame(X)
    codes = declared_codes(frame, frame.columns.tolist(), missing_values)
    return without_codes(frame, codes), named, codes


def declared_codes(frame: pd.DataFrame, labels: Sequence[str], missing_values: Any) -> dict[str, list[Any]]:
    """`codes_by_column`, with what to_wide was told about the frame."""
    all_real = missing_values is None and frame.attrs.get(ALL_REAL)
    return codes_by_column(labels, [] if all_real else missing_values)


def codes_by_column(labels: Sequence[str], missing_values: Any) -> dict[str, list[Any]]:
    """What the user declared for each column that they spoke of. An empty list says that every value is real."""
    if missing_values is None:
        return {}
    if not isinstance(missing_values, Mapping):
        return dict.fromkeys(labels, list(missing_values) if is_list(missing_values) else [missing_values])
    codes: dict[str, list[Any]] = {}
    for key, each in missing_values.items():
        codes |= codes_by_column(with_stem(labels, text_label(key)) or [text_label(key)], each)
    return codes


def without_codes(frame: pd.DataFrame, codes: Mapping[str, list[Any]]) -> pd.DataFrame:
    """The frame with gaps in place of the codes."""
    declared = {label: each for label, each in codes.items() if each and label in frame}
    cleaned = {label: column_without_codes(frame[label], each) for label, each in declared.items()}
    return frame.assign(**cleaned) if cleaned else frame


def column_without_codes(column: pd.Series, codes: list[Any]) -> pd.Series:
    """Text is compared as a reader would, so that 99, '99' and 99.0 are one code."""
    if holds_lists(column):
        flat = Flat.of(column)
        return pd.Series(
            as_cells(column_without_codes(pd.Series(flat.values), codes).array, flat.counts),
            column.index,
            name=column.name,
        )
    if column.dtype.kind in "iuf":
        numbers = pd.to_numeric(pd.Series(codes, dtype=object).astype(str), errors="coerce").dropna()
        return column.mask(column.isin(numbers.astype(np.float32) if column.dtype == np.float32 else numbers))
    spellings = {spelling(level_name(code)) for code in codes}
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    distinct = column.cat.categories if categorical else column.dropna().unique()
    found = [value for value in distinct if spelling(level_name(value)) in spellings]
    if categorical:
        return column.cat.remove_categories(found)
    column = column.mask(column.isin(found))
    if found and column.dtype.kind not in "Mm":  # one label among numbers makes a reader keep them all as text
        numbers = pd.to_numeric(column, errors="coerce")
        return numbers if numbers.count() == column.count() else column
    return column
