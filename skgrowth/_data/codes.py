"""A code is not a value: stop at undeclared codes, slips and labels, and say what to pass."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._data.clusters import read_clusters
from skgrowth._data.far_values import ABSURD, Role, ends_in_nines, find_far_from, find_far_values
from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles, columns_of, terms_of
from skgrowth._data.values import number_block, spelling
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted, listed, quoted, warn
from skgrowth.exceptions import DataWarning

Codes = Mapping[str, list[Any]]  # what the user declared, by column

_NO_ANSWER = re.compile(
    r"refus|declined|do\w* ?n.?t know|\bdk\b|\bn/?a\b|applicable|no (?:answer|response|data)|missing|unknown|skip"
    r"|not (?:asked|answered|ascertained|stated|known|sure|reported|in universe)|unsure|(?:prefer|rather) not|n.?t say"
    r"|keine angabe|weiss nicht|verweiger|ne sait pas|no sabe|no contesta|weet niet"
)

MOST_CODES = 50  # that a message offers to treat as missing


class Variable(NamedTuple):
    """One variable's numbers, one after another. It has a label for each wave."""

    labels: Sequence[str]
    role: Role
    values: Floats  # NaN where it is missing
    subject: Integers  # of each value
    wave: Integers
    times: Floats | None = None  # of a repeated outcome
    levels: Sequence[str] | None = None  # of an ordered categorical, whose values are their positions
    ordinal: bool = False
    bounds: tuple[float, float] | None = None  # that the user gave its family; all within them is real
    heavy_tails: bool = False  # its model can describe a far value

    @classmethod
    def of_columns(cls, labels: Sequence[str], role: Role, block: Floats) -> "Variable":
        subject, wave = np.indices(block.shape).reshape(2, -1)
        return cls(labels, role, block.ravel(), subject, wave, wave.astype(float) if role == "outcome" else None)


def model_variables(frame: pd.DataFrame, panel: Panel, roles: Roles, families: Mapping[str, Any]) -> list[Variable]:
    """All the numbers that a model reads, given each outcome's family."""
    variables = []
    for series in roles.series:
        seen = panel.observations.waves(series.waves)
        own = Variable(roles.columns_at(series), "covariate", seen.y, seen.subject, seen.wave)
        if series.role != "growth":
            variables.append(
                own._replace(
                    levels=series.levels, ordinal=series.name in families and families[series.name].takes_levels
                )
            )
            continue
        family = families[series.name]
        scale = {"levels": series.levels, "ordinal": family.takes_levels, "bounds": family.stated_bounds}
        outcome = own._replace(role="outcome", times=seen.times, heavy_tails=family.heavy_tails, **scale)
        if not roles.two_part:
            variables.append(outcome)
        elif series.start:  # the amounts, as they were recorded; the first part has the times and covariates of both
            variables.append(outcome._replace(values=np.exp(seen.y).round(9)))
            continue
        beside: list[tuple[Any, Role, Any]] = [(roles.clocks, "time", seen.cells.times)]
        beside += [(roles.sizes, "covariate", seen.sizes)] if roles.sizes else []
        for (covariate, _), values in zip(terms_of(roles.varying), seen.cells.varying.T, strict=True):
            if covariate.levels is None:
                beside.append((roles.varying_columns[roles.varying.index(covariate)], "covariate", values))
        for sources, role, values in beside:
            if isinstance(sources[series.start], str):
                variables.append(own._replace(labels=sources[series.waves], role=role, values=values))

    covariates = columns_of([*roles.subject_covariates, *(roles.endpoint_covariates if panel.joint else ())])
    singles: dict[str, Role | None] = {label: "covariate" for label in covariates if frame[label].dtype.kind in "iuf"}
    for endpoint in roles.endpoints.values() if panel.joint else ():
        singles |= zip(endpoint.labels, endpoint.screened_as, strict=False)
    return variables + [_single(frame, label, role) for label, role in singles.items() if role]


def _single(frame: pd.DataFrame, label: str, role: Role) -> Variable:
    return Variable.of_columns([label], role, number_block(frame, [label]))


def rounded_range(variable: Variable) -> tuple[float, float]:
    """The range, widened to round numbers so that it gives away no subject's value."""
    low, high = np.fmin.reduce(variable.values, initial=np.nan), np.fmax.reduce(variable.values, initial=np.nan)
    step = 10 ** (np.floor(np.log10(high - low)) - 1) if high > low else np.nan
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step)


