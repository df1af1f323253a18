"""Take out of the report's tables and sentences what rests on too few subjects."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Table
from skgrowth.plots._disclosure import Disclosure, of_classes
from skgrowth.report._cells import WITHHELD

# The warnings about the data quote its extremes, each of which is one subject's.
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_EXTREMES = re.compile(rf"(?<=run from ){_NUMBER} to {_NUMBER}|(?:(?<=end at time )|(?<=runs to )){_NUMBER}")


def disclosure_of(fit: FitResults, X: Table, fewest: int) -> Disclosure:
    """An alternative may have been fitted to other columns than X has, or with its rows in another order."""
    with suppress(ValueError):
        return Disclosure.read(fit, X, fewest)
    return Disclosure.from_shares(fit, fewest)


def without_rows(table: pd.DataFrame, rows: ArrayLike) -> pd.DataFrame:
    """A table of estimates in which those rows keep their names, and a note in place of their numbers."""
    table = table.copy()
    table.loc[rows, table.select_dtypes(float).columns] = np.nan
    table["status"] = np.where(rows, WITHHELD, table.get("status", ""))
    return table


def without_classes(table: pd.DataFrame, small: Booleans, fit: FitResults) -> pd.DataFrame:
    """`without_rows`, for a table with a ``class`` in its index."""
    return without_rows(table, of_classes(table, small, fit))


def without_cells(table: pd.DataFrame, cells: Booleans) -> pd.DataFrame:
    """Cells that are empty stay so."""
    cells = np.broadcast_to(cells, table.shape) & table.notna().to_numpy()
    return table.astype(object).mask(cells, WITHHELD)


def without_extremes(cautions: list[str], fewest: int) -> list[str]:
    return [_EXTREMES.sub(f"({WITHHELD})", text) for text in cautions] if fewest else cautions
