"""What subjects' data say of their random effects."""

from dataclasses import dataclass, replace

import numpy as np

from skgrowth._model.model import Model
from skgrowth._model.moments import Parts, small_product
from skgrowth._model.scale import GivenData, Scale
from skgrowth._utils.typing import Floats, Integers


@dataclass(frozen=True)
class RandomEffectPosterior:
    """In each class; arrays are (classes, subjects, ...).

    The random effects' posterior has mean Psi pull and covariance Psi - Psi weight Psi. If the outcome is Gaussian,
    with P = inv(Sigma) and r the residuals, pull is Z' P r and weight is Z' P Z. Where subjects have a `scale`, all
    that holds for a scale of 1 and their expected lean.
    """

    posteriors: Floats
    parts: Parts
    pull: Floats
    weight: Floats
    scale: GivenData | None = None
    skews: Floats | float = 0.0

    @classmethod
    def of(cls, model: Model, posteriors: Floats, parts: Parts, scores: Floats) -> "RandomEffectPosterior":
        """For any family, the means' score is the pull, and Psi's is (pull pull' - weight) / 2."""
        layout = model.layout
        pull, blocks = layout.coefficients(scores)[..., 0, : layout.n_random], model.factors.blocks[: layout.n_random]
        weight = pull[..., :, None] * pull[..., None, :] - layout.psi_matrices(scores) * (1 + np.eye(layout.n_random))
        return cls(posteriors, parts, pull, weight * (blocks[:, None] == blocks))

    def scaled(self, scale: Scale, cells: Floats, scores: Floats, counts: Integers) -> "RandomEffectPosterior":
        """From the posterior at a scale of 1 and no lean, and the scores there."""
        skews = scale.skews(cells) if scale.skewed else np.zeros((*cells.shape[:2], self.pull.shape[-1]))
        # The score of a factor on the whole covariance matrix is (D - n) / 2.
        distance = counts + 2 * (scores * cells)[..., scale.spread_slots].sum(axis=-1)
        b, c = (skews * self.pull).sum(axis=-1), np.einsum("...i,...ij,...j", skews, self.weight, skews)
        given = scale.given(cells, counts, distance, b, c)
        return replace(self, scale=given, skews=skews).leaning(given.lean)

    def leaning(self, amount: Floats) -> "RandomEffectPosterior":
        """If each subject's curve lay so many skews further on."""
        shift = self.skews * amount[..., None]
        parts = self.parts._replace(coefficients=self._added(shift))
        return replace(self, parts=parts, pull=self.pull - np.einsum("...ij,...j->...i", self.weight, shift))

    def coefficients(self) -> Floats:
        """With the expected random effects added."""
        return self._added(np.einsum("...ij,...j->...i", self.parts.psi, self.pull))

    def covariance(self) -> Floats:
        return self.parts.psi - small_product(small_product(self.parts.psi, self.weight), self.parts.psi)

    def given(self, parts: Parts) -> tuple[Floats, Floats]:
        """The mean and variance of some rows, with the random effects at their posterior."""
        return parts.mean(self.coefficients()), parts.variance(self.covariance())

    def average(self, values: Floats) -> Floats:
        return np.einsum("nk,kn...->n...", self.posteriors, values)

    def _added(self, effects: Floats) -> Floats:
        shape = (*effects.shape[:2], self.parts.coefficients.shape[-1])
        coefficients = np.broadcast_to(self.parts.coefficients, shape).copy()
        coefficients[..., : effects.shape[-1]] += effects
        return coefficients
