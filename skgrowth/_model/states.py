"""Where subjects stand at times of their own, and how fast that changes: without the noise of an observation."""

from typing import NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.moments import residual_variances
from skgrowth._model.posterior import RandomEffectPosterior
from skgrowth._utils.typing import Floats


class Estimate(NamedTuple):
    mean: Floats
    sd: Floats


class States(NamedTuple):
    posteriors: Floats
    levels: Estimate  # (subjects, times)
    slopes: Estimate  # of the curve, as a serial process has none
    residuals: Floats  # of the observations, one after another


def states(mixture: FittedMixture, panel: Panel, n_times: int, step: float) -> States:
    """For one normal or t outcome. The last waves are unobserved: `n_times` times, and then each a `step` later."""
    process, seen = mixture.model.process(None), mixture.posterior(panel)
    asked, stepped = slice(-2 * n_times, -n_times), slice(-n_times, None)
    means, variances = mixture.new_observations(panel, seen, None, None)
    variances = variances - residual_variances(mixture.model, mixture.cells(panel))
    levels = _mixed(seen, means[..., asked], variances[..., asked])
    columns = (seen.parts.columns[..., stepped, :] - seen.parts.columns[..., asked, :]) / step
    nothing = np.zeros(n_times)
    slopes = _mixed(seen, *seen.given(seen.parts._replace(columns=columns, offset=nothing, variances=nothing)))
    centre, unit = process.centre, process.unit
    return States(
        seen.posteriors,
        Estimate(centre + unit * levels.mean, unit * levels.sd),
        Estimate(unit * slopes.mean, unit * slopes.sd),
        (panel.y - centre - unit * seen.average(means))[panel.observed],
    )


def _mixed(seen: RandomEffectPosterior, means: Floats, variances: Floats) -> Estimate:
    """Over the classes."""
    mean = seen.average(means)
    variances = variances * seen.scale.widening[..., None] if seen.scale else variances
    return Estimate(mean, np.sqrt(np.maximum(seen.average(variances + (means - mean) ** 2), 0)))
