"""Errors for an analysis that follows a fit, from the estimating equations of both (Stefanski and Boos 2002)."""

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
from skgrowth._optimize.small_samples import SMALL, Stratum, make_strata, stratum_sums
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import FitResults
from skgrowth._results.training_data import digest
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

    posteriors: Floats
    priors: Floats
    own: Floats  # (subjects, classes, effects): their expected random effects, were they of each class

    @cached_property
    def log_densities(self) -> Floats:
        """Those of their trajectories in each class, but for a constant."""
        return floored_log(self.posteriors) - self.log_priors

    @cached_property
    def log_priors(self) -> Floats:
        return floored_log(self.priors)


class Terms(NamedTuple):
    """Each has a row for every subject, or one for all."""

    scores: Floats  # whose weighted sums are zero at the estimate
    reported: Floats  # whose weighted means are the results
    shares: Floats | float = 1.0  # further weights for those means


class Problem(NamedTuple):
    estimate: Floats
    terms: Callable[[Floats, Evidence], Terms]


class Estimates(NamedTuple):
    """The results, with their sampling distribution."""

    values: Floats
    root: Floats  # of their covariance
    loose: Floats  # (directions, results): where the data leave them free to move
    reach: Floats  # likewise, for a step in each parameter; it is what those moves are measured against
    strata: tuple[Stratum, ...]
    df: float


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
        counted, is_training = panel.informative(), digest(panel) == fit.training.digest
        numbers = None if clusters is None else cluster_numbers(X, clusters, counted, "clusters")
        panel = panel.take(counted)
        # Given the class, an assignment must not depend on other variables, so the membership covariates get no say.
        priors = np.maximum(fit.mixture.priors(panel.membership), 1e-300)
        assigned = (fit.mixture.evaluate(panel)[1] / priors * fit.solution.shares).argmax(axis=1)
        return cls(fit, panel, counted, numbers, is_training, assigned, panel, np.ones(len(panel), bool))

    @property
    def weights(self) -> Floats:
        return self.panel.weights[self.rows]

    def where(self, rows: Booleans) -> "Sample":
        return replace(self, rows=self.rows & rows)

    def reader(self) -> Callable[[Floats], Evidence]:
        """From the fit's internal parameters."""
        panel, model = self.seen.take(self.rows), self.fit.model
        packed = PackedPanel(model, panel.unweighted(), by_subject=True)

        def read(internal: Floats) -> Evidence:
            mixture = FittedMixture(self.fit.parameterization, internal)
            own = np.empty((len(panel), len(internal), 0))
            if self.with_own and model.layout.n_random:
                own = mixture.own_effects(panel)
            return Evidence(packed.evaluate(internal)[1], mixture.priors(panel.membership), own)

        return read


def maximum(function: Callable[[Floats], tuple[Floats, Floats]], start: Floats, weights: Floats) -> Floats:
    """Of the weighted sum of a function's values, which come with their scores."""
    shares = weights / weights.sum()

    def objective(at: Floats) -> tuple[float, Floats]:
        values, scores = function(at)
        return float(-shares @ values), -shares @ scores

    if not len(start):
        return start
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 5000, "maxcor": 30}
    bounds = [(-BOUND, BOUND)] * len(start)
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def solve(sample: Sample, pose: Callable[[Evidence], Problem]) -> Estimates:
    """Pose a problem on the fit's evidence, and follow every subject's influence on its results through both steps."""
    fit, weights, read = sample.fit, sample.weights, sample.reader()
    evidence, internal = read(fit.mixture.internal), fit.mixture.internal
    estimate, terms = pose(evidence)

    def sums(found: Terms) -> Floats:
        shares = np.broadcast_to(found.shares, (len(weights), found.reported.shape[-1]))
        return np.concatenate([weights @ found.scores, weights @ (shares * found.reported) / (weights @ shares)])

    own, size = terms(estimate, evidence), len(estimate)
    centre = sums(own)
    slopes = np.array([sums(terms(estimate + step, evidence)) - centre for step in STEP * np.eye(size)]) / STEP
    left, lengths, right = np.linalg.svd(-slopes[:, :size])
    firm = lengths > 1e-3
    through_scores = (right[firm].T / lengths[firm]) @ left[:, firm].T @ slopes[:, size:]
    loose = np.vstack([left[:, ~firm].T, np.eye(size)[np.abs(estimate) > BOUND - 0.1]]) @ slopes[:, size:]
    values, shares = centre[size:], np.broadcast_to(own.shares, (len(weights), len(centre) - size))
    influence = np.zeros((len(sample.panel), len(values)))
    influence[sample.rows] = own.scores @ through_scores + shares * (own.reported - values) / (weights @ shares)

    # On other subjects than the fit's, its error is independent of theirs.
    errors = curvature_of(fit).observed if sample.is_training else curvature_of(fit).robust
    moved = np.array([sums(terms(estimate, read(internal + ALONG * each))) - centre for each in errors.root]) / ALONG
    moved = moved.reshape(-1, len(centre))
    through_fit = moved[:, :size] @ through_scores + moved[:, size:]
    if sample.is_training:
        influence += whitened_scores(fit.mixture, sample.panel, errors) @ through_fit
    root, strata, df = _spread(sample, influence, evidence.posteriors)
    root = root if sample.is_training else np.vstack([root, through_fit])
    return Estimates(values, root, loose, slopes[:, size:], strata, df)


def _spread(sample: Sample, influence: Floats, posteriors: Floats) -> tuple[Floats, tuple[Stratum, ...], float]:
    """A root of the covariance; and the small classes or the clusters that its degrees of freedom follow from."""
    weights, power = sample.panel.weights, 2 if sample.fit.weight_type == "sampling" else 1
    if sample.clusters is not None:
        count = len(np.unique(sample.clusters[sample.rows]))
        sums = np.zeros((sample.clusters.max() + 1, influence.shape[1]))
        np.add.at(sums, sample.clusters, influence * weights[:, None])
        return _compact(sums * np.sqrt(count / max(count - 1, 1))), (), max(count - 1, 1)
    own = sample.weights
    members = posteriors[:, own @ posteriors < SMALL]
    strata = make_strata(stratum_sums(influence[sample.rows], members, own, power), own @ members, 1, power)
    return _compact(influence * weights[:, None] ** (power / 2)), strata, np.inf


def _compact(root: Floats) -> Floats:
    """As few rows as have the same square."""
    return np.asarray(np.linalg.qr(root, mode="r"))
