"""Polynomials for the tail of Student's t at any degrees of freedom m, which vector code can evaluate without a branch.

With s = x / sqrt(m + x^2), the chance of passing x is (1 - s^2)^(m / 2) mills(s, m). Like Mills' ratio, that last
factor falls gently, from 1 / 2. It is smooth in 1 / sqrt(m) and in a position from 0 to 1, which is
s (sqrt(m) + CENTRE) / (s sqrt(m) + CENTRE). The polynomials give it to 11 digits.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from skgrowth._utils.typing import Floats

CENTRE = 4.0
WIDEST = 2**-0.5  # of 1 / sqrt(m)
POWERS = 22  # of it


def _mills(s: Floats, m: Any) -> Any:
    """The integral of exp(-u) / sqrt(1 - (1 - s^2) exp(-2 u / m)) over u > 0, relative to twice that at s = 0."""
    u = np.exp(np.arange(-70, 4.5, 0.2))[:, None, None]  # on which the trapezoidal rule is exact to rounding
    lost = -np.expm1(-2 * u / m)
    at_s, at_zero = ((u * np.exp(-u) / np.sqrt(lost + (1 - lost) * each**2)).sum(axis=0) for each in (s, 0.0))
    return at_s / (2 * at_zero)


def _interpolation(count: int) -> tuple[Floats, Floats]:
    """Chebyshev points on (0, 1), and their powers on (-1, 1), highest first."""
    points = chebyshev.chebpts1(count)
    return (points + 1) / 2, np.vander(points)


@cache
def coefficients(n_terms: int) -> Floats:
    """(2 n_terms, POWERS): of mills (s sqrt(m) + CENTRE), and then of the slope of log(mills) in log(m)."""
    (positions, down), (widths, across) = _interpolation(n_terms), _interpolation(POWERS)
    root = 1 / (WIDEST * widths)
    s = CENTRE * positions[:, None] / (CENTRE + root * (1 - positions[:, None]))
    mills = _mills(s, root**2 * (1 + 1e-30j))  # a complex step gives the derivative
    values = np.array([mills.real * (s * root + CENTRE), mills.imag / mills.real * 1e30])
    by_position = np.linalg.solve(down, values).reshape(2 * n_terms, POWERS)
    return np.ascontiguousarray(np.linalg.solve(across, by_position.T).T)
