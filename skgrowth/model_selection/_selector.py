"""What the meta-estimators share: they choose among fits, and then stand for their choice."""

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, check_memory
from tqdm import tqdm

from skgrowth._estimators.base import TrajectoryMixture, model_settings
from skgrowth._estimators.parameters import DEFAULTS, Classes
from skgrowth._estimators.training import Training
from skgrowth._model.specification import count_classes
from skgrowth._optimize.checkpoints import CheckpointStore
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.naming import SHARED
from skgrowth._results.results import FitResults, results_of
from skgrowth._utils.options import (
    FLAG,
    N_JOBS,
    SEED,
    Kind,
    draw_seed,
    instance,
    is_list,
    one_or_more,
    optional,
    whole,
)
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import quoted
from skgrowth.model_selection import _choice, _verdict
from skgrowth.model_selection._rivals import Contest

PATIENCE = 3  # seconds of work before a progress bar appears
_A_FLAT_CLASS = "A ClassEnumerator can keep class 0 flat at every number, with fixed={'linear[0]': 0}."


class Selector(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    #: What each parameter may be.
    _kinds: ClassVar[dict[str, Kind]] = {
        "n_components": one_or_more(whole(1)),
        "random_state": SEED,
        "n_jobs": N_JOBS,
        "memory": optional(instance("a path or a joblib.Memory", str, os.PathLike, joblib.Memory)),
        "progress": FLAG,
    }

    estimator: TrajectoryMixture
    n_components: int | Sequence[int]
    min_class_share: Any
    random_state: Any
    n_jobs: int | None
    memory: Any
    progress: bool
    best_estimator_: TrajectoryMixture
    cautions_: list[str]

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))

    def get_metadata_routing(self) -> MetadataRequest:
        """The metadata to route here. Unless it has a request of its own for ``sample_weight``, its estimator's holds.

        Returns
        -------
        MetadataRequest
        """
        own, inner = deepcopy(super().get_metadata_routing()), get_routing_for_object(self.estimator)
        for request, inherited in (own.fit, inner.fit), (own.score, inner.score):
            if request.requests["sample_weight"] is None:
                request.add_request(param="sample_weight", alias=inherited.requests["sample_weight"])
        return own

    def predict(self, X: Table) -> np.ndarray:
        """The chosen model's ``predict``."""
        return self._best().predict(X)

    def predict_proba(self, X: Table) -> Floats:
        """The chosen model's ``predict_proba``."""
        return self._best().predict_proba(X)

    def predict_log_proba(self, X: Table) -> Floats:
        """The chosen model's ``predict_log_proba``."""
        return self._best().predict_log_proba(X)

    def fit_predict(self, X: Table, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, then predict X with the chosen model."""
        return self.fit(X, y, **fit_params).predict(X)

    def predict_class(self, X: Table) -> np.ndarray:
        """The chosen model's ``predict_class``."""
        return self._best().predict_class(X)

    def predict_trajectory(self, X: Table, times: Any = None, outcome: str | None = None) -> Floats:
        """The chosen model's ``predict_trajectory``."""
        return self._best().predict_trajectory(X, times, outcome)

    def transform(self, X: Table) -> Floats:
        """The chosen model's ``transform``."""
        return self._best().transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The chosen model's ``get_feature_names_out``."""
        return self._best().get_feature_names_out(input_features)

    def score(self, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """The chosen model's ``score``."""
        return self._best().score(X, y, sample_weight)

    def score_samples(self, X: Table) -> Floats:
        """The chosen model's ``score_samples``."""
        return self._best().score_samples(X)

    def name_classes(self, names: Any = None, *, order: Any = None, outcome: str | None = None) -> Self:
        """A copy whose chosen classes have these names and this order. See the chosen model's ``name_classes``."""
        other, fit = copy(self), self.fit_results_
        other.best_estimator_ = self._best().name_classes(names, order=order, outcome=outcome)
        before, after = ([each.text for each in _choice.row_cautions(own, None)] for own in (fit, other.fit_results_))
        reworded = dict(zip(before, after, strict=False))
        other.cautions_ = [reworded.get(text, text) for text in self.cautions_]
        former, present = (list(fitted_order(own)) for own in (fit, other.fit_results_))
        other._follow_classes(np.array([former.index(k) for k in present]))
        return other

    def _follow_classes(self, order: Integers) -> None:
        """Bring up to date whatever else describes the chosen classes, of which class k was ``order[k]``."""

    @property
    def fit_results_(self) -> FitResults:
        """The chosen model's."""
        return results_of(self._best())

    def __getattr__(self, name: str) -> Any:
        """The chosen model's other public methods and fitted attributes."""
        inner = vars(self).get("best_estimator_", vars(self).get("estimator"))
        if (
            name.startswith(("_", "set_"))
            or name in DEFAULTS
            or not hasattr(inner if name.endswith("_") else type(inner), name)
        ):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return getattr(self._best(), name)

    def _best(self) -> TrajectoryMixture:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _checked_counts(self) -> list[int]:
        """Check the parameters, and list the numbers of classes to compare."""
        if not isinstance(self.estimator, Classes):
            raise TypeError(
                f"estimator must be a GBTMRegressor, LGMMClassifier or UnstructuredMixture, but is {self.estimator!r}. "
                "An LGMMClassifier has all the parameters of a LatentGrowthCurve. To preprocess, put the "
                f"{type(self).__name__} in a Pipeline."
            )
        for name, kind in self._kinds.items():
            kind.check(name, getattr(self, name))
        counts = list(self.n_components) if isinstance(self.n_components, Iterable) else [self.n_components]
        if not counts:
            raise ValueError("n_components is an empty list.")
        count_classes(max(counts))
        return sorted(set(map(int, counts))) if is_list(self.n_components) else list(range(1, counts[0] + 1))

    def _read_training(
        self,
        estimator: TrajectoryMixture,
        X: Table,
        sample_weight: Any,
        most_classes: int,
        *,
        heavy_tails: bool = False,
    ) -> Training:
        """The data, read once for all the fits. Refuses an estimator that is tied to one number of classes."""
        parameters = model_settings(estimator)
        if isinstance(parameters["n_components"], Mapping):
            raise ValueError(
                "The estimator has a set of classes for each outcome. Enumerate each outcome on its own, and then fit "
                "the dual model with the numbers chosen."
            )
        if parameters["start"]:
            raise ValueError("The estimator has a start, which has no meaning at another number of classes.")
        for name in ("degree", "basis"):
            by_outcome = parameters[name].values() if isinstance(parameters[name], Mapping) else [parameters[name]]
            if any(map(is_list, by_outcome)):
                raise ValueError(
                    f"The estimator lists a {name} for each class, which has no meaning at another number. "
                    + _A_FLAT_CLASS
                )
        n_jobs = parameters["n_jobs"] if self.n_jobs is None else self.n_jobs
        n_classes = max(most_classes, 2)  # with one, groups would get no class shares of their own
        training = Training.read(
            {**parameters, "n_components": n_classes, "n_jobs": n_jobs},
            X,
            sample_weight,
            None,
            heavy_tails=heavy_tails,
        )
        fixed = [name for name in training.specification.fixed_by_class if not self._holds_at_every_count(name)]
        if of_one_class := fixed + training.specification.tied_by_class:
            raise ValueError(
                f"The estimator ties or fixes {quoted(of_one_class)}, which has no meaning at another number of "
                f"classes. {_A_FLAT_CLASS}"
            )
        require_weight_type(training.weight_type, "Every criterion")
        return replace(training, settings=replace(training.settings, least_share=self._least_share(training)))

    def _checkpoints(self, training: Training, *details: object) -> tuple[CheckpointStore, int]:
        """The cache for this work, and its seed. Unless a whole number is given, that of an earlier try is kept."""
        state = self.estimator.random_state if self.random_state is None else self.random_state
        if self.memory is None:
            return CheckpointStore(), draw_seed(state)
        key = joblib.hash((training.identity, int(state) if isinstance(state, Integral) else None, *details))
        memory = os.fspath(self.memory) if isinstance(self.memory, os.PathLike) else self.memory
        checkpoints = CheckpointStore(check_memory(memory), key)
        return checkpoints, checkpoints.keep("seed", draw_seed(state))

    def _estimators(self) -> list[TrajectoryMixture]:
        """All that it was given."""
        return [self.estimator]

    def _holds_at_every_count(self, fixed: str) -> bool:
        """Whether it can honour a fixed value that singles a class out."""
        return False

    def _least_share(self, training: Training) -> float:
        return float(self.min_class_share)

    def _progress_bar(self, title: str, total: int | None) -> tqdm:
        hidden = None if self.progress else True  # None leaves it to whether there is a terminal
        return tqdm(total=total, desc=title, unit="fit", delay=PATIENCE, leave=False, disable=hidden)

    def _judge(self, contest: Contest | None) -> None:
        """Say how the chosen classes fare against the rivals, if any were looked for."""
        verdict = (
            _verdict.UNJUDGED
            if contest is None
            else _verdict.judge(self.fit_results_, contest, alone=len(self._checked_counts()) == 1)
        )
        self.rivals_, self.supported_, self.continuum_, self.verdict_ = verdict


def fitted_order(fit: FitResults) -> Sequence[int]:
    """Each class's number as it was fitted."""
    return fit.naming[SHARED].order if fit.naming else range(fit.n_classes)
