"""The random effects of clusters: on their subjects' growth factors, and on the odds of the classes.

The odds follow one standard normal variable, with a slope for each class (Vermunt 2003).
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.structures import Nested
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component, Estimates, Perturbation, Spreads
from skgrowth._model.components.random_effects import CovarianceMatrix
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.shared_effects import SharedEffects, Units, cholesky
from skgrowth._model.specification import Specification
from skgrowth._utils.options import NAMES, Kind
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted, listed
from skgrowth.exceptions import DataWarning

CLUSTER_VARIANCES = ParameterKind("cluster_variances", never_differs=True, is_spread=True)
CLUSTER_COVARIANCES = ParameterKind("cluster_covariances", never_differs=True)
CLUSTER_ODDS = ParameterKind("cluster_odds", always_differs=True, relative=True, power_at_zero=2)
FEW_CLUSTERS = 10


def _is_nested(value: Any) -> bool:
    return isinstance(value, Nested) and bool(NAMES.accepts(value.effects)) and len(value.effects) > 0


class Clusters(CovarianceMatrix, SharedEffects):
    """Its internal parameters are Phi, the covariance matrix of a cluster's effects, laid out as Psi is."""

    name, rank = "cluster covariance", 92
    options: ClassVar = {"nested": Kind("such as Nested('therapist', effects=['intercept', 'linear'])", _is_nested)}
    kinds = CLUSTER_VARIANCES, CLUSTER_COVARIANCES

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model)
        self.column, self.on_membership = model.roles.cluster, "membership" in model.specification.nested_effects
        self.n_clusters = summaries.learn("count", lambda panel: len(self.units(panel).weights))

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.roles.cluster:
            yield cls(model, summaries)

    @property
    def size(self) -> int:
        return self.model.factors.n_random * (self.model.factors.n_random + 1) // 2

    @property
    def varying(self) -> dict[int, str]:
        factors = self.model.factors
        return {j: f"{factors.names[j]}@{self.column}" for j in factors.in_order if j in factors.nested}

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        sizes = np.bincount(self.units(panel).unit, panel.weights)
        if len(sizes) < 3 or sizes.max() < 2:
            found = counted(len(sizes), "cluster") if len(sizes) < 3 else "a different value for every subject"
            raise ValueError(
                f"'{self.column}' has {found}, so the clusters' effects cannot be estimated. They need three clusters "
                "or more, some with several subjects. Two groups belong in group= or growth_covariates."
            )
        if len(sizes) < FEW_CLUSTERS:
            yield DataWarning(
                f"'{self.column}' has only {len(sizes)} clusters, so their variances are rough and tend to be too "
                "small. Consider making it a growth covariate instead."
            )

    def units(self, panel: Panel) -> Units:
        """A subject whose cluster is unknown has one to themselves."""
        assert panel.cluster is not None
        labels = np.where(panel.cluster < 0, panel.cluster.max() + 1 + np.arange(len(panel)), panel.cluster)
        distinct, unit = np.unique(labels, return_inverse=True)
        return Units(unit, np.ascontiguousarray(panel.weights, float), np.ones(len(distinct)))

    def separate(self, cell: Any) -> Any:
        factors = self.model.factors
        axes = np.linalg.qr(factors.loadings[: factors.n_random, list(factors.nested)])[0]
        loadings = axes @ cholesky(axes.T @ self.model.layout.psi_matrices(cell, self.slots) @ axes)
        cell[self.slots] = 0.0
        return loadings

    def merged(self, cells: Floats) -> Floats:
        cells = cells.copy()
        cells[..., self.model.layout.psi] += cells[..., self.slots]
        cells[..., self.slots] = 0.0
        return cells

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        super().start(starts, between / 5, rng)

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        """The spreads are those of all subjects, whatever their cluster."""
        yield from ()

    def describe(self, specification: Specification) -> Iterator[str]:
        effects = [self.model.factors.names[j] for j in self.varying]
        effects += ["membership"] * (self.on_membership and specification.n_classes > 1)
        yield f"clusters: {self.n_clusters:,} of {self.column}, with random effects on {listed(effects) or 'nothing'}"


class ClusterOdds(Component):
    """The last membership covariate is the cluster's standard normal variable."""

    name, rank = "cluster odds", 99

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if "membership" in model.specification.nested_effects:
            yield cls(model)

    def declare(self) -> Iterator[Parameter]:
        loading = self.model.layout.loading(self.model.layout.logits.stop - 1, 1.0)
        yield Parameter(f"membership~{self.model.roles.cluster}", CLUSTER_ODDS, loading)

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        """With equal slopes, the likelihood has no gradient in them."""
        starts[..., self.model.layout.logits.stop - 1] = 0.5 * perturbation.rng.standard_normal(starts.shape[:-1])

    def orient(self, internal: Floats) -> None:
        """The variable has no direction of its own. Let it favour the first class over the last."""
        slopes = internal[:, self.model.layout.logits.stop - 1 :: self.model.layout.size]
        if slopes[0, 0] < slopes[-1, 0]:
            slopes *= -1
