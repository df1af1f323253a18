"""The user's priors: distributions of scipy's, rewritten so that a tape can record and differentiate them."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skgrowth._autodiff.expression import Value, exp, log, sqrt
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.parameters.ties import is_named
from skgrowth._utils.wording import listed, quoted


def log_normal(x: Value, *bounds: float) -> Value:
    return -0.5 * (x * x)


def log_t(x: Value, df: float = 1.0) -> Value:
    return -0.5 * (df + 1) * log(1 + x * x / df)


#: Each log-density, less its constant, of the standardised value and scipy's shape parameters.
_LOG_DENSITIES: dict[str, Callable[..., Value]] = {
    "norm": log_normal,
    "halfnorm": log_normal,
    "truncnorm": log_normal,
    "t": log_t,
    "cauchy": log_t,
    "halfcauchy": log_t,
    "logistic": lambda x: -1.0 * x - 2.0 * log(1 + exp(-1.0 * x)),
    "uniform": lambda x: 0.0,
    "beta": lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x),
    "expon": lambda x: -1.0 * x,
    "gamma": lambda x, a: (a - 1) * log(x) - x,
    "invgamma": lambda x, a: -(a + 1) * log(x) - 1.0 / x,
    "lognorm": lambda x, s: log_normal(log(x) / s) - log(x),
}


class Prior(NamedTuple):
    name: str  # as the user wrote it
    distribution: Any
    of_root: bool  # it is for the square root of the parameter

    @property
    def support(self) -> tuple[float, float]:
        """Of the parameter itself."""
        low, high = map(float, self.distribution.support())
        return (max(low, 0) ** 2, max(high, 0) ** 2) if self.of_root else (low, high)

    def admitted(self, value: float) -> float:
        """The value if it is possible, and otherwise one a little inside the nearer end of the support."""
        low, high = self.support
        if low < value < high:
            return value
        inside = float(self.distribution.ppf(0.05 if value <= low else 0.95))
        return inside**2 if self.of_root else inside

    def log_density(self, value: Value) -> Value:
        """Of the parameter itself, within the support."""
        frozen = self.distribution
        shapes = (frozen.dist.shapes or "").replace(",", " ").split()
        given = dict(zip([*shapes, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
        variable = sqrt(value) if self.of_root else value
        standard = (variable - float(given.get("loc", 0))) / float(given.get("scale", 1))
        density = _LOG_DENSITIES[frozen.dist.name](standard, *(float(given[name]) for name in shapes))
        return density - log(variable) if self.of_root else density


def read_priors(parameterization: Parameterization, priors: Mapping[str, Any] | None) -> dict[Parameter, Prior]:
    """For each free parameter that has one. Of several names that cover it, the narrowest holds."""
    if priors is not None and not isinstance(priors, Mapping):
        raise TypeError("priors must be a dict from names to distributions, such as {'linear': stats.norm(0, 1)}.")
    free = {p.label: p for p in parameterization.parameters if p.fixed is None and not p.equals}
    chosen: dict[Parameter, tuple[int, Prior]] = {}
    for name, distribution in (priors or {}).items():
        _check_distribution(name, distribution)
        spelt = re.sub(r"^sd\(", "var(", str(name))
        covered = [p for p in parameterization.parameters if p.fixed is None and is_named(p, spelt)]
        if not covered:
            raise ValueError(
                f"priors names '{name}', which is no free parameter of this model. Those are {quoted(free, 30)}."
            )
        prior, keys = Prior(name, distribution, spelt != name), dict.fromkeys(p.key for p in covered)
        for parameter in (free[key] for key in keys):
            _check_range(parameter, prior)
            count, rival = chosen.get(parameter, (np.inf, prior))
            if count == len(keys):
                raise ValueError(f"priors gives '{parameter.label}' two priors, as '{rival.name}' and as '{name}'.")
            if len(keys) < count:
                chosen[parameter] = len(keys), prior
    return {parameter: prior for parameter, (_, prior) in chosen.items()}


def _check_distribution(name: str, distribution: Any) -> None:
    family = getattr(getattr(distribution, "dist", None), "name", None)
    if family not in _LOG_DENSITIES:
        raise ValueError(
            f"The prior of '{name}' must be a distribution from scipy.stats with its arguments, such as "
            f"stats.norm(0, 10), but is {family or distribution!r}. The choices are {listed(_LOG_DENSITIES, 20)}."
        )
    median = distribution.median()
    if np.ndim(median) or not np.isfinite(median):
        raise ValueError(f"The arguments of the prior of '{name}' must be single numbers that {family} allows.")


def _check_range(parameter: Parameter, prior: Prior) -> None:
    if prior.of_root and not parameter.curved:
        raise ValueError(f"With allow_improper a variance may be negative, so '{prior.name}' can have no prior.")
    low, high = (0.0, np.inf) if parameter.curved and parameter.kind.is_spread else (-np.inf, np.inf)
    if parameter.auxiliary and parameter.auxiliary.bounds:
        low, high = sorted(parameter.linear(end * parameter.auxiliary.scale) for end in parameter.auxiliary.bounds)
    if prior.support[1] <= low or prior.support[0] >= high:
        raise ValueError(
            f"The prior of '{prior.name}' allows no value that the model does, which are from {low:g} to {high:g}."
        )
