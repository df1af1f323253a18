"""Read an estimator as a Gaussian model of the normal responses behind its binary and ordinal outcomes.

A probit outcome is a normal response that is cut at thresholds. Least squares needs only the responses' moments, so all
that a Gaussian model can have, such as correlated outcomes, is open to it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from skgrowth._data.screening import suspicions
from skgrowth._data.structures import TwoPart
from skgrowth._estimators.base import TrajectoryMixture, model_settings
from skgrowth._estimators.training import Training
from skgrowth._model.components.residuals import Residuals
from skgrowth._model.model import Model
from skgrowth._model.parameters.ties import is_named
from skgrowth._model.specification import count_classes
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth._utils.wording import listed
from skgrowth.exceptions import DataWarning
from skgrowth.families import Bernoulli, Family, Gaussian, Ordinal
from skgrowth.families._base import Distribution, Normal, Outcome

UNIT = np.sqrt(2)  # a response's SD if the growth factors explain half of it, as they do at the first start


@dataclass(frozen=True, repr=False)
class Response(Family):
    """The normal response behind an outcome of the given family. All count as one family, and so can be related."""

    given: Family = field(compare=False)
    normal_given_scale: ClassVar[bool] = True

    def __post_init__(self) -> None:
        vars(self).update(takes_levels=self.given.takes_levels, needs=self.given.needs)

    def __repr__(self) -> str:
        return repr(self.given)

    def outside(self, values: Floats, sizes: Any) -> Booleans:
        return self.given.outside(values, sizes)

    def distribution(self, outcome: Outcome) -> Distribution:
        return Normal(outcome) if isinstance(self.given, Gaussian) else _Cut(Ordinal("probit").distribution(outcome))


class _Cut(Normal):
    def __init__(self, ordinal: Distribution) -> None:
        self.centre, self.unit, self.levels = UNIT * ordinal.centre, UNIT, ordinal.levels
        self.auxiliaries = tuple(replace(each, scale=UNIT) for each in ordinal.auxiliaries)


def read_responses(estimator: TrajectoryMixture, X: Table, sample_weight: Any) -> Training:
    settings = model_settings(estimator)
    if count_classes(settings["n_components"])[0] > 1:
        raise ValueError(
            "Least squares fits means and covariances, which cannot tell classes apart. Use a LatentGrowthCurve, or "
            "n_components=1."
        )
    if isinstance(settings["outcome"], TwoPart):
        raise ValueError("A TwoPart's amounts are missing whenever it is zero, which least squares cannot allow for.")
    settings |= {"family": _responses(settings), "n_nodes": "auto"}
    training = Training.read(settings, X, sample_weight, None)
    _refuse_without_moments(training.model)
    scales = dict.fromkeys(_first_residuals(training.model), 1.0)
    if scales:
        training = training.respecified(settings | {"fixed": scales | dict(settings["fixed"] or {})})
    return training


def data_warnings(training: Training) -> tuple[DataWarning, ...]:
    """Ordered categories stand in the model as continuous responses, but are not screened as such."""
    continuous = [each.distribution.levels is None for each in training.model.processes]
    return *suspicions(training.rows, training.model.roles, continuous, continuous), *training.component_warnings


def _responses(settings: Mapping[str, Any]) -> Any:
    given = settings["family"]
    if not isinstance(given, Mapping):
        return _response(given)
    outcomes = list(settings["outcome"]) if isinstance(settings["outcome"], Mapping) else []
    others = [name for name, family in given.items() if name not in outcomes and family != Gaussian()]
    if others:
        raise ValueError(
            f"family names '{others[0]}', which is no key of a dict in outcome. Least squares "
            "takes a distal outcome to be Gaussian."
        )
    return {name: _response(given.get(name)) for name in outcomes} or _response(None)


def _response(family: Family | None) -> Response:
    if isinstance(family, Bernoulli | Ordinal) and family.link != "probit":
        raise ValueError(
            f"Least squares takes the responses behind the levels to be normal, so it needs "
            f"family=families.{type(family).__name__}(link='probit'), and not {family}."
        )
    if not isinstance(family, Gaussian | Bernoulli | Ordinal | None):
        raise ValueError(f"Least squares is for Gaussian outcomes and probit ones, and not for {family}. Use fit.")
    return Response(family or Gaussian())


def _refuse_without_moments(model: Model) -> None:
    if model.roles.times is None:
        raise ValueError("On individual times no two subjects share a covariance matrix to fit. Use fit.")
    extras = [name for process in model.processes for name in process.extras]
    if extras:
        raise ValueError(f"With '{extras[0]}' random, subjects share no normal covariance matrix to fit. Use fit.")
    if model.covariates:
        raise ValueError(
            "A covariate has gaps, and least squares is conditional on the covariates. Impute them, or use fit."
        )
    if not model.has_moments:
        parts = listed(model.other_outcomes) or "shared effects"
        raise ValueError(
            f"Means and covariances do not describe this model's {parts}, so least squares cannot. Use fit."
        )


def _first_residuals(model: Model) -> list[str]:
    """The variances that give the ordinal outcomes a unit: each one's first, unless the user has fixed another."""
    names, (residuals,) = [], model.find(Residuals)
    for process in model.repeated:
        own = [p for p in residuals.parameters(model.specification) if p.process == process.number]
        is_fixed = any(is_named(p, name) and value for p in own for name, value in model.specification.fixed.items())
        if process.distribution.levels is None or is_fixed:
            continue
        if not own:
            raise ValueError(
                "With no assumed shape, an ordinal outcome has no residual to give it a unit. Use a basis."
            )
        names.append(own[0].name)
    return names
