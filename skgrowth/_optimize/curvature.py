"""The information and the scatter of the scores at a solution, from which its errors follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy.linalg import null_space

from skgrowth._data.panel import Panel
from skgrowth._model.components.covariates import GROWTH_EFFECTS
from skgrowth._model.components.missing_covariates import MissingCovariates
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._optimize.errors import HOPELESS, Errors
from skgrowth._optimize.leverage import cluster_sums
from skgrowth._optimize.refinement import fine_enough_for_errors
from skgrowth._optimize.small_samples import SMALL, Stratum, make_strata, stratum_sums
from skgrowth._optimize.steps import difference_steps
from skgrowth._utils.threads import Threads
from skgrowth._utils.typing import Floats, Integers

CLUSTERED = "cluster-robust"
LARGE_CLUSTER = 2.0, 0.05  # one with over so many times the mean cluster's subjects, and over this share of all


@dataclass(frozen=True)
class Curvature:
    observed: Errors
    robust: Errors
    excess: float  # the trace of inv(information) times the scores' outer product, less its value if the model is true


def curvature(mixture: FittedMixture, packed: PackedPanel, sampled: Panel | None = None) -> Curvature:
    """Under sampling weights, `sampled` has a row for each subject."""
    observed, information = _observed(mixture, fine_enough_for_errors(packed, mixture.internal))
    excess = partial(_excess, mixture.model, observed, information)

    if packed.panel.cluster is not None:
        clusters = np.unique(packed.panel.cluster, return_inverse=True)[1]
        robust, outer = cluster_sandwich(mixture, packed.panel, clusters, observed)
        return Curvature(observed, robust, excess(outer))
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
    return cluster_sums(whitened_scores(mixture, panel, errors), panel.weights, clusters)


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


def cluster_sandwich(
    mixture: FittedMixture, panel: Panel, clusters: Integers, observed: Errors
) -> tuple[Errors, Floats]:
    """Of a nested model; with the outer product of the clusters' whitened scores.

    A large cluster draws the estimates towards itself. If its part of the whitened information is H, the square of its
    scores falls short by H H on average (Bell and McCaffrey 2002). Intervals get that back.
    """
    outer, df = cluster_outer(cluster_scores(mixture, panel, clusters, observed))
    errors = sandwich(observed, outer, CLUSTERED, df)
    shares = np.bincount(clusters, panel.weights) / panel.weights.sum()
    large = np.flatnonzero(shares > max(LARGE_CLUSTER[0] / len(shares), LARGE_CLUSTER[1]))
    if len(large):
        parts = [_whitened_information(mixture, panel.take(clusters == each), observed) for each in large]
        errors = replace(errors, lost=np.tensordot(np.vstack(parts), observed.root, axes=1))
    return errors, outer


def _whitened_information(mixture: FittedMixture, part: Panel, observed: Errors) -> Floats:
    """Of some subjects, by forward differences. That of all is the identity, so it is kept between 0 and that."""
    likelihood, step = PackedPanel(mixture.model, part).likelihood(len(mixture.internal)), 1e-3
    points = [mixture.internal, *(mixture.internal + step * observed.root)]
    slopes = np.array([np.tensordot(observed.root, likelihood.evaluate(point)[1], 2) for point in points])
    information = np.nan_to_num(slopes[0] - slopes[1:]) * part.weights.sum() / step
    spectrum, vectors = np.linalg.eigh((information + information.T) / 2)
    return vectors * spectrum.clip(0, 1) @ vectors.T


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
