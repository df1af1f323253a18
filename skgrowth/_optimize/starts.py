"""Varied starting values. Each is a pure function of the data, earlier solutions and a random generator.

Starts are written as internal parameters for one group, (starts, classes, size), with no regard for constraints;
`Parameterization.unconstrained` then moves each to a nearby point that meets them.
"""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._kernels.algebra import ridge_regressions
from skgrowth._model.components.base import Perturbation
from skgrowth._model.components.shapes import Shapes
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.irls import working_values
from skgrowth._utils.typing import Floats, Integers
from skgrowth.families._base import Conditional

FAR = 12.0  # in a standardised logit or logarithm
MOST_BETWEEN = 0.95  # of the variance, that the growth factors start with
WORKING_STEPS = 4  # of reweighted least squares, towards each subject's own curve


def one_class_starts(packed: PackedPanel, count: int, rng: np.random.Generator) -> Floats:
    """The standardised outcome's mean and variance, the latter shared out between growth factors and residuals."""
    model, panel = packed.model, packed.panel
    starts = np.zeros((count, 1, model.layout.size))
    between = np.r_[0.5, rng.uniform(0.05, MOST_BETWEEN, count - 1)][:, None, None]
    if model.serial:  # from less, it can take the place of the factors for good
        between[1:2] = MOST_BETWEEN
    for component in model.components:
        component.start(starts, between, rng)
    for shapes in model.find(Shapes):
        values = working_values(model, panel, starts[0], 0 * panel.y)[0]
        means = np.nan_to_num(panel.wave_means(values[panel.observed]))
        shapes.reshape(starts, means + 0.02 * rng.standard_normal((count, 1, model.n_waves)), rng, together=False)
    return np.tile(starts, model.layout.n_groups)


