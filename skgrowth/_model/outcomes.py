"""From the standardised linear predictor to each outcome's own scale."""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats
from skgrowth.families._base import Latent


def latent(
    model: Model, process: Process, cells: Floats, mean: Floats, variance: Floats, where: Panel | Floats
) -> Latent:
    """From (..., times) standardised moments, at given times or at a panel's own waves of the process.

    An exposure or a number of trials that is not given is at its mean.
    """
    times, sizes = where, np.full(1, process.typical_size)
    if isinstance(times, Panel):
        sizes = sizes if times.sizes is None else np.where(times.sizes >= 0, times.sizes, sizes)
        times = np.where(np.isnan(times.times), process.filled_times(), times.times)
    auxiliaries = cells[..., None, model.layout.slots("family", process)]
    mean, variance = np.broadcast_arrays(
        process.centre + process.unit * mean, process.unit**2 * np.maximum(variance, 0)
    )
    return Latent(mean, variance, auxiliaries, times, sizes)


def wave_moments(
    model: Model, cells: Floats, mean: Floats, variance: Floats, panel: Panel | None
) -> tuple[Floats, Floats]:
    """The mean and variance of every wave: a panel's, or without one at the typical times."""
    sizes = 1.0 if panel is None or panel.sizes is None else panel.sizes  # may be all that sets subjects apart
    moments = np.broadcast_arrays(
        model.scaling.centres + model.scaling.units * mean, model.scaling.units**2 * variance, sizes
    )
    means, variances = np.array(moments[:2])
    for process in model.processes:
        if not process.gaussian:
            waves = process.waves
            where = process.filled_times() if panel is None else panel.waves(waves)
            at = latent(model, process, cells, mean[..., waves], variance[..., waves], where)
            means[..., waves], variances[..., waves] = process.distribution.moments(at)
    return means, variances
