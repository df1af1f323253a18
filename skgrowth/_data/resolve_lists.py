"""Read the estimator's parameters where they name columns of lists."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from skgrowth._data.cells import holds_lists
from skgrowth._data.columns import VISIT, per_outcome, select
from skgrowth._data.dates import Clock
from skgrowth._data.histories import stacked_times, visit_counts
from skgrowth._data.long import refuse_placeholders
from skgrowth._utils.options import is_list
from skgrowth._utils.wording import quoted


def list_columns(frame: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, str]:
    """Each outcome's column, if they hold lists. Beside a list of times, a plain value holds at every visit."""
    wanted, found = settings["outcome"], {}
    by_name = wanted if isinstance(wanted, Mapping) else {"outcome": wanted}
    for name, columns in by_name.items():
        column, times = (
            _lone_column(frame, each) for each in (columns, per_outcome(settings, "time_columns", str(name)))
        )
        if column and any(label and holds_lists(frame[label]) for label in (column, times)):
            found[str(name)] = column
    if found and len(found) < len(by_name):
        raise ValueError(f"Only {quoted(found.values())} of the outcomes hold lists. Lay them all out in the same way.")
    if wanted is None:
        lists = [label for label, dtype in frame.dtypes.items() if dtype.kind == "O" and holds_lists(frame[label])]
        if lists:
            raise ValueError(
                f"X holds lists, in {quoted(lists)}. Say which is the outcome=, and which the time_columns=."
            )
    return found


def one_column(labels: Sequence[str], wanted: Any, parameter: str) -> str:
    chosen = select(labels, wanted, parameter)
    if len(chosen) != 1:
        raise ValueError(f"The outcome holds lists, so {parameter} must be one column too, and not {quoted(chosen)}.")
    return chosen[0]


def listed_waves(frame: pd.DataFrame, lists: dict[str, str], settings: Mapping[str, Any]) -> dict[str, list[str]]:
    """A label for each place in the longest list."""
    waves = {}
    for name, column in lists.items():
        times, clock = (per_outcome(settings, parameter, name) for parameter in ("times", "time_columns"))
        if times is None and clock is None:
            raise ValueError(
                f"'{column}' holds lists, which do not tell when the visits took place. Pass time_columns= with the "
                "column that lists the times, or times= if all subjects share them."
            )
        counts = visit_counts(
            frame[column if clock is None else one_column(list(frame.columns), clock, "time_columns")]
        )
        waves[name] = visit_labels(column, len(times) if is_list(times) else max(counts.max(), 1))
    return waves


def visit_labels(column: str, count: int) -> list[str]:
    return [f"{column}_{VISIT}{number}" for number in range(1, count + 1)]


def settled_clock(frame: pd.DataFrame, clocks: Sequence[float | str], settings: Mapping[str, Any]) -> Clock:
    """`clocks` are empty for a wide table, whose times are numbers already."""
    labels, origin, unit = (
        [each for each in dict.fromkeys(clocks) if isinstance(each, str)],
        settings["origin"],
        settings["unit"],
    )
    if not labels:
        if origin is not None or unit is not None:
            raise ValueError(
                "origin and unit are for a column that lists the times. For a wide table, give them to to_wide."
            )
        return Clock()
    times, subject, _ = stacked_times(frame, labels)
    if times.dtype.kind == "M" and settings["missing_values"] is None:
        refuse_placeholders(times, subject, frame.index)
    return Clock.settle(times, subject, frame, origin, unit)


def _lone_column(frame: pd.DataFrame, wanted: Any) -> str | None:
    if isinstance(wanted, list | tuple) and len(wanted) == 1:
        wanted = wanted[0]
    return wanted if isinstance(wanted, str) and wanted in frame.columns else None
