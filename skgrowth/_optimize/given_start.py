"""A start from the user's own values."""

from collections.abc import Mapping

import numpy as np

from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.parameters.ties import is_named
from skgrowth._optimize.class_path import ClassPath
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted


def given_start(class_path: ClassPath, parameterization: Parameterization, values: Mapping[str, float]) -> Floats:
    """(1, classes, parameters). What is not named starts at the fit of one class, and the classes at equal shares."""
    one_class = np.tile(class_path.base.best_solutions(1), (1, parameterization.n_classes, 1))
    pooled = parameterization.internal(parameterization.unconstrained(one_class)[0])
    estimates = dict(zip(parameterization.labels, parameterization.estimates(pooled), strict=True))
    free = [each for each in parameterization.parameters if each.fixed is None]
    for name in sorted(values, key=len):  # so that a class's own value comes after that of all
        named = [each for each in free if is_named(each, name)]
        if not named:
            labels = quoted([each.label for each in free], 20)
            raise ValueError(f"start names '{name}', which is no free parameter of this model. Those are {labels}.")
        if values[name] <= 0 and any(each.kind.is_spread and each.curved for each in named):
            raise ValueError(f"start sets '{name}' to {values[name]:g}, but it must be positive.")
        estimates |= {each.key: float(values[name]) for each in named}
    return parameterization.from_estimates(estimates)[None]
