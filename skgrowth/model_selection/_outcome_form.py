"""Settle the form in which a search takes its outcome: as it stands, as ordered categories, or in two parts."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import clone

from skgrowth._data.structures import TwoPart
from skgrowth._data.values import OrderedCategoriesError
from skgrowth._estimators.base import TrajectoryMixture
from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.training import Training
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._scale import Scale
from skgrowth.model_selection._space import censored_families
from skgrowth.model_selection._trials import Question, Trials

Reader = Callable[[TrajectoryMixture], Training]


def read_outcome(estimator: TrajectoryMixture, read: Reader) -> tuple[dict[str, Any], Training]:
    """With the parameters that every specification then gets. A family that the user set is left alone."""
    parameters = estimator.get_params(deep=False)
    is_free = parameters.get("family") == DEFAULTS["family"]

    def read_with(**changes: Any) -> Training:
        return read(clone(estimator).set_params(**changes))

    try:
        training = read(estimator)
    except OrderedCategoriesError:
        if not is_free:
            raise
        return {"family": "ordinal"}, read_with(family="ordinal")
    _refuse_a_constant_wave(training)
    scale, outcome = Recording.of(training.model, training.merged).scales[0], parameters["outcome"]
    if not is_free or isinstance(outcome, Mapping) or not _has_zeros_and_amounts(training, scale):
        return {}, training

    # One class with a random level decides between two parts and a floor.
    two_parts = TwoPart(list(range(training.frame.shape[1])) if outcome is None else outcome)
    plain = {"random_effects": ["intercept"]} if "random_effects" in parameters else {}
    try:
        in_two = _rank(read_with(outcome=two_parts, **plain))
        if all(in_two < _rank(read_with(family=family, **plain)) for family in censored_families(scale)):
            return {"outcome": two_parts}, read_with(outcome=two_parts)
    except ValueError:  # the user's other settings rule it out
        pass
    return {}, training


def _rank(training: Training) -> tuple[bool, float]:
    question = Question(Recording.of(training.model, training.merged), seed=0, distinct=False)
    return Trials(training, question).found[1].rank


def _has_zeros_and_amounts(training: Training, scale: Scale) -> bool:
    """At most waves, as costs have. Growth from nothing has its zeros at the first alone."""
    seen = training.merged.observations.waves(training.model.repeated[0].waves)
    at_mixed_waves = sum(len(values) for values in seen.by_wave(seen.y) if values.any() and not values.all())
    return scale.floor == 0 and scale.edges is None and at_mixed_waves > len(seen.y) / 2


def _refuse_a_constant_wave(training: Training) -> None:
    """Changes from a baseline have one. At an end of the scale, as for counts before any event, it can be modelled."""
    for process in training.model.repeated:
        seen = training.rows.observations.waves(process.waves)
        low, high = seen.y.min(), seen.y.max()
        for label, values in zip(process.labels, seen.by_wave(seen.y), strict=True):
            if len(values) > len(training.rows) / 2 and low < values.min() == values.max() < high:
                raise ValueError(
                    f"The wave '{label}' is {values[0]:g} for every subject, so a flexible model could fit it "
                    "perfectly and win by that alone. Leave it out of the outcome, or use the scores themselves and "
                    "not their changes."
                )
