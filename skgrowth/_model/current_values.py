"""The level or slope of a subject's own curve at any time, and a rule to average over the curves that it might be.

The functions on matrices run on numbers and on expressions, so that the likelihood and predictions share them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import log_ndtr

from skgrowth._autodiff.expression import sqrt
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats, Integers

# At each level of quadrature: the nodes along the axis on which the hazard changes most, and along each other axis.
POINTS = (5, 7, 11, 17, 25, 35, 51, 75, 101)
OTHER_POINTS = {2: (3, 3, 3, 5, 7, 9, 13, 17, 23), 3: (3, 3, 3, 5, 7, 9, 11, 13, 15), 4: (3, 3, 3, 3, 5, 7, 9, 11, 13)}
MOST_AXES = max(OTHER_POINTS)
RIDGE = 1e-9  # on standardised variances; it gives a singular covariance matrix a root with derivatives


@dataclass(frozen=True)
class CurrentValue:
    """It is `centre + unit * rows(time) @ coefficients`, in the user's units."""

    process: Process
    what: Literal["level", "slope"]
    factors: Integers  # the places of the process's among the model's

    @property
    def centre(self) -> float:
        return self.process.centre if self.what == "level" else 0.0

    @property
    def unit(self) -> float:
        return self.process.unit if self.what == "level" else self.process.unit / self.process.clock_scale

    def rows(self, times: Floats) -> Floats:
        """(..., the process's factors), at positive times."""
        process = self.process
        if self.what == "level":
            return process.columns(times)
        step = np.minimum(1e-4 * process.clock_scale, 1e-2 * times)
        change = process.columns(times + step) - process.columns(times - step)
        return change * (process.clock_scale / (2 * step[..., None]))


def spanning_rows(values: Sequence[CurrentValue], n_effects: int, last_time: float) -> Floats:
    """(rows, values, effects): the fewest whose combinations give the values' rows at every time.

    Straight lines need two, however many outcomes there are. Risks are also asked for beyond the last time.
    """
    times = np.linspace(0, 2 * last_time, 401)[1:]
    rows = np.zeros((len(times), len(values), n_effects))
    for at, value in enumerate(values):
        is_random = value.factors < n_effects
        with np.errstate(all="ignore"):
            rows[:, at, value.factors[is_random]] = value.rows(times)[:, is_random]
    by_time = rows[np.isfinite(rows).all(axis=(1, 2))].reshape(-1, len(values) * n_effects)
    spanning = orth(by_time.T, rcond=1e-8).T.reshape(-1, len(values), n_effects)
    return spanning if len(spanning) else np.zeros((1, len(values), n_effects))  # a rule needs one axis


class NormalRule(NamedTuple):
    """Nodes for a standard normal vector, on lines along its first axis."""

    points: Floats  # an odd number, at equal steps about 0
    lines: Floats  # (lines, rank - 1)
    weights: Floats  # (lines, points)
    steps: Floats  # (rank,): between the nodes along each axis

    @property
    def log_tail(self) -> float:
        """Of the chance of lying beyond the last node, along the axis that is covered least."""
        return float(log_ndtr(-self.lines.max(axis=0).min(initial=self.points[-1])))

    def flat(self, least: float) -> tuple[Floats, Floats]:
        """The (nodes, rank) that weigh at least so much, and their weights."""
        line, point = np.nonzero(self.weights >= least)
        weights = self.weights[line, point]
        return np.column_stack([self.points[point], self.lines[line]]), weights / weights.sum()


@cache
def normal_rule(rank: int, level: int, n_points: int | None = None) -> NormalRule:
    points, weights = _trapezoid((n_points or POINTS[level]) | 1)
    others, other_weights = _trapezoid(OTHER_POINTS[max(rank, 2)][level])
    places = np.array(list(product(range(len(others)), repeat=rank - 1)), np.intp)
    line_weights = other_weights[places].prod(axis=1)
    kept = line_weights > 10.0 ** -(5 + level)
    weights = np.outer(line_weights[kept] / line_weights[kept].sum(), weights)
    steps = np.array([points[1] - points[0], *[others[1] - others[0]] * (rank - 1)])
    return NormalRule(points, others[places[kept]], weights, steps)


def _trapezoid(count: int) -> tuple[Floats, Floats]:
    """Unlike Gauss-Hermite's, its nodes stay close where a survival function falls steeply.

    The first step balances the errors from its width and from the tails, for a smooth integrand (Trefethen and
    Weideman, 2014). With many nodes the tails no longer matter, and the second is finer.
    """
    step = min(np.sqrt(4 * np.pi / (count + 1)), 6.5 * (count + 1) ** -0.75)
    points = step * (np.arange(count) - count // 2)
    weights = np.exp(-(points**2) / 2)
    weights /= weights.sum()
    return points / np.sqrt(weights @ points**2), weights


def cholesky(matrix: Any) -> Any:
    """Of (..., size, size) matrices with the `RIDGE` added."""
    root = np.zeros_like(matrix)
    for j in range(matrix.shape[-1]):
        column = matrix[..., j:, j] - (root[..., j:, :j] * root[..., j : j + 1, :j]).sum(axis=-1)
        column[..., :1] += RIDGE
        root[..., j:, j] = column * (1.0 / sqrt(column[..., :1]))
    return root


def effects_root(covariance: Any) -> Any:
    """A model without random effects gets one that does not vary, so that it needs no code of its own."""
    return cholesky(covariance if covariance.shape[-1] else np.zeros((*covariance.shape[:-2], 1, 1), covariance.dtype))


def reduced(root: Any, effects: Any, spanning: Floats) -> Any:
    """The root without the axes along which no hazard changes, so that the rule need not cover them.

    `effects` is (..., causes, values), and `spanning` is from `spanning_rows`.
    """
    loadings = effects[..., None, :, :] @ spanning
    loadings = loadings.reshape(*loadings.shape[:-3], -1, root.shape[-1])
    if loadings.shape[-2] >= root.shape[-1]:
        return root
    kept = []
    for j in range(loadings.shape[-2]):
        root = _turned(root, (loadings[..., j, :, None] * root).sum(axis=-2))
        kept.append(root[..., 0])
        root = root[..., 1:]
    return np.stack(kept, axis=-1)


def aligned(root: Any, loadings: Any, guide: Any) -> Any:
    """Another root of the same covariance matrix, along whose first axis the causes' log hazards change most.

    The rule then needs many nodes along that axis only. `loadings` is (causes, ..., effects). They may cancel in a
    sum, so the axis is one step of power iteration from the `guide`.
    """
    by_cause = (loadings[..., :, None] * root).sum(axis=-2)
    start = (guide[..., :, None] * root).sum(axis=-2)
    return _turned(root, (by_cause * (by_cause * start).sum(axis=-1, keepdims=True)).sum(axis=0))


def _turned(root: Any, along: Any) -> Any:
    """By Givens rotations, so that its first axis lies along a direction."""
    first, length = root[..., :, 0], along[..., :1] + 1e-9  # so that no direction at all needs no rotation
    others = []
    for j in range(1, root.shape[-1]):
        longer = sqrt(length * length + along[..., j : j + 1] * along[..., j : j + 1])
        cosine, sine = length * (1.0 / longer), along[..., j : j + 1] * (1.0 / longer)
        others.append(cosine * root[..., :, j] - sine * first)
        first, length = cosine * first + sine * root[..., :, j], longer
    return np.stack([first, *others], axis=-1)
