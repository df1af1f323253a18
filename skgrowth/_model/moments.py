"""From internal parameters to the moments of the standardised waves.

This runs on arrays of numbers, and on arrays of expressions, which records it for the moments kernel. Leading axes
broadcast: `cells` is (..., size), and the inputs have one for the subjects.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from skgrowth._autodiff.expression import sqrt
from skgrowth._data.panel import Panel
from skgrowth._model.design_matrix import columns_at_times, columns_at_waves, predictable
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._model.profiles import Profile
from skgrowth._model.serial import Serial
from skgrowth._utils.typing import Floats, Integers
from skgrowth._utils.wording import counted
from skgrowth.basis._base import between_waves, within_waves

MANY_MATRICES = 10_000  # numbers in a stack of them, from which einsum gains by planning its work


class Inputs(NamedTuple):
    """Each has a row for every subject, or one for all. Gaps are filled."""

    times: Floats  # (n, waves)
    columns: Floats  # (n, waves, columns)
    growth: Floats  # (n, 1 + terms)

    @classmethod
    def of(cls, model: Model, panel: Panel) -> "Inputs":
        n_lacking = model.repeated[0].lagged and (panel.observed & ~predictable(model, panel)).any(axis=1).sum()
        if n_lacking:
            raise ValueError(
                f"For {counted(n_lacking, 'subject')}, a time-varying covariate is missing at a wave before the last "
                "that was observed. With lagged effects it reaches the later waves, so impute it."
            )
        times = np.where(np.isnan(panel.times), model.scaling.wave_times, panel.times)
        varying = np.where(np.isnan(panel.varying), model.scaling.varying_means, panel.varying)
        return cls(times, columns_at_waves(model, times, varying), cls.without_waves(model, panel).growth)

    @classmethod
    def without_waves(cls, model: Model, panel: Panel) -> "Inputs":
        growth = model.scaling.growth.with_constant(panel.growth if panel.growth.shape[1] else panel.growth[:1])
        return cls(np.empty((1, 0)), np.empty((1, 0, model.layout.n_columns)), growth)

    @classmethod
    def at(cls, model: Model, profile: Profile) -> "Inputs":
        times = model.scaling.wave_times[None]
        return cls(
            times,
            columns_at_waves(model, times, profile.varying[None]),
            model.scaling.growth.with_constant(profile.growth[None]),
        )


class Parts(NamedTuple):
    """y = offset + columns (coefficients + b) + e, where b, of covariance psi, covers the leading columns."""

    columns: Floats  # (..., waves, columns), with regressions and lags carried through
    coefficients: Floats  # (..., columns)
    offset: Floats  # (..., waves)
    psi: Floats
    variances: Floats  # (..., waves): those of e
    theta: Callable[[Integers], Floats] | None = None  # the covariance of e among some waves, unless it is diagonal
    lags: Floats | None = None  # inv(I - A), with A the lagged effects

    @property
    def loadings(self) -> Floats:
        return self.columns[..., : self.psi.shape[-1]]

    def mean(self, coefficients: Floats | None = None) -> Floats:
        coefficients = self.coefficients if coefficients is None else coefficients
        return self.offset + (self.columns @ coefficients[..., None])[..., 0]

    def variance(self, psi: Floats | None = None) -> Floats:
        psi, loadings = self.psi if psi is None else psi, self.loadings
        between = np.einsum("...ti,...ij,...tj->...t", loadings, psi, loadings, optimize=psi.size > MANY_MATRICES)
        return between + self.variances

    def noise(self, waves: Integers | None = None) -> Floats:
        """The covariance of e, among some waves or all."""
        waves = np.arange(self.variances.shape[-1]) if waves is None else waves
        return self.variances[..., waves, None] * np.eye(len(waves)) if self.theta is None else self.theta(waves)

    def covariance(self, waves: Integers | None = None) -> Floats:
        loadings = self.loadings if waves is None else self.loadings[..., waves, :]
        return loadings @ self.psi @ loadings.swapaxes(-1, -2) + self.noise(waves)


def small_product(left: Floats, right: Floats) -> Floats:
    """left @ right. numpy's own calls BLAS for each pair, even where one matrix serves a whole stack."""
    return np.einsum("...ij,...jk->...ik", left, right, optimize=max(left.size, right.size) > MANY_MATRICES)


