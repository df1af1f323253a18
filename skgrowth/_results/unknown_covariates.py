"""Predict for subjects who lack a covariate, by averaging over the values that it may have had."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, logsumexp, softmax
from scipy.stats import qmc
from sklearn.utils import gen_batches

from skgrowth._data.cells import Flat, as_cells, holds_lists, one_each
from skgrowth._data.convert import subject_terms
from skgrowth._data.frames import for_validation, without_codes
from skgrowth._data.panel import Panel
from skgrowth._data.roles import columns_of, terms_of
from skgrowth._data.values import Covariate, MissingCovariateError
from skgrowth._model.components.event import Event
from skgrowth._model.model import Model
from skgrowth._results.new_data import as_model_frame
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Floats, Integers, Table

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
    also_a_number: bool = False  # a group's column, which the model reads both ways

    def quantiles(self, chances: Floats) -> np.ndarray:
        """A number follows the beta distribution with its range, mean and SD, which covers skewed and binary ones."""
        if self.covariate.levels:
            shares = np.r_[1 - self.means.sum(), self.means]
            levels = np.array(self.covariate.levels, float if self.also_a_number else object)
            return levels[np.searchsorted(shares.cumsum()[:-1], chances)]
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


class Completed(NamedTuple):
    """Some rows of new data. A subject who lacks a covariate comes `DRAWS` times running, with a value in each."""

    rows: Integers
    frame: pd.DataFrame
    panel: Panel
    log_likelihoods: Floats | None = None  # (rows, copies); None if nobody lacks anything

    @property
    def first_copies(self) -> Panel:
        return self.panel if self.log_likelihoods is None else self.panel.take(DRAWS * np.arange(len(self.rows)))

    @property
    def chances(self) -> Floats:
        """(rows, copies), given the subjects' data."""
        return np.ones((len(self.rows), 1)) if self.log_likelihoods is None else softmax(self.log_likelihoods, axis=1)

    def mean(self, values: Floats) -> Floats:
        """(rows, ...) from the panel's (subjects, ...)."""
        if self.log_likelihoods is None:
            return values
        return np.einsum("nd,nd...->n...", self.chances, values.reshape(len(self.rows), DRAWS, *values.shape[1:]))


def predicted(fit: FitResults, X: Table, function: Callable[[Panel], Floats]) -> Floats:
    """A function of subjects' histories, with a row for each.

    Where a covariate is missing, that is its mean over the training subjects' values, each weighted by how likely it
    makes this subject's trajectory.
    """
    return in_order([(part.rows, part.mean(function(part.panel))) for part in completed(fit, X, joint=False)])


def scored(fit: FitResults, X: Table) -> tuple[Floats, Booleans]:
    """Each subject's log-likelihood, of which a gap is integrated out; and whether they have any data."""
    values, has_data = [], []
    for part in completed(fit, X, joint=True):
        rows, _, panel, of_copies = part
        own = fit.mixture.evaluate(panel)[0] if of_copies is None else logsumexp(of_copies, axis=1) - np.log(DRAWS)
        values.append((rows, own))
        has_data.append((rows, part.first_copies.has_data))
    return in_order(values), in_order(has_data)


def in_order(parts: list[tuple[Integers, np.ndarray]]) -> np.ndarray:
    """Join the values of some rows each."""
    rows, values = zip(*parts, strict=True)
    return values[0] if len(values) == 1 else np.concatenate(values)[np.concatenate(rows).argsort()]


def completed(fit: FitResults, X: Table, *, joint: bool, hazards: bool = False) -> Iterator[Completed]:
    """All the rows of X, in parts. Unless `joint`, they are histories; with `hazards`, beside an event's covariates."""
    roles = fit.model.roles
    needed = [each for label, each in columns_of(roles.endpoint_covariates).items() if label not in roles.incomplete]

    def read(table: Table) -> tuple[pd.DataFrame, Panel]:
        frame, panel = fit.read(table) if joint else fit.history(table)
        subject_terms(frame, needed if hazards else ())
        return frame, panel

    try:
        frame, panel = read(X)
    except MissingCovariateError as gap:
        refusal = gap
    else:
        yield Completed(np.arange(len(panel)), frame, panel)
        return
    frame = as_model_frame(roles, fit.settings, X)
    frame = without_codes(frame, fit.declared_codes(frame, list(frame.columns)))
    unknowns = [each for each in _unknowns(fit.model, joint or hazards) if each.label in frame]
    incomplete = np.any([each.rows_with_gaps(frame[each.label]) for each in unknowns], axis=0)
    if not incomplete.any():
        raise refusal
    if roles.cluster in frame and frame[roles.cluster][incomplete].notna().any():
        raise ValueError(f"{refusal} With nested=, a gap bears on a whole cluster, so it cannot be averaged over here.")
    # Each column gets every one of the evenly spaced chances, and every subject the same combinations.
    ranks = qmc.Sobol(len(unknowns), seed=0).random(DRAWS).argsort(axis=0).argsort(axis=0)
    draws = [each.quantiles((own + 0.5) / DRAWS) for each, own in zip(unknowns, ranks.T, strict=True)]

    lacking = np.flatnonzero(incomplete)
    for rows in (lacking[batch] for batch in gen_batches(len(lacking), BATCH)):
        copies = frame.iloc[rows.repeat(DRAWS)]
        filled = {
            each.label: each.filled(copies[each.label], np.tile(own, len(rows)))
            for each, own in zip(unknowns, draws, strict=True)
        }
        copies, panel = read(for_validation(copies.assign(**filled).infer_objects(), roles.named))
        yield Completed(rows, copies, panel, fit.mixture.evaluate(panel)[0].reshape(-1, DRAWS))
    if not incomplete.all():
        yield Completed(np.flatnonzero(~incomplete), *read(for_validation(frame[~incomplete], roles.named)))


def _unknowns(model: Model, with_event: bool) -> Iterator[_Unknown]:
    roles, scaling, found = model.roles, model.scaling, set(model.roles.incomplete)
    if roles.group:
        found.add(roles.group.name)
        readings = [part for each in (*roles.subject_covariates, *roles.endpoint_covariates) for part in each.parts]
        is_number = Covariate(roles.group.name) in readings
        yield _Unknown(
            roles.group.name, roles.group, scaling.group_shares[1:], np.nan, (np.nan, np.nan), False, is_number
        )
    blocks = [(roles.growth, scaling.growth), (roles.membership, scaling.membership), (roles.varying, scaling.varying)]
    blocks += [(event.endpoint.covariates, event.covariates) for event in model.find(Event) if with_event]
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
