"""Choose the specification together with the number of classes."""

import operator
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

from sklearn.utils import Bunch

from skgrowth._estimators.base import TrajectoryMixture, model_settings
from skgrowth._estimators.parameters import DEFAULTS, Classes
from skgrowth._estimators.training import Training
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.checkpoints import CheckpointStore
from skgrowth._optimize.solution import Solution, conclude
from skgrowth._results import tables
from skgrowth._utils.options import FLAG, Kind, dict_of, instance, is_list, list_of, number, one_of
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import counted, warn
from skgrowth._utils.workers import n_workers, one_job
from skgrowth.exceptions import SolutionWarning
from skgrowth.model_selection import _choice, _search_table
from skgrowth.model_selection._candidates import Automatic, Candidates, Listed
from skgrowth.model_selection._geometry import pass_over_artefacts
from skgrowth.model_selection._persistence import pass_over_persistence
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._rivals import Contest, Rival, Rivals
from skgrowth.model_selection._selector import Selector
from skgrowth.model_selection._stability import reordered, stability
from skgrowth.model_selection._trials import Question, Trial, scored
from skgrowth.model_selection._walk import Board, Entry, Task

#: Of the smallest class, by default. The field asks for 5%, and half that lets such a class through in any sample.
LEAST_SHARE, FEWEST_SUBJECTS = 0.025, 5
WORK_FOR_A_THREAD = 5000  # in units of KernelPlan.cost. With less, the fits would mostly wait for the GIL.

_SETTINGS = instance("a dict of parameters", Mapping)
_ESTIMATOR = instance("a GBTMRegressor, LGMMClassifier or UnstructuredMixture", Classes)


