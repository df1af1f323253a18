"""What the classifiers do with y."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from skgrowth._data.per_subject import read_target
from skgrowth._estimators.base import TrajectoryMixture
from skgrowth._estimators.head import Head, chances_by_class
from skgrowth._estimators.training import Training
from skgrowth._utils.typing import Floats, Integers, Table


class TrajectoryClassifier(ClassifierMixin, TrajectoryMixture):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # y plays no part in finding the classes
        tags.target_tags.required = False
        return tags

    score = TrajectoryMixture.score

    def predict(self, X: Table) -> np.ndarray:
        """After ``fit(X)``, the most probable latent class; after ``fit(X, y)``, the most probable label of y."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Table) -> Floats:
        """The probabilities of ``classes_``, of shape ``(n_subjects, len(classes_))``."""
        return self._expected_y(X, Head.chances) if self._has_target else self._posteriors(X)

    def _read_target(self, y: Any, X: Table, frame: pd.DataFrame) -> np.ndarray:
        target = read_target(y, X, len(frame))
        assert_all_finite(target, input_name="y")
        check_classification_targets(target)
        return target

    def _fit_target(self, training: Training, target: np.ndarray | None) -> None:
        self.classes_ = np.arange(len(self.weights_))
        if target is not None:
            self.classes_, labels = np.unique(target, return_inverse=True)
            panel, roles, posteriors = self._target_inputs(training)
            self.y_by_class_ = chances_by_class(posteriors, labels, panel.weights)
            self._head = Head.for_labels(panel, roles, posteriors, self.y_by_class_, labels)

    def _renumber_target(self, order: Integers) -> None:
        super()._renumber_target(order)
        if not self._has_target:
            self.classes_ = np.asarray(self._results.classes())

    def _score_target(self, X: Table, y: Any, sample_weight: Any) -> float:
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
