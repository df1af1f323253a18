"""Wording and giving messages."""

import inspect
import warnings
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np


def listed(items: Iterable[object], most: int = 8) -> str:
    """'a, b and c', cut short after `most` items."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def quoted(items: Iterable[object], most: int = 8) -> str:
    return listed((f"'{item}'" for item in items), most)


def bracketed(numbers: Iterable[float]) -> str:
    """'[0, 1.5, 3]', for the user to copy."""
    return f"[{', '.join(f'{number:.12g}' for number in numbers)}]"


def counted(count: int | np.integer, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def decimals(width: float) -> int:
    """The fewest that tell apart the ends of an interval of this width."""
    return max(-int(np.floor(np.log10(width))), 0) if 1e-12 < width < np.inf else 0


def warn(messages: Iterable[Warning]) -> None:
    """Give warnings, attributed to the first caller outside the package."""
    for message in messages:
        frame, level = inspect.currentframe(), 1
        while frame is not None and frame.f_globals.get("__name__", "").startswith("skgrowth."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, stacklevel=level)


@dataclass(frozen=True, repr=False)
class Recipe:
    """A user's choice, which shows itself with only the arguments that were given."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Its arguments, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change some of its arguments. A model that was fitted with it keeps the former ones."""
        vars(self).update(vars(replace(self, **params)))
        return self

    def __sklearn_clone__(self) -> Self:
        return copy(self)

    def __repr__(self) -> str:
        values = {field: getattr(self, field.name) for field in fields(self)}
        given = [f"{field.name}={value!r}" for field, value in values.items() if repr(value) != repr(field.default)]
        return f"{type(self).__name__}({', '.join(given)})"
