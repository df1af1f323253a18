"""How far conclusions rest on dropout being at random."""

import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skgrowth._data.panel import Panel
from skgrowth._estimators.base import TrajectoryMixture, chosen_estimator
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.alignment import matched_or_refused
from skgrowth._results.renumbering import renumbered
from skgrowth._results.results import FitResults, results_of
from skgrowth._utils.typing import Table

_OF_DROPOUT = re.compile(r"dropout($|_effects|_waves|[~@\[{])")  # and not an outcome or a cause that is so called


def dropout_sensitivity(model: TrajectoryMixture, X: Table, *, errors: str = "robust") -> pd.DataFrame:
    """A fit that takes dropout to be at random, beside one in which it depends on the class and on the last value.

    Whichever the model is, the other is fitted here, and its classes are matched to the model's. Their likelihoods are
    of different data, and no test can choose between them: ask whether the conclusions survive.

    Parameters
    ----------
    model : fitted estimator
    X : DataFrame or array
        The data that it was fitted to.
    errors : {"robust", "observed"}, default="robust"

    Returns
    -------
    DataFrame
        A row for each class's ``share`` and for each parameter: ``at_random`` and ``with_dropout``, the
        ``std_error_at_random`` and ``std_error_with_dropout``, and the ``shift`` in units of the former.

    See Also
    --------
    missing_patterns : The patterns of gaps.
    little_test : Test that values are missing completely at random.

    References
    ----------
    Haviland, A. M., Jones, B. L. and Nagin, D. S. (2011). Group-based trajectory modeling extended to account for
    nonrandom participant attrition. Sociological Methods & Research, 40.
    """
    fit = results_of(model)
    estimator = chosen_estimator(model)
    settings = estimator.get_params(deep=False)
    if "dropout" not in settings:
        raise TypeError("Dropout can be modelled by a GBTMRegressor or an LGMMClassifier.")
    if fit.n_classes == 1:
        raise ValueError("With one class, such dropout is at random, and no estimate can move. Use several classes.")
    panel = fit.subjects(X, training=True)[1]
    other = clone(estimator).set_params(**(_without_dropout(settings) if settings["dropout"] else {"dropout": True}))
    other.fit(X, sample_weight=None if fit.weight_type == "none" else panel.weights, known_class=panel.known)
    fits = (other.fit_results_, fit) if settings["dropout"] else (fit, other.fit_results_)
    at_random, with_dropout = (_matched_estimates(each, fit, panel, errors) for each in fits)
    columns = {
        "at_random": at_random["estimate"],
        "std_error_at_random": at_random["std_error"],
        "with_dropout": with_dropout["estimate"],
        "std_error_with_dropout": with_dropout["std_error"],
        "shift": (with_dropout["estimate"] - at_random["estimate"]) / at_random["std_error"],
    }
    return pd.DataFrame(columns, index=with_dropout.index).rename_axis("name")


def _without_dropout(settings: dict[str, Any]) -> dict[str, Any]:
    """The changes that remove dropout from an estimator, and from every option that names its parameters."""
    changes: dict[str, Any] = {"dropout": False}
    for option in ("class_specific", "group_specific"):
        if settings.get(option):
            changes[option] = [name for name in np.atleast_1d(settings[option]) if not _OF_DROPOUT.match(name)]
    if settings.get("fixed"):
        changes["fixed"] = {name: value for name, value in settings["fixed"].items() if not _OF_DROPOUT.match(name)}
    return changes


def _matched_estimates(fit: FitResults, reference: FitResults, panel: Panel, errors: str) -> pd.DataFrame:
    """A fit's class shares and estimates, with its classes numbered as those of the reference."""
    order = matched_or_refused(
        reference.parameterization, panel, reference.mixture.evaluate(panel)[1], fit.mixture.evaluate(panel)[1]
    )
    counted = panel.take(panel.informative())
    shares = fit.errors(errors).table(lambda at: FittedMixture(fit.parameterization, at).shares(counted), 0.05)
    shares = shares.iloc[order].set_axis([f"share[{k}]" for k in range(fit.n_classes)])
    return pd.concat([shares, renumbered(fit, order).parameters(errors)])
