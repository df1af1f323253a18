"""A solution as a table of estimates, and as text."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from skgrowth._model.parameters.parameter import Boundary, Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.specification import PSI_KINDS
from skgrowth._optimize.errors import Errors, Support, positive
from skgrowth._optimize.runs import DEGENERATE, FAILED
from skgrowth._optimize.solution import Solution
from skgrowth._results.irregular import IrregularParameters
from skgrowth._results.naming import Naming
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted, listed

WIDTH = 110


class Text(str):
    """A string that a prompt or a notebook shows as it would be printed."""

    __repr__ = str.__str__


def estimate_table(solution: Solution, errors: Errors | None, alpha: float) -> pd.DataFrame:
    mixture, parameterization = solution.mixture, solution.mixture.parameterization
    undetermined, boundaries = {*solution.unidentified, *solution.separated}, solution.boundaries
    cells = mixture.model.layout.cells(mixture.internal)
    references = mixture.model.roles.reference_levels

    def status(parameter: Parameter) -> str:
        if parameter.fixed is not None:
            return "fixed"
        if parameter.label in solution.never_seen:
            return "boundary"
        if parameter.key in undetermined or (
            parameterization.specification.proportional and parameter.name in undetermined
        ):
            return "not identified"
        return "free" if boundaries.get(parameter, Boundary.IMPROPER) is Boundary.IMPROPER else "boundary"

    def is_zero(parameter: Parameter) -> bool:
        if boundaries.get(parameter) is Boundary.CORNERED:
            return abs(cells[parameter.cells[0], parameter.slot]) < 1e-6
        return boundaries.get(parameter) in (Boundary.ZERO, Boundary.IMPLIED)

    def reference(parameter: Parameter) -> str:
        parts = parameter.covariate.parts if parameter.covariate else ()
        return ":".join(references[part.name] for part in parts if part.name in references)

    estimates = parameterization.estimates(mixture.internal)
    statuses = np.array([status(p) for p in parameterization.parameters], dtype=object)
    columns = {
        "parameter": [p.name for p in parameterization.parameters],
        "class": pd.array([p.number for p in parameterization.parameters], dtype="Int64"),
        "estimate": np.where(list(map(is_zero, parameterization.parameters)), 0.0, estimates),
    }
    if errors is not None:
        inferred = errors.table(parameterization.estimates, alpha, support(parameterization), with_df=True)
        _allow_for_irregular(inferred, parameterization, errors, alpha)
        values = inferred.to_numpy()[:, 1:]
        statuses[np.isnan(values[:, 0]) & (statuses == "free")] = "not identified"
        columns |= dict(zip(list(inferred)[1:], np.where(statuses == "free", values.T, np.nan), strict=True))
    columns["status"] = statuses.tolist()
    group = mixture.model.roles.group
    if group:
        columns["group"] = [p.level.removeprefix(f"{group.name}=") for p in parameterization.parameters]
    if references:
        columns["reference"] = [reference(p) for p in parameterization.parameters]
    return pd.DataFrame(columns, index=pd.Index(parameterization.labels, name="name"))


def support(parameterization: Parameterization) -> Support:
    spreads = [p.kind.is_spread for p in parameterization.parameters]
    low, high = positive(np.array(spreads) & (not parameterization.model.specification.allow_improper))
    ends = np.array(np.broadcast_arrays(low, high))
    for at, parameter in enumerate(parameterization.parameters):
        if parameter.auxiliary and parameter.auxiliary.reciprocal and parameter.auxiliary.bounds:
            ends[::-1, at] = parameter.linear(np.array(parameter.auxiliary.bounds))
    return ends[0], ends[1]


def _allow_for_irregular(table: pd.DataFrame, parameterization: Parameterization, errors: Errors, alpha: float) -> None:
    """Change, in place, the rows for which Wald's test and interval do not hold."""
    for at, parameter in enumerate(parameterization.parameters):
        if parameter.auxiliary and parameter.auxiliary.reciprocal:
            table.loc[at, "p_value"] = np.nan  # it cannot be 0
    for each in IrregularParameters(parameterization, errors).sets:
        table.loc[each.rows, "p_value"] = np.maximum(table.loc[each.rows, "p_value"], each.p_value)
        if each.p_value > alpha:  # then the data leave even their signs open
            reach = table.loc[each.rows, ["lower", "upper"]].abs().max(axis=1)
            table.loc[each.rows, "lower"], table.loc[each.rows, "upper"] = -reach, reach


def diagnostics_table(posteriors: Floats, weights: Floats, shares: Floats) -> pd.DataFrame:
    assigned = weights[:, None] * np.eye(len(shares))[posteriors.argmax(axis=1)]
    counts = assigned.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        appa = (assigned * posteriors).sum(axis=0) / counts
        occ = appa / (1 - appa) / (shares / (1 - shares))
    columns = {"estimated_share": shares, "assigned_share": counts / counts.sum(), "n_assigned": counts}
    return pd.DataFrame({**columns, "appa": appa, "occ": occ})


