"""Posterior predictive checks: the data beside data simulated from the draws."""

from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.panel import Panel
from skgrowth._model.model import Model
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._bayes.container import mixtures
from skgrowth.inference._bayes.sampling import counted_subjects
from skgrowth.inference._bayes.summaries import interval_levels

STATISTICS = "mean", "sd", "skewness", "kurtosis", "share at the lowest", "correlation with the wave before"


def posterior_predictive_check(
    model: Fitted, trace: Any, X: Table, *, alpha: float = 0.05, n_draws: int | None = 500, random_state: Any = None
) -> pd.DataFrame:
    """Compare each wave's statistics with those of data that are simulated from the draws.

    Each simulated study has new subjects, with the covariates, times and gaps of the real ones. The check therefore
    tests the classes and the random effects too.

    Parameters
    ----------
    model : fitted estimator or FitResults
    trace : DataTree or InferenceData
        What `sample_posterior` returned for the model.
    X : DataFrame or array of shape (n_subjects, n_columns)
    alpha : float, default=0.05
    n_draws : int or None, default=500
        How many evenly spaced draws to use; None for all.
    random_state : int, optional
        By default the estimator's.

    Returns
    -------
    DataFrame
        Indexed by ``statistic`` and ``wave``: the ``observed`` value; the ``expected`` one, which is the median of the
        simulated; the range ``lower`` to ``upper`` that holds 1 - alpha of those; and ``p_value``, the share that
        exceed the observed, with ties counted half. A value near 0 or 1 shows misfit. The statistics are the mean, SD,
        skewness, excess kurtosis, share at or below the wave's lowest observed value, and correlation with the wave
        before.

    See Also
    --------
    sample_posterior : Make the draws.
    moment_check : The observed and implied moments at the maximum of the likelihood.

    References
    ----------
    Gelman, A., Meng, X.-L., and Stern, H. (1996). Posterior predictive assessment of model fitness via realized
    discrepancies. Statistica Sinica, 6, 733-807.

    Examples
    --------
    >>> import skgrowth as sg
    >>> X = sg.datasets.load_wages().head(100)
    >>> model = sg.GBTMRegressor(2, outcome="log_wage", random_state=0).fit(X)
    >>> trace = sg.inference.sample_posterior(model, X)
    >>> sg.inference.posterior_predictive_check(model, trace, X, n_draws=100).loc["sd"].shape
    (8, 5)
    """
    fit, levels = results_of(model, X), interval_levels(alpha)
    panel, rng = counted_subjects(fit, X), np.random.default_rng(fit.seed(random_state))
    panel = panel.take(panel.informative()).repeated()
    lowest = np.where(panel.observed, panel.y, np.inf).min(axis=0)
    observed = _statistics(fit.model, panel, lowest)
    simulated = [_statistics(fit.model, each.simulate(panel, rng)[0], lowest) for each in mixtures(fit, trace, n_draws)]
    index = pd.MultiIndex.from_product([STATISTICS, fit.model.roles.outcome], names=["statistic", "wave"])
    replicas = pd.DataFrame(simulated, columns=index)  # pandas passes over a statistic that a study lacks
    columns = {
        "observed": observed,
        "expected": replicas.median(),
        "lower": replicas.quantile(levels[0]),
        "upper": replicas.quantile(levels[1]),
        "p_value": (np.sign(replicas - observed).mean() + 1) / 2,
    }
    return pd.DataFrame(columns, index).dropna(subset="observed")


def _statistics(model: Model, panel: Panel, lowest: Floats) -> Floats:
    """`STATISTICS` by wave, flattened; NaN where there are too few values."""
    y = panel.y
    with np.errstate(all="ignore"):
        mean, sd, z = _standardised(y)
        before = np.where(np.diff(model.owners, prepend=-1) == 0, np.roll(y, 1, axis=1), np.nan)
        correlation = _mean(_standardised(y + 0 * before)[2] * _standardised(before + 0 * y)[2])
        squares = z * z
        shape = _mean(squares * z), _mean(squares * squares) - 3
        return np.concatenate([mean, sd, *shape, _mean((y <= lowest) + 0 * y), correlation])


def _standardised(y: Floats) -> tuple[Floats, Floats, Floats]:
    mean = _mean(y)
    sd = np.sqrt(_mean((y - mean) ** 2))
    return mean, sd, (y - mean) / sd


def _mean(values: Floats) -> Floats:
    return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
