"""Turn columns into numbers, or say why they cannot be."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Number

import numpy as np
import pandas as pd
from pandas.api import types

from skgrowth._data.cells import one_each
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted, quoted, warn
from skgrowth.exceptions import DataWarning

MOST_LEVELS = 50
# Cells that are quicker to take all at once than column by column: of any kind, and of plain numbers.
SMALL_TABLE, SMALL_TABLE_OF_NUMBERS = 5000, 50_000
SINGLE_DIGITS = 7  # of a float32
LARGEST_NUMBER = 1e100  # squares of squares must stay finite

_NUMBER_AS_TEXT = r"\s*[-+\u2212]?[\d.,' ]*\d[\d.,]*(?:[eE][-+]?\d+)?\s*%?\s*"
DATE_AS_TEXT = (
    r"\s*(?:\d+[-/.]\d+[-/.]\d+|\d{4}-\d\d$"  # 5/2/2020, 2020-02
    r"|\d+[-/. ]*[^\W\d]{3,9}[-/., ]*\d\d|[^\W\d]{3,9}\.? (?:\d+, )?\d{4})"  # 05Feb2020, Feb 5, 2020
)
_DATES = "Turn dates into numbers, such as years since baseline. to_wide and nest take dates as the visits' times only."


class OrderedCategoriesError(ValueError):
    """They stand where numbers are needed."""


class MissingCovariateError(ValueError):
    """A prediction can average over it."""


def spelling(text: str) -> str:
    """The same for texts that a reader would take for the same: but for case, spaces, a full stop, or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").casefold().split()).removesuffix(".")


def _holds_text(column: pd.Series) -> bool:
    if types.is_object_dtype(column.dtype):
        return any(isinstance(value, str | bytes) for value in column)
    return types.is_string_dtype(column.dtype) or column.dtype.kind in "SU"


def _plain(column: pd.Series) -> pd.Series:
    return column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column


def numbers(column: pd.Series) -> Floats:
    """A column as floats, NaN where it is missing."""
    if column.dtype not in (np.float64, np.int64):
        if getattr(column.dtype, "ordered", False) and _holds_text(pd.Series(column.cat.categories)):
            raise OrderedCategoriesError(
                f"Column '{column.name}' must hold numbers, but holds ordered categories, such as "
                f"'{column.cat.categories[0]}'. As an outcome, they need family='ordinal'."
            )
        column = _plain(one_each(column))
        present = column.dropna()
        if present.empty:
            return np.full(len(column), np.nan)
        if _holds_text(present):
            text = present[[isinstance(value, str | bytes) for value in present]].astype(str)
            unreadable = text[pd.to_numeric(text, errors="coerce").isna()]
            example = (text if unreadable.empty else unreadable).iloc[0]
            remedy = f"Replace each word with its number or, if it means missing, pass missing_values=[{example!r}]."
            if example.startswith("["):
                remedy = "A CSV file turns lists into text. Save such a table as Parquet, or save the long table."
            elif re.match(DATE_AS_TEXT, example):
                remedy = _DATES
            elif re.fullmatch(_NUMBER_AS_TEXT, example):
                remedy = "Convert it with pandas.to_numeric, or read it with decimal=',' or thousands=','."
            raise ValueError(f"Column '{column.name}' must hold numbers, but holds text such as {example!r}. {remedy}")
        if types.infer_dtype(present).startswith(("date", "time", "period")):
            raise ValueError(f"Column '{column.name}' holds dates or durations. {_DATES}")
        if types.is_complex_dtype(column.dtype):
            raise ValueError(f"Complex data not supported, as in column '{column.name}'.")
    values = column.to_numpy(dtype=float, na_value=np.nan)
    wild = np.abs(values) > LARGEST_NUMBER
    if wild.any():
        raise ValueError(
            f"Column '{column.name}' holds {values[wild][0]} in {counted(wild.sum(), 'row')}, the first at index "
            f"{column.index[wild.argmax()]}. Correct such values (the log of 0 is a common source), or set them to NaN."
        )
    return _as_written(values) if column.dtype.type is np.float32 else values


