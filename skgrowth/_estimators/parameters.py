"""The estimators' parameters, in the sets that they share, each with what it may be. `docstrings` describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from skgrowth._data.dates import DAYS
from skgrowth._data.structures import Indicators, Nested
from skgrowth._model.components import BY_WAVE, OPTIONS
from skgrowth._utils.options import (
    COLUMNS,
    FLAG,
    MISSING_VALUES,
    N_JOBS,
    NAMES,
    SEED,
    Kind,
    by_key,
    dict_of,
    instance,
    is_list,
    number,
    one_of,
    one_or_more,
    optional,
    whole,
)
from skgrowth.basis import Basis
from skgrowth.basis._base import POWER_NAMES
from skgrowth.families import Family

Names = Sequence[str] | None

_BASIS = instance("an object from skgrowth.basis, such as Piecewise(knots=[2]) or Custom({'name': function})", Basis)


@dataclass(kw_only=True, repr=False, eq=False)
class Common:
    outcome: Any = None
    times: Any = None
    missing_values: Any = None
    growth_covariates: Any = None
    time_varying: Mapping[str, Any] | None = None
    group: Any = None
    group_specific: Names = None
    wave_specific: Names = None
    fixed: Mapping[str, float] | None = None
    equal: Sequence[str | Sequence[str]] | None = None
    free: Names = None
    weight_type: Literal["frequency", "sampling"] | None = None
    n_init: int | Literal["auto"] = "auto"
    start: Mapping[str, float] | None = None
    max_iter: int = 2000
    tol: float = 1e-10
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0


@dataclass(kw_only=True, repr=False, eq=False)
class Classes:
    n_components: int | Mapping[str, int] = field(default=2, kw_only=False)
    membership_covariates: Any = None
    class_specific: Names = None


@dataclass(kw_only=True, repr=False, eq=False)
class Curves:
    time_columns: Any = None
    origin: Any = None
    unit: Literal["hours", "days", "weeks", "months", "years"] | None = None
    degree: int | Sequence[int] | Mapping[str, Any] = 1
    basis: Basis | Sequence[Basis] | Mapping[str, Any] | None = None
    residual_correlation: Literal["ar1", "ou", "brownian", "same_wave"] | None = None
    lagged: Literal["own", "cross"] | None = None
    mediators: Any = None
    distal_outcomes: Any = None
    regressions: Mapping[str, Sequence[str]] | None = None
    family: str | Family | Mapping[str, str | Family] = "gaussian"
    dropout: bool = False
    event: Any = None
    event_covariates: Any = None
    baseline_hazard: Literal["weibull", "piecewise"] | Sequence[float] = "weibull"
    proportional_hazards: bool = False
    event_association: Literal["level", "slope"] | Sequence[str] | Mapping[str, Any] | None = None
    nested: Nested | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class RandomEffects:
    random_effects: Names | Mapping[str, Sequence[str]] = None
    allow_improper: bool = False
    n_nodes: int | Literal["auto"] = "auto"


def _is_tie(value: Any) -> bool:
    return isinstance(value, str) or (
        is_list(value) and len(value) > 1 and all(isinstance(each, str) for each in value)
    )


def _is_outcome(value: Any) -> object:
    if not isinstance(value, Indicators):
        return by_key(COLUMNS).accepts(value)
    flags = FLAG.accepts(value.occasion_variance) and FLAG.accepts(value.marker_effects)
    return flags and dict_of(COLUMNS, "a name").accepts(value.columns) and len(value) > 1


DEFAULTS = {each.name: each.default for part in (Common, Classes, Curves, RandomEffects) for each in fields(part)}

#: What each parameter may be, besides its default. Those that depend on the data are checked further against them.
KINDS: dict[str, Kind] = {
    "outcome": Kind(f"{by_key(COLUMNS).words}; or Indicators of a dict of two or more", _is_outcome),
    "time_columns": by_key(COLUMNS),
    **dict.fromkeys(["group", "membership_covariates", "mediators", "distal_outcomes"], COLUMNS),
    **OPTIONS,
    "origin": Kind(
        "a time, 'first_visit' or a column", lambda value: not (is_list(value) or isinstance(value, Mapping))
    ),
    "unit": one_of(*DAYS),
    "allow_improper": FLAG,
    **dict.fromkeys(["class_specific", "group_specific", "free"], NAMES),
    "growth_covariates": by_key(COLUMNS, "growth factor"),
    "time_varying": dict_of(COLUMNS, "a name"),
    "times": by_key(Kind("one finite number for each wave", lambda value: not isinstance(value, Mapping))),
    "missing_values": MISSING_VALUES,
    "n_components": by_key(whole(1)),
    "degree": by_key(optional(one_or_more(whole(0, len(POWER_NAMES) - 1)))),
    "basis": by_key(optional(one_or_more(_BASIS))),
    "family": by_key(instance("a family's name, or an object from skgrowth.families", str, Family)),
    "random_effects": by_key(optional(NAMES)),
    "regressions": dict_of(NAMES, "a growth factor"),
    "lagged": one_of("own", "cross"),
    "wave_specific": one_or_more(one_of(*BY_WAVE)),
    **dict.fromkeys(["fixed", "start"], dict_of(number(), "a parameter's name")),
    "equal": one_or_more(Kind("a name, or a list of two names or more", _is_tie)),
    "weight_type": one_of("frequency", "sampling"),
    "n_nodes": one_of("auto") | whole(3, 300),
    "n_init": one_of("auto") | whole(1),
    "max_iter": whole(1),
    "tol": number(0),
    "random_state": SEED,
    "n_jobs": N_JOBS,
    "verbose": whole(0) | FLAG,
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, kind in KINDS.items():
        if parameters[name] is not DEFAULTS[name]:
            kind.check(name, parameters[name])
