"""Flexible models with fewer classes, which may explain what a model's further classes do."""

from collections.abc import Mapping
from contextlib import suppress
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
from skgrowth.model_selection._trials import Question, Trial, Trials, scored
from skgrowth.model_selection._variations import Variation, variations, without_fixed_classes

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
        bic = self._bic(n_classes)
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
        return Contest(bic, self._fewer_than(n_classes), reprieved)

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

    @cached_property
    def _models(self) -> list[_Model]:
        found, question = [], Question(self.recording, self.seed, distinct=False)
        unchanged: list[Variation] = [] if 1 in self.fits else [("the same specification", {})]
        changes = chain(unchanged, variations(self.settings, self.training, self.recording))
        for feature, params in without_fixed_classes(changes, self.training):
            settings = {**self.settings, **params, "n_components": 1}
            with suppress(ValueError):  # the data or the stated constraints rule it out
                training = self.training.respecified(settings | {"family": as_families(settings["family"])})
                if feature == PERSISTENCE:
                    found.append(_Model(feature, None, Trials(with_persistence(training), question)))
                else:
                    found.append(_Model(feature, params, Trials(training, question)))
        return [each for each in found if not each.trials.found[1].passed_over]
