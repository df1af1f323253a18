"""Fit one specification briefly at a few numbers of classes, starting from what other specifications found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skgrowth._estimators.training import Training
from skgrowth._model.likelihood.quadrature import USUAL
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.class_path import ClassPath
from skgrowth._optimize.pairing import paired
from skgrowth._optimize.refinement import ROUGH_ACCURACY, fine_enough_to_rank
from skgrowth._optimize.runs import DEGENERATE, PROPER, SMALL_CLASS
from skgrowth._optimize.search import FINISH_ONE_IN, ROUND, NoFiniteStartError, Search
from skgrowth._results.criteria import criterion, posterior_entropy
from skgrowth._utils.typing import Floats
from skgrowth.model_selection._geometry import pass_over_artefacts
from skgrowth.model_selection._recording import Recording

ROUGH_GAIN = 0.002  # in the log-likelihood; a climb ends once its steps gain less
FINISH_SHARED_ONE_IN = 16  # of the starts; with shared effects, to finish one costs more than to screen them all
TOO_SMALL = "a class is too small"

Guides = Mapping[int, Sequence[FittedMixture]]  # by number of classes


@dataclass(frozen=True)
class Trial:
    """One specification with one number of classes."""

    mixture: FittedMixture
    log_likelihood: float  # of the recorded values
    n_parameters: int
    bic: float
    entropy: float
    shares: Floats
    passed_over: str  # why it cannot be chosen, or empty

    @property
    def n_classes(self) -> int:
        return self.mixture.parameterization.n_classes

    @property
    def smallest_class(self) -> float:
        return float(self.shares.min())

    @property
    def rank(self) -> tuple[bool, float]:
        """Lower is better."""
        return bool(self.passed_over), np.inf if np.isnan(self.bic) else self.bic


class Question(NamedTuple):
    """What all the trials on one data set share."""

    recording: Recording
    seed: int
    distinct: bool  # a maximum counts only if its classes are


class Trials:
    """Those of one specification."""

    def __init__(self, training: Training, question: Question) -> None:
        self.training, self.question = training, question
        one_class = self._parameterization(1)
        tol = max(training.settings.tol, ROUGH_GAIN / training.merged.weights.sum())
        settings = replace(training.settings, tol=tol)
        packed = training.packed.at_level(USUAL - 1)  # the climbs alone, and not the score, are so coarse
        self.new_path = partial(
            ClassPath,
            parameterization=one_class,
            settings=settings,
            seed=question.seed,
            subject_weight=training.subject_weight,
            finish_one_in=FINISH_SHARED_ONE_IN if training.model.shared else FINISH_ONE_IN,
        )
        self.path = self.new_path(packed)
        self.path.base = self.path.search(one_class).run(2 if training.model.has_many_maxima else 1)
        self.searches = {1: self.path.base}
        self.found = {1: self._judged(self.path.base)}

    def fit(self, n_classes: int, guides: Sequence[FittedMixture], n_starts: int = 0) -> Trial:
        """From the guides, from its own fit with a class more, and from `n_starts` of the usual starts.

        A guide may have one class more too.
        """
        if n_classes == 1:
            return self.found[1]
        search = self._search(n_classes, guides, n_starts)
        if self._is_misled(search):
            self.path = self.new_path(self.training.packed)
            self.path.base = self.searches[1]
            search = self._search(n_classes, guides, max(n_starts, ROUND // 4))
        self.searches[n_classes], self.found[n_classes] = search, self._judged(search)
        return self.found[n_classes]

    def _is_misled(self, search: Search) -> bool:
        """Whether the best maximum owes its height to the coarse quadrature, as where a variance has run off."""
        packed = self.training.packed
        if self.path.packed is packed or not packed.model.plan.integrated or not len(search.maxima()):
            return False
        values = packed.evaluate(search.best_solutions(1)[0])[0] - packed.constants
        return bool(search.best_value() - np.average(values, weights=packed.panel.weights) > ROUGH_ACCURACY)

    def _search(self, n_classes: int, guides: Sequence[FittedMixture], n_starts: int) -> Search:
        search = self.path.search(self._parameterization(n_classes), self.searches.get(n_classes - 1))
        starts = search.context.starts
        assert starts is not None
        proposed = []
        for guide in guides:
            panel = starts.packed.panel.recoded(self.training.model.roles, guide.model.roles)
            start = starts.like(guide.evaluate(panel)[1])
            proposed += [start] if len(start) == n_classes else list(starts.fewer(start))
        if n_classes + 1 in self.found:
            proposed += list(starts.fewer(starts.pooled(self.found[n_classes + 1].mixture.internal)))
        if proposed:
            search.follow(starts.spread(starts.leaning_both_ways(np.array(proposed))))
        if n_starts or not len(search.maxima()):
            search.advance(n_starts or ROUND // 4)
        return search

    def search_on(self, n_classes: int, n_starts: int) -> Trial:
        search = self.searches[n_classes]
        before = search.best_value()
        search.advance(n_starts)
        if search.best_value() > before + search.tolerance:
            self.found[n_classes] = self._judged(search)
        return self.found[n_classes]

    def _parameterization(self, n_classes: int) -> Parameterization:
        return Parameterization(self.training.model, self.training.specification.uniform(n_classes))

    def _judged(self, search: Search) -> Trial:
        if self.question.distinct:
            pass_over_artefacts(search)
        maxima = search.maxima()
        row = maxima[0] if len(maxima) else search.best_degenerate()
        mixture, status = FittedMixture(search.parameterization, search.runs.internal[row]), search.runs.status[row]
        if status == PROPER:
            mixture = paired(mixture, search.runs.value[row], search)
        reason = {PROPER: "", SMALL_CLASS: TOO_SMALL}.get(status, status)
        reason = f"degenerate ({status})" if status in DEGENERATE else reason
        parameterization = search.parameterization
        # Proportional covariance matrices have a scale for each class, of which one is redundant.
        n_redundant = parameterization.n_redundant + parameterization.specification.proportional
        n_parameters = parameterization.tape.n_inputs - n_redundant
        return scored(mixture, self.training, self.question.recording, n_parameters, reason)


def scored(
    mixture: FittedMixture, training: Training, recording: Recording, n_parameters: int, passed_over: str = ""
) -> Trial:
    panel = training.merged
    values, posteriors = fine_enough_to_rank(training.packed, mixture.internal).evaluate(mixture.internal)
    log_likelihood = float(panel.weights @ values)
    if not passed_over.startswith("degenerate"):
        log_likelihood += recording.gain(mixture, panel, posteriors)
    elif not recording.exact:
        log_likelihood = np.nan  # its covariance may be singular
    # Unequal sampling weights inflate what a class gains by chance (Lumley and Scott 2015).
    deflation = 1 / training.design_effect
    bic = criterion("bic", deflation * log_likelihood, n_parameters, deflation * training.n_subjects, 0.0)
    entropy = posterior_entropy(posteriors, panel.weights)
    shares = np.average(posteriors, axis=0, weights=panel.weights)
    return Trial(mixture, log_likelihood, n_parameters, bic, entropy, shares, passed_over)


def around(
    training: Training, question: Question, counts: Sequence[int], first: int, guides: Guides, bar: float
) -> list[Trial]:
    """Fit `first` classes, and then fewer while the BIC improves.

    If the best BIC comes under `bar`, the specification is a contender: it gets fresh starts, and more classes too.
    """
    try:
        return _around(Trials(training, question), counts, first, guides, bar)
    except NoFiniteStartError:  # as where a random rate makes some curves explode
        if not guides:
            raise
        return []


def _around(trials: Trials, counts: Sequence[int], first: int, guides: Guides, bar: float) -> list[Trial]:
    if trials.found[1].passed_over:
        return [trials.found[1]]

    def fit(k: int, n_starts: int = 0) -> Trial:
        return trials.fit(k, guides.get(k, ()), n_starts)

    best = fit(first)
    for k in range(first - 1, max(counts[0] - 1, 1), -1):
        if fit(k).rank > best.rank and not best.passed_over:
            break
        best = trials.found[k]
    best = min((trials.found[k] for k in trials.found if k >= counts[0]), key=lambda trial: trial.rank)
    if best.rank < (False, bar):
        best = trials.search_on(best.n_classes, ROUND // 2) if best.n_classes > 1 else best
        for k in range(best.n_classes + 1, counts[-1] + 1):
            if fit(k, ROUND).rank > best.rank and k > 2:
                break
            best = min(best, trials.found[k], key=lambda trial: trial.rank)
    return [trial for k, trial in trials.found.items() if k in counts]


def each_number(training: Training, question: Question, counts: Sequence[int]) -> list[Trial]:
    """With no guide, and so with more starts."""
    trials = Trials(training, question)
    for k in range(2, 0 if trials.found[1].passed_over else counts[-1] + 1):
        trials.fit(k, (), 2 * ROUND)
    return [trial for k, trial in trials.found.items() if k in counts]
