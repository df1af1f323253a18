"""The class curves, with their bands and the observed means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.inference import Errors
from skgrowth.plots._curves import axis_labels, curve_table, draw_curve, drawing_times, follow_up_key, own_shares
from skgrowth.plots._residuals import residual_means
from skgrowth.plots._style import (
    GREY,
    Display,
    band_key,
    class_label,
    classes_of,
    key,
    legend_beside,
    legend_label,
    line_style,
    literal,
    marker_style,
    profile_title,
)


@dataclass(kw_only=True, eq=False, repr=False)
class TrajectoryDisplay(Display):
    """Each class's mean curve, its pointwise confidence band, and its observed means.

    Before the first and after the last visit of the subjects assigned to a class, its curve is a hairline. Create the
    display with `from_estimator`.

    Parameters
    ----------
    curves : DataFrame
        As from ``inference.class_curves``. Without ``lower`` and ``upper`` there are no bands.
    shares : ndarray of shape (n_classes,)
    observed : DataFrame, optional
        ``class`` (by number), ``time`` and ``mean``.
    adjusted : bool, default=False
        Whether those means are adjusted for covariates or exposure, as the legend then says.
    alpha : float, default=0.05
        The bands have level 1 - alpha.
    xlabel, ylabel, title : str

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of Line2D
        The class curves, within their follow-up.

    See Also
    --------
    skgrowth.inference.class_curves : The curves and their bands.
    SubjectsDisplay : The subjects' own trajectories under each curve.
    ComparisonDisplay : The curves of several models.
    """

    curves: pd.DataFrame
    shares: Floats
    observed: pd.DataFrame | None = None
    adjusted: bool = False
    alpha: float = 0.05
    xlabel: str = "time"
    ylabel: str = "outcome"
    title: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted,
        X: Table = None,
        *,
        outcome: str | None = None,
        profile: Mapping[str, Any] | None = None,
        time_range: tuple[float, float] | None = None,
        errors: str | Errors | None = "robust",
        alpha: float = 0.05,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model, or the choice of a fitted ClassEnumerator.

        Parameters
        ----------
        estimator : fitted estimator
        X : DataFrame or array of shape (n_subjects, n_columns), optional
            Adds the observed means, with subjects weighted by their posteriors: at each wave or, on individual times,
            in eight groups of visits. Each is the curve plus the mean residual, so with covariates it is adjusted to
            the profile.
        outcome : str, optional
            Which, if the model has several.
        profile : dict, optional
            Values of growth or time-varying covariates, such as ``{"arm": "drug"}``. The others are at their means.
        time_range : (float, float), optional
            By default from the first visit to the last.
        errors : {"robust", "observed"}, Errors or None, default="robust"
            None draws no bands.
        alpha : float, default=0.05
        xlabel, ylabel : str, optional
            By default the stems of the columns.
        ax : matplotlib Axes, optional
        """
        fit = results_of(estimator, X)
        times = drawing_times(fit, outcome, time_range)
        curves = curve_table(fit, outcome, times, profile, errors, alpha)
        observed = None
        if X is not None:
            observed = observed_means(fit, residual_means(fit, X, outcome), outcome, profile)
            rounding = 1e-9 * np.abs(times).max()
            observed = observed[observed["time"].between(times[0] - rounding, times[-1] + rounding)]
        return cls(
            curves=curves,
            shares=own_shares(fit, outcome),
            observed=observed,
            adjusted=is_adjusted(fit),
            alpha=alpha,
            title=profile_title(profile),
            **axis_labels(fit, outcome, xlabel, ylabel),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._one_axes(ax)
        self.lines_, keys = [], []
        for k, (name, share) in enumerate(zip(classes_of(self.curves), self.shares, strict=True)):
            label, style = legend_label(class_label(name, share)), line_style(k)
            self.lines_.append(draw_curve(ax, self.curves, k, label=label))
            if self.observed is not None:
                means = self.observed[self.observed["class"] == k]
                ax.plot(means["time"], means["mean"], **marker_style(k), linestyle="", zorder=4)
                style |= marker_style(k)
            keys.append(key(label, **style, linewidth=1.8))
        if self.observed is not None:
            label = "observed mean, adjusted" if self.adjusted else "observed mean"
            keys.append(key(label, **marker_style(0) | {"color": GREY}, linestyle=""))
        if "lower" in self.curves:
            keys.append(band_key(self.alpha))
        ax.set(xlabel=literal(self.xlabel), ylabel=literal(self.ylabel, 45))
        ax.set_title(literal(self.title), loc="left", fontsize="medium")
        legend_beside(ax, [*keys, *follow_up_key(self.curves)])
        return self


def is_adjusted(fit: FitResults) -> bool:
    """Whether the `observed_means` differ from the classes' plain means."""
    roles = fit.model.roles
    return bool(roles.growth or roles.varying or roles.group or roles.sizes)


def observed_means(
    fit: FitResults, residuals: pd.DataFrame, outcome: str | None, profile: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """``class``, ``time`` and ``mean``: the curve at the profile, plus each of `residual_means`."""
    observed = residuals[["class", "time"]].assign(mean=residuals["residual"])
    if len(observed):
        curves = fit.mixture.own_curves(observed["time"].to_numpy(), fit.model.profile(profile), outcome)
        observed["mean"] += curves[observed["class"], np.arange(len(observed))]
    return observed
