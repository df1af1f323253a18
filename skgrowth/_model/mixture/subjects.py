"""What subjects' data say of their own curves and of their next observations."""

from dataclasses import replace
from functools import reduce
from typing import Self

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model import moments, outcomes, unknowns
from skgrowth._model.design_matrix import predictable
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture.core import Core, central, precisions
from skgrowth._model.moments import Inputs, Parts
from skgrowth._model.posterior import RandomEffectPosterior
from skgrowth._model.process import Process
from skgrowth._utils.typing import Floats
from skgrowth.families._base import Latent, as_normals
from skgrowth.families._links import Link

_STEP = 0.5  # of a random effect's mean, in its SDs; so long as to average over the ripples of the quadrature's error
_LEAST_VARIANCE = 1e-3  # so that a factor with none has a step too


class Subjects(Core):
    def trajectories(self, panel: Panel, times: Floats | None = None, outcome: str | None = None) -> Floats:
        """Each subject's expected curve given their data: at every wave, or for one outcome at `times`."""
        if unknowns.has_unknowns(self.model, panel):
            return self._expected(
                lambda mixture, known: (mixture.trajectories(known, times, outcome),), panel.history()
            )[0]

        def curves(piece: Panel) -> tuple[Floats]:
            seen = self.posterior(piece, at_waves=times is None)
            parts = seen.parts if times is None else self._at_times(piece, times, outcome)
            normals = as_normals(*seen.given(parts), self._third_cumulants(piece, parts))
            return (reduce(np.add, (seen.average(means(piece, *each)) for each in normals)) / len(normals),)

        def means(piece: Panel, mean: Floats, variance: Floats) -> Floats:
            if times is None:
                return self._at_waves(piece, mean, variance)[0].swapaxes(0, 1)
            process = self.model.process(outcome)
            at = outcomes.latent(self.model, process, self.cells(piece), mean, variance, times)
            return process.distribution.moments(at)[0]

        return self._in_pieces(curves, panel, flat=times is not None and len(times) < 100)[0]

    def factor_curves(self, panel: Panel, times: Floats) -> Floats:
        """Each subject's expected curve of the factor that the indicators measure, on the scale of the first."""
        if unknowns.has_unknowns(self.model, panel):
            return self._expected(lambda mixture, known: (mixture.factor_curves(known, times),), panel.history())[0]
        first = self.model.repeated[0]
        common = np.array(
            [role != "indicator" for role in self.model.factors.roles] + [True] * len(self.model.layout.effects)
        )

        def curves(piece: Panel) -> tuple[Floats]:
            seen = self.posterior(piece, at_waves=False)
            return (seen.average(self._at_times(piece, times, None).mean(seen.coefficients() * common)),)

        return first.centre + first.unit * self._in_pieces(curves, panel, flat=len(times) < 100)[0]

    def factor_scores(self, panel: Panel) -> tuple[Floats, ...]:
        """Posteriors, and each subject's expected growth factors."""
        if unknowns.has_unknowns(self.model, panel):
            return self._expected(Subjects.factor_scores, panel.history())

        def scores(piece: Panel) -> tuple[Floats, Floats]:
            seen = self.posterior(piece, at_waves=False)
            return seen.posteriors, seen.average(self.as_factors(self.cells(piece), seen.coefficients()))

        return self._in_pieces(scores, panel, flat=True)

    def own_effects(self, packed: PackedPanel) -> tuple[Floats, Floats]:
        """The posteriors; and (effects, classes, subjects): the expected random effects in each class, standardised.

        The panel is a history that is packed by subject, so that it can be read at many parameters.
        """
        model, layout, panel = self.model, self.model.layout, packed.panel
        if unknowns.has_unknowns(model, panel):

            def by_subject(mixture: Self, known: Panel) -> tuple[Floats, ...]:
                posteriors, effects = mixture.own_effects(mixture._packed(known))
                return posteriors, effects.T

            posteriors, effects = self._expected_by_class(by_subject, panel)
            return posteriors, np.ascontiguousarray(effects.T)
        if model.scale:
            centres = moments.at_no_time(model, self.cells(panel), panel).coefficients
            seen = self.posterior(panel, at_waves=False)
            return seen.posteriors, np.moveaxis((seen.coefficients() - centres)[..., : layout.n_random], 2, 0).copy()
        # They are Psi times the scores of the factors' means, which only a subject's own group has.
        firsts = layout.size * np.arange(layout.n_groups) + layout.means.start - layout.logits.stop
        _, posteriors, scores = packed.by_subject(self.internal, firsts[-1] + layout.n_random)[0]
        scores = np.ascontiguousarray(scores.transpose(1, 2, 0))
        np.copyto(scores, 0, where=posteriors.T[:, None] == 0)  # they may have overflowed
        psi = layout.psi_matrices(layout.by_group(self.internal))
        effects = np.empty((layout.n_random, *posteriors.shape[::-1]))
        slots = (firsts[:, None] + np.arange(layout.n_random)).ravel()
        for k, (matrices, own) in enumerate(zip(psi, scores, strict=True)):
            np.matmul(np.hstack(list(matrices)), own[slots], out=effects[:, k])
        return posteriors, effects

    def forecasts(
        self, panel: Panel, times: Floats | None, outcome: str | None, *, with_skew: bool = True
    ) -> tuple[Floats, Latent]:
        """Posteriors, and (subjects, classes, times) new observations of one outcome, given the subject's data.

        They are at `times`, or else at the subject's own waves, and NaN where a time or covariate is missing there.
        """
        model, process = self.model, self.model.process(outcome)
        with_skew &= process.distribution.skews_posteriors

        def raw_moments(mixture: Self, known: Panel) -> tuple[Floats, ...]:
            posteriors, mean, variance, third, tails = mixture._known_forecasts(known, times, outcome, with_skew)
            return posteriors, mean, variance + mean**2, third + mean * (3 * variance + mean**2), tails

        if unknowns.has_unknowns(model, panel):
            posteriors, mean, square, cube, tails = self._expected_by_class(raw_moments, panel.history())
            variance = central(mean, square)[1]
            third = cube - mean * (3 * variance + mean**2)
        else:
            posteriors, mean, variance, third, tails = self._known_forecasts(panel, times, outcome, with_skew)
        where = panel.waves(process.waves) if times is None else times
        at = outcomes.latent(model, process, self.cells(panel).swapaxes(0, 1), mean, variance, where)
        at = at._replace(third=process.unit**3 * third if with_skew else np.zeros((1, 1, 1)))
        at = at._replace(auxiliaries=tails[..., None, None]) if tails.size else at
        return posteriors, at._replace(times=np.atleast_2d(at.times)[:, None], sizes=np.atleast_2d(at.sizes)[:, None])

    def _known_forecasts(
        self, panel: Panel, times: Floats | None, outcome: str | None, with_skew: bool
    ) -> tuple[Floats, ...]:
        """Posteriors; three standardised cumulants; and (subjects, classes) tails, if a subject has a scale."""
        model, process = self.model, self.model.process(outcome)

        def forecast(piece: Panel) -> tuple[Floats, ...]:
            seen = self.posterior(piece)
            mean, variance = self.new_observations(piece, seen, times, outcome)
            third, tails = np.zeros(mean.shape), np.empty((*seen.posteriors.shape, 0))
            if with_skew:
                parts = seen.parts if times is None else self._at_times(piece, times, outcome)
                third += self._third_cumulants(piece, parts)
            if seen.scale and process.gaussian:  # the mean is linear in the subject's lean
                leaning = self.new_observations(piece, seen.leaning(seen.scale.lean_sd), times, outcome)[0]
                variance, tails = variance * seen.scale.widening[..., None] + (leaning - mean) ** 2, seen.scale.tail.T
            if times is None:
                mean = np.where(predictable(model, piece), mean, np.nan)
            own = process.waves if times is None else slice(None)
            return seen.posteriors, *(each[..., own].swapaxes(0, 1) for each in (mean, variance, third)), tails

        return self._in_pieces(forecast, panel)

    def _third_cumulants(self, panel: Panel, parts: Parts) -> Floats:
        """Of some rows, with the random effects at their posterior. A history of zeros gives that a long lower tail.

        A third cumulant is the slope of the variance as the density is tilted by exp(tilt * row). That tilt is the
        same as moving the prior's mean by Psi times the row's loadings.
        """
        model, layout, third = self.model, self.model.layout, np.zeros(())

        def step(j: int, psi: Floats) -> Floats:
            return _STEP * np.sqrt(psi[..., j, j] + _LEAST_VARIANCE)

        def weight_at(j: int, sign: int) -> Floats:
            moved = self.internal.copy()
            cells = layout.by_group(moved)
            cells[..., layout.curve.start + j] += sign * step(j, layout.psi_matrices(cells))
            return replace(self, internal=moved).posterior(panel, at_waves=False).weight

        owners = (model.processes[owner] for owner in model.factors.owners[: layout.n_random])
        for j in (j for j, process in enumerate(owners) if process.distribution.skews_posteriors):
            moves = parts.loadings @ parts.psi
            slopes = (weight_at(j, 1) - weight_at(j, -1)) / (2 * step(j, parts.psi)[..., None, None])
            third = third - moves[..., j] * (moves @ slopes * moves).sum(axis=-1)
        return np.nan_to_num(third)

    def new_observations(
        self, panel: Panel, seen: RandomEffectPosterior, times: Floats | None, outcome: str | None
    ) -> tuple[Floats, Floats]:
        """Their (classes, subjects, times or waves) standardised means and variances, at a scale of 1."""
        parts = seen.parts if times is None else self._at_times(panel, times, outcome)
        if seen.parts.theta is None:
            return seen.given(parts)
        forecast = self._linked_forecast if self.model.links_waves else self._serial_forecast
        return forecast(panel, seen, parts, self.model.process(outcome), times)

    def _linked_forecast(
        self, panel: Panel, seen: RandomEffectPosterior, parts: Parts, process: Process, times: Floats | None
    ) -> tuple[Floats, Floats]:
        """With what the observed residuals say of new ones, through the inverse of their whole covariance."""
        model, (mean, variance) = self.model, seen.given(parts)
        cross = seen.parts.noise() if times is None else moments.linked_covariance(model, seen.parts, process, times)
        weights = cross @ precisions(seen.parts.covariance(), panel.observed)
        residuals = np.nan_to_num(model.scaling.standardised(panel.y) - seen.parts.mean())
        through_factors = parts.loadings @ parts.psi @ seen.parts.loadings.swapaxes(-1, -2)
        mean = mean + np.einsum("...ts,...s->...t", weights, residuals)
        return mean, variance - (weights * (cross + 2 * through_factors)).sum(axis=-1)

    def _serial_forecast(
        self, panel: Panel, seen: RandomEffectPosterior, parts: Parts, process: Process, times: Floats | None
    ) -> tuple[Floats, Floats]:
        """Likewise, in time that is linear in the visits. New times count as further waves, which nobody attended."""
        model, cells, own = self.model, self.cells(panel), process.waves
        coefficients, psi = seen.coefficients(), seen.covariance()
        mean, variance = parts.mean(coefficients), parts.variance(psi)
        y = model.scaling.standardised(panel.y)
        if isinstance(process.distribution, Link):
            auxiliaries = self.internal[0, model.layout.slots("family", process)]
            y = process.distribution.transform(np.nan_to_num(y), auxiliaries) + 0 * y
        residuals = np.nan_to_num(y - seen.parts.mean(coefficients))
        loadings = np.broadcast_to(seen.parts.loadings, (*residuals.shape, model.layout.n_random))
        series = np.concatenate([residuals[..., None], loadings], axis=-1)[:, :, own]
        own_times = np.broadcast_to(Inputs.of(model, panel).times, panel.y.shape)[:, own]
        observed = panel.observed[:, own]
        variances = moments.residual_variances(model, cells)[..., own]
        if times is not None:
            own_times = np.hstack([own_times, np.tile(times, (len(panel), 1))])
            variances = np.concatenate([variances, moments.variances_at(model, cells, process, times)], axis=-1)
            observed = np.pad(observed, ((0, 0), (0, len(times))))
            series = np.pad(series, ((0, 0), (0, 0), (0, len(times)), (0, 0)))
        carried, left = model.serial[process.number].smooth(cells, own_times, variances, observed, series)

        # Given the random effects, a new residual is predicted from the observed ones, which those effects shift.
        rows, new = (own, slice(None)) if times is None else (slice(None), slice(-len(times), None))
        loadings = parts.loadings[..., rows, :] - carried[:, :, new, 1:]
        mean[..., rows] += carried[:, :, new, 0]
        variance[..., rows] = parts._replace(columns=loadings, variances=left[:, :, new]).variance(psi)
        return mean, variance

    def _at_times(self, panel: Panel, times: Floats, outcome: str | None) -> Parts:
        model = self.model
        process = model.process(outcome)
        inputs = Inputs.of(model, panel) if process.lagged else Inputs.without_waves(model, panel)
        return moments.at_times(model, self.cells(panel), inputs, process, times, model.scaling.varying_means)
