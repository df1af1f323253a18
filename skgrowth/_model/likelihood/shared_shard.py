"""Integrate out the effects that several subjects, or outcomes of different families, share.

Each unit has a Gauss-Hermite rule of its own. It is centred and scaled by the quadratic that best fits the logarithm of
the integrand at its nodes, which is exact in one step if the unit's data are normal. Between moves the nodes stand
still, so the gradient is that of the value.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels.integrals import AtNodes, Delegated
from skgrowth._kernels.likelihood import Likelihood
from skgrowth._model.likelihood import quadrature
from skgrowth._model.likelihood.shards import BySubject, independent_shard
from skgrowth._model.model import Model
from skgrowth._utils.typing import Floats, Integers

DRIFT, EXACT_DRIFT = 0.1, 1e-3  # how far a posterior may lie from its rule, in the rule's standard deviations
MOST_MOVES, BOLD_MOVES = 30, 4  # later moves go half-way, lest a posterior with two modes keep the rule swinging
LEAST_PRECISION = 0.25  # so that a rule at most doubles its width in a move
LONGEST_MOVE = 4.0  # unless the posterior is normal; in the prior's standard deviations


class EffectPosterior(NamedTuple):
    """Of the standard normal variables behind the shared effects."""

    unit: Integers  # of each subject
    nodes: Floats  # (nodes, units, effects)
    chances: Floats  # (nodes, units)
    log_likelihoods: Floats  # (units,), less the constants
    smallest_variance: float


class SharedShard:
    def __init__(self, model: Model, kernels: ModuleType, panel: Panel) -> None:
        self.model, self.kernels, self.panel = model, kernels, panel

    def integral(self, n_classes: int, level: int) -> "Integral":
        return Integral(self.model, self.kernels, self.panel, n_classes, level)

    def likelihood(self, n_classes: int, level: int) -> Likelihood:
        integral = self.integral(n_classes, level)
        return Delegated(integral.evaluate, integral.inner)

    def by_subject(self, internal: Floats, level: int, n_scores: int) -> BySubject:
        """The subjects of a cluster get equal parts of its log-likelihood. Their scores come from their copies."""
        assert not n_scores
        integral = self.integral(len(internal), level)
        given = integral.given(internal)
        found = integral.posterior(given)
        repeats = integral.repeats * self.panel.has_data
        sizes = np.bincount(found.unit, repeats)
        values = (found.log_likelihoods / np.where(sizes > 0, sizes, 1))[found.unit]
        posteriors = integral.passes.subject_posteriors(given, _flat(found.nodes), found.chances)
        return [(values, posteriors, np.empty((*posteriors.shape, 0)))]


class Integral:
    """It packs the subjects for itself, as it writes into their covariates, and it remembers its rules."""

    def __init__(self, model: Model, kernels: ModuleType, panel: Panel, n_classes: int, level: int) -> None:
        shared = model.shared
        assert shared is not None
        self.shared = shared
        self.unit, self.repeats, self.unit_weights = shared.units(panel)
        self.tape, n_units, rank = shared.tape, len(self.unit_weights), shared.count(n_classes)
        self.exact = n_classes == 1 and model.plan.normal_given_effects
        self.points, self.log_weights = quadrature.grid(rank, shared.node_count(n_classes, level))
        self.centres, self.roots = np.zeros((n_units, rank)), np.tile(np.eye(rank), (n_units, 1, 1))
        self.scatter = _scatter(n_units, rank)

        # With values as varied as real ones, no two subjects are merged, and the information has their scale.
        scattered = shared.with_effects(panel.unweighted(), _scatter(len(panel), rank))
        inner = independent_shard(model, kernels, False, scattered).adjustable(n_classes, level)
        targets = [each.places(shared.columns(each.of, rank), self.unit, rank) for each in inner.covariates]
        self.inner = inner.likelihood
        self.passes = AtNodes(inner.likelihood, inner.shares, self.repeats, self.unit, targets)

    def given(self, internal: Floats) -> Floats:
        return self.shared.given(internal)

    def evaluate(self, internal: Floats, with_information: bool) -> tuple[float, Floats, Floats, Floats | None, float]:
        """As `Delegated` wants it."""
        given, total = self.given(internal), self.repeats @ self.unit_weights[self.unit]
        found, scale = self.posterior(given), self.repeats.sum() / total
        means = self.passes.means(given, _flat(found.nodes), found.chances * (scale * self.unit_weights), False)[0]
        slopes, shares = means[: internal.size].reshape(internal.shape), means[internal.size :]
        gradient = np.array([self.tape.chain(row, own) for row, own in zip(internal, slopes, strict=True)])
        information = self._information(internal, given) if with_information else None
        value = float(self.unit_weights @ found.log_likelihoods / total)
        usable = np.isfinite(value) and found.smallest_variance > 1e-30
        return value if usable else -np.inf, gradient, shares, information, found.smallest_variance

    def _information(self, internal: Floats, given: Floats) -> Floats:
        """That of the complete data, at one likely value of each unit's effects."""
        likely = self.centres + np.einsum("uij,uj->ui", self.roots, self.scatter)
        complete = self.passes.means(given, likely.reshape(1, -1), self.unit_weights[None], True)[1]
        assert complete is not None
        jacobians, (K, size) = np.array([self.tape.evaluate(row)[1] for row in internal]), internal.shape
        blocks = jacobians.swapaxes(1, 2)[:, None] @ complete.reshape(K, size, K, size).swapaxes(1, 2) @ jacobians
        return blocks.swapaxes(1, 2).reshape(complete.shape)

    def posterior(self, given: Floats) -> EffectPosterior:
        """Once the rules have to move, they go well inside the limit, so that the next small step leaves them be."""
        limit = EXACT_DRIFT if self.exact else DRIFT
        for moves in range(MOST_MOVES):
            nodes = self.centres + (self.points @ self.roots.reshape(-1, self.points.shape[1]).T).reshape(
                -1, *self.centres.shape
            )
            values, smallest = self.passes.log_likelihoods(given, _flat(nodes))
            # The integrand over the normal density that the rule is made for: constant, if the rule suits it.
            ratios = values + ((self.points**2).sum(axis=1)[:, None] - np.einsum("rui,rui->ru", nodes, nodes)) / 2
            if not np.isfinite(ratios).all():
                self.centres[:], self.roots[:] = 0, np.eye(self.points.shape[1])
                return EffectPosterior(self.unit, nodes, np.zeros(ratios.shape), np.full(ratios.shape[1], -np.inf), 0.0)
            slopes, bends = self._quadratics(ratios)
            drifts = np.maximum(np.abs(slopes).max(axis=1), np.abs(bends).max(axis=(1, 2)))
            if drifts.max() < (limit / 2 if moves else limit) or moves == MOST_MOVES - 1:
                break
            far = drifts > limit / 8
            self._move(far, slopes[far], bends[far], 1.0 if moves < BOLD_MOVES else 0.5)
        terms = ratios + self.log_weights[:, None]
        top = terms.max(axis=0)
        chances = np.exp(terms - top)
        totals = chances.sum(axis=0)
        log_likelihoods = top + np.log(totals * np.diagonal(self.roots, axis1=1, axis2=2).prod(axis=1))
        return EffectPosterior(self.unit, nodes, chances / totals, log_likelihoods, smallest)

    def _quadratics(self, ratios: Floats) -> tuple[Floats, Floats]:
        """Each unit's mean gradient and Hessian over its rule, by projection on Hermite's polynomials."""
        weights, rank = np.exp(self.log_weights), self.points.shape[1]
        weighted = (ratios - weights @ ratios / weights.sum()).T * weights
        products = (self.points[:, :, None] * self.points[:, None]).reshape(len(weights), -1)
        return weighted @ self.points, (weighted @ products).reshape(-1, rank, rank)

    def _move(self, units: np.ndarray, slopes: Floats, bends: Floats, share: float) -> None:
        spectrum, vectors = np.linalg.eigh(np.eye(slopes.shape[1]) - share * bends)
        spreads = vectors / np.sqrt(np.clip(spectrum, LEAST_PRECISION, 1e8))[:, None]
        roots, covariances = self.roots[units], spreads @ spreads.swapaxes(1, 2)
        steps = (roots @ covariances @ (share * slopes)[:, :, None])[..., 0]
        self.centres[units] += steps if self.exact else steps.clip(-LONGEST_MOVE, LONGEST_MOVE)
        self.roots[units] = roots @ np.linalg.cholesky(covariances)


def _flat(nodes: Floats) -> Floats:
    return nodes.reshape(len(nodes), -1)


def _scatter(count: int, rank: int) -> Floats:
    return np.random.default_rng(0).standard_normal((count, rank))
