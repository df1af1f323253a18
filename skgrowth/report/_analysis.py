"""What every part of the report starts from: the chosen fit, its data, and how its numbers are to be shown."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skgrowth._data.panel import Panel
from skgrowth._data.roles import columns_of
from skgrowth._data.values import Covariate
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Table
from skgrowth.inference import Errors
from skgrowth.plots._disclosure import Disclosure


@dataclass(frozen=True)
class Analysis:
    fit: FitResults
    X: Table  # the training data, as the user gave them
    frame: pd.DataFrame  # and as the fit read them
    panel: Panel
    disclosure: Disclosure
    errors: Errors
    alpha: float

    @property
    def seen(self) -> Booleans:
        """The rows with a weight and a value at some wave."""
        return (self.panel.n_visits > 0) & (self.panel.weights > 0)

    @property
    def observed(self) -> Booleans:
        """(rows, recorded waves). A TwoPart's amount only repeats a visit, and is not missing at a zero."""
        model = self.fit.model
        return np.delete(self.panel.observed, model.repeated[1].waves if model.roles.two_part else [], axis=1)

    @property
    def weighted(self) -> bool:
        return self.fit.weight_type not in (None, "none")

    @property
    def covariates(self) -> dict[str, list[str]]:
        """The columns that predict each part: "membership", "growth", "varying", and each endpoint by its name."""
        roles = self.fit.model.roles
        parts: dict[str, Iterable[Covariate]] = {
            "membership": roles.membership,
            "growth": [*roles.growth, roles.group] if roles.group else roles.growth,
            "varying": roles.varying,
            **{name: endpoint.covariates for name, endpoint in roles.endpoints.items()},
        }
        return {part: list(columns_of(covariates)) for part, covariates in parts.items()}
