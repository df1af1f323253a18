"""A subject's effects that no one term can integrate out: those that link unlike outcomes, and their own shape."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component
from skgrowth._model.components.labelling import Labelling
from skgrowth._model.model import Model
from skgrowth._model.shared_effects import SharedEffects, cholesky
from skgrowth._model.specification import Specification
from skgrowth._utils.wording import listed, quoted


class LinkedEffects(Component, SharedEffects):
    """Its parameters are Psi's. Given it, the other random effects have their conditional mean and covariance."""

    name, rank = "linked effects", 93

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.factors.shared:
            yield cls(model)

    @property
    def names(self) -> list[str]:
        return [self.model.factors.names[j] for j in self.model.factors.shared]

    def check_constraints(self) -> None:
        model, factors = self.model, self.model.factors
        waves = [
            j for j in factors.shared if model.processes[factors.owners[j]].free or factors.short_names[j] == "initial"
        ]
        observed = [factors.names[j] for j in waves]  # so they have no posterior to integrate over
        if observed:
            raise ValueError(f"{quoted(observed)} can only predict, or covary with, outcomes that are Gaussian.")
        clashes = {
            "nested": model.roles.cluster,
            "a t or skew t family": model.scale,
            "classes that are known for only some subjects": model.find(Labelling),
            "allow_improper": model.specification.allow_improper,
        }
        distal = any(series.role == "distal" for series in model.roles.series)
        remedy = " To unlink a distal outcome, give it [] in regressions." if distal else ""
        for clash in filter(clashes.get, clashes):
            raise ValueError(
                f"The random effects {quoted(self.names)} set a subject's shape or link unlike outcomes, "
                f"which cannot be combined with {clash}.{remedy}"
            )

    def separate(self, cell: Any) -> Any:
        factors, layout = self.model.factors, self.model.layout
        axes = np.linalg.qr(factors.inverse_loadings[list(factors.shared), : factors.n_random].T)[0]
        psi = layout.psi_matrices(cell)
        loadings = psi @ axes  # times the inverse of the transposed Cholesky factor, column by column
        lower = cholesky(axes.T @ loadings)
        for at in range(len(lower)):
            loadings[:, at] = (loadings[:, at] - loadings[:, :at] @ lower[at, :at]) * (1.0 / lower[at, at])
        # Quadrature would take what the jitter leaves of the shared factors' variances for a random effect.
        own = [j for j in factors.random if j not in factors.shared]
        onto_own = factors.loadings[: factors.n_random, own] @ factors.inverse_loadings[own, : factors.n_random]
        cell[layout.psi] = (onto_own @ (psi - loadings @ loadings.T) @ onto_own.T)[layout.triangle]
        return loadings

    def describe(self, specification: Specification) -> Iterator[str]:
        count = self.node_count(specification.n_classes, self.model.plan.levels.shared)
        yield f"integrated out of all terms together: {listed(self.names)}, with {count} nodes along each"
