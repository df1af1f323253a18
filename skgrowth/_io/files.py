"""Write a model's file, and read it back."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skgrowth._data.per_subject import read_known_class, read_weights
from skgrowth._features.transformer import TrajectoryFeatures
from skgrowth._io.features import features_record, read_features
from skgrowth._io.format_1 import migrate
from skgrowth._io.format_2 import estimator_record, fitted_estimators, read_estimator
from skgrowth._io.values import Decoder, MissingFunctionError, encode
from skgrowth._results.results import FitResults, results_of
from skgrowth._results.training_data import Withheld
from skgrowth._utils.files import write_atomically

# Once a format is released, a change to what a file holds needs a new number and a migration.
FORMAT = 2


def save_model(model: BaseEstimator, path: str | os.PathLike[str]) -> Path:
    """Save a fitted estimator, enumerator, search or transformer as JSON that later versions can read.

    The file holds no code and no subject's row. It is written whole or not at all.

    Parameters
    ----------
    model : fitted estimator, ClassEnumerator, SpecificationSearch or TrajectoryFeatures
    path : str or Path
        An existing file is replaced.

    Returns
    -------
    Path
    """
    check_is_fitted(model)
    curves, path = _curves(model), Path(path)
    record = features_record(model) if type(model) is TrajectoryFeatures else estimator_record(model)
    content = encode({"model": record, "curves": curves})
    header = {"format": "skgrowth model", "version": FORMAT, "written_by": version("skgrowth")}
    text = json.dumps({**header, "sha256": _checksum(content), "content": content}, allow_nan=False)
    write_atomically(path, text + "\n", "ascii")
    return path


def load_model(
    path: str | os.PathLike[str],
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    sample_weight: Any = None,
    known_class: Any = None,
) -> Any:
    """Load what `save_model` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path
    functions : dict, optional
        Those of a ``basis.Custom``, which a file cannot hold.
    sample_weight, known_class : array of shape (n_subjects,), optional
        As they were passed to ``fit``. Only diagnostics and other analyses of the training data need them.

    Returns
    -------
    fitted estimator, ClassEnumerator, SpecificationSearch or TrajectoryFeatures
    """
    number, content = _content(Path(path))
    try:
        record = Decoder(functions or {}).decode(content) if number == FORMAT else migrate(content, functions or {})
        read = read_features if "markers" in record["model"] else read_estimator
        model, curves = read(record["model"]), record["curves"]
        tolerance = 1e-9 * np.abs(curves).max(initial=0)
        unchanged = np.allclose(_curves(model), curves, rtol=1e-7, atol=tolerance, equal_nan=True)
    except MissingFunctionError as missing:
        raise ValueError(
            f"The model has a basis.Custom, and a file holds no code. Pass functions={{'{missing}': ...}} with the "
            "functions that it was fitted with."
        ) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"'{path}' is damaged: its content is no model ({error!r}).") from error
    if not unchanged:
        cause = "The functions are not those that it was fitted with" if functions else "The file is damaged"
        raise ValueError(f"The model in '{path}' does not give the curves that were saved with it. {cause}.")
    for estimator in () if isinstance(model, TrajectoryFeatures) else fitted_estimators(model).values():
        estimator.fit_results_ = _with_rows(estimator.fit_results_, sample_weight, known_class)
    return model


def _curves(model: Any) -> np.ndarray:
    if isinstance(model, TrajectoryFeatures):
        return np.concatenate([[], *(_curves(each).ravel() for each in model.estimators_.values() if each)])
    fit = results_of(model)
    return np.hstack([fit.mixture.curves(process.grid(23), None, process.name) for process in fit.model.repeated])


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _content(path: Path) -> tuple[int, Any]:
    """With the number of its format."""
    try:
        saved = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"'{path}' is damaged, or was not written by save_model: it is not JSON ({error}).") from None
    if not isinstance(saved, dict) or saved.get("format") != "skgrowth model":
        raise ValueError(f"'{path}' was not written by skgrowth's save_model.")
    number = saved.get("version")
    if isinstance(number, int) and number > FORMAT:
        raise ValueError(
            f"'{path}' has format {number}, from skgrowth {saved.get('written_by')}, and this version reads formats up "
            f"to {FORMAT}. Upgrade skgrowth."
        )
    if number not in (1, FORMAT) or saved.get("sha256") != _checksum(saved.get("content")):
        raise ValueError(f"'{path}' is damaged: it has been changed since it was saved.")
    return saved["version"], saved["content"]


def _with_rows(fit: FitResults, sample_weight: Any, known_class: Any) -> FitResults:
    """With the subjects' weights and known classes, if they are offered and are those of the fit."""
    training = fit.training
    weights, known = training.weights, training.known
    if sample_weight is not None and isinstance(weights, Withheld):
        offered = read_weights(sample_weight, None, None, weights.n_values)
        offered = offered * (weights.total / offered.sum() if fit.weight_type == "sampling" else 1)
        weights = offered if weights.recognises(offered) else weights
    if known_class is not None and isinstance(known, Withheld):
        labels = read_known_class(known_class, fit.n_classes, None, known.n_values)
        known = labels if labels is not None and known.recognises(labels) else known
    for name, given, values in (("sample_weight", sample_weight, weights), ("known_class", known_class, known)):
        if given is not None and not isinstance(values, np.ndarray):
            raise ValueError(
                f"{name} is not what the model was fitted with, in the order of the rows of X. A file holds no "
                "index, so put a Series in that order first, with .reindex(X.index)."
            )
    return replace(fit, training=replace(training, weights=weights, known=known))
