"""The log posterior. One tape goes from the sampler's coordinates to the internal parameters and the log prior."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from skgrowth._autodiff.expression import Value, log, record_slopes
from skgrowth._autodiff.recorder import Expression, Recorder
from skgrowth._kernels.likelihood import Likelihood
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._bayes.beside_priors import default_log_density, standardised
from skgrowth.inference._bayes.coordinates import LinearCoordinates, folds, is_class_scale
from skgrowth.inference._bayes.named import curved_expressions
from skgrowth.inference._bayes.priors import Prior, log_normal
from skgrowth.inference._bayes.tapes import replayed

#: The classes' multiples of a shared matrix are determined only up to a factor. This holds their mean logarithm at 0.
COMMON_SCALE_SD = 0.03

LogDensity = Callable[[Floats], tuple[float, Floats]]  # with its gradient


class Posterior:
    def __init__(self, parameterization: Parameterization, priors: dict[Parameter, Prior], near: Floats) -> None:
        """`near` holds admissible internal parameters."""
        self.parameterization, self.priors, self.size = parameterization, priors, parameterization.tape.n_inputs
        self.linear, self.folds = LinearCoordinates(parameterization, priors), folds(parameterization)
        recorder, first = Recorder(), self.linear.size
        coordinates = [recorder.input(at) for at in range(self.size)]
        unconstrained, log_prior = self.linear.record([*coordinates[:first]])
        defaults: dict[int, Value] = {}
        for at, fold in enumerate(self.folds, start=first):
            value, defaults[at] = fold.record(coordinates[at])
            unconstrained.append(value)
        scales = [coordinates[at] for key, at in parameterization.input_index.items() if is_class_scale(key)]
        log_prior += log_normal(sum(scales, 0.0) / (COMMON_SCALE_SD * max(len(scales), 1)))
        internal = replayed(parameterization.tape, unconstrained)

        margins: list[Value] = []  # by which parameters lie within their priors' supports
        if any(parameter.curved for parameter in priors):
            named = curved_expressions(parameterization, internal)
            slopes = recorder.tape([*named.values()]).evaluate(self.at(near) + 1e-3)[1]
            for members, inputs in _blocks([*named], slopes, priors):
                block = {parameter: named[parameter] for parameter in members}
                standard = standardised(parameterization.model, block, priors)
                for parameter, value in block.items():
                    own = priors.get(parameter)
                    log_prior += own.log_density(value) if own else default_log_density(parameter, standard)
                log_prior += _log_determinant(recorder, [*block.values()], [coordinates[at] for at in inputs])
                defaults |= dict.fromkeys(inputs.tolist(), 0.0)
            margins = [each for p, value in named.items() if p in priors for each in _margins(priors[p], value)]
        self.n_internal = len(internal)
        self.tape = recorder.tape([*internal, sum(defaults.values(), log_prior), *margins])

    def at(self, internal: Floats) -> Floats:
        """The coordinates of a point that is near the internal parameters, and off every boundary."""
        parameterization = self.parameterization
        if any(parameter.curved for parameter in self.priors):
            values = dict(zip(parameterization.labels, parameterization.estimates(internal), strict=True))
            values |= {p.label: prior.admitted(values[p.label]) for p, prior in self.priors.items() if p.curved}
            internal = parameterization.from_estimates(values)
        linear, curved = np.split(parameterization.unconstrained(internal[None])[0], [self.linear.size])
        return np.r_[self.linear.at(linear), [fold.at(value) for fold, value in zip(self.folds, curved, strict=True)]]

    def internal(self, coordinates: Floats) -> Floats:
        """(..., classes, parameters), from (..., coordinates)."""
        outputs = np.array([self.tape.outputs_at(point) for point in coordinates.reshape(-1, self.size)])
        return outputs[:, : self.n_internal].reshape(*coordinates.shape[:-1], self.parameterization.n_classes, -1)

    def log_density(self, likelihood: Likelihood, total_weight: float, n_passes: int = 1) -> LogDensity:
        """Less a constant, and for one caller at a time. It is minus infinity where a point is impossible."""
        tape, last, shape = self.tape, self.n_internal, (self.parameterization.n_classes, -1)
        slopes, nowhere = np.zeros(tape.n_outputs), (-np.inf, np.zeros(self.size))
        slopes[last], of_internal, bounded = 1.0, slopes[:last].reshape(shape), tape.n_outputs > last + 1

        def evaluate(coordinates: Floats) -> tuple[float, Floats]:
            outputs = tape.outputs_at(coordinates)
            if bounded and not outputs[last + 1 :].min() > 0:
                return nowhere
            for _ in range(n_passes):
                mean, gradient, _ = likelihood.evaluate(outputs[:last].reshape(shape))
            value = mean * total_weight + outputs.item(last)
            if not -1e100 < value < 1e100:
                return nowhere
            np.multiply(gradient, total_weight, out=of_internal)
            return value, tape.chain(coordinates, slopes)

        return evaluate


def _blocks(
    parameters: list[Parameter], slopes: Floats, priors: dict[Parameter, Prior]
) -> Iterator[tuple[list[Parameter], Integers]]:
    """The sets of parameters that share coordinates and hold one with a prior, each with those coordinates."""
    moves = ~(np.abs(slopes) <= 1e-11 * np.abs(slopes).max(axis=1, keepdims=True))
    count, blocks = connected_components(moves @ moves.T)
    for rows in (np.flatnonzero(blocks == block) for block in range(count)):
        members, inputs = [parameters[at] for at in rows], np.flatnonzero(moves[rows].any(axis=0))
        given = [priors[parameter].name for parameter in members if parameter in priors]
        if given and len(members) != len(inputs):
            raise ValueError(
                f"'{given[0]}' can have no prior of its own, as it is not free of the other classes' values. That "
                "is so with class_specific=['factor_scale']."
            )
        if given:
            yield members, inputs


def _log_determinant(recorder: Recorder, values: list[Value], inputs: list[Expression]) -> Value:
    """Of the Jacobian, by Gram and Schmidt's method, which needs no choice of pivots."""
    rows = list(zip(*(record_slopes(values, along) for along in inputs), strict=True))
    total: Value = 0.0
    while rows:
        first, *rows = rows
        square = _dot(first, first)
        total = total + 0.5 * log(square)
        shares = [_dot(row, first) / square for row in rows]
        rows = [
            tuple(a - share * b for a, b in zip(row, first, strict=True))
            for row, share in zip(rows, shares, strict=True)
        ]
    return total


def _dot(left: Sequence[Value], right: Sequence[Value]) -> Value:
    return sum((a * b for a, b in zip(left, right, strict=True)), 0.0)


def _margins(prior: Prior, value: Value) -> Iterator[Value]:
    low, high = prior.support
    if np.isfinite(low):
        yield value - low
    if np.isfinite(high):
        yield high - value
