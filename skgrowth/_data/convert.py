"""Turn the columns of a frame into a panel, one wave at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.clusters import read_clusters
from skgrowth._data.histories import read_visits
from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles, columns_of, stacked_terms
from skgrowth._data.values import Covariate, MissingCovariateError, level_positions, number_block, numbers
from skgrowth._data.visits import GRID_CELLS, Cells, Visits
from skgrowth._utils.typing import Booleans, Floats
from skgrowth._utils.wording import counted

_IMPUTE = "No row is dropped for you. Use multiple imputation: skgrowth.inference.impute, then pool."
_HAD_NO_GAPS = "It had no gaps at the fit, so the model has no distribution for it. Fill them, or fit to these data."


def convert(frame: pd.DataFrame, roles: Roles) -> Panel:
    """All but the endpoints, which their components read."""
    if roles.nested:
        visits = read_visits(frame, roles)
    elif roles.varying or roles.sizes or len(frame) * len(roles.outcome) > GRID_CELLS or _has_levels(roles):
        visits = Visits.from_waves(_waves(frame, roles), len(frame), roles.shared_times, roles.shared_sizes)
    else:
        visits = Visits.from_grids(_plain_grids(frame, roles), roles.shared_times, roles.shared_sizes)
    visits, group = _in_two_parts(visits, roles) if roles.two_part else visits, None
    if roles.group:
        dummies = subject_terms(frame, [roles.group])  # a level that the fit lacked joins the largest group
        group = np.column_stack([1 - dummies.sum(axis=1), dummies]).argmax(axis=1)
    growth, membership = coded_terms(frame, roles.growth), coded_terms(frame, roles.membership)
    singles = coded_terms(frame, roles.single_covariates) if roles.incomplete else None
    cluster = read_clusters(frame[roles.cluster])[0] if roles.cluster else None
    optional: dict[str, Any] = {"group": group, "covariates": singles, "cluster": cluster}
    return Panel(visits, growth, membership, np.ones(len(frame)), nested=roles.nested, **optional)


def coded_terms(frame: pd.DataFrame, covariates: Sequence[Covariate]) -> Floats:
    """Subject-level covariates, coded as (subjects, terms); NaN where one is missing."""
    parts = dict.fromkeys(part for each in covariates for part in each.parts)
    coded = {part: part.code(frame[part.name]) for part in parts}
    return stacked_terms(covariates, coded.__getitem__, len(frame))


def subject_terms(frame: pd.DataFrame, covariates: Sequence[Covariate], remedy: str = _IMPUTE) -> Floats:
    """Likewise, where none may be missing."""
    terms = coded_terms(frame, covariates)
    for label, column in columns_of(covariates).items() if np.isnan(terms).any() else ():
        gaps = np.isnan(column.code(frame[label]).sum(axis=1))
        refuse_gaps(frame, label, gaps, None, remedy, MissingCovariateError)
    return terms


def refuse_new_gaps(frame: pd.DataFrame, roles: Roles, panel: Panel) -> None:
    """Those in covariates that had none at the fit. Only a prediction needs the covariates of a row with no data."""
    of_endpoints = (values[:, len(roles.endpoints[name].labels) :] for name, values in panel.endpoints.items())
    if any(np.isnan(block).any() for block in (panel.growth, panel.membership, *of_endpoints)):
        columns = columns_of([*roles.subject_covariates, *roles.endpoint_covariates * panel.joint])
        complete = [column for label, column in columns.items() if label not in roles.incomplete]
        subject_terms(frame[panel.has_data] if panel.joint else frame, complete, _HAD_NO_GAPS)


def refuse_gaps(
    frame: pd.DataFrame,
    label: str,
    gaps: Booleans,
    beside: str | None,
    remedy: str,
    error: type[ValueError] = ValueError,
) -> None:
    if gaps.any():
        if frame[gaps].isna().all(axis=None):
            remedy = "Those rows are blank throughout: drop them with X.dropna(how='all')."
        raise error(
            f"Column '{label}' is missing for {counted(gaps.sum(), 'subject')}{f' with {beside}' if beside else ''}, "
            f"the first at index {frame.index[gaps.argmax()]}. {remedy}"
        )


def _in_two_parts(visits: Visits, roles: Roles) -> Visits:
    """Both series have been read as the outcome itself."""
    y, (first, second) = visits.y, roles.repeated
    if (bad := (y < 0) & (visits.wave < first.stop)).any():
        raise ValueError(
            f"Column '{roles.columns_at(first)[visits.wave[bad][0]]}' holds {y[bad][0]:.10g}, but TwoPart needs "
            "numbers from 0 up. If it is a code for missing, declare it in missing_values."
        )
    parts = [np.sign(y), np.log(np.where(y > 0, y, np.nan))]
    y = np.select([visits.wave < first.stop, visits.wave < second.stop], parts, y)
    return replace(visits, cells=visits.cells._replace(y=y))


def _has_levels(roles: Roles) -> bool:
    return any(series.levels for series in roles.series)


def _plain_grids(frame: pd.DataFrame, roles: Roles) -> Cells:
    """`_waves` for a small table of numbers alone, in which reading column by column would take most of the time."""
    block, count = number_block(frame, (*roles.outcome, *roles.time_columns)), len(roles.outcome)
    y, times = block[:, :count], None
    if roles.time_columns:
        times = np.tile(roles.shared_times, (len(frame), 1))
        times[:, np.isnan(roles.shared_times)] = block[:, count:]
        for wave in np.flatnonzero((np.isnan(times) & ~np.isnan(y)).any(axis=0))[:1]:
            _beside(frame, roles.clocks[wave], y[:, wave], "the times")
    return Cells(y, np.empty((*y.shape, 0)), times, None)


def _waves(frame: pd.DataFrame, roles: Roles) -> Iterator[Cells]:
    individual = bool(roles.time_columns)
    for series in roles.series:
        for wave in range(series.start, series.stop):
            column = frame[roles.outcome[wave]]
            y = level_positions(column, series.levels) if series.levels else numbers(column)
            sizes = times = None
            if roles.sizes:
                sizes = _beside(frame, roles.sizes[wave], y, "the exposure or trials")
                y = _without_empty_trials(frame, roles.sizes[wave], y, sizes)
            if individual:
                times = _beside(frame, roles.clocks[wave], y, "the times")
            yield Cells(y, _varying(frame, roles, wave, y), times, sizes)


def _beside(frame: pd.DataFrame, source: float | str, y: Floats, what: str) -> Floats:
    """A number for all subjects, or a column that is known wherever the outcome is."""
    if not isinstance(source, str):
        return np.broadcast_to(source, len(frame))
    values = numbers(frame[source])
    remedy = f"Supply {what}, or set the outcome to NaN at those visits."
    refuse_gaps(frame, source, np.isnan(values) & ~np.isnan(y), "an observed outcome", remedy)
    return values


def _without_empty_trials(frame: pd.DataFrame, source: float | str, y: Floats, sizes: Floats) -> Floats:
    """A zero out of no exposure or no trials says nothing."""
    y = np.where((sizes == 0) & (y == 0), np.nan, y)
    impossible = np.flatnonzero((sizes <= 0) & ~np.isnan(y))
    if len(impossible):
        row = impossible[0]
        raise ValueError(
            f"The exposure or trials '{source}' must be positive, but is {sizes[row]:g} at index "
            f"{frame.index[row]}, where the outcome is {y[row]:g}."
        )
    return y


def _varying(frame: pd.DataFrame, roles: Roles, wave: int, y: Floats) -> Floats:
    """(subjects, terms); zeros beside a mediator or distal outcome."""
    blocks = [np.empty((len(frame), 0))]
    remedy = "Impute the covariate, or set the outcome to NaN at those visits."
    for covariate, labels in zip(roles.varying, roles.varying_columns, strict=True):
        if wave >= len(labels):
            blocks.append(np.zeros((len(frame), len(covariate.terms))))
            continue
        blocks.append(covariate.code(frame[labels[wave]]))
        gaps = np.isnan(blocks[-1]).any(axis=1) & ~np.isnan(y) & (labels[wave] not in roles.incomplete)
        refuse_gaps(frame, labels[wave], gaps, "an observed outcome", remedy, MissingCovariateError)
    return np.hstack(blocks) if roles.varying else blocks[0]
