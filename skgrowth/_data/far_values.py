"""Find the values of a variable that lie beyond a gap from all the rest.

The *body* of a variable grows from its middle, over every gap up to half as wide as the body is so far. What is left
outside, and is too far out for the body's own tail, is a code if it repeats and a slip if it does not.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from skgrowth._utils.typing import Booleans, Floats, Integers

Role = Literal["outcome", "time", "covariate"]

MOST_CODES = 6  # more distinct values than this are measurements
FEW_LEVELS = 10
NINES = [10**digits - 1 for digits in range(2, 10)]
FEWEST_VALUES = 12  # with fewer, nothing can be said about the rest
CHANCE_OF_CODES, CHANCE_OF_SLIPS = 1e-2, 1e-4  # in the body's own tail. A tie is evidence in itself.
ABSURD = 5.0  # widths of the body: a slip, however little it matters in a large sample


def find_far_values(values: Floats, subject: Integers, role: Role, times: Floats | None = None) -> Booleans:
    """Mark the codes and slips among a variable's values, given whose each is and, for a repeated outcome, when."""
    levels, counts = np.unique(values, return_counts=True)
    known = slice(np.searchsorted(levels, np.nan))
    levels, counts = levels[known], counts[known]
    far = np.zeros(len(values), dtype=bool)
    if role == "covariate" and len(levels) <= FEW_LEVELS and ends_in_nines(levels):
        return (values == levels[-1]) | find_far_values(np.where(values == levels[-1], np.nan, values), subject, role)
    if len(levels) < 3 or counts.sum() < FEWEST_VALUES:
        return far
    negative = _negative_codes(values, subject, levels, counts)
    codes = negative.copy()
    least_chance = max(CHANCE_OF_SLIPS, (5 / counts.sum()) ** 2)  # a small sample shows little of its tail
    for outside, gap, chance in _beyond_a_gap(levels, counts):
        singles = outside & (counts == 1)
        if 3 * singles.sum() <= counts[outside].sum():
            # Unlike log(0.001), a code is typed; and one with decimals, unlike a detection limit, is far out.
            typed = np.allclose(levels[outside], levels[outside].round(2 if gap > 2 else 0), rtol=1e-7, atol=0)
            codes |= outside & (typed and chance < CHANCE_OF_CODES)
        elif gap > 1:
            beyond = np.isin(values, levels[outside])
            theirs, others = _residuals(values, beyond, subject, times)
            dominate = (theirs**2).sum() > (others**2).sum()
            if dominate and times is not None:  # a subject's other waves may show what the spread of all values hides
                chance = min(chance, _chance_of_residuals(theirs, others))
            far |= beyond & (chance < least_chance and (dominate or gap > ABSURD))
    codes &= levels != 0  # a pile of zeros is real
    marked = np.isin(values, levels[codes])
    if not codes.any() or (not negative.any() and _are_a_class(values, subject, marked, role, times)):
        return far
    scheduled = role == "time" and _are_scheduled(values, subject, marked)
    if not (scheduled or (role == "covariate" and _are_levels(levels, counts, codes))):
        far |= marked
    return far


def ends_in_nines(levels: Floats) -> bool:
    """Whether the last of some sorted values is 99, 999 or the like, and stands far above the others."""
    return len(levels) > 1 and levels[-1] in NINES and levels[-1] > 2 * levels[-2]


def find_far_from(values: Floats, low: float, high: float, role: Role) -> tuple[Booleans, Booleans]:
    """Mark the codes and slips in new data, given the range of the training data; and all that is beyond a gap."""
    far, beyond = np.zeros((2, len(values)), dtype=bool)
    for outward, end in ((values, high), (-values, -low)):
        levels, counts = np.unique(outward[(outward > end) & (values != 0)], return_counts=True)
        gaps = np.diff(levels, prepend=end) / (high - low)
        for at in np.flatnonzero(gaps > 0.5)[:1]:
            repeated = role != "time" and counts[at:].max() > 1 and len(levels) - at <= MOST_CODES
            beyond |= outward >= levels[at]
            far |= (outward >= levels[at]) & (repeated or gaps[at] > 3)
    negative = (values < -2) & (values % 1 == 0) & (low >= 0)
    n_distinct = len(np.unique(values[negative]))
    negative &= n_distinct <= MOST_CODES
    repeated = role != "time" and 2 * n_distinct <= negative.sum()
    return far | (negative & repeated), beyond | negative


