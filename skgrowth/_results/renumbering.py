"""The same fit, with its classes in another order and under the user's names."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skgrowth._data.summaries import Summaries
from skgrowth._model.assembly import assemble
from skgrowth._model.components.membership import MEMBERSHIP
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.specification import Specification
from skgrowth._optimize.curvature import Curvature
from skgrowth._results.cautions import cautions
from skgrowth._results.naming import SHARED, Naming, class_sets, read_names, read_order
from skgrowth._results.results import FitResults
from skgrowth._utils.deferred import Deferred
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Integers
from skgrowth._utils.wording import quoted
from skgrowth.basis import Polynomial

_NUMBERED = re.compile(r"(.*)\[(\d+)\]\s*", re.DOTALL)


def named(fit: FitResults, names: Any, order: Any, outcome: str | None) -> tuple[FitResults, Integers]:
    """What `name_classes` makes of a fit; and the former number of each of the model's classes."""
    sets = class_sets(fit.parameterization.specification)
    key = SHARED if outcome is None else outcome
    if key not in sets and SHARED in sets:
        raise ValueError("The outcomes share their classes, so leave outcome out.")
    if key not in sets:
        raise ValueError(f"Each outcome has its own classes, so outcome must be one of {quoted(sets)}.")
    classes = fit.classes(outcome)
    names = read_names(names, classes)
    own_order = read_order(order, classes, names)
    grid = np.arange(fit.n_classes).reshape(list(sets.values()))
    joint_order = grid.take(own_order, axis=list(sets).index(key)).ravel()

    as_fitted = fit.naming[key].order if key in fit.naming else range(len(classes))
    naming = Naming(names and tuple(names[k] for k in own_order), tuple(as_fitted[k] for k in own_order))
    fit = replace(renumbered(fit, joint_order), naming={**fit.naming, key: naming})
    return replace(fit, cautions=tuple(cautions(fit.solution, fit.training.n_subjects, fit.naming))), joint_order


def renumbered(fit: FitResults, order: Integers) -> FitResults:
    """The same fit, in which class k is the former ``order[k]``. Constraints and known members follow their class."""
    if (order == np.arange(len(order))).all():
        return fit
    change, solution, curvature = Renumbering(fit.parameterization, order), fit.solution, fit.curvature
    mixture = FittedMixture(change.parameterization(), fit.mixture.internal[order]).oriented()
    signs = np.where((mixture.internal != fit.mixture.internal[order]).any(axis=0), -1.0, 1.0)
    if curvature:
        observed, robust = (each.renumbered(order, signs) for each in (curvature.observed, curvature.robust))
        curvature = replace(curvature, observed=observed, robust=robust)
    new_number = np.argsort(order)
    solution = replace(
        solution,
        mixture=mixture,
        shares=solution.shares[order],
        sample_shares=solution.sample_shares[order],
        outlying={int(new_number[k]): wave for k, wave in solution.outlying.items()},
        follow_up={name: times[change.own_order(name)] for name, times in solution.follow_up.items()},
        unidentified=change.undetermined(solution.unidentified, mixture, curvature),
        separated=change.undetermined(solution.separated, mixture, curvature),
    )
    training = replace(
        fit.training, numbers=tuple(new_number[list(fit.training.numbers or range(len(order)))].tolist())
    )
    return replace(
        fit, solution=solution, deferred_curvature=Deferred.of(curvature), training=training, remembered=None
    )


