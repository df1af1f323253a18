"""The specifications that a search may try, and which of them are neighbours."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.training import Training
from skgrowth.basis._base import POWER_NAMES
from skgrowth.families import CensoredNormal, Family, LatentProcess
from skgrowth.families._names import as_families
from skgrowth.model_selection._recording import Recording, Scale

MOST_RANDOM = 4
MOST_VARIANCES = 15  # waves that may each have their own
SHORT_SCALE = 11  # levels
LINKS = LatentProcess(), LatentProcess(knots=3), LatentProcess(knots=9)
BY_CLASS = (), ("residual_variances",), ("factor_scale",), ("factor_scale", "residual_variances")
#: Families that are tried only once their more general relative leads.
RELATIVES: dict[Any, tuple[Any, ...]] = {"negative_binomial": ("poisson", "zip"), LINKS[0]: LINKS[1:]}


class Point(NamedTuple):
    """One specification. None stands for what the user set. A search changes the aspects in this order."""

    degree: int | None
    n_random: int | None  # of the leading growth factors
    by_wave: bool | None
    serial: str | None  # empty for none
    family: Any
    by_class: tuple[str, ...] | None


class Space:
    def __init__(self, parameters: Mapping[str, Any], training: Training, recording: Recording) -> None:
        """`parameters` are the estimator's own, so that one which it lacks or which is not at its default stays."""
        processes = training.model.repeated

        def free(*names: str) -> bool:
            return all(name in parameters and repr(parameters[name]) == repr(DEFAULTS[name]) for name in names)

        self.own_family = processes[0].family
        self.n_waves = min(len(process.labels) for process in processes)
        self.factors = POWER_NAMES if free("degree", "basis") else common_factors(training)
        self.families = _families(training, recording) if free("family") else [None]
        degree = min(2, self.n_waves - 1) if free("degree", "basis") else None
        self.first = self._allowed(
            Point(
                degree,
                2 if free("random_effects") else None,
                False if free("wave_specific") else None,
                "" if free("residual_correlation") else None,
                self.families[0],
                () if free("class_specific") else None,
            )
        )

        #: The estimator as it stands, which suits the data if any does.
        self.plainest = self.first._replace(
            degree=degree and 1,
            n_random=self.first.n_random and len(training.model.factors.random),
            family=self.families[0] and "gaussian",
        )

    def settings(self, point: Point) -> dict[str, Any]:
        """The estimator's parameters that make it."""
        values = {
            "family": dict(point.family) if isinstance(point.family, ByOutcome) else point.family,
            "degree": point.degree,
            "random_effects": None if point.n_random is None else list(self.factors[: point.n_random]),
            "wave_specific": ["residual_variances"] if point.by_wave else None,
            "residual_correlation": point.serial or None,
            "class_specific": list(point.by_class) if point.by_class else None,
        }
        return {name: value for name, value in values.items() if value is not None}

    def neighbours(self, point: Point, aspect: str) -> list[Point]:
        """Those that differ in one aspect, and in whatever must then change with it."""
        if getattr(point, aspect) is None:
            return []
        found = dict.fromkeys(map(self._allowed, self._changed(point, aspect)))
        return [each for each in found if each != point]

    def _changed(self, point: Point, aspect: str) -> Iterator[Point]:
        value = getattr(point, aspect)
        options: Any = {"by_wave": (False, True), "serial": ("", "ar1", "ou"), "by_class": BY_CLASS}.get(aspect)
        if aspect == "family":
            related = (each for key, others in RELATIVES.items() if value in (key, *others) for each in others)
            options = [*self.families, *related]
        elif aspect == "degree":
            options = [each for each in (value - 1, value + 1, value + 2) if 1 <= each < len(POWER_NAMES)]
        elif aspect == "n_random":
            options = [each for each in (value - 1, value + 1, 0) if each >= 0]
        for option in options:
            changed = point._replace(**{aspect: option})
            needs_a_power = aspect == "n_random" and point.degree is not None and option > point.degree + 1
            yield changed._replace(degree=option - 1) if needs_a_power else changed
        if aspect == "serial" and point.n_random:  # each can stand in for the other
            yield from (point._replace(serial=each, n_random=point.n_random - 1) for each in options[1:] if not value)

    def _allowed(self, point: Point) -> Point:
        """Without what its family or its number of waves rules out."""
        families = as_families(self.own_family if point.family is None else point.family)
        families = list(families.values()) if isinstance(families, Mapping) else [families]
        linked = len(families) == 1 and isinstance(families[0], LatentProcess)
        normal = linked or all(each.normal_given_scale for each in families)
        exact = all(each.normal_given_scale or isinstance(each, LatentProcess) for each in families)
        has_variance = all(each.normal_given_scale or isinstance(each, CensoredNormal) for each in families)
        degree = point.degree and min(point.degree, self.n_waves - 1)
        n_factors = len(self.factors) if degree is None else degree + 1
        n_random = point.n_random and min(point.n_random, n_factors, self.n_waves - 1, MOST_RANDOM - (not exact))
        # With a residual variance for each class and wave, a class would gather those with an outlying value at a wave.
        impossible = {"residual_variances": not has_variance or point.by_wave, "factor_scale": n_random == 0}
        return Point(
            degree,
            n_random,
            point.by_wave and (has_variance or linked) and self.n_waves <= MOST_VARIANCES,
            point.serial and (point.serial if normal and self.n_waves > 2 else ""),
            point.family,
            point.by_class and tuple(kind for kind in point.by_class if not impossible[kind]),
        )


class ByOutcome(dict[str, Any]):
    """A family for each outcome, which can be part of a `Point`."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


def common_factors(training: Training) -> tuple[str, ...]:
    first, *others = training.model.repeated
    return tuple(name for name in first.names if name != "initial" and all(name in each.names for each in others))


def _families(training: Training, recording: Recording) -> list[Any]:
    """Those that suit how the outcomes were recorded. A search begins with the first."""
    by_outcome = list(map(natural_families, recording.scales))
    continuous = ["gaussian", "student_t", "skew_t", LINKS[0]]
    if len(by_outcome) == 1:
        return by_outcome[0] if len(recording.scales[0].levels) == 2 else [*continuous, *by_outcome[0]]
    names = [process.name for process in training.model.repeated]
    natural = ByOutcome({name: [*each, "gaussian"][0] for name, each in zip(names, by_outcome, strict=True)})
    return [*continuous, natural] if any(by_outcome) else continuous


def natural_families(scale: Scale) -> list[str | Family]:
    """Those that are made for a scale like this one."""
    if len(scale.levels) == 2:
        return ["bernoulli" if scale.levels.tolist() == [0, 1] else "ordinal"]
    found: list[str | Family] = ["ordinal"] * (len(scale.levels) <= SHORT_SCALE)
    if scale.floor is not None or scale.ceiling is not None:
        found.append(CensoredNormal(scale.floor, scale.ceiling))
    if scale.whole and scale.levels[0] >= 0 and scale.ceiling is None:
        found.append("negative_binomial")
    return found
