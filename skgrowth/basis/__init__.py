"""Shapes for a class's curve. Pass one as ``basis=``, or a list with one for each class.

Every basis starts with the growth factor ``intercept``, and adds its own.
"""

from skgrowth.basis._base import Basis, Curve, Polynomial, Schedule, Shape
from skgrowth.basis._estimated import Exponential, LatentBasis, Sigmoid, Waves
from skgrowth.basis._functions import Custom, FractionalPolynomial
from skgrowth.basis._piecewise import Piecewise
from skgrowth.basis._splines import BSpline, NaturalSpline

__all__ = [
    "BSpline",
    "Basis",
    "Curve",
    "Custom",
    "Exponential",
    "FractionalPolynomial",
    "LatentBasis",
    "NaturalSpline",
    "Piecewise",
    "Polynomial",
    "Schedule",
    "Shape",
    "Sigmoid",
    "Waves",
]