def _as_written(values: Floats) -> Floats:
    """Single precision holds 1.1 as 1.10000002, which would lie after a landmark at 1.1. Take the short decimal."""
    magnitudes = np.log10(np.abs(values), out=np.zeros(values.shape), where=values != 0)
    scales = 10 ** np.maximum(SINGLE_DIGITS - 1 - np.floor(magnitudes), 0)
    short = np.rint(values * scales) / scales
    return np.where(short.astype(np.float32) == values, short, values)


def _is_small(frame: pd.DataFrame) -> bool:
    if frame.size > SMALL_TABLE_OF_NUMBERS:
        return False
    dtypes = set(frame.dtypes.tolist())
    if frame.size <= SMALL_TABLE:
        return all(dtype.type is not np.float32 for dtype in dtypes)
    return all(dtype in (np.float64, np.int64) for dtype in dtypes)


def number_block(frame: pd.DataFrame, labels: Sequence[str]) -> Floats:
    if len(labels) > 1 and _is_small(frame):
        places = {label: at for at, label in enumerate(frame.columns.tolist())}
        block = frame.to_numpy()[:, [places[label] for label in labels]]
        if block.dtype.kind in "if" or (
            block.dtype == object and set(map(type, block.ravel().tolist())) <= {float, int}
        ):
            block = block.astype(float)
            if not (np.abs(block) > LARGEST_NUMBER).any():
                return block
    block = np.empty((len(frame), len(labels)))
    for at, label in enumerate(labels):
        block[:, at] = numbers(frame[label])
    return block


def ordered_levels(frame: pd.DataFrame, labels: Sequence[str]) -> tuple[str, ...] | None:
    """The categories of an ordinal outcome's columns; None if they hold numbers."""
    kinds = {label: frame[label].dtype for label in labels if frame[label].notna().any()}
    orders = {tuple(map(level_name, kind.categories)) for kind in kinds.values() if getattr(kind, "ordered", False)}
    text = [
        label
        for label, kind in kinds.items()
        if not getattr(kind, "ordered", False) and _holds_text(_plain(frame[label].dropna()))
    ]
    if text or len(orders) > 1:
        raise ValueError(
            f"The order of the levels in {quoted(text or kinds, 4)} is not clear. Give all the waves numbers, or one "
            "dtype such as pandas.CategoricalDtype(['mild', 'moderate', 'severe'], ordered=True)."
        )
    return orders.pop() if orders else None


def level_positions(column: pd.Series, levels: Sequence[str]) -> Floats:
    """Each value's place among the levels; NaN where it is missing."""
    codes, values = pd.factorize(_plain(column))
    if tuple(levels) == ("False", "True"):
        values = [bool(value) if value in (0, 1) else value for value in values]
    names = [level_name(value) for value in values]
    unknown = [name for name in names if name not in levels and name.strip()]
    if unknown:
        raise ValueError(
            f"Column '{column.name}' holds {quoted(unknown)}, which the model did not see when it was fitted. Its "
            f"levels are {quoted(levels, 20)}. So that a rare level survives cross-validation, give the column a "
            "categorical dtype before it is split."
        )
    positions = [levels.index(name) if name in levels else np.nan for name in names]
    return np.array([*positions, np.nan])[codes]  # the last serves the code -1


