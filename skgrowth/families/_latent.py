"""A skewed scale as a monotone transformation of a Gaussian process.

Every link is a weighted sum of given functions of the outcome. Its values can therefore join the design as columns, and
the Gaussian kernels serve.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import ClassVar

import numpy as np
from numpy.polynomial import chebyshev
from scipy.interpolate import BSpline
from scipy.special import expit, logit, ndtr, roots_legendre
from sklearn.utils import check_scalar

from skgrowth._autodiff.expression import exp
from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._utils.typing import Booleans, Floats
from skgrowth._utils.wording import quoted
from skgrowth.basis._base import quantiles
from skgrowth.families._base import (
    HALF_LOG_TWO_PI,
    Distribution,
    Encoded,
    Family,
    Latent,
    Observed,
    Outcome,
    averaged,
)

# A link that is flat somewhere is usual.
LINK = ParameterKind("link", never_differs=True, expected_at_bound=True, runs_off=False)
LARGEST_PILE = 1 / 3  # of the values, at one end. The means are then 3% off, and with half the values 14%.
TYPICAL_SPREAD = 1.4  # of the latent process, whose residual has 1
REACH = 7.0  # SDs of the latent process, beyond which it has no mass to speak of
_NODES, _WEIGHTS = roots_legendre(48)

JacobianRows = tuple[Booleans | slice, Encoded, Floats]  # which values, and their data and columns
# A kernel, with what it takes from the auxiliary parameters and from the values.
Summand = tuple[Kernel, Callable[[Floats], Floats], Callable[[Floats], JacobianRows]]


@dataclass(frozen=True, repr=False)
class LatentProcess(Family):
    """A skewed scale, made Gaussian by an estimated rising transformation, the link. The classes share it, as in lcmm.

    The link is 0 at the outcome's median, and the residual variance is 1. Growth factors are on that latent scale, and
    curves and predictions on the outcome's. The log-likelihood includes the Jacobian, so it compares with the Gaussian
    family's and across links. Beyond the range of the training data, the link continues as a straight line.

    Parameters
    ----------
    link : {"splines", "beta", "linear"}, default="splines"
        "splines" are integrated quadratic M-splines, whose rises are ``link1``, ``link2``, ... "beta" is a beta
        distribution function, with the shapes ``link_a`` and ``link_b`` (up to 12) and ``link_slope`` at the middle of
        the range. "linear" has ``link_slope`` alone, and is the Gaussian model.
    knots : int or list of float, default=5
        For splines: how many to put at the ends of the data and at quantiles, or their values with both ends.
    margin : float or (float, float), optional
        For "beta": how far the distribution function's support reaches beyond the data, at both ends or below and
        above; lcmm's ``epsY``. It must be at least 0.1% of the data's range. By default half the smallest gap between
        two values, or 1% of the range if that is more.

    See Also
    --------
    CensoredNormal : For a scale with values piled at a bound.
    Ordinal : For a short scale.
    skgrowth.inference.link_function : The estimated link's values.
    skgrowth.plots.LinkDisplay : Draw the estimated link.

    References
    ----------
    Proust-Lima, C., Philipps, V., and Liquet, B. (2017). Estimation of extended mixed models using latent classes and
    latent processes: The R package lcmm. Journal of Statistical Software, 78(2), 1-56.

    Ramsay, J. O. (1988). Monotone regression splines in action. Statistical Science, 3, 425-441.
    """

    link: str = "splines"
    knots: int | Sequence[float] = 5
    margin: float | tuple[float, float] | None = None
    needs: ClassVar[str] = "values between its first and last knot"

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        ends = (-np.inf, np.inf) if isinstance(self.knots, int | np.integer) else (min(self.knots), max(self.knots))
        return (values < ends[0]) | (values > ends[1])

    def refuse_sample(self, values: Floats, labels: Sequence[str]) -> None:
        for bound, end in (("floor", values.min()), ("ceiling", values.max())):
            share = (values == end).mean()
            if share > LARGEST_PILE and self.link != "linear":
                raise ValueError(
                    f"In {quoted(labels, 4)}, {share:.0%} of the values are {end:.10g}. No continuous link fits such a "
                    f"pile, and the means would come out wrong. Use family=families.CensoredNormal({bound}={end:.10g}) "
                    "or, for a short scale, 'ordinal'; for counts, 'zip' or 'negative_binomial'."
                )

    def distribution(self, outcome: Outcome) -> Distribution:
        if self.link != "splines" and repr(self.knots) != repr(LatentProcess.knots):
            raise ValueError(f"Only splines have knots. Leave them out of {self}, or pass link='splines'.")
        if self.link not in ("splines", "beta", "linear"):
            raise ValueError(f"link must be 'splines', 'beta' or 'linear', not {self.link!r}.")
        knots = outcome.learn("knots", self._knots)
        if self.link == "beta":
            return _BetaLink(outcome, knots, self.margin)
        if self.margin is not None:
            raise ValueError(f"Only the beta link has a margin. Leave it out of {self}, or pass link='beta'.")
        return _Linear(outcome, knots) if self.link == "linear" else _Splines(outcome, knots)

    def _knots(self, seen: Observed) -> Floats:
        if self.link != "splines":
            return np.array([seen.values.min(), seen.values.max()])
        if isinstance(self.knots, int | np.integer):
            inner = check_scalar(self.knots, "knots", Integral, min_val=2, max_val=20) - 2
            return np.r_[seen.values.min(), quantiles(seen.values, seen.weights, inner), seen.values.max()]
        if len(self.knots) < 2 or not (np.diff(self.knots) > 0).all():
            raise ValueError(f"The knots of {self} must rise, from the lowest value of the scale to the highest.")
        return np.array(self.knots, dtype=float)


class Link(Distribution):
    has_residual, fixed_residual, measure = True, 1.0, "density"

    def __init__(self, outcome: Outcome, knots: Floats) -> None:
        self.knots, self.range = knots, (knots[0], knots[-1])
        self.support = self.range
        self.slope = TYPICAL_SPREAD / outcome.learn("moments", Observed.moments)[1]
        self._settle()
        self.origin = outcome.learn("functions at the median", self._at_the_median)
        #: False for a model of file format 1, which predicts by Hermite's rule, as it did.
        self.by_corners = outcome.learn("means between the corners", lambda _: True)

    def _at_the_median(self, seen: Observed) -> Floats:
        return self._inside(quantiles(seen.values, seen.weights, 1))[0][0]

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
        low, high = self.range
        edges = self._inside(low + (high - low) * np.array([0, 0.2, 0.8, 1]))[0]
        beyond = (values - np.clip(values, low, high))[..., None]
        slopes = np.where(beyond < 0, edges[1] - edges[0], edges[3] - edges[2]) / (0.2 * (high - low))
        inside, derivatives = self._inside(np.clip(values, low, high))
        return inside - self.origin + beyond * slopes, np.where(beyond == 0, derivatives, slopes)

    def jacobian(self) -> list[Summand]:
        """The logarithm of the link's derivative, as a sum of kernels with their coefficients and rows."""
        return [(Kernel.LOGARITHM, self.coefficients, lambda y: (slice(None), Encoded(0.0), self.functions(y)[1]))]

    def transform(self, values: Floats, auxiliaries: Floats) -> Floats:
        return (self.functions(values)[0] * self.coefficients(auxiliaries)).sum(axis=-1)

    def _inverse(self, latent: Floats, auxiliaries: Floats) -> Floats:
        """The classes and groups share the link, so one table serves."""
        low, high = self.range
        grid = np.r_[low - 1e3 * (high - low), np.linspace(low, high, 1025), high + 1e3 * (high - low)]
        return np.interp(latent, self.transform(grid, auxiliaries.reshape(-1, auxiliaries.shape[-1])[0]), grid)

    def log_constant(self, values: Floats, sizes: Floats) -> float:
        return -HALF_LOG_TWO_PI

    def reported(self, values: Floats) -> Floats:
        return np.clip(values, *self.range)

    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        grid = np.linspace(self.range[0], self.range[1], 1025)
        table = self.transform(grid, latent.auxiliaries.reshape(-1, latent.auxiliaries.shape[-1])[0])

        def raw(values: Floats) -> Floats:
            outcome = np.interp(values, table, grid - grid[0])
            return np.array([outcome, outcome**2])

        moments = latent.mean, latent.variance
        mean, square = _averaged_between(raw, *moments, table[[0, -1]]) if self.by_corners else averaged(raw, *moments)
        return grid[0] + mean, np.maximum(square - mean**2, 0)

    def cdf(self, values: Floats, latent: Latent) -> Floats:
        below = ndtr((self.transform(values, latent.auxiliaries) - latent.mean) / np.sqrt(latent.variance))
        return np.where(values >= self.range[1], 1.0, below * (values >= self.range[0]))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return self._inverse(latent.mean, latent.auxiliaries)


