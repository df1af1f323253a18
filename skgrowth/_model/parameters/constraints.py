"""Make a component's parameters from its templates, with the ties and fixed values that the user asked for."""

from collections.abc import Iterator
from dataclasses import replace

from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.specification import Specification


def tie_and_fix(model: Model, template: Parameter, specification: Specification) -> Iterator[Parameter]:
    """One parameter for each set of cells that share a value."""
    n_groups, names = model.layout.n_groups, (template.name, *template.aliases)
    by_class = template.always_by_class or not specification.class_specific.isdisjoint((template.kind.name, *names))
    by_class = by_class and specification.shared.isdisjoint(names)
    by_group = template.always_by_group or not specification.group_specific.isdisjoint((template.kind.name, *names))
    numbers = class_numbers(model, template, specification)
    several = max(specification.class_of(_outcome(model, template))) > 0
    cells: dict[tuple[int | None, str, float | None], list[int]] = {}
    for k, number in numbers.items():
        for group, level in enumerate(model.roles.groups or [""]):
            own, apart, value = _fixed(specification, names, number, level) or (by_class, by_group, template.fixed)
            key = number if own and several else None, level if apart else "", value
            cells.setdefault(key, []).append(k * n_groups + group)
    for (owner, level, value), each in sorted(cells.items(), key=lambda item: item[0][0] is None):
        classes = tuple(dict.fromkeys(cell // n_groups for cell in each))
        yield replace(template, cells=tuple(each), classes=classes, number=owner, level=level, fixed=value)


def class_numbers(model: Model, template: Parameter, specification: Specification) -> dict[int, int]:
    """The classes that have a parameter, and each one's number among those of the outcome that it belongs to."""
    numbers = specification.class_of(_outcome(model, template))
    needs = [(model.processes[p].members, name) for p, name in template.needs if len(model.processes[p].members) > 1]
    return {
        k: number
        for k, number in enumerate(numbers[:-1] if template.kind.relative else numbers)
        if not specification.as_listed or all(name in members[number] for members, name in needs)
    }


def _outcome(model: Model, template: Parameter) -> str | None:
    return None if template.process is None else model.processes[template.process].name


def _fixed(specification: Specification, names: tuple[str, ...], k: int, level: str) -> tuple[bool, bool, float] | None:
    """Whether the narrowest fixed name that covers a cell names its class and its group, and the value."""
    for own in (True, False) if specification.fixed else ():
        for apart in (True, False) if level else (False,):
            for name in names:
                label = name + f"{{{level}}}" * apart + f"[{k}]" * own
                if label in specification.fixed:
                    return own, apart, specification.fixed[label]
    return None
