"""How the covariates that have gaps depend on the others, and the values that a subject's gaps may have held.

Each follows a regression on the complete covariates and on the incomplete ones before it (Ibrahim, Lipsitz and Chen
1999): a normal one for a number, and a chain of logistic ones for categories or a number with two values.
"""

from collections.abc import Iterator
from functools import cache
from itertools import compress, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, ndtri
from scipy.stats import qmc

from skgrowth._data.panel import Panel, patterns_of
from skgrowth._data.roles import Roles
from skgrowth._data.summaries import Summaries
from skgrowth._data.values import Covariate
from skgrowth._model.copies import Copies, normalised
from skgrowth._model.likelihood import quadrature
from skgrowth._model.scaling import Standardiser, centre_and_scale
from skgrowth._utils.typing import Booleans, Floats, Integers

MOST_COMBINATIONS = 250  # of levels, and of three nodes along each number; beyond that, points are quasi-random
ROUGH_POINTS, POINTS = 32, 256
MOST_STEPS = 100  # of EM, for the covariates alone
RIDGE = 1e-6  # keeps a regression finite where one covariate determines another
EXACT = 1e-5  # a residual SD, in the covariate's own, that only rounding explains


class Column(NamedTuple):
    """An incomplete covariate."""

    covariate: Covariate
    terms: slice  # among all the single covariates'
    levels: Floats | None  # (levels, terms) as they are coded; None for a number


class Regression(NamedTuple):
    """Of one standardised term. A level's is among the subjects who have none of the levels before it but the first."""

    name: str
    term: int
    predictors: Integers  # among the constant and the standardised terms
    earlier: slice | None  # the terms of those levels; None for a normal regression


