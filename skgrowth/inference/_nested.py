"""Likelihood-ratio tests of nested models with the same number of classes: of one pair, or of invariance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations, product
from math import inf
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import chi2, f
from sklearn.base import clone

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.structures import Indicators
from skgrowth._estimators.base import TrajectoryMixture, chosen_estimator, model_settings, refuse_lost_weights
from skgrowth._estimators.training import Training
from skgrowth._model.components.event import Event
from skgrowth._model.components.indicators import INDICATOR_INTERCEPTS, LOADINGS, OCCASION_VARIANCES
from skgrowth._model.components.missing_covariates import COVARIATE_EFFECTS, COVARIATE_VARIANCES
from skgrowth._model.components.random_effects import FACTOR_COVARIANCES, FACTOR_VARIANCES
from skgrowth._model.components.serial_processes import SERIAL_RATES
from skgrowth._model.components.subject_scale import DF, SKEW
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._results.comparable import require_same_outcomes
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.options import is_list, one_of, optional
from skgrowth._utils.typing import Table
from skgrowth.basis import Polynomial
from skgrowth.families import Family, Gaussian, Poisson
from skgrowth.inference._errors import curvature_of

LEAST_SCALING = 0.25  # a smaller factor comes from a restriction that fits very badly, and not from light tails

Cell = tuple[tuple[str, int, int], int]  # a parameter at one wave, if it could differ by wave, in one group and class
Changes = dict[str, dict[str, Any]]  # each model's name, and the estimator's parameters that make it


def likelihood_ratio_test(
    restricted: Fitted, full: Fitted, *, errors: str = "robust", assume_nested: bool = False
) -> pd.Series:
    """Test a model against one that contains it and has as many classes.

    Parameters
    ----------
    restricted, full : fitted estimators or FitResults
        A GBTM is contained in the LGMM with the same curves; a Poisson model in a zero-inflated or negative binomial
        one; and a Gaussian model in a t, and that in a skew t.
    errors : {"robust", "observed"}, default="robust"
        "robust" divides the statistic by Satorra and Bentler's scaling factor for the difference, as for Mplus's MLR.
        A factor under 1 is mostly noise in a mixture, on a boundary, between families, or if it is under 0.25. It is
        then taken as 1.
        With ``nested``, that factor comes from the G clusters, and the reference is an F on df and df (G - 1).
    assume_nested : bool, default=False
        Models are checked for nesting by their parameters' names, which cannot show it across bases. Set this where you
        know that it holds, as for a straight line within a latent basis or an unstructured model.

    Returns
    -------
    Series
        ``statistic`` (after scaling), ``df``, ``scaling``, ``n_boundary``, ``p_value`` and ``unscaled_statistic``,
        which is twice the difference in log-likelihood. ``n_boundary`` counts the variances, dispersions and inflations
        that the restricted model holds at zero. With any, the reference is an equal mixture of chi-squares on df and
        df - 1 degrees of freedom, which is asymptotically exact for one and conservative for more. A test of
        several skews is made stricter, as it must be with light tails, and is conservative with heavy ones.

    See Also
    --------
    wald_test : A joint test of hypotheses about the parameters.
    invariance_tests : A sequence of tests of equality across groups.
    skgrowth.compare_models : Fits of different kinds in one table.

    References
    ----------
    Hotelling, H. (1939). Tubes and spheres in n-spaces, and a class of statistical problems. American Journal of
    Mathematics, 61.

    Satorra, A. and Bentler, P. M. (2001). A scaled difference chi-square test statistic for moment structure analysis.
    Psychometrika, 66.

    Self, S. G. and Liang, K.-Y. (1987). Asymptotic properties of maximum likelihood estimators and likelihood ratio
    tests under nonstandard conditions. Journal of the American Statistical Association, 82.
    """
    small, large = results_of(restricted), results_of(full)
    if small.n_classes != large.n_classes:
        raise ValueError(
            "The models have different numbers of classes, so their likelihood ratio is not chi-squared. "
            "Use the BLRT of a ClassEnumerator."
        )
    if not isinstance(errors, str):
        raise TypeError("errors must be 'robust' or 'observed'. With other errors, use wald_test.")
    excess = curvature_of(large, errors).excess - curvature_of(small, errors).excess
    require_same_outcomes([small, large])
    if errors == "robust" and small.model.roles.cluster != large.model.roles.cluster:
        raise ValueError(
            "The models' robust errors are not over the same clusters, so they give no scaling factor. To test whether "
            "the clusters differ at all, pass errors='observed'."
        )
    if not (small.solution.proper and large.solution.proper):
        raise ValueError("A degenerate fit cannot be tested.")
    df = large.solution.n_parameters - small.solution.n_parameters
    n_boundary = _boundary_count(small.parameterization, large.parameterization)
    if (n_boundary is None and not assume_nested) or df <= 0:
        raise ValueError(
            "The first model is not a restriction of the second. Give the restricted model first or, if neither "
            "contains the other, use compare_models. If it is one with another basis or a link, set assume_nested=True."
        )
    statistic = 2 * (large.solution.log_likelihood - small.solution.log_likelihood)
    is_all_but_normal = any(p.kind is DF for p in large.solution.boundaries) and not small.model.scale
    if statistic < -0.01 and not is_all_but_normal:
        raise ValueError("The full model fits worse than its restriction, so it is at a local maximum. Raise n_init.")
    # A serial process of no variance has no rate, and no inflation has no slopes. Their estimates are then the luckiest
    # ones, and not regular.
    changes_family = small.model.specification.families != large.model.specification.families
    irregular = bool(_added(small, large, SERIAL_RATES)) or (changes_family and 0 < (n_boundary or 0) < df)
    # Satorra and Bentler's (2001) factor for a difference. A parameter that sits on a boundary has no score to judge
    # by, and counts as it would in a true model.
    scaling = 1 + excess / df if errors == "robust" else 1.0
    is_noisy = small.n_classes > 1 or changes_family or irregular or n_boundary or scaling < LEAST_SCALING
    scaling = max(scaling, 1.0) if is_noisy else scaling
    unscaled = max(statistic, 0.0)
    statistic = unscaled / scaling
    n_spare = large.errors(errors).df
    p_value = _upper_tail(statistic, df, n_spare)
    if n_boundary and not irregular:  # Self and Liang (1987)
        p_value = (p_value + (_upper_tail(statistic, df - 1, n_spare) if df > 1 else statistic < 1e-6)) / 2
    # With light tails, the likelihood is cubic in a set of skews at zero, and their direction is the luckiest one.
    # Hotelling's (1939) tube formula then raises the tail by a factor of sqrt(3) for each skew after a set's first.
    skews = _added(small, large, SKEW)
    p_value = min(p_value * np.sqrt(3) ** (len(skews) - len({p.cells for p in skews})), 1.0)
    return pd.Series(
        {
            "statistic": statistic,
            "df": df,
            "scaling": scaling,
            "n_boundary": n_boundary or 0,
            "p_value": p_value,
            "unscaled_statistic": unscaled,
        }
    )


def _added(small: FitResults, large: FitResults, kind: ParameterKind) -> list[Parameter]:
    """The larger model's free parameters of a kind that the smaller does not estimate at all."""
    estimated = {p.name for p in small.parameterization.of_kind(kind) if p.fixed is None}
    estimated -= {label.partition("[")[0] for label in small.solution.unidentified}
    return [p for p in large.parameterization.of_kind(kind) if p.fixed is None and p.name not in estimated]


