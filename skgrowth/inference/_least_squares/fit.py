"""`least_squares_fit`, and what it returns."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from skgrowth._estimators.base import TrajectoryMixture, chosen_estimator, refuse_lost_weights
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameter import Boundary
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.errors import Errors
from skgrowth._results import tables
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.fit_indices import _indices, _rmsea_inference
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import counted, listed, quoted, warn
from skgrowth.exceptions import DataWarning, IdentificationWarning, SolutionWarning
from skgrowth.inference._least_squares.estimation import Problem, minimum
from skgrowth.inference._least_squares.responses import data_warnings, read_responses
from skgrowth.inference._least_squares.statistics import FEWEST_SUBJECTS, GroupStatistics

METHODS = {
    "wlsmv": "diagonally weighted least squares, with sandwich errors and a mean- and variance-adjusted test",
    "adf": "fully weighted, asymptotically distribution-free least squares",
}
SUBJECTS_PER_STATISTIC = 10  # with fewer, full weights are too noisy
PAIRWISE = (
    "Gaps are handled pairwise: each statistic uses the subjects who have its waves. That assumes that whether a value "
    "is missing depends on the model's covariates and group at most. If it depends on earlier outcomes, as dropout "
    "often does, the estimates are biased, and those of maximum likelihood are not."
)


@dataclass(frozen=True, repr=False, eq=False)
class LeastSquaresFit:
    """What `least_squares_fit` returns. Print it for a summary.

    Attributes
    ----------
    method : str
    n_subjects : int
    converged : bool
    assumptions : list of str
        What the handling of any gaps assumes.
    cautions : list of str
        The warnings that the fit gave.

    See Also
    --------
    least_squares_fit : Make one.
    """

    method: str
    n_subjects: int
    converged: bool
    assumptions: list[str]
    cautions: list[str]
    _mixture: FittedMixture
    _errors: Errors
    _indices: pd.Series

    def parameters(self, alpha: float = 0.05) -> pd.DataFrame:
        """The estimates with their errors and intervals of level 1 - alpha, as from an estimator's ``parameters``."""
        return _parameter_table(self._mixture, self._errors, alpha)

    def fit_indices(self) -> pd.Series:
        """The test of the model against the sample statistics, and the usual indices.

        Returns
        -------
        Series
            ``chi2``, ``df``, ``p_value``; ``rmsea`` with its 90% interval ``rmsea_lower`` to ``rmsea_upper`` and
            ``rmsea_p_close``; ``cfi``, ``tli`` and ``srmr``; ``baseline_chi2`` and ``baseline_df``. With "wlsmv" they
            follow from the adjusted test, as lavaan's ``.scaled`` indices do, and ``chi2_unadjusted`` is the weighted
            sum of squares itself.
        """
        return self._indices.copy()

    def __repr__(self) -> str:
        indices = self._indices
        figures = [f"chi-square {indices['chi2']:.2f} on {indices['df']:.0f} df", f"p {indices['p_value']:.3f}"]
        figures += [f"{name.upper()} {indices[name]:.3f}" for name in ("rmsea", "cfi", "tli", "srmr")]
        lines = [
            *textwrap.wrap(f"{counted(self.n_subjects, 'subject')}, by {METHODS[self.method]}", tables.WIDTH),
            ", ".join(figures),
            *tables.bullets("Model", list(tables.constraints(self._mixture.parameterization))),
            "",
            tables.errors_text(self.parameters(), self._errors.kind, 0.05),
            *tables.bullets("Assumptions", self.assumptions),
            *tables.bullets("Cautions", self.cautions),
        ]
        return "\n".join(lines)


