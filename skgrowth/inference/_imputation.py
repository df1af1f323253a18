"""Multiple imputation of covariates, and pooling by Rubin's rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.base import clone
from sklearn.utils import check_scalar

from skgrowth._data.codes import refuse_codes_in
from skgrowth._data.columns import per_outcome, select
from skgrowth._data.frames import as_frame, read_table
from skgrowth._data.roles import Roles, columns_of
from skgrowth._data.values import Covariate, number_block
from skgrowth._estimators.base import TrajectoryMixture, model_settings, refuse_lost_weights
from skgrowth._model.assembly import read_panel, resolve
from skgrowth._optimize.alignment import matched
from skgrowth._optimize.curvature import wald_table
from skgrowth._results.results import FitResults, results_of
from skgrowth._results.tables import support
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import quoted
from skgrowth._utils.workers import run
from skgrowth.families import Gaussian
from skgrowth.inference._classes import renumbered_estimates
from skgrowth.inference._draws import DrawnRegression, draw_levels

try:
    from sklearn.impute import IterativeImputer
except ImportError:  # it is experimental before scikit-learn 1.10, which warns about the import that enables it
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer


def impute(
    estimator: TrajectoryMixture, X: Table, *, auxiliary: Any = (), n_imputations: int = 20, random_state: Any = None
) -> list[pd.DataFrame]:
    """Draw completions of a model's covariates, with scikit-learn's ``IterativeImputer(sample_posterior=True)``.

    Every column of the model is a predictor, since without the waves and their times the covariates' effects would
    shrink. The waves' own gaps are left as they are. Numbers are drawn from a normal linear regression; categories, and
    numbers that are all 0 or 1, from a multinomial logit. Each set has its own draw of their coefficients. If
    covariates act differently in each class, make the sets with a model that allows for that, and pass them to `pool`.

    Parameters
    ----------
    estimator : estimator
        The model that `pool` will fit. It need not be fitted.
    X : DataFrame of shape (n_subjects, n_columns)
    auxiliary : list of columns, optional
        Further columns, which help to predict and are filled too.
    n_imputations : int, default=20
    random_state : int, optional

    Returns
    -------
    list of DataFrame

    See Also
    --------
    pool : Combine fits to imputed data sets.
    missing_patterns : The patterns of gaps.

    References
    ----------
    van Buuren, S. and Groothuis-Oudshoorn, K. (2011). mice: multivariate imputation by chained equations in R. Journal
    of Statistical Software, 45.
    """
    check_scalar(n_imputations, "n_imputations", Integral, min_val=2)
    _refuse_other_than_a_model(estimator, "impute")
    settings = model_settings(estimator)
    frame, named, codes = read_table(X, settings["missing_values"])
    labels = list(frame.columns)
    roles = resolve(frame, named, settings)[0]
    coding = _covariates(frame, roles, select(labels, auxiliary, "auxiliary"))
    refuse_codes_in(frame[[covariate.name for covariate in coding]], codes)
    blocks = [covariate.code(frame[covariate.name]) for covariate in coding]
    values = np.hstack([*blocks, _predictors(frame, roles, settings)])
    centre, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scale[scale == 0] = 1
    ends = np.cumsum([block.shape[1] for block in blocks])
    rng, sets = np.random.default_rng(draw_seed(random_state)), []
    for seed in rng.integers(2**31, size=n_imputations).tolist():
        imputer = IterativeImputer(DrawnRegression(rng), sample_posterior=True, skip_complete=True, random_state=seed)
        drawn, filled = np.array(imputer.fit_transform((values - centre) / scale)), {}
        for covariate, block, end in zip(coding, blocks, ends, strict=True):
            gaps, own = np.isnan(block[:, 0]), slice(end - block.shape[1], end)
            if not gaps.any():
                continue
            if set(np.unique(block[~gaps])) != {0, 1}:
                filled[covariate.name] = np.where(gaps, drawn[:, end - 1] * scale[own] + centre[own], block[:, 0])
                continue
            # Rounding the imputer's normal draws would lose rare levels, so categories are drawn again as such.
            known = np.where(gaps, -1, block @ np.arange(1, block.shape[1] + 1)).astype(np.intp)
            levels = draw_levels(np.delete(drawn, own, axis=1), known, rng)
            drawn[:, own] = (np.eye(block.shape[1] + 1)[levels, 1:] - centre[own]) / scale[own]
            examples = np.unique(known, return_index=True)[1][1:]
            filled[covariate.name] = frame[covariate.name].array[np.where(gaps, examples[levels], np.arange(len(gaps)))]
        sets.append(frame.assign(**filled) if named else frame.assign(**filled).set_axis(range(len(labels)), axis=1))
    return sets


def _refuse_other_than_a_model(estimator: TrajectoryMixture, function: str) -> None:
    if not hasattr(estimator, "class_diagnostics") or hasattr(estimator, "estimator"):
        raise TypeError(
            f"{function} needs an estimator with a fixed number of classes, such as an enumerator's best_estimator_."
        )


def _covariates(frame: pd.DataFrame, roles: Roles, auxiliary: list[str]) -> list[Covariate]:
    """The single columns to fill: the time-varying and auxiliary ones, then the subjects' covariates."""
    by_wave = [] if roles.nested else [label for columns in roles.varying_columns for label in columns]
    varying = [label for label in by_wave if frame[label].nunique() > 1]
    further = [*varying, *(label for label in auxiliary if label not in roles.used)]
    found = {label: Covariate.learn(label, frame[label]) for label in further}
    found |= columns_of([*roles.growth, *roles.membership, *roles.endpoint_covariates, *filter(None, [roles.group])])
    if not found:
        raise ValueError("The estimator names no covariate to impute. Gaps in the waves need no imputation.")
    empty = [name for name in found if frame[name].isna().all()]
    if empty:
        raise ValueError(f"{quoted(empty)} is missing for every subject, so it cannot be imputed.")
    return list(found.values())


def _predictors(frame: pd.DataFrame, roles: Roles, settings: Mapping[str, Any]) -> Floats:
    """The outcomes, their times and the event. Counts and other skewed outcomes enter as normal scores."""
    bare = replace(roles, growth=(), membership=(), varying=(), varying_columns=(), group=None)
    panel = read_panel(frame, bare, joint=False)
    y = panel.y / (1 if panel.sizes is None else np.where(panel.observed, panel.sizes, 1))
    for series in roles.repeated:
        if per_outcome(settings, "family", series.name) not in (None, Gaussian()):
            own, seen = y[:, series.waves], panel.observed[:, series.waves]
            own[seen] = special.ndtri((stats.rankdata(own[seen]) - 0.5) / seen.sum())
    clocks = [roles.clocks.index(label) for label in roles.distinct_time_columns]
    times = panel.times[:, np.flatnonzero(np.isnan(roles.shared_times)) if roles.nested else clocks]
    values = np.hstack(
        [y, np.broadcast_to(times, (len(y), times.shape[1])), number_block(frame, roles.endpoint_labels)]
    )
    # A visit that few subjects made has too few values for its own regression.
    return values[:, (~np.isnan(values)).sum(axis=0) >= min(3 * values.shape[1], len(values) / 2)]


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
    _refuse_other_than_a_model(estimator, "pool")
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
