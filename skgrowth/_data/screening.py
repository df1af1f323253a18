"""Notice data that cannot be fitted, or that would be fitted without complaint and mislead."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from skgrowth._data.clock import refuse_written_dates
from skgrowth._data.columns import by_pattern, wave_numbers
from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles
from skgrowth._data.visits import Visits
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import bracketed, counted, quoted
from skgrowth.exceptions import DataWarning

PILE = 0.15  # the share of values at a bound that no normal distribution would give
FEWEST_RUNS = 10  # of equal values, to be remarked on


def refuse_unfittable(panel: Panel, roles: Roles, n_classes: int, n_subjects: int) -> None:
    counts = panel.informative()
    weighted = panel.observations.where(np.repeat(counts, panel.n_visits))
    outcomes = {roles.outcome[series.waves]: weighted.waves(series.waves).y for series in roles.series}
    for labels, values in outcomes.items():
        if not len(values):
            raise ValueError(f"The outcome ({quoted(labels, 4)}) is missing for every subject with a weight.")
    if n_subjects < max(n_classes, 2):
        raise ValueError(
            f"{counted(n_classes, 'class')} cannot be fitted to {counted(n_subjects, 'subject')} with an observed "
            f"outcome (n_samples={n_subjects}). There must be at least two subjects, and no more classes than subjects."
        )
    for labels, values in outcomes.items():
        if values.min() == values.max():
            raise ValueError(
                f"The outcome ({quoted(labels, 4)}) is {values[0]:g} for every subject at every wave, so there is "
                "nothing to model."
            )
    for series in roles.repeated:
        seen = panel.observations.waves(series.waves)
        _refuse_summary_row(seen)
        if isinstance(roles.clocks[series.start], str):
            refuse_written_dates(seen.times, quoted(roles.clocks[series.waves], 4))
    if panel.group is None:
        return
    sizes = np.bincount(panel.group[counts], minlength=len(roles.groups))
    if sizes.min() < 2:
        raise ValueError(
            f"The group '{roles.groups[sizes.argmin()]}' has {counted(sizes.min(), 'subject')} with an observed "
            "outcome. Merge it with another, or leave it out."
        )


def _refuse_summary_row(seen: Visits) -> None:
    """A spreadsheet often ends with its columns' totals or means, which would get a class of their own."""
    last = np.flatnonzero(seen.counts)[-1]
    if last < 10 or seen.n_waves < 3 or seen.counts[last] < seen.n_waves:
        return
    above = seen.take(slice(last))
    totals, counts = above.wave_sums(above.y), np.maximum(above.wave_sums(), 1)
    for name, values in {"totals": totals, "means": totals / counts}.items():
        gaps = np.abs(seen.y[-seen.n_waves :] - values)
        if gaps.max() < 5e-4 * np.ptp(seen.y) and (gaps < 5e-4 * _ranges(above.by_wave(above.y))).all():
            raise ValueError(f"Row {last} of X holds the {name} of the rows above it, so it is no subject. Drop it.")


def _ranges(waves: list[Floats]) -> Floats:
    return np.array([np.ptp(values) if len(values) else 0.0 for values in waves])


def suspicions(
    panel: Panel, roles: Roles, continuous: Sequence[bool], gaussian: Sequence[bool]
) -> Iterator[DataWarning]:
    """Warnings about how the continuous series of the training data were coded or prepared."""
    for series, is_gaussian in compress(zip(roles.series, gaussian, strict=True), continuous):
        seen, labels = panel.observations.waves(series.waves), roles.outcome[series.waves]
        waves = seen.by_wave(seen.y)
        varied = dict(compress(zip(labels, waves, strict=True), _ranges(waves) > 0))
        if not varied:
            continue
        yield from _about_waves(varied, seen.y)
        yield from _carried_forward(seen, labels)
        if is_gaussian:
            yield from _not_normal(np.concatenate([*varied.values()]), labels, series.role == "growth")


def _carried_forward(seen: Visits, labels: Sequence[str]) -> Iterator[DataWarning]:
    """Ties by chance are mostly followed by a change. Those of a last observation carried forward never are."""
    y, repeats = seen.y, seen.y[1:] == seen.y[:-1]
    if repeats.sum() < FEWEST_RUNS:
        return
    goes_on = np.append(np.diff(seen.subject) == 0, False)
    repeats &= goes_on[:-1] & (y[1:] > y.min()) & (y[1:] < y.max())  # one can stay at a bound
    n_final = (repeats & ~goes_on[1:]).sum()
    n_broken = (repeats[:-1] & goes_on[1:-1] & ~repeats[1:]).sum()
    n_subjects = np.count_nonzero(seen.counts)
    by_chance = n_broken / max(len(y) / n_subjects - 2, 1)  # at any one visit
    is_frequent = n_final >= max(FEWEST_RUNS, 0.05 * n_subjects, 5 * by_chance)
    if is_frequent and seen.n_waves > 3 and len(np.unique(y)) > 20:
        yield DataWarning(
            f"In {quoted(labels, 4)}, {counted(n_final, 'subject')} end on a run of equal values, as if the last "
            "observation had been carried forward. That invents flat trajectories and classes. Leave missing waves as "
            "NaN: the model uses every observed value."
        )


