"""A few numbers that outline each subject's trajectory and covariates, whatever shape the model gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles
from skgrowth._data.visits import Visits
from skgrowth._utils.typing import Floats

#: From powers of standardised time to Hermite polynomials, each half the size of the one before.
CURVE = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 1, 0], [0, -3, 0, 1]]).T / np.sqrt([1, 4, 32, 384])
ORDER = len(CURVE)
_PAIRS = np.add.outer(np.arange(ORDER), np.arange(ORDER))


@dataclass(frozen=True)
class Sketch:
    """Of each series that a prediction may see. Its values are taken as distances from the line through everyone's."""

    scales: Floats  # (series, 6): the centre and SD of time; the line; the SD about it; the noise's relative variance

    @classmethod
    def learn(cls, panel: Panel, roles: Roles) -> "Sketch":
        return cls(np.array([_scales(visits, panel.weights) for visits in _earlier(panel, roles)]))

    def of(self, panel: Panel, roles: Roles) -> Floats:
        """(subjects, numbers)."""
        blocks = [_outline(visits, *scales) for visits, scales in zip(_earlier(panel, roles), self.scales, strict=True)]
        blocks += [panel.growth, panel.membership]
        if panel.group is not None:
            blocks.append(panel.group[:, None] == np.arange(len(roles.groups)))
        return np.concatenate(blocks, axis=1)

    def kinds(self, panel: Panel, roles: Roles) -> list[str]:
        """Of its numbers. Those of one kind are likely to matter alike."""
        n_varying = panel.visits.cells.varying.shape[-1]
        own = ["level", "shape", "scatter", "level", "visits", "visits", "level", *["shape"] * (ORDER - 1), "level"]
        own += ["covariates"] * 2 * n_varying
        others = ["covariates"] * (panel.growth.shape[1] + panel.membership.shape[1] + len(roles.groups))
        return [f"{kind} {series}" for series in range(len(self.scales)) for kind in own] + others


def _earlier(panel: Panel, roles: Roles) -> list[Visits]:
    return [panel.observations.waves(series.waves) for series in roles.series if series.role != "distal"]


def _scales(visits: Visits, subject_weights: Floats) -> list[float]:
    weights = np.repeat(subject_weights, visits.counts)

    def mean(values: Any) -> float:
        return float(np.average(values, weights=weights))

    def spread(values: Floats, size: float) -> float:
        found = np.sqrt(mean(values**2))
        return found if found > 1e-12 * abs(size) else 1.0

    centre, level = mean(visits.times), mean(visits.y)
    unit = spread(visits.times - centre, centre)
    t = (visits.times - centre) / unit
    slope = mean(t * (visits.y - level))
    sd = spread(visits.y - level - slope * t, level)
    y = (visits.y - level - slope * t) / sd
    own = np.repeat(visits.subject_sums(y) / np.maximum(visits.counts, 1), visits.counts)
    within = subject_weights @ visits.subject_sums((y - own) ** 2)
    noise = np.clip(within / (subject_weights @ np.maximum(visits.counts - 1, 0) + 1e-300), 0.02, 0.9)
    return [centre, unit, level, slope, sd, float(noise / (1 - noise))]


def _outline(visits: Visits, centre: float, unit: float, level: float, slope: float, sd: float, noise: float) -> Floats:
    """The mean, own slope, scatter, last visit, number of visits and a smooth curve; and time-varying covariates."""
    t = (visits.times - centre) / unit
    y = (visits.y - level - slope * t) / sd
    powers, varying = np.vander(t, 2 * ORDER - 1, increasing=True), visits.cells.varying
    terms = np.concatenate([powers, powers[:, :ORDER] * y[:, None], (y * y)[:, None], varying], axis=1)
    moments, crossed, rest = _split(visits.subject_sums(terms))
    last = np.concatenate([powers[:, :ORDER], y[:, None], varying], axis=1)
    last = visits.subject_lasts(last, t)
    n = np.maximum(moments[:, 0], 1)
    mean, when = crossed[:, 0] / n, moments[:, 1] / n
    products, squares = crossed[:, 1] - mean * moments[:, 1], moments[:, 2] - when * moments[:, 1]
    own_slope = products / (squares + noise / 10)
    scatter = np.sqrt(np.maximum(rest[:, 0] - mean * crossed[:, 0] - own_slope * products, 0) / n + noise / 100)
    inner = CURVE.T @ moments[:, _PAIRS] @ CURVE + noise * np.eye(ORDER)
    curve = np.linalg.solve(inner, (crossed @ CURVE)[..., None])[..., 0]
    smoothed = (last[:, :ORDER] @ CURVE * curve).sum(axis=1)
    singles = np.array([mean, own_slope, scatter, smoothed, last[:, 1], np.log1p(moments[:, 0])]).T
    return np.concatenate([singles, curve, last[:, ORDER:], rest[:, 1:] / n[:, None]], axis=1)


def _split(sums: Floats) -> tuple[Floats, Floats, Floats]:
    return sums[:, : 2 * ORDER - 1], sums[:, 2 * ORDER - 1 : 3 * ORDER - 1], sums[:, 3 * ORDER - 1 :]
