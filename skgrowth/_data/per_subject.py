"""Rows are matched by key: what is passed beside X, with one value for each subject."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from skgrowth._data.frames import as_pandas
from skgrowth._data.values import numbers
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted, quoted


def aligned(values: Any, name: str, X: Table) -> Any:
    """The values in the order of X's rows: by their index if both have one, and otherwise as they stand."""
    if not isinstance(values, pd.Series | pd.DataFrame) or not isinstance(X, pd.DataFrame):
        return as_pandas(values)
    if values.index.equals(X.index):
        return values
    lacking, spare = X.index[~X.index.isin(values.index)], values.index[~values.index.isin(X.index)]
    if len(lacking):
        fault = f"lacks {counted(len(lacking), 'subject')} of X, such as {quoted(lacking[:2])}"
    elif len(spare):
        fault = f"has {counted(len(spare), 'subject')} that X lacks, such as {quoted(spare[:2])}"
    elif not (values.index.is_unique and X.index.is_unique):
        fault = "is not that of X, and one of them repeats a label"
    else:
        return values.reindex(X.index)
    raise ValueError(
        f"The index of {name} {fault}. Rows are matched by their index, so give both the subjects' ids, and for "
        "cross-validation the same order. Only if the order is known to be right, pass the values as an array."
    )


def one_per_subject(values: Any, name: str, X: Table, n_rows: int) -> pd.Series:
    if isinstance(values, str):
        raise TypeError(f"{name} must hold the values, not a column's name. Pass {name}=X['{values}'].")
    values = aligned(values, name, X)
    if not isinstance(values, pd.Series | pd.Categorical):  # as an array, numbered levels would become numbers
        values = np.asarray(values)
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one value for each subject, but has shape {values.shape}.")
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values):,} values, but X has {n_rows:,} rows.")
    return pd.Series(values).rename(name)


def read_weights(sample_weight: Any, weight_type: str | None, X: Table, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = numbers(one_per_subject(sample_weight, "sample_weight", X, n_rows))
    bad = ~(weights >= 0)
    if bad.any():
        raise ValueError(
            f"sample_weight must not be negative or missing, but is {weights[bad][0]} in row {bad.argmax()}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    fractional = np.abs(weights - np.rint(weights)) > 1e-6
    if weight_type == "frequency" and fractional.any():
        raise ValueError(
            f"Frequency weights count subjects, but sample_weight holds {weights[fractional][0]}. "
            "For survey or inverse-probability weights, set weight_type='sampling'."
        )
    return weights


def read_known_class(known_class: Any, n_classes: int, X: Table, n_rows: int) -> Integers | None:
    if known_class is None:
        return None
    column = one_per_subject(known_class, "known_class", X, n_rows)
    bad = column.notna() & ~column.isin([*range(-1, n_classes), False, True])
    if bad.any():
        raise ValueError(
            f"known_class must be a class from 0 to {n_classes - 1}, or -1 or NaN where the class is unknown, "
            f"but holds '{column[bad].iloc[0]}'."
        )
    known = np.nan_to_num(numbers(column), nan=-1)
    return known.astype(np.intp) if (known >= 0).any() else None


def read_target(y: Any, X: Table, n_rows: int) -> np.ndarray:
    target = column_or_1d(aligned(y, "y", X), warn=True)
    gaps = one_per_subject(target, "y", X, n_rows).isna()
    if gaps.any():
        raise ValueError(
            f"Input y contains NaN, for {gaps.sum():,} of {len(gaps):,} subjects. Fit without y to use every "
            "subject's trajectory, and model y on the output of transform."
        )
    return target
