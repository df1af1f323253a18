"""What a family is: a recipe that, given an outcome's values, becomes a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtr, roots_hermitenorm

from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.summaries import Summaries
from skgrowth._data.visits import Visits
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._utils.typing import Booleans, Floats
from skgrowth._utils.wording import Recipe, counted

_N_NODES, _BOUNDED_REACH = 48, 6.5
_SMOOTH = 2.5  # the SD, in a function's own scale, over which so many nodes average it to six digits
_MOST_HALVINGS = 5  # of the nodes' spacing
_APART = 0.6  # in `as_normals`; the mixture's kurtosis is then near a gamma distribution's
HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)
SINGLE_PRECISION = 2.0**-23


def _perturb_dispersion(values: Floats, noise: Floats) -> Floats:
    return (values + 0.01) * np.exp(noise - 0.5)


DISPERSION = ParameterKind(
    "dispersion", "dispersion", "equal residual variances", is_spread=True, perturb=_perturb_dispersion
)


class Observed(NamedTuple):
    """An outcome's observations, one after another."""

    values: Floats
    sizes: Floats  # exposures or trials
    weights: Floats
    clock: tuple[float, float]  # the mean of their times, and a scale

    def mean(self, values: Floats) -> float:
        return float(np.einsum("i,i", self.weights, values) / self.weights.sum())

    def typical_size(self) -> float:
        return self.mean(self.sizes) if np.ptp(self.sizes) else float(self.sizes[0])

    def moments(self) -> tuple[float, float]:
        centre = self.mean(self.values)
        return centre, float(np.sqrt(self.mean((self.values - centre) ** 2))) or abs(centre) + 1


Outcome = Summaries[Observed]  # what a distribution is settled on


class Encoded(NamedTuple):
    """Observations as `families.pxi` reads them."""

    y: Any
    size: Any = 1.0
    flag: Any = 0.0
    offset: Any = 0.0
    features: Floats | None = None  # (observations, auxiliary parameters) of a; then of b, if the kernel has one


class Latent(NamedTuple):
    """A linear predictor, with its residual if it has one, and what else a distribution needs. All broadcast.

    A distribution takes it to be normal. One that may be skewed is first taken apart into `normals`.
    """

    mean: Floats
    variance: Floats
    auxiliaries: Floats  # (..., the distribution's own parameters), in internal units
    times: Floats
    sizes: Floats
    third: Floats = np.zeros(())  # its third cumulant

    def normals(self) -> list["Latent"]:
        parts = as_normals(self.mean, self.variance, self.third)
        return [self._replace(mean=mean, variance=variance) for mean, variance in parts]


def as_normals(mean: Floats, variance: Floats, third: Floats) -> list[tuple[Floats, Floats]]:
    """The means and variances of equal parts of a mixture that has these cumulants.

    Parts with means m +- a and variances v - a^2 +- b have a third cumulant of 3ab. It is cut where a part's variance
    would vanish, which is at a skewness of 1.14.
    """
    if not third.any():
        return [(mean, variance)]
    apart = _APART * np.cbrt(third)
    lopsided = 1 / (3 * _APART**3)  # b / a^2
    most = np.sqrt(np.maximum(variance, 0) / (1 + lopsided))
    apart = np.clip(apart, -0.99 * most, 0.99 * most)
    return [(mean + sign * apart, variance + (sign * lopsided - 1) * apart**2) for sign in (1, -1)]


