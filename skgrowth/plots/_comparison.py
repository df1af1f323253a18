"""The classes of several models, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from skgrowth._results.comparable import require_same_outcomes
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted
from skgrowth.model_selection._comparison import each_fit
from skgrowth.plots._curves import axis_labels, curve_table, draw_curve, drawing_times, own_shares
from skgrowth.plots._style import (
    Display,
    classes_of,
    legend_beside,
    legend_label,
)

_TIGHT_LEGEND = {
    "fontsize": "x-small",
    "handlelength": 2.8,
    "handletextpad": 0.3,
    "borderaxespad": 0.4,
    "borderpad": 0.1,
}


def _label(name: Any, share: float) -> str:
    text = f"{share:.0%}" if share >= 0.01 else "<1%"
    return legend_label(f"{name}\n{text}", 14) if isinstance(name, str) else text


def panel_title(name: str, fit: FitResults) -> str:
    quality = f"BIC {fit.criterion('bic'):.1f}" if fit.solution.proper else "degenerate"
    return f"{name}\n{counted(fit.n_classes, 'class')}, {quality}".lstrip()


@dataclass(kw_only=True, eq=False, repr=False)
class ComparisonDisplay(Display):
    """A panel of class curves for each model, on common scales, with its BIC and its classes' shares.

    Outside a class's follow-up its curve is a hairline. Create the display with `from_estimator`.

    Parameters
    ----------
    curves : list of DataFrame
        For each model, as from ``inference.class_curves``.
    shares : list of ndarray of shape (n_classes,)
    titles : list of str
    xlabel, ylabel : str

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each model
    figure_ : matplotlib Figure
    lines_ : list of list of Line2D
        Each model's class curves, within their follow-up.

    See Also
    --------
    skgrowth.compare_models : The same models in a table.
    CriteriaDisplay : The criteria against the number of classes.
    TrajectoryDisplay : One model's curves, with bands and observed means.
    """

    curves: Sequence[pd.DataFrame]
    shares: Sequence[Floats]
    titles: Sequence[str]
    xlabel: str = "time"
    ylabel: str = "outcome"

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted | Mapping[str, Fitted],
        *,
        outcome: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw every number of classes of an enumeration, or any fits to the same outcomes.

        Parameters
        ----------
        estimator : fitted ClassEnumerator, or dict
            A dict is as for `compare_models`. Curves are drawn with all covariates at their means.
        outcome : str, optional
            Which, if the model has several.
        xlabel, ylabel : str, optional
            By default the stems of the columns.
        ax : sequence of matplotlib Axes, optional
            One for each row of `compare_models`.
        """
        models = estimator if isinstance(estimator, Mapping) else {"": estimator}
        named = [(name, results_of(model)) for name, model in each_fit(models)]
        fits = [fit for _, fit in named]
        require_same_outcomes(fits)
        return cls(
            curves=[curve_table(fit, outcome, drawing_times(fit, outcome)) for fit in fits],
            shares=[own_shares(fit, outcome) for fit in fits],
            titles=[panel_title(name, fit) for name, fit in named],
            **axis_labels(fits[0], outcome, xlabel, ylabel),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each model, or on a new figure."""
        self._panels(ax, self.titles, self.xlabel, self.ylabel, height=2.1)
        self.lines_ = []
        for panel, curves, shares in zip(self.ax_, self.curves, self.shares, strict=True):
            labels = list(map(_label, classes_of(curves), shares))
            lines = [draw_curve(panel, curves, k, label=label, linewidth=1.4) for k, label in enumerate(labels)]
            legend_beside(panel, lines[::-1], **_TIGHT_LEGEND)
            self.lines_.append(lines)
        return self