def _averaged_between(function: Callable[[Floats], Floats], mean: Floats, variance: Floats, corners: Floats) -> Floats:
    """`averaged`, for a function that is flat beyond two corners. A node that crossed one would kink the result."""
    mean, sd = np.broadcast_arrays(mean, np.sqrt(np.maximum(variance, 1e-200)))
    low, high = (np.clip((corner - mean) / sd, -REACH, REACH) for corner in corners)
    total = function(0 * mean + corners[0]) * ndtr(low) + function(0 * mean + corners[1]) * ndtr(-high)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        z = (high + low + node * (high - low)) / 2
        total = total + weight * (high - low) / 2 * np.exp(-(z**2) / 2 - HALF_LOG_TWO_PI) * function(mean + sd * z)
    return total


class _Linear(Link):
    def _settle(self) -> None:
        self.auxiliaries = (AuxiliaryParameter("link_slope", LINK, scale=self.slope, start=1.0, bounds=POSITIVE),)

    def _inside(self, values: Floats) -> tuple[Floats, Floats]:
        return self.slope * values[..., None], np.full((*values.shape, 1), self.slope)


class _Splines(Link):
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


class _BetaLink(Link):
    """The integral of u^a (1 - u)^b over logit(u), by interpolating that at Chebyshev points."""

    POINTS = 64
    LEAST_MARGIN = 0.001  # of the range; a smaller one stretches logit(u) beyond what the points interpolate well

    def __init__(self, outcome: Outcome, knots: Floats, margin: float | tuple[float, float] | None) -> None:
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
        super().__init__(outcome, knots)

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
