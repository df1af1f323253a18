"""Counts, with a log link."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, expit, gammaln, pdtr
from sklearn.utils import check_scalar

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind, perturb_logit
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.basis._base import POWER_NAMES, power_loadings
from skgrowth.families._base import DISPERSION, Conditional, Distribution, Encoded, Family, Latent, Observed, Outcome

ZERO_INFLATION = ParameterKind("zero_inflation", "zero inflation", "equal residual variances", perturb=perturb_logit)
LARGEST_LOG_RATE = 36.0  # where a curve is extrapolated without bound, its rate is shown as 4e15


@dataclass(frozen=True, repr=False)
class Poisson(Family):
    """Counts whose log rate follows the curve.

    Parameters
    ----------
    exposure : column, or list of columns, or their stem, optional
        The time at risk of each subject, or at each wave, such as the share of a year spent out of custody. Class
        curves are drawn at its mean.

    See Also
    --------
    ZeroInflatedPoisson : For counts with excess zeros.
    NegativeBinomial : For counts with excess variance.

    References
    ----------
    Nagin, D. S., and Land, K. C. (1993). Age, criminal careers, and population heterogeneity: Specification and
    estimation of a nonparametric, mixed Poisson model. Criminology, 31, 327-362.
    """

    exposure: Any = None
    needs: ClassVar[str] = "whole numbers from 0 up"

    @property
    def sizes(self) -> Any:
        return self.exposure

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        return (values < 0) | (values != np.rint(values))

    def distribution(self, outcome: Outcome) -> Distribution:
        return _Poisson(outcome)


@dataclass(frozen=True, repr=False)
class _WithExtraZeros(Poisson):
    """The settings of the log odds of an extra zero."""

    degree: int = 0
    covariates: Any = None

    @property
    def inflation_covariates(self) -> Any:
        return self.covariates


@dataclass(frozen=True, repr=False)
class ZeroInflatedPoisson(_WithExtraZeros):
    """Counts with excess zeros. Each value is either an extra zero or a Poisson count.

    The growth factors describe the log rate of the Poisson counts. ``zero_inflation`` is the log odds of an extra zero.
    The classes share it, unless ``class_specific`` holds "zero_inflation".

    Parameters
    ----------
    exposure : column, or list of columns, or their stem, optional
        As for `Poisson`.
    degree : int, default=0
        The degree of a polynomial in time for the log odds of an extra zero, from 0 to 6. Its further terms are
        ``zero_inflation.linear``, ...
    covariates : list of columns, optional
        A subject's covariates that act on those log odds, as ``zero_inflation~x``. The classes share their effects,
        unless ``class_specific`` holds "zero_inflation_effects".

    See Also
    --------
    Poisson : For counts with no excess zeros.
    NegativeBinomial : For counts with excess variance.
    ZeroInflatedNegativeBinomial : For counts with both.

    References
    ----------
    Lambert, D. (1992). Zero-inflated Poisson regression, with an application to defects in manufacturing.
    Technometrics, 34, 1-14.

    Nagin, D. S., and Land, K. C. (1993). Age, criminal careers, and population heterogeneity: Specification and
    estimation of a nonparametric, mixed Poisson model. Criminology, 31, 327-362.
    """

    def distribution(self, outcome: Outcome) -> Distribution:
        return _ZeroInflated(outcome, _Poisson(outcome), self.degree)


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Poisson):
    """Counts of variance ``mean + dispersion * mean**2``; a dispersion of 0 is the Poisson.

    The classes share the dispersion, unless ``class_specific`` holds "dispersion".

    Parameters
    ----------
    exposure : column, or list of columns, or their stem, optional
        As for `Poisson`.

    See Also
    --------
    Poisson : For counts whose variance equals their mean.
    ZeroInflatedPoisson : For counts with excess zeros.
    ZeroInflatedNegativeBinomial : For counts with excess zeros and excess variance.

    References
    ----------
    Lawless, J. F. (1987). Negative binomial and mixed Poisson regression. Canadian Journal of Statistics, 15, 209-225.
    """

    def distribution(self, outcome: Outcome) -> Distribution:
        return _NegativeBinomial(outcome)


@dataclass(frozen=True, repr=False)
class ZeroInflatedNegativeBinomial(_WithExtraZeros):
    """Counts with excess zeros and excess variance. Each value is either an extra zero or a negative binomial count.

    It has the ``dispersion`` of `NegativeBinomial` and the ``zero_inflation`` of `ZeroInflatedPoisson`. The classes
    share them, unless ``class_specific`` names them.

    Parameters
    ----------
    exposure : column, or list of columns, or their stem, optional
        As for `Poisson`.
    degree : int, default=0
    covariates : list of columns, optional
        As for `ZeroInflatedPoisson`.

    See Also
    --------
    ZeroInflatedPoisson : With no dispersion.
    NegativeBinomial : With no extra zeros.

    References
    ----------
    Greene, W. H. (1994). Accounting for excess zeros and sample selection in Poisson and negative binomial regression
    models. Working paper EC-94-10, Stern School of Business, New York University.

    Examples
    --------
    >>> import numpy as np
    >>> import skgrowth as sg
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.negative_binomial(2, 0.2, (500, 5)) * rng.binomial(1, 0.7, (500, 5))
    >>> model = sg.GBTMRegressor(1, family="zinb", random_state=0).fit(counts)
    >>> print(model.parameters().loc["dispersion", "estimate"].round(1))
    0.5
    """

    def distribution(self, outcome: Outcome) -> Distribution:
        return _ZeroInflated(outcome, _NegativeBinomial(outcome), self.degree)


def _rate(eta: Floats, latent: Latent) -> Floats:
    return latent.sizes * np.exp(np.minimum(eta, LARGEST_LOG_RATE))


class _Counts(Conditional):
    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        """The rate is lognormal. The mean goes with it, and the mean of y (y - 1) with its square."""
        mean, variance = self.moments_at(latent.mean + latent.variance / 2, latent)
        of_pairs = variance - mean + mean**2
        return mean, variance + of_pairs * np.expm1(np.clip(latent.variance, 0, LARGEST_LOG_RATE))


class _Poisson(_Counts):
    kernel, support = Kernel.POISSON, (0.0, np.inf)

    def __init__(self, outcome: Outcome) -> None:
        mean, size = outcome.learn("moments", Observed.moments)[0], outcome.learn("size", Observed.typical_size)
        self.centre = float(np.log(max(mean, 1e-3) / size))

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        features = np.ones((len(values), len(self.auxiliaries)))
        return Encoded(values, offset=self.centre + np.log(sizes), features=features)

    def log_constant(self, values: Floats, sizes: Floats) -> Floats:
        return -gammaln(values + 1)

    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        return _rate(eta, latent), _rate(eta, latent)

    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats:
        return pdtr(values, _rate(eta, latent))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return rng.poisson(_rate(latent.mean, latent)).astype(float)


class _NegativeBinomial(_Poisson):
    kernel, auxiliaries = (
        Kernel.NEGATIVE_BINOMIAL,
        (AuxiliaryParameter("dispersion", DISPERSION, start=0.5, bounds=POSITIVE),),
    )

    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        rate = _rate(eta, latent)
        return rate, rate * (1 + latent.auxiliaries[..., 0] * rate)

    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats:
        dispersion = np.maximum(latent.auxiliaries[..., 0], 1e-9)
        return betainc(1 / dispersion, values + 1, 1 / (1 + dispersion * _rate(eta, latent)))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        dispersion = np.maximum(latent.auxiliaries[..., 0], 1e-9)
        frailty = rng.gamma(1 / dispersion, dispersion, latent.mean.shape)
        return rng.poisson(_rate(latent.mean, latent) * frailty).astype(float)


class _ZeroInflated(_Counts):
    """Counts with extra zeros. The counts' own parameters come first, and then the inflation's."""

    support = (0.0, np.inf)

    def __init__(self, outcome: Outcome, counts: _Poisson, degree: int) -> None:
        check_scalar(degree, "degree", Integral, min_val=0, max_val=6)
        self.counts, self.centre, self.degree = counts, counts.centre, degree
        self.kernel = Kernel.ZINB if counts.auxiliaries else Kernel.ZERO_INFLATED
        self.clock = outcome.learn("clock", lambda seen: seen.clock)
        self.auxiliaries = counts.auxiliaries + tuple(
            AuxiliaryParameter(
                f"zero_inflation.{POWER_NAMES[j]}" if j else "zero_inflation",
                ZERO_INFLATION,
                scale=1 / column[j],
                start=0.0 if j else -1.0,
                earlier=tuple(column[:j]),
            )
            for j, column in enumerate(power_loadings(*self.clock, degree).T)
        )

    def powers(self, times: Floats) -> Floats:
        return ((times - self.clock[0]) / self.clock[1])[..., None] ** np.arange(self.degree + 1)

    def inflation(self, latent: Latent) -> Floats:
        coefficients = latent.auxiliaries[..., len(self.counts.auxiliaries) :]
        return expit((self.powers(latent.times) * coefficients).sum(axis=-1))

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        encoded, powers = self.counts.encode(values, sizes, times), self.powers(times)
        if self.kernel == Kernel.ZERO_INFLATED:
            return encoded._replace(features=powers)
        ones = np.ones((len(values), 1))
        of_inflation, of_dispersion = [0 * ones, powers], [ones, 0 * powers]
        return encoded._replace(features=np.hstack(of_inflation + of_dispersion))

    def log_constant(self, values: Floats, sizes: Floats) -> Floats:
        return self.counts.log_constant(values, sizes)

    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        mean, variance = self.counts.moments_at(eta, latent)
        zero = self.inflation(latent)
        return (1 - zero) * mean, (1 - zero) * (variance + zero * mean**2)

    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats:
        return 1 - (1 - self.inflation(latent)) * (1 - self.counts.cdf_at(values, eta, latent))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return self.counts.draw(latent, rng) * (rng.uniform(size=latent.mean.shape) >= self.inflation(latent))