class Renumbering:
    """Rewrites whatever refers to a class by its number."""

    def __init__(self, former: Parameterization, order: Integers) -> None:
        self.former, self.order = former, order
        self.changes_reference = order[-1] != len(order) - 1  # of the log odds of membership

    def own_order(self, outcome: str | None) -> list[int]:
        """The former numbers of the outcome's own classes."""
        numbers = self.former.specification.class_of(outcome)
        return list(dict.fromkeys(numbers[k] for k in self.order))

    def label(self, label: str) -> str:
        """A parameter's name, with its class's new number if it has one."""
        match = _NUMBERED.fullmatch(label)
        if not match:
            return label
        stem, model = match[1], self.former.model
        name = stem.partition("{")[0].replace(" ", "")
        owners = [
            p.process for p in self.former.parameters if name in (n.replace(" ", "") for n in (p.name, *p.aliases))
        ]
        outcome = model.processes[owners[0]].name if owners and owners[0] is not None else None
        return f"{stem}[{self.own_order(outcome).index(int(match[2]))}]"

    def settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of an estimator's parameters that say something of single classes."""
        outcomes = list(self.former.specification.sides)
        changes = {}
        for name in {"degree", "basis"}.intersection(settings):
            serves_several = outcomes and is_list(settings[name])  # whose classes may now be in different orders
            changes[name] = self._by_class(
                dict.fromkeys(outcomes, settings[name]) if serves_several else settings[name]
            )
        for name in ("fixed", "start"):
            if settings[name]:
                kept = (key for key in settings[name] if name == "fixed" or not self._loses_meaning(key))
                changes[name] = {self.label(key): settings[name][key] for key in kept}
        if is_list(settings["equal"]):
            changes["equal"] = [tie if isinstance(tie, str) else [*map(self.label, tie)] for tie in settings["equal"]]
        return changes

    def parameterization(self) -> Parameterization:
        model, specification = self.former.model, self.former.specification
        against_the_last = [*filter(self._loses_meaning, specification.fixed_by_class + specification.tied_by_class)]
        against_the_last += [*filter(self._loses_meaning, specification.shared)]
        if against_the_last:
            raise ValueError(
                f"The model constrains {quoted(against_the_last)}, as log odds against the last class, so that class "
                "must stay last."
            )
        changed = self._specification(specification)
        if repr(changed) == repr(specification):
            return self.former
        if list(map(_distinct_curves, changed.bases.values())) != list(
            map(_distinct_curves, specification.bases.values())
        ):
            raise ValueError(
                "Classes whose bases differ, and are not polynomials, must keep their order among themselves. List "
                "the bases in the order that you want, and refit."
            )
        other = assemble(model.roles, self._specification(model.specification), Summaries(model.summaries))
        other.plan.levels = model.plan.levels
        return Parameterization(other, changed)

    def undetermined(
        self, labels: tuple[str, ...], mixture: FittedMixture, curvature: Curvature | None
    ) -> tuple[str, ...]:
        """Labels of what the data do not determine. Against a new reference, log odds are differences of the former."""
        found = [self.label(label) for label in labels if not self._loses_meaning(label)]
        if len(found) == len(labels):
            return tuple(found)
        parameterization = mixture.parameterization
        adrift = np.ones(len(parameterization.labels), bool)
        if curvature:
            adrift = np.isnan(np.diag(curvature.observed.covariance(parameterization.estimates)[1]))
        for parameter, has_no_error in zip(parameterization.parameters, adrift, strict=True):
            if parameter.kind == MEMBERSHIP and parameter.number is not None:
                own, reference = (f"{parameter.name}[{self.order[k]}]" in labels for k in (parameter.number, -1))
                if own != reference or (own and has_no_error):
                    found.append(parameter.label)
        return tuple(found)

    def _loses_meaning(self, label: str) -> bool:
        return bool(self.changes_reference) and label.partition("~")[0].partition("[")[0].strip() == MEMBERSHIP.name

    def _by_class(self, value: Any, outcome: str | None = None) -> Any:
        """A degree or a basis: one for all classes, a list with one for each, or a dict of those by outcome."""
        if isinstance(value, Mapping):
            return {name: self._by_class(each, name) for name, each in value.items()}
        if not is_list(value) or len(value) == 1:
            return value
        return [list(value)[k] for k in self.own_order(outcome)]

    def _specification(self, specification: Specification) -> Specification:
        return replace(
            specification,
            bases={name: tuple(each) for name, each in self._by_class(specification.bases).items()},
            fixed={self.label(name): value for name, value in specification.fixed.items()},
            ties=tuple(tuple(map(self.label, names)) for names in specification.ties),
        )


def _distinct_curves(bases: tuple[Any, ...]) -> list[str]:
    """In the order that settles the order and the names of their growth factors."""
    return list(dict.fromkeys(repr(basis) for basis in bases if not isinstance(basis, Polynomial)))
