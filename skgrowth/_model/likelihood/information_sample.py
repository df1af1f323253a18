"""A few subjects whose information stands in for everyone's, since the optimiser needs only a rough matrix."""

from dataclasses import replace

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.model import Model

SAMPLE_SIZE = 8  # in each group


def information_sample(model: Model, panel: Panel) -> Panel:
    """Subjects with the gaps and times of real ones, and made-up covariates that have the right covariance.

    The first of each group has no gap, so that every parameter has some information.
    """
    scaling, n_terms = model.scaling, len(model.scaling.growth.centre) + panel.varying.shape[2]
    varied = n_terms or len(panel.times) > 1 or not panel.observed.all()
    count = max(SAMPLE_SIZE, n_terms + 1) if varied else 1
    rows, weights = [], []
    for members in panel.rows_by_group():
        below = panel.weights[members].cumsum()
        rows += [*members[np.searchsorted(below, (np.arange(count) + 0.5) / count * below[-1])]]
        weights += [below[-1]] * count
    chosen = panel.take(np.array(rows))
    is_first = (np.arange(len(rows)) % count == 0)[:, None]

    # Cosines have a mean of 0 and a variance of 1, and are uncorrelated.
    cosines = np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(len(rows)) % count + 0.5, np.arange(1, count)) / count)
    growth = scaling.growth.with_constant(panel.growth)[:, 1:]
    spectrum, vectors = np.linalg.eigh(growth.T * (panel.weights / panel.weights.sum()) @ growth)
    growth = cosines[:, : len(spectrum)] @ (vectors * np.sqrt(np.maximum(spectrum, 0))).T
    places = len(spectrum) + np.arange(scaling.varying_means.size).reshape(scaling.varying_means.shape)
    chosen = chosen.with_grids(
        y=np.where(is_first, np.array([process.mean for process in model.processes])[model.owners], chosen.y),
        times=np.where(is_first, scaling.wave_times, chosen.times),
        varying=scaling.varying_means + scaling.varying.scale * cosines[:, places % max(count - 1, 1)],
    )
    return replace(chosen, growth=scaling.growth.centre + scaling.growth.scale * growth, weights=np.array(weights))
