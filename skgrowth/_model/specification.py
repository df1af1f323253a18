"""What the user asked the model to be, checked for form."""

import re
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from skgrowth._data.columns import per_outcome, wave_numbers
from skgrowth._data.resolve import own_family, untimed
from skgrowth._data.roles import Roles
from skgrowth._data.structures import Indicators
from skgrowth._utils.limits import MOST_CLASSES
from skgrowth._utils.options import is_list
from skgrowth._utils.wording import bracketed, counted, quoted
from skgrowth.basis import Basis, Polynomial
from skgrowth.families import Bernoulli, CensoredNormal, Family, Gaussian, LatentProcess

PSI_KINDS = ("factor_variances", "factor_covariances")
_OF_SEVERAL_OUTCOMES = {"residual_correlation": "same_wave", "lagged": "cross"}


@dataclass(frozen=True)
class Specification:
    n_classes: int
    bases: dict[str, tuple[Basis, ...]]  # for each repeated measure: one for all classes, or one for each
    as_listed: bool = True  # False: every class has every growth factor of every basis
    random: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # None: all that every class has
    regressions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    lagged: str | None = None
    allow_improper: bool = False
    class_specific: frozenset[str] = frozenset()
    wave_specific: frozenset[str] = frozenset()
    group_specific: frozenset[str] = frozenset()
    fixed: dict[str, float] = field(default_factory=dict)
    families: dict[str, Family] = field(default_factory=dict)
    n_nodes: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # those that components declare
    sides: dict[str, int] = field(default_factory=dict)  # each outcome's own number of classes, in a dual model
    shared: frozenset[str] = frozenset()  # parameters that are equal across the classes
    ties: tuple[tuple[str, ...], ...] = ()  # lists of parameters that are equal to one another
    freed: tuple[str, ...] = ()  # single parameters that the model would otherwise lack
    correlated: bool = False  # the random effects of all outcomes, whatever their families
    indicators: bool = False  # the repeated measures measure one factor; the next two are as in `Indicators`
    occasion_variance: bool = False
    marker_effects: bool = False

    @classmethod
    def read(cls, roles: Roles, settings: Mapping[str, Any], options: dict[str, Any]) -> "Specification":
        outcomes = [series.name for series in roles.repeated]
        n_classes, sides = count_classes(settings["n_components"])
        if sides and list(sides) != outcomes:
            raise ValueError(f"As a dict, n_components needs a number for each outcome in order: {quoted(outcomes)}.")
        random = {name: per_outcome(settings, "random_effects", name) for name in outcomes}
        for parameter, choice in _OF_SEVERAL_OUTCOMES.items():
            if settings[parameter] == choice and len(outcomes) == 1:
                raise ValueError(f"{parameter}='{choice}' relates several outcomes: pass outcome= a dict of them.")
        equal = [settings["equal"]] if isinstance(settings["equal"], str) else list(settings["equal"] or ())
        specification = cls(
            n_classes=n_classes,
            bases={name: _bases(settings, name, sides.get(name, n_classes)) for name in outcomes},
            random={name: None if each is None else tuple(map(_tidy, _names(each))) for name, each in random.items()},
            regressions={target: _names(sources) for target, sources in (settings["regressions"] or {}).items()},
            lagged=settings["lagged"],
            allow_improper=bool(settings["allow_improper"]),
            class_specific=frozenset(map(_tidy, _names(settings["class_specific"]))),
            wave_specific=frozenset(_names(settings["wave_specific"])),
            group_specific=frozenset(map(_tidy, _names(settings["group_specific"]))),
            fixed={_tidy(str(name)): float(value) for name, value in (settings["fixed"] or {}).items()},
            families=_families(roles, settings),
            n_nodes=None if settings["n_nodes"] == "auto" else int(settings["n_nodes"]),
            options=options,
            sides=sides,
            shared=frozenset(_tidy(each) for each in equal if isinstance(each, str)),
            ties=tuple(tuple(map(_tidy, each)) for each in equal if not isinstance(each, str)),
        )
        free = list(map(_tidy, _names(settings["free"])))
        if PSI_KINDS[1] in free or (roles.two_part and not sides):
            specification = replace(specification, correlated=True)
        if isinstance(settings["outcome"], Indicators):
            specification = specification._measuring(settings)
        specification = specification._freeing(roles, [name for name in free if name != PSI_KINDS[1]])
        specification._refuse_idle_options(roles)
        specification._refuse_clashes(roles, settings)
        return specification

    def _measuring(self, settings: Mapping[str, Any]) -> "Specification":
        """The first indicator has the factor's random effects. A later one has at most its own level."""
        for parameter in ("n_components", "degree", "basis", "random_effects"):
            if isinstance(settings[parameter], Mapping):
                raise ValueError(f"Indicators measure one factor, so {parameter} cannot be a dict.")
        if self.lagged:
            raise ValueError("Lagged effects are of observed waves, so they cannot be combined with Indicators.")
        occasions, markers = bool(settings["outcome"].occasion_variance), bool(settings["outcome"].marker_effects)
        first, *later = self.random
        others = [self.families[name] for name in self.random if not self.families[name].normal_given_scale]
        if others and occasions:
            raise ValueError(
                f"The factor's variance at an occasion needs Gaussian indicators, and one has the family {others[0]}. "
                "Pass Indicators(..., occasion_variance=False)."
            )
        if others and self.wave_specific & {"loadings", "indicator_intercepts"}:
            raise ValueError(
                f"Loadings and intercepts can differ by wave only for Gaussian indicators, not {others[0]}."
            )
        random = {first: self.random[first]} | dict.fromkeys(later, ("intercept",) * markers)
        return replace(self, random=random, indicators=True, occasion_variance=occasions, marker_effects=markers)

    def _freeing(self, roles: Roles, names: list[str]) -> "Specification":
        """A parameter is freed in one group by fixing it in the rest."""
        variances = {f"var(residual@{label})" for each in roles.repeated for label in roles.outcome[each.waves]}
        bases = {name: _without_group(name, roles.groups) for name in names}
        freed, apart, fixed = [], set(self.group_specific), dict(self.fixed)
        for name, base in bases.items():
            freed += [] if base in variances else [base]
            apart |= {base} - {name}
            if base != name and base not in variances:
                fixed |= {label: 0.0 for each in roles.groups if (label := f"{base}{{{each}}}") not in names}
        changed = replace(self, freed=tuple(dict.fromkeys(freed)), group_specific=frozenset(apart), fixed=fixed)
        if variances.isdisjoint(bases.values()):
            return changed
        ties = *self.ties, *(each for each in self._tied_variances(roles, set(names), apart) if len(each) > 1)
        return replace(changed, wave_specific=self.wave_specific | {"residual_variances"}, ties=ties)

    def _tied_variances(self, roles: Roles, freed: set[str], apart: set[str]) -> list[tuple[str, ...]]:
        """A wave's variance is freed by giving every wave its own, and tying those that were equal."""
        sets = defaultdict(list)
        for series, group in product(roles.repeated, roles.groups or [""]):
            for label in roles.outcome[series.waves][bool(self.lagged) :]:
                name = f"var(residual@{label})"
                covering = "residual_variances", "var(residual)", f"var({series.name}.residual)", name
                by_group = not self.group_specific.isdisjoint(covering)
                own = f"{name}{{{group}}}" if by_group or name in apart else name
                if freed.isdisjoint((name, own)):
                    sets[series.name, "residual_variances" in self.wave_specific and label, by_group and group].append(
                        own
                    )
        return [tuple(dict.fromkeys(each)) for each in sets.values()]

    def _refuse_idle_options(self, roles: Roles) -> None:
        if self.group_specific and roles.group is None:
            raise ValueError("group_specific is given, but group names no column.")
        exact = all(each.normal_given_scale or isinstance(each, LatentProcess) for each in self.families.values())
        own_shapes = any(
            basis.power >= 0 and not isinstance(basis, Polynomial) for each in self.bases.values() for basis in each
        )
        if self.n_nodes and exact and not (roles.cluster or (own_shapes and any(self.random.values()))):
            raise ValueError("n_nodes is given, but the likelihood of this family is exact and needs no quadrature.")

    def _refuse_clashes(self, roles: Roles, settings: Mapping[str, Any]) -> None:
        linking = [name for name in ("mediators", "distal_outcomes", "regressions") if settings[name] is not None]
        free = [self.families[name] for name, bases in self.bases.items() if bases[0].power < 0]
        if not all(each.normal_given_scale for each in free):
            raise ValueError("With no assumed shape, family must be 'gaussian', 'student_t' or 'skew_t'.")
        normal_only = [name for name in ("lagged", "residual_correlation", "allow_improper") if settings[name]]
        normal_only += ["free"] * bool(self.freed)
        others = [self.families[name] for name in self.bases if not self.families[name].normal_given_scale]
        normal = list(dict.fromkeys(each for each in self.families.values() if each.normal_given_scale))
        if len(normal) > 1:
            raise ValueError(
                f"A subject has one scale for all continuous outcomes, so {normal[0]} and {normal[1]} cannot be mixed. "
                "Give those outcomes the same family."
            )
        alone_with_a_link = len(self.families) == 1 and any(isinstance(each, LatentProcess) for each in others)
        if alone_with_a_link and "residual_correlation" in normal_only:
            normal_only.remove("residual_correlation")
        if normal_only and others:
            raise ValueError(
                f"{normal_only[0]} needs every outcome to be Gaussian, t or skew t, and one has the family {others[0]}."
            )
        linking += [name for name, choice in _OF_SEVERAL_OUTCOMES.items() if settings[name] == choice]
        linking += ["free"] * bool(self.freed or self.correlated)
        linking += ["nested"] * bool(roles.cluster)
        if roles.cluster and self.allow_improper:
            raise ValueError(
                "The clusters' effects are integrated over a distribution, which allow_improper rules out."
            )
        linking += ["factor_scale"] * ("factor_scale" in self.class_specific)
        linking += [f"family={each}" for each in normal if each != Gaussian()]
        if self.sides and linking:
            raise ValueError(f"With a set of classes for each outcome, only the classes link them: drop {linking[0]}.")
        for series in roles.repeated:
            numbers = wave_numbers(roles.outcome[series.waves]) if roles.named else None
            timed = [basis for basis in self.bases[series.name] if basis.names_times]
            if timed and untimed(settings, series.name) and numbers and numbers[0]:
                raise ValueError(
                    f"{timed[0]} refers to times, and without times= the waves "
                    f"{quoted(roles.outcome[series.waves], 4)} are at 0, 1, 2, ... Pass times="
                    f"{bracketed(numbers)}, or times=range({len(numbers)}) if that is meant."
                )

    def class_of(self, outcome: str | None) -> list[int]:
        """Each class's number among an outcome's own: in a dual model, the first outcome's vary slowest."""
        if outcome not in self.sides:
            return list(range(self.n_classes))
        return np.indices(list(self.sides.values()))[list(self.sides).index(outcome)].ravel().tolist()

    def in_one_filter(self, family: Family) -> bool:
        """Whether a series shares its term with the Gaussian ones. One with a link does if anything relates them."""
        related = self.indicators or self.correlated or self.regressions
        return not self.sides and (family.normal_given_scale or (isinstance(family, LatentProcess) and bool(related)))

    @property
    def nested_effects(self) -> tuple[str, ...]:
        """The growth factors that differ between clusters, and perhaps 'membership'."""
        nested = self.options.get("nested")
        return () if nested is None else _names(nested.effects)

    @property
    def proportional(self) -> bool:
        """Whether the classes' matrices Psi are multiples of one another."""
        return "factor_scale" in self.class_specific and self.n_classes > 1

    @property
    def fixed_by_class(self) -> list[str]:
        """The fixed parameters that single a class out. Log odds other than 0 do so through their reference class."""
        return [name for name, at in self.fixed.items() if name.endswith("]") or (name.startswith("membership") and at)]

    @property
    def tied_by_class(self) -> list[str]:
        return [name for names in self.ties for name in names if name.endswith("]")]

    def uniform(self, n_classes: int) -> "Specification":
        """This model for any number of classes, with nothing that sets one class apart."""
        fixed = {name: value for name, value in self.fixed.items() if name not in self.fixed_by_class}
        ties = tuple(names for names in self.ties if not any(name.endswith("]") for name in names))
        return replace(self, n_classes=n_classes, as_listed=False, fixed=fixed, sides={}, ties=ties)


def count_classes(n_components: Any) -> tuple[int, dict[str, int]]:
    """How many there are in all and, in a dual model, for each outcome."""
    each = n_components if isinstance(n_components, Mapping) else {"": n_components}
    counts = {str(name): int(count) for name, count in each.items()}
    total = prod(counts.values())
    if total > MOST_CLASSES:
        raise ValueError(
            f"n_components asks for {total:,} classes, and at most {MOST_CLASSES} are supported. Studies seldom find "
            "over 10: let a ClassEnumerator show where the criteria level off."
        )
    return total, counts if each is n_components else {}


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


def _without_group(name: str, groups: list[str]) -> str:
    return next((name.removesuffix(f"{{{each}}}") for each in groups if name.endswith(f"{{{each}}}")), name)


def _names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)


def _tidy(name: str) -> str:
    """Accept 'cov(intercept, linear)' and 'linear ~ x'."""
    return re.sub(r"\s*(~|,)\s*" if name.startswith(("cov(", "cor(")) else r"\s*(~)\s*", r"\1", name.strip())
