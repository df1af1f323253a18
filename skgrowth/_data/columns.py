"""Find the columns that the user means, and read the numbers in their names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from skgrowth._data.values import spelling
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted

VISIT = "visit"  # to_wide puts this before the number of a column that is a subject's n-th visit, not a shared time

_WHOLE = r"(?:(?<![^_ .=(\[-])-)?\d+"  # a hyphen is a minus sign only at the start or after another separator
_NUMBER, _DIGITS = re.compile(rf"{_WHOLE}(?:\.\d+)?"), re.compile(_WHOLE)
_AFTER_A_STEM = re.compile(
    rf"[_.\- ]*(?:{VISIT}|wave|week|month|year|day|age|time|[tw])?[_.\- ]*\d+(?:\.\d+)?(?P<suffix>\D*)", re.IGNORECASE
)
_OCCASION = re.compile(r"(?:pre|post|base|bl|screen|start|end|eot|final|fu|follow.?up)(?:line|test|ing)?\d*")


def text_label(label: object) -> str:
    return "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def by_pattern(labels: Iterable[str]) -> list[list[str]]:
    """The sets of labels that differ in their numbers alone, largest first."""
    sets: dict[str, list[str]] = {}
    for label in labels:
        sets.setdefault(_NUMBER.sub("\0", spelling(label)), []).append(label)
    return sorted(sets.values(), key=len, reverse=True)


def varying_numbers(labels: Sequence[str]) -> Floats:
    """(labels, places): the numbers in which labels of one pattern differ."""
    numbers = np.array([_NUMBER.findall(label) for label in labels], dtype=float)
    if all("." in label for label in labels) and len(np.unique(numbers, axis=0)) < len(labels):
        numbers = np.array([_DIGITS.findall(label.replace(".", "_")) for label in labels], dtype=float)  # 3.1, 3.10
    numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
    if not (numbers[0] > 50).any() or not re.search(r"\d\d", labels[-1]):
        return numbers
    # Years in two digits go on from 99 to 00, if the labels stand in that order.
    unwrapped = np.unwrap(numbers, period=100, axis=0)
    years = (numbers[0] > 50) & (numbers.max(axis=0) < 100) & (np.diff(unwrapped, axis=0) > 0).all(axis=0)
    return np.where(years, unwrapped, numbers)


def wave_numbers(labels: Sequence[str]) -> list[float] | None:
    """The number in each label, if they differ in one number alone."""
    if len(by_pattern(labels)) > 1:
        return None
    numbers = varying_numbers(labels)
    return numbers[:, 0].tolist() if numbers.shape[1] == 1 else None


def stem_of(label: str) -> str:
    """What stands before a label's last number; empty if it has none."""
    starts = [match.start() for match in _NUMBER.finditer(label)]
    return label[: starts[-1]].removesuffix(f"_{VISIT}").rstrip("_.- ") if starts else ""


def by_visit(label: str) -> bool:
    return re.fullmatch(rf".*_{VISIT}\d+", label, re.DOTALL) is not None


def with_stem(labels: Iterable[str], stem: str) -> list[str]:
    """The labels that are `stem` and a number, in the order of the numbers."""
    matches = {label: _AFTER_A_STEM.fullmatch(label, len(stem)) for label in labels if label.startswith(stem)}
    suffixes = {label: match["suffix"] for label, match in matches.items() if match}
    found = [label for label, suffix in suffixes.items() if not suffix] or list(suffixes)
    numbers = wave_numbers(found) if len(found) > 1 else [0.0] * len(found)
    if numbers is None:
        raise ValueError(f"The stem '{stem}' fits more than one series of columns: {quoted(found)}. List the columns.")
    return [label for _, label in sorted(zip(numbers, found, strict=True))]


def number_after(label: str, stem: str) -> float | None:
    """The number of a lone wave: the one that follows its stem, or that an underscore sets apart."""
    for each in (stem, label.rpartition("_")[0]):
        if each and with_stem([label], each):
            return float(_NUMBER.findall(label, len(each))[0])
    return None


def may_be_a_wave(label: str, wave: str, stem: str) -> bool:
    """Whether a column begins with a numbered wave's stem, or is named for an occasion."""
    stem, text = spelling(stem), spelling(label)
    if not stem or not text.startswith(stem):
        return _OCCASION.fullmatch(text) is not None
    rest = label.strip()[len(stem) :]
    same_word = rest[:1].isdigit() if stem[-1].isdigit() else rest[:1].islower()  # 'year' beside 'y_1'
    separated = not spelling(wave)[len(stem)].isalnum()
    return not (same_word and separated) or _OCCASION.fullmatch(rest) is not None


