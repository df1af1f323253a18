"""Direct and indirect effects of a covariate on the growth factors."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skgrowth._model.components.covariates import GROWTH_EFFECTS
from skgrowth._model.components.regressions import REGRESSIONS
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.profiles import Profile
from skgrowth._optimize.errors import Errors
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.typing import Floats
from skgrowth.inference._moderation import steps

N_DRAWS = 2**15

# An effect is a sum of products. Each product is a weight, and the positions of the parameters that it multiplies.
Effect = list[tuple[float, list[int]]]


def mediation(
    model: Fitted,
    predictor: str,
    *,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Split a covariate's effect on each growth factor and distal outcome into its direct and indirect parts.

    A product of estimates is not normal, so the intervals and p-values of indirect and total effects come from the
    distribution of the product (the Monte Carlo method), or with bootstrap errors from the resamples. So no p-value
    is under 2 / (draws + 1), which for the former is 0.00006. The effects are causal only if nothing outside the model
    affects both a mediator and the outcome.

    Parameters
    ----------
    model : fitted estimator or FitResults
        With ``mediators``, ``regressions`` or ``distal_outcomes``.
    predictor : str
        A growth covariate. The effects are per unit, or for each level against the first.
    profile : dict, optional
        Values of the covariates that it interacts with, and of the group; by default their means.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by ``predictor``, ``class``, ``target`` and ``effect``, which is "direct", "via" each chain of
        mediators, "indirect" (all of those) or "total": ``estimate``, the delta-method ``std_error``, ``lower``,
        ``upper`` and ``p_value``.

    See Also
    --------
    contrast : Estimates and intervals for functions of the parameters.
    bootstrap_errors : Errors and intervals from resamples.

    References
    ----------
    MacKinnon, D. P., Lockwood, C. M. and Williams, J. (2004). Confidence limits for the indirect effect: distribution
    of the product and resampling methods. Multivariate Behavioral Research, 39.
    """
    fit = results_of(model)
    parameterization, distribution = fit.parameterization, fit.errors(errors)
    if not fit.model.factors.regressions:
        raise ValueError(
            "The model has no indirect path. Fit it with mediators=[...] and the predictor as a covariate."
        )
    if fit.model.roles.group and predictor == fit.model.roles.group.name:
        raise ValueError(f"'{predictor}' is the model's group. To mediate its effect, make it a growth covariate.")
    effects: dict[tuple[str, int, str, str], Effect] = {}
    for (name, *values), k in product(steps(fit.model, predictor, "predictor"), range(fit.n_classes)):
        high, low = (fit.model.profile({**(profile or {}), predictor: value}) for value in values)
        effects |= {(name, k, target, kind): each for target, kind, each in _effects(parameterization, k, high, low)}
    if not effects:
        raise ValueError(f"'{predictor}' predicts no mediator, so it has no indirect effect.")

    def values_at(estimates: Floats) -> Floats:
        sums = [sum((w * estimates[at].prod(axis=0) for w, at in each), 0 * estimates[0]) for each in effects.values()]
        return np.array(sums)

    table = distribution.table(lambda internal: values_at(parameterization.estimates(internal)), alpha, with_df=True)
    df = table.pop("df").to_numpy()
    if distribution.draws is None:
        slopes = np.array(list(distribution.slopes(parameterization.estimates)))
        normal = stats.qmc.MultivariateNormalQMC(np.zeros(len(slopes)), seed=0).random(N_DRAWS)
        draws = values_at(parameterization.estimates(distribution.internal)[:, None] + slopes.T @ normal.T)
    else:
        draws = values_at(np.transpose([parameterization.estimates(draw) for draw in distribution.draws]))
    # Quantiles of the product (MacKinnon, Lockwood and Williams, 2004), widened as a t interval is.
    tails = stats.norm.sf(stats.t.isf(alpha / 2, df))
    beyond = (np.minimum((draws <= 0).sum(axis=1), (draws >= 0).sum(axis=1)) + 1) / (draws.shape[1] + 1)
    p_values = np.minimum(2 * stats.t.sf(stats.norm.isf(beyond), df), 1)
    products = np.array([key[3] != "direct" for key in effects]) & (table["std_error"] > 0)
    found = np.c_[[np.quantile(row, [tail, 1 - tail]) for row, tail in zip(draws, tails, strict=True)], p_values]
    table.loc[products, ["lower", "upper", "p_value"]] = found[products]
    index = pd.MultiIndex.from_tuples(list(effects), names=["predictor", "class", "target", "effect"])
    return table.set_axis(index.set_levels(fit.classes()[index.levels[1]], level="class"))


def _effects(
    parameterization: Parameterization, k: int, high: Profile, low: Profile
) -> Iterator[tuple[str, str, Effect]]:
    """Each target's effects in class k, found by following every path. Groups are averaged by the profile."""
    factors, change = parameterization.model.factors, high.growth - low.growth
    routes: dict[tuple[int, ...], Effect] = {}
    for group, weight in enumerate(high.groups):
        own = [
            (at, p)
            for at, p in enumerate(parameterization.parameters)
            if weight and k * len(high.groups) + group in p.cells
        ]
        paths = [(*p.factors, at) for at, p in own if p.kind == REGRESSIONS]
        open_routes = [
            (p.factors, weight * change[p.term], [at])
            for at, p in own
            if p.kind == GROWTH_EFFECTS and p.term is not None and change[p.term]
        ]
        while open_routes:
            route, size, used = open_routes.pop(0)
            routes.setdefault(route, []).append((size, used))
            open_routes += [
                ((*route, target), size, [*used, at]) for target, source, at in paths if source == route[-1]
            ]
    for target in factors.in_order:
        indirect = {route: effect for route, effect in routes.items() if route[-1] == target and len(route) > 1}
        if indirect:
            name, direct = factors.names[target], routes.get((target,), [])
            together = [term for effect in indirect.values() for term in effect]
            yield name, "direct", direct
            for route, effect in indirect.items():
                yield name, "via " + " > ".join(factors.names[j] for j in route[:-1]), effect
            yield name, "indirect", together
            yield name, "total", direct + together