def _upper_tail(statistic: float, df: int, n_spare: float) -> float:
    """A scaling factor from `n_spare` + 1 clusters is noisy, which makes the chi-square an F (Thomas and Rao 1987)."""
    return float(chi2.sf(statistic, df) if np.isinf(n_spare) else f.sf(statistic / df, df, df * n_spare))


def _cells(parameterization: Parameterization, n_groups: int) -> dict[Cell, Parameter]:
    """The parameter that fills each cell. A model without groups is the same in each of `n_groups`."""
    own_groups = parameterization.model.layout.n_groups
    cells: dict[Cell, Parameter] = {}
    of_covariates = COVARIATE_EFFECTS, COVARIATE_VARIANCES  # which the likelihood is given
    for parameter in (each for each in parameterization.parameters if each.kind not in of_covariates):
        for k, group in (divmod(cell, own_groups) for cell in parameter.cells):
            groups = [group] if own_groups > 1 else range(n_groups)
            for each, wave in product(groups, parameter.waves or [-1]):
                cells[(parameter.base or parameter.name, wave, each), k] = parameter
    return cells


def _simplest(family: Family) -> object:
    """What stands for all the families that differ from it only by further parameters."""
    if isinstance(family, Poisson):
        return Poisson
    return Gaussian if family.normal_given_scale else repr(family)


def _setting(parameterization: Parameterization) -> object:
    """What must agree for equal names to mean equal parameters."""
    model, specification = parameterization.model, parameterization.specification
    bases = [{repr(b) for b in each if not isinstance(b, Polynomial)} for each in specification.bases.values()]
    bases.append({repr([process.origin for process in model.repeated])})
    families = [_simplest(each) for each in specification.families.values()]
    cuts = [repr(event.cuts) for event in model.find(Event)]
    return (
        model.roles.clocks,
        model.roles.sizes,
        bases,
        families,
        cuts,
        specification.sides,
        not specification.lagged,
    )


