"""The subjects' own trajectories or their quantiles, a panel for each class."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skgrowth._data.panel import Panel
from skgrowth._results.naming import class_title
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted
from skgrowth.plots._bands import quantile_bands
from skgrowth.plots._curves import axis_labels, curve_table, draw_curve, drawing_times
from skgrowth.plots._disclosure import Disclosure, headcounts
from skgrowth.plots._style import (
    GREY,
    Display,
    classes_of,
    colour,
    key,
    legend_beside,
    patch_key,
)

_OPACITY = 0.25  # of each band
_MEDIAN: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markerfacecolor": "white", "linestyle": ""}


@dataclass(kw_only=True, eq=False, repr=False)
class SubjectsDisplay(Display):
    """The observed trajectories of the subjects assigned to each class, under the class's mean curve.

    With ``max_subjects=0`` it draws quantile bands in their place, from which no subject's value can be read. Create it
    with `from_estimator`.

    Parameters
    ----------
    curves : DataFrame
        As from ``inference.class_curves``.
    times, values : ndarray of shape (n_drawn, n_waves)
    classes : ndarray of shape (n_drawn,)
    n_assigned : ndarray of shape (n_classes,)
        The rows assigned to each class, drawn or not; with bands, the subjects.
    bands : DataFrame, optional
        ``class``, ``time``, and the quantiles ``q10``, ``q25``, ``q50``, ``q75`` and ``q90``.
    xlabel, ylabel : str

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each class
    figure_ : matplotlib Figure
    lines_ : list of Line2D
        The class curves, within their follow-up.

    See Also
    --------
    TrajectoryDisplay : The class curves in one panel, with confidence bands.
    ResidualDisplay : The subjects' departures from those curves.

    References
    ----------
    Domingo-Ferrer, J. and Mateo-Sanz, J. M. (2002). Practical data-oriented microaggregation for statistical
    disclosure control. IEEE Transactions on Knowledge and Data Engineering, 14, 189-201.
    """

    curves: pd.DataFrame
    times: Floats
    values: Floats
    classes: Integers
    n_assigned: Integers
    bands: pd.DataFrame | None = None
    xlabel: str = "time"
    ylabel: str = "outcome"

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted,
        X: Table,
        *,
        outcome: str | None = None,
        max_subjects: int = 100,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model, or the choice of a fitted ClassEnumerator.

        Parameters
        ----------
        estimator : fitted estimator
            Its curves are drawn with all covariates at their means.
        X : DataFrame or array of shape (n_subjects, n_columns)
        outcome : str, optional
            Which, if the model has several.
        max_subjects : int, default=100
            Of a larger class this many are drawn, evenly spaced through its rows. With 0, the median and bands of the
            middle 50% and 80% are drawn, at each wave or, on individual times, in up to 20 spans of time. They are
            interpolated between the means of groups of five or more subjects, and need 5, 10 and 25 subjects at a
            time. A class of fewer than five has no curve either.
        xlabel, ylabel : str, optional
            By default the stems of the columns.
        ax : sequence of matplotlib Axes, optional
            One for each class.
        """
        check_scalar(max_subjects, "max_subjects", Integral, min_val=0)
        fit = results_of(estimator, X)
        panel = informative_subjects(fit, X)
        process = fit.model.process(outcome)
        own = panel.waves(process.waves)
        posteriors = fit.mixture.evaluate(panel)[1] @ fit.parameterization.margin(outcome)
        classes = posteriors.argmax(axis=1)
        rows = spread_by_class(classes, max_subjects)
        if max_subjects:
            heads, bands = None, None
            curves = curve_table(fit, outcome, drawing_times(fit, outcome))
        else:
            heads = headcounts(fit, panel.weights)
            bands = quantile_bands(own, classes, heads, process.shared)
            curves = Disclosure.read(fit, X).curves(outcome)
        return cls(
            curves=curves,
            times=np.broadcast_to(own.times, own.y.shape)[rows],
            values=own.y[rows],
            classes=classes[rows],
            n_assigned=np.bincount(classes, heads, posteriors.shape[1]).round().astype(int),
            bands=bands,
            **axis_labels(fit, outcome, xlabel, ylabel),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each class, or on a new figure."""
        from matplotlib.patheffects import withStroke

        titles = [self._title(k) for k in range(len(self.n_assigned))]
        self._panels(ax, titles, self.xlabel, self.ylabel)
        self.lines_ = []
        for k, panel in enumerate(self.ax_):
            if self.bands is None:
                self._draw_subjects(panel, k)
            else:
                _draw_bands(panel, self.bands[self.bands["class"] == k], colour(k))
            halo = [withStroke(linewidth=3.6, foreground="white")]
            self.lines_.append(draw_curve(panel, self.curves, k, color="black", linestyle="-", path_effects=halo))
        if self.bands is not None:
            keys = [
                key("mean curve", color="black", linewidth=1.8),
                key("median", color=GREY, **_MEDIAN),
                patch_key("middle 50%", 1 - (1 - _OPACITY) ** 2),  # where the two bands overlap
                patch_key("middle 80%", _OPACITY),
            ]
            legend_beside(self.ax_, keys, handlelength=1.5)
        return self

    def _title(self, k: int) -> str:
        n_drawn, n_assigned = (self.classes == k).sum(), self.n_assigned[k]
        name = class_title(classes_of(self.curves)[k])
        if self.bands is None and n_drawn < n_assigned:
            return f"{name}: {n_drawn:,} of {n_assigned:,}"
        return f"{name}: {counted(n_assigned, 'subject')}"

    def _draw_subjects(self, panel: Any, k: int) -> None:
        from matplotlib.collections import LineCollection

        visits = np.stack([self.times, self.values], axis=2)[self.classes == k]
        paths = [path[~np.isnan(path[:, 1])] for path in visits]
        paths = [path[path[:, 0].argsort()] for path in paths]
        faint: dict[str, Any] = {"color": colour(k), "alpha": np.clip(3 / np.sqrt(len(paths) + 1), 0.05, 0.7)}
        panel.add_collection(LineCollection(paths, linewidths=0.6, **faint))
        alone = [path[0] for path in paths if len(path) == 1]
        if alone:
            panel.scatter(*np.transpose(alone), s=6, linewidths=0, **faint)


def informative_subjects(fit: FitResults, X: Table) -> Panel:
    """Those with an observation and a weight."""
    panel = fit.subjects(X)[1]
    if not panel.informative().any():
        raise ValueError("No subject in X has an observed outcome to draw. Pass data with at least one.")
    return panel.take(panel.informative())


def spread_by_class(classes: Integers, most: int) -> Integers:
    """At most `most` rows of each class, evenly spaced."""
    groups = (np.flatnonzero(classes == k) for k in range(classes.max() + 1))
    return np.concatenate([rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)] for rows in groups])


def _draw_bands(panel: Any, bands: pd.DataFrame, color: str) -> None:
    if bands.empty:
        panel.text(0.5, 0.5, "too few subjects\nto show", transform=panel.transAxes, color=GREY, ha="center")
        return
    for lower, upper in (("q10", "q90"), ("q25", "q75")):
        panel.fill_between(bands["time"], bands[lower], bands[upper], color=color, alpha=_OPACITY, linewidth=0)
        # A band at one time alone has no width, so it gets a bar.
        known = np.pad(bands[lower].notna().to_numpy(), 1)
        alone = bands[known[1:-1] & ~known[:-2] & ~known[2:]]
        panel.vlines(alone["time"], alone[lower], alone[upper], color=color, alpha=_OPACITY, linewidth=5)
    panel.plot(bands["time"], bands["q50"], color=color, **_MEDIAN, zorder=4)
