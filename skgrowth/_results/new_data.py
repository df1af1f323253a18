"""Read a table as a fitted model's data, and write simulated subjects as one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.cells import as_cells
from skgrowth._data.codes import model_variables, refuse_new_codes
from skgrowth._data.columns import per_outcome
from skgrowth._data.frames import as_frame, declared_codes, without_codes
from skgrowth._data.histories import visit_counts
from skgrowth._data.panel import Panel
from skgrowth._data.resolve import with_every_column
from skgrowth._data.roles import Roles
from skgrowth._data.screening import far_times, unseen_waves
from skgrowth._model.assembly import read_panel
from skgrowth._model.components.two_parts import TwoParts
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import quoted, warn


def as_model_frame(roles: Roles, settings: Mapping[str, Any], X: Table) -> pd.DataFrame:
    """Where the model names its columns they are found by name, and other columns do not matter."""
    frame, named = as_frame(X)
    if not (named and roles.named and settings["outcome"] is not None):
        if frame.shape[1] != len(roles.labels) or (named and roles.named and tuple(frame.columns) != roles.labels):
            raise ValueError(
                f"X must have the columns that the model was fitted with, in order: {quoted(roles.labels)}."
            )
        frame = frame.set_axis(roles.labels, axis="columns")
    return frame


def read_new_data(model: Model, settings: Mapping[str, Any], X: Table, joint: bool) -> tuple[pd.DataFrame, Panel]:
    roles = model.roles
    frame = as_model_frame(roles, settings, X)
    if not joint and roles.later:
        unseen = [label for label in roles.later if label in roles.outcome or label not in frame]
        frame = frame.assign(**dict.fromkeys(unseen, np.nan))
    codes = declared_codes(frame, list(frame.columns), settings["missing_values"])
    frame = with_every_column(without_codes(frame, codes), roles)
    panel = read_panel(frame, roles, joint)
    if not model.gaussian.all():
        y, owners = panel.visits.y.copy(), model.owners[panel.visits.wave]
        for process in model.processes:
            y[owners == process.number] = process.readable(panel.visits.waves(process.waves))
        panel = panel.with_outcomes(y)
    refuse_new_codes(
        model_variables(frame, panel, roles, model.specification.families), frame.index, codes, roles.ranges
    )
    for component in model.components:
        component.check_new_data(panel)
    for process in model.repeated:
        if not process.shared:
            warn(far_times(panel.observations.waves(process.waves).times, process.time_range))
        if isinstance(per_outcome(settings, "outcome", process.name), str) and not roles.nested:
            warn(unseen_waves(frame, roles, process.labels[-1]))
    return frame, panel


def simulated(mixture: FittedMixture, frame: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, Integers]:
    """The frame with new outcomes where it has any or, if it has none, everywhere; and the classes."""
    model = mixture.model
    panel = read_panel(frame, model.roles)
    for component in model.components:
        prepared = component.prepare_sample(frame, panel)
        frame, panel = prepared, panel if prepared is frame else read_panel(prepared, model.roles)
    if not panel.n_visits.any():
        panel = panel.with_grids(y=np.zeros(panel.y.shape))
    panel, classes = mixture.simulate(panel, rng)
    columns: dict[str, Any] = {}
    for name, endpoint in model.roles.endpoints.items():
        columns |= zip(endpoint.labels, panel.endpoints[name].T, strict=False)
    for process in model.processes:
        series, values = process.series, process.distribution.reported(panel.y[:, process.waves])
        for parts in model.find(TwoParts) if series.role == "growth" else ():
            values = parts.joined(panel.y)
        if series.column:
            clock = model.roles.clocks[series.start]
            counts = visit_counts(frame[clock]) if isinstance(clock, str) else np.full(len(frame), values.shape[1])
            listed = values[np.arange(values.shape[1]) < counts[:, None]]
            columns[series.column] = as_cells(_as_recorded(listed, series.levels), counts)
        else:
            columns |= zip(process.labels, (_as_recorded(each, series.levels) for each in values.T), strict=True)
    return frame.assign(**columns), classes


def _as_recorded(values: Floats, levels: tuple[str, ...] | None) -> Any:
    if not levels:
        return values
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), levels, ordered=True)
