"""One group's sample statistics, their covariance, and the values that the model gives them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from skgrowth._data.panel import Panel
from skgrowth._model.components.thresholds import Thresholds
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._optimize.saturated_reference import _covariates
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted
from skgrowth.inference._least_squares.margins import Continuous, Ordered, probit_regression, regression
from skgrowth.inference._least_squares.pairs import association

FEWEST_SUBJECTS = 10  # behind a statistic; with fewer its variance, and so its weight, is a matter of chance
#: In SDs. A covariate whose zero is further from its mean is counted from the mean. Otherwise the intercepts would be
#: extrapolations, with so little weight that the test could not see a wrong curve.
FAR_ORIGIN = 2.0
MOST_STATISTICS = 3000


class Statistic(NamedTuple):
    kind: str  # "threshold", "intercept", "slope", "variance", "covariance" or "correlation"
    wave: int
    other: int = 0  # the number of a threshold or a covariate, or another wave


class GroupStatistics:
    """The waves' regressions on the covariates, and the associations of their residuals. The waves are standardised.

    With `marginal`, the variances and covariances include what the covariates explain.
    """

    def __init__(self, model: Model, panel: Panel, sampled: bool, marginal: bool) -> None:
        self.model, self.group = model, 0 if panel.group is None else int(panel.group[0])
        self.where = f" in the group {model.roles.groups[self.group]}" if model.roles.groups else ""
        self.weights = panel.weights
        self.counts = np.ones(len(panel)) if sampled else panel.weights  # the subjects that each row stands for
        self.n_subjects = float(self.counts.sum())
        self.names, self.covariates = _independent_covariates(model, panel)
        if (model.n_waves + 3 + 2 * len(self.names)) * model.n_waves > 2 * MOST_STATISTICS:
            raise ValueError(f"There are over {MOST_STATISTICS:,} statistics to fit. Use fewer waves or covariates.")
        self.has_gaps = not panel.observed[:, panel.observed.any(axis=0)].all()
        self.sparse: list[tuple[int, int]] = []  # pairs of waves that are left out, as too few subjects have both
        self.perfect: list[tuple[int, int]] = []  # or as their correlation is 1 or -1
        self.margins = {wave: self._margin(panel, wave) for wave in np.flatnonzero(panel.observed.any(axis=0)).tolist()}
        self.statistics, values, influence = self._estimate()
        self.spread = self._covariate_spread() * marginal
        self._prepare_probes(panel)
        self.values, influence = self._adjusted(values, influence)
        # Dividing by n - 1 is the convention of the programs that report these estimators.
        squares = self.weights**2 / self.counts * self.n_subjects / (self.n_subjects - 1)
        self.covariance = influence.T * squares @ influence

    def _margin(self, panel: Panel, wave: int) -> Continuous | Ordered:
        model, y, seen = self.model, panel.y[:, wave], panel.observed[:, wave]
        process, count = model.processes[model.owners[wave]], self.counts @ seen
        try:
            if count < FEWEST_SUBJECTS + len(self.names):
                raise ArithmeticError(f"has only {counted(int(count), 'value')}")
            if self.names and np.linalg.matrix_rank(self.covariates[seen] - self.covariates[seen][0]) < len(self.names):
                raise ArithmeticError("has values only for subjects among whom a covariate is constant or redundant")
            if process.distribution.levels is None:
                return regression((y - process.centre) / process.unit, self.covariates, self.weights)
            return probit_regression(y, process.distribution.levels, self.covariates, self.weights)
        except ArithmeticError as reason:
            raise ValueError(
                f"The wave '{model.roles.outcome[wave]}' {reason}{self.where}, so its statistics cannot be estimated "
                "apart from the other waves'. Leave it out, or use fit."
            ) from None

    def _estimate(self) -> tuple[list[Statistic], Floats, Floats]:
        """What the statistics are, their values, and the (subjects, statistics) influences."""
        statistics, values, influences = [], [], []
        for wave, margin in self.margins.items():
            slopes = [Statistic("slope", wave, at) for at in range(len(self.names))]
            if isinstance(margin, Ordered):
                statistics += [*(Statistic("threshold", wave, cut) for cut in margin.cuts), *slopes]
            else:
                statistics += [Statistic("intercept", wave), *slopes, Statistic("variance", wave, wave)]
            values.append(margin.estimates)
            influences.append(margin.influence)
        for (wave, one), (later, other) in combinations(self.margins.items(), 2):
            if self.counts @ (one.seen & other.seen) < FEWEST_SUBJECTS:
                self.sparse.append((wave, later))
                continue
            found = association(one, other, self.weights, bool(self.names))
            if found is None:
                self.perfect.append((wave, later))
                continue
            both_ordered = isinstance(one, Ordered) and isinstance(other, Ordered)
            statistics.append(Statistic("correlation" if both_ordered else "covariance", wave, later))
            values.append(np.array(found[:1]))
            influences.append(found[1])
        return statistics, np.concatenate(values), np.column_stack(influences)

    def _covariate_spread(self) -> Floats:
        shares = self.weights / self.weights.sum()
        centred = self.covariates - shares @ self.covariates
        return centred.T * shares @ centred

    def _adjusted(self, values: Floats, influence: Floats) -> tuple[Floats, Floats]:
        """With what the covariates explain added, if that is wanted, and covariances that are divided by n - 1."""
        if any(isinstance(margin, Ordered) for margin in self.margins.values()):
            return values, influence
        slopes = {wave: margin.estimates[1:-1] for wave, margin in self.margins.items()}
        for at in self.places["variance"].tolist() + self.places["covariance"].tolist():
            _, wave, other = self.statistics[at]
            for one, another in ((wave, other), (other, wave)):
                influence[:, at] += self.margins[one].influence[:, 1:-1] @ self.spread @ slopes[another]
            values[at] += slopes[wave] @ self.spread @ slopes[other]
            values[at] *= self.n_subjects / (self.n_subjects - 1)
        return values, influence

    def _prepare_probes(self, panel: Panel) -> None:
        """The model's means are linear in the covariates, so those of a few subjects give its intercepts and slopes."""
        design = np.column_stack([np.ones(len(panel)), self.covariates])
        probes = qr(design.T, mode="r", pivoting=True)[1][: design.shape[1]]
        self.inputs, self.to_coefficients = Inputs.of(self.model, panel.take(probes)), np.linalg.inv(design[probes])
        kinds, waves, others = map(np.array, zip(*self.statistics, strict=True))
        every = "threshold", "intercept", "slope", "variance", "covariance", "correlation"
        self.places = {kind: np.flatnonzero(kinds == kind) for kind in every}
        self.waves, self.others = waves, others
        self.is_ordered = np.isin(np.arange(self.model.n_waves), waves[self.places["threshold"]])

    def implied(self, internal: Floats) -> Floats:
        """(points, statistics), from (points, internal parameters)."""
        model, cells = self.model, self.model.layout.by_group(internal)[:, self.group]
        parts = at_waves(model, cells[:, None], self.inputs)
        means = np.broadcast_to(parts.mean(), (len(cells), len(self.to_coefficients), model.n_waves))
        coefficients, covariance = self.to_coefficients @ means, parts.covariance()[:, 0]
        if self.spread.any():
            explained = coefficients[:, 1:].swapaxes(1, 2) @ self.spread @ coefficients[:, 1:]
            covariance = covariance + explained * self.n_subjects / (self.n_subjects - 1)
        # An ordinal wave shows its response only in units of the response's SD.
        scales = np.sqrt(np.where(self.is_ordered, np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 1e-12), 1))
        values = np.empty((len(cells), len(self.statistics)))
        for kind, places in self.places.items():
            waves, others = self.waves[places], self.others[places]
            if kind == "threshold":
                own = self._thresholds(cells)[:, model.owners[waves], others] - coefficients[:, 0, waves]
            elif kind in ("intercept", "slope"):
                own = coefficients[:, others + (kind == "slope"), waves]
            else:
                own = covariance[:, waves, others] / scales[:, others]
            values[:, places] = own / scales[:, waves]
        return values

    def _thresholds(self, cells: Floats) -> Floats:
        """(points, processes, thresholds), standardised."""
        components = self.model.find(Thresholds)
        values = np.zeros((len(cells), len(self.model.processes), 1 + max((c.size for c in components), default=0)))
        for component in components:
            process = component.series
            values[:, process.number, 1 : 1 + component.size] = cells[:, component.slots]
            values[:, process.number] -= process.centre / process.unit
        return values


def _independent_covariates(model: Model, panel: Panel) -> tuple[list[str], Floats]:
    """In units of their SDs, without those that are constant or follow from the ones before."""
    names, values = _covariates(model, panel)
    varies = np.flatnonzero(np.ptp(values, axis=0) > 0)
    values = values[:, varies]
    centre = np.average(values, axis=0, weights=panel.weights)
    sd = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=panel.weights))
    standard, kept = (values - centre) / sd, list[int]()
    gram = standard.T @ standard / len(panel)
    for at in range(len(varies)):
        if np.linalg.eigvalsh(gram[np.ix_([*kept, at], [*kept, at])])[0] > 1e-10:
            kept.append(at)
    covariates = np.where(np.abs(centre) > FAR_ORIGIN * sd, standard, values / sd)
    return [names[varies[at]] for at in kept], covariates[:, kept]
