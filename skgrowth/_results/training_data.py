"""What a fit remembers of its training data: enough to recognise them, and no subject's outcomes."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.per_subject import read_weights
from skgrowth._data.roles import Roles
from skgrowth._utils.typing import Floats, Integers, Table


class Withheld(NamedTuple):
    """What stands in a saved model for the subjects' weights or known classes, to recognise them by."""

    n_values: int
    total: float
    projection: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Withheld":
        return cls(len(values), float(values.sum()), float(values @ np.cos(np.arange(len(values)))))

    def recognises(self, values: np.ndarray) -> bool:
        return bool(np.abs(np.subtract(Withheld.of(values), self)).max() <= 1e-12 * np.abs(values).sum())


@dataclass(frozen=True)
class TrainingData:
    n_subjects: int
    weight_type: str | None  # also "none" without weights, and None if it was not stated
    digest: bytes
    fingerprint: Floats
    n_known: int
    weights: Floats | Withheld | None  # in the order of X
    known: Integers | Withheld | None  # as they were passed to fit
    numbers: tuple[int, ...] | None = None  # what each of those is now, if the classes have been renumbered

    def restored(self, panel: Panel, roles: Roles, *, required: bool) -> Panel:
        """With the weights and known classes of the fit. Other data will do if it had no weights, unless `required`."""
        if digest(panel) != self.digest:
            is_reordered = self.n_known and np.allclose(fingerprint(panel, roles), self.fingerprint, rtol=1e-10, atol=0)
            if required or self.weights is not None or is_reordered:  # the known classes would be lost
                raise ValueError("X must be the data that the model was fitted to, with the rows in the same order.")
            return panel
        if isinstance(self.weights, Withheld) or isinstance(self.known, Withheld):
            raise ValueError(
                "This needs the subjects' weights or known classes, which a saved model does not hold. Pass them "
                "to load_model as they were passed to fit."
            )
        known = self.known
        if known is not None and self.numbers:
            known = np.where(known < 0, known, np.take(self.numbers, known))
        return replace(panel, weights=panel.weights if self.weights is None else self.weights, known=known)


def weighted(panel: Panel, X: Table, sample_weight: Any, weight_type: str | None) -> Panel:
    """Sampling weights are rescaled to sum to the number of subjects."""
    panel = replace(panel, weights=read_weights(sample_weight, weight_type, X, len(panel)))
    counts = panel.informative()
    if weight_type == "sampling" and counts.any():
        panel = replace(panel, weights=panel.weights * counts.sum() / panel.weights[counts].sum())
    return panel


def count_subjects(panel: Panel, weight_type: str | None) -> int:
    counts = panel.informative()
    return round(panel.weights[counts].sum()) if weight_type == "frequency" else int(counts.sum())


def subject_weight(panel: Panel, weight_type: str | None) -> float:
    """The weight that stands for one subject. Weights on an arbitrary scale are measured by the smallest."""
    return 1.0 if weight_type in ("none", "frequency") else float(panel.weights[panel.informative()].min())


def digest(panel: Panel) -> bytes:
    """Saved models hold it, so a change to it is a change of format."""
    summary = hashlib.sha256()
    for part in [panel] if panel.nested else panel.parts():
        if panel.nested:
            arrays: Any = part.visits.counts.astype(float), *part.visits.cells, part.growth, part.membership, part.group
        else:
            arrays = part.y, part.times, part.growth, part.membership, part.varying, part.group, part.sizes
        for values in (*arrays, part.cluster, *part.endpoints.values()):
            summary.update(b"" if values is None else np.where(np.isnan(values), np.inf, values).tobytes())
    return summary.digest()


def fingerprint(panel: Panel, roles: Roles) -> Floats:
    """Equal for fits to the same outcomes, whatever their covariates or the order of their rows."""
    weights, y, of_endpoints = panel.visit_weights(), panel.observations.y, np.zeros(3)
    for name, endpoint in roles.endpoints.items():
        count = len(endpoint.labels)
        gap = 0 if "time" in endpoint.screened_as else -np.pi  # unlike any value; a time is never 0
        totals = panel.weights @ np.nan_to_num(panel.endpoints[name][:, :count], nan=gap)
        np.add.at(of_endpoints, np.arange(count) % 3, totals)  # competing causes have further columns
    return np.array([weights.sum(), weights @ y / weights.sum(), weights @ y**2 / weights.sum(), *of_endpoints])
