"""How well risks at a landmark foretell the event, when some subjects are censored before the horizon."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from skgrowth._data.per_subject import read_weights
from skgrowth._results.results import Fitted, results_of
from skgrowth._results.unknown_covariates import completed, in_order
from skgrowth._utils.options import one_of
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth._utils.wording import counted
from skgrowth.inference._risk import event_risk
from skgrowth.inference._survival import event_of


def risk_accuracy(
    model: Fitted, X: Table, horizon: float, *, at: float, cause: str | None = None, sample_weight: Any = None
) -> pd.Series:
    """The time-dependent AUC and Brier score of `event_risk`, among the subjects at risk at a landmark.

    Those who have the event by the horizon are compared with those who reach it free of the event. Each is weighted by
    the inverse of the Kaplan-Meier chance of being followed that long, so censoring must not depend on the risk.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
        With the event's columns. For an honest figure, other subjects than the model was fitted to.
    horizon : float
        How far beyond the landmark to look.
    at : float
        The landmark. Later visits are ignored.
    cause : str, optional
        One of several competing causes. Those who have it by the horizon are compared with all the others, including
        those who have another cause first. By default any cause counts as the event.
    sample_weight : array of shape (n_subjects,), optional

    Returns
    -------
    Series
        ``auc``, which is NaN unless some had the event and some did not; ``brier``; ``null_brier``, that of giving all
        the same risk; the ``observed`` and the mean ``expected`` risk; ``n_at_risk`` and ``n_events``.

    See Also
    --------
    risk_scorer : Either figure as a score for cross-validation.

    References
    ----------
    Graf, E., Schmoor, C., Sauerbrei, W. and Schumacher, M. (1999). Assessment and comparison of prognostic
    classification schemes for survival data. Statistics in Medicine, 18.

    Blanche, P., Proust-Lima, C., Loubère, L., Berr, C., Dartigues, J.-F. and Jacqmin-Gadda, H. (2015). Quantifying and
    comparing dynamic predictive accuracy of joint models for longitudinal marker and time-to-event in presence of
    censoring and competing risks. Biometrics, 71.
    """
    fit = results_of(model, X)
    check_scalar(at, "at", Real, min_val=0)
    risk = event_risk(fit, X, horizon, at=at, cause=cause, errors=None)["estimate"].to_numpy()
    event = event_of(fit)
    parts = [(each.rows, each.first_copies.endpoints[event.name]) for each in completed(fit, X, joint=True)]
    follow_up, number = event.follow_up({event.name: in_order(parts)}), event.cause_number(cause)
    weights, end = read_weights(sample_weight, None, X, len(risk)), at + horizon
    rows = (follow_up.time > at) & (follow_up.entry <= at) & (weights > 0)
    risk, follow_up, weights = risk[rows], follow_up.take(rows), weights[rows]
    time, had_event = follow_up.time, follow_up.had_event
    case = (had_event if number is None else follow_up.statuses[:, number] == 1) & (time <= end)
    if not (time >= end).any() and not (len(time) and had_event[time == time.max()].all()):
        raise ValueError(
            f"Of the {counted(len(time), 'subject')} at risk at {at:g}, none was followed until {end:g}. Choose an "
            "earlier landmark or a shorter horizon."
        )
    known = weights * (had_event | (time >= end)) / _still_followed(time, had_event, weights, np.minimum(time, end))
    observed = np.average(case, weights=known)
    figures = {
        "auc": roc_auc_score(case, risk, sample_weight=known) if 0 < observed < 1 else np.nan,
        "brier": np.average((case - risk) ** 2, weights=known),
        "null_brier": observed * (1 - observed),
        "observed": observed,
        "expected": np.average(risk, weights=weights),
    }
    return pd.Series(figures | {"n_at_risk": len(time), "n_events": case.sum()})


def _still_followed(time: Floats, had_event: Booleans, weights: Floats, until: Floats) -> Floats:
    """The chance of not being censored before each of `until`. At one time, events come before censoring."""
    times, place = np.unique(time, return_inverse=True)
    leaving, censored = np.bincount(place, weights), np.bincount(place, weights * ~had_event)
    later = np.r_[leaving[::-1].cumsum()[::-1][1:], 0]
    staying = np.cumprod(later[:-1] / (later + censored)[:-1])
    return np.r_[1, staying][np.searchsorted(times, until)]


@dataclass(frozen=True)
class _RiskScorer:
    metric: str
    horizon: float
    at: float
    cause: str | None

    def __call__(self, estimator: Any, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        if isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        figures = risk_accuracy(estimator, X, self.horizon, at=self.at, cause=self.cause, sample_weight=sample_weight)
        return float(figures["auc"] if self.metric == "auc" else -figures["brier"])


def risk_scorer(
    metric: Literal["auc", "neg_brier"], horizon: float, *, at: float, cause: str | None = None
) -> _RiskScorer:
    """A figure of `risk_accuracy` for scikit-learn's ``scoring=``. It needs no y, as X holds the event.

    Parameters
    ----------
    metric : {"auc", "neg_brier"}
        The Brier score is negated, so that higher is better.
    horizon, at : float
        As in `risk_accuracy`.
    cause : str, optional
        Likewise.

    Returns
    -------
    callable
    """
    one_of("auc", "neg_brier").check("metric", metric)
    return _RiskScorer(metric, horizon, at, cause)
