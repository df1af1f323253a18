"""Survival or cumulative incidence by class, from a joint model or from an analysis after the fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._model.components.event import aalen_johansen
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._survival import event_of
from skgrowth.plots._curves import draw_curve
from skgrowth.plots._style import (
    GREY,
    Display,
    band_key,
    class_label,
    classes_of,
    colour,
    key,
    legend_beside,
    legend_label,
    literal,
    profile_title,
)


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalDisplay(Display):
    """Each class's survival curve, with a pointwise band and Kaplan and Meier's estimate.

    With competing causes, each has a panel with its cumulative incidence, and Aalen and Johansen's estimate.

    Create the display with `from_estimator` or, for the curves of ``distal_survival``, with `from_result`.

    Parameters
    ----------
    curves : DataFrame
        As from ``inference.survival_curves``. For cumulative incidence, its index begins with the ``cause``.
    shares : ndarray of shape (n_classes,)
    observed : DataFrame, optional
        ``class`` (by number), ``time`` and ``survival``; or those two with ``cause`` and ``incidence``.
    alpha : float, default=0.05
    xlabel, title : str

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        With competing causes, `ax_` is an array with an Axes for each.
    lines_ : list of Line2D

    See Also
    --------
    skgrowth.inference.survival_curves : The curves and their bands.
    skgrowth.inference.hazard_ratios : The effects of classes and covariates on the hazard.

    References
    ----------
    Kaplan, E. L. and Meier, P. (1958). Nonparametric estimation from incomplete observations. Journal of the American
    Statistical Association, 53, 457-481.

    Aalen, O. O. and Johansen, S. (1978). An empirical transition matrix for non-homogeneous Markov chains based on
    censored observations. Scandinavian Journal of Statistics, 5, 141-150.
    """

    curves: pd.DataFrame
    shares: Floats
    observed: pd.DataFrame | None = None
    alpha: float = 0.05
    xlabel: str = "time"
    title: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted,
        X: Table = None,
        *,
        profile: Mapping[str, Any] | None = None,
        errors: str | inference.Errors = "robust",
        alpha: float = 0.05,
        xlabel: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted joint model, or the choice of a fitted ClassEnumerator.

        Parameters
        ----------
        estimator : fitted estimator
        X : DataFrame or array of shape (n_subjects, n_columns), optional
            Adds Kaplan-Meier or Aalen-Johansen curves, with subjects weighted by their posteriors. They are not
            adjusted for covariates.
        profile : dict, optional
            Values of the event's covariates. The others are at their means.
        errors : {"robust", "observed"} or Errors, default="robust"
        alpha : float, default=0.05
        xlabel : str, optional
        ax : matplotlib Axes, optional
            With competing causes, one for each.
        """
        fit = results_of(estimator, X)
        event = event_of(fit)
        times = np.linspace(event.first_entry, event.last_time, 101)
        times = times if event.cuts is None else np.union1d(times, event.cuts)
        return cls(
            curves=event_curves(fit, times, profile=profile, errors=errors, alpha=alpha),
            shares=fit.solution.sample_shares,
            observed=None if X is None else _observed_curves(fit, X),
            alpha=alpha,
            xlabel=event.endpoint.labels[0] if xlabel is None else xlabel,
            title=profile_title(profile),
        ).plot(ax)

    @classmethod
    def from_result(cls, result: inference.ThreeStep, *, xlabel: str = "time", ax: Any = None) -> Self:
        """Draw the standardised curves of ``distal_survival``, straight between the ``times`` that it was given.

        Parameters
        ----------
        result : ThreeStep
        xlabel : str, default="time"
        ax : matplotlib Axes, optional
        """
        later = getattr(result, "standardised", None)
        if later is None or "time" not in later.index.names:
            raise TypeError("result must come from distal_survival. For a joint model, use from_estimator.")
        classes, times = later.index.unique("class"), np.r_[result.origin, later.index.unique("time")]
        index = pd.MultiIndex.from_product([classes, times], names=["class", "time"])
        curves = later[["estimate", "lower", "upper"]].reindex(index, fill_value=1.0).assign(extrapolated=False)
        title = "With the covariates of all the subjects" if len(result.estimates) >= len(classes) else ""
        return cls(curves=curves, shares=result.class_shares, alpha=result.alpha, xlabel=xlabel, title=title).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if "cause" in self.curves.index.names:
            return self._plot_causes(ax)
        ax = self._one_axes(ax)
        self.lines_ = self._draw(ax, self.curves, self.observed, "survival")
        ax.set(xlabel=literal(self.xlabel), ylabel="share free of the event", ylim=(0, 1.02))
        ax.set_title(literal(self.title), loc="left", fontsize="medium")
        legend_beside(ax, [*self.lines_, *self._keys("Kaplan-Meier")])
        return self

    def _plot_causes(self, ax: Any) -> Self:
        causes = self.curves.index.unique("cause")
        titles = [f"{cause}, at {self.title}" if self.title else cause for cause in causes]
        self._panels(ax, titles, self.xlabel, "cumulative incidence", height=2.8)
        self.lines_ = []
        for each, cause in zip(self.ax_, causes, strict=True):
            observed = None if self.observed is None else self.observed[self.observed["cause"] == cause]
            self.lines_ += self._draw(each, self.curves.loc[cause], observed, "incidence")
            each.set_ylim(0, 1.02)
        legend_beside(self.ax_, [*self.lines_[: len(self.shares)], *self._keys("Aalen-Johansen")])
        return self

    def _draw(self, ax: Any, curves: pd.DataFrame, observed: pd.DataFrame | None, column: str) -> list[Any]:
        labels = map(class_label, classes_of(curves), self.shares)
        lines = [draw_curve(ax, curves, k, label=legend_label(label)) for k, label in enumerate(labels)]
        for k, steps in () if observed is None else observed.groupby("class"):
            ax.step(steps["time"], steps[column], where="post", color=colour(k), linewidth=0.7)
        return lines

    def _keys(self, estimator: str) -> list[Any]:
        steps = [] if self.observed is None else [key(estimator, color=GREY, linewidth=0.7)]
        return [*steps, band_key(self.alpha)]


