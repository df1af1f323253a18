"""Refuse constraints that name nothing in a model."""

from collections.abc import Iterator

from skgrowth._model.components import BY_WAVE, COMPONENTS
from skgrowth._model.model import Model
from skgrowth._model.parameters.constraints import class_numbers
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.ties import is_named
from skgrowth._utils.wording import quoted


def check_names(model: Model) -> None:
    specification = model.specification
    templates = [each for component in model.components for each in component.templates if each.fixed is None]
    for option in ("class_specific", "group_specific"):
        _check_specific(model, templates, option)
    for kind in sorted(specification.wave_specific):
        if not any(each.kind.name == kind and each.waves for each in templates) and not _by_wave_anyway(model, kind):
            raise ValueError(f"wave_specific names '{kind}', but {BY_WAVE[kind]}.")
    for component in model.components:
        component.check_constraints()
    if specification.fixed:
        _check_fixed(model, templates)
    if specification.shared or specification.ties:
        _check_equal(model, templates)


def _by_wave_anyway(model: Model, kind: str) -> bool:
    return kind == "residual_variances" and model.repeated[0].free


def _names(templates: list[Parameter]) -> set[str]:
    return {name for each in templates for name in (each.name, *each.aliases)}


def _shown(templates: list[Parameter]) -> str:
    return quoted(dict.fromkeys(each.name for each in templates), 20)


def _check_specific(model: Model, templates: list[Parameter], option: str) -> None:
    wanted, by_class = getattr(model.specification, option), option == "class_specific"
    shared = sorted(wanted & _names([each for each in templates if each.kind.never_differs]))
    if shared:
        raise ValueError(f"All classes and groups share '{shared[0]}', so it cannot differ between them.")
    always = [each for each in templates if each.kind.always_differs or (by_class and each.always_by_class)]
    if wanted & _names(always):
        raise ValueError(
            f"{option} names {quoted(sorted(wanted & _names(always)))}, which always differs. Leave it out."
        )
    kinds = [each.kind.name for each in templates if not (each.kind.always_differs or each.kind.never_differs)]
    kinds = [*dict.fromkeys(kinds), *["factor_scale"] * bool(by_class and model.layout.n_random)]
    # One random effect has no covariances, but asking for the whole matrix is still meaningful.
    idle = {"factor_covariances"} if "factor_variances" in wanted else set()
    unknown = sorted(wanted - _names(templates) - {*kinds, *idle})
    if unknown:
        choices = f"{quoted(kinds, 12)}, or " if kinds else ""
        raise ValueError(
            f"{option} names {quoted(unknown)}, which this model does not have. It can hold {choices}a parameter: "
            f"{_shown(templates)}."
        )


def _labels(model: Model, template: Parameter) -> Iterator[str]:
    """Every way to name it, or its copy in one class or group."""
    levels = [] if template.kind.relative else [f"{{{level}}}" for level in model.roles.groups]
    numbers = [f"[{number}]" for number in class_numbers(model, template, model.specification).values()]
    for name in (template.name, *template.aliases):
        yield from (name + level + number for level in ["", *levels] for number in ["", *numbers])


def _check_equal(model: Model, templates: list[Parameter]) -> None:
    specification = model.specification
    unknown = sorted(specification.shared - _names(templates))
    if unknown:
        raise ValueError(
            f"equal names {quoted(unknown)}. A bare name ties one of {_shown(templates)} across the classes. To tie "
            "different parameters, put them in a list of their own, as in equal=[['linear[0]', 'linear[1]']]."
        )
    idle = specification.shared - _names([each for each in templates if each.always_by_class])
    idle &= _names(
        [
            each
            for each in templates
            if specification.class_specific.isdisjoint((each.kind.name, each.name, *each.aliases))
        ]
    )
    if idle:
        raise ValueError(
            f"equal names {quoted(sorted(idle))}, which the classes share already. To tie different parameters, put "
            "them in a list of their own."
        )
    parameters = [each for component in model.components for each in component.parameters(specification)]
    for name in (name for names in specification.ties for name in names):
        if not any(is_named(parameter, name) for parameter in parameters):
            hint = " A wave has its own only with wave_specific or free." * ("@" in name)
            labels = quoted([parameter.label for parameter in parameters], 20)
            raise ValueError(
                f"equal names '{name}', which this model does not have. Its parameters are {labels}.{hint}"
            )


def _check_fixed(model: Model, templates: list[Parameter]) -> None:
    labels = {label for template in templates for label in _labels(model, template)}
    labels.update(name for component in COMPONENTS for name in component.optional_names(model))
    example, groups = templates[0].name, model.roles.groups
    for name, value in model.specification.fixed.items():
        if name not in labels:
            in_group = f"for one group, its level, as in '{example}{{{groups[0]}}}'; " if groups else ""
            raise ValueError(
                f"fixed names '{name}', which this model does not have. Its parameters are {_shown(templates)}. For "
                f"one class, add its number, as in '{example}[0]'; {in_group}the last class has no membership "
                "parameters."
            )
        if name.startswith("var(") and value < 0:
            raise ValueError(f"fixed sets '{name}' to {value:g}, but a variance cannot be negative.")
