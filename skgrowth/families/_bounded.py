"""Continuous outcomes with a floor or a ceiling."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betainc, expit, logit, ndtr

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.families._base import (
    DISPERSION,
    SINGLE_PRECISION,
    Conditional,
    Distribution,
    Encoded,
    Family,
    Latent,
    Normal,
    Observed,
    Outcome,
    bounds_of,
    censored_sides,
    density_with_mass_at,
    narrowed,
)


@dataclass(frozen=True, repr=False)
class CensoredNormal(Family):
    """A normal outcome that is recorded at a bound whenever it lies beyond it: the tobit, or PROC TRAJ's CNORM.

    The growth factors describe the outcome before censoring. Curves and predictions are means after it.

    Parameters
    ----------
    floor, ceiling : float, optional
        The lowest and the highest value of the scale. Give at least one; the other side is then not censored.

    See Also
    --------
    Beta : For proportions that never reach their bounds.
    LatentProcess : For a skewed scale, which may have a floor or a ceiling too.
    Ordinal : For a short scale.

    References
    ----------
    Tobin, J. (1958). Estimation of relationships for limited dependent variables. Econometrica, 26, 24-36.

    Jones, B. L., Nagin, D. S., and Roeder, K. (2001). A SAS procedure based on mixture models for estimating
    developmental trajectories. Sociological Methods and Research, 29, 374-393.
    """

    floor: float | None = None
    ceiling: float | None = None
    needs: ClassVar[str] = "values between its bounds"

    @property
    def bounds(self) -> tuple[float, float]:
        bounds = bounds_of(self, self.floor, self.ceiling)
        if np.isinf(bounds).all():
            raise ValueError(f"CensoredNormal needs a floor, a ceiling, or a floor under a ceiling, unlike {self}.")
        return bounds

    @property
    def stated_bounds(self) -> tuple[float, float] | None:
        return None if np.isinf(self.bounds).any() else self.bounds

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        low, high = narrowed(self.bounds, -SINGLE_PRECISION)
        return (values < low) | (values > high)

    def distribution(self, outcome: Outcome) -> Distribution:
        return _Censored(outcome, self.bounds)


@dataclass(frozen=True, repr=False)
class Beta(Family):
    """Proportions whose mean's logit follows the curve. The variance is ``mean (1 - mean) d / (1 + d)``.

    d is ``dispersion``, the inverse of the usual precision. The classes share it, unless ``class_specific`` holds it.

    Parameters
    ----------
    floor, ceiling : float, default=0 and 1
        Every value must lie strictly between them.

    See Also
    --------
    CensoredNormal : For values that can lie at a bound.
    Binomial : For successes in a known number of trials.

    References
    ----------
    Ferrari, S., and Cribari-Neto, F. (2004). Beta regression for modelling rates and proportions. Journal of Applied
    Statistics, 31, 799-815.
    """

    floor: float = 0
    ceiling: float = 1
    needs: ClassVar[str] = "values strictly between its bounds; for some at a bound, use CensoredNormal"

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        return (values <= self.floor) | (values >= self.ceiling)

    def distribution(self, outcome: Outcome) -> Distribution:
        return _Beta(outcome, float(self.floor), float(self.ceiling))


class _Censored(Normal):
    kernel = Kernel.CENSORED

    def __init__(self, outcome: Outcome, bounds: tuple[float, float]) -> None:
        super().__init__(outcome)
        self.support, self.cuts = bounds, narrowed(bounds)
        self.measure = density_with_mass_at(outcome.learn("bounds reached", self._bounds_reached))

    def _bounds_reached(self, seen: Observed) -> tuple[float, ...]:
        sides = censored_sides(seen.values, self.cuts)
        return tuple(bound for bound, side in zip(self.support, (-1, 1), strict=True) if side in sides)

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        return Encoded((values - self.centre) / self.unit, flag=censored_sides(values, self.cuts))

    def log_constant(self, values: Floats, sizes: Floats) -> Floats:
        return (censored_sides(values, self.cuts) == 0) * super().log_constant(values, sizes)

    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        spread = np.sqrt(latent.variance + 1e-300)
        # The bounds in standard deviations, and the moments of the outcome in those units.
        low, high = ((bound - latent.mean) / spread for bound in self.support)
        low, high = np.clip(low, -40, 40), np.clip(high, -40, 40)
        heights = np.exp(-(np.array([low, high]) ** 2) / 2) / np.sqrt(2 * np.pi)
        mean = low * ndtr(low) + high * ndtr(-high) + heights[0] - heights[1]
        inside = ndtr(high) - ndtr(low) + low * heights[0] - high * heights[1]
        square = low**2 * ndtr(low) + high**2 * ndtr(-high) + inside
        shift = spread * (mean - np.clip(0, low, high))
        return np.clip(latent.mean, *self.support) + shift, latent.variance * np.maximum(square - mean**2, 0)

    def cdf(self, values: Floats, latent: Latent) -> Floats:
        return np.where(values >= self.support[1], 1.0, super().cdf(values, latent) * (values >= self.support[0]))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return np.clip(latent.mean, *self.support)


class _Beta(Conditional):
    kernel, measure = Kernel.BETA, "density"

    def __init__(self, outcome: Outcome, floor: float, ceiling: float) -> None:
        self.support, self.floor, self.span = (floor, ceiling), floor, ceiling - floor
        mean, spread = outcome.learn("moments", Observed.moments)
        mean, spread = float(self._shares(np.array(mean))), spread / self.span
        start = 0.5 * spread**2 / max(mean * (1 - mean) - spread**2, 1e-3)
        self.centre = float(logit(mean))
        self.auxiliaries = (AuxiliaryParameter("dispersion", DISPERSION, start, bounds=POSITIVE),)

    def _shares(self, values: Floats) -> Floats:
        return np.clip((values - self.floor) / self.span, 1e-300, 1 - 1e-16)

    def _shapes(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        return expit(eta) / latent.auxiliaries[..., 0] + 1e-300, expit(-eta) / latent.auxiliaries[..., 0] + 1e-300

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        shares = self._shares(values)
        return Encoded(np.log(shares), 1.0, np.log1p(-shares), self.centre, np.ones((len(values), 1)))

    def log_constant(self, values: Floats, sizes: Floats) -> Floats:
        return -np.log(self._shares(values)) - np.log1p(-self._shares(values)) - np.log(self.span)

    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        spread = latent.auxiliaries[..., 0] / (1 + latent.auxiliaries[..., 0])
        return self.floor + self.span * expit(eta), self.span**2 * expit(eta) * expit(-eta) * spread

    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats:
        return betainc(*self._shapes(eta, latent), self._shares(values))

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return self.floor + self.span * rng.beta(*self._shapes(latent.mean, latent)).clip(1e-12, 1 - 1e-12)