def _beyond_a_gap(levels: Floats, counts: Integers) -> Iterator[tuple[Booleans, float, float]]:
    """On each side of the body: the levels outside it, the gap in its widths, and the chance of that in its tail."""
    quarter = len(levels) // 4
    if len(levels) > 100 and np.diff(levels).max() < (levels[-quarter] - levels[quarter]) / 2:
        return
    first, last = _body(levels, counts)
    body, places = slice(first, last + 1), np.arange(len(levels))
    width = levels[last] - levels[first]
    if counts[body].sum() < max(FEWEST_VALUES, counts.sum() / 10):
        return
    if last + 1 < len(levels):
        chance = _tail_chance(levels[body], counts[body], levels[last + 1], counts[last + 1 :].sum())
        yield places > last, (levels[last + 1] - levels[last]) / width, chance
    if first > 0:
        chance = _tail_chance(-levels[body][::-1], counts[body][::-1], -levels[first - 1], counts[:first].sum())
        yield places < first, (levels[first] - levels[first - 1]) / width, chance


def _body(levels: Floats, counts: Integers) -> tuple[int, int]:
    """The positions of its first and last level."""
    gaps, step, total = np.diff(levels), _step(levels, counts), counts.sum()
    with np.errstate(all="ignore"):  # a series of doublings, as of titres or doses, has no gaps
        ratios = np.where(levels[:-1] > 0, levels[1:] / levels[:-1], np.nan)
        gaps[1:][(np.abs(ratios[1:] - ratios[:-1]) <= 0.01 * ratios[:-1]) & (ratios[1:] < 5)] = 0
    below = np.minimum(counts, counts.mean()).cumsum()  # capped, since a code may fill most of the cells
    first, last = np.searchsorted(below, below[-1] * np.array([0.45, 0.55]))
    if first == last:  # join the nearer neighbour
        before, after = np.r_[np.inf, gaps, np.inf][first : first + 2]
        first, last = (first - 1, last) if before < after else (first, last + 1)
    while True:
        widest = max((levels[last] - levels[first]) / 2, 2 * step)
        breaks = np.concatenate([[-1], np.flatnonzero(gaps > widest), [len(gaps)]])
        lower, upper = breaks[breaks < first][-1] + 1, breaks[breaks >= last][0]
        lower -= _are_measurements(counts[:lower], total)
        upper += _are_measurements(counts[upper + 1 :], total)
        if (lower, upper) == (first, last):
            return int(first), int(last)
        first, last = lower, upper


