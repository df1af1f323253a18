"""Time is never guessed: when each wave took place, from what the user gave and what the waves' names allow."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from skgrowth._data.columns import by_pattern, by_visit, stem_of, varying_numbers, wave_numbers
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import bracketed, counted, quoted

Waves = Mapping[str, Sequence[str]]  # each outcome's columns


def given_times(times: Any, n_waves: int) -> list[float]:
    values = np.asarray(times)
    if values.dtype.kind not in "iuf" or values.shape != (n_waves,) or not np.isfinite(values).all():
        raise ValueError(
            f"times must hold one finite number for each of the {counted(n_waves, 'wave')}, but is {times!r}. "
            "For columns of individual times, use time_columns."
        )
    refuse_written_dates(values, "times")
    return values.astype(float).tolist()


def refuse_written_dates(values: Floats, name: str) -> None:
    """202012 and 202101 are a month apart, and so are 2020.12 and 2021.01."""
    known = values[~np.isnan(values)]
    if not len(known) or known.min() < 1900:
        return
    months, whole = {"%Y%m": known, "%Y%m%d": known // 100}, known.min() > 100_000 and not (known % 1).any()
    if np.ptp(known % 1) > 1e-6:
        months["%Y.%m"] = (known * 100).round(6)
    if whole:
        months["%y%m%d"] = 200_000 + np.where(np.isin(known % 100, range(1, 32)), known // 100, np.nan)
        months["%d%m%Y"] = known % 10_000 * 100 + known // 10_000 % 100
        months["%m%d%Y"] = known % 10_000 * 100 + known // 1_000_000
    for form, each in months.items():
        if ((each >= 190001) & (each <= 210012)).all() and np.isin(each % 100, range(1, 13)).all():
            raise ValueError(
                f"The numbers in {name}, such as {known[0]:.10g}, seem to be dates in the form {form}, whose "
                "differences are not durations. Count the time from a start, or give to_wide real dates."
            )


def require_times(untimed: Waves, times: Mapping[str, list[float]], labels: Sequence[str], other_clock: str) -> None:
    """Named waves go without times only if they are numbered consecutively: from 0 beside another clock, else alike."""
    numbers = {name: wave_numbers(waves) for name, waves in untimed.items()}
    starts = {0.0} if other_clock else set()
    for name, waves in untimed.items():
        _refuse_visits(waves, labels)
        own = numbers[name]
        starts.update(own[:1] if own else ())
        if own and all(" -" in wave for wave in waves):
            raise ValueError(f"The hyphens in {quoted(waves, 4)} may be minus signs. List those columns, with times=.")
        if own and (np.diff(own) == 1).all() and len(starts) == 1:
            continue
        if own is None:
            raise ValueError(
                f"The waves {quoted(waves)} are not numbered alike, so their names do not tell when they took place. "
                "Pass times= with the time of each, in one unit. If some are no waves, leave them out of outcome; if X "
                "has a row for each visit, use to_wide first."
            )
        refuse_written_dates(np.array(own), f"the names {quoted(waves, 4)}")
        if (np.diff(own) == 1).all():
            fault = f"need times in the same unit and from the same origin as {other_clock or 'the other outcomes'}"
        else:
            fault = "are out of order" if (np.diff(own) <= 0).any() else "are not numbered consecutively"
            fault += ", and no times were given"
        advice = _as_argument({**times, **{name: each for name, each in numbers.items() if each}})
        raise ValueError(f"The waves {quoted(waves)} {fault}. If the numbers in the names are times, pass {advice}.")


def _refuse_visits(waves: Sequence[str], labels: Sequence[str]) -> None:
    stems = list(dict.fromkeys(stem_of(label) for label in labels if by_visit(label) and label not in waves))
    if by_visit(waves[0]) and stems:
        remedy = f"='{stems[0]}'" if len(stems) == 1 else f"= with the stem of the times, among {quoted(stems)}"
        raise ValueError(
            f"{quoted(waves, 4)} are numbered by visit, and subjects' visits may lie at different times. Pass "
            f"time_columns{remedy}. To use the visit's number as time, give those numbers as times."
        )


def refuse_disorder(outcomes: Waves, times: Mapping[str, list[float]]) -> None:
    """Columns sorted as text (w1, w10, w2) easily meet times that are sorted as numbers."""
    for name, own_times in times.items():
        time_of = dict(zip(outcomes[name], own_times, strict=True))
        for labels in by_pattern(outcomes[name]):
            numbers, at = varying_numbers(labels), np.array([time_of[label] for label in labels])
            if _rise(numbers[at.argsort(kind="stable")]) or (numbers == -at[:, None]).all():
                continue
            if _rise(numbers) and sorted(at) != sorted(numbers[:, -1]):
                continue  # the columns are in order, and their times are whatever the user says
            remedy = "Put the columns in the order of their times."
            if len(labels) == len(own_times) and numbers.shape[1] == 1:
                matched = np.sort(at)[numbers[:, 0].argsort().argsort()].tolist()
                remedy = f"Pass {_as_argument({**times, name: matched})}, or put the columns in order."
            raise ValueError(
                f"The order of the waves {quoted(labels)} and of their times contradicts their numbers. {remedy} If "
                "the numbers count down to something, give their negatives as the times."
            )


def refuse_shifted_numbers(outcomes: Waves) -> None:
    """For outcomes that share one list of times. Are 'y_1' and 'z_1' one visit, if only y has a wave 0?"""
    numbered = [(waves, numbers) for waves in outcomes.values() if (numbers := wave_numbers(waves))]
    for (waves, own), (others, theirs) in pairwise(numbered):
        if any(number in theirs and theirs.index(number) != at for at, number in enumerate(own)):
            raise ValueError(
                f"One list of times would pair {quoted(waves, 4)} with {quoted(others, 4)}, which are numbered "
                "otherwise. Pass times= as a dict, with a list for each outcome."
            )


def refuse_unclear_order(waves: Sequence[str], times: list[float], labels: Sequence[str]) -> None:
    """A stem sorts its columns by number. If X has another order, times that do not simply rise may refer to that."""
    negatives = [-number for number in wave_numbers(waves) or ()]
    doubtful = (times != sorted(times) or times == sorted(negatives)) and times != negatives
    if doubtful and list(waves) != sorted(waves, key=labels.index):
        raise ValueError(
            f"X does not hold {quoted(waves, 4)} in the order of their numbers, so it is not clear which order the "
            "times are in. List the columns in outcome, in the order of the times."
        )


def _rise(numbers: Floats) -> bool:
    """Whether the rows are in natural order, with any of their numbers as the leading one."""
    orders = permutations(range(numbers.shape[1])) if numbers.shape[1] < 5 else [tuple(range(numbers.shape[1]))]
    return any(numbers[:, order].tolist() == sorted(numbers[:, order].tolist()) for order in map(list, orders))


def refuse_mispairing(columns: Sequence[str], waves: Sequence[str], parameter: str, *, listed: bool) -> None:
    """Columns that go with the waves have their numbers or, if they were listed one by one, their order."""
    if len(columns) != len(waves):
        raise ValueError(
            f"{parameter} has {counted(len(columns), 'column')}, but the outcome has {counted(len(waves), 'wave')}. "
            "It needs one column for each wave."
        )
    own, theirs = wave_numbers(columns), wave_numbers(waves)
    if own and theirs and (np.argsort(own).tolist() != np.argsort(theirs).tolist() if listed else own != theirs):
        raise ValueError(
            f"{parameter} would pair {quoted(columns, 4)} with the waves {quoted(waves, 4)}, which are numbered "
            "otherwise. List both in the order of their times, also for a lag."
        )


def _as_argument(times: Mapping[str, list[float]]) -> str:
    if list(times) == ["outcome"]:
        return f"times={bracketed(times['outcome'])}"
    return "times={" + ", ".join(f"{name!r}: {bracketed(each)}" for name, each in times.items()) + "}"
