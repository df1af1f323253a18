"""A model's data under the saturated model, group by group, and the two models' moments side by side."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._optimize.saturated import NoMaximumError, Saturated, fit_saturated
from skgrowth._utils.limits import MOST_RANDOM_EFFECTS
from skgrowth._utils.typing import Booleans, Floats


@dataclass(frozen=True)
class SaturatedReference:
    """One group, over the waves that it attended. Moments are of the standardised waves, then of the covariates."""

    panel: Panel
    waves: Booleans
    names: list[str]
    covariates: Floats  # (subjects, terms)
    saturated: Saturated

    def observed_moments(self) -> tuple[Floats, Floats]:
        return self._joint(self.saturated.means, self.saturated.covariance)

    def implied_moments(self, mixture: FittedMixture) -> tuple[Floats, Floats]:
        panel = self.panel
        parts = at_waves(mixture.model, mixture.cells(panel.take(np.arange(1))), Inputs.of(mixture.model, panel))
        means, covariances = parts.mean()[..., self.waves], parts.covariance()[:, 0][:, self.waves][:, :, self.waves]
        priors = mixture.priors(panel.membership).T[:, :, None]
        overall = (priors * means).sum(axis=0)
        weights = priors * (panel.weights / panel.weights.sum())[:, None]
        between = np.tensordot(weights * (means - overall), means - overall, ([0, 1], [0, 1]))
        return self._joint(overall, between + np.tensordot(weights.sum(axis=(1, 2)), covariances, 1))

    def _joint(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        values, shares = np.hstack([means, self.covariates]), self.panel.weights / self.panel.weights.sum()
        centre = shares @ values
        values -= centre
        total = values.T * shares @ values
        total[: len(covariance), : len(covariance)] += covariance
        return centre, total


def n_saturated_parameters(model: Model) -> int:
    n_terms = len(model.scaling.growth.centre) + len(model.scaling.varying.centre) * len(model.repeated[0].labels)
    return model.n_waves * (model.n_waves + 3) // 2 + model.n_waves * n_terms


def saturated_references(model: Model, panel: Panel, sampling_weights: bool = False) -> Iterator[SaturatedReference]:
    if not model.has_moments:
        raise ValueError(
            "Only a model of Gaussian outcomes, with no clusters, event, dropout or the like, has a saturated one here."
        )
    if model.covariates:
        raise ValueError(
            "With missing covariates there is no saturated model here. Compare models with compare_models."
        )
    if model.roles.times is None:
        raise ValueError("On individual times no two subjects share a covariance matrix, so no model is saturated.")
    if model.n_waves > MOST_RANDOM_EFFECTS:
        raise ValueError(f"The saturated model can have {MOST_RANDOM_EFFECTS} waves at most, not {model.n_waves}.")
    for group, level in enumerate(model.roles.groups or [""]):
        own = panel.take(panel.informative() & (panel.group is None or panel.group == group))
        waves, (names, covariates) = own.observed.sum(axis=0) > 0, _covariates(model, own)
        try:
            fit = fit_saturated(model.scaling.standardised(own.y)[:, waves], covariates, own.weights, sampling_weights)
        except NoMaximumError:
            raise ValueError(
                f"The saturated model has no maximum{f' in the group {level!r}' if level else ''}: a wave is constant "
                "or follows from others, or too few subjects attended some waves together. Compare models with "
                "compare_models instead."
            ) from None
        yield SaturatedReference(own, waves, [*np.array(model.roles.outcome)[waves].tolist(), *names], covariates, fit)


def _covariates(model: Model, panel: Panel) -> tuple[list[str], Floats]:
    """Those that the model uses. A time-varying one counts once for each wave, and is at its mean where missing."""
    roles, waves = model.roles, model.repeated[0].waves
    used = set().union(*roles.growth_factors.values())
    terms = [(term, covariate.name in used) for covariate in roles.growth for term in covariate.terms]
    names = [term for term, kept in terms if kept]
    names += [f"{term}@{label}" for label in roles.outcome[waves] for each in roles.varying for term in each.terms]
    varying = np.where(np.isnan(panel.varying), model.scaling.varying_means, panel.varying)[:, waves]
    return names, np.hstack([panel.growth[:, [kept for _, kept in terms]], varying.reshape(len(panel), -1)])
