"""How the curves depend on covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import quoted
from skgrowth.inference._moderation import probe_values
from skgrowth.plots._curves import axis_labels, curve_table, drawing_times, own_shares
from skgrowth.plots._style import (
    GREY,
    Display,
    band_key,
    class_label,
    classes_of,
    colour,
    key,
    legend_beside,
    line_style,
    literal,
    patch_key,
    profile_title,
)


def _titles(table: pd.DataFrame, shares: Floats) -> list[str]:
    return list(map(class_label, classes_of(table), shares)) if len(shares) > 1 else [""]


def _profile_label(profile: Mapping[str, Any]) -> str:
    rounded = {name: f"{value:.3g}" if isinstance(value, float) else value for name, value in profile.items()}
    return profile_title(rounded)


@dataclass(kw_only=True, eq=False, repr=False)
class SimpleTrajectoriesDisplay(Display):
    """The mean curve at chosen values of the covariates, in a panel for each class. Create it with `from_estimator`.

    Parameters
    ----------
    curves : list of DataFrame
        For each profile, as from ``inference.class_curves``.
    labels : list of str
    shares : ndarray of shape (n_classes,)
    xlabel, ylabel : str

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each class
    figure_ : matplotlib Figure
    lines_ : list of list of Line2D
        Each class's curves.

    See Also
    --------
    skgrowth.inference.simple_trajectories : The growth factors at the same values.
    SignificanceRegionsDisplay : An effect along the whole range of a moderator.

    References
    ----------
    Curran, P. J., Bauer, D. J. and Willoughby, M. T. (2004). Testing main effects and interactions in latent curve
    analysis. Psychological Methods, 9, 220-237.
    """

    curves: Sequence[pd.DataFrame]
    labels: Sequence[str]
    shares: Floats
    xlabel: str = "time"
    ylabel: str = "outcome"

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted,
        at: Any,
        *,
        outcome: str | None = None,
        errors: str | inference.Errors | None = "robust",
        alpha: float = 0.05,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model.

        Parameters
        ----------
        estimator : fitted estimator
        at : dict, or list of names
            As for ``inference.simple_trajectories``.
        outcome : str, optional
            Which, if the model has several.
        errors : {"robust", "observed"}, Errors or None, default="robust"
            None draws no bands.
        alpha : float, default=0.05
        xlabel, ylabel : str, optional
        ax : sequence of matplotlib Axes, optional
            One for each class.
        """
        fit = results_of(estimator)
        values = probe_values(fit.model, at)
        times = drawing_times(fit, outcome)
        profiles = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
        return cls(
            curves=[curve_table(fit, outcome, times, profile, errors, alpha) for profile in profiles],
            labels=[_profile_label(profile) for profile in profiles],
            shares=own_shares(fit, outcome),
            **axis_labels(fit, outcome, xlabel, ylabel),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each class, or on a new figure."""
        self._panels(ax, _titles(self.curves[0], self.shares), self.xlabel, self.ylabel, width=1.0, height=2.9)
        self.lines_ = [list[Any]() for _ in self.ax_]
        for k, panel in enumerate(self.ax_):
            for at, (curves, label) in enumerate(zip(self.curves, self.labels, strict=True)):
                curve = curves.loc[classes_of(curves)[k]]
                self.lines_[k] += panel.plot(
                    curve["estimate"], **line_style(at), linewidth=1.8, label=literal(label, 30)
                )
                if "lower" in curve:
                    panel.fill_between(curve.index, curve["lower"], curve["upper"], color=colour(at), alpha=0.12, lw=0)
        legend_beside(self.ax_, self.lines_[0])
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class SignificanceRegionsDisplay(Display):
    """A conditional effect along a moderator, with its band and the region where that excludes zero.

    Create it with `from_estimator`.

    Parameters
    ----------
    effects : DataFrame
        One factor's rows of ``inference.conditional_effects``.
    regions : DataFrame
        Its rows of ``inference.regions_of_significance``.
    shares : ndarray of shape (n_classes,)
    alpha : float, default=0.05
    xlabel, ylabel : str

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, one for each class
    figure_ : matplotlib Figure

    See Also
    --------
    skgrowth.inference.conditional_effects : The line and its band.
    skgrowth.inference.regions_of_significance : The boundaries.
    SimpleTrajectoriesDisplay : The curves at a few values of the moderator.

    References
    ----------
    Preacher, K. J., Curran, P. J. and Bauer, D. J. (2006). Computational tools for probing interactions in multiple
    linear regression, multilevel modeling, and latent curve analysis. Journal of Educational and Behavioral
    Statistics, 31, 437-448.
    """

    effects: pd.DataFrame
    regions: pd.DataFrame
    shares: Floats
    alpha: float = 0.05
    xlabel: str = "moderator"
    ylabel: str = "effect"

    @classmethod
    def from_estimator(
        cls,
        estimator: Fitted,
        X: Table,
        moderator: str,
        *,
        factor: str = "linear",
        focal: str | None = None,
        profile: Mapping[str, Any] | None = None,
        errors: str | inference.Errors = "robust",
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model, over the range that the moderator has in X.

        Parameters
        ----------
        estimator : fitted estimator
        X : DataFrame or array of shape (n_subjects, n_columns)
        factor : str, default="linear"
            The growth factor.
        moderator, focal, profile, errors, alpha
            As for ``inference.conditional_effects``.
        ax : sequence of matplotlib Axes, optional
            One for each class.
        """
        fit = results_of(estimator, X)
        options: dict[str, Any] = {"focal": focal, "profile": profile, "errors": errors, "alpha": alpha}
        regions = inference.regions_of_significance(fit, moderator, **options)
        factors = regions.index.unique("factor")
        if factor not in factors:
            raise ValueError(f"factor must be one of {quoted(factors)}, not {factor!r}.")
        regions = regions.xs(factor, level="factor")
        values = fit.read(X)[0][moderator].dropna().to_numpy(float)
        bounds = regions[["lower", "upper"]].stack().dropna().clip(values.min(), values.max())
        grid = np.union1d(np.linspace(values.min(), values.max(), 41), bounds)
        return cls(
            effects=inference.conditional_effects(fit, moderator, grid, **options).xs(factor, level="factor"),
            regions=regions,
            shares=fit.solution.sample_shares,
            alpha=alpha,
            xlabel=moderator,
            ylabel=factor if focal is None else f"effect of {focal} on {factor}",
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes for each class, or on a new figure."""
        self._panels(ax, _titles(self.effects, self.shares), self.xlabel, self.ylabel, width=1.0, height=2.9)
        for k, (name, panel) in enumerate(zip(classes_of(self.effects), self.ax_, strict=True)):
            line = self.effects.xs(name, level="class")
            clear = line["p_value"] <= self.alpha * (1 + 1e-4)
            panel.axhline(0, color=GREY, linewidth=0.6)
            panel.plot(line["estimate"], color=colour(k), linewidth=1.8)
            for where, opacity in ((None, 0.12), (clear, 0.3)):
                panel.fill_between(
                    line.index, line["lower"], line["upper"], where, color=colour(k), alpha=opacity, lw=0
                )
            for bound in self.regions.loc[name, ["lower", "upper"]]:
                if line.index.min() < bound < line.index.max():
                    panel.axvline(bound, color=GREY, linestyle="--", linewidth=0.9)
        boundary = key("boundary", color=GREY, linestyle="--", linewidth=0.9)
        legend_beside(
            self.ax_, [band_key(self.alpha, 0.15), patch_key("excludes zero", 0.45), boundary], handlelength=2
        )
        return self
