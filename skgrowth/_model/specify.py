"""Read the estimator's parameters that say what the model is."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from skgrowth._data.columns import per_outcome
from skgrowth._data.resolve import own_family
from skgrowth._data.roles import Roles
from skgrowth._data.structures import Indicators
from skgrowth._model.clashes import refuse_clashes
from skgrowth._model.freeing import freeing
from skgrowth._model.specification import PSI_KINDS, Specification, as_names, count_classes
from skgrowth._utils.options import is_list
from skgrowth._utils.wording import counted, quoted
from skgrowth.basis import Basis, Polynomial
from skgrowth.families import Bernoulli, CensoredNormal, Family, Gaussian, LatentProcess


def read_specification(roles: Roles, settings: Mapping[str, Any], options: dict[str, Any]) -> Specification:
    outcomes = [series.name for series in roles.repeated]
    n_classes, sides = count_classes(settings["n_components"])
    if sides and list(sides) != outcomes:
        raise ValueError(f"As a dict, n_components needs a number for each outcome in order: {quoted(outcomes)}.")
    random = {name: per_outcome(settings, "random_effects", name) for name in outcomes}
    equal = [settings["equal"]] if isinstance(settings["equal"], str) else list(settings["equal"] or ())
    specification = Specification(
        n_classes=n_classes,
        bases={name: _bases(settings, name, sides.get(name, n_classes)) for name in outcomes},
        random={name: None if each is None else tuple(map(_tidy, as_names(each))) for name, each in random.items()},
        regressions={target: as_names(sources) for target, sources in (settings["regressions"] or {}).items()},
        lagged=settings["lagged"],
        allow_improper=bool(settings["allow_improper"]),
        class_specific=frozenset(map(_tidy, as_names(settings["class_specific"]))),
        wave_specific=frozenset(as_names(settings["wave_specific"])),
        group_specific=frozenset(map(_tidy, as_names(settings["group_specific"]))),
        fixed={_tidy(str(name)): float(value) for name, value in (settings["fixed"] or {}).items()},
        families=_families(roles, settings),
        n_nodes=None if settings["n_nodes"] == "auto" else int(settings["n_nodes"]),
        options=options,
        sides=sides,
        shared=frozenset(_tidy(each) for each in equal if isinstance(each, str)),
        ties=tuple(tuple(map(_tidy, each)) for each in equal if not isinstance(each, str)),
    )
    free = list(map(_tidy, as_names(settings["free"])))
    if PSI_KINDS[1] in free or (roles.two_part and not sides):
        specification = replace(specification, correlated=True)
    if isinstance(settings["outcome"], Indicators):
        specification = _measuring(specification, settings)
    specification = freeing(specification, roles, [name for name in free if name != PSI_KINDS[1]])
    refuse_clashes(specification, roles, settings)
    return specification


def _measuring(specification: Specification, settings: Mapping[str, Any]) -> Specification:
    """The first indicator has the factor's random effects. A later one has at most its own level."""
    for parameter in ("n_components", "degree", "basis", "random_effects"):
        if isinstance(settings[parameter], Mapping):
            raise ValueError(f"Indicators measure one factor, so {parameter} cannot be a dict.")
    if specification.lagged:
        raise ValueError("Lagged effects are of observed waves, so they cannot be combined with Indicators.")
    occasions, markers = bool(settings["outcome"].occasion_variance), bool(settings["outcome"].marker_effects)
    first, *later = specification.random
    others = [
        specification.families[name]
        for name in specification.random
        if not specification.families[name].normal_given_scale
    ]
    if others and occasions:
        raise ValueError(
            f"The factor's variance at an occasion needs Gaussian indicators, and one has the family {others[0]}. "
            "Pass Indicators(..., occasion_variance=False)."
        )
    if others and specification.wave_specific & {"loadings", "indicator_intercepts"}:
        raise ValueError(f"Loadings and intercepts can differ by wave only for Gaussian indicators, not {others[0]}.")
    random = {first: specification.random[first]} | dict.fromkeys(later, ("intercept",) * markers)
    return replace(specification, random=random, indicators=True, occasion_variance=occasions, marker_effects=markers)


def _families(roles: Roles, settings: Mapping[str, Any]) -> dict[str, Family]:
    """Of the repeated measures, and of the distal outcomes that are not Gaussian."""
    families = {each.name: copy(per_outcome(settings, "family", each.name) or Gaussian()) for each in roles.repeated}
    if roles.two_part:
        families["any"] = Bernoulli() if families["any"] == Gaussian() else families["any"]
        if not isinstance(families["any"], Bernoulli) or families["amount"] != Gaussian():
            raise ValueError("In a TwoPart, the family of 'any' must be a Bernoulli, and that of 'amount' Gaussian.")
    for name in (series.name for series in roles.series if series.role == "distal"):
        family = own_family(settings, name) or Gaussian()
        if family != Gaussian() and (family.normal_given_scale or isinstance(family, CensoredNormal | LatentProcess)):
            raise ValueError(
                f"A distal outcome can be Gaussian, binary, ordinal, a count or a proportion, not {family}."
            )
        families |= {} if family == Gaussian() else {name: copy(family)}
    return families


def _bases(settings: Mapping[str, Any], outcome: str, n_classes: int) -> tuple[Basis, ...]:
    degree, basis = (per_outcome(settings, parameter, outcome) for parameter in ("degree", "basis"))
    if basis is not None and (is_list(degree) or degree not in (None, 1)):
        raise ValueError("Pass degree or basis, not both. A list of bases may hold basis.Polynomial(degree).")
    parameter, given = ("degree", 1 if degree is None else degree) if basis is None else ("basis", basis)
    each: Any = given if is_list(given) else [given]
    bases: list[Any] = [Polynomial(value) for value in each] if basis is None else list(each)
    if is_list(given) and len(bases) != n_classes:
        raise ValueError(f"{parameter} lists {counted(len(bases), 'class')}, but n_components is {n_classes}.")
    return tuple(map(copy, bases))


def _tidy(name: str) -> str:
    """Accept 'cov(intercept, linear)' and 'linear ~ x'."""
    return re.sub(r"\s*(~|,)\s*" if name.startswith(("cov(", "cor(")) else r"\s*(~)\s*", r"\1", name.strip())
