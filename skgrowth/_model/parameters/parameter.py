"""A named parameter, and what is said of one at a solution."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from skgrowth._autodiff.expression import Value
from skgrowth._autodiff.recorder import Recorder
from skgrowth._auxiliary import AuxiliaryParameter, ParameterKind
from skgrowth._data.values import Covariate
from skgrowth._utils.typing import Floats

Guesses = Iterator[tuple[Hashable, Floats]]  # an unconstrained parameter's key, and a cell's value for it at each point


@dataclass(frozen=True, eq=False)
class Parameter:
    """It adds `value * loading` to the internal parameters of each of its cells.

    A component declares a *template*, for one cell. `constraints.tie_and_fix` makes the parameters from it.
    """

    name: str
    kind: ParameterKind
    loading: Floats
    aliases: tuple[str, ...] = ()  # other spellings, and names that also cover its other levels or waves
    process: int | None = None  # whose classes number it, in a dual model
    factors: tuple[int, ...] = ()  # those that it belongs to; of a regression, (target, source)
    needs: tuple[
        tuple[int, str], ...
    ] = ()  # what a class's basis must include for it: a process, and a factor or shape
    waves: tuple[int, ...] = ()  # if it could differ by wave, those that it covers
    base: str = ""  # then, its name without a wave
    covariate: Covariate | None = None
    term: int | None = None  # of that covariate, among those of its kind
    auxiliary: AuxiliaryParameter | None = None
    curved: bool = False  # kept admissible by its component's `Transform`
    centred: bool = False  # its predictor is, which moves a part of its effect into an intercept
    fixed: float | None = None

    cells: tuple[int, ...] = ()
    classes: tuple[int, ...] = ()
    number: int | None = None  # of its class, where others have their own
    level: str = ""  # likewise for a group
    equals: str | None = None  # the label of another, whose value it takes

    @property
    def key(self) -> str:
        """The same for all that have one value."""
        return self.equals or self.label

    @property
    def own(self) -> bool:
        return self.number is not None

    @property
    def always_by_class(self) -> bool:
        return self.kind.always_differs or bool(self.auxiliary and self.auxiliary.by_class)

    @property
    def always_by_group(self) -> bool:
        return self.kind.always_differs and not self.kind.relative

    @property
    def label(self) -> str:
        in_group = f"{self.name}{{{self.level}}}" if self.level else self.name
        return f"{in_group}[{self.number}]" if self.own else in_group

    def linear(self, value: Any) -> Any:
        """From a named value to the multiple of the `loading` that it stands for, or back."""
        return 1 / value if self.auxiliary and self.auxiliary.reciprocal else value

    @property
    def slot(self) -> int:
        """The internal parameter of one that has its own."""
        return int(self.loading.nonzero()[0][-1])


class Transform(Protocol):
    """A map from unconstrained parameters to a component's curved ones, such that every value is admissible."""

    def record(self, recorder: Recorder, cells: list[list[Value]]) -> None:
        """Write expressions in the recorder's inputs into the (cells, size) internal parameters."""

    def guesses(self, cells: Floats) -> Guesses:
        """The way back, from (points, cells, size)."""


class Boundary(Enum):
    """How a solution has pushed a parameter to the edge of what is admissible, or beyond it."""

    ZERO = auto()  # a variance
    IMPLIED = auto()  # a covariance that is zero because a variance is
    SINGULAR = auto()  # a covariance of a Psi that is singular although none of its variances is zero
    CORNERED = auto()  # at an end of its range, or a knot at a wave
    IMPROPER = auto()  # a negative variance, or a covariance of an indefinite Psi, where those are allowed
