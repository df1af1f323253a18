"""What the figures have in common: their axes, colours, labels and legends."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skgrowth._results.naming import class_title
from skgrowth._utils.wording import counted

WIDTH = 7.0  # inches: a journal's page
GREY = "0.4"

# Okabe and Ito's colours for colour-blind readers, with grey for black. In greyscale, dashes and markers stand in.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555", "#E69F00", "#56B4E9")
_DASHES = ("-", (0, (3.5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1, 1.2)), (0, (4, 1, 1, 1, 1, 1)), (0, (9, 2)))
_MARKERS = "os^DvP*X"


def colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def line_style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": _DASHES[k % len(_DASHES)]}


def marker_style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "marker": _MARKERS[k % len(_MARKERS)], "markerfacecolor": "white", "markersize": 5}


def literal(text: str, width: int = 60) -> str:
    """A user's text, wrapped, and safe from matplotlib's mathematics markup."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", text)  # control characters would make an SVG file unreadable
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines()).replace("$", r"\$")


def class_label(label: Any, share: float) -> str:
    """From a class's name or number. It is plain text, which `literal` has yet to make safe."""
    return f"{class_title(label)} ({share:.1%})"


def classes_of(table: Any) -> list[Any]:
    """The names or numbers of the classes in a table's index, in their order."""
    return list(table.index.unique("class"))


def legend_label(text: str, width: int = 30) -> str:
    """matplotlib keeps for itself the labels that begin with an underscore."""
    return re.sub("^_", " _", literal(text, width))


class Display:
    """The base of the displays. It gives them `ax_` and `figure_`."""

    def _one_axes(self, ax: Any) -> Any:
        """The user's Axes, or one on a new figure."""
        self.ax_ = _tidied(_figure(WIDTH, 4.0).subplots() if ax is None else ax)
        self.figure_ = self.ax_.figure
        return self.ax_

    def _panels(
        self, ax: Any, titles: Sequence[str], xlabel: str, ylabel: str, *, height: float = 2.3, width: float = 0.65
    ) -> None:
        """An Axes for each title: the user's, or a new grid on common scales. One alone takes `width` of the page."""
        count = len(titles)
        columns = _n_columns(count)
        if ax is None:
            rows = math.ceil(count / columns)
            figure = _figure(WIDTH if count > 1 else width * WIDTH, 0.7 + rows * height)
            grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
            for spare in grid[count:]:
                spare.remove()
            grid = grid[:count]
            for lowest in grid[-columns:]:
                lowest.tick_params(labelbottom=True)
            figure.supxlabel(literal(xlabel), fontsize="medium")
            figure.supylabel(literal(ylabel, 35 * rows), fontsize="medium")
        else:
            grid = _given_axes(ax, count)
            for each in grid:
                each.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
        self._hold(grid, titles, columns)

    def _side_by_side(self, ax: Any, titles: Sequence[str], widths: Sequence[float]) -> None:
        """Likewise, in one row and with scales of their own."""
        count = len(titles)
        ax = _figure(WIDTH, 3.8).subplots(1, count, width_ratios=widths) if ax is None else ax
        grid = _given_axes(ax, count)
        self._hold(grid, titles, 1)

    def _hold(self, grid: Any, titles: Sequence[str], columns: int) -> None:
        for each, title in zip(grid, titles, strict=True):
            _tidied(each).set_title(literal(title, 78 // columns), loc="left", fontsize="medium")
        self.ax_, self.figure_ = grid, grid[0].figure


def _given_axes(ax: Any, count: int) -> Any:
    grid = np.ravel(ax)
    if len(grid) != count:
        raise ValueError(f"ax holds {len(grid)} Axes, but there are {counted(count, 'panel')}. Pass one for each.")
    return grid


def legend_beside(ax: Any, handles: Sequence[Any], **style: Any) -> None:
    """To the right of one Axes, or of the first row of a grid of them."""
    grid = np.ravel(ax)
    defaults = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small", "handlelength": 4}
    grid[_n_columns(len(grid)) - 1].legend(handles=handles, **defaults | style)


def key(label: str, **style: Any) -> Any:
    """An entry for a legend alone."""
    from matplotlib.lines import Line2D

    return Line2D([], [], label=label, **style)


def patch_key(label: str, opacity: float) -> Any:
    """A legend's entry for a shaded area."""
    from matplotlib.patches import Patch

    return Patch(color=GREY, alpha=opacity, linewidth=0, label=label)


def band_key(alpha: float, opacity: float = 0.25) -> Any:
    return patch_key(f"{100 * (1 - alpha):g}% band", opacity)


def profile_title(profile: Mapping[str, Any] | None) -> str:
    return ", ".join(f"{name} = {value}" for name, value in (profile or {}).items())


def _n_columns(n_panels: int) -> int:
    return 2 if n_panels == 4 else min(n_panels, 3)


def _figure(width: float, height: float) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def _tidied(ax: Any) -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    ax.ticklabel_format(useOffset=False)
    return ax
