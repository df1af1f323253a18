"""Numbers as the text of a table's cells."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._results.naming import class_title
from skgrowth._utils.wording import decimals

Style = str | Callable[[Any], str]

WITHHELD = "withheld"  # in place of what rests on too few subjects
_NUMBERS = re.compile(rf"(?:[-<+\d.,%e∞ *]|to|{WITHHELD})*")


def number(value: float) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value + 0.0:#.4g}".removesuffix(".")


def number_within(value: float, width: float) -> str:
    """With more digits than `number`, where it would make the ends of an interval of this width look alike."""
    is_too_rough = abs(value) * 10 ** decimals(width) >= 10_000 and decimals(width) > 0
    return f"{value:,.{decimals(width)}f}" if is_too_rough else number(value)


def cell(value: Any, style: Style) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and np.isinf(value):
        return "∞" if value > 0 else "-∞"
    return style(value) if callable(style) else format(value, style)


def formatted(table: pd.DataFrame, columns: Mapping[str, tuple[str, Style]]) -> pd.DataFrame:
    """Columns by name, each under a title and in a style. Those that are absent or empty are left out."""
    text = {
        title: [cell(value, style) for value in table[name]]
        for name, (title, style) in columns.items()
        if name in table
    }
    filled = {title: cells for title, cells in text.items() if any(cells)}
    return pd.DataFrame(filled, index=table.index).reset_index().map(str)


def is_number(text: str) -> bool:
    """Whether a cell holds a number, a range of them, or nothing."""
    return bool(_NUMBERS.fullmatch(text))


def numeric_columns(table: pd.DataFrame) -> list[bool]:
    """Which columns of text hold only numbers, to be set flush right."""
    return [all(map(is_number, column)) for _, column in table.items()]


def ranges(lower: Iterable[float], upper: Iterable[float], style: Style, shown: Iterable[bool]) -> list[str]:
    """Such as '0.1 to 0.4', or empty where it is not to be shown."""
    rows = zip(lower, upper, shown, strict=True)
    return [f"{cell(first, style)} to {cell(last, style)}" if show else "" for first, last, show in rows]


def level(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def by_class(table: pd.DataFrame, style: Style, classes: Iterable[Any] = ()) -> pd.DataFrame:
    """A table whose columns are classes, or totals over them. The classes' names are kept as they are."""
    titles = {name: name.replace("_", " ") for name in table}
    taken = {*titles.values(), *table.index.names}
    for label in classes:
        titles[f"class_{label}"] = f"class {label}" if label in taken else class_title(label)
    return formatted(table, {name: (title, style) for name, title in titles.items()})
