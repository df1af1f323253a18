"""The classes' curves, means and covariances, at one value of the covariates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Self

import numpy as np

from skgrowth._model import moments, outcomes, unknowns
from skgrowth._model.mixture.core import Core
from skgrowth._model.moments import Inputs, Parts
from skgrowth._model.profiles import Profile
from skgrowth._utils.typing import Floats
from skgrowth.families._base import Latent


class ClassCurves(Core):
    def curves(self, times: Floats, profile: Profile | None = None, outcome: str | None = None) -> Floats:
        """(classes, times), at one value of the covariates; by default at their means."""
        profile = profile or self.model.typical
        means = self.model.process(outcome).distribution.moments(self.at_profile(times, profile, outcome))[0]
        return profile.groups @ means

    def own_curves(self, times: Floats, profile: Profile | None = None, outcome: str | None = None) -> Floats:
        """Those of the outcome's own classes, which are fewer in a dual model."""
        return self.curves(times, profile, outcome)[self.parameterization.margin(outcome).argmax(axis=0)]

    def spreads(self, times: Floats, outcome: str | None = None) -> Floats:
        """(classes, times): the outcome's standard deviation, given the covariates."""
        at = self.at_profile(times, self.model.typical, outcome)
        return np.sqrt(self.model.scaling.group_shares @ self.model.process(outcome).distribution.moments(at)[1])

    def at_profile(self, times: Floats, profile: Profile, outcome: str | None) -> Latent:
        """(classes, groups, times)."""
        model, process = self.model, self.model.process(outcome)
        cells = model.personalised(model.layout.by_group(self.normal.internal), profile.growth[None])

        def at_times(mixture: Self) -> Parts:
            own = model.layout.by_group(mixture.internal)
            return moments.at_times(model, own, Inputs.at(model, profile), process, times, profile.varying)

        return outcomes.latent(model, process, cells, *self._marginal(at_times), times)

    def means(self) -> Floats:
        """(classes, waves), at typical covariates and averaged over the groups."""
        return self.model.scaling.group_shares @ self.group_means()

    def group_means(self) -> Floats:
        """(classes, groups, waves), at typical covariates."""
        cells = self.model.layout.by_group(self.internal)
        return outcomes.wave_moments(self.model, cells, *self._marginal(ClassCurves._typical), None)[0]

    def covariances(self) -> Floats:
        """(classes, waves, waves) likewise, if all are Gaussian."""
        mean, total = self._marginal(ClassCurves._typical)[0], np.zeros(1)
        for weight, mixture in self._by_shape():
            parts = mixture._typical()
            gap = parts.mean() - mean
            total = total + weight * (parts.covariance() + gap[..., None] * gap[..., None, :])
        covariances = np.einsum("g,kgst->kst", self.model.scaling.group_shares, total)
        return covariances * np.outer(self.model.scaling.units, self.model.scaling.units)

    def factor_means(self, profile: Profile) -> Floats:
        """(classes, factors), at one value of the covariates."""
        cells = self.model.layout.by_group(self.internal)
        coefficients = self.model.scaling.growth.with_constant(profile.growth[None])[
            0
        ] @ self.model.layout.coefficients(cells)
        return profile.groups @ self.as_factors(cells, coefficients)

    def _typical(self) -> Parts:
        model = self.model
        return moments.at_waves(model, model.layout.by_group(self.internal), Inputs.at(model, model.typical))

    def _marginal(self, parts_of: Callable[[Self], Parts]) -> tuple[Floats, Floats]:
        """The means and variances of some rows, over all that differs between subjects."""
        each = [(weight, parts_of(mixture)) for weight, mixture in self._by_shape()]
        mean = reduce(np.add, (weight * parts.mean() for weight, parts in each))
        return mean, reduce(
            np.add, (weight * (parts.variance() + (parts.mean() - mean) ** 2) for weight, parts in each)
        )

    def _by_shape(self) -> Iterator[tuple[float, Self]]:
        """Weights, and mixtures of `normal` classes in which all subjects have one shape."""
        if not self.model.own_shapes:
            return iter([(1.0, self.normal)])
        return ((weight, replace(self, internal=each)) for weight, each in unknowns.at_nodes(self.model, self.internal))
