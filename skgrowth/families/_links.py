"""The links of a `LatentProcess`.

Every link is a weighted sum of given functions of the outcome. Its values can therefore join the design as columns, and
the Gaussian kernels serve, or with a floor or ceiling the censored one.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.interpolate import BSpline
from scipy.special import expit, logit, ndtr, roots_legendre

from skgrowth._autodiff.expression import exp
from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.basis._base import quantiles
from skgrowth.families._base import (
    HALF_LOG_TWO_PI,
    Distribution,
    Encoded,
    Latent,
    Observed,
    Outcome,
    averaged,
    censored_sides,
    density_with_mass_at,
    narrowed,
)

# A link that is flat somewhere is usual.
LINK = ParameterKind("link", never_differs=True, expected_at_bound=True, runs_off=False)
TYPICAL_SPREAD = 1.4  # of the latent process, whose residual has 1
REACH = 7.0  # SDs of the latent process, beyond which it has no mass to speak of
_NODES, _WEIGHTS = roots_legendre(48)

JacobianRows = tuple[Booleans | slice, Encoded, Floats]  # which values, and their data and columns
# A kernel, with what it takes from the auxiliary parameters and from the values.
Summand = tuple[Kernel, Callable[[Floats], Floats], Callable[[Floats], JacobianRows]]


class Censoring(NamedTuple):
    """At a floor and at a ceiling. All is infinite on a side that has none."""

    cuts: tuple[float, float]  # a value at or beyond one is censored
    recorded: tuple[float, float]  # the mean of such values in the training data; the cut if there were none

    @classmethod
    def of(cls, outcome: Outcome, bounds: tuple[float, float]) -> "Censoring":
        floor, ceiling = narrowed(bounds)

        def summarise(seen: Observed) -> Floats:
            below = _cut_and_mean(floor, seen.values, seen.weights)
            above = _cut_and_mean(-ceiling, -seen.values, seen.weights)
            return np.column_stack([below, np.negative(above)])

        if np.isinf(bounds).all():
            return cls(bounds, bounds)
        return cls(*map(tuple, outcome.learn("censoring", summarise).tolist()))

    def quantiles_between(self, seen: Observed, count: int) -> Floats:
        between = censored_sides(seen.values, self.cuts) == 0
        return quantiles(seen.values[between], seen.weights[between], count)


def _cut_and_mean(floor: float, values: Floats, weights: Floats) -> tuple[float, float]:
    """The cut is half a step under the least other value, as a floor may be a mere code for what lies under a limit."""
    under = values <= floor
    if not under.any():
        return floor, floor
    greatest, next_two = values[under].max(), np.unique(values[~under])[:2]
    cut = next_two[0] - np.diff(next_two, prepend=floor).min() / 2
    return cut, greatest - np.average(greatest - values[under], weights=weights[under])


class Link(Distribution):
    has_residual, fixed_residual = True, 1.0

    def __init__(self, outcome: Outcome, knots: Floats, censoring: Censoring) -> None:
        self.knots, self.censoring, self.cuts = knots, censoring, censoring.cuts
        self.kernel = None if np.isinf(self.cuts).all() else Kernel.CENSORED
        self.range = max(knots[0], self.cuts[0]), min(knots[-1], self.cuts[1])
        reached = np.not_equal(censoring.recorded, self.cuts)
        self.support = tuple(np.where(reached, censoring.recorded, self.range))
        self.measure = density_with_mass_at(np.compress(reached, censoring.recorded))
        self.slope = TYPICAL_SPREAD / outcome.learn("moments", Observed.moments)[1]
        self._settle()
        self.origin = outcome.learn("functions at the median", self._at_the_median)

    def _at_the_median(self, seen: Observed) -> Floats:
        return self._inside(self.censoring.quantiles_between(seen, 1))[0][0]

    @abstractmethod
    def _settle(self) -> None: ...

    @abstractmethod
    def _inside(self, values: Floats) -> tuple[Floats, Floats]:
        """The functions, and their derivatives, within the range: (..., functions) each."""

    def coefficients(self, auxiliaries: Floats) -> Floats:
        """The functions' weights, from numbers or expressions."""
        return auxiliaries

    def functions(self, values: Floats) -> tuple[Floats, Floats]:
        """Outside the range, each continues with its mean slope over the nearest fifth, which is never flat."""
        (low, high), values = self.range, np.clip(values, *self.cuts)
        edges = self._inside(low + (high - low) * np.array([0, 0.2, 0.8, 1]))[0]
        beyond = (values - np.clip(values, low, high))[..., None]
        slopes = np.where(beyond < 0, edges[1] - edges[0], edges[3] - edges[2]) / (0.2 * (high - low))
        inside, derivatives = self._inside(np.clip(values, low, high))
        return inside - self.origin + beyond * slopes, np.where(beyond == 0, derivatives, slopes)

    def jacobian(self) -> list[Summand]:
        """The logarithm of the link's derivative, as a sum of kernels with their coefficients and rows.

        A censored value has none.
        """
        return [(Kernel.LOGARITHM, self.coefficients, lambda y: (slice(None), Encoded(0.0), self.functions(y)[1]))]

    def transform(self, values: Floats, auxiliaries: Floats) -> Floats:
        return (self.functions(values)[0] * self.coefficients(auxiliaries)).sum(axis=-1)

    def _inverse(self, latent: Floats, auxiliaries: Floats) -> Floats:
        """The classes and groups share the link, so one table serves."""
        low, high = self.range
        grid = np.r_[low - 1e3 * (high - low), np.linspace(low, high, 1025), high + 1e3 * (high - low)]
        grid = np.clip(grid, *self.cuts)
        table = self.transform(grid, auxiliaries.reshape(-1, auxiliaries.shape[-1])[0])
        values = np.interp(latent, table, grid)
        sides = censored_sides(values, self.cuts)
        return np.select([sides < 0, sides > 0], self.censoring.recorded, values)

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        return Encoded(0.0, flag=censored_sides(values, self.cuts))

    def log_constant(self, values: Floats, sizes: Floats) -> Floats:
        return -HALF_LOG_TWO_PI * (censored_sides(values, self.cuts) == 0)

    def reported(self, values: Floats) -> Floats:
        return np.clip(values, *self.support)

    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        grid = np.linspace(self.range[0], self.range[1], 1025)
        table = self.transform(grid, latent.auxiliaries.reshape(-1, latent.auxiliaries.shape[-1])[0])

        def raw(values: Floats) -> Floats:
            outcome = np.interp(values, table, grid, *self.support) - grid[0]
            return np.array([outcome, outcome**2])

        moments = latent.mean, latent.variance
        mean, square = averaged(raw, *moments) if self.plain_rules else _averaged_between(raw, *moments, table[[0, -1]])
        return grid[0] + mean, np.maximum(square - mean**2, 0)

    def cdf(self, values: Floats, latent: Latent) -> Floats:
        below = ndtr((self.transform(values, latent.auxiliaries) - latent.mean) / np.sqrt(latent.variance))
        return np.where(values >= self.support[1], 1.0, below * (values >= self.support[0]))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return self._inverse(latent.mean, latent.auxiliaries)


