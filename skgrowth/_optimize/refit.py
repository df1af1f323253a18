"""Fit a known model to other data, keeping its numbering of the classes."""

from dataclasses import replace

from skgrowth._data.panel import Panel
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.alignment import keeps_roles, matched
from skgrowth._optimize.class_path import ClassPath, SearchSettings
from skgrowth._optimize.search import Search


def refit(
    original: FittedMixture,
    panel: Panel,
    settings: SearchSettings,
    seed: int,
    subject_weight: float = 1.0,
    *,
    search: bool = True,
) -> tuple[FittedMixture | None, Search]:
    """The best proper maximum at which each class keeps its kind of subjects, or else the best; or None.

    Without `search`, the one that is reached from the original estimates.
    """
    parameterization, panel = original.parameterization, panel.merged()
    class_path = ClassPath(
        PackedPanel(parameterization.model, panel), parameterization, replace(settings, n_jobs=1), seed, subject_weight
    )
    found = class_path.fit(parameterization) if search else class_path.search(parameterization)
    if not search or len(parameterization.exchangeable) > 1:
        # A climb that starts exactly on a boundary has no gradient to leave it by.
        found.start_from(
            parameterization.internal(parameterization.unconstrained(original.internal[None])[0] + 0.01)[None]
        )
    if not len(found.maxima()):
        return None, found
    reference, maxima = original.evaluate(panel)[1], found.runs.internal[found.maxima()]
    for internal in [*maxima, maxima[0]]:  # the best comes once more, in case none keeps the roles
        posteriors = FittedMixture(parameterization, internal).evaluate(panel)[1]
        if keeps_roles(parameterization, panel, reference, posteriors):
            break
    order = matched(parameterization, panel, reference, posteriors)
    return FittedMixture(parameterization, internal[order]).oriented(), found
