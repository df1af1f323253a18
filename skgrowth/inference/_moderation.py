"""Probe how the curves depend on covariates and on their interactions."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skgrowth._data.roles import terms_of
from skgrowth._data.values import Covariate
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.profiles import Profile
from skgrowth._optimize.errors import Errors, Function
from skgrowth._results.results import FitResults, Fitted, results_of, time_grid
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted


def simple_trajectories(
    model: Fitted, at: Any = (), *, errors: str | Errors = "robust", alpha: float = 0.05
) -> pd.DataFrame:
    """The means of the growth factors, mediators and distal outcomes at chosen values of the covariates.

    `class_curves` gives the curve at one of them.

    Parameters
    ----------
    model : fitted estimator or FitResults
    at : dict, or list of names, optional
        From a growth covariate, or the group, to its values; every combination is taken. For a name alone, the values
        are its levels, or 0 and 1, or its mean and one SD either side. Other covariates are at their means.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by the covariates, ``class`` and ``factor``: ``estimate``, ``std_error``, ``lower``, ``upper`` and
        ``p_value``.

    See Also
    --------
    conditional_effects : An effect along a numeric moderator.
    skgrowth.plots.SimpleTrajectoriesDisplay : Draw the curves at those values.

    References
    ----------
    Preacher, K. J., Curran, P. J. and Bauer, D. J. (2006). Computational tools for probing interactions in multiple
    linear regression, multilevel modeling, and latent curve analysis. Journal of Educational and Behavioral Statistics,
    31.
    """
    fit = results_of(model)
    values, factors = probe_values(fit.model, at), fit.model.factors
    profiles = [fit.model.profile(dict(zip(values, each, strict=True))) for each in product(*values.values())]
    table = fit.errors(errors).table(_factor_means(fit, profiles, factors.in_order), alpha)
    levels = [*values.values(), fit.classes(), [factors.names[j] for j in factors.in_order]]
    return table.set_axis(pd.MultiIndex.from_product(levels, names=[*values, "class", "factor"]))


def conditional_effects(
    model: Fitted,
    moderator: str,
    values: Any,
    *,
    focal: str | None = None,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The mean growth factors, or a covariate's effect on them, along a numeric moderator.

    Parameters
    ----------
    model : fitted estimator or FitResults
    moderator : str
        A numeric growth covariate.
    values : array of shape (n_values,)
    focal : str, optional
        A growth covariate that is numeric or has two levels. Gives the effect of one unit of it, or of its second level
        against its first. By default, the factors themselves.
    profile : dict, optional
        Values of the other covariates; by default their means.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        Indexed by the moderator, ``class`` and ``factor``, with the columns of `simple_trajectories`.

    See Also
    --------
    simple_trajectories : The growth factors at chosen values of the covariates.
    regions_of_significance : The values of a moderator at which an effect is significant.

    References
    ----------
    Preacher, K. J., Curran, P. J. and Bauer, D. J. (2006). Computational tools for probing interactions in multiple
    linear regression, multilevel modeling, and latent curve analysis. Journal of Educational and Behavioral Statistics,
    31.
    """
    fit = results_of(model)
    values = time_grid(values)
    table = fit.errors(errors).table(_along(fit, moderator, values, focal, profile), alpha)
    levels = [values, fit.classes(), fit.factor_names]
    return table.set_axis(pd.MultiIndex.from_product(levels, names=[moderator, "class", "factor"]))


