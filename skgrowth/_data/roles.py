"""Which column of X plays which part. That is resolved at fit, and holds for all later data."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from skgrowth._data.dates import Clock
from skgrowth._data.far_values import Role
from skgrowth._data.values import Covariate, Interaction
from skgrowth._utils.typing import Floats


@dataclass(frozen=True)
class Series:
    """A repeated measure, or a mediator or distal outcome, which is a series of one wave."""

    name: str
    start: int
    stop: int
    role: str  # "growth", "mediator" or "distal"
    levels: tuple[str, ...] | None = None  # of an ordered categorical
    column: str | None = None  # whose cells list its values; its waves' labels are then made up

    @property
    def waves(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Endpoint:
    """The columns of a subject's outcome that follows the trajectory, such as an event."""

    labels: tuple[str, ...]
    screened_as: tuple[Role | None, ...]  # for codes, column by column
    covariates: tuple[Covariate, ...]


@dataclass(frozen=True)
class Roles:
    labels: tuple[str, ...]  # of every column seen at fit
    named: bool  # False if the labels were made up for an array
    outcome: tuple[str, ...]  # the waves of all the series, one after another
    series: tuple[Series, ...]
    clocks: tuple[float | str, ...]  # each wave's time, or the column that holds it
    growth: tuple[Covariate, ...]
    growth_factors: dict[str | None, tuple[str, ...]]  # the covariates of each factor; under None, those of all
    membership: tuple[Covariate, ...] = ()
    varying: tuple[Covariate, ...] = ()
    varying_columns: tuple[tuple[str, ...], ...] = ()  # one for each wave of the repeated measures
    group: Covariate | None = None
    clock: str | None = None  # what to_wide counted dates in and from
    sizes: tuple[float | str, ...] | None = None  # each wave's exposure or trials, or the column that holds them
    endpoints: dict[str, Endpoint] = field(default_factory=dict)  # by the option that names their columns
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of each variable, by its first label
    reckoning: Clock = field(default_factory=Clock)  # of times in lists
    causes: tuple[str, ...] = ()  # the names of competing events, whose columns follow the event's time
    incomplete: tuple[str, ...] = ()  # the columns of the covariates that had gaps at the fit
    cluster: str | None = None  # the column that names each subject's, if clusters have random effects
    inflation: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by outcome: growth covariates of extra zeros
    two_part: bool = False  # the two repeated measures are read from the same columns, as `TwoPart` says

    @cached_property
    def nested(self) -> bool:
        """Whether the repeated measures are lists, and not a column for each wave."""
        return self.series[0].column is not None

    @cached_property
    def shared_times(self) -> Floats:
        """NaN where each subject has their own."""
        return _shared(self.clocks)

    @cached_property
    def shared_sizes(self) -> Floats:
        return _shared(self.sizes or [1.0] * len(self.outcome))

    @cached_property
    def distinct_time_columns(self) -> list[str]:
        return list(dict.fromkeys(self.time_columns))

    @cached_property
    def wave_of(self) -> dict[str, int]:
        return {label: wave for wave, label in enumerate(self.outcome)}

    @cached_property
    def widths(self) -> tuple[int, ...]:
        return tuple(series.stop - series.start for series in self.series)

    def columns_at(self, series: Series) -> tuple[str, ...]:
        """The column of each of a series' waves."""
        return (series.column,) * (series.stop - series.start) if series.column else self.outcome[series.waves]

    @property
    def repeated(self) -> list[Series]:
        return [series for series in self.series if series.role == "growth"]

    @property
    def times(self) -> tuple[float, ...] | None:
        """None unless all subjects share the times of all waves."""
        return None if self.time_columns else tuple(map(float, self.clocks))

    @cached_property
    def time_columns(self) -> tuple[str, ...]:
        return tuple(clock for clock in self.clocks if isinstance(clock, str))

    @property
    def groups(self) -> list[str]:
        """Such as 'sex=f'; empty without a group."""
        return [f"{self.group.name}={level}" for level in self.group.levels or ()] if self.group else []

    @property
    def subject_covariates(self) -> list[Covariate]:
        """Those of the trajectories, with the group."""
        return [*self.growth, *self.membership, *filter(None, [self.group])]

    @property
    def endpoint_labels(self) -> list[str]:
        return [label for endpoint in self.endpoints.values() for label in endpoint.labels]

    @property
    def endpoint_covariates(self) -> list[Covariate]:
        return [covariate for endpoint in self.endpoints.values() for covariate in endpoint.covariates]

    @cached_property
    def single_covariates(self) -> list[Covariate]:
        """The columns behind all of a subject's covariates: complete ones, then categories with gaps, then numbers.

        A time-varying covariate with gaps follows, wave by wave.
        """
        columns = columns_of([*self.subject_covariates, *self.endpoint_covariates])
        by_wave = {
            label: replace(covariate, name=label)
            for covariate, labels in zip(self.varying, self.varying_columns, strict=True)
            for label in labels
            if label in self.incomplete and label not in columns
        }
        ordered = sorted(columns.values(), key=lambda each: (each.name in self.incomplete) * (1 if each.levels else 2))
        return [*ordered, *by_wave.values()]

    @cached_property
    def waves_beside(self) -> dict[str, list[int]]:
        """For each of those that is a time-varying covariate's column alone, the waves that need it."""
        found, own = defaultdict(list), columns_of([*self.subject_covariates, *self.endpoint_covariates])
        for wave, label in (pair for labels in self.varying_columns for pair in enumerate(labels)):
            if label in self.incomplete and label not in own:
                found[label].append(wave)
        return dict(found)

    @cached_property
    def given(self) -> set[str]:
        """The labels that a model of the series reads but does not describe."""
        columns = [each for each in (*self.clocks, *(self.sizes or ())) if isinstance(each, str)]
        columns += [str(self.reckoning.origin)] * self.reckoning.from_column
        columns += filter(None, [self.cluster])
        return set(columns).union(columns_of(self.subject_covariates), *self.varying_columns)

    @cached_property
    def later(self) -> list[str]:
        """The labels of what follows the trajectory, and must not inform a prediction; and those only it needs."""
        distal = [series.name for series in self.series if series.role == "distal"]
        others = [label for label in columns_of(self.endpoint_covariates) if label not in self.given]
        return [*distal, *self.endpoint_labels, *others]

    @cached_property
    def used(self) -> list[str]:
        """The labels that a model reads, in the order they had at fit."""
        used = self.given.union(self.later, *map(self.columns_at, self.series))
        return [label for label in self.labels if label in used]

    @property
    def reference_levels(self) -> dict[str, str]:
        columns = columns_of([*self.growth, *self.membership, *self.varying, *self.endpoint_covariates])
        return {label: column.levels[0] for label, column in columns.items() if column.levels}


def _shared(sources: Iterable[float | str]) -> Floats:
    return np.array([np.nan if isinstance(source, str) else source for source in sources])


def columns_of(covariates: Iterable[Covariate]) -> dict[str, Covariate]:
    """The single columns behind covariates and their interactions, by label."""
    return {part.name: part for covariate in covariates for part in covariate.parts}


def stacked_terms(covariates: Iterable[Covariate], code: Callable[[Covariate], Floats], n_subjects: int) -> Floats:
    """(subjects, terms), from the terms that `code` gives for each single column."""
    terms = [each.from_parts({part.name: code(part) for part in each.parts}) for each in covariates]
    return np.hstack(terms) if terms else np.empty((n_subjects, 0))


def products_of(covariates: Iterable[Covariate]) -> list[Covariate]:
    """Those of every two of their columns, and of each with itself."""
    pairs = combinations_with_replacement(columns_of(covariates).values(), 2)
    return [Interaction(f"{one.name}:{other.name}", factors=(one, other)) for one, other in pairs]


def terms_of(covariates: Iterable[Covariate]) -> list[tuple[Covariate, str]]:
    """Each coded column's covariate and name, such as 'arm=drug'."""
    return [(covariate, term) for covariate in covariates for term in covariate.terms]
