"""Everything that is read and checked before a search begins."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.codes import model_variables, refuse_coded_cluster, refuse_codes, rounded_range
from skgrowth._data.convert import refuse_gaps
from skgrowth._data.frames import read_table
from skgrowth._data.panel import Panel
from skgrowth._data.per_subject import read_known_class
from skgrowth._data.resolve import with_group
from skgrowth._data.roles import Roles, columns_of, products_of
from skgrowth._data.screening import refuse_unfittable, suspicions
from skgrowth._model.assembly import new_model, read_panel, resolve, specify
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.model import Model
from skgrowth._model.parameters.identification import gram_matrix
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.specification import Specification
from skgrowth._optimize.class_path import ClassPath, SearchSettings
from skgrowth._optimize.curvature import curvature
from skgrowth._optimize.refinement import SEARCH_ACCURACY, refine_quadrature
from skgrowth._optimize.solution import Solution
from skgrowth._results.cautions import cautions
from skgrowth._results.criteria import relative_entropy
from skgrowth._results.results import FitResults
from skgrowth._results.training_data import TrainingData, count_subjects, digest, fingerprint, subject_weight, weighted
from skgrowth._utils.deferred import Deferred
from skgrowth._utils.options import is_list
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.workers import n_threads
from skgrowth.exceptions import DataWarning

MOST_KEPT_VISITS = 100_000  # some megabytes


@dataclass(frozen=True)
class Training:
    frame: pd.DataFrame
    rows: Panel  # as in X
    merged: Panel
    model: Model
    specification: Specification
    settings: SearchSettings
    weight_type: str | None  # also "none" without weights, and None if it was not stated
    n_subjects: int
    component_warnings: tuple[DataWarning, ...]
    families_compared: bool = False  # those of the repeated measures won a search, so they call for no advice

    @classmethod
    def read(
        cls, parameters: Mapping[str, Any], X: Table, sample_weight: Any, known_class: Any, *, heavy_tails: bool = False
    ) -> "Training":
        """Resolve the columns, convert them, check the numbers, and settle the model on them.

        `heavy_tails` says that they will be tried, whatever the family is now.
        """
        weight_type = "none" if sample_weight is None else parameters["weight_type"]
        frame, named, codes = read_table(X, parameters["missing_values"])
        roles, specification = resolve(frame, named, parameters)
        rows = weighted(read_panel(frame, roles), X, sample_weight, weight_type)
        rows = replace(rows, known=read_known_class(known_class, specification.n_classes, X, len(rows)))
        _check_clusters(frame, rows, roles, weight_type)
        n_subjects = count_subjects(rows, weight_type)
        most_subjects = n_subjects if weight_type else max(n_subjects, int(rows.weights.sum()))
        refuse_unfittable(rows, roles, specification.n_classes, most_subjects)
        roles = _screened(frame, rows, roles, specification, codes, heavy_tails)
        merged = rows.merged()
        model = new_model(roles, specification, merged)
        return cls(
            frame,
            rows,
            merged,
            model,
            specification,
            read_settings(parameters),
            weight_type,
            n_subjects,
            _checked(model, merged),
        )

    def respecified(self, parameters: Mapping[str, Any]) -> "Training":
        """The same columns under another shape, family or covariance, or with more of them acting on the curves.

        One of the covariates may also become the group.
        """
        roles = _with_growth_covariates(self.model.roles, parameters["growth_covariates"])
        roles = with_group(roles, self.frame, parameters, add_shares=self.model.roles.group is None)
        specification = specify(roles, parameters)
        _refuse_outcomes(self.rows, roles, specification)
        rows, merged = (panel.recoded(self.model.roles, roles) for panel in (self.rows, self.merged))
        merged = merged if roles.group == self.model.roles.group else rows.merged()
        model = new_model(roles, specification, merged)
        changed = replace(self, rows=rows, merged=merged, model=model, specification=specification)
        return replace(changed, component_warnings=_checked(model, merged))

    @cached_property
    def warnings(self) -> tuple[DataWarning, ...]:
        """Of all the specifications that a search or the rivals try, only a chosen one is asked for these."""
        processes = self.model.processes
        continuous = [each.distribution.has_residual for each in processes]
        gaussian = [
            each.gaussian and not (self.families_compared and each in self.model.repeated) for each in processes
        ]
        return *suspicions(self.rows, self.model.roles, continuous, gaussian), *self.component_warnings

    @cached_property
    def gram(self) -> Floats | None:
        """None where it depends on the solution."""
        return gram_matrix(self.model, self.merged) if self.model.plan.filtered else None

    @cached_property
    def packed(self) -> PackedPanel:
        return PackedPanel(self.model, self.merged, n_threads=n_threads(self.settings.n_jobs))

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal only where searches from one seed must end alike. Functions and sets have no lasting repr."""
        model, specification = self.model, dict(vars(self.specification))
        specification = {
            name: sorted(each) if isinstance(each, frozenset) else each for name, each in specification.items()
        }
        words = re.sub(r" at 0x\w+", "", repr((specification, model.roles, replace(self.settings, n_jobs=1))))
        columns = [process.columns(process.grid(1000)) for process in model.repeated]
        return version("skgrowth"), words, columns, self.summary.digest, self.rows.weights, self.weight_type

    @cached_property
    def design_effect(self) -> float:
        """Kish's: how many subjects with these sampling weights are worth one without. Otherwise 1."""
        if self.weight_type != "sampling":
            return 1.0
        weights = self.rows.weights[self.rows.informative()]
        return float(np.mean(weights**2) / np.mean(weights) ** 2)

    @property
    def subject_weight(self) -> float:
        return subject_weight(self.merged, self.weight_type)

    def class_path(self, parameterization: Parameterization, seed: int) -> ClassPath:
        class_path = ClassPath(self.packed, parameterization, self.settings, seed, self.subject_weight)
        if self.model.plan.integrated and parameterization.n_classes > 1:
            refine_quadrature(class_path.base, SEARCH_ACCURACY)  # one class has the widest random effects to integrate
        return class_path

    @cached_property
    def summary(self) -> TrainingData:
        rows, weights = self.rows, None if self.weight_type == "none" else self.rows.weights
        marks, n_known = (
            fingerprint(self.merged, self.model.roles),
            0 if rows.known is None else int((rows.known >= 0).sum()),
        )
        return TrainingData(self.n_subjects, self.weight_type, digest(rows), marks, n_known, weights, rows.known)

    def later(self, work: Callable[[], Any]) -> Deferred[Any]:
        """Put off work on the data until its result is wanted, unless they are too large to keep for that."""
        return Deferred(work) if len(self.rows.visits) <= MOST_KEPT_VISITS else Deferred.of(work())

    def results(self, solution: Solution) -> FitResults:
        # Merging rows adds their weights, which would spoil the squares that sampling weights enter by.
        sampled = self.rows.take(self.rows.informative()) if self.weight_type == "sampling" else None
        errors = self.later(
            partial(curvature, solution.mixture, self.packed, sampled) if self.weight_type else lambda: None
        )
        entropy = relative_entropy(solution.uncertainty, self.merged.weights.sum(), len(solution.shares))
        doubts, warnings = tuple(cautions(solution, self.n_subjects, {})), tuple(map(str, self.warnings))
        return FitResults(solution, errors, self.summary, self.settings, entropy, doubts, warnings, {})


