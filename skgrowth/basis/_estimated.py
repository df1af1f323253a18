"""Bases whose shape is estimated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skgrowth._autodiff.expression import exp
from skgrowth._utils.typing import Floats
from skgrowth.basis._base import Basis, Curve, Formula, Schedule, Shape, Vanishing, within_waves


@dataclass(frozen=True, repr=False)
class Exponential(Basis):
    """``intercept + change * (1 - exp(-rate * (t - origin)))``.

    With a positive ``rate`` the curve levels off at ``intercept + change``; with a negative one it accelerates. The
    classes share the rate, unless ``class_specific`` holds "shape".

    Parameters
    ----------
    origin : float, optional
        The time that the intercept refers to; by default the first that was observed.

    See Also
    --------
    LatentBasis : An estimated shape with no formula.
    FractionalPolynomial : Curves that flatten, with no rate to estimate.
    Basis : Write another nonlinear curve.

    References
    ----------
    Grimm, K. J., Ram, N., and Hamagami, F. (2011). Nonlinear growth curves in developmental research. Child
    Development, 82, 1357-1371.
    """

    origin: float | None = None

    def curve(self, schedule: Schedule) -> Curve:
        return _Exponential(schedule.first if self.origin is None else float(self.origin), schedule.span)


class _Exponential(Vanishing):
    names = ("change",)
    origin: float

    def __init__(self, origin: float, span: float) -> None:
        self.origin, self.span, self.shapes = origin, span, (Shape("rate", 1.5 / span, 1 / span),)

    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        return [1 - exp((self.origin - times) * shape[0])]

    def propose(self, times: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
        # Unless it is rescaled, a climb cannot cross a rate of zero, where the change is infinite.
        size = (len(targets), 1)
        return np.where(rng.uniform(size=size) < 0.65, 1, -0.6) * rng.lognormal(0.4, 0.8, size) / self.span


@dataclass(frozen=True, repr=False)
class Sigmoid(Basis):
    """``intercept + change / (1 + exp(-rate * (t - midpoint)))``: the logistic curve from one plateau to another.

    The ``intercept`` is the level of the first plateau, and the ``rate`` is positive. The classes share the
    ``midpoint`` and the rate, unless ``class_specific`` holds "shape".

    See Also
    --------
    Exponential : A curve with one plateau.
    Piecewise : Straight lines that meet at estimated times.

    References
    ----------
    Grimm, K. J., and Ram, N. (2009). Nonlinear growth models in Mplus and SAS. Structural Equation Modeling, 16,
    676-701.
    """

    def curve(self, schedule: Schedule) -> Curve:
        return _Sigmoid(schedule.first, schedule.span)


class _Sigmoid(Formula):
    names = ("change",)

    def __init__(self, first: float, span: float) -> None:
        self.first, self.span = first, span
        # Beyond these bounds the visits see a straight line, a step, or an exponential curve.
        midpoint = Shape("midpoint", first + span / 2, span / 2, (first - span, first + 2 * span))
        self.shapes = midpoint, Shape("rate", 6 / span, 6 / span, (0.5 / span, 100 / span))

    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        midpoint, rate = shape
        return [1 / (1 + exp((midpoint - times) * rate))]

    def propose(self, times: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
        midpoints = self.first + self.span * rng.uniform(0.1, 0.9, len(targets))
        return np.column_stack([midpoints, rng.uniform(3, 15, len(targets)) / self.span])


@dataclass(frozen=True, repr=False)
class LatentBasis(Basis):
    """``intercept + slope * loading``, with an estimated loading at each wave, named as in ``loading@read_2``.

    The classes share the loadings, unless ``class_specific`` holds "shape". The waves' times must be shared; between
    them the loadings are interpolated.

    Parameters
    ----------
    anchors : (int, int), default=(0, 1)
        The positions of the waves whose loadings are 0 and 1, so ``slope`` is the change between them. With (0, -1)
        it is the whole change. Choose waves between which the outcome clearly changes.

    See Also
    --------
    NaturalSpline : A flexible curve that also works with individual times.
    skgrowth.UnstructuredMixture : Free means and covariances at every wave.

    References
    ----------
    Meredith, W., and Tisak, J. (1990). Latent curve analysis. Psychometrika, 55, 107-122.
    """

    anchors: tuple[int, int] = (0, 1)

    def curve(self, schedule: Schedule) -> Curve:
        waves = schedule.distinct_waves(self)
        positions = range(-len(waves), len(waves))
        anchors = [int(at) % len(waves) for at in self.anchors if at in positions]
        if len(self.anchors) != 2 or len(set(anchors)) != 2:
            raise ValueError(f"The anchors of {self} must be the positions of two of the {len(waves)} waves.")
        return _LatentBasis(waves, schedule.labels, anchors[0], anchors[1])


class _LatentBasis(Curve):
    names = ("slope",)

    def __init__(self, waves: Floats, labels: Sequence[str], zero: int, one: int) -> None:
        self.waves, self.zero, self.one = waves, zero, one
        self.free = [at for at in range(len(waves)) if at not in (zero, one)]
        straight = (waves - waves[zero]) / (waves[one] - waves[zero])
        self.shapes = tuple(Shape(f"loading@{labels[at]}", straight[at], straight.std()) for at in self.free)

    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        weights = within_waves(times, self.waves)
        return [
            sum((weights[..., at] * each for at, each in zip(self.free, shape, strict=True)), weights[..., self.one])
        ]

    def propose(self, times: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
        # A climb cannot cross a slope of zero, where the loadings are infinite, so a small one gets a random sign.
        changes = targets - targets[:, [self.zero]]
        slope, least = changes[:, [self.one]], 0.15 * np.abs(changes).max(axis=1, keepdims=True) + 1e-9
        return changes[:, self.free] / np.where(np.abs(slope) > least, slope, least * rng.choice([-1, 1], slope.shape))


@dataclass(frozen=True, repr=False)
class Waves(Basis):
    """A growth factor for each wave, named after its column: no shape at all.

    The factors have any covariance, and take the place of the residuals. All subjects must share their times. With it,
    an `LGMMClassifier` is an `UnstructuredMixture`, which is how a `SpecificationSearch` states that model.

    See Also
    --------
    skgrowth.UnstructuredMixture : The estimator that has this basis built in.
    LatentBasis : An estimated shape with fewer parameters.
    """

    def curve(self, schedule: Schedule) -> Curve:
        return _Waves(schedule.distinct_waves("An unstructured model"), schedule.labels)

    @property
    def power(self) -> int:
        return -1


class _Waves(Curve):
    def __init__(self, waves: Floats, labels: tuple[str, ...]) -> None:
        self.waves, self.names = waves, labels

    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        return list(np.moveaxis(within_waves(times, self.waves), -1, 0))
