"""What the classes are called in tables and sentences."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._model.model import Model
from skgrowth._model.specification import Specification
from skgrowth._utils.options import is_list
from skgrowth._utils.wording import counted, quoted

SHARED = ""  # the key of the classes of any model but a dual one, whose keys are its outcomes


class Naming(NamedTuple):
    """What the user has made of one set of classes."""

    names: tuple[str, ...] | None
    order: tuple[int, ...]  # each class's number as it was fitted


def class_sets(specification: Specification) -> dict[str, int]:
    """How many classes there are in each set that can be named."""
    return specification.sides or {SHARED: specification.n_classes}


def class_index(specification: Specification, naming: Mapping[str, Naming], outcome: str | None) -> pd.Index:
    """The names of the outcome's own classes, or of the model's; or else their numbers.

    Names are categories in the order of the classes, so that sorting or unstacking a table keeps that order.
    """
    sets = class_sets(specification)
    sets = {outcome: sets[outcome]} if outcome is not None and outcome in sets else sets
    given = {key: naming[key].names for key in sets if key in naming}
    if not any(given.values()):
        return pd.RangeIndex(int(np.prod(list(sets.values()))), name="class")
    parts = [given.get(key) or list(map(str, range(count))) for key, count in sets.items()]
    names = [" / ".join(each) for each in product(*parts)]
    return pd.CategoricalIndex(names, categories=names, name="class")


def wave_names(model: Model) -> pd.Index:
    """What tables call the waves: their columns, after the name of the part where a TwoPart reads each twice."""
    names = list(model.roles.outcome)
    for process in model.repeated if model.roles.two_part else ():
        names[process.waves] = [f"{process.name}.{label}" for label in process.labels]
    return pd.Index(names, name="wave")


def class_title(label: Any) -> str:
    """For a legend or a column: the name, or 'class 0'."""
    return label if isinstance(label, str) else f"class {label}"


def mention(label: Any) -> str:
    """To follow the word 'class' in a sentence."""
    return f"'{label}'" if isinstance(label, str) else str(label)


def class_number(given: Any, classes: pd.Index, parameter: str) -> int:
    """The class that the user means by a number or a name."""
    if isinstance(given, str) and given in classes:
        return int(classes.get_loc(given))
    if isinstance(given, int | np.integer) and not isinstance(given, bool) and 0 <= given < len(classes):
        return int(given)
    names = "" if isinstance(classes, pd.RangeIndex) else f" or one of {quoted(classes)}"
    raise ValueError(f"{parameter} must be a class from 0 to {len(classes) - 1}{names}, but is {given!r}.")


def read_names(names: Any, classes: pd.Index) -> tuple[str, ...] | None:
    """A name for each class in their present order, or None if they have none and get none."""
    present = [None if isinstance(classes, pd.RangeIndex) else label for label in classes]
    if names is None:
        return None if None in present else tuple(map(str, present))
    if isinstance(names, Mapping | pd.Series):
        by_number = {class_number(key, classes, "Each key of names"): name for key, name in names.items()}
        if len(by_number) < len(names):
            raise ValueError("names holds one class twice, by its number and by its name.")
        names = [by_number.get(k, class_title(label)) for k, label in enumerate(classes)]
    if not is_list(names) or isinstance(names, set | frozenset):
        raise TypeError(f"names must be a list with a name for each class, or a dict, but is {names!r}.")
    if len(names) != len(classes):
        raise ValueError(f"names holds {counted(len(names), 'name')}, for {counted(len(classes), 'class')}.")
    for name in names:
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"A class's name must be text that is not blank, but one is {name!r}.")
    if len(set(names)) < len(names):
        raise ValueError(f"The classes need different names, but have {quoted(names)}.")
    return tuple(map(str, names))


def read_order(order: Any, classes: pd.Index, names: Sequence[str] | None) -> list[int]:
    """The present number of each class in its new place. `names` are the new ones, in the present order."""
    if order is None:
        return list(range(len(classes)))
    if not is_list(order) or isinstance(order, set | frozenset):
        raise TypeError(f"order must be a list of the classes, by name or by number, but is {order!r}.")
    labels = classes if names is None else pd.Index(names)
    numbers = [class_number(each, labels, "Each item of order") for each in order]
    if sorted(numbers) != list(range(len(classes))):
        raise ValueError(f"order must list each of the {counted(len(classes), 'class')} once, but is {list(order)!r}.")
    return numbers
