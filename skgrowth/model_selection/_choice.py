"""Choose a row of the enumeration's table, and say what is doubtful about the choice."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from skgrowth._results.cautions import Caution
from skgrowth._results.criteria import CRITERIA
from skgrowth._results.naming import mention
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted, listed

WEAK_BIC_GAIN = 10.0
LOW_ENTROPY = 0.70
SAME_CURVE = 0.25  # the widest gap between two curves, in within-class standard deviations


def reason_to_pass_over(fit: FitResults, min_class_share: float) -> str:
    """Why a number of classes cannot be chosen; empty if it can."""
    if not fit.solution.proper:
        return f"degenerate ({fit.solution.status})"
    share = fit.solution.sample_shares.min()
    if share < min_class_share:
        return f"no maximum meets min_class_share={min_class_share:g}; the best has a class of {share:.2%}"
    return ""


def choices(results: pd.DataFrame, alpha: float) -> pd.Series:
    """The number of classes that each available criterion chooses, among the rows that are not passed over."""
    eligible = _eligible(results)
    chosen = {name: eligible[name].idxmin() for name in CRITERIA}
    if results["blrt_p"].notna().any():
        # Add classes until a test fails to reject.
        kept = results.index[1:][~(results["blrt_p"].iloc[1:] <= alpha)]
        supported = eligible.index[eligible.index < min(kept, default=np.inf)]
        chosen["blrt"] = max(supported, default=eligible.index[0])
    if "cv_log_likelihood" in results:
        shortfall = eligible["cv_log_likelihood"].max() - eligible["cv_log_likelihood"]
        chosen["cv"] = (shortfall <= eligible["cv_se"]).idxmax()
    return pd.Series(chosen, name="n_components").rename_axis("criterion")


def _eligible(results: pd.DataFrame) -> pd.DataFrame:
    """The rows that are not passed over, or else the first."""
    eligible = results[results["passed_over"] == ""]
    return results.iloc[:1] if eligible.empty else eligible


def paired_errors(results: pd.DataFrame, scores: Floats) -> Floats:
    """The standard error of each row's difference from the best, given the (folds, classes) scores.

    Some folds are harder than others for all models alike, which the differences within folds leave out.
    """
    if len(scores) < 2:
        return np.zeros(len(results))
    best = _eligible(results)["cv_log_likelihood"].idxmax()
    differences = scores[:, results.index - 1] - scores[:, [best - 1]]
    return differences.std(axis=0, ddof=1) / np.sqrt(len(scores))


def row_cautions(fit: FitResults, fewer: FitResults | None) -> Iterator[Caution]:
    """A fit's own cautions, and then the field's rules of thumb. `fewer` is the fit with one class fewer."""
    yield from fit.cautions
    if not fit.solution.proper:
        return
    bic_gain = fewer.criterion("bic") - fit.criterion("bic") if fewer else np.nan
    if 0 < bic_gain < WEAK_BIC_GAIN:
        yield Caution(
            "BIC gain under 10",
            f"The BIC gains only {bic_gain:.1f} over {counted(fit.n_classes - 1, 'class')}; under 10 is weak evidence.",
        )
    if fit.entropy < LOW_ENTROPY:
        yield Caution(
            "entropy under 0.70",
            f"The entropy is {fit.entropy:.2f}, under 0.70: many subjects cannot be assigned to one class with "
            "confidence.",
        )
    grids = [(process.grid(25), process.name) for process in fit.model.repeated]
    curves = np.hstack([fit.mixture.curves(times, None, name) for times, name in grids])
    spreads = np.hstack([fit.mixture.spreads(times, name) for times, name in grids])
    for one, other in combinations(range(fit.n_classes), 2):
        if (np.abs(curves[one] - curves[other]) < SAME_CURVE * np.hypot(spreads[one], spreads[other]) / 2**0.5).all():
            pair = listed(map(mention, fit.classes()[[one, other]]))
            yield Caution(
                "nearly the same curve",
                f"Classes {pair} have nearly the same mean curve. They may differ only in spread, or "
                "together describe a distribution that is not normal.",
            )
            return


def about_the_range(n_classes: int, counts: list[int], passed_over: str) -> list[str]:
    if passed_over:
        return [f"Every number of classes was passed over, so the smallest, {n_classes}, stands in."]
    if n_classes == counts[-1] and len(counts) > 1:
        return [
            f"The choice of {counted(n_classes, 'class')} is the largest number tried, so more may fit better still. "
            "Raise n_components."
        ]
    return []


def choice_cautions(results: pd.DataFrame, chosen: pd.Series, n_classes: int) -> tuple[list[str], list[str]]:
    """What to warn of, and what else to note, about choosing `n_classes`."""
    urgent, other = about_the_range(n_classes, list(results.index), results.at[n_classes, "passed_over"]), []
    if "blrt" in chosen and chosen["blrt"] != chosen["bic"]:
        other.append(f"The BIC and the BLRT are at odds: they choose {chosen['bic']} and {chosen['blrt']} classes.")
    other += [f"{counted(k, 'class')} passed over: {reason}." for k, reason in results["passed_over"].items() if reason]
    return urgent, other
