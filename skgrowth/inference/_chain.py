"""The Markov chain that fills the gaps of a table.

The model's covariates each have a regression on the others, and the model gives the likelihood of the trajectory.
Auxiliary columns come after both: each has a regression on the covariates, on what the trajectory says of the subject's
class and curve, and on the auxiliary columns before it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.cells import one_each
from skgrowth._data.values import Covariate
from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._draws import LevelRegression, NumberRegression, pick

CANDIDATES = 30  # values of a number that are weighed for each gap

#: From some rows of a table and their positions in it: the log-likelihoods, and (rows, summaries) of the trajectories.
Reader = Callable[[pd.DataFrame, Integers], tuple[Floats, Floats]]
Regression = NumberRegression | LevelRegression


class Chain:
    """A table whose gaps are filled: at first with other subjects' values, and then afresh in each round."""

    def __init__(
        self, frame: pd.DataFrame, covariates: list[Covariate], auxiliary: list[Covariate], rng: np.random.Generator
    ) -> None:
        self.frame, self.rng, columns = frame.copy(), rng, [*covariates, *auxiliary]
        self.covariates, self.auxiliary = [each.name for each in covariates], [each.name for each in auxiliary]
        self.gaps = {each.name: np.isnan(each.code(frame[each.name]).sum(axis=1)) for each in columns}
        self.columns_with_gaps = [each for each in columns if self.gaps[each.name].any()]
        for column in self.columns_with_gaps:
            gaps = self.gaps[column.name]
            donors = np.where(gaps, rng.choice(np.flatnonzero(~gaps), len(gaps)), np.arange(len(gaps)))
            self.frame[column.name] = one_each(frame[column.name]).array[donors]
        self.coded = {each.name: each.code(self.frame[each.name]).copy() for each in columns}

    def advance(self, read: Reader) -> None:
        everyone = np.arange(len(self.frame))
        summaries = read(self.frame, everyone)[1] if self.auxiliary else np.empty((len(everyone), 0))
        of_auxiliary = {name: self._regression(name, summaries) for name in self.auxiliary}
        for column in self.columns_with_gaps:
            name, gaps = column.name, self.gaps[column.name]
            regression = of_auxiliary.get(name) or self._regression(name, summaries)
            candidates, log_weights = self._proposed(name, regression, summaries)
            count = log_weights.shape[1]
            rows = everyone[gaps].repeat(count)
            coded = {other: codes[rows] for other, codes in self.coded.items()}
            coded[name] = column.code(pd.Series(candidates))
            if name in self.covariates:
                likelihoods, seen = read(self.frame.iloc[rows].assign(**{name: candidates}), rows)
                later = self.auxiliary
            else:
                likelihoods, seen = np.zeros(len(rows)), summaries[rows]
                later = self.auxiliary[self.auxiliary.index(name) + 1 :]
            for other in later:
                likelihoods += of_auxiliary[other].log_densities(self._predictors(other, coded, seen), coded[other])
            chosen = count * np.arange(gaps.sum()) + pick(log_weights + likelihoods.reshape(-1, count), self.rng)
            self._fill(name, candidates[chosen])
            self.coded[name][gaps], summaries[gaps] = coded[name][chosen], seen[chosen]

    def _predictors(self, name: str, coded: dict[str, Floats], summaries: Floats) -> Floats:
        if name in self.covariates:
            return np.hstack([summaries[:, :0], *(coded[other] for other in self.covariates if other != name)])
        earlier = self.auxiliary[: self.auxiliary.index(name)]
        return np.hstack([summaries, *(coded[other] for other in (*self.covariates, *earlier))])

    def _regression(self, name: str, summaries: Floats) -> Regression:
        codes = self.coded[name]
        kind = LevelRegression if len(np.unique(codes[~self.gaps[name]])) == 2 else NumberRegression
        return kind(self._predictors(name, self.coded, summaries), codes, self.rng)

    def _proposed(self, name: str, regression: Regression, summaries: Floats) -> tuple[Any, Floats]:
        """The candidates, gap after gap, and their (gaps, candidates) log chances."""
        gaps = self.gaps[name]
        predictors = self._predictors(name, self.coded, summaries)[gaps]
        if isinstance(regression, LevelRegression):
            return self.frame[name].array[np.tile(regression.examples, gaps.sum())], regression.log_chances(predictors)
        values = self.rng.normal(regression.means(predictors)[:, None], regression.sd, (gaps.sum(), CANDIDATES))
        values[:, 0] = self.coded[name][gaps, 0]  # with the present value among them, a few give the exact distribution
        return values.ravel(), np.zeros(values.shape)

    def _fill(self, name: str, values: Any) -> None:
        column = self.frame[name].astype(values.dtype).array.copy()
        column[self.gaps[name]] = values
        self.frame[name] = column
