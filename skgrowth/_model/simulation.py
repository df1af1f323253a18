"""Draw subjects from a mixture: their classes, their series, and then whatever each component adds."""

from dataclasses import replace

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._model import outcomes
from skgrowth._model.components.base import Draw
from skgrowth._model.design_matrix import predictable
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves, residual_variances
from skgrowth._utils.typing import Floats, Integers


def simulate(
    model: Model, internal: Floats, priors: Floats, panel: Panel, rng: np.random.Generator, size: int
) -> tuple[Panel, Integers]:
    """New outcomes where the panel has any, `size` subjects at a time; and their classes."""
    n, layout = len(panel), model.layout
    components = [each for each in model.components if panel.joint or not each.joint]
    by_group, group = layout.by_group(internal), np.zeros(n, np.intp) if panel.group is None else panel.group
    for component in components:
        panel = component.prepare_draw(panel)
    for component in components:
        chances = component.entry_chances(by_group if panel.group is None else by_group[:, group], panel)
        if chances is not None:
            priors = priors * chances + 1e-300
            priors /= priors.sum(axis=1, keepdims=True)
    classes = (rng.uniform(size=(n, 1)) > priors.cumsum(axis=1)[:, :-1]).sum(axis=1)
    effects, noise = rng.standard_normal((n, layout.n_random)), rng.standard_normal(panel.y.shape)
    y = np.empty(panel.y.shape)
    for at, cell in enumerate(layout.cells(internal)):
        members = np.flatnonzero(classes * layout.n_groups + group == at)
        for rows in (members[first : first + size] for first in range(0, len(members), size)):
            y[rows] = _draw_series(model, cell[None], panel.take(rows), effects[rows], noise[rows], rng)

    draw = Draw(panel, by_group, (classes, group), y, panel.observed.copy(), dict(panel.endpoints), {})
    for component in reversed(components):
        component.simulate(draw, rng)
    for component in components:
        component.drop_visits(draw)
    panel = panel.with_grids(**draw.grids) if draw.grids else panel
    possible = predictable(model, panel) & (panel.sizes is None or panel.sizes > 0)
    panel = panel.with_grids(y=np.where(draw.kept & possible, y, np.nan))
    return replace(panel, endpoints=draw.endpoints, known=None), classes


def _draw_series(
    model: Model, cell: Floats, panel: Panel, effects: Floats, noise: Floats, rng: np.random.Generator
) -> Floats:
    """(subjects, waves), from standard normal random effects and residuals."""
    inputs = Inputs.of(model, panel)
    parts = at_waves(model, cell, inputs)
    if model.specification.allow_improper or model.links_waves:
        predictor = parts.mean() + np.einsum("...ts,...s->...t", _root(parts.covariance()), noise)
    else:
        variances = residual_variances(model, cell)
        residuals = np.sqrt(variances) * noise
        for number, serial in model.serial.items():
            own = model.processes[number].waves
            loading, independent = serial.split(variances[:, own])
            states = serial.draw(cell, np.broadcast_to(inputs.times, noise.shape)[:, own], rng)
            residuals[:, own] = loading * states + np.sqrt(independent) * noise[:, own]
        predictor = parts.mean() + np.einsum("...tj,...j->...t", parts.loadings @ _root(parts.psi), effects) + residuals
    if model.scale:
        scales, leans = model.scale.draw(cell, len(panel), rng)
        scaled = parts.mean() + (predictor - parts.mean()) * scales
        if model.scale.skewed:
            scaled += parts.loadings @ model.scale.skews(cell[0]) * leans
        predictor = np.where(model.gaussian, scaled, predictor)
    y = model.scaling.centres + model.scaling.units * predictor
    for process in model.processes:
        if not process.gaussian:
            own = predictor[:, process.waves]
            at = outcomes.latent(
                model, process, model.personalised(cell, panel.growth), own, 0 * own, panel.waves(process.waves)
            )
            y[:, process.waves] = process.distribution.draw(at, rng)
    return y


def _root(covariance: Floats) -> Floats:
    """The symmetric square root, which unlike Cholesky's exists for a singular matrix."""
    spectrum, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(spectrum, 0))[..., None, :] @ vectors.swapaxes(-1, -2)
