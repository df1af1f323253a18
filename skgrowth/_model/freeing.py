"""Turn the names in `free` into parameters to add, ties and fixed values."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

from skgrowth._data.roles import Roles
from skgrowth._model.specification import Specification


def freeing(specification: Specification, roles: Roles, names: list[str]) -> Specification:
    """A parameter is freed in one group by fixing it in the rest."""
    variances = {f"var(residual@{label})" for each in roles.repeated for label in roles.outcome[each.waves]}
    bases = {name: _without_group(name, roles.groups) for name in names}
    freed, apart, fixed = [], set(specification.group_specific), dict(specification.fixed)
    for name, base in bases.items():
        if base != name:
            apart.add(base)
        if base not in variances:
            freed.append(base)
            labels = [f"{base}{{{each}}}" for each in roles.groups if base != name]
            fixed |= {label: 0.0 for label in labels if label not in names}
    changed = replace(specification, freed=tuple(dict.fromkeys(freed)), group_specific=frozenset(apart), fixed=fixed)
    if variances.isdisjoint(bases.values()):
        return changed
    ties = *specification.ties, *_equal_variances(specification, roles, set(names), apart)
    return replace(changed, wave_specific=specification.wave_specific | {"residual_variances"}, ties=ties)


def _equal_variances(
    specification: Specification, roles: Roles, freed: set[str], apart: set[str]
) -> list[tuple[str, ...]]:
    """A wave's variance is freed by giving every wave its own, and tying the others that were equal."""
    sets, by_wave = defaultdict(list), "residual_variances" in specification.wave_specific
    for series, group in product(roles.repeated, roles.groups or [""]):
        for label in roles.outcome[series.waves][bool(specification.lagged) :]:
            name = f"var(residual@{label})"
            covering = "residual_variances", "var(residual)", f"var({series.name}.residual)", name
            by_group = not specification.group_specific.isdisjoint(covering)
            own = f"{name}{{{group}}}" if by_group or name in apart else name
            if freed.isdisjoint((name, own)):
                sets[series.name, by_wave and label, by_group and group].append(own)
    distinct = (tuple(dict.fromkeys(each)) for each in sets.values())
    return [each for each in distinct if len(each) > 1]


def _without_group(name: str, groups: list[str]) -> str:
    return next((name.removesuffix(f"{{{each}}}") for each in groups if name.endswith(f"{{{each}}}")), name)