def _averaged_between(function: Callable[[Floats], Floats], mean: Floats, variance: Floats, corners: Floats) -> Floats:
    """`averaged`, for a function that is flat beyond two corners. A node that crossed one would kink the result."""
    mean, sd = np.broadcast_arrays(mean, np.sqrt(np.maximum(variance, 1e-200)))
    low, high = (np.clip((corner - mean) / sd, -REACH, REACH) for corner in corners)
    total = function(0 * mean - np.inf) * ndtr(low) + function(0 * mean + np.inf) * ndtr(-high)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        z = (high + low + node * (high - low)) / 2
        total = total + weight * (high - low) / 2 * np.exp(-(z**2) / 2 - HALF_LOG_TWO_PI) * function(mean + sd * z)
    return total


class LinearLink(Link):
    def _settle(self) -> None:
        self.auxiliaries = (AuxiliaryParameter("link_slope", LINK, scale=self.slope, start=1.0, bounds=POSITIVE),)

    def _inside(self, values: Floats) -> tuple[Floats, Floats]:
        return self.slope * values[..., None], np.full((*values.shape, 1), self.slope)


class SplineLink(Link):
    def _settle(self) -> None:
        """An I-spline is the sum of the cubic B-splines from one of them on."""
        padded, count = np.r_[[self.knots[0]] * 3, self.knots, [self.knots[-1]] * 3], len(self.knots) + 1
        self.spline = BSpline(padded, np.tril(np.ones((count + 1, count)), -1), 3)
        straight = self.slope * (padded[4 : 4 + count] - padded[1 : 1 + count]) / 3
        self.auxiliaries = tuple(
            AuxiliaryParameter(f"link{j + 1}", LINK, start=each, bounds=POSITIVE) for j, each in enumerate(straight)
        )

    def _inside(self, values: Floats) -> tuple[Floats, Floats]:
        return self.spline(values), self.spline(values, 1)


