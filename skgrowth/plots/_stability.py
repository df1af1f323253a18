"""What the specifications of a search say about the number of classes, and about each class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skgrowth._results.naming import class_title
from skgrowth._utils.wording import counted
from skgrowth.model_selection import SpecificationSearch
from skgrowth.model_selection._walk import NEARLY_AS_GOOD
from skgrowth.plots._curves import axis_labels
from skgrowth.plots._style import GREY, Display, colour, key, legend_label, line_style, literal, patch_key


@dataclass(kw_only=True, eq=False, repr=False)
class StabilityDisplay(Display):
    """Every fit of a search by its number of classes; and the curves of the specifications that fit nearly as well.

    A thin curve has the colour of the chosen class that it is a recurrence of, and is grey if there is none. A curve
    ends with the follow-up of its class. Create the display with `from_estimator`.

    Parameters
    ----------
    fits : DataFrame
        The search's ``results_``.
    curves : DataFrame
        Its ``stability_.curves``.
    recurrence : Series
        By class.
    xlabel, ylabel : str

    Attributes
    ----------
    ax_ : array of two matplotlib Axes
    figure_ : matplotlib Figure
    lines_ : list of Line2D
        The chosen classes' curves.

    See Also
    --------
    skgrowth.SpecificationSearch : Its ``stability_`` has the figures.
    TrajectoryDisplay : The chosen curves, with their bands.
    """

    fits: pd.DataFrame
    curves: pd.DataFrame
    recurrence: pd.Series
    xlabel: str = "time"
    ylabel: str = "outcome"

    @classmethod
    def from_estimator(
        cls, estimator: SpecificationSearch, *, xlabel: str | None = None, ylabel: str | None = None, ax: Any = None
    ) -> Self:
        """Draw a fitted SpecificationSearch. Of several outcomes, the first is shown.

        Parameters
        ----------
        estimator : fitted SpecificationSearch
        xlabel, ylabel : str, optional
            What the curves' axes are called. By default the stems of the columns.
        ax : two matplotlib Axes, optional
        """
        if not isinstance(estimator, SpecificationSearch):
            raise TypeError(f"estimator must be a fitted SpecificationSearch, not {type(estimator).__name__}.")
        check_is_fitted(estimator, "results_")
        fit, stability = estimator.fit_results_, estimator.stability_
        labels = axis_labels(fit, fit.model.repeated[0].name, xlabel, ylabel)
        recurrence = stability.classes["recurrence"]
        return cls(fits=estimator.results_, curves=stability.curves, recurrence=recurrence, **labels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two Axes, or on a new figure."""
        count = counted(self.curves["specification"].nunique(), "specification")
        self._side_by_side(ax, [f"All {len(self.fits):,} fits", f"The classes of the best {count}"], [2, 3])
        self._draw_fits(self.ax_[0])
        self._draw_curves(self.ax_[1])
        return self

    def _draw_fits(self, ax: Any) -> None:
        eligible = (self.fits["passed_over"] == "").to_numpy()
        best = self.fits["bic"][eligible].min() if eligible.any() else self.fits["bic"].min()
        spread = (np.arange(len(self.fits)) * 0.618 % 1 - 0.5) * 0.5 * (self.fits.index > 0)
        x, y = self.fits["n_components"].to_numpy() + spread, self.fits["bic"].to_numpy() - best
        ax.axhspan(0, NEARLY_AS_GOOD, color=GREY, alpha=0.15, linewidth=0)
        handles = ax.plot(x[0], y[0], "*", color="black", markersize=11, label="chosen", zorder=3)
        ax.plot(x[eligible], y[eligible], "o", color=GREY, markersize=3, alpha=0.7, markeredgewidth=0)
        if not eligible.all():
            handles += ax.plot(
                x[~eligible], y[~eligible], "x", color="0.7", markersize=3, label="passed over", zorder=1
            )
        ax.set_yscale("symlog", linthresh=10)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set(xlabel="number of classes", ylabel="BIC above the best", xticks=np.unique(self.fits["n_components"]))
        _legend_under(ax, [*handles, patch_key(f"within {NEARLY_AS_GOOD:g}", 0.15)])

    def _draw_curves(self, ax: Any) -> None:
        self.lines_: list[Any] = []
        for (specification, k), curve in self.curves.groupby(["specification", "class"]):
            match, points = curve["matches"].iloc[0], (curve["time"], curve["mean"].where(curve["n_subjects"] > 0))
            if specification == self.fits.index[0]:
                label = legend_label(f"{class_title(self.recurrence.index[k])}, in {self.recurrence.iloc[k]:.0%}")
                self.lines_ += ax.plot(*points, **line_style(k), linewidth=2.2, label=label, zorder=3)
            else:
                ax.plot(*points, color=colour(match) if match >= 0 else "0.6", linewidth=0.7, alpha=0.6)
        ax.set(xlabel=literal(self.xlabel), ylabel=literal(self.ylabel, 35))
        others = [key("other classes", color="0.6", linewidth=0.7)] if (self.curves["matches"] < 0).any() else []
        _legend_under(ax, [*self.lines_, *others])


def _legend_under(ax: Any, handles: list[Any]) -> None:
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}
    ax.legend(handles=handles, ncols=2, frameon=False, fontsize="small", columnspacing=1, **place)