def constraints(parameterization: Parameterization) -> Iterator[str]:
    """What is free, tied and fixed, a phrase at a time."""
    model, specification = parameterization.model, parameterization.specification
    for component in model.components:
        yield from component.describe(specification)
    for kind in dict.fromkeys(p.kind for p in parameterization.parameters if p.kind.words):
        free = [p for p in parameterization.of_kind(kind) if p.fixed is None]
        ties = ", ".join(_ties(parameterization, free)) if free else ""
        if ties:
            yield f"{kind.words.replace('growth factor', 'wave') if model.repeated[0].free else kind.words}: {ties}"
    if model.roles.reference_levels:
        yield "reference levels: " + ", ".join(
            f"{name}={level}" for name, level in model.roles.reference_levels.items()
        )
    if specification.shared:
        yield f"equal across classes: {', '.join(sorted(specification.shared))}"
    yield from ("equal: " + " = ".join(names) for names in specification.ties)
    if specification.fixed:
        yield "fixed: " + ", ".join(f"{name} = {value:g}" for name, value in specification.fixed.items())


def _ties(parameterization: Parameterization, free: list[Parameter]) -> Iterator[str]:
    """How one kind of parameter differs between classes, groups and waves."""

    def by(unit: str, units: str, apart: list[Parameter]) -> str:
        if 0 < len(apart) < len(free):
            return f"{listed(dict.fromkeys(p.name for p in apart))} by {unit}, the others equal across {units}"
        return f"by {unit}" if apart else f"equal across {units}"

    if parameterization.specification.proportional and free[0].kind.name in PSI_KINDS:
        yield "proportional across classes"
    elif parameterization.n_classes > 1:
        yield by("class", "classes", [p for p in free if p.own])
    if parameterization.model.layout.n_groups > 1:
        yield by("group", "groups", [p for p in free if p.level])
    if free[0].waves:
        yield by("wave", "waves", [p for p in free if p.name != p.base])


def search_summary(solution: Solution) -> str:
    statuses = solution.starts["status"]
    text = f"{counted(len(statuses), 'start')}; "
    text += f"{solution.replications} reached the best maximum" if solution.proper else "none gave a proper solution"
    counts = {"ended degenerate": statuses.isin(DEGENERATE).sum(), "failed": (statuses == FAILED).sum()}
    return text + "".join(f", {count} {ending}" for ending, count in counts.items() if count)


def bullets(title: str, items: Sequence[str]) -> list[str]:
    lines = [textwrap.fill(item, WIDTH, initial_indent="  - ", subsequent_indent="    ") for item in items]
    return ["", title, *lines] if items else []


def estimates_text(
    table: pd.DataFrame, shares: Floats, parameterization: Parameterization, naming: Mapping[str, Naming]
) -> str:
    """Parameters down, classes across by number; one that the classes share stands in a column of its own."""
    columns = [f"class {k}" for k in range(len(shares))]
    cells = {
        f"{key}.name" if key else "name": dict(zip(columns, each.names, strict=False))
        for key, each in naming.items()
        if each.names
    }
    cells |= {
        f"{name}.share" if name else "share": dict(
            zip(columns, map("{:.3f}".format, shares @ parameterization.margin(name)), strict=False)
        )
        for name in [None, *parameterization.specification.sides]
    }
    rows = table[["estimate", "status"]].itertuples()
    for k, (label, estimate, status) in zip((p.number for p in parameterization.parameters), rows, strict=True):
        name = label if k is None else label.removesuffix(f"[{k}]")
        column = columns[k] if k is not None else "all classes" if len(shares) > 1 else columns[0]
        cells.setdefault(name, {})[column] = f"{estimate:.5g}" + ("" if status == "free" else f" ({status})")
    grid = pd.DataFrame.from_dict(cells, orient="index").reindex(list(cells))
    text = grid[[each for each in (*columns, "all classes") if each in grid]].fillna("").to_string()
    return "\n".join(line.rstrip() for line in text.splitlines())


def formatted_estimates(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    def cells(row: pd.Series) -> list[str]:
        if row["status"] != "free":
            return [f"{row['estimate']:.4g}", "", "", row["status"]]
        interval = f"{row['lower']:.4g} to {row['upper']:.4g}"
        return [f"{row['estimate']:.4g}", f"{row['std_error']:.3g}", interval, p_text(row["p_value"])]

    columns = ["estimate", "std. error", f"{100 * (1 - alpha):g}% interval", "p"]
    return pd.DataFrame([cells(row) for _, row in table.iterrows()], index=list(table.index), columns=columns)


def errors_text(table: pd.DataFrame, kind: str, alpha: float) -> str:
    cells = formatted_estimates(table, alpha)
    if has_names(table):
        cells.insert(0, "class", table["class"].astype(object).fillna("").to_numpy())
    return f"Estimates, with {kind} errors\n{cells.to_string()}"


def has_names(parameters: pd.DataFrame) -> bool:
    """Whether the ``class`` of a table of parameters says more than their labels do."""
    return isinstance(parameters["class"].dtype, pd.CategoricalDtype)


def p_text(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