class BetaLink(Link):
    """The integral of u^a (1 - u)^b over logit(u), by interpolating that at Chebyshev points."""

    POINTS = 64
    LEAST_MARGIN = 0.001  # of the range; a smaller one stretches logit(u) beyond what the points interpolate well

    def __init__(
        self, outcome: Outcome, knots: Floats, censoring: Censoring, margin: float | tuple[float, float] | None
    ) -> None:
        span = knots[-1] - knots[0]
        if margin is None:
            half_a_point = outcome.learn("step", lambda seen: np.diff(np.unique(seen.values)).min(initial=span)) / 2
            margin = max(half_a_point, span / 100)
        margins, least = np.asarray(margin), self.LEAST_MARGIN * span
        numbers = margins.dtype.kind in "iuf" and margins.shape in ((), (2,))
        if not numbers or not (np.isfinite(margins) & (margins >= least)).all():
            raise ValueError(
                f"margin must be one number or two, of at least {least:.3g} ({self.LEAST_MARGIN:.1%} of the outcome's "
                f"range), not {margin!r}."
            )
        below, above = np.broadcast_to(margins, 2)
        self.start, self.span = knots[0] - below, span + (below + above)
        self.reach = -logit(min(below, above) / self.span)
        super().__init__(outcome, knots, censoring)

    def _settle(self) -> None:
        points = chebyshev.chebpts1(self.POINTS)
        self.cardinal = np.linalg.inv(chebyshev.chebvander(points, self.POINTS - 1)) * self.slope * self.span / 4
        self.integral = chebyshev.chebint(self.cardinal) * self.reach
        self.logs = np.log(2 * expit(np.outer([1, -1], self.reach * points)))
        shapes = (AuxiliaryParameter(f"link_{name}", LINK, start=1.0, bounds=(0.0, 12.0)) for name in "ab")
        self.auxiliaries = (
            AuxiliaryParameter("link_slope", LINK, scale=self.slope, start=1.0, bounds=POSITIVE),
            *shapes,
        )

    def coefficients(self, auxiliaries: Floats) -> Floats:
        return auxiliaries[..., :1] * exp(auxiliaries[..., 1:] @ self.logs)

    def jacobian(self) -> list[Summand]:
        """Exact within the range. Near its ends, the derivative can be smaller than the interpolation's error."""

        def rows(y: Floats, part: int) -> JacobianRows:
            inside = (y >= self.range[0]) & (y <= self.range[1])
            if part == 0:
                return ~inside, Encoded(0.0), self.functions(y[~inside])[1]
            u = (y[inside, None] - self.start) / self.span
            if part == 1:
                return inside, Encoded(0.0), self.slope / (4 * u * (1 - u))
            return inside, Encoded(1.0, 0.0), np.log(2 * np.hstack([u, 1 - u]))  # a count of 1 in no time gives eta

        return [
            (Kernel.LOGARITHM, self.coefficients, partial(rows, part=0)),
            (Kernel.LOGARITHM, lambda auxiliaries: auxiliaries[:1], partial(rows, part=1)),
            (Kernel.POISSON, lambda auxiliaries: auxiliaries[1:], partial(rows, part=2)),
        ]

    def _inside(self, values: Floats) -> tuple[Floats, Floats]:
        u = (values - self.start) / self.span
        powers = chebyshev.chebvander(logit(u) / self.reach, self.POINTS).reshape(*u.shape, self.POINTS + 1)
        return powers @ self.integral, powers[..., :-1] @ self.cardinal / (self.span * u * (1 - u))[..., None]
