"""Read the estimator's parameters that name columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.cells import Flat, holds_lists, one_each
from skgrowth._data.clock import (
    given_times,
    refuse_disorder,
    refuse_mispairing,
    refuse_shifted_numbers,
    refuse_unclear_order,
    require_times,
)
from skgrowth._data.columns import by_visit, per_outcome, refuse_overlooked_waves, refuse_strays, select
from skgrowth._data.far_values import Role
from skgrowth._data.frames import CLOCK
from skgrowth._data.gaps import incomplete_covariates, incomplete_waves
from skgrowth._data.resolve_lists import list_columns, listed_waves, one_column, settled_clock
from skgrowth._data.roles import Endpoint, Roles, Series, columns_of
from skgrowth._data.structures import Nested, TwoPart
from skgrowth._data.values import Covariate, Interaction, ordered_levels
from skgrowth._utils.limits import MOST_WAVES
from skgrowth._utils.wording import quoted

Endpoints = Mapping[str, tuple[Role | None, ...]]  # what each of their columns is screened as
OTHER_COLUMNS = (
    "time_columns",
    "growth_covariates",
    "membership_covariates",
    "time_varying",
    "group",
    "mediators",
    "distal_outcomes",
    "nested",
)


def resolve_roles(frame: pd.DataFrame, named: bool, settings: Mapping[str, Any], endpoints: Endpoints) -> Roles:
    """`endpoints` has the options that can name an endpoint's columns."""
    labels = frame.columns.tolist()
    lists = list_columns(frame, settings)
    outcomes = listed_waves(frame, lists, settings) if lists else _outcomes(labels, settings, endpoints)
    count = sum(map(len, outcomes.values()))

    def per_wave(wanted: Any, parameter: str, waves: Sequence[str]) -> list[str]:
        return (
            [one_column(labels, wanted, parameter)] * len(waves)
            if lists
            else _per_wave(labels, wanted, parameter, waves)
        )

    if count > MOST_WAVES and not lists:
        raise ValueError(
            f"The outcome has {count:,} waves, and at most {MOST_WAVES:,} are supported. X needs a row for each "
            "subject: is it transposed? If so many are meant, average neighbouring visits."
        )
    series, columns, sizes = _series(frame, outcomes, lists, settings)
    wanted = settings["growth_covariates"]
    by_factor = {
        factor: _covariates(frame, names, "growth_covariates")
        for factor, names in (wanted.items() if isinstance(wanted, Mapping) else [(None, wanted)])
    }
    # A profile recomputes an interaction from its parts, so these are kept even if they have no effect of their own.
    growth = [covariate for each in by_factor.values() for covariate in each]
    inflation = _inflation_covariates(frame, series, settings)
    growth += [covariate for each in inflation.values() for covariate in each]
    growth += [part for covariate in growth for part in covariate.parts]
    varying = {
        str(name): tuple(
            label for waves in outcomes.values() for label in per_wave(each, f"time_varying['{name}']", waves)
        )
        for name, each in (settings["time_varying"] or {}).items()
    }
    membership = _covariates(frame, settings["membership_covariates"], "membership_covariates")
    clocks = _clocks(per_wave, outcomes, settings)
    roles = Roles(
        tuple(labels),
        named,
        tuple(columns),
        tuple(series),
        (*clocks, *[0.0] * (len(columns) - len(clocks))),
        tuple(dict.fromkeys(growth)),
        {factor: tuple(covariate.name for covariate in each) for factor, each in by_factor.items()},
        tuple(membership),
        tuple(Covariate.learn(name, _stacked(frame, each)) for name, each in varying.items()),
        tuple(varying.values()),
        clock=frame.attrs.get(CLOCK),
        sizes=None if set(sizes) == {1.0} else tuple(sizes),
        endpoints=dict(_endpoints(frame, settings, endpoints)),
        reckoning=settled_clock(frame, clocks if lists else [], settings),
        causes=tuple(map(str, _statuses_by_cause(settings["event"]))),
        inflation={name: tuple(covariate.name for covariate in each) for name, each in inflation.items() if each},
        two_part=isinstance(settings["outcome"], TwoPart),
        cluster=_cluster(labels, settings["nested"]),
    )
    roles = with_group(roles, frame, settings, add_shares=settings["n_components"] != 1)
    described = Counter([*columns, *lists.values(), *roles.endpoint_labels])
    described -= Counter({*columns[series[0].waves], *lists.values()} if roles.two_part else ())
    given = roles.given.union(columns_of(roles.endpoint_covariates))
    both = [label for label, count in described.items() if label in given or count > 1]
    if both:
        raise ValueError(
            f"{quoted(both)} cannot be both a wave or other outcome and a time, covariate or second outcome."
        )
    if named and not lists:
        _check_names(roles, outcomes, settings)
    incomplete = tuple(incomplete_covariates(frame, roles))
    if not settings["lagged"]:  # a lag would carry a covariate on from a visit that was missed
        incomplete += tuple(incomplete_waves(frame, roles))
    return replace(roles, incomplete=incomplete) if incomplete else roles


