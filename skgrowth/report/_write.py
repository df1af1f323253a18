"""One call from an enumeration to its report."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from skgrowth import inference
from skgrowth._estimators.base import TrajectoryMixture, chosen_estimator
from skgrowth._model.components.event import Event
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._results.tables import constraints
from skgrowth._utils.files import write_atomically
from skgrowth._utils.typing import Table
from skgrowth.exceptions import DataWarning, IdentificationWarning, SolutionWarning
from skgrowth.inference._clusters import has_cluster_effects
from skgrowth.model_selection import SpecificationSearch, _search_table, _table
from skgrowth.model_selection._comparison import each_fit
from skgrowth.model_selection._enumerator import ClassEnumerator, enumeration_of_one
from skgrowth.plots._disclosure import FEWEST, Disclosure
from skgrowth.report import _data_tables, _description, _export, _finding, _grolts, _model_tables, _provenance
from skgrowth.report._analysis import Analysis
from skgrowth.report._cells import level
from skgrowth.report._displays import Displays
from skgrowth.report._growth_curve import GrowthCurve
from skgrowth.report._later_analyses import read_analyses
from skgrowth.report._page import render
from skgrowth.report._withholding import disclosure_of, without_extremes

GROWTH_CURVE = "growth curve"


def write_report(
    enumeration: SpecificationSearch | ClassEnumerator | TrajectoryMixture,
    X: Table,
    path: str | PathLike[str],
    *,
    tables: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    title: str = "Latent trajectory analysis",
    alternatives: Mapping[str, Fitted] | None = None,
    describe: Any = None,
    analyses: Mapping[str, inference.ThreeStep] | None = None,
    answers: Mapping[Any, str] | None = None,
    errors: str | inference.Errors = "robust",
    alpha: float = 0.05,
    xlabel: str | None = None,
    ylabel: str | None = None,
    max_subjects: int = 0,
) -> Path:
    """Write a search or an enumeration as one self-contained HTML file, following the GRoLTS checklist.

    The report opens with the verdict on the classes, their curves and shares, and how sure that is. That includes
    whether the one-class growth curve, which is fitted here, beats the chosen model. The file holds no script, loads
    nothing, names no subject and, by default, shows no single subject's values. Drawing its figures needs matplotlib.

    Parameters
    ----------
    enumeration : fitted SpecificationSearch or ClassEnumerator, or one fitted estimator
    X : DataFrame or array of shape (n_subjects, n_columns)
        The data that it was fitted to. Any weights are remembered from the fit.
    path : str or Path
        An existing file is replaced, and stays as it was if the writing fails.
    tables : path or list of paths, optional
        Also write all the report's tables, with their captions, for a manuscript. A name that ends in ".rtf" is for a
        word processor, one in ".tex" for LaTeX, and one in ".csv" for a spreadsheet.
    title : str, default="Latent trajectory analysis"
    alternatives : dict, optional
        From a name to another fitted model or enumeration of the same outcomes, to compare in tables and a figure.
    describe : list of column names, or DataFrame, optional
        Variables to describe by class, besides the model's own covariates.
    analyses : dict, optional
        From a title to the result of ``distal_outcome``, ``distal_survival`` or ``membership_predictors``.
    answers : dict, optional
        Your own text for GRoLTS items, such as ``{"1": "Months since diagnosis."}``.
    errors : {"robust", "observed"} or Errors, default="robust"
        For the chosen model. The growth curve's errors are robust.
    alpha : float, default=0.05
        Intervals and bands have level 1 - alpha.
    xlabel, ylabel : str, optional
        What the figures call time and the outcome. By default the stems of the columns.
    max_subjects : int, default=0
        With 0, each class's observed values are drawn as quantile bands, and whatever rests on fewer than five subjects
        is withheld or pooled, such as the curve of a tiny class. A positive number draws up to so many subjects of each
        class, with residuals and Kaplan-Meier steps, and withholds nothing. Their values can be read from the file.

    Returns
    -------
    Path

    See Also
    --------
    skgrowth.ClassEnumerator : Fits each number of classes, and chooses one.
    skgrowth.compare_models : The table that compares the models.
    skgrowth.plots.TrajectoryDisplay : The main figure, to draw in a style of your own.

    References
    ----------
    van de Schoot, R., Sijbrandij, M., Winter, S. D., Depaoli, S. and Vermunt, J. K. (2017). The GRoLTS-checklist:
    Guidelines for reporting on latent trajectory studies. Structural Equation Modeling, 24, 451-467.
    """
    check_scalar(max_subjects, "max_subjects", Integral, min_val=0)
    path = Path(path)
    table_paths = _export.read_paths(tables, path)
    fewest = 0 if max_subjects else FEWEST
    fit = results_of(enumeration)
    if isinstance(enumeration, FitResults):
        raise TypeError("A report refits the model with one class, so pass the estimator and not its fit_results_.")
    source, afterwards = _provenance.calls(enumeration)
    search = enumeration if isinstance(enumeration, SpecificationSearch) else None
    if not isinstance(enumeration, ClassEnumerator):
        enumeration = enumeration_of_one(chosen_estimator(enumeration))
    selector = search or enumeration
    name = type(enumeration.best_estimator_).__name__
    own_answers = _grolts.read_answers(answers)
    later = read_analyses(analyses, fit, fewest)
    if not isinstance(alternatives, Mapping | None):
        raise TypeError(
            f"alternatives must be a dict from a name to a fitted model, not {type(alternatives).__name__}."
        )
    alternatives = alternatives or {}
    for other, model in alternatives.items():
        results_of(model)  # refuses what is not fitted, before any long work
        if other in (GROWTH_CURVE, name):
            raise ValueError(f"alternatives names a model '{other}', as the report does one of its own. Rename it.")
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, DataWarning, IdentificationWarning, SolutionWarning):
            warnings.simplefilter("ignore", category)  # the page lists the fits' cautions
        fit = fit.remembering(X)
        frame, panel = fit.subjects(X)
        analysis = Analysis(fit, X, frame, panel, Disclosure.read(fit, X, fewest), fit.errors(errors), alpha)
        if panel.known is not None:
            raise ValueError(
                "A report compares the model with one class, which cannot have its known_class. Use summary(), the "
                "displays and the functions of inference, or pass known groups as group=."
            )
        curve = GrowthCurve.fit(enumeration, analysis)
        models: dict[str, Fitted] = {} if curve.is_enumerated else {GROWTH_CURVE: curve.model}
        models |= {name: enumeration, **alternatives}
        curve_disclosure = Disclosure.read(curve.model.fit_results_, X, fewest)
        known = {id(each.fit.solution): each for each in (analysis.disclosure, curve_disclosure)}
        fits = [
            (other, known.get(id(results_of(model).solution)) or disclosure_of(results_of(model), X, fewest))
            for other, model in each_fit(models)
        ]
        cells = _tables(analysis, enumeration, curve, curve_disclosure, describe)
        cells["comparison"], cells["shapes"] = _model_tables.comparison(models, [each for _, each in fits])
        if selector.rivals_ is not None and len(selector.rivals_):
            cells["rivals"] = _model_tables.rivals(selector.rivals_)
        cells |= {key: table for each in later for key, (_, table) in each.tables.items()}
        certainty = _finding.certainty(enumeration, fit, X)
        if search:
            cells["specifications"] = _search_table.formatted(search.results_)
            certainty["How many classes"] = " ".join(_search_table.stability_sentences(search.stability_))
        page, shown = render(
            search=search,
            later=later,
            selector=selector,
            extent=search and _search_table.extent(search.results_),
            title=title,
            name=name,
            enumeration=enumeration,
            estimator=enumeration.best_estimator_,
            fit=fit,
            analysis=analysis,
            curve=curve,
            tables={key: table for key, table in cells.items() if table is not None},
            figures=Displays(analysis, selector, fits, later, max_subjects, xlabel, ylabel).images(),
            fewest=fewest,
            criterion=_finding.criterion_name(enumeration.criterion),
            certainty=certainty,
            cautions=without_extremes(selector.cautions_, fewest),
            curve_cautions=without_extremes(curve.model.cautions_, fewest),
            level=level(alpha),
            constraints=_constraints(fit),
            curve_constraints=_constraints(curve.model),
            alternatives={other: _constraints(each.fit) for other, each in fits if other in alternatives},
            n_models=len(fits),
            little_test="" if analysis.observed.all() else _data_tables.little_test(analysis),
            n_influential=int((inference.subject_influence(fit, X)["influence"] > 1).sum()),
            n_reached_best=_model_tables.n_reached_best(fit),
            versions=_provenance.versions(),
            imports=_provenance.imports(source),
            source=source,
            afterwards=afterwards,
            items=_grolts.ITEMS,
            answers=own_answers,
        )
    write_atomically(path, page, "utf-8")
    for table_path in table_paths:
        _export.write_tables(shown, table_path)
    return path


def _constraints(model: Fitted) -> list[str]:
    return list(constraints(results_of(model).parameterization))


def _tables(
    analysis: Analysis, enumeration: ClassEnumerator, curve: GrowthCurve, curve_disclosure: Disclosure, describe: Any
) -> dict[str, pd.DataFrame | str | None]:
    """By their names in the template. A sentence says why one is missing; None means that it does not apply."""
    fit, X, errors, alpha = analysis.fit, analysis.X, analysis.errors, analysis.alpha
    tables = {
        "finding": _finding.classes(analysis),
        "curve": _model_tables.parameters(curve_disclosure, "robust", alpha),
        "fit": _model_tables.fit_indices(curve.model),
        "variances": _model_tables.variance_tests(curve.tests),
        "waves": _data_tables.waves(analysis),
        "patterns": _data_tables.patterns(analysis),
        "enumeration": _table.formatted(enumeration.results_, enumeration.n_components_).reset_index(names="K"),
        "parameters": _model_tables.parameters(analysis.disclosure, errors, alpha),
        "mediation": _model_tables.mediation(analysis),
        "means": _model_tables.class_means(analysis),
        "effects": _model_tables.effect_sizes(analysis),
        "description": _description.description(analysis, describe),
        "explained": _model_tables.explained_variance(analysis),
        "search": _model_tables.search(enumeration),
    }
    for event in fit.model.find(Event):
        tables["survival"] = _model_tables.survival(analysis)
        if event.endpoint.covariates or not event.by_class_alone or (event.proportional and fit.n_classes > 1):
            tables["hazards"] = _model_tables.hazard_ratios(analysis)
    if has_cluster_effects(fit):
        tables["intraclass"] = _model_tables.intraclass_correlations(analysis)
    if fit.parameterization.specification.sides:
        tables["joint"] = _model_tables.estimates(inference.joint_classes(fit, X, errors=errors, alpha=alpha), alpha)
    if fit.n_classes > 1:
        tables["classes"] = _model_tables.classes(fit, X)
        if fit.model.roles.membership:
            tables["odds"] = _model_tables.odds_ratios(analysis)
    return tables
