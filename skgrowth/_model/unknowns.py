"""Copy subjects over what the likelihood integrates out: shared effects first, and then missing covariates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from skgrowth._data.panel import Panel
from skgrowth._model.copies import Copies
from skgrowth._model.likelihood import quadrature
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.model import Model
from skgrowth._utils.typing import Floats

MOST_COPIES = 2**16  # at a time, for shared effects
PIECE = 2000  # subjects at a time, for missing covariates


def shares_effects(model: Model, panel: Panel) -> bool:
    return model.shared is not None and not panel.independent


def has_unknowns(model: Model, panel: Panel) -> bool:
    return shares_effects(model, panel) or model.lacks_covariates(panel)


def posterior_copies(model: Model, internal: Floats, panel: Panel) -> tuple[Floats, Iterator[Copies]]:
    """The internal parameters that hold for the copies; and these, in pieces, with their chances given the data."""
    if model.shared and not panel.independent:
        return model.shared.given(internal), _copies_at_nodes(model, internal, panel)
    pieces = prior_copies(model, panel)
    evaluated = ((each, PackedPanel(model, each.panel.unweighted()).evaluate(internal)[0]) for each in pieces)
    return internal, (copies.given(values) for copies, values in evaluated)


def prior_copies(model: Model, panel: Panel) -> Iterator[Copies]:
    """Over missing covariates, given only the others."""
    assert model.covariates is not None
    return (model.covariates.copies(piece, model.plan.levels.gaps) for piece in panel.parts(PIECE))


def _copies_at_nodes(model: Model, internal: Floats, panel: Panel) -> Iterator[Copies]:
    assert model.shared is not None
    found = PackedPanel(model, panel).effect_posterior(internal)
    n_nodes, _, rank = found.nodes.shape
    log_chances = np.log(np.maximum(found.chances, 1e-300))
    for rows in gen_batches(len(panel), max(MOST_COPIES // n_nodes, 1)):
        unit = found.unit[rows]
        subject = np.arange(len(unit)).repeat(n_nodes)
        nodes = found.nodes[:, unit].swapaxes(0, 1).reshape(len(subject), rank)
        copies = model.shared.with_effects(panel.take(rows).take(subject), nodes)
        copies = copies if found.classes is None else replace(copies, known=np.tile(found.classes, len(unit)))
        yield Copies(copies, subject, log_chances[:, unit].T.ravel())


def at_nodes(model: Model, internal: Floats) -> Iterator[tuple[float, Floats]]:
    """The weights of a rule over the shared effects' prior, and the internal parameters of subjects at each node."""
    assert model.shared is not None
    given, count = model.shared.given(internal), model.factors.n_latent
    points, log_weights = quadrature.grid(count, quadrature.LEVELS[count][quadrature.USUAL + 1])
    for point, weight in zip(points, softmax(log_weights), strict=True):
        moved = given.copy()
        coefficients = model.layout.coefficients(model.layout.by_group(moved))
        coefficients[..., 0, :] += point @ coefficients[..., -count:, :]
        yield float(weight), moved


def drawn(model: Model, internal: Floats, panel: Panel, rng: np.random.Generator) -> tuple[Floats, Panel]:
    """One random value of every unknown, and the internal parameters that hold given those."""
    if model.lacks_covariates(panel):
        panel = Panel.join([copies.drawn(rng) for copies in prior_copies(model, panel)])
    if model.shared and not panel.independent:
        unit = model.shared.units(panel).unit
        effects = rng.standard_normal((unit.max() + 1, model.shared.count(len(internal))))
        internal, panel = model.shared.given(internal), model.shared.with_effects(panel, effects[unit])
    return internal, panel


def forgotten(model: Model, simulated: Panel, panel: Panel) -> Panel:
    """Simulated subjects, with no more known of their covariates than the panel has."""
    if model.covariates:
        simulated = model.covariates.with_values(simulated, model.covariates.values(panel))
    return replace(simulated, growth=panel.growth, membership=panel.membership, independent=panel.independent)


def with_expected_covariates(model: Model, panel: Panel) -> Panel:
    """With each gap in the covariates at its mean, given the subject's other covariates."""
    if not model.lacks_covariates(panel):
        return panel
    assert model.covariates is not None
    means = np.concatenate([each.mean(model.covariates.values(each.panel)) for each in prior_copies(model, panel)])
    return model.covariates.with_values(panel, means)