def _series(
    frame: pd.DataFrame, outcomes: dict[str, list[str]], lists: dict[str, str], settings: Mapping[str, Any]
) -> tuple[list[Series], list[str], list[float | str]]:
    """The repeated measures, mediators and distal outcomes; and each wave's label, and its exposure or trials."""
    labels = frame.columns.tolist()
    series: list[Series] = []
    columns: list[str] = []
    sizes: list[float | str] = []
    for name, waves in outcomes.items():
        family = per_outcome(settings, "family", name)
        levels = None
        if family and family.takes_levels:
            own = _stacked(frame, [lists[name]]).to_frame(lists[name]) if lists else frame[waves]
            levels = ordered_levels(own, list(own))
        series.append(Series(name, len(columns), len(columns) + len(waves), "growth", levels, lists.get(name)))
        sizes += _sizes(labels, family and family.sizes, waves, settings)
        columns += waves
    for role, parameter in (("mediator", "mediators"), ("distal", "distal_outcomes")):
        for label in _optional(labels, settings, parameter):
            family = own_family(settings, label)
            levels = ordered_levels(frame, [label]) if family and family.takes_levels else None
            series.append(Series(label, len(columns), len(columns) + 1, role, levels))
            sizes += _sizes(labels, family and family.sizes, [label], settings)
            columns.append(label)
    return series, columns, sizes


def _inflation_covariates(
    frame: pd.DataFrame, series: list[Series], settings: Mapping[str, Any]
) -> dict[str, list[Covariate]]:
    found = {}
    for each in series:
        family = (
            per_outcome(settings, "family", each.name) if each.role == "growth" else own_family(settings, each.name)
        )
        if family and family.inflation_covariates is not None:
            found[each.name] = _covariates(frame, family.inflation_covariates, "The family's covariates")
    if found and settings["outcome"] is None:
        raise ValueError("The family names columns, so not every column is a wave: pass outcome= too.")
    return found


