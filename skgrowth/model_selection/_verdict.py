"""Say in plain words whether the chosen classes beat their rivals, and whether they are kinds or slices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr

from skgrowth._results.results import FitResults
from skgrowth._utils.wording import counted, listed
from skgrowth.model_selection._choice import WEAK_BIC_GAIN
from skgrowth.model_selection._extensions import copied_covariates, unchecked_links
from skgrowth.model_selection._geometry import Geometry
from skgrowth.model_selection._rivals import Contest, Rival

ONE_DIMENSION = 0.9  # the least share of the differences between classes that makes them ordered
CLEAR_CUT = 0.9  # as `_certainty`; normal classes that are told apart so well have two peaks
COLUMNS = ["rival", "n_components", "log_likelihood", "n_parameters", "bic", "delta_bic", "params"]


class Verdict(NamedTuple):
    rivals: pd.DataFrame | None
    supported: bool | None
    continuum: bool | None
    text: str


UNJUDGED = Verdict(None, None, None, "")


def judge(fit: FitResults, contest: Contest, *, alone: bool) -> Verdict:
    """`alone` says that no other number of classes was tried."""
    table = pd.DataFrame([_row(rival, contest.bic) for rival in contest.rivals], columns=COLUMNS)
    classes = counted(fit.n_classes, "class")
    if fit.n_classes == 1 and not fit.solution.proper:
        text = "There is no answer: even the fit with one class is degenerate."
        return Verdict(table, False, False, text)
    if fit.n_classes == 1:
        return Verdict(table, True, False, "One population is chosen." + " No classes were tried." * alone)
    if not fit.solution.proper:
        return Verdict(table, False, False, f"The {classes} are not supported: their fit is degenerate.")
    if not contest.rivals:
        text = f"The {classes} are unchecked, as no rival with fewer suits this model. Try a SpecificationSearch."
        return Verdict(table, None, None, text)

    sentences = list(_against_the_rivals(classes, contest))
    supported = bool(contest.rivals[0].trial.bic > contest.bic)
    if supported and (carriers := _carriers(fit)):
        supported = False
        sentences = [
            f"The {classes} are not supported: some differ mainly in {' or '.join(carriers)}, and too little in their "
            "trajectories. Skew in such a variable makes classes, so transform it, or analyse it after the fit."
        ]
    if supported and (links := list(unchecked_links(fit.model))):
        sentences.append(
            f"But no rival like this model can have {' or '.join(links)} that follows the subject's own curve, which "
            "alone would make classes. Check that they also appear in the trajectories by themselves."
        )
    if supported and contest.ruled_out:
        sentences.append(
            f"But no rival like this model can have {' or '.join(contest.ruled_out[:3])}, which alone would make "
            "classes. Check that they also appear in a simpler model."
        )
    if supported and fit.model.scale and fit.model.factors.has_independent_outcomes:
        sentences.append(
            "But beside a t family, outcomes of other families cannot correlate within a class, which alone would "
            "make classes. Check that they also appear in each outcome by itself."
        )
    if supported and (copied := copied_covariates(fit.mixture)):
        sentences.append(
            f"But they nearly copy {listed(copied)}, whose gaps rule out a rival with variances by its levels. Repeat "
            "this with the subjects for whom it is known."
        )
    share, has_gap = Geometry.of(fit.model, fit.mixture.internal, fit.solution.shares).line()
    has_gap |= _certainty(fit) > CLEAR_CUT  # the moments of skewed counts can hide a gap
    continuum = share >= ONE_DIMENSION and (contest.one_will_do or not has_gap)
    if continuum:
        reason = "a continuum describes them at least as well" if contest.one_will_do else "no gap lies between them"
        sentences.append(f"The classes are ordered slices of one dimension rather than kinds: {reason}.")
    return Verdict(table, supported, continuum, " ".join(sentences))


def _carriers(fit: FitResults) -> list[str]:
    """The continuous mediators and distal outcomes, if most of what parts two indistinct classes lies in them."""
    model, internal, shares = fit.model, fit.mixture.internal, fit.solution.shares
    others = [process for process in model.processes[len(model.repeated) :] if process.gaussian]
    if not others:
        return []
    alone, beside = Geometry.of(model, internal, shares), Geometry.of(model, internal, shares, others)
    own, whole = alone.squared_distances()[0], beside.squared_distances()[0]
    is_carried = ~alone.has_two_peaks(own) & (own < whole / 2)
    return [process.name for process in others] if is_carried.any() else []


def _certainty(fit: FitResults) -> float:
    """The share of the doubt about a subject's class that their data remove."""
    return float(1 - (1 - fit.entropy) * np.log(fit.n_classes) / entr(fit.solution.shares).sum())


def _row(rival: Rival, bic: float) -> tuple[Any, ...]:
    trial = rival.trial
    figures = trial.n_classes, trial.log_likelihood, trial.n_parameters, trial.bic, trial.bic - bic
    return rival.feature, *figures, rival.params


def _against_the_rivals(classes: str, contest: Contest) -> Iterator[str]:
    best, *others = contest.rivals
    lead, verb = best.trial.bic - contest.bic, "fits" if best.trial.n_classes == 1 else "fit"
    if lead > 0:
        yield f"The {classes} are supported: the best rival, {best.words}, {verb} worse, by {_size(lead)} BIC."
    else:
        yield f"The {classes} are not supported: {best.words} {verb} better, by {_size(lead)} BIC."
    if abs(lead) < WEAK_BIC_GAIN:
        yield "That margin is weak."
    winners = [
        each for each in others if each.trial.bic <= contest.bic and each.trial.n_classes == best.trial.n_classes
    ]
    if winners:
        features = [f"{each.feature} (by {_size(each.trial.bic - contest.bic)})" for each in winners[:2]]
        yield f"So {'does one' if verb == 'fits' else 'do as many'} with {listed(features).replace(') and ', ') or ')}."
    if contest.reprieved:
        yield (
            f"But {classes} with {best.feature} fit better still, so the classes may be real and the stated model "
            "wrong. A SpecificationSearch settles that."
        )


def _size(difference: float) -> str:
    return f"{abs(difference):,.{0 if abs(difference) >= WEAK_BIC_GAIN else 1}f}"
