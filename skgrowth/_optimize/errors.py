"""A fit's sampling distribution, and through it the error, interval and test of any function of the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import check_scalar

from skgrowth._optimize.leverage import ClusterScores
from skgrowth._optimize.small_samples import Stratum, corrected
from skgrowth._utils.typing import Booleans, Floats, Integers

HOPELESS = 30.0  # a standard error this large, in an unconstrained parameter on standardised data, means not identified

Function = Callable[[Floats], Floats]  # of the internal parameters
Support = tuple[float | Floats, float | Floats]  # the least and greatest value that a quantity can take
Columns = dict[str, Floats]  # of a table; arrays are much quicker to rearrange than a DataFrame
UNBOUNDED, PROBABILITY = (-np.inf, np.inf), (0.0, 1.0)


@dataclass(frozen=True)
class Errors:
    """The sampling distribution of a fit's parameters. Pass it as ``errors=`` to whatever reports an error.

    Attributes
    ----------
    kind : str
    df : float
        The degrees of freedom of its t and F distributions; infinite except for clusters. In a small class, or
        where a few clusters carry an estimate, its intervals and tests have fewer.
    """

    kind: str
    internal: Floats = field(repr=False)
    root: Floats = field(repr=False)  # (directions, classes, parameters); their outer products sum to the covariance
    null: Floats = field(repr=False)  # likewise: directions that the data do not determine
    df: float = np.inf
    draws: Floats | None = field(default=None, repr=False)  # bootstrap estimates
    strata: tuple[Stratum, ...] = field(default=(), repr=False)  # the small classes, over the directions of `root`
    lost: Floats | None = field(default=None, repr=False)  # like `root`: what the sandwich cannot see
    clusters: tuple[Floats, ClusterScores] | None = field(default=None, repr=False)  # directions, and scores along them

    def slopes(self, function: Function, directions: Floats | None = None, step: float = 1e-3) -> Iterator[Floats]:
        """The delta method: what one standard deviation along each direction does to the function."""
        for direction in self.root if directions is None else directions:
            yield (function(self.internal + step * direction) - function(self.internal - step * direction)) / (2 * step)

    def covariance(self, function: Function) -> tuple[Floats, Floats, Floats]:
        """A vector function's estimate, its covariance for intervals and tests, and their degrees of freedom.

        What is not identified has NaN.
        """
        estimate, root = self._root_of(function)
        wider, df = self._corrected(function, root)
        return estimate, wider.T @ wider, df

    def test(self, function: Function) -> pd.Series:
        """Wald's test that a vector function is zero."""
        estimate, covariance, df = self.covariance(function)
        return pd.Series(wald_statistic(estimate, covariance, df.min()))

    def _corrected(self, function: Function, root: Floats) -> tuple[Floats, Floats]:
        if self.clusters:
            directions, scores = self.clusters
            slopes = np.array(list(self.slopes(function, directions)))
            return scores.corrected(slopes + 0 * root[:1])  # NaN where it is not identified
        lost = [] if self.lost is None else list(self.slopes(function, self.lost))
        wider, df = corrected(np.vstack([root, *lost]), root, self.strata)
        return wider, np.minimum(df, self.df)

    def _root_of(self, function: Function) -> tuple[Floats, Floats]:
        estimate = function(self.internal)
        if self.draws is None:
            root = np.reshape(list(self.slopes(function)), (-1, len(estimate)))
        else:
            values = np.array([function(draw) for draw in self.draws])
            root = (values - values.mean(axis=0)) / np.sqrt(len(values) - 1)
        root[:, self.adrift(function, (root**2).sum(axis=0))] = np.nan
        return estimate, root

    def adrift(self, function: Function, variance: Floats) -> Booleans:
        """Where what the data do not determine moves the function by more than this variance allows for."""
        return HOPELESS**2 * sum(slope**2 for slope in self.slopes(function, self.null, 1e-5)) > variance

    def table(
        self, function: Function, alpha: float, support: Support = UNBOUNDED, *, with_df: bool = False
    ) -> pd.DataFrame:
        """Estimates, errors, intervals and p-values."""
        estimate, root = self._root_of(function)
        wider, df = self._corrected(function, root)
        columns = wald_columns(estimate, np.linalg.norm(wider, axis=0), alpha, df, support)
        columns["std_error"] = np.linalg.norm(root, axis=0)
        if with_df:
            columns["df"] = df
        if self.draws is not None:
            ends = np.quantile([function(draw) for draw in self.draws], [alpha / 2, 1 - alpha / 2], axis=0)
            columns["lower"], columns["upper"] = np.where(np.isnan(columns["std_error"]), np.nan, ends)
        return pd.DataFrame(columns)

    def renumbered(self, order: Integers, signs: Floats) -> "Errors":
        """`signs` is -1 for each internal parameter whose direction is settled by the order of the classes."""
        root, null = self.root[:, order] * signs, self.null[:, order] * signs
        lost = None if self.lost is None else self.lost[:, order] * signs
        return replace(self, internal=self.internal[order] * signs, root=root, null=null, lost=lost)


def wald_columns(
    estimate: Floats, error: Floats, alpha: float, df: float | Floats = np.inf, support: Support = UNBOUNDED
) -> Columns:
    """An interval is symmetric in the logarithm of the distance to one bound, or in the logit between two."""
    check_scalar(alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
    half = -special.stdtrit(df, alpha / 2) * error * np.array([[-1], [1]])
    low, high = support
    with np.errstate(all="ignore"):
        above, below = np.maximum(estimate - low, 1e-300), np.maximum(high - estimate, 1e-300)
        ends = np.select(
            [np.isfinite(above + below), np.isfinite(above), np.isfinite(below)],
            [
                low + (above + below) * special.expit(np.log(above / below) + half * (1 / above + 1 / below)),
                low + above * np.exp(half / above),
                high - below * np.exp(-half / below),
            ],
            estimate + half,
        )
    p_value = 2 * special.stdtr(df, -np.abs(estimate) / np.where(error > 0, error, np.nan))
    return {"estimate": estimate, "std_error": error, "lower": ends[0], "upper": ends[1], "p_value": p_value}


def positive(which: Booleans) -> Support:
    return np.where(which, 0, -np.inf), np.inf


def wald_statistic(estimate: Floats, covariance: Floats, df: float = np.inf) -> dict[str, float]:
    """The joint test that all estimates are zero. Redundant ones do not count."""
    if np.isnan(covariance).any() or not np.diag(covariance).any():
        return {"statistic": np.nan, "df": np.nan, "p_value": np.nan}
    scale = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.inf))
    spectrum, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = spectrum > 1e-9
    statistic, rank = ((estimate / scale @ vectors[:, kept]) ** 2 / spectrum[kept]).sum(), int(kept.sum())
    # With few clusters the covariance is itself noisy, and the statistic follows Hotelling's T-squared.
    spare = max(df - rank + 1, 1)
    p = special.chdtrc(rank, statistic) if np.isinf(df) else special.fdtrc(rank, spare, statistic * spare / (rank * df))
    return {"statistic": statistic, "df": rank, "p_value": p}
