"""Group-based trajectory models and latent growth mixture models for scikit-learn."""

from importlib.metadata import version

from skgrowth import basis, datasets, exceptions, families, inference, model_selection, plots
from skgrowth._data.nesting import nest
from skgrowth._data.structures import Indicators, Nested, TwoPart
from skgrowth._data.wide import to_wide
from skgrowth._estimators.gbtm import GBTMRegressor
from skgrowth._estimators.growth_curve import LatentGrowthCurve
from skgrowth._estimators.lgmm import LGMMClassifier
from skgrowth._estimators.unstructured import UnstructuredMixture
from skgrowth._features.transformer import TrajectoryFeatures
from skgrowth._io.files import load_model, save_model
from skgrowth._results.results import FitResults
from skgrowth.model_selection import ClassEnumerator, SpecificationSearch, compare_models, cross_val_posteriors
from skgrowth.report import write_report

__version__ = version("skgrowth")

__all__ = [
    "ClassEnumerator",
    "FitResults",
    "GBTMRegressor",
    "Indicators",
    "LGMMClassifier",
    "LatentGrowthCurve",
    "Nested",
    "SpecificationSearch",
    "TrajectoryFeatures",
    "TwoPart",
    "UnstructuredMixture",
    "basis",
    "compare_models",
    "cross_val_posteriors",
    "datasets",
    "exceptions",
    "families",
    "inference",
    "load_model",
    "model_selection",
    "nest",
    "plots",
    "save_model",
    "to_wide",
    "write_report",
]