def _boundary_count(restricted: Parameterization, full: Parameterization) -> int | None:
    """How many of the full model's free variances the restricted one holds at zero; None if it is not nested."""
    if _setting(restricted) != _setting(full) or restricted.model.roles.group not in (None, full.model.roles.group):
        return None
    small, large = _cells(restricted, full.model.layout.n_groups), _cells(full, full.model.layout.n_groups)
    by_class = any(p.own for p in restricted.of_kind(FACTOR_VARIANCES, FACTOR_COVARIANCES))
    if full.specification.proportional and by_class and not restricted.specification.proportional:
        return None
    symmetric = len(restricted.exchangeable) == 1 or len(full.exchangeable) == 1
    orders = [tuple(range(full.n_classes))] if symmetric else permutations(range(full.n_classes))
    for order in orders:
        # Membership is measured against the last class, whichever that is, so its cells stay in place.
        moved = {(name, k if p.kind.relative else order[k]): p for (name, k), p in small.items()}
        count = _boundaries_if_nested(moved, large)
        if count is not None:
            return 0 if full.model.specification.allow_improper else count
    return None


def _boundaries_if_nested(small: dict[Cell, Parameter], large: dict[Cell, Parameter]) -> int | None:
    """As `_boundary_count`, for one numbering of the classes."""

    def state(cells: dict[Cell, Parameter], cell: Cell) -> str | float:
        """A free parameter's label, or a value; what a model lacks is zero, or the logit of zero."""
        parameter = cells.get(cell)
        if parameter is None:
            return -inf if cell[0][0].endswith("zero_inflation") else 0.0
        return parameter.key if parameter.fixed is None else parameter.fixed

    seen_as = defaultdict(set)
    for cell in {*small, *large}:
        seen_as[state(large, cell)].add(state(small, cell))
    if any(len(states) > 1 or (not isinstance(key, str) and key not in states) for key, states in seen_as.items()):
        return None
    spreads = {p.key for p in large.values() if p.kind.is_spread}
    return sum(isinstance(key, str) and states == {0.0 if key in spreads else -inf} for key, states in seen_as.items())


# The kinds of parameter name their steps. Any other step comes after these.
_STEPS = (
    "equal loadings",
    "equal intercepts",
    "equal shapes",
    "equal lagged effects",
    "equal residual variances",
    "equal factor covariances",
    "equal effects",
    "equal hazards and dropout",
)
_TEST_COLUMNS = ("statistic", "df", "scaling", "p_value", "unscaled_statistic")


def invariance_tests(
    estimator: TrajectoryMixture,
    X: Table,
    *,
    over: Literal["groups", "time"] | None = None,
    sample_weight: Any = None,
    errors: str = "robust",
) -> pd.DataFrame:
    """Fit a model with everything free in each group or at each time, then tie one kind of parameter after another.

    Over groups, the order is any indicators' loadings and intercepts, shapes, lagged effects, residual variances and
    correlations, the factors' covariance matrix, effects, hazards, class shares, and last the mean curves. Over time,
    it is the loadings of `Indicators`, their intercepts, and the residual and occasion variances; the first indicator
    is the anchor, and must itself be invariant. Each model keeps the ties before it, so read down to the first
    rejection.

    Parameters
    ----------
    estimator : estimator with a ``group``, or with Indicators
        It need not be fitted. What it lets differ between the groups, or of those kinds between waves, is ignored.
    X : DataFrame or array of shape (n_subjects, n_columns)
    over : {"groups", "time"}, optional
        By default the groups, if it has any.
    sample_weight : array of shape (n_subjects,), optional
    errors : {"robust", "observed"}, default="robust"
        As for `likelihood_ratio_test`.

    Returns
    -------
    DataFrame
        A row for each model: ``log_likelihood``, ``n_parameters``, ``aic`` and ``bic``; ``statistic``, ``df``,
        ``scaling``, ``p_value`` and ``unscaled_statistic`` against the row before, or a ``note`` on why not; and
        ``group_specific`` or ``wave_specific``.

    See Also
    --------
    likelihood_ratio_test : Test a model against one that contains it.
    wald_test : A joint test of hypotheses about the parameters.

    References
    ----------
    Satorra, A. and Bentler, P. M. (2001). A scaled difference chi-square test statistic for moment structure analysis.
    Psychometrika, 66.

    Widaman, K. F., Ferrer, E. and Conger, R. D. (2010). Factorial invariance within longitudinal structural equation
    models. Child Development Perspectives, 4, 10-18.
    """
    chosen = chosen_estimator(estimator)
    refuse_lost_weights(chosen, sample_weight)
    optional(one_of("groups", "time")).check("over", over)
    settings = model_settings(chosen)
    has_indicators = isinstance(settings["outcome"], Indicators)
    over = over or ("time" if has_indicators and settings["group"] is None else "groups")
    if over == "groups" and settings["group"] is None:
        raise ValueError("Invariance tests compare groups, so the estimator needs group=. Over time, Indicators do.")
    if over == "time" and not has_indicators:
        raise ValueError("Invariance over time is that of several measures, so it needs outcome=Indicators(...).")
    changes = _over_time(settings) if over == "time" else _over_groups(settings, X, sample_weight)
    return _test_in_turn(chosen, changes, X, sample_weight, errors)


