"""The growth factors of all the series together: their order, which are random, and which predict which."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from skgrowth._model.extra_factors import MARKER
from skgrowth._model.process import Process
from skgrowth._model.scaling import Standardiser
from skgrowth._model.specification import Specification
from skgrowth._utils.wording import listed, quoted

NORMAL = -1  # the block of the series that share one filter


class Factors:
    """The first `n_random` include all that are random, skewed or nested. Those of a basis keep their order.

    A factor's role is that of its series; or "indicator", if it only serves to measure another's; or "effect", if it is
    a subject's own effect of a time-varying covariate, or their own shape.
    """

    def __init__(self, processes: Sequence[Process], specification: Specification, varying: Standardiser) -> None:
        self.several = sum(process.series.role == "growth" for process in processes) > 1
        random = [self._random(process, specification) for process in processes]
        skewed = [self._skewed(process, names) for process, names in zip(processes, random, strict=True)]
        nested = [self._nested(process, specification) for process in processes]
        every = _in_order(processes, [set().union(*each) for each in zip(random, skewed, nested, strict=True)])
        self.owners = [p for p, _, _ in every]
        self.short_names = [name for _, _, name in every]
        self.names = tuple(self._name(processes[p], name, specification) for p, _, name in every)
        self.roles = [_role(processes[p], name) for p, _, name in every]
        #: Factors of different blocks are in different terms of the likelihood.
        self.blocks = np.array([NORMAL if specification.in_one_filter(processes[p].family) else p for p in self.owners])
        #: Those of different sets have no covariances.
        self.sets = 0 * self.blocks if specification.correlated else self.blocks
        twice = [name for name in dict.fromkeys(self.names) if self.names.count(name) > 1]
        if twice:
            raise ValueError(f"The column {quoted(twice)} has the name of a growth factor. Rename it.")
        #: Those that differ between subjects; that are skewed; and that differ between clusters.
        self.random, self.skewed, self.nested = (
            tuple(j for j, (p, _, name) in enumerate(every) if name in each[p]) for each in (random, skewed, nested)
        )
        for name in set(specification.nested_effects) - {"membership"}:
            self.find(name, "nested")
        self.n_random = max(self.random + self.skewed + self.nested, default=-1) + 1
        place = {(p, at): j for j, (p, at, _) in enumerate(every)}
        #: Where each process's columns stand.
        self.columns = [np.array([place[p, at] for at in range(len(each.names))]) for p, each in enumerate(processes)]
        self.in_order: list[int] = np.concatenate(self.columns).tolist()  # as the user would list them
        self.of_curves = [j for j in self.in_order if self.roles[j] in ("growth", "effect")]
        #: The `Process.extras`, by factor.
        self.extras = {
            j: processes[p].extras[name] for j, (p, _, name) in enumerate(every) if name in processes[p].extras
        }

        #: The coefficients of the standardised columns are `offset + loadings @ factors`.
        self.loadings, self.offset = np.zeros((len(every),) * 2), np.zeros(len(every))
        for process, columns in zip(processes, self.columns, strict=True):
            self.loadings[np.ix_(columns, columns)] = process.loadings / process.unit
            self.offset[columns] = -process.constant * process.centre / process.unit
        for j, extra in self.extras.items():
            process = processes[self.owners[j]]
            if extra.term is not None:
                own = [self.columns[process.number][0], j]
                self.loadings[own, j] = np.array([varying.centre[extra.term], varying.scale[extra.term]]) / process.unit
            elif extra.shape is not None:
                self.loadings[j, j] = 1 / process.shapes[extra.name].scale
        self.inverse_loadings = np.linalg.inv(self.loadings)

        #: (target, source) pairs: of regressions; by indicator, of the factors that it measures; and all together.
        self.regressions = self._regressions(specification)
        self.measured = {p: self._measured(p) for p, each in enumerate(processes) if each.follows}
        self.paths = sorted({*self.regressions, *(pair for pairs in self.measured.values() for pair in pairs)})
        self.ancestors, self.depth = self._ancestry()
        sources = self.random + self.skewed + self.nested
        predicted = (j for j, ancestors in enumerate(self.ancestors) if not ancestors.isdisjoint(sources))
        #: The first `n_varying` factors include all that are random, or that a random one predicts.
        self.n_varying = max(self.n_random, max(predicted, default=-1) + 1)
        reached = np.zeros(self.loadings.shape, dtype=bool)
        for target, source in self.paths:
            reached |= np.outer(self.loadings[:, target], self.inverse_loadings[source]) != 0
        #: The entries that the paths fill in a matrix over the standardised columns.
        self.path_entries = np.nonzero(reached)
        #: A subject's effects that no one term of the likelihood can integrate out.
        self.shared = self._shared()
        #: The number of standard normal variables behind those, or behind a cluster's.
        self.n_latent = len(self.nested) + len(self.shared)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_independent_outcomes(self) -> bool:
        """Whether, within a class, nothing relates some outcome's random effects to the others'."""
        return len({self.sets[j] for j in self.of_curves if j in self.random}) > 1 and not self.regressions

    def prefix(self, process: Process) -> str:
        return f"{process.name}." if self.several and not process.free else ""

    def own_prefix(self, process: Process) -> str:
        """For the parameters of its family. A distal outcome's factor has no prefix, but these do."""
        return f"{process.name}." if process.free else self.prefix(process)

    def whose(self, process: Process) -> str:
        return f" of {process.name}" if self.several or process.series.role != "growth" else ""

    def owning(self, *factors: int) -> dict[str, Any]:
        """The fields of a `Parameter` that belongs to some factors."""
        needs = tuple((self.owners[j], self.short_names[j]) for j in factors)
        return {"process": self.owners[factors[0]], "factors": factors, "needs": needs}

    def find(self, name: str, parameter: str) -> list[int]:
        """A factor by its full name or, without its outcome's name, that factor of every outcome."""
        named = [j for j, role in enumerate(self.roles) if role != "indicator"]
        found = [j for j in named if name in (self.names[j], self.short_names[j])]
        if found:
            return found
        names = [self.names[j] for j in named]
        raise ValueError(f"{parameter} names '{name}', but the growth factors are {quoted(names, 20)}.")

    def covary(self, one: int, other: int) -> bool:
        """Those of a set do, unless one is an indicator's own or a chain of regressions leads from one to the other."""
        return (
            self.sets[one] == self.sets[other]
            and "indicator" not in (self.roles[one], self.roles[other])
            and one not in self.ancestors[other]
            and other not in self.ancestors[one]
        )

    def rank(self, process: int, given: bool) -> int:
        """In how many directions a process's coefficients vary, perhaps `given` the shared effects."""
        own = self.columns[process].tolist()
        sources = set(self.random) - set(self.shared) if given else {*self.random, *self.nested}
        reaching = sources.intersection(set(own).union(*(self.ancestors[j] for j in own)))
        return min(len(reaching), sum(j < self.n_varying for j in own))

    def _name(self, process: Process, name: str, specification: Specification) -> str:
        """Indicators measure the first one's factors. A later one's intercept varies only by its marker effect."""
        if "~" in name:
            return name
        if process.follows and name == "intercept":
            return self.prefix(process) + MARKER
        return (
            name if specification.indicators and not process.follows and name != MARKER else self.prefix(process) + name
        )

    def _random(self, process: Process, specification: Specification) -> set[str]:
        if process.free:
            return set(process.names) if process.gaussian else set()
        wanted = specification.random[process.name]
        if wanted is None:
            return set(process.names).intersection(*process.members)
        others = tuple(name + mark for name in specification.random if name != process.name for mark in ".~")
        own = (name for name in wanted if not (name.startswith(others) or "~" in name))
        names = {name.removeprefix(self.prefix(process)) for name in own}
        unknown = sorted(names.difference(process.names))
        if unknown:
            raise ValueError(
                f"random_effects names {quoted(unknown)}, but the growth factors"
                f"{f' of {process.name}' if self.several else ''} are {quoted(process.names)}."
            )
        return names | set(process.extras) | ({"initial"} if process.lagged else set())

    @staticmethod
    def _skewed(process: Process, random: set[str]) -> set[str]:
        if not process.family.skewed or process.follows:
            return set()
        return random - {MARKER} or set(process.names[:1])

    def _nested(self, process: Process, specification: Specification) -> set[str]:
        wanted, own = specification.nested_effects, [] if process.follows else process.names
        return {name for name in own if name in wanted or self.prefix(process) + name in wanted}

    def _regressions(self, specification: Specification) -> list[tuple[int, int]]:
        """Mediators and distal outcomes have theirs unless `regressions` gives others."""
        targets = {name: self.find(name, "regressions") for name in specification.regressions}
        stated = [
            (target, source)
            for name, sources in specification.regressions.items()
            for target in targets[name]
            for each in sources
            for source in self.find(each, "regressions")
        ]
        growth, mediators, distal = (
            [j for j, each in enumerate(self.roles) if each == role] for role in ("growth", "mediator", "distal")
        )
        aimed = {source for target, source in stated if target in growth}
        paths = [(target, source) for source in mediators if source not in aimed for target in growth]
        aimed = {target for each in targets.values() for target in each}
        predictors = [j for j in self.random if j in growth + mediators]
        paths += [(j, source) for j in distal if j not in aimed for source in predictors]
        return sorted({*stated, *paths})

    def _measured(self, process: int) -> list[tuple[int, int]]:
        own, first = ([j for j in self.columns[p].tolist() if j not in self.extras] for p in (process, 0))
        return list(zip(own, first, strict=True))

    def _ancestry(self) -> tuple[list[set[int]], int]:
        parents = {j: [source for target, source in self.paths if target == j] for j in range(len(self))}
        ancestors, depths = [set[int]() for _ in parents], [0] * len(self)
        try:
            for j in TopologicalSorter(parents).static_order():
                ancestors[j] = set(parents[j]).union(*(ancestors[parent] for parent in parents[j]))
                depths[j] = max((depths[parent] + 1 for parent in parents[j]), default=0)
        except CycleError as error:
            circle = listed(f"'{self.names[j]}'" for j in error.args[1][1:])
            raise ValueError(f"The regressions run in a circle through {circle}. Leave one of them out.") from None
        return ancestors, max(depths)

    def _shared(self) -> tuple[int, ...]:
        """Shapes; what predicts a factor of another block; and those of all but one of the blocks that covary."""
        shared = {j for j, extra in self.extras.items() if extra.shape is not None}
        for j, ancestors in enumerate(self.ancestors):
            shared.update(source for source in ancestors if self.blocks[source] != self.blocks[j])
        blocks = [self.blocks[j] for j in self.random]
        kept = NORMAL if NORMAL in blocks else max(blocks, key=blocks.count, default=NORMAL)
        others = [j for j in self.random if self.blocks[j] != kept]
        shared.update(
            j for j in others if any(self.covary(j, i) for i in self.random if self.blocks[i] != self.blocks[j])
        )
        return tuple(j for j in self.random if j in shared)


def _role(process: Process, name: str) -> str:
    if process.follows or (name == MARKER and name in process.extras):
        return "indicator"
    return "effect" if name in process.extras else process.series.role


def _in_order(processes: Sequence[Process], differing: list[set[str]]) -> list[tuple[int, int, str]]:
    """Each factor's process, place in it and name.

    First come those that differ between subjects, with any that precede them in their basis. Then those of later
    indicators that measure one of these, and then the rest.
    """
    leading = []
    for process, names in zip(processes, differing, strict=True):
        places = [at for at, name in enumerate(process.names) if name in names - {"initial", *process.extras}]
        leading.append(max(places, default=0 if process.extras else -1))

    def tier(factor: tuple[int, int, str]) -> int:
        p, at, name = factor
        return 0 if at <= leading[p] or name in differing[p] else 1 if processes[p].follows and at <= leading[0] else 2

    return sorted(((p, at, name) for p, each in enumerate(processes) for at, name in enumerate(each.names)), key=tier)
