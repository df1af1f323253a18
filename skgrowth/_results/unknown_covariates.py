"""Predict for subjects who lack a covariate, by averaging over the values that it may have had."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, softmax
from scipy.stats import qmc
from sklearn.utils import gen_batches

from skgrowth._data.cells import Flat, as_cells, holds_lists, one_each
from skgrowth._data.frames import for_validation, without_codes
from skgrowth._data.panel import Panel
from skgrowth._data.roles import terms_of
from skgrowth._data.values import Covariate, MissingCovariateError
from skgrowth._model.model import Model
from skgrowth._results.new_data import as_model_frame
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Floats, Table

DRAWS = 64
BATCH = 1000  # subjects whose draws are held at once


class _Unknown(NamedTuple):
    """A column of one covariate, and how the training subjects were spread over its values."""

    label: str
    covariate: Covariate
    means: Floats  # of its terms
    sd: float
    bounds: tuple[float, float]
    varying: bool

    def quantiles(self, chances: Floats) -> np.ndarray:
        """A number follows the beta distribution with its range, mean and SD, which covers skewed and binary ones."""
        if self.covariate.levels:
            shares = np.r_[1 - self.means.sum(), self.means]
            return np.array(self.covariate.levels, object)[np.searchsorted(shares.cumsum()[:-1], chances)]
        low, high = self.bounds
        if not high > low:
            return np.full(chances.shape, self.means[0])
        mean = (self.means[0] - low) / (high - low)
        size = max(mean * (1 - mean) * ((high - low) / self.sd) ** 2 - 1, 1e-3)
        return low + (high - low) * betaincinv(mean * size, (1 - mean) * size, chances)

    def gaps(self, column: pd.Series) -> Booleans:
        """Of each row or, in lists that vary, of each item."""
        items = pd.Series(Flat.of(column).values) if self.varying and holds_lists(column) else column
        return np.isnan(self.covariate.code(items).sum(axis=1))

    def rows_with_gaps(self, column: pd.Series) -> Booleans:
        if not (self.varying and holds_lists(column)):
            return self.gaps(column)
        counts = Flat.of(column).counts
        return (np.bincount(np.repeat(np.arange(len(column)), counts), self.gaps(column), len(column)) > 0) | (
            counts == 0
        )

    def filled(self, column: pd.Series, values: np.ndarray) -> np.ndarray:
        """With each row's value in its gaps."""
        if not (self.varying and holds_lists(column)):
            return np.where(self.gaps(column), values, one_each(column).to_numpy(object))
        flat = Flat.of(column)
        items = np.where(self.gaps(column), values.repeat(flat.counts), np.asarray(flat.values, object))
        return np.where(flat.counts > 0, as_cells(items, flat.counts), values)


def predicted(fit: FitResults, X: Table, function: Callable[[Panel], Floats]) -> Floats:
    """A function of subjects' histories, with a row for each.

    Where a covariate is missing, that is its mean over the training subjects' values, each weighted by how likely it
    makes this subject's trajectory.
    """
    try:
        return function(fit.history(X)[1])
    except MissingCovariateError:
        frame = as_model_frame(fit.model.roles, fit.settings, X)
        frame = without_codes(frame, fit.declared_codes(frame, list(frame.columns)))
    named = fit.model.roles.named
    unknowns = [each for each in _unknowns(fit.model) if each.label in frame]
    incomplete = np.any([each.rows_with_gaps(frame[each.label]) for each in unknowns], axis=0)
    # Each column gets every one of the evenly spaced chances, and every subject the same combinations.
    ranks = qmc.Sobol(len(unknowns), seed=0).random(DRAWS).argsort(axis=0).argsort(axis=0)
    draws = [each.quantiles((own + 0.5) / DRAWS) for each, own in zip(unknowns, ranks.T, strict=True)]

    def averaged(part: pd.DataFrame) -> Floats:
        copies = part.iloc[np.arange(len(part)).repeat(DRAWS)]
        filled = {
            each.label: each.filled(copies[each.label], np.tile(own, len(part)))
            for each, own in zip(unknowns, draws, strict=True)
        }
        panel = fit.history(for_validation(copies.assign(**filled).infer_objects(), named))[1]
        weights = softmax(fit.mixture.evaluate(panel)[0].reshape(-1, DRAWS), axis=1)
        values = function(panel)
        return np.einsum("nd,nd...->n...", weights, values.reshape(len(part), DRAWS, *values.shape[1:]))

    lacking = frame[incomplete]
    parts = [averaged(lacking.iloc[rows]) for rows in gen_batches(len(lacking), BATCH)]
    parts += [] if incomplete.all() else [function(fit.history(for_validation(frame[~incomplete], named))[1])]
    return np.concatenate(parts)[np.argsort(~incomplete, kind="stable").argsort()]


def _unknowns(model: Model) -> Iterator[_Unknown]:
    roles, scaling, found = model.roles, model.scaling, set(model.roles.incomplete)
    blocks = (roles.growth, scaling.growth), (roles.membership, scaling.membership), (roles.varying, scaling.varying)
    for covariates, standardiser in blocks:
        varying = covariates is roles.varying
        for at, covariate in enumerate(covariates):
            own = np.flatnonzero([owner == covariate for owner, _ in terms_of(covariates)])
            labels = roles.varying_columns[at] if varying else [covariate.name]
            if len(covariate.parts) == 1 and len(own):
                bounds = roles.ranges.get(labels[0], (np.nan, np.nan))
                for label in [each for each in dict.fromkeys(labels) if each not in found]:
                    found.add(label)
                    yield _Unknown(
                        label, covariate, standardiser.centre[own], standardiser.scale[own][0], bounds, varying
                    )
    if roles.group and roles.group.name not in found:
        yield _Unknown(roles.group.name, roles.group, scaling.group_shares[1:], np.nan, (np.nan, np.nan), False)
