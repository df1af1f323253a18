"""What a model's covariates, groups, clusters and event may need, if they are not to make classes.

A stated model often lets these depend on the class alone. If they really go with where a subject lies within one
population, slices of that population carry some of the link, and the likelihood rises with each further slice.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._data.cells import one_each
from skgrowth._data.roles import Roles, columns_of, products_of, terms_of
from skgrowth._estimators.training import Training
from skgrowth._model.components.association import obstacles
from skgrowth._model.components.membership import MEMBERSHIP
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.specification import PSI_KINDS, as_names
from skgrowth._utils.wording import listed

COVARIATES = "covariates that act on the curve itself"
PRODUCTS = "covariates whose effects interact or curve"
MOST_PRODUCTS = 10  # terms
CLUSTERS = "clusters whose slopes vary"
CORRELATED = "outcomes that correlate within a class"
BY_GROUP = {
    "residual variances": ("residual_variances",),
    "factor variances": PSI_KINDS,
    "variances": (*PSI_KINDS, "residual_variances"),
}
MOST_GROUPS, FEWEST_MEMBERS = 4, 20  # of a covariate that may serve as the group
SETTLING_LOG_ODDS = 3.0  # an odds ratio of 20
BASELINE = "a piecewise hazard"
#: What a hazard may follow, and the most classes to try that with. Each class takes an integral over curves.
ASSOCIATIONS = {("level",): 3, ("level", "slope"): 2}


class Extension(NamedTuple):
    feature: str
    params: dict[str, Any]  # of the estimator
    searched: bool = True  # otherwise a search has no need of it, and it is only a rival


def extensions(settings: Mapping[str, Any], training: Training, factors: tuple[str, ...]) -> Iterator[Extension]:
    """Those that the model lacks. `factors` are the growth factors that its outcomes share, from the intercept on."""
    model, roles, nested = training.model, training.model.roles, settings["nested"]
    stated = [name for names in roles.growth_factors.values() for name in names]
    at_hand = {*roles.growth, *roles.membership}  # an interaction needs its parts beside it
    added = [each.name for each in roles.membership if at_hand.issuperset(each.parts)]
    added = [name for name in added if not roles.group or name != roles.group.name]
    if not set(added) <= _on_every_factor(roles):
        yield Extension(COVARIATES, {"growth_covariates": list(dict.fromkeys(stated + added))})
    if products := _lacking_products(training, stated):
        yield Extension(PRODUCTS, {"growth_covariates": list(dict.fromkeys(stated + products))})
    has_slopes = len(factors) > 1 and not model.repeated[0].free
    if nested is not None and has_slopes and set(as_names(nested.effects)) <= {"intercept", "membership"}:
        effects = list(dict.fromkeys([*factors[:2], *as_names(nested.effects)]))
        yield Extension(CLUSTERS, {"nested": replace(nested, effects=effects)})
    if not settings["group_specific"]:
        yield from _of_the_variances(training)
    if settings["event"] is not None:
        yield from _of_the_hazard(settings)


def _of_the_variances(training: Training) -> Iterator[Extension]:
    """They may differ by the stated group; or, without one, by a covariate such as a trial's arm.

    Classes can copy a covariate's groups only if it acts on their shares. If not, they have no peaks of their own.
    """
    roles = training.model.roles
    for name in [roles.group.name] if roles.group else columns_of(roles.subject_covariates):
        if roles.group or _makes_a_few_groups(one_each(training.frame[name])):
            group = {} if roles.group else {"group": name}
            searched = name in columns_of(roles.membership)
            for variances, kinds in BY_GROUP.items():
                yield Extension(f"{variances} that differ by {name}", group | {"group_specific": list(kinds)}, searched)


def _makes_a_few_groups(column: pd.Series) -> bool:
    sizes = np.bincount(pd.factorize(column.dropna())[0])
    return bool(column.notna().all() and 1 < len(sizes) <= MOST_GROUPS and sizes.min() >= FEWEST_MEMBERS)


def _lacking_products(training: Training, stated: list[str]) -> list[str]:
    """The growth covariates' interactions, and the squares of numbers with over two values; unless they are many."""
    roles, present = training.model.roles, {frozenset(name.split(":")) for name in stated if ":" in name}
    columns = zip(terms_of(roles.growth), training.merged.growth.T, strict=True)
    graded = {each.name for (each, _), values in columns if len(np.unique(values[~np.isnan(values)])) > 2}
    found = []
    acting = columns_of(each for each in roles.growth if each.name in stated).keys()
    for product in products_of(roles.growth):
        names = frozenset(part.name for part in product.parts)
        if names <= acting and names not in present and (len(names) > 1 or names <= graded):
            found.append(product)
    return [each.name for each in found] if len(terms_of(found)) <= MOST_PRODUCTS else []


def _of_the_hazard(settings: Mapping[str, Any]) -> Iterator[Extension]:
    is_weibull = isinstance(settings["baseline_hazard"], str) and settings["baseline_hazard"] == "weibull"
    piecewise = {"baseline_hazard": "piecewise"}
    if is_weibull:
        yield Extension(BASELINE, piecewise)
    for values in () if settings["event_association"] else ASSOCIATIONS:
        follows, params = f"that follows the subject's own {listed(values)}", {"event_association": list(values)}
        yield Extension(f"a hazard {follows}", params)
        if is_weibull:
            yield Extension(f"{BASELINE} {follows}", params | piecewise)


def most_classes(params: Mapping[str, Any]) -> int | None:
    """For changes that make a model slow to fit."""
    return ASSOCIATIONS.get(tuple(params.get("event_association") or ()))


def extended_features(model: Model) -> Iterator[str]:
    """Those that a model has, in words."""
    roles = model.roles
    if any(each.name in _on_every_factor(roles) for each in roles.membership):
        yield COVARIATES
    if model.specification.correlated and not roles.two_part:
        yield CORRELATED
    if any(extra.term is not None for extra in model.factors.extras.values()):
        yield "a time-varying effect that differs by subject"
    if len(model.factors.nested) > len(model.repeated):
        yield CLUSTERS
    if roles.group and model.specification.group_specific.intersection(BY_GROUP["variances"]):
        yield f"variances that differ by {roles.group.name}"
    if model.specification.options["event_association"]:
        yield "a hazard that follows the subject's own curve"


def unchecked_links(model: Model) -> Iterator[str]:
    """What may follow the subject's own curve, although no rival that is like this model can say so."""
    if "dropout" in model.other_outcomes:
        yield "dropout"
    if "event" in model.other_outcomes and obstacles(model):
        yield "a hazard"


def copied_covariates(mixture: FittedMixture) -> list[str]:
    """Those with levels that nearly settle the classes, but whose gaps keep them from serving as a rival's group."""
    columns = mixture.model.covariates.columns if mixture.model.covariates else []
    with_levels = [each.covariate for each in columns if each.levels is not None]
    parameterization = mixture.parameterization
    estimates = zip(parameterization.parameters, parameterization.estimates(mixture.internal), strict=True)
    settling = {p.covariate for p, value in estimates if p.kind is MEMBERSHIP and abs(value) > SETTLING_LOG_ODDS}
    return [each.name for each in with_levels if each in settling]


def _on_every_factor(roles: Roles) -> set[str]:
    return set(roles.growth_factors.get(None, ()))
