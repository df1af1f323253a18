"""Subject-level variables that are no part of the model."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.codes import Codes, refuse_codes_in
from skgrowth._data.columns import select
from skgrowth._data.far_values import Role
from skgrowth._data.frames import IMPUTED, as_frame, without_codes
from skgrowth._data.per_subject import aligned, one_per_subject
from skgrowth._data.values import Covariate
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import quoted


def variables(X: Table, wanted: Any, parameter: str) -> dict[str, pd.Series]:
    """Columns of X by name or position, or values that come from outside it, in the order of its rows."""
    frame = as_frame(X)[0]
    if isinstance(wanted, str | Integral) or (isinstance(wanted, list | tuple) and len(wanted) != len(frame)):
        return {label: frame[label] for label in select(list(frame.columns), wanted, parameter)}
    wanted = aligned(wanted, parameter, X)
    if np.ndim(wanted) == 2:
        columns = dict(as_frame(wanted)[0].items())
    else:
        columns = {str(getattr(wanted, "name", None) or parameter): wanted}
    return {name: one_per_subject(each, name, None, len(frame)).set_axis(frame.index) for name, each in columns.items()}


def only(columns: dict[str, pd.Series], parameter: str) -> pd.Series:
    """The one column of an argument that may not name several."""
    if len(columns) != 1:
        raise ValueError(f"{parameter} must be one column of X, or one value for each subject.")
    return next(iter(columns.values()))


def measurements(model: Fitted, X: Table, wanted: Any, parameter: str) -> dict[str, pd.Series]:
    """`variables`, with the model's ``missing_values`` as gaps, and no other code among them."""
    columns = variables(X, wanted, parameter)
    codes = results_of(model).declared_codes(as_frame(X)[0], list(columns))
    frame = without_codes(pd.DataFrame(columns), codes)
    refuse_undeclared(frame, codes)
    return dict(frame.items())


def refuse_undeclared(frame: pd.DataFrame, codes: Codes, role: Role = "covariate") -> None:
    try:
        refuse_codes_in(frame, codes, role)
    except ValueError as error:
        raise ValueError(f"{error} missing_values is a parameter of the model.") from None


def imputation_note(frame: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that `impute` "filled", and all that it "used" for that; none if the frame is not one of its sets."""
    return frame.attrs.get(IMPUTED, {"filled": [], "used": []})


def about_imputing(X: Table, names: list[str]) -> str:
    """To end the refusal of a count or an event; empty unless `impute` filled one of its columns."""
    note = imputation_note(as_frame(X)[0])
    filled = [name for name in names if name in note["filled"]]
    if not filled:
        return ""
    return (
        f" impute filled {quoted(filled)}, and its draws suit no count or event. An analysis gains little from "
        "imputed outcomes, so give each data set the original columns back."
    )


def indicators(column: pd.Series) -> tuple[list[str], Floats, bool]:
    """A number as it is, or an indicator for every level: names, values (NaN if missing), and whether categorical."""
    covariate = Covariate.learn(str(column.name), column)
    values = covariate.code(column)
    if covariate.levels is None:
        return [covariate.name], values, False
    names = [f"{covariate.name}={level}" for level in covariate.levels]
    first = np.where(column.isna(), np.nan, 1 - values.sum(axis=1))
    return names, np.column_stack([first, values]), True
