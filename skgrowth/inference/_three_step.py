"""Relate other variables to the classes without changing the classes."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from skgrowth._model.unknowns import with_expected_covariates
from skgrowth._optimize.errors import PROBABILITY, UNBOUNDED
from skgrowth._results.naming import mention
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.options import one_of, optional
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import quoted, warn
from skgrowth.exceptions import SolutionWarning
from skgrowth.families._names import NAMED
from skgrowth.inference import _step_three, _step_two
from skgrowth.inference._adjustment import Adjustment, coded, complete, refuse_waves
from skgrowth.inference._comparison import Tests, ThreeStep, warn_of_loose
from skgrowth.inference._effects import as_ratios, reference_class
from skgrowth.inference._stacking import Estimates, Sample, solve
from skgrowth.inference._variables import about_imputing, indicators, measurements, only

METHODS = one_of("two_step", "bch", "ml")
#: For each family of a later outcome, the name of its ratios and the range of its mean.
FAMILIES = {
    "gaussian": (None, UNBOUNDED),
    "bernoulli": ("odds_ratio", PROBABILITY),
    "poisson": ("rate_ratio", (0.0, np.inf)),
}


def distal_outcome(
    model: Fitted,
    X: Table,
    outcome: Any,
    *,
    covariates: Any = None,
    family: Any = None,
    membership_covariates: Any = None,
    method: Literal["two_step", "bch", "ml"] = "two_step",
    clusters: Any = None,
    reference: int | str | None = None,
    alpha: float = 0.05,
) -> ThreeStep:
    """Each class's mean or shares of a later outcome; or, with covariates or a family, a regression on the class.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array of shape (n_subjects, n_columns)
    outcome : column name, or array of shape (n_subjects,)
        Text, boolean and categorical values are categorical, and so are numbers that are all 0 or 1. Subjects for whom
        it or a covariate is missing are left out, and counted.
    covariates : list of column names, or DataFrame, optional
        To adjust for.
    family : {"gaussian", "bernoulli", "poisson"}, optional
        Gives differences, odds ratios or rate ratios. With covariates, the default is "bernoulli" for an outcome of
        two levels, and otherwise "gaussian". Only the mean is modelled, so counts may be overdispersed.
    membership_covariates : list of column names, optional
        What the class depends on in the second step. By default `covariates`, without which a confounded effect is
        biased. ``[]`` holds the model's own shares.
    method : {"two_step", "bch", "ml"}, default="two_step"
        "two_step" lets the outcome follow the subject's own random effects within a class. The three-step methods
        overstate differences where it does, and take no covariates. "ml" also takes a continuous outcome to be normal.
    clusters : column name, or array of shape (n_subjects,), optional
        Therapists, schools or sites, for the errors to allow for. By default those of the model's ``nested``.
    reference : int or str, optional
        The class that a regression's estimates are against; by default the last.
    alpha : float, default=0.05

    Returns
    -------
    ThreeStep

    See Also
    --------
    distal_survival : The same for a time to an event.
    membership_predictors : Predict the classes from other variables.
    describe_classes : Other variables by class, without correction or tests.

    References
    ----------
    Bolck, A., Croon, M. and Hagenaars, J. (2004). Estimating latent structure models with categorical variables:
    one-step versus three-step estimators. Political Analysis, 12.

    Vermunt, J. K. (2010). Latent class modeling with covariates: two improved three-step approaches. Political
    Analysis, 18.

    Bakk, Z. and Kuha, J. (2018). Two-step estimation of models between latent classes and external variables.
    Psychometrika, 83.
    """
    METHODS.check("method", method)
    family = next((name for name in FAMILIES if NAMED[name] == family), family)
    optional(one_of(*FAMILIES)).check("family", family)
    fit = results_of(model, X)
    sample = Sample.of(fit, X, clusters)
    column = only(measurements(fit, X, outcome, "outcome"), "outcome")[sample.counted]
    refuse_waves(fit, [str(column.name)], "outcome")
    names, values, categorical = indicators(column)
    if not categorical and set(np.unique(values[~np.isnan(values)])) == {0, 1}:
        names, values, categorical = indicators(column.astype("category"))
    if any(each is not None for each in (covariates, family, membership_covariates, reference)):
        if method != "two_step":
            raise ValueError(f"A regression on the class needs method='two_step', not {method!r}.")
        adjustment = Adjustment.read(sample, X, [str(column.name)], covariates, membership_covariates)
        if set(names) & set(adjustment.terms):
            raise ValueError(f"The outcome '{column.name}' is among its own covariates.")
        sample = complete(sample, names, values, adjustment)
        least = values[sample.rows].min()
        if family == "poisson" and least < 0:
            raise ValueError(
                f"family='poisson' needs counts, but '{names[0]}' holds {least:g}.{about_imputing(X, names)}"
            )
        return _regression(sample, names, values[sample.rows], adjustment, family, reference, alpha)
    sample = complete(sample, names, values)
    estimates = _by_class(sample, values[sample.rows], categorical, method)
    is_negative = estimates.values.min() < -1e-9
    if categorical and is_negative:
        warn([SolutionWarning(f"BCH gave a negative share of '{column.name}' in a class. Use method='ml'.")])
    # A share of 0 is an estimate like any other, although its logit runs off.
    tests = Tests(estimates._replace(loose=estimates.loose[:0]) if categorical else estimates, sample, names, alpha)
    by_class = tests.by_class(PROBABILITY if categorical and not is_negative else UNBOUNDED)
    certain = categorical & (np.abs(by_class["estimate"] * (1 - by_class["estimate"])) < 1e-6)
    if certain.any():
        by_class.loc[certain, ["std_error", "lower", "upper"]] = np.nan
        message = f"A share of '{column.name}' is 0 in a class. It has no error, and the tests take it as known."
        warn([SolutionWarning(message)])
    description = f"{'Shares' if categorical else 'Means'} of '{column.name}'"
    return ThreeStep(
        method, by_class, tests.pairwise(), tests.overall({str(column.name): names}), *tests.facts, description
    )


def membership_predictors(
    model: Fitted,
    X: Table,
    predictors: Any,
    *,
    method: Literal["ml", "bch", "two_step"] | None = None,
    clusters: Any = None,
    reference: int | str | None = None,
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
    method : {"ml", "bch", "two_step"}, optional
        "ml" is Vermunt's method, and Mplus's R3STEP. "two_step" assigns nobody, and is a little more precise. The
        default is "ml", unless growth covariates or a group shift the curves: then its errors are too small.
    clusters : column name, or array of shape (n_subjects,), optional
        Therapists, schools or sites, for the errors to allow for. By default those of the model's ``nested``.
    reference : int or str, optional
        The class that the odds are against; by default the last.
    alpha : float, default=0.05

    Returns
    -------
    ThreeStep

    See Also
    --------
    distal_outcome : Compare the classes on a later outcome.
    odds_ratios : The effects of the model's own membership covariates.

    References
    ----------
    Vermunt, J. K. (2010). Latent class modeling with covariates: two improved three-step approaches. Political
    Analysis, 18.

    Bolck, A., Croon, M. and Hagenaars, J. (2004). Estimating latent structure models with categorical variables:
    one-step versus three-step estimators. Political Analysis, 12.
    """
    optional(METHODS).check("method", method)
    fit = results_of(model, X)
    method = method or ("two_step" if fit.model.roles.growth or fit.model.roles.group else "ml")
    sample, reference = Sample.of(fit, X, clusters), reference_class(reference, fit)
    covariates, values = coded(sample, X, predictors, "predictors")
    names = [term for covariate in covariates for term in covariate.terms]
    sample = complete(sample, names, values)
    _warn_of_curve_only(fit, [covariate.name for covariate in covariates])
    if method == "two_step":
        found = solve(sample, partial(_step_two.predictors, values[sample.rows], sample.weights))
    else:
        found = _through_assignments(
            sample, _step_three.logit_slopes(values[sample.rows], fit.n_classes, method), method
        )
    tests = Tests(found, sample, names, alpha)
    against_reference = [(k, reference) for k in range(fit.n_classes) if k != reference]
    estimates = as_ratios(tests.pairwise(against_reference)).droplevel("versus")
    warn_of_loose(estimates.index[estimates["std_error"].isna()].unique("term"), "a class")
    overall = tests.overall({covariate.name: covariate.terms for covariate in covariates})
    description = f"Odds ratios against class {mention(fit.classes()[reference])}"
    return ThreeStep(method, estimates, as_ratios(tests.pairwise()), overall, *tests.facts, description)