def submatrix(matrix: Floats, waves: Integers) -> Floats:
    return matrix[..., waves[:, None], waves]


def at_waves(model: Model, cells: Floats, inputs: Inputs) -> Parts:
    columns, shaped = inputs.columns, with_own_shapes(model, cells, inputs.growth)
    for process in model.processes:
        columns = _with_added_columns(model, shaped, columns, process, process.waves, inputs.times[:, process.waves])
    correlated = model.specification.options["residual_correlation"] is not None
    correlated = correlated or any(list(component.covariances(cells)) for component in model.components)
    theta = partial(_residual_covariance, model, cells, inputs.times) if correlated else None
    return _propagated(model, cells, inputs, columns, marginal_variances(model, cells, inputs.times), theta, None)


def centring(model: Model, cells: Floats) -> Floats:
    """(..., factors): what centring predictors, such as earlier waves, has moved into the standardised intercepts."""
    total = np.zeros((*cells.shape[:-1], model.layout.n_factors))
    for parameter in (each for component in model.components for each in component.templates if each.centred):
        slot, shift = parameter.slot, model.layout.coefficients(parameter.loading)[0, : model.layout.n_factors]
        total = total + cells[..., [slot]] * (shift / parameter.loading[slot])
    return total


def with_own_shapes(model: Model, cells: Floats, growth: Floats) -> Floats:
    """Cells whose shapes are those of subjects with these (..., 1 + terms) covariates and shared effects."""
    if not model.own_shapes:
        return cells
    departures = (growth[..., None, :] @ model.layout.coefficients(cells))[..., 0, list(model.own_shapes)]
    cells = np.broadcast_to(cells, (*departures.shape[:-1], cells.shape[-1])).copy()
    cells[..., list(model.own_shapes.values())] += departures
    return cells


def at_no_time(model: Model, cells: Floats, panel: Panel) -> Parts:
    """The coefficients and Psi alone."""
    inputs = Inputs.without_waves(model, panel)
    coefficients = (inputs.growth[:, None, :] @ model.layout.coefficients(cells))[..., 0, :]
    return Parts(inputs.columns, coefficients, inputs.times, model.layout.psi_matrices(cells), inputs.times)


def at_times(model: Model, cells: Floats, inputs: Inputs, process: Process, times: Floats, varying: Floats) -> Parts:
    """The parts of new observations of one process."""
    if process.lagged:  # it is defined wave by wave, and interpolated between them
        waves = at_waves(model, cells, inputs)
        weights = _padded(model, process, within_waves(times, process.wave_times))
        variances = (weights @ waves.noise() * weights).sum(axis=-1)
        return Parts(weights @ waves.columns, waves.coefficients, waves.offset @ weights.T, waves.psi, variances)
    columns = columns_at_times(model, process, times, varying)[None]
    shaped = with_own_shapes(model, cells, inputs.growth)
    columns = _with_added_columns(model, shaped, columns, process, slice(None), times[None])
    variances = variances_at(model, cells, process, times)
    if process.number in model.serial:
        variances = _with_serial(model.serial[process.number], cells, variances, times)
    for added in _added_variances(model, cells):
        variances = variances + added[..., process.waves] @ between_waves(times, process.wave_times).T
    return _propagated(model, cells, inputs, columns, variances, None, (process, times))


def linked_covariance(model: Model, waves: Parts, process: Process, times: Floats) -> Floats:
    """(..., times, waves): that of new residuals with those at the waves, by lags or same-wave correlations."""
    if process.lagged:
        return _padded(model, process, within_waves(times, process.wave_times)) @ waves.noise()
    cross = (_padded(model, process, between_waves(times, process.wave_times)) > 1 - 1e-9) @ waves.noise()
    cross[..., process.waves] = 0
    return cross


def marginal_variances(model: Model, cells: Floats, times: Floats) -> Floats:
    """`residual_variances`, with what components add, and serial processes at (..., waves) times."""
    variances = residual_variances(model, cells)
    if model.serial:
        variances = np.broadcast_to(variances, np.broadcast_shapes(variances.shape, times.shape)).astype(cells.dtype)
    for number, serial in model.serial.items():
        process = model.processes[number]
        own = slice(process.waves.start + process.lagged, process.waves.stop)
        variances[..., own] = _with_serial(serial, cells, variances[..., own], times[..., own])
    return sum(_added_variances(model, cells), variances)


