"""The tables of the analyses that relate the classes to other variables."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._results.results import FitResults
from skgrowth._results.tables import p_text
from skgrowth.inference import ThreeStep
from skgrowth.plots._disclosure import too_few
from skgrowth.report._cells import formatted, level
from skgrowth.report._model_tables import estimates


class Later(NamedTuple):
    """One analysis, under the user's title."""

    key: str
    title: str
    method: str
    tables: dict[str, tuple[str, pd.DataFrame | str]]  # by key: a caption, and the table or why it is withheld
    shown: ThreeStep | None  # unless it is withheld
    level: str


def read_analyses(analyses: Any, fit: FitResults, fewest: int) -> list[Later]:
    classes, shares = fit.classes(), fit.solution.shares
    analyses = {} if analyses is None else analyses
    if not (isinstance(analyses, Mapping) and all(isinstance(each, ThreeStep) for each in analyses.values())):
        raise TypeError("analyses must be a dict from a title to the result of an analysis such as distal_outcome.")
    found = []
    for at, (title, result) in enumerate(analyses.items()):
        if len(result.class_sizes) != len(classes):
            raise ValueError(
                f"The analysis '{title}' has {len(result.class_sizes)} classes, and the model {len(classes)}."
            )
        if list(result.class_sizes.index) != list(classes) or not np.allclose(result.class_shares, shares, atol=1e-6):
            raise ValueError(
                f"The analysis '{title}' is of another fit, or its classes have other names or another order. Run it "
                "on the model that is reported."
            )
        tables: dict[str, tuple[str, pd.DataFrame | str]] = {
            f"analysis-{at}-{part}": each for part, each in enumerate(_tables(result))
        }
        shown = None if too_few(result.class_sizes, fewest).any() else result
        if shown is None:
            tables = {f"analysis-{at}": ("", f"It is withheld, as a class has fewer than {fewest} subjects in it.")}
        found.append(Later(f"analysis-{at}", str(title), result.method_text, tables, shown, level(result.alpha)))
    return found


def _tables(result: ThreeStep) -> Iterator[tuple[str, pd.DataFrame]]:
    tables = {f"{result.description[0].lower()}{result.description[1:]}.": result.estimates}
    if len(result.class_sizes) > 2 or "p_value" not in result.estimates:
        tables["each class against each other. No p-value is adjusted."] = result.pairwise
    if result.standardised is not None:
        measure = "chance of no event" if "hazard_ratio" in result.estimates else "mean"
        measure += f" from time {result.origin:g} on" if result.origin else ""
        tables[f"each class's {measure}, if it had the covariates of all the subjects."] = result.standardised
    for caption, table in tables.items():
        if "ratio_lower" in table:
            table = table.assign(lower=table["ratio_lower"], upper=table["ratio_upper"]).drop(columns="estimate")
        if "time" in table.index.names:
            table = table.rename("{:.6g}".format, level="time")
        if table["lower"].isna().any():
            known = table["lower"].notna()
            table = table.where(known, axis=0).assign(status=known.map({True: "", False: "not identified"}))
        yield caption, estimates(table if "estimate" in table else table.drop(columns="std_error"), result.alpha)
    if len(result.class_sizes) > 2 or len(result.overall) < len(result.pairwise):  # or else each test is a row above
        columns: dict[str, Any] = {
            "statistic": ("Wald statistic", ".2f"),
            "df": ("df", ".0f"),
            "p_value": ("p", p_text),
        }
        yield "tests that the classes do not differ.", formatted(result.overall, columns)