def _warn_of_curve_only(fit: FitResults, predictors: list[str]) -> None:
    """See Vermunt and Magidson (2021), Structural Equation Modeling, 28, 356-364."""
    roles = fit.model.roles
    of_the_curve = {covariate.name for covariate in roles.growth} - {covariate.name for covariate in roles.membership}
    if names := [name for name in predictors if name in of_the_curve]:
        message = (
            f"The model lets {quoted(names)} shift the curves but not predict the class, so that shift has taken up a "
            "part of any link with the class. Add it to the model's membership_covariates, and use odds_ratios."
        )
        warn([SolutionWarning(message)])


def _through_assignments(sample: Sample, estimator: _step_three.Estimator, method: str) -> Estimates:
    assigned = sample.assigned[sample.rows]
    return solve(sample, partial(_step_three.through_assignments, estimator, assigned, sample.weights, method))


def _by_class(sample: Sample, values: Floats, categorical: bool, method: str) -> Estimates:
    n_classes = sample.fit.n_classes
    if method != "two_step":
        estimator = _step_three.ml_shares if categorical else _step_three.ml_means
        return _through_assignments(
            sample, (_step_three.bch_means if method == "bch" else estimator)(values, n_classes), method
        )
    # The posteriors depend on the model's own covariates, so the outcome must be allowed to as well.
    panel = with_expected_covariates(sample.fit.model, sample.panel.take(sample.rows))
    groups = np.eye(sample.fit.model.layout.n_groups)[panel.group, 1:] if panel.group is not None else values[:, :0]
    covariates = _independent(np.hstack([panel.growth, panel.membership, groups]))
    held = _step_two.Logit.on(values[:, :0], n_classes, constant=False)
    outcome = _step_two.Outcome("bernoulli" if categorical else "gaussian", values, covariates, held, sample.weights)
    return solve(replace(sample, with_own=True), outcome.by_class)


