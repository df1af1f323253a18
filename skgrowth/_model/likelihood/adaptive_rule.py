"""Gauss-Hermite rules that follow each unit's posterior.

A rule is centred and scaled by the quadratic that best fits the logarithm of the integrand at three points along each
axis, which is exact in one step if the posterior is normal. Between moves the nodes stand still, so the gradient is
that of the value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skgrowth._model.likelihood import quadrature
from skgrowth._utils.typing import Booleans, Floats

DRIFT, EXACT_DRIFT = 0.1, 1e-3  # how far a posterior may lie from its rule, in the rule's standard deviations
PROBES = 3  # along each axis
MOST_MOVES, BOLD_MOVES = 20, 6  # later moves go half-way, lest a posterior with two modes keep the rule swinging
LEAST_PRECISION = 0.25  # so that a rule at most doubles its width in a move
LONGEST_MOVE = 4.0  # unless the posterior is normal; in the prior's standard deviations
SPACING = 0.5  # of evenly spaced nodes on a cluster's posterior, in the rule's standard deviations
ASTRAY = 10.0  # a rule whose probes all lie this far below the logarithm at an earlier one has lost its posterior

OfNodes = Callable[[Floats], Floats]  # from (nodes, units, effects) to (nodes, units)


class Integrated(NamedTuple):
    nodes: Floats  # (nodes, units, effects)
    log_terms: Floats  # (nodes, units): their exponentials sum to each unit's integral


class _Highest(NamedTuple):
    """Each unit's best probe so far: the logarithm of the integrand, where it lay, and the rule that it was part of."""

    heights: Floats
    nodes: Floats
    roots: Floats


class AdaptiveRule:
    """For integrals over standard normal variables."""

    def __init__(self, n_units: int, rank: int, count: int, *, exact: bool, of_clusters: bool) -> None:
        """`exact` says that every posterior is normal, and is to be integrated to the last digits.

        A cluster's needs many nodes if it has other modes, so they reach further. With several effects it can also have
        steep edges, so they lie closer too.
        """
        points, log_weights = quadrature.grid(rank, count)
        wide = of_clusters and count > quadrature.MOST_HERMITE
        spacing = SPACING if rank == 1 else SPACING * (quadrature.MOST_HERMITE / count) ** 0.5
        stretch = count * spacing / (2 * quadrature.REACH) if wide else 1.0
        self.exact, self.points = exact, stretch * points
        self.log_weights = log_weights + rank * np.log(stretch) + (points**2 - self.points**2).sum(axis=1) / 2
        self.centres, self.roots = np.zeros((n_units, rank)), np.tile(np.eye(rank), (n_units, 1, 1))
        self.limits = np.full(n_units, EXACT_DRIFT if exact else DRIFT * (count / PROBES) ** 0.5)
        self.probes, log_weights = quadrature.grid(rank, PROBES)
        products = (self.probes[:, :, None] * self.probes[:, None] - np.eye(rank)).reshape(len(self.probes), rank**2)
        #: Projects on Hermite's polynomials, which gives a function's mean gradient and Hessian over the probes.
        self.projection = np.hstack([self.probes, products]) * np.exp(log_weights)[:, None]

    def integrate(self, log_likelihoods: OfNodes) -> Integrated:
        nodes, ratios = self._settle(log_likelihoods)
        if len(self.points) != len(self.probes):
            nodes, ratios = self._ratios(log_likelihoods, self.points)
        volumes = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        return Integrated(nodes, ratios + self.log_weights[:, None] + volumes)

    def _settle(self, log_likelihoods: OfNodes) -> tuple[Floats, Floats]:
        """Once the rules have to move, they go well inside their limits, so that the next small step leaves them be.

        One that will not settle is allowed more from then on.
        """
        highest = _Highest(np.full(len(self.centres), -np.inf), self.centres.copy(), self.roots.copy())
        for moves in range(MOST_MOVES + 1):
            nodes, ratios = self._ratios(log_likelihoods, self.probes)
            moments = np.maximum(ratios - ratios.max(axis=0), -1e12).T @ self.projection
            drifts = np.abs(moments).max(axis=1, initial=0)
            if (drifts < (self.limits / 2 if moves else self.limits)).all() or moves == MOST_MOVES:
                break
            far = (drifts > self.limits / 8) & ~self._recall(highest, nodes, ratios)
            slopes, bends = np.split(moments[far] * (1.0 if moves < BOLD_MOVES else 0.5), [nodes.shape[2]], axis=1)
            self._move(far, slopes, bends.reshape(*slopes.shape, nodes.shape[2]))
        if moves == MOST_MOVES:
            self.limits = np.maximum(self.limits, np.minimum(3 * drifts, 2.0))
        return nodes, ratios

    def _recall(self, highest: _Highest, nodes: Floats, ratios: Floats) -> Booleans:
        """Note the highest probes in place. Send the rules that have gone astray back there, narrower; return which."""
        heights = ratios - (self.probes**2).sum(axis=1)[:, None] / 2
        tops = heights.max(axis=0)
        higher, astray = tops > highest.heights, tops < highest.heights - ASTRAY
        highest.heights[higher], highest.roots[higher] = tops[higher], self.roots[higher]
        highest.nodes[higher] = nodes[heights.argmax(axis=0)[higher], np.flatnonzero(higher)]
        highest.roots[astray] /= 4
        self.centres[astray], self.roots[astray] = highest.nodes[astray], highest.roots[astray]
        return astray

    def _ratios(self, log_likelihoods: OfNodes, points: Floats) -> tuple[Floats, Floats]:
        """Nodes; and the integrand over the normal density that the rule is made for, which should be constant."""
        nodes = self.at(points)
        ratios = (
            log_likelihoods(nodes) + ((points**2).sum(axis=1)[:, None] - np.einsum("rui,rui->ru", nodes, nodes)) / 2
        )
        return nodes, np.where(np.isfinite(ratios), ratios, -1e300)

    def at(self, points: Floats) -> Floats:
        """(points, units, effects), from standard normal (points, effects)."""
        n_units, rank = self.centres.shape
        return self.centres + (points @ self.roots.reshape(n_units * rank, rank).T).reshape(len(points), n_units, rank)

    def likely(self, scatter: Floats) -> Floats:
        """One value for each unit, from standard normal (units, effects)."""
        return self.centres + np.einsum("uij,uj->ui", self.roots, scatter)

    def _move(self, units: Booleans, slopes: Floats, bends: Floats) -> None:
        spectrum, vectors = np.linalg.eigh(np.eye(slopes.shape[1]) - bends)
        spreads = vectors / np.sqrt(np.maximum(spectrum, LEAST_PRECISION))[:, None]
        roots = self.roots[units]
        steps = (roots @ spreads @ spreads.swapaxes(1, 2) @ slopes[:, :, None])[..., 0]
        lengths = np.abs(steps).max(axis=1, keepdims=True, initial=LONGEST_MOVE)
        self.centres[units] += steps if self.exact else steps * (LONGEST_MOVE / lengths)
        narrowed = vectors / np.clip(spectrum, LEAST_PRECISION, 1e8 if self.exact else 1e4)[:, None]
        self.roots[units] = roots @ np.linalg.cholesky(narrowed @ vectors.swapaxes(1, 2))
