"""The sampling covariance of a solution, and through it the error of any function of the parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import null_space
from sklearn.utils import check_scalar

from skgrowth._data.panel import Panel
from skgrowth._model.components.covariates import GROWTH_EFFECTS
from skgrowth._model.components.missing_covariates import MissingCovariates
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._optimize.small_samples import SMALL, Stratum, corrected, make_strata, stratum_sums
from skgrowth._optimize.steps import difference_steps
from skgrowth._utils.threads import Threads
from skgrowth._utils.typing import Booleans, Floats, Integers

HOPELESS = 30.0  # a standard error this large, in an unconstrained parameter on standardised data, means not identified

Function = Callable[[Floats], Floats]  # of the internal parameters
Support = tuple[float | Floats, float | Floats]  # the least and greatest value that a quantity can take
Columns = dict[str, Floats]  # of a table; arrays are much quicker to rearrange than a DataFrame
UNBOUNDED, PROBABILITY = (-np.inf, np.inf), (0.0, 1.0)
CLUSTERED = "cluster-robust"


@dataclass(frozen=True)
class Errors:
    """The sampling distribution of a fit's parameters. Pass it as ``errors=`` to whatever reports an error.

    Attributes
    ----------
    kind : str
    df : float
        The degrees of freedom of its t and F distributions; infinite except for clusters. In a small class, robust
        intervals and tests have fewer, which differ between estimates.
    """

    kind: str
    internal: Floats = field(repr=False)
    root: Floats = field(repr=False)  # (directions, classes, parameters); their outer products sum to the covariance
    null: Floats = field(repr=False)  # likewise: directions that the data do not determine
    df: float = np.inf
    draws: Floats | None = field(default=None, repr=False)  # bootstrap estimates
    strata: tuple[Stratum, ...] = field(default=(), repr=False)  # the small classes, over the directions of `root`
    lost: Floats | None = field(default=None, repr=False)  # like `root`: what a class of one hides from the sandwich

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


@dataclass(frozen=True)
class Curvature:
    observed: Errors
    robust: Errors
    excess: float  # the trace of inv(information) times the scores' outer product, less its value if the model is true


def curvature(mixture: FittedMixture, packed: PackedPanel, sampled: Panel | None = None) -> Curvature:
    """Under sampling weights, `sampled` has a row for each subject."""
    observed, information = _observed(mixture, packed)
    excess = partial(_excess, mixture.model, observed, information)

    if packed.panel.cluster is not None:
        clusters = np.unique(packed.panel.cluster, return_inverse=True)[1]
        outer, df = cluster_outer(cluster_scores(mixture, packed.panel, clusters, observed))
        return Curvature(observed, sandwich(observed, outer, CLUSTERED, df), excess(outer))
    panel, power = (packed.panel, 1) if sampled is None else (sampled, 2)
    model = mixture.model
    small = np.outer(mixture.sample_shares(panel), model.scaling.group_shares).ravel() * panel.weights.sum() < SMALL

    def sums(part: Panel) -> tuple[Floats, Floats, Floats]:
        scores = whitened_scores(mixture, part, observed)
        members = _cell_posteriors(mixture, part)[:, small] if small.any() else np.empty((len(part), 0))
        by_stratum = stratum_sums(scores, members, part.weights, power)
        return scores.T * part.weights**power @ scores, by_stratum, part.weights @ members

    parts = list(panel.parts())
    by_part = Threads(min(packed.n_threads, len(parts))).map(sums, parts)
    outer, by_stratum, totals = (reduce(np.add, each) for each in zip(*by_part, strict=True))
    strata = make_strata(by_stratum, totals, 1 + _n_own_terms(mixture), power)
    return Curvature(observed, sandwich(observed, outer, "robust", strata=strata), excess(outer))


def _excess(model: Model, observed: Errors, information: Floats, outer: Floats) -> float:
    """The likelihood is that given the covariates, so the distribution of those that have gaps is held still."""
    for component in model.find(MissingCovariates):
        moves = model.layout.by_group(observed.root)[:, 0, 0, component.slots]
        still = null_space(moves.T)
        information, outer = still.T @ information @ still, still.T @ outer @ still
    spectrum, vectors = np.linalg.eigh(information)
    moving = spectrum > 1e-3  # a direction across a boundary has neither information nor scores
    ratios = np.diag(vectors.T @ outer @ vectors)[moving] / spectrum[moving]
    return float((ratios - 1).sum())


def _cell_posteriors(mixture: FittedMixture, panel: Panel) -> Floats:
    """(subjects, classes * groups)."""
    groups = np.eye(mixture.model.layout.n_groups)[
        np.zeros(len(panel), np.intp) if panel.group is None else panel.group
    ]
    return (mixture.evaluate(panel)[1][:, :, None] * groups[:, None]).reshape(len(panel), -1)


def _n_own_terms(mixture: FittedMixture) -> int:
    """The growth covariates' terms whose effects one class in one group has to itself."""
    effects = [p for p in mixture.parameterization.of_kind(GROWTH_EFFECTS) if p.fixed is None]
    return len({p.term for p in effects if len(p.cells) == 1})


