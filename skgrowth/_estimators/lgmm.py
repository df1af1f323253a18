"""Latent growth mixture models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skgrowth._estimators import parameters
from skgrowth._estimators.classifier import TrajectoryClassifier
from skgrowth._estimators.docstrings import with_common_parts
from skgrowth._utils.typing import Floats, Table


@with_common_parts
@dataclass(repr=False, eq=False)
class LGMMClassifier(parameters.RandomEffects, parameters.Curves, parameters.Classes, TrajectoryClassifier):
    """A latent growth mixture model. y is neither the repeated measure nor the class: the waves are columns of X.

    Each class has a mean curve, and its subjects have curves of their own, normally distributed around it. Call
    ``fit(X)``; pass y only to predict a later label from the trajectory. For classes that are known, use
    ``known_class``.

    Parameters
    ----------
    {classes}
    class_specific : list of str, optional
        What differs between classes besides the mean curve: "factor_variances", "factor_covariances", "factor_scale"
        (proportional covariance matrices), "residual_variances", "growth_effects", "time_varying_effects", "shape",
        "regressions", "lagged_effects", "residual_correlations", "serial_variances", "serial_rates", "zero_inflation",
        "zero_inflation_effects", "dispersion", "thresholds", "df", "skew", "loadings", "indicator_intercepts",
        "occasion_variances", "dropout_effects", "dropout_waves", "event_effects", "event_association", or one
        parameter's name. By default nothing.
    {data}
    {curves}
    {random}
    {constraints}
    {search}

    Attributes
    ----------
    {attributes}
    {labels}

    See Also
    --------
    GBTMRegressor : Classes whose subjects differ from the mean curve by noise alone.
    LatentGrowthCurve : One class, with a test of its fit.
    UnstructuredMixture : Classes with no assumed shape.
    ClassEnumerator : Choose the number of classes.
    to_wide : Make X from a table with a row for each visit.

    References
    ----------
    Verbeke, G., and Lesaffre, E. (1996). A linear mixed-effects model with heterogeneity in the random-effects
    population. Journal of the American Statistical Association, 91, 217-221.

    Muthén, B., and Shedden, K. (1999). Finite mixture modeling with mixture outcomes using the EM algorithm.
    Biometrics, 55, 463-469.

    Proust-Lima, C., Philipps, V., and Liquet, B. (2017). Estimation of extended mixed models using latent classes and
    latent processes: The R package lcmm. Journal of Statistical Software, 78(2), 1-56.

    Examples
    --------
    >>> from skgrowth import LGMMClassifier
    >>> from skgrowth.datasets import load_wages
    >>> model = LGMMClassifier(2, outcome="log_wage", random_state=0).fit(load_wages())
    >>> round(model.log_likelihood_, 2)
    -2170.5
    """

    def transform(self, X: Table) -> Floats:
        """The class posteriors, then the subject's expected growth factors: (n_subjects, n_components + n_factors)."""
        return self._factor_scores(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        return np.append(super().get_feature_names_out(input_features), self._results.factor_names)
