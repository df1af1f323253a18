"""What the user asked the model to be. `specify` reads it from the settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from skgrowth._utils.limits import MOST_CLASSES
from skgrowth.basis import Basis
from skgrowth.families import Family

PSI_KINDS = ("factor_variances", "factor_covariances")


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

    def class_of(self, outcome: str | None) -> list[int]:
        """Each class's number among an outcome's own: in a dual model, the first outcome's vary slowest."""
        if outcome not in self.sides:
            return list(range(self.n_classes))
        return np.indices(list(self.sides.values()))[list(self.sides).index(outcome)].ravel().tolist()

    def in_one_filter(self, family: Family) -> bool:
        """Whether a series shares its term with the Gaussian ones. One with a link does if anything relates them."""
        related = self.indicators or self.correlated or self.regressions
        return not self.sides and (family.normal_given_scale or (family.normal_given_link and bool(related)))

    @property
    def nested_effects(self) -> tuple[str, ...]:
        """The growth factors that differ between clusters, and perhaps 'membership'."""
        nested = self.options.get("nested")
        return () if nested is None else as_names(nested.effects)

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


def as_names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)
