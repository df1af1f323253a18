"""The Gaussian series in the Kalman filter, where a row depends on parameters: of a shape, or of a serial process."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skgrowth._autodiff.expression import record_slopes
from skgrowth._autodiff.recorder import Recorder
from skgrowth._data.panel import Panel
from skgrowth._kernels.packing import Observations, pack_observations, pack_shares
from skgrowth._model.design_matrix import own_columns
from skgrowth._model.likelihood.information_sample import information_sample
from skgrowth._model.likelihood.program import DESIGN, PARAMETERS, Program, staged
from skgrowth._model.likelihood.stacked import Stack, factor_parameters, links_of
from skgrowth._model.likelihood.terms import Builder, Packer
from skgrowth._model.model import Model
from skgrowth._model.moments import with_own_shapes
from skgrowth._model.serial import Steps
from skgrowth._utils.typing import Floats, Integers

_PICKED = DESIGN, "variance", 0


@dataclass(frozen=True)
class RowProgram(Program):
    """Its outputs are a row's entries, as `state_space.pxi` lists them, and then their slopes."""

    slopes: Integers  # (slopes, 2): of which entry, and along which parameter; -1 for the variance that the row picks
    serial: bool


@dataclass(frozen=True)
class StateSpaceTerm:
    """A subject's rows go series by series, so one serial state serves them all."""

    model: Model

    def parameters(self, cells: Any) -> list[Any]:
        model, cell = self.model, cells[0].copy()
        for serial in model.serial.values():
            cell[serial.slots] = serial.recoded(cell[serial.slots])
        picked = [*cell[model.layout.residuals], 0.0] if model.layout.variances_by_wave else []
        return [*factor_parameters(model, cell), *cell[_global_slots(model)], *picked]

    def pack(self, packer: Packer) -> Builder:
        model, panel, lanes = self.model, packer.panel, packer.kernels.lanes
        if "rows" not in model.plan.recorded:
            model.plan.recorded["rows"] = _record(model)
        program = model.plan.recorded["rows"]
        typical = replace(panel.take(panel.n_visits > 0) if panel.n_visits.any() else panel, group=None)
        typical = typical if packer.by_subject else information_sample(model, typical)
        packed, drawn = _pack(model, program, panel, lanes), _pack(model, program, typical, lanes, drawn=True)
        packer.record(packed.covariates)
        leaves = enumerate((leaf for leaf in program.design_leaves if leaf != _PICKED), start=3)
        packer.record_rows(packed, {term: at for at, (_, source, term) in leaves if source == "growth"})
        shares, n_random = pack_shares(typical.weights, lanes), model.factors.n_varying
        return lambda n_classes, _: packer.kernels.StateSpace(program, packed, drawn, shares, n_classes, n_random)


def _global_slots(model: Model) -> list[int]:
    """Those of the parameters that all rows can read."""
    layout = model.layout
    parts = [] if layout.variances_by_wave else [layout.residuals]
    parts += [layout.slots("shape", process) for process in model.stacked]
    parts += [serial.slots for serial in model.serial.values()]
    slots = [slot for part in parts for slot in range(layout.size)[part]]
    of_shapes = layout.coefficients(np.arange(layout.size, dtype=float))[:, list(model.own_shapes)]
    return [*dict.fromkeys(slots), *of_shapes.astype(int).ravel().tolist()]


def _record(model: Model) -> RowProgram:
    layout, recorder, slots = model.layout, Recorder(), _global_slots(model)
    cell = np.zeros(layout.size, dtype=object)
    cell[slots] = [recorder.input((PARAMETERS, "internal", slot)) for slot in slots]
    directions = dict(enumerate(cell[slots]))
    if layout.variances_by_wave:
        directions[-1] = recorder.input(_PICKED)

    if model.own_shapes:
        growth = [recorder.input((DESIGN, "growth", 1 + term)) for term in range(len(model.scaling.growth.centre))]
        cell = with_own_shapes(model, cell, np.array([1.0, *growth], dtype=object))

    n_columns = layout.n_columns + sum(link.origin.size for link in links_of(model).values())
    entries: Any = np.zeros(n_columns + 4, dtype=object)
    for process in model.stacked:
        for column in (*own_columns(model, process), *range(layout.n_columns, n_columns)):
            entries[column] = recorder.input((DESIGN, "columns", column))
    for process in model.stacked:
        own, variances = np.zeros(len(entries), dtype=object), [*cell[layout.residuals], 0.0]
        if process.shapes:
            time = np.array([recorder.input((DESIGN, "times", process.number))])
            shaped = process.shaped_columns(time, cell[layout.slots("shape", process)])
            own[model.factors.columns[process.number]] = shaped[0]
        variance = directions.get(-1, variances[layout.residual_of[process.waves.start]])
        own[-4:] = 0.0, variance, 0.0, 0.0
        if process.number in model.serial:
            serial, parameters = model.serial[process.number], cell[model.serial[process.number].slots]
            steps = Steps(*(recorder.input((DESIGN, name, process.number)) for name in Steps._fields))
            own[-4:] = *serial.split(variance), *serial.transition(parameters, steps)
        entries += own * (recorder.input((DESIGN, "is", process.number)) if len(model.stacked) > 1 else 1.0)

    slopes = {
        (entry, direction): slope
        for direction, leaf in directions.items()
        for entry, slope in enumerate(record_slopes(entries, leaf))
        if slope != 0
    }
    program = staged(recorder, [*entries, *slopes.values()])
    return RowProgram(**vars(program), slopes=np.array(list(slopes), np.intp).reshape(-1, 2), serial=bool(model.serial))


def _pack(model: Model, program: RowProgram, panel: Panel, lanes: int, *, drawn: bool = False) -> Observations:
    """If `drawn`, the outcomes are standard normal draws."""
    seen, y, columns = Stack.of(model, panel)
    subject, owner, order = seen.subject, model.owners[seen.wave], np.arange(len(seen))
    series = subject * len(model.processes) + owner
    if ((np.diff(seen.times) < 0) & (np.diff(series) == 0)).any():
        order = np.lexsort((seen.times, series))
    # One more row, with no visit, fills up the blocks.
    times, owner, first = np.append(seen.times[order], 0), np.append(owner, -1), np.diff(series, prepend=-1, append=-1)
    sources: dict[tuple[str, int], Floats] = {}
    for process in model.stacked:
        own = owner == process.number
        sources["is", process.number] = own
        sources["times", process.number] = own_times = np.where(own, times, process.time_range[1])
        if process.number in model.serial:
            steps = model.serial[process.number].steps(own_times, (first != 0) | ~own)
            sources |= {(name, process.number): values for name, values in steps._asdict().items()}

    growth = model.scaling.growth.with_constant(panel.growth)
    sources |= {("growth", at): np.append(each[subject], 0) for at, each in enumerate(growth.T) if model.own_shapes}

    leaves = [leaf for leaf in program.design_leaves if leaf != _PICKED]
    data = np.zeros((len(times), 3 + len(leaves)))
    data[:-1, 0] = np.random.default_rng(0).standard_normal(len(y)) if drawn else y[order]
    data[:-1, 1], data[:-1, 2] = 1, model.layout.residual_of[seen.wave[order]]
    for at, (_, source, place) in enumerate(leaves, start=3):
        data[:, at] = np.append(columns[order, place], 0) if source == "columns" else sources[source, place]
    n_picked = len(model.layout.residual_waves) + 1 if model.layout.variances_by_wave else 0
    return pack_observations(subject, data[:-1], growth, columns.shape[1], n_picked, lanes, blank=data[-1])
