"""Say in plain words what is doubtful about a solution."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skgrowth._model.components.clusters import Clusters
from skgrowth._model.components.event import Event
from skgrowth._model.components.random_effects import FACTOR_VARIANCES, RandomEffects
from skgrowth._model.components.serial_processes import Brownian
from skgrowth._model.components.subject_scale import FEWEST_DF
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Boundary
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.outliers import HANDFUL
from skgrowth._optimize.pairing import pairing_by_curves
from skgrowth._optimize.refinement import ACCURACY
from skgrowth._optimize.runs import DUPLICATE, EMPTY, SPIKE, UNBOUNDED
from skgrowth._optimize.solution import Solution
from skgrowth._results.naming import Naming, class_index, mention
from skgrowth._utils.wording import counted, listed
from skgrowth.exceptions import IdentificationWarning, SolutionWarning

_DEGENERATE = {
    UNBOUNDED: (
        "a variance shrinks to zero around a few identical values, and the likelihood is unbounded. Try fewer "
        "classes, or variances that are the same in all classes"
    ),
    SPIKE: (
        "a class sits on one pattern of answers, with less variance than the rounding of the scale alone gives. Try "
        "family='ordinal', fewer classes, or variances that are the same in all classes and waves"
    ),
    EMPTY: "a class holds less than half a subject. Try fewer classes",
    DUPLICATE: "two classes are the same, so the data support fewer. Try fewer classes",
}
_SINGULAR = ("the growth factors are perfectly correlated", "one growth factor is a combination of the others")


class Caution(NamedTuple):
    brief: str  # for a table
    text: str
    category: type[Warning] = SolutionWarning


def cautions(solution: Solution, n_subjects: float, naming: Mapping[str, Naming]) -> Iterator[Caution]:
    parameterization, model = solution.mixture.parameterization, solution.mixture.model
    group = model.roles.group
    n_classes, n_starts = parameterization.n_classes, solution.n_starts

    def called(k: int, outcome: str | None = None) -> str:
        return mention(class_index(parameterization.specification, naming, outcome)[k])

    if solution.unidentified:
        about_factors = any(label.startswith("cov(") for label in solution.unidentified)
        yield Caution(
            "not identified",
            f"The data do not identify {listed(solution.unidentified)}: other values fit exactly as well. There are "
            "too few waves for this shape or these random effects, a wave is empty or two are never seen together, or "
            "covariates are constant or collinear. The other estimates are not affected."
            + (_simpler(solution.mixture.parameterization) if about_factors else ""),
            IdentificationWarning,
        )
    if not solution.proper:
        yield Caution(
            solution.status,
            f"No proper solution with {counted(n_classes, 'class')} was found, and this fit is degenerate: "
            f"{_DEGENERATE[solution.status]}.",
        )
        return
    if not solution.converged:
        yield Caution(
            "not converged",
            f"The best start had not converged after {counted(solution.n_iter, 'iteration')}. Raise max_iter.",
            ConvergenceWarning,
        )
    elif solution.replications < 2 and (n_classes > 1 or model.has_many_maxima):
        yield Caution(
            "not replicated",
            f"The best log-likelihood was reached by only one of {counted(n_starts, 'start')}, so it was not "
            "replicated and may be a local maximum. Raise n_init, or try fewer classes.",
            ConvergenceWarning,
        )
    if solution.beaten_by_fewer:
        yield Caution(
            "fewer classes fit better",
            f"A model with {counted(n_classes - 1, 'class')} has a higher likelihood than the best proper solution "
            f"with {n_classes}. Try fewer classes.",
        )
    if group and pairing_by_curves(solution.mixture) is not None:
        yield Caution(
            "classes differ between groups",
            f"A class does not have the same kind of curve in every group of '{group.name}': the likelihood paired the "
            "groups' curves by their shares and what else is tied across groups. Curves averaged over the groups, and "
            f"differences between them, mean little. Free what is tied across the groups, or make '{group.name}' a "
            "growth covariate instead.",
        )
    for k, wave in solution.outlying.items():
        yield Caution(
            f"outlying subjects at {wave}",
            f"Class {called(k)} holds a few outlying subjects, whom '{wave}' sets apart most: fewer than {HANDFUL} are "
            "assigned to it. inference.outlying_subjects(model, X) names them. Check their values; an enumerator's "
            "min_class_share asks for a solution without such a class.",
        )
    for outcome in parameterization.specification.sides or [None]:
        shares = solution.sample_shares @ parameterization.margin(outcome)
        shares[list(solution.outlying)] = np.inf
        smallest = shares.min() * n_subjects
        if smallest < HANDFUL and len(shares) > 1:
            yield Caution(
                "tiny class",
                f"Class {called(int(shares.argmin()), outcome)}{f' of {outcome}' if outcome else ''} holds only about "
                f"{smallest:.1f} subjects. It may describe outliers, and is unlikely to reappear in another sample.",
            )
    if solution.quadrature_error > ACCURACY:
        yield Caution(
            "quadrature",
            f"The quadrature may miss the log-likelihood by {solution.quadrature_error:.2g}. If by a unit or more, "
            "the standard errors are unreliable too. LGMMClassifier and LatentGrowthCurve can take more n_nodes, or "
            "fewer random_effects.",
            ConvergenceWarning,
        )
    separated = [label for label in solution.separated if label not in solution.never_seen]
    if separated and not (model.roles.membership and all(each.startswith("membership") for each in separated)):
        yield Caution(
            "probability or rate at zero",
            f"The maximum lies on a boundary: a probability or a rate tends to 0, so {listed(separated)} "
            "would be infinite, and the size shown means nothing. The curves and the other estimates stay usable.",
        )
    elif separated:
        yield Caution(
            "separation",
            f"Covariates separate the classes completely, so {listed(separated)} tend to infinity and their "
            "size means nothing. The other estimates are not affected.",
            IdentificationWarning,
        )
    cells = model.layout.cells(solution.mixture.internal)
    if any(event.has_no_entrants(cells) for event in model.find(Event)):
        yield Caution(
            "Weibull shape at zero",
            "A Weibull shape tends to 0, so that nobody would live to enter. The survival curves and the shares at "
            "time 0 then mean nothing. Put time 0 near the first entry, or use baseline_hazard='piecewise'.",
        )
    if model.scale and (model.scale.tail(cells) > 0.999 / FEWEST_DF).any():
        yield Caution(
            "heaviest tails",
            f"df is at its least, {FEWEST_DF}, so the data's tails may be heavier than the family allows. The curves "
            "then describe typical subjects, and can lie far from the means. Try the outcome's logarithm, or a "
            "LatentProcess.",
        )
    if solution.mixture.reaches_a_ceiling():
        yield Caution(
            "variance at its limit",
            "A variance of the growth factors is at its limit, and may tend to infinity: some subjects' answers follow "
            "their own curves almost without chance. The size of the growth factors then means nothing, and forecasts "
            "for single subjects are rough, but the class curves stay usable. If many subjects never change, give them "
            "classes of their own, as GBTMRegressor does. If a change is for good, model its time as an event.",
        )
    yield from _boundary_cautions(solution)


def _boundary_cautions(solution: Solution) -> Iterator[Caution]:
    parameterization = solution.mixture.parameterization
    found = [(p, boundary) for p, boundary in solution.boundaries.items() if p.label not in solution.unidentified]
    zero, _, singular, cornered, improper = ([p for p, boundary in found if boundary is each] for each in Boundary)
    cornered = [p for p in cornered if not p.kind.expected_at_bound]
    factors = parameterization.model.factors
    own_zero = [p for p in zero if p.kind is FACTOR_VARIANCES]
    advice = _simpler(parameterization, [factors.names[p.factors[0]] for p in own_zero])
    if not any(p.kind in RandomEffects.kinds and p.factors[0] in factors.of_curves for p, _ in found):
        advice = " Try fewer effects in nested." * any(p.kind in Clusters.kinds for p, _ in found)
    if own_zero or singular:
        advice = _about_an_early_walk(parameterization.model) or advice
    if zero:
        about_factors = any(p.factors for p in zero)
        yield Caution(
            "variance at zero",
            f"The maximum lies on a boundary, with {listed(p.label for p in zero)} at zero. The other estimates stay "
            f"usable.{advice if about_factors else ''}",
        )
    if singular:
        yield Caution(
            "singular factor covariance",
            f"The maximum lies on a boundary: {_SINGULAR[len({p.name for p in singular}) > 1]} "
            f"({listed(p.label for p in singular)}). The other estimates stay usable.{advice}",
        )
    if cornered:
        yield Caution(
            "at a bound",
            f"The maximum lies on a boundary or at a corner, with {listed(p.label for p in cornered)} at "
            f"{listed(dict.fromkeys(p.kind.bound_words for p in cornered))}. That gets no "
            "standard error, and the other errors take it as known.",
        )
    if improper:
        yield Caution(
            "improper",
            f"The solution is improper, as allow_improper permits: {listed(p.label for p in improper)} give a "
            f"negative variance or a correlation beyond 1.{advice}",
        )


def _about_an_early_walk(model: Model) -> str:
    """What a random walk gathers before the first visit takes the place of the subjects' levels."""
    walks = model.find(Brownian)
    if not walks or walks[0].origin >= walks[0].series.time_range[0]:
        return ""
    first = walks[0].series.time_range[0]
    return f" The random walk starts at time 0, before the first visit. Subtract {first:g} from the times."


def optional_random_effects(model: Model) -> list[str]:
    """Those that a user can do without, lowest order first."""
    if model.repeated[0].free:
        return []
    factors = model.factors
    optional = [j for j in factors.of_curves if j in factors.random and factors.short_names[j] != "initial"]
    optional.sort(key=lambda j: factors.columns[factors.owners[j]].tolist().index(j))
    return [factors.names[j] for j in optional]


def _simpler(parameterization: Parameterization, at_zero: Sequence[str] = ()) -> str:
    """The random effects to fall back on, giving up the highest order first."""
    names = optional_random_effects(parameterization.model)
    if not names:
        return ""
    if parameterization.model.factors.several:  # the outcomes' factors have no order among them
        names.sort(key=lambda name: name in at_zero)
    steps = [f"random_effects={names[:count]}" for count in range(len(names) - 1, 0, -1)]
    return f" Try {', then '.join([*steps[:3], 'GBTMRegressor, which has no random effects'])}."
