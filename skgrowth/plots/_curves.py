"""The class curves: their values on a fine grid, their labels, and how one is drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._data.columns import stem_of
from skgrowth._results.results import FitResults, time_grid
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.plots._style import GREY, classes_of, colour, key, line_style

_HAIRLINE = {"linewidth": 0.6, "linestyle": "-"}


def own_shares(fit: FitResults, outcome: str | None) -> Floats:
    """Of the outcome's own classes, which differ from the model's in a dual model."""
    return fit.solution.sample_shares @ fit.parameterization.margin(outcome)


def axis_labels(fit: FitResults, outcome: str | None, xlabel: str | None, ylabel: str | None) -> dict[str, str]:
    """The user's labels, or else the stems of the time and outcome columns."""
    roles, process = fit.model.roles, fit.model.process(outcome)
    time, value = "time", process.name
    if roles.named and not process.shared:
        column = str(roles.clocks[process.waves.start])
        time = column if roles.nested else stem_of(column) or time
    if roles.named and process.name == "outcome":
        value = stem_of(process.labels[0]) or value
    if roles.two_part:
        stem = (stem_of(process.labels[0]) if roles.named else None) or "outcome"
        value = f"share with {stem} above 0" if process.name == "any" else f"log of {stem}, where above 0"
    return {"xlabel": time if xlabel is None else xlabel, "ylabel": value if ylabel is None else ylabel}


def drawing_times(fit: FitResults, outcome: str | None, span: tuple[float, float] | None = None) -> Floats:
    """A fine grid that also holds the waves, and the ends of each class's follow-up."""
    process = fit.model.process(outcome)
    ends = time_grid(process.time_range if span is None else span)
    corners = np.append(fit.solution.follow_up[process.name], process.wave_times if process.shared else ())
    return np.union1d(np.linspace(ends.min(), ends.max(), 101), corners.clip(ends.min(), ends.max()))


def curve_table(
    fit: FitResults,
    outcome: str | None,
    times: Floats,
    profile: Mapping[str, Any] | None = None,
    errors: str | inference.Errors | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """`inference.class_curves` or, without errors, its columns that need none."""
    if errors is not None:
        return inference.class_curves(fit, times, outcome=outcome, profile=profile, errors=errors, alpha=alpha)
    estimates = fit.mixture.own_curves(times, fit.model.profile(profile), outcome)
    extrapolated = outside_follow_up(times, fit.solution.follow_up[fit.model.process(outcome).name])
    index = pd.MultiIndex.from_product([fit.classes(outcome), times], names=["class", "time"])
    return pd.DataFrame({"estimate": estimates.ravel(), "extrapolated": extrapolated.ravel()}, index=index)


def outside_follow_up(times: Floats, follow_up: Floats) -> Booleans:
    """(classes, times), from each class's first and last visit."""
    return (times < follow_up[:, :1]) | (times > follow_up[:, 1:])


def draw_curve(ax: Any, curves: pd.DataFrame, k: int, **style: Any) -> Any:
    """Bold within the class's follow-up, a hairline outside it, and a bar between them. Returns the bold line."""
    curve = curves.loc[classes_of(curves)[k]]
    times, values, outside = curve.index.to_numpy(), curve["estimate"].to_numpy(), curve["extrapolated"].to_numpy()
    style = {**line_style(k), "linewidth": 1.8, "zorder": 3, **style}
    reach = outside | np.r_[outside[1:], False] | np.r_[False, outside[:-1]]
    if outside.any():
        ends = reach & ~outside & _inner(times)
        bars = {"marker": "|", "markersize": 9, "markeredgewidth": 1.2, "markevery": ends}
        ax.plot(times, np.where(reach, values, np.nan), color=style["color"], zorder=3, **_HAIRLINE, **bars)
    if "lower" in curve:
        for where, opacity in ((~outside, 0.2), (reach, 0.06)):
            if where.any():
                ax.fill_between(times, curve["lower"], curve["upper"], where, color=colour(k), alpha=opacity, lw=0)
    return ax.plot(times, np.where(outside, np.nan, values), **style)[0]


def follow_up_key(curves: pd.DataFrame) -> list[Any]:
    """The legend's entry for the hairlines, if any can be seen."""
    visible = curves["extrapolated"] & _inner(curves.index.get_level_values("time").to_numpy())
    return [key("outside the class's\nfollow-up", color=GREY, marker="|", **_HAIRLINE)] if visible.any() else []


def _inner(times: Floats) -> Booleans:
    """On individual times nearly every class falls short of both ends by a sliver, which needs no bar and no key."""
    return np.minimum(times - times.min(), times.max() - times) > 0.02 * np.ptp(times)
