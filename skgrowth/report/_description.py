"""The table that describes the subjects of each class."""

from typing import Any

import numpy as np
import pandas as pd

from skgrowth.inference._classes import class_descriptions
from skgrowth.inference._variables import indicators, measurements
from skgrowth.plots._disclosure import count_sums, headcounts, subject_counts, too_few
from skgrowth.report._analysis import Analysis
from skgrowth.report._cells import by_class, number
from skgrowth.report._withholding import without_cells


def description(analysis: Analysis, describe: Any) -> pd.DataFrame | None:
    """Of the number of visits if there are gaps, the model's subject-level covariates, and what the user asked for."""
    fit, panel, fewest = analysis.fit, analysis.panel, analysis.disclosure.fewest
    columns = {} if analysis.observed.all() else {"(number of visits)": analysis.observed.sum(axis=1)}
    for name in analysis.covariates["membership"] + analysis.covariates["growth"]:
        columns[name] = analysis.frame[name].array
    if describe is not None:
        columns |= {name: column.array for name, column in measurements(fit, analysis.X, describe, "describe").items()}
    if not columns:
        return None
    frame = pd.DataFrame(columns, index=analysis.frame.index)
    table = class_descriptions(fit, analysis.X, dict(frame.items()))
    # A variable that is constant within a class has an SD of rounding error.
    table = table.mask(table.abs() < 1e-12 * table.abs().groupby(level="variable").transform("max"), 0.0)
    posteriors = fit.mixture.evaluate(panel)[1]
    counts = subject_counts(count_sums(fit, panel.weights * panel.informative(), posteriors, frame.notna().to_numpy()))
    parts = []
    for (name, column), behind in zip(frame.items(), counts.T, strict=True):
        rows = _rows_of(table, str(name), column, analysis)
        few = too_few(behind, fewest)
        # The whole sample's mean, less those of the other classes, would give the withheld one.
        in_all = (few & (behind >= 0.5)).any() or too_few(behind.sum(), fewest)
        parts.append(without_cells(rows, np.r_[few, in_all]))
    return by_class(pd.concat(parts).rename({"sd": "SD"}, level="statistic"), number, fit.classes())


def _rows_of(table: pd.DataFrame, name: str, column: pd.Series, analysis: Analysis) -> pd.DataFrame:
    """A variable's rows, with its rare levels in one: the name of such a level is itself a few subjects' value."""
    levels, values, categorical = indicators(column.rename(name))
    rows = table[table.index.isin([name, *levels], level="variable")]
    if not categorical:
        return rows
    sizes = headcounts(analysis.fit, analysis.panel.weights * analysis.seen) @ np.nan_to_num(values)
    rare = rows.index.isin(np.array(levels)[too_few(sizes, analysis.disclosure.fewest)], level="variable")
    if not rare.any():
        return rows
    index = pd.MultiIndex.from_tuples([(f"{name}, rare levels", "share")], names=table.index.names)
    pooled = pd.DataFrame([rows[rare].sum(min_count=1)], index=index)
    return pd.concat([rows[~rare], pooled])
