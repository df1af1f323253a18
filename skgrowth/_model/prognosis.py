"""What each class foretells of subjects' events."""

from dataclasses import dataclass

import numpy as np

from skgrowth._model.components.event import Event
from skgrowth._model.hazards import extrapolated, incidences, time_steps
from skgrowth._utils.typing import Floats

WEIBULL_STEPS = 24


@dataclass(frozen=True)
class Prognosis:
    """Times have one value for each subject, and results are (..., subjects)."""

    event: Event
    cells: Floats  # (..., subjects or 1, size)
    covariates: Floats  # (subjects or 1, terms), in the user's units

    def log_survival(self, times: Floats) -> Floats:
        """Of being free of every cause."""
        return -self._cumulative(times[:, None]).sum(axis=0)[..., 0]

    def risk(self, start: Floats, end: Floats, cause: int | None) -> Floats:
        """Of one cause, or of any, by `end`, for those who are free of all at `start`."""
        if cause is None or len(self.event.hazards) == 1:
            return -np.expm1(self.log_survival(end) - self.log_survival(start))

        def with_steps(count: int) -> Floats:
            edges = time_steps(start, end, self.event.cuts, count)
            return incidences(np.diff(self._cumulative(edges)))[cause]

        return extrapolated(with_steps, WEIBULL_STEPS).clip(0, 1) if self.event.cuts is None else with_steps(1)

    def _cumulative(self, times: Floats) -> Floats:
        return self.event.cumulative_hazards(self.cells, self.covariates, times)
