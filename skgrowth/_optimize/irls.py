"""Observations on the scale of the linear predictor, so that starts can be made by least squares for any family."""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.model import Model
from skgrowth._model.outcomes import latent
from skgrowth._utils.typing import Floats
from skgrowth.families._base import Conditional
from skgrowth.families._links import Link

LONGEST_STEP = 2.0  # in a logit or logarithm


def working_values(model: Model, panel: Panel, cells: Floats, predictor: Floats) -> tuple[Floats, Floats]:
    """The (subjects, waves) values and weights of a reweighted least-squares step from a standardised predictor."""
    values, weights = model.scaling.standardised(panel.y), np.ones(panel.y.shape)
    for process in model.processes:
        distribution, waves = process.distribution, process.waves
        if not isinstance(distribution, Conditional | Link):
            continue
        own = np.nan_to_num(predictor[:, waves])
        at, y = latent(model, process, cells, own, 0 * own, panel.waves(waves)), panel.y[:, waves]
        if isinstance(distribution, Link):
            values[:, waves] = distribution.transform(np.nan_to_num(y), at.auxiliaries) + 0 * y
            continue
        mean, variance = distribution.moments_at(at.mean, at)
        slope = np.maximum((distribution.moments_at(at.mean + 1e-4, at)[0] - mean) * 1e4, 1e-12)
        # For a count far above its mean, the logarithm is a better guide than the tangent.
        step = (y - mean) / slope
        values[:, waves] = own + np.sign(step) * LONGEST_STEP * np.log1p(np.abs(step) / LONGEST_STEP)
        weights[:, waves] = slope**2 / np.maximum(variance, 1e-12) * (1 + np.abs(step) / LONGEST_STEP)
    return values, weights
