"""An estimator as plain values, and back: its settings, its estimates, and what it learnt from the data.

The keys here, the fields of the records and the names of the summaries are the format; doc/saving.md describes it.
"""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skgrowth._data.dates import Clock
from skgrowth._data.roles import Endpoint, Roles, Series
from skgrowth._data.summaries import Summaries
from skgrowth._data.values import Covariate, Interaction
from skgrowth._estimators.base import chosen_estimator
from skgrowth._estimators.gbtm import GBTMRegressor
from skgrowth._estimators.growth_curve import LatentGrowthCurve
from skgrowth._estimators.head import Head
from skgrowth._estimators.lgmm import LGMMClassifier
from skgrowth._estimators.parameters import DEFAULTS
from skgrowth._estimators.sketch import Sketch
from skgrowth._estimators.unstructured import UnstructuredMixture
from skgrowth._io.values import WARNINGS
from skgrowth._model.assembly import MODEL_OPTIONS, assemble
from skgrowth._model.likelihood.quadrature import Levels
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.specification import Specification
from skgrowth._optimize.class_path import SearchSettings
from skgrowth._optimize.curvature import Curvature
from skgrowth._optimize.errors import Errors
from skgrowth._optimize.small_samples import Stratum
from skgrowth._optimize.solution import Solution
from skgrowth._results.cautions import Caution
from skgrowth._results.naming import Naming
from skgrowth._results.results import FitResults
from skgrowth._results.training_data import TrainingData, Withheld
from skgrowth._utils.deferred import Deferred
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Floats
from skgrowth.model_selection import ClassEnumerator, SpecificationSearch

Record = dict[str, Any]

_ESTIMATORS = (
    GBTMRegressor,
    LGMMClassifier,
    LatentGrowthCurve,
    UnstructuredMixture,
    ClassEnumerator,
    SpecificationSearch,
)
ESTIMATORS: dict[str, Any] = {estimator.__name__: estimator for estimator in _ESTIMATORS}
#: The fitted attributes that do not follow from the results.
OF_A_MODEL = "n_features_in_", "feature_names_in_", "classes_", "y_by_class_"
OF_AN_ENUMERATOR = (
    "results_",
    "choices_",
    "n_components_",
    "cautions_",
    "rivals_",
    "supported_",
    "continuum_",
    "verdict_",
    "reason_",
)
OF_A_SEARCH = *OF_AN_ENUMERATOR, "best_params_", "stability_"


def fitted_estimators(model: Any) -> dict[int, Any]:
    """All that an estimator, an enumerator or a search holds, by their numbers of classes."""
    return getattr(model, "estimators_", None) or {model.fit_results_.n_classes: chosen_estimator(model)}


def saved_settings(estimator: BaseEstimator) -> Record:
    """Parameters that only steer a fit are kept if they are numbers."""
    settings = estimator.get_params(deep=False)
    for key in {"random_state", "cv", "memory"}.intersection(settings):
        settings[key] = settings[key] if isinstance(settings[key], Integral) else None
    return settings


def estimator_record(estimator: BaseEstimator) -> Record:
    name, settings, state = type(estimator).__name__, saved_settings(estimator), vars(estimator)
    if ESTIMATORS.get(name) is not type(estimator):
        raise TypeError(f"A {name} cannot be saved. Only skgrowth's own estimators can.")
    record: Record = {"estimator": name, "settings": settings}
    if "estimator" in settings:
        settings["estimator"] = estimator_record(settings["estimator"])
        if is_list(settings.get("candidates")):
            settings["candidates"] = [
                {"parameters": each} if isinstance(each, Mapping) else estimator_record(each)
                for each in settings["candidates"]
            ]
        record["fits"] = {k: estimator_record(each) for k, each in fitted_estimators(estimator).items()}
    elif hasattr(estimator, "fit_results_"):
        record["fit"] = _fit_record(estimator.fit_results_)
        record["head"] = estimator._head and asdict(estimator._head)
    attributes = OF_A_SEARCH if "fits" in record else OF_A_MODEL
    return record | {"attributes": {key: state[key] for key in attributes if key in state}}


def read_estimator(record: Record) -> BaseEstimator:
    settings = dict(record["settings"])
    if "fits" in record:
        settings["estimator"] = read_estimator(settings["estimator"])
    if is_list(settings.get("candidates")):
        settings["candidates"] = [
            each["parameters"] if "parameters" in each else read_estimator(each) for each in settings["candidates"]
        ]
    estimator = ESTIMATORS[record["estimator"]](**settings)
    vars(estimator).update(record["attributes"])
    if "fits" in record:
        fits = {k: read_estimator(each) for k, each in record["fits"].items()}
        estimator.best_estimator_ = fits[estimator.n_components_]
        if isinstance(estimator, ClassEnumerator):
            estimator.estimators_ = fits
        else:
            estimator.stability_ = Bunch(**estimator.stability_)
            estimator.stability_.classes.index = estimator.fit_results_.classes()
    elif "fit" in record:
        estimator.fit_results_ = _read_fit(record["fit"])
        if head := record.get("head"):
            estimator._head = Head(**head | {"sketch": Sketch(**head["sketch"])})
    return estimator


def _fields(instance: Any) -> Record:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def differences(fitted: Specification, stated: Specification) -> Record:
    """Where a fit's specification departs from its model's, which an enumeration's fits share."""
    return {name: value for name, value in _fields(fitted).items() if repr(value) != repr(getattr(stated, name))}


