"""What an option may be: a declared type and range, in words and as a test."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


class OptionError(ValueError, TypeError):
    """An option has the wrong type, or lies outside its range."""


@dataclass(frozen=True)
class Kind:
    words: str
    accepts: Callable[[Any], object]

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(f"{self.words}, or {other.words}", lambda value: self.accepts(value) or other.accepts(value))

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise OptionError(f"{name} must be {self.words}, but is {value!r}.")


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def instance(words: str, *types: type) -> Kind:
    return Kind(words, lambda value: isinstance(value, types))


def one_of(*choices: str) -> Kind:
    return Kind(" or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


def whole(least: int, most: float = np.inf) -> Kind:
    words = f"a whole number from {least} " + ("up" if most == np.inf else f"to {most}")
    return Kind(words, lambda value: isinstance(value, Integral) and number(least, most).accepts(value))


def number(least: float = -np.inf, most: float = np.inf) -> Kind:
    def accepts(value: Any) -> bool:
        real = isinstance(value, Real) and not isinstance(value, bool)
        return real and bool(np.isfinite(float(value)) and least <= float(value) <= most)

    words = "a finite number" + (f" from {least:g}" if least > -np.inf else "") + (f" to {most:g}" * (most < np.inf))
    return Kind(words, accepts)


def list_of(kind: Kind) -> Kind:
    def accepts(value: Any) -> bool:
        return is_list(value) and hasattr(value, "__len__") and all(map(kind.accepts, value))  # no spent iterator

    return Kind(f"a list in which each is {kind.words}", accepts)


def one_or_more(kind: Kind) -> Kind:
    return Kind(f"{kind.words}, or a list of them", (kind | list_of(kind)).accepts)


def dict_of(kind: Kind, keys: str) -> Kind:
    words = f"a dict from {keys} to {kind.words}"
    return Kind(words, lambda value: isinstance(value, Mapping) and all(map(kind.accepts, value.values())))


def by_key(kind: Kind, key: str = "outcome") -> Kind:
    return Kind(f"{kind.words}; or a dict of those by {key}", (kind | dict_of(kind, key)).accepts)


def optional(kind: Kind) -> Kind:
    return Kind(kind.words, lambda value: value is None or kind.accepts(value))


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return _from_whole_number(random_state) if isinstance(random_state, int) else _drawn(random_state)


def _drawn(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


_from_whole_number = lru_cache(_drawn)  # seeding a RandomState takes a twentieth of a small fit's time


FLAG = instance("True or False", bool, np.bool_)
COLUMNS = Kind("columns, by name or position", lambda value: not isinstance(value, Mapping | bool))
NAMES = one_or_more(instance("a name", str))
FRACTION = Kind("a number between 0 and 1", lambda value: number(0, 1).accepts(value) and value not in (0, 1))
SEED = optional(whole(0, 2**32 - 1) | instance("a NumPy generator", np.random.RandomState, np.random.Generator))
N_JOBS = optional(Kind("a whole number other than 0", lambda value: whole(-(2**31)).accepts(value) and value))
_CODE = Kind("a code or a label", lambda value: not isinstance(value, Mapping | bool) and not is_list(value))
MISSING_VALUES = optional(by_key(one_or_more(_CODE), "column"))
