"""Record how a class's mean and covariance follow from its parameters, as a graph for the moments kernel."""

from typing import Any

import numpy as np

from skgrowth._autodiff.recorder import Recorder
from skgrowth._data.panel import Panel
from skgrowth._model.likelihood.program import COVARIATES, DESIGN, PARAMETERS, Program, staged
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._utils.typing import Floats


def moment_graph(model: Model) -> Program:
    """Its outputs are the means, and then the lower triangle of the covariances."""
    if "moments" not in model.plan.recorded:
        model.plan.recorded["moments"] = _record(model)
    return model.plan.recorded["moments"]


def moment_leaves(graph: Program, model: Model, panel: Panel) -> tuple[Floats, Floats]:
    """The (subjects, leaves) values for the design's stage and for the covariates'."""
    sources = {name: values.reshape(len(values), -1) for name, values in Inputs.of(model, panel)._asdict().items()}
    if panel.group is not None:
        sources["group"] = np.eye(model.layout.n_groups)[panel.group]
    stages = np.empty((len(panel), graph.n_design)), np.empty((len(panel), graph.n_covariates))
    for values, leaves in zip(stages, (graph.design_leaves, graph.covariate_leaves), strict=True):
        for at, (_, source, place) in enumerate(leaves):
            values[:, at] = sources[source][:, place]
    return stages


def _record(model: Model) -> Program:
    recorder = Recorder()

    def with_leaves(values: Floats, source: str, stages: Any) -> Any:
        """`values`, with a leaf wherever `stages` is not negative."""
        symbols = values.astype(object)
        for place, stage in enumerate(np.broadcast_to(stages, values.shape).ravel().tolist()):
            if stage >= 0:
                symbols.flat[place] = recorder.input((stage, source, place))
        return symbols

    # The kernel's parameters begin after the first cell's logits.
    places = np.arange(model.layout.n_groups * model.layout.size).reshape(model.layout.n_groups, -1)
    cells = with_leaves(np.zeros(places.shape), "internal", np.where(places < model.layout.logits.stop, -1, PARAMETERS))
    if model.layout.n_groups > 1:
        cells = with_leaves(np.zeros((1, model.layout.n_groups)), "group", DESIGN) @ cells
    typical = Inputs.at(model, model.typical)
    timed = np.array([isinstance(clock, str) for clock in model.roles.clocks])
    stages = np.full(typical.columns.shape[1:], -1)
    for process, columns in zip(model.processes, model.factors.columns, strict=True):
        stages[process.waves, columns[1:]] = -1 if process.shared else DESIGN
    for at, waves, _ in model.layout.varying:
        stages[waves, at] = DESIGN if at < model.layout.n_factors else COVARIATES
    inputs = Inputs(
        with_leaves(typical.times, "times", np.where(timed, DESIGN, -1)),
        with_leaves(typical.columns, "columns", stages),
        with_leaves(typical.growth, "growth", np.where(np.arange(typical.growth.shape[1]), COVARIATES, -1)),
    )
    parts = at_waves(model, cells, inputs)
    outputs = [*parts.mean()[0], *parts.covariance()[0][np.tril_indices(model.n_waves)]]
    return staged(recorder, outputs)
