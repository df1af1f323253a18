"""The saturated model: given the covariates, every wave has a free mean, and every pair a free covariance.

It is the reference of tests of fit, and has one class and linear moments, so Newton's method on each missing pattern's
sums of products finds it in a few steps. Only the waves that a subject attended need a positive definite covariance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skgrowth._data.panel import patterns_of
from skgrowth._data.visits import GRID_CELLS
from skgrowth._model.mixture.core import precisions
from skgrowth._utils.deferred import Deferred
from skgrowth._utils.typing import Booleans, Floats

MOST_STEPS, MOST_EM_STEPS = 200, 500
SLOW_NEWTON = 300  # parameters; with more, cheap EM steps do most of the climbing
SINGULAR = 1e7  # a precision; the information holds its square, and has no digits left


class NoMaximumError(ValueError):
    """The likelihood is unbounded."""


class _Point(NamedTuple):
    value: float
    coefficients: Floats  # (terms, waves)
    covariance: Floats
    precision: Floats  # of each pattern
    pulls: Floats  # (patterns, terms, waves): the sum of x (P r)'
    squares: Floats  # (patterns, waves, waves): the sum of (P r)(P r)'


@dataclass(frozen=True)
class Saturated:
    log_likelihood: float
    means: Floats  # (subjects, waves)
    covariance: Floats  # zero where it is not identified
    together: Booleans  # the pairs of waves that some subject attended
    n_moments: int
    excess: Deferred[float]  # as in Curvature


def fit_saturated(y: Floats, covariates: Floats, weights: Floats, sampling_weights: bool = False) -> Saturated:
    """y should be standardised, and have an observation in each row and column."""
    problem = _Problem(y, covariates, weights)
    try:
        point, observed = _maximum(problem, 1e-9 * max(1, weights.sum() / 1000))
    except np.linalg.LinAlgError:
        raise NoMaximumError from None
    means = problem.x @ point.coefficients

    def excess() -> float:
        (s, t), outer = problem.pairs, np.zeros((len(problem.directions),) * 2)
        size = 1 + GRID_CELLS // (len(observed) + y.shape[1] ** 2)
        for rows in (slice(first, first + size) for first in range(0, len(y), size)):
            precision = point.precision[problem.members[rows]]
            solved = np.einsum("nst,nt->ns", precision, np.nan_to_num(y[rows] - means[rows]))
            by_mean = (problem.x[rows, :, None] * solved[:, None]).reshape(len(solved), -1)
            scores = np.hstack([by_mean, (solved[:, s] * solved[:, t] - precision[:, s, t]) * problem.halves])
            scores *= weights[rows, None] ** (1.0 if sampling_weights else 0.5)
            outer += scores.T @ scores
        outer = problem.directions.T @ outer @ problem.directions
        return float(np.trace(np.linalg.solve(observed, outer))) - len(observed)

    together = problem.together
    return Saturated(point.value, means, point.covariance * together, together, len(observed), Deferred(excess))


def _maximum(problem: "_Problem", tolerance: float) -> tuple[_Point, Floats]:
    """And the information there."""
    point = problem.start()
    for _ in range(MOST_EM_STEPS if len(problem.directions) > SLOW_NEWTON else 0):
        before, point = point, problem.em_step(point) or point
        if point.value - before.value < tolerance / 100 or point.precision.max() > SINGULAR:
            break
    for _ in range(MOST_STEPS):
        gradient = problem.gradient(point)
        observed, expected = problem.information(point)
        if not _is_positive(observed):
            observed = expected
        change = np.linalg.solve(observed, gradient)
        if gradient @ change < tolerance:
            return point, observed
        trials = (problem.moved(point, change / 2**halvings) for halvings in range(40))
        better = next((trial for trial in trials if trial and trial.value > point.value), None)
        if better is None or better.precision.max() > SINGULAR:
            break
        point = better
    raise NoMaximumError


def _is_positive(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


class _Problem:
    def __init__(self, y: Floats, covariates: Floats, weights: Floats) -> None:
        seen, n_waves = ~np.isnan(y), y.shape[1]
        centred = covariates - np.average(covariates, axis=0, weights=weights)
        self.x = np.column_stack([np.ones(len(y)), centred / np.where(np.ptp(covariates, axis=0), centred.std(0), 1)])
        (self.patterns, self.members), n_terms = patterns_of(seen), self.x.shape[1]
        joint = (np.hstack([self.x, np.where(seen, y, 0)]) * np.sqrt(weights)[:, None])[self.members.argsort()]
        sums = np.array([rows.T @ rows for rows in np.split(joint, np.bincount(self.members).cumsum()[:-1])])
        self.xx, self.xy, self.yy = (
            sums[:, :n_terms, :n_terms],
            sums[:, :n_terms, n_terms:],
            sums[:, n_terms:, n_terms:],
        )
        self.counts = self.xx[:, 0, 0]
        self.together = self.patterns.T @ self.patterns
        self.pairs = np.nonzero(np.tril(self.together))
        self.halves = np.where(self.pairs[0] == self.pairs[1], 0.5, 1.0)

        # The identified directions: each wave's coefficients as far as the covariates vary there, and the pairs.
        self.spectra, self.vectors = np.linalg.eigh(np.einsum("pt,pij->tij", self.patterns, self.xx))
        self.kept = self.spectra > 1e-10 * self.spectra[:, -1:]
        means = np.einsum("tij,ts->istj", self.vectors, np.eye(n_waves)).reshape(n_terms * n_waves, -1)
        means = means[:, self.kept.ravel()]
        self.directions = np.zeros((len(means) + len(self.halves), means.shape[1] + len(self.halves)))
        self.directions[: len(means), : means.shape[1]] = means
        self.directions[len(means) :, means.shape[1] :] = np.eye(len(self.halves))

    def start(self) -> _Point:
        """Least squares at each wave, and the residuals' covariances by pairs, shrunk if need be."""
        inverses = self.vectors / np.where(self.kept, self.spectra, np.inf)[:, None] @ self.vectors.swapaxes(1, 2)
        coefficients = np.einsum("tij,jt->it", inverses, self.xy.sum(axis=0))
        pairs = self.patterns[:, :, None] & self.patterns[:, None]
        counts = np.maximum(np.tensordot(self.counts, pairs, 1), 1e-300)
        covariance = (self._products(coefficients)[1] * pairs).sum(axis=0) / counts
        diagonal = np.diag(np.diag(covariance))
        for share in (1.0, 0.8, 0.5, 0.0):
            point = self.at(coefficients, diagonal + share * (covariance - diagonal))
            if point and point.precision.max() < SINGULAR:
                return point
        raise NoMaximumError

    def em_step(self, point: _Point) -> _Point | None:
        """The gradient, scaled by the inverse of the information that data without gaps would have."""
        covariance, xx = point.covariance, self.xx.sum(axis=0)
        slope = point.squares.sum(axis=0) - np.tensordot(self.counts, point.precision, 1)
        shift = np.linalg.lstsq(xx, point.pulls.sum(axis=0) @ covariance)[0]
        change = (covariance @ slope @ covariance - shift.T @ xx @ shift) / self.counts.sum()
        return self.at(point.coefficients + shift, covariance + change)

    def _products(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each pattern's sums of x r' and r r', right for the waves that it has."""
        xr = self.xy - self.xx @ coefficients
        return xr, self.yy - coefficients.T @ xr - self.xy.swapaxes(1, 2) @ coefficients

    def at(self, coefficients: Floats, covariance: Floats) -> _Point | None:
        padded = np.where(self.patterns[:, :, None] & self.patterns[:, None], covariance, np.eye(len(covariance)))
        if not _is_positive(padded):
            return None
        precision, (xr, rr) = precisions(covariance, self.patterns), self._products(coefficients)
        logs = np.linalg.slogdet(padded)[1] + self.patterns.sum(axis=1) * np.log(2 * np.pi)
        value = -(self.counts @ logs + (precision * rr).sum()) / 2
        return _Point(float(value), coefficients, covariance, precision, xr @ precision, precision @ rr @ precision)

    def moved(self, point: _Point, change: Floats) -> _Point | None:
        means, pairs = np.split(self.directions @ change, [point.coefficients.size])
        lower = np.zeros_like(point.covariance)
        lower[self.pairs] = pairs * self.halves
        return self.at(point.coefficients + means.reshape(point.coefficients.shape), point.covariance + lower + lower.T)

    def gradient(self, point: _Point) -> Floats:
        spread = point.squares.sum(axis=0) - np.tensordot(self.counts, point.precision, 1)
        return np.concatenate([point.pulls.sum(axis=0).ravel(), spread[self.pairs] * self.halves]) @ self.directions

    def information(self, point: _Point) -> tuple[Floats, Floats]:
        """Observed and expected."""
        precision, size, (s, t) = point.precision, point.coefficients.size, self.pairs

        def summed(one: Floats, other: Floats) -> Floats:
            return np.tensordot(one, other, (0, 0))

        def spread(other: Floats) -> Floats:
            """The sum of tr(A P B other) for unit changes A and B."""
            total, a, b = summed(precision, other), s[:, None], t[:, None]
            terms = total[a, s, b, t] + total[a, t, b, s] + total[b, s, a, t] + total[b, t, a, s]
            return terms * np.outer(self.halves, self.halves)

        means = summed(self.xx, precision).transpose(0, 2, 1, 3).reshape(size, size)
        total = summed(point.pulls, precision)
        cross = ((total[:, s, :, t] + total[:, t, :, s]) * self.halves[:, None, None]).reshape(-1, size)
        usual = self.counts[:, None, None] * precision / 2
        observed = np.block([[means, cross.T], [cross, spread(point.squares - usual)]])
        expected = np.block([[means, 0 * cross.T], [0 * cross, spread(usual)]])
        return self.directions.T @ observed @ self.directions, self.directions.T @ expected @ self.directions