def refuse_codes(variables: Sequence[Variable], index: pd.Index, declared: Codes) -> None:
    """For training data, and for variables that are analysed beside a model."""
    found = {}
    for at, variable in enumerate(variables):
        if declared.get(variable.labels[0]) != [] and not variable.bounds:
            far = _misplaced_levels(variable) if variable.ordinal else np.zeros(variable.values.shape, dtype=bool)
            far = far if far.any() or variable.levels else _far_values(variable)
            found[at] = _without_the_tails(variable, far, index) if variable.heavy_tails else far
    _refuse(variables, found, index, declared)


def refuse_codes_in(frame: pd.DataFrame, declared: Codes, role: Role = "covariate") -> None:
    """For numeric columns that are no outcome of a model."""
    labels = [label for label, dtype in frame.dtypes.items() if dtype.kind in "iuf"]
    refuse_codes([_single(frame, label, role) for label in labels], frame.index, declared)


def refuse_coded_cluster(column: pd.Series, declared: Codes) -> None:
    """Numbers that name clusters can lie far apart, so only the customary codes and words count."""
    names = read_clusters(column)[1]
    numbers = sorted(int(name) for name in names if re.fullmatch(r"-?\d+", name))
    suspects: list[Any] = [name for name in names if _NO_ANSWER.fullmatch(spelling(name))]
    if len(numbers) > 2 and numbers[0] < 0 <= numbers[1]:
        suspects.append(numbers[0])
    if ends_in_nines(np.array(numbers, float)):
        suspects.append(numbers[-1])
    if suspects and declared.get(str(column.name)) != []:
        raise ValueError(
            f"Column '{column.name}' holds {suspects[0]!r}, which seems to stand for an unknown cluster. Give each "
            f"such subject a label of their own. If it is a real cluster, pass missing_values={{'{column.name}': []}}."
        )


def refuse_new_codes(
    variables: Sequence[Variable], index: pd.Index, declared: Codes, ranges: Mapping[str, tuple[float, float]]
) -> None:
    """New data may be one subject's, so they are judged by the ranges of the training data."""
    found = {}
    for at, variable in enumerate(variables):
        low, high = ranges.get(variable.labels[0], (np.nan, np.nan))
        outside = (variable.values < low) | (variable.values > high)
        if outside.any() and not (variable.levels or variable.bounds) and declared.get(variable.labels[0]) != []:
            far, beyond = find_far_from(variable.values, low, high, variable.role)
            found[at] = far
            if beyond.any() and not far.any() and variable.role != "time":
                doubt = _describe(variable, beyond, index, (low, high))
                warn([DataWarning(f"{doubt} It was taken as real. If it is a code, replace it with NaN.")])
    _refuse(variables, found, index, declared, ranges)


def _far_values(variable: Variable) -> Booleans:
    return find_far_values(variable.values, variable.subject, variable.role, variable.times)


def _without_the_tails(variable: Variable, far: Booleans, index: pd.Index) -> Booleans:
    """Under heavy tails a far value sways no estimate. It stands, unless it is absurd or could be a code."""
    values, rest = variable.values, variable.values[~far]
    low, high = np.fmin.reduce(rest, initial=np.nan), np.fmax.reduce(rest, initial=np.nan)
    tails = far & (np.maximum(values - high, low - values) < ABSURD * (high - low)) & (values % 1 != 0)
    for at in np.flatnonzero(tails):
        tails[at] = (values[far] == values[at]).sum() == 1 and len(set(f"{values[at]:g}") - set("-0.")) > 1
    if tails.any():
        warn([DataWarning(f"{_describe(variable, tails, index, None)} It was taken as real.")])
    return far & ~tails


