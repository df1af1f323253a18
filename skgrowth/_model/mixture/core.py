"""What all uses of a fitted mixture rest on: subjects' likelihoods, scores and posteriors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from skgrowth._data.panel import Panel
from skgrowth._model import moments, outcomes, unknowns
from skgrowth._model.components.regressions import transfer
from skgrowth._model.design_matrix import predictable
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, Parts
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.posterior import RandomEffectPosterior
from skgrowth._utils.typing import Booleans, Floats
from skgrowth.families._base import averaged

WORKING_CELLS = 2**22  # numbers in the largest array that one piece of a panel needs

Arrays = tuple[Floats, ...]  # each with a row for every subject


@dataclass(frozen=True)
class Core:
    parameterization: Parameterization
    internal: Floats  # (classes, parameters)

    @property
    def model(self) -> Model:
        return self.parameterization.model

    @property
    def normal(self) -> Self:
        """With independent subjects and normal classes, of the same means and covariances."""
        mixture = self._with_cells(self.model.scale.matched) if self.model.scale else self
        return mixture._with_cells(self.model.shared.merged) if self.model.shared else mixture

    def _with_cells(self, change: Callable[[Floats], Floats]) -> Self:
        return replace(self, internal=change(self.model.layout.by_group(self.internal)).reshape(self.internal.shape))

    def evaluate(self, panel: Panel) -> tuple[Floats, Floats]:
        """Each subject's log-likelihood and posteriors. Those of a cluster get equal parts of its log-likelihood."""
        if unknowns.shares_effects(self.model, panel):
            return PackedPanel(self.model, panel).evaluate(self.internal)
        values, posteriors = self._in_pieces(
            lambda piece: self._packed(piece).evaluate(self.internal), panel, flat=True
        )
        return values, posteriors

    def priors(self, membership: Floats) -> Floats:
        """(subjects, classes), from the membership covariates alone; on average over any clusters' effects."""
        slopes = self.internal[:, self.model.layout.logits]
        logits = slopes @ self.model.scaling.membership.with_constant(membership).T
        if membership.shape[1] == slopes.shape[1] - 1:
            return softmax(logits, axis=0).T  # numpy is slow to reduce a short last axis
        return averaged(lambda effect: softmax(logits + slopes[:, -1:] * effect, axis=0), np.zeros(1), np.ones(1)).T

    def subject_priors(self, panel: Panel) -> Floats:
        """Likewise, and on average over the values that missing covariates may have."""
        if not self.model.lacks_covariates(panel):
            return self.priors(panel.membership)
        pieces = unknowns.prior_copies(self.model, panel)
        return np.concatenate([copies.mean(self.priors(copies.panel.membership)) for copies in pieces])

    def shares(self, panel: Panel) -> Floats:
        """The subjects' mean prior."""
        if not panel.membership.shape[1]:
            return self.priors(panel.membership[:1])[0]
        if not np.isnan(panel.membership).any():
            return panel.weights @ self.priors(panel.membership) / panel.weights.sum()
        priors = self._expected(lambda mixture, known: (mixture.priors(known.membership),), panel)[0]
        return panel.weights @ priors / panel.weights.sum()

    def sample_shares(self, panel: Panel) -> Floats:
        """The shares among the panel's subjects: with delayed entry, given that each lived to enter."""
        if not self.model.plan.selects:
            return self.shares(panel)

        def at_entry(mixture: Self, known: Panel) -> tuple[Floats, ...]:
            return mixture._in_pieces(lambda piece: (mixture._packed(piece).by_subject(mixture.internal)[1][1],), known)

        return np.average(self._expected(at_entry, panel)[0], axis=0, weights=panel.weights)

    def scores(self, panel: Panel) -> Floats:
        """The gradient of each subject's log-likelihood, (subjects, classes * parameters).

        In a cluster, only their weighted sum is the gradient of anything.
        """
        scores = self._expected(lambda mixture, known: (mixture._known_scores(known),), panel)[0]
        if self.model.shared is None or panel.independent:
            return scores
        by_class = zip(np.split(scores, len(self.internal), axis=1), np.ascontiguousarray(self.internal), strict=True)
        return np.hstack([own @ self.model.shared.tape.evaluate(row)[1] for own, row in by_class])

    def _known_scores(self, panel: Panel) -> Floats:
        model, priors, total = self.model, self.priors(panel.membership), np.zeros(1)
        each = self._packed(panel).by_subject(self.internal, self.internal.shape[1] - model.layout.logits.stop)
        covariates = model.scaling.membership.with_constant(panel.membership)
        for sign, (_, posteriors, outcome) in zip((1, -1), each, strict=False):
            logits = (posteriors - priors)[:, :, None] * covariates[:, None]
            outcome = np.where(posteriors[:, :, None] > 0, posteriors[:, :, None] * outcome, 0)
            total = total + sign * np.concatenate([logits, outcome], axis=2).reshape(len(panel), -1)
        return total

    def as_factors(self, cells: Floats, coefficients: Floats) -> Floats:
        """The user's growth factors, with the regressions between them carried through."""
        model, factors = self.model, self.model.factors
        values = coefficients[..., : model.layout.n_factors] - factors.offset
        if factors.paths:
            values = np.einsum("...ij,...j->...i", transfer(model, cells), values + factors.offset)
            values -= factors.offset
        values = values - moments.centring(model, cells)
        for j, slot in model.own_shapes.items():
            values[..., j] += cells[..., slot]
        return values @ factors.inverse_loadings.T

    def parts(self, panel: Panel) -> Parts:
        """With leading axes (classes, subjects or 1)."""
        return moments.at_waves(self.model, self.cells(panel), Inputs.of(self.model, panel))

    def cells(self, panel: Panel) -> Floats:
        """(classes, subjects or 1, size)."""
        cells = self.model.layout.by_group(self.internal)
        return self.model.personalised(cells if panel.group is None else cells[:, panel.group], panel.growth)

    def posterior(self, panel: Panel, *, at_waves: bool = True) -> RandomEffectPosterior:
        """Of subjects with no unknowns. Unless `at_waves`, its parts have no rows, and so need no grid."""
        assert not unknowns.has_unknowns(self.model, panel)
        model, layout, panel = self.model, self.model.layout, panel.history()
        packed = self._packed(panel)
        parts = self.parts(panel) if at_waves else moments.at_no_time(model, self.cells(panel), panel)
        if not model.scale:
            posteriors, scores = self._cell_scores(packed, layout.psi.stop)
            scores[posteriors.T == 0] = 0  # they may have overflowed
            return RandomEffectPosterior.of(model, posteriors, parts, scores)
        posteriors = packed.by_subject(self.internal)[0][1]
        scores = self._with_cells(model.scale.without)._cell_scores(packed, layout.size)[1]
        normal = RandomEffectPosterior.of(model, posteriors, parts, scores)
        counts = panel.observations.where(model.gaussian[panel.observations.wave]).counts
        return normal.scaled(model.scale, self.cells(panel), scores, counts)

    def _cell_scores(self, packed: PackedPanel, n_slots: int) -> tuple[Floats, Floats]:
        """The posteriors; and the (classes, subjects, size) scores of each class's density, in the first slots."""
        layout = self.model.layout
        stop = self.internal.shape[1] - layout.size + n_slots
        _, posteriors, leading = packed.by_subject(self.internal, stop - layout.logits.stop)[0]
        scores = np.zeros((len(posteriors), *self.internal.shape))
        scores[..., layout.logits.stop : stop] = leading
        with np.errstate(invalid="ignore"):
            return posteriors, layout.by_group(scores).sum(axis=2).swapaxes(0, 1)  # only their own group has any

    def _packed(self, panel: Panel) -> PackedPanel:
        return PackedPanel(self.model, panel.unweighted(), by_subject=True)

    def _at_waves(self, panel: Panel, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
        """(subjects, classes, waves) in the user's units, NaN where a time or covariate is missing."""
        known = predictable(self.model, panel)
        both = outcomes.wave_moments(self.model, self.cells(panel), mean, variance, panel)
        return tuple(np.where(known, each, np.nan).swapaxes(0, 1) for each in both)

    def _expected(self, function: Callable[[Self, Panel], Arrays], panel: Panel) -> tuple[Floats, ...]:
        """The posterior means of a function's results, over shared effects and missing covariates."""
        if not unknowns.has_unknowns(self.model, panel):
            return function(self, panel)
        internal, pieces = unknowns.posterior_copies(self.model, self.internal, panel)
        given = replace(self, internal=internal)
        means = [tuple(map(copies.mean, given._expected(function, copies.panel))) for copies in pieces]
        return tuple(map(np.concatenate, zip(*means, strict=True)))

    def _expected_by_class(self, function: Callable[[Self, Panel], Arrays], panel: Panel) -> tuple[Floats, ...]:
        """Likewise in each class, for a function that returns posteriors and then (subjects, classes, ...) values."""

        def joint(mixture: Self, known: Panel) -> tuple[Floats, ...]:
            posteriors, sums = weighted(*function(mixture, known))
            return posteriors, *sums

        posteriors, *sums = self._expected(joint, panel)
        return posteriors, *unweighted(posteriors, *sums)

    def _piece_size(self) -> int:
        model = self.model
        width = max(model.n_waves * model.plan.dense, model.layout.n_columns)
        return max(1, WORKING_CELLS // (self.parameterization.n_classes * model.n_waves * width))

    def _in_pieces(
        self, function: Callable[[Panel], tuple[Floats, ...]], panel: Panel, *, flat: bool = False
    ) -> tuple[Floats, ...]:
        """A function is `flat` if it makes no grid, so that only the visits that there are take room."""
        size = self._piece_size()
        if flat and not self.model.plan.dense:
            size = max(size * self.model.n_waves * len(panel) // (len(panel.visits) + len(panel) + 1), 1)
        if len(panel) <= size:
            return function(panel)
        results: list[Floats] = []
        for rows in gen_batches(len(panel), size):
            found = function(panel.take(rows))
            results = results or [np.empty((len(panel), *each.shape[1:])) for each in found]
            for whole, each in zip(results, found, strict=True):
                whole[rows] = each
        return tuple(results)


def weighted(chances: Floats, *values: Floats) -> tuple[Floats, list[Floats]]:
    """(subjects, classes) chances, kept above zero; and (subjects, classes, ...) values times them."""
    chances = np.maximum(chances, 1e-100)
    return chances, [(each.T * chances.T).T for each in values]


def unweighted(chances: Floats, *sums: Floats) -> list[Floats]:
    return [(each.T / chances.T).T for each in sums]


def central(mean: Floats, square: Floats) -> tuple[Floats, Floats]:
    return mean, np.maximum(square - mean**2, 0)


def precisions(covariance: Floats, observed: Booleans) -> Floats:
    """The inverse covariance of each row's observed columns, padded with zeros."""
    pairs = observed[:, :, None] & observed[:, None, :]
    return np.linalg.inv(np.where(pairs, covariance, np.eye(observed.shape[1]))) * pairs
