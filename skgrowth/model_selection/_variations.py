"""The changes that turn a stated model into each of its rivals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.training import Training
from skgrowth._model.model import Model
from skgrowth._model.specification import PSI_KINDS
from skgrowth._utils.wording import listed
from skgrowth.basis import Waves
from skgrowth.basis._base import POWER_NAMES
from skgrowth.families import (
    CensoredNormal,
    Gaussian,
    LatentProcess,
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from skgrowth.families._base import bounds_in_words
from skgrowth.model_selection._extensions import CORRELATED, extensions
from skgrowth.model_selection._persistence import PERSISTENCE, lacks_persistence
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._simplifications import dropped
from skgrowth.model_selection._space import (
    MOST_LINKED,
    MOST_VARIANCES,
    censored_families,
    common_factors,
    covariates_at_waves,
    own_effects,
)

Variation = tuple[str, dict[str, Any]]  # a rival's feature, and the parameters that give it to the stated model
SKEWED = "a skewed scale"
#: As in an UnstructuredMixture.
_NO_SHAPE = {"basis": Waves()} | {
    name: DEFAULTS[name]
    for name in ("degree", "random_effects", "wave_specific", "residual_correlation", "class_specific")
}


def variations(settings: Mapping[str, Any], training: Training, recording: Recording) -> Iterator[Variation]:
    """A model without random effects gets the leading ones in every rival."""
    model = training.model
    n_leading = min(2 if _is_exact(model) else 1, model.fewest_waves - 1)
    leading = list(common_factors(model)[:n_leading])
    varying = {} if _random(model).issuperset(leading) else {"random_effects": leading + _further(model)}
    if varying:
        yield "subjects who vary by degrees", varying
    if lacks_persistence(model):
        yield PERSISTENCE, varying
    changes = chain(
        ((each.feature, each.params) for each in extensions(settings, training, common_factors(model))),
        _of_the_random_effects(training, {*_random(model), *leading}),
        _of_other_families(settings, model, recording),
        _of_the_curve(settings, model, {*_random(model), *leading}),
        _of_the_covariance(settings, model),
        _of_normal_families(settings, model, recording),
    )
    for feature, params in changes:
        yield feature, varying | params


def without_fixed_classes(found: Iterator[Variation], training: Training) -> Iterator[Variation]:
    """No rival keeps a class flat; and if the stated model does, giving that up alone makes one."""
    if not training.specification.fixed_by_class:
        yield from found
        return
    freed = {"fixed": training.specification.uniform(1).fixed or None}
    yield "nothing fixed for one class alone", freed
    yield from ((feature, params | freed) for feature, params in found)


def _of_the_random_effects(training: Training, random: set[str]) -> Iterator[Variation]:
    model = training.model
    factors, further = common_factors(model), _further(model)
    if not _is_exact(model) and model.fewest_waves > 2 and len(factors) > 1 and not random.issuperset(factors[:2]):
        yield "subjects whose slopes vary", {"random_effects": [*factors[:2], *further]}
    stated = [name for name in factors if name in random]
    for name in [] if further else own_effects(training):
        yield f"an effect of {name.partition('~')[2]} that varies by subject", {"random_effects": [*stated, name]}
    if len({model.factors.sets[j] for j in model.factors.of_curves}) > 1:
        yield CORRELATED, {"random_effects": stated[:MOST_LINKED] + further, "free": [PSI_KINDS[1]]}


def _of_other_families(settings: Mapping[str, Any], model: Model, recording: Recording) -> Iterator[Variation]:
    """For the outcomes that are counts or are censored, all at once."""
    wider: dict[str, dict[str, Any]] = defaultdict(dict)
    for process in model.processes:
        stated = process.family
        if isinstance(stated, Poisson):
            has_zeros = not process.free and recording.scales[process.number].floor == 0
            for feature, family in _wider_counts(stated, has_zeros=has_zeros):
                wider[feature][process.name] = family
        if isinstance(stated, CensoredNormal):
            wider[SKEWED][process.name] = LatentProcess(floor=stated.floor, ceiling=stated.ceiling)
    for feature, families in wider.items():
        plain = dropped(settings, "class_specific") if feature == SKEWED else {}
        yield feature, plain | _with_families(model, families)


def _wider_counts(stated: Poisson, *, has_zeros: bool) -> Iterator[tuple[str, Poisson]]:
    """Families that allow for what the stated one does not."""
    if isinstance(stated, ZeroInflatedNegativeBinomial):
        return
    if not (isinstance(stated, NegativeBinomial) or getattr(stated, "covariates", None) is not None):
        yield "overdispersed counts", NegativeBinomial(stated.exposure)
    if has_zeros:
        zeros = (stated.degree, stated.covariates) if isinstance(stated, ZeroInflatedPoisson) else ()
        yield "overdispersed counts and excess zeros", ZeroInflatedNegativeBinomial(stated.exposure, *zeros)


def _of_the_curve(settings: Mapping[str, Any], model: Model, random: set[str]) -> Iterator[Variation]:
    degree, is_normal, further = settings["degree"], _is_normal(model), _further(model)
    if settings["basis"] is None and isinstance(degree, int) and degree + 2 < model.fewest_waves:
        powers = [name for name in POWER_NAMES[: degree + 2] if is_normal or name in random]
        every = None if is_normal and not further else powers + further
        yield "a more flexible curve", {"degree": degree + 1, "random_effects": every}


def _of_the_covariance(settings: Mapping[str, Any], model: Model) -> Iterator[Variation]:
    if not _is_normal(model) or model.repeated[0].free:
        return
    freer: dict[str, Any] = {}
    if model.fewest_waves <= MOST_VARIANCES:
        freer["wave_specific"] = sorted({*model.specification.wave_specific, "residual_variances"})
    if not settings["residual_correlation"]:
        freer["residual_correlation"] = "ar1"
    if any(settings[name] != value for name, value in freer.items()):
        yield "correlated residuals of changing spread" if len(freer) > 1 else "freer residuals", freer
    if model.n_waves <= MOST_VARIANCES and not _further(model):
        yield "any covariance", _NO_SHAPE | covariates_at_waves(settings)


def _of_normal_families(settings: Mapping[str, Any], model: Model, recording: Recording) -> Iterator[Variation]:
    """For the outcomes that are Gaussian, t or skew t. The others keep their families."""
    normal = [process for process in model.repeated if process.family.normal_given_scale]
    if not normal or model.roles.two_part:
        return
    names = [process.name for process in normal]
    if normal[0].family == Gaussian():
        yield "heavy tails", _with_families(model, dict.fromkeys(names, "student_t"))
    if not normal[0].family.skewed:
        yield "skewed subjects", _with_families(model, dict.fromkeys(names, "skew_t"))

    # Other families keep the random effects of several outcomes apart, unless they are freed.
    is_related = len(model.processes) > 1 and model.gaussian.all() and not model.specification.indicators
    related = {"free": [PSI_KINDS[1]]} if is_related else {}
    plain = dropped(settings, "class_specific")
    links = _with_families(model, dict.fromkeys(names, LatentProcess()))
    yield SKEWED if len(normal) == 1 else "skewed scales", plain | related | links

    scales = {process.name: recording.scales[process.number] for process in normal}
    piled = {name: scale for name, scale in scales.items() if bounds_in_words(scale.floor, scale.ceiling)}
    if not piled:
        return
    bounds = dict.fromkeys(words for scale in piled.values() for words in bounds_in_words(scale.floor, scale.ceiling))
    tobits = {name: censored_families(scale)[0] for name, scale in piled.items()}
    leading = [*common_factors(model)[:MOST_LINKED], *_further(model)]
    few = {"random_effects": leading} if len(model.processes) > 1 else {}  # those that link families are slow
    yield listed(bounds), related | few | _with_families(model, tobits)
    if len(model.repeated) == 1:
        links = _with_families(model, {name: censored_families(scale)[1] for name, scale in piled.items()})
        yield listed([SKEWED, *bounds]), plain | few | links


def _with_families(model: Model, changed: Mapping[str, Any]) -> dict[str, Any]:
    families = {**model.specification.families, **changed}
    first, *others = families.values()
    is_common = len(families) == len(model.repeated) and all(each == first for each in others)
    return {"family": first if is_common else families}


def _is_exact(model: Model) -> bool:
    return all(process.distribution.kernel is None for process in model.repeated)


def _is_normal(model: Model) -> bool:
    return all(process.family.normal_given_scale for process in model.repeated)


def _random(model: Model) -> set[str]:
    return {model.factors.short_names[j] for j in model.factors.random}


def _further(model: Model) -> list[str]:
    """The random effects of covariates and of the shape, which every rival keeps."""
    return [model.factors.names[j] for j in model.factors.random if model.factors.roles[j] == "effect"]