def _step(levels: Floats, counts: Integers) -> float:
    """The usual distance between neighbouring points of the scale, whatever has been filled in between them."""
    if counts @ (levels == np.floor(levels)) > counts.sum() / 2 and (np.diff(levels) <= 1).any():
        return 1.0
    common = levels[counts >= counts.mean() / 2]
    gaps = np.sort(np.diff(common if len(common) > 2 else levels))
    return float(gaps[(len(gaps) - 1) // 2])


def _are_measurements(counts: Integers, total: np.integer) -> bool:
    """Too many distinct values to be codes or slips, as those of a second class are."""
    return bool(np.count_nonzero(counts > 1) > MOST_CODES or np.count_nonzero(counts == 1) > max(5, total / 100))


def _tail_chance(levels: Floats, counts: Integers, value: float, n_beyond: int | np.integer) -> float:
    """The chance of so wide a gap, with so many values beyond it, if the upper tail follows a power law.

    The logarithms of a power law's largest values have exponential spacings (Hill 1975), so the ratio of one spacing
    to the sum of the k below it has an F distribution.
    """
    ordered = np.repeat(levels, counts)
    n, step = len(ordered), np.diff(levels).min()
    k = min(max(int(np.sqrt(n)), 20), n // 2 - 1)
    origin = ordered[n // 2] - max(ordered[3 * n // 4] - ordered[n // 4], step)
    distances = ordered[-k - 1 :] - origin
    excess = np.log((distances[1:] + step / 2) / distances[0]).sum()  # half a step, as ties hide some of the tail
    spacing = n_beyond * np.log((value - origin) / distances[-1])
    return float((1 + spacing / excess) ** -k)


def _negative_codes(values: Floats, subject: Integers, levels: Floats, counts: Integers) -> Booleans:
    """Zero is a gap too: a few whole negative numbers that do not continue a scale which starts at 0 or above."""
    negative = levels < 0
    n_negative = negative.sum()
    if not 0 < n_negative <= min(MOST_CODES, len(levels) - 2) or (levels[negative] % 1).any():
        return np.zeros_like(negative)
    steps = np.diff(levels[: n_negative + 1]) / _step(levels[n_negative:], counts[n_negative:])
    if (((steps < 0.99) | (steps > 2.01)) & (counts[negative] > 2)).any():
        return negative
    symmetric = levels[0] <= -levels[-1]  # as a change, or a scale from disagreeing to agreeing, is
    skips_zero = steps[-1] > 1.01 and levels[n_negative] > 0 and counts[n_negative - 1] > max(2, counts.sum() / 200)
    # A scale that goes on through zero has some subject on both sides of it.
    below, above = subject[values < 0], subject[values >= 0]
    never_cross = (
        steps[-1] < 1.01 and len(below) > max(10, 2 * len(np.unique(below))) and not np.isin(below, above).any()
    )
    return negative & (not symmetric and (skips_zero or never_cross or _have_high_neighbours(values, subject)))


def _have_high_neighbours(values: Floats, subject: Integers) -> bool:
    """Whether negative values belong to subjects who otherwise score higher than those with the lowest other values."""
    rest = np.flatnonzero(values >= 0)
    ranks = rankdata(values[rest]) / len(rest)
    totals, n_values = (np.bincount(subject[rest], each, subject.max() + 1) for each in (ranks, None))
    negative = subject[(values < 0) & (n_values[subject] > 0)]
    is_low = (values[rest] <= np.quantile(values[rest], 0.1)) & (n_values[subject[rest]] > 1)
    low = subject[rest[is_low]]
    if not (len(negative) and len(low)):
        return False
    difference = np.mean(totals[negative] / n_values[negative]) - np.mean(
        (totals[low] - ranks[is_low]) / (n_values[low] - 1)
    )
    return bool(difference > 3 * np.sqrt((1 / len(np.unique(negative)) + 1 / len(np.unique(low))) / 12))


def _are_a_class(values: Floats, subject: Integers, marked: Booleans, role: Role, times: Floats | None) -> bool:
    """Whether subjects stay beyond the gap, or all peak at one time, with values that vary as measurements do."""
    affected = np.unique(subject[marked])
    stay = not np.isin(subject[~marked & ~np.isnan(values)], affected).any()
    vary = np.unique([subject[marked], values[marked]], axis=1).shape[1] > 1.5 * len(affected)
    peak = times is not None and np.ptp(times[marked]) == 0
    return bool(((stay and vary) or peak) and (role == "time" or len(np.unique(values[marked])) > 3))


def _are_scheduled(values: Floats, subject: Integers, marked: Booleans) -> bool:
    """Whether late times are a visit that many have once, or that nearly all have."""
    affected = np.unique(subject[marked])
    once_each = np.unique(values[marked], return_counts=True)[1].max() <= len(affected)
    return bool(len(affected) / len(np.unique(subject)) > (0.1 if once_each else 0.7))


def _are_levels(levels: Floats, counts: Integers, codes: Booleans) -> bool:
    """Whether a covariate has few levels, and the far ones do not stand out from numbered answers or from doses."""
    rest, rare = levels[~codes], counts[codes].min() < 0.8 * counts[~codes].mean()
    numbered = (np.diff(rest) == 1).all() and (rest[0] <= 1 or levels[codes].max() > 2 * rest[-1])
    stands_out = numbered or levels[codes].min() < 0 <= rest[0]
    return bool(len(levels) <= FEW_LEVELS and not (rare and stands_out))


def _residuals(values: Floats, far: Booleans, subject: Integers, times: Floats | None) -> tuple[Floats, Floats]:
    """Those of the far values, and those of all the others."""
    rest = ~far & ~np.isnan(values)
    y, who, overall = values[rest], subject[rest], values[rest].mean()
    if times is None:
        return values[far] - overall, y - overall

    def sums(of: Floats | None) -> Floats:
        return np.bincount(who, of, subject.max() + 1).astype(float)

    # The residuals are from each subject's own line, or from their mean if they have two visits.
    n_visits = sums(None)
    means = np.where(n_visits > 0, sums(y) / np.maximum(n_visits, 1), overall)
    y, t = y - means[who], times[rest] - (sums(times[rest]) / np.maximum(n_visits, 1))[who]
    slopes = np.where(n_visits > 2, sums(y * t) / np.maximum(sums(t * t), 1e-300), 0)
    alone = far & (np.bincount(subject, far)[subject] == 1)  # a subject who stays far out is an outlier, and no slip
    return (values - means[subject])[alone], y - slopes[who] * t


def _chance_of_residuals(theirs: Floats, others: Floats) -> float:
    """The far values' chance in the tail of the others, whose squares are about halved by having been fitted."""
    sizes, counts = np.unique(np.sqrt(2) * np.abs(others[others != 0]), return_counts=True)
    least = np.abs(theirs).min()
    if len(sizes) < FEWEST_VALUES or least <= sizes[-1]:
        return 1.0
    return _tail_chance(sizes, counts, least, len(theirs))
