"""Recorded arithmetic, sorted so that a kernel runs each stage of it no more often than its leaves change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skgrowth._autodiff.expression import Value
from skgrowth._autodiff.recorder import Recorder
from skgrowth._autodiff.tape import Operation
from skgrowth._utils.typing import Floats, Integers

# A leaf's key is its stage, then the array that it is read from and its place in a row of that array.
PARAMETERS, DESIGN, COVARIATES = range(3)
Leaf = tuple[int, str, int]


@dataclass(frozen=True)
class Program:
    """Its nodes are sorted by stage, and each stage begins with its leaves."""

    nodes: Integers
    constants: Floats
    outputs: Integers
    n_parameters: int
    design_at: int
    covariates_at: int
    design_leaves: tuple[Leaf, ...]
    covariate_leaves: tuple[Leaf, ...]

    @property
    def n_design(self) -> int:
        return len(self.design_leaves)

    @property
    def n_covariates(self) -> int:
        return len(self.covariate_leaves)


def staged(recorder: Recorder, values: Sequence[Value]) -> Program:
    """Drop the nodes that no output needs, and sort the others."""
    outputs = [recorder.index(value) for value in values]
    nodes = recorder.nodes
    keys: list[Any] = list(recorder.input_index)
    leaves = {at: keys[int(node[3])] for at, node in enumerate(nodes) if node[0] == Operation.INPUT}
    arity = {Operation.CONSTANT: 0, Operation.INPUT: 0, Operation.SUM: 2, Operation.PRODUCT: 2}
    operands = [(a, b)[: arity.get(Operation(operation), 1)] for operation, a, b, _ in nodes]
    stages: list[int] = []
    for at, each in enumerate(operands):
        stages.append(max(stages[each[0]], stages[each[-1]]) if each else leaves[at][0] if at in leaves else PARAMETERS)
    needed = {*outputs, *(at for at, leaf in leaves.items() if leaf[0] == PARAMETERS)}
    for at in reversed(range(len(nodes))):
        if at in needed:
            needed.update(operands[at])
    order = sorted(needed, key=lambda at: (stages[at], at not in leaves, at))
    place = np.zeros(len(nodes), np.intp)
    place[order] = np.arange(len(order))
    table = np.array([nodes[at] for at in order], dtype=float)
    links = table[:, :3].astype(np.intp)
    links[:, 1:] = place[links[:, 1:]]
    starts = np.searchsorted([stages[at] for at in order], [DESIGN, COVARIATES]).tolist()
    kept = [tuple(leaves[at] for at in order if at in leaves and stages[at] == stage) for stage in range(3)]
    return Program(links, table[:, 3].copy(), place[outputs], len(kept[0]), starts[0], starts[1], kept[1], kept[2])
