"""The interface of a component: one part of a model, with its parameters and all that is particular to them.

Ties, the search, errors, the BLRT, the report and saving are written once, against this interface. Each hook does
nothing by default, or what suits `auxiliaries`, so a component overrides only those that concern it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from skgrowth._auxiliary import AuxiliaryParameter
from skgrowth._data.far_values import Role
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._data.values import number_block
from skgrowth._model.likelihood.terms import RowsTerm, Term
from skgrowth._model.model import Model
from skgrowth._model.moments import Parts
from skgrowth._model.parameters.bounded import Bounded
from skgrowth._model.parameters.constraints import tie_and_fix
from skgrowth._model.parameters.parameter import Boundary, Parameter, Transform
from skgrowth._model.process import Process
from skgrowth._model.specification import Specification
from skgrowth._utils.options import Kind
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth.exceptions import DataWarning

Estimates = Mapping[Parameter, float]


class Perturbation(NamedTuple):
    """The random numbers that disturb a batch of starts."""

    noise: Floats  # (starts, classes, size): normal, with each start's strength as its SD
    strength: Floats  # (starts, 1, 1), from 0 to 1
    overall: Floats  # (starts, classes, 1): the logarithm of a factor for all of a class's variances
    spread: float  # the SD of the subjects' own levels
    rng: np.random.Generator


@dataclass
class Draw:
    """Simulated subjects, which each component adds its part to."""

    given: Panel  # their covariates, times and gaps
    internal: Floats  # (classes, groups, size)
    cell: tuple[Integers, Integers]  # each subject's class and group
    y: Floats  # (subjects, waves), with no gaps
    kept: Booleans  # where that is observed
    endpoints: dict[str, Floats]
    grids: dict[str, Floats]  # other changes, for `Panel.with_grids`

    def values(self, slots: slice) -> Floats:
        """(subjects, slots): the internal parameters of each subject's own class and group."""
        return self.internal[..., slots][self.cell]


class Spreads(NamedTuple):
    """Standard deviations within one class and group, in the user's units."""

    factors: Floats
    waves: Floats
    growth: Floats  # of each term
    varying: Floats  # (waves, terms)


