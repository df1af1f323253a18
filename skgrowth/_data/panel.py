"""The numbers that a model sees, in the user's units."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from skgrowth._data.roles import Roles, columns_of, stacked_terms, terms_of
from skgrowth._data.values import Covariate
from skgrowth._data.visits import GRID_CELLS, Cells, Visits
from skgrowth._utils.typing import Booleans, Floats, Integers

WORD = 52  # waves whose pattern of gaps one float holds exactly
_OPTIONAL = "known", "group", "covariates", "cluster"  # a panel's arrays by subject that may be None


@dataclass(frozen=True)
class Panel:
    """Subjects and their visits. Times and time-varying covariates may be NaN only where the outcome is.

    `y`, `observed`, `times`, `varying` and `sizes` spread the visits over a (subjects, waves) grid. That pads every
    subject to the longest, so use them on `parts`, or where the result has that shape anyway.
    """

    visits: Visits
    growth: Floats  # (subjects, terms of the growth covariates)
    membership: Floats  # (subjects, terms of the membership covariates)
    weights: Floats  # (subjects,)
    known: Integers | None = None  # (subjects,): the class, or -1
    group: Integers | None = None  # (subjects,)
    #: Outcomes such as an event, by name: (subjects, its columns and then its covariates' terms). The first is NaN
    #: where the outcome is unknown.
    endpoints: dict[str, Floats] = field(default_factory=dict)
    joint: bool = True  # False: a history so far, in which neither endpoints nor dropout count
    nested: bool = False  # it has just been read from lists, and may be far too ragged for a grid
    #: (subjects, terms of `Roles.single_covariates`), if the model allows for gaps in them. A gap is NaN, here and in
    #: the terms that are computed from it.
    covariates: Floats | None = None
    cluster: Integers | None = None  # (subjects,): -1 where it is unknown
    #: Nothing that subjects or outcomes share is integrated out. It is ignored, or else given in the last covariates.
    independent: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def observations(self) -> Visits:
        """The visits with an outcome."""
        return self.visits.where(~np.isnan(self.visits.y))

    @property
    def n_visits(self) -> Integers:
        return self.observations.counts

    @cached_property
    def has_data(self) -> Booleans:
        return reduce(np.logical_or, [~np.isnan(each[:, 0]) for each in self.endpoints.values()], self.n_visits > 0)

    def informative(self) -> Booleans:
        """The rows that count: those with an observation and a weight."""
        return self.has_data & (self.weights > 0)

    def visit_weights(self) -> Floats:
        return np.repeat(self.weights, self.n_visits)

    def wave_means(self, values: Floats) -> Floats:
        """The weighted mean of the observations' values at each wave; NaN where nobody attended."""
        weights = self.visit_weights()
        with np.errstate(invalid="ignore"):
            return self.observations.wave_sums(weights * values) / self.observations.wave_sums(weights)

    @cached_property
    def y(self) -> Floats:
        return self.visits.grid(self.visits.y)

    @cached_property
    def observed(self) -> Booleans:
        return ~np.isnan(self.y)

    @cached_property
    def times(self) -> Floats:
        """With one row, if all subjects share them."""
        visits = self.visits
        return (
            visits.shared_times[None] if visits.cells.times is None else visits.grid(visits.times, visits.shared_times)
        )

    @cached_property
    def varying(self) -> Floats:
        return self.visits.grid(self.visits.cells.varying)

    @cached_property
    def sizes(self) -> Floats | None:
        visits = self.visits
        return None if visits.cells.sizes is None else visits.grid(visits.sizes, visits.shared_sizes)

    def with_grids(self, **changes: Floats | None) -> "Panel":
        """With other values for any of `y`, `times`, `varying` and `sizes`."""
        grids = Cells(self.y, self.varying, self.times, self.sizes)._replace(**changes)  # type: ignore[arg-type]
        grids = grids._replace(times=None) if self.visits.cells.times is None else grids
        return replace(self, visits=Visits.from_grids(grids, self.visits.shared_times, self.visits.shared_sizes))

    def with_outcomes(self, y: Floats) -> "Panel":
        """With another outcome at each of its `visits`."""
        return replace(self, visits=replace(self.visits, cells=self.visits.cells._replace(y=y)))

    def take(self, rows: Integers | Booleans | slice) -> "Panel":
        optional = {name: values[rows] for name in _OPTIONAL if (values := getattr(self, name)) is not None}
        endpoints = {name: values[rows] for name, values in self.endpoints.items()}
        arrays = self.growth[rows], self.membership[rows], self.weights[rows]
        return Panel(
            self.visits.take(rows),
            *arrays,
            endpoints=endpoints,
            joint=self.joint,
            independent=self.independent,
            **optional,
        )

    def with_covariates(self, roles: Roles, coded: Mapping[str, Floats]) -> "Panel":
        """With these (subjects, terms) values of `Roles.single_covariates`, and all that is computed from them."""
        code = partial(_code, coded, [(roles.group, self.group)])
        terms, endpoints = partial(stacked_terms, code=code, n_subjects=len(self)), {}
        for name, values in self.endpoints.items():
            own = terms(roles.endpoints[name].covariates)
            endpoints[name] = np.hstack([values[:, : values.shape[1] - own.shape[1]], own])
        growth, membership, singles = map(terms, (roles.growth, roles.membership, roles.single_covariates))
        growth = np.hstack([growth, self.growth[:, growth.shape[1] :]])  # with any shared effects that are given
        membership = np.hstack([membership, self.membership[:, membership.shape[1] :]])
        changed = replace(self, growth=growth, membership=membership, endpoints=endpoints, covariates=singles)
        return changed.with_varying(self._varying_from(roles, coded)) if roles.varying else changed

    def recoded(self, own: Roles, other: Roles) -> "Panel":
        """For roles whose covariates and group are made from the same columns as this panel's.

        They may lack the last of its time-varying covariates.
        """
        if own.varying != other.varying:
            fewer = self.with_varying(self.visits.cells.varying[:, : len(terms_of(other.varying))])
            return fewer.recoded(replace(own, varying=other.varying, varying_columns=other.varying_columns), other)
        if own.subject_covariates == other.subject_covariates and own.group == other.group:
            return self
        coded = terms_by_name(np.hstack([self.growth, self.membership]), own.growth + own.membership)
        if self.covariates is not None:
            coded |= terms_by_name(self.covariates, own.single_covariates)
        group = self.group if other.group else None
        if other.group and other.group != own.group:
            at_levels = columns_of(own.subject_covariates)[other.group.name].at_levels(other.group.levels or ())
            group = np.abs(coded[other.group.name][:, None] - at_levels).sum(axis=-1).argmin(axis=1)
        code = partial(_code, coded, [(own.group, self.group), (other.group, group)])
        terms = partial(stacked_terms, code=code, n_subjects=len(self))
        singles = None if self.covariates is None else terms(other.single_covariates)
        growth, membership = terms(other.growth), terms(other.membership)
        return replace(self, growth=growth, membership=membership, group=group, covariates=singles)

    def _varying_from(self, roles: Roles, coded: Mapping[str, Floats]) -> Floats:
        varying, subject, first = self.visits.cells.varying.copy(), self.visits.subject, 0
        for covariate, labels in zip(roles.varying, roles.varying_columns, strict=True):
            terms, first = slice(first, first + len(covariate.terms)), first + len(covariate.terms)
            for wave, label in (each for each in enumerate(labels) if each[1] in roles.incomplete):
                own = self.visits.wave == wave
                varying[own, terms] = coded[label][subject[own]]
        return varying

    def with_varying(self, varying: Floats) -> "Panel":
        """With other time-varying covariates at each of its `visits`."""
        return replace(self, visits=replace(self.visits, cells=self.visits.cells._replace(varying=varying)))

    def waves(self, which: slice) -> "Panel":
        visits = self.visits.waves(which)
        return self if visits is self.visits else replace(self, visits=visits)

    def rows_by_group(self) -> list[Integers]:
        """Of each group that has any."""
        group = np.zeros(len(self), np.intp) if self.group is None else self.group
        return [np.flatnonzero(group == each) for each in np.unique(group)]

    def history(self) -> "Panel":
        return replace(self, endpoints={}, joint=False)

    def unweighted(self) -> "Panel":
        return replace(self, weights=np.ones(len(self)))

    def repeated(self) -> "Panel":
        """Whole-number weights written out as rows."""
        if (self.weights == 1).all():
            return self
        return self.take(np.repeat(np.arange(len(self)), np.rint(self.weights).astype(np.intp))).unweighted()

    def parts(self, size: int | None = None) -> Iterator["Panel"]:
        """Consecutive views; by default, small enough for their grids."""
        size = size or max(1, GRID_CELLS // max(self.visits.n_waves, 10))
        if len(self) <= size:
            return iter([self])
        return (self.take(slice(at, at + size)) for at in range(0, len(self), size))

    def total(self, function: Callable[["Panel"], Any]) -> Floats:
        """The sum of a function over the parts."""
        return reduce(np.add, map(np.asarray, map(function, self.parts())))

    @staticmethod
    def join(parts: list["Panel"]) -> "Panel":
        def joined(arrays: Any) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        visits = [part.visits for part in parts]
        offsets = np.r_[0, joined([each.counts for each in visits]).cumsum()]
        cells = Cells._make(map(joined, zip(*(each.cells for each in visits), strict=True)))
        whole = replace(visits[0], offsets=offsets, wave=joined([each.wave for each in visits]), cells=cells)
        names = "growth", "membership", "weights", *_OPTIONAL
        arrays = {name: joined([getattr(part, name) for part in parts]) for name in names}
        endpoints = {name: joined([part.endpoints[name] for part in parts]) for name in parts[0].endpoints}
        return replace(parts[0], visits=whole, endpoints=endpoints, **arrays)

    def merged(self) -> "Panel":
        """The rows that count, with identical ones merged into weights, sorted by group, missing pattern and value.

        A fit to the result cannot depend on the order of the rows, or tell a weight of 2 from a repeated row.
        """
        order, first = self.sorting(np.flatnonzero(self.informative()))
        return replace(self.take(order[first]), weights=np.add.reduceat(self.weights[order], first))

    def sorting(self, rows: Integers) -> tuple[Integers, Integers]:
        """The rows in a stable order by their content, and where each run of identical ones starts."""
        order = rows.copy()
        starts = np.arange(len(order)) == 0  # of the runs of rows that no key so far tells apart
        tied = np.arange(len(order))
        for key in self._sorting_keys():
            values = key(order[tied])
            if not len(tied) or (values == values[0]).all():
                continue
            ranks = values.argsort(kind="stable")
            ranks = ranks[starts[tied].cumsum()[ranks].argsort(kind="stable")]
            order[tied], values = order[tied[ranks]], values[ranks]
            starts[tied[1:]] |= values[1:] != values[:-1]
            tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
            if not len(tied):
                break
        return order, np.flatnonzero(starts)

    def pattern_words(self) -> Iterator[Floats]:
        """Each subject's pattern of gaps, as the binary digits of a few numbers."""
        for first in range(0, self.visits.n_waves, WORD):
            seen = self.observations.waves(slice(first, first + WORD))
            yield seen.subject_sums(np.ldexp(1.0, -seen.wave))

    def _sorting_keys(self) -> Iterator[Callable[[Integers], np.ndarray]]:
        """Each gives one number for each of some rows."""
        seen = self.observations
        if self.group is not None:
            yield self.group.__getitem__
        yield from (word.__getitem__ for word in self.pattern_words())
        # Rows that are still tied have the same waves, so their n-th observations are comparable.
        for values in (seen.y, *seen.cells.varying.T, seen.cells.times, seen.cells.sizes):
            for nth in range(0 if values is None else seen.counts.max()):
                yield partial(_nth_values, seen, values, nth)
        blocks = [self.growth, self.membership, *self.endpoints.values()]
        blocks += [] if self.covariates is None else [self.covariates]
        yield from (column.__getitem__ for block in blocks for column in np.where(np.isnan(block), -np.inf, block).T)
        yield from (each.__getitem__ for each in (self.known, self.cluster) if each is not None)


def _code(
    coded: Mapping[str, Floats], groups: Sequence[tuple[Covariate | None, Integers | None]], column: Covariate
) -> Floats:
    """A column's terms. That of a group may count as a number too, so its terms are made from the subjects' groups."""
    for group, members in groups:
        if group and group.name == column.name:
            return column.at_levels(group.levels or ())[members]
    return coded[column.name]


def terms_by_name(terms: Floats, covariates: Sequence[Covariate]) -> dict[str, Floats]:
    """Each covariate's own columns."""
    ends = np.cumsum([len(each.terms) for each in covariates], dtype=int)
    return dict(zip((each.name for each in covariates), np.split(terms, ends, axis=1)[:-1], strict=True))


def _nth_values(visits: Visits, values: Floats, nth: int, rows: Integers) -> Floats:
    return np.where(nth < visits.counts[rows], values.take(visits.offsets[rows] + nth, mode="clip"), 0)


def patterns_of(observed: Booleans) -> tuple[Booleans, Integers]:
    """The distinct rows, and which of them each row is."""
    keys = np.ascontiguousarray(np.packbits(observed, axis=1))
    _, firsts, members = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
    return observed[firsts], members
