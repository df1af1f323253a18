"""On individual times, a wave is only a place in a subject's row, so a model can be given more waves or fewer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from skgrowth._data.columns import by_visit, per_outcome
from skgrowth._data.histories import visit_counts
from skgrowth._data.roles import Roles, Series

_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


def covering_widths(roles: Roles, settings: Mapping[str, Any], frame: pd.DataFrame, *, narrow: bool) -> tuple[int, ...]:
    """For each series, a wave for every visit in the frame; with `narrow`, none for a visit that has no column."""
    return tuple(_width(roles, series, settings, frame, narrow) for series in roles.series)


def with_widths(roles: Roles, widths: Sequence[int]) -> Roles:
    """So many waves for each series."""

    def resized(sources: Sequence[Any], *, numbered: bool) -> tuple[Any, ...]:
        own = ((sources[series.waves], width) for series, width in zip(roles.series, widths, strict=True))
        return tuple(each for part, width in own if part for each in _continued(part, width, numbered))

    series, start = [], 0
    for each, width in zip(roles.series, widths, strict=True):
        series.append(replace(each, start=start, stop=start + width))
        start += width
    wide = not roles.nested
    changed = replace(
        roles,
        series=tuple(series),
        outcome=resized(roles.outcome, numbered=True),
        clocks=resized(roles.clocks, numbered=wide),
        sizes=roles.sizes and resized(roles.sizes, numbered=wide),
        varying_columns=tuple(resized(columns, numbered=wide) for columns in roles.varying_columns),
    )
    new = [*changed.outcome, *sorted(changed.given)] if wide else []
    return replace(changed, labels=tuple(dict.fromkeys([*roles.labels, *new])))


def _width(roles: Roles, series: Series, settings: Mapping[str, Any], frame: pd.DataFrame, narrow: bool) -> int:
    width, clock = series.stop - series.start, roles.clocks[series.start]
    if not isinstance(clock, str):
        return width
    if series.column:
        return max(width, int(visit_counts(frame[clock]).max())) if clock in frame.columns else width
    if not isinstance(per_outcome(settings, "outcome", series.name), str):
        return width
    last, further = roles.outcome[series.stop - 1], 0
    if narrow and last not in frame.columns and by_visit(last):
        waves = [roles.wave_of.get(label, -1) - series.start for label in frame.columns.tolist()]
        return max((wave + 1 for wave in waves if 0 <= wave < width), default=width)
    while (label := _numbered_on(last, further + 1)) != last and label in frame.columns:
        further += 1
    return width + further


def _continued(sources: Sequence[Any], width: int, numbered: bool) -> list[Any]:
    """Labels that count up go on counting. Anything else is repeated."""
    last = sources[-1]
    counts_up = numbered and isinstance(last, str) and (len(sources) == 1 or sources[0] != last)
    further = range(1, width - len(sources) + 1)
    return [*sources[:width], *(_numbered_on(last, step) if counts_up else last for step in further)]


def _numbered_on(label: str, step: int) -> str:
    return _LAST_NUMBER.sub(lambda number: f"{int(number[0]) + step:0{len(number[0])}}", label)