def _with_growth_covariates(roles: Roles, wanted: Any) -> Roles:
    """`wanted` is the stated option, or a list of all its covariates with perhaps those of membership, or products."""
    if not is_list(wanted):
        return roles
    possible = {each.name: each for each in (*products_of(roles.growth), *roles.membership, *roles.growth)}
    added = [possible[name] for name in wanted if name in possible]
    names = [name for each in roles.growth_factors.values() for name in each] + [each.name for each in added]
    growth = tuple(dict.fromkeys([*roles.growth, *added, *columns_of(added).values()]))
    return replace(roles, growth=growth, growth_factors={None: tuple(dict.fromkeys(names))})


def _checked(model: Model, merged: Panel) -> tuple[DataWarning, ...]:
    """A component may also refuse the data."""
    return tuple(warning for component in model.components for warning in component.check_data(merged))


def _check_clusters(frame: pd.DataFrame, rows: Panel, roles: Roles, weight_type: str | None) -> None:
    if roles.cluster is None or rows.cluster is None:
        return
    remedy = "Give each subject who belongs to no cluster a label of their own."
    refuse_gaps(frame, roles.cluster, (rows.cluster < 0) & rows.informative(), "data", remedy)
    if weight_type not in ("none", "frequency"):
        raise ValueError(
            "With nested=, a weight repeats a subject within their cluster, so it needs weight_type='frequency'. For a "
            "survey's weights, leave nested= out and use inference.cluster_errors."
        )


def _screened(
    frame: pd.DataFrame, rows: Panel, roles: Roles, specification: Specification, codes: dict, heavy_tails: bool
) -> Roles:
    """Refuse codes and impossible outcomes, and note the ranges that new data will be judged by."""
    variables = model_variables(frame, rows, roles, specification.families)
    if heavy_tails:
        variables = [each._replace(heavy_tails=each.role == "outcome") for each in variables]
    refuse_codes(variables, frame.index, codes)
    if roles.cluster:
        refuse_coded_cluster(frame[roles.cluster], codes)
    _refuse_outcomes(rows, roles, specification)
    return replace(roles, ranges={each.labels[0]: rounded_range(each) for each in variables})


def _refuse_outcomes(rows: Panel, roles: Roles, specification: Specification) -> None:
    for series in (each for each in roles.series if each.name in specification.families):
        family, seen = specification.families[series.name], rows.observations.waves(series.waves)
        family.refuse(family.outside(seen.y, seen.sizes), seen, roles.outcome[series.waves])
        family.refuse_sample(seen.y, roles.outcome[series.waves])


def read_settings(parameters: Mapping[str, Any]) -> SearchSettings:
    n_init = parameters["n_init"]
    n_init = None if n_init == "auto" else int(n_init)
    return SearchSettings(n_init, int(parameters["max_iter"]), float(parameters["tol"]), parameters["n_jobs"])
