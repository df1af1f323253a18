"""Class curves, class probabilities and forecasts, from the draws of a posterior."""

from collections.abc import Mapping
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar, gen_batches

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.mixture.core import WORKING_CELLS
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._results.unknown_covariates import predicted
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._bayes.container import mixtures
from skgrowth.inference._curves import _forecasts, _outside, _picked
from skgrowth.inference._quantiles import mixture_quantile, side_by_side


def interval_levels(alpha: float) -> list[float]:
    check_scalar(alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
    return [alpha / 2, 1 - alpha / 2]


def posterior_curves(
    model: Fitted,
    trace: Any,
    times: Any = None,
    *,
    outcome: str | None = None,
    profile: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    n_draws: int | None = None,
) -> pd.DataFrame:
    """Each class's mean curve on the outcome's own scale, with a pointwise credible band.

    Parameters
    ----------
    model : fitted estimator or FitResults
    trace : DataTree or InferenceData
        What `sample_posterior` returned for the model, or a selection of its chains or draws.
    times, outcome, profile
        As for `class_curves`.
    alpha : float, default=0.05
    n_draws : int, optional
        How many evenly spaced draws to use. By default all.

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``time``: the posterior mean ``estimate``, the posterior SD ``std_error``, the
        equal-tailed interval ``lower`` to ``upper``, and ``extrapolated`` as in `class_curves`.

    See Also
    --------
    sample_posterior : Make the draws.
    class_curves : The same from the maximum of the likelihood.

    Examples
    --------
    >>> import skgrowth as sg
    >>> X = sg.datasets.load_wages()
    >>> model = sg.GBTMRegressor(2, outcome="log_wage", random_state=0).fit(X)
    >>> trace = sg.inference.sample_posterior(model, X)
    >>> sg.inference.posterior_curves(model, trace, times=[0, 7], n_draws=500).shape
    (4, 5)
    """
    fit, levels = results_of(model), interval_levels(alpha)
    process, covariates = fit.model.process(outcome), fit.model.profile(profile)
    times = fit.asked_times(times, outcome)
    curves = np.array([each.own_curves(times, covariates, outcome).ravel() for each in mixtures(fit, trace, n_draws)])
    lower, upper = np.quantile(curves, levels, axis=0)
    columns = {"estimate": curves.mean(axis=0), "std_error": curves.std(axis=0, ddof=1), "lower": lower, "upper": upper}
    columns["extrapolated"] = _outside(times, fit.solution.follow_up[process.name][:, None]).ravel()
    return pd.DataFrame(columns, pd.MultiIndex.from_product([fit.classes(outcome), times], names=["class", "time"]))


def posterior_classes(model: Fitted, trace: Any, X: Table, *, n_draws: int | None = 500) -> pd.DataFrame:
    """Each subject's class probabilities, averaged over the draws.

    Unlike those at the estimates alone, they allow for the uncertainty about the classes themselves.

    Parameters
    ----------
    model : fitted estimator or FitResults
    trace : DataTree or InferenceData
        What `sample_posterior` returned for the model.
    X : DataFrame or array of shape (n_subjects, n_columns)
        The training data or new subjects. Only their trajectories and covariates are read.
    n_draws : int or None, default=500
        How many evenly spaced draws to use; None for all.

    Returns
    -------
    DataFrame of shape (n_subjects, n_classes)

    See Also
    --------
    sample_posterior : Make the draws.
    posterior_forecast : The subjects' next observations.

    Examples
    --------
    >>> import skgrowth as sg
    >>> X = sg.datasets.load_wages().head(100)
    >>> model = sg.GBTMRegressor(2, outcome="log_wage", random_state=0).fit(X)
    >>> trace = sg.inference.sample_posterior(model, X)
    >>> sg.inference.posterior_classes(model, trace, X, n_draws=100).shape
    (100, 2)
    """
    fit = results_of(model, X)
    draws = list(mixtures(fit, trace, n_draws))

    def probabilities(panel: Panel) -> Floats:
        return reduce(np.add, (mixture.evaluate(panel)[1] for mixture in draws)) / len(draws)

    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(predicted(fit, X, probabilities), index, fit.classes())


def posterior_forecast(
    model: Fitted,
    trace: Any,
    X: Table,
    times: Any = None,
    *,
    outcome: str | None = None,
    alpha: float = 0.05,
    n_draws: int | None = 100,
) -> pd.DataFrame:
    """Predict subjects' next observations, from the mixture of the forecasts at each draw.

    Parameters
    ----------
    model : fitted estimator or FitResults
    trace : DataTree or InferenceData
        What `sample_posterior` returned for the model.
    X, times, outcome, alpha
        As for `forecast`.
    n_draws : int or None, default=100
        How many evenly spaced draws to use; None for all. Each gives a whole distribution, so few are needed.

    Returns
    -------
    DataFrame
        As from `forecast`.

    See Also
    --------
    sample_posterior : Make the draws.
    forecast : The same from the maximum of the likelihood.

    Examples
    --------
    >>> import skgrowth as sg
    >>> X = sg.datasets.load_wages().head(100)
    >>> model = sg.GBTMRegressor(2, outcome="log_wage", random_state=0).fit(X)
    >>> trace = sg.inference.sample_posterior(model, X)
    >>> sg.inference.posterior_forecast(model, trace, X.head(3), times=[8, 9]).shape
    (6, 4)
    """
    fit, levels = results_of(model, X), interval_levels(alpha)
    frame, panel = fit.history(X)
    grid = None if times is None else fit.asked_times(times, outcome)
    draws = list(mixtures(fit, trace, n_draws))
    width = len(draws) * fit.n_classes * (fit.model.n_waves if grid is None else len(grid))
    tables = [
        _forecast_table(fit, draws, panel.take(rows), frame.index.to_flat_index()[rows], grid, outcome, levels)
        for rows in gen_batches(len(panel), max(WORKING_CELLS // width, 1))
    ]
    if not any(map(len, tables)):
        raise ValueError("X has no unobserved wave whose time and time-varying covariates are known. Pass times=.")
    return pd.concat([table for table in tables if len(table)])


def _forecast_table(
    fit: FitResults,
    draws: list[FittedMixture],
    panel: Panel,
    subjects: pd.Index,
    grid: Floats | None,
    outcome: str | None,
    levels: list[float],
) -> pd.DataFrame:
    """Each class at each draw is one part of a subject's predictive mixture."""
    process = fit.model.process(outcome)
    posteriors, latents = zip(*(_forecasts(mixture, panel, grid, outcome) for mixture in draws), strict=True)
    wanted = np.isfinite(latents[0].mean[:, 0]) & (~panel.observed[:, process.waves] if grid is None else True)
    subject, column = np.nonzero(wanted)
    parts = side_by_side([_picked(latent, subject, column) for latent in latents])
    weights, at = np.hstack(posteriors)[subject] / len(draws), parts.times[:, 0]
    likeliest = (np.mean(posteriors, axis=0) @ fit.parameterization.margin(outcome)).argmax(axis=1)
    columns = {
        "estimate": (weights * process.distribution.mean(parts)).sum(axis=1),
        "lower": mixture_quantile(levels[0], process.distribution, weights, parts),
        "upper": mixture_quantile(levels[1], process.distribution, weights, parts),
        "extrapolated": _outside(at, fit.solution.follow_up[process.name][likeliest[subject]]),
    }
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays([subjects[subject], at], names=["subject", "time"]))
