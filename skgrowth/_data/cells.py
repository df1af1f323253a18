"""Columns whose cells are lists: each holds one subject's values, visit by visit."""

from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._utils.typing import Integers
from skgrowth._utils.wording import counted, quoted

_LISTS = list, tuple, np.ndarray, pd.Series, pd.api.extensions.ExtensionArray


def holds_lists(column: pd.Series) -> bool:
    return column.dtype == object and any(isinstance(cell, _LISTS) for cell in column.to_numpy())


class Flat(NamedTuple):
    """A column's lists, one after another."""

    values: Any  # an array of numbers, or of whatever pandas makes of the items
    counts: Integers

    @classmethod
    def of(cls, column: pd.Series, expected: Integers | None = None) -> "Flat":
        """A plain value stands for a list of that value, of the `expected` length or else of 1. A gap is no list."""
        if column.dtype != object:
            counts = column.notna().to_numpy(np.intp) if expected is None else expected
            return cls(column.array.repeat(counts), counts)
        lengths = [1] * len(column) if expected is None else expected.tolist()
        cells = [_as_list(cell, length) for cell, length in zip(column.to_numpy(), lengths, strict=True)]
        return cls(_joined([cell for cell in cells if len(cell)]), np.fromiter(map(len, cells), np.intp, len(cells)))

    @classmethod
    def beside(cls, column: pd.Series, counts: Integers, other: str) -> "Flat":
        """With a value for each item of another column. An empty list stands for gaps."""
        flat = cls.of(column, counts)
        if (flat.counts == counts).all():
            return flat
        wrong = np.flatnonzero((flat.counts != counts) & (flat.counts > 0))
        if len(wrong):
            raise ValueError(
                f"At index {column.index[wrong[0]]}, '{column.name}' lists {counted(flat.counts[wrong[0]], 'value')} "
                f"and '{other}' lists {counts[wrong[0]]} ({counted(len(wrong), 'such row')} in all). Give each visit a "
                "value, with NaN where it is missing, or give each marker its own column of times."
            )
        present = np.repeat(flat.counts > 0, counts)
        places = np.where(present, present.cumsum() - 1, -1)
        return cls(pd.Series(flat.values).array.take(places, allow_fill=True), counts)

    def series(self, like: pd.Series) -> pd.Series:
        """With the name of the column, and each item under the index of its row."""
        return pd.Series(self.values, index=like.index.to_flat_index().repeat(self.counts), name=like.name)


def as_cells(values: Any, counts: Integers) -> np.ndarray:
    """Lists of so many values each. Ordered categories stay what they are, since a list would lose their order."""
    items = values if getattr(values.dtype, "ordered", False) else pd.Series(values).tolist()
    ends = pairwise([0, *counts.cumsum().tolist()])
    return np.fromiter((items[start:stop] for start, stop in ends), object, len(counts))


def one_each(column: pd.Series) -> pd.Series:
    """A subject's covariate, which may come as a list that holds one value, with repeats or gaps."""
    if not holds_lists(column):
        return column
    flat = Flat.of(column)
    by_row = pd.Series(flat.values).groupby(np.repeat(np.arange(len(column)), flat.counts))
    varied = by_row.nunique().loc[lambda counts: counts > 1].index
    if len(varied):
        raise ValueError(
            f"Column '{column.name}' should hold one value for each subject, but has "
            f"{quoted(by_row.get_group(varied[0]).dropna().unique(), 4)} at index {column.index[varied[0]]}. Correct "
            "it, or summarise it. A model takes a covariate that varies in time_varying."
        )
    return by_row.first().reindex(range(len(column))).set_axis(column.index).rename(column.name)


def _as_list(cell: Any, length: int) -> Any:
    if isinstance(cell, _LISTS):
        return cell
    return () if pd.isna(cell) else [cell] * length


def _joined(cells: list[Any]) -> Any:
    if cells and all(isinstance(cell, pd.Categorical) and cell.dtype == cells[0].dtype for cell in cells):
        return pd.Categorical.from_codes(np.concatenate([cell.codes for cell in cells]), dtype=cells[0].dtype)
    if cells and all(isinstance(cell, np.ndarray) and cell.dtype == cells[0].dtype != object for cell in cells):
        return np.concatenate(cells)
    items = list(chain.from_iterable(cells))
    if set(map(type, items)) <= {float, int, np.float64}:
        return np.array(items, dtype=float)
    return pd.Series(items).array
