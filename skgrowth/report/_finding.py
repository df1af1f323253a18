"""The report's opening: the classes that were found, and how sure that is."""

from dataclasses import replace

import pandas as pd

from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.errors import PROBABILITY
from skgrowth._results.results import FitResults
from skgrowth._results.tables import p_text
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import counted, listed
from skgrowth.model_selection import ClassEnumerator
from skgrowth.model_selection._choice import LOW_ENTROPY, WEAK_BIC_GAIN
from skgrowth.plots._curves import own_shares
from skgrowth.report._analysis import Analysis
from skgrowth.report._cells import formatted, level, ranges
from skgrowth.report._model_tables import by_outcome, courses, n_reached_best


def classes(analysis: Analysis) -> pd.DataFrame:
    """Each class's share, course and follow-up."""
    columns = {
        "estimate": ("share", ".1%"),
        "interval": (f"{level(analysis.alpha)} interval", ""),
        "subjects": ("expected subjects", ",.0f"),
        "course": ("mean curve", ""),
        "follow_up": ("follow-up", ""),
    }
    return formatted(by_outcome(analysis, _own_classes), columns)


def _own_classes(analysis: Analysis, outcome: str) -> pd.DataFrame:
    fit, disclosure = analysis.fit, analysis.disclosure
    panel = replace(analysis.panel, weights=analysis.panel.weights * analysis.panel.informative())

    def shares(internal: Floats) -> Floats:
        return FittedMixture(fit.parameterization, internal).sample_shares(panel) @ fit.parameterization.margin(outcome)

    table = analysis.errors.table(shares, analysis.alpha, PROBABILITY).set_axis(fit.classes(outcome))
    first, last = disclosure.follow_up(outcome).T
    return table.assign(
        estimate=own_shares(fit, outcome),
        interval=ranges(table["lower"], table["upper"], ".1%", shown=table["lower"] < table["upper"]),
        subjects=own_shares(fit, outcome) * fit.training.n_subjects,
        course=courses(disclosure, outcome),
        follow_up=ranges(first, last, ".6g", shown=(first <= last) & ~disclosure.small_classes(outcome)),
    )


def certainty(enumeration: ClassEnumerator, fit: FitResults, X: Table) -> dict[str, str]:
    """A few sentences on each thing that a reader may doubt about the chosen `fit`."""
    evidence = [_agreement(enumeration), _margin(enumeration), *_tests(enumeration)]
    points = {"How many classes": " ".join(filter(None, evidence))}
    if fit.n_classes > 1 and fit.solution.proper:
        points["Who is in which class"] = _classification(fit, X)
        points["The maximum"] = _replication(fit)
    return points


def criterion_name(criterion: str) -> str:
    return "cross-validation" if criterion == "cv" else f"the {criterion.upper()}"


def _agreement(enumeration: ClassEnumerator) -> str:
    if len(enumeration.results_) == 1:
        return "No other number was tried, so this is no evidence for it over another."
    names: dict[int, list[str]] = {}
    for criterion, k in enumeration.choices_.items():
        names.setdefault(k, []).append(criterion_name(criterion))
    if len(names) == 1:
        return f"All criteria choose {next(iter(names))}."
    votes = [f"{k} by {listed(each)}" for k, each in sorted(names.items())]
    return f"The criteria disagree: {'; '.join(votes)}."


def _margin(enumeration: ClassEnumerator) -> str:
    """The BIC against that of the best other number that could have been chosen."""
    results, chosen = enumeration.results_, enumeration.n_components_
    if len(results) == 1 or not enumeration.fit_results_.solution.proper:
        return ""
    rivals = results.loc[results["passed_over"] == "", "bic"].drop(chosen, errors="ignore")
    if rivals.empty:
        return "Every other number was passed over, so they had no other choice."
    lead = rivals.min() - results.at[chosen, "bic"]
    rival = counted(rivals.idxmin(), "class")
    if lead < 0:
        return f"The BIC is {-lead:.1f} lower, and so better, with {rival}."
    strength = "weak" if lead < WEAK_BIC_GAIN else "strong"
    return f"The BIC is {lead:.1f} lower than with {rival}, the next best, which is a {strength} lead."


def _tests(enumeration: ClassEnumerator) -> list[str]:
    """The BLRT of the chosen number against one fewer, and of one more against it."""
    chosen = enumeration.n_components_
    tests = enumeration.results_[["blrt_p", "blrt_draws"]].reindex([chosen, chosen + 1]).dropna()
    return [
        f"The BLRT of {k} classes against {k - 1} has a p-value of {p_text(p)}, from {counted(int(draws), 'draw')}."
        for k, p, draws in tests.itertuples()
    ]


def _classification(fit: FitResults, X: Table) -> str:
    appa = fit.class_diagnostics(X)["appa"]
    verdict = "Many subjects cannot be placed" if fit.entropy < LOW_ENTROPY else "Most subjects can be placed"
    return (
        f"{verdict} with confidence: the entropy is {fit.entropy:.2f}. On average, those assigned to a class belong "
        f"to it with a probability of {appa.min():.2f} in the least certain class."
    )


def _replication(fit: FitResults) -> str:
    reached = f"{n_reached_best(fit):,} of {counted(fit.solution.n_starts, 'start')} reached it"
    doubt = " It was not replicated, so a better one may exist." if fit.solution.replications < 2 else ""
    return f"{reached}, {fit.solution.replications:,} of them independently.{doubt}"