class Distribution(ABC):
    """A family, settled on an outcome. The standardised linear predictor is (eta - centre) / unit."""

    kernel: Kernel | None = None  # None: normal, given any link
    has_residual: ClassVar[bool] = False
    fixed_residual: ClassVar[float | None] = None
    measure: Any = "mass"  # likelihoods compare only where this agrees
    centre, unit = 0.0, 1.0
    support = (-np.inf, np.inf)
    cuts = (-np.inf, np.inf)  # a value at or beyond one is censored
    levels: Floats | None = None  # the values that it can take, if they are not simply whole numbers
    auxiliaries: tuple[AuxiliaryParameter, ...] = ()
    plain_rules = False  # a model of file format 1 keeps Hermite's rule and normal posteriors, and so its predictions

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        return Encoded(values, offset=self.centre)

    def log_constant(self, values: Floats, sizes: Floats) -> Any:
        """What the E-step leaves out of each observation's log-density."""
        return np.zeros(values.shape)

    @property
    def skews_posteriors(self) -> bool:
        """Whether predictions allow for a skew in what it says of a subject's random effects."""
        return self.kernel is not None and not self.plain_rules

    def mean(self, latent: Latent) -> Floats:
        """The outcome's, where the linear predictor may be skewed."""
        return np.mean([self.moments(part)[0] for part in latent.normals()], axis=0)

    def reported(self, values: Floats) -> Floats:
        """Draws as a user's data would hold them."""
        return values

    @abstractmethod
    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        """The outcome's mean and variance."""

    @abstractmethod
    def cdf(self, values: Floats, latent: Latent) -> Floats: ...

    @abstractmethod
    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        """At exactly the latent mean, to which any random effects and residual have been added."""


def density_with_mass_at(bounds: Iterable[float]) -> str:
    """As a distribution's `measure`."""
    reached = ", ".join(f"{each:.6g}" for each in bounds)
    return f"density, but mass at {reached}" if reached else "density"


def censored_sides(values: Floats, cuts: tuple[float, float]) -> Floats:
    """-1 at a floor, 1 at a ceiling, and 0 between them."""
    return (values >= cuts[1]) * 1.0 - (values <= cuts[0])


def narrowed(bounds: tuple[float, float], by: float = SINGLE_PRECISION) -> tuple[float, float]:
    """By a share of each. A bound such as 0.8 is not quite that once it has been stored in single precision."""
    low, high = bounds
    return low * (1 + by * np.sign(low)), high * (1 - by * np.sign(high))


def averaged(function: Callable[[Floats], Any], mean: Floats, variance: Floats, scale: float = np.inf) -> Any:
    """The expectation of a function of a normal variable. A bounded one may say within what `scale` it bends."""
    if not np.any(variance):
        return function(mean + variance)
    spread = np.sqrt(np.maximum(variance, 0))
    halvings = np.count_nonzero(np.nanmax(spread) / scale > _SMOOTH * 2.0 ** np.arange(_MOST_HALVINGS))
    nodes = _nodes(int(halvings), reach=np.inf if scale == np.inf else _BOUNDED_REACH)
    return sum(weight * function(mean + node * spread) for node, weight in nodes)


@cache
def _nodes(halvings: int, reach: float) -> list[tuple[float, float]]:
    """Hermite's points with their weights. Four times as many lie half as far apart, and most count for nothing."""
    points, weights = roots_hermitenorm(_N_NODES * 4**halvings)
    near = np.abs(points) < reach
    return list(zip(points[near], weights[near] / weights[near].sum(), strict=True))


class Conditional(Distribution):
    """One that is stated given the linear predictor, and averaged over it by quadrature."""

    @abstractmethod
    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats: ...

    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        def raw(eta: Floats) -> Floats:
            mean, variance = np.broadcast_arrays(*self.moments_at(eta, latent))
            return np.array([mean, variance, mean**2])

        mean, within, square = self._averaged(raw, latent)
        return mean, within + np.maximum(square - mean**2, 0)

    def cdf(self, values: Floats, latent: Latent) -> Floats:
        return self._averaged(lambda eta: self.cdf_at(values, eta, latent), latent)

    def _averaged(self, function: Callable[[Floats], Any], latent: Latent) -> Any:
        return averaged(function, latent.mean, latent.variance, scale=np.inf if self.plain_rules else 1)


