"""Make different parameters equal, as the user's lists in `equal` ask."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.specification import PSI_KINDS, Specification
from skgrowth._utils.wording import quoted


def tied(parameters: list[Parameter], specification: Specification) -> dict[Parameter, Parameter]:
    """For each parameter that is to take another's value, a copy that says whose."""
    first_of = {parameter: parameter for parameter in parameters}
    for names in specification.ties:
        for members in _sets(parameters, names):
            _check(members)
            leaders = {first_of[each] for each in members}
            leader = min(leaders, key=parameters.index)
            first_of |= {each: leader for each, own in first_of.items() if own in leaders}
    return {each: replace(each, equals=leader.label) for each, leader in first_of.items() if leader is not each}


def is_named(parameter: Parameter, name: str) -> bool:
    """With its class and group, or with either left open."""
    levels = ["", f"{{{parameter.level}}}"]
    numbers = ["", f"[{parameter.number}]"]
    return any(
        own + level + number == name
        for own in (parameter.name, *parameter.aliases)
        for level in levels
        for number in numbers
    )


def _sets(parameters: list[Parameter], names: tuple[str, ...]) -> Iterator[list[Parameter]]:
    """Names without a class are tied within each class, and likewise within each group."""
    members = [each for each in parameters if any(is_named(each, name) for name in names)]
    by_class = all(each.own for each in members) and not any(name.endswith("]") for name in names)
    by_group = all(each.level for each in members) and not any("{" in name for name in names)
    sets = defaultdict(list)
    for each in members:
        sets[by_class and each.number, by_group and each.level].append(each)
    return (each for each in sets.values() if len(each) > 1)


def _check(members: list[Parameter]) -> None:
    labels, first = quoted([each.label for each in members], 4), members[0]
    if any(each.fixed is not None for each in members):
        raise ValueError(f"equal ties {labels}, of which one is fixed. Fix them all at that value.")
    if any(each.curved and each.kind.name in PSI_KINDS for each in members):
        raise ValueError(
            f"equal ties {labels}. The growth factors' variances and covariances need allow_improper=True for that."
        )
    if any(each.curved for each in members) and not all(_alike(each, first) for each in members):
        raise ValueError(f"equal ties {labels}, but parameters with a range must be of one kind, and on one scale.")


def _alike(one: Parameter, other: Parameter) -> bool:
    same_scale = np.isclose(one.loading[one.slot], other.loading[other.slot], rtol=1e-12)
    same_range = (one.auxiliary and one.auxiliary.bounds) == (other.auxiliary and other.auxiliary.bounds)
    return bool(one.kind == other.kind and same_scale and same_range and not (one.auxiliary and one.auxiliary.follows))
