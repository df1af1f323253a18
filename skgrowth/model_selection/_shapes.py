"""Choose the shape of the curves by BIC."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_scalar

from skgrowth._estimators.base import TrajectoryMixture, model_settings, refuse_lost_weights
from skgrowth._estimators.parameters import Curves
from skgrowth._estimators.training import Training
from skgrowth._model.model import Model
from skgrowth._results.results import results_of
from skgrowth._utils.typing import Table
from skgrowth._utils.wording import warn
from skgrowth._utils.workers import run
from skgrowth.basis import FractionalPolynomial, Polynomial
from skgrowth.basis._base import POWER_NAMES

MOST_CANDIDATES = 500


def select_degrees(
    estimator: TrajectoryMixture, X: Table, *, max_degree: int = 3, sample_weight: Any = None, n_jobs: int | None = None
) -> tuple[TrajectoryMixture, pd.DataFrame]:
    """Give each class the polynomial degree that minimises the BIC, by fitting every combination.

    Parameters
    ----------
    estimator : GBTMRegressor, LGMMClassifier or LatentGrowthCurve
        With the number of classes wanted. Only the mean curves change: every candidate has the estimator's own random
        effects and origin of time, and a class of a lower degree has those effects' means fixed at 0.
    X : DataFrame or array of shape (n_subjects, n_columns)
    max_degree : int, default=3
    sample_weight : array of shape (n_subjects,), optional
    n_jobs : int, optional

    Returns
    -------
    model : fitted estimator
        Its classes are numbered by rising degree.
    table : DataFrame
        Best first: ``degree``, ``log_likelihood``, ``n_parameters``, ``bic``, ``delta_bic`` and ``cautions``. Fits that
        are degenerate or not identified come last.

    See Also
    --------
    select_powers : Choose a fractional polynomial.
    skgrowth.ClassEnumerator : Choose the number of classes.
    """
    check_scalar(max_degree, "max_degree", Integral, min_val=0, max_val=len(POWER_NAMES) - 1)
    settings = _settings(estimator, sample_weight)
    if isinstance(settings["n_components"], Mapping):
        raise ValueError("Choose the degrees of each outcome of a dual model from a fit to that outcome alone.")
    _refuse_too_many(comb(settings["n_components"] + max_degree, max_degree), "max_degree")
    model = Training.read(settings, X, sample_weight, None).model
    factors = model.factors
    random = [factors.short_names[j] for j in factors.random if factors.short_names[j] in POWER_NAMES]
    least = max(map(POWER_NAMES.index, random), default=0)
    prefixes = [name.removesuffix("intercept") for name in factors.names if name.rpartition(".")[2] == "intercept"]
    candidates = []
    for degrees in combinations_with_replacement(range(max_degree + 1), settings["n_components"]):
        zero = {
            f"{prefix}{name}[{k}]": 0.0
            for k, degree in enumerate(degrees)
            for name in POWER_NAMES[degree + 1 : least + 1]
            for prefix in prefixes
        }
        changes: dict[str, Any] = {
            **_polynomials(model, [max(degree, least) for degree in degrees]),
            "fixed": {**(settings["fixed"] or {}), **zero} or None,
        }
        if settings["random_effects"] is None:
            changes["random_effects"] = list(dict.fromkeys(random))
        if isinstance(settings["growth_covariates"], dict):
            absent = POWER_NAMES[max(*degrees, least) + 1 :]
            changes["growth_covariates"] = {
                name: each for name, each in settings["growth_covariates"].items() if name not in absent
            }
        candidates.append((degrees, 0, changes))
    return _select(estimator, X, "degree", candidates, sample_weight, n_jobs)


def _polynomials(model: Model, degrees: list[int]) -> dict[str, Any]:
    """The parameters that give the classes these degrees, about the origin that each outcome has now."""
    origins = {
        outcome: next((each.origin for each in bases if isinstance(each, Polynomial)), None)
        for outcome, bases in model.specification.bases.items()
    }
    if all(origin is None for origin in origins.values()):
        return {"degree": degrees, "basis": None}
    bases = {outcome: [Polynomial(degree, origin) for degree in degrees] for outcome, origin in origins.items()}
    return {"basis": bases if len(set(origins.values())) > 1 else next(iter(bases.values()))}


def select_powers(
    estimator: TrajectoryMixture,
    X: Table,
    *,
    max_terms: int = 2,
    powers: Sequence[float] = (-2, -1, -0.5, 0, 0.5, 1, 2, 3),
    origin: float | None = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> tuple[TrajectoryMixture, pd.DataFrame]:
    """Choose the `basis.FractionalPolynomial` that minimises the BIC, counting each power as a parameter.

    Parameters
    ----------
    estimator : GBTMRegressor, LGMMClassifier or LatentGrowthCurve
    X : DataFrame or array of shape (n_subjects, n_columns)
    max_terms : int, default=2
    powers : list of float
        Those to try, with repeats; 0 is the logarithm.
    origin : float, optional
        As for the basis.
    sample_weight : array of shape (n_subjects,), optional
    n_jobs : int, optional

    Returns
    -------
    model : fitted estimator
        Its own criteria and errors take the powers as given.
    table : DataFrame
        As for `select_degrees`, with the column ``powers``.

    See Also
    --------
    select_degrees : Choose each class's polynomial degree.
    skgrowth.basis.FractionalPolynomial : The basis.

    References
    ----------
    Royston, P. and Altman, D. G. (1994). Regression using fractional polynomials of continuous covariates: parsimonious
    parametric modelling. Applied Statistics, 43.
    """
    check_scalar(max_terms, "max_terms", Integral, min_val=1)
    _settings(estimator, sample_weight)
    _refuse_too_many(comb(len(powers) + max_terms, max_terms) - 1, "max_terms")
    candidates = [
        (each, count, {"degree": 1, "basis": FractionalPolynomial(each, origin)})
        for count in range(1, max_terms + 1)
        for each in combinations_with_replacement(sorted(set(powers)), count)
    ]
    return _select(estimator, X, "powers", candidates, sample_weight, n_jobs)


def _settings(estimator: TrajectoryMixture, sample_weight: Any) -> dict[str, Any]:
    """The settings of an estimator that has curves to choose, and can be refitted with these weights."""
    if not isinstance(estimator, Curves):
        raise TypeError(f"estimator must be a GBTMRegressor, LGMMClassifier or LatentGrowthCurve, not {estimator!r}.")
    refuse_lost_weights(estimator, sample_weight)
    return model_settings(estimator)


def _refuse_too_many(count: int, parameter: str) -> None:
    if count > MOST_CANDIDATES:
        raise ValueError(f"That makes {count:,} models, and at most {MOST_CANDIDATES} are tried. Lower {parameter}.")


def _fit(estimator: TrajectoryMixture, X: Table, sample_weight: Any) -> tuple[TrajectoryMixture, list[Warning]]:
    """The fitted estimator and its warnings, which are given only if it is chosen."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return estimator.fit(X, sample_weight=sample_weight), [each.category(each.message) for each in caught]