def _independent(columns: Floats) -> Floats:
    """As few columns as span the same."""
    vectors, lengths, _ = np.linalg.svd(_step_two.standardised(columns)[0], full_matrices=False)
    return vectors[:, lengths > 1e-6 * lengths.max(initial=0)]


def _regression(
    sample: Sample,
    names: list[str],
    values: Floats,
    adjustment: Adjustment,
    family: str | None,
    reference: int | str | None,
    alpha: float,
) -> ThreeStep:
    n_levels = values.shape[1]
    family = family or ("bernoulli" if n_levels == 2 else "gaussian")
    if n_levels > 2 or (family == "bernoulli" and n_levels < 2):
        found = f"the levels {quoted(names, 4)}" if n_levels > 2 else "other values than 0 and 1"
        raise ValueError(f"For family='{family}', the outcome cannot have {found}. Compare one level with the rest.")
    values = values if family == "bernoulli" else values[:, -1:]
    outcome = _step_two.Outcome(
        family, values, adjustment.values[sample.rows], adjustment.logit(sample), sample.weights
    )
    levels, alone = adjustment.levels(sample)
    tests = Tests(solve(replace(sample, with_own=True), outcome.adjusted, levels), sample, names[-1:], alpha)
    ratio, support = FAMILIES[family]
    reference = reference_class(reference, sample.fit)
    return tests.regression(adjustment.terms, alone, reference, ratio, tests.classes, support)
