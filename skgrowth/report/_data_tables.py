"""The tables that describe the data: its waves and its gaps."""

from typing import Any

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._results.tables import p_text
from skgrowth.plots._disclosure import Disclosure
from skgrowth.report._analysis import Analysis
from skgrowth.report._cells import formatted, number
from skgrowth.report._withholding import without_cells

MOST_PATTERNS = 10
MOST_WAVES_TESTED = 30  # Little's test inverts a waves-by-waves matrix for each pattern in each iteration


def waves(analysis: Analysis) -> pd.DataFrame:
    """Each wave's subjects and time, and its observed and implied moments."""
    panel, model = analysis.panel, analysis.fit.model
    individual = bool(model.roles.time_columns)
    seen = panel.observed & analysis.seen[:, None]
    weights = panel.weights[:, None] * seen
    times = np.nan_to_num(panel.times)
    with np.errstate(invalid="ignore"):
        shares = weights / weights.sum(axis=0)
    mean = (shares * times).sum(axis=0) if individual else times[0].copy()
    mean[model.n_repeated_waves :] = np.nan  # mediators and distal outcomes have no time
    table = inference.moment_check(analysis.fit, analysis.X).assign(
        n=(weights if analysis.fit.weight_type == "frequency" else seen).sum(axis=0),
        time=mean,
        time_sd=np.sqrt((shares * (times - mean) ** 2).sum(axis=0)) if individual else np.nan,
    )
    columns: dict[str, Any] = {
        "n": ("n", ",.0f"),
        "time": ("mean time", ".6g") if individual else ("time", ".10g"),
        "time_sd": ("SD of time", number),
    }
    for name, title in {"mean": "mean", "sd": "SD", "skewness": "skewness", "kurtosis": "kurtosis"}.items():
        style = number if name in ("mean", "sd") else "z.2f"
        columns |= {f"observed_{name}": (title, style), f"implied_{name}": (f"implied {title}", style)}
    return formatted(_without_thin_waves(table, analysis.disclosure, individual), columns)


def _without_thin_waves(table: pd.DataFrame, disclosure: Disclosure, individual_times: bool) -> pd.DataFrame:
    """Four moments come close to giving five values away, so skewness and kurtosis need twice the subjects."""
    is_higher_moment = table.columns.str.contains("skewness|kurtosis")
    thin = np.where(is_higher_moment, disclosure.thin_waves(2)[:, None], disclosure.thin_waves()[:, None])
    harmless = table.columns.isin(["n"] if individual_times else ["n", "time"])
    return without_cells(table, thin & ~harmless)


def patterns(analysis: Analysis) -> pd.DataFrame:
    """The most common patterns, and the others in one row."""
    table = inference.missing_patterns(np.where(analysis.observed, 0.0, np.nan), missing_values=[])
    n_shown = min(MOST_PATTERNS, (table["n_subjects"] >= analysis.disclosure.fewest).sum())
    marks = np.where(table.iloc[:n_shown, : analysis.observed.shape[1]], "●", "○")
    shown = table[["n_subjects", "share"]].head(n_shown).set_axis(["".join(row) for row in marks])
    rest = table.iloc[n_shown:]
    if len(rest):
        shown.loc[f"{len(rest):,} more"] = rest[["n_subjects", "share"]].sum()
    return formatted(shown.rename_axis("pattern"), {"n_subjects": ("rows", ",.0f"), "share": ("share", ".1%")})


def little_test(analysis: Analysis) -> str:
    """The test in a sentence, or why there is none."""
    model = analysis.fit.model
    name = "Little's test that values are missing completely at random"
    if analysis.weighted or model.roles.time_columns or model.n_waves > MOST_WAVES_TESTED or not model.gaussian.all():
        return f"{name} was not run: it needs unweighted Gaussian data on at most {MOST_WAVES_TESTED} shared times."
    try:
        test = inference.little_test(analysis.frame, list(model.roles.outcome), missing_values=[])
    except ValueError as refusal:
        return f"{name} could not be run. {refusal}"
    return f"{name} gives χ² = {test['statistic']:.1f} on {test['df']:.0f} df (p: {p_text(test['p_value'])})."
