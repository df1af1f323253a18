"""The effects that an analysis of the classes found, with their intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skgrowth._utils.wording import decimals
from skgrowth.inference import ThreeStep
from skgrowth.inference._comparison import RATIOS, versus
from skgrowth.plots._style import GREY, Display, colour, literal


@dataclass(kw_only=True, eq=False, repr=False)
class ForestDisplay(Display):
    """A forest plot: each effect with its confidence interval. Create the display with `from_result`.

    Parameters
    ----------
    effects : DataFrame
        Indexed by their labels: ``estimate``, ``lower`` and ``upper``.
    measure : str
        What they are. Ratios are drawn on a logarithmic scale.
    title : str

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skgrowth.inference.ThreeStep : The result, with the figures.
    """

    effects: pd.DataFrame
    measure: str
    title: str = ""

    @classmethod
    def from_result(cls, result: ThreeStep, *, ax: Any = None) -> Self:
        """Draw a regression's estimates, the odds ratios of predictors, or the differences between classes' means.

        Parameters
        ----------
        result : ThreeStep
            From ``distal_outcome``, ``distal_survival`` or ``membership_predictors``.
        ax : matplotlib Axes, optional
        """
        if not isinstance(result, ThreeStep):
            raise TypeError(
                f"result must come from an analysis such as distal_outcome, not be a {type(result).__name__}."
            )
        table = result.estimates if "p_value" in result.estimates else result.pairwise
        ratio = next((name for name in RATIOS if name in table), None)
        ends = ["ratio_lower", "ratio_upper"] if "ratio_lower" in table else ["lower", "upper"]
        effects = table[[ratio or "estimate", *ends]].set_axis(["estimate", "lower", "upper"], axis="columns")
        if table.index.nlevels > 1:
            effects.index = [f"{term}: {versus(*classes)}" for term, *classes in table.index]
        measure = (ratio or "difference").replace("_", " ")
        title = result.description if table is result.estimates else f"{result.description}, class against class"
        return cls(effects=effects, measure=measure, title=title).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        is_new, ax = ax is None, self._one_axes(ax)
        rows, is_ratio = np.arange(len(self.effects)), self.measure.endswith("ratio")
        shown = self.effects.where(self.effects["lower"].notna(), axis=0)  # an effect that is not identified has none
        if is_new:
            self.figure_.set_figheight(1.3 + 0.35 * len(rows))
        ax.axvline(int(is_ratio), color=GREY, linewidth=0.8)
        ax.hlines(rows, shown["lower"], shown["upper"], color=colour(0))
        ax.plot(shown["estimate"], rows, "s", color=colour(0), markersize=5)
        ax.set(xlabel=self.measure, ylim=(len(rows) - 0.5, -0.5), xscale="log" if is_ratio else "linear")
        ax.set_title(literal(self.title), loc="left", fontsize="medium")
        ax.set_yticks(rows, [literal(str(label), 35) for label in shown.index])
        if is_ratio:
            from matplotlib.ticker import LogLocator, MaxNLocator

            low, high = ax.get_xlim()
            wide = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
            ax.xaxis.set_major_locator(wide if high > 6 * low else MaxNLocator(5, steps=[1, 2, 5, 10]))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
        texts = [_in_figures(*row) for row in shown.to_numpy()]
        figures = ax.secondary_yaxis("right")
        figures.set_yticks(rows, texts, fontsize="small")
        figures.tick_params(length=0)
        figures.spines["right"].set_visible(False)
        return self


def _in_figures(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "not identified"
    count = max(2, 1 + decimals(upper - lower))
    return f"{estimate:.{count}f} ({lower:.{count}f} to {upper:.{count}f})"