def least_squares_fit(
    model: TrajectoryMixture, X: Table, method: Literal["wlsmv", "adf"] = "wlsmv", *, sample_weight: Any = None
) -> LeastSquaresFit:
    """Estimate a model of one class by weighted least squares, as structural equation programs do.

    The model's means and covariances are fitted to the sample's, given the covariates and within each group. For binary
    and ordinal waves, those are the thresholds and the polychoric correlations. Gaps are handled pairwise.

    Parameters
    ----------
    model : estimator
        Such as a `LatentGrowthCurve`, on shared times. Only its settings are read, so it need not be fitted. Each
        outcome is Gaussian, or ``Bernoulli(link="probit")`` or ``Ordinal(link="probit")``. A probit outcome may here
        have all that a Gaussian one may, such as residual variances by wave; its first is then 1.
    X : DataFrame or array of shape (n_subjects, n_columns)
    method : {"wlsmv", "adf"}, default="wlsmv"
        "wlsmv" weights each statistic by its own variance, and adjusts the errors and the test for that. "adf" weights
        them by their whole covariance matrix, which needs a large sample.
    sample_weight : array of shape (n_subjects,), optional
        Say what kind in the estimator's ``weight_type``.

    Returns
    -------
    LeastSquaresFit

    See Also
    --------
    skgrowth.LatentGrowthCurve : The same model by maximum likelihood.

    References
    ----------
    Browne, M. W. (1984). Asymptotically distribution-free methods for the analysis of covariance structures. British
    Journal of Mathematical and Statistical Psychology, 37, 62-83.

    Muthén, B. (1984). A general structural equation model with dichotomous, ordered categorical, and continuous latent
    variable indicators. Psychometrika, 49, 115-132.

    Asparouhov, T., and Muthén, B. (2010). Simple second order chi-square correction. Mplus technical appendix.

    Examples
    --------
    >>> import skgrowth as sg
    >>> curve = sg.LatentGrowthCurve(outcome="union", family=sg.families.Bernoulli(link="probit"))
    >>> fit = sg.inference.least_squares_fit(curve, sg.datasets.load_wages())
    >>> int(fit.fit_indices()["df"])
    31
    """
    estimator = chosen_estimator(model)
    if not isinstance(estimator, TrajectoryMixture):
        raise TypeError(f"model must be an estimator such as LatentGrowthCurve, not a {type(model).__name__}.")
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be 'wlsmv' or 'adf', but is {method!r}.")
    refuse_lost_weights(estimator, sample_weight)
    training = read_responses(estimator, X, sample_weight)
    require_weight_type(training.weight_type, "The weight of a statistic")
    about_the_data = data_warnings(training)
    warn(about_the_data)
    sampled, full = training.weight_type == "sampling", method == "adf"
    panel = training.rows.take(training.rows.informative()) if sampled else training.merged
    marginal = full and all(each.distribution.levels is None for each in training.model.processes)
    groups = [GroupStatistics(training.model, panel.take(rows), sampled, marginal) for rows in panel.rows_by_group()]
    problem = Problem(Parameterization(training.model, training.specification), groups, full)
    internal, converged = minimum(problem, training, draw_seed(estimator.random_state or 0))
    mixture, slopes = FittedMixture(problem.parameterization, internal), problem.slopes(internal)
    errors = problem.errors(internal, slopes)
    doubts = [*_doubts_of_the_data(groups, full), *_doubts_of_the_solution(mixture, errors, converged)]
    warn(doubts)
    cautions = [str(each) for each in (*about_the_data, *doubts)]
    indices = _fit_indices(problem, internal, slopes)
    return LeastSquaresFit(
        method, training.n_subjects, converged, list(_assumptions(groups)), cautions, mixture, errors, indices
    )


def _parameter_table(mixture: FittedMixture, errors: Errors, alpha: float) -> pd.DataFrame:
    """The errors alone say what is not identified."""
    solution: Any = SimpleNamespace(
        mixture=mixture, boundaries=mixture.boundaries(), unidentified=(), separated=(), never_seen=()
    )
    return tables.estimate_table(solution, errors, alpha)


