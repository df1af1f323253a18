"""The distribution of the covariates that have gaps, which the likelihood integrates those gaps over."""

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np

from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.base import Component
from skgrowth._model.covariate_distribution import CovariateDistribution, Regression
from skgrowth._model.likelihood.terms import Encoded, Kernel, Rows, RowsTerm
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import counted, listed

_OF_COVARIATES = partial(ParameterKind, never_differs=True, expected_at_bound=True, runs_off=False)
COVARIATE_EFFECTS = _OF_COVARIATES("covariate_distribution")
COVARIATE_VARIANCES = _OF_COVARIATES("covariate_variances", is_spread=True)


class MissingCovariates(Component):
    """The log-likelihood is measured from that of the covariates alone, whose parameters are not counted.

    So it is that of the outcomes given the covariates, as where there are no gaps.
    """

    name, rank = "missing covariates", 100

    def __init__(self, model: Model, distribution: CovariateDistribution, summaries: Summaries[Panel]) -> None:
        super().__init__(model)
        self.distribution = distribution
        self.counts = summaries.learn("gaps", self._count_gaps)
        pairs = zip(distribution.regressions, distribution.coefficients, strict=True)
        self.auxiliaries = [each for regression, starts in pairs for each in self._declared(regression, starts)]

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.covariates:
            yield cls(model, model.covariates, summaries)

    def _count_gaps(self, panel: Panel) -> dict[str, int]:
        """By covariate, and under '' of any. Sampling weights sum to the number of subjects."""
        gaps = self.distribution.gaps(panel)
        counts = np.rint(panel.weights @ np.column_stack([gaps, gaps.any(axis=1)])).astype(int).tolist()
        return dict(zip([*(column.covariate.name for column in self.distribution.columns), ""], counts, strict=True))

    def _declared(self, regression: Regression, starts: Floats) -> Iterator[AuxiliaryParameter]:
        (centres, scales), name = self.distribution.standard, regression.name
        normal = regression.earlier is None
        unit = scales[regression.term] if normal else 1.0
        origin = centres[regression.term] if normal else 0.0
        yield AuxiliaryParameter(f"covariate({name})", COVARIATE_EFFECTS, starts[0] + origin / unit, unit)
        for at, term in enumerate(regression.predictors[1:] - 1):
            label, earlier = f"covariate({name})~{self.distribution.names[term]}", (centres[term] / unit, *[0.0] * at)
            yield AuxiliaryParameter(label, COVARIATE_EFFECTS, starts[1 + at], unit / scales[term], earlier=earlier)
        if normal:
            yield AuxiliaryParameter(f"var({name})", COVARIATE_VARIANCES, starts[-1], unit**2, POSITIVE)

    def n_redundant(self, parameters: list[Parameter]) -> int:
        return sum(parameter.fixed is None for parameter in parameters)

    def terms(self) -> Iterator[RowsTerm]:
        start = self.slots.start
        for regression, own in zip(self.distribution.regressions, self.distribution.coefficients, strict=True):
            kernel = Kernel.CENSORED if regression.earlier is None else Kernel.BERNOULLI
            yield RowsTerm(kernel, slice(start, start + len(own)), partial(self._rows, regression), by_group=False)
            start += len(own)

    def _rows(self, regression: Regression, panel: Panel) -> Rows:
        subject, response, columns = self.distribution.rows(regression, self.distribution.values(panel))
        if regression.earlier is not None:
            return Rows(subject, Encoded(response), columns)
        origin = self.distribution.standard.centre[regression.term] / self.distribution.standard.scale[regression.term]
        return Rows(subject, Encoded(response + origin, features=np.ones((len(subject), 1))), columns)

    def log_constant(self, panel: Panel) -> Floats:
        """A subject with a gap has theirs in the weights of their copies."""
        complete = ~self.distribution.lacking(panel)
        return -self.distribution.log_densities(self.distribution.values(panel)) * complete

    def describe(self, specification: Specification) -> Iterator[str]:
        by_covariate = listed((f"{name}: {count:,}" for name, count in self.counts.items() if name), 12)
        yield (
            f"missing covariates: {counted(self.counts[''], 'subject')} kept with a gap ({by_covariate}), taken to be "
            "missing at random; given the other covariates, a number is normal and a category follows a logit"
        )
