"""Say in plain words what is wrong with the chains."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._results.naming import mention
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted, listed, quoted
from skgrowth.inference._bayes.container import require

# The first and the last are the limits of Vehtari and others (2021).
MIXED, APART = 1.01, 1.1  # R-hat
FEWEST_EFFECTIVE = 400
DRAWS_LOOKED_AT = 40


def about_the_classes(fit: FitResults, packed: PackedPanel, internal: Floats) -> Iterator[str]:
    """Where those of the (draws, classes, parameters) are not the fit's."""
    if fit.n_classes == 1 or fit.model.specification.sides:  # a pair of a dual model's classes may well be empty
        return
    members = packed.evaluate(fit.mixture.internal)[1].T * packed.panel.weights
    some = internal[:: -(-len(internal) // DRAWS_LOOKED_AT)]
    shared = np.array([members @ packed.evaluate(point)[1] for point in some])  # (draws, the fit's, the draw's)
    is_empty = np.median(shared.sum(axis=1), axis=0) < 0.5
    is_moved = linear_sum_assignment(shared.mean(axis=0), maximize=True)[1] != np.arange(fit.n_classes)
    if is_empty.any():
        yield (
            f"In most draws no subject is in class {listed(map(mention, fit.classes()[is_empty]))}, whose parameters "
            "then only repeat their priors. Try a class fewer, or give it a firm prior."
        )
    elif is_moved.any():
        yield (
            f"In the draws, classes {listed(map(mention, fit.classes()[is_moved]))} hold other subjects than in the "
            "fit, so their numbers do not mean the same. Check that any prior names the class that you meant."
        )


def cautions(draws: Mapping[str, Floats], diverging: Booleans, starts: Integers, masses: Floats) -> Iterator[str]:
    """The arrays are (chains, draws). `starts` has each chain's mode, and `masses` each mode's share."""
    arviz, several = require("arviz"), len(starts) > 1
    with np.errstate(all="ignore"):
        rhat = {name: float(arviz.rhat(values)) if several else 1.0 for name, values in draws.items()}
        effective = {name: float(arviz.ess(values)) for name, values in draws.items()}
    worst, scarcest = max(rhat, key=rhat.__getitem__), min(effective, key=effective.__getitem__)
    if rhat[worst] > APART and starts.any():
        means = listed(f"{mean:.3g}" for mean in draws[worst].mean(axis=1))
        yield (
            f"The chains stayed in different modes: their means of '{worst}' are {means}. The data support more than "
            "one set of classes, and the pooled draws do not weigh these rightly. The modes that the chains started "
            f"from hold roughly {listed(f'{mass:.0%}' for mass in masses[starts])} of the posterior. Look at each "
            "chain alone, or try another number of classes."
        )
    elif rhat[worst] > MIXED:
        unmixed = quoted([name for name, value in rhat.items() if not value <= MIXED], 4)
        advice = "They may have wandered into different modes. Give firmer priors, or try a simpler model."
        yield (
            f"The chains disagree about {unmixed}: R-hat is up to {rhat[worst]:.3f}, and should be under {MIXED}. "
            + (advice if rhat[worst] > APART else "Raise draws.")
        )
    elif not effective[scarcest] >= FEWEST_EFFECTIVE:
        yield (
            f"The draws of '{scarcest}' are worth only {effective[scarcest]:.0f} independent ones, so its interval "
            "is rough. Raise draws."
        )
    if starts.max() + 1 < len(masses):
        yield (
            f"The posterior has {len(masses)} modes, and those from which no chain started hold roughly "
            f"{masses[starts.max() + 1 :].sum():.0%} of it. Raise chains to {len(masses)}."
        )
    if diverging.any():
        yield (
            f"{counted(diverging.sum(), 'draw')} of {diverging.size:,} diverged: the sampler met a region where the "
            "posterior bends too sharply for its steps, or ends, and may have drawn too little from there. Give "
            "firmer priors to what the data say little about, such as a small class or variance, or simplify the model."
        )
