"""Choosing the number of classes, and cross-validation with the classes matched across folds."""

from skgrowth.model_selection._comparison import compare_models
from skgrowth.model_selection._enumerator import ClassEnumerator
from skgrowth.model_selection._folds import cross_val_posteriors
from skgrowth.model_selection._resampling import bootstrap_selection
from skgrowth.model_selection._search import SpecificationSearch
from skgrowth.model_selection._shapes import select_degrees, select_powers

__all__ = [
    "ClassEnumerator",
    "SpecificationSearch",
    "bootstrap_selection",
    "compare_models",
    "cross_val_posteriors",
    "select_degrees",
    "select_powers",
]
