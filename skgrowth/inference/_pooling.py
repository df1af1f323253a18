"""Combine fits to imputed data sets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch

from skgrowth._data.frames import as_frame
from skgrowth._estimators.base import TrajectoryMixture, refuse_lost_weights
from skgrowth._optimize.alignment import matched_or_refused
from skgrowth._optimize.errors import PROBABILITY, UNBOUNDED, Columns, Support, wald_columns
from skgrowth._results.criteria import CRITERIA
from skgrowth._results.naming import class_sets
from skgrowth._results.renumbering import renumbered
from skgrowth._results.results import FitResults, results_of
from skgrowth._results.tables import support
from skgrowth._utils.typing import Table
from skgrowth._utils.wording import quoted
from skgrowth._utils.workers import run
from skgrowth.inference._comparison import RATIOS, with_ratios

OTHER_LEVELS = "The data sets give different parameters: a covariate's levels differ between them."


def pool(
    estimator: Any,
    datasets: Sequence[Table],
    *,
    analysis: Callable[[FitResults, Table], pd.DataFrame] | None = None,
    sample_weight: Any = None,
    errors: str = "robust",
    alpha: float = 0.05,
    n_jobs: int | None = None,
) -> pd.DataFrame | Bunch:
    """Fit a model to each imputed data set, match the classes, and combine the estimates by Rubin's rules.

    Parameters
    ----------
    estimator : estimator or ClassEnumerator
        An enumerator chooses in each set, and the number of classes that most sets choose is pooled. If it is fitted,
        what you settled with ``choose`` and ``name_classes`` is kept.
    datasets : list of DataFrame
        From `impute`, or your own. They must hold the same subjects in the same order.
    analysis : callable, optional
        What to pool in place of the parameters. It takes a fit and its data set, and returns a table with ``estimate``
        (or ``log_odds``) and ``std_error``, as ``contrast``, ``class_curves`` and a distal outcome's ``pairwise`` do.
        Ratios are pooled as logarithms, which are then the ``estimate``, with the ratio beside them.
    sample_weight : array of shape (n_subjects,), optional
    errors : {"robust", "observed"}, default="robust"
    alpha : float, default=0.05
    n_jobs : int, optional

    Returns
    -------
    DataFrame or Bunch
        As ``parameters()``, with any unnamed classes numbered as in the first set; Barnard and Rubin's ``df``; and
        ``missing_information``, the share of the variance that is due to the gaps. For an enumerator, that table is
        ``pooled_``, beside ``n_components_``, each set's ``choices_``, and the mean criteria as ``results_``.

    See Also
    --------
    impute : Draw completions of the covariates.

    References
    ----------
    Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.

    Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation. Biometrika, 86.
    """
    enumerates = hasattr(estimator, "criterion") and hasattr(estimator, "estimator")
    if not (enumerates or isinstance(estimator, TrajectoryMixture)):
        raise TypeError("pool needs an estimator or a ClassEnumerator. Of a search, take its best_estimator_.")
    refuse_lost_weights(estimator, sample_weight)
    if hasattr(datasets, "shape") or len(datasets) < 2:
        raise ValueError("datasets must be a list of at least two imputed data sets.")
    indices = [as_frame(X)[0].index for X in datasets]
    if not all(index.equals(indices[0]) for index in indices):
        raise ValueError("The data sets must hold the same subjects in the same order.")
    tasks = ((clone(estimator), X, None, sample_weight) for X in datasets)
    fitted = list(run(type(estimator).fit, tasks, n_jobs))
    own = getattr(estimator, "fit_results_", None)
    if not enumerates:
        return _pooled([results_of(each) for each in fitted], own, datasets, analysis, errors, alpha)
    choices = pd.Series([each.n_components_ for each in fitted], name="n_components").rename_axis("set")
    k = estimator.n_components_ if getattr(estimator, "reason_", None) else int(choices.mode().min())
    criteria = pd.concat([each.results_[["log_likelihood", *CRITERIA, "entropy"]] for each in fitted])
    table = _pooled([results_of(each.estimators_[k]) for each in fitted], own, datasets, analysis, errors, alpha)
    return Bunch(n_components_=k, choices_=choices, results_=criteria.groupby(level=0).mean(), pooled_=table)


def _pooled(
    fits: list[FitResults], own: FitResults | None, datasets: Sequence[Table], analysis: Any, errors: str, alpha: float
) -> pd.DataFrame:
    """`own` is the fit that the user's estimator holds, if any."""
    if len({fit.training.digest for fit in fits}) == 1 and (analysis is None or _are_identical(datasets)):
        raise ValueError(
            "The data sets are identical in the model's columns, so they carry no uncertainty about the gaps. Impute "
            "with random draws, as impute or IterativeImputer(sample_posterior=True) does, with a new seed for each. "
            "If the gaps were in the variables of a later analysis, pass that as analysis."
        )
    failed = [at for at, fit in enumerate(fits) if not fit.solution.proper]
    if failed:
        raise ValueError(f"The fit is degenerate on the data sets numbered {quoted(failed)}. Try fewer classes.")
    if len({tuple(fit.parameterization.labels) for fit in fits}) > 1:
        raise ValueError(OTHER_LEVELS)
    sets = class_sets(fits[0].parameterization.specification)
    reference = own if own and own.naming and class_sets(own.parameterization.specification) == sets else fits[0]
    pairs = zip(_aligned(fits, reference, datasets[0]), datasets, strict=True)
    tables = [fit.parameters(errors) if analysis is None else _estimates(analysis(fit, X)) for fit, X in pairs]
    if not all(table.index.equals(tables[0].index) for table in tables):
        raise ValueError(OTHER_LEVELS)

    # Rubin's (1987) rules, with the degrees of freedom of Barnard and Rubin (1999).
    m, estimates = len(fits), np.array([table["estimate"] for table in tables])
    within = np.mean([table["std_error"] ** 2 for table in tables], axis=0)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    share = between / (within + between)
    in_large_classes = max(fits[0].training.n_subjects - fits[0].solution.n_parameters, 1)
    complete = np.minimum(np.mean([table.get("df", np.inf) for table in tables], axis=0), in_large_classes)
    df = 1 / (share**2 / (m - 1) + (complete + 3) / ((complete + 1) * complete * (1 - share)))
    limits = support(fits[0].parameterization) if analysis is None else _range_of(tables)
    pooled = wald_columns(estimates.mean(axis=0), np.sqrt(within + between), alpha, df, limits)
    if analysis is not None:
        return _laid_out_like(pooled, tables[0]).assign(df=df, missing_information=share)
    statuses = pd.concat([table["status"] for table in tables], axis="columns")
    status = [next((each for each in row if each != "free"), "free") for row in statuses.to_numpy()]
    return tables[0].assign(**pooled, status=status, df=df, missing_information=share)


