"""Straight lines joined at knots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from skgrowth._autodiff.expression import sqrt
from skgrowth._utils.typing import Floats
from skgrowth.basis._base import Basis, Curve, Formula, Schedule, Shape

ROUNDING = 1e-6  # of the span of the times: an estimated corner is rounded this much, to give it a gradient


@dataclass(frozen=True, repr=False)
class Piecewise(Basis):
    """Joined straight lines, with the slopes ``slope1``, ``slope2``, ... Give `knots` or `n_knots`.

    Parameters
    ----------
    knots : list of float, optional
        The times at which the slope changes.
    n_knots : int, optional
        Estimate this many, named ``knot1``, ``knot2``, ... The classes share them, unless ``class_specific`` holds
        "shape".

    See Also
    --------
    NaturalSpline : A smooth curve through knots.
    Custom : Other functions of time, such as a jump at a known time.

    References
    ----------
    Cudeck, R., and Klebe, K. J. (2002). Multiphase mixed-effects models for repeated measures data. Psychological
    Methods, 7, 41-63.
    """

    knots: Sequence[float] | None = None
    n_knots: int | None = None

    def curve(self, schedule: Schedule) -> Curve:
        if (self.knots is None) == (self.n_knots is None):
            raise ValueError("Piecewise needs either knots=[...], their times, or n_knots, how many to estimate.")
        if self.n_knots is None:
            return _Given(schedule.inner_knots(self.knots, self))
        return _Estimated(schedule, check_scalar(self.n_knots, "n_knots", Integral, min_val=1, max_val=4))


def _slopes(count: int) -> tuple[str, ...]:
    return tuple(f"slope{at + 1}" for at in range(count))


class _Given(Curve):
    def __init__(self, knots: Floats) -> None:
        self.ends, self.names = np.r_[-np.inf, knots, np.inf], _slopes(len(knots) + 1)

    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        return [np.clip(times, low, high) - np.clip(0, low, high) for low, high in pairwise(self.ends)]


class _Estimated(Formula):
    def __init__(self, schedule: Schedule, count: int) -> None:
        self.span, self.bounds, self.names = schedule.span, (schedule.first, schedule.last), _slopes(count + 1)
        kinks = () if schedule.waves is None else tuple(schedule.waves.tolist())
        self.shapes = tuple(
            Shape(f"knot{at + 1}", start, self.span, self.bounds, at > 0, kinks)
            for at, start in enumerate(schedule.quantiles(count))
        )

    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        def beyond(gap: Floats) -> Floats:
            return (gap + sqrt(gap * gap + (ROUNDING * self.span) ** 2)) * 0.5

        ramps = [times, *(beyond(times - knot) - beyond(0 - knot) for knot in shape)]
        return [*(ramp - later for ramp, later in pairwise(ramps)), ramps[-1]]

    def propose(self, times: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
        return np.sort(self.bounds[0] + self.span * rng.uniform(0.08, 0.92, (len(targets), len(self.shapes))), axis=1)
