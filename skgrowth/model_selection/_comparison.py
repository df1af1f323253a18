"""Models of different kinds in one table."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._results.comparable import require_same_outcomes
from skgrowth._results.criteria import CRITERIA
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Booleans, Floats


def compare_models(models: Mapping[str, Fitted]) -> pd.DataFrame:
    """Compare fits to the same outcomes, such as a one-class growth curve, a GBTM and LGMMs under several constraints.

    Parameters
    ----------
    models : dict
        From a name to a fitted estimator or its FitResults, or to a fitted ClassEnumerator, which gives a row for each
        number of classes.

    Returns
    -------
    DataFrame
        Indexed by ``model`` and ``n_components``: ``log_likelihood``, ``n_parameters``, the criteria, ``delta_bic``
        (above the best model that is not degenerate), ``entropy``, ``smallest_class``, ``cautions``, and a column for
        each class with its share and the course of its mean curve, such as "11%: 0.76 up to 2.1". The course runs from
        the first to the last visit of the subjects assigned to the class.

    See Also
    --------
    skgrowth.ClassEnumerator : Choose the number of classes.
    skgrowth.inference.likelihood_ratio_test : Test a model against one that contains it.
    skgrowth.plots.ComparisonDisplay : Draw the models' curves side by side.
    """
    fits = {(name, results_of(each).n_classes): results_of(each) for name, each in each_fit(models)}
    require_same_outcomes(fits.values())
    rows = [
        {**fit_columns(fit), "cautions": "; ".join(caution.brief for caution in fit.cautions), **class_columns(fit)}
        for fit in fits.values()
    ]
    table = pd.DataFrame(rows, index=pd.MultiIndex.from_tuples(list(fits), names=["model", "n_components"]))
    table.insert(6, "delta_bic", table["bic"] - table["bic"][[fit.solution.proper for fit in fits.values()]].min())
    return table.fillna(dict.fromkeys(table.filter(like="class_"), ""))


def fit_columns(fit: FitResults) -> dict[str, Any]:
    """The columns that every table of fits starts with."""
    return {
        "log_likelihood": fit.solution.log_likelihood,
        "n_parameters": fit.solution.n_parameters,
        **{name: fit.criterion(name) for name in CRITERIA},
        "entropy": fit.entropy,
        "smallest_class": fit.solution.sample_shares.min(),
    }


def each_fit(models: Mapping[str, Fitted]) -> Iterator[tuple[str, Fitted]]:
    """Each model as it was given, with its name. An enumerator stands for all its estimators."""
    if not isinstance(models, Mapping) or not models:
        raise TypeError("models must be a dict from a name to a fitted model or ClassEnumerator.")
    for name, model in models.items():
        results_of(model)  # refuses whatever is not fitted
        for each in model.estimators_.values() if hasattr(model, "estimators_") else [model]:
            yield name, each


def class_columns(fit: FitResults, courses_of: Callable[[str], list[str]] | None = None) -> dict[str, str]:
    """Each class's name, its share, and the course of its mean curve on every outcome."""
    courses = []
    for process in fit.model.repeated:
        prefix = f"{process.name} " if fit.model.factors.several else ""
        own = courses_of(process.name) if courses_of else class_courses(fit, process.name)
        courses.append([prefix + own[k] for k in fit.parameterization.specification.class_of(process.name)])
    names = [f"{label}, " if isinstance(label, str) else "" for label in fit.classes()]
    rows = zip(names, fit.solution.sample_shares, *courses, strict=True)
    return {f"class_{k}": f"{name}{share:.0%}: {'; '.join(each)}" for k, (name, share, *each) in enumerate(rows)}


def class_courses(model: Fitted, outcome: str, hidden: Callable[[Floats], Booleans] | None = None) -> list[str]:
    """The course of each of the outcome's own classes, between the first and last visit of those assigned to it.

    `hidden` gives the (classes, times) to leave out. A class of which nothing is left has an empty text.
    """
    fit = results_of(model)
    process = fit.model.process(outcome)
    courses = []
    for k, (first, last) in enumerate(fit.solution.follow_up[outcome]):
        if first > last:
            courses.append("nobody assigned")
            continue
        times = np.unique(np.linspace(first, last, 201))
        if process.shared:  # a curve can turn at a wave, and a multiple of the step may miss it by a rounding error
            waves = np.unique(process.wave_times.clip(first, last))
            apart = np.abs(times[:, None] - waves).min(axis=1) > 1e-3 * (last - first)
            times = np.union1d(times[apart], waves)
        if hidden is not None:
            times = times[~hidden(times)[k]]
        courses.append(_course(fit.mixture.own_curves(times, None, outcome)[k], process.spread) if len(times) else "")
    return courses


def _course(curve: Floats, unit: float) -> str:
    """A curve by its ends and its turning points."""
    digits = max(0, 1 - int(np.floor(np.log10(unit))))
    if len(curve) == 1:
        return f"{curve[0]:z.{digits}f} at one time only"
    rising = np.diff(curve.round(digits + 6)) > 0
    points = curve[np.r_[0, 1 + np.flatnonzero(rising[1:] != rising[:-1]), -1]].round(digits)
    moves = [
        f"{'up' if step > 0 else 'down'} to {point:z.{digits}f}"
        for step, point in zip(np.diff(points), points[1:], strict=True)
        if step
    ]
    return f"{points[0]:z.{digits}f} {' '.join(moves) or 'flat'}"
