"""One typed result, which every analysis of a fit reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.utils.validation import check_is_fitted

from skgrowth._data.frames import as_frame, declared_codes
from skgrowth._data.panel import Panel
from skgrowth._data.resolve import untimed
from skgrowth._data.screening import far_times, named_times
from skgrowth._data.widths import covering_widths
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.resizing import by_wave, resized
from skgrowth._optimize.class_path import SearchSettings
from skgrowth._optimize.curvature import Curvature
from skgrowth._optimize.errors import Errors
from skgrowth._optimize.solution import Solution
from skgrowth._results import tables
from skgrowth._results.cautions import Caution
from skgrowth._results.criteria import criterion, require_weight_type
from skgrowth._results.naming import Naming, class_index
from skgrowth._results.new_data import read_new_data, simulated
from skgrowth._results.training_data import TrainingData, count_subjects, digest, fingerprint, weighted
from skgrowth._utils.deferred import Deferred
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import warn

NO_INDICES = Deferred[pd.Series | str | None].of(None)


@dataclass(frozen=True, repr=False, eq=False)
class FitResults:
    """All that a fit found. An estimator holds it as ``fit_results_``.

    The functions of `skgrowth.inference` and the displays read nothing else, and take it in place of the estimator.
    Its attributes are not a public interface; the estimator's are.
    """

    solution: Solution
    deferred_curvature: Deferred[Curvature | None]
    training: TrainingData
    search_settings: SearchSettings
    entropy: float
    cautions: tuple[Caution, ...]  # about the solution
    data_warnings: tuple[str, ...]
    settings: Mapping[str, Any]  # the estimator's parameters that say how to read new data, and its random_state
    deferred_indices: Deferred[pd.Series | str | None] = NO_INDICES
    remembered: tuple[Table, pd.DataFrame, Panel] | None = None  # a table, and what `subjects` makes of it
    naming: Mapping[str, Naming] = field(default_factory=dict)

    @property
    def curvature(self) -> Curvature | None:
        """None if the kind of weights was not stated."""
        return self.deferred_curvature.get()

    @property
    def fit_indices(self) -> pd.Series | str | None:
        """Those of a growth curve, or why it has none."""
        return self.deferred_indices.get()

    @property
    def mixture(self) -> FittedMixture:
        return self.solution.mixture

    @property
    def parameterization(self) -> Parameterization:
        return self.mixture.parameterization

    @property
    def model(self) -> Model:
        return self.parameterization.model

    @property
    def n_classes(self) -> int:
        return self.parameterization.n_classes

    @property
    def weight_type(self) -> str | None:
        return self.training.weight_type

    @property
    def factor_names(self) -> list[str]:
        """Of the repeated measures."""
        return [self.model.factors.names[j] for j in self.model.factors.of_curves]

    def classes(self, outcome: str | None = None) -> pd.Index:
        """What tables call the model's classes or, in a dual model, an outcome's own: their names, or their numbers."""
        return class_index(self.parameterization.specification, self.naming, outcome)

    def labelled(self, numbers: Integers) -> np.ndarray:
        """Subjects' classes, by name if they have names."""
        return np.asarray(self.classes())[numbers]

    def seed(self, random_state: Any = None) -> int:
        """By default from the estimator's own."""
        return draw_seed(self.settings["random_state"] if random_state is None else random_state)

    def covering(self, X: Table, *, narrow: bool = False) -> "FitResults":
        """With as many waves as new data on individual times need, which may be more than any subject had.

        With `narrow` it may have fewer, which saves time where no result goes by wave.
        """
        if X is None or not self.model.roles.time_columns or (self.remembered and self.remembered[0] is X):
            return self
        roles = self.model.roles
        widths = covering_widths(roles, self.settings, as_frame(X)[0], narrow=narrow and not by_wave(self.model))
        if widths == roles.widths:
            return self
        return replace(self, solution=replace(self.solution, mixture=resized(self.mixture, widths)))

    def read(self, X: Table) -> tuple[pd.DataFrame, Panel]:
        return read_new_data(self.model, self.settings, X, joint=True)

    def history(self, X: Table) -> tuple[pd.DataFrame, Panel]:
        """New data as a prediction may see them: without what comes after the trajectory."""
        return read_new_data(self.model, self.settings, X, joint=False)

    def subjects(self, X: Table, *, training: bool = False) -> tuple[pd.DataFrame, Panel]:
        """X with the weights and known classes of the fit. Other data will do if there were none, unless `training`."""
        if self.remembered and self.remembered[0] is X:
            return self.remembered[1:]
        frame, panel = self.read(X)
        return frame, self.training.restored(panel, self.model.roles, required=training)

    def was_fitted_to(self, panel: Panel) -> bool:
        """Whether these are the training subjects, in any order."""
        if digest(panel) == self.training.digest:
            return True
        panel = panel.take(panel.informative())
        if not (len(panel) and np.allclose(fingerprint(panel, self.model.roles), self.training.fingerprint)):
            return False
        log_likelihood = panel.weights @ self.mixture.evaluate(panel)[0]
        return bool(np.isclose(log_likelihood, self.solution.log_likelihood, rtol=1e-7, atol=0))

    def remembering(self, X: Table) -> "FitResults":
        """For many analyses of the training data, which must not change meanwhile: they are read only once."""
        return replace(self, remembered=(X, *self.subjects(X, training=True)))

    def declared_codes(self, frame: pd.DataFrame, labels: list[str]) -> dict[str, list[Any]]:
        return declared_codes(frame, labels, self.settings["missing_values"])

    def asked_times(self, times: Any, outcome: str | None) -> Floats:
        """By default the waves' times or, on individual times, 11 points across their range."""
        process = self.model.process(outcome)
        if times is None:
            return time_grid(process.wave_times if process.shared else process.grid(11))
        grid = time_grid(times)
        by_name = self.model.roles.named and untimed(self.settings, process.name)
        mistaken = list(named_times(grid, process.labels)) if by_name else []
        warn(mistaken or far_times(grid, process.time_range))
        return grid

    def errors(self, errors: str | Errors) -> Errors:
        """What the user means by ``errors=``."""
        require_weight_type(self.weight_type, "A standard error", " For the estimates alone, call parameters(None).")
        assert self.curvature is not None
        if isinstance(errors, Errors):
            if not np.array_equal(errors.internal, self.mixture.internal):
                raise ValueError("These errors were computed for another fit.")
            return errors
        if errors == "observed" and self.weight_type == "sampling":
            raise ValueError("The observed information gives no valid errors under sampling weights. Use 'robust'.")
        if errors not in ("robust", "observed"):
            raise ValueError(
                f"errors must be 'robust' or 'observed', not {errors!r}. For others, pass what "
                "skgrowth.inference.cluster_errors or bootstrap_errors returns."
            )
        return self.curvature.robust if errors == "robust" else self.curvature.observed

    def parameters(self, errors: str | Errors | None = "robust", alpha: float = 0.05) -> pd.DataFrame:
        table = tables.estimate_table(self.solution, None if errors is None else self.errors(errors), alpha)
        if any(each.names for each in self.naming.values()):
            owners = [self._owner(parameter) for parameter in self.parameterization.parameters]
            in_order = [
                name for outcome in [*self.parameterization.specification.sides, None] for name in self.classes(outcome)
            ]
            table["class"] = pd.Categorical(owners, list(dict.fromkeys(map(str, in_order))))
        return table

    def _owner(self, parameter: Parameter) -> str | None:
        """The name of the class that has it to itself."""
        outcome = None if parameter.process is None else self.model.processes[parameter.process].name
        return None if parameter.number is None else str(self.classes(outcome)[parameter.number])

    def class_diagnostics(self, X: Table) -> pd.DataFrame:
        panel = self.subjects(X)[1]
        panel = panel.take(panel.informative())
        shares = self.mixture.sample_shares(panel) if self.model.plan.selects else self.solution.shares
        return tables.diagnostics_table(self.mixture.evaluate(panel)[1], panel.weights, shares).set_axis(self.classes())

    def criterion(self, name: str, X: Table = None, sample_weight: Any = None, weight_type: str | None = None) -> float:
        """On X, or by default on the training data."""
        if X is None and sample_weight is not None:
            raise ValueError("sample_weight needs the X that it belongs to.")
        solution, panel = self.solution, None if X is None else self.read(X)[1]
        if panel is None or (sample_weight is None and digest(panel) == self.training.digest):
            require_weight_type(self.weight_type, f"The {name.upper()}")
            value, n_subjects, uncertainty = solution.log_likelihood, self.training.n_subjects, solution.uncertainty
        else:
            weight_type = "none" if sample_weight is None else weight_type
            require_weight_type(weight_type, f"The {name.upper()}")
            panel = weighted(panel, X, sample_weight, weight_type)
            values, posteriors = self.mixture.evaluate(panel)
            value, n_subjects = float(panel.weights @ values), count_subjects(panel, weight_type)
            uncertainty = (panel.weights * panel.informative()) @ entr(posteriors).sum(axis=1)
        return criterion(name, value, solution.n_parameters, n_subjects, uncertainty)

    def sample(self, n_samples: int | None, X: Table, random_state: Any) -> tuple[Table, np.ndarray]:
        roles, rng = self.model.roles, np.random.default_rng(self.seed(random_state))
        if X is None:
            if roles.given or roles.endpoint_covariates:
                given = "clusters" if roles.cluster else "covariates or individual times"
                raise ValueError(f"This model has {given}, so pass X= to supply them.")
            frame = pd.DataFrame(np.nan, range(n_samples or 1), roles.used if roles.named else roles.labels)
        else:
            frame = self.read(X)[0]
            if n_samples is not None:
                frame = frame.iloc[rng.integers(len(frame), size=n_samples)].reset_index(drop=True)
        frame, classes = simulated(self.mixture, frame, rng)
        return frame if roles.named else frame.to_numpy(), self.labelled(classes)


class HasResults(Protocol):
    """A fitted estimator, or a fitted enumerator for its choice."""

    @property
    def fit_results_(self) -> FitResults: ...


Fitted: TypeAlias = HasResults | FitResults


def results_of(model: Fitted, X: Table = None) -> FitResults:
    """Given new data, so that they can be read whole."""
    if isinstance(model, FitResults):
        return model.covering(X)
    check_is_fitted(model)
    if not hasattr(model, "fit_results_"):
        raise TypeError(f"Expected a fitted skgrowth model or ClassEnumerator, not {type(model).__name__}.")
    return model.fit_results_.covering(X)


def time_grid(times: Any) -> Floats:
    if pd.api.types.infer_dtype(np.ravel(times)).startswith(("date", "time")):
        raise ValueError("times must be numbers on the model's clock, in its unit and from its origin, and not dates.")
    grid = np.atleast_1d(np.asarray(times, dtype=float))
    if grid.ndim != 1 or not np.isfinite(grid).all():
        raise ValueError(f"times must be a list of finite numbers, but is {times!r}.")
    return grid
