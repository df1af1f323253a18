"""Flexible models with fewer classes, which may explain what a model's further classes do."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles
from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.training import Training
from skgrowth._model.specification import PSI_KINDS
from skgrowth._results.results import FitResults
from skgrowth._utils.wording import counted, listed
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
from skgrowth.families._names import as_families
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.model_selection._extensions import CORRELATED, extensions, most_classes
from skgrowth.model_selection._geometry import Geometry
from skgrowth.model_selection._persistence import PERSISTENCE, lacks_persistence, with_persistence
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._space import (
    MOST_LINKED,
    MOST_VARIANCES,
    censored_families,
    common_factors,
    covariates_at_waves,
    own_effects,
)
from skgrowth.model_selection._trials import Question, Trial, Trials, scored

Variation = tuple[str, dict[str, Any]]
#: As in an UnstructuredMixture.
_NO_SHAPE = {"basis": Waves()} | {
    name: DEFAULTS[name]
    for name in ("degree", "random_effects", "wave_specific", "residual_correlation", "class_specific")
}


class Rival(NamedTuple):
    feature: str  # what sets it apart, such as "a skewed scale"
    params: dict[str, Any] | None  # None if no estimator can state it
    trial: Trial
    recording: Recording

    @property
    def words(self) -> str:
        count = self.trial.n_classes
        return f"{'one population' if count == 1 else counted(count, 'class')} with {self.feature}"

    def simulate(self, panel: Panel, roles: Roles, rng: np.random.Generator) -> Panel:
        """As the data were recorded, for a model with these roles."""
        mixture, model = self.trial.mixture, self.trial.mixture.model
        simulated = mixture.simulate(panel.recoded(roles, model.roles), rng)[0]
        return self.recording.rounded(model, simulated.recoded(model.roles, roles))


class Contest(NamedTuple):
    bic: float  # of the chosen model, on the rivals' scale
    rivals: list[Rival]  # those with fewer classes, best first
    reprieved: bool = False  # the best rival wins, but does better still with as many classes

    @property
    def one_will_do(self) -> bool:
        """Whether one population fits at least as well, and no more classes fit clearly better."""
        bar = min(self.bic, self.rivals[0].trial.bic + WEAK_BIC_GAIN)
        return not self.reprieved and any(each.trial.n_classes == 1 and each.trial.bic <= bar for each in self.rivals)


class _Model(NamedTuple):
    feature: str
    params: dict[str, Any] | None
    trials: Trials

    def at_most(self, n_classes: int) -> int:
        return min(n_classes, most_classes(self.params or {}) or n_classes)


class Rivals:
    """Each is fitted when it is first asked for."""

    def __init__(
        self, settings: Mapping[str, Any], training: Training, fits: Mapping[int, FitResults], seed: int
    ) -> None:
        """`fits` are those of the stated model, whose classes the rivals start from."""
        self.settings, self.training, self.fits, self.seed = settings, training, fits, seed

    def against(self, n_classes: int) -> Contest:
        """Once a rival has won, only that one is followed, to more classes for as long as it gains by them."""
        if n_classes == 1 or not self._models:
            return Contest(np.nan, [])
        bic = self._bic(n_classes)
        leader = min(self._models, key=lambda each: each.trials.found[1].rank)
        if leader.trials.found[1].bic > bic:
            leader = self._best_with(n_classes - 1)
        best = leader.trials
        start = min(best.found.values(), key=lambda trial: trial.rank)
        reprieved = False
        for k in range(start.n_classes + 1, leader.at_most(n_classes) + 1) if start.bic <= bic else ():
            trial = self._trial(best, k)
            if trial.rank > (False, best.found[k - 1].bic - WEAK_BIC_GAIN):
                break
            reprieved = (
                k == n_classes and not Geometry.of(trial.mixture.model, trial.mixture.internal, trial.shares).artefact()
            )
        return Contest(bic, self._fewer_than(n_classes), reprieved)

    def null_for(self, n_classes: int) -> Rival | None:
        """The best with fewer classes, if it beats the stated model with one class fewer and can be simulated."""
        if not self._models:
            return None
        self._best_with(n_classes - 1)
        best = next((each for each in self._fewer_than(n_classes) if each.params is not None), None)
        return best if best and best.trial.bic < self._bic(n_classes - 1) else None

    @cached_property
    def recording(self) -> Recording:
        return Recording.of(self.training.model, self.training.merged)

    def _bic(self, n_classes: int) -> float:
        solution = self.fits[n_classes].solution
        reason = "" if solution.proper else "degenerate"
        return scored(solution.mixture, self.training, self.recording, solution.n_parameters, reason).bic

    def _best_with(self, n_classes: int) -> _Model:
        """A short enumeration has time only for those that do best with one class."""
        ranked = sorted(self._models, key=lambda each: each.trials.found[1].rank)
        leaders = ranked[: max(2, 2 * max(self.fits) - 4)]
        return min(leaders, key=lambda each: self._trial(each.trials, each.at_most(n_classes)).rank)

    def _fewer_than(self, n_classes: int) -> list[Rival]:
        """Of those fitted so far, best first."""
        found = [
            Rival(feature, params, trial, self.recording)
            for feature, params, trials in self._models
            for trial in trials.found.values()
            if trial.n_classes < n_classes and not trial.passed_over
        ]
        return sorted(found, key=lambda rival: rival.trial.bic)

    def _trial(self, trials: Trials, n_classes: int) -> Trial:
        if n_classes in trials.found:
            return trials.found[n_classes]
        return trials.fit(n_classes, [self.fits[k].mixture for k in (n_classes, n_classes + 1) if k in self.fits][:1])

    @cached_property
    def _models(self) -> list[_Model]:
        found, question = [], Question(self.recording, self.seed, distinct=False)
        unchanged: list[Variation] = [] if 1 in self.fits else [("the same specification", {})]
        variations = chain(unchanged, _variations(self.settings, self.training, self.recording))
        for feature, params in _without_fixed_classes(variations, self.training):
            settings = {**self.settings, **params, "n_components": 1}
            with suppress(ValueError):  # the data or the stated constraints rule it out
                training = self.training.respecified(settings | {"family": as_families(settings["family"])})
                if feature == PERSISTENCE:
                    found.append(_Model(feature, None, Trials(with_persistence(training), question)))
                else:
                    found.append(_Model(feature, params, Trials(training, question)))
        return [each for each in found if not each.trials.found[1].passed_over]


def _without_fixed_classes(variations: Iterator[Variation], training: Training) -> Iterator[Variation]:
    """No rival keeps a class flat; and if the stated model does, giving that up alone makes one."""
    if not training.specification.fixed_by_class:
        yield from variations
        return
    freed = {"fixed": training.specification.uniform(1).fixed or None}
    yield "nothing fixed for one class alone", freed
    yield from ((feature, params | freed) for feature, params in variations)


def _wider_counts(stated: Poisson, *, has_zeros: bool) -> Iterator[tuple[str, Poisson]]:
    """Families that allow for what the stated one does not."""
    if isinstance(stated, ZeroInflatedNegativeBinomial):
        return
    if not (isinstance(stated, NegativeBinomial) or getattr(stated, "covariates", None) is not None):
        yield "overdispersed counts", NegativeBinomial(stated.exposure)
    if has_zeros:
        zeros = (stated.degree, stated.covariates) if isinstance(stated, ZeroInflatedPoisson) else ()
        yield "overdispersed counts and excess zeros", ZeroInflatedNegativeBinomial(stated.exposure, *zeros)


def _variations(settings: Mapping[str, Any], training: Training, recording: Recording) -> Iterator[Variation]:
    """Each rival's feature, and the parameters that give it to the stated model."""
    model, families = training.model, [process.family for process in training.model.repeated]
    exact = all(process.distribution.kernel is None for process in model.repeated)
    n_waves = min(len(process.labels) for process in model.repeated)
    leading = list(common_factors(training)[: min(2 if exact else 1, n_waves - 1)])
    random = {model.factors.short_names[j] for j in model.factors.random}
    further = [model.factors.names[j] for j in model.factors.random if model.factors.roles[j] == "effect"]
    varying = {} if random.issuperset(leading) else {"random_effects": leading + further}

    def with_family(family: Any) -> dict[str, Any]:
        """A distal outcome keeps its own."""
        stated = model.specification.families
        if len(stated) == len(families):
            return varying | {"family": family}
        return varying | {"family": stated | {process.name: family for process in model.repeated}}

    if varying:
        yield "subjects who vary by degrees", varying
    if lacks_persistence(model):
        yield PERSISTENCE, varying
    for extension in extensions(settings, training, common_factors(training)):
        yield extension.feature, varying | extension.params
    if model.specification.correlated and not exact and n_waves > 2 and len(random) < 2:  # its families are settled
        yield "subjects whose slopes vary", {"random_effects": [*common_factors(training)[:2], *further]}
    stated = [name for name in common_factors(training) if name in {*random, *leading}]
    for name in (each for each in own_effects(training) if not further):
        yield f"an effect of {name.partition('~')[2]} that varies by subject", {"random_effects": [*stated, name]}
    if len({model.factors.sets[j] for j in model.factors.of_curves}) > 1:
        yield CORRELATED, {"random_effects": stated[:MOST_LINKED] + further, "free": [PSI_KINDS[1]]}
    if len(families) == 1 and isinstance(families[0], Poisson):
        for feature, family in _wider_counts(families[0], has_zeros=recording.scales[0].floor == 0):
            yield feature, with_family(family)
    plain = {"class_specific": None} if settings["class_specific"] else {}
    if len(families) == 1 and isinstance(families[0], CensoredNormal):
        yield "a skewed scale", plain | with_family(LatentProcess(floor=families[0].floor, ceiling=families[0].ceiling))
    is_normal = all(family.normal_given_scale for family in families)
    if settings["basis"] is None and isinstance(settings["degree"], int) and settings["degree"] + 2 < n_waves:
        powers = [name for name in POWER_NAMES[: settings["degree"] + 2] if is_normal or name in {*random, *leading}]
        every = None if is_normal and not further else powers + further
        yield "a more flexible curve", {"degree": settings["degree"] + 1, "random_effects": every}
    if not is_normal:
        return
    by_wave = {"wave_specific": sorted({*training.specification.wave_specific, "residual_variances"})}
    freer: dict[str, Any] = by_wave if n_waves <= MOST_VARIANCES else {}
    freer |= {} if settings["residual_correlation"] else {"residual_correlation": "ar1"}
    if not model.repeated[0].free and any(settings[name] != value for name, value in freer.items()):
        yield "correlated residuals of changing spread" if len(freer) > 1 else "freer residuals", varying | freer
    if not model.repeated[0].free and model.n_waves <= MOST_VARIANCES and not further:
        yield "any covariance", _NO_SHAPE | covariates_at_waves(settings)
    if families[0] == Gaussian():
        yield "heavy tails", with_family("student_t")
    if not families[0].skewed:
        yield "skewed subjects", with_family("skew_t")
    if len(families) > 1:
        yield "skewed scales", plain | with_family(LatentProcess()) | {"free": [PSI_KINDS[1]]}
        return
    yield "a skewed scale", plain | with_family(LatentProcess())
    bounds = bounds_in_words(recording.scales[0].floor, recording.scales[0].ceiling)
    if bounds:
        independent = {"residual_correlation": None} if settings["residual_correlation"] else {}
        tobit, link = censored_families(recording.scales[0])
        yield listed(bounds), independent | with_family(tobit)
        yield listed(["a skewed scale", *bounds]), plain | independent | with_family(link)