def _not_normal(values: Floats, labels: Sequence[str], repeated: bool) -> Iterator[DataWarning]:
    """A Gaussian mixture invents classes to fit a pile of equal values."""
    if max((values == end).sum() for end in (values.min(), values.max())) < PILE * len(values):
        return
    levels, counts = np.unique(values, return_counts=True)
    piled = [at for at in (0, -1) if counts[at] > max(PILE * counts.sum(), counts.max() / 2, 10)]
    if len(levels) == 2 and not repeated:
        yield DataWarning(
            f"'{labels[0]}' has two values, but is modelled as normal. For a categorical later outcome, use "
            f"family={{'{labels[0]}': 'bernoulli'}}, or inference.distal_outcome."
        )
    elif piled and repeated:
        found, low, high = f"{counts[piled].sum() / counts.sum():.0%} of values at a bound", levels[0], levels[-1]
        bounds = ", ".join(f"{'ceiling' if at else 'floor'}={levels[at]:.10g}" for at in piled)
        advice = f"families.CensoredNormal({bounds})"
        if len(levels) == 2:
            found, advice = "only two values", "'bernoulli'" if (low, high) == (0, 1) else "'ordinal'"
        elif len(levels) <= 7:
            advice = f"'ordinal', or for counts 'poisson' or {advice}" if low == 0 else f"'ordinal' or {advice}"
        elif piled == [0] and low == 0 and (levels % 1 == 0).all():
            advice += ", or for counts 'poisson', 'zip' or 'negative_binomial'"
        yield DataWarning(
            f"The outcome ({quoted(labels, 4)}) has {found}. A Gaussian mixture invents classes to fit that. Use "
            f"family={advice}."
        )


def _about_waves(waves: dict[str, Floats], y: Floats) -> Iterator[DataWarning]:
    waves = {label: values for label, values in waves.items() if len(values) > 3}
    if len(waves) > 1 and _rescaled_one_by_one(list(waves.values())):
        yield DataWarning(
            f"The waves {quoted(waves, 4)} seem to have been centred or scaled one by one, which erases the change "
            "over time that the model is meant to find. Pass the raw scores: no scaling is needed. In a pipeline, "
            "keep the waves away from the scaler with a ColumnTransformer."
        )
    filled = [label for label, values in waves.items() if _filled_in(np.sort(values), y)]
    if filled:
        yield DataWarning(
            f"In {quoted(filled)} several values equal the wave's mean or median exactly, as if an imputer had filled "
            "the gaps. That invents flat trajectories. Leave missing waves as NaN: the model uses every observed value."
        )


def far_times(times: Floats, fitted: tuple[float, float]) -> Iterator[DataWarning]:
    """Times that lie several spans outside the fitted ones are usually on another clock."""
    first, last = fitted
    far = np.maximum(first - times, times - last) > 3 * (last - first)
    if far.any():
        yield DataWarning(
            f"The time {times[far][0]:.6g} lies far outside those that the model was fitted on, {first:.6g} to "
            f"{last:.6g}. Use the same unit and origin; without times=, the waves are at 0, 1, 2, ..."
        )


def named_times(times: Floats, waves: Sequence[str]) -> Iterator[DataWarning]:
    """For a model without times: a user who asks for the numbers in the waves' names means those waves."""
    numbers = wave_numbers(waves)
    if numbers and numbers != list(range(len(waves))) and times.any():
        message = (
            f"The model has no times, so {quoted(waves, 4)} are at 0, 1, 2, ... and not at their numbers. To ask by "
            f"those, fit it with times={bracketed(numbers)}."
        )
        if times.min() >= numbers[0] > 2 * len(waves):
            raise ValueError(message)
        if np.isin(times, numbers).all():
            yield DataWarning(message)


def unseen_waves(frame: pd.DataFrame, roles: Roles, wave: str) -> Iterator[DataWarning]:
    """New data may hold later waves or more visits than the model has columns for."""
    fitted = set(roles.labels)
    new = [label for label in frame.columns if label not in fitted and len(by_pattern([wave, label])) == 1]
    observed = [label for label in new if frame[label].notna().any()]
    if observed:
        yield DataWarning(
            f"X holds {quoted(observed, 4)}, which the model was not fitted with and does not use. To use them, "
            "fit to data that have those columns too, even if they are empty; otherwise drop them."
        )


def _rescaled_one_by_one(waves: list[Floats]) -> bool:
    # Sampling error keeps a real mean about 1 / sqrt(n) SDs from zero; rounding leaves far less.
    centred = all(abs(values.mean()) < 0.02 * values.std() / np.sqrt(len(values)) for values in waves)
    # On a scale that really runs from 0 to 1, subjects pile up at the ends or miss them.
    ranged = all(
        len(values) > 20 and (values.min(), values.max().round(12)) == (0, 1) and (values % 1 == 0).sum() <= 4
        for values in waves
    )
    return centred or ranged


def _filled_in(values: Floats, all_waves: Floats) -> bool:
    """The values are sorted."""
    n, mean = len(values), values.mean()
    tolerance = 1e-7 * np.sqrt((values - mean) @ (values - mean) / n)
    for centre in (mean, (values[n // 2] + values[(n - 1) // 2]) / 2):
        if values.searchsorted(centre + tolerance, "right") - values.searchsorted(centre - tolerance) < 3:
            continue
        at_centre = np.abs(values - centre) <= tolerance
        # On a discrete scale every value repeats; an imputed one is off the scale, or repeats where no other does.
        elsewhere = (np.abs(all_waves - centre) <= tolerance).sum() > at_centre.sum()
        if abs(centre - mean) <= tolerance and not elsewhere and round(centre, 2) != round(centre, 9):
            return True
        if at_centre.sum() >= 5 * np.unique(values[~at_centre], return_counts=True)[1].max() and (
            values.min() < centre < values.max() and len(np.unique(values)) > 20
        ):
            return True
    return False
