"""The table of an enumeration: a row for each number of classes."""

from typing import Any

import numpy as np
import pandas as pd

from skgrowth._estimators.training import Training
from skgrowth._results.results import FitResults
from skgrowth._results.tables import p_text
from skgrowth.model_selection import _blrt, _choice
from skgrowth.model_selection._comparison import fit_columns
from skgrowth.model_selection._vlmr import vlmr_tests

# The title and the format of each column that is printed.
_FORMATS: dict[str, tuple[str, Any]] = {
    "log_likelihood": ("LL", "{:.2f}".format),
    "n_parameters": ("params", "{:.0f}".format),
    "aic": ("AIC", "{:.1f}".format),
    "bic": ("BIC", "{:.1f}".format),
    "sabic": ("SABIC", "{:.1f}".format),
    "icl": ("ICL", "{:.1f}".format),
    "entropy": ("entropy", "{:.3f}".format),
    "smallest_class": ("smallest", "{:.1%}".format),
    "replications": ("replicated", "{:.0f}".format),
    "blrt_p": ("BLRT p", p_text),
    "cv_log_likelihood": ("CV LL", "{:.4f}".format),
    "cv_se": ("CV SE", "{:.4f}".format),
}


def own_columns(fit: FitResults) -> dict[str, Any]:
    """The columns that need no other fit."""
    return {**fit_columns(fit), "replications": fit.solution.replications, "n_starts": fit.solution.n_starts}


def row(
    fit: FitResults,
    fewer: FitResults | None,
    test: _blrt.Test | None,
    training: Training | None,
    min_class_share: float,
) -> dict[str, Any]:
    """All the columns but those of cross-validation. `fewer` is the fit with one class fewer.

    The VLMR tests are left out without `training`.
    """
    briefs = dict.fromkeys(caution.brief for caution in _choice.row_cautions(fit, fewer))
    return {
        **own_columns(fit),
        "blrt_statistic": 2 * (fit.solution.log_likelihood - fewer.solution.log_likelihood) if fewer else np.nan,
        "blrt_p": test.p_value if test else np.nan,
        "blrt_draws": len(test.exceeded) if test else 0,
        **vlmr_tests(fewer, fit, training),
        "passed_over": _choice.reason_to_pass_over(fit, min_class_share),
        "cautions": "; ".join(briefs),
    }


def formatted(results: pd.DataFrame, chosen: int) -> pd.DataFrame:
    """The table as text, without its empty columns, and with a star at the chosen number of classes."""
    columns = {
        title: ["" if pd.isna(value) else as_text(value) for value in results[name]]
        for name, (title, as_text) in _FORMATS.items()
        if name in results and results[name].notna().any()
    }
    index = [f"{k} *" if k == chosen else str(k) for k in results.index]
    return pd.DataFrame(columns, index=index).rename_axis(columns="K")
