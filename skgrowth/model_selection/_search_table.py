"""A search's fits as a table, and in words."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skgrowth._estimators.training import Training
from skgrowth._optimize.solution import Solution
from skgrowth._results.naming import mention
from skgrowth._utils.code import as_code
from skgrowth._utils.wording import counted, listed
from skgrowth.basis import Polynomial
from skgrowth.basis._base import POWER_NAMES
from skgrowth.families import CensoredNormal, Family, Gaussian, LatentProcess, SkewT, StudentT
from skgrowth.families._base import bounds_in_words
from skgrowth.families._names import NAMED
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.model_selection._extensions import extended_features
from skgrowth.model_selection._geometry import NO_PEAK, ONE_WAVE, ZIGZAG
from skgrowth.model_selection._persistence import EXPLAINED
from skgrowth.model_selection._recording import Recording
from skgrowth.model_selection._trials import TOO_SMALL, Trial
from skgrowth.model_selection._walk import NEARLY_AS_GOOD, Entry

ASPECTS = ["shape", "random_effects", "variances", "serial", "family"]
_FIGURES = ["log_likelihood", "n_parameters", "bic", "entropy", "smallest_class", "passed_over"]
_BY_CLASS = {"residual_variances": "residuals", "factor_scale": "factors"}
_ADDED = {
    "growth_covariates": "growth covariates",
    "group_specific": "variances by group",
    "free": "correlated outcomes",
    "nested": "clusters' effects",
    "baseline_hazard": "baseline hazard",
    "event_association": "association",
}
_REMEDIES = dict.fromkeys([NO_PEAK, ONE_WAVE, ZIGZAG, EXPLAINED], "distinct=False") | {TOO_SMALL: "min_class_share=0"}
_FEATURES: dict[type, str] = {
    StudentT: "heavy tails",
    SkewT: "skewed subjects",
    LatentProcess: "a skewed scale",
}
_FAMILY_NAMES = {repr(family): name for name, family in NAMED.items()}


def table(entries: Sequence[Entry], params: Callable[[Any], dict[str, Any]]) -> pd.DataFrame:
    """The first entry is the chosen one."""
    rows = [
        {
            "n_components": trial.n_classes,
            **aspects(trial),
            **{name: getattr(trial, name) for name in _FIGURES},
            "params": params(key),
        }
        for key, trial in entries
    ]
    results = pd.DataFrame(rows)
    results.insert(results.columns.get_loc("bic") + 1, "delta_bic", results["bic"] - results.at[0, "bic"])
    return results


def aspects(trial: Trial) -> dict[str, str]:
    model = trial.mixture.model
    specification, factors = model.specification, model.factors
    bases = [each[0] for each in specification.bases.values()]
    shapes = [POWER_NAMES[each.power] if isinstance(each, Polynomial) else as_code(each) for each in bases]
    variances = ["by wave"] * model.layout.variances_by_wave
    variances += [f"{_BY_CLASS.get(kind, kind)} by class" for kind in _by_class(trial)]
    families = [_FAMILY_NAMES.get(repr(each), repr(each)) for each in specification.families.values()]
    random = [factors.short_names[j] for j in factors.of_curves if j in factors.random]
    words = (
        ["any"] if model.repeated[0].free else shapes,
        ["any"] if model.repeated[0].free else random,
        variances or ["equal"],
        [specification.options["residual_correlation"] or "none"],
        families,
    )
    return {name: ", ".join(dict.fromkeys(each)) or "none" for name, each in zip(ASPECTS, words, strict=True)}


def _by_class(trial: Trial) -> list[str]:
    return sorted(trial.mixture.model.specification.class_specific) if trial.n_classes > 1 else []


def feature(trial: Trial) -> str:
    """To follow "2 classes with"."""
    model = trial.mixture.model
    families = [each.family for each in model.repeated if each.family != Gaussian()]
    phrases = ["two parts"] if model.roles.two_part else [each for family in families for each in _features_of(family)]
    phrases += ["any covariance"] * model.repeated[0].free
    phrases += ["timing that varies" for each in model.repeated if each.shapes.keys() & each.extras]
    phrases += ["serial correlation"] * bool(model.serial)
    phrases += ["unequal variances"] * bool(model.layout.variances_by_wave or _by_class(trial))
    phrases += extended_features(model)
    phrases += ["subjects who vary by degrees"] * bool(model.factors.random and not phrases)
    return listed(dict.fromkeys(phrases)) or "independent residuals"


def _features_of(family: Family) -> list[str]:
    own = [_FEATURES[type(family)]] if type(family) in _FEATURES else []
    if isinstance(family, CensoredNormal | LatentProcess):
        return own + bounds_in_words(family.floor, family.ceiling)
    return own or [f"the family {_FAMILY_NAMES.get(repr(family), family)}"]


def extent(results: pd.DataFrame) -> str:
    n_specifications = results["params"].map(as_code).nunique()
    return f"{counted(len(results), 'fit')} of {counted(n_specifications, 'specification')}"


def formatted(results: pd.DataFrame) -> pd.DataFrame:
    """The best eligible fit with each number of classes, as text, with a star at the chosen one."""
    best = _best_eligible(results)
    columns = {
        "K": [f"{k} *" if not row else f"{k}  " for row, k in best["n_components"].items()],
        "BIC": best["bic"].map("{:.1f}".format),
        "delta BIC": best["delta_bic"].map("{:z.1f}".format),
        "entropy": ["" if np.isnan(each) else f"{each:.2f}" for each in best["entropy"]],
    }
    columns |= {name.replace("_", " "): best[name] for name in ASPECTS}
    added = [", ".join(word for name, word in _ADDED.items() if name in params) for params in best["params"]]
    return pd.DataFrame(columns | ({"also set": added} if any(added) else {}))


def better_but_passed_over(results: pd.DataFrame) -> list[str]:
    """For each number of classes, the best fit that a rule keeps out of `formatted`, if it beats the one there."""
    shown = _best_eligible(results).set_index("n_components")["bic"]
    ruled_out = results[results["passed_over"].isin(_REMEDIES)].sort_values(["n_components", "bic"])
    return [
        f"{counted(row.n_components, 'class')} with a delta BIC of {row.delta_bic:z.1f}, because {row.passed_over}"
        for row in ruled_out.drop_duplicates("n_components").itertuples()
        if row.bic < shown.get(row.n_components, np.inf)
    ]


def _best_eligible(results: pd.DataFrame) -> pd.DataFrame:
    eligible = results[(results["passed_over"] == "") | (results.index == 0)]
    return eligible.drop_duplicates("n_components").sort_values("n_components")


def about_the_passed_over(results: pd.DataFrame) -> list[str]:
    """The best fit with another number of classes that would have won, but for the rules."""
    others = results[results["n_components"] != results.at[0, "n_components"]]
    others = others[others["passed_over"].isin(_REMEDIES) & (others["delta_bic"] < -WEAK_BIC_GAIN)]
    return [
        f"A fit with {counted(row.n_components, 'class')} has a BIC that is {-row.delta_bic:,.0f} lower, but "
        f"{row.passed_over}. To allow that, set {_REMEDIES[row.passed_over]}."
        for row in others.nsmallest(1, "bic").itertuples()
    ]


def about_higher_maxima(solution: Solution) -> list[str]:
    """A plain fit of the chosen specification does not ask for distinct classes."""
    starts = solution.starts[solution.starts["status"].isin(_REMEDIES)]
    return [
        f"The chosen specification has a maximum that is {row.log_likelihood - solution.log_likelihood:,.1f} higher, "
        f"at which {row.status}. A fit with best_params_ would reach that one, so use best_estimator_."
        for row in starts.nlargest(1, "log_likelihood").itertuples()
        if row.log_likelihood > solution.log_likelihood + 0.05
    ]


def about_heaps(recording: Recording) -> list[str]:
    """No family describes one."""
    found = []
    for scale in recording.scales:
        counts = scale.counts * scale.heaps()
        if counts.any():
            found.append(
                f"{counts.max() / scale.counts.sum():.0%} of the values are exactly {scale.levels[counts.argmax()]:.6g}"
                ", on a scale that is otherwise continuous, so a class may only gather those. If they stand for values "
                "under a limit of detection, set family=LatentProcess(floor=...) to the highest such limit."
            )
    return found


def about_copies(training: Training, recording: Recording) -> list[str]:
    """On a scale without steps, no two subjects are alike by chance."""
    n_rows, n_distinct = training.rows.informative().sum(), len(training.merged)
    if not recording.exact or n_distinct > n_rows / 2:
        return []
    return [f"Only {n_distinct:,} of the {n_rows:,} rows differ. Copies of a subject, as from a merge, make classes."]


def stability_sentences(stability: Bunch) -> list[str]:
    count = len(stability.specifications)
    if count == 1:
        return [f"No other specification is within {NEARLY_AS_GOOD:g} BIC of the best."]
    votes = [f"{counted(k, 'class')} in {share:.0%}" for k, share in stability.choices.items()]
    sentences = [
        f"The {count} specifications within {NEARLY_AS_GOOD:g} BIC of the best choose {listed(votes)} of cases."
    ]
    if len(stability.classes) > 1:
        recurrences = [f"class {mention(k)} in {share:.0%}" for k, share in stability.classes["recurrence"].items()]
        sentences.append(f"They agree with the chosen classes by {stability.agreement:.2f} (adjusted Rand index).")
        sentences.append(f"The chosen classes recur among them: {listed(recurrences, 20)}.")
    return sentences
