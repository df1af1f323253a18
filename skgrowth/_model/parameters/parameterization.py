"""A model's parameters for a given number of classes, and the maps from unconstrained to internal to named ones."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from skgrowth._autodiff.expression import Value
from skgrowth._autodiff.recorder import Recorder, add_scaled
from skgrowth._auxiliary import ParameterKind
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.rescaling import Rescaling
from skgrowth._model.parameters.span import Span
from skgrowth._model.parameters.ties import tied
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats, Integers


class Parameterization:
    """The unconstrained parameters are the coordinates of the `linear` ones, then the inputs of the transforms."""

    def __init__(self, model: Model, specification: Specification) -> None:
        self.model, self.specification, layout = model, specification, model.layout
        self.n_classes, self.n_cells = specification.n_classes, specification.n_classes * layout.n_groups
        self.by_component = {component: component.parameters(specification) for component in model.components}
        if specification.ties:
            followers = tied([each for own in self.by_component.values() for each in own], specification)
            self.by_component = {key: [followers.get(p, p) for p in own] for key, own in self.by_component.items()}
        self.parameters = [parameter for each in self.by_component.values() for parameter in each]
        centring = layout.loading(layout.curve, model.factors.offset)
        self.linear = Span([p for p in self.parameters if not p.curved], self.n_cells, centring)
        self._transforms = []
        for component in sorted(model.components, key=lambda each: each.slots.start):
            curved = [p for p in self.by_component[component] if p.curved]
            self._transforms += [component.transform(curved, specification)] if curved else []

        recorder = Recorder()
        coordinates = [recorder.input(at) for at in range(len(self.linear.free))]
        cells: list[list[Value]] = [[*row] for row in self.linear.origin.reshape(self.n_cells, -1).tolist()]
        for row, at in np.argwhere(self.linear.axes).tolist():
            cell, slot = divmod(row, layout.size)
            cells[cell][slot] = add_scaled(cells[cell][slot], self.linear.axes[row, at], coordinates[at])
        for transform in self._transforms:
            transform.record(recorder, cells)
        self.tape = recorder.tape([value for row in cells for value in row])
        self.input_index = recorder.input_index

    def internal(self, unconstrained: Floats) -> Floats:
        """(classes, parameters) at one unconstrained vector."""
        return self.tape.outputs_at(unconstrained).reshape(self.n_classes, -1)

    def unconstrained(self, internal: Floats) -> Floats:
        """For (points, classes, parameters): exact if a point meets the constraints, and otherwise close."""
        vectors = np.empty((len(internal), self.tape.n_inputs))
        vectors[:, : len(self.linear.free)] = self.linear.coordinates(internal.reshape(len(internal), -1))
        guesses = defaultdict(list)
        for transform in self._transforms:
            for key, values in transform.guesses(self.model.layout.cells(internal)):
                guesses[key].append(values)
        for key, by_cell in guesses.items():
            vectors[:, self.input_index[key]] = sum(by_cell) / len(by_cell)
        return vectors

    def estimates(self, internal: Floats) -> Floats:
        """The value of each of `parameters`, in the user's units."""
        values = np.array([parameter.fixed or 0.0 for parameter in self.parameters])
        values[self._free_positions] = np.concatenate([s.values(internal.ravel()) for s in (self.linear, self.curved)])
        return values[self._sources]

    def from_estimates(self, values: Mapping[str, float]) -> Floats:
        """The internal parameters at a value for each free label."""
        parts = [span.internal(np.array([values[p.label] for p in span.free])) for span in (self.linear, self.curved)]
        return (parts[0] + parts[1]).reshape(self.n_classes, -1)

    @property
    def n_redundant(self) -> int:
        """Free parameters that no criterion counts, such as those of a missing covariate's distribution."""
        return sum(component.n_redundant(own) for component, own in self.by_component.items())

    def of_kind(self, *kinds: ParameterKind) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.kind in kinds]

    @cached_property
    def curved(self) -> Span:
        return Span([p for p in self.parameters if p.curved], self.n_cells, np.zeros(self.model.layout.size))

    @cached_property
    def ceilings(self) -> Floats:
        """On the internal parameters, for the search. What the user has fixed comes on top."""
        cell = np.full(self.model.layout.size, np.inf)
        for component in self.model.components:
            component.limit(cell)
        ceilings = np.tile(cell, self.n_cells)
        return ceilings + np.abs(self.curved.offset) if self.specification.fixed else ceilings

    @cached_property
    def rescaling(self) -> Rescaling:
        return Rescaling(self.model, self.specification, self.parameters)

    @cached_property
    def labels(self) -> list[str]:
        return [parameter.label for parameter in self.parameters]

    @cached_property
    def _sources(self) -> Integers:
        """Where each parameter's value stands: with itself, or with the one that it equals."""
        return np.array(
            [self.labels.index(p.equals) if p.equals else at for at, p in enumerate(self.parameters)], np.intp
        )

    @cached_property
    def _free_positions(self) -> list[int]:
        positions = {parameter: at for at, parameter in enumerate(self.parameters)}
        return [positions[p] for p in (*self.linear.free, *self.curved.free)]

    @cached_property
    def one_class(self) -> "Parameterization":
        """With nothing that sets a class apart."""
        plain = self.n_classes == 1 and not (self.specification.fixed_by_class or self.specification.tied_by_class)
        return self if plain else Parameterization(self.model, self.specification.uniform(1))

    def margin(self, outcome: str | None) -> Floats:
        """(classes, the outcome's own classes), to sum shares or posteriors by. The identity, but in a dual model."""
        numbers = self.specification.class_of(outcome)
        return np.eye(max(numbers) + 1)[numbers]

    def numbers(self, outcome: str | None) -> range:
        """Of the outcome's own classes."""
        return range(self.margin(outcome).shape[1])

    @cached_property
    def margins(self) -> Floats:
        """Those of all the outcomes side by side."""
        return np.hstack([self.margin(name) for name in self.specification.sides or [None]])

    @cached_property
    def exchangeable(self) -> list[list[int]]:
        """Sets of classes whose labels can be swapped without changing the model."""
        by_class, fixed = self.specification.fixed_by_class, self.specification.fixed
        if self.specification.sides or any(name.startswith("membership") for name in by_class):
            return [[k] for k in range(self.n_classes)]
        sets = defaultdict(list)
        for k in range(self.n_classes):
            names = frozenset(p.name for p in self.parameters if k in p.classes and not p.kind.relative)
            values = frozenset((name.rpartition("[")[0], fixed[name]) for name in by_class if name.endswith(f"[{k}]"))
            ties = frozenset(name for tie in self.specification.ties for name in tie if name.endswith(f"[{k}]"))
            sets[names, values, ties].append(k)
        return list(sets.values())