class CovariateDistribution:
    """It holds the fit to the covariates alone, which places the nodes and is the start of the joint fit."""

    def __init__(self, roles: Roles, summaries: Summaries[Panel]) -> None:
        self.roles, self.names = roles, [term for each in roles.single_covariates for term in each.terms]
        ends = np.cumsum([0, *(len(each.terms) for each in roles.single_covariates)]).tolist()
        self.terms = {each.name: slice(*ends[at : at + 2]) for at, each in enumerate(roles.single_covariates)}
        learnt = summaries.learn("columns", self._describe_columns)
        self.standard = Standardiser(*learnt["scales"])
        self.columns = [
            Column(each, self.terms[each.name], learnt["levels"][each.name])
            for each in roles.single_covariates
            if each.name in roles.incomplete
        ]
        self.regressions = [each for column in self.columns for each in self._regressions(column, learnt["distinct"])]
        self.coefficients, self.mean, self.covariance = summaries.learn("estimates", self._fit)

    def _describe_columns(self, panel: Panel) -> dict[str, Any]:
        values, levels = self.values(panel), dict[str, Floats | None]()
        for covariate in (each for each in self.roles.single_covariates if each.name in self.roles.incomplete):
            own = values[:, self.terms[covariate.name]]
            seen = np.unique(own[~np.isnan(own).any(axis=1)], axis=0)
            if covariate.levels and len(seen) > 1:
                levels[covariate.name] = np.eye(own.shape[1] + 1)[:, 1:]
            else:
                levels[covariate.name] = seen if len(seen) <= 2 else None
        scales = centre_and_scale(values, panel.weights)
        triangle = np.linalg.qr(
            np.pad(Standardiser(*scales).with_constant(values), ((0, len(self.names)), (0, 0))), "r"
        )
        return {"scales": scales, "levels": levels, "distinct": np.abs(np.diag(triangle)) > 1e-8 * len(values) ** 0.5}

    def _regressions(self, column: Column, distinct: Booleans) -> Iterator[Regression]:
        first, predictors = column.terms.start, np.flatnonzero(distinct[: 1 + column.terms.start])
        for term in range(first, column.terms.stop):
            if column.levels is None or len(column.levels) > 1:
                earlier = None if column.levels is None else slice(first, term)
                yield Regression(self.names[term], term, predictors, earlier)

    @staticmethod
    def values(panel: Panel) -> Floats:
        assert panel.covariates is not None
        return panel.covariates

    def gaps(self, panel: Panel) -> Booleans:
        """(subjects, incomplete covariates). One that varies is not needed at a visit that was not made."""
        values, beside = self.values(panel), self.roles.waves_beside
        gaps = np.column_stack([np.isnan(values[:, column.terms]).any(axis=1) for column in self.columns])
        for own, column in zip(gaps.T, self.columns, strict=True):
            if column.covariate.name in beside:
                own &= panel.observed[:, beside[column.covariate.name]].any(axis=1)
        return gaps

    def lacking(self, panel: Panel) -> Booleans:
        """The subjects with any."""
        return np.asarray(self.gaps(panel).any(axis=1))

    def rows(self, regression: Regression, values: Floats) -> tuple[Integers, Floats, Floats]:
        """The rows that it describes, their responses and their predictors."""
        columns = self.standard.with_constant(values)
        known, response = ~np.isnan(values[:, regression.term]), columns[:, 1 + regression.term]
        if regression.earlier is not None:
            known &= ~values[:, regression.earlier].any(axis=1)
            response = (response > 0).astype(float)
        return np.flatnonzero(known), response[known], columns[known][:, regression.predictors]

    def log_densities(self, values: Floats, coefficients: list[Floats] | None = None) -> Floats:
        """Of the values that are known, less what the kernels leave out. A normal one's last is its variance."""
        total = np.zeros(len(values))
        coefficients = self.coefficients if coefficients is None else coefficients
        for regression, own in zip(self.regressions, coefficients, strict=True):
            rows, response, columns = self.rows(regression, values)
            if regression.earlier is None:
                total[rows] -= ((response - columns @ own[:-1]) ** 2 / own[-1] + np.log(own[-1])) / 2
            else:
                total[rows] += log_expit((2 * response - 1) * (columns @ own))
        return total

    def _fit(self, panel: Panel) -> tuple[list[Floats], Floats, Floats]:
        """By EM, from regressions on covariates whose gaps are at their means."""
        values, gaps = self.values(panel), self.gaps(panel)
        self._refuse_determined(values)
        coefficients = [self._regress(each, values, panel.weights, None) for each in self.regressions]
        mean, covariance = self._moments(values, panel.weights)
        last = -np.inf
        for _ in range(MOST_STEPS):
            subject, filled, log_weights = self._completed(values, gaps, quadrature.COARSE + 1, mean, covariance)
            log_chances, totals = normalised(subject, log_weights + self.log_densities(filled, coefficients))
            weights = panel.weights[subject] * np.exp(log_chances)
            pairs = zip(self.regressions, coefficients, strict=True)
            coefficients = [self._regress(each, filled, weights, own) for each, own in pairs]
            mean, covariance = self._moments(filled, weights)
            value = np.average(totals, weights=panel.weights)
            if abs(value - last) < 1e-9:
                break
            last = value
        return coefficients, mean, covariance

    def _refuse_determined(self, values: Floats) -> None:
        """A number that those before it fix exactly has no normal density."""
        for regression in (each for each in self.regressions if each.earlier is None):
            rows, response, columns = self.rows(regression, values)
            whole = ~np.isnan(values[rows, : regression.term]).any(axis=1)
            response, columns = response[whole], columns[whole]
            residuals = response - columns @ np.linalg.lstsq(columns, response)[0]
            if len(np.unique(response)) > columns.shape[1] and residuals.std() < EXACT:
                raise ValueError(
                    f"Covariate '{regression.name}' follows exactly from other covariates, or from its earlier waves "
                    "as an age does, so the gaps among them are not unknown. Compute them, and fill them in."
                )

    def _moments(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        standard = self.standard.with_constant(values)[:, 1:]
        covariance = np.cov(standard.T, aweights=weights, bias=True) + RIDGE * np.eye(standard.shape[1])
        return np.average(standard, axis=0, weights=weights), covariance

    def _regress(self, regression: Regression, values: Floats, weights: Floats, last: Floats | None) -> Floats:
        """Least squares, or a few of Newton's steps from the last estimates."""
        rows, response, columns = self.rows(regression, values)
        shares, ridge = weights[rows] / (weights[rows].sum() or 1), RIDGE * np.eye(columns.shape[1])
        if regression.earlier is None:
            solved = np.linalg.solve(columns.T * shares @ columns + ridge**2, columns.T * shares @ response)
            return np.append(solved, shares @ (response - columns @ solved) ** 2 + RIDGE**2)
        slopes: Floats = np.zeros(columns.shape[1]) if last is None else last
        for _ in range(5 if last is None else 1):
            chances = expit(columns @ slopes)
            information = columns.T * (shares * chances * (1 - chances)) @ columns + ridge
            slopes = slopes + np.linalg.solve(information, shares * (response - chances) @ columns - ridge @ slopes)
        return slopes

    def copies(self, panel: Panel, level: int) -> Copies:
        """Each subject once for each value of their gaps, weighted by its chance given their other covariates."""
        subject, values, log_weights = self._completed(
            self.values(panel), self.gaps(panel), level, self.mean, self.covariance
        )
        log_chances = normalised(subject, log_weights + self.log_densities(values))[0]
        return Copies(self.with_values(panel.take(subject), values), subject, log_chances)

    def with_values(self, panel: Panel, values: Floats) -> Panel:
        """With other values of the single covariates, and all that is computed from them."""
        return panel.with_covariates(self.roles, self.by_name(values))

    def by_name(self, values: Floats) -> dict[str, Floats]:
        return {name: values[:, terms] for name, terms in self.terms.items()}

    def _completed(
        self, values: Floats, lacks: Booleans, level: int, mean: Floats, covariance: Floats
    ) -> tuple[Integers, Floats, Floats]:
        """Each copy's subject, in rising order; its values; and its log weight in a sum that stands for an integral.

        The nodes of a subject's numbers follow the normal distribution that their known covariates suggest.
        """
        patterns, members = patterns_of(lacks)
        pieces = []
        for at, pattern in enumerate(patterns):
            rows = np.flatnonzero(members == at)
            gaps = list(compress(self.columns, pattern))
            numbers = [column.terms.start for column in gaps if column.levels is None]
            categories = [(column.terms, column.levels) for column in gaps if column.levels is not None]
            points, chosen, log_weights = _grid(len(numbers), tuple(len(each) for _, each in categories), level)
            filled = np.repeat(values[rows, None], len(points), axis=1)
            for (terms, levels), own in zip(categories, chosen.T, strict=True):
                filled[:, :, terms] = levels[own]
            others = np.setdiff1d(np.arange(len(mean)), numbers)
            slopes = np.linalg.solve(covariance[np.ix_(others, others)], covariance[np.ix_(others, numbers)])
            root = np.linalg.cholesky(
                covariance[np.ix_(numbers, numbers)] - covariance[np.ix_(numbers, others)] @ slopes
            )
            given = np.nan_to_num(self.standard(filled) - mean)[:, :, others]
            standard = mean[numbers] + given @ slopes + points @ root.T
            filled[:, :, numbers] = self.standard.centre[numbers] + self.standard.scale[numbers] * standard
            log_weights = np.tile(log_weights + np.log(np.diag(root)).sum(), len(rows))
            pieces.append((rows.repeat(len(points)), filled.reshape(-1, values.shape[1]), log_weights))
        subject, filled, log_weights = map(np.concatenate, zip(*pieces, strict=True))
        order = subject.argsort(kind="stable")
        return subject[order], filled[order], log_weights[order]


@cache
def _grid(n_numbers: int, n_levels: tuple[int, ...], level: int) -> tuple[Floats, Integers, Floats]:
    """Standard normal points, the level of each category, and log weights for an integral with no density in it."""
    if n_numbers in (0, *quadrature.COVARIATE_LEVELS) and prod(n_levels) * 3**n_numbers <= MOST_COMBINATIONS:
        count = quadrature.COVARIATE_LEVELS[n_numbers][level] if n_numbers else 1
        points, log_weights = quadrature.grid(n_numbers, count)
        chosen = np.array(list(product(*map(range, n_levels))), np.intp).repeat(len(points), axis=0)
        points, log_weights = np.tile(points, (prod(n_levels), 1)), np.tile(log_weights, prod(n_levels))
    else:
        count = POINTS if level >= quadrature.USUAL else ROUGH_POINTS
        uniform = qmc.Sobol(n_numbers + len(n_levels), seed=0).random(count // 2)
        uniform = np.vstack([uniform, 1 - uniform])
        points = ndtri(uniform[:, :n_numbers])
        spectrum, vectors = np.linalg.eigh(points.T @ points / count)
        points = points @ (vectors / np.sqrt(np.maximum(spectrum, 0.1))) @ vectors.T  # so that squares are exact
        chosen, log_weights = (uniform[:, n_numbers:] * n_levels).astype(np.intp), np.full(count, -np.log(count))
    return points, chosen, log_weights + (points**2).sum(axis=1) / 2
