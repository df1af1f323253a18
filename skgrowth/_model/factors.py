"""The growth factors of all the series together: their order, which are random, and which predict which."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from skgrowth._model.process import Process
from skgrowth._model.specification import Specification
from skgrowth._utils.wording import listed, quoted


class Factors:
    """The first `n_random` include all that are random, skewed or nested. Each process's factors keep their order."""

    def __init__(self, processes: Sequence[Process], specification: Specification) -> None:
        self.several = sum(process.series.role == "growth" for process in processes) > 1
        random = [self._random(process, specification) for process in processes]
        skewed = [
            (names or set(process.names[:1])) if process.family.skewed else set()
            for process, names in zip(processes, random, strict=True)
        ]
        nested = [self._nested(process, specification) for process in processes]
        differing = [set().union(*each) for each in zip(random, skewed, nested, strict=True)]
        leading = [
            max((at for at, name in enumerate(process.names) if name in names and name != "initial"), default=-1)
            for process, names in zip(processes, differing, strict=True)
        ]
        every = [(p, at, name) for p, process in enumerate(processes) for at, name in enumerate(process.names)]
        every.sort(key=lambda each: each[1] > leading[each[0]] and each[2] not in differing[each[0]])
        self.owners = [p for p, _, _ in every]
        self.short_names = [name for _, _, name in every]
        self.names = tuple(self.prefix(processes[p]) + name for p, _, name in every)
        self.roles = [processes[p].series.role for p in self.owners]
        #: Factors of different blocks are independent given the class.
        self.blocks = np.array([-1 if processes[p].gaussian and not specification.sides else p for p in self.owners])
        twice = [name for name in dict.fromkeys(self.names) if self.names.count(name) > 1]
        if twice:
            raise ValueError(f"The column {quoted(twice)} has the name of a growth factor. Rename it.")
        self.random = tuple(j for j, (p, _, name) in enumerate(every) if name in random[p])
        self.skewed = tuple(j for j, (p, _, name) in enumerate(every) if name in skewed[p])
        #: Those that differ between clusters.
        self.nested = tuple(j for j, (p, _, name) in enumerate(every) if name in nested[p])
        for name in set(specification.nested_effects) - {"membership"}:
            self.find(name, "nested")
        self.n_random = max(self.random + self.skewed + self.nested, default=-1) + 1
        #: The number of standard normal variables behind the shared effects on them.
        self.n_latent = len(self.nested)
        place = {(p, at): j for j, (p, at, _) in enumerate(every)}
        #: Where each process's columns stand.
        self.columns = [np.array([place[p, at] for at in range(len(each.names))]) for p, each in enumerate(processes)]
        self.in_order: list[int] = np.concatenate(self.columns).tolist()  # as the user would list them
        self.of_curves = [j for j in self.in_order if self.roles[j] == "growth"]

        #: The coefficients of the standardised columns are `offset + loadings @ factors`.
        self.loadings, self.offset = np.zeros((len(every),) * 2), np.zeros(len(every))
        for process, columns in zip(processes, self.columns, strict=True):
            self.loadings[np.ix_(columns, columns)] = process.loadings / process.unit
            self.offset[columns] = -process.constant * process.centre / process.unit
        self.inverse_loadings = solve_triangular(self.loadings, np.eye(len(every)))

        self.paths = self._paths(specification)
        self.ancestors, self.depth = self._ancestry()
        #: The first `n_varying` factors include all that are random, or that a random one predicts.
        sources = self.random + self.skewed + self.nested
        varying = (j for j, ancestors in enumerate(self.ancestors) if not ancestors.isdisjoint(sources))
        self.n_varying = max(self.n_random, max(varying, default=-1) + 1)
        reached = np.zeros(self.loadings.shape, dtype=bool)
        for target, source in self.paths:
            reached |= np.outer(self.loadings[:, target], self.inverse_loadings[source]) != 0
        #: The entries that the paths fill in a matrix over the standardised columns.
        self.path_entries = np.nonzero(reached)

    def __len__(self) -> int:
        return len(self.names)

    def prefix(self, process: Process) -> str:
        return f"{process.name}." if self.several and not process.free else ""

    def whose(self, process: Process) -> str:
        return f" of {process.name}" if self.several else ""

    def owning(self, *factors: int) -> dict[str, Any]:
        """The fields of a `Parameter` that belongs to some factors."""
        needs = tuple((self.owners[j], self.short_names[j]) for j in factors)
        return {"process": self.owners[factors[0]], "factors": factors, "needs": needs}

    def find(self, name: str, parameter: str) -> list[int]:
        """A factor by its full name or, without its outcome's name, that factor of every outcome."""
        found = [j for j in range(len(self)) if name in (self.names[j], self.short_names[j])]
        if found:
            return found
        raise ValueError(f"{parameter} names '{name}', but the growth factors are {quoted(self.names, 20)}.")

    def covary(self, one: int, other: int) -> bool:
        """Factors of a block have a covariance unless a chain of regressions leads from one to the other."""
        return (
            self.blocks[one] == self.blocks[other]
            and one not in self.ancestors[other]
            and other not in self.ancestors[one]
        )

    def rank(self, process: int, given: bool) -> int:
        """In how many directions a process's coefficients vary, perhaps `given` the shared effects."""
        own = self.columns[process].tolist()
        sources = set(self.random) if given else {*self.random, *self.nested}
        reaching = sources.intersection(set(own).union(*(self.ancestors[j] for j in own)))
        return min(len(reaching), sum(j < self.n_varying for j in own))

    def _nested(self, process: Process, specification: Specification) -> set[str]:
        wanted = specification.nested_effects
        return {name for name in process.names if name in wanted or self.prefix(process) + name in wanted}

    def _random(self, process: Process, specification: Specification) -> set[str]:
        if process.free:
            return set(process.names)
        wanted = specification.random[process.name]
        if wanted is None:
            return set(process.names).intersection(*process.members)
        others = tuple(f"{name}." for name in specification.random if name != process.name)
        names = {name.removeprefix(self.prefix(process)) for name in wanted if not name.startswith(others)}
        unknown = sorted(names.difference(process.names))
        if unknown:
            raise ValueError(
                f"random_effects names {quoted(unknown)}, but the growth factors"
                f"{f' of {process.name}' if self.several else ''} are {quoted(process.names)}."
            )
        return names | ({"initial"} if process.lagged else set())

    def _paths(self, specification: Specification) -> list[tuple[int, int]]:
        """(target, source) pairs. Mediators and distal outcomes have theirs unless `regressions` gives others."""
        stated = [
            (target, source)
            for name, sources in specification.regressions.items()
            for target in self.find(name, "regressions")
            for each in sources
            for source in self.find(each, "regressions")
        ]
        growth, mediators, distal = (
            [j for j, each in enumerate(self.roles) if each == role] for role in ("growth", "mediator", "distal")
        )
        aimed = {source for target, source in stated if target in growth}
        paths = [(target, source) for source in mediators if source not in aimed for target in growth]
        aimed = {target for target, _ in stated}
        paths += [(j, source) for j in distal if j not in aimed for source in self.random if source not in distal]
        return sorted({*stated, *paths})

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