def level_name(value: object) -> str:
    """The same text for 1 and 1.0, which pandas swaps as soon as a column has a gap."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Covariate:
    """How one covariate is coded: as it stands, or as a dummy for each level but the first.

    A level that the dtype declares but no subject had is `absent`. In new data it counts as the average of the others,
    which have these `shares`.
    """

    name: str
    levels: tuple[str, ...] | None = None
    absent: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    @classmethod
    def learn(cls, name: str, column: pd.Series) -> "Covariate":
        column = one_each(column)
        present = column.dropna()
        absent: tuple[str, ...] = ()
        shares: tuple[float, ...] = ()
        if present.empty:
            return cls(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            counts = present.value_counts(sort=False, normalize=True)
            levels = [level_name(level) for level in counts.index[counts > 0]]
            absent = tuple(level_name(level) for level in counts.index[counts == 0])
            shares = tuple(counts[counts > 0]) if absent else ()
        elif types.infer_dtype(present) == "boolean":
            levels = ["False", "True"]
        elif _holds_text(present):
            levels = _text_levels(name, present)
        else:
            return cls(name)
        if len(levels) > MOST_LEVELS:
            raise ValueError(
                f"Covariate '{name}' has {len(levels):,} levels, and at most {MOST_LEVELS} can be dummy-coded. "
                "Is it an identifier? Merge levels, or leave it out."
            )
        if len(levels) == 1:
            message = f"Covariate '{name}' is '{levels[0]}' throughout, so it has no effect. Leave it out."
            if not absent:
                raise ValueError(message)
            warn([DataWarning(message)])  # as it may be in one fold of a cross-validation
        return cls(name, tuple(levels), absent, shares)

    @property
    def terms(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels[1:]]

    @property
    def parts(self) -> tuple["Covariate", ...]:
        """The columns that it is computed from."""
        return (self,)

    def from_parts(self, coded: Mapping[str, Floats]) -> Floats:
        return coded[self.name]

    def at_levels(self, levels: Sequence[str]) -> Floats:
        """(levels, terms), for a column that is also read as a group with these levels."""
        return np.array(levels, float)[:, None] if self.levels is None else np.eye(len(levels))[:, 1:]

    def code(self, column: pd.Series) -> Floats:
        """(rows, terms), NaN where the covariate is missing."""
        if self.levels is None:
            return numbers(column)[:, None]
        column = one_each(column)
        positions = level_positions(column, (*self.levels, *self.absent))
        dummies = (positions[:, None] == np.arange(1, len(self.levels))).astype(float)
        dummies[np.isnan(positions)] = np.nan
        unseen = positions >= len(self.levels)
        if unseen.any():
            dummies[unseen] = self.shares[1:]
            names = quoted(column[unseen].unique())
            warn([DataWarning(f"No subject of the fit had {names} in '{self.name}', so its own effect is unknown.")])
        return dummies


@dataclass(frozen=True)
class Interaction(Covariate):
    """The products of some covariates' terms."""

    factors: tuple[Covariate, ...] = ()

    @property
    def terms(self) -> list[str]:
        return [":".join(each) for each in product(*(part.terms for part in self.factors))]

    @property
    def parts(self) -> tuple[Covariate, ...]:
        return self.factors

    def from_parts(self, coded: Mapping[str, Floats]) -> Floats:
        blocks = [coded[part.name] for part in self.factors]
        products = [np.prod(columns, axis=0) for columns in product(*(block.T for block in blocks))]
        return np.reshape(products, (-1, len(blocks[0]))).T


def _text_levels(name: str, present: pd.Series) -> list[str]:
    distinct = pd.Series([value for value in present.unique() if str(value).strip()], dtype=object)
    numeric = distinct.astype(str).str.fullmatch(_NUMBER_AS_TEXT) | distinct.map(lambda v: isinstance(v, Number))
    if numeric.mean() > 0.5:
        examples = [*distinct[~numeric][:2], *distinct[numeric][:2]]
        raise ValueError(
            f"Covariate '{name}' holds numbers as text, such as {quoted(examples)}. Convert it to numbers or, if "
            "they stand for groups, use astype('category')."
        )
    levels = sorted(distinct.astype(str))
    spellings: dict[str, str] = {}
    for level in levels:
        other = spellings.setdefault(spelling(level), level)
        if other != level:
            raise ValueError(
                f"Covariate '{name}' holds both {other!a} and {level!a}. Spell them alike or, if they are different "
                "groups, use astype('category')."
            )
    return levels
