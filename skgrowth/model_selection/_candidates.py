"""Where a search's specifications come from: its own moves, or the user's list."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from skgrowth._estimators.base import TrajectoryMixture, model_settings
from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.training import Training
from skgrowth._utils.code import as_code
from skgrowth.model_selection._outcome_form import Reader, read_outcome
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._space import Point, Space
from skgrowth.model_selection._trials import Trial, each_number
from skgrowth.model_selection._walk import Board, Entry, Task, Walk

Runner = Callable[[dict[Any, Task]], Iterator[list[Trial]]]


class Candidates(Protocol):
    """Each has a key."""

    training: Training  # of one of them
    recording: Recording
    restricted: bool  # some usual rival may be missing

    @property
    def identity(self) -> object:
        """What, besides the training data's own, must be equal for a search to end alike."""

    def params(self, key: Any) -> dict[str, Any]: ...

    def with_one_level(self, key: Any) -> Any:
        """The like specification whose only random effect is the level, if that is open to the search."""

    def repeats(self, entry: Entry) -> bool:
        """Whether another specification has the same model with so many classes."""

    def estimator(self, key: Any) -> TrajectoryMixture:
        """A new one."""

    def read(self, key: Any) -> Training: ...

    def search(self, counts: Sequence[int], carry_out: Runner) -> Board: ...


class Automatic:
    def __init__(self, estimator: TrajectoryMixture, read: Reader) -> None:
        self.given, self.training = read_outcome(estimator, read)
        self.stated = estimator = clone(estimator).set_params(**self.given)
        self.recording = Recording.of(self.training.model, self.training.merged)
        self.space = Space(estimator.get_params(deep=False), self.training, self.recording)
        self.restricted = self.space.restricted

    @property
    def identity(self) -> object:
        return repr((self.space.first, self.space.extensions))

    def params(self, key: Point) -> dict[str, Any]:
        return self.given | self.space.settings(key)

    def with_one_level(self, key: Point) -> Point:
        return key if key.n_random is None else key._replace(n_random=1, by_class=key.by_class and ())

    def repeats(self, entry: Entry) -> bool:
        return entry.trial.n_classes == 1 and bool(entry.key.by_class)

    def estimator(self, key: Point) -> TrajectoryMixture:
        return clone(self.stated).set_params(**self.params(key))

    def read(self, key: Point) -> Training:
        training = self.training.respecified(model_settings(self.stated, **self.params(key), n_components=1))
        return replace(training, families_compared=key.family is not None)

    def search(self, counts: Sequence[int], carry_out: Runner) -> Board:
        return Walk(self.space, counts, self.read, carry_out, self.training.n_subjects).run()


class Listed:
    def __init__(self, estimator: TrajectoryMixture, candidates: Any, read: Reader) -> None:
        """A grid's impossible combinations are left out, as long as each of its values is fitted in another."""
        is_grid = isinstance(candidates, Mapping)
        self.found: list[tuple[dict[str, Any], TrajectoryMixture, Training]] = []
        refusals = []
        for each in ParameterGrid(dict(candidates)) if is_grid else candidates:
            candidate = clone(estimator).set_params(**each) if isinstance(each, Mapping) else each
            params = dict(each) if isinstance(each, Mapping) else _given(each)
            if isinstance(each, Mapping) and "n_components" in each:
                raise ValueError("candidates sets n_components. Pass the numbers as the search's own n_components.")
            model_settings(candidate)  # a wrong value is an error in a grid too
            try:
                self.found.append((params, candidate, read(candidate)))
            except ValueError as error:
                refusals.append((params, f"The candidate {as_code(params)} cannot be fitted. {error}"))
        fitted = {(name, repr(value)) for params, *_ in self.found for name, value in params.items()}
        for params, refusal in refusals:
            if not (
                is_grid and self.found and fitted.issuperset((name, repr(value)) for name, value in params.items())
            ):
                raise ValueError(refusal)
        if not self.found:
            raise ValueError("candidates is empty.")
        self.training, self.restricted = self.found[0][2], True
        self.recording = Recording.of(self.training.model, self.training.merged)
        for params, _, training in self.found:
            _require_comparable(self.training, training, params)
            self.recording = self.recording.censored_as(training.model)

    @property
    def identity(self) -> object:
        return joblib.hash([training.identity for *_, training in self.found])

    def params(self, key: int) -> dict[str, Any]:
        return self.found[key][0]

    def with_one_level(self, key: int) -> int:
        return key

    def repeats(self, entry: Entry) -> bool:
        return False

    def estimator(self, key: int) -> TrajectoryMixture:
        return clone(self.found[key][1])

    def read(self, key: int) -> Training:
        return self.found[key][2]

    def search(self, counts: Sequence[int], carry_out: Runner) -> Board:
        board, keys = Board(), range(len(self.found))
        for key, trials in zip(keys, carry_out({key: (each_number, self.read(key), ()) for key in keys}), strict=True):
            board.add(key, trials)
        return board


def _given(estimator: TrajectoryMixture) -> dict[str, Any]:
    """Its parameters that are not at their defaults, with those that its class implies."""
    values = {**estimator.get_params(deep=False), **estimator._implied}
    return {
        name: each for name, each in values.items() if name != "n_components" and repr(each) != repr(DEFAULTS[name])
    }


def _require_comparable(first: Training, other: Training, params: dict[str, Any]) -> None:
    same = first.model.roles.outcome == other.model.roles.outcome
    same = same and set(first.model.other_outcomes) == set(other.model.other_outcomes)
    if not (same and np.allclose(first.summary.fingerprint, other.summary.fingerprint)):
        raise ValueError(
            f"The candidate {as_code(params)} describes other outcomes or subjects than the first does (an event "
            "and dropout count as outcomes), so their likelihoods cannot be compared."
        )
