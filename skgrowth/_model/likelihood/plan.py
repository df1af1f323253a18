"""Decide which kernels compute a model's likelihood, and what that costs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from skgrowth._autodiff.recorder import Recorder
from skgrowth._autodiff.tape import Tape
from skgrowth._data.panel import Panel
from skgrowth._model.likelihood import quadrature
from skgrowth._model.likelihood.scaled import ScaledTerm
from skgrowth._model.likelihood.series import DenseTerm, InGroup, SeriesTerm
from skgrowth._model.likelihood.stacked import StackedTerm
from skgrowth._model.likelihood.state_space import StateSpaceTerm
from skgrowth._model.likelihood.terms import RowsTerm, Term
from skgrowth._model.model import Model
from skgrowth._model.process import Process
from skgrowth._utils import limits
from skgrowth._utils.typing import Floats

FEW_WAVES = 20  # up to here, subjects who share their times share few enough matrices for inverting them to be faster


class KernelPlan:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.levels = quadrature.Levels.all_at(quadrature.USUAL)  # a fit raises them as far as it needs
        self.recorded: dict[str, Any] = {}  # tapes and graphs, by name
        #: The term that all the Gaussian series share, or None if each has its own.
        self.joint_term = _joint_term(model)
        #: Whether that term's work grows with the square or the cube of the waves. The filter's is linear in them.
        self.dense = self.joint_term is DenseTerm
        #: Whether the Gaussian series are all that there is.
        further = any(each.joint for each in model.components) or bool(model.covariates)
        self.purely_gaussian = bool(model.gaussian.all()) and not further
        alone = len(model.processes) == model.layout.n_groups == 1 and not model.shared
        #: Whether the filter alone serves, so that the moments are linear in the internal parameters.
        self.filtered = self.purely_gaussian and alone and not self.joint_term and not model.scale
        #: Whether being in the sample depends on the class, as with delayed entry.
        self.selects = any([*each.entry_terms(), *each.integrals(at_entry=True)] for each in model.components)
        #: The kinds of `Levels` that the likelihood needs a rule of quadrature for.
        self.integrals = list(self._integrals())
        self.integrated = bool(self.integrals)

    def _integrals(self) -> Iterator[str]:
        model = self.model
        has_effects = any(self.rank(process, given=bool(model.shared)) for process in model.processes)
        if has_effects or any(list(each.integrals(at_entry=False)) for each in model.components):
            yield "own"
        if model.covariates and any(each.levels is None for each in model.covariates.columns):
            yield "gaps"
        if model.shared:
            yield "shared"

    def rank(self, process: Process, given: bool = False) -> int:
        """The number of a process's random effects that its own quadrature integrates out, `given` the shared ones.

        One distal value says nothing of a variance, so a search that ignores what is shared leaves that out.
        """
        return (
            0 if process.distribution.kernel is None or process.free else self.model.factors.rank(process.number, given)
        )

    def node_count(self, rank: int, level: int) -> int:
        """Along each random effect. A number that the user gave holds, except that starts may be screened on fewer."""
        given = self.model.specification.n_nodes
        usual = quadrature.LEVELS[rank][level] if rank else 1
        if given is None:
            return usual
        return min(usual, given) if level < quadrature.USUAL else given

    def cost(self, level: int) -> float:
        """The rough work for one subject in one class, where a small Gaussian model has 1."""
        layout = self.model.layout
        work = self.model.n_waves**2 / 10 if self.dense else max(layout.size - layout.logits.stop, 6) / 6
        work += self.model.n_waves * 2 * (self.joint_term is StateSpaceTerm)
        if self.model.scale:
            work = 3 * work + 3 if self.model.scale.skewed else work + 1
        for process in self.model.processes:
            if process.distribution.kernel is not None:
                work += len(process.labels) * self.node_count(self.rank(process), level) ** self.rank(process) / 2
        return work + sum(each.cost(level) for each in self.model.components)

    def term_sets(self, joint: bool, given: bool = False) -> dict[str, list[Term]]:
        """The terms of the data; then, if there are any, those of having entered the sample.

        Unless shared effects are `given`, each term takes its part of them as its own, and independent of the rest.
        """
        model = self.model
        whole = self.dense and not model.scale  # then one term serves all groups
        series: list[Term] = [self.joint_term(model)] if self.joint_term and not whole else []
        series += [
            SeriesTerm(model, each, given)
            for each in model.processes
            if not (self.joint_term and each in model.stacked)
        ]
        if model.scale:
            series[0] = ScaledTerm(model, model.scale, series[0])
        if model.layout.n_groups > 1:
            series = [InGroup(term, group) for term in series for group in range(model.layout.n_groups)]
        terms: list[Term] = [DenseTerm(model), *series] if whole else series
        components = [each for each in model.components if joint or not each.joint]
        terms += self._in_each_group(term for each in components for term in each.terms())
        entry = list(self._in_each_group(term for each in components for term in each.entry_terms()))
        terms += [term for each in components for term in each.integrals(at_entry=False)]
        entry += [term for each in components for term in each.integrals(at_entry=True)]
        return {("joint" if joint else "series") + ", given effects" * given: terms} | (
            {"entry": entry} if entry else {}
        )

    def _in_each_group(self, terms: Iterable[RowsTerm]) -> Iterator[Term]:
        for term in terms:
            groups = range(self.model.layout.n_groups) if term.by_group else [None]
            yield from (replace(term, group=group) for group in groups)

    def tape(self, name: str, terms: list[Term]) -> Tape | None:
        """From a class's internal parameters, less its first logits, to the terms'. None if they are the same."""
        if self.filtered or (self.purely_gaussian and self.dense and not (self.model.scale or self.model.shared)):
            return None
        if name not in self.recorded:
            layout, recorder = self.model.layout, Recorder()
            inputs = [recorder.input(at) for at in range(layout.n_groups * layout.size - layout.logits.stop)]
            cells = np.array([0.0] * layout.logits.stop + inputs, dtype=object).reshape(layout.n_groups, -1)
            cells = self.model.shared.merged(cells) if self.model.shared else cells
            self.recorded[name] = recorder.tape([value for term in terms for value in term.parameters(cells)])
        return self.recorded[name]

    def log_constant(self, panel: Panel) -> Floats:
        """What turns each subject's value from the E-step into a log-density in the user's units."""
        total = np.zeros(len(panel))
        for process in self.model.processes:
            seen = panel.observations.waves(process.waves)
            constant = process.distribution.log_constant(seen.y, seen.sizes)
            total += seen.subject_sums(constant) if np.ndim(constant) else constant * seen.counts
        return total + sum(each.log_constant(panel) for each in self.model.components if panel.joint or not each.joint)


def _outcomes_covary(model: Model) -> bool:
    factors = model.factors
    random = [j for j in factors.random if model.processes[factors.owners[j]].gaussian]
    return len({factors.owners[j] for j in random}) > len({factors.blocks[j] for j in random})


def _joint_term(model: Model) -> type[DenseTerm | StateSpaceTerm | StackedTerm] | None:
    normal = [process for process in model.processes if process.gaussian]
    if normal != model.stacked:
        return StateSpaceTerm if model.serial or any(each.shapes for each in model.stacked) else StackedTerm
    if not normal:
        return None
    if any(extra.shape is not None for extra in model.factors.extras.values()):
        return StateSpaceTerm
    shaped = [process for process in normal if process.shapes]
    beyond_the_filter = (
        model.links_waves,
        any(process.free for process in model.repeated),
        any(process.shared and not process.at_any_time for process in shaped),
        model.specification.allow_improper,
        model.factors.n_varying > limits.MOST_FILTERED_EFFECTS,
    )
    if normal and any(beyond_the_filter):
        return DenseTerm
    changing_rows = bool(shaped or model.serial)
    related = bool(model.factors.paths) or any(process.free for process in normal)
    few_matrices = model.n_waves <= FEW_WAVES and all(process.shared for process in normal)
    if few_matrices and (changing_rows or (related and not model.factors.n_latent)):  # nodes only move the means
        return DenseTerm
    if changing_rows:
        return StateSpaceTerm
    share_a_scale = model.scale and len(model.processes) > 1
    return StackedTerm if related or share_a_scale or _outcomes_covary(model) else None


def refuse_too_large(model: Model) -> None:
    layout, plan, n_nodes = model.layout, model.plan, model.specification.n_nodes
    if layout.n_random > limits.MOST_RANDOM_EFFECTS:
        raise ValueError(
            f"The model has a covariance matrix of {layout.n_random} growth factors or unstructured waves, and at "
            f"most {limits.MOST_RANDOM_EFFECTS} are supported. Use a basis with fewer, or fewer random_effects."
        )
    if (
        not plan.dense
        and plan.joint_term
        and (model.links_waves or model.factors.n_varying > limits.MOST_FILTERED_EFFECTS)
    ):
        raise ValueError(
            f"With a link or a random shape, at most {limits.MOST_FILTERED_EFFECTS} growth factors can vary, counting "
            "each indicator's, and there can be no lagged effect, same-wave correlation, occasion variance or free."
        )
    if model.own_shapes and not all(each.at_any_time for each in model.processes):
        raise ValueError("A shape that is estimated wave by wave cannot be random.")
    if plan.joint_term is StateSpaceTerm and any(each.shared and not each.at_any_time for each in model.stacked):
        raise ValueError(
            "With a link, a shape that is estimated wave by wave cannot have serial correlation or related outcomes. "
            "Use a spline as the basis."
        )
    if model.shared and model.shared.count(2) > max(quadrature.SHARED_LEVELS):
        raise ValueError(
            f"Clusters, or outcomes of different families, can share {max(quadrature.SHARED_LEVELS)} random effects at "
            f"most, and these share {model.shared.count(2)}. Name fewer."
        )
    for process in model.processes:
        rank, n_columns = plan.rank(process), len(process.labels if process.shapes else process.names)
        if rank > max(quadrature.LEVELS):
            raise ValueError(
                f"With {process.family}, an outcome can have {max(quadrature.LEVELS)} random effects at most, "
                f"and this has {rank}. Name fewer in random_effects."
            )
        if (n_nodes or 1) ** rank > limits.MOST_NODES:
            raise ValueError(
                f"n_nodes={n_nodes} along {rank} random effects makes over {limits.MOST_NODES:,} nodes. Lower it."
            )
        if process.distribution.fixed_residual and n_columns > limits.MOST_FILTERED_EFFECTS and layout.n_random:
            raise ValueError(
                f"With {process.family} and random effects, a basis can have {limits.MOST_FILTERED_EFFECTS} growth "
                "factors or, if its shape is estimated, that many waves."
            )
    count = model.specification.n_classes * (layout.logits.stop + layout.n_groups * (layout.size - layout.logits.stop))
    if count > limits.MOST_PARAMETERS:
        raise ValueError(
            f"Before any is tied or fixed, the model has {count:,} parameters ({layout.size:,} in each class and "
            f"group), and at most {limits.MOST_PARAMETERS:,} are supported. Use fewer classes, groups, covariates or "
            "growth factors, or less that is wave_specific."
        )
    if plan.dense and model.n_waves > limits.MOST_DENSE_WAVES:
        raise ValueError(
            f"The model has {model.n_waves:,} waves or visits. At most {limits.MOST_DENSE_WAVES} are supported with "
            "lagged effects, same-wave correlations, free, allow_improper, an estimated shape that needs shared "
            f"times, or over {limits.MOST_FILTERED_EFFECTS} random effects. Simplify the model, or average "
            "neighbouring visits."
        )
