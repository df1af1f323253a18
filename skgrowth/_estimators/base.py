"""The flow that every estimator shares."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skgrowth._data.frames import as_frame, for_validation
from skgrowth._data.panel import Panel
from skgrowth._data.per_subject import aligned, read_weights
from skgrowth._data.roles import Roles
from skgrowth._estimators import parameters
from skgrowth._estimators.head import Head
from skgrowth._estimators.nested_parameters import NESTED, nested_values, with_nested
from skgrowth._estimators.training import Training
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.unknowns import with_expected_covariates
from skgrowth._optimize.errors import Errors
from skgrowth._optimize.given_start import given_start
from skgrowth._optimize.solution import Solution, conclude
from skgrowth._results import tables
from skgrowth._results.renumbering import Renumbering, named
from skgrowth._results.results import FitResults, results_of
from skgrowth._results.unknown_covariates import predicted, scored
from skgrowth._utils.limits import refuse_vast_grid
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted, listed, warn
from skgrowth._utils.workers import one_job
from skgrowth.families._names import as_families

_READ_LATER = "outcome", "times", "time_columns", "missing_values", "random_state"  # parameters that a fit still needs


class TrajectoryMixture(parameters.Common, TransformerMixin, BaseEstimator):
    """Subclasses declare their parameters, and say what they do with y."""

    _implied: ClassVar[dict[str, Any]] = {}  # the values of parameters that it does not have
    _head: Head | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_results")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Its parameters; if `deep`, with those of its basis and family, such as ``basis__df``."""
        params = super().get_params(deep)
        nested = [pair for name in NESTED if deep for pair in nested_values(name, params.get(name))]
        return params | dict(nested)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also nested ones such as ``basis__df`` or ``family__ceiling``."""
        prefixes = tuple(f"{name}__" for name in NESTED if hasattr(self, name))
        super().set_params(**{key: value for key, value in params.items() if not key.startswith(prefixes)})
        for name in NESTED:
            if hasattr(self, name):
                setattr(self, name, with_nested(name, getattr(self, name), params))
        return self

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None, known_class: Any = None) -> Self:
        """Find the best proper maximum of the likelihood.

        Parameters
        ----------
        X : DataFrame or array of shape (n_subjects, n_columns)
            One row per subject, NaN where a wave is missing.
        y : array of shape (n_subjects,), optional
            A later outcome to predict from the trajectory. It is fitted after the mixture and never changes it.
        sample_weight : array of shape (n_subjects,), optional
            Say what kind in ``weight_type``.
        known_class : array of shape (n_subjects,), optional
            The class of the subjects for whom it is known; -1 or NaN for the others. The chance of being labelled may
            differ by class, unless ``fixed={"labelled": 0}``.

        Returns
        -------
        self
        """
        training = Training.read(model_settings(self), X, sample_weight, known_class)
        target = None if y is None else self._read_target(y, X, training.frame)
        warn(training.warnings)
        parameterization = Parameterization(training.model, training.specification)
        with one_job():
            class_path = training.class_path(parameterization, draw_seed(self.random_state))
            given = given_start(class_path, parameterization, self.start) if self.start else None
            search = class_path.fit(parameterization)
            if given is not None:
                search.start_from(given, "given")
            solution = conclude(search, training.gram)
        self._adopt(training, solution, target)
        if self.verbose:
            print(f"{type(self).__name__}: {tables.search_summary(solution)}")
        warn(caution.category(caution.text) for caution in self._results.cautions)
        return self

    def fit_transform(self, X: Table, y: Any = None, sample_weight: Any = None, known_class: Any = None) -> Floats:
        """Fit, then transform X. y is ignored, so a target meant for a later step cannot reach the classes."""
        return self.fit(X, sample_weight=sample_weight, known_class=known_class).transform(X)

    def fit_predict(self, X: Table, y: Any = None, sample_weight: Any = None, known_class: Any = None) -> np.ndarray:
        """Fit, then predict X."""
        return self.fit(X, y, sample_weight, known_class).predict(X)

    @available_if(lambda self: hasattr(self, "predict_proba"))
    def predict_log_proba(self, X: Table) -> Floats:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def transform(self, X: Table) -> Floats:
        """The class posteriors, of shape (n_subjects, n_components)."""
        return self._posteriors(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        check_input_features(self, input_features)
        return np.array([f"class_{label}" for label in self._results.classes()], dtype=object)

    def predict_class(self, X: Table) -> np.ndarray:
        """Each subject's most probable latent class, of shape (n_subjects,): its number, or its name if it has one."""
        return results_of(self).labelled(self._posteriors(X).argmax(axis=1))

    def name_classes(self, names: Any = None, *, order: Any = None, outcome: str | None = None) -> Self:
        """A copy whose classes have these names and this order, in every table, figure, report and file.

        Nothing is refitted. The classes are numbered afresh in their new order, so ``linear[0]`` is the slope of the
        first, and the last is the reference of any odds. The copy's ``degree``, ``basis``, ``fixed``, ``equal`` and
        ``start`` follow their classes, as do the subjects whose class was known. A new fit forgets the names.

        Parameters
        ----------
        names : list of str, or dict, optional
            A name for each class, in their present order; or from a class's present number or name to its new name.
        order : list, optional
            All the classes, by their new names or their present numbers.
        outcome : str, optional
            Whose classes, if each outcome has its own.

        Returns
        -------
        estimator

        Examples
        --------
        >>> from skgrowth import GBTMRegressor
        >>> from skgrowth.datasets import load_wages
        >>> model = GBTMRegressor(2, outcome="log_wage", random_state=0).fit(load_wages())
        >>> model = model.name_classes(["low", "high"], order=["high", "low"])
        >>> model.get_feature_names_out().tolist()
        ['class_high', 'class_low']
        """
        fit = results_of(self)
        changed, former_numbers = named(fit, names, order, outcome)
        other = copy(self)
        other.set_params(**Renumbering(fit.parameterization, former_numbers).settings(self.get_params(deep=False)))
        other.fit_results_ = changed
        other._renumber_target(former_numbers)
        return other

    def predict_trajectory(self, X: Table, times: Any = None, outcome: str | None = None) -> Floats:
        """Each subject's expected curve given their data, averaged over the classes by their posteriors.

        It leaves out what correlated residuals carry over. To predict an observation, use ``inference.forecast``.

        Parameters
        ----------
        X : DataFrame or array of shape (n_subjects, n_columns)
        times : array of shape (n_times,), optional
            Where to evaluate the curves; time-varying covariates are then at their means. By default, at each
            subject's waves, observed or not: NaN only where the time or a time-varying covariate is missing.
        outcome : str, optional
            Which of several. By default the waves of all, one after another; `times` needs it. Of `Indicators`,
            "factor" gives the curve of what they measure.

        Returns
        -------
        ndarray of shape (n_subjects, n_waves) or (n_subjects, n_times)
        """
        fit, X = self._checked(X, narrow=times is not None)
        model = fit.model
        if model.specification.indicators and outcome == "factor" and outcome not in model.specification.bases:
            grid = fit.asked_times(times, None)
            return predicted(fit, X, lambda panel: fit.mixture.factor_curves(panel, grid))
        if times is None:
            refuse_vast_grid(len(X), model.n_waves)
            waves = slice(model.n_repeated_waves) if outcome is None else model.process(outcome).waves
            return predicted(fit, X, fit.mixture.trajectories)[:, waves]
        grid = fit.asked_times(times, outcome)
        return predicted(fit, X, lambda panel: fit.mixture.trajectories(panel, grid, outcome))

    def score_samples(self, X: Table) -> Floats:
        """Each subject's log-likelihood, of shape (n_subjects,); 0 for a subject with no observation.

        A missing covariate is integrated out. With ``nested``, a cluster's subjects get equal parts of its own.
        """
        return scored(*self._checked(X))[0]

    def score(self, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood per subject; with y, how well y is predicted (R² or accuracy)."""
        if y is not None:
            check_is_fitted(self)
            if not self._has_target:
                raise ValueError(
                    "score(X, y) needs a model that was fitted with y. Call score(X) for the mean log-likelihood, "
                    "or fit(X, y) first."
                )
            return self._score_target(X, aligned(y, "y", X), aligned(sample_weight, "sample_weight", X))
        values, has_data = scored(*self._checked(X))
        weights = read_weights(sample_weight, None, X, len(values)) * has_data
        if not weights.any():
            raise ValueError("No subject in X has an observed outcome to score.")
        return float(np.average(values, weights=weights))

    def aic(self, X: Table = None, sample_weight: Any = None) -> float:
        """Akaike's criterion, -2 LL + 2 p, on X or by default on the training data."""
        return results_of(self, X).criterion("aic", X, sample_weight, self.weight_type)

    def bic(self, X: Table = None, sample_weight: Any = None) -> float:
        """The Bayesian information criterion, -2 LL + p ln n, on X or by default on the training data."""
        return results_of(self, X).criterion("bic", X, sample_weight, self.weight_type)

    def sabic(self, X: Table = None, sample_weight: Any = None) -> float:
        """The sample-size adjusted BIC, -2 LL + p ln((n + 2) / 24), on X or by default on the training data."""
        return results_of(self, X).criterion("sabic", X, sample_weight, self.weight_type)

    def parameters(self, errors: str | Errors | None = "robust", alpha: float = 0.05) -> pd.DataFrame:
        """The estimates in the user's units, indexed by name, such as ``linear[0]`` or ``var(intercept)``.

        Parameters
        ----------
        errors : {"robust", "observed"}, Errors or None, default="robust"
            Sandwich errors, those from the observed information, or what ``inference.cluster_errors`` or
            ``inference.bootstrap_errors`` returned. None gives the estimates alone.
        alpha : float, default=0.05
            The intervals have level 1 - alpha. Those of variances are symmetric in the logarithm. Robust intervals and
            p-values allow for small classes; the errors themselves are the plain sandwich.

        Returns
        -------
        DataFrame
            ``parameter``; ``class``, by number or name, and missing if the classes share it;
            ``estimate``, ``std_error``, ``lower``,
            ``upper``, ``p_value`` (against 0) and the ``df`` behind those three; ``status``, which is "free", "fixed",
            "boundary" or "not identified"; for categorical covariates the ``reference`` level; and with groups the
            ``group``. Only free parameters have errors.
        """
        return results_of(self).parameters(errors, alpha)

    def summary(self, errors: str | Errors = "robust", alpha: float = 0.05) -> str:
        """The fit as text: its constraints, its search, and the table of `parameters` with the same arguments."""
        table = self.parameters(errors, alpha)
        return tables.Text(self._text(tables.errors_text(table, self._results.errors(errors).kind, alpha)))

    def class_diagnostics(self, X: Table) -> pd.DataFrame:
        """How well the subjects of X are classified, by class.

        Returns
        -------
        DataFrame
            ``estimated_share``; ``assigned_share`` and ``n_assigned``, by most probable class; ``appa``, the mean
            posterior of those assigned (above 0.7 is usual); ``occ``, its odds over the odds of the estimated share
            (above 5 is usual). With delayed entry, the estimated share is that among those who lived to enter.
        """
        return results_of(self, X).class_diagnostics(X)

    def sample(
        self, n_samples: int | None = None, *, X: Table = None, random_state: Any = None
    ) -> tuple[Table, np.ndarray]:
        """Simulate subjects from the fitted model.

        Parameters
        ----------
        n_samples : int, optional
            By default one for each row of X, or else 1. With X, that many of its rows are drawn with replacement.
        X : DataFrame or array, optional
            Supplies the covariates, the individual times, the gaps and the censoring; a model that has either of the
            first two needs it. If its outcome is missing throughout, every wave is simulated.
        random_state : int, optional
            By default the estimator's.

        Returns
        -------
        X : DataFrame or ndarray of shape (n_samples, n_columns)
        classes : ndarray of shape (n_samples,)
            As `predict_class` gives them.
        """
        if n_samples is not None:
            check_scalar(n_samples, "n_samples", Integral, min_val=1)
        return results_of(self, X).sample(n_samples, X, random_state)

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        fit = self._results
        return self._text(
            tables.estimates_text(self.parameters(None), self.sample_shares_, fit.parameterization, fit.naming)
        )

    def _text(self, estimates: str) -> str:
        solution, parameterization = self._results.solution, self._results.mixture.parameterization
        model, classes = parameterization.model, counted(parameterization.n_classes, "class")
        waves = listed(counted(len(each.labels), "wave") + model.factors.whose(each) for each in model.repeated)
        lines = [
            f"{type(self).__name__}: {classes}, {counted(self.n_subjects_, 'subject')}, {waves}",
            *self._figures(),
            tables.search_summary(solution),
            *tables.bullets("Model", list(tables.constraints(parameterization))),
            "",
            estimates,
            *tables.bullets("Cautions", self.cautions_),
        ]
        return "\n".join(lines)

    def _figures(self) -> list[str]:
        figures = [f"log-likelihood {self.log_likelihood_:.3f}", counted(self.n_parameters_, "parameter")]
        figures += [f"BIC {self.bic():.3f}"] if self._results.weight_type else []
        figures += [f"entropy {self.entropy_:.3f}"] if len(self.weights_) > 1 else []
        return [", ".join(figures)]

    @property
    def means_(self) -> Floats:
        """Each class's mean at each wave, on shared times."""
        if self._results.mixture.model.roles.times is None:
            raise AttributeError("On individual times there is no means_. Use inference.class_curves.")
        return self._results.mixture.means()

    @property
    def covariances_(self) -> Floats:
        """Each class's covariance matrix of the waves, for Gaussian outcomes on shared times."""
        if self._results.mixture.model.roles.times is None or not self._results.mixture.model.gaussian.all():
            raise AttributeError("Only Gaussian outcomes on shared times have covariances_.")
        return self._results.mixture.covariances()

    @property
    def starts_(self) -> pd.DataFrame:
        """Where each start came from, and where it ended."""
        return self._results.solution.starts

    @property
    def fit_results_(self) -> FitResults:
        """All that the fit found, which the functions of ``inference`` and the displays read."""
        return replace(self._results, settings={name: getattr(self, name, None) for name in _READ_LATER})

    @fit_results_.setter
    def fit_results_(self, results: FitResults) -> None:
        self._results, solution = results, results.solution
        self.log_likelihood_, self.n_parameters_ = solution.log_likelihood, solution.n_parameters
        self.n_subjects_, self.entropy_ = results.training.n_subjects, results.entropy
        self.weights_, self.sample_shares_ = solution.shares, solution.sample_shares
        self.converged_, self.n_iter_, self.degenerate_ = solution.converged, solution.n_iter, not solution.proper
        self.n_replications_ = solution.replications
        self.cautions_ = [*results.data_warnings, *(caution.text for caution in results.cautions)]

    @property
    def _has_target(self) -> bool:
        return hasattr(self, "y_by_class_")

    def _read_target(self, y: Any, X: Table, frame: pd.DataFrame) -> np.ndarray | None:
        return None

    def _fit_target(self, training: Training, target: np.ndarray | None) -> None:
        """Fit y, if there is one, to the trajectories."""

    def _renumber_target(self, order: Integers) -> None:
        """Let what `_fit_target` found follow the classes."""
        if self._has_target:
            self.y_by_class_: Floats = self.y_by_class_[order]
        if self._head is not None:
            self._head = replace(self._head, by_class=self._head.by_class[order])

    def _target_inputs(self, training: Training) -> tuple[Panel, Roles, Floats]:
        """The subjects and their posteriors as `predict` will see them: without known classes, or what comes later."""
        panel, roles = replace(training.rows.history(), known=None), training.model.roles
        is_later = np.isin(roles.outcome, roles.later)[panel.visits.wave]
        panel = panel.with_outcomes(np.where(is_later, np.nan, panel.visits.y))
        return with_expected_covariates(training.model, panel), roles, self._results.mixture.evaluate(panel)[1]

    def _expected_y(self, X: Table, read: Callable[[Head, Panel, Roles, Floats], Floats]) -> Floats:
        """A model from a file of format 1 has no head, and predicts from the classes alone."""
        fit, X = self._checked(X)

        def expected(panel: Panel) -> Floats:
            posteriors = fit.mixture.evaluate(panel)[1]
            if self._head is None:
                return posteriors @ self.y_by_class_
            return read(self._head, with_expected_covariates(fit.model, panel), fit.model.roles, posteriors)

        return predicted(fit, X, expected)

    def _score_target(self, X: Table, y: Any, sample_weight: Any) -> float:
        raise TypeError(f"{type(self).__name__} does not model y.")

    def _adopt(self, training: Training, solution: Solution, target: np.ndarray | None) -> None:
        self.fit_results_ = training.results(solution)
        for name in ("feature_names_in_", "y_by_class_", "_head"):
            self.__dict__.pop(name, None)
        self.n_features_in_ = training.frame.shape[1]
        if training.model.roles.named:
            self.feature_names_in_ = np.array(training.frame.columns.tolist(), dtype=object)
        self._fit_target(training, target)

    def _checked(self, X: Table, *, narrow: bool = True) -> tuple[FitResults, Table]:
        """The results; and new data, after scikit-learn's check of columns that go by position."""
        fit = results_of(self)
        if not (isinstance(X, pd.DataFrame) and fit.model.roles.named and self.outcome is not None):
            X, named = as_frame(X)
            if not (named and fit.model.roles.named and self.outcome is not None):
                X = for_validation(X, named)
                validate_data(self, X, reset=False, skip_check_array=True)
        return fit.covering(X, narrow=narrow), X

    def _posteriors(self, X: Table) -> Floats:
        fit, X = self._checked(X)
        return predicted(fit, X, lambda panel: fit.mixture.evaluate(panel)[1])

    def _factor_scores(self, X: Table) -> Floats:
        """The posteriors, and then the expected growth factors of the repeated measures."""
        fit, X = self._checked(X)

        def scores(panel: Panel) -> Floats:
            posteriors, factors = fit.mixture.factor_scores(panel)
            return np.hstack([posteriors, factors[:, fit.model.factors.of_curves]])

        return predicted(fit, X, scores)

    def _translated(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Its parameters in the terms that all estimators share."""
        return settings


def model_settings(estimator: TrajectoryMixture, **changes: Any) -> dict[str, Any]:
    """An estimator's parameters, checked, with a value for each that any estimator has."""
    own = {name: getattr(estimator, name) for name in _parameter_names(type(estimator).__init__)}
    settings = {**parameters.DEFAULTS, **own, **changes}
    parameters.check_parameters(settings)
    return estimator._translated({**settings, "family": as_families(settings["family"]), **estimator._implied})


@cache
def _parameter_names(constructor: Callable[..., None]) -> tuple[str, ...]:
    """As in `get_params`, which reads the signature every time."""
    return tuple(signature(constructor).parameters)[1:]


def chosen_estimator(estimator: Any) -> Any:
    """The choice of a fitted enumerator. Any other estimator is itself."""
    return getattr(estimator, "best_estimator_", estimator)


def refuse_lost_weights(estimator: BaseEstimator, sample_weight: Any) -> None:
    """For whatever refits an estimator."""
    if sample_weight is None and hasattr(estimator, "fit_results_") and estimator.fit_results_.weight_type != "none":
        raise ValueError("The estimator was fitted with weights, which a refit cannot recall. Pass sample_weight=.")


def check_input_features(estimator: BaseEstimator, input_features: Any) -> None:
    """For get_feature_names_out."""
    check_is_fitted(estimator)
    if input_features is not None:
        if len(input_features) != estimator.n_features_in_:
            raise ValueError(f"input_features should have length equal to {estimator.n_features_in_}.")
        if not np.array_equal(input_features, getattr(estimator, "feature_names_in_", input_features)):
            raise ValueError("input_features is not equal to feature_names_in_.")
