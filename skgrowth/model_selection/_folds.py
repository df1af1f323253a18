"""Cross-validation: the folds, held-out log-likelihoods, and out-of-fold class posteriors."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from skgrowth._data.cells import holds_lists
from skgrowth._data.frames import as_pandas, for_validation
from skgrowth._data.panel import Panel
from skgrowth._data.per_subject import aligned
from skgrowth._data.roles import columns_of
from skgrowth._estimators.base import TrajectoryMixture, chosen_estimator
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.alignment import matching
from skgrowth._optimize.class_path import ClassPath, SearchSettings
from skgrowth._results.clusters import cluster_codes
from skgrowth._results.results import FitResults, results_of
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Booleans, Floats, Integers, Table
from skgrowth._utils.workers import run


def splits(cv: Any, X: Table, groups: Any, seed: int, panel: Panel | None = None) -> list[tuple[Integers, Integers]]:
    """A number of folds shuffles, since cohort files are often sorted by site, arm or outcome.

    Given X's panel, it shuffles the sorted rows, so that their order in X does not matter. A nested model's
    clusters are then the default groups, unless a splitter takes none.
    """
    rows = np.arange(len(X))
    if groups is None and panel is not None and _takes_groups(cv):
        groups = cluster_codes(panel)
    if isinstance(cv, Integral):
        cv = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=seed)
        if panel is not None and groups is None:
            rows = panel.sorting(panel.weights.argsort())[0]
    return [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, groups=groups)]


def _takes_groups(cv: Any) -> bool:
    return isinstance(cv, Integral) or bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def held_out_scores(
    parameterizations: Sequence[Parameterization],
    rows: Panel,
    fold: tuple[Integers, Integers],
    settings: SearchSettings,
    seed: int,
    subject_weight: float,
) -> Floats:
    """The mean log-likelihood of the test subjects under models of 1, 2, ... classes fitted to the others."""
    train, test = map(rows.take, fold)
    if not (train.informative().any() and test.informative().any()):
        raise ValueError("A cross-validation fold has no subject with an observed outcome. Use fewer folds.")
    model, train = parameterizations[0].model, train.merged()
    class_path = ClassPath(PackedPanel(model, train), parameterizations[0], settings, seed, subject_weight)
    test = test.take(_predictable(model, train, test)).merged()
    scores: list[float] = []
    best = -np.inf
    for search in class_path.fit_each(parameterizations):
        if scores and search.best_value() <= best:  # a class more adds nothing, so the smaller model stands
            scores.append(scores[-1])
        else:
            best = search.best_value()
            mixture = FittedMixture(search.parameterization, search.best_solutions(1)[0])
            scores.append(float(np.average(mixture.evaluate(test)[0], weights=test.weights)))
    return np.array(scores)


def _predictable(model: Model, train: Panel, test: Panel) -> Booleans:
    """The test subjects who have no rare level or site that the training subjects lack, if there are any.

    No number of classes could predict the others, whose scores would only add noise.
    """
    kept = test.informative()
    for process in model.processes:
        if process.distribution.levels is not None:
            seen = np.isin(test.y[:, process.waves], train.y[:, process.waves])
            kept &= (seen | ~test.observed[:, process.waves]).all(axis=1)
    if train.group is not None and test.group is not None:
        kept &= np.isin(test.group, train.group)
    for scale, name in ((model.scaling.growth, "growth"), (model.scaling.membership, "membership")):
        known, new = scale.with_constant(getattr(train, name)), scale.with_constant(getattr(test, name))
        kept &= (np.abs(new @ null_space(known.T @ known, rcond=1e-12)) < 1e-6).all(axis=1)
    return kept if kept.any() else test.informative()


def cross_val_posteriors(
    estimator: BaseEstimator,
    X: Table,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> Floats:
    """Each subject's class posteriors, from a model that was fitted without that subject.

    Classes whose curves cross can be numbered differently from one fit to the next, which would scramble the output of
    ``cross_val_predict``. Here each fold's classes are matched to those of a fit to all of X, by which training
    subjects follow each curve. That fit only lends its numbering.

    Parameters
    ----------
    estimator : GBTMRegressor, LGMMClassifier, or a Pipeline that ends in one
    X : DataFrame or array of shape (n_subjects, n_columns)
    cv : int, splitter or iterable of splits, default=5
        Must test each subject once. An integer shuffles, seeded by the estimator's ``random_state``.
    groups : array of shape (n_subjects,), optional
        Subjects of one group stay in one fold. By default the clusters of a model with ``nested``.
    sample_weight : array of shape (n_subjects,), optional
    n_jobs : int, optional

    Returns
    -------
    ndarray of shape (n_subjects, n_components)

    See Also
    --------
    skgrowth.ClassEnumerator : Choose the number of classes.
    sklearn.model_selection.cross_val_predict : Out-of-fold predictions, without matching the classes.
    """
    groups, sample_weight = aligned(groups, "groups", X), aligned(sample_weight, "sample_weight", X)
    X, groups, sample_weight = indexable(as_pandas(X), groups, sample_weight)
    step, mixture = estimator.steps[-1] if isinstance(estimator, Pipeline) else (None, estimator)
    everyone, weight_key = np.arange(len(X)), f"{step}__sample_weight" if step else "sample_weight"
    whole = _fit(clone(estimator), X, everyone, weight_key, sample_weight)
    groups = _own_clusters(whole, X) if groups is None and _takes_groups(cv) else groups
    folds = splits(cv, X, groups, draw_seed(mixture.random_state))
    if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), everyone):
        raise ValueError("cross_val_posteriors needs a cv that tests each subject exactly once.")
    reference = np.asarray(whole.predict_proba(X))
    fold_estimator = clone(estimator)
    if step is None and isinstance(chosen_estimator(whole), TrajectoryMixture):
        # X as the fit to all of it read it, so that no fold has to judge codes or learn levels from fewer subjects.
        fit = results_of(whole)
        X = _with_declared_levels(fit, fit.read(X)[0])
        X = for_validation(X, fit.model.roles.named)
        fold_estimator.set_params(**{name: [] for name in estimator.get_params() if name.endswith("missing_values")})
    elif isinstance(X, pd.DataFrame) and step is not None and isinstance(whole[-1], TrajectoryMixture):
        X = _with_declared_levels(results_of(whole[-1]), X)
    tasks = ((clone(fold_estimator), X, train, weight_key, sample_weight) for train, _ in folds)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    posteriors = np.empty_like(reference)
    for (train, test), found in zip(folds, list(run(_fit_and_predict, tasks, n_jobs, [X])), strict=True):
        if found.shape != reference.shape:
            raise ValueError("The folds chose different numbers of classes. Pass an estimator with a fixed number.")
        posteriors[test] = found[test][:, matching(reference[train], found[train], weights[train])]
    return posteriors


def _own_clusters(fitted: BaseEstimator, X: Table) -> Integers | None:
    """Those of a nested model, which may end a pipeline."""
    *steps, last = fitted if isinstance(fitted, Pipeline) else [fitted]
    if not (hasattr(last, "fit_results_") and last.fit_results_.model.roles.cluster):
        return None
    return cluster_codes(last.fit_results_.read(fitted[:-1].transform(X) if steps else X)[1])


def _with_declared_levels(fit: FitResults, frame: pd.DataFrame) -> pd.DataFrame:
    """With a categorical dtype for the model's ordinal outcomes and categorical covariates."""
    roles = fit.model.roles
    covariates = columns_of([*roles.subject_covariates, *roles.endpoint_covariates])
    ordinal = [each for each in fit.model.processes if each.distribution.levels is not None and not each.series.levels]
    dtypes: dict[str, Any] = {label: "category" for label, column in covariates.items() if column.levels}
    for covariate, labels in zip(roles.varying, roles.varying_columns, strict=True):
        if covariate.levels and not roles.nested and set(labels) <= set(frame.columns):
            dtypes |= dict.fromkeys(labels, pd.CategoricalDtype(frame[list(labels)].stack().dropna().unique()))
    for process in ordinal:
        dtypes |= dict.fromkeys(process.labels, pd.CategoricalDtype(process.distribution.levels, ordered=True))
    return frame.astype(
        {label: each for label, each in dtypes.items() if label in frame and not holds_lists(frame[label])}
    )


def _fit(estimator: BaseEstimator, X: Table, rows: Integers, weight_key: str, sample_weight: Any) -> BaseEstimator:
    """Fit to some rows. `weight_key` is the name under which the estimator or pipeline takes weights."""
    weights = {} if sample_weight is None else {weight_key: np.asarray(sample_weight)[rows]}
    return estimator.fit(_safe_indexing(X, rows), **weights)


def _fit_and_predict(estimator: BaseEstimator, X: Table, rows: Integers, weight_key: str, sample_weight: Any) -> Floats:
    """All subjects' posteriors, from a fit to some of them."""
    return np.asarray(_fit(estimator, X, rows, weight_key, sample_weight).predict_proba(X))
