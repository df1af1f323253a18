"""Hand a panel to the E-step."""

from collections.abc import Callable
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels import estep
from skgrowth._kernels.likelihood import Conditional, Likelihood, Sharded
from skgrowth._kernels.packing import pack_subjects
from skgrowth._model.likelihood.terms import Packer
from skgrowth._model.model import Model
from skgrowth._utils.threads import Threads
from skgrowth._utils.typing import Floats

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
        self.level: int | None = None  # of quadrature; by default the plan's
        size = max(SHARD_CELLS * len(panel) // max(len(panel.visits), 1), 512)
        parts = list(panel.parts(size)) if len(panel) > 2 * size else [panel]
        self.shards = self._each(partial(_Shard, model, estep(instruction_set), by_subject), parts)

    def _each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        return list(Threads(min(self.n_threads, len(items))).map(function, items))

    def __reduce__(self) -> tuple[object, ...]:
        # Another machine may have another instruction set.
        return PackedPanel, (self.model, self.panel, None, self.exact), {"level": self.level}

    def at_level(self, level: int) -> "PackedPanel":
        twin = object.__new__(PackedPanel)
        vars(twin).update(vars(self), level=level)
        return twin

    @property
    def cost(self) -> float:
        """The rough work of a pass, for each class."""
        return len(self.panel) * self.model.plan.cost(self._level)

    @property
    def _level(self) -> int:
        return self.model.plan.level if self.level is None else self.level

    def likelihood(self, n_classes: int, n_threads: int = 1) -> Likelihood:
        """A new E-step, for one caller at a time."""
        each = [shard.likelihoods(n_classes, self._level) for shard in self.shards]
        whole = [Conditional(joint, *entry) if entry else joint for joint, *entry in each]
        if len(whole) == 1:
            return whole[0]
        weights = np.array([shard.panel.weights.sum() for shard in self.shards])
        return Sharded(whole, weights / weights.sum(), Threads(n_threads))

    def by_subject(self, internal: Floats, n_scores: int = 0) -> list[tuple[Floats, ...]]:
        """`Likelihood.by_subject` for the data and, with delayed entry, for having lived to enter."""
        internal = np.ascontiguousarray(internal)

        def outputs(shard: _Shard) -> list[tuple[Floats, Floats, Floats]]:
            return [each.by_subject(internal, n_scores) for each in shard.likelihoods(len(internal), self._level)]

        by_likelihood = zip(*self._each(outputs, self.shards), strict=True)
        return [tuple(map(np.concatenate, zip(*parts, strict=True))) for parts in by_likelihood]

    def evaluate(self, internal: Floats) -> tuple[Floats, Floats]:
        """Each subject's log-likelihood, in the user's units, and their posteriors."""
        (values, posteriors, _), *entry = self.by_subject(internal)
        values += self.constants - sum(each[0] for each in entry)
        return np.where(self.panel.has_data, values, 0.0), posteriors

    @cached_property
    def constants(self) -> Floats:
        """What the E-step leaves out of each subject's log-likelihood."""
        return np.concatenate(self._each(lambda shard: self.model.plan.log_constant(shard.panel), self.shards))


class _Shard:
    def __init__(self, model: Model, kernels: ModuleType, by_subject: bool, panel: Panel) -> None:
        self.model, self.kernels, self.panel = model, kernels, panel
        packer, membership = (
            Packer(kernels, panel, by_subject),
            model.scaling.membership.with_constant(panel.membership),
        )
        self.sets = []
        for name, terms in model.plan.term_sets(panel.joint).items():
            subjects = pack_subjects(panel.weights, None if name == "entry" else panel.known, membership, kernels.lanes)
            self.sets.append((subjects, [term.pack(packer) for term in terms], model.plan.tape(name, terms)))

    def likelihoods(self, n_classes: int, level: int) -> list[Likelihood]:
        found = []
        for subjects, builders, tape in self.sets:
            built = [build(n_classes, level) for build in builders]
            term = (
                built[0] if tape is None else self.kernels.Sum(built, tape, -(-len(self.panel) // self.kernels.lanes))
            )
            found.append(self.kernels.Mixture(subjects, term, self.model.plan.cost(level)))
        return found
