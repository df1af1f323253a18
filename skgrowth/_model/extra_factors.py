"""Random factors beyond those of a basis: a subject's own effect of a covariate, shape, or marker effect."""

from collections.abc import Sequence
from typing import NamedTuple

from skgrowth._data.roles import Roles, terms_of
from skgrowth._model.specification import Specification
from skgrowth._utils.wording import quoted

MARKER = "marker"


class ExtraFactor(NamedTuple):
    """Its column is a time-varying covariate; or zero, as it moves a shape instead; or else 1."""

    name: str
    term: int | None = None  # among the time-varying ones
    shape: int | None = None  # among those of its process


def extra_factors(roles: Roles, specification: Specification, outcome: str, shapes: Sequence[str]) -> list[ExtraFactor]:
    """Of one repeated measure."""
    wanted, outcomes = specification.random[outcome] or (), list(specification.random)
    found = [ExtraFactor(name, shape=at) for at, name in enumerate(shapes) if {name, f"{outcome}.{name}"} & {*wanted}]
    target = outcome if len(outcomes) > 1 else "outcome"
    for name in (each for each in wanted if "~" in each):
        terms = [
            ExtraFactor(f"{target}~{term}", term=at)
            for at, (covariate, term) in enumerate(terms_of(roles.varying))
            if name.partition("~")[2] in (covariate.name, term)
        ]
        if not terms or name.partition("~")[0] not in ("outcome", *outcomes):
            choices = quoted(f"{target}~{covariate.name}" for covariate in roles.varying) or "none"
            raise ValueError(
                f"random_effects names '{name}', but the effects of time_varying covariates are {choices}."
            )
        found += terms if name.partition("~")[0] in ("outcome", outcome) else []
    if specification.marker_effects and outcome == outcomes[0]:
        found.append(ExtraFactor(MARKER))
    if found and specification.lagged:
        raise ValueError(f"With lagged effects, '{found[0].name}' cannot be random.")
    return list(dict.fromkeys(found))
