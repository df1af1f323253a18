"""A skewed scale as a monotone transformation of a Gaussian process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import ClassVar

import numpy as np
from sklearn.utils import check_scalar

from skgrowth._utils.typing import Booleans, Floats
from skgrowth._utils.wording import quoted
from skgrowth.families._base import Distribution, Family, Observed, Outcome, bounds_of, censored_sides, narrowed
from skgrowth.families._links import BetaLink, Censoring, LinearLink, SplineLink

LARGEST_PILE = 1 / 3  # of the values, at one end. The means are then 3% off, and with half the values 14%.
FEWEST_LEVELS = 3  # between the bounds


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
    floor, ceiling : float, optional
        Where values pile up, as at a limit of detection. A value at or under the floor then stands for any under the
        least other value, and likewise at a ceiling. The median and the knots are those of the other values. The
        likelihood needs quadrature, and compares with that of a `CensoredNormal` that censors the same values.

    See Also
    --------
    CensoredNormal : For values piled at a bound of a scale that is not skewed.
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
    floor: float | None = None
    ceiling: float | None = None
    needs: ClassVar[str] = "values between its first and last knot"

    @property
    def bounds(self) -> tuple[float, float]:
        return bounds_of(self, self.floor, self.ceiling)

    @property
    def normal_given_link(self) -> bool:
        return self.floor is None and self.ceiling is None

    def outside(self, values: Floats, sizes: Floats) -> Booleans:
        ends = (-np.inf, np.inf) if isinstance(self.knots, int | np.integer) else (min(self.knots), max(self.knots))
        values = np.clip(values, *self.bounds)
        return (values < ends[0]) | (values > ends[1])

    def refuse_sample(self, values: Floats, labels: Sequence[str]) -> None:
        between = values[censored_sides(values, narrowed(self.bounds)) == 0]
        if not self.normal_given_link and len(np.unique(between)) < FEWEST_LEVELS:
            raise ValueError(
                f"{self} needs {FEWEST_LEVELS} different values between its bounds, and {quoted(labels, 4)} have "
                "fewer. For a short scale, use family='ordinal'."
            )
        for bound, end in (("floor", values.min()), ("ceiling", values.max())):
            share = (between == end).sum() / len(values)
            if share > LARGEST_PILE and self.link != "linear":
                raise ValueError(
                    f"In {quoted(labels, 4)}, {share:.0%} of the values are {end:.10g}. No continuous link fits such a "
                    f"pile, and the means would come out wrong. Give the link {bound}={end:.10g}, or use "
                    f"family=families.CensoredNormal({bound}={end:.10g}); for a short scale, 'ordinal'; for counts, "
                    "'zip' or 'negative_binomial'."
                )

    def distribution(self, outcome: Outcome) -> Distribution:
        if self.link != "splines" and repr(self.knots) != repr(LatentProcess.knots):
            raise ValueError(f"Only splines have knots. Leave them out of {self}, or pass link='splines'.")
        if self.link not in ("splines", "beta", "linear"):
            raise ValueError(f"link must be 'splines', 'beta' or 'linear', not {self.link!r}.")
        censoring = Censoring.of(outcome, self.bounds)
        knots = outcome.learn("knots", partial(self._knots, censoring))
        if self.link == "beta":
            return BetaLink(outcome, knots, censoring, self.margin)
        if self.margin is not None:
            raise ValueError(f"Only the beta link has a margin. Leave it out of {self}, or pass link='beta'.")
        return (LinearLink if self.link == "linear" else SplineLink)(outcome, knots, censoring)

    def _knots(self, censoring: Censoring, seen: Observed) -> Floats:
        ends = np.clip([seen.values.min(), seen.values.max()], *censoring.cuts)
        if self.link != "splines":
            return ends
        if isinstance(self.knots, int | np.integer):
            inner = check_scalar(self.knots, "knots", Integral, min_val=2, max_val=20) - 2
            return np.r_[ends[0], censoring.quantiles_between(seen, inner), ends[1]]
        if len(self.knots) < 2 or not (np.diff(self.knots) > 0).all():
            raise ValueError(f"The knots of {self} must rise, from the lowest value of the scale to the highest.")
        return np.array(self.knots, dtype=float)
