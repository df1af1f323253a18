"""The one-class growth curve that a mixture has to beat, and the tests of its variances."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._estimators.growth_curve import LatentGrowthCurve
from skgrowth._estimators.lgmm import LGMMClassifier
from skgrowth._estimators.parameters import Curves
from skgrowth._model.components.membership import MEMBERSHIP
from skgrowth._model.specification import PSI_KINDS
from skgrowth._results.cautions import optional_random_effects
from skgrowth._results.criteria import CRITERIA
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Table
from skgrowth.model_selection import ClassEnumerator, compare_models
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.report._analysis import Analysis


@dataclass(frozen=True)
class GrowthCurve:
    model: LatentGrowthCurve
    tests: pd.DataFrame  # by growth factor: the columns of `likelihood_ratio_test`, or a note
    criterion: str
    lead: float  # how far its criterion lies below the chosen model's
    is_enumerated: bool  # it is the enumeration's own model with one class
    is_chosen: bool

    @classmethod
    def fit(cls, enumeration: ClassEnumerator, analysis: Analysis) -> "GrowthCurve":
        # Every option that a growth curve has is carried over, so it describes the same outcomes, whatever they are.
        known = LatentGrowthCurve().get_params(deep=False)
        settings = {
            name: value for name, value in enumeration.estimator.get_params(deep=False).items() if name in known
        }
        settings |= {"random_state": 0, "verbose": 0, "start": None}
        settings["equal"] = list(analysis.fit.model.specification.uniform(1).ties) or None
        if isinstance(enumeration.estimator, Curves):
            settings |= _one_class_settings(analysis.fit)
        else:  # its constraints name waves, where a growth curve has factors
            settings |= {"fixed": None, "group_specific": None}
            if isinstance(settings["growth_covariates"], Mapping):
                names = analysis.covariates["growth"]
                settings["growth_covariates"] = [name for name in names if name != settings["group"]]
        weights = analysis.panel.weights if analysis.weighted else None
        model = LatentGrowthCurve(**settings).fit(analysis.X, sample_weight=weights)
        criterion = enumeration.criterion if enumeration.criterion in CRITERIA else "bic"
        own, other = compare_models({"curve": model, "chosen": enumeration.best_estimator_})[criterion]
        single = enumeration.estimators_.get(1)
        same = single is not None and _free_labels(model) == _free_labels(single)
        return cls(
            model=model,
            tests=_variance_tests(model, analysis.X, weights),
            criterion=criterion,
            lead=other - own,
            is_enumerated=same,
            is_chosen=same and enumeration.n_components_ == 1,
        )

    @property
    def is_close(self) -> bool:
        return abs(self.lead) < WEAK_BIC_GAIN

    @property
    def wins(self) -> bool:
        return self.lead > 0 and not self.is_chosen and not self.model.degenerate_


def _free_labels(model: Fitted) -> list[str]:
    return [each.label for each in results_of(model).parameterization.parameters if each.fixed is None]


def _one_class_settings(fit: FitResults) -> dict[str, Any]:
    """What makes a model's shapes and constraints hold for one class, with the random effects to try if it has none."""
    specification = fit.parameterization.specification
    bases, random = {}, {}
    for process in fit.model.repeated:
        richest = max(process.members, key=len)  # the growth factors of the basis that has the most
        bases[process.name] = specification.bases[process.name][process.members.index(richest)]
        factors = [name for name in process.names if name in richest]
        random[process.name] = factors if process.distribution.kernel is None else factors[:2]  # quadrature is slow
    by_outcome: dict[str, dict[str, Any]] = {"basis": bases}
    if not (optional_random_effects(fit.model) or fit.model.repeated[0].free):
        by_outcome["random_effects"] = random
    several = fit.model.factors.several and not specification.indicators  # which share the first one's curve
    settings = {name: each if several else next(iter(each.values())) for name, each in by_outcome.items()}
    # One class has no membership to fix.
    fixed = {name: at for name, at in specification.uniform(1).fixed.items() if not name.startswith(MEMBERSHIP.name)}
    return {**settings, "degree": 1, "fixed": fixed}


def _variance_tests(model: LatentGrowthCurve, X: Table, weights: Floats | None) -> pd.DataFrame:
    """Give up the random effects one at a time, highest order first, and test each step."""
    fixed_variances = model.parameters(None).query("status == 'fixed'")["parameter"].tolist()
    full: LatentGrowthCurve | LGMMClassifier = model
    factors = optional_random_effects(model.fit_results_.model)
    rows = {}
    for factor in reversed(factors):
        if f"var({factor})" in fixed_variances:
            rows[factor] = {"note": "Not tested: the variance is fixed."}
            continue
        factors = [other for other in factors if other != factor]
        about_factor = rf"(var|cov)\((.*,)?\s*{re.escape(factor)}\s*[,)]"
        fixed = {name: value for name, value in (full.fixed or {}).items() if not re.match(about_factor, name)}
        by_group = [
            name
            for name in np.atleast_1d(full.group_specific or []).tolist()
            if not re.match(about_factor, name) and name not in PSI_KINDS[len(factors) :]
        ]
        changes: dict[str, Any] = {"random_effects": factors, "fixed": fixed, "group_specific": by_group}
        # As a mixture of one class, it is spared the test against the saturated model.
        restricted = LGMMClassifier(1, **model.get_params(deep=False) | changes).fit(X, sample_weight=weights)
        rows[factor] = _test(restricted, full, factor)
        full = restricted
    columns = ["unscaled_statistic", "scaling", "statistic", "df", "p_value", "note"]
    return pd.DataFrame(rows.values(), index=list(rows), columns=columns)


def _test(restricted: Fitted, full: Fitted, factor: str) -> dict[str, Any]:
    if results_of(full).solution.n_parameters <= results_of(restricted).solution.n_parameters:
        return {"note": "Not tested: the data do not identify this variance."}
    try:
        return {**inference.likelihood_ratio_test(restricted, full)}
    except ValueError as refusal:
        return {"note": f"Not tested. {refusal}"}