class Starts:
    """Makes starts around the one-class fit, from each subject's own departure from it."""

    def __init__(self, packed: PackedPanel, one_class: Parameterization, internal: Floats) -> None:
        self.rescaling = one_class.rescaling
        self.packed = packed.rescaled() if self.rescaling else packed
        self.model = self.packed.model
        model, panel = self.model, packed.panel
        self.base, cells = self.pooled(internal), model.layout.by_group(self.rescaling.forward(internal))
        self.group_effects = np.zeros_like(cells)
        self.group_effects[:, model.layout.means] = (cells - self.base)[:, model.layout.means]
        self.shapes = model.find(Shapes)
        names = [name for each in self.shapes for shape in each.auxiliaries for name in (shape.name, shape.kind.name)]
        self.own_shapes = not one_class.specification.class_specific.isdisjoint(names)
        by_part = zip(*(self._own_curves(part, cells) for part in panel.parts()), strict=True)
        self.departures, self.leftovers, noise = map(np.concatenate, by_part)
        self.chances = panel.weights / panel.weights.sum()
        self.chances_below = self.chances.cumsum()[:-1]
        scatter = self.departures.T * self.chances @ self.departures
        self.scatter = np.linalg.cholesky(scatter + 1e-12 * np.eye(len(scatter)))
        #: The typical variance of a subject around their own curve.
        self.noise = float(np.median(noise[noise > 1e-14])) if (noise > 1e-14).any() else 0.01

    def _own_curves(self, panel: Panel, cells: Floats) -> tuple[Floats, Floats, Floats]:
        """Fit each subject's departure from the one-class curve, by reweighted least squares.

        Also returns what an estimated shape leaves of each subject's waves, and the residual variances of those who
        have more visits than there are factors.
        """
        model, n_factors = self.model, self.model.layout.n_factors
        cells = cells if panel.group is None else cells[panel.group]
        parts = at_waves(model, cells, Inputs.of(model, panel))
        mean, columns = parts.mean(), np.broadcast_to(parts.columns[..., :n_factors], (*panel.y.shape, n_factors))
        predictor = np.broadcast_to(mean, panel.y.shape)
        for _ in range(WORKING_STEPS if any(isinstance(p.distribution, Conditional) for p in model.processes) else 1):
            values, weights = working_values(model, panel, cells, predictor)
            # The ridge, a quarter of a visit, keeps a subject with few visits from suggesting a wild curve.
            departures, leftovers = ridge_regressions(columns, values - mean, weights, 0.25)
            predictor = values - leftovers
        spare = (panel.n_visits - n_factors) * model.gaussian.all()
        exact = ridge_regressions(columns, values - mean, weights, 1e-9)[1]
        variances = np.einsum("nt,nt->n", exact, exact)[spare > 0] / spare[spare > 0]
        return departures, leftovers if self.shapes else np.empty((len(panel), 0)), variances

    def pooled(self, internal: Floats) -> Floats:
        """Classes as one group, and rescaled. Starts are made in that form, which `spread` undoes."""
        return self.model.scaling.group_shares @ self.model.layout.by_group(self.rescaling.forward(internal))

    def spread(self, starts: Floats) -> Floats:
        """Starts for every group, whose curves differ as in the one-class fit."""
        return self.rescaling.back((starts[..., None, :] + self.group_effects).reshape(*starts.shape[:2], -1))

    def parameters_of(self, outcome: str) -> Integers:
        """Where an outcome's mean coefficients stand."""
        model = self.model
        columns = model.factors.columns[model.process(outcome).number]
        return model.layout.coefficients(np.arange(model.layout.size))[:, columns].ravel()  # type: ignore[arg-type, return-value]

    def sampled(self, count: int, n_classes: int, rng: np.random.Generator) -> Floats:
        """Each class starts near one subject's curve."""
        subjects = self.chances_below.searchsorted(rng.random((count, n_classes)), side="right")
        return self._reshaped(self._around_base(self.departures[subjects], rng), rng, subjects)

    def perturbed(self, count: int, n_classes: int, rng: np.random.Generator) -> Floats:
        """Each class starts at a random curve."""
        return self._reshaped(self._around_base(self._random_departures((count, n_classes), rng), rng), rng)

    def split(self, parents: Floats, rng: np.random.Generator) -> Floats:
        """One class of each parent is divided in two."""
        count, rows = len(parents), np.arange(len(parents))
        chosen = (rng.integers(parents.shape[1]) + rows) % parents.shape[1]
        twins = np.repeat(parents[rows, chosen][:, None], 2, axis=1)
        gap = self._random_departures((count, 1), rng) * rng.uniform(0.1, 0.7, (count, 1, 1))
        share = rng.uniform(0.1, 0.5, (count, 1))
        shares = np.hstack([share, 1 - share])
        twins[..., self.model.layout.curve] += gap * np.hstack([1 - share, -share])[..., None] * 2
        twins[..., 0] += np.log(shares)
        self._shake(twins, rng)
        if self.own_shapes:
            twins[:, :1] = self._reshaped(twins[:, :1], rng)
        starts = np.concatenate([parents, twins[:, :1]], axis=1)
        starts[rows, chosen] = twins[:, 1]
        return self._off_boundary(starts)

    def added(self, parents: Floats, worst_first: Integers, rng: np.random.Generator) -> Floats:
        """Each parent gains a small class at one subject's curve, most often a subject that fits badly."""
        count, n = len(parents), len(worst_first)
        ranks = n ** rng.uniform(size=count)
        new = parents[np.arange(count), rng.integers(parents.shape[1], size=count)][:, None]
        subjects = worst_first[ranks.astype(int) - 1]
        new[:, 0, self.model.layout.curve] = self.base[self.model.layout.curve] + self.departures[subjects]
        new[:, 0, self.model.layout.logits] = parents[..., self.model.layout.logits].mean(axis=1)
        new[:, 0, 0] = parents[..., 0].max(axis=1) + np.log(np.clip(ranks / n, 1.5 / n, 0.2))
        self._shake(new, rng)
        if self.own_shapes:
            new[..., self.model.layout.others] = self.base[self.model.layout.others]
            new = self._reshaped(new, rng, subjects[:, None])
        return self._off_boundary(np.concatenate([parents, new], axis=1))

    def moved(self, solutions: Floats, worst_first: Integers, rng: np.random.Generator) -> Floats:
        """Each solution gives up one class, and regains it by a split or at a subject's curve."""
        count, K = solutions.shape[:2]
        lost = rng.integers(0, K, (count, 1))
        parents = solutions[np.arange(K) != lost].reshape(count, K - 1, -1)
        half = count // 2
        grown = np.concatenate([self.split(parents[:half], rng), self.added(parents[half:], worst_first, rng)])
        classes = np.arange(K)
        home = np.where(classes == lost, K - 1, classes - (classes > lost))  # the new class takes the lost one's place
        return np.take_along_axis(grown, home[:, :, None], axis=1)

    def shaken(self, solutions: Floats, rng: np.random.Generator) -> Floats:
        """Solutions with their curves, shares and variances disturbed."""
        starts = solutions.copy()
        size = rng.uniform(0.1, 0.6, (len(starts), 1, 1))
        starts[..., self.model.layout.curve] += size * self._random_departures(starts.shape[:2], rng)
        starts[..., 0] *= rng.uniform(0.3, 1, (len(starts), 1))
        starts[..., self.model.layout.logits.start + 1 : self.model.layout.logits.stop] = 0
        self._shake(starts, rng)
        return self._off_boundary(self._reshaped(starts, rng))

    def regrouped(self, solutions: Floats, rng: np.random.Generator) -> Floats:
        """Solutions for all groups, with two classes exchanged in one group, and equal shares."""
        cells = self.model.layout.by_group(self.rescaling.forward(solutions).copy())
        for each in cells:
            pair, group = rng.choice(len(each), 2, replace=False), rng.integers(self.model.layout.n_groups)
            each[pair, group] = each[pair[::-1], group]
        cells[..., self.model.layout.logits] = 0
        return self.rescaling.back(self._off_boundary(cells).reshape(solutions.shape))

    def known(self, count: int, n_classes: int, rng: np.random.Generator) -> Floats:
        """Classes with known members start at their mean curve, and the others at a subject's."""
        starts = self.sampled(count, n_classes, rng)
        for k in range(n_classes):
            members = np.asarray(self.packed.panel.known) == k
            if members.any():
                mean = np.average(self.departures[members], axis=0, weights=self.chances[members])
                starts[:, k, self.model.layout.curve] = self.base[self.model.layout.curve] + mean
        return starts

    def like(self, posteriors: Floats) -> Floats:
        """One start, whose classes are those that another model's posteriors describe."""
        layout, weights = self.model.layout, self.chances * posteriors.T + 1e-300
        shares = weights.sum(axis=1)
        curves = weights @ self.departures / shares[:, None]
        start = np.tile(self.base, (len(shares), 1))
        start[:, layout.curve] += curves
        start[:, 0] = np.log(shares)
        # The random effects keep the part of the subjects' scatter that lies within the classes.
        own = slice(layout.n_random)
        between = np.linalg.solve(self.scatter, curves.T * np.sqrt(shares))
        spectrum, vectors = np.linalg.eigh(np.eye(len(between))[own, own] - (between @ between.T)[own, own])
        shrinking = self.scatter[own, own] @ (vectors * np.sqrt(spectrum.clip(0.01, 1))) @ vectors.T
        shrinking = shrinking @ np.linalg.inv(self.scatter[own, own])
        start[:, layout.psi] = (shrinking @ layout.psi_matrices(self.base) @ shrinking.T)[layout.triangle]
        if self.model.scale:
            self.model.scale.skews(start)[:] *= 0.5
        return self._off_boundary(start[None])[0]

    def fewer(self, classes: Floats) -> Floats:
        """Starts without each of the classes in turn."""
        return self._off_boundary(np.array([np.delete(classes, k, axis=0) for k in range(len(classes))]))

    def leaning_both_ways(self, starts: Floats) -> Floats:
        """With skewed classes, each start once more with its skews reversed. A climb seldom passes through none."""
        scale = self.model.scale
        if not (scale and scale.skewed):
            return starts
        reversed_starts = starts.copy()
        scale.skews(reversed_starts)[:] *= -1
        return np.concatenate([starts, reversed_starts])

    def worst_first(self, solution: Floats) -> Integers:
        """The subjects, from the one that a solution explains least."""
        values = self.packed.by_subject(self.rescaling.forward(solution))[0][0]
        if not self.model.gaussian.all():
            values = values + self.packed.constants
        visits = np.maximum(self.packed.panel.n_visits, 1)
        # Rounded, so that the units of the data cannot reorder ties.
        return np.argsort((values - visits * np.median(values / visits)).round(6), kind="stable")

    def _reshaped(self, classes: Floats, rng: np.random.Generator, subjects: Integers | None = None) -> Floats:
        """Most of the starts with new shapes, drawn towards those of `subjects` or of random ones."""
        if not self.shapes:
            return classes
        subjects = rng.integers(len(self.chances), size=classes.shape[:2]) if subjects is None else subjects
        chosen = rng.uniform(size=len(classes)) < (0.8 if self.own_shapes else 0.5)
        some = classes[chosen]
        departures = self.leftovers[subjects[chosen]] * rng.uniform(0.3, 1, (len(some), 1, 1))
        for shapes in self.shapes if len(some) else ():
            shapes.reshape(some, departures, rng, together=not self.own_shapes)
        classes[chosen] = some
        return classes

    def _random_departures(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.standard_normal((*shape, self.model.layout.n_factors)) @ self.scatter.T

    def _around_base(self, departures: Floats, rng: np.random.Generator) -> Floats:
        model, count = self.model, len(departures)
        starts = np.tile(self.base, (*departures.shape[:2], 1))
        starts[..., model.layout.curve] += departures * rng.uniform(0.4, 1, (count, 1, 1))
        starts[..., model.layout.psi] *= rng.uniform(0.1, 0.9, (count, 1, 1))
        starts[..., model.layout.residuals] *= rng.uniform(0.5, 1, (count, 1, 1))
        self._shake(starts, rng)
        return self._off_boundary(starts)

    def _shake(self, classes: Floats, rng: np.random.Generator) -> None:
        """Disturb, in place, all that may differ between classes besides their curves. Ties average it out again."""
        strength = rng.uniform(size=(len(classes), 1, 1))
        noise = strength * rng.standard_normal(classes.shape)
        overall = strength * rng.standard_normal((*classes.shape[:2], 1))
        perturbation = Perturbation(noise, strength, overall, self.scatter[0, 0], rng)
        for component in self.model.components:
            component.perturb(classes, perturbation)

    def _off_boundary(self, starts: Floats) -> Floats:
        """A variance of zero could never grow again, nor a parameter come back from far on its way to infinity."""
        model, layout = self.model, self.model.layout
        if not model.plan.purely_gaussian:
            limits = np.full(layout.size, np.inf)
            limits[layout.means] = np.inf if model.gaussian.all() else FAR
            for template in (each for component in model.components for each in component.templates):
                if template.auxiliary and template.kind.runs_off:
                    limits[template.slot] = FAR / 3
            for part in (layout.means, layout.others):
                gaps = (starts - self.base)[..., part] * np.isfinite(limits[part])
                excess = np.abs(gaps / limits[part]).max(axis=-1, keepdims=True, initial=1)
                starts[..., part] -= gaps * (1 - 1 / excess)
        for component in model.components:
            component.leave_boundary(starts, self.noise)
        return starts
