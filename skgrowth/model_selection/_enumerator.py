"""Fit a model with each number of classes, and choose one."""

import textwrap
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, cast

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skgrowth._data.per_subject import aligned
from skgrowth._estimators.base import TrajectoryMixture, model_settings
from skgrowth._estimators.training import Training
from skgrowth._model.components.membership import MEMBERSHIP
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.checkpoints import CheckpointStore
from skgrowth._optimize.refinement import refine_quadrature
from skgrowth._optimize.solution import conclude
from skgrowth._results import tables
from skgrowth._results.criteria import CRITERIA
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.options import (
    FRACTION,
    Kind,
    instance,
    is_list,
    number,
    one_of,
    optional,
    whole,
)
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted, listed, warn
from skgrowth._utils.workers import one_job
from skgrowth.exceptions import SolutionWarning
from skgrowth.model_selection import _blrt, _choice, _table
from skgrowth.model_selection._folds import held_out_scores, splits
from skgrowth.model_selection._rivals import Rivals
from skgrowth.model_selection._selector import Selector


class ClassEnumerator(Selector):
    """Fit a trajectory model with each number of classes, tabulate the evidence, and choose.

    Once fitted it predicts, transforms and scores as the chosen model does. Print it for the verdict, the table and the
    cautions.

    Parameters
    ----------
    estimator : GBTMRegressor, LGMMClassifier or UnstructuredMixture
        The model. Its ``n_components`` is ignored, and it may set nothing for single classes but
        fixed values of class 0: ``fixed={"linear[0]": 0}`` keeps one class flat at every number.
    n_components : int or list of int, default=6
        The numbers of classes to compare; an integer K means 1 to K.
    criterion : {"bic", "aic", "sabic", "icl", "blrt", "cv"}, default="bic"
        What chooses. "blrt" adds classes until the test no longer rejects. "cv" takes the fewest classes whose
        cross-validated log-likelihood falls short of the best by at most one standard error of their difference, fold
        by fold. y never plays a part.
    n_bootstrap : "auto" or int, default="auto"
        Draws for each bootstrap likelihood-ratio test (BLRT); 0 skips the tests. "auto" draws 99, stops at the tenth
        that exceeds the observed statistic, and skips the tests under sampling weights, which rule them out.
    alpha : float, default=0.05
        The BLRT rejects where its p-value is at most this.
    cv : int, splitter or iterable of splits, optional
        Adds the cross-validated log-likelihood. An integer shuffles. ``criterion="cv"`` implies 5 folds.
    min_class_share : float, default=0
        Each number of classes gets the best maximum in which no class is smaller. If there is none, that number is
        passed over, as is a degenerate fit.
    rivals : "auto" or None, default="auto"
        "auto" also fits a few flexible models with fewer classes than were chosen, such as one population on a skewed
        scale. They do not change the choice. None skips them.
    blrt_null : {"stated", "rival"}, default="stated"
        What the BLRT's draws come from. With "rival", the best rival that has fewer classes takes the place of the
        stated model with one class fewer, wherever it fits better.
    random_state : int, RandomState or Generator, optional
        Seeds the starts, folds and draws. By default the estimator's.
    n_jobs : int, optional
        Workers for the starts, folds and draws. By default the estimator's. The result does not depend on it.
    memory : path or joblib.Memory, optional
        A folder that keeps every finished search, fold and draw, so that an interrupted run resumes where it stopped.
    progress : bool, default=True
        Show a progress bar on a terminal, once the work has taken a few seconds.

    Attributes
    ----------
    results_ : DataFrame
        Indexed by ``n_components``: ``log_likelihood``, ``n_parameters``, ``aic``, ``bic``, ``sabic``, ``icl``,
        ``entropy``, ``smallest_class`` (a share), ``replications``, ``n_starts``, ``blrt_statistic``, ``blrt_p`` and
        ``blrt_draws`` (and ``blrt_rival``, with ``blrt_null="rival"``), ``vlmr_p`` and ``lmr_p`` (all against one class
        fewer), ``cv_log_likelihood`` (per subject) and
        ``cv_se`` (of the difference from the best) if cross-validated, ``passed_over`` (the reason, or empty) and
        ``cautions``.
    choices_ : Series
        The number of classes that each criterion would choose.
    n_components_ : int
    best_estimator_ : estimator
    estimators_ : dict
        The fitted estimator for each number of classes.
    cautions_ : list of str
        What is doubtful about the choice.
    reason_ : str or None
        What was given to `choose`.
    rivals_ : DataFrame or None
        A row for each rival, best first: ``rival``, ``n_components``, ``log_likelihood``, ``n_parameters``, ``bic``,
        ``delta_bic`` (negative if it beats the chosen model) and the ``params`` that make it of an LGMMClassifier, or
        None for values that persist. On a scale with bounds or steps, the likelihood is the probability of the recorded
        values.
    supported_ : bool or None
        Whether the chosen classes have a lower BIC than every rival.
    continuum_ : bool or None
        Whether they are only ordered slices of one dimension.
    verdict_ : str
        Both, in words.

    See Also
    --------
    skgrowth.SpecificationSearch : Choose the specification together with the number of classes.
    skgrowth.compare_models : Fits of different kinds in one table.
    skgrowth.inference.bootstrap_stability : Whether a fresh search on resamples finds the same classes.
    skgrowth.plots.CriteriaDisplay : Draw the criteria.

    References
    ----------
    McLachlan, G. J. (1987). On bootstrapping the likelihood ratio test statistic for the number of components in a
    normal mixture. Applied Statistics, 36.

    Besag, J. and Clifford, P. (1991). Sequential Monte Carlo p-values. Biometrika, 78.

    Lo, Y., Mendell, N. R. and Rubin, D. B. (2001). Testing the number of components in a normal mixture. Biometrika,
    88.

    Nylund, K. L., Asparouhov, T. and Muthén, B. O. (2007). Deciding on the number of classes in latent class analysis
    and growth mixture modeling: a Monte Carlo simulation study. Structural Equation Modeling, 14.
    """

    reason_: str | None = None

    _kinds: ClassVar = Selector._kinds | {
        "criterion": one_of(*CRITERIA, "blrt", "cv"),
        "n_bootstrap": one_of("auto") | whole(0),
        "alpha": FRACTION,
        "cv": optional(
            whole(2) | Kind("a splitter or its splits", lambda cv: is_list(cv) or hasattr(cv, "get_n_splits"))
        ),
        "min_class_share": number(0, 0.5),
        "rivals": one_of("auto") | instance("None", type(None)),
        "blrt_null": one_of("stated", "rival"),
    }

    def __init__(
        self,
        estimator: TrajectoryMixture,
        n_components: int | Sequence[int] = 6,
        *,
        criterion: Literal["bic", "aic", "sabic", "icl", "blrt", "cv"] = "bic",
        n_bootstrap: int | Literal["auto"] = "auto",
        alpha: float = 0.05,
        cv: Any = None,
        min_class_share: float = 0.0,
        rivals: Literal["auto"] | None = "auto",
        blrt_null: Literal["stated", "rival"] = "stated",
        random_state: Any = None,
        n_jobs: int | None = None,
        memory: Any = None,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.criterion = criterion
        self.n_bootstrap = n_bootstrap
        self.alpha = alpha
        self.cv = cv
        self.min_class_share = min_class_share
        self.rivals = rivals
        self.blrt_null = blrt_null
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.progress = progress

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit every number of classes, run the tests, and choose.

        Parameters
        ----------
        X : DataFrame or array of shape (n_subjects, n_columns)
        y : array of shape (n_subjects,), optional
            Handed to the fitted estimators. It changes neither the classes nor the choice. As the aim is then to
            predict, the rivals and the tests that the choice does not use are skipped, unless ``n_bootstrap`` is set.
        sample_weight : array of shape (n_subjects,), optional
            The estimator's ``weight_type`` must say what kind.
        groups : array of shape (n_subjects,), optional
            Subjects of one group stay in one cross-validation fold. By default the clusters of a model with ``nested``.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, groups, to_predict=y is not None)

    def fit_transform(self, X: Table, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Floats:
        """Fit, then transform X with the chosen model. y is ignored, and only tests that the choice uses are run."""
        return self._fit(X, None, sample_weight, groups, to_predict=True).transform(X)

    def _fit(self, X: Table, y: Any, sample_weight: Any, groups: Any, *, to_predict: bool) -> Self:
        counts = self._checked_counts()
        training = self._read_training(self.estimator, X, sample_weight, counts[-1])
        target = None if y is None else self.estimator._read_target(y, X, training.frame)
        unused = to_predict and self.n_bootstrap == "auto" and self.criterion != "blrt"
        n_draws = 0 if unused else self._n_draws(training)
        checkpoints, seed = self._checkpoints(training)
        cv = 5 if self.cv is None and self.criterion == "cv" else self.cv
        if cv is None and groups is not None:
            raise ValueError("groups keeps subjects together in the folds, but there are none. Set cv.")
        folds = [] if cv is None else splits(cv, training.frame, aligned(groups, "groups", X), seed, training.rows)
        warn(training.warnings)

        stated = training.specification
        specifications = (replace(stated.uniform(k), fixed=stated.fixed) for k in range(1, counts[-1] + 1))
        parameterizations = [Parameterization(training.model, each) for each in specifications]
        tested = [k for k in counts if k > 1 and n_draws]
        n_fits = len(parameterizations) * (1 + len(folds)) + n_draws * len(tested)
        with self._progress_bar("Enumerating", n_fits) as bar, one_job():
            class_path = training.class_path(parameterizations[0], seed)
            searches = class_path.fit_each(parameterizations, checkpoints, bar.update)
            for search in searches:  # so that all share the finest quadrature that any needs
                refine_quadrature(search)
            estimators: dict[int, TrajectoryMixture] = {}
            fewer = None
            for k, search in enumerate(searches, start=1):
                solution = conclude(search, training.gram, fewer)
                estimators[k] = clone(self.estimator).set_params(n_components=k)
                estimators[k]._adopt(training, solution, target)
                fewer = solution if solution.sample_shares.min() >= self.min_class_share else None
            fits = {k: estimator.fit_results_ for k, estimator in estimators.items()}
            rivals = Rivals(model_settings(self.estimator), training, fits, seed)
            tests = {k: self._test(fits[k - 1], fits[k], n_draws, rivals) for k in tested}
            _blrt.run_tests([*tests.values()], training.merged, training.settings, seed, checkpoints, bar.update)
            scores = _cross_validate(training, parameterizations, folds, seed, checkpoints, bar.update)

        self.estimators_ = {k: estimators[k] for k in counts}
        for_vlmr = None if to_predict else training
        rows = [_table.row(fits[k], fits.get(k - 1), tests.get(k), for_vlmr, self.min_class_share) for k in counts]
        self.results_ = results = pd.DataFrame(rows, index=pd.Index(counts, name="n_components"))
        if folds:
            results.insert(
                results.columns.get_loc("passed_over"), "cv_log_likelihood", scores.mean(axis=0)[results.index - 1]
            )
            results.insert(results.columns.get_loc("passed_over"), "cv_se", _choice.paired_errors(results, scores))
        if self.blrt_null == "rival":
            names = pd.Series({k: test.rival.words for k, test in tests.items() if test.rival}, dtype=object)
            names = names.reindex(counts, fill_value="")
            results.insert(results.columns.get_loc("blrt_draws") + 1, "blrt_rival", names)
        self._choose(training, fits)
        self._judge(rivals.against(self.n_components_) if self.rivals and not to_predict else None)
        return self

    def choose(self, n_components: int, reason: str) -> Self:
        """A copy that stands for another of the fitted numbers of classes. Nothing is refitted.

        Parameters
        ----------
        n_components : int
        reason : str
            Why, for the print and the report, which also say what the criterion chose.

        Returns
        -------
        ClassEnumerator
            Its ``reason_`` holds the reason. The rivals' verdict is kept only for the number that they were fitted for.
        """
        check_is_fitted(self, "results_")
        if n_components not in self.estimators_:
            raise ValueError(
                f"n_components must be among those fitted, {listed(self.estimators_)}, not {n_components!r}."
            )
        if not (isinstance(reason, str) and reason.strip()):
            raise ValueError("reason must say in words why this number is chosen.")
        fits = {k: estimator.fit_results_ for k, estimator in self.estimators_.items()}
        if not fits[n_components].solution.proper:
            raise ValueError(
                f"The fit with {counted(n_components, 'class')} is {self.results_.at[n_components, 'passed_over']}."
            )
        other = copy(self)
        other.reason_ = reason.strip()
        other._stand_for(int(n_components), fits)
        if n_components != self.n_components_:
            other._judge(None)
        return other

    def __str__(self) -> str:
        if not hasattr(self, "results_"):
            return repr(self)
        flags = [f"{counted(k, 'class')}: {text}" for k, text in self.results_["cautions"].items() if text]
        largest = self.estimators_[max(self.estimators_)].fit_results_
        by = self.criterion.upper() if self.reason_ is None else f"the researcher ({self.reason_})"
        lines = [
            *([textwrap.fill(self.verdict_, tables.WIDTH), ""] if self.verdict_ else []),
            f"Class enumeration of {type(self.best_estimator_).__name__}: "
            f"{counted(largest.training.n_subjects, 'subject')}",
            *tables.bullets("Model", list(tables.constraints(largest.parameterization))),
            "",
            _table.formatted(self.results_, self.n_components_).to_string(),
            "",
            f"* {counted(self.n_components_, 'class')}, chosen by {by}. Each criterion's choice: "
            + ", ".join(f"{name.upper()} {k}" for name, k in self.choices_.items()),
            *tables.bullets("Flags", flags),
            *tables.bullets("Cautions about the choice", self.cautions_),
        ]
        return "\n".join(lines)

    def _follow_classes(self, order: Integers) -> None:
        self.estimators_ = self.estimators_ | {self.n_components_: self.best_estimator_}

    def _holds_at_every_count(self, fixed: str) -> bool:
        return fixed.endswith("[0]") and not fixed.startswith(MEMBERSHIP.name)

    def _n_draws(self, training: Training) -> int:
        """The most draws for each BLRT; 0 if there is none."""
        n_draws = _blrt.AUTO_DRAWS if self.n_bootstrap == "auto" else self.n_bootstrap
        if training.weight_type == "sampling":
            if self.criterion == "blrt" or (n_draws and self.n_bootstrap != "auto"):
                raise ValueError("Sampling weights rule out the BLRT. Set n_bootstrap=0 and use another criterion.")
            return 0
        if self.criterion == "blrt" and 1 / (n_draws + 1) > self.alpha:
            raise ValueError(
                f"With {counted(n_draws, 'draw')} the BLRT can never reject at alpha={self.alpha:g}. Set n_bootstrap "
                f"to at least {int(np.ceil(1 / self.alpha)) - 1}."
            )
        return n_draws

    def _test(self, fewer: FitResults, fit: FitResults, n_draws: int, rivals: Rivals) -> _blrt.Test:
        """The BLRT of one class fewer, before any draw. A fit that is passed over is no evidence against that."""
        gain = fit.solution.log_likelihood - fewer.solution.log_likelihood
        statistic = 0.0 if _choice.reason_to_pass_over(fit, self.min_class_share) else 2 * gain
        stop_at = _blrt.AUTO_EXCEEDANCES if self.n_bootstrap == "auto" else None
        rival = rivals.null_for(fit.n_classes) if self.blrt_null == "rival" else None
        found_at_once = fit.solution.rounds_needed <= _blrt.BRIEF_ROUNDS
        has_pilot = found_at_once and stop_at is not None and self.alpha <= _blrt.PLAINLY_LARGE
        return _blrt.Test(fewer.mixture, fit.parameterization, statistic, n_draws, stop_at, rival, has_pilot)

    def _choose(self, training: Training, fits: dict[int, FitResults]) -> None:
        """Choose a row of ``results_``, and warn of what is doubtful about it."""
        # Too few draws to reject would always choose the fewest classes.
        powerless = self.n_bootstrap != "auto" and 1 / (self.n_bootstrap + 1) > self.alpha
        self.choices_ = _choice.choices(self.results_.assign(blrt_p=np.nan) if powerless else self.results_, self.alpha)
        self.reason_ = None
        self._stand_for(int(self.choices_.get(self.criterion, self.results_.index[0])), fits)
        if training.weight_type == "sampling" and self.n_bootstrap == "auto":
            self.cautions_.append("The BLRT was skipped, because sampling weights rule it out.")

    def _stand_for(self, k: int, fits: dict[int, FitResults]) -> None:
        self.n_components_, self.best_estimator_ = k, self.estimators_[k]
        urgent, other = _choice.choice_cautions(self.results_, self.choices_, k)
        urgent = urgent if self.reason_ is None else []  # they are about the range that a criterion chose from
        own = [caution.text for caution in _choice.row_cautions(fits[k], fits.get(k - 1))]
        self.cautions_ = [*fits[k].data_warnings, *urgent, *own, *other]
        warn([*map(SolutionWarning, urgent), *(caution.category(caution.text) for caution in fits[k].cautions)])


def enumeration_of_one(model: Fitted) -> ClassEnumerator:
    """A fitted model, as if no other number of classes had been tried. Only an estimator lends it its methods."""
    fit, estimator = results_of(model), cast(TrajectoryMixture, model)
    own = ClassEnumerator(estimator, [fit.n_classes], n_bootstrap=0)
    own.estimators_, own.best_estimator_, own.n_components_ = {fit.n_classes: estimator}, estimator, fit.n_classes
    own.cautions_ = [*fit.data_warnings, *(caution.text for caution in fit.cautions)]
    own._judge(None)
    row = {**_table.own_columns(fit), "blrt_p": np.nan, "blrt_draws": 0, "cautions": ""}
    own.results_ = pd.DataFrame([row], pd.Index([fit.n_classes], name="n_components"))
    return own


def _cross_validate(
    training: Training,
    parameterizations: Sequence[Parameterization],
    folds: Sequence[tuple[Integers, Integers]],
    seed: int,
    checkpoints: CheckpointStore,
    advance: Callable[[int], object],
) -> Floats:
    """(folds, models) held-out log-likelihoods."""
    rows, settings, scores = training.rows, replace(training.settings, n_jobs=1), []
    tasks = {
        ("fold", at, joblib.hash(fold)): (parameterizations, rows, fold, settings, seed, training.subject_weight)
        for at, fold in enumerate(folds)
    }
    for found in checkpoints.run(held_out_scores, tasks, training.settings.n_jobs, [rows]):
        scores.append(found)
        advance(len(parameterizations))
    return np.array(scores)
