"""One marker's features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.screening import far_times
from skgrowth._data.visits import Cells, Visits
from skgrowth._estimators.lgmm import LGMMClassifier
from skgrowth._features.choice import choose, on_scale
from skgrowth._features.reading import History
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.resizing import resized
from skgrowth._model.states import Estimate, States, states
from skgrowth._utils.typing import Floats
from skgrowth.exceptions import DataWarning

PIECE = 2**17  # visits that are worked on at once
STEP = 1e-4  # of the follow-up, over which a slope is taken


@dataclass(frozen=True)
class Marker:
    """What was learnt of it. Without an estimator, it has only the features that need no model."""

    estimator: LGMMClassifier | None
    floor: float | None
    typical: float  # its mean
    bounds: tuple[float, float]  # of its values, rounded
    longest_wait: float  # from a last visit to the landmark; it stands for that of a subject with no visit
    horizon: float

    @classmethod
    def learn(
        cls,
        history: History,
        now: Floats,
        bounds: tuple[float, float],
        horizon: float | None,
        most_classes: int,
        seed: int,
    ) -> "Marker":
        if not len(history.values):
            return cls(None, None, 0.0, bounds, 0.0, 0.0)
        estimator, floor = choose(history, most_classes, seed) or (None, None)
        gaps = history.gaps[history.gaps > 0]
        horizon = float(np.median(gaps) if len(gaps) else 0) if horizon is None else horizon
        longest_wait = float((now - history.last(history.times, now)).max())
        return cls(estimator, floor, float(history.values.mean()), bounds, longest_wait, horizon)

    def features(self, history: History, now: Floats, end: float | None) -> dict[str, Floats]:
        """At each subject's present, and at a time `end` that all share."""
        modelled = {} if self.estimator is None else self._modelled(history, now, end)
        expected = modelled.get("level", self.typical)
        return modelled | {
            "last": history.last(history.values, expected),
            "mean": history.mean(history.values, expected),
            "time_since": now - history.last(history.times, now - self.longest_wait),
        }

    def far_times(self, history: History) -> Iterator[DataWarning]:
        if self.estimator is not None:
            yield from far_times(history.times, self.estimator.fit_results_.model.process(None).time_range)

    def _modelled(self, history: History, now: Floats, end: float | None) -> dict[str, Floats]:
        asked = {"level": now, "forecast": now + self.horizon}
        asked |= {} if end is None else {"level_at_end": np.full(len(now), end)}
        found = self._states(history, np.column_stack(list(asked.values())))
        features: dict[str, Floats] = {}
        for at, name in enumerate(asked):
            level, slope = (Estimate(each.mean[:, at], each.sd[:, at]) for each in (found.levels, found.slopes))
            level, slope = self._in_units(level, slope)
            features |= {name: level.mean, f"{name}_sd": _rounded(level.sd)}
            if name == "level":
                features |= {"slope": slope.mean, "slope_sd": _rounded(slope.sd)}
        features.pop("level_at_end_sd", None)
        if self.floor is not None:
            features |= {"log_level": found.levels.mean[:, 0], "log_slope": found.slopes.mean[:, 0]}
        if found.posteriors.shape[1] > 1:
            features |= {f"class_{k}": each for k, each in enumerate(found.posteriors.T)}
        return features | {"last_residual": history.last(found.residuals, 0.0)}

    def _in_units(self, level: Estimate, slope: Estimate) -> tuple[Estimate, Estimate]:
        """From the model's scale. An exponential that is carried far on stops at twice the highest value."""
        if self.floor is None:
            return level, slope
        value = np.exp(np.minimum(level.mean, np.log(2 * self.bounds[1])))
        return Estimate(value, value * level.sd), Estimate(value * slope.mean, value * slope.sd)

    def _states(self, history: History, asked: Floats) -> States:
        """Subjects with about as many visits are taken together, so that none is padded to the longest."""
        assert self.estimator is not None
        n_subjects, step = len(asked), STEP * float(np.ptp(self.estimator.fit_results_.model.process(None).time_range))
        levels, slopes = (Estimate(*np.empty((2, *asked.shape))) for _ in range(2))
        whole = States(
            np.empty((n_subjects, len(self.estimator.weights_))), levels, slopes, np.empty(len(history.times))
        )
        widths = 2 ** np.ceil(np.log2(np.maximum(history.counts, 4))).astype(int)
        for width in np.unique(widths).tolist():
            pieces = np.where(widths == width, (widths == width).cumsum() * width // PIECE, -1)
            for piece in np.unique(pieces[pieces >= 0]):
                rows = pieces == piece
                own = history.of_subjects(rows)
                times, y = np.full((2, rows.sum(), width), np.nan)
                times[own.subject, own.place], y[own.subject, own.place] = own.times, on_scale(own.values, self.floor)
                times = np.hstack([times, asked[rows], asked[rows] + step])
                y = np.pad(y, ((0, 0), (0, 2 * asked.shape[1])), constant_values=np.nan)
                mixture = resized(self.estimator.fit_results_.mixture, y.shape[1:])
                part = states(mixture, _panel(mixture, times, y), asked.shape[1], step)
                whole.posteriors[rows], whole.residuals[np.repeat(rows, history.counts)] = (
                    part.posteriors,
                    part.residuals,
                )
                for target, values in zip((*levels, *slopes), (*part.levels, *part.slopes), strict=True):
                    target[rows] = values
        return whole


def _rounded(sds: Floats) -> Floats:
    """To about four digits. Subjects with the same visits then have the very same, and no scaler blows the noise up."""
    fractions, exponents = np.frexp(sds)
    return np.ldexp(np.round(fractions, 4), exponents)


def _panel(mixture: FittedMixture, times: Floats, y: Floats) -> Panel:
    roles, no_covariates = mixture.model.roles, np.empty((len(y), 0))
    visits = Visits.from_grids(Cells(y, np.empty((*y.shape, 0)), times, None), roles.shared_times, roles.shared_sizes)
    return Panel(visits, no_covariates, no_covariates, np.ones(len(y)), joint=False)
