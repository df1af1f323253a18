"""Psi, the covariance matrix of the subjects' own growth factors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import ClassVar

import numpy as np

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._model.components.base import Component, Estimates, Perturbation, Spreads
from skgrowth._model.components.residuals import negligible_variances, variance_boundaries
from skgrowth._model.parameters.cholesky import FactorCovariance
from skgrowth._model.parameters.parameter import Boundary, Parameter, Transform
from skgrowth._model.specification import PSI_KINDS, Specification
from skgrowth._utils.typing import Floats, Integers
from skgrowth._utils.wording import listed, quoted
from skgrowth.exceptions import DataWarning

#: Of the log odds or log rate, along a standardised column. Each subject's answers are then all but certain, and
#: beyond it a climb finds its gains in the quadrature's error.
MOST_VARIANCE = 400.0
FACTOR_VARIANCES = ParameterKind(PSI_KINDS[0], "growth factor variances", "equal factor covariances", is_spread=True)
FACTOR_COVARIANCES = ParameterKind(PSI_KINDS[1], "growth factor covariances", "equal factor covariances")


class CovarianceMatrix(Component):
    """Of some growth factors' random effects. Its slots hold a lower triangle over the first `n_random` factors."""

    kinds: ClassVar[tuple[ParameterKind, ParameterKind]]  # of its variances, and of its covariances

    @property
    def varying(self) -> dict[int, str]:
        """Its factors, and what its parameters call them."""
        raise NotImplementedError

    def declare(self) -> Iterator[Parameter]:
        factors, layout, names = self.model.factors, self.model.layout, self.varying
        columns, curved = factors.loadings[: layout.n_random], not self.model.specification.allow_improper
        for j in names:
            loading = layout.loading(self.slots, np.outer(columns[:, j], columns[:, j])[layout.triangle])
            yield Parameter(f"var({names[j]})", self.kinds[0], loading, curved=curved, **factors.owning(j, j))
        for i, j in combinations(names, 2):
            if factors.covary(i, j):
                product = np.outer(columns[:, i], columns[:, j])
                loading = layout.loading(self.slots, (product + product.T)[layout.triangle])
                name, alias = f"cov({names[i]},{names[j]})", f"cov({names[j]},{names[i]})"
                yield Parameter(
                    name, self.kinds[1], loading, (alias,), curved=curved, **factors.owning(*sorted([i, j]))
                )

    def parameters(self, specification: Specification) -> list[Parameter]:
        """Proportional matrices differ in every element. A factor whose variance is fixed at 0 has no covariances."""
        if specification.proportional:
            specification = replace(specification, class_specific=specification.class_specific.union(PSI_KINDS))
        parameters, kept = super().parameters(specification), []
        still = {(p.factors[0], cell) for p in parameters if p.kind.is_spread and p.fixed == 0 for cell in p.cells}
        for parameter in parameters:
            if still and not parameter.kind.is_spread:
                cells = tuple(
                    cell for cell in parameter.cells if still.isdisjoint((j, cell) for j in parameter.factors)
                )
                if parameter.fixed and cells != parameter.cells:
                    raise ValueError(f"fixed sets '{parameter.label}' to {parameter.fixed:g} beside a variance of 0.")
                classes = tuple(dict.fromkeys(cell // self.model.layout.n_groups for cell in cells))
                parameter = replace(parameter, cells=cells, classes=classes)
            kept += [parameter] if parameter.cells else []
        return kept

    def transform(self, curved: list[Parameter], specification: Specification) -> Transform:
        proportional = specification.proportional and self.block == "psi"
        return FactorCovariance(self.model, self.slots, curved, specification.n_classes, proportional)

    def limit(self, ceilings: Floats) -> None:
        model, (rows, columns) = self.model, self.model.layout.triangle
        for j, slot in enumerate(np.flatnonzero(rows == columns) + self.slots.start):
            if not model.processes[model.factors.owners[j]].distribution.has_residual:
                ceilings[slot] = MOST_VARIANCE

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """Each factor gets a fifth of the variance of the one before it."""
        model, layout = self.model, self.model.layout
        variances = np.empty((len(starts), layout.n_factors))
        for process, columns in zip(model.processes, model.factors.columns, strict=True):
            variances[:, columns] = between[:, 0] * (2 if process.free else 0.2 ** np.arange(len(columns)))
            variances[:, columns[len(columns) - process.lagged :]] = 1.0
        rows, columns = layout.triangle
        starts[:, 0, self.slots] = variances[:, rows] * (rows == columns)

    def leave_boundary(self, starts: Floats, noise: float) -> None:
        rows, columns = self.model.layout.triangle
        starts[..., self.slots] += 0.01 * noise * (rows == columns)

    def boundaries(self, cells: Floats, estimates: Estimates) -> Iterator[tuple[Parameter, Boundary]]:
        variances = {p: value for p, value in estimates.items() if p.kind.is_spread and p.fixed != 0}
        found = dict(variance_boundaries(self.model, cells, variances))
        yield from found.items()
        spectra = np.linalg.eigvalsh(self.model.layout.psi_matrices(cells, self.slots))
        negligible = negligible_variances(self.model, cells)
        # For each cell: how many variances it has and how many of them were found, and the rank of its Psi.
        n_variances, n_found = (_count_by_cell(each, len(cells)) for each in (variances, found))
        singular = (negligible > 0) & ((spectra >= negligible[:, None]).sum(axis=1) < n_variances - n_found)
        indefinite = (spectra.min(axis=1, initial=0) < -1e-12) & (n_found == 0)
        for parameter in (each for each in estimates if not each.kind.is_spread):
            own = list(parameter.cells)
            if self.model.specification.allow_improper:
                if indefinite[own].any():
                    yield parameter, Boundary.IMPROPER
            elif any(p.factors[0] in parameter.factors and set(own) & set(p.cells) for p in found):
                yield parameter, Boundary.IMPLIED
            elif singular[own].any():
                yield parameter, Boundary.SINGULAR

    def standardised(self, estimates: Estimates, spreads: Spreads) -> Iterator[tuple[str, float]]:
        """A variance becomes the share that its predictors leave unexplained, and a covariance a correlation."""
        own = {parameter.factors[0]: value for parameter, value in estimates.items() if parameter.kind.is_spread}
        for parameter, value in estimates.items():
            i, j = parameter.factors
            yield parameter.name, value / (spreads.factors[i] ** 2 if i == j else np.sqrt(own[i] * own[j]))


class RandomEffects(CovarianceMatrix):
    name, rank, block = "factor covariance", 90, "psi"
    kinds = FACTOR_VARIANCES, FACTOR_COVARIANCES

    @property
    def varying(self) -> dict[int, str]:
        factors = self.model.factors
        return {j: factors.names[j] for j in factors.in_order if j in factors.random}

    def check_constraints(self) -> None:
        specification = self.model.specification
        if "factor_scale" not in specification.class_specific:
            return
        if specification.allow_improper:
            raise ValueError("'factor_scale' makes the factor covariance matrices proportional, and needs them proper.")
        psi = {name for each in self.templates for name in (each.name, each.kind.name, *each.aliases)}
        fixed = [name for name in specification.fixed if name.partition("[")[0].partition("{")[0] in psi]
        clashes = {name for name in fixed if specification.fixed[name] or name not in psi}
        clashes |= psi & (specification.class_specific | specification.group_specific)
        if clashes:
            raise ValueError(
                f"'factor_scale' makes the classes' factor covariance matrices proportional, so "
                f"{quoted(sorted(clashes))} can neither differ in another way nor be fixed, except at 0 for all "
                "classes."
            )

    def check_data(self, panel: Panel) -> Iterator[DataWarning]:
        """With any covariance, a wave has a regression on all the others, which can fit a few subjects exactly."""
        model = self.model
        if model.repeated[0].free:
            counts = panel.observations.wave_sums(panel.visit_weights())
            thin = np.flatnonzero((counts > 0) & (counts <= model.n_waves + 1) & (counts < counts.max() / 2))
            if len(thin):
                yield DataWarning(
                    f"Too few subjects were seen at {quoted(model.roles.outcome[wave] for wave in thin)} to estimate "
                    "a covariance with every other wave, so the fit may be degenerate. Leave that out of the outcome."
                )

    def perturb(self, starts: Floats, perturbation: Perturbation) -> None:
        layout, size = self.model.layout, self.model.layout.n_random
        if size:
            noise = perturbation.rng.standard_normal((*starts.shape[:2], size, size))
            mixing = np.eye(size) + 0.4 * perturbation.strength[..., None] * noise
            psi = mixing @ layout.psi_matrices(starts) @ mixing.swapaxes(2, 3)
            starts[..., self.slots] = psi[..., layout.triangle[0], layout.triangle[1]] * np.exp(perturbation.overall)

    def describe(self, specification: Specification) -> Iterator[str]:
        factors = self.model.factors
        if not self.model.repeated[0].free:
            random = [factors.names[j] for j in factors.of_curves if j in factors.random]
            yield f"random effects: {listed(random, 12) or 'none'}"
        if factors.has_independent_outcomes:
            yield "outcomes that are not Gaussian: independent of the others within a class"


def _count_by_cell(parameters: Iterable[Parameter], n_cells: int) -> Integers:
    return np.bincount(np.array([cell for each in parameters for cell in each.cells], np.intp), minlength=n_cells)
