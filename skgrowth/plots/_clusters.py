"""The clusters' effects in order, with their intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skgrowth._results.results import Fitted
from skgrowth._utils.typing import Table
from skgrowth.inference._clusters import cluster_effects
from skgrowth.plots._style import GREY, Display, colour, literal

MOST_LABELS = 30


@dataclass(kw_only=True, eq=False, repr=False)
class ClusterEffectsDisplay(Display):
    """A caterpillar plot: the clusters of a nested model by the size of their effect, a panel for each effect.

    An interval that leaves out 0 has a filled marker. Create the display with `from_estimator`.

    Parameters
    ----------
    effects : DataFrame
        As from ``inference.cluster_effects``.
    labels : bool, default=True
        Name the clusters, if there are at most 30.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each effect
    figure_ : matplotlib Figure

    See Also
    --------
    skgrowth.inference.cluster_effects : The figures.

    References
    ----------
    Goldstein, H. and Spiegelhalter, D. J. (1996). League tables and their limitations. Journal of the Royal Statistical
    Society A, 159, 385-443.
    """

    effects: pd.DataFrame
    labels: bool = True

    @classmethod
    def from_estimator(
        cls, estimator: Fitted, X: Table, *, labels: bool = True, alpha: float = 0.05, ax: Any = None
    ) -> Self:
        """Draw a fitted model, or the choice of a fitted ClassEnumerator.

        Parameters
        ----------
        estimator : fitted estimator
            With ``nested``.
        X : DataFrame or array of shape (n_subjects, n_columns)
        labels : bool, default=True
            Name the clusters, if there are at most 30.
        alpha : float, default=0.05
        ax : sequence of matplotlib Axes, optional
            One for each effect.
        """
        return cls(effects=cluster_effects(estimator, X, alpha=alpha), labels=labels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each effect, or on a new figure."""
        by_effect = dict(list(self.effects.groupby(level="effect", sort=False)))
        self._side_by_side(ax, list(by_effect), [1] * len(by_effect))
        for panel, own in zip(self.ax_, by_effect.values(), strict=True):
            self._draw(panel, own.droplevel("effect").sort_values("estimate"))
        return self

    def _draw(self, panel: Any, effects: pd.DataFrame) -> None:
        ranks, size = 1 + np.arange(len(effects)), np.clip(150 / len(effects), 1.5, 4)
        apart = ((effects["lower"] > 0) | (effects["upper"] < 0)).to_numpy()
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.hlines(ranks, effects["lower"], effects["upper"], color=colour(0), linewidth=size / 4)
        for rows, face in ((apart, colour(0)), (~apart, "white")):
            panel.plot(effects["estimate"][rows], ranks[rows], "o", color=colour(0), mfc=face, ms=size, mew=size / 4)
        panel.set_xlabel("difference from the\ntypical cluster")
        if self.labels and len(effects) <= MOST_LABELS:
            panel.set_yticks(ranks, [literal(str(label), 25) for label in effects.index], fontsize="x-small")
        else:
            panel.yaxis.get_major_locator().set_params(integer=True)
            panel.set_ylabel("rank")
