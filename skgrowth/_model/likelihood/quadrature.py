"""Rules of quadrature for the random effects of an outcome that is not Gaussian."""

from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, roots_hermitenorm

from skgrowth._utils.typing import Floats, Integers

# Nodes along each of 1, 2, 3 or 4 random effects. A search uses the first level that is roughly right, and its maxima
# are finished at the usual level or above. The one after `FINEST` serves only to check that, and the last for errors.
LEVELS = {
    1: (1, 3, 7, 15, 25, 41, 71, 121, 201, 351),
    2: (1, 3, 5, 9, 13, 19, 29, 45, 67, 151),
    3: (1, 3, 4, 7, 9, 13, 17, 23, 31, 41),
    4: (1, 2, 3, 5, 7, 9, 11, 13, 15, 17),
}
# Likewise for shared effects. A rule needs three nodes to find its own place, and with clusters that is often enough.
SHARED_LEVELS = {
    1: (3, 3, 3, 5, 9, 15, 41, 121, 201),
    2: (3, 3, 3, 3, 5, 9, 13, 19, 27),
    3: (3, 3, 3, 3, 5, 7, 9, 13, 17),
    4: (3, 3, 3, 3, 5, 7, 9, 11, 13),
}
# A cluster's posterior can have several modes, if a high level and many subjects of a high class explain it alike.
CLUSTER_LEVELS = SHARED_LEVELS | {2: (3, 3, 3, 3, 5, 9, 19, 41, 61)}
# And for a subject's missing covariates, whose nodes are placed by their other covariates alone.
COVARIATE_LEVELS = {
    1: (2, 3, 5, 7, 11, 25, 71, 161, 281),
    2: (2, 3, 4, 5, 7, 9, 13, 19, 27),
    3: (2, 2, 3, 4, 5, 7, 9, 13, 17),
    4: (2, 2, 3, 3, 4, 5, 7, 9, 11),
}
LAPLACE, COARSE, USUAL, FINEST, FOR_ERRORS = 0, 1, 3, 7, 9
MOST_HERMITE, REACH = 31, 7.0  # of `grid`: the most points of Hermite's, and the last of the even ones
MOST_PLAIN, EVEN_WITHIN = 15, 1.5  # of `rule`: the most points of Hermite's, and where the others begin to spread out
GOLDEN = (1 + 5**0.5) / 2


class Levels(NamedTuple):
    """One for each kind of integral. They lie inside each other, so a rule that is finer than it need be is dear."""

    own: int  # over one outcome's random effects, or of a hazard
    gaps: int  # over missing covariates
    shared: int  # over the effects that subjects or outcomes share

    @classmethod
    def all_at(cls, level: int) -> Self:
        return cls(level, level, level)

    def raised(self, kind: str) -> Self:
        return self._replace(**{kind: getattr(self, kind) + 1})


class Rule(NamedTuple):
    """A product of one rule along each random effect, without the corners, which count for nothing."""

    points: Floats
    log_weights: Floats  # plus half the point's square
    #: (lines, rank). A line of nodes runs along the last random effect. Its row has its places along the others, and
    #: then how many points it leaves out at each end.
    lines: Integers
    mirror: Floats | None  # the unit normal of a plane in which the whole grid is reflected


@cache
def rule(rank: int, count: int, *, plain: bool = False) -> Rule:
    plain = plain or count <= MOST_PLAIN
    points, log_weights = _hermite(count) if plain else _stretched(count)
    places = np.array(list(product(range(count), repeat=rank - 1)), np.intp)
    kept = log_weights[places].sum(axis=1)[:, None] + log_weights > _least_log_weight(count)
    lines = np.column_stack([places, kept.argmax(axis=1)])[kept.any(axis=1)]
    askew = not plain and rank > 1 and count >= LEVELS[rank][FINEST]
    return Rule(points, log_weights + points**2 / 2, lines, _mirror(rank) if askew else None)


@cache
def grid(rank: int, count: int) -> tuple[Floats, Floats]:
    """The same rule as (nodes, rank) points, and their log weights under the standard normal distribution.

    An integrand that needs many points has corners or narrow peaks, which evenly spaced ones suit better.
    """
    points, log_weights = _hermite(count) if count <= MOST_HERMITE else _even(count)
    places = np.array(list(product(range(count), repeat=rank)), np.intp)
    log_weights = log_weights[places].sum(axis=1)
    kept = log_weights > _least_log_weight(count)
    return points[places[kept]], log_weights[kept]


def _hermite(count: int) -> tuple[Floats, Floats]:
    points, weights = roots_hermitenorm(count)
    return points, np.log(weights / weights.sum())


def _even(count: int) -> tuple[Floats, Floats]:
    points = np.linspace(-REACH, REACH, count)
    return points, log_softmax(-(points**2) / 2)


def _stretched(count: int) -> tuple[Floats, Floats]:
    """The trapezoidal rule after a sinh substitution, reaching about as far as Hermite's.

    A posterior that needs many nodes has a steep edge near its mode, and the prior's long tail on the other side.
    """
    steps = np.linspace(-1, 1, count) * np.arcsinh(np.sqrt(3 * count) / EVEN_WITHIN)
    points = EVEN_WITHIN * np.sinh(steps)
    return points, log_softmax(np.log(np.cosh(steps)) - points**2 / 2)


def _mirror(rank: int) -> Floats:
    """A steep edge mostly lies across the first effect, the subject's level, and all lines of nodes miss it alike.

    This turns that effect's axis to a direction with irrational slopes, so that the lines' errors cancel. A posterior
    that is merely skewed is better served without it, and does not need the finest level.
    """
    direction = GOLDEN ** -np.arange(rank)
    normal = direction / np.linalg.norm(direction) - np.eye(rank)[0]
    return normal / np.linalg.norm(normal)


def _least_log_weight(count: int) -> float:
    return -(12 + 1.5 * count)
