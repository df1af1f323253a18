"""Survival by class, from a joint model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._model.components.event import Event, kaplan_meier
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference._survival import event_of
from skgrowth.plots._curves import draw_curve
from skgrowth.plots._style import (
    GREY,
    Display,
    band_key,
    class_label,
    colour,
    key,
    legend_beside,
    literal,
    profile_title,
)


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalDisplay(Display):
    """Each class's survival curve, with a pointwise band and Kaplan and Meier's estimate.

    Create the display with `from_estimator`.

    Parameters
    ----------
    curves : DataFrame
        As from ``inference.survival_curves``.
    shares : ndarray of shape (n_classes,)
    observed : DataFrame, optional
        ``class``, ``time`` and ``survival``.
    alpha : float, default=0.05
    xlabel, title : str

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of Line2D

    See Also
    --------
    skgrowth.inference.survival_curves : The curves and their bands.
    skgrowth.inference.hazard_ratios : The effects of classes and covariates on the hazard.

    References
    ----------
    Kaplan, E. L. and Meier, P. (1958). Nonparametric estimation from incomplete observations. Journal of the American
    Statistical Association, 53, 457-481.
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
            Adds Kaplan-Meier curves, with subjects weighted by their posteriors. They are not adjusted for covariates.
        profile : dict, optional
            Values of the event's covariates. The others are at their means.
        errors : {"robust", "observed"} or Errors, default="robust"
        alpha : float, default=0.05
        xlabel : str, optional
        ax : matplotlib Axes, optional
        """
        fit = results_of(estimator, X)
        event = event_of(fit)
        times = np.union1d(np.linspace(0, event.last_time, 101), () if event.cuts is None else event.cuts)
        return cls(
            curves=inference.survival_curves(fit, times, profile=profile, errors=errors, alpha=alpha),
            shares=fit.solution.sample_shares,
            observed=None if X is None else _kaplan_meier_curves(fit, X),
            alpha=alpha,
            xlabel=event.endpoint.labels[0] if xlabel is None else xlabel,
            title=profile_title(profile),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._one_axes(ax)
        keys = [band_key(self.alpha)]
        self.lines_ = [draw_curve(ax, self.curves, k, label=class_label(k, each)) for k, each in enumerate(self.shares)]
        if self.observed is not None:
            keys.insert(0, key("Kaplan-Meier", color=GREY, linewidth=0.7))
            for k, steps in self.observed.groupby("class"):
                ax.step(steps["time"], steps["survival"], where="post", color=colour(k), linewidth=0.7)
        ax.set(xlabel=literal(self.xlabel), ylabel="share free of the event", ylim=(0, 1.02))
        ax.set_title(literal(self.title), loc="left", fontsize="medium")
        legend_beside(ax, [*self.lines_, *keys])
        return self


def _kaplan_meier_curves(fit: FitResults, X: Table) -> pd.DataFrame:
    """With subjects weighted by their posteriors, for as long as a class has half a subject at risk."""
    panel = fit.subjects(X)[1]
    panel = panel.take(panel.informative() & ~np.isnan(panel.endpoints[Event.name][:, 0]))
    time, status, entry = panel.endpoints[Event.name][:, :3].T
    latest_first = time.argsort()[::-1]
    tables = []
    for k, weights in enumerate(fit.mixture.evaluate(panel)[1].T * panel.weights):
        steps, survival = kaplan_meier(time, status, entry, weights)
        end = np.r_[time[latest_first], 0][np.searchsorted(weights[latest_first].cumsum(), 0.5)]
        grid = np.linspace(0, end, 2000) if len(steps) > 2000 else np.r_[0, steps[steps < end], end]
        values = np.r_[1, survival][np.searchsorted(steps, grid, side="right")]
        tables.append(pd.DataFrame({"class": k, "time": grid, "survival": values}))
    return pd.concat(tables, ignore_index=True)
