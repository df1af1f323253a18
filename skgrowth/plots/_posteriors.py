"""How surely the subjects are classified."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skgrowth._results.naming import class_title
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.plots._style import (
    Display,
    colour,
)
from skgrowth.plots._subjects import informative_subjects

N_BINS = 20


@dataclass(kw_only=True, eq=False, repr=False)
class PosteriorDisplay(Display):
    """For each class, a histogram of its posterior among the subjects assigned to it, with a line at their mean (APPA).

    Create it with `from_estimator`.

    Parameters
    ----------
    counts : ndarray of shape (n_classes, n_bins)
        Subjects, weighted as in the fit, in equal bins from 0 to 1.
    appa : ndarray of shape (n_classes,)
        NaN for a class to which nobody is assigned.
    names : list, optional
        Of the classes. By default their numbers.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each class
    figure_ : matplotlib Figure

    See Also
    --------
    skgrowth.inference.classification_table : The mean posteriors of those assigned to each class.
    SubjectsDisplay : The trajectories of those assigned to each class.

    References
    ----------
    Nagin, D. S. (2005). Group-Based Modeling of Development. Harvard University Press.
    """

    counts: Floats
    appa: Floats
    names: Sequence[Any] | None = None

    @classmethod
    def from_estimator(cls, estimator: Fitted, X: Table, *, ax: Any = None) -> Self:
        """Draw a fitted model, or the choice of a fitted ClassEnumerator.

        Parameters
        ----------
        estimator : fitted estimator
        X : DataFrame or array of shape (n_subjects, n_columns)
        ax : sequence of matplotlib Axes, optional
            One for each class.
        """
        fit = results_of(estimator, X)
        panel = informative_subjects(fit, X)
        posteriors = fit.mixture.evaluate(panel)[1]
        bins = np.minimum(posteriors.max(axis=1) * N_BINS, N_BINS - 1).astype(int)
        counts = np.zeros((fit.n_classes, N_BINS))
        np.add.at(counts, (posteriors.argmax(axis=1), bins), panel.weights)
        appa = fit.class_diagnostics(X)["appa"]
        return cls(counts=counts, appa=appa.to_numpy(), names=list(appa.index)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each class, or on a new figure."""
        titles = [
            f"{class_title(name)}: {'nobody assigned' if np.isnan(appa) else f'APPA {appa:.2f}'}"
            for name, appa in zip(self.names or range(len(self.appa)), self.appa, strict=True)
        ]
        self._panels(ax, titles, "posterior probability of the assigned class", "% of those assigned", height=1.8)
        width = 1 / self.counts.shape[1]
        for k, (panel, counts) in enumerate(zip(self.ax_, self.counts, strict=True)):
            if counts.any():
                left, heights = width * np.arange(len(counts)), 100 * counts / counts.sum()
                panel.bar(left, heights, width, align="edge", color=colour(k), alpha=0.7, edgecolor="white")
                panel.axvline(self.appa[k], color="black", linestyle="--", linewidth=1)
            panel.set(xlim=(0, 1.02), xticks=np.linspace(0, 1, 6))
        return self
