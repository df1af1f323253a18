"""Refuse options that cannot go together, or that would have no effect."""

from collections.abc import Mapping
from typing import Any

from skgrowth._data.columns import wave_numbers
from skgrowth._data.resolve import untimed
from skgrowth._data.roles import Roles
from skgrowth._model.model import Model
from skgrowth._model.specification import Specification
from skgrowth._utils.wording import bracketed, quoted
from skgrowth.basis import Waves
from skgrowth.families import Gaussian
from skgrowth.families._scaled import ScaleMixture

_OF_SEVERAL_OUTCOMES = {"residual_correlation": "same_wave", "lagged": "cross"}


def refuse_clashes(specification: Specification, roles: Roles, settings: Mapping[str, Any]) -> None:
    for parameter, choice in _OF_SEVERAL_OUTCOMES.items():
        if settings[parameter] == choice and len(roles.repeated) == 1:
            raise ValueError(f"{parameter}='{choice}' relates several outcomes: pass outcome= a dict of them.")
    if specification.group_specific and roles.group is None:
        raise ValueError("group_specific is given, but group names no column.")
    if roles.cluster and specification.allow_improper:
        raise ValueError("The clusters' effects are integrated over a distribution, which allow_improper rules out.")
    _refuse_families(specification, settings)
    _refuse_beside_no_shape(specification, settings)
    if specification.sides:
        _refuse_links(specification, settings)
    _refuse_untimed_knots(specification, roles, settings)


def refuse_idle_nodes(model: Model) -> None:
    exact = all(process.distribution.kernel is None for process in model.processes) and not model.shared
    if model.specification.n_nodes and exact:
        raise ValueError("n_nodes is given, but the likelihood of this family is exact and needs no quadrature.")


def _refuse_families(specification: Specification, settings: Mapping[str, Any]) -> None:
    families = {name: specification.families[name] for name in specification.bases}
    others = [each for each in families.values() if not each.normal_given_scale]
    if any(families[name] in others for name, bases in specification.bases.items() if bases[0].power < 0):
        raise ValueError("With no assumed shape, family must be 'gaussian', 'student_t' or 'skew_t'.")
    normal = list(dict.fromkeys(each for each in families.values() if each.normal_given_scale))
    if len(normal) > 1:
        raise ValueError(
            f"A subject has one scale for all continuous outcomes, so {normal[0]} and {normal[1]} cannot be mixed. "
            "Give those outcomes the same family."
        )
    related_links = [each for each in others if specification.in_one_filter(each)]
    if related_links and any(isinstance(each, ScaleMixture) for each in normal):
        raise ValueError(
            f"A subject's own scale cannot extend to an outcome with a link, so {normal[0]} cannot be related to "
            f"{related_links[0]}. Make the first Gaussian, or give both a link."
        )
    normal_only = [name for name in ("lagged", "residual_correlation", "allow_improper") if settings[name]]
    normal_only += ["free"] * bool(specification.freed)
    alone_with_a_link = len(families) == 1 and any(each.normal_given_link for each in others)
    if alone_with_a_link and "residual_correlation" in normal_only:
        normal_only.remove("residual_correlation")
    if normal_only and others:
        raise ValueError(
            f"{normal_only[0]} needs every outcome to be Gaussian, t or skew t, and one has the family {others[0]}."
        )


def _refuse_beside_no_shape(specification: Specification, settings: Mapping[str, Any]) -> None:
    """Its covariance has already what these would add."""
    is_free = {isinstance(basis, Waves) for bases in specification.bases.values() for basis in bases}
    if True not in is_free:
        return
    if False in is_free:
        raise ValueError("Waves() must be the basis of all classes and outcomes, or of none.")
    idle = [name for name in ("residual_correlation", "lagged") if settings[name]]
    idle += ["random_effects"] * (settings["random_effects"] is not None)
    if idle:
        raise ValueError(
            f"With basis=Waves() the waves have any covariance, so {idle[0]} has no effect. Use an UnstructuredMixture."
        )


def _refuse_links(specification: Specification, settings: Mapping[str, Any]) -> None:
    """Between the outcomes of a dual model."""
    linking = [name for name in ("mediators", "distal_outcomes", "regressions", "nested") if settings[name] is not None]
    linking += [name for name, choice in _OF_SEVERAL_OUTCOMES.items() if settings[name] == choice]
    linking += ["free"] * bool(specification.freed or specification.correlated)
    linking += ["factor_scale"] * ("factor_scale" in specification.class_specific)
    linking += [
        f"family={each}" for each in specification.families.values() if each.normal_given_scale and each != Gaussian()
    ]
    if linking:
        raise ValueError(f"With a set of classes for each outcome, only the classes link them: drop {linking[0]}.")


def _refuse_untimed_knots(specification: Specification, roles: Roles, settings: Mapping[str, Any]) -> None:
    for series in roles.repeated:
        numbers = wave_numbers(roles.outcome[series.waves]) if roles.named else None
        timed = [basis for basis in specification.bases[series.name] if basis.names_times]
        if timed and untimed(settings, series.name) and numbers and numbers[0]:
            raise ValueError(
                f"{timed[0]} refers to times, and without times= the waves "
                f"{quoted(roles.outcome[series.waves], 4)} are at 0, 1, 2, ... Pass times="
                f"{bracketed(numbers)}, or times=range({len(numbers)}) if that is meant."
            )
