"""Errors for an analysis that follows a fit, from the estimating equations of both (Stefanski and Boos 2002).

Here and in the estimators, the subjects are an array's last axis, because numpy is slow along a short one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from skgrowth._data.panel import Panel
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.curvature import whitened_scores
from skgrowth._optimize.leverage import ClusterScores
from skgrowth._optimize.small_samples import SMALL, Stratum, make_strata, stratum_sums
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import FitResults
from skgrowth._utils.threads import one_blas_thread
from skgrowth._utils.typing import Booleans, Floats, Integers, Table
from skgrowth.inference._errors import cluster_numbers, curvature_of

BOUND = 30  # all parameters are on standardised data, so one that gets this far has no finite estimate
STEP = 1e-6
ALONG = 1e-4  # of a standard error of the fit


def floored_log(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300))


@dataclass(frozen=True)
class Evidence:
    """What the fit says of some subjects."""

    posteriors: Floats  # (classes, subjects)
    priors: Floats  # (classes, subjects or 1)
    own: Floats  # (effects, classes, subjects): their expected random effects, were they of each class

    @cached_property
    def log_densities(self) -> Floats:
        """Those of their trajectories in each class, but for a constant."""
        return floored_log(self.posteriors) - self.log_priors

    @cached_property
    def log_priors(self) -> Floats:
        return floored_log(self.priors)


class Block(NamedTuple):
    """Some parameters' scores: each row of `first` times each row of `second`. Their sums need no such array."""

    first: Floats
    second: Floats | None = None

    def sums(self, weights: Floats) -> Floats:
        return self.first @ weights if self.second is None else (self.first * weights @ self.second.T).ravel()

    def by_subject(self) -> Floats:
        if self.second is None:
            return self.first
        return (self.first[:, None] * self.second).reshape(-1, self.first.shape[1])


Scores = list[Block]


def summed(scores: Scores, weights: Floats) -> Floats:
    return np.concatenate([block.sums(weights) for block in scores])


class Terms(NamedTuple):
    scores: Scores  # whose weighted sums are zero at the estimate
    results: Floats


class Problem(NamedTuple):
    estimate: Floats
    terms: Callable[[Floats, Evidence], Terms]  # which need only be right to first order around the estimate
    direct: Floats | None = None  # the subjects' own influence on the last results, which are means over them


class Estimates(NamedTuple):
    """The results, with their sampling distribution."""

    values: Floats
    root: Floats  # of their covariance, apart from that within `clusters`
    loose: Floats  # (directions, results): where the data leave them free to move
    reach: Floats  # likewise, for a step in each parameter; it is what those moves are measured against
    strata: tuple[Stratum, ...]
    clusters: ClusterScores | None


@dataclass(frozen=True)
class Sample:
    """The subjects of an analysis."""

    fit: FitResults
    panel: Panel  # all that count
    counted: Booleans  # which rows of X those are
    clusters: Integers | None
    is_training: bool
    assigned: Integers
    seen: Panel  # what the analysis may know of them
    rows: Booleans  # those of them that it uses
    with_own: bool = False

    @classmethod
    def of(cls, fit: FitResults, X: Table, clusters: Any) -> "Sample":
        require_weight_type(fit.weight_type, "A test of the classes")
        if fit.n_classes == 1:
            raise ValueError("This analysis compares classes, and this model has one.")
        panel = fit.subjects(X)[1]
        counted, is_training = panel.informative(), fit.was_fitted_to(panel)
        numbers = cluster_numbers(fit, panel, X, clusters, "clusters")
        panel = panel if counted.all() else panel.take(counted)
        # Given the class, an assignment must not depend on other variables, so the membership covariates get no say.
        priors = np.maximum(fit.mixture.subject_priors(panel), 1e-300)
        assigned = (fit.mixture.evaluate(panel)[1] / priors * fit.solution.shares).argmax(axis=1)
        return cls(fit, panel, counted, numbers, is_training, assigned, panel, np.ones(len(panel), bool))

    @property
    def weights(self) -> Floats:
        return self.panel.weights[self.rows]

    @property
    def headcounts(self) -> Floats:
        return self.weights if self.fit.weight_type == "frequency" else np.ones(self.rows.sum())

    def n_units(self, members: Floats) -> Floats:
        """How many independent subjects or clusters each column of (subjects, sets) members has."""
        if self.clusters is None:
            return self.headcounts @ members
        return np.array([len(np.unique(self.clusters[self.rows][each > 0])) for each in members.T])

    def where(self, rows: Booleans) -> "Sample":
        return replace(self, rows=self.rows & rows)

    def reader(self) -> Callable[[Floats], Evidence]:
        """From the fit's internal parameters."""
        model, panel = self.fit.model, (self.seen if self.rows.all() else self.seen.take(self.rows)).unweighted()
        packed = history = PackedPanel(model, panel, by_subject=True)
        with_own = self.with_own and model.layout.n_random
        if with_own and any(component.joint for component in model.components):
            history = PackedPanel(model, panel.history(), by_subject=True)
        with_priors = panel if panel.membership.shape[1] else panel.take(slice(1))

        def read(internal: Floats) -> Evidence:
            mixture = FittedMixture(self.fit.parameterization, internal)
            own = np.empty((0, len(internal), len(panel)))
            if with_own:
                posteriors, own = mixture.own_effects(history)
            if not with_own or history is not packed:
                posteriors = packed.by_subject(internal)[0][1]
            return Evidence(np.ascontiguousarray(posteriors.T), mixture.subject_priors(with_priors).T, own)

        return read