def _select(
    estimator: TrajectoryMixture, X: Table, name: str, candidates: list[Any], sample_weight: Any, n_jobs: int | None
) -> tuple[TrajectoryMixture, pd.DataFrame]:
    """A candidate is its label, how many parameters it hides, and the estimator's parameters that it changes."""
    tasks = ((clone(estimator).set_params(**changes), X, sample_weight) for _, _, changes in candidates)
    estimators, messages = zip(*run(_fit, tasks, n_jobs, [X]), strict=True)
    fits = [results_of(each) for each in estimators]
    table = pd.DataFrame(
        {
            name: label,
            "log_likelihood": fit.solution.log_likelihood,
            "n_parameters": fit.solution.n_parameters + hidden,
            "bic": fit.criterion("bic") + hidden * np.log(fit.training.n_subjects),
            "cautions": "; ".join(caution.brief for caution in fit.cautions),
        }
        for (label, hidden, _), fit in zip(candidates, fits, strict=True)
    )
    unusable = [2 * (not fit.solution.proper) + bool(fit.solution.unidentified) for fit in fits]
    order = np.lexsort((table["bic"].round(6), unusable))
    table.insert(4, "delta_bic", table["bic"] - table["bic"][order[0]])
    warn(messages[order[0]])
    return estimators[order[0]], table.iloc[order].reset_index(drop=True)
