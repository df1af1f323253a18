"""Migrate a file in format 1, which held the objects of that release, to a record of format 2.

This is the only code that knows format 1. The model stays the one it was: where a later default would fit another, its
settings are changed to say what it did.
"""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit

from skgrowth._data.columns import per_outcome, wave_numbers
from skgrowth._io.format_2 import OF_A_MODEL, OF_AN_ENUMERATOR, Record, by_component, differences, read_model
from skgrowth._io.values import RECIPES, Decoder
from skgrowth.basis import BSpline, NaturalSpline

Old = SimpleNamespace  # an object of the file, with its class's name as `kind_`
_OPTIONS = "residual_correlation", "dropout", "baseline_hazard", "proportional_hazards"


def migrate(content: Any, functions: Mapping[str, Callable[..., Any]]) -> Record:
    decoder = _Decoder(functions)
    return {"model": _estimator(decoder.decode(content["model"])), "curves": decoder.decode(content["curves"])}


class _Decoder(Decoder):
    """An object that occurs twice was written once, and is referred to by its number."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(functions)
        self.objects: dict[int, Any] = {}

    def decode_object(self, node: dict[str, Any]) -> Any:
        kind = {"Waves": "no shape"}.get(node["$"], node["$"])
        if kind == "warning":
            return node["name"]
        if kind != "same":
            fields = self.decode(node["fields"])
            self.objects[node["number"]] = RECIPES[kind](**fields) if kind in RECIPES else Old(**fields, kind_=kind)
        return self.objects[node["number"]]


def _plain(old: Any) -> Any:
    """Old objects as dicts."""
    if isinstance(old, tuple):
        return tuple(map(_plain, old))
    return {key: _plain(each) for key, each in vars(old).items() if key != "kind_"} if isinstance(old, Old) else old


def _estimator(old: Old) -> Record:
    state = vars(old)
    settings = {key: each for key, each in state.items() if not (key.startswith("_") or key.endswith("_"))}
    record = {"estimator": old.kind_, "settings": settings}
    if "estimator" in settings:
        settings |= {"estimator": _estimator(old.estimator), "rivals": None}
        state = state | {"rivals_": None, "supported_": None, "continuum_": None, "verdict_": ""}
        record["fits"] = {k: _estimator(each) for k, each in old.estimators_.items()}
        chosen = record["fits"][old.n_components_]["settings"]
        settings["estimator"]["settings"] |= {key: chosen[key] for key in ("fixed", "times", "missing_values")}
    elif "_solution" in state:
        record["fit"] = _fit(old)
        settings |= _former_defaults(settings, old)
    attributes = OF_AN_ENUMERATOR if "fits" in record else OF_A_MODEL
    return record | {"attributes": {key: state[key] for key in attributes if key in state}}


def _former_defaults(settings: Record, old: Old) -> Record:
    design = old._solution.mixture.model.design
    layout, specification = design.layout, design.specification
    held = ["dropout_waves"] * specification.dropout + ["labelled"] * bool(old._n_known)
    if layout.group and specification.n_classes > 1 and layout.group.name not in [c.name for c in layout.membership]:
        held.append(f"membership~{layout.group.name}")
    changes: Record = {"missing_values": [], "fixed": {**(settings["fixed"] or {}), **dict.fromkeys(held, 0)} or None}
    if not layout.event:  # these did nothing
        changes |= {key: each for key, each in _NO_EVENT.items() if key in settings}
    times, guessed = {}, False
    for process in design.processes[: len(specification.bases)]:
        times[process.name] = process.wave_times.tolist() if process.shared else None
        consecutive = (np.diff(wave_numbers(process.labels) or [0, 0]) == 1).all()
        guessed |= process.shared and not consecutive and per_outcome(settings, "times", process.name) is None
    if guessed and layout.named:
        changes["times"] = times.get("outcome", {name: each for name, each in times.items() if each})
    return changes


_NO_EVENT = {"baseline_hazard": "weibull", "proportional_hazards": False}


def _fit(old: Old) -> Record:
    solution, curvature, cautions = old._solution, old._curvature, old._cautions
    design, fitted = solution.mixture.model.design, solution.mixture.model.specification
    record = _model(design)
    model, described = (
        read_model(record),
        {key: each for key, each in vars(solution).items() if key not in ("kind_", "mixture")},
    )
    stated = model.specification
    rows = {"weights": old._row_weights, "known": old._known}
    record |= {
        "fitted with": {} if fitted.as_listed else differences(stated.uniform(fitted.n_classes), stated),
        "naming": {},
        "standardised": by_component(model, solution.mixture.natural),
        "solution": described | {"sample_shares": solution.shares, "outlying": {}},
        "training data": {
            **{key: getattr(old, f"_{key}") for key in ("weight_type", "digest", "fingerprint", "n_known")},
            **{key: each and (each.count, each.total, each.projection) for key, each in rows.items()},
            "n_subjects": old.n_subjects_,
        },
        "search": _plain(old._settings),
        "entropy": old.entropy_,
        "cautions": [(each.brief, each.text, each.category) for each in cautions],
        "data warnings": tuple(old.cautions_[: len(old.cautions_) - len(cautions)]),
        "fit indices": getattr(old, "_fit_indices", None),
    }
    if curvature:
        record["excess"], record["errors"] = curvature.excess, []
        for errors in (curvature.observed, curvature.robust):
            directions = {key: by_component(model, getattr(errors, key)) for key in ("root", "null")}
            record["errors"].append({"kind": errors.kind, "small classes": [], "directions": directions})
    return record


def _model(design: Old) -> Record:
    columns, specification = _plain(design.layout), _plain(design.specification)
    labels, covariates = columns.pop("event"), columns.pop("event_covariates")
    event = {"labels": labels, "screened_as": ("time", None, "time"), "covariates": covariates}
    columns["endpoints"] = {"event": event} if labels else {}
    specification["options"] = {key: specification.pop(key) for key in _OPTIONS} | ({} if labels else _NO_EVENT)
    summaries: Record = {f"series {at}": _series(design, each) for at, each in enumerate(design.processes)}
    summaries["covariates"] = {
        **{key: _centre_and_scale(getattr(design, key)) for key in ("growth", "membership", "varying")},
        "varying origin": design.varying.centre * ("time_varying_effects" not in specification["wave_specific"]),
        "varying means": design.varying_means,
        "group shares": design.group_shares,
    }
    summaries["labelling"] = {"share": 0.0}
    summaries["ar1"] = {design.processes[e.process].name: (e.step, e.whole_steps) for e in design.extras if e.step}
    if design.dropout:
        summaries["dropout"] = {"log odds": (design.dropout.extras[0].start, [])}
    if design.event:
        follow_up = {
            "covariates": _centre_and_scale(design.event.covariates),
            "last time": design.event.last_time,
            "delayed entry": design.event.delayed,
            "cuts": design.event.cuts,
            "reference time": design.event.reference,
            "log rate": design.event.extras[0].start,
        }
        summaries["event"] = {"follow-up": follow_up}
    return {
        "columns": columns,
        "specification": specification,
        "summaries": summaries,
        "quadrature level": [design.level + 2] * 3,  # format 2 has two more below, and one for each kind of integral
    }


def _centre_and_scale(standardiser: Old) -> tuple[Any, Any]:
    return standardiser.centre, standardiser.scale


def _series(design: Old, process: Old) -> Record:
    visits = {"wave times": process.wave_times, "first and last time": process.time_range}
    summaries = {
        "visits": visits | {"baseline SD": process.baseline_sd},
        "outcome": _outcome(process),
        "clock": (process.clock_centre, process.clock_scale),
        "whitening": (_centre_and_scale(process.standard), process.whitening),
    }
    # Knots that the user did not give were quantiles of the times.
    found = [[each.start for each in curve.shapes] for curve in process.curves if curve.kind_ == "curve.Estimated"]
    bases = {repr(each): each for each in design.specification.bases.get(process.name, ())}.values()
    splines = [curve.spline for curve in process.curves if curve.kind_ == "curve.Spline"]
    for basis, spline in zip(
        [each for each in bases if isinstance(each, BSpline | NaturalSpline)], splines, strict=True
    ):
        if basis.knots is None:
            found.append(spline.t[spline.k + 1 : -spline.k - 1] if isinstance(basis, BSpline) else spline.x[1:-1])
    return summaries | {f"{len(knots)} quantiles of time": np.array(knots) for knots in found}


def _outcome(process: Old) -> Record:
    distribution, kind = process.distribution, process.distribution.kind_.removeprefix("distribution.")
    summaries = {"moments": (process.mean, process.spread), "size": process.typical_size, "plain rules": True}
    if kind == "Censored":
        summaries["bounds reached"] = tuple(each for each in distribution.support if each in process.value_range)
    if kind == "ZeroInflated":
        summaries["clock"] = distribution.clock
    if kind == "Ordinal":
        thresholds = np.array([0, *(each.start for each in distribution.extras)]) - distribution.centre
        summaries["levels"] = distribution.levels, np.diff(expit(thresholds), prepend=0, append=1)
    if kind in ("Linear", "Splines", "BetaLink"):
        summaries |= {"knots": distribution.knots, "functions at the median": distribution.origin}
    if kind == "BetaLink":
        summaries["step"] = 2 * (distribution.knots[0] - distribution.start)
    return summaries
