"""One cause's hazard as a function of time, and the chances that follow from the hazards of competing causes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skgrowth._utils.typing import Booleans, Floats

LARGEST_LOG = 300.0  # of a hazard, which keeps sums of them finite
LEAST_EXPOSURE = 1e-12  # relative to the reference time


@dataclass(frozen=True)
class Hazard:
    """Weibull, or constant between cuts.

    Its parameters are the log hazard, the covariates' effects, and the shape or the later intervals' log ratios. Its
    methods take the (..., subjects or 1, size) cells, and the (subjects or 1, 1 + terms) standardised covariates.
    """

    cause: str  # empty for an event that has no named causes
    slots: slice  # in a cell
    cuts: Floats | None
    reference: float  # a Weibull's log hazard is the log cumulative hazard at this time
    onset: float = 0.0  # one that is constant between cuts counts from here on

    @property
    def prefix(self) -> str:
        """Of its parameters' names."""
        return f"{self.cause}." if self.cause else ""

    @property
    def starts(self) -> Floats:
        """Of the intervals between cuts."""
        return np.r_[self.onset, self.cuts]

    def exposures(self, times: Floats) -> tuple[Floats, Booleans]:
        """(times, intervals): how long was lived in each, and which was the last.

        The last is never 0, so that an event in new data that comes before the onset has the first interval's hazard.
        """
        is_last = np.eye(len(self.starts), dtype=bool)[np.searchsorted(self.starts[1:], times)]
        return np.maximum(time_in_intervals(self.starts, times), LEAST_EXPOSURE * self.reference * is_last), is_last

    def split(self, cells: Floats, covariates: Floats) -> tuple[Floats, Floats]:
        """Each subject's log hazard, with a last axis of one; and the baseline's other parameters."""
        values, count = cells[..., self.slots], covariates.shape[-1]
        return (values[..., :count] * covariates).sum(axis=-1, keepdims=True), values[..., count:]

    def cumulative(self, cells: Floats, covariates: Floats, times: Floats) -> Floats:
        """(..., subjects, times), at (subjects or 1, times)."""
        level, baseline = self.split(cells, covariates)
        if self.cuts is None:
            return np.exp(level) * (times / self.reference) ** baseline
        return np.einsum("...i,...ti->...t", _rates(level, baseline), time_in_intervals(self.starts, times))

    def time_at(self, cells: Floats, covariates: Floats, cumulative: Floats) -> Floats:
        """The inverse of `cumulative`, at (subjects, 1) values."""
        level, baseline = self.split(cells, covariates)
        with np.errstate(divide="ignore", over="ignore"):
            if self.cuts is None:
                return self.reference * np.exp(np.clip((np.log(cumulative) - level) / baseline, -40, 40))
            starts = self.starts
            lived = (cumulative - self.cumulative(cells, covariates, starts[None])) / _rates(level, baseline)
        widths = np.r_[np.diff(starts), self.reference * np.exp(40)]
        return self.onset + np.clip(lived, 0, widths).sum(axis=-1, keepdims=True)


def all_cuts(hazards: Sequence[Hazard]) -> Floats | None:
    """The times at which any cause's hazard jumps; None for Weibull hazards."""
    cuts = [hazard.starts[hazard.starts > 0] for hazard in hazards if hazard.cuts is not None]
    return np.unique(np.concatenate(cuts)) if cuts else None


def _rates(level: Floats, ratios: Floats) -> Floats:
    """The hazard in each interval."""
    ratios = np.concatenate([np.zeros((*ratios.shape[:-1], 1)), ratios], axis=-1)
    return np.exp(np.clip(level + ratios, -LARGEST_LOG, LARGEST_LOG))


def time_in_intervals(starts: Floats, times: Floats) -> Floats:
    """(..., intervals): the time lived in each."""
    return np.clip(times[..., None] - starts, 0, np.r_[np.diff(starts), np.inf])


def time_steps(start: Floats, end: Floats, cuts: Floats | None, count: int) -> Floats:
    """(subjects, edges): `count` steps within each interval between cuts.

    Without cuts they are shortest at the ends, since a Weibull hazard changes fastest at one or the other.
    """
    start, end, shares = start[:, None], end[:, None], np.arange(count) / count
    if cuts is None:
        cuts, shares = np.empty(0), np.sin(np.pi / 2 * shares) ** 4
    cuts = cuts[(start.min() < cuts) & (cuts < end.max())]
    corners = np.hstack([start, np.clip(cuts, start, end), end])
    edges = corners[:, :-1, None] + np.diff(corners)[..., None] * shares
    return np.hstack([edges.reshape(len(edges), -1), end])


def incidence(increments: Floats, cause: int) -> Floats:
    """One cause's chance of coming first, from what (causes, ..., steps) add to the cumulative hazards.

    It is exact if the hazards keep their ratios within each step, and the causes' chances sum to that of any event.
    """
    total = increments.sum(axis=0)
    leaving = -np.diff(np.expm1(-total.cumsum(axis=-1)), prepend=0)
    return np.einsum("...t,...t->...", leaving, increments[cause] / np.maximum(total, 1e-300))


def extrapolated(with_steps: Callable[[int], Floats], count: int) -> Floats:
    """Richardson's limit of a sum over steps whose error falls with the square of their number."""
    return (4 * with_steps(2 * count) - with_steps(count)) / 3
