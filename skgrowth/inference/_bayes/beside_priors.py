"""Default priors for the parameters that share their coordinates with one to which the user gave a prior."""

from collections.abc import Collection

import numpy as np

from skgrowth._autodiff.expression import Value, log, sqrt
from skgrowth._autodiff.recorder import combination
from skgrowth._model.components.random_effects import RandomEffects
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.inference._bayes.coordinates import log_spread

Block = dict[Parameter, Value]


def standardised(model: Model, block: Block, named: Collection[Parameter]) -> Block:
    """The values on which the default priors are stated. They are linear in the block's own."""
    factors = sorted({j for parameter in block for j in parameter.factors})
    entries = {tuple(map(factors.index, each.factors)): each for each in block if each.kind in RandomEffects.kinds}
    is_whole_matrix = len(block) == len(entries) == len(factors) * (len(factors) + 1) // 2
    if not is_whole_matrix:
        return {parameter: value * float(np.abs(parameter.loading).max()) for parameter, value in block.items()}
    is_named = np.isin(factors, [j for parameter in block if parameter in named for j in parameter.factors])
    rows = _near_the_data(model.factors.loadings[: model.layout.n_random, factors], is_named)
    one, other = np.transpose(list(entries))
    values, found = [block[each] for each in entries.values()], {}
    for (i, j), parameter in entries.items():
        weights = rows[i, one] * rows[j, other] + rows[i, other] * rows[j, one] * (one != other)
        found[parameter] = combination(weights.tolist(), values, 0.0)
    return found


def _near_the_data(loadings: Floats, is_named: Booleans) -> Floats:
    """New factors, as rows over the user's: the named ones in standard units, and the rest made orthogonal to them.

    The level in the year 0 has a huge variance, and is all but determined by the slope. A weak prior on it is strong.
    """
    rows = np.diag(1 / np.linalg.norm(np.linalg.pinv(loadings, rcond=1e-30), axis=1))
    rows[~is_named] = np.linalg.qr(loadings[:, ~is_named])[0].T @ loadings
    return rows


def default_log_density(parameter: Parameter, standard: Block) -> Value:
    value = standard[parameter]
    if parameter.kind.is_spread:
        return log_spread(sqrt(value)) - 0.5 * log(value)
    if len(set(parameter.factors)) == 2:  # a covariance, whose correlation is uniform
        variances = [standard[other] for other in standard if _is_variance_beside(other, parameter)]
        return sum((-0.5 * log(each) for each in variances), 0.0)
    return log_spread(value)


def _is_variance_beside(variance: Parameter, covariance: Parameter) -> bool:
    """Whether it is the variance of one of the covariance's two factors, in the same class and group."""
    of_a_factor = bool(variance.factors) and variance.factors[0] in covariance.factors
    return variance.kind.is_spread and of_a_factor and covariance.cells[0] in variance.cells