def _fit_record(fit: FitResults) -> Record:
    model, parameterization, training = fit.model, fit.parameterization, _fields(fit.training)
    for key in ("weights", "known"):
        training[key] = Withheld.of(training[key]) if isinstance(training[key], np.ndarray) else training[key]
    record = {
        "columns": asdict(model.roles),
        "specification": _fields(model.specification),
        "summaries": model.summaries,
        "quadrature level": list(model.plan.levels),
        "fitted with": differences(parameterization.specification, model.specification),
        "estimates": dict(zip(parameterization.labels, parameterization.estimates(fit.mixture.internal), strict=True)),
        "standardised": by_component(model, fit.mixture.internal),
        "solution": _solution_record(fit.solution),
        "training data": training,
        "search": _fields(fit.search_settings),
        "entropy": fit.entropy,
        "cautions": [(each.brief, each.text, each.category.__name__) for each in fit.cautions],
        "data warnings": fit.data_warnings,
        "fit indices": fit.fit_indices,
        "naming": {key: each._asdict() for key, each in fit.naming.items()},
    }
    if fit.curvature:
        root = np.reshape(
            list(fit.curvature.robust.slopes(parameterization.estimates)), (-1, len(parameterization.labels))
        )
        record["covariance"] = root.T @ root
        record["errors"] = [_errors_record(model, each) for each in (fit.curvature.observed, fit.curvature.robust)]
        record["excess"] = fit.curvature.excess
    return record


def _solution_record(solution: Solution) -> Record:
    record = {key: value for key, value in _fields(solution).items() if key not in ("mixture", "by_start")}
    return record | {"starts": solution.starts}


def _read_solution(mixture: FittedMixture, record: Record) -> Solution:
    by_start = {name: column.to_numpy() for name, column in record["starts"].items()}
    return Solution(mixture, by_start=by_start, **{key: value for key, value in record.items() if key != "starts"})


def _read_fit(record: Record) -> FitResults:
    model = read_model(record)
    parameterization = Parameterization(model, replace(model.specification, **record["fitted with"]))
    internal, curvature = _joined(model, record["standardised"]), None
    if list(record.get("estimates", parameterization.labels)) != parameterization.labels:
        raise ValueError("its estimates are not those of its specification")
    if "errors" in record:
        observed, robust = (_read_errors(model, internal, each) for each in record["errors"])
        curvature = Curvature(observed, robust, record["excess"])
    training = record["training data"]
    withheld = {key: training[key] and Withheld(*training[key]) for key in ("weights", "known")}
    return FitResults(
        _read_solution(FittedMixture(parameterization, internal), record["solution"]),
        Deferred.of(curvature),
        TrainingData(**training | withheld),
        SearchSettings(**record["search"]),
        record["entropy"],
        tuple(Caution(brief, text, WARNINGS[category]) for brief, text, category in record["cautions"]),
        record["data warnings"],
        {},
        Deferred.of(record["fit indices"]),
        naming={key: Naming(**each) for key, each in record["naming"].items()},
    )


def read_model(record: Record) -> Model:
    """An option that a later component brought has its default."""
    columns, specification = dict(record["columns"]), Specification(**record["specification"])
    for key in ("growth", "membership", "varying"):
        columns[key] = tuple(map(_read_covariate, columns[key]))
    columns["group"] = columns["group"] and _read_covariate(columns["group"])
    columns["series"] = tuple(Series(**each) for each in columns["series"])
    columns["reckoning"] = Clock(**columns.get("reckoning", {}))
    columns["endpoints"] = {
        name: Endpoint(each["labels"], each["screened_as"], tuple(map(_read_covariate, each["covariates"])))
        for name, each in columns["endpoints"].items()
    }
    options = {name: specification.options.get(name, DEFAULTS[name]) for name in MODEL_OPTIONS}
    model = assemble(Roles(**columns), replace(specification, options=options), Summaries(record["summaries"]))
    model.plan.levels = Levels(*record["quadrature level"])
    return model


def _read_covariate(record: Record) -> Covariate:
    if "factors" not in record:
        return Covariate(**record)
    return Interaction(record["name"], factors=tuple(map(_read_covariate, record["factors"])))


def _errors_record(model: Model, errors: Errors) -> Record:
    directions = {
        key: by_component(model, getattr(errors, key))
        for key in ("root", "null", "lost")
        if getattr(errors, key) is not None
    }
    strata = [_fields(each) for each in errors.strata]
    return {"kind": errors.kind, "df": errors.df, "small classes": strata, "directions": directions}


def _read_errors(model: Model, internal: Floats, record: Record) -> Errors:
    directions: Record = {key: _joined(model, each) for key, each in record["directions"].items()}
    strata = tuple(Stratum(**each) for each in record["small classes"])
    return Errors(record["kind"], internal, df=record.get("df", np.inf), strata=strata, **directions)


def _slots_by_component(model: Model) -> dict[str, list[int]]:
    slots: dict[str, list[int]] = {}
    for component in model.components:
        slots.setdefault(component.name, []).extend(range(component.slots.start, component.slots.stop))
    return {name: each for name, each in slots.items() if each}


def by_component(model: Model, internal: Floats) -> dict[str, Floats]:
    """(..., classes, groups, slots) for each, so that a file does not depend on their order.

    In the user's units, a cubic in calendar years would lose most of its digits. These lose none.
    """
    return {
        name: model.layout.by_group(internal).take(slots, axis=-1) for name, slots in _slots_by_component(model).items()
    }


def _joined(model: Model, blocks: dict[str, Floats]) -> Floats:
    leading = blocks["means"].shape[:-1]
    cells = np.empty((*leading, model.layout.size))
    for name, slots in _slots_by_component(model).items():
        cells[..., slots] = blocks[name]
    return cells.reshape(*leading[:-1], model.layout.n_groups * model.layout.size)
