"""Find the covariates whose gaps a model is to integrate over."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skgrowth._data.cells import one_each
from skgrowth._data.roles import Roles
from skgrowth._data.values import Covariate
from skgrowth._utils.typing import Booleans

MOST_INCOMPLETE_WAVES = 20  # each has a regression on all those before it


def incomplete_covariates(frame: pd.DataFrame, roles: Roles) -> Iterator[str]:
    """Those that some subject with data lacks. A group must be known."""
    for covariate in roles.single_covariates:
        column = one_each(frame[covariate.name])
        gaps = _gaps(covariate, column)
        if gaps.any() and covariate != roles.group:
            described = {label for series in roles.series for label in roles.columns_at(series)}
            counted = frame[[*described, *roles.endpoint_labels]].notna().any(axis=1).to_numpy()
            if gaps[counted].all():
                raise ValueError(f"Covariate '{covariate.name}' is missing for every subject. Leave it out.")
            if gaps[counted].any():
                _refuse_one_value(covariate, column[counted & ~gaps])
                yield covariate.name


def incomplete_waves(frame: pd.DataFrame, roles: Roles) -> Iterator[str]:
    """All the columns, but empty ones, of a time-varying covariate that is missing beside an observed outcome."""
    for covariate, labels in zip(roles.varying, roles.varying_columns, strict=True):
        if not roles.nested and len(set(labels)) <= MOST_INCOMPLETE_WAVES:
            gaps = {label: _gaps(covariate, frame[label]) for label in dict.fromkeys(labels)}
            pairs = zip(labels, roles.outcome, strict=False)
            if any(gaps[label].any() and frame[wave][gaps[label]].notna().any() for label, wave in pairs):
                yield from (label for label, own in gaps.items() if not own.all())


def _refuse_one_value(covariate: Covariate, known: pd.Series) -> None:
    """Such as a box that is ticked or left blank."""
    if covariate.terms and known.nunique() == 1:
        raise ValueError(
            f"Covariate '{covariate.name}' is either {known.iloc[0]} or missing. If a blank stands for a value, such "
            "as no, fill that in. Otherwise leave the covariate out."
        )


def _gaps(covariate: Covariate, column: pd.Series) -> Booleans:
    """Blank text counts as one."""
    return np.isnan(covariate.code(column).sum(axis=1)) if covariate.levels else column.isna().to_numpy()
