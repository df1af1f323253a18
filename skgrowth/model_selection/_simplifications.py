"""What a model can give up, so that a rival can have a family which those parts rule out.

Each leaves a model of the same outcomes, so the likelihoods still compare.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from skgrowth._data.structures import Indicators
from skgrowth._model.model import Model
from skgrowth._utils.wording import listed


class Simplification(NamedTuple):
    lost: str  # in words
    params: dict[str, Any]


def simplifications(settings: Mapping[str, Any], model: Model) -> list[Simplification]:
    """Each by itself, and then all of them together."""
    found = list(_single(settings, model))
    if len(found) < 2:
        return found
    together = {name: value for each in found for name, value in each.params.items()}
    return [*found, Simplification(listed(dict.fromkeys(each.lost for each in found)), together)]


def dropped(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: None for name in names if settings[name]}


def _single(settings: Mapping[str, Any], model: Model) -> Iterator[Simplification]:
    if settings["event_association"] or (model.factors.shared and not model.own_shapes):
        distal = {process.name: list[str]() for process in model.processes if process.free and not process.gaussian}
        unlinked = dropped(settings, "event_association", "free", "regressions")
        yield Simplification("the outcomes' direct links", unlinked | {"regressions": distal} if distal else unlinked)
    if settings["lagged"]:
        yield Simplification("lagged effects", {"lagged": None, "residual_correlation": "ar1"})
        yield Simplification("lagged effects", {"lagged": None, "residual_correlation": None})
    if settings["residual_correlation"]:
        yield Simplification("correlated residuals", {"residual_correlation": None})
    if model.specification.freed or settings["allow_improper"]:
        yield Simplification("the freed parameters", {"free": None, "allow_improper": False})
    if settings["group_specific"]:
        yield Simplification("what differs by group", {"group_specific": None})
    if isinstance(settings["outcome"], Indicators) and settings["outcome"].occasion_variance:
        yield Simplification(
            "the occasion variance", {"outcome": replace(settings["outcome"], occasion_variance=False)}
        )
    if model.repeated[0].free:
        degree = min(2, model.fewest_waves - 2)
        curve = {"basis": None, "degree": max(degree, 0)}
        yield Simplification("any covariance", curve | dropped(settings, "class_specific", "group_specific"))
