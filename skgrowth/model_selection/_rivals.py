"""Flexible models with fewer classes, which may explain what a model's further classes do."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles
from skgrowth._estimators.training import Training
from skgrowth._results.results import FitResults
from skgrowth._utils.wording import counted
from skgrowth.families._names import as_families
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.model_selection._extensions import most_classes
from skgrowth.model_selection._geometry import Geometry
from skgrowth.model_selection._persistence import PERSISTENCE, with_persistence
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._simplifications import simplifications
from skgrowth.model_selection._trials import Question, Trial, Trials, scored
from skgrowth.model_selection._variations import SKEWED, Variation, variations, without_fixed_classes

UNCHANGED = "the same specification"
_IN_VERSIONS = "event_association", "group_specific"  # several rivals each set one of these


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
    ruled_out: tuple[str, ...] = ()  # features of a family that the stated model cannot be given

    @property
    def one_will_do(self) -> bool:
        """Whether one population fits at least as well, and no more classes fit clearly better."""
        bar = min(self.bic, self.rivals[0].trial.bic + WEAK_BIC_GAIN)
        return not self.reprieved and any(each.trial.n_classes == 1 and each.trial.bic <= bar for each in self.rivals)


class _Model(NamedTuple):
    feature: str
    params: dict[str, Any] | None
    trials: Trials

    @property
    def kind(self) -> str:
        """Rivals of one kind are so alike that one can stand for all."""
        return next((name for name in _IN_VERSIONS if (self.params or {}).get(name)), self.feature)

    def at_most(self, n_classes: int) -> int:
        return min(n_classes, most_classes(self.params or {}) or n_classes)


class _Field(NamedTuple):
    models: list[_Model]
    ruled_out: tuple[str, ...]  # as in `Contest`


class Rivals:
    """Each is fitted when it is first asked for."""

    def __init__(
        self, settings: Mapping[str, Any], training: Training, fits: Mapping[int, FitResults], seed: int
    ) -> None:
        """`fits` are those of the stated model, whose classes the rivals start from."""
        self.settings, self.training, self.fits, self.seed = settings, training, fits, seed

    def against(self, n_classes: int) -> Contest:
        """Once a rival has won, only that one is followed, to the number of classes that suits it."""
        if n_classes == 1 or not self._models:
            return Contest(np.nan, [])
        bic = self._scored(n_classes).bic
        leader = min(self._models, key=lambda each: each.trials.found[1].rank)
        if leader.trials.found[1].bic > bic:
            leader = self._best_with(n_classes - 1)
            self._step_down(leader.trials, bic)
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
        rivals = sorted(self._fewer_than(n_classes) + self._rescored(n_classes), key=lambda rival: rival.trial.bic)
        return Contest(bic, rivals, reprieved, self._field.ruled_out)

    def _rescored(self, n_classes: int) -> list[Rival]:
        """The stated model with fewer classes, which can win once the recorded values are scored and not densities."""
        is_rescored = not self.recording.exact and self.training.model.gaussian.any()
        counts = [k for k, fit in self.fits.items() if is_rescored and k < n_classes and fit.solution.proper]
        return [Rival(UNCHANGED, {}, self._scored(k), self.recording) for k in counts]

    def _step_down(self, trials: Trials, bic: float) -> None:
        """A rival that beats `bic` may need fewer classes than it was given, and the verdict names their number."""
        above = trials.found[max(trials.found)]
        while above.rank < (False, bic) and above.n_classes > 2:
            trial = self._trial(trials, above.n_classes - 1)
            if trial.rank > (False, above.bic + WEAK_BIC_GAIN):
                return
            above = trial

    def null_for(self, n_classes: int) -> Rival | None:
        """The best with fewer classes, if it beats the stated model with one class fewer and can be simulated."""
        if not self._models:
            return None
        self._best_with(n_classes - 1)
        best = next((each for each in self._fewer_than(n_classes) if each.params is not None), None)
        return best if best and best.trial.bic < self._scored(n_classes - 1).bic else None

    @cached_property
    def recording(self) -> Recording:
        return Recording.of(self.training.model, self.training.merged)

    def _scored(self, n_classes: int) -> Trial:
        solution = self.fits[n_classes].solution
        reason = "" if solution.proper else "degenerate"
        return scored(solution.mixture, self.training, self.recording, solution.n_parameters, reason)

    def _best_with(self, n_classes: int) -> _Model:
        """A short enumeration has time only for those that do best with one class."""
        ranked = sorted(self._models, key=lambda each: each.trials.found[1].rank)
        of_each_kind = {each.kind: each for each in reversed(ranked)}
        leaders = [each for each in ranked if of_each_kind[each.kind] is each][: max(2, 2 * max(self.fits) - 4)]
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

    @property
    def _models(self) -> list[_Model]:
        return self._field.models

    @cached_property
    def _field(self) -> _Field:
        unchanged: list[Variation] = [] if 1 in self.fits else [(UNCHANGED, {})]
        changes = chain(unchanged, variations(self.settings, self.training, self.recording))
        found, ruled_out = [], []
        for feature, params in without_fixed_classes(changes, self.training):
            model = self._fitted(feature, params)
            if model is None and "family" in params:
                ruled_out.append(feature)
                model = self._simplified(feature, params)
            if model and not model.trials.found[1].passed_over:
                found.append(model)
        # A link without bounds is refused beside a large pile, and one with bounds then stands for it.
        if any(each.feature.startswith(f"{SKEWED} and") for each in found):
            ruled_out = [each for each in ruled_out if each != SKEWED]
        return _Field(found, tuple(ruled_out))

    def _fitted(self, feature: str, params: dict[str, Any]) -> _Model | None:
        """With one class; None if the data or the stated constraints rule it out."""
        settings = {**self.settings, **params, "n_components": 1}
        question = Question(self.recording, self.seed, distinct=False)
        try:
            training = self.training.respecified(settings | {"family": as_families(settings["family"])})
            if feature == PERSISTENCE:
                return _Model(feature, None, Trials(with_persistence(training), question))
            return _Model(feature, params, Trials(training, question))
        except ValueError:
            return None

    def _simplified(self, feature: str, params: dict[str, Any]) -> _Model | None:
        for lost, changes in simplifications(self.settings, self.training.model):
            if model := self._fitted(f"{feature} in place of {lost}", params | changes):
                return model
        return None
