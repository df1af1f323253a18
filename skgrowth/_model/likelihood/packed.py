"""Hand a panel to the E-step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels import estep
from skgrowth._kernels.likelihood import Likelihood, Sharded
from skgrowth._model.likelihood.quadrature import Levels
from skgrowth._model.likelihood.shards import Shard, independent_shard
from skgrowth._model.likelihood.shared_shard import EffectPosterior, SharedShard
from skgrowth._model.model import Model
from skgrowth._utils.deferred import Deferred
from skgrowth._utils.threads import Threads
from skgrowth._utils.typing import Floats, Integers

SHARD_CELLS = 2**17  # visits


class PackedPanel:
    """A panel, standardised and laid out for one instruction set. It serves any number of classes and of threads.

    Packed `by_subject`, it gives each subject's scores and the exact information, which a fit can do faster without.
    """

    def __init__(
        self,
        model: Model,
        panel: Panel,
        instruction_set: str | None = None,
        by_subject: bool = False,
        n_threads: int = 1,
    ) -> None:
        self.model, self.panel, self.exact, self.n_threads = model, panel, by_subject, n_threads
        self.own_levels: Levels | None = None  # of quadrature, in place of the plan's
        self.kernels = estep(instruction_set)
        #: The subjects in the order of the shards, if that is not the panel's.
        self.order: Integers | None = None
        self.shards: list[Shard] = self._each(self._shard, self._parts())
        self._rescaled = Deferred(partial(PackedPanel, model.rescaled or model, panel, instruction_set, by_subject))

    def _parts(self) -> list[Panel]:
        """Subjects who lack a covariate cost more, and go apart. Those who share effects stay together."""
        model, panel = self.model, self.panel
        if model.shared and not panel.independent:
            return [panel]
        size, kinds = max(SHARD_CELLS * len(panel) // max(len(panel.visits), 1), 512), [panel]
        if model.covariates and (lacking := model.covariates.lacking(panel)).any() and not lacking.all():
            self.order, kinds = lacking.argsort(kind="stable"), [panel.take(~lacking), panel.take(lacking)]
        return [part for kind in kinds for part in (kind.parts(size) if len(kind) > 2 * size else [kind])]

    def _shard(self, part: Panel) -> Shard:
        if self.model.shared and not part.independent:
            return SharedShard(self.model, self.kernels, part)
        return independent_shard(self.model, self.kernels, self.exact, part)

    def _each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        return list(Threads(min(self.n_threads, len(items))).map(function, items))

    def __reduce__(self) -> tuple[object, ...]:
        # Another machine may have another instruction set.
        return PackedPanel, (self.model, self.panel, None, self.exact), {"own_levels": self.own_levels}

    def at_level(self, level: int) -> "PackedPanel":
        return self.at_levels(Levels.all_at(level))

    def at_levels(self, levels: Levels) -> "PackedPanel":
        twin = object.__new__(PackedPanel)
        vars(twin).update(vars(self), own_levels=levels)
        return twin

    def rescaled(self) -> "PackedPanel":
        """For `model.rescaled`."""
        return self._rescaled.get().at_levels(self.levels)

    @cached_property
    def apart(self) -> "PackedPanel":
        """With shared effects taken as each subject's and outcome's own: far quicker, and enough to search on."""
        if not self.model.shared or self.panel.independent:
            return self
        return PackedPanel(self.model, replace(self.panel, independent=True), n_threads=self.n_threads)

    @property
    def cost(self) -> float:
        """The rough work of a pass, for each class."""
        return len(self.panel) * self.model.plan.cost(self.levels.own)

    @property
    def levels(self) -> Levels:
        return self.own_levels or self.model.plan.levels

    def likelihood(self, n_classes: int, n_threads: int = 1) -> Likelihood:
        """A new E-step, for one caller at a time."""
        whole = [shard.likelihood(n_classes, self.levels) for shard in self.shards]
        if len(whole) == 1:
            return whole[0]
        weights = np.array([shard.panel.weights.sum() for shard in self.shards])
        return Sharded(whole, weights / weights.sum(), Threads(n_threads))

    def by_subject(self, internal: Floats, n_scores: int = 0) -> list[tuple[Floats, ...]]:
        """`Likelihood.by_subject` for the data and, with delayed entry, for having lived to enter.

        Where anything is integrated over subjects' copies, the first is already given entry, and has no scores.
        """
        internal = np.ascontiguousarray(internal)
        by_shard = self._each(lambda shard: shard.by_subject(internal, self.levels, n_scores), self.shards)
        if self.order is not None:
            by_shard = [[(values - sum(each[0] for each in entry), *rest)] for (values, *rest), *entry in by_shard]
        return [tuple(map(self._joined, zip(*parts, strict=True))) for parts in zip(*by_shard, strict=True)]

    def _joined(self, by_shard: Sequence[Floats]) -> Floats:
        values = np.concatenate(by_shard)
        return values if self.order is None else values[self.order.argsort()]

    def effect_posterior(self, internal: Floats) -> EffectPosterior:
        """Of a panel with shared effects."""
        (shard,) = self.shards
        assert isinstance(shard, SharedShard)
        integral = shard.integral(len(internal), self.levels)
        return integral.posterior(integral.given(internal))

    def evaluate(self, internal: Floats) -> tuple[Floats, Floats]:
        """Each subject's log-likelihood, in the user's units, and their posteriors."""
        (values, posteriors, _), *entry = self.by_subject(internal)
        values += self.constants - sum(each[0] for each in entry)
        return np.where(self.panel.has_data, values, 0.0), posteriors

    @cached_property
    def constants(self) -> Floats:
        """What the E-step leaves out of each subject's log-likelihood."""
        return self._joined(self._each(lambda shard: self.model.plan.log_constant(shard.panel), self.shards))