def regions_of_significance(
    model: Fitted,
    moderator: str,
    *,
    focal: str | None = None,
    profile: Mapping[str, Any] | None = None,
    errors: str | Errors = "robust",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Johnson and Neyman's values of a moderator at which a `conditional_effects` interval touches zero.

    The parameters are those of `conditional_effects`. Check that the bounds lie within the moderator's range.

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``factor``: ``lower`` and ``upper``, and where the effect is ``significant``:
        "outside" or "between" them, or "everywhere" or "nowhere", in which case they are NaN.

    See Also
    --------
    conditional_effects : An effect along a numeric moderator.
    skgrowth.plots.SignificanceRegionsDisplay : Draw the regions.

    References
    ----------
    Bauer, D. J. and Curran, P. J. (2005). Probing interactions in fixed and multilevel regression: inferential and
    graphical techniques. Multivariate Behavioral Research, 40.
    """
    fit = results_of(model)
    distribution = fit.errors(errors)
    centre, spread = moments(fit.model, moderator)
    function = _along(fit, moderator, centre + spread * np.array([0.0, 1, -1]), focal, profile)
    middle, above, below = function(distribution.internal).reshape(3, -1)
    if not np.allclose(above - middle, middle - below, rtol=1e-6, atol=1e-9 * np.abs(middle).max()):
        raise ValueError(f"The effect is not linear in '{moderator}'. Use conditional_effects on a grid.")

    def line(internal: Floats) -> Floats:
        level, shifted, _ = function(internal).reshape(3, -1)
        return np.r_[level, shifted - level]

    estimate, covariance, df = distribution.covariance(line)
    critical = np.tile(stats.t.isf(alpha / 2, df[: len(middle)]), 2)  # with the degrees of freedom at the mean
    excess = np.outer(estimate, estimate) - np.outer(critical, critical) * covariance
    # (a + b z)^2 - t^2 var(a + b z) is a quadratic in the standardised moderator z (Bauer and Curran, 2005).
    constants, squares = np.diag(excess).reshape(2, -1)
    rows = map(_region, constants, np.diag(excess, len(middle)), squares)
    index = pd.MultiIndex.from_product([fit.classes(), fit.factor_names], names=["class", "factor"])
    table = pd.DataFrame(rows, index=index, columns=["lower", "upper", "significant"])
    return table.assign(lower=centre + spread * table["lower"], upper=centre + spread * table["upper"])


def _region(constant: float, half: float, square: float) -> tuple[float, float, str]:
    """The roots of constant + 2 half z + square z^2, and where it is positive."""
    if np.isnan(constant + square):
        return np.nan, np.nan, "not identified"
    if abs(square) < 1e-12 * abs(constant) or half**2 <= constant * square:
        return np.nan, np.nan, "everywhere" if constant > 0 else "nowhere"
    lower, upper = np.sort((-half + np.array([-1, 1]) * np.sqrt(half**2 - constant * square)) / square)
    return lower, upper, "outside" if square > 0 else "between"


def growth_covariate(model: Model, name: str, parameter: str) -> Covariate:
    """The group, or a growth covariate that is no interaction. `parameter` is the argument that named it."""
    covariates = {
        each.name: each for each in (*model.roles.growth, model.roles.group) if each and each.parts == (each,)
    }
    if name not in covariates:
        raise ValueError(
            f"{parameter} must be the model's group or a growth covariate ({quoted(covariates) or 'it has none'}), "
            f"not {name!r}."
        )
    return covariates[name]


def moments(model: Model, name: str) -> tuple[float, float]:
    """A numeric growth covariate's mean and SD."""
    if growth_covariate(model, name, "The moderator").levels:
        raise ValueError(f"The moderator must be numeric, and '{name}' has levels. Use simple_trajectories.")
    at = [term for _, term in terms_of(model.roles.growth)].index(name)
    return float(model.scaling.growth.centre[at]), float(model.scaling.growth.scale[at])


def is_binary(model: Model, name: str) -> bool:
    """Whether a numeric covariate has the variance that one of 0s and 1s with its mean would have."""
    mean, deviation = moments(model, name)
    return bool(np.isclose(deviation**2, mean * (1 - mean)))


def steps(model: Model, name: str, parameter: str) -> list[tuple[str, Any, Any]]:
    """A name, a value and a value to compare it with, for each effect of a covariate."""
    levels = growth_covariate(model, name, parameter).levels
    if levels:
        return [(f"{name}={level}", level, levels[0]) for level in levels[1:]]
    centre = moments(model, name)[0]
    return [(name, centre + 0.5, centre - 0.5)]


def probe_values(model: Model, at: Any) -> dict[str, list[Any]]:
    """The values of each covariate that `simple_trajectories` means by `at`."""
    if isinstance(at, Mapping):
        return {name: np.atleast_1d(values).tolist() for name, values in at.items()}
    return {name: _usual_values(model, name) for name in ([at] if isinstance(at, str) else at)}


def _usual_values(model: Model, name: str) -> list[Any]:
    """A covariate's levels, or 0 and 1, or its mean and one SD either side."""
    levels = growth_covariate(model, name, "Each name in at").levels
    if levels:
        return list(levels)
    mean, deviation = moments(model, name)
    return [0, 1] if is_binary(model, name) else [mean - deviation, mean, mean + deviation]


def _factor_means(fit: FitResults, profiles: list[Profile], chosen: list[int]) -> Function:
    """The chosen factors' means, by profile and class, as a function of the internal parameters."""
    return lambda internal: np.ravel(
        [FittedMixture(fit.parameterization, internal).factor_means(each)[:, chosen] for each in profiles]
    )


def _along(
    fit: FitResults, moderator: str, values: Floats, focal: str | None, profile: Mapping[str, Any] | None
) -> Function:
    """What `conditional_effects` estimates, as a function of the internal parameters."""
    moments(fit.model, moderator)  # refuses any but a numeric growth covariate

    def means(changes: dict[str, Any]) -> Function:
        profiles = [fit.model.profile({**(profile or {}), **changes, moderator: at}) for at in values]
        return _factor_means(fit, profiles, fit.model.factors.of_curves)

    if focal is None:
        return means({})
    effects = steps(fit.model, focal, "focal")
    if len(effects) > 1 or focal == moderator:
        raise ValueError(f"focal must be numeric or have two levels, and differ from the moderator, unlike '{focal}'.")
    high, low = (means({focal: value}) for value in effects[0][1:])
    return lambda internal: high(internal) - low(internal)