def _are_identical(datasets: Sequence[Table]) -> bool:
    first, *others = (as_frame(X)[0] for X in datasets)
    return all(frame.equals(first) for frame in others)


def _estimates(table: Any) -> pd.DataFrame:
    """A ratio is pooled as its logarithm."""
    if isinstance(table, pd.DataFrame):
        table = table.rename(columns=dict.fromkeys(["log_odds", "log_hazard_ratio"], "estimate"))
    if not {"estimate", "std_error"} <= set(getattr(table, "columns", ())):
        raise TypeError("analysis must return a table with an estimate and a std_error, such as a result's pairwise.")
    return table


def _range_of(tables: list[pd.DataFrame]) -> Support:
    """Chances are not tested against 0, and their intervals stay between 0 and 1."""
    are_chances = all(
        "p_value" not in each and each.filter(["lower", "upper"]).stack().dropna().between(0, 1).all()
        for each in tables
    )
    return PROBABILITY if are_chances and "lower" in tables[0] else UNBOUNDED


def _laid_out_like(pooled: Columns, table: pd.DataFrame) -> pd.DataFrame:
    ratio = next((name for name in RATIOS if name in table), None)
    laid_out = pd.DataFrame(with_ratios(pooled, ratio), table.index)
    return laid_out if "p_value" in table else laid_out.drop(columns="p_value")


def _aligned(fits: list[FitResults], reference: FitResults, first: Table) -> Iterator[FitResults]:
    """With their classes numbered and named as the reference's, by the subjects that they hold in the first set."""
    panel, reference = fits[0].subjects(first)[1], reference.covering(first)
    expected = reference.mixture.evaluate(reference.read(first)[1])[1]
    for fit in fits:
        order = matched_or_refused(fit.parameterization, panel, expected, fit.mixture.evaluate(panel)[1])
        yield replace(renumbered(fit, order), naming=reference.naming)
