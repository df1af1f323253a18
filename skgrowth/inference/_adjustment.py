"""The variables of an analysis that follows a fit: read, coded and checked."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skgrowth._data.frames import as_frame
from skgrowth._data.values import Covariate
from skgrowth._results.naming import mention
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth._utils.wording import listed, quoted
from skgrowth.inference._stacking import Sample
from skgrowth.inference._step_two import Logit
from skgrowth.inference._variables import imputation_note, measurements


def refuse_waves(fit: FitResults, names: Iterable[str], parameter: str) -> None:
    """The correction assumes that a variable played no part in finding the classes."""
    waves = [name for name in names if name in (*fit.model.roles.outcome, *fit.model.roles.endpoint_labels)]
    if waves:
        raise ValueError(
            f"{parameter} names {quoted(waves)}, a wave or event that the classes were found from, so the "
            "correction does not hold for it. Use class_curves, or fit the model without it."
        )


class Adjustment(NamedTuple):
    """A regression's covariates, and those that the class depends on. Each has a row for every subject who counts."""

    covariates: list[Covariate]
    values: Floats
    of_the_class: Floats | None  # None holds the model's own shares

    @classmethod
    def read(
        cls, sample: Sample, X: Table, outcome: list[str], covariates: Any, membership_covariates: Any
    ) -> "Adjustment":
        found, values = coded(sample, X, covariates, "covariates")
        _refuse_imputed_apart(X, [*outcome, *(covariate.name for covariate in found)])
        of_the_class: Floats | None = values
        if membership_covariates is not None:
            others, of_the_class = coded(sample, X, membership_covariates, "membership_covariates")
            of_the_class = of_the_class if others else None
        return cls(found, values, of_the_class)

    @property
    def terms(self) -> list[str]:
        return [term for covariate in self.covariates for term in covariate.terms]

    def logit(self, sample: Sample) -> Logit:
        values = self.values[:, :0] if self.of_the_class is None else self.of_the_class
        return Logit.on(values[sample.rows], sample.fit.n_classes, constant=self.of_the_class is not None)

    def levels(self, sample: Sample) -> tuple[Floats, Booleans]:
        """Who has each level of the covariates that have levels; and the terms that rest on one subject or cluster.

        The scatter within a level is all that the sandwich knows of its error, and one shows none.
        """
        members, alone, start = [np.empty((len(sample.weights), 0))], np.zeros(len(self.terms), bool), 0
        for covariate in self.covariates:
            own = slice(start, start + len(covariate.terms))
            dummies, start = self.values[sample.rows, own], own.stop
            if (dummies * (1 - dummies) == 0).all():
                members.append(np.column_stack([1 - dummies.sum(axis=1), dummies]))
                is_single = sample.n_units(members[-1]) == 1
                alone[own] = is_single[0] | is_single[1:]
        return np.hstack(members), alone


def _refuse_imputed_apart(X: Table, names: list[str]) -> None:
    """Values that were drawn without regard to a variable have no link with it, and so bias a regression on both."""
    frame = as_frame(X)[0]
    note = imputation_note(frame)
    filled = [name for name in names if name in note["filled"]]
    unused = [name for name in names if name in frame and name not in note["used"]]
    if filled and unused:
        raise ValueError(
            f"{quoted(filled)} was imputed without regard to {quoted(unused)}, which would bias this analysis. Impute "
            f"again with {unused} in auxiliary."
        )


def complete(sample: Sample, names: list[str], values: Floats, adjustment: Adjustment | None = None) -> Sample:
    """With the subjects who have all the values."""
    if adjustment:
        names, values = [*names, *adjustment.terms], np.hstack([values, adjustment.values])
    rows, assigned = ~np.isnan(values.sum(axis=1)), sample.assigned
    if adjustment and adjustment.of_the_class is not None:
        rows &= ~np.isnan(adjustment.of_the_class).any(axis=1)
    labels = list(map(mention, sample.fit.classes()))
    empty = [label for k, label in enumerate(labels) if not (assigned == k).any()]
    if empty:
        raise ValueError(
            f"No subject is assigned to class {listed(empty)}, so it cannot be compared. Try fewer classes."
        )
    for k, label in enumerate(labels):
        if not (assigned[rows] == k).any():
            raise ValueError(
                f"None of the {(assigned == k).sum():,} subjects assigned to class {label} has a value for "
                f"{quoted(names)}, so the class cannot be compared. Impute it, or leave it out."
            )
    constant = [name for name, column in zip(names, values.T, strict=True) if not np.ptp(column[rows])]
    if constant:
        raise ValueError(f"{quoted(constant)} does not vary among the subjects with complete data.")
    return sample.where(rows)


def coded(sample: Sample, X: Table, wanted: Any, parameter: str) -> tuple[list[Covariate], Floats]:
    nothing = wanted is None or (isinstance(wanted, list | tuple) and not wanted)
    columns = {} if nothing else measurements(sample.fit, X, wanted, parameter)
    refuse_waves(sample.fit, columns, parameter)
    covariates = [Covariate.learn(name, column[sample.counted]) for name, column in columns.items()]
    blocks = [covariate.code(columns[covariate.name][sample.counted]) for covariate in covariates]
    return covariates, np.hstack([np.empty((len(sample.panel), 0)), *blocks])
