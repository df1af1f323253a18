"""A model with values for its parameters, and all that follows from them, in the user's units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from skgrowth._data.panel import Panel
from skgrowth._model import moments, outcomes, unknowns
from skgrowth._model.components.base import Component
from skgrowth._model.components.regressions import transfer
from skgrowth._model.design_matrix import predictable
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, Parts
from skgrowth._model.parameters.parameter import Boundary, Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.posterior import RandomEffectPosterior
from skgrowth._model.process import Process
from skgrowth._model.profiles import Profile
from skgrowth._model.simulation import simulate
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth.families._base import Latent, averaged
from skgrowth.families._latent import Link

WORKING_CELLS = 2**22  # numbers in the largest array that one piece of a panel needs

OfKnown = Callable[["FittedMixture", Panel], tuple[Floats, ...]]  # of subjects of whom nothing is unknown, by subject


@dataclass(frozen=True)
class FittedMixture:
    parameterization: Parameterization
    internal: Floats  # (classes, parameters)

    @property
    def model(self) -> Model:
        return self.parameterization.model

    @property
    def normal(self) -> "FittedMixture":
        """With independent subjects and normal classes, of the same means and covariances."""
        mixture = self._with_cells(self.model.scale.matched) if self.model.scale else self
        return mixture._with_cells(self.model.shared.merged) if self.model.shared else mixture

    def oriented(self) -> "FittedMixture":
        """With the signs that the likelihood leaves open settled."""
        internal = self.internal.copy()
        for component in self.model.components:
            component.orient(internal)
        return replace(self, internal=internal)

    def _with_cells(self, change: Callable[[Floats], Floats]) -> "FittedMixture":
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

        def at_entry(mixture: FittedMixture, known: Panel) -> tuple[Floats, ...]:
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
        for sign, (_, posteriors, outcome) in zip((1, -1), each, strict=False):
            logits = (posteriors - priors)[:, :, None] * model.scaling.membership.with_constant(panel.membership)[
                :, None
            ]
            outcome = np.where(posteriors[:, :, None] > 0, posteriors[:, :, None] * outcome, 0)
            total = total + sign * np.concatenate([logits, outcome], axis=2).reshape(len(panel), -1)
        return total

    def curves(self, times: Floats, profile: Profile | None = None, outcome: str | None = None) -> Floats:
        """(classes, times), at one value of the covariates; by default at their means."""
        profile = profile or self.model.typical
        means = self.model.process(outcome).distribution.moments(self.at_profile(times, profile, outcome))[0]
        return profile.groups @ means

    def own_curves(self, times: Floats, profile: Profile | None = None, outcome: str | None = None) -> Floats:
        """Those of the outcome's own classes, which are fewer in a dual model."""
        return self.curves(times, profile, outcome)[self.parameterization.margin(outcome).argmax(axis=0)]

    def spreads(self, times: Floats, outcome: str | None = None) -> Floats:
        """(classes, times): the outcome's standard deviation, given the covariates."""
        at = self.at_profile(times, self.model.typical, outcome)
        return np.sqrt(self.model.scaling.group_shares @ self.model.process(outcome).distribution.moments(at)[1])

    def at_profile(self, times: Floats, profile: Profile, outcome: str | None) -> Latent:
        """(classes, groups, times)."""
        model, process = self.model, self.model.process(outcome)
        cells = model.personalised(model.layout.by_group(self.normal.internal), profile.growth[None])

        def at_times(mixture: FittedMixture) -> Parts:
            own = model.layout.by_group(mixture.internal)
            return moments.at_times(model, own, Inputs.at(model, profile), process, times, profile.varying)

        return outcomes.latent(model, process, cells, *self._marginal(at_times), times)

    def _marginal(self, parts_of: Callable[["FittedMixture"], Parts]) -> tuple[Floats, Floats]:
        """The means and variances of some rows, over all that differs between subjects."""
        each = [(weight, parts_of(mixture)) for weight, mixture in self._by_shape()]
        mean = reduce(np.add, (weight * parts.mean() for weight, parts in each))
        return mean, reduce(
            np.add, (weight * (parts.variance() + (parts.mean() - mean) ** 2) for weight, parts in each)
        )

    def _by_shape(self) -> Iterator[tuple[float, "FittedMixture"]]:
        """Weights, and mixtures of `normal` classes in which all subjects have one shape."""
        if not self.model.own_shapes:
            return iter([(1.0, self.normal)])
        return ((weight, replace(self, internal=each)) for weight, each in unknowns.at_nodes(self.model, self.internal))

    def means(self) -> Floats:
        """(classes, waves), at typical covariates and averaged over the groups."""
        return self.model.scaling.group_shares @ self.group_means()

    def group_means(self) -> Floats:
        """(classes, groups, waves), at typical covariates."""
        cells = self.model.layout.by_group(self.internal)
        return outcomes.wave_moments(self.model, cells, *self._marginal(FittedMixture._typical), None)[0]

    def covariances(self) -> Floats:
        """(classes, waves, waves) likewise, if all are Gaussian."""
        mean, total = self._marginal(FittedMixture._typical)[0], np.zeros(1)
        for weight, mixture in self._by_shape():
            parts = mixture._typical()
            gap = parts.mean() - mean
            total = total + weight * (parts.covariance() + gap[..., None] * gap[..., None, :])
        covariances = np.einsum("g,kgst->kst", self.model.scaling.group_shares, total)
        return covariances * np.outer(self.model.scaling.units, self.model.scaling.units)

    def _typical(self) -> Parts:
        model = self.model
        return moments.at_waves(model, model.layout.by_group(self.internal), Inputs.at(model, model.typical))

    def factor_means(self, profile: Profile) -> Floats:
        """(classes, factors), at one value of the covariates."""
        cells = self.model.layout.by_group(self.internal)
        coefficients = self.model.scaling.growth.with_constant(profile.growth[None])[
            0
        ] @ self.model.layout.coefficients(cells)
        return profile.groups @ self.as_factors(cells, coefficients)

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

    def wave_moments(self, panel: Panel) -> tuple[Floats, ...]:
        """Each subject's mean and variance at each wave in each class, before seeing their outcomes: (n, K, waves)."""

        def at_waves(piece: Panel) -> tuple[Floats, ...]:
            return self._at_waves(piece, *self._marginal(lambda mixture: mixture.parts(piece)))

        if not self.model.lacks_covariates(panel):
            return self._in_pieces(at_waves, panel)
        pieces = []
        for copies in unknowns.prior_copies(self.model, panel):
            means, variances = self.wave_moments(copies.panel)
            priors, sums = _weighted(self.priors(copies.panel.membership), means, variances + means**2)
            pieces.append(_central(*_unweighted(copies.mean(priors), *map(copies.mean, sums))))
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

            def known_distances(mixture: FittedMixture, known: Panel) -> tuple[Floats, ...]:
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

    def forecasts(self, panel: Panel, times: Floats | None, outcome: str | None) -> tuple[Floats, Latent]:
        """Posteriors, and (subjects, classes, times) new observations of one outcome, given the subject's data.

        They are at `times`, or else at the subject's own waves, and NaN where a time or covariate is missing there.
        """
        model, process = self.model, self.model.process(outcome)

        def raw_moments(mixture: FittedMixture, known: Panel) -> tuple[Floats, ...]:
            posteriors, mean, variance, tails = mixture._known_forecasts(known, times, outcome)
            return posteriors, mean, variance + mean**2, tails

        if unknowns.has_unknowns(model, panel):
            posteriors, mean, square, tails = self._expected_by_class(raw_moments, panel.history())
            variance = _central(mean, square)[1]
        else:
            posteriors, mean, variance, tails = self._known_forecasts(panel, times, outcome)
        where = panel.waves(process.waves) if times is None else times
        at = outcomes.latent(model, process, self.cells(panel).swapaxes(0, 1), mean, variance, where)
        at = at._replace(auxiliaries=tails[..., None, None]) if tails.size else at
        return posteriors, at._replace(times=np.atleast_2d(at.times)[:, None], sizes=np.atleast_2d(at.sizes)[:, None])

    def _known_forecasts(self, panel: Panel, times: Floats | None, outcome: str | None) -> tuple[Floats, ...]:
        """Posteriors; standardised means and variances; and (subjects, classes) tails, if a subject has a scale."""
        model, process = self.model, self.model.process(outcome)

        def forecast(piece: Panel) -> tuple[Floats, ...]:
            seen = self.posterior(piece)
            mean, variance = self.new_observations(piece, seen, times, outcome)
            tails = np.empty((*seen.posteriors.shape, 0))
            if seen.scale and process.gaussian:  # the mean is linear in the subject's lean
                leaning = self.new_observations(piece, seen.leaning(seen.scale.lean_sd), times, outcome)[0]
                variance, tails = variance * seen.scale.widening[..., None] + (leaning - mean) ** 2, seen.scale.tail.T
            if times is None:
                mean, variance = (
                    np.where(predictable(model, piece), mean, np.nan)[..., process.waves],
                    variance[..., process.waves],
                )
            return seen.posteriors, mean.swapaxes(0, 1), variance.swapaxes(0, 1), tails

        return self._in_pieces(forecast, panel)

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

    def trajectories(self, panel: Panel, times: Floats | None = None, outcome: str | None = None) -> Floats:
        """Each subject's expected curve given their data: at every wave, or for one outcome at `times`."""
        if unknowns.has_unknowns(self.model, panel):
            return self._expected(
                lambda mixture, known: (mixture.trajectories(known, times, outcome),), panel.history()
            )[0]

        def curves(piece: Panel) -> tuple[Floats]:
            seen = self.posterior(piece, at_waves=times is None)
            if times is None:
                return (seen.average(self._at_waves(piece, *seen.given(seen.parts))[0].swapaxes(0, 1)),)
            process, parts = self.model.process(outcome), self._at_times(piece, times, outcome)
            at = outcomes.latent(self.model, process, self.cells(piece), *seen.given(parts), times)
            return (seen.average(process.distribution.moments(at)[0]),)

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
            return self._expected(FittedMixture.factor_scores, panel.history())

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

            def by_subject(mixture: FittedMixture, known: Panel) -> tuple[Floats, ...]:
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

    def boundaries(self) -> dict[Parameter, Boundary]:
        """The free parameters that lie at the edge of what is admissible."""
        cells, found = self.model.layout.cells(self.internal), dict[Parameter, Boundary]()
        for component, estimates in self.estimates_by_component().items():
            found |= {p: boundary for p, boundary in component.boundaries(cells, estimates) if p.fixed is None}
        return found

    def estimates_by_component(self) -> dict[Component, dict[Parameter, float]]:
        values = iter(self.parameterization.estimates(self.internal))
        return {key: dict(zip(own, values, strict=False)) for key, own in self.parameterization.by_component.items()}

    def simulate(self, panel: Panel, rng: np.random.Generator, chances: Floats | None = None) -> tuple[Panel, Integers]:
        """New outcomes where the panel has any, and their classes, by default drawn from the priors."""
        if unknowns.has_unknowns(self.model, panel):
            internal, known = unknowns.drawn(self.model, self.internal, panel, rng)
            simulated, classes = replace(self, internal=internal).simulate(known, rng, chances)
            return unknowns.forgotten(self.model, simulated, panel), classes
        chances = self.priors(panel.membership) if chances is None else chances
        size = max(1, WORKING_CELLS // self.model.n_waves)
        if len(panel) <= size:
            return simulate(self.model, self.internal, chances, panel, rng, self._piece_size())
        pieces = [self.simulate(panel.take(rows), rng, chances[rows]) for rows in gen_batches(len(panel), size)]
        return Panel.join([piece for piece, _ in pieces]), np.concatenate([classes for _, classes in pieces])

    def _packed(self, panel: Panel) -> PackedPanel:
        return PackedPanel(self.model, panel.unweighted(), by_subject=True)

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

    def _at_times(self, panel: Panel, times: Floats, outcome: str | None) -> Parts:
        model = self.model
        process = model.process(outcome)
        inputs = Inputs.of(model, panel) if process.lagged else Inputs.without_waves(model, panel)
        return moments.at_times(model, self.cells(panel), inputs, process, times, model.scaling.varying_means)

    def _at_waves(self, panel: Panel, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
        """(subjects, classes, waves) in the user's units, NaN where a time or covariate is missing."""
        known = predictable(self.model, panel)
        both = outcomes.wave_moments(self.model, self.cells(panel), mean, variance, panel)
        return tuple(np.where(known, each, np.nan).swapaxes(0, 1) for each in both)

    def _expected(self, function: OfKnown, panel: Panel) -> tuple[Floats, ...]:
        """The posterior means of a function's results, over shared effects and missing covariates."""
        if not unknowns.has_unknowns(self.model, panel):
            return function(self, panel)
        internal, pieces = unknowns.posterior_copies(self.model, self.internal, panel)
        given = replace(self, internal=internal)
        means = [tuple(map(copies.mean, given._expected(function, copies.panel))) for copies in pieces]
        return tuple(map(np.concatenate, zip(*means, strict=True)))

    def _expected_by_class(self, function: OfKnown, panel: Panel) -> tuple[Floats, ...]:
        """Likewise in each class, for a function that returns posteriors and then (subjects, classes, ...) values."""

        def joint(mixture: FittedMixture, known: Panel) -> tuple[Floats, ...]:
            posteriors, sums = _weighted(*function(mixture, known))
            return posteriors, *sums

        posteriors, *sums = self._expected(joint, panel)
        return posteriors, *_unweighted(posteriors, *sums)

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


def _weighted(chances: Floats, *values: Floats) -> tuple[Floats, list[Floats]]:
    """(subjects, classes) chances, kept above zero; and (subjects, classes, ...) values times them."""
    chances = np.maximum(chances, 1e-100)
    return chances, [(each.T * chances.T).T for each in values]


def _unweighted(chances: Floats, *sums: Floats) -> list[Floats]:
    return [(each.T / chances.T).T for each in sums]


def _central(mean: Floats, square: Floats) -> tuple[Floats, Floats]:
    return mean, np.maximum(square - mean**2, 0)


def precisions(covariance: Floats, observed: Booleans) -> Floats:
    """The inverse covariance of each row's observed columns, padded with zeros."""
    pairs = observed[:, :, None] & observed[:, None, :]
    return np.linalg.inv(np.where(pairs, covariance, np.eye(observed.shape[1]))) * pairs
