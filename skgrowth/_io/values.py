"""Values as JSON, and back. JSON's own types stand for themselves; any other is an object whose "$" names its type."""

import math
from collections.abc import Callable, KeysView, Mapping, ValuesView
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from skgrowth import basis, exceptions, families
from skgrowth._data.structures import Indicators, Nested, TwoPart
from skgrowth._utils.wording import Recipe

#: The user's bases, families and structures. No other class of skgrowth's is ever built from a value.
RECIPES = {
    **{name: getattr(module, name) for module in (basis, families) for name in module.__all__},
    "no shape": basis.Waves,
    **{each.__name__: each for each in (Indicators, Nested, TwoPart)},
}
RECIPES = {name: each for name, each in RECIPES.items() if issubclass(each, Recipe)}
WARNINGS = {each.__name__: each for each in (ConvergenceWarning, *(getattr(exceptions, n) for n in exceptions.__all__))}

_RECIPE_NAMES = {recipe: name for name, recipe in RECIPES.items()}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SPANS = {"slice": slice, "range": range}
_ARRAY_KINDS = "biufUOMm"


def encode(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "text": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in _RECIPE_NAMES:
        return {
            "$": _RECIPE_NAMES[type(value)],
            "fields": encode(value.get_params()),
        }
    if isinstance(value, list | pd.Index | KeysView | ValuesView):
        return [encode(each) for each in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "items": encode(list(value))}
    if isinstance(value, set | frozenset):
        return {"$": type(value).__name__, "items": encode(sorted(value, key=str))}
    if isinstance(value, slice | range):
        return {"$": type(value).__name__, "ends": encode([value.start, value.stop, value.step])}
    if isinstance(value, Mapping):
        items = {key: {"$": "function", "name": key} if callable(each) else encode(each) for key, each in value.items()}
        if all(isinstance(key, str) and key != "$" for key in value):
            return items
        return {"$": "dict", "items": [[encode(key), each] for key, each in items.items()]}
    if isinstance(value, date | timedelta):
        return {
            "$": "date" if isinstance(value, date) else "duration",
            "text": str(value if isinstance(value, date) else pd.Timedelta(value)),
        }
    if isinstance(value, bytes):
        return {"$": "bytes", "hex": value.hex()}
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        order: Any = "F" if value.flags.f_contiguous and value.ndim > 1 else "C"  # it decides how sums are rounded
        items = encode((value.astype(np.int64) if value.dtype.kind in "Mm" else value).ravel(order).tolist())
        return {"$": "array", "dtype": value.dtype.str, "shape": list(value.shape), "order": order, "items": items}
    if isinstance(value, pd.DataFrame):
        columns = {name: column.to_numpy() for name, column in value.items()}
        return {"$": "table", **encode({"index": value.index, "index_name": value.index.name, "columns": columns})}
    if isinstance(value, pd.Series):
        return encode(value.to_frame()) | {"$": "column", "name": encode(value.name)}
    raise TypeError(
        f"A {type(value).__name__} cannot be saved. A model's parameters and the labels of y may hold numbers, "
        "text, lists and dicts, and the bases and families of skgrowth itself."
    )


class MissingFunctionError(Exception):
    """Its argument is the name of a function of a custom basis."""


class Decoder:
    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self.functions = functions

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(each) for each in node]
        if not isinstance(node, dict):
            return node
        name = node.get("$")
        match name:
            case None:
                return {key: self.decode(each) for key, each in node.items()}
            case "float":
                return float(node["text"])
            case "dict":
                return dict(self.decode(node["items"]))
            case "date" | "duration":
                return (pd.Timestamp if name == "date" else pd.Timedelta)(node["text"])
            case "bytes":
                return bytes.fromhex(node["hex"])
            case "function" if node["name"] not in self.functions:
                raise MissingFunctionError(node["name"])
            case "function":
                return self.functions[node["name"]]
            case "array" if np.dtype(node["dtype"]).kind in _ARRAY_KINDS:
                return np.array(self.decode(node["items"]), node["dtype"]).reshape(node["shape"], order=node["order"])
            case "column" | "table":
                index = pd.Index(self.decode(node["index"]), name=node["index_name"])
                table = pd.DataFrame(self.decode(node["columns"]), index)
                return table if name == "table" else table.iloc[:, 0].rename(node["name"])
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](self.decode(node["items"]))
        if name in _SPANS:
            return _SPANS[name](*node["ends"])
        return self.decode_object(node)

    def decode_object(self, node: dict[str, Any]) -> Any:
        return RECIPES[node["$"]](**self.decode(node["fields"]))
