"""Fit a model by way of the models with fewer classes, whose solutions seed its search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.quadrature import COARSE
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.checkpoints import CheckpointStore
from skgrowth._optimize.refinement import rough_level
from skgrowth._optimize.runs import UNBOUNDED, Rules
from skgrowth._optimize.search import FINISH_ONE_IN, ROUND, Search, SearchContext
from skgrowth._optimize.spikes import least_variances
from skgrowth._optimize.starts import Starts
from skgrowth._utils.workers import on_cluster

SUBSAMPLE = 10_000  # subjects that starts are screened on, once there are twice as many


@dataclass(frozen=True)
class SearchSettings:
    n_init: int | None  # None: as many as it takes
    max_iter: int
    tol: float
    n_jobs: int | None
    least_share: float = 0.0


class ClassPath:
    """Searches on one merged panel. Each has a random stream of its own, so none depends on another's length."""

    def __init__(
        self,
        packed: PackedPanel,
        parameterization: Parameterization,
        settings: SearchSettings,
        seed: int,
        subject_weight: float,
        finish_one_in: int = FINISH_ONE_IN,
    ) -> None:
        """`model` may have any number of classes."""
        self.packed, self.settings, self.seed, self.finish_one_in = packed, settings, seed, finish_one_in
        self.model, self.panel = parameterization.model, packed.panel
        panel = packed.panel
        self.floor = 1e-10 if self.model.plan.dense else 1e-12  # inverting a matrix loses digits that the filter keeps
        self.rules = Rules(self.floor, subject_weight / panel.weights.sum(), settings.max_iter, settings.n_jobs)
        self.unlabelled = packed if panel.known is None else PackedPanel(self.model, replace(panel, known=None))
        self.one_class = parameterization.one_class

    def search(self, parameterization: Parameterization, fewer: Search | None = None) -> Search:
        """A search that has not begun. `fewer` is one for a class fewer."""
        if parameterization.n_classes == 1:
            rough = self.unlabelled.apart.at_level(COARSE) if self.model.plan.integrated else self.unlabelled
            context = SearchContext(self.unlabelled, rough, None, self.rules, self.settings.tol)
        else:
            context = replace(self._mixture_context, tol=self.settings.tol)
        return Search(context, parameterization, fewer, np.random.default_rng([self.seed, parameterization.n_classes]))

    @cached_property
    def base(self) -> Search:
        return self.search(self.one_class).run(None)

    def n_init(self, parameterization: Parameterization) -> int | None:
        """Where the likelihood of one class is unbounded, so is that of every start with more."""
        hopeless = parameterization.n_classes > 1 and (self.base.runs.status == UNBOUNDED).all()
        return 1 if hopeless else self.settings.n_init

    def fit(self, parameterization: Parameterization) -> Search:
        """Search thoroughly for `model`, after a round for each smaller number of classes."""
        fewer = None
        if parameterization.n_classes > 1 and self.panel.known is None and not parameterization.specification.sides:
            fewer = self.base
            for n_classes in range(2, parameterization.n_classes):
                fewer = self.search(
                    Parameterization(self.model, parameterization.specification.uniform(n_classes)), fewer
                )
                _first_round(fewer, self.n_init(parameterization))
        return self.search(parameterization, fewer).run(self.n_init(parameterization))

    def fit_each(
        self,
        parameterizations: Sequence[Parameterization],
        checkpoints: CheckpointStore | None = None,
        advance: Callable[[], object] = lambda: None,
    ) -> list[Search]:
        """Search thoroughly for models of 1, 2, ... classes.

        Each gets the search of `fit`, which needs only the first round of the one before, so a cluster can run them
        side by side. Where one then finds more than its first round did, the next takes that up.
        """
        checkpoints, n_init, searches = (
            checkpoints or CheckpointStore(),
            self.n_init(parameterizations[-1]),
            [self.base],
        )

        def carry_out(step: Callable[[Search, int | None], Search], chosen: list[Search], n_jobs: int | None) -> None:
            tasks = {(step.__name__, search.parameterization.n_classes): (step, search, n_init) for search in chosen}
            data = [self.panel, *(search.context.rough.panel for search in chosen)]
            for search, progress in zip(chosen, checkpoints.run(_progress, tasks, n_jobs, data), strict=True):
                search.progress = progress
                if step is Search.run:
                    advance()

        for parameterization in parameterizations[1:]:
            searches.append(self.search(parameterization, searches[-1]))
            carry_out(_first_round, searches[-1:], 1)
        if n_init is not None:
            searches[1:] = [self.search(search.parameterization, search.fewer) for search in searches[1:]]
        advance()
        carry_out(Search.run, searches[:0:-1], self.settings.n_jobs if on_cluster(self.settings.n_jobs) else 1)
        for fewer, search in pairwise(searches):
            search.fewer, best = fewer, fewer.best_value()
            if best > search.parents_value + search.tolerance and (n_init is None or search.best_value() <= best):
                carry_out(_take_up, [search], 1)
        if self.settings.n_init is not None or parameterizations[0] is not self.one_class:
            searches[0] = self.search(parameterizations[0]).run(self.settings.n_init)
        return searches

    @cached_property
    def _mixture_context(self) -> SearchContext:
        sample, packed = self.packed.apart, self.packed
        if len(self.panel) > 2 * SUBSAMPLE:
            rows = np.random.default_rng([self.seed, 0]).choice(len(self.panel), SUBSAMPLE, replace=False)
            sample = PackedPanel(self.model, sample.panel.take(np.sort(rows)))
        one_class = self.base.best_solutions(1)[0]
        if self.model.plan.integrated:
            sample = sample.at_level(rough_level(self.unlabelled.apart, one_class))
        starts = Starts(sample, self.one_class, one_class[0])
        rules = replace(
            self.rules,
            # A class a thousand times tighter than subjects are about their own curves has collapsed onto a few points.
            variance_floor=max(1e-6 * starts.noise, self.floor / 10),
            least_variances=least_variances(self.model, sample.panel, one_class),
            least_share=self.settings.least_share,
        )
        return SearchContext(packed, sample, starts, rules, self.settings.tol, self.finish_one_in)


def _first_round(search: Search, n_init: int | None) -> Search:
    """A full round, or a quarter of n_init."""
    search.advance(ROUND if n_init is None else min(-(-n_init // 4), ROUND))
    return search


def _take_up(search: Search, n_init: int | None) -> Search:
    search.take_parents()
    _first_round(search, n_init)
    return search.run(None) if n_init is None else search


def _progress(step: Callable[[Search, int | None], Search], search: Search, n_init: int | None) -> dict[str, Any]:
    return step(search, n_init).progress
