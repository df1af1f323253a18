"""The fields of bases, families and structures as scikit-learn's nested parameters, such as ``basis__df``."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from skgrowth._utils.wording import Recipe, quoted
from skgrowth.families._names import NAMED

NESTED = "basis", "family", "nested", "outcome"


def nested_values(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """With several outcomes, the outcome's name comes first."""
    if isinstance(value, Recipe):
        yield from ((f"{name}__{key}", each) for key, each in value.get_params().items())
    elif isinstance(value, Mapping):
        for outcome, each in value.items():
            yield from nested_values(f"{name}__{outcome}", each)


def with_nested(name: str, value: Any, changes: Mapping[str, Any]) -> Any:
    """A copy with the changes that concern it. The user's object may be another estimator's too."""
    own = {key.removeprefix(f"{name}__"): each for key, each in changes.items() if key.startswith(f"{name}__")}
    if not own:
        return value
    value = NAMED.get(value, value) if isinstance(value, str) else value
    if isinstance(value, Mapping) and all(key.rpartition("__")[0] in value for key in own):
        return {outcome: with_nested(outcome, each, own) for outcome, each in value.items()}
    valid = [key.removeprefix(f"{name}__") for key, _ in nested_values(name, value)]
    unknown = [key for key in own if key not in valid]
    if unknown:
        raise ValueError(f"Invalid parameter '{unknown[0]}' for {name}={value!r}, which has {quoted(valid) or 'none'}.")
    return replace(value, **own)
