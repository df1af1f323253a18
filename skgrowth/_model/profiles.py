"""Values of the covariates to draw curves at, from what the user gives as ``profile``."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._data.panel import terms_by_name
from skgrowth._data.roles import Roles
from skgrowth._data.values import Covariate
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted, quoted


class Profile(NamedTuple):
    growth: Floats  # (terms,)
    varying: Floats  # (waves, terms)
    groups: Floats  # (groups,): the weight of each


def coded_profile(
    roles: Roles, groups: Floats, values: Mapping[str, Any] | None, sets: Sequence[tuple[Sequence[Covariate], Floats]]
) -> tuple[list[Floats], Floats]:
    """Sets of covariates at the values given, or else at their (rows, terms) means; and the groups' weights."""
    plain = [each for covariates, _ in sets for each in covariates if each.parts == (each,)]
    plain += [roles.group] if roles.group else []
    known = dict.fromkeys(each.name for each in plain)
    unknown = [name for name in values or () if name not in known]
    if unknown:
        raise ValueError(
            f"profile names {quoted(unknown)}, but the covariates that shape the curves are: {quoted(known) or 'none'}."
        )
    paths = {name: _path(roles, name, value) for name, value in (values or {}).items()}
    # The group's column may also count as a number, so each reading of a column is coded for itself.
    given = {each: each.code(paths[each.name]) for each in dict.fromkeys(plain) if each.name in paths}
    gaps = dict.fromkeys(each.name for each, block in given.items() if np.isnan(block).any())
    if gaps:
        raise ValueError(f"profile gives {quoted(gaps)} a missing value. Leave it out for its mean.")
    if roles.group and roles.group in given:
        dummies = given[roles.group][0]
        groups = np.r_[1 - dummies.sum(), dummies]
    return [_terms(covariates, means, given) for covariates, means in sets], groups


def _terms(covariates: Sequence[Covariate], means: Floats, given: Mapping[Covariate, Floats]) -> Floats:
    """An interaction follows from its parts, if the set has them."""
    own = terms_by_name(means, covariates)
    own |= {each.name: np.broadcast_to(given[each], own[each.name].shape) for each in covariates if each in given}
    terms = [c.from_parts(own) if all(part.name in own for part in c.parts) else own[c.name] for c in covariates]
    return np.hstack([means[:, :0], *terms])


def _path(roles: Roles, name: str, value: Any) -> pd.Series:
    """A profile's one value or, for a time-varying covariate, its value at each wave of every series."""
    if not is_list(value):
        return pd.Series([value], name=name)
    if name not in (covariate.name for covariate in roles.varying):
        raise ValueError(f"profile gives '{name}' several values, but it does not vary over time. Give it one.")
    if len(value) != roles.series[0].stop:
        raise ValueError(
            f"profile gives '{name}' {counted(len(value), 'value')}. Give it one, or one for each of the "
            f"{roles.series[0].stop} waves."
        )
    return pd.Series(list(islice(cycle(value), len(roles.outcome))), name=name)