@dataclass(frozen=True, repr=False)
class Family(Recipe, ABC):
    """The base class of all families.

    A family is the distribution of the outcome around a subject's curve. Pass one of its subclasses as ``family=``.

    See Also
    --------
    Gaussian, StudentT, SkewT, CensoredNormal, LatentProcess, Beta : For continuous outcomes.
    Bernoulli, Binomial, Ordinal : For binary outcomes, successes and ordered levels.
    Poisson, ZeroInflatedPoisson, NegativeBinomial, ZeroInflatedNegativeBinomial : For counts.
    """

    normal_given_scale: ClassVar[bool] = False  # so that all that needs a Gaussian outcome works with it
    skewed: ClassVar[bool] = False  # its growth factors are
    heavy_tails: ClassVar[bool] = False
    takes_levels: ClassVar[bool] = False  # the outcome may be an ordered categorical
    needs: ClassVar[str] = "numbers"  # its values, in words

    @property
    def sizes(self) -> Any:
        """A number, a column, or columns or their stem: each observation's exposure or trials."""
        return None

    @property
    def inflation_covariates(self) -> Any:
        """The columns that predict an extra zero."""
        return None

    @property
    def normal_given_link(self) -> bool:
        """Whether a transformation makes it Gaussian, so that its likelihood is exact."""
        return False

    @property
    def stated_bounds(self) -> tuple[float, float] | None:
        """The least and greatest value, if the user gave both."""
        return None

    @abstractmethod
    def distribution(self, outcome: Outcome) -> Distribution: ...

    def outside(self, values: Floats, sizes: Any) -> Booleans:
        """The values that no data set could hold."""
        return np.zeros(values.shape, dtype=bool)

    def refuse_sample(self, values: Floats, labels: Sequence[str]) -> None:
        """Refuse training data that the family cannot describe, although each value is possible."""

    def refuse(self, bad: Booleans, seen: Visits, labels: Sequence[str], needs: str | None = None) -> None:
        """Name the first of the observations that are marked as impossible."""
        if bad.any():
            first = np.flatnonzero(bad)[seen.wave[bad].argmin()]
            raise ValueError(
                f"Column '{labels[seen.wave[first]]}' holds {seen.y[first]:.10g}, but {self} needs "
                f"{needs or self.needs} ({counted(bad.sum(), 'such value')} in all). If it is a code for missing, "
                "declare it in missing_values."
            )


def bounds_in_words(floor: float | None, ceiling: float | None) -> list[str]:
    return [words for words, bound in (("a floor", floor), ("a ceiling", ceiling)) if bound is not None]


def bounds_of(family: Family, floor: float | None, ceiling: float | None) -> tuple[float, float]:
    """Infinite where there is none."""
    low, high = -np.inf if floor is None else floor, np.inf if ceiling is None else ceiling
    if not (isinstance(low, Real) and isinstance(high, Real)):
        raise ValueError(
            f"A floor or ceiling must be one number, unlike in {family}. If a limit of detection differs between "
            "waves, give the highest as the floor of a LatentProcess."
        )
    if not low < high:
        raise ValueError(f"{type(family).__name__} needs a floor under a ceiling, unlike {family}.")
    return float(low), float(high)


@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """A continuous outcome with normal residuals, of variance ``var(residual)``. It is the default family.

    See Also
    --------
    CensoredNormal : For a scale with values piled at a bound.
    LatentProcess : For a skewed scale.
    StudentT, SkewT : For heavy tails, and skewed subjects.
    """

    normal_given_scale: ClassVar[bool] = True

    def distribution(self, outcome: Outcome) -> Distribution:
        return Normal(outcome)


class Normal(Distribution):
    has_residual, measure = True, "density"

    def __init__(self, outcome: Outcome) -> None:
        self.centre, self.unit = outcome.learn("moments", Observed.moments)

    def log_constant(self, values: Floats, sizes: Floats) -> Any:
        return -HALF_LOG_TWO_PI - np.log(self.unit)

    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        return latent.mean, latent.variance

    def cdf(self, values: Floats, latent: Latent) -> Floats:
        return ndtr((values - latent.mean) / np.sqrt(latent.variance + 1e-300))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return latent.mean
