"""Recognise a class that holds a few outlying subjects, and find the wave that sets them apart."""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._utils.typing import Floats

HANDFUL = 10  # subjects
SMALL_SHARE = 0.1  # in a small sample, a handful is an ordinary class
FAR = 2.0  # standard deviations


def outlying_classes(mixture: FittedMixture, panel: Panel, posteriors: Floats) -> dict[int, str]:
    """Each such class, and the wave at which its subjects lie farthest from the nearest ordinary class."""
    shares = panel.weights @ posteriors / panel.weights.sum()
    if shares.min() >= SMALL_SHARE:
        return {}
    assigned = posteriors.argmax(axis=1)
    heads = np.ones(len(panel)) if (panel.weights % 1).any() else panel.weights  # sampling weights count nobody
    sizes = np.bincount(assigned, heads, len(shares))
    few = (sizes < HANDFUL) & (shares < SMALL_SHARE)
    found = {}
    for k in np.flatnonzero(few & (sizes > 0) & ~few.all()).tolist():
        squares = np.nan_to_num(departures(mixture, panel.take(assigned == k), np.flatnonzero(few).tolist()) ** 2)
        if squares.max(axis=1).mean() > FAR**2:
            found[k] = mixture.model.roles.outcome[squares.sum(axis=0).argmax()]
    return found


def departures(mixture: FittedMixture, panel: Panel, outlying: list[int]) -> Floats:
    """(subjects, waves): the standardised residuals from whichever other class is nearest to each subject."""
    means, variances = mixture.wave_moments(panel)
    residuals = np.delete((panel.y[:, None] - means) / np.sqrt(variances + 1e-300), outlying, axis=1)
    return residuals[np.arange(len(panel)), np.nansum(residuals**2, axis=2).argmin(axis=1)]
