"""An estimator's arguments as Python code, for a reader."""

from collections.abc import Mapping, Set, ValuesView
from dataclasses import fields
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._utils.wording import Recipe

OMITTED = "..."

_ARRAYS = (np.ndarray, np.generic, pd.Index, pd.Series, pd.api.extensions.ExtensionArray)
_LITERALS = (str, Number, range, slice, type(None))


def as_code(value: Any) -> str:
    """Like `repr`, with an ellipsis for functions and other objects, whose reprs hold addresses and paths.

    Two different values can have the same text, so it cannot serve as a key.
    """
    if isinstance(value, _ARRAYS):
        value = value.tolist()
    if isinstance(value, Recipe):
        return _call(value)
    if isinstance(value, Mapping):
        pairs = [f"{as_code(key)}: {as_code(each)}" for key, each in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple | Set | ValuesView):
        items = [as_code(each) for each in value]
        return "[" + ", ".join(items) + "]"
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value) if isinstance(value, _LITERALS) else OMITTED


def _call(recipe: Recipe) -> str:
    """With only the arguments that differ from their defaults."""
    arguments = []
    for field in fields(recipe):
        value = getattr(recipe, field.name)
        if repr(value) != repr(field.default):
            arguments.append(f"{field.name}={as_code(value)}")
    return f"{type(recipe).__name__}({', '.join(arguments)})"
