"""Combine fits to imputed data sets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skgrowth._data.frames import as_frame
from skgrowth._estimators.base import TrajectoryMixture, refuse_lost_weights
from skgrowth._optimize.alignment import matched
from skgrowth._optimize.curvature import wald_table
from skgrowth._results.results import FitResults, results_of
from skgrowth._results.tables import support
from skgrowth._utils.typing import Table
from skgrowth._utils.wording import quoted
from skgrowth._utils.workers import run
from skgrowth.inference._classes import renumbered_estimates


def pool(
    estimator: TrajectoryMixture,
    datasets: Sequence[Table],
    *,
    sample_weight: Any = None,
    errors: str = "robust",
    alpha: float = 0.05,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit a model to each imputed data set, match the classes, and combine the estimates by Rubin's rules.

    Parameters
    ----------
    estimator : GBTMRegressor or LGMMClassifier
    datasets : list of DataFrame
        From `impute`, or your own. They must hold the same subjects in the same order.
    sample_weight : array of shape (n_subjects,), optional
    errors : {"robust", "observed"}, default="robust"
    alpha : float, default=0.05
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        As ``parameters()``, with the classes numbered as in the first set; and Barnard and Rubin's ``df``, and
        ``missing_information``, the share of the variance that is due to the gaps.

    See Also
    --------
    impute : Draw completions of the covariates.

    References
    ----------
    Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.

    Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation. Biometrika, 86.
    """
    if not hasattr(estimator, "class_diagnostics") or hasattr(estimator, "estimator"):
        raise TypeError(
            "pool needs an estimator with a fixed number of classes, such as an enumerator's best_estimator_."
        )
    refuse_lost_weights(estimator, sample_weight)
    if hasattr(datasets, "shape") or len(datasets) < 2:
        raise ValueError("datasets must be a list of at least two imputed data sets.")
    indices = [as_frame(X)[0].index for X in datasets]
    if not all(index.equals(indices[0]) for index in indices):
        raise ValueError("The data sets must hold the same subjects in the same order.")
    tasks = ((clone(estimator), X, None, sample_weight) for X in datasets)
    fits = [results_of(each) for each in run(type(estimator).fit, tasks, n_jobs)]
    if len({fit.training.digest for fit in fits}) == 1:
        raise ValueError(
            "The data sets are identical in the model's columns, so they carry no uncertainty about the gaps. Impute "
            "with random draws, as impute or IterativeImputer(sample_posterior=True) does, with a new seed for each."
        )
    failed = [at for at, fit in enumerate(fits) if not fit.solution.proper]
    if failed:
        raise ValueError(f"The fit is degenerate on the data sets numbered {quoted(failed)}. Try fewer classes.")
    tables = list(_aligned_tables(fits, datasets, errors))
    if not all(table.index.equals(tables[0].index) for table in tables):
        raise ValueError("The data sets give different parameters: a covariate's levels differ between them.")

    # Rubin's (1987) rules, with the degrees of freedom of Barnard and Rubin (1999).
    m, estimates = len(fits), np.array([table["estimate"] for table in tables])
    within = np.mean([table["std_error"] ** 2 for table in tables], axis=0)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    share = between / (within + between)
    in_large_classes = max(fits[0].training.n_subjects - fits[0].solution.n_parameters, 1)
    complete = np.minimum(np.mean([table["df"] for table in tables], axis=0), in_large_classes)
    df = 1 / (share**2 / (m - 1) + (complete + 3) / ((complete + 1) * complete * (1 - share)))
    pooled = wald_table(estimates.mean(axis=0), np.sqrt(within + between), alpha, df, support(fits[0].parameterization))
    statuses = pd.concat([table["status"] for table in tables], axis="columns")
    status = [next((each for each in row if each != "free"), "free") for row in statuses.to_numpy()]
    return tables[0].assign(**pooled.set_axis(tables[0].index), status=status, df=df, missing_information=share)


def _aligned_tables(fits: list[FitResults], datasets: Sequence[Table], errors: str) -> Iterator[pd.DataFrame]:
    """Each fit's estimates, with its classes numbered as in the first."""
    reference = None
    for fit, X in zip(fits, datasets, strict=True):
        panel = fit.subjects(X)[1]
        posteriors = fit.mixture.evaluate(panel)[1]
        reference = posteriors if reference is None else reference
        order = matched(fit.parameterization, panel, reference, posteriors)
        yield renumbered_estimates(fit, order, errors)