def whitened_scores(mixture: FittedMixture, panel: Panel, errors: Errors) -> Floats:
    """Each subject's score along each of the errors' directions."""
    root = errors.root.reshape(len(errors.root), mixture.internal.size)
    parts = panel.parts() if panel.cluster is None else [panel]
    return np.vstack([mixture.scores(part) @ root.T for part in parts])


def cluster_scores(mixture: FittedMixture, panel: Panel, clusters: Integers, errors: Errors) -> Floats:
    """The weighted sums of `whitened_scores` within the clusters 0, 1, ..."""
    sums = np.zeros((clusters.max() + 1, len(errors.root)))
    np.add.at(sums, clusters, whitened_scores(mixture, panel, errors) * panel.weights[:, None])
    return sums


def cluster_outer(sums: Floats, strata: Integers | None = None) -> tuple[Floats, int]:
    """The covariance of the total of the clusters' sums, and its degrees of freedom (Binder 1983).

    A stratum's G clusters vary about their own mean, count G / (G - 1) times, and give G - 1 degrees of freedom.
    """
    strata = np.zeros(len(sums), np.intp) if strata is None else strata
    counts = np.bincount(strata)
    totals = np.zeros((len(counts), sums.shape[1]))
    np.add.at(totals, strata, sums)
    centred = sums - (totals / counts[:, None])[strata]
    return centred.T * (counts / (counts - 1))[strata] @ centred, len(sums) - len(counts)


def sandwich(observed: Errors, outer: Floats, kind: str, df: float = np.inf, strata: Sequence[Stratum] = ()) -> Errors:
    """inv(H) B inv(H), given B as the outer product of whitened scores, and the strata in the same terms."""
    spectrum, vectors = np.linalg.eigh(outer)
    lengths, directions = np.sqrt(np.maximum(spectrum, 0)), np.tensordot(vectors.T, observed.root, axes=1)
    onto_root = vectors / np.where(lengths > 1e-6, lengths, np.inf)
    lost = None
    if any(stratum.df < 1 for stratum in strata):  # too few subjects to show their scatter, so the model's stands in
        lost = directions[spectrum < 0.5] * np.sqrt(1 - spectrum[spectrum < 0.5, None, None])
    strata = tuple(replace(stratum, root=stratum.root @ onto_root) for stratum in strata)
    return replace(observed, kind=kind, root=lengths[:, None, None] * directions, df=df, strata=strata, lost=lost)


def _observed(mixture: FittedMixture, packed: PackedPanel) -> tuple[Errors, Floats]:
    """Invert the Hessian, taken by central differences of the analytic gradient.

    In the unconstrained parameters, a boundary is an ordinary maximum at which the map to the internal
    parameters is flat. A parameter on a boundary so gets no variance, and the others get theirs given that.

    Also returns the information along the errors' directions without the part that is due to the bend of a boundary.
    Away from boundaries it is the identity.
    """
    parameterization, panel = mixture.parameterization, packed.panel
    likelihood = packed.likelihood(parameterization.n_classes, packed.n_threads)

    def gradient(unconstrained: Floats) -> Floats:
        internal = parameterization.tape.outputs_at(unconstrained).reshape(mixture.internal.shape)
        slope = likelihood.evaluate(internal)[1].ravel()
        return np.array([parameterization.tape.chain(unconstrained, slope), slope @ jacobian])

    unconstrained = parameterization.unconstrained(mixture.internal[None])[0]
    jacobian = parameterization.tape.evaluate(unconstrained)[1]
    complete = np.asarray(likelihood.evaluate(mixture.internal, True)[2])
    with np.errstate(all="ignore"):  # a degenerate solution may have no finite derivatives
        information = np.abs((complete @ jacobian * jacobian).sum(axis=0))
        lengths, rough = difference_steps(parameterization, jacobian, information, panel.weights.sum())
        steps = np.diag(lengths)
        rows = [(gradient(unconstrained - step) - gradient(unconstrained + step)) / (2 * step.sum()) for step in steps]
        both = panel.weights.sum() * np.nan_to_num(
            np.reshape(rows, (len(unconstrained), 2, len(unconstrained))), posinf=0, neginf=0
        )
    both[:, :, rough] = both[rough].transpose(2, 1, 0)
    hessian, straight = (both.transpose(1, 0, 2) + both.transpose(1, 2, 0)) / 2
    scale = np.sqrt(np.maximum(np.abs(np.diag(hessian)), 1))
    spectrum, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    directions = vectors.T / scale
    lengths = np.linalg.norm(directions, axis=1)
    firm = spectrum > np.maximum(1e-7, (lengths / HOPELESS) ** 2)
    whitening = directions[firm] / np.sqrt(spectrum[firm, None])
    root = (whitening @ jacobian.T).reshape(-1, *mixture.internal.shape)
    null = (directions[~firm] / lengths[~firm, None] @ jacobian.T).reshape(-1, *mixture.internal.shape)
    return Errors("observed-information", mixture.internal, root, null), whitening @ straight @ whitening.T
