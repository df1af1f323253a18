"""Some subjects, packed for the kernels: as they are, or with a copy for each value of their missing covariates."""

from dataclasses import replace
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels.integrals import Averaged
from skgrowth._kernels.likelihood import Conditional, Likelihood
from skgrowth._kernels.packing import aligned_empty, pack_subjects
from skgrowth._model.copies import Copies
from skgrowth._model.likelihood.quadrature import Levels
from skgrowth._model.likelihood.terms import PackedCovariates, Packer
from skgrowth._model.model import Model
from skgrowth._utils.typing import Floats

BySubject = list[tuple[Floats, Floats, Floats]]


class Shard(Protocol):
    panel: Panel

    def likelihood(self, n_classes: int, levels: Levels) -> Likelihood:
        """A new E-step, for one caller at a time."""

    def by_subject(self, internal: Floats, levels: Levels, n_scores: int) -> BySubject:
        """`Likelihood.by_subject` for the data; then, if the shard keeps that apart, for having lived to enter."""


class Adjustable(NamedTuple):
    """An E-step with the arrays that it reads, for a caller who changes them between passes."""

    likelihood: Likelihood
    shares: Floats  # of the subjects, which must sum to 1
    covariates: list[PackedCovariates]
    known: Floats  # the classes, if the panel has any


class PlainShard:
    def __init__(self, model: Model, kernels: ModuleType, by_subject: bool, panel: Panel) -> None:
        self.model, self.kernels, self.panel = model, kernels, panel
        self.packer, self.sets = Packer(kernels, panel, by_subject), []
        membership = model.scaling.membership.with_constant(panel.membership)
        for name, terms in model.plan.term_sets(panel.joint, model.effects_given(panel)).items():
            subjects = pack_subjects(panel.weights, None if name == "entry" else panel.known, membership, kernels.lanes)
            self.packer.record(subjects.covariates, of="membership")
            self.sets.append((subjects, [term.pack(self.packer) for term in terms], model.plan.tape(name, terms)))

    def likelihood(self, n_classes: int, levels: Levels) -> Likelihood:
        return _given_entry(*self._mixtures(n_classes, levels))

    def by_subject(self, internal: Floats, levels: Levels, n_scores: int) -> BySubject:
        return [each.by_subject(internal, n_scores) for each in self._mixtures(len(internal), levels)]

    def adjustable(self, n_classes: int, levels: Levels, *, same_class: bool = False) -> Adjustable:
        """Its shares are its own, but its covariates and classes are the shard's.

        `same_class` promises that all subjects will be known to be of one class, so that a pass can skip the others.
        """
        shares = aligned_empty(self.sets[0][0].weights.shape)
        shares[:] = self.sets[0][0].weights
        never = np.zeros(len(shares), np.intp)
        changes = {"weights": shares, "same_weights": never, "same_covariates": never}
        likelihood = _given_entry(*self._mixtures(n_classes, levels, same_class, **changes))
        return Adjustable(likelihood, shares.reshape(-1), self.packer.covariates, self.sets[0][0].known)

    def _mixtures(
        self, n_classes: int, levels: Levels, same_class: bool = False, **changes: np.ndarray
    ) -> list[Likelihood]:
        found, n_blocks = [], -(-len(self.panel) // self.kernels.lanes)
        for subjects, builders, tape in self.sets:
            n_served = 1 if same_class and subjects.known is not None else n_classes  # entry is over all classes
            built = [build(n_served, levels.own) for build in builders]
            term = built[0] if tape is None else self.kernels.Sum(built, tape, n_blocks)
            found.append(
                self.kernels.Mixture(subjects._replace(**changes), term, n_classes, self.model.plan.cost(levels.own))
            )
        return found


def _given_entry(joint: Likelihood, entry: Likelihood | None = None) -> Likelihood:
    return joint if entry is None else Conditional(joint, entry)


class CompletedShard:
    """It gives no scores by subject: those are the means of the copies'."""

    def __init__(self, model: Model, kernels: ModuleType, panel: Panel) -> None:
        self.model, self.kernels, self.panel = model, kernels, panel
        self.by_level: dict[int, tuple[Copies, PlainShard]] = {}

    def likelihood(self, n_classes: int, levels: Levels) -> Likelihood:
        return self.adjustable(n_classes, levels).likelihood

    def by_subject(self, internal: Floats, levels: Levels, n_scores: int) -> BySubject:
        assert not n_scores
        return [self.likelihood(len(internal), levels).by_subject(internal)]

    def adjustable(self, n_classes: int, levels: Levels, *, same_class: bool = False) -> Adjustable:
        if levels.gaps not in self.by_level:
            self.by_level[levels.gaps] = self._packed(levels.gaps)
        copies, shard = self.by_level[levels.gaps]
        inner = shard.adjustable(n_classes, levels, same_class=same_class)
        shares = self.panel.weights / self.panel.weights.sum()
        likelihood = Averaged(inner.likelihood, inner.shares, copies.offsets, copies.log_chances, shares)
        return Adjustable(
            likelihood, shares, [each.of_copies(copies.subject) for each in inner.covariates], inner.known
        )

    def _packed(self, level: int) -> tuple[Copies, PlainShard]:
        """A copy's terms hold the density of its covariates, so its weight must not."""
        distribution = self.model.covariates
        assert distribution is not None
        copies = distribution.copies(self.panel, level)
        lacking = distribution.lacking(self.panel)[copies.subject]
        log_weights = copies.log_chances - distribution.log_densities(distribution.values(copies.panel)) * lacking
        panel = replace(copies.panel, weights=copies.panel.weights * np.exp(copies.log_chances) + 1e-300)
        return copies._replace(log_chances=log_weights), PlainShard(self.model, self.kernels, False, panel)


def independent_shard(model: Model, kernels: ModuleType, by_subject: bool, panel: Panel) -> PlainShard | CompletedShard:
    """For subjects who share nothing that has to be integrated out."""
    if model.lacks_covariates(panel):
        return CompletedShard(model, kernels, panel)
    return PlainShard(model, kernels, by_subject, panel)