def event_curves(fit: FitResults, times: Floats, **options: Any) -> pd.DataFrame:
    """`inference.survival_curves` or, if causes compete, each one's cumulative incidence."""
    causes = event_of(fit).causes
    if len(causes) < 2:
        return inference.survival_curves(fit, times, **options)
    tables = {cause: inference.survival_curves(fit, times, incidence_of=cause, **options) for cause in causes}
    return pd.concat(tables, names=["cause"])


def _observed_curves(fit: FitResults, X: Table) -> pd.DataFrame:
    """With subjects weighted by their posteriors, for as long as a class has half a subject at risk."""
    event, panel = event_of(fit), fit.subjects(X)[1]
    panel = panel.take(panel.informative() & ~np.isnan(event.follow_up(panel.endpoints).time))
    follow_up = event.follow_up(panel.endpoints)
    start, latest_first = follow_up.entry.min(), follow_up.time.argsort()[::-1]
    tables = []
    for k, weights in enumerate(fit.mixture.evaluate(panel)[1].T * panel.weights):
        steps, by_cause = aalen_johansen(follow_up, weights)
        end = np.r_[follow_up.time[latest_first], start][np.searchsorted(weights[latest_first].cumsum(), 0.5)]
        grid = np.linspace(start, end, 2000) if len(steps) > 2000 else np.r_[start, steps[steps < end], end]
        on_grid = np.pad(by_cause, ((0, 0), (1, 0)))[:, np.searchsorted(steps, grid, side="right")]
        if len(on_grid) == 1:
            tables.append(pd.DataFrame({"class": k, "time": grid, "survival": 1 - on_grid[0]}))
            continue
        for cause, values in zip(event.causes, on_grid, strict=True):
            tables.append(pd.DataFrame({"cause": cause, "class": k, "time": grid, "incidence": values}))
    return pd.concat(tables, ignore_index=True)
