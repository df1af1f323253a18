"""Choose a marker's scale, shape and number of classes by the BIC, one after another and on a sample."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._data.cells import as_cells
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.lgmm import LGMMClassifier
from skgrowth._estimators.training import Training
from skgrowth._features.reading import History
from skgrowth._optimize.search import ROUND
from skgrowth._optimize.solution import conclude
from skgrowth.basis import NaturalSpline
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._trials import Question, Trials

MOST_SUBJECTS, MOST_VISITS = 3000, 30_000  # in the sample
MOST_VISITS_EACH = 200
FEWEST_SUBJECTS = 10  # with visits at different times, and in any class
SMALLEST_CLASS, LEAST_SHARES = 40, (0.05, 0.15)  # so many subjects, but a share between these
PILE_FOR_TAILS, PILE_FOR_CLASSES = 0.2, 0.5  # shares of one value, beyond which these would only describe that pile
MOST_ZEROS = 0.05

#: Each is tried on top of the best so far.
STEPS: tuple[dict[str, Any], ...] = (
    {"degree": 2, "random_effects": ["intercept", "linear"]},
    {"residual_correlation": "ou"},
    {"family": "student_t"},
    {"degree": 2, "random_effects": ["intercept", "linear", "quadratic"]},
    {"degree": 1, "basis": NaturalSpline(4), "random_effects": ["intercept"]},  # for a peak or a plateau
)


class Choice(NamedTuple):
    estimator: LGMMClassifier
    floor: float | None  # if it describes the logarithms: the least value that is told from a lower one


class _Candidate(NamedTuple):
    settings: dict[str, Any]
    trials: Trials

    @property
    def rank(self) -> tuple[bool, float]:
        return self.trials.found[1].rank


def on_scale(values: np.ndarray, floor: float | None) -> np.ndarray:
    return values if floor is None else np.log(np.maximum(values, floor))


def choose(history: History, most_classes: int, seed: int) -> Choice | None:
    """None if too few subjects were seen to change."""
    sample = _sample(history, np.random.default_rng(seed))
    changed = (sample.place[1:] > 0) & (np.diff(sample.times) > 0) & (np.diff(sample.values) != 0)
    if len(np.unique(sample.subject[1:][changed])) < FEWEST_SUBJECTS:
        return None
    floor, best = _scale(sample, seed)
    pile = np.unique(sample.values, return_counts=True)[1].max() / len(sample.values)
    for step in STEPS:
        # Two visits say nothing of curvature or serial correlation.
        if pile > PILE_FOR_TAILS if "family" in step else (sample.counts > 2).sum() < FEWEST_SUBJECTS:
            continue
        settings = best.settings | step
        training = best.trials.training.respecified(model_settings(LGMMClassifier(1, **settings)))
        best = min(best, _candidate(settings, training, seed), key=lambda each: each.rank)
    trials, n_classes = best.trials, 1
    most_classes = 1 if pile > PILE_FOR_CLASSES else most_classes
    while n_classes < most_classes and trials.fit(n_classes + 1, (), ROUND // 2).rank < trials.found[n_classes].rank:
        n_classes += 1
    estimator = LGMMClassifier(n_classes, **best.settings)
    estimator._adopt(trials.training, conclude(trials.searches[n_classes], trials.training.gram), None)
    return Choice(estimator, floor)


def _sample(history: History, rng: np.random.Generator) -> History:
    """Random subjects, with a long history thinned evenly."""
    history = history.of_subjects(history.counts > 0)
    history = history.where(history.place % -(-history.counts // MOST_VISITS_EACH)[history.subject] == 0)
    order = rng.permutation(len(history.counts))[:MOST_SUBJECTS]
    chosen = order[history.counts[order].cumsum() <= MOST_VISITS]
    return history.of_subjects(np.isin(np.arange(len(history.counts)), chosen))


def _scale(sample: History, seed: int) -> tuple[float | None, _Candidate]:
    """Straight lines in the values, or in their logarithms."""
    settings: dict[str, Any] = {"outcome": "value", "time_columns": "time", "missing_values": [], "random_state": seed}

    def lines(floor: float | None) -> _Candidate:
        columns = {"time": sample.times, "value": on_scale(sample.values, floor)}
        table = pd.DataFrame({name: as_cells(each, sample.counts) for name, each in columns.items()})
        training = Training.read(model_settings(LGMMClassifier(1, **settings)), table, None, None)
        least_share = max(float(np.clip(SMALLEST_CLASS / len(table), *LEAST_SHARES)), FEWEST_SUBJECTS / len(table))
        limited = replace(training.settings, least_share=least_share)
        return _candidate(settings, replace(training, settings=limited), seed)

    plain, values = lines(None), sample.values
    if values.min() < 0 or np.mean(values == 0) > MOST_ZEROS:
        return None, plain
    floor = float(f"{values[values > 0].min() / 2:.0e}")
    logged = lines(floor)
    passed_over, bic = logged.rank
    jacobian = 2 * on_scale(values, floor).sum()
    return (floor, logged) if (passed_over, bic + jacobian) < plain.rank else (None, plain)


def _candidate(settings: dict[str, Any], training: Training, seed: int) -> _Candidate:
    return _Candidate(settings, Trials(training, Question(Recording(()), seed, distinct=False)))