class SpecificationSearch(Selector):
    """Choose the number of classes together with the shape, the covariance and the distribution.

    A mixture fits skew, a floor, heavy tails or a wrong covariance by inventing classes. Here each of those competes
    with further classes, by the BIC. Once fitted it predicts, transforms and scores as the chosen model does. Print it
    for the verdict and the best fits.

    Parameters
    ----------
    estimator : LGMMClassifier, GBTMRegressor or UnstructuredMixture
        It names the columns, and whatever else you set is kept. Its ``n_components`` is ignored. A GBTMRegressor never
        has random effects, so pass an LGMMClassifier, for which having none is one option.
    n_components : int or list of int, default=6
        The numbers of classes to allow; an integer K means 1 to K.
    candidates : "auto", list or dict, default="auto"
        "auto" varies those of ``degree``, ``random_effects``, ``wave_specific``, ``residual_correlation``, ``family``
        and ``class_specific`` that are at their defaults, one change at a time, while the BIC improves. It then tries
        freer covariates, groups, clusters and hazards, curves whose timing varies between subjects, and
        a free covariance. A list holds dicts of parameters to set on the estimator, or whole estimators that name
        their own columns. A dict is a grid, from each parameter to a list of its values. All of a list or a grid are
        fitted, with every number of classes, except a grid's impossible combinations.
    distinct : bool, default=True
        Pass over a fit in which two classes make one peak together or differ only by a zigzag, or a small one differs
        at one wave only. No data can tell such classes from one population that is not normal. This applies to
        continuous families. For the others, pass over classes that only describe values persisting from wave to wave.
    min_class_share : "auto" or float, default="auto"
        No class may be smaller. "auto" is 2.5% and at least five subjects.
    random_state : int, RandomState or Generator, optional
        Seeds the starts. By default the estimator's.
    n_jobs : int, optional
        Workers for the specifications. By default the estimator's. The result does not depend on it.
    memory : path or joblib.Memory, optional
        A folder that keeps every finished specification, so that an interrupted search resumes where it stopped.
    progress : bool, default=True
        Show a progress bar on a terminal, once the work has taken a few seconds.

    Attributes
    ----------
    results_ : DataFrame
        A row for each fit, the chosen one first and then by BIC: ``n_components``; the ``shape``, ``random_effects``,
        ``variances``, ``serial`` and ``family`` in words; ``log_likelihood``, ``n_parameters``, ``bic``, ``delta_bic``
        (from the chosen fit), ``entropy``, ``smallest_class``, ``passed_over`` (the reason, or empty), and the
        ``params`` that were set. On a scale with bounds or steps, the likelihood is the probability of the recorded
        values, and so differs from a continuous model's own ``log_likelihood_``. The BIC allows for the design effect
        of any sampling weights.
    n_components_ : int
        The fewest classes whose best BIC is within 10 of the best of all.
    best_estimator_ : estimator
        The best specification with so many classes, after a full search for its maximum.
    best_params_ : dict
        What ``set_params`` needs to turn the estimator into the chosen model.
    stability_ : Bunch
        Over the specifications within 20 BIC of the best: their rows as ``specifications``, with each one's adjusted
        Rand ``agreement`` with the chosen classes; the share that ``choices`` gives each number of classes; their mean
        ``agreement``; for each of the chosen ``classes``, its ``recurrence`` and its mean Jaccard ``overlap``; and all
        their ``curves``.
    rivals_, supported_, continuum_, verdict_ : DataFrame, bool, bool, str
        As in ClassEnumerator. The rivals are the best fits with fewer classes and, if you restricted the search, the
        enumerator's own.
    cautions_ : list of str
        What is doubtful about the choice.

    See Also
    --------
    skgrowth.ClassEnumerator : The number of classes of one stated model, with the BLRT.
    skgrowth.model_selection.bootstrap_selection : Intervals for the number of classes and the shares.
    skgrowth.plots.StabilityDisplay : Draw ``stability_``.

    References
    ----------
    Bauer, D. J. and Curran, P. J. (2003). Distributional assumptions of growth mixture models: Implications for
    overextraction of latent trajectory classes. Psychological Methods, 8, 338-363.

    Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of the American Statistical Association, 90, 773-795.

    Examples
    --------
    >>> from skgrowth import LGMMClassifier, SpecificationSearch
    >>> from skgrowth.datasets import make_trajectories
    >>> X, _ = make_trajectories(300, random_state=0)
    >>> SpecificationSearch(LGMMClassifier(), random_state=0).fit(X).n_components_
    3
    """

    _kinds: ClassVar = Selector._kinds | {
        "candidates": one_of("auto")
        | list_of(_SETTINGS | _ESTIMATOR)
        | dict_of(Kind("a list", is_list), "a parameter"),
        "distinct": FLAG,
        "min_class_share": one_of("auto") | number(0, 0.5),
    }

    def __init__(
        self,
        estimator: TrajectoryMixture,
        n_components: int | Sequence[int] = 6,
        candidates: Literal["auto"] | Sequence[Any] | Mapping[str, Sequence[Any]] = "auto",
        *,
        distinct: bool = True,
        min_class_share: float | Literal["auto"] = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        memory: Any = None,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.candidates = candidates
        self.distinct = distinct
        self.min_class_share = min_class_share
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.progress = progress

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Search, and fit the chosen model.

        Parameters
        ----------
        X : DataFrame or array of shape (n_subjects, n_columns)
        y : array of shape (n_subjects,), optional
            Handed to the chosen estimator. It changes neither the classes nor the choice.
        sample_weight : array of shape (n_subjects,), optional
            The estimator's ``weight_type`` must say what kind.

        Returns
        -------
        self
        """
        counts = self._checked_counts()
        automatic = isinstance(self.candidates, str)
        heavy_tails = automatic and getattr(self.estimator, "family", None) == DEFAULTS["family"]
        read = partial(
            self._read_training, X=X, sample_weight=sample_weight, most_classes=counts[0], heavy_tails=heavy_tails
        )
        source: Candidates = (
            Automatic(self.estimator, read) if automatic else Listed(self.estimator, self.candidates, read)
        )
        training = source.training
        if y is not None:  # before the long work
            self.estimator._read_target(y, X, training.frame)
        checkpoints, seed = self._checkpoints(training, counts, source.identity, bool(self.distinct))
        question = Question(source.recording, seed, bool(self.distinct))
        with self._progress_bar("Searching", None) as bar, one_job():
            possible = [k for k in counts if k * training.settings.least_share <= 1 and k <= training.n_subjects]
            possible = possible or counts[:1]
            board = source.search(possible, partial(_carry_out, checkpoints, (question, possible), bar.update))
            if question.distinct:
                pass_over_persistence(board, source, question)
            chosen, training, solution = _settle(board, source, question)
        key, trial = chosen
        estimator = source.estimator(key).set_params(n_components=trial.n_classes)
        estimator._adopt(training, solution, None if y is None else estimator._read_target(y, X, training.frame))

        self.best_estimator_, self.n_components_ = estimator, trial.n_classes
        self.best_params_ = {"n_components": trial.n_classes, **source.params(key)}
        entries = [chosen, *(entry for entry in board.ranked() if entry is not chosen and not source.repeats(entry))]
        self.results_ = _search_table.table(entries, source.params)
        self._assess(source, board, entries)
        fewer = [
            Rival(_search_table.feature(entry.trial), source.params(entry.key), entry.trial, source.recording)
            for k, entry in board.leaders().items()
            if k < trial.n_classes
        ]
        further = Contest(trial.bic, [])
        if source.restricted or counts[0] > 1:
            fits = {trial.n_classes: self.fit_results_}
            further = Rivals(model_settings(estimator), training, fits, seed).against(trial.n_classes)
        rivals = sorted(fewer + further.rivals, key=lambda rival: rival.trial.bic)
        self._judge(Contest(trial.bic, rivals, ruled_out=further.ruled_out))
        self.verdict_ = " ".join([self.verdict_, *_search_table.about_the_passed_over(self.results_)])
        self._caution(training, trial, counts, source.recording)
        return self

    def fit_transform(self, X: Table, y: Any = None, sample_weight: Any = None) -> Floats:
        """Fit, then transform X with the chosen model. y is ignored."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __str__(self) -> str:
        if not hasattr(self, "results_"):
            return repr(self)
        fit = self.fit_results_
        lines = [
            textwrap.fill(self.verdict_, tables.WIDTH),
            "",
            f"Specification search of {type(self.best_estimator_).__name__}: "
            f"{counted(fit.training.n_subjects, 'subject')}, {_search_table.extent(self.results_)}",
            "",
            "The best eligible fit with each number of classes",
            _search_table.formatted(self.results_).to_string(index=False),
            *tables.bullets("Passed over", _search_table.better_but_passed_over(self.results_)),
            *tables.bullets("Chosen model", list(tables.constraints(fit.parameterization))),
            *tables.bullets("Stability", _search_table.stability_sentences(self.stability_)),
            *tables.bullets("Cautions", self.cautions_),
        ]
        return "\n".join(lines)

    def _follow_classes(self, order: Integers) -> None:
        self.stability_: Bunch = reordered(self.stability_, order, self.fit_results_.classes())

    def _estimators(self) -> list[TrajectoryMixture]:
        listed = self.candidates if is_list(self.candidates) else ()
        return [self.estimator, *(each for each in listed if isinstance(each, TrajectoryMixture))]

    def _least_share(self, training: Training) -> float:
        if self.min_class_share == "auto":
            return max(FEWEST_SUBJECTS * training.design_effect / training.n_subjects, LEAST_SHARE)
        return float(self.min_class_share)

    def _assess(self, source: Candidates, board: Board, entries: list[Entry]) -> None:
        """Set ``stability_``. The chosen entry is the first."""
        others = {id(entry) for entry in board.nearly_as_good() if entry.key != entries[0].key}
        rows = [at for at, entry in enumerate(entries) if not at or id(entry) in others]
        mixtures, assigned = [entries[at].trial.mixture for at in rows], []
        for at, mixture in zip(rows, mixtures, strict=True):
            training = source.read(entries[at].key)
            assigned.append(mixture.evaluate(training.rows.take(training.rows.informative()))[1].argmax(axis=1))
        panel = source.training.rows.take(source.training.rows.informative())
        self.stability_ = stability(self.results_.loc[rows], mixtures, assigned, panel)

    def _caution(self, training: Training, trial: Trial, counts: list[int], recording: Recording) -> None:
        urgent = _choice.about_the_range(trial.n_classes, counts, trial.passed_over)
        urgent += _search_table.about_heaps(recording) if trial.n_classes > 1 else []
        own = [caution.text for caution in _choice.row_cautions(self.fit_results_, None)]
        copies = _search_table.about_copies(training, recording) if trial.n_classes > 1 else []
        higher = _search_table.about_higher_maxima(self.fit_results_.solution)
        self.cautions_ = [*map(str, training.warnings), *urgent, *copies, *higher, *own]
        warn([*training.warnings, *map(SolutionWarning, urgent)])
        # A boundary is no slip of the user's here, so it is listed and not warned of.
        serious = [each for each in self.fit_results_.cautions if each.category is not SolutionWarning]
        warn(caution.category(caution.text) for caution in serious)


def _carry_out(
    checkpoints: CheckpointStore, shared: tuple[Any, ...], advance: Callable[[int], object], tasks: dict[Any, Task]
) -> Iterator[list[Trial]]:
    """Several tasks share out the workers, and one alone keeps them."""
    if not tasks:
        return
    first = next(iter(tasks.values()))[1]
    n_jobs, named = first.settings.n_jobs if len(tasks) > 1 else 1, {}
    for name, (function, training, arguments) in tasks.items():
        settings = replace(training.settings, n_jobs=1) if n_workers(n_jobs) > 1 else training.settings
        named[repr(name)] = function, replace(training, settings=settings), *shared, *arguments
    threads = len(first.merged) * first.model.plan.cost(first.model.plan.levels.own) >= WORK_FOR_A_THREAD
    for trials in checkpoints.run(operator.call, named, n_jobs, [first.merged], threads=threads):
        advance(len(trials))
        yield trials


def _settle(board: Board, source: Candidates, question: Question) -> tuple[Entry, Training, Solution]:
    """Fit the choice fully, and choose again until one stands.

    A higher maximum of a density can make the recorded values less probable, if it sits on their ties.
    """
    finished: dict[tuple[Any, int], tuple[Training, Solution]] = {}
    while True:
        key, trial = chosen = board.choice()
        if (key, trial.n_classes) in finished:
            return chosen, *finished[key, trial.n_classes]
        training = source.read(key)
        solution = _fit_fully(training, trial, question)
        finished[key, trial.n_classes] = training, solution
        reason = trial.passed_over or ("" if solution.proper else f"degenerate ({solution.status})")
        trial = scored(solution.mixture, training, source.recording, solution.n_parameters, reason)
        board.entries[key, trial.n_classes] = Entry(key, trial)


def _fit_fully(training: Training, trial: Trial, question: Question) -> Solution:
    """The usual search for a maximum, which also takes up the trial's."""
    parameterization = Parameterization(training.model, training.specification.uniform(trial.n_classes))
    search = training.class_path(parameterization, question.seed).fit(parameterization)
    search.start_from(trial.mixture.internal[None], "guided")
    if question.distinct and not trial.passed_over:
        pass_over_artefacts(search)
    return conclude(search, training.gram)
