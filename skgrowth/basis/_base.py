"""What a basis is: a recipe that, given the times of a study, becomes a curve with named columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import comb

from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import Recipe

POWER_NAMES = ("intercept", "linear", "quadratic", "cubic", "quartic", "quintic", "sextic")


@dataclass(frozen=True)
class Schedule:
    """When one outcome was observed. It is all that a `Basis` is told about the data.

    The fit makes the schedule and passes it to ``Basis.curve``; you need not make one. Times are in the units of the
    model's ``times`` or ``time_columns``. Without either, the waves are at 0, 1, 2, ...

    Attributes
    ----------
    first, last : float
        The times of the earliest and the latest observation.
    waves : ndarray of shape (n_waves,), or None
        Each wave's time, if subjects share their times. None with individual times.
    labels : tuple of str
        The names of the waves' columns.
    quantiles : callable
        ``quantiles(count)`` returns ``count`` rising times that divide the observations into equal parts, as nearly as
        ties allow. Use it to place knots.
    span : float
        ``last - first``, or 1 if they are equal. Use it to make starting values independent of the unit of time.

    See Also
    --------
    Basis : Its ``curve`` method receives the schedule.
    Curve : What a basis makes from it.

    Notes
    -----
    Two methods check what a basis needs, and raise a ValueError that names ``owner``, usually the basis itself:

    - ``inner_knots(knots, owner)`` returns the knots as an array, if they rise and lie strictly between ``first`` and
      ``last``.
    - ``distinct_waves(owner)`` returns ``waves``, if subjects share their times and no two waves have the same time.
    """

    first: float
    last: float
    waves: Floats | None
    labels: tuple[str, ...]
    quantiles: Callable[[int], Floats]

    @property
    def span(self) -> float:
        """The time from the first observation to the last, or 1 if that is 0."""
        return (self.last - self.first) or 1.0

    def inner_knots(self, knots: Any, owner: object) -> Floats:
        """The knots as an array. They must rise, strictly within the observed times; the error names `owner`."""
        values = np.atleast_1d(np.asarray(knots, dtype=float))
        if values.ndim != 1 or not (np.diff(np.r_[self.first, values, self.last]) > 0).all():
            raise ValueError(
                f"The knots of {owner} must rise, and lie strictly between the first and last observed time, "
                f"{self.first:.10g} and {self.last:.10g}. Without times=, the waves are at 0, 1, 2, ..."
            )
        return values

    def distinct_waves(self, owner: object) -> Floats:
        """The waves' times. They must be shared and distinct; the error names `owner`."""
        if self.waves is None or len(set(self.waves)) < len(self.waves):
            raise ValueError(f"{owner} needs waves at distinct times that all subjects share, not time_columns.")
        return self.waves


@dataclass(frozen=True)
class Shape:
    """A parameter of a `Curve` that is estimated, such as a rate or a knot.

    It varies between the subjects of a class only if ``random_effects`` names it. The classes share it, unless
    ``class_specific`` holds "shape". Give every value in the parameter's own units, in which it is also reported.

    Parameters
    ----------
    name : str
        Its name in ``parameters()`` and in ``fixed``.
    start : float
        A typical value, at which the curve's columns are finite. ``Curve.propose`` draws further starting values.
    scale : float
        The size of a change that would noticeably alter the curve. It must be positive. The optimiser works in
        multiples of it.
    bounds : (float, float), optional
        The lowest and highest value allowed. The lowest must be finite, and the highest may be ``numpy.inf``. By
        default there are no bounds.
    follows : bool, default=False
        Keep it above the shape before it in ``Curve.shapes``, as a second knot lies after the first. Give both shapes
        the same ``scale`` and ``bounds``.
    kinks : tuple of float, default=()
        Values at which the likelihood has a corner, as it has when a knot lies exactly at a wave. An estimate at one of
        them is marked, and gets no standard error. This needs ``bounds``.

    See Also
    --------
    Curve : Lists its estimated parameters in ``shapes``.
    Basis : Has a complete example.
    """

    name: str
    start: float
    scale: float  # a change that matters
    bounds: tuple[float, float] | None = None
    follows: bool = False  # lies above the one before it
    kinks: tuple[float, ...] = ()  # values at which the likelihood has a corner

    def __post_init__(self) -> None:
        if (self.follows or self.kinks or self.bounds) and not (self.bounds and np.isfinite(self.bounds[0])):
            raise ValueError(f"The shape '{self.name}' needs bounds, of which the lower is finite.")


