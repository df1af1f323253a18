"""Relate other variables to the classes without changing the classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from skgrowth._data.values import Covariate
from skgrowth._optimize.curvature import wald_statistic, wald_table
from skgrowth._optimize.small_samples import SMALL, corrected, make_strata, stratum_sums
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth._utils.wording import counted, listed, quoted, warn
from skgrowth.exceptions import IdentificationWarning, SolutionWarning
from skgrowth.inference import _step_three
from skgrowth.inference._effects import as_ratios, reference_class
from skgrowth.inference._variables import indicators, measurements, only


@dataclass(frozen=True, repr=False)
class ThreeStep:
    """The result of a three-step analysis.

    Attributes
    ----------
    method : str
    estimates : DataFrame
        By term and class: means or shares of a distal outcome, or odds ratios of predictors.
    pairwise : DataFrame
        For each term, ``class`` against ``versus``: a difference, or an odds ratio. No p-value is adjusted.
    overall : DataFrame
        For each variable, the Wald test that the classes do not differ.
    n_subjects, n_missing : int
        The rows used, and those left out because a variable was missing.

    See Also
    --------
    distal_outcome : Compare the classes on a later outcome, in three steps.
    membership_predictors : Predict the classes from other variables, in three steps.
    """

    method: str
    estimates: pd.DataFrame
    pairwise: pd.DataFrame
    overall: pd.DataFrame
    n_subjects: int
    n_missing: int

    def __repr__(self) -> str:
        head = f"Three-step {self.method.upper()}: {counted(self.n_subjects, 'subject')}"
        head += f", and {self.n_missing:,} left out for missing values" if self.n_missing else ""
        tables = {"Estimates": self.estimates, "Pairwise": self.pairwise, "Overall": self.overall}
        return "\n\n".join(
            [head, *(f"{name}\n{t.to_string(float_format='{:.4g}'.format)}" for name, t in tables.items())]
        )


def distal_outcome(
    model: Fitted, X: Table, outcome: Any, *, method: Literal["bch", "ml"] = "bch", alpha: float = 0.05
) -> ThreeStep:
    """Each class's mean, or shares, of a later outcome, corrected for errors of classification.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
    outcome : column name, or array of shape (n_subjects,)
        Text, boolean and categorical values are categorical, and so are numbers that are all 0 or 1. Subjects for whom
        it is missing are left out, and counted.
    method : {"bch", "ml"}, default="bch"
        "bch" assumes nothing about the outcome's distribution. "ml" takes a continuous outcome to be normal within each
        class, and can be far off if it is not; its shares stay between 0 and 1.
    alpha : float, default=0.05

    Returns
    -------
    ThreeStep

    See Also
    --------
    membership_predictors : Predict the classes from other variables, in three steps.
    describe_classes : Other variables by class, without correction or tests.

    References
    ----------
    Bolck, A., Croon, M. and Hagenaars, J. (2004). Estimating latent structure models with categorical variables:
    one-step versus three-step estimators. Political Analysis, 12.

    Vermunt, J. K. (2010). Latent class modeling with covariates: two improved three-step approaches. Political
    Analysis, 18.

    Bakk, Z. and Vermunt, J. K. (2016). Robustness of stepwise latent class modeling with continuous distal outcomes.
    Structural Equation Modeling, 23.
    """
    fit = results_of(model, X)
    subjects = _Subjects(fit, X, method)
    column = only(measurements(fit, X, outcome, "outcome"), "outcome")
    _refuse_waves(fit, [str(column.name)], "outcome")
    names, values, categorical = indicators(column)
    if not categorical and set(np.unique(values[~np.isnan(values)])) == {0, 1}:
        names, values, categorical = indicators(column.astype("category"))
    rows, link = subjects.complete(names, values)
    estimator = _step_three.ml_shares if categorical else _step_three.ml_means
    estimator = _step_three.bch_means if method == "bch" else estimator
    estimate, influence = estimator(link, values[rows], subjects.weights[rows])
    if categorical and estimate.min() < -1e-9:
        warn([SolutionWarning(f"BCH gave a negative share of '{column.name}' in a class. Use method='ml'.")])
    tests = _Tests(estimate, influence, subjects, rows, names, alpha)
    estimates = tests.by_class().drop(columns="p_value")
    return ThreeStep(method, estimates, tests.pairwise(), tests.overall({str(column.name): names}), *tests.counts)


def membership_predictors(
    model: Fitted,
    X: Table,
    predictors: Any,
    *,
    method: Literal["ml", "bch"] = "ml",
    reference: int | None = None,
    alpha: float = 0.05,
) -> ThreeStep:
    """A multinomial logit of the class on predictors, corrected for errors of classification.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
    predictors : list of column names, or DataFrame
        Categorical ones are dummy-coded against their first level. Subjects with any of them missing are left out, and
        counted.
    method : {"ml", "bch"}, default="ml"
        "ml" is Vermunt's method, and Mplus's R3STEP.
    reference : int, optional
        The class that the odds are against; by default the last.
    alpha : float, default=0.05

    Returns
    -------
    ThreeStep

    See Also
    --------
    distal_outcome : Compare the classes on a later outcome, in three steps.
    odds_ratios : The effects of the model's own membership covariates.

    References
    ----------
    Vermunt, J. K. (2010). Latent class modeling with covariates: two improved three-step approaches. Political
    Analysis, 18.

    Bolck, A., Croon, M. and Hagenaars, J. (2004). Estimating latent structure models with categorical variables:
    one-step versus three-step estimators. Political Analysis, 12.
    """
    fit = results_of(model, X)
    subjects = _Subjects(fit, X, method)
    reference = reference_class(reference, fit.n_classes)
    columns = measurements(fit, X, predictors, "predictors")
    _refuse_waves(fit, columns, "predictors")
    covariates = [Covariate.learn(name, column) for name, column in columns.items()]
    names = [term for covariate in covariates for term in covariate.terms]
    values = np.hstack([covariate.code(columns[covariate.name]) for covariate in covariates])
    rows, link = subjects.complete(names, values)
    estimate, influence = _step_three.logit_slopes(link, values[rows], subjects.weights[rows], method)
    tests = _Tests(estimate, influence, subjects, rows, names, alpha)
    against = [(k, reference) for k in range(len(estimate)) if k != reference]
    estimates = as_ratios(tests.pairwise(against)).droplevel("versus")
    loose = estimates.index[estimates["std_error"].isna()].unique("term")
    if len(loose):
        message = f"The effect of {quoted(loose)} is not identified: it separates a class, or predictors are collinear."
        warn([IdentificationWarning(message)])
    overall = tests.overall({covariate.name: covariate.terms for covariate in covariates})
    return ThreeStep(method, estimates, as_ratios(tests.pairwise()), overall, *tests.counts)


def _refuse_waves(fit: FitResults, names: Iterable[str], parameter: str) -> None:
    """The correction assumes that a variable played no part in finding the classes."""
    waves = [name for name in names if name in (*fit.model.roles.outcome, *fit.model.roles.endpoint_labels)]
    if waves:
        raise ValueError(
            f"{parameter} names {quoted(waves)}, a wave or event that the classes were found from, so the "
            "correction does not hold for it. Use class_curves, or fit the model without it."
        )


class _Subjects:
    """Step two: the assignments, and their error rates."""

    def __init__(self, fit: FitResults, X: Table, method: str) -> None:
        if method not in ("ml", "bch"):
            raise ValueError(f"method must be 'ml' or 'bch', not {method!r}.")
        require_weight_type(fit.weight_type, "A three-step test")
        panel = fit.subjects(X)[1]
        self.method, self.weights = method, panel.weights * panel.informative()
        self.power = 2 if fit.weight_type == "sampling" else 1
        if fit.n_classes == 1:
            raise ValueError("A three-step analysis compares classes, and this model has one.")
        self.posteriors = fit.mixture.evaluate(panel)[1]
        # Given the class, an assignment must not depend on other variables, so the membership covariates get no say.
        priors = np.maximum(fit.mixture.priors(panel.membership), 1e-300)
        self.assigned = (self.posteriors / priors * fit.solution.shares).argmax(axis=1)
        empty = [k for k in range(fit.n_classes) if not self.weights[self.assigned == k].any()]
        if empty:
            raise ValueError(
                f"No subject is assigned to class {listed(empty)}, so it cannot be compared. Try fewer classes."
            )

    def complete(self, names: list[str], values: Floats) -> tuple[Booleans, Floats]:
        """The rows with all the values, and their links to the classes.

        The error rates are those of these rows. Subjects who lack a later outcome tend to have dropped out, and are
        misclassified more often than the rest.
        """
        rows = (self.weights > 0) & ~np.isnan(values).any(axis=1)
        assigned, K = self.assigned[rows], self.posteriors.shape[1]
        for k in range(K):
            if not (assigned == k).any():
                raise ValueError(
                    f"None of the {(self.assigned[self.weights > 0] == k).sum():,} subjects assigned to class {k} has "
                    f"a value for {quoted(names)}, so the class cannot be compared. Impute it, or leave it out."
                )
        constant = [name for name, spread in zip(names, np.ptp(values[rows], axis=0), strict=True) if not spread]
        if constant:
            raise ValueError(f"{quoted(constant)} does not vary among the subjects with complete data.")
        joint = self.posteriors[rows].T * self.weights[rows] @ np.eye(K)[assigned]
        rates = joint / joint.sum(axis=1, keepdims=True)
        return rows, (np.linalg.inv(rates) if self.method == "bch" else rates.T)[assigned]


class _Tests:
    """Wald tests on (classes, terms) estimates."""

    def __init__(
        self, estimate: Floats, influence: Floats, subjects: _Subjects, rows: Booleans, names: list[str], alpha: float
    ) -> None:
        self.estimate, self.names, self.alpha = estimate, names, alpha
        self.counts = int(rows.sum()), int((subjects.weights[~rows] > 0).sum())  # of the rows used, and left out
        self.units = np.eye(estimate.size).reshape(-1, *estimate.shape)  # the contrast that picks each estimate
        weights, power, members = subjects.weights[rows], subjects.power, subjects.posteriors[rows]
        members = members[:, weights @ members < SMALL]
        self.lost = np.isnan(influence).any(axis=0)
        influence = np.nan_to_num(influence)
        self.root = np.linalg.qr(influence * weights[:, None] ** (power / 2), mode="r")
        self.strata = make_strata(stratum_sums(influence, members, weights, power), weights @ members, 1, power)

    def by_class(self) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([self.names, range(len(self.estimate))], names=["term", "class"])
        return self._table(self.units.swapaxes(1, 2).reshape(self.estimate.size, -1)).set_axis(index)

    def pairwise(self, pairs: list[tuple[int, int]] | None = None) -> pd.DataFrame:
        """Each term's differences between pairs of classes; by default, all pairs."""
        pairs = pairs or list(combinations(range(len(self.estimate)), 2))
        rows = [(j, *pair) for j in range(len(self.names)) for pair in pairs]
        index = pd.MultiIndex.from_tuples(
            [(self.names[j], a, b) for j, a, b in rows], names=["term", "class", "versus"]
        )
        return self._table(self._differences(rows)).set_axis(index)

    def overall(self, terms: dict[str, list[str]]) -> pd.DataFrame:
        """For each variable, the test that none of its terms differs between classes."""
        others = range(1, len(self.estimate))
        tests = {
            variable: self._test(self._differences([(self.names.index(n), k, 0) for n in names for k in others]))
            for variable, names in terms.items()
        }
        return pd.DataFrame(tests).T.rename_axis("variable")

    def _differences(self, rows: list[tuple[int, int, int]]) -> Floats:
        """(estimates, rows) contrasts, for (term, class, other class) rows."""
        term, one, other = np.transpose(rows)
        return self.units[:, one, term] - self.units[:, other, term]

    def _roots(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """Those of the plain and the corrected covariance, NaN for what is not identified; the degrees of freedom."""
        root = np.where(contrasts[self.lost].any(axis=0), np.nan, self.root @ contrasts)
        return root, *corrected(root, contrasts, self.strata)

    def _table(self, contrasts: Floats) -> pd.DataFrame:
        root, wider, df = self._roots(contrasts)
        table = wald_table(self.estimate.ravel() @ contrasts, np.linalg.norm(wider, axis=0), self.alpha, df)
        return table.assign(std_error=np.linalg.norm(root, axis=0))

    def _test(self, contrasts: Floats) -> pd.Series:
        """That all the contrasts are zero."""
        _, wider, df = self._roots(contrasts)
        return wald_statistic(self.estimate.ravel() @ contrasts, wider.T @ wider, df.min())
