"""One series of waves: its units, and the growth factors of all its classes' bases."""

from collections.abc import Sequence
from functools import cached_property, partial
from string import ascii_lowercase
from typing import Any

import numpy as np

from skgrowth._autodiff.expression import Symbols
from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles, Series
from skgrowth._data.summaries import Summaries
from skgrowth._data.visits import Visits
from skgrowth._model.extra_factors import extra_factors
from skgrowth._model.scaling import Standardiser, centre_and_scale
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import listed
from skgrowth.basis._base import (
    POWER_NAMES,
    Basis,
    Curve,
    Formula,
    Polynomial,
    Schedule,
    Shape,
    Vanishing,
    power_loadings,
    quantiles,
)
from skgrowth.basis._estimated import Waves
from skgrowth.families._base import SINGLE_PRECISION, Gaussian, Observed


class Process:
    """Its columns are nearly orthonormal over the observed times, and the first j span the first j growth factors.

    The factors are the powers of time, then those of curves with a given shape, then those with an estimated one. Any
    `extras` follow. With lagged effects the first wave is left to a last factor of its own, `initial`.
    """

    names: tuple[str, ...]  # of its factors
    members: list[frozenset[str]]  # the factors and shapes of each basis
    rescaled = False  # each column that can vanish is divided by its `rise`

    def __init__(
        self,
        roles: Roles,
        series: Series,
        specification: Specification,
        summaries: Summaries[Panel],
        first: "Process | None",
    ) -> None:
        """`first` is the model's first process, unless this is it."""
        self.series, self.name, self.waves, self.number = series, series.name, series.waves, roles.series.index(series)
        self.labels, self.shared = roles.outcome[series.waves], not isinstance(roles.clocks[series.start], str)
        repeated = series.role == "growth"
        bases = specification.bases[self.name] if repeated else (Waves(),)
        self.family = specification.families.get(self.name, Gaussian())
        #: Given any scale of the subject's own.
        self.gaussian = self.family.normal_given_scale
        self.lagged = repeated and bool(specification.lagged)

        #: It is a later indicator, whose curves are those of the first: with the same knots and estimated shapes.
        self.follows = repeated and specification.indicators and first is not None

        own = self._own(summaries)
        visits = own.learn("visits", self._describe_visits)
        #: Shared, or the mean of the individual ones; then NaN if nobody came.
        self.wave_times: Floats = np.append(visits["wave times"], np.full(len(self.labels), np.nan))[: len(self.labels)]
        self.time_range: tuple[float, float] = visits["first and last time"]
        self.baseline_sd: float = visits["baseline SD"]

        outcome = own.within("outcome", _observed)
        self.distribution = self.family.distribution(outcome)
        self.distribution.plain_rules = outcome.learn("plain rules", lambda _: False)
        #: Of the linear predictor; and of the outcome itself.
        self.centre, self.unit = self.distribution.centre, self.distribution.unit
        self.mean, self.spread = outcome.learn("moments", Observed.moments)
        self.typical_size = outcome.learn("size", Observed.typical_size)

        schedule = (first if first and self.follows else self)._schedule(summaries)
        if self.lagged and not (np.diff(schedule.distinct_waves("A model with lagged effects")) > 0).all():
            raise ValueError(f"Lagged effects need the waves of '{self.name}' in the order of their times.")
        if self.lagged and self.time_range[1] <= self.wave_times[0]:
            raise ValueError(f"Lagged effects need '{self.name}' to be observed after its first wave.")
        self.degree = max(basis.power for basis in bases)
        origins = {basis.origin or 0.0 for basis in bases if isinstance(basis, Polynomial)}
        if len(origins) > 1:
            raise ValueError(f"The classes' polynomials must share their origin, but have {sorted(origins)}.")
        self.origin = float(max(origins, default=0.0))
        self._collect(bases, schedule)
        if first and self.follows and not (self.at_any_time or np.array_equal(self.wave_times, first.wave_times)):
            raise ValueError("A shape that is estimated wave by wave needs all the indicators at the same times.")
        extras = extra_factors(roles, specification, self.name, list(self.shapes)) if repeated else []
        #: By name. Their columns are zero in `columns`.
        self.extras = {each.name: each for each in extras}
        self.names = (*self.names, *self.extras)
        self.members = [each.union(self.extras) for each in self.members]
        if self.extras and self.shapes and not self.gaussian:
            raise ValueError(f"With {self.family} and an estimated shape, '{extras[0].name}' cannot be random.")
        if self.shapes and not (self.gaussian or self.shared):
            raise ValueError(
                f"With {self.family}, a basis with an estimated shape needs times that all subjects share."
            )
        self.clock_centre, self.clock_scale = own.learn("clock", self._clock)
        standard, self.whitening = own.learn("whitening", self._whitening)
        self.standard = Standardiser(*standard)

    def _own(self, summaries: Summaries[Panel]) -> Summaries[Panel]:
        return summaries.within(f"series {self.number}", lambda panel: panel.waves(self.waves))

    def _schedule(self, summaries: Summaries[Panel]) -> Schedule:
        """It reaches the data, so it must not be kept."""
        waves, time_quantiles = self.wave_times if self.shared else None, partial(_time_quantiles, self._own(summaries))
        return Schedule(self.time_range[0], self.time_range[1], waves, self.labels, time_quantiles)

    def _describe_visits(self, panel: Panel) -> dict[str, Any]:
        seen, times = panel.observations, _times_and_weights(panel)[0]
        wave_times = seen.shared_times.copy() if self.shared else panel.wave_means(seen.times)
        at_baseline = seen.wave == np.where(seen.wave_sums() > 0, wave_times, np.inf).argmin()
        baseline = seen.y[at_baseline, None]
        spread = centre_and_scale(baseline, panel.visit_weights()[at_baseline])[1][0]
        return {
            "wave times": wave_times,
            "first and last time": (float(times.min()), float(times.max())),
            "baseline SD": float(spread) if np.ptp(baseline) else 0.0,
        }

    def _collect(self, bases: Sequence[Basis], schedule: Schedule) -> None:
        """Classes with equal bases share factors. Where different bases use one name, the later gets a letter."""
        settled = {repr(basis): basis.curve(schedule) for basis in bases}
        curves = {key: curve for key, curve in settled.items() if curve is not None}
        curves = dict(sorted(curves.items(), key=lambda item: bool(item[1].shapes)))
        names, shape_names, owned = list(POWER_NAMES[: self.degree + 1]), list[str](), {}
        for letter, (key, curve) in zip(ascii_lowercase * len(curves), curves.items(), strict=False):
            own = [*curve.names, *(shape.name for shape in curve.shapes)]
            suffix = f"_{letter}" if set(own) & {*names, *shape_names} else ""
            owned[key] = [name + suffix for name in own]
            names += owned[key][: len(curve.names)]
            shape_names += owned[key][len(curve.names) :]
        self.curves: list[Curve] = list(curves.values())
        self.names = (*names, *["initial"] * self.lagged)
        self.shapes: dict[str, Shape] = dict(zip(shape_names, (s for c in self.curves for s in c.shapes), strict=True))
        #: For each factor whose column can vanish: its curve, and the place of that curve's shape.
        self.vanishing = {
            owned[key][0]: (curve, shape_names.index(owned[key][1]))
            for key, curve in curves.items()
            if isinstance(curve, Vanishing)
        }
        self.members = [
            frozenset([*POWER_NAMES[: basis.power + 1], *owned.get(repr(basis), ()), *["initial"] * self.lagged])
            for basis in bases
        ]

    def _curve_times(self, panel: Panel) -> tuple[Floats, Floats]:
        """The times that the curves describe, and the share of the observations at each."""
        times, weights = _times_and_weights(panel)
        if self.lagged:
            later = times > self.wave_times[0]
            times, weights = times[later], weights[later]
        return times, weights / weights.sum()

    def _clock(self, panel: Panel) -> tuple[float, float]:
        times, shares = self._curve_times(panel)
        centre = float(shares @ times)
        scale = float(np.sqrt(shares @ (times - centre) ** 2))
        return centre, scale if scale > 1e-14 * abs(centre) else 1.0

    def _whitening(self, panel: Panel) -> tuple[tuple[Floats, Floats], Floats]:
        """The centres and scales of the curves' columns, and the upper triangle that makes all columns orthonormal."""
        times, shares = self._curve_times(panel)
        at_start = [curve.columns(times, [np.full(1, each.start) for each in curve.shapes]) for curve in self.curves]
        others = np.reshape([column for columns in at_start for column in columns], (-1, len(times))).T
        if self.free:
            return (np.zeros(others.shape[1]), np.ones(others.shape[1])), np.eye(others.shape[1])
        standard = centre_and_scale(others, shares)
        raw = np.hstack([self._powers(times), Standardiser(*standard)(others)])
        gram = raw.T * shares @ raw
        # Keeps it invertible when there are too few waves, or when the classes' bases overlap.
        gram += np.diag(1e-3 * (np.arange(len(gram)) > 0) * (1 + np.diag(gram)))
        whitening = np.linalg.inv(np.linalg.cholesky(gram).T)
        whitening[np.abs(whitening) < 1e-14] = 0
        return standard, whitening

    @property
    def free(self) -> bool:
        """Whether each wave is a factor of its own, with no residual."""
        return self.degree < 0

    @property
    def at_any_time(self) -> bool:
        """Whether its estimated shapes are known to be formulas in the time, and not to look its waves up."""
        return all(isinstance(curve, Formula) for curve in self.curves if curve.shapes)

    @cached_property
    def loadings(self) -> Floats:
        """Upper triangular A such that columns @ A holds the user's factors."""
        powers, others, curves = (
            slice(self.degree + 1),
            slice(self.degree + 1, len(self.whitening)),
            slice(len(self.whitening)),
        )
        loadings = np.eye(len(self.names))
        loadings[powers, powers] = power_loadings(self.clock_centre - self.origin, self.clock_scale, self.degree)
        loadings[others, others] *= self.standard.scale
        loadings[0, others] += self.standard.centre
        loadings[curves, curves] = np.linalg.solve(self.whitening, loadings[curves, curves])
        return loadings

    @cached_property
    def constant(self) -> Floats:
        """The combination of the columns that is 1 at all times."""
        return np.array([self.free or name in ("intercept", "initial") for name in self.names], dtype=float)

    def readable(self, visits: Visits) -> Floats:
        """The outcome at its own visits in new data, unless the distribution cannot have given it.

        A level that the dtype declares, but that no subject of the fit had, counts as the nearest that one had.
        """
        y, levels, observed = visits.y, self.distribution.levels, ~np.isnan(visits.y)
        self.family.refuse(self.family.outside(y, visits.sizes) & observed, visits, self.labels)
        if levels is None:
            return y
        nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, np.nan_to_num(y))] + 0 * y
        if self.series.levels:
            return nearest
        needs = (
            f"one of the levels that it was fitted to, {listed(self.level_names, 40)}; a rare level survives "
            "cross-validation if an ordered categorical dtype declares it"
        )
        self.family.refuse(np.abs(y - nearest) > SINGLE_PRECISION * np.abs(y), visits, self.labels, needs)
        return nearest

    @property
    def level_names(self) -> list[str | float]:
        """Of an ordinal outcome, as the user's table holds them."""
        assert self.distribution.levels is not None
        names = self.series.levels
        return [names[int(at)] if names else int(at) if at % 1 == 0 else at for at in self.distribution.levels.tolist()]

    def grid(self, count: int) -> Floats:
        """Evenly spaced times from the first visit to the last."""
        return np.linspace(self.time_range[0], self.time_range[1], count)

    def filled_times(self) -> Floats:
        """A usable time for each wave, even one that nobody attended."""
        return np.where(np.isnan(self.wave_times), self.time_range[0], self.wave_times)

    def columns(self, times: Floats) -> Floats:
        """(..., factors): the part of the columns that no estimated shape affects."""
        raw, flat = [self._powers(times)], times.reshape(-1)
        for curve in self.curves:
            raw += [] if curve.shapes else [column[:, None] for column in curve.columns(flat, ())]
        values = np.hstack(raw)
        count = values.shape[1] - self.degree - 1
        values[:, self.degree + 1 :] -= self.standard.centre[:count]
        values[:, self.degree + 1 :] /= self.standard.scale[:count]
        columns = values @ self.whitening[: values.shape[1]]
        return self._with_last_factors(columns.reshape(*times.shape, len(self.whitening)), times, 1.0)

    def shaped_columns(self, times: Floats, shapes: Floats) -> Floats:
        """The rest of the columns, at (..., times) and (..., shapes) in units of each shape's scale."""
        shapes = shapes.view(Symbols) if shapes.dtype == object else shapes
        values = iter([shapes[..., [at]] * shape.scale for at, shape in enumerate(self.shapes.values())])
        raw = [
            column
            for curve in self.curves
            for column in (curve.columns(times, [next(values) for _ in curve.shapes]) if curve.shapes else ())
        ]
        for name, (_, at) in self.vanishing.items() if self.rescaled else ():
            place = self.names.index(name) - len(self.whitening) + len(raw)
            raw[place] = raw[place] * (1 / self.rise(name, shapes[..., [at]]))
        last = slice(-len(raw), None)
        standard = (np.stack(np.broadcast_arrays(*raw), axis=-1) - self.standard.centre[last]) * (
            1 / self.standard.scale[last]
        )
        return self._with_last_factors(standard @ self.whitening[last], times, 0.0)

    def rise(self, name: str, shapes: Floats) -> Floats:
        """How far a column that can vanish rises during the study, relative to that at its shape's start."""
        curve, first, last = self.vanishing[name][0], *np.array(self.time_range)[:, None]
        (shape,) = curve.shapes
        values = [shapes * shape.scale], [np.full(1, shape.start)]
        rise, at_start = (curve.columns(last, each)[0] - curve.columns(first, each)[0] for each in values)
        return rise * (1 / at_start)

    def propose_shapes(self, targets: Floats, rng: np.random.Generator) -> Floats:
        """Random (count, shapes) values, in units of their scales, for curves like the (count, waves) targets."""
        values = np.hstack([curve.propose(self.filled_times(), targets, rng) for curve in self.curves])
        return values / [shape.scale for shape in self.shapes.values()]

    def _powers(self, times: Floats) -> Floats:
        return np.vander(((times - self.clock_centre) / self.clock_scale).ravel(), self.degree + 1, increasing=True)

    def _with_last_factors(self, columns: Floats, times: Floats, initial: float) -> Floats:
        if self.extras:
            return np.concatenate([columns, np.zeros((*columns.shape[:-1], len(self.extras)))], axis=-1)
        if not self.lagged:
            return columns
        later = (times > self.wave_times[0])[..., None].astype(float)
        return np.concatenate([columns * later, np.broadcast_to(initial * (1 - later), (*columns.shape[:-1], 1))], -1)


def _times_and_weights(panel: Panel) -> tuple[Floats, Floats]:
    """Of the observations or, where subjects share their times, of the waves that somebody attended."""
    seen = panel.observations
    if np.isnan(seen.shared_times).any():
        return seen.times, panel.visit_weights()
    weights = seen.wave_sums(panel.visit_weights())
    return seen.shared_times[weights > 0], weights[weights > 0]


def _time_quantiles(summaries: Summaries[Panel], count: int) -> Floats:
    return summaries.learn(f"{count} quantiles of time", lambda panel: quantiles(*_times_and_weights(panel), count))


def _observed(panel: Panel) -> Observed:
    times, weights = _times_and_weights(panel)
    centre, scale = centre_and_scale(times[:, None], weights)
    return Observed(panel.observations.y, panel.observations.sizes, panel.visit_weights(), (centre[0], scale[0]))
