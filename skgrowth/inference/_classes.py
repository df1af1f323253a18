"""Who is in which class."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.errors import PROBABILITY, Errors, Function
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._variables import indicators, measurements


def classification_table(model: Fitted, X: Table) -> pd.DataFrame:
    """The mean posterior of each class (columns) among the subjects assigned to each (rows); the diagonal is APPA.

    See Also
    --------
    describe_classes : Other variables by class, without correction or tests.
    bootstrap_stability : Whether a fresh search on resamples finds the same classes.

    References
    ----------
    Nagin, D. S. (2005). Group-Based Modeling of Development. Harvard University Press.
    """
    fit = results_of(model, X)
    panel = fit.subjects(X)[1]
    posteriors = fit.mixture.evaluate(panel)[1]
    assigned = np.eye(fit.n_classes)[posteriors.argmax(axis=1)].T * (panel.weights * panel.informative())
    with np.errstate(invalid="ignore"):
        table = assigned @ posteriors / assigned.sum(axis=1, keepdims=True)
    return pd.DataFrame(table, fit.classes().rename("assigned"), fit.classes())


def describe_classes(model: Fitted, X: Table, columns: Any) -> pd.DataFrame:
    """Describe variables by class, weighting each subject by their posteriors.

    This describes, and understates differences when the classes overlap. To estimate and test them, use
    `distal_outcome` or `membership_predictors`.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
    columns : list of column names, or DataFrame
        A frame is matched to X by its index.

    Returns
    -------
    DataFrame
        Rows ``(variable, "mean")`` and ``(variable, "sd")`` for numbers, ``(variable=level, "share")`` for categories,
        and ``(variable, "missing")``, a share, where there are gaps. A column for each class, and one for ``all``.

    See Also
    --------
    distal_outcome : Compare the classes on a later outcome, in three steps.
    membership_predictors : Predict the classes from other variables, in three steps.
    """
    fit = results_of(model, X)
    return class_descriptions(fit, X, measurements(fit, X, columns, "columns"))


def class_descriptions(model: Fitted, X: Table, columns: dict[str, pd.Series]) -> pd.DataFrame:
    """The table of `describe_classes`, for columns that have been read."""
    fit = results_of(model, X)
    panel = fit.subjects(X)[1]
    posteriors = fit.mixture.evaluate(panel)[1]
    weights = np.column_stack([posteriors, np.ones(len(panel))]) * (panel.weights * panel.informative())[:, None]
    rows = {}
    for variable, column in columns.items():
        names, values, categorical = indicators(column)
        seen = ~np.isnan(values[:, 0])
        shares = weights[seen] / np.maximum(weights[seen].sum(axis=0), 1e-300)
        for name, value in zip(names, values[seen].T, strict=True):
            rows[name, "share" if categorical else "mean"] = mean = np.where(shares.any(axis=0), value @ shares, np.nan)
            if not categorical:
                rows[name, "sd"] = np.sqrt(((value[:, None] - mean) ** 2 * shares).sum(axis=0)) + 0 * mean
        if not seen.all():
            rows[variable, "missing"] = weights[~seen].sum(axis=0) / weights.sum(axis=0)
    labels = [*(f"class_{label}" for label in fit.classes()), "all"]
    index = pd.MultiIndex.from_tuples(list(rows), names=["variable", "statistic"])
    return pd.DataFrame(list(rows.values()), index=index, columns=labels)


def joint_classes(
    model: Fitted, X: Table = None, *, errors: str | Errors = "robust", alpha: float = 0.05
) -> pd.DataFrame:
    """How the classes of a dual model's outcomes go together.

    Parameters
    ----------
    model : fitted estimator or FitResults
        With a dict as ``n_components``.
    X : DataFrame or array of shape (n_subjects, n_columns), optional
        The subjects to average over; needed if there are membership covariates.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``probability`` and by each outcome's class: ``estimate``, ``std_error``, ``lower`` and ``upper``.
        The probability is "joint" or, as in "given drinking", conditional on that outcome's class.

    See Also
    --------
    classification_table : How well the classes are told apart.

    References
    ----------
    Nagin, D. S. and Tremblay, R. E. (2001). Analyzing developmental trajectories of distinct but related behaviors: a
    group-based method. Psychological Methods, 6.
    """
    fit = results_of(model, X)
    sides = fit.parameterization.specification.sides
    if not sides:
        raise ValueError("The outcomes share their classes. For a set each, pass n_components={outcome: number}.")
    shares = _shares(fit, X)

    def probabilities(internal: Floats) -> Floats:
        joint = shares(internal)
        conditional = [joint / (margin @ (joint @ margin)) for margin in map(fit.parameterization.margin, sides)]
        return np.concatenate([joint, *conditional])

    kinds = ["joint", *(f"given {name}" for name in sides)]
    index = pd.MultiIndex.from_product([range(len(kinds)), *map(fit.classes, sides)], names=["probability", *sides])
    index = index.set_levels(kinds, level=0)  # in this order, which pandas then takes as sorted
    return fit.errors(errors).table(probabilities, alpha, PROBABILITY).drop(columns="p_value").set_axis(index)


def class_shares(
    model: Fitted, X: Table = None, *, errors: str | Errors = "robust", alpha: float = 0.05
) -> pd.DataFrame:
    """The classes' shares of the population, with intervals that are symmetric in the logit.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns), optional
        The subjects to average over; needed if there are membership covariates, whose values are taken as given.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        By class: ``estimate``, ``std_error``, ``lower`` and ``upper``.

    See Also
    --------
    classification_table : How well the classes are told apart.
    """
    fit = results_of(model, X)
    return fit.errors(errors).table(_shares(fit, X), alpha, PROBABILITY).drop(columns="p_value").set_axis(fit.classes())


def _shares(fit: FitResults, X: Table) -> Function:
    """The classes' mean priors, as a function of the internal parameters."""
    roles, at = fit.model.roles, partial(FittedMixture, fit.parameterization)
    if not roles.membership:
        return lambda internal: at(internal).priors(np.empty((1, 0)))[0]
    if X is not None:
        panel = fit.subjects(X)[1]
        panel = panel.take(panel.informative())
        return lambda internal: at(internal).shares(panel)
    if roles.membership == (roles.group,):
        groups = np.eye(fit.model.layout.n_groups)[:, 1:]
        return lambda internal: fit.model.scaling.group_shares @ at(internal).priors(groups)
    raise ValueError("The classes depend on membership covariates, so pass X= to average over.")
