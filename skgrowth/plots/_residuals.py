"""Standardised residuals over time, a panel for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.panel import Panel
from skgrowth._results.clusters import total_with
from skgrowth._results.naming import wave_names
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._residuals import residual_table
from skgrowth.plots._curves import axis_labels, own_shares
from skgrowth.plots._disclosure import count_sums, subject_counts
from skgrowth.plots._style import (
    GREY,
    Display,
    class_label,
    colour,
    marker_style,
)
from skgrowth.plots._subjects import spread_by_class

N_BINS = 8  # of individual times


@dataclass(kw_only=True, eq=False, repr=False)
class ResidualDisplay(Display):
    """Residuals from the class curves, in units of the model-implied SD.

    Dots are the observations of the subjects assigned to a class. Markers and bars are the mean and one SD either
    side, with all subjects weighted by their posteriors; if the model is right they lie near the lines at 0 and ±1.
    Create the display with `from_estimator`.

    Parameters
    ----------
    points : DataFrame
        ``class``, ``time`` and ``standardised``.
    summary : DataFrame
        ``class``, ``time``, ``standardised_mean`` and ``standardised_sd``.
    shares : ndarray of shape (n_classes,)
    xlabel : str
    names : list, optional
        Of the classes. By default their numbers.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each class
    figure_ : matplotlib Figure

    See Also
    --------
    skgrowth.inference.residuals : Every observation's residual.
    skgrowth.inference.residual_summary : Their summary in a table.
    skgrowth.inference.outlying_subjects : The subjects that the model fits worst.
    """

    points: pd.DataFrame
    summary: pd.DataFrame
    shares: Floats
    xlabel: str = "time"
    names: Sequence[Any] | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted,
        X: Table,
        *,
        outcome: str | None = None,
        max_points: int = 1000,
        xlabel: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model, or the choice of a fitted ClassEnumerator.

        Parameters
        ----------
        estimator : fitted estimator
        X : DataFrame or array of shape (n_subjects, n_columns)
        outcome : str, optional
            Which, if the model has several.
        max_points : int, default=1000
            The most dots in a panel. The means and SDs use every observation.
        xlabel : str, optional
        ax : sequence of matplotlib Axes, optional
            One for each class.
        """
        check_scalar(max_points, "max_points", Integral, min_val=0)
        fit = results_of(estimator, X)
        return cls(
            points=_residual_points(fit, X, outcome, max_points),
            summary=residual_means(fit, X, outcome),
            shares=own_shares(fit, outcome),
            xlabel=axis_labels(fit, outcome, xlabel, None)["xlabel"],
            names=list(fit.classes(outcome)),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each class, or on a new figure."""
        titles = list(map(class_label, self.names or range(len(self.shares)), self.shares))
        self._panels(ax, titles, self.xlabel, "standardised residual")
        # Dots at shared times are spread sideways, by a share of the smallest gap between times.
        gaps = np.diff(np.unique(self.points["time"]))
        room = 0.2 * gaps.min() if len(gaps) else 0.0
        rng = np.random.default_rng(0)
        for k, panel in enumerate(self.ax_):
            points, summary = (table[table["class"] == k] for table in (self.points, self.summary))
            for level in (-1, 0, 1):
                panel.axhline(level, color=GREY, linewidth=0.6, linestyle="--" if level else "-")
            times = points["time"] + rng.uniform(-room, room, len(points))
            panel.scatter(times, points["standardised"], s=5, color=colour(k), alpha=0.3, linewidths=0)
            style = marker_style(k) | {"color": "black", "linestyle": "", "elinewidth": 1, "capsize": 2}
            panel.errorbar(summary["time"], summary["standardised_mean"], summary["standardised_sd"], **style)
        return self


def _residual_points(fit: FitResults, X: Table, outcome: str | None, most: int) -> pd.DataFrame:
    """At most that many for each class: ``class``, ``time`` and ``standardised``."""
    panel = fit.subjects(X)[1]
    assigned = fit.mixture.evaluate(panel)[1].argmax(axis=1)
    rows = spread_by_class(assigned, max(most, 1))
    points = residual_table(fit.mixture, panel.take(rows), assigned[rows], pd.RangeIndex(len(rows)))
    own = points.index.isin(wave_names(fit.model)[fit.model.process(outcome).waves], level="wave")
    points = points.loc[own, ["class", "time", "standardised"]].reset_index(drop=True)
    points["class"] = fit.parameterization.margin(outcome).argmax(axis=1)[points["class"]]
    points = points.sort_values("time")  # in the order of X, an even stride can land on one wave every time
    return points.iloc[spread_by_class(points["class"].to_numpy(), most)]


def residual_means(fit: FitResults, X: Table, outcome: str | None) -> pd.DataFrame:
    """Posterior-weighted residuals by class and time, wherever a class has half a subject's observations or more.

    ``n`` is the weight of the visits, and ``n_subjects`` the number of subjects behind them.
    """
    panel = fit.subjects(X)[1]
    process = fit.model.process(outcome)
    to_own = fit.parameterization.margin(outcome)
    mean_of = to_own / to_own.sum(axis=0)  # the classes that make up one of the outcome's own have equal moments
    n_bins = len(process.labels) if process.shared else N_BINS
    classes = np.arange(to_own.shape[1])
    if not process.shared:  # subjects' n-th visits can lie far apart, so times are grouped by quantile and not by wave
        edges = np.quantile(panel.waves(process.waves).observations.times, np.arange(1, N_BINS) / N_BINS)

    def sums(part: Panel, posteriors: Floats) -> Floats:
        """(quantities, classes * bins), from arrays of shape (subjects, classes, waves)."""
        own = part.waves(process.waves)
        weights = (part.weights[:, None] * posteriors)[:, :, None] * own.observed[:, None]
        means, variances = (mean_of.T @ each[..., process.waves] for each in fit.mixture.wave_moments(part))
        times = np.nan_to_num(own.times)[:, None]
        residuals = np.nan_to_num(own.y[:, None] - means)
        standardised = np.nan_to_num(residuals / np.sqrt(variances + 1e-300))
        if process.shared:
            bins, visits = np.arange(n_bins), own.observed
        else:
            bins = np.searchsorted(edges, times)
            visits = np.column_stack([(own.observed & (bins[:, 0] == at)).sum(axis=1) for at in range(n_bins)])
        cells = np.broadcast_to(classes[:, None] * n_bins + bins, weights.shape).ravel()
        values = 1.0, times, residuals, standardised, standardised**2
        moments = [np.bincount(cells, (weights * each).ravel(), len(classes) * n_bins) for each in values]
        return np.vstack([moments, count_sums(fit, part.weights, posteriors, visits).reshape(3, -1)])

    names = ["n", "time", "residual", "standardised_mean", "standardised_sd"]
    moments, counts = np.split(total_with(panel, fit.mixture.evaluate(panel)[1] @ to_own, sums), [len(names)])
    table = pd.DataFrame(moments.T, pd.Index(classes.repeat(n_bins), name="class"), names)
    table = table.div(table["n"], axis="index").assign(n=table["n"], n_subjects=subject_counts(counts))
    table["standardised_sd"] = (table["standardised_sd"] - table["standardised_mean"] ** 2).clip(lower=0) ** 0.5
    return table.query("n >= 0.5").reset_index()
