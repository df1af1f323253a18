"""Recognise a class that sits on one pattern of answers.

Values that are recorded in steps have a variance of step² / 12 from the rounding alone. A class with far less, in any
direction, owes its likelihood to the ties and describes nobody's course.
"""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves, residual_variances
from skgrowth._utils.typing import Booleans, Floats

SPIKE = 1 / 48  # in squared steps: half the standard deviation of the rounding
MOST_WAVES = 100  # of more, an even selection is looked at


def least_variances(model: Model, panel: Panel, one_class: Floats) -> Floats:
    """(waves,) standardised floors under a class's implied covariance; 0 where there is none.

    Answers that hardly change are no spike, so the floors lie well under the covariance of the fit with one class.
    """
    floors = np.zeros(model.n_waves)
    for process in model.processes:
        if process.gaussian:
            floors[process.waves] = SPIKE * (_resolution(panel.observations.waves(process.waves).y) / process.unit) ** 2
    floors *= panel.observations.wave_sums() > 0
    if has_spike(model, one_class[None], 10 * floors)[0]:
        floors *= np.clip(_least_eigenvalues(model, one_class[None], floors)[0] / 10, 0, 1)
    return floors


def has_spike(model: Model, internal: Floats, floors: Floats) -> Booleans:
    """For each of (solutions, classes, parameters)."""
    suspect = np.full(len(internal), floors.any())
    if not model.links_waves and not model.specification.allow_improper:
        cells = model.layout.cells(internal)
        least = residual_variances(model, cells)[..., floors > 0].min(axis=2, initial=np.inf, keepdims=True)
        for serial in model.serial.values():
            least = least * serial.least_share(serial.parameters_in(cells))
        suspect &= least.min(axis=(1, 2)) < floors.max()  # random effects can only add to it
    suspect &= np.isfinite(internal).all(axis=(1, 2))
    if suspect.any():
        suspect[suspect] = _least_eigenvalues(model, internal[suspect], floors) < 1
    return suspect


def _resolution(values: Floats) -> float:
    """The median distance from a value to the nearest other one."""
    levels, counts = np.unique(values, return_counts=True)
    gaps = np.r_[np.inf, np.diff(levels), np.inf]
    return float(np.median(np.minimum(gaps[:-1], gaps[1:]).repeat(counts))) if len(levels) > 1 else 0.0


def _least_eigenvalues(model: Model, internal: Floats, floors: Floats) -> Floats:
    """Of each solution's class covariances, in units of the floors."""
    waves = np.flatnonzero(floors)
    waves = waves[:: -(-len(waves) // MOST_WAVES)]
    parts = at_waves(model, model.layout.cells(internal), Inputs.at(model, model.typical))
    scaled = parts.covariance(waves) / np.sqrt(np.outer(floors[waves], floors[waves]))
    return np.linalg.eigvalsh(np.nan_to_num(scaled)).min(axis=(1, 2))
