"""Whether the likelihoods of fits are of the same thing."""

from collections.abc import Callable, Iterable

import numpy as np

from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.wording import listed

LEAST_GAP = 0.02  # between two models' cuts, in SDs
MATERIAL_GAP = 50  # in SDs, times the observations; between neighbouring values of a continuous scale it is about 3


def require_same_outcomes(models: Iterable[Fitted]) -> None:
    fits = [results_of(model) for model in models]

    def differ(aspect: Callable[[FitResults], object]) -> bool:
        return len({aspect(fit) for fit in fits}) > 1

    if differ(lambda fit: frozenset(fit.model.other_outcomes)):
        others = listed(dict.fromkeys(name for fit in fits for name in fit.model.other_outcomes))
        remedy = " inference.dropout_sensitivity compares estimates with and without dropout." * ("dropout" in others)
        raise ValueError(
            f"Only some of the models describe an event or dropout, or the like (here {others}). That is part of the "
            f"likelihood, so they cannot be compared by it.{remedy}"
        )
    first = fits[0].training.fingerprint
    if not all(np.allclose(fit.training.fingerprint, first, rtol=1e-9, atol=1e-9 * np.sqrt(first[2])) for fit in fits):
        raise ValueError(
            "The models were fitted to different subjects, waves, units or weights, so their likelihoods cannot be "
            "compared."
        )
    if differ(lambda fit: frozenset(each.distribution.measure for each in fit.model.repeated)):
        families = dict.fromkeys(str(each.family) for fit in fits for each in fit.model.repeated)
        raise ValueError(
            f"Of {listed(families)}, one gives a value a probability where another gives it a density, so their "
            "likelihoods cannot be compared. Compare their curves and residuals."
        )
    if any(_censor_elsewhere(fits[0], fit) for fit in fits[1:]):
        raise ValueError(
            "On a scale with steps, a link's bounds stand for all up to half a step away, and a CensoredNormal's do "
            "not, so their likelihoods cannot be compared. Pass both as the candidates of a SpecificationSearch."
        )
    if differ(lambda fit: fit.training.n_known):
        raise ValueError(
            "The models were fitted with different known_class, which is part of the likelihood. Give all the same."
        )


def _censor_elsewhere(one: FitResults, other: FitResults) -> bool:
    """Whether two models put the same pile beyond cuts that lie so far apart as to move the likelihood."""
    for first, second in zip(one.model.repeated, other.model.repeated, strict=False):
        cuts = np.array([first.distribution.cuts, second.distribution.cuts])
        gap = np.ptp(cuts[:, np.isfinite(cuts).all(axis=0)], axis=0).max(initial=0) / first.spread
        if gap * one.training.n_subjects * len(first.labels) > MATERIAL_GAP and gap > LEAST_GAP:
            return True
    return False