def _over_time(settings: dict[str, Any]) -> Changes:
    steps = {
        "equal loadings": [LOADINGS.name],
        "equal intercepts": [INDICATOR_INTERCEPTS.name],
        "equal residual variances": ["residual_variances"],
    }
    if settings["outcome"].occasion_variance:
        steps["equal residual variances"].append(OCCASION_VARIANCES.name)
    own = np.atleast_1d(settings["wave_specific"] or []).tolist()
    return _tying("wave_specific", steps, own)


def _tying(parameter: str, steps: dict[str, list[str]], own: Sequence[str] = ()) -> Changes:
    """The kinds of every step are free at first. Those of `own` that no step ties stay free."""
    free = list(dict.fromkeys([*(kind for kinds in steps.values() for kind in kinds), *own]))
    changes = {"all free": {parameter: free}}
    for name, kinds in steps.items():
        free = [kind for kind in free if kind not in kinds]
        changes[name] = {parameter: free}
    return changes


def _over_groups(settings: dict[str, Any], X: Table, sample_weight: Any) -> Changes:
    # The groups have their own curves and effects until those are tied, which terms with the group would undo.
    covariates = {"growth_covariates": _without(settings["growth_covariates"], str(settings["group"]))}
    settings = {**settings, "group_specific": None, **covariates}
    model = Training.read(settings, X, sample_weight, None).model
    assert model.roles.group is not None
    by_step: dict[str, list[str]] = {step: [] for step in _STEPS}
    for kind in dict.fromkeys(p.kind for each in model.components for p in each.templates if p.fixed is None):
        if not (kind.always_differs or kind.never_differs):
            by_step.setdefault(kind.invariance_step or f"equal {kind.name}", []).append(kind.name)
    changes = _tying("group_specific", {step: kinds for step, kinds in by_step.items() if kinds})
    shares, fixed = f"membership~{model.roles.group.name}", dict(settings["fixed"] or {})
    without = {"fixed": {name: value for name, value in fixed.items() if name != shares} or None}
    ungrouped = Training.read(settings | {"group": None, **without}, X, sample_weight, None).model
    if model.roles.membership != ungrouped.roles.membership and shares not in fixed:
        changes["equal shares"] = {"group_specific": [], "fixed": fixed | {shares: 0}}
    changes["equal means"] = {"group": None, "group_specific": None, **without}
    return {name: each | covariates for name, each in changes.items()}


def _without(covariates: Any, column: str) -> Any:
    """The option ``growth_covariates`` with no term that holds the column."""
    if isinstance(covariates, Mapping):
        return {factor: _without(own, column) or [] for factor, own in covariates.items()}
    names = list(covariates) if is_list(covariates) else [covariates]
    kept = [name for name in names if column not in str(name).split(":")]
    return covariates if len(kept) == len(names) else kept or None


def _test_in_turn(
    estimator: TrajectoryMixture, changes: Changes, X: Table, sample_weight: Any, errors: str
) -> pd.DataFrame:
    parameter = next(iter(changes["all free"]))
    rows, before = [], None
    for each in changes.values():
        fit = results_of(clone(estimator).set_params(**each).fit(X, sample_weight=sample_weight))
        fit.errors(errors)  # a wrong value is an error, and no note
        row: dict[str, Any] = {
            "log_likelihood": fit.solution.log_likelihood,
            "n_parameters": fit.solution.n_parameters,
            "aic": fit.criterion("aic"),
            "bic": fit.criterion("bic"),
            **dict.fromkeys(_TEST_COLUMNS, np.nan),
            "note": "",
            parameter: each[parameter],
        }
        try:
            row |= {} if before is None else dict(likelihood_ratio_test(fit, before, errors=errors).drop("n_boundary"))
        except ValueError as refusal:
            row["note"] = str(refusal)
        rows.append(row)
        before = fit
    return pd.DataFrame(rows, index=pd.Index(list(changes), name="model"))