def _added_variances(model: Model, cells: Floats) -> Iterator[Floats]:
    added = (component.added_variances(cells) for component in model.components if model.links_waves)
    return (each for each in added if each is not None)


def _with_serial(serial: Serial, cells: Floats, variances: Floats, times: Floats) -> Floats:
    loading, noise = serial.split(variances)
    return loading * loading * serial.covariance(serial.parameters_in(cells), times, times) + noise


def variances_at(model: Model, cells: Floats, process: Process, times: Floats) -> Floats:
    variances = residual_variances(model, cells)[..., process.waves]
    if model.layout.variances_by_wave:
        return variances @ between_waves(times, process.wave_times).T
    return variances[..., :1].repeat(len(times), axis=-1)


def _waves_at(model: Model, process: Process, times: Floats) -> Floats:
    """(times, waves): 1 where a time is that of a wave which all subjects share."""
    return _padded(
        model, process, 1.0 * (process.shared & np.isclose(times[:, None], process.wave_times, 1e-12, 1e-12))
    )


def _padded(model: Model, process: Process, weights: Floats) -> Floats:
    """Weights on a process's own waves, as weights on all."""
    return np.pad(weights, ((0, 0), (process.waves.start, model.n_waves - process.waves.stop)))


def residual_variances(model: Model, cells: Floats) -> Floats:
    """(..., waves), before any lagged effect."""
    none = np.zeros((*cells.shape[:-1], 1))
    return np.concatenate([cells[..., model.layout.residuals], none], axis=-1)[..., model.layout.residual_of]


def _with_added_columns(
    model: Model, cells: Floats, columns: Floats, process: Process, rows: slice, times: Floats
) -> Floats:
    for component in model.components:
        added = component.added_columns(cells, process, times)
        if added is not None:
            leading = np.broadcast_shapes(cells.shape[:-1], columns.shape[:-2])
            columns = np.broadcast_to(columns, (*leading, *columns.shape[-2:])).astype(cells.dtype)
            columns[..., rows, model.factors.columns[process.number]] += added
    return columns


def _residual_covariance(model: Model, cells: Floats, times: Floats, waves: Integers) -> Floats:
    variances, places = residual_variances(model, cells), np.full(model.n_waves, -1)
    places[waves] = np.arange(len(waves))
    leading = np.broadcast_shapes(cells.shape[:-1], times.shape[:1])
    lower = np.zeros((*leading, len(waves) + 1, len(waves) + 1), cells.dtype)  # the last place is for other waves
    for rows, columns, values in (each for component in model.components for each in component.correlations(cells)):
        lower[..., places[rows], places[columns]] = values * (
            sqrt(variances[..., rows]) * sqrt(variances[..., columns])
        )
    for number, serial in model.serial.items():
        own = waves[
            (model.owners[waves] == number) & (model.layout.residual_of[waves] < len(model.layout.residual_waves))
        ]
        rows, columns = own[np.array(np.tril_indices(len(own), -1))]
        loadings = serial.split(variances)[0]
        states = serial.covariance(serial.parameters_in(cells), times[:, rows], times[:, columns])
        lower[..., places[rows], places[columns]] = states * (loadings[..., rows] * loadings[..., columns])
    for row, column, value in (each for component in model.components for each in component.covariances(cells)):
        lower[..., places[row], places[column]] += value
    lower, diagonal = lower[..., :-1, :-1], marginal_variances(model, cells, times)[..., waves, None]
    return lower + lower.swapaxes(-1, -2) + diagonal * np.eye(len(waves))


def _propagated(
    model: Model,
    cells: Floats,
    inputs: Inputs,
    columns: Floats,
    variances: Floats,
    theta: Callable[[Integers], Floats] | None,
    elsewhere: tuple[Process, Floats] | None,
) -> Parts:
    """The rows are the waves, or else some times of a process."""
    coefficients = (inputs.growth[:, None, :] @ model.layout.coefficients(cells))[..., 0, :]
    parts = Parts(
        columns, coefficients, np.zeros(columns.shape[-2]), model.layout.psi_matrices(cells), variances, theta
    )
    for component in model.components if model.links_waves else ():
        waves = np.eye(model.n_waves) if elsewhere is None else _waves_at(model, *elsewhere)
        parts = component.depart(cells, inputs.growth, parts, waves)
    for component in model.components:
        parts = component.propagate(cells, parts)
    return parts