class Component:
    name: ClassVar[str]  # under which a file holds its summaries and its internal parameters
    rank: ClassVar[int] = 70  # its place in the table of parameters
    options: ClassVar[dict[str, Kind]] = {}  # the estimators' parameters that are its own
    by_wave: ClassVar[dict[str, str]] = {}  # what wave_specific may name, and why a model would lack that
    block: ClassVar[str] = ""  # which of the `ParameterLayout`'s own blocks it fills, if any
    joint: ClassVar[bool] = False  # its terms follow the trajectory, so a prediction must not see them
    is_outcome: ClassVar[bool] = False  # its terms describe further data, so that likelihoods without it differ
    needs_moments: ClassVar[bool] = False  # it links the waves in a way that the Kalman filter cannot

    auxiliaries: Sequence[AuxiliaryParameter] = ()
    slots: slice  # where its internal parameters stand in a cell; the layout sets it

    def __init__(self, model: Model, process: int | None = None) -> None:
        self.model, self.process = model, process

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        """Those that the model has: none, one, or one for each of some processes. It has no layout yet."""
        yield cls(model)

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        """Refuse training data that it cannot describe, and warn of any that are doubtful."""
        yield from ()

    def check_new_data(self, panel: Panel) -> None:
        """Refuse subjects to whom a fit cannot be applied."""

    # Its parameters

    @property
    def size(self) -> int:
        """The number of internal parameters that it adds to a cell."""
        return len(self.auxiliaries)

    def declare(self) -> Iterator[Parameter]:
        """Its named parameters in one class and group."""
        for slot, each in enumerate(self.auxiliaries, start=self.slots.start):
            loading = self.model.layout.loading(slot, 1 / each.scale)
            loading[slot - len(each.earlier) : slot] = each.earlier
            yield Parameter(each.name, each.kind, loading, (), self.process, auxiliary=each, curved=bool(each.bounds))

    @cached_property
    def templates(self) -> list[Parameter]:
        return list(self.declare())

    def parameters(self, specification: Specification) -> list[Parameter]:
        """For all the classes and groups of a specification."""
        return [each for template in self.templates for each in tie_and_fix(self.model, template, specification)]

    def transform(self, curved: list[Parameter], specification: Specification) -> Transform:
        return Bounded(curved)

    @classmethod
    def optional_names(cls, model: Model) -> Iterator[str]:
        """Parameters that depend on the data or the number of classes, so that `fixed` may always name them."""
        yield from ()

    def limit(self, ceilings: Floats) -> None:
        """Lower, in place, the values that a search lets one cell's internal parameters reach."""

    def check_constraints(self) -> None:
        """Refuse ties and fixed values that no model could meet."""

    def n_redundant(self, parameters: list[Parameter]) -> int:
        """How many of its free parameters should not be counted."""
        return 0

    # Its terms of the likelihood

    def terms(self) -> Iterator[RowsTerm]:
        """Observations that are independent of all else, given the class."""
        yield from ()

    def entry_terms(self) -> Iterator[RowsTerm]:
        """The chance of being in the sample at all, which the likelihood is conditional on."""
        yield from ()

    def integrals(self, *, at_entry: bool) -> Iterator[Term]:
        """Like `terms` or `entry_terms`, but by quadrature, whose level the fit raises. Each serves all the groups."""
        yield from ()

    def cost(self, level: int) -> float:
        """The rough work of those, as in `KernelPlan.cost`."""
        return 0.0

    def log_constant(self, panel: Panel) -> Floats | float:
        """What the kernels leave out of its terms, for each subject."""
        return 0.0

    # Its part of the Gaussian moments. These run on numbers and on expressions; see `moments`.

    def added_columns(self, cells: Floats, process: Process, times: Floats) -> Floats | None:
        """What its parameters add to the (..., times, factors) columns of a process."""
        return None

    def added_variances(self, cells: Floats) -> Floats | None:
        """What it adds to the (..., waves) variances of the residuals, if it `needs_moments`."""
        return None

    def correlations(self, cells: Floats) -> Iterator[tuple[Any, Any, Floats]]:
        """Waves, other waves, and the correlations of their residuals."""
        yield from ()

    def covariances(self, cells: Floats) -> Iterator[tuple[int, int, Floats]]:
        """A wave, another wave, and what it adds to the covariance of their residuals."""
        yield from ()

    def depart(self, cells: Floats, growth: Floats, parts: Parts, waves: Floats) -> Parts:
        """Change single waves, before any regression is carried through. `waves` marks the wave of each row."""
        return parts

    def propagate(self, cells: Floats, parts: Parts) -> Parts:
        """Carry its regressions through the moments."""
        return parts

    def personalised(self, cells: Floats, growth: Floats) -> Floats:
        """Cells of numbers, with its effects of (subjects, 1 + terms) growth covariates on other parameters in them."""
        return cells

    # Starting values. Each hook changes (starts, classes, size) in place.

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """For one class. `between`, of shape (starts, 1, 1), is the share of the variance to give to the factors."""
        if self.auxiliaries:
            starts[..., self.slots] = [each.start for each in self.auxiliaries]

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        """Disturb what may differ between classes. Ties average it out again."""
        for slot, each in enumerate(self.auxiliaries, start=self.slots.start):
            if each.kind.perturb:
                starts[..., slot] = each.kind.perturb(starts[..., slot], perturbation.noise[..., slot])

    def leave_boundary(self, starts: Floats, noise: float) -> None:
        """A parameter on its boundary has no gradient. `noise` is a subject's variance about their own curve."""

    # At a solution

    def is_unbounded(self, cells: Floats) -> Booleans | bool:
        """Which of (solutions, cells, size) are on their way to an infinite likelihood."""
        return False

    def orient(self, internal: Floats) -> None:
        """Of (classes, parameters) that are equally likely but for a sign, choose one, in place."""

    def boundaries(self, cells: Floats, estimates: Estimates) -> Iterator[tuple[Parameter, Boundary]]:
        """Those of its parameters that lie on one, given (cells, size)."""
        for parameter in estimates:
            auxiliary, cell = parameter.auxiliary, cells[parameter.cells[0]]
            if auxiliary and auxiliary.bounds:
                ends = cell[parameter.slot - 1] if auxiliary.follows else auxiliary.bounds[0], auxiliary.bounds[1]
                gaps = np.abs(cell[parameter.slot] - np.array([*ends, *auxiliary.kinks]))
                if gaps[:2].min() < 1e-6 or gaps[2:].min(initial=1) < 1e-3:
                    yield parameter, Boundary.CORNERED

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        """One cell's estimates with every variable scaled to unit variance, where that has a meaning."""
        yield from ()

    def describe(self, specification: Specification) -> Iterator[str]:
        """Lines for the printed fit and the report."""
        yield from ()

    # Simulation

    def prepare_sample(self, frame: pd.DataFrame, panel: Panel) -> pd.DataFrame:
        """The user's table, with whatever a simulated subject needs and the real one lacks."""
        return frame

    def prepare_draw(self, panel: Panel) -> Panel:
        """Likewise for the panel, before anything is drawn."""
        return panel

    def entry_chances(self, cells: Floats, panel: Panel) -> Floats | None:
        """(subjects, classes) as in `entry_terms`, from (classes, subjects, size)."""
        return None

    def simulate(self, draw: Draw, rng: np.random.Generator) -> None:
        """Add its variables to the draw, once the series are there."""

    def drop_visits(self, draw: Draw) -> None:
        """Clear `draw.kept` where it depends on what other components drew."""


class EndpointComponent(Component):
    """An outcome of each subject's that follows the trajectory, in the columns that the option of its `name` lists.

    Its values are ``panel.endpoints[name]``. Any covariates, which the option ``{name}_covariates`` lists, follow them.
    """

    joint = is_outcome = True
    screened_as: ClassVar[tuple[Role | None, ...]] = ()  # each column, to find codes for missing values in it

    def __init__(self, model: Model, summaries: Summaries[Panel]) -> None:
        super().__init__(model)
        self.endpoint = model.roles.endpoints[self.name]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if cls.name in model.roles.endpoints:
            yield cls(model, summaries)

    @classmethod
    def read(cls, frame: pd.DataFrame, labels: Sequence[str]) -> Floats:
        """(subjects, columns) of training data or new data. Override it to refuse impossible values."""
        return number_block(frame, labels)
