"""What each class expects of a subject's waves before seeing them, and how far the data lie from that."""

from dataclasses import replace
from typing import Self

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model import moments, unknowns
from skgrowth._model.mixture.class_curves import ClassCurves
from skgrowth._model.mixture.core import central, unweighted, weighted
from skgrowth._model.moments import Inputs
from skgrowth._utils.typing import Floats
from skgrowth.families._base import averaged


class WaveFit(ClassCurves):
    def wave_moments(self, panel: Panel) -> tuple[Floats, ...]:
        """Each subject's mean and variance at each wave in each class, before seeing their outcomes: (n, K, waves)."""

        def at_waves(piece: Panel) -> tuple[Floats, ...]:
            return self._at_waves(piece, *self._marginal(lambda mixture: mixture.parts(piece)))

        if not self.model.lacks_covariates(panel):
            return self._in_pieces(at_waves, panel)
        pieces = []
        for copies in unknowns.prior_copies(self.model, panel):
            means, variances = self.wave_moments(copies.panel)
            priors, sums = weighted(self.priors(copies.panel.membership), means, variances + means**2)
            pieces.append(central(*unweighted(copies.mean(priors), *map(copies.mean, sums))))
        return tuple(map(np.concatenate, zip(*pieces, strict=True)))

    def noise(self, panel: Panel) -> Floats:
        """(subjects, classes, waves): an observation's mean variance, given the random effects and earlier waves."""
        model = self.model

        def variances(piece: Panel) -> tuple[Floats]:
            cells, parts = self.normal.cells(piece), self.normal.parts(piece)
            own = moments.marginal_variances(model, cells, Inputs.of(model, piece).times)
            between = parts.variance() - parts.variances
            given = averaged(lambda mean: self._at_waves(piece, mean, own)[1], parts.mean(), between * ~model.gaussian)
            return (given,)

        return self._in_pieces(variances, panel)[0]

    def distances(self, panel: Panel) -> Floats:
        """(subjects, classes): the squared Mahalanobis distance from the class's mean, if residuals are independent.

        Between waves that are not Gaussian, the covariance is that of their linear approximations.
        """
        if self.model.lacks_covariates(panel):

            def known_distances(mixture: Self, known: Panel) -> tuple[Floats, ...]:
                return mixture.evaluate(known)[1], mixture.distances(known)

            return self._expected_by_class(known_distances, replace(panel, independent=True))[1]

        def squares(piece: Panel) -> tuple[Floats]:
            parts = self.normal.parts(piece)
            mean, variance = parts.mean(), parts.variance()
            means, variances = (each.swapaxes(0, 1) for each in self._at_waves(piece, mean, variance))
            slopes = np.nan_to_num(self._at_waves(piece, mean + 1e-4, variance)[0].swapaxes(0, 1) - means) * 1e4
            own = np.maximum(variances - slopes**2 * (variance - parts.variances), 1e-9 * variances + 1e-300)
            weights, errors = np.where(piece.observed, 1 / own, 0), np.nan_to_num(piece.y - means)
            loadings = slopes[..., None] * parts.loadings
            weighted = loadings.swapaxes(-1, -2) * weights[..., None, :]
            pull, inner = (
                weighted @ errors[..., None],
                np.eye(self.model.layout.n_random) + parts.psi @ weighted @ loadings,
            )
            shared = (pull * np.linalg.solve(inner, parts.psi @ pull)).sum(axis=(-1, -2))  # by Woodbury's identity
            return (((weights * errors**2).sum(axis=-1) - shared).T,)

        return self._in_pieces(squares, panel)[0]