def with_every_column(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """New data with all that the model reads. Visits that nobody has made yet need no column."""
    clock = frame.attrs.get(CLOCK)
    if clock and roles.clock and clock != roles.clock:
        raise ValueError(
            f"The times of X are {clock}, but the model's are {roles.clock}. Give to_wide that unit and origin."
        )
    if roles.cluster and roles.cluster not in frame.columns:  # then each subject is of a new cluster
        frame = frame.assign(**{roles.cluster: np.nan})
    present = set(frame.columns.tolist())
    absent = [label for label in roles.used if label not in present]
    if not absent:
        return frame
    lacking = [label for label in roles.outcome if label not in present and not roles.nested]
    remedy = ""
    if len(lacking) == len(roles.outcome):
        kind = "individual" if by_visit(lacking[0]) else "shared"
        remedy = f" If X comes from to_wide, pass it times='{kind}'."
    elif lacking and all(map(by_visit, absent)):
        return frame.reindex(columns=[*frame.columns, *absent])
    elif lacking:
        remedy = (
            " A wave that was not observed still needs its columns, filled with NaN: "
            "X.reindex(columns=model.feature_names_in_) adds them."
        )
    raise ValueError(f"X lacks {quoted(absent)}, which the model was fitted with.{remedy}")


def _check_names(roles: Roles, outcomes: dict[str, list[str]], settings: Mapping[str, Any]) -> None:
    """Refuse what the columns' names contradict, or leave open."""
    unused = sorted(set(roles.labels) - set(roles.used))
    given = {name: per_outcome(settings, "times", name) for name in outcomes}
    times = {name: given_times(each, len(outcomes[name])) for name, each in given.items() if each is not None}
    for name, waves in outcomes.items():
        stem = per_outcome(settings, "outcome", name)
        if isinstance(stem, str):
            refuse_overlooked_waves(stem, waves, unused)
        if isinstance(stem, str) and name in times:
            refuse_unclear_order(waves, times[name], roles.labels)
    refuse_disorder(outcomes, times)
    if len(times) > 1 and not isinstance(settings["times"], Mapping):
        refuse_shifted_numbers(outcomes)
    without = {name: waves for name, waves in outcomes.items() if untimed(settings, name) and len(waves) > 1}
    others = [f"the {name}" for name, endpoint in roles.endpoints.items() if "time" in endpoint.screened_as]
    others += [f"'{name}'" for name in outcomes if not untimed(settings, name)]
    require_times(without, times, roles.labels, others[0] if others else "")


def _optional(labels: list[str], settings: Mapping[str, Any], parameter: str) -> list[str]:
    return [] if settings[parameter] is None else select(labels, settings[parameter], parameter)


def _covariates(frame: pd.DataFrame, wanted: Any, parameter: str) -> list[Covariate]:
    if wanted is None:
        return []
    labels, keys = list(frame.columns), [wanted] if isinstance(wanted, str) else wanted
    products = [
        key
        for key in (keys if isinstance(keys, Iterable) else ())
        if isinstance(key, str) and ":" in key and key not in labels
    ]

    def learn(name: str) -> Covariate:
        if name in labels:
            return Covariate.learn(name, frame[name])
        parts = [learn(select(labels, part.strip(), parameter)[0]) for part in name.split(":")]
        return Interaction(":".join(part.name for part in parts), factors=tuple(parts))

    return [learn(name) for name in select(labels + products, wanted, parameter)]


def own_family(settings: Mapping[str, Any], name: str) -> Any:
    """That of a distal outcome, which only a dict can give."""
    return per_outcome(settings, "family", name) if isinstance(settings["family"], Mapping) else None


def untimed(settings: Mapping[str, Any], name: str) -> bool:
    return all(per_outcome(settings, key, name) is None for key in ("times", "time_columns"))


def _sizes(labels: list[str], wanted: Any, waves: list[str], settings: Mapping[str, Any]) -> Sequence[float | str]:
    if wanted is None or isinstance(wanted, Real):
        return [1.0 if wanted is None else float(wanted)] * len(waves)
    if settings["outcome"] is None:
        raise ValueError("The family names columns, so not every column is a wave: pass outcome= too.")
    one = select(labels, wanted, "The family's exposure or trials", waves=True)
    if len(one) == 1:
        return one * len(waves)
    return _per_wave(labels, wanted, "The family's exposure or trials", waves)


def _endpoints(
    frame: pd.DataFrame, settings: Mapping[str, Any], endpoints: Endpoints
) -> Iterator[tuple[str, Endpoint]]:
    for name, screened_as in endpoints.items():
        wanted, roles = settings[name], screened_as
        if name == "event" and _statuses_by_cause(wanted):
            time, statuses, *entry = wanted
            wanted = [time, *statuses.values(), *entry]
            roles = (roles[0], *[roles[1]] * len(statuses), *roles[2:])
        labels = [] if wanted is None else select(list(frame.columns), wanted, name)
        option = f"{name}_covariates"
        covariates = _covariates(frame, settings.get(option), option)
        if labels:
            yield name, Endpoint(tuple(labels), roles, tuple(covariates))
        elif covariates:
            raise ValueError(f"{option} is given, but {name} names no columns.")


def _statuses_by_cause(event: Any) -> Mapping[Any, Any]:
    """The dict in ``event=(time, {cause: status})``; empty for a single event, or none."""
    parts = event if isinstance(event, list | tuple) else ()
    places = [at for at, part in enumerate(parts) if isinstance(part, Mapping)]
    if not places:
        return {}
    if places != [1] or len(parts) > 3 or not parts[1]:
        raise ValueError(
            "With competing causes, event must be (time, {cause: status, ...}) or, with delayed entry, "
            f"(time, {{cause: status, ...}}, entry), but is {event!r}."
        )
    return parts[1]


def with_group(roles: Roles, frame: pd.DataFrame, settings: Mapping[str, Any], *, add_shares: bool) -> Roles:
    """Each group has class shares and mean curves of its own, which leave it no effect as a growth covariate."""
    labels = _optional(list(roles.labels), settings, "group")
    if not labels:
        return roles
    group = roles.group or _group(frame, labels)
    acts_on_shares = any(each.name == group.name for each in roles.membership)
    membership = (*roles.membership, group) if add_shares and not acts_on_shares else roles.membership
    by_factor = {
        key: tuple(name for name in names if name != group.name) for key, names in roles.growth_factors.items()
    }
    others = [each for each in roles.growth if each.name != group.name]
    is_needed = group.name in set(columns_of(others)).union(*roles.inflation.values())
    growth = roles.growth if is_needed else tuple(others)
    return replace(roles, group=group, membership=membership, growth=growth, growth_factors=by_factor)


def _group(frame: pd.DataFrame, labels: list[str]) -> Covariate:
    if len(labels) > 1 or frame[labels[0]].isna().all():
        raise ValueError(f"group must be one column with two or more values, but is {quoted(labels)}.")
    column = one_each(frame[labels[0]])
    numeric = pd.api.types.is_numeric_dtype(column.infer_objects())
    return Covariate.learn(labels[0], column.astype("category") if numeric else column)


def _cluster(labels: list[str], nested: Nested | None) -> str | None:
    columns = [] if nested is None else select(labels, nested.column, "nested")
    if nested is not None and len(columns) != 1:
        raise ValueError(f"Nested takes the one column that names each subject's cluster, but has {nested.column!r}.")
    return columns[0] if columns else None


def _stacked(frame: pd.DataFrame, labels: Iterable[str]) -> pd.Series:
    columns = [frame[label] for label in dict.fromkeys(labels)]
    columns = [pd.Series(Flat.of(column).values) if holds_lists(column) else column for column in columns]
    filled = [column.dropna() for column in columns if column.count()]
    return pd.concat(filled, ignore_index=True) if filled else pd.Series(dtype=float)


def _outcomes(labels: list[str], settings: Mapping[str, Any], endpoints: Endpoints) -> dict[str, list[str]]:
    wanted = settings["outcome"]
    if wanted is None:
        given = [parameter for parameter in (*OTHER_COLUMNS, *endpoints) if settings[parameter] is not None]
        if given:
            raise ValueError(
                f"{given[0]} is given, so not every column is a wave: pass outcome= too, with the columns of the "
                "repeated measure or their stem."
            )
        times = settings["times"]
        refuse_strays(labels, len(times) if isinstance(times, Sized) else None)
        return {"outcome": labels}
    outcomes = {
        str(name): select(labels, each, "outcome", waves=True)
        for name, each in (wanted.items() if isinstance(wanted, Mapping) else [("outcome", wanted)])
    }
    if not outcomes or not all(outcomes.values()):
        raise ValueError("outcome names no column.")
    alone = [waves[0] for waves in outcomes.values() if len(waves) == 1]
    if alone:
        raise ValueError(
            f"outcome is the one column '{alone[0]}', but X must have a row for each subject and a column for each "
            "wave, or a list of values in that column. If it has a row for each visit, use to_wide or nest first."
        )
    return outcomes


def _per_wave(labels: list[str], wanted: Any, parameter: str, waves: Sequence[str]) -> list[str]:
    columns = select(labels, wanted, parameter, waves=True)
    refuse_mispairing(columns, waves, parameter, listed=not isinstance(wanted, str))
    return columns


def _clocks(
    per_wave: Callable[..., list[str]], outcomes: dict[str, list[str]], settings: Mapping[str, Any]
) -> list[float | str]:
    """Each wave's time, or the column that holds it."""
    clocks: list[float | str] = []
    for name, waves in outcomes.items():
        times, columns = per_outcome(settings, "times", name), per_outcome(settings, "time_columns", name)
        if columns is None:
            clocks += given_times(range(len(waves)) if times is None else times, len(waves))
        elif times is None:
            clocks += per_wave(columns, "time_columns", waves)
        else:
            raise ValueError("Pass times (shared by all subjects) or time_columns (each subject's own), not both.")
    return clocks
