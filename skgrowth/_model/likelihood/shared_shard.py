"""Integrate out the effects that several subjects, or a subject's outcomes of different families, share.

A cluster has one rule of quadrature. A subject's own effects lie elsewhere in each class, so they have a rule for each,
whose passes take that class as known.
"""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels.integrals import AtNodes, Delegated
from skgrowth._kernels.likelihood import Likelihood
from skgrowth._model.likelihood.adaptive_rule import AdaptiveRule
from skgrowth._model.likelihood.quadrature import Levels
from skgrowth._model.likelihood.shards import BySubject, independent_shard
from skgrowth._model.model import Model
from skgrowth._utils.typing import Floats, Integers


class EffectPosterior(NamedTuple):
    """Of the standard normal variables behind the shared effects."""

    unit: Integers  # of each subject
    nodes: Floats  # (nodes, units, effects)
    chances: Floats  # (nodes, units)
    log_likelihoods: Floats  # (units,), less the constants
    classes: Integers | None  # (nodes,): the class that each goes with, if classes have their own


class SharedShard:
    def __init__(self, model: Model, kernels: ModuleType, panel: Panel) -> None:
        self.model, self.kernels, self.panel = model, kernels, panel

    def integral(self, n_classes: int, levels: Levels) -> "Integral":
        return Integral(self.model, self.kernels, self.panel, n_classes, levels)

    def likelihood(self, n_classes: int, levels: Levels) -> Likelihood:
        integral = self.integral(n_classes, levels)
        return Delegated(integral.evaluate, integral.inner.likelihood)

    def by_subject(self, internal: Floats, levels: Levels, n_scores: int) -> BySubject:
        """The subjects of a cluster get equal parts of its log-likelihood. Their scores come from their copies."""
        assert not n_scores
        integral = self.integral(len(internal), levels)
        given = integral.given(internal)
        found = integral.posterior(given)
        sizes = np.bincount(found.unit, integral.repeats * self.panel.has_data)
        values = (found.log_likelihoods / np.where(sizes > 0, sizes, 1))[found.unit]
        if found.classes is None:
            posteriors = integral.passes.subject_posteriors(given, _flat(found.nodes), found.chances)
        else:
            posteriors = found.chances.T @ np.eye(len(internal))[found.classes]
        return [(values, posteriors, np.empty((*posteriors.shape, 0)))]


class Integral:
    """It packs the subjects for itself, as it writes into their covariates, and it remembers its rules."""

    def __init__(self, model: Model, kernels: ModuleType, panel: Panel, n_classes: int, levels: Levels) -> None:
        shared = model.shared
        assert shared is not None
        self.given, self.tape, self.known = shared.given, shared.tape, panel.known
        self.unit, self.repeats, self.unit_weights = shared.units(panel)
        n_units, rank = len(self.unit_weights), shared.count(n_classes)
        count = shared.node_count(n_classes, levels.shared)
        self.by_class = n_classes > 1 and panel.cluster is None
        exact = n_classes == 1 and model.plan.purely_gaussian and not (model.scale or model.own_shapes)
        rule = partial(AdaptiveRule, n_units, rank, count, exact=exact, of_clusters=panel.cluster is not None)
        self.rules = [rule() for _ in range(n_classes if self.by_class else 1)]
        self.scatter, self.smallest_variance = _scatter(n_units, rank), np.inf

        # With values as varied as real ones, no two subjects are merged, and the information has their scale.
        scattered = shared.with_effects(panel.unweighted(), _scatter(len(panel), rank))
        scattered = replace(scattered, known=np.zeros(len(panel), np.intp)) if self.by_class else scattered
        shard = independent_shard(model, kernels, False, scattered)
        self.inner = shard.adjustable(n_classes, levels, same_class=self.by_class)
        targets = [each.places(shared.columns(each.of, rank), self.unit, rank) for each in self.inner.covariates]
        self.passes = AtNodes(self.inner.likelihood, self.inner.shares, self.repeats, self.unit, targets)

    def posterior(self, given: Floats) -> EffectPosterior:
        def log_likelihoods(nodes: Floats) -> Floats:
            values, self.smallest_variance = self.passes.log_likelihoods(given, _flat(nodes))
            return values

        parts, smallest_variances = [], []
        for k, rule in enumerate(self.rules):
            self._take_as_known(k)
            parts.append(rule.integrate(log_likelihoods))
            smallest_variances.append(self.smallest_variance)
            if self.by_class and self.known is not None:
                parts[-1].log_terms[:, (self.known >= 0) & (self.known != k)] = -1e300
        self.smallest_variance = min(smallest_variances)
        nodes, log_terms = map(np.concatenate, zip(*parts, strict=True))
        top = log_terms.max(axis=0)
        chances = np.exp(log_terms - top)
        totals = chances.sum(axis=0)
        classes = np.arange(len(parts)).repeat(len(nodes) // len(parts)) if self.by_class else None
        return EffectPosterior(self.unit, nodes, chances / totals, top + np.log(totals), classes)

    def evaluate(self, internal: Floats, with_information: bool) -> tuple[float, Floats, Floats, Floats | None, float]:
        """As `Delegated` wants it. The information is the complete data's, at one likely value of the effects."""
        given, total = self.given(internal), self.repeats @ self.unit_weights[self.unit]
        found = self.posterior(given)
        weights = found.chances * (self.unit_weights * self.repeats.sum() / total)
        means, complete = (
            np.zeros(internal.size + len(internal)),
            np.zeros((internal.size,) * 2 if with_information else 0),
        )
        by_rule = zip(
            self.rules, *(np.split(each, len(self.rules)) for each in (_flat(found.nodes), weights)), strict=True
        )
        for k, (rule, nodes, own) in enumerate(by_rule):
            self._take_as_known(k)
            means += self.passes.means(given, nodes, own, None)
            if with_information:
                self.passes.means(given, _flat(rule.likely(self.scatter)[None]), own.sum(axis=0)[None], complete)
        slopes, shares = means[: internal.size].reshape(internal.shape), means[internal.size :]
        gradient = np.array([self.tape.chain(row, own) for row, own in zip(internal, slopes, strict=True)])
        with np.errstate(all="ignore"):  # a wild step can overflow, and is then turned down
            information = self._carried_back(complete, internal) if with_information else None
        value = float(self.unit_weights / total @ found.log_likelihoods)
        usable = value > -1e100 and self.smallest_variance > 1e-30
        return value if usable else -np.inf, gradient, shares, information, self.smallest_variance

    def _take_as_known(self, k: int) -> None:
        if self.by_class:
            self.inner.known[:] = k

    def _carried_back(self, information: Floats, internal: Floats) -> Floats:
        """From the parameters that hold given the effects."""
        jacobians, (K, size) = np.array([self.tape.evaluate(row)[1] for row in internal]), internal.shape
        blocks = jacobians.swapaxes(1, 2)[:, None] @ information.reshape(K, size, K, size).swapaxes(1, 2) @ jacobians
        return blocks.swapaxes(1, 2).reshape(information.shape)


def _flat(nodes: Floats) -> Floats:
    return nodes.reshape(len(nodes), nodes[0].size)


def _scatter(count: int, rank: int) -> Floats:
    return np.random.default_rng(0).standard_normal((count, rank))
