"""The columns that the mean coefficients multiply: the growth factors' bases, then the time-varying covariates.

They leave out what estimated shapes add, which depends on the parameters.
"""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.visits import Visits
from skgrowth._model.extra_factors import MARKER
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.basis._base import between_waves


def columns_at_waves(model: Model, times: Floats, varying: Floats) -> Floats:
    """(subjects or 1, waves, columns), from the grids of a panel."""
    layout = model.layout
    if len(model.processes) == 1 and not layout.varying:
        return _factor_columns(model, model.processes[0], times)
    columns = np.zeros((max(len(times), len(varying) if layout.varying else 1), model.n_waves, layout.n_columns))
    for process in model.processes:
        columns[:, process.waves, : layout.n_factors] = _factor_columns(model, process, times[:, process.waves])
    terms = model.scaling.varying_columns(varying)
    for at, waves, term in layout.varying:
        columns[:, waves, at] = terms[:, waves, term]
    return columns


def own_columns(model: Model, process: Process) -> list[int]:
    """Those of a process's factors and effects, in rising order."""
    return [*sorted(model.factors.columns[process.number].tolist()), *model.layout.own_effects(process)]


def columns_at_visits(model: Model, process: Process, seen: Visits) -> Floats:
    """(observations, `own_columns`), for the process's own waves."""
    factors = (
        _own_factors(process, process.wave_times).take(seen.wave, axis=0)
        if process.shared
        else _own_factors(process, seen.times)
    )
    if not (model.layout.varying or process.extras):
        return factors
    own, waves = own_columns(model, process), seen.wave + process.waves.start
    columns, terms = np.zeros((len(seen), len(own))), model.scaling.varying_columns(seen.cells.varying)
    columns[:, [own.index(j) for j in model.factors.columns[process.number]]] = factors
    for at, covered, term in (each for each in model.layout.varying if each[0] in own):
        columns[:, own.index(at)] = np.where(np.isin(waves, covered), terms[:, term], 0)
    return columns


def columns_at_times(model: Model, process: Process, times: Floats, varying: Floats) -> Floats:
    """(times, columns) of one process at any times, given (waves, terms) time-varying covariates."""
    columns = _factor_columns(model, process, times)
    if not model.layout.varying:
        return columns
    columns, places = np.pad(columns, ((0, 0), (0, len(model.layout.effects)))), [at for at, *_ in model.layout.varying]
    at_waves = columns_at_waves(model, model.scaling.wave_times[None], varying[None])[0, process.waves]
    columns[:, places] = between_waves(times, process.wave_times) @ at_waves[:, places]
    return columns


def predictable(model: Model, panel: Panel) -> Booleans:
    """(subjects, waves): where the time and the time-varying covariates that a wave depends on are known."""
    known = np.isfinite(panel.times) & np.isfinite(panel.varying).all(axis=2)
    for process in model.repeated:
        if process.lagged:
            known[:, process.waves.start] = True
            known[:, process.waves] = np.logical_and.accumulate(known[:, process.waves], axis=1)
    return known


def _factor_columns(model: Model, process: Process, times: Floats) -> Floats:
    """(..., all the model's factors)."""
    own = _own_factors(process, times)
    if len(model.processes) == 1 and not (process.lagged or process.extras):
        return own
    columns = np.zeros((*times.shape, model.layout.n_factors))
    columns[..., model.factors.columns[process.number]] = own
    return columns


def _own_factors(process: Process, times: Floats) -> Floats:
    columns = process.columns(times)
    if MARKER in process.extras:
        columns[..., process.names.index(MARKER)] = 1
    return columns
