"""Latent growth curve models: one class, and a test of its fit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skgrowth._data.panel import Panel
from skgrowth._estimators import parameters
from skgrowth._estimators.base import TrajectoryMixture
from skgrowth._estimators.docstrings import with_common_parts
from skgrowth._estimators.training import Training
from skgrowth._optimize.saturated_reference import n_saturated_parameters
from skgrowth._optimize.solution import Solution
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.fit_indices import fit_indices
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Floats, Table

QUICK_SATURATED_MODEL = 350  # parameters; a larger one is fitted only on request


@with_common_parts
@dataclass(repr=False, eq=False)
class LatentGrowthCurve(parameters.RandomEffects, parameters.Curves, TrajectoryMixture):
    """A latent growth curve model: subjects' curves vary normally around one mean curve. It ignores y.

    Parameters
    ----------
    {data}
    {curves}
    {random}
    {constraints}
    {search}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    LGMMClassifier : Classes within which each subject has a curve of their own.
    compare_models : Compare one curve with several classes.
    skgrowth.inference.modification_indices : Find where the model fits badly.
    to_wide : Make X from a table with a row for each visit.

    References
    ----------
    Laird, N. M., and Ware, J. H. (1982). Random-effects models for longitudinal data. Biometrics, 38, 963-974.

    Meredith, W., and Tisak, J. (1990). Latent curve analysis. Psychometrika, 55, 107-122.

    Examples
    --------
    >>> from skgrowth import LatentGrowthCurve
    >>> from skgrowth.datasets import load_wages
    >>> model = LatentGrowthCurve(outcome="log_wage", residual_correlation="ar1").fit(load_wages())
    >>> int(model.fit_indices()["df"])
    37
    """

    _implied: ClassVar = {"n_components": 1}

    def fit_indices(self, X: Table = None) -> pd.Series:
        """The test against the saturated model, and the usual indices.

        Parameters
        ----------
        X : DataFrame or array, optional
            The training data. It is needed only if the saturated model has over 350 parameters, as with 26 waves.

        Returns
        -------
        Series
            ``chi2``, ``df``, ``p_value``; ``rmsea`` with its 90% interval ``rmsea_lower`` to ``rmsea_upper`` and
            ``rmsea_p_close``; ``cfi``, ``tli``, ``ifi`` and ``srmr``; ``baseline_chi2`` and ``baseline_df``. The robust
            (MLR) statistic is ``chi2_robust``, which is ``chi2`` over ``scaling``, and ``p_value_robust``,
            ``rmsea_robust``, ``cfi_robust`` and ``tli_robust`` follow from it. They are lavaan's ``.scaled``
            indices, not its ``.robust`` ones. Under sampling weights only those hold, and the others are NaN.

        See Also
        --------
        skgrowth.inference.residual_moments : The means and covariances that the model misses.
        skgrowth.inference.modification_indices : The parameters that would improve the fit.

        References
        ----------
        Hu, L., and Bentler, P. M. (1999). Cutoff criteria for fit indexes in covariance structure analysis:
        Conventional criteria versus new alternatives. Structural Equation Modeling, 6, 1-55.

        Yuan, K.-H., and Bentler, P. M. (2000). Three likelihood-based methods for mean and covariance structure
        analysis with nonnormal missing data. Sociological Methodology, 30, 165-200.
        """
        check_is_fitted(self)
        require_weight_type(self._results.weight_type, "The test of fit")
        if isinstance(self._results.fit_indices, str):
            raise ValueError(self._results.fit_indices)
        if self._results.fit_indices is not None:
            return self._results.fit_indices.copy()
        if X is None:
            raise ValueError("The saturated model is large, so it was not fitted. Call fit_indices(X) to fit it.")
        return _test_fit(self._results, self.fit_results_.subjects(X, training=True)[1])

    def predict(self, X: Table) -> Floats:
        """The subjects' fitted trajectories, of shape (n_subjects, n_waves)."""
        return self.predict_trajectory(X)

    def transform(self, X: Table) -> Floats:
        """The subjects' expected growth factors, of shape (n_subjects, n_factors)."""
        return self._factor_scores(X)[:, 1:]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        return np.append(super().get_feature_names_out(input_features)[:0], self._results.factor_names)

    def score(self, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood per subject. y is ignored."""
        return super().score(X, None, sample_weight)

    def _adopt(self, training: Training, solution: Solution, target: np.ndarray | None) -> None:
        super()._adopt(training, solution, target)
        model = training.model
        testable = model.roles.times is not None and model.plan.purely_gaussian
        if not training.weight_type or (testable and n_saturated_parameters(model) > QUICK_SATURATED_MODEL):
            return
        panel = (
            training.rows.take(training.rows.informative()) if training.weight_type == "sampling" else training.merged
        )
        indices = training.later(partial(_indices_or_refusal, self._results, panel))
        self._results = replace(self._results, deferred_indices=indices)

    def _figures(self) -> list[str]:
        indices = self._results.fit_indices
        if not isinstance(indices, pd.Series):
            return super()._figures()
        robust = "_robust" if self._results.weight_type == "sampling" else ""
        test = f"{'robust ' * bool(robust)}chi-square {indices[f'chi2{robust}']:.2f} on {indices['df']:.0f} df"
        others = (f"{name.upper()} {indices[name + robust]:.3f}" for name in ("rmsea", "cfi", "tli"))
        return [*super()._figures(), ", ".join([test, *others, f"SRMR {indices['srmr']:.3f}"])]


def _test_fit(fit: FitResults, panel: Panel) -> pd.Series:
    assert fit.curvature is not None
    return fit_indices(fit.solution, fit.curvature, panel, fit.weight_type == "sampling")


def _indices_or_refusal(fit: FitResults, panel: Panel) -> pd.Series | str:
    try:
        return _test_fit(fit, panel)
    except ValueError as refusal:  # the model itself stands
        return str(refusal)
