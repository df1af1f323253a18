"""Information criteria. Lower is better."""

import numpy as np
from scipy.special import entr

from skgrowth._utils.typing import Floats

CRITERIA = ("aic", "bic", "sabic", "icl")


def criterion(name: str, log_likelihood: float, n_parameters: int, n_subjects: float, uncertainty: float) -> float:
    """`uncertainty` is -sum(t ln t) over the posteriors t, which the ICL adds to the BIC twice."""
    cost = 2.0 if name == "aic" else np.log((n_subjects + 2) / 24 if name == "sabic" else n_subjects)
    return float(-2 * log_likelihood + n_parameters * cost + (2 * uncertainty if name == "icl" else 0))


def require_weight_type(weight_type: str | None, what: str, otherwise: str = "") -> None:
    if weight_type is None:
        raise ValueError(
            f"{what} depends on the number of subjects, which weights leave open. Set weight_type='frequency' if "
            f"sample_weight counts identical subjects, or weight_type='sampling' for survey weights.{otherwise}"
        )


def relative_entropy(uncertainty: float, total_weight: float, n_classes: int) -> float:
    """From -sum(t ln t) over the subjects and classes: 1 if every class is certain, and NaN if there is but one."""
    most = total_weight * np.log(n_classes)
    return float(1 - uncertainty / most) if most else np.nan


def posterior_entropy(posteriors: Floats, weights: Floats) -> float:
    """The relative entropy of (subjects, classes) probabilities."""
    return relative_entropy(weights @ entr(posteriors).sum(axis=1), weights.sum(), posteriors.shape[1])
