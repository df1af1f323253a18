"""The specifications that a search may try, and which of them are neighbours."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from skgrowth._data.structures import Nested
from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.training import Training
from skgrowth._model.model import Model
from skgrowth._model.specification import PSI_KINDS
from skgrowth._utils.options import is_list
from skgrowth.basis import Basis, Exponential, Piecewise, Sigmoid, Waves
from skgrowth.basis._base import POWER_NAMES
from skgrowth.families import CensoredNormal, Family, LatentProcess
from skgrowth.families._names import as_families
from skgrowth.model_selection._extensions import extensions, most_classes
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._scale import Scale
from skgrowth.model_selection._simplifications import simplifications

MOST_RANDOM, MOST_LINKED = 4, 2
MOST_VARIANCES = 15  # waves that may each have their own
FEWEST_TIMED_WAVES = 4
SHORT_SCALE = 11  # levels
KNOTS = 5, 3, 9  # of a link
BY_CLASS = (), ("residual_variances",), ("factor_scale",), ("factor_scale", "residual_variances")
NORMAL = "gaussian", "student_t", "skew_t"  # the outcomes that have one of these all have the same
COUNTS = "negative_binomial", "zip", "zinb", "poisson"


class Shape(NamedTuple):
    """What can take the place of a polynomial and its random effects."""

    basis: Basis
    random_effects: tuple[str, ...] | None = None  # all


NO_SHAPE = Shape(Waves())
#: Curves that each subject follows at a time or a pace of their own.
TIMINGS = (
    Shape(Piecewise(n_knots=1), ("intercept", "slope1", "slope2", "knot1")),
    Shape(Exponential(), ("intercept", "change", "rate")),
    Shape(Sigmoid(), ("intercept", "change", "midpoint")),
)
#: What a search changes, in this order.
ASPECTS = "degree", "n_random", "own_effects", "by_wave", "serial", "family", "by_class"


class Point(NamedTuple):
    """One specification. None stands for what the user set."""

    degree: int | None
    n_random: int | None  # of the leading growth factors
    by_wave: bool | None
    serial: str | None  # empty for none
    family: tuple[Any, ...] | None  # for each outcome
    by_class: tuple[str, ...] | None
    own_effects: tuple[str, ...] = ()  # random effects of time-varying covariates
    correlated: bool = False  # the random effects of outcomes whose families would keep them apart
    shape: Shape | None = None
    extensions: tuple[int, ...] = ()  # among the space's

    def leaner(self) -> "Point":
        """With only the level and the timing random."""
        assert self.shape is not None
        basis, random_effects = self.shape
        assert random_effects is not None
        return self._replace(shape=Shape(basis, ("intercept", random_effects[-1])))


class Space:
    def __init__(self, parameters: Mapping[str, Any], training: Training, recording: Recording) -> None:
        """`parameters` are the estimator's own, so that one which it lacks or which is not at its default stays."""
        processes = training.model.repeated

        def free(*names: str) -> bool:
            return all(name in parameters and _is_default(name, parameters[name]) for name in names)

        self.own_families = tuple(process.family for process in processes)
        self.outcomes = [process.name for process in processes]
        self.n_waves = training.model.fewest_waves
        self.all_waves = sum(len(process.labels) for process in processes)
        self.covariates_at_waves = covariates_at_waves(parameters)
        self.factors = POWER_NAMES if free("degree", "basis") else common_factors(training.model)
        possible = [each for each in extensions({**DEFAULTS, **parameters}, training, self.factors) if each.searched]
        self.extensions = [each for each in possible if free(*each.params)]
        others = training.model.processes[len(processes) :]  # mediators and distal outcomes
        rules_out_a_family = others or simplifications({**DEFAULTS, **parameters}, training.model)
        self.lacks_a_rival = len(self.extensions) < len(possible) or bool(rules_out_a_family)
        has_shape = any(process.shapes for process in processes)
        self.by_class = BY_CLASS + (tuple((*each, "shape") for each in BY_CLASS) if has_shape else ())
        self.linked = bool(training.specification.correlated or training.model.factors.paths or others)
        self.exact_others = all(process.gaussian for process in others)
        self.may_free_a_link = bool(others) and self.exact_others and len(processes) == 1 and free("free")
        self.scales = recording.scales
        self.own_effects = own_effects(training) if free("random_effects") else []
        several_vary = len(processes) > 1 and bool(training.model.factors.random)
        self.may_correlate = several_vary and free("free") and not training.specification.correlated
        stated = parameters.get("family")
        names_no_outcome = isinstance(stated, Mapping) and set(self.outcomes).isdisjoint(map(str, stated))
        self.distal_families = dict(parameters["family"]) if names_no_outcome else {}
        is_family_free = (free("family") or names_no_outcome) and not training.model.roles.two_part
        family = tuple(suitable_families(scale)[0] for scale in self.scales) if is_family_free else None
        degree = min(2, self.n_waves - 1) if free("degree", "basis") else None
        self.first = self._allowed(
            Point(
                degree,
                2 if free("random_effects") else None,
                False if free("wave_specific") and not processes[0].free else None,
                "" if free("residual_correlation") else None,
                family,
                () if free("class_specific") else None,
            )
        )

        #: The estimator as it stands, which suits the data if any does.
        self.plainest = self.first._replace(
            degree=degree and 1,
            n_random=self.first.n_random and len(common_factors(training.model)),
            family=family and ("gaussian",) * len(family),
        )

    def settings(self, point: Point) -> dict[str, Any]:
        """The estimator's parameters that make it."""
        # A mediator or a Gaussian distal outcome joins a link's filter only where their factors are freed to covary.
        has_link = any(isinstance(each, LatentProcess) for each in point.family or ())
        is_freed = point.correlated or (has_link and self.may_free_a_link)
        values = {
            "family": point.family and self._as_parameter(point.family),
            "degree": point.degree,
            "random_effects": None if point.n_random is None else [*self.factors[: point.n_random], *point.own_effects],
            "free": [PSI_KINDS[1]] if is_freed else None,
            "wave_specific": ["residual_variances"] if point.by_wave else None,
            "residual_correlation": point.serial or None,
            "class_specific": list(point.by_class) if point.by_class else None,
        }
        for at in point.extensions:
            values |= self.extensions[at].params
        if point.shape:
            basis, random_effects = point.shape
            values |= {"basis": basis, "random_effects": random_effects and list(random_effects)}
        if point.shape == NO_SHAPE:
            values |= self.covariates_at_waves
        return {name: value for name, value in values.items() if value is not None}

    @property
    def restricted(self) -> bool:
        """Whether the user has settled any aspect."""
        return self.lacks_a_rival or any(getattr(self.first, aspect) is None for aspect in ASPECTS)

    def extended(self, point: Point, *, new_group: bool) -> list[Point]:
        """With one more of the extensions that are quick to fit, and a random level and slope for all classes alike.

        Those that make a covariate the group come apart from the others.
        """
        n_random = None if point.n_random is None else max(point.n_random, 2)
        varying = point._replace(n_random=n_random, by_class=self.plainest.by_class)
        quick = [at for at, each in enumerate(self.extensions) if not most_classes(each.params)]
        wanted = [at for at in quick if ("group" in self.extensions[at].params) == new_group]
        wanted = [at for at in wanted if at not in point.extensions]
        found = [self._extended_by(varying, at) for at in wanted]
        if any(isinstance(each, LatentProcess) for each in self._families(point)):  # no link has variances by group
            by_group = [at for at in wanted if "group_specific" in self.extensions[at].params]
            found += [self._extended_by(varying._replace(family=self.first.family), at) for at in by_group]
        return found

    def with_associations(self, point: Point) -> Iterator[tuple[Point, int]]:
        """With a hazard that follows the curve, which takes plain Gaussian outcomes; and the most classes to try."""
        plain = self.plainest._replace(degree=point.degree, by_wave=point.by_wave, extensions=point.extensions)
        for at, extension in enumerate(self.extensions):
            if most := most_classes(extension.params):
                for n_random in [None] if point.n_random is None else [2, 1]:
                    yield self._extended_by(plain._replace(n_random=n_random), at), most

    def with_correlations(self, point: Point) -> list[Point]:
        """With correlated levels, in its own families and their neighbours; unless those correlate as they stand."""
        if not self.may_correlate:
            return []
        family = point.family and tuple("gaussian" if each in NORMAL else each for each in point.family)
        linked = point._replace(correlated=True, family=family, by_class=self.plainest.by_class)
        linked = self._allowed(linked if point.n_random is None else linked._replace(n_random=1))
        points = [linked, *self.neighbours(linked, "family")]
        return [each for each in points if not all(own.normal_given_scale for own in self._families(each))]

    def _families(self, point: Point) -> list[Family]:
        return [as_families(each) for each in point.family or self.own_families]

    def _extended_by(self, point: Point, at: int) -> Point:
        """An extension takes the place of any that sets one of its parameters."""
        names = self.extensions[at].params.keys()
        kept = [each for each in point.extensions if names.isdisjoint(self.extensions[each].params)]
        return self._allowed(point._replace(extensions=tuple(sorted([*kept, at]))))

    def timed(self, point: Point) -> list[Point]:
        """Where one outcome's curves bend, the models in which subjects differ in when they do.

        Classes of polynomials would cut such a population into the early, the middling and the late.
        """
        is_bent = (point.degree or 0) > 1 and point.n_random is not None
        if not is_bent or len(self.outcomes) > 1 or self.n_waves < FEWEST_TIMED_WAVES:
            return []
        plain = self.plainest._replace(degree=None, n_random=None, extensions=point.extensions)
        return [plain._replace(shape=timing) for timing in TIMINGS]

    def unstructured(self, point: Point) -> list[Point]:
        """The models with a free mean at each wave and any covariance: Gaussian, and with the point's own tails.

        Classes would otherwise stand in for a covariance that no growth factor or serial process can make.
        """
        if self.first.degree is None or self.first.n_random is None or self.all_waves > MOST_VARIANCES:
            return []
        plain = self.plainest._replace(degree=None, n_random=None, shape=NO_SHAPE, extensions=point.extensions)
        has_tails = point.family is not None and all(each in NORMAL for each in point.family)
        return list(dict.fromkeys([plain, plain._replace(family=point.family) if has_tails else plain]))

    def neighbours(self, point: Point, aspect: str) -> list[Point]:
        """Those that differ in one aspect, and in whatever must then change with it."""
        if getattr(point, aspect) is None:
            return []
        found = dict.fromkeys(map(self._allowed, self._changed(point, aspect)))
        return [each for each in found if each != point]

    def _changed(self, point: Point, aspect: str) -> Iterator[Point]:
        value = getattr(point, aspect)
        options: Any = {"by_wave": (False, True), "serial": ("", "ar1", "ou"), "by_class": self.by_class}.get(aspect)
        if aspect == "family":
            options = self._other_families(value)
        elif aspect == "degree":
            options = [each for each in (value - 1, value + 1, value + 2) if 1 <= each < len(POWER_NAMES)]
        elif aspect == "own_effects":
            options = [tuple(sorted({*value} ^ {each})) for each in self.own_effects]
        elif aspect == "n_random":
            options = [each for each in (value - 1, value + 1, 0) if each >= 0]
        for option in options:
            changed = point._replace(**{aspect: option})
            needs_a_power = aspect == "n_random" and point.degree is not None and option > point.degree + 1
            changed = changed._replace(degree=option - 1) if needs_a_power else changed
            if point.serial and point.n_random is not None and not self._allowed(changed).serial and aspect == "family":
                changed = changed._replace(n_random=max(point.n_random, 2))  # these take over from the serial process
            yield changed
        if aspect == "serial" and point.n_random:  # each can stand in for the other
            yield from (point._replace(serial=each, n_random=point.n_random - 1) for each in options[1:] if not value)

    def _other_families(self, families: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
        """With another for one outcome."""
        for at, (own, scale) in enumerate(zip(families, self.scales, strict=True)):
            for other in [*suitable_families(scale), *_relatives(own, scale)]:
                changed = (*families[:at], other, *families[at + 1 :])
                yield tuple(other if other in NORMAL and each in NORMAL else each for each in changed)

    def _as_parameter(self, families: tuple[Any, ...]) -> Any:
        if len(set(families)) == 1 and not self.distal_families:
            return families[0]
        return dict(zip(self.outcomes, families, strict=True)) | self.distal_families

    def _allowed(self, point: Point) -> Point:
        """Without what its family or its number of waves rules out."""
        families = self._families(point)
        linked = len(families) == 1 and families[0].normal_given_link
        normal = linked or all(each.normal_given_scale for each in families)
        exact = all(each.normal_given_scale or each.normal_given_link for each in families)
        has_variance = all(each.normal_given_scale or isinstance(each, CensoredNormal) for each in families)
        has_waves_variances = has_variance or (len(families) == 1 and isinstance(families[0], LatentProcess))
        degree = point.degree and min(point.degree, self.n_waves - 1)
        n_factors = len(self.factors) if degree is None else degree + 1
        n_random = point.n_random and min(point.n_random, n_factors, self.n_waves - 1, MOST_RANDOM - (not exact))
        if (self.linked or point.correlated) and not (exact and self.exact_others):
            n_random = n_random and min(n_random, MOST_LINKED)  # each one multiplies a fit's time by its nodes
        has_room = exact or (n_random or 0) + len(point.own_effects) < MOST_RANDOM
        # With a residual variance for each class and wave, a class would gather those with an outlying value at a wave.
        impossible = {"residual_variances": not has_variance or point.by_wave, "factor_scale": n_random == 0}
        return Point(
            degree,
            n_random,
            point.by_wave and has_waves_variances and self.n_waves <= MOST_VARIANCES,
            point.serial and (point.serial if normal and self.n_waves > 2 else ""),
            point.family,
            point.by_class and tuple(kind for kind in point.by_class if not impossible.get(kind)),
            point.own_effects if has_room else (),
            point.correlated,
            extensions=point.extensions,
        )


def _is_default(name: str, value: Any) -> bool:
    """As it was typed, so that another spelling of a default insists on it. Clusters count by their effects."""
    if isinstance(value, Nested):
        return value.effects == Nested(value.column).effects
    return repr(value) == repr(DEFAULTS[name])


def common_factors(model: Model) -> tuple[str, ...]:
    first, *others = model.repeated
    of_the_basis = [name for name in first.names if name != "initial" and name not in first.extras]
    return tuple(name for name in of_the_basis if all(name in each.names for each in others))


def own_effects(training: Training) -> list[str]:
    """The effects of time-varying covariates, as `random_effects` names them."""
    return [f"outcome~{covariate.name}" for covariate in training.model.roles.varying]


def covariates_at_waves(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The change that lets the covariates of particular growth factors act on each wave of a model with no shape."""
    by_factor = parameters["growth_covariates"]
    if not isinstance(by_factor, Mapping):
        return {}
    names = [name for each in by_factor.values() for name in (each if is_list(each) else [each])]
    return {"growth_covariates": list(dict.fromkeys(names))}


def _relatives(family: str | Family, scale: Scale) -> list[str | Family]:
    """The families that are tried only once this one leads."""
    if family in COUNTS:
        return list(COUNTS)
    return [replace(family, knots=count) for count in KNOTS] if isinstance(family, LatentProcess) else []


def censored_families(scale: Scale) -> list[Family]:
    return [CensoredNormal(scale.floor, scale.ceiling), LatentProcess(floor=scale.floor, ceiling=scale.ceiling)]


def suitable_families(scale: Scale) -> list[str | Family]:
    """For an outcome that was recorded so. A search begins with the first."""
    if len(scale.levels) == 2:
        return ["bernoulli" if scale.levels.tolist() == [0, 1] else "ordinal"]
    found: list[str | Family] = [*NORMAL, LatentProcess()]
    if scale.merges_levels:  # which a family that has a probability for each level could not do
        return [*found, censored_families(scale)[1]]
    if len(scale.levels) <= SHORT_SCALE:
        found.append("ordinal")
    if scale.floor is not None or scale.ceiling is not None:
        found += censored_families(scale)
    if scale.whole and scale.levels[0] >= 0 and scale.ceiling is None:
        found += ["negative_binomial", "zip", "zinb"] if scale.floor == 0 else ["negative_binomial"]
    return found
