"""How a family or a component declares its parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skgrowth._utils.typing import Floats

POSITIVE = (0.0, np.inf)


@dataclass(frozen=True)
class ParameterKind:
    """What ``class_specific`` and ``group_specific`` name, and all that other code needs to know about it."""

    name: str
    words: str = ""  # for the summary of what is tied; empty if there is nothing to say
    invariance_step: str = ""  # at which `inference.invariance_tests` ties it across groups; by default its own

    always_differs: bool = False  # between classes
    never_differs: bool = False  # between classes or groups
    relative: bool = False  # measured against the last class, which has none; groups share it

    is_spread: bool = False  # as a variance is: not negative, and 0 in a simpler model
    expected_at_bound: bool = False  # so that a bound or a probability of 0 deserves no caution
    bound_words: str = "an end of the range"
    may_diverge: bool = False  # although it has a bound on one side
    power_at_zero: int = 1  # there the likelihood moves only with this power of it, as with the cube of a skew

    nonlinear: bool = False  # in the Gaussian moments, so that even one class can have several maxima
    identified_alike: bool = False  # at all its values, although it is nonlinear
    runs_off: bool = True  # so that a start has to be kept from going far
    perturb: Callable[[Floats, Floats], Floats] | None = None  # a start's values, given standard normal noise


@dataclass(frozen=True)
class AuxiliaryParameter:
    """A parameter with one internal value of its own, outside the means and covariances.

    The named value is `scale` times the internal one, in whose units `start`, `bounds` and `kinks` are. If it is
    `reciprocal`, it is one over that.
    """

    name: str
    kind: ParameterKind
    start: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, float] | None = None
    by_class: bool = False  # whatever class_specific says
    follows: bool = False  # lies above the one before it
    earlier: tuple[float, ...] = ()  # what one unit of it adds to those just before it, as centring brings about
    kinks: tuple[float, ...] = ()  # values at which the likelihood has a corner
    reciprocal: bool = False


def perturb_logit(values: Floats, noise: Floats) -> Floats:
    return values.clip(-5, 5) + noise
