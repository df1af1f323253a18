"""Group-based trajectory models."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skgrowth._data.codes import Variable, refuse_codes
from skgrowth._data.frames import column_without_codes, declared_codes
from skgrowth._data.per_subject import read_target
from skgrowth._estimators import parameters
from skgrowth._estimators.base import TrajectoryMixture
from skgrowth._estimators.docstrings import with_common_parts
from skgrowth._estimators.head import Head, means_by_class
from skgrowth._estimators.training import Training
from skgrowth._utils.typing import Floats, Table


@with_common_parts
@dataclass(repr=False, eq=False)
class GBTMRegressor(parameters.Curves, parameters.Classes, RegressorMixin, TrajectoryMixture):
    """A group-based trajectory model. y is neither the repeated measure nor the class: the waves are columns of X.

    Each class has a mean curve, and its subjects differ from it by noise alone. The model is also called latent class
    growth analysis. Call ``fit(X)``; pass y only to predict a later numeric outcome from the trajectory.

    Parameters
    ----------
    {classes}
    class_specific : list of str, optional
        What differs between classes besides the mean curve: "residual_variances", "growth_effects",
        "time_varying_effects", "shape", "regressions", "lagged_effects", "residual_correlations", "serial_variances",
        "serial_rates", "zero_inflation", "zero_inflation_effects", "dispersion", "thresholds", "df", "skew",
        "loadings", "indicator_intercepts", "occasion_variances", "dropout_effects", "dropout_waves", "event_effects",
        or one parameter's name. By default nothing.
    {data}
    {curves}
    {constraints}
    {search}

    Attributes
    ----------
    {attributes}
    y_by_class_ : ndarray of shape (n_components,)
        After ``fit(X, y)``: the mean of y in each class, as the coefficients of y on the posteriors.

    See Also
    --------
    LGMMClassifier : Classes within which each subject has a curve of their own.
    UnstructuredMixture : Classes with no assumed shape.
    ClassEnumerator : Choose the number of classes.
    to_wide : Make X from a table with a row for each visit.

    References
    ----------
    Nagin, D. S. (1999). Analyzing developmental trajectories: A semiparametric, group-based approach. Psychological
    Methods, 4, 139-157.

    Jones, B. L., Nagin, D. S., and Roeder, K. (2001). A SAS procedure based on mixture models for estimating
    developmental trajectories. Sociological Methods and Research, 29, 374-393.

    Examples
    --------
    >>> from skgrowth import GBTMRegressor
    >>> from skgrowth.datasets import load_wages
    >>> model = GBTMRegressor(4, outcome="log_wage", degree=2, random_state=0).fit(load_wages())
    >>> round(model.log_likelihood_, 2)
    -2311.54
    """

    _implied: ClassVar = {"random_effects": []}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # y plays no part in finding the classes
        tags.target_tags.required = False
        return tags

    score = TrajectoryMixture.score

    def predict(self, X: Table) -> Floats:
        """After ``fit(X)``, the fitted trajectories, (n_subjects, n_waves); after ``fit(X, y)``, the expected y."""
        check_is_fitted(self)
        return self._expected_y(X, Head.linear).ravel() if self._has_target else self.predict_trajectory(X)

    def predict_proba(self, X: Table) -> Floats:
        """The class posteriors, of shape (n_subjects, n_components)."""
        return self._posteriors(X)

    def _read_target(self, y: Any, X: Table, frame: pd.DataFrame) -> np.ndarray:
        target = check_array(read_target(y, X, len(frame)), ensure_2d=False, dtype=float, input_name="y")
        codes = declared_codes(frame, ["y"], self.missing_values)
        read_target(column_without_codes(pd.Series(target), codes.get("y", [])), None, len(frame))
        refuse_codes([Variable.of_columns(["y"], "covariate", target[:, None])], frame.index, codes)
        return target

    def _fit_target(self, training: Training, target: np.ndarray | None) -> None:
        if target is not None:
            panel, roles, posteriors = self._target_inputs(training)
            self.y_by_class_ = means_by_class(posteriors, target, panel.weights)
            self._head = Head.for_numbers(panel, roles, posteriors, self.y_by_class_, target)

    def _score_target(self, X: Table, y: Any, sample_weight: Any) -> float:
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))