def _misplaced_levels(variable: Variable) -> Booleans:
    """The levels of an ordinal outcome that are no answer: by their label, or as they do not lie on the scale.

    On a scale, the higher a subject's level, the higher their answer at the neighbouring waves.
    """
    values, names = variable.values, variable.levels or ()
    suspects = [at for at, name in enumerate(names) if _NO_ANSWER.search(spelling(name))]
    suspects = suspects if 2 * len(suspects) <= len(names) else []  # a count of missing teeth, say
    if names and all(re.fullmatch(r"-?\d+", name) for name in names):
        numbers = np.array([*map(float, names), np.nan])[np.nan_to_num(values, nan=-1).astype(int)]
        suspects += np.unique(values[_far_values(variable._replace(values=numbers))]).astype(int).tolist()
    if np.isin(values, suspects).any():
        return np.isin(values, suspects)
    ranks = pd.Series(values).groupby(variable.wave).rank(pct=True).to_numpy()
    earlier = np.flatnonzero((np.diff(variable.subject) == 0) & (np.diff(variable.wave) == 1))
    own, neighbour = np.r_[values[earlier + 1], values[earlier]], np.r_[ranks[earlier], ranks[earlier + 1]]
    table = pd.Series(neighbour).groupby(own).agg(["mean", "count"]).query("count >= 10")
    if len(table) < 4:
        return np.zeros(values.shape, dtype=bool)
    # A rank's variance is at most 1/12, and each pair of waves was counted twice.
    counts = table["count"].to_numpy()
    rises = np.diff(table["mean"]) / np.sqrt((1 / counts[1:] + 1 / counts[:-1]) / 6)
    falls = np.flatnonzero(rises < -3)
    if len(falls) != 1 or (rises > 3).sum() < 2:
        return np.zeros(values.shape, dtype=bool)
    n_below = falls[0] + 1
    return np.isin(values, table.index[:n_below] if 2 * n_below < len(table) else table.index[n_below:])


def _refuse(
    variables: Sequence[Variable],
    found: Mapping[int, Booleans],
    index: pd.Index,
    declared: Codes,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    findings, suggested = [], {label: list(each) for label, each in declared.items()}
    for at, far in found.items():
        if far.any():
            variable = variables[at]
            findings.append(_describe(variable, far, index, (ranges or {}).get(variable.labels[0])))
            for label in dict.fromkeys(variable.labels):
                suggested[label] = [*suggested.get(label, ()), *_distinct(variable, far)]
    if not findings:
        return
    everywhere = list(dict.fromkeys(code for each in suggested.values() for code in each))
    numbers = [code for code in everywhere if not isinstance(code, str)]
    if len(numbers) > MOST_CODES + sum(map(len, declared.values())):
        raise ValueError(
            f"{' '.join(findings)} So many values are no codes. If they are in other units or from another origin, "
            "convert them; if they are slips, correct them. If they are real, pass missing_values=[]."
        )
    real = (np.where(found.get(at, False), np.nan, each.values) for at, each in enumerate(variables) if not each.levels)
    clash = any(np.isin(values, numbers).any() for values in real) or [] in declared.values()
    needed = any(far.any() and variables[at].role != "outcome" for at, far in found.items())
    further = "; a missing covariate or time must then be imputed, or its row dropped" if needed else ""
    raise ValueError(
        f"{' '.join(findings)} If that is a code or a slip, correct it or pass "
        f"missing_values={suggested if clash else everywhere}{further}. If it is real, pass missing_values=[]."
    )


def _distinct(variable: Variable, far: Booleans) -> list[Any]:
    """As the user would type them."""
    values = np.unique(variable.values[far]).tolist()
    if variable.levels:
        return [variable.levels[int(value)] for value in values]
    return [int(value) if value.is_integer() else value for value in values]


def _describe(variable: Variable, far: Booleans, index: pd.Index, usual: tuple[float, float] | None) -> str:
    rows, waves = variable.subject[far], variable.wave[far]
    values = listed(repr(each) if isinstance(each, str) else f"{each:.10g}" for each in _distinct(variable, far))
    columns = quoted(dict.fromkeys(variable.labels[wave] for wave in np.sort(waves)), 4)
    who = f"at index {listed(index[rows].unique())}" if len(rows) < 6 else f"in {counted(len(rows), 'cell')}"
    others = variable.values[~far] + 0.0  # not -0
    low, high = usual or (np.fmin.reduce(others, initial=np.nan), np.fmax.reduce(others, initial=np.nan))
    if variable.ordinal and usual is None:
        return f"The ordinal outcome has {values} {who} of {columns}, which does not seem to be a point on its scale."
    rest = "the other values" if usual is None else "the training data"
    return f"There is {values} {who} of {columns}, far from {rest}, which lie between {low:.6g} and {high:.6g}."