def maximum(function: Callable[[Floats], tuple[Floats, Scores]], start: Floats, weights: Floats) -> Floats:
    """Of the weighted sum of a function's values, which come with their scores."""
    shares = weights / weights.sum()

    def objective(at: Floats) -> tuple[float, Floats]:
        values, scores = function(at)
        return float(-shares @ values), -summed(scores, shares)

    if not len(start):
        return start
    options = {"ftol": 1e-13, "gtol": 1e-9, "maxiter": 5000, "maxcor": 30}
    bounds = [(-BOUND, BOUND)] * len(start)
    with one_blas_thread():
        return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def solve(sample: Sample, pose: Callable[[Evidence], Problem], levels: Floats | None = None) -> Estimates:
    """Pose a problem on the fit's evidence, and follow every subject's influence on its results through both steps.

    The (subjects, levels) members of a rare level of a covariate get the same correction as those of a small class.
    """
    fit, weights, read = sample.fit, sample.weights, sample.reader()
    evidence, internal = read(fit.mixture.internal), fit.mixture.internal
    estimate, terms, direct = pose(evidence)

    def sums(found: Terms) -> Floats:
        return np.concatenate([summed(found.scores, weights), found.results])

    own, size = terms(estimate, evidence), len(estimate)
    centre = sums(own)
    slopes = np.array([sums(terms(estimate + step, evidence)) - centre for step in STEP * np.eye(size)]) / STEP
    left, lengths, right = np.linalg.svd(-slopes[:, :size])
    firm = lengths > 1e-3
    through_scores = (right[firm].T / lengths[firm]) @ left[:, firm].T @ slopes[:, size:]
    loose = np.vstack([left[:, ~firm].T, np.eye(size)[np.abs(estimate) > BOUND - 0.1]]) @ slopes[:, size:]
    influence = through_scores.T @ np.vstack([block.by_subject() for block in own.scores])
    if direct is not None:
        influence[-len(direct) :] += direct
    if not sample.rows.all():
        used, influence = influence, np.zeros((len(influence), len(sample.panel)))
        influence[:, sample.rows] = used

    # On other subjects than the fit's, its error is independent of theirs.
    errors = curvature_of(fit).observed if sample.is_training else curvature_of(fit).robust
    moved = np.array([sums(terms(estimate, read(internal + ALONG * each))) - centre for each in errors.root]) / ALONG
    moved = moved.reshape(-1, len(centre))
    through_fit = moved[:, :size] @ through_scores + moved[:, size:]
    if sample.is_training:
        influence += through_fit.T @ whitened_scores(fit.mixture, sample.panel, errors).T
    members = evidence.posteriors.T if levels is None else np.hstack([evidence.posteriors.T, levels])
    root, strata, clusters = _spread(sample, influence.T, members)
    root = root if sample.is_training else np.vstack([root, through_fit])
    return Estimates(own.results, root, loose, slopes[:, size:], strata, clusters)


def _spread(
    sample: Sample, influence: Floats, members: Floats
) -> tuple[Floats, tuple[Stratum, ...], ClusterScores | None]:
    """A root of the covariance; and the small classes or the clusters that its degrees of freedom follow from."""
    weights, power = sample.panel.weights, 2 if sample.fit.weight_type == "sampling" else 1
    if sample.clusters is not None:
        return influence[:0], (), ClusterScores.of(influence, weights, power, sample.clusters)
    own = sample.weights
    members = members[:, own @ members < SMALL]
    strata: tuple[Stratum, ...] = ()
    if members.size:
        strata = make_strata(stratum_sums(influence[sample.rows], members, own, power), own @ members, 1, power)
    return _compact(influence * weights[:, None] ** (power / 2)), strata, None


def _compact(root: Floats) -> Floats:
    """As few rows as have the same square."""
    square = root.T @ root
    scale = np.sqrt(np.maximum(np.diag(square), 1e-300))  # the results have their own units
    spectrum, vectors = np.linalg.eigh(square / np.outer(scale, scale))
    return np.sqrt(np.maximum(spectrum, 0))[:, None] * vectors.T * scale
