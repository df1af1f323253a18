"""Put a model together from the user's settings and the components that these call for."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._data.convert import coded_terms, convert, refuse_new_gaps
from skgrowth._data.panel import Panel
from skgrowth._data.resolve import resolve_roles
from skgrowth._data.roles import Roles
from skgrowth._data.summaries import Summaries
from skgrowth._model.clashes import refuse_idle_nodes
from skgrowth._model.components import COMPONENTS, ENDPOINTS, OPTIONS
from skgrowth._model.components.base import Component
from skgrowth._model.components.event import Event
from skgrowth._model.likelihood.plan import KernelPlan, refuse_too_large
from skgrowth._model.model import Model
from skgrowth._model.parameters.layout import ParameterLayout
from skgrowth._model.parameters.names import check_names
from skgrowth._model.parameters.rescaling import can_rescale
from skgrowth._model.specification import Specification
from skgrowth._model.specify import read_specification

#: The components' options that name no columns.
MODEL_OPTIONS = [name for name in OPTIONS if name.removesuffix("_covariates") not in ENDPOINTS]


def resolve(frame: pd.DataFrame, named: bool, settings: Mapping[str, Any]) -> tuple[Roles, Specification]:
    """What the settings ask of the table's columns, and of the model."""
    screened_as = {name: component.screened_as for name, component in ENDPOINTS.items()}
    roles = resolve_roles(frame, named, settings, screened_as)
    return roles, specify(roles, settings)


def specify(roles: Roles, settings: Mapping[str, Any]) -> Specification:
    return read_specification(roles, settings, {name: settings[name] for name in MODEL_OPTIONS})


def read_panel(frame: pd.DataFrame, roles: Roles, joint: bool = True) -> Panel:
    """Without `joint`, the trajectories alone."""
    panel, endpoints = convert(frame, roles), {}
    for name, endpoint in roles.endpoints.items() if joint else ():
        if name == Event.name:
            values = Event.read(frame, endpoint.labels, roles.causes)
        else:
            values = ENDPOINTS[name].read(frame, endpoint.labels)
        endpoints[name] = np.hstack([values, coded_terms(frame, endpoint.covariates)])
    panel = replace(panel, endpoints=endpoints, joint=joint)
    refuse_new_gaps(frame, roles, panel)
    return panel


def assemble(roles: Roles, specification: Specification, summaries: Summaries[Panel]) -> Model:
    """From training data, or from the summaries of them that a file holds."""
    model = _assemble(roles, specification, summaries)
    if can_rescale(model):
        model.rescaled = _assemble(roles, specification, summaries)
        for process in model.rescaled.processes:
            process.rescaled = True
    return model


def _assemble(roles: Roles, specification: Specification, summaries: Summaries[Panel]) -> Model:
    model = Model(roles, specification, summaries)
    found: list[Component] = []
    for component in COMPONENTS:
        found += component.of(model, summaries.within(component.name, lambda panel: panel))
    model.components = sorted(found, key=lambda each: (each.rank, each.process or 0))
    model.layout = ParameterLayout(model)
    model.plan = KernelPlan(model)
    return model


def with_covariates_of(model: Model, panel: Panel) -> Model:
    """The same model, but with the covariates that have gaps distributed as in these subjects.

    The likelihood is measured from that distribution, so a refit would otherwise gain by describing the covariates.
    """
    if model.covariates is None:
        return model
    summaries = deepcopy(model.summaries)
    del summaries["gaps in covariates"]["estimates"]
    other = assemble(model.roles, model.specification, Summaries(summaries, panel))
    other.plan.levels = model.plan.levels
    return other


def new_model(roles: Roles, specification: Specification, panel: Panel) -> Model:
    """One to fit, unless it is too large or its constraints name what it lacks."""
    model = assemble(roles, specification, Summaries({}, panel))
    refuse_too_large(model)
    refuse_idle_nodes(model)
    check_names(model)
    return model
