"""What it takes to run the analysis again."""

import inspect
import platform
import re
from importlib import import_module
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from skgrowth._results.results import results_of
from skgrowth._utils.code import OMITTED, as_code
from skgrowth._utils.options import is_list

_PACKAGES = ("skgrowth", "scikit-learn", "numpy", "scipy", "pandas", "matplotlib")
_MODULES = ("skgrowth", "skgrowth.basis", "skgrowth.families", "sklearn.model_selection")  # of a call's arguments


def versions() -> dict[str, str]:
    return {**{name: version(name) for name in _PACKAGES}, "Python": platform.python_version()}


def imports(call: str) -> str:
    """The lines that define the names in a call."""
    used = set(re.findall(r"(?<![.\w])(\w+)\(", call))
    lines = ["import skgrowth"]
    for module in _MODULES:
        names = sorted(used.intersection(import_module(module).__all__))
        if names:
            lines.append(f"from {module} import {', '.join(names)}")
    return "\n".join(lines)


def calls(model: Any) -> tuple[str, str]:
    """The call that makes the estimator; and those that follow its fit, to choose and to name the classes."""
    later = [f".choose({model.n_components_}, {model.reason_!r})"] if getattr(model, "reason_", None) else []
    for key, (names, order) in results_of(model).naming.items():
        back, outcome = np.argsort(order).tolist(), key or None
        model = model.name_classes(order=back, outcome=outcome)  # which also restores any constraints' numbers
        arguments = [as_code([names[k] for k in back])] if names else []
        arguments += [f"order={list(order)}"] if list(order) != sorted(order) else []
        arguments += [f"outcome={outcome!r}"] if outcome else []
        later.append(f".name_classes({', '.join(arguments)})")
    return source(model), "".join(later)


def source(estimator: BaseEstimator, indent: str = "") -> str:
    """The call that makes an estimator. Unlike scikit-learn's repr it is never abridged."""
    inner = indent + "    "
    lines = []
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        value = getattr(estimator, name)
        if isinstance(value, BaseEstimator):
            text = source(value, inner)
        elif name == "candidates" and is_list(value):
            items = [source(each, inner) if isinstance(each, BaseEstimator) else as_code(each) for each in value]
            text = f"[{', '.join(items)}]"
        elif name == "cv":
            text = _folds(value)
        elif name == "memory" and value is not None:
            text = OMITTED  # a path on the author's machine
        else:
            text = as_code(value)
        if text != repr(parameter.default):
            lines.append(f"\n{inner}{name}={text},")
    return f"skgrowth.{type(estimator).__name__}({''.join(lines)}" + (f"\n{indent})" if lines else ")")


def _folds(cv: Any) -> str:
    """Explicit splits would list every subject's row, and only scikit-learn's splitters are known to print well."""
    if cv is None or isinstance(cv, Integral):
        return as_code(cv)
    if isinstance(cv, PredefinedSplit) or not type(cv).__module__.startswith("sklearn."):
        return OMITTED
    call = " ".join(repr(cv).split())
    return re.sub(r"RandomState\(\w+\) at 0x\w+", OMITTED, call)
