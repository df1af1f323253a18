"""ArviZ's container for the draws, and the way back from it to the model's parameters."""

import warnings
from collections.abc import Iterator, Mapping
from importlib import import_module
from numbers import Integral
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from skgrowth._model.mixture import FittedMixture
from skgrowth._results.results import FitResults
from skgrowth._utils.code import as_code
from skgrowth._utils.typing import Floats, Integers
from skgrowth._utils.wording import quoted


class Pointwise(NamedTuple):
    """Log-likelihoods."""

    unit: str  # "subject" or "cluster"
    values: Floats  # (all chains' draws, units)
    rows: Integers  # each unit's first in X


def require(name: str) -> ModuleType:
    """One of the packages of the extra."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
            return import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError("Posterior sampling needs nutpie and ArviZ. Install skgrowth's bayes extra.") from error


def variable_name(label: str) -> str:
    """xarray and netCDF take a slash for a path."""
    return label.replace("/", "|")


def container(posterior: Mapping[str, Floats], stats: Mapping[str, Any], pointwise: Pointwise | None) -> Any:
    """The parameters and the statistics are (chains, draws)."""
    arviz, xarray = require("arviz"), require("xarray")
    n_chains, n_draws = stats["diverging"].shape
    places = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    groups = {
        group: xarray.Dataset({variable_name(name): ([*places], each) for name, each in arrays.items()}, places)
        for group, arrays in (("posterior", posterior), ("sample_stats", stats))
    }
    if pointwise is not None:
        unit, values, rows = pointwise
        variable = [*places, unit], values.reshape(n_chains, n_draws, -1)
        coordinates = places | {unit: np.arange(len(rows)), "row": (unit, rows)}
        groups["log_likelihood"] = xarray.Dataset({f"{unit}s": variable}, coordinates)
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def class_marks(fit: FitResults) -> Floats:
    """(classes, parameters), by which a trace knows the order that the fit's classes had."""
    return fit.mixture.internal[:, fit.model.layout.logits.stop : fit.model.layout.size]


def marks(fit: FitResults) -> dict[str, Any]:
    """What a trace notes of its model, so that it is read with no other."""
    specification = fit.model.specification
    form = as_code([specification.bases, specification.families, fit.model.roles.clocks])
    return {"classes": class_marks(fit).ravel(), "form": form, "outcomes": fit.training.fingerprint}


def _is_of_another_fit(fit: FitResults, trace: Any) -> bool:
    now = marks(fit)
    then = now | trace.posterior.attrs
    return then["form"] != now["form"] or not np.allclose(then["outcomes"], now["outcomes"])


def _is_reordered(fit: FitResults, trace: Any) -> bool:
    now = class_marks(fit)
    then = np.resize(trace.posterior.attrs.get("classes", now), now.shape)
    return not np.allclose(then, now) and np.allclose(np.sort(then, 0), np.sort(now, 0))


def mixtures(fit: FitResults, trace: Any, n_draws: int | None) -> Iterator[FittedMixture]:
    """The model at evenly spaced draws, or at all."""
    if n_draws is not None:
        check_scalar(n_draws, "n_draws", Integral, min_val=2)
    if not hasattr(trace, "posterior"):
        raise TypeError(f"trace must be what sample_posterior returned, not a {type(trace).__name__}.")
    parameterization = fit.parameterization
    labels = {variable_name(p.label): p.label for p in parameterization.parameters if p.fixed is None}
    lacking = [label for name, label in labels.items() if name not in trace.posterior]
    if lacking:
        raise ValueError(f"The trace has no draws of {quoted(lacking)}, so it is of another model.")
    if trace.posterior.attrs.get("parameters", len(labels)) != len(labels):
        raise ValueError("The trace has parameters that the model lacks, so it is of another model.")
    if _is_reordered(fit, trace):
        raise ValueError("The trace has the model's classes in another order. Sample again after name_classes.")
    if _is_of_another_fit(fit, trace):
        raise ValueError("The trace is of a model with other data, times, shapes or families. Sample this one.")
    draws = np.column_stack([np.ravel(trace.posterior[name]) for name in labels])
    kept = np.linspace(0, len(draws) - 1, min(n_draws or len(draws), len(draws))).round().astype(int)
    for values in draws[kept]:
        internal = parameterization.from_estimates(dict(zip(labels.values(), values, strict=True)))
        yield FittedMixture(parameterization, internal)