def refuse_overlooked_waves(stem: str, waves: Sequence[str], unused: Iterable[str]) -> None:
    """A stem never silently leaves out a column that begins with it."""
    alike = [label for label in unused if spelling(label).startswith(spelling(stem))]
    overlooked = [label for label in alike if may_be_a_wave(label, waves[0], stem)]
    if overlooked:
        raise ValueError(
            f"The stem '{stem}' would leave out {quoted(overlooked)}. List the columns in the order of their times, "
            "with whichever of those are waves."
        )


def refuse_strays(labels: Sequence[str], n_times: int | None) -> None:
    """With no `outcome`, every column is a wave; refuse if some stand beside a numbered series."""
    series = by_pattern(labels)[0]
    strays = [label for label in labels if label not in series] if len(series) > 1 else []
    doubtful = [label for label in strays if may_be_a_wave(label, series[0], stem_of(series[0]))]
    if strays and not (doubtful == strays and n_times == len(labels)):
        numbers = wave_numbers(series)
        remedy = "Pass outcome= with the columns of the repeated measure, in the order of their times."
        if numbers and not doubtful:
            remedy = (
                f"If those are no waves, pass outcome={[series[at] for at in np.argsort(numbers)]}. Otherwise list "
            )
            remedy += "all the waves in order, and pass their times."
        raise ValueError(
            f"No outcome was given, so every column of X would count as a wave, including {quoted(strays)}. {remedy}"
        )


def per_outcome(settings: Mapping[str, Any], parameter: str, name: str) -> Any:
    """A parameter's value for one outcome: a dict gives each its own."""
    value = settings[parameter]
    if not isinstance(value, Mapping):
        return value
    names = list(map(str, settings["outcome"])) if isinstance(settings["outcome"], Mapping) else ["outcome"]
    later = settings["distal_outcomes"] if parameter == "family" else None
    names += [] if later is None else list(map(str, later)) if is_list(later) else [str(later)]
    unknown = [key for key in value if str(key) not in names]
    if unknown:
        raise ValueError(
            f"{parameter} has the key {quoted(unknown)}, but outcome is no dict with that key. Name the outcomes, as "
            f"in outcome={{{unknown[0]!r}: its columns}}."
        )
    return next((each for key, each in value.items() if str(key) == name), None)


def select(labels: Sequence[str], wanted: Any, parameter: str, *, waves: bool = False) -> list[str]:
    """The labels for names or positions; with `waves`, a lone name may be a stem."""
    series = with_stem(labels, wanted) if waves and isinstance(wanted, str) else []
    if series and wanted in labels:
        raise ValueError(f"{parameter}='{wanted}' is both a column and the stem of {quoted(series)}. List the columns.")
    if series:
        return series
    if isinstance(wanted, slice):
        return list(labels[wanted])
    keys = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    if isinstance(wanted, set | frozenset):
        if waves:
            raise TypeError(f"{parameter} must list its columns in wave order, and a set has no order.")
        keys.sort(key=str)
    chosen = [text_label(key) for key in keys]
    if not set(chosen) <= set(labels):
        chosen = [_find(labels, key, parameter) for key in keys]
    repeated = [label for label, count in Counter(chosen).items() if count > 1]
    if repeated:
        raise ValueError(f"{parameter} names {quoted(repeated)} more than once.")
    return chosen


def _find(labels: Sequence[str], key: object, parameter: str) -> str:
    if isinstance(key, Integral) and not isinstance(key, bool) and -len(labels) <= int(key) < len(labels):
        return labels[int(key)]
    if isinstance(key, str) and key in labels:
        return key
    raise ValueError(f"{parameter} names {key!r}, which is not a column of X. {_why_absent(labels, str(key))}")


def _why_absent(labels: Sequence[str], key: str) -> str:
    series = with_stem(labels, key)
    if series:
        return (
            f"X has it once per wave: {quoted(series, 4)}. Name one of those, or pass it in time_varying. If it should "
            "not vary, to_wide shows where it does when it is listed in baseline."
        )
    near = [
        label for label in labels if spelling(label) == spelling(key) or with_stem([spelling(label)], spelling(key))
    ]
    if near:
        return f"It has {quoted(near, 4)}, with other case or spaces. Rename the columns, or spell the name as X does."
    for separator in ";\t|":
        if any(separator in label and key in label for label in labels):
            return f"Its header is not split at {separator!r}. Read the file with sep={separator!r}."
    if len(labels) == 1 or sum(label.startswith("Unnamed: ") for label in labels) >= len(labels) / 3:
        return f"Its columns are {quoted(labels)}. If the file has lines above its header, read it with skiprows=."
    similar = [label for label in labels if label.startswith(key) or label.endswith(key)]
    if len(similar) > 1:
        return f"{quoted(similar, 4)} are not that stem and a number. List the columns, in wave order."
    return f"Its columns are {quoted(labels, 20)}."
