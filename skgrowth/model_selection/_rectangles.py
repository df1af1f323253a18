"""The chance that a normal, t or skew t vector lies in a box, by the simulator of Geweke, Hajivassiliou and Keane.

Every array has a row for each vector. A box is (rows, waves, 2) around the mean, with the waves in this order: those
with two finite ends, those with one, and those with none. `roots` are the Cholesky factors of the scale matrices.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, log_ndtr, logit, ndtr, ndtri, ndtri_exp

from skgrowth._model.scale import half_t_mean
from skgrowth._utils.typing import Booleans, Floats

N_DRAWS = 16
FAR = 30.0  # in SDs; beyond it a chance needs its logarithm
NARROWEST = 1e-4  # in SDs; over a shorter side the density is constant


@lru_cache(1)  # all the fits to one data set take the same
def uniform_draws(n_rows: int, n_waves: int) -> Floats:
    """(2 + waves, rows, draws): one Latin hypercube of mirrored pairs, which each row shifts in its own way."""
    rng, half = np.random.default_rng(0), N_DRAWS // 2
    strata = rng.permuted(np.tile(np.arange(half), (2 + n_waves, 1, 1)), axis=2)
    points = (strata / half + rng.uniform(size=(2 + n_waves, n_rows, 1))) % 1
    return np.concatenate([points, 1 - points], axis=2).clip(1e-9, 1 - 1e-9)


def log_normal_chance(box: Floats, roots: Floats, uniform: Floats) -> Floats:
    return _log_mean(_log_weights(box, roots, uniform[2:]))


def log_scaled_chance(box: Floats, roots: Floats, uniform: Floats, deltas: Floats, tails: Floats) -> Floats:
    """The normal chance given w and z, as `scaled.pxi` has them, which are drawn to suit the closed sides."""
    closed = np.isfinite(box[..., 0]) & np.isfinite(box[..., 1])
    df, kappa = 1 / tails[:, None], half_t_mean(tails)[:, None]
    middles = np.where(closed[..., None], box, 0).mean(axis=2) + kappa * deltas
    errors, leans = np.moveaxis(np.linalg.solve(roots, np.stack([middles, deltas], axis=2)) * closed[..., None], 2, 0)
    distance, b, c = (
        (one * other).sum(axis=1)[:, None] for one, other in ((errors,) * 2, (errors, leans), (leans,) * 2)
    )

    # Given those, w is nearly a gamma. Its logarithm is drawn from a logistic, which has heavier tails.
    shape, rate = (df + closed.sum(axis=1)[:, None]) / 2, (df + distance - b**2 / (1 + c)) / 2
    spread = 0.7 / np.sqrt(shape - 0.4)
    log_w = digamma(shape) - np.log(rate) + spread * logit(uniform[0])
    weights = df / 2 * (np.log(df / 2) + log_w - np.exp(log_w)) - gammaln(df / 2)
    weights += np.log(spread / (uniform[0] * (1 - uniform[0])))

    # Given w too, z is a normal that is cut off at 0.
    root_w, precision = np.exp(log_w / 2), np.sqrt(1 + c)
    cut = b * root_w / precision
    inside = log_ndtr(cut)
    standard = -ndtri_exp(inside + np.log(uniform[1]))
    z = (cut + standard) / precision
    weights += np.log(2 / precision) + inside + (standard**2 - z**2) / 2

    return _log_mean(weights + _log_weights(box, roots, uniform[2:], root_w, (deltas, z - kappa * root_w)))


def _log_weights(box: Floats, roots: Floats, uniform: Floats, stretch: Any = 1.0, shift: Any = None) -> Floats:
    """Draw each wave within its side, given those before. A (rows, draws) weight is their chance.

    In each draw the box is stretched, and then moved by a (rows, waves) direction times a (rows, draws) distance.
    """
    n_rows, n_waves, _ = box.shape
    sds = np.diagonal(roots, axis1=1, axis2=2)
    box, slopes = box / sds[..., None], roots / sds[..., None]
    widths = box[..., 1] - box[..., 0]
    is_narrow, is_open = widths < NARROWEST, np.isinf(box[..., 0]) & np.isinf(box[..., 1])
    stretch = np.broadcast_to(stretch, uniform.shape[1:])
    normal = np.zeros((n_rows, n_waves, uniform.shape[2]))
    log_widths = np.log(np.where(is_narrow, widths / np.sqrt(2 * np.pi), 1)).sum(axis=1)
    log_weights = log_widths[:, None] + is_narrow.sum(axis=1)[:, None] * np.log(stretch)
    for wave, chances in enumerate(uniform):
        expected = (slopes[:, wave, None, :wave] @ normal[:, :wave])[:, 0]
        if shift:
            direction, distance = shift
            expected += (direction[:, wave] / sds[:, wave])[:, None] * distance
        if (rows := _rows(is_narrow[:, wave])) is not None:  # the chance of such a side is a density times its width
            normal[rows, wave] = drawn = box[rows, wave].mean(axis=1)[:, None] * stretch[rows] - expected[rows]
            log_weights[rows] -= drawn**2 / 2
        if (rows := _rows(~(is_narrow[:, wave] | is_open[:, wave]))) is not None:
            low, high = (box[rows, wave, end, None] * stretch[rows] - expected[rows] for end in (0, 1))
            logarithms, normal[rows, wave] = _within(low, high, chances[rows] if wave < n_waves - 1 else None)
            log_weights[rows] += logarithms
    return log_weights


def _rows(chosen: Booleans) -> Any:
    """The cheapest index of them; None if there are none."""
    count = np.count_nonzero(chosen)
    return slice(None) if count == len(chosen) else np.flatnonzero(chosen) if count else None


def _within(low: Floats, high: Floats, chances: Floats | None) -> tuple[Floats, Floats | float]:
    """The log-chance that a standard normal lies between two ends; and, if it is wanted, a draw from there."""
    sign = np.where(low > -high, -1.0, 1.0)  # the lower tail keeps its digits
    low, high = np.minimum(low, -high), np.minimum(high, -low)
    below = ndtr(low)
    within = np.maximum(ndtr(high) - below, 1e-300)
    logarithms, far = np.log(within), high < -FAR
    if far.any():
        at_low, at_high = log_ndtr(low[far]), log_ndtr(high[far])
        logarithms[far] = at_high + np.log(-np.expm1(np.minimum(at_low - at_high, -1e-300)))
    if chances is None:
        return logarithms, 0.0
    drawn = np.minimum(np.maximum(ndtri(below + within * (0.5 + sign * (chances - 0.5))), low), high)
    drawn[far] = high[far]  # nearly all of such a side's chance lies at its near end
    return logarithms, sign * drawn


def _log_mean(logarithms: Floats) -> Floats:
    top = logarithms.max(axis=1)
    return top + np.log(np.exp(logarithms - top[:, None]).mean(axis=1))
