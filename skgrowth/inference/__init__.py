"""From a fitted model to the numbers of a paper.

A function that analyses a fit takes a fitted estimator, a fitted ClassEnumerator, or the ``fit_results_`` of either.
One that fits other models, such as `invariance_tests` or `power`, needs the estimator.
"""

from skgrowth._optimize.errors import Errors
from skgrowth.inference._bayes.checks import posterior_predictive_check
from skgrowth.inference._bayes.sampling import sample_posterior
from skgrowth.inference._bayes.summaries import posterior_classes, posterior_curves, posterior_forecast
from skgrowth.inference._classes import class_shares, classification_table, describe_classes, joint_classes
from skgrowth.inference._clusters import cluster_effects, intraclass_correlations
from skgrowth.inference._comparison import ThreeStep
from skgrowth.inference._contrasts import contrast, wald_test
from skgrowth.inference._curves import class_curves, forecast, level_probabilities, link_function
from skgrowth.inference._distal_survival import distal_survival
from skgrowth.inference._dropout import dropout_sensitivity
from skgrowth.inference._effects import effect_sizes, explained_variance, odds_ratios, standardised_estimates
from skgrowth.inference._errors import bootstrap_errors, cluster_errors
from skgrowth.inference._imputation import impute
from skgrowth.inference._least_squares.fit import LeastSquaresFit, least_squares_fit
from skgrowth.inference._mediation import mediation
from skgrowth.inference._misfit import modification_indices, residual_moments
from skgrowth.inference._missing import little_test, missing_patterns
from skgrowth.inference._moderation import conditional_effects, regions_of_significance, simple_trajectories
from skgrowth.inference._nested import invariance_tests, likelihood_ratio_test
from skgrowth.inference._new_cohort import replicate
from skgrowth.inference._pooling import pool
from skgrowth.inference._power import power, sample_size
from skgrowth.inference._replication import bootstrap_stability, split_half
from skgrowth.inference._residuals import (
    moment_check,
    outlying_subjects,
    residual_summary,
    residuals,
    subject_influence,
)
from skgrowth.inference._risk import event_risk
from skgrowth.inference._risk_accuracy import risk_accuracy, risk_scorer
from skgrowth.inference._survival import hazard_ratios, survival_curves
from skgrowth.inference._three_step import distal_outcome, membership_predictors

__all__ = [
    "Errors",
    "LeastSquaresFit",
    "ThreeStep",
    "bootstrap_errors",
    "bootstrap_stability",
    "class_curves",
    "class_shares",
    "classification_table",
    "cluster_effects",
    "cluster_errors",
    "conditional_effects",
    "contrast",
    "describe_classes",
    "distal_outcome",
    "distal_survival",
    "dropout_sensitivity",
    "effect_sizes",
    "event_risk",
    "explained_variance",
    "forecast",
    "hazard_ratios",
    "impute",
    "intraclass_correlations",
    "invariance_tests",
    "joint_classes",
    "least_squares_fit",
    "level_probabilities",
    "likelihood_ratio_test",
    "link_function",
    "little_test",
    "mediation",
    "membership_predictors",
    "missing_patterns",
    "modification_indices",
    "moment_check",
    "odds_ratios",
    "outlying_subjects",
    "pool",
    "posterior_classes",
    "posterior_curves",
    "posterior_forecast",
    "posterior_predictive_check",
    "power",
    "regions_of_significance",
    "replicate",
    "residual_moments",
    "residual_summary",
    "residuals",
    "risk_accuracy",
    "risk_scorer",
    "sample_posterior",
    "sample_size",
    "simple_trajectories",
    "split_half",
    "standardised_estimates",
    "subject_influence",
    "survival_curves",
    "wald_test",
]