def _fit_indices(problem: Problem, internal: Floats, slopes: Floats) -> pd.Series:
    test, baseline = problem.test(problem.residuals(internal), slopes), problem.baseline()
    sizes = [group.n_subjects for group in problem.groups]
    n = sum(sizes) / len(sizes) - 1  # Steiger's correction for groups
    values = {
        "chi2": test.chi2,
        "df": test.df,
        **_indices(test.chi2, test.df, baseline.chi2, baseline.df, n),
        **_rmsea_inference(test.chi2, test.df, n),
        "srmr": np.average([_srmr(group, internal) for group in problem.groups], weights=sizes),
        "baseline_chi2": baseline.chi2,
        "baseline_df": baseline.df,
        "chi2_unadjusted": test.unadjusted,
    }
    return pd.Series(values, dtype=float)


def _srmr(group: GroupStatistics, internal: Floats) -> float:
    """Over the standardised covariances and variances and, unless a wave is ordinal, the intercepts.

    An ordinal wave's variance counts, and has no residual.
    """
    sd, variances = np.ones(group.model.n_waves), group.places["variance"]
    sd[group.waves[variances]] = np.sqrt(group.values[variances])
    residuals = (group.values - group.implied(internal)[0]) / sd[group.waves]
    pairs = np.concatenate([variances, group.places["covariance"], group.places["correlation"]])
    others = np.zeros(group.is_ordered.sum()) if group.is_ordered.any() else residuals[group.places["intercept"]]
    return float(np.sqrt(np.mean(np.r_[residuals[pairs] / sd[group.others[pairs]], others] ** 2)))


def _pairs(group: GroupStatistics, pairs: list[tuple[int, int]]) -> str:
    labels = group.model.roles.outcome
    return listed((f"'{labels[one]}' with '{labels[other]}'" for one, other in pairs), 4) + group.where


def _assumptions(groups: list[GroupStatistics]) -> Iterator[str]:
    if any(group.has_gaps for group in groups):
        yield PAIRWISE
    for group in groups:
        if group.sparse:
            yield f"Pairs that under {FEWEST_SUBJECTS} subjects have were not fitted: {_pairs(group, group.sparse)}."


def _doubts_of_the_data(groups: list[GroupStatistics], full: bool) -> Iterator[Warning]:
    for group in groups:
        if group.perfect:
            yield DataWarning(
                f"The correlation of {_pairs(group, group.perfect)} is estimated as 1 or -1, as when a table has empty "
                "cells. It has no error to be weighted by, and was not fitted. Merge rare levels, or use fit."
            )
        if full and group.n_subjects < SUBJECTS_PER_STATISTIC * len(group.values):
            yield DataWarning(
                f"There are {group.n_subjects:,.0f} subjects{group.where} for {len(group.values):,} statistics. With "
                "so few, method='adf' gives too small errors and rejects true models too often. Use 'wlsmv'."
            )


def _doubts_of_the_solution(mixture: FittedMixture, errors: Errors, converged: bool) -> Iterator[Warning]:
    if not converged:
        yield ConvergenceWarning("The least-squares fit did not converge. Raise max_iter, or simplify the model.")
    status = _parameter_table(mixture, errors, 0.05)["status"]
    if (status == "not identified").any():
        yield IdentificationWarning(
            f"The statistics do not determine {quoted(status.index[status == 'not identified'])}. Fix or tie some of "
            "them, or simplify the model."
        )
    boundaries = mixture.boundaries()
    improper = [parameter.label for parameter, each in boundaries.items() if each is Boundary.IMPROPER]
    if improper:
        yield SolutionWarning(f"The solution is improper in {quoted(improper)}: no population has such values.")
    elif boundaries:
        yield SolutionWarning(
            f"The solution lies on a boundary in {quoted(each.label for each in boundaries)}, so the test rejects a "
            "little too often. Programs that let a variance be negative agree with allow_improper=True."
        )
