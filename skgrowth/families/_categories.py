"""Binary and ordered outcomes, with a logit or probit link."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, expit, gammaln, logit, ndtr, ndtri

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._kernels.likelihood import Family as Kernel
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.families._base import Conditional, Distribution, Encoded, Family, Latent, Observed, Outcome

MOST_LEVELS = 40
THRESHOLDS = ParameterKind(
    "thresholds", "thresholds", "equal shapes", bound_words="the threshold before", may_diverge=True, runs_off=False
)


@dataclass(frozen=True, repr=False)
class Bernoulli(Family):
    """A binary outcome: 0 and 1, or False and True. The growth factors describe the log odds of a 1, or its probit.

    Parameters
    ----------
    link : {"logit", "probit"}, default="logit"
        With "probit", the outcome is 1 where the curve plus a standard normal residual is positive.

    See Also
    --------
    Binomial : For successes in several trials.
    Ordinal : For more than two ordered levels.

    References
    ----------
    Jones, B. L., Nagin, D. S., and Roeder, K. (2001). A SAS procedure based on mixture models for estimating
    developmental trajectories. Sociological Methods and Research, 29, 374-393.
    """

    link: str = "logit"
    needs: ClassVar[str] = "0 or 1"

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        return (values != 0) & (values != 1)

    def distribution(self, outcome: Outcome) -> Distribution:
        return _BernoulliProbit(outcome) if _is_probit(self.link) else _Bernoulli(outcome)


@dataclass(frozen=True, repr=False)
class Binomial(Family):
    """The number of successes in some trials. The growth factors describe the log odds of a success.

    Parameters
    ----------
    trials : int, or a column's name, or list of columns, or their stem
        The number of trials: for everyone, for each subject, or at each wave. Class curves are drawn at its mean.

    See Also
    --------
    Bernoulli : For one trial.
    Poisson : For counts with no upper limit.
    Beta : For proportions with no known number of trials.

    References
    ----------
    McCullagh, P., and Nelder, J. A. (1989). Generalized Linear Models, 2nd edition. Chapman and Hall.
    """

    trials: Any
    needs: ClassVar[str] = "whole numbers from 0 to a whole number of trials"

    @property
    def sizes(self) -> Any:
        return self.trials

    @property
    def stated_bounds(self) -> tuple[float, float] | None:
        return (0, float(self.trials)) if isinstance(self.trials, Real) else None

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        return (values < 0) | (values > sizes) | (values != np.rint(values)) | (sizes != np.rint(sizes))

    def distribution(self, outcome: Outcome) -> Distribution:
        return _Binomial(outcome, np.isscalar(self.trials) and not isinstance(self.trials, str))


@dataclass(frozen=True, repr=False)
class Ordinal(Family):
    """Ordered levels, by the cumulative logit: ``P(y > level j) = expit(curve - threshold j)``.

    The levels are the distinct numbers, or the categories of an ordered categorical, which count as 0, 1, 2, ... The
    first threshold is 0, and the classes share the others: ``threshold2``, ``threshold3``, ... Curves and predictions
    are mean scores; ``inference.level_probabilities`` gives each level's share.

    Parameters
    ----------
    link : {"logit", "probit"}, default="logit"
        With "probit", the normal distribution function takes the place of ``expit``.

    See Also
    --------
    Bernoulli : For two levels.
    LatentProcess : For a long scale, treated as continuous.
    skgrowth.inference.level_probabilities : The share at each level, by class and time.

    References
    ----------
    McCullagh, P. (1980). Regression models for ordinal data. Journal of the Royal Statistical Society, Series B, 42,
    109-142.
    """

    link: str = "logit"
    takes_levels: ClassVar[bool] = True

    def distribution(self, outcome: Outcome) -> Distribution:
        return _OrdinalProbit(outcome) if _is_probit(self.link) else _Ordinal(outcome)


def _is_probit(link: Any) -> bool:
    if not isinstance(link, str) or link not in ("logit", "probit"):
        raise ValueError(f"link must be 'logit' or 'probit', but is {link!r}.")
    return link == "probit"


class _Linked(Conditional):
    """Its chances are a symmetric distribution function of the linear predictor, less any threshold."""

    chance: ClassVar[np.ufunc] = expit
    quantile: ClassVar[np.ufunc] = logit


class _Probit(_Linked):
    """A normal linear predictor only widens the normal residual, so averaging over it needs no quadrature."""

    chance, quantile = ndtr, ndtri

    def _at_unit_variance(self, latent: Latent) -> Latent:
        spread = np.sqrt(1 + np.maximum(latent.variance, 0))
        return latent._replace(mean=latent.mean / spread, auxiliaries=latent.auxiliaries / spread[..., None])

    def moments(self, latent: Latent) -> tuple[Floats, Floats]:
        latent = self._at_unit_variance(latent)
        return self.moments_at(latent.mean, latent)

    def cdf(self, values: Floats, latent: Latent) -> Floats:
        latent = self._at_unit_variance(latent)
        return self.cdf_at(values, latent.mean, latent)


class _Binomial(_Linked):
    kernel = Kernel.BINOMIAL

    def __init__(self, outcome: Outcome, equal_trials: bool = True) -> None:
        mean, size = outcome.learn("moments", Observed.moments)[0], outcome.learn("size", Observed.typical_size)
        self.centre = float(self.quantile(np.clip(mean / size, 1e-4, 1 - 1e-4)))
        self.support = 0.0, size if equal_trials else np.inf

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        return Encoded(values, np.rint(sizes), offset=self.centre)

    def log_constant(self, values: Floats, sizes: Floats) -> Floats:
        sizes = np.rint(sizes)
        return gammaln(sizes + 1) - gammaln(values + 1) - gammaln(sizes - values + 1)

    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        mean = latent.sizes * self.chance(eta)
        return mean, mean * self.chance(-eta)

    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats:
        failures = np.rint(latent.sizes) - values
        return np.where(failures > 0, betainc(np.maximum(failures, 1), values + 1, self.chance(-eta)), 1.0)

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return rng.binomial(np.rint(latent.sizes).astype(int), self.chance(latent.mean)).astype(float)


class _Bernoulli(_Binomial):
    kernel = Kernel.BERNOULLI


class _BernoulliProbit(_Probit, _Binomial):
    kernel = Kernel.BERNOULLI_PROBIT


def _levels_and_shares(seen: Observed) -> tuple[Floats, Floats]:
    levels, codes = np.unique(seen.values, return_inverse=True)
    return levels, np.bincount(codes, seen.weights) / seen.weights.sum()


class _Ordinal(_Linked):
    kernel = Kernel.ORDINAL
    levels: Floats

    def __init__(self, outcome: Outcome) -> None:
        self.levels, shares = outcome.learn("levels", _levels_and_shares)
        if len(self.levels) > MOST_LEVELS:
            raise ValueError(
                f"An ordinal outcome can have {MOST_LEVELS} levels, and this one has {len(self.levels):,}. For a long "
                "scale, use families.LatentProcess or CensoredNormal."
            )
        thresholds = self.quantile(shares.cumsum()[:-1])
        self.centre, self.support = -float(thresholds[:1].sum()), (self.levels[0], self.levels[-1])
        self.auxiliaries = tuple(
            AuxiliaryParameter(
                f"threshold{j + 2}", THRESHOLDS, start=start + self.centre, bounds=POSITIVE, follows=j > 0
            )
            for j, start in enumerate(thresholds[1:])
        )

    def encode(self, values: Floats, sizes: Floats, times: Floats) -> Encoded:
        codes, free = np.searchsorted(self.levels, values), np.arange(1, len(self.levels) - 1)
        features = np.hstack([codes[:, None] - 1 == free, codes[:, None] == free]).astype(float)
        return Encoded(codes > 0, codes < len(self.levels) - 1, offset=self.centre, features=features)

    def above(self, eta: Floats, latent: Latent) -> Floats:
        """(..., levels - 1): the chance of exceeding each level."""
        return self.chance(
            eta[..., None]
            - np.concatenate([np.zeros((*latent.auxiliaries.shape[:-1], 1)), latent.auxiliaries], axis=-1)
        )

    def moments_at(self, eta: Floats, latent: Latent) -> tuple[Floats, Floats]:
        above, scores = self.above(eta, latent), self.levels - self.levels[0]
        mean = above @ np.diff(scores)
        return self.levels[0] + mean, np.maximum(above @ np.diff(scores**2) - mean**2, 0)

    def cdf_at(self, values: Floats, eta: Floats, latent: Latent) -> Floats:
        own = np.searchsorted(self.levels, values, side="right")[..., None] - 2 == np.arange(len(self.levels) - 2)
        threshold = np.where(values < self.levels[-1], np.einsum("...j,...j", latent.auxiliaries, own), np.inf)
        return self.chance(threshold - eta)

    def draw(self, latent: Latent, rng: np.random.Generator) -> Floats:
        return self.levels[(rng.uniform(size=(*latent.mean.shape, 1)) < self.above(latent.mean, latent)).sum(axis=-1)]


class _OrdinalProbit(_Probit, _Ordinal):
    kernel = Kernel.ORDINAL_PROBIT