class Curve(ABC):
    """The functions of time that a `Basis` uses in one study. Subclass it to write a basis of your own.

    A trajectory is the intercept plus, for each entry of ``names``, that growth factor times its function of time. The
    values of one function are called a column. A subclass sets ``names`` and implements ``columns``. If the functions
    have parameters to estimate, it also sets ``shapes``. It may implement ``propose``; by default, starting values
    lie within half a ``scale`` of each ``start``.

    Attributes
    ----------
    names : tuple of str
        The names of the growth factors after the intercept, one for each column.
    shapes : tuple of Shape, default=()
        The parameters to estimate.
    origin : float or None, default=None
        Set it if the curve counts time from a point other than zero. It is only reported in the printed fit, so
        ``columns`` must subtract it itself.

    See Also
    --------
    Basis : Makes the curve, and has a complete example.
    Shape : An estimated parameter of the curve.
    Schedule : The study's times.

    Notes
    -----
    ``columns(times, shape)`` returns a list with one array for each entry of ``names``.

    - ``times`` is an array with any number of dimensions. Work element by element: the value at one time must not
      depend on the other times, or a prediction would depend on the grid asked for.
    - ``shape[i]`` is the value of ``shapes[i]``, as an array that broadcasts against ``times``. Without shapes,
      ``shape`` is empty.
    - With shapes, the method is also run on arrays of symbolic expressions, to get its derivatives. It may then use
      only arithmetic (``+ - * /``) and ``np.exp``, ``np.log``, ``np.sqrt``, ``np.sin`` and ``np.cos``.

    ``propose(times, targets, rng)`` returns random starting values, as an array of shape (n_starts, n_shapes).

    - ``targets`` has the shape (n_starts, n_times). Each row is a trajectory at ``times``, which that start should
      resemble. You may ignore its values, and draw from a plausible range.
    - Draw from ``rng``, a NumPy Generator, so that ``random_state`` makes the fit reproducible.
    """

    names: tuple[str, ...]  # of the growth factors after the intercept
    shapes: tuple[Shape, ...] = ()
    origin: float | None = None  # if it counts time from somewhere of its own

    @abstractmethod
    def columns(self, times: Floats, shape: Sequence[Floats]) -> list[Floats]:
        """The functions' values at `times`, one array for each entry of `names`. ``shape[i]`` is ``shapes[i]``'s value.

        With shapes, use only arithmetic and ``np.exp``, ``np.log``, ``np.sqrt``, ``np.sin`` and ``np.cos``.
        """

    def propose(self, times: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
        """Random starting values, (n_starts, n_shapes), for curves like the (n_starts, n_times) `targets`."""
        starts, scales = np.reshape([(each.start, each.scale) for each in self.shapes], (-1, 2)).T
        return starts + scales * rng.uniform(-0.5, 0.5, (len(targets), len(starts))) if self.shapes else targets[:, :0]


class Formula(Curve):
    """A curve whose columns can be recorded with the times as expressions, even if subjects share them."""


class Vanishing(Formula):
    """A curve of one column, which goes to zero at all times as its one shape does."""


@dataclass(frozen=True, repr=False)
class Basis(Recipe, ABC):
    """The base class of all bases. Subclass it to write a basis of your own.

    A basis holds the user's settings, and knows nothing of the data. Declare a subclass with
    ``@dataclass(frozen=True, repr=False)``, and make each setting a field. Then implement ``curve(schedule)``. The fit
    calls it with the study's `Schedule`. It returns a `Curve`, which defines the growth factors after the intercept,
    or None if the basis is only a polynomial. Raise a ValueError there if the settings do not suit the times.

    Attributes
    ----------
    power : int
        The degree of the polynomial that the curve is added to. It is 0, for an intercept alone. Override this property
        to return 1, and the basis has a ``linear`` growth factor as well.
    names_times : bool
        Whether a setting is in units of time. If so, a model without ``times`` refuses waves that are numbered from
        anything but 0, since the setting would be ambiguous. It is true if a field called ``knots``, ``origin`` or
        ``functions`` is set. Override this property if your setting has another name.

    See Also
    --------
    Custom : Fixed functions of time, with no class to write.
    Curve : The functions of time that a basis returns.
    Shape : An estimated parameter of those functions.
    Schedule : What a basis is told about the study's times.

    Notes
    -----
    A model with your own subclass can be pickled, but `skgrowth.save_model` cannot write it.

    Examples
    --------
    The curve ``intercept + gain * t / (t + half_time)``, with ``half_time`` estimated:

    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> from skgrowth import LatentGrowthCurve
    >>> from skgrowth.basis import Basis, Curve, Shape
    >>> class SaturatingCurve(Curve):
    ...     names = ("gain",)
    ...
    ...     def __init__(self, span):
    ...         self.span = span
    ...         self.shapes = (Shape("half_time", start=span / 2, scale=span / 2, bounds=(span / 100, 100 * span)),)
    ...
    ...     def columns(self, times, shape):
    ...         return [times / (times + shape[0])]
    ...
    ...     def propose(self, times, targets, rng):
    ...         return self.span * rng.uniform(0.1, 1, (len(targets), 1))
    >>> @dataclass(frozen=True, repr=False)
    ... class Saturating(Basis):
    ...     def curve(self, schedule):
    ...         return SaturatingCurve(schedule.span)
    >>> rng, t = np.random.default_rng(0), np.arange(6)
    >>> X = rng.normal(size=(300, 1)) + rng.normal(8, 1, (300, 1)) * t / (t + 2) + rng.normal(0, 0.5, (300, 6))
    >>> model = LatentGrowthCurve(basis=Saturating(), random_state=0).fit(X)
    >>> round(model.parameters().at["half_time", "estimate"])
    2
    """

    @abstractmethod
    def curve(self, schedule: Schedule) -> Curve | None:
        """The growth factors that the basis adds to a polynomial of degree `power`, or None if it adds none."""

    @property
    def power(self) -> int:
        """The highest power of time among its growth factors: 0 for an intercept alone, and -1 for no intercept."""
        return 0

    @property
    def names_times(self) -> bool:
        """Whether the user has stated something in units of time."""
        return any(getattr(self, name, None) is not None for name in ("knots", "origin", "functions"))


@dataclass(frozen=True, repr=False)
class Polynomial(Basis):
    """Powers of time: ``intercept``, ``linear``, ``quadratic``, ``cubic``, ``quartic``, ``quintic``, ``sextic``.

    Parameters
    ----------
    degree : int, default=1
        From 0 to 6.
    origin : float, optional
        The time at which the intercept is the level and ``linear`` the slope; by default 0.

    See Also
    --------
    FractionalPolynomial : Logarithms, roots and negative powers of time.
    NaturalSpline : A flexible curve that is straight beyond the observed times.
    skgrowth.model_selection.select_degrees : Choose each class's degree.
    """

    degree: int = 1
    origin: float | None = None

    def __post_init__(self) -> None:
        if self.origin is not None and not (isinstance(self.origin, Real) and np.isfinite(self.origin)):
            raise ValueError(f"origin must be a time, but is {self.origin!r}.")
        if not (isinstance(self.degree, Integral) and 0 <= self.degree < len(POWER_NAMES)):
            raise ValueError(
                f"degree must be a whole number from 0 to {len(POWER_NAMES) - 1}, or a list of them, but is "
                f"{self.degree!r}."
            )

    def curve(self, schedule: Schedule) -> None:
        return None

    @property
    def power(self) -> int:
        return int(self.degree)


def quantiles(values: Floats, weights: Floats, count: int) -> Floats:
    """Rising points that divide the values into count + 1 equal parts, as nearly as ties allow."""
    distinct, positions = np.unique(values, return_inverse=True)
    totals = np.bincount(positions, weights)
    below = totals.cumsum() - totals / 2
    return np.interp(np.linspace(below[0], below[-1], count + 2)[1:-1], below, distinct)


def power_loadings(centre: float, scale: float, degree: int) -> Floats:
    """Upper triangular A such that the powers of (t - centre) / scale, times A, are the powers of t."""
    row, column = np.indices((degree + 1,) * 2)
    return comb(column, row) * scale**row * centre ** np.maximum(column - row, 0)


def between_waves(times: Floats, waves: Floats) -> Floats:
    """(..., waves) weights that carry what belongs to the waves over to other times. NaN waves get none."""
    order = np.argsort(waves)[: np.isfinite(waves).sum()]
    return np.stack([np.interp(times, waves[order], order == at) for at in range(len(waves))], axis=-1)


def within_waves(times: Floats, waves: Floats) -> Floats:
    """`between_waves`, for a model that says nothing of other times."""
    margin = 1e-9 * np.ptp(waves)
    if (outside := (times < waves.min() - margin) | (times > waves.max() + margin)).any():
        raise ValueError(
            f"This model is defined wave by wave, from time {waves.min():.10g} to {waves.max():.10g}, so it cannot "
            f"be extended to time {times[outside][0]:.10g}."
        )
    return between_waves(times, waves)
