"""Tests of parameters for which Wald's theory fails near zero.

There the data speak only of a skew's cube, whose z is a third of the skew's own (Chiogna 2005). Likewise, they speak
only of the square of a cluster's effect on the odds. Far from zero the usual theory holds.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import chi2

from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.errors import Errors, Function
from skgrowth._utils.typing import Floats


@dataclass(frozen=True)
class IrregularSet:
    """Parameters that vanish together, such as one class's skews."""

    rows: list[int]
    power: int
    p_value: float  # of the test that all are zero


class IrregularParameters:
    """A fit's sets of such parameters, and what they do to a test of any function of the estimates."""

    def __init__(self, parameterization: Parameterization, errors: Errors) -> None:
        self.parameterization = parameterization
        self.errors = errors
        together = defaultdict(list)
        for at, parameter in enumerate(parameterization.parameters):
            if parameter.kind.power_at_zero > 1 and parameter.fixed is None:
                together[parameter.kind, () if parameter.kind.relative else parameter.cells].append(at)
        self.sets = [self._tested(rows, kind.power_at_zero) for (kind, _), rows in together.items()]

    def _tested(self, rows: list[int], power: int) -> IrregularSet:
        test = self.errors.test(partial(self._picked, rows))
        return IrregularSet(rows, power, chi2.sf(test["statistic"] / power**2, test["df"]))

    def _picked(self, rows: list[int], internal: Floats) -> Floats:
        return self.parameterization.estimates(internal)[rows]

    def stretched(self, function: Function, alpha: float = np.inf) -> Function:
        """A function of the estimates, as one of the internal parameters.

        Each set that may be zero at this level moves further from its estimate, by its power, and so has wider errors.
        By default, none does.
        """
        center = self.parameterization.estimates(self.errors.internal)
        extra = np.zeros(len(center))
        for each in self.sets:
            if each.p_value >= alpha:
                extra[each.rows] = each.power - 1
        rows = extra > 0

        def of_internal(internal: Floats) -> Floats:
            estimates = self.parameterization.estimates(internal).copy()
            estimates[rows] += extra[rows] * (estimates[rows] - center[rows])
            return function(estimates)

        return of_internal

    def p_value(self, function: Function, test: Callable[[Function], Floats], plain: Floats) -> Floats:
        """The highest level at which `test` retains the function, as it is stretched at that level.

        `plain` is the test's p-value with nothing stretched.
        """
        highest = plain
        for each in self.sets:
            retained = np.minimum(each.p_value, test(self.stretched(function, each.p_value)))
            highest = np.where(retained > highest, retained, highest)
        return highest
